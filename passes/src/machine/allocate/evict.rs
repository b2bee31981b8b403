//! Takes values out of their bank between their definitions and their reads.
//!
//! A constant is recomputed. A predicate or modifier waits in a register of a larger bank. Anything else waits in a
//! stack slot, which it shares with the rest of its web. The function stays in SSA form.

use super::ranges::{Ranges, UNDEFINED};
use super::webs::Webs;
use crate::machine::clean::remove_dead_code;
use crate::machine::effects::{end_of_body, is_constant, loops_with_calls};
use cranelift_entity::{EntityRef, SecondaryMap};
use hexweave_mir::cfg::{Block, Loop};
use hexweave_mir::context::Context;
use hexweave_mir::machine::{
    Exit, InstrFlags, MachineFunction, MachineInst, Opcode, Operand, Phi, PhysReg, Reg, RegClass, Slot, SlotData,
    TargetInfo, VirtReg,
};
use hexweave_mir::target::registers::Transfer;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// A value that was in a register this few instructions ago is read there again.
const REUSE_DISTANCE: usize = 6;

#[derive(Clone, Debug, Default, PartialEq)]
enum Home {
    #[default]
    Register,
    Recomputed(Box<MachineInst>),
    Held(VirtReg),
    Stack(Slot),
}

/// How far from a read its value may be fetched.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// Before the innermost loop, or for an earlier read nearby.
    Generous,
    Immediate,
}

/// What earlier rounds of eviction did.
#[derive(Default)]
pub struct History {
    /// For a register that was fetched from a slot, that slot. It need not be stored again.
    fetched_from: SecondaryMap<VirtReg, Option<Slot>>,
    /// It was fetched before its loop already.
    is_preloaded: SecondaryMap<VirtReg, bool>,
}

pub fn new_slot(function: &mut MachineFunction, info: &TargetInfo, class: RegClass) -> Slot {
    let desc = info.class(class);
    let widest_access = desc.half.map_or(desc.spill_bytes, |half| info.class(half).spill_bytes.max(8));
    function.frame.slots.push(SlotData { size: desc.spill_bytes, align: widest_access, incoming_offset: None })
}

struct Evictor<'a> {
    function: &'a mut MachineFunction,
    context: &'a Context<'a>,
    history: &'a mut History,
    reach: Reach,
    has_call: SecondaryMap<Loop, bool>,
    homes: SecondaryMap<VirtReg, Home>,
    defined_in: SecondaryMap<VirtReg, Option<Block>>,
    /// For an evicted value, a register that held it lately, and when.
    recent: SecondaryMap<VirtReg, Option<(VirtReg, usize)>>,
    /// Counts instructions, and leaps at calls and blocks.
    time: usize,
    /// The values fetched at the end of a block, for the loop after it.
    preloaded: FxHashMap<(VirtReg, Block), VirtReg>,
    tails: Vec<(Block, MachineInst)>,
}

pub fn evict(
    function: &mut MachineFunction,
    context: &Context,
    (ranges, webs): (&Ranges, &Webs),
    victims: &[VirtReg],
    (history, reach): (&mut History, Reach),
) {
    let info = context.target.info();
    let blocks = function.cfg.blocks().to_vec();
    let mut is_victim = SecondaryMap::<VirtReg, bool>::new();
    victims.iter().for_each(|&victim| is_victim[victim] = true);
    let (mut homes, mut defined_in) = (SecondaryMap::<VirtReg, Home>::new(), SecondaryMap::new());
    for &block in &blocks {
        function.blocks[block].phis.iter().for_each(|phi| defined_in[phi.dest] = Some(block));
        for inst in &function.blocks[block].insts {
            for reg in inst.defs().filter_map(Reg::virt).filter(|&reg| is_victim[reg]) {
                defined_in[reg] = Some(block);
                if is_constant(info, inst) {
                    homes[reg] = Home::Recomputed(Box::new(inst.clone()));
                }
            }
        }
    }
    // The copies of an edge run one after another, so a value that a phi takes into or out of another web could be
    // overwritten early. A store of an undefined value could land on anything. Those get slots of their own.
    let mut is_apart = vec![false; ranges.nodes.len()];
    let is_undefined = |reg: VirtReg| ranges.values[2 * reg.index()..][..2].contains(&UNDEFINED);
    victims.iter().for_each(|&victim| is_apart[victim.index()] = is_undefined(victim));
    let mut meeting_nodes = SecondaryMap::<VirtReg, u32>::new();
    ranges.meetings.iter().for_each(|&(node, phi)| meeting_nodes[VirtReg::from_u32(phi)] = node);
    for phi in blocks.iter().flat_map(|&block| &function.blocks[block].phis) {
        let meeting = meeting_nodes[phi.dest];
        is_apart[phi.dest.index()] |= webs.root(2 * phi.dest.as_u32()) != webs.root(2 * meeting);
        for arg in phi.args.iter().filter_map(|arg| arg.virt()) {
            is_apart[arg.index()] |= webs.root(2 * arg.as_u32()) != webs.root(2 * meeting)
                || function.classes[arg] != function.classes[phi.dest];
            is_apart[meeting as usize] |= is_undefined(arg);
        }
    }
    let mut web_slots = FxHashMap::default();
    let mut slot_of = |function: &mut MachineFunction, node: u32, class: RegClass| {
        Home::Stack(match is_apart[node as usize] {
            true => new_slot(function, info, class),
            false => *web_slots.entry((webs.root(2 * node), class)).or_insert_with(|| new_slot(function, info, class)),
        })
    };
    for &victim in victims {
        let class = function.classes[victim];
        homes[victim] = match (context.target.holder(info.class(class).bank), history.fetched_from[victim]) {
            _ if homes[victim] != Home::Register => continue,
            (Some(holder), _) => Home::Held(function.new_reg(holder)),
            (None, Some(slot)) => Home::Stack(slot),
            (None, None) => slot_of(function, victim.as_u32(), class),
        };
    }
    let mut meetings = SecondaryMap::<VirtReg, Home>::new();
    for (node, phi) in ranges.meetings.iter().map(|&(node, phi)| (node, VirtReg::from_u32(phi))) {
        if let Home::Stack(_) = homes[phi] {
            meetings[phi] = slot_of(function, node, function.classes[phi]);
        }
    }

    let has_call = loops_with_calls(function, info);
    let (recent, preloaded) = (SecondaryMap::new(), FxHashMap::default());
    let mut evictor = Evictor {
        function,
        context,
        history,
        reach,
        has_call,
        homes,
        defined_in,
        recent,
        time: 0,
        preloaded,
        tails: Vec::new(),
    };
    blocks.iter().for_each(|&block| evictor.rewrite_instructions(block));
    evictor.write_tails();
    // Phis come second, so that the code which they add is not rewritten again.
    let heads: Vec<_> = blocks.iter().map(|&block| evictor.rewrite_phis(block, &meetings)).collect();
    evictor.write_tails();
    for (block, head) in blocks.into_iter().zip(heads) {
        evictor.function.blocks[block].insts.splice(0..0, head);
    }
    remove_dead_code(function, info);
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
        if home == Home::Register {
            return reg;
        }
        let fresh = self.function.new_reg(class);
        self.transfer(Transfer::Restore, fresh.into(), class, &home, out);
        match (home, out.last_mut().and_then(|inst| inst.regs_mut().next())) {
            // A bank without copies must be restored straight into the register that is asked for.
            (Home::Held(_), Some(def)) => def.fixed = fixed,
            (Home::Stack(slot), _) => self.history.fetched_from[fresh] = Some(slot),
            _ => {}
        }
        Reg::Virt(fresh, part)
    }

    /// The block before the innermost loop around a read, if the value can be fetched there.
    fn preload_point(&self, reg: VirtReg, block: Block) -> Option<Block> {
        let (loops, dominators) = (self.function.cfg.loops(), self.function.cfg.dominators());
        let id = loops.loop_of(block).filter(|&id| loops.is_innermost(id) && !self.has_call[id])?;
        let above = dominators.parent(loops.header(id)).filter(|&above| loops.loop_of(above) == loops.parent(id))?;
        let is_outside = self.defined_in[reg].is_some_and(|home| dominators.dominates(home, above));
        (is_outside && !self.history.is_preloaded[reg] && !matches!(self.homes[reg], Home::Held(_))).then_some(above)
    }

    /// Like [`Self::fetch`], but it takes what is at hand.
    fn obtain(&mut self, reg: Reg, fixed: Option<PhysReg>, block: Block, out: &mut Vec<MachineInst>) -> Reg {
        let Reg::Virt(virt, part) = reg else { return reg };
        if self.homes[virt] == Home::Register {
            return reg;
        }
        let is_generous = self.reach == Reach::Generous;
        let distance = if is_generous && fixed.is_none() { REUSE_DISTANCE } else { 0 };
        if let Some((held, _)) = self.recent[virt].filter(|&(_, time)| self.time - time <= distance) {
            return Reg::Virt(held, part);
        }
        let whole = |reg: Reg| reg.virt().expect("a fetch gives a virtual register");
        let Some(above) = self.preload_point(virt, block).filter(|_| is_generous) else {
            let fresh = self.fetch(reg, fixed, out);
            self.recent[virt] = Some((whole(fresh), self.time));
            return fresh;
        };
        if !self.preloaded.contains_key(&(virt, above)) {
            let mut tail = Vec::new();
            let fresh = whole(self.fetch(reg, None, &mut tail));
            self.tails.extend(tail.into_iter().map(|inst| (above, inst)));
            self.preloaded.insert((virt, above), fresh);
            self.history.is_preloaded[fresh] = true;
        }
        Reg::Virt(self.preloaded[&(virt, above)], part)
    }

    fn write_tails(&mut self) {
        for (block, inst) in self.tails.drain(..) {
            let end = end_of_body(self.function, self.context.target.info(), block);
            self.function.blocks[block].insts.insert(end, inst);
        }
    }

    fn rewrite_instructions(&mut self, block: Block) {
        let insts = std::mem::take(&mut self.function.blocks[block].insts);
        let mut out = Vec::with_capacity(insts.len());
        self.time += REUSE_DISTANCE;
        for mut inst in insts {
            let defs: SmallVec<[VirtReg; 2]> = inst.defs().filter_map(Reg::virt).collect();
            if defs.iter().any(|&def| matches!(self.homes[def], Home::Recomputed(_))) {
                continue;
            }
            self.time += 1;
            for operand in inst.regs_mut().filter(|operand| !operand.is_def()) {
                operand.reg = self.obtain(operand.reg, operand.fixed, block, &mut out);
            }
            if inst.opcode == Opcode::REGION
                || self.context.target.info().instr(inst.opcode).flags.contains(InstrFlags::CALL)
            {
                self.time += REUSE_DISTANCE;
            }
            out.push(inst);
            for def in defs {
                if self.homes[def] != Home::Register && self.history.fetched_from[def].is_none() {
                    let home = self.homes[def].clone();
                    self.transfer(Transfer::Save, def.into(), self.function.classes[def], &home, &mut out);
                    self.recent[def] = Some((def, self.time));
                }
            }
        }
        if let Exit::Branch(predicate) = self.function.blocks[block].exit {
            self.time += 1;
            self.function.blocks[block].exit = Exit::Branch(self.obtain(predicate, None, block, &mut out));
        }
        self.function.blocks[block].insts = out;
    }

    /// Returns the code for the head of the block. `meetings` says where the arguments of each stored phi meet.
    fn rewrite_phis(&mut self, block: Block, meetings: &SecondaryMap<VirtReg, Home>) -> Vec<MachineInst> {
        let (mut head, mut tail, mut kept) = (Vec::new(), Vec::new(), Vec::new());
        for Phi { dest, mut args } in std::mem::take(&mut self.function.blocks[block].phis) {
            let (home, meeting, class) = (self.homes[dest].clone(), &meetings[dest], self.function.classes[dest]);
            for (index, arg) in args.iter_mut().enumerate() {
                match (&home, arg.virt().map(|arg| &self.homes[arg])) {
                    (Home::Held(_), Some(&Home::Held(holder))) => *arg = holder.into(),
                    (Home::Stack(_), Some(stored)) if stored == meeting => {}
                    (&Home::Held(holder), _) => {
                        let (value, fresh) =
                            (self.fetch(*arg, None, &mut tail), self.function.new_reg(self.function.classes[holder]));
                        self.transfer(Transfer::Save, value, class, &Home::Held(fresh), &mut tail);
                        *arg = fresh.into();
                    }
                    _ => {
                        *arg = self.fetch(*arg, None, &mut tail);
                        self.transfer(Transfer::Save, *arg, class, meeting, &mut tail);
                    }
                }
                let pred = self.function.cfg.preds(block)[index];
                self.tails.extend(tail.drain(..).map(|inst| (pred, inst)));
            }
            match home {
                Home::Held(holder) => kept.push(Phi { dest: holder, args }),
                Home::Stack(_) if home == *meeting => {}
                Home::Stack(_) => {
                    self.transfer(Transfer::Restore, dest.into(), class, meeting, &mut head);
                    self.transfer(Transfer::Save, dest.into(), class, &home, &mut head);
                }
                Home::Register | Home::Recomputed(_) => kept.push(Phi { dest, args }),
            }
        }
        self.function.blocks[block].phis = kept;
        head
    }
}
