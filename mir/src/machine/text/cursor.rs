//! The tokens of machine IR. Lines matter: a statement ends with its line.

use super::names::{Names, is_name_byte};
use crate::diagnostic::Diagnostic;

pub type Parsed<T> = Result<T, Diagnostic>;

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    text: &'a str,
    position: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, position: text.len() - text.trim_start_matches('\u{feff}').len() }
    }

    fn rest(&self) -> &'a str {
        &self.text[self.position..]
    }

    /// The offset of the next token, after any spaces and comment on this line.
    pub fn offset(&mut self) -> u32 {
        self.take_while(|byte| matches!(byte, b' ' | b'\t' | b'\r'));
        if self.rest().starts_with(';') {
            self.take_while(|byte| byte != b'\n');
        }
        self.position as u32
    }

    fn take_while(&mut self, belongs: impl Fn(u8) -> bool) -> &'a str {
        let rest = self.rest();
        let length = rest.bytes().position(|byte| !belongs(byte)).unwrap_or(rest.len());
        self.position += length;
        &rest[..length]
    }

    pub fn error<T>(&mut self, message: impl Into<String>) -> Parsed<T> {
        Err(Diagnostic::at(self.offset(), message))
    }

    pub fn peek(&mut self) -> Option<char> {
        self.offset();
        self.rest().chars().next()
    }

    pub fn eat(&mut self, symbol: char) -> bool {
        let found = self.peek() == Some(symbol);
        self.position += if found { symbol.len_utf8() } else { 0 };
        found
    }

    pub fn expect(&mut self, symbol: char) -> Parsed<()> {
        if self.eat(symbol) { Ok(()) } else { self.error(format!("expected `{symbol}`")) }
    }

    pub fn at_line_end(&mut self) -> bool {
        matches!(self.peek(), None | Some('\n'))
    }

    pub fn skip_blank_lines(&mut self) {
        while self.eat('\n') {}
    }

    pub fn end_line(&mut self) -> Parsed<()> {
        if !self.at_line_end() {
            return self.error("expected the end of the line");
        }
        self.skip_blank_lines();
        Ok(())
    }

    /// Whether `=` follows on this line, outside a comment or string.
    pub fn assigns(&self) -> bool {
        self.rest().bytes().find(|byte| matches!(byte, b'=' | b'\n' | b';' | b'"')) == Some(b'=')
    }

    /// A name, which may be empty. A colon between digits belongs to it, as in `r1:0`.
    pub fn word(&mut self) -> &'a str {
        let start = self.offset() as usize;
        self.take_while(is_name_byte);
        if matches!(self.rest().as_bytes(), [b':', next, ..] if next.is_ascii_digit()) {
            self.position += 1;
            self.take_while(is_name_byte);
        }
        &self.text[start..self.position]
    }

    /// Takes the next word if `meaning` knows it.
    pub fn eat_with<T>(&mut self, meaning: impl FnOnce(&'a str) -> Option<T>) -> Option<T> {
        let mut ahead = *self;
        meaning(ahead.word()).inspect(|_| *self = ahead)
    }

    pub fn eat_word(&mut self, keyword: &str) -> bool {
        self.eat_with(|word| (word == keyword).then_some(())).is_some()
    }

    pub fn expect_word(&mut self, keyword: &str) -> Parsed<()> {
        if self.eat_word(keyword) { Ok(()) } else { self.error(format!("expected `{keyword}`")) }
    }

    pub fn eat_named<T: Copy>(&mut self, names: Names<T>) -> Option<T> {
        self.eat_with(|word| names.iter().find(|&&(_, name)| name == word).map(|&(value, _)| value))
    }

    /// A word such as `block3`.
    pub fn eat_numbered(&mut self, prefix: &str) -> Option<usize> {
        self.eat_with(|word| word.strip_prefix(prefix)?.parse().ok())
    }

    /// Takes a suffix that directly follows the last token.
    pub fn eat_suffix(&mut self, suffix: &str) -> bool {
        let found = self.rest().starts_with(suffix);
        self.position += if found { suffix.len() } else { 0 };
        found
    }

    /// A decimal or `0x` number with an optional sign.
    pub fn number<T: TryFrom<i64>>(&mut self) -> Parsed<T> {
        let offset = self.offset();
        let negative = !self.eat_suffix("+") && self.eat_suffix("-");
        let radix = if self.eat_suffix("0x") { 16 } else { 10 };
        let digits = self.take_while(|byte| char::from(byte).is_digit(radix));
        let number = i64::from_str_radix(digits, radix).ok().map(|number| if negative { -number } else { number });
        let message = if digits.is_empty() { "expected a number" } else { "this number is out of range" };
        number.and_then(|number| T::try_from(number).ok()).ok_or_else(|| Diagnostic::at(offset, message))
    }

    /// A string in quotes, where `\` and two hexadecimal digits stand for a byte.
    pub fn bytes(&mut self) -> Parsed<Vec<u8>> {
        let start = self.offset();
        self.expect('"')?;
        let mut bytes = Vec::new();
        loop {
            bytes.extend(self.take_while(|byte| !matches!(byte, b'"' | b'\\' | b'\n')).bytes());
            if self.eat_suffix("\"") {
                return Ok(bytes);
            }
            if !self.rest().starts_with('\\') {
                return Err(Diagnostic::at(start, "this string is not closed"));
            }
            let Some(byte) = self.rest().get(1..3).and_then(|digits| u8::from_str_radix(digits, 16).ok()) else {
                return self.error("expected two hexadecimal digits after `\\`");
            };
            bytes.push(byte);
            self.position += 3;
        }
    }

    pub fn string(&mut self) -> Parsed<String> {
        let offset = self.offset();
        String::from_utf8(self.bytes()?).map_err(|_| Diagnostic::at(offset, "this string is not UTF-8"))
    }

    /// `@name` or `@"name"`.
    pub fn symbol(&mut self) -> Parsed<String> {
        self.expect('@')?;
        if self.rest().starts_with('"') {
            return self.string();
        }
        match self.take_while(is_name_byte) {
            "" => self.error("expected a name after `@`"),
            name => Ok(name.to_owned()),
        }
    }
}
