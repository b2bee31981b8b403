//! Moves the first packet of a hot loop off a fetch boundary, which would cost a cycle on every trip.
//!
//! The padding is `nop`s in the spare slots of the packets before the loop, so it takes no time. Where those have
//! too little room, the loop stays where it is.

use super::listing::{Code, Item, Listing};
use crate::isa::{Instruction, Kind, op};
use crate::packet::Resources;

pub(super) const FETCH_BYTES: u32 = 16;
/// How many items before a loop are searched for room.
const SEARCHED_ITEMS: usize = 16;

/// The packet, one word longer.
fn padded(code: &Code) -> Option<Code> {
    let mut packet = code.packet.clone();
    packet.instructions.push(Instruction::new(op::A2_nop, &[]));
    let mut instructions = packet.instructions.iter();
    instructions.try_fold(Resources::default(), |used, next| used.with(next.opcode, next.extended)).ok()?;
    let had_compound = code.arranged.instructions.iter().any(|found| found.row().kind == Kind::Compound);
    let arranged = packet.compounded(|_| had_compound).as_ref().unwrap_or(&packet).arrange().ok()?;
    (arranged.words() == code.arranged.words() + 1).then_some(Code { packet, arranged, loc: code.loc })
}

/// Makes the end of `items` longer by exactly `words`, or leaves it as it is.
fn pad(items: &mut [Item], words: u64) -> bool {
    let (mut missing, mut changes) = (words, Vec::new());
    for (index, item) in items.iter().enumerate().rev().take(SEARCHED_ITEMS) {
        let mut code = match item {
            Item::Code(code) if !code.packet.ends_loop[0] => code.clone(),
            // An earlier loop and inline assembly, which ends with a change of section, stay as they are.
            Item::Code(_) | Item::HotLoop | Item::Section(_) => break,
            _ => continue,
        };
        while let Some(longer) = padded(&code).filter(|_| missing > 0) {
            (code, missing) = (longer, missing - 1);
        }
        changes.push((index, code));
        if missing == 0 {
            changes.into_iter().for_each(|(index, code)| items[index] = Item::Code(code));
            return true;
        }
    }
    false
}

/// Returns whether anything moved.
pub(super) fn run(listing: &mut Listing) -> bool {
    if !listing.items.iter().any(|item| matches!(item, Item::HotLoop)) {
        return false;
    }
    let (places, _) = listing.lay_out();
    let mut added = 0;
    for (index, place) in places.into_iter().enumerate() {
        let (before, after) = listing.items.split_at_mut(index);
        if let Item::HotLoop = after[0] {
            let room = u64::from(FETCH_BYTES) - (place.offset + added) % u64::from(FETCH_BYTES);
            let first = after.iter().find(|item| matches!(item, Item::Code(_)));
            if first.is_some_and(|first| first.size_at(0) > room) && pad(before, room / 4) {
                added += room;
            }
        }
    }
    added > 0
}
