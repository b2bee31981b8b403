//! Instructions for the arithmetic of trip counts.

use crate::isa::{INFO, class, op};
use hexweave_mir::ir::{BinaryOp, IntPredicate};
use hexweave_mir::machine::{MachineFunction, MachineInst, Opcode, Operand, OperandKind, Part, Reg};
use hexweave_mir::target::loops::{Computation, Input};
use smallvec::SmallVec;

pub(super) struct Builder<'a> {
    pub function: &'a mut MachineFunction,
    pub out: &'a mut Vec<MachineInst>,
}

fn imm(number: i64) -> Operand {
    Operand::Imm(number as i32)
}

fn half(pair: Reg, part: Part) -> Operand {
    Operand::read(pair.virt().map_or(pair, |pair| Reg::Virt(pair, part)))
}

impl Builder<'_> {
    fn emit(&mut self, opcode: Opcode, inputs: &[Operand]) -> Reg {
        let class = match INFO.instr(opcode).operands.first().map(|operand| operand.kind) {
            Some(OperandKind::Def(class)) => class,
            _ => class::PAIR,
        };
        let result = self.function.new_reg(class);
        let mut operands: SmallVec<[Operand; 4]> = SmallVec::from_slice(inputs);
        operands.insert(0, Operand::def(result));
        self.out.push(MachineInst::described(&INFO, opcode, &operands));
        result.into()
    }

    pub fn reg(&mut self, input: Input, wide: bool) -> Reg {
        match input {
            Input::Reg(reg) => reg,
            Input::Constant(number) if !wide => self.emit(op::A2_tfrsi, &[imm(number)]),
            Input::Constant(number) if i8::try_from(number >> 32).is_ok() => {
                let opcode = if i8::try_from(number as i32).is_ok() { op::A2_combineii } else { op::A4_combineii };
                self.emit(opcode, &[imm(number >> 32), imm(number)])
            }
            Input::Constant(number) => {
                let halves = [number, number >> 32].map(|half| Operand::read(self.reg(Input::Constant(half), false)));
                self.emit(Opcode::PAIR, &halves)
            }
        }
    }

    fn on_registers(&mut self, opcode: Opcode, inputs: [Input; 2], wide: bool) -> Reg {
        let operands = inputs.map(|input| Operand::read(self.reg(input, wide)));
        self.emit(opcode, &operands)
    }

    pub fn compute(&mut self, wide: bool, what: Computation) -> Reg {
        let read = Operand::read;
        match what {
            Computation::Constant(number) => self.reg(Input::Constant(number), wide),
            Computation::Binary(operation, a, b) => self.binary(operation, a, b, wide),
            Computation::MultiplyHigh(a, b) => self.emit(op::M2_mpyu_up, &[read(a), read(b)]),
            Computation::LeadingZeros(source) => self.emit(op::S2_cl0, &[read(source)]),
            Computation::Extend { source, .. } if wide => self.emit(op::A4_combineir, &[imm(0), read(source)]),
            Computation::Extend { source, bits, signed } => self
                .emit(if signed { op::S4_extract } else { op::S2_extractu }, &[read(source), imm(bits.into()), imm(0)]),
            Computation::Compare(predicate, a, b) => self.compare(predicate, a, b, wide),
            Computation::Select(condition, a, b) => {
                let chosen = read(self.reg(a, false));
                match b {
                    Input::Reg(b) => self.emit(op::C2_mux, &[read(condition), chosen, read(b)]),
                    Input::Constant(b) => self.emit(op::C2_muxir, &[read(condition), chosen, imm(b)]),
                }
            }
        }
    }

    fn binary(&mut self, operation: BinaryOp, a: Input, b: Input, wide: bool) -> Reg {
        use BinaryOp::*;
        use Input::{Constant, Reg};
        let read = Operand::read;
        let [narrow_form, wide_form] = match (operation, a, b) {
            (LShr, Reg(a), Constant(b)) => {
                return self.emit(if wide { op::S2_lsr_i_p } else { op::S2_lsr_i_r }, &[read(a), imm(b)]);
            }
            (Add, Reg(a), Constant(b)) if !wide => return self.emit(op::A2_addi, &[read(a), imm(b)]),
            (Sub, Reg(a), Constant(b)) if !wide => return self.emit(op::A2_addi, &[read(a), imm(-b)]),
            (Sub, Constant(a), Reg(b)) if !wide => return self.emit(op::A2_subri, &[imm(a), read(b)]),
            (And, Reg(a), Constant(b)) if !wide => return self.emit(op::A2_andir, &[read(a), imm(b)]),
            (Mul, ..) if wide => return self.multiply_pairs(a, b),
            (Add, ..) => [op::A2_add, op::A2_addp],
            (Sub, ..) => [op::A2_sub, op::A2_subp],
            (And, ..) => [op::A2_and, op::A2_andp],
            (SMin, ..) => [op::A2_min, op::A2_minp],
            (SMax, ..) => [op::A2_max, op::A2_maxp],
            (UMin, ..) => [op::A2_minu, op::A2_minup],
            (UMax, ..) => [op::A2_maxu, op::A2_maxup],
            (Mul, ..) => [op::M2_mpyi; 2],
            (Shl, ..) if !wide => [op::S2_asl_r_r; 2],
            _ => unreachable!("no trip count holds this form of {operation:?}"),
        };
        self.on_registers(if wide { wide_form } else { narrow_form }, [a, b], wide)
    }

    fn multiply_pairs(&mut self, a: Input, b: Input) -> Reg {
        let (a, b) = (self.reg(a, true), self.reg(b, true));
        let product = self.emit(op::M2_dpmpyuu_s0, &[half(a, Part::Low), half(b, Part::Low)]);
        let high = self.emit(op::M2_maci, &[half(product, Part::High), half(a, Part::Low), half(b, Part::High)]);
        let high = self.emit(op::M2_maci, &[Operand::read(high), half(a, Part::High), half(b, Part::Low)]);
        self.emit(Opcode::PAIR, &[half(product, Part::Low), Operand::read(high)])
    }

    fn compare(&mut self, predicate: IntPredicate, a: Reg, b: Input, wide: bool) -> Reg {
        use IntPredicate::*;
        let (inputs, predicate) = match predicate {
            Slt | Sge | Ult | Uge => ([b, Input::Reg(a)], predicate.swapped()),
            _ => ([Input::Reg(a), b], predicate),
        };
        let [on_words, on_constant, on_pairs] = match predicate {
            Eq => [op::C2_cmpeq, op::C2_cmpeqi, op::C2_cmpeqp],
            Ne => [op::C4_cmpneq, op::C4_cmpneqi, op::C2_cmpeqp],
            Sgt => [op::C2_cmpgt, op::C2_cmpgti, op::C2_cmpgtp],
            Sle => [op::C4_cmplte, op::C4_cmpltei, op::C2_cmpgtp],
            Ugt => [op::C2_cmpgtu, op::C2_cmpgtui, op::C2_cmpgtup],
            _ => [op::C4_cmplteu, op::C4_cmplteui, op::C2_cmpgtup],
        };
        match inputs {
            _ if wide => {
                let result = self.on_registers(on_pairs, inputs, true);
                if matches!(predicate, Ne | Sle | Ule) {
                    self.emit(op::C2_not, &[Operand::read(result)])
                } else {
                    result
                }
            }
            [Input::Reg(a), Input::Constant(b)] => self.emit(on_constant, &[Operand::read(a), imm(b)]),
            _ => self.on_registers(on_words, inputs, false),
        }
    }
}
