//! Multiplies on HVX.

use super::Hvx;
use crate::isa::op::*;
use crate::vector::idioms::{FieldDot, LaneField, ScaledProduct};
use crate::vector::lowering::Lowering;
use crate::vector::pairs::Pairs;
use crate::vector::registers::packed;
use crate::vector::unit::{LaneOp, Outcome, Regs, Shift, Unit};
use hexweave_mir::ir::Value;
use hexweave_mir::lanes::{BitOp, Bounds, NodeId};
use hexweave_mir::machine::Opcode;

/// A scalar register with a uniform factor in each of its lanes of `bits`, once for each of `count` vectors.
fn scalar_factor(l: &mut Lowering, factor: NodeId, bits: u32, count: usize) -> Option<Regs> {
    let scalar = l.as_scalar(factor, bits)?;
    let outer = l.program.enter(l.program.section_of(scalar));
    let word = Pairs.splat(l, scalar, bits).ok();
    l.program.enter(outer);
    Some(word?.repeat(count).into())
}

/// A register from each register of `a` and `b`.
fn in_place(l: &mut Lowering, forms: [Opcode; 2], total: Option<&Regs>, a: &[Value], b: &[Value]) -> Regs {
    let Some(total) = total else { return l.map(forms[0], a, b) };
    (0..a.len()).map(|index| l.op(forms[1], &[total[index], a[index], b[index]])).collect()
}

/// The signs of the two factors, whether the second is a scalar, and the plain and accumulating instructions.
type Rule = ([bool; 2], bool, [Opcode; 2]);

const FROM_BYTES: [Rule; 5] = [
    ([false, true], true, [V6_vmpybus, V6_vmpybus_acc]),
    ([false, false], true, [V6_vmpyub, V6_vmpyub_acc]),
    ([false, false], false, [V6_vmpyubv, V6_vmpyubv_acc]),
    ([false, true], false, [V6_vmpybusv, V6_vmpybusv_acc]),
    ([true, true], false, [V6_vmpybv, V6_vmpybv_acc]),
];

const FROM_HALVES: [Rule; 5] = [
    ([true, true], true, [V6_vmpyh, V6_vmpyh_acc]),
    ([false, false], true, [V6_vmpyuh, V6_vmpyuh_acc]),
    ([true, true], false, [V6_vmpyhv, V6_vmpyhv_acc]),
    ([false, false], false, [V6_vmpyuhv, V6_vmpyuhv_acc]),
    ([true, false], false, [V6_vmpyhus, V6_vmpyhus_acc]),
];

/// The instructions and operands that multiply two nodes into lanes of twice `half`, if both fit that.
pub fn widening_operands(
    l: &mut Lowering,
    a: NodeId,
    b: NodeId,
    half: u32,
) -> Outcome<Option<([Opcode; 2], Regs, Regs)>> {
    for (signs, takes_scalar, forms) in if half == 8 { FROM_BYTES } else { FROM_HALVES } {
        for (a, b) in [(a, b), (b, a)] {
            if half < l.base || !l.has(forms[1]) || !l.fits(a, half, signs[0]) || !l.fits(b, half, signs[1]) {
                continue;
            }
            let second =
                if takes_scalar { scalar_factor(l, b, half, l.register_count(half)) } else { Some(l.value(b, half)?) };
            if let Some(second) = second {
                return Ok(Some((forms, l.value(a, half)?, second)));
            }
        }
    }
    Ok(None)
}

/// One multiply gives the products of both halfwords of each lane, so the neighbouring field gets its own for free.
fn field_product(l: &mut Lowering, a: NodeId, b: NodeId) -> Outcome<Option<Regs>> {
    let half_field = |l: &Lowering, node| {
        l.as_field(node).filter(|field| (field.lane_bits, field.bits, field.signed) == (32, 16, true))
    };
    let key = |node| half_field(l, node).map_or((1, 0, 0), |field| (0, field.stream.as_u32(), field.offset));
    let (a, b) = if key(b) < key(a) { (b, a) } else { (a, b) };
    let Some(field) = half_field(l, a).filter(|_| l.fits(b, 16, true)) else { return Ok(None) };
    let lanes = l.lanes_of(field.stream, field.offset, 32)?;
    let (opcode, factors) = match (scalar_factor(l, b, 16, lanes.len()), half_field(l, b)) {
        (Some(scalars), _) => (V6_vmpyh, scalars),
        (None, Some(other)) => {
            let lanes = l.lanes_of(other.stream, other.offset, 32)?;
            (V6_vmpyhv, Hvx.interleave(l, &lanes, &lanes, 16, other.index == 1))
        }
        (None, None) => {
            let lanes = l.value(b, 32)?;
            (V6_vmpyhv, Hvx.interleave(l, &lanes, &lanes, 16, false))
        }
    };
    Ok(Some(lanes.iter().zip(factors).map(|(&a, b)| l.op_halves(opcode, &[a, b])[field.index as usize]).collect()))
}

pub fn multiply(l: &mut Lowering, total: Option<Regs>, a: NodeId, b: NodeId, bits: u32) -> Outcome {
    let (a, b) = l.plain_factors(a, b, bits);
    if bits == 32
        && let Some(product) = field_product(l, a, b)?
    {
        return l.add_to(total, product, bits);
    }
    if matches!(bits, 16 | 32)
        && (l.is_narrow(a, bits) || l.is_narrow(b, bits))
        && let Some((forms, a, b)) = widening_operands(l, a, b, bits / 2)?
    {
        return Ok(l.widening_multiply(forms, total.as_ref(), &a, &b));
    }
    let by_scalar: &[_] = match bits {
        16 => &[(8, true, [V6_vmpyihb, V6_vmpyihb_acc])],
        32 => &[
            (8, true, [V6_vmpyiwb, V6_vmpyiwb_acc]),
            (8, false, [V6_vmpyiwub, V6_vmpyiwub_acc]),
            (16, true, [V6_vmpyiwh, V6_vmpyiwh_acc]),
        ],
        _ => &[],
    };
    for &(width, signed, forms) in by_scalar {
        for (a, b) in [(a, b), (b, a)] {
            if l.has(forms[0])
                && l.fits(b, width, signed)
                && let Some(scalars) = scalar_factor(l, b, width, l.register_count(bits))
            {
                let a = l.value(a, bits)?;
                return Ok(in_place(l, forms, total.as_ref(), &a, &scalars));
            }
        }
    }
    let product = match bits {
        8 => {
            let (a, b) = (l.value(a, 8)?, l.value(b, 8)?);
            let wide = l.widening_multiply([V6_vmpyubv; 2], None, &a, &b);
            l.resize(wide, 16, 8, Bounds::exactly(0))?
        }
        16 => {
            let (a, b) = (l.value(a, 16)?, l.value(b, 16)?);
            return Ok(in_place(l, [V6_vmpyih, V6_vmpyih_acc], total.as_ref(), &a, &b));
        }
        32 => {
            for (a, b) in [(a, b), (b, a)] {
                for (signed, opcode) in [(false, V6_vmpyiewuh_acc), (true, V6_vmpyiewh_acc)] {
                    if l.fits(b, 16, signed) {
                        let (a, b) = (l.value(a, 32)?, l.low_halves(b)?);
                        let total = if signed { Some(total.map_or_else(|| l.constant(0, 32), Ok)?) } else { total };
                        return Ok(in_place(l, [V6_vmpyiewuh, opcode], total.as_ref(), &a, &b));
                    }
                }
            }
            let (a, b) = (l.value(a, 32)?, l.value(b, 32)?);
            let high = l.map(V6_vmpyieoh, &a, &b);
            in_place(l, [V6_vmpyiewuh_acc; 2], Some(&high), &a, &b)
        }
        _ if l.fits(a, 32, true) && l.fits(b, 32, true) => {
            let each = |l: &mut Lowering, a, b| {
                let partial = l.op(V6_vmpyewuh_64, &[a, b]);
                l.op_halves(V6_vmpyowh_64_acc, &[partial, a, b])
            };
            let (a, b) = (l.value(a, 32)?, l.value(b, 32)?);
            let (low, high): (Regs, Regs) = a.iter().zip(&b).map(|(&a, &b)| each(l, a, b).into()).unzip();
            Hvx.join(l, &low, &high, 32)?
        }
        _ => return Err("multiplies of 64 bits"),
    };
    l.add_to(total, product, bits)
}

pub fn scaled(l: &mut Lowering, product: ScaledProduct, bits: u32) -> Outcome<Option<Regs>> {
    let ScaledProduct { a, b, shift, round, may_saturate, .. } = product;
    let is_short = l.fits(b, 16, true);
    if (bits, shift) == (16, 15) && is_short && l.fits(a, 16, true) && may_saturate {
        let (opcode, b) = match scalar_factor(l, b, 16, l.register_count(16)) {
            Some(scalars) => (if round { V6_vmpyhsrs } else { return Ok(None) }, scalars),
            None if round => (V6_vmpyhvsrs, l.value(b, 16)?),
            None => return Ok(None),
        };
        let a = l.value(a, 16)?;
        return Ok(Some(l.map(opcode, &a, &b)));
    }
    let is_wide = l.graph.bounds(a).times(l.graph.bounds(b)).lane_bits() > 32;
    if bits != 32 || !is_wide || !l.fits(a, 32, true) || !l.fits(b, 32, true) {
        return Ok(None);
    }
    Ok(Some(match shift {
        15 if is_short && may_saturate => {
            let (a, b) = (l.value(a, 32)?, l.low_halves(b)?);
            let odd = Hvx.interleave(l, &b, &b, 16, false);
            l.map(if round { V6_vmpyowh_rnd } else { V6_vmpyowh }, &a, &odd)
        }
        16 if !round && (is_short || l.fits(b, 16, false)) => {
            // The instruction takes the halfword as unsigned, which adds `a` once too often where it is negative.
            let (wide, short) = (l.value(a, 32)?, l.value(b, 32)?);
            let product = l.map(V6_vmpyewuh, &wide, &short);
            if l.fits(b, 16, false) {
                return Ok(Some(product));
            }
            let negative = l.shift_const(Shift::Arithmetic, 32, &short, 31)?;
            let excess = l.combine(LaneOp::Bits(BitOp::And), 32, &wide, &negative)?;
            l.combine(LaneOp::Sub, 32, &product, &excess)?
        }
        31 if may_saturate => {
            let (a, b) = (l.value(a, 32)?, l.value(b, 32)?);
            let low = l.map(V6_vmpyewuh, &a, &b);
            in_place(l, [if round { V6_vmpyowh_rnd_sacc } else { V6_vmpyowh_sacc }; 2], Some(&low), &a, &b)
        }
        _ => return Ok(None),
    }))
}

pub fn field_dot(l: &mut Lowering, dot: &FieldDot, total: Option<&Regs>) -> Outcome<Option<Regs>> {
    let LaneField { stream, offset, lane_bits, bits, signed, .. } = dot.lane;
    let in_bytes = |signed| Bounds::around(dot.weights).fits(8, signed);
    let (forms, weight_bits) = match (lane_bits, bits, signed) {
        (16, 8, false) if in_bytes(true) => ([V6_vdmpybus, V6_vdmpybus_acc], 8),
        (32, 8, false) if in_bytes(true) => ([V6_vrmpybus, V6_vrmpybus_acc], 8),
        (32, 8, false) if in_bytes(false) => ([V6_vrmpyub, V6_vrmpyub_acc], 8),
        (32, 16, true) if in_bytes(true) => ([V6_vdmpyhb, V6_vdmpyhb_acc], 8),
        (32, 16, true) if dot.fits && dot.weights_fit(true) => ([V6_vdmpyhsat, V6_vdmpyhsat_acc], 16),
        _ => return Ok(None),
    };
    let lanes = l.lanes_of(stream, offset, lane_bits)?;
    let weights = [l.word(packed(dot.weights(), weight_bits))].repeat(lanes.len());
    Ok(Some(in_place(l, forms, total, &lanes, &weights)))
}

/// Two narrow terms, each times a small constant.
pub fn two_terms(
    l: &mut Lowering,
    terms: [(NodeId, i128); 2],
    total: Option<&Regs>,
    bits: u32,
) -> Outcome<Option<Regs>> {
    let [(a, first), (b, second)] = terms;
    let half = bits / 2;
    let both = l.graph.bounds(a).union(l.graph.bounds(b));
    if !l.is_narrow(a, bits) || !l.is_narrow(b, bits) || !Bounds::around([first, second]).fits(8, true) {
        return Ok(None);
    }
    let (adding, weighted) = match bits {
        16 if both.fits(8, false) => ([V6_vaddubh, V6_vaddubh_acc], [V6_vmpabus, V6_vmpabus_acc]),
        32 if both.fits(16, true) => ([V6_vaddhw, V6_vaddhw_acc], [V6_vmpahb, V6_vmpahb_acc]),
        32 if both.fits(16, false) => ([V6_vadduhw, V6_vadduhw_acc], [V6_vmpauhb, V6_vmpauhb_acc]),
        _ => return Ok(None),
    };
    l.relevant.multiply_terms = true;
    if !l.tactics.multiply_terms || !l.has(adding[1]) {
        return Ok(None);
    }
    let (a, b) = (l.value(a, half)?, l.value(b, half)?);
    if (first, second) == (1, 1) {
        return Ok(Some(l.widening_multiply(adding, total, &a, &b)));
    }
    let pairs: Regs = a.iter().zip(&b).map(|(&a, &b)| l.pair(a, b)).collect();
    let weights = [l.word(packed(&[first, second], 8))].repeat(pairs.len());
    Ok(Some(l.widening_multiply(weighted, total, &pairs, &weights)))
}

pub fn three_taps(
    l: &mut Lowering,
    taps: [NodeId; 3],
    weights: [i128; 2],
    total: Option<&Regs>,
    bits: u32,
) -> Outcome<Option<Regs>> {
    let forms = match (bits, l.fits(taps[0], bits / 2, true)) {
        _ if l.base != bits / 2 || !Bounds::around(weights).fits(8, true) => return Ok(None),
        (16, false) => [V6_vtmpybus, V6_vtmpybus_acc],
        (16, true) => [V6_vtmpyb, V6_vtmpyb_acc],
        (32, true) => [V6_vtmpyhb, V6_vtmpyhb_acc],
        _ => return Ok(None),
    };
    // The instruction finds the middle tap in the other two.
    let (first, last) = (l.value(taps[0], bits / 2)?[0], l.value(taps[2], bits / 2)?[0]);
    let (both, weights) = (l.pair(first, last), l.word(packed(&weights, 8)));
    Ok(Some(l.widening_multiply(forms, total, &[both], &[weights])))
}
