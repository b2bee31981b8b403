//! The arithmetic whose best instruction depends on constants and ranges: bit fields, clamps, halves of pairs, and
//! the float operations that take several instructions.

use super::Selector;
use super::emit::{Arg, args, part_of};
use crate::isa::{self, op};
use hexweave_mir::ir::BinaryOp::{self, *};
use hexweave_mir::ir::{Op, UnaryOp, Value};
use hexweave_mir::machine::{Part, Reg};

/// The width of a mask of low ones.
fn low_mask_width(mask: u64) -> Option<i64> {
    (mask != 0 && mask & mask.wrapping_add(1) == 0).then(|| mask.count_ones().into())
}

impl Selector<'_> {
    pub(super) fn binary(&mut self, value: Value, kind: BinaryOp) -> Reg {
        let [x, y] = [0, 1].map(|index| self.dfg[value].args[index]);
        let special = match (kind, self.is_pair(value)) {
            (Mul, _) => Some(self.multiply(value)),
            (FDiv, _) => Some(self.divide_floats(x, y)),
            (FMul, true) => Some(self.multiply_doubles(x, y)),
            (Add | Sub, true) => self.multiply_accumulate(kind, x, y),
            (Add | Sub, false) => self.offset_address(value).or_else(|| self.multiply_accumulate(kind, x, y)),
            (SMin | SMax | UMin, _) => self.saturate(value),
            (And | Or | Xor, true) => self.logic_by_halves(kind, x, y),
            (And | Or | Xor, false) => self.combine_halfwords(kind, x, y).or_else(|| self.with_mask(kind, x, y)),
            (Shl | LShr | AShr, _) => {
                self.dfg.as_const(y).and_then(|amount| self.shift_by_constant(value, kind, x, amount))
            }
            _ => None,
        };
        special.unwrap_or_else(|| self.by_rules(value, kind))
    }

    /// A slot or a global plus a constant.
    fn offset_address(&mut self, value: Value) -> Option<Reg> {
        let (base, offset) = self.with_constant(value, Add)?;
        match (self.slots.get(&base), self.dfg[base].op) {
            (Some(&slot), _) => Some(self.slot_address(slot, offset as i32)),
            (_, Op::GlobalAddress(global)) => Some(self.global_address(global, offset as i32)),
            _ => None,
        }
    }

    fn with_mask(&mut self, kind: BinaryOp, x: Value, mask: Value) -> Option<Reg> {
        let mask = self.dfg.as_const(mask)?;
        let (bits, width) = (mask as u32, low_mask_width((mask as u32).into()));
        if let (And, Some(width @ ..32), Some((source, offset))) = (kind, width, self.as_right_shift(x))
            && self.can_absorb(x)
            && (0..=32 - width).contains(&offset)
        {
            return Some(self.emit(op::S2_extractu, args![source, width, offset]));
        }
        let is_short = kind != Xor && (isa::row(op::A2_andir).fits(2, mask) || kind == And && mask == 0xffff);
        let bit = |bits: u32| bits.is_power_of_two().then(|| i64::from(bits.trailing_zeros()));
        Some(match (kind, bit(bits), bit(!bits), width) {
            (Xor, ..) if mask == -1 => self.emit(op::A2_subri, args![-1, x]),
            _ if is_short || self.keeps_constants => return None,
            (Or, Some(bit), ..) => self.emit(op::S2_setbit_i, args![x, bit]),
            (Xor, Some(bit), ..) => self.emit(op::S2_togglebit_i, args![x, bit]),
            (And, _, Some(bit), _) => self.emit(op::S2_clrbit_i, args![x, bit]),
            (And, _, _, Some(width)) => self.emit(op::S2_extractu, args![x, width, 0]),
            _ => return None,
        })
    }

    /// One halfword in each half of a word.
    fn combine_halfwords(&mut self, kind: BinaryOp, x: Value, y: Value) -> Option<Reg> {
        let masked = |value, mask| self.with_constant(value, And).filter(|found| found.1 == mask).map(|found| found.0);
        let shifted = |value, kind| self.with_constant(value, kind).filter(|found| found.1 == 16).map(|found| found.0);
        let upper = |value| masked(value, -0x10000).map(|word| (word, 1)).or_else(|| Some((shifted(value, Shl)?, 0)));
        let lower = |value| {
            let low = || masked(value, 0xffff).or_else(|| self.fits(value, 16, false).then_some(value));
            shifted(value, LShr).map(|word| (word, 1)).or_else(|| Some((low()?, 0)))
        };
        let (high, low) = upper(x).zip(lower(y)).or_else(|| upper(y).zip(lower(x))).filter(|_| kind != And)?;
        let [high, low] = [high, low].map(|(word, half)| match self.as_right_shift(word) {
            Some((source, 16)) if half == 0 => (source, 1),
            _ => (word, half),
        });
        let opcodes = [[op::A2_combine_ll, op::A2_combine_lh], [op::A2_combine_hl, op::A2_combine_hh]];
        Some(self.emit(opcodes[high.1][low.1], args![high.0, low.0]))
    }

    /// Logic on pairs where at least one half needs no instruction.
    fn logic_by_halves(&mut self, kind: BinaryOp, x: Value, y: Value) -> Option<Reg> {
        if let (And, Some(mask), Some((source, offset))) = (kind, self.dfg.as_const(y), self.as_right_shift(x))
            && let Some(width @ ..64) = low_mask_width(mask as u64)
            && self.can_absorb(x)
            && (0..=64 - width).contains(&offset)
        {
            return Some(self.emit(op::S2_extractup, args![source, width, offset]));
        }
        let trivial = |part| {
            [(x, y), (y, x)].into_iter().find_map(|(known, other)| match (kind, self.known_half(known, part)?) {
                (And, -1) | (Or | Xor, 0) => Some(Arg::Half(other, part)),
                (And, 0) => Some(Arg::Number(0)),
                (Or, -1) => Some(Arg::Number(-1)),
                _ => None,
            })
        };
        let halves = [Part::Low, Part::High].map(|part| (part, trivial(part)));
        halves.iter().find(|half| half.1.is_some())?;
        let opcode = [op::A2_and, op::A2_or, op::A2_xor][kind as usize - And as usize];
        let halves = halves.map(|(part, trivial)| {
            trivial.unwrap_or_else(|| self.emit(opcode, &[Arg::Half(x, part), Arg::Half(y, part)]).into())
        });
        Some(self.join(halves))
    }

    fn shift_by_constant(&mut self, value: Value, kind: BinaryOp, x: Value, amount: i64) -> Option<Reg> {
        let is_pair = self.is_pair(value);
        let bits = if is_pair { 64 } else { 32 };
        if !(0..bits).contains(&amount) {
            let class = self.class_of(self.dfg.ty(value));
            return Some(self.input(Arg::Number(0), class));
        }
        let inner = |kind| self.with_constant(x, kind).filter(|_| self.can_absorb(x));
        if let Some((source, raised)) = inner(Shl).filter(|&(_, raised)| kind != Shl && (1..=amount).contains(&raised))
        {
            let opcodes = [[op::S2_extractu, op::S2_extractup], [op::S4_extract, op::S4_extractp]];
            return Some(self.emit(
                opcodes[usize::from(kind == AShr)][usize::from(is_pair)],
                args![source, bits - amount, amount - raised],
            ));
        }
        Some(match (kind, amount, is_pair) {
            (Shl, 32, true) => self.join([Arg::Number(0), Arg::Half(x, Part::Low)]),
            (LShr, 32, true) => self.join([Arg::Half(x, Part::High), Arg::Number(0)]),
            (Shl, 1, false) if self.is_hot => self.emit(op::A2_add, args![x, x]),
            (LShr, 16, false) if self.fits(x, 31, false) => self.emit(op::A2_asrh, args![x]),
            (LShr, 16, false) if self.spare_wide_slots < 0 => self.emit(op::A2_combine_lh, args![0, x]),
            (AShr, 1, false) => {
                // The instruction's sum has a 33rd bit, and after a shift the source's needs none.
                let (shifted, _) = inner(Add).filter(|&(shifted, one)| one == 1 && self.can_absorb(shifted))?;
                let (source, amount) = self.with_constant(shifted, AShr).filter(|found| (1..32).contains(&found.1))?;
                self.emit(op::S2_asr_i_r_rnd, args![source, amount])
            }
            _ => return None,
        })
    }

    /// A value that is another one clamped to the range of a narrower integer: that other, the width and its sign.
    pub(super) fn as_clamp(&self, value: Value) -> Option<(Value, u32, bool)> {
        let bound = |value, kind| self.with_constant(value, kind);
        let natural = |&(source, most): &(Value, i64)| self.ranges.get(self.dfg, source).least >= 0 && most >= 0;
        let (source, least, most) = match bound(value, SMin).or_else(|| bound(value, UMin).filter(natural)) {
            Some((inner, most)) => match bound(inner, SMax) {
                Some((source, least)) => (source, Some(least), Some(most)),
                None => (inner, None, Some(most)),
            },
            None => match bound(value, SMax).map(|(inner, least)| (inner, least, bound(inner, SMin)))? {
                (_, least, Some((source, most))) => (source, Some(least), Some(most)),
                (inner, least, None) => (inner, Some(least), None),
            },
        };
        let range = self.ranges.get(self.dfg, source);
        [(8, false), (8, true), (16, false), (16, true), (32, true)].into_iter().find_map(|(bits, signed)| {
            let (low, high) = if signed { (-1 << (bits - 1), !(-1 << (bits - 1))) } else { (0, !(-1 << bits)) };
            let fits = least.map_or(range.least >= low, |least| least == low)
                && most.map_or(range.most <= high, |most| most == high);
            fits.then_some((source, bits, signed))
        })
    }

    fn saturate(&mut self, value: Value) -> Option<Reg> {
        let word = self.saturated_word(value)?;
        Some(if self.is_pair(value) { self.emit(op::A2_sxtw, args![word]) } else { word })
    }

    /// The low word of a clamp.
    pub(super) fn saturated_word(&mut self, clamp: Value) -> Option<Reg> {
        let (source, bits, signed) = self.as_clamp(clamp)?;
        let width = if self.is_pair(source) { 32 } else { 16 };
        if (bits, signed) == (width, true) {
            let sums = [(Add, op::A2_addh_l16_sat_ll, op::A2_addsat), (Sub, op::A2_subh_l16_sat_ll, op::A2_subsat)];
            for (kind, halfwords, words) in sums {
                if let Some(operands) =
                    self.operands_of(source, kind).filter(|all| all.iter().all(|&x| self.fits(x, width, true)))
                {
                    let operands =
                        operands.map(|x| Arg::Half(if width == 16 { self.low_bits(x, 16) } else { x }, Part::Low));
                    return Some(self.emit(if width == 16 { halfwords } else { words }, &operands));
                }
            }
        }
        let word = match self.with_constant(source, AShr) {
            _ if self.fits(source, 32, true) && bits < 32 => self.half(source, Part::Low),
            _ if width == 16 => self.reg(source),
            Some((product, 31)) if let Some((factors, true)) = self.as_long_product(product) => {
                self.emit(op::M2_mpy_up_s1_sat, &factors)
            }
            _ => self.emit(op::A2_sat, args![source]),
        };
        let opcodes = [[op::A2_satub, op::A2_satb], [op::A2_satuh, op::A2_sath]];
        Some(if bits == 32 {
            word
        } else {
            self.emit(opcodes[usize::from(bits == 16)][usize::from(signed)], args![word])
        })
    }

    pub(super) fn unary(&mut self, kind: UnaryOp, x: Value) -> Reg {
        let opcode = match kind {
            UnaryOp::Abs => return self.emit(if self.is_pair(x) { op::A2_absp } else { op::A2_abs }, args![x]),
            UnaryOp::FNeg => op::S2_togglebit_i,
            UnaryOp::FAbs => op::S2_clrbit_i,
            _ => return self.refuse("this operation is not supported"),
        };
        if !self.is_pair(x) {
            return self.emit(opcode, args![x, 31]);
        }
        let pair = self.reg(x);
        let high = self.emit(opcode, args![part_of(pair, Part::High), 31]);
        self.pair([part_of(pair, Part::Low), high])
    }

    pub(super) fn fused_multiply_add(&mut self, x: Value, y: Value, sum: Value) -> Reg {
        let negated = |value: Value| (self.dfg[value].op == Op::Unary(UnaryOp::FNeg)).then(|| self.dfg[value].args[0]);
        match (negated(x), negated(y)) {
            (Some(x), _) => self.emit(op::F2_sffms, args![sum, x, y]),
            (_, Some(y)) => self.emit(op::F2_sffms, args![sum, x, y]),
            _ => self.emit(op::F2_sffma, args![sum, x, y]),
        }
    }

    /// Refines the processor's estimate of the reciprocal, and the quotient with it, to the correctly rounded one.
    fn divide_floats(&mut self, x: Value, y: Value) -> Reg {
        let (x, y, one) = (self.reg(x), self.reg(y), i64::from(1f32.to_bits()));
        let scale = Reg::from(self.new_reg(isa::class::PREDICATE));
        self.emit_into(op::F2_sfrecipa, &[scale], args![x, y]);
        let mut reciprocal = self.last().operands[0].reg().expect("it has a result");
        let (numerator, denominator) =
            (self.emit(op::F2_sffixupn, args![x, y]), self.emit(op::F2_sffixupd, args![x, y]));
        let mut quotient = self.emit(op::A2_andir, args![numerator, i32::MIN]);
        let mut residue = numerator;
        for _ in 0..2 {
            let error = self.emit(op::F2_sffms_lib, args![one, denominator, reciprocal]);
            reciprocal = self.emit(op::F2_sffma_lib, args![reciprocal, error, reciprocal]);
            quotient = self.emit(op::F2_sffma_lib, args![quotient, residue, reciprocal]);
            residue = self.emit(op::F2_sffms_lib, args![numerator, denominator, quotient]);
        }
        self.emit(op::F2_sffma_sc, args![quotient, residue, reciprocal, scale])
    }

    fn multiply_doubles(&mut self, x: Value, y: Value) -> Reg {
        let (x, y) = (self.reg(x), self.reg(y));
        let (x, y) = (self.emit(op::F2_dfmpyfix, args![x, y]), self.emit(op::F2_dfmpyfix, args![y, x]));
        let product = self.emit(op::F2_dfmpyll, args![x, y]);
        let product = self.emit(op::F2_dfmpylh, args![product, x, y]);
        let product = self.emit(op::F2_dfmpylh, args![product, y, x]);
        self.emit(op::F2_dfmpyhh, args![product, x, y])
    }
}
