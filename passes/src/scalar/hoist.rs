//! Moves invariant instructions to their loop's preheader.
//!
//! A load moves if nothing in the loop may write its bytes, and it either runs whenever the loop is entered or
//! cannot fault. A division moves only if it cannot trap or is sure to run.

use crate::analysis::alias::{Alias, writes_memory};
use hexweave_mir::cfg::{Block, Cfg, Loop};
use hexweave_mir::context::Context;
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::{Builder, Dfg, Function, Op, Value};

/// No access is tested against a loop with more memory instructions than this.
pub(super) const EFFECT_LIMIT: usize = 256;

/// Whether a pure instruction may run where the program would not have run it.
pub fn is_speculatable(dfg: &Dfg, value: Value) -> bool {
    match dfg[value].op {
        Op::Binary(op) if op.is_int_division() => {
            dfg.as_const(dfg[value].args[1]).is_some_and(|by| by != 0 && by != -1)
        }
        op => op.is_pure(),
    }
}

/// What a loop does besides computing values.
pub(super) struct Effects {
    pub writes: Vec<Value>,
    pub reads: Vec<Value>,
    /// The lowest block that runs on the way to every exit and back edge, unless something may stop the loop midway.
    certain: Option<Block>,
}

impl Effects {
    pub fn of(cfg: &Cfg, dfg: &Dfg, id: Loop) -> Self {
        let (loops, header) = (cfg.loops(), cfg.loops().header(id));
        let ends_trip =
            |&block: &Block| cfg.succs(block).iter().any(|&succ| succ == header || !loops.contains(id, succ));
        let ends = loops.blocks(id).iter().copied().filter(ends_trip);
        let certain = ends.reduce(|a, b| cfg.dominators().common_dominator(a, b));
        let mut effects = Self { writes: Vec::new(), reads: Vec::new(), certain };
        for &value in loops.blocks(id).iter().flat_map(|&block| dfg.insts(block)) {
            let may_stop = match dfg[value].op {
                op if op.is_pure() || op == Op::Phi || op.is_terminator() => continue,
                Op::Call(call) => !dfg.calls[call].will_return,
                op => op.access().is_some_and(|access| !access.is_plain()),
            };
            effects.certain = effects.certain.filter(|_| !may_stop);
            if writes_memory(dfg, value) { &mut effects.writes } else { &mut effects.reads }.push(value);
        }
        effects
    }

    /// Whether a block of the loop runs whenever the loop is entered.
    pub fn always_runs(&self, cfg: &Cfg, block: Block) -> bool {
        self.certain.is_some_and(|certain| cfg.dominators().dominates(block, certain))
    }
}

pub fn run(function: &mut Function, context: &Context) -> Result<(), Diagnostic> {
    let mut alias = Alias::new(function, context.module);
    let Function { cfg, dfg, .. } = function;
    let loops = cfg.loops();
    for id in loops.iter().rev() {
        let Some(preheader) = cfg.preheader(id) else { continue };
        let mut effects = None;
        for &block in loops.blocks(id).iter().filter(|&&block| loops.loop_of(block) == Some(id)) {
            let mut has_moved = false;
            for index in 0..dfg.insts(block).len() {
                let value = dfg.insts(block)[index];
                let is_outside = |&arg: &Value| dfg.block_of(arg).is_none_or(|home| !loops.contains(id, home));
                let op = dfg[value].op;
                if !(op.is_pure() || op.is_load()) || !dfg[value].args.iter().all(is_outside) {
                    continue;
                }
                let can_move = is_speculatable(dfg, value) || {
                    let effects = effects.get_or_insert_with(|| Effects::of(cfg, dfg, id));
                    let is_safe =
                        effects.always_runs(cfg, block) || (op.is_load() && alias.is_dereferenceable(dfg, value));
                    is_safe
                        && op.access().is_none_or(|access| {
                            access.is_plain()
                                && effects.writes.len() <= EFFECT_LIMIT
                                && !effects.writes.iter().any(|&write| alias.may_write(dfg, write, value))
                        })
                };
                if can_move {
                    Builder::at_end(dfg, preheader).keep(value);
                    has_moved = true;
                }
            }
            if has_moved {
                let values = &dfg.values;
                dfg.blocks[block].insts.retain(|&value| values[value].block == block.into());
            }
        }
    }
    Ok(())
}
