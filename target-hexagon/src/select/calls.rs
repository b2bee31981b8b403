//! Calls, returns and incoming arguments.

use super::Selector;
use super::emit::{Arg, args, fixed, part_of};
use super::memory::{load_opcode, store_opcode};
use super::prepare::chunks;
use crate::abi::{self, Arguments, Location, VECTOR_BYTES};
use crate::isa::reg::{self, LR, SP};
use crate::isa::{INFO, class, op};
use hexweave_mir::context::OptLevel;
use hexweave_mir::ir::{CallSite, Callee, Extension, Layout, Op, Param, Type, Value};
use hexweave_mir::machine::{MemoryRef, Opcode, Operand, Part, Reg, Relocation, Role};
use smallvec::{SmallVec, smallvec};

/// A structure that takes more accesses than this to copy is copied by the library.
const MOST_COPY_CHUNKS: usize = 16;

impl<'a> Selector<'a> {
    fn callee_name(&self, call: &'a CallSite) -> Option<&'a str> {
        match &call.callee {
            Callee::Global(global) => Some(&self.module.globals[*global].name),
            Callee::Runtime(name) => Some(name),
            Callee::Indirect | Callee::Asm(_) => None,
        }
    }

    pub(super) fn is_real_call(&self, call: &'a CallSite) -> bool {
        !matches!(call.callee, Callee::Asm(_)) && !self.callee_name(call).is_some_and(|name| name.starts_with("llvm."))
    }

    /// A value in the registers that carry its type across a call.
    fn outgoing(&mut self, value: Value, param: &Param) -> Reg {
        match param.ty {
            Type::I1 => self.condition_as_word(value, if param.extension == Extension::Sign { -1 } else { 1 }),
            ty => self.input(value.into(), abi::carrier_of(ty)),
        }
    }

    /// The reverse, as far as it is not a plain move.
    fn incoming(&mut self, carrier: Reg, ty: Type) -> Reg {
        if ty == Type::I1 { self.emit(op::S2_tstbit_i, args![carrier, 0]) } else { carrier }
    }

    pub(super) fn receive_arguments(&mut self, params: &[Value]) {
        let mut defs = self.save_unnamed_registers();
        let locations = Arguments::of(self.target, self.signature).locations;
        for ((&value, param), location) in params.iter().zip(&self.signature.params).zip(locations) {
            let Some(home) = self.regs[value].expand() else { continue };
            let class = abi::carrier_of(param.ty);
            let carrier = match location {
                Location::Register(place) if class == self.out.classes[home] => {
                    defs.push(fixed(home, Role::Def, place));
                    continue;
                }
                Location::Register(place) => {
                    let carrier = self.new_reg(class);
                    defs.push(fixed(carrier, Role::Def, place));
                    carrier.into()
                }
                Location::Stack(offset) => self.load_argument(offset, INFO.class(class).spill_bytes),
            };
            let reg = self.incoming(carrier, param.ty);
            let reg = self.convert(reg, self.out.classes[home]);
            self.bind(home, reg);
        }
        self.push(Opcode::ARGUMENTS, &defs);
        self.code.rotate_right(1);
    }

    fn load_argument(&mut self, offset: u32, bytes: u32) -> Reg {
        if bytes > VECTOR_BYTES {
            let halves = [offset, offset + VECTOR_BYTES].map(|offset| self.load_argument(offset, VECTOR_BYTES));
            return self.pair(halves);
        }
        let slot = self.new_slot(bytes, bytes, Some(offset));
        let reg = self.emit(load_opcode(bytes, false), args![SP, Operand::Slot(slot, 0)]);
        self.last().memory = MemoryRef::Spill(slot);
        reg
    }

    fn store_argument(&mut self, offset: u32, value: Reg) {
        match INFO.class(self.class_of_reg(value)).spill_bytes {
            VECTOR_BYTES => {
                let address = self.emit(op::A2_addi, args![SP, i64::from(offset)]);
                self.emit_effect(op::V6_vS32b_ai, args![address, 0, value]);
            }
            bytes if bytes > VECTOR_BYTES => {
                self.store_argument(offset, part_of(value, Part::Low));
                self.store_argument(offset + VECTOR_BYTES, part_of(value, Part::High));
            }
            bytes => self.emit_effect(store_opcode(bytes), args![SP, i64::from(offset), value]),
        }
    }

    fn copy_argument(&mut self, offset: u32, source: Value, layout: Layout) {
        let (source, bytes) = (self.reg(source), layout.size as u32);
        if chunks(bytes, layout.align).nth(MOST_COPY_CHUNKS).is_some() {
            let to = self.emit(op::A2_addi, args![SP, i64::from(offset)]);
            let arguments = [to, source, self.word_constant(bytes.into())];
            let mut operands = vec![self.runtime_callee("memcpy")];
            operands
                .extend(arguments.into_iter().zip(0..).map(|(word, number)| fixed(word, Role::Use, reg::r(number))));
            return self.push(op::J2_call, &operands);
        }
        let load = |(at, size)| {
            let part = self.emit(load_opcode(size, false), args![source, i64::from(at)]);
            self.last().memory = MemoryRef::Access(Default::default());
            (at, size, part)
        };
        for (at, size, part) in chunks(bytes, layout.align).map(load).collect::<Vec<_>>() {
            self.emit_effect(store_opcode(size), args![SP, i64::from(offset + at), part]);
        }
    }

    fn call_relocation(&self, is_local: bool) -> Relocation {
        if self.target.pic && !is_local { Relocation::Plt } else { Relocation::Absolute }
    }

    fn runtime_callee(&mut self, name: &str) -> Operand {
        Operand::Label { label: self.runtime_label(name), offset: 0, relocation: self.call_relocation(false) }
    }

    /// Whether the block's return, which directly follows this call, can be left to the callee.
    fn is_tail_call(&self, value: Value) -> bool {
        let Op::Call(call) = self.dfg[value].op else { return false };
        let (call, ret) = (&self.dfg.calls[call], &self.dfg[self.dfg.terminator(self.block)]);
        let (own, theirs) = (&self.signature.result, &call.signature.result);
        let is_passed_on = match ret.args[..] {
            [result] => result == value && (own.ty != Type::I1 || own.extension == theirs.extension),
            _ => true,
        };
        // A routine that touches no memory cannot see the frame.
        let is_marked =
            call.tail || matches!(call.callee, Callee::Runtime(_)) && !call.reads_memory && !call.writes_memory;
        (call.must_tail || is_marked && self.level != OptLevel::None)
            && ret.op == Op::Return
            && is_passed_on
            && self.is_real_call(call)
            && !call.returns_twice
            && Arguments::of(self.target, &call.signature).stack_bytes == 0
    }

    pub(super) fn ret(&mut self, result: Option<Value>) {
        if self.position > 0 && self.is_tail_call(self.dfg.insts(self.block)[self.position - 1]) {
            return;
        }
        let mut operands: SmallVec<[Operand; 2]> = smallvec![Operand::read(LR)];
        if let Some(result) = result.filter(|&result| self.dfg[result].op != Op::Undef) {
            let carrier = self.outgoing(result, &self.signature.result);
            operands.push(fixed(carrier, Role::Use, abi::result_register(self.signature.result.ty)));
        }
        self.push(op::J2_jumpr, &operands);
    }

    pub(super) fn call(&mut self, value: Value, call: &'a CallSite) -> Option<Reg> {
        let values = &self.dfg[value].args;
        if let Callee::Asm(asm) = &call.callee {
            return self.inline_assembly(value, asm);
        }
        if let Some(name) = self.callee_name(call).filter(|name| name.starts_with("llvm.")) {
            return self.intrinsic_call(value, name);
        }
        let is_tail = self.position + 2 == self.dfg.insts(self.block).len() && self.is_tail_call(value);
        if call.must_tail && !is_tail {
            self.refuse("a `musttail` call with arguments on the stack is not supported");
        }
        // The stack is filled first: copying a structure may be a call, which register arguments should not outlive.
        let locations = Arguments::of(self.target, &call.signature).locations;
        let mut operands: SmallVec<[Operand; 8]> = smallvec![Operand::Imm(0)];
        for in_registers in [false, true] {
            for ((&arg, param), &location) in values.iter().zip(&call.signature.params).zip(&locations) {
                match (location, param.by_value) {
                    (Location::Register(place), _) if in_registers => {
                        operands.push(fixed(self.outgoing(arg, param), Role::Use, place))
                    }
                    (Location::Stack(offset), Some(layout)) if !in_registers => self.copy_argument(offset, arg, layout),
                    (Location::Stack(offset), None) if !in_registers => {
                        let carrier = self.outgoing(arg, param);
                        self.store_argument(offset, carrier);
                    }
                    _ => {}
                }
            }
        }
        operands[0] = match &call.callee {
            Callee::Global(global) => self.symbol(*global, 0, self.call_relocation(self.is_local(*global))),
            Callee::Runtime(name) => self.runtime_callee(name),
            _ => {
                let address = self.input(Arg::Value(values[values.len() - 1]), class::GENERAL);
                // The epilogue restores other registers before the jump.
                if is_tail { fixed(address, Role::Use, reg::r(28)) } else { Operand::read(address) }
            }
        };
        let opcodes = if is_tail { [op::J2_jump, op::J2_jumpr] } else { [op::J2_call, op::J2_callr] };
        let ty = call.signature.result.ty;
        if matches!(ty, Type::Aggregate(_)) {
            self.refuse("a call that returns an aggregate is not supported");
        }
        let result = self.regs[value].is_some().then(|| self.new_reg(abi::carrier_of(ty)));
        operands.extend(result.map(|carrier| fixed(carrier, Role::Def, abi::result_register(ty))));
        self.push(opcodes[usize::from(call.callee == Callee::Indirect)], &operands);
        result.map(|carrier| self.incoming(carrier.into(), ty))
    }
}
