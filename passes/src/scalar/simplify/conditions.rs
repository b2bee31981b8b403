//! What the branches above a block decide about the conditions in it.

use crate::analysis::scev::conjuncts;
use hexweave_mir::cfg::{Block, Cfg};
use hexweave_mir::ir::{Dfg, IntPredicate, Op, Type, Value};
use hexweave_mir::range::Range;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// How many facts about one value are consulted.
const FACT_LIMIT: usize = 8;

/// Below `block`, a value stands in this relation to `other`, or to 0 if there is none.
#[derive(Clone, Copy)]
struct Fact {
    block: Block,
    predicate: IntPredicate,
    other: Option<Value>,
}

#[derive(Default)]
pub(super) struct Conditions {
    facts: FxHashMap<Value, SmallVec<[Fact; 2]>>,
}

impl Conditions {
    /// Blocks are entered in a preorder of the dominator tree.
    pub fn enter(&mut self, dfg: &Dfg, cfg: &Cfg, block: Block) {
        let &[pred] = cfg.preds(block) else { return };
        let branch = &dfg[dfg.terminator(pred)];
        if branch.op != Op::Branch || dfg[branch.args[0]].op.is_constant() {
            return;
        }
        for (condition, truth) in conjuncts(dfg, branch.args[0], cfg.succs(pred)[0] == block) {
            let (value, predicate, other) = as_comparison(dfg, condition);
            let facts = self.facts.entry(value).or_default();
            while facts.last().is_some_and(|fact| !cfg.dominators().dominates(fact.block, block)) {
                facts.pop();
            }
            facts.push(Fact { block, predicate: if truth { predicate } else { predicate.negated() }, other });
        }
    }

    pub fn decide(&self, dfg: &Dfg, cfg: &Cfg, block: Block, condition: Value) -> Option<bool> {
        if let Some(number) = dfg.as_const(condition) {
            return Some(number != 0);
        }
        let (value, wanted, other) = as_comparison(dfg, condition);
        let facts = self.facts.get(&value).filter(|_| dfg.ty(condition) == Type::I1 && dfg.ty(value).bits() <= 64)?;
        let bits = dfg.ty(value).bits();
        let range_of = |other: Option<Value>| {
            other.map_or(Some(0), |other| dfg.as_const(other)).map_or(Range::full(bits), |n| Range::constant(n, bits))
        };
        let mut range = Range::full(bits);
        let recent = facts[facts.len().saturating_sub(FACT_LIMIT)..].iter();
        for fact in recent.filter(|fact| cfg.dominators().dominates(fact.block, block)) {
            range = range.satisfying(fact.predicate, range_of(fact.other));
            for (predicate, truth) in [(wanted, true), (wanted.negated(), false)] {
                if (fact.other == other && implies(fact.predicate, predicate))
                    || range.always(predicate, range_of(other))
                {
                    return Some(truth);
                }
            }
        }
        None
    }
}

fn as_comparison(dfg: &Dfg, condition: Value) -> (Value, IntPredicate, Option<Value>) {
    match (dfg[condition].op, &dfg[condition].args[..]) {
        (Op::ICmp(predicate), &[a, b]) if a > b && !dfg[b].op.is_constant() => (b, predicate.swapped(), Some(a)),
        (Op::ICmp(predicate), &[a, b]) => (a, predicate, Some(b)),
        _ => (condition, IntPredicate::Ne, None),
    }
}

/// The five pairs cover every way in which the signed and unsigned orders of two numbers can combine.
fn implies(known: IntPredicate, wanted: IntPredicate) -> bool {
    [(0, 0), (0, 1), (1, 0), (0, -1), (-1, 0)].iter().all(|&(a, b)| !known.holds(a, b) || wanted.holds(a, b))
}
