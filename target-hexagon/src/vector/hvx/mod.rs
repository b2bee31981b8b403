//! The rules for HVX.
//!
//! The narrowest lanes lie in order in one register. Each widening leaves the even lanes in one register and the
//! odd ones in the next, as the hardware does, and each narrowing undoes that; so lanes are sorted only where wide
//! ones meet memory. 64-bit lanes are all their low words, then all their high words.

mod across;
mod memory;
mod products;
mod reductions;
mod routing;

use super::idioms::{FieldDot, ScaledProduct};
use super::lowering::Lowering;
use super::pairs::pick;
use super::registers::{VECTOR, replicated};
use super::unit::{Comparison, LaneOp, Narrowing, Outcome, Regs, Shift, Unit};
use crate::isa::op::*;
use hexweave_mir::ir::{Type, Value};
use hexweave_mir::lanes::{BitOp, LaneStore, NodeId, StreamId};
use hexweave_mir::machine::Opcode;

pub struct Hvx;

fn form(op: LaneOp, bits: u32) -> Option<Opcode> {
    use LaneOp::*;
    let same = |row: [Opcode; 3]| pick(row.map(|opcode| [opcode; 2]), bits, true);
    match op {
        Bits(op) => Some([V6_vand, V6_vor, V6_vxor][op as usize]),
        Add => same([V6_vaddb, V6_vaddh, V6_vaddw]),
        Sub => same([V6_vsubb, V6_vsubh, V6_vsubw]),
        Abs => same([V6_vabsb, V6_vabsh, V6_vabsw]),
        AbsSat => same([V6_vabsb_sat, V6_vabsh_sat, V6_vabsw_sat]),
        Min(false) | Max(false) | AbsDiff(false) if bits == 32 => None,
        AbsDiff(true) if bits == 8 => None,
        Min(signed) => pick([[V6_vminub, V6_vminb], [V6_vminuh, V6_vminh], [V6_vminw; 2]], bits, signed),
        Max(signed) => pick([[V6_vmaxub, V6_vmaxb], [V6_vmaxuh, V6_vmaxh], [V6_vmaxw; 2]], bits, signed),
        AbsDiff(signed) => pick([[V6_vabsdiffub; 2], [V6_vabsdiffuh, V6_vabsdiffh], [V6_vabsdiffw; 2]], bits, signed),
        AddSat(signed) => {
            pick([[V6_vaddubsat, V6_vaddbsat], [V6_vadduhsat, V6_vaddhsat], [V6_vadduwsat, V6_vaddwsat]], bits, signed)
        }
        SubSat(signed) => {
            pick([[V6_vsububsat, V6_vsubbsat], [V6_vsubuhsat, V6_vsubhsat], [V6_vsubuwsat, V6_vsubwsat]], bits, signed)
        }
        Average(signed) => pick([[V6_vavgub, V6_vavgb], [V6_vavguh, V6_vavgh], [V6_vavguw, V6_vavgw]], bits, signed),
        RoundedAverage(signed) => {
            pick([[V6_vavgubrnd, V6_vavgbrnd], [V6_vavguhrnd, V6_vavghrnd], [V6_vavguwrnd, V6_vavgwrnd]], bits, signed)
        }
    }
}

/// The instruction that narrows two registers into one, and whether it takes the shift as an operand.
fn narrowing_form(bits: u32, Narrowing { shift, round, saturate }: Narrowing) -> Option<(Opcode, bool)> {
    let by_width = |[to_bytes, to_halves]: [Opcode; 2]| if bits == 16 { to_bytes } else { to_halves };
    let half = bits / 2;
    let (table, takes_shift) = match (round, saturate) {
        (false, None) if shift == 0 => ([V6_vshuffeb, V6_vshufeh], false),
        (false, None) if shift == half => ([V6_vshuffob, V6_vshufoh], false),
        (false, None) if bits == 32 => ([V6_vasrwh; 2], true),
        (_, None) => return None,
        (false, Some(signed)) if shift == 0 && signed == (bits == 32) => ([V6_vsathub, V6_vsatwh], false),
        (true, Some(true)) if shift == half => ([V6_vroundhb, V6_vroundwh], false),
        (true, Some(false)) if shift == half => ([V6_vroundhub, V6_vroundwuh], false),
        (false, Some(true)) => ([V6_vasrhbsat, V6_vasrwhsat], true),
        (false, Some(false)) => ([V6_vasrhubsat, V6_vasrwuhsat], true),
        (true, Some(true)) => ([V6_vasrhbrndsat, V6_vasrwhrndsat], true),
        (true, Some(false)) => ([V6_vasrhubrndsat, V6_vasrwuhrndsat], true),
    };
    (!takes_shift || shift < half).then_some((by_width(table), takes_shift))
}

fn narrow_from_64(l: &mut Lowering, a: &[Value], how: Narrowing) -> Option<Regs> {
    let (low, high) = a.split_at(a.len() / 2);
    match how {
        Narrowing { round: true, .. } => None,
        Narrowing { shift: 0, saturate: Some(true), .. } if l.has(V6_vsatdw) => Some(l.map(V6_vsatdw, high, low)),
        Narrowing { saturate: Some(_), .. } => None,
        Narrowing { shift: 0, .. } => Some(low.into()),
        Narrowing { shift: shift @ 32.., .. } => l.shift_const(Shift::Arithmetic, 32, high, shift - 32).ok(),
        Narrowing { shift, .. } => {
            let (low, up) = (l.shift_const(Shift::Logical, 32, low, shift).ok()?, l.word(32 - shift));
            Some(low.iter().zip(high).map(|(&low, &high)| l.op(V6_vaslw_acc, &[low, high, up])).collect())
        }
    }
}

/// Of `count` registers, number `register` holds the lanes that leave this remainder by `count`; and the reverse.
fn residue_of(register: usize, count: usize) -> usize {
    register.reverse_bits().checked_shr(usize::BITS - count.ilog2()).unwrap_or(0)
}

pub fn constant_vector(l: &mut Lowering, bytes: &[u8]) -> Value {
    l.program.dfg.const_bytes(VECTOR, bytes)
}

impl Unit for Hvx {
    fn register(&self) -> Type {
        VECTOR
    }

    fn splat(&self, l: &mut Lowering, scalar: Value, bits: u32) -> Outcome {
        let vector = match (bits, l.program.dfg.as_const(scalar)) {
            (64, _) => return Err("lanes of 64 bits"),
            (_, Some(number)) => l.program.int(VECTOR, replicated(number.into(), bits)),
            (8, _) if l.has(V6_lvsplatb) => l.op(V6_lvsplatb, &[scalar]),
            (16, _) if l.has(V6_lvsplath) => l.op(V6_lvsplath, &[scalar]),
            _ => {
                let word = super::pairs::Pairs.splat(l, scalar, bits)?;
                l.op(V6_lvsplatw, &word)
            }
        };
        Ok([vector][..].into())
    }

    fn lane_numbers(&self, l: &mut Lowering, bits: u32) -> Outcome {
        if bits == 64 {
            return Err("lanes of 64 bits");
        }
        let count = l.register_count(bits) as u32;
        let each = |register: u32| {
            let residue = residue_of(register as usize, count as usize) as u32;
            let lanes = (0..VECTOR.bits() / bits).map(|index| index * count + residue);
            let bytes: Vec<u8> =
                lanes.flat_map(|lane| lane.to_le_bytes().into_iter().take(bits as usize / 8)).collect();
            constant_vector(l, &bytes)
        };
        Ok((0..count).map(each).collect())
    }

    fn lanewise(&self, l: &mut Lowering, op: LaneOp, bits: u32, a: &[Value], b: &[Value]) -> Option<Regs> {
        let opcode = form(op, bits).filter(|&opcode| l.has(opcode))?;
        Some(l.map(opcode, a, b))
    }

    fn shift(&self, l: &mut Lowering, shift: Shift, bits: u32, a: &[Value], amount: Value) -> Option<Regs> {
        let opcode = match bits {
            8 if shift == Shift::Logical && l.has(V6_vlsrb) => V6_vlsrb,
            16 => [V6_vaslh, V6_vlsrh, V6_vasrh][shift as usize],
            32 => [V6_vaslw, V6_vlsrw, V6_vasrw][shift as usize],
            _ => return None,
        };
        Some(a.iter().map(|&vector| l.op(opcode, &[vector, amount])).collect())
    }

    fn shift_by_lanes(&self, l: &mut Lowering, shift: Shift, bits: u32, a: &[Value], by: &[Value]) -> Option<Regs> {
        match bits {
            16 => Some(l.map([V6_vaslhv, V6_vlsrhv, V6_vasrhv][shift as usize], a, by)),
            32 => Some(l.map([V6_vaslwv, V6_vlsrwv, V6_vasrwv][shift as usize], a, by)),
            _ => None,
        }
    }

    fn widen(&self, l: &mut Lowering, a: &[Value], bits: u32, signed: bool) -> Outcome {
        if bits == 32 {
            let high = if signed { l.shift_const(Shift::Arithmetic, 32, a, 31)? } else { l.constant(0, 32)? };
            return self.join(l, a, &high, 32);
        }
        let opcode = [[V6_vzb, V6_vsb], [V6_vzh, V6_vsh]][usize::from(bits == 16)][usize::from(signed)];
        Ok(a.iter().flat_map(|&vector| l.op_halves(opcode, &[vector])).collect())
    }

    fn narrow(&self, l: &mut Lowering, a: &[Value], bits: u32, how: Narrowing) -> Option<Regs> {
        if bits == 64 {
            return narrow_from_64(l, a, how);
        }
        let (opcode, takes_shift) = narrowing_form(bits, how).filter(|&(opcode, _)| l.has(opcode))?;
        let shift = l.word(how.shift);
        Some(a.chunks(2).map(|two| l.op(opcode, &[two[1], two[0], shift][..2 + usize::from(takes_shift)])).collect())
    }

    fn join(&self, l: &mut Lowering, low: &[Value], high: &[Value], bits: u32) -> Outcome {
        if bits == 32 {
            return Ok(low.iter().chain(high).copied().collect());
        }
        let [even, odd] = [false, true].map(|upper| self.interleave(l, low, high, bits, upper));
        Ok(even.into_iter().zip(odd).flat_map(<[Value; 2]>::from).collect())
    }

    fn interleave(&self, l: &mut Lowering, low: &[Value], high: &[Value], bits: u32, upper: bool) -> Regs {
        l.map(
            [[V6_vshuffeb, V6_vshuffob], [V6_vshufeh, V6_vshufoh]][usize::from(bits == 16)][usize::from(upper)],
            high,
            low,
        )
    }

    fn compare(&self, l: &mut Lowering, how: Comparison, bits: u32, a: &[Value], b: &[Value]) -> Outcome {
        let opcode = match how {
            Comparison::Equal => pick([[V6_veqb; 2], [V6_veqh; 2], [V6_veqw; 2]], bits, true),
            Comparison::Greater { signed } => {
                pick([[V6_vgtub, V6_vgtb], [V6_vgtuh, V6_vgth], [V6_vgtuw, V6_vgtw]], bits, signed)
            }
        };
        Ok(l.map(opcode.ok_or("comparisons of 64 bits")?, a, b))
    }

    fn select(&self, l: &mut Lowering, mask: &[Value], _: u32, a: &[Value], b: &[Value]) -> Regs {
        (0..mask.len()).map(|index| l.op(V6_vmux, &[mask[index], a[index], b[index]])).collect()
    }

    fn logic(&self, l: &mut Lowering, op: BitOp, a: Value, b: Value, invert: bool) -> Value {
        let table = [[V6_pred_and, V6_pred_and_n], [V6_pred_or, V6_pred_or_n], [V6_pred_xor; 2]];
        l.op(table[op as usize][usize::from(invert)], &[a, b])
    }

    fn any(&self, _: &mut Lowering, _: &[Value], _: bool) -> Outcome<Value> {
        Err("a quick way to branch on a mask")
    }

    fn multiply(&self, l: &mut Lowering, total: Option<Regs>, a: NodeId, b: NodeId, bits: u32) -> Outcome {
        products::multiply(l, total, a, b, bits)
    }

    fn scaled_product(&self, l: &mut Lowering, product: ScaledProduct, bits: u32) -> Outcome<Option<Regs>> {
        products::scaled(l, product, bits)
    }

    fn field_dot(&self, l: &mut Lowering, dot: &FieldDot, total: Option<&Regs>) -> Outcome<Option<Regs>> {
        products::field_dot(l, dot, total)
    }

    fn three_taps(
        &self,
        l: &mut Lowering,
        taps: [NodeId; 3],
        weights: [i128; 2],
        total: Option<&Regs>,
        bits: u32,
    ) -> Outcome<Option<Regs>> {
        products::three_taps(l, taps, weights, total, bits)
    }

    fn two_terms(
        &self,
        l: &mut Lowering,
        terms: [(NodeId, i128); 2],
        total: Option<&Regs>,
        bits: u32,
        _: bool,
    ) -> Outcome<Option<Regs>> {
        products::two_terms(l, terms, total, bits)
    }

    fn load(&self, l: &mut Lowering, stream: StreamId, offset: u32, bits: u32) -> Outcome {
        memory::load(l, stream, offset, bits)
    }

    fn load_directly(&self, _: &mut Lowering, _: NodeId, _: u32) -> Outcome<Option<Regs>> {
        Ok(None)
    }

    fn store(&self, l: &mut Lowering, store: &LaneStore) -> Outcome<()> {
        memory::store(l, store)
    }

    fn previous(&self, l: &mut Lowering, a: &[Value], start: &[Value], bits: u32) -> Outcome {
        across::previous(l, a, start[0], bits)
    }

    fn sum_before(&self, l: &mut Lowering, a: &[Value], start: &[Value], bits: u32) -> Outcome {
        across::sum_before(l, a, start[0], bits)
    }

    fn last_lane(&self, l: &mut Lowering, node: NodeId) -> Outcome<Value> {
        across::last_lane(l, node)
    }

    fn look_up(&self, l: &mut Lowering, table: StreamId, index: NodeId, bits: u32) -> Outcome {
        across::look_up(l, table, index, bits)
    }

    fn sum_over_trips(&self, l: &mut Lowering, terms: &[(NodeId, i128)], bits: u32) -> Outcome<Value> {
        reductions::sum(l, terms, bits)
    }

    fn fold_over_trips(&self, l: &mut Lowering, op: LaneOp, a: &[Value], bits: u32, start: Value) -> Outcome<Value> {
        let carried = l.carried(start);
        let next = a
            .iter()
            .try_fold(carried, |so_far, &fresh| l.combine(op, bits, &[so_far], &[fresh]).map(|regs| regs[0]))?;
        l.carry(carried, next);
        Ok(next)
    }

    fn finish(&self, l: &mut Lowering, partials: &[Value]) -> Vec<Value> {
        reductions::finish(l, partials)
    }
}
