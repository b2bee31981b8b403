//! Chooses the unit, the number of lanes and the versions of one loop, by lowering each and comparing prices.

use super::alignment;
use super::body::{Body, Obstacle};
use crate::analysis::scev::Expr;
use cranelift_entity::SecondaryMap;
use hexweave_mir::lanes::{LaneStride, Lowered, Placement, Stream, StreamId, VectorUnit, Version};
use hexweave_mir::target::Target;

/// The share of long runs whose buffers are aligned.
const ALIGNED_SHARE: f32 = 0.85;
/// A version is worth its bytes only if it is this much faster than the next best.
const WORTHWHILE: f32 = 1.15;
/// Peeling is worth its bytes and cycles if it makes the loop this much faster.
const WORTH_PEELING: f32 = 1.3;
/// The tests and jumps around a vector loop.
const ENTRY_CYCLES: f32 = 5.0;
/// Runs shorter than this have no room for a narrower unit.
const SHORT_RUN: u32 = 24;
/// Each instruction of a body makes the plan look this much slower.
const SIZE_PENALTY: f32 = 0.003;

/// How the loop runs without vectors.
#[derive(Clone, Copy, Debug)]
pub struct Baseline {
    pub iteration_cycles: f32,
    /// The number of iterations over which set-up is spread.
    pub likely_count: f32,
    /// A number that divides the count.
    pub multiple: u64,
    /// The loop runs seldom or briefly, so one version has to do.
    pub is_minor: bool,
    /// The tests before the loop can move out of another.
    pub is_nested: bool,
    /// Only units narrower than this may be used.
    pub below_bytes: u32,
}

#[derive(Clone, Debug)]
pub struct Variant<'a> {
    pub version: Version,
    pub lowered: Lowered,
    /// The low address bits of each steady stream, before any peeling.
    pub skews: Vec<(StreamId, Expr<'a>)>,
}

/// Scalar iterations that bring one stream to a placement.
#[derive(Clone, Copy, Debug)]
pub struct Peel {
    pub stream: StreamId,
    pub stride: i32,
    pub alignment: u32,
    pub target: u32,
    /// The aligned version needs it too.
    pub always: bool,
}

impl Peel {
    /// How many iterations it takes from an address.
    pub fn count_from(self, past: u32) -> u32 {
        let distance = (i64::from(self.target) - i64::from(past)) * i64::from(self.stride.signum());
        distance.rem_euclid(self.alignment.into()) as u32 / self.stride.unsigned_abs()
    }

    pub fn most(self) -> u32 {
        self.alignment / self.stride.unsigned_abs() - 1
    }
}

#[derive(Clone, Debug)]
pub struct Plan<'a> {
    pub unit: VectorUnit,
    /// The iterations of one trip.
    pub iterations: u32,
    /// Runs where each of `multiples` is a multiple of its alignment.
    pub aligned: Option<Variant<'a>>,
    pub multiples: Vec<(Expr<'a>, u32)>,
    /// Runs otherwise.
    pub general: Option<Variant<'a>>,
    /// Runs the iterations that are left, in one trip.
    pub partial: Option<Variant<'a>>,
    pub peel: Option<Peel>,
    /// Shorter runs stay scalar.
    pub least_count: u32,
    /// The same where the buffers are aligned, since their lengths tend to be whole trips too.
    pub least_aligned_count: u32,
    /// Whole trips leave nothing.
    pub is_whole: bool,
    /// Shorter runs gain from a narrower unit.
    pub leaves_room: bool,
    /// The cycles of the shortest run.
    short_cycles: f32,
    pub iteration_cycles: f32,
}

impl<'a> Plan<'a> {
 pub fn variants(&self) -> impl Iterator<Item = &Variant<'a>> {
        [&self.aligned, &self.general, &self.partial].into_iter().flatten()
    }

    fn score(&self) -> f32 {
        let instructions: u32 = self.variants().map(|variant| variant.lowered.instructions).sum();
        self.iteration_cycles * (1.0 + SIZE_PENALTY * instructions as f32)
    }
}

pub fn choose<'a>(target: &dyn Target, body: &Body<'a>, baseline: Baseline) -> Result<Plan<'a>, Obstacle> {
    let mut shapes = target.vector_shapes(&body.kernel);
    let copies = body.lanes_per_iteration;
    shapes.retain(|&(unit, lanes)| {
        unit.bytes < baseline.below_bytes && (!body.is_row || lanes == copies || !unit.has_partial_trips)
    });
    for (unit, lanes) in &mut shapes {
        *lanes = if body.is_row {
            copies
        } else if unit.has_partial_trips {
            *lanes
        } else {
            (*lanes).max(copies)
        };
    }
    shapes.dedup();
    let (mut plans, mut lack): (Vec<Plan>, _) = (Vec::new(), None);
    // The widest unit comes first: where it wins even on short runs, the others need no price.
    for (unit, lanes) in shapes.into_iter().rev() {
        let is_far_ahead = |best: &Plan| {
            best.unit != unit && best.least_count < SHORT_RUN && best.iteration_cycles * 8.0 < baseline.iteration_cycles
        };
        if plans.first().is_some_and(is_far_ahead) {
            break;
        }
        match (Pricing { target, body, baseline, unit, lanes }).plan() {
            Ok(plan) => plans.push(plan),
            Err(reason) => lack = lack.or(reason),
        }
    }
    plans.sort_by(|a, b| a.score().total_cmp(&b.score()));
    let mut plans = plans.into_iter();
    let mut best = plans.next();
    if let Some(best) = &mut best
        && let Some(narrower) = plans.find(|plan| plan.unit.bytes < best.unit.bytes)
        && best.least_count >= SHORT_RUN.max(2 * narrower.least_count)
        && !baseline.is_minor
    {
        let even = (best.short_cycles / narrower.iteration_cycles) as u32;
        (best.least_count, best.leaves_room) = (even.min(best.iterations).max(best.least_count), true);
 best.least_aligned_count = best.least_count;
    }
    match (best, lack) {
        (Some(plan), _) if plan.iteration_cycles * WORTHWHILE < baseline.iteration_cycles => Ok(plan),
        (None, Some(lack)) => Err(format!("the processor lacks {lack}")),
        _ => Err("vectors would be no faster".into()),
    }
}

struct Pricing<'a, 'b> {
    target: &'b dyn Target,
    body: &'b Body<'a>,
    baseline: Baseline,
    unit: VectorUnit,
    lanes: u32,
}

#[derive(Default)]
struct Layout<'a> {
    placements: SecondaryMap<StreamId, Placement>,
    skews: Vec<(StreamId, Expr<'a>)>,
    /// What must be multiples for it to hold.
    multiples: Vec<(Expr<'a>, u32)>,
}

/// What the target lacks, if that is why there is no plan.
type Refusal = Option<&'static str>;

impl<'a> Pricing<'a, '_> {
    fn alignment(&self, stream: &Stream) -> u32 {
        self.target.wanted_alignment(stream, self.unit, self.lanes)
    }

    fn lower(&self, layout: &Layout<'a>, is_partial: bool) -> Result<Variant<'a>, Refusal> {
        let (active_lanes, placements) = (is_partial.then_some(self.body.active_lanes), layout.placements.clone());
        let version = Version { unit: self.unit, lanes: self.lanes, placements, active_lanes };
        let mut lowered = self.target.lower_lanes(&self.body.kernel, &version).map_err(Some)?;
        // The set-up of a single trip is part of it, unless it is the same each time.
        if self.body.most_count == Some(self.iterations().into()) {
            lowered.trip_cycles += std::mem::take(&mut lowered.once_cycles) / 4.0;
        }
        Ok(Variant { version, lowered, skews: layout.skews.clone() })
    }

    fn iterations(&self) -> u32 {
        self.lanes / self.body.lanes_per_iteration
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
    fn search(&self) -> Result<(Variant<'a>, Peel), Refusal> {
        let peel = self.peel().ok_or(None)?;
        let (streams, size) = (&self.body.kernel.streams, peel.stride.unsigned_abs());
        if streams.len() > 1 || streams[peel.stream].extent != size || self.lanes * size != peel.alignment {
            return Err(None);
        }
        let mut variant = self.lower(&self.peeled(peel), false)?;
        // The next load waits for the test.
        variant.lowered.trip_cycles += 2.0;
        Ok((variant, peel))
    }

    fn plan(&self) -> Result<Plan<'a>, Refusal> {
        let Baseline { iteration_cycles: scalar, likely_count, multiple, is_minor, .. } = self.baseline;
        let (iterations, sure) = (self.iterations(), self.layout(false, Some(0)));
        let too_short = self.body.most_count.is_some_and(|most| most < iterations.into());
        if iterations == 0 || too_short && !self.unit.has_partial_trips {
            return Err(None);
        }
        let rate = |variant: &Variant| variant.lowered.trip_cycles / iterations as f32;
        let is_whole = multiple % u64::from(iterations) == 0 && !self.body.keeps_last;
        let mut plan = Plan {
            unit: self.unit,
            iterations,
            aligned: None,
            multiples: Vec::new(),
            general: None,
            partial: None,
            peel: None,
            least_count: iterations, least_aligned_count: iterations,
            is_whole,
            leaves_room: false,
            short_cycles: 0.0,
            iteration_cycles: 0.0,
        };
        if self.unit.has_partial_trips && !is_whole {
            plan.partial = Some(self.lower(&sure, true)?);
        }
        if self.body.kernel.leaves.is_some() {
            let (variant, peel) = self.search()?;
            (plan.general, plan.peel) = (Some(variant), Some(peel));
        } else if !too_short {
            let mut peel = self
                .peel()
                .filter(|_| !is_minor && self.body.most_count.is_none_or(|count| count >= 8 * u64::from(iterations)));
            let mut guessed = self.layout(true, Some(0));
            if let Some(peel) = &mut peel
                && let Placement::Past(past) = guessed.placements[peel.stream]
                && past != peel.target
            {
                (peel.always, guessed) = (true, self.layout(true, Some(peel.count_from(past))));
            }
            let mut general = self.lower(&sure, false)?;
            if let Some(wanted) = peel {
                let peeled = self.lower(&self.peeled(wanted), false)?;
                if wanted.always || rate(&peeled) * WORTH_PEELING < rate(&general) {
                    (general, plan.peel) = (peeled, peel);
                }
            }
            if (!is_minor || rate(&general) * WORTHWHILE >= scalar) && !guessed.multiples.is_empty() {
                let aligned = self.lower(&guessed, false)?;
                plan.aligned = Some(aligned).filter(|aligned| rate(aligned) * WORTHWHILE < rate(&general).min(scalar));
                } plan.multiples = guessed.multiples;
            plan.general = Some(general).filter(|general| rate(general) * WORTHWHILE < scalar);
            plan.peel = plan.peel.filter(|peel| plan.general.is_some() || peel.always);
        }

        let slow = plan.general.as_ref().map_or(scalar, rate);
        let fast = plan.aligned.as_ref().map_or(slow, rate);
        let widest = &plan.variants().next().ok_or(None)?.lowered;
        let has_loop = self.body.most_count != Some(iterations.into());
        let filling = if has_loop && self.body.is_innermost { ENTRY_CYCLES + widest.trip_cycles } else { 0.0 };
        let once = widest.once_cycles + filling + self.finish_cycles(&plan);
        let (rest, short_run) = match &plan.partial {
            Some(partial) => {
                let cycles = partial.lowered.trip_cycles + partial.lowered.once_cycles;
                (
                    if too_short { cycles } else { cycles / 2.0 },
                    ((cycles + once - widest.once_cycles) / scalar).max(2.0),
                )
            }
            None => {
                let peeled = plan.peel.map_or(0, Peel::most);
                let rest = if is_whole { 0.0 } else { scalar * (iterations + peeled) as f32 / 4.0 };
                let general = plan.general.as_ref().map_or(once, |general| general.lowered.once_cycles + filling);
                let gain = scalar - if plan.general.is_some() { slow } else { fast };
                (rest, ((general + 2.0 * rest) / gain).max((iterations + peeled) as f32))
            }
        };
        plan.least_count = short_run.ceil().min(likely_count.max((2 * iterations) as f32)) as u32;
        plan.is_whole &= plan.peel.is_none() && self.body.kernel.leaves.is_none();
        if plan.is_whole && !self.unit.has_partial_trips {
            plan.least_count = iterations;
        }
        plan.short_cycles = short_run * scalar;
        plan.least_aligned_count = plan.least_count;
        if plan.partial.is_none() && !plan.multiples.is_empty() && plan.peel.is_none_or(|peel| !peel.always || plan.aligned.is_some()) {
            let peeled = plan.peel.filter(|peel| peel.always || plan.aligned.is_none()).map_or(0, Peel::most);
            let least = ((once / (scalar - fast)) as u32).next_multiple_of(iterations).max(iterations) + peeled;
            // Choosing between two thresholds takes time too.
            if least < plan.least_count && self.baseline.is_nested {
                plan.least_aligned_count = least;
            }
        }
        let steady = if too_short { 0.0 } else { ALIGNED_SHARE * fast + (1.0 - ALIGNED_SHARE) * slow };
        plan.iteration_cycles = steady + (once + rest) / likely_count;
        Ok(plan)
    }

    /// Leaving a wide unit takes a rotation for each halving of its lanes, and a long wait.
    fn finish_cycles(&self, plan: &Plan) -> f32 {
        let reductions = self.body.kernel.reductions.len() as f32;
        if plan.unit.has_partial_trips && reductions > 0.0 { 28.0 + 2.0 * reductions } else { 0.0 }
    }
}
