//! Hardware-loop conversion, on machine IR in SSA form.
//!
//! A loop is converted if its control block runs once in each trip and compares an induction register with an
//! invariant bound, if nothing in it calls, and if the loops inside it leave a level free.
//!
//! ```text
//!   preheader                  preheader: trips = ..; set up        again: part = ..; set up  <-+
//!   header: i = phi    ==>     header: ..                    or     header: i = phi             |
//!   ..  i' = i + step          ..                                   ..  i' = i + step           |
//!   branch i' < bound          endloop                              endloop                     |
//!                                                                   branch i' < bound  ---------+
//! ```
//!
//! The last form is for a count that may not fit the hardware, or that holds only under a condition. The hardware
//! runs a part of the trips, nearly always all of them, and the loop's own test has the last word.

mod count;
mod plan;

use super::code::Code;
use crate::machine::clean::remove_dead_code;
use crate::machine::effects::is_pure;
use hexweave_mir::cfg::Block;
use hexweave_mir::context::Context;
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::machine::loops::{Node, PreheaderKind};
use hexweave_mir::machine::{Exit, MachineFunction, Operand, Phi, Reg, Stage};
use plan::Plan;
use smallvec::{SmallVec, smallvec};

pub fn run(function: &mut MachineFunction, context: &Context) -> Result<(), Diagnostic> {
    if function.stage != Stage::Ssa || function.cfg.loops().is_empty() {
        return Ok(());
    }
    let created = merge_entries(function);
    let (plans, reports) = plan::plan_all(function, context, &created);
    for report in &reports {
        function.blocks[report.header].comment.push(match &report.hardware {
            Ok(level) => format!("hardware loop {level}"),
            Err(refusal) => format!("no hardware loop: {}", refusal.reason),
        });
    }
    function.loop_reports = reports;
    if !plans.is_empty() {
        plans.into_iter().for_each(|plan| convert(function, context, plan));
        remove_dead_code(function, context.target.info());
    }
    Ok(())
}

/// Gives one entering block to each loop that has several. Returns those loops' headers, sorted.
fn merge_entries(function: &mut MachineFunction) -> Vec<Block> {
    let (cfg, loops) = (&function.cfg, function.cfg.loops());
    let mut merges: Vec<(Block, Vec<Block>)> = (loops.iter())
        .filter(|&id| cfg.entering_block(id).is_none())
        .map(|id| {
            let preds = cfg.preds(loops.header(id)).iter().copied();
            (loops.header(id), preds.filter(|&pred| !loops.contains(id, pred)).collect())
        })
        .collect();
    merges.retain(|(_, preds)| preds.iter().all(|&pred| function.blocks[pred].exit != Exit::Instructions));
    merges.sort_unstable();
    for (header, preds) in &merges {
        let preheader = function.cfg.add_block();
        let positions: Vec<_> =
            preds.iter().map(|&pred| function.cfg.redirect_edge(pred, *header, preheader)).collect();
        function.cfg.add_edge(preheader, *header);
        function.blocks[preheader].exit = Exit::Jump;
        for index in 0..function.blocks[*header].phis.len() {
            let dest = function.new_reg(function.classes[function.blocks[*header].phis[index].dest]);
            let phi = &mut function.blocks[*header].phis[index];
            let args = positions.iter().map(|&position| phi.args.remove(position)).collect();
            phi.args.push(dest.into());
            function.blocks[preheader].phis.push(Phi { dest, args });
        }
    }
    merges.into_iter().map(|(header, _)| header).collect()
}

fn convert(function: &mut MachineFunction, context: &Context, mut plan: Plan) {
    let (header, control) = (plan.header, plan.control);
    if let Some(latch) = plan.empty_latch {
        let replace = |blocks: &[Block], new| -> SmallVec<[Block; 4]> {
            blocks.iter().map(|&block| if block == latch { new } else { block }).collect()
        };
        let cfg = &mut function.cfg;
        cfg.set_edges(control, &replace(cfg.preds(control), control), &replace(cfg.succs(control), header));
        cfg.set_edges(header, &replace(cfg.preds(header), control), &replace(cfg.succs(header), header));
        cfg.set_edges(latch, &[], &[]);
        function.blocks[latch].exit = Exit::Instructions;
    }
    let mut preheader = function.cfg.preds(header)[plan.entering];
    if plan.preheader == PreheaderKind::Created {
        preheader = function.split_edge(preheader, header);
    }
    if plan.staying == 1 {
        function.cfg.swap_succs(control);
    }
    if plan.in_parts {
        test_after_each_part(function, context, &mut plan, preheader);
    }
    function.blocks[control].exit = Exit::EndLoop(plan.level);
    function.blocks[control].first_successor_percent = None;
    let start = function.cfg.succs(control)[0];
    let mut code = Code::new(function, context.target);
    let trips = count::trips(&mut code, &plan.test, &plan.count, !plan.in_parts);
    code.set_up_loop(plan.level, start, trips);
    code.append_to(preheader);
}

/// Moves the loop's test behind it, with an edge back to the preheader, where the count is then worked out.
fn test_after_each_part(function: &mut MachineFunction, context: &Context, plan: &mut Plan, preheader: Block) {
    let (header, control) = (plan.header, plan.control);
    let test = function.split_edge(control, function.cfg.succs(control)[1]);
    function.cfg.add_edge(test, preheader);
    if plan.staying == 0 {
        function.cfg.swap_succs(test);
    }
    function.blocks[test].first_successor_percent = Some(if plan.staying == 0 { 1 } else { 99 });
    let Exit::Branch(mut condition) = function.blocks[control].exit else { unreachable!("the plan found a branch") };
    let info = context.target.info();
    let compare = function.blocks[control].insts.iter().find(|inst| inst.defs().eq([condition]) && is_pure(info, inst));
    if let (Some(mut compare), Some(old)) = (compare.cloned(), condition.virt()) {
        condition = function.new_reg(function.classes[old]).into();
        compare.operands[0] = Operand::def(condition);
        function.blocks[test].insts.push(compare);
    }
    function.blocks[test].exit = Exit::Branch(condition);
    function.blocks[header].facts.min_trips = 1;

    for index in 0..function.blocks[header].phis.len() {
        let inner = function.blocks[header].phis[index].dest;
        let dest = function.new_reg(function.classes[inner]);
        let args = &mut function.blocks[header].phis[index].args;
        let outer_args = smallvec![std::mem::replace(&mut args[plan.entering], dest.into()), args[1 - plan.entering]];
        function.blocks[preheader].phis.push(Phi { dest, args: outer_args });
        for node in plan.count.formula.nodes.iter_mut().filter(|node| **node == Node::Reg(inner.into())) {
            *node = Node::Reg(Reg::from(dest));
        }
    }
}
