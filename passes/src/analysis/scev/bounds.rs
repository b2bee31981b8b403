//! Ranges of expressions, and what the branches above a block prove about them.

use super::{Expr, Kind, Scev, Term};
use hexweave_mir::cfg::Block;
use hexweave_mir::ir::{BinaryOp, Dfg, Flags, IntPredicate, Op, Value, zero_extend};
use hexweave_mir::range::{Interval, Range, multiply_intervals};
use hexweave_mir::trip_count::Condition;
use smallvec::{SmallVec, smallvec};

/// How many dominators are searched for guards, and how many guards are kept.
const GUARD_DISTANCE: usize = 48;
const GUARD_LIMIT: usize = 10;

/// Comparisons that are known to hold. Addresses in them are integers.
pub type Guards<'a> = [Condition<Expr<'a>>];

/// The conditions that all have their paired truth value whenever `condition` has the value `truth`.
pub fn conjuncts(dfg: &Dfg, condition: Value, truth: bool) -> SmallVec<[(Value, bool); 4]> {
    let (mut pending, mut found): (SmallVec<[_; 4]>, SmallVec<[_; 4]>) = (smallvec![(condition, truth)], smallvec![]);
    while let Some((value, truth)) = pending.pop() {
        let args = &dfg[value].args;
        let is = |index: usize, truth: bool| dfg.as_const(args[index]) == Some(-i64::from(truth));
        match dfg[value].op {
            _ if pending.len() + found.len() >= 8 => found.push((value, truth)),
            Op::Binary(BinaryOp::And) if truth => pending.extend([(args[1], truth), (args[0], truth)]),
            Op::Binary(BinaryOp::Or) if !truth => pending.extend([(args[1], truth), (args[0], truth)]),
            Op::Binary(BinaryOp::Xor) if is(1, true) => pending.push((args[0], !truth)),
            Op::Select if is(2, !truth) => pending.extend([(args[1], truth), (args[0], true)]),
            Op::Select if is(1, !truth) => pending.extend([(args[2], truth), (args[0], false)]),
            _ => found.push((value, truth)),
        }
    }
    found
}

impl<'a> Scev<'a, '_> {
    /// The comparison that a condition makes when it has the value `truth`, as `block` sees it.
    pub(super) fn comparison(&mut self, test: Value, truth: bool, block: Block) -> Option<Condition<Expr<'a>>> {
        let inst = &self.dfg[test];
        let Op::ICmp(predicate) = inst.op else { return None };
        super::is_analyzable(self.dfg.ty(inst.args[0])).then(|| Condition {
            predicate: if truth { predicate } else { predicate.negated() },
            a: self.at(inst.args[0], block).as_integer(),
            b: self.at(inst.args[1], block).as_integer(),
        })
    }

    /// What the branches that lead to a block have established.
    pub fn guards(&mut self, block: Block) -> &'a Guards<'a> {
        let (cfg, dfg, loops) = (&self.function.cfg, self.dfg, self.loops);
        let mut guards: SmallVec<[Condition<Expr<'a>>; GUARD_LIMIT]> = SmallVec::new();
        let chain = std::iter::successors(Some(block), |&below| cfg.dominators().parent(below));
        for below in chain.take(GUARD_DISTANCE) {
            let above = match (cfg.preds(below), loops.loop_with_header(below)) {
                (&[above], _) => Some(above),
                (_, id) => id.and_then(|id| cfg.entering_block(id)),
            };
            let is_current = |&above: &Block| loops.loop_of(above).is_none_or(|id| loops.contains(id, block));
            let Some(above) = above.filter(is_current) else { continue };
            let branch = &dfg[dfg.terminator(above)];
            if branch.op == Op::Branch && guards.len() < GUARD_LIMIT {
                for (test, truth) in conjuncts(dfg, branch.args[0], cfg.succs(above)[0] == below) {
                    let Some(guard) = self.comparison(test, truth, block) else { continue };
                    guards.push(guard);
                    if dfg[test].flags.contains(Flags::SAME_SIGN) {
                        guards.push(Condition { predicate: other_signedness(guard.predicate), ..guard });
                    }
                }
            }
        }
        self.arena.keep(&guards)
    }

    /// The range of an expression where the guards hold.
    pub fn range(&mut self, expr: Expr<'a>, guards: &Guards<'a>) -> Range {
        let bits = expr.bits();
        let mut range = match expr.kind() {
            Kind::Sum(number, []) => return Range::constant(number, bits),
            Kind::Sum(..) | Kind::Product(_) => {
                let (exact, zeros) = self.exact_bounds(expr, guards, true);
                Range::wrapping(exact, bits).intersect(Range::aligned(zeros, bits))
            }
            Kind::Value(value) | Kind::Pointer(value) => self.ranges.of(self.dfg, value),
            Kind::Trip(header) => Range::wrapping((0, self.last_trip(header).into()), bits),
            Kind::Resize(inner, signed) => self.range(inner, guards).resize(bits, signed),
            Kind::Binary(op, a, b) => self.range(a, guards).binary(op, self.range(b, guards), Flags::empty()),
        };
        // The outer guards come last in the list, and `!=` can only trim what they have bounded.
        for guard in guards.iter().rev() {
            for (predicate, own, other) in
                [(guard.predicate, guard.a, guard.b), (guard.predicate.swapped(), guard.b, guard.a)]
            {
                if let Some(shift) = expr.distance_from(own).map(|shift| Range::constant(shift, bits)) {
                    let own = range.binary(BinaryOp::Sub, shift, Flags::empty());
                    let own = own.satisfying(predicate, self.range(other, &[]));
                    range = range.intersect(own.binary(BinaryOp::Add, shift, Flags::empty()));
                } else if let Some(gap) = self.range_of_gap(expr, predicate, own, other) {
                    range = range.intersect(gap);
                }
            }
        }
        range
    }

    /// The range of an expression that is `high - low` plus a constant, given that `low predicate high`.
    fn range_of_gap(
        &mut self,
        expr: Expr<'a>,
        predicate: IntPredicate,
        low: Expr<'a>,
        high: Expr<'a>,
    ) -> Option<Range> {
        use IntPredicate::*;
        let is_candidate = matches!(predicate, Ne | Slt | Sle | Ult | Ule)
            && low.as_constant().is_none()
            && high.as_constant().is_none();
        if !is_candidate || low.bits() != expr.bits() || expr.terms().nth(1).is_none() {
            return None;
        }
        let (shift, signed) = (i128::from(expr.distance_from(high - low)?), predicate.is_signed());
        let widest = match predicate {
            Ne => zero_extend(-1, expr.bits()).into(),
            _ => self.range(high, &[]).interval(signed).1 - self.range(low, &[]).interval(signed).0,
        };
        Some(Range::wrapping((shift + i128::from(!predicate.holds(0, 0)), shift + widest), expr.bits()))
    }

    fn last_trip(&mut self, header: Block) -> u64 {
        self.loops.loop_with_header(header).and_then(|id| self.count(id).max).unwrap_or(u64::MAX)
    }

    /// The bounds of a polynomial on unbounded integers, and its trailing zero bits.
    fn exact_bounds(&mut self, expr: Expr<'a>, guards: &Guards<'a>, prefer_signed: bool) -> (Interval, u32) {
        let (mut sum, mut zeros) = ((expr.offset().into(), expr.offset().into()), expr.offset().trailing_zeros());
        for Term { coefficient, product } in expr.terms() {
            let (mut term, mut term_zeros) = ((coefficient.into(), coefficient.into()), coefficient.trailing_zeros());
            for atom in product.factors() {
                let range = self.range(atom, guards);
                term = multiply_intervals(term, range.interval(reads_signed(atom, range, prefer_signed)));
                term_zeros += range.trailing_zeros();
            }
            (sum, zeros) = ((sum.0 + term.0, sum.1 + term.1), zeros.min(term_zeros));
        }
        (sum, zeros)
    }

    /// Extends an expression, term by term where its range shows that it does not wrap.
    pub fn extend(&mut self, expr: Expr<'a>, bits: u32, signed: bool) -> Expr<'a> {
        self.extend_under(expr, bits, signed, &[])
    }

    /// The same, valid only where the guards hold.
    pub fn extend_under(&mut self, expr: Expr<'a>, bits: u32, signed: bool, guards: &Guards<'a>) -> Expr<'a> {
        if bits <= expr.bits() || expr.as_constant().is_some() {
            return expr.resize(bits, signed);
        }
        let ((low, high), _) = self.exact_bounds(expr, guards, signed);
        let (least, most) = Range::full(expr.bits()).interval(signed);
        let is_short = |scev: &mut Self, header| scev.last_trip(header) <= zero_extend(-1, expr.bits());
        if low < least || high > most {
            return expr.resize(bits, signed);
        }
        expr.map_atoms(bits, |atom| match atom.kind() {
            Kind::Trip(header) if is_short(self, header) => self.arena.trip(header, bits),
            _ => {
                let range = self.range(atom, guards);
                atom.resize(bits, range.is_non_negative() || reads_signed(atom, range, signed))
            }
        })
    }

    /// Divides term by term, if that is exact where the guards hold.
    pub(super) fn divide(&mut self, expr: Expr<'a>, divisor: i64, guards: &Guards<'a>) -> Option<Expr<'a>> {
        if divisor <= 0 || expr.terms().any(|term| term.coefficient % divisor != 0) {
            return None;
        }
        let ((low, high), _) = self.exact_bounds(expr, guards, false);
        let terms = expr.terms().map(|term| Term { coefficient: term.coefficient / divisor, ..term });
        (low >= 0 && high <= zero_extend(-1, expr.bits()).into())
            .then(|| self.arena.sum(expr.offset().div_euclid(divisor), terms.collect(), expr.bits()))
    }

    /// Whether `a predicate b` is certain where the guards hold.
    pub fn proves(&mut self, predicate: IntPredicate, a: Expr<'a>, b: Expr<'a>, guards: &Guards<'a>) -> bool {
        use IntPredicate::*;
        if matches!(predicate, Sgt | Sge | Ugt | Uge) {
            return self.proves(predicate.swapped(), b, a, guards);
        }
        if a == b {
            return predicate.holds(0, 0);
        }
        let (a_range, b_range) = (self.range(a, guards), self.range(b, guards));
        if a_range.always(predicate, b_range) {
            return true;
        }
        if let Some(gap) = b.distance_from(a) {
            let fits = a_range.never_wraps(BinaryOp::Add, Range::constant(gap, a.bits()), predicate.is_signed());
            if predicate == Ne || (predicate != Eq && gap > 0 && fits) {
                return true;
            }
        }
        if predicate == Ne && self.range(b - a, guards).umin > 0 {
            return true;
        }
        guards
            .iter()
            .filter(|guard| guard.a.bits() == a.bits())
            .any(|&guard| self.implies(guard, predicate, a, b, guards))
    }

    /// Whether one guard settles a comparison that is `==`, `!=`, `<` or `<=`.
    fn implies(
        &mut self,
        guard: Condition<Expr<'a>>,
        wanted: IntPredicate,
        a: Expr<'a>,
        b: Expr<'a>,
        guards: &Guards<'a>,
    ) -> bool {
        use IntPredicate::*;
        let (known, x, y) = match guard.predicate {
            Sgt | Sge | Ugt | Uge => (guard.predicate.swapped(), guard.b, guard.a),
            known => (known, guard.a, guard.b),
        };
        if matches!(wanted, Eq | Ne) {
            let decides = if wanted == Eq { known == Eq } else { matches!(known, Ne | Slt | Ult) };
            return decides && (x - y == a - b || x - y == b - a);
        }
        let (Some(left), Some(right), false) = (a.distance_from(x), b.distance_from(y), known == Ne) else {
            return false;
        };
        let (signed, x_range, y_range) = (wanted.is_signed(), self.range(x, guards), self.range(y, guards));
        let same_order = known == Eq || known.is_signed() == signed || (x_range.min >= 0 && y_range.min >= 0);
        let (least, most) = Range::full(a.bits()).interval(signed);
        let fits = |range: Range, shift: i64| {
            let (low, high) = range.interval(signed);
            least <= low + i128::from(shift) && high + i128::from(shift) <= most
        };
        let slack = i128::from(matches!(known, Slt | Ult)) - i128::from(matches!(wanted, Slt | Ult));
        same_order && fits(x_range, left) && fits(y_range, right) && i128::from(left) - i128::from(right) <= slack
    }
}

/// Whether an atom is better read as a signed number: its signed bounds are the tighter.
fn reads_signed(atom: Expr, range: Range, prefer_signed: bool) -> bool {
    let (signed, unsigned) = (range.max.abs_diff(range.min), range.umax - range.umin);
    !matches!(atom.kind(), Kind::Trip(_)) && (signed < unsigned || (signed == unsigned && prefer_signed))
}

pub(super) fn other_signedness(predicate: IntPredicate) -> IntPredicate {
    use IntPredicate::*;
    [Eq, Ne, Ult, Ule, Ugt, Uge, Slt, Sle, Sgt, Sge][predicate as usize]
}
