//! Loads again what a loop carries in phis from one iteration's load to the next.
//!
//! Front ends turn `p[i]` and `p[i + 1]` into one load and a phi. That hides the window from dependence tests and
//! from the vectorizer. A later pass carries loads again in the loops that stay scalar.

use crate::analysis::alias::Alias;
use crate::analysis::scev::{Arena, Scev};
use hexweave_mir::cfg::{Block, Loop};
use hexweave_mir::context::Context;
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::{Builder, Dfg, Function, Inst, Op, Value};

const LONGEST_CHAIN: i64 = 16;
const LARGEST_BODY: usize = 400;

/// A phi that is a load of the loop, `bytes` away.
struct Carried {
    phi: Value,
    load: Value,
    cast: Option<Value>,
    bytes: i64,
}

pub fn run(function: &mut Function, context: &Context) -> Result<(), Diagnostic> {
    let loops = function.cfg.loops();
    let is_simple =
        |&id: &Loop| matches!(loops.blocks(id), &[block] if function.dfg.insts(block).len() <= LARGEST_BODY);
    if !loops.iter().any(|id| is_simple(&id)) {
        return Ok(());
    }
    let arena = Arena::new();
    let (mut scev, mut alias) = (Scev::new(function, &arena), Alias::new(function, context.module));
    let mut found: Vec<(Block, Vec<Carried>)> = Vec::new();
    for id in loops.iter().filter(is_simple) {
        let carried =
            function.dfg.phis(loops.header(id)).iter().filter_map(|&phi| carried(&mut scev, &mut alias, id, phi));
        found.push((loops.header(id), carried.collect()));
    }
    for (header, carried) in found {
        for Carried { phi, load, cast, bytes } in carried {
            let address = available_address(&mut function.dfg, header, load);
            let mut b = Builder::after_phis(&mut function.dfg, header);
            (b.position, b.loc) = (address.1, b.dfg[load].loc);
            let moved = b.ptr_add_const(address.0, bytes);
            let mut value = b.emit(b.dfg[load].op, b.dfg.ty(load), &[moved]);
            if let Some(cast) = cast {
                value = b.emit(b.dfg[cast].op, b.dfg.ty(cast), &[value]);
            }
            function.dfg.replace(phi, value);
        }
    }
    function.dfg.apply_replacements();
    Ok(())
}

/// A copy of a load's address right after the phis, and the position after it.
fn available_address(dfg: &mut Dfg, header: Block, load: Value) -> (Value, usize) {
    fn copy(b: &mut Builder, value: Value) -> Value {
        let inst: Inst = b.dfg[value].clone();
        if inst.block.expand() != Some(b.block) || inst.op == Op::Phi {
            return value;
        }
        let args: Vec<Value> = inst.args.iter().map(|&arg| copy(b, arg)).collect();
        b.emit_with(inst.op, inst.ty, &args, inst.flags)
    }
    let is_head = |&&value: &&Value| matches!(dfg[value].op, Op::Phi | Op::Replaced);
    let (position, address) = (dfg.insts(header).iter().take_while(is_head).count(), dfg[load].args[0]);
    let mut b = Builder { position, ..Builder::at_end(dfg, header) };
    (copy(&mut b, address), b.position)
}

/// A plain load, and the cast of it if the value is one.
fn as_load(dfg: &Dfg, value: Value) -> Option<(Value, Option<Value>)> {
    let cast = matches!(dfg[value].op, Op::Cast(_)).then_some(value);
    let load = cast.map_or(value, |cast| dfg[cast].args[0]);
    matches!(dfg[load].op, Op::Load(access) if access.is_plain()).then_some((load, cast))
}

/// Whether a value is a short computation on the header's phis and on invariants.
fn is_simple_address(dfg: &Dfg, header: Block, value: Value, budget: &mut u32) -> bool {
    let inst = &dfg[value];
    *budget = budget.saturating_sub(1);
    let is_leaf = inst.block.expand() != Some(header) || inst.op == Op::Phi;
    is_leaf
        || *budget > 0 && inst.op.is_pure() && inst.args.iter().all(|&arg| is_simple_address(dfg, header, arg, budget))
}

fn carried(scev: &mut Scev, alias: &mut Alias, id: Loop, phi: Value) -> Option<Carried> {
    let function = scev.function;
    let (dfg, header, preheader) = (&function.dfg, function.cfg.loops().header(id), function.cfg.preheader(id)?);
    let (mut starts, mut next) = (Vec::new(), phi);
    while dfg[next].op == Op::Phi && dfg.block_of(next) == Some(header) && (starts.len() as i64) < LONGEST_CHAIN {
        starts.push(as_load(dfg, function.incoming(next, preheader))?);
        next = function.incoming(next, header);
    }
    let (load, cast) = as_load(dfg, next).filter(|&(load, _)| dfg.block_of(load) == Some(header))?;
    let address = scev.address(load);
    let recurrence = scev.recurrence(address, id)?;
    let step = recurrence.step.as_constant()?;
    for (&(start, own_cast), age) in starts.iter().rev().zip(1..) {
        let is_alike =
            own_cast.map(|cast| dfg[cast].op) == cast.map(|cast| dfg[cast].op) && dfg.ty(start) == dfg.ty(load);
        let is_in_place = scev.address(start).distance_from(recurrence.start) == Some(-age * step);
        let since = dfg.insts(preheader).iter().skip_while(|&&value| value != start).chain(dfg.insts(header));
        let is_unwritten =
            since.copied().all(|inst| !alias.may_write(dfg, inst, load) && !alias.may_write(dfg, inst, start));
        if !is_alike || !is_in_place || dfg.block_of(start) != Some(preheader) || !is_unwritten {
            return None;
        }
    }
    let bytes = -(starts.len() as i64) * step;
    is_simple_address(dfg, header, dfg[load].args[0], &mut 24).then_some(Carried { phi, load, cast, bytes })
}
