//! The accesses of one loop and of the loops inside it, and the reorderings that they allow.
//!
//! Only memory is judged: phis, trip counts and exits are the caller's matter. All that the loop does not change is a
//! symbol, so an answer holds for each run of the loop.

mod check;
mod legality;
mod overlap;

pub use check::{Check, Test};
pub use legality::{Conflict, LockStep};

use hexweave_mir::cfg::{Block, Loop};
use hexweave_mir::ir::{Dfg, Function, Op, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::analysis::alias::{Alias, writes_memory};
use crate::analysis::scev::{Expr, Kind, Scev};

/// Pairs of accesses are quadratic in this.
const MOST_ACCESSES: usize = 512;
/// An index that could reach further than this many bytes probably does not, and a check on all of them would fail.
const LONGEST_TABLE: i64 = 4096;

/// Accesses of one stream have equal strides, and differ by their offsets alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub stream: u32,
    pub offset: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stride {
    Bytes(i64),
    /// The same on every trip, but known only at run time.
    Symbolic,
    Unknown,
}

#[derive(Clone, Copy, Debug)]
pub struct LoopAccess {
    pub inst: Value,
    pub is_store: bool,
    pub bytes: u32,
    pub innermost: Loop,
    /// None unless it is a start plus a stride for each loop.
    pub address: Option<Address>,
    /// The same, or for a table look-up the lowest address, and how many bytes from there it may touch.
    place: Option<Address>,
    reach: u32,
    block: Block,
    /// Counts the times that control has entered or left an inner loop before the access.
    piece: u32,
}

#[derive(Clone, Debug)]
struct Stream<'a> {
    /// The address on the first trip of every loop.
    start: Expr<'a>,
    /// None is zero.
    strides: SmallVec<[(Loop, Expr<'a>); 3]>,
    object: Option<Value>,
    /// That of its first access.
    block: Block,
    /// The bytes that its accesses cover on one trip, from the start.
    low: i64,
    high: i64,
    /// It runs on every trip or on none, so its whole range exists and computing that cannot overflow.
    is_dense: bool,
}

impl<'a> Stream<'a> {
    fn stride(&self, id: Loop) -> Expr<'a> {
        self.strides.iter().find(|entry| entry.0 == id).map_or_else(|| self.start.constant(0), |entry| entry.1)
    }
}

/// How far one loop counts.
#[derive(Clone, Copy, Debug)]
struct Extent<'a> {
    /// At least the number of its last trip, which may depend on the trips of the loops around it.
    last: Option<Expr<'a>>,
    /// The most that this is in the whole nest.
    furthest: Option<Expr<'a>>,
    max: Option<u64>,
}

pub struct LoopAccesses<'a, 'f> {
    function: &'f Function,
    id: Loop,
    accesses: Vec<LoopAccess>,
    streams: Vec<Stream<'a>>,
    extents: Vec<(Loop, Extent<'a>)>,
    /// Each pair, of which one is a store, that alias analysis does not separate. The first is not the later.
    pairs: Vec<(usize, usize)>,
    /// An instruction that touches memory in a way that is not listed.
    obstacle: Option<Value>,
}

impl<'a, 'f> LoopAccesses<'a, 'f> {
    pub fn new(scev: &mut Scev<'a, 'f>, alias: &mut Alias, id: Loop) -> Self {
        let function = scev.function;
        let (dfg, loops) = (&function.dfg, function.cfg.loops());
        let (accesses, streams, extents, pairs) = Default::default();
        let mut found = Self { function, id, accesses, streams, extents, pairs, obstacle: None };
        let mut known = FxHashMap::default();
        let (mut piece, mut previous) = (0, id);
        for &block in loops.blocks(id) {
            let innermost = loops.loop_of(block).unwrap_or(id);
            piece += u32::from(std::mem::replace(&mut previous, innermost) != innermost);
            for &inst in dfg.insts(block) {
                if dfg[inst].op.access().is_some_and(|access| !access.is_plain()) || is_opaque(dfg, inst) {
                    found.obstacle = Some(inst);
                }
                if dfg[inst].op.access().is_none() {
                    continue;
                }
                let (expr, bytes) = (scev.address(inst), dfg.accessed_type(inst).bytes());
                let mut locate = |scev: &Scev<'a, 'f>, expr: Expr<'a>, is_exact: bool| {
                    let stream = *known.entry((expr.without_offset(), is_exact)).or_insert_with_key(|&(expr, _)| {
                        let object = alias.object(dfg, dfg[inst].args[0]);
                        found.streams.push(split_stream(scev, expr, block, id, object)?);
                        Some(found.streams.len() as u32 - 1)
                    });
                    stream.map(|stream| Address { stream, offset: expr.offset() })
                };
                let address = locate(scev, expr, true);
                let (place, reach) = match address.is_none().then(|| table_range(scev, expr, id)).flatten() {
                    Some((lowest, spread)) => (locate(scev, lowest, false), bytes + spread),
                    None => (address, bytes),
                };
                let is_store = dfg[inst].op.is_store();
                found.accesses.push(LoopAccess {
                    inst,
                    is_store,
                    bytes,
                    innermost,
                    address,
                    place,
                    reach,
                    block,
                    piece,
                });
            }
        }
        if let Some(excess) = found.accesses.get(MOST_ACCESSES) {
            found.obstacle = Some(excess.inst);
        } else {
            found.find_pairs(alias);
        }
        if !found.pairs.is_empty() {
            found.measure(scev);
        }
        found
    }

    /// Makes checks allow for ranges that do not exist, because the trip counts rest on what is being checked.
    pub fn distrust_ranges(&mut self) {
        self.streams.iter_mut().for_each(|stream| stream.is_dense = false);
    }

    /// Every load and store, in program order.
    pub fn list(&self) -> &[LoopAccess] {
        &self.accesses
    }

    /// How far an access moves on each trip of the loop or of one inside it.
    pub fn stride(&self, access: &LoopAccess, id: Loop) -> Stride {
        let stride = access.address.map(|address| self.streams[address.stream as usize].stride(id));
        stride.map_or(Stride::Unknown, |stride| stride.as_constant().map_or(Stride::Symbolic, Stride::Bytes))
    }

    /// The positions in [`LoopAccesses::list`] of the pairs that may touch one byte, one of them to write it.
    pub fn aliasing_pairs(&self) -> &[(usize, usize)] {
        &self.pairs
    }

    /// Whether two accesses are known to lead into one object.
    pub fn share_object(&self, first: usize, second: usize) -> bool {
        let (Some(a), Some(b)) = (self.stream(first), self.stream(second)) else { return false };
        a.start.base() == b.start.base() || a.object.is_some() && a.object == b.object
    }

    fn stream(&self, access: usize) -> Option<&Stream<'a>> {
        self.accesses[access].place.map(|address| &self.streams[address.stream as usize])
    }

    fn extent(&self, id: Loop) -> Extent<'a> {
        let at = self.extents.partition_point(|entry| entry.0 < id);
        self.extents[at].1
    }

    /// The loops around an access, outermost first.
    fn loops_around(&self, access: usize) -> SmallVec<[Loop; 4]> {
        let around = self.function.cfg.loops().ancestors(self.accesses[access].innermost);
        let mut around: SmallVec<[Loop; 4]> = around.take_while(|&id| id >= self.id).collect();
        around.reverse();
        around
    }

    /// Alias analysis is asked once for each two kinds of access, which keeps unrolled bodies cheap.
    fn find_pairs(&mut self, alias: &mut Alias) {
        let dfg = &self.function.dfg;
        if !self.accesses.iter().any(|access| access.is_store) {
            return;
        }
        let mut kinds: Vec<(_, SmallVec<[usize; 4]>)> = Vec::new();
        for (at, access) in self.accesses.iter().enumerate() {
            let tags = dfg[access.inst].op.access().map(|tags| (tags.tbaa, tags.scope));
            let kind = (access.address.map(|address| address.stream).ok_or(at), access.is_store, tags);
            match kinds.iter_mut().find(|known| known.0 == kind) {
                Some(known) => known.1.push(at),
                None => kinds.push((kind, smallvec::smallvec![at])),
            }
        }
        for (at, (kind, members)) in kinds.iter().enumerate() {
            for (other_kind, others) in kinds[at..].iter().filter(|other| kind.1 || other.0.1) {
                let (a, b) = (self.accesses[members[0]].inst, self.accesses[others[0]].inst);
                if kind.0 == other_kind.0 || alias.may_alias(dfg, a, b) {
                    let all = members.iter().flat_map(|&a| others.iter().map(move |&b| (a, b)));
                    self.pairs
                        .extend(all.filter(|(a, b)| kind != other_kind || a <= b).map(|(a, b)| (a.min(b), a.max(b))));
                }
            }
        }
    }

    /// Finds the extents of the loops and of the streams.
    fn measure(&mut self, scev: &mut Scev<'a, 'f>) {
        let (cfg, dfg) = (&self.function.cfg, &self.function.dfg);
        let loops = cfg.loops();
        let bits = self.streams.first().map_or(32, |stream| stream.start.bits());
        let mut is_regular = true;
        for &block in loops.blocks(self.id) {
            if let Some(id) = loops.loop_with_header(block) {
                let count = scev.count(id);
                let fits = |last: &Expr| last.bits() <= bits || count.max.is_some_and(|max| max >> bits == 0);
                let last = count.bound.filter(fits).map(|last| scev.extend_under(last, bits, false, count.guards));
                let mut furthest = last;
                for outer in loops.ancestors(id).skip(1).take_while(|&outer| outer >= self.id) {
                    furthest = furthest.and_then(|last| match last.split(loops.header(outer))? {
                        (start, step) if step.as_constant()? <= 0 => Some(start),
                        (start, step) => Some(start + step * self.extent(outer).last?),
                    });
                }
                let known = count.max.filter(|&max| max < 1 << 16).map(|max| scev.arena.constant(max as i64, bits));
                let is_plain = |&furthest: &Expr<'a>| {
                    scev.is_invariant(furthest, self.id) && (count.exact.is_some() || Some(furthest) == last)
                };
                let furthest = furthest.filter(is_plain);
                is_regular &= count.exact.is_some() && furthest.is_some();
                self.extents.push((
                    id,
                    Extent { last: furthest.and(last).or(known), furthest: furthest.or(known), max: count.max },
                ));
            }
            let stays = |&succ: &Block| loops.loop_of(block).is_some_and(|around| loops.contains(around, succ));
            if cfg.succs(block).len() > 1 && cfg.succs(block).iter().all(stays) {
                is_regular &= is_fixed(scev, dfg[dfg.terminator(block)].args[0], self.id, 4);
            }
        }
        let mut plain_in = vec![None; self.streams.len()];
        self.streams.iter_mut().for_each(|stream| stream.is_dense = is_regular);
        for access in &self.accesses {
            let Some(Address { stream: at, offset }) = access.place else { continue };
            let stream = &mut self.streams[at as usize];
            (stream.low, stream.high) = (stream.low.min(offset), stream.high.max(offset + i64::from(access.reach)));
            match dfg[access.inst].op {
                Op::Load(_) | Op::Store(_) => plain_in[at as usize] = Some(access.block),
                _ => stream.is_dense &= plain_in[at as usize] == Some(access.block),
            }
        }
    }
}

/// Whether an instruction other than a load or store touches memory, or may not return.
fn is_opaque(dfg: &Dfg, inst: Value) -> bool {
    match dfg[inst].op {
        Op::Call(call) => dfg.calls[call].reads_memory || dfg.has_side_effects(inst),
        op => op.access().is_none() && writes_memory(dfg, inst),
    }
}

/// Whether a condition is the same on all trips of a loop.
fn is_fixed(scev: &mut Scev, value: Value, id: Loop, depth: u32) -> bool {
    let (expr, inst) = (scev.of(value), &scev.function.dfg[value]);
    scev.is_invariant(expr, id)
        || depth > 0 && inst.op.is_pure() && inst.args.iter().all(|&arg| is_fixed(scev, arg, id, depth - 1))
}

/// The lowest value of an address with an index that depends on data, and how much higher it can be.
fn table_range<'a>(scev: &mut Scev<'a, '_>, address: Expr<'a>, id: Loop) -> Option<(Expr<'a>, u32)> {
    let is_trip = |atom: Expr| matches!(atom.kind(), Kind::Trip(_));
    let index =
        address.filter_terms(|term| term.product.factors().any(|atom| !is_trip(atom) && !scev.is_invariant(atom, id)));
    let range = index.base().is_none().then(|| scev.range(index, &[]))?;
    let spread = range.max.checked_sub(range.min).filter(|&spread| spread < LONGEST_TABLE)?;
    Some((address - index + range.min, spread as u32))
}

fn split_stream<'a>(
    scev: &Scev<'a, '_>,
    address: Expr<'a>,
    block: Block,
    outermost: Loop,
    object: Option<Value>,
) -> Option<Stream<'a>> {
    let loops = scev.function.cfg.loops();
    let (mut start, mut strides) = (address, SmallVec::new());
    for id in loops.ancestors(loops.loop_of(block)?).take_while(|&id| id >= outermost) {
        let (rest, stride) = start.split(loops.header(id)).filter(|parts| scev.is_invariant(parts.1, outermost))?;
        if stride.as_constant() != Some(0) {
            strides.push((id, stride));
        }
        start = rest;
    }
    let stream = Stream { start, strides, object, block, low: i64::MAX, high: i64::MIN, is_dense: false };
    scev.is_invariant(start, outermost).then_some(stream)
}
