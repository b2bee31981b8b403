//! The counts of loops in machine IR, in the names of its registers.

use hexweave_mir::ir::{BinaryOp, zero_extend};
use hexweave_mir::machine::loops::{
    CountFrom, Definitions, Formula, MachineLoop, MachineLoopInfo, Node, Sum, Term, Values,
};
use hexweave_mir::machine::{MachineFunction, Part, Reg, Stage, TargetInfo};
use hexweave_mir::target::Target;
use hexweave_mir::target::loops::Input;
use hexweave_mir::trip_count::Arithmetic;
use hexweave_passes::analysis::scev::{LoopSummary, predicate_sign};

pub(super) fn summarize(function: &MachineFunction, target: &dyn Target) -> Vec<LoopSummary> {
    let (definitions, loops) = (Definitions::new(function), MachineLoopInfo::new(function));
    let values = Values::new(&definitions, target, target.info());
    let mut pending: Vec<MachineLoop> = loops.top_level_loops().collect();
    let mut summaries = Vec::new();
    pending.reverse();
    while let Some(each) = pending.pop() {
        let mut summary = LoopSummary::unknown(each.header(), each.parent().map(MachineLoop::header), each.depth());
        summary.why_unknown = match function.stage {
            Stage::Ssa => add_count(&mut summary, each, &values, target.info()).err(),
            _ => Some("its registers are already allocated".to_owned()),
        };
        summaries.push(summary);
        pending.extend(each.children().collect::<Vec<_>>().into_iter().rev());
    }
    summaries
}

fn add_count(summary: &mut LoopSummary, each: MachineLoop, values: &Values, info: &TargetInfo) -> Result<(), String> {
    let name = |reg: Reg| register(reg, info);
    for induction in each.inductions(values) {
        let start = match values.resolve(Input::Reg(induction.start)) {
            Input::Constant(number) => number.to_string(),
            _ => name(induction.start),
        };
        summary
            .inductions
            .push((name(induction.register.into()), format!("{{{start},+,{}}}", sum(&induction.step, info))));
    }
    let test = each.find_exit_test(values).map_err(|refusal| refusal.reason)?;
    let count = each.trip_count(values, &test, CountFrom::Entry).map_err(|refusal| refusal.reason)?;
    let formula = &count.formula;
    let constant =
        formula.as_constant(count.backedges).map(|backedges| u128::from(zero_extend(backedges, formula.bits)) + 1);
    let trips =
        constant.map_or_else(|| term(formula, formula.plus(count.backedges, 1), info), |trips| trips.to_string());
    summary.max_trips = constant.or(Some(1 << formula.bits)).filter(|_| count.conditions.is_empty());
    for condition in &count.conditions {
        let (a, b) = (term(formula, condition.a, info), term(formula, condition.b, info));
        summary.conditions.push(format!("{a} {} {b}", predicate_sign(condition.predicate)));
    }
    if test.bound_must_fit.is_some() {
        summary.conditions.push(format!("the bound fits in {} bits", test.bits));
    }
    if each.exiting_blocks().count() > 1 {
        summary.at_most = Some(trips);
        return Err("it has other exits".to_owned());
    }
    summary.trip_count = Some(trips);
    summary.multiple = constant.and_then(|trips| trips.try_into().ok()).unwrap_or(1);
    Ok(())
}

fn sum(sum: &Sum, info: &TargetInfo) -> String {
    let registers = sum
        .registers
        .iter()
        .map(|&(reg, subtracts)| ["", "-"][usize::from(subtracts)].to_owned() + &register(reg, info));
    let constant = (sum.constant != 0 || sum.registers.is_empty()).then(|| sum.constant.to_string());
    registers.chain(constant).collect::<Vec<_>>().join(" + ").replace("+ -", "- ")
}

fn term(formula: &Formula, Term { node, offset }: Term, info: &TargetInfo) -> String {
    use BinaryOp::*;
    let text = match node.map(|node| formula.nodes[node]) {
        None => return offset.to_string(),
        Some(Node::Reg(reg)) => register(reg, info),
        Some(Node::Binary(op, a, b)) => {
            let signs = [(Add, "+"), (Sub, "-"), (Mul, "*"), (UDiv, "/"), (URem, "%"), (LShr, ">>"), (And, "&")];
            let operand = |each: Term| match term(formula, each, info) {
                text if each.node.is_some() && each.offset != 0 => format!("({text})"),
                text => text,
            };
            match signs.iter().find(|sign| sign.0 == op) {
                Some((_, sign)) => format!("({} {sign} {})", operand(a), operand(b)),
                None => format!(
                    "{}({}, {})",
                    format!("{op:?}").to_lowercase(),
                    term(formula, a, info),
                    term(formula, b, info)
                ),
            }
        }
    };
    match offset {
        0 => text,
        _ => format!("{text} {} {}", if offset < 0 { '-' } else { '+' }, offset.unsigned_abs()),
    }
}

fn register(reg: Reg, info: &TargetInfo) -> String {
    match reg {
        Reg::Phys(reg) => info.register(reg).name.to_owned(),
        Reg::Virt(reg, Part::Whole) => reg.to_string(),
        Reg::Virt(reg, half) => format!("{reg}.{}", if half == Part::Low { "lo" } else { "hi" }),
    }
}
