//! Fills one packet after another with the most urgent instructions that are ready.

use super::graph::{Edge, Graph, Kind};
use crate::machine::effects::reads;
use hexweave_mir::context::Context;
use hexweave_mir::machine::{MachineInst, Operand, Reg};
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

/// How far a value's reader is looked for.
const READER_WINDOW: usize = 24;

struct Scheduler<'a> {
    graph: &'a Graph,
    context: &'a Context<'a>,
    insts: Vec<MachineInst>,
    urgencies: Vec<Urgency>,
    /// Each edge as its two ends, sorted.
    successors: Vec<(u32, u32)>,
    /// For each instruction, how many of its edges come from unplaced ones.
    waiting: Vec<usize>,
    /// The most urgent is last.
    ready: Vec<Urgency>,
    cycles: Vec<u32>,
    cycle: u32,
    packet: SmallVec<[u32; 4]>,
    state: PacketState,
}

/// Returns the instructions in packets. The last packet can end the hardware loop of `loop_level`.
pub fn packetize(
    graph: &Graph,
    context: &Context,
    insts: Vec<MachineInst>,
    loop_level: Option<u8>,
) -> Vec<MachineInst> {
    let count = insts.len();
    let mut scheduler = Scheduler::new(graph, context, insts);
    let (mut order, mut tried) = (Vec::with_capacity(count), vec![UNPLACED; count]);
    while !scheduler.ready.is_empty() {
        scheduler.fill_packet(&mut tried);
        order.extend(scheduler.packet.iter().enumerate().map(|(index, &node)| (node, index > 0)));
    }
    let needs_packet =
        loop_level.is_some_and(|level| count == 0 || !context.target.try_end_loop(&mut scheduler.state, level));
    let nop = context.target.nop();
    let take = |(node, joins_packet): (u32, bool)| MachineInst {
        joins_packet,
        ..std::mem::replace(&mut scheduler.insts[node as usize], nop.clone())
    };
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

impl<'a> Scheduler<'a> {
    fn new(graph: &'a Graph, context: &'a Context<'a>, insts: Vec<MachineInst>) -> Self {
        let (count, urgencies) = (insts.len(), urgencies(graph, context, &insts));
        let mut successors: Vec<(u32, u32)> = graph.edges.iter().map(|edge| (edge.from, edge.to)).collect();
        successors.sort_unstable();
        let waiting: Vec<usize> = (0..count as u32).map(|node| graph.edges_into(node).len()).collect();
        let mut ready: Vec<Urgency> =
            (0..count).filter(|&node| waiting[node] == 0).map(|node| urgencies[node]).collect();
        ready.sort_unstable_by(|a, b| b.cmp(a));
        let (cycles, packet, state) = (vec![UNPLACED; count], SmallVec::new(), PacketState::default());
        Self { graph, context, insts, urgencies, successors, waiting, ready, cycles, cycle: 0, packet, state }
    }

    /// The packet stays empty in a cycle in which everything would stall.
    fn fill_packet(&mut self, tried: &mut [u32]) {
        (self.state, self.cycle) = (PacketState::default(), self.cycle + 1);
        self.packet.clear();
        let mut failures = 0;
        while failures < PATIENCE
            && let Some(&(.., node)) = self.ready.iter().rfind(|&&(.., node)| tried[node as usize] != self.cycle)
        {
            tried[node as usize] = self.cycle;
            match self.early_edges(node).and_then(|early| self.join(node, &early)) {
                Some(()) => self.retire(node),
                None => failures += 1,
            }
        }
        for index in (0..self.ready.len()).rev().take(PATIENCE) {
            if self.join_compare_and_jump(self.ready[index].2).is_some() {
                break;
            }
        }
    }

    fn retire(&mut self, node: u32) {
        self.cycles[node as usize] = self.cycle;
        let place = |ready: &[Urgency], urgency: Urgency| ready.partition_point(|&other| other > urgency);
        self.ready.remove(place(&self.ready, self.urgencies[node as usize]));
        let first = self.successors.partition_point(|&(from, _)| from < node);
        for &(_, succ) in self.successors[first..].iter().take_while(|&&(from, _)| from == node) {
            self.waiting[succ as usize] -= 1;
            if self.waiting[succ as usize] == 0 {
                let urgency = self.urgencies[succ as usize];
                self.ready.insert(place(&self.ready, urgency), urgency);
            }
        }
    }

    /// The edges from placed instructions whose latency has not passed, if a special form may meet them all.
    fn early_edges(&self, node: u32) -> Option<SmallVec<[Edge; 2]>> {
        let mut early = SmallVec::new();
        for edge in &self.graph.edges[self.graph.edges_into(node)] {
            let placed = self.cycles[edge.from as usize];
            if placed != UNPLACED && placed + u32::from(edge.latency) > self.cycle {
                (placed == self.cycle && edge.kind != Kind::Order).then(|| early.push(*edge))?;
            }
        }
        Some(early)
    }

    fn join(&mut self, node: u32, early: &[Edge]) -> Option<()> {
        let (mut state, inst) = (self.state, &self.insts[node as usize]);
        if !early.is_empty() {
            return self.join_early(node, inst.clone(), early);
        }
        let fits = self.context.target.try_add(&mut state, inst);
        assert!(
            fits || !self.packet.is_empty(),
            "{} fits no packet",
            self.context.target.info().instr(inst.opcode).name
        );
        fits.then(|| {
            self.state = state;
            self.packet.push(node);
        })
    }

    /// The one instruction that ever reads the first result of another.
    fn only_reader(&self, node: u32) -> Option<u32> {
        let info = self.context.target.info();
        let units = info.units(self.insts[node as usize].defs().next()?.phys()?);
        for (later, inst) in self.insts.iter().enumerate().skip(node as usize + 1).take(READER_WINDOW) {
            if reads(info, inst) & units != 0 {
                return (self.graph.live_after[later] & units == 0).then_some(later as u32);
            } else if self.graph.exit_percents[later] > 0 {
                break;
            }
        }
        None
    }

    /// Places a compare of a value from this packet, with its jump, as one instruction.
    fn join_compare_and_jump(&mut self, compare: u32) -> Option<()> {
        let [edge @ Edge { kind: Kind::Data { def, operand }, .. }] = self.early_edges(compare)?[..] else {
            return None;
        };
        let jump = self.only_reader(compare).filter(|&jump| self.graph.exit_percents[jump as usize] > 0)?;
        let mut unplaced = self.graph.edges[self.graph.edges_into(jump)]
            .iter()
            .filter(|edge| self.cycles[edge.from as usize] == UNPLACED);
        (unplaced.all(|edge| edge.from == compare) && self.early_edges(jump)?.is_empty()).then_some(())?;
        let joined = self.context.target.compare_and_jump(
            &self.insts[compare as usize],
            operand.into(),
            &self.insts[jump as usize],
        )?;
        self.join_early(jump, joined, &[Edge { kind: Kind::Data { def, operand: 0 }, ..edge }])?;
        self.retire(compare);
        self.retire(jump);
        Some(())
    }

    /// Adds an instruction that depends on others of the packet, in the forms that allow it.
    fn join_early(&mut self, node: u32, mut inst: MachineInst, early: &[Edge]) -> Option<()> {
        let (target, info) = (self.context.target, self.context.target.info());
        let mut members: SmallVec<[MachineInst; 4]> =
            self.packet.iter().map(|&member| self.insts[member as usize].clone()).collect();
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
                    let writer = |member: &MachineInst| {
                        member.regs().find(|(_, each)| each.is_def() && each.reg == Reg::Phys(predicate))
                    };
                    let mut before_exit = members[..place(edge.from)?].iter().enumerate();
                    forwards.extend(before_exit.find_map(|(index, member)| Some((index, writer(member)?.0, guard))));
                }
                Kind::Order => return None,
            }
        }
        for (member, def, operand) in forwards {
            let (mut producer, consumer) = target.forwarded(&members[member], def, &inst, operand)?;
            if producer != members[member].opcode {
                // A load that feeds its own packet feeds all of it, even those that want the old value.
                let Operand::Reg(loaded) = members[member].operands[def] else { return None };
                let units = info.units(loaded.reg.phys()?);
                if members.iter().any(|other| reads(info, other) & units != 0) {
                    return None;
                }
                if self.only_reader(self.packet[member]) == Some(node)
                    && inst.operands[operand].reg() == Some(loaded.reg)
                {
                    producer = target.transient_load(producer).unwrap_or(producer);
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
        self.packet.push(node);
        Some(())
    }
}
