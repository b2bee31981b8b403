//! Hash-consed polynomials over wrapping integers.

use bumpalo::Bump;
use hexweave_mir::cfg::Block;
use hexweave_mir::ir::{BinaryOp, Value, sign_extend, zero_extend};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::cell::RefCell;
use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::ops::{Add, Mul, Neg, Sub};

/// Owns expressions. They outlive the analysis that made them, so a pass can edit a function and then expand them.
#[derive(Default)]
pub struct Arena<'a> {
    bump: Bump,
    table: RefCell<FxHashMap<(u32, Kind<'a>), Expr<'a>>>,
    /// The answers of [`Expr::split`], which every pass asks for many times.
    splits: RefCell<FxHashMap<(u32, Block), Option<Split<'a>>>>,
}

struct Node<'a> {
    arena: &'a Arena<'a>,
    id: u32,
    bits: u32,
    size: u32,
    /// A bit for each trip number in it, by its header's number modulo 64.
    trips: u64,
    kind: Kind<'a>,
}

/// An integer or address, modulo `2^bits`. Equal polynomials are one expression, so `==` is cheap, and
/// `+`, `-` and `*` work on expressions of one width and on `i64` constants.
#[derive(Clone, Copy)]
pub struct Expr<'a>(&'a Node<'a>);

/// A product or an atom, times a sign-extended constant other than 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Term<'a> {
    pub coefficient: i64,
    pub product: Expr<'a>,
}

/// All but sums and products are atoms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind<'a> {
    /// A constant plus sorted terms.
    Sum(i64, &'a [Term<'a>]),
    /// Two or more sorted atoms.
    Product(&'a [Expr<'a>]),
    /// How often the loop with this header has gone round since it was entered: 0 on its first trip.
    /// So the recurrence `{a,+,b}` is `a + b * Trip`.
    Trip(Block),
    /// An integer that the analysis does not see through, or an address read as an integer.
    Value(Value),
    /// The address that a pointer is based on.
    Pointer(Value),
    /// A truncation of an atom, or an extension, signed if the flag is set.
    Resize(Expr<'a>, bool),
    /// `UDiv`, `URem`, `SMin`, `SMax`, `UMin` or `UMax`. A divisor is never 0.
    Binary(BinaryOp, Expr<'a>, Expr<'a>),
}

type Split<'a> = (Expr<'a>, Expr<'a>);

pub type Terms<'a> = SmallVec<[Term<'a>; 8]>;

impl<'a> Arena<'a> {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn constant(&'a self, number: i64, bits: u32) -> Expr<'a> {
        self.intern(bits, Kind::Sum(sign_extend(number, bits), &[]))
    }

    pub fn trip(&'a self, header: Block, bits: u32) -> Expr<'a> {
        self.intern(bits, Kind::Trip(header))
    }

    /// A value, taken as it is.
    pub fn opaque(&'a self, value: Value, ty: hexweave_mir::ir::Type) -> Expr<'a> {
        self.intern(ty.bits(), if ty.is_ptr() { Kind::Pointer(value) } else { Kind::Value(value) })
    }

    /// The canonical form of a sum of terms in any order.
    pub fn sum(&'a self, constant: i64, mut terms: Terms<'a>, bits: u32) -> Expr<'a> {
        terms.sort_unstable_by_key(|term| term.product);
        terms.dedup_by(|later, kept| {
            let same = later.product == kept.product;
            if same {
                kept.coefficient = kept.coefficient.wrapping_add(later.coefficient);
            }
            same
        });
        terms.retain(|term| {
            term.coefficient = sign_extend(term.coefficient, bits);
            term.coefficient != 0
        });
        let constant = sign_extend(constant, bits);
        match terms[..] {
            [Term { coefficient: 1, product }] if constant == 0 => product,
            _ => self.intern(bits, Kind::Sum(constant, self.keep(&terms))),
        }
    }

    pub(super) fn keep<T: Copy>(&'a self, items: &[T]) -> &'a [T] {
        self.bump.alloc_slice_copy(items)
    }

    /// The product of atoms in any order.
    fn product(&'a self, mut atoms: SmallVec<[Expr<'a>; 4]>, bits: u32) -> Expr<'a> {
        atoms.sort_unstable();
        match atoms[..] {
            [] => self.constant(1, bits),
            [atom] => atom,
            _ => self.intern(bits, Kind::Product(self.keep(&atoms))),
        }
    }

    fn intern(&'a self, bits: u32, kind: Kind<'a>) -> Expr<'a> {
        let mut table = self.table.borrow_mut();
        let id = table.len() as u32;
        *table.entry((bits, kind)).or_insert_with(|| {
            let (mut size, mut trips) = (1u32, if let Kind::Trip(header) = kind { trip_bit(header) } else { 0 });
            kind.any_operand(&mut |operand| {
                size = size.saturating_add(operand.size());
                trips |= operand.0.trips;
                false
            });
            Expr(self.bump.alloc(Node { arena: self, id, bits, size, trips, kind }))
        })
    }
}

fn trip_bit(header: Block) -> u64 {
    1 << (header.as_u32() % 64)
}

impl<'a> Kind<'a> {
    fn any_operand(self, test: &mut dyn FnMut(Expr<'a>) -> bool) -> bool {
        match self {
            Kind::Sum(_, terms) => terms.iter().any(|term| test(term.product)),
            Kind::Product(atoms) => atoms.iter().any(|&atom| test(atom)),
            Kind::Resize(inner, _) => test(inner),
            Kind::Binary(_, a, b) => test(a) || test(b),
            Kind::Trip(_) | Kind::Value(_) | Kind::Pointer(_) => false,
        }
    }
}

impl<'a> Expr<'a> {
    pub fn kind(self) -> Kind<'a> {
        self.0.kind
    }

    /// A number that no other expression of the arena has.
    pub fn id(self) -> u32 {
        self.0.id
    }

    pub fn bits(self) -> u32 {
        self.0.bits
    }

    pub fn arena(self) -> &'a Arena<'a> {
        self.0.arena
    }

    /// How many nodes it has, written out as a tree.
    pub fn size(self) -> u32 {
        self.0.size
    }

    /// A constant of the same width.
    pub fn constant(self, number: i64) -> Self {
        self.arena().constant(number, self.bits())
    }

    pub fn as_constant(self) -> Option<i64> {
        if let Kind::Sum(constant, []) = self.kind() { Some(constant) } else { None }
    }

    /// The constant that stands beside [`Expr::terms`].
    pub fn offset(self) -> i64 {
        if let Kind::Sum(constant, _) = self.kind() { constant } else { 0 }
    }

    pub fn without_offset(self) -> Self {
        self - self.offset()
    }

    pub fn terms(self) -> impl Iterator<Item = Term<'a>> + Clone {
        let (terms, alone) = match self.kind() {
            Kind::Sum(_, terms) => (terms, None),
            _ => (&[][..], Some(Term { coefficient: 1, product: self })),
        };
        terms.iter().copied().chain(alone)
    }

    /// The atoms of a term's product.
    pub fn factors(self) -> impl Iterator<Item = Self> + Clone {
        let (atoms, alone) = if let Kind::Product(atoms) = self.kind() { (atoms, None) } else { (&[][..], Some(self)) };
        atoms.iter().copied().chain(alone)
    }

    /// The sum of the terms that pass a test, without the constant.
    pub fn filter_terms(self, keep: impl FnMut(&Term<'a>) -> bool) -> Self {
        self.arena().sum(0, self.terms().filter(keep).collect(), self.bits())
    }

    /// `self - other`, if that is a constant.
    pub fn distance_from(self, other: Self) -> Option<i64> {
        let same = self.bits() == other.bits() && self.terms().eq(other.terms());
        same.then(|| sign_extend(self.offset().wrapping_sub(other.offset()), self.bits()))
    }

    /// `self + other * factor`
    pub fn plus_multiple(self, other: Self, factor: i64) -> Self {
        debug_assert_eq!(self.bits(), other.bits());
        let offset = other.offset().wrapping_mul(factor);
        if other.as_constant().is_some() {
            return self + offset;
        }
        let mut terms: Terms = self.terms().collect();
        for term in other.terms() {
            terms.push(Term { coefficient: term.coefficient.wrapping_mul(factor), ..term });
        }
        self.arena().sum(self.offset().wrapping_add(offset), terms, self.bits())
    }

    /// The pointer that an address is based on.
    pub fn base(self) -> Option<Value> {
        self.terms().find_map(|term| match term.product.kind() {
            Kind::Pointer(base) if term.coefficient == 1 => Some(base),
            _ => None,
        })
    }

    /// The same number, based on no pointer. Use it on addresses before adding their difference to a third.
    pub fn as_integer(self) -> Self {
        if !self.any(&mut |part| matches!(part.kind(), Kind::Pointer(_))) {
            return self;
        }
        self.replace(&mut |atom| match atom.kind() {
            Kind::Pointer(value) => Some(self.arena().intern(atom.bits(), Kind::Value(value))),
            _ => None,
        })
    }

    /// Whether the expression, or any part of it, passes a test.
    pub fn any(self, test: &mut impl FnMut(Self) -> bool) -> bool {
        test(self) || self.kind().any_operand(&mut |operand| operand.any(test))
    }

    pub fn has_trip_of(self, header: Block) -> bool {
        self.0.trips & trip_bit(header) != 0
            && self.any(&mut |part| matches!(part.kind(), Kind::Trip(own) if own == header))
    }

    /// Rebuilds the expression with some of its atoms replaced.
    pub fn replace(self, with: &mut dyn FnMut(Self) -> Option<Self>) -> Self {
        match self.kind() {
            Kind::Sum(_, terms) => terms.iter().fold(self, |sum, term| match term.product.replace(with) {
                same if same == term.product => sum,
                new => sum + (new - term.product) * term.coefficient,
            }),
            Kind::Product(atoms) => atoms.iter().fold(self.constant(1), |product, atom| product * atom.replace(with)),
            kind => with(self).unwrap_or_else(|| match kind {
                Kind::Resize(inner, signed) => inner.replace(with).resize(self.bits(), signed),
                Kind::Binary(op, a, b) => a.replace(with).binary(op, b.replace(with)),
                _ => self,
            }),
        }
    }

    /// The value on one trip of a loop, counted from 0 by an unsigned number of any width.
    pub fn at_trip(self, header: Block, trip: Self) -> Self {
        self.replace(&mut |atom| (atom.kind() == Kind::Trip(header)).then(|| trip.resize(atom.bits(), false)))
    }

    /// Splits into `start + step * Trip(header)`, where neither names that trip. They may still hold values that
    /// change in the loop; [`Scev::recurrence`](super::Scev::recurrence) rules that out.
    pub fn split(self, header: Block) -> Option<(Self, Self)> {
        *self.arena().splits.borrow_mut().entry((self.id(), header)).or_insert_with(|| self.split_anew(header))
    }

    fn split_anew(self, header: Block) -> Option<(Self, Self)> {
        let (mut start, mut step) = (Terms::new(), self.constant(0));
        for term in self.terms() {
            if !term.product.has_trip_of(header) {
                start.push(term);
                continue;
            }
            let mut atoms: SmallVec<[Self; 4]> = term.product.factors().collect();
            atoms.remove(atoms.iter().position(|atom| atom.kind() == Kind::Trip(header))?);
            if atoms.iter().any(|atom| atom.has_trip_of(header)) {
                return None;
            }
            step = step + self.arena().product(atoms, self.bits()) * term.coefficient;
        }
        Some((self.arena().sum(self.offset(), start, self.bits()), step))
    }

    /// Truncates or extends. [`Scev::extend`](super::Scev::extend) also moves an extension into a sum.
    pub fn resize(self, bits: u32, signed: bool) -> Self {
        let (arena, narrows) = (self.arena(), bits < self.bits());
        match self.kind() {
            _ if bits == self.bits() => self,
            Kind::Sum(number, []) => {
                arena.constant(if signed { number } else { zero_extend(number, self.bits()) as i64 }, bits)
            }
            Kind::Sum(..) | Kind::Product(_) if narrows => self.map_atoms(bits, |atom| atom.resize(bits, false)),
            Kind::Trip(header) if narrows => arena.trip(header, bits),
            Kind::Resize(inner, inner_signed) if narrows || (inner.bits() < self.bits() && inner_signed <= signed) => {
                inner.resize(bits, inner_signed)
            }
            _ => arena.intern(bits, Kind::Resize(self, signed && !narrows)),
        }
    }

    /// The same polynomial, at another width, over other atoms.
    pub(super) fn map_atoms(self, bits: u32, mut map: impl FnMut(Self) -> Self) -> Self {
        let arena = self.arena();
        self.terms().fold(arena.constant(self.offset(), bits), |sum, term| {
            sum + term.product.factors().fold(arena.constant(term.coefficient, bits), |all, atom| all * map(atom))
        })
    }

    /// Any operation of [`Arithmetic`](hexweave_mir::trip_count::Arithmetic). The second operand of `LShr` is a constant, that of `And` a
    /// constant mask of low bits, and a divisor is never 0.
    pub fn binary(self, op: BinaryOp, other: Self) -> Self {
        let (bits, constants) = (self.bits(), self.as_constant().zip(other.as_constant()));
        if let Some(number) = constants.and_then(|(a, b)| op.evaluate(a, b, bits)) {
            return self.constant(number);
        }
        match (op, other.as_constant().map(|number| zero_extend(number, bits))) {
            (BinaryOp::Add, _) => self + other,
            (BinaryOp::Sub, _) => self - other,
            (BinaryOp::Mul, _) => self * other,
            (BinaryOp::LShr, Some(amount)) => self.binary(BinaryOp::UDiv, self.constant(1 << amount)),
            (BinaryOp::And, Some(_)) if other.offset() == -1 => self,
            (BinaryOp::And, Some(_)) => self.binary(BinaryOp::URem, other + 1),
            (BinaryOp::UDiv, Some(1)) => self,
            (BinaryOp::URem, Some(divisor)) if divisor.is_power_of_two() => {
                let low = (divisor - 1) as i64;
                match self.filter_terms(|term| term.coefficient & low != 0) + (self.offset() & low) {
                    rest if rest.as_constant().is_some() => rest,
                    rest => self.arena().intern(bits, Kind::Binary(op, rest, other)),
                }
            }
            (BinaryOp::UDiv | BinaryOp::URem, _) => self.arena().intern(bits, Kind::Binary(op, self, other)),
            _ if self == other => self,
            _ => {
                let mut pair = [self, other];
                pair.sort_by_key(|&each| (each.as_constant().is_some(), each));
                self.arena().intern(bits, Kind::Binary(op, pair[0], pair[1]))
            }
        }
    }
}

impl<'a> Add for Expr<'a> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.plus_multiple(other, 1)
    }
}

impl<'a> Add<i64> for Expr<'a> {
    type Output = Self;

    fn add(self, number: i64) -> Self {
        if number == 0 {
            return self;
        }
        let offset = sign_extend(self.offset().wrapping_add(number), self.bits());
        match self.kind() {
            Kind::Sum(_, terms) if offset != 0 || terms.len() != 1 => {
                self.arena().intern(self.bits(), Kind::Sum(offset, terms))
            }
            _ => self.arena().sum(offset, self.terms().collect(), self.bits()),
        }
    }
}

impl<'a> Sub for Expr<'a> {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.plus_multiple(other, -1)
    }
}

impl<'a> Sub<i64> for Expr<'a> {
    type Output = Self;

    fn sub(self, number: i64) -> Self {
        self.add(number.wrapping_neg())
    }
}

impl<'a> Neg for Expr<'a> {
    type Output = Self;

    fn neg(self) -> Self {
        self * -1
    }
}

impl<'a> Mul<i64> for Expr<'a> {
    type Output = Self;

    fn mul(self, number: i64) -> Self {
        if number == 1 {
            return self;
        }
        let terms = self.terms().map(|term| Term { coefficient: term.coefficient.wrapping_mul(number), ..term });
        self.arena().sum(self.offset().wrapping_mul(number), terms.collect(), self.bits())
    }
}

impl<'a> Mul for Expr<'a> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        debug_assert_eq!(self.bits(), other.bits());
        match (self.as_constant(), other.as_constant()) {
            (_, Some(number)) => return self * number,
            (Some(number), _) => return other * number,
            _ => {}
        }
        let (arena, bits) = (self.arena(), self.bits());
        let mut terms: Terms = (self * other.offset()).terms().chain((other * self.offset()).terms()).collect();
        for a in self.terms() {
            terms.extend(other.terms().map(|b| Term {
                coefficient: a.coefficient.wrapping_mul(b.coefficient),
                product: arena.product(a.product.factors().chain(b.product.factors()).collect(), bits),
            }));
        }
        arena.sum(self.offset().wrapping_mul(other.offset()), terms, bits)
    }
}

impl PartialEq for Expr<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.0.id == other.0.id
    }
}

impl Eq for Expr<'_> {}

impl PartialOrd for Expr<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The order of creation, which does not depend on addresses.
impl Ord for Expr<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.id.cmp(&other.0.id)
    }
}

impl Hash for Expr<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.id.hash(state);
    }
}

impl std::fmt::Debug for Expr<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.kind().fmt(out)
    }
}
