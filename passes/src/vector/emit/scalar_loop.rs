//! The scalar iterations before and after the vector loop.

use super::{Emitter, State};
use crate::loops::clone::{clone_blocks, edge_args};
use crate::vector::plan::Peel;
use hexweave_mir::cfg::Block;
use hexweave_mir::ir::{Args, BinaryOp, IntPredicate, Type};
use hexweave_mir::loop_facts::{LoopFacts, LoopRole, Request};

impl Emitter<'_, '_> {
    /// Runs scalar iterations until a stream is in place. The loop is one block, or two with an exit between them.
    pub(super) fn peel(&mut self, state: State, peel: Peel) -> State {
        let (job, body) = (self.job, &self.job.body);
        let mut b = self.at(state.block);
        let (address, target) = (
            job.peel_address.expect("a peeled stream has an address"),
            b.int(b.dfg.ty(state.done), peel.target.into()),
        );
        let distance = if peel.stride > 0 {
            b.binary(BinaryOp::Sub, target, address)
        } else {
            b.binary(BinaryOp::Sub, address, target)
        };
        let bytes = b.binary_const(BinaryOp::And, distance, i64::from(peel.alignment) - 1);
        let count = b.binary_const(BinaryOp::LShr, bytes, peel.stride.unsigned_abs().ilog2().into());
        let is_needed = b.compare_const(IntPredicate::Ne, bytes, 0);
        let [needed, skipped] = self.fork(&state, is_needed, 60);

        let mut blocks = vec![body.header, body.latch];
        blocks.dedup();
        let (twin, exit) = (clone_blocks(self.function, &blocks), self.function.cfg.add_block());
        let (header, latch) = (twin.block(body.header), twin.block(body.latch));
        self.function.redirect_edge(latch, body.exit, exit);
        self.enter(&State { done: count, ..needed }, header);
        self.function.dfg.blocks[header].facts = self.scalar_facts(Some(peel.most()));
        let mut phis = edge_args(self.function, latch, header);
        phis.pop();
        self.merge(&[State { block: exit, done: count, phis, ..state }, State { done: count, ..skipped }])
    }

    /// Makes the original loop run as often as its last phi says.
    pub(super) fn count_down(&mut self) {
        let body = &self.job.body;
        let counter = self.function.dfg.add_phi(body.header, Type::I32, &[]);
        let goes_on_first = self.function.cfg.succs(body.latch)[0] == body.header;
        let mut b = self.at(body.latch);
        let next = b.binary_const(BinaryOp::Add, counter, -1);
        let test = b.compare_const(if goes_on_first { IntPredicate::Ne } else { IntPredicate::Eq }, next, 0);
        let branch = b.dfg.terminator(body.latch);
        b.dfg[branch].args[0] = test;
        b.dfg[counter].args.push(next);
    }

    /// Enters the scalar loop or a copy of it, for `done` iterations.
    fn enter(&mut self, state: &State, header: Block) {
        self.function.jump(state.block, header);
        self.function.push_phi_args(header, &state.phis.iter().copied().chain([state.done]).collect::<Args>());
    }

    fn scalar_facts(&self, max_trips: Option<u32>) -> LoopFacts {
        let facts = self.function.dfg.blocks[self.job.body.header].facts;
        let (vectorize, jam) = (Request::Never, Request::Never);
        let role = if self.job.plan.leaves_room { facts.role } else { LoopRole::Remainder };
        LoopFacts { vectorize, jam, role, min_trips: 1, max_trips, ..facts }
    }

    /// Leads every way that has iterations left into the original loop.
    pub(super) fn resume_scalar_loop(&mut self) {
        let (job, body, plan) = (self.job, &self.job.body, &self.job.plan);
        let ways = std::mem::take(&mut self.to_scalar);
        let left =
            |state: State| State { done: self.at(state.block).binary(BinaryOp::Sub, job.count, state.done), ..state };
        let ways: Vec<State> = ways.into_iter().map(left).collect();
        let state = self.merge(&ways);
        self.enter(&state, body.header);

        let may_run_long = job.has_checks
            || plan.general.is_none() && plan.aligned.is_some()
            || body.most_iterations.is_some()
            || body.kernel.leaves.is_some();
        let most = plan.least_count.max(plan.iterations);
        let facts = self.scalar_facts((!may_run_long).then_some(most));
        self.function.dfg.blocks[body.header].facts = facts;
    }
}
