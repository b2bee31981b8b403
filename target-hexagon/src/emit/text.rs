//! Prints a listing as assembly for `llvm-mc`, which forms the compounds and duplexes again by itself.

use std::fmt::{self, Write};

use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::{DebugLoc, Module, Visibility};

use super::dwarf::path;
use super::elf::attributes;
use super::listing::{
    Code, Expression, Fact, FrameStep, Item, Listing, PRIVATE_PREFIX, SECTION_FLAGS, SECTION_KINDS, SYMBOL_KINDS,
    Section,
};
use super::relocation::SUFFIXES;
use crate::Hexagon;
use crate::isa::{Instruction, Reference, Symbol, op, reg};

const BYTES_PER_LINE: usize = 64;

/// Bytes as a string literal.
struct Quoted<'a>(&'a [u8]);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_char('"')?;
        for &byte in self.0 {
            match byte {
                b'"' | b'\\' => write!(out, "\\{}", char::from(byte))?,
                b' '..=b'~' => out.write_char(byte.into())?,
                _ => write!(out, "\\{byte:03o}")?,
            }
        }
        out.write_char('"')
    }
}

/// The name of a symbol or section, in quotes unless the assembler could take it for nothing else.
struct Name<'a>(pub &'a str);

impl fmt::Display for Name<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let name = self.0;
        let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.".contains(&byte));
        let second = name.strip_prefix('.').unwrap_or(name);
        let starts_well = second.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_');
        let stem = name.split('.').next().unwrap_or_default();
        let is_keyword =
            reg::parse(stem).is_some() || ["hi", "lo", "t", "nt"].iter().any(|word| word.eq_ignore_ascii_case(stem));
        if is_word && starts_well && !is_keyword {
            out.write_str(name)
        } else {
            write!(out, "\"{}\"", name.replace('\\', "\\\\").replace('"', "\\\""))
        }
    }
}

/// What stands before the first listing.
pub(super) fn preamble(module: &Module, target: &Hexagon) -> String {
    let mut lines: Vec<_> = attributes(target).map(|[tag, value]| format!("\t.attribute {tag}, {value}\n")).collect();
    lines.push(format!("\t.file {}\n", Quoted(module.source_name.as_bytes())));
    if !module.debug_files.is_empty() {
        lines.push("\t.cfi_sections .debug_frame\n".into());
    }
    for (file, number) in module.debug_files.iter().zip(1..) {
        lines.push(format!("\t.file {number} {} {}\n", Quoted(&path(&file.directory)), Quoted(&path(&file.name))));
    }
    lines.concat()
}

pub(super) fn print(listing: &Listing, module: &Module) -> Result<String, Diagnostic> {
    let sections = listing.sections.iter().flat_map(|section| [Some(&section.name), section.group.as_ref()]).flatten();
    if let Some(name) = listing.names.iter().chain(sections).find(|name| name.contains(char::is_control)) {
        return Err(Diagnostic::new(format!("assembly text cannot spell the name {name:?}; write an object instead")));
    }
    let mut printer = Printer { listing, module, position: DebugLoc::default(), section: None };
    let mut out = String::with_capacity(64 * listing.items.len());
    let printed = listing.items.iter().try_for_each(|item| printer.item(&mut out, item));
    printed.map_err(|_| Diagnostic::new("a packet has more instructions than slots"))?;
    Ok(out)
}

struct Printer<'a> {
    listing: &'a Listing,
    module: &'a Module,
    position: DebugLoc,
    section: Option<usize>,
}

fn name_of<T: PartialEq + Copy>(names: &[(&'static str, T)], value: T) -> &'static str {
    names.iter().find(|entry| entry.1 == value).unwrap_or(&names[0]).0
}

pub(super) fn symbol(listing: &Listing, symbol: Symbol) -> impl fmt::Display {
    fmt::from_fn(move |out| match symbol {
        Symbol::Local(number) => write!(out, "{PRIVATE_PREFIX}{}_{number}", listing.tag),
        Symbol::Named(index) => write!(out, "{}", Name(&listing.names[index as usize])),
    })
}

impl Printer<'_> {
    fn symbol(&self, name: Symbol) -> impl fmt::Display {
        symbol(self.listing, name)
    }

    fn expression(&self, value: Expression) -> impl fmt::Display {
        fmt::from_fn(move |out| {
            match value.plus {
                Some(plus) if value.offset == 0 => write!(out, "{}", self.symbol(plus))?,
                Some(plus) => write!(out, "{}{:+}", self.symbol(plus), value.offset)?,
                None => write!(out, "{}", value.offset)?,
            }
            value.minus.map_or(Ok(()), |minus| write!(out, "-{}", self.symbol(minus)))
        })
    }

    fn item(&mut self, out: &mut String, item: &Item) -> fmt::Result {
        match item {
            Item::Section(index) if self.section.replace(*index) == Some(*index) => Ok(()),
            Item::Section(index) => section(out, &self.listing.sections[*index]),
            Item::Align(1) | Item::HotLoop => Ok(()),
            Item::Align(align) => writeln!(out, "\t.p2align {}", align.trailing_zeros()),
            Item::Label(symbol) => writeln!(out, "{}:", self.symbol(*symbol)),
            Item::Code(code) => self.code(out, code),
            Item::Bytes(bytes) => {
                bytes.chunks(BYTES_PER_LINE).try_for_each(|line| writeln!(out, "\t.ascii {}", Quoted(line)))
            }
            Item::Zeros(count) => writeln!(out, "\t.zero {count}"),
            Item::Value(1, value) => writeln!(out, "\t.byte {}", self.expression(*value)),
            Item::Value(size, value) => writeln!(out, "\t.{size}byte {}", self.expression(*value)),
            Item::Fact(symbol, fact) => self.fact(out, *symbol, *fact),
            Item::Frame(step) => frame_step(out, *step),
            Item::Comment(text) => text.split(char::is_control).try_for_each(|line| writeln!(out, "// {line}")),
        }
    }

    fn fact(&self, out: &mut String, symbol: Symbol, fact: Fact) -> fmt::Result {
        let symbol = self.symbol(symbol);
        match fact {
            Fact::Global => writeln!(out, "\t.globl {symbol}"),
            Fact::Weak => writeln!(out, "\t.weak {symbol}"),
            Fact::Visibility(Visibility::Default) => Ok(()),
            Fact::Visibility(Visibility::Hidden) => writeln!(out, "\t.hidden {symbol}"),
            Fact::Visibility(Visibility::Protected) => writeln!(out, "\t.protected {symbol}"),
            Fact::Kind(kind) => writeln!(out, "\t.type {symbol},@{}", name_of(&SYMBOL_KINDS, kind)),
            Fact::Size(size) => writeln!(out, "\t.size {symbol}, {}", self.expression(size)),
            Fact::Equals(value) => writeln!(out, "\t.set {symbol}, {}", self.expression(value)),
            Fact::Common { size, align } => writeln!(out, "\t.comm {symbol},{size},{align}"),
        }
    }

    fn instruction(&self, out: &mut String, instruction: &Instruction) -> fmt::Result {
        instruction.write(out, |out, Reference { symbol, relocation, .. }, offset| {
            let (open, close) = match instruction.opcode {
                op::A2_tfril => ("LO(", ")"),
                op::A2_tfrih => ("HI(", ")"),
                _ => ("", ""),
            };
            let suffix = SUFFIXES.iter().find(|entry| entry.0 == relocation).map_or("", |entry| entry.1);
            write!(out, "{open}{}{suffix}", self.symbol(symbol))?;
            if offset == 0 { out.write_str(close) } else { write!(out, "{offset:+}{close}") }
        })
    }

    fn code(&mut self, out: &mut String, code: &Code) -> fmt::Result {
        if let Some(position) = self.module.debug_position(code.loc.debug).filter(|_| self.position != code.loc.debug) {
            self.position = code.loc.debug;
            writeln!(out, "\t.loc {} {} {}", position.file + 1, position.line, position.column)?;
        }
        let packet = &code.packet;
        // Hand-written packets may fit their slots only as compounds.
        let instructions = packet.in_slot_order().unwrap_or_else(|_| packet.instructions.clone());
        for (index, instruction) in instructions.iter().enumerate() {
            out.write_str(if index == 0 { "\t{ " } else { "\n\t  " })?;
            self.instruction(out, instruction)?;
        }
        writeln!(out, " }}{}", packet.suffix())
    }
}

fn section(out: &mut String, section: &Section) -> fmt::Result {
    if [".text", ".data", ".bss"].contains(&section.name.as_str()) && section.group.is_none() {
        return writeln!(out, "\t{}", section.name);
    }
    let flags: String = SECTION_FLAGS.iter().filter(|flag| section.flags & flag.1 != 0).map(|flag| flag.0).collect();
    let (name, kind) = (Name(&section.name), name_of(&SECTION_KINDS, section.kind));
    match &section.group {
        None => writeln!(out, "\t.section {name},\"{flags}\",@{kind}"),
        Some(group) => writeln!(out, "\t.section {name},\"{flags}G\",@{kind},{},comdat", Name(group)),
    }
}

fn frame_step(out: &mut String, step: FrameStep) -> fmt::Result {
    match step {
        FrameStep::Start => writeln!(out, "\t.cfi_startproc simple\n\t.cfi_def_cfa r29, 0"),
        FrameStep::End => writeln!(out, "\t.cfi_endproc"),
        FrameStep::Base(register, offset) => writeln!(out, "\t.cfi_def_cfa r{register}, {offset}"),
        FrameStep::Saved(register, offset) => writeln!(out, "\t.cfi_offset r{register}, {offset}"),
        FrameStep::Restored(register) => writeln!(out, "\t.cfi_restore r{register}"),
    }
}
