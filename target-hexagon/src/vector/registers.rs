//! Emitting instructions, and making and taking apart register pairs.

use super::lowering::Lowering;
use super::unit::Regs;
use crate::isa;
use hexweave_mir::ir::{BinaryOp, CastOp, Op, Type, Value};
use hexweave_mir::lanes::Program;
use hexweave_mir::machine::{Opcode, OperandKind};

pub const VECTOR: Type = Type::int_vector(32, 32);
pub const VECTOR_PAIR: Type = Type::int_vector(32, 64);
pub const PREDICATE: Type = Type::int_vector(1, 8);
pub const VECTOR_PREDICATE: Type = Type::int_vector(1, 128);

/// A 32-bit pattern with the low `bits` of a number in each lane.
pub fn replicated(number: i128, bits: u32) -> i64 {
    let lane = number as u32 & (u32::MAX >> (32 - bits));
    i64::from(lane.wrapping_mul(u32::MAX / (u32::MAX >> (32 - bits))) as i32)
}

/// A 32-bit pattern of these lanes, repeated to fill it.
pub fn packed(lanes: &[i128], bits: u32) -> i64 {
    let lanes = lanes.iter().cycle().take(32 / bits as usize).zip(0..);
    let word = lanes.fold(0, |word, (&lane, index)| word | (lane as u32 & (u32::MAX >> (32 - bits))) << (index * bits));
    i64::from(word as i32)
}

impl Lowering<'_> {
    /// Whether the processor has an instruction.
    pub fn has(&self, opcode: Opcode) -> bool {
        let row = isa::row(opcode);
        row.exists_in(if row.is_hvx() { self.target.hvx.unwrap_or(0) } else { self.target.version })
    }

    /// Emits an instruction. One that the processor lacks fails the whole attempt.
    pub fn op(&mut self, opcode: Opcode, args: &[Value]) -> Value {
        self.lacks_instruction |= !self.has(opcode);
        let ty = match isa::INFO.instr(opcode).operands[0].kind {
            OperandKind::Def(isa::class::PAIR) => Type::I64,
            OperandKind::Def(isa::class::PREDICATE) => PREDICATE,
            OperandKind::Def(isa::class::VECTOR) => VECTOR,
            OperandKind::Def(isa::class::VECTOR_PAIR) => VECTOR_PAIR,
            OperandKind::Def(isa::class::VECTOR_PREDICATE) => VECTOR_PREDICATE,
            _ => Type::I32,
        };
        self.program.emit(Op::Machine(opcode), ty, args)
    }

    /// Emits an instruction that writes a pair, and gives its halves.
    pub fn op_halves(&mut self, opcode: Opcode, args: &[Value]) -> [Value; 2] {
        let pair = self.op(opcode, args);
        self.halves(pair)
    }

    /// Emits one of two instructions that write a pair: the second adds to `total`.
    pub fn accumulate(&mut self, forms: [Opcode; 2], total: Option<&[Value]>, args: &[Value]) -> [Value; 2] {
        let Some(total) = total else { return self.op_halves(forms[0], args) };
        let all: Regs = [self.pair_of(total)].into_iter().chain(args.iter().copied()).collect();
        self.op_halves(forms[1], &all)
    }

    /// Adds to a running total with the second of two instructions, or starts it with the first.
    pub fn add_into(&mut self, forms: [Opcode; 2], total: Value, a: Value, b: Value) -> Value {
        let inst = &self.program.dfg[total];
        let is_zero = |value: &Value| self.program.dfg.as_const(*value) == Some(0);
        match is_zero(&total) || inst.op == Op::Machine(Opcode::PAIR) && inst.args.iter().all(is_zero) {
            true => self.op(forms[0], &[a, b]),
            false => self.op(forms[1], &[total, a, b]),
        }
    }

    pub fn word(&mut self, number: impl Into<i64>) -> Value {
        self.program.int(Type::I32, number.into())
    }

    pub fn scalar(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        self.program.emit(Op::Binary(op), self.program.dfg.ty(a), &[a, b])
    }

    pub fn scalar_const(&mut self, op: BinaryOp, a: Value, number: i64) -> Value {
        let b = self.program.int(self.program.dfg.ty(a), number);
        self.scalar(op, a, b)
    }

    /// Truncates or extends a scalar.
    pub fn resize_scalar(&mut self, value: Value, bits: u32, signed: bool) -> Value {
        let from = self.program.dfg.ty(value).bits();
        let cast = match self.program.dfg.as_const(value) {
            _ if from == bits => return value,
            Some(number) if signed || bits < from => return self.program.int(Type::int(bits), number),
            _ if bits < from => CastOp::Trunc,
            _ if signed => CastOp::SExt,
            _ => CastOp::ZExt,
        };
        self.program.emit(Op::Cast(cast), Type::int(bits), &[value])
    }

    pub fn pair(&mut self, low: Value, high: Value) -> Value {
        let dfg = &self.program.dfg;
        let ty = if dfg.ty(low) == VECTOR { VECTOR_PAIR } else { Type::I64 };
        if let (Some((whole, 0)), Some((other, 1))) = (self.as_half(low), self.as_half(high))
            && whole == other
        {
            return whole;
        }
        match (dfg.as_const(low), dfg.as_const(high)) {
            (Some(low), Some(high)) if ty == Type::I64 => self.program.int(ty, high << 32 | i64::from(low as u32)),
            _ => self.program.emit(Op::Machine(Opcode::PAIR), ty, &[low, high]),
        }
    }

    /// The pair of two registers, or of one twice.
    pub fn pair_of(&mut self, regs: &[Value]) -> Value {
        self.pair(regs[0], regs[regs.len() - 1])
    }

    pub fn halves(&mut self, pair: Value) -> [Value; 2] {
        let inst = &self.program.dfg[pair];
        let half = if inst.ty == VECTOR_PAIR { VECTOR } else { Type::I32 };
        match inst.op {
            Op::Machine(Opcode::PAIR) => [inst.args[0], inst.args[1]],
            Op::Const(number) if half == Type::I32 => [self.word(number), self.word(number >> 32)],
            _ => {
                let lanes = self.program.emit(Op::Cast(CastOp::Bitcast), Type::int_vector(half.bits(), 2), &[pair]);
                [0, 1].map(|index| {
                    let index = self.word(index);
                    let lane = self.program.emit(Op::ExtractLane, Type::int(half.bits()), &[lanes, index]);
                    if half == VECTOR { self.program.emit(Op::Cast(CastOp::Bitcast), half, &[lane]) } else { lane }
                })
            }
        }
    }

    /// The pair that a register is a half of, and which half.
    pub fn as_half(&self, mut value: Value) -> Option<(Value, i64)> {
        let dfg = &self.program.dfg;
        if dfg[value].op == Op::Cast(CastOp::Bitcast) {
            value = dfg[value].args[0];
        }
        let (Op::ExtractLane, &[lanes, index]) = (dfg[value].op, &dfg[value].args[..]) else { return None };
        Some((*dfg[lanes].args.first()?, dfg.as_const(index)?))
    }

    /// Applies `each` to the registers two at a time, as pairs. A lone register is doubled, and its result halved.
    pub fn map_pairs(
        &mut self,
        a: &[Value],
        b: &[Value],
        mut each: impl FnMut(&mut Self, Value, Value) -> Value,
    ) -> Regs {
        let mut result = Regs::new();
        for (a, b) in a.chunks(2).zip(b.chunks(2)) {
            let (first, second) = (self.pair_of(a), self.pair_of(b));
            let pair = each(self, first, second);
            result.extend_from_slice(&self.halves(pair)[..a.len()]);
        }
        result
    }

    /// Applies an instruction register by register.
    pub fn map(&mut self, opcode: Opcode, a: &[Value], b: &[Value]) -> Regs {
        let inputs = isa::INFO.instr(opcode).operands.len() - 1;
        a.iter().zip(b).map(|(&a, &b)| self.op(opcode, &[a, b][..inputs])).collect()
    }

    /// A register that goes round the vector loop: it starts as `start`, and [`Lowering::carry`] closes it.
    pub fn carried(&mut self, start: Value) -> Value {
        if self.version.is_single_trip {
            return start;
        }
        let phi = self.program.phi(Program::header(), self.program.dfg.ty(start));
        self.program.dfg[phi].args.push(start);
        phi
    }

    pub fn carry(&mut self, carried: Value, next: Value) {
        if !self.version.is_single_trip {
            self.program.dfg[carried].args.push(next);
        }
    }
}
