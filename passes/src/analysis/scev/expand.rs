//! Turns expressions back into instructions.

use super::{Expr, Kind, Term};
use hexweave_mir::cfg::{Block, Loop};
use hexweave_mir::ir::{BinaryOp, Builder, CastOp, Function, Type, Value, zero_extend};
use hexweave_mir::trip_count::Condition;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

const RELATIVE_LIMIT: usize = 16;

/// The recurrences of one loop, base and step.
type Family<'a> = (Block, Option<Value>, Expr<'a>);

/// Emits code at the end of a block, before its terminator if it has one, and reuses what it emitted there before.
///
/// The code carries no wrap flags and cannot trap. Every opaque value in an expression must dominate the block.
/// The trip number of a loop around the block becomes a new phi, for which the loop's edges must be complete.
#[derive(Default)]
pub struct Expander<'a> {
    emitted: FxHashMap<(Expr<'a>, Block), Value>,
    /// The first values of phis, by their preheader, which they dominate.
    starts: FxHashMap<(Expr<'a>, Block), Value>,
    /// What is valid wherever its expression has a meaning.
    everywhere: FxHashMap<Expr<'a>, Value>,
    /// The recurrences from which others of their family may be derived by one addition.
    relatives: FxHashMap<Family<'a>, SmallVec<[Expr<'a>; 4]>>,
    /// The distances between relatives, apart from a power of two.
    units: FxHashSet<Expr<'a>>,
    hoists: bool,
    forgets_bases: bool,
}

impl<'a> Expander<'a> {
    /// An expander that a pass may use while it edits edges.
    pub fn new() -> Self {
        Self::default()
    }

    /// An expander that puts each part outside the loops in which it is invariant, and makes a phi of each
    /// recurrence. It reads the loop forest, so it suits a pass that leaves the edges alone.
    pub fn hoisting() -> Self {
        Self { hoists: true, ..Self::default() }
    }

    /// Also lets a pointer be made from an integer where that is shorter, which hides its object from alias analysis.
    pub fn forgetting_bases(self) -> Self {
        Self { forgets_bases: true, ..self }
    }

    /// Uses an existing value for an expression from now on.
    pub fn bind(&mut self, expr: Expr<'a>, value: Value) {
        self.everywhere.insert(expr, value);
    }

    /// Lets a header's phi serve its own recurrence and those near it. Returns an earlier phi that equals it.
    pub fn offer(&mut self, function: &Function, phi: Value, expr: Expr<'a>) -> Option<Value> {
        let header = function.dfg.block_of(phi).filter(|&header| expr.has_trip_of(header))?;
        let (_, step) = as_recurrence(function, expr, function.cfg.loops().loop_with_header(header)?)?;
        self.add_relative((header, expr.base(), step), expr);
        Some(*self.everywhere.entry(expr).or_insert(phi)).filter(|&first| first != phi)
    }

    /// An expression as an integer of its width.
    pub fn expand(&mut self, function: &mut Function, block: Block, expr: Expr<'a>) -> Value {
        self.emit(function, block, expr.as_integer())
    }

    /// An expression as a pointer, based on its [`Expr::base`].
    pub fn expand_pointer(&mut self, function: &mut Function, block: Block, expr: Expr<'a>) -> Value {
        let value = self.emit(function, block, expr);
        let ty = Type::Scalar(hexweave_mir::ir::Scalar::Ptr(expr.bits() as u16));
        Builder::at_end(&mut function.dfg, block).cast(CastOp::IntToPtr, value, ty)
    }

    /// A recurrence of the innermost loop around `block` as a phi of its own, even if another lies near it.
    pub fn expand_as_phi(&mut self, function: &mut Function, block: Block, expr: Expr<'a>) -> Value {
        let phi = self.loop_around(function, block).and_then(|id| self.emit_phi(function, id, expr));
        phi.unwrap_or_else(|| self.emit(function, block, expr))
    }

    /// An expression as a pointer or an integer, whichever `ty` is.
    pub fn expand_as(&mut self, function: &mut Function, block: Block, expr: Expr<'a>, ty: Type) -> Value {
        if ty.is_ptr() { self.expand_pointer(function, block, expr) } else { self.expand(function, block, expr) }
    }

    pub fn expand_condition(&mut self, function: &mut Function, block: Block, condition: Condition<Expr<'a>>) -> Value {
        let (a, b) = (self.expand(function, block, condition.a), self.expand(function, block, condition.b));
        Builder::at_end(&mut function.dfg, block).compare(condition.predicate, a, b)
    }

    /// Gives a pointer if the expression has a base, else an integer.
    fn emit(&mut self, function: &mut Function, mut block: Block, expr: Expr<'a>) -> Value {
        if let Some(number) = expr.as_constant() {
            return function.dfg.int(Type::int(expr.bits()), number);
        }
        if let Some(&value) = self.everywhere.get(&expr).or_else(|| self.starts.get(&(expr, block))) {
            return value;
        }
        while let Some(id) = self.loop_around(function, block)
            && !varies(function, expr, id)
            && let Some(preheader) = function.cfg.preheader(id)
        {
            block = preheader;
        }
        // The block may have been split since.
        let is_here = |value: &&Value| function.dfg.block_of(**value).is_none_or(|home| home == block);
        if let Some(&value) = self.emitted.get(&(expr, block)).filter(is_here) {
            return function.dfg.resolve(value);
        }
        let value = self.emit_new(function, block, expr);
        self.emitted.insert((expr, block), value);
        value
    }

    fn loop_around(&self, function: &Function, block: Block) -> Option<Loop> {
        self.hoists.then(|| function.cfg.loops().loop_of(block))?
    }

    fn emit_new(&mut self, function: &mut Function, block: Block, expr: Expr<'a>) -> Value {
        let ty = Type::int(expr.bits());
        match expr.kind() {
            Kind::Pointer(value) => function.dfg.resolve(value),
            Kind::Value(value) => {
                let value = function.dfg.resolve(value);
                Builder::at_end(&mut function.dfg, block).cast(CastOp::PtrToInt, value, ty)
            }
            Kind::Trip(header) => {
                let (zero, one) = (function.dfg.int(ty, 0), function.dfg.int(ty, 1));
                let counter = add_recurrence(function, header, zero, one).0;
                self.bind(expr, counter);
                counter
            }
            Kind::Resize(inner, signed) => {
                let inner = self.expand(function, block, inner);
                Builder::at_end(&mut function.dfg, block).resize(inner, expr.bits(), signed)
            }
            Kind::Binary(op, a, b) => {
                let power = b.as_constant().map(|b| zero_extend(b, expr.bits())).filter(|b| b.is_power_of_two());
                let (op, b) = match (op, power) {
                    (BinaryOp::UDiv, Some(power)) => (BinaryOp::LShr, b.constant(power.ilog2().into())),
                    (BinaryOp::URem, Some(_)) => (BinaryOp::And, b - 1),
                    _ => (op, b),
                };
                self.emit_binary(function, block, op, a, b)
            }
            Kind::Sum(..) | Kind::Product(_) => self
                .emit_rounded(function, block, expr)
                .or_else(|| self.emit_in_loop(function, block, expr))
                .unwrap_or_else(|| self.emit_polynomial(function, block, expr)),
        }
    }

    /// Rounds down with one mask: `x - x % 8` is `x & -8`.
    fn emit_rounded(&mut self, function: &mut Function, block: Block, expr: Expr<'a>) -> Option<Value> {
        let is_recurrence = |id| as_recurrence(function, expr, id).is_some();
        if !self.forgets_bases && self.loop_around(function, block).is_some_and(is_recurrence) {
            return None;
        }
        let (rounded, unit, rest) = expr.as_rounded()?;
        let base = expr.base().map(|base| function.dfg.ty(base));
        if base.is_some() && !self.forgets_bases {
            return None;
        }
        let value = self.expand(function, block, rounded);
        let mut builder = Builder::at_end(&mut function.dfg, block);
        let mut value = builder.binary_const(BinaryOp::And, value, -unit);
        if rest != 0 {
            value = builder.binary_const(BinaryOp::Add, value, rest);
        }
        Some(base.map_or(value, |ty| builder.cast(CastOp::IntToPtr, value, ty)))
    }

    /// Makes a recurrence from a phi, or else separates the terms that are recurrences or invariant from the rest.
    fn emit_in_loop(&mut self, function: &mut Function, block: Block, expr: Expr<'a>) -> Option<Value> {
        let id = self.loop_around(function, block).filter(|&id| function.cfg.preheader(id).is_some())?;
        let Some((_, step)) = as_recurrence(function, expr, id) else {
            let moving = expr.filter_terms(|term| as_recurrence(function, term.product, id).is_none());
            let steady = expr - moving;
            return steady.as_constant().is_none().then(|| self.emit_addition(function, block, steady, moving));
        };
        // An address that is read as a number needs no counter beside its pointer.
        let as_pointer = |term: Term<'a>| match term.product.kind() {
            Kind::Value(value) if term.coefficient == 1 && expr.base().is_none() && function.dfg.ty(value).is_ptr() => {
                Some(expr - term.product + expr.arena().opaque(value, function.dfg.ty(value)))
            }
            _ => None,
        };
        if let Some(address) = expr.terms().find_map(as_pointer) {
            let pointer = self.emit(function, block, address);
            return Some(Builder::at_end(&mut function.dfg, block).cast(
                CastOp::PtrToInt,
                pointer,
                Type::int(expr.bits()),
            ));
        }
        let family = (function.cfg.loops().header(id), expr.base(), step);
        let Some((relative, distance, _)) = self.nearest_relative(family, expr) else {
            return self.emit_phi(function, id, expr);
        };
        if distance.as_constant().is_some() {
            return Some(self.emit_addition(function, block, relative, distance));
        }
        if distance.offset() != 0 {
            return Some(self.emit_addition(
                function,
                block,
                expr - distance.offset(),
                expr.constant(distance.offset()),
            ));
        }
        self.units.insert(scaled_unit(distance).0);
        let value = self.emit_addition(function, block, relative, distance);
        self.add_relative(family, expr);
        Some(value)
    }

    /// The relative that is cheapest to start from, its distance, and whether that needs no further register.
    /// An integer has only relatives at a constant distance.
    fn nearest_relative(&self, family: Family<'a>, expr: Expr<'a>) -> Option<(Expr<'a>, Expr<'a>, bool)> {
        let earlier = self.relatives.get(&family)?.iter().take_while(|&&relative| relative != expr);
        let priced = earlier.map(|&relative| {
            let distance = expr - relative;
            let unit = scaled_unit(distance).0;
            let is_at_hand = matches!(unit.kind(), Kind::Value(_)) || self.units.contains(&unit);
            let cost = 1 + u32::from(distance.offset() != 0) + 2 * u32::from(!is_at_hand);
            (if distance.as_constant().is_some() { 0 } else { cost }, relative, distance)
        });
        let (cost, relative, distance) = priced.min_by_key(|priced| priced.0)?;
        (expr.base().is_some() || cost == 0).then_some((relative, distance, cost <= 1))
    }

    /// A phi needs a register of its own anyway, so adding to a neighbour's start costs no more than copying a
    /// value that would have to stay alive across the loops around.
    fn emit_start(&mut self, function: &mut Function, preheader: Block, start: Expr<'a>) -> Value {
        let family = (preheader, start.base(), start.constant(0));
        let value = match self.nearest_relative(family, start).filter(|nearest| nearest.2 && start.base().is_some()) {
            Some((relative, distance, _)) => self.emit_addition(function, preheader, relative, distance),
            None => self.emit(function, preheader, start),
        };
        self.starts.insert((start, preheader), value);
        self.add_relative(family, start);
        value
    }

    fn emit_phi(&mut self, function: &mut Function, id: Loop, expr: Expr<'a>) -> Option<Value> {
        let (header, preheader) = (function.cfg.loops().header(id), function.cfg.preheader(id)?);
        let (start, step) = as_recurrence(function, expr, id)?;
        let (start_value, step_value) =
            (self.emit_start(function, preheader, start), self.expand(function, preheader, step));
        let phi = add_recurrence(function, header, start_value, step_value).0;
        self.bind(expr, phi);
        self.add_relative((header, expr.base(), step), expr);
        Some(phi)
    }

    fn add_relative(&mut self, family: Family<'a>, expr: Expr<'a>) {
        let relatives = self.relatives.entry(family).or_default();
        if relatives.len() < RELATIVE_LIMIT && !relatives.contains(&expr) {
            relatives.push(expr);
        }
    }

    fn emit_polynomial(&mut self, function: &mut Function, block: Block, expr: Expr<'a>) -> Value {
        let terms: SmallVec<[Term<'a>; 8]> = expr.terms().collect();
        if expr.offset() != 0 {
            return match terms.iter().all(|term| term.coefficient < 0) {
                true => self.emit_binary(
                    function,
                    block,
                    BinaryOp::Sub,
                    expr.constant(expr.offset()),
                    -expr.without_offset(),
                ),
                false => self.emit_addition(function, block, expr.without_offset(), expr.constant(expr.offset())),
            };
        }
        if let Some(base) = expr.base() {
            let base = expr.arena().opaque(base, function.dfg.ty(base));
            return self.emit_addition(function, block, base, (expr - base).as_integer());
        }
        let twos = terms.iter().map(|term| term.coefficient.trailing_zeros()).min().unwrap_or(0);
        match terms[..] {
            [Term { coefficient: 1, product }] => {
                let mut atoms = product.factors();
                let last = atoms.next().unwrap_or(product);
                let rest = atoms.fold(expr.constant(1), |rest, atom| rest * atom);
                self.emit_binary(function, block, BinaryOp::Mul, rest, last)
            }
            [Term { coefficient: -1, product }] => {
                self.emit_binary(function, block, BinaryOp::Sub, expr.constant(0), product)
            }
            [Term { coefficient, product }] if coefficient >> twos != 1 => {
                self.emit_binary(function, block, BinaryOp::Mul, product, expr.constant(coefficient))
            }
            _ if twos > 0 => {
                self.emit_binary(function, block, BinaryOp::Shl, shifted_down(expr, twos), expr.constant(twos.into()))
            }
            _ => {
                let last = terms.iter().rev().min_by_key(|term| term.coefficient > 0).unwrap_or(&terms[0]);
                let part = last.product * last.coefficient;
                match last.coefficient < 0 {
                    true => self.emit_binary(function, block, BinaryOp::Sub, expr - part, -part),
                    false => self.emit_binary(function, block, BinaryOp::Add, expr - part, part),
                }
            }
        }
    }

    fn emit_addition(&mut self, function: &mut Function, block: Block, a: Expr<'a>, b: Expr<'a>) -> Value {
        let (a, b) = if a.base().is_none() && b.base().is_some() { (b, a) } else { (a, b) };
        if a.base().is_none() && b.offset() == 0 && b.terms().all(|term| term.coefficient < 0) {
            return self.emit_binary(function, block, BinaryOp::Sub, a, -b);
        }
        if a.base().is_some() && b.offset() == 0 {
            let (unit, twos) = scaled_unit(b);
            let (base, index) = (self.emit(function, block, a), self.expand(function, block, unit));
            return Builder::at_end(&mut function.dfg, block).ptr_add(base, index, 1 << twos);
        }
        let (a, b) = (self.emit(function, block, a), self.expand(function, block, b));
        add(&mut Builder::at_end(&mut function.dfg, block), a, b)
    }

    fn emit_binary(&mut self, function: &mut Function, block: Block, op: BinaryOp, a: Expr<'a>, b: Expr<'a>) -> Value {
        let (a, b) = (self.expand(function, block, a), self.expand(function, block, b));
        Builder::at_end(&mut function.dfg, block).binary(op, a, b)
    }
}

impl Expr<'_> {
    /// The expression as `(x & -unit) + rest`, where `unit` is a power of two.
    pub fn as_rounded(self) -> Option<(Self, i64, i64)> {
        self.terms().filter(|term| term.coefficient == -1).find_map(|term| {
            let Kind::Binary(BinaryOp::URem, low, unit) = term.product.kind() else { return None };
            let unit = unit.as_constant().filter(|&unit| unit > 0 && unit.count_ones() == 1)?;
            let whole = self + term.product;
            let gap = whole.as_integer() - low;
            let is_multiple = gap.terms().all(|term| term.coefficient % unit == 0);
            is_multiple.then(|| (whole - gap.offset() % unit, unit, gap.offset() % unit))
        })
    }
}

fn shifted_down(expr: Expr, twos: u32) -> Expr {
    let terms = expr.terms().map(|term| Term { coefficient: term.coefficient >> twos, ..term });
    expr.arena().sum(0, terms.collect(), expr.bits())
}

/// The terms of an expression as `unit << twos`, with a shift that an address can hold.
fn scaled_unit(expr: Expr) -> (Expr, u32) {
    let twos = expr.terms().map(|term| term.coefficient.trailing_zeros()).min().unwrap_or(0).min(7);
    (shifted_down(expr, twos), twos)
}

fn as_recurrence<'a>(function: &Function, expr: Expr<'a>, id: Loop) -> Option<(Expr<'a>, Expr<'a>)> {
    let is_fixed = |(start, step): &(Expr, Expr)| !varies(function, *start, id) && !varies(function, *step, id);
    expr.split(function.cfg.loops().header(id)).filter(is_fixed)
}

fn varies(function: &Function, expr: Expr, id: Loop) -> bool {
    expr.any(&mut |part| part.home(&function.dfg).is_some_and(|home| function.cfg.loops().contains(id, home)))
}

fn add(builder: &mut Builder, a: Value, b: Value) -> Value {
    if builder.dfg.ty(a).is_ptr() { builder.ptr_add(a, b, 1) } else { builder.binary(BinaryOp::Add, a, b) }
}

/// Adds the phi `{start,+,step}` to a loop, and returns it with its next value, which stands at the end of the latch.
pub fn add_recurrence(function: &mut Function, header: Block, start: Value, step: Value) -> (Value, Value) {
    let Function { cfg, dfg, .. } = function;
    let phi = dfg.add_phi(header, dfg.ty(start), &[]);
    let mut next = phi;
    for &pred in cfg.preds(header) {
        let is_latch = cfg.dominators().dominates(header, pred);
        if is_latch {
            next = add(&mut Builder::at_end(dfg, pred), phi, step);
        }
        dfg[phi].args.push(if is_latch { next } else { start });
    }
    (phi, next)
}
