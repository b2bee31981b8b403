//! Lifts integer instructions into a lane graph.
//!
//! The node of an instruction has the same low bits as its result. Operations that need more, such as shifts to
//! the right and comparisons, first ask for the exact signed or unsigned number, which costs a node only where the
//! bounds do not fit.

mod piecewise;
pub mod rules;

use hexweave_mir::ir::{BinaryOp, CastOp, Dfg, Flags, IntPredicate, Op, Type, UnaryOp, Value};
use hexweave_mir::lanes::{BitOp, Bounds, Graph, Node, NodeId, Terms};
use rules::Rules;

/// Bounds stay this far from those of `i128`, so that a product of two cannot overflow unseen.
const WIDEST_BITS: u32 = 100;
const LARGEST_FACTOR: i128 = 1 << 40;

/// Where an instruction's arguments come from.
pub trait Operands: Rules {
    fn dfg(&self) -> &Dfg;

    /// The node of an argument: a mask for an `i1`, else a number.
    fn operand(&mut self, value: Value) -> NodeId;

    /// Whether nothing else uses an argument, so that a sum may take its terms in.
    fn is_private(&self, value: Value) -> bool;

    /// A signed number as an argument of type `ty`: for an `i1`, the mask of where it is set.
    fn as_operand(&mut self, number: NodeId, ty: Type) -> NodeId {
        let zero = self.graph().constant(0);
        if ty == Type::I1 { self.graph().add(Node::Greater(zero, number)) } else { number }
    }

    /// An invariant with narrower bounds, if a test before the loop can confirm them.
    fn guess_bounds(&mut self, node: NodeId, _bounds: Bounds) -> NodeId {
        node
    }

    /// The node with narrower bounds, if it is worth a test before the loop, given what it meets.
    fn narrowed(&mut self, node: NodeId, _other: NodeId, _in_product: bool) -> NodeId {
        node
    }
}

/// The node of a pure instruction, if it has one.
pub fn lift(from: &mut impl Operands, value: Value) -> Option<NodeId> {
    let inst = from.dfg()[value].clone();
    let is_liftable = |ty: Type| ty.is_int() && ty.bits() <= 64;
    if !is_liftable(inst.ty) || !inst.args.iter().all(|&arg| is_liftable(from.dfg().ty(arg))) {
        return None;
    }
    let (bits, flags) = (inst.ty.bits(), inst.flags);
    let node = match (inst.op, &inst.args[..]) {
        (Op::Unary(UnaryOp::Freeze), &[a]) => {
            // A frozen value has to be a number even where a promise is broken.
            let node = from.operand(a);
            let graph = from.graph();
            return graph
                .reachable([node])
                .iter()
                .all(|&part| !matches!(graph[part], Node::Assume(..)))
                .then_some(node);
        }
        (Op::ICmp(predicate), &[a, b]) => return Some(compare(from, predicate, a, b)),
        _ if bits == 1 => return lift_mask(from, inst.op, &inst.args),
        (Op::Cast(CastOp::Trunc), &[a]) => from.operand(a),
        (Op::Cast(CastOp::SExt), &[a]) => exact(from, a, true),
        (Op::Cast(CastOp::ZExt), &[a]) => exact(from, a, false),
        (Op::Unary(UnaryOp::Abs), &[a]) => {
            let a = exact(from, a, true);
            from.abs(a)
        }
        (Op::Select, &[mask, a, b]) => {
            let [mask, a, b] = [mask, a, b].map(|arg| from.operand(arg));
            from.select(mask, a, b, bits)
        }
        (Op::Binary(op), &[a, b]) => binary(from, op, flags, a, b, bits)?,
        _ => return None,
    };
    Some(if from.graph().bounds(node).fits(WIDEST_BITS, true) { node } else { from.wrap(node, bits, true) })
}

/// An argument's value, read as signed or unsigned.
fn exact(from: &mut impl Operands, value: Value, signed: bool) -> NodeId {
    let (node, bits) = (from.operand(value), from.dfg().ty(value).bits());
    if bits > 1 {
        return from.wrap(node, bits, signed);
    }
    let [one, zero] = [if signed { -1 } else { 1 }, 0].map(|number| from.graph().constant(number));
    from.number(Node::Select(node, one, zero))
}

fn exact_pair(from: &mut impl Operands, a: Value, b: Value, signed: bool) -> (NodeId, NodeId) {
    let (a, b) = (exact(from, a, signed), exact(from, b, signed));
    (from.narrowed(a, b, false), from.narrowed(b, a, false))
}

fn compare(from: &mut impl Operands, predicate: IntPredicate, a: Value, b: Value) -> NodeId {
    use IntPredicate::*;
    let bits = from.dfg().ty(a).bits();
    let is_unsigned = |from: &mut _, value| {
        let node = Operands::operand(from, value);
        bits > 1
            && Rules::graph(from).bounds(node).fits(bits, false)
            && !Rules::graph(from).bounds(node).fits(bits, true)
    };
    let signed = if matches!(predicate, Eq | Ne) { !is_unsigned(from, a) } else { predicate.is_signed() };
    let (a, b) = exact_pair(from, a, b, signed);
    let (test, negated) = match predicate {
        Eq | Ne => (Node::Equal(a, b), predicate == Ne),
        Sgt | Ugt | Sle | Ule => (Node::Greater(a, b), matches!(predicate, Sle | Ule)),
        Slt | Ult | Sge | Uge => (Node::Greater(b, a), matches!(predicate, Sge | Uge)),
    };
    let test = from.graph().add(test);
    if negated { from.not(test) } else { test }
}

fn lift_mask(from: &mut impl Operands, op: Op, args: &[Value]) -> Option<NodeId> {
    let constant = |index: usize| from.dfg().as_const(args[index]);
    let (op, a, b, negate) = match op {
        Op::Cast(CastOp::Trunc) => {
            let (node, zero) = (from.operand(args[0]), from.graph().constant(0));
            let bit = from.wrap(node, 1, false);
            return Some(from.graph().add(Node::Greater(bit, zero)));
        }
        Op::Binary(BinaryOp::Xor) if constant(1) == Some(-1) => {
            let mask = from.operand(args[0]);
            return Some(from.not(mask));
        }
        Op::Binary(op) => (bit_op(op)?, args[0], args[1], false),
        Op::Select => match (constant(1), constant(2)) {
            (Some(number), _) => (if number == 0 { BitOp::And } else { BitOp::Or }, args[0], args[2], number == 0),
            (_, Some(number)) => (if number == 0 { BitOp::And } else { BitOp::Or }, args[0], args[1], number != 0),
            _ => {
                let [mask, a, b] = [args[0], args[1], args[2]].map(|arg| from.operand(arg));
                let other = from.not(mask);
                let [a, b] =
                    [(mask, a), (other, b)].map(|(mask, arm)| from.graph().add(Node::Logic(BitOp::And, mask, arm)));
                return Some(from.graph().add(Node::Logic(BitOp::Or, a, b)));
            }
        },
        _ => return None,
    };
    let (a, b) = (from.operand(a), from.operand(b));
    let a = if negate { from.not(a) } else { a };
    Some(from.graph().add(Node::Logic(op, a, b)))
}

/// A rounded Q15 product overflows only if both factors are the least number, which a gain seldom is.
fn without_least_gain(from: &mut impl Operands, node: NodeId) -> NodeId {
    let (graph, limits) = (from.graph(), Bounds::of_type(16, true));
    let (terms, constant) = graph.as_sum(node);
    let (&[(term, 1)], 0x4000) = (&terms[..], constant) else { return node };
    let Node::Mul(a, b) = graph[graph.unassumed(term)] else { return node };
    let (gain, sample) = if graph.is_uniform(a) { (a, b) } else { (b, a) };
    if graph.bounds(gain) != limits || graph.bounds(sample) != limits {
        return node;
    }
    let gain = from.guess_bounds(gain, Bounds { low: limits.low + 1, ..limits });
    let product = from.product(gain, sample);
    from.sum_of(&[(product, 1)], constant)
}

fn bit_op(op: BinaryOp) -> Option<BitOp> {
    match op {
        BinaryOp::And => Some(BitOp::And),
        BinaryOp::Or => Some(BitOp::Or),
        BinaryOp::Xor => Some(BitOp::Xor),
        _ => None,
    }
}

/// Whether a node is a sum of two products that fits only by promise. A saturating instruction can compute that,
/// so the promise is worth keeping.
fn is_promised_dot(graph: &Graph, node: NodeId) -> bool {
    let (terms, constant) = graph.as_sum(node);
    let are_products = terms.iter().all(|&(term, _)| matches!(graph[term], Node::Mul(..)));
    matches!(graph[node], Node::Assume(..)) && terms.len() == 2 && constant == 0 && are_products
}

/// A sum of arguments with factors, taking in the terms of those that nothing else needs.
fn linear(from: &mut impl Operands, parts: &[(Value, i128)]) -> NodeId {
    let (mut terms, mut constant) = (Terms::new(), 0);
    for &(value, factor) in parts {
        let (node, is_private) = (from.operand(value), from.is_private(value));
        let graph = from.graph();
        let (own, offset) = graph.as_sum(node);
        let is_tame = own.iter().map(|term| term.1).chain([offset >> 24]).all(|number| number.abs() < LARGEST_FACTOR);
        // Scaling each term would cost more than scaling their sum.
        let is_cheap = own.len() == 1 && offset == 0 || is_private && (factor.abs() == 1 || own.len() == 1);
        if is_tame && is_cheap && !is_promised_dot(graph, node) {
            terms.extend(own.iter().map(|&(term, own)| (term, own * factor)));
            constant += offset * factor;
        } else {
            terms.push((node, factor));
        }
    }
    from.sum_of(&terms, constant)
}

fn binary(from: &mut impl Operands, op: BinaryOp, flags: Flags, a: Value, b: Value, bits: u32) -> Option<NodeId> {
    use BinaryOp::*;
    let constant = from.dfg().as_const(b);
    let amount = constant.filter(|amount| (0..bits.into()).contains(amount)).map(|amount| amount as u32);
    let variable_amount = |from: &mut _| {
        let amount = exact(from, b, false);
        Rules::assume(from, amount, Bounds::new(0, i128::from(bits) - 1))
    };
    let node = match op {
        Add => linear(from, &[(a, 1), (b, 1)]),
        Or if flags.contains(Flags::DISJOINT) => return Some(linear(from, &[(a, 1), (b, 1)])),
        Sub => linear(from, &[(a, 1), (b, -1)]),
        Mul if constant.is_some() => linear(from, &[(a, constant?.into())]),
        Shl if amount.is_some() => linear(from, &[(a, 1 << amount?)]),
        Mul => {
            let [x, y] = [a, b].map(|arg| {
                let node = from.operand(arg);
                if from.graph().bounds(node).lane_bits() > 64 { from.wrap(node, bits, true) } else { node }
            });
            let (x, y) = (from.narrowed(x, y, true), from.narrowed(y, x, true));
            from.product(x, y)
        }
        Shl => {
            let (a, amount) = (exact(from, a, true), variable_amount(from));
            return Some(from.number(Node::ShlBy(a, amount)));
        }
        LShr | AShr => {
            let a = from.operand(a);
            let a = if amount == Some(15) { without_least_gain(from, a) } else { a };
            let a = from.wrap(a, bits, op == AShr);
            if let Some(amount) = amount {
                return Some(from.shift_right(a, amount));
            }
            let amount = variable_amount(from);
            return Some(from.number(Node::ShrBy(a, amount)));
        }
        SDiv => {
            let shift = constant.filter(|&divisor| divisor > 0 && divisor.count_ones() == 1)?.ilog2();
            let a = exact(from, a, true);
            let sign = from.shift_right(a, bits - 1);
            let bias = from.wrap(sign, shift.max(1), false);
            let biased = from.sum_of(&[(a, 1), (bias, i128::from(shift > 0))], 0);
            let bounds = from.graph().bounds(a).union(Bounds::exactly((1 << shift) - 1));
            let biased = from.assume(biased, bounds);
            return Some(from.shift_right(biased, shift));
        }
        And | Or | Xor => {
            let (a, b) = (from.operand(a), from.operand(b));
            return Some(from.bits(bit_op(op)?, a, b));
        }
        SMin | SMax | UMin | UMax => {
            let (a, b) = exact_pair(from, a, b, matches!(op, SMin | SMax));
            return Some(from.extreme(matches!(op, SMax | UMax), a, b));
        }
        SAddSat | UAddSat | SSubSat | USubSat => {
            let signed = matches!(op, SAddSat | SSubSat);
            let (a, b) = (exact(from, a, signed), exact(from, b, signed));
            let sum = from.sum_of(&[(a, 1), (b, if matches!(op, SAddSat | UAddSat) { 1 } else { -1 })], 0);
            return Some(from.clamp(sum, Bounds::of_type(bits, signed)));
        }
        _ => return None,
    };
    // A promise not to wrap speaks of the exact operands.
    for (flag, signed) in [(Flags::NSW, true), (Flags::NUW, false)] {
        let is_exact = |arg: Value| {
            let node = from.operand(arg);
            from.graph().bounds(node).fits(bits, signed)
        };
        if flags.contains(flag) && [a, b].into_iter().all(is_exact) {
            return Some(from.assume(node, Bounds::of_type(bits, signed)));
        }
    }
    Some(node)
}
