//! What register allocation, layout and scheduling ask of a target.

use crate::cfg::Block;
use crate::machine::{MachineFunction, MachineInst, PhysReg, Reg, RegBank, RegClass, RegUnits, Slot};
use std::ops::Range;

/// Which way a value moves between a register and its stand-in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transfer {
    Save,
    Restore,
}

pub trait RegisterHooks {
    /// The units that a call may change.
    fn caller_saved(&self) -> RegUnits;

    /// The allocatable units that this function's frame needs for itself.
    fn reserved(&self, function: &MachineFunction) -> RegUnits;

    /// A copy within one bank of two registers or two pairs. A bank may have none.
    fn copy(&self, to: PhysReg, from: PhysReg) -> Option<MachineInst>;

    /// Exchanges two single registers of a bank that has copies, without a third.
    fn swap(&self, a: PhysReg, b: PhysReg, out: &mut Vec<MachineInst>);

    /// For a bank that cannot be stored, the class that holds its values when it is full.
    fn holder(&self, bank: RegBank) -> Option<RegClass>;

    /// Moves a value between a virtual register of such a bank and a virtual register of its holder class.
    fn hold(&self, function: &mut MachineFunction, way: Transfer, reg: Reg, holder: Reg, out: &mut Vec<MachineInst>);

    /// Moves a single register or a pair of `class` to or from a stack slot. For a bank other than the general one,
    /// the code may use new virtual general registers.
    fn spill(
        &self,
        function: &mut MachineFunction,
        way: Transfer,
        reg: (Reg, RegClass),
        slot: Slot,
        out: &mut Vec<MachineInst>,
    );

    /// Adds the prologue at the start of `save` and an epilogue to each return that it dominates, saves what
    /// `written` holds of the registers that a callee preserves, and resolves every stack slot.
    fn lower_frame(&self, function: &mut MachineFunction, written: RegUnits, save: Block);

    /// The stack pointer and the other registers that only a function with a frame names.
    fn frame_registers(&self) -> RegUnits;

    /// The registers that the end of a hardware loop of this level reads.
    fn loop_registers(&self, level: u8) -> RegUnits;

    fn nop(&self) -> MachineInst;

    fn jump(&self, to: Block) -> MachineInst;

    /// The form of an instruction that runs only when `predicate` equals `sense`, if one exists that is no longer.
    fn predicated(&self, inst: &MachineInst, predicate: PhysReg, sense: bool) -> Option<MachineInst>;

    /// The index of the predicate operand that an instruction runs under.
    fn guard(&self, inst: &MachineInst) -> Option<usize>;

    /// The base register of an access, and the bytes that it touches from there, if those are constant.
    fn footprint(&self, inst: &MachineInst) -> Option<(PhysReg, Range<i64>)>;

    /// Marks a conditional jump as mostly taken.
    fn predict_taken(&self, jump: &mut MachineInst);

    /// A conditional jump joined with the compare that decides it, in a form whose first operand is the compare's
    /// operand at `fresh` and comes from the same packet. It writes no predicate.
    fn compare_and_jump(&self, compare: &MachineInst, fresh: usize, jump: &MachineInst) -> Option<MachineInst>;

    /// Whether [`Self::fused`] may take this instruction.
    fn fuses(&self, inst: &MachineInst) -> bool;

    /// One instruction that does the work of two independent ones on physical registers.
    fn fused(&self, first: &MachineInst, second: &MachineInst) -> Option<MachineInst>;
}
