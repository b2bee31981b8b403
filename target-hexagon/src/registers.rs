//! Hexagon's copies, spills, jumps and predicated forms.

use crate::Hexagon;
use crate::isa::reg::{self, File};
use crate::isa::{self, Flags, INFO, class, op};
use hexweave_mir::cfg::Block;
use hexweave_mir::machine::{
    MachineFunction, MachineInst, MemoryRef, Opcode, Operand, OperandDesc, OperandKind, Part, PhysReg, Reg, RegBank,
    RegClass, RegUnits, Slot,
};
use hexweave_mir::target::loops::LoopHooks;
use hexweave_mir::target::registers::{RegisterHooks, Transfer};
use std::ops::Range;

/// r16-r27
const CALLEE_SAVED: RegUnits = 0xfff << 16;
/// A bit in each byte: it turns a vector predicate into bytes and back.
const BYTE_FLAGS: i32 = 0x0101_0101;

fn inst(opcode: Opcode, operands: &[Operand]) -> MachineInst {
    MachineInst::described(&INFO, opcode, operands)
}

fn on_registers<const N: usize>(opcode: Opcode, regs: [impl Into<Reg>; N]) -> MachineInst {
    inst(opcode, &regs.map(Operand::read))
}

fn halves(pair: Reg) -> [Reg; 2] {
    match pair {
        Reg::Virt(pair, _) => [Reg::Virt(pair, Part::Low), Reg::Virt(pair, Part::High)],
        Reg::Phys(pair) => reg::halves(pair).expect("the register is a pair").map(Reg::Phys),
    }
}

fn spill_vector(way: Transfer, vector: Reg, place: (Slot, i32)) -> MachineInst {
    let (base, offset, vector) = (Operand::read(reg::SP), Operand::Slot(place.0, place.1), Operand::read(vector));
    let access = match way {
        Transfer::Save => inst(op::V6_vS32b_ai, &[base, offset, vector]),
        Transfer::Restore => inst(op::V6_vL32b_ai, &[vector, base, offset]),
    };
    MachineInst { memory: MemoryRef::Spill(place.0), ..access }
}

impl RegisterHooks for Hexagon {
    fn caller_saved(&self) -> RegUnits {
        let allocatable = INFO.classes.iter().fold(0, |units, class| units | INFO.units_of(class.allocatable));
        allocatable & !CALLEE_SAVED | INFO.units_of(&[reg::LC0, reg::SA0, reg::LC1, reg::SA1, reg::CS0, reg::CS1])
    }

    fn reserved(&self, function: &MachineFunction) -> RegUnits {
        crate::frame::reserved(function)
    }

    fn copy(&self, to: PhysReg, from: PhysReg) -> Option<MachineInst> {
        Some(match (reg::locate(to).0, reg::halves(from)) {
            (File::General, _) => on_registers(op::A2_tfr, [to, from]),
            (File::GeneralPair, Some([low, high])) => on_registers(op::A2_combinew, [to, high, low]),
            (File::Predicate, _) => on_registers(op::C2_or, [to, from, from]),
            (File::Vector, _) => on_registers(op::V6_vassign, [to, from]),
            (File::VectorPair, Some([low, high])) => on_registers(op::V6_vcombine, [to, high, low]),
            (File::VectorPredicate, _) => on_registers(op::V6_pred_or, [to, from, from]),
            _ => return None,
        })
    }

    fn swap(&self, a: PhysReg, b: PhysReg, out: &mut Vec<MachineInst>) {
        let xor = match reg::locate(a).0 {
            File::General => op::A2_xor,
            File::Predicate => op::C2_xor,
            File::Vector => op::V6_vxor,
            _ => op::V6_pred_xor,
        };
        out.extend([a, b, a].map(|to| on_registers(xor, [to, a, b])));
    }

    fn holder(&self, bank: RegBank) -> Option<RegClass> {
        match bank {
            RegBank::Predicate | RegBank::Modifier => Some(class::GENERAL),
            RegBank::VectorPredicate => Some(class::VECTOR),
            RegBank::General | RegBank::Vector | RegBank::Control => None,
        }
    }

    fn hold(&self, function: &mut MachineFunction, way: Transfer, reg: Reg, holder: Reg, out: &mut Vec<MachineInst>) {
        let class = function.classes[reg.virt().expect("only virtual registers are held")];
        let (save, restore) = match class {
            class::PREDICATE => (op::C2_tfrpr, op::C2_tfrrp),
            class::MODIFIER => (op::A2_tfrcrr, op::A2_tfrrcr),
            _ => (op::V6_vandqrt, op::V6_vandvrt),
        };
        let mut transfer = match way {
            Transfer::Save => on_registers(save, [holder, reg]),
            Transfer::Restore => on_registers(restore, [reg, holder]),
        };
        if class == class::VECTOR_PREDICATE {
            let flags = function.new_reg(class::GENERAL);
            out.push(inst(op::A2_tfrsi, &[Operand::def(flags), Operand::Imm(BYTE_FLAGS)]));
            transfer.operands.push(Operand::read(flags));
        }
        out.push(transfer);
    }

    fn spill(
        &self,
        function: &mut MachineFunction,
        way: Transfer,
        (reg, class): (Reg, RegClass),
        slot: Slot,
        out: &mut Vec<MachineInst>,
    ) {
        match (class, way, reg) {
            (class::VECTOR, ..) => out.push(spill_vector(way, reg, (slot, 0))),
            (class::VECTOR_PAIR, Transfer::Restore, Reg::Virt(..)) => {
                let [low, high] = [0, 128].map(|offset| {
                    let half = function.new_reg(class::VECTOR);
                    out.push(spill_vector(way, half.into(), (slot, offset)));
                    Operand::read(half)
                });
                out.push(MachineInst::new(Opcode::PAIR, &[Operand::def(reg), low, high]));
            }
            (class::VECTOR_PAIR, ..) => {
                for (half, offset) in halves(reg).into_iter().zip([0, 128]) {
                    out.push(spill_vector(way, half, (slot, offset)));
                }
            }
            _ => {
                let (base, offset, value) = (Operand::read(reg::SP), Operand::Slot(slot, 0), Operand::read(reg));
                let access = match (way, class == class::PAIR) {
                    (Transfer::Save, false) => inst(op::S2_storeri_io, &[base, offset, value]),
                    (Transfer::Save, true) => inst(op::S2_storerd_io, &[base, offset, value]),
                    (Transfer::Restore, false) => inst(op::L2_loadri_io, &[value, base, offset]),
                    (Transfer::Restore, true) => inst(op::L2_loadrd_io, &[value, base, offset]),
                };
                out.push(MachineInst { memory: MemoryRef::Spill(slot), ..access });
            }
        }
    }

    fn lower_frame(&self, function: &mut MachineFunction, written: RegUnits, save: Block) {
        crate::frame::lower(function, written, save);
    }

    fn frame_registers(&self) -> RegUnits {
        INFO.units_of(&[reg::SP, reg::FP, reg::LR])
    }

    fn loop_registers(&self, level: u8) -> RegUnits {
        INFO.units_of(&if level == 0 { [reg::LC0, reg::SA0] } else { [reg::LC1, reg::SA1] })
    }

    fn nop(&self) -> MachineInst {
        inst(op::A2_nop, &[])
    }

    fn jump(&self, to: Block) -> MachineInst {
        inst(op::J2_jump, &[Operand::Block(to)])
    }

    fn predicated(&self, plain: &MachineInst, predicate: PhysReg, sense: bool) -> Option<MachineInst> {
        let mut operands = plain.operands.clone();
        let row = isa::try_row(plain.opcode).filter(|row| !row.is(Flags::PREDICATED | Flags::CONDITIONAL))?;
        let opcode = if plain.opcode == op::A2_tfr {
            operands.insert(2, Operand::Imm(0));
            isa::row(op::A2_addi).predicated(sense)?
        } else {
            row.predicated(sense)?
        };
        let guard = usize::from(isa::row(opcode).guard?);
        operands.insert(guard, Operand::read(predicate));
        let holds = |(index, desc): (usize, &OperandDesc)| match (desc.kind, operands.get(index)) {
            (OperandKind::Imm(field), Some(Operand::Imm(number))) => {
                let was_extended = row.extendable.is_some_and(|at| {
                    plain.operands[usize::from(at)].imm().is_some_and(|old| !row.fits(usize::from(at), old.into()))
                });
                field.holds(i64::from(*number)) || field.extendable && was_extended
            }
            (_, Some(Operand::Label { relocation, .. }))
                if *relocation != hexweave_mir::machine::Relocation::Absolute =>
            {
                false
            }
            (OperandKind::Imm(field), Some(Operand::Label { .. } | Operand::Block(_))) => {
                field.extendable && (!field.pc_relative || matches!(operands[index], Operand::Block(_)))
            }
            (OperandKind::Imm(_), _) | (_, None) => false,
            (_, Some(operand)) => operand.reg().is_some(),
        };
        let fits = INFO.instr(opcode).operands.iter().enumerate().all(holds);
        (fits && isa::row(opcode).exists_in(self.version)).then(|| MachineInst { opcode, operands, ..plain.clone() })
    }

    fn guard(&self, inst: &MachineInst) -> Option<usize> {
        isa::try_row(inst.opcode)?.guard.map(usize::from)
    }

    fn footprint(&self, inst: &MachineInst) -> Option<(PhysReg, Range<i64>)> {
        let (address, bytes) = (self.offset_address(inst)?, i64::from(isa::row(inst.opcode).bytes));
        let start = i64::from(inst.operands[address.offset].imm()?) * i64::from(address.scale);
        // An aligned vector access ignores the low bits of its base.
        let is_scalar = !isa::row(inst.opcode).is_hvx();
        let (below, above) = if is_scalar { (0, bytes) } else { (bytes - 1, bytes) };
        Some((inst.operands[address.base].reg()?.phys()?, start - below..start + above))
    }

    fn predict_taken(&self, jump: &mut MachineInst) {
        let row = isa::row(jump.opcode);
        if let Some(taken) = row.other_hint().filter(|_| !row.is(Flags::TAKEN)) {
            jump.opcode = taken;
        }
    }

    fn compare_and_jump(&self, compare: &MachineInst, fresh: usize, jump: &MachineInst) -> Option<MachineInst> {
        let (&[_, left, right], &[_, target @ Operand::Block(_)]) = (&compare.operands[..], &jump.operands[..]) else {
            return None;
        };
        let (fresh, other, is_left) = if fresh == 1 { (left, right, true) } else { (right, left, false) };
        let (mut opcode, other) = match (compare.opcode, other.imm(), is_left) {
            _ if fresh == other => return None,
            (op::C2_cmpeq | op::C4_cmpneq, ..) => (op::J4_cmpeq_t_jumpnv_nt, Some(other)),
            (op::C2_cmpgt | op::C4_cmplte, _, true) => (op::J4_cmpgt_t_jumpnv_nt, Some(other)),
            (op::C2_cmpgt | op::C4_cmplte, _, false) => (op::J4_cmplt_t_jumpnv_nt, Some(other)),
            (op::C2_cmpgtu | op::C4_cmplteu, _, true) => (op::J4_cmpgtu_t_jumpnv_nt, Some(other)),
            (op::C2_cmpgtu | op::C4_cmplteu, _, false) => (op::J4_cmpltu_t_jumpnv_nt, Some(other)),
            (op::C2_cmpeqi | op::C4_cmpneqi, Some(0..32), _) => (op::J4_cmpeqi_t_jumpnv_nt, Some(other)),
            (op::C2_cmpgti | op::C4_cmpltei, Some(0..32), _) => (op::J4_cmpgti_t_jumpnv_nt, Some(other)),
            (op::C2_cmpgtui | op::C4_cmplteui, Some(0..32), _) => (op::J4_cmpgtui_t_jumpnv_nt, Some(other)),
            (op::C2_cmpeqi | op::C4_cmpneqi, Some(-1), _) => (op::J4_cmpeqn1_t_jumpnv_nt, None),
            (op::C2_cmpgti | op::C4_cmpltei, Some(-1), _) => (op::J4_cmpgtn1_t_jumpnv_nt, None),
            (op::S2_tstbit_i, Some(0), _) => (op::J4_tstbit0_t_jumpnv_nt, None),
            _ => return None,
        };
        let negations = [op::C4_cmpneq, op::C4_cmplte, op::C4_cmplteu, op::C4_cmpneqi, op::C4_cmpltei, op::C4_cmplteui];
        if negations.contains(&compare.opcode) != isa::row(jump.opcode).is(Flags::NEGATED) {
            opcode = isa::row(opcode).inverted()?;
        }
        if isa::row(jump.opcode).is(Flags::TAKEN) {
            opcode = isa::row(opcode).other_hint()?;
        }
        let operands = [Some(fresh), other, Some(target)].into_iter().flatten().collect();
        Some(MachineInst { opcode, operands, ..jump.clone() })
    }

    fn fuses(&self, inst: &MachineInst) -> bool {
        matches!(inst.opcode, op::A2_tfr | op::A2_tfrsi)
    }

    fn fused(&self, first: &MachineInst, second: &MachineInst) -> Option<MachineInst> {
        let fused = combined(first, second).or_else(|| combined(second, first))?;
        Some(MachineInst { loc: first.loc, ..fused })
    }
}

/// Two transfers into the halves of a pair, as one `combine`.
fn combined(low: &MachineInst, high: &MachineInst) -> Option<MachineInst> {
    let transfer = |inst: &MachineInst| {
        let is_plain = matches!(inst.opcode, op::A2_tfr | op::A2_tfrsi) && inst.operands.len() == 2;
        let to = inst.operands.first()?.reg()?.phys().filter(|_| is_plain)?;
        Some((reg::locate(to).1, inst.operands[1]))
    };
    let ((low_number, low), (high_number, high)) = (transfer(low)?, transfer(high)?);
    if low_number % 2 != 0 || high_number != low_number + 1 {
        return None;
    }
    let is_short = |operand: Operand| operand.imm().is_some_and(|number| i8::try_from(number).is_ok());
    let opcode = match (high, low) {
        (Operand::Reg(_), Operand::Reg(_)) => op::A2_combinew,
        (Operand::Reg(_), _) if is_short(low) => op::A4_combineri,
        (_, Operand::Reg(_)) if is_short(high) => op::A4_combineir,
        _ if is_short(high) && is_short(low) => op::A2_combineii,
        _ => return None,
    };
    Some(inst(opcode, &[Operand::def(reg::pair(low_number)), high, low]))
}
