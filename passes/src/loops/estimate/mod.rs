//! Prices a nest, as it stands or jammed, from the scheduler's bounds on slots, recurrences and registers.
//!
//! Counters and addresses cost nothing where a hardware loop and post-increments will replace them.

mod body;
mod measure;

use std::cell::RefCell;

use cranelift_entity::SecondaryMap;
use hexweave_mir::cfg::{Block, Loop};
use hexweave_mir::context::Context;
use hexweave_mir::ir::Value;
use hexweave_mir::target::Target;
use rustc_hash::FxHashMap;

use crate::analysis::scev::Scev;
pub use body::MAX_CARRY;
use body::{Body, Saving};

/// The most loops that one nest may have to be priced.
pub const MAX_LOOPS: usize = 8;
/// The trip counts that stand for one that is not known: two long ones and two short ones.
/// The long ones leave the least and the most to a remainder loop.
const SAMPLES: [u32; 4] = [32, 63, 6, 11];
const LONG_SAMPLES: usize = 2;
/// What short runs and code size weigh in a score, where long runs weigh 1.
const SHORT_WEIGHT: f32 = 0.5;
const SIZE_WEIGHT: f32 = 0.12;
/// The cycles and instructions that it takes to split a count between a jammed loop and its remainder.
const SPLIT_CYCLES: f32 = 3.0;
const SPLIT_SIZE: f32 = 8.0;
/// What the function around a nest is taken to cost.
const BASE_CYCLES: f32 = 8.0;
const BASE_SIZE: f32 = 16.0;

/// How many trips of each loop of a nest run at once.
pub type Factors = [u8; MAX_LOOPS];
pub const ROLLED: Factors = [1; MAX_LOOPS];

/// One run of a loop.
#[derive(Clone, Copy, Debug, Default)]
pub struct Price {
    /// For each of the sample trip counts.
    cycles: [f32; 4],
    /// Machine instructions.
    pub size: f32,
}

impl Price {
    pub fn long_cycles(&self) -> f32 {
        (self.cycles[0] * self.cycles[1]).sqrt()
    }

    /// Lower is better. `heat` is 1 for a loop that does most of the work, and less for one that seldom runs.
    pub fn score(&self, heat: f32) -> f32 {
        let [long, longer, short, less_short] = self.cycles.map(|cycles| (cycles + BASE_CYCLES).ln() / 2.0);
        heat * (long + longer + SHORT_WEIGHT * (short + less_short)) + SIZE_WEIGHT * (self.size + BASE_SIZE).ln()
    }

    pub fn with_cycles_added(self, added: f32) -> Self {
        Self { cycles: self.cycles.map(|cycles| cycles + added), size: self.size + 2.0 * added }
    }
}

/// A loop and those inside it, each before its children.
pub struct Nest<'t> {
    target: &'t dyn Target,
    bodies: Vec<Body>,
    /// Plans share most of their trips.
    trips: RefCell<FxHashMap<(usize, Factors), body::Trip>>,
}

impl<'t> Nest<'t> {
    /// `uses` is [`Dfg::use_counts`](hexweave_mir::ir::Dfg::use_counts). None if there are too many loops.
    pub fn new(scev: &mut Scev, context: &Context<'t>, uses: &SecondaryMap<Value, u32>, root: Loop) -> Option<Self> {
        Some(Self {
            target: context.target,
            bodies: measure::bodies(scev, context, uses, root)?,
            trips: RefCell::default(),
        })
    }

    /// Each loop with the position of its parent.
    pub fn loops(&self) -> impl Iterator<Item = (Loop, Option<usize>)> + '_ {
        self.bodies.iter().map(|body| (body.id, body.parent))
    }

    /// The cycles of one trip of a rolled loop, without the loops inside it.
    pub fn trip_cycles(&self, header: Block) -> Option<f32> {
        let index = self.bodies.iter().position(|body| body.header == header)?;
        Some(self.trip(index, ROLLED).cycles)
    }

    pub fn is_multiple_of(&self, index: usize, factor: u8) -> bool {
        self.bodies[index].trip_multiple.is_multiple_of(factor.into())
    }

    /// Whether an innermost loop is held back by what one trip hands to the next.
    pub fn is_bound_by_recurrence(&self, index: usize) -> bool {
        self.bodies[index].recurrence > self.bodies[index].demand_cycles().ceil()
    }

    /// Whether an innermost loop is better off keeping loaded values for later trips.
    pub fn should_carry(&self, index: usize) -> bool {
        self.trip(index, ROLLED).carries
    }

    /// Whether an innermost loop, unrolled by this factor, needs several accumulators for a sum.
    pub fn should_split(&self, index: usize, factors: Factors) -> bool {
        self.bodies[index].accumulation * f32::from(factors[index]) > self.trip(index, factors).cycles
    }

    /// One run of the outermost loop. None if a loop would run out of registers.
    pub fn price(&self, factors: Factors) -> Option<Price> {
        self.price_from(0, factors, factors != ROLLED)
    }

    /// One run of a loop of one block, unrolled with wide accesses. Long runs are taken to pass the test of their
    /// alignment, and short ones to fail it.
    pub fn price_widened(&self, factor: u8) -> Option<Price> {
        let (body, mut factors) = (&self.bodies[0], ROLLED);
        factors[0] = factor;
        let (wide, rolled) = (body.trip_with(self.target, 0, factors, true, Saving::Widen), self.trip(0, ROLLED));
        let cycles = std::array::from_fn(|at| {
            let trips = body.trips_for(SAMPLES[at]);
            let groups = if at < LONG_SAMPLES { trips / u32::from(factor) } else { 0 };
            let run =
                |trip: body::Trip, count: u32| if count == 0 { 0.0 } else { trip.entry + count as f32 * trip.cycles };
            self.split_cycles(0, factors) + 1.0 + run(wide, groups) + run(rolled, trips - groups * u32::from(factor))
        });
        let is_better = wide.fits && wide.cycles < self.trip(0, factors).cycles;
        is_better.then_some(Price { cycles, size: wide.size + rolled.size + 2.0 * SPLIT_SIZE })
    }

    /// The remainder works out each of its pointers anew.
    fn split_cycles(&self, index: usize, mut factors: Factors) -> f32 {
        factors[index] = 1;
        SPLIT_CYCLES + self.trip(index, factors).pointers as f32 * 0.75
    }

    fn trip(&self, index: usize, factors: Factors) -> body::Trip {
        let is_innermost = self.bodies.get(index + 1).is_none_or(|next| next.parent != Some(index));
        let mut trips = self.trips.borrow_mut();
        let price = || self.bodies[index].trip(self.target, index, factors, is_innermost);
        // The factors of later loops, which are not around it, make no difference.
        *trips.entry((index, std::array::from_fn(|at| if at <= index { factors[at] } else { 1 }))).or_insert_with(price)
    }

    /// One trip of a loop with the loops inside it, and the cycles of entering and leaving it.
    fn whole_trip(&self, index: usize, factors: Factors, must_fit: bool) -> Option<(Price, f32)> {
        let trip = Some(self.trip(index, factors)).filter(|trip| trip.fits || !must_fit || factors == ROLLED)?;
        let mut price = Price { cycles: [trip.cycles; 4], size: trip.size };
        for child in (index..self.bodies.len()).filter(|&child| self.bodies[child].parent == Some(index)) {
            let inner = self.price_from(child, factors, must_fit)?;
            price = Price {
                cycles: std::array::from_fn(|at| price.cycles[at] + inner.cycles[at]),
                size: price.size + inner.size,
            };
        }
        Some((price, trip.entry))
    }

    fn price_from(&self, index: usize, factors: Factors, must_fit: bool) -> Option<Price> {
        let (body, factor) = (&self.bodies[index], u32::from(factors[index]));
        let trips = SAMPLES.map(|sample| body.trips_for(sample));
        let runs = |(trip, entry): (Price, f32), count: &dyn Fn(u32) -> u32| {
            let cycles =
                |at: usize| if count(trips[at]) == 0 { 0.0 } else { entry + count(trips[at]) as f32 * trip.cycles[at] };
            Price { cycles: std::array::from_fn(cycles), size: trip.size }
        };
        let main = runs(self.whole_trip(index, factors, must_fit)?, &|trips| trips / factor);
        if body.trip_multiple.is_multiple_of(factor) {
            return Some(main);
        }
        let mut rolled = factors;
        rolled[index] = 1;
        let rest = runs(self.whole_trip(index, rolled, must_fit)?, &|trips| trips % factor);
        let split = if body.trips.is_some() { 0.0 } else { self.split_cycles(index, factors) };
        let cycles = std::array::from_fn(|at| main.cycles[at] + rest.cycles[at] + split);
        Some(Price { cycles, size: main.size + rest.size + SPLIT_SIZE })
    }
}
