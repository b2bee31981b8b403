//! The loops that can be widened, and the edits that all reshaping passes share.

use hexweave_mir::cfg::{Block, Loop};
use hexweave_mir::context::{Context, OptLevel};
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::{Builder, Dfg, Function, IntPredicate, Op, Type, Value};

use super::clone::can_clone;
use crate::analysis::scev::{Expr, Scev};
use crate::legalize::stack_slots;
use crate::scalar::{canonical_loops, hoist, promote, simplify};

/// A loop with one latch that ends in a branch. It holds blocks and not a [`Loop`], so it outlives edits elsewhere.
#[derive(Clone, Debug)]
pub struct Shape {
    /// In reverse postorder, the header first.
    pub blocks: Vec<Block>,
    pub latch: Block,
    pub depth: u32,
}

impl Shape {
    pub fn of(function: &Function, id: Loop) -> Option<Self> {
        let (cfg, dfg) = (&function.cfg, &function.dfg);
        let latch = cfg.latch(id).filter(|_| cfg.preheader(id).is_some())?;
        let blocks = cfg.loops().blocks(id);
        can_clone(dfg, blocks).then(|| Self { blocks: blocks.to_vec(), latch, depth: cfg.loops().depth(id) })
    }

    pub fn header(&self) -> Block {
        self.blocks[0]
    }

    pub fn preheader(&self, function: &Function) -> Block {
        let preds = function.cfg.preds(self.header());
        preds[usize::from(preds[0] == self.latch)]
    }

    /// Where the latch leaves to.
    pub fn exit(&self, function: &Function) -> Block {
        let succs = function.cfg.succs(self.latch);
        succs[usize::from(succs[0] == self.header())]
    }

    /// Whether a run-time check inside the loop has left facts that hold only within one of its trips.
    pub fn has_inner_scopes(&self, dfg: &Dfg) -> bool {
        self.insts(dfg)
            .filter_map(|value| dfg[value].op.access())
            .any(|access| !access.scope.holds_throughout(self.depth))
    }

    /// Drops the facts that do not hold between the trips of the loop of this depth.
    pub fn forget_scopes(&self, dfg: &mut Dfg, depth: u32) {
        for value in self.insts(dfg).collect::<Vec<_>>() {
            if let Some(access) = dfg[value].op.access_mut().filter(|access| !access.scope.holds_throughout(depth)) {
                access.scope = Default::default();
            }
        }
    }

    pub fn insts<'d>(&'d self, dfg: &'d Dfg) -> impl Iterator<Item = Value> + Clone + 'd {
        self.blocks.iter().flat_map(|&block| dfg.insts(block)).copied()
    }
}

/// How often a loop that only its latch leaves runs, as a 32-bit number other than 0.
pub fn trips<'a>(scev: &mut Scev<'a, '_>, id: Loop) -> Option<Expr<'a>> {
    let (count, latch) = (scev.count(id), scev.function.cfg.latch(id)?);
    let dfg = &scev.function.dfg;
    // A 32-bit counter that is stepped on every trip and never wraps cannot do so 2^32 times.
    let is_stepped = |&value: &Value| {
        let steps_phi = |&arg: &Value| scev.header_inputs(arg).is_some_and(|(own, _, next)| own == id && next == value);
        let keeps_order = [true, false].into_iter().any(|signed| scev.never_wraps(value, id, signed));
        dfg.ty(value).bits() == 32 && dfg[value].args.iter().any(steps_phi) && keeps_order
    };
    let is_short = count.max? < u32::MAX.into()
        || count.exact?.bits() == 32 && count.exits.iter().any(|exit| dfg[exit.test].args.iter().any(is_stepped));
    let fits = is_short && count.exits.iter().all(|exit| exit.exiting == latch);
    count.exact.filter(|_| fits).map(|backedges| scev.extend_under(backedges, 32, false, count.guards) + 1)
}

/// Makes a latch go round again, or not, whatever it computes.
pub fn decide_latch(function: &mut Function, latch: Block, header: Block, stays: bool) {
    let goes_first = (function.cfg.succs(latch)[0] == header) == stays;
    let branch = function.dfg.terminator(latch);
    function.dfg[branch].args[0] = function.dfg.int(Type::I1, goes_first.into());
}

/// Makes a loop run `trips` times, by a counter of its own.
pub fn count_down(function: &mut Function, header: Block, latch: Block, trips: Value) {
    let Function { cfg, dfg, .. } = function;
    let counter = dfg.add_phi(header, Type::I32, &[]);
    let mut builder = Builder::at_end(dfg, latch);
    let left = builder.binary_const(hexweave_mir::ir::BinaryOp::Add, counter, -1);
    let predicate = if cfg.succs(latch)[0] == header { IntPredicate::Ne } else { IntPredicate::Eq };
    let test = builder.compare_const(predicate, left, 0);
    let branch = dfg.terminator(latch);
    dfg[branch].args[0] = test;
    dfg[counter].args = cfg.preds(header).iter().map(|&pred| if pred == latch { left } else { trips }).collect();
}

/// The instructions of some blocks that do work.
pub fn size_of(dfg: &Dfg, blocks: impl IntoIterator<Item = Block>) -> usize {
    let insts = blocks.into_iter().flat_map(|block| dfg.insts(block));
    insts.filter(|&&value| !matches!(dfg[value].op, Op::Phi | Op::Jump | Op::Cast(_))).count()
}

/// Whether the function may grow to become faster.
pub fn wants_speed(function: &Function, context: &Context) -> bool {
    context.options.opt_level == OptLevel::Speed && !function.attributes.optimize_for_size
}

/// Folds what a transformation has exposed, and restores the canonical form.
pub fn tidy(function: &mut Function, context: &Context) -> Result<(), Diagnostic> {
    simplify::run(function, context)?;
    canonical_loops::canonicalize(function);
    Ok(())
}

/// As [`tidy`], after a transformation that makes the addresses of accesses constant or invariant.
pub fn tidy_and_hoist(function: &mut Function, context: &Context) -> Result<(), Diagnostic> {
    tidy(function, context)?;
    stack_slots::run(function, context)?;
    hoist::run(function, context)?;
    promote::run(function, context)
}
