//! Encodes a relaxed listing. What depends on other listings is left for the ELF writer.

use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::DebugLoc;
use hexweave_mir::machine::Relocation;
use object::elf;

use super::listing::{BySymbol, Code, Expression, Fact, FrameStep, Item, Listing, Place, Section};
use super::{relax, relocation};
use crate::isa::Symbol;

/// A packet of one `nop`.
pub const NOP: [u8; 4] = 0x7f00_c000_u32.to_le_bytes();

/// A listing's part of one section.
pub struct Piece {
    pub section: Section,
    pub align: u32,
    /// Empty in a section that takes no room in the file.
    pub bytes: Vec<u8>,
    pub size: u64,
}

pub enum Hole {
    Instruction { r_type: u32, symbol: Symbol, addend: i64, relocation: Relocation },
    Value(u8, Expression),
}

pub struct Assembled {
    pub pieces: Vec<Piece>,
    pub names: Vec<String>,
    pub labels: BySymbol<Option<Place>>,
    pub facts: Vec<(Symbol, Fact)>,
    pub holes: Vec<(Place, Hole)>,
    /// Where the source position changes.
    pub lines: Vec<(Place, DebugLoc)>,
    pub frame: Vec<(Place, FrameStep)>,
}

/// Fills `bytes` up to `length`, with `nop` packets if it is code.
pub fn pad(bytes: &mut Vec<u8>, length: usize, is_code: bool) {
    let filler = if is_code { NOP } else { [0; 4] };
    bytes.resize(bytes.len() + (length - bytes.len()) % filler.len(), 0);
    bytes.extend(filler.iter().cycle().take(length - bytes.len()));
}

pub fn run(mut listing: Listing) -> Result<Assembled, Diagnostic> {
    let (places, labels) = listing.lay_out();
    let (fixed, mut defined) = (listing.fixed_labels(labels.clone()), listing.table(false));
    let piece = |section| Piece { section, align: 1, bytes: Vec::new(), size: 0 };
    let pieces = std::mem::take(&mut listing.sections).into_iter().map(piece).collect();
    let (facts, holes, lines, frame) = Default::default();
    let mut out = Assembled { pieces, names: listing.names, labels, facts, holes, lines, frame };
    for (item, place) in listing.items.into_iter().zip(places) {
        let end = place.offset + item.size_at(place.offset);
        match item {
            Item::Label(symbol @ Symbol::Named(index)) if std::mem::replace(&mut defined[symbol], true) => {
                return Err(defined_twice(&out.names[index as usize]));
            }
            Item::Fact(symbol, fact) => out.facts.push((symbol, fact)),
            Item::Frame(step) => out.frame.push((place, step)),
            Item::Section(_) | Item::Label(_) | Item::Comment(_) | Item::HotLoop => {}
            item => out.place(item, place, end, &fixed)?,
        }
    }
    Ok(out)
}

pub fn defined_twice(name: &str) -> Diagnostic {
    Diagnostic::new(format!("the symbol `{name}` is defined twice"))
}

impl Assembled {
    fn place(&mut self, item: Item, place: Place, end: u64, fixed: &BySymbol<Option<Place>>) -> Result<(), Diagnostic> {
        let piece = &mut self.pieces[place.section];
        if end > u32::MAX.into() {
            return Err(Diagnostic::new(format!("the section `{}` does not fit in 4 GiB", piece.section.name)));
        }
        piece.size = end;
        if let Item::Align(align) = item {
            piece.align = piece.align.max(align);
        }
        if piece.section.kind == elf::SHT_NOBITS {
            let message = || format!("the section `{}` can hold only zeros", piece.section.name);
            return if matches!(item, Item::Align(_) | Item::Zeros(_)) {
                Ok(())
            } else {
                Err(Diagnostic::new(message()))
            };
        }
        match item {
            Item::Code(code) => return self.encode(code, place, fixed),
            Item::Bytes(bytes) => piece.bytes.extend(bytes),
            Item::Align(_) => pad(&mut piece.bytes, end as usize, piece.section.is_code()),
            Item::Value(size, value) => self.holes.push((place, Hole::Value(size, value))),
            _ => {}
        }
        piece.bytes.resize(end as usize, 0);
        Ok(())
    }

    fn encode(&mut self, mut code: Code, place: Place, fixed: &BySymbol<Option<Place>>) -> Result<(), Diagnostic> {
        let mut word = 0;
        for instruction in &mut code.arranged.instructions {
            word += 1 + u64::from(instruction.extended);
            let Some(reference) = instruction.reference else { continue };
            let operand = usize::from(reference.operand);
            if let Some(distance) = relax::distance(instruction, place, fixed) {
                instruction.values[operand] = distance as i32;
                continue;
            }
            let choice = relocation::choose(instruction)
                .ok_or_else(|| Diagnostic::at(code.loc.offset, format!("`{instruction}` cannot take this symbol")))?;
            let offset = i64::from(std::mem::take(&mut instruction.values[operand]));
            let extender = choice.extender.map(|r_type| (r_type, 4 * (word - 2)));
            for (r_type, within) in extender.into_iter().chain([(choice.word, 4 * (word - 1))]) {
                let addend = offset + if choice.pc_relative { within as i64 } else { 0 };
                let hole =
                    Hole::Instruction { r_type, symbol: reference.symbol, addend, relocation: reference.relocation };
                self.holes.push((Place { offset: place.offset + within, ..place }, hole));
            }
        }
        if code.loc.debug.0 != 0 && self.lines.last().is_none_or(|last| last.1 != code.loc.debug) {
            self.lines.push((place, code.loc.debug));
        }
        let piece = &mut self.pieces[place.section];
        piece.align = piece.align.max(4);
        code.arranged.encode(&mut piece.bytes);
        Ok(())
    }
}
