//! Builds machine instructions from the table's description of their operands.

use super::Selector;
use crate::isa::{self, Flags, INFO, Row, class, op};
use hexweave_mir::ir::Value;
use hexweave_mir::machine::{
    MachineInst, Opcode, Operand, OperandKind, Part, PhysReg, Reg, RegClass, RegOperand, Role, VirtReg,
};
use smallvec::SmallVec;

/// An input of an instruction. A number or a constant becomes an immediate or a register, as the instruction needs.
#[derive(Clone, Copy, Debug)]
pub(super) enum Arg {
    Value(Value),
    /// One half of a pair. The low half of a word is the word.
    Half(Value, Part),
    Reg(Reg),
    Number(i64),
    Operand(Operand),
}

macro_rules! convertible {
    ($($from:ty => $variant:ident),*) => {$(
        impl From<$from> for Arg {
            fn from(from: $from) -> Self {
                Self::$variant(from.into())
            }
        }
    )*};
}
convertible!(Value => Value, Reg => Reg, VirtReg => Reg, PhysReg => Reg, i64 => Number, i32 => Number, Operand => Operand);

macro_rules! args {
    ($($arg:expr),*) => { &[$(crate::select::emit::Arg::from($arg)),*] };
}
pub(super) use args;

/// How many operands an instruction defines. Its inputs follow them.
pub(super) fn def_count(opcode: Opcode) -> usize {
    INFO.instr(opcode).operands.iter().take_while(|operand| matches!(operand.kind, OperandKind::Def(_))).count()
}

pub(super) fn fixed(reg: impl Into<Reg>, role: Role, place: PhysReg) -> Operand {
    Operand::Reg(RegOperand { reg: reg.into(), role, fixed: Some(place) })
}

/// What the result of a predicated instruction is when it does not run.
pub(super) fn kept_operand(reg: Reg) -> Operand {
    Operand::Reg(RegOperand { reg, role: Role::Tied(0), fixed: None })
}

/// The class of the virtual register that an operand of this class takes.
fn allocatable(class: RegClass) -> RegClass {
    match class {
        class::LOW => class::GENERAL,
        class::CONTROL => class::MODIFIER,
        class => class,
    }
}

impl crate::Hexagon {
    /// What the processor lacks for an instruction, if anything.
    pub(super) fn lacks(&self, row: &Row) -> Option<String> {
        match self.hvx {
            None if row.is_hvx() => Some("HVX: use -mhvx".to_owned()),
            Some(version) if row.is_hvx() => (!row.exists_in(version)).then(|| format!("HVX v{}", row.since)),
            _ if row.is(Flags::AUDIO) && !self.audio => Some("the audio extension".to_owned()),
            _ => (!row.exists_in(self.version))
                .then(|| format!("hexagonv{} to hexagonv{}", row.since, row.until.min(79))),
        }
    }
}

impl Selector<'_> {
    pub(super) fn has(&self, opcode: Opcode) -> bool {
        isa::row(opcode).exists_in(self.target.version)
    }

    pub(super) fn new_reg(&mut self, class: RegClass) -> VirtReg {
        let reg = self.spare.take().unwrap_or_else(|| self.out.new_reg(class));
        self.out.classes[reg] = class;
        reg
    }

    pub(super) fn class_of_reg(&self, reg: Reg) -> RegClass {
        match reg {
            Reg::Virt(reg, Part::Whole) => self.out.classes[reg],
            Reg::Virt(reg, _) => INFO.class(self.out.classes[reg]).half.unwrap_or(class::GENERAL),
            Reg::Phys(reg) => INFO.register(reg).class,
        }
    }

    /// Adds an instruction with exactly these operands.
    pub(super) fn push(&mut self, opcode: Opcode, operands: &[Operand]) {
        self.code.push(MachineInst { loc: self.loc, ..MachineInst::new(opcode, operands) });
    }

    pub(super) fn last(&mut self) -> &mut MachineInst {
        self.code.last_mut().expect("an instruction was just emitted")
    }

    /// Emits an instruction into new registers, and returns the first.
    pub(super) fn emit(&mut self, opcode: Opcode, args: &[Arg]) -> Reg {
        self.emit_into(opcode, &[], args);
        self.last().operands[0].reg().expect("the instruction has a result")
    }

    pub(super) fn emit_effect(&mut self, opcode: Opcode, args: &[Arg]) {
        self.emit_into(opcode, &[], args);
    }

    /// Emits an instruction whose last results go to `defs`, and any before them to new registers.
    pub(super) fn emit_into(&mut self, opcode: Opcode, defs: &[Reg], args: &[Arg]) {
        let (row, descs, def_count) = (isa::row(opcode), INFO.instr(opcode).operands, def_count(opcode));
        if let Some(need) = self.target.lacks(row) {
            self.refuse(format!("`{}` needs {need}", row.name()));
        }
        if def_count + args.len() != descs.len() {
            self.refuse(format!("`{}` takes {} operands, not {}", row.name(), descs.len() - def_count, args.len()));
        }
        let mut operands = SmallVec::<[Operand; 6]>::new();
        for (index, desc) in descs.iter().enumerate() {
            let arg = args.get(index.wrapping_sub(def_count)).copied().unwrap_or(Arg::Number(0));
            let (reg, role) = match (desc.kind, arg) {
                (OperandKind::Def(class), _) => match (index + defs.len()).checked_sub(def_count) {
                    Some(given) => (defs[given], Role::Def),
                    None => (self.new_reg(allocatable(class)).into(), Role::Def),
                },
                (_, Arg::Operand(operand)) => {
                    operands.push(operand);
                    continue;
                }
                (OperandKind::Imm(_), _) => {
                    let number = self.number(arg).filter(|&number| row.accepts(index, number));
                    if number.is_none() {
                        self.refuse(format!(
                            "operand {} of `{}` must be a constant in range",
                            index + 1 - def_count,
                            row.name()
                        ));
                    }
                    operands.push(Operand::Imm(number.unwrap_or(0) as i32));
                    continue;
                }
                (OperandKind::Use(class), _) => (self.input(arg, allocatable(class)), Role::Use),
                (OperandKind::Tied(class, def), _) => (self.input(arg, class), Role::Tied(def)),
            };
            operands.push(Operand::Reg(RegOperand { reg, role, fixed: None }));
        }
        self.push(opcode, &operands);
    }

    /// Emits a predicated instruction whose result is `otherwise` when it does not run.
    pub(super) fn emit_or_keep(&mut self, opcode: Opcode, args: &[Arg], otherwise: Reg) -> Reg {
        let result = self.emit(opcode, args);
        self.last().operands.push(kept_operand(otherwise));
        result
    }

    /// The word that an input is known to be.
    pub(super) fn number(&self, arg: Arg) -> Option<i64> {
        let number = match arg {
            Arg::Number(number) => number,
            Arg::Value(value) | Arg::Half(value, Part::Low | Part::Whole) => self.scalar_bits(value)?,
            Arg::Half(value, Part::High) => self.scalar_bits(value)? >> 32,
            Arg::Reg(_) | Arg::Operand(_) => return None,
        };
        Some((number as i32).into())
    }

    pub(super) fn input(&mut self, arg: Arg, class: RegClass) -> Reg {
        let reg = match arg {
            Arg::Value(value) => self.reg(value),
            Arg::Half(value, part) => self.half(value, part),
            Arg::Reg(Reg::Phys(reg)) => return reg.into(),
            Arg::Reg(reg) => reg,
            Arg::Number(number) if class == class::PAIR => self.pair_constant(number),
            Arg::Number(number) => self.word_constant(number),
            Arg::Operand(operand) => operand.reg().expect("a register operand"),
        };
        self.convert(reg, class)
    }

    /// Moves a value to another register file.
    pub(super) fn convert(&mut self, reg: Reg, class: RegClass) -> Reg {
        match (self.class_of_reg(reg), class) {
            (from, to) if from == to => reg,
            (class::GENERAL, class::PREDICATE) => self.emit(op::C2_tfrrp, args![reg]),
            (class::PREDICATE, class::GENERAL) => self.emit(op::C2_tfrpr, args![reg]),
            (class::GENERAL, class::MODIFIER) => self.emit(op::A2_tfrrcr, args![reg]),
            (class::VECTOR, class::VECTOR_PREDICATE) => self.emit(op::V6_vandvrt, args![reg, -1]),
            (class::VECTOR_PREDICATE, class::VECTOR) => self.emit(op::V6_vandqrt, args![reg, -1]),
            (from, to) => {
                let [from, to] = [from, to].map(|class| INFO.class(class).name.replace('_', " "));
                self.refuse(format!("a {from} register stands where a {to} register is needed"))
            }
        }
    }

    /// Makes `home` hold what `reg` does: by renaming if the last instruction just made `reg`, else by a copy.
    pub(super) fn bind(&mut self, home: VirtReg, reg: Reg) {
        let made = self.code.last_mut().and_then(|inst| inst.regs_mut().find(|each| each.is_def() && each.reg == reg));
        match (made, reg) {
            (Some(def), Reg::Virt(temporary, _)) => {
                def.reg = home.into();
                self.spare = Some(temporary);
            }
            _ => self.push(Opcode::COPY, &[Operand::def(home), Operand::read(reg)]),
        }
    }

    /// Joins a low and a high half.
    pub(super) fn pair(&mut self, halves: [Reg; 2]) -> Reg {
        let is_vector = self.class_of_reg(halves[0]) == class::VECTOR;
        let pair = self.new_reg(if is_vector { class::VECTOR_PAIR } else { class::PAIR });
        self.push(Opcode::PAIR, &[Operand::def(pair), Operand::read(halves[0]), Operand::read(halves[1])]);
        pair.into()
    }

    pub(super) fn undefined(&mut self, class: RegClass) -> Reg {
        let reg = self.new_reg(class);
        self.push(Opcode::UNDEF, &[Operand::def(reg)]);
        reg.into()
    }
}

pub(super) fn part_of(pair: Reg, part: Part) -> Reg {
    match pair {
        Reg::Virt(reg, _) => Reg::Virt(reg, part),
        Reg::Phys(reg) => isa::reg::halves(reg).map_or(reg, |halves| halves[usize::from(part == Part::High)]).into(),
    }
}
