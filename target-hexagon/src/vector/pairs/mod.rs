//! The rules for packed arithmetic on the scalar core.
//!
//! Lanes lie in memory order across 32-bit words, and most instructions take two words as a pair. A 64-bit lane
//! is a pair by itself, and gets ordinary scalar operations.

mod memory;
mod products;
mod reductions;

use super::idioms::{FieldDot, ScaledProduct};
use super::lowering::Lowering;
use super::registers::{packed, replicated};
use super::unit::{Comparison, LaneOp, Narrowing, Outcome, Regs, Shift, Unit};
use crate::isa::op::*;
use hexweave_mir::ir::{BinaryOp, IntPredicate, Op, Type, UnaryOp, Value};
use hexweave_mir::lanes::{BitOp, LaneStore, NodeId, StreamId};
use hexweave_mir::machine::Opcode;

pub struct Pairs;

/// The instruction for a pair, and the one for a single word if there is one.
fn forms(op: LaneOp, bits: u32) -> Option<(Opcode, Option<Opcode>)> {
    use LaneOp::*;
    Some(match (op, bits) {
        (Bits(BitOp::And), _) => (A2_andp, Some(A2_and)),
        (Bits(BitOp::Or), _) => (A2_orp, Some(A2_or)),
        (Bits(BitOp::Xor), _) => (A2_xorp, Some(A2_xor)),
        (Add, 8) => (A2_vaddub, None),
        (Add, 16) => (A2_vaddh, Some(A2_svaddh)),
        (Add, 32) => (A2_vaddw, Some(A2_add)),
        (Sub, 8) => (A2_vsubub, None),
        (Sub, 16) => (A2_vsubh, Some(A2_svsubh)),
        (Sub, 32) => (A2_vsubw, Some(A2_sub)),
        (AddSat(false), 8) => (A2_vaddubs, None),
        (AddSat(true), 16) => (A2_vaddhs, Some(A2_svaddhs)),
        (AddSat(false), 16) => (A2_vadduhs, Some(A2_svadduhs)),
        (AddSat(true), 32) => (A2_vaddws, Some(A2_addsat)),
        (SubSat(false), 8) => (A2_vsububs, None),
        (SubSat(true), 16) => (A2_vsubhs, Some(A2_svsubhs)),
        (SubSat(false), 16) => (A2_vsubuhs, Some(A2_svsubuhs)),
        (SubSat(true), 32) => (A2_vsubws, Some(A2_subsat)),
        (Min(signed), _) => {
            (pick([[A2_vminub, A2_vminb], [A2_vminuh, A2_vminh], [A2_vminuw, A2_vminw]], bits, signed)?, None)
        }
        (Max(signed), _) => {
            (pick([[A2_vmaxub, A2_vmaxb], [A2_vmaxuh, A2_vmaxh], [A2_vmaxuw, A2_vmaxw]], bits, signed)?, None)
        }
        (Average(false), 8) => (A2_vavgub, None),
        (Average(true), 16) => (A2_vavgh, Some(A2_svavgh)),
        (Average(false), 16) => (A2_vavguh, None),
        (Average(signed), 32) => (if signed { A2_vavgw } else { A2_vavguw }, None),
        (RoundedAverage(false), 8) => (A2_vavgubr, None),
        (RoundedAverage(true), 16) => (A2_vavghr, Some(A2_svavghs)),
        (RoundedAverage(false), 16) => (A2_vavguhr, None),
        (RoundedAverage(signed), 32) => (if signed { A2_vavgwr } else { A2_vavguwr }, None),
        (AbsDiff(signed), 8) => (if signed { M6_vabsdiffb } else { M6_vabsdiffub }, None),
        (AbsDiff(true), 16) => (M2_vabsdiffh, None),
        (AbsDiff(true), 32) => (M2_vabsdiffw, None),
        (Abs, 16) => (A2_vabsh, None),
        (Abs, 32) => (A2_vabsw, None),
        (AbsSat, 16) => (A2_vabshsat, None),
        (AbsSat, 32) => (A2_vabswsat, None),
        _ => return None,
    })
}

/// From a table by lane width (8, 16, 32) and then unsigned or signed.
pub fn pick(table: [[Opcode; 2]; 3], bits: u32, signed: bool) -> Option<Opcode> {
    Some(table.get(bits.ilog2() as usize - 3)?[usize::from(signed)])
}

/// The scalar operation that does the same to a lane that fills its register.
fn scalar_form(op: LaneOp) -> Option<Op> {
    Some(Op::Binary(match op {
        LaneOp::Add => BinaryOp::Add,
        LaneOp::Sub => BinaryOp::Sub,
        LaneOp::Bits(BitOp::And) => BinaryOp::And,
        LaneOp::Bits(BitOp::Or) => BinaryOp::Or,
        LaneOp::Bits(BitOp::Xor) => BinaryOp::Xor,
        LaneOp::Min(signed) => [BinaryOp::UMin, BinaryOp::SMin][usize::from(signed)],
        LaneOp::Max(signed) => [BinaryOp::UMax, BinaryOp::SMax][usize::from(signed)],
        LaneOp::Abs => return Some(Op::Unary(UnaryOp::Abs)),
        _ => return None,
    }))
}

fn scalar_shift(shift: Shift) -> BinaryOp {
    [BinaryOp::Shl, BinaryOp::LShr, BinaryOp::AShr][shift as usize]
}

/// Whether to do the next pair operation that allows it as two word operations.
fn splits(l: &mut Lowering, words: &[Value]) -> bool {
    if words.len() == 1 {
        return true;
    }
    if words.iter().all(|&word| l.is_invariant(word)) {
        return false;
    }
    l.relevant.splits += 1;
    l.tactics.splits.checked_sub(1).map(|left| l.tactics.splits = left).is_some()
}

/// One word from each pair.
fn pack(l: &mut Lowering, opcode: Opcode, a: &[Value], immediate: Option<u32>) -> Regs {
    let immediate = immediate.map(|number| l.word(number));
    let each = |words: &[Value]| {
        let args: Regs = [l.pair_of(words)].into_iter().chain(immediate).collect();
        l.op(opcode, &args)
    };
    a.chunks(2).map(each).collect()
}

/// The even or the odd bytes or halfwords.
fn truncate(l: &mut Lowering, a: &[Value], bits: u32, upper: bool) -> Regs {
    let [of_two_pairs, of_one] = match (bits, upper) {
        (16, false) => [S6_vtrunehb_ppp, S2_vtrunehb],
        (16, true) => [S6_vtrunohb_ppp, S2_vtrunohb],
        (_, false) => [S2_vtrunewh, A2_combine_ll],
        (_, true) => [S2_vtrunowh, A2_combine_hh],
    };
    let mut regs = Regs::new();
    for words in a.chunks(4) {
        if words.len() == 4 && l.has(of_two_pairs) && (bits == 16 || !splits(l, words)) {
            let (low, high) = (l.pair_of(&words[..2]), l.pair_of(&words[2..]));
            regs.extend(l.op_halves(of_two_pairs, &[high, low]));
        } else if bits == 16 {
            regs.extend(pack(l, of_one, words, None));
        } else {
            regs.extend(words.chunks(2).map(|words| l.op(of_one, &[words[1], words[0]])));
        }
    }
    regs
}

impl Unit for Pairs {
    fn register(&self) -> Type {
        Type::I32
    }

    fn splat(&self, l: &mut Lowering, scalar: Value, bits: u32) -> Outcome {
        let word = match (bits, l.program.dfg.as_const(scalar)) {
            (64, _) => return Ok(l.halves(scalar)[..].into()),
            (_, Some(number)) => l.word(replicated(number.into(), bits)),
            (8, _) => l.op(S2_vsplatrb, &[scalar]),
            (16, _) => l.op(A2_combine_ll, &[scalar, scalar]),
            _ => scalar,
        };
        Ok([word][..].into())
    }

    fn lane_numbers(&self, l: &mut Lowering, bits: u32) -> Outcome {
        let numbers: Vec<i128> = (0..l.version.lanes.into()).collect();
        Ok(match bits {
            64 => numbers.iter().flat_map(|&lane| [lane as i64, 0]).map(|word| l.word(word)).collect(),
            _ => numbers.chunks(32 / bits as usize).map(|lanes| l.word(packed(lanes, bits))).collect(),
        })
    }

    fn lanewise(&self, l: &mut Lowering, op: LaneOp, bits: u32, a: &[Value], b: &[Value]) -> Option<Regs> {
        let inputs = if matches!(op, LaneOp::Abs | LaneOp::AbsSat) { 1 } else { 2 };
        if bits == 64 && !matches!(op, LaneOp::Bits(_)) {
            let scalar = scalar_form(op)?;
            return Some(l.map_pairs(a, b, |l, a, b| l.program.emit(scalar, Type::I64, &[a, b][..inputs])));
        }
        let (on_pair, on_word) = forms(op, bits).filter(|&(opcode, _)| l.has(opcode))?;
        let mut regs = Regs::new();
        for (a, b) in a.chunks(2).zip(b.chunks(2)) {
            let varying = if l.is_invariant(a[0]) { b } else { a };
            regs.extend(match (on_word, scalar_form(op)) {
                (_, Some(scalar)) if a.len() == 1 && bits == 32 => {
                    [l.program.emit(scalar, Type::I32, &[a[0], b[0]][..inputs])][..].into()
                }
                (None, _) if a.len() == 1 && (op, bits) == (LaneOp::AbsSat, 32) => l.map(A2_abssat, a, b),
                (Some(on_word), _) if splits(l, varying) => l.map(on_word, a, b),
                _ => l.map_pairs(a, b, |l, a, b| l.op(on_pair, &[a, b][..inputs])),
            });
        }
        Some(regs)
    }

    fn shift(&self, l: &mut Lowering, shift: Shift, bits: u32, a: &[Value], amount: Value) -> Option<Regs> {
        let table = match (bits, l.program.dfg.as_const(amount).is_some()) {
            (8, _) => return None,
            (16, true) => [S2_asl_i_vh, S2_lsr_i_vh, S2_asr_i_vh],
            (16, false) => [S2_asl_r_vh, S2_lsr_r_vh, S2_asr_r_vh],
            (32, _) if a.len() == 1 => return Some([l.scalar(scalar_shift(shift), a[0], amount)][..].into()),
            (32, true) => [S2_asl_i_vw, S2_lsr_i_vw, S2_asr_i_vw],
            (32, false) => [S2_asl_r_vw, S2_lsr_r_vw, S2_asr_r_vw],
            _ => {
                let amount = l.resize_scalar(amount, 64, true);
                return Some(l.map_pairs(a, a, |l, a, _| l.scalar(scalar_shift(shift), a, amount)));
            }
        };
        Some(l.map_pairs(a, a, |l, a, _| l.op(table[shift as usize], &[a, amount])))
    }

    fn shift_by_lanes(&self, l: &mut Lowering, shift: Shift, bits: u32, a: &[Value], by: &[Value]) -> Option<Regs> {
        match bits {
            32 => Some(l.map([S2_asl_r_r, S2_lsr_r_r, S2_asr_r_r][shift as usize], a, by)),
            _ => None,
        }
    }

    fn widen(&self, l: &mut Lowering, a: &[Value], bits: u32, signed: bool) -> Outcome {
        let each = |&word: &Value| {
            let pair = match bits {
                8 => l.op(if signed { S2_vsxtbh } else { S2_vzxtbh }, &[word]),
                16 => l.op(if signed { S2_vsxthw } else { S2_vzxthw }, &[word]),
                _ => l.resize_scalar(word, 64, signed),
            };
            l.halves(pair)
        };
        Ok(a.iter().flat_map(each).collect())
    }

    fn narrow(&self, l: &mut Lowering, a: &[Value], bits: u32, how: Narrowing) -> Option<Regs> {
        let Narrowing { shift, round, saturate } = how;
        Some(match (bits, shift, round, saturate) {
            (64, 0 | 32, false, None) => a.iter().copied().skip(shift as usize / 32).step_by(2).collect(),
            (64, 0, false, Some(true)) => pack(l, A2_sat, a, None),
            (16 | 32, _, false, None) if shift == 0 || shift == bits / 2 => truncate(l, a, bits, shift != 0),
            (32, 1..32, false, None) => pack(l, S2_asr_i_svw_trun, a, Some(shift)),
            (32, 0, false, Some(signed)) => pack(l, if signed { S2_vsatwh } else { S2_vsatwuh }, a, None),
            (32, 16, true, None) => pack(l, S2_vrndpackwh, a, None),
            (32, 16, true, Some(true)) => pack(l, S2_vrndpackwhs, a, None),
            (16, 0, false, Some(signed)) => pack(l, if signed { S2_vsathb } else { S2_vsathub }, a, None),
            (16, 1..16, false, Some(false)) => pack(l, S5_asrhub_sat, a, Some(shift)),
            (16, 1..16, true, Some(false)) => pack(l, S5_asrhub_rnd_sat, a, Some(shift - 1)),
            _ => return None,
        })
    }

    fn join(&self, l: &mut Lowering, low: &[Value], high: &[Value], bits: u32) -> Outcome {
        if bits == 8 {
            let (low, high) = (self.widen(l, low, 8, false)?, self.widen(l, high, 8, false)?);
            return Ok(self.interleave(l, &low, &high, 8, false));
        }
        let each = |(&low, &high)| if bits == 16 { l.op_halves(S2_packhl, &[high, low]) } else { [low, high] };
        Ok(low.iter().zip(high).flat_map(each).collect())
    }

    fn interleave(&self, l: &mut Lowering, low: &[Value], high: &[Value], bits: u32, upper: bool) -> Regs {
        let mut regs = Regs::new();
        for (low, high) in low.chunks(2).zip(high.chunks(2)) {
            regs.extend(match (bits, upper) {
                (16, _) if splits(l, low) => l.map(if upper { A2_combine_hh } else { A2_combine_ll }, high, low),
                (16, false) => l.map_pairs(high, low, |l, high, low| l.op(S2_shuffeh, &[high, low])),
                (16, true) => l.map_pairs(high, low, |l, high, low| l.op(S2_shuffoh, &[high, low])),
                (_, false) => l.map_pairs(high, low, |l, high, low| l.op(S2_shuffeb, &[high, low])),
                (_, true) => l.map_pairs(high, low, |l, high, low| l.op(S2_shuffob, &[high, low])),
            });
        }
        regs
    }

    fn compare(&self, l: &mut Lowering, how: Comparison, bits: u32, a: &[Value], b: &[Value]) -> Outcome {
        let (table, signed, scalar) = match how {
            Comparison::Equal => ([[A2_vcmpbeq; 2], [A2_vcmpheq; 2], [A2_vcmpweq; 2]], false, IntPredicate::Eq),
            Comparison::Greater { signed } => (
                [[A2_vcmpbgtu, A4_vcmpbgt], [A2_vcmphgtu, A2_vcmphgt], [A2_vcmpwgtu, A2_vcmpwgt]],
                signed,
                if signed { IntPredicate::Sgt } else { IntPredicate::Ugt },
            ),
        };
        let each = |(a, b)| {
            let args = [l.pair_of(a), l.pair_of(b)];
            match pick(table, bits, signed) {
                Some(opcode) => l.op(opcode, &args),
                None => l.program.emit(Op::ICmp(scalar), Type::I1, &args),
            }
        };
        Ok(a.chunks(2).zip(b.chunks(2)).map(each).collect())
    }

    fn select(&self, l: &mut Lowering, mask: &[Value], bits: u32, a: &[Value], b: &[Value]) -> Regs {
        let mut masks = mask.iter().copied();
        l.map_pairs(a, b, |l, a, b| {
            let args = [masks.next().expect("a predicate for each pair"), a, b];
            if bits == 64 { l.program.emit(Op::Select, Type::I64, &args) } else { l.op(C2_vmux, &args) }
        })
    }

    fn logic(&self, l: &mut Lowering, op: BitOp, a: Value, b: Value, invert: bool) -> Value {
        let opcode = [[C2_and, C2_andn], [C2_or, C2_orn], [C2_xor; 2]][op as usize][usize::from(invert)];
        l.program.emit(Op::Machine(opcode), l.program.dfg.ty(a), &[a, b])
    }

    fn any(&self, l: &mut Lowering, mask: &[Value], inverted: bool) -> Outcome<Value> {
        let op = if inverted { BitOp::And } else { BitOp::Or };
        let merged = mask[1..].iter().fold(mask[0], |merged, &next| self.logic(l, op, merged, next, false));
        let found = l.program.emit(Op::Machine(if inverted { C2_all8 } else { C2_any8 }), Type::I1, &[merged]);
        Ok(if inverted { l.scalar_const(BinaryOp::Xor, found, 1) } else { found })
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

    fn two_terms(
        &self,
        l: &mut Lowering,
        terms: [(NodeId, i128); 2],
        total: Option<&Regs>,
        bits: u32,
        fits: bool,
    ) -> Outcome<Option<Regs>> {
        let Some(regs) = products::complex(l, terms, bits, fits)? else { return Ok(None) };
        l.add_to(total.cloned(), regs, bits).map(Some)
    }

    fn load(&self, l: &mut Lowering, stream: StreamId, offset: u32, bits: u32) -> Outcome {
        memory::load(l, stream, offset, bits)
    }

    fn load_directly(&self, l: &mut Lowering, load: NodeId, bits: u32) -> Outcome<Option<Regs>> {
        memory::load_directly(l, load, bits)
    }

    fn store(&self, l: &mut Lowering, store: &LaneStore) -> Outcome<()> {
        memory::store(l, store)
    }

    fn previous(&self, l: &mut Lowering, a: &[Value], start: &[Value], bits: u32) -> Outcome {
        let (start, last) = (l.pair_of(&start[..start.len().min(2)]), l.pair_of(&a[a.len().saturating_sub(2)..]));
        let (mut before, by) = (l.carried(start), l.word(8 - bits / 8));
        l.carry(before, last);
        Ok(l.map_pairs(a, a, |l, now, _| {
            let before = std::mem::replace(&mut before, now);
            if bits == 64 { before } else { l.op(S2_valignib, &[now, before, by]) }
        }))
    }

    fn sum_before(&self, _: &mut Lowering, _: &[Value], _: &[Value], _: u32) -> Outcome {
        Err("running sums in register pairs")
    }

    fn last_lane(&self, l: &mut Lowering, node: NodeId) -> Outcome<Value> {
        let bits = l.exact_bits(node).min(32);
        let (words, signed) = (l.value(node, bits)?, l.fits(node, bits, true));
        l.program.enter(l.program.finish());
        Ok(l.scalar_const(scalar_shift(Shift::right(signed)), words[words.len() - 1], (32 - bits).into()))
    }

    fn look_up(&self, _: &mut Lowering, _: StreamId, _: NodeId, _: u32) -> Outcome {
        Err("table look-ups in register pairs")
    }

    fn sum_over_trips(&self, l: &mut Lowering, terms: &[(NodeId, i128)], bits: u32) -> Outcome<Value> {
        reductions::sum(l, terms, bits)
    }

    fn fold_over_trips(&self, l: &mut Lowering, op: LaneOp, a: &[Value], bits: u32, start: Value) -> Outcome<Value> {
        reductions::fold(l, op, a, bits, start)
    }

    fn finish(&self, l: &mut Lowering, partials: &[Value]) -> Vec<Value> {
        reductions::finish(l, partials)
    }
}
