//! Checks a function's structure, types and dominance.

use super::{AtomicOp, BinaryOp, Callee, CastOp, Function, Inst, Intrinsic, Module, Op, Type, UnaryOp, Value};
use crate::cfg::Block;
use crate::diagnostic::Diagnostic;
use cranelift_entity::EntityRef;

const UNLISTED: u32 = u32::MAX;

/// Checks the reachable blocks. An error points at the instruction's place in the input.
pub fn verify(module: &Module, function: &Function) -> Result<(), Diagnostic> {
    let Function { cfg, dfg, .. } = function;
    let fault = |value: Value, message: &str| {
        let text = super::print::instruction_text(module, function, value);
        Diagnostic::at(dfg[value].loc.offset, format!("{message}: `{text}`"))
    };
    let mut positions = vec![UNLISTED; dfg.values.len()];
    for &block in cfg.blocks() {
        if dfg.insts(block).is_empty() {
            return Err(Diagnostic::at(function.loc.offset, format!("{block} is reachable and empty")));
        }
        for (&value, position) in dfg.insts(block).iter().zip(0..) {
            if std::mem::replace(&mut positions[value.index()], position) != UNLISTED
                || dfg.block_of(value) != Some(block)
            {
                return Err(fault(value, "this instruction is listed twice, or in another block than its own"));
            }
        }
    }
    let dominators = cfg.dominators();
    let is_available = |arg: Value, block: Block, position: u32| match dfg.block_of(arg) {
        None => dfg[arg].op.is_constant() || matches!(dfg[arg].op, Op::Param(_)),
        Some(home) if home == block => positions[arg.index()] < position,
        Some(home) => positions[arg.index()] != UNLISTED && dominators.dominates(home, block),
    };
    for &block in cfg.blocks() {
        let (insts, preds) = (dfg.insts(block), cfg.preds(block));
        for (position, &value) in insts.iter().enumerate() {
            let inst = &dfg[value];
            let dominated = if inst.op == Op::Phi {
                if position > 0 && dfg[insts[position - 1]].op != Op::Phi {
                    return Err(fault(value, "phis must come first in their block"));
                } else if inst.args.len() != preds.len() || preds.is_empty() {
                    return Err(fault(value, "a phi needs one entry for each predecessor"));
                }
                inst.args
                    .iter()
                    .zip(preds)
                    .all(|(&arg, &pred)| !dominators.is_reachable(pred) || is_available(arg, pred, UNLISTED))
            } else {
                inst.args.iter().all(|&arg| is_available(arg, block, position as u32))
            };
            if !dominated {
                return Err(fault(value, "an operand's definition does not dominate this use"));
            } else if inst.op.is_terminator() != (position + 1 == insts.len()) {
                return Err(fault(value, "a block has one terminator, at its end"));
            } else if !is_well_typed(module, function, inst) {
                return Err(fault(value, "the operands or their types do not fit the operation"));
            } else if inst.op.is_terminator() && !fits_successors(function, inst.op, cfg.succs(block)) {
                return Err(fault(value, "the terminator does not fit its block's successors"));
            }
        }
    }
    Ok(())
}

fn fits_successors(function: &Function, op: Op, succs: &[Block]) -> bool {
    match op {
        Op::Jump => succs.len() == 1,
        Op::Branch => succs.len() == 2 && succs[0] != succs[1],
        Op::Switch(id) => {
            let switch = &function.dfg.cases[id];
            switch.cases.iter().map(|case| case.1).chain([switch.default]).all(|succ| (succ as usize) < succs.len())
        }
        Op::IndirectJump => !succs.is_empty(),
        _ => succs.is_empty(),
    }
}

fn ints(ty: Type) -> bool {
    ty.lane_type().is_int()
}

fn floats(ty: Type) -> bool {
    ty.lane_type().is_float()
}

fn pointers(ty: Type) -> bool {
    ty.lane_type().is_ptr()
}

fn suits(op: BinaryOp, ty: Type) -> bool {
    if op.is_float() { floats(ty) } else { ints(ty) }
}

/// Whether `condition` can choose among values of this type, as a whole or by lanes.
fn guards(condition: Type, ty: Type) -> bool {
    let has_bit_for_each_byte = ty.is_vector() && condition == Type::int_vector(1, ty.bytes());
    condition == Type::I1 || condition == ty.with_int_bits(1) || has_bit_for_each_byte
}

fn is_valid_cast(cast: CastOp, from: Type, to: Type) -> bool {
    let same_shape = from.with_int_bits(1) == to.with_int_bits(1);
    let order = from.bits().cmp(&to.bits());
    match cast {
        CastOp::Bitcast => order.is_eq() && from.bits() > 0 && pointers(from) == pointers(to),
        _ if !same_shape => false,
        CastOp::Trunc => ints(from) && ints(to) && order.is_gt(),
        CastOp::ZExt | CastOp::SExt => ints(from) && ints(to) && order.is_lt(),
        CastOp::FpTrunc => floats(from) && floats(to) && order.is_gt(),
        CastOp::FpExt => floats(from) && floats(to) && order.is_lt(),
        CastOp::FpToSi | CastOp::FpToUi => floats(from) && ints(to),
        CastOp::SiToFp | CastOp::UiToFp => ints(from) && floats(to),
        CastOp::PtrToInt => pointers(from) && ints(to) && order.is_eq(),
        CastOp::IntToPtr => ints(from) && pointers(to) && order.is_eq(),
    }
}

fn is_well_typed(module: &Module, function: &Function, inst: &Inst) -> bool {
    let (dfg, ty) = (&function.dfg, inst.ty);
    let args: smallvec::SmallVec<[Type; 4]> = inst.args.iter().map(|&arg| dfg.ty(arg)).collect();
    let (all_same, void) = (args.iter().all(|&arg| arg == ty), ty == Type::Void);
    let field = |whole, index: u32| module.field(whole, index.into()).map(|field| field.0);
    match (inst.op, &args[..]) {
        _ if args.contains(&Type::Void) => false,
        (Op::Phi, _) | (Op::Unary(UnaryOp::Freeze), [_]) => all_same,
        (Op::Unary(UnaryOp::FNeg | UnaryOp::FAbs), [_]) | (Op::Fma, [_, _, _]) => all_same && floats(ty),
        (Op::Unary(op), [_]) => all_same && ints(ty) && (op != UnaryOp::ByteSwap || ty.lane_bits().is_multiple_of(16)),
        (Op::Binary(op), [_, _]) => all_same && suits(op, ty),
        (Op::ICmp(_), &[a, b]) => a == b && (ints(a) || pointers(a)) && ty == a.with_int_bits(1),
        (Op::FCmp(_), &[a, b]) => a == b && floats(a) && ty == a.with_int_bits(1),
        (Op::Cast(cast), &[from]) => is_valid_cast(cast, from, ty),
        (Op::Select, &[condition, a, b]) => a == ty && b == ty && guards(condition, ty),
        (Op::PtrAdd(_), &[base, index]) => base == ty && pointers(ty) && index == ty.with_int_bits(ty.lane_bits()),

        (Op::Machine(_), _) => true,
        (Op::Intrinsic(intrinsic), _) => is_valid_intrinsic(intrinsic, ty, &args),
        (Op::Call(id), _) => {
            let call = &dfg.calls[id];
            let address = (call.callee == Callee::Indirect).then(|| module.pointer_type());
            call.signature.result.ty == ty
                && call.signature.params.iter().map(|param| param.ty).chain(address).eq(args.iter().copied())
        }
        (Op::ExtractLane, &[vector, index]) => vector.is_vector() && vector.lane_type() == ty && index.is_int(),
        (Op::InsertLane, &[vector, lane, index]) => {
            ty.is_vector() && vector == ty && lane == ty.lane_type() && index.is_int()
        }
        (Op::Shuffle(mask), &[a, b]) => {
            let (mask, sources) = (&dfg.masks[mask], -1..2 * a.lanes() as i32);
            let shaped = a == b && a.is_vector() && ty.is_vector() && a.element() == ty.element();
            shaped && mask.len() == ty.lanes() as usize && mask.iter().all(|lane| sources.contains(lane))
        }
        (Op::Splat, &[lane]) => ty.is_vector() && lane == ty.lane_type(),
        (Op::Reduce(op), &[vector]) => vector.is_vector() && vector.lane_type() == ty && suits(op, ty),
        (Op::ExtractField(index), &[whole]) => field(whole, index) == Some(ty),
        (Op::InsertField(index), &[whole, part]) => whole == ty && field(whole, index) == Some(part),
        (Op::Alloca { .. }, &[bytes]) => ty.is_ptr() && bytes.is_int(),
        (Op::Load(_), &[address]) => address.is_ptr() && !void,
        (Op::Store(_), &[address, _]) => address.is_ptr() && void,
        (Op::LoadIf(_), &[address, condition]) => address.is_ptr() && ty.bits() > 0 && guards(condition, ty),
        (Op::StoreIf(_), &[address, value, condition]) => {
            address.is_ptr() && void && value.bits() > 0 && guards(condition, value)
        }
        (Op::AtomicRmw(op, _), &[address, value]) => {
            let fits = match op {
                AtomicOp::Exchange => matches!(ty, Type::Scalar(_)),
                AtomicOp::Nand => ty.is_int(),
                AtomicOp::Combine(op) => suits(op, ty) && !ty.is_vector(),
            };
            address.is_ptr() && value == ty && fits
        }
        (Op::CompareExchange(_), &[address, a, b]) => {
            address.is_ptr() && a == ty && b == ty && (ty.is_int() || ty.is_ptr())
        }
        (Op::Fence | Op::Jump | Op::Unreachable, []) | (Op::Branch, [Type::I1]) => void,
        (Op::Switch(_), [value]) => value.is_int(),
        (Op::IndirectJump, [address]) => address.is_ptr(),
        (Op::Return, []) => function.signature.result.ty == Type::Void,
        (Op::Return, &[value]) => function.signature.result.ty == value,
        _ => false,
    }
}

fn is_valid_intrinsic(intrinsic: Intrinsic, ty: Type, args: &[Type]) -> bool {
    use Intrinsic::*;
    let void = ty == Type::Void;
    match (intrinsic, args) {
        (FunnelShiftLeft | FunnelShiftRight, [_, _, _]) => ints(ty) && args.iter().all(|&arg| arg == ty),
        (MemCopy { .. } | MemMove { .. }, [to, from, bytes]) => void && to.is_ptr() && from.is_ptr() && bytes.is_int(),
        (MemSet { .. }, [to, Type::I8, bytes]) => void && to.is_ptr() && bytes.is_int(),
        (VaStart | StackRestore | LifetimeStart | LifetimeEnd | Prefetch, [_]) | (VaCopy, [_, _]) => {
            void && args.iter().all(|arg| arg.is_ptr())
        }
        (StackSave | ThreadPointer, []) | (FrameAddress | ReturnAddress, [Type::I32]) => ty.is_ptr(),
        (ReadCycleCounter, []) => ty == Type::I64,
        (Assume, [Type::I1]) | (Trap | DebugTrap, []) => void,
        _ => false,
    }
}
