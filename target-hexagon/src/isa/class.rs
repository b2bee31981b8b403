//! The register classes that the machine IR sees.

use hexweave_mir::machine::{PhysReg, RegBank, RegClass, RegClassDesc, RegDesc};

use super::generated::REGISTER_NAMES;
use super::reg::{self, File};

pub const GENERAL: RegClass = RegClass(0);
pub const PAIR: RegClass = RegClass(1);
pub const PREDICATE: RegClass = RegClass(2);
pub const MODIFIER: RegClass = RegClass(3);
pub const VECTOR: RegClass = RegClass(4);
pub const VECTOR_PAIR: RegClass = RegClass(5);
pub const VECTOR_PREDICATE: RegClass = RegClass(6);
/// r0-r7, a subset of [`GENERAL`], for the scalar operand of some HVX shifts and permutes.
pub const LOW: RegClass = RegClass(7);
/// Never allocated. A [`MODIFIER`] register may stand where this class is asked for.
pub const CONTROL: RegClass = RegClass(8);
pub const CONTROL_PAIR: RegClass = RegClass(9);

/// `N` registers with consecutive numbers.
const fn run<const N: usize>(first: PhysReg) -> [PhysReg; N] {
    let mut registers = [first; N];
    let mut index = 0;
    while index < N {
        registers[index].0 += index as u8;
        index += 1;
    }
    registers
}

/// r0-r28, with r28 moved ahead of the registers that a callee must preserve.
const fn general_order() -> [PhysReg; 29] {
    let mut registers = run(reg::r(0));
    registers.split_at_mut(16).1.rotate_right(1);
    registers
}

const fn class(name: &'static str, bank: RegBank, spill_bytes: u32, allocatable: &'static [PhysReg]) -> RegClassDesc {
    RegClassDesc { name, bank, allocatable, half: None, spill_bytes }
}

pub(super) static CLASSES: [RegClassDesc; 10] = [
    class("general", RegBank::General, 4, &general_order()),
    RegClassDesc { half: Some(GENERAL), ..class("pair", RegBank::General, 8, &run::<14>(reg::pair(0))) },
    class("predicate", RegBank::Predicate, 4, &run::<4>(reg::p(0))),
    class("modifier", RegBank::Modifier, 4, &[reg::M0, reg::M1]),
    class("vector", RegBank::Vector, 128, &run::<32>(reg::v(0))),
    RegClassDesc { half: Some(VECTOR), ..class("vector_pair", RegBank::Vector, 256, &run::<16>(reg::vpair(0))) },
    class("vector_predicate", RegBank::VectorPredicate, 128, &run::<4>(reg::q(0))),
    class("low", RegBank::General, 4, &run::<8>(reg::r(0))),
    class("control", RegBank::Control, 4, &[]),
    RegClassDesc { half: Some(CONTROL), ..class("control_pair", RegBank::Control, 8, &[]) },
];

const fn describe(reg: PhysReg) -> RegDesc {
    let class = match reg::locate(reg) {
        (File::General, _) => GENERAL,
        (File::GeneralPair, _) => PAIR,
        (File::Predicate, _) => PREDICATE,
        (File::VectorPredicate, _) => VECTOR_PREDICATE,
        (File::Control, 6 | 7) => MODIFIER,
        (File::Control, _) => CONTROL,
        (File::ControlPair, _) => CONTROL_PAIR,
        (File::Vector | File::Gathered, _) => VECTOR,
        (File::VectorPair, _) => VECTOR_PAIR,
    };
    RegDesc { name: REGISTER_NAMES[reg.0 as usize], class, units: reg::units(reg), halves: reg::halves(reg) }
}

pub(super) static REGISTERS: [RegDesc; reg::COUNT] = {
    let mut registers = [const { describe(PhysReg(0)) }; reg::COUNT];
    let mut index = 0;
    while index < reg::COUNT {
        registers[index] = describe(PhysReg(index as u8));
        index += 1;
    }
    registers
};
