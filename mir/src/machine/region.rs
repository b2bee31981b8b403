//! Code that already has its registers, and passes through allocation as one instruction.

use super::{MachineBlock, MachineInst, PhysReg, Reg};
use smallvec::SmallVec;

/// The body of an [`Opcode::REGION`](super::Opcode::REGION). Allocation may permute its registers.
#[derive(Clone, Debug, Default)]
pub struct Region {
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
        for inst in self.blocks.iter_mut().flat_map(|block| &mut block.insts) {
            for operand in inst.regs_mut() {
                if let Reg::Phys(reg) = &mut operand.reg {
                    *reg = rename(*reg);
                }
            }
        }
    }
}
