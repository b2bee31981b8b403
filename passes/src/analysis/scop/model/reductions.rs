//! Recognises reductions, in registers and in memory.

use cranelift_entity::SecondaryMap;
use hexweave_mir::cfg::Loop;
use hexweave_mir::ir::{BinaryOp, Dfg, Flags, Function, Op, Value};

use super::{Access, AccessKind, Reduction};

/// Longer chains of updates are not followed.
const LONGEST_CHAIN: usize = 64;

/// The operator by which an instruction accumulates, and the arguments that may be the running value.
fn accumulation(dfg: &Dfg, value: Value) -> Option<(BinaryOp, &[Value])> {
    use BinaryOp::{Add, And, FAdd, FMax, FMin, FMul, FSub, Mul, Or, SMax, SMin, Sub, UMax, UMin, Xor};
    let args = &dfg[value].args;
    match dfg[value].op {
        Op::Binary(op @ (Add | Mul | And | Or | Xor | SMin | SMax | UMin | UMax | FAdd | FMul | FMin | FMax)) => {
            Some((op, args))
        }
        Op::Binary(Sub) => Some((Add, &args[..1])),
        Op::Binary(FSub) => Some((FAdd, &args[..1])),
        Op::Fma => Some((FAdd, &args[2..])),
        _ => None,
    }
}

/// Marks each load that only feeds one update, which is only stored back to the same elements, and that store.
pub(super) fn mark_in_memory(dfg: &Dfg, uses: &SecondaryMap<Value, u32>, accesses: &mut [Access]) {
    for store in 0..accesses.len() {
        let written = &accesses[store];
        if written.kind != AccessKind::MustWrite || !dfg[written.inst].op.is_store() {
            continue;
        }
        let update = dfg[written.inst].args[1];
        let Some((operator, inputs)) = accumulation(dfg, update).filter(|_| uses[update] == 1) else { continue };
        let feeds = |read: &Access| {
            inputs.contains(&read.inst)
                && uses[read.inst] == 1
                && (read.array, &read.relation) == (written.array, &written.relation)
        };
        if let Some(load) = accesses.iter().position(feeds) {
            accesses[load].reduction = Some(operator);
            accesses[store].reduction = Some(operator);
        }
    }
}

/// The phis of a loop's header whose values, inside the loop, only feed updates by one operator. `is_counter` tells
/// induction variables, which are no reductions.
pub(super) fn in_registers(function: &Function, id: Loop, mut is_counter: impl FnMut(Value) -> bool) -> Vec<Reduction> {
    let (dfg, loops) = (&function.dfg, function.cfg.loops());
    let header = loops.header(id);
    let insts = || loops.blocks(id).iter().flat_map(|&block| dfg.insts(block)).copied();
    let follow = |phi: Value| {
        let (mut chain, mut operator, mut reorderable) = (vec![phi], None, true);
        for inst in insts().filter(|&inst| inst != phi) {
            let linked = dfg[inst].args.iter().filter(|arg| chain.contains(arg)).count();
            if linked == 0 {
                continue;
            }
            if dfg[inst].op != Op::Phi {
                let (op, inputs) = accumulation(dfg, inst)?;
                if linked > 1 || !inputs.iter().any(|arg| chain.contains(arg)) || *operator.get_or_insert(op) != op {
                    return None;
                }
                reorderable &= dfg.ty(inst).lane_type().is_int() || dfg[inst].flags.contains(Flags::REASSOCIATE);
            }
            chain.push(inst);
            if chain.len() > LONGEST_CHAIN {
                return None;
            }
        }
        let is_closed = |&link: &Value| dfg[link].op != Op::Phi || dfg[link].args.iter().all(|arg| chain.contains(arg));
        let returns = chain.contains(&function.incoming(phi, function.cfg.latch(id)?));
        let is_shared =
            dfg.phis(header).iter().any(|&other| other != phi && dfg[other].args.iter().any(|arg| chain.contains(arg)));
        (returns && !is_shared && chain[1..].iter().all(is_closed)).then_some(Reduction {
            phi,
            header,
            operator: operator?,
            reorderable,
        })
    };
    dfg.phis(header).iter().copied().take(LONGEST_CHAIN).filter(|&phi| !is_counter(phi)).filter_map(follow).collect()
}
