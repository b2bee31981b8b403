//! Where each virtual register of a function in SSA form is defined.

use crate::cfg::Block;
use crate::machine::{MachineFunction, MachineInst, VirtReg};
use cranelift_entity::SecondaryMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Site {
    Phi(u32),
    Inst { index: u32, operand: u8 },
}

/// It borrows the function, so it cannot go stale.
pub struct Definitions<'a> {
    function: &'a MachineFunction,
    sites: SecondaryMap<VirtReg, Option<(Block, Site)>>,
}

impl<'a> Definitions<'a> {
    pub fn new(function: &'a MachineFunction) -> Self {
        let mut sites = SecondaryMap::with_capacity(function.classes.len());
        for &block in function.cfg.blocks() {
            for (phi, index) in function.blocks[block].phis.iter().zip(0..) {
                sites[phi.dest] = Some((block, Site::Phi(index)));
            }
            for (inst, index) in function.blocks[block].insts.iter().zip(0..) {
                for (operand, def) in inst.regs().filter(|(_, reg)| reg.is_def()) {
                    if let Some(reg) = def.reg.virt() {
                        sites[reg] = Some((block, Site::Inst { index, operand: operand as u8 }));
                    }
                }
            }
        }
        Self { function, sites }
    }

    pub fn site(&self, reg: VirtReg) -> Option<(Block, Site)> {
        self.sites[reg]
    }

    /// The instruction that defines a register, and which of its operands does.
    pub fn inst(&self, reg: VirtReg) -> Option<(&'a MachineInst, usize)> {
        let (block, Site::Inst { index, operand }) = self.sites[reg]? else { return None };
        Some((&self.function.blocks[block].insts[index as usize], operand.into()))
    }
}
