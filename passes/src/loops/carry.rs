//! Keeps a value that an innermost loop loads or stores in a register, for the later trips that would load it again.
//!
//! ```text
//! for i: y[i] = x[i] + x[i + 1]     ⇒     a = x[0];  for i: b = x[i + 1], y[i] = a + b, a = b
//! ```
//!
//! The first values are loaded before the loop, each only if the loop itself would have loaded it.

use cranelift_entity::SecondaryMap;
use hexweave_mir::cfg::{Block, Loop};
use hexweave_mir::context::Context;
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::{Access, Builder, CastOp, Dfg, Function, IntPredicate, Op, Type, Value};
use hexweave_mir::loop_facts::{LoopRole, Topic};
use rustc_hash::FxHashMap;

use super::estimate::{MAX_CARRY, Nest};
use super::shape::{tidy, trips, wants_speed};
use crate::analysis::alias::{Alias, writes_memory};
use crate::analysis::scev::{Arena, Expander, Expr, Scev};

/// The loads of a larger loop stay as they are.
const ACCESS_LIMIT: usize = 128;

/// A load that takes what `source` loaded or stored `distance` trips before.
struct Link<'a> {
    load: Value,
    source: Value,
    distance: i64,
    /// The load's address on the first trip, and its step.
    start: Expr<'a>,
    step: Expr<'a>,
    /// The only user of the load, if that extends it. The extended value is then what is carried.
    extension: Option<Value>,
}

struct Plan<'a> {
    block: Block,
    preheader: Block,
    trips: Option<Expr<'a>>,
    links: Vec<Link<'a>>,
}

/// Whether an instruction may write bytes that a load reads afterwards.
pub(super) fn may_feed(dfg: &Dfg, alias: &mut Alias, write: Value, load: Value) -> bool {
    let scopes = dfg[write].op.access().zip(dfg[load].op.access());
    !scopes.is_some_and(|(write, load)| load.scope.is_untouched_by_earlier(write.scope))
        && alias.may_write(dfg, write, load)
}

pub fn run(function: &mut Function, context: &Context) -> Result<(), Diagnostic> {
    if function.cfg.loops().is_empty() || !wants_speed(function, context) {
        return Ok(());
    }
    let (arena, loops, mut uses) = (Arena::new(), function.cfg.loops(), None);
    let (mut scev, mut alias) = (Scev::new(function, &arena), Alias::new(function, context.module));
    let mut plans = Vec::new();
    for id in loops.iter().filter(|&id| loops.blocks(id).len() == 1) {
        let Some(mut plan) = plan(&mut scev, &mut alias, id) else { continue };
        let uses = uses.get_or_insert_with(|| function.dfg.use_counts());
        let shortens_recurrence = |link: &Link| function.dfg[link.source].op.is_store();
        if !Nest::new(&mut scev, context, uses, id).is_some_and(|nest| nest.should_carry(0)) {
            plan.links.retain(|link| shortens_recurrence(link) && link.distance <= 2);
        }
        find_extensions(&function.dfg, uses, &mut plan);
        plans.extend(Some(plan).filter(|plan| !plan.links.is_empty()));
    }
    let mut expander = Expander::new();
    for plan in &plans {
        apply(function, &mut expander, plan);
        if context.options.remarks {
            let text = format!("{} of its loads take a value from an earlier trip", plan.links.len());
            function.remark(plan.block, Topic::Plan, true, text);
        }
    }
    if plans.is_empty() { Ok(()) } else { tidy(function, context) }
}

/// How many steps `ahead` is in front of `address`, if that is a whole number.
pub(super) fn steps_between<'a>(address: Expr<'a>, ahead: Expr<'a>, step: Expr<'a>) -> Option<i64> {
    if let Some(step) = step.as_constant() {
        return ahead.distance_from(address).filter(|gap| gap.checked_rem(step) == Some(0))?.checked_div(step);
    }
    if address.base() != ahead.base() {
        return None;
    }
    let gap = (ahead - address).as_integer();
    let leading = |expr: Expr| expr.terms().next().map_or(expr.offset(), |term| term.coefficient);
    leading(gap).checked_div(leading(step)).filter(|&steps| step * steps == gap)
}

fn plan<'a>(scev: &mut Scev<'a, '_>, alias: &mut Alias, id: Loop) -> Option<Plan<'a>> {
    let Function { cfg, dfg, .. } = scev.function;
    let (block, preheader) = (cfg.loops().header(id), cfg.preheader(id)?);
    let insts = dfg.insts(block);
    let is_simple = |&value: &Value| match dfg[value].op {
        Op::Call(_) => !dfg.has_side_effects(value),
        op => op.access().is_none_or(|access| access.is_plain()),
    };
    let accesses: Vec<Value> = insts.iter().copied().filter(|&value| dfg[value].op.access().is_some()).collect();
    if !(2..=ACCESS_LIMIT).contains(&accesses.len())
        || dfg.blocks[block].facts.role != LoopRole::Main
        || !insts.iter().all(is_simple)
    {
        return None;
    }
    let addresses: FxHashMap<Value, Expr> = accesses.iter().map(|&access| (access, scev.address(access))).collect();
    let writes: Vec<Value> = insts.iter().copied().filter(|&value| writes_memory(dfg, value)).collect();
    let (trips, mut links) = (trips(scev, id), Vec::new());
    for &load in accesses.iter().filter(|&&access| matches!(dfg[access].op, Op::Load(_))) {
        let (address, ty) = (addresses[&load], dfg.ty(load));
        let Some(recurrence) = scev.recurrence(address, id) else { continue };
        let ahead = |other: Value| steps_between(address, *addresses.get(&other)?, recurrence.step);
        let sources = accesses
            .iter()
            .copied()
            .filter(|&other| matches!(dfg[other].op, Op::Load(_) | Op::Store(_)) && dfg.accessed_type(other) == ty);
        // Of two at one address, the later has the value that the trip leaves there.
        let nearest = sources
            .rev()
            .filter_map(|other| Some((ahead(other).filter(|&steps| steps > 0)?, other)))
            .min_by_key(|found| found.0);
        let Some((distance, source)) =
            nearest.filter(|&(distance, _)| distance == 1 || distance <= MAX_CARRY && trips.is_some())
        else {
            continue;
        };
        let position = |value: Value| accesses.iter().position(|&access| access == value);
        let is_harmless = |&write: &Value| {
            let gap = addresses.get(&write).and_then(|written| written.distance_from(address));
            let Some((gap, step)) = gap.zip(recurrence.step.as_constant()) else {
                return !may_feed(dfg, alias, write, load);
            };
            // The write `back` trips before the load, for each such trip on which it comes between the two.
            let (bytes, written) = (i64::from(ty.bytes()), i64::from(dfg.accessed_type(write).bytes()));
            let (first, last) = (
                i64::from(position(write) > position(load)),
                distance - i64::from(position(write) <= position(source)),
            );
            (first..=last).all(|back| gap - back * step >= bytes || gap - back * step <= -written)
        };
        if writes.iter().all(is_harmless) {
            links.push(Link {
                load,
                source,
                distance,
                start: recurrence.start,
                step: recurrence.step,
                extension: None,
            });
        }
    }
    (!links.is_empty()).then_some(Plan { block, preheader, trips, links })
}

fn find_extensions(dfg: &Dfg, uses: &SecondaryMap<Value, u32>, plan: &mut Plan) {
    let is_extension =
        |&user: &Value| matches!(dfg[user].op, Op::Cast(CastOp::SExt | CastOp::ZExt)) && dfg.ty(user) == Type::I32;
    for link in plan.links.iter_mut().filter(|link| uses[link.load] == 1) {
        link.extension =
            dfg.insts(plan.block).iter().copied().filter(is_extension).find(|&user| dfg[user].args[0] == link.load);
    }
}

fn apply<'a>(function: &mut Function, expander: &mut Expander<'a>, plan: &Plan<'a>) {
    let &Plan { block, preheader, .. } = plan;
    let entry = function.cfg.pred_index(block, preheader);
    // What each link's load stands for: its phi, and the extension that is already in that.
    let mut carried = FxHashMap::<Value, (Value, Option<Op>)>::default();
    let mut unfinished = Vec::new();
    for link in &plan.links {
        let (op, ty, loc) = (function.dfg[link.load].op, function.dfg.ty(link.load), function.dfg[link.load].loc);
        let access = Access { scope: Default::default(), ..op.access().unwrap_or_default() };
        let extension = link.extension.map(|user| function.dfg[user].op);
        let mut older = None;
        for trip in 0..link.distance {
            let address = expander.expand_pointer(function, preheader, link.start + link.step * trip);
            let trips = plan.trips.filter(|_| trip > 0).map(|trips| expander.expand(function, preheader, trips));
            let mut builder = Builder { loc, ..Builder::at_end(&mut function.dfg, preheader) };
            let mut first = match trips.map(|trips| builder.compare_const(IntPredicate::Ugt, trips, trip)) {
                Some(is_reached) => builder.emit(Op::LoadIf(access), ty, &[address, is_reached]),
                None => builder.emit(Op::Load(access), ty, &[address]),
            };
            first = extension.map_or(first, |extend| builder.emit(extend, Type::I32, &[first]));
            let phi = function.dfg.add_phi(block, function.dfg.ty(first), &[first, first]);
            match older.replace(phi) {
                Some(older) => function.dfg[older].args[1 - entry] = phi,
                None => drop(carried.insert(link.load, (phi, extension))),
            }
        }
        unfinished.extend(older.map(|newest| (newest, link.source, extension)));
    }
    let dfg = &mut function.dfg;
    for (phi, source, extension) in unfinished {
        let value = if dfg[source].op.is_store() { dfg[source].args[1] } else { source };
        dfg[phi].args[1 - entry] = match (carried.get(&value), extension) {
            (Some(&(ready, Some(done))), Some(wanted)) if done == wanted => ready,
            (_, Some(extend)) => Builder::at_end(dfg, block).emit(extend, Type::I32, &[value]),
            (_, None) => value,
        };
    }
    for link in &plan.links {
        let (phi, ty) = (carried[&link.load].0, dfg.ty(link.load));
        let narrow = Builder::after_phis(dfg, block).cast(CastOp::Trunc, phi, ty);
        link.extension.into_iter().for_each(|user| dfg.replace(user, phi));
        dfg.replace(link.load, narrow);
    }
}
