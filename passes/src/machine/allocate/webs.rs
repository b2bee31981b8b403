//! Coalescing: nodes that moves connect become one web, wherever their ranges agree.

use super::ranges::{Lane, Place, Position, Ranges, Segment, Segments, width};
use hexweave_mir::machine::TargetInfo;

const END: u32 = u32::MAX;

pub struct Webs {
    /// For each node, the lane of its parent that its own first lane stands in. A root names itself.
    parents: Vec<Lane>,
    /// The members of each web, as a list that starts at its root.
    next: Vec<u32>,
    last: Vec<u32>,
    /// The ranges of the roots that have other members.
    merged: Vec<Option<Box<[Segments; 2]>>>,
}

impl Webs {
    pub fn new(ranges: &Ranges, info: &TargetInfo) -> Self {
        let count = ranges.nodes.len() as u32;
        let mut webs = Self {
            parents: (0..count).map(|node| 2 * node).collect(),
            next: vec![END; count as usize],
            last: (0..count).collect(),
            merged: vec![None; count as usize],
        };
        let lanes = ranges.moves.iter().filter_map(|each| match (each.from, each.to) {
            (Place::Lane(from), Place::Lane(to)) => Some((from, to, each.weight)),
            _ => None,
        });
        let mut affinities: Vec<_> = lanes.collect();
        affinities.sort_by(|a, b| b.2.total_cmp(&a.2));
        for (from, to, _) in affinities {
            webs.merge(ranges, info, from, to);
        }
        for lane in (0..count).map(|node| 2 * node) {
            webs.find(lane);
        }
        webs
    }

    fn find(&mut self, lane: Lane) -> Lane {
        let step = |parents: &[Lane], lane: Lane| parents[lane as usize / 2] + lane % 2;
        let mut root = lane;
        while step(&self.parents, root) != root {
            root = step(&self.parents, root);
        }
        let mut walker = lane;
        while walker != root {
            let next = step(&self.parents, walker);
            self.parents[walker as usize / 2] = root - walker % 2;
            walker = next;
        }
        root
    }

    /// The lane of its web that a lane stands in.
    pub fn root(&self, lane: Lane) -> Lane {
        self.parents[lane as usize / 2] + lane % 2
    }

    pub fn members(&self, root: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(root), |&node| Some(self.next[node as usize]).filter(|&next| next != END))
    }

    /// The ranges of both lanes of a web.
    pub fn segments<'a>(&'a self, ranges: &'a Ranges, root: u32) -> &'a [Segments] {
        match &self.merged[root as usize] {
            Some(merged) => &merged[..],
            None => &ranges.segments[2 * root as usize..][..2],
        }
    }

    /// Makes each member of a web a web of its own again.
    pub fn dissolve(&mut self, root: u32) {
        self.merged[root as usize] = None;
        let mut node = root;
        while node != END {
            self.parents[node as usize] = 2 * node;
            node = std::mem::replace(&mut self.next[node as usize], END);
        }
    }

    fn merge(&mut self, ranges: &Ranges, info: &TargetInfo, a: Lane, b: Lane) {
        let (a, b) = (self.find(a), self.find(b));
        let rank = |lane: Lane| {
            let size: usize = self.segments(ranges, lane / 2).iter().map(|segments| segments.len()).sum();
            (width(info, ranges.nodes[lane as usize / 2].class), size)
        };
        let (kept, joining) = if rank(a) >= rank(b) { (a, b) } else { (b, a) };
        let lanes = rank(joining).0 as usize;
        if kept / 2 == joining / 2 || lanes == 2 && kept % 2 != joining % 2 {
            return;
        }
        let (root, node, offset) = (kept / 2, joining / 2, if lanes == 2 { 0 } else { kept as usize % 2 });
        let (into, from) = (&self.segments(ranges, root)[offset..], &self.segments(ranges, node)[..lanes]);
        if into.iter().zip(from).any(|(into, from)| interfere(into, from)) {
            return;
        }
        let mut take = |node: u32| {
            let own = |lane: u32| ranges.segments[(2 * node + lane) as usize].clone();
            self.merged[node as usize].take().unwrap_or_else(|| Box::new([own(0), own(1)]))
        };
        let (mut into, mut from) = (take(root), take(node));
        for (into, from) in into[offset..].iter_mut().zip(&mut from[..lanes]) {
            if into.len() < from.len() {
                std::mem::swap(into, from);
            }
            from.iter().for_each(|&segment| insert(into, segment));
        }
        self.merged[root as usize] = Some(into);
        self.parents[node as usize] = 2 * root + offset as Lane;
        self.next[self.last[root as usize] as usize] = node;
        self.last[root as usize] = self.last[node as usize];
    }
}

/// The indices of the segments that share a position with `start..end`.
fn overlapping(segments: &[Segment], start: Position, end: Position) -> std::ops::Range<usize> {
    let first = segments.partition_point(|segment| segment.end <= start);
    first..first + segments[first..].iter().take_while(|segment| segment.start < end).count()
}

pub fn interfere(a: &[Segment], b: &[Segment]) -> bool {
    let (few, many) = if a.len() < b.len() { (a, b) } else { (b, a) };
    few.iter().any(|one| many[overlapping(many, one.start, one.end)].iter().any(|other| other.value != one.value))
}

/// Adds a segment that overlaps only segments of its own value.
fn insert(segments: &mut Segments, mut segment: Segment) {
    let overlap = overlapping(segments, segment.start, segment.end);
    for other in segments.drain(overlap.clone()) {
        (segment.start, segment.end) = (segment.start.min(other.start), segment.end.max(other.end));
    }
    segments.insert(overlap.start, segment);
}
