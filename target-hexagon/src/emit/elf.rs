//! Joins assembled listings into a relocatable ELF file.

use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::{Module, Visibility};
use hexweave_mir::machine::Relocation;
use object::write::{self, Comdat, Object, SectionId, SymbolId, SymbolSection};
use object::{
    Architecture, BinaryFormat, ComdatKind, Endianness, FileFlags, RelocationFlags, SectionFlags, SectionKind,
    SymbolFlags, SymbolKind, SymbolScope, elf,
};
use rustc_hash::FxHashMap;

use super::assemble::{Assembled, Hole, Piece, defined_twice, pad};
use super::listing::{BySymbol, Expression, Fact, PRIVATE_PREFIX, Place};
use super::relocation::{R_HEX_32, R_HEX_32_PCREL, is_thread_local};
use crate::Hexagon;
use crate::isa::Symbol;

const SHT_HEXAGON_ATTRIBUTES: u32 = 0x7000_0003;

/// An expression over the symbols of the whole file.
#[derive(Clone, Copy, Default)]
struct Sum {
    plus: Option<usize>,
    minus: Option<usize>,
    offset: i64,
}

#[derive(Clone, Copy, Default)]
enum Definition {
    #[default]
    Elsewhere,
    At(Place),
    Number(i64),
    Equals(Sum),
    Common(u32),
}

#[derive(Default)]
struct Entry {
    /// Empty for a local label.
    name: String,
    definition: Definition,
    binding: u8,
    visibility: u8,
    kind: u8,
    size: Option<Sum>,
    /// A relocation or a group names it, so it must be in the symbol table.
    wanted: bool,
}

impl Entry {
    fn is_private(&self) -> bool {
        self.binding == elf::STB_LOCAL && (self.name.is_empty() || self.name.starts_with(PRIVATE_PREFIX))
    }
}

/// The holes of one listing, and the entries of its symbols.
struct Unfilled {
    holes: Vec<(Place, Hole)>,
    entries: BySymbol<usize>,
}

enum Target {
    Symbol(usize),
    Section(usize),
}

#[derive(Default)]
struct Linker {
    sections: Vec<Piece>,
    section_indices: FxHashMap<(String, Option<String>), usize>,
    entries: Vec<Entry>,
    entry_indices: FxHashMap<String, usize>,
    unfilled: Vec<Unfilled>,
    relocations: Vec<(Place, u32, Target, i64)>,
}

pub(super) fn write(listings: Vec<Assembled>, module: &Module, target: &Hexagon) -> Result<Vec<u8>, Diagnostic> {
    let mut linker = Linker::default();
    for listing in listings {
        linker.add(listing)?;
    }
    linker.resolve_aliases()?;
    for Unfilled { holes, entries } in std::mem::take(&mut linker.unfilled) {
        holes.into_iter().try_for_each(|(place, hole)| linker.fill(place, hole, &entries))?;
    }
    linker.write(module, target)
}

fn sum(value: Expression, entries: &BySymbol<usize>) -> Sum {
    let entry = |symbol: Option<Symbol>| symbol.map(|symbol| entries[symbol]);
    Sum { plus: entry(value.plus), minus: entry(value.minus), offset: value.offset }
}

impl Linker {
    /// Appends a piece to its section, and returns where it starts.
    fn append(&mut self, piece: Piece) -> Place {
        let next = self.sections.len();
        let key = (piece.section.name.clone(), piece.section.group.clone());
        let section = *self.section_indices.entry(key).or_insert(next);
        let Some(whole) = self.sections.get_mut(section) else {
            self.sections.push(piece);
            return Place { section, offset: 0 };
        };
        let offset = whole.size.next_multiple_of(piece.align.into());
        (whole.size, whole.align) = (offset + piece.size, whole.align.max(piece.align));
        whole.section.flags |= piece.section.flags;
        if whole.section.kind != elf::SHT_NOBITS {
            pad(&mut whole.bytes, offset as usize, whole.section.is_code());
            whole.bytes.extend(piece.bytes);
            whole.bytes.resize(whole.size as usize, 0);
        }
        Place { section, offset }
    }

    fn entry(&mut self, name: String) -> usize {
        let entries = &mut self.entries;
        *self.entry_indices.entry(name).or_insert_with_key(|name| {
            entries.push(Entry { name: name.clone(), ..Entry::default() });
            entries.len() - 1
        })
    }

    fn define(&mut self, entry: usize, definition: Definition) -> Result<(), Diagnostic> {
        let entry = &mut self.entries[entry];
        match std::mem::replace(&mut entry.definition, definition) {
            Definition::Elsewhere => Ok(()),
            // `.set` may give a symbol one value after another.
            Definition::Equals(_) if matches!(definition, Definition::Equals(_)) => Ok(()),
            _ => Err(defined_twice(&entry.name)),
        }
    }

    fn add(&mut self, listing: Assembled) -> Result<(), Diagnostic> {
        let starts: Vec<Place> = listing.pieces.into_iter().map(|piece| self.append(piece)).collect();
        let moved =
            |place: Place| Place { offset: starts[place.section].offset + place.offset, ..starts[place.section] };
        let first_local = self.entries.len();
        self.entries.resize_with(first_local + listing.labels.locals.len(), Entry::default);
        let locals = (first_local..self.entries.len()).collect();
        let entries = BySymbol { locals, named: listing.names.into_iter().map(|name| self.entry(name)).collect() };
        let places = listing.labels.locals.into_iter().chain(listing.labels.named);
        for (&entry, place) in entries.locals.iter().chain(&entries.named).zip(places) {
            if let Some(place) = place {
                self.define(entry, Definition::At(moved(place)))?;
            }
        }
        for (symbol, fact) in listing.facts {
            let entry = &mut self.entries[entries[symbol]];
            match fact {
                Fact::Global => entry.binding = entry.binding.max(elf::STB_GLOBAL),
                Fact::Weak => entry.binding = elf::STB_WEAK,
                Fact::Visibility(Visibility::Default) => entry.visibility = elf::STV_DEFAULT,
                Fact::Visibility(Visibility::Hidden) => entry.visibility = elf::STV_HIDDEN,
                Fact::Visibility(Visibility::Protected) => entry.visibility = elf::STV_PROTECTED,
                Fact::Kind(kind) => entry.kind = kind,
                Fact::Size(size) => entry.size = Some(sum(size, &entries)),
                Fact::Equals(value) => self.define(entries[symbol], Definition::Equals(sum(value, &entries)))?,
                Fact::Common { size, align } => {
                    entry.kind = elf::STT_OBJECT;
                    (entry.binding, entry.size) =
                        (elf::STB_GLOBAL, Some(Sum { offset: size as i64, ..Sum::default() }));
                    self.define(entries[symbol], Definition::Common(align))?;
                }
            }
        }
        let holes = listing.holes.into_iter().map(|(place, hole)| (moved(place), hole)).collect();
        self.unfilled.push(Unfilled { holes, entries });
        Ok(())
    }

    /// Takes out of a sum the symbols that are numbers, and a difference within one section.
    fn folded(&self, mut sum: Sum) -> Sum {
        let definition = |entry: Option<usize>| entry.map(|entry| self.entries[entry].definition);
        if let Some(Definition::Number(number)) = definition(sum.plus) {
            sum = Sum { plus: None, offset: sum.offset.wrapping_add(number), ..sum };
        }
        match (definition(sum.plus), definition(sum.minus)) {
            (_, Some(Definition::Number(number))) => {
                Sum { minus: None, offset: sum.offset.wrapping_sub(number), ..sum }
            }
            (Some(Definition::At(to)), Some(Definition::At(from))) if to.section == from.section => {
                Sum { offset: sum.offset.wrapping_add(to.offset as i64 - from.offset as i64), ..Sum::default() }
            }
            _ => sum,
        }
    }

    /// Gives each symbol that equals an expression its place or number.
    fn resolve_aliases(&mut self) -> Result<(), Diagnostic> {
        let mut waiting = Vec::new();
        for first in 0..self.entries.len() {
            waiting.push(first);
            while let Some(&index) = waiting.last() {
                let Definition::Equals(value) = self.entries[index].definition else {
                    waiting.pop();
                    continue;
                };
                let is_alias = |entry: &usize| matches!(self.entries[*entry].definition, Definition::Equals(_));
                let needed = value.plus.into_iter().chain(value.minus).find(is_alias);
                if let Some(needed) = needed.filter(|_| waiting.len() <= self.entries.len()) {
                    waiting.push(needed);
                    continue;
                }
                let value = self.folded(value);
                let base = value.plus.map(|base| &self.entries[base]);
                let (kind, size) = base.map_or((elf::STT_NOTYPE, None), |base| (base.kind, base.size));
                let definition = match (base.map(|base| base.definition), value.minus) {
                    (None, None) => Definition::Number(value.offset),
                    (Some(Definition::At(place)), None) => {
                        Definition::At(Place { offset: place.offset.wrapping_add_signed(value.offset), ..place })
                    }
                    _ => {
                        let name = &self.entries[index].name;
                        return Err(Diagnostic::new(format!("`{name}` does not stand for a place in this module")));
                    }
                };
                let entry = &mut self.entries[index];
                (entry.definition, entry.size) = (definition, entry.size.or(size));
                entry.kind = if entry.kind == elf::STT_NOTYPE { kind } else { entry.kind };
            }
        }
        Ok(())
    }

    /// Adds a relocation. One that needs only the address of a local symbol goes by its section.
    fn relocate(
        &mut self,
        place: Place,
        r_type: u32,
        index: usize,
        addend: i64,
        by_address: bool,
    ) -> Result<(), Diagnostic> {
        let entry = &mut self.entries[index];
        let (target, addend) = match entry.definition {
            Definition::At(at) if by_address && entry.binding == elf::STB_LOCAL => {
                (Target::Section(at.section), addend + at.offset as i64)
            }
            Definition::Elsewhere if entry.is_private() => {
                return Err(Diagnostic::new(format!("the label `{}` is not defined", entry.name)));
            }
            _ => {
                entry.wanted = true;
                (Target::Symbol(index), addend)
            }
        };
        self.relocations.push((place, r_type, target, addend));
        Ok(())
    }

    fn fill(&mut self, place: Place, hole: Hole, entries: &BySymbol<usize>) -> Result<(), Diagnostic> {
        let (size, value) = match hole {
            Hole::Value(size, value) => (usize::from(size), self.folded(sum(value, entries))),
            Hole::Instruction { r_type, symbol, addend, relocation } => {
                if is_thread_local(relocation) {
                    self.entries[entries[symbol]].kind = elf::STT_TLS;
                }
                let by_address = matches!(relocation, Relocation::Absolute | Relocation::PcRelative | Relocation::Plt);
                return self.relocate(place, r_type, entries[symbol], addend, by_address);
            }
        };
        match (value.plus, value.minus.map(|minus| self.entries[minus].definition), size) {
            (None, None, _) => {
                let bytes = &mut self.sections[place.section].bytes[place.offset as usize..][..size];
                bytes.copy_from_slice(&value.offset.to_le_bytes()[..size]);
                Ok(())
            }
            (Some(plus), None, 4) => self.relocate(place, R_HEX_32, plus, value.offset, true),
            (Some(plus), Some(Definition::At(from)), 4) if from.section == place.section => self.relocate(
                place,
                R_HEX_32_PCREL,
                plus,
                value.offset + place.offset as i64 - from.offset as i64,
                true,
            ),
            _ => {
                let section = &self.sections[place.section].section.name;
                Err(Diagnostic::new(format!("no relocation can compute the value at `{section}`+{}", place.offset)))
            }
        }
    }

    fn symbol(&self, entry: &Entry, sections: &[SectionId]) -> Option<write::Symbol> {
        let (section, value) = match entry.definition {
            Definition::At(place) => (SymbolSection::Section(sections[place.section]), place.offset),
            Definition::Number(number) => (SymbolSection::Absolute, (number as u32).into()),
            Definition::Common(align) => (SymbolSection::Common, align.into()),
            Definition::Elsewhere | Definition::Equals(_) => (SymbolSection::Undefined, 0),
        };
        let undefined = section == SymbolSection::Undefined;
        if !entry.wanted && (entry.is_private() || undefined && entry.binding != elf::STB_GLOBAL) {
            return None;
        }
        let binding = if undefined { entry.binding.max(elf::STB_GLOBAL) } else { entry.binding };
        Some(write::Symbol {
            name: entry.name.clone().into_bytes(),
            value,
            size: entry.size.map_or(0, |size| self.folded(size).offset as u32).into(),
            kind: SymbolKind::Label,
            scope: if binding == elf::STB_LOCAL { SymbolScope::Compilation } else { SymbolScope::Dynamic },
            weak: binding == elf::STB_WEAK,
            section,
            flags: SymbolFlags::Elf { st_info: binding << 4 | entry.kind, st_other: entry.visibility },
        })
    }

    fn write(mut self, module: &Module, target: &Hexagon) -> Result<Vec<u8>, Diagnostic> {
        let mut file = Object::new(BinaryFormat::Elf, Architecture::Hexagon, Endianness::Little);
        // The flags spell the version's decimal digits in hexadecimal.
        let e_flags = u32::from(target.version / 10 * 16 + target.version % 10);
        file.flags = FileFlags::Elf { os_abi: elf::ELFOSABI_NONE, abi_version: 0, e_flags };
        file.add_file_symbol(module.source_name.replace('\0', "").into_bytes());
        let (mut sections, mut groups) = (Vec::new(), std::collections::BTreeMap::<usize, Vec<SectionId>>::new());
        for piece in std::mem::take(&mut self.sections) {
            let section = piece.section;
            let is_zeros = section.kind == elf::SHT_NOBITS;
            let kind = if is_zeros { SectionKind::UninitializedData } else { SectionKind::Elf(section.kind) };
            let id = file.add_section(Vec::new(), section.name.into_bytes(), kind);
            let in_group = if section.group.is_some() { elf::SHF_GROUP } else { 0 };
            file.section_mut(id).flags = SectionFlags::Elf { sh_flags: (section.flags | in_group).into() };
            if is_zeros {
                file.append_section_bss(id, piece.size, piece.align.into());
            } else {
                file.set_section_data(id, piece.bytes, piece.align.into());
            }
            if let Some(group) = section.group {
                let signature = self.entry(group);
                self.entries[signature].wanted = true;
                groups.entry(signature).or_default().push(id);
            }
            sections.push(id);
        }
        let attributes =
            file.add_section(Vec::new(), ".hexagon.attributes".into(), SectionKind::Elf(SHT_HEXAGON_ATTRIBUTES));
        file.set_section_data(attributes, attribute_section(target), 1);
        let symbols =
            self.entries.iter().map(|entry| self.symbol(entry, &sections).map(|symbol| file.add_symbol(symbol)));
        let symbols: Vec<Option<SymbolId>> = symbols.collect();
        let wanted = |entry: usize| symbols[entry].expect("a wanted symbol is in the table");
        for (signature, sections) in groups {
            file.add_comdat(Comdat { kind: ComdatKind::Any, symbol: wanted(signature), sections });
        }
        let failed = |error: write::Error| Diagnostic::new(format!("cannot write the object: {error}"));
        for (place, r_type, target, addend) in self.relocations {
            let symbol = match target {
                Target::Symbol(entry) => wanted(entry),
                Target::Section(section) => file.section_symbol(sections[section]),
            };
            let relocation =
                write::Relocation { offset: place.offset, symbol, addend, flags: RelocationFlags::Elf { r_type } };
            file.add_relocation(sections[place.section], relocation).map_err(failed)?;
        }
        file.write().map_err(failed)
    }
}

/// The tags and values of the build attributes, from which disassemblers learn the instruction set.
pub(super) fn attributes(target: &Hexagon) -> impl Iterator<Item = [u8; 2]> {
    let (architecture, hvx, audio) = (4, 5, 9);
    [Some([architecture, target.version]), target.hvx.map(|version| [hvx, version]), target.audio.then_some([audio, 1])]
        .into_iter()
        .flatten()
}

fn attribute_section(target: &Hexagon) -> Vec<u8> {
    let tags: Vec<u8> = attributes(target).flatten().collect();
    let (vendor, of_file) = (b"hexagon\0", 5 + tags.len() as u32);
    let of_vendor = 4 + vendor.len() as u32 + of_file;
    [b"A", &of_vendor.to_le_bytes()[..], vendor, &[elf::Tag_File], &of_file.to_le_bytes(), &tags].concat()
}
