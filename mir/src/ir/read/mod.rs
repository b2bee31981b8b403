//! Reads the text of LLVM IR, from LLVM 14 on. `docs/ir.md` lists what becomes of each construct.

mod attributes;
mod body;
mod calls;
mod constants;
mod expansions;
mod globals;
mod index;
mod instructions;
mod lexer;
mod limits;
mod metadata;
mod types;

pub(super) use lexer::is_name_byte;

use super::layout::DataLayout;
use super::{AggregateId, AggregateType, Flags, FloatPredicate, Function, Global, Module, Op, Type, spelling};
use crate::cfg::Block;
use crate::diagnostic::Diagnostic;
use crate::machine::TargetInfo;
use attributes::{Attributes, Traits};
use cranelift_entity::SecondaryMap;
use index::{Index, NameTable};
use lexer::{Kind, Lexer, unescape_text};
use metadata::Field;
use rustc_hash::FxHashMap;

type Result<T> = std::result::Result<T, Diagnostic>;

const MAX_INPUT_BYTES: usize = 1 << 31;
const MAX_NESTING: u32 = 128;
const MAX_INT_BITS: u32 = 2048;
const MAX_LANES: u64 = 2048;
const MAX_VECTOR_BITS: u32 = 1 << 15;
const WIDE_FLOATS: &str = "floats wider than `double` are not supported";
const EXCEPTIONS: &str = "exception handling is not supported; compile C++ with -fno-exceptions";

fn too_deep() -> String {
    format!("types, constants and metadata may nest at most {MAX_NESTING} deep")
}

#[derive(Clone, Copy, Default)]
pub struct ReadOptions<'a> {
    /// Gives the calls of `@hexweave.machine.*` their opcodes.
    pub target: Option<&'a TargetInfo>,
    /// Keep the names of values and blocks, for reports and printing.
    pub names: bool,
}

/// Reads and verifies a module, with its names. Unreachable blocks are removed.
pub fn read(text: &str) -> Result<(Module, Vec<Function>)> {
    read_with(text, ReadOptions { target: None, names: true })
}

pub fn read_with(text: &str, options: ReadOptions) -> Result<(Module, Vec<Function>)> {
    if text.len() >= MAX_INPUT_BYTES {
        return Err(Diagnostic::new("the input must be smaller than 2 GiB"));
    }
    let mut reader = Reader {
        lexer: Lexer::at(text, 0),
        index: Index::new(text)?,
        options,
        module: Module::default(),
        depth: 0,
        named_types: FxHashMap::default(),
        literal_types: FxHashMap::default(),
        type_heights: SecondaryMap::new(),
        globals: FxHashMap::default(),
        traits: SecondaryMap::new(),
        attribute_groups: FxHashMap::default(),
        labels: FxHashMap::default(),
        taken_labels: Vec::new(),
        cache: metadata::Cache::default(),
    };
    let functions = reader.read_module()?;
    Ok((reader.module, functions))
}

struct Reader<'a> {
    lexer: Lexer<'a>,
    index: Index<'a>,
    options: ReadOptions<'a>,
    module: Module,
    depth: u32,
    named_types: FxHashMap<&'a str, Type>,
    literal_types: FxHashMap<AggregateType, AggregateId>,
    /// How deep each aggregate that is laid out nests.
    type_heights: SecondaryMap<AggregateId, u32>,
    globals: FxHashMap<&'a str, Global>,
    traits: SecondaryMap<Global, Traits>,
    attribute_groups: FxHashMap<u32, Attributes<'a>>,
    labels: FxHashMap<Global, NameTable<'a, Block>>,
    taken_labels: Vec<(Global, Block)>,
    cache: metadata::Cache,
}

/// Whether a name stands for an operation instead of a symbol. The target's intrinsics stay calls.
fn is_reserved(name: &str) -> bool {
    name.starts_with("hexweave.") || name.starts_with("llvm.") && !name.starts_with("llvm.hexagon.")
}

impl<'a> Reader<'a> {
    fn read_module(&mut self) -> Result<Vec<Function>> {
        for offset in std::mem::take(&mut self.index.directives) {
            self.directive(offset)?;
        }
        let types = std::mem::take(&mut self.index.types);
        self.read_named_types(&types)?;
        let (reserved, items): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.index.items).into_iter().partition(|item| is_reserved(item.name));
        for item in &items {
            // A leading byte 1 asks for the name as it is, which is all that ELF does anyway.
            let name = unescape_text(item.name, item.offset)?.trim_start_matches('\u{1}').to_owned();
            if name.is_empty() || name.contains('\0') {
                return Err(Diagnostic::at(item.offset, "a symbol's name may not be empty or hold a zero byte"));
            }
            if self
                .globals
                .insert(item.name, self.module.globals.push(globals::undescribed_global(name, item.offset)))
                .is_some()
            {
                return Err(Diagnostic::at(item.offset, format!("`@{}` is defined twice", item.name)));
            }
        }
        let (mut headers, mut variables) = (Vec::new(), Vec::new());
        for (item, global) in items.iter().zip(self.module.globals.keys()) {
            self.seek(item.offset);
            if self.lexer.kind == Kind::Global {
                variables.push((item.offset, global));
            } else if let Some(header) = self.function_header(global)? {
                self.labels.insert(global, body::number_labels(item, &header)?);
                headers.push((header, item));
            }
        }
        for (offset, global) in variables {
            self.seek(offset);
            self.variable(global)?;
        }
        for item in reserved {
            self.seek(item.offset);
            match item.name {
                "llvm.global_ctors" => self.module.constructors = self.prioritized_functions()?,
                "llvm.global_dtors" => self.module.destructors = self.prioritized_functions()?,
                _ if self.lexer.word() == "define" => {
                    return self.lexer.error("this name is reserved for an intrinsic");
                }
                _ => {}
            }
        }
        self.resolve_aliases()?;
        limits::check_stored_bytes(&self.module)?;
        let functions: Result<Vec<_>> = headers.iter().map(|(header, item)| body::read(self, header, item)).collect();
        let mut functions = functions?;
        for &(global, block) in &self.taken_labels {
            let position = functions.partition_point(|function| function.global < global);
            functions[position].dfg.blocks[block].address_taken = true;
        }
        Ok(functions)
    }

    /// Makes each alias name a definition directly.
    fn resolve_aliases(&mut self) -> Result<()> {
        use super::GlobalKind::{Alias, Function, Variable};
        for alias in self.module.globals.keys() {
            let Alias { mut global, mut offset } = self.module.globals[alias].kind else { continue };
            for _ in 0..MAX_NESTING {
                let Alias { global: next, offset: more } = self.module.globals[global].kind else { break };
                (global, offset) = (next, offset.wrapping_add(more));
            }
            if !matches!(
                self.module.globals[global].kind,
                Function { defined: true, .. } | Variable { initializer: Some(_), .. }
            ) {
                return Err(Diagnostic::at(self.module.globals[alias].offset, "an alias must lead to a definition"));
            }
            self.module.globals[alias].kind = Alias { global, offset };
        }
        Ok(())
    }

    fn directive(&mut self, offset: u32) -> Result<()> {
        self.seek(offset);
        let name = match self.lexer.advance() {
            "target" => self.lexer.advance(),
            "module" => {
                self.lexer.expect_word("asm")?;
                self.module.assembly += &(self.lexer.string()? + "\n");
                return Ok(());
            }
            name => name,
        };
        self.lexer.expect(b'=')?;
        let start = self.lexer;
        match name {
            "source_filename" => {
                self.module.source_name = String::from_utf8_lossy(&lexer::unescape(start.text)).into_owned()
            }
            "triple" => self.module.triple = self.lexer.string()?,
            "datalayout" => {
                self.module.data_layout = self.lexer.string()?;
                match DataLayout::parse(&self.module.data_layout) {
                    Some(layout) => self.module.layout = layout,
                    None => return start.error("this data layout is malformed"),
                }
            }
            "llvm.module.flags" => {
                for flag in self.tuple(start.offset)? {
                    if let Field::Node(node) = flag
                        && let [_, Field::Text(name), Field::Number(1..)] = self.tuple(node)?[..]
                    {
                        self.module.position_independent |= name == "PIC Level";
                        self.module.is_executable |= name == "PIE Level";
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn seek(&mut self, offset: u32) {
        self.lexer = Lexer::at(self.lexer.source, offset);
    }

    /// Runs one level of a recursive rule. The limit keeps the stack small whatever the input.
    fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth >= MAX_NESTING {
            return self.lexer.error(too_deep());
        }
        self.depth += 1;
        let result = rule(self);
        self.depth -= 1;
        result
    }

    /// Runs a rule at another place, and comes back.
    fn elsewhere<T>(&mut self, offset: u32, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let here = self.lexer;
        self.seek(offset);
        let result = self.nested(rule);
        self.lexer = here;
        result
    }

    fn flags(&mut self) -> Result<Flags> {
        let mut flags = Flags::empty();
        while let Some(flag) = self.lexer.eat_known(spelling::flag) {
            flags |= flag;
        }
        if self.lexer.word() == "inrange" {
            self.lexer.skip_with_arguments()?;
        }
        Ok(flags)
    }

    /// The predicate after `icmp` or `fcmp`.
    fn predicate(&mut self, compare: &str) -> Result<Op> {
        let op = self.lexer.eat_known(|word| match compare {
            "icmp" => spelling::int_predicate(word).map(Op::ICmp),
            _ => spelling::FLOAT_PREDICATES
                .iter()
                .position(|&each| each == word)
                .map(|bits| Op::FCmp(FloatPredicate::from_bits_retain(bits as u8))),
        });
        op.map_or_else(|| self.lexer.expected("a predicate"), Ok)
    }
}
