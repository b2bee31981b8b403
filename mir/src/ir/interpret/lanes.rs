//! The operations that touch no memory.

use super::{Lanes, Result};
use crate::ir::evaluate::{signed, unsigned};
use crate::ir::float::{half_from_f64, half_to_f64};
use crate::ir::{BinaryOp, CastOp, Dfg, FloatPredicate, Inst, IntPredicate, Intrinsic, Op, Type};
use smallvec::{SmallVec, smallvec};

/// A value's bytes in memory, where lanes follow each other without padding.
pub(super) fn pack(lanes: &[i128], ty: Type) -> SmallVec<[u8; 16]> {
    let bits = ty.lane_bits() as usize;
    if bits.is_multiple_of(8) {
        return lanes.iter().flat_map(|lane| lane.to_le_bytes().into_iter().take(bits / 8)).collect();
    }
    let mut bytes = smallvec![0; ty.bytes() as usize];
    for bit in 0..lanes.len() * bits {
        bytes[bit / 8] |= ((lanes[bit / bits] >> (bit % bits) & 1) as u8) << (bit % 8);
    }
    bytes
}

pub(super) fn unpack(bytes: &[u8], ty: Type) -> Lanes {
    let bits = ty.lane_bits() as usize;
    let lane = |first: usize| match bits % 8 {
        0 => bytes[first / 8..][..bits / 8].iter().rfold(0, |sum, &byte| sum << 8 | i128::from(byte)),
        _ => (first..first + bits).rfold(0, |sum, bit| sum << 1 | i128::from(bytes[bit / 8] >> (bit % 8) & 1)),
    };
    (0..ty.lanes() as usize).map(|index| signed(lane(index * bits), bits as u32)).collect()
}

fn to_float(lane: i128, bits: u32) -> f64 {
    match bits {
        16 => half_to_f64(lane as u16),
        32 => f32::from_bits(lane as u32).into(),
        _ => f64::from_bits(lane as u64),
    }
}

/// A double has more than twice the digits of the narrower types, so the basic operations round as theirs would.
fn from_float(number: f64, bits: u32) -> i128 {
    match bits {
        16 => half_from_f64(number).into(),
        32 => (number as f32).to_bits().into(),
        _ => number.to_bits().into(),
    }
}

pub(super) fn binary(op: BinaryOp, a: i128, b: i128, ty: Type) -> Result<i128> {
    let bits = ty.lane_bits();
    let float = |operation: fn(f64, f64) -> f64| {
        signed(from_float(operation(to_float(a, bits), to_float(b, bits)), bits), bits)
    };
    Ok(match op {
        BinaryOp::FAdd => float(|x, y| x + y),
        BinaryOp::FSub => float(|x, y| x - y),
        BinaryOp::FMul => float(|x, y| x * y),
        BinaryOp::FDiv => float(|x, y| x / y),
        BinaryOp::FRem => float(|x, y| x % y),
        BinaryOp::FMin => float(f64::min),
        BinaryOp::FMax => float(f64::max),
        _ if op.is_int_division() && b == 0 => return Err("a number is divided by zero".to_owned()),
        _ => op.evaluate_wide(a, b, bits).unwrap_or(0),
    })
}

fn compare(predicate: IntPredicate, a: i128, b: i128) -> bool {
    let order = if predicate.is_signed() { a.cmp(&b) } else { (a as u128).cmp(&(b as u128)) };
    predicate.holds(1 + order as i64, 1)
}

fn cast(op: CastOp, lane: i128, from: u32, to: u32) -> i128 {
    match op {
        CastOp::Trunc | CastOp::SExt | CastOp::Bitcast => lane,
        CastOp::ZExt | CastOp::PtrToInt | CastOp::IntToPtr => unsigned(lane, from) as i128,
        CastOp::FpTrunc | CastOp::FpExt => from_float(to_float(lane, from), to),
        CastOp::FpToSi => to_float(lane, from) as i128,
        CastOp::FpToUi => to_float(lane, from) as u128 as i128,
        // Going through a double would round twice.
        CastOp::SiToFp if to == 32 => (lane as f32).to_bits().into(),
        CastOp::UiToFp if to == 32 => (unsigned(lane, from) as f32).to_bits().into(),
        CastOp::SiToFp => from_float(lane as f64, to),
        CastOp::UiToFp => from_float(unsigned(lane, from) as f64, to),
    }
}

pub(super) fn compute(dfg: &Dfg, inst: &Inst, args: &[&[i128]]) -> Result<Lanes> {
    let source = inst.args.first().map_or(inst.ty, |&arg| dfg.ty(arg));
    let pick = |lanes: &[i128], index: i128| {
        usize::try_from(index).ok().and_then(|index| lanes.get(index).copied()).unwrap_or(0)
    };
    let position = |index: usize| unsigned(args[index][0], dfg.ty(inst.args[index]).bits()) as i128;
    Ok(match inst.op {
        Op::Select if args[0].len() == 1 => args[if args[0][0] != 0 { 1 } else { 2 }].into(),
        Op::Cast(CastOp::Bitcast) if source.bits() == inst.ty.bits() => unpack(&pack(args[0], source), inst.ty),
        Op::ExtractLane => smallvec![pick(args[0], position(1))],
        Op::InsertLane => {
            (0..).zip(args[0]).map(|(index, &lane)| if index == position(2) { args[1][0] } else { lane }).collect()
        }
        Op::Shuffle(mask) => {
            let both = [args[0], args[1]].concat();
            dfg.masks[mask].iter().map(|&index| pick(&both, index.into())).collect()
        }
        Op::Splat => smallvec![args[0][0]; inst.ty.lanes() as usize],
        Op::Reduce(op) => {
            smallvec![args[0][1..].iter().try_fold(args[0][0], |all, &lane| binary(op, all, lane, inst.ty))?]
        }
        _ => {
            let lane = |index: usize| {
                let operands = [0, 1, 2].map(|arg| args.get(arg).map_or(0, |lanes| lanes[index.min(lanes.len() - 1)]));
                compute_lane(inst, source.lane_bits(), operands).map(|lane| signed(lane, inst.ty.lane_bits()))
            };
            (0..inst.ty.lanes() as usize).map(lane).collect::<Result<_>>()?
        }
    })
}

fn compute_lane(inst: &Inst, source_bits: u32, [a, b, c]: [i128; 3]) -> Result<i128> {
    let (bits, float) = (inst.ty.lane_bits(), |lane| to_float(lane, source_bits));
    Ok(match inst.op {
        Op::Unary(op) => op.evaluate_wide(a, bits),
        Op::Binary(op) => binary(op, a, b, inst.ty)?,
        Op::Fma if bits == 32 => (float(a) as f32).mul_add(float(b) as f32, float(c) as f32).to_bits().into(),
        Op::Fma => from_float(float(a).mul_add(float(b), float(c)), bits),
        Op::ICmp(predicate) => compare(predicate, a, b).into(),
        Op::FCmp(predicate) => {
            let outcomes = [FloatPredicate::LESS, FloatPredicate::EQUAL, FloatPredicate::GREATER];
            let order = float(a).partial_cmp(&float(b));
            predicate
                .contains(order.map_or(FloatPredicate::UNORDERED, |order| outcomes[(order as i32 + 1) as usize]))
                .into()
        }
        Op::Cast(op) if op != CastOp::Bitcast => cast(op, a, source_bits, bits),
        Op::Select => [c, b][usize::from(a != 0)],
        Op::PtrAdd(scale) => a.wrapping_add(b.wrapping_mul(scale.into())),
        Op::Intrinsic(direction @ (Intrinsic::FunnelShiftLeft | Intrinsic::FunnelShiftRight)) => {
            let amount = (unsigned(c, bits) % u128::from(bits)) as u32;
            let left = if direction == Intrinsic::FunnelShiftLeft { amount } else { bits - amount };
            a.unbounded_shl(left) | unsigned(b, bits).unbounded_shr(bits - left) as i128
        }
        op => return Err(format!("{op:?} cannot be interpreted")),
    })
}
