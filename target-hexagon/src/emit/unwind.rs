//! Reads the call-frame information off the instructions, so that it stays right however they were scheduled.

use cranelift_entity::SecondaryMap;
use hexweave_mir::cfg::Block;
use hexweave_mir::machine::{MachineFunction, MachineInst, PhysReg, Reg, RegUnits};

use super::listing::FrameStep;
use crate::isa::{op, reg};

const SP: u8 = reg::SP.0;
const FP: u8 = reg::FP.0;
const LR: u8 = reg::LR.0;
/// r16-r27, FP and LR.
const PRESERVED: RegUnits = 0xcfff_0000;

/// Where the caller's frame and registers are, at one point in a function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct FrameState {
    /// How far below the caller's stack pointer SP and FP point, where that is fixed.
    stack_depth: Option<i32>,
    frame_depth: Option<i32>,
    /// For each general register, the offset at which its caller's value is saved.
    saved: [Option<i32>; 32],
    /// The preserved registers that still hold their caller's value.
    intact: RegUnits,
}

impl Default for FrameState {
    fn default() -> Self {
        Self { stack_depth: Some(0), frame_depth: None, saved: [None; 32], intact: PRESERVED }
    }
}

fn register(inst: &MachineInst, operand: usize) -> Option<PhysReg> {
    if let Reg::Phys(found) = inst.operands.get(operand)?.reg()? { Some(found) } else { None }
}

/// The numbers of the general registers in `whole`, each with its offset when the whole lies at `offset`.
fn words(whole: PhysReg, offset: i32) -> impl Iterator<Item = (usize, i32)> {
    let halves = reg::halves(whole).map_or([Some(whole), None], |halves| halves.map(Some));
    halves.into_iter().flatten().map(|half| usize::from(half.0)).zip([offset, offset.wrapping_add(4)])
}

impl FrameState {
    /// The state in which each block starts.
    pub(super) fn at_entries(function: &MachineFunction) -> SecondaryMap<Block, Option<FrameState>> {
        let mut entries = SecondaryMap::<Block, Option<FrameState>>::new();
        let mut waiting = vec![(function.cfg.entry(), Self::default())];
        while let Some((block, mut state)) = waiting.pop() {
            if entries[block].is_none() {
                entries[block] = Some(state.clone());
                for packet in function.blocks[block].insts.chunk_by(|_, next| next.joins_packet) {
                    state = state.after(packet);
                }
                waiting.extend(function.cfg.succs(block).iter().map(|&next| (next, state.clone())));
            }
        }
        entries
    }

    /// The address that operands `base` and `base + 1` name, counted from the caller's stack pointer.
    fn address(&self, inst: &MachineInst, base: usize) -> Option<i32> {
        let depth = match register(inst, base)?.0 {
            SP => self.stack_depth?,
            FP => self.frame_depth?,
            _ => return None,
        };
        inst.operands.get(base + 1)?.imm()?.checked_sub(depth)
    }

    pub(super) fn after(&self, packet: &[MachineInst]) -> Self {
        let mut next = self.clone();
        for inst in packet {
            let written =
                inst.defs().fold(0, |units, def| units | if let Reg::Phys(def) = def { reg::units(def) } else { 0 });
            next.intact &= !written;
            if written & reg::units(reg::SP) != 0 {
                next.stack_depth = None;
            }
            self.apply(inst, &mut next);
        }
        next
    }

    fn apply(&self, inst: &MachineInst, next: &mut Self) -> Option<()> {
        match inst.opcode {
            op::S2_allocframe => {
                let depth = self.stack_depth? + 8;
                (next.frame_depth, next.stack_depth) = (Some(depth), Some(depth + inst.operands.get(2)?.imm()?));
                words(reg::pair(FP), -depth).for_each(|(number, offset)| next.saved[number] = Some(offset));
            }
            op::L2_deallocframe => {
                (next.stack_depth, next.frame_depth) = (self.frame_depth.map(|depth| depth - 8), None);
                next.saved = [None; 32];
            }
            op::A2_addi if register(inst, 0)? == reg::SP => {
                next.stack_depth = self.address(inst, 1).map(i32::wrapping_neg)
            }
            op::S2_storeri_io | op::S2_storerd_io => {
                for (number, offset) in words(register(inst, 2)?, self.address(inst, 0)?) {
                    if self.intact >> number & 1 != 0 {
                        next.saved[number].get_or_insert(offset);
                    }
                }
            }
            op::L2_loadri_io | op::L2_loadrd_io => {
                for (number, offset) in words(register(inst, 0)?, self.address(inst, 1)?) {
                    next.saved[number].take_if(|saved| *saved == offset);
                }
            }
            _ => {}
        }
        Some(())
    }

    fn base(&self) -> Option<FrameStep> {
        let by_frame = self.frame_depth.map(|depth| FrameStep::Base(FP, depth));
        by_frame.or(self.stack_depth.map(|depth| FrameStep::Base(SP, depth)))
    }

    /// The steps that turn this state into `next`.
    pub(super) fn steps_to<'a>(&'a self, next: &'a Self) -> impl Iterator<Item = FrameStep> + 'a {
        let changed = (0..=LR).filter(|&number| self.saved[usize::from(number)] != next.saved[usize::from(number)]);
        let step = |number| {
            next.saved[usize::from(number)].map_or(FrameStep::Restored(number), |at| FrameStep::Saved(number, at))
        };
        next.base().filter(|&base| Some(base) != self.base()).into_iter().chain(changed.map(step))
    }
}
