//! The machine IR. It passes through three [`Stage`]s.

mod desc;
mod function;
mod inst;
pub mod loops;
mod region;
pub mod text;
mod verify;

pub use desc::{
    Immediate, InstrDesc, InstrFlags, Opcode, OperandDesc, OperandKind, PhysReg, RegBank, RegClass, RegClassDesc,
    RegDesc, RegUnits, TargetInfo, Timing,
};
pub use function::{
    AsmStatement, Exit, Frame, Label, LabelTarget, MachineBlock, MachineFunction, Phi, Slot, SlotData, Stage,
};
pub use inst::{MachineInst, MemoryRef, Operand, Part, Reg, RegOperand, Relocation, Role, VirtReg};
pub use region::Region;
pub use verify::verify;
