//! A function, and the edits that touch both its edges and its phis.

use super::{Args, Dfg, Global, Inst, Loc, Op, Signature, Type, Value};
use crate::cfg::{Block, Cfg};
use crate::loop_facts::{Remark, Topic};
use crate::memory_facts::MemoryFacts;
use rustc_hash::{FxHashMap, FxHasher};
use std::hash::{Hash, Hasher};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FunctionAttributes {
    pub cpu: Option<String>,
    /// As in the input: `+hvxv67,+hvx-length128b`.
    pub features: Option<String>,
    /// `optsize`, `minsize` or `cold`.
    pub optimize_for_size: bool,
    /// `"frame-pointer"` is `all` or `non-leaf`.
    pub keep_frame_pointer: bool,
    pub no_return: bool,
    pub naked: bool,
    pub must_progress: bool,
}

#[derive(Clone, Debug)]
pub struct Function {
    pub global: Global,
    pub signature: Signature,
    pub attributes: FunctionAttributes,
    pub params: Vec<Value>,
    pub cfg: Cfg,
    pub dfg: Dfg,
    /// The names of values in the input, for reports: the source's own where debug information gives them.
    pub names: FxHashMap<Value, Box<str>>,
    pub loc: Loc,
    pub memory_facts: MemoryFacts,
    pub remarks: Vec<Remark>,
    /// The [`Function::fingerprint`] when the clean-up last ended, which spares it a run on unchanged code.
    pub clean_fingerprint: u64,
}

impl Function {
    /// A function with its parameters and an empty entry block.
    pub fn new(global: Global, signature: Signature) -> Self {
        let (mut cfg, mut dfg) = (Cfg::default(), Dfg::default());
        cfg.add_block();
        let types = signature.params.iter().map(|param| param.ty);
        let params = types.zip(0..).map(|(ty, index)| dfg.values.push(Inst::new(Op::Param(index), ty, &[]))).collect();
        Self {
            global,
            signature,
            attributes: FunctionAttributes::default(),
            params,
            cfg,
            dfg,
            names: FxHashMap::default(),
            loc: Loc::default(),
            memory_facts: MemoryFacts::default(),
            remarks: Vec::new(),
            clean_fingerprint: 0,
        }
    }

    /// A hash of the instructions and edges.
    pub fn fingerprint(&self) -> u64 {
        let mut hasher = FxHasher::default();
        for (block, data) in self.dfg.blocks.iter() {
            for &value in &data.insts {
                let inst = &self.dfg[value];
                (value, inst.op).hash(&mut hasher);
                inst.args.iter().for_each(|arg| arg.hash(&mut hasher));
            }
            if !data.insts.is_empty() {
                self.cfg.succs(block).hash(&mut hasher);
            }
        }
        hasher.finish()
    }

    /// Notes a decision about the loop with this header.
    pub fn remark(&mut self, header: Block, topic: Topic, applied: bool, text: String) {
        let source = self.dfg.blocks[header].facts.source.unwrap_or(header);
        self.remarks.push(Remark { source, topic, applied, text });
    }

    /// What a phi takes on the edge from `pred`.
    pub fn incoming(&self, phi: Value, pred: Block) -> Value {
        let block = self.dfg.block_of(phi).expect("a phi stands in a block");
        self.dfg[phi].args[self.cfg.pred_index(block, pred)]
    }

    /// What the phis of `to` take on the edge from `from`.
    pub fn edge_args(&self, from: Block, to: Block) -> Args {
        self.live_phis(to).into_iter().map(|phi| self.incoming(phi, from)).collect()
    }

    /// Ends an open block. The caller adds an argument to each phi of `to`.
    pub fn jump(&mut self, from: Block, to: Block) {
        self.terminate(from, Op::Jump, &[], &[to]);
    }

    /// Ends an open block. The caller adds an argument to each phi of the successors.
    pub fn branch(&mut self, from: Block, condition: Value, if_true: Block, if_false: Block) {
        self.terminate(from, Op::Branch, &[condition], &[if_true, if_false]);
    }

    pub fn terminate(&mut self, block: Block, op: Op, args: &[Value], succs: &[Block]) {
        let loc = self.dfg.insts(block).last().map_or(self.loc, |&last| self.dfg[last].loc);
        self.dfg.append(block, Inst { loc, ..Inst::new(op, Type::Void, args) });
        for &succ in succs {
            self.cfg.add_edge(block, succ);
        }
    }

    /// Takes away a block's terminator and outgoing edges, with their phi arguments.
    pub fn reopen(&mut self, block: Block) {
        while let Some(&succ) = self.cfg.succs(block).last() {
            self.remove_edge(block, succ);
        }
        self.dfg.blocks[block].insts.pop();
    }

    /// Removes an edge and returns its phi arguments. The caller mends the terminator.
    pub fn remove_edge(&mut self, from: Block, to: Block) -> Args {
        let index = self.cfg.remove_edge(from, to);
        self.take_phi_args(to, index)
    }

    /// Makes an edge lead to `new`, and returns the arguments that it gave to the phis of `old`. The caller adds
    /// an argument to each phi of `new`.
    pub fn redirect_edge(&mut self, from: Block, old: Block, new: Block) -> Args {
        let index = self.cfg.redirect_edge(from, old, new);
        self.take_phi_args(old, index)
    }

    /// Gives the phis of a block, in order, their arguments for its newest incoming edge.
    pub fn push_phi_args(&mut self, block: Block, args: &[Value]) {
        for (phi, &arg) in self.live_phis(block).into_iter().zip(args) {
            self.dfg[phi].args.push(arg);
        }
    }

    fn take_phi_args(&mut self, block: Block, index: usize) -> Args {
        self.live_phis(block).into_iter().map(|phi| self.dfg[phi].args.remove(index)).collect()
    }

    /// A copy of a block's list of phis, without those replaced or removed since.
    pub fn live_phis(&self, block: Block) -> Args {
        self.dfg.phis(block).iter().copied().filter(|&phi| self.dfg[phi].op == Op::Phi).collect()
    }

    /// Puts a new block on an edge.
    pub fn split_edge(&mut self, from: Block, to: Block) -> Block {
        let middle = self.cfg.split_edge(from, to);
        let loc = self.dfg[self.dfg.terminator(from)].loc;
        self.dfg.append(middle, Inst { loc, ..Inst::new(Op::Jump, Type::Void, &[]) });
        middle
    }

    /// Moves the instructions from `position` on, and the outgoing edges, to a new block. The old one is left open.
    pub fn split_block(&mut self, block: Block, position: usize) -> Block {
        let rest = self.cfg.add_block();
        self.cfg.move_succs(block, rest);
        let moved = self.dfg.blocks[block].insts.split_off(position);
        for &value in &moved {
            self.dfg[value].block = rest.into();
        }
        self.dfg.blocks[rest].insts = moved;
        self.dfg.blocks[rest].first_successor_percent = self.dfg.blocks[block].first_successor_percent.take();
        rest
    }

    /// Empties the blocks that the entry does not reach, and removes their edges.
    pub fn remove_unreachable_blocks(&mut self) {
        let dominators = self.cfg.dominators();
        let is_dead = |&block: &Block| !dominators.is_reachable(block) && !self.dfg.insts(block).is_empty();
        let dead: Vec<Block> = self.cfg.all_blocks().filter(is_dead).collect();
        for &block in &dead {
            self.reopen(block);
        }
        for block in dead {
            for value in std::mem::take(&mut self.dfg.blocks[block].insts) {
                self.dfg.remove(value);
            }
        }
    }
}
