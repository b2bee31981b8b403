//! The reorderings that a loop's dependences allow, and the run-time checks that they need.

use std::fmt;

use hexweave_mir::cfg::Loop;
use hexweave_mir::ir::Value;
use smallvec::{SmallVec, smallvec};

use super::check::Needs;
use super::overlap::{Distances, FAR, Pair};
use super::{Check, LoopAccesses};
use crate::analysis::integer_set::Budget;

/// For all the Omega tests of one question.
const STEPS: usize = 20_000;

/// How several trips of a loop run at once. In each way the loops inside it are fused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockStep {
    /// Each block runs whole, for one trip after another.
    Jam,
    /// Each instruction runs for all the trips, in any order, before the next.
    Vector,
    /// As `Vector`, and in each block all loads may go before all stores, and the stores in any order.
    LoadsFirst,
}

/// The dependence that forbids a reordering.
#[derive(Clone, Debug)]
pub struct Conflict {
    pub earlier: Value,
    pub later: Value,
    text: String,
}

impl fmt::Display for Conflict {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.text)
    }
}

pub(super) type Patterns = SmallVec<[Distances; 3]>;

impl<'a> LoopAccesses<'a, '_> {
    /// Whether `factor` trips, or fewer, may run at a time.
    pub fn lock_step(&self, factor: u32, way: LockStep) -> Result<Check<'a>, Conflict> {
        let within = (1, i64::from(factor).min(FAR) - 1);
        self.forbid(|first, second| {
            let shared = self.shared_levels(first, second);
            let (a, b) = (&self.accesses[first], &self.accesses[second]);
            let regrouped = way == LockStep::LoadsFirst && a.block == b.block;
            let overtakes = match way {
                _ if regrouped => a.is_store,
                LockStep::Jam if a.block == b.block => false,
                _ => second <= first || !self.function.cfg.dominators().dominates(a.block, b.block),
            };
            let mut patterns = Patterns::new();
            if factor > 1 {
                let after = |levels| std::iter::once(within).chain(std::iter::repeat_n((0, 0), levels));
                patterns.extend((0..shared - 1).map(|levels| after(levels).chain([(-FAR, -1)]).collect()));
                patterns.extend(overtakes.then(|| after(shared - 1).collect()));
            }
            patterns.extend((regrouped && a.is_store && first < second).then(|| smallvec![(0, 0); shared]));
            patterns
        })
    }

    /// Whether the loop may change places with its child `inner`. Code outside the child may then run for all trips
    /// before or after it.
    pub fn interchange(&self, inner: Loop) -> Result<Check<'a>, Conflict> {
        let is_inside = |access: usize| self.function.cfg.loops().encloses(inner, self.accesses[access].innermost);
        self.forbid(|first, second| match is_inside(first) && is_inside(second) {
            true => smallvec![smallvec![(1, FAR), (-FAR, -1)]],
            false if self.accesses[first].piece == self.accesses[second].piece => Patterns::new(),
            false => smallvec![smallvec![(1, FAR)]],
        })
    }

    /// The check under which no load reads what a store through another pointer wrote earlier in the loop.
    pub fn loads_ahead(&self) -> Result<Check<'a>, Conflict> {
        self.forbid(|first, second| match self.share_object(first, second) {
            true => Patterns::new(),
            false => self.flow_patterns(first, second),
        })
    }

    /// The check under which the two accesses of each pair never touch one byte, on any of their trips. It also
    /// covers those of `if_cheap` that allow it, while it stays within `most_cost`.
    pub fn keep_apart(
        &self,
        pairs: &[(usize, usize)],
        if_cheap: &[(usize, usize)],
        most_cost: u32,
    ) -> Result<Check<'a>, Conflict> {
        self.refuse_obstacle()?;
        let mut needs = Needs::new(self);
        for &(first, second) in pairs {
            needs.apart(first, second, false).ok_or_else(|| self.conflict(first, second))?;
        }
        let least = needs.clone().into_check(&|_, _| Patterns::new());
        for &(first, second) in if_cheap {
            needs.apart(first, second, false);
        }
        let most = needs.into_check(&|_, _| Patterns::new());
        Ok(if most.cost() <= most_cost { most } else { least })
    }

    /// Whether `second` never touches a byte that `first` touched on an earlier trip, with no check.
    pub fn is_never_carried(&self, first: usize, second: usize, budget: &mut Budget) -> bool {
        self.always_misses(first, second, &smallvec![(1, FAR)], budget)
    }

    /// Whether two accesses never touch one byte, with no check.
    pub fn never_meet(&self, first: usize, second: usize) -> bool {
        self.always_misses(first, second, &Distances::new(), &mut Budget::new(STEPS / 10))
    }

    pub(super) fn always_misses(
        &self,
        first: usize,
        second: usize,
        distances: &Distances,
        budget: &mut Budget,
    ) -> bool {
        let conditions = Pair::new(self, first, second, distances).and_then(|pair| pair.conditions_to_miss(budget));
        conditions.is_some_and(|conditions| conditions.is_empty())
    }

    /// The distances at which `second`, if it is a load, runs after the store `first`.
    pub(super) fn flow_patterns(&self, first: usize, second: usize) -> Patterns {
        if !self.accesses[first].is_store || self.accesses[second].is_store {
            return Patterns::new();
        }
        let shared = self.shared_levels(first, second);
        let carried = (0..shared).map(|level| std::iter::repeat_n((0, 0), level).chain([(1, FAR)]).collect());
        carried.chain((first < second).then(|| smallvec![(0, 0); shared])).collect()
    }

    fn shared_levels(&self, first: usize, second: usize) -> usize {
        self.loops_around(first).iter().zip(&self.loops_around(second)).take_while(|(a, b)| a == b).count()
    }

    /// Each aliasing pair in both orders.
    pub(super) fn ordered_pairs(&self) -> impl Iterator<Item = (usize, usize)> + '_ {
        self.pairs.iter().flat_map(|&(a, b)| std::iter::once((a, b)).chain((a != b).then_some((b, a))))
    }

    /// The check under which no second access meets a first at the distances that `reversed` gives for them.
    fn forbid(&self, reversed: impl Fn(usize, usize) -> Patterns) -> Result<Check<'a>, Conflict> {
        self.refuse_obstacle()?;
        let scope = |access: usize| self.function.dfg[self.accesses[access].inst].op.access().unwrap_or_default().scope;
        let (mut needs, mut budget) = (Needs::new(self), Budget::new(STEPS));
        for (first, second) in self.ordered_pairs() {
            if self.accesses[first].is_store && scope(second).is_untouched_by_earlier(scope(first)) {
                continue;
            }
            for distances in reversed(first, second) {
                let conflict = || self.conflict(first, second);
                let pair = Pair::new(self, first, second, &distances).ok_or_else(conflict)?;
                match pair.conditions_to_miss(&mut budget) {
                    Some(conditions) => needs.require(conditions),
                    None => needs.miss(first, second, &distances).ok_or_else(conflict)?,
                }
            }
        }
        Ok(needs.into_check(&reversed))
    }

    fn refuse_obstacle(&self) -> Result<(), Conflict> {
        let text = "it has a call, a volatile or atomic access, or too many accesses";
        self.obstacle.map_or(Ok(()), |inst| Err(Conflict { earlier: inst, later: inst, text: text.to_owned() }))
    }

    fn conflict(&self, first: usize, second: usize) -> Conflict {
        let [a, b] = [first, second].map(|at| {
            let kind = if self.accesses[at].is_store { "store" } else { "load" };
            let base = self.stream(at).map(|stream| self.function.names.get(&stream.start.base()?));
            match base {
                None => format!("{kind} whose address is not affine"),
                Some(None) => kind.to_owned(),
                Some(Some(name)) => format!("{kind} through %{name}"),
            }
        });
        let (earlier, later) = (self.accesses[first].inst, self.accesses[second].inst);
        Conflict { earlier, later, text: format!("a {b} may touch the bytes of an earlier {a}") }
    }
}
