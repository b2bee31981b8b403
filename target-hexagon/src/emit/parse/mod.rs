//! Parses assembly text into a listing: labels, instructions, packets and the common directives.

mod cursor;
mod directive;
mod instruction;

use std::collections::BTreeMap;

use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::Loc;
use hexweave_mir::machine::Relocation;
use rustc_hash::FxHashMap;

use super::listing::{Expression, Item, Listing, Section};
use super::relocation;
use crate::Hexagon;
use crate::isa::{Instruction, Reference, Symbol, reg};
use crate::packet::{Author, MAX_WORDS, Packet};
use cursor::{Cursor, Term, Value};

/// How much of a bad statement an error shows.
const QUOTED_CHARACTERS: usize = 100;

/// The labels written with one number, as `1:`.
#[derive(Default)]
struct Numbered {
    latest: Option<Symbol>,
    awaited: Option<Symbol>,
}

/// What one piece of assembly leaves for the next in the same listing.
#[derive(Default)]
pub(super) struct Scope {
    numbered: BTreeMap<i64, Numbered>,
    constants: FxHashMap<String, i64>,
}

impl Scope {
    /// Fails if a label was referred to as `1f` and never came.
    pub(super) fn close(&self) -> Result<(), String> {
        match self.numbered.iter().find(|(_, labels)| labels.awaited.is_some()) {
            Some((number, _)) => Err(format!("in inline assembly, no label `{number}:` follows `{number}f`")),
            None => Ok(()),
        }
    }
}

struct Parser<'a> {
    listing: &'a mut Listing,
    target: &'a Hexagon,
    loc: Loc,
    numbered: &'a mut BTreeMap<i64, Numbered>,
    constants: &'a mut FxHashMap<String, i64>,
    /// The current section and the one before it.
    sections: [usize; 2],
    pushed: Vec<[usize; 2]>,
    open: Option<Packet>,
}

/// Appends `text` to the listing, starting and ending in the section with index `section`.
pub(super) fn append(
    listing: &mut Listing,
    scope: &mut Scope,
    section: usize,
    text: &str,
    loc: Loc,
    target: &Hexagon,
) -> Result<(), Diagnostic> {
    let Scope { numbered, constants } = scope;
    let (sections, pushed) = ([section; 2], Vec::new());
    let mut parser = Parser { listing, target, loc, numbered, constants, sections, pushed, open: None };
    for statement in statements(text) {
        parser.statement(&statement).map_err(|cause| {
            let shown: String = statement.trim().chars().take(QUOTED_CHARACTERS).collect();
            Diagnostic::at(loc.offset, format!("in inline assembly, at `{shown}`: {cause}"))
        })?;
    }
    if parser.open.is_some() {
        return Err(Diagnostic::at(loc.offset, "in inline assembly, a packet is not closed"));
    }
    parser.resume(sections);
    Ok(())
}

/// Splits text at line ends and semicolons and before braces, and drops the comments.
fn statements(mut text: &str) -> Vec<String> {
    let (mut all, mut current, mut quoted) = (Vec::new(), String::new(), false);
    let mut is_blank = true;
    while let Some(next) = text.chars().next() {
        let mut length = next.len_utf8();
        let line_end = || text.find('\n').unwrap_or(text.len());
        match next {
            '\\' if quoted => {
                length += text[1..].chars().next().map_or(0, char::len_utf8);
                current += &text[..length];
            }
            '"' => {
                quoted = !quoted;
                current.push(next);
            }
            _ if quoted && next != '\n' => current.push(next),
            '/' if text.starts_with("//") => length = line_end(),
            '#' if is_blank => length = line_end(),
            '/' if text.starts_with("/*") => {
                length = text[2..].find("*/").map_or(text.len(), |end| end + 4);
                current.push(' ');
            }
            '\n' | ';' | '{' | '}' => {
                all.push(std::mem::take(&mut current));
                all.extend((next == '{').then(|| next.into()));
                current.extend((next == '}').then_some(next));
                (quoted, is_blank) = (false, true);
            }
            _ => current.push(next),
        }
        is_blank &= current.chars().next_back().is_none_or(char::is_whitespace);
        text = &text[length..];
    }
    all.push(current);
    all
}

impl Parser<'_> {
    fn switch_to(&mut self, section: Section) {
        self.sections = [self.listing.switch_to(section), self.sections[0]];
    }

    fn resume(&mut self, sections: [usize; 2]) {
        self.sections = sections;
        self.listing.push(Item::Section(sections[0]));
    }

    fn value(&self, cursor: &mut Cursor) -> Option<Value> {
        cursor.expression(&|name| self.constants.get(name).copied())
    }

    fn symbol(&mut self, term: Term) -> Option<Symbol> {
        match term {
            Term::Name(name) => Some(self.listing.local_named(&name).unwrap_or_else(|| self.listing.name(&name))),
            // An open packet is listed when it closes, so this is its start.
            Term::Here => Some(self.listing.label_here()),
            Term::Backward(number) => self.numbered.get(&number)?.latest,
            Term::Forward(number) => {
                Some(*self.numbered.entry(number).or_default().awaited.get_or_insert_with(|| self.listing.new_local()))
            }
        }
    }

    /// Reads an expression for a directive.
    fn data(&mut self, cursor: &mut Cursor) -> Option<Expression> {
        let mut value = self.value(cursor)?;
        match value.relocation {
            Relocation::Absolute => {}
            Relocation::PcRelative if value.minus.is_none() => value.minus = Some(Term::Here),
            _ => return None,
        }
        let mut resolve = |term: Option<Term>| term.map_or(Some(None), |term| self.symbol(term).map(Some));
        Some(Expression { plus: resolve(value.plus)?, minus: resolve(value.minus)?, offset: value.number })
    }

    fn statement(&mut self, text: &str) -> Result<(), String> {
        let mut cursor = Cursor(text);
        if cursor.eat("{") {
            return self.open.replace(Packet::default()).map_or(Ok(()), |_| Err("packets do not nest".into()));
        }
        if cursor.eat("}") {
            self.close_packet(&mut cursor)?;
        }
        while self.label(&mut cursor) {}
        if cursor.is_done() {
            return Ok(());
        }
        let mut ahead = cursor;
        let word = ahead.word();
        if word.starts_with('.') {
            return if self.open.is_some() { Err("a directive in a packet") } else { self.directive(word, &mut ahead) }
                .map_err(String::from);
        }
        let instruction = self.instruction(cursor.rest())?;
        match &mut self.open {
            Some(packet) if packet.instructions.len() > MAX_WORDS => return Err("the packet is too long".into()),
            Some(packet) => packet.instructions.push(instruction),
            None => self.add_packet(Packet::of(&[instruction]))?,
        }
        Ok(())
    }

    /// Reads a label if one comes next.
    fn label(&mut self, cursor: &mut Cursor) -> bool {
        let mut ahead = *cursor;
        let Some(name) = ahead.name().filter(|_| ahead.eat(":")) else { return false };
        // These start `r1:0 = ...`, `jump:t` and the like.
        let is_reserved =
            reg::parse(&name).is_some() || ["jump", "jumpr", "dealloc_return", "vwhist256"].contains(&name.as_str());
        if is_reserved && !cursor.rest().starts_with('"') {
            return false;
        }
        let symbol = match name.parse() {
            Ok(number) => {
                let labels = self.numbered.entry(number).or_default();
                *labels.latest.insert(labels.awaited.take().unwrap_or_else(|| self.listing.new_local()))
            }
            Err(_) => self.listing.name(&name),
        };
        self.listing.push(Item::Label(symbol));
        *cursor = ahead;
        true
    }

    fn instruction(&mut self, text: &str) -> Result<Instruction, &'static str> {
        let parsed = instruction::parse(text, &|name| self.constants.get(name).copied())?;
        let mut instruction = parsed.instruction;
        if let Some((operand, value)) = parsed.symbolic {
            let term = value.plus.filter(|_| value.minus.is_none()).ok_or("an instruction cannot subtract a symbol")?;
            let symbol = self.symbol(term).ok_or("no such label comes before")?;
            instruction.reference = Some(Reference::new(instruction.opcode, operand, symbol, value.relocation));
            relocation::choose(&instruction).ok_or("the instruction cannot take this symbol")?;
        }
        Ok(instruction)
    }

    fn close_packet(&mut self, cursor: &mut Cursor) -> Result<(), String> {
        let mut packet = self.open.take().ok_or("no packet is open")?;
        while cursor.eat(":") {
            match cursor.word().to_ascii_lowercase().as_str() {
                "endloop0" => packet.ends_loop[0] = true,
                "endloop1" => packet.ends_loop[1] = true,
                "endloop01" => packet.ends_loop = [true; 2],
                "mem_noshuf" => packet.ordered_memory = true,
                _ => return Err("unknown packet option".into()),
            }
        }
        if packet.instructions.is_empty() && packet.ends_loop == [false; 2] { Ok(()) } else { self.add_packet(packet) }
    }

    fn add_packet(&mut self, packet: Packet) -> Result<(), String> {
        let compounded = || packet.compounded(|_| true).map(|shorter| shorter.check(self.target, Author::User));
        let checked =
            packet.check(self.target, Author::User).or_else(|violation| compounded().unwrap_or(Err(violation)));
        checked.map_err(|violation| format!("the packet {packet} is illegal: {violation}"))?;
        self.listing.push(Item::code(packet, self.loc));
        Ok(())
    }
}
