//! Bounds on what the whole register of each integer holds, from one forward sweep.

use crate::isa::op;
use cranelift_entity::SecondaryMap;
use hexweave_mir::ir::{BinaryOp, CastOp, Dfg, Op, Type, UnaryOp, Value};

/// The least and the greatest content of a register or pair, read as signed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::select) struct Range {
    pub least: i64,
    pub most: i64,
}

impl Range {
    /// Every number that `bits` bits hold. An unsigned width is below 64.
    pub fn of_width(bits: u32, signed: bool) -> Self {
        let least = if signed { -1 << (bits - 1) } else { 0 };
        Self { least, most: if signed { !least } else { !(-1 << bits) } }
    }

    fn any(ty: Type) -> Self {
        Self::of_width(if ty.bits() > 32 { 64 } else { 32 }, true)
    }

    pub fn fits(self, bits: u32, signed: bool) -> bool {
        let all = Self::of_width(bits, signed);
        all.least <= self.least && self.most <= all.most
    }

    fn join(self, other: Self) -> Self {
        Self { least: self.least.min(other.least), most: self.most.max(other.most) }
    }
}

#[derive(Default)]
pub(in crate::select) struct Ranges(SecondaryMap<Value, Option<Range>>);

impl Ranges {
    pub fn get(&self, dfg: &Dfg, value: Value) -> Range {
        match dfg[value].op {
            Op::Const(number) if !dfg.ty(value).is_vector() => Range { least: number, most: number },
            _ => self.0[value].unwrap_or_else(|| Range::any(dfg.ty(value))),
        }
    }

    pub(super) fn set(&mut self, value: Value, range: Range) {
        self.0[value] = Some(range);
    }

    /// Works out an instruction's range from those of its arguments.
    pub(super) fn infer(&mut self, dfg: &Dfg, value: Value) {
        let any = Range::any(dfg.ty(value));
        let fits = |range: &Range| any.join(*range) == any;
        self.0[value] = if dfg.ty(value).is_int() { self.inferred(dfg, value).filter(fits) } else { None };
    }

    fn inferred(&self, dfg: &Dfg, value: Value) -> Option<Range> {
        let inst = &dfg[value];
        let arg = |index: usize| self.get(dfg, dfg.resolve(inst.args[index]));
        let span = |least, most| Some(Range { least, most });
        match inst.op {
            Op::Binary(kind) => binary(kind, arg(0), arg(1), inst.ty.bits().max(32)),
            Op::Select => Some(arg(1).join(arg(2))),
            Op::Phi => (0..inst.args.len()).map(arg).reduce(Range::join),
            Op::Unary(UnaryOp::Abs) => span(0, arg(0).least.checked_neg()?.max(arg(0).most)),
            Op::Cast(CastOp::ZExt) if dfg.ty(inst.args[0]) == Type::I1 => span(0, 1),
            Op::Cast(CastOp::SExt) if dfg.ty(inst.args[0]) == Type::I1 => span(-1, 0),
            Op::Cast(CastOp::ZExt) if arg(0).least < 0 => Some(Range::of_width(32, false)),
            Op::Cast(CastOp::ZExt | CastOp::SExt | CastOp::Trunc) => Some(arg(0)),
            Op::Machine(op::A2_sxtb | op::A2_satb) => Some(Range::of_width(8, true)),
            Op::Machine(op::A2_satub | op::C2_tfrpr) => Some(Range::of_width(8, false)),
            Op::Machine(op::A2_satuh | op::A2_zxth) => Some(Range::of_width(16, false)),
            Op::Machine(op::A2_sxth | op::A2_sath | op::A2_addh_l16_sat_ll | op::A2_subh_l16_sat_ll) => {
                Some(Range::of_width(16, true))
            }
            Op::Machine(op::S2_cl0 | op::S2_ct0 | op::S2_cl0p | op::S2_ct0p | op::S5_popcountp) => span(0, 64),
            _ => None,
        }
    }
}

/// The range of the exact result, which the caller discards if it could wrap.
fn binary(kind: BinaryOp, a: Range, b: Range, bits: u32) -> Option<Range> {
    use BinaryOp::*;
    let span = |least, most| Some(Range { least, most });
    let amount = (b.least == b.most && (0..i64::from(bits).min(63)).contains(&b.least)).then_some(b.least);
    let (a_is_natural, b_is_natural) = (a.least >= 0, b.least >= 0);
    let joined = a.join(b);
    // The ones below the sign bits that both share.
    let magnitude = (u64::MAX.unbounded_shr(((!joined.least).max(0) | joined.most.max(0)).leading_zeros())) as i64;
    match kind {
        Add => span(a.least.checked_add(b.least)?, a.most.checked_add(b.most)?),
        Sub => span(a.least.checked_sub(b.most)?, a.most.checked_sub(b.least)?),
        Mul => {
            let corners = [(a.least, b.least), (a.least, b.most), (a.most, b.least), (a.most, b.most)];
            let products = corners.map(|(x, y)| x.checked_mul(y).map(|product| Range { least: product, most: product }));
            products.into_iter().reduce(|x, y| Some(x?.join(y?)))?
        }
        Shl => span(a.least.checked_mul(1 << amount?)?, a.most.checked_mul(1 << amount?)?),
        LShr if !a_is_natural => amount.filter(|&amount| amount > 0).map(|amount| Range::of_width(bits - amount as u32, false)),
        AShr | LShr => amount.map(|amount| Range { least: a.least >> amount, most: a.most >> amount }),
        And | UMin if a_is_natural && b_is_natural => span(0, a.most.min(b.most)),
        And | UMin if a_is_natural || b_is_natural => span(0, if a_is_natural { a.most } else { b.most }),
        And | Or | Xor => span(if joined.least < 0 { !magnitude } else { 0 }, magnitude),
        SMin => span(joined.least, a.most.min(b.most)),
        SMax => span(a.least.max(b.least), joined.most),
        UMin | UMax => Some(joined),
        _ => None,
    }
}
