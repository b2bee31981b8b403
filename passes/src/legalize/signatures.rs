//! Gives parameters and results types that registers hold, as LLVM's back ends do: an odd integer is extended, a wide
//! one travels in 64-bit pieces, and an aggregate or an odd vector field by field. A result of two words is packed
//! into 64 bits, and a larger one is stored through a hidden first parameter.
//!
//! clang makes these forms only for functions that no other file sees.

use super::aggregates::leaves;
use super::split::Parts;
use super::{integers, vectors};
use hexweave_mir::context::Context;
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::{
    Access, BinaryOp, Builder, CallSite, Callee, Extension, Function, Inst, Op, Param, Signature, Type, Value,
};

/// How a result leaves its function.
enum Passing {
    Direct(Type),
    Packed,
    Memory,
}

struct Convention<'a>(&'a Context<'a>);

pub fn run(function: &mut Function, context: &Context) -> Result<(), Diagnostic> {
    let convention = Convention(context);
    let is_odd_call = |call: &CallSite| convention.applies_to(call) && !convention.is_legal(&call.signature);
    let is_odd = !convention.is_legal(&function.signature);
    if !is_odd && !function.dfg.calls.values().any(is_odd_call) {
        return Ok(());
    }
    for inst in function.dfg.values.values() {
        let offset = if inst.block.is_some() { inst.loc.offset } else { function.loc.offset };
        leaves(context.module, inst.ty).map_err(|message| Diagnostic::at(offset, message))?;
    }
    let result = function.signature.result.clone();
    let hidden = is_odd.then(|| convention.receive(function)).flatten();
    let mut slots = Vec::new();
    for &block in function.cfg.blocks() {
        let insts = std::mem::take(&mut function.dfg.blocks[block].insts);
        let mut b = Builder::at_end(&mut function.dfg, block);
        for value in insts {
            let inst = b.dfg[value].clone();
            b.loc = inst.loc;
            match inst.op {
                Op::Call(call) if is_odd_call(&b.dfg.calls[call]) => {
                    let site = b.dfg.calls[call].clone();
                    let new = convention.call(&mut b, site, &inst.args, &mut slots);
                    b.dfg.replace(value, new);
                    continue;
                }
                Op::Return if !convention.holds(result.ty) => {
                    b.dfg[value].args = convention.give(&mut b, inst.args[0], &result, hidden)
                }
                _ => {}
            }
            b.keep(value);
        }
    }
    let mut b = Builder::after_phis(&mut function.dfg, function.cfg.entry());
    for slot in slots {
        b.keep(slot);
    }
    function.dfg.apply_replacements();
    Ok(())
}

impl Convention<'_> {
    fn holds(&self, ty: Type) -> bool {
        match ty {
            Type::Vector(..) => vectors::fills_register(self.0, ty),
            Type::Aggregate(_) => false,
            _ => !integers::is_illegal(ty),
        }
    }

    fn is_legal(&self, signature: &Signature) -> bool {
        signature.params.iter().chain([&signature.result]).all(|param| self.holds(param.ty))
    }

    fn applies_to(&self, call: &CallSite) -> bool {
        match call.callee {
            Callee::Global(global) => !self.0.module.globals[global].name.starts_with("llvm."),
            Callee::Asm(_) => false,
            Callee::Runtime(_) | Callee::Indirect => true,
        }
    }

    /// The types of a value's immediate parts. The recursion over them is bounded by the limit on fields.
    fn fields(&self, ty: Type) -> Vec<Type> {
        match ty {
            Type::Vector(_, lanes) => vec![ty.lane_type(); lanes.into()],
            Type::Aggregate(_) => (0..).map_while(|index| Some(self.0.module.field(ty, index)?.0)).collect(),
            _ if ty.bits() < 32 => vec![Type::I32],
            _ => vec![Type::I64; ty.bits().div_ceil(64) as usize],
        }
    }

    fn piece_types(&self, ty: Type) -> Vec<Type> {
        if self.holds(ty) {
            vec![ty]
        } else {
            self.fields(ty).into_iter().flat_map(|field| self.piece_types(field)).collect()
        }
    }

    fn take_apart(&self, b: &mut Builder, value: Value, signed: bool, pieces: &mut Parts) {
        let ty = b.dfg.ty(value);
        if self.holds(ty) {
            return pieces.push(value);
        }
        for (field, index) in self.fields(ty).into_iter().zip(0..) {
            let part = match ty {
                Type::Vector(..) => b.extract_lane(value, index),
                Type::Aggregate(_) => b.emit(Op::ExtractField(index), field, &[value]),
                _ => {
                    let shifted = b.binary_const(BinaryOp::LShr, value, 64 * i64::from(index));
                    b.resize(shifted, field.bits(), signed)
                }
            };
            self.take_apart(b, part, signed, pieces);
        }
    }

    fn put_together(&self, b: &mut Builder, ty: Type, pieces: &mut dyn Iterator<Item = Value>) -> Value {
        if self.holds(ty) {
            return pieces.next().expect("there is a piece for each field");
        }
        self.fields(ty).into_iter().zip(0..).fold(b.int(ty, 0), |whole, (field, index)| {
            let part = self.put_together(b, field, pieces);
            match ty {
                Type::Vector(..) => b.insert_lane(whole, part, index),
                Type::Aggregate(_) => b.emit(Op::InsertField(index), ty, &[whole, part]),
                _ => {
                    let part = b.resize(part, ty.bits(), false);
                    let shifted = b.binary_const(BinaryOp::Shl, part, 64 * i64::from(index));
                    b.binary(BinaryOp::Or, whole, shifted)
                }
            }
        })
    }

    fn passing(&self, ty: Type) -> Passing {
        match self.piece_types(ty)[..] {
            [only] => Passing::Direct(only),
            [low, high] if low.bits() <= 32 && high.bits() <= 32 => Passing::Packed,
            _ => Passing::Memory,
        }
    }

    fn legal_signature(&self, old: &Signature) -> Signature {
        let (hidden, result) = match self.passing(old.result.ty) {
            _ if self.holds(old.result.ty) => (None, old.result.clone()),
            Passing::Direct(ty) => (None, Param::new(ty)),
            Passing::Packed => (None, Param::new(Type::I64)),
            Passing::Memory => (Some(Param::new(self.0.module.pointer_type())), Param::new(Type::Void)),
        };
        let pieces = |param: &Param| match self.holds(param.ty) {
            true => vec![param.clone()],
            false => self.piece_types(param.ty).into_iter().map(Param::new).collect(),
        };
        let named = |count| hidden.iter().len() + old.params.iter().take(count).flat_map(pieces).count();
        let variadic_after = old.variadic_after.map(named);
        Signature {
            params: hidden.into_iter().chain(old.params.iter().flat_map(pieces)).collect(),
            result,
            variadic_after,
        }
    }

    /// Changes the function's own signature, and returns its hidden parameter if it gets one.
    fn receive(&self, function: &mut Function) -> Option<Value> {
        let has_hidden = matches!(self.passing(function.signature.result.ty), Passing::Memory);
        function.signature = self.legal_signature(&function.signature);
        let mut b = Builder::after_phis(&mut function.dfg, function.cfg.entry());
        let params = function.signature.params.iter().zip(0..);
        let new = params.map(|(param, index)| b.dfg.values.push(Inst::new(Op::Param(index), param.ty, &[]))).collect();
        let old = std::mem::replace(&mut function.params, new);
        let mut pieces = function.params.iter().copied();
        let hidden = has_hidden.then(|| pieces.next()).flatten();
        for param in old {
            let ty = b.dfg.ty(param);
            let whole = self.put_together(&mut b, ty, &mut pieces);
            b.dfg.replace(param, whole);
        }
        hidden
    }

    fn access(&self, ty: Type) -> Access {
        Access::aligned(self.0.module.layout_of(ty).align)
    }

    /// The arguments of a return.
    fn give(&self, b: &mut Builder, value: Value, result: &Param, hidden: Option<Value>) -> Parts {
        let mut pieces = Parts::new();
        if let Some(address) = hidden {
            b.emit(Op::Store(self.access(result.ty)), Type::Void, &[address, value]);
            return pieces;
        }
        self.take_apart(b, value, result.extension == Extension::Sign, &mut pieces);
        if let [low, high] = pieces[..] {
            let [low, high] = [low, high].map(|piece| {
                let bits = vectors::to_bits(b, piece);
                b.resize(bits, 64, false)
            });
            let high = b.binary_const(BinaryOp::Shl, high, 32);
            pieces = Parts::from_slice(&[b.binary(BinaryOp::Or, low, high)]);
        }
        pieces
    }

    /// Makes the call anew. A slot for its result is added to `slots`, for the entry block.
    fn call(&self, b: &mut Builder, site: CallSite, args: &[Value], slots: &mut Vec<Value>) -> Value {
        let (ty, pointer, mut pieces) = (site.signature.result.ty, self.0.module.pointer_type(), Parts::new());
        let passing = self.passing(ty);
        let is_hidden = matches!(passing, Passing::Memory);
        if is_hidden {
            let layout = self.0.module.layout_of(ty);
            let (op, bytes) = (
                Op::Alloca { align_log2: layout.align.ilog2() as u8 },
                b.int(Type::int(pointer.bits()), layout.size as i64),
            );
            pieces.push(b.dfg.create(b.block, Inst::new(op, pointer, &[bytes])));
            slots.push(pieces[0]);
        }
        for (index, &arg) in args.iter().enumerate() {
            let signed = site.signature.params.get(index).is_some_and(|param| param.extension == Extension::Sign);
            self.take_apart(b, arg, signed, &mut pieces);
        }
        let signature = self.legal_signature(&site.signature);
        let (tail, writes_memory, carrier) =
            (site.tail && !is_hidden, site.writes_memory || is_hidden, signature.result.ty);
        let call = b.dfg.calls.push(CallSite { signature, tail, writes_memory, ..site });
        let result = b.emit(Op::Call(call), carrier, &pieces);
        let pieces: Parts = match passing {
            Passing::Memory => return b.emit(Op::Load(self.access(ty)), ty, &pieces[..1]),
            Passing::Direct(_) => Parts::from_slice(&[result]),
            Passing::Packed => {
                let halves = [result, b.binary_const(BinaryOp::LShr, result, 32)].into_iter().zip(self.piece_types(ty));
                let piece = |(half, ty): (Value, Type)| {
                    let bits = b.resize(half, ty.bits(), false);
                    vectors::from_bits(b, bits, ty)
                };
                halves.map(piece).collect()
            }
        };
        self.put_together(b, ty, &mut pieces.into_iter())
    }
}
