//! What every pass is given beside its function.

use crate::diagnostic::Diagnostic;
use crate::ir::{Function, Module};
use crate::machine::MachineFunction;
use crate::target::Target;

/// What the compiler optimises for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OptLevel {
    /// Only what correct code needs.
    None,
    /// No transformation that grows the code.
    Size,
    #[default]
    Speed,
}

/// The user's choices that passes read.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub opt_level: OptLevel,
    /// Record remarks for the loop report. Passes skip formatting them otherwise.
    pub remarks: bool,
    /// Passes that can check their own result do so.
    pub verify_each: bool,
    /// Jam every nest that allows it by this factor.
    pub jam_count: Option<u32>,
    /// Never set a hardware loop up in a block that also leads elsewhere.
    pub no_speculative_preheader: bool,
    /// Stop after this many hardware loops in each function.
    pub hardware_loop_limit: Option<u32>,
}

/// The read-only surroundings of a pass. Functions compile in parallel, so nothing here changes.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub module: &'a Module,
    pub target: &'a dyn Target,
    pub options: &'a Options,
}

/// A pass over the SSA IR.
pub type IrPass = fn(&mut Function, &Context) -> Result<(), Diagnostic>;

/// A pass over the machine IR.
pub type MachinePass = fn(&mut MachineFunction, &Context) -> Result<(), Diagnostic>;
