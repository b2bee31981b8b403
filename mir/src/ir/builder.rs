//! Inserts instructions at one place in a block.

use super::{
    BinaryOp, CallSite, Callee, CastOp, Dfg, Flags, FloatPredicate, Inst, IntPredicate, Loc, Op, Param, Signature,
    Type, Value,
};
use crate::cfg::{Block, Cfg};
use std::convert::Infallible;

/// Each new instruction follows the one before.
pub struct Builder<'a> {
    pub dfg: &'a mut Dfg,
    pub block: Block,
    pub position: usize,
    pub loc: Loc,
}

impl Dfg {
    /// Offers each instruction to `replacement`, with a builder in its place. It stays if the answer is `None`.
    pub fn rewrite(&mut self, cfg: &Cfg, mut replacement: impl FnMut(&mut Builder, &Inst) -> Option<Value>) {
        let Ok(()) = self.try_rewrite::<Infallible>(cfg, |b, inst| Ok(replacement(b, inst)));
    }

    /// [`Dfg::rewrite`], up to the first error. That leaves the function incomplete.
    pub fn try_rewrite<E>(
        &mut self,
        cfg: &Cfg,
        mut replacement: impl FnMut(&mut Builder, &Inst) -> Result<Option<Value>, E>,
    ) -> Result<(), E> {
        for &block in cfg.blocks() {
            let insts = std::mem::take(&mut self.blocks[block].insts);
            self.blocks[block].insts.reserve(insts.len());
            let mut b = Builder::at_end(self, block);
            for value in insts {
                b.dfg.resolve_args(value);
                let inst = b.dfg[value].clone();
                b.loc = inst.loc;
                match replacement(&mut b, &inst)? {
                    Some(new) => b.dfg.replace(value, new),
                    None => drop(b.keep(value)),
                }
            }
        }
        self.apply_replacements();
        Ok(())
    }
}

impl<'a> Builder<'a> {
    /// Inserts at the end of a block, before its terminator if it has one. A pass that rewrites a whole block
    /// takes the block's list, and pushes each old instruction back with [`Builder::keep`].
    pub fn at_end(dfg: &'a mut Dfg, block: Block) -> Self {
        let last = dfg.insts(block).last().map(|&last| &dfg[last]);
        let position = dfg.insts(block).len() - usize::from(last.is_some_and(|last| last.op.is_terminator()));
        Self { loc: last.map_or_else(Loc::default, |last| last.loc), dfg, block, position }
    }

    pub fn after_phis(dfg: &'a mut Dfg, block: Block) -> Self {
        Self { position: dfg.phis(block).len(), ..Self::at_end(dfg, block) }
    }

    /// Lists an existing instruction here.
    pub fn keep(&mut self, value: Value) -> Value {
        self.dfg[value].block = self.block.into();
        self.dfg.blocks[self.block].insts.insert(self.position, value);
        self.position += 1;
        value
    }

    pub fn emit(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        self.emit_with(op, ty, args, Flags::empty())
    }

    pub fn emit_with(&mut self, op: Op, ty: Type, args: &[Value], flags: Flags) -> Value {
        let value = self.dfg.create(self.block, Inst { flags, loc: self.loc, ..Inst::new(op, ty, args) });
        self.keep(value)
    }

    pub fn int(&mut self, ty: Type, number: i64) -> Value {
        self.dfg.int(ty, number)
    }

    pub fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        self.emit(Op::Binary(op), self.dfg.ty(a), &[a, b])
    }

    pub fn binary_const(&mut self, op: BinaryOp, a: Value, number: i64) -> Value {
        let b = self.int(self.dfg.ty(a), number);
        self.binary(op, a, b)
    }

    pub fn compare(&mut self, predicate: IntPredicate, a: Value, b: Value) -> Value {
        self.emit(Op::ICmp(predicate), self.dfg.ty(a).with_int_bits(1), &[a, b])
    }

    pub fn compare_const(&mut self, predicate: IntPredicate, a: Value, number: i64) -> Value {
        let b = self.int(self.dfg.ty(a), number);
        self.compare(predicate, a, b)
    }

    pub fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.emit(Op::Select, self.dfg.ty(if_true), &[condition, if_true, if_false])
    }

    /// Converts a value, unless it has the type already.
    pub fn cast(&mut self, op: CastOp, value: Value, ty: Type) -> Value {
        if self.dfg.ty(value) == ty { value } else { self.emit(Op::Cast(op), ty, &[value]) }
    }

    /// Truncates or extends integer lanes to `bits`.
    pub fn resize(&mut self, value: Value, bits: u32, signed: bool) -> Value {
        let ty = self.dfg.ty(value);
        let extension = if signed { CastOp::SExt } else { CastOp::ZExt };
        self.cast(if bits < ty.lane_bits() { CastOp::Trunc } else { extension }, value, ty.with_int_bits(bits))
    }

    /// The bits of float or pointer lanes, as integers.
    pub fn as_int(&mut self, value: Value) -> Value {
        let ty = self.dfg.ty(value);
        let cast = if ty.lane_type().is_ptr() { CastOp::PtrToInt } else { CastOp::Bitcast };
        self.cast(cast, value, ty.with_int_bits(ty.lane_bits()))
    }

    pub fn compare_floats(&mut self, predicate: FloatPredicate, a: Value, b: Value) -> Value {
        self.emit(Op::FCmp(predicate), self.dfg.ty(a).with_int_bits(1), &[a, b])
    }

    pub fn extract_lane(&mut self, vector: Value, lane: u32) -> Value {
        let index = self.int(Type::I32, lane.into());
        self.emit(Op::ExtractLane, self.dfg.ty(vector).lane_type(), &[vector, index])
    }

    pub fn insert_lane(&mut self, vector: Value, element: Value, lane: u32) -> Value {
        let index = self.int(Type::I32, lane.into());
        self.emit(Op::InsertLane, self.dfg.ty(vector), &[vector, element, index])
    }

    /// Calls a library routine that always returns.
    pub fn call_runtime(&mut self, name: &str, result: Type, args: &[Value], touches_memory: bool) -> Value {
        let params = args.iter().map(|&arg| Param::new(self.dfg.ty(arg))).collect();
        let call = self.dfg.calls.push(CallSite {
            callee: Callee::Runtime(name.to_owned()),
            signature: Signature { params, result: Param::new(result), variadic_after: None },
            tail: false,
            must_tail: false,
            reads_memory: touches_memory,
            writes_memory: touches_memory,
            will_return: true,
            no_return: false,
            returns_twice: false,
        });
        self.emit(Op::Call(call), result, args)
    }

    /// `base + index * scale`
    pub fn ptr_add(&mut self, base: Value, index: Value, scale: u32) -> Value {
        self.emit(Op::PtrAdd(scale), self.dfg.ty(base), &[base, index])
    }

    pub fn ptr_add_const(&mut self, base: Value, bytes: i64) -> Value {
        if bytes == 0 {
            return base;
        }
        let offset = self.int(Type::int(self.dfg.ty(base).bits()), bytes);
        self.ptr_add(base, offset, 1)
    }
}
