//! Decides which loops become hardware loops, and says why the others do not.

use super::count::divisors;
use crate::machine::effects::writes;
use cranelift_entity::SecondaryMap;
use hexweave_mir::cfg::{Block, Loop};
use hexweave_mir::context::Context;
use hexweave_mir::machine::loops::{
    CountFrom, Definitions, ExitTest, LoopReport, MachineLoop, MachineLoopInfo, Node, PreheaderKind, Refusal,
    TripCount, Values,
};
use hexweave_mir::machine::{Exit, InstrFlags, LabelTarget, MachineFunction, MachineInst, Opcode, Operand};

/// A division by a variable takes about as long as this many trips save.
const TRIPS_THAT_PAY_FOR_DIVISION: u32 = 32;

pub struct Plan {
    pub header: Block,
    pub control: Block,
    /// Which successor of the control block stays in the loop.
    pub staying: usize,
    /// Which predecessor of the header enters the loop. Converting other loops may put another block in its place.
    pub entering: usize,
    pub preheader: PreheaderKind,
    /// A latch that does nothing but jump back, after the control block.
    pub empty_latch: Option<Block>,
    pub level: u8,
    pub test: ExitTest,
    pub count: TripCount,
    /// The hardware cannot be trusted with the whole count. It runs a part, and then the loop's own test decides.
    pub in_parts: bool,
}

/// What a loop, with those inside it, does to the hardware-loop registers.
#[derive(Clone, Default)]
struct Contents {
    levels_taken: u8,
    height: u32,
    obstacle: Option<Refusal>,
}

/// The plans, inner loops first, and if remarks are asked for a report on each loop, outer loops first.
pub fn plan_all(function: &MachineFunction, context: &Context, created: &[Block]) -> (Vec<Plan>, Vec<LoopReport>) {
    let (info, definitions) = (MachineLoopInfo::new(function), Definitions::new(function));
    let values = Values::new(&definitions, context.target, context.target.info());
    let mut contents = own_contents(function, context);
    let (mut plans, mut reports) = (Vec::new(), Vec::new());
    for each in info.loops().rev() {
        let mut own = std::mem::take(&mut contents[each.id()]);
        let control_block = each.find_loop_control_block();
        let existing = control_block.and_then(|control| match function.blocks[control].exit {
            Exit::EndLoop(level) => Some(level),
            _ => None,
        });
        let mut preheader = each.find_loop_preheader(false).map(|_| PreheaderKind::Real);
        let mut constant_trips = None;
        let hardware = existing.map(Ok).unwrap_or_else(|| {
            let plan = plan_one(each, &values, &own, context)?;
            if context.options.hardware_loop_limit.is_some_and(|limit| plans.len() >= limit as usize) {
                return Err(Refusal::new("the limit on hardware loops was reached"));
            }
            (preheader, constant_trips) = (Some(plan.preheader), plan.count.constant());
            Ok(plans.push_mut(plan).level)
        });
        own.levels_taken = own.levels_taken.max(hardware.as_ref().map_or(0, |level| level + 1));
        if context.options.remarks {
            let (header, depth) = (each.header(), each.depth());
            preheader = if created.binary_search(&header).is_ok() { Some(PreheaderKind::Created) } else { preheader };
            let (facts, height) = (function.blocks[header].facts, own.height);
            reports.push(LoopReport {
                header,
                facts,
                depth,
                height,
                preheader,
                control_block,
                constant_trips,
                hardware,
                pipeline: None,
            });
        }
        if let Some(parent) = each.parent() {
            let around = &mut contents[parent.id()];
            around.levels_taken = around.levels_taken.max(own.levels_taken);
            around.height = around.height.max(own.height + 1);
            around.obstacle = around.obstacle.take().or(own.obstacle);
        }
    }
    reports.reverse();
    (plans, reports)
}

fn own_contents(function: &MachineFunction, context: &Context) -> SecondaryMap<Loop, Contents> {
    let mut contents = SecondaryMap::<Loop, Contents>::new();
    let (info, levels) = (context.target.info(), context.target.loop_levels());
    for &block in function.cfg.blocks() {
        let Some(id) = function.cfg.loops().loop_of(block) else { continue };
        let own = &mut contents[id];
        for inst in &function.blocks[block].insts {
            let desc = info.instr(inst.opcode);
            if own.obstacle.is_none() && desc.flags.contains(InstrFlags::CALL) {
                own.obstacle = Some(call_refusal(inst, function, context));
            } else if inst.opcode == Opcode::INLINE_ASM {
                let hint = "use an intrinsic instead";
                own.obstacle =
                    Some(Refusal::with_hint("it holds inline assembly, which may use the loop registers", hint));
            }
            let written = writes(function, context, inst);
            let is_written = |&level: &u8| written != 0 && context.target.loop_registers(level) & written != 0;
            if let Some(level) = (0..levels).rfind(is_written) {
                own.levels_taken = own.levels_taken.max(level + 1);
            }
        }
    }
    contents
}

fn call_refusal(call: &MachineInst, function: &MachineFunction, context: &Context) -> Refusal {
    let callee = call.operands.iter().find_map(|operand| match operand {
        Operand::Label { label, .. } => Some(&function.labels[*label]),
        _ => None,
    });
    let move_it = "inline the function, or move the call out of the loop";
    match callee {
        Some(LabelTarget::Global(global)) => {
            Refusal::with_hint(format!("it calls `{}`", context.module.globals[*global].name), move_it)
        }
        Some(LabelTarget::Runtime(name)) => Refusal::with_hint(
            format!("it calls the helper `{name}`"),
            "the processor has no instruction for this operation; move it out of the loop",
        ),
        _ => Refusal::with_hint("it calls a function through a pointer", move_it),
    }
}

fn plan_one(each: MachineLoop, values: &Values, contents: &Contents, context: &Context) -> Result<Plan, Refusal> {
    if let Some(obstacle) = &contents.obstacle {
        return Err(obstacle.clone());
    }
    if contents.levels_taken >= context.target.loop_levels() {
        return Err(Refusal::new("the loops inside it take every hardware loop"));
    }
    let (function, header) = (each.function(), each.header());
    let cfg = &function.cfg;
    let entering = cfg.entering_block(each.id()).filter(|&block| function.blocks[block].exit != Exit::Instructions);
    let entering = entering.ok_or_else(|| Refusal::new("it is entered by an indirect jump"))?;
    let test = each.find_exit_test(values)?;
    let (control, latch) = each.find_loop_control_block().zip(each.latch()).expect("a loop with an exit test has both");
    let data = &function.blocks[latch];
    let is_empty = data.insts.is_empty() && data.phis.is_empty() && data.exit == Exit::Jump && !data.address_taken;
    let empty_latch = (is_empty && cfg.preds(latch) == [control]).then_some(latch);

    let mut count = each.trip_count(values, &test, CountFrom::Entry)?;
    let max_trips = function.blocks[header].facts.max_trips;
    let fits_hardware = match test.bits {
        ..32 => true,
        32 => count.fits_width,
        _ => {
            let is_bounded =
                max_trips.is_some() && each.exiting_blocks().count() == 1 && divisors(&count.formula).count() == 0;
            is_bounded || count.constant().is_some_and(|trips| trips <= u32::MAX.into())
        }
    };
    let in_parts = !fits_hardware || !count.conditions.is_empty() || test.bound_must_fit.is_some();
    if in_parts {
        if control != latch && empty_latch.is_none() {
            return Err(Refusal::new("its counter may wrap, and it is not tested at the bottom"));
        }
        count = each.trip_count(values, &test, CountFrom::AnyTrip)?;
    }
    for divisor in divisors(&count.formula) {
        if test.bits > 32 && (divisor.node.is_some() || u32::try_from(divisor.offset).is_err()) {
            return Err(Refusal::with_hint("its count needs a 64-bit division", "use a 32-bit counter"));
        }
        if divisor.node.is_some()
            && (!each.is_innermost() || max_trips.is_some_and(|most| most < TRIPS_THAT_PAY_FOR_DIVISION))
        {
            return Err(Refusal::with_hint(
                "its count needs a division that would cost more than it saves",
                "use a constant step",
            ));
        }
    }

    // In a block of another loop, the set-up would run again and again, and might overwrite that loop's count.
    let may_speculate = !context.options.no_speculative_preheader
        && count.formula.nodes.iter().filter(|node| matches!(node, Node::Binary(..))).count() <= 2
        && divisors(&count.formula).count() == 0
        && cfg.loops().loop_of(entering) == each.parent().map(MachineLoop::id)
        && each.parent().is_none_or(|parent| parent.find_loop_control_block() != Some(entering));
    let preheader = match each.find_loop_preheader(may_speculate) {
        Some(block) if !in_parts && cfg.succs(block).len() == 1 => PreheaderKind::Real,
        Some(_) if !in_parts => PreheaderKind::Speculative,
        _ => PreheaderKind::Created,
    };
    let (staying, entering) = (usize::from(!each.contains(cfg.succs(control)[0])), cfg.pred_index(header, entering));
    Ok(Plan {
        header,
        control,
        staying,
        entering,
        preheader,
        empty_latch,
        level: contents.levels_taken,
        test,
        count,
        in_parts,
    })
}
