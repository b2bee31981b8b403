//! Lists the DWARF sections: a unit that names each function, the line table and the call frames.
//!
//! In assembly text, addresses are up to the assembler, so `.loc` and `.cfi` directives stand for the last two.

use gimli::write::{
    Address, AttributeValue, CallFrameInstruction, CommonInformationEntry, DwarfUnit, EndianVec, FileId,
    FrameDescriptionEntry, FrameTable, LineProgram, LineString, Range, RangeList, RelocateWriter, Relocation,
    RelocationTarget, Sections,
};
use gimli::{Encoding, LineEncoding, LittleEndian, Register, SectionId};
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::{Global, Linkage, Module};

use super::assemble::Assembled;
use super::listing::{Expression, FrameStep, Item, Listing, PRIVATE_PREFIX, Section};
use super::{Fragment, Output};
use crate::isa::{Symbol, reg};

const ENCODING: Encoding = Encoding { format: gimli::Format::Dwarf32, version: 4, address_size: 4 };

/// The labels at the start and the end of a function.
pub(super) fn bounds(listing: &mut Listing, function: Global) -> [Symbol; 2] {
    ["begin", "end"].map(|edge| listing.name(&format!("{PRIVATE_PREFIX}${edge}{}", function.as_u32())))
}

#[derive(Clone)]
struct Buffer {
    bytes: EndianVec<LittleEndian>,
    relocations: Vec<Relocation>,
}

impl RelocateWriter for Buffer {
    type Writer = EndianVec<LittleEndian>;

    fn writer(&self) -> &Self::Writer {
        &self.bytes
    }

    fn writer_mut(&mut self) -> &mut Self::Writer {
        &mut self.bytes
    }

    fn relocate(&mut self, relocation: Relocation) {
        self.relocations.push(relocation);
    }
}

/// A path as DWARF can hold it: neither empty nor with a zero byte.
pub(super) fn path(text: &str) -> Vec<u8> {
    Some(text.replace('\0', "")).filter(|text| !text.is_empty()).unwrap_or_else(|| ".".into()).into_bytes()
}

pub(super) fn list(module: &Module, functions: &[Fragment]) -> Result<Listing, Diagnostic> {
    let mut listing = Listing::new("debug");
    let Some(main_file) = module.debug_files.first().filter(|_| !functions.is_empty()) else { return Ok(listing) };
    let (directory, name) = (path(&main_file.directory), path(&module.source_name));
    let [line_directory, line_name] = [&directory, &name].map(|text| LineString::String(text.clone()));
    let mut lines = LineProgram::new(ENCODING, LineEncoding::default(), line_directory, None, line_name, None);
    let files = module.debug_files.iter().map(|file| {
        let directory = lines.add_directory(LineString::String(path(&file.directory)));
        lines.add_file(LineString::String(path(&file.name)), directory, None)
    });
    let files: Vec<FileId> = files.collect();
    let mut frames = FrameTable::default();
    let mut common =
        CommonInformationEntry::new(Encoding { version: 1, ..ENCODING }, 1, -4, Register(reg::LR.0.into()));
    common.add_instruction(CallFrameInstruction::Cfa(Register(reg::SP.0.into()), 0));
    let common = frames.add_cie(common);

    let mut dwarf = DwarfUnit::new(ENCODING);
    let (root, mut symbols, mut ranges, mut is_text) = (dwarf.unit.root(), Vec::new(), Vec::new(), false);
    for function in functions {
        let [begin, end] = [0, 1].map(|edge| Address::Symbol { symbol: symbols.len() + edge, addend: 0 });
        symbols.extend(bounds(&mut listing, function.global));
        ranges.push(Range::StartEnd { begin, end });
        let global = &module.globals[function.global];
        let entry = dwarf.unit.add(root, gimli::DW_TAG_subprogram);
        let entry = dwarf.unit.get_mut(entry);
        entry.set(gimli::DW_AT_name, AttributeValue::String(path(&global.name)));
        entry.set(gimli::DW_AT_low_pc, AttributeValue::Address(begin));
        entry.set(gimli::DW_AT_high_pc, AttributeValue::Address(end));
        entry.set(
            gimli::DW_AT_external,
            AttributeValue::Flag(!matches!(global.linkage, Linkage::Internal | Linkage::Private)),
        );
        lines.begin_sequence(Some(begin));
        match &function.output {
            Output::Binary(code) => {
                let length = add_lines(&mut lines, code, module, &files);
                frames.add_fde(common, frame_entry(code, begin, length));
            }
            Output::Text(_) => {
                lines.end_sequence(0);
                is_text = true;
            }
        }
    }
    dwarf.unit.line_program = lines;
    let ranges = dwarf.unit.ranges.add(RangeList(ranges));
    let unit = dwarf.unit.get_mut(root);
    unit.set(gimli::DW_AT_producer, AttributeValue::String(concat!("hexweave ", env!("CARGO_PKG_VERSION")).into()));
    unit.set(gimli::DW_AT_language, AttributeValue::Language(gimli::DW_LANG_C11));
    unit.set(gimli::DW_AT_name, AttributeValue::String(name));
    unit.set(gimli::DW_AT_comp_dir, AttributeValue::String(directory));
    unit.set(gimli::DW_AT_ranges, AttributeValue::RangeListRef(ranges));

    let failed = |error: gimli::write::Error| Diagnostic::new(format!("cannot write the debug information: {error}"));
    let mut sections = Sections::new(Buffer { bytes: EndianVec::new(LittleEndian), relocations: Vec::new() });
    dwarf.write(&mut sections).map_err(failed)?;
    frames.write_debug_frame(&mut sections.debug_frame).map_err(failed)?;
    sections.for_each_mut(|id, buffer| {
        if !buffer.bytes.slice().is_empty() {
            listing.switch_to(Section::named(id.name()));
            let start = section_start(&mut listing, id);
            listing.push(Item::Label(start));
            if !(is_text && id == SectionId::DebugLine) {
                list_contents(&mut listing, buffer, &symbols);
            }
        }
        Ok::<(), Diagnostic>(())
    })?;
    Ok(listing)
}

/// Adds the rows of one function and ends its sequence. Returns the function's length.
fn add_lines(lines: &mut LineProgram, code: &Assembled, module: &Module, files: &[FileId]) -> u32 {
    let Some(&(end, _)) = code.frame.last() else { return 0 };
    for &(place, loc) in
        code.lines.iter().filter(|(place, _)| place.section == end.section && place.offset < end.offset)
    {
        if let Some(position) = module.debug_position(loc) {
            let row = lines.row();
            (row.address_offset, row.file) = (place.offset, files[position.file as usize]);
            (row.line, row.column) = (position.line.into(), position.column.into());
            lines.generate_row();
        }
    }
    lines.end_sequence(end.offset);
    end.offset as u32
}

fn frame_entry(code: &Assembled, begin: Address, length: u32) -> FrameDescriptionEntry {
    let mut entry = FrameDescriptionEntry::new(begin, length);
    for &(place, step) in code.frame.iter().filter(|(place, _)| place.offset < length.into()) {
        let instruction = match step {
            FrameStep::Base(number, offset) => CallFrameInstruction::Cfa(Register(number.into()), offset),
            FrameStep::Saved(number, offset) => CallFrameInstruction::Offset(Register(number.into()), offset),
            FrameStep::Restored(number) => CallFrameInstruction::Restore(Register(number.into())),
            FrameStep::Start | FrameStep::End => continue,
        };
        entry.add_instruction(place.offset as u32, instruction);
    }
    entry
}

fn section_start(listing: &mut Listing, id: SectionId) -> Symbol {
    listing.name(&format!("{PRIVATE_PREFIX}${}", id.name()))
}

fn list_contents(listing: &mut Listing, buffer: &mut Buffer, symbols: &[Symbol]) {
    buffer.relocations.sort_by_key(|relocation| relocation.offset);
    let (bytes, mut done) = (buffer.bytes.slice(), 0);
    for relocation in &buffer.relocations {
        let symbol = match relocation.target {
            RelocationTarget::Symbol(index) => symbols[index],
            RelocationTarget::Section(id) => section_start(listing, id),
        };
        listing.push(Item::Bytes(bytes[done..relocation.offset].to_vec()));
        listing.push(Item::Value(relocation.size, Expression::address(symbol, relocation.addend)));
        done = relocation.offset + usize::from(relocation.size);
    }
    listing.push(Item::Bytes(bytes[done..].to_vec()));
}
