//! A loop body in lanes, and one way to run it.

use super::{BitOp, Graph, NodeId, Program};
use crate::cfg::Block;
use crate::ir::{Access, Value};
use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamId(u32);
entity_impl!(StreamId, "stream");

/// The distance from one lane's address to the next one's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaneStride {
    /// Zero for a table.
    Bytes(i32),
    /// A scalar of the set-up section.
    Variable(Value),
}

/// Loads, or stores, that move together and lie close to each other. No 8 bytes in a row between the first and
/// the last of one lane go untouched.
#[derive(Clone, Debug)]
pub struct Stream {
    pub section: Block,
    /// The first lane's lowest address in this trip.
    pub address: Value,
    /// A scalar of the set-up section that has the address's low bits, if its placement is [`Placement::Steady`].
    pub skew: Value,
    pub stride: LaneStride,
    /// The bytes from one lane's lowest address to the end of its highest access.
    pub extent: u32,
    /// What all its accesses have in common.
    pub access: Access,
    pub is_store: bool,
}

/// What a lane stores at one offset of a stream.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub offset: u32,
    pub bits: u32,
    pub value: NodeId,
}

#[derive(Clone, Debug)]
pub struct LaneStore {
    pub stream: StreamId,
    /// By offset, without overlap.
    pub fields: Vec<Field>,
    /// The lanes that store. The loop reads the same bytes in every lane.
    pub mask: Option<NodeId>,
}

/// A value that differs by lane, where paths join inside the body or at the head of an inner loop.
#[derive(Clone, Debug)]
pub struct LanePhi {
    pub bits: u32,
    pub incoming: Vec<NodeId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReductionKind {
    Sum,
    Min,
    Max,
    Bits(BitOp),
}

/// Combines one value from every iteration. The result is a scalar of `bits` that leaves the start value out.
#[derive(Clone, Copy, Debug)]
pub struct Reduction {
    pub kind: ReductionKind,
    pub bits: u32,
    pub value: NodeId,
}

/// The body of a loop whose iterations may run side by side, all loads of a section before all its stores.
#[derive(Clone, Debug, Default)]
pub struct Kernel {
    pub graph: Graph,
    /// The scalar work: addresses, uniform values and inner loops.
    pub program: Program,
    pub streams: PrimaryMap<StreamId, Stream>,
    pub stores: Vec<LaneStore>,
    pub phis: Vec<LanePhi>,
    pub reductions: Vec<Reduction>,
    /// Values of at most 32 bits that are needed from the last iteration that runs.
    pub lasts: Vec<NodeId>,
    /// The lanes that would leave the loop early.
    pub leaves: Option<NodeId>,
    /// How many iterations ran before the first trip, as a scalar of the set-up section.
    pub done: Option<Value>,
    /// How often each section is expected to run in one trip.
    pub weights: SecondaryMap<Block, f32>,
}

/// A set of vector registers and instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VectorUnit {
    pub name: &'static str,
    pub bytes: u32,
    /// It can run a trip with only its first lanes.
    pub has_partial_trips: bool,
}

/// What is known of a stream's address in every trip.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Placement {
    #[default]
    Unknown,
    /// The address is equally far past a multiple of the alignment that the target wants, in all trips.
    Steady,
    /// The address is this far past a multiple of the alignment that the target wants for the stream, and a
    /// variable stride is such a multiple.
    Past(u32),
}

/// One way to run a kernel.
#[derive(Clone, Debug)]
pub struct Version {
    pub unit: VectorUnit,
    pub lanes: u32,
    pub placements: SecondaryMap<StreamId, Placement>,
    /// For a single trip with fewer lanes: their number, at least 1, as a scalar of the set-up section.
    pub active_lanes: Option<Value>,
    /// There is only one trip, whole or not.
    pub is_single_trip: bool,
    /// What [`Lowered::refinement`] of an earlier lowering said.
    pub refinement: Option<u32>,
}

/// A version as instructions.
#[derive(Clone, Debug)]
pub struct Lowered {
    pub program: Program,
    /// For each reduction, a register of the finish section, and the constant in its 32-bit lanes that stands for
    /// no iteration.
    pub partials: Vec<(Value, i64)>,
    /// For each of [`Kernel::lasts`], a word of the finish section with its low bits.
    pub lasts: Vec<Value>,
    /// Whether any lane leaves the loop.
    pub leaves: Option<Value>,
    /// The cycles of one trip in a steady state.
    pub trip_cycles: f32,
    /// The cycles of the set-up and finish sections.
    pub once_cycles: f32,
    pub instructions: u32,
    /// The price is that of a second lowering, with this in the version, which is worth doing only for the winner.
    pub refinement: Option<u32>,
}

impl Kernel {
    /// Replaces each node that leaves the graph.
    pub fn map_roots(&mut self, mut change: impl FnMut(NodeId) -> NodeId) {
        let stored = self
            .stores
            .iter_mut()
            .flat_map(|store| store.fields.iter_mut().map(|field| &mut field.value).chain(&mut store.mask));
        let others = self
            .reductions
            .iter_mut()
            .map(|reduction| &mut reduction.value)
            .chain(&mut self.lasts)
            .chain(&mut self.leaves);
        for root in stored.chain(others).chain(self.phis.iter_mut().flat_map(|phi| &mut phi.incoming)) {
            *root = change(*root);
        }
    }

    /// The nodes whose values leave the graph.
    pub fn roots(&self) -> impl Iterator<Item = NodeId> {
        let stored =
            self.stores.iter().flat_map(|store| store.fields.iter().map(|field| field.value).chain(store.mask));
        let reduced = self.reductions.iter().map(|reduction| reduction.value);
        stored
            .chain(reduced)
            .chain(self.lasts.iter().copied())
            .chain(self.leaves)
            .chain(self.phis.iter().flat_map(|phi| phi.incoming.iter().copied()))
    }
}
