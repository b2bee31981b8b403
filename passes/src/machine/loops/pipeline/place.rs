//! Gives each node a time, in a given order, with a little backtracking.
//!
//! Every placement narrows the windows of the other nodes along all paths. So a node can always meet its
//! dependences somewhere in its window, and fails only for want of a slot.

use super::bounds::Resources;
use super::graph::{Edge, Graph, Reason};
use super::order::Turn;
use super::packet::{Members, Times, UNPLACED};
use hexweave_mir::target::Target;
use hexweave_mir::target::loops::{Demand, MAX_RESOURCES};
use hexweave_mir::target::packets::PacketState;
use smallvec::SmallVec;

const FAR: i32 = 1 << 24;

/// The nodes whose times are equal modulo the interval.
#[derive(Clone, Default)]
struct Row {
    members: Members,
    packet: PacketState,
    used: Demand,
}

/// What changes with each placement, beside the rows and windows.
#[derive(Clone, Copy)]
struct Extent {
    /// The schedule starts no later and ends no sooner than these.
    first: i32,
    last: i32,
    /// How much more of each resource may go unusable, because other instructions took what it is a part of.
    slack: [i32; MAX_RESOURCES],
}

pub struct Placer<'a> {
    graph: &'a Graph,
    target: &'a dyn Target,
    resources: &'a Resources,
    interval: i32,
    /// The longest paths into and out of each node.
    pub depths: Vec<i32>,
    pub heights: Vec<i32>,
    /// The resources that are part of another and nearly full, each with that other.
    scarce: SmallVec<[(usize, usize); 4]>,
    span: i32,
    times: Vec<i32>,
    /// The earliest time of each node, and the negated latest.
    limits: [Vec<i32>; 2],
    trail: Vec<(usize, u16, i32)>,
    pending: Vec<u16>,
    rows: Vec<Row>,
    extent: Extent,
    retreats_left: u32,
}

impl<'a> Placer<'a> {
    pub fn new(graph: &'a Graph, target: &'a dyn Target, resources: &'a Resources, interval: i32) -> Self {
        let kinds = target.resources().iter().enumerate();
        let scarce = kinds.filter(|&(index, kind)| resources.totals[index] * 2 > i32::from(kind.capacity) * interval);
        Self {
            graph,
            target,
            resources,
            interval,
            depths: graph.longest_paths(interval, false),
            heights: graph.longest_paths(interval, true),
            scarce: scarce.filter_map(|(index, kind)| Some((index, kind.part_of?))).collect(),
            span: 0,
            times: Vec::new(),
            limits: Default::default(),
            trail: Vec::new(),
            pending: Vec::new(),
            rows: Vec::new(),
            extent: Extent { first: FAR, last: -FAR, slack: [0; MAX_RESOURCES] },
            retreats_left: 0,
        }
    }

    /// Times from 0 up and below `span`.
    pub fn run(&mut self, turns: &[Turn], span: i32, retreats: u32) -> Option<Vec<i32>> {
        (self.span, self.retreats_left) = (span, retreats);
        for (table, value) in self.limits.iter_mut().map(|limits| (limits, -FAR)).chain([(&mut self.times, UNPLACED)]) {
            table.clear();
            table.resize(self.graph.len(), value);
        }
        self.trail.clear();
        self.rows.clear();
        self.rows.resize(self.interval as usize, Row::default());
        (self.extent.first, self.extent.last) = (FAR, -FAR);
        for (index, kind) in self.target.resources().iter().enumerate() {
            self.extent.slack[index] = i32::from(kind.capacity) * self.interval - self.resources.totals[index];
        }
        if !self.place_from(turns, 0) {
            return None;
        }
        let first = self.times.iter().copied().min().unwrap_or(0);
        Some(self.times.iter().map(|time| time - first).collect())
    }

    /// Its depth is bounded by the most instructions that a body may have.
    fn place_from(&mut self, turns: &[Turn], turn: usize) -> bool {
        let Some(&Turn { node, is_feeder }) = turns.get(turn) else { return true };
        let index = usize::from(node);
        let (depth, height) = (self.depths[index], self.heights[index]);
        let earliest = self.limits[0][index].max(self.extent.last - self.span + 1 + depth);
        let latest = (-self.limits[1][index]).min(self.extent.first + self.span - 1 - height);
        if earliest <= latest {
            let (start, direction) = if is_feeder { (self.latest_for_readers(index), -1) } else { (depth, 1) };
            let start = start.clamp(earliest, latest);
            let reach = if turn == 0 { 1 } else { self.interval + 1 };
            let onward = (0..reach).map(|step| start + direction * step);
            let backward = (1..reach).map(|step| start - direction * step);
            let is_inside = |time: &i32| (earliest..=latest).contains(time);
            for time in onward.take_while(is_inside).chain(backward.take_while(is_inside)) {
                let (extent, trail) = (self.extent, self.trail.len());
                let Some(row) = self.enter_row(node, time) else { continue };
                self.extent.first = extent.first.min(time - depth);
                self.extent.last = extent.last.max(time + height);
                self.narrow(0, node, time);
                self.narrow(1, node, -time);
                if self.place_from(turns, turn + 1) {
                    return true;
                }
                if self.retreats_left == 0 {
                    return false;
                }
                self.retreats_left -= 1;
                (self.rows[time.rem_euclid(self.interval) as usize], self.extent, self.times[index]) =
                    (row, extent, UNPLACED);
                for (side, node, limit) in self.trail.drain(trail..).rev() {
                    self.limits[side][usize::from(node)] = limit;
                }
            }
        }
        false
    }

    fn latest_for_readers(&self, node: usize) -> i32 {
        let reads = self.graph.outgoing(node).iter().filter(|edge| edge.is_data());
        let placed = reads.filter(|edge| self.times[usize::from(edge.to)] != UNPLACED);
        placed.map(|edge| self.times[usize::from(edge.to)] - edge.delay(self.interval)).min().unwrap_or(0)
    }

    /// Adds a node to the row of a time if it fits there, and returns the row as it was.
    fn enter_row(&mut self, node: u16, time: i32) -> Option<Row> {
        let (index, kinds) = (usize::from(node), self.target.resources());
        let (row_index, demand) = (time.rem_euclid(self.interval) as usize, &self.resources.demands[index]);
        let row = &self.rows[row_index];
        let used: Demand = std::array::from_fn(|kind| row.used[kind] + demand[kind]);
        if kinds.iter().zip(used).any(|(kind, used)| used > kind.capacity) {
            return None;
        }
        let mut slack = self.extent.slack;
        for &(part, whole) in &self.scarce {
            let usable =
                |used: &Demand| i32::from((kinds[part].capacity - used[part]).min(kinds[whole].capacity - used[whole]));
            slack[part] -= usable(&row.used) - usable(&used) - i32::from(demand[part]);
            if slack[part] < 0 {
                return None;
            }
        }
        self.times[index] = time;
        let mut members = row.members.clone();
        members.push(node);
        let Some(packet) = self.packet_with(index, &members, row.packet) else {
            self.times[index] = UNPLACED;
            return None;
        };
        self.extent.slack = slack;
        Some(std::mem::replace(&mut self.rows[row_index], Row { members, packet, used }))
    }

    fn packet_with(&self, node: usize, members: &[u16], mut packet: PacketState) -> Option<PacketState> {
        let times = Times { graph: self.graph, times: &self.times, interval: self.interval };
        let mut interacts = false;
        for edge in self.graph.incoming(node).iter().chain(self.graph.outgoing(node)).filter(|edge| edge.latency == 0) {
            match (times.gap(edge), edge.reason) {
                (Some(0), _) => interacts = true,
                (Some(gap), Reason::Data { settled, .. }) if gap < settled.into() => return None,
                _ => {}
            }
        }
        if interacts {
            return times.form_packet(self.target, members).map(|(_, packet)| packet);
        }
        self.target.try_add(&mut packet, self.graph.inst(node)).then_some(packet)
    }

    /// Spreads a node's time to the earliest times of what follows it (side 0) or the latest of what precedes it.
    fn narrow(&mut self, side: usize, node: u16, limit: i32) {
        let limits = &mut self.limits[side];
        self.trail.push((side, node, std::mem::replace(&mut limits[usize::from(node)], limit)));
        self.pending.clear();
        self.pending.push(node);
        let far_end = |edge: &Edge| if side == 0 { edge.to } else { edge.from };
        // A limit that the span already implies need not spread, which keeps most updates local.
        let (floor, paths) =
            if side == 0 { (self.extent.last, &self.depths) } else { (-self.extent.first, &self.heights) };
        let mut next = 0;
        while let Some(&node) = self.pending.get(next) {
            next += 1;
            let reached = limits[usize::from(node)];
            for edge in if side == 0 { self.graph.outgoing(node.into()) } else { self.graph.incoming(node.into()) } {
                let (other, limit) = (usize::from(far_end(edge)), reached + edge.delay(self.interval));
                if limit > limits[other]
                    && limit > floor - self.span + 1 + paths[other]
                    && self.times[other] == UNPLACED
                {
                    self.trail.push((side, other as u16, std::mem::replace(&mut limits[other], limit)));
                    self.pending.push(other as u16);
                }
            }
        }
    }
}
