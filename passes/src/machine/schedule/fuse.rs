//! Joins two nearby instructions that the target can do as one, such as transfers into the halves of a pair,
//! and drops one that only repeats another.

use crate::machine::effects::{ACCESSES, IMPURE, is_pure, reads, writes};
use hexweave_mir::context::Context;
use hexweave_mir::machine::{MachineFunction, MachineInst};

/// How far back an instruction looks for its partner.
const WINDOW: usize = 8;

pub fn run(function: &MachineFunction, context: &Context, insts: &mut Vec<MachineInst>) {
    let info = context.target.info();
    let mut kept = 0;
    'insts: for index in 0..insts.len() {
        if repeats(function, context, &insts[kept.max(WINDOW) - WINDOW..kept], &insts[index]) {
            continue;
        }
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
                if reads(info, &insts[earlier]) & written != 0
                    || info.instr(insts[earlier].opcode).flags.intersects(IMPURE - ACCESSES)
                {
                    break;
                }
            }
        }
        insts.swap(kept, index);
        kept += 1;
    }
    insts.truncate(kept);
}

/// Whether an instruction's registers already hold its results.
fn repeats(function: &MachineFunction, context: &Context, earlier: &[MachineInst], inst: &MachineInst) -> bool {
    let Some(twin) = earlier.iter().rposition(|other| other.opcode == inst.opcode && other.operands == inst.operands)
    else {
        return false;
    };
    let info = context.target.info();
    let (read, written) = (reads(info, inst), writes(function, context, inst));
    is_pure(info, inst)
        && read & written == 0
        && earlier[twin + 1..].iter().all(|other| writes(function, context, other) & (read | written) == 0)
}
