//! Compares, predicate logic, selects and branches.
//!
//! A true `i1` has all the bits of its predicate register set. Half of the comparisons exist only as the negation of
//! the other half, so a user that can take either sense asks for [`Selector::condition`].

use super::Selector;
use super::emit::{Arg, args, part_of};
use crate::isa::{self, class, op};
use hexweave_mir::ir::BinaryOp::{self, Add, And, Or, Shl, Sub, Xor};
use hexweave_mir::ir::IntPredicate::{self, Eq, Ne, Sge, Sgt, Slt, Uge, Ugt, Ult};
use hexweave_mir::ir::{FloatPredicate, Op, Value};
use hexweave_mir::machine::{Exit, Opcode, Part, Reg};

/// One compare instruction that decides a condition.
struct Test {
    opcode: Opcode,
    operands: [Arg; 2],
    /// The instruction gives the condition, not its negation.
    sense: bool,
}

fn negated_opcode(opcode: Opcode) -> Option<Opcode> {
    Some(match opcode {
        op::C2_cmpeq => op::C4_cmpneq,
        op::C2_cmpeqi => op::C4_cmpneqi,
        op::C2_cmpgt => op::C4_cmplte,
        op::C2_cmpgti => op::C4_cmpltei,
        op::C2_cmpgtu => op::C4_cmplteu,
        op::C2_cmpgtui => op::C4_cmplteui,
        op::C2_bitsclr => op::C4_nbitsclr,
        op::C2_bitsclri => op::C4_nbitsclri,
        op::S2_tstbit_i => op::S4_ntstbit_i,
        op::S2_tstbit_r => op::S4_ntstbit_r,
        _ => return None,
    })
}

impl Selector<'_> {
    /// Equality with a constant of a word's masked bits.
    fn bit_test(&self, masked: Value, number: i64) -> Option<Test> {
        let [x, mask] = self.operands_of(masked, And).filter(|_| self.uses[masked] == 1 && !self.is_pair(masked))?;
        let test = |opcode, x: Value, second, sense| Some(Test { opcode, operands: [x.into(), second], sense });
        let bit_of = |mask| self.operands_of(mask, Shl).filter(|shift| self.dfg.as_const(shift[0]) == Some(1));
        match (self.dfg.as_const(mask).map(|mask| mask as u32), number) {
            (Some(bit), 0) if bit.is_power_of_two() => test(op::S2_tstbit_i, x, Arg::Number(bit.ilog2().into()), false),
            (Some(..64), 0) => test(op::C2_bitsclri, x, mask.into(), true),
            (Some(0xff), 0..256) => test(op::A4_cmpbeqi, x, number.into(), true),
            (Some(0xffff), 0..128) => test(op::A4_cmpheqi, x, number.into(), true),
            (None, 0) => match (bit_of(mask), bit_of(x)) {
                (Some([_, bit]), _) => test(op::S2_tstbit_r, x, bit.into(), false),
                (_, Some([_, bit])) => test(op::S2_tstbit_r, mask, bit.into(), false),
                _ => test(op::C2_bitsclr, x, mask.into(), true),
            },
            _ => None,
        }
    }

    fn integer_test(&self, predicate: IntPredicate, x: Value, y: Value) -> Test {
        let (predicate, x, y) =
            if self.dfg.as_const(x).is_some() { (predicate.swapped(), y, x) } else { (predicate, x, y) };
        let kind = if matches!(predicate, Eq | Ne) { 0 } else { 1 + usize::from(!predicate.is_signed()) };
        let (is_reversed, sense) =
            (matches!(predicate, Slt | Sge | Ult | Uge), matches!(predicate, Eq | Sgt | Ugt | Slt | Ult));
        let both_fit = |signed| self.fits(x, 32, signed) && self.fits(y, 32, signed);
        let (opcode, mut operands) = if self.is_pair(x) && !both_fit(true) && (kind == 1 || !both_fit(false)) {
            ([op::C2_cmpeqp, op::C2_cmpgtp, op::C2_cmpgtup][kind], [x.into(), y.into()])
        } else {
            ([op::C2_cmpeq, op::C2_cmpgt, op::C2_cmpgtu][kind], [x, y].map(|word| Arg::Half(word, Part::Low)))
        };
        if let (Arg::Half(..), Some(number)) = (operands[0], self.number(operands[1])) {
            if let Some(test) = (kind == 0).then(|| self.bit_test(x, number)).flatten() {
                return Test { sense: test.sense == sense, ..test };
            }
            // Less than a number is not greater than the one before it.
            let opcode = [op::C2_cmpeqi, op::C2_cmpgti, op::C2_cmpgtui][kind];
            let has_predecessor = number != if kind == 1 { i32::MIN.into() } else { 0 };
            let bound = number - i64::from(is_reversed);
            if (has_predecessor || !is_reversed) && self.takes(opcode, 2, bound) {
                return Test { opcode, operands: [operands[0], bound.into()], sense: sense != is_reversed };
            }
        }
        if is_reversed {
            operands.reverse();
        }
        Test { opcode, operands, sense }
    }

    fn float_test(&self, predicate: FloatPredicate, x: Value, y: Value) -> Option<Test> {
        let opcodes = match self.is_pair(x) {
            true => [op::F2_dfcmpeq, op::F2_dfcmpgt, op::F2_dfcmpge, op::F2_dfcmpuo],
            false => [op::F2_sfcmpeq, op::F2_sfcmpgt, op::F2_sfcmpge, op::F2_sfcmpuo],
        };
        [(predicate, true), (!predicate, false)].into_iter().find_map(|(outcomes, sense)| {
            let operands =
                if outcomes.contains(FloatPredicate::LESS) { [y.into(), x.into()] } else { [x.into(), y.into()] };
            let index = match outcomes.bits() {
                0b0001 => 0,
                0b0010 | 0b0100 => 1,
                0b0011 | 0b0101 => 2,
                0b1000 => 3,
                _ => return None,
            };
            Some(Test { opcode: opcodes[index], operands, sense })
        })
    }

    fn test(&self, value: Value) -> Option<Test> {
        let inst = &self.dfg[value];
        match inst.op {
            Op::ICmp(predicate) => Some(self.integer_test(predicate, inst.args[0], inst.args[1])),
            Op::FCmp(predicate) => self.float_test(predicate, inst.args[0], inst.args[1]),
            _ => None,
        }
    }

    /// Emits a compare, or for a false `sense` its negation.
    pub(super) fn compare(&mut self, value: Value, sense: bool) -> Reg {
        let (result, found) = match (self.test(value), self.dfg[value].op) {
            (Some(test), _) => match negated_opcode(test.opcode).filter(|_| test.sense != sense) {
                Some(opcode) => return self.emit(opcode, &test.operands),
                None => (self.emit(test.opcode, &test.operands), test.sense),
            },
            (None, Op::FCmp(outcomes)) if !outcomes.is_empty() && !outcomes.is_all() => {
                // Ordered and unequal, or its negation.
                let [x, y] = [0, 1].map(|index| self.dfg[value].args[index]);
                let greater = if self.is_pair(x) { op::F2_dfcmpgt } else { op::F2_sfcmpgt };
                let (above, below) = (self.emit(greater, args![x, y]), self.emit(greater, args![y, x]));
                (self.emit(op::C2_or, args![above, below]), outcomes.contains(FloatPredicate::LESS))
            }
            (None, op) => (self.emit(op::C2_tfrrp, args![0]), op == Op::FCmp(FloatPredicate::empty())),
        };
        if found == sense { result } else { self.emit(op::C2_not, args![result]) }
    }

    /// A condition without the negations around it, and whether their number is even.
    fn unnegated(&self, mut value: Value) -> (Value, bool) {
        let mut sense = true;
        while let Some((inner, -1)) = self.with_constant(value, Xor) {
            (value, sense) = (inner, !sense);
        }
        (value, sense)
    }

    /// Asks for a predicate, and says whether it holds when the condition does or when it does not.
    pub(super) fn condition(&mut self, value: Value) -> (Reg, bool) {
        let (value, sense) = self.unnegated(value);
        if self.regs[value].is_some() || self.test(value).is_none_or(|test| test.sense) {
            return (self.reg(value), sense);
        }
        let negation = self.negations[value].expand().unwrap_or_else(|| self.out.new_reg(class::PREDICATE));
        self.negations[value] = negation.into();
        (negation.into(), !sense)
    }

    pub(super) fn branch(&mut self, condition: Value) {
        let (value, outer_sense) = self.unnegated(condition);
        let (loops, home) = (self.cfg.loops(), self.dfg.block_of(value).unwrap_or(self.block));
        // Predicate registers are few and do not survive calls, and a compare often joins its jump for free.
        let is_repeatable = match loops.loop_of(home) {
            own if own == loops.loop_of(self.block) => true,
            own => !self.is_hot && own.is_none_or(|id| loops.contains(id, self.block)),
        };
        let (predicate, sense) = match self.test(value).filter(|_| home != self.block && is_repeatable) {
            Some(test) => (self.emit(test.opcode, &test.operands), test.sense == outer_sense),
            None => self.condition(condition),
        };
        let data = &mut self.out.blocks[self.block];
        data.exit = Exit::Branch(predicate);
        if !sense {
            data.first_successor_percent = data.first_successor_percent.map(|percent| 100 - percent);
            self.out.cfg.swap_succs(self.block);
        }
    }

    /// `And`, `Or` or `Xor` of conditions.
    pub(super) fn logic(&mut self, value: Value, kind: BinaryOp) -> Reg {
        let [x, y] = [0, 1].map(|index| self.dfg[value].args[index]);
        match (kind, self.unnegated(value)) {
            (_, (inner, false)) if self.test(inner).is_some() && self.can_absorb(inner) => self.compare(inner, false),
            (_, (inner, false)) => self.emit(op::C2_not, args![inner]),
            (Xor, _) => self.emit(op::C2_xor, args![x, y]),
            _ => self.combine_conditions(kind == And, x, y),
        }
    }

    fn combine_conditions(&mut self, both: bool, x: Value, y: Value) -> Reg {
        let (plain, negating) = if both { (op::C2_and, op::C2_andn) } else { (op::C2_or, op::C2_orn) };
        for (first, second) in [(x, y), (y, x)] {
            for (kind, opcodes) in [(And, [op::C4_or_and, op::C4_and_and]), (Or, [op::C4_or_or, op::C4_and_or])] {
                if let Some(inner) = self.operands_of(second, kind).filter(|_| self.can_absorb(second)) {
                    return self.emit(opcodes[usize::from(both)], args![first, inner[0], inner[1]]);
                }
            }
        }
        let (first, second) = if self.unnegated(x).1 { (x, y) } else { (y, x) };
        let (second, sense) = self.condition(second);
        self.emit(if sense { plain } else { negating }, args![first, second])
    }

    /// The instruction that computes a word and has a predicated form, with its operands.
    fn as_predicable(&self, value: Value) -> Option<(Opcode, &[Value])> {
        let inst = Some(&self.dfg[value]).filter(|_| self.can_absorb(value))?;
        let constant = inst.args.get(1).and_then(|&second| self.dfg.as_const(second));
        // An operand that the operation would take in is worth more than the saved select.
        let absorbs =
            |&arg: &Value| matches!(self.dfg[arg].op, Op::Binary(BinaryOp::Mul | Shl)) && self.can_absorb(arg);
        let opcode = match (inst.op, constant) {
            _ if inst.args.iter().any(absorbs) => return None,
            (Op::Binary(Add), Some(number)) if self.takes(op::A2_paddit, 3, number) => op::A2_addi,
            (_, Some(_)) if !self.keeps_constants => return None,
            (Op::Binary(Add), _) => op::A2_add,
            (Op::Binary(Sub), _) => op::A2_sub,
            (Op::Binary(And), _) => op::A2_and,
            (Op::Binary(Or), _) => op::A2_or,
            (Op::Binary(Xor), _) => op::A2_xor,
            _ => return None,
        };
        Some((opcode, &inst.args))
    }

    pub(super) fn choose(&mut self, condition: Value, if_true: Value, if_false: Value) -> Reg {
        let class = self.class_of(self.dfg.ty(if_true));
        if self.dfg.ty(condition).is_vector() {
            return self.refuse("this vector select is not supported");
        }
        match (class, self.dfg.as_const(if_true), self.dfg.as_const(if_false)) {
            (class::PREDICATE, Some(-1), _) => return self.combine_conditions(false, condition, if_false),
            (class::PREDICATE, _, Some(0)) => return self.combine_conditions(true, condition, if_true),
            _ => {}
        }
        if class == class::GENERAL
            && let Some(reg) = self.load_or_keep(condition, if_true, if_false)
        {
            return reg;
        }
        let (predicate, sense) = self.condition(condition);
        let (set, clear) = if sense { (if_true, if_false) } else { (if_false, if_true) };
        // The arm that a predicated instruction overwrites, the other, and the instruction's sense.
        let (kept, moved, sense) =
            if self.dies(set) && !self.dies(clear) { (set, clear, false) } else { (clear, set, true) };
        let pick = |if_set, if_clear| if sense { if_set } else { if_clear };
        match class {
            class::GENERAL => self.choose_word(predicate, set, clear),
            class::PREDICATE => {
                let cleared = self.emit(op::C2_andn, args![clear, predicate]);
                self.emit(op::C4_or_and, args![cleared, predicate, set])
            }
            class::PAIR if !self.dies(kept) => self.emit(op::C2_vmux, args![predicate, set, clear]),
            class::PAIR | class::VECTOR_PAIR => {
                let (moved, kept) = (self.reg(moved), self.reg(kept));
                let opcode = match class {
                    class::PAIR => pick(op::C2_ccombinewt, op::C2_ccombinewf),
                    _ => pick(op::V6_vccombine, op::V6_vnccombine),
                };
                self.emit_or_keep(opcode, args![predicate, part_of(moved, Part::High), part_of(moved, Part::Low)], kept)
            }
            _ => {
                let kept = self.input(kept.into(), class::VECTOR);
                self.emit_or_keep(pick(op::V6_vcmov, op::V6_vncmov), args![predicate, moved], kept)
            }
        }
    }

    /// Leaves a select to the load in one arm, if that runs under the same condition and the other arm is there first.
    fn load_or_keep(&mut self, condition: Value, if_true: Value, if_false: Value) -> Option<Reg> {
        let (root, sense) = self.unnegated(condition);
        let (load, kept, _) =
            [(if_true, if_false, sense), (if_false, if_true, !sense)].into_iter().find(|&(load, kept, sense)| {
                let is_guarded = matches!(self.dfg[load].op, Op::LoadIf(_))
                    && self.unnegated(self.dfg[load].args[1]) == (root, sense);
                let is_earlier = self.dfg.block_of(kept) != Some(self.block) || self.dfg[kept].op == Op::Phi;
                is_guarded
                    && is_earlier
                    && self.can_absorb(load)
                    && (self.dfg[kept].op.is_constant() && !self.is_hot || self.dies(kept))
            })?;
        self.otherwise.insert(load, kept);
        Some(self.reg(load))
    }

    fn choose_word(&mut self, predicate: Reg, set: Value, clear: Value) -> Reg {
        for (computed, kept, sense) in [(set, clear, true), (clear, set, false)] {
            if let Some((opcode, operands)) = self.as_predicable(computed).filter(|_| self.dies(kept))
                && let Some(opcode) = isa::row(opcode).predicated(sense)
            {
                let operands = args![predicate, operands[0], operands[1]];
                let kept = self.reg(kept);
                return self.emit_or_keep(opcode, operands, kept);
            }
        }
        let takes =
            |opcode, operand, arm: Value| self.number(arm.into()).is_some_and(|n| self.takes(opcode, operand, n));
        let opcode = match (takes(op::C2_muxri, 2, set), takes(op::C2_muxir, 3, clear)) {
            (true, _) if takes(op::C2_muxii, 3, clear) => op::C2_muxii,
            (_, true) => op::C2_muxir,
            (true, _) => op::C2_muxri,
            _ => op::C2_mux,
        };
        self.emit(opcode, args![predicate, set, clear])
    }
}
