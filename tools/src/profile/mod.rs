//! Prices the trace of a Hexagon program under the cycle model of `docs/run.md`, by function and by loop.

mod executable;
mod loops;
mod meter;
mod prediction;
mod report;

use std::ops::AddAssign;

pub use executable::{Executable, SourceLine};
pub use meter::Meter;
pub use prediction::{Prediction, predict};

/// What a piece of code took, over all its runs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub packets: u64,
    pub cycles: u64,
    pub instructions: u64,
    /// Cycles lost waiting for a result or for memory.
    pub stalls: u64,
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.packets += other.packets;
        self.cycles += other.cycles;
        self.instructions += other.instructions;
        self.stalls += other.stalls;
    }
}

/// A loop of the machine code. Its cost includes the loops inside it, but not the functions that it calls.
#[derive(Clone, Debug)]
pub struct LoopProfile {
    pub address: u32,
    pub depth: u32,
    pub is_hardware: bool,
    pub source: Option<SourceLine>,
    pub entries: u64,
    pub trips: u64,
    /// The trip count of the source loop that it was made from.
    pub predicted_trips: Option<String>,
    pub cost: Cost,
}

/// A function that ran. Its cost leaves out the functions that it calls.
#[derive(Clone, Debug)]
pub struct FunctionProfile {
    pub name: String,
    pub address: u32,
    pub source: Option<SourceLine>,
    pub entries: u64,
    pub cost: Cost,
    /// Each followed by those inside it.
    pub loops: Vec<LoopProfile>,
}

/// Something that silicon would fault on.
#[derive(Clone, Debug)]
pub struct Fault {
    pub description: String,
    pub address: u32,
    pub function: String,
    pub source: Option<SourceLine>,
    pub count: u64,
}

#[derive(Clone, Debug)]
pub struct Profile {
    pub total: Cost,
    /// The costliest first.
    pub functions: Vec<FunctionProfile>,
    pub faults: Vec<Fault>,
}
