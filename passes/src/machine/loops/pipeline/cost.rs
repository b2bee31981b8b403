//! What a pipeline needs around it to be right at every trip count, and what it costs in all.

use hexweave_mir::loop_facts::{LoopFacts, LoopRole};
use hexweave_mir::machine::RegUnits;

/// The trips that a loop is taken to make when nothing is known. Both long and short runs matter.
const LIKELY_TRIPS: u32 = 40;
/// The share of a loop's cycles that one more copy of its body must save.
const MAIN_SIZE_WEIGHT: f64 = 0.015;
const RARE_SIZE_WEIGHT: f64 = 0.2;
/// Each way out of the prologue costs a predicate register and some code.
const MAX_GUARDS: u32 = 2;
/// The packets that choosing between the pipeline and the rolled loop takes.
const DISPATCH_CYCLES: f64 = 4.0;
/// Such a register is saved and restored, and may push a value of an outer loop to the stack.
const CYCLES_PER_SAVED_REGISTER: f64 = 0.75;

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub unroll: u32,
    pub interval: u32,
    pub length: u32,
    pub stages: u32,
    /// The fewest trips of the unrolled body that the pipeline handles. From here up to the number of stages, each
    /// count has a guard that leaves the prologue early.
    pub least_trips: u32,
    /// The loop stays as it is, too, for shorter counts and for the trips that unrolling leaves over.
    pub has_rolled_copy: bool,
    /// How many registers it takes that the function must save.
    pub saved: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct CostModel {
    pub facts: LoopFacts,
    pub constant_trips: Option<u32>,
    pub predicates: RegUnits,
    pub callee_saved: RegUnits,
}

impl CostModel {
    pub fn min_trips(&self) -> u32 {
        self.constant_trips.unwrap_or(self.facts.min_trips).max(1)
    }

    fn likely_trips(&self) -> u32 {
        let most = self.facts.max_trips.unwrap_or(u32::MAX);
        let likely = if self.facts.role == LoopRole::Remainder { most / 2 + 1 } else { most };
        self.constant_trips.unwrap_or(likely.min(LIKELY_TRIPS)).max(self.min_trips())
    }

    pub fn leaves_rest(&self, unroll: u32) -> bool {
        unroll > 1 && self.constant_trips.is_none_or(|trips| trips % unroll != 0)
    }

    /// `used` are the registers that the kernel takes.
    pub fn shape(&self, unroll: u32, interval: i32, length: i32, used: RegUnits) -> Shape {
        let (interval, length) = (interval.unsigned_abs(), length.unsigned_abs());
        let (stages, known) = (length.div_ceil(interval), self.min_trips() / unroll);
        let guards =
            if self.constant_trips.is_some() { 0 } else { (self.predicates & !used).count_ones().min(MAX_GUARDS) };
        let has_rolled_copy = self.leaves_rest(unroll) || known.saturating_add(guards) < stages;
        let guards = if has_rolled_copy { guards.min(1) } else { guards };
        let least_trips = stages.saturating_sub(guards).max(known).clamp(1, stages);
        Shape {
            unroll,
            interval,
            length,
            stages,
            least_trips,
            has_rolled_copy,
            saved: (used & self.callee_saved).count_ones(),
        }
    }

    pub fn cost(&self, shape: &Shape) -> f64 {
        let (trips, unroll) = (self.likely_trips(), f64::from(shape.unroll));
        if trips / shape.unroll < shape.least_trips {
            return f64::INFINITY;
        }
        let rest = self.constant_trips.map_or((unroll - 1.0) / 2.0, |trips| f64::from(trips % shape.unroll));
        let passes = (f64::from(trips) - rest) / unroll;
        let mut cycles = (passes - 1.0) * f64::from(shape.interval) + f64::from(shape.length);
        cycles += f64::from(shape.saved) * CYCLES_PER_SAVED_REGISTER;
        let mut copies = f64::from(shape.stages) * unroll - 1.0;
        if shape.has_rolled_copy {
            cycles += DISPATCH_CYCLES + rest * f64::from(shape.length) / unroll.sqrt();
            copies += 2.0;
        }
        cycles * (1.0 + copies * if self.facts.role == LoopRole::Main { MAIN_SIZE_WEIGHT } else { RARE_SIZE_WEIGHT })
    }
}
