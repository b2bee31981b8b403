//! Keeps memory at an invariant address in a register while a loop runs: one load before it, one store at each exit.
//!
//! Nothing else in the loop may touch those bytes, and one of the accesses must be sure to run. If no store is sure
//! to run, a flag records whether one did, so that no byte is written that the program does not write.

use super::hoist::{EFFECT_LIMIT, Effects};
use super::simplify;
use crate::analysis::alias::Alias;
use hexweave_mir::cfg::{Block, Cfg, Loop};
use hexweave_mir::context::Context;
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::{Access, BinaryOp, Builder, Dfg, Function, Inst, Op, Type, Value};
use rustc_hash::FxHashMap;

/// More places than this in one loop would be spilled.
const PLACE_LIMIT: usize = 16;

struct Candidate {
    address: Value,
    ty: Type,
    access: Access,
    members: Vec<Value>,
    always_stores: bool,
}

pub fn run(function: &mut Function, context: &Context) -> Result<(), Diagnostic> {
    let mut alias = Alias::new(function, context.module);
    let Function { cfg, dfg, .. } = function;
    let (loops, mut changed) = (cfg.loops(), false);
    for id in loops.iter().rev() {
        let is_invariant_store = |&value: &Value| {
            let home = |address| dfg.block_of(dfg.resolve(address));
            dfg[value].op.is_store() && home(dfg[value].args[0]).is_none_or(|home| !loops.contains(id, home))
        };
        let stores: Vec<Value> =
            loops.blocks(id).iter().flat_map(|&block| dfg.insts(block)).copied().filter(is_invariant_store).collect();
        let Some(preheader) = cfg.preheader(id).filter(|_| !stores.is_empty()) else { continue };
        let mut exits: Vec<Block> = cfg.exit_edges(id).map(|edge| edge.1).collect();
        exits.sort_unstable();
        exits.dedup();
        let is_dedicated = |&exit: &Block| cfg.preds(exit).iter().all(|&pred| loops.contains(id, pred));
        let effects = Effects::of(cfg, dfg, id);
        if exits.len() > 4
            || !exits.iter().all(is_dedicated)
            || effects.writes.len() + effects.reads.len() > EFFECT_LIMIT
        {
            continue;
        }
        let mut promoted = 0;
        for store in stores {
            if promoted < PLACE_LIMIT
                && dfg[store].op.is_store()
                && let Some(candidate) = find_candidate(cfg, dfg, &mut alias, &effects, store)
            {
                rewrite(cfg, dfg, id, preheader, &exits, &candidate);
                (promoted, changed) = (promoted + 1, true);
            }
        }
    }
    if changed { simplify::run(function, context) } else { Ok(()) }
}

fn find_candidate(cfg: &Cfg, dfg: &Dfg, alias: &mut Alias, effects: &Effects, store: Value) -> Option<Candidate> {
    let (address, ty) = (dfg.resolve(dfg[store].args[0]), dfg.accessed_type(store));
    let mut candidate =
        Candidate { address, ty, access: dfg[store].op.access()?, members: Vec::new(), always_stores: false };
    let (mut others, mut always_accesses) = (Vec::new(), false);
    for &value in effects.writes.iter().chain(&effects.reads) {
        let inst = &dfg[value];
        let Some(access) = inst.op.access().filter(|_| dfg.resolve(inst.args[0]) == address) else {
            others.push(value);
            continue;
        };
        let has_lane_mask = matches!(inst.op, Op::StoreIf(_)) && dfg.ty(inst.args[2]) != Type::I1;
        if !access.is_plain() || dfg.accessed_type(value) != ty || has_lane_mask {
            return None;
        }
        if matches!(inst.op, Op::Load(_) | Op::Store(_)) && effects.always_runs(cfg, dfg.block_of(value)?) {
            always_accesses = true;
            candidate.always_stores |= inst.op.is_store();
        }
        let kept = &mut candidate.access;
        kept.align_log2 = kept.align_log2.min(access.align_log2);
        kept.tbaa = if kept.tbaa == access.tbaa { kept.tbaa } else { Default::default() };
        kept.scope = if kept.scope == access.scope { kept.scope } else { Default::default() };
        candidate.members.push(value);
    }
    let is_safe = always_accesses || (effects.always_runs(cfg, cfg.entry()) && alias.is_dereferenceable(dfg, store));
    // The address does not change in the loop, so a constant distance from it holds on every trip.
    let mut touches = |other: Value, member| match dfg[other].op.access() {
        Some(access) if access.is_plain() => alias.may_overlap(dfg, other, member),
        _ => alias.may_touch(dfg, other, member),
    };
    let is_shared = |&other: &Value| candidate.members.iter().any(|&member| touches(other, member));
    (is_safe && !others.iter().any(is_shared)).then_some(candidate)
}

/// Each block that edges meet in gets phis for the content and the flag; `simplify` drops those not needed.
fn rewrite(cfg: &Cfg, dfg: &mut Dfg, id: Loop, preheader: Block, exits: &[Block], candidate: &Candidate) {
    let &Candidate { address, ty, access, .. } = candidate;
    let (no, yes) = (dfg.int(Type::I1, 0), dfg.int(Type::I1, 1));
    let mut at_end: FxHashMap<Block, [Value; 2]> = FxHashMap::default();
    at_end.insert(preheader, [Builder::at_end(dfg, preheader).emit(Op::Load(access), ty, &[address]), no]);
    let mut merges = Vec::new();
    let mut enter = |dfg: &mut Dfg, at_end: &FxHashMap<Block, [Value; 2]>, block| match cfg.preds(block) {
        [only] => at_end[only],
        _ => {
            let phis = [ty, Type::I1].map(|ty| dfg.add_phi(block, ty, &[]));
            merges.push((block, phis));
            phis
        }
    };
    for &block in cfg.loops().blocks(id) {
        let [mut content, mut is_written] = enter(dfg, &at_end, block);
        for value in std::mem::take(&mut dfg.blocks[block].insts) {
            let Inst { op, ref args, .. } = dfg[value];
            let (stored, condition) = (args.get(1).copied(), args.get(2).copied());
            if op.access().is_none() || !candidate.members.contains(&value) {
                dfg.blocks[block].insts.push(value);
                continue;
            }
            match (op.is_store().then_some(stored).flatten(), condition) {
                (None, _) => dfg.replace(value, content),
                (Some(stored), None) => (content, is_written) = (stored, yes),
                (Some(stored), Some(condition)) => {
                    let mut builder = Builder::at_end(dfg, block);
                    content = builder.select(condition, stored, content);
                    is_written = builder.binary(BinaryOp::Or, is_written, condition);
                }
            }
            if op.is_store() {
                dfg.remove(value);
            }
        }
        at_end.insert(block, [content, is_written]);
    }
    for &exit in exits {
        let [content, is_written] = enter(dfg, &at_end, exit);
        let mut builder = Builder::after_phis(dfg, exit);
        match candidate.always_stores {
            true => builder.emit(Op::Store(access), Type::Void, &[address, content]),
            false => builder.emit(Op::StoreIf(access), Type::Void, &[address, content, is_written]),
        };
    }
    for (block, phis) in merges {
        for (index, phi) in phis.into_iter().enumerate() {
            dfg[phi].args = cfg.preds(block).iter().map(|pred| at_end[pred][index]).collect();
        }
    }
}
