//! Copies a lowered program into the function, as a loop or as a single trip.

use super::{Emitter, State};
use crate::vector::body::Input;
use crate::vector::plan::Variant;
use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntityRef, SecondaryMap};
use hexweave_mir::cfg::Block;
use hexweave_mir::ir::{Args, BinaryOp, Builder, Inst, IntPredicate, Op, Type, Value};
use hexweave_mir::lanes::{LaneStride, Program};
use hexweave_mir::loop_facts::{LoopFacts, LoopRole, Request};

/// The function's value for each of a program's.
pub type Copies = SecondaryMap<Value, PackedOption<Value>>;

impl<'a> Emitter<'a, '_> {
    /// Appends each section's live instructions to its block. `copies` already holds the inputs. Unless the
    /// program `loops`, a phi of its header is its start value.
    pub(super) fn copy_program(&mut self, program: &Program, blocks: &[Block], copies: &mut Copies, loops: bool) {
        let (live, dfg) = (program.live(), &mut self.function.dfg);
        let loc = dfg[dfg.terminator(self.job.body.latch)].loc;
        for value in live.iter() {
            let inst = &program.dfg[value];
            match inst.op {
                Op::ConstBytes(id) => copies[value] = dfg.const_bytes(inst.ty, &program.dfg.bytes[id]).into(),
                op if op.is_constant() => copies[value] = dfg.constant(op, inst.ty).into(),
                _ => {}
            }
        }
        let mut made = Vec::new();
        for (index, &block) in blocks.iter().enumerate() {
            let (section, is_body) = (Block::new(index), (1..=program.body_sections as usize).contains(&index));
            let mut values: Vec<Value> =
                program.dfg.insts(section).iter().copied().filter(|&value| live.contains(value)).collect();
            values
                .sort_by_key(|&value| (program.dfg[value].op != Op::Phi, is_body && program.dfg[value].op.is_store()));
            for value in values {
                let Inst { mut op, ty, flags, ref args, .. } = program.dfg[value];
                if let Some(access) = op.access_mut().filter(|access| access.tag.0 > 0) {
                    let scope = self.job.scopes[std::mem::take(&mut access.tag).0 as usize - 1];
                    // Without its loop, a scope would seem to hold across the trips of the loop around.
                    access.scope = if loops { scope } else { Default::default() };
                }
                if op == Op::Phi && section == Program::header() && !loops {
                    copies[value] = copies[args[0]];
                    continue;
                }
                let inst = Inst { flags, loc, ..Inst::new(op, ty, &[]) };
                let copy = if matches!(op, Op::Alloca { .. }) {
                    let entry = self.function.cfg.entry();
                    let slot = dfg.create(entry, inst);
                    Builder::after_phis(dfg, entry).keep(slot)
                } else {
                    dfg.append(block, inst)
                };
                copies[value] = copy.into();
                made.push((value, copy));
            }
        }
        for (value, copy) in made {
            dfg[copy].args =
                program.dfg[value].args.iter().map(|&arg| copies[arg].expect("its input is given")).collect();
        }
    }

    /// Copies a variant with the body's branches, and gives its blocks. The last two are open.
    fn copy_variant(
        &mut self,
        variant: &Variant<'a>,
        state: &State,
        active: Value,
        loops: bool,
    ) -> (Vec<Block>, Copies) {
        let (job, body) = (self.job, &self.job.body);
        let mut copies = Copies::new();
        for &(input, ref meaning) in &body.inputs {
            copies[input] = match *meaning {
                Input::Outside(value) => value,
                Input::Expr(expr) => job.expanded[&expr],
                Input::Start(phi) => state.phis[self.phi_index(phi).expect("a phi of the header")],
                Input::Skew(id) => {
                    let Some((_, skew)) = variant.skews.iter().find(|&&(own, _)| own == id) else { continue };
                    let LaneStride::Bytes(stride) = body.kernel.streams[id].stride else { continue };
                    let mut b = self.at(state.block);
                    let peeled = b.binary_const(
                        BinaryOp::Mul,
                        state.done,
                        if job.plan.peel.is_some() { stride.into() } else { 0 },
                    );
                    b.binary(BinaryOp::Add, job.expanded[skew], peeled)
                }
                Input::Done => state.done,
                Input::ActiveLanes => active,
            }
            .into();
        }
        let added = (0..=body.blocks.len()).map(|_| self.function.cfg.add_block());
        let blocks: Vec<Block> = [state.block].into_iter().chain(added).collect();
        self.copy_program(&variant.lowered.program, &blocks, &mut copies, loops);
        self.function.jump(state.block, blocks[1]);

        let copy_of =
            |block: &Block| blocks[1 + body.blocks.iter().position(|each| each == block).expect("in the loop")];
        for (index, &original) in body.blocks.iter().enumerate() {
            let (cfg, block) = (&mut self.function.cfg, blocks[1 + index]);
            let is_last = index + 1 == body.blocks.len();
            let preds: Vec<Block> =
                if index == 0 { vec![state.block] } else { cfg.preds(original).iter().map(copy_of).collect() };
            let succs: Vec<Block> =
                if is_last { Vec::new() } else { cfg.succs(original).iter().map(copy_of).collect() };
            cfg.set_edges(block, &preds, &succs);
            if !is_last {
                let condition: Args =
                    body.conditions.get(&original).and_then(|&scalar| copies[scalar].expand()).into_iter().collect();
                self.function.terminate(
                    block,
                    if condition.is_empty() { Op::Jump } else { Op::Branch },
                    &condition,
                    &[],
                );
            }
            let data = &self.function.dfg.blocks[original];
            let source_iterations = data.facts.source_iterations * variant.iterations;
            let role = if variant.version.active_lanes.is_some() { LoopRole::Remainder } else { data.facts.role };
            let facts =
                LoopFacts { vectorize: Request::Never, jam: Request::Never, source_iterations, role, ..data.facts };
            let percent = data.first_successor_percent.filter(|_| !is_last);
            let data = &mut self.function.dfg.blocks[block];
            (data.facts, data.first_successor_percent) = (facts, percent);
        }
        (blocks, copies)
    }

    /// The state in a variant's finish block.
    fn after(&mut self, variant: &Variant<'a>, copies: &Copies, mut state: State) -> State {
        let copy = |root: Value| copies[root].expect("a root is live");
        for (&(phi, _), &last) in self.job.body.carried.iter().zip(&variant.lowered.lasts) {
            let (index, bits) = (self.phi_index(phi).expect("a phi of the header"), self.function.dfg.ty(phi).bits());
            state.phis[index] = self.at(state.block).resize(copy(last), bits, true);
        }
        State { partials: variant.lowered.partials.iter().map(|&(partial, _)| copy(partial)).collect(), ..state }
    }

    /// Runs as many whole trips as there are, at least one. The loop has at least `least` iterations.
    pub(super) fn vector_loop(&mut self, variant: &Variant<'a>, state: State, least: u32) -> State {
        let (job, plan) = (self.job, &self.job.plan);
        let mut b = self.at(state.block);
        let left = b.binary(BinaryOp::Sub, job.limit, state.done);
        let trips = b.binary_const(BinaryOp::LShr, left, variant.iterations.ilog2().into());
        let covered = b.binary_const(BinaryOp::And, left, -i64::from(variant.iterations));
        let done = if plan.is_whole { job.limit } else { b.binary(BinaryOp::Add, state.done, covered) };
        let most_trips =
            job.body.most_count.and_then(|most| u32::try_from((most / u64::from(variant.iterations)).max(1)).ok());
        let loops = !variant.version.is_single_trip || variant.lowered.leaves.is_some();

        let (blocks, copies) = self.copy_variant(variant, &state, left, loops);
        let (header, mut latch, finish) = (blocks[1], blocks[blocks.len() - 2], blocks[blocks.len() - 1]);
        let after = self.after(variant, &copies, State { block: finish, done, ..state.clone() });
        if !loops {
            self.function.jump(latch, finish);
            return after;
        }
        if let Some(leaves) = variant.lowered.leaves {
            let done = self.function.dfg.add_phi(header, Type::I32, &[state.done]);
            let here = State { block: latch, done, ..state };
            let [mut found, onward] = self.fork(&here, copies[leaves].expect("a root is live"), 2);
            self.advance_inductions(&mut found);
            self.to_scalar.push(found);
            latch = onward.block;
            let next = self.at(latch).binary_const(BinaryOp::Add, done, variant.iterations.into());
            self.function.dfg[done].args.push(next);
        }
        let iterations = self.function.dfg.int(Type::I32, variant.iterations.into());
        for &(induction, phi) in &job.body.induction_phis {
            if let Some(phi) = copies[phi].expand() {
                let next = self.stepped(latch, induction, phi, iterations);
                self.function.dfg[phi].args.push(next);
            }
        }
        self.close_counted_loop(header, latch, trips, finish);
        let facts = &mut self.function.dfg.blocks[header].facts;
        let least = least.saturating_sub(plan.peel.map_or(0, |peel| peel.most()));
        if plan.aligned.as_ref().is_some_and(|aligned| !std::ptr::eq(aligned, variant)) {
            facts.unroll = Request::Never;
        }
        (facts.min_trips, facts.max_trips) = ((least / variant.iterations).max(1), most_trips);
        after
    }

    /// Ends `latch` with the back edge of a loop that runs `trips` times.
    fn close_counted_loop(&mut self, header: Block, latch: Block, trips: Value, exit: Block) {
        let counter = self.function.dfg.add_phi(header, Type::I32, &[trips]);
        let mut b = self.at(latch);
        let next = b.binary_const(BinaryOp::Add, counter, -1);
        let goes_on = b.compare_const(IntPredicate::Ne, next, 0);
        self.function.dfg[counter].args.push(next);
        self.function.branch(latch, goes_on, header, exit);
    }

    pub(super) fn partial_trip(&mut self, variant: &Variant<'a>, mut state: State) -> State {
        let (job, body) = (self.job, &self.job.body);
        self.advance_inductions(&mut state);
        let mut b = self.at(state.block);
        let left = b.binary(BinaryOp::Sub, job.limit, state.done);
        let active = b.binary_const(BinaryOp::Mul, left, body.lanes_per_iteration.into());
        let (blocks, copies) = self.copy_variant(variant, &state, active, false);
        let finish = blocks[blocks.len() - 1];
        self.function.jump(blocks[blocks.len() - 2], finish);

        let after = self.after(variant, &copies, State { block: finish, done: job.limit, ..state.clone() });
        let both: Args = state.partials.iter().chain(&after.partials).copied().collect();
        let target = self.target;
        let partials = self.compute(finish, &both, |program, both| {
            let (earlier, own) = both.split_at(both.len() / 2);
            target.merge_partials(&body.kernel, &variant.version, program, earlier, own)
        });
        State { partials, ..after }
    }

    /// Appends to a block what the target makes of some values.
    pub(super) fn compute(
        &mut self,
        block: Block,
        values: &[Value],
        build: impl FnOnce(&mut Program, &[Value]) -> Vec<Value>,
    ) -> Args {
        let (mut program, mut copies) = (Program::default(), Copies::new());
        let inputs: Args = values.iter().map(|&value| program.input(self.function.dfg.ty(value))).collect();
        inputs.iter().zip(values).for_each(|(&input, &value)| copies[input] = value.into());
        program.roots = build(&mut program, &inputs);
        self.copy_program(&program, &[block], &mut copies, false);
        program.roots.iter().map(|&root| copies[root].expect("a root is live")).collect()
    }
}
