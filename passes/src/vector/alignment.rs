//! Guesses where each stream lies, so that one test before the loop can confirm it.
//!
//! The guess is that pointers, row lengths and the other symbols of an address are multiples of the alignment, and
//! that its constant says the rest. The test holds no trip number, so it is invariant in the whole nest.

use crate::analysis::scev::{Expr, Kind};
use hexweave_mir::cfg::Block;

pub struct Guess<'a> {
    /// How far past a multiple the first iteration's address is.
    pub past: u32,
    /// The expressions that must be multiples.
    pub multiples: Vec<Expr<'a>>,
}

/// `None` if another loop moves the address by a constant that is no multiple of `alignment`. With
/// `tests_stride`, the loop's own stride must be a multiple too.
pub fn guess<'a>(address: Expr<'a>, header: Block, alignment: u32, tests_stride: bool) -> Option<Guess<'a>> {
    let address = address.as_integer();
    let (start, stride) = address.split(header)?;
    let mut multiples = Vec::new();
    let mut pending = vec![start.without_offset()];
    pending.extend(tests_stride.then_some(stride));
    while let Some(expr) = pending.pop() {
        let is_multiple = |number: i64| number % i64::from(alignment) == 0;
        if !is_multiple(expr.offset()) {
            return None;
        }
        let rest = expr.filter_terms(|term| !is_multiple(term.coefficient));
        let mut moving = None;
        rest.any(&mut |atom| {
            moving = if let Kind::Trip(header) = atom.kind() { Some(header) } else { None };
            moving.is_some()
        });
        match moving {
            Some(header) => pending.extend(<[Expr; 2]>::from(rest.split(header)?)),
            None => multiples.extend(rest.as_constant().is_none().then_some(rest)),
        }
    }
    Some(Guess { past: start.offset().rem_euclid(alignment.into()) as u32, multiples })
}
