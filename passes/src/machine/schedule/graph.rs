//! The dependences among the instructions of a trace.

use crate::machine::effects::{ACCESSES, IMPURE, LEAVES, clobbers, must_follow, names_control_register, reads};
use crate::machine::liveness::kills;
use hexweave_mir::context::Context;
use hexweave_mir::machine::{InstrFlags, MachineFunction, MachineInst, MemoryRef, PhysReg, RegUnits};
use std::ops::Range;

/// An access is compared with this many earlier ones, and simply follows the rest.
const ACCESS_WINDOW: usize = 48;
/// The most exits that an instruction rises above.
const SPECULATION_DEPTH: usize = 4;
const NONE: u32 = u32::MAX;
/// The operand index of an implicit register.
const IMPLICIT: u8 = u8::MAX;

#[derive(Clone, Copy, Debug)]
pub struct SideExit {
    pub live: RegUnits,
    /// How often it is taken.
    pub percent: u8,
    /// The predicate and the value of it that take the exit.
    pub condition: Option<(PhysReg, bool)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Only the latency counts.
    Order,
    /// This operand is read from that definition, perhaps within a packet.
    Data { def: u8, operand: u8 },
    /// The instruction must not run if the exit is taken. Under this condition, it may share the exit's packet.
    Control(PhysReg, bool),
}

#[derive(Clone, Copy, Debug)]
pub struct Edge {
    pub from: u32,
    pub to: u32,
    /// In packets.
    pub latency: u8,
    pub kind: Kind,
}

#[derive(Default)]
pub struct Graph {
    /// Sorted by the later instruction.
    pub edges: Vec<Edge>,
    /// For each instruction, its first edge; then one past the last.
    first_edges: Vec<u32>,
    /// For each instruction, how often it leaves the trace; at least 1 if it ever does.
    pub exit_percents: Vec<u8>,
    /// For each instruction, the units that are read after it, on any path.
    pub live_after: Vec<RegUnits>,
    /// For each unit, the instructions that have read it since it was written.
    readers: Vec<Vec<u32>>,
}

/// The last write of a unit.
#[derive(Clone, Copy)]
struct Write {
    node: u32,
    operand: u8,
    /// It may share a packet with the write before it.
    is_shared: bool,
}

/// The predicate that an instruction runs under: its unit, its sense and the instruction that wrote it.
type Guard = Option<(usize, bool, u32)>;

/// The bytes that an access touches, counted from one value of a register.
#[derive(Clone)]
struct Footprint {
    /// The register and the instruction that wrote it.
    base: (PhysReg, u32),
    bytes: Range<i64>,
}

struct Builder<'a> {
    graph: &'a mut Graph,
    function: &'a MachineFunction,
    context: &'a Context<'a>,
    insts: &'a [MachineInst],
    writes: [Write; RegUnits::BITS as usize],
    guards: Vec<Guard>,
    footprints: Vec<Option<Footprint>>,
    /// The accesses since the last barrier.
    accesses: Vec<u32>,
    /// What every later access follows.
    barrier: u32,
    /// The stores and other effects since the last exit.
    effects: Vec<u32>,
    exits: Vec<(u32, SideExit)>,
    /// The last instruction that nothing may pass.
    fence: u32,
    node: u32,
}

fn each_unit(mut units: RegUnits) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let unit = (units != 0).then(|| units.trailing_zeros() as usize)?;
        units &= units - 1;
        Some(unit)
    })
}

impl Graph {
    pub fn build(
        &mut self,
        function: &MachineFunction,
        context: &Context,
        insts: &[MachineInst],
        exits: &[SideExit],
        live_out: RegUnits,
    ) {
        self.find_live_units(function, context, insts, exits, live_out);
        self.edges.clear();
        self.first_edges.clear();
        self.exit_percents.clear();
        self.readers.resize(RegUnits::BITS as usize, Vec::new());
        self.readers.iter_mut().for_each(Vec::clear);
        let mut builder = Builder {
            graph: self,
            function,
            context,
            insts,
            writes: [Write { node: NONE, operand: 0, is_shared: false }; RegUnits::BITS as usize],
            guards: Vec::with_capacity(insts.len()),
            footprints: Vec::with_capacity(insts.len()),
            accesses: Vec::new(),
            barrier: NONE,
            effects: Vec::new(),
            exits: Vec::new(),
            fence: NONE,
            node: 0,
        };
        let mut exits = exits.iter().copied();
        for (inst, node) in insts.iter().zip(0..) {
            let leaves = context.target.info().instr(inst.opcode).flags.intersects(LEAVES);
            builder.node = node;
            builder.add(inst, if leaves { exits.next() } else { None });
        }
        self.first_edges.push(self.edges.len() as u32);
    }

    fn find_live_units(
        &mut self,
        function: &MachineFunction,
        context: &Context,
        insts: &[MachineInst],
        exits: &[SideExit],
        mut live: RegUnits,
    ) {
        let (info, mut exits) = (context.target.info(), exits.iter());
        self.live_after.clear();
        for inst in insts.iter().rev() {
            if info.instr(inst.opcode).flags.intersects(LEAVES) {
                live |= exits.next_back().map_or(0, |exit| exit.live);
            }
            self.live_after.push(live);
            live = live & !kills(function, context, inst) | reads(info, inst);
        }
        self.live_after.reverse();
    }

    /// The indices of the edges that lead to an instruction.
    pub fn edges_into(&self, node: u32) -> Range<usize> {
        self.first_edges[node as usize] as usize..self.first_edges[node as usize + 1] as usize
    }
}

impl Builder<'_> {
    fn follow(&mut self, from: u32, latency: u8, kind: Kind) {
        let edge = Edge { from, to: self.node, latency, kind };
        let repeats = |last: &Edge| (last.from, last.to, last.kind) == (from, edge.to, kind) && last.latency >= latency;
        if from != NONE && from != self.node && !self.graph.edges.last().is_some_and(repeats) {
            self.graph.edges.push(edge);
        }
    }

    fn flags(&self, node: u32) -> InstrFlags {
        self.context.target.info().instr(self.insts[node as usize].opcode).flags
    }

    fn add(&mut self, inst: &MachineInst, exit: Option<SideExit>) {
        let (target, info) = (self.context.target, self.context.target.info());
        let desc = info.instr(inst.opcode);
        self.graph.first_edges.push(self.graph.edges.len() as u32);
        self.graph.exit_percents.push(exit.map_or(0, |exit| exit.percent.max(1)));
        let guard = target.guard(inst).and_then(|index| inst.operands[index].reg()?.phys()).map(|predicate| {
            let unit = info.units(predicate).trailing_zeros() as usize;
            (unit, desc.flags.contains(InstrFlags::PREDICATE_FALSE), self.writes[unit].node)
        });
        self.guards.push(guard);
        let footprint = desc.flags.intersects(ACCESSES).then(|| target.footprint(inst)).flatten();
        self.footprints.push(footprint.map(|(base, bytes)| Footprint {
            base: (base, self.writes[info.units(base).trailing_zeros() as usize].node),
            bytes,
        }));

        // What a call or return passes on is read only once its packet is over, and so is its result written.
        let transfers = desc.flags.intersects(LEAVES | InstrFlags::CALL);
        let is_deferred = |index: usize| transfers && index >= desc.operands.len();
        let physical =
            || inst.regs().filter_map(|(index, operand)| Some((index, operand, info.units(operand.reg.phys()?))));
        for (index, _, units) in physical().filter(|(_, operand, _)| !operand.is_def()) {
            // The value that a predicated instruction keeps is ordered by the writes.
            if is_deferred(index) || index < desc.operands.len() || guard.is_none() {
                self.read(units, index.min(IMPLICIT.into()) as u8, is_deferred(index));
            }
        }
        self.read(info.units_of(desc.implicit_uses), IMPLICIT, transfers);
        if let Some(exit) = exit {
            each_unit(exit.live).for_each(|unit| self.follow(self.writes[unit].node, 0, Kind::Order));
        }
        let implicit = info.units_of(desc.implicit_defs);
        let mut written = clobbers(self.function, self.context, inst);
        self.write(implicit, IMPLICIT, false);
        for (index, _, units) in physical().filter(|(_, operand, _)| operand.is_def()) {
            self.write(units, index.min(IMPLICIT.into()) as u8, is_deferred(index));
            written |= units;
        }
        self.write(clobbers(self.function, self.context, inst) & !implicit, IMPLICIT, transfers);

        let is_fence = desc.flags.contains(InstrFlags::SOLO) || names_control_register(info, inst);
        self.follow(self.fence, 1, Kind::Order);
        if is_fence || exit.is_some_and(|exit| exit.condition.is_none()) {
            (self.fence.wrapping_add(1)..self.node)
                .for_each(|earlier| self.follow(earlier, is_fence.into(), Kind::Order));
            self.fence = self.node;
        }
        let is_barrier = desc.flags.intersects(InstrFlags::CALL | InstrFlags::SIDE_EFFECTS);
        if is_barrier || desc.flags.intersects(ACCESSES) || written & target.frame_registers() != 0 {
            self.order_memory(inst, is_barrier || written & target.frame_registers() != 0);
        }
        self.order_exits(inst, written, exit);
    }

    fn read(&mut self, units: RegUnits, operand: u8, is_deferred: bool) {
        for unit in each_unit(units) {
            let write = self.writes[unit];
            if write.node != NONE {
                let [producer, consumer] = [write.node, self.node].map(|node| self.insts[node as usize].opcode);
                if self.flags(write.node).contains(InstrFlags::CALL) || producer.is_pseudo() || consumer.is_pseudo() {
                    self.follow(write.node, 1, Kind::Order);
                } else if is_deferred {
                    self.follow(write.node, 0, Kind::Order);
                } else {
                    let latency =
                        self.context.target.latency(producer, write.operand.into(), consumer, operand.into()) as u8;
                    let can_forward =
                        self.guards[write.node as usize].is_none() && write.operand != IMPLICIT && operand != IMPLICIT;
                    self.follow(
                        write.node,
                        latency,
                        if can_forward { Kind::Data { def: write.operand, operand } } else { Kind::Order },
                    );
                }
            }
            self.graph.readers[unit].push(self.node);
        }
    }

    fn write(&mut self, units: RegUnits, operand: u8, is_deferred: bool) {
        for unit in each_unit(units) {
            let mut readers = std::mem::take(&mut self.graph.readers[unit]);
            for reader in readers.drain(..) {
                // A callee would see the new value.
                self.follow(reader, self.flags(reader).contains(InstrFlags::CALL).into(), Kind::Order);
            }
            self.graph.readers[unit] = readers;
            let Write { node: earlier, is_shared, .. } =
                std::mem::replace(&mut self.writes[unit], Write { node: self.node, operand, is_shared: false });
            if earlier != NONE && earlier != self.node {
                let excludes =
                    |(own, other): ((usize, bool, u32), (usize, bool, u32))| own == (other.0, !other.1, other.2);
                let is_exclusive = !is_shared
                    && self.guards[self.node as usize].zip(self.guards[earlier as usize]).is_some_and(excludes);
                let shares = is_deferred && !self.flags(earlier).contains(InstrFlags::CALL) || is_exclusive;
                self.follow(earlier, (!shares).into(), Kind::Order);
                // A third write may exclude this one, but then it agrees with the first.
                self.writes[unit].is_shared = is_exclusive;
            }
        }
    }

    /// Whether an earlier access uses the same base as this one, and other bytes.
    fn is_apart(&self, earlier: u32) -> bool {
        let (Some(own), Some(other)) = (&self.footprints[self.node as usize], &self.footprints[earlier as usize])
        else {
            return false;
        };
        own.base == other.base && (own.bytes.end <= other.bytes.start || other.bytes.end <= own.bytes.start)
    }

    fn order_memory(&mut self, inst: &MachineInst, is_barrier: bool) {
        let flags = self.flags(self.node);
        if inst.memory == MemoryRef::Constant && !is_barrier {
            return;
        }
        // Within a packet a load sees old memory, and a callee sees what the packet stores.
        let latency = |earlier: InstrFlags| {
            let waits = earlier.intersects(InstrFlags::STORE | InstrFlags::SIDE_EFFECTS)
                && flags.intersects(ACCESSES | InstrFlags::SIDE_EFFECTS);
            u8::from(earlier.contains(InstrFlags::CALL) || waits && !flags.contains(InstrFlags::CALL))
        };
        if self.barrier != NONE {
            self.follow(self.barrier, latency(self.flags(self.barrier)), Kind::Order);
        }
        let is_full = self.accesses.len() >= ACCESS_WINDOW;
        for index in 0..self.accesses.len() {
            let earlier = self.accesses[index];
            let (other, memory) = (self.flags(earlier), self.insts[earlier as usize].memory);
            if (memory, inst.memory) == (MemoryRef::Unknown, MemoryRef::Unknown) && !is_barrier {
                self.follow(earlier, 1, Kind::Order);
            } else if is_barrier || is_full {
                self.follow(
                    earlier,
                    if flags.contains(InstrFlags::CALL) { 0 } else { other.contains(InstrFlags::STORE).into() },
                    Kind::Order,
                );
            } else if (other | flags).contains(InstrFlags::STORE)
                && !self.is_apart(earlier)
                && must_follow(self.function, memory, inst.memory)
            {
                self.follow(earlier, latency(other), Kind::Order);
            }
        }
        if is_barrier || is_full {
            self.accesses.clear();
            self.barrier = self.node;
        } else {
            self.accesses.push(self.node);
        }
    }

    fn order_exits(&mut self, inst: &MachineInst, written: RegUnits, exit: Option<SideExit>) {
        let (desc, options) = (self.context.target.info().instr(inst.opcode), self.context.options);
        if let Some(exit) = exit {
            self.follow(self.exits.last().map_or(NONE, |&(node, _)| node), 0, Kind::Order);
            while let Some(effect) = self.effects.pop() {
                self.follow(effect, self.flags(effect).contains(InstrFlags::CALL).into(), Kind::Order);
            }
            self.exits.push((self.node, exit));
            return;
        }
        let is_plain_load = desc.flags & IMPURE == InstrFlags::LOAD && inst.memory != MemoryRef::Unknown;
        let has_effect = desc.flags.intersects(IMPURE) && !is_plain_load;
        if has_effect {
            self.effects.push(self.node);
        }
        let is_harmless = !has_effect
            && (!is_plain_load || matches!(inst.memory, MemoryRef::Spill(_)))
            && (desc.implicit_defs.is_empty() || !options.no_speculative_preheader);
        let mut passed = self.exits.iter().rev().enumerate();
        let blocks = |&(depth, (_, exit)): &(usize, &(u32, SideExit))| {
            !is_harmless || exit.live & written != 0 || depth == SPECULATION_DEPTH
        };
        if let Some((_, &(node, exit))) = passed.find(blocks) {
            let before = passed.next().map_or(NONE, |(_, &(node, _))| node);
            self.follow(before, 1, Kind::Order);
            self.follow(
                node,
                1,
                exit.condition.map_or(Kind::Order, |(predicate, sense)| Kind::Control(predicate, !sense)),
            );
        }
    }
}
