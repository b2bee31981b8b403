//! What differs between register pairs and HVX.

use super::idioms::{FieldDot, ScaledProduct};
use super::lowering::Lowering;
use hexweave_mir::ir::{Type, Value};
use hexweave_mir::lanes::{BitOp, LaneStore, NodeId, StreamId};
use smallvec::SmallVec;

/// The registers that hold one value of every lane: 32-bit words on the scalar core, whole vectors on HVX.
pub type Regs = SmallVec<[Value; 8]>;

/// The error names what the unit lacks.
pub type Outcome<T = Regs> = Result<T, &'static str>;

/// An operation within each lane. The flag says whether the lanes are signed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaneOp {
    Add,
    Sub,
    Bits(BitOp),
    Min(bool),
    Max(bool),
    AddSat(bool),
    SubSat(bool),
    Average(bool),
    RoundedAverage(bool),
    /// The result is unsigned.
    AbsDiff(bool),
    Abs,
    AbsSat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shift {
    Left,
    Logical,
    Arithmetic,
}

impl Shift {
    pub fn right(signed: bool) -> Self {
        if signed { Self::Arithmetic } else { Self::Logical }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    Greater { signed: bool },
}

/// Halves the width of lanes, after an arithmetic shift to the right.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Narrowing {
    pub shift: u32,
    /// Half of the last bit's worth is added first, without overflow.
    pub round: bool,
    /// Saturates signed lanes to signed or unsigned ones. Otherwise the high bits are dropped.
    pub saturate: Option<bool>,
}

/// A method that returns an option gives `None` where the unit has no such instruction, and the caller then takes
/// a longer way.
pub trait Unit {
    /// The type of one of [`Regs`].
    fn register(&self) -> Type;

    /// The registers, to be repeated, that have a scalar's low `bits` in each lane.
    fn splat(&self, l: &mut Lowering, scalar: Value, bits: u32) -> Outcome;

    fn lane_numbers(&self, l: &mut Lowering, bits: u32) -> Outcome;

    /// A unary operation ignores `b`.
    fn lanewise(&self, l: &mut Lowering, op: LaneOp, bits: u32, a: &[Value], b: &[Value]) -> Option<Regs>;

    fn shift(&self, l: &mut Lowering, shift: Shift, bits: u32, a: &[Value], amount: Value) -> Option<Regs>;

    fn shift_by_lanes(&self, l: &mut Lowering, shift: Shift, bits: u32, a: &[Value], by: &[Value]) -> Option<Regs>;

    /// Doubles the width of lanes of `bits`.
    fn widen(&self, l: &mut Lowering, a: &[Value], bits: u32, signed: bool) -> Outcome;

    /// Plain truncation always exists.
    fn narrow(&self, l: &mut Lowering, a: &[Value], bits: u32, how: Narrowing) -> Option<Regs>;

    /// Lanes of twice `bits`, from their halves.
    fn join(&self, l: &mut Lowering, low: &[Value], high: &[Value], bits: u32) -> Outcome;

    /// In each piece of twice `bits`: the low half of `low` and that of `high`, or the `upper` halves.
    fn interleave(&self, l: &mut Lowering, low: &[Value], high: &[Value], bits: u32, upper: bool) -> Regs;

    /// One predicate for each group of registers that the unit handles at once.
    fn compare(&self, l: &mut Lowering, how: Comparison, bits: u32, a: &[Value], b: &[Value]) -> Outcome;

    fn select(&self, l: &mut Lowering, mask: &[Value], bits: u32, a: &[Value], b: &[Value]) -> Regs;

    /// Combines two predicates, the second perhaps inverted.
    fn logic(&self, l: &mut Lowering, op: BitOp, a: Value, b: Value, invert: bool) -> Value;

    /// The low `bits` of `total + a * b`.
    fn multiply(&self, l: &mut Lowering, total: Option<Regs>, a: NodeId, b: NodeId, bits: u32) -> Outcome;

    fn scaled_product(&self, l: &mut Lowering, product: ScaledProduct, bits: u32) -> Outcome<Option<Regs>>;

    /// A weighted sum of the fields within each lane, added to `total` if that is given.
    fn field_dot(&self, l: &mut Lowering, dot: &FieldDot, total: Option<&Regs>) -> Outcome<Option<Regs>>;

    /// Three neighbouring elements of one stream in one instruction, added to `total`: the first two times their
    /// weights, and the last as it is.
    fn three_taps(
        &self,
        _: &mut Lowering,
        _taps: [NodeId; 3],
        _weights: [i128; 2],
        _total: Option<&Regs>,
        _bits: u32,
    ) -> Outcome<Option<Regs>> {
        Ok(None)
    }

    /// Two terms of a sum in one instruction, added to `total`. With `fits`, their sum is known not to overflow.
    fn two_terms(
        &self,
        l: &mut Lowering,
        terms: [(NodeId, i128); 2],
        total: Option<&Regs>,
        bits: u32,
        fits: bool,
    ) -> Outcome<Option<Regs>>;

    /// The `bits` at an offset of each lane of a stream whose stride is a whole number of them, or three bytes.
    fn load(&self, l: &mut Lowering, stream: StreamId, offset: u32, bits: u32) -> Outcome;

    /// A value of a stream, extended to `bits`, where the unit has a way other than [`Unit::load`].
    fn load_directly(&self, l: &mut Lowering, load: NodeId, bits: u32) -> Outcome<Option<Regs>>;

    fn store(&self, l: &mut Lowering, store: &LaneStore) -> Outcome<()>;

    /// Each lane's neighbour from the iteration before. The first iteration's is in every lane of `start`.
    fn previous(&self, l: &mut Lowering, a: &[Value], start: &[Value], bits: u32) -> Outcome;

    /// The sum of `start` and all earlier iterations' lanes.
    fn sum_before(&self, l: &mut Lowering, a: &[Value], start: &[Value], bits: u32) -> Outcome;

    /// A word whose low bits are those of the last lane that runs.
    fn last_lane(&self, l: &mut Lowering, node: NodeId) -> Outcome<Value>;

    /// Entries of `bits` from a table, in lanes of that width.
    fn look_up(&self, l: &mut Lowering, table: StreamId, index: NodeId, bits: u32) -> Outcome;

    /// The partial register of a sum of `bits` over all iterations.
    fn sum_over_trips(&self, l: &mut Lowering, terms: &[(NodeId, i128)], bits: u32) -> Outcome<Value>;

    /// The partial register of another reduction, in lanes of `bits` that start as `start`.
    fn fold_over_trips(&self, l: &mut Lowering, op: LaneOp, a: &[Value], bits: u32, start: Value) -> Outcome<Value>;

    /// The scalar results of the kernel's reductions.
    fn finish(&self, l: &mut Lowering, partials: &[Value]) -> Vec<Value>;

    /// Whether a mask holds in any lane, as a scalar condition.
    fn any(&self, l: &mut Lowering, mask: &[Value], inverted: bool) -> Outcome<Value>;
}
