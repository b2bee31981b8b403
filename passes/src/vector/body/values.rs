//! The scalar copy, or the lane node, of each value of a loop.

use super::{Input, Reader};
use crate::vector::lift::rules::Rules;
use crate::vector::lift::{Operands, lift};
use hexweave_mir::cfg::Block;
use hexweave_mir::ir::{CastOp, Dfg, Function, Op, Type, Value};
use hexweave_mir::lanes::{Bounds, Graph, Kernel, LanePhi, Node, NodeId, Program};
use hexweave_mir::memory_facts::AccessTag;

const DEEPEST_EXPRESSION: u32 = 100;

/// Why an instruction has no lane node.
pub fn describe(function: &Function, value: Value) -> &'static str {
    let inst = &function.dfg[value];
    match inst.op {
        _ if inst.args.iter().any(|&arg| function.dfg.ty(arg).is_float()) => "it computes with floats",
        Op::Binary(op) if op.is_int_division() => "it divides",
        _ if inst.ty.is_ptr() => "it computes with pointers",
        _ => "it has an operation with no packed form",
    }
}

impl<'a> Reader<'a, '_, '_> {
    pub(super) fn input(&mut self, input: Input<'a>, ty: Type) -> Value {
        let value = self.body.kernel.program.input(ty);
        self.body.inputs.push((value, input));
        value
    }

    pub(super) fn tag(&mut self, access: Value) -> AccessTag {
        self.body.tagged.push(access);
        AccessTag(self.body.tagged.len() as u32)
    }

    /// The program's copy of a value in the first lane.
    pub(super) fn scalar(&mut self, value: Value) -> Option<Value> {
        let (inst, section) = (&self.function.dfg[value], self.section_of(value));
        if let Some(&known) = self.scalars.get(&value) {
            return Some(known);
        }
        let copy = match (section, inst.op) {
            (None, Op::Const(_)) => self.body.kernel.program.dfg.constant(inst.op, inst.ty),
            (None, _) => self.input(Input::Outside(value), inst.ty),
            (Some(section), Op::Phi) if inst.block.expand() == Some(self.body.header) => {
                self.body.induction(value)?;
                let (start, phi) =
                    (self.input(Input::Start(value), inst.ty), self.body.kernel.program.phi(section, inst.ty));
                self.body.kernel.program.dfg[phi].args.push(start);
                self.body.induction_phis.push((value, phi));
                phi
            }
            (Some(_), op) if op.is_load() && self.varying.contains(value) => return None,
            (Some(_), _) if self.depth > DEEPEST_EXPRESSION => return None,
            (Some(section), mut op) => {
                if let Some(access) = op.access_mut() {
                    access.tag = self.tag(value);
                }
                let phi = (op == Op::Phi).then(|| self.body.kernel.program.phi(section, inst.ty));
                self.scalars.extend(phi.map(|phi| (value, phi)));
                self.depth += 1;
                let args: Option<Vec<Value>> = inst.args.iter().map(|&arg| self.scalar(arg)).collect();
                self.depth -= 1;
                let (args, program) = (args?, &mut self.body.kernel.program);
                if let Some(phi) = phi {
                    program.dfg[phi].args.extend(args);
                    return Some(phi);
                }
                program.enter(section);
                let fresh = program.dfg.values.next_key();
                let copy = program.emit(op, inst.ty, &args);
                program.dfg[copy].flags = if copy == fresh { inst.flags } else { inst.flags & program.dfg[copy].flags };
                copy
            }
        };
        self.scalars.insert(value, copy);
        Some(copy)
    }

    /// The node of a value that an instruction of `block` uses.
    pub(super) fn root(&mut self, value: Value, block: Block) -> NodeId {
        self.user = self.sections[&block];
        self.operand(value)
    }

    fn uniform(&mut self, value: Value) -> Option<NodeId> {
        let (dfg, ty) = (&self.function.dfg, self.function.dfg.ty(value));
        if !(ty.is_int() || ty.is_float()) || ty.bits() > 64 {
            return None;
        }
        let node = match dfg[value].op {
            Op::Const(number) => self.graph().constant(number.into()),
            Op::Undef => self.graph().constant(0),
            _ => {
                let mut scalar = self.scalar(value)?;
                let program = &mut self.body.kernel.program;
                let section = program.section_of(scalar);
                let mut bounds = Bounds::of_type(ty.bits(), true);
                if ty.is_float() {
                    program.enter(section);
                    scalar = program.emit(Op::Cast(CastOp::Bitcast), Type::int(ty.bits()), &[scalar]);
                } else {
                    let range = self.ranges.of(dfg, value);
                    bounds = Bounds::new(range.min.into(), range.max.into());
                }
                self.graph().leaf(Node::Uniform(scalar), bounds, section)
            }
        };
        Some(self.as_operand(node, ty))
    }

    pub(super) fn count(&mut self) -> NodeId {
        let most = self.scev.max_trips(self.id).map_or(u32::MAX.into(), |most| most.saturating_sub(1));
        let header = Program::header();
        self.graph().leaf(Node::Count, Bounds::new(0, most.into()), header)
    }

    fn varying_node(&mut self, value: Value, section: Block) -> Option<NodeId> {
        let (function, inst) = (self.function, &self.function.dfg[value]);
        if inst.op != Op::Phi {
            self.user = section;
            return if inst.op.is_load() { self.look_up(value) } else { lift(self, value) };
        }
        let bits = Some(inst.ty.bits()).filter(|&bits| inst.ty.is_int() && matches!(bits, 8 | 16 | 32 | 64))?;
        let block = inst.block.expand()?;
        if let (true, Some(induction)) = (block == self.body.header, self.body.induction(value)) {
            let start = self.uniform(self.scev.header_inputs(value)?.1)?;
            let step = match induction.recurrence.step.as_constant() {
                Some(step) => self.graph().constant(step.into()),
                None => {
                    let step = self.input(Input::Expr(induction.recurrence.step), inst.ty);
                    self.graph().leaf(Node::Uniform(step), Bounds::of_type(bits, true), Program::setup())
                }
            };
            let count = self.count();
            let advance = self.product(count, step);
            return Some(self.sum_of(&[(start, 1), (advance, 1)], 0));
        }
        if let [only] = inst.args[..] {
            return Some(self.root(only, block));
        }
        let index = self.body.kernel.phis.len();
        self.body.kernel.phis.push(LanePhi { bits, incoming: Vec::new() });
        let node = self.graph().leaf(Node::Phi(index as u32), Bounds::of_type(bits, true), section);
        self.nodes.insert(value, node);
        for (&arg, &pred) in inst.args.iter().zip(function.cfg.preds(block)) {
            let incoming = self.root(arg, pred);
            self.body.kernel.phis[index].incoming.push(incoming);
        }
        Some(node)
    }
}

impl Rules for Reader<'_, '_, '_> {
    fn graph(&mut self) -> &mut Graph {
        &mut self.body.kernel.graph
    }
}

impl Operands for Reader<'_, '_, '_> {
    fn dfg(&self) -> &Dfg {
        &self.function.dfg
    }

    fn operand(&mut self, value: Value) -> NodeId {
        let (user, ty) = (self.user, self.function.dfg.ty(value));
        let node = self.nodes.get(&value).copied().unwrap_or_else(|| {
            self.depth += 1;
            let node = match self.section_of(value).filter(|_| self.varying.contains(value)) {
                _ if self.depth > DEEPEST_EXPRESSION => None,
                Some(section) => self.varying_node(value, section),
                None => self.uniform(value),
            };
            (self.depth, self.user) = (self.depth - 1, user);
            let node = node.unwrap_or_else(|| {
                self.unliftable.get_or_insert(value);
                let zero = self.graph().constant(0);
                self.as_operand(zero, ty)
            });
            self.nodes.insert(value, node);
            node
        });
        // What an inner loop leaves is finished after it, not in it.
        let Kernel { graph, weights, .. } = &mut self.body.kernel;
        if ty == Type::I1 || graph.is_uniform(node) || weights[graph.section(node)] <= weights[user] {
            return node;
        }
        let settled = Node::Settled { of: node, bits: ty.bits(), section: user };
        let bounds = graph.bounds_of(&settled, |of| graph.bounds(of));
        graph.leaf(settled, bounds, user)
    }

    fn is_private(&self, value: Value) -> bool {
        self.uses.get(&value) == Some(&1) && self.section_of(value) == Some(self.user)
    }

    fn guess_bounds(&mut self, node: NodeId, bounds: Bounds) -> NodeId {
        let graph = &self.body.kernel.graph;
        let Node::Uniform(scalar) = graph[graph.unassumed(node)] else { return node };
        let Some(&(_, Input::Outside(value))) = self.body.inputs.iter().find(|input| input.0 == scalar) else {
            return node;
        };
        if graph.bounds(node).within(bounds) || self.function.dfg.ty(value) != Type::I32 {
            return node;
        }
        if !self.body.assumptions.contains(&(value, bounds)) {
            self.body.assumptions.push((value, bounds));
        }
        self.assume(node, bounds)
    }

    /// Programs keep gains, offsets and thresholds in an `int`, although they are as narrow as the samples.
    fn narrowed(&mut self, node: NodeId, other: NodeId, in_product: bool) -> NodeId {
        let graph = self.graph();
        let (terms, constant) = graph.as_sum(node);
        if let [(a, first), (b, second)] = terms[..]
            && in_product
        {
            let (offset, sample) = if graph.is_uniform(a) { (a, b) } else { (b, a) };
            if first.abs() == 1
                && second.abs() == 1
                && graph.bounds(sample).lane_bits() == 8
                && graph.bounds(offset).lane_bits() == 32
            {
                let offset = self.guess_bounds(offset, Bounds::of_type(15, true));
                let [a, b] = [a, b].map(|term| if term == sample { sample } else { offset });
                return self.sum_of(&[(a, first), (b, second)], constant);
            }
        }
        let theirs = graph.bounds(other);
        match theirs.lane_bits() {
            _ if graph.is_uniform(other) || graph.bounds(node).lane_bits() != 32 => node,
            8 | 16 if in_product => self.guess_bounds(node, Bounds::of_type(16, true)),
            bits @ (8 | 16) => self.guess_bounds(node, Bounds::of_type(bits, theirs.fits(bits, true))),
            _ => node,
        }
    }
}
