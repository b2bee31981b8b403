//! Keeps values safe across the second return of a call such as `setjmp`.
//!
//! On the way to that return, which no edge shows, a value seems dead and its spill slot may be reused. So in a
//! function with such a call, every value that outlives its block lives in a slot of its own.

use hexweave_mir::ir::{Access, Builder, Function, Inst, Op, Type, Value};
use rustc_hash::FxHashMap;

pub(super) fn run(function: &mut Function) {
    if function.dfg.calls.values().all(|call| !call.returns_twice) {
        return;
    }
    let entry = function.cfg.entry();
    let is_fixed_slot = |inst: &Inst, function: &Function| {
        matches!(inst.op, Op::Alloca { .. }) && function.dfg.as_const(inst.args[0]).is_some()
    };
    let (mut slots, rest): (Vec<Value>, Vec<Value>) =
        function.dfg.insts(entry).iter().partition(|&&value| is_fixed_slot(&function.dfg[value], function));
    function.dfg.blocks[entry].insts = rest;
    for &slot in &slots {
        function.dfg[slot].block = None.into();
    }
    for block in function.cfg.all_blocks() {
        for position in (0..function.dfg.insts(block).len()).rev() {
            if matches!(function.dfg[function.dfg.insts(block)[position]].op, Op::Call(call) if function.dfg.calls[call].returns_twice)
            {
                let rest = function.split_block(block, position + 1);
                function.jump(block, rest);
            }
        }
    }

    let Function { dfg, cfg, params, .. } = function;
    let access = |ty: Type| Access { volatile: true, ..Access::aligned(ty.bytes().next_power_of_two()) };
    let mut homes = FxHashMap::default();
    let mut reload = |b: &mut Builder, value: Value| {
        let (ty, is_param) = (b.dfg.ty(value), matches!(b.dfg[value].op, Op::Param(_)));
        let is_foreign = b.dfg.block_of(value).or(is_param.then_some(entry)).is_some_and(|home| home != b.block);
        if !is_foreign || ty.bits() == 0 || ty.is_vector() && ty.lane_bits() == 1 {
            return value;
        }
        let home = *homes.entry(value).or_insert_with(|| {
            let (op, bytes) = (Op::Alloca { align_log2: access(ty).align_log2 }, b.int(Type::I32, ty.bytes().into()));
            *slots.push_mut(b.dfg.create(entry, Inst::new(op, Type::PTR32, &[bytes])))
        });
        b.emit(Op::Load(access(ty)), ty, &[home])
    };
    for &block in cfg.blocks() {
        let insts = std::mem::take(&mut dfg.blocks[block].insts);
        let mut b = Builder::at_end(dfg, block);
        for value in insts {
            let count = if b.dfg[value].op == Op::Phi { 0 } else { b.dfg[value].args.len() };
            for index in 0..count {
                let arg = b.dfg[value].args[index];
                b.dfg[value].args[index] = reload(&mut b, arg);
            }
            b.keep(value);
        }
    }
    for &block in cfg.blocks() {
        for phi in dfg.phis(block).to_vec() {
            for (index, &pred) in cfg.preds(block).iter().enumerate() {
                let arg = dfg[phi].args[index];
                dfg[phi].args[index] = reload(&mut Builder::at_end(dfg, pred), arg);
            }
        }
    }
    for &block in cfg.blocks() {
        let insts = std::mem::take(&mut dfg.blocks[block].insts);
        let mut b = Builder::at_end(dfg, block);
        let mut unsaved: Vec<Value> = if block == entry { params.clone() } else { Vec::new() };
        for &slot in slots.iter().filter(|_| block == entry) {
            b.keep(slot);
        }
        for value in insts {
            if b.dfg[value].op != Op::Phi {
                for (value, &home) in unsaved.drain(..).filter_map(|value| Some((value, homes.get(&value)?))) {
                    b.emit(Op::Store(access(b.dfg.ty(value))), Type::Void, &[home, value]);
                }
            }
            unsaved.push(b.keep(value));
        }
    }
}
