//! Rewrites the SSA IR into the subset that the selector matches.
//!
//! Afterwards a type only names a register class, except that a load's or store's own type is what it accesses.
//! Every integer operation is on 32 or 64 bits, pointers are plain words, every switch is a jump table without a
//! default, and nothing is dead. The result is no longer valid IR.

mod atomics;
mod control;
mod division;
mod expand;
mod memory;
mod ranges;
mod reentry;
mod widen;

pub(super) use memory::{chunks, half_of_vector_pair};
pub(super) use ranges::Ranges;

use crate::Hexagon;
use cranelift_entity::SecondaryMap;
use hexweave_mir::context::OptLevel;
use hexweave_mir::ir::{Builder, Function, Op, Type, Value};
use hexweave_mir::machine::Opcode;

pub(super) struct Prepared {
    pub ranges: Ranges,
    pub uses: SecondaryMap<Value, u32>,
}

pub(super) fn run(target: &Hexagon, function: &mut Function, level: OptLevel) -> Prepared {
    function.remove_unreachable_blocks();
    reentry::run(function);
    atomics::run(function);
    control::run(function, level);
    expand::run(target, function, level);
    let ranges = widen::run(function);
    Prepared { ranges, uses: remove_dead(function) }
}

/// Drops what nothing needs, and counts the uses of the rest.
fn remove_dead(function: &mut Function) -> SecondaryMap<Value, u32> {
    let dfg = &mut function.dfg;
    let mut uses = SecondaryMap::<Value, u32>::with_capacity(dfg.values.len());
    let insts = function.cfg.blocks().iter().flat_map(|&block| dfg.insts(block));
    let mut work: Vec<Value> = insts.copied().filter(|&value| dfg.has_side_effects(value)).collect();
    while let Some(value) = work.pop() {
        for &arg in &dfg[value].args {
            uses[arg] += 1;
            if uses[arg] == 1 && dfg.block_of(arg).is_some() && !dfg.has_side_effects(arg) {
                work.push(arg);
            }
        }
    }
    for &block in function.cfg.blocks() {
        let mut insts = std::mem::take(&mut dfg.blocks[block].insts);
        insts.retain(|&value| uses[value] > 0 || dfg.has_side_effects(value));
        dfg.blocks[block].insts = insts;
    }
    uses
}

/// Builder steps that name the target's instructions and routines.
pub(super) trait BuildHexagon {
    fn word(&mut self, number: i64) -> Value;
    fn machine(&mut self, opcode: Opcode, ty: Type, args: &[Value]) -> Value;
}

impl BuildHexagon for Builder<'_> {
    fn word(&mut self, number: i64) -> Value {
        self.int(Type::I32, number)
    }

    fn machine(&mut self, opcode: Opcode, ty: Type, args: &[Value]) -> Value {
        self.emit(Op::Machine(opcode), ty, args)
    }
}
