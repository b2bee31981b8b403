//! Puts numbers, vectors and addresses into registers.

use super::Selector;
use super::emit::{Arg, args, fixed};
use crate::abi::VECTOR_BYTES;
use crate::isa::{self, class, op, reg};
use hexweave_mir::cfg::Loop;
use hexweave_mir::ir::{Global, GlobalKind, Linkage, Op, TlsModel, Value, Visibility};
use hexweave_mir::machine::{Label, LabelTarget, MemoryRef, Opcode, Operand, Reg, Relocation, Role};
use smallvec::SmallVec;

/// A loop that needs more large constants than this would lose registers that its values need.
const MOST_KEPT_CONSTANTS: usize = 10;

impl Selector<'_> {
    pub(super) fn has_room_for_constants(&mut self, id: Loop) -> bool {
        *self.roomy_loops.entry(id).or_insert_with(|| {
            let mut large = SmallVec::<[Value; MOST_KEPT_CONSTANTS]>::new();
            for inst in self
                .cfg
                .loops()
                .blocks(id)
                .iter()
                .flat_map(|&block| self.dfg.insts(block))
                .map(|&value| &self.dfg[value])
            {
                let is_large = |&&arg: &&Value| match self.dfg[arg].op {
                    Op::Const(number) => number.unsigned_abs() > 255,
                    op => matches!(op, Op::GlobalAddress(_)),
                };
                for &arg in inst.args.iter().filter(is_large).filter(|_| inst.op != Op::Phi) {
                    if !large.contains(&arg) {
                        large.push(arg);
                    }
                }
                if large.len() > MOST_KEPT_CONSTANTS || matches!(inst.op, Op::Call(_)) {
                    return false;
                }
            }
            true
        })
    }

    /// The bytes of a constant in its register, a predicate's lanes spread over `predicate_bits` bytes.
    fn constant_bytes(&self, value: Value, predicate_bits: u32) -> Option<SmallVec<[u8; 8]>> {
        let ty = self.dfg.ty(value);
        let lane_bytes = if ty.lane_bits() == 1 { predicate_bits / ty.lanes() } else { ty.lane_bits() / 8 } as usize;
        match self.dfg[value].op {
            Op::Const(number) => {
                let byte = |index: usize| (number >> (index % lane_bytes * 8).min(63)) as u8;
                Some((0..lane_bytes * ty.lanes() as usize).map(byte).collect())
            }
            Op::ConstBytes(id) if ty.lane_bits() == 1 => {
                let lanes = self.dfg.bytes[id].iter();
                Some(lanes.flat_map(|lane| std::iter::repeat_n((lane & 1).wrapping_neg(), lane_bytes)).collect())
            }
            Op::ConstBytes(id) => Some(self.dfg.bytes[id][..].into()),
            _ => None,
        }
    }

    /// The content of a register or pair that holds a constant.
    pub(super) fn scalar_bits(&self, value: Value) -> Option<i64> {
        let ty = self.dfg.ty(value);
        if !ty.is_vector() {
            return self.dfg.as_const(value);
        }
        let bytes = self.constant_bytes(value, 8).filter(|_| ty.bits() <= 64 && ty.lane_bits() >= 8)?;
        Some(bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | i64::from(byte)))
    }

    pub(super) fn constant(&mut self, value: Value) -> Reg {
        let class = self.class_of(self.dfg.ty(value));
        match (self.dfg[value].op, class) {
            (Op::Undef, _) => self.undefined(class),
            (Op::GlobalAddress(global), _) => self.global_address(global, 0),
            (Op::BlockAddress(block), _) => {
                let label = self.out.labels.push(LabelTarget::Block(block));
                self.local_address(label, 0)
            }
            (_, class::GENERAL) => self.word_constant(self.scalar_bits(value).unwrap_or(0)),
            (_, class::PAIR) => self.pair_constant(self.scalar_bits(value).unwrap_or(0)),
            (_, class::PREDICATE) => {
                let bits = self.constant_bytes(value, 8).unwrap_or_default();
                let mask = bits.iter().rev().fold(0, |mask, &bit| mask << 1 | i64::from(bit & 1));
                self.emit(op::C2_tfrrp, args![mask])
            }
            _ => {
                let bytes = self.constant_bytes(value, VECTOR_BYTES).unwrap_or_default();
                let vectors: SmallVec<[Reg; 2]> = bytes.chunks(128).map(|bytes| self.vector_constant(bytes)).collect();
                if let [low, high] = vectors[..] {
                    self.emit(op::V6_vcombine, args![high, low])
                } else {
                    self.convert(vectors[0], class)
                }
            }
        }
    }

    pub(super) fn word_constant(&mut self, number: i64) -> Reg {
        self.emit(op::A2_tfrsi, args![number])
    }

    pub(super) fn pair_constant(&mut self, number: i64) -> Reg {
        let (high, low) = (number >> 32, i64::from(number as i32));
        if isa::row(op::A2_combineii).fits(2, low) {
            self.emit(op::A2_combineii, args![high, low])
        } else if isa::row(op::A4_combineii).fits(1, high) {
            self.emit(op::A4_combineii, args![high, low])
        } else {
            // Unlike a `PAIR`, which is a move, this is a value that leaves loops.
            self.emit(op::A2_combinew, args![high, low])
        }
    }

    fn vector_constant(&mut self, bytes: &[u8]) -> Reg {
        let (words, _) = bytes.as_chunks::<4>();
        if words.iter().all(|word| *word == words[0]) {
            return self.emit(op::V6_lvsplatw, args![i32::from_le_bytes(words[0])]);
        }
        let address = self.pooled(bytes);
        self.load_constant(op::V6_vL32b_ai, args![address, 0])
    }

    /// The address of a read-only vector.
    pub(super) fn pooled(&mut self, bytes: &[u8]) -> Reg {
        let label = match self.pool.get(bytes) {
            Some(&label) => label,
            None => self.out.labels.push(LabelTarget::Constant { bytes: bytes.into(), align: VECTOR_BYTES }),
        };
        self.pool.insert(bytes.into(), label);
        self.local_address(label, 0)
    }

    pub(super) fn load_constant(&mut self, opcode: Opcode, args: &[Arg]) -> Reg {
        let reg = self.emit(opcode, args);
        self.last().memory = MemoryRef::Constant;
        reg
    }

    /// The address of something that is linked together with this code.
    pub(super) fn local_address(&mut self, label: Label, offset: i32) -> Reg {
        let (opcode, relocation) = if self.target.pic {
            (op::C4_addipc, Relocation::PcRelative)
        } else {
            (op::A2_tfrsi, Relocation::Absolute)
        };
        self.emit(opcode, args![Operand::Label { label, offset, relocation }])
    }

    fn global_label(&mut self, global: Global) -> Label {
        *self.labels.entry(global).or_insert_with(|| self.out.labels.push(LabelTarget::Global(global)))
    }

    pub(super) fn runtime_label(&mut self, name: &str) -> Label {
        *self
            .runtime_labels
            .entry(name.into())
            .or_insert_with(|| self.out.labels.push(LabelTarget::Runtime(name.to_owned())))
    }

    pub(super) fn symbol(&mut self, global: Global, offset: i32, relocation: Relocation) -> Operand {
        Operand::Label { label: self.global_label(global), offset, relocation }
    }

    /// Whether a symbol is sure to be defined in the same executable or shared object.
    pub(super) fn is_local(&self, global: Global) -> bool {
        let data = &self.module.globals[global];
        data.dso_local
            || data.visibility != Visibility::Default
            || matches!(data.linkage, Linkage::Internal | Linkage::Private)
    }

    fn tls_model(&self, mut global: Global) -> Option<TlsModel> {
        for _ in 0..self.module.globals.len() {
            match self.module.globals[global].kind {
                GlobalKind::Alias { global: aliased, .. } => global = aliased,
                GlobalKind::Variable { tls, .. } => return tls,
                GlobalKind::Function { .. } => break,
            }
        }
        None
    }

    /// The global that a value is the address of, if that address is fixed at link time.
    pub(super) fn as_absolute(&self, value: Value) -> Option<Global> {
        let Op::GlobalAddress(global) = self.dfg[value].op else { return None };
        (!self.target.pic && self.tls_model(global).is_none()).then_some(global)
    }

    fn offset_table(&mut self) -> Reg {
        let label = self.runtime_label("_GLOBAL_OFFSET_TABLE_");
        self.local_address(label, 0)
    }

    fn offset_table_entry(&mut self, global: Global, relocation: Relocation) -> Reg {
        let (table, entry) = (self.offset_table(), self.symbol(global, 0, relocation));
        self.load_constant(op::L2_loadri_io, args![table, entry])
    }

    pub(super) fn global_address(&mut self, global: Global, offset: i32) -> Reg {
        let address = match self.tls_model(global) {
            Some(model) => self.thread_local_address(global, model),
            None if self.target.pic && !self.is_local(global) => self.offset_table_entry(global, Relocation::Got),
            None => {
                let label = self.global_label(global);
                return self.local_address(label, offset);
            }
        };
        if offset == 0 { address } else { self.emit(op::A2_addi, args![address, offset]) }
    }

    fn thread_local_address(&mut self, global: Global, model: TlsModel) -> Reg {
        let is_in_program = !self.target.pic || self.module.is_executable;
        let distance = if model == TlsModel::LocalExec || is_in_program && self.is_local(global) {
            let distance = self.symbol(global, 0, Relocation::ThreadRelative);
            self.emit(op::A2_tfrsi, args![distance])
        } else if !self.target.pic {
            let entry = self.symbol(global, 0, Relocation::InitialExec);
            self.load_constant(op::PS_loadriabs, args![entry])
        } else if model == TlsModel::InitialExec || is_in_program {
            self.offset_table_entry(global, Relocation::InitialExecGot)
        } else {
            let (table, entry) = (self.offset_table(), self.symbol(global, 0, Relocation::GeneralDynamicGot));
            let argument = fixed(self.emit(op::A2_addi, args![table, entry]), Role::Use, reg::r(0));
            let (resolver, address) =
                (self.symbol(global, 0, Relocation::GeneralDynamicPlt), self.new_reg(class::GENERAL));
            self.push(op::J2_call, &[resolver, argument, fixed(address, Role::Def, reg::r(0))]);
            return address.into();
        };
        let thread = self.emit(op::A2_tfrcrr, args![reg::UGP]);
        self.emit(op::A2_add, args![thread, distance])
    }
}
