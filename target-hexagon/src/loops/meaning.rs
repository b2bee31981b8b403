//! The instructions that counters and exit tests are made of.

use crate::Hexagon;
use crate::isa::{self, AddressMode, Flags, op};
use hexweave_mir::ir::IntPredicate::{Eq, Ne, Sgt, Sle, Ugt, Ule};
use hexweave_mir::machine::{MachineInst, Operand, Role};
use hexweave_mir::target::loops::{Input, Meaning, Semantics};

pub(super) fn input(operand: Operand) -> Option<Input> {
    operand.reg().map(Input::Reg).or(operand.imm().map(|number| Input::Constant(number.into())))
}

/// How many bytes the immediate of an access counts in.
pub(super) fn offset_scale(row: &isa::Row) -> i32 {
    if row.is_hvx() { row.bytes.into() } else { 1 }
}

impl Semantics for Hexagon {
    fn meaning(&self, inst: &MachineInst, def: usize) -> Option<Meaning> {
        let row = isa::try_row(inst.opcode).filter(|row| !row.is(Flags::PREDICATED))?;
        let reg = |index: usize| inst.operands[index].reg();
        let number = |index: usize| inst.operands[index].imm().map(i64::from);
        if row.mode == Some(AddressMode::PostIncrement)
            && let Some((base, _)) = inst.regs().find(|(_, operand)| operand.role == Role::Tied(def as u8))
        {
            return Some(Meaning::Add(base, Input::Constant(number(base + 1)? * i64::from(offset_scale(row)))));
        }
        let compare = |predicate, bits| {
            Some(Meaning::Compare { predicate, bits, left: reg(1)?, right: input(inst.operands[2])? })
        };
        let extend = |bits, signed| Some(Meaning::Extend { source: Some(reg(1)?), bits, signed });
        match inst.opcode {
            _ if def != 0 => None,
            op::A2_tfrsi => Some(Meaning::Constant(number(1)?)),
            op::A2_combineii | op::A4_combineii => Some(Meaning::Constant(number(1)? << 32 | number(2)? & 0xffff_ffff)),
            op::A2_tfr => Some(Meaning::Add(1, Input::Constant(0))),
            op::A2_add | op::A2_addi | op::A2_addp => Some(Meaning::Add(1, input(inst.operands[2])?)),
            op::A2_sub | op::A2_subp => Some(Meaning::Subtract(reg(1)?, reg(2)?)),
            op::A2_sxtb => extend(8, true),
            op::A2_sxth => extend(16, true),
            op::A2_zxth => extend(16, false),
            op::A2_andir => number(2)
                .filter(|&mask| mask > 0 && mask & (mask + 1) == 0)
                .and_then(|mask| extend(mask.count_ones(), false)),
            op::S2_extractu | op::S4_extract if number(3)? == 0 && (1..32).contains(&number(2)?) => {
                extend(number(2)? as u32, inst.opcode == op::S4_extract)
            }
            op::C2_not => Some(Meaning::Not(reg(1)?)),
            op::C2_cmpeq | op::C2_cmpeqi => compare(Eq, 32),
            op::C2_cmpgt | op::C2_cmpgti => compare(Sgt, 32),
            op::C2_cmpgtu | op::C2_cmpgtui => compare(Ugt, 32),
            op::C4_cmpneq | op::C4_cmpneqi => compare(Ne, 32),
            op::C4_cmplte | op::C4_cmpltei => compare(Sle, 32),
            op::C4_cmplteu | op::C4_cmplteui => compare(Ule, 32),
            op::C2_cmpeqp => compare(Eq, 64),
            op::C2_cmpgtp => compare(Sgt, 64),
            op::C2_cmpgtup => compare(Ugt, 64),
            op::A4_cmpbeq | op::A4_cmpbeqi => compare(Eq, 8),
            op::A4_cmpbgt | op::A4_cmpbgti => compare(Sgt, 8),
            op::A4_cmpbgtu | op::A4_cmpbgtui => compare(Ugt, 8),
            op::A4_cmpheq | op::A4_cmpheqi => compare(Eq, 16),
            op::A4_cmphgt | op::A4_cmphgti => compare(Sgt, 16),
            op::A4_cmphgtu | op::A4_cmphgtui => compare(Ugt, 16),
            _ => {
                let (bits, signed) = match row.with_mode(AddressMode::Offset)? {
                    op::L2_loadrb_io => (8, true),
                    op::L2_loadrub_io => (8, false),
                    op::L2_loadrh_io => (16, true),
                    op::L2_loadruh_io => (16, false),
                    _ => return None,
                };
                Some(Meaning::Extend { source: None, bits, signed })
            }
        }
    }
}
