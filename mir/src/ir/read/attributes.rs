//! Attributes of parameters, functions and calls. Unknown ones are skipped.

use super::constants::is_constant_word;
use super::lexer::Kind;
use super::types::is_type_word;
use super::{Reader, Result};
use crate::ir::{Extension, Param, Type};

bitflags::bitflags! {
    #[derive(Clone, Copy, Default)]
    pub(super) struct Traits: u16 {
        const NO_READS = 1;
        const NO_WRITES = 1 << 1;
        const WILL_RETURN = 1 << 2;
        const NO_RETURN = 1 << 3;
        const RETURNS_TWICE = 1 << 4;
        const FOR_SIZE = 1 << 5;
        const FRAME_POINTER = 1 << 6;
        const NAKED = 1 << 7;
        const MUST_PROGRESS = 1 << 8;
        const STACK_PROTECTOR = 1 << 9;
        const INSTRUMENTED = 1 << 10;
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Attributes<'a> {
    pub traits: Traits,
    pub cpu: Option<&'a str>,
    pub features: Option<&'a str>,
}

impl<'a> Reader<'a> {
    /// The attributes that stand before a result's type, or after a parameter's.
    pub(super) fn parameter_attributes(&mut self, ty: Type) -> Result<Param> {
        let mut param = Param::new(ty);
        loop {
            if self.lexer.kind == Kind::String {
                self.string_attribute()?;
                continue;
            }
            match self.lexer.word() {
                "" => return Ok(param),
                "noundef" => {}
                "signext" => param.extension = Extension::Sign,
                "zeroext" => param.extension = Extension::Zero,
                "noalias" => param.no_alias = true,
                "sret" => param.struct_return = true,
                "align" => {
                    self.lexer.advance();
                    param.align = self.lexer.alignment()?;
                    if let Some(layout) = &mut param.by_value {
                        layout.align = param.align;
                    }
                    continue;
                }
                word @ ("byval" | "dereferenceable") => {
                    self.lexer.advance();
                    self.lexer.expect(b'(')?;
                    if word == "byval" {
                        let mut layout = self.sized_type()?.1;
                        layout.align = if param.align > 1 { param.align } else { layout.align };
                        param.by_value = Some(layout);
                    } else {
                        param.dereferenceable = self.lexer.number()?;
                    }
                    self.lexer.expect(b')')?;
                    continue;
                }
                "addrspace" => {
                    self.address_space()?;
                    continue;
                }
                // Every call that we compile uses the C convention, so `fastcc` callers and callees still agree.
                "ccc" | "fastcc" | "coldcc" => {}
                word if word.ends_with("cc") => {
                    return self.lexer.error(format!("the calling convention `{word}` is not supported"));
                }
                word @ ("inalloca" | "preallocated" | "nest" | "swifterror" | "swiftself") => {
                    return self.lexer.error(format!("`{word}` parameters are not supported"));
                }
                word if is_type_word(word) || is_constant_word(word) || word == "asm" => return Ok(param),
                _ => {}
            }
            self.lexer.skip_with_arguments()?;
        }
    }

    fn string_attribute(&mut self) -> Result<(&'a str, &'a str)> {
        let key = self.lexer.advance();
        Ok((key, if self.lexer.eat(b'=') { self.lexer.take(Kind::String, "a string")? } else { "" }))
    }

    /// Takes one attribute or group of a function or call, if one stands here.
    pub(super) fn function_attribute(&mut self, into: &mut Attributes<'a>) -> Result<bool> {
        match self.lexer.kind {
            Kind::Hash => {
                let group = self.attribute_group()?;
                *into = Attributes {
                    traits: into.traits | group.traits,
                    cpu: group.cpu.or(into.cpu),
                    features: group.features.or(into.features),
                };
            }
            Kind::String => match self.string_attribute()? {
                ("target-cpu", cpu) => into.cpu = Some(cpu),
                ("target-features", features) => into.features = Some(features),
                (key, _) if key.starts_with("instrument-function-") => into.traits |= Traits::INSTRUMENTED,
                ("frame-pointer", "all" | "non-leaf") => into.traits |= Traits::FRAME_POINTER,
                _ => {}
            },
            Kind::Word if self.lexer.text == "memory" => into.traits |= self.memory_effects()?,
            Kind::Word => {
                into.traits |= match self.lexer.text {
                    "readnone" => Traits::NO_READS | Traits::NO_WRITES,
                    "readonly" => Traits::NO_WRITES,
                    "writeonly" => Traits::NO_READS,
                    "willreturn" => Traits::WILL_RETURN,
                    "noreturn" => Traits::NO_RETURN,
                    "returns_twice" => Traits::RETURNS_TWICE,
                    "optsize" | "minsize" | "cold" => Traits::FOR_SIZE,
                    "ssp" | "sspstrong" | "sspreq" => Traits::STACK_PROTECTOR,
                    "naked" => Traits::NAKED,
                    "mustprogress" => Traits::MUST_PROGRESS,
                    _ => Traits::empty(),
                };
                self.lexer.skip_with_arguments()?;
                if self.lexer.eat(b'=') {
                    self.lexer.advance();
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn memory_effects(&mut self) -> Result<Traits> {
        self.lexer.advance();
        self.lexer.expect(b'(')?;
        let mut traits = Traits::NO_READS | Traits::NO_WRITES;
        while !self.lexer.eat(b')') {
            match (self.lexer.kind, self.lexer.text) {
                (Kind::Label | Kind::Punct(b','), _) | (Kind::Word, "none") => {}
                (Kind::Word, "read") => traits -= Traits::NO_READS,
                (Kind::Word, "write") => traits -= Traits::NO_WRITES,
                (Kind::Word, _) => traits = Traits::empty(),
                _ => return self.lexer.expected("a memory effect"),
            }
            self.lexer.advance();
        }
        Ok(traits)
    }

    /// A group that the input does not define is empty, as in LLVM.
    fn attribute_group(&mut self) -> Result<Attributes<'a>> {
        let name = self.lexer.advance();
        let Some(offset) = self.index.attribute_groups.get(name) else { return Ok(Attributes::default()) };
        if let Some(&known) = self.attribute_groups.get(&offset) {
            return Ok(known);
        }
        let group = self.elsewhere(offset, |reader| {
            let mut group = Attributes::default();
            reader.lexer.expect(b'{')?;
            while reader.function_attribute(&mut group)? {}
            reader.lexer.expect(b'}').map(|()| group)
        })?;
        self.attribute_groups.insert(offset, group);
        Ok(group)
    }
}
