//! Builds the vector versions of a loop in front of it.
//!
//! ```text
//! preheader ── short, or a check fails ──────────────┐
//!     │                                              │
//! (peel) ─► aligned loop, or general loop            ▼
//!     ─► partial trip ─► results ── some left ─► scalar loop ─► exit
//!                           └──────── none left ───────────────┘
//! ```

mod copy;
mod results;
mod scalar_loop;

use super::body::{Body, Input};
use super::plan::{Peel, Plan};
use crate::analysis::scev::{Expander, Expr};
use crate::analysis::scop::Check;
use crate::loops::clone::edge_args;
use crate::loops::version::emit_check;
use hexweave_mir::cfg::Block;
use hexweave_mir::ir::{Args, BinaryOp, Builder, Function, IntPredicate, Type, Value};
use hexweave_mir::memory_facts::AliasScope;
use hexweave_mir::target::Target;
use rustc_hash::FxHashMap;

/// A loop whose expressions are instructions, so that editing its edges needs no analysis.
pub struct Prepared<'a> {
    body: Body<'a>,
    plan: Plan<'a>,
    preheader: Block,
    /// Follows the preheader once the run is known to be long enough.
    entry: Block,
    count: Value,
    /// How many iterations may run in vectors.
    limit: Value,
    may_enter: Value,
    is_aligned: Value,
    expanded: FxHashMap<Expr<'a>, Value>,
    /// Each induction with its start and step.
    inductions: Vec<(Value, Value, Value)>,
    peel_address: Option<Value>,
    has_checks: bool,
    /// What the checks prove of each of [`Body::tagged`].
    scopes: Vec<AliasScope>,
}

/// An open block, and how far the loop has come there.
#[derive(Clone)]
struct State {
    block: Block,
    done: Value,
    /// One for each phi of the header.
    phis: Args,
    partials: Args,
}

impl<'a> Prepared<'a> {
    pub fn new(function: &mut Function, body: Body<'a>, plan: Plan<'a>, check: &Check<'a>) -> Self {
        let (mut expander, preheader) = (Expander::new(), body.preheader);
        let is_safe = (!check.is_empty()).then(|| emit_check(function, &mut expander, preheader, check));
        let scopes = checked_scopes(function, &body, check);
        let entry = function.split_edge(preheader, body.header);
        let count = expander.expand(function, preheader, body.backedges.resize(32, false) + 1);

        let has_two_thresholds = plan.least_aligned_count < plan.least_count;
        let is_aligned = test_alignment(
            function,
            &mut expander,
            if has_two_thresholds { preheader } else { entry },
            &plan.multiples,
        );
        let mut b = Builder::at_end(&mut function.dfg, preheader);
        let [aligned, other] = [plan.least_aligned_count, plan.least_count]
            .map(|least| b.int(Type::I32, i64::from(least) - i64::from(!body.keeps_last)));
        let too_short = if has_two_thresholds { b.select(is_aligned, aligned, other) } else { other };
        let mut may_enter = b.compare(IntPredicate::Ugt, count, too_short);
        let assumed = body.assumptions.iter().map(|&(value, bounds)| {
            let above_low = b.binary_const(BinaryOp::Sub, value, bounds.low as i64);
            b.compare_const(IntPredicate::Ule, above_low, (bounds.high - bounds.low) as i64)
        });
        let checks: Vec<Value> = assumed.chain(is_safe).collect();
        for &check in &checks {
            may_enter = b.binary(BinaryOp::And, may_enter, check);
        }
        let mut b = Builder::at_end(&mut function.dfg, entry);
        let mut limit = b.binary_const(BinaryOp::Sub, count, body.keeps_last.into());
        if let Some(most) = body.most_iterations {
            limit = b.binary_const(BinaryOp::UMin, limit, most.into());
        }

        let mut expand = |function: &mut Function, expr| expander.expand(function, entry, expr);
        let wanted =
            body.inputs.iter().filter_map(|&(_, input)| if let Input::Expr(expr) = input { Some(expr) } else { None });
        let skews = plan.variants().flat_map(|variant| &variant.skews).map(|&(_, skew)| skew);
        let expanded = wanted.chain(skews).map(|expr| (expr, expand(function, expr))).collect();
        let peeled = plan.peel.and_then(|peel| body.addresses[peel.stream]?.split(body.header));
        let peel_address = peeled.map(|(start, _)| expand(function, start));
        let mut inductions = Vec::new();
        for induction in &body.inductions {
            let start = match function.dfg.phis(body.header).contains(&induction.value) {
                true => function.incoming(induction.value, entry),
                false => {
                    expander.expand_as(function, entry, induction.recurrence.start, function.dfg.ty(induction.value))
                }
            };
            inductions.push((induction.value, start, expander.expand(function, entry, induction.recurrence.step)));
        }
        let has_checks = !checks.is_empty();
        Self {
            body,
            plan,
            preheader,
            entry,
            count,
            limit,
            may_enter,
            is_aligned,
            expanded,
            inductions,
            peel_address,
            has_checks,
            scopes,
        }
    }

    pub fn emit(&self, function: &mut Function, target: &dyn Target) {
        Emitter { function, target, job: self, to_scalar: Vec::new() }.emit();
    }
}

/// The scopes of the tagged accesses in the vector loops. The scalar loop runs unchecked, and keeps its own.
fn checked_scopes(function: &mut Function, body: &Body, check: &Check) -> Vec<AliasScope> {
    let domain = function.memory_facts.new_scope_domain();
    let old = |access: Value| function.dfg[access].op.access().unwrap_or_default().scope;
    let new = domain.map(|domain| check.scopes(domain, old)).unwrap_or_default();
    let scope = |&access: &Value| new.iter().find(|each| each.0 == access).map_or_else(|| old(access), |each| each.1);
    body.tagged.iter().map(scope).collect()
}

fn test_alignment<'a>(
    function: &mut Function,
    expander: &mut Expander<'a>,
    block: Block,
    multiples: &[(Expr<'a>, u32)],
) -> Value {
    let mut alignments: Vec<u32> = multiples.iter().map(|&(_, alignment)| alignment).collect();
    alignments.sort_unstable();
    alignments.dedup();
    let mut misfit = function.dfg.int(Type::I32, 0);
    for alignment in alignments {
        let mut bits = function.dfg.int(Type::I32, 0);
        for &(expr, _) in multiples.iter().filter(|&&(_, own)| own == alignment) {
            let value = expander.expand(function, block, expr);
            bits = Builder::at_end(&mut function.dfg, block).binary(BinaryOp::Or, bits, value);
        }
        let mut b = Builder::at_end(&mut function.dfg, block);
        let low = b.binary_const(BinaryOp::And, bits, i64::from(alignment) - 1);
        misfit = b.binary(BinaryOp::Or, misfit, low);
    }
    Builder::at_end(&mut function.dfg, block).compare_const(IntPredicate::Eq, misfit, 0)
}

struct Emitter<'a, 'e> {
    function: &'e mut Function,
    target: &'e dyn Target,
    job: &'e Prepared<'a>,
    /// The ways into the scalar loop.
    to_scalar: Vec<State>,
}

impl Emitter<'_, '_> {
    fn at(&mut self, block: Block) -> Builder<'_> {
        let loc = self.function.dfg[self.function.dfg.terminator(self.job.body.latch)].loc;
        Builder { loc, ..Builder::at_end(&mut self.function.dfg, block) }
    }

    /// Ends a state's block with a branch, and gives the states where it holds and where it does not.
    fn fork(&mut self, state: &State, condition: Value, percent: u8) -> [State; 2] {
        let [yes, no] = [(); 2].map(|()| self.function.cfg.add_block());
        self.function.branch(state.block, condition, yes, no);
        self.function.dfg.blocks[state.block].first_successor_percent = Some(percent);
        [yes, no].map(|block| State { block, ..state.clone() })
    }

    fn merge(&mut self, states: &[State]) -> State {
        let block = self.function.cfg.add_block();
        states.iter().for_each(|state| self.function.jump(state.block, block));
        let mut phi = |of: &dyn Fn(&State) -> Value| {
            let args: Args = states.iter().map(of).collect();
            let is_same = args.iter().all(|&arg| arg == args[0]);
            if is_same { args[0] } else { self.function.dfg.add_phi(block, self.function.dfg.ty(args[0]), &args) }
        };
        State {
            block,
            done: phi(&|state| state.done),
            phis: (0..states[0].phis.len()).map(|index| phi(&|state| state.phis[index])).collect(),
            partials: (0..states[0].partials.len()).map(|index| phi(&|state| state.partials[index])).collect(),
        }
    }

    fn emit(mut self) {
        let (job, plan) = (self.job, &self.job.plan);
        let phis = edge_args(self.function, job.entry, job.body.header);
        let start = State { block: job.entry, done: self.function.dfg.int(Type::I32, 0), phis, partials: Args::new() };
        self.function.reopen(job.entry);
        self.function.reopen(job.preheader);
        self.count_down();
        let short = self.function.cfg.add_block();
        self.function.branch(job.preheader, job.may_enter, job.entry, short);
        self.function.dfg.blocks[job.preheader].first_successor_percent = Some(70);
        self.to_scalar.push(State { block: short, ..start.clone() });

        let mut state = match &plan.partial {
            None => self.whole_trips(start),
            Some(partial) => {
                let neutral = |&(register, pattern)| (partial.lowered.program.dfg.ty(register), pattern);
                let types = partial.lowered.partials.iter().map(neutral);
                let partials = types.map(|(ty, pattern)| self.function.dfg.int(ty, pattern)).collect();
                let mut state = State { partials, ..start };
                if plan.aligned.is_some() || plan.general.is_some() {
                    let is_long =
                        self.at(state.block).compare_const(IntPredicate::Uge, job.limit, plan.iterations.into());
                    let [long, short] = self.fork(&state, is_long, 70);
                    let after = self.whole_trips(long);
                    state = self.merge(&[after, short]);
                }
                let has_rest = self.at(state.block).compare(IntPredicate::Ne, state.done, job.limit);
                let [rest, finished] = self.fork(&state, has_rest, 40);
                let after = self.partial_trip(partial, rest);
                self.merge(&[State { done: job.limit, ..finished }, after])
            }
        };
        self.take_results(&mut state);
        if !job.body.keeps_last {
            let is_finished = self.at(state.block).compare(IntPredicate::Eq, state.done, job.count);
            let [finished, rest] = self.fork(&state, is_finished, 60);
            self.leave(&finished);
            state = rest;
        }
        self.advance_inductions(&mut state);
        self.to_scalar.push(state);
        self.resume_scalar_loop();
    }

    fn whole_trips(&mut self, mut state: State) -> State {
        let (plan, limit) = (&self.job.plan, self.job.limit);
        let mut peel: Option<Peel> = plan.peel;
        if let Some(always) = peel.take_if(|peel| peel.always) {
            state = self.peel(state, always);
        }
        let (mut ends, least) =
            (Vec::new(), if plan.aligned.is_some() { plan.least_count } else { plan.least_aligned_count });
        if let Some(aligned) = &plan.aligned {
            let mut may_run = self.job.is_aligned;
            if plan.least_aligned_count < aligned.iterations && plan.partial.is_none() {
                let mut b = self.at(state.block);
                let is_long = b.compare_const(IntPredicate::Uge, limit, aligned.iterations.into());
                may_run = b.binary(BinaryOp::And, may_run, is_long);
            }
            let [yes, no] = self.fork(&state, may_run, 80);
            ends.push(self.vector_loop(aligned, yes, plan.least_aligned_count));
            state = no;
        }
        match (&plan.general, peel) {
            (None, _) => self.to_scalar.push(state),
            (Some(general), None) => ends.push(self.vector_loop(general, state, least)),
            (Some(general), Some(peel)) => {
                let state = self.peel(state, peel);
                ends.push(self.vector_loop(general, state, least));
            }
        }
        self.merge(&ends)
    }
}
