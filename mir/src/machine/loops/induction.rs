//! Finds a machine loop's induction register and exit test, through [`Semantics`] alone.

use super::{Definitions, MachineLoop, Refusal, Site};
use crate::cfg::Block;
use crate::ir::{IntPredicate, sign_extend, zero_extend};
use crate::machine::{Exit, Opcode, Part, Reg, TargetInfo, VirtReg};
use crate::target::loops::{Input, Meaning, Semantics};
use smallvec::SmallVec;

/// How many definitions are followed from one register.
const MAX_CHAIN: usize = 64;

/// A constant plus some registers, each added or, if marked, subtracted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sum {
    pub constant: i64,
    pub registers: SmallVec<[(Reg, bool); 1]>,
}

/// A phi of a loop's header that each trip changes by the same amount.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Induction {
    pub register: VirtReg,
    /// Its value on entry.
    pub start: Reg,
    /// The registers in it do not change in the loop.
    pub step: Sum,
    /// How many of its low bits count so.
    pub bits: u32,
}

/// The loop goes on while `counter + offset  predicate  bound`, on the low `bits` of each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExitTest {
    pub counter: Induction,
    pub offset: Sum,
    pub predicate: IntPredicate,
    pub bound: Input,
    pub bits: u32,
    /// The instruction compares whole words, so the test is as stated only if the bound is its own low `bits`,
    /// extended with its sign if this is true and with zeros if not.
    pub bound_must_fit: Option<bool>,
}

/// `left predicate right`, on the low `bits` of each.
#[derive(Clone, Copy, Debug)]
pub(super) struct Comparison {
    pub predicate: IntPredicate,
    pub bits: u32,
    pub left: Input,
    pub right: Input,
}

/// A value as a phi of the header plus an invariant amount, true of its low `bits`.
struct Affine {
    phi: VirtReg,
    offset: Sum,
    bits: u32,
}

/// Reads what the registers of one function hold.
pub struct Values<'a> {
    pub(super) semantics: &'a dyn Semantics,
    pub(super) info: &'a TargetInfo,
    pub(super) definitions: &'a Definitions<'a>,
}

impl<'a> Values<'a> {
    pub fn new(definitions: &'a Definitions<'a>, semantics: &'a dyn Semantics, info: &'a TargetInfo) -> Self {
        Self { semantics, info, definitions }
    }

    /// What a register holds, and for an addition the register that it adds to.
    pub(super) fn meaning(&self, reg: Reg) -> Option<(Meaning, Option<Reg>)> {
        let Reg::Virt(reg, Part::Whole) = reg else { return None };
        let (inst, def) = self.definitions.inst(reg)?;
        let meaning = match inst.opcode {
            Opcode::COPY => Meaning::Add(1, Input::Constant(0)),
            Opcode::PAIR => {
                let half = |index: usize| self.literal(inst.operands[index].reg()?);
                Meaning::Constant(half(2)? << 32 | zero_extend(half(1)?, 32) as i64)
            }
            opcode if opcode.is_pseudo() => return None,
            _ => self.semantics.meaning(inst, def)?,
        };
        Some((meaning, if let Meaning::Add(base, _) = meaning { inst.operands[base].reg() } else { None }))
    }

    fn literal(&self, reg: Reg) -> Option<i64> {
        let Reg::Virt(reg, Part::Whole) = reg else { return None };
        let (inst, def) = self.definitions.inst(reg).filter(|(inst, _)| !inst.opcode.is_pseudo())?;
        if let Meaning::Constant(number) = self.semantics.meaning(inst, def)? { Some(number) } else { None }
    }

    /// The number in a register that holds a constant, or else the input as it is.
    pub fn resolve(&self, input: Input) -> Input {
        match input {
            Input::Reg(reg) if let Some((Meaning::Constant(number), _)) = self.meaning(reg) => Input::Constant(number),
            _ => input,
        }
    }

    /// The comparison that holds when a predicate register has this value.
    pub(super) fn comparison(&self, mut condition: Reg, mut holds: bool) -> Option<Comparison> {
        for _ in 0..MAX_CHAIN {
            match self.meaning(condition)? {
                (Meaning::Not(inner), _) => (condition, holds) = (inner, !holds),
                (Meaning::Add(_, Input::Constant(0)), Some(copied)) => condition = copied,
                (Meaning::Compare { predicate, bits, left, right }, _) => {
                    let predicate = if holds { predicate } else { predicate.negated() };
                    let (left, right) = (self.resolve(Input::Reg(left)), self.resolve(right));
                    return Some(Comparison { predicate, bits, left, right });
                }
                _ => return None,
            }
        }
        None
    }

    /// Whether an input is its own low bits, extended.
    fn fits(&self, input: Input, bits: u32, signed: bool) -> bool {
        match input {
            Input::Constant(number) if signed => sign_extend(number, bits) == number,
            Input::Constant(number) => zero_extend(number, bits) as i64 == number,
            Input::Reg(reg) => {
                matches!(self.meaning(reg), Some((Meaning::Extend { bits: from, signed: was_signed, .. }, _))
                if (from <= bits && was_signed == signed) || (from < bits && !was_signed))
            }
        }
    }
}

impl MachineLoop<'_> {
    /// The phis of the header that count.
    pub fn inductions(self, values: &Values) -> impl Iterator<Item = Induction> {
        self.function().blocks[self.header()].phis.iter().filter_map(move |phi| self.induction(values, phi.dest))
    }

    /// The induction register that the control block tests.
    pub fn find_induction_register(self, values: &Values) -> Option<Induction> {
        self.find_exit_test(values).ok().map(|test| test.counter)
    }

    /// The control block's test, as a comparison of an induction register with an invariant bound.
    pub fn find_exit_test(self, values: &Values) -> Result<ExitTest, Refusal> {
        let control = self.control_block_of_every_trip()?;
        let function = self.function();
        let Exit::Branch(condition) = function.blocks[control].exit else {
            return Err(Refusal::new("its control block does not end in a two-way branch"));
        };
        let goes_on_if = self.contains(function.cfg.succs(control)[0]);
        let Comparison { mut predicate, bits, mut left, mut right } = values
            .comparison(condition, goes_on_if)
            .ok_or_else(|| Refusal::with_hint("its exit test is not one integer comparison", COUNT_HINT))?;
        if self.is_invariant(values, left) {
            (predicate, left, right) = (predicate.swapped(), right, left);
        }
        let no_counter = || Refusal::with_hint("its exit test is not on a counter with a fixed step", COUNT_HINT);
        let Input::Reg(tested) = left else { return Err(no_counter()) };
        if !self.is_invariant(values, right) {
            let hint = "keep the bound in a local variable that the loop does not change";
            return Err(Refusal::with_hint("both sides of its exit test change in the loop", hint));
        }
        let affine = self.affine(values, tested).ok_or_else(no_counter)?;
        let counter = self.induction(values, affine.phi).ok_or_else(no_counter)?;
        let counted_bits = bits.min(affine.bits).min(counter.bits);
        let mut bound_must_fit = None;
        if counted_bits < bits {
            let signed =
                [false, true].into_iter().find(|&signed| self.is_extended(values, tested, counted_bits, signed));
            let signed = signed.ok_or_else(no_counter)?;
            predicate = if signed { predicate } else { unsigned(predicate) };
            bound_must_fit = (!values.fits(right, counted_bits, signed)).then_some(signed);
        }
        Ok(ExitTest { counter, offset: affine.offset, predicate, bound: right, bits: counted_bits, bound_must_fit })
    }

    fn control_block_of_every_trip(self) -> Result<Block, Refusal> {
        let cfg = &self.function().cfg;
        let latch = self.latch().ok_or_else(|| Refusal::new("it has several back edges"))?;
        let control = self.find_loop_control_block().ok_or_else(|| match self.exiting_blocks().next() {
            None => Refusal::new("it has no exit"),
            Some(_) => Refusal::with_hint("it has several exits and none is at its latch", COUNT_HINT),
        })?;
        let is_own = cfg.loops().loop_of(control) == Some(self.id());
        if is_own && cfg.dominators().dominates(control, latch) {
            Ok(control)
        } else {
            Err(Refusal::new("its exit test does not run exactly once in each trip"))
        }
    }

    fn is_invariant(self, values: &Values, input: Input) -> bool {
        let Input::Reg(reg) = input else { return true };
        reg.virt().and_then(|reg| values.definitions.site(reg)).is_some_and(|(block, _)| !self.contains(block))
    }

    /// The arguments of a phi of the header: on entry, and from the latch.
    fn phi_inputs(self, values: &Values, phi: VirtReg) -> Option<[Reg; 2]> {
        let (function, header) = (self.function(), self.header());
        let (_, Site::Phi(index)) = values.definitions.site(phi).filter(|&(block, _)| block == header)? else {
            return None;
        };
        let args = &function.blocks[header].phis[index as usize].args;
        let preds = [function.cfg.entering_block(self.id())?, self.latch()?];
        Some(preds.map(|pred| args[function.cfg.pred_index(header, pred)]))
    }

    fn is_extended(self, values: &Values, reg: Reg, bits: u32, signed: bool) -> bool {
        let fits = |reg| values.fits(values.resolve(Input::Reg(reg)), bits, signed);
        let Reg::Virt(whole, Part::Whole) = reg else { return false };
        fits(reg) || self.phi_inputs(values, whole).is_some_and(|inputs| inputs.into_iter().all(fits))
    }

    fn induction(self, values: &Values, register: VirtReg) -> Option<Induction> {
        let [start, next] = self.phi_inputs(values, register)?;
        let Affine { offset: step, bits, .. } = self.affine(values, next).filter(|next| next.phi == register)?;
        let width = values.info.class(self.function().classes[register]).spill_bytes * 8;
        Some(Induction { register, start, step, bits: bits.min(width) })
    }

    fn affine(self, values: &Values, mut reg: Reg) -> Option<Affine> {
        let (mut offset, mut bits) = (Sum::default(), 64);
        for _ in 0..MAX_CHAIN {
            if let Reg::Virt(phi, Part::Whole) = reg
                && matches!(values.definitions.site(phi), Some((block, Site::Phi(_))) if block == self.header())
            {
                return Some(Affine { phi, offset, bits });
            }
            let (base, amount, subtracts) = match values.meaning(reg)? {
                (Meaning::Add(_, Input::Reg(other)), Some(base))
                    if self.is_invariant(values, values.resolve(Input::Reg(base))) =>
                {
                    (other, Input::Reg(base), false)
                }
                (Meaning::Add(_, amount), Some(base)) => (base, amount, false),
                (Meaning::Subtract(base, amount), _) => (base, Input::Reg(amount), true),
                (Meaning::Extend { source: Some(source), bits: kept, .. }, _) => {
                    bits = bits.min(kept);
                    (source, Input::Constant(0), false)
                }
                _ => return None,
            };
            match values.resolve(amount) {
                Input::Constant(number) if subtracts => offset.constant = offset.constant.wrapping_sub(number),
                Input::Constant(number) => offset.constant = offset.constant.wrapping_add(number),
                Input::Reg(amount) if self.is_invariant(values, Input::Reg(amount)) => {
                    offset.registers.push((amount, subtracts))
                }
                Input::Reg(_) => return None,
            }
            reg = base;
        }
        None
    }
}

const COUNT_HINT: &str = "work the number of trips out before the loop, and count to it";

fn unsigned(predicate: IntPredicate) -> IntPredicate {
    match predicate {
        IntPredicate::Slt => IntPredicate::Ult,
        IntPredicate::Sle => IntPredicate::Ule,
        IntPredicate::Sgt => IntPredicate::Ugt,
        IntPredicate::Sge => IntPredicate::Uge,
        other => other,
    }
}
