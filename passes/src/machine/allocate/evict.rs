//! Takes values out of their bank between their definitions and their reads.
//!
//! A constant is recomputed. A predicate or modifier waits in a register of a larger bank. Anything else waits in a
//! stack slot, which it shares with the rest of its web. The function stays in SSA form.

use super::holders::{Holders, Need, Point};
use super::pressure::Pressure;
use super::ranges::{Ranges, STEP, UNDEFINED, width};
use super::webs::{Webs, interfere};
use crate::machine::clean::remove_dead_code;
use crate::machine::effects::{end_of_body, is_constant};
use cranelift_entity::{EntityRef, SecondaryMap};
use hexweave_mir::cfg::Block;
use hexweave_mir::context::Context;
use hexweave_mir::machine::{
    Exit, MachineFunction, MachineInst, Operand, Part, Phi, PhysReg, Reg, RegClass, Slot, SlotData, TargetInfo, VirtReg,
};
use hexweave_mir::target::registers::Transfer;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

/// Outside loops, a constant stays in a register only while this many others are free, so that it never costs a save.
const CONSTANT_MARGIN: u8 = 12;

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
    /// Before the innermost loop, or for an earlier read, if there is room in between.
    Generous,
    Immediate,
}

/// What earlier rounds of eviction did.
#[derive(Default)]
pub struct History {
    /// For a register that was fetched from a slot, that slot. It need not be stored again.
    fetched_from: SecondaryMap<VirtReg, Option<Slot>>,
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
    /// For each stored phi, where its arguments meet.
    meetings: SecondaryMap<VirtReg, Home>,
    homes: SecondaryMap<VirtReg, Home>,
    defined_in: SecondaryMap<VirtReg, Option<Block>>,
    holders: Holders<'a>,
    /// The arguments, by phi and index, that need no fetch.
    passed_on: FxHashSet<(VirtReg, usize)>,
    tails: Vec<(Block, MachineInst)>,
}

pub fn evict(
    function: &mut MachineFunction,
    context: &Context,
    (ranges, webs): (&Ranges, &Webs),
    (victims, pressure): (&[VirtReg], Pressure),
    (history, reach): (&mut History, Reach),
) {
    let info = context.target.info();
    let blocks = function.cfg.dominators().preorder().to_vec();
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
    let phis = || blocks.iter().flat_map(|&block| function.blocks[block].phis.iter().map(move |phi| (block, phi)));
    let web_of = |node: u32| webs.root(2 * node);
    let mut stored_on_leaving = FxHashSet::default();
    for (block, phi) in phis().filter(|(_, phi)| is_victim[phi.dest]) {
        stored_on_leaving.extend(function.cfg.preds(block).iter().map(|&pred| (pred, web_of(meeting_nodes[phi.dest]))));
    }
    for (block, phi) in phis() {
        let meeting = meeting_nodes[phi.dest];
        is_apart[phi.dest.index()] |= web_of(phi.dest.as_u32()) != web_of(meeting);
        for (arg, &pred) in
            phi.args.iter().zip(function.cfg.preds(block)).filter_map(|(arg, pred)| Some((arg.virt()?, pred)))
        {
            let is_foreign =
                web_of(arg.as_u32()) != web_of(meeting) || function.classes[arg] != function.classes[phi.dest];
            is_apart[arg.index()] |= is_foreign && stored_on_leaving.contains(&(pred, web_of(arg.as_u32())));
            is_apart[meeting as usize] |= is_undefined(arg);
        }
    }
    let mut passed = FxHashSet::default();
    for (block, phi) in phis() {
        let args = phi.args.iter().zip(function.cfg.preds(block));
        passed.extend(args.filter_map(|(arg, &pred)| Some((pred, arg.virt().filter(|&arg| is_victim[arg])?))));
    }
    // A phi with a slot of its own can have its arguments meet there, if its old value is finished with by then.
    let mut meets_at_home = SecondaryMap::<VirtReg, bool>::new();
    for (block, phi) in phis().filter(|(_, phi)| is_victim[phi.dest] && is_apart[phi.dest.index()]) {
        let lanes = |node: u32| &ranges.segments[2 * node as usize..][..2];
        let (own, meeting) = (lanes(phi.dest.as_u32()), lanes(meeting_nodes[phi.dest]));
        meets_at_home[phi.dest] = !is_apart[meeting_nodes[phi.dest] as usize]
            && own.iter().zip(meeting).all(|(own, meeting)| !interfere(own, meeting))
            && function.cfg.preds(block).iter().all(|&pred| !passed.contains(&(pred, phi.dest)));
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
            meetings[phi] =
                if meets_at_home[phi] { homes[phi].clone() } else { slot_of(function, node, function.classes[phi]) };
        }
    }

    let holders = Holders::new(ranges, pressure);
    let mut evictor = Evictor {
        function,
        context,
        history,
        reach,
        homes,
        meetings,
        defined_in,
        holders,
        passed_on: FxHashSet::default(),
        tails: Vec::new(),
    };
    blocks.iter().for_each(|&block| evictor.rewrite_instructions(Point { block, at: ranges.starts[block] + 1 }));
    evictor.write_tails();
    // Phis come second, so that the code which they add is not rewritten again.
    let heads: Vec<_> = blocks.iter().map(|&block| evictor.rewrite_phis(block)).collect();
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

    /// The end of the block before the innermost loop around a read, if the value exists there.
    fn preload_point(&self, reg: VirtReg, block: Block) -> Option<Point> {
        let (loops, dominators) = (self.function.cfg.loops(), self.function.cfg.dominators());
        let id = loops.loop_of(block).filter(|&id| loops.is_innermost(id))?;
        let above = dominators.parent(loops.header(id)).filter(|&above| loops.loop_of(above) == loops.parent(id))?;
        self.defined_in[reg].filter(|&home| dominators.dominates(home, above)).map(|_| self.holders.end_of(above))
    }

    fn need(&self, reg: VirtReg) -> Need {
        let margin = if let Home::Recomputed(_) = self.homes[reg] { CONSTANT_MARGIN } else { 0 };
        Need { width: width(self.context.target.info(), self.function.classes[reg]) as u8, margin }
    }

    /// A register that holds an evicted value already, and can do so up to this point.
    fn at_hand(&mut self, reg: VirtReg, point: Point) -> Option<VirtReg> {
        let (cfg, need) = (&self.function.cfg, self.need(reg));
        let (holder, from) = self.holders.nearest(cfg, reg, point)?;
        let serves =
            from == point || self.reach == Reach::Generous && self.holders.extend(cfg, holder, (from, point), need);
        serves.then(|| self.holders.record(reg, holder, point)).map(|()| holder)
    }

    /// Like [`Self::fetch`], but it takes what is at hand, or else fetches before the loop if it can.
    fn obtain(&mut self, reg: Reg, fixed: Option<PhysReg>, point: Point, out: &mut Vec<MachineInst>) -> Reg {
        let Some((virt, part)) = self.evicted(reg) else { return reg };
        let must_fetch = fixed.is_some() && matches!(self.homes[virt], Home::Held(_));
        if let Some(holder) = if must_fetch { None } else { self.at_hand(virt, point) } {
            return Reg::Virt(holder, part);
        }
        let mut code = Vec::new();
        let fetched = self.fetch(reg, fixed, &mut code);
        let (holder, need) =
            (fetched.virt().expect("a fetch gives a virtual register"), Need { margin: 0, ..self.need(virt) });
        let before_loop =
            self.preload_point(virt, point.block).filter(|_| self.reach == Reach::Generous && !must_fetch);
        match before_loop.filter(|&above| self.holders.extend(&self.function.cfg, holder, (above, point), need)) {
            Some(above) => {
                self.tails.extend(code.into_iter().map(|inst| (above.block, inst)));
                self.holders.record(virt, holder, above);
            }
            None => out.append(&mut code),
        }
        self.holders.record(virt, holder, point);
        fetched
    }

    fn evicted(&self, reg: Reg) -> Option<(VirtReg, Part)> {
        let Reg::Virt(reg, part) = reg else { return None };
        (self.homes[reg] != Home::Register).then_some((reg, part))
    }

    fn write_tails(&mut self) {
        for (block, inst) in self.tails.drain(..) {
            let end = end_of_body(self.function, self.context.target.info(), block);
            self.function.blocks[block].insts.insert(end, inst);
        }
    }

    /// Starts at the head of a block.
    fn rewrite_instructions(&mut self, mut point: Point) {
        let block = point.block;
        let insts = std::mem::take(&mut self.function.blocks[block].insts);
        let mut out = Vec::with_capacity(insts.len());
        for dest in self.function.blocks[block].phis.iter().map(|phi| phi.dest) {
            if matches!(self.homes[dest], Home::Stack(_)) && self.homes[dest] != self.meetings[dest] {
                self.holders.record(dest, dest, point);
            }
        }
        for mut inst in insts {
            point.at += STEP;
            let defs: SmallVec<[VirtReg; 2]> = inst.defs().filter_map(|def| Some(self.evicted(def)?.0)).collect();
            if defs.iter().any(|&def| matches!(self.homes[def], Home::Recomputed(_))) {
                continue;
            }
            for operand in inst.regs_mut().filter(|operand| !operand.is_def()) {
                operand.reg = self.obtain(operand.reg, operand.fixed, point, &mut out);
            }
            out.push(inst);
            for def in defs {
                if self.history.fetched_from[def].is_none() {
                    let home = self.homes[def].clone();
                    self.transfer(Transfer::Save, def.into(), self.function.classes[def], &home, &mut out);
                    self.holders.record(def, def, Point { at: point.at + 1, ..point });
                }
            }
        }
        point.at += STEP;
        if let Exit::Branch(predicate) = self.function.blocks[block].exit {
            self.function.blocks[block].exit = Exit::Branch(self.obtain(predicate, None, point, &mut out));
        }
        self.function.blocks[block].insts = out;
        self.pass_on_holders(point);
    }

    /// Gives the phis after the end of a block the arguments that are still in registers.
    fn pass_on_holders(&mut self, end: Point) {
        for succ in SmallVec::<[Block; 2]>::from_slice(self.function.cfg.succs(end.block)) {
            let mut phis = std::mem::take(&mut self.function.blocks[succ].phis);
            let index = if phis.is_empty() { 0 } else { self.function.cfg.pred_index(succ, end.block) };
            for phi in &mut phis {
                if let Some((arg, part)) = self.evicted(phi.args[index])
                    && matches!(self.homes[arg], Home::Stack(_))
                    && self.homes[arg] != self.meetings[phi.dest]
                    && let Some(holder) = self.at_hand(arg, end)
                {
                    phi.args[index] = Reg::Virt(holder, part);
                    self.passed_on.insert((phi.dest, index));
                }
            }
            self.function.blocks[succ].phis = phis;
        }
    }

    /// Returns the code for the head of the block.
    fn rewrite_phis(&mut self, block: Block) -> Vec<MachineInst> {
        let (mut head, mut tail, mut kept) = (Vec::new(), Vec::new(), Vec::new());
        for Phi { dest, mut args } in std::mem::take(&mut self.function.blocks[block].phis) {
            let (home, meeting, class) =
                (self.homes[dest].clone(), &self.meetings[dest].clone(), self.function.classes[dest]);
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
                        if !self.passed_on.contains(&(dest, index)) {
                            *arg = self.fetch(*arg, None, &mut tail);
                        }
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
