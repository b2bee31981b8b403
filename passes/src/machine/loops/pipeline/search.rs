//! Looks for the cheapest pipeline of one loop: its unroll factor, interval and stages.

use super::body::{Body, MAX_INSTS};
use super::bounds::{Recurrence, Relief, Resources, relieve};
use super::colour::Kernel;
use super::cost::{CostModel, Shape};
use super::graph::{Graph, MAX_STAGES};
use super::order::{results_first, turns};
use super::place::Placer;
use hexweave_mir::machine::loops::Refusal;
use hexweave_mir::machine::{InstrFlags, MachineFunction, RegUnits};
use hexweave_mir::target::Target;
use std::cmp::Reverse;

/// How many orders are tried for one interval and number of stages.
const ATTEMPTS: usize = 12;
/// How many places may be tried for one unroll factor: this many for each node, and a few more.
const EFFORT_PER_NODE: u32 = 160;
const BASE_EFFORT: u32 = 1500;
/// Bodies up to this size are searched with backtracking.
const SMALL_BODY: usize = 32;
/// Only bodies that stay this small are unrolled.
const MAX_UNROLLED: usize = 64;

pub struct Pipeline {
    pub graph: Graph,
    pub kernel: Kernel,
    pub shape: Shape,
    /// The bounds, before any move that only shortens a lifetime.
    pub resource_bound: i32,
    pub binding_resource: usize,
    pub recurrence_bound: i32,
    cost: f64,
}

pub struct Search<'a> {
    pub function: &'a MachineFunction,
    pub target: &'a dyn Target,
    pub model: CostModel,
    pub reserved: RegUnits,
    pub best: Option<Pipeline>,
    pub lacked_registers: bool,
}

impl Search<'_> {
    /// `body` cuts the loop out, unrolled by a factor. If told that the rolled loop may run after it, it includes
    /// what that loop starts from among the results.
    pub fn run(mut self, most_unroll: u32, body: impl Fn(u32, bool) -> Body) -> Result<Pipeline, Refusal> {
        let (size, ideal) = self.try_body(body(1, false))?;
        for unroll in
            [2, 3, 4].into_iter().filter(|&unroll| unroll <= most_unroll && unroll as usize * size <= MAX_UNROLLED)
        {
            let interval = (ideal * f64::from(unroll)).ceil() as i32;
            let hope = self.model.shape(unroll, interval, interval + 2, 0);
            let leaves_rest = self.model.leaves_rest(unroll);
            if (unroll.is_power_of_two() || !leaves_rest) && self.best.is_some() && self.would_improve(&hope) {
                // The rolled body was accepted, so a refusal here only means that unrolling does not help.
                let _ = self.try_body(body(unroll, leaves_rest));
            }
        }
        self.best.ok_or_else(|| match self.lacked_registers {
            true => Refusal::with_hint("it needs more registers than there are", "split the loop, or unroll it less"),
            false => Refusal::new("no schedule was found within the search's budget"),
        })
    }

    fn would_improve(&self, shape: &Shape) -> bool {
        self.model.cost(shape) < self.best.as_ref().map_or(f64::INFINITY, |best| best.cost)
    }

    /// Returns the number of real instructions, and the packets that a trip would take if they could be fractions.
    fn try_body(&mut self, body: Body) -> Result<(usize, f64), Refusal> {
        let (function, target) = (self.function, self.target);
        let no_move = || Refusal::new("it needs a copy of a register that cannot be copied");
        let graph = Graph::new(body, function, target).ok_or_else(no_move)?;
        if graph.len() == 0 || graph.len() > 2 * MAX_INSTS {
            return Err(Refusal::new("it has nothing to schedule, or far too much"));
        }
        let graph = match relieve(&graph, None, function, target) {
            Relief::Needless => graph,
            Relief::Moved(graph) => *graph,
            Relief::Failed => return Err(no_move()),
        };
        let (resources, recurrence) = (Resources::new(&graph, target), Recurrence::new(&graph));
        let bounds = Bounds { resources: &resources, recurrence_bound: recurrence.bound };
        let least = resources.bound.max(recurrence.bound);
        let mut effort_left = BASE_EFFORT + EFFORT_PER_NODE * graph.len() as u32;
        let mut interval = least;
        while effort_left > 0
            && interval <= 2 * least + 8
            && self.would_improve(&self.model.shape(graph.body.unroll, interval, interval, 0))
        {
            let spent = match relieve(&graph, Some(interval), function, target) {
                Relief::Needless => self.try_interval(&graph, &resources, &recurrence, interval, bounds),
                Relief::Moved(moved) => self.try_interval(
                    &moved,
                    &Resources::new(&moved, target),
                    &Recurrence::new(&moved),
                    interval,
                    bounds,
                ),
                Relief::Failed => 0,
            };
            effort_left = effort_left.saturating_sub(spent);
            interval += 1 + (interval - least) / 3 + least / 48;
        }
        let is_own = |&node: &usize| graph.body.steps[graph.cells.nodes[node].step].is_from_source;
        let words: f64 =
            (0..graph.len()).filter(|node| !is_own(node)).map(|node| f64::from(resources.demands[node][0])).sum();
        let without_moves = resources.packets(target, 0) - words / f64::from(target.resources()[0].capacity);
        Ok((
            graph.len(),
            without_moves.max(resources.packets(target, resources.tightest(target, 1))).max(recurrence.packets),
        ))
    }

    /// Returns the effort spent.
    fn try_interval(
        &mut self,
        graph: &Graph,
        resources: &Resources,
        recurrence: &Recurrence,
        interval: i32,
        bounds: Bounds,
    ) -> u32 {
        if resources.bound.max(recurrence.bound) > interval {
            return 0;
        }
        let mut placer = Placer::new(graph, self.target, resources, interval);
        let path = placer.depths.iter().max().map_or(1, |depth| depth + 1);
        let fewest = (path - 1) / interval + 1;
        for stages in fewest..=(fewest + 2).min(MAX_STAGES) {
            let length = path.max((stages - 1) * interval + 1);
            if !self.would_improve(&self.model.shape(graph.body.unroll, interval, length, 0)) {
                break;
            }
            // A single stage at the bound is rare: it leaves no room for the latencies at either end.
            let attempts = if stages == 1 && graph.len() > SMALL_BODY { 2 } else { ATTEMPTS };
            let Some(kernel) = self.schedule(graph, resources, recurrence, &mut placer, (interval, stages), attempts)
            else {
                continue;
            };
            let shape = self.model.shape(graph.body.unroll, interval, kernel.length(), kernel.used);
            if self.would_improve(&shape) {
                let (resource_bound, binding_resource) = (bounds.resources.bound, bounds.resources.binding);
                let (cost, recurrence_bound) = (self.model.cost(&shape), bounds.recurrence_bound);
                self.best = Some(Pipeline {
                    graph: graph.clone(),
                    kernel,
                    shape,
                    resource_bound,
                    binding_resource,
                    recurrence_bound,
                    cost,
                });
            }
            break;
        }
        placer.effort
    }

    fn schedule(
        &mut self,
        graph: &Graph,
        resources: &Resources,
        recurrence: &Recurrence,
        placer: &mut Placer,
        (interval, stages): (i32, i32),
        attempts: usize,
    ) -> Option<Kernel> {
        let source: Vec<u16> = (0..graph.len() as u16).collect();
        let mut by_height = source.clone();
        by_height.sort_by_key(|&node| Reverse(placer.heights[usize::from(node)]));
        let mut wishes = [source, results_first(graph), by_height];
        let scarcest = resources.tightest(self.target, 1);
        let is_load = |node: usize| self.target.info().instr(graph.inst(node).opcode).flags.contains(InstrFlags::LOAD);
        let retreats = if graph.len() <= SMALL_BODY { 40 } else { 8 };
        for attempt in 0..attempts {
            let is_anchor = |node: usize| match attempt % 4 {
                0 if recurrence.bound > resources.bound => recurrence.nodes.contains(&(node as u16)),
                0 | 1 => resources.demands[node][scarcest] > 0 && (attempt == 0 || !is_load(node)),
                2 => true,
                _ => false,
            };
            let wishes = &mut wishes[attempt % 3];
            match placer.run(&turns(graph, wishes, is_anchor), stages * interval, retreats) {
                Ok(times) => match Kernel::new(graph, self.target, interval, times, self.reserved) {
                    Some(kernel) => return Some(kernel),
                    None => self.lacked_registers = true,
                },
                // The node that found no place is served sooner next time.
                Err(stuck) => {
                    let position = wishes.iter().position(|&node| node == stuck).unwrap_or(0);
                    wishes[position / 2..=position].rotate_right(1);
                }
            }
        }
        None
    }
}

#[derive(Clone, Copy)]
struct Bounds<'a> {
    resources: &'a Resources,
    recurrence_bound: i32,
}
