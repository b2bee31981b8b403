//! Fills one packet after another with the most urgent instructions that are ready.

use super::graph::{Edge, Graph, Kind};
use crate::machine::effects::reads;
use hexweave_mir::context::Context;
use hexweave_mir::machine::{InstrFlags, MachineInst, Operand, Reg};
use hexweave_mir::target::packets::PacketState;
use smallvec::SmallVec;
use std::cmp::Reverse;

/// A packet is closed after this many instructions have failed to fit.
const PATIENCE: usize = 16;
/// An exit that is taken at least this often, in hundredths, is not delayed for the code after it.
const LIKELY_EXIT: u8 = 25;
const UNPLACED: u32 = u32::MAX;

/// The smallest goes first: the first likely exit that needs the instruction, its height, its place in the source.
type Urgency = (u32, Reverse<u32>, u32);

struct Scheduler<'a> {
    graph: &'a Graph,
    context: &'a Context<'a>,
    insts: Vec<MachineInst>,
    cycles: Vec<u32>,
    cycle: u32,
    packet: SmallVec<[u32; 4]>,
    state: PacketState,
}

/// Returns the instructions in packets. The last packet can end the hardware loop of `loop_level`.
pub fn packetize(graph: &Graph, context: &Context, insts: Vec<MachineInst>, loop_level: Option<u8>) -> Vec<MachineInst> {
    let count = insts.len();
    let urgencies = urgencies(graph, context, &insts);
    let mut successors: Vec<(u32, u32)> = graph.edges.iter().map(|edge| (edge.from, edge.to)).collect();
    successors.sort_unstable();
    let mut waiting: Vec<usize> = (0..count as u32).map(|node| graph.edges_into(node).len()).collect();
    // The most urgent is last.
    let mut ready: Vec<Urgency> = (0..count).filter(|&node| waiting[node] == 0).map(|node| urgencies[node]).collect();
    ready.sort_unstable_by(|a, b| b.cmp(a));
    let mut scheduler = Scheduler { graph, context, insts, cycles: vec![UNPLACED; count], cycle: 0, packet: SmallVec::new(), state: PacketState::default() };
    let (mut order, mut tried) = (Vec::with_capacity(count), vec![UNPLACED; count]);
    while !ready.is_empty() {
        (scheduler.state, scheduler.cycle) = (PacketState::default(), scheduler.cycle + 1);
        scheduler.packet.clear();
        let mut failures = 0;
        while failures < PATIENCE
            && let Some(index) = ready.iter().rposition(|&(.., node)| tried[node as usize] != scheduler.cycle)
        {
            let node = ready[index].2;
            tried[node as usize] = scheduler.cycle;
            if !scheduler.try_place(node) {
                failures += 1;
                continue;
            }
            ready.remove(index);
            order.push((node, scheduler.packet.len() > 1));
            let first = successors.partition_point(|&(from, _)| from < node);
            for &(_, succ) in successors[first..].iter().take_while(|&&(from, _)| from == node) {
                waiting[succ as usize] -= 1;
                if waiting[succ as usize] == 0 {
                    let urgency = urgencies[succ as usize];
                    ready.insert(ready.partition_point(|&other| other > urgency), urgency);
                }
            }
        }
    }
    let ends_in_assembly = scheduler.packet.iter().any(|&node| scheduler.insts[node as usize].opcode.is_pseudo());
    let needs_packet = loop_level.is_some_and(|level| count == 0 || ends_in_assembly || !context.target.try_end_loop(&mut scheduler.state, level));
    let nop = context.target.nop();
    let take = |(node, joins_packet): (u32, bool)| MachineInst { joins_packet, ..std::mem::replace(&mut scheduler.insts[node as usize], nop.clone()) };
    order.into_iter().map(take).chain(needs_packet.then(|| nop.clone())).collect()
}

fn urgencies(graph: &Graph, context: &Context, insts: &[MachineInst]) -> Vec<Urgency> {
    let mut urgencies: Vec<Urgency> = (0..insts.len() as u32).map(|node| (u32::MAX, Reverse(0), node)).collect();
    for node in (0..insts.len()).rev() {
        if graph.exit_percents[node] >= LIKELY_EXIT && node + 1 < insts.len() {
            urgencies[node].0 = node as u32;
        }
        // Among equals, an instruction with few slots to choose from goes first.
        let slots = context.target.info().instr(insts[node].opcode).slots.count_ones();
        let (exit, Reverse(height), _) = urgencies[node];
        urgencies[node].1 = Reverse(4 * height + 4 - slots.clamp(1, 4));
        for edge in &graph.edges[graph.edges_into(node as u32)] {
            let is_forwarded = matches!(edge.kind, Kind::Data { def, operand } if context.target.forwarded(&insts[edge.from as usize], def.into(), &insts[node], operand.into()).is_some());
            let earlier = &mut urgencies[edge.from as usize];
            earlier.0 = earlier.0.min(exit);
            earlier.1 = earlier.1.min(Reverse(height + if is_forwarded { 0 } else { u32::from(edge.latency) }));
        }
    }
    urgencies
}

impl Scheduler<'_> {
    fn try_place(&mut self, node: u32) -> bool {
        let (target, info) = (self.context.target, self.context.target.info());
        let mut early = SmallVec::<[Edge; 2]>::new();
        for edge in &self.graph.edges[self.graph.edges_into(node)] {
            let placed = self.cycles[edge.from as usize];
            if placed + u32::from(edge.latency) > self.cycle {
                if placed != self.cycle || edge.kind == Kind::Order {
                    return false;
                }
                early.push(*edge);
            }
        }
        let is_solo = |node: u32| info.instr(self.insts[node as usize].opcode).flags.contains(InstrFlags::SOLO);
        if self.packet.first().is_some_and(|&first| is_solo(first) || is_solo(node)) {
            return false;
        }
        if early.is_empty() {
            let (mut state, inst) = (self.state, &self.insts[node as usize]);
            if inst.opcode.is_pseudo() || target.try_add(&mut state, inst) {
                self.state = state;
            } else {
                assert!(!self.packet.is_empty(), "{} does not fit an empty packet", info.instr(inst.opcode).name);
                return false;
            }
        } else if self.join_early(node, &early).is_none() {
            return false;
        }
        self.cycles[node as usize] = self.cycle;
        self.packet.push(node);
        true
    }

    /// Adds an instruction that depends on others of the packet, in the forms that allow it.
    fn join_early(&mut self, node: u32, early: &[Edge]) -> Option<()> {
        let (target, info) = (self.context.target, self.context.target.info());
        let mut inst = self.insts[node as usize].clone();
        let mut members: SmallVec<[MachineInst; 4]> = self.packet.iter().map(|&member| self.insts[member as usize].clone()).collect();
        let place = |node: u32| self.packet.iter().position(|&member| member == node);
        let mut forwards = SmallVec::<[(usize, usize, usize); 2]>::new();
        for edge in early {
            match edge.kind {
                Kind::Data { def, operand } => forwards.push((place(edge.from)?, def.into(), operand.into())),
                Kind::Control(predicate, sense) => {
                    inst = target.predicated(&inst, predicate, sense)?;
                    let guard = target.guard(&inst)?;
                    forwards.iter_mut().for_each(|(.., operand)| *operand += usize::from(*operand >= guard));
                    // It takes the predicate that the exit takes: a new one, if the packet writes it before the exit.
                    let writer = |member: &MachineInst| member.regs().find(|(_, each)| each.is_def() && each.reg == Reg::Phys(predicate));
                    let mut before_exit = members[..place(edge.from)?].iter().enumerate();
                    forwards.extend(before_exit.find_map(|(index, member)| Some((index, writer(member)?.0, guard))));
                }
                Kind::Order => return None,
            }
        }
        for (member, def, operand) in forwards {
            let (producer, consumer) = target.forwarded(&members[member], def, &inst, operand)?;
            if producer != members[member].opcode {
                // A load that feeds its own packet feeds all of it, even those that want the old value.
                let Operand::Reg(loaded) = members[member].operands[def] else { return None };
                let units = info.units(loaded.reg.phys()?);
                if members.iter().any(|other| reads(info, other) & units != 0) {
                    return None;
                }
            }
            (members[member].opcode, inst.opcode) = (producer, consumer);
        }
        let mut state = PacketState::default();
        members.iter().chain([&inst]).all(|member| target.try_add(&mut state, member)).then_some(())?;
        for (&member, changed) in self.packet.iter().zip(&members) {
            self.insts[member as usize].opcode = changed.opcode;
        }
        (self.state, self.insts[node as usize]) = (state, inst);
        Some(())
    }
}
