//! Writes a colouring into the function.
//!
//! Both allocators leave their moves as `COPY` instructions on physical registers and stack slots, where the
//! verifier can tell them from the program's own instructions. [`expand_moves`] then makes real ones of them.

use super::Banks;
use super::colour::Colouring;
use super::ranges::{Move, Position, Ranges, STEP, half, is_move, lanes, owner, region_lane};
use hexweave_mir::context::Context;
use hexweave_mir::machine::{
    Exit, MachineFunction, MachineInst, Opcode, Operand, Part, PhysReg, Reg, RegOperand, RegUnits, TargetInfo,
};
use hexweave_mir::target::registers::Transfer;
use smallvec::SmallVec;

/// `COPY` with two definitions and two uses exchanges two registers.
const SWAP_OPERANDS: usize = 4;

/// Whether an instruction is a copy, pair or undefined value of one of these banks.
pub fn is_move_in(function: &MachineFunction, info: &TargetInfo, banks: Banks, inst: &MachineInst) -> bool {
    let class = |reg| match reg {
        Reg::Virt(reg, _) => function.classes[reg],
        Reg::Phys(reg) => info.register(reg).class,
    };
    is_move(inst) && inst.regs().next().is_some_and(|(_, operand)| banks.contains(info.class(class(operand.reg)).bank))
}

/// Renames the registers of each region whose nodes of these banks all have a colour.
pub fn permute_regions(
    function: &mut MachineFunction,
    info: &TargetInfo,
    banks: Banks,
    ranges: &Ranges,
    colouring: &Colouring,
) {
    if function.regions.is_empty() {
        return;
    }
    let in_banks = |reg: PhysReg| banks.contains(info.class(info.register(reg).class).bank);
    for inst in function.blocks.values_mut().flat_map(|block| &mut block.insts) {
        let (Opcode::REGION, Some(&Operand::Imm(index))) = (inst.opcode, inst.operands.first()) else { continue };
        let nodes = &ranges.regions[index as usize];
        let renamed = |reg: PhysReg| {
            let Some(lane) = region_lane(info, nodes, half(info, reg, 0)).filter(|_| in_banks(reg)) else {
                return Some(reg);
            };
            if info.register(reg).halves.is_some() { colouring.pair(lane / 2) } else { colouring.single(info, lane) }
        };
        if nodes.iter().all(|&(reg, _)| renamed(reg).is_some()) {
            function.regions[index as usize].rename(|reg| renamed(reg).unwrap_or(reg));
            inst.regs_mut().for_each(|operand| operand.fixed = operand.fixed.and_then(renamed));
        }
    }
}

/// Replaces the virtual registers of these banks, all of which have a colour.
pub fn apply(function: &mut MachineFunction, context: &Context, banks: Banks, ranges: &Ranges, colouring: &Colouring) {
    let info = context.target.info();
    let usable = context.target.caller_saved() & !context.target.reserved(function);
    let mut writer = MoveWriter { info, banks, colouring, usable, moves: &ranges.moves };
    let mut spare = Vec::new();
    for position in 0..function.cfg.blocks().len() {
        let block = function.cfg.blocks()[position];
        let mut insts = std::mem::replace(&mut function.blocks[block].insts, spare);
        let mut out = std::mem::take(&mut function.blocks[block].insts);
        let physical = |reg: Reg| {
            let (lanes, Reg::Virt(virt, part)) = (lanes(function, info, banks, reg), reg) else { return None };
            let class = info.class(function.classes[virt]);
            // A value that is undefined has no range, and may be read from any register.
            match lanes.len() {
                0 => None,
                1 => Some(colouring.single(info, lanes.start).unwrap_or(half(
                    info,
                    class.allocatable[0],
                    u32::from(part == Part::High),
                ))),
                _ => Some(colouring.pair(lanes.start / 2).unwrap_or(class.allocatable[0])),
            }
        };
        let mut at = ranges.starts[block];
        writer.write(at, &mut out);
        for mut inst in insts.drain(..) {
            at += STEP;
            let first_move = out.len();
            writer.write(at, &mut out);
            out[first_move..].iter_mut().for_each(|copy: &mut MachineInst| copy.loc = inst.loc);
            if is_move_in(function, info, banks, &inst) {
                continue;
            }
            // Tied uses follow their definitions, and must see them unchanged.
            for index in (0..inst.operands.len()).rev() {
                let Operand::Reg(operand) = inst.operands[index] else { continue };
                let owner = owner(&inst, operand);
                if let Some(own) = physical(operand.reg) {
                    let reg = owner.fixed.or(operand.fixed).or(physical(owner.reg)).unwrap_or(own);
                    inst.operands[index] =
                        Operand::Reg(RegOperand { reg: reg.into(), role: operand.role, fixed: None });
                }
            }
            out.push(inst);
            writer.write(at + 2, &mut out);
        }
        writer.write(at + STEP, &mut out);
        let exit = match function.blocks[block].exit {
            Exit::Branch(predicate) => Exit::Branch(physical(predicate).map_or(predicate, Reg::Phys)),
            exit => exit,
        };
        let MachineFunction { blocks, classes, .. } = function;
        blocks[block].phis.retain(|phi| !banks.contains(info.class(classes[phi.dest]).bank));
        (blocks[block].exit, blocks[block].insts, spare) = (exit, out, insts);
    }
}

struct MoveWriter<'a> {
    info: &'static TargetInfo,
    banks: Banks,
    colouring: &'a Colouring,
    /// The units that may hold a value for a moment.
    usable: RegUnits,
    /// Those not yet written.
    moves: &'a [Move],
}

pub fn copy(to: Operand, from: Operand) -> MachineInst {
    MachineInst::new(Opcode::COPY, &[to, from])
}

impl MoveWriter<'_> {
    /// Writes the moves of one position, which all read before any writes.
    fn write(&mut self, at: Position, out: &mut Vec<MachineInst>) {
        let info = self.info;
        let mut pending = SmallVec::<[(PhysReg, PhysReg); 8]>::new();
        while let Some((each, rest)) = self.moves.split_first().filter(|(each, _)| each.at == at) {
            self.moves = rest;
            if let (Some(to), Some(from)) = (self.colouring.place(info, each.to), self.colouring.place(info, each.from))
                && to != from
                && self.banks.contains(info.class(info.register(to).class).bank)
                && pending.iter().all(|&(other, _)| other != to)
            {
                pending.push((to, from));
            }
        }
        while !pending.is_empty() {
            if let Some(ready) = pending.iter().position(|&(to, _)| pending.iter().all(|&(_, from)| from != to)) {
                let (to, from) = pending.remove(ready);
                out.push(copy(Operand::def(to), Operand::read(from)));
                continue;
            }
            // Only cycles are left.
            let (to, from) = pending[0];
            let busy = self.colouring.occupancy.taken(at, at + 2, RegUnits::MAX);
            let busy = pending.iter().fold(busy, |busy, &(_, from)| busy | info.units(from));
            let mut candidates = info.class(info.register(to).class).allocatable.iter().copied();
            let moved_to = if let Some(spare) = candidates.find(|&reg| info.units(reg) & self.usable & !busy != 0) {
                out.push(copy(Operand::def(spare), Operand::read(to)));
                spare
            } else {
                let operands = [Operand::def(to), Operand::def(from), Operand::read(from), Operand::read(to)];
                out.push(MachineInst::new(Opcode::COPY, &operands));
                pending.remove(0);
                from
            };
            pending.iter_mut().filter(|(_, from)| *from == to).for_each(|(_, from)| *from = moved_to);
            pending.retain(|(to, from)| to != from);
        }
    }
}

/// Turns the allocator's moves into the target's instructions.
pub fn expand_moves(function: &mut MachineFunction, context: &Context, banks: Banks) {
    let (target, info) = (context.target, context.target.info());
    for block in function.cfg.all_blocks() {
        if !function.blocks[block].insts.iter().any(|inst| is_move_in(function, info, banks, inst)) {
            continue;
        }
        let insts = std::mem::take(&mut function.blocks[block].insts);
        let mut out = Vec::with_capacity(insts.len());
        for inst in insts {
            if !is_move_in(function, info, banks, &inst) {
                out.push(inst);
                continue;
            }
            let reg = |index: usize| inst.operands[index].reg().and_then(Reg::phys).expect("the move is allocated");
            let with_class = |reg: PhysReg| (reg.into(), info.register(reg).class);
            let first = out.len();
            match inst.operands[..] {
                [Operand::Slot(slot, _), _] => {
                    target.spill(function, Transfer::Save, with_class(reg(1)), slot, &mut out)
                }
                [_, Operand::Slot(slot, _)] => {
                    target.spill(function, Transfer::Restore, with_class(reg(0)), slot, &mut out)
                }
                _ if inst.operands.len() == SWAP_OPERANDS => target.swap(reg(0), reg(1), &mut out),
                _ => out.push(target.copy(reg(0), reg(1)).expect("a bank without copies is never given a move")),
            }
            out[first..].iter_mut().for_each(|each| each.loc = inst.loc);
        }
        function.blocks[block].insts = out;
    }
}
