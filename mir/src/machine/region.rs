//! Code that already has its registers, and passes through allocation as one instruction.

use super::{Exit, MachineBlock, MachineInst, MemoryRef, PhysReg, Reg};
use smallvec::SmallVec;

/// The body of an [`Opcode::REGION`](super::Opcode::REGION). Allocation may permute its registers.
#[derive(Clone, Debug, Default)]
pub struct Region {
    /// Entered at the first and left at the end of the last.
    pub blocks: Vec<MachineBlock>,
    /// For each block, indices into `blocks`.
    pub successors: Vec<SmallVec<[u32; 2]>>,
}

impl Region {
    pub fn insts(&self) -> impl Iterator<Item = &MachineInst> {
        self.blocks.iter().flat_map(|block| &block.insts)
    }

    /// Replaces every register that the region names.
    pub fn rename(&mut self, rename: impl Fn(PhysReg) -> PhysReg) {
        for block in &mut self.blocks {
            let condition = if let Exit::Branch(condition) = &mut block.exit { Some(condition) } else { None };
            let operands = block.insts.iter_mut().flat_map(MachineInst::regs_mut).map(|operand| &mut operand.reg);
            for reg in operands.chain(condition) {
                if let Reg::Phys(reg) = reg {
                    *reg = rename(*reg);
                }
            }
        }
    }
}

impl MemoryRef {
    /// For an access that may now stand beside those of other trips of its loop.
    pub fn in_any_trip(self) -> Self {
        if let Self::Access(tag) = self { Self::Access(tag.in_any_trip()) } else { self }
    }
}
