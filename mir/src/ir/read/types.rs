//! Types and their layouts. Every pointer becomes the one opaque pointer.

use super::lexer::{Kind, Lexer};
use super::{MAX_INT_BITS, MAX_LANES, MAX_VECTOR_BITS, Reader, Result};
use crate::ir::layout::AggregateLayout;
use crate::ir::{AggregateType, Layout, Scalar, Type};

/// The type of a keyword, or `Err` for one that is not supported.
fn keyword_type(word: &str) -> Option<std::result::Result<Type, ()>> {
    let float = |bits| Ok(Type::Scalar(Scalar::Float(bits)));
    Some(match word {
        "void" | "metadata" | "label" => Ok(Type::Void),
        "half" => float(16),
        "float" => float(32),
        "double" => float(64),
        "x86_fp80" => float(80),
        "fp128" => float(128),
        "bfloat" | "ppc_fp128" | "token" | "x86_mmx" | "x86_amx" | "target" => Err(()),
        _ => {
            let digits =
                word.strip_prefix('i').filter(|rest| rest.starts_with(|first: char| first.is_ascii_digit()))?;
            digits.parse().ok().filter(|bits| (1..=MAX_INT_BITS).contains(bits)).map(Type::int).ok_or(())
        }
    })
}

pub(super) fn is_type_word(word: &str) -> bool {
    word == "ptr" || keyword_type(word).is_some()
}

impl Reader<'_> {
    /// Numbers the named types first, since they may name each other in any order.
    pub(super) fn read_named_types(&mut self, offsets: &[u32]) -> Result<()> {
        let opaque = AggregateType::Struct { fields: vec![Type::Void], packed: false };
        let ids: Vec<_> = offsets.iter().map(|_| self.module.aggregates.push(opaque.clone())).collect();
        for (&offset, &id) in offsets.iter().zip(&ids) {
            self.seek(offset);
            if self.named_types.insert(self.lexer.text, Type::Aggregate(id)).is_some() {
                return self.lexer.error("this type is defined twice");
            }
        }
        for (&offset, &id) in offsets.iter().zip(&ids) {
            self.seek(offset);
            let name = self.lexer.advance();
            self.lexer.expect(b'=')?;
            self.lexer.expect_word("type")?;
            if !self.lexer.eat_word("opaque") {
                match self.any_type()? {
                    Type::Aggregate(body) => self.module.aggregates[id] = self.module.aggregates[body].clone(),
                    other => _ = self.named_types.insert(name, other),
                }
            }
        }
        Ok(())
    }

    /// A type that a value can have.
    pub(super) fn value_type(&mut self) -> Result<Type> {
        let start = self.lexer;
        let ty = self.any_type()?;
        if !matches!(ty, Type::Scalar(_)) {
            self.layout_at(ty, &start, 0)?;
        }
        Ok(ty)
    }

    pub(super) fn sized_type(&mut self) -> Result<(Type, Layout)> {
        let ty = self.value_type()?;
        Ok((ty, self.module.layout_of(ty)))
    }

    /// Any type; a function's is `Void`.
    pub(super) fn any_type(&mut self) -> Result<Type> {
        Ok(match self.type_and_parameters()? {
            (ty, None) => ty,
            _ => Type::Void,
        })
    }

    /// For a function type, its result, how many parameters it names and whether it takes more.
    pub(super) fn type_and_parameters(&mut self) -> Result<(Type, Option<(usize, bool)>)> {
        let (mut ty, mut parameters) = (self.base_type()?, None);
        loop {
            match self.lexer.kind {
                Kind::Punct(b'*') => {
                    self.lexer.advance();
                    (ty, parameters) = (self.module.pointer_type(), None);
                }
                Kind::Punct(b'(') => parameters = Some(self.nested(Self::parameter_types)?),
                Kind::Word if self.lexer.text == "addrspace" => self.address_space()?,
                _ => return Ok((ty, parameters)),
            }
        }
    }

    pub(super) fn address_space(&mut self) -> Result<()> {
        let start = self.lexer;
        self.lexer.advance();
        self.lexer.expect(b'(')?;
        if self.lexer.number::<u32>()? != 0 {
            return start.error("address spaces other than 0 are not supported");
        }
        self.lexer.expect(b')')
    }

    fn parameter_types(&mut self) -> Result<(usize, bool)> {
        self.lexer.advance();
        let (mut count, mut variadic) = (0, false);
        while self.lexer.list_continues(b')', count == 0 && !variadic)? {
            variadic = self.lexer.eat_word("...");
            if !variadic {
                self.any_type()?;
                count += 1;
            }
        }
        Ok((count, variadic))
    }

    fn base_type(&mut self) -> Result<Type> {
        let text = self.lexer.text;
        let ty = match self.lexer.kind {
            Kind::Word if text == "i32" => Type::I32,
            Kind::Word if text == "ptr" => self.module.pointer_type(),
            Kind::Word => match keyword_type(text) {
                Some(Ok(ty)) => ty,
                Some(Err(())) if text.starts_with('i') => {
                    return self.lexer.error(format!("an integer has 1 to {MAX_INT_BITS} bits"));
                }
                Some(Err(())) => return self.lexer.error(format!("the type `{text}` is not supported")),
                None => return self.lexer.expected("a type"),
            },
            Kind::Local => match self.named_types.get(text) {
                Some(&ty) => ty,
                None => return self.lexer.error(format!("the type `%{text}` is not defined")),
            },
            Kind::Punct(b'[' | b'{' | b'<') => return self.nested(Self::bracketed_type),
            _ => return self.lexer.expected("a type"),
        };
        self.lexer.advance();
        Ok(ty)
    }

    fn bracketed_type(&mut self) -> Result<Type> {
        let start = self.lexer;
        let angled = self.lexer.eat(b'<');
        if self.lexer.eat(b'{') {
            let mut fields = Vec::new();
            while self.lexer.list_continues(b'}', fields.is_empty())? {
                fields.push(self.any_type()?);
            }
            if angled {
                self.lexer.expect(b'>')?;
            }
            return Ok(self.aggregate(AggregateType::Struct { fields, packed: angled }));
        }
        if !angled {
            self.lexer.advance();
        } else if self.lexer.word() == "vscale" {
            return start.error("scalable vectors are not supported");
        }
        let length: u64 = self.lexer.number()?;
        self.lexer.expect_word("x")?;
        let element = self.any_type()?;
        self.lexer.expect(if angled { b'>' } else { b']' })?;
        match element {
            _ if !angled => Ok(self.aggregate(AggregateType::Array { element, length })),
            Type::Scalar(lane)
                if (1..=MAX_LANES).contains(&length) && length as u32 * lane.bits() <= MAX_VECTOR_BITS =>
            {
                Ok(Type::Vector(lane, length as u16))
            }
            _ => start.error(format!("a vector has 1 to {MAX_LANES} scalar lanes, and at most {MAX_VECTOR_BITS} bits")),
        }
    }

    pub(super) fn aggregate(&mut self, shape: AggregateType) -> Type {
        let aggregates = &mut self.module.aggregates;
        Type::Aggregate(*self.literal_types.entry(shape).or_insert_with_key(|shape| aggregates.push(shape.clone())))
    }

    /// Lays a type out, if that is still to do. Errors point at `place`.
    pub(super) fn layout_at(&mut self, ty: Type, place: &Lexer, depth: u32) -> Result<Layout> {
        let id = match ty {
            Type::Void => return place.error("this type has no size"),
            Type::Aggregate(id) => id,
            _ => return Ok(self.module.layout.of(ty)),
        };
        if let Some(known) = &self.module.aggregate_layouts[id] {
            return Ok(known.layout);
        }
        if depth >= super::MAX_NESTING {
            return place.error(super::too_deep());
        }
        let (mut size, mut align, mut offsets, mut height) = (0u128, 1, Vec::new(), 0);
        let (members, repeats, packed) = match &self.module.aggregates[id] {
            AggregateType::Struct { fields, packed } => (fields.clone(), 1, *packed),
            AggregateType::Array { element, length } => (vec![*element], *length, false),
        };
        for member in members {
            let inner = self.layout_at(member, place, depth + 1)?;
            if let Type::Aggregate(inner) = member {
                height = height.max(self.type_heights[inner]);
            }
            if !packed {
                (size, align) = (size.next_multiple_of(inner.align.into()), align.max(inner.align));
            }
            offsets.push(size as u64);
            size += u128::from(inner.size) * u128::from(repeats);
        }
        size = size.next_multiple_of(align.into());
        if height >= super::MAX_NESTING {
            return place.error(super::too_deep());
        }
        if size >> self.module.layout.pointer_bits.min(48) != 0 {
            return place.error(format!("a type of {size} bytes does not fit the address space"));
        }
        let layout = Layout { size: size as u64, align };
        self.type_heights[id] = height + 1;
        self.module.aggregate_layouts[id] = Some(AggregateLayout { layout, offsets });
        Ok(layout)
    }
}
