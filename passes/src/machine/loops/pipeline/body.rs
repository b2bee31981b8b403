//! A loop's body, cut out of its function with registers of its own, and unrolled.

use crate::machine::effects::{ACCESSES, IMPURE, names_control_register};
use cranelift_entity::PrimaryMap;
use hexweave_mir::cfg::Block;
use hexweave_mir::machine::loops::Refusal;
use hexweave_mir::machine::{MachineFunction, MachineInst, Operand, Part, Reg, RegClass, RegOperand, Role, VirtReg};
use hexweave_mir::target::Target;
use hexweave_mir::target::loops::{Input, Meaning};
use rustc_hash::FxHashMap;

/// Longer bodies are left to the list scheduler, which bounds the time that one loop takes.
pub const MAX_INSTS: usize = 600;

/// An instruction that adds a constant to a pointer or counter on its way round the loop.
#[derive(Clone, Copy, Debug)]
pub struct Bump {
    pub def: u8,
    pub base: u8,
    pub bytes: i32,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub inst: MachineInst,
    /// Which of the unrolled trips it belongs to.
    pub trip: u32,
    pub bump: Option<Bump>,
    /// It is not a move that the scheduler added.
    pub is_from_source: bool,
    /// For a move that the scheduler added, what it copies.
    pub copy_of: Option<Reg>,
}

/// A phi.
#[derive(Clone, Copy, Debug)]
pub struct Carried {
    pub dest: VirtReg,
    pub next: Reg,
    /// A register of the function.
    pub initial: Reg,
}

#[derive(Clone, Debug, Default)]
pub struct Body {
    pub classes: PrimaryMap<VirtReg, RegClass>,
    /// Each with the function's register that it stands for.
    pub invariants: Vec<(VirtReg, VirtReg)>,
    pub carried: Vec<Carried>,
    pub steps: Vec<Step>,
    /// The values of the last trip that are needed afterwards.
    pub results: Vec<Reg>,
    pub unroll: u32,
}

/// Says what in a block keeps it from being pipelined.
pub fn check(function: &MachineFunction, target: &dyn Target, block: Block) -> Result<(), Refusal> {
    let (info, data) = (target.info(), &function.blocks[block]);
    if data.insts.len() > MAX_INSTS {
        return Err(Refusal::new(format!("it has more than {MAX_INSTS} instructions")));
    }
    if data.phis.iter().flat_map(|phi| &phi.args).any(|arg| arg.phys().is_some()) {
        return Err(Refusal::new("it carries a reserved register"));
    }
    for inst in &data.insts {
        let desc = info.instr(inst.opcode);
        let is_pinned = |(_, operand): (usize, RegOperand)| {
            let is_reserved = operand.reg.phys().is_some() && (operand.role != Role::Use || inst.opcode.is_pseudo());
            is_reserved || operand.fixed.is_some() || operand.role == Role::EarlyDef
        };
        let obstacle = if desc.flags.intersects(IMPURE - ACCESSES) || !desc.implicit_defs.is_empty() {
            "has side effects"
        } else if inst.regs().any(is_pinned) || names_control_register(info, inst) {
            "needs a particular register"
        } else if inst.operands.iter().any(|operand| matches!(operand, Operand::Slot(..))) {
            "names a stack slot, whose offset is not known yet"
        } else {
            continue;
        };
        return Err(Refusal::new(format!("its {} {obstacle}", desc.name)));
    }
    Ok(())
}

impl Body {
    /// `results` are registers of the function.
    pub fn new(function: &MachineFunction, target: &dyn Target, block: Block, unroll: u32, results: &[Reg]) -> Self {
        let (data, latch) = (&function.blocks[block], function.cfg.pred_index(block, block));
        let mut copier = Copier { function, body: Self { unroll, ..Self::default() }, locals: FxHashMap::default() };
        let dests: Vec<_> = data.phis.iter().map(|phi| copier.define(phi.dest)).collect();
        let bumps = find_bumps(function, target, block);
        let mut nexts: Vec<Reg> = Vec::new();
        for trip in 0..unroll {
            copier.locals.extend(data.phis.iter().map(|phi| phi.dest).zip(nexts.drain(..)));
            for (inst, &bump) in data.insts.iter().zip(&bumps) {
                let mut inst = inst.clone();
                for operand in inst.regs_mut() {
                    operand.reg = match operand.reg {
                        Reg::Virt(reg, _) if operand.is_def() => copier.define(reg).into(),
                        reg => copier.read(reg),
                    };
                }
                copier.body.steps.push(Step { inst, trip, bump, is_from_source: true, copy_of: None });
            }
            nexts.extend(data.phis.iter().map(|phi| copier.read(phi.args[latch])));
        }
        copier.body.results = results.iter().map(|&reg| copier.read(reg)).collect();
        let phis = data.phis.iter().zip(dests).zip(nexts);
        copier.body.carried =
            phis.map(|((phi, dest), next)| Carried { dest, next, initial: phi.args[1 - latch] }).collect();
        copier.body
    }

    pub fn class_of(&self, target: &dyn Target, reg: Reg) -> RegClass {
        let Reg::Virt(reg, part) = reg else { unreachable!("only virtual registers are moved") };
        let class = self.classes[reg];
        if part == Part::Whole { class } else { target.info().class(class).half.unwrap_or(class) }
    }

    /// A move to a new register of this class, from one register or from two halves.
    pub fn new_move(&mut self, target: &dyn Target, class: RegClass, sources: &[Reg]) -> Option<(Step, Reg)> {
        let dest = self.classes.push(class).into();
        let copy_of = Some(sources[0]).filter(|_| sources.len() == 1);
        Some((
            Step { inst: target.transfer(class, dest, sources)?, trip: 0, bump: None, is_from_source: false, copy_of },
            dest,
        ))
    }

    /// Lets an operand read a copy of its register, so that the register itself is free sooner.
    pub fn read_through_copy(&mut self, target: &dyn Target, step: usize, operand: usize) -> Option<()> {
        let reg = self.steps[step].inst.operands[operand].reg()?;
        let is_tied =
            matches!(self.steps[step].inst.operands[operand], Operand::Reg(operand) if operand.role != Role::Use);
        let shared =
            self.steps.iter().position(|other| other.copy_of == Some(reg)).filter(|&other| other != step && !is_tied);
        let (copy, dest) = match shared {
            Some(other) if other < step => (None, self.steps[other].inst.operands[0].reg()?),
            Some(other) => {
                let copy = self.steps.remove(other);
                let dest = copy.inst.operands[0].reg()?;
                (Some(copy), dest)
            }
            None => self.new_move(target, self.class_of(target, reg), &[reg]).map(|(copy, dest)| (Some(copy), dest))?,
        };
        let reader = &mut self.steps[step];
        reader.copy_of = reader.copy_of.map(|source| if source == reg { dest } else { source });
        let is_same = |&(index, each): &(usize, RegOperand)| {
            index == operand || (!is_tied && each.role == Role::Use && each.reg == reg)
        };
        for (index, each) in reader.inst.clone().regs().filter(is_same) {
            reader.inst.operands[index] = Operand::Reg(RegOperand { reg: dest, ..each });
        }
        self.steps.splice(step..step, copy);
        Some(())
    }
}

struct Copier<'a> {
    function: &'a MachineFunction,
    body: Body,
    locals: FxHashMap<VirtReg, Reg>,
}

impl Copier<'_> {
    fn define(&mut self, reg: VirtReg) -> VirtReg {
        let local = self.body.classes.push(self.function.classes[reg]);
        self.locals.insert(reg, local.into());
        local
    }

    fn read(&mut self, reg: Reg) -> Reg {
        let Reg::Virt(outer, part) = reg else { return reg };
        let local = self.locals.get(&outer).copied().unwrap_or_else(|| {
            let local = self.define(outer);
            self.body.invariants.push((local, outer));
            local.into()
        });
        match local {
            Reg::Virt(local, Part::Whole) => Reg::Virt(local, part),
            half => half,
        }
    }
}

/// For each instruction, how it bumps a phi, if only such bumps lead from that phi to its next value.
fn find_bumps(function: &MachineFunction, target: &dyn Target, block: Block) -> Vec<Option<Bump>> {
    let (data, latch) = (&function.blocks[block], function.cfg.pred_index(block, block));
    let mut additions = FxHashMap::default();
    for (index, inst) in data.insts.iter().enumerate().filter(|(_, inst)| !inst.opcode.is_pseudo()) {
        for (def, operand) in inst.regs().take_while(|(_, operand)| operand.is_def()) {
            if let Some(Meaning::Add(base, Input::Constant(bytes))) = target.meaning(inst, def) {
                additions.insert(operand.reg, (index, Bump { def: def as u8, base: base as u8, bytes: bytes as i32 }));
            }
        }
    }
    let mut bumps = vec![None; data.insts.len()];
    for phi in &data.phis {
        let base = |&(index, bump): &(usize, Bump)| data.insts[index].operands[usize::from(bump.base)].reg();
        let first = additions.get(&phi.args[latch]).copied();
        let chain: Vec<_> = std::iter::successors(first, |link| additions.get(&base(link)?).copied()).collect();
        if chain.last().and_then(base) == Some(phi.dest.into()) {
            chain.into_iter().for_each(|(index, bump)| bumps[index] = Some(bump));
        }
    }
    bumps
}
