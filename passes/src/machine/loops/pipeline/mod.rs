//! The modulo scheduler. It overlaps the trips of each innermost hardware loop that is one block.
//!
//! The loop becomes a [`Region`](hexweave_mir::machine::Region) that has its registers and spills nothing; a loop
//! for which there are too few is left as it is. The region makes exactly the accesses that the loop made, at every
//! trip count. `docs/pipelining.md` describes the steps, which are the modules here.

mod body;
mod bounds;
mod cells;
mod colour;
mod cost;
mod graph;
mod install;
mod order;
mod packet;
mod place;
mod pointers;
mod region;
mod repair;
mod report;
mod search;

use crate::machine::effects::callee_saved;
use body::Body;
use cost::CostModel;
use cranelift_entity::{EntitySet, SecondaryMap};
use hexweave_mir::cfg::Block;
use hexweave_mir::context::Context;
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::loop_facts::Request;
use hexweave_mir::machine::loops::{Definitions, Refusal, Values};
use hexweave_mir::machine::{Exit, MachineFunction, MachineInst, Reg, RegBank, RegUnits, Stage, VirtReg};
use hexweave_mir::target::loops::Input;
use search::{Pipeline, Search};

/// A hardware loop of one block.
struct Candidate {
    header: Block,
    trips: Input,
    min_trips: u32,
    /// What it defines and other blocks read.
    live_out: Vec<VirtReg>,
}

impl Candidate {
    fn entering(&self, function: &MachineFunction) -> Block {
        function.cfg.preds(self.header)[1 - function.cfg.pred_index(self.header, self.header)]
    }
}

pub fn run(function: &mut MachineFunction, context: &Context) -> Result<(), Diagnostic> {
    let has_hardware_loop = function.blocks.values().any(|block| block.exit == Exit::EndLoop(0));
    if function.stage != Stage::Ssa || function.attributes.optimize_for_size || !has_hardware_loop {
        return Ok(());
    }
    let (target, info) = (context.target, context.target.info());
    let predicates = info.classes.iter().filter(|class| class.bank == RegBank::Predicate);
    let predicates = predicates.fold(0, |units, class| units | info.units_of(class.allocatable));
    let reserved = target.reserved(function);
    let mut reports = SecondaryMap::<Block, Option<usize>>::new();
    function.loop_reports.iter().enumerate().for_each(|(index, report)| reports[report.header] = Some(index));
    for (header, candidate) in candidates(function, context) {
        let mut block = header;
        let pipeline = candidate.and_then(|candidate| {
            let pipeline = schedule(function, context, &candidate, predicates, reserved)?;
            block = install::install(function, target, &candidate, &pipeline, predicates);
            Ok(pipeline)
        });
        if context.options.remarks {
            let outcome = pipeline.map(|pipeline| report::describe(&pipeline, target));
            function.blocks[block].comment.push(match &outcome {
                Ok(report) => format!("pipelined: {report}"),
                Err(refusal) => format!("not pipelined: {}", refusal.reason),
            });
            if let Some(index) = reports[header] {
                function.loop_reports[index].pipeline = Some(outcome);
            }
        }
    }
    Ok(())
}

/// The innermost hardware loops, by their headers.
fn candidates(function: &MachineFunction, context: &Context) -> Vec<(Block, Result<Candidate, Refusal>)> {
    let (cfg, definitions) = (&function.cfg, Definitions::new(function));
    let values = Values::new(&definitions, context.target, context.target.info());
    let mut escapes = EntitySet::<VirtReg>::new();
    for &block in cfg.blocks() {
        let data = &function.blocks[block];
        let condition = if let Exit::Branch(condition) = data.exit { Some(condition) } else { None };
        let reads = data
            .insts
            .iter()
            .flat_map(MachineInst::uses)
            .chain(data.phis.iter().flat_map(|phi| phi.args.iter().copied()));
        for reg in reads.chain(condition).filter_map(Reg::virt) {
            if definitions.site(reg).is_some_and(|(home, _)| home != block) {
                escapes.insert(reg);
            }
        }
    }
    let candidate = |header: Block, latch: Block| {
        let data = &function.blocks[header];
        if header != latch || cfg.succs(header)[0] != header {
            return Err(Refusal::with_hint(
                "it has branches inside",
                "make the body straight-line code, with one exit",
            ));
        }
        body::check(function, context.target, header)?;
        let entering = cfg.preds(header).iter().find(|&&pred| pred != header).filter(|_| cfg.preds(header).len() == 2);
        let setups = entering.into_iter().flat_map(|&block| function.blocks[block].insts.iter().rev());
        let setup = setups.filter_map(|inst| context.target.loop_setup(inst)).find(|&(_, start, _)| start == header);
        let (_, _, trips) = setup.ok_or_else(|| Refusal::new("it is not set up in the block before it"))?;
        let defined = data
            .phis
            .iter()
            .map(|phi| phi.dest)
            .chain(data.insts.iter().flat_map(MachineInst::defs).filter_map(Reg::virt));
        let (trips, live_out) = (values.resolve(trips), defined.filter(|&reg| escapes.contains(reg)).collect());
        let min_trips = if let Input::Constant(trips) = trips { trips as u32 } else { data.facts.min_trips };
        Ok(Candidate { header, trips, min_trips, live_out })
    };
    let latches = cfg.blocks().iter().filter(|&&block| function.blocks[block].exit == Exit::EndLoop(0));
    let innermost = latches
        .filter_map(|&latch| Some((cfg.loops().loop_of(latch).filter(|&id| cfg.loops().is_innermost(id))?, latch)));
    innermost.map(|(id, latch)| (cfg.loops().header(id), candidate(cfg.loops().header(id), latch))).collect()
}

fn schedule(
    function: &MachineFunction,
    context: &Context,
    candidate: &Candidate,
    predicates: RegUnits,
    reserved: RegUnits,
) -> Result<Pipeline, Refusal> {
    let (target, header) = (context.target, candidate.header);
    let (data, latch) = (&function.blocks[header], function.cfg.pred_index(header, header));
    let constant_trips = matches!(candidate.trips, Input::Constant(_)).then_some(candidate.min_trips);
    if constant_trips.or(data.facts.max_trips).is_some_and(|most| most < 2) {
        return Err(Refusal::new("it runs only once"));
    }
    let model = CostModel { facts: data.facts, constant_trips, predicates, callee_saved: callee_saved(context) };
    let most_unroll = if data.facts.unroll == Request::Never { 1 } else { u32::MAX };
    Search { function, target, model, reserved, best: None, excess: None, moves_left: 0 }.run(
        most_unroll,
        |unroll, resumes| {
            let nexts = data.phis.iter().filter(|_| resumes).map(|phi| phi.args[latch]);
            let results: Vec<Reg> = candidate.live_out.iter().map(|&reg| reg.into()).chain(nexts).collect();
            Body::new(function, target, header, unroll, &results)
        },
    )
}
