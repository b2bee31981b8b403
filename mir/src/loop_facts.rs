//! What is known or asked of a loop. It stands on the loop's header in both IRs, and is cloned with it.

use crate::cfg::Block;

/// What a pragma says about one transformation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Request {
    #[default]
    Unspecified,
    Never,
    Always,
    Full,
    Count(u32),
}

/// Which copy of a source loop this is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LoopRole {
    #[default]
    Main,
    /// Runs the few iterations that a wider copy leaves. It is not widened again.
    Remainder,
    /// Runs only when a run-time check fails. It is kept small.
    Fallback,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LoopFacts {
    /// The header, in the input, of the loop that this one was made from.
    pub source: Option<Block>,
    pub role: LoopRole,
    pub unroll: Request,
    pub jam: Request,
    pub vectorize: Request,
    /// The loop terminates or has a side effect (`llvm.loop.mustprogress`).
    pub must_progress: bool,
    /// Once the loop is entered, its counted exit lets the header run at least this often.
    pub min_trips: u32,
    /// The header never runs more often than this.
    pub max_trips: Option<u32>,
    /// The latch tests a counter that runs down to 0 and does not start there, whatever other exits the loop has.
    pub count_fits: bool,
    /// How many iterations of the innermost source loop one trip does.
    pub source_iterations: u32,
}

impl Default for LoopFacts {
    fn default() -> Self {
        Self {
            source: None,
            role: LoopRole::Main,
            unroll: Request::Unspecified,
            jam: Request::Unspecified,
            vectorize: Request::Unspecified,
            must_progress: false,
            min_trips: 1,
            max_trips: None,
            count_fits: false,
            source_iterations: 1,
        }
    }
}

/// The decision that a remark explains.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Versioning,
    Plan,
    Vectorization,
    Budget,
}

/// A sentence for the loop report: what a pass did to a loop, or why it could not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remark {
    /// The loop's [`LoopFacts::source`].
    pub source: Block,
    pub topic: Topic,
    pub applied: bool,
    pub text: String,
}
