//! The intrinsics that become several plain operations, or calls of the C library.

use super::Result;
use super::body::Body;
use super::calls::Call;
use crate::ir::BinaryOp::{self, AShr, Add, And, FAdd, FMax, FMin, FMul, LShr, Mul, Or, Shl, Sub, Xor};
use crate::ir::IntPredicate::{Eq, Ne, Sgt, Slt, Ugt, Ult};
use crate::ir::{Access, Builder, CastOp, Flags, FloatPredicate, Op, Type, UnaryOp, Value};

const LIBM: [&str; 33] = [
    "sqrt",
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
    "atan2",
    "sinh",
    "cosh",
    "tanh",
    "pow",
    "exp",
    "exp2",
    "exp10",
    "log",
    "log2",
    "log10",
    "floor",
    "ceil",
    "trunc",
    "rint",
    "nearbyint",
    "round",
    "roundeven",
    "lround",
    "llround",
    "lrint",
    "llrint",
    "ldexp",
    "powi",
    "minimum",
    "maximum",
];

impl Body<'_, '_> {
    /// Like [`Body::intrinsic`]. Ill-typed arguments give ill-typed operations, which the verifier refuses.
    pub fn expand(&mut self, name: &str, call: &Call) -> Result<Option<Option<Value>>> {
        let (ty, args, flags) = (call.site.signature.result.ty, &call.args[..], call.flags);
        if args.iter().any(|&arg| !(1..=128).contains(&self.function.dfg.ty(arg).lane_bits())) {
            return Ok(None);
        }
        let is_float =
            args.first().is_some_and(|&first| matches!(self.function.dfg.ty(first).lane_type(), Type::F32 | Type::F64));
        let mut out = self.out();
        let stated_access = |out: &Builder, align: &[Value], address: usize| match *align {
            [align] => Access::aligned(out.dfg.as_const(align).map_or(1, |align| align as u32 | 1 << 30)),
            _ => Access::aligned(call.site.signature.params[address].align),
        };
        let value = match (name, args) {
            (
                "expect"
                | "expect.with.probability"
                | "annotation"
                | "ptr.annotation"
                | "ssa.copy"
                | "arithmetic.fence",
                &[value, ..],
            ) => value,
            (
                "threadlocal.address" | "launder.invariant.group" | "strip.invariant.group" | "canonicalize",
                &[value],
            ) => value,
            ("is.constant" | "invariant.start" | "allow.runtime.check", _) if ty.bits() > 0 => out.int(ty, 0),
            ("get.rounding" | "flt.rounds", _) if ty.is_int() => out.int(ty, 1),
            ("objectsize", &[_, least, ..]) if ty.is_int() => {
                out.int(ty, -i64::from(out.dfg.as_const(least) == Some(0)))
            }
            // The choice is ours, and no target of ours fuses doubles.
            ("fmuladd", &[a, b, c]) if ty.lane_bits() != 32 => {
                let product = out.emit_with(Op::Binary(FMul), ty, &[a, b], flags);
                out.emit_with(Op::Binary(FAdd), ty, &[product, c], flags)
            }
            ("fmuladd", _) => out.emit_with(Op::Fma, ty, args, flags | Flags::CONTRACT),
            ("scmp" | "ucmp", &[a, b]) if ty.bits() > 0 => {
                let [above, below] = if name == "scmp" { [Sgt, Slt] } else { [Ugt, Ult] }.map(|predicate| {
                    let holds = out.compare(predicate, a, b);
                    out.resize(holds, ty.lane_bits(), false)
                });
                out.binary(Sub, above, below)
            }
            ("sshl.sat" | "ushl.sat", &[a, b]) => saturating_shift(&mut out, name == "sshl.sat", a, b),
            ("ptrmask", &[address, mask]) => {
                let number = out.emit(Op::Cast(CastOp::PtrToInt), out.dfg.ty(mask), &[address]);
                let masked = out.binary(And, number, mask);
                let distance = out.binary(Sub, masked, number);
                out.ptr_add(address, distance, 1)
            }
            ("copysign", &[magnitude, sign]) if is_float => {
                let magnitude = out.emit(Op::Unary(UnaryOp::FAbs), ty, &[magnitude]);
                let (magnitude, sign) = (out.as_int(magnitude), out.as_int(sign));
                let sign = out.binary_const(And, sign, -1 << (ty.lane_bits().clamp(1, 64) - 1));
                let both = out.binary(Or, magnitude, sign);
                out.cast(CastOp::Bitcast, both, ty)
            }
            ("is.fpclass", &[value, classes]) if is_float && let Some(classes) = out.dfg.as_const(classes) => {
                float_class(&mut out, value, classes)
            }
            ("fptosi.sat" | "fptoui.sat", &[value]) if is_float && (1..=64).contains(&ty.lane_bits()) => {
                saturating_conversion(&mut out, name == "fptosi.sat", value, ty)
            }
            ("masked.load", &[address, ref align @ .., mask, otherwise]) => {
                let loaded = out.emit(Op::LoadIf(stated_access(&out, align, 0)), ty, &[address, mask]);
                if out.dfg[otherwise].op == Op::Undef { loaded } else { out.select(mask, loaded, otherwise) }
            }
            ("masked.store", &[value, address, ref align @ .., mask]) => {
                out.emit(Op::StoreIf(stated_access(&out, align, 1)), ty, &[address, value, mask])
            }
            ("clear_cache", &[_, _]) => out.call_runtime("__clear_cache", ty, args, true),
            (_, &[a, b])
                if let Some(pair) =
                    name.strip_suffix(".with.overflow").and_then(|stem| with_overflow(&mut out, stem, a, b)) =>
            {
                self.tuple(&pair)?
            }
            ("frexp" | "modf" | "sincos", &[value]) if is_float && !out.dfg.ty(value).is_vector() => {
                self.libm_with_outputs(name, value)?
            }
            _ if is_float && LIBM.contains(&name) && ty.bits() > 0 => libm(&mut out, name, ty, args),
            _ => return Ok(None),
        };
        Ok(Some(Some(value)))
    }

    /// A float reduction with a start value, in the order that the flags ask.
    pub fn reduce_from(&mut self, op: BinaryOp, start: Value, vector: Value, flags: Flags) -> Option<Value> {
        let mut out = self.out();
        let (ty, Type::Vector(_, lanes)) = (out.dfg.ty(start), out.dfg.ty(vector)) else { return None };
        let is_neutral = ty.is_float() && start == out.dfg.float(ty, if op == FAdd { -0.0 } else { 1.0 });
        if !is_neutral && !flags.contains(Flags::REASSOCIATE) {
            return Some((0..lanes).fold(start, |total, lane| {
                let lane = out.extract_lane(vector, lane.into());
                out.emit_with(Op::Binary(op), ty, &[total, lane], flags)
            }));
        }
        let total = out.emit_with(Op::Reduce(op), ty, &[vector], flags);
        Some(if is_neutral { total } else { out.emit_with(Op::Binary(op), ty, &[start, total], flags) })
    }

    /// Calls a routine that gives some results through pointers.
    fn libm_with_outputs(&mut self, name: &str, value: Value) -> Result<Value> {
        let (ty, pointer, entry) =
            (self.function.dfg.ty(value), self.reader.module.pointer_type(), self.function.cfg.entry());
        let (result, outputs) = match name {
            "frexp" => (ty, &[Type::I32][..]),
            "modf" => (ty, &[ty][..]),
            _ => (Type::Void, &[ty, ty][..]),
        };
        let mut args = vec![value];
        for output in outputs {
            let mut out = Builder::at_end(&mut self.function.dfg, entry);
            let bytes = out.int(Type::int(pointer.bits()), output.bytes().into());
            args.push(out.emit(Op::Alloca { align_log2: 3 }, pointer, &[bytes]));
        }
        let mut out = self.out();
        let direct = out.call_runtime(&libm_name(name, ty), result, &args, true);
        let mut results = Vec::from_iter((result != Type::Void).then_some(direct));
        results.extend(
            outputs.iter().zip(&args[1..]).map(|(&ty, &slot)| out.emit(Op::Load(Access::aligned(8)), ty, &[slot])),
        );
        self.tuple(&results)
    }
}

fn libm_name(name: &str, ty: Type) -> String {
    match (name, ty == Type::F32) {
        ("powi", true) => "__powisf2".to_owned(),
        ("powi", false) => "__powidf2".to_owned(),
        (_, true) => format!("{name}f"),
        (_, false) => name.to_owned(),
    }
}

fn libm(out: &mut Builder, name: &str, ty: Type, args: &[Value]) -> Value {
    if let ("minimum" | "maximum", &[a, b]) = (name, args) {
        // Equal operands differ at most in the sign of zero, which their bits decide.
        let (op, merge) = if name == "minimum" { (FMin, Or) } else { (FMax, And) };
        let (plain, nan, a_bits, b_bits) = (out.binary(op, a, b), out.binary(FAdd, a, b), out.as_int(a), out.as_int(b));
        let merged = out.binary(merge, a_bits, b_bits);
        let merged = out.cast(CastOp::Bitcast, merged, ty);
        let [equal, unordered] =
            [FloatPredicate::EQUAL, FloatPredicate::UNORDERED].map(|predicate| out.compare_floats(predicate, a, b));
        let ordered = out.select(equal, merged, plain);
        return out.select(unordered, nan, ordered);
    }
    let routine = libm_name(name, out.dfg.ty(args[0]).lane_type());
    if !ty.is_vector() {
        return out.call_runtime(&routine, ty, args, false);
    }
    (0..ty.lanes()).fold(out.dfg.undef(ty), |whole, lane| {
        let args: Vec<_> = args
            .iter()
            .map(|&arg| if out.dfg.ty(arg).is_vector() { out.extract_lane(arg, lane) } else { arg })
            .collect();
        let result = out.call_runtime(&routine, ty.lane_type(), &args, false);
        out.insert_lane(whole, result, lane)
    })
}

/// The wrapped result, and whether it overflowed.
fn with_overflow(out: &mut Builder, name: &str, a: Value, b: Value) -> Option<[Value; 2]> {
    let bits = out.dfg.ty(a).lane_bits();
    Some(match name {
        "uadd" => {
            let sum = out.binary(Add, a, b);
            [sum, out.compare(Ult, sum, a)]
        }
        "usub" => [out.binary(Sub, a, b), out.compare(Ult, a, b)],
        "sadd" | "ssub" => {
            let result = out.binary(if name == "sadd" { Add } else { Sub }, a, b);
            let (changed, other) =
                (out.binary(Xor, result, a), out.binary(Xor, if name == "sadd" { result } else { a }, b));
            let both = out.binary(And, changed, other);
            [result, out.compare_const(Slt, both, 0)]
        }
        "smul" | "umul" => {
            let [a, b] = [a, b].map(|value| out.resize(value, bits * 2, name == "smul"));
            let product = out.binary(Mul, a, b);
            let result = out.resize(product, bits, false);
            let extended = out.resize(result, bits * 2, name == "smul");
            [result, out.compare(Ne, product, extended)]
        }
        _ => return None,
    })
}

fn saturating_shift(out: &mut Builder, signed: bool, a: Value, amount: Value) -> Value {
    let ty = out.dfg.ty(a);
    let shifted = out.binary(Shl, a, amount);
    let back = out.binary(if signed { AShr } else { LShr }, shifted, amount);
    let (fits, mut limit) = (out.compare(Eq, back, a), out.int(ty, -1));
    if signed {
        let (most, sign) = (out.binary_const(LShr, limit, 1), out.binary_const(AShr, a, i64::from(ty.lane_bits()) - 1));
        limit = out.binary(Xor, most, sign);
    }
    out.select(fits, shifted, limit)
}

fn saturating_conversion(out: &mut Builder, signed: bool, value: Value, ty: Type) -> Value {
    let (float, magnitude) = (out.dfg.ty(value), ty.lane_bits() - u32::from(signed));
    let (least, past_most) = (if signed { -1i128 << magnitude } else { 0 }, 1i128 << magnitude);
    let mut result = out.emit(Op::Cast(if signed { CastOp::FpToSi } else { CastOp::FpToUi }), ty, &[value]);
    let at_least = FloatPredicate::GREATER | FloatPredicate::EQUAL;
    for (predicate, bound, limit) in
        [(FloatPredicate::LESS, least, least), (at_least, past_most, past_most - 1), (FloatPredicate::UNORDERED, 0, 0)]
    {
        let (bound, limit) = (out.dfg.float(float, bound as f64), out.int(ty, limit as i64));
        let beyond = out.compare_floats(predicate, value, bound);
        result = out.select(beyond, limit, result);
    }
    result
}

/// `llvm.is.fpclass`: each class is a range of the float's bits.
fn float_class(out: &mut Builder, value: Value, classes: i64) -> Value {
    let number = out.as_int(value);
    let bits = out.dfg.ty(value).lane_bits();
    let (sign, normal) = (1u64 << (bits - 1), 1u64 << if bits == 32 { 23 } else { 52 });
    let (infinity, quiet) = (sign - normal, sign - normal / 2);
    // The start and end of a range of magnitudes, then its class when positive and when negative.
    let ranges = [
        (0, 1, 6, 5),
        (1, normal, 7, 4),
        (normal, infinity, 8, 3),
        (infinity, infinity + 1, 9, 2),
        (infinity + 1, quiet, 0, 0),
        (quiet, sign, 1, 1),
    ];
    let magnitude = out.binary_const(And, number, (sign - 1) as i64);
    let mut result = out.int(out.dfg.ty(value).with_int_bits(1), 0);
    for (start, end, positive, negative) in ranges {
        let (tested, base) = match (classes >> positive & 1, classes >> negative & 1) {
            (0, 0) => continue,
            (1, 1) => (magnitude, start),
            (1, _) => (number, start),
            _ => (number, start | sign),
        };
        let distance = out.binary_const(Sub, tested, base as i64);
        let inside = out.compare_const(Ult, distance, (end - start) as i64);
        result = out.binary(Or, result, inside);
    }
    result
}
