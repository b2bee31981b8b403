//! The target's intrinsics that touch memory or have several results.

use super::Selector;
use super::addresses::offset_unit;
use super::emit::{Arg, args, def_count};
use super::intrinsics::table_name;
use super::memory::store_opcode;
use crate::isa::{self, AddressMode, Flags, INFO, class, op, reg};
use hexweave_mir::ir::{Type, Value};
use hexweave_mir::machine::{Opcode, Operand, OperandKind, Reg};
use smallvec::SmallVec;

type Inputs = SmallVec<[Arg; 6]>;

/// The older circular accesses, which take the buffer's start from the modifier.
const LEGACY_CIRCULAR: [(&str, Opcode); 11] = [
    ("circ_ldb", op::L2_loadrb_pci),
    ("circ_ldub", op::L2_loadrub_pci),
    ("circ_ldh", op::L2_loadrh_pci),
    ("circ_lduh", op::L2_loadruh_pci),
    ("circ_ldw", op::L2_loadri_pci),
    ("circ_ldd", op::L2_loadrd_pci),
    ("circ_stb", op::S2_storerb_pci),
    ("circ_sth", op::S2_storerh_pci),
    ("circ_sthhi", op::S2_storerf_pci),
    ("circ_stw", op::S2_storeri_pci),
    ("circ_std", op::S2_storerd_pci),
];

/// The accesses whose intrinsic has another name, and no offset.
const RENAMED: [(&str, Opcode); 6] = [
    ("Y2_dcfetch", op::Y2_dcfetchbo),
    ("prefetch", op::Y2_dcfetchbo),
    ("V6_vmaskedstoreq", op::V6_vS32b_qpred_ai),
    ("V6_vmaskedstorenq", op::V6_vS32b_nqpred_ai),
    ("V6_vmaskedstorentq", op::V6_vS32b_nt_qpred_ai),
    ("V6_vmaskedstorentnq", op::V6_vS32b_nt_nqpred_ai),
];

impl Selector<'_> {
    pub(super) fn define_field(&mut self, aggregate: Value, index: u32, reg: Reg) {
        if let Some(&home) = self.fields.get(&(aggregate, index)) {
            let reg = self.convert(reg, self.out.classes[home]);
            self.push(Opcode::COPY, &[Operand::def(home), Operand::read(reg)]);
        }
    }

    pub(super) fn intrinsic_call(&mut self, call: Value, intrinsic: &str) -> Option<Reg> {
        let name = match table_name(intrinsic) {
            Ok(name) => name,
            Err(message) => return Some(self.refuse(message)),
        };
        let mut inputs: Inputs = self.dfg[call].args.iter().map(|&arg| arg.into()).collect();
        let find = |list: &[(&str, Opcode)]| list.iter().find(|entry| entry.0 == name).map(|entry| entry.1);
        if let (Some(opcode), &[base, operand, modifier, step]) = (find(&LEGACY_CIRCULAR), &inputs[..]) {
            return self.legacy_circular(opcode, base, operand, modifier, step);
        }
        let Some(opcode) = isa::by_name(&name).or_else(|| find(&RENAMED)) else {
            return Some(self.refuse(format!("the intrinsic `{intrinsic}` is not supported")));
        };
        let (row, defs) = (isa::row(opcode), def_count(opcode));
        let wanted = INFO.instr(opcode).operands.len() - defs;
        let immediate = (0..wanted).find(|index| row.immediate(defs + index).is_some());
        let is_circular = matches!(row.mode, Some(AddressMode::Circular | AddressMode::CircularModifier));
        match immediate {
            _ if row.is(Flags::CHANGES_FLOW) => {
                return Some(self.refuse(format!("the intrinsic `{intrinsic}` is not supported")));
            }
            _ if row.implicit_writes().contains(&reg::VTMP) && inputs.len() == wanted + 1 => {
                return self.gather(opcode, &inputs);
            }
            _ if row.mode == Some(AddressMode::BitReversed) && inputs.len() == 3 => inputs.swap(1, 2),
            _ if is_circular && inputs.len() == wanted + 1 => {
                // The modifier's number picks the register with the buffer's start.
                let start = inputs.pop().expect("there is one more");
                self.emit_into(op::A2_tfrrcr, &[reg::CS0.into()], &[start]);
            }
            Some(index) if inputs.len() + 1 == wanted => inputs.insert(index, 0.into()),
            Some(index) if let Some(bytes) = inputs.get(index).and_then(|&arg| self.number(arg)) => {
                let unit = i64::from(offset_unit(row.bytes.into()));
                inputs[index] = (if bytes % unit == 0 { bytes / unit } else { i64::from(i32::MAX) }).into();
            }
            _ => {}
        }
        self.emit_effect(opcode, &inputs);
        for (operand, desc) in self.last().operands.iter_mut().zip(INFO.instr(opcode).operands) {
            if let (Operand::Reg(operand), OperandKind::Use(class::MODIFIER), true) = (operand, desc.kind, is_circular)
            {
                operand.fixed = Some(reg::M0);
            }
        }
        let results: SmallVec<[Reg; 2]> = self.last().defs().collect();
        if !matches!(self.dfg.ty(call), Type::Aggregate(_)) {
            return results.first().copied();
        }
        for (reg, index) in results.into_iter().zip(0..) {
            self.define_field(call, index, reg);
        }
        None
    }

    /// The second operand is the value to store, or where to put the one loaded. Gives the stepped pointer.
    fn legacy_circular(&mut self, opcode: Opcode, base: Arg, operand: Arg, modifier: Arg, step: Arg) -> Option<Reg> {
        let (row, next) = (isa::row(opcode), Reg::from(self.new_reg(class::GENERAL)));
        if row.is(Flags::STORES) {
            self.emit_into(opcode, &[next], &[base, step, modifier, operand]);
        } else {
            self.emit_into(opcode, &[next], &[base, step, modifier]);
            let loaded = self.last().operands[0].reg()?;
            self.emit_effect(store_opcode(row.bytes.into()), args![operand, 0, loaded]);
        }
        Some(next)
    }

    /// A gather and the store of its result must share a packet, so they are written as one statement.
    fn gather(&mut self, opcode: Opcode, inputs: &[Arg]) -> Option<Reg> {
        let destination = self.input(inputs[0], class::GENERAL);
        self.emit_effect(opcode, &inputs[1..]);
        let mut operands = self.code.pop()?.operands;
        let mut text = isa::row(opcode).syntax().to_owned();
        for (letter, index) in ('a'..).zip(0..operands.len()) {
            text = text.replace(&format!("${letter}"), &format!("${index}"));
        }
        let text = format!("{{ {text}; vmem(${}+#0) = vtmp.new }}", operands.len());
        operands.push(Operand::read(destination));
        self.emit_text(text, 0, &operands);
        None
    }
}
