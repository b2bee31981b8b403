//! Scalar evolution: each integer and address as a polynomial in loop trip numbers and opaque values.
//!
//! ```text
//! let arena = Arena::new();
//! let mut scev = Scev::new(function, &arena);
//! let address = scev.of(pointer);                        // x + 2 * Trip(outer) + 2 * Trip(inner)
//! let Recurrence { start, step } = scev.recurrence(address, inner)?;
//! let trips = scev.count(inner).exact? + 1;
//! Expander::new().expand(function, preheader, trips);    // the analysis has ended, its expressions have not
//! ```
//!
//! Everything is found on demand. The analysis borrows its function, so it cannot go stale.

mod bounds;
mod counts;
mod expand;
mod expr;
mod print;
mod simulate;
mod summary;

pub use bounds::{Guards, conjuncts};
pub use counts::{Exit, LoopCount};
pub use expand::{Expander, add_recurrence};
pub use expr::{Arena, Expr, Kind, Term, Terms};
pub use print::{Printer, predicate_sign};
pub use summary::{LoopSummary, summarize};

use hexweave_mir::cfg::{Block, Loop, LoopForest};
use hexweave_mir::ir::{BinaryOp, CastOp, Dfg, Flags, Function, Op, Scalar, Type, Value, zero_extend};
use hexweave_mir::range::Ranges;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

/// A larger expression is left opaque.
const SIZE_LIMIT: u32 = 64;
/// How many phis and trip counts may wait for one another.
const NESTING_LIMIT: u32 = 48;
/// How far wrap flags are followed through operands.
const FLAG_DEPTH: u32 = 8;

/// `{start,+,step}`: both are invariant in the loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Recurrence<'a> {
    pub start: Expr<'a>,
    pub step: Expr<'a>,
}

#[derive(Clone, Copy)]
enum Answer {
    Value(Value),
    Count(Loop),
}

pub struct Scev<'a, 'f> {
    pub function: &'f Function,
    pub arena: &'a Arena<'a>,
    dfg: &'f Dfg,
    loops: &'f LoopForest,
    values: FxHashMap<Value, Expr<'a>>,
    counts: FxHashMap<Loop, LoopCount<'a>>,
    ranges: Ranges,
    /// What was found while some phi stood for itself.
    tentative: Vec<Answer>,
    /// The phis whose inputs are being read.
    reading: Vec<Value>,
    nesting: u32,
}

/// Whether values of a type have expressions.
pub fn is_analyzable(ty: Type) -> bool {
    matches!(ty, Type::Scalar(Scalar::Int(..=64) | Scalar::Ptr(_)))
}

impl<'a, 'f> Scev<'a, 'f> {
    pub fn new(function: &'f Function, arena: &'a Arena<'a>) -> Self {
        Self {
            function,
            arena,
            dfg: &function.dfg,
            loops: function.cfg.loops(),
            values: FxHashMap::default(),
            counts: FxHashMap::default(),
            ranges: Ranges::default(),
            tentative: Vec::new(),
            reading: Vec::new(),
            nesting: 0,
        }
    }

    /// Takes a value to equal an expression. Call it before any query that depends on the value.
    pub fn assume(&mut self, value: Value, expr: Expr<'a>) {
        self.values.insert(value, expr);
    }

    /// The expression of a value where it is defined. One that [`is_analyzable`] refuses is opaque.
    pub fn of(&mut self, value: Value) -> Expr<'a> {
        let mut pending: SmallVec<[Value; 16]> = smallvec![value];
        loop {
            let next = pending[pending.len() - 1];
            if let Some(&expr) = self.values.get(&next) {
                if pending.len() == 1 {
                    return expr;
                }
                pending.pop();
            } else if let Some(&operand) = self.operands(next).iter().find(|arg| !self.values.contains_key(arg)) {
                pending.push(operand);
            } else {
                let expr =
                    self.build(next).filter(|expr| expr.size() <= SIZE_LIMIT).unwrap_or_else(|| self.opaque(next));
                self.values.insert(next, expr);
                self.note(Answer::Value(next));
            }
        }
    }

    /// The expression of a value as a use in `block` sees it: loops that have ended are at their last trip.
    pub fn at(&mut self, value: Value, block: Block) -> Expr<'a> {
        let mut expr = self.of(value);
        let (loops, home) = (self.loops, self.dfg.block_of(value).and_then(|home| self.loops.loop_of(home)));
        for ended in home.into_iter().flat_map(|id| loops.ancestors(id)).take_while(|&id| !loops.contains(id, block)) {
            if expr.has_trip_of(loops.header(ended)) {
                match self.count(ended).exact.map(|last| expr.at_trip(loops.header(ended), last)) {
                    Some(last) if last.size() <= SIZE_LIMIT => expr = last,
                    _ => return self.opaque(value),
                }
            }
        }
        expr
    }

    /// The address of a load or store.
    pub fn address(&mut self, access: Value) -> Expr<'a> {
        self.operand(access, 0)
    }

    /// The expression of an argument, as its instruction sees it.
    pub fn operand(&mut self, user: Value, index: usize) -> Expr<'a> {
        let inst = &self.dfg[user];
        self.at(inst.args[index], inst.block.expand().unwrap_or(self.function.cfg.entry()))
    }

    pub fn opaque(&self, value: Value) -> Expr<'a> {
        self.arena.opaque(value, self.dfg.ty(value))
    }

    pub fn is_invariant(&self, expr: Expr<'a>, id: Loop) -> bool {
        !expr.any(&mut |part| part.home(self.dfg).is_some_and(|home| self.loops.contains(id, home)))
    }

    /// The expression as a recurrence of a loop. An invariant has the step 0.
    pub fn recurrence(&self, expr: Expr<'a>, id: Loop) -> Option<Recurrence<'a>> {
        let (start, step) = expr.split(self.loops.header(id))?;
        (self.is_invariant(start, id) && self.is_invariant(step, id)).then_some(Recurrence { start, step })
    }

    /// Whether the program promises that a recurrence of a loop never wraps, or else is poison. An address never
    /// wraps as an unsigned number; an unsigned integer only counts up.
    pub fn never_wraps(&self, value: Value, id: Loop, signed: bool) -> bool {
        self.follows_flags(value, id, signed, None, FLAG_DEPTH)
    }

    fn follows_flags(&self, value: Value, id: Loop, signed: bool, phi: Option<Value>, depth: u32) -> bool {
        let inst = &self.dfg[value];
        if Some(value) == phi || inst.block.expand().is_none_or(|block| !self.loops.contains(id, block)) {
            return true;
        }
        let follow = |arg, signed, phi| depth > 0 && self.follows_flags(arg, id, signed, phi, depth - 1);
        match inst.op {
            Op::Phi => self.header_inputs(value).is_some_and(|(_, _, next)| follow(next, signed, Some(value))),
            Op::Binary(BinaryOp::Sub) if !signed => false,
            Op::Binary(_) => self.is_exact(value, signed) && inst.args.iter().all(|&arg| follow(arg, signed, phi)),
            Op::PtrAdd(_) => {
                let (base, index) = (inst.args[0], inst.args[1]);
                !signed && inst.flags.contains(Flags::INBOUNDS) && follow(base, false, phi) && follow(index, true, phi)
            }
            Op::Cast(CastOp::SExt) => signed && follow(inst.args[0], true, phi),
            Op::Cast(CastOp::ZExt) => follow(inst.args[0], false, phi),
            _ => false,
        }
    }

    /// Whether a binary instruction promises that its result equals that on unbounded integers.
    fn is_exact(&self, value: Value, signed: bool) -> bool {
        let inst = &self.dfg[value];
        match inst.op {
            Op::Binary(BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul | BinaryOp::Shl) => {
                inst.flags.contains(if signed { Flags::NSW } else { Flags::NUW })
            }
            Op::Binary(BinaryOp::Or) => inst.flags.contains(Flags::DISJOINT),
            _ => false,
        }
    }

    /// For a phi of a loop's header: the loop, the value on entry, and the value on the back edges.
    pub fn header_inputs(&self, phi: Value) -> Option<(Loop, Value, Value)> {
        let header = self.dfg.block_of(phi).filter(|_| self.dfg[phi].op == Op::Phi)?;
        let id = self.loops.loop_with_header(header)?;
        let mut inputs = [None, None];
        for (&pred, &arg) in self.function.cfg.preds(header).iter().zip(&self.dfg[phi].args) {
            if *inputs[usize::from(self.loops.contains(id, pred))].get_or_insert(arg) != arg {
                return None;
            }
        }
        Some((id, inputs[0]?, inputs[1]?))
    }

    fn note(&mut self, answer: Answer) {
        if self.nesting > 0 {
            self.tentative.push(answer);
        }
    }

    /// The arguments that [`Scev::build`] reads, found first so that long chains need no recursion.
    fn operands(&self, value: Value) -> &'f [Value] {
        use BinaryOp::*;
        let inst = &self.dfg[value];
        let is_read = match inst.op {
            Op::Binary(Add | Sub | Mul | SMin | SMax | UMin | UMax) | Op::PtrAdd(_) => true,
            Op::Binary(Or) if inst.flags.contains(Flags::DISJOINT) => true,
            Op::Binary(Shl | LShr | UDiv | URem | And | Xor) => self.dfg.as_const(inst.args[1]).is_some(),
            Op::Cast(CastOp::Trunc | CastOp::SExt | CastOp::ZExt | CastOp::PtrToInt) => {
                is_analyzable(self.dfg.ty(inst.args[0]))
            }
            _ => false,
        };
        if is_read && is_analyzable(inst.ty) { &inst.args } else { &[] }
    }

    fn build(&mut self, value: Value) -> Option<Expr<'a>> {
        let inst = &self.dfg[value];
        let bits = inst.ty.bits();
        match inst.op {
            _ if !is_analyzable(inst.ty) => None,
            Op::Const(number) if inst.ty.is_int() => Some(self.arena.constant(number, bits)),
            Op::Phi if self.nesting < NESTING_LIMIT => self.build_phi(value),
            _ if self.operands(value).is_empty() => None,
            Op::PtrAdd(scale) => {
                Some(self.operand(value, 0).plus_multiple(self.operand(value, 1).resize(bits, true), scale.into()))
            }
            Op::Cast(CastOp::PtrToInt | CastOp::Trunc) => Some(self.operand(value, 0).as_integer().resize(bits, false)),
            Op::Cast(op) => {
                let signed = op == CastOp::SExt || inst.flags.contains(Flags::NON_NEGATIVE);
                Some(self.extend_value(inst.args[0], inst.block.expand()?, bits, signed, FLAG_DEPTH))
            }
            Op::Binary(op) => {
                let (a, b) = (self.operand(value, 0), self.operand(value, 1));
                Self::build_binary(op, a, b)
            }
            _ => None,
        }
    }

    fn build_binary(op: BinaryOp, a: Expr<'a>, b: Expr<'a>) -> Option<Expr<'a>> {
        let number = zero_extend(b.offset(), a.bits());
        match op {
            BinaryOp::Or => Some(a + b),
            BinaryOp::Xor => (b.offset() == -1).then(|| -a - 1),
            BinaryOp::Mul if a.size() * b.size() > 4 * SIZE_LIMIT => None,
            BinaryOp::Shl | BinaryOp::LShr if number >= a.bits().into() => None,
            BinaryOp::Shl => Some(a * (1i64 << number)),
            BinaryOp::UDiv | BinaryOp::URem | BinaryOp::And if number == 0 => None,
            BinaryOp::And => {
                let (unit, run) = (1i64 << number.trailing_zeros(), number >> number.trailing_zeros());
                let is_run = run & run.wrapping_add(1) == 0;
                // A mask that keeps the sign, or all but the sign, rounds down to a multiple of its lowest bit.
                let kept = is_run.then(|| a.binary(BinaryOp::And, b + unit.wrapping_sub(1)))?;
                Some(kept.binary(BinaryOp::UDiv, a.constant(unit)) * unit)
            }
            _ => Some(a.binary(op, b)),
        }
    }

    /// The phi stands for itself while its inputs are read. What was built on that is dropped if it proves better.
    fn build_phi(&mut self, phi: Value) -> Option<Expr<'a>> {
        let (itself, mark) = (self.opaque(phi), self.tentative.len());
        // A phi that only joins paths may lie on the cycle of a header's phi, which must be able to see through it.
        let is_join = self.header_inputs(phi).is_none() && !self.reading.contains(&phi);
        if !is_join {
            self.values.insert(phi, itself);
        }
        self.reading.push(phi);
        self.nesting += 1;
        let found = self.read_phi(phi, itself);
        self.reading.pop();
        self.nesting -= 1;
        if found.is_some() {
            let names_phi = |expr: &Expr<'a>| {
                expr.any(&mut |part| matches!(part.kind(), Kind::Value(value) | Kind::Pointer(value) if value == phi))
            };
            for &answer in &self.tentative[mark..] {
                match answer {
                    Answer::Value(value) if self.values.get(&value).is_some_and(names_phi) => {
                        self.values.remove(&value);
                    }
                    Answer::Count(id)
                        if self.counts.get(&id).is_some_and(|count| count.exact.as_ref().is_none_or(names_phi)) =>
                    {
                        self.counts.remove(&id);
                    }
                    _ => {}
                }
            }
        }
        if self.nesting == 0 {
            self.tentative.clear();
        }
        found
    }

    fn read_phi(&mut self, phi: Value, itself: Expr<'a>) -> Option<Expr<'a>> {
        let block = self.dfg.block_of(phi)?;
        if self.loops.loop_with_header(block).is_none() {
            let (&first, others) = self.dfg[phi].args.split_first()?;
            let first = self.at(first, block);
            return (others.len() < 4 && others.iter().all(|&arg| self.at(arg, block) == first)).then_some(first);
        }
        let (id, start, next) = self.header_inputs(phi)?;
        let (next, trip) = (self.at(next, block), self.arena.trip(block, itself.bits()));
        let step = next - itself;
        if self.is_invariant(step, id) {
            return Some(self.at(start, block) + step * trip);
        }
        // A phi that trails a recurrence by one trip is one too, if it starts where that would have.
        let ahead = self.recurrence(next, id)?;
        (ahead.start - ahead.step == self.at(start, block)).then(|| next - ahead.step)
    }

    /// Extends a value, moving the extension inside the operations that promise not to wrap.
    fn extend_value(&mut self, value: Value, block: Block, bits: u32, signed: bool, depth: u32) -> Expr<'a> {
        let (dfg, narrow) = (self.dfg, self.at(value, block));
        let (inst, home) = (&dfg[value], dfg.block_of(value).and_then(|home| self.loops.loop_of(home)));
        if depth > 0 && home.is_none_or(|id| self.loops.contains(id, block)) && narrow != self.opaque(value) {
            if let (Op::Binary(op), true) = (inst.op, self.is_exact(value, signed)) {
                let a = self.extend_value(inst.args[0], block, bits, signed, depth / 2);
                let b = self.extend_value(inst.args[1], block, bits, signed, depth / 2);
                if let Some(wide) = Self::build_binary(op, a, b) {
                    return wide;
                }
            } else if let Some((id, start, next)) = self.header_inputs(value)
                && let Op::Binary(op @ (BinaryOp::Add | BinaryOp::Sub)) = dfg[next].op
                && let Some(own) = dfg[next].args.iter().position(|&arg| arg == value)
                && self.is_exact(next, signed)
                && (op == BinaryOp::Add || own == 0)
            {
                let header = self.loops.header(id);
                let start = self.extend_value(start, header, bits, signed, depth - 1);
                let step = self.extend_value(dfg[next].args[1 - own], header, bits, signed, depth - 1);
                if self.is_invariant(step, id) {
                    return start.binary(op, step * self.arena.trip(header, bits));
                }
            }
        }
        self.extend(narrow, bits, signed)
    }
}

impl Expr<'_> {
    /// The block that defines an opaque value or a trip number.
    pub fn home(self, dfg: &Dfg) -> Option<Block> {
        match self.kind() {
            Kind::Trip(header) => Some(header),
            Kind::Value(value) | Kind::Pointer(value) => dfg.block_of(dfg.resolve(value)),
            _ => None,
        }
    }
}
