//! Stack slots, dynamic allocation, unnamed arguments and the intrinsics that read the machine's state.

use super::Selector;
use super::emit::{Arg, args, fixed};
use crate::Environment;
use crate::abi::{ARGUMENT_REGISTERS, Arguments, Location, STACK_ALIGN};
use crate::isa::reg::{self, FP, SP};
use crate::isa::{class, op};
use hexweave_mir::ir::{Intrinsic, Op, Value};
use hexweave_mir::machine::{MemoryRef, Operand, Reg, Role, Slot, SlotData};

/// Offsets in a frame are signed words.
const MOST_FRAME_BYTES: u64 = 1 << 30;
/// No page is mapped here and no doubleword is aligned here, so a load traps.
const TRAP_ADDRESS: i64 = 0xbadc_0fee;

/// Where the unnamed arguments of a variadic function start.
#[derive(Clone, Copy)]
pub(super) struct Unnamed {
    /// A word for each argument register, and the first of them that is unnamed.
    registers: Option<(Slot, u8)>,
    stack: Slot,
}

impl Selector<'_> {
    pub(super) fn new_slot(&mut self, size: u32, align: u32, incoming_offset: Option<u32>) -> Slot {
        self.out.frame.slots.push(SlotData { size, align, incoming_offset: incoming_offset.map(u32::cast_signed) })
    }

    pub(super) fn slot_address(&mut self, slot: Slot, offset: i32) -> Reg {
        self.emit(op::A2_addi, args![SP, Operand::Slot(slot, offset)])
    }

    /// Makes the fixed slots, and finds the room that calls need below them.
    pub(super) fn plan_frame(&mut self, params: &[Value]) {
        let named = Arguments::of(self.target, self.signature);
        for ((&value, param), &location) in params.iter().zip(&self.signature.params).zip(&named.locations) {
            if let (Some(layout), Location::Stack(offset)) = (param.by_value, location) {
                let slot = self.new_slot(layout.size as u32, layout.align, Some(offset));
                self.slots.insert(value, slot);
            }
        }
        let mut total = 0;
        for &block in self.cfg.blocks() {
            for &value in self.dfg.insts(block) {
                let inst = &self.dfg[value];
                self.loc = inst.loc;
                match inst.op {
                    Op::Alloca { align_log2 }
                        if let Some(size) = self.dfg.as_const(inst.args[0]).filter(|_| block == self.cfg.entry()) =>
                    {
                        total += u64::from(size as u32) + (1 << align_log2);
                        let slot = self.new_slot(size as u32, 1 << align_log2, None);
                        self.slots.insert(value, slot);
                    }
                    Op::Alloca { .. } => self.out.frame.has_dynamic_alloca = true,
                    Op::Call(call) if self.is_real_call(&self.dfg.calls[call]) => {
                        let signature = &self.dfg.calls[call].signature;
                        if signature
                            .params
                            .iter()
                            .filter_map(|param| param.by_value)
                            .map(|layout| layout.size)
                            .sum::<u64>()
                            > MOST_FRAME_BYTES
                        {
                            self.refuse("the arguments of this call take more than 1 GiB");
                            continue;
                        }
                        let arguments = Arguments::of(self.target, signature);
                        let bytes = arguments.stack_bytes.next_multiple_of(STACK_ALIGN);
                        self.out.frame.outgoing_bytes = self.out.frame.outgoing_bytes.max(bytes);
                        if arguments.stack_align > self.stack_align {
                            self.stack_align = arguments.stack_align;
                            self.new_slot(0, arguments.stack_align, None);
                        }
                    }
                    Op::Intrinsic(Intrinsic::VaStart) if self.unnamed.is_none() => {
                        let saves = self.target.environment == Environment::Musl;
                        let registers = saves
                            .then(|| (self.new_slot(4 * u32::from(ARGUMENT_REGISTERS), 8, None), named.registers_used));
                        self.unnamed = Some(Unnamed {
                            registers,
                            stack: self.new_slot(0, 4, Some(named.stack_bytes.next_multiple_of(4))),
                        });
                    }
                    _ => {}
                }
                if total > MOST_FRAME_BYTES {
                    self.refuse("the stack frame is larger than 1 GiB");
                }
            }
        }
        self.frame_estimate =
            (total.min(MOST_FRAME_BYTES) as u32 + self.out.frame.outgoing_bytes).next_multiple_of(STACK_ALIGN) as i32;
        if self.out.frame.has_dynamic_alloca {
            self.frame_estimate = i32::MAX;
        }
    }

    /// The definitions of the unnamed argument registers. The code that saves them is emitted.
    pub(super) fn save_unnamed_registers(&mut self) -> Vec<Operand> {
        let Some((slot, first)) = self.unnamed.and_then(|unnamed| unnamed.registers) else { return Vec::new() };
        let save = |number| {
            let word = self.new_reg(class::GENERAL);
            self.emit_effect(op::S2_storeri_io, args![SP, Operand::Slot(slot, 4 * i32::from(number)), word]);
            fixed(word, Role::Def, reg::r(number))
        };
        (first..ARGUMENT_REGISTERS).map(save).collect()
    }

    /// The new block takes the place of the outgoing arguments, which move below it.
    pub(super) fn dynamic_alloca(&mut self, bytes: Value, align: u32) -> Reg {
        let outgoing = i64::from(self.out.frame.outgoing_bytes.next_multiple_of(self.stack_align));
        let top = self.emit(op::A2_addi, args![SP, i64::from(self.out.frame.outgoing_bytes)]);
        let start = self.emit(op::A2_sub, &[top.into(), Arg::Half(bytes, hexweave_mir::machine::Part::Low)]);
        let start = self.emit(op::A2_andir, args![start, -i64::from(align.max(self.stack_align))]);
        self.emit_into(op::A2_addi, &[SP.into()], args![start, -outgoing]);
        // The address comes from the stack pointer, so that no use of it moves ahead of the allocation.
        self.emit(op::A2_addi, args![SP, outgoing])
    }

    /// The frame pointer of this function or of a caller.
    fn frame_address(&mut self, depth: Value) -> Reg {
        self.out.frame.has_dynamic_alloca = true;
        let Some(depth @ 0..=1000) = self.dfg.as_const(depth) else {
            return self.refuse("the depth of a frame must be a constant of at most 1000");
        };
        (0..depth).fold(FP.into(), |frame, _| self.emit(op::L2_loadri_io, args![frame, 0]))
    }

    pub(super) fn stack_intrinsic(&mut self, intrinsic: Intrinsic, operands: &[Value]) -> Option<Reg> {
        match intrinsic {
            Intrinsic::VaStart => {
                let Unnamed { registers, stack } = self.unnamed.expect("the frame was planned");
                let ends = registers.into_iter().flat_map(|(slot, first)| [(slot, first), (slot, ARGUMENT_REGISTERS)]);
                for ((slot, word), field) in ends.chain([(stack, 0)]).zip(0..) {
                    let address = self.slot_address(slot, 4 * i32::from(word));
                    self.emit_effect(op::S2_storeri_io, args![operands[0], 4 * field, address]);
                }
            }
            Intrinsic::VaCopy => {
                for field in 0..if self.target.environment == Environment::Musl { 3 } else { 1 } {
                    let word = self.emit(op::L2_loadri_io, args![operands[1], 4 * field]);
                    self.emit_effect(op::S2_storeri_io, args![operands[0], 4 * field, word]);
                }
            }
            Intrinsic::StackSave => return Some(self.emit(op::A2_tfr, args![SP])),
            Intrinsic::StackRestore if self.out.frame.has_dynamic_alloca => {
                self.emit_into(op::A2_tfr, &[SP.into()], args![operands[0]])
            }
            Intrinsic::StackRestore => {}
            Intrinsic::FrameAddress => {
                let frame = self.frame_address(operands[0]);
                return Some(self.emit(op::A2_tfr, args![frame]));
            }
            Intrinsic::ReturnAddress => {
                let frame = self.frame_address(operands[0]);
                return Some(self.emit(op::L2_loadri_io, args![frame, 4]));
            }
            Intrinsic::ThreadPointer => return Some(self.emit(op::A2_tfrcrr, args![reg::UGP])),
            Intrinsic::ReadCycleCounter => {
                let cycles = self.new_reg(class::PAIR);
                self.emit_text("$0 = upcycle".to_owned(), 0, &[Operand::def(cycles)]);
                return Some(cycles.into());
            }
            Intrinsic::Prefetch => {
                self.emit_effect(op::Y2_dcfetchbo, args![operands[0], 0]);
                self.last().memory = MemoryRef::Constant;
            }
            Intrinsic::Trap => {
                let unused = self.new_reg(class::PAIR);
                self.emit_text(format!("$0 = memd(##{TRAP_ADDRESS:#x})"), 0, &[Operand::def(unused)]);
            }
            Intrinsic::DebugTrap => self.emit_effect(op::Y2_break, &[]),
            _ => return Some(self.refuse("this intrinsic is not supported on this type")),
        }
        None
    }
}
