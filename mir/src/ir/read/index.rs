//! A first quick walk that finds where each item starts, so that items can be read in any order, or not at all.

use super::Result;
use super::lexer::{Kind, Lexer, find_from, is_name_byte, line_end};
use crate::diagnostic::Diagnostic;
use rustc_hash::FxHashMap;

/// A map from names. Most names are small numbers, which need no hashing.
pub(super) struct NameTable<'a, T> {
    numbered: Vec<Option<T>>,
    named: FxHashMap<&'a str, T>,
    /// Numbers below this one stand in `numbered`.
    dense_limit: usize,
}

impl<'a, T: Copy> NameTable<'a, T> {
    pub fn new(dense_limit: usize) -> Self {
        Self { numbered: Vec::new(), named: FxHashMap::default(), dense_limit }
    }

    fn dense_index(&self, name: &str) -> Option<usize> {
        if name.is_empty() || name.len() > 9 {
            return None;
        }
        let add_digit = |sum: usize, byte: u8| byte.is_ascii_digit().then(|| sum * 10 + usize::from(byte - b'0'));
        name.bytes().try_fold(0, add_digit).filter(|&number| number < self.dense_limit)
    }

    pub fn get(&self, name: &str) -> Option<T> {
        match self.dense_index(name) {
            Some(number) => self.numbered.get(number).copied().flatten(),
            None => self.named.get(name).copied(),
        }
    }

    /// Returns what the name meant before.
    pub fn insert(&mut self, name: &'a str, meaning: T) -> Option<T> {
        match self.dense_index(name) {
            Some(number) => self.insert_number(number, meaning),
            None => self.named.insert(name, meaning),
        }
    }

    /// For a name that the input leaves implicit. One past the dense limit stays undefined.
    pub fn insert_number(&mut self, number: usize, meaning: T) -> Option<T> {
        if (self.numbered.len()..self.dense_limit).contains(&number) {
            self.numbered.resize(number + 1, None);
        }
        self.numbered.get_mut(number)?.replace(meaning)
    }
}

/// A function or variable.
pub(super) struct Item<'a> {
    pub name: &'a str,
    pub offset: u32,
    pub length: usize,
    /// The labels of a function's body, in order, each with its offset.
    pub labels: Vec<(&'a str, u32)>,
}

pub(super) struct Index<'a> {
    /// Lines such as `target triple`, and named metadata.
    pub directives: Vec<u32>,
    pub types: Vec<u32>,
    pub items: Vec<Item<'a>>,
    /// Where each attribute group and metadata node starts, after its `=`.
    pub attribute_groups: NameTable<'a, u32>,
    pub nodes: NameTable<'a, u32>,
}

impl<'a> Index<'a> {
    pub fn new(source: &'a str) -> Result<Self> {
        let table = || NameTable::new(source.len() / 8);
        let mut index =
            Self { directives: vec![], types: vec![], items: vec![], attribute_groups: table(), nodes: table() };
        let mut at = if source.starts_with('\u{feff}') { '\u{feff}'.len_utf8() } else { 0 };
        loop {
            let mut lexer = Lexer::at(source, at as u32);
            let offset = lexer.offset;
            if lexer.kind == Kind::Meta && lexer.text.starts_with(|first: char| first.is_ascii_digit()) {
                let name = lexer.advance();
                if !lexer.is(b'=') {
                    return lexer.expected("`=`");
                }
                index.nodes.insert(name, lexer.offset + 1);
                at = line_end(source, offset as usize);
                continue;
            }
            let mut labels = Vec::new();
            let has_body = lexer.word() == "define";
            at = skip_item(source, offset as usize, has_body, &mut labels)?;
            match (lexer.kind, lexer.text) {
                (Kind::End, _) => return Ok(index),
                (Kind::Local, _) => index.types.push(offset),
                (Kind::Global, _) | (Kind::Word, "define" | "declare") => {
                    while lexer.kind != Kind::Global {
                        lexer.advance();
                        if lexer.offset as usize >= at {
                            return Err(Diagnostic::at(offset, "this function has no name"));
                        }
                    }
                    index.items.push(Item { name: lexer.text, offset, length: at - offset as usize, labels });
                }
                (Kind::Word, "attributes") => {
                    lexer.advance();
                    let name = lexer.take(Kind::Hash, "an attribute group")?;
                    lexer.expect(b'=')?;
                    index.attribute_groups.insert(name, lexer.offset);
                }
                (Kind::Meta, _) | (Kind::Word, "target" | "source_filename" | "module") => {
                    index.directives.push(offset)
                }
                (Kind::Comdat | Kind::Punct(b'^'), _) | (Kind::Word, "uselistorder" | "uselistorder_bb") => {}
                _ => return lexer.expected("a function, global, type, attribute group or metadata node of LLVM IR"),
            }
        }
    }
}

const STRUCTURAL: [bool; 256] = {
    let (mut table, bytes, mut index) = ([false; 256], b"\r\n;\":([{)]}", 0);
    while index < bytes.len() {
        table[bytes[index] as usize] = true;
        index += 1;
    }
    table
};

/// Finds the first line break outside brackets, or for a definition the first after a closing brace.
fn skip_item<'a>(source: &'a str, start: usize, has_body: bool, labels: &mut Vec<(&'a str, u32)>) -> Result<usize> {
    let bytes = source.as_bytes();
    let (mut at, mut depth, mut last_string, mut complete) = (start, 0u32, start, !has_body);
    while let Some(skipped) = bytes[at..].iter().position(|&byte| STRUCTURAL[byte as usize]) {
        at += skipped;
        match bytes[at] {
            b'\n' | b'\r' if depth == 0 && complete => return Ok(at),
            b';' => at = line_end(source, at) - 1,
            b'"' => {
                last_string = at;
                at = find_from(source, at + 1, b'"');
                if at == bytes.len() {
                    return Err(Diagnostic::at(last_string as u32, "this string never ends"));
                }
            }
            b':' if depth == 1 && complete && bytes[at - 1] == b'"' => {
                labels.push((&source[last_string + 1..at - 1], last_string as u32))
            }
            b':' if depth == 1 && complete => {
                let length = bytes[start..at].iter().rev().take_while(|&&byte| is_name_byte(byte)).count();
                labels.push((&source[at - length..at], (at - length) as u32));
            }
            open @ (b'(' | b'[' | b'{') => {
                if depth == 0 && has_body {
                    // A struct as the result has braces too, but the parameters follow it.
                    complete = open == b'{';
                }
                depth += 1;
            }
            b')' | b']' | b'}' => {
                depth = depth.checked_sub(1).ok_or_else(|| Diagnostic::at(at as u32, "this bracket closes nothing"))?
            }
            _ => {}
        }
        at += 1;
    }
    if depth == 0 && complete {
        Ok(bytes.len())
    } else {
        Err(Diagnostic::at(start as u32, "the input ends inside this item"))
    }
}
