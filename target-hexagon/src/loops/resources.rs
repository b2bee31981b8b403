//! The slots and units that bound a loop's initiation interval.

use crate::isa::{self, Flags, Kind, Units};
use crate::packet::needs_extender;
use hexweave_mir::machine::MachineInst;
use hexweave_mir::target::loops::{Demand, Resource};

const WORDS: usize = 0;
const COMPUTE_UNITS: usize = 5;

const fn resource(name: &'static str, capacity: u8, part_of: Option<usize>) -> Resource {
    Resource { name, capacity, part_of }
}

pub(super) static RESOURCES: [Resource; 12] = [
    resource("the four words of a packet", 4, None),
    resource("slots 2 and 3", 2, Some(WORDS)),
    resource("memory slots 0 and 1", 2, Some(WORDS)),
    resource("slot 0", 1, Some(2)),
    resource("slot 3", 1, Some(1)),
    resource("the four HVX units", 4, None),
    resource("the HVX multipliers", 2, Some(COMPUTE_UNITS)),
    resource("the HVX shift and permute units", 2, Some(COMPUTE_UNITS)),
    resource("the HVX shift unit", 1, Some(COMPUTE_UNITS)),
    resource("the HVX permute unit", 1, Some(COMPUTE_UNITS)),
    resource("the HVX load unit", 1, Some(2)),
    resource("the HVX store unit", 1, Some(2)),
];

pub(super) fn demand(inst: &MachineInst) -> Demand {
    let mut demand = Demand::default();
    let Some(row) = isa::try_row(inst.opcode) else { return demand };
    let slots = 1 + u8::from(row.is(Flags::ALSO_SLOT1));
    let confined_to = |mask: u8| u8::from(row.slots & !mask == 0);
    let units_within =
        |mask: u8| row.units.choices().iter().map(|units| (units & mask).count_ones() as u8).min().unwrap_or(0);
    let is_unaligned = row.is(Flags::ALSO_SLOT1) && row.units != Units::None;
    let amounts = [
        slots + u8::from(needs_extender(row, &inst.operands)),
        confined_to(0b1100),
        confined_to(0b0011) * slots,
        confined_to(0b0001),
        confined_to(0b1000),
        units_within(0b1111),
        units_within(0b1100),
        units_within(0b0011),
        units_within(0b0010),
        units_within(0b0001),
        u8::from(row.kind == Kind::HvxLoad || is_unaligned),
        u8::from(row.kind == Kind::HvxStore || is_unaligned),
    ];
    demand[..RESOURCES.len()].copy_from_slice(&amounts);
    demand
}
