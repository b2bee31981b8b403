//! Loads and stores, in the addressing mode that leaves the least to compute.

use super::Selector;
use super::addresses::{Planned, Step, as_offset, offset_unit};
use super::emit::{Arg, args, def_count, kept_operand};
use crate::abi::VECTOR_BYTES;
use crate::isa::{self, AddressMode, class, op};
use hexweave_mir::ir::BinaryOp::{Add, And, Or, Shl, Sub};
use hexweave_mir::ir::{Access, Global, Op, Type, Value};
use hexweave_mir::machine::{MemoryRef, Opcode, Operand, Part, Reg, Relocation, Slot};
use smallvec::{SmallVec, smallvec};

/// How far back a store looks for the load that it updates.
const UPDATE_DISTANCE: usize = 12;

#[derive(Clone, Copy)]
enum Address {
    Offset(Value, i32),
    Slot(Slot, i32),
    Absolute(Global, i32),
    /// A base, an index and its shift.
    Indexed(Value, Value, i64),
    /// A global with an offset, an index and its shift.
    LongOffset(Global, i32, Value, i64),
    Stepping {
        base: Value,
        step: Step,
        next: Value,
    },
}

/// An access with its address filled in.
struct Form {
    opcode: Opcode,
    address: SmallVec<[Arg; 5]>,
    stepped: Option<Reg>,
}

/// The `Rs+#s` load of a size.
pub(super) fn load_opcode(bytes: u32, signed: bool) -> Opcode {
    match (bytes, signed) {
        (1, true) => op::L2_loadrb_io,
        (1, false) => op::L2_loadrub_io,
        (2, true) => op::L2_loadrh_io,
        (2, false) => op::L2_loadruh_io,
        (4, _) => op::L2_loadri_io,
        (8, _) => op::L2_loadrd_io,
        _ => op::V6_vL32b_ai,
    }
}

pub(super) fn store_opcode(bytes: u32) -> Opcode {
    match bytes {
        1 => op::S2_storerb_io,
        2 => op::S2_storerh_io,
        4 => op::S2_storeri_io,
        8 => op::S2_storerd_io,
        _ => op::V6_vS32b_ai,
    }
}

fn memory_ref(access: Access) -> MemoryRef {
    if access.is_plain() { MemoryRef::Access(access.tag) } else { MemoryRef::Unknown }
}

/// The operand that holds the offset of an `Rs+#s` access.
fn offset_operand(opcode: Opcode) -> usize {
    (0..).find(|&index| isa::row(opcode).immediate(index).is_some()).expect("the access has an offset")
}

impl Selector<'_> {
    /// Whether the `Rs+#s` access reaches an offset without an extender.
    fn reaches(&self, opcode: Opcode, offset: i32) -> bool {
        let unit = offset_unit(isa::row(opcode).bytes.into());
        offset % unit == 0 && isa::row(opcode).fits(offset_operand(opcode), (offset / unit).into())
    }

    /// The best address for an access whose `Rs+#s` form is `opcode`.
    fn address(&self, access: Value, opcode: Opcode) -> Address {
        match self.increments.of(access) {
            Some(Planned::Stepping { base, step, next }) => return Address::Stepping { base, step, next },
            Some(Planned::Offset(base, offset)) => return Address::Offset(base, offset),
            None => {}
        }
        let (row, whole) = (isa::row(opcode), self.dfg[access].args[0]);
        let has = |mode| row.with_mode(mode).is_some();
        let (mut base, mut offset, mut best) = (whole, 0i32, (whole, 0));
        for _ in 0..4 {
            let Some((inner, more)) = as_offset(self.dfg, base).filter(|_| !self.increments.is_root(base)) else {
                break;
            };
            (base, offset) = (inner, offset.wrapping_add(more));
            // An extender is no dearer than an addition, unless that is shared or stands outside the loop.
            let may_extend =
                self.can_absorb(whole) && row.accepts(offset_operand(opcode), offset.into()) && !row.is_hvx();
            if self.reaches(opcode, offset) || may_extend {
                best = (base, offset);
            }
        }
        if let Some(&slot) = self.slots.get(&base).filter(|_| !row.is_hvx()) {
            return Address::Slot(slot, offset);
        }
        if let Some(global) = self.as_absolute(base).filter(|_| has(AddressMode::Absolute) && !self.keeps_constants) {
            return Address::Absolute(global, offset);
        }
        // A sum from outside the loop is there already, and takes one register instead of two.
        let loops = self.cfg.loops();
        let is_near = self.dfg.block_of(base).is_some_and(|home| loops.loop_of(home) == loops.loop_of(self.block));
        if let Some([x, y]) = self.operands_of(base, Add).filter(|_| is_near && !self.increments.is_root(base)) {
            let scaled = |index| self.with_constant(index, Shl).filter(|found| (0..4).contains(&found.1));
            let (table, index) = if scaled(x).is_some() && scaled(y).is_none() { (y, x) } else { (x, y) };
            let (index, shift) = scaled(index).unwrap_or((index, 0));
            let (start, more) = as_offset(self.dfg, table).unwrap_or((table, 0));
            match self.as_absolute(start) {
                Some(global)
                    if has(AddressMode::LongOffset)
                        && (!self.keeps_constants || offset != 0 && self.can_absorb(base)) =>
                {
                    return Address::LongOffset(global, offset.wrapping_add(more), index, shift);
                }
                _ if offset == 0
                    && has(AddressMode::Indexed)
                    && self.regs[base].is_none()
                    && self.dfg.as_const(y).is_none() =>
                {
                    return Address::Indexed(table, index, shift);
                }
                _ => {}
            }
        }
        Address::Offset(best.0, best.1)
    }

    fn form(&mut self, opcode: Opcode, address: Address) -> Form {
        let row = isa::row(opcode);
        let unit = offset_unit(row.bytes.into());
        let mut stepped = None;
        // An aligned vector access ignores the low bits of its address.
        let is_aligned_vector = row.is_hvx() && !row.syntax().contains("vmemu");
        let address = match address {
            Address::Offset(base, offset)
                if is_aligned_vector
                    && let Some((unaligned, -128)) = self.with_constant(base, And)
                    && self.regs[base].is_none()
                    && self.dfg.block_of(base) == Some(self.block) =>
            {
                Address::Offset(unaligned, offset)
            }
            address => address,
        };
        let (mode, address) = match address {
            Address::Offset(base, offset) if self.reaches(opcode, offset) => {
                (None, smallvec![base.into(), (offset / unit).into()])
            }
            Address::Offset(base, offset) if row.extendable == Some(offset_operand(opcode) as u8) => {
                (None, smallvec![base.into(), offset.into()])
            }
            Address::Offset(base, offset) => {
                (None, smallvec![self.emit(op::A2_addi, args![base, offset]).into(), 0.into()])
            }
            Address::Slot(slot, offset) => (None, smallvec![isa::reg::SP.into(), Operand::Slot(slot, offset).into()]),
            Address::Absolute(global, offset) => {
                (Some(AddressMode::Absolute), smallvec![self.symbol(global, offset, Relocation::Absolute).into()])
            }
            Address::Indexed(base, index, shift) => {
                (Some(AddressMode::Indexed), smallvec![base.into(), index.into(), shift.into()])
            }
            Address::LongOffset(global, offset, index, shift) => {
                let start = self.symbol(global, offset, Relocation::Absolute);
                (Some(AddressMode::LongOffset), smallvec![index.into(), shift.into(), start.into()])
            }
            Address::Stepping { base, step, next } => {
                stepped = Some(self.home(next).into());
                match step {
                    Step::Bytes(bytes) => {
                        (Some(AddressMode::PostIncrement), smallvec![base.into(), (bytes / unit).into()])
                    }
                    Step::Modifier(amount, ahead) => {
                        let known = self.modifiers.get(&(ahead, amount)).copied();
                        let modifier = known.unwrap_or_else(|| {
                            self.at_end_of(ahead, |this| this.input(amount.into(), class::MODIFIER))
                        });
                        self.modifiers.insert((ahead, amount), modifier);
                        (Some(AddressMode::PostModifier), smallvec![base.into(), modifier.into()])
                    }
                }
            }
        };
        let opcode = mode.map_or(opcode, |mode| row.with_mode(mode).expect("the mode was chosen for this access"));
        Form { opcode, address, stepped }
    }

    /// Emits an access, and returns the register that it loads.
    fn emit_access(&mut self, access: Access, form: Form, guard: Option<Reg>, stored: Option<Arg>) -> Option<Reg> {
        let mut operands = form.address;
        operands.insert_many(0, guard.map(Arg::Reg));
        operands.extend(stored);
        self.emit_into(form.opcode, form.stepped.as_slice(), &operands);
        self.last().memory = memory_ref(access);
        self.last().operands[..def_count(form.opcode)].first().and_then(|operand| operand.reg())
    }

    /// The form of an access that runs under a condition, and its predicate.
    fn guarded(&mut self, opcode: Opcode, guard: Option<Value>) -> (Opcode, Option<Reg>) {
        let Some(guard) = guard else { return (opcode, None) };
        let (predicate, sense) = self.condition(guard);
        (isa::row(opcode).predicated(sense).expect("the access has a predicated form"), Some(predicate))
    }

    fn can_access(&mut self, ty: Type) -> bool {
        let can = matches!(self.class_of(ty), class::GENERAL | class::PAIR | class::VECTOR);
        if !can {
            self.refuse("a vector of this type cannot be loaded or stored");
        }
        can
    }

    pub(super) fn load(&mut self, value: Value) -> Reg {
        let inst = &self.dfg[value];
        let (access, mut guard) = (inst.op.access().expect("it is a load"), inst.args.get(1).copied());
        if !self.can_access(inst.ty) || guard.is_some_and(|guard| self.dfg.ty(guard) != Type::I1) {
            return self.refuse("a load under a vector mask is not supported");
        }
        let opcode = match inst.ty.bytes() {
            4 if let Some(&opcode) = self.unpacking.get(&value) => opcode,
            VECTOR_BYTES if access.align() < VECTOR_BYTES => op::V6_vL32Ub_ai,
            bytes => load_opcode(bytes, self.ranges.get(self.dfg, value).least < 0),
        };
        // Where no load is predicated, a false condition sends it to harmless memory.
        let lacks_form = |_: &mut Value| {
            isa::row(opcode).predicated(true).is_none_or(|form| self.target.lacks(isa::row(form)).is_some())
        };
        let (form, predicate) = if let Some(guard) = guard.take_if(lacks_form) {
            let ((predicate, sense), harmless) =
                (self.condition(guard), Arg::Reg(self.pooled(&[0; VECTOR_BYTES as usize])));
            let [set, clear] = if sense { [inst.args[0].into(), harmless] } else { [harmless, inst.args[0].into()] };
            let base = self.emit(op::C2_mux, args![predicate, set, clear]);
            (Form { opcode, address: smallvec![base.into(), 0.into()], stepped: None }, None)
        } else {
            let (opcode, predicate) = self.guarded(opcode, guard);
            (self.form(opcode, self.address(value, opcode)), predicate)
        };
        let kept = self.otherwise.get(&value).copied().map(|kept| self.reg(kept));
        let result = self.emit_access(access, form, predicate, None).expect("a load has a result");
        self.last().operands.extend(kept.map(kept_operand));
        result
    }

    /// Loads four bytes into the halfwords of a pair, if that is all that a load's only user does.
    pub(super) fn unpacking_load(&mut self, opcode: Opcode, operands: &[Value]) -> Option<Reg> {
        let opcode = match opcode {
            op::S2_vzxtbh => op::L2_loadbzw4_io,
            op::S2_vsxtbh => op::L2_loadbsw4_io,
            _ => return None,
        };
        let mut load = *operands.first()?;
        while self.dfg[load].op == Op::Cast(hexweave_mir::ir::CastOp::Bitcast) && self.can_absorb(load) {
            load = self.dfg[load].args[0];
        }
        let is_word = matches!(self.dfg[load].op, Op::Load(_)) && self.dfg.ty(load).bits() == 32;
        (is_word && self.can_absorb(load)).then(|| {
            // The load is selected in its own place, into a pair.
            let pair = self.out.new_reg(class::PAIR);
            self.regs[load] = pair.into();
            self.unpacking.insert(load, opcode);
            pair.into()
        })
    }

    pub(super) fn store(&mut self, store: Value) {
        let inst = &self.dfg[store];
        let (access, guard, bytes) =
            (inst.op.access().expect("it is a store"), inst.args.get(2).copied(), inst.ty.bytes());
        if !self.can_access(inst.ty) {
            return;
        }
        if let Some(mask) = guard.filter(|&guard| self.dfg.ty(guard) != Type::I1) {
            return self.store_masked(store, access, mask);
        }
        let value = if bytes < 4 { self.low_bits(inst.args[1], bytes * 8) } else { inst.args[1] };
        if bytes <= 4
            && (self.store_number(store, access, value, guard) || guard.is_none() && self.update(store, access, value))
        {
            return;
        }
        let (opcode, value) = match (bytes, self.as_right_shift(value)) {
            (2, Some((word, 16))) => (op::S2_storerf_io, word),
            (VECTOR_BYTES, _) if access.align() < VECTOR_BYTES => (op::V6_vS32Ub_ai, value),
            _ => (store_opcode(bytes), value),
        };
        let (opcode, predicate) = self.guarded(opcode, guard);
        let form = self.form(opcode, self.address(store, opcode));
        self.emit_access(access, form, predicate, Some(value.into()));
    }

    /// Stores a constant without a register, if the address is one that such a store has.
    fn store_number(&mut self, store: Value, access: Access, value: Value, guard: Option<Value>) -> bool {
        let ty = self.dfg.ty(store);
        let Some(number) = self.number(value.into()).map(|number| hexweave_mir::ir::sign_extend(number, ty.bits()))
        else {
            return false;
        };
        let opcode = [op::S4_storeirb_io, op::S4_storeirh_io, op::S4_storeiri_io][ty.bytes().ilog2() as usize];
        let (form, operand) = if guard.is_some() { (op::S4_storeirit_io, 3) } else { (opcode, 2) };
        let address = self.address(store, store_opcode(ty.bytes()));
        let is_reached = match address {
            Address::Offset(_, offset) => self.reaches(opcode, offset),
            Address::Slot(_, offset) => self.reaches(opcode, offset.saturating_add(self.frame_estimate)),
            _ => false,
        };
        if !is_reached || !self.takes(form, operand, number) {
            return false;
        }
        let (opcode, predicate) = self.guarded(opcode, guard);
        let form = self.form(opcode, address);
        self.emit_access(access, form, predicate, Some(number.into()));
        true
    }

    /// Does a load, an operation and a store to the same place in one instruction.
    fn update(&mut self, store: Value, access: Access, value: Value) -> bool {
        let (inst, operation) = (&self.dfg[store], &self.dfg[value]);
        let Op::Binary(kind @ (Add | Sub | And | Or)) = operation.op else { return false };
        let earlier = &self.dfg.insts(self.block)[self.position.saturating_sub(UPDATE_DISTANCE)..self.position];
        let is_old = |&load: &Value| {
            let old = &self.dfg[load];
            matches!(old.op, Op::Load(read) if read.is_plain())
                && old.args[0] == inst.args[0]
                && old.ty.bits() == inst.ty.bits()
                && self.can_absorb(load)
                && !self.increments.is_carrier(load)
                && earlier.iter().rev().take_while(|&&each| !self.dfg.has_side_effects(each)).any(|&each| each == load)
        };
        let operand = match operation.args[..] {
            _ if !access.is_plain() || !self.can_absorb(value) || value != inst.args[1] => return false,
            [old, operand] if is_old(&old) => operand,
            [operand, old] if kind != Sub && is_old(&old) => operand,
            _ => return false,
        };
        let (bits, size) = (inst.ty.bits(), inst.ty.bytes().ilog2() as usize);
        let bit = |mask: i64| {
            Some(hexweave_mir::ir::zero_extend(mask, bits)).filter(|mask| mask.is_power_of_two()).map(u64::ilog2)
        };
        let number = self.dfg.as_const(operand);
        let (opcodes, operand): (_, Arg) =
            match (kind, number, number.and_then(bit), number.and_then(|mask| bit(!mask))) {
                (Add, Some(small @ 0..32), ..) => {
                    ([op::L4_iadd_memopb_io, op::L4_iadd_memoph_io, op::L4_iadd_memopw_io], small.into())
                }
                (Add, Some(small @ -31..0), ..) => {
                    ([op::L4_isub_memopb_io, op::L4_isub_memoph_io, op::L4_isub_memopw_io], (-small).into())
                }
                (Or, _, Some(bit), _) => {
                    ([op::L4_ior_memopb_io, op::L4_ior_memoph_io, op::L4_ior_memopw_io], i64::from(bit).into())
                }
                (And, _, _, Some(bit)) => {
                    ([op::L4_iand_memopb_io, op::L4_iand_memoph_io, op::L4_iand_memopw_io], i64::from(bit).into())
                }
                (Add, ..) => ([op::L4_add_memopb_io, op::L4_add_memoph_io, op::L4_add_memopw_io], operand.into()),
                (Sub, ..) => ([op::L4_sub_memopb_io, op::L4_sub_memoph_io, op::L4_sub_memopw_io], operand.into()),
                (And, ..) => ([op::L4_and_memopb_io, op::L4_and_memoph_io, op::L4_and_memopw_io], operand.into()),
                _ => ([op::L4_or_memopb_io, op::L4_or_memoph_io, op::L4_or_memopw_io], operand.into()),
            };
        // Adding a product in the multiplier is free, and so is stepping the pointer in a load or store.
        let address = self.address(store, opcodes[size]);
        let is_product =
            matches!(operand, Arg::Value(term) if self.operands_of(term, hexweave_mir::ir::BinaryOp::Mul).is_some());
        let is_far = matches!(address, Address::Offset(_, offset) if !self.reaches(opcodes[size], offset));
        if self.is_hot && (is_product || is_far) || self.increments.is_carrier(store) {
            return false;
        }
        let form = self.form(opcodes[size], address);
        self.emit_access(access, form, None, Some(operand));
        true
    }

    fn store_masked(&mut self, store: Value, access: Access, mask: Value) {
        let (address, value) = (self.dfg[store].args[0], self.dfg[store].args[1]);
        if self.dfg.ty(store).bytes() != VECTOR_BYTES {
            self.refuse("a store under a vector mask is supported only for HVX vectors");
        } else if access.align() >= VECTOR_BYTES {
            let (opcode, mask) = match self.dfg[mask].op {
                Op::Machine(op::V6_pred_not) => (op::V6_vS32b_nqpred_ai, self.dfg[mask].args[0]),
                _ => (op::V6_vS32b_qpred_ai, mask),
            };
            let (form, mask) = (self.form(opcode, self.address(store, opcode)), self.reg(mask));
            self.emit_access(access, form, Some(mask), Some(value.into()));
        } else {
            // The data and the mask are rotated onto the two aligned vectors that they straddle. At an aligned
            // address the second mask is empty, and its store stays on the first vector.
            let (address, mask, zero) = (
                self.half(address, Part::Low),
                self.input(mask.into(), class::VECTOR),
                self.emit(op::V6_lvsplatw, args![0]),
            );
            let rotated = self.emit(op::V6_vlalignb, args![value, value, address]);
            let last = self.emit(op::A2_addi, args![address, i64::from(VECTOR_BYTES) - 1]);
            for (base, [high, low]) in [(address, [mask, zero]), (last, [zero, mask])] {
                let part = self.emit(op::V6_vlalignb, args![high, low, address]);
                self.emit_effect(op::V6_vS32b_qpred_ai, args![part, base, 0, rotated]);
                self.last().memory = memory_ref(access);
            }
        }
    }
}
