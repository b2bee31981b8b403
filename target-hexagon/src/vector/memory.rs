//! Streams: reading a window of bytes in aligned pieces, and the fields within its lanes.
//!
//! Every piece that is read holds a byte that the source reads, so no load reaches another page.

use super::HVX;
use super::idioms::LaneField;
use super::lowering::Lowering;
use super::unit::{Narrowing, Outcome, Regs};
use hexweave_mir::ir::{Access, BinaryOp, CastOp, Op, Type, Value};
use hexweave_mir::lanes::{Field, LaneStride, Node, NodeId, Placement, Program, Stream, StreamId, VectorUnit};

/// The stride's size, if lanes lie close enough to be read as one run of bytes.
pub fn dense_stride(stream: &Stream) -> Option<u32> {
    let LaneStride::Bytes(stride) = stream.stride else { return None };
    Some(stride.unsigned_abs())
        .filter(|size| matches!(size, 1 | 2 | 4 | 8) || stride == 3 && stream.access.align() == 1)
}

pub fn is_reversed(stream: &Stream) -> bool {
    matches!(stream.stride, LaneStride::Bytes(stride) if stride < 0)
}

pub fn wanted_alignment(stream: &Stream, unit: VectorUnit, lanes: u32) -> u32 {
    match (dense_stride(stream), stream.stride) {
        (Some(size), _) => unit.bytes.min(1 << (size * lanes).trailing_zeros()),
        (None, LaneStride::Bytes(stride)) if stride == 0 || stride.unsigned_abs() % stream.extent != 0 => 1,
        _ if matches!(stream.extent, 2 | 4 | 8) && stream.extent > stream.access.align() => stream.extent,
        _ => 1,
    }
}

/// The bytes that a dense stream touches in one trip.
#[derive(Clone, Copy)]
pub struct Window {
    pub stream: StreamId,
    /// Where they start, from the stream's address.
    pub start: i64,
    pub len: u32,
    /// The size and alignment of the pieces that it is read in.
    pub piece: u32,
    /// How far into a piece it starts, if that is known.
    pub skew: Option<u32>,
}

impl Lowering<'_> {
    pub fn stream(&self, id: StreamId) -> &Stream {
        &self.kernel.streams[id]
    }

    pub fn window(&self, id: StreamId) -> Window {
        let (stream, lanes) = (self.stream(id), self.version.lanes);
        let span = (lanes - 1) * dense_stride(stream).expect("only a dense stream has a window");
        let start = if is_reversed(stream) { -i64::from(span) } else { 0 };
        let piece = wanted_alignment(stream, self.version.unit, lanes);
        let skew = match self.version.placements[id] {
            Placement::Past(bytes) => Some((i64::from(bytes) + start).rem_euclid(piece.into()) as u32),
            Placement::Unknown | Placement::Steady => None,
        };
        Window { stream: id, start, len: span + stream.extent, piece, skew }
    }

    /// The width of the lanes in which a stream is read whole.
    pub fn lane_bits_in_memory(&self, id: StreamId) -> Option<u32> {
        let stream = self.stream(id);
        let whole = wanted_alignment(stream, self.version.unit, self.version.lanes);
        let is_aligned = whole > 1 && self.version.placements[id] == Placement::Past(0);
        dense_stride(stream).map(u32::next_power_of_two).or(is_aligned.then_some(whole)).map(|bytes| bytes * 8)
    }

    fn locate(&self, load: NodeId) -> Option<LaneField> {
        let Node::Load { stream, offset, bits, signed } = self.graph[load] else { return None };
        let lane_bits = self.lane_bits_in_memory(stream).filter(|&lane_bits| lane_bits >= bits)?;
        let within = offset % dense_stride(self.stream(stream)).unwrap_or(lane_bits / 8);
        let within = if (within * 8).is_multiple_of(bits) { within } else { 0 };
        Some(LaneField { stream, offset: offset - within, lane_bits, bits, signed, index: within * 8 / bits })
    }

    pub fn as_field(&self, node: NodeId) -> Option<LaneField> {
        self.locate(self.graph.unassumed(node)).filter(|field| field.bits < field.lane_bits)
    }

    /// Whole lanes of a stream.
    pub fn lanes_of(&mut self, stream: StreamId, offset: u32, bits: u32) -> Outcome {
        if bits < self.base {
            return Err("lanes this narrow");
        }
        let outer = self.program.enter(self.stream(stream).section);
        let regs = self.unit.load(self, stream, offset, bits);
        self.program.enter(outer);
        regs
    }

    pub(super) fn load(&mut self, load: NodeId, bits: u32) -> Outcome {
        let field = self.locate(load).ok_or("loads with this stride")?;
        let mut regs = self.lanes_of(field.stream, field.offset, field.lane_bits)?;
        let (mut width, mut from) = (field.lane_bits, field.index * field.bits);
        while width > bits {
            let shift = if from >= width / 2 { width / 2 } else { 0 };
            regs = self
                .unit
                .narrow(self, &regs, width, Narrowing { shift, ..Narrowing::default() })
                .ok_or("truncation")?;
            (width, from) = (width / 2, from - shift);
        }
        let regs = if field.bits < width { self.extract(&regs, width, from, field.bits, field.signed)? } else { regs };
        self.resize(regs, width, bits, self.graph.bounds(load))
    }

    pub fn offset_address(&mut self, base: Value, bytes: i64) -> Value {
        let offset = self.word(bytes);
        if bytes == 0 { base } else { self.program.emit(Op::PtrAdd(1), Type::PTR32, &[base, offset]) }
    }

    pub fn address_bits(&mut self, address: Value) -> Value {
        self.program.emit(Op::Cast(CastOp::PtrToInt), Type::I32, &[address])
    }

    fn access(&self, stream: StreamId, align: u32) -> Access {
        Access { align_log2: align.trailing_zeros() as u8, ..self.stream(stream).access }
    }

    pub fn read(&mut self, stream: StreamId, address: Value, ty: Type, align: u32) -> Value {
        self.program.emit(Op::Load(self.access(stream, align)), ty, &[address])
    }

    pub fn write(&mut self, stream: StreamId, address: Value, value: Value, align: u32, mask: Option<Value>) {
        let access = self.access(stream, align);
        match mask {
            Some(mask) => self.program.emit(Op::StoreIf(access), Type::Void, &[address, value, mask]),
            None => self.program.emit(Op::Store(access), Type::Void, &[address, value]),
        };
    }

    /// A number whose low bits are those of the address of a window's byte in every trip.
    pub fn low_address_bits(&mut self, window: Window, byte: i64) -> Value {
        let stream = self.stream(window.stream);
        let (skew, address) = (stream.skew, stream.address);
        let is_steady = self.version.placements[window.stream] == Placement::Steady
            && window.piece == wanted_alignment(stream, self.version.unit, self.version.lanes);
        let bits = match window.skew {
            Some(skew) => return self.word(i64::from(skew) + byte),
            None if is_steady => skew,
            None => self.address_bits(address),
        };
        match (window.start + byte) % i64::from(window.piece) {
            0 => bits,
            offset => self.scalar_const(BinaryOp::Add, bits, offset),
        }
    }

    /// The address of the aligned piece that holds a byte of a window.
    pub fn piece_address(&mut self, window: Window, byte: i64) -> Value {
        let address = self.stream(window.stream).address;
        if let Some(skew) = window.skew {
            return self
                .offset_address(address, window.start + byte - (i64::from(skew) + byte) % i64::from(window.piece));
        }
        let bits = self.low_address_bits(window, byte);
        let within = self.scalar_const(BinaryOp::And, bits, i64::from(window.piece) - 1);
        let from = self.word(window.start + byte);
        let offset = self.scalar(BinaryOp::Sub, from, within);
        self.program.emit(Op::PtrAdd(1), Type::PTR32, &[address, offset])
    }

    /// The address of aligned piece number `index` of those that a window overlaps; past them, of the last.
    pub fn nth_piece_address(&mut self, window: Window, index: u32) -> Value {
        if index >= (window.skew.unwrap_or(0) + window.len).div_ceil(window.piece) {
            return self.piece_address(window, i64::from(window.len) - 1);
        }
        let first = self.piece_address(window, 0);
        self.offset_address(first, i64::from(index * window.piece))
    }

    /// The address of one lane's part of a stream.
    pub fn lane_address(&mut self, id: StreamId, lane: u32, offset: u32) -> Value {
        let Stream { address, stride, .. } = *self.stream(id);
        match stride {
            LaneStride::Bytes(stride) => {
                self.offset_address(address, i64::from(stride) * i64::from(lane) + i64::from(offset))
            }
            LaneStride::Variable(_) if lane == 0 => self.offset_address(address, offset.into()),
            LaneStride::Variable(stride) => {
                let start = self.program.emit(Op::PtrAdd(lane), Type::PTR32, &[address, stride]);
                self.offset_address(start, offset.into())
            }
        }
    }

    /// Whole lanes of a stream from fields that fill them, if they do.
    pub fn joined_fields(&mut self, id: StreamId, fields: &[Field]) -> Outcome<Option<(Regs, u32)>> {
        let size = dense_stride(self.stream(id)).unwrap_or(self.stream(id).extent);
        let bits = fields[0].bits;
        let is_regular =
            fields.iter().zip(0..).all(|(field, index)| field.bits == bits && field.offset * 8 == index * bits);
        let is_padded = size == 3 && self.version.unit == HVX;
        if !is_regular || fields.len() as u32 * bits != size * 8 || !size.is_power_of_two() && !is_padded || size > 8 {
            return Ok(None);
        }
        let values: Vec<NodeId> = fields.iter().chain(is_padded.then(|| &fields[2])).map(|field| field.value).collect();
        let width = size.next_power_of_two() * 8;
        Ok(Some((self.join_fields(&values, bits, width)?, width)))
    }

    /// Lanes of `width` whose low bits are these fields of `bits` each.
    fn join_fields(&mut self, fields: &[NodeId], bits: u32, width: u32) -> Outcome {
        let &[low, high, ..] = fields else { return self.value(fields[0], width) };
        let (lows, highs) = fields.split_at(fields.len() / 2);
        let half = lows.len() as u32 * bits;
        let is_wide = |l: &Self, field: NodeId| {
            l.home_bits(field) >= width
                && !l.graph.is_uniform(field)
                && !matches!(l.graph[field], Node::Clamp(..) | Node::Load { .. })
        };
        if half >= self.base && width == 2 * half && (half == 32 || !fields.iter().all(|&field| is_wide(self, field))) {
            let (low, high) = (self.join_fields(lows, bits, half)?, self.join_fields(highs, bits, half)?);
            return self.unit.join(self, &low, &high, half);
        }
        let above = |l: &Self, field| match l.graph[l.graph.unassumed(l.graph.low_bits_of(field, bits))] {
            Node::Shr(inner, amount) if amount == bits && 2 * bits == width => Some(inner),
            _ => None,
        };
        if let (2, Some(low), Some(high)) = (fields.len(), above(self, low), above(self, high)) {
            let (low, high) = (self.value(low, width)?, self.value(high, width)?);
            return Ok(self.unit.interleave(self, &low, &high, bits, true));
        }
        let (low, high) = (self.join_fields(lows, bits, width)?, self.join_fields(highs, bits, width)?);
        Ok(self.unit.interleave(self, &low, &high, half, false))
    }

    /// Whether a scalar is the same in every trip.
    pub fn is_invariant(&self, value: Value) -> bool {
        self.program.section_of(value) == Program::setup()
    }
}
