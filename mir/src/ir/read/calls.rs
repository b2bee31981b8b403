//! Calls, and the intrinsics that stand for single operations.

use super::attributes::{Attributes, Traits};
use super::body::Body;
use super::lexer::Kind;
use super::{Result, is_reserved};
use crate::ir::{
    Access, AggregateType, Args, BinaryOp, CallSite, Callee, Flags, InlineAsm, Intrinsic, Op, Signature, Type, UnaryOp,
    Value, spelling,
};

/// A call as it is written.
pub(super) struct Call {
    pub site: CallSite,
    pub args: Args,
    pub flags: Flags,
}

/// An intrinsic's name without its type suffixes, such as `.v4i16` and `.p0`.
fn without_types(mut name: &str) -> &str {
    while let Some((stem, suffix)) = name.rsplit_once('.')
        && let [b'i' | b'f' | b'v' | b'p', b'0'..=b'9', ..] = suffix.as_bytes()
    {
        name = stem;
    }
    // A pointer to a named struct, before LLVM 15, has dots of its own.
    name.split_once(".p0").map_or(name, |(stem, _)| stem)
}

impl Body<'_, '_> {
    pub fn call(&mut self, marker: &str, flags: Flags) -> Result<Option<Value>> {
        let mut result = self.reader.parameter_attributes(Type::Void)?;
        let (ty, parameters) = self.reader.result_type()?;
        result.ty = ty;
        let start = self.reader.lexer;
        let reserved = start.kind == Kind::Global && is_reserved(start.text);
        let (mut address, mut attributes) = (None, Attributes::default());
        let callee = if reserved {
            self.reader.lexer.advance();
            if start.text.starts_with("llvm.dbg.") || start.text == "llvm.experimental.noalias.scope.decl" {
                self.debug_record()?;
                return self.call_attributes(&mut attributes).map(|()| None);
            }
            Callee::Indirect
        } else if self.reader.lexer.eat_word("asm") {
            Callee::Asm(self.inline_asm()?)
        } else {
            let value = self.value(self.reader.module.pointer_type())?;
            if let Op::GlobalAddress(global) = self.function.dfg[value].op {
                attributes.traits = self.reader.traits[global];
                Callee::Global(global)
            } else {
                address = Some(value);
                Callee::Indirect
            }
        };
        let (mut params, mut args) = (Vec::new(), Args::new());
        self.reader.lexer.expect(b'(')?;
        while self.reader.lexer.list_continues(b')', args.is_empty())? {
            if matches!(self.reader.lexer.word(), "metadata" | "...") {
                return start.error(format!("a call of `@{}` with this kind of argument is not supported", start.text));
            }
            let ty = self.reader.value_type()?;
            params.push(self.reader.parameter_attributes(ty)?);
            args.push(self.value(ty)?);
        }
        if parameters.is_some_and(|(named, variadic)| args.len() < named || args.len() > named && !variadic) {
            return self.refuse("the number of arguments does not match the function's type");
        }
        self.call_attributes(&mut attributes)?;
        let has_side_effects = matches!(&callee, Callee::Asm(asm) if asm.has_side_effects);
        let traits = if has_side_effects { attributes.traits - Traits::WILL_RETURN } else { attributes.traits };
        // Copying an argument reads it, whatever the callee does.
        let copies = params.iter().any(|param| param.by_value.is_some());
        let site = CallSite {
            callee,
            signature: Signature {
                params,
                result,
                variadic_after: parameters.and_then(|(named, variadic)| variadic.then_some(named)),
            },
            tail: matches!(marker, "tail" | "musttail"),
            must_tail: marker == "musttail",
            reads_memory: copies || !traits.contains(Traits::NO_READS),
            writes_memory: !traits.contains(Traits::NO_WRITES),
            will_return: traits.contains(Traits::WILL_RETURN),
            no_return: traits.contains(Traits::NO_RETURN),
            returns_twice: traits.contains(Traits::RETURNS_TWICE),
        };
        args.extend(address);
        let call = Call { site, args, flags };
        if !reserved {
            return Ok(Some(self.emit_call(call)));
        }
        let found = match start.text.strip_prefix("llvm.") {
            Some(name) => self.intrinsic(without_types(name), call)?,
            None => self.own_operation(&start.text["hexweave.".len()..], call).map(Some),
        };
        match found {
            Some(value) if value.map_or(Type::Void, |value| self.function.dfg.ty(value)) == ty => Ok(value),
            _ => start.error(format!("the intrinsic `@{}` is not supported, or not with these types", start.text)),
        }
    }

    fn emit_call(&mut self, call: Call) -> Value {
        let ty = call.site.signature.result.ty;
        let id = self.function.dfg.calls.push(call.site);
        self.out().emit(Op::Call(id), ty, &call.args)
    }

    fn call_attributes(&mut self, attributes: &mut Attributes<'_>) -> Result<()> {
        let mut own = Attributes::default();
        while !self.reader.lexer.starts_line && self.reader.function_attribute(&mut own)? {}
        attributes.traits |= own.traits;
        // Operand bundles in C only carry assumptions.
        if self.reader.lexer.is(b'[') { self.reader.lexer.skip_group() } else { Ok(()) }
    }

    fn inline_asm(&mut self) -> Result<InlineAsm> {
        let lexer = &mut self.reader.lexer;
        let has_side_effects = lexer.eat_word("sideeffect");
        lexer.eat_word("alignstack");
        let text = lexer.string()?;
        lexer.expect(b',')?;
        Ok(InlineAsm { text, constraints: lexer.string()?, has_side_effects })
    }

    /// A literal struct of these values.
    pub fn tuple(&mut self, values: &[Value]) -> Result<Value> {
        let fields = values.iter().map(|&value| self.function.dfg.ty(value)).collect();
        let (ty, place) = (self.reader.aggregate(AggregateType::Struct { fields, packed: false }), self.reader.lexer);
        self.reader.layout_at(ty, &place, 0)?;
        let mut out = self.out();
        let empty = out.dfg.undef(ty);
        Ok(values
            .iter()
            .zip(0..)
            .fold(empty, |whole, (&value, index)| out.emit(Op::InsertField(index), ty, &[whole, value])))
    }

    fn own_operation(&mut self, name: &str, mut call: Call) -> Option<Value> {
        let access = Access::aligned(call.site.signature.params.first().map_or(1, |param| param.align));
        let op = match name.split_once('.') {
            Some(("runtime", routine)) => {
                call.site.callee = Callee::Runtime(routine.to_owned());
                return Some(self.emit_call(call));
            }
            Some(("machine", name)) => Op::Machine(self.reader.options.target?.opcode_named(name)?),
            Some(("load", "if")) => Op::LoadIf(access),
            Some(("store", "if")) => Op::StoreIf(access),
            None if name == "splat" => Op::Splat,
            _ => return None,
        };
        Some(self.out().emit_with(op, call.site.signature.result.ty, &call.args, call.flags))
    }

    /// Gives `None` for an intrinsic that we lack, and otherwise its result if it has one.
    fn intrinsic(&mut self, name: &str, call: Call) -> Result<Option<Option<Value>>> {
        let (ty, mut flags, args) = (call.site.signature.result.ty, call.flags, &call.args[..]);
        let align_log2 = |index: usize| call.site.signature.params[index].align.trailing_zeros() as u8;
        let is_set = |body: &Self, value| body.function.dfg.as_const(value) != Some(0);
        let pointer_bits = self.reader.module.layout.pointer_bits;
        let (op, args) = match (name, spelling::intrinsic(name), args) {
            (
                "va_end" | "donothing" | "sideeffect" | "invariant.end" | "var.annotation" | "fake.use" | "pseudoprobe",
                ..,
            ) => return Ok(Some(None)),
            ("memcpy" | "memcpy.inline" | "memmove" | "memset" | "memset.inline", _, &[to, from, bytes, volatile]) => {
                let (to_align_log2, from_align_log2, volatile) = (align_log2(0), align_log2(1), is_set(self, volatile));
                let intrinsic = match name {
                    "memmove" => Intrinsic::MemMove { to_align_log2, from_align_log2, volatile },
                    "memset" | "memset.inline" => Intrinsic::MemSet { to_align_log2, volatile },
                    _ => Intrinsic::MemCopy { to_align_log2, from_align_log2, volatile },
                };
                (Op::Intrinsic(intrinsic), &[to, from, self.index(bytes, pointer_bits, false)?][..])
            }
            (_, Some(op @ Op::Unary(unary)), &[value, poison]) => {
                flags.set(Flags::NSW, unary == UnaryOp::Abs && is_set(self, poison));
                (op, &[value][..])
            }
            (_, Some(op @ Op::Intrinsic(Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd)), &[.., slot]) => {
                (op, &[slot][..])
            }
            (_, Some(op @ Op::Intrinsic(Intrinsic::Prefetch)), &[address, ..]) => (op, &[address][..]),
            (_, Some(Op::Reduce(op @ (BinaryOp::FAdd | BinaryOp::FMul))), &[start, vector]) => {
                return Ok(self.reduce_from(op, start, vector, flags).map(Some));
            }
            ("ubsantrap", ..) => (Op::Intrinsic(Intrinsic::Trap), &[][..]),
            (_, Some(op), _) => (op, args),
            _ => return self.expand(name, &call),
        };
        Ok(Some(Some(self.out().emit_with(op, ty, args, flags))))
    }
}
