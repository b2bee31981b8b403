//! The patterns of integer instructions that need no reasoning beyond their operands' descriptions.
//!
//! `A`, `B` and `C` stand for an instruction's inputs in order. The table says which must be a constant, and of what
//! size, and which is overwritten and so must not be needed later. The first rule that matches is taken.

use super::Selector;
use super::emit::{Arg, def_count};
use crate::isa::op::*;
use crate::isa::{self, INFO, Kind};
use Pattern::{Is, Of};
use hexweave_mir::ir::BinaryOp::{self, *};
use hexweave_mir::ir::{Op, Value};
use hexweave_mir::machine::{Opcode, OperandKind, Reg};

#[derive(Clone, Copy)]
enum Pattern {
    Input(usize),
    Is(i64),
    /// An operation that nothing else uses.
    Of(BinaryOp, &'static [Pattern; 2]),
}

type Rule = ([Pattern; 2], Opcode);

const A: Pattern = Pattern::Input(0);
const B: Pattern = Pattern::Input(1);
const C: Pattern = Pattern::Input(2);
const NOT_B: Pattern = Of(Xor, &[B, Is(-1)]);
const NOT_C: Pattern = Of(Xor, &[C, Is(-1)]);
const BIT_B: Pattern = Of(Shl, &[Is(1), B]);

/// `A` combined with an operation on `B` and `C`.
macro_rules! with {
    ($inner:ident: $($opcode:ident),*) => { &[$(([A, Of($inner, &[B, C])], $opcode)),*] };
}

static ADD: &[&[Rule]] = &[
    with!(Shl: S4_addi_asl_ri, S2_addasl_rrri, S2_asl_i_r_acc, S2_asl_r_r_acc),
    with!(LShr: S4_addi_lsr_ri, S2_lsr_i_r_acc, S2_lsr_r_r_acc),
    with!(AShr: S2_asr_i_r_acc, S2_asr_r_r_acc),
    with!(Add: S4_addaddi, M2_acci),
    with!(Sub: S4_subaddi, M2_subacc),
    &[([Of(Add, &[A, B]), C], S4_addaddi), ([A, B], A2_addi), ([A, B], A2_add)],
];
static SUB: &[&[Rule]] = &[
    with!(Shl: S4_subi_asl_ri, S2_asl_i_r_nac, S2_asl_r_r_nac),
    with!(LShr: S4_subi_lsr_ri, S2_lsr_i_r_nac, S2_lsr_r_r_nac),
    with!(AShr: S2_asr_i_r_nac, S2_asr_r_r_nac),
    with!(Add: M2_naccii, M2_nacci),
    &[([Of(Add, &[A, B]), C], S4_subaddi), ([A, B], A2_subri), ([A, B], A2_sub)],
];
static AND: &[&[Rule]] = &[
    &[([A, Of(Xor, &[BIT_B, Is(-1)])], S2_clrbit_r), ([A, NOT_B], A4_andn)],
    with!(Shl: S4_andi_asl_ri, S2_asl_i_r_and, S2_asl_r_r_and),
    with!(LShr: S4_andi_lsr_ri, S2_lsr_i_r_and, S2_lsr_r_r_and),
    with!(AShr: S2_asr_i_r_and, S2_asr_r_r_and),
    with!(And: M4_and_and),
    with!(Or: M4_and_or),
    with!(Xor: M4_and_xor),
    &[([A, Is(0xffff)], A2_zxth), ([A, B], A2_andir), ([A, B], A2_and)],
];
static OR: &[&[Rule]] = &[
    &[([A, BIT_B], S2_setbit_r), ([A, NOT_B], A4_orn), ([A, Of(And, &[B, NOT_C])], M4_or_andn)],
    with!(Shl: S4_ori_asl_ri, S2_asl_i_r_or, S2_asl_r_r_or),
    with!(LShr: S4_ori_lsr_ri, S2_lsr_i_r_or, S2_lsr_r_r_or),
    with!(AShr: S2_asr_i_r_or, S2_asr_r_r_or),
    with!(And: S4_or_andi, S4_or_andix, M4_or_and),
    with!(Or: S4_or_ori, M4_or_or),
    with!(Xor: M4_or_xor),
    &[([A, B], A2_orir), ([A, B], A2_or)],
];
static XOR: &[&[Rule]] = &[
    &[([A, BIT_B], S2_togglebit_r), ([A, Of(And, &[B, NOT_C])], M4_xor_andn)],
    with!(Shl: S2_asl_i_r_xacc),
    with!(LShr: S2_lsr_i_r_xacc),
    with!(And: M4_xor_and),
    with!(Or: M4_xor_or),
    with!(Xor: M2_xor_xacc),
    &[([A, B], A2_xor)],
];

static ADD_PAIRS: &[&[Rule]] = &[
    with!(Shl: S2_asl_i_p_acc, S2_asl_r_p_acc),
    with!(LShr: S2_lsr_i_p_acc, S2_lsr_r_p_acc),
    with!(AShr: S2_asr_i_p_acc, S2_asr_r_p_acc),
    &[([A, B], A2_addp)],
];
static SUB_PAIRS: &[&[Rule]] = &[
    &[([Is(0), A], A2_negp)],
    with!(Shl: S2_asl_i_p_nac, S2_asl_r_p_nac),
    with!(LShr: S2_lsr_i_p_nac, S2_lsr_r_p_nac),
    with!(AShr: S2_asr_i_p_nac, S2_asr_r_p_nac),
    &[([A, B], A2_subp)],
];
static AND_PAIRS: &[&[Rule]] = &[
    with!(Shl: S2_asl_i_p_and, S2_asl_r_p_and),
    with!(LShr: S2_lsr_i_p_and, S2_lsr_r_p_and),
    with!(AShr: S2_asr_i_p_and, S2_asr_r_p_and),
    &[([A, NOT_B], A4_andnp), ([A, B], A2_andp)],
];
static OR_PAIRS: &[&[Rule]] = &[
    with!(Shl: S2_asl_i_p_or, S2_asl_r_p_or),
    with!(LShr: S2_lsr_i_p_or, S2_lsr_r_p_or),
    with!(AShr: S2_asr_i_p_or, S2_asr_r_p_or),
    &[([A, NOT_B], A4_ornp), ([A, B], A2_orp)],
];
static XOR_PAIRS: &[&[Rule]] = &[
    with!(Shl: S2_asl_i_p_xacc, S2_asl_r_p_xor),
    with!(LShr: S2_lsr_i_p_xacc, S2_lsr_r_p_xor),
    with!(AShr: S2_asr_r_p_xor),
    with!(Xor: M4_xor_xacc),
    &[([A, Is(-1)], A2_notp), ([A, B], A2_xorp)],
];

macro_rules! plain {
    ($($opcode:ident),*) => { &[&[$(([A, B], $opcode)),*]] };
}

fn rules_for(kind: BinaryOp, is_pair: bool) -> &'static [&'static [Rule]] {
    let [words, pairs]: [&'static [&'static [Rule]]; 2] = match kind {
        Add => [ADD, ADD_PAIRS],
        Sub => [SUB, SUB_PAIRS],
        And => [AND, AND_PAIRS],
        Or => [OR, OR_PAIRS],
        Xor => [XOR, XOR_PAIRS],
        Shl => [
            &[&[([A, Is(16)], A2_aslh), ([A, B], S2_asl_i_r), ([A, B], S4_lsli), ([A, B], S2_asl_r_r)]],
            plain!(S2_asl_i_p, S2_asl_r_p),
        ],
        AShr => {
            [&[&[([A, Is(16)], A2_asrh), ([A, B], S2_asr_i_r), ([A, B], S2_asr_r_r)]], plain!(S2_asr_i_p, S2_asr_r_p)]
        }
        LShr => [plain!(S2_lsr_i_r, S2_lsr_r_r), plain!(S2_lsr_i_p, S2_lsr_r_p)],
        SMin => [plain!(A2_min), plain!(A2_minp)],
        SMax => [plain!(A2_max), plain!(A2_maxp)],
        UMin => [plain!(A2_minu), plain!(A2_minup)],
        UMax => [plain!(A2_maxu), plain!(A2_maxup)],
        SAddSat => [plain!(A2_addsat), plain!(A2_addpsat)],
        SSubSat => [plain!(A2_subsat), &[]],
        FAdd => [plain!(F2_sfadd), plain!(F2_dfadd)],
        FSub => [plain!(F2_sfsub), plain!(F2_dfsub)],
        FMul => [plain!(F2_sfmpy), &[]],
        FMin => [plain!(F2_sfmin), plain!(F2_dfmin)],
        FMax => [plain!(F2_sfmax), plain!(F2_dfmax)],
        _ => [&[], &[]],
    };
    if is_pair { pairs } else { words }
}

impl Selector<'_> {
    pub(super) fn by_rules(&mut self, value: Value, kind: BinaryOp) -> Reg {
        let (operands, is_pair) = (&self.dfg[value].args, self.is_pair(value));
        for (patterns, opcode) in rules_for(kind, is_pair).iter().copied().flatten() {
            let mut inputs = [Arg::Number(0); 3];
            if !self.matches_both(kind, patterns, operands, *opcode, &mut inputs) {
                continue;
            }
            // Two operations that any slot can run are not always worth one of the two wide slots.
            let is_simple = |pattern: &Pattern| matches!(pattern, Of(Add | Sub | And | Or | Xor, _));
            if !is_pair
                && isa::row(*opcode).kind == Kind::Xtype
                && patterns.iter().any(is_simple)
                && !self.take_wide_slot()
            {
                continue;
            }
            return self.emit(*opcode, &inputs[..INFO.instr(*opcode).operands.len() - def_count(*opcode)]);
        }
        self.refuse("this arithmetic is not supported")
    }

    fn matches_both(
        &self,
        kind: BinaryOp,
        patterns: &[Pattern; 2],
        operands: &[Value],
        opcode: Opcode,
        inputs: &mut [Arg; 3],
    ) -> bool {
        let mut matches = |first, second| {
            self.matches(patterns[0], operands[first], opcode, inputs)
                && self.matches(patterns[1], operands[second], opcode, inputs)
        };
        matches(0, 1) || kind.is_commutative() && matches(1, 0)
    }

    fn matches(&self, pattern: Pattern, value: Value, opcode: Opcode, inputs: &mut [Arg; 3]) -> bool {
        match pattern {
            Is(number) => self.dfg.as_const(value) == Some(number),
            Of(kind, patterns) => {
                let inst = &self.dfg[value];
                inst.op == Op::Binary(kind)
                    && self.can_absorb(value)
                    && self.matches_both(kind, patterns, &inst.args, opcode, inputs)
            }
            Pattern::Input(index) => {
                inputs[index] = Arg::Value(value);
                match INFO.instr(opcode).operands[index + 1].kind {
                    OperandKind::Imm(_) => {
                        self.dfg.as_const(value).is_some_and(|number| self.takes(opcode, index + 1, number))
                    }
                    OperandKind::Tied(..) => self.dies(value),
                    OperandKind::Use(isa::class::GENERAL) => {
                        // A pair is the amount of a shift here.
                        inputs[index] = Arg::Half(value, hexweave_mir::machine::Part::Low);
                        true
                    }
                    _ => true,
                }
            }
        }
    }

    /// Whether a number should be this immediate. In a hot loop a register is cheaper than an extender's word.
    pub(super) fn takes(&self, opcode: Opcode, operand: usize, number: i64) -> bool {
        let row = isa::row(opcode);
        if self.keeps_constants { row.fits(operand, number) } else { row.accepts(operand, number) }
    }

    /// Half of a packet's slots are wide. A merge takes one of them and shortens the loop by a quarter of a packet.
    pub(super) fn count_spare_wide_slots(&self, insts: &[Value]) -> i32 {
        let (mut all, mut wide) = (0, 0);
        for &value in insts {
            let inst = &self.dfg[value];
            let is_wide = match inst.op {
                Op::Phi | Op::Jump | Op::Branch | Op::Cast(_) | Op::ExtractLane | Op::Machine(Opcode::PAIR) => continue,
                Op::Binary(Add | Sub)
                    if inst.ty.is_ptr() || inst.args.iter().any(|&arg| self.operands_of(arg, Mul).is_some()) =>
                {
                    continue;
                }
                Op::Binary(Add | Sub | And | Or | Xor) => self.is_pair(value),
                Op::Binary(_) | Op::Unary(_) | Op::Fma | Op::FCmp(_) => true,
                Op::Machine(opcode) => isa::row(opcode).slots == 0b1100,
                _ => false,
            };
            all += 1;
            wide += i32::from(is_wide);
        }
        // The counter and its compare go when the loop becomes a hardware loop.
        (all - 2 - 2 * wide) / 3
    }

    pub(super) fn take_wide_slot(&mut self) -> bool {
        self.spare_wide_slots -= 1;
        self.spare_wide_slots >= 0
    }
}
