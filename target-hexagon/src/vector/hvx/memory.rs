//! Loads and stores on HVX.

use super::constant_vector;
use super::routing::{delta_control, delta_control_reversed};
use crate::isa::op::*;
use crate::vector::lowering::Lowering;
use crate::vector::memory::{Window, dense_stride, is_reversed};
use crate::vector::registers::{VECTOR, replicated};
use crate::vector::unit::{Outcome, Regs};
use hexweave_mir::ir::{BinaryOp, CastOp, Op, Type, Value};
use hexweave_mir::lanes::{BitOp, LaneStore, Node, StreamId};

const BYTES: u32 = 128;

/// The address of aligned vector number `index` of a window. In a partial trip, a vector that holds no byte of a
/// running lane gives way to the nearest that does.
fn vector_address(l: &mut Lowering, window: Window, index: u32) -> Value {
    let Some(active) = l.version.active_lanes else { return l.nth_piece_address(window, index) };
    let stream = l.stream(window.stream).clone();
    let size = dense_stride(&stream).unwrap_or(1);
    let (address, running) = (l.address_bits(stream.address), l.scalar_const(BinaryOp::Mul, active, size.into()));
    let mut byte = l.scalar_const(BinaryOp::Add, address, window.start + i64::from(index * BYTES));
    let last = if is_reversed(&stream) {
        let below = l.scalar(BinaryOp::Sub, address, running);
        let first = l.scalar_const(BinaryOp::Add, below, size.into());
        byte = l.scalar(BinaryOp::UMax, byte, first);
        l.scalar_const(BinaryOp::Add, address, i64::from(stream.extent) - 1)
    } else {
        let reach = l.scalar_const(BinaryOp::Add, running, i64::from(stream.extent) - i64::from(size) - 1);
        l.scalar(BinaryOp::Add, address, reach)
    };
    if index > 0 {
        byte = l.scalar(BinaryOp::UMin, byte, last);
    }
    let aligned = l.scalar_const(BinaryOp::And, byte, -i64::from(BYTES));
    l.program.emit(Op::Cast(CastOp::IntToPtr), Type::PTR32, &[aligned])
}

fn aligned_vector(l: &mut Lowering, window: Window, index: u32) -> Value {
    let address = vector_address(l, window, index);
    let vector = l.read(window.stream, address, VECTOR, BYTES);
    if window.skew.is_some() {
        return vector;
    }
    let (next, by) = (vector_address(l, window, index + 1), l.low_address_bits(window, 0));
    let next = l.read(window.stream, next, VECTOR, BYTES);
    l.op(V6_valignb, &[next, vector, by])
}

/// The 128 bytes from a byte of a window on.
fn bytes_at(l: &mut Lowering, window: Window, byte: u32) -> Value {
    if window.skew.is_none() && l.version.active_lanes.is_none() {
        let start = window.start + i64::from(byte);
        if byte + BYTES > window.len {
            return aligned_vector(l, Window { start, len: window.len - byte, ..window }, 0);
        }
        let address = l.offset_address(l.stream(window.stream).address, start);
        return l.read(window.stream, address, VECTOR, 1);
    }
    let at = window.skew.unwrap_or(0) + byte;
    let low = aligned_vector(l, window, at / BYTES);
    let (opcode, by) = match at % BYTES {
        0 => return low,
        by @ ..8 => (V6_valignbi, by),
        by @ 121.. => (V6_vlalignbi, BYTES - by),
        by => (V6_valignb, by),
    };
    let (high, by) = (aligned_vector(l, window, at / BYTES + 1), l.word(by));
    l.op(opcode, &[high, low, by])
}

fn reverse(l: &mut Lowering, regs: &[Value], bits: u32) -> Regs {
    let control = l.program.int(VECTOR, replicated((BYTES - bits / 8).into(), 8));
    regs.iter().rev().map(|&vector| l.op(V6_vdelta, &[vector, control])).collect()
}

/// The even and the odd elements of `bytes` each, from registers in memory order.
fn deal(l: &mut Lowering, regs: &[Value], bytes: u32) -> (Regs, Regs) {
    let size = l.word(-i64::from(bytes));
    regs.chunks(2).map(|two| l.op_halves(V6_vdealvdd, &[two[1], two[0], size]).into()).unzip()
}

fn shuffle(l: &mut Lowering, even: &[Value], odd: &[Value], bytes: u32) -> Regs {
    let size = l.word(-i64::from(bytes));
    even.iter().zip(odd).flat_map(|(&even, &odd)| l.op_halves(V6_vshuffvdd, &[odd, even, size])).collect()
}

/// From memory order to the order that widening leaves.
fn unsort(l: &mut Lowering, regs: &[Value], bits: u32) -> Regs {
    if regs.len() == 1 {
        return regs.into();
    }
    let (even, odd) = deal(l, regs, bits.min(32) / 8);
    [even, odd].iter().flat_map(|regs| unsort(l, regs, bits.min(32))).collect()
}

fn sort(l: &mut Lowering, regs: &[Value], bits: u32) -> Regs {
    if regs.len() == 1 {
        return regs.into();
    }
    let (even, odd) = regs.split_at(regs.len() / 2);
    let (even, odd) = (sort(l, even, bits.min(32)), sort(l, odd, bits.min(32)));
    shuffle(l, &even, &odd, bits.min(32) / 8)
}

fn window(l: &Lowering, stream: StreamId) -> Outcome<Window> {
    dense_stride(l.stream(stream)).ok_or("accesses with this stride")?;
    Some(l.window(stream)).filter(|window| window.piece == BYTES).ok_or("accesses with this stride")
}

pub fn load(l: &mut Lowering, stream: StreamId, offset: u32, bits: u32) -> Outcome {
    let (window, count) = (window(l, stream)?, l.register_count(bits) as u32);
    let regs = if dense_stride(l.stream(stream)) == Some(3) {
        let control = delta_control(|to| (to % 4 < 3).then_some(to / 4 * 3 + to % 4)).ok_or("this shuffle")?;
        let control = constant_vector(l, &control);
        let spread = |index| {
            let bytes = bytes_at(l, window, offset + index * BYTES / 4 * 3);
            l.op(V6_vdelta, &[bytes, control])
        };
        (0..count).map(spread).collect()
    } else {
        let regs: Regs = (0..count).map(|index| bytes_at(l, window, offset + index * BYTES)).collect();
        if is_reversed(l.stream(stream)) { reverse(l, &regs, bits) } else { regs }
    };
    Ok(unsort(l, &regs, bits))
}

/// The low three bytes of each word of four registers, in three.
fn close_up(l: &mut Lowering, regs: &[Value]) -> Outcome {
    // With its 96 bytes at the bottom and rotated to the top, each register has an end to offer to either side.
    let control = delta_control_reversed(|to| (to < 96).then_some(to / 3 * 4 + to % 3)).ok_or("this shuffle")?;
    let control = constant_vector(l, &control);
    let packed: Regs = regs.iter().map(|&vector| l.op(V6_vrdelta, &[vector, control])).collect();
    let each = |index: usize| {
        let (full, by) = (l.word(96), l.word(32 * (index as u32 + 1)));
        let top = l.op(V6_vror, &[packed[index], full]);
        l.op(V6_valignb, &[packed[index + 1], top, by])
    };
    Ok((0..3).map(each).collect())
}

fn in_memory_order(l: &mut Lowering, stream: StreamId, regs: &[Value], bits: u32) -> Outcome {
    let regs = sort(l, regs, bits);
    match dense_stride(l.stream(stream)) {
        Some(3) => close_up(l, &regs),
        _ if is_reversed(l.stream(stream)) => Ok(reverse(l, &regs, bits)),
        _ => Ok(regs),
    }
}

pub fn store(l: &mut Lowering, store: &LaneStore) -> Outcome<()> {
    let (stream, window) = (store.stream, window(l, store.stream)?);
    let (regs, bits) = l.joined_fields(stream, &store.fields)?.ok_or("stores with gaps")?;
    let data = in_memory_order(l, stream, &regs, bits)?;
    let masks = [store.mask, l.active_mask()];
    let Some(mask) = masks.into_iter().flatten().reduce(|a, b| l.graph.add(Node::Logic(BitOp::And, a, b))) else {
        for (&vector, index) in data.iter().zip(0..) {
            let address = l.offset_address(l.stream(stream).address, window.start + i64::from(index * BYTES));
            l.write(stream, address, vector, if window.skew == Some(0) { BYTES } else { 1 }, None);
        }
        return Ok(());
    };

    // Only aligned stores take a mask, so the data and the mask move to the alignment of the address.
    let (ones, zeros) = (l.graph.constant(-1), l.graph.constant(0));
    let marks = l.graph.add(Node::Select(mask, ones, zeros));
    let marks = l.value(marks, bits.min(32))?.repeat(bits.div_ceil(32) as usize);
    let marks = in_memory_order(l, stream, &marks, bits)?;
    let (nothing, every_bit, by) = (l.program.int(VECTOR, 0), l.word(-1), l.low_address_bits(window, 0));
    let is_aligned = window.skew == Some(0);
    for index in 0..data.len() + usize::from(!is_aligned) {
        let moved = |l: &mut Lowering, regs: &[Value], outside: Value| {
            let [high, low] = [index, index.wrapping_sub(1)].map(|index| regs.get(index).copied().unwrap_or(outside));
            if is_aligned { high } else { l.op(V6_vlalignb, &[high, low, by]) }
        };
        let (vector, marks) = (moved(l, &data, data[index.min(data.len() - 1)]), moved(l, &marks, nothing));
        let (mask, address) = (l.op(V6_vandvrt, &[marks, every_bit]), vector_address(l, window, index as u32));
        l.write(stream, address, vector, BYTES, Some(mask));
    }
    Ok(())
}
