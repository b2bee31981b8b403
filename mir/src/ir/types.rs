//! Value types.

use cranelift_entity::entity_impl;

/// A struct or array type in [`Module::aggregates`](super::Module::aggregates).
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct AggregateId(u32);
entity_impl!(AggregateId, "aggregate");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scalar {
    Int(u16),
    Float(u16),
    /// An address of this many bits.
    Ptr(u16),
}

impl Scalar {
    pub const fn bits(self) -> u32 {
        let (Self::Int(bits) | Self::Float(bits) | Self::Ptr(bits)) = self;
        bits as u32
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Void,
    Scalar(Scalar),
    /// An element type and a number of lanes.
    Vector(Scalar, u16),
    /// After legalisation, only the result of an instruction with several results.
    Aggregate(AggregateId),
}

impl Type {
    pub const I1: Self = Self::int(1);
    pub const I8: Self = Self::int(8);
    pub const I16: Self = Self::int(16);
    pub const I32: Self = Self::int(32);
    pub const I64: Self = Self::int(64);
    pub const F32: Self = Self::Scalar(Scalar::Float(32));
    pub const F64: Self = Self::Scalar(Scalar::Float(64));
    pub const PTR32: Self = Self::Scalar(Scalar::Ptr(32));

    pub const fn int(bits: u32) -> Self {
        Self::Scalar(Scalar::Int(bits as u16))
    }

    pub const fn int_vector(bits: u32, lanes: u32) -> Self {
        Self::Vector(Scalar::Int(bits as u16), lanes as u16)
    }

    /// The scalar itself, or the type of a lane.
    pub const fn element(self) -> Option<Scalar> {
        match self {
            Self::Scalar(element) | Self::Vector(element, _) => Some(element),
            Self::Void | Self::Aggregate(_) => None,
        }
    }

    /// The type of a lane; any other type is its own.
    pub fn lane_type(self) -> Self {
        self.element().map_or(self, Self::Scalar)
    }

    /// The width of a scalar or of a lane; 0 for other types.
    pub fn lane_bits(self) -> u32 {
        self.element().map_or(0, Scalar::bits)
    }

    pub const fn lanes(self) -> u32 {
        if let Self::Vector(_, lanes) = self { lanes as u32 } else { 1 }
    }

    /// The width of a whole scalar or vector; 0 for other types.
    pub fn bits(self) -> u32 {
        self.lane_bits() * self.lanes()
    }

    /// The bytes that a store of a scalar or vector writes.
    pub fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    /// The same shape with another element type.
    pub const fn with_element(self, element: Scalar) -> Self {
        if let Self::Vector(_, lanes) = self { Self::Vector(element, lanes) } else { Self::Scalar(element) }
    }

    /// The same shape with integers of another width.
    pub const fn with_int_bits(self, bits: u32) -> Self {
        self.with_element(Scalar::Int(bits as u16))
    }

    pub const fn is_int(self) -> bool {
        matches!(self, Self::Scalar(Scalar::Int(_)))
    }

    pub const fn is_float(self) -> bool {
        matches!(self, Self::Scalar(Scalar::Float(_)))
    }

    pub const fn is_ptr(self) -> bool {
        matches!(self, Self::Scalar(Scalar::Ptr(_)))
    }

    pub const fn is_vector(self) -> bool {
        matches!(self, Self::Vector(..))
    }
}

/// The low `bits` of `value` as a signed number.
pub const fn sign_extend(value: i64, bits: u32) -> i64 {
    if bits >= 64 || bits == 0 { value } else { value << (64 - bits) >> (64 - bits) }
}

/// The low `bits` of `value` as an unsigned number.
pub const fn zero_extend(value: i64, bits: u32) -> u64 {
    if bits >= 64 { value as u64 } else { value as u64 & ((1 << bits) - 1) }
}
