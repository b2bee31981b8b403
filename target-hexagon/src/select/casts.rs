//! Conversions, and the halves of pairs.

use super::Selector;
use super::emit::{Arg, args, part_of};
use crate::isa::{self, class, op};
use hexweave_mir::ir::BinaryOp::{AShr, And, LShr, Shl};
use hexweave_mir::ir::{CastOp, IntPredicate, Op, Type, Value};
use hexweave_mir::machine::{Opcode, Part, Reg};

impl Selector<'_> {
    /// The word that a pair is the extension of.
    pub(super) fn unextended(&self, value: Value) -> Option<Value> {
        let inst = &self.dfg[value];
        let is_extension = matches!(inst.op, Op::Cast(CastOp::SExt | CastOp::ZExt)) && inst.ty == Type::I64;
        is_extension.then(|| inst.args[0]).filter(|&word| self.dfg.ty(word) != Type::I1)
    }

    /// The simplest word that agrees with a word in its low bits.
    pub(super) fn low_bits(&self, word: Value, bits: u32) -> Value {
        let inst = &self.dfg[word];
        let keeps = match inst.op {
            Op::Machine(op::A2_sxth | op::A2_zxth) => bits <= 16,
            Op::Machine(op::A2_sxtb) => bits <= 8,
            _ => self.with_constant(word, And).is_some_and(|(_, mask)| mask.trailing_ones() >= bits),
        };
        if keeps { inst.args[0] } else { word }
    }

    /// The value under any bitcasts that stay in one class of registers.
    fn uncast(&self, mut value: Value) -> Value {
        while self.dfg[value].op == Op::Cast(CastOp::Bitcast) && self.dfg.ty(self.dfg[value].args[0]).lane_bits() > 1 {
            value = self.dfg[value].args[0];
        }
        value
    }

    pub(super) fn known_half(&self, pair: Value, part: Part) -> Option<i64> {
        let is_zero = match part {
            Part::High => self.fits(pair, 32, false),
            _ => self.with_constant(pair, Shl).is_some_and(|(_, amount)| amount >= 32),
        };
        if is_zero { Some(0) } else { self.number(Arg::Half(pair, part)) }
    }

    /// Asks for one half of a pair, from where it was before the pair was made.
    pub(super) fn half(&mut self, value: Value, part: Part) -> Reg {
        if self.dfg.ty(value).bits() <= 32 {
            return self.reg(value);
        }
        let pair = self.uncast(value);
        let inst = &self.dfg[pair];
        if let Some(number) = self.known_half(pair, part).filter(|_| self.is_pair(pair)) {
            return self.word_constant(number);
        }
        match (inst.op, part, self.unextended(pair)) {
            (Op::Machine(Opcode::PAIR), ..) => self.reg(inst.args[usize::from(part == Part::High)]),
            (_, Part::Low, Some(word)) => self.reg(word),
            (_, Part::High, _) if let Some((source, 32)) = self.with_constant(pair, Shl) => {
                self.half_in_place(source, Part::Low)
            }
            (_, Part::Low, _) if let Some((source, 32)) = self.as_right_shift(pair) => {
                self.half_in_place(source, Part::High)
            }
            (_, Part::Low, _) if let Some((source, 0xffff_ffff)) = self.with_constant(pair, And) => {
                self.half_in_place(source, part)
            }
            _ => part_of(self.reg(pair), part),
        }
    }

    fn half_in_place(&mut self, pair: Value, part: Part) -> Reg {
        match self.unextended(pair).filter(|_| part == Part::Low) {
            Some(word) => self.reg(word),
            None => part_of(self.reg(pair), part),
        }
    }

    /// A pair of a low and a high word, either of which may be a constant.
    pub(super) fn join(&mut self, [low, high]: [Arg; 2]) -> Reg {
        let is_short = |arg| self.number(arg).is_some_and(|number| isa::row(op::A4_combineir).fits(1, number));
        if is_short(high) || is_short(low) {
            return self.emit(if is_short(high) { op::A4_combineir } else { op::A4_combineri }, &[high, low]);
        }
        let halves = [low, high].map(|half| self.input(half, class::GENERAL));
        self.pair(halves)
    }

    pub(super) fn extract_half(&mut self, value: Value) -> Reg {
        let (inst, source) = (&self.dfg[value], self.dfg[value].args[0]);
        match (self.dfg.as_const(inst.args[1]), self.dfg.ty(source).lanes(), inst.ty.bits()) {
            (Some(index @ (0 | 1)), 2, 32 | 1024) => self.half(source, if index == 0 { Part::Low } else { Part::High }),
            _ => self.refuse("this vector operation is not supported"),
        }
    }

    fn truncate_pair(&mut self, pair: Value) -> Reg {
        if self.uses[pair] == 1 {
            if let Some(word) = self.saturated_word(pair) {
                return word;
            }
            if let Some((source, amount)) = self.as_right_shift(pair) {
                if let Some(word) = self.upper_product(source, amount) {
                    return word;
                }
                if (33..64).contains(&amount) {
                    let opcode = if self.operands_of(pair, AShr).is_some() { op::S2_asr_i_r } else { op::S2_lsr_i_r };
                    return self.emit(opcode, &[Arg::Half(source, Part::High), Arg::Number(amount - 32)]);
                }
            }
        }
        self.half(pair, Part::Low)
    }

    /// Zero for false, and otherwise `truth`.
    pub(super) fn condition_as_word(&mut self, condition: Value, truth: i64) -> Reg {
        let inst = &self.dfg[condition];
        if let Op::ICmp(predicate) = inst.op
            && self.can_absorb(condition)
            && !self.is_pair(inst.args[0])
        {
            let (x, y, number) = (inst.args[0], inst.args[1], self.dfg.as_const(inst.args[1]));
            let opcodes = match (predicate, truth) {
                (IntPredicate::Eq, 1) => Some([op::A4_rcmpeq, op::A4_rcmpeqi]),
                (IntPredicate::Ne, 1) => Some([op::A4_rcmpneq, op::A4_rcmpneqi]),
                (IntPredicate::Slt, _) if number == Some(0) => {
                    return self.emit(if truth == 1 { op::S2_lsr_i_r } else { op::S2_asr_i_r }, args![x, 31]);
                }
                _ => None,
            };
            if let Some(opcodes) = opcodes {
                let is_immediate = number.is_some_and(|number| self.takes(opcodes[1], 2, number));
                return self.emit(opcodes[usize::from(is_immediate)], args![x, y]);
            }
        }
        let (predicate, sense) = self.condition(condition);
        let [if_set, if_clear] = if sense { [truth, 0] } else { [0, truth] };
        self.emit(op::C2_muxii, args![predicate, if_set, if_clear])
    }

    pub(super) fn cast(&mut self, value: Value, kind: CastOp) -> Reg {
        let (to, source) = (self.dfg.ty(value), self.dfg[value].args[0]);
        let (from_pair, to_pair) = (self.is_pair(source), self.is_pair(value));
        let opcodes = match kind {
            CastOp::Bitcast => return self.reg(source),
            _ if to.is_vector() || to.bits().max(self.dfg.ty(source).bits()) > 64 => {
                return self.refuse("this conversion is not supported");
            }
            CastOp::Trunc if to == Type::I1 => {
                let shifted = self.with_constant(source, LShr).filter(|found| (0..32).contains(&found.1));
                let (word, bit) = shifted.unwrap_or((source, 0));
                return self.emit(op::S2_tstbit_i, &[Arg::Half(word, Part::Low), Arg::Number(bit)]);
            }
            CastOp::Trunc => return self.truncate_pair(source),
            CastOp::ZExt | CastOp::SExt => return self.extend(value, source, kind == CastOp::SExt),
            CastOp::FpTrunc => [op::F2_conv_df2sf; 4],
            CastOp::FpExt => [op::F2_conv_sf2df; 4],
            CastOp::FpToSi => {
                [op::F2_conv_sf2w_chop, op::F2_conv_sf2d_chop, op::F2_conv_df2w_chop, op::F2_conv_df2d_chop]
            }
            CastOp::FpToUi => {
                [op::F2_conv_sf2uw_chop, op::F2_conv_sf2ud_chop, op::F2_conv_df2uw_chop, op::F2_conv_df2ud_chop]
            }
            CastOp::SiToFp => [op::F2_conv_w2sf, op::F2_conv_w2df, op::F2_conv_d2sf, op::F2_conv_d2df],
            CastOp::UiToFp => [op::F2_conv_uw2sf, op::F2_conv_uw2df, op::F2_conv_ud2sf, op::F2_conv_ud2df],
            CastOp::PtrToInt | CastOp::IntToPtr => return self.reg(source),
        };
        self.emit(opcodes[2 * usize::from(from_pair) + usize::from(to_pair)], args![source])
    }

    fn extend(&mut self, value: Value, source: Value, signed: bool) -> Reg {
        let word = if self.dfg.ty(source) == Type::I1 {
            self.condition_as_word(source, if signed { -1 } else { 1 })
        } else if let Some(product) = self.extended_product(value) {
            return product;
        } else {
            self.reg(source)
        };
        match self.is_pair(value) {
            true if signed && !self.fits(value, 31, false) => self.emit(op::A2_sxtw, args![word]),
            true => self.emit(op::A4_combineir, args![0, word]),
            false => word,
        }
    }
}
