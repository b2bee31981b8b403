//! Reductions on the scalar core. A partial register is already a scalar.

use crate::isa::op::*;
use crate::vector::lowering::Lowering;
use crate::vector::reductions::Totals;
use crate::vector::unit::{LaneOp, Outcome, Regs};
use hexweave_mir::ir::{BinaryOp, Type, Value};
use hexweave_mir::lanes::{Node, NodeId, Reduction, ReductionKind};
use hexweave_mir::machine::Opcode;

/// What a running pair holds.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Holds {
    OneSum,
    TwoWords,
}

/// The plain and the accumulating instruction, what its result holds, the width of its lanes, and its operands.
type DotProduct = ([Opcode; 2], Holds, u32, (NodeId, NodeId));

/// An instruction that adds up the products of two operands' lanes.
fn dot_product(l: &mut Lowering, term: NodeId, bits: u32) -> Option<DotProduct> {
    let takes_bytes = l.base == 8 && bits <= 32;
    let node = l.graph[l.graph.unassumed(term)].clone();
    if let (true, Node::Abs(difference)) = (takes_bytes, &node)
        && let Some((a, b)) = l.graph.as_difference(*difference)
        && let Some(operands) = l.ordered_factors(a, b, 8, [false; 2])
    {
        return Some(([A2_vrsadub, A2_vrsadub_acc], Holds::TwoWords, 8, operands));
    }
    let plain = (term, l.graph.constant(1));
    let product = if let Node::Mul(a, b) = node { Some((a, b)) } else { None };
    let rules = [
        (takes_bytes, [M5_vrmpybuu, M5_vrmacbuu], Holds::TwoWords, 8, [false, false]),
        (takes_bytes, [M5_vrmpybsu, M5_vrmacbsu], Holds::TwoWords, 8, [true, false]),
        (l.base <= 16, [M2_vrmpy_s0, M2_vrmac_s0], Holds::OneSum, 16, [true, true]),
    ];
    product.into_iter().chain([plain]).find_map(|(a, b)| {
        let mut usable = rules.into_iter().filter(|rule| rule.0);
        usable.find_map(|(_, forms, holds, width, signs)| {
            Some((forms, holds, width, l.ordered_factors(a, b, width, signs)?))
        })
    })
}

pub fn sum(l: &mut Lowering, terms: &[(NodeId, i128)], bits: u32) -> Outcome<Value> {
    let (mut totals, zero) = (Totals::new(), l.program.int(Type::I64, 0));
    for &(term, factor) in terms {
        let width = bits.max(32);
        if let Some((forms, holds, width, (a, b))) = dot_product(l, term, bits) {
            let (a, b) = (l.value(a, width)?, l.value(b, width)?);
            for (a, b) in a.chunks(2).zip(b.chunks(2)) {
                let nothing = l.word(0);
                let [a, b] = [a, b].map(|words| l.pair(words[0], words.get(1).copied().unwrap_or(nothing)));
                totals.update(l, (holds, factor), zero, |l, total| l.add_into(forms, total, a, b));
            }
        } else if let (64, &Node::Mul(a, b)) = (width, &l.graph[l.graph.unassumed(term)])
            && l.ordered_factors(a, b, 32, [true; 2]).is_some()
        {
            for (a, b) in l.value(a, 32)?.into_iter().zip(l.value(b, 32)?) {
                totals.update(l, (Holds::OneSum, factor), zero, |l, total| {
                    l.add_into([M2_dpmpyss_s0, M2_dpmpyss_acc_s0], total, a, b)
                });
            }
        } else {
            let (holds, opcode) = if width == 64 { (Holds::OneSum, A2_addp) } else { (Holds::TwoWords, A2_vaddw) };
            for words in l.value(term, width)?.chunks(2) {
                let pair = l.pair_of(words);
                totals.update(l, (holds, factor), zero, |l, total| l.op(opcode, &[total, pair]));
            }
        }
    }
    totals.close(l);
    let mut result = l.program.int(Type::int(bits.max(32)), 0);
    for total in &totals.entries {
        let [low, high] = l.halves(total.now);
        let part = match total.kind {
            Holds::OneSum if bits > 32 => total.now,
            Holds::OneSum => low,
            Holds::TwoWords => l.scalar(BinaryOp::Add, low, high),
        };
        let scaled = l.scalar_const(BinaryOp::Mul, part, total.factor as i64);
        result = l.scalar(BinaryOp::Add, result, scaled);
    }
    Ok(result)
}

pub fn fold(l: &mut Lowering, op: LaneOp, a: &[Value], bits: u32, start: Value) -> Outcome<Value> {
    let mut regs: Regs = a.into();
    while regs.len() > 2 {
        let (low, high) = regs.split_at(regs.len() / 2);
        regs = l.combine(op, bits, low, high)?;
    }
    let (start, fresh) = (l.pair(start, start), l.pair(regs[0], regs.get(1).copied().unwrap_or(start)));
    let carried = l.carried(start);
    let (so_far, fresh) = (l.halves(carried), l.halves(fresh));
    let mut regs = l.combine(op, bits, &so_far, &fresh)?;
    let next = l.pair_of(&regs);
    l.carry(carried, next);

    l.program.enter(l.program.finish());
    for shift in [32, 16, 8].into_iter().filter(|&shift| shift >= bits) {
        let pair = l.pair_of(&regs);
        let upper = l.scalar_const(BinaryOp::LShr, pair, shift.into());
        let upper = l.halves(upper);
        regs = l.combine(op, bits, &regs, &upper)?;
    }
    Ok(regs[0])
}

pub fn finish(l: &mut Lowering, partials: &[Value]) -> Vec<Value> {
    let reductions = &l.kernel.reductions;
    let each = |(&reduction, &partial): (&Reduction, &Value)| {
        let fold = l.fold_of(reduction);
        let lane =
            if reduction.kind == ReductionKind::Sum { partial } else { l.resize_scalar(partial, fold.bits, true) };
        l.resize_scalar(lane, reduction.bits, fold.signed)
    };
    reductions.iter().zip(partials).map(each).collect()
}
