//! The few kinds of metadata that we use. A node is named by its offset, and read only when something refers to it.

use super::lexer::{Kind, Lexer, unescape};
use super::{Reader, Result};
use crate::ir::tbaa::{TbaaPath, TbaaType};
use crate::ir::{AliasScope, DebugFile, DebugLoc, DebugPosition, TbaaTag};
use crate::loop_facts::{LoopFacts, LoopRole, Request};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

#[derive(Clone, Copy)]
pub(super) enum Field<'a> {
    Node(u32),
    Text(&'a str),
    Number(i64),
    Other,
}

/// What has been read of each node.
#[derive(Default)]
pub(super) struct Cache {
    tags: FxHashMap<u32, TbaaTag>,
    types: FxHashMap<u32, Option<u32>>,
    positions: FxHashMap<u32, DebugLoc>,
    scope_files: FxHashMap<u32, Option<u32>>,
    files: FxHashMap<u32, u32>,
}

fn lossy_text(escaped: &str) -> String {
    String::from_utf8_lossy(&unescape(escaped)).into_owned()
}

impl<'a> Reader<'a> {
    /// Takes a reference to a node, or a node written in place. One that is not defined counts as absent.
    pub(super) fn node(&mut self) -> Result<Option<u32>> {
        let offset = self.lexer.offset;
        let name = self.lexer.take(Kind::Meta, "metadata")?;
        if name.starts_with(|first: char| first.is_ascii_digit()) {
            return Ok(self.index.nodes.get(name));
        }
        self.lexer.skip_group()?;
        Ok(Some(offset))
    }

    /// The fields of a `!{...}` node. Other nodes have none.
    pub(super) fn tuple(&mut self, node: u32) -> Result<SmallVec<[Field<'a>; 4]>> {
        self.elsewhere(node, |reader| {
            let mut fields = SmallVec::new();
            reader.lexer.eat_word("distinct");
            if !reader.lexer.take(Kind::Meta, "metadata")?.is_empty() || !reader.lexer.eat(b'{') {
                return Ok(fields);
            }
            while reader.lexer.list_continues(b'}', fields.is_empty())? {
                let (mut field, next) = (Field::Other, reader.lexer.peek());
                if reader.lexer.kind == Kind::Meta && next.kind == Kind::String {
                    field = Field::Text(next.text);
                } else if reader.lexer.kind == Kind::Meta {
                    field = reader.node()?.map_or(field, Field::Node);
                } else if let Some(number) = next
                    .text
                    .parse()
                    .ok()
                    .or(["false", "true"].iter().position(|&word| word == next.text).map(|bit| bit as i64))
                {
                    field = Field::Number(number);
                }
                while !reader.lexer.is(b',') && !reader.lexer.is(b'}') {
                    reader.lexer.skip_group()?;
                }
                fields.push(field);
            }
            Ok(fields)
        })
    }

    /// The first token after each of `keys` in a node such as `!DILocation(line: 3)`.
    fn keyed<const N: usize>(&self, node: u32, keys: [&str; N]) -> [Option<&'a str>; N] {
        let (mut lexer, mut found) = (Lexer::at(self.lexer.source, node), [None; N]);
        while !lexer.starts_line && !lexer.is(b')') && found.contains(&None) {
            let is_key = lexer.kind == Kind::Label;
            let key = lexer.advance();
            if is_key && let Some(index) = keys.iter().position(|&wanted| wanted == key) {
                found[index] = Some(lexer.text);
            }
        }
        found
    }

    pub(super) fn debug_loc(&mut self, node: u32) -> DebugLoc {
        if let Some(&known) = self.cache.positions.get(&node) {
            return known;
        }
        let [line, column, scope] = self.keyed(node, ["line", "column", "scope"]);
        // A function's own node has no column, and names its file itself.
        let scope = scope.and_then(|scope| self.index.nodes.get(scope));
        let own_file = if column.is_none() { self.debug_file(node) } else { None };
        let file = own_file.or_else(|| self.debug_file(scope?));
        let number = |text: Option<&str>| text.and_then(|text| text.parse().ok()).unwrap_or(0);
        let positions = &mut self.module.debug_positions;
        let loc = file.map_or(DebugLoc::default(), |file| {
            positions.push(DebugPosition { file, line: number(line), column: number(column) });
            DebugLoc(positions.len() as u32)
        });
        self.cache.positions.insert(node, loc);
        loc
    }

    fn debug_file(&mut self, scope: u32) -> Option<u32> {
        if let Some(&known) = self.cache.scope_files.get(&scope) {
            return known;
        }
        let file = self.keyed(scope, ["file"])[0].and_then(|file| self.index.nodes.get(file)).map(|node| {
            let [name, directory] = self.keyed(node, ["filename", "directory"]).map(|text| text.unwrap_or(""));
            *self.cache.files.entry(node).or_insert_with(|| {
                self.module.debug_files.push(DebugFile { directory: lossy_text(directory), name: lossy_text(name) });
                self.module.debug_files.len() as u32 - 1
            })
        });
        self.cache.scope_files.insert(scope, file);
        file
    }

    pub(super) fn variable_name(&self, node: u32) -> Option<String> {
        self.keyed(node, ["name"])[0].map(lossy_text)
    }

    /// A tag in a form that we do not know is no tag.
    pub(super) fn tbaa_tag(&mut self, node: u32) -> Result<TbaaTag> {
        if let Some(&known) = self.cache.tags.get(&node) {
            return Ok(known);
        }
        let mut tag = TbaaTag::default();
        if let [Field::Node(base), Field::Node(access), Field::Number(offset), ..] = self.tuple(node)?[..]
            && let (Some(base), Some(access)) = (self.tbaa_type(base)?, self.tbaa_type(access)?)
        {
            self.module.tbaa.paths.push(TbaaPath { base, access, offset: offset as u64 });
            tag = TbaaTag(self.module.tbaa.paths.len() as u32);
        }
        self.cache.tags.insert(node, tag);
        Ok(tag)
    }

    fn tbaa_type(&mut self, node: u32) -> Result<Option<u32>> {
        if let Some(&known) = self.cache.types.get(&node) {
            return Ok(known);
        }
        self.cache.types.insert(node, None);
        let tuple = self.tuple(node)?;
        let Some((Field::Text(name), members)) = tuple.split_first() else { return Ok(None) };
        let mut fields = Vec::new();
        for member in members.chunks(2) {
            let (inner, offset) = match *member {
                [Field::Node(inner)] => (inner, 0),
                [Field::Node(inner), Field::Number(offset)] => (inner, offset as u64),
                _ => return Ok(None),
            };
            let Some(inner) = self.nested(|reader| reader.tbaa_type(inner))? else { return Ok(None) };
            fields.push((offset, inner));
        }
        let id = self.module.tbaa.types.len() as u32;
        self.module.tbaa.types.push(TbaaType { name: lossy_text(name), fields });
        self.cache.types.insert(node, Some(id));
        Ok(Some(id))
    }

    pub(super) fn alias_scope(&mut self, node: u32) -> Result<AliasScope> {
        Ok(match self.tuple(node)?[..] {
            [Field::Number(domain), Field::Number(group), Field::Number(apart), Field::Number(unwritten)] => {
                AliasScope {
                    domain: domain as u16,
                    group: group as u16 % AliasScope::GROUPS as u16,
                    apart: apart as u16,
                    not_written_by: unwritten as u16,
                }
            }
            _ => AliasScope::default(),
        })
    }

    /// How often, in hundredths, a two-way branch takes its first edge.
    pub(super) fn branch_percent(&mut self, node: u32) -> Result<Option<u8>> {
        let [Field::Text("branch_weights"), .., Field::Number(first), Field::Number(second)] = self.tuple(node)?[..]
        else {
            return Ok(None);
        };
        let (first, second) = (u64::from(first as u32), u64::from(second as u32));
        Ok((first * 100 + (first + second) / 2).checked_div(first + second).map(|percent| percent as u8))
    }

    pub(super) fn loop_facts(&mut self, node: u32, facts: &mut LoopFacts) -> Result<()> {
        for field in self.tuple(node)?.into_iter().skip(1) {
            let Field::Node(property) = field else { continue };
            let (name, number) = match self.tuple(property)?[..] {
                [Field::Text(name), Field::Number(number)] => (name, number as u32),
                [Field::Text(name)] => (name, 1),
                _ => continue,
            };
            let count = if number > 1 { Request::Count(number) } else { Request::Never };
            match name {
                "llvm.loop.mustprogress" => facts.must_progress = true,
                "llvm.loop.unroll.disable" => facts.unroll = Request::Never,
                "llvm.loop.unroll.enable" => facts.unroll = Request::Always,
                "llvm.loop.unroll.full" => facts.unroll = Request::Full,
                "llvm.loop.unroll.count" => facts.unroll = count,
                "llvm.loop.unroll_and_jam.disable" => facts.jam = Request::Never,
                "llvm.loop.unroll_and_jam.enable" => facts.jam = Request::Always,
                "llvm.loop.unroll_and_jam.count" => facts.jam = count,
                "llvm.loop.vectorize.width" => facts.vectorize = count,
                "llvm.loop.vectorize.enable" if number == 0 => facts.vectorize = Request::Never,
                "llvm.loop.vectorize.enable" if facts.vectorize == Request::Unspecified => {
                    facts.vectorize = Request::Always
                }
                "hexweave.loop.remainder" => facts.role = LoopRole::Remainder,
                "hexweave.loop.fallback" => facts.role = LoopRole::Fallback,
                "hexweave.loop.min_trips" => facts.min_trips = number,
                "hexweave.loop.max_trips" => facts.max_trips = Some(number),
                "hexweave.loop.source_iterations" => facts.source_iterations = number,
                _ => {}
            }
        }
        Ok(())
    }
}
