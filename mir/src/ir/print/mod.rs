//! Prints the IR as LLVM IR that the reader reads back. Debug positions are left out.

mod function;
mod globals;

pub(super) use function::instruction_text;

use super::read::is_name_byte;
use super::{AggregateType, Extension, Function, GlobalKind, Module, Param, Scalar, Type};
use crate::machine::TargetInfo;
use std::collections::BTreeSet;

/// The text of a whole module. `target` names the opcodes of [`Op::Machine`](super::Op::Machine).
pub fn print_module(module: &Module, functions: &[Function], target: Option<&TargetInfo>) -> String {
    let mut printer = Printer::new(module, target);
    printer.directives();
    printer.variables(functions);
    for function in functions {
        printer.out.push('\n');
        printer.function(function);
    }
    for (global, data) in module.globals.iter() {
        if let GlobalKind::Function { signature, defined: false } = &data.kind {
            let header = printer.function_header(global, signature, |_| String::new());
            printer.line(format!("declare {header}"));
        }
    }
    for name in std::mem::take(&mut printer.own_operations) {
        printer.line(format!("declare void @{name}(...)"));
    }
    printer.metadata();
    printer.out
}

/// The text of one function, without what it refers to.
pub fn print_function(module: &Module, function: &Function, target: Option<&TargetInfo>) -> String {
    let mut printer = Printer::new(module, target);
    printer.function(function);
    printer.out
}

struct Printer<'a> {
    module: &'a Module,
    target: Option<&'a TargetInfo>,
    out: String,
    /// The `@hexweave.*` names to declare.
    own_operations: BTreeSet<String>,
    /// Metadata nodes by number: TBAA tags, then TBAA types, then loops.
    nodes: Vec<String>,
}

impl<'a> Printer<'a> {
    fn new(module: &'a Module, target: Option<&'a TargetInfo>) -> Self {
        let first_type = module.tbaa.paths.len() as u32;
        let tags = module.tbaa.paths.iter().map(|path| {
            format!("!{{!{}, !{}, i64 {}}}", first_type + path.base, first_type + path.access, path.offset)
        });
        let types = module.tbaa.types.iter().map(|ty| {
            let fields: String =
                ty.fields.iter().map(|(offset, inner)| format!(", !{}, i64 {offset}", first_type + inner)).collect();
            format!("!{{!{}{fields}}}", quoted(ty.name.as_bytes()))
        });
        Self { module, target, out: String::new(), own_operations: BTreeSet::new(), nodes: tags.chain(types).collect() }
    }

    fn line(&mut self, text: String) {
        self.out += &text;
        self.out.push('\n');
    }

    fn metadata(&mut self) {
        if self.module.position_independent {
            let first = self.nodes.len();
            self.nodes.push("!{i32 8, !\"PIC Level\", i32 2}".to_owned());
            self.nodes.extend(self.module.is_executable.then(|| "!{i32 7, !\"PIE Level\", i32 2}".to_owned()));
            let flags: Vec<String> = (first..self.nodes.len()).map(|number| format!("!{number}")).collect();
            self.line(format!("!llvm.module.flags = !{{{}}}", flags.join(", ")));
        }
        for (number, node) in std::mem::take(&mut self.nodes).into_iter().enumerate() {
            self.line(format!("!{number} = {node}"));
        }
    }
}

fn quoted(bytes: &[u8]) -> String {
    let mut text = String::from('"');
    for &byte in bytes {
        match byte {
            b' '..=b'~' if byte != b'"' && byte != b'\\' => text.push(byte as char),
            _ => text += &format!("\\{byte:02X}"),
        }
    }
    text + "\""
}

/// A name as it stands after its sigil.
fn identifier(name: &str) -> String {
    let is_bare = name.bytes().all(is_name_byte)
        && !name.starts_with(|first: char| first.is_ascii_digit() || "-$".contains(first));
    if is_bare { name.to_owned() } else { quoted(name.as_bytes()) }
}

fn comma_separated(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

/// A parameter's attributes, each followed by a space.
fn parameter_attributes(param: &Param) -> String {
    let align = param.by_value.map_or(param.align, |layout| layout.align);
    let words = [
        (param.extension == Extension::Sign).then(|| "signext ".to_owned()),
        (param.extension == Extension::Zero).then(|| "zeroext ".to_owned()),
        param.no_alias.then(|| "noalias ".to_owned()),
        param.struct_return.then(|| "sret(i8) ".to_owned()),
        param.by_value.map(|layout| format!("byval([{} x i8]) ", layout.size)),
        (align > 1).then(|| format!("align {align} ")),
        (param.dereferenceable > 0).then(|| format!("dereferenceable({}) ", param.dereferenceable)),
    ];
    words.into_iter().flatten().collect()
}

impl Module {
    /// A type as LLVM writes it. A very long one is cut short.
    pub fn type_name(&self, ty: Type) -> String {
        let mut text = String::new();
        self.write_type(ty, &mut text, 0);
        text
    }

    fn write_type(&self, ty: Type, text: &mut String, depth: u32) {
        const LONGEST: usize = 1 << 14;
        const DEEPEST: u32 = 128;
        match ty {
            _ if text.len() > LONGEST || depth > DEEPEST => *text += "...",
            Type::Void => *text += "void",
            Type::Scalar(Scalar::Int(bits)) => *text += &format!("i{bits}"),
            Type::Scalar(Scalar::Ptr(_)) => *text += "ptr",
            Type::Scalar(Scalar::Float(16)) => *text += "half",
            Type::Scalar(Scalar::Float(32)) => *text += "float",
            Type::Scalar(Scalar::Float(64)) => *text += "double",
            Type::Scalar(Scalar::Float(80)) => *text += "x86_fp80",
            Type::Scalar(Scalar::Float(_)) => *text += "fp128",
            Type::Vector(lane, lanes) => *text += &format!("<{lanes} x {}>", self.type_name(Type::Scalar(lane))),
            Type::Aggregate(id) => match &self.aggregates[id] {
                AggregateType::Array { element, length } => {
                    *text += &format!("[{length} x ");
                    self.write_type(*element, text, depth + 1);
                    text.push(']');
                }
                AggregateType::Struct { fields, packed } => {
                    *text += if *packed { "<{" } else { "{" };
                    for (index, &field) in fields.iter().enumerate() {
                        *text += if index == 0 { " " } else { ", " };
                        self.write_type(field, text, depth + 1);
                    }
                    *text += if *packed { " }>" } else { " }" };
                }
            },
        }
    }
}
