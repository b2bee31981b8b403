//! Splits the accesses that no instruction does, and expands block copies.

use super::BuildHexagon;
use hexweave_mir::context::OptLevel;
use hexweave_mir::ir::{Access, BinaryOp, Builder, CastOp, Inst, Intrinsic, Op, Scalar, Type, Value};
use hexweave_mir::machine::Opcode;
use smallvec::SmallVec;

/// A load or store, guarded or not, that can be repeated on a part of its bytes.
struct Pieces {
    access: Access,
    address: Value,
    guard: Option<Value>,
}

impl Pieces {
    fn at(&self, b: &mut Builder, offset: u32) -> (Access, Value) {
        let align_log2 = self.access.align_log2.min(offset.trailing_zeros() as u8);
        (Access { align_log2, ..self.access }, b.ptr_add_const(self.address, offset.into()))
    }

    fn load(&self, b: &mut Builder, offset: u32, ty: Type) -> Value {
        let (access, address) = self.at(b, offset);
        match self.guard {
            Some(guard) => b.emit(Op::LoadIf(access), ty, &[address, guard]),
            None => b.emit(Op::Load(access), ty, &[address]),
        }
    }

    fn store(&self, b: &mut Builder, offset: u32, value: Value) -> Value {
        let (access, address) = self.at(b, offset);
        match self.guard {
            Some(guard) => b.emit(Op::StoreIf(access), Type::Void, &[address, value, guard]),
            None => b.emit(Op::Store(access), Type::Void, &[address, value]),
        }
    }

    /// Loads an integer in naturally aligned parts.
    fn load_aligned(&self, b: &mut Builder, offset: u32, bytes: u32) -> Value {
        if bytes <= self.access.align() {
            return self.load(b, offset, Type::int(bytes * 8));
        }
        let halves = [offset, offset + bytes / 2].map(|offset| self.load_aligned(b, offset, bytes / 2));
        if bytes == 8 {
            return b.machine(Opcode::PAIR, Type::I64, &halves);
        }
        let [low, high] = halves.map(|half| b.resize(half, bytes * 8, false));
        let high = b.binary_const(BinaryOp::Shl, high, i64::from(bytes) * 4);
        b.binary(BinaryOp::Or, low, high)
    }

    /// Stores the low bytes of an integer in naturally aligned parts.
    fn store_aligned(&self, b: &mut Builder, offset: u32, bytes: u32, value: Value) -> Value {
        if bytes <= self.access.align() {
            let part = b.resize(value, bytes * 8, false);
            return self.store(b, offset, part);
        }
        let high = b.binary_const(BinaryOp::LShr, value, i64::from(bytes) * 4);
        let [low, high] = [value, high].map(|half| b.resize(half, 32, false));
        self.store_aligned(b, offset, bytes / 2, low);
        self.store_aligned(b, offset + bytes / 2, bytes / 2, high)
    }
}

/// Rewrites an access to an `i1`, to a vector pair, or to a scalar that is not naturally aligned.
pub(super) fn split_access(b: &mut Builder, inst: &Inst) -> Option<Value> {
    let stored = inst.op.is_store().then(|| inst.args[1]);
    let ty = stored.map_or(inst.ty, |value| b.dfg.ty(value));
    let guard = matches!(inst.op, Op::LoadIf(_) | Op::StoreIf(_)).then(|| inst.args[inst.args.len() - 1]);
    let pieces = Pieces { access: inst.op.access()?, address: inst.args[0], guard };
    if guard.is_some_and(|guard| b.dfg.ty(guard) != Type::I1) {
        return None;
    }
    let is_misaligned = matches!(ty.bits(), 16 | 32 | 64) && ty.lane_bits() > 1 && pieces.access.align() < ty.bytes();
    let vector = Type::int_vector(32, 32);
    Some(match stored {
        Some(value) if ty == Type::I1 => {
            let byte = b.resize(value, 8, false);
            pieces.store(b, 0, byte)
        }
        None if ty == Type::I1 => {
            let byte = pieces.load(b, 0, Type::I8);
            b.resize(byte, 1, false)
        }
        Some(value) if ty.bits() == 2048 => {
            let [low, high] = [0, 1].map(|half| half_of_vector_pair(b, value, half, vector));
            pieces.store(b, 0, low);
            pieces.store(b, 128, high)
        }
        None if ty.bits() == 2048 => {
            let halves = [0, 128].map(|offset| pieces.load(b, offset, vector));
            b.machine(Opcode::PAIR, ty, &halves)
        }
        Some(value) if is_misaligned => {
            let int = b.cast(CastOp::Bitcast, value, Type::int(ty.bits()));
            pieces.store_aligned(b, 0, ty.bytes(), int)
        }
        None if is_misaligned => {
            let int = pieces.load_aligned(b, 0, ty.bytes());
            b.cast(CastOp::Bitcast, int, ty)
        }
        _ => return None,
    })
}

pub(in crate::select) fn half_of_vector_pair(b: &mut Builder, pair: Value, half: i64, ty: Type) -> Value {
    let (lanes, index) = (b.cast(CastOp::Bitcast, pair, Type::Vector(Scalar::Int(1024), 2)), b.word(half));
    let lane = b.emit(Op::ExtractLane, Type::int(1024), &[lanes, index]);
    b.cast(CastOp::Bitcast, lane, ty)
}

/// The offsets and sizes of the widest aligned scalar accesses that cover a block.
pub(in crate::select) fn chunks(bytes: u32, align: u32) -> impl Iterator<Item = (u32, u32)> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        let size = (1 << (bytes - offset).checked_ilog2()?).min(align).min(8);
        offset += size;
        Some((offset - size, size))
    })
}

/// Expands `memcpy`, `memmove` or `memset` if it is short, and otherwise calls the library.
pub(super) fn expand_block(b: &mut Builder, inst: &Inst, level: OptLevel) -> Option<Value> {
    let (name, align_log2, volatile, most_chunks) = match inst.op {
        Op::Intrinsic(Intrinsic::MemCopy { to_align_log2, from_align_log2, volatile }) => {
            ("memcpy", to_align_log2.min(from_align_log2), volatile, 16)
        }
        Op::Intrinsic(Intrinsic::MemMove { to_align_log2, from_align_log2, volatile }) => {
            ("memmove", to_align_log2.min(from_align_log2), volatile, 6)
        }
        Op::Intrinsic(Intrinsic::MemSet { to_align_log2, volatile }) => ("memset", to_align_log2, volatile, 32),
        _ => return None,
    };
    let most_chunks = if level == OptLevel::Speed { most_chunks } else { 4 };
    let access = Access { align_log2, volatile, ..Access::default() };
    let bytes = b.dfg.as_const(inst.args[2]).and_then(|bytes| u32::try_from(bytes).ok());
    let Some(bytes) = bytes.filter(|&bytes| chunks(bytes, access.align()).nth(most_chunks).is_none()) else {
        let source = if name == "memset" { b.resize(inst.args[1], 32, false) } else { inst.args[1] };
        let bytes = b.resize(inst.args[2], 32, false);
        return Some(b.call_runtime(name, Type::Void, &[inst.args[0], source, bytes], true));
    };
    let [to, from] = [0, 1].map(|index| Pieces { access, address: inst.args[index], guard: None });
    let chunks: SmallVec<[_; 16]> = chunks(bytes, access.align()).collect();
    if name == "memset" {
        let fill = match b.dfg.as_const(inst.args[1]) {
            Some(byte) => b.int(Type::I64, i64::from_le_bytes([byte as u8; 8])),
            None => {
                let word = b.machine(crate::isa::op::S2_vsplatrb, Type::I32, &[inst.args[1]]);
                b.machine(Opcode::PAIR, Type::I64, &[word, word])
            }
        };
        for (offset, size) in chunks {
            let part = match b.dfg.as_const(fill) {
                Some(number) => b.int(Type::int(size * 8), number),
                None => b.resize(fill, size * 8, false),
            };
            to.store(b, offset, part);
        }
    } else {
        // Loads go ahead of stores: all of them for a move, and for a copy enough to fill both memory slots.
        for group in chunks.chunks(6) {
            let values: SmallVec<[_; 6]> =
                group.iter().map(|&(at, size)| from.load(b, at, Type::int(size * 8))).collect();
            for (&(offset, _), value) in group.iter().zip(values) {
                to.store(b, offset, value);
            }
        }
    }
    Some(b.dfg.undef(Type::I32))
}
