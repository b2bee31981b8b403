//! Chooses the values that leave a full bank.
//!
//! At first every value counts only where it is read or written. Then values are admitted for their whole range,
//! those with the most uses for their length first, as long as no position needs more registers than there are.

use super::ranges::{Lane, Position, Ranges, STEP};
use super::webs::Webs;
use cranelift_entity::EntityRef;
use hexweave_mir::machine::{RegUnits, TargetInfo, VirtReg};
use std::ops::Range;

/// Keeps very short ranges from outranking hot ones that are a little longer.
const LEAST_LENGTH: Position = 8 * STEP;

/// How many registers of a bank each position needs.
pub struct Pressure {
    demand: Vec<u8>,
    limit: u8,
}

impl Pressure {
    /// Whether a stretch has this many registers to spare.
    pub fn has_room(&self, span: &Range<Position>, registers: u8) -> bool {
        let most = |chunk: &[u8]| chunk.iter().fold(0, |most, &each| each.max(most));
        let demand = self.demand.get(span.start as usize..span.end as usize).unwrap_or_default();
        demand.chunks(64).all(|chunk| most(chunk).saturating_add(registers) <= self.limit)
    }

    pub fn add(&mut self, span: Range<Position>, registers: u8) {
        let demand = self.demand.get_mut(span.start as usize..span.end as usize).unwrap_or_default();
        demand.iter_mut().for_each(|demand| *demand = demand.saturating_add(registers));
    }
}

/// Adds to `victims` until the rest fit the units in `usable`, with `slack` of them free. The first `count` nodes
/// are virtual registers.
pub fn relieve(
    (ranges, webs): (&Ranges, &Webs),
    info: &TargetInfo,
    count: usize,
    (usable, slack): (RegUnits, u8),
    victims: &mut Vec<VirtReg>,
) -> Pressure {
    let in_bank = |node: usize| info.units(info.class(ranges.nodes[node].class).allocatable[0]) & usable != 0;
    let covers = |lane: Lane, at: Position| {
        let segments = &ranges.segments[lane as usize];
        segments.get(segments.partition_point(|segment| segment.end <= at)).is_some_and(|segment| segment.start <= at)
    };
    let mut demand = vec![0u8; ranges.length as usize];
    let mut touches: Vec<(Lane, Position)> =
        ranges.touches.iter().copied().filter(|&(lane, _)| in_bank(lane as usize / 2)).collect();
    for &(_, node) in ranges.regions.iter().flatten().filter(|&&(_, node)| in_bank(node as usize)) {
        for lane in 2 * node..2 * node + 2 {
            for (value, at) in
                ranges.segments[lane as usize].iter().flat_map(|each| (each.start..each.end).map(|at| (each.value, at)))
            {
                // An input that the region leaves alone needs no second register to outlive it.
                let is_shared = webs.root(value) == webs.root(lane) && value != lane && covers(value, at);
                touches.push((if is_shared { value } else { lane }, at));
            }
        }
    }
    touches.sort_unstable();
    touches.dedup();
    touches.iter().for_each(|&(_, at)| demand[at as usize] = demand[at as usize].saturating_add(1));
    // Slack cannot be had across a call, and is no use there.
    let mut taken = vec![slack; ranges.length as usize];
    ranges.reserved.iter().for_each(|&(at, units)| taken[at as usize] = slack.max((units & usable).count_ones() as u8));
    demand.iter_mut().zip(taken).for_each(|(demand, taken)| *demand = demand.saturating_add(taken));

    let segments = |node: usize| ranges.segments[2 * node..2 * node + 2].iter().flatten();
    let density = |node: usize| {
        let length: Position = segments(node).map(|segment| segment.end - segment.start).sum();
        let discount = if ranges.nodes[node].is_constant { 0.5 } else { 1.0 };
        discount * ranges.nodes[node].weight / length.max(LEAST_LENGTH) as f32
    };
    victims.sort_unstable();
    victims.dedup();
    let is_open = |node: usize| victims.binary_search(&VirtReg::new(node)).is_err();
    let mut candidates: Vec<usize> =
        (0..count).filter(|&node| segments(node).next().is_some() && in_bank(node) && is_open(node)).collect();
    candidates.sort_by_cached_key(|&node| !density(node).to_bits());

    let mut pressure = Pressure { demand, limit: usable.count_ones() as u8 };
    // The stretches in which a value is live but untouched.
    let mut gaps = Vec::new();
    for node in candidates {
        let first = touches.partition_point(|&(lane, _)| (lane as usize) < 2 * node);
        gaps.clear();
        for (lane, segments) in ranges.segments[2 * node..2 * node + 2].iter().enumerate() {
            let mut touched = touches[first..]
                .iter()
                .take_while(|touch| touch.0 as usize / 2 == node)
                .filter(|touch| touch.0 as usize % 2 == lane)
                .peekable();
            for segment in segments {
                let mut start = segment.start;
                while let Some(&(_, at)) = touched.next_if(|touch| touch.1 < segment.end) {
                    gaps.push(start..at);
                    start = start.max(at + 1);
                }
                gaps.push(start..segment.end);
            }
        }
        if gaps.iter().all(|gap| gap.len() < STEP as usize || pressure.has_room(gap, 1)) {
            gaps.drain(..).for_each(|gap| pressure.add(gap, 1));
        } else {
            victims.push(VirtReg::new(node));
        }
    }
    pressure
}

/// For each bank, by its number, the most registers that its webs need at once.
pub fn peaks(ranges: &Ranges, webs: &Webs, info: &TargetInfo) -> [u32; 8] {
    let mut changes = vec![[0i32; 8]; (ranges.length / STEP) as usize + 1];
    for root in (0..ranges.nodes.len() as u32).filter(|&node| webs.root(2 * node) == 2 * node) {
        let bank = info.class(ranges.nodes[root as usize].class).bank as usize;
        // It samples the position at which each instruction writes.
        for segment in webs.segments(ranges, root).iter().flatten() {
            changes[((segment.start + 1) / STEP) as usize][bank] += 1;
            changes[((segment.end + 1) / STEP) as usize][bank] -= 1;
        }
    }
    let (mut live, mut peaks) = ([0; 8], [0; 8]);
    for change in changes {
        for bank in 0..peaks.len() {
            live[bank] += change[bank];
            peaks[bank] = peaks[bank].max(live[bank] as u32);
        }
    }
    peaks
}
