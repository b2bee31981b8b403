//! Multiplies on the scalar core.

use crate::isa::op::*;
use crate::vector::idioms::{FieldDot, LaneField, ScaledProduct};
use crate::vector::lowering::Lowering;
use crate::vector::registers::packed;
use crate::vector::unit::{Outcome, Regs, Shift};
use hexweave_mir::ir::{BinaryOp, Value};
use hexweave_mir::lanes::{Bounds, Node, NodeId};
use hexweave_mir::machine::Opcode;

/// A pair from each pair of `a` and `b`.
fn in_pairs(l: &mut Lowering, forms: [Opcode; 2], total: Option<&Regs>, a: &[Value], b: &[Value]) -> Regs {
    let mut totals = total.map(|all| all.chunks(2));
    l.map_pairs(a, b, |l, a, b| {
        let [low, high] = l.accumulate(forms, totals.as_mut().and_then(Iterator::next), &[a, b]);
        l.pair(low, high)
    })
}

pub fn multiply(l: &mut Lowering, total: Option<Regs>, a: NodeId, b: NodeId, bits: u32) -> Outcome {
    let (a, b) = l.plain_factors(a, b, bits);
    let half = bits / 2;
    let rules: &[_] = match bits {
        16 => &[([false, false], [M5_vmpybuu, M5_vmacbuu]), ([true, false], [M5_vmpybsu, M5_vmacbsu])],
        32 if l.is_narrow(a, bits) || l.is_narrow(b, bits) => &[([true, true], [M2_vmpy2s_s0, M2_vmac2])],
        _ => &[],
    };
    for &(signs, forms) in rules.iter().filter(|_| half >= l.base) {
        if let Some((a, b)) = l.ordered_factors(a, b, half, signs) {
            let (a, b) = (l.value(a, half)?, l.value(b, half)?);
            return Ok(l.widening_multiply(forms, total.as_ref(), &a, &b));
        }
    }
    let product = match bits {
        8 | 16 => {
            // The low half of a product does not depend on the signs.
            let [a, b] = [a, b].map(|factor| l.value(factor, bits));
            let forms = if bits == 8 { [M5_vmpybuu, M5_vmacbuu] } else { [M2_vmpy2s_s0, M2_vmac2] };
            let wide = l.widening_multiply(forms, None, &a?, &b?);
            l.resize(wide, 2 * bits, bits, Bounds::exactly(0))?
        }
        32 if l.version.lanes > 1 && l.ordered_factors(a, b, 16, [true, true]).is_some() => {
            let (a, b) = (l.low_halves(a)?, l.low_halves(b)?);
            return Ok(in_pairs(l, [M2_vmpy2es_s0, M2_vmac2es], total.as_ref(), &a, &b));
        }
        32 => match l.ordered_factors(a, b, 16, [true, false]).filter(|_| l.base <= 16) {
            Some((a, b)) => {
                let (a, b) = (l.value(a, 16)?, l.value(b, 16)?);
                l.widening_multiply([M2_vmpy2su_s0; 2], None, &a, &b)
            }
            None => {
                let (a, b) = (l.value(a, 32)?, l.value(b, 32)?);
                let Some(total) = total else { return Ok(l.map(M2_mpyi, &a, &b)) };
                return Ok((0..a.len()).map(|index| l.op(M2_maci, &[total[index], a[index], b[index]])).collect());
            }
        },
        _ => {
            for (signed, forms) in
                [(true, [M2_dpmpyss_s0, M2_dpmpyss_acc_s0]), (false, [M2_dpmpyuu_s0, M2_dpmpyuu_acc_s0])]
            {
                if l.ordered_factors(a, b, 32, [signed; 2]).is_some() {
                    let (a, b) = (l.value(a, 32)?, l.value(b, 32)?);
                    return Ok(l.widening_multiply(forms, total.as_ref(), &a, &b));
                }
            }
            let (a, b) = (l.value(a, 64)?, l.value(b, 64)?);
            l.map_pairs(&a, &b, |l, a, b| l.scalar(BinaryOp::Mul, a, b))
        }
    };
    l.add_to(total, product, bits)
}

pub fn scaled(l: &mut Lowering, product: ScaledProduct, bits: u32) -> Outcome<Option<Regs>> {
    let ScaledProduct { a, b, shift, round, may_saturate, must_saturate } = product;
    let is_short = l.fits(b, 16, true);
    if bits == 16 && is_short && l.fits(a, 16, true) && round && (shift == 16 || shift == 15 && may_saturate) {
        let (a, b) = (l.value(a, 16)?, l.value(b, 16)?);
        return Ok(Some(l.map(if shift == 15 { M2_vmpy2s_s1pack } else { M2_vmpy2s_s0pack }, &a, &b)));
    }
    if bits != 32 || l.graph.bounds(a).times(l.graph.bounds(b)).lane_bits() <= 32 {
        return Ok(None);
    }
    let is_signed = l.fits(a, 32, true) && l.fits(b, 32, true);
    if is_signed && is_short && (shift == 16 || shift == 15 && may_saturate) {
        let (a, b) = (l.value(a, 32)?, l.low_halves(b)?);
        if a.len() == 1 && shift == 15 {
            return Ok(Some(l.map(if round { M2_hmmpyl_rs1 } else { M2_hmmpyl_s1 }, &a, &b)));
        }
        if a.len() == 1 && !round {
            let high = l.op(A2_aslh, &b);
            return Ok(Some(l.map(M2_mpy_up, &a, &[high])));
        }
        let opcode =
            [[M2_mmpyl_s0, M2_mmpyl_rs0], [M2_mmpyl_s1, M2_mmpyl_rs1]][usize::from(shift == 15)][usize::from(round)];
        return Ok(Some(in_pairs(l, [opcode; 2], None, &a, &b)));
    }
    let opcode = match (is_signed, shift, round) {
        (true, 31, false) if must_saturate => M2_mpy_up_s1_sat,
        (true, 31, false) => M2_mpy_up_s1,
        (true, 32, true) => M2_dpmpyss_rnd_s0,
        (true, 32..64, false) => M2_mpy_up,
        (false, 32..64, false) if !must_saturate && l.fits(a, 32, false) && l.fits(b, 32, false) => M2_mpyu_up,
        _ => return Ok(None),
    };
    let (a, b) = (l.value(a, 32)?, l.value(b, 32)?);
    let high = l.map(opcode, &a, &b);
    l.shift_const(Shift::right(is_signed), 32, &high, shift.saturating_sub(32)).map(Some)
}

pub fn field_dot(l: &mut Lowering, dot: &FieldDot, total: Option<&Regs>) -> Outcome<Option<Regs>> {
    let LaneField { stream, offset, lane_bits, bits, signed, .. } = dot.lane;
    // In the mixed forms, the first operand is the signed one.
    let forms = match (lane_bits, bits) {
        (16, 8) if dot.fits && dot.weights_fit(!signed) => [M5_vdmpybsu, M5_vdmacbsu],
        (32, 8) if !signed && dot.weights_fit(false) => [M5_vrmpybuu, M5_vrmacbuu],
        (32, 8) if dot.weights_fit(!signed) => [M5_vrmpybsu, M5_vrmacbsu],
        (32, 16) if signed && dot.fits && dot.weights_fit(true) => [M2_vdmpys_s0, M2_vdmacs_s0],
        _ => return Ok(None),
    };
    let lanes = l.lanes_of(stream, offset, lane_bits)?;
    let weights: Regs = [l.word(packed(dot.weights(), bits))].repeat(lanes.len()).into();
    let (a, b) = if signed { (&lanes, &weights) } else { (&weights, &lanes) };
    Ok(Some(in_pairs(l, forms, total, a, b)))
}

/// A part of a complex product, or a dot product, of two lanes that each hold two halfwords.
pub fn complex(l: &mut Lowering, terms: [(NodeId, i128); 2], bits: u32, fits: bool) -> Outcome<Option<Regs>> {
    let fields = |term| {
        let Node::Mul(a, b) = l.graph[l.graph.unassumed(term)] else { return None };
        let is_half = |field: &LaneField| (field.lane_bits, field.bits, field.signed) == (32, 16, true);
        Some((l.as_field(a).filter(is_half)?, l.as_field(b).filter(is_half)?))
    };
    let (32, Some((a, b)), Some(second)) = (bits, fields(terms[0].0), fields(terms[1].0)) else { return Ok(None) };
    let completes = |&(c, d): &(LaneField, LaneField)| {
        c.shares_lane_with(a) && d.shares_lane_with(b) && c.index != a.index && d.index != b.index
    };
    if ![second, (second.1, second.0)].iter().any(completes) {
        return Ok(None);
    }
    // The sums saturate when all four halfwords are the least, so they need the promise. The difference cannot.
    let opcode = match (a.index, b.index, terms[0].1, terms[1].1) {
        (0, 0, 1, -1) | (1, 1, -1, 1) => M2_vcmpy_s0_sat_r,
        (0, 0, 1, 1) | (1, 1, 1, 1) if fits => M2_vdmpys_s0,
        (0, 1, 1, 1) | (1, 0, 1, 1) if fits => M2_vcmpy_s0_sat_i,
        _ => return Ok(None),
    };
    let (a, b) = (l.lanes_of(a.stream, a.offset, 32)?, l.lanes_of(b.stream, b.offset, 32)?);
    Ok(Some(in_pairs(l, [opcode; 2], None, &a, &b)))
}
