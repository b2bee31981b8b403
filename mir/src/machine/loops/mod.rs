//! The loops of a machine function, for any target.

mod count;
mod definitions;
mod induction;
mod info;
mod report;

pub use count::{CountFrom, Formula, Node, Term, TripCount};
pub use definitions::{Definitions, Site};
pub use induction::{ExitTest, Induction, Sum, Values};
pub use info::{MachineLoop, MachineLoopInfo, PreheaderKind};
pub use report::{LoopReport, PipelineReport, Refusal, ScheduledInst};
