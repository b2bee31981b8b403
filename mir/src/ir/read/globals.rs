//! Variables, aliases and the headers of functions.

use super::attributes::{Attributes, Traits};
use super::constants::Constant;
use super::lexer::{Kind, unescape_text};
use super::{Reader, Result};
use crate::ir::{DebugLoc, Global, GlobalData, GlobalKind, Linkage, Signature, TlsModel, Type, Visibility, spelling};

/// What a function's header says to its body.
pub(super) struct Header<'a> {
    pub global: Global,
    /// The text and offset of each parameter's name, if it has one.
    pub params: Vec<(Option<&'a str>, u32)>,
    pub attributes: Attributes<'a>,
    pub debug: DebugLoc,
    /// The offset of the first token after the brace.
    pub body: u32,
}

#[derive(Default)]
struct Prefix {
    /// The definition, if there is one, is not ours to emit.
    elsewhere: bool,
    has_initializer: bool,
    tls: Option<TlsModel>,
}

/// A global before its line is read.
pub(super) fn undescribed_global(name: String, offset: u32) -> GlobalData {
    GlobalData {
        name,
        kind: GlobalKind::Variable { size: 0, constant: false, tls: None, initializer: None },
        declared_type: None,
        linkage: Linkage::External,
        visibility: Visibility::Default,
        dso_local: false,
        section: None,
        comdat: None,
        align: 1,
        offset,
    }
}

impl<'a> Reader<'a> {
    /// The global that the token names. The token stays.
    pub(super) fn global(&self) -> Result<Global> {
        match self.globals.get(self.lexer.text) {
            _ if self.lexer.kind != Kind::Global => self.lexer.expected("a global"),
            Some(&global) => Ok(global),
            None => self.lexer.error(format!("`@{}` is not defined", self.lexer.text)),
        }
    }

    fn prefix(&mut self, global: Global) -> Result<Prefix> {
        let mut prefix = Prefix { has_initializer: true, ..Prefix::default() };
        loop {
            let (word, data) = (self.lexer.word(), &mut self.module.globals[global]);
            data.linkage = spelling::linkage(word).unwrap_or(data.linkage);
            match word {
                "external" | "extern_weak" => prefix.has_initializer = false,
                "available_externally" => prefix.elsewhere = true,
                "dso_local" | "internal" | "private" => data.dso_local = true,
                "hidden" => (data.visibility, data.dso_local) = (Visibility::Hidden, true),
                "protected" => (data.visibility, data.dso_local) = (Visibility::Protected, true),
                "thread_local" => {
                    let model =
                        self.lexer.peek().is(b'(').then(|| spelling::tls_model(self.lexer.peek().peek().word()));
                    prefix.tls = Some(model.flatten().unwrap_or(TlsModel::GeneralDynamic));
                }
                "addrspace" => {
                    self.address_space()?;
                    continue;
                }
                "default" | "dso_preemptable" | "unnamed_addr" | "local_unnamed_addr" | "externally_initialized" => {}
                "appending" | "dllimport" | "dllexport" | "ifunc" => {
                    return self.lexer.error(format!("`{word}` is not supported"));
                }
                _ if spelling::linkage(word).is_some() => {}
                _ => return Ok(prefix),
            }
            self.lexer.skip_with_arguments()?;
        }
    }

    /// Takes a section, comdat or alignment, if one stands here.
    fn placement(&mut self, global: Global) -> Result<bool> {
        let data = &mut self.module.globals[global];
        if self.lexer.eat_word("section") {
            data.section = Some(self.lexer.string()?);
        } else if self.lexer.eat_word("align") {
            data.align = self.lexer.alignment()?;
        } else if self.lexer.eat_word("comdat") {
            data.comdat = Some(data.name.clone());
            if self.lexer.eat(b'(') {
                data.comdat =
                    Some(unescape_text(self.lexer.take(Kind::Comdat, "a comdat")?, data.offset)?.into_owned());
                self.lexer.expect(b')')?;
            }
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    pub(super) fn variable(&mut self, global: Global) -> Result<()> {
        self.lexer.advance();
        self.lexer.expect(b'=')?;
        let prefix = self.prefix(global)?;
        let kind = if self.lexer.eat_word("alias") { self.alias()? } else { self.storage(global, &prefix)? };
        self.module.globals[global].kind = kind;
        while !self.lexer.starts_line {
            if !self.placement(global)? {
                self.lexer.skip_group()?;
            }
        }
        Ok(())
    }

    fn alias(&mut self) -> Result<GlobalKind> {
        self.any_type()?;
        self.lexer.expect(b',')?;
        if !matches!(self.lexer.word(), "getelementptr" | "bitcast") {
            self.any_type()?;
        }
        let start = self.lexer;
        match self.constant(self.module.pointer_type())? {
            Constant::Address(global, offset) => Ok(GlobalKind::Alias { global, offset }),
            _ => start.error("an alias must name a place in a global"),
        }
    }

    fn storage(&mut self, global: Global, prefix: &Prefix) -> Result<GlobalKind> {
        let constant = self.lexer.eat_word("constant");
        if !constant {
            self.lexer.expect_word("global")?;
        }
        let start = self.lexer;
        let ty = self.any_type()?;
        self.module.globals[global].declared_type = Some(ty);
        let (mut size, mut initializer) = (0, None);
        match self.layout_at(ty, &start, 0) {
            Ok(layout) => (size, self.module.globals[global].align) = (layout.size, layout.align),
            Err(error) if prefix.has_initializer => return Err(error),
            Err(_) => {}
        }
        if prefix.has_initializer {
            self.initializer(ty, initializer.insert(Vec::new()))?;
        }
        Ok(GlobalKind::Variable {
            size,
            constant,
            tls: prefix.tls,
            initializer: initializer.filter(|_| !prefix.elsewhere),
        })
    }

    /// Reads `llvm.global_ctors` or `llvm.global_dtors`.
    pub(super) fn prioritized_functions(&mut self) -> Result<Vec<(u32, Global)>> {
        self.lexer.advance();
        self.lexer.expect(b'=')?;
        self.lexer.expect_word("appending")?;
        self.lexer.expect_word("global")?;
        let start = self.lexer;
        let Constant::Elements(entries) = self.typed_constant()?.1 else { return Ok(Vec::new()) };
        let read_entry = |(_, entry): (Type, Constant)| match entry {
            Constant::Elements(fields)
                if let [(_, Constant::Bits(priority)), (_, Constant::Address(function, 0)), ..] = fields[..] =>
            {
                Ok((priority as u32, function))
            }
            _ => start.expected("entries of a priority and a function"),
        };
        entries.into_iter().map(read_entry).collect()
    }

    /// Reads up to the body. Gives a header only where there is a body to compile.
    pub(super) fn function_header(&mut self, global: Global) -> Result<Option<Header<'a>>> {
        let has_body = self.lexer.advance() == "define";
        while self.lexer.kind == Kind::Meta {
            self.lexer.advance();
            self.node()?;
        }
        let defined = !self.prefix(global)?.elsewhere && has_body;
        let mut result = self.parameter_attributes(Type::Void)?;
        result.ty = self.result_type()?.0;
        self.lexer.take(Kind::Global, "the function's name")?;
        self.lexer.expect(b'(')?;
        let mut signature = Signature { params: Vec::new(), result, variadic_after: None };
        let mut header = Header {
            global,
            params: Vec::new(),
            attributes: Attributes::default(),
            debug: DebugLoc::default(),
            body: 0,
        };
        while self.lexer.list_continues(b')', signature.params.is_empty())? {
            if self.lexer.eat_word("...") {
                signature.variadic_after = Some(signature.params.len());
                self.lexer.expect(b')')?;
                break;
            }
            let ty = self.value_type()?;
            signature.params.push(self.parameter_attributes(ty)?);
            let offset = self.lexer.offset;
            header.params.push(((self.lexer.kind == Kind::Local).then(|| self.lexer.advance()), offset));
        }
        while if has_body { !self.lexer.is(b'{') } else { !self.lexer.starts_line } {
            match self.lexer.word() {
                "personality" => return self.lexer.error(super::EXCEPTIONS),
                word @ ("gc" | "prefix" | "prologue") => return self.lexer.error(format!("`{word}` is not supported")),
                _ if self.lexer.kind == Kind::Meta => {
                    if let ("dbg", Some(node)) = (self.lexer.advance(), self.node()?) {
                        header.debug = self.debug_loc(node);
                    }
                }
                _ if self.placement(global)? || self.function_attribute(&mut header.attributes)? => {}
                _ => return self.lexer.expected("an attribute"),
            }
        }
        self.module.globals[global].kind = GlobalKind::Function { signature, defined };
        self.traits[global] = header.attributes.traits;
        if matches!(self.module.globals[global].name.as_str(), "setjmp" | "_setjmp" | "sigsetjmp" | "vfork") {
            // With `-fno-builtin`, clang does not mark them.
            self.traits[global] |= Traits::RETURNS_TWICE;
        }
        header.body = self.lexer.peek().offset;
        Ok(defined.then_some(header))
    }

    pub(super) fn result_type(&mut self) -> Result<(Type, Option<(usize, bool)>)> {
        let start = self.lexer;
        let (ty, parameters) = self.type_and_parameters()?;
        if ty != Type::Void {
            self.layout_at(ty, &start, 0)?;
        }
        Ok((ty, parameters))
    }
}
