use super::{Arithmetic, Promises, Test, count};
use crate::ir::IntPredicate::{self, *};
use crate::ir::{BinaryOp, sign_extend, zero_extend};

const PREDICATES: [IntPredicate; 10] = [Eq, Ne, Slt, Sle, Sgt, Sge, Ult, Ule, Ugt, Uge];

/// Computes with numbers, but admits to knowing only the constants, as a builder of instructions would.
struct Numbers {
    bits: u32,
    /// Whether it proves every true comparison, as the best guards would.
    knows_all: bool,
}

#[derive(Clone, Copy, Debug)]
struct Number {
    value: i64,
    is_constant: bool,
}

impl Arithmetic for Numbers {
    type Value = Number;

    fn constant(&mut self, value: i64) -> Number {
        Number { value, is_constant: true }
    }

    fn as_constant(&self, number: Number) -> Option<i64> {
        number.is_constant.then_some(number.value)
    }

    fn binary(&mut self, op: BinaryOp, a: Number, b: Number) -> Number {
        Number { value: op.evaluate(a.value, b.value, self.bits).expect("nothing traps"), is_constant: false }
    }

    fn proves(&mut self, predicate: IntPredicate, a: Number, b: Number) -> bool {
        self.knows_all && predicate.holds(a.value, b.value)
    }
}

/// The closed form's count, where its conditions hold. The bits of `style` choose what the builder knows.
fn closed_form(test: Test<i64>, style: u32) -> Option<u64> {
    let Test { start, step, bound, predicate, bits, promises } = test;
    let number = |value, bit: u32| Number { value, is_constant: style >> bit & 1 == 1 };
    let test =
        Test { start: number(start, 2), step: number(step, 0), bound: number(bound, 3), predicate, bits, promises };
    let found = count(&mut Numbers { bits, knows_all: style & 2 != 0 }, &test)?;
    let holds =
        found.conditions.iter().all(|condition| condition.predicate.holds(condition.a.value, condition.b.value));
    holds.then(|| zero_extend(found.backedges.value, bits))
}

fn wraps(test: &Test<i64>, from: i64) -> bool {
    let to = sign_extend(from.wrapping_add(test.step), test.bits);
    match test.predicate {
        Ult | Ule => Ult.holds(to, from),
        Ugt | Uge => Ugt.holds(to, from),
        _ => i128::from(from) + i128::from(test.step) != to.into(),
    }
}

/// Runs the loop for at most `limit` trips. Gives its count, and every promise that it keeps.
fn run(test: &Test<i64>, limit: u64) -> (Option<u64>, Promises) {
    let (mut value, mut trips, mut no_wrap) = (test.start, 0, true);
    while trips < limit && test.predicate.holds(value, test.bound) {
        no_wrap = no_wrap && !wraps(test, value);
        (value, trips) = (sign_extend(value.wrapping_add(test.step), test.bits), trips + 1);
    }
    let stepped = !wraps(test, sign_extend(test.start.wrapping_sub(test.step), test.bits));
    let finite = trips < limit;
    (finite.then_some(trips), Promises { no_wrap, stepped, finite })
}

/// Checks one loop with the promises that the bits of `mask` choose among those it keeps.
fn check(test: Test<i64>, (actual, kept): (Option<u64>, Promises), mask: u32, style: u32, limit: u64) {
    let promises = Promises {
        no_wrap: kept.no_wrap && mask & 1 != 0 && (kept.finite || limit >> test.bits.min(63) > 0),
        stepped: kept.stepped && mask & 2 != 0,
        finite: kept.finite && mask & 4 != 0,
    };
    let found = closed_form(Test { promises, ..test }, style);
    if let Some(found) = found {
        assert_eq!(Some(found).filter(|&found| found < limit), actual, "{test:?} {promises:?} in style {style}");
    }
    let leads_on = match test.predicate {
        Eq | Ne => test.step != 0,
        Slt | Sle | Ult | Ule => test.step > 0,
        _ => test.step < 0,
    };
    if style & 1 == 1
        && leads_on
        && actual.is_some_and(|trips| test.predicate == Ne || (trips > 0 && kept.no_wrap && mask & 5 == 5))
    {
        assert!(found.is_some(), "{test:?} {promises:?} has no count");
    }
}

fn every_loop(bits: u32) -> impl Iterator<Item = Test<i64>> {
    let numbers = move || -(1 << (bits - 1))..1 << (bits - 1);
    let triples = numbers()
        .flat_map(move |start| numbers().flat_map(move |step| numbers().map(move |bound| (start, step, bound))));
    triples.flat_map(move |(start, step, bound)| {
        PREDICATES.map(|predicate| Test { start, step, bound, predicate, bits, promises: Promises::default() })
    })
}

#[test]
fn agrees_with_every_four_bit_loop_under_every_promise() {
    for test in every_loop(4) {
        let actual = run(&test, 17);
        for choice in 0..32 {
            check(test, actual, choice & 7, choice >> 3, 17);
        }
    }
}

/// An optimised build tries all 168 million loops; an unoptimised one, every start for a spread of the rest.
#[test]
fn agrees_with_eight_bit_loops() {
    let stride = if cfg!(debug_assertions) { 37 } else { 1 };
    for Test { predicate, step, bound, .. } in every_loop(8).take(256 * 256 * 10).step_by(stride) {
        // Walks each orbit of the step backwards twice, so that a start's count follows from that of the next value.
        let mut counts = [None::<u64>; 256];
        let orbits = 1 << (step as u8).trailing_zeros();
        for first in 0..orbits {
            let mut after = None::<u64>;
            for trip in (0..2 * 256 / orbits).rev() {
                let value = (first + trip * step) as i8;
                after = if predicate.holds(value.into(), bound) { after.map(|count| count + 1) } else { Some(0) };
                counts[value as u8 as usize] = after;
            }
        }
        for (start, actual) in counts.into_iter().enumerate() {
            let test =
                Test { start: (start as i8).into(), step, bound, predicate, bits: 8, promises: Promises::default() };
            check(test, (actual, Promises::default()), 0, 1, 257);
        }
    }
}

#[test]
fn agrees_with_wide_loops_near_the_ends_of_their_range() {
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..200_000 {
        let bits = [16, 32, 64][round % 3];
        let mut edge = || {
            let anchor = [0, 1 << (bits - 1), 1 << (bits - 2), 3 << (bits - 2), random.i64(..)][random.usize(..5)];
            sign_extend(anchor.wrapping_add(random.i64(-20..=20)), bits)
        };
        let (start, step, bound) = (edge(), edge(), edge());
        let test =
            Test { start, step, bound, predicate: PREDICATES[round / 3 % 10], bits, promises: Promises::default() };
        check(test, run(&test, 64), random.u32(..8), random.u32(..16), 64);
    }
}
