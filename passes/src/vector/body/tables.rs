//! Loads from a small table at an index that differs by lane.

use super::Reader;
use crate::analysis::alias::Place;
use crate::vector::lift::rules::Rules;
use hexweave_mir::ir::{Access, GlobalKind, Op, Value};
use hexweave_mir::lanes::{LaneStride, Node, NodeId, Program, Stream};

const MOST_ENTRIES: u64 = 256;

/// A table and the index into it.
pub struct Table {
    base: Value,
    index: Value,
    entries: u64,
}

impl Reader<'_, '_, '_> {
    /// A vector unit reads a table whole, so it must be an object of known size.
    pub(super) fn table_of(&mut self, load: Value) -> Option<Table> {
        let dfg = &self.function.dfg;
        let (address, bytes) = (&dfg[dfg[load].args[0]], dfg.ty(load).bytes());
        let (&[base, index], true) = (&address.args[..], dfg[load].op.is_load() && address.op == Op::PtrAdd(bytes))
        else {
            return None;
        };
        let place = Place::of(dfg, base);
        let size = match dfg[place.base].op {
            Op::GlobalAddress(global) => match self.module.globals[global].kind {
                GlobalKind::Variable { size, tls: None, .. }
                    if self.module.globals[global].linkage != hexweave_mir::ir::Linkage::Weak =>
                {
                    size
                }
                _ => return None,
            },
            Op::Alloca { .. } => dfg.as_const(dfg[place.base].args[0])? as u64,
            _ => return None,
        };
        let entries = size.checked_sub(u64::try_from(place.offset).ok()?)? / u64::from(bytes);
        let range = self.ranges.of(dfg, index);
        let entries = entries.min(u64::try_from(range.max).ok()? + 1);
        let is_small = range.min >= 0 && (1..=MOST_ENTRIES).contains(&entries) && dfg.ty(load).is_int();
        let is_plain = place.index.is_none() && self.section_of(base).is_none();
        (is_small && is_plain && self.as_induction(index).is_none()).then_some(Table { base, index, entries })
    }

    pub(super) fn look_up(&mut self, load: Value) -> Option<NodeId> {
        let Table { base, index, entries } = self.table_of(load)?;
        let (inst, address) = (&self.function.dfg[load], self.scalar(base)?);
        let stream = Stream {
            section: Program::setup(),
            address,
            skew: address,
            stride: LaneStride::Bytes(0),
            extent: entries as u32 * inst.ty.bytes(),
            access: Access { tag: self.tag(load), ..inst.op.access()? },
            is_store: false,
        };
        let table = self.body.kernel.streams.push(stream);
        let index = self.root(index, inst.block.expand()?);
        let index = self.wrap(index, 32, true);
        let index = self.assume(index, hexweave_mir::lanes::Bounds::new(0, i128::from(entries) - 1));
        Some(self.graph().add(Node::Lookup { table, index, bits: inst.ty.bits() }))
    }
}
