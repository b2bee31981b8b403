//! What one lane computes, in integers that never overflow.
//!
//! Extensions and truncations have no node: a narrow type shows only as the [`Bounds`] of a value, and as a
//! [`Node::Wrap`] where the program really drops bits. So every spelling of one fixed-point operation has one
//! shape, and a target may compute each node in the narrowest lanes that hold it.

use super::{Bounds, Program, StreamId};
use crate::cfg::Block;
use crate::ir::Value;
use cranelift_entity::{PrimaryMap, entity_impl};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(u32);
entity_impl!(NodeId, "n");

/// Nodes with their coefficients.
pub type Terms = SmallVec<[(NodeId, i128); 3]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BitOp {
    And,
    Or,
    Xor,
}

impl BitOp {
    pub fn apply(self, a: i128, b: i128) -> i128 {
        match self {
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    Const(i128),
    /// A scalar of the [`Program`], read as signed, that is the same in every lane.
    Uniform(Value),
    Load {
        stream: StreamId,
        offset: u32,
        bits: u32,
        signed: bool,
    },
    /// The number of the lane within its vector.
    Lane,
    /// The number of the iteration that the lane runs.
    Count,
    /// One of [`Kernel::phis`](super::Kernel::phis).
    Phi(u32),
    /// The low `bits` of a value that an inner loop left, read as signed. Rules do not look through it.
    Settled {
        of: NodeId,
        bits: u32,
        section: Block,
    },
    /// What `of` was in the iteration before; in the first, the uniform `start`.
    Previous {
        of: NodeId,
        start: NodeId,
    },
    /// The uniform `start` plus `of` in all earlier iterations, as a signed number of `bits`.
    SumBefore {
        of: NodeId,
        start: NodeId,
        bits: u32,
    },
    /// The unsigned entry of `bits` at `index` in a table, which is a stream of the set-up section.
    Lookup {
        table: StreamId,
        index: NodeId,
        bits: u32,
    },
    /// The terms, plus a constant.
    Sum(Terms, i128),
    Mul(NodeId, NodeId),
    /// Division by a power of two, rounding down.
    Shr(NodeId, u32),
    ShlBy(NodeId, NodeId),
    ShrBy(NodeId, NodeId),
    Bits(BitOp, NodeId, NodeId),
    /// The low `bits`, read as signed or unsigned.
    Wrap {
        of: NodeId,
        bits: u32,
        signed: bool,
    },
    /// The same number, which the program promises to be within the bounds wherever it matters.
    Assume(NodeId, Bounds),
    Clamp(NodeId, Bounds),
    Min(NodeId, NodeId),
    Max(NodeId, NodeId),
    Abs(NodeId),
    /// `[mask, if_true, if_false]`
    Select(NodeId, NodeId, NodeId),

    // Masks. They stand only in each other, and first in a select.
    Greater(NodeId, NodeId),
    Equal(NodeId, NodeId),
    Not(NodeId),
    Logic(BitOp, NodeId, NodeId),
}

impl Node {
    /// The same operation on other operands.
    pub fn map(&self, mut change: impl FnMut(NodeId) -> NodeId) -> Self {
        let mut node = self.clone();
        match &mut node {
            Self::Const(_) | Self::Uniform(_) | Self::Load { .. } | Self::Lane | Self::Count | Self::Phi(_) => {}
            Self::Sum(terms, _) => terms.iter_mut().for_each(|(term, _)| *term = change(*term)),
            Self::Previous { of, start } | Self::SumBefore { of, start, .. } => {
                (*of, *start) = (change(*of), change(*start))
            }
            Self::Settled { of: a, .. } | Self::Wrap { of: a, .. } | Self::Lookup { index: a, .. } => *a = change(*a),
            Self::Shr(a, _) | Self::Assume(a, _) | Self::Clamp(a, _) | Self::Abs(a) | Self::Not(a) => *a = change(*a),
            Self::Mul(a, b) | Self::ShlBy(a, b) | Self::ShrBy(a, b) | Self::Min(a, b) | Self::Max(a, b) => {
                (*a, *b) = (change(*a), change(*b));
            }
            Self::Bits(_, a, b) | Self::Logic(_, a, b) | Self::Greater(a, b) | Self::Equal(a, b) => {
                (*a, *b) = (change(*a), change(*b));
            }
            Self::Select(mask, a, b) => (*mask, *a, *b) = (change(*mask), change(*a), change(*b)),
        }
        node
    }

    pub fn operands(&self) -> SmallVec<[NodeId; 4]> {
        let mut operands = SmallVec::new();
        self.map(|operand| {
            operands.push(operand);
            operand
        });
        operands
    }

    fn sort_operands(&mut self) {
        match self {
            Self::Sum(terms, _) => terms.sort_unstable(),
            Self::Mul(a, b) | Self::Min(a, b) | Self::Max(a, b) | Self::Equal(a, b) if *a > *b => std::mem::swap(a, b),
            Self::Bits(_, a, b) | Self::Logic(_, a, b) if *a > *b => std::mem::swap(a, b),
            _ => {}
        }
    }
}

#[derive(Clone, Debug)]
struct Entry {
    node: Node,
    bounds: Bounds,
    section: Block,
    uniform: bool,
}

/// Equal nodes are one node. An operand always has a lower number than its user.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    entries: PrimaryMap<NodeId, Entry>,
    ids: FxHashMap<Node, NodeId>,
}

impl std::ops::Index<NodeId> for Graph {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.entries[id].node
    }
}

impl Graph {
    pub fn bounds(&self, id: NodeId) -> Bounds {
        self.entries[id].bounds
    }

    /// The earliest section of the program that has all the node's inputs.
    pub fn section(&self, id: NodeId) -> Block {
        self.entries[id].section
    }

    /// Whether all lanes have the same value.
    pub fn is_uniform(&self, id: NodeId) -> bool {
        self.entries[id].uniform
    }

    pub fn as_const(&self, id: NodeId) -> Option<i128> {
        if let Node::Const(number) = self[id] { Some(number) } else { None }
    }

    pub fn constant(&mut self, number: i128) -> NodeId {
        self.leaf(Node::Const(number), Bounds::exactly(number), Program::setup())
    }

    /// Adds a node whose bounds do not follow from its operands.
    pub fn leaf(&mut self, node: Node, bounds: Bounds, section: Block) -> NodeId {
        let uniform = matches!(node, Node::Const(_) | Node::Uniform(_));
        self.intern(Entry { node, bounds, section, uniform })
    }

    /// Adds an operation as it is.
    pub fn add(&mut self, mut node: Node) -> NodeId {
        node.sort_operands();
        let operands = node.operands();
        let section = operands.iter().map(|&operand| self.section(operand)).max().unwrap_or(Program::setup());
        let carries = matches!(node, Node::Previous { .. } | Node::SumBefore { .. });
        let section = if carries { section.max(Program::header()) } else { section };
        let uniform = !carries && operands.iter().all(|&operand| self.is_uniform(operand));
        let bounds = self.bounds_of(&node, |operand| self.bounds(operand));
        self.intern(Entry { node, bounds, section, uniform })
    }

    fn intern(&mut self, entry: Entry) -> NodeId {
        *self.ids.entry(entry.node.clone()).or_insert_with(|| self.entries.push(entry))
    }

    /// The sum of terms and a constant, with like terms merged, and no node where none is needed.
    pub fn sum(&mut self, terms: &[(NodeId, i128)], mut constant: i128) -> NodeId {
        let mut merged = Terms::new();
        for &(term, coefficient) in terms {
            if let Some(number) = self.as_const(term) {
                constant = constant.wrapping_add(number.wrapping_mul(coefficient));
            } else if let Some((_, total)) = merged.iter_mut().find(|(other, _)| *other == term) {
                *total += coefficient;
            } else {
                merged.push((term, coefficient));
            }
        }
        merged.retain(|(_, coefficient)| *coefficient != 0);
        match (&merged[..], constant) {
            ([], _) => self.constant(constant),
            (&[(term, 1)], 0) => term,
            _ => self.add(Node::Sum(merged, constant)),
        }
    }

    /// The node under any promises about it.
    pub fn unassumed(&self, mut id: NodeId) -> NodeId {
        while let Node::Assume(inner, _) = self[id] {
            id = inner;
        }
        id
    }

    /// A simpler node with the same low `bits`.
    pub fn low_bits_of(&self, mut id: NodeId, bits: u32) -> NodeId {
        loop {
            match self[self.unassumed(id)] {
                Node::Wrap { of, bits: kept, .. } if kept >= bits => id = of,
                _ => return id,
            }
        }
    }

    /// Any node as terms and a constant.
    pub fn as_sum(&self, id: NodeId) -> (Terms, i128) {
        match &self[self.unassumed(id)] {
            Node::Sum(terms, constant) => (terms.clone(), *constant),
            Node::Const(number) => (Terms::new(), *number),
            _ => (Terms::from_slice(&[(id, 1)]), 0),
        }
    }

    /// `a` and `b`, if the node is `a - b`.
    pub fn as_difference(&self, id: NodeId) -> Option<(NodeId, NodeId)> {
        match self.as_sum(id) {
            (terms, 0) => match terms[..] {
                [(a, 1), (b, -1)] | [(b, -1), (a, 1)] => Some((a, b)),
                _ => None,
            },
            _ => None,
        }
    }

    /// The nodes that `roots` need, operands first.
    pub fn reachable(&self, roots: impl IntoIterator<Item = NodeId>) -> Vec<NodeId> {
        let mut needed = cranelift_entity::EntitySet::new();
        for root in roots {
            needed.insert(root);
        }
        let mut found = Vec::new();
        while let Some(id) = needed.pop() {
            found.push(id);
            for operand in self[id].operands() {
                needed.insert(operand);
            }
        }
        found.reverse();
        found
    }

    /// The bounds of an operation, given those of its operands. A mask is 0 or 1. Exact operands give an exact
    /// result, so this is also the meaning of each operation.
    pub fn bounds_of(&self, node: &Node, of: impl Fn(NodeId) -> Bounds) -> Bounds {
        let truth = |sure: bool, possible: bool| Bounds::new(i128::from(sure), i128::from(possible));
        let amounts = |amount| of(amount).clamped(Bounds::new(0, 63));
        match *node {
            Node::Const(number) => Bounds::exactly(number),
            Node::Uniform(_) | Node::Load { .. } | Node::Lane | Node::Count | Node::Phi(_) => {
                self.bounds(self.ids[node])
            }
            Node::Sum(ref terms, constant) => terms.iter().fold(Bounds::exactly(constant), |total, &(term, factor)| {
                total.plus(of(term).times(Bounds::exactly(factor)))
            }),
            Node::Mul(a, b) if a == b => of(a).times(of(a)).clamped(Bounds::new(0, i128::MAX)),
            Node::Mul(a, b) => of(a).times(of(b)),
            Node::Shr(a, amount) => Bounds::new(of(a).low >> amount, of(a).high >> amount),
            Node::ShlBy(a, amount) => of(a).times(Bounds::new(1 << amounts(amount).low, 1 << amounts(amount).high)),
            Node::ShrBy(a, amount) => {
                let (a, amount) = (of(a), amounts(amount));
                Bounds::around([a.low >> amount.low, a.low >> amount.high, a.high >> amount.low, a.high >> amount.high])
            }
            Node::Bits(op, a, b) | Node::Logic(op, a, b) => bit_bounds(op, of(a), of(b)),
            Node::Previous { of: a, start } => of(a).union(of(start)),
            Node::SumBefore { bits, .. } => Bounds::of_type(bits, true),
            Node::Lookup { bits, .. } => Bounds::of_type(bits, false),
            Node::Settled { of: a, bits, .. } => wrapped(of(a), Bounds::of_type(bits, true)),
            Node::Wrap { of: a, bits, signed } => wrapped(of(a), Bounds::of_type(bits, signed)),
            Node::Assume(a, limits) | Node::Clamp(a, limits) => of(a).clamped(limits),
            Node::Min(a, b) => Bounds::new(of(a).low.min(of(b).low), of(a).high.min(of(b).high)),
            Node::Max(a, b) => Bounds::new(of(a).low.max(of(b).low), of(a).high.max(of(b).high)),
            Node::Abs(a) => {
                Bounds::around([of(a).low, of(a).high, 0.clamp(of(a).low, of(a).high)].map(i128::saturating_abs))
            }
            Node::Select(mask, a, b) => match of(mask).as_constant() {
                Some(holds) => of(if holds != 0 { a } else { b }),
                None => of(a).union(of(b)),
            },
            Node::Greater(a, b) => truth(of(a).low > of(b).high, of(a).high > of(b).low),
            Node::Equal(a, b) => {
                let (a, b) = (of(a), of(b));
                truth(a == b && a.as_constant().is_some(), a.low <= b.high && b.low <= a.high)
            }
            Node::Not(mask) => Bounds::new(1 - of(mask).high, 1 - of(mask).low),
        }
    }

    /// The bounds of `root` when some nodes have the given bounds.
    pub fn bounds_given(&self, root: NodeId, given: &[(NodeId, Bounds)]) -> Bounds {
        let mut known: FxHashMap<NodeId, Bounds> = given.iter().copied().collect();
        for id in self.reachable([root]) {
            if !known.contains_key(&id) {
                let bounds = self.bounds_of(&self[id], |operand| known[&operand]);
                known.insert(id, bounds);
            }
        }
        known[&root]
    }
}

fn wrapped(value: Bounds, ty: Bounds) -> Bounds {
    let (low, high) = (ty.wrap(value.low), ty.wrap(value.high));
    if high - low == value.high.saturating_sub(value.low) { Bounds::new(low, high) } else { ty }
}

fn bit_bounds(op: BitOp, a: Bounds, b: Bounds) -> Bounds {
    if let (Some(a), Some(b)) = (a.as_constant(), b.as_constant()) {
        return Bounds::exactly(op.apply(a, b));
    }
    let both = a.union(b);
    let ones =
        (u128::MAX.checked_shr((both.high | !both.low.min(-1)).max(!both.low).leading_zeros()).unwrap_or(0)) as i128;
    match (op, a.low >= 0, b.low >= 0) {
        (BitOp::And, true, true) => Bounds::new(0, a.high.min(b.high)),
        (BitOp::And, true, false) => Bounds::new(0, a.high),
        (BitOp::And, false, true) => Bounds::new(0, b.high),
        (_, true, true) => Bounds::new(0, ones),
        _ => Bounds::new(!ones, ones),
    }
}
