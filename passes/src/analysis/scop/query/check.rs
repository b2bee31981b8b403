//! Run-time checks: what they test, and what that proves.
//!
//! Two streams that one loop moves alike need one subtraction and one unsigned comparison: the distance between them
//! must lie outside a window. Others must have disjoint ranges. All tests are modular, so no address can wrap in them.

use hexweave_mir::ir::{AliasScope, IntPredicate, Value};
use hexweave_mir::trip_count::Condition;

use super::legality::Patterns;
use super::overlap::{Conditions, Distances, Pair, multiple_of};
use super::{LoopAccesses, Stream};
use crate::analysis::integer_set::Budget;
use crate::analysis::scev::{Expr, Kind};

/// No term of a range that may not exist is let grow past this many bytes.
const LONGEST_TERM: i64 = 1 << 29;

/// It passes if all its conditions hold, or if its two addresses are equal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Test<'a> {
    pub conditions: Conditions<'a>,
    pub in_place: Option<Condition<Expr<'a>>>,
}

/// What must be true on entry to a loop. Its expressions are valid in the loop's preheader.
#[derive(Clone, Debug, Default)]
pub struct Check<'a> {
    tests: Vec<Test<'a>>,
    /// Accesses of which the same is proved, by the group's first member.
    members: Vec<(Value, Value)>,
    /// Pairs of groups that never overlap.
    apart: Vec<(Value, Value)>,
    /// Groups of stores, each with a group of loads that never reads what it wrote.
    unread: Vec<(Value, Value)>,
    /// Of the checked loop.
    depth: u32,
}

impl<'a> Check<'a> {
    pub fn is_empty(&self) -> bool {
        self.tests.is_empty()
    }

    pub fn tests(&self) -> &[Test<'a>] {
        &self.tests
    }

    /// About how many instructions it takes.
    pub fn cost(&self) -> u32 {
        let conditions = self.tests.iter().flat_map(|test| test.conditions.iter().chain(&test.in_place));
        conditions.map(|condition| 2 + condition.b.terms().count() as u32).sum()
    }

    /// Both checks. They must be for one loop, or for loops that start at the same point.
    pub fn and(mut self, other: Self) -> Self {
        other.tests.into_iter().for_each(|test| self.add(test));
        // Facts about groups carry over only where the two checks group alike.
        if self.members.is_empty() || other.members.is_empty() || self.members == other.members {
            self.members = if self.members.is_empty() { other.members } else { self.members };
            self.depth = self.depth.max(other.depth);
            self.apart.extend(other.apart);
            self.unread.extend(other.unread);
        }
        self
    }

    /// The scope of each access in the checked copy. `old` gives the scopes that they have, whose facts are kept.
    pub fn scopes(&self, domain: u16, old: impl Fn(Value) -> AliasScope) -> Vec<(Value, AliasScope)> {
        if self.apart.is_empty() && self.unread.is_empty() {
            return Vec::new();
        }
        let named = |group| self.apart.iter().chain(&self.unread).any(|&(a, b)| a == group || b == group);
        let members = self.members.iter().filter(|&&(inst, group)| named(group) || old(inst).domain != 0);
        let mut groups: Vec<(Value, AliasScope)> = Vec::new();
        let mut numbered = Vec::new();
        for &(inst, group) in members {
            let key = (group, old(inst));
            let number = groups.iter().position(|&known| known == key).unwrap_or(groups.len());
            if number < AliasScope::GROUPS {
                groups.extend((number == groups.len()).then_some(key));
                numbered.push((inst, number));
            }
        }
        let own = self.depth.min((AliasScope::DEPTHS - 1).into()) as u16;
        let domain = domain + groups.iter().map(|(_, before)| before.domain % AliasScope::DEPTHS).fold(own, u16::max);
        let mask = |holds: &dyn Fn(Value, AliasScope) -> bool| {
            groups.iter().enumerate().fold(0, |mask, (at, other)| mask | u16::from(holds(other.0, other.1)) << at)
        };
        let scope = |(at, &(group, before)): (usize, &(Value, AliasScope))| AliasScope {
            domain,
            group: at as u16,
            apart: mask(&|other, scope| {
                before.is_apart_from(scope)
                    || self.apart.contains(&(group, other))
                    || self.apart.contains(&(other, group))
            }),
            not_written_by: mask(&|other, scope| {
                before.is_untouched_by_earlier(scope) || self.unread.contains(&(other, group))
            }),
        };
        let scopes: Vec<_> = groups.iter().enumerate().map(scope).collect();
        numbered.into_iter().map(|(inst, number)| (inst, scopes[number])).collect()
    }

    /// Also proves, for the scopes, which loads never read what stores to their own object wrote earlier in the loop.
    /// That outlasts a rewriting of the addresses after which it could not be found again.
    pub fn with_known_flows(mut self, nest: &LoopAccesses) -> Self {
        let groups = self.form_groups(nest);
        let group = |access: usize| {
            let access = &nest.accesses[access];
            groups[access.place?.stream as usize][usize::from(access.is_store)]
        };
        let (mut verdicts, mut budget) = (Vec::<((Value, Value), bool)>::new(), Budget::new(4000));
        for (store, load) in
            nest.ordered_pairs().filter(|&(a, b)| nest.accesses[a].is_store && !nest.accesses[b].is_store)
        {
            let Some(key) = group(store).zip(group(load)) else { continue };
            let at = verdicts.iter().position(|known| known.0 == key).unwrap_or(verdicts.len());
            verdicts.extend((at == verdicts.len()).then_some((key, true)));
            let misses = |distances: &Distances| nest.always_misses(store, load, distances, &mut budget);
            verdicts[at].1 = verdicts[at].1 && nest.flow_patterns(store, load).iter().all(misses);
        }
        self.unread.extend(verdicts.into_iter().filter_map(|(key, is_free)| is_free.then_some(key)));
        self
    }

    /// The loads of a stream are one group, and its stores another. Returns the two for each stream.
    fn form_groups(&mut self, nest: &LoopAccesses) -> Vec<[Option<Value>; 2]> {
        let mut groups = vec![[None; 2]; nest.streams.len()];
        self.members.clear();
        for access in &nest.accesses {
            let Some(address) = access.place else { continue };
            let group = groups[address.stream as usize][usize::from(access.is_store)].get_or_insert(access.inst);
            self.members.push((access.inst, *group));
        }
        groups
    }

    fn add(&mut self, test: Test<'a>) {
        if test.in_place.is_some() {
            self.tests.extend((!self.tests.contains(&test)).then_some(test));
            return;
        }
        for condition in test.conditions {
            let (left, right) = (condition.a.as_constant(), condition.b.as_constant());
            if left.zip(right).is_some_and(|(left, right)| condition.predicate.holds(left, right)) {
                continue;
            }
            // Of two lower bounds on a row that differ by a constant, the higher is enough.
            let excess = |known: &Condition<Expr<'a>>| {
                let excess = condition.b.distance_from(known.b)?;
                let alike = (known.predicate, known.a) == (condition.predicate, condition.a);
                (alike && (excess == 0 || known.predicate == IntPredicate::Sge)).then_some(excess)
            };
            let mut plain =
                self.tests.iter_mut().filter(|test| test.in_place.is_none()).map(|test| &mut test.conditions[0]);
            match plain.find_map(|known| Some((excess(known)?, known))) {
                Some((1.., known)) => *known = condition,
                Some(_) => {}
                None => self.tests.push(Test { conditions: smallvec::smallvec![condition], in_place: None }),
            }
        }
    }
}

/// The values that the first stream's start less the second's must avoid.
#[derive(Clone, Copy)]
struct Window {
    /// The low end is negated.
    ends: [End; 2],
}

/// How far a window reaches out to one side.
#[derive(Clone, Copy)]
struct End {
    /// At the furthest distance asked for, and at distance 0.
    furthest: i64,
    on_one_trip: i64,
    /// The window reaches from `on_one_trip` over all the loop's trips.
    spans_loop: bool,
}

impl End {
    fn outer(self, other: Self) -> Self {
        let (furthest, on_one_trip) = (self.furthest.max(other.furthest), self.on_one_trip.max(other.on_one_trip));
        Self { furthest, on_one_trip, spans_loop: self.spans_loop || other.spans_loop }
    }

    fn reach(self, travel: Expr) -> Expr {
        if self.spans_loop { travel + self.on_one_trip } else { travel.constant(self.furthest) }
    }
}

#[derive(Clone, Copy)]
enum Need {
    Outside(Window),
    Disjoint { may_be_in_place: bool },
}

/// Gathers what pairs of accesses need, for each pair of streams.
#[derive(Clone)]
pub(super) struct Needs<'q, 'a, 'f> {
    nest: &'q LoopAccesses<'a, 'f>,
    check: Check<'a>,
    streams: Vec<((usize, usize), Need)>,
}

impl<'q, 'a, 'f> Needs<'q, 'a, 'f> {
    pub fn new(nest: &'q LoopAccesses<'a, 'f>) -> Self {
        let depth = nest.function.cfg.loops().depth(nest.id);
        Self { nest, check: Check { depth, ..Check::default() }, streams: Vec::new() }
    }

    pub fn require(&mut self, conditions: Conditions<'a>) {
        self.check.add(Test { conditions, in_place: None });
    }

    /// Asks that two accesses do not meet at these distances. None if no check is likely to show that.
    pub fn miss(&mut self, first: usize, second: usize, distances: &Distances) -> Option<()> {
        let streams = self.streams_of(first, second)?;
        let Some(window) = self.window(first, second, distances[0]) else { return self.apart(first, second, true) };
        self.note(streams, Need::Outside(window));
        Some(())
    }

    /// Asks that two accesses never meet. None if no check is likely to show that.
    pub fn apart(&mut self, first: usize, second: usize, may_be_in_place: bool) -> Option<()> {
        let streams = self.streams_of(first, second)?;
        let (a, b) = (&self.nest.streams[streams.0], &self.nest.streams[streams.1]);
        let is_bounded = |stream: &Stream| {
            stream.strides.len() < 8 && stream.strides.iter().all(|each| self.nest.extent(each.0).furthest.is_some())
        };
        // Parts of one array that an outer loop shifts against each other are likely to meet sooner or later.
        let gap = a.start - b.start;
        let drifts = gap.any(&mut |part| matches!(part.kind(), Kind::Trip(_)));
        if !is_bounded(a) || !is_bounded(b) || drifts && self.nest.share_object(first, second) {
            return None;
        }
        if gap.as_constant().is_some() && a.low < b.high && b.low < a.high {
            return self.field_apart(first, second).or_else(|| self.field_apart(second, first));
        }
        self.note(streams, Need::Disjoint { may_be_in_place });
        Some(())
    }

    /// Keeps one field apart from an array that lies between fields of the same object.
    fn field_apart(&mut self, field: usize, array: usize) -> Option<()> {
        let (access, array) = (self.nest.accesses[field], self.nest.stream(array)?);
        let (fields, offset) = (self.nest.stream(field)?, access.place?.offset);
        if !fields.strides.is_empty() || offset < array.high && array.low < offset + i64::from(access.reach) {
            return None;
        }
        let place = (fields.start.as_integer() + offset, fields.start.constant(access.reach.into()));
        let conditions = disjoint(place, self.range(array));
        self.require(conditions);
        Some(())
    }

    /// The two different streams of a pair, in order.
    fn streams_of(&self, first: usize, second: usize) -> Option<(usize, usize)> {
        let [a, b] = [first, second].map(|access| self.nest.accesses[access].place.map(|at| at.stream as usize));
        (a? != b?).then_some((a?.min(b?), a?.max(b?)))
    }

    /// The one constant stride that both streams have, in the outermost loop.
    fn common_step(&self, streams: (usize, usize)) -> Option<i64> {
        let (a, b) = (&self.nest.streams[streams.0], &self.nest.streams[streams.1]);
        let &[(id, stride)] = &a.strides[..] else { return None };
        stride.as_constant().filter(|step| id == self.nest.id && a.strides == b.strides && step.abs() < 1 << 16)
    }

    fn can_span_loop(&self, streams: (usize, usize)) -> bool {
        let is_dense = self.nest.streams[streams.0].is_dense || self.nest.streams[streams.1].is_dense;
        is_dense && self.nest.extent(self.nest.id).furthest.is_some()
    }

    fn window(&self, first: usize, second: usize, (least, most): (i64, i64)) -> Option<Window> {
        let streams = self.streams_of(first, second)?;
        let step = self.common_step(streams)?;
        let whole = most > 1 << 12;
        if whole && !self.can_span_loop(streams) {
            return None;
        }
        let (a, b) = (self.nest.accesses[first], self.nest.accesses[second]);
        let gap = b.place?.offset - a.place?.offset;
        let end = |on_one_trip: i64, step: i64| {
            let furthest = on_one_trip + step * if step > 0 { most } else { least };
            End { furthest, on_one_trip, spans_loop: whole && step > 0 }
        };
        let (low, high) = (end(i64::from(a.reach) - 1 - gap, -step), end(i64::from(b.reach) - 1 + gap, step));
        Some(Window { ends: if a.place?.stream as usize == streams.0 { [low, high] } else { [high, low] } })
    }

    fn note(&mut self, streams: (usize, usize), need: Need) {
        let Some(at) = self.streams.iter().position(|known| known.0 == streams) else {
            return self.streams.push((streams, need));
        };
        self.streams[at].1 = match (self.streams[at].1, need) {
            (Need::Outside(a), Need::Outside(b)) => {
                Need::Outside(Window { ends: [0, 1].map(|side| a.ends[side].outer(b.ends[side])) })
            }
            (known @ Need::Disjoint { .. }, _) | (_, known) => known,
        };
    }

    /// Turns the needs into tests. `reversed` gives the distances that the transformation must not meet at.
    pub fn into_check(mut self, reversed: &dyn Fn(usize, usize) -> Patterns) -> Check<'a> {
        let nest = self.nest;
        if self.streams.is_empty() {
            return self.check;
        }
        let groups = self.check.form_groups(nest);
        for at in 0..self.streams.len() {
            let (streams, need) = self.streams[at];
            let pairs: Vec<_> = nest.ordered_pairs().filter(|&(a, b)| self.streams_of(a, b) == Some(streams)).collect();
            let (first, second) = (&nest.streams[streams.0], &nest.streams[streams.1]);
            let (a, b) = (groups[streams.0], groups[streams.1]);
            let is_foreign = !nest.share_object(pairs[0].0, pairs[0].1);
            let (test, is_flow_free) = match need {
                Need::Outside(_) => {
                    // Ruling out every flow costs no more instructions, and lets later trips load early.
                    let is_flow_free = is_foreign && self.can_span_loop(streams);
                    for &(store, load) in pairs.iter().filter(|_| is_flow_free) {
                        for distances in nest.flow_patterns(store, load) {
                            self.miss(store, load, &distances);
                        }
                    }
                    (self.window_test(at), is_flow_free)
                }
                Need::Disjoint { may_be_in_place } => {
                    let in_place = (may_be_in_place && is_foreign).then(|| self.in_place(pairs[0], reversed)).flatten();
                    if in_place.is_none() {
                        let each = a.iter().flatten().flat_map(|&a| b.iter().flatten().map(move |&b| (a, b)));
                        self.check.apart.extend(each);
                    }
                    let mut range = |stream| if is_foreign { self.range_of_rows(stream) } else { self.range(stream) };
                    (Test { conditions: disjoint(range(first), range(second)), in_place }, true)
                }
            };
            self.check.add(test);
            self.check.unread.extend([a[1].zip(b[0]), b[1].zip(a[0])].into_iter().flatten().filter(|_| is_flow_free));
        }
        self.check
    }

    fn window_test(&self, at: usize) -> Test<'a> {
        let (streams, Need::Outside(window)) = self.streams[at] else { unreachable!("windows only widen") };
        let distance = (self.nest.streams[streams.0].start - self.nest.streams[streams.1].start).as_integer();
        let step = self.common_step(streams).unwrap_or(0).abs();
        let travel = self.nest.extent(self.nest.id).furthest.map_or(distance.constant(0), |last| last * step);
        let (low, high) = (-window.ends[0].reach(travel), window.ends[1].reach(travel));
        Test { conditions: smallvec::smallvec![at_least(distance - low, high - low + 1)], in_place: None }
    }

    /// The condition that two streams have one base, if the transformation is right then and no load sees a store.
    fn in_place(
        &self,
        sample: (usize, usize),
        reversed: &dyn Fn(usize, usize) -> Patterns,
    ) -> Option<Condition<Expr<'a>>> {
        let base = |access: usize| {
            let stream = self.nest.stream(access).filter(|stream| !stream.strides.is_empty())?;
            Some(stream.start.filter_terms(|term| matches!(term.product.kind(), Kind::Pointer(_))))
        };
        let mut budget = Budget::new(2000);
        let bases = |(a, b): (usize, usize)| {
            let [a, b] = [a, b].map(|access| self.nest.stream(access).and_then(|stream| stream.start.base()));
            (a.min(b), a.max(b))
        };
        for (first, second) in self.nest.ordered_pairs().filter(|&pair| bases(pair) == bases(sample)) {
            let flows = self.nest.flow_patterns(first, second);
            for distances in reversed(first, second).iter().chain(&flows) {
                let mut pair = Pair::new(self.nest, first, second, distances)?;
                pair.gap = pair.gap - (base(second)? - base(first)?);
                pair.conditions_to_miss(&mut budget).filter(|conditions| conditions.is_empty())?;
            }
        }
        let (left, right) = (base(sample.0)?.as_integer(), base(sample.1)?.as_integer());
        Some(Condition { predicate: IntPredicate::Eq, a: left, b: right })
    }

    /// One range for a stream and those that walk beside it whole rows away, as a stencil's do. They then share a test.
    fn range_of_rows(&mut self, stream: &Stream<'a>) -> (Expr<'a>, Expr<'a>) {
        let (start, length) = self.range(stream);
        let kind = |each: &Stream<'a>| (each.start.base(), each.block, each.is_dense);
        let is_beside = |other: &&Stream<'a>| kind(other) == kind(stream) && other.strides == stream.strides;
        let rows: Vec<&Stream> = self.nest.streams.iter().filter(is_beside).collect();
        let gaps = || rows.iter().map(|each| each.start - rows[0].start);
        let weight = |gap: Expr| gap.terms().last().map(|term| term.coefficient);
        let nearest = gaps().filter_map(|gap| Some((weight(gap)?, gap))).min_by_key(|each| each.0.unsigned_abs());
        let Some(row) = nearest.map(|(weight, gap)| gap * weight.signum()).filter(|_| stream.is_dense) else {
            return (start, length);
        };
        let number =
            |gap| Some(multiple_of(gap, row).unwrap_or(0)).filter(|&number| row * number == gap && number.abs() < 16);
        let Some(numbers) = gaps().map(number).collect::<Option<Vec<i64>>>() else { return (start, length) };
        self.require(smallvec::smallvec![Condition { predicate: IntPredicate::Sge, a: row, b: row.constant(0) }]);
        let (top, bottom) = numbers.iter().fold((0, 0), |(top, bottom), &each| (each.min(top), each.max(bottom)));
        let (low, high) =
            rows.iter().fold((stream.low, stream.high), |(low, high), each| (low.min(each.low), high.max(each.high)));
        let first = start + (rows[0].start - stream.start) + row * top + (low - stream.low);
        (first, length + row * (bottom - top) + ((high - low) - (stream.high - stream.low)))
    }

    /// The first address and the length of all that a stream touches.
    fn range(&mut self, stream: &Stream<'a>) -> (Expr<'a>, Expr<'a>) {
        let (mut start, mut length) =
            (stream.start.as_integer() + stream.low, stream.start.constant(stream.high - stream.low));
        let mut strides = stream.strides.clone();
        strides.sort_by_key(|each| each.1.size());
        for (id, stride) in strides {
            let extent = self.nest.extent(id);
            let last = extent.furthest.expect("only bounded streams need a range");
            let falls = stride.terms().last().map_or(stride.offset(), |term| term.coefficient) < 0;
            let size = if falls { -stride } else { stride };
            let mut limits = Conditions::new();
            let most_trips = size.as_constant().map_or(1 << 13, |bytes| LONGEST_TERM / bytes.abs());
            if !stream.is_dense && extent.max.is_none_or(|max| max > most_trips as u64) {
                limits.push(at_least(last.constant(most_trips), last));
            }
            // A stride that is the length of the rows so far has no other sign.
            if size.as_constant().is_none() && !stream.is_dense {
                limits.push(at_least(size.constant(LONGEST_TERM / most_trips), size));
            } else if size.as_constant().is_none() && size != length {
                limits.push(Condition { predicate: IntPredicate::Sge, a: size, b: size.constant(0) });
            }
            self.require(limits);
            length = length + size * last;
            start = if falls { start - size * last } else { start };
        }
        (start, length)
    }
}

fn at_least<'a>(left: Expr<'a>, right: Expr<'a>) -> Condition<Expr<'a>> {
    Condition { predicate: IntPredicate::Uge, a: left, b: right }
}

/// Each range is a start and a length.
fn disjoint<'a>(a: (Expr<'a>, Expr<'a>), b: (Expr<'a>, Expr<'a>)) -> Conditions<'a> {
    [at_least(b.0 - a.0, a.1), at_least(a.0 - b.0, b.1)].into()
}
