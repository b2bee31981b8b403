//! The short encodings: compounds, which join two instructions into one, and the halves of duplexes.

use hexweave_mir::machine::{Opcode, Relocation};

use crate::isa::{self, Flags, Instruction, Reference, op, reg, register_value};

/// The instruction with these values, if each fits its field.
fn fitting(opcode: Opcode, values: &[i32]) -> Option<Instruction> {
    Some(Instruction::new(opcode, values)).filter(|short| !short.extended && short.bad_operand().is_none())
}

/// `first` and a direct jump as one instruction. The jump's reach becomes shorter.
pub(super) fn compound(first: &Instruction, jump: &Instruction) -> Option<Instruction> {
    let reference = jump.reference.filter(|_| !first.extended && !jump.extended)?;
    let [a, b, c, ..] = first.values;
    let joined = |opcode, values: &[i32]| {
        let mut compound = fitting(opcode, values)?;
        compound.values[values.len()] = jump.values[usize::from(reference.operand)];
        compound.reference = Some(Reference { operand: values.len() as u8, ..reference });
        Some(compound)
    };
    let guard = match (jump.opcode, first.opcode) {
        (op::J2_jump, op::A2_tfrsi) => return joined(op::J4_jumpseti, &[a, b]),
        (op::J2_jump, op::A2_tfr) => return joined(op::J4_jumpsetr, &[a, b]),
        _ => jump.guard().filter(|guard| guard.new && first.reg(0) == guard.predicate)?,
    };
    let (forms, values): ([Opcode; 2], &[i32]) = match (first.opcode, c) {
        (op::C2_cmpeq, _) => ([op::J4_cmpeq_tp0_jump_nt, op::J4_cmpeq_tp1_jump_nt], &[b, c]),
        (op::C2_cmpgt, _) => ([op::J4_cmpgt_tp0_jump_nt, op::J4_cmpgt_tp1_jump_nt], &[b, c]),
        (op::C2_cmpgtu, _) => ([op::J4_cmpgtu_tp0_jump_nt, op::J4_cmpgtu_tp1_jump_nt], &[b, c]),
        (op::C2_cmpeqi, -1) => ([op::J4_cmpeqn1_tp0_jump_nt, op::J4_cmpeqn1_tp1_jump_nt], &[b]),
        (op::C2_cmpgti, -1) => ([op::J4_cmpgtn1_tp0_jump_nt, op::J4_cmpgtn1_tp1_jump_nt], &[b]),
        (op::C2_cmpeqi, _) => ([op::J4_cmpeqi_tp0_jump_nt, op::J4_cmpeqi_tp1_jump_nt], &[b, c]),
        (op::C2_cmpgti, _) => ([op::J4_cmpgti_tp0_jump_nt, op::J4_cmpgti_tp1_jump_nt], &[b, c]),
        (op::C2_cmpgtui, _) => ([op::J4_cmpgtui_tp0_jump_nt, op::J4_cmpgtui_tp1_jump_nt], &[b, c]),
        (op::S2_tstbit_i, 0) => ([op::J4_tstbit0_tp0_jump_nt, op::J4_tstbit0_tp1_jump_nt], &[b]),
        _ => return None,
    };
    let mut opcode = *forms.get(usize::from(reg::locate(guard.predicate).1))?;
    if !guard.sense {
        opcode = isa::row(opcode).inverted()?;
    }
    if jump.row().is(Flags::TAKEN) {
        opcode = isa::row(opcode).other_hint()?;
    }
    joined(opcode, values)
}

/// The half of a duplex that does what `whole` does. It is extended if `whole` is.
pub(super) fn sub_instruction(whole: &Instruction) -> Option<Instruction> {
    let [a, b, c, ..] = whole.values;
    if whole.extended {
        let mut short = match whole.opcode {
            // Linkers have no relocation for the seven bits of this one.
            op::A2_addi if whole.reference.is_none() => Instruction::new(op::SA1_addi, &[a, b, c]),
            op::A2_tfrsi => Instruction::new(op::SA1_seti, &[a, b]),
            _ => return None,
        };
        (short.extended, short.reference) = (true, whole.reference);
        let plain = whole.reference.is_none_or(|reference| reference.relocation == Relocation::Absolute);
        return (plain && short.bad_operand().is_none()).then_some(short);
    }
    let [sp, fp, lr, frame, p0] = [reg::SP, reg::FP, reg::LR, reg::pair(30), reg::p(0)].map(register_value);
    let returns = |opcode| fitting(opcode, &[]).filter(|_| a == frame && b == p0 && c == fp);
    let jumps_back = |opcode| fitting(opcode, &[]).filter(|_| a == p0 && b == lr);
    let clears = |opcode| fitting(opcode, &[a]).filter(|_| b == p0 && c == 0);
    let pick = |opcodes: &[Opcode], index: i32| opcodes.get(usize::try_from(index).ok()?).copied();
    match whole.opcode {
        op::A2_addi if b == sp => fitting(op::SA1_addsp, &[a, c]),
        op::A2_addi if c == 1 => fitting(op::SA1_inc, &[a, b]),
        op::A2_addi if c == -1 => fitting(op::SA1_dec, &[a, b]),
        op::A2_addi => fitting(op::SA1_addi, &[a, b, c]),
        op::A2_add => fitting(op::SA1_addrx, &[a, b, c]),
        op::A2_andir if c == 1 => fitting(op::SA1_and1, &[a, b]),
        op::A2_andir if c == 255 => fitting(op::SA1_zxtb, &[a, b]),
        op::A2_tfr => fitting(op::SA1_tfr, &[a, b]),
        op::A2_tfrsi if b == -1 => fitting(op::SA1_setin1, &[a]),
        op::A2_tfrsi => fitting(op::SA1_seti, &[a, b]),
        op::A2_sxtb => fitting(op::SA1_sxtb, &[a, b]),
        op::A2_sxth => fitting(op::SA1_sxth, &[a, b]),
        op::A2_zxth => fitting(op::SA1_zxth, &[a, b]),
        op::C2_cmpeqi if a == p0 => fitting(op::SA1_cmpeqi, &[b, c]),
        op::A2_combineii | op::A4_combineii => {
            fitting(pick(&[op::SA1_combine0i, op::SA1_combine1i, op::SA1_combine2i, op::SA1_combine3i], b)?, &[a, c])
        }
        op::A4_combineir if b == 0 => fitting(op::SA1_combinezr, &[a, c]),
        op::A4_combineri if c == 0 => fitting(op::SA1_combinerz, &[a, b]),
        op::C2_cmoveit => clears(op::SA1_clrt),
        op::C2_cmoveif => clears(op::SA1_clrf),
        op::C2_cmovenewit => clears(op::SA1_clrtnew),
        op::C2_cmovenewif => clears(op::SA1_clrfnew),
        op::L2_loadri_io if b == sp => fitting(op::SL2_loadri_sp, &[a, c]),
        op::L2_loadrd_io if b == sp => fitting(op::SL2_loadrd_sp, &[a, c]),
        op::L2_loadri_io => fitting(op::SL1_loadri_io, &[a, b, c]),
        op::L2_loadrub_io => fitting(op::SL1_loadrub_io, &[a, b, c]),
        op::L2_loadrb_io => fitting(op::SL2_loadrb_io, &[a, b, c]),
        op::L2_loadrh_io => fitting(op::SL2_loadrh_io, &[a, b, c]),
        op::L2_loadruh_io => fitting(op::SL2_loadruh_io, &[a, b, c]),
        op::L2_deallocframe if a == frame && b == fp => fitting(op::SL2_deallocframe, &[]),
        op::L4_return if a == frame && b == fp => fitting(op::SL2_return, &[]),
        op::L4_return_t => returns(op::SL2_return_t),
        op::L4_return_f => returns(op::SL2_return_f),
        op::L4_return_tnew_pnt => returns(op::SL2_return_tnew),
        op::L4_return_fnew_pnt => returns(op::SL2_return_fnew),
        op::J2_jumpr if a == lr => fitting(op::SL2_jumpr31, &[]),
        op::J2_jumprt => jumps_back(op::SL2_jumpr31_t),
        op::J2_jumprf => jumps_back(op::SL2_jumpr31_f),
        op::J2_jumprtnew => jumps_back(op::SL2_jumpr31_tnew),
        op::J2_jumprfnew => jumps_back(op::SL2_jumpr31_fnew),
        op::S2_storeri_io if a == sp => fitting(op::SS2_storew_sp, &[b, c]),
        op::S2_storerd_io if a == sp => fitting(op::SS2_stored_sp, &[b, c]),
        op::S2_storeri_io => fitting(op::SS1_storew_io, &[a, b, c]),
        op::S2_storerb_io => fitting(op::SS1_storeb_io, &[a, b, c]),
        op::S2_storerh_io => fitting(op::SS2_storeh_io, &[a, b, c]),
        op::S4_storeiri_io => fitting(pick(&[op::SS2_storewi0, op::SS2_storewi1], c)?, &[a, b]),
        op::S4_storeirb_io => fitting(pick(&[op::SS2_storebi0, op::SS2_storebi1], c)?, &[a, b]),
        op::S2_allocframe if a == sp => fitting(op::SS2_allocframe, &[c]),
        _ => None,
    }
}

/// For each class of duplex, the groups of its halves in slots 1 and 0. A row's name starts with its group.
pub(super) const DUPLEX_CLASSES: [[&str; 2]; 15] = [
    ["SL1", "SL1"],
    ["SL1", "SL2"],
    ["SL2", "SL2"],
    ["SA1", "SA1"],
    ["SA1", "SL1"],
    ["SA1", "SL2"],
    ["SA1", "SS1"],
    ["SA1", "SS2"],
    ["SL1", "SS1"],
    ["SL2", "SS1"],
    ["SS1", "SS1"],
    ["SS1", "SS2"],
    ["SL1", "SS2"],
    ["SL2", "SS2"],
    ["SS2", "SS2"],
];
/// Where a duplex word holds its class, and its halves in slots 1 and 0.
pub(super) const DUPLEX_CLASS_MASK: u32 = 0xe000_2000;
pub(super) const DUPLEX_HALF_SHIFTS: [u32; 2] = [16, 0];

/// The class of the duplex with `high` in slot 1 and `low` in slot 0, if there can be one.
pub(super) fn duplex_class(high: &Instruction, low: &Instruction) -> Option<u32> {
    let groups = [high, low].map(|half| &half.row().name()[..3]);
    let in_order = groups[0] != groups[1] || high.row().bits <= low.row().bits;
    let class = DUPLEX_CLASSES.iter().position(|&class| class == groups)?;
    (in_order && !low.extended && high.row().slots & 2 != 0).then_some(class as u32)
}
