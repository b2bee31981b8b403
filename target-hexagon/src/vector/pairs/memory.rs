//! Loads and stores on the scalar core.

use super::Pairs;
use crate::isa::op::*;
use crate::vector::lowering::Lowering;
use crate::vector::memory::{Window, dense_stride, is_reversed};
use crate::vector::unit::{Outcome, Regs, Unit};
use hexweave_mir::ir::{BinaryOp, Type, Value};
use hexweave_mir::lanes::{Field, LaneStore, Node, NodeId, StreamId};

/// The others are left to masks and branches.
const ALIGNMENT_PREDICATES: usize = 3;

/// A stream of whole words is always aligned for reading word by word.
fn window(l: &Lowering, stream: StreamId) -> Window {
    let window = l.window(stream);
    let in_words = Window { piece: 4, skew: Some(0), ..window };
    match window.skew {
        None if l.stream(stream).access.align() >= 4 => in_words,
        _ if window.piece < 4 => Window { skew: None, ..in_words },
        _ => window,
    }
}

/// Word number `index` of the window's aligned pieces, or of the window itself if its alignment is unknown.
fn word(l: &mut Lowering, window: Window, index: u32) -> Value {
    let (ty, per_piece) = (Type::int(window.piece * 8), window.piece / 4);
    let read = |l: &mut Lowering, index| {
        let address = l.nth_piece_address(window, index);
        l.read(window.stream, address, ty, window.piece)
    };
    let mut piece = read(l, index / per_piece);
    if window.skew.is_none() {
        let next = read(l, index / per_piece + 1);
        piece = realign(l, window, piece, next);
    }
    if per_piece == 2 { l.halves(piece)[index as usize % 2] } else { piece }
}

fn realign(l: &mut Lowering, window: Window, low: Value, high: Value) -> Value {
    let address = l.low_address_bits(window, 0);
    if window.piece == 8 {
        let predicate = l.op(C2_tfrrp, &[address]);
        let is_held = l.alignment_predicates.contains(&predicate);
        if is_held || !l.is_invariant(predicate) || l.alignment_predicates.len() < ALIGNMENT_PREDICATES {
            l.alignment_predicates.extend((!is_held && l.is_invariant(predicate)).then_some(predicate));
            return l.op(S2_valignrb, &[high, low, predicate]);
        }
    }
    let bytes = l.scalar_const(BinaryOp::And, address, i64::from(window.piece) - 1);
    let down = l.scalar_const(BinaryOp::Shl, bytes, 3);
    if window.piece == 4 {
        let both = l.pair(low, high);
        return l.op_halves(S2_lsr_r_p, &[both, down])[0];
    }
    // The amount 64 counts as -64, which shifts everything out too.
    let (width, low) = (l.word(64), l.op(S2_lsr_r_p, &[low, down]));
    let up = l.scalar(BinaryOp::Sub, width, down);
    l.op(S2_lsl_r_p_or, &[low, high, up])
}

/// The two words from a byte of a window on.
fn words_at(l: &mut Lowering, window: Window, byte: u32) -> [Value; 2] {
    let at = window.skew.unwrap_or(0) + byte;
    if at.is_multiple_of(4) {
        return [word(l, window, at / 4), word(l, window, at / 4 + 1)];
    }
    let words = [0, 1, 2, 3].map(|index| word(l, window, at / 8 * 2 + index));
    let (low, high, by) = (l.pair_of(&words[..2]), l.pair_of(&words[2..]), l.word(at % 8));
    l.op_halves(S2_valignib, &[high, low, by])
}

fn reverse(l: &mut Lowering, words: &[Value], bits: u32) -> Regs {
    let backwards: Regs = words.chunks(bits.div_ceil(32) as usize).rev().flatten().copied().collect();
    match bits {
        8 => l.map(A2_swiz, &backwards, &backwards),
        16 => l.map(A2_combine_lh, &backwards, &backwards),
        _ => backwards,
    }
}

/// One scalar load for each lane, into lanes of `bits`, which is at least 16.
fn gather(l: &mut Lowering, stream: StreamId, offset: u32, (own, signed): (u32, bool), bits: u32) -> Regs {
    let mut scalars = Regs::new();
    for lane in 0..l.version.lanes {
        let address = l.lane_address(stream, lane, offset);
        let value = l.read(stream, address, Type::int(own), own / 8);
        scalars.push(l.resize_scalar(value, bits.max(32), signed));
    }
    match bits {
        16 => scalars.chunks(2).map(|lanes| l.op(A2_combine_ll, &[lanes[1], lanes[0]])).collect(),
        32 => scalars,
        _ => scalars.iter().flat_map(|&lane| l.halves(lane)).collect(),
    }
}

pub fn load(l: &mut Lowering, stream: StreamId, offset: u32, bits: u32) -> Outcome {
    let Some(size) = dense_stride(l.stream(stream)) else {
        return Ok(gather(l, stream, offset, (bits, false), bits));
    };
    let (window, count) = (window(l, stream), l.register_count(bits));
    if size == 3 {
        // Each lane is the word that starts at its first byte.
        let lane = |l: &mut Lowering, at: u32| match (window.skew.unwrap_or(0) + at) % 8 {
            5..8 if at >= 4 => words_at(l, window, at - 4)[1],
            _ => words_at(l, window, at)[0],
        };
        return Ok((0..l.version.lanes).map(|index| lane(l, offset + 3 * index)).collect());
    }
    let mut words: Regs =
        (0..count.div_ceil(2) as u32).flat_map(|pair| words_at(l, window, offset + 8 * pair)).collect();
    words.truncate(count);
    Ok(if is_reversed(l.stream(stream)) { reverse(l, &words, bits) } else { words })
}

pub fn load_directly(l: &mut Lowering, load: NodeId, bits: u32) -> Outcome<Option<Regs>> {
    let Node::Load { stream, offset, bits: own, signed } = l.graph[load] else { return Ok(None) };
    if l.lane_bits_in_memory(stream).is_none_or(|lane_bits| lane_bits < own) {
        let regs = gather(l, stream, offset, (own, signed), bits.max(16));
        return l.resize(regs, bits.max(16), bits, l.graph.bounds(load)).map(Some);
    }
    if (bits, dense_stride(l.stream(stream)), is_reversed(l.stream(stream))) != (16, Some(1), false) {
        return Ok(None);
    }
    if window(l, stream).skew.is_none_or(|skew| !(skew + offset).is_multiple_of(4)) {
        return Ok(None);
    }
    l.relevant.widening_loads = true;
    if !l.tactics.widening_loads {
        return Ok(None);
    }
    // Selection makes one instruction of a word's load and its only widening.
    let lanes = l.version.lanes;
    let each = |lane| {
        let address = l.lane_address(stream, lane, offset);
        l.read(stream, address, Type::I32, 4)
    };
    let words: Regs = (0..lanes).step_by(4).map(each).collect();
    Pairs.widen(l, &words, 8, signed).map(Some)
}

pub fn store(l: &mut Lowering, store: &LaneStore) -> Outcome<()> {
    let stream = store.stream;
    if store.mask.is_some() {
        return Err("masked stores");
    }
    let is_dense = dense_stride(l.stream(stream)).is_some();
    let piece = match is_dense.then(|| window(l, stream)) {
        Some(Window { skew: Some(0), piece, .. }) => Some(piece),
        Some(Window { skew: Some(4), .. }) => Some(4),
        Some(_) => None,
        None => l.lane_bits_in_memory(stream).map(|bits| bits / 8).filter(|&bytes| bytes * 8 >= l.base),
    };
    let joined = if piece.is_some() { l.joined_fields(stream, &store.fields)? } else { None };
    let (Some(piece), Some((words, bits))) = (piece, joined) else {
        return store.fields.iter().try_for_each(|&field| scatter(l, stream, field));
    };
    if !is_dense {
        write_lanes(l, stream, Field { offset: 0, bits, ..store.fields[0] }, &words, bits);
        return Ok(());
    }
    let words = if is_reversed(l.stream(stream)) { reverse(l, &words, bits) } else { words };
    let start = l.window(stream).start;
    for (words, index) in words.chunks(piece as usize / 4).zip(0..) {
        let value = if piece == 8 { l.pair_of(words) } else { words[0] };
        let address = l.offset_address(l.stream(stream).address, start + i64::from(index * piece));
        l.write(stream, address, value, piece, None);
    }
    Ok(())
}

/// One scalar store for each lane.
fn scatter(l: &mut Lowering, stream: StreamId, field: Field) -> Outcome<()> {
    let saturates = matches!(l.graph[field.value], Node::Clamp(..));
    let natural = if saturates { 8 } else { l.home_bits(field.value).min(16) };
    let width = natural.max(field.bits).max(l.base);
    let words = l.value(field.value, width)?;
    write_lanes(l, stream, field, &words, width);
    Ok(())
}

fn write_lanes(l: &mut Lowering, stream: StreamId, field: Field, words: &[Value], width: u32) {
    for lane in 0..l.version.lanes {
        let (index, shift) = ((lane * width / 32) as usize, lane * width % 32);
        let whole = match shift {
            0 if field.bits == 64 => l.pair_of(&words[index..][..2]),
            0 => words[index],
            _ => l.scalar_const(BinaryOp::LShr, words[index], shift.into()),
        };
        let (value, address) = (l.resize_scalar(whole, field.bits, false), l.lane_address(stream, lane, field.offset));
        l.write(stream, address, value, field.bits / 8, None);
    }
}
