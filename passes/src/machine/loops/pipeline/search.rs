//! Looks for the cheapest pipeline of one loop: its unroll factor, interval and stages.

use super::body::{Body, MAX_INSTS};
use super::bounds::{Recurrence, Relief, Resources, relay_long_lifetimes, relieve};
use super::colour::{Failure, Kernel};
use super::cost::{CostModel, Shape};
use super::graph::{Graph, MAX_STAGES};
use super::order::{results_first, turns};
use super::packet::Times;
use super::place::Placer;
use super::repair::Repair;
use hexweave_mir::loop_facts::LoopRole;
use hexweave_mir::machine::loops::Refusal;
use hexweave_mir::machine::{MachineFunction, RegUnits};
use hexweave_mir::target::Target;
use smallvec::SmallVec;
use std::cmp::Reverse;

/// How many orders are tried for one interval and number of stages.
const ORDERS: usize = 6;
/// The budget of one repair. A rolled body gets two, and an unrolled one gets one.
const REPAIR_MOVES_PER_NODE: u32 = 12;
/// Repair seldom finds more registers than this.
const REPAIRABLE_EXCESS: i32 = 2;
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
    /// At the interval in hand, the fewest registers that a placement had too many, if one failed for registers.
    pub excess: Option<i32>,
    pub moves_left: u32,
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
        self.best.ok_or_else(|| match self.excess.is_some() {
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
        // Without moves left, only the quick placement is tried.
        let share = if graph.body.unroll == 1 { 2 } else { 1 } * u32::from(self.model.facts.role == LoopRole::Main);
        self.moves_left = share * REPAIR_MOVES_PER_NODE * graph.len() as u32;
        let last = if graph.body.unroll == 1 { 2 * least + 8 } else { least + 1 };
        let mut interval = least;
        while interval <= last && self.would_improve(&self.model.shape(graph.body.unroll, interval, interval, 0)) {
            match relieve(&graph, Some(interval), function, target) {
                Relief::Needless => self.try_interval(
                    &Problem { graph: &graph, resources: &resources, recurrence: &recurrence, interval },
                    bounds,
                ),
                Relief::Moved(graph) => {
                    let (resources, recurrence) = (&Resources::new(&graph, target), &Recurrence::new(&graph));
                    self.try_interval(&Problem { graph: &graph, resources, recurrence, interval }, bounds);
                }
                Relief::Failed => {}
            }
            // Before many intervals are tried for want of registers, the longest shows whether any will do.
            if self.best.is_none() && self.excess.is_some() && interval < last {
                self.try_interval(
                    &Problem { graph: &graph, resources: &resources, recurrence: &recurrence, interval: last },
                    bounds,
                );
                if self.best.is_none() {
                    break;
                }
            }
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

    /// Tries the quick placement at each number of stages that would pay, then more moves, then repair.
    fn try_interval(&mut self, problem: &Problem, bounds: Bounds) {
        let &Problem { graph, resources, interval, .. } = problem;
        if !problem.is_feasible() {
            return;
        }
        self.excess = None;
        let mut placer = Placer::new(graph, self.target, resources, interval);
        let path = placer.depths.iter().max().map_or(1, |depth| depth + 1);
        // One stage leaves the slots at either end of the longest path empty, so it needs room to spare.
        let has_room = interval > resources.bound + resources.bound / 8 || graph.len() <= SMALL_BODY / 2;
        let fewest = ((path - 1) / interval + 1).max(if has_room { 1 } else { 2 });
        let pays = |&stages: &i32| {
            self.would_improve(&self.model.shape(graph.body.unroll, interval, path.max((stages - 1) * interval + 1), 0))
        };
        let choices: SmallVec<[i32; 3]> = (fewest..=(fewest + 2).min(MAX_STAGES)).take_while(pays).collect();
        // The slow ways get the first number of stages that leaves some room.
        let roomy = choices.iter().position(|&stages| stages * interval >= path + interval / 2 + 2).unwrap_or(1);
        for (index, &stages) in choices.iter().enumerate() {
            if let Some(kernel) = self.place(problem, &mut placer, stages) {
                return self.offer(graph, kernel, bounds);
            }
            if self.excess > Some(REPAIRABLE_EXCESS) {
                return;
            }
            if (index == roomy.min(choices.len() - 1) || self.excess.is_some()) && stages > 1 {
                if let Some(kernel) = self.repair(problem, &placer, stages) {
                    return self.offer(graph, kernel, bounds);
                }
                if let Some((graph, kernel)) = self.place_with_relays(problem, stages) {
                    return self.offer(&graph, kernel, bounds);
                }
            }
            // More stages need more registers.
            if self.excess.is_some() {
                return;
            }
        }
    }

    fn offer(&mut self, graph: &Graph, kernel: Kernel, bounds: Bounds) {
        let shape = self.model.shape(graph.body.unroll, kernel.interval, kernel.length(), kernel.used);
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
    }

    /// Places each node once, in a few different orders, and keeps the one that is lightest on registers.
    fn place(&mut self, problem: &Problem, placer: &mut Placer, stages: i32) -> Option<Kernel> {
        let mut best: Option<Kernel> = None;
        for order in 0..ORDERS {
            let Some(times) = problem.times(self.target, placer, order, stages) else { continue };
            let kernel = Kernel::new(problem.graph, self.target, problem.interval, times, self.reserved);
            if let Err(Failure::Registers { excess, .. }) = kernel {
                self.excess = Some(self.excess.map_or(excess, |least| least.min(excess)));
            }
            let saved = |kernel: &Kernel| (kernel.used & self.model.callee_saved).count_ones();
            best = best.into_iter().chain(kernel).min_by_key(|kernel| (kernel.stages(), saved(kernel)));
            if best.as_ref().is_some_and(|best| saved(best) == 0 || order >= ORDERS / 2 - 1) {
                break;
            }
        }
        best
    }

    /// Waiting for slots stretches lifetimes beyond what latencies need. This finds where, and adds moves there.
    fn place_with_relays(&mut self, problem: &Problem, stages: i32) -> Option<(Graph, Kernel)> {
        let (target, interval) = (self.target, problem.interval);
        if self.excess.is_some() || self.model.facts.role != LoopRole::Main {
            return None;
        }
        let free = Problem { graph: &problem.graph.with_unbounded_lifetimes(), ..*problem };
        let mut free_placer = Placer::new(free.graph, target, free.resources, interval);
        (0..ORDERS / 2).find_map(|order| {
            let times = free.times(target, &mut free_placer, order, stages)?;
            let graph =
                relay_long_lifetimes(Times { graph: problem.graph, times: &times, interval }, self.function, target)?;
            let (resources, recurrence) = (&Resources::new(&graph, target), &Recurrence::new(&graph));
            let relayed =
                Some(Problem { graph: &graph, resources, recurrence, interval }).filter(Problem::is_feasible)?;
            let kernel = self.place(&relayed, &mut Placer::new(&graph, target, resources, interval), stages)?;
            Some((graph, kernel))
        })
    }

    fn repair(&mut self, problem: &Problem, placer: &Placer, stages: i32) -> Option<Kernel> {
        let &Problem { graph, resources, interval, .. } = problem;
        if self.moves_left == 0 {
            return None;
        }
        let paths = placer.depths.iter().zip(&placer.heights);
        let windows = paths.map(|(&depth, height)| (depth, (stages * interval - 1 - height).max(depth))).collect();
        let mut repair = Repair::new(graph, self.target, resources, interval, windows);
        let (source, scarcest): (Vec<u16>, _) = ((0..graph.len() as u16).collect(), resources.tightest(self.target, 1));
        let allowed = self.moves_left.min(REPAIR_MOVES_PER_NODE * graph.len() as u32);
        let mut moves = allowed;
        let kernel =
            repair.run(&turns(graph, &source, |node| resources.demands[node][scarcest] > 0), self.reserved, &mut moves);
        self.moves_left -= allowed - moves;
        kernel
    }
}

struct Problem<'a> {
    graph: &'a Graph,
    resources: &'a Resources,
    recurrence: &'a Recurrence,
    interval: i32,
}

impl Problem<'_> {
    fn is_feasible(&self) -> bool {
        self.resources.bound.max(self.recurrence.bound) <= self.interval
    }

    /// A placement in one of the [`ORDERS`].
    fn times(&self, target: &dyn Target, placer: &mut Placer, order: usize, stages: i32) -> Option<Vec<i32>> {
        let &Problem { graph, resources, recurrence, interval } = self;
        let mut wishes: Vec<u16> = (0..graph.len() as u16).collect();
        match order {
            1 => wishes.sort_by_key(|&node| Reverse(placer.heights[usize::from(node)])),
            2..=4 => wishes = results_first(graph),
            _ => {}
        }
        let scarcest = resources.tightest(target, 1);
        let is_anchor = |node: usize| match order {
            0 if recurrence.bound > resources.bound => recurrence.nodes.contains(&(node as u16)),
            0 | 2 => resources.demands[node][scarcest] > 0,
            _ => order == 1 || order == 4,
        };
        placer.run(&turns(graph, &wishes, is_anchor), stages * interval, if graph.len() <= SMALL_BODY { 24 } else { 6 })
    }
}

#[derive(Clone, Copy)]
struct Bounds<'a> {
    resources: &'a Resources,
    recurrence_bound: i32,
}
