//! The values that the vector loop hands to the scalar loop, or to the code after both.

use super::{Emitter, State};
use crate::vector::body::INDEX_BITS;
use hexweave_mir::cfg::Block;
use hexweave_mir::ir::{Args, BinaryOp, Value};

impl Emitter<'_, '_> {
    pub(super) fn phi_index(&self, phi: Value) -> Option<usize> {
        self.function.dfg.phis(self.job.body.header).iter().position(|&each| each == phi)
    }

    fn start_and_step(&self, induction: Value) -> Option<(Value, Value)> {
        self.job.inductions.iter().find(|each| each.0 == induction).map(|&(_, start, step)| (start, step))
    }

    /// An induction some iterations after it was `from`.
    pub(super) fn stepped(&mut self, block: Block, induction: Value, from: Value, iterations: Value) -> Value {
        let (_, step) = self.start_and_step(induction).expect("an induction");
        let mut b = self.at(block);
        let iterations = b.resize(iterations, b.dfg.ty(step).bits(), false);
        let distance = b.binary(BinaryOp::Mul, iterations, step);
        if b.dfg.ty(from).is_ptr() { b.ptr_add(from, distance, 1) } else { b.binary(BinaryOp::Add, from, distance) }
    }

    fn induction_at(&mut self, block: Block, induction: Value, iteration: Value) -> Option<Value> {
        let (start, _) = self.start_and_step(induction)?;
        Some(self.stepped(block, induction, start, iteration))
    }

    /// Brings the inductions among the header's phis up to the iterations that are done.
    pub(super) fn advance_inductions(&mut self, state: &mut State) {
        for index in 0..state.phis.len() {
            let phi = self.function.dfg.phis(self.job.body.header)[index];
            state.phis[index] = self.induction_at(state.block, phi, state.done).unwrap_or(state.phis[index]);
        }
    }

    /// Combines the reductions with the values that their accumulators had before.
    pub(super) fn take_results(&mut self, state: &mut State) {
        let (body, target) = (&self.job.body, self.target);
        let version = &self.job.plan.variants().next().expect("a plan has a version").version;
        let partials = std::mem::take(&mut state.partials);
        let totals = self.compute(state.block, &partials, |program, partials| {
            target.finish_reductions(&body.kernel, version, program, partials)
        });
        for (accumulator, mut total) in body.accumulators.iter().zip(totals) {
            let index = self.phi_index(accumulator.phi).expect("a phi of the header");
            let before = state.phis[index];
            if let Some(arg) = &accumulator.arg {
                let mut b = self.at(state.block);
                let (key, all_ones) = (total, (1 << INDEX_BITS) - 1);
                let low = b.binary_const(BinaryOp::And, key, all_ones);
                let iteration = b.binary_const(BinaryOp::Xor, low, if arg.counts_down { all_ones } else { 0 });
                let high = b.binary_const(BinaryOp::AShr, key, INDEX_BITS.into());
                let element = b.binary_const(BinaryOp::Add, high, arg.bias);
                total = b.resize(element, b.dfg.ty(before).bits(), true);
                let is_better = b.compare(arg.beats, total, before);
                let position = self.induction_at(state.block, arg.position, iteration).expect("an induction");
                let index = self.phi_index(arg.phi).expect("a phi of the header");
                state.phis[index] = self.at(state.block).select(is_better, position, state.phis[index]);
            }
            state.phis[index] = self.at(state.block).binary(accumulator.op, before, total);
        }
    }

    /// Goes to the loop's exit after its last iteration.
    pub(super) fn leave(&mut self, state: &State) {
        let (job, body) = (self.job, &self.job.body);
        let last = self.at(state.block).binary_const(BinaryOp::Add, job.count, -1);
        let mut args = Args::new();
        for phi in self.function.live_phis(body.exit) {
            let value = self.function.incoming(phi, body.latch);
            let result = body.results().find(|&(_, next)| next == value).and_then(|(phi, _)| self.phi_index(phi));
            args.push(
                result
                    .map(|index| state.phis[index])
                    .or_else(|| self.induction_at(state.block, value, last))
                    .unwrap_or(value),
            );
        }
        self.function.jump(state.block, body.exit);
        self.function.push_phi_args(body.exit, &args);
    }
}
