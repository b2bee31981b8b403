//! Reductions on HVX. A partial register is a vector, and all of a loop's leave the vector unit together.

use super::products::widening_operands;
use crate::isa::op::*;
use crate::vector::lowering::Lowering;
use crate::vector::reductions::{Fold, Totals};
use crate::vector::registers::{VECTOR, VECTOR_PAIR};
use crate::vector::unit::{LaneOp, Outcome, Regs, Shift};
use hexweave_mir::ir::{Access, BinaryOp, Op, Type, Value};
use hexweave_mir::lanes::{Node, NodeId, ReductionKind};
use hexweave_mir::machine::Opcode;

/// The shift of each part of a sum of 64 bits.
const WIDE_PARTS: [i64; 3] = [0, 16, 32];

/// The plain and the accumulating instruction that add up a term's lanes, the type of their total, and their
/// operands. Without instructions, the lanes are words to add.
fn adder(l: &mut Lowering, term: NodeId) -> Outcome<(Option<[Opcode; 2]>, Type, Regs, Regs)> {
    if let Node::Mul(a, b) = l.graph[l.graph.unassumed(term)] {
        let of_bytes = [
            ([V6_vrmpyubv, V6_vrmpyubv_acc], [false, false]),
            ([V6_vrmpybusv, V6_vrmpybusv_acc], [false, true]),
            ([V6_vrmpybv, V6_vrmpybv_acc], [true, true]),
        ];
        for (forms, signs) in of_bytes {
            if let Some((a, b)) = l.ordered_factors(a, b, 8, signs).filter(|_| l.base == 8) {
                return Ok((Some(forms), VECTOR, l.value(a, 8)?, l.value(b, 8)?));
            }
        }
        if let Some((forms, a, b)) = widening_operands(l, a, b, 16)? {
            return Ok((Some(forms), VECTOR_PAIR, a, b));
        }
    }
    let ones = l.word(0x0101_0101);
    let (forms, bits, ones) = match l.base {
        8 if l.fits(term, 8, false) => (Some([V6_vrmpyub, V6_vrmpyub_acc]), 8, ones),
        8 if l.fits(term, 8, true) => (Some([V6_vrmpybv, V6_vrmpybv_acc]), 8, l.constant(1, 8)?[0]),
        8 | 16 if l.fits(term, 16, true) => (Some([V6_vdmpyhb, V6_vdmpyhb_acc]), 16, ones),
        _ => (None, 32, ones),
    };
    let regs = l.value(term, bits)?;
    let ones = [ones].repeat(regs.len()).into();
    Ok((forms, VECTOR, regs, ones))
}

/// A sum of 64 bits over terms of 32. Each lane keeps its low word and counts what leaves it, and the partial
/// register holds, in turn, the three parts that [`WIDE_PARTS`] names.
fn wide_sum(l: &mut Lowering, terms: &[(NodeId, i128)]) -> Outcome<Value> {
    let (zero, sign) = (l.program.int(VECTOR, 0), l.word(31));
    let (starts, minus_one) = ([l.carried(zero), l.carried(zero)], l.program.int(VECTOR, -1));
    let [mut low, mut high] = starts;
    for &(term, factor) in terms {
        let term = l.graph.sum(&[(term, factor)], 0);
        let signed = l.graph.bounds(term).signedness_in(32).ok_or("sums of terms of 64 bits")?;
        for vector in l.value(term, 32)? {
            low = l.op(V6_vaddw, &[low, vector]);
            let carries = l.op(V6_vgtuw, &[vector, low]);
            high = l.op(V6_vsubwq, &[carries, high, minus_one]);
            if signed {
                high = l.op(V6_vasrw_acc, &[high, vector, sign]);
            }
        }
    }
    l.carry(starts[0], low);
    l.carry(starts[1], high);
    l.program.enter(l.program.finish());
    let [bottom, middle] = l.op_halves(V6_vzh, &[low]);
    let add = Fold { op: LaneOp::Add, bits: 32, signed: true, neutral: 0 };
    gather_results(l, add, &[bottom, middle, high])
}

pub fn sum(l: &mut Lowering, terms: &[(NodeId, i128)], bits: u32) -> Outcome<Value> {
    if bits > 32 {
        return wide_sum(l, terms);
    }
    let (mut totals, nothing) = (Totals::new(), l.program.int(VECTOR, 0));
    for &(term, factor) in terms {
        let (forms, ty, a, b) = adder(l, term)?;
        let zero = if ty == VECTOR { nothing } else { l.pair(nothing, nothing) };

        for (a, b) in a.into_iter().zip(b) {
            totals.update(l, (ty, factor), zero, |l, total| match forms {
                Some(forms) => l.add_into(forms, total, a, b),
                None => l.op(V6_vaddw, &[total, a]),
            });
        }
    }
    totals.close(l);
    let mut result: Option<Regs> = None;
    for total in &totals.entries {
        let mut part = total.now;
        if total.kind == VECTOR_PAIR {
            let halves = l.halves(part);
            part = l.op(V6_vaddw, &halves);
        }
        if total.factor != 1 {
            let factor = l.constant(total.factor, 32)?[0];
            let high = l.op(V6_vmpyieoh, &[part, factor]);
            part = l.op(V6_vmpyiewuh_acc, &[high, part, factor]);
        }
        result = Some(l.add_to(result, [part][..].into(), 32)?);
    }
    Ok(result.map_or(nothing, |regs| regs[0]))
}

/// One vector whose word `i` is the reduction of `partials[i]`, in its low lane.
fn gather_results(l: &mut Lowering, Fold { op, bits, .. }: Fold, partials: &[Value]) -> Outcome<Value> {
    let combine = |l: &mut Lowering, a, b| l.combine(op, bits, &[a], &[b]).map(|regs| regs[0]);
    let (mut vectors, mut bytes): (Regs, u32) = (partials.into(), 4);
    while vectors.len() > 1 {
        let size = l.word(-i64::from(bytes));
        let merge = |two: &[Value]| {
            let [low, high] = l.op_halves(V6_vshuffvdd, &[two[two.len() - 1], two[0], size]);
            combine(l, low, high)
        };
        vectors = vectors.chunks(2).map(merge).collect::<Outcome>()?;
        bytes *= 2;
    }
    let mut vector = vectors[0];
    for distance in [64, 32, 16, 8, 4].into_iter().filter(|&distance| distance >= bytes) {
        let by = l.word(distance);
        let turned = l.op(V6_vror, &[vector, by]);
        vector = combine(l, vector, turned)?;
    }
    for distance in [16, 8].into_iter().filter(|&distance| distance >= bits) {
        let upper = l.shift_const(Shift::Logical, 32, &[vector], distance)?[0];
        vector = combine(l, vector, upper)?;
    }
    Ok(vector)
}

/// Stores a vector for scalar loads, and gives its address. `vextract` would drain the vector pipeline for each.
fn on_stack(l: &mut Lowering, vector: Value) -> Value {
    // A roomy slot holds an aligned vector without realigning the whole frame.
    let room = l.word(2 * VECTOR.bytes());
    let slot = l.program.emit(Op::Alloca { align_log2: 3 }, Type::PTR32, &[room]);
    let (address, zero) = (l.address_bits(slot), l.word(0));
    let distance = l.scalar(BinaryOp::Sub, zero, address);
    let distance = l.scalar_const(BinaryOp::And, distance, i64::from(VECTOR.bytes()) - 1);
    let start = l.program.emit(Op::PtrAdd(1), Type::PTR32, &[slot, distance]);
    l.program.emit(Op::Store(Access::aligned(VECTOR.bytes())), Type::Void, &[start, vector]);
    start
}

fn words_of(l: &mut Lowering, vector: Value, count: usize) -> Vec<Value> {
    let start = on_stack(l, vector);
    let each = |index| {
        let address = l.offset_address(start, 4 * index as i64);
        l.program.emit(Op::Load(Access::aligned(4)), Type::I32, &[address])
    };
    (0..count).map(each).collect()
}

pub fn finish(l: &mut Lowering, partials: &[Value]) -> Vec<Value> {
    const WORDS: usize = 32;
    let folds: Vec<Fold> = l.kernel.reductions.iter().map(|&reduction| l.fold_of(reduction)).collect();
    let key = |index: usize| -> (LaneOp, u32) { (folds[index].op, folds[index].bits) };
    let mut results: Vec<Option<Value>> = vec![None; partials.len()];
    for (index, _) in
        l.kernel.reductions.iter().enumerate().filter(|(_, each)| each.kind == ReductionKind::Sum && each.bits > 32)
    {
        let mut total = l.program.int(Type::I64, 0);
        for (word, shift) in words_of(l, partials[index], WIDE_PARTS.len()).into_iter().zip(WIDE_PARTS) {
            let part = l.resize_scalar(word, 64, false);
            let part = l.scalar_const(BinaryOp::Shl, part, shift);
            total = l.scalar(BinaryOp::Add, total, part);
        }
        results[index] = Some(total);
    }
    while let Some(first) = results.iter().position(Option::is_none) {
        let is_alike = |&index: &usize| results[index].is_none() && key(index) == key(first);
        let alike: Vec<usize> = (first..partials.len()).filter(is_alike).take(WORDS).collect();
        let vectors: Regs = alike.iter().map(|&index| partials[index]).collect();
        let vector = gather_results(l, folds[first], &vectors).expect("the loop used the same operation");
        for (word, &index) in words_of(l, vector, alike.len()).into_iter().zip(&alike) {
            let lane = l.resize_scalar(word, folds[index].bits, true);
            results[index] = Some(l.resize_scalar(lane, l.kernel.reductions[index].bits, folds[index].signed));
        }
    }
    results.into_iter().flatten().collect()
}
