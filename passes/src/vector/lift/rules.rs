//! Builds lane nodes in their simplest form. Each rule keeps a node's exact value.

use super::piecewise;
use hexweave_mir::lanes::{BitOp, Bounds, Graph, Node, NodeId, Terms};

/// The most inputs whose corners are tried for tighter bounds.
const MOST_CORNER_INPUTS: usize = 5;

pub trait Rules {
    fn graph(&mut self) -> &mut Graph;

    fn number(&mut self, node: Node) -> NodeId {
        let graph = self.graph();
        let id = graph.add(node);
        graph.bounds(id).as_constant().map_or(id, |number| graph.constant(number))
    }

    fn sum_of(&mut self, terms: &[(NodeId, i128)], constant: i128) -> NodeId {
        let graph = self.graph();
        let sum = graph.sum(terms, constant);
        let (mut terms, constant) = graph.as_sum(sum);
        for first in 0..terms.len() {
            for second in (0..terms.len()).filter(|&second| second != first) {
                if let Some(merged) = merge_terms(self.graph(), terms[first], terms[second]) {
                    terms[first] = merged;
                    terms.remove(second);
                    return self.sum_of(&terms, constant);
                }
            }
        }
        sum
    }

    fn product(&mut self, a: NodeId, b: NodeId) -> NodeId {
        let graph = self.graph();
        let scaled = |graph: &Graph, factor| match graph.as_sum(factor) {
            (terms, 0) if terms.len() == 1 => terms[0],
            _ => (factor, 1),
        };
        match (graph.as_const(a), graph.as_const(b)) {
            (Some(number), _) => graph.sum(&[(b, number)], 0),
            (_, Some(number)) => graph.sum(&[(a, number)], 0),
            _ => {
                let ((a, first), (b, second)) = (scaled(graph, a), scaled(graph, b));
                let product = graph.add(Node::Mul(a, b));
                graph.sum(&[(product, first * second)], 0)
            }
        }
    }

    /// The low `bits` of a node, read as signed or unsigned.
    fn wrap(&mut self, node: NodeId, bits: u32, signed: bool) -> NodeId {
        let ty = Bounds::of_type(bits, signed);
        let graph = self.graph();
        let plain = graph.low_bits_of(node, bits);
        if let Some(same) = [node, plain].into_iter().find(|&each| graph.bounds(each).within(ty)) {
            return same;
        }
        // Loads of this very width may be read either way, and the constant may move by whole turns.
        let (mut terms, constant) = graph.as_sum(plain);
        for (term, _) in &mut terms {
            if let Node::Load { stream, offset, bits: own, .. } = graph[*term]
                && own == bits
            {
                *term = graph.leaf(Node::Load { stream, offset, bits, signed }, ty, graph.section(*term));
            }
        }
        let turned = graph.sum(&terms, constant);
        let turned = tighten(graph, turned);
        let low = graph.bounds(turned).low;
        let turns = ty.wrap(low).wrapping_sub(low);
        if graph.bounds(turned).plus(Bounds::exactly(turns)).within(ty) {
            return if turns == 0 { turned } else { graph.sum(&terms, constant + turns) };
        }
        self.number(Node::Wrap { of: plain, bits, signed })
    }

    /// A node that the program promises to be within `limits`.
    fn assume(&mut self, node: NodeId, limits: Bounds) -> NodeId {
        let graph = self.graph();
        if graph.bounds(node).within(limits) { node } else { graph.add(Node::Assume(node, limits)) }
    }

    fn shift_right(&mut self, node: NodeId, amount: u32) -> NodeId {
        let graph = self.graph();
        let node = tighten(graph, node);
        let (terms, constant) = graph.as_sum(node);
        match (graph[graph.unassumed(node)].clone(), &terms[..]) {
            _ if amount == 0 => node,
            (Node::Shr(inner, first), _) if first + amount < 64 => self.shift_right(inner, first + amount),
            // A shift up and down again extends a field.
            (Node::Wrap { of, bits, signed }, _) => match graph.as_sum(of) {
                (terms, 0) if terms.len() == 1 && (1..=amount.min(bits - 1)).any(|up| terms[0].1 == 1 << up) => {
                    let up = terms[0].1.ilog2();
                    let field = self.wrap(terms[0].0, bits - up, signed);
                    self.shift_right(field, amount - up)
                }
                _ => self.number(Node::Shr(node, amount)),
            },
            // Rounding in two steps.
            (Node::Sum(..), &[(term, 1)]) if constant == 1 << (amount - 1) => match graph[graph.unassumed(term)] {
                Node::Shr(inner, first) if first + amount < 64 => {
                    let (terms, own) = graph.as_sum(inner);
                    let rounded = graph.sum(&terms, own + (constant << first));
                    let is_wider = graph.bounds(rounded).lane_bits() > graph.bounds(inner).lane_bits();
                    self.number(if is_wider { Node::Shr(node, amount) } else { Node::Shr(rounded, first + amount) })
                }
                _ => self.number(Node::Shr(node, amount)),
            },
            _ => self.number(Node::Shr(node, amount)),
        }
    }

    fn bits(&mut self, op: BitOp, a: NodeId, b: NodeId) -> NodeId {
        let graph = self.graph();
        let (a, b) = if graph.as_const(a).is_some() { (b, a) } else { (a, b) };
        match (op, graph.as_const(b)) {
            (BitOp::And, Some(mask)) if mask > 0 && mask & (mask + 1) == 0 => self.wrap(a, mask.count_ones(), false),
            (BitOp::Xor, Some(-1)) => graph.sum(&[(a, -1)], -1),
            (BitOp::Xor, Some(mask)) if mask & (mask + 1) == 0 && graph.bounds(a).within(Bounds::new(0, mask)) => {
                graph.sum(&[(a, -1)], mask)
            }
            _ => self.number(Node::Bits(op, a, b)),
        }
    }

    fn clamp(&mut self, node: NodeId, limits: Bounds) -> NodeId {
        let graph = self.graph();
        let (bounds, result) = (graph.bounds(node), graph.bounds(node).clamped(limits));
        match graph[graph.unassumed(node)] {
            _ if result == bounds => node,
            Node::Clamp(inner, _) => self.number(Node::Clamp(inner, result)),
            _ => self.number(Node::Clamp(node, result)),
        }
    }

    fn extreme(&mut self, is_max: bool, a: NodeId, b: NodeId) -> NodeId {
        let graph = self.graph();
        let (a, b) = if graph.as_const(a).is_some() { (b, a) } else { (a, b) };
        match graph.as_const(b) {
            Some(limit) if is_max => self.clamp(a, Bounds::new(limit, i128::MAX)),
            Some(limit) => self.clamp(a, Bounds::new(i128::MIN, limit)),
            None => self.number(if is_max { Node::Max(a, b) } else { Node::Min(a, b) }),
        }
    }

    fn abs(&mut self, node: NodeId) -> NodeId {
        if self.graph().bounds(node).low >= 0 { node } else { self.number(Node::Abs(node)) }
    }

    fn not(&mut self, mask: NodeId) -> NodeId {
        let graph = self.graph();
        if let Node::Not(inner) = graph[mask] { inner } else { graph.add(Node::Not(mask)) }
    }

    /// A choice of which only the low `bits` matter.
    fn select(&mut self, mask: NodeId, if_true: NodeId, if_false: NodeId, bits: u32) -> NodeId {
        let graph = self.graph();
        let is_same = |graph: &Graph, a, b| graph.low_bits_of(a, bits) == graph.low_bits_of(b, bits);
        match (graph[mask].clone(), graph.bounds(mask).as_constant()) {
            (_, Some(holds)) => return if holds != 0 { if_true } else { if_false },
            (Node::Not(inner), _) => return self.select(inner, if_false, if_true, bits),
            (Node::Greater(a, b), _) if is_same(graph, a, if_true) && is_same(graph, b, if_false) => {
                return self.extreme(true, a, b);
            }
            (Node::Greater(a, b), _) if is_same(graph, b, if_true) && is_same(graph, a, if_false) => {
                return self.extreme(false, a, b);
            }
            (Node::Greater(a, b), _) => {
                let [up, down] = [1, -1].map(|sign| graph.sum(&[(a, sign), (b, -sign)], 0));
                let is_difference = |arm, difference| congruent(graph, arm, difference, bits);
                if is_difference(if_true, up) && is_difference(if_false, down) {
                    return self.abs(up);
                }
            }
            _ => {}
        }
        let select = self.number(Node::Select(mask, if_true, if_false));
        piecewise::as_clamp(self.graph(), select, mask, bits).unwrap_or(select)
    }
}

impl Rules for Graph {
    fn graph(&mut self) -> &mut Graph {
        self
    }
}

/// Whether two sums have the same low `bits` term by term.
fn congruent(graph: &Graph, a: NodeId, b: NodeId, bits: u32) -> bool {
    let key = |node| {
        let (terms, constant) = graph.as_sum(graph.low_bits_of(node, bits));
        let unsigned = |term| match graph[term] {
            Node::Load { stream, offset, bits: own, .. } if own >= bits => Err((stream, offset, own)),
            _ => Ok(graph.unassumed(graph.low_bits_of(term, bits))),
        };
        let mut terms: Vec<_> = terms.iter().map(|&(term, factor)| (unsigned(term), factor)).collect();
        terms.sort_unstable();
        (terms, constant)
    };
    key(a) == key(b)
}

/// One term for two: a maximum less the minimum, or a product that was written in halves.
fn merge_terms(
    graph: &mut Graph,
    (first, factor): (NodeId, i128),
    (second, other): (NodeId, i128),
) -> Option<(NodeId, i128)> {
    match (graph[graph.unassumed(first)].clone(), graph[graph.unassumed(second)].clone()) {
        (Node::Max(a, b), Node::Min(c, d)) if (a, b, factor) == (c, d, -other) => {
            let difference = graph.sum(&[(a, 1), (b, -1)], 0);
            Some((graph.abs(difference), factor))
        }
        (Node::Mul(a, b), Node::Shr(low_part, shift)) => {
            let (terms, rounding) = graph.as_sum(low_part);
            let &[(low_product, 1)] = &terms[..] else { return None };
            let Node::Mul(c, d) = graph[graph.unassumed(low_product)] else { return None };
            let (whole, short) = [(a, b), (b, a)].into_iter().find_map(|(high, short)| {
                let Node::Shr(whole, split) = graph[graph.unassumed(high)] else { return None };
                let low = Node::Wrap { of: graph.low_bits_of(whole, split), bits: split, signed: false };
                let is_low_product = [(c, d), (d, c)].iter().any(|&(x, y)| graph[x] == low && y == short);
                (is_low_product && split >= shift && factor == other << (split - shift)).then_some((whole, short))
            })?;
            let product = graph.add(Node::Mul(whole, short));
            let rounded = graph.sum(&[(product, 1)], rounding);
            Some((graph.add(Node::Shr(rounded, shift)), other))
        }
        _ => None,
    }
}

/// Adds the bounds that intervals miss where an input appears twice, as in `a * x + b * (255 - x)`. A polynomial
/// that is linear in each input has its extremes at corners.
fn tighten(graph: &mut Graph, node: NodeId) -> NodeId {
    fn inputs(graph: &Graph, node: NodeId, found: &mut Terms) -> Option<()> {
        match &graph[node] {
            _ if found.len() > 2 * MOST_CORNER_INPUTS => None,
            Node::Const(_) => Some(()),
            Node::Sum(terms, _) => terms.iter().try_for_each(|&(term, _)| inputs(graph, term, found)),
            &Node::Mul(a, b) => {
                let start = found.len();
                inputs(graph, a, found)?;
                let middle = found.len();
                inputs(graph, b, found)?;
                found[start..middle].iter().all(|input| !found[middle..].contains(input)).then_some(())
            }
            _ => {
                found.push((node, 0));
                Some(())
            }
        }
    }
    let mut found = Terms::new();
    if graph.bounds(node).lane_bits() > 64 || inputs(graph, node, &mut found).is_none() {
        return node;
    }
    let mentions = found.len();
    found.sort_unstable();
    found.dedup();
    if found.len() == mentions || found.len() > MOST_CORNER_INPUTS {
        return node;
    }
    let corner = |index: usize| {
        let end = |(bit, &(input, _)): (usize, &(NodeId, i128))| {
            let Bounds { low, high } = graph.bounds(input);
            (input, Bounds::exactly(if index >> bit & 1 == 0 { low } else { high }))
        };
        graph.bounds_given(node, &found.iter().enumerate().map(end).collect::<Vec<_>>()).low
    };
    let tight = Bounds::around((0..1 << found.len()).map(corner));
    graph.assume(node, tight)
}
