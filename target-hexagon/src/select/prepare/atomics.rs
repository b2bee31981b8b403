//! Turns atomic updates into loops of a locked load and a conditional store. Bytes and halfwords update the word
//! that holds them.

use hexweave_mir::cfg::Block;
use hexweave_mir::ir::{AtomicOp, BinaryOp, Builder, CastOp, Function, IntPredicate, Op, Type, Value};

pub(super) fn run(function: &mut Function) {
    for block in function.cfg.all_blocks() {
        for position in (0..function.dfg.insts(block).len()).rev() {
            let value = function.dfg.insts(block)[position];
            if matches!(function.dfg[value].op, Op::AtomicRmw(..) | Op::CompareExchange(_)) {
                expand(function, block, position, value);
            }
        }
    }
    function.dfg.apply_replacements();
}

fn expand(function: &mut Function, block: Block, position: usize, update: Value) {
    let inst = function.dfg[update].clone();
    let bits = inst.ty.bits();
    let (int, unit) = (Type::int(bits), Type::int(bits.max(32)));
    let [load, store] = match bits {
        64 => ["llvm.hexagon.L4.loadd.locked", "llvm.hexagon.S4.stored.locked"],
        _ => ["llvm.hexagon.L2.loadw.locked", "llvm.hexagon.S2.storew.locked"],
    };
    let done = function.split_block(block, position);
    let attempt = function.cfg.add_block();

    let mut b = Builder { loc: inst.loc, ..Builder::at_end(&mut function.dfg, block) };
    let mut address = b.cast(CastOp::PtrToInt, inst.args[0], Type::I32);
    let shift = (bits < 32).then(|| {
        let byte = b.binary_const(BinaryOp::And, address, 3);
        address = b.binary_const(BinaryOp::And, address, -4);
        b.binary_const(BinaryOp::Shl, byte, 3)
    });
    function.jump(block, attempt);

    let mut b = Builder { loc: inst.loc, ..Builder::at_end(&mut function.dfg, attempt) };
    let whole = b.call_runtime(load, unit, &[address], true);
    let lowered = shift.map_or(whole, |shift| b.binary(BinaryOp::LShr, whole, shift));
    let old_bits = b.resize(lowered, bits, false);
    let old = b.cast(CastOp::Bitcast, old_bits, inst.ty);
    let (new, commit) = match inst.op {
        Op::AtomicRmw(AtomicOp::Exchange, _) => (inst.args[1], attempt),
        Op::AtomicRmw(AtomicOp::Combine(op), _) => (b.binary(op, old, inst.args[1]), attempt),
        Op::AtomicRmw(AtomicOp::Nand, _) => {
            let both = b.binary(BinaryOp::And, old, inst.args[1]);
            (b.binary_const(BinaryOp::Xor, both, -1), attempt)
        }
        _ => {
            let matches = b.compare(IntPredicate::Eq, old, inst.args[1]);
            let commit = function.cfg.add_block();
            function.branch(attempt, matches, commit, done);
            (inst.args[2], commit)
        }
    };

    let mut b = Builder { loc: inst.loc, ..Builder::at_end(&mut function.dfg, commit) };
    let mut new = b.cast(CastOp::Bitcast, new, int);
    if let Some(shift) = shift {
        let changed = b.binary(BinaryOp::Xor, new, old_bits);
        let changed = b.resize(changed, 32, false);
        let changed = b.binary(BinaryOp::Shl, changed, shift);
        new = b.binary(BinaryOp::Xor, whole, changed);
    }
    let stored = b.call_runtime(store, Type::I1, &[address, new], true);
    function.branch(commit, stored, done, attempt);
    function.dfg.replace(update, old);
}
