//! Reductions, as far as both units treat them alike.

use super::lowering::Lowering;
use super::registers::replicated;
use super::unit::{LaneOp, Outcome};
use hexweave_mir::ir::Value;
use hexweave_mir::lanes::{BitOp, Bounds, Node, NodeId, Program, Reduction, ReductionKind};

/// How a reduction other than a sum runs.
#[derive(Clone, Copy)]
pub struct Fold {
    pub op: LaneOp,
    pub bits: u32,
    pub signed: bool,
    /// What leaves any lane as it is.
    pub neutral: i128,
}

impl Lowering<'_> {
    pub fn fold_of(&self, reduction: Reduction) -> Fold {
        let bounds = self.graph.bounds(reduction.value);
        let bits = self.exact_bits(reduction.value).min(64);
        let signed = bounds.fits(bits, true);
        let all = Bounds::of_type(bits, signed);
        let (op, neutral) = match reduction.kind {
            ReductionKind::Sum => return Fold { op: LaneOp::Add, bits: 32, signed: true, neutral: 0 },
            ReductionKind::Min => (LaneOp::Min(signed), all.high),
            ReductionKind::Max => (LaneOp::Max(signed), all.low),
            ReductionKind::Bits(op) => (LaneOp::Bits(op), if op == BitOp::And { all.wrap(-1) } else { 0 }),
        };
        Fold { op, bits, signed, neutral }
    }

    /// The partial register of a reduction, and its pattern after no iteration.
    pub(super) fn reduce(&mut self, reduction: Reduction) -> Outcome<(Value, i64)> {
        self.program.enter(self.program.latch());
        if reduction.kind == ReductionKind::Sum {
            let mut terms = Vec::new();
            self.flatten(reduction.value, 1, reduction.bits, &mut terms);
            return Ok((self.unit.sum_over_trips(self, &terms, reduction.bits)?, 0));
        }
        let fold = self.fold_of(reduction);
        if fold.bits > 32 {
            return Err("minima and maxima of 64 bits");
        }
        let value = self.where_active(reduction.value, fold.neutral);
        let regs = self.value(value, fold.bits)?;
        let start = self.constant(fold.neutral, fold.bits)?[0];
        Ok((self.unit.fold_over_trips(self, fold.op, &regs, fold.bits, start)?, replicated(fold.neutral, fold.bits)))
    }

    /// Lists the terms of a sum, nested ones too, each zero in lanes that do not run.
    fn flatten(&mut self, node: NodeId, factor: i128, bits: u32, terms: &mut Vec<(NodeId, i128)>) {
        let node = self.graph.low_bits_of(node, bits);
        match self.graph[self.graph.unassumed(node)].clone() {
            Node::Sum(inner, constant) if self.exact_bits(node) > 16 || inner.len() == 1 => {
                for (term, own) in inner {
                    self.flatten(term, factor * own, bits, terms);
                }
                if constant != 0 {
                    let one = self.graph.constant(1);
                    terms.push((self.where_active(one, 0), factor * constant));
                }
            }
            Node::Mul(a, b) if self.version.active_lanes.is_some() => {
                let masked = self.where_active(a, 0);
                terms.push((self.graph.add(Node::Mul(masked, b)), factor));
            }
            _ => terms.push((self.where_active(node, 0), factor)),
        }
    }

    /// The lanes that run in a partial trip.
    pub fn active_mask(&mut self) -> Option<NodeId> {
        let bounds = Bounds::new(1, i128::from(self.version.lanes) - 1);
        let count = self.graph.leaf(Node::Uniform(self.version.active_lanes?), bounds, Program::setup());
        let lane = self.lane();
        Some(self.graph.add(Node::Greater(count, lane)))
    }

    fn where_active(&mut self, node: NodeId, otherwise: i128) -> NodeId {
        let Some(active) = self.active_mask() else { return node };
        let otherwise = self.graph.constant(otherwise);
        self.graph.add(Node::Select(active, node, otherwise))
    }

    pub(super) fn merge_partials(&mut self, a: &[Value], b: &[Value]) -> Vec<Value> {
        let each = self.kernel.reductions.iter().zip(a.iter().zip(b));
        each.map(|(&reduction, (&a, &b))| {
            let fold = self.fold_of(reduction);
            self.combine(fold.op, fold.bits, &[a], &[b]).expect("the loop used the same operation")[0]
        })
        .collect()
    }
}

/// Running totals, one for each kind of instruction and factor that a sum's terms need.
pub struct Totals<Kind> {
    pub entries: Vec<Total<Kind>>,
}

pub struct Total<Kind> {
    pub kind: Kind,
    pub factor: i128,
    carried: Value,
    pub now: Value,
}

impl<Kind: Copy + PartialEq> Totals<Kind> {
    pub fn new() -> Self {
        Self { entries: Vec::new() }
    }

    /// Replaces a total, which starts as `zero`, with what `add` makes of it.
    pub fn update(
        &mut self,
        l: &mut Lowering,
        (kind, factor): (Kind, i128),
        zero: Value,
        add: impl FnOnce(&mut Lowering, Value) -> Value,
    ) {
        let index = self.entries.iter().position(|total| (total.kind, total.factor) == (kind, factor));
        let index = index.unwrap_or_else(|| {
            let carried = l.carried(zero);
            self.entries.push(Total { kind, factor, carried, now: carried });
            self.entries.len() - 1
        });
        self.entries[index].now = add(l, self.entries[index].now);
    }

    /// Carries the totals round the loop, and goes on to the finish section.
    pub fn close(&self, l: &mut Lowering) {
        for total in &self.entries {
            l.carry(total.carried, total.now);
        }
        l.program.enter(l.program.finish());
    }
}
