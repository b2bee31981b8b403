//! Where arguments and results travel.

use crate::isa::{class, reg};
use crate::{Environment, Hexagon};
use hexweave_mir::ir::{Signature, Type};
use hexweave_mir::machine::{PhysReg, RegClass};
use smallvec::SmallVec;

/// r0 to r5.
pub const ARGUMENT_REGISTERS: u8 = 6;
pub const VECTOR_BYTES: u32 = 128;
pub const STACK_ALIGN: u32 = 8;

/// The registers that hold a type, if any do.
pub fn class_of(ty: Type) -> Option<RegClass> {
    Some(match (ty.lane_bits(), ty.bits()) {
        (1, 1 | 2 | 4 | 8) => class::PREDICATE,
        (1, 32 | 64 | 128) => class::VECTOR_PREDICATE,
        (_, 8 | 16 | 32) => class::GENERAL,
        (_, 64) => class::PAIR,
        (_, 1024) => class::VECTOR,
        (_, 2048) => class::VECTOR_PAIR,
        _ => return None,
    })
}

/// The registers that carry a type across a call. Predicates travel as words and vectors.
pub fn carrier_of(ty: Type) -> RegClass {
    match class_of(ty) {
        Some(class::VECTOR_PREDICATE) => class::VECTOR,
        Some(class::PREDICATE) | None => class::GENERAL,
        Some(class) => class,
    }
}

pub fn result_register(ty: Type) -> PhysReg {
    match carrier_of(ty) {
        class::PAIR => reg::pair(0),
        class::VECTOR => reg::v(0),
        class::VECTOR_PAIR => reg::vpair(0),
        _ => reg::r(0),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    Register(PhysReg),
    /// An offset from the stack pointer at the call.
    Stack(u32),
}

#[derive(Debug, Default)]
pub struct Arguments {
    pub locations: SmallVec<[Location; 8]>,
    pub stack_bytes: u32,
    /// What the stack pointer must be a multiple of.
    pub stack_align: u32,
    /// How many of r0 to r5 are taken or skipped.
    pub registers_used: u8,
    /// Which of v0 to v15 are taken, a bit each. Unlike a skipped word, a skipped vector is used later.
    vectors_used: u16,
}

impl Arguments {
    pub fn of(target: &Hexagon, signature: &Signature) -> Self {
        let mut all = Self { stack_align: STACK_ALIGN, ..Self::default() };
        for (index, param) in signature.params.iter().enumerate() {
            let is_unnamed = signature.variadic_after.is_some_and(|named| index >= named);
            let class = carrier_of(param.ty);
            let bytes = crate::isa::INFO.class(class).spill_bytes;
            let align = bytes.min(VECTOR_BYTES);
            let location = match param.by_value {
                Some(layout) => all.on_stack((layout.size as u32).max(8), layout.align.max(1)),
                None if is_unnamed && target.environment == Environment::BareMetal => all.on_stack(bytes, align),
                None => all.in_register(class).map_or_else(|| all.on_stack(bytes, align), Location::Register),
            };
            all.locations.push(location);
        }
        all
    }

    fn on_stack(&mut self, bytes: u32, align: u32) -> Location {
        let offset = self.stack_bytes.next_multiple_of(align);
        self.stack_bytes = offset + bytes;
        self.stack_align = self.stack_align.max(align);
        Location::Stack(offset)
    }

    fn in_register(&mut self, class: RegClass) -> Option<PhysReg> {
        let count = if matches!(class, class::PAIR | class::VECTOR_PAIR) { 2 } else { 1 };
        if matches!(class, class::GENERAL | class::PAIR) {
            let first = self.registers_used.next_multiple_of(count);
            self.registers_used = (first + count).min(ARGUMENT_REGISTERS);
            return (first < ARGUMENT_REGISTERS).then(|| if count == 2 { reg::pair(first) } else { reg::r(first) });
        }
        let mask = (1 << count) - 1;
        let first = (0..16).step_by(count.into()).find(|first| self.vectors_used & mask << first == 0)?;
        self.vectors_used |= mask << first;
        Some(if count == 2 { reg::vpair(first) } else { reg::v(first) })
    }
}
