//! Joins two nearby instructions that the target can do as one, such as transfers into the halves of a pair.

use crate::machine::effects::{ACCESSES, IMPURE, reads, writes};
use hexweave_mir::context::Context;
use hexweave_mir::machine::{MachineFunction, MachineInst};

/// How far back an instruction looks for its partner.
const WINDOW: usize = 8;

pub fn run(function: &MachineFunction, context: &Context, insts: &mut Vec<MachineInst>) {
    let info = context.target.info();
    let mut kept = 0;
    'insts: for index in 0..insts.len() {
        if context.target.fuses(&insts[index]) {
            let (read, written) = (reads(info, &insts[index]), writes(function, context, &insts[index]));
            for earlier in (kept.max(WINDOW) - WINDOW..kept).rev() {
                let changed = writes(function, context, &insts[earlier]);
                if changed & (read | written) != 0 {
                    break;
                }
                if let Some(fused) = context.target.fused(&insts[earlier], &insts[index]) {
                    insts[earlier] = fused;
                    continue 'insts;
                }
                if reads(info, &insts[earlier]) & written != 0 || info.instr(insts[earlier].opcode).flags.intersects(IMPURE - ACCESSES) {
                    break;
                }
            }
        }
        insts.swap(kept, index);
        kept += 1;
    }
    insts.truncate(kept);
}
