//! Chooses the unit, the number of lanes and the versions of one loop.
//!
//! Each shape is priced by lowering it for aligned buffers. Only the winner gets its other versions.

use super::body::{Body, Obstacle};
use super::pricing::{Pricing, SHORT_RUN, Sketch, WORTHWHILE};
use crate::analysis::scev::Expr;
use hexweave_mir::lanes::{Lowered, StreamId, VectorUnit, Version};
use hexweave_mir::target::Target;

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
    /// The iterations of one trip.
    pub iterations: u32,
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
}

impl<'a> Plan<'a> {
    pub fn describe(&self) -> String {
        let versions =
            [(&self.aligned, "aligned buffers"), (&self.general, "any alignment"), (&self.partial, "a partial trip")];
        let versions: Vec<&str> =
            versions.iter().filter(|(variant, _)| variant.is_some()).map(|&(_, name)| name).collect();
        let (unit, least) = (self.unit.name, self.least_aligned_count);
        let width = if self.iterations == 1 {
            "one iteration's elements".into()
        } else {
            format!("{} iterations", self.iterations)
        };
        format!(
            "vectorized on {unit}, {width} at a time, in runs of {least} or more; versions for {}",
            versions.join(", ")
        )
    }

    pub fn variants(&self) -> impl Iterator<Item = &Variant<'a>> {
        [&self.aligned, &self.general, &self.partial].into_iter().flatten()
    }
}

/// The shapes that beat the scalar loop, the best first.
pub struct Ranking<'a>(Vec<Sketch<'a>>);

impl<'a> Ranking<'a> {
    pub fn new(target: &dyn Target, body: &Body<'a>, baseline: Baseline) -> Result<Self, Obstacle> {
        let (mut sketches, mut lack): (Vec<Sketch>, _) = (Vec::new(), None);
        // The widest comes first. Once narrowing a unit's shape has made it worse, that goes no further.
        for (unit, lanes) in shapes(target, body, baseline).into_iter().rev() {
            let is_far_ahead = |best: &Sketch| {
                best.unit != unit
                    && body.kernel.reductions.is_empty()
                    && best.iteration_cycles * 12.0 < baseline.iteration_cycles
            };
            let is_declining = matches!(&sketches[..], [.., a, b] if a.unit == unit && a.score() < b.score());
            if is_declining || sketches.first().is_some_and(is_far_ahead) {
                break;
            }
            match (Pricing { target, body, baseline, unit, lanes }).sketch() {
                Ok(sketch) => sketches.push(sketch),
                Err(reason) => lack = lack.or(reason),
            }
        }
        if let (true, Some(lack)) = (sketches.is_empty(), lack) {
            return Err(format!("the processor lacks {lack}"));
        }
        sketches.retain(|sketch| sketch.iteration_cycles * WORTHWHILE < baseline.iteration_cycles);
        sketches.sort_by(|a, b| a.score().total_cmp(&b.score()));
        if sketches.is_empty() { Err(NO_FASTER.into()) } else { Ok(Self(sketches)) }
    }

    pub fn best(&self) -> &Sketch<'a> {
        &self.0[0]
    }

    pub fn into_plan(mut self, target: &dyn Target, body: &Body<'a>, baseline: Baseline) -> Result<Plan<'a>, Obstacle> {
        let best = self.0.remove(0);
        let pricing = Pricing { target, body, baseline, unit: best.unit, lanes: best.lanes };
        let (mut plan, short_cycles) = pricing.plan(best).map_err(|lack| match lack {
            Some(lack) => format!("the processor lacks {lack}"),
            None => NO_FASTER.into(),
        })?;
        if let Some(narrower) =
            self.0.iter().find(|other| other.unit.bytes < plan.unit.bytes).filter(|_| !baseline.is_minor)
        {
            let even = ((short_cycles - narrower.entry_cycles) / narrower.rate) as u32;
            if even >= 2 * SHORT_RUN {
                let least = even.max(plan.least_count);
                (plan.least_count, plan.least_aligned_count, plan.leaves_room) = (least, least, true);
            }
        }
        Ok(plan)
    }
}

const NO_FASTER: &str = "vectors would be no faster";

/// The target's shapes, with as many lanes as an iteration that was unrolled by hand needs.
fn shapes(target: &dyn Target, body: &Body, baseline: Baseline) -> Vec<(VectorUnit, u32)> {
    let copies = body.lanes_per_iteration;
    let fit = |(unit, lanes): (VectorUnit, u32)| {
        let wanted = if body.is_row { copies } else { lanes.max(copies) };
        let is_possible =
            unit.bytes < baseline.below_bytes && (wanted == lanes || wanted > lanes && !unit.has_partial_trips);
        is_possible.then_some((unit, wanted))
    };
    let mut shapes: Vec<_> = target.vector_shapes(&body.kernel).into_iter().filter_map(fit).collect();
    shapes.dedup();
    shapes
}
