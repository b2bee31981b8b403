//! Joins two loads, or two stores, of neighbouring words into one access of a register pair.
//!
//! The pass does so where the first word is known to be aligned for that. The planner does so in the loops that it
//! unrolls, behind a test of their alignment.

use hexweave_mir::cfg::{Block, Loop};
use hexweave_mir::context::Context;
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::{Access, Builder, CastOp, Dfg, Function, Op, Type, Value};
use hexweave_mir::machine::Opcode;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::alias::{Alias, Place};
use crate::analysis::scev::{Expr, Kind, Scev};

/// How many instructions may stand between two accesses that the pass joins.
const WINDOW: usize = 24;

/// The access of the lower word, and that of the higher.
type Pair = [Value; 2];

/// Whether an instruction is a plain load or store of half of `wide` bytes.
pub(super) fn is_half(dfg: &Dfg, value: Value, wide: u32) -> bool {
    let is_plain = matches!(dfg[value].op, Op::Load(access) | Op::Store(access) if access.is_plain());
    let ty = dfg.accessed_type(value);
    is_plain && (ty.is_int() || ty.is_float()) && ty.bits() == wide * 4
}

pub fn run(function: &mut Function, context: &Context) -> Result<(), Diagnostic> {
    let (wide, mut alias) = (context.target.widest_access(), Alias::new(function, context.module));
    let Function { cfg, dfg, .. } = function;
    for &block in cfg.blocks() {
        let (insts, mut pairs) = (dfg.insts(block), Vec::<Pair>::new());
        let is_aligned = |&(_, &low): &(usize, &Value)| {
            is_half(dfg, low, wide) && dfg[low].op.access().is_some_and(|own| own.align() >= wide)
        };
        for (at, &low) in insts.iter().enumerate().filter(is_aligned) {
            let place = Place::of(dfg, dfg[low].args[0]);
            let is_high = |&other: &usize| {
                let high = insts[other];
                let is_taken = pairs.iter().rev().take(WINDOW).any(|pair| pair.contains(&high) || pair.contains(&low));
                is_half(dfg, high, wide)
                    && dfg[high].op.is_load() == dfg[low].op.is_load()
                    && place.distance_to(Place::of(dfg, dfg[high].args[0])) == Some(i64::from(wide / 2))
                    && !is_taken
            };
            let Some(other) = (at.saturating_sub(WINDOW)..insts.len().min(at + WINDOW)).find(is_high) else { continue };
            let pair = [low, insts[other]];
            // Both words count, so that pairs which move past each other cannot meet either.
            let mut is_obstacle = |&between: &Value| {
                pair.iter().any(|&own| match dfg[between].op.access() {
                    Some(access) if access.is_plain() => {
                        (dfg[own].op.is_store() || dfg[between].op.is_store()) && alias.may_overlap(dfg, between, own)
                    }
                    _ => dfg.has_side_effects(between) || alias.may_touch(dfg, between, own),
                })
            };
            if !insts[at.min(other) + 1..at.max(other)].iter().any(&mut is_obstacle) {
                pairs.push(pair);
            }
        }
        join(dfg, block, &pairs);
    }
    dfg.apply_replacements();
    Ok(())
}

/// Loads each pair where its first load stands, and stores each where its last store stands.
pub(super) fn join(dfg: &mut Dfg, block: Block, pairs: &[Pair]) {
    if pairs.is_empty() {
        return;
    }
    let pair_of: FxHashMap<Value, Pair> = pairs.iter().flat_map(|&pair| pair.map(|access| (access, pair))).collect();
    let insts = std::mem::take(&mut dfg.blocks[block].insts);
    let (mut builder, mut waiting) = (Builder::at_end(dfg, block), FxHashSet::default());
    for value in insts {
        let Some(&pair) = pair_of.get(&value).filter(|_| builder.dfg[value].op.access().is_some()) else {
            builder.keep(value);
            continue;
        };
        let (inst, bits) = (builder.dfg[value].clone(), builder.dfg.accessed_type(value).bits());
        if inst.op.is_store() && waiting.insert(pair[0]) {
            continue;
        }
        let [low, high] = pair.map(|access| builder.dfg[access].op.access().unwrap_or_default());
        let access = Access {
            tbaa: if low.tbaa == high.tbaa { low.tbaa } else { Default::default() },
            scope: if low.scope == high.scope { low.scope } else { Default::default() },
            ..Access::aligned(bits / 4)
        };
        builder.loc = inst.loc;
        let address = builder.ptr_add_const(inst.args[0], if value == pair[0] { 0 } else { -i64::from(bits / 8) });
        let (word, words) = (Type::int(bits), Type::int_vector(bits, 2));
        if inst.op.is_store() {
            let halves =
                pair.map(|store| builder.cast(CastOp::Bitcast, builder.dfg.resolve(builder.dfg[store].args[1]), word));
            let both = builder.emit(Op::Machine(Opcode::PAIR), words, &halves);
            builder.emit(Op::Store(access), Type::Void, &[address, both]);
            pair.into_iter().for_each(|store| builder.dfg.remove(store));
        } else {
            let both = builder.emit(Op::Load(access), words, &[address]);
            for (load, lane) in pair.into_iter().zip(0..) {
                let lane = builder.int(Type::I32, lane);
                let half = builder.emit(Op::ExtractLane, word, &[both, lane]);
                let half = builder.cast(CastOp::Bitcast, half, builder.dfg.ty(load));
                builder.dfg.replace(load, half);
            }
        }
    }
}

/// The accesses of an unrolled loop that are joined if its addresses pass a test.
#[derive(Clone, Debug, Default)]
pub struct Widening<'a> {
    /// The lower and the higher access of each pair, each with its lane.
    pub pairs: Vec<[(Value, u32); 2]>,
    /// The numbers that must be multiples of `bytes`. They name no trip, so the test leaves the loops around.
    pub multiples: Vec<Expr<'a>>,
    pub bytes: u32,
}

impl<'a> Widening<'a> {
    /// The caller makes sure that the loads of a trip may all go before its stores.
    pub fn new(scev: &mut Scev<'a, '_>, id: Loop, factor: u32, bytes: u32) -> Self {
        let (dfg, header) = (&scev.function.dfg, scev.function.cfg.loops().header(id));
        let (mut widening, mut places) = (Self { bytes, ..Self::default() }, Vec::new());
        for &access in dfg.insts(header).iter().filter(|&&value| is_half(dfg, value, bytes)) {
            let address = scev.address(access);
            let Some(step) = scev.recurrence(address, id).map(|found| found.step) else { continue };
            let is_plain = |part: Expr| {
                !matches!(part.kind(), Kind::Binary(..) | Kind::Resize(..))
                    || !part.any(&mut |inner| matches!(inner.kind(), Kind::Trip(_)))
            };
            if (step.offset() * i64::from(factor)) % i64::from(bytes) == 0 && !address.any(&mut |part| !is_plain(part))
            {
                let stretched = address.at_trip(header, scev.arena.trip(header, address.bits()) * i64::from(factor));
                places.extend(
                    (0..factor)
                        .map(|lane| (stretched + step * i64::from(lane), dfg[access].op.is_store(), (access, lane))),
                );
            }
        }
        let mut free: FxHashMap<_, _> =
            places.iter().map(|&(address, is_store, access)| ((address, is_store), access)).collect();
        for &(address, is_store, _) in places.iter().filter(|place| place.0.offset() % i64::from(bytes) == 0) {
            let keys = [address, address + i64::from(bytes / 2)].map(|address| (address, is_store));
            let multiples = symbols(address.as_integer(), bytes);
            if let (Some(&low), Some(&high), Some(multiples)) = (free.get(&keys[0]), free.get(&keys[1]), multiples) {
                free.remove(&keys[0]);
                widening.pairs.push([low, high]);
                widening.multiples.extend(multiples);
            }
        }
        widening.multiples.sort_unstable();
        widening.multiples.dedup();
        widening
    }
}

/// What must be a multiple of `bytes` for an address to be one on every trip of every loop.
fn symbols(address: Expr, bytes: u32) -> Option<Vec<Expr>> {
    let terms = address.terms().filter(|term| term.coefficient % i64::from(bytes) != 0);
    let without_trips = terms.map(|term| {
        let atoms = term.product.factors().filter(|atom| !matches!(atom.kind(), Kind::Trip(_)));
        atoms.fold(address.constant(1 << term.coefficient.trailing_zeros()), |product, atom| product * atom)
    });
    without_trips.map(|symbol| symbol.as_constant().is_none().then_some(symbol)).collect()
}
