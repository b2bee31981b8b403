//! Runs the SSA IR directly, as the reference that transformations are tested against.
//!
//! It stops at what a program must not do: an access outside its object or below its stated alignment, a division
//! by zero, `unreachable`. Poison and `undef` are 0. Lanes are at most 128 bits wide. Target instructions, variadic
//! functions and calls that leave the module are refused.

mod lanes;
mod memory;

pub use memory::Memory;

use super::evaluate::{signed, unsigned};
use super::{AtomicOp, Callee, Function, Global, GlobalKind, InitializerPiece, Intrinsic, Module, Op, Type, Value};
use crate::cfg::Block;
use cranelift_entity::{EntityRef, SecondaryMap};
use smallvec::{SmallVec, smallvec};

/// Why a run stopped.
pub type Result<T> = std::result::Result<T, String>;

/// A value: the lanes of a scalar or vector, or those of an aggregate's fields in order. Each is sign-extended, and a
/// float is its bits.
pub type Lanes = SmallVec<[i128; 1]>;

const CALL_DEPTH_LIMIT: u32 = 64;
const AGGREGATE_BYTES_LIMIT: u64 = 1 << 16;

pub struct Interpreter<'a> {
    module: &'a Module,
    functions: &'a [Function],
    pub memory: Memory,
    /// How many more instructions may run.
    pub fuel: u64,
    addresses: SecondaryMap<Global, u64>,
    depth: u32,
}

/// An argument of [`run`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Argument {
    Number(i128),
    /// A pointer to new memory with these bytes, aligned to 128.
    Buffer(Vec<u8>),
    /// A pointer into the buffer of an earlier argument.
    Inside {
        argument: usize,
        offset: u64,
    },
}

/// All that a call shows of itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub result: Lanes,
    /// What the variables of the module, and then the buffers, hold afterwards.
    pub memory: Vec<u8>,
}

/// Calls a function in a fresh copy of its module's memory.
pub fn run(module: &Module, functions: &[Function], name: &str, arguments: &[Argument]) -> Result<Outcome> {
    let mut interpreter = Interpreter::new(module, functions)?;
    let mut values: Vec<Lanes> = Vec::new();
    for argument in arguments {
        values.push(smallvec![match argument {
            Argument::Number(number) => *number,
            Argument::Buffer(bytes) => interpreter.memory.allocate_copy(bytes, 128)?.into(),
            Argument::Inside { argument, offset } => values[*argument][0] + i128::from(*offset),
        }]);
    }
    Ok(Outcome { result: interpreter.call(name, values)?, memory: interpreter.memory.bytes().to_vec() })
}

/// Runs a function before and after a transformation, and says how the two differ.
pub fn compare(
    module: &Module,
    before: &[Function],
    after: &[Function],
    name: &str,
    arguments: &[Argument],
) -> Result<()> {
    let expected = run(module, before, name, arguments).map_err(|fault| format!("before: {fault}"))?;
    let found = run(module, after, name, arguments).map_err(|fault| format!("after: {fault}"))?;
    if expected.result != found.result {
        return Err(format!("`{name}` returns {:?} instead of {:?}", found.result, expected.result));
    }
    match expected.memory.iter().zip(&found.memory).enumerate().find(|(_, (a, b))| a != b) {
        Some((at, (expected, found))) => Err(format!("`{name}` leaves {found} instead of {expected} in byte {at}")),
        None => Ok(()),
    }
}

impl<'a> Interpreter<'a> {
    /// Lays out and initialises the module's variables.
    pub fn new(module: &'a Module, functions: &'a [Function]) -> Result<Self> {
        let (mut memory, mut addresses) = (Memory::default(), SecondaryMap::new());
        for (global, data) in module.globals.iter() {
            let size = if let GlobalKind::Variable { size, .. } = data.kind { size } else { 0 };
            addresses[global] = memory.allocate(size, data.align)?;
        }
        for (alias, data) in module.globals.iter() {
            if let GlobalKind::Alias { global, offset } = data.kind {
                addresses[alias] = addresses[global].wrapping_add_signed(offset);
            }
        }
        let pointer = module.pointer_type().bytes() as usize;
        for (global, data) in module.globals.iter() {
            let GlobalKind::Variable { initializer: Some(pieces), .. } = &data.kind else { continue };
            let mut bytes = Vec::new();
            for piece in pieces {
                let word = |number: u64, size: usize| number.to_le_bytes().into_iter().take(size);
                match *piece {
                    InitializerPiece::Bytes(ref own) => bytes.extend(own),
                    InitializerPiece::Zeros(count) => bytes.resize(bytes.len() + count as usize, 0),
                    InitializerPiece::Address { global, offset } => {
                        bytes.extend(word(addresses[global].wrapping_add_signed(offset), pointer));
                    }
                    InitializerPiece::BlockAddress { block, .. } => bytes.extend(word(block_address(block), pointer)),
                    InitializerPiece::BlockDistance { to, from, .. } => {
                        bytes.extend(word(block_address(to).wrapping_sub(block_address(from)), 4));
                    }
                }
            }
            memory.write(addresses[global], &bytes, 1)?;
        }
        Ok(Self { module, functions, memory, fuel: 100_000_000, addresses, depth: 0 })
    }

    pub fn call(&mut self, name: &str, arguments: Vec<Lanes>) -> Result<Lanes> {
        let found = self.functions.iter().find(|function| self.module.globals[function.global].name == name);
        self.enter(found.ok_or_else(|| format!("`{name}` is not defined"))?, arguments)
    }

    fn enter(&mut self, function: &'a Function, arguments: Vec<Lanes>) -> Result<Lanes> {
        if self.depth == CALL_DEPTH_LIMIT || arguments.len() != function.params.len() {
            return Err("calls nest too deep, or the number of arguments is wrong".to_owned());
        }
        let (stack, mut values) = (self.memory.top(), Vec::with_capacity(function.dfg.values.len()));
        for (value, inst) in function.dfg.values.iter() {
            let is_needed = inst.op.is_constant() && inst.ty.lane_bits() <= 128;
            values.push(if is_needed { self.constant(function, value) } else { Lanes::new() });
        }
        for ((&param, declared), mut lanes) in function.params.iter().zip(&function.signature.params).zip(arguments) {
            if let Some(layout) = declared.by_value {
                let bytes = self.memory.read(lanes[0] as u64, layout.size, 1)?.to_vec();
                lanes[0] = self.memory.allocate_copy(&bytes, layout.align)?.into();
            } else if (1..=128).contains(&declared.ty.lane_bits()) {
                lanes.iter_mut().for_each(|lane| *lane = signed(*lane, declared.ty.lane_bits()));
            }
            values[param.index()] = lanes;
        }
        self.depth += 1;
        let result = self.run_blocks(function, &mut values);
        self.depth -= 1;
        self.memory.release(stack);
        result
    }

    fn constant(&self, function: &Function, value: Value) -> Lanes {
        let (inst, lanes) = (&function.dfg[value], self.lane_count(function.dfg.ty(value)));
        match inst.op {
            Op::Const(number) => smallvec![number.into(); lanes],
            Op::ConstBytes(id) => {
                let bytes = function.dfg.bytes[id].chunks(inst.ty.lane_type().bytes() as usize);
                bytes.flat_map(|lane| lanes::unpack(lane, inst.ty.lane_type())).collect()
            }
            Op::GlobalAddress(global) => smallvec![self.addresses[global].into(); lanes],
            Op::BlockAddress(block) => smallvec![block_address(block).into()],
            _ => smallvec![0; lanes],
        }
    }

    fn run_blocks(&mut self, function: &'a Function, values: &mut [Lanes]) -> Result<Lanes> {
        let Function { cfg, dfg, .. } = function;
        let mut block = cfg.entry();
        loop {
            let insts = dfg.insts(block);
            self.fuel = self.fuel.checked_sub(insts.len() as u64).ok_or("the program runs too long")?;
            for &value in &insts[dfg.phis(block).len()..insts.len() - 1] {
                let place = |fault| format!("{fault}, at {value} in `{}`", self.module.globals[function.global].name);
                values[value.index()] = self.execute(function, value, values).map_err(place)?;
            }
            let (last, succs) = (&dfg[dfg.terminator(block)], cfg.succs(block));
            let operand = last.args.first().map_or_else(Lanes::new, |arg| values[arg.index()].clone());
            let next = match last.op {
                Op::Return => return Ok(operand),
                Op::Jump => succs[0],
                Op::Branch => succs[usize::from(operand[0] == 0)],
                Op::Switch(id) => {
                    let found = dfg.cases[id].cases.iter().find(|case| i128::from(case.0) == operand[0]);
                    succs[found.map_or(dfg.cases[id].default, |case| case.1) as usize]
                }
                Op::IndirectJump => *succs
                    .iter()
                    .find(|&&succ| i128::from(block_address(succ)) == operand[0])
                    .ok_or("a jump leads astray")?,
                _ => return Err("`unreachable` is reached".to_owned()),
            };
            let edge = cfg.pred_index(next, block);
            let inputs: SmallVec<[Lanes; 8]> =
                dfg.phis(next).iter().map(|&phi| values[dfg[phi].args[edge].index()].clone()).collect();
            dfg.phis(next).iter().zip(inputs).for_each(|(phi, input)| values[phi.index()] = input);
            block = next;
        }
    }

    fn execute(&mut self, function: &'a Function, value: Value, values: &[Lanes]) -> Result<Lanes> {
        let (dfg, inst) = (&function.dfg, &function.dfg[value]);
        let arg = |index: usize| &values[inst.args[index].index()];
        let address = |index: usize| unsigned(arg(index)[0], dfg.ty(inst.args[index]).bits()) as u64;
        if inst.ty.lane_bits() > 128 || inst.args.iter().any(|&arg| dfg.ty(arg).lane_bits() > 128) {
            return Err("an integer is wider than 128 bits".to_owned());
        }
        Ok(match inst.op {
            Op::Alloca { align_log2 } => smallvec![self.memory.allocate(address(0), 1 << align_log2)?.into()],
            Op::Load(access) => self.load(address(0), inst.ty, access.align())?,
            Op::LoadIf(access) if arg(1).iter().any(|&lane| lane != 0) => {
                self.load(address(0), inst.ty, access.align())?
            }
            Op::LoadIf(_) => smallvec![0; self.lane_count(inst.ty)],
            Op::Store(access) => self.store(address(0), dfg.accessed_type(value), arg(1), access.align())?,
            Op::StoreIf(access) => {
                // Each lane of the condition guards an equal share of the bytes.
                let bytes = lanes::pack(arg(1), dfg.accessed_type(value));
                let share = bytes.len() / arg(2).len();
                for (index, part) in bytes.chunks(share.max(1)).enumerate().filter(|(index, _)| arg(2)[*index] != 0) {
                    self.memory.write(
                        address(0) + (index * share) as u64,
                        part,
                        if index == 0 { access.align() } else { 1 },
                    )?;
                }
                Lanes::new()
            }
            Op::AtomicRmw(_, access) | Op::CompareExchange(access) => {
                let old = self.load(address(0), inst.ty, access.align())?;
                let new = match inst.op {
                    Op::AtomicRmw(AtomicOp::Exchange, _) => arg(1)[0],
                    Op::AtomicRmw(AtomicOp::Nand, _) => !(old[0] & arg(1)[0]),
                    Op::AtomicRmw(AtomicOp::Combine(op), _) => lanes::binary(op, old[0], arg(1)[0], inst.ty)?,
                    _ => (if old == *arg(1) { arg(2) } else { &old })[0],
                };
                self.store(address(0), inst.ty, &[new], 1)?;
                old
            }
            Op::ExtractField(field) | Op::InsertField(field) => {
                let fields = self.fields(dfg.ty(inst.args[0])).map(|(ty, _)| self.lane_count(ty));
                let (start, mut whole): (usize, _) = (fields.take(field as usize).sum(), arg(0).clone());
                if inst.args.len() == 1 {
                    return Ok(whole[start..][..self.lane_count(inst.ty)].into());
                }
                whole[start..][..arg(1).len()].copy_from_slice(arg(1));
                whole
            }
            Op::Call(call) => {
                let mut arguments: Vec<Lanes> = (0..inst.args.len()).map(|index| arg(index).clone()).collect();
                let target = match dfg.calls[call].callee {
                    Callee::Global(global) => self.addresses[global].into(),
                    Callee::Indirect => arguments.pop().map_or(0, |lanes| lanes[0]),
                    _ => 0,
                };
                let callee = self.functions.iter().find(|callee| i128::from(self.addresses[callee.global]) == target);
                self.enter(callee.ok_or("a call leaves the module")?, arguments)?
            }
            Op::Intrinsic(Intrinsic::MemCopy { .. } | Intrinsic::MemMove { .. }) => {
                let bytes = self.memory.read(address(1), address(2), 1)?.to_vec();
                self.memory.write(address(0), &bytes, 1).map(|()| Lanes::new())?
            }
            Op::Intrinsic(Intrinsic::MemSet { .. }) => {
                let length = self.memory.read(address(0), address(2), 1)?.len();
                self.memory.write(address(0), &vec![arg(1)[0] as u8; length], 1).map(|()| Lanes::new())?
            }
            Op::Intrinsic(Intrinsic::StackSave) => smallvec![self.memory.top().into()],
            Op::Intrinsic(Intrinsic::StackRestore) => {
                self.memory.release(address(0));
                Lanes::new()
            }
            Op::Intrinsic(
                Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd | Intrinsic::Assume | Intrinsic::Prefetch,
            )
            | Op::Fence => Lanes::new(),
            _ => lanes::compute(
                dfg,
                inst,
                &(0..inst.args.len()).map(|index| &arg(index)[..]).collect::<SmallVec<[_; 4]>>(),
            )?,
        })
    }

    fn fields(&self, ty: Type) -> impl Iterator<Item = (Type, u64)> + use<'a> {
        let module = self.module;
        (0..module.field_count(ty).min(AGGREGATE_BYTES_LIMIT)).map_while(move |index| module.field(ty, index))
    }

    fn lane_count(&self, ty: Type) -> usize {
        if ty.element().is_some() {
            ty.lanes() as usize
        } else {
            self.fields(ty).map(|(ty, _)| self.lane_count(ty)).sum()
        }
    }

    fn load(&self, address: u64, ty: Type, align: u32) -> Result<Lanes> {
        if ty.element().is_some() {
            return Ok(lanes::unpack(self.memory.read(address, ty.bytes().into(), align)?, ty));
        }
        let fields: Result<Vec<Lanes>> =
            self.fields(ty).map(|(ty, offset)| self.load(address + offset, ty, 1)).collect();
        Ok(fields?.into_iter().flatten().collect())
    }

    fn store(&mut self, address: u64, ty: Type, mut lanes: &[i128], align: u32) -> Result<Lanes> {
        if ty.element().is_some() {
            self.memory.write(address, &lanes::pack(lanes, ty), align)?;
        }
        for (ty, offset) in self.fields(ty) {
            let own;
            (own, lanes) = lanes.split_at(self.lane_count(ty));
            self.store(address + offset, ty, own, 1)?;
        }
        Ok(Lanes::new())
    }
}

/// Any numbering serves that keeps clear of the null pointer.
fn block_address(block: Block) -> u64 {
    block.index() as u64 + 1
}
