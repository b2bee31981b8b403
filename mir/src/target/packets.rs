//! Which instructions can share a packet, and how long a result takes.

use crate::machine::{MachineInst, Opcode};

/// A packet so far. Only the target reads it; the default is an empty packet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PacketState(pub [u64; 4]);

/// The schedulers track dependences; these hooks know everything else.
pub trait PacketRules {
    /// Adds an instruction, later in program order than those there, if slots, words, units and the rules on
    /// companions allow. Its registers may be virtual.
    fn try_add(&self, packet: &mut PacketState, inst: &MachineInst) -> bool;

    /// Makes the packet the last of the hardware loop of this level, if its instructions allow.
    fn try_end_loop(&self, packet: &mut PacketState, level: u8) -> bool;

    /// The least number of packets, at least 1, from writing one operand to reading another without a stall.
    /// An index past the descriptor's operands is an implicit register.
    fn latency(&self, producer: Opcode, def: usize, consumer: Opcode, operand: usize) -> u32;

    /// The opcodes, the producer's and then the consumer's, with which `consumer` takes this operand from
    /// `producer` within one packet. Their operands stay as they are.
    fn forwarded(
        &self,
        producer: &MachineInst,
        def: usize,
        consumer: &MachineInst,
        operand: usize,
    ) -> Option<(Opcode, Opcode)>;
}
