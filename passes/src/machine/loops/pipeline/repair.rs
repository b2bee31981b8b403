//! The search for tight loops, where placing each node once does not do.
//!
//! A node takes its cheapest time and throws out whatever is in the way. Each ejection makes the victim dearer, so
//! the search does not go round in circles. Long lifetimes cost too, and those that crowded the registers cost more.

use super::bounds::Resources;
use super::cells::Kind;
use super::colour::{Failure, Kernel};
use super::graph::{Edge, Graph, Reason};
use super::order::Turn;
use super::packet::{Members, Times, UNPLACED};
use hexweave_mir::machine::RegUnits;
use hexweave_mir::target::Target;
use std::collections::VecDeque;

/// What ejecting a node costs at first, in packets of one register's lifetime, and how much more each time.
const EJECTION_COST: i32 = 12;
const EJECTION_PENALTY: i32 = 2;
/// Times whose costs are this close are chosen among at random.
const NOISE: u32 = 8;
/// How many of the values that crowd the registers are placed anew at once.
const CULPRITS: usize = 2;
/// The top bit of each byte. Demands are packed a byte each, so that one addition checks them all.
const OVERFLOW: u128 = u128::from_le_bytes([0x80; 16]);

pub struct Repair<'a> {
    graph: &'a Graph,
    target: &'a dyn Target,
    interval: i32,
    /// The first and last time of each node.
    windows: Vec<(i32, i32)>,
    demands: Vec<u128>,
    times: Vec<i32>,
    /// The members of each row, and their demands plus what takes a full resource to the brink of overflow.
    rows: Vec<(Members, u128)>,
    ejection_costs: Vec<i32>,
    /// What each packet of the lifetime of a node's result costs.
    lifetime_costs: Vec<i32>,
    waiting: VecDeque<u16>,
    noise: u32,
}

impl<'a> Repair<'a> {
    pub fn new(
        graph: &'a Graph,
        target: &'a dyn Target,
        resources: &Resources,
        interval: i32,
        windows: Vec<(i32, i32)>,
    ) -> Self {
        let empty = std::array::from_fn(|kind| target.resources().get(kind).map_or(0, |kind| 0x7f - kind.capacity));
        let cells = &graph.cells;
        let temporaries = |node: usize| {
            let is_temporary = |&&value: &&u16| cells.cells[cells.cell_of(value)].kind == Kind::Temporary;
            let defines = graph.inst(node).regs().next().is_some_and(|(_, operand)| operand.is_def());
            if defines { cells.nodes[node].lanes[0].iter().filter(is_temporary).count() as i32 } else { 0 }
        };
        Self {
            graph,
            target,
            interval,
            windows,
            demands: resources.demands.iter().map(|&demand| u128::from_le_bytes(demand)).collect(),
            times: vec![UNPLACED; graph.len()],
            rows: vec![(Members::new(), u128::from_le_bytes(empty)); interval as usize],
            ejection_costs: vec![EJECTION_COST; graph.len()],
            lifetime_costs: (0..graph.len()).map(temporaries).collect(),
            waiting: VecDeque::new(),
            noise: 1,
        }
    }

    /// Makes at most `*moves` placements, and counts them off.
    pub fn run(&mut self, turns: &[Turn], reserved: RegUnits, moves: &mut u32) -> Option<Kernel> {
        self.waiting = turns.iter().map(|turn| turn.node).collect();
        while *moves > 0 {
            *moves -= 1;
            if let Some(node) = self.waiting.pop_front() {
                self.place(node);
                continue;
            }
            *moves = moves.saturating_sub(self.graph.len() as u32 / 8);
            let first = self.times.iter().copied().min().unwrap_or(0);
            let times = self.times.iter().map(|time| time - first).collect();
            match Kernel::new(self.graph, self.target, self.interval, times, reserved) {
                Ok(kernel) => return Some(kernel),
                Err(Failure::Packet(member)) => self.eject(member),
                Err(Failure::Registers { crowd, .. }) => self.shorten(crowd)?,
            }
        }
        None
    }

    /// A xorshift generator: the search must be the same on every run.
    fn random(&mut self, below: u32) -> u32 {
        self.noise ^= self.noise << 13;
        self.noise ^= self.noise >> 17;
        self.noise ^= self.noise << 5;
        self.noise % below
    }

    fn row_of(&self, time: i32) -> usize {
        time.rem_euclid(self.interval) as usize
    }

    fn eject(&mut self, node: u16) {
        let time = std::mem::replace(&mut self.times[usize::from(node)], UNPLACED);
        if time != UNPLACED {
            let row = self.row_of(time);
            self.rows[row].0.retain(|member| *member != node);
            self.rows[row].1 -= self.demands[usize::from(node)];
            self.ejection_costs[usize::from(node)] += EJECTION_PENALTY;
            self.waiting.push_back(node);
        }
    }

    /// Places anew the ends of the values that wait longest for their last reader.
    fn shorten(&mut self, crowd: Vec<u16>) -> Option<()> {
        let times = Times { graph: self.graph, times: &self.times, interval: self.interval };
        let last_read = |node: u16| {
            let reads = self.graph.outgoing(node.into()).iter().filter(|edge| edge.is_data());
            reads.map(|edge| (times.gap(edge).unwrap_or(0) - edge.latency, edge.from, edge.to)).max()
        };
        let mut waits: Vec<_> = crowd.into_iter().filter_map(last_read).filter(|&(wait, ..)| wait > 0).collect();
        waits.iter_mut().for_each(|(wait, ..)| *wait += self.random(4) as i32);
        waits.sort_unstable();
        for &(_, def, reader) in waits.iter().rev().take(CULPRITS) {
            self.lifetime_costs[usize::from(def)] += 2 + self.lifetime_costs[usize::from(def)] / 4;
            self.eject(reader);
            self.eject(def);
        }
        (!waits.is_empty()).then_some(())
    }

    /// The member of a row that is cheapest to eject for a node, with that cost; none if the node fits as it is.
    fn rival(&self, row: usize, node: usize) -> Option<(i32, u16)> {
        let (members, used) = &self.rows[row];
        let wanted = used + self.demands[node];
        let cost = |&member: &u16| {
            let demand = self.demands[usize::from(member)];
            let is_enough = (wanted - demand) & OVERFLOW == 0;
            let helps = (demand + (OVERFLOW - (OVERFLOW >> 7))) & wanted & OVERFLOW != 0;
            helps.then(|| (self.ejection_costs[usize::from(member)] * if is_enough { 1 } else { 2 }, member))
        };
        if wanted & OVERFLOW == 0 { None } else { members.iter().filter_map(cost).min() }
    }

    /// Each edge to a placed neighbour, that neighbour, and the edge's gap if the node were at this time.
    fn neighbours(&self, node: usize, time: i32) -> impl Iterator<Item = (&'a Edge, u16, i32)> {
        let before = self.graph.incoming(node).iter().map(|edge| (edge, edge.from, 1));
        let after = self.graph.outgoing(node).iter().map(|edge| (edge, edge.to, -1));
        before.chain(after).filter_map(move |(edge, other, sign)| {
            let at = self.times[usize::from(other)];
            (at != UNPLACED).then(|| (edge, other, sign * (time - at) + edge.distance * self.interval))
        })
    }

    fn cost(&self, node: usize, time: i32, to_beat: i32) -> i32 {
        let (mut cost, mut own_lifetime) = (0, 0);
        for (edge, other, gap) in self.neighbours(node, time) {
            if breaks(edge, gap) {
                cost += self.ejection_costs[usize::from(other)];
            } else if edge.is_data() && other == edge.from {
                cost += gap * self.lifetime_costs[usize::from(other)];
            } else if edge.is_data() {
                own_lifetime = own_lifetime.max(gap);
            }
        }
        cost += own_lifetime * self.lifetime_costs[node];
        if cost >= to_beat { cost } else { cost + self.rival(self.row_of(time), node).map_or(0, |(cost, _)| cost) }
    }

    fn place(&mut self, node: u16) {
        let index = usize::from(node);
        let (first, last) = self.windows[index];
        let (mut earliest, mut latest) = (first, last);
        for (edge, other, gap) in self.neighbours(index, 0) {
            if other == edge.from {
                earliest = earliest.max(edge.latency - gap)
            } else {
                latest = latest.min(gap - edge.latency)
            }
        }
        let mut best = (i32::MAX, first);
        for time in (earliest.min(latest) - 2).clamp(first, last)..=(earliest.max(latest) + 2).clamp(first, last) {
            let cost = self.cost(index, time, best.0);
            if cost < best.0 {
                best = best.min((cost + self.random(NOISE) as i32, time));
            }
        }
        let (time, row) = (best.1, self.row_of(best.1));
        let broken: Members = self
            .neighbours(index, time)
            .filter(|&(edge, _, gap)| breaks(edge, gap))
            .map(|(_, other, _)| other)
            .collect();
        broken.into_iter().for_each(|other| self.eject(other));
        while let Some((_, rival)) = self.rival(row, index) {
            self.eject(rival);
        }
        self.times[index] = time;
        self.rows[row].0.push(node);
        self.rows[row].1 += self.demands[index];
        // Demands are only the least that a packet needs; its own rules have the last word.
        while self.rows[row].0.len() > 1 && !self.is_legal(row) {
            let others = self.rows[row].0.iter().copied().filter(|&member| member != node);
            let victim = others.min_by_key(|&member| self.ejection_costs[usize::from(member)]);
            self.eject(victim.unwrap_or(node));
        }
    }

    fn is_legal(&self, row: usize) -> bool {
        Times { graph: self.graph, times: &self.times, interval: self.interval }
            .form_packet(self.target, &self.rows[row].0)
            .is_some()
    }
}

/// Whether a gap is too short for an edge, or falls between forwarding and a settled result.
fn breaks(edge: &Edge, gap: i32) -> bool {
    gap < edge.latency || matches!(edge.reason, Reason::Data { settled, .. } if gap > 0 && gap < settled.into())
}
