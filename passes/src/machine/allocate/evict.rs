//! Takes values out of their bank between their definitions and their reads.
//!
//! A constant is recomputed at each read. A predicate or modifier waits in a register of a larger bank. Anything
//! else waits in a stack slot. The function stays in SSA form.

use crate::machine::effects::{end_of_body, is_constant};
use cranelift_entity::SecondaryMap;
use hexweave_mir::cfg::Block;
use hexweave_mir::context::Context;
use hexweave_mir::machine::{
    Exit, MachineFunction, MachineInst, Operand, Phi, PhysReg, Reg, RegClass, Slot, SlotData, TargetInfo, VirtReg,
};
use hexweave_mir::target::registers::Transfer;
use smallvec::SmallVec;

#[derive(Clone, Debug, Default)]
enum Home {
    #[default]
    Register,
    Recomputed(Box<MachineInst>),
    Held(VirtReg),
    Stack(Slot),
}

pub fn new_slot(function: &mut MachineFunction, info: &TargetInfo, class: RegClass) -> Slot {
    let desc = info.class(class);
    let widest_access = desc.half.map_or(desc.spill_bytes, |half| info.class(half).spill_bytes.max(8));
    function.frame.slots.push(SlotData { size: desc.spill_bytes, align: widest_access, incoming_offset: None })
}

struct Evictor<'a> {
    function: &'a mut MachineFunction,
    context: &'a Context<'a>,
    homes: SecondaryMap<VirtReg, Home>,
}

pub fn evict(function: &mut MachineFunction, context: &Context, victims: &[VirtReg]) {
    let info = context.target.info();
    let blocks = function.cfg.blocks().to_vec();
    let mut is_victim = SecondaryMap::<VirtReg, bool>::new();
    victims.iter().for_each(|&victim| is_victim[victim] = true);
    let mut homes = SecondaryMap::<VirtReg, Home>::new();
    for inst in blocks.iter().flat_map(|&block| &function.blocks[block].insts) {
        if let Some(reg) = inst.defs().next().and_then(Reg::virt).filter(|&reg| is_victim[reg] && is_constant(info, inst)) {
            homes[reg] = Home::Recomputed(Box::new(inst.clone()));
        }
    }
    for &victim in victims {
        if matches!(homes[victim], Home::Register) {
            let class = function.classes[victim];
            homes[victim] = match context.target.holder(info.class(class).bank) {
                Some(holder) => Home::Held(function.new_reg(holder)),
                None => Home::Stack(new_slot(function, info, class)),
            };
        }
    }
    let mut evictor = Evictor { function, context, homes };
    blocks.iter().for_each(|&block| evictor.rewrite_instructions(block));
    // Phis come second, so that the code which they add is not rewritten again.
    let mut heads = Vec::new();
    for &block in &blocks {
        heads.push(evictor.rewrite_phis(block));
    }
    for (block, head) in blocks.into_iter().zip(heads) {
        evictor.function.blocks[block].insts.splice(0..0, head);
    }
}

impl Evictor<'_> {
    fn transfer(&mut self, way: Transfer, reg: Reg, class: RegClass, home: &Home, out: &mut Vec<MachineInst>) {
        match *home {
            Home::Held(holder) => self.context.target.hold(self.function, way, reg, holder.into(), out),
            Home::Stack(slot) => self.context.target.spill(self.function, way, (reg, class), slot, out),
            Home::Recomputed(ref inst) if way == Transfer::Restore => {
                let mut inst = MachineInst::clone(inst);
                inst.operands[0] = Operand::def(reg);
                out.push(inst);
            }
            Home::Recomputed(_) | Home::Register => {}
        }
    }

    /// A register that holds the value of `reg` after the code that this adds.
    fn fetch(&mut self, reg: Reg, fixed: Option<PhysReg>, out: &mut Vec<MachineInst>) -> Reg {
        let Reg::Virt(virt, part) = reg else { return reg };
        let (home, class) = (self.homes[virt].clone(), self.function.classes[virt]);
        if matches!(home, Home::Register) {
            return reg;
        }
        let fresh = self.function.new_reg(class);
        self.transfer(Transfer::Restore, fresh.into(), class, &home, out);
        // A bank without copies must be restored straight into the register that is asked for.
        if let (Home::Held(_), Some(def)) = (home, out.last_mut().and_then(|inst| inst.regs_mut().next())) {
            def.fixed = fixed;
        }
        Reg::Virt(fresh, part)
    }

    fn rewrite_instructions(&mut self, block: Block) {
        let insts = std::mem::take(&mut self.function.blocks[block].insts);
        let mut out = Vec::with_capacity(insts.len());
        for mut inst in insts {
            let defs: SmallVec<[VirtReg; 2]> = inst.defs().filter_map(Reg::virt).collect();
            if defs.iter().any(|&def| matches!(self.homes[def], Home::Recomputed(_))) {
                continue;
            }
            let mut fetched = SmallVec::<[(Reg, Reg); 4]>::new();
            for operand in inst.regs_mut().filter(|operand| !operand.is_def()) {
                let known = fetched.iter().find(|&&(old, _)| old == operand.reg).map(|&(_, new)| new);
                let new = known.unwrap_or_else(|| self.fetch(operand.reg, operand.fixed, &mut out));
                fetched.push((std::mem::replace(&mut operand.reg, new), new));
            }
            out.push(inst);
            for def in defs {
                let home = self.homes[def].clone();
                self.transfer(Transfer::Save, def.into(), self.function.classes[def], &home, &mut out);
            }
        }
        if let Exit::Branch(predicate) = self.function.blocks[block].exit {
            self.function.blocks[block].exit = Exit::Branch(self.fetch(predicate, None, &mut out));
        }
        self.function.blocks[block].insts = out;
    }

    /// Returns the code for the head of the block.
    fn rewrite_phis(&mut self, block: Block) -> Vec<MachineInst> {
        let info = self.context.target.info();
        let (mut head, mut tail, mut kept) = (Vec::new(), Vec::new(), Vec::new());
        for Phi { dest, mut args } in std::mem::take(&mut self.function.blocks[block].phis) {
            let (home, class) = (self.homes[dest].clone(), self.function.classes[dest]);
            // The arguments meet in a slot of their own, since the phi's old value may still be wanted.
            let meeting = if let Home::Stack(_) = home { Home::Stack(new_slot(self.function, info, class)) } else { Home::Register };
            for (index, arg) in args.iter_mut().enumerate() {
                let pred = self.function.cfg.preds(block)[index];
                if let (Home::Held(_), Some(&Home::Held(holder))) = (&home, arg.virt().map(|arg| &self.homes[arg])) {
                    *arg = holder.into();
                    continue;
                }
                *arg = self.fetch(*arg, None, &mut tail);
                if let Home::Held(holder) = home {
                    let fresh = self.function.new_reg(self.function.classes[holder]);
                    self.transfer(Transfer::Save, *arg, class, &Home::Held(fresh), &mut tail);
                    *arg = fresh.into();
                }
                self.transfer(Transfer::Save, *arg, class, &meeting, &mut tail);
                let end = end_of_body(self.function, info, pred);
                self.function.blocks[pred].insts.splice(end..end, tail.drain(..));
            }
            match home {
                Home::Held(holder) => kept.push(Phi { dest: holder, args }),
                Home::Stack(_) => {
                    self.transfer(Transfer::Restore, dest.into(), class, &meeting, &mut head);
                    self.transfer(Transfer::Save, dest.into(), class, &home, &mut head);
                }
                Home::Register | Home::Recomputed(_) => kept.push(Phi { dest, args }),
            }
        }
        self.function.blocks[block].phis = kept;
        head
    }
}
