//! Integer products, alone and accumulated, from the narrowest multiplier that holds their factors.

use super::Selector;
use super::emit::{Arg, args, part_of};
use crate::isa::{self, op::*};
use hexweave_mir::ir::BinaryOp::{self, AShr, Add, LShr, Mul, Sub};
use hexweave_mir::ir::{CastOp, Flags, Op, Value};
use hexweave_mir::machine::{Opcode, Part, Reg};

/// An instruction that makes a product, one that adds it and one that subtracts it.
type Family = [Opcode; 3];

/// By whether the result is a pair, whether the factors are signed, and how many are upper halfwords. A lone upper
/// halfword is the first factor.
static HALFWORD_PRODUCTS: [[[Family; 3]; 2]; 2] = [
    [
        [
            [M2_mpyu_ll_s0, M2_mpyu_acc_ll_s0, M2_mpyu_nac_ll_s0],
            [M2_mpyu_hl_s0, M2_mpyu_acc_hl_s0, M2_mpyu_nac_hl_s0],
            [M2_mpyu_hh_s0, M2_mpyu_acc_hh_s0, M2_mpyu_nac_hh_s0],
        ],
        [
            [M2_mpy_ll_s0, M2_mpy_acc_ll_s0, M2_mpy_nac_ll_s0],
            [M2_mpy_hl_s0, M2_mpy_acc_hl_s0, M2_mpy_nac_hl_s0],
            [M2_mpy_hh_s0, M2_mpy_acc_hh_s0, M2_mpy_nac_hh_s0],
        ],
    ],
    [
        [
            [M2_mpyud_ll_s0, M2_mpyud_acc_ll_s0, M2_mpyud_nac_ll_s0],
            [M2_mpyud_hl_s0, M2_mpyud_acc_hl_s0, M2_mpyud_nac_hl_s0],
            [M2_mpyud_hh_s0, M2_mpyud_acc_hh_s0, M2_mpyud_nac_hh_s0],
        ],
        [
            [M2_mpyd_ll_s0, M2_mpyd_acc_ll_s0, M2_mpyd_nac_ll_s0],
            [M2_mpyd_hl_s0, M2_mpyd_acc_hl_s0, M2_mpyd_nac_hl_s0],
            [M2_mpyd_hh_s0, M2_mpyd_acc_hh_s0, M2_mpyd_nac_hh_s0],
        ],
    ],
];

/// By whether the factors are signed.
static LONG_PRODUCTS: [Family; 2] =
    [[M2_dpmpyuu_s0, M2_dpmpyuu_acc_s0, M2_dpmpyuu_nac_s0], [M2_dpmpyss_s0, M2_dpmpyss_acc_s0, M2_dpmpyss_nac_s0]];

impl Selector<'_> {
    /// The word that holds a factor in a halfword, and whether that is its upper one.
    fn as_halfword(&self, value: Value, signed: bool) -> Option<(Value, bool)> {
        let word = self.unextended(value).unwrap_or(value);
        self.fits(value, 16, signed).then_some(())?;
        let low = if self.is_pair(word) { word } else { self.low_bits(word, 16) };
        let upper = [AShr, LShr].into_iter().find_map(|kind| self.with_constant(low, kind));
        Some(match upper {
            Some((source, 16)) if !self.is_pair(low) => (source, true),
            _ => (low, false),
        })
    }

    /// A product of two halfwords, if taking them as such saves an instruction.
    fn as_halfword_product(&self, factors: [Value; 2], is_pair: bool) -> Option<(Family, [Arg; 2])> {
        [true, false].into_iter().find_map(|signed| {
            let mut halfwords = [self.as_halfword(factors[0], signed)?, self.as_halfword(factors[1], signed)?];
            let saves =
                (0..2).any(|index| halfwords[index].0 != self.unextended(factors[index]).unwrap_or(factors[index]));
            halfwords.sort_by_key(|halfword| !halfword.1);
            let uppers = halfwords.iter().filter(|halfword| halfword.1).count();
            let family = HALFWORD_PRODUCTS[usize::from(is_pair)][usize::from(signed)][uppers];
            saves.then_some((family, halfwords.map(|halfword| Arg::Half(halfword.0, Part::Low))))
        })
    }

    /// The factors of a pair that is the whole product of two words, and whether they are signed.
    fn long_factors(&self, value: Value) -> Option<([Value; 2], bool)> {
        if let Some(factors) = self.operands_of(value, Mul) {
            let signed = [true, false].into_iter().find(|&signed| factors.iter().all(|&x| self.fits(x, 32, signed)))?;
            return Some((factors, signed));
        }
        let product = self.unextended(value).filter(|&product| self.can_absorb(product))?;
        let (factors, signed) = (self.operands_of(product, Mul)?, self.dfg[value].op == Op::Cast(CastOp::SExt));
        let is_exact = self.dfg[product].flags.contains(if signed { Flags::NSW } else { Flags::NUW })
            || factors.iter().all(|&x| self.fits(x, 16, signed));
        is_exact.then_some((factors, signed))
    }

    pub(super) fn as_long_product(&self, value: Value) -> Option<([Arg; 2], bool)> {
        self.long_factors(value).map(|(factors, signed)| (factors.map(|x| Arg::Half(x, Part::Low)), signed))
    }

    /// A value that one multiplier instruction makes from two registers.
    fn as_product(&self, value: Value) -> Option<(Family, [Arg; 2])> {
        if self.is_pair(value) {
            let (factors, signed) = self.long_factors(value)?;
            let words = (LONG_PRODUCTS[usize::from(signed)], factors.map(|x| Arg::Half(x, Part::Low)));
            let agrees = |&x: &Value| self.is_pair(x) || signed || self.fits(x, 31, false);
            let halfwords = self.as_halfword_product(factors, true).filter(|_| factors.iter().all(agrees));
            return Some(halfwords.unwrap_or(words));
        }
        let factors = self.operands_of(value, Mul)?;
        Some(
            self.as_halfword_product(factors, false).unwrap_or(([M2_mpyi, M2_maci, M2_mnaci], factors.map(Arg::Value))),
        )
    }

    /// A constant factor of a word that the multiplier should take as an immediate.
    fn immediate_factor(&self, product: Value, opcode: Opcode) -> Option<i64> {
        let (_, factor) =
            self.with_constant(product, Mul).filter(|_| opcode == M2_mpyi || !self.is_hot && !self.is_pair(product))?;
        (factor.abs() < 256 || !self.keeps_constants).then_some(factor)
    }

    pub(super) fn multiply(&mut self, value: Value) -> Reg {
        let [x, y] = [0, 1].map(|index| self.dfg[value].args[index]);
        let constant = self.dfg.as_const(y).map(i64::cast_unsigned);
        if let Some(shift) = constant.filter(|factor| factor.is_power_of_two()).map(u64::trailing_zeros) {
            return self.emit(if self.is_pair(value) { S2_asl_i_p } else { S2_asl_i_r }, args![x, i64::from(shift)]);
        }
        let Some((family, factors)) = self.as_product(value) else { return self.multiply_pairs(x, y) };
        match self.immediate_factor(value, family[0]) {
            Some(factor @ (3 | 5 | 9 | 17 | 33 | 65 | 129)) => {
                self.emit(S2_addasl_rrri, args![x, x, i64::from(factor.ilog2())])
            }
            Some(factor @ -255..0) => self.emit(M2_mpysin, args![x, -factor]),
            Some(factor) => self.emit(M2_mpysip, args![x, factor]),
            None => self.emit(family[0], &factors),
        }
    }

    /// A word that was extended to a pair only to be multiplied.
    pub(super) fn extended_product(&mut self, value: Value) -> Option<Reg> {
        let (family, factors) = self.as_product(value)?;
        Some(self.emit(family[0], &factors))
    }

    fn multiply_pairs(&mut self, x: Value, y: Value) -> Reg {
        let lows = self.emit(M2_dpmpyuu_s0, &[Arg::Half(x, Part::Low), Arg::Half(y, Part::Low)]);
        let mut high = part_of(lows, Part::High);
        for (first, second) in [(x, y), (y, x)] {
            if self.known_half(first, Part::High) != Some(0) {
                high = self.emit(M2_maci, &[high.into(), Arg::Half(first, Part::High), Arg::Half(second, Part::Low)]);
            }
        }
        self.pair([part_of(lows, Part::Low), high])
    }

    pub(super) fn multiply_accumulate(&mut self, kind: BinaryOp, x: Value, y: Value) -> Option<Reg> {
        // Of two products the later one is added to the earlier.
        let orders = if kind == Add && x > y { [(y, x), (x, y)] } else { [(x, y), (y, x)] };
        let orders = &orders[..if kind == Sub { 1 } else { 2 }];
        let fused = orders.iter().find_map(|&(sum, product)| self.accumulate(kind == Sub, sum, product));
        fused.or_else(|| orders.iter().find_map(|&(sum, term)| self.accumulate_word(kind == Sub, sum, term)))
    }

    fn accumulate(&mut self, subtract: bool, sum: Value, product: Value) -> Option<Reg> {
        let (family, factors) = self.as_product(product).filter(|_| self.can_absorb(product))?;
        let (opcode, dies) = (family[1 + usize::from(subtract)], self.dies(sum));
        let x = self.dfg[product].args[0];
        let addend = self.dfg.as_const(sum).filter(|&addend| !subtract && self.takes(M4_mpyrr_addi, 1, addend));
        Some(match self.immediate_factor(product, family[0]) {
            Some(factor) if !subtract && isa::row(M4_mpyri_addr).fits(3, factor) => match addend {
                Some(addend) => self.emit(M4_mpyri_addi, args![addend, x, factor]),
                None => self.emit(M4_mpyri_addr, args![sum, x, factor]),
            },
            Some(factor) if dies => {
                let opcode = if subtract == (factor < 0) { M2_macsip } else { M2_macsin };
                self.emit(opcode, args![sum, x, factor.abs()])
            }
            Some(factor) if !subtract && self.takes(M4_mpyri_addr, 3, factor) => {
                self.emit(M4_mpyri_addr, args![sum, x, factor])
            }
            Some(_) => return None,
            None if self.has(opcode) && (dies || self.is_pair(product)) => {
                self.emit(opcode, &[sum.into(), factors[0], factors[1]])
            }
            None if opcode != M2_maci => return None,
            None => {
                let y = self.dfg[product].args[1];
                match (addend, [(x, y), (y, x)].into_iter().find(|order| self.dies(order.0))) {
                    (Some(addend), _) => self.emit(M4_mpyrr_addi, args![addend, x, y]),
                    (None, order) => self.emit(M4_mpyrr_addr, args![sum, order?.0, order?.1]),
                }
            }
        })
    }

    /// Adds a word to a pair as its product with one, which saves extending it.
    fn accumulate_word(&mut self, subtract: bool, sum: Value, term: Value) -> Option<Reg> {
        let word = self.unextended(term).filter(|_| self.is_hot && self.can_absorb(term) && self.dies(sum))?;
        let family = LONG_PRODUCTS[usize::from(self.dfg[term].op == Op::Cast(CastOp::SExt))];
        Some(self.emit(family[1 + usize::from(subtract)], args![sum, word, 1]))
    }

    /// The low word of a product that is shifted right.
    pub(super) fn upper_product(&mut self, shifted: Value, amount: i64) -> Option<Reg> {
        let rounded = self.with_constant(shifted, Add).filter(|&(_, half)| amount == 32 && half == 1 << 31);
        let (factors, signed) = self.as_long_product(rounded.map_or(shifted, |found| found.0))?;
        let opcode = match (amount, signed, rounded.is_some()) {
            (32, true, true) => M2_dpmpyss_rnd_s0,
            (32, true, false) => M2_mpy_up,
            (32, false, false) => M2_mpyu_up,
            (31, true, false) => M2_mpy_up_s1,
            _ => return None,
        };
        (self.uses[shifted] == 1 || amount == 31).then(|| self.emit(opcode, &factors))
    }
}
