//! Tidies what selection leaves, in SSA form.
//!
//! Copies, pairs that are only taken apart and phis of one value disappear. Pure instructions leave the loops in
//! which they are invariant, and equal ones are shared. Then whatever nothing reads is removed.

use super::effects::{IMPURE, end_of_body, is_constant, is_pure, loops_with_calls, names_control_register};
use cranelift_entity::SecondaryMap;
use hexweave_mir::cfg::{Block, Loop};
use hexweave_mir::context::{Context, OptLevel};
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::machine::{
    Exit, InstrFlags, MachineFunction, MachineInst, MemoryRef, Opcode, Operand, Part, Reg, Role, Stage, TargetInfo,
    VirtReg,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// A value that is cheap to make again, or whose bank is small, is shared only this many instructions on.
const NEAR: u32 = 48;

pub fn run(function: &mut MachineFunction, context: &Context) -> Result<(), Diagnostic> {
    if function.stage != Stage::Ssa {
        return Ok(());
    }
    if context.options.opt_level != OptLevel::None {
        Cleaner::new(function, context).run(function);
    }
    remove_dead_code(function, context.target.info());
    Ok(())
}

/// What is known of a virtual register.
#[derive(Clone, Copy, Default)]
enum Known {
    #[default]
    Nothing,
    Same(Reg),
    Halves(Reg, Reg),
}

#[derive(Clone, Copy)]
struct Available {
    reg: VirtReg,
    block: Block,
    time: u32,
}

struct Cleaner<'a> {
    context: &'a Context<'a>,
    info: &'static TargetInfo,
    known: SecondaryMap<VirtReg, Known>,
    homes: SecondaryMap<VirtReg, Option<Block>>,
    /// It is overwritten or must be in a given register, so sharing it would only bring a copy.
    is_consumed: SecondaryMap<VirtReg, bool>,
    has_call: SecondaryMap<Loop, bool>,
    available: FxHashMap<(Opcode, SmallVec<[Operand; 3]>), Available>,
    /// Counts instructions, and leaps at calls.
    time: u32,
}

impl<'a> Cleaner<'a> {
    fn new(function: &MachineFunction, context: &'a Context) -> Self {
        let info = context.target.info();
        let (mut is_consumed, mut is_read) = (SecondaryMap::new(), SecondaryMap::<VirtReg, bool>::new());
        let has_call = loops_with_calls(function, info);
        let mut varies_in = SecondaryMap::<VirtReg, Option<Option<Loop>>>::new();
        for &block in function.cfg.blocks() {
            let data = &function.blocks[block];
            data.phis
                .iter()
                .flat_map(|phi| &phi.args)
                .filter_map(|arg| arg.virt())
                .for_each(|reg| is_consumed[reg] = true);
            let around = Some(function.cfg.loops().loop_of(block));
            data.phis.iter().for_each(|phi| varies_in[phi.dest] = around);
            for inst in &data.insts {
                if !is_constant(info, inst) {
                    inst.defs().filter_map(Reg::virt).for_each(|reg| varies_in[reg] = around);
                }
                // A pair of invariants is built once, wherever its halves stand.
                let rebuilds = inst.opcode == Opcode::PAIR
                    && inst.uses().filter_map(Reg::virt).any(|reg| varies_in[reg] == around);
                for (_, operand) in inst.regs().filter(|(_, operand)| !operand.is_def()) {
                    let Some(reg) = operand.reg.virt() else { continue };
                    let consumes = operand.role != Role::Use || operand.fixed.is_some() || rebuilds;
                    *if consumes { &mut is_consumed[reg] } else { &mut is_read[reg] } = true;
                }
            }
        }
        is_read.iter().filter(|&(_, &read)| read).for_each(|(reg, _)| is_consumed[reg] = false);
        let (known, homes) = (SecondaryMap::new(), SecondaryMap::new());
        Self { context, info, known, homes, is_consumed, has_call, available: FxHashMap::default(), time: 0 }
    }

    fn resolve(&self, mut reg: Reg) -> Reg {
        while let Reg::Virt(virt, part) = reg {
            reg = match (self.known[virt], part) {
                (Known::Same(same), Part::Whole)
                | (Known::Halves(same, _), Part::Low)
                | (Known::Halves(_, same), Part::High) => same,
                (Known::Same(Reg::Virt(same, _)), _) => Reg::Virt(same, part),
                _ => break,
            };
        }
        reg
    }

    fn run(mut self, function: &mut MachineFunction) {
        for position in 0..function.cfg.blocks().len() {
            let block = function.cfg.blocks()[position];
            for phi in &function.blocks[block].phis {
                self.homes[phi.dest] = Some(block);
                let mut others = phi.args.iter().map(|&arg| self.resolve(arg)).filter(|&arg| arg != phi.dest.into());
                let only = others.next().filter(|&first| first.virt().is_some() && others.all(|arg| arg == first));
                self.known[phi.dest] = only.map_or(Known::Nothing, Known::Same);
            }
            let mut insts = std::mem::take(&mut function.blocks[block].insts);
            insts.retain_mut(|inst| self.visit(function, block, inst));
            function.blocks[block].insts = insts;
        }
        for data in function.blocks.values_mut() {
            data.phis.iter_mut().flat_map(|phi| &mut phi.args).for_each(|arg| *arg = self.resolve(*arg));
            if let Exit::Branch(predicate) = &mut data.exit {
                *predicate = self.resolve(*predicate);
            }
        }
    }

    /// Returns whether the instruction stays where it is.
    fn visit(&mut self, function: &mut MachineFunction, block: Block, inst: &mut MachineInst) -> bool {
        let info = self.info;
        self.time += if info.instr(inst.opcode).flags.contains(InstrFlags::CALL) { NEAR } else { 1 };
        inst.regs_mut().filter(|operand| !operand.is_def()).for_each(|operand| operand.reg = self.resolve(operand.reg));
        inst.defs().filter_map(Reg::virt).for_each(|reg| self.homes[reg] = Some(block));
        let Some(dest) = inst.defs().next().and_then(Reg::virt) else { return true };
        let source = |index: usize| inst.operands.get(index).and_then(|operand| operand.reg());
        self.known[dest] = match (inst.opcode, source(1), source(2)) {
            (Opcode::COPY, Some(same @ Reg::Virt(..)), _) => Known::Same(same),
            (Opcode::PAIR, Some(Reg::Virt(low, Part::Low)), Some(Reg::Virt(high, Part::High))) if low == high => {
                Known::Same(low.into())
            }
            (Opcode::PAIR, Some(low @ Reg::Virt(..)), Some(high @ Reg::Virt(..))) => Known::Halves(low, high),
            _ => Known::Nothing,
        };
        if matches!(self.known[dest], Known::Same(_)) {
            return false;
        }
        let is_constant = is_constant(info, inst);
        let is_plain = inst.regs().all(|(index, operand)| {
            operand.reg.virt().is_some() && operand.fixed.is_none() && operand.is_def() == (index == 0)
        });
        let is_movable = is_plain && is_pure(info, inst) && info.instr(inst.opcode).implicit_uses.is_empty();
        if if is_constant { self.is_consumed[dest] } else { !is_movable || inst.opcode == Opcode::UNDEF } {
            return true;
        }

        let is_scarce = self.context.target.holder(info.class(function.classes[dest]).bank).is_some();
        let home = self.outermost_place(function, block, inst, is_scarce);
        let key = (inst.opcode, SmallVec::from_slice(&inst.operands[1..]));
        if let Some(&earlier) =
            self.available.get(&key).filter(|earlier| function.classes[earlier.reg] == function.classes[dest])
        {
            let is_near = self.time - earlier.time < NEAR;
            let serves = match is_constant || is_scarce {
                true => earlier.block == home && (is_near || home != block),
                false => function.cfg.dominators().dominates(earlier.block, home),
            };
            if serves {
                self.known[dest] = Known::Same(earlier.reg.into());
                return false;
            }
        }
        self.available.insert(key, Available { reg: dest, block: home, time: self.time });
        if home != block {
            self.homes[dest] = Some(home);
            let end = end_of_body(function, info, home);
            function.blocks[home].insts.insert(end, inst.clone());
        }
        home == block
    }

    /// The block before the outermost loop without calls that an instruction can leave.
    fn outermost_place(&self, function: &MachineFunction, block: Block, inst: &MachineInst, is_scarce: bool) -> Block {
        let (loops, dominators) = (function.cfg.loops(), function.cfg.dominators());
        let mut place = block;
        while let Some(id) = loops.loop_of(place).filter(|&id| !self.has_call[id]) {
            let Some(above) = dominators.parent(loops.header(id)) else { break };
            let is_outside = |reg: VirtReg| self.homes[reg].is_some_and(|home| dominators.dominates(home, above));
            let runs_every_trip = function.cfg.latch(id).is_some_and(|latch| dominators.dominates(place, latch));
            // What an outer loop holds for its inner ones takes a register from each of them, and saves little.
            let is_worthwhile = loops.is_innermost(id) && (runs_every_trip || !is_scarce)
                || runs_every_trip && !is_scarce && loops.children(id).len() == 1;
            if !is_worthwhile
                || loops.loop_of(above) != loops.parent(id)
                || !inst.uses().filter_map(Reg::virt).all(is_outside)
            {
                break;
            }
            place = above;
        }
        place
    }
}

/// Removes the instructions and phis whose results nothing needs.
pub fn remove_dead_code(function: &mut MachineFunction, info: &TargetInfo) {
    #[derive(Clone, Copy, Default)]
    enum Definition {
        #[default]
        Visited,
        Phi(Block, u32),
        Inst(Block, u32),
    }
    let is_needed = |inst: &MachineInst| {
        let desc = info.instr(inst.opcode);
        let harmless = if inst.memory == MemoryRef::Unknown { InstrFlags::empty() } else { InstrFlags::LOAD };
        desc.flags.intersects(IMPURE - harmless)
            || !desc.implicit_defs.is_empty()
            || names_control_register(info, inst)
            || inst.defs().any(|reg| reg.phys().is_some())
    };
    let mut definitions = SecondaryMap::<VirtReg, Definition>::with_capacity(function.classes.len());
    let mut pending: Vec<Reg> = Vec::new();
    for (block, data) in function.blocks.iter() {
        data.phis.iter().zip(0..).for_each(|(phi, index)| definitions[phi.dest] = Definition::Phi(block, index));
        for (inst, index) in data.insts.iter().zip(0..) {
            if is_needed(inst) {
                pending.extend(inst.uses());
            } else {
                inst.defs().filter_map(Reg::virt).for_each(|reg| definitions[reg] = Definition::Inst(block, index));
            }
        }
        if let Exit::Branch(predicate) = data.exit {
            pending.push(predicate);
        }
    }
    while let Some(reg) = pending.pop() {
        match reg.virt().map(|reg| std::mem::take(&mut definitions[reg])) {
            Some(Definition::Phi(block, index)) => pending.extend(&function.blocks[block].phis[index as usize].args),
            Some(Definition::Inst(block, index)) => pending.extend(function.blocks[block].insts[index as usize].uses()),
            Some(Definition::Visited) | None => {}
        }
    }
    let is_live = |reg: VirtReg| matches!(definitions[reg], Definition::Visited);
    for data in function.blocks.values_mut() {
        data.phis.retain(|phi| is_live(phi.dest));
        data.insts.retain(|inst| inst.defs().filter_map(Reg::virt).any(is_live) || is_needed(inst));
    }
}
