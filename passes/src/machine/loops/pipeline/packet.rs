//! Forms one packet of a kernel: its order, its forwarded operands, and whether it is legal.

use super::cells::Kind;
use super::graph::{Edge, Graph, Reason};
use hexweave_mir::machine::{MachineInst, Opcode};
use hexweave_mir::target::Target;
use hexweave_mir::target::packets::PacketState;
use smallvec::SmallVec;

pub type Members = SmallVec<[u16; 4]>;

/// The time of a node that has none yet.
pub const UNPLACED: i32 = i32::MIN / 2;

#[derive(Clone, Copy, Debug)]
pub struct Issue {
    pub node: u16,
    pub opcode: Opcode,
    /// It is a load whose result every reader in the packet sees, wherever that reader is listed.
    pub writes_early: bool,
}

/// A schedule, whole or in part.
#[derive(Clone, Copy)]
pub struct Times<'a> {
    pub graph: &'a Graph,
    pub times: &'a [i32],
    pub interval: i32,
}

impl Times<'_> {
    /// How many packets lie between the ends of an edge, if both are placed.
    pub fn gap(&self, edge: &Edge) -> Option<i32> {
        let (from, to) = (self.times[usize::from(edge.from)], self.times[usize::from(edge.to)]);
        (from != UNPLACED && to != UNPLACED).then(|| to + edge.distance * self.interval - from)
    }

    pub fn is_within_packet(&self, edge: &Edge) -> bool {
        edge.latency == 0 && self.gap(edge) == Some(0)
    }

    /// The members in an order that is also right one after another, as near to the given one as can be.
    pub fn form_packet(&self, target: &dyn Target, members: &[u16]) -> Option<(SmallVec<[Issue; 4]>, PacketState)> {
        let graph = self.graph;
        let within = |node: u16| graph.incoming(node.into()).iter().filter(|edge| self.is_within_packet(edge));
        let mut waiting = Members::from_slice(members);
        let mut insts = SmallVec::<[(u16, MachineInst); 4]>::new();
        while !waiting.is_empty() {
            let node = waiting
                .remove(waiting.iter().position(|&node| within(node).all(|edge| !waiting.contains(&edge.from)))?);
            let mut inst = graph.inst(node.into()).clone();
            for edge in within(node) {
                if let Reason::Data { def, operand, .. } = edge.reason {
                    let (_, producer) = insts.iter_mut().find(|(node, _)| *node == edge.from)?;
                    (producer.opcode, inst.opcode) = target.forwarded(producer, def.into(), &inst, operand.into())?;
                }
            }
            insts.push((node, inst));
        }
        let (mut issues, mut state) = (SmallVec::new(), PacketState::default());
        for (node, mut inst) in insts {
            let transient = target.transient_load(inst.opcode);
            if let Some(transient) = transient {
                if within(node).any(|edge| matches!(edge.reason, Reason::Reuse { def: 0, .. })) {
                    return None;
                }
                inst.opcode = if self.dies_in_packet(node) { transient } else { inst.opcode };
            }
            target.try_add(&mut state, &inst).then_some(())?;
            issues.push(Issue { node, opcode: inst.opcode, writes_early: transient.is_some() });
        }
        Some((issues, state))
    }

    fn dies_in_packet(&self, load: u16) -> bool {
        let cells = &self.graph.cells;
        let cell = &cells.cells[cells.cell_of(cells.nodes[usize::from(load)].lanes[0][0])];
        let mut reads =
            self.graph.outgoing(load.into()).iter().filter(|edge| matches!(edge.reason, Reason::Data { def: 0, .. }));
        cell.kind == Kind::Temporary
            && !cell.is_result
            && cell.values.len() == 1
            && reads.all(|edge| self.is_within_packet(edge))
    }
}
