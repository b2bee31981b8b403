//! Tokens, as slices of the input.

use super::Result;
use crate::diagnostic::Diagnostic;
use std::borrow::Cow;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Word,
    Number,
    /// A name followed by a colon.
    Label,
    Local,
    Global,
    /// `!name`, `!7`, or a lone `!` with an empty text.
    Meta,
    /// `#7` or `#dbg_value`.
    Hash,
    Comdat,
    String,
    Punct(u8),
    End,
}

/// Holds one token. A copy keeps a place to come back to.
#[derive(Clone, Copy)]
pub(super) struct Lexer<'a> {
    pub source: &'a str,
    next: usize,
    pub kind: Kind,
    /// Without its sigil, quotes or colon, and with its escapes.
    pub text: &'a str,
    pub offset: u32,
    pub starts_line: bool,
}

const NAME_BYTES: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0u8;
    while byte < 128 {
        table[byte as usize] = byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'_' | b'$' | b'-');
        byte += 1;
    }
    table
};

pub(in crate::ir) fn is_name_byte(byte: u8) -> bool {
    NAME_BYTES[byte as usize]
}

/// The first `wanted` from `start` on, or the end.
pub(super) fn find_from(source: &str, start: usize, wanted: u8) -> usize {
    let start = start.min(source.len());
    memchr::memchr(wanted, &source.as_bytes()[start..]).map_or(source.len(), |found| start + found)
}

/// Like LLVM, we end a line at either kind of break.
pub(super) fn line_end(source: &str, start: usize) -> usize {
    memchr::memchr2(b'\n', b'\r', &source.as_bytes()[start..]).map_or(source.len(), |found| start + found)
}

impl<'a> Lexer<'a> {
    pub fn at(source: &'a str, offset: u32) -> Self {
        let mut lexer = Self { source, next: offset as usize, kind: Kind::End, text: "", offset, starts_line: false };
        lexer.advance();
        lexer
    }

    /// Moves to the next token, and returns the text of the one left.
    pub fn advance(&mut self) -> &'a str {
        let (bytes, left) = (self.source.as_bytes(), self.text);
        let mut at = self.next;
        self.starts_line = false;
        let first = loop {
            match bytes.get(at) {
                Some(b' ' | b'\t') => at += 1,
                Some(b'\n' | b'\r') => (at, self.starts_line) = (at + 1, true),
                Some(b';') => at = line_end(self.source, at),
                Some(&byte) => break byte,
                None => {
                    (self.kind, self.text, self.offset, self.starts_line) = (Kind::End, "", bytes.len() as u32, true);
                    return left;
                }
            }
        };
        self.offset = at as u32;
        self.kind = match first {
            b'%' => self.name(at + 1, Kind::Local),
            b'@' => self.name(at + 1, Kind::Global),
            b'$' => self.name(at + 1, Kind::Comdat),
            b'#' => self.bare(at + 1, Kind::Hash),
            b'!' => self.bare(at + 1, Kind::Meta),
            b'"' => self.label_or(at, Kind::String),
            b'0'..=b'9' | b'-' => {
                let kind = self.label_or(at, Kind::Number);
                if kind == Kind::Number && bytes.get(self.next) == Some(&b'+') {
                    self.bare(self.next + 1, kind);
                    self.text = &self.source[at..self.next];
                }
                kind
            }
            _ if is_name_byte(first) => self.label_or(at, Kind::Word),
            _ => {
                (self.text, self.next) = ("", at + 1);
                Kind::Punct(first)
            }
        };
        left
    }

    fn bare(&mut self, start: usize, kind: Kind) -> Kind {
        let bytes = self.source.as_bytes();
        let mut end = start;
        while end < bytes.len() && is_name_byte(bytes[end]) {
            end += 1;
        }
        (self.text, self.next) = (&self.source[start..end], end);
        kind
    }

    fn name(&mut self, start: usize, kind: Kind) -> Kind {
        if self.source.as_bytes().get(start) != Some(&b'"') {
            return self.bare(start, kind);
        }
        let end = find_from(self.source, start + 1, b'"');
        (self.text, self.next) = (&self.source[start + 1..end], end + 1);
        if end == self.source.len() { Kind::Punct(b'"') } else { kind }
    }

    fn label_or(&mut self, start: usize, kind: Kind) -> Kind {
        let kind = self.name(start, kind);
        if self.source.as_bytes().get(self.next) == Some(&b':') {
            self.next += 1;
            return Kind::Label;
        }
        kind
    }

    pub fn peek(&self) -> Self {
        let mut ahead = *self;
        ahead.advance();
        ahead
    }

    pub fn error<T>(&self, message: impl Into<String>) -> Result<T> {
        Err(Diagnostic::at(self.offset, message))
    }

    pub fn expected<T>(&self, what: &str) -> Result<T> {
        let ending = if self.kind == Kind::End { ", but the input ends" } else { "" };
        self.error(format!("expected {what}{ending}"))
    }

    pub fn is(&self, punct: u8) -> bool {
        self.kind == Kind::Punct(punct)
    }

    pub fn eat(&mut self, punct: u8) -> bool {
        let found = self.is(punct);
        if found {
            self.advance();
        }
        found
    }

    pub fn expect(&mut self, punct: u8) -> Result<()> {
        if self.eat(punct) { Ok(()) } else { self.expected(&format!("`{}`", punct as char)) }
    }

    /// The token if it is a word, or else nothing.
    pub fn word(&self) -> &'a str {
        if self.kind == Kind::Word { self.text } else { "" }
    }

    pub fn eat_word(&mut self, word: &str) -> bool {
        let found = self.word() == word;
        if found {
            self.advance();
        }
        found
    }

    pub fn expect_word(&mut self, word: &str) -> Result<()> {
        if self.eat_word(word) { Ok(()) } else { self.expected(&format!("`{word}`")) }
    }

    /// Takes a word that `meaning` knows.
    pub fn eat_known<T>(&mut self, meaning: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let found = meaning(self.word())?;
        self.advance();
        Some(found)
    }

    pub fn take(&mut self, kind: Kind, what: &str) -> Result<&'a str> {
        if self.kind == kind { Ok(self.advance()) } else { self.expected(what) }
    }

    pub fn number<T: std::str::FromStr>(&mut self) -> Result<T> {
        match self.text.parse() {
            Ok(number) if self.kind == Kind::Number => {
                self.advance();
                Ok(number)
            }
            _ if self.kind == Kind::Number => self.error("this number is out of range"),
            _ => self.expected("a number"),
        }
    }

    pub fn alignment(&mut self) -> Result<u32> {
        let start = *self;
        let align: u32 = self.number()?;
        if align.is_power_of_two() { Ok(align) } else { start.error("an alignment must be a power of two") }
    }

    pub fn string(&mut self) -> Result<String> {
        let offset = self.offset;
        Ok(unescape_text(self.take(Kind::String, "a string")?, offset)?.into_owned())
    }

    /// Between the items of a list: whether another follows. Takes the comma or the closing bracket.
    pub fn list_continues(&mut self, close: u8, first: bool) -> Result<bool> {
        if self.eat(close) {
            Ok(false)
        } else if first || self.eat(b',') {
            Ok(true)
        } else {
            self.expected(&format!("`,` or `{}`", close as char))
        }
    }

    /// Skips a token, or all from an opening bracket to its partner.
    pub fn skip_group(&mut self) -> Result<()> {
        let mut depth = 0;
        loop {
            match self.kind {
                Kind::Punct(b'(' | b'[' | b'{') => depth += 1,
                Kind::Punct(b')' | b']' | b'}') => depth -= 1,
                Kind::End => return self.expected("a closing bracket"),
                _ => {}
            }
            self.advance();
            if depth <= 0 {
                return Ok(());
            }
        }
    }

    /// Skips a word and its arguments in parentheses, if it has any.
    pub fn skip_with_arguments(&mut self) -> Result<()> {
        self.advance();
        if self.is(b'(') { self.skip_group() } else { Ok(()) }
    }
}

/// Resolves `\\` and `\` with two hexadecimal digits.
pub(super) fn unescape(text: &str) -> Vec<u8> {
    let (mut rest, mut bytes) = (text.as_bytes(), Vec::with_capacity(text.len()));
    let digit = |byte: u8| (byte as char).to_digit(16).unwrap_or(0) as u8;
    loop {
        let (byte, length) = match *rest {
            [b'\\', b'\\', ..] => (b'\\', 2),
            [b'\\', high, low, ..] if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() => {
                (digit(high) << 4 | digit(low), 3)
            }
            [byte, ..] => (byte, 1),
            [] => return bytes,
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}

pub(super) fn unescape_text(text: &str, offset: u32) -> Result<Cow<'_, str>> {
    if !text.contains('\\') {
        return Ok(text.into());
    }
    String::from_utf8(unescape(text)).map(Cow::from).map_err(|_| Diagnostic::at(offset, "this name is not UTF-8"))
}
