//! Works out where each stream lies against an alignment: for sure, or under a guess that one test confirms.
//!
//! The guess is that pointers, row lengths and the other symbols of an address are multiples of the alignment, and
//! that its constant says the rest. The test holds no trip number, so it is invariant in the whole nest.

use super::body::Body;
use crate::analysis::scev::{Expr, Kind, Term, Terms};
use hexweave_mir::lanes::{LaneStride, Placement, StreamId};

pub struct Position<'a> {
    pub placement: Placement,
    /// Has the low bits of the first iteration's address, unless the placement is unknown.
    pub skew: Expr<'a>,
    /// The symbols that must be multiples of the alignment.
    pub multiples: Terms<'a>,
}

fn is_trip(atom: Expr) -> bool {
    matches!(atom.kind(), Kind::Trip(_))
}

/// Where a stream is when a trip has this many `lanes`.
pub fn position<'a>(
    body: &Body<'a>,
    id: StreamId,
    lanes: u32,
    alignment: u32,
    may_guess: bool,
) -> Option<Position<'a>> {
    let address = body.addresses[id].filter(|_| alignment > 1)?.as_integer();
    let is_multiple = |number: i64| number % i64::from(alignment) == 0;
    let (start, stride) = address.split(body.header)?;
    let advance = match body.kernel.streams[id].stride {
        LaneStride::Bytes(bytes) if !body.is_row => stride.constant(i64::from(bytes) * i64::from(lanes)),
        _ => stride,
    };
    let moving = start + advance * address.arena().trip(body.header, address.bits());

    let (mut multiples, mut kept, mut is_constant) = (Terms::new(), Terms::new(), true);
    for term in moving.terms().filter(|term| !is_multiple(term.coefficient)) {
        let symbol = term.product.factors().filter(|&atom| !is_trip(atom)).reduce(|a, b| a * b);
        let is_guessed = may_guess && symbol.is_some_and(|symbol| !symbol.any(&mut is_trip));
        match symbol {
            Some(symbol) if is_guessed && term.product.any(&mut is_trip) => {
                multiples.push(Term { product: symbol, ..term })
            }
            _ if body.blocks.iter().any(|&block| term.product.has_trip_of(block)) => return None,
            _ => {
                is_constant &= is_guessed;
                kept.push(term);
            }
        }
    }
    let skew = address.arena().sum(start.offset(), kept.clone(), address.bits());
    if !is_constant {
        return Some(Position { placement: Placement::Steady, skew, multiples });
    }
    multiples.extend(kept);
    Some(Position { placement: Placement::Past(start.offset().rem_euclid(alignment.into()) as u32), skew, multiples })
}

/// Adds a symbol to the list of tests, as a product and the alignment that it needs.
pub fn require<'a>(tests: &mut Vec<(Expr<'a>, u32)>, term: Term<'a>, alignment: u32) {
    let needed = alignment >> term.coefficient.trailing_zeros();
    match tests.iter_mut().find(|(product, _)| *product == term.product) {
        Some((_, own)) => *own = needed.max(*own),
        None => tests.push((term.product, needed)),
    }
}
