//! Arranges every packet, and makes every branch and loop setup reach its label.
//!
//! All start in their shortest form. One that falls short gives up its compound, then takes an extender. Where the
//! packet has no word for that, a loop setup moves into a packet of its own and a branch goes through a far jump.

use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::machine::Relocation;

use super::align;
use super::function::jump_to;
use super::listing::{BySymbol, Code, Item, Listing, Place};
use crate::isa::{Flags, Instruction, Kind, Reference};
use crate::packet::{FAR_BRANCH_BITS, MAX_WORDS, Packet};

/// After this many rounds, distances count several times over. No form grows by more, so the next round is the last.
const EXACT_ROUNDS: u32 = 6;
const WORST_GROWTH: i64 = 8;

/// The distance from the packet at `from` to where the instruction leads, if no linker is needed to know it.
pub(super) fn distance(instruction: &Instruction, from: Place, labels: &BySymbol<Option<Place>>) -> Option<i64> {
    let reference = instruction.reference?;
    let operand = usize::from(reference.operand);
    let relative = match reference.relocation {
        Relocation::Absolute => instruction.row().immediate(operand)?.pc_relative,
        relocation => relocation == Relocation::PcRelative,
    };
    let to = labels[reference.symbol].filter(|to| relative && to.section == from.section)?;
    Some(to.offset as i64 - from.offset as i64 + i64::from(instruction.values[operand]))
}

fn arrange(code: &mut Code, is_near: impl Fn(&Instruction) -> bool) -> Result<(), Diagnostic> {
    let compounded = code.packet.compounded(is_near);
    code.arranged = compounded.as_ref().unwrap_or(&code.packet).arrange().map_err(|violation| {
        Diagnostic::at(code.loc.offset, format!("the packet {} is illegal: {violation}", code.packet))
    })?;
    Ok(())
}

/// Extends the short branches whose targets only the linker knows, as far as there is room.
fn extend_if_unknown(packet: &mut Packet, is_unknown: impl Fn(&Instruction) -> bool) {
    for index in 0..packet.instructions.len() {
        let has_room = packet.plain_words() < MAX_WORDS;
        let branch = &mut packet.instructions[index];
        let field = branch.reference.and_then(|reference| branch.row().immediate(reference.operand.into()));
        let is_short = field.is_some_and(|field| field.extendable && field.bits < FAR_BRANCH_BITS);
        branch.extended |= is_short && has_room && is_unknown(branch);
    }
}

pub(super) fn run(listing: &mut Listing) -> Result<(), Diagnostic> {
    let (places, labels) = listing.lay_out();
    let labels = listing.fixed_labels(labels);
    for (item, &place) in listing.items.iter_mut().zip(&places) {
        if let Item::Code(code) = item {
            extend_if_unknown(&mut code.packet, |branch| distance(branch, place, &labels).is_none());
            arrange(code, |jump| distance(jump, place, &labels).is_some())?;
        }
    }
    settle(listing)?;
    if align::run(listing) { settle(listing) } else { Ok(()) }
}

fn settle(listing: &mut Listing) -> Result<(), Diagnostic> {
    let mut round = 0;
    while lengthen(listing, if round == EXACT_ROUNDS { WORST_GROWTH } else { 1 })? {
        round += 1;
    }
    Ok(())
}

/// Lengthens each packet that does not reach `margin` times as far as its label is. Returns whether there was one.
fn lengthen(listing: &mut Listing, margin: i64) -> Result<bool, Diagnostic> {
    let (places, labels) = listing.lay_out();
    let labels = listing.fixed_labels(labels);
    let falls_short = |instruction: &Instruction, place| {
        let operand = instruction.reference.map_or(0, |reference| reference.operand.into());
        let distance = distance(instruction, place, &labels).filter(|_| !instruction.extended);
        distance.is_some_and(|distance| !instruction.row().fits(operand, distance * margin))
    };
    let short_in = |item: &Item, place| match item {
        Item::Code(code) => code.arranged.instructions.iter().copied().find(|found| falls_short(found, place)),
        _ => None,
    };
    if listing.items.iter().zip(&places).all(|(item, &place)| short_in(item, place).is_none()) {
        return Ok(false);
    }
    for (item, &place) in std::mem::take(&mut listing.items).into_iter().zip(&places) {
        let (short, mut code) = match (short_in(&item, place), item) {
            (Some(short), Item::Code(code)) => (short, code),
            (_, item) => {
                listing.push(item);
                continue;
            }
        };
        let first = listing.items.len();
        match code.packet.instructions.iter().position(|whole| *whole == short && short.row().kind != Kind::Compound) {
            None => listing.push(Item::Code(code)),
            Some(index) if short.row().extendable.is_some() && code.packet.plain_words() < MAX_WORDS => {
                code.packet.instructions[index].extended = true;
                listing.push(Item::Code(code));
            }
            Some(index) if short.row().is(Flags::LOOP_SETUP) => {
                let setup = Instruction { extended: true, ..code.packet.instructions.remove(index) };
                listing.items.extend([Item::code(Packet::of(&[setup]), code.loc), Item::Code(code)]);
            }
            Some(index) if short.row().is(Flags::CHANGES_FLOW) => detour(listing, code, index),
            Some(_) => return Err(Diagnostic::at(code.loc.offset, format!("`{short}` cannot reach its label"))),
        }
        for item in &mut listing.items[first..] {
            if let Item::Code(code) = item {
                arrange(code, |_| false)?;
            }
        }
    }
    Ok(true)
}

/// Lists the packet with its branch at `index` leading to a far jump just after it.
fn detour(listing: &mut Listing, mut code: Code, index: usize) {
    let (near, onward, loc) = (listing.new_local(), listing.new_local(), code.loc);
    let is_alone = code.packet.branches().count() == 1;
    let falls_through = code.packet.branches().all(|branch| branch.row().is(Flags::CONDITIONAL | Flags::CALL));
    let branch = &mut code.packet.instructions[index];
    let Some(reference) = branch.reference else { return };
    let mut far = jump_to(reference.symbol);
    far.values[0] = std::mem::take(&mut branch.values[usize::from(reference.operand)]);
    let inverted = branch.row().inverted().filter(|_| is_alone && !branch.row().is(Flags::CALL));
    branch.opcode = inverted.unwrap_or(branch.opcode);
    branch.reference = Some(Reference { symbol: if inverted.is_some() { onward } else { near }, ..reference });
    listing.push(Item::Code(code));
    if falls_through && inverted.is_none() {
        listing.push(Item::code(Packet::of(&[jump_to(onward)]), loc));
    }
    listing.items.extend([Item::Label(near), Item::code(Packet::of(&[far]), loc), Item::Label(onward)]);
}
