//! Bounds on what the whole register of each integer holds, from one forward sweep.

use crate::isa::op;
use cranelift_entity::SecondaryMap;
use hexweave_mir::ir::{BinaryOp, CastOp, Dfg, Flags, Op, Type, UnaryOp, Value};
use hexweave_mir::range;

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

/// No promise is trusted, and no variable shift: what is poison in the IR is some number in a register.
fn binary(kind: BinaryOp, a: Range, b: Range, bits: u32) -> Option<Range> {
    let is_shift = matches!(kind, BinaryOp::Shl | BinaryOp::LShr | BinaryOp::AShr);
    let is_defined = !is_shift || b.least == b.most && (0..bits.into()).contains(&b.least);
    let [a, b] = [a, b].map(|each| range::Range::wrapping((each.least.into(), each.most.into()), bits));
    is_defined.then(|| a.binary(kind, b, Flags::empty())).map(|result| Range { least: result.min, most: result.max })
}
