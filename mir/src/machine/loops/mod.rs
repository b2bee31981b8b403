//! The loops of a machine function, for any target.

mod info;
mod report;

pub use info::{MachineLoop, MachineLoopInfo, PreheaderKind};
pub use report::{LoopReport, PipelineReport, Refusal, ScheduledInst};
