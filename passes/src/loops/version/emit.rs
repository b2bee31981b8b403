//! Turns a run-time check into instructions, and what it proves into alias scopes.

use hexweave_mir::cfg::Block;
use hexweave_mir::ir::{BinaryOp, Builder, Function, Type, Value};

use crate::analysis::scev::Expander;
use crate::analysis::scop::Check;

/// Computes whether a check passes, at the end of a block from which the loop is entered with no store between.
pub fn emit_check<'a>(function: &mut Function, expander: &mut Expander<'a>, block: Block, check: &Check<'a>) -> Value {
    let combine = |function: &mut Function, op, so_far: Option<Value>, next| {
        Some(so_far.map_or(next, |so_far| Builder::at_end(&mut function.dfg, block).binary(op, so_far, next)))
    };
    let mut passes = None;
    for test in check.tests() {
        let mut holds = None;
        let parts = test.conditions.iter().map(|&condition| (BinaryOp::And, condition));
        for (op, condition) in parts.chain(test.in_place.map(|condition| (BinaryOp::Or, condition))) {
            let next = expander.expand_condition(function, block, condition);
            holds = combine(function, op, holds, next);
        }
        passes = holds.map_or(passes, |holds| combine(function, BinaryOp::And, passes, holds));
    }
    passes.unwrap_or_else(|| function.dfg.int(Type::I1, 1))
}

/// Marks the checked accesses with what the check proves. Clone any copy that runs without the check first.
pub fn mark_scopes(function: &mut Function, check: &Check) {
    let Some(domain) = function.memory_facts.new_scope_domain() else { return };
    let dfg = &mut function.dfg;
    for (inst, scope) in check.scopes(domain, |inst| dfg[inst].op.access().unwrap_or_default().scope) {
        if let Some(access) = dfg[inst].op.access_mut() {
            access.scope = scope;
        }
    }
}
