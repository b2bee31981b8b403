//! Computes a nest's invariant loads, and all that is invariant with them, in its preheader.
//!
//! Each class is loaded only under the condition under which its first load would run. That code runs before the
//! overlap check, so it must be safe even if the check fails: a class is refused if a store that can run before its
//! first load might change one that its address or its condition comes from.

use hexweave_mir::cfg::{Block, Loop};
use hexweave_mir::ir::{BinaryOp, Builder, Function, Op, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use crate::analysis::alias::Alias;
use crate::analysis::scop::invariants::{Invariants, LoadClass};
use crate::scalar::hoist::is_speculatable;

const MOST_CLASSES: usize = 24;

/// Values that must all have their paired truth value.
type Condition = SmallVec<[(Value, bool); 4]>;

#[derive(Default)]
pub(super) struct Preload {
    /// The loads of each class.
    pub classes: Vec<Vec<Value>>,
    /// Each invariant instruction of the nest, with its value before the nest.
    pub values: Vec<(Value, Value)>,
    /// What was added to the preheader.
    pub added: Vec<Value>,
}

/// Leaves the nest itself as it is. Loads in `varying` are left alone, and those that cannot be hoisted join them.
pub(super) fn preload(function: &mut Function, alias: &mut Alias, id: Loop, varying: &mut FxHashSet<Value>) -> Preload {
    let (cfg, dfg) = (&function.cfg, &function.dfg);
    let (blocks, Some(preheader)) = (cfg.loops().blocks(id), cfg.preheader(id)) else { return Preload::default() };
    let insts: Vec<Value> = blocks.iter().flat_map(|&block| dfg.insts(block)).copied().collect();
    varying.extend(insts.iter().filter(|&&inst| dfg[inst].op.is_pure() && !is_speculatable(dfg, inst)));
    let (invariants, conditions) = loop {
        let invariants = Invariants::find(function, blocks, Some(preheader), varying);
        let known = varying.len();
        let mut conditions = FxHashMap::default();
        for (at, class) in invariants.classes.iter().enumerate().filter(|class| invariants.is_inside(class.1.leader)) {
            let nest = Nest { function, id, insts: &insts, invariants: &invariants };
            let Some(condition) = nest.condition_to_load(alias, class).filter(|_| at < MOST_CLASSES) else {
                varying.extend(&class.loads);
                continue;
            };
            let home = |load| dfg.block_of(load).unwrap_or(preheader);
            let is_covered = |load| condition.is_empty() || cfg.dominators().dominates(home(class.leader), home(load));
            varying.extend(class.loads.iter().filter(|&&load| !is_covered(load)));
            conditions.insert(class.leader, condition);
        }
        if varying.len() == known {
            break (invariants, conditions);
        }
    };
    if invariants.classes.is_empty() {
        return Preload::default();
    }

    let mut builder = Builder::at_end(&mut function.dfg, preheader);
    let first = builder.position;
    let (mut before, mut values) = (FxHashMap::default(), Vec::new());
    for (inst, leader) in insts.iter().filter_map(|&inst| Some((inst, invariants.leader(inst)?))) {
        let outside = |value: Value| before.get(&value).copied().unwrap_or(value);
        let data = builder.dfg[inst].clone();
        let args: SmallVec<[Value; 4]> = data.args.iter().map(|&arg| outside(arg)).collect();
        let value = match data.op.access() {
            _ if leader != inst => outside(leader),
            None => builder.emit(data.op, data.ty, &args),
            Some(access) => {
                let parts = conditions[&inst].iter().map(|&(value, truth)| (outside(value), truth));
                match all_of(&mut builder, parts) {
                    Some(condition) => builder.emit(Op::LoadIf(access), data.ty, &[args[0], condition]),
                    None => builder.emit(Op::Load(access), data.ty, &args[..1]),
                }
            }
        };
        before.insert(inst, value);
        values.push((inst, value));
    }
    let added = builder.dfg.insts(preheader)[first..builder.position].to_vec();
    Preload { classes: invariants.classes.into_iter().map(|class| class.loads).collect(), values, added }
}

fn all_of(builder: &mut Builder, parts: impl Iterator<Item = (Value, bool)>) -> Option<Value> {
    parts.fold(None, |so_far, (value, truth)| {
        let part = if truth { value } else { builder.binary_const(BinaryOp::Xor, value, -1) };
        Some(so_far.map_or(part, |so_far| builder.binary(BinaryOp::And, so_far, part)))
    })
}

struct Nest<'n> {
    function: &'n Function,
    id: Loop,
    insts: &'n [Value],
    invariants: &'n Invariants,
}

impl Nest<'_> {
    fn condition_to_load(&self, alias: &mut Alias, class: &LoadClass) -> Option<Condition> {
        let (dfg, load) = (&self.function.dfg, class.leader);
        if alias.is_dereferenceable(dfg, load) {
            return Some(Condition::new());
        }
        let mut condition = self.condition_to_reach(dfg.block_of(load)?)?;
        if let Some(&guard) = dfg[load].args.get(1) {
            condition.push((dfg.ty(guard) == Type::I1).then_some((guard, true))?);
        }
        let inputs = condition.iter().map(|part| part.0).chain([dfg[load].args[0]]);
        let needed: Vec<usize> = inputs.flat_map(|value| self.invariants.classes_behind(dfg, value)).collect();
        let sources = || needed.iter().flat_map(|&class| &self.invariants.classes[class].loads);
        let mut earlier_stores =
            self.insts.iter().take_while(|&&inst| inst != load).filter(|&&inst| dfg[inst].op.is_store());
        (!earlier_stores.any(|&store| sources().any(|&source| alias.may_alias(dfg, store, source))))
            .then_some(condition)
    }

    /// The invariant condition under which a block runs on the first trip of every loop; otherwise it never runs.
    fn condition_to_reach(&self, mut block: Block) -> Option<Condition> {
        let (cfg, dfg) = (&self.function.cfg, &self.function.dfg);
        let mut condition = Condition::new();
        while block != cfg.loops().header(self.id) {
            let above = cfg.dominators().parent(block)?;
            if !self.always_reaches(above, block) {
                let branch = &dfg[dfg.terminator(above)];
                if branch.op != Op::Branch || cfg.preds(block) != [above] {
                    return None;
                }
                self.invariants.leader(branch.args[0])?;
                condition.push((branch.args[0], cfg.succs(above)[0] == block));
            }
            block = above;
        }
        Some(condition)
    }

    /// Whether every path from `from` comes to `to` within one trip of the loops around `to`.
    fn always_reaches(&self, from: Block, to: Block) -> bool {
        let (cfg, loops) = (&self.function.cfg, self.function.cfg.loops());
        let mut seen: SmallVec<[Block; 16]> = smallvec![from];
        let mut next = 0;
        while let Some(&block) = seen.get(next) {
            for &succ in cfg.succs(block).iter().filter(|&&succ| succ != to) {
                let goes_back = cfg.dominators().position(succ) <= cfg.dominators().position(block);
                let ends = |id| !loops.contains(id, to) && self.function.dfg.blocks[succ].facts.must_progress;
                if !loops.contains(self.id, succ) || goes_back && !loops.loop_with_header(succ).is_some_and(ends) {
                    return false;
                }
                if !seen.contains(&succ) {
                    seen.push(succ);
                }
            }
            next += 1;
        }
        true
    }
}
