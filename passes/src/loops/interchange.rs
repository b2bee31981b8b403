//! Exchanges a loop with its only child, where all the work stands in the child and both counts are fixed.
//!
//! No block moves. The counts change places, and the counters and the outer loop's arithmetic are computed anew at
//! the top of the inner loop, from where hoisting takes out what it can.

use hexweave_mir::cfg::{Block, Loop};
use hexweave_mir::ir::{BinaryOp, Builder, Function, Op, Type, Value};

use super::shape::{Shape, count_down, trips};
use crate::analysis::scev::{Expander, Expr, Scev, is_analyzable};
use crate::scalar::hoist::is_speculatable;

pub struct Interchange<'a> {
    /// The outer loop first.
    shapes: [Shape; 2],
    trips: [Expr<'a>; 2],
    /// The phis of each header, with their steps.
    inductions: [Vec<(Value, Expr<'a>)>; 2],
    /// The blocks of the outer loop alone, in order.
    around: Vec<Block>,
}

impl<'a> Interchange<'a> {
    /// Judges all but memory. `uses` counts the uses of each value in the whole function.
    pub fn new(scev: &mut Scev<'a, '_>, uses: &dyn Fn(Value) -> u32, outer: Loop) -> Option<Self> {
        let function = scev.function;
        let (dfg, loops) = (&function.dfg, function.cfg.loops());
        let &[inner] = loops.children(outer) else { return None };
        let shapes = [Shape::of(function, outer)?, Shape::of(function, inner)?];
        let trips = [trips(scev, outer)?, trips(scev, inner).filter(|&trips| scev.is_invariant(trips, outer))?];
        let around: Vec<Block> =
            loops.blocks(outer).iter().copied().filter(|&block| !loops.contains(inner, block)).collect();
        let is_plain = |&block: &Block| {
            let (phis, insts) = (dfg.phis(block).len(), dfg.insts(block));
            (phis == 0 || block == shapes[0].header())
                && (block == shapes[0].latch || dfg[dfg.terminator(block)].op == Op::Jump)
                && insts[phis..insts.len() - 1].iter().all(|&value| is_speculatable(dfg, value))
        };
        let is_own = |shape: &Shape, id: Loop| {
            let is_inside = |arg: &&Value| dfg.block_of(**arg).is_some_and(|home| loops.contains(id, home));
            let used: usize = shape.insts(dfg).map(|value| dfg[value].args.iter().filter(is_inside).count()).sum();
            shape.insts(dfg).map(|value| uses(value) as usize).sum::<usize>() == used
        };
        if shapes[0].has_inner_scopes(dfg)
            || !around.iter().all(is_plain)
            || !is_own(&shapes[0], outer)
            || !is_own(&shapes[1], inner)
        {
            return None;
        }
        let mut inductions = |id: Loop| -> Option<Vec<_>> {
            let step = |&phi: &Value| {
                let expr = is_analyzable(dfg.ty(phi)).then(|| scev.of(phi))?;
                Some((phi, scev.recurrence(expr, id).filter(|found| scev.is_invariant(found.step, outer))?.step))
            };
            dfg.phis(loops.header(id)).iter().map(step).collect()
        };
        Some(Self { inductions: [inductions(outer)?, inductions(inner)?], shapes, trips, around })
    }

    pub fn apply(&self, function: &mut Function) {
        let [outer, inner] = &self.shapes;
        let (preheader, mut expander) = (outer.preheader(function), Expander::new());
        let trips = self.trips.map(|trips| expander.expand(function, preheader, trips));
        let terms = [0, 1].map(|level| {
            let entry = self.shapes[level].preheader(function);
            let term = |&(phi, step)| (phi, function.incoming(phi, entry), expander.expand(function, preheader, step));
            self.inductions[level].iter().map(term).collect::<Vec<_>>()
        });
        let numbers = [inner, outer].map(|shape| trip_number(function, shape));

        let dfg = &mut function.dfg;
        let mut moved = Vec::new();
        for &block in &self.around {
            let (phis, length) = (dfg.phis(block).len(), dfg.insts(block).len());
            moved.extend(dfg.blocks[block].insts.drain(phis..length - 1));
        }
        // The step of the new outer counter stays where it is.
        let outer_next = function.incoming(numbers[1], outer.latch);
        let dfg = &mut function.dfg;
        Builder::at_end(dfg, outer.latch).keep(outer_next);
        let mut builder = Builder::after_phis(dfg, inner.header());
        for (level, terms) in terms.iter().enumerate() {
            for &(phi, start, step) in terms {
                let number = builder.resize(numbers[level], builder.dfg.ty(step).bits(), false);
                let distance = builder.binary(BinaryOp::Mul, step, number);
                let value = match builder.dfg.ty(phi).is_ptr() {
                    true => builder.ptr_add(start, distance, 1),
                    false => builder.binary(BinaryOp::Add, start, distance),
                };
                builder.dfg.replace(phi, value);
            }
            moved.drain(..).filter(|&value| value != outer_next).for_each(|value| _ = builder.keep(value));
        }
        count_down(function, outer.header(), outer.latch, trips[1]);
        count_down(function, inner.header(), inner.latch, trips[0]);
        let blocks = &mut function.dfg.blocks;
        let facts = blocks[outer.header()].facts;
        blocks[outer.header()].facts = std::mem::replace(&mut blocks[inner.header()].facts, facts);
    }
}

/// A new phi that counts a loop's trips from 0.
fn trip_number(function: &mut Function, shape: &Shape) -> Value {
    let Function { cfg, dfg, .. } = function;
    let (phi, zero) = (dfg.add_phi(shape.header(), Type::I32, &[]), dfg.int(Type::I32, 0));
    let next = Builder::at_end(dfg, shape.latch).binary_const(BinaryOp::Add, phi, 1);
    dfg[phi].args =
        cfg.preds(shape.header()).iter().map(|&pred| if pred == shape.latch { next } else { zero }).collect();
    phi
}
