//! Inline assembly: gives each constraint its operand. The text is parsed at emission.

use super::Selector;
use super::emit::Arg;
use super::memory::store_opcode;
use crate::abi;
use crate::isa::{INFO, class, reg};
use hexweave_mir::ir::{AggregateType, BinaryOp, InlineAsm, Op, Type, Value};
use hexweave_mir::machine::{
    AsmStatement, Opcode, Operand, PhysReg, Reg, RegClass, RegOperand, RegUnits, Relocation, Role,
};

/// One entry of a constraint string, other than a clobber.
struct Constraint<'a> {
    is_output: bool,
    /// Written before the inputs are read.
    is_early: bool,
    /// The argument is the operand's address.
    is_indirect: bool,
    codes: &'a str,
}

impl<'a> Constraint<'a> {
    fn parse(text: &'a str) -> Self {
        let first = text.split('|').next().unwrap_or(text);
        let codes = first.trim_start_matches(['=', '&', '*', '%']);
        let marks = &first[..first.len() - codes.len()];
        Self { is_output: marks.contains('='), is_early: marks.contains('&'), is_indirect: marks.contains('*'), codes }
    }

    fn has(&self, letters: &[char]) -> bool {
        !self.codes.starts_with('{') && self.codes.contains(letters)
    }
}

fn braced_register(text: &str) -> Option<PhysReg> {
    reg::parse(text.strip_prefix('{')?.strip_suffix('}')?)
}

impl Selector<'_> {
    /// Emits a statement whose `$0`, `$1` and so on are these operands.
    pub(super) fn emit_text(&mut self, text: String, clobbers: RegUnits, operands: &[Operand]) {
        self.push(Opcode::INLINE_ASM, &[Operand::Imm(self.out.assembly.len() as i32)]);
        self.last().operands.extend_from_slice(operands);
        self.out.assembly.push(AsmStatement { text, clobbers });
    }

    /// The class of registers, and the very register if it is named, that a constraint gives a value of this type.
    fn place(&mut self, constraint: &Constraint, ty: Type) -> (RegClass, Option<PhysReg>) {
        let carrier = abi::carrier_of(ty);
        let is_scalar = matches!(carrier, class::GENERAL | class::PAIR);
        match braced_register(constraint.codes).map(|named| (named, reg::locate(named))) {
            Some((_, (reg::File::General, low @ ..28))) if carrier == class::PAIR && low % 2 == 0 => {
                (carrier, Some(reg::pair(low)))
            }
            Some((named, _)) if INFO.class(INFO.register(named).class).allocatable.contains(&named) => {
                (INFO.register(named).class, Some(named))
            }
            None if is_scalar && constraint.has(&['r', 'g', 'X']) || !is_scalar && constraint.has(&['v']) => {
                (carrier, None)
            }
            None if carrier == class::GENERAL && constraint.has(&['a']) => (class::MODIFIER, None),
            None if carrier == class::VECTOR && constraint.has(&['q']) => (class::VECTOR_PREDICATE, None),
            _ => {
                self.refuse(format!(
                    "the constraint `{}` is not supported for a value of {} bits",
                    constraint.codes,
                    ty.bits()
                ));
                (carrier, None)
            }
        }
    }

    fn assembly_immediate(&mut self, value: Value) -> Option<Operand> {
        let (base, offset) = self.with_constant(value, BinaryOp::Add).unwrap_or((value, 0));
        match self.dfg[base].op {
            Op::GlobalAddress(global) => Some(self.symbol(global, offset as i32, Relocation::Absolute)),
            Op::BlockAddress(block) if offset == 0 => Some(Operand::Block(block)),
            _ => self.number(value.into()).map(|number| Operand::Imm(number as i32)),
        }
    }

    pub(super) fn inline_assembly(&mut self, call: Value, asm: &InlineAsm) -> Option<Reg> {
        let inst = &self.dfg[call];
        let mut results = match inst.ty {
            Type::Aggregate(id) if let AggregateType::Struct { fields, .. } = &self.module.aggregates[id] => {
                &fields[..]
            }
            Type::Void => &[],
            _ => std::slice::from_ref(&inst.ty),
        }
        .iter();
        let (mut inputs, mut clobbers) = (inst.args.iter().copied(), 0);
        let (mut operands, mut outputs) = (Vec::<Operand>::new(), Vec::new());
        for text in asm.constraints.split(',').filter(|text| !text.is_empty()) {
            if let Some(clobber) = text.strip_prefix('~') {
                clobbers |= braced_register(clobber).map_or(0, reg::units);
                continue;
            }
            let constraint = Constraint::parse(text);
            let operand = match (constraint.is_output && !constraint.is_indirect, constraint.is_indirect) {
                (true, _) => results.next().map(|&ty| {
                    let (class, fixed) = self.place(&constraint, ty);
                    let reg = self.new_reg(class).into();
                    outputs.push((reg, ty));
                    Operand::Reg(RegOperand {
                        reg,
                        role: if constraint.is_early { Role::EarlyDef } else { Role::Def },
                        fixed,
                    })
                }),
                (_, true) if constraint.has(&['m', 'o', 'g', 'X', 'V']) => {
                    inputs.next().map(|address| Operand::read(self.reg(address)))
                }
                (_, true) => Some(Operand::read(self.refuse(format!("the constraint `{text}` is not supported")))),
                _ => inputs.next().map(|value| self.assembly_input(&constraint, value, &operands)),
            };
            let Some(operand) = operand else {
                return Some(self.refuse("this assembly has more constraints than operands"));
            };
            operands.push(operand);
        }
        self.emit_text(asm.text.clone(), clobbers, &operands);
        if !matches!(inst.ty, Type::Aggregate(_)) {
            return outputs.first().map(|&(reg, _)| self.out_of_modifier(reg));
        }
        for ((reg, _), index) in outputs.into_iter().zip(0..) {
            let reg = self.out_of_modifier(reg);
            self.define_field(call, index, reg);
        }
        None
    }

    fn out_of_modifier(&mut self, reg: Reg) -> Reg {
        if self.class_of_reg(reg) == class::MODIFIER {
            self.emit(crate::isa::op::A2_tfrcrr, &[Arg::Operand(Operand::read(reg))])
        } else {
            reg
        }
    }

    fn assembly_input(&mut self, constraint: &Constraint, value: Value, earlier: &[Operand]) -> Operand {
        if let Ok(index) = constraint.codes.parse::<u8>() {
            let Some(&Operand::Reg(output @ RegOperand { role: Role::Def | Role::EarlyDef, .. })) =
                earlier.get(usize::from(index)).filter(|_| index < 30)
            else {
                return Operand::read(self.refuse(format!("the constraint `{index}` names no output")));
            };
            let reg = self.input(value.into(), self.class_of_reg(output.reg));
            let role = if output.fixed.is_some() { Role::Use } else { Role::Tied(index + 1) };
            return Operand::Reg(RegOperand { reg, role, fixed: output.fixed });
        }
        if let Some(immediate) =
            constraint.has(&['i', 'n', 's', 'g', 'X']).then(|| self.assembly_immediate(value)).flatten()
        {
            return immediate;
        }
        if constraint.codes == "m" {
            // The operand is a value, but the text wants it in memory.
            let bytes = INFO.class(abi::carrier_of(self.dfg.ty(value))).spill_bytes;
            let slot = self.new_slot(bytes, bytes, None);
            let address = self.slot_address(slot, 0);
            self.emit_effect(store_opcode(bytes), &[address.into(), 0.into(), value.into()]);
            return Operand::read(address);
        }
        let (class, fixed) = self.place(constraint, self.dfg.ty(value));
        let reg = if self.dfg.ty(value) == Type::I1 { self.condition_as_word(value, 1) } else { self.reg(value) };
        Operand::Reg(RegOperand { reg: self.convert(reg, class), role: Role::Use, fixed })
    }
}
