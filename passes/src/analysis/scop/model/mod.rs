//! The polyhedral model of a function's static control parts.
//!
//! In every set, [`Variable::Parameter`] indexes [`Scop::parameters`], and [`Variable::Input`] counts the iterations
//! of a statement's loops from zero, outermost first. The model is exact unless an [`Assumption`] is violated or a part
//! says that it is not.

mod accesses;
mod arrays;
mod build;
mod dependences;
mod domains;
mod reductions;
mod regions;
mod values;

pub use regions::find_scops;

use hexweave_mir::cfg::Block;
use hexweave_mir::ir::{BinaryOp, Value};

#[cfg(doc)]
use crate::analysis::integer_set::Variable;
use crate::analysis::integer_set::{Affine, Set};

/// The maximal SCoPs of a function, and the loops that lie in none.
#[derive(Clone, Debug, Default)]
pub struct Scops {
    pub found: Vec<Scop>,
    pub rejected: Vec<Rejection>,
}

#[derive(Clone, Copy, Debug)]
pub struct Rejection {
    pub header: Block,
    pub cause: Cause,
}

/// Why a region is no SCoP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cause {
    /// The block that is to blame.
    pub block: Block,
    pub reason: &'static str,
}

/// A region with one entry and one exit. It starts at the end of `entry`, unless that heads one of its loops.
#[derive(Clone, Debug)]
pub struct Scop {
    pub entry: Block,
    /// The first block after the region.
    pub exit: Block,
    pub loops: Vec<ModelledLoop>,
    pub parameters: Vec<Parameter>,
    pub arrays: Vec<Array>,
    /// Each comes after those that it depends on.
    pub invariant_loads: Vec<InvariantLoad>,
    pub statements: Vec<Statement>,
    pub reductions: Vec<Reduction>,
    pub assumptions: Vec<Assumption>,
    pub dependences: Vec<Dependence>,
}

#[derive(Clone, Copy, Debug)]
pub struct ModelledLoop {
    pub header: Block,
    /// The loop lies inside one statement and adds no dimension.
    pub boxed: bool,
}

/// A signed integer that the region does not change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Parameter {
    Value(Value),
    /// A function of values that is not affine, as text.
    Expression(String),
    /// The product of other parameters.
    Product(Vec<u32>),
}

#[derive(Clone, Debug)]
pub struct Array {
    pub base: Value,
    /// How many bytes after the base the first element stands.
    pub origin: i64,
    pub element_bytes: i64,
    /// The size of each dimension but the outermost.
    pub sizes: Vec<Affine>,
}

/// A block, or a box: a region whose control flow is not affine.
#[derive(Clone, Debug)]
pub struct Statement {
    pub blocks: Vec<Block>,
    pub boxed: bool,
    /// The header of each dimension's loop.
    pub loops: Vec<Block>,
    pub domain: Set,
    /// The statement's place within the region, then within each of its loops. Interleaved with the iterations, these
    /// give its schedule.
    pub places: Vec<i64>,
    pub accesses: Vec<Access>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessKind {
    Read,
    MustWrite,
    MayWrite,
}

#[derive(Clone, Debug)]
pub struct Access {
    pub inst: Value,
    pub array: usize,
    pub kind: AccessKind,
    /// From the statement's domain to elements.
    pub relation: Set,
    /// Each instance touches all the elements that the relation gives it.
    pub exact: bool,
    /// The access is the load or the store of an update by this operator.
    pub reduction: Option<BinaryOp>,
}

/// The loads of one address that the region does not write.
#[derive(Clone, Debug)]
pub struct InvariantLoad {
    pub loads: Vec<Value>,
    /// What stands for them all in parameters and arrays.
    pub value: Value,
    pub array: usize,
    /// From a point without dimensions to the elements.
    pub relation: Set,
    /// The parameters for which one of the loads runs, and so for which it may be hoisted.
    pub context: Set,
    /// The classes that its base pointer, subscripts, array sizes or context need.
    pub depends_on: Vec<usize>,
}

/// A value that a loop accumulates in a register.
#[derive(Clone, Copy, Debug)]
pub struct Reduction {
    pub phi: Value,
    pub header: Block,
    pub operator: BinaryOp,
    /// Its terms may be combined in any order.
    pub reorderable: bool,
}

#[derive(Clone, Debug)]
pub enum Assumption {
    /// No value wraps around, unless the parameters lie in this set.
    NoWrap(Set),
    /// Every inner subscript of an array is within its size, unless the parameters lie in this set.
    InRange(usize, Set),
    /// Nothing writes an invariant load's elements, unless the parameters lie in this set.
    NotOverwritten(usize, Set),
    /// What is written of either array lies apart from what is touched of the other.
    NoOverlap(usize, usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DependenceKind {
    Flow,
    Anti,
    Output,
}

/// The signs that the sink's iteration less the source's can take in one loop.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Direction {
    pub forward: bool,
    pub same: bool,
    pub backward: bool,
    /// The difference, where it is always the same.
    pub distance: Option<i64>,
}

/// The pairs of instances, in order, in which two accesses touch one element, and that one loop carries.
#[derive(Clone, Debug)]
pub struct Dependence {
    pub kind: DependenceKind,
    /// A statement and one of its accesses.
    pub source: (usize, usize),
    pub sink: (usize, usize),
    pub relation: Set,
    /// One for each loop around both statements.
    pub directions: Vec<Direction>,
    /// Both accesses belong to one reduction.
    pub reduction: bool,
    /// False if a budget ran out, so that the dependence or some of its directions may not occur.
    pub decided: bool,
}
