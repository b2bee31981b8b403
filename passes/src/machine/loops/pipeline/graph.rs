//! The dependences of a loop body whose values have their cells.
//!
//! Beside data and memory dependences, a value must be read before the next one in its cell is written. So no value
//! outlives one initiation interval, and the kernel needs neither rotating registers nor renaming.

use super::body::Body;
use super::cells::{Cells, Kind, Port};
use super::pointers::Pointers;
use crate::machine::effects::{ACCESSES, may_overlap};
use hexweave_mir::machine::{InstrFlags, MachineFunction, MachineInst, MemoryRef};
use hexweave_mir::target::Target;

/// Dependences over more trips than this bind no schedule.
pub const MAX_STAGES: i32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// `to` reads what `from` writes. If the edge's latency is 0 it may do so in the same packet, and otherwise
    /// stalls unless it is `settled` packets later.
    Data {
        def: u8,
        operand: u8,
        settled: u8,
    },
    /// `from` reads, in this operand, a register that `to` then writes in operand `def`.
    Reuse {
        operand: u8,
        def: u8,
        value: u16,
    },
    /// Both write one register.
    Overwrite,
    Memory,
    /// It keeps an offset from a bumped pointer within its field.
    Offset,
}

/// `to`, `distance` trips on, issues at least `latency` packets after `from`.
#[derive(Clone, Copy, Debug)]
pub struct Edge {
    pub from: u16,
    pub to: u16,
    pub latency: i32,
    pub distance: i32,
    pub reason: Reason,
}

impl Edge {
    /// The least difference between the times of its ends.
    pub fn delay(&self, interval: i32) -> i32 {
        self.latency - self.distance * interval
    }

    pub fn is_data(&self) -> bool {
        matches!(self.reason, Reason::Data { .. })
    }

    /// Whether it holds whatever the registers are.
    pub fn is_essential(&self) -> bool {
        self.is_data() || self.reason == Reason::Memory
    }
}

/// Edges grouped by one of their ends.
#[derive(Clone, Debug)]
struct Adjacency {
    edges: Vec<Edge>,
    starts: Vec<u32>,
}

impl Adjacency {
    fn new(edges: &[Edge], nodes: usize, end: fn(&Edge) -> u16) -> Self {
        let mut starts = vec![0u32; nodes + 2];
        edges.iter().for_each(|edge| starts[usize::from(end(edge)) + 2] += 1);
        (2..starts.len()).for_each(|index| starts[index] += starts[index - 1]);
        let mut sorted = edges.to_vec();
        for edge in edges {
            let next = &mut starts[usize::from(end(edge)) + 1];
            sorted[*next as usize] = *edge;
            *next += 1;
        }
        Self { edges: sorted, starts }
    }

    fn of(&self, node: usize) -> &[Edge] {
        &self.edges[self.starts[node] as usize..self.starts[node + 1] as usize]
    }
}

#[derive(Clone, Debug)]
pub struct Graph {
    pub body: Body,
    pub cells: Cells,
    pub pointers: Pointers,
    incoming: Adjacency,
    outgoing: Adjacency,
}

impl Graph {
    pub fn new(mut body: Body, function: &MachineFunction, target: &dyn Target) -> Option<Self> {
        let cells = Cells::assign(&mut body, target)?;
        let mut edges = Vec::with_capacity(cells.nodes.len() * 6);
        let pointers = Pointers::find(&body, &cells, target, &mut edges);
        register_edges(&body, &cells, &pointers, target, &mut edges);
        memory_edges(&body, &cells, function, target, &mut edges);
        let incoming = Adjacency::new(&edges, cells.nodes.len(), |edge| edge.to);
        let outgoing = Adjacency::new(&edges, cells.nodes.len(), |edge| edge.from);
        Some(Self { body, cells, pointers, incoming, outgoing })
    }

    /// The same graph with no bound on the lifetimes of temporaries.
    pub fn with_unbounded_lifetimes(&self) -> Self {
        let is_kept = |edge: &&Edge| match edge.reason {
            Reason::Reuse { value, .. } => {
                edge.distance == 0 || self.cells.cells[self.cells.cell_of(value)].kind != Kind::Temporary
            }
            Reason::Overwrite => edge.distance == 0,
            _ => true,
        };
        let edges: Vec<Edge> = self.incoming.edges.iter().filter(is_kept).copied().collect();
        let incoming = Adjacency::new(&edges, self.len(), |edge| edge.to);
        let outgoing = Adjacency::new(&edges, self.len(), |edge| edge.from);
        Self { body: self.body.clone(), cells: self.cells.clone(), pointers: self.pointers.clone(), incoming, outgoing }
    }

    /// Whether a node is a move that only lets a value live longer.
    pub fn is_relay(&self, node: usize) -> bool {
        self.body.steps[self.cells.nodes[node].step].copy_of.is_some()
    }

    pub fn len(&self) -> usize {
        self.cells.nodes.len()
    }

    pub fn inst(&self, node: usize) -> &MachineInst {
        &self.body.steps[self.cells.nodes[node].step].inst
    }

    pub fn incoming(&self, node: usize) -> &[Edge] {
        self.incoming.of(node)
    }

    pub fn outgoing(&self, node: usize) -> &[Edge] {
        self.outgoing.of(node)
    }

    /// A cycle of the chosen edges that no schedule at this interval satisfies, or that lies within one trip.
    pub fn overlong_cycle(&self, interval: i32, chosen: impl Fn(&Edge) -> bool) -> Option<Vec<Edge>> {
        // Each edge weighs a little more than its delay, and each trip takes all of that back.
        const PACKET: i64 = 1 << 20;
        let trip = self.len() as i64;
        let weight = |edge: &Edge| i64::from(edge.delay(interval)) * PACKET + 1 - i64::from(edge.distance) * trip;
        let (mut longest, mut via) = (vec![0i64; self.len()], vec![None::<&Edge>; self.len()]);
        loop {
            let mut changed = false;
            for edge in self.incoming.edges.iter().filter(|edge| chosen(edge)) {
                let (length, to) = (longest[usize::from(edge.from)] + weight(edge), usize::from(edge.to));
                if length > longest[to] {
                    (longest[to], via[to], changed) = (length, Some(edge), true);
                }
            }
            if !changed {
                return None;
            }
            if let Some(cycle) = cycle_among(&via) {
                return Some(cycle);
            }
        }
    }

    /// For each node the longest path that ends there, or with `backwards` that starts there. No cycle is overlong.
    pub fn longest_paths(&self, interval: i32, backwards: bool) -> Vec<i32> {
        let mut longest = vec![0; self.len()];
        loop {
            let mut changed = false;
            let mut relax = |from: u16, to: u16, edge: &Edge| {
                let length = longest[usize::from(from)] + edge.delay(interval);
                changed |= length > longest[usize::from(to)];
                longest[usize::from(to)] = length.max(longest[usize::from(to)]);
            };
            if backwards {
                self.outgoing.edges.iter().rev().for_each(|edge| relax(edge.to, edge.from, edge));
            } else {
                self.incoming.edges.iter().for_each(|edge| relax(edge.from, edge.to, edge));
            }
            if !changed {
                return longest;
            }
        }
    }
}

/// A cycle in a graph with at most one edge into each node.
fn cycle_among(via: &[Option<&Edge>]) -> Option<Vec<Edge>> {
    let mut visited_from = vec![usize::MAX; via.len()];
    for start in 0..via.len() {
        let mut node = start;
        while visited_from[node] == usize::MAX
            && let Some(edge) = via[node]
        {
            visited_from[node] = start;
            node = edge.from.into();
        }
        if visited_from[node] == start {
            let back = |edge: &&Edge| via[usize::from(edge.from)].filter(|_| usize::from(edge.from) != node);
            let mut cycle: Vec<Edge> = std::iter::successors(via[node], back).copied().collect();
            cycle.reverse();
            return Some(cycle);
        }
    }
    None
}

fn register_edges(body: &Body, cells: &Cells, pointers: &Pointers, target: &dyn Target, edges: &mut Vec<Edge>) {
    let inst = |port: Port| &body.steps[cells.nodes[usize::from(port.node)].step].inst;
    for cell in &cells.cells {
        let def_at = |position: usize| cells.value(cell.values[position]).def;
        let Some(first) = (0..cell.values.len()).find_map(def_at) else { continue };
        for (position, &value) in cell.values.iter().enumerate() {
            let is_phi = position == 0 && matches!(cell.kind, Kind::Carried { .. });
            let source = if is_phi { def_at(cell.values.len() - 1) } else { def_at(position) };
            let later = (position + 1..cell.values.len()).find_map(def_at);
            let (next, next_distance) = later.map_or((first, 1), |next| (next, 0));
            if let Some(def) = def_at(position).filter(|def| def.node != next.node) {
                edges.push(Edge {
                    from: def.node,
                    to: next.node,
                    latency: 1,
                    distance: next_distance,
                    reason: Reason::Overwrite,
                });
            }
            for &reader in cells.value(value).readers.iter().filter(|&&reader| !pointers.floats(reader)) {
                if let Some(source) = source {
                    let (def, operand) = (usize::from(source.operand), usize::from(reader.operand));
                    let settled = target.latency(inst(source).opcode, def, inst(reader).opcode, operand);
                    let forwards = source.node != reader.node
                        && target.forwarded(inst(source), def, inst(reader), operand).is_some();
                    let reason = Reason::Data { def: source.operand, operand: reader.operand, settled: settled as u8 };
                    let latency = if forwards { 0 } else { settled as i32 };
                    edges.push(Edge { from: source.node, to: reader.node, latency, distance: is_phi.into(), reason });
                }
                if reader.node != next.node {
                    let reason = Reason::Reuse { operand: reader.operand, def: next.operand, value };
                    edges.push(Edge { from: reader.node, to: next.node, latency: 0, distance: next_distance, reason });
                }
            }
        }
    }
}

fn memory_edges(body: &Body, cells: &Cells, function: &MachineFunction, target: &dyn Target, edges: &mut Vec<Edge>) {
    let accesses: Vec<_> = (cells.nodes.iter().zip(0u16..))
        .filter_map(|(node, index)| {
            let step = &body.steps[node.step];
            let flags = target.info().instr(step.inst.opcode).flags;
            // Volatile accesses keep their order, loads included.
            let orders = flags.contains(InstrFlags::STORE) || step.inst.memory == MemoryRef::Unknown;
            flags.intersects(ACCESSES).then_some((index, step.trip, step.inst.memory, orders))
        })
        .collect();
    let facts = &function.memory_facts;
    for &(from, from_trip, earlier, earlier_orders) in &accesses {
        for &(to, to_trip, later, _) in
            accesses.iter().filter(|&&(to, .., orders)| to != from && (orders || earlier_orders))
        {
            let (same_trip, carried) = match (earlier, later) {
                (MemoryRef::Access(a), MemoryRef::Access(b)) => {
                    (from < to && facts.must_follow(a, b), facts.carried_distance(a, b))
                }
                _ => (
                    from < to && may_overlap(function, earlier, later),
                    may_overlap(function, earlier, later).then_some(1),
                ),
            };
            let distance = match carried {
                _ if same_trip && from_trip == to_trip => 0,
                Some(trips) => trips.saturating_add(from_trip).saturating_sub(to_trip).div_ceil(body.unroll),
                None => continue,
            };
            if distance <= MAX_STAGES as u32 {
                edges.push(Edge {
                    from,
                    to,
                    latency: earlier_orders.into(),
                    distance: distance as i32,
                    reason: Reason::Memory,
                });
            }
        }
    }
}
