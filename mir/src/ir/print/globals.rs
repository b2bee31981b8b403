//! Prints what stands outside function bodies.

use super::function::Names;
use super::{Printer, comma_separated, identifier, parameter_attributes, quoted};
use crate::cfg::Block;
use crate::ir::{Function, Global, GlobalKind, InitializerPiece, Linkage, Signature, Visibility, spelling};
use rustc_hash::FxHashMap;

impl Printer<'_> {
    pub(super) fn directives(&mut self) {
        let module = self.module;
        for (key, text) in [
            ("source_filename", &module.source_name),
            ("target datalayout", &module.data_layout),
            ("target triple", &module.triple),
        ] {
            if !text.is_empty() {
                self.line(format!("{key} = {}", quoted(text.as_bytes())));
            }
        }
        for line in module.assembly.lines() {
            self.line(format!("module asm {}", quoted(line.as_bytes())));
        }
    }

    pub(super) fn global_name(&self, global: Global) -> String {
        format!("@{}", identifier(&self.module.globals[global].name))
    }

    fn address(&self, global: Global, offset: i64) -> String {
        let name = self.global_name(global);
        if offset == 0 { name } else { format!("getelementptr (i8, ptr {name}, i64 {offset})") }
    }

    /// Linkage and visibility, each followed by a space.
    fn prefix(&self, global: Global, defined: bool) -> String {
        let data = &self.module.globals[global];
        let linkage = if data.linkage == Linkage::Weak && !defined {
            Some("extern_weak")
        } else {
            spelling::linkage_word(data.linkage)
        };
        let visibility = match data.visibility {
            Visibility::Hidden => Some("hidden"),
            Visibility::Protected => Some("protected"),
            Visibility::Default => {
                (data.dso_local && !matches!(data.linkage, Linkage::Internal | Linkage::Private)).then_some("dso_local")
            }
        };
        linkage.into_iter().chain(visibility).map(|word| format!("{word} ")).collect()
    }

    /// Section, comdat and alignment, each after `separator`.
    pub(super) fn placement(&self, global: Global, separator: &str) -> String {
        let data = &self.module.globals[global];
        let parts = [
            data.section.as_ref().map(|section| format!("section {}", quoted(section.as_bytes()))),
            data.comdat.as_ref().map(|comdat| format!("comdat(${})", identifier(comdat))),
            (data.align > 1).then(|| format!("align {}", data.align)),
        ];
        parts.into_iter().flatten().map(|part| format!("{separator}{part}")).collect()
    }

    pub(super) fn function_header(
        &self,
        global: Global,
        signature: &Signature,
        name: impl Fn(usize) -> String,
    ) -> String {
        let params = signature.params.iter().enumerate().map(|(index, param)| {
            format!("{} {}{}", self.module.type_name(param.ty), parameter_attributes(param), name(index))
                .trim_end()
                .to_owned()
        });
        format!(
            "{}{}{} {}({})",
            self.prefix(global, matches!(self.module.globals[global].kind, GlobalKind::Function { defined: true, .. })),
            parameter_attributes(&signature.result),
            self.module.type_name(signature.result.ty),
            self.global_name(global),
            comma_separated(params.chain(signature.variadic_after.map(|_| "...".to_owned()))),
        )
    }

    pub(super) fn variables(&mut self, functions: &[Function]) {
        let module = self.module;
        let comdats: std::collections::BTreeSet<_> =
            module.globals.values().filter_map(|data| data.comdat.as_ref()).collect();
        for comdat in comdats {
            self.line(format!("${} = comdat any", identifier(comdat)));
        }
        let has_taken_label = |function: &&Function| function.dfg.blocks.values().any(|block| block.address_taken);
        let labels: FxHashMap<_, _> =
            functions.iter().filter(has_taken_label).map(|function| (function.global, Names::new(function))).collect();
        for (global, data) in module.globals.iter() {
            let definition = match &data.kind {
                GlobalKind::Function { .. } => continue,
                GlobalKind::Alias { global: target, offset } => {
                    format!(
                        "{}alias i8, {}{}",
                        self.prefix(global, true),
                        if *offset == 0 { "ptr " } else { "" },
                        self.address(*target, *offset)
                    )
                }
                GlobalKind::Variable { size, constant, tls, initializer } => {
                    let external =
                        if initializer.is_none() && data.linkage == Linkage::External { "external " } else { "" };
                    let tls = tls.map_or(String::new(), |model| {
                        spelling::tls_model_word(model)
                            .map_or("thread_local ".to_owned(), |word| format!("thread_local({word}) "))
                    });
                    let contents = initializer
                        .as_ref()
                        .map_or_else(|| format!("[{size} x i8]"), |pieces| self.initializer(pieces, &labels));
                    let (prefix, word) =
                        (self.prefix(global, initializer.is_some()), if *constant { "constant" } else { "global" });
                    format!("{external}{prefix}{tls}{word} {contents}{}", self.placement(global, ", "))
                }
            };
            self.line(format!("{} = {definition}", self.global_name(global)));
        }
        for (name, list) in [("ctors", &module.constructors), ("dtors", &module.destructors)] {
            let entry = |&(priority, function): &(u32, Global)| {
                format!("{{ i32, ptr, ptr }} {{ i32 {priority}, ptr {}, ptr null }}", self.global_name(function))
            };
            if !list.is_empty() {
                let entries = comma_separated(list.iter().map(entry));
                self.line(format!(
                    "@llvm.global_{name} = appending global [{} x {{ i32, ptr, ptr }}] [{entries}]",
                    list.len()
                ));
            }
        }
    }

    fn initializer(&self, pieces: &[InitializerPiece], labels: &FxHashMap<Global, Names>) -> String {
        let label = |function: Global, block: Block| match labels.get(&function).map(|names| names.block(block)) {
            Some(name) if !name.is_empty() => format!("blockaddress({}, %{name})", self.global_name(function)),
            _ => "inttoptr (i32 1 to ptr)".to_owned(),
        };
        let typed = pieces.iter().map(|piece| match *piece {
            InitializerPiece::Bytes(ref bytes) => (format!("[{} x i8]", bytes.len()), format!("c{}", quoted(bytes))),
            InitializerPiece::Zeros(count) => (format!("[{count} x i8]"), "zeroinitializer".to_owned()),
            InitializerPiece::Address { global, offset } => ("ptr".to_owned(), self.address(global, offset)),
            InitializerPiece::BlockAddress { function, block } => ("ptr".to_owned(), label(function, block)),
            InitializerPiece::BlockDistance { function, to, from } => {
                let [to, from] =
                    [to, from].map(|block| format!("i32 ptrtoint (ptr {} to i32)", label(function, block)));
                ("i32".to_owned(), format!("sub ({to}, {from})"))
            }
        });
        let (types, values): (Vec<_>, Vec<_>) = typed.map(|(ty, value)| (ty.clone(), format!("{ty} {value}"))).unzip();
        if let [only] = &values[..] {
            only.clone()
        } else {
            format!("<{{ {} }}> <{{ {} }}>", types.join(", "), values.join(", "))
        }
    }
}
