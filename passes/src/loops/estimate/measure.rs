//! Reads off a nest what each of its loops has to do.

use std::hash::BuildHasher;

use cranelift_entity::SecondaryMap;
use hexweave_mir::cfg::Loop;
use hexweave_mir::context::Context;
use hexweave_mir::ir::{Dfg, Function, Op, Value};
use hexweave_mir::target::costs::Demand;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::MAX_LOOPS;
use super::body::{Body, NEAR, Resident, Stream, Varies, Work};
use crate::analysis::alias::{Alias, writes_memory};
use crate::analysis::scev::{Expr, Kind, Scev};
use crate::loops::carry::{may_feed, steps_between};
use crate::loops::jam::accumulation;
use crate::loops::shape::trips;
use crate::loops::widen::is_half;

/// Each load is compared with at most this many stores.
const WRITE_LIMIT: usize = 32;
/// A constant this small is part of its instruction.
const IMMEDIATE: i64 = 255;

struct Measure<'s, 'a, 'f> {
    scev: &'s mut Scev<'a, 'f>,
    ids: SmallVec<[Loop; MAX_LOOPS]>,
    /// The instructions that will be left once counters and addresses are reduced.
    live: FxHashSet<Value>,
    affine: FxHashMap<Value, Expr<'a>>,
    varies: FxHashMap<Value, Varies>,
}

pub(super) fn bodies(
    scev: &mut Scev,
    context: &Context,
    uses: &SecondaryMap<Value, u32>,
    root: Loop,
) -> Option<Vec<Body>> {
    let function = scev.function;
    let (dfg, loops) = (&function.dfg, function.cfg.loops());
    let (mut ids, mut pending) = (SmallVec::new(), vec![root]);
    while let Some(id) = pending.pop() {
        if ids.len() == MAX_LOOPS {
            return None;
        }
        ids.push(id);
        pending.extend(loops.children(id).iter().rev());
    }
    let insts: Vec<Value> = loops.blocks(root).iter().flat_map(|&block| dfg.insts(block)).copied().collect();
    let (live, affine, varies) = Default::default();
    let mut measure = Measure { scev, ids, live, affine, varies };
    measure.find_live(&insts, uses);
    measure.find_varying(&insts);
    let mut alias = Alias::new(function, context.module);
    Some((0..measure.ids.len()).map(|index| measure.body(context, &mut alias, uses, index)).collect())
}

/// The value of an expression when each symbol stands for an arbitrary large multiple of 8.
fn fingerprint(expr: Expr) -> i64 {
    let symbol = |atom: Expr| {
        let hash = FxBuildHasher.hash_one(atom).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        ((hash ^ hash >> 29 | 1) << 3).cast_signed()
    };
    let product = |product: Expr| product.factors().map(symbol).fold(1, i64::wrapping_mul);
    expr.terms().fold(expr.offset(), |sum, term| sum.wrapping_add(term.coefficient.wrapping_mul(product(term.product))))
}

fn symbols(expr: Expr, found: &mut Vec<Value>) {
    expr.any(&mut |part| {
        if let Kind::Value(value) | Kind::Pointer(value) = part.kind() {
            found.push(value);
        }
        false
    });
}

impl Measure<'_, '_, '_> {
    fn loop_of(&self, value: Value) -> Option<Loop> {
        let Function { cfg, dfg, .. } = self.scev.function;
        cfg.loops().loop_of(dfg.block_of(value)?)
    }

    fn find_live(&mut self, insts: &[Value], uses: &SecondaryMap<Value, u32>) {
        let Function { cfg, dfg, .. } = self.scev.function;
        let mut inside = FxHashMap::<Value, u32>::default();
        insts.iter().flat_map(|&value| &dfg[value].args).for_each(|&arg| *inside.entry(arg).or_default() += 1);
        let is_result = |value: Value| uses[value] > inside.get(&value).copied().unwrap_or(0);
        let mut pending: Vec<Value> =
            insts.iter().copied().filter(|&value| dfg.has_side_effects(value) || is_result(value)).collect();
        while let Some(value) = pending.pop() {
            let Some(id) = self.loop_of(value).filter(|id| self.ids.contains(id)) else { continue };
            let is_latch = dfg[value].op == Op::Branch && cfg.latch(id) == dfg.block_of(value);
            if is_latch && trips(self.scev, id).is_some() || !self.live.insert(value) {
                continue;
            }
            let address = dfg[value].op.access().map(|_| self.scev.address(value));
            let address = address.filter(|&address| self.scev.recurrence(address, id).is_some());
            if let Some(address) = address {
                self.affine.insert(value, address);
                symbols(address, &mut pending);
            }
            pending.extend(&dfg[value].args[usize::from(address.is_some())..]);
        }
    }

    fn find_varying(&mut self, insts: &[Value]) {
        let Function { cfg, dfg, .. } = self.scev.function;
        // Each sweep takes the facts round one more back edge.
        for _ in 0..self.ids.len().min(3) {
            for &value in insts {
                let own = self
                    .ids
                    .iter()
                    .position(|&id| dfg[value].op == Op::Phi && Some(cfg.loops().header(id)) == dfg.block_of(value));
                let inherited = dfg[value].args.iter().fold(0, |all, &arg| all | self.varies_of(arg));
                let around = self.loop_of(value).map_or(0, |id| self.around(id));
                let seed = if dfg.has_side_effects(value) && !dfg[value].op.is_terminator() {
                    around
                } else {
                    own.map_or(0, |own| 1 << own)
                };
                self.varies.insert(value, (inherited | seed) & around);
            }
        }
    }

    fn varies_of(&self, value: Value) -> Varies {
        self.varies.get(&value).copied().unwrap_or(0)
    }

    /// A bit for the loop and for each around it.
    fn around(&self, id: Loop) -> Varies {
        let loops = self.scev.function.cfg.loops();
        self.ids.iter().enumerate().fold(0, |all, (index, &outer)| all | u8::from(loops.encloses(outer, id)) << index)
    }

    fn stream(&self, value: Value, address: Expr, demand: Demand) -> Stream {
        let Function { cfg, dfg, .. } = self.scev.function;
        let (mut strides, mut found) = ([0; MAX_LOOPS], Vec::new());
        symbols(address, &mut found);
        let opaque = found.into_iter().fold(0, |all, symbol| all | self.varies_of(symbol));
        for (index, &id) in self.ids.iter().enumerate() {
            let header = cfg.loops().header(id);
            strides[index] = match address.has_trip_of(header).then(|| address.split(header)) {
                _ if opaque >> index & 1 != 0 => fingerprint(address.without_offset()).rotate_left(7 + index as u32),
                None => 0,
                Some(parts) => {
                    parts.map_or_else(|| fingerprint(address).rotate_left(3), |(_, stride)| fingerprint(stride))
                }
            };
        }
        let (bytes, is_store) = (dfg.accessed_type(value).bytes(), dfg[value].op.is_store());
        Stream { demand, start: fingerprint(address), strides, bytes, is_store, is_stable: true, is_half: false }
    }

    fn body(&mut self, context: &Context, alias: &mut Alias, uses: &SecondaryMap<Value, u32>, index: usize) -> Body {
        let (function, id, target) = (self.scev.function, self.ids[index], context.target);
        let (dfg, loops) = (&function.dfg, function.cfg.loops());
        let blocks = loops.blocks(id).iter().copied().filter(|&block| loops.loop_of(block) == Some(id));
        let insts: Vec<Value> = blocks
            .clone()
            .flat_map(|block| dfg.insts(block))
            .copied()
            .filter(|value| self.live.contains(value))
            .collect();
        let count = |trips: u64| u32::try_from(trips).unwrap_or(u32::MAX);
        let mut body = Body {
            id,
            header: loops.header(id),
            parent: self.ids.iter().position(|&outer| Some(outer) == loops.parent(id)),
            trips: self.scev.constant_trips(id).map(count),
            max_trips: self.scev.max_trips(id).map_or(u32::MAX, count),
            is_triangular: self
                .scev
                .count(id)
                .exact
                .is_some_and(|last| last.terms().all(|term| matches!(term.product.kind(), Kind::Trip(_)))),
            trip_multiple: count(self.scev.trip_multiple(id).min(1 << 31)),
            blocks: blocks.count() as u32,
            depth: loops.depth(id) - 1,
            work: Vec::new(),
            streams: Vec::new(),
            residents: Vec::new(),
            path: 0.0,
            recurrence: 0.0,
            accumulation: 0.0,
        };
        let writes: Vec<Value> =
            insts.iter().copied().filter(|&value| writes_memory(dfg, value)).take(WRITE_LIMIT).collect();
        let (mut residents, mut timed) = (FxHashSet::default(), Vec::with_capacity(insts.len()));
        for &value in &insts {
            let (cost, address) = (target.cost(dfg, uses, value), self.affine.get(&value).copied());
            let (feeder, is_stable) =
                if dfg[value].op.is_load() { self.feeder(alias, id, &writes, value) } else { (None, true) };
            match address {
                Some(address) => body.streams.push(Stream {
                    is_stable,
                    is_half: is_half(dfg, value, target.widest_access()),
                    ..self.stream(value, address, cost.demand)
                }),
                None => {
                    body.work.push(Work { demand: cost.demand, size: cost.size.into(), varies: self.varies_of(value) })
                }
            }
            timed.push(Timed {
                value,
                latency: cost.latency.into(),
                first_arg: usize::from(address.is_some()),
                feeder,
            });
            let is_outside = |arg: &&Value| {
                let is_small = dfg.as_const(**arg).is_some_and(|number| (-IMMEDIATE..=IMMEDIATE).contains(&number))
                    && dfg.ty(**arg).is_int();
                !is_small && dfg.block_of(**arg).is_none_or(|home| !loops.contains(id, home))
            };
            match dfg[value].op {
                Op::Phi => residents.extend((dfg.block_of(value) == Some(body.header)).then_some(value)),
                _ => residents.extend(dfg[value].args[usize::from(address.is_some())..].iter().filter(is_outside)),
            }
        }
        for value in residents {
            let (bank, count) = target.registers_for(dfg, value);
            // A value that the loop carries is in one register however far the loop itself is unrolled.
            body.residents.push(Resident { bank, count, varies: self.varies_of(value) & !(1 << index) });
        }
        // Work that is repeated alike is priced as one.
        body.work.sort_by_key(|work| work.varies);
        body.work.dedup_by(|later, kept| {
            if later.varies == kept.varies {
                (kept.demand, kept.size) = (kept.demand + later.demand, kept.size + later.size);
            }
            later.varies == kept.varies
        });
        time(function, &mut body, &timed, uses);
        body
    }

    /// A store of the trip before that a load has to wait for, and whether only stores at a known distance can change it.
    fn feeder(&self, alias: &mut Alias, id: Loop, writes: &[Value], load: Value) -> (Option<Value>, bool) {
        let dfg = &self.scev.function.dfg;
        let (mut feeder, mut is_stable) = (None, true);
        for &write in writes.iter().filter(|&&write| may_feed(dfg, alias, write, load)) {
            let addresses = self.affine.get(&write).zip(self.affine.get(&load));
            let gap = addresses.and_then(|(written, read)| written.distance_from(*read)).filter(|gap| gap.abs() < NEAR);
            let behind = addresses
                .and_then(|(written, read)| steps_between(*read, *written, self.scev.recurrence(*read, id)?.step));
            // Two arrays, or two rows of one, seldom meet, and a check will show it.
            let is_one_array = addresses.is_none_or(|(written, read)| written.base() == read.base());
            is_stable &= gap.is_some() || !is_one_array;
            if addresses.is_none() || behind == Some(1) {
                feeder = Some(write);
            }
        }
        (feeder, is_stable)
    }
}

struct Timed {
    value: Value,
    latency: f32,
    /// The arguments before this one are ready long before.
    first_arg: usize,
    feeder: Option<Value>,
}

/// Runs a few trips with unlimited resources, and sees how long one takes and how fast they follow one another.
fn time(function: &Function, body: &mut Body, timed: &[Timed], uses: &SecondaryMap<Value, u32>) {
    const TRIPS: usize = 5;
    let dfg: &Dfg = &function.dfg;
    let latch = function.cfg.latch(body.id);
    let (mut ready, mut ends) = (FxHashMap::<Value, f32>::default(), [0.0; TRIPS]);
    let mut carried: SmallVec<[(Value, Value); 8]> = SmallVec::new();
    for phi in timed.iter().map(|inst| inst.value).filter(|&value| dfg.phis(body.header).contains(&value)) {
        let Some(next) = latch.map(|latch| function.incoming(phi, latch)) else { continue };
        let is_sum = uses[phi] == 1 && dfg[next].args.contains(&phi) && accumulation(dfg, next, phi).is_some();
        match timed.iter().find(|inst| inst.value == next).filter(|_| is_sum) {
            Some(update) => body.accumulation = body.accumulation.max(update.latency),
            None => carried.push((phi, next)),
        }
    }
    for end in &mut ends {
        let starts: SmallVec<[f32; 8]> =
            carried.iter().map(|(_, next)| ready.get(next).copied().unwrap_or(0.0)).collect();
        ready.extend(carried.iter().map(|&(phi, _)| phi).zip(starts));
        for inst in
            timed.iter().filter(|inst| dfg[inst.value].op != Op::Phi || dfg.block_of(inst.value) != Some(body.header))
        {
            let inputs = dfg[inst.value].args[inst.first_arg..].iter().chain(&inst.feeder);
            let start = inputs.filter_map(|input| ready.get(input).copied()).fold(0.0, f32::max);
            ready.insert(inst.value, start + inst.latency);
            *end = f32::max(*end, start + inst.latency);
        }
    }
    (body.path, body.recurrence) = (ends[0], (ends[TRIPS - 1] - ends[TRIPS - 3]) / 2.0);
}
