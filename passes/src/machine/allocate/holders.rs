//! Keeps an evicted value in the register that last held it, wherever the bank has room on the way to its next read.

use super::pressure::Pressure;
use super::ranges::{Position, Ranges, STEP};
use cranelift_entity::SecondaryMap;
use hexweave_mir::cfg::{Block, Cfg};
use hexweave_mir::machine::VirtReg;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;
use std::ops::Range;

/// The most blocks that one extension crosses.
const REACH: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Point {
    pub block: Block,
    pub at: Position,
}

/// The registers that a value takes, and how many more must be free for it to be worth keeping.
#[derive(Clone, Copy)]
pub struct Need {
    pub width: u8,
    pub margin: u8,
}

/// Blocks are visited in a preorder of the dominator tree.
pub struct Holders<'a> {
    ranges: &'a Ranges,
    pressure: Pressure,
    /// For each value, the registers that hold it at dominating points, the nearest last.
    stacks: SecondaryMap<VirtReg, SmallVec<[(VirtReg, Point); 1]>>,
    /// The blocks out of which a holder is live.
    covered: FxHashSet<(VirtReg, Block)>,
}

impl<'a> Holders<'a> {
    pub fn new(ranges: &'a Ranges, pressure: Pressure) -> Self {
        Self { ranges, pressure, stacks: SecondaryMap::new(), covered: FxHashSet::default() }
    }

    pub fn end_of(&self, block: Block) -> Point {
        Point { block, at: self.ranges.ends[block] - STEP }
    }

    pub fn record(&mut self, value: VirtReg, holder: VirtReg, point: Point) {
        if self.stacks[value].last().is_some_and(|(_, last)| last.block == point.block) {
            self.stacks[value].pop();
        }
        self.stacks[value].push((holder, point));
    }

    /// The register that last held a value on every path to a point, and where.
    pub fn nearest(&mut self, cfg: &Cfg, value: VirtReg, point: Point) -> Option<(VirtReg, Point)> {
        while self.stacks[value].last().is_some_and(|(_, last)| !cfg.dominators().dominates(last.block, point.block)) {
            self.stacks[value].pop();
        }
        self.stacks[value].last().copied()
    }

    /// Makes `holder` live from one point to another that it dominates, if there is room.
    pub fn extend(&mut self, cfg: &Cfg, holder: VirtReg, (from, to): (Point, Point), need: Need) -> bool {
        let is_covered = |block: Block| self.covered.contains(&(holder, block));
        let mut gaps = SmallVec::<[Range<Position>; 8]>::new();
        let mut crossed = SmallVec::<[Block; 8]>::new();
        if is_covered(to.block) {
            return true;
        } else if from.block == to.block {
            gaps.push(from.at + 1..to.at);
        } else {
            gaps.push(self.ranges.starts[to.block]..to.at);
            let mut pending: SmallVec<[Block; 8]> = SmallVec::from_slice(cfg.preds(to.block));
            while let Some(block) = pending.pop() {
                if crossed.contains(&block) || is_covered(block) || !cfg.dominators().is_reachable(block) {
                    continue;
                } else if crossed.len() == REACH {
                    return false;
                }
                crossed.push(block);
                let start = [from, to]
                    .iter()
                    .find(|point| point.block == block)
                    .map_or(self.ranges.starts[block], |point| point.at + 1);
                gaps.push(start..self.ranges.ends[block]);
                if block != from.block && block != to.block {
                    pending.extend_from_slice(cfg.preds(block));
                }
            }
        }
        let is_instant = from.block == to.block && to.at < from.at + STEP;
        let fits = is_instant || gaps.iter().all(|gap| self.pressure.has_room(gap, need.width + need.margin));
        if fits {
            gaps.into_iter().for_each(|gap| self.pressure.add(gap, need.width));
            self.covered.extend(crossed.into_iter().map(|block| (holder, block)));
        }
        fits
    }
}
