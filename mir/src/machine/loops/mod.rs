//! The loops of a machine function, for any target.
//!
//! [`MachineLoopInfo`] and [`MachineLoop`] give a loop's shape. With a target's
//! [`Semantics`](crate::target::loops::Semantics), [`Values`] adds its induction registers and trip count.
//!
//! ```
//! use hexweave_mir::machine::loops::MachineLoopInfo;
//! use hexweave_mir::machine::{TargetInfo, text};
//!
//! let source = "machine @f ssa {
//! block0:
//!   successors block1, block3
//! block1:
//!   successors block2, block3
//! block2:
//!   jump block1
//! block3:
//! }";
//! let (_, functions) = text::parse(source, &TargetInfo { instrs: &[], registers: &[], classes: &[] })?;
//! let info = MachineLoopInfo::new(&functions[0]);
//! let only = info.loops().next().unwrap();
//!
//! // The latch is only a split edge, so the header controls the loop.
//! assert_eq!(only.latch().unwrap().to_string(), "block2");
//! assert_eq!(only.find_loop_control_block(), Some(only.header()));
//!
//! // The entry also leads past the loop, so it is a preheader only for code that is safe to speculate.
//! assert_eq!(only.find_loop_preheader(false), None);
//! assert_eq!(only.find_loop_preheader(true), Some(functions[0].cfg.entry()));
//! # Ok::<(), hexweave_mir::diagnostic::Diagnostic>(())
//! ```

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
