//! Sums the counts of a run by function, and by the natural loops among the edges that it took.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use cranelift_entity::EntityRef;
use hexweave_mir::cfg::{Block, Cfg, Loop};

use super::meter::Site;
use super::prediction::closest;
use super::{Cost, Executable, Fault, FunctionProfile, LoopProfile, Meter, Prediction, Profile};

/// The packets of one function that ran, by address, with how often control passed between them.
struct Graph<'a> {
    sites: Vec<&'a Site>,
    edges: BTreeMap<(usize, usize), u64>,
    entries: u64,
}

impl Meter<'_> {
    /// `signal` is the one that ended the program, if any did.
    pub fn finish(self, predictions: &[Prediction], signal: Option<i32>) -> Profile {
        let mut total = Cost::default();
        let mut functions = Vec::new();
        for ((address, name), graph) in self.graphs() {
            let cost = sum(graph.sites.iter().copied());
            total += cost;
            let source = self.executable.lines_at(address, 4).next().cloned();
            let loops = graph.loops(self.executable, name, predictions);
            functions.push(FunctionProfile { name: name.into(), address, source, entries: graph.entries, cost, loops });
        }
        functions.sort_by_key(|function| Reverse(function.cost.cycles));
        Profile { total, functions, faults: self.faults(signal) }
    }

    fn faults(&self, signal: Option<i32>) -> Vec<Fault> {
        let mut faults = Vec::new();
        for (index, site) in self.sites.iter().enumerate() {
            let illegal = site.violation.clone().map(|violation| (violation, site.cost.packets));
            let fatal = signal.filter(|_| self.current == Some(index)).map(|signal| (format!("signal {signal}"), 1));
            faults.extend([illegal, site.misaligned.clone(), fatal].into_iter().flatten().map(
                |(description, count)| Fault {
                    description,
                    address: site.address,
                    function: self.executable.function_at(site.address).1.into(),
                    source: self.executable.lines_at(site.address, site.bytes).next().cloned(),
                    count,
                },
            ));
        }
        faults
    }

    fn graphs(&self) -> BTreeMap<(u32, &str), Graph<'_>> {
        let mut order: Vec<usize> = (0..self.sites.len()).collect();
        order.sort_by_key(|&index| self.sites[index].address);
        let mut graphs = BTreeMap::new();
        // Where each site stands in its function, and how often it was reached other than by a jump.
        let mut positions = vec![0; self.sites.len()];
        let mut fallen_into: Vec<u64> = self.sites.iter().map(|site| site.cost.packets).collect();
        let function_of = |index: usize| self.executable.function_at(self.sites[index].address);
        for &index in &order {
            let graph = graphs.entry(function_of(index)).or_insert(Graph {
                sites: Vec::new(),
                edges: BTreeMap::new(),
                entries: 0,
            });
            positions[index] = graph.sites.len();
            graph.sites.push(&self.sites[index]);
        }
        for (&(from, to), &count) in &self.jumps {
            let Some(graph) = graphs.get_mut(&function_of(to)) else { continue };
            // A return counts as falling through the call, and a call as an entry.
            let is_return = self.sites[from].returns && positions[to] > 0 && graph.sites[positions[to] - 1].calls;
            if function_of(from) == function_of(to) && !is_return && !(self.sites[from].calls && positions[to] == 0) {
                *graph.edges.entry((positions[from], positions[to])).or_default() += count;
                fallen_into[to] -= count;
            }
        }
        for (index, &count) in fallen_into.iter().enumerate().filter(|&(_, &count)| count > 0) {
            let Some(graph) = graphs.get_mut(&function_of(index)) else { continue };
            match positions[index] {
                0 => graph.entries += count,
                position => *graph.edges.entry((position - 1, position)).or_default() += count,
            }
        }
        graphs
    }
}

fn sum<'a>(sites: impl Iterator<Item = &'a Site>) -> Cost {
    let mut total = Cost::default();
    sites.for_each(|site| total += site.cost);
    total
}

impl Graph<'_> {
    fn loops(&self, executable: &Executable, function: &str, predictions: &[Prediction]) -> Vec<LoopProfile> {
        // Block 0 is the caller, since the first packet may head a loop.
        let (block, position) = (|position: usize| Block::new(position + 1), |block: Block| block.index() - 1);
        let mut cfg = Cfg::default();
        (0..=self.sites.len()).for_each(|_| _ = cfg.add_block());
        cfg.add_edge(cfg.entry(), block(0));
        self.edges.keys().for_each(|&(from, to)| cfg.add_edge(block(from), block(to)));

        let forest = cfg.loops();
        let last_first = |ids: &mut [Loop]| ids.sort_by_key(|&id| Reverse(forest.header(id)));
        let (mut pending, mut profiles): (Vec<Loop>, _) = (forest.roots().collect(), Vec::new());
        last_first(&mut pending);
        while let Some(id) = pending.pop() {
            let first_child = pending.len();
            pending.extend(forest.children(id));
            last_first(&mut pending[first_child..]);

            let header = position(forest.header(id));
            let sites = || forest.blocks(id).iter().map(|&member| self.sites[position(member)]);
            let latches = || cfg.preds(block(header)).iter().filter(|&&pred| forest.contains(id, pred));
            let trips = self.sites[header].cost.packets;
            let repeats: u64 = latches().map(|&latch| self.edges[&(position(latch), header)]).sum();
            let lines: BTreeSet<_> = sites().flat_map(|site| executable.lines_at(site.address, site.bytes)).collect();
            let prediction = closest(predictions, function, &lines);
            profiles.push(LoopProfile {
                address: self.sites[header].address,
                depth: forest.depth(id),
                is_hardware: latches().any(|&latch| self.sites[position(latch)].ends_loop),
                source: prediction.map(|prediction| &prediction.source).or(lines.first().copied()).cloned(),
                entries: trips - repeats,
                trips,
                predicted_trips: prediction.and_then(|prediction| prediction.trip_count.clone()),
                cost: sum(sites()),
            });
        }
        profiles
    }
}
