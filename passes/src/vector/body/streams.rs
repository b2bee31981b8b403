//! Groups the accesses of a loop into streams.

use super::{Input, Obstacle, Reader};
use crate::analysis::scev::{Expr, Kind};
use hexweave_mir::cfg::Block;
use hexweave_mir::ir::{Access, Op, TbaaTag, Type, Value};
use hexweave_mir::lanes::{Bounds, Field, LaneStore, LaneStride, Node, Stream, StreamId};
use hexweave_mir::memory_facts::AliasScope;

/// Accesses with this many bytes between them are in different streams, since a word there may not be read.
const GAP: i64 = 8;
const LONGEST_STRIDE: i64 = 1 << 20;

#[derive(Clone, Copy)]
pub struct Member<'a> {
    inst: Value,
    address: Expr<'a>,
    stride: Expr<'a>,
    bytes: i64,
    block: Block,
    is_store: bool,
    condition: Option<Value>,
    scope: AliasScope,
}

impl Member<'_> {
    fn moves_with(&self, other: &Self) -> bool {
        (self.block, self.is_store, self.condition, self.scope)
            == (other.block, other.is_store, other.condition, other.scope)
            && self.address.distance_from(other.address).is_some()
    }

    fn end(&self) -> i64 {
        self.address.offset() + self.bytes
    }
}

/// The stores of each stream, with their offsets.
pub type Stores<'a> = Vec<(StreamId, Vec<Member<'a>>)>;

impl<'a> Reader<'a, '_, '_> {
    /// Makes the streams, and the nodes of the loads.
    pub(super) fn read_streams(&mut self) -> Result<Stores<'a>, Obstacle> {
        let mut members = Vec::new();
        for inst in self.insts() {
            let data = &self.function.dfg[inst];
            if data.op.is_store() || data.op.is_load() && self.varying.contains(inst) && self.table_of(inst).is_none() {
                members.push(self.member(inst)?);
            }
        }
        for index in 0..members.len() {
            let member = members[index];
            let is_sure = |other: &Member<'a>| {
                let is_guarded = matches!(self.function.dfg[other.inst].op, Op::LoadIf(_) | Op::StoreIf(_));
                !is_guarded && (other.block, other.address, other.bytes) == (member.block, member.address, member.bytes)
            };
            if member.condition.is_some() && !members.iter().any(is_sure) {
                return Err("it touches memory only under a condition".into());
            }
            members[index].condition = member.condition.filter(|_| member.is_store);
        }

        let mut stores = Stores::new();
        while let Some(&leader) = members.first() {
            let mut group: Vec<Member<'a>> = members.extract_if(.., |member| member.moves_with(&leader)).collect();
            group.sort_by_key(|member| member.address.offset());
            while !group.is_empty() {
                let cluster: Vec<Member<'a>> = group.drain(..cluster_len(&group)).collect();
                let stream = self.add_stream(&cluster).ok_or("an address is hard to follow")?;
                stores.extend(leader.is_store.then_some((stream, cluster)));
            }
        }
        Ok(stores)
    }

    fn member(&mut self, inst: Value) -> Result<Member<'a>, Obstacle> {
        let (dfg, address) = (&self.function.dfg, self.scev.address(inst));
        let (data, ty) = (&dfg[inst], dfg.accessed_type(inst));
        if !matches!(ty.bits(), 8 | 16 | 32 | 64) || ty.is_ptr() || ty.is_vector() {
            return Err("it loads or stores pointers".into());
        }
        if data.op.access().is_some_and(|access| access.align() < ty.bytes()) {
            return Err("an access is under-aligned".into());
        }
        let mut varies = |atom: Expr| matches!(atom.kind(), Kind::Value(value) | Kind::Pointer(value) if self.varying.contains(value));
        let parts = address.split(self.body.header).filter(|_| !address.any(&mut varies));
        let stride = parts.map(|(_, stride)| stride).filter(|&stride| self.scev.is_invariant(stride, self.id));
        let stride = stride.ok_or("an address depends on data")?;
        if stride.as_constant().is_some_and(|stride| stride == 0 || stride.abs() > LONGEST_STRIDE) {
            return Err("an access stays in one place, or moves too far, from one iteration to the next".into());
        }
        let condition = data.args.last().copied().filter(|_| matches!(data.op, Op::LoadIf(_) | Op::StoreIf(_)));
        let scope = data.op.access().unwrap_or_default().scope;
        let block = data.block.expect("an instruction of the loop");
        Ok(Member {
            inst,
            address,
            stride,
            bytes: ty.bytes().into(),
            block,
            is_store: data.op.is_store(),
            condition,
            scope,
        })
    }

    fn add_stream(&mut self, members: &[Member<'a>]) -> Option<StreamId> {
        let (dfg, lowest) = (&self.function.dfg, members[0]);
        let pointer = dfg[lowest.inst].args[0];
        let accesses = members.iter().filter_map(|member| dfg[member.inst].op.access());
        let common = accesses.reduce(|a, b| Access {
            align_log2: a.align_log2.min(b.align_log2),
            tbaa: if a.tbaa == b.tbaa { a.tbaa } else { TbaaTag::default() },
            ..a
        })?;
        let smallest = members.iter().map(|member| member.bytes).min()?;
        let stride = match lowest.stride.as_constant() {
            Some(bytes) => LaneStride::Bytes(bytes as i32),
            None => LaneStride::Variable(self.input(Input::Expr(lowest.stride), Type::I32)),
        };
        let section = self.sections[&lowest.block];
        let stream = Stream {
            section,
            address: self.scalar(pointer)?,
            skew: self.input(Input::Skew(self.body.kernel.streams.next_key()), Type::I32),
            stride,
            extent: (members.iter().map(Member::end).max()? - lowest.address.offset()) as u32,
            access: Access { align_log2: smallest.trailing_zeros() as u8, tag: self.tag(lowest.inst), ..common },
            is_store: lowest.is_store,
        };
        let id = self.body.kernel.streams.push(stream);
        let mut is_inner_value = |atom: Expr| matches!(atom.kind(), Kind::Value(value) | Kind::Pointer(value) if self.section_of(value).is_some());
        let is_known = !lowest.address.any(&mut is_inner_value);
        self.body.addresses[id] = is_known.then_some(lowest.address);
        for member in members.iter().filter(|member| !member.is_store) {
            let (offset, bits) = ((member.address.offset() - lowest.address.offset()) as u32, member.bytes as u32 * 8);
            let load = Node::Load { stream: id, offset, bits, signed: true };
            let node = self.body.kernel.graph.leaf(load, Bounds::of_type(bits, true), section);
            self.nodes.insert(member.inst, node);
        }
        Some(id)
    }

    pub(super) fn read_stores(&mut self, stores: Stores) {
        for (stream, members) in stores {
            let field = |member: &Member| Field {
                offset: (member.address.offset() - members[0].address.offset()) as u32,
                bits: member.bytes as u32 * 8,
                value: self.root(self.function.dfg[member.inst].args[1], member.block),
            };
            let fields = members.iter().map(field).collect();
            let mask = members[0].condition.map(|condition| self.root(condition, members[0].block));
            self.body.kernel.stores.push(LaneStore { stream, fields, mask });
        }
    }
}

/// How many accesses, sorted by offset, go with the first.
fn cluster_len(sorted: &[Member]) -> usize {
    let (first, mut end) = (sorted[0], sorted[0].end());
    let longest = match first.stride.as_constant() {
        Some(stride) if first.is_store => stride.abs(),
        _ => LONGEST_STRIDE,
    };
    let joins = |member: &&Member| {
        let gap = member.address.offset() - end;
        end = end.max(member.end());
        gap < GAP && (gap >= 0 || !first.is_store) && end - first.address.offset() <= longest
    };
    1 + sorted[1..].iter().take_while(joins).count()
}
