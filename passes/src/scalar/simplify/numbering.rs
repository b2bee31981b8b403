//! One walk down the dominator tree that folds each instruction, then looks for an equal one above it.

use super::conditions::Conditions;
use super::memory::Memory;
use cranelift_entity::SecondaryMap;
use hexweave_mir::cfg::{Block, Cfg};
use hexweave_mir::ir::{Args, BinaryOp, Dfg, Flags, Function, Inst, Intrinsic, Loc, Module, Op, Type, Value};
use hexweave_mir::range::{Range, Ranges};
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;

pub(super) struct Numbering<'f> {
    pub dfg: &'f mut Dfg,
    pub cfg: &'f Cfg,
    pub block: Block,
    pub conditions: Conditions,
    uses: SecondaryMap<Value, u32>,
    ranges: Ranges,
    available: FxHashMap<(Op, Type, Args), Value>,
    /// The block's new list.
    kept: Vec<Value>,
    has_code_among_phis: bool,
    loc: Loc,
}

/// Returns whether a phi proved trivial only after its users had been visited.
pub(super) fn number_values(function: &mut Function, module: &Module) -> bool {
    let mut memory = Memory::new(function, module);
    let Function { cfg, dfg, .. } = function;
    let listed = dfg.blocks.values().map(|block| block.insts.len()).sum();
    let mut numbering = Numbering {
        uses: dfg.use_counts(),
        dfg,
        cfg,
        block: cfg.entry(),
        conditions: Conditions::default(),
        ranges: Ranges::default(),
        available: FxHashMap::with_capacity_and_hasher(listed, Default::default()),
        kept: Vec::new(),
        has_code_among_phis: false,
        loc: Loc::default(),
    };
    let mut phis = Vec::new();
    for &block in cfg.dominators().preorder() {
        numbering.block = block;
        numbering.conditions.enter(numbering.dfg, cfg, block);
        memory.enter(block);
        let mut old = std::mem::take(&mut numbering.dfg.blocks[block].insts);
        for &value in &old {
            numbering.visit(value, &mut memory);
            if numbering.dfg[value].op == Op::Phi {
                phis.push(value);
            }
        }
        old.clear();
        if std::mem::take(&mut numbering.has_code_among_phis) {
            numbering.kept.sort_by_key(|&value| numbering.dfg[value].op != Op::Phi);
        }
        numbering.dfg.blocks[block].insts = std::mem::replace(&mut numbering.kept, old);
    }
    let mut lost_phis = false;
    for phi in phis.into_iter().rev() {
        if let Some(only) = only_input(dfg, phi) {
            dfg.replace(phi, only);
            lost_phis = true;
        }
    }
    lost_phis
}

/// The one value other than itself that a phi takes.
pub(super) fn only_input(dfg: &Dfg, phi: Value) -> Option<Value> {
    let mut inputs = dfg[phi].args.iter().map(|&arg| dfg.resolve(arg)).filter(|&arg| arg != phi);
    inputs.next().filter(|&first| inputs.all(|other| other == first))
}

impl Numbering<'_> {
    fn visit(&mut self, value: Value, memory: &mut Memory) {
        self.dfg.resolve_args(value);
        self.loc = self.dfg[value].loc;
        let better = match self.dfg[value].op {
            Op::Phi => only_input(self.dfg, value)
                .or_else(|| self.common_computation(value))
                .or_else(|| self.find_equal(value)),
            Op::Intrinsic(Intrinsic::Assume) => return self.dfg.remove(value),
            Op::Branch => {
                self.settle_condition(value, 0);
                None
            }
            op if op.is_pure() => self.fold(value).or_else(|| self.find_equal(value)),
            Op::LoadIf(access) | Op::StoreIf(access) => {
                let (is_load, last) = (self.dfg[value].op.is_load(), self.dfg[value].args.len() - 1);
                match self.settle_condition(value, last) {
                    Some(false) if is_load => Some(self.dfg.undef(self.dfg.ty(value))),
                    Some(false) => return self.dfg.remove(value),
                    always => {
                        if always.is_some() {
                            self.dfg[value].args.pop();
                            self.dfg[value].op = if is_load { Op::Load(access) } else { Op::Store(access) };
                        }
                        memory.visit(self.dfg, self.cfg, value)
                    }
                }
            }
            _ => memory.visit(self.dfg, self.cfg, value),
        };
        match better {
            Some(better) => {
                self.uses[better] += self.uses[value];
                self.dfg.replace(value, better);
            }
            None => self.kept.push(value),
        }
    }

    /// One computation in place of a phi whose inputs all compute the same. It shows counters that were split so.
    fn common_computation(&mut self, phi: Value) -> Option<Value> {
        let (dfg, inputs) = (&*self.dfg, &self.dfg[phi].args);
        let first = &dfg[*inputs.first()?];
        let is_same = |&input: &Value| dfg[input].op == first.op && dfg[input].args == first.args;
        let is_above = |&arg: &Value| dfg.block_of(arg) != Some(self.block) && dfg[arg].op != Op::Replaced;
        let is_cheap = matches!(first.op, Op::Binary(BinaryOp::Add | BinaryOp::Sub) | Op::PtrAdd(_));
        if !is_cheap || !inputs.iter().all(is_same) || !first.args.iter().all(is_above) {
            return None;
        }
        let flags = inputs.iter().fold(first.flags, |flags, &input| flags & dfg[input].flags);
        let (op, ty, args) = (first.op, first.ty, first.args.clone());
        self.has_code_among_phis = true;
        Some(self.emit(op, ty, &args, flags))
    }

    /// Makes a condition constant if the branches above decide it.
    pub fn settle_condition(&mut self, user: Value, index: usize) -> Option<bool> {
        let condition = self.dfg[user].args[index];
        let truth = self.conditions.decide(self.dfg, self.cfg, self.block, condition)?;
        self.dfg[user].args[index] = self.dfg.int(self.dfg.ty(condition), truth.into());
        Some(truth)
    }

    fn find_equal(&mut self, value: Value) -> Option<Value> {
        let Inst { mut op, ty, flags, .. } = self.dfg[value];
        let mut args = self.dfg[value].args.clone();
        match op {
            Op::Binary(binary) if binary.is_commutative() => args.sort_unstable(),
            Op::ICmp(predicate) if args[0] > args[1] => {
                args.swap(0, 1);
                op = Op::ICmp(predicate.swapped());
            }
            // Phis are equal only within one block.
            Op::Phi => op = Op::BlockAddress(self.block),
            _ => {}
        }
        match self.available.entry((op, ty, args)) {
            Entry::Vacant(entry) => drop(entry.insert(value)),
            Entry::Occupied(mut entry) => {
                let earlier = *entry.get();
                if self.cfg.dominators().dominates(self.dfg.block_of(earlier)?, self.block) {
                    if !flags.contains(self.dfg[earlier].flags) {
                        // The ranges found so far may rest on the promises that are withdrawn here.
                        self.dfg[earlier].flags &= flags;
                        self.ranges = Ranges::default();
                    }
                    return Some(earlier);
                }
                entry.insert(value);
            }
        }
        None
    }

    /// A folded and numbered instruction, before the one that is being visited.
    pub fn emit(&mut self, op: Op, ty: Type, args: &[Value], flags: Flags) -> Value {
        let value = self.dfg.create(self.block, Inst { flags, loc: self.loc, ..Inst::new(op, ty, args) });
        for &arg in args {
            self.uses[arg] += 1;
        }
        if let Some(better) = self.fold(value).or_else(|| self.find_equal(value)) {
            self.dfg.remove(value);
            return better;
        }
        self.kept.push(value);
        value
    }

    pub fn range(&mut self, value: Value) -> Range {
        self.ranges.of(self.dfg, value)
    }

    pub fn has_one_use(&self, value: Value) -> bool {
        self.uses[value] <= 1
    }
}
