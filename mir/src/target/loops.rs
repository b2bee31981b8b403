//! What machine loops, hardware loops and the modulo scheduler ask of a target.

use crate::cfg::Block;
use crate::ir::{BinaryOp, IntPredicate};
use crate::machine::{MachineFunction, MachineInst, Opcode, Reg, RegClass};

/// A register, or a number that is sign-extended from the width at which it is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    Reg(Reg),
    Constant(i64),
}

/// What an instruction leaves in one of its results, as far as counting loops goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    Constant(i64),
    /// The register in this operand plus an amount. The address of a post-increment is one.
    Add(usize, Input),
    Subtract(Reg, Reg),
    /// The low bits of a register, or with none of a number from elsewhere, such as memory.
    Extend {
        source: Option<Reg>,
        bits: u32,
        signed: bool,
    },
    /// Compares the low bits of both sides.
    Compare {
        predicate: IntPredicate,
        bits: u32,
        left: Reg,
        right: Input,
    },
    Not(Reg),
}

/// All that is needed to find a loop's induction registers and trip count.
pub trait Semantics {
    /// What the definition at this operand index holds, if it is one of the simple things.
    fn meaning(&self, inst: &MachineInst, def: usize) -> Option<Meaning>;
}

/// A step in working out a trip count, on words or on pairs of them.
#[derive(Clone, Copy, Debug)]
pub enum Computation {
    Constant(i64),
    /// `Add`, `Sub`, `Mul`, `And`, `Shl`, `LShr`, a minimum or a maximum.
    Binary(BinaryOp, Input, Input),
    /// Of words only: the high word of the unsigned product.
    MultiplyHigh(Reg, Reg),
    /// Of a word only.
    LeadingZeros(Reg),
    /// The low bits of a word, as a word; or a whole word with zeros, as a pair.
    Extend {
        source: Reg,
        bits: u32,
        signed: bool,
    },
    Compare(IntPredicate, Reg, Input),
    /// Of words only.
    Select(Reg, Input, Input),
}

/// The operands of an access to a register plus a constant.
#[derive(Clone, Copy, Debug)]
pub struct OffsetAddress {
    pub base: usize,
    pub offset: usize,
    /// How many bytes the offset counts in.
    pub scale: i32,
}

/// Something of which a packet has a fixed amount.
#[derive(Debug)]
pub struct Resource {
    pub name: &'static str,
    pub capacity: u8,
    /// The resource that this one is a part of, by its index.
    pub part_of: Option<usize>,
}

pub const MAX_RESOURCES: usize = 16;

/// How much of each of [`LoopHooks::resources`] an instruction takes.
pub type Demand = [u8; MAX_RESOURCES];

pub trait LoopHooks: Semantics {
    /// How deeply hardware loops nest. Level 0 is the innermost.
    fn loop_levels(&self) -> u8;

    /// Appends the instructions that start a hardware loop of 1 to `2^32 - 1` trips.
    fn set_up_loop(
        &self,
        function: &mut MachineFunction,
        out: &mut Vec<MachineInst>,
        level: u8,
        start: Block,
        trips: Input,
    );

    /// The level, start and trip count that an instruction sets up.
    fn loop_setup(&self, inst: &MachineInst) -> Option<(u8, Block, Input)>;

    /// Appends the instructions for a computation, on pairs if `wide`, and returns its result.
    fn compute(&self, function: &mut MachineFunction, out: &mut Vec<MachineInst>, wide: bool, what: Computation)
    -> Reg;

    /// One real instruction that copies a register of this class or, given its low and high halves, builds one.
    fn transfer(&self, class: RegClass, dest: Reg, sources: &[Reg]) -> Option<MachineInst>;

    fn offset_address(&self, inst: &MachineInst) -> Option<OffsetAddress>;

    /// The form of a forwarding load whose result is read in its own packet and nowhere else.
    fn transient_load(&self, opcode: Opcode) -> Option<Opcode>;

    /// The first is the packet's words.
    fn resources(&self) -> &'static [Resource];

    fn demand(&self, inst: &MachineInst) -> Demand;

    /// For the loop report: the assembly text and the slot of each instruction of a packet.
    fn describe_packet(&self, packet: &[MachineInst]) -> Vec<(String, u8)>;
}
