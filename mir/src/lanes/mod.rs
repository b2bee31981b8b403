//! What the vectorizer hands to a target: the work of one lane as a graph of exact integer operations, and a
//! scratch program to put the packed instructions in.

mod bounds;
mod graph;
mod kernel;
mod program;

pub use bounds::Bounds;
pub use graph::{BitOp, Graph, Node, NodeId, Terms};
pub use kernel::{
    Field, Kernel, LanePhi, LaneStore, LaneStride, Lowered, Placement, Reduction, ReductionKind, Stream, StreamId,
    VectorUnit, Version,
};
pub use program::Program;
