//! Values that a loop carries from one iteration to the next, as reductions.

use super::carried::CARRIED;
use super::{Obstacle, Reader};
use crate::vector::lift::rules::Rules;
use hexweave_mir::ir::{BinaryOp, IntPredicate, Op, Value};
use hexweave_mir::lanes::{BitOp, Bounds, Graph, Node, NodeId, Program, Reduction, ReductionKind};

/// An index and its element share one 32-bit key.
pub const INDEX_BITS: u32 = 16;

/// A phi of the header that the kernel's reduction of the same position stands for.
#[derive(Clone, Debug)]
pub struct Accumulator {
    pub phi: Value,
    pub next: Value,
    /// Combines the phi's value before the vector loop with the reduction.
    pub op: BinaryOp,
    pub arg: Option<ArgExtreme>,
}

/// A phi that remembers where the accumulator's extreme was. The reduction's value is then a key: the element less
/// `bias` in its high half, and the iteration in its low half.
#[derive(Clone, Debug)]
pub struct ArgExtreme {
    pub phi: Value,
    pub next: Value,
    /// The induction that it takes.
    pub position: Value,
    /// When a new element beats the best so far.
    pub beats: IntPredicate,
    pub bias: i64,
    /// The key holds the iteration's complement.
    pub counts_down: bool,
}

impl Accumulator {
    /// Each phi with its next value.
    pub fn results(&self) -> impl Iterator<Item = (Value, Value)> {
        [(self.phi, self.next)].into_iter().chain(self.arg.as_ref().map(|arg| (arg.phi, arg.next)))
    }
}

/// Stands for a header phi while its next value is lifted.
fn placeholder(index: usize) -> Node {
    Node::Phi(u32::MAX - index as u32)
}

/// Takes a chain of one operation on an accumulator apart.
struct Chain<'a> {
    graph: &'a mut Graph,
    accumulator: NodeId,
    bits: u32,
    op: Option<BinaryOp>,
}

impl Chain<'_> {
    fn holds_accumulator(&self, node: NodeId) -> bool {
        self.graph.reachable([node]).contains(&self.accumulator)
    }

    fn uses(&mut self, op: BinaryOp) -> Option<()> {
        (*self.op.get_or_insert(op) == op).then_some(())
    }

    /// The operand with the accumulator, then the other.
    fn sides(&self, a: NodeId, b: NodeId) -> (NodeId, NodeId) {
        if self.holds_accumulator(a) { (a, b) } else { (b, a) }
    }

    /// What `node` combines the accumulator with: nothing, if it is the accumulator.
    fn contribution(&mut self, node: NodeId) -> Option<Option<NodeId>> {
        let node = self.graph.unassumed(self.graph.low_bits_of(node, self.bits));
        Some(Some(match self.graph[node].clone() {
            _ if node == self.accumulator => return Some(None),
            Node::Sum(mut terms, constant) => {
                self.uses(BinaryOp::Add)?;
                let index = terms.iter().position(|&(term, factor)| factor == 1 && self.holds_accumulator(term))?;
                let inner = self.contribution(terms.remove(index).0)?;
                terms.extend(inner.map(|inner| (inner, 1)));
                self.graph.sum(&terms, constant)
            }
            Node::Bits(op, a, b) => {
                self.uses([BinaryOp::And, BinaryOp::Or, BinaryOp::Xor][op as usize])?;
                let (chain, other) = self.sides(a, b);
                self.contribution(chain)?.map_or(other, |inner| self.graph.bits(op, inner, other))
            }
            Node::Min(a, b) | Node::Max(a, b) => {
                let (is_max, (chain, other)) = (matches!(self.graph[node], Node::Max(..)), self.sides(a, b));
                let signed = self.graph.bounds(chain).union(self.graph.bounds(other)).signedness_in(self.bits)?;
                self.uses(
                    [[BinaryOp::UMin, BinaryOp::UMax], [BinaryOp::SMin, BinaryOp::SMax]][usize::from(signed)]
                        [usize::from(is_max)],
                )?;
                self.contribution(chain)?.map_or(other, |inner| self.graph.extreme(is_max, inner, other))
            }
            Node::Select(mask, a, b) => {
                let arms = [self.contribution(a)?, self.contribution(b)?];
                let own = arms.iter().flatten().map(|&arm| self.graph.bounds(arm)).reduce(Bounds::union)?;
                let neutral = match self.op? {
                    BinaryOp::Add | BinaryOp::Or | BinaryOp::Xor => 0,
                    BinaryOp::And => -1,
                    op @ (BinaryOp::SMin | BinaryOp::UMin) => Bounds::of_type(self.bits, op == BinaryOp::SMin).high,
                    BinaryOp::UMax => 0,
                    _ => Bounds::of_type(self.bits, true).low.min(own.low),
                };
                let neutral = self.graph.constant(neutral);
                self.graph.add(Node::Select(mask, arms[0].unwrap_or(neutral), arms[1].unwrap_or(neutral)))
            }
            _ => return None,
        }))
    }
}

impl Reader<'_, '_, '_> {
    pub(super) fn read_accumulators(&mut self, phis: &[Value]) -> Result<(), Obstacle> {
        let (function, header, phi_latch) = (self.function, Program::header(), self.body.latch);
        for (index, &phi) in phis.iter().enumerate() {
            let ty = function.dfg.ty(phi);
            if ty.is_float() {
                return Err("it computes with floats".into());
            }
            if !ty.is_int() || !matches!(ty.bits(), 8 | 16 | 32 | 64) {
                return Err(CARRIED.into());
            }
            let node = self.graph().leaf(placeholder(index), Bounds::of_type(ty.bits(), true), header);
            self.nodes.insert(phi, node);
        }
        let others: Vec<Value> = phis.iter().copied().filter(|&phi| self.read_reduction(phi).is_none()).collect();
        let delayed = others.into_iter().filter(|&phi| self.read_position(phi).is_none());
        self.body.carried = delayed.map(|phi| (phi, function.incoming(phi, phi_latch))).collect();
        Ok(())
    }

    fn read_reduction(&mut self, phi: Value) -> Option<()> {
        let next = self.function.incoming(phi, self.body.latch);
        let (node, bits) = (self.root(next, self.body.latch), self.function.dfg.ty(phi).bits());
        let mut chain = Chain { accumulator: self.nodes[&phi], graph: self.graph(), bits, op: None };
        let (mut value, op) = (chain.contribution(node)??, chain.op?);
        let kind = match op {
            BinaryOp::Add => ReductionKind::Sum,
            BinaryOp::SMin | BinaryOp::UMin => ReductionKind::Min,
            BinaryOp::SMax | BinaryOp::UMax => ReductionKind::Max,
            BinaryOp::And => ReductionKind::Bits(BitOp::And),
            BinaryOp::Or => ReductionKind::Bits(BitOp::Or),
            _ => ReductionKind::Bits(BitOp::Xor),
        };
        if matches!(kind, ReductionKind::Bits(_)) {
            value = self.wrap(value, bits, true);
        }
        self.body.kernel.reductions.push(Reduction { kind, bits, value });
        self.body.accumulators.push(Accumulator { phi, next, op, arg: None });
        Some(())
    }

    /// `where = element > best ? position : where`, beside `best = max(best, element)`.
    fn read_position(&mut self, phi: Value) -> Option<()> {
        let next = self.function.incoming(phi, self.body.latch);
        let (Op::Select, &[condition, a, b]) = (self.function.dfg[next].op, &self.function.dfg[next].args[..]) else {
            return None;
        };
        let position = if b == phi { a } else { Some(b).filter(|_| a == phi)? };
        let induction = self.as_induction(position)?;
        let mask = self.root(condition, self.body.latch);
        let mask = if b == phi { mask } else { self.not(mask) };
        let graph = &self.body.kernel.graph;
        let (is_strict, test) = if let Node::Not(test) = graph[mask] { (false, test) } else { (true, mask) };
        let Node::Greater(x, y) = graph[test] else { return None };
        let (above, below) = if is_strict { (x, y) } else { (y, x) };
        let matches = |(accumulator, reduction): (&Accumulator, &Reduction)| {
            let (element, best) = match reduction.kind {
                ReductionKind::Max => (above, below),
                ReductionKind::Min => (below, above),
                _ => return false,
            };
            let signed = matches!(accumulator.op, BinaryOp::SMin | BinaryOp::SMax);
            let is_best = graph.low_bits_of(best, reduction.bits) == self.nodes[&accumulator.phi];
            let is_whole = graph.bounds(best) == Bounds::of_type(reduction.bits, signed);
            element == reduction.value && is_best && is_whole && accumulator.arg.is_none()
        };
        let index = self.body.accumulators.iter().zip(&self.body.kernel.reductions).position(matches)?;

        let Reduction { kind, value: element, .. } = self.body.kernel.reductions[index];
        let bias = if graph.bounds(element).signedness_in(32 - INDEX_BITS)? { 0 } else { 1 << (31 - INDEX_BITS) };
        let (counts_down, last) = (is_strict == (kind == ReductionKind::Max), (1 << INDEX_BITS) - 1);
        let count = self.count();
        let count = self.assume(count, Bounds::new(0, last));
        let iteration = if counts_down { self.graph().sum(&[(count, -1)], last) } else { count };
        let high = self.graph().sum(&[(element, 1)], -bias);
        let value = self.graph().sum(&[(high, 1 << INDEX_BITS), (iteration, 1)], 0);
        self.body.kernel.reductions[index] = Reduction { kind, bits: 32, value };

        use IntPredicate::*;
        let accumulator = &mut self.body.accumulators[index];
        let table = match accumulator.op {
            BinaryOp::SMax => [Sge, Sgt],
            BinaryOp::UMax => [Uge, Ugt],
            BinaryOp::SMin => [Sle, Slt],
            _ => [Ule, Ult],
        };
        let beats = table[usize::from(is_strict)];
        accumulator.arg = Some(ArgExtreme { phi, next, position, beats, bias: bias as i64, counts_down });
        self.body.inductions.push(induction);
        self.body.most_iterations = Some(1 << INDEX_BITS);
        Some(())
    }
}
