//! A function's values, and their order in its blocks.

use super::{BytesId, CallId, CallSite, CasesId, DebugLoc, Flags, MaskId, Op, SwitchCases, Type, sign_extend};
use crate::cfg::Block;
use crate::loop_facts::LoopFacts;
use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::ops::{Index, IndexMut};

/// A constant, a parameter or an instruction.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(u32);
entity_impl!(Value, "v");

pub type Args = SmallVec<[Value; 4]>;

/// Where an instruction came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Loc {
    /// The byte offset in the input text, for errors.
    pub offset: u32,
    pub debug: DebugLoc,
}

#[derive(Clone, Debug)]
pub struct Inst {
    pub op: Op,
    pub ty: Type,
    pub flags: Flags,
    pub args: Args,
    /// None for a constant or a parameter.
    pub block: PackedOption<Block>,
    pub loc: Loc,
}

impl Inst {
    pub fn new(op: Op, ty: Type, args: &[Value]) -> Self {
        Self { op, ty, flags: Flags::empty(), args: Args::from_slice(args), block: None.into(), loc: Loc::default() }
    }
}

#[derive(Clone, Debug, Default)]
pub struct BlockData {
    /// Phis first, the terminator last.
    pub insts: Vec<Value>,
    /// The label in the input, without `%`.
    pub name: Option<Box<str>>,
    pub address_taken: bool,
    /// How often, in hundredths, a branch here goes to its first successor, if the input says.
    pub first_successor_percent: Option<u8>,
    /// Meaningful on a loop's header.
    pub facts: LoopFacts,
}

/// Everything in a function but its edges, so that a pass can edit it while it holds the dominator tree.
#[derive(Clone, Debug, Default)]
pub struct Dfg {
    pub values: PrimaryMap<Value, Inst>,
    pub blocks: SecondaryMap<Block, BlockData>,
    pub calls: PrimaryMap<CallId, CallSite>,
    pub cases: PrimaryMap<CasesId, SwitchCases>,
    pub masks: PrimaryMap<MaskId, Box<[i32]>>,
    pub bytes: PrimaryMap<BytesId, Box<[u8]>>,
    constants: FxHashMap<(Op, Type), Value>,
    mask_ids: FxHashMap<Box<[i32]>, MaskId>,
    bytes_ids: FxHashMap<Box<[u8]>, BytesId>,
    has_replacements: bool,
}

impl Index<Value> for Dfg {
    type Output = Inst;

    fn index(&self, value: Value) -> &Inst {
        &self.values[value]
    }
}

impl IndexMut<Value> for Dfg {
    fn index_mut(&mut self, value: Value) -> &mut Inst {
        &mut self.values[value]
    }
}

impl Dfg {
    /// The one value of a constant operation and type.
    pub fn constant(&mut self, op: Op, ty: Type) -> Value {
        *self.constants.entry((op, ty)).or_insert_with(|| self.values.push(Inst::new(op, ty, &[])))
    }

    /// An integer constant, wrapped to its type.
    pub fn int(&mut self, ty: Type, number: i64) -> Value {
        self.constant(Op::Const(sign_extend(number, ty.lane_bits())), ty)
    }

    /// An integer constant that may need more than 64 bits.
    pub fn wide_int(&mut self, ty: Type, number: i128) -> Value {
        if ty.lane_bits() <= 64 || i64::try_from(number).is_ok() {
            return self.int(ty, number as i64);
        }
        let lane = (0..ty.lane_type().bytes()).map(|byte| (number >> (byte * 8).min(127)) as u8);
        self.const_bytes(ty, &lane.collect::<Vec<_>>().repeat(ty.lanes() as usize))
    }

    /// The float constant nearest to a number.
    pub fn float(&mut self, ty: Type, number: f64) -> Value {
        let bits = match ty.lane_bits() {
            16 => super::float::half_from_f64(number).into(),
            32 => (number as f32).to_bits().into(),
            _ => number.to_bits(),
        };
        self.int(ty, bits as i64)
    }

    /// A constant with these lanes, which are at most 64 bits wide.
    pub fn const_lanes(&mut self, ty: Type, lanes: &[i64]) -> Value {
        let wrapped = lanes.iter().map(|&lane| super::zero_extend(lane, ty.lane_bits()));
        if wrapped.clone().min() == wrapped.clone().max() {
            return self.int(ty, lanes[0]);
        }
        let bytes = wrapped.flat_map(|lane| lane.to_le_bytes().into_iter().take(ty.lane_type().bytes() as usize));
        self.const_bytes(ty, &bytes.collect::<Vec<_>>())
    }

    /// The sign-extended lanes of a numeric constant, if they fit in 64 bits.
    pub fn lanes_of(&self, value: Value) -> Option<Vec<i64>> {
        let ty = self.ty(value);
        let lane =
            |bytes: &[u8]| sign_extend(bytes.iter().rfold(0, |sum, &byte| sum << 8 | i64::from(byte)), ty.lane_bits());
        match self[value].op {
            Op::Const(number) => Some(vec![number; ty.lanes() as usize]),
            Op::ConstBytes(id) if ty.lane_bits() <= 64 => {
                Some(self.bytes[id].chunks(ty.lane_type().bytes() as usize).map(lane).collect())
            }
            _ => None,
        }
    }

    pub fn undef(&mut self, ty: Type) -> Value {
        self.constant(Op::Undef, ty)
    }

    pub fn const_bytes(&mut self, ty: Type, bytes: &[u8]) -> Value {
        let id = *self.bytes_ids.entry(bytes.into()).or_insert_with(|| self.bytes.push(bytes.into()));
        self.constant(Op::ConstBytes(id), ty)
    }

    pub fn mask(&mut self, lanes: &[i32]) -> MaskId {
        *self.mask_ids.entry(lanes.into()).or_insert_with(|| self.masks.push(lanes.into()))
    }

    /// The number in an [`Op::Const`].
    pub fn as_const(&self, value: Value) -> Option<i64> {
        if let Op::Const(number) = self[value].op { Some(number) } else { None }
    }

    pub fn ty(&self, value: Value) -> Type {
        self[value].ty
    }

    pub fn block_of(&self, value: Value) -> Option<Block> {
        self[value].block.expand()
    }

    pub fn insts(&self, block: Block) -> &[Value] {
        &self.blocks[block].insts
    }

    pub fn phis(&self, block: Block) -> &[Value] {
        let insts = self.insts(block);
        let is_phi_or_hole = |&&value: &&Value| matches!(self[value].op, Op::Phi | Op::Replaced | Op::Removed);
        let leading = &insts[..insts.iter().take_while(is_phi_or_hole).count()];
        &leading[..leading.iter().rposition(|&value| self[value].op == Op::Phi).map_or(0, |last| last + 1)]
    }

    pub fn terminator(&self, block: Block) -> Value {
        *self.insts(block).last().expect("a block ends in a terminator")
    }

    /// The type that a load gives or a store writes.
    pub fn accessed_type(&self, value: Value) -> Type {
        if self[value].op.is_store() { self.ty(self[value].args[1]) } else { self.ty(value) }
    }

    /// Whether an instruction must stay although nothing uses its result.
    pub fn has_side_effects(&self, value: Value) -> bool {
        match self[value].op {
            Op::Load(access) | Op::LoadIf(access) => !access.is_plain(),
            Op::Call(call) => self.calls[call].writes_memory || !self.calls[call].will_return,
            Op::Phi | Op::Alloca { .. } | Op::Replaced | Op::Removed => false,
            op => !op.is_pure(),
        }
    }

    /// Makes an instruction of `block` without listing it there; the caller does that.
    pub fn create(&mut self, block: Block, inst: Inst) -> Value {
        self.values.push(Inst { block: block.into(), ..inst })
    }

    /// Adds an instruction at the very end of a block.
    pub fn append(&mut self, block: Block, inst: Inst) -> Value {
        let value = self.create(block, inst);
        self.blocks[block].insts.push(value);
        value
    }

    pub fn add_phi(&mut self, block: Block, ty: Type, args: &[Value]) -> Value {
        let (position, phi) = (self.phis(block).len(), self.create(block, Inst::new(Op::Phi, ty, args)));
        self.blocks[block].insts.insert(position, phi);
        phi
    }

    /// Drops the instruction `old`, and has its users take `new`, once [`Dfg::apply_replacements`] runs.
    pub fn replace(&mut self, old: Value, new: Value) {
        let new = self.resolve(new);
        if old != new {
            self[old].op = Op::Replaced;
            self[old].args = Args::from_slice(&[new]);
            self.has_replacements = true;
        }
    }

    /// Drops an instruction without users, once [`Dfg::apply_replacements`] runs.
    pub fn remove(&mut self, value: Value) {
        self[value].op = Op::Removed;
        self[value].args.clear();
        self.has_replacements = true;
    }

    /// What stands for a value after the replacements so far.
    pub fn resolve(&self, mut value: Value) -> Value {
        while self[value].op == Op::Replaced {
            value = self[value].args[0];
        }
        value
    }

    /// Brings the arguments of one instruction up to date with the replacements so far.
    pub fn resolve_args(&mut self, value: Value) {
        for index in 0..self[value].args.len() {
            self[value].args[index] = self.resolve(self[value].args[index]);
        }
    }

    /// Rewrites every use of a replaced value, and takes replaced and removed instructions out of their blocks.
    pub fn apply_replacements(&mut self) {
        if !std::mem::take(&mut self.has_replacements) {
            return;
        }
        for block in self.blocks.keys() {
            let mut insts = std::mem::take(&mut self.blocks[block].insts);
            insts.retain(|&value| !matches!(self[value].op, Op::Replaced | Op::Removed));
            for &value in &insts {
                self.resolve_args(value);
            }
            self.blocks[block].insts = insts;
        }
    }

    /// How many arguments name each value.
    pub fn use_counts(&self) -> SecondaryMap<Value, u32> {
        let mut counts = SecondaryMap::with_capacity(self.values.len());
        for &value in self.blocks.values().flat_map(|block| &block.insts) {
            for &arg in &self[value].args {
                counts[arg] += 1;
            }
        }
        counts
    }
}
