//! Header phis whose running value the body reads: the last iteration's result, or a running sum.

use super::{Input, Obstacle, Reader};
use crate::vector::lift::rules::Rules;
use hexweave_mir::ir::Value;
use hexweave_mir::lanes::{Bounds, Node, NodeId, Program, ReductionKind};
use rustc_hash::FxHashMap;

pub const CARRIED: &str = "each iteration needs a result of the one before";

/// What stands for a phi's placeholder.
#[derive(Clone, Copy)]
struct Definition {
    phi: Value,
    /// The phi's next value, or for a running sum what is added.
    of: NodeId,
    is_sum: bool,
}

impl Reader<'_, '_, '_> {
    /// Replaces the placeholders of phis that something reads.
    pub(super) fn read_carried(&mut self) -> Result<(), Obstacle> {
        let mut definitions = FxHashMap::default();
        for (phi, next) in self.body.carried.clone() {
            let (next, bits) = (self.root(next, self.body.latch), self.function.dfg.ty(phi).bits());
            let of = self.wrap(next, bits, true);
            self.body.kernel.lasts.push(of);
            definitions.insert(self.nodes[&phi], Definition { phi, of, is_sum: false });
        }
        let kernel = &self.body.kernel;
        let read = kernel.graph.reachable(kernel.roots());
        for index in (0..self.body.accumulators.len()).rev() {
            let accumulator = self.body.accumulators[index].clone();
            if !accumulator.results().any(|(phi, _)| read.contains(&self.nodes[&phi])) {
                continue;
            }
            let (reduction, phi) = (self.body.kernel.reductions.remove(index), accumulator.phi);
            if reduction.kind != ReductionKind::Sum {
                return Err(CARRIED.into());
            }
            self.body.accumulators.remove(index);
            self.body.carried.push((phi, accumulator.next));
            let next = self.root(accumulator.next, self.body.latch);
            self.body.kernel.lasts.push(next);
            definitions.insert(self.nodes[&phi], Definition { phi, of: reduction.value, is_sum: true });
        }
        if definitions.is_empty() {
            return Ok(());
        }
        if !self.body.is_innermost || definitions.values().any(|each| self.function.dfg.ty(each.phi).bits() > 32) {
            return Err(CARRIED.into());
        }
        let mut images = FxHashMap::default();
        for root in self.body.kernel.roots().collect::<Vec<_>>() {
            self.substitute(root, &mut definitions, &mut images).ok_or(CARRIED)?;
        }
        self.body.kernel.map_roots(|root| images[&root]);
        Ok(())
    }

    /// `None` if a placeholder has no definition, or is part of its own.
    fn substitute(
        &mut self,
        root: NodeId,
        definitions: &mut FxHashMap<NodeId, Definition>,
        images: &mut FxHashMap<NodeId, NodeId>,
    ) -> Option<NodeId> {
        for node in self.graph().reachable([root]) {
            let image = match self.graph()[node].clone() {
                _ if images.contains_key(&node) => continue,
                Node::Phi(_) => {
                    let Definition { phi, of, is_sum } = definitions.remove(&node)?;
                    let (of, ty) = (self.substitute(of, definitions, images)?, self.function.dfg.ty(phi));
                    let first = self.ranges.of(&self.function.dfg, self.function.incoming(phi, self.body.preheader));
                    let later = if is_sum { Bounds::of_type(ty.bits(), true) } else { self.graph().bounds(of) };
                    let (start, bounds) = (
                        self.input(Input::Start(phi), ty),
                        later.union(Bounds::new(first.min.into(), first.max.into())),
                    );
                    let start = self.graph().leaf(Node::Uniform(start), bounds, Program::setup());
                    self.graph().add(if is_sum {
                        Node::SumBefore { of, start, bits: ty.bits() }
                    } else {
                        Node::Previous { of, start }
                    })
                }
                leaf if leaf.operands().is_empty() => node,
                operation => self.graph().add(operation.map(|operand| images[&operand])),
            };
            images.insert(node, image);
        }
        Some(images[&root])
    }
}
