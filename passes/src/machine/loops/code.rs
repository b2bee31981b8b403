//! Builds the few instructions that work out a trip count.

use hexweave_mir::cfg::Block;
use hexweave_mir::ir::{BinaryOp, IntPredicate, zero_extend};
use hexweave_mir::machine::{MachineFunction, MachineInst, Reg};
use hexweave_mir::target::Target;
use hexweave_mir::target::loops::{Computation, Input};

/// Each round of Newton's method doubles the bits of a reciprocal that are right, from one to a word's.
const NEWTON_ROUNDS: u32 = 5;

/// Instructions that are not in a block yet.
pub struct Code<'a> {
    pub function: &'a mut MachineFunction,
    target: &'a dyn Target,
    pub insts: Vec<MachineInst>,
    /// It computes on pairs, not words.
    pub wide: bool,
}

impl<'a> Code<'a> {
    pub fn new(function: &'a mut MachineFunction, target: &'a dyn Target) -> Self {
        Self { function, target, insts: Vec::new(), wide: false }
    }

    pub fn append_to(self, block: Block) {
        let insts = &mut self.function.blocks[block].insts;
        let loc = insts.last().map_or(self.function.loc, |last| last.loc);
        insts.extend(self.insts.into_iter().map(|inst| MachineInst { loc, ..inst }));
    }

    pub fn compute(&mut self, what: Computation) -> Reg {
        self.target.compute(self.function, &mut self.insts, self.wide, what)
    }

    pub fn reg(&mut self, input: Input) -> Reg {
        match input {
            Input::Reg(reg) => reg,
            Input::Constant(number) => self.compute(Computation::Constant(number)),
        }
    }

    pub fn binary(&mut self, op: BinaryOp, a: Input, b: Input) -> Input {
        match (op, a, b) {
            (_, Input::Constant(a), Input::Constant(b))
                if let Some(number) = op.evaluate(a, b, if self.wide { 64 } else { 32 }) =>
            {
                Input::Constant(number)
            }
            (BinaryOp::Add | BinaryOp::Sub, _, Input::Constant(0)) | (BinaryOp::UDiv, _, Input::Constant(1)) => a,
            (BinaryOp::URem, _, Input::Constant(1)) => Input::Constant(0),
            (BinaryOp::UDiv, _, Input::Constant(b)) if b > 0 && b.count_ones() == 1 => {
                self.binary(BinaryOp::LShr, a, Input::Constant(b.ilog2().into()))
            }
            (BinaryOp::URem, _, Input::Constant(b)) if b > 0 && b.count_ones() == 1 => {
                self.binary(BinaryOp::And, a, Input::Constant(b - 1))
            }
            (BinaryOp::UDiv, ..) => self.divide(a, b),
            (BinaryOp::URem, ..) => {
                let quotient = self.divide(a, b);
                self.remainder(a, b, quotient)
            }
            _ => Input::Reg(self.compute(Computation::Binary(op, a, b))),
        }
    }

    pub fn compare(&mut self, predicate: IntPredicate, a: Input, b: Input) -> Reg {
        match (a, b) {
            (Input::Constant(_), Input::Reg(b)) => self.compute(Computation::Compare(predicate.swapped(), b, a)),
            _ => {
                let a = self.reg(a);
                self.compute(Computation::Compare(predicate, a, b))
            }
        }
    }

    pub fn set_up_loop(&mut self, level: u8, start: Block, trips: Input) {
        self.target.set_up_loop(self.function, &mut self.insts, level, start, trips);
    }

    fn multiply_high(&mut self, a: Input, b: Input) -> Input {
        let (a, b) = (self.reg(a), self.reg(b));
        Input::Reg(self.compute(Computation::MultiplyHigh(a, b)))
    }

    fn remainder(&mut self, dividend: Input, divisor: Input, quotient: Input) -> Input {
        let product = self.binary(BinaryOp::Mul, quotient, divisor);
        self.binary(BinaryOp::Sub, dividend, product)
    }

    /// Divides words without a call or a loop, either of which would take a hardware loop's registers. A reciprocal
    /// that is never too large gives a quotient that is at most a few too small.
    fn divide(&mut self, dividend: Input, divisor: Input) -> Input {
        let (reciprocal, corrections) = match divisor {
            Input::Constant(divisor) => {
                (Input::Constant((u32::MAX / zero_extend(divisor, 32) as u32).cast_signed().into()), 1)
            }
            Input::Reg(divisor) => (self.reciprocal(divisor), 2),
        };
        let mut quotient = self.multiply_high(dividend, reciprocal);
        for _ in 0..corrections {
            let rest = self.remainder(dividend, divisor, quotient);
            let (is_short, more) = (
                self.compare(IntPredicate::Uge, rest, divisor),
                self.binary(BinaryOp::Add, quotient, Input::Constant(1)),
            );
            quotient = Input::Reg(self.compute(Computation::Select(is_short, more, quotient)));
        }
        quotient
    }

    fn reciprocal(&mut self, divisor: Reg) -> Input {
        let zeros = Input::Reg(self.compute(Computation::LeadingZeros(divisor)));
        let negated = self.binary(BinaryOp::Sub, Input::Constant(0), Input::Reg(divisor));
        let mut estimate = self.binary(BinaryOp::Shl, Input::Constant(1), zeros);
        for _ in 0..NEWTON_ROUNDS {
            let error = self.binary(BinaryOp::Mul, negated, estimate);
            let correction = self.multiply_high(estimate, error);
            estimate = self.binary(BinaryOp::Add, estimate, correction);
        }
        estimate
    }
}
