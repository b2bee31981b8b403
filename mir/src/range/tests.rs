use super::Range;
use crate::ir::BinaryOp::{self, *};
use crate::ir::IntPredicate::*;
use crate::ir::{Flags, sign_extend, zero_extend};

fn covers(range: Range, number: i64) -> bool {
    range.union(Range::constant(number, range.bits)) == range
}

/// A few numbers, often near each other or an end of the type, and the least range that covers them.
fn sample(random: &mut fastrand::Rng, bits: u32) -> ([i64; 3], Range) {
    let centre = [0, 0, 1 << (bits - 1), random.i64(..)][random.usize(..4)];
    let spread = random.u32(1..=bits);
    let numbers = [(); 3].map(|()| sign_extend(centre.wrapping_add(sign_extend(random.i64(..), spread)), bits));
    let [a, b, c] = numbers.map(|number| Range::constant(number, bits));
    (numbers, a.union(b).union(c))
}

/// The result on unbounded integers, unless it traps or is poison.
fn exact(op: BinaryOp, a: i64, b: i64, bits: u32, signed: bool) -> Option<i128> {
    let read = |number: i64| if signed { number.into() } else { i128::from(zero_extend(number, bits)) };
    let (x, y, amount) = (read(a), read(b), Some(zero_extend(b, bits)).filter(|&amount| amount < bits.into()));
    let (least, most) = Range::full(bits).interval(signed);
    Some(match op {
        Add => x + y,
        Sub => x - y,
        Mul => x.checked_mul(y)?,
        SDiv | UDiv => x.checked_div(y)?,
        SRem | URem => x.checked_rem(y)?,
        And => x & y,
        Or => x | y,
        Xor => x ^ y,
        Shl => x << amount?,
        LShr | AShr => x >> amount?,
        SMin | UMin => x.min(y),
        SMax | UMax => x.max(y),
        SAddSat | UAddSat => (x + y).clamp(least, most),
        _ => (x - y).clamp(least, most),
    })
}

#[test]
fn every_result_lies_in_the_range_of_its_operation() {
    let signed_ops = [Add, Sub, Mul, Shl, SDiv, SRem, AShr, SMin, SMax, SAddSat, SSubSat].map(|op| (op, true));
    let unsigned_ops =
        [Add, Sub, Mul, Shl, UDiv, URem, LShr, UMin, UMax, UAddSat, USubSat, And, Or, Xor].map(|op| (op, false));
    let mut random = fastrand::Rng::with_seed(2);
    for round in 0..6000 {
        let bits = [1, 4, 8, 16, 32, 64][round % 6];
        let ((xs, a), (ys, b)) = (sample(&mut random, bits), sample(&mut random, bits));
        for &(op, signed) in signed_ops.iter().chain(&unsigned_ops) {
            let promise = if signed { Flags::NSW } else { Flags::NUW };
            let (plain, promised) = (a.binary(op, b, Flags::empty()), a.binary(op, b, promise));
            let (least, most) = Range::full(bits).interval(signed);
            for result in xs.iter().flat_map(|&x| ys.map(|y| exact(op, x, y, bits, signed))).flatten() {
                assert!(covers(plain, result as i64), "{op:?} of {a:?} and {b:?} gives {result}, not in {plain:?}");
                let fits = (least..=most).contains(&result);
                assert!(!fits || covers(promised, result as i64), "{op:?} of {a:?} and {b:?} gives {result}");
                assert!(fits || !a.never_wraps(op, b, signed));
            }
        }
    }
}

#[test]
fn comparisons_and_casts_keep_every_member() {
    let mut random = fastrand::Rng::with_seed(3);
    for round in 0..6000 {
        let bits = [1, 4, 8, 16, 32, 64][round % 6];
        let ((xs, a), (ys, b)) = (sample(&mut random, bits), sample(&mut random, bits));
        for (x, y) in xs.into_iter().flat_map(|x| ys.map(|y| (x, y))) {
            for predicate in [Eq, Ne, Slt, Sle, Sgt, Sge, Ult, Ule, Ugt, Uge] {
                let holds = predicate.holds(x, y);
                assert!(holds || !a.always(predicate, b));
                assert!(!holds || covers(a.satisfying(predicate, b), x), "{x} {predicate:?} {y} in {a:?} and {b:?}");
            }
            for width in [1, 8, 32, 64] {
                assert!(
                    covers(a.resize(width, true), x) && covers(a.resize(width, false), zero_extend(x, bits) as i64)
                );
            }
        }
    }
}
