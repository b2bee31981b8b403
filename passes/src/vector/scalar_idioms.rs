//! Gives scalar code the fixed-point instructions that the vectorizer's rules find: high-half products, products
//! written in halves, and clamps written as selects.
//!
//! Each candidate is lifted as a kernel of one lane, and replaced if that takes fewer instructions.

use super::lift::rules::Rules;
use super::lift::{Operands, lift};
use crate::scalar::dead_code::remove_dead_code;
use cranelift_entity::SecondaryMap;
use hexweave_mir::context::{Context, OptLevel};
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::{Args, BinaryOp, Builder, CastOp, Dfg, Function, Op, Type, Value};
use hexweave_mir::lanes::{Bounds, Graph, Kernel, Node, NodeId, Program};
use hexweave_mir::range::Ranges;

const DEEPEST_IDIOM: u32 = 7;

pub fn run(function: &mut Function, context: &Context) -> Result<(), Diagnostic> {
    if context.options.opt_level == OptLevel::None {
        return Ok(());
    }
    let (mut uses, mut ranges, mut changed) = (None, Ranges::default(), false);
    for &block in function.cfg.blocks() {
        if !function.dfg.insts(block).iter().any(|&value| is_candidate(&function.dfg, value)) {
            continue;
        }
        let uses = uses.get_or_insert_with(|| function.dfg.use_counts());
        let insts = std::mem::take(&mut function.dfg.blocks[block].insts);
        // Users come first, so that the largest idiom wins over its parts.
        let mut rewrites = Vec::new();
        for &value in insts.iter().rev().filter(|&&value| is_candidate(&function.dfg, value)) {
            rewrites.extend(Tree::rewrite(&function.dfg, uses, &mut ranges, context, value));
        }
        let mut b = Builder::at_end(&mut function.dfg, block);
        let mut replacements = Vec::new();
        for value in insts {
            if let Some(rewrite) = rewrites.pop_if(|rewrite| rewrite.root == value) {
                b.loc = b.dfg[value].loc;
                replacements.push((value, rewrite.emit(&mut b)));
            }
            b.keep(value);
        }
        changed |= !replacements.is_empty();
        for (old, new) in replacements {
            // The old instruction stays readable for the trees of later blocks.
            let ty = function.dfg.ty(old);
            function.dfg[old].op = Op::Cast(if ty == Type::I32 { CastOp::Bitcast } else { CastOp::Trunc });
            function.dfg[old].args = Args::from_slice(&[new]);
            function.dfg[old].flags = Default::default();
        }
    }
    if changed {
        remove_dead_code(&mut function.dfg);
    }
    Ok(())
}

fn is_candidate(dfg: &Dfg, value: Value) -> bool {
    let inst = &dfg[value];
    let is_binary = |value: Value, ops: &[BinaryOp]| matches!(dfg[value].op, Op::Binary(op) if ops.contains(&op));
    let is_shift = |value| is_binary(value, &[BinaryOp::AShr, BinaryOp::LShr]);
    let is_scaled = |&arg: &Value| is_shift(arg) && is_binary(dfg[arg].args[0], &[BinaryOp::Mul, BinaryOp::Add]);
    let is_limit =
        |&arm: &Value| dfg.as_const(arm).is_some() || dfg[arm].op == Op::Select || is_binary(arm, &[BinaryOp::Xor]);
    matches!(inst.ty, Type::I8 | Type::I16 | Type::I32)
        && match inst.op {
            Op::Select => {
                let test = &dfg[inst.args[0]];
                let orders = matches!(test.op, Op::ICmp(predicate) if predicate.swapped() != predicate);
                orders && dfg.as_const(test.args[1]).is_some() && inst.args[1..].iter().any(is_limit)
            }
            Op::Cast(CastOp::Trunc) => {
                dfg.ty(inst.args[0]) == Type::I64 && matches!(dfg[inst.args[0]].op, Op::Binary(_) | Op::Select)
            }
            Op::Binary(BinaryOp::Add) => inst.ty == Type::I32 && inst.args.iter().any(is_scaled),
            _ => false,
        }
}

struct Rewrite {
    root: Value,
    program: Program,
    result: Value,
    /// Each input of the program with the value that it stands for.
    inputs: Vec<(Value, Value)>,
}

impl Rewrite {
    fn emit(&self, b: &mut Builder) -> Value {
        let (mut copies, live) = (self.inputs.clone(), self.program.live());
        let copy_of =
            |b: &mut Builder, copies: &[(Value, Value)], value: Value| match copies.iter().find(|copy| copy.0 == value)
            {
                Some(&(_, copy)) => copy,
                None => b.dfg.constant(self.program.dfg[value].op, self.program.dfg.ty(value)),
            };
        for &value in self.program.dfg.insts(Program::setup()).iter().filter(|&&value| live.contains(value)) {
            let inst = &self.program.dfg[value];
            let args: Args = inst.args.iter().map(|&arg| copy_of(b, &copies, arg)).collect();
            copies.push((value, b.emit(inst.op, inst.ty, &args)));
        }
        copy_of(b, &copies, self.result)
    }
}

/// The expression under one instruction.
struct Tree<'t> {
    dfg: &'t Dfg,
    uses: &'t SecondaryMap<Value, u32>,
    ranges: &'t mut Ranges,
    kernel: Kernel,
    inputs: Vec<(Value, Value)>,
    nodes: Vec<(Value, NodeId)>,
    depth: u32,
}

impl<'t> Tree<'t> {
    fn rewrite(
        dfg: &'t Dfg,
        uses: &'t SecondaryMap<Value, u32>,
        ranges: &'t mut Ranges,
        context: &Context,
        root: Value,
    ) -> Option<Rewrite> {
        let mut tree =
            Self { dfg, uses, ranges, kernel: Kernel::default(), inputs: Vec::new(), nodes: Vec::new(), depth: 0 };
        let node = lift(&mut tree, root)?;
        let graph = &tree.kernel.graph;
        let is_idiom = |&part: &NodeId| match graph[part] {
            Node::Shr(inner, _) => graph.bounds(inner).lane_bits() == 64,
            Node::Clamp(..) | Node::Abs(_) => part == graph.unassumed(node),
            _ => false,
        };
        if !graph.reachable([node]).iter().any(is_idiom) {
            return None;
        }
        let words: Vec<_> =
            tree.nodes.iter().copied().filter(|&(value, own)| dfg.ty(value) == Type::I32 && own != node).collect();
        let known: Vec<(NodeId, Value)> = words.into_iter().map(|(value, node)| (node, tree.input(value))).collect();
        let (program, result, instructions) = context.target.lower_scalar(&tree.kernel, node, &known)?;
        let live = program.live();
        tree.inputs.retain(|&(input, _)| live.contains(input));
        (instructions < tree.freed_instructions(root, 0)).then_some(Rewrite {
            root,
            program,
            result,
            inputs: tree.inputs,
        })
    }

    fn input(&mut self, value: Value) -> Value {
        let input = self.kernel.program.input(self.dfg.ty(value));
        self.inputs.push((input, value));
        input
    }

    /// How many instructions die with a value.
    fn freed_instructions(&self, value: Value, depth: u32) -> u32 {
        let inst = &self.dfg[value];
        let stays = depth > 0 && (self.uses[value] > 1 || self.inputs.iter().any(|&(_, input)| input == value));
        if stays || depth > DEEPEST_IDIOM || !inst.op.is_pure() {
            return 0;
        }
        let own = u32::from(!matches!(inst.op, Op::Cast(_)));
        own + inst.args.iter().map(|&arg| self.freed_instructions(arg, depth + 1)).sum::<u32>()
    }
}

impl Rules for Tree<'_> {
    fn graph(&mut self) -> &mut Graph {
        &mut self.kernel.graph
    }
}

impl Operands for Tree<'_> {
    fn dfg(&self) -> &Dfg {
        self.dfg
    }

    fn operand(&mut self, value: Value) -> NodeId {
        if let Some(&(_, node)) = self.nodes.iter().find(|known| known.0 == value) {
            return node;
        }
        self.depth += 1;
        let lifted = if self.depth < DEEPEST_IDIOM && self.dfg[value].op.is_pure() { lift(self, value) } else { None };
        self.depth -= 1;
        let node = lifted.unwrap_or_else(|| {
            let range = self.ranges.of(self.dfg, value);
            let number = match self.dfg.as_const(value) {
                Some(number) => self.graph().constant(number.into()),
                None => {
                    let input = self.input(value);
                    self.graph().leaf(
                        Node::Uniform(input),
                        Bounds::new(range.min.into(), range.max.into()),
                        Program::setup(),
                    )
                }
            };
            self.as_operand(number, self.dfg.ty(value))
        });
        self.nodes.push((value, node));
        node
    }

    fn is_private(&self, value: Value) -> bool {
        self.uses[value] == 1
    }
}
