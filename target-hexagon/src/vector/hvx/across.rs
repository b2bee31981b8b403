//! Operations on HVX in which a lane needs other lanes.

use super::routing::delta_control;
use super::{Hvx, constant_vector, residue_of};
use crate::isa::op::*;
use crate::vector::lowering::Lowering;
use crate::vector::memory::Window;
use crate::vector::registers::VECTOR;
use crate::vector::unit::{LaneOp, Outcome, Regs, Unit};
use hexweave_mir::ir::{BinaryOp, Value};
use hexweave_mir::lanes::{BitOp, Node, NodeId, Program, StreamId};

/// From register order to the order of the lanes' remainders, and back.
fn by_residue(regs: &[Value]) -> Regs {
    (0..regs.len()).map(|index| regs[residue_of(index, regs.len())]).collect()
}

/// `vector` moved up by some bytes, with the top of `below` coming in.
fn moved_up(l: &mut Lowering, vector: Value, below: Value, bytes: u32) -> Value {
    let by = l.word(bytes);
    l.op(if bytes < 8 { V6_vlalignbi } else { V6_vlalignb }, &[vector, below, by])
}

pub fn previous(l: &mut Lowering, a: &[Value], start: Value, bits: u32) -> Outcome {
    if bits == 64 {
        return Err("lanes of 64 bits");
    }
    let (mut regs, before) = (by_residue(a), l.carried(start));
    regs.rotate_right(1);
    l.carry(before, regs[0]);
    regs[0] = moved_up(l, regs[0], before, bits / 8);
    Ok(by_residue(&regs))
}

pub fn sum_before(l: &mut Lowering, a: &[Value], start: Value, bits: u32) -> Outcome {
    let add = |l: &mut Lowering, a, b| l.combine(LaneOp::Add, bits, &[a], &[b]).map(|regs| regs[0]);
    // First within each group of neighbours that the registers share out, then across the groups.
    let mut running = by_residue(a);
    for index in 1..running.len() {
        running[index] = add(l, running[index - 1], running[index])?;
    }
    let (groups, zero, bytes) = (running[running.len() - 1], l.program.int(VECTOR, 0), bits as usize / 8);
    let mut up_to = groups;
    for distance in (bytes.ilog2()..7).map(|log| 1 << log) {
        let earlier = moved_up(l, up_to, zero, distance);
        up_to = add(l, up_to, earlier)?;
    }
    let control = delta_control(|to| Some(128 - bytes + to % bytes)).ok_or("this shuffle")?;
    let (control, so_far) = (constant_vector(l, &control), l.carried(start));
    let total = l.op(V6_vdelta, &[up_to, control]);
    let next = add(l, so_far, total)?;
    l.carry(so_far, next);

    let less_own = l.combine(LaneOp::Sub, bits, &[so_far], &[groups])?[0];
    let first = add(l, up_to, less_own)?;
    let others = running[..running.len() - 1].iter().map(|&within| add(l, first, within)).collect::<Outcome>()?;
    Ok(by_residue(&[first].into_iter().chain(others).collect::<Regs>()))
}

pub fn last_lane(l: &mut Lowering, node: NodeId) -> Outcome<Value> {
    let (bits, lanes) = (l.exact_bits(node).min(32), l.version.lanes);
    let count = l.register_count(bits);
    let active = l.version.active_lanes.unwrap_or_else(|| l.word(lanes));
    let last = l.scalar_const(BinaryOp::Add, active, -1);
    let mut regs = l.value(node, bits)?;
    if l.version.active_lanes.is_some() && count > 1 {
        let bounds = hexweave_mir::lanes::Bounds::new(0, i128::from(lanes) - 1);
        let (wanted, lane, zero) =
            (l.graph.leaf(Node::Uniform(last), bounds, Program::setup()), l.lane(), l.graph.constant(0));
        let is_last = l.graph.add(Node::Equal(lane, wanted));
        let only = l.graph.add(Node::Select(is_last, node, zero));
        regs = l.value(only, bits)?;
        l.program.enter(l.program.finish());
        for index in 1..count {
            regs[index] = l.combine(LaneOp::Bits(BitOp::Or), bits, &[regs[index - 1]], &[regs[index]])?[0];
        }
    }
    l.program.enter(l.program.finish());
    let place = l.scalar_const(BinaryOp::LShr, last, count.ilog2().into());
    let byte = l.scalar_const(BinaryOp::Mul, place, (bits / 8).into());
    let (word, within) = (l.op(V6_extractw, &[regs[count - 1], byte]), l.scalar_const(BinaryOp::And, byte, 3));
    let down = l.scalar_const(BinaryOp::Shl, within, 3);
    let lane = l.scalar(BinaryOp::LShr, word, down);
    let lane = l.resize_scalar(lane, bits, true);
    Ok(l.resize_scalar(lane, 32, l.fits(node, bits, true)))
}

/// A table in vectors, each holding one byte of 128 entries in the order that `vlut32` wants.
fn table_vectors(l: &mut Lowering, table: StreamId, bytes: u32, byte: u32) -> Regs {
    let outer = l.program.enter(Program::setup());
    let window = Window { stream: table, start: 0, len: l.stream(table).extent, piece: 128, skew: None };
    let (by, size) = (l.low_address_bits(window, 0), l.word(-1));
    let vector = |l: &mut Lowering, index: u32| {
        let [low, high] = [index, index + 1].map(|index| {
            let address = l.nth_piece_address(window, index);
            l.read(table, address, VECTOR, 128)
        });
        l.op(V6_valignb, &[high, low, by])
    };
    let each = |part: u32| {
        let mut entries = vector(l, part * bytes);
        if bytes == 2 {
            let high = vector(l, 2 * part + 1);
            entries = l.op_halves(V6_vdealvdd, &[high, entries, size])[byte as usize];
        }
        l.op(V6_vshuffb, &[entries])
    };
    let vectors = (0..window.len.div_ceil(128 * bytes)).map(each).collect();
    l.program.enter(outer);
    vectors
}

pub fn look_up(l: &mut Lowering, table: StreamId, index: NodeId, bits: u32) -> Outcome {
    if bits > 16 || !l.fits(index, 8, false) {
        return Err("look-ups in a table of this size");
    }
    let (indices, last) = (l.value(index, l.base)?, l.graph.bounds(index).high as usize);
    // Each instruction finds the indices of one block of 32, and leaves zero elsewhere.
    let plane = |l: &mut Lowering, byte: u32| -> Regs {
        let vectors = table_vectors(l, table, bits / 8, byte);
        let each = |&indices: &Value| {
            let zero = l.word(0);
            let first = l.op(V6_vlutvvb, &[indices, vectors[0], zero]);
            (1..=last / 32).fold(first, |found, block| {
                let number = l.word(block as u32);
                l.op(V6_vlutvvb_oracc, &[found, indices, vectors[block / 4], number])
            })
        };
        indices.iter().map(each).collect()
    };
    let low = plane(l, 0);
    let entries = match (bits, l.base) {
        (8, _) => low,
        (_, 8) => {
            return {
                let high = plane(l, 1);
                Hvx.join(l, &low, &high, 8)
            };
        }
        _ => {
            let high = plane(l, 1);
            Hvx.interleave(l, &low, &high, 8, false)
        }
    };
    if bits < l.base { l.extract(&entries, l.base, 0, bits, false) } else { Ok(entries) }
}
