//! Constants: as trees, as values of a function, and as the bytes of a variable.

use super::lexer::{Kind, unescape};
use super::{Reader, Result};
use crate::cfg::Block;
use crate::diagnostic::Diagnostic;
use crate::ir::float::half_from_f64;
use crate::ir::{
    AggregateType, BinaryOp, Builder, CastOp, Global, Initializer, InitializerPiece, Op, Scalar, Type, Value, spelling,
};

#[derive(Clone)]
pub(super) enum Constant {
    /// An integer, an address or a float's bits, sign-extended. In a vector every lane; in an aggregate only 0.
    Bits(i128),
    /// The little-endian bytes of an integer too long for `Bits`.
    Wide(Vec<u8>),
    Undef,
    Address(Global, i64),
    Label(Global, Block),
    Elements(Vec<Typed>),
    Expression(Op, Vec<Typed>),
}

pub(super) type Typed = (Type, Constant);

pub(super) fn is_constant_word(word: &str) -> bool {
    matches!(word, "true" | "false" | "null" | "undef" | "poison" | "zeroinitializer" | "c" | "splat" | "getelementptr")
        || matches!(word, "blockaddress" | "icmp" | "fcmp" | "dso_local_equivalent" | "no_cfi" | "addrspacecast")
        || spelling::instruction(word).is_some()
}

fn wrap(number: i128, bits: u32) -> i128 {
    let spare = 128u32.saturating_sub(bits) % 128;
    number << spare >> spare
}

impl Reader<'_> {
    pub(super) fn typed_constant(&mut self) -> Result<Typed> {
        let ty = self.value_type()?;
        Ok((ty, self.constant(ty)?))
    }

    pub(super) fn constant(&mut self, ty: Type) -> Result<Constant> {
        let constant = match (self.lexer.kind, self.lexer.text) {
            (Kind::Number, _) => self.literal(ty)?,
            (Kind::Global, _) if ty.is_ptr() => Constant::Address(self.global()?, 0),
            (Kind::Word, "true") if ty == Type::I1 => Constant::Bits(-1),
            (Kind::Word, "false") if ty == Type::I1 => Constant::Bits(0),
            (Kind::Word, "null") if ty.is_ptr() => Constant::Bits(0),
            (Kind::Word, "zeroinitializer") => Constant::Bits(0),
            (Kind::Word, "undef" | "poison") => Constant::Undef,
            (Kind::Word, "c") => {
                let bytes = self.byte_string(ty)?;
                return Ok(Constant::Elements(
                    bytes.iter().map(|&byte| (Type::I8, Constant::Bits((byte as i8).into()))).collect(),
                ));
            }
            (Kind::Punct(b'[' | b'{' | b'<'), _) => {
                let mut elements = Vec::new();
                self.elements(ty, &mut |reader, ty, _| {
                    reader.constant(ty).map(|element| elements.push((ty, element)))
                })?;
                return Ok(Constant::Elements(elements));
            }
            (Kind::Word, word) if is_constant_word(word) => return self.nested(|reader| reader.expression(ty)),
            _ => return self.expected_value(ty),
        };
        self.lexer.advance();
        Ok(constant)
    }

    fn expected_value<T>(&self, ty: Type) -> Result<T> {
        self.lexer.expected(&format!("a value of type `{}`", self.module.type_name(ty)))
    }

    fn literal(&self, ty: Type) -> Result<Constant> {
        let text = self.lexer.text;
        let hexadecimal = |prefix| u64::from_str_radix(text.strip_prefix(prefix)?, 16).ok();
        let double = || hexadecimal("0x").map(f64::from_bits).or_else(|| text.parse().ok());
        let bits = match ty {
            Type::Scalar(Scalar::Int(_)) => match text.parse::<i64>().map(i128::from).or_else(|_| text.parse()) {
                Err(_) => return wide_literal(text, ty).map_or_else(|| self.expected_value(ty), Ok),
                number => number.ok(),
            },
            Type::Scalar(Scalar::Float(16)) => {
                hexadecimal("0xH").or_else(|| Some(half_from_f64(double()?).into())).map(i128::from)
            }
            Type::F32 => double().map(|number| float_bits(number).into()),
            Type::F64 => double().map(|number| number.to_bits().into()),
            Type::Scalar(Scalar::Float(_)) => return self.lexer.error(super::WIDE_FLOATS),
            _ => None,
        };
        bits.map_or_else(|| self.expected_value(ty), |bits| Ok(Constant::Bits(wrap(bits, ty.bits()))))
    }

    fn byte_string(&mut self, ty: Type) -> Result<Vec<u8>> {
        let start = self.lexer;
        self.lexer.advance();
        let bytes = unescape(self.lexer.take(Kind::String, "a string")?);
        if self.aggregate(AggregateType::Array { element: Type::I8, length: bytes.len() as u64 }) != ty {
            return start.error(format!("a string of {} bytes is no `{}`", bytes.len(), self.module.type_name(ty)));
        }
        Ok(bytes)
    }

    /// Walks a bracketed constant. `each` reads one element, given its type and byte offset.
    fn elements(&mut self, ty: Type, each: &mut dyn FnMut(&mut Self, Type, u64) -> Result<()>) -> Result<()> {
        let brackets: &[u8] = match ty {
            Type::Vector(..) => b"<>",
            Type::Aggregate(id) => match self.module.aggregates[id] {
                AggregateType::Array { .. } => b"[]",
                AggregateType::Struct { packed: false, .. } => b"{}",
                AggregateType::Struct { packed: true, .. } => b"<{}>",
            },
            _ => return self.expected_value(ty),
        };
        let (open, close) = brackets.split_at(brackets.len() / 2);
        open.iter().try_for_each(|&bracket| self.lexer.expect(bracket))?;
        let count = if ty.is_vector() { ty.lanes().into() } else { self.module.field_count(ty) };
        for index in 0..count {
            if index > 0 {
                self.lexer.expect(b',')?;
            }
            let (element, offset) = self.module.field(ty, index).unwrap_or((ty.lane_type(), 0));
            self.expect_type(element)?;
            self.nested(|reader| each(reader, element, offset))?;
        }
        close.iter().try_for_each(|&bracket| self.lexer.expect(bracket))
    }

    pub(super) fn expect_type(&mut self, wanted: Type) -> Result<()> {
        let start = self.lexer;
        if self.any_type()? == wanted {
            Ok(())
        } else {
            start.expected(&format!("the type `{}`", self.module.type_name(wanted)))
        }
    }

    fn expression(&mut self, ty: Type) -> Result<Constant> {
        let start = self.lexer;
        let word = self.lexer.advance();
        let op = match word {
            "dso_local_equivalent" | "no_cfi" => return self.constant(ty),
            "blockaddress" if ty.is_ptr() => return self.block_address(),
            "getelementptr" if ty.is_ptr() => return self.constant_address(),
            "splat" if ty.is_vector() => Op::Splat,
            "icmp" | "fcmp" => self.predicate(word)?,
            _ => match spelling::instruction(word) {
                Some(op) => op,
                None => return start.expected(&format!("a value of type `{}`", self.module.type_name(ty))),
            },
        };
        self.flags()?;
        self.lexer.expect(b'(')?;
        let mut args = vec![self.typed_constant()?];
        while self.lexer.eat(b',') {
            args.push(self.typed_constant()?);
        }
        if let Op::Cast(_) = op {
            self.lexer.expect_word("to")?;
            self.expect_type(ty)?;
        }
        self.lexer.expect(b')')?;
        Ok(fold(op, ty, args))
    }

    fn block_address(&mut self) -> Result<Constant> {
        self.lexer.expect(b'(')?;
        let function = self.global()?;
        self.lexer.advance();
        self.lexer.expect(b',')?;
        let block = self.labels.get(&function).and_then(|labels| labels.get(self.lexer.text));
        let Some(block) = block.filter(|_| self.lexer.kind == Kind::Local) else {
            return self.lexer.expected("a label of that function");
        };
        self.lexer.advance();
        self.lexer.expect(b')')?;
        self.taken_labels.push((function, block));
        Ok(Constant::Label(function, block))
    }

    fn constant_address(&mut self) -> Result<Constant> {
        self.flags()?;
        self.lexer.expect(b'(')?;
        let mut ty = self.value_type()?;
        self.lexer.expect(b',')?;
        let pointer = self.module.pointer_type();
        self.expect_type(pointer)?;
        let (mut address, mut first) = (self.constant(pointer)?, true);
        while self.lexer.eat(b',') {
            self.lexer.eat_word("inrange");
            let (offset, index) = (self.lexer.offset, self.typed_constant()?);
            let known = if let Constant::Bits(number) = index.1 { Some(number as i64) } else { None };
            let (scale, bytes) = self.address_step(&mut ty, std::mem::take(&mut first), known, offset)?;
            let (scale, index) = match known {
                Some(_) => (1, (Type::int(pointer.bits()), Constant::Bits(wrap(bytes.into(), pointer.bits())))),
                None => (scale as u32, index),
            };
            address = fold(Op::PtrAdd(scale), pointer, vec![(pointer, address), index]);
        }
        self.lexer.expect(b')')?;
        Ok(address)
    }

    /// Steps into `ty` by one index of a `getelementptr`. Gives the index's scale, and the bytes of a known index.
    pub(super) fn address_step(
        &self,
        ty: &mut Type,
        first: bool,
        known: Option<i64>,
        offset: u32,
    ) -> Result<(u64, i64)> {
        let refuse = || Diagnostic::at(offset, format!("this is no index into `{}`", self.module.type_name(*ty)));
        *ty = match *ty {
            _ if first => *ty,
            Type::Vector(lane, _) => Type::Scalar(lane),
            Type::Aggregate(id) => match self.module.aggregates[id] {
                AggregateType::Array { element, .. } => element,
                AggregateType::Struct { .. } => {
                    let (field, bytes) =
                        known.and_then(|index| self.module.field(*ty, index as u64)).ok_or_else(refuse)?;
                    *ty = field;
                    return Ok((0, bytes as i64));
                }
            },
            _ => return Err(refuse()),
        };
        let scale = self.module.layout_of(*ty).size;
        Ok((scale, known.unwrap_or(0).wrapping_mul(scale as i64)))
    }

    /// Reads a constant and appends its bytes, padding included. It builds no tree, since tables can be huge.
    pub(super) fn initializer(&mut self, ty: Type, out: &mut Initializer) -> Result<()> {
        let mut written = 0;
        if self.lexer.word() == "c" {
            push_bytes(out, &self.byte_string(ty)?);
            return Ok(());
        } else if matches!((ty, self.lexer.kind), (Type::Aggregate(_), Kind::Punct(_))) {
            self.elements(ty, &mut |reader, element, offset| {
                push_zeros(out, offset - written);
                written = offset + reader.module.layout_of(element).size;
                reader.initializer(element, out)
            })?;
        } else {
            let start = self.lexer;
            let Some(bytes) = push_constant(out, ty, &self.constant(ty)?, self.module.layout.pointer_bits) else {
                return start.error("no relocation can express this initialiser");
            };
            written = bytes.into();
        }
        push_zeros(out, self.module.layout_of(ty).size - written);
        Ok(())
    }
}

/// Narrows a float's value as it is written, a `double`. A NaN keeps its payload and stays signalling.
fn float_bits(number: f64) -> u32 {
    let bits = number.to_bits();
    if number.is_nan() {
        (bits >> 32) as u32 & 0xff80_0000 | (bits >> 29) as u32 & 0x7f_ffff
    } else {
        (number as f32).to_bits()
    }
}

fn wide_literal(text: &str, ty: Type) -> Option<Constant> {
    let (digits, sign) = text.strip_prefix('-').map_or((text, 1), |digits| (digits, -1));
    if digits.is_empty() || digits.len() > ty.bits() as usize {
        return None;
    }
    let mut bytes = vec![0u8; ty.bytes() as usize];
    for digit in digits.chars() {
        let mut carry = sign * digit.to_digit(10)? as i32;
        for byte in &mut bytes {
            carry += i32::from(*byte) * 10;
            (*byte, carry) = (carry as u8, carry >> 8);
        }
    }
    if ty.bits() > 128 {
        return Some(Constant::Wide(bytes));
    }
    bytes.resize(16, 0);
    Some(Constant::Bits(wrap(i128::from_le_bytes(bytes.try_into().ok()?), ty.bits())))
}

/// Folds what a relocation can express. In a function, the rest becomes instructions.
fn fold(op: Op, ty: Type, mut args: Vec<Typed>) -> Constant {
    use Constant::{Address, Bits};
    const ADD: Op = Op::Binary(BinaryOp::Add);
    const SUB: Op = Op::Binary(BinaryOp::Sub);
    let bits = ty.lane_bits();
    match (op, args.as_slice()) {
        (Op::Splat, [(lane, Bits(_) | Constant::Undef)]) if *lane == ty.lane_type() => args.remove(0).1,
        _ if !matches!(ty, Type::Scalar(_)) => Constant::Expression(op, args),
        (Op::Cast(CastOp::Bitcast | CastOp::PtrToInt | CastOp::IntToPtr), [(from @ Type::Scalar(_), inner)])
            if from.bits() == bits && (*from == ty || !matches!(inner, Constant::Expression(..))) =>
        {
            args.remove(0).1
        }
        (Op::Cast(CastOp::IntToPtr | CastOp::Trunc), [(from, Bits(number))]) if from.bits() > bits => {
            Bits(wrap(*number, bits))
        }
        (Op::PtrAdd(1), [_, (_, Bits(0))]) => args.remove(0).1,
        (Op::PtrAdd(1) | ADD, [(_, Bits(a)), (_, Bits(b))]) if bits <= 128 => Bits(wrap(a.wrapping_add(*b), bits)),
        (Op::PtrAdd(1) | ADD, [(_, Address(global, a)), (_, Bits(b))]) => Address(*global, a.wrapping_add(*b as i64)),
        (SUB, [(_, Address(global, a)), (_, Bits(b))]) => Address(*global, a.wrapping_sub(*b as i64)),
        (SUB, [(_, Address(first, a)), (_, Address(second, b))]) if first == second => Bits(a.wrapping_sub(*b).into()),
        _ => Constant::Expression(op, args),
    }
}

fn push_bytes(out: &mut Initializer, bytes: &[u8]) {
    match out.last_mut() {
        Some(InitializerPiece::Bytes(last)) => last.extend_from_slice(bytes),
        _ if bytes.iter().all(|&byte| byte == 0) => push_zeros(out, bytes.len() as u64),
        _ => out.push(InitializerPiece::Bytes(bytes.to_vec())),
    }
}

fn push_zeros(out: &mut Initializer, count: u64) {
    const SHORT_RUN: u64 = 16;
    match out.last_mut() {
        _ if count == 0 => {}
        Some(InitializerPiece::Zeros(last)) => *last += count,
        Some(InitializerPiece::Bytes(last)) if count <= SHORT_RUN => last.resize(last.len() + count as usize, 0),
        _ => out.push(InitializerPiece::Zeros(count)),
    }
}

/// Appends a scalar or vector, and gives the number of bytes that it took.
fn push_constant(out: &mut Initializer, ty: Type, constant: &Constant, pointer_bits: u32) -> Option<u32> {
    match *constant {
        Constant::Bits(0) | Constant::Undef => return Some(0),
        Constant::Wide(ref bytes) => push_bytes(out, bytes),
        Constant::Bits(number) if !ty.is_vector() && ty.bits() <= 128 => {
            let unsigned = number as u128 & u128::MAX >> (128 - ty.bits());
            push_bytes(out, &unsigned.to_le_bytes()[..ty.bytes() as usize]);
        }
        Constant::Address(global, offset) if ty.bits() == pointer_bits => {
            out.push(InitializerPiece::Address { global, offset })
        }
        Constant::Label(function, block) => out.push(InitializerPiece::BlockAddress { function, block }),
        Constant::Expression(Op::Binary(BinaryOp::Sub), ref args) if ty.bits() == 32 => match args[..] {
            [(_, Constant::Label(function, to)), (_, Constant::Label(other, from))] if function == other => {
                out.push(InitializerPiece::BlockDistance { function, to, from });
            }
            _ => return None,
        },
        _ => {
            let mut bytes = vec![0; ty.bytes() as usize];
            for (lane, number) in lane_numbers(ty, constant)?.into_iter().enumerate() {
                for bit in 0..ty.lane_bits() as usize {
                    let at = lane * ty.lane_bits() as usize + bit;
                    bytes[at / 8] |= ((number >> bit.min(127)) as u8 & 1) << (at % 8);
                }
            }
            push_bytes(out, &bytes);
        }
    }
    Some(ty.bytes())
}

/// The lanes of a constant that holds only numbers. An undefined lane copies a defined one, which keeps splats.
fn lane_numbers(ty: Type, constant: &Constant) -> Option<Vec<i128>> {
    let number = |lane: &Constant| if let Constant::Bits(number) = *lane { Some(number) } else { None };
    let Constant::Elements(lanes) = constant else { return Some(vec![number(constant)?; ty.lanes() as usize]) };
    let filler = lanes.iter().find_map(|lane| number(&lane.1)).unwrap_or(0);
    lanes.iter().map(|(_, lane)| if let Constant::Undef = lane { Some(filler) } else { number(lane) }).collect()
}

/// Makes a constant a value of the function `owner`. `pointer` is the pointer type.
pub(super) fn materialize(
    out: &mut Builder,
    owner: Global,
    pointer: Type,
    ty: Type,
    constant: &Constant,
) -> Result<Value> {
    let address = match *constant {
        Constant::Undef => return Ok(out.dfg.undef(ty)),
        Constant::Bits(number) => return Ok(out.dfg.wide_int(ty, number)),
        Constant::Wide(ref bytes) => return Ok(out.dfg.const_bytes(ty, bytes)),
        Constant::Address(global, offset) => {
            let base = out.dfg.constant(Op::GlobalAddress(global), pointer);
            out.ptr_add_const(base, offset)
        }
        Constant::Label(function, block) if function == owner => out.dfg.constant(Op::BlockAddress(block), pointer),
        Constant::Label(..) => {
            return Err(Diagnostic::at(out.loc.offset, "the address of another function's label is not supported"));
        }
        Constant::Elements(ref elements) => {
            if let Some(lanes) = lane_numbers(ty, constant).filter(|_| ty.is_vector() && ty.lane_bits() <= 64) {
                return Ok(out.dfg.const_lanes(ty, &lanes.iter().map(|&lane| lane as i64).collect::<Vec<_>>()));
            }
            let mut whole = out.dfg.undef(ty);
            for ((element_type, element), index) in elements.iter().zip(0..) {
                let element = materialize(out, owner, pointer, *element_type, element)?;
                whole = if ty.is_vector() {
                    out.insert_lane(whole, element, index)
                } else {
                    out.emit(Op::InsertField(index), ty, &[whole, element])
                };
            }
            return Ok(whole);
        }
        Constant::Expression(op, ref args) => {
            let args: Result<Vec<_>> =
                args.iter().map(|(ty, arg)| materialize(out, owner, pointer, *ty, arg)).collect();
            return Ok(match (op, &args?[..]) {
                (Op::Cast(cast), &[value]) => super::body::convert(out, cast, value, ty),
                (_, args) => out.emit(op, ty, args),
            });
        }
    };
    Ok(out.cast(CastOp::PtrToInt, address, ty))
}
