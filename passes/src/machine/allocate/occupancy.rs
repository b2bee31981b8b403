//! Which register units are taken at each position.

use super::ranges::Position;
use hexweave_mir::machine::RegUnits;

const CHUNK: usize = 32;

/// A mask for each position, with two for each chunk of positions, so that long ranges cost little.
pub struct Occupancy {
    positions: Vec<RegUnits>,
    /// Taken somewhere in the chunk.
    somewhere: Vec<RegUnits>,
    /// Taken throughout the chunk, and not recorded in `positions`.
    throughout: Vec<RegUnits>,
}

impl Occupancy {
    pub fn new(length: Position) -> Self {
        let chunks = length as usize / CHUNK + 1;
        Self { positions: vec![0; chunks * CHUNK], somewhere: vec![0; chunks], throughout: vec![0; chunks] }
    }

    pub fn take(&mut self, start: Position, end: Position, units: RegUnits) {
        for (chunk, part) in chunks(start as usize, end as usize) {
            self.somewhere[chunk] |= units;
            if part.len() == CHUNK {
                self.throughout[chunk] |= units;
            } else {
                self.positions[part].iter_mut().for_each(|taken| *taken |= units);
            }
        }
    }

    /// Those of `wanted` that are taken anywhere in `start..end`.
    pub fn taken(&self, start: Position, end: Position, wanted: RegUnits) -> RegUnits {
        let mut taken = 0;
        for (chunk, part) in chunks(start as usize, self.positions.len().min(end as usize)) {
            taken |= if part.len() == CHUNK {
                self.somewhere[chunk]
            } else {
                self.positions[part].iter().fold(self.throughout[chunk], |taken, units| taken | units)
            };
            if wanted & !taken == 0 {
                break;
            }
        }
        taken & wanted
    }
}

fn chunks(start: usize, end: usize) -> impl Iterator<Item = (usize, std::ops::Range<usize>)> {
    (start / CHUNK..end.div_ceil(CHUNK))
        .map(move |chunk| (chunk, start.max(chunk * CHUNK)..end.min((chunk + 1) * CHUNK)))
}
