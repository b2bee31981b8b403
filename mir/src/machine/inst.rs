//! Machine instructions and their operands.

use super::{Label, Opcode, OperandKind, PhysReg, Slot, TargetInfo};
use crate::cfg::Block;
use crate::ir::Loc;
use crate::memory_facts::AccessTag;
use cranelift_entity::entity_impl;
use smallvec::SmallVec;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VirtReg(u32);
entity_impl!(VirtReg, "%");

/// How much of a virtual register is read. A definition always writes the whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    Whole,
    Low,
    High,
}

/// Before allocation, only reserved registers such as the stack pointer are physical.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reg {
    Virt(VirtReg, Part),
    Phys(PhysReg),
}

impl Reg {
    pub fn virt(self) -> Option<VirtReg> {
        if let Self::Virt(reg, _) = self { Some(reg) } else { None }
    }

    pub fn phys(self) -> Option<PhysReg> {
        if let Self::Phys(reg) = self { Some(reg) } else { None }
    }
}

impl From<VirtReg> for Reg {
    fn from(reg: VirtReg) -> Self {
        Self::Virt(reg, Part::Whole)
    }
}

impl From<PhysReg> for Reg {
    fn from(reg: PhysReg) -> Self {
        Self::Phys(reg)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Use,
    /// A use that must get the register of the definition at this operand index. Beside accumulators and
    /// post-incremented addresses, this is how a predicated definition names the value that it keeps when it does
    /// not run: as an extra operand after those of its descriptor.
    Tied(u8),
    Def,
    /// A definition that shares no register with a use.
    EarlyDef,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RegOperand {
    pub reg: Reg,
    pub role: Role,
    /// The register that it must be in here, as for the arguments and results of a call.
    pub fixed: Option<PhysReg>,
}

impl RegOperand {
    pub fn is_def(self) -> bool {
        matches!(self.role, Role::Def | Role::EarlyDef)
    }
}

/// Which number about a label an operand stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Relocation {
    /// Its address; for a branch or call, where to go.
    Absolute,
    PcRelative,
    Plt,
    /// The offset of its entry in the global offset table.
    Got,
    /// Its offset from the thread pointer.
    ThreadRelative,
    /// The address, or the offset in the global offset table, of a word that holds its thread-relative offset.
    InitialExec,
    InitialExecGot,
    GeneralDynamicGot,
    GeneralDynamicPlt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    Reg(RegOperand),
    Imm(i32),
    Label {
        label: Label,
        offset: i32,
        relocation: Relocation,
    },
    Block(Block),
    /// An immediate: a stack slot's distance from the instruction's base register, plus an offset. Frame
    /// lowering sets both the base and the number.
    Slot(Slot, i32),
}

impl Operand {
    pub fn def(reg: impl Into<Reg>) -> Self {
        Self::Reg(RegOperand { reg: reg.into(), role: Role::Def, fixed: None })
    }

    pub fn read(reg: impl Into<Reg>) -> Self {
        Self::Reg(RegOperand { reg: reg.into(), role: Role::Use, fixed: None })
    }

    pub fn reg(self) -> Option<Reg> {
        if let Self::Reg(operand) = self { Some(operand.reg) } else { None }
    }

    pub fn imm(self) -> Option<i32> {
        if let Self::Imm(number) = self { Some(number) } else { None }
    }
}

/// What a load or store touches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MemoryRef {
    /// Any byte; volatile and atomic accesses too. It keeps its order against every other access.
    #[default]
    Unknown,
    Access(AccessTag),
    /// A slot whose address nothing else has.
    Spill(Slot),
    /// Memory that never changes.
    Constant,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MachineInst {
    pub opcode: Opcode,
    /// Those of the descriptor, then any extra registers, which are not encoded: a call's arguments and results,
    /// a return's value, the value that a predicated definition keeps.
    pub operands: SmallVec<[Operand; 4]>,
    pub memory: MemoryRef,
    /// It is in the same packet as the instruction before it. Within a packet, instructions are listed in program
    /// order: accesses act in that order, and a new value's producer precedes its consumer.
    pub joins_packet: bool,
    pub loc: Loc,
}

impl MachineInst {
    /// An instruction with exactly these operands.
    pub fn new(opcode: Opcode, operands: &[Operand]) -> Self {
        let operands = SmallVec::from_slice(operands);
        Self { opcode, operands, memory: MemoryRef::Unknown, joins_packet: false, loc: Loc::default() }
    }

    /// An instruction whose register operands take their roles from its descriptor.
    pub fn described(info: &TargetInfo, opcode: Opcode, operands: &[Operand]) -> Self {
        let mut inst = Self::new(opcode, operands);
        for (operand, desc) in inst.operands.iter_mut().zip(info.instr(opcode).operands) {
            if let Operand::Reg(operand) = operand {
                operand.role = match desc.kind {
                    OperandKind::Def(_) => Role::Def,
                    OperandKind::Tied(_, def) => Role::Tied(def),
                    OperandKind::Use(_) | OperandKind::Imm(_) => Role::Use,
                };
            }
        }
        inst
    }

    /// The register operands with their indices.
    pub fn regs(&self) -> impl Iterator<Item = (usize, RegOperand)> {
        let indexed = self.operands.iter().enumerate();
        indexed.filter_map(|(index, operand)| if let Operand::Reg(reg) = operand { Some((index, *reg)) } else { None })
    }

    pub fn regs_mut(&mut self) -> impl Iterator<Item = &mut RegOperand> {
        self.operands.iter_mut().filter_map(|operand| if let Operand::Reg(reg) = operand { Some(reg) } else { None })
    }

    pub fn defs(&self) -> impl Iterator<Item = Reg> {
        self.regs().filter(|(_, operand)| operand.is_def()).map(|(_, operand)| operand.reg)
    }

    pub fn uses(&self) -> impl Iterator<Item = Reg> {
        self.regs().filter(|(_, operand)| !operand.is_def()).map(|(_, operand)| operand.reg)
    }
}
