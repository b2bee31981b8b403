//! Reads one instruction of machine IR.

use super::cursor::Parsed;
use super::names::RELOCATIONS;
use super::parse::{MAX_NUMBER, Parser};
use crate::diagnostic::Diagnostic;
use crate::machine::{
    Label, LabelTarget, MachineInst, MemoryRef, Opcode, Operand, OperandKind, Part, PhysReg, Reg, RegClass, RegOperand,
    Relocation, Role, Slot, Stage, VirtReg,
};
use crate::memory_facts::AccessTag;
use cranelift_entity::EntityRef;

impl Parser<'_, '_> {
    pub(super) fn inst(&mut self) -> Parsed<MachineInst> {
        let offset = self.cursor.offset();
        let mut operands = Vec::new();
        if self.cursor.assigns() {
            operands = self.list(|parser| parser.reg_operand(Role::Def))?;
            self.cursor.expect('=')?;
        }
        let opcode = self.opcode()?;
        if !matches!(self.cursor.peek(), None | Some('\n' | '!' | '}')) {
            let (described, mut index) = (self.info.instr(opcode).operands, operands.len());
            operands.extend(self.list(|parser| {
                index += 1;
                parser.operand(match described.get(index - 1).map(|operand| operand.kind) {
                    Some(OperandKind::Tied(_, def)) => Role::Tied(def),
                    _ => Role::Use,
                })
            })?);
        }
        let mut inst = MachineInst::new(opcode, &operands);
        inst.loc.offset = offset;
        if self.cursor.eat('!') {
            inst.memory = self.memory()?;
        }
        self.check_operands(&inst).map(|()| inst).map_err(|message| Diagnostic::at(offset, message))
    }

    fn opcode(&mut self) -> Parsed<Opcode> {
        let offset = self.cursor.offset();
        let name = self.cursor.word();
        self.names.opcodes.get(name).copied().ok_or_else(|| match name {
            "" => Diagnostic::at(offset, "expected an instruction"),
            "phi" => Diagnostic::at(offset, "a phi defines one virtual register, at the start of its block"),
            _ => Diagnostic::at(offset, format!("there is no instruction `{name}`")),
        })
    }

    fn check_operands(&self, inst: &MachineInst) -> Result<(), String> {
        let desc = self.info.instr(inst.opcode);
        if inst.operands.len() < desc.operands.len() {
            return Err(format!("{} has {} operands, results included", desc.name, desc.operands.len()));
        }
        let is_def = |operand: Option<&Operand>| matches!(operand, Some(Operand::Reg(reg)) if reg.is_def());
        for (index, (operand, wanted)) in inst.operands.iter().zip(desc.operands).enumerate() {
            let (fits, kind) = match wanted.kind {
                OperandKind::Def(_) => (is_def(Some(operand)), "a result"),
                OperandKind::Imm(_) => (operand.reg().is_none(), "a number, symbol or block"),
                _ => (operand.reg().is_some() && !is_def(Some(operand)), "a register that is read"),
            };
            if !fits {
                return Err(format!("operand {index} of {} is {kind}", desc.name));
            }
        }
        if inst
            .regs()
            .any(|(_, reg)| matches!(reg.role, Role::Tied(def) if !is_def(inst.operands.get(usize::from(def)))))
        {
            return Err("a tied operand must name a result".to_owned());
        }
        let shape = (inst.defs().count(), inst.uses().count(), inst.operands.len());
        let indexes =
            |count| inst.operands.first().and_then(|first| first.imm()).is_some_and(|index| (index as usize) < count);
        let (fits, wanted) = match inst.opcode {
            Opcode::COPY => (shape == (1, 1, 2) && is_def(inst.operands.first()), "one result and one register"),
            Opcode::PAIR => (shape == (1, 2, 3) && is_def(inst.operands.first()), "one result and two registers"),
            Opcode::UNDEF => (shape == (1, 0, 1), "one result"),
            Opcode::ARGUMENTS => (shape.0 == shape.2, "only results"),
            Opcode::INLINE_ASM => (indexes(self.function.assembly.len()), "the number of an `asm` declaration first"),
            Opcode::REGION => (indexes(self.function.regions.len()), "the number of a `region` declaration first"),
            _ => (true, ""),
        };
        if fits { Ok(()) } else { Err(format!("{} takes {wanted}", desc.name)) }
    }

    fn memory(&mut self) -> Parsed<MemoryRef> {
        if self.cursor.eat_word("access") {
            Ok(MemoryRef::Access(AccessTag(self.cursor.number()?)))
        } else if self.cursor.eat_word("constant") {
            Ok(MemoryRef::Constant)
        } else if self.cursor.eat_word("spill") {
            self.eat_slot()?.map_or_else(|| self.cursor.error("expected a slot"), |slot| Ok(MemoryRef::Spill(slot)))
        } else {
            self.cursor.error("expected `access`, `spill` or `constant`")
        }
    }

    fn operand(&mut self, implied: Role) -> Parsed<Operand> {
        if self.cursor.eat('#') {
            let offset = self.cursor.offset();
            let number = self.cursor.number::<i64>()?;
            let word = i32::try_from(number).or_else(|_| u32::try_from(number).map(u32::cast_signed));
            return word.map(Operand::Imm).map_err(|_| Diagnostic::at(offset, "an immediate has 32 bits"));
        }
        if { *self.cursor }.eat_numbered("block").is_some() {
            return self.block_name().map(Operand::Block);
        }
        if let Some(slot) = self.eat_slot()? {
            return Ok(Operand::Slot(slot, self.displacement()?));
        }
        let Some(label) = self.eat_label()? else { return self.reg_operand(implied) };
        let (offset, mut relocation) = (self.displacement()?, Relocation::Absolute);
        if self.cursor.eat('(') {
            relocation =
                self.cursor.eat_named(RELOCATIONS).map_or_else(|| self.cursor.error("expected a relocation"), Ok)?;
            self.cursor.expect(')')?;
        }
        Ok(Operand::Label { label, offset, relocation })
    }

    fn displacement(&mut self) -> Parsed<i32> {
        if matches!(self.cursor.peek(), Some('+' | '-')) { self.cursor.number() } else { Ok(0) }
    }

    /// A word such as `slot2`, which must be one of `count` declared so far.
    fn eat_declared(&mut self, prefix: &str, count: usize) -> Parsed<Option<usize>> {
        let offset = self.cursor.offset();
        match self.cursor.eat_numbered(prefix) {
            Some(index) if index >= count => Err(Diagnostic::at(offset, format!("{prefix}{index} is not declared"))),
            index => Ok(index),
        }
    }

    fn eat_slot(&mut self) -> Parsed<Option<Slot>> {
        Ok(self.eat_declared("slot", self.function.frame.slots.len())?.map(Slot::new))
    }

    fn eat_label(&mut self) -> Parsed<Option<Label>> {
        let offset = self.cursor.offset();
        let target = if self.cursor.peek() == Some('@') {
            let global = self.names.global(self.cursor.symbol()?, offset);
            let new_label = || self.function.labels.push(LabelTarget::Global(global));
            return Ok(Some(*self.symbol_labels.entry(global).or_insert_with(new_label)));
        } else if self.cursor.eat_word("runtime") {
            LabelTarget::Runtime(self.cursor.symbol()?)
        } else if self.cursor.eat_word("address") {
            LabelTarget::Block(self.block_name()?)
        } else {
            return Ok(self.eat_declared("data", self.data.len())?.map(|index| self.data[index]));
        };
        Ok(Some(self.function.labels.push(target)))
    }

    fn reg_operand(&mut self, implied: Role) -> Parsed<Operand> {
        let role = if self.cursor.eat_word("tied") {
            Role::Tied(self.in_parentheses(|parser| parser.cursor.number())?)
        } else {
            self.cursor
                .eat_named(&[(Role::Use, "use"), (Role::Def, "def"), (Role::EarlyDef, "early")])
                .unwrap_or(implied)
        };
        let reg = self.reg(matches!(role, Role::Def | Role::EarlyDef))?;
        let fixed = (self.cursor.peek() == Some('(')).then(|| self.in_parentheses(Self::phys_reg)).transpose()?;
        Ok(Operand::Reg(RegOperand { reg, role, fixed }))
    }

    fn in_parentheses<T>(&mut self, item: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.cursor.expect('(')?;
        let item = item(self)?;
        self.cursor.expect(')').map(|()| item)
    }

    pub(super) fn phys_reg(&mut self) -> Parsed<PhysReg> {
        let reg = self.cursor.eat_with(|name| self.names.registers.get(name).copied());
        reg.map_or_else(|| self.cursor.error("expected a register"), Ok)
    }

    /// A definition of a virtual register gives its class, as in `%1:R`.
    pub(super) fn reg(&mut self, defined: bool) -> Parsed<Reg> {
        let offset = self.cursor.offset();
        if !self.cursor.eat('%') {
            return self.phys_reg().map(Reg::Phys);
        }
        let number = self.cursor.number::<usize>()?;
        if number >= MAX_NUMBER {
            return Err(Diagnostic::at(offset, format!("registers are numbered below {MAX_NUMBER}")));
        }
        if self.function.stage != Stage::Ssa {
            return Err(Diagnostic::at(offset, "only an `ssa` function has virtual registers"));
        }
        let reg = VirtReg::new(number);
        if defined {
            return self.define(reg).map(|()| reg.into());
        }
        let half =
            [(".lo", Part::Low), (".hi", Part::High)].into_iter().find(|(suffix, _)| self.cursor.eat_suffix(suffix));
        let part = half.map_or(Part::Whole, |(_, part)| part);
        self.used_regs.push((reg, part, offset));
        Ok(Reg::Virt(reg, part))
    }

    fn define(&mut self, reg: VirtReg) -> Parsed<()> {
        self.cursor.expect(':')?;
        let Some(class) = self.cursor.eat_with(|name| self.info.classes.iter().position(|class| class.name == name))
        else {
            let names: Vec<_> = self.info.classes.iter().map(|class| class.name).collect();
            return self.cursor.error(format!("expected a register class: {}", names.join(", ")));
        };
        while self.function.classes.len() <= reg.index() {
            self.function.new_reg(RegClass(0));
        }
        self.function.classes[reg] = RegClass(class as u8);
        self.has_class[reg] = true;
        Ok(())
    }
}

impl Opcode {
    /// The pseudo-instructions, which text may name like any other.
    pub(super) fn pseudos() -> [Self; 6] {
        [Self::COPY, Self::PAIR, Self::UNDEF, Self::ARGUMENTS, Self::INLINE_ASM, Self::REGION]
    }
}
