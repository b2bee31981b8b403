//! Strength reduction, the last pass before selection.
//!
//! - Accesses that move in step at constant distances form a stream. In an innermost loop each stream gets one
//!   pointer phi, which its first load (or else store) reads at offset 0, ready for a post-increment.
//! - Start addresses, and products of counters, become recurrences of the loops around them.
//! - A counted latch tests a counter of its own that runs down to 0, so that a hardware loop can replace it.
//! - A counter that is read after its loop is computed there instead.
//! - Each address is written beside its access as a register plus a constant.

use super::dead_code::remove_dead_code;
use super::simplify;
use crate::analysis::alias::Place;
use crate::analysis::scev::{Arena, Exit, Expander, Expr, Kind, Scev, add_recurrence, conjuncts, is_analyzable};
use cranelift_entity::EntitySet;
use hexweave_mir::cfg::{Block, Loop};
use hexweave_mir::context::Context;
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::{BinaryOp, Builder, CastOp, Dfg, Function, Inst, IntPredicate, Op, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// Further streams of one loop are addressed from an earlier one, to spare registers.
const POINTER_LIMIT: usize = 14;
/// The largest expression that is worth computing after a loop.
const EXIT_VALUE_SIZE: u32 = 12;

struct Stream<'a> {
    /// The address of the first member.
    anchor: Expr<'a>,
    /// A block that dominates every member.
    block: Block,
    has_own_phi: bool,
    /// Otherwise the first member keeps its address, and the others are reached from that.
    is_rewritten: bool,
    /// Each access, and how far from the anchor it lies.
    members: SmallVec<[(Value, i64); 4]>,
}

/// An argument that is to be computed anew at the end of `block`.
struct Rewrite<'a> {
    user: Value,
    index: usize,
    block: Block,
    expr: Expr<'a>,
}

struct Counter<'a> {
    id: Loop,
    trips: Option<Expr<'a>>,
    /// The conditions of the latch that are not counted, each with the value that keeps the loop going.
    other_tests: SmallVec<[(Value, bool); 4]>,
    min_trips: u32,
    max_trips: Option<u32>,
}

pub fn run(function: &mut Function, context: &Context) -> Result<(), Diagnostic> {
    if !function.cfg.loops().is_empty() {
        reduce(function);
        remove_dead_code(&mut function.dfg);
        simplify::run(function, context)?;
    }
    localize_addresses(function);
    Ok(())
}

fn reduce(function: &mut Function) {
    let arena = Arena::new();
    let mut scev = Scev::new(function, &arena);
    let mut counters: Vec<Counter> = function.cfg.loops().iter().filter_map(|id| plan_counter(&mut scev, id)).collect();
    let streams = plan_streams(&mut scev);
    let (rewrites, live) = plan_rewrites(&mut scev, &streams, &counters);
    let Function { cfg, dfg, .. } = &*function;
    for counter in counters.iter_mut().filter(|counter| counter.trips.is_some()) {
        // A loop that is left with nothing but its count need not go round.
        if let &[block] = cfg.loops().blocks(counter.id)
            && dfg.insts(block).iter().filter(|&&value| live.contains(value)).count() == 1
            && counter.other_tests.is_empty()
        {
            (counter.trips, counter.min_trips) = (Some(arena.constant(1, 32)), 1);
        }
    }
    let phis = cfg.loops().iter().flat_map(|id| dfg.phis(cfg.loops().header(id)));
    let kept: Vec<_> =
        phis.filter(|&&phi| live.contains(phi) && dfg.ty(phi).is_int()).map(|&phi| (phi, scev.of(phi))).collect();

    let mut expander = Expander::hoisting().forgetting_bases();
    for (phi, expr) in kept {
        if let Some(twin) = expander.offer(function, phi, expr) {
            function.dfg.replace(phi, twin);
        }
    }
    let mut addresses: FxHashMap<Value, (Value, i64)> = FxHashMap::default();
    for stream in &streams {
        let (first, block) = (stream.members[0].0, stream.block);
        let pointer = match (stream.is_rewritten, stream.has_own_phi) {
            (false, _) => function.dfg[first].args[0],
            (true, true) => expander.expand_as_phi(function, block, stream.anchor),
            (true, false) => expander.expand_pointer(function, block, stream.anchor),
        };
        addresses.extend(stream.members.iter().map(|&(access, offset)| (access, (pointer, offset))));
    }
    for Rewrite { user, index, block, expr } in rewrites {
        let ty = function.dfg.ty(function.dfg[user].args[index]);
        function.dfg[user].args[index] = expander.expand_as(function, block, expr, ty);
    }
    for counter in &counters {
        apply_counter(function, &mut expander, counter);
    }
    let Function { cfg, dfg, .. } = function;
    dfg.apply_replacements();
    for &block in cfg.blocks() {
        for index in 0..dfg.insts(block).len() {
            let access = dfg.insts(block)[index];
            if let Some(&(pointer, offset)) = addresses.get(&access) {
                dfg[access].args[0] = Builder::at_end(dfg, block).ptr_add_const(pointer, offset);
            }
        }
        define_before_use(dfg, block);
    }
    let latches: Vec<_> =
        counters.iter().map(|counter| (cfg.loops().header(counter.id), cfg.latch(counter.id))).collect();
    for (counter, (header, latch)) in counters.iter().zip(latches) {
        if let Some(latch) = latch.filter(|_| !counter.other_tests.is_empty()) {
            leave_early(function, header, latch, &counter.other_tests);
        }
    }
}

/// Gives the uncounted tests of a latch a branch of their own, before the counted one.
fn leave_early(function: &mut Function, header: Block, latch: Block, tests: &[(Value, bool)]) {
    let exit = function.cfg.succs(latch)[usize::from(function.cfg.succs(latch)[0] == header)];
    let args = function.edge_args(latch, exit);
    let (branch, position) = (function.dfg.terminator(latch), function.dfg.insts(latch).len() - 1);
    let counted = function.split_block(latch, position);
    let test = function.dfg[function.dfg[branch].args[0]].clone();
    function.dfg[branch].args[0] = Builder::at_end(&mut function.dfg, counted).emit(test.op, test.ty, &test.args);
    let mut builder = Builder::at_end(&mut function.dfg, latch);
    let goes_on = tests.iter().fold(builder.int(Type::I1, 1), |all, &(test, stays)| {
        let test = builder.binary_const(BinaryOp::Xor, test, (!stays).into());
        builder.binary(BinaryOp::And, all, test)
    });
    function.branch(latch, goes_on, counted, exit);
    function.push_phi_args(exit, &args);
}

/// The expander appends its code; this pulls each such instruction up to just before its first user in the block.
fn define_before_use(dfg: &mut Dfg, block: Block) {
    let insts = std::mem::take(&mut dfg.blocks[block].insts);
    insts.iter().for_each(|&value| dfg[value].block = None.into());
    let is_waiting = |dfg: &Dfg, value: Value| {
        dfg[value].block.is_none() && !dfg[value].op.is_constant() && !matches!(dfg[value].op, Op::Param(_))
    };
    let mut pending: Vec<Value> = insts.into_iter().rev().collect();
    while let Some(value) = pending.pop() {
        let args = if dfg[value].op == Op::Phi { &[][..] } else { &dfg[value].args };
        if let Some(&arg) = args.iter().find(|&&arg| is_waiting(dfg, arg)) {
            pending.extend([value, arg]);
        } else if is_waiting(dfg, value) {
            Builder { position: dfg.insts(block).len(), loc: dfg[value].loc, dfg, block }.keep(value);
        }
    }
}

/// Whether the loops that an expression counts the trips of can all take a new phi.
fn can_expand(scev: &Scev, expr: Expr) -> bool {
    let cfg = &scev.function.cfg;
    !expr.any(&mut |part| match part.kind() {
        Kind::Trip(header) => {
            cfg.loops().loop_with_header(header).is_none_or(|id| cfg.preheader(id).is_none() || cfg.latch(id).is_none())
        }
        Kind::Binary(BinaryOp::UDiv | BinaryOp::URem, _, divisor) => divisor.as_constant().is_none(),
        _ => false,
    })
}

/// Whether an expression is a recurrence, with a step other than 0, of the innermost loop in which it changes.
fn is_recurrence<'a>(scev: &Scev<'a, '_>, expr: Expr<'a>, block: Block) -> bool {
    let loops = scev.function.cfg.loops();
    let mut around = loops.loop_of(block).into_iter().flat_map(|id| loops.ancestors(id));
    around.find(|&id| !scev.is_invariant(expr, id)).is_some_and(|id| scev.recurrence(expr, id).is_some())
        && can_expand(scev, expr)
}

/// Whether an access can reach this far from a register without help: offsets count in units of its size, and
/// those of wide vectors and guarded accesses have few bits.
fn is_in_reach(dfg: &Dfg, access: Value, offset: i64) -> bool {
    let size = i64::from(dfg.accessed_type(access).bytes());
    let unit =
        if size > 8 { size.min(128) } else { dfg[access].op.access().map_or(1, |own| size.min(own.align().into())) };
    let reach = if size > 8 { -8..=8 - size / unit } else { -1000..=1000 };
    offset % unit.max(1) == 0 && reach.contains(&(offset / unit.max(1)))
}

/// Whether an access's address is more than a constant distance from a pointer that was given or fetched.
fn is_computed(dfg: &Dfg, access: Value) -> bool {
    let place = Place::of(dfg, dfg[access].args[0]);
    place.index.is_some() || matches!(dfg[place.base].op, Op::Phi | Op::PtrAdd(_))
}

fn plan_streams<'a>(scev: &mut Scev<'a, '_>) -> Vec<Stream<'a>> {
    let Function { cfg, dfg, .. } = scev.function;
    let mut streams: Vec<Stream> = Vec::new();
    // The open streams of a block, or of a whole innermost loop, by the variable part of their address.
    let mut open: FxHashMap<(Block, u32), SmallVec<[usize; 2]>> = FxHashMap::default();
    let mut pointers: FxHashMap<Block, usize> = FxHashMap::default();
    for &block in cfg.blocks() {
        let innermost = cfg.loops().loop_of(block).filter(|&id| cfg.loops().is_innermost(id));
        let mut accesses: SmallVec<[_; 8]> = SmallVec::new();
        for &access in
            dfg.insts(block).iter().filter(|&&value| dfg[value].op.access().is_some() && is_computed(dfg, value))
        {
            let address = scev.address(access);
            let moves = address.base().is_some() && is_recurrence(scev, address, block);
            let header =
                innermost.filter(|&id| moves && !scev.is_invariant(address, id)).map(|id| cfg.loops().header(id));
            let is_rewritten = moves || (address.as_rounded().is_some() && can_expand(scev, address));
            accesses.push((access, address, is_rewritten, header));
        }
        // A pointer phi is anchored at a load if it can be.
        accesses.sort_by_key(|&(access, _, _, header)| header.is_some() && dfg[access].op.is_store());
        for (access, address, is_rewritten, header) in accesses {
            // The address of an access that may not run may be poison, so no other can be reached from it.
            let can_lead = is_rewritten || matches!(dfg[access].op, Op::Load(_) | Op::Store(_));
            let candidates = open.entry((header.unwrap_or(block), address.without_offset().id())).or_default();
            let mut reached = candidates.iter().rev().take(8).filter_map(|&index| {
                address
                    .distance_from(streams[index].anchor)
                    .filter(|&offset| is_in_reach(dfg, access, offset))
                    .map(|offset| (index, offset))
            });
            if let Some((index, offset)) = reached.next() {
                streams[index].members.push((access, offset));
                continue;
            }
            if !can_lead {
                continue;
            }
            let has_own_phi = header.is_some_and(|header| {
                let count = pointers.entry(header).or_default();
                *count += 1;
                *count <= POINTER_LIMIT
            });
            candidates.push(streams.len());
            let (block, members) = (header.unwrap_or(block), SmallVec::from_slice(&[(access, 0)]));
            streams.push(Stream { anchor: address, block, has_own_phi, is_rewritten, members });
        }
    }
    // The plainest address comes first, so that the others lie at positive multiples of one stride from it.
    streams.sort_by_cached_key(|stream| {
        let weight = stream.anchor.terms().map(|term| i128::from(term.coefficient)).sum::<i128>();
        (cfg.dominators().position(stream.block), weight)
    });
    streams.retain(|stream| stream.is_rewritten || stream.members.len() > 1);
    streams
}

/// Follows what will still be live once the streams and counters are in, and stops at each use of a counter that is
/// better computed anew: a pointer, a product, or a use after the loop. Also returns the instructions that stay.
fn plan_rewrites<'a>(
    scev: &mut Scev<'a, '_>,
    streams: &[Stream<'a>],
    counters: &[Counter<'a>],
) -> (Vec<Rewrite<'a>>, EntitySet<Value>) {
    let Function { cfg, dfg, .. } = scev.function;
    let listed = cfg.blocks().iter().flat_map(|&block| dfg.insts(block));
    let mut pending: Vec<Value> = listed.copied().filter(|&value| dfg.has_side_effects(value)).collect();
    let mut loses_first_arg = EntitySet::new();
    for stream in streams {
        loses_first_arg.extend(stream.members.iter().skip((!stream.is_rewritten).into()).map(|member| member.0));
        push_values(stream.anchor, &mut pending);
    }
    for (id, trips) in counters.iter().filter_map(|counter| Some((counter.id, counter.trips?))) {
        loses_first_arg.extend(cfg.latch(id).map(|latch| dfg.terminator(latch)));
        push_values(trips, &mut pending);
    }
    pending.extend(counters.iter().flat_map(|counter| &counter.other_tests).map(|test| test.0));
    let (mut seen, mut rewrites) = (EntitySet::new(), Vec::new());
    while let Some(user) = pending.pop() {
        let Some(home) = dfg.block_of(user).filter(|_| seen.insert(user)) else { continue };
        for (index, &arg) in dfg[user].args.iter().enumerate().skip(loses_first_arg.contains(user).into()) {
            let block = if dfg[user].op == Op::Phi { cfg.preds(home)[index] } else { home };
            match better_form(scev, arg, block) {
                Some(expr) => {
                    push_values(expr, &mut pending);
                    rewrites.push(Rewrite { user, index, block, expr });
                }
                None => pending.push(arg),
            }
        }
    }
    (rewrites, seen)
}

fn push_values(expr: Expr, values: &mut Vec<Value>) {
    expr.any(&mut |part| {
        if let Kind::Value(value) | Kind::Pointer(value) = part.kind() {
            values.push(value);
        }
        false
    });
}

fn better_form<'a>(scev: &mut Scev<'a, '_>, value: Value, block: Block) -> Option<Expr<'a>> {
    let Function { cfg, dfg, .. } = scev.function;
    let (id, ty) = (cfg.loops().loop_of(dfg.block_of(value)?)?, dfg.ty(value));
    let is_inside = cfg.loops().contains(id, block);
    if !is_analyzable(ty) || ty == Type::I1 || (is_inside && !ty.is_ptr() && !is_costly_sum(scev, value, id, 2)) {
        return None;
    }
    let expr = scev.at(value, block);
    let is_better = match is_inside {
        true => is_recurrence(scev, expr, block) && expr.base().is_some() == ty.is_ptr(),
        false => expr.size() <= EXIT_VALUE_SIZE && scev.is_invariant(expr, id) && can_expand(scev, expr),
    };
    is_better.then_some(expr)
}

/// Whether an integer is a sum with a product from inside the loop, or with an address, whose pointer can serve.
fn is_costly_sum(scev: &Scev, value: Value, id: Loop, depth: u32) -> bool {
    let Function { cfg, dfg, .. } = scev.function;
    match dfg[value].op {
        Op::Cast(CastOp::PtrToInt) => true,
        Op::Binary(BinaryOp::Mul) => dfg.block_of(value).is_some_and(|home| cfg.loops().contains(id, home)),
        Op::Binary(BinaryOp::Add | BinaryOp::Sub) if depth > 0 => {
            dfg[value].args.iter().any(|&arg| is_costly_sum(scev, arg, id, depth - 1))
        }
        _ => false,
    }
}

fn plan_counter<'a>(scev: &mut Scev<'a, '_>, id: Loop) -> Option<Counter<'a>> {
    let (cfg, count) = (&scev.function.cfg, scev.count(id));
    let latch = cfg.latch(id).filter(|_| cfg.preheader(id).is_some())?;
    let tests = count.exits.iter().filter(|exit| exit.exiting == latch);
    let bits = tests.clone().find_map(Exit::certain)?.bits();
    let (counted, others): (SmallVec<[&Exit; 2]>, _) =
        tests.partition(|exit| exit.certain().is_some_and(|count| count.bits() == bits));
    let backedges = counted.iter().filter_map(|exit| exit.certain()).reduce(|a, b| a.binary(BinaryOp::UMin, b))?;
    let (dfg, stays) = (&scev.function.dfg, cfg.succs(latch)[0] == cfg.loops().header(id));
    let mut other_tests = conjuncts(dfg, dfg[dfg.terminator(latch)].args[0], stays);
    other_tests.retain(|test| others.iter().any(|exit| exit.test == test.0));
    let range = scev.range(backedges, count.guards);
    // With other exits, the promise on the loop may be theirs to keep.
    let mut most = range.umax;
    if count.exits.len() == counted.len() {
        most = count.max.unwrap_or(most);
        if most >= u32::MAX.into() && walks_memory(scev, id, latch) {
            most = 1 << 31;
        }
    }
    let to_trips = |backedges: u64| u32::try_from(backedges).ok()?.checked_add(1);
    let trips = (most <= u32::MAX.into() && can_expand(scev, backedges)).then(|| match most {
        0 => scev.arena.constant(1, 32),
        _ => scev.extend_under(backedges, 32, false, count.guards) + 1,
    });
    other_tests.retain(|_| trips.is_some());
    Some(Counter {
        id,
        trips,
        other_tests,
        min_trips: to_trips(range.umin).unwrap_or(u32::MAX),
        max_trips: to_trips(most),
    })
}

/// Whether each trip accesses memory a little further on. No object fills half of the address space.
fn walks_memory(scev: &mut Scev, id: Loop, latch: Block) -> bool {
    let Function { cfg, dfg, .. } = scev.function;
    let blocks = cfg.loops().blocks(id).iter().filter(|&&block| cfg.dominators().dominates(block, latch));
    blocks.flat_map(|&block| dfg.insts(block)).any(|&value| {
        matches!(dfg[value].op, Op::Load(access) | Op::Store(access) if access.is_plain()) && {
            let address = scev.address(value);
            let step = scev.recurrence(address, id).and_then(|found| found.step.as_constant());
            address.bits() == 32 && step.is_some_and(|step| (1..1 << 24).contains(&step.unsigned_abs()))
        }
    })
}

fn apply_counter<'a>(function: &mut Function, expander: &mut Expander<'a>, counter: &Counter<'a>) {
    let (cfg, header) = (&function.cfg, function.cfg.loops().header(counter.id));
    let facts = &mut function.dfg.blocks[header].facts;
    facts.min_trips = facts.min_trips.max(counter.min_trips);
    facts.max_trips = counter.max_trips.or(facts.max_trips);
    let (Some(trips), Some(preheader), Some(latch)) = (counter.trips, cfg.preheader(counter.id), cfg.latch(counter.id))
    else {
        return;
    };
    facts.count_fits = counter.max_trips.is_some();
    let predicate = if cfg.succs(latch)[0] == header { IntPredicate::Ne } else { IntPredicate::Eq };
    let left = match trips.as_constant() {
        Some(1) => function.dfg.int(Type::I32, 0),
        _ => {
            let (start, step) = (expander.expand(function, preheader, trips), function.dfg.int(Type::I32, -1));
            add_recurrence(function, header, start, step).1
        }
    };
    let (branch, dfg) = (function.dfg.terminator(latch), &mut function.dfg);
    dfg[branch].args[0] = Builder::at_end(dfg, latch).compare_const(predicate, left, 0);
}

/// Copies each constant offset to the access that uses it, where it costs no register and no instruction.
fn localize_addresses(function: &mut Function) {
    let Function { cfg, dfg, .. } = function;
    let mut changed = false;
    for &block in cfg.blocks() {
        let mut index = 0;
        while let Some(&access) = dfg.insts(block).get(index) {
            index += 1;
            let Some(&address) = dfg[access].op.access().and(dfg[access].args.first()) else { continue };
            let offset = (dfg[address].op == Op::PtrAdd(1)).then(|| dfg.as_const(dfg[address].args[1])).flatten();
            if dfg.block_of(address) != Some(block) && offset.is_some_and(|offset| is_in_reach(dfg, access, offset)) {
                let copy = Inst { loc: dfg[access].loc, ..dfg[address].clone() };
                dfg[access].args[0] = dfg.append(block, copy);
                changed = true;
            }
        }
        if dfg.insts(block).last().is_some_and(|&last| !dfg[last].op.is_terminator()) {
            define_before_use(dfg, block);
        }
    }
    if changed {
        remove_dead_code(dfg);
    }
}
