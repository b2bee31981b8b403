//! Whether two accesses can touch one byte at given distances in their loops.
//!
//! The cheapest test that applies decides: a closed form for one constant stride, then the bounds of the difference
//! between the addresses, then delinearisation of each stride that is known only at run time, then the Omega test.
//! Addresses within one object are taken not to wrap around.

use std::cell::RefCell;

use hexweave_mir::cfg::Loop;
use hexweave_mir::ir::{BinaryOp, IntPredicate};
use hexweave_mir::memory_facts::least_overlapping_trip;
use hexweave_mir::trip_count::Condition;
use smallvec::SmallVec;

use super::LoopAccesses;
use crate::analysis::integer_set::{Affine, Budget, Conjunction, Constraint, Undecided, Variable};
use crate::analysis::scev::{Expr, Kind};

/// An end of a range of distances that has none.
pub(super) const FAR: i64 = 1 << 30;

/// For the loops around both accesses, outermost first: the least and the most that the second's trip may exceed the
/// first's. Loops past its end are free.
pub(super) type Distances = SmallVec<[(i64, i64); 4]>;

pub(super) type Conditions<'a> = SmallVec<[Condition<Expr<'a>>; 2]>;

/// One loop around either access.
#[derive(Clone, Copy)]
struct Dimension<'a> {
    id: Loop,
    /// The stride of each access that the loop holds.
    strides: [Option<Expr<'a>>; 2],
    distance: (i64, i64),
}

impl<'a> Dimension<'a> {
    fn shared_stride(&self) -> Option<Expr<'a>> {
        self.strides[0].filter(|_| self.strides[0] == self.strides[1])
    }

    fn moves(&self) -> bool {
        self.strides.iter().flatten().any(|stride| stride.as_constant() != Some(0))
    }

    fn symbolic_stride(&self) -> Option<Expr<'a>> {
        self.strides.into_iter().flatten().find(|stride| stride.as_constant().is_none())
    }
}

/// The second address less the first is `gap` plus what the dimensions add.
pub(super) struct Pair<'q, 'a, 'f> {
    nest: &'q LoopAccesses<'a, 'f>,
    dimensions: SmallVec<[Dimension<'a>; 4]>,
    pub gap: Expr<'a>,
    bytes: [i64; 2],
    is_dense: bool,
}

impl<'q, 'a, 'f> Pair<'q, 'a, 'f> {
    /// None if an address is not affine.
    pub fn new(nest: &'q LoopAccesses<'a, 'f>, first: usize, second: usize, distances: &Distances) -> Option<Self> {
        let mut dimensions = SmallVec::<[Dimension; 4]>::new();
        for (side, access) in [first, second].into_iter().enumerate() {
            for (level, id) in nest.loops_around(access).into_iter().enumerate() {
                let stride = Some(nest.stream(access)?.stride(id));
                match dimensions.get_mut(level).filter(|known| known.id == id) {
                    Some(shared) => {
                        shared.strides[side] = stride;
                        shared.distance = distances.get(level).copied().unwrap_or(shared.distance);
                    }
                    None => {
                        let strides = if side == 0 { [stride, None] } else { [None, stride] };
                        dimensions.push(Dimension { id, strides, distance: (-FAR, FAR) });
                    }
                }
            }
        }
        let [a, b] = [first, second].map(|access| nest.accesses[access]);
        let gap = nest.stream(second)?.start - nest.stream(first)?.start + (b.place?.offset - a.place?.offset);
        let is_dense = nest.stream(first)?.is_dense || nest.stream(second)?.is_dense;
        Some(Self { nest, dimensions, gap, bytes: [a.reach.into(), b.reach.into()], is_dense })
    }

    /// The conditions on strides under which the two never meet, unless they may meet anyway.
    pub fn conditions_to_miss(mut self, budget: &mut Budget) -> Option<Conditions<'a>> {
        let mut conditions = Conditions::new();
        if self.gap.terms().any(|term| matches!(term.product.kind(), Kind::Pointer(_))) {
            return None;
        }
        loop {
            let symbolic =
                self.dimensions.iter().enumerate().filter_map(|(at, each)| Some((at, each.symbolic_stride()?)));
            let widest = symbolic.max_by_key(|(_, stride)| stride.terms().map(|term| term.product.size()).max());
            if let (None, Some(misses)) = (widest, self.misses_along_one_loop()) {
                return misses.then_some(conditions);
            }
            if self.misses_by_bounds() {
                return Some(conditions);
            }
            let Some((at, _)) = widest else {
                return (self.system().and_then(|system| system.is_empty(budget)) == Ok(true)).then_some(conditions);
            };
            if !self.settle_rows(at, &mut conditions)? {
                return Some(conditions);
            }
        }
    }

    /// The closed form, where the gap is constant and at most one loop moves the two, alike.
    fn misses_along_one_loop(&self) -> Option<bool> {
        let gap = self.gap.as_constant()?;
        let mut moving = self.dimensions.iter().filter(|each| each.moves());
        let Some(only) = moving.next() else { return Some(gap >= self.bytes[0] || gap <= -self.bytes[1]) };
        let step = only.shared_stride().filter(|_| moving.next().is_none())?.as_constant()?;
        let reach = self.nest.extent(only.id).max.map_or(FAR, |max| max.min(FAR as u64) as i64);
        let (least, most) = (only.distance.0.max(-reach), only.distance.1.min(reach));
        Some(least_overlapping_trip(gap, step, self.bytes[0], self.bytes[1], least).is_none_or(|trips| trips > most))
    }

    fn misses_by_bounds(&self) -> bool {
        [false, true].into_iter().any(|by_distances| {
            let mut signs = Conditions::new();
            self.bounds(self.gap, by_distances, &mut signs).is_some_and(|(low, high)| {
                signs.is_empty()
                    && (self.is_non_negative(low - self.bytes[0]) || self.is_non_negative(-high - self.bytes[1]))
            })
        })
    }

    /// The least and the most of `gap` plus what the dimensions add. An end of a range of distances is taken from
    /// the trip count, or `by_distances` from the range itself. `signs` gets the strides that must not be negative.
    fn bounds(&self, gap: Expr<'a>, by_distances: bool, signs: &mut Conditions<'a>) -> Option<(Expr<'a>, Expr<'a>)> {
        let (mut low, mut high) = (gap, gap);
        let mut add = |stride: Expr<'a>, least: Expr<'a>, most: Expr<'a>| {
            let falls = stride.terms().last().map_or(stride.offset(), |term| term.coefficient) < 0;
            let size = if falls { -stride } else { stride };
            if !self.is_non_negative(size) {
                signs.push(Condition { predicate: IntPredicate::Sge, a: size, b: size.constant(0) });
            }
            let (least, most) = if falls { (most, least) } else { (least, most) };
            (low, high) = (low + stride * least, high + stride * most);
        };
        for dimension in self.dimensions.iter().filter(|each| each.moves()) {
            let last = self.nest.extent(dimension.id).furthest;
            if let Some(stride) = dimension.shared_stride() {
                let end = |distance: i64, outwards: i64| match last {
                    Some(last) if distance * outwards == FAR || distance * outwards > 0 && !by_distances => {
                        Some(last * outwards)
                    }
                    _ => (distance.abs() < FAR).then(|| gap.constant(distance)),
                };
                add(stride, end(dimension.distance.0, -1)?, end(dimension.distance.1, 1)?);
            } else {
                for (stride, sign) in dimension.strides.into_iter().zip([-1, 1]) {
                    add(stride.map_or(gap.constant(0), |stride| stride * sign), gap.constant(0), last?);
                }
            }
        }
        Some((low, high))
    }

    /// Whether a number of bytes is a constant and a multiple of a trip count, both not negative. Such a sum would
    /// overflow only after the program's own addresses.
    fn is_non_negative(&self, bytes: Expr<'a>) -> bool {
        if let Some(constant) = bytes.as_constant() {
            return constant >= 0;
        }
        self.dimensions.iter().filter(|each| each.moves()).filter_map(|each| self.nest.extent(each.id).furthest).any(
            |last| {
                multiple_of(bytes, last).is_some_and(|times| {
                    (1..=256).contains(&times) && (bytes - last * times).as_constant().is_some_and(|rest| rest >= 0)
                })
            },
        )
    }

    /// Takes one dimension's stride for the length of a row. If all else stays within a row, the accesses can meet
    /// at one distance only. Returns whether that distance is in the range.
    fn settle_rows(&mut self, at: usize, conditions: &mut Conditions<'a>) -> Option<bool> {
        let dimension = self.dimensions[at];
        let stride = dimension.shared_stride()?;
        self.dimensions[at].strides = [Some(stride.constant(0)); 2];
        let row = if stride.terms().last()?.coefficient < 0 { -stride } else { stride };
        let rows = multiple_of(self.gap, stride).unwrap_or(0);
        self.gap = self.gap - stride * rows;
        // A check of an unexplained gap against the row would seldom pass.
        let is_explained = self.gap.as_constant().is_some();
        let reaches = |by_distances, signs: &mut Conditions<'a>| {
            let (low, high) = self.bounds(self.gap, by_distances, signs)?;
            Some([high + self.bytes[1], -low + self.bytes[0]])
        };
        let mut signs = Conditions::new();
        let fits =
            reaches(false, &mut signs).is_some_and(|both| both.iter().all(|&reach| self.is_non_negative(row - reach)));
        if !fits || !signs.is_empty() {
            // The reach of a loop that may end early, or skip the access, could overflow.
            let is_safe = |each: &Dimension| {
                !each.moves() || each.shared_stride().is_some() && each.distance.1 - each.distance.0 < FAR / 2
            };
            if !is_explained || !self.is_dense && !self.dimensions.iter().all(is_safe) {
                return None;
            }
            for reach in reaches(true, conditions)? {
                if !self.is_non_negative(row - reach) {
                    let right = reach.as_constant().map_or(reach, |bytes| reach.constant(bytes.max(0)));
                    conditions.push(Condition { predicate: IntPredicate::Sge, a: row, b: right });
                }
            }
        }
        self.dimensions[at].distance = (-rows, -rows);
        Some((dimension.distance.0..=dimension.distance.1).contains(&-rows))
    }

    /// The trips on which the two meet, as inputs for the first and outputs for the second.
    fn system(&self) -> Result<Conjunction, Undecided> {
        let trip = |side: usize, at: usize| [Variable::Input, Variable::Output][side](at as u32);
        let symbols = RefCell::new(SmallVec::<[Expr; 8]>::new());
        let linear = |expr: Expr<'a>, side: usize| {
            expr.terms().try_fold(Affine::constant(expr.offset()), |sum, term| {
                let loops = self.nest.function.cfg.loops();
                let counts = |each: &Dimension| term.product.kind() == Kind::Trip(loops.header(each.id));
                let variable = self.dimensions.iter().position(counts).map(|at| trip(side, at)).unwrap_or_else(|| {
                    let mut symbols = symbols.borrow_mut();
                    if !symbols.contains(&term.product) {
                        symbols.push(term.product);
                    }
                    Variable::Parameter(symbols.iter().take_while(|&&known| known != term.product).count() as u32)
                });
                sum.plus_scaled(&variable.into(), term.coefficient)
            })
        };
        let mut difference = linear(self.gap, 0)?;
        let mut system = Conjunction::default();
        for (at, dimension) in self.dimensions.iter().enumerate() {
            for (side, stride) in dimension.strides.into_iter().enumerate() {
                let Some(stride) = stride else { continue };
                let number = Affine::from(trip(side, at));
                difference = difference.plus_scaled(&number, stride.offset() * [-1, 1][side])?;
                // A count that bounds no address may be past the signed range.
                if let Some(last) = self.nest.extent(dimension.id).last.filter(|_| dimension.moves()) {
                    system.add(Constraint::at_least(&linear(last, side)?, &number)?);
                }
                system.add(Constraint::non_negative(number));
            }
            let distance = Affine::difference(trip(1, at), trip(0, at));
            if dimension.distance.0 > -FAR {
                system.add(Constraint::at_least(&distance, &Affine::constant(dimension.distance.0))?);
            }
            if dimension.distance.1 < FAR {
                system.add(Constraint::at_least(&Affine::constant(dimension.distance.1), &distance)?);
            }
        }
        // A widened loop's count is a quotient of what its accesses lie apart.
        let mut at = 0;
        let nth_symbol = |at: usize| symbols.borrow().get(at).copied();
        while let Some(symbol) = nth_symbol(at) {
            if let Kind::Binary(BinaryOp::UDiv, dividend, divisor) = symbol.kind()
                && let Some(divisor @ 1..) = divisor.as_constant()
                && !dividend.any(&mut |part| matches!(part.kind(), Kind::Trip(_)))
            {
                let remainder = linear(dividend, 0)?.plus(&Affine::term(Variable::Parameter(at as u32), -divisor))?;
                system.add(Constraint::greater(&Affine::constant(divisor), &remainder)?);
                system.add(Constraint::non_negative(remainder));
            }
            at += 1;
        }
        system.add(Constraint::greater(&Affine::constant(self.bytes[0]), &difference)?);
        system.add(Constraint::greater(&difference, &Affine::constant(-self.bytes[1]))?);
        Ok(system)
    }
}

/// How many times `unit` must be taken to match its last term in `whole`.
pub(super) fn multiple_of<'a>(whole: Expr<'a>, unit: Expr<'a>) -> Option<i64> {
    let leading = unit.terms().last()?;
    let found = whole.terms().find(|term| term.product == leading.product)?.coefficient;
    (found.checked_rem(leading.coefficient)? == 0).then(|| found / leading.coefficient)
}
