//! The assembler directives that inline assembly may use.

use hexweave_mir::ir::Visibility;
use object::elf;

use super::Parser;
use super::cursor::Cursor;
use crate::emit::listing::{Fact, Item, SECTION_FLAGS, SECTION_KINDS, SYMBOL_KINDS, Section};

const MAX_ALIGN: u32 = 1 << 16;
/// The most bytes that one directive may fill with something other than zeros.
const MAX_FILL: usize = 1 << 24;

impl Parser<'_> {
    pub(super) fn directive(&mut self, name: &str, cursor: &mut Cursor) -> Result<(), &'static str> {
        let done = match name {
            ".text" | ".data" | ".bss" => {
                self.switch_to(Section::named(name));
                Some(())
            }
            ".section" => self.section(cursor),
            ".pushsection" => {
                self.pushed.push(self.sections);
                self.section(cursor)
            }
            ".popsection" => self.pushed.pop().map(|sections| self.resume(sections)),
            ".previous" => {
                self.resume([self.sections[1], self.sections[0]]);
                Some(())
            }
            ".globl" | ".global" => self.each(cursor, |parser, cursor| parser.state(cursor, |_, _| Some(Fact::Global))),
            ".weak" => self.each(cursor, |parser, cursor| parser.state(cursor, |_, _| Some(Fact::Weak))),
            ".hidden" | ".protected" => {
                let visibility = if name == ".hidden" { Visibility::Hidden } else { Visibility::Protected };
                self.each(cursor, |parser, cursor| parser.state(cursor, |_, _| Some(Fact::Visibility(visibility))))
            }
            ".type" => self.state(cursor, |_, cursor| symbol_kind(cursor)),
            ".size" => self
                .state(cursor, |parser, cursor| cursor.expect(",").and_then(|()| parser.data(cursor)).map(Fact::Size)),
            ".set" | ".equ" => cursor.name().filter(|_| cursor.eat(",")).and_then(|name| self.assign(&name, cursor)),
            ".comm" => self.state(cursor, |parser, cursor| {
                let size = cursor.expect(",").and_then(|()| parser.count(cursor))?;
                let align = if cursor.eat(",") { parser.count(cursor)? } else { 1 };
                align.is_power_of_two().then_some(Fact::Common { size: size.into(), align })
            }),
            ".align" | ".balign" => self.count(cursor).and_then(|bytes| self.align(bytes.max(1))),
            ".p2align" => self.count(cursor).and_then(|power| self.align(1u32.checked_shl(power)?)),
            ".byte" => self.values(cursor, 1),
            ".half" | ".hword" | ".short" | ".2byte" => self.values(cursor, 2),
            ".word" | ".long" | ".int" | ".4byte" => self.values(cursor, 4),
            ".quad" | ".8byte" => self.values(cursor, 8),
            ".ascii" | ".asciz" | ".string" => self.each(cursor, |parser, cursor| {
                let mut bytes = cursor.string()?;
                bytes.extend((name != ".ascii").then_some(0));
                parser.listing.push(Item::Bytes(bytes));
                Some(())
            }),
            ".zero" | ".space" | ".skip" => self.space(cursor),
            // These change nothing in what the program does.
            ".falign" | ".file" | ".ident" | ".addrsig" | ".addrsig_sym" | ".attribute" => return Ok(()),
            _ => return Err("unsupported directive"),
        };
        done.filter(|()| cursor.is_done()).ok_or("malformed directive")
    }

    /// Reads a list with commas between.
    fn each(&mut self, cursor: &mut Cursor, read: impl Fn(&mut Self, &mut Cursor) -> Option<()>) -> Option<()> {
        read(self, cursor)?;
        while cursor.eat(",") {
            read(self, cursor)?;
        }
        Some(())
    }

    /// Reads a symbol and then what is said of it.
    fn state(&mut self, cursor: &mut Cursor, read: impl Fn(&mut Self, &mut Cursor) -> Option<Fact>) -> Option<()> {
        let symbol = self.listing.name(&cursor.name()?);
        let fact = read(self, cursor)?;
        self.listing.push(Item::Fact(symbol, fact));
        Some(())
    }

    fn count(&self, cursor: &mut Cursor) -> Option<u32> {
        self.value(cursor)?.as_number()?.try_into().ok()
    }

    fn assign(&mut self, name: &str, cursor: &mut Cursor) -> Option<()> {
        let value = self.data(cursor)?;
        if value.plus.is_none() && value.minus.is_none() {
            self.constants.insert(name.into(), value.offset);
        }
        let symbol = self.listing.name(name);
        self.listing.push(Item::Fact(symbol, Fact::Equals(value)));
        Some(())
    }

    fn align(&mut self, bytes: u32) -> Option<()> {
        (bytes.is_power_of_two() && bytes <= MAX_ALIGN).then(|| self.listing.push(Item::Align(bytes)))
    }

    fn values(&mut self, cursor: &mut Cursor, size: u8) -> Option<()> {
        self.each(cursor, |parser, cursor| {
            let value = parser.data(cursor)?;
            let fits = size == 8 || (-1 << (8 * size - 1)..1 << (8 * size)).contains(&value.offset);
            fits.then(|| parser.listing.push(Item::Value(size, value)))
        })
    }

    fn space(&mut self, cursor: &mut Cursor) -> Option<()> {
        let count = self.count(cursor)?;
        let item = match if cursor.eat(",") { self.value(cursor)?.as_number()? as u8 } else { 0 } {
            0 => Item::Zeros(count.into()),
            fill => Item::Bytes(vec![fill; Some(count as usize).filter(|&count| count <= MAX_FILL)?]),
        };
        self.listing.push(item);
        Some(())
    }

    fn section(&mut self, cursor: &mut Cursor) -> Option<()> {
        let mut section =
            Section::named(&cursor.section_name().filter(|name| !name.is_empty() && !name.contains('\0'))?);
        let letters = if cursor.eat(",") { String::from_utf8(cursor.string()?).ok()? } else { String::new() };
        // Merging only saves room, so `M` and `S` can be left out.
        for letter in letters.chars().filter(|letter| !"MSG".contains(*letter)) {
            section.flags |= SECTION_FLAGS.iter().find(|flag| flag.0 == letter)?.1;
        }
        if cursor.eat(",") {
            let kind = type_name(cursor)?;
            section.kind = SECTION_KINDS.iter().find(|entry| entry.0 == kind)?.1;
        }
        if letters.contains('M') {
            cursor.expect(",").and_then(|()| self.count(cursor))?;
        }
        if letters.contains('G') {
            section.group = Some(cursor.expect(",").and_then(|()| cursor.name())?);
            cursor.expect(",").and_then(|()| cursor.expect("comdat"))?;
        }
        self.switch_to(section);
        Some(())
    }
}

/// `@function`, `%function` or `"function"`.
fn type_name(cursor: &mut Cursor) -> Option<String> {
    let _ = cursor.eat("@") || cursor.eat("%");
    cursor.name()
}

fn symbol_kind(cursor: &mut Cursor) -> Option<Fact> {
    cursor.eat(",");
    let name = type_name(cursor)?;
    let others = [("STT_FUNC", elf::STT_FUNC), ("STT_OBJECT", elf::STT_OBJECT)];
    SYMBOL_KINDS.iter().chain(&others).find(|entry| entry.0 == name).map(|entry| Fact::Kind(entry.1))
}
