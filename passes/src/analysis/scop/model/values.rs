//! Turns the expressions and conditions of a region into piecewise polynomials and sets over unbounded integers.
//!
//! Sums and products are right modulo their width whatever wraps. So only where a number is compared, divided, widened
//! or used as an address must it lie in its type's range, and the parameters for which it does not are recorded.

use hexweave_mir::cfg::Block;
use hexweave_mir::ir::{BinaryOp, IntPredicate, Op, Type, Value, zero_extend};
use hexweave_mir::trip_count::Condition;
use rustc_hash::FxHashMap;

use super::super::invariants::Invariants;
use super::Parameter;
use super::arrays::covers;
use crate::analysis::integer_set::{Affine, Budget, Conjunction, Constraint, Polynomial, Set, Undecided, Variable};
use crate::analysis::scev::{Expr, Kind, Printer, Scev, is_analyzable};

const MOST_CASES: usize = 8;
const DEEPEST: u32 = 8;
/// Wider numbers are assumed to stay within this many bits, which leaves the solver room.
const WIDEST: u32 = 48;
/// Up to this width, wrapping around is modelled and not assumed away.
const NARROW: u32 = 16;
/// The locals of projections are numbered from 0, and those that stand for quotients from here.
const FIRST_QUOTIENT: u32 = 1 << 20;

#[derive(Clone, Debug)]
pub(super) struct Case {
    /// It also defines the locals in the value.
    pub when: Conjunction,
    pub value: Polynomial,
}

pub(super) type Piecewise = Vec<Case>;

pub(super) fn always(value: Polynomial) -> Piecewise {
    vec![Case { when: Conjunction::default(), value }]
}

#[derive(Default)]
pub(super) struct Parameters {
    pub list: Vec<Parameter>,
    /// For each, the values that it is computed from.
    pub sources: Vec<Vec<Value>>,
    /// The ranges of their types.
    bounds: Vec<Conjunction>,
}

impl Parameters {
    fn intern(&mut self, parameter: Parameter, sources: Vec<Value>, bits: u32) -> Variable {
        let at = self.list.iter().position(|known| *known == parameter).unwrap_or(self.list.len());
        let variable = Variable::Parameter(at as u32);
        if at == self.list.len() {
            self.list.push(parameter);
            self.sources.push(sources);
            let (low, high) = limits(bits, bits > 1);
            self.bounds.push(between(&variable.into(), low, high).ok().filter(|_| bits <= WIDEST).unwrap_or_default());
        }
        variable
    }

    /// Makes each product of parameters a parameter. It fails on any other product.
    pub fn linearise(&mut self, polynomial: &Polynomial) -> Result<Affine, Undecided> {
        polynomial.linearised(|monomial| {
            let factors: Vec<u32> = monomial.iter().map(|factor| factor.as_parameter()).collect::<Option<_>>()?;
            let sources = factors.iter().flat_map(|&factor| self.sources[factor as usize].clone()).collect();
            Some(self.intern(Parameter::Product(factors), sources, 64))
        })
    }

    /// Drops the pieces that no values of the parameters' types reach.
    pub fn possible(&self, set: &Set, budget: &mut Budget) -> Set {
        let mut is_possible = |piece: &&Conjunction| {
            let parameters = piece.variables().filter_map(Variable::as_parameter);
            parameters.fold((*piece).clone(), |all, at| all.and(&self.bounds[at as usize])).is_empty(budget) != Ok(true)
        };
        set.pieces().iter().filter(&mut is_possible).cloned().collect()
    }
}

fn limits(bits: u32, signed: bool) -> (i64, i64) {
    let size = 1i64 << bits.min(WIDEST);
    if signed { (-size / 2, size / 2 - 1) } else { (0, size - 1) }
}

fn between(value: &Affine, low: i64, high: i64) -> Result<Conjunction, Undecided> {
    let bounds =
        [Constraint::at_least(value, &Affine::constant(low))?, Constraint::at_least(&Affine::constant(high), value)?];
    Ok(bounds.into_iter().collect())
}

/// [`Undecided`] from its methods means "not affine".
pub(super) struct Translator<'r, 'a, 'f> {
    pub scev: Scev<'a, 'f>,
    pub printer: Printer<'f>,
    pub invariants: &'r Invariants,
    /// The dimension of each loop of the region, by its header.
    pub levels: FxHashMap<Block, u32>,
    /// For each block where only affine branches meet: the points at which it is reached from each predecessor.
    pub arrivals: FxHashMap<Block, Vec<Set>>,
    pub parameters: Parameters,
    /// The parameters for which some number leaves its range.
    pub wraps: Set,
    pub budget: Budget,
    pub quotients: u32,
}

impl<'a> Translator<'_, 'a, '_> {
    /// The number that an expression stands for at the points of `domain`.
    pub fn number(&mut self, expr: Expr<'a>, signed: bool, domain: &Set) -> Result<Piecewise, Undecided> {
        self.number_within(expr, signed, domain, DEEPEST)
    }

    /// The bytes from an array's base to an access.
    pub fn offset(&mut self, expr: Expr<'a>, domain: &Set) -> Result<Piecewise, Undecided> {
        self.interpreted(expr, true, true, domain, DEEPEST)
    }

    /// Any multiple of `unit` from `low` to `high`.
    pub fn any_of(&mut self, low: i64, high: i64, unit: i64) -> Result<Piecewise, Undecided> {
        let value = Affine::term(self.new_local(), unit);
        Ok(vec![Case { when: between(&value, low, high)?, value: (&value).into() }])
    }

    /// The points at which a condition, as `block` sees it, is true, and those at which it is false.
    pub fn condition(&mut self, value: Value, block: Block, domain: &Set) -> Result<[Set; 2], Undecided> {
        self.condition_within(value, block, domain, DEEPEST)
    }

    pub fn comparison(&mut self, condition: Condition<Expr<'a>>, domain: &Set) -> Result<[Set; 2], Undecided> {
        use IntPredicate::{Eq, Ne, Sge, Sgt, Sle, Slt, Uge, Ugt, Ule, Ult};
        let Condition { predicate, a, b } = condition;
        let signed = predicate.is_signed() || matches!(predicate, Eq | Ne);
        let (a, b) = (self.number(a, signed, domain)?, self.number(b, signed, domain)?);
        let (mut holds, mut fails) = (Vec::new(), Vec::new());
        for case in combined(&a, &b, Polynomial::minus)? {
            let excess = self.parameters.linearise(&case.value)?;
            let (constraint, is_negated) = match predicate {
                Eq | Ne => (Constraint::zero(excess), predicate == Ne),
                Sge | Uge | Slt | Ult => (Constraint::non_negative(excess), matches!(predicate, Slt | Ult)),
                Sgt | Ugt | Sle | Ule => (Constraint::non_negative(excess.offset(-1)?), matches!(predicate, Sle | Ule)),
            };
            let (inside, outside) = if is_negated { (&mut fails, &mut holds) } else { (&mut holds, &mut fails) };
            outside.extend(constraint.negations()?.map(|negation| case.when.with(negation)));
            inside.push(case.when.with(constraint));
        }
        Ok([holds, fails].map(Set::from_iter))
    }

    /// Notes that the model fails for the parameters at which `points` is not empty.
    pub fn assume_none(&mut self, points: &Set) {
        let reached = self.parameters.possible(points, &mut self.budget);
        self.wraps = self.wraps.union(&reached.parameter_values());
    }

    fn condition_within(
        &mut self,
        value: Value,
        block: Block,
        domain: &Set,
        depth: u32,
    ) -> Result<[Set; 2], Undecided> {
        let mark = self.wraps.clone();
        self.condition_by_parts(value, block, domain, depth).or_else(|_| {
            self.wraps = mark;
            let truth = Affine::from(self.value_parameter(value)?);
            Ok([Constraint::non_negative(truth.offset(-1)?).into(), Constraint::non_negative(truth.scaled(-1)?).into()])
        })
    }

    fn condition_by_parts(
        &mut self,
        value: Value,
        block: Block,
        domain: &Set,
        depth: u32,
    ) -> Result<[Set; 2], Undecided> {
        let dfg = &self.scev.function.dfg;
        let (args, depth) = (&dfg[value].args, depth.checked_sub(1).ok_or(Undecided)?);
        self.budget.spend(100)?;
        let mut part = |at: usize| self.condition_within(args[at], block, domain, depth);
        let choose = |[yes, no]: [Set; 2], a: [Set; 2], b: [Set; 2]| {
            let side = |at: usize| Ok(yes.intersection(&a[at])?.union(&no.intersection(&b[at])?));
            Ok([side(0)?, side(1)?])
        };
        let truth = |holds: bool| if holds { [Set::universe(), Set::empty()] } else { [Set::empty(), Set::universe()] };
        match dfg[value].op {
            Op::Const(number) => Ok(truth(number != 0)),
            Op::Binary(BinaryOp::And) => choose(part(0)?, part(1)?, truth(false)),
            Op::Binary(BinaryOp::Or) => choose(part(0)?, truth(true), part(1)?),
            Op::Binary(BinaryOp::Xor) => {
                let [yes, no] = part(1)?;
                choose(part(0)?, [no.clone(), yes.clone()], [yes, no])
            }
            Op::Select if dfg.ty(args[0]) == Type::I1 => choose(part(0)?, part(1)?, part(2)?),
            Op::ICmp(predicate) if is_analyzable(dfg.ty(args[0])) => {
                let [mut a, mut b] = [0, 1].map(|at| self.scev.at(args[at], block));
                let mut predicate = predicate;
                if a.base().is_some() && a.base() == b.base() {
                    // Addresses in one object are ordered as their offsets are.
                    (a, b) = (a - b, a.constant(0));
                    predicate = signed_form(predicate);
                }
                self.comparison(Condition { predicate, a, b }, domain)
            }
            _ => Err(Undecided),
        }
    }

    fn new_local(&mut self) -> Variable {
        self.quotients += 1;
        Variable::Local(FIRST_QUOTIENT + self.quotients)
    }

    fn number_within(
        &mut self,
        expr: Expr<'a>,
        signed: bool,
        domain: &Set,
        depth: u32,
    ) -> Result<Piecewise, Undecided> {
        self.interpreted(expr, signed, false, domain, depth)
    }

    fn interpreted(
        &mut self,
        expr: Expr<'a>,
        signed: bool,
        is_offset: bool,
        domain: &Set,
        depth: u32,
    ) -> Result<Piecewise, Undecided> {
        let bits = expr.bits();
        if let Some(number) = expr.as_constant() {
            let number = if signed { number } else { zero_extend(number, bits).try_into().map_err(|_| Undecided)? };
            return Ok(always(Polynomial::constant(number)));
        }
        let (low, high) = limits(bits, signed);
        let mut cases = self.residue(expr, domain, depth.checked_sub(1).ok_or(Undecided)?)?;
        let is_whole_parameter = matches!(expr.kind(), Kind::Value(_) | Kind::Pointer(_)) && signed == (bits > 1);
        for case in cases.iter_mut().filter(|_| !is_whole_parameter) {
            // An address in an array of run-time sizes is covered by the assumption on its subscripts.
            let Ok(value) = case.value.linearised(|_| None) else { continue };
            let points = domain.intersection(&case.when.clone().into())?;
            let below = points.with(&Constraint::greater(&Affine::constant(low), &value)?);
            let outside = below.union(&points.with(&Constraint::greater(&value, &Affine::constant(high))?));
            let outside = self.parameters.possible(&outside, &mut self.budget).parameter_values();
            if outside.pieces().is_empty() {
                continue;
            }
            let is_certain = covers(&outside, &points, &mut self.budget);
            if is_certain && is_offset {
                // Only a boxed loop without a bound gets that far, and no access leaves its object.
                continue;
            }
            if bits <= NARROW || bits < WIDEST && is_certain {
                let wrapped = value.plus(&Affine::term(self.new_local(), -(1 << bits)))?;
                *case = Case { when: case.when.and(&between(&wrapped, low, high)?), value: (&wrapped).into() };
            } else {
                self.wraps = self.wraps.union(&outside);
            }
        }
        Ok(cases)
    }

    /// A number that equals the expression modulo its width.
    fn residue(&mut self, expr: Expr<'a>, domain: &Set, depth: u32) -> Result<Piecewise, Undecided> {
        let mut sum = always(Polynomial::constant(expr.offset()));
        for term in expr.terms() {
            let mut product = always(Polynomial::constant(term.coefficient));
            for atom in term.product.factors() {
                let mark = self.wraps.clone();
                let factor = self.atom(atom, domain, depth).or_else(|_| {
                    self.wraps = mark;
                    Ok(always(self.atom_parameter(atom)?.into()))
                })?;
                product = combined(&product, &factor, Polynomial::times)?;
            }
            sum = combined(&sum, &product, Polynomial::plus)?;
        }
        Ok(sum)
    }

    fn atom(&mut self, atom: Expr<'a>, domain: &Set, depth: u32) -> Result<Piecewise, Undecided> {
        use BinaryOp::{AShr, SDiv, SMax, SMin, SRem, UMax, UMin, URem};
        self.budget.spend(1)?;
        let (op, a, b) = match atom.kind() {
            Kind::Trip(header) => {
                return Ok(always(Variable::Input(*self.levels.get(&header).ok_or(Undecided)?).into()));
            }
            Kind::Resize(inner, _) if inner.bits() > atom.bits() => return self.residue(inner, domain, depth),
            Kind::Resize(inner, signed) => return self.number_within(inner, signed, domain, depth),
            Kind::Binary(op, a, b) => (op, a, b),
            Kind::Value(value) => match self.scev.function.dfg[value].op {
                Op::Binary(op @ (AShr | SDiv | SRem)) => (op, self.scev.operand(value, 0), self.scev.operand(value, 1)),
                Op::Phi | Op::Select => return self.choice(value, domain, depth),
                _ => return Err(Undecided),
            },
            _ => return Err(Undecided),
        };
        let signed = matches!(op, SMin | SMax | AShr | SDiv | SRem);
        let left = self.number_within(a, signed, domain, depth)?;
        let mut cases = Vec::new();
        if matches!(op, SMin | SMax | UMin | UMax) {
            for right in self.number_within(b, signed, domain, depth)? {
                for left in &left {
                    let (when, values) = (left.when.and(&right.when), [&left.value, &right.value]);
                    let excess = self.parameters.linearise(&left.value.minus(&right.value)?)?;
                    let tests = [excess.clone(), excess.scaled(-1)?.offset(-1)?].map(Constraint::non_negative);
                    for (at, test) in tests.into_iter().enumerate() {
                        let value = values[at ^ usize::from(matches!(op, SMin | UMin))].clone();
                        cases.push(Case { when: when.with(test), value });
                    }
                }
            }
        } else {
            let amount = b.as_constant().filter(|&amount| amount > 0 && (op != AShr || amount < WIDEST.into()));
            let divisor = amount.map(|amount| if op == AShr { 1 << amount } else { amount }).ok_or(Undecided)?;
            for case in left {
                let (dividend, quotient) = (self.parameters.linearise(&case.value)?, self.new_local());
                let remainder = dividend.plus(&Affine::term(quotient, -divisor))?;
                let value = if matches!(op, URem | SRem) { (&remainder).into() } else { Polynomial::from(quotient) };
                let mut when = case.when.and(&between(&remainder, 0, divisor - 1)?);
                if matches!(op, SDiv | SRem) {
                    let negative = case.when.with(Constraint::greater(&Affine::default(), &dividend)?);
                    cases
                        .push(Case { when: negative.and(&between(&remainder, 1 - divisor, 0)?), value: value.clone() });
                    when.add(Constraint::non_negative(dividend));
                }
                cases.push(Case { when, value });
            }
        }
        let mut occurs = |case: &Case| domain.intersection(&case.when.clone().into())?.is_empty(&mut self.budget);
        cases.retain(|case| occurs(case) != Ok(true));
        Ok(cases)
    }

    /// A phi or a select that affine conditions decide.
    fn choice(&mut self, value: Value, domain: &Set, depth: u32) -> Result<Piecewise, Undecided> {
        let dfg = &self.scev.function.dfg;
        let (args, depth) = (&dfg[value].args, depth.checked_sub(1).ok_or(Undecided)?);
        let block = dfg.block_of(value).ok_or(Undecided)?;
        let (conditions, inputs) = match dfg[value].op {
            Op::Select if dfg.ty(value).is_int() => {
                (self.condition_within(args[0], block, domain, depth)?.into(), &args[1..])
            }
            Op::Phi if dfg.ty(value).is_int() => (self.arrivals.get(&block).ok_or(Undecided)?.clone(), &args[..]),
            _ => return Err(Undecided),
        };
        let mut cases = Vec::new();
        for (condition, &input) in conditions.iter().zip(inputs) {
            // The locals of a projection would be taken for those of the domain.
            if condition.variables().any(|variable| matches!(variable, Variable::Local(..FIRST_QUOTIENT))) {
                return Err(Undecided);
            }
            let (input, points) = (self.scev.at(input, block), domain.intersection(condition)?);
            for case in self.residue(input, &points, depth)? {
                cases.extend(
                    condition.pieces().iter().map(|piece| Case { when: piece.and(&case.when), ..case.clone() }),
                );
            }
        }
        (cases.len() <= MOST_CASES).then_some(cases).ok_or(Undecided)
    }

    fn value_parameter(&mut self, value: Value) -> Result<Variable, Undecided> {
        let leader = self.invariants.leader(value).ok_or(Undecided)?;
        Ok(self.parameters.intern(Parameter::Value(leader), vec![leader], self.scev.function.dfg.ty(leader).bits()))
    }

    fn atom_parameter(&mut self, atom: Expr<'a>) -> Result<Variable, Undecided> {
        if let Kind::Value(value) | Kind::Pointer(value) = atom.kind() {
            return self.value_parameter(value);
        }
        let mut sources = Vec::new();
        let varies = atom.any(&mut |part| match part.kind() {
            Kind::Trip(header) => self.levels.contains_key(&header),
            Kind::Value(value) | Kind::Pointer(value) => {
                sources.push(value);
                self.invariants.leader(value).is_none()
            }
            _ => false,
        });
        let meaning = (!varies).then(|| Parameter::Expression(self.printer.expr(atom))).ok_or(Undecided)?;
        Ok(self.parameters.intern(meaning, sources, atom.bits()))
    }
}

fn signed_form(predicate: IntPredicate) -> IntPredicate {
    match predicate {
        IntPredicate::Ult => IntPredicate::Slt,
        IntPredicate::Ule => IntPredicate::Sle,
        IntPredicate::Ugt => IntPredicate::Sgt,
        IntPredicate::Uge => IntPredicate::Sge,
        other => other,
    }
}

fn combined(
    left: &Piecewise,
    right: &Piecewise,
    combine: fn(&Polynomial, &Polynomial) -> Result<Polynomial, Undecided>,
) -> Result<Piecewise, Undecided> {
    if left.len() * right.len() > MOST_CASES {
        return Err(Undecided);
    }
    let pairs = left.iter().flat_map(|a| right.iter().map(move |b| (a, b)));
    pairs.map(|(a, b)| Ok(Case { when: a.when.and(&b.when), value: combine(&a.value, &b.value)? })).collect()
}
