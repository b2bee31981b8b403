//! What one loop does itself, apart from the loops inside it, and what a trip of it costs when jammed.

use hexweave_mir::cfg::{Block, Loop};
use hexweave_mir::machine::RegBank;
use hexweave_mir::target::Target;
use hexweave_mir::target::costs::Demand;
use smallvec::{SmallVec, smallvec};

use super::{Factors, MAX_LOOPS};

/// Addresses this close are taken to share a pointer.
pub(super) const NEAR: i64 = 2048;
/// The most trips for which a loaded value is kept.
pub const MAX_CARRY: i64 = 8;
/// Steps of this many elements or fewer fit a post-increment, and this many others find a register for it.
const INCREMENT_ELEMENTS: i64 = 7;
const MODIFIERS: usize = 2;
/// The most registers that short-lived values take in a pipelined loop.
const TEMPORARIES: u32 = 8;

/// The registers that are left to each loop around.
const OUTER_REGISTERS: u32 = 2;

/// A bit for each loop of the nest in whose lanes a value differs.
pub(super) type Varies = u8;

#[derive(Clone, Copy)]
pub(super) struct Work {
    pub demand: Demand,
    pub size: u32,
    pub varies: Varies,
}

/// An affine access. Its numbers are those of the address with an arbitrary large number for each symbol, so that
/// equal addresses are equal here, near ones are near, and others are far apart.
#[derive(Clone, Copy)]
pub(super) struct Stream {
    pub demand: Demand,
    pub start: i64,
    pub strides: [i64; MAX_LOOPS],
    pub bytes: u32,
    pub is_store: bool,
    /// Only stores at a known distance can change it.
    pub is_stable: bool,
    /// It can be joined with its neighbour.
    pub is_half: bool,
}

/// A value that holds a register all through the loop.
#[derive(Clone, Copy)]
pub(super) struct Resident {
    pub bank: RegBank,
    pub count: u32,
    pub varies: Varies,
}

pub(super) struct Body {
    pub id: Loop,
    pub header: Block,
    pub parent: Option<usize>,
    pub trips: Option<u32>,
    pub max_trips: u32,
    /// Its count changes with a loop around it, so that it runs half as often on average.
    pub is_triangular: bool,
    pub trip_multiple: u32,
    pub blocks: u32,
    /// How many loops are around it.
    pub depth: u32,
    pub work: Vec<Work>,
    pub streams: Vec<Stream>,
    pub residents: Vec<Resident>,
    /// The longest chain through one trip, and from one trip to the same point of the next.
    pub path: f32,
    pub recurrence: f32,
    /// The same for sums that could be split.
    pub accumulation: f32,
}

#[derive(Clone, Copy)]
pub(super) struct Trip {
    pub cycles: f32,
    /// The cycles of setting the loop up, and of filling and draining its pipeline.
    pub entry: f32,
    pub size: f32,
    pub fits: bool,
    pub carries: bool,
    pub pointers: u32,
    accesses: u32,
}

fn copies(varies: Varies, factors: Factors) -> u32 {
    (0..MAX_LOOPS).filter(|index| varies >> index & 1 != 0).map(|index| u32::from(factors[index])).product()
}

/// How a trip saves accesses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Saving {
    None,
    Carry,
    Widen,
}

/// What the affine accesses of a trip come to.
#[derive(Default)]
struct Traffic {
    demand: Demand,
    accesses: u32,
    pointers: u32,
    /// Registers for values that are loaded once and used in several lanes or trips.
    kept: u32,
    longest_carry: i64,
}

impl Body {
    /// How often it runs where an unknown count is `sample`.
    pub(super) fn trips_for(&self, sample: u32) -> u32 {
        self.trips.unwrap_or(if self.is_triangular { sample / 2 + 1 } else { sample }.min(self.max_trips))
    }

    pub(super) fn demand_cycles(&self) -> f32 {
        let demands = self.work.iter().map(|work| work.demand).chain(self.streams.iter().map(|stream| stream.demand));
        demands.fold(Demand::default(), |all, demand| all + demand).cycles()
    }

    fn traffic(&self, target: &dyn Target, index: usize, factors: Factors, saving: Saving) -> Traffic {
        let mut all: SmallVec<[(i64, bool, &Stream); 32]> = SmallVec::new();
        for stream in &self.streams {
            let mut starts: SmallVec<[i64; 16]> = smallvec![stream.start];
            for (&stride, &factor) in stream.strides.iter().zip(&factors).filter(|(_, factor)| **factor > 1) {
                let lanes =
                    |&start: &i64| (0..factor.into()).map(move |lane| start.wrapping_add(stride.wrapping_mul(lane)));
                starts = starts.iter().flat_map(lanes).collect();
            }
            all.extend(starts.into_iter().map(|start| (start, stream.is_store, stream)));
        }
        all.sort_by_key(|&(start, is_store, _)| (start, is_store));
        let (mut traffic, mut long_steps) = (Traffic::default(), 0);
        for near in all.chunk_by(|a, b| b.0.abs_diff(a.0) < NEAR.unsigned_abs()) {
            let step = near[0].2.strides[index].wrapping_mul(factors[index].into()).saturating_abs();
            traffic.pointers += 1;
            let carried_before = traffic.longest_carry;
            long_steps += usize::from(step > INCREMENT_ELEMENTS * i64::from(near[0].2.bytes));
            for same in near.chunk_by(|a, b| a.0 == b.0 && !a.1 && !b.1 && a.2.is_stable) {
                let (start, is_store, stream) = same[0];
                let is_lower = |other: &(i64, bool, &Stream)| {
                    (other.0, other.1) == (start.wrapping_sub(stream.bytes.into()), is_store)
                };
                let wide = i64::from(target.widest_access());
                if saving == Saving::Widen
                    && stream.is_half
                    && step % wide == 0
                    && start % wide != 0
                    && near.iter().any(is_lower)
                {
                    continue;
                }
                let is_ahead = |other: &&(i64, bool, &Stream)| {
                    let gap = other.0.wrapping_sub(start) * stream.strides[index].signum();
                    other.2.bytes == stream.bytes && gap > 0 && gap % step == 0
                };
                let source = (saving == Saving::Carry && step != 0 && !is_store && stream.is_stable)
                    .then(|| near.iter().filter(is_ahead));
                match source
                    .and_then(|ahead| ahead.map(|other| (other.0 - start).abs() / step).min())
                    .filter(|&trips| trips <= MAX_CARRY)
                {
                    Some(trips) => {
                        // The pipeliner moves some of these values along, and renames the others.
                        traffic.demand = traffic.demand + target.move_demand() * (trips as f32 / 2.0);
                        traffic.kept += trips as u32;
                        traffic.longest_carry += trips;
                    }
                    None => {
                        traffic.demand = traffic.demand + stream.demand;
                        traffic.accesses += 1;
                        traffic.kept += u32::from(same.len() > 2);
                    }
                }
            }
            // The oldest value of a window is still needed when the newest arrives.
            traffic.kept += u32::from(traffic.longest_carry > carried_before);
        }
        traffic.demand = traffic.demand + target.move_demand() * long_steps.saturating_sub(MODIFIERS) as f32;
        traffic
    }

    pub(super) fn trip(&self, target: &dyn Target, index: usize, factors: Factors, is_innermost: bool) -> Trip {
        let plain = self.trip_with(target, index, factors, is_innermost, Saving::None);
        if !is_innermost || self.blocks > 1 || plain.accesses == plain.pointers {
            return plain;
        }
        let carried = self.trip_with(target, index, factors, true, Saving::Carry);
        if carried.fits && carried.cycles < plain.cycles { carried } else { plain }
    }

    pub(super) fn trip_with(
        &self,
        target: &dyn Target,
        index: usize,
        factors: Factors,
        is_innermost: bool,
        saving: Saving,
    ) -> Trip {
        let (traffic, carries) = (self.traffic(target, index, factors, saving), saving == Saving::Carry);
        let (mut demand, mut size, accesses) = (traffic.demand, traffic.accesses, traffic.accesses);
        for work in &self.work {
            let copies = copies(work.varies, factors);
            (demand, size) = (demand + work.demand * copies as f32, size + copies * work.size);
        }
        let taken = |bank: RegBank| -> u32 {
            let residents = self.residents.iter().filter(|resident| resident.bank == bank);
            residents.map(|resident| resident.count * copies(resident.varies, factors)).sum()
        };
        let pointers = if is_innermost { traffic.pointers } else { traffic.pointers.min(2) };
        let general = taken(RegBank::General) + pointers + traffic.kept + (size / 2).min(TEMPORARIES);
        let fits = general + self.depth.min(2) * OUTER_REGISTERS <= target.register_count(RegBank::General)
            && [RegBank::Vector, RegBank::Predicate].into_iter().all(|bank| taken(bank) <= target.register_count(bank));
        let (busy, size) = (demand.cycles(), size as f32);
        let setup = 1.0 + (target.move_demand() * (general - (size as u32 / 2).min(TEMPORARIES)) as f32).cycles();
        if !is_innermost || self.blocks > 1 {
            let cycles = busy.max(self.path) + (busy.min(self.path) + self.blocks as f32) / 2.0;
            return Trip {
                cycles,
                entry: setup,
                size: size + 3.0 + 2.0 * pointers as f32,
                fits,
                carries,
                pointers,
                accesses,
            };
        }
        // The pipeliner runs two trips in one where that saves a packet.
        let cycles = ((2.0 * busy).ceil() / 2.0)
            .max(self.recurrence * f32::from(factors[index]))
            .max(self.accumulation)
            .max(1.0);
        let overlap = (self.path - cycles).max(0.0);
        let copies = 1.0 + (overlap / cycles).ceil().min(2.0) + traffic.longest_carry.min(MAX_CARRY) as f32 / 2.0;
        Trip {
            cycles,
            entry: setup + overlap + 1.0,
            size: size * copies + 2.0 + pointers as f32,
            fits,
            carries,
            pointers,
            accesses,
        }
    }
}
