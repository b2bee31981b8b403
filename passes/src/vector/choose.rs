//! Which loops of a nest to vectorize, and what jam helps that.

use super::body::{Body, LIKELY_TRIPS, Obstacle, likely_trips};
use super::jammed::jammed;
use super::plan::{Baseline, Ranking};
use crate::analysis::alias::Alias;
use crate::analysis::scev::Scev;
use crate::analysis::scop::{Check, LockStep, LoopAccesses};
use crate::loops::estimate::Nest;
use cranelift_entity::SecondaryMap;
use hexweave_mir::cfg::{Block, Loop};
use hexweave_mir::context::Context;
use hexweave_mir::ir::Value;
use hexweave_mir::lanes::{LaneStride, Stream};
use hexweave_mir::loop_facts::{LoopRole, Request};

/// What a loop that stands in no other is taken to run.
const LIKELY_OUTERMOST_TRIPS: f32 = 1024.0;
/// Vectorizing looks no further out from an innermost loop.
const MOST_LEVELS: u32 = 3;
const WIDEST_OUTER_STRIDE: i32 = 8;
/// Only a wide unit has the registers for the second.
const JAM_FACTORS: [u32; 2] = [4, 8];
/// A jam costs a remainder nest, so it has to save this share of the vector loop's cycles.
const JAM_GAIN: f32 = 1.2;

pub struct Choice<'a> {
    pub body: Body<'a>,
    pub ranking: Ranking<'a>,
    pub baseline: Baseline,
    pub check: Check<'a>,
    /// A jam that would make it faster: the loop, by its header, and the factor.
    jam: Option<(Block, u32)>,
    /// The cycles of one iteration, with that jam.
    cycles: f32,
    /// The cycles that it saves in one run of the loop.
    saving: f32,
}

pub struct Chooser<'a, 'f, 's> {
    scev: &'s mut Scev<'a, 'f>,
    alias: &'s mut Alias<'f>,
    context: &'s Context<'f>,
    considers_jams: bool,
    uses: Option<SecondaryMap<Value, u32>>,
    /// Only units narrower than this may be used.
    pub below_bytes: u32,
    /// Why each loop stays scalar, if remarks are wanted.
    pub obstacles: Vec<(Block, Obstacle)>,
}

/// What the vectorizer would do with a loop, for the nest planner to prepare.
#[derive(Clone, Copy, Debug)]
pub struct Advice {
    /// The header of the loop to vectorize. It must stay rolled and in its place.
    pub vector_loop: Block,
    /// The loop to jam first, and the factor.
    pub jam: Option<(Block, u32)>,
    /// The cycles of one iteration of the loop in vectors, and as it stands.
    pub cycles: f32,
    pub scalar_cycles: f32,
}

/// The loops in and under `root` that are worth vectorizing. The function is in canonical, loop-closed form.
pub fn advise<'f>(scev: &mut Scev<'_, 'f>, alias: &mut Alias<'f>, context: &Context<'f>, root: Loop) -> Vec<Advice> {
    let mut chooser = Chooser { considers_jams: true, ..Chooser::new(scev, alias, context) };
    let advice = |choice: Choice| Advice {
        vector_loop: choice.body.header,
        jam: choice.jam,
        cycles: choice.cycles,
        scalar_cycles: choice.baseline.iteration_cycles,
    };
    chooser.best_in(root).into_iter().map(advice).collect()
}

impl<'a, 'f, 's> Chooser<'a, 'f, 's> {
    pub fn new(scev: &'s mut Scev<'a, 'f>, alias: &'s mut Alias<'f>, context: &'s Context<'f>) -> Self {
        Self { scev, alias, context, considers_jams: false, uses: None, below_bytes: u32::MAX, obstacles: Vec::new() }
    }

    /// The loop itself, or the best choices inside it.
    pub fn best_in(&mut self, id: Loop) -> Vec<Choice<'a>> {
        let function = self.scev.function;
        let (loops, header) = (function.cfg.loops(), function.cfg.loops().header(id));
        let facts = function.dfg.blocks[header].facts;
        if facts.role == LoopRole::Fallback {
            return Vec::new();
        }
        let mut inner: Vec<Choice> = loops.children(id).iter().flat_map(|&child| self.best_in(child)).collect();
        let trips = likely_trips(self.scev, id);
        inner.iter_mut().for_each(|choice| choice.saving *= trips);
        let is_near = loops.blocks(id).iter().all(|&block| loops.block_depth(block) < loops.depth(id) + MOST_LEVELS);
        if !is_near || facts.role == LoopRole::Remainder && !loops.is_innermost(id) {
            return inner;
        }
        // Passes mark the loops that they build in the same way as a pragma does.
        let is_built = facts.role != LoopRole::Main || facts.source.is_some_and(|source| source != header);
        if facts.vectorize == Request::Never && is_built {
            return inner;
        }
        let own = if facts.vectorize == Request::Never { Err("a pragma forbids it".into()) } else { self.choice(id) };
        let obstacle = match own {
            Ok(own) if own.saving > inner.iter().map(|choice| choice.saving).sum() => return vec![own],
            Ok(_) => "a loop inside it gains more".into(),
            Err(obstacle) => obstacle,
        };
        if self.context.options.remarks && (inner.is_empty() || facts.vectorize == Request::Always) {
            self.obstacles.push((header, obstacle));
        }
        inner
    }

    pub fn choice(&mut self, id: Loop) -> Result<Choice<'a>, Obstacle> {
        let loops = self.scev.function.cfg.loops();
        let body = Body::read(self.scev, self.context.module, id)?;
        let is_scattered = |stream: &Stream| {
            let is_dense = matches!(stream.stride, LaneStride::Bytes(bytes) if bytes.abs() <= WIDEST_OUTER_STRIDE);
            !is_dense && body.kernel.weights[stream.section] > 1.0
        };
        if body.kernel.streams.values().any(is_scattered) {
            return Err("the loops inside it touch places that are far apart from one iteration to the next".into());
        }
        let (multiple, trips) = (self.scev.trip_multiple(id), likely_trips(self.scev, id));
        let likely_count = match (body.most_count, loops.parent(id)) {
            (Some(most), _) if (most as f32) < LIKELY_OUTERMOST_TRIPS => most as f32,
            (_, None) => LIKELY_OUTERMOST_TRIPS,
            _ => 2.0 * LIKELY_TRIPS,
        };
        let scalar_cycles = self.scalar_cycles(id);
        let is_remainder =
            |around| self.scev.function.dfg.blocks[loops.header(around)].facts.role == LoopRole::Remainder;
        let (is_minor, below_bytes) = (loops.ancestors(id).any(is_remainder), self.below_bytes);
        let baseline = Baseline {
            iteration_cycles: scalar_cycles,
            likely_count,
            multiple,
            is_minor,
            is_nested: loops.parent(id).is_some(),
            below_bytes,
        };
        let mut ranking = Ranking::new(self.context.target, &body, baseline);
        let (mut cycles, mut jam) = (ranking.as_ref().map_or(scalar_cycles, |own| own.best().iteration_cycles), None);
        let parent = loops.parent(id).filter(|&parent| self.considers_jams && self.may_jam(parent, &body));
        for (outer, factor) in
            parent.into_iter().flat_map(|parent| JAM_FACTORS.map(|factor| (loops.header(parent), factor)))
        {
            let Some(wider) = jammed(&body, outer, factor) else { break };
            let baseline = Baseline { iteration_cycles: scalar_cycles * factor as f32, ..baseline };
            let Ok(wider) = Ranking::new(self.context.target, &wider, baseline) else { break };
            let (own, has_room) = (wider.best().iteration_cycles / factor as f32, wider.best().unit.has_partial_trips);
            let is_better = own * JAM_GAIN < cycles;
            if is_better {
                (ranking, cycles, jam) = (Ok(wider), own, Some((outer, factor)));
            }
            if !is_better || !has_room {
                break;
            }
        }
        let ranking = ranking?;
        let accesses = LoopAccesses::new(self.scev, self.alias, id);
        let iterations = ranking.best().lanes / body.lanes_per_iteration;
        let check = accesses.lock_step(iterations, LockStep::LoadsFirst).map_err(|conflict| conflict.to_string())?;
        let (check, saving) = (check.with_known_flows(&accesses), (scalar_cycles - cycles) * trips);
        Ok(Choice { body, ranking, baseline, check, jam, cycles, saving })
    }

    fn may_jam(&mut self, parent: Loop, body: &Body<'a>) -> bool {
        let function = self.scev.function;
        let facts = function.dfg.blocks[function.cfg.loops().header(parent)].facts;
        let is_alone = function.cfg.loops().children(parent).len() == 1;
        let is_plain = body.is_innermost
            && body.kernel.leaves.is_none()
            && body.carried.is_empty()
            && body.lanes_per_iteration == 1;
        let is_steady = self.scev.is_invariant(body.backedges, parent);
        is_plain && is_alone && is_steady && facts.jam != Request::Never && self.scev.count(parent).exact.is_some()
    }

    /// The cycles of one iteration without vectors, inner loops included.
    fn scalar_cycles(&mut self, id: Loop) -> f32 {
        let function = self.scev.function;
        let loops = function.cfg.loops();
        let uses = self.uses.get_or_insert_with(|| function.dfg.use_counts());
        let own = Nest::new(self.scev, self.context, uses, id).and_then(|nest| nest.trip_cycles(loops.header(id)));
        let inner = loops.children(id).iter().map(|&child| likely_trips(self.scev, child) * self.scalar_cycles(child));
        own.unwrap_or(1.0) + inner.sum::<f32>()
    }
}
