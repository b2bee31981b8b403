//! Instruction selection: legal SSA IR in, machine SSA out.
//!
//! [`prepare`] first rewrites the IR into a small subset. The selector then walks it backwards and emits an
//! instruction only if a later one has asked for its register, so a pattern takes in an operand's instruction by
//! simply not asking. Constants are made at each use, and copies freely: the machine clean-up shares and hoists them.

mod addresses;
mod arithmetic;
mod assembly;
mod calls;
mod casts;
mod conditions;
mod constants;
mod emit;
mod intrinsic_calls;
mod intrinsics;
mod memory;
mod multiply;
mod prepare;
mod rules;
mod source_vectors;
mod stack;

pub use intrinsics::lower_intrinsics;
pub(crate) use source_vectors::exchange_blocks;

use crate::Hexagon;
use crate::abi;
use crate::isa::{class, op};
use addresses::Increments;
use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;
use emit::args;
use hexweave_mir::cfg::{Block, Cfg, Loop};
use hexweave_mir::context::{Context, OptLevel};
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::{BinaryOp, Dfg, Function, Global, Loc, Module, Op, Signature, Type, Value};
use hexweave_mir::machine::{
    Exit, Label, LabelTarget, MachineFunction, MachineInst, Opcode, Operand, Phi, Reg, RegClass, Relocation, Slot,
    VirtReg,
};
use prepare::Ranges;
use rustc_hash::FxHashMap;

struct Selector<'a> {
    target: &'a Hexagon,
    module: &'a Module,
    level: OptLevel,
    signature: &'a Signature,
    cfg: &'a Cfg,
    dfg: &'a Dfg,
    ranges: Ranges,
    uses: SecondaryMap<Value, u32>,
    increments: Increments,
    out: MachineFunction,
    /// The register of each value that has been asked for.
    regs: SecondaryMap<Value, PackedOption<VirtReg>>,
    /// Likewise for the negation of a compare.
    negations: SecondaryMap<Value, PackedOption<VirtReg>>,
    /// Likewise for the results of an instruction that has several.
    fields: FxHashMap<(Value, u32), VirtReg>,
    slots: FxHashMap<Value, Slot>,
    /// The loads that also unpack their bytes, and the instruction that does so.
    unpacking: FxHashMap<Value, Opcode>,
    labels: FxHashMap<Global, Label>,
    runtime_labels: FxHashMap<Box<str>, Label>,
    pool: FxHashMap<Box<[u8]>, Label>,
    roomy_loops: FxHashMap<Loop, bool>,
    modifiers: FxHashMap<(Block, Value), Reg>,
    /// Where `va_start` points: the saved registers, if any, and the stack arguments.
    unnamed: Option<stack::Unnamed>,
    /// Instructions for the end of a block that has not been selected yet.
    tails: SecondaryMap<Block, Vec<MachineInst>>,
    /// The instructions of the value being selected, in order.
    code: Vec<MachineInst>,
    /// A register that was made and then not needed.
    spare: Option<VirtReg>,
    block: Block,
    position: usize,
    loc: Loc,
    /// The block is in an innermost loop that is compiled for speed.
    is_hot: bool,
    /// The loop also has registers to spare for its constants, which then need no extenders.
    keeps_constants: bool,
    /// The guarded loads that leave this value in their register when they do not run.
    otherwise: FxHashMap<Value, Value>,
    /// How many more pairs of simple operations may merge into one for slots 2 and 3, before those slots bind.
    spare_wide_slots: i32,
    /// About how far above the stack pointer the slots end.
    frame_estimate: i32,
    /// What calls need the stack pointer to be a multiple of.
    stack_align: u32,
    error: Option<Diagnostic>,
}

/// Selects a function. Its IR is left in a form that no other pass can use.
pub fn run(target: &Hexagon, function: &mut Function, context: &Context) -> Result<MachineFunction, Diagnostic> {
    let level = match context.options.opt_level {
        OptLevel::Speed if function.attributes.optimize_for_size => OptLevel::Size,
        level => level,
    };
    let prepared = prepare::run(target, function, level);
    let increments = if level == OptLevel::None { Increments::default() } else { Increments::plan(function) };
    let values = function.dfg.values.len();
    let mut selector = Selector {
        target,
        module: context.module,
        level,
        signature: &function.signature,
        cfg: &function.cfg,
        dfg: &function.dfg,
        ranges: prepared.ranges,
        uses: prepared.uses,
        increments,
        out: MachineFunction::shaped_like(function),
        regs: SecondaryMap::with_capacity(values),
        negations: SecondaryMap::new(),
        fields: FxHashMap::default(),
        slots: FxHashMap::default(),
        unpacking: FxHashMap::default(),
        labels: FxHashMap::default(),
        runtime_labels: FxHashMap::default(),
        pool: FxHashMap::default(),
        roomy_loops: FxHashMap::default(),
        modifiers: FxHashMap::default(),
        unnamed: None,
        tails: SecondaryMap::new(),
        code: Vec::new(),
        spare: None,
        block: function.cfg.entry(),
        position: 0,
        loc: function.loc,
        is_hot: false,
        keeps_constants: false,
        otherwise: FxHashMap::default(),
        spare_wide_slots: 0,
        frame_estimate: 0,
        stack_align: abi::STACK_ALIGN,
        error: None,
    };
    selector.plan_frame(&function.params);
    for &block in function.cfg.blocks() {
        selector.select_phis(block);
    }
    for &block in function.cfg.blocks().iter().rev() {
        selector.select_block(block);
    }
    selector.loc = function.loc;
    selector.receive_arguments(&function.params);
    let entry = &mut selector.out.blocks[function.cfg.entry()].insts;
    entry.splice(..0, selector.code);
    selector.error.map_or(Ok(selector.out), Err)
}

impl Selector<'_> {
    /// Records why the function cannot be compiled, and gives a register with which selection can go on.
    fn refuse(&mut self, message: impl Into<String>) -> Reg {
        self.error.get_or_insert_with(|| Diagnostic::at(self.loc.offset, message));
        self.new_reg(class::GENERAL).into()
    }

    fn class_of(&mut self, ty: Type) -> RegClass {
        let Some(class) = abi::class_of(ty) else {
            self.refuse(format!("no register holds a value of {} bits in {} lanes", ty.bits(), ty.lanes()));
            return class::GENERAL;
        };
        if self.target.hvx.is_none() && matches!(class, class::VECTOR | class::VECTOR_PAIR | class::VECTOR_PREDICATE) {
            self.refuse("this vector needs HVX: use -mhvx");
        }
        class
    }

    /// Asks for a value's register.
    fn reg(&mut self, value: Value) -> Reg {
        match self.slots.get(&value) {
            Some(&slot) => self.slot_address(slot, 0),
            None if self.dfg[value].op.is_constant() => self.constant(value),
            None => self.home(value).into(),
        }
    }

    /// The register that an instruction or parameter defines.
    fn home(&mut self, value: Value) -> VirtReg {
        self.regs[value].expand().unwrap_or_else(|| {
            let class = self.class_of(self.dfg.ty(value));
            let reg = self.out.new_reg(class);
            self.regs[value] = reg.into();
            reg
        })
    }

    fn field(&mut self, aggregate: Value, index: u32, class: RegClass) -> VirtReg {
        *self.fields.entry((aggregate, index)).or_insert_with(|| self.out.new_reg(class))
    }

    /// Whether the instruction being selected is the only user of a value that is computed beside it.
    fn can_absorb(&self, value: Value) -> bool {
        self.uses[value] == 1 && self.dfg.block_of(value) == Some(self.block) && !self.increments.defines(value)
    }

    /// Whether nothing needs a value after the instruction being selected, which can then overwrite it.
    fn dies(&self, value: Value) -> bool {
        let (loops, home) = (self.cfg.loops(), self.dfg.block_of(value).unwrap_or(self.cfg.entry()));
        let is_unwanted = self.regs[value].is_none() && !self.dfg[value].op.is_constant();
        is_unwanted && loops.loop_of(home) == loops.loop_of(self.block)
    }

    /// The operands of a value that is this operation on integers.
    fn operands_of(&self, value: Value, kind: BinaryOp) -> Option<[Value; 2]> {
        let inst = &self.dfg[value];
        (inst.op == Op::Binary(kind)).then(|| [inst.args[0], inst.args[1]])
    }

    /// Likewise, if the second operand is a constant.
    fn with_constant(&self, value: Value, kind: BinaryOp) -> Option<(Value, i64)> {
        let [first, second] = self.operands_of(value, kind)?;
        Some((first, self.dfg.as_const(second)?))
    }

    /// The operand and amount of a right shift of either kind.
    fn as_right_shift(&self, value: Value) -> Option<(Value, i64)> {
        self.with_constant(value, BinaryOp::AShr).or_else(|| self.with_constant(value, BinaryOp::LShr))
    }

    fn fits(&self, value: Value, bits: u32, signed: bool) -> bool {
        self.ranges.get(self.dfg, value).fits(bits, signed)
    }

    fn is_pair(&self, value: Value) -> bool {
        self.dfg.ty(value).bits() == 64
    }

    /// Emits instructions at the end of a block that has not been selected yet.
    fn at_end_of<T>(&mut self, block: Block, emit: impl FnOnce(&mut Self) -> T) -> T {
        std::mem::swap(&mut self.code, &mut self.tails[block]);
        let result = emit(self);
        std::mem::swap(&mut self.code, &mut self.tails[block]);
        result
    }

    fn select_phis(&mut self, block: Block) {
        for &phi in self.dfg.phis(block) {
            self.loc = self.dfg[phi].loc;
            let incoming = self.dfg[phi].args.iter().zip(self.cfg.preds(block));
            let args = incoming.map(|(&arg, &pred)| self.at_end_of(pred, |this| this.reg(arg))).collect();
            // A phi's register is made without being asked for, so that its last use can still be told.
            let class = self.class_of(self.dfg.ty(phi));
            let dest = self.regs[phi].expand().unwrap_or_else(|| self.out.new_reg(class));
            self.out.blocks[block].phis.push(Phi { dest, args });
        }
    }

    fn select_block(&mut self, block: Block) {
        let (insts, loops) = (self.dfg.insts(block), self.cfg.loops());
        self.block = block;
        self.is_hot = self.level == OptLevel::Speed && loops.loop_of(block).is_some_and(|id| loops.is_innermost(id));
        self.keeps_constants = self.is_hot && loops.loop_of(block).is_some_and(|id| self.has_room_for_constants(id));
        self.spare_wide_slots = if self.is_hot { self.count_spare_wide_slots(insts) } else { i32::MAX };
        let phis = self.out.blocks[block].phis.len();
        let mut reversed = Vec::with_capacity(insts.len());
        self.position = insts.len();
        while self.position > phis {
            self.position -= 1;
            let value = insts[self.position];
            self.loc = self.dfg[value].loc;
            self.select(value);
            reversed.extend(self.code.drain(..).rev());
            if self.dfg[value].op.is_terminator() {
                reversed.extend(std::mem::take(&mut self.tails[block]).into_iter().rev());
            }
        }
        reversed.reverse();
        let data = &mut self.out.blocks[block];
        data.insts = reversed;
        for (phi, &value) in data.phis.iter_mut().zip(insts) {
            phi.dest = self.regs[value].expand().unwrap_or(phi.dest);
        }
    }

    fn select(&mut self, value: Value) {
        let inst = &self.dfg[value];
        if let Some(negation) = self.negations[value].expand() {
            let reg = self.compare(value, false);
            self.bind(negation, reg);
        }
        let is_wanted = self.regs[value].is_some() && !self.increments.defines(value);
        let result = match inst.op {
            Op::Jump => return self.out.blocks[self.block].exit = Exit::Jump,
            Op::Branch => return self.branch(inst.args[0]),
            Op::Switch(cases) => return self.jump_table(inst.args[0], &self.dfg.cases[cases].cases),
            Op::IndirectJump => return self.emit_effect(op::J2_jumpr, args![inst.args[0]]),
            Op::Return => return self.ret(inst.args.first().copied()),
            Op::Unreachable => return,
            Op::Fence => return self.emit_effect(op::Y2_barrier, &[]),
            Op::Store(_) | Op::StoreIf(_) => return self.store(value),
            Op::Call(call) => self.call(value, &self.dfg.calls[call]),
            Op::Intrinsic(intrinsic) => self.stack_intrinsic(intrinsic, &inst.args),
            Op::Load(access) | Op::LoadIf(access)
                if is_wanted || !access.is_plain() || self.increments.is_carrier(value) =>
            {
                Some(self.load(value))
            }
            _ if is_wanted => Some(self.compute(value)),
            _ => None,
        };
        if let (Some(home), Some(reg)) = (self.regs[value].expand(), result) {
            let reg = self.convert(reg, self.out.classes[home]);
            self.bind(home, reg);
        }
    }

    /// Selects an instruction that only has a result.
    fn compute(&mut self, value: Value) -> Reg {
        let inst = &self.dfg[value];
        match inst.op {
            Op::Machine(Opcode::PAIR)
                if let [Some(low), Some(high)] = [0, 1].map(|half| self.number(inst.args[half].into())) =>
            {
                self.pair_constant(high << 32 | low & 0xffff_ffff)
            }
            Op::Machine(Opcode::PAIR) => {
                let halves = [inst.args[0], inst.args[1]].map(|half| self.reg(half));
                self.pair(halves)
            }
            Op::Machine(opcode) if let Some(reg) = self.unpacking_load(opcode, &inst.args) => reg,
            Op::Machine(opcode) => {
                let operands: smallvec::SmallVec<[_; 6]> = inst.args.iter().map(|&arg| arg.into()).collect();
                self.emit(opcode, &operands)
            }
            Op::Select => self.choose(inst.args[0], inst.args[1], inst.args[2]),
            Op::Cast(kind) => self.cast(value, kind),
            Op::ExtractLane => self.extract_half(value),
            Op::ExtractField(index) => {
                let class = self.class_of(inst.ty);
                self.field(inst.args[0], index, class).into()
            }
            Op::Alloca { align_log2 } => self.dynamic_alloca(inst.args[0], 1 << align_log2),
            Op::Binary(kind) if inst.ty == Type::I1 => self.logic(value, kind),
            _ if inst.ty.is_vector() => self.refuse("this vector operation is not supported"),
            _ if inst.args.iter().any(|&arg| self.dfg.ty(arg).bits() > 64) => {
                self.refuse("arithmetic on 1,024 bits or more is not supported")
            }
            Op::ICmp(_) | Op::FCmp(_) => self.compare(value, true),
            Op::Unary(kind) => self.unary(kind, inst.args[0]),
            Op::Binary(kind) => self.binary(value, kind),
            Op::Fma => self.fused_multiply_add(inst.args[0], inst.args[1], inst.args[2]),
            _ => self.refuse("this operation is not supported"),
        }
    }

    fn jump_table(&mut self, index: Value, cases: &[(i64, u32)]) {
        let succs = self.cfg.succs(self.block);
        let blocks = cases.iter().map(|&(_, succ)| succs[succ as usize]).collect();
        let label = self.out.labels.push(LabelTarget::JumpTable { blocks, relative: self.target.pic });
        let address = if self.target.pic {
            let table = self.local_address(label, 0);
            let distance = self.load_constant(op::L4_loadri_rr, args![table, index, 2]);
            self.emit(op::A2_add, args![table, distance])
        } else {
            let table = Operand::Label { label, offset: 0, relocation: Relocation::Absolute };
            self.load_constant(op::L4_loadri_ur, args![index, 2, table])
        };
        self.emit_effect(op::J2_jumpr, args![address]);
    }
}
