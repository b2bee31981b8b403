//! Lowers one shape of a loop, and works out which versions pay and from what length on.

use super::alignment;
use super::body::Body;
use super::plan::{Baseline, Peel, Plan, Variant};
use crate::analysis::scev::Expr;
use cranelift_entity::SecondaryMap;
use hexweave_mir::lanes::{LaneStride, Placement, Stream, StreamId, VectorUnit, Version};
use hexweave_mir::target::Target;

/// A version is worth its bytes only if it is this much faster than the next best.
pub const WORTHWHILE: f32 = 1.12;
/// Peeling is worth its bytes and cycles if it makes the loop this much faster.
const WORTH_PEELING: f32 = 1.3;
/// The tests and jumps around a vector loop.
const ENTRY_CYCLES: f32 = 5.0;
/// Leaving a wide unit takes a rotation for each halving of its lanes, and a trip through memory.
const WIDE_FINISH_CYCLES: f32 = 18.0;
/// Loops that always run shorter than this gain only from whole trips.
pub const SHORT_RUN: u32 = 20;
/// Each instruction of a body makes a shape look this much slower.
const SIZE_PENALTY: f32 = 0.004;

/// What the target lacks, if that is why there is no plan.
type Refusal = Option<&'static str>;

/// A shape, priced by its fastest version.
pub struct Sketch<'a> {
    pub unit: VectorUnit,
    pub lanes: u32,
    fastest: Variant<'a>,
    /// What must be multiples for that version to run.
    multiples: Vec<(Expr<'a>, u32)>,
    peel: Option<Peel>,
    /// The cycles of each iteration in a long run, and those of a run beside them.
    pub rate: f32,
    pub entry_cycles: f32,
    /// The cycles of each iteration in a likely run.
    pub iteration_cycles: f32,
}

impl Sketch<'_> {
    pub fn score(&self) -> f32 {
        self.iteration_cycles * (1.0 + SIZE_PENALTY * self.fastest.lowered.instructions as f32)
    }
}

#[derive(Default)]
struct Layout<'a> {
    placements: SecondaryMap<StreamId, Placement>,
    skews: Vec<(StreamId, Expr<'a>)>,
    /// What must be multiples for it to hold.
    multiples: Vec<(Expr<'a>, u32)>,
}

#[derive(Clone, Copy)]
pub struct Pricing<'a, 'b> {
    pub target: &'b dyn Target,
    pub body: &'b Body<'a>,
    pub baseline: Baseline,
    pub unit: VectorUnit,
    pub lanes: u32,
}

impl<'a> Pricing<'a, '_> {
    fn alignment(&self, stream: &Stream) -> u32 {
        self.target.wanted_alignment(stream, self.unit, self.lanes)
    }

    fn iterations(&self) -> u32 {
        self.lanes / self.body.lanes_per_iteration
    }

    fn is_whole(&self) -> bool {
        self.baseline.multiple.is_multiple_of(self.iterations().into()) && !self.body.keeps_last
    }

    fn always_runs_below(&self, count: u32) -> bool {
        self.body.most_count.is_some_and(|most| most < count.into())
    }

    fn is_single_trip(&self) -> bool {
        self.body.most_count == Some(self.iterations().into())
    }

    fn rate(&self, variant: &Variant) -> f32 {
        variant.lowered.trip_cycles / variant.iterations as f32
    }

    /// The cycles of a run of a version beside its trips.
    fn entry_cycles(&self, variant: &Variant) -> f32 {
        let is_pipelined = self.body.is_innermost && !self.is_single_trip();
        let filling = if is_pipelined { ENTRY_CYCLES + variant.lowered.trip_cycles } else { 0.0 };
        let reductions = if self.unit.has_partial_trips { self.body.kernel.reductions.len() as f32 } else { 0.0 };
        variant.lowered.once_cycles + filling + reductions.min(1.0) * WIDE_FINISH_CYCLES + 2.0 * reductions
    }

    fn short_run_cycles(&self, variant: &Variant, most_peeled: u32) -> f32 {
        let scalar_iterations = (variant.iterations + most_peeled) as f32 / 2.0;
        self.entry_cycles(variant)
            + scalar_iterations * self.baseline.iteration_cycles
            + self.rate(variant) * 2.0 * SHORT_RUN as f32
    }

    fn lower(&self, layout: &Layout<'a>, is_partial: bool) -> Result<Variant<'a>, Refusal> {
        let (active_lanes, placements) = (is_partial.then_some(self.body.active_lanes), layout.placements.clone());
        let is_single_trip = is_partial || self.always_runs_below(2 * self.iterations());
        let version =
            Version { unit: self.unit, lanes: self.lanes, placements, active_lanes, is_single_trip, refinement: None };
        let mut lowered = self.target.lower_lanes(&self.body.kernel, &version).map_err(Some)?;
        // The set-up of a single trip is part of it, unless it is the same each time.
        if self.is_single_trip() {
            lowered.trip_cycles += std::mem::take(&mut lowered.once_cycles) / 4.0;
        }
        Ok(Variant { iterations: self.iterations(), version, lowered, skews: layout.skews.clone() })
    }

    fn refine(&self, variant: &mut Variant) -> Result<(), Refusal> {
        variant.version.refinement = variant.lowered.refinement;
        if variant.version.refinement.is_some() {
            variant.lowered = self.target.lower_lanes(&self.body.kernel, &variant.version).map_err(Some)?;
        }
        Ok(())
    }

    /// The stream that peeling can align: the first store, or what a search reads.
    fn peel(&self) -> Option<Peel> {
        let (body, is_search) = (self.body, self.body.kernel.leaves.is_some());
        if self.unit.has_partial_trips || !body.is_innermost || body.lanes_per_iteration > 1 {
            return None;
        }
        body.kernel.streams.iter().filter(|(_, stream)| stream.is_store || is_search).find_map(|(id, stream)| {
            let (LaneStride::Bytes(stride), alignment) = (stream.stride, self.alignment(stream)) else { return None };
            let size = stride.unsigned_abs();
            let target = if stride < 0 { alignment.checked_sub(size)? } else { 0 };
            let can_reach = size == stream.access.align() && size < alignment && body.addresses[id].is_some();
            can_reach.then_some(Peel { stream: id, stride, alignment, target, always: is_search })
        })
    }

    /// Where the streams are after peeling a known number of iterations, or any number.
    fn layout(&self, may_guess: bool, peeled: Option<u32>) -> Layout<'a> {
        let mut layout = Layout::default();
        for (id, stream) in self.body.kernel.streams.iter() {
            let alignment = self.alignment(stream);
            let Some(position) = alignment::position(self.body, id, self.lanes, alignment, may_guess) else { continue };
            layout.placements[id] = match (position.placement, stream.stride, peeled) {
                (Placement::Past(past), LaneStride::Bytes(stride), Some(peeled)) => {
                    Placement::Past((past as i32 + stride * peeled as i32).rem_euclid(alignment as i32) as u32)
                }
                (placement, LaneStride::Variable(_), _) => placement,
                _ => Placement::Steady,
            };
            layout.skews.extend((layout.placements[id] == Placement::Steady).then_some((id, position.skew)));
            position.multiples.into_iter().for_each(|term| alignment::require(&mut layout.multiples, term, alignment));
        }
        layout
    }

    fn peeled(&self, peel: Peel) -> Layout<'a> {
        let mut layout = self.layout(false, None);
        layout.placements[peel.stream] = Placement::Past(peel.target);
        layout
    }

    /// A search may read only the aligned piece that holds the element which it is sure to reach.
    fn search(&self, peel: Peel) -> Result<Variant<'a>, Refusal> {
        let (streams, size) = (&self.body.kernel.streams, peel.stride.unsigned_abs());
        if streams.len() > 1 || streams[peel.stream].extent != size || self.lanes * size != peel.alignment {
            return Err(None);
        }
        let mut variant = self.lower(&self.peeled(peel), false)?;
        // The next load waits for the test.
        variant.lowered.trip_cycles += 2.0;
        Ok(variant)
    }

    pub fn sketch(&self) -> Result<Sketch<'a>, Refusal> {
        let (iterations, has_partial_trips) = (self.iterations(), self.unit.has_partial_trips);
        let is_below_one_trip = self.always_runs_below(iterations);
        if iterations == 0
            || !has_partial_trips && (is_below_one_trip || !self.is_whole() && self.always_runs_below(SHORT_RUN))
        {
            return Err(None);
        }
        let is_search = self.body.kernel.leaves.is_some();
        let mut peel =
            self.peel().filter(|_| is_search || !self.baseline.is_minor && !self.always_runs_below(8 * iterations));
        let mut guessed = self.layout(!is_search && !is_below_one_trip, Some(0));
        if let Some(peel) = peel.as_mut().filter(|_| !is_search)
            && let Placement::Past(past) = guessed.placements[peel.stream]
            && past != peel.target
        {
            (peel.always, guessed) = (true, self.layout(true, Some(peel.count_from(past))));
        }
        let fastest =
            if is_search { self.search(peel.ok_or(None)?)? } else { self.lower(&guessed, is_below_one_trip)? };
        let (rate, entry_cycles) = (self.rate(&fastest), self.entry_cycles(&fastest));
        let rest = match has_partial_trips {
            _ if self.is_whole() => 0.0,
            true => fastest.lowered.trip_cycles * if is_below_one_trip { 1.0 } else { 1.5 },
            false => self.baseline.iteration_cycles * iterations as f32 / 6.0,
        };
        let iteration_cycles = rate + (entry_cycles + rest) / self.baseline.likely_count;
        Ok(Sketch {
            unit: self.unit,
            lanes: self.lanes,
            fastest,
            multiples: guessed.multiples,
            peel,
            rate,
            entry_cycles,
            iteration_cycles,
        })
    }

    /// The plan, and the cycles of its shortest run.
    pub fn plan(&self, sketch: Sketch<'a>) -> Result<(Plan<'a>, f32), Refusal> {
        let (iterations, scalar) = (self.iterations(), self.baseline.iteration_cycles);
        let Sketch { fastest, multiples, peel, rate: fast, entry_cycles, .. } = sketch;
        let mut plan = Plan {
            unit: self.unit,
            iterations,
            aligned: None,
            multiples,
            general: None,
            partial: None,
            peel: peel.filter(|peel| peel.always),
            least_count: iterations,
            least_aligned_count: iterations,
            is_whole: false,
            leaves_room: false,
        };
        if fastest.version.active_lanes.is_some() {
            plan.partial = Some(fastest);
        } else {
            self.add_whole_trips(&mut plan, fastest, peel)?;
            if self.unit.has_partial_trips && !self.is_whole() {
                plan.partial = Some(self.lower(&self.layout(false, Some(0)), true)?);
            }
        }
        plan.is_whole = self.is_whole() && plan.peel.is_none();

        let peeled = plan.peel.map_or(0, Peel::most);
        let (short_cycles, break_even) = match (&plan.partial, &plan.general) {
            (Some(partial), _) => {
                // In an innermost loop, the filling of the pipeline stands for the trip itself.
                let cycles =
                    self.entry_cycles(partial) + if self.body.is_innermost { 0.0 } else { partial.lowered.trip_cycles };
                (cycles, (cycles / scalar).max(2.0))
            }
            (None, general) => {
                let (entry, rate) =
                    general.as_ref().map_or((entry_cycles, fast), |own| (self.entry_cycles(own), self.rate(own)));
                let iterations = general.as_ref().map_or(iterations, |own| own.iterations);
                let rest = if plan.is_whole { 0.0 } else { scalar * (iterations + peeled) as f32 / 2.0 };
                let is_free = plan.is_whole && !self.unit.has_partial_trips;
                (entry, if is_free { 0.0 } else { (entry + rest) / (scalar - rate) }.max((iterations + peeled) as f32))
            }
        };
        plan.least_count = break_even.ceil().min(self.baseline.likely_count.max((2 * iterations) as f32)) as u32;
        if plan.aligned.is_some() && plan.peel.is_some_and(|peel| peel.always) {
            plan.least_count = plan.least_count.max(iterations + peeled);
        }
        plan.least_aligned_count = plan.least_count;
        // Choosing between two thresholds takes time too, unless it is done once for a whole nest.
        let is_peeled = plan.peel.is_some_and(|peel| peel.always || plan.aligned.is_none());
        if self.baseline.is_nested && plan.partial.is_none() && !plan.multiples.is_empty() {
            let least = ((entry_cycles / (scalar - fast)) as u32).next_multiple_of(iterations).max(iterations);
            plan.least_aligned_count = plan.least_count.min(least + if is_peeled { peeled } else { 0 });
        }
        for variant in [&mut plan.aligned, &mut plan.general, &mut plan.partial].into_iter().flatten() {
            self.refine(variant)?;
        }
        Ok((plan, short_cycles))
    }

    /// Keeps the aligned version, one for any alignment, or both.
    fn add_whole_trips(&self, plan: &mut Plan<'a>, fastest: Variant<'a>, peel: Option<Peel>) -> Result<(), Refusal> {
        if plan.multiples.is_empty() && (plan.peel.is_none() || self.body.kernel.leaves.is_some()) {
            plan.general = Some(fastest);
            return Ok(());
        }
        let peeled = |peel| self.lower(&self.peeled(peel), false);
        let mut general = plan.peel.map_or_else(|| self.lower(&self.layout(false, Some(0)), false), peeled)?;
        if let Some(peel) =
            peel.filter(|peel| !peel.always && self.rate(&general) > self.rate(&fastest) * WORTH_PEELING)
        {
            let peeled = peeled(peel)?;
            if self.rate(&peeled) * WORTH_PEELING < self.rate(&general) {
                (general, plan.peel) = (peeled, Some(peel));
            }
        }
        if plan.peel.is_none_or(|peel| !peel.always)
            && !self.unit.has_partial_trips
            && self.lanes >= 8
            && !self.body.is_row
        {
            // Unaligned runs tend to be short, and realigning takes registers.
            let half = Pricing { lanes: self.lanes / 2, ..*self };
            if half.iterations() > 0
                && let Ok(narrower) = half.lower(&half.layout(false, Some(0)), false)
                && half.short_run_cycles(&narrower, 0)
                    < self.short_run_cycles(&general, plan.peel.map_or(0, Peel::most))
                && self.rate(&narrower) < self.rate(&general) * WORTH_PEELING
                && self.rate(&fastest) * WORTHWHILE < self.rate(&narrower)
                && !self.baseline.is_minor
            {
                (general, plan.peel) = (narrower, None);
            }
        }
        let (fast, slow) = (self.rate(&fastest), self.rate(&general));
        plan.general = Some(general).filter(|_| slow * WORTHWHILE < self.baseline.iteration_cycles);
        plan.peel = plan.peel.filter(|peel| peel.always || plan.general.is_some());
        plan.aligned =
            Some(fastest).filter(|_| plan.general.is_none() || !self.baseline.is_minor && fast * WORTHWHILE < slow);
        Ok(())
    }
}
