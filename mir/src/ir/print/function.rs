//! Prints a function's body.

use super::{Printer, comma_separated, identifier, parameter_attributes, quoted};
use crate::cfg::Block;
use crate::ir::{
    Access, BinaryOp, CallSite, Callee, CastOp, Flags, Function, Intrinsic, Module, Op, Scalar, Type, UnaryOp, Value,
    spelling,
};
use crate::loop_facts::{LoopFacts, LoopRole, Request};
use cranelift_entity::{EntityRef, SecondaryMap};
use rustc_hash::FxHashSet;

/// Starts the name of the pair that LLVM's `cmpxchg` gives, where ours gives one value.
const EXCHANGE_PAIR: &str = "cmpxchg.";

/// A distinct name for each reachable block and value. `%5` of the input is `%v5` or `%b5`; new ones are `%tN`, `%nN`.
pub(super) struct Names {
    blocks: SecondaryMap<Block, String>,
    values: SecondaryMap<Value, String>,
}

impl Names {
    pub(super) fn new(function: &Function) -> Self {
        let mut taken = FxHashSet::default();
        let mut choose = |given: Option<&str>, prefixes: [char; 2], index: usize| {
            let mut name = match given.filter(|name| !name.starts_with(EXCHANGE_PAIR)) {
                Some(name) if name.bytes().all(|byte| byte.is_ascii_digit()) => format!("{}{name}", prefixes[0]),
                Some(name) => name.to_owned(),
                None => format!("{}{index}", prefixes[1]),
            };
            while !taken.insert(name.clone()) {
                name += &format!(".{index}");
            }
            identifier(&name)
        };
        let mut names = Self { blocks: SecondaryMap::new(), values: SecondaryMap::new() };
        let blocks = function.cfg.blocks();
        for &value in function.params.iter().chain(blocks.iter().flat_map(|&block| function.dfg.insts(block))) {
            names.values[value] = choose(function.names.get(&value).map(|name| &**name), ['v', 't'], value.index());
        }
        for &block in blocks {
            names.blocks[block] = choose(function.dfg.blocks[block].name.as_deref(), ['b', 'n'], block.index());
        }
        names
    }

    /// Empty for an unreachable block.
    pub(super) fn block(&self, block: Block) -> &str {
        &self.blocks[block]
    }
}

/// One instruction for a message. It may be ill-formed, so only its operation and types are shown.
pub(in crate::ir) fn instruction_text(module: &Module, function: &Function, value: Value) -> String {
    let inst = &function.dfg[value];
    let word = spelling::instruction_word(inst.op).or(spelling::intrinsic_word(inst.op));
    let debug_word =
        || format!("{:?}", inst.op).chars().take_while(char::is_ascii_alphabetic).collect::<String>().to_lowercase();
    let names = Names::new(function);
    let operands = inst.args.iter().take(8).map(|&arg| match &names.values[arg] {
        name if name.is_empty() => module.type_name(function.dfg.ty(arg)),
        name => format!("{} %{name}", module.type_name(function.dfg.ty(arg))),
    });
    let word = word.map_or_else(debug_word, str::to_owned);
    format!("%{} = {} {word}({})", names.values[value], module.type_name(inst.ty), comma_separated(operands))
}

impl Printer<'_> {
    pub(super) fn function(&mut self, function: &Function) {
        let names = Names::new(function);
        let mut header = self.function_header(function.global, &function.signature, |index| {
            format!("%{}", names.values[function.params[index]])
        });
        let attributes = &function.attributes;
        let words = [
            (attributes.optimize_for_size, " optsize"),
            (attributes.no_return, " noreturn"),
            (attributes.naked, " naked"),
            (attributes.must_progress, " mustprogress"),
            (attributes.keep_frame_pointer, " \"frame-pointer\"=\"all\""),
        ];
        header.extend(words.iter().filter(|word| word.0).map(|word| word.1));
        for (key, text) in [("cpu", &attributes.cpu), ("features", &attributes.features)] {
            header.extend(text.as_ref().map(|text| format!(" \"target-{key}\"=\"{text}\"")));
        }
        self.line(format!("define {header}{} {{", self.placement(function.global, " ")));
        let mut body = Body { printer: self, function, names: &names, loop_nodes: SecondaryMap::new() };
        for &block in function.cfg.blocks() {
            body.printer.line(format!("{}:", names.block(block)));
            for &value in function.dfg.insts(block) {
                body.statement(block, value);
            }
        }
        self.line("}".to_owned());
    }
}

struct Body<'p, 'a> {
    printer: &'p mut Printer<'a>,
    function: &'p Function,
    names: &'p Names,
    loop_nodes: SecondaryMap<Block, Option<usize>>,
}

fn mangled(ty: Type) -> String {
    match ty {
        Type::Vector(lane, lanes) => format!("v{lanes}{}", mangled(Type::Scalar(lane))),
        Type::Scalar(Scalar::Ptr(_)) => "p0".to_owned(),
        _ => format!("{}{}", if ty.is_float() { 'f' } else { 'i' }, ty.bits()),
    }
}

fn scalar_literal(ty: Type, number: i64) -> String {
    let float = |number: f64| {
        if number.fract() == 0.0 && number.abs() < 1e9 {
            format!("{number:.1}")
        } else {
            format!("0x{:016X}", number.to_bits())
        }
    };
    match ty {
        Type::I1 => (number != 0).to_string(),
        Type::F32 if f32::from_bits(number as u32).is_nan() => {
            format!("0x{:016X}", (number as u64 & 1 << 63) | 0x7ff << 52 | (number as u64 & 0x7f_ffff) << 29)
        }
        Type::F32 => float(f32::from_bits(number as u32).into()),
        Type::F64 => float(f64::from_bits(number as u64)),
        Type::Scalar(Scalar::Float(_)) => format!("0xH{:04X}", number as u16),
        Type::Scalar(Scalar::Ptr(_)) if number == 0 => "null".to_owned(),
        Type::Scalar(Scalar::Ptr(bits)) => format!("inttoptr (i{bits} {number} to ptr)"),
        _ => number.to_string(),
    }
}

/// The unsigned number in little-endian bytes.
fn decimal(bytes: &[u8]) -> String {
    let mut digits = vec![0u32];
    for &byte in bytes.iter().rev() {
        let mut carry = u32::from(byte);
        for digit in &mut digits {
            carry += *digit * 256;
            (*digit, carry) = (carry % 10, carry / 10);
        }
        while carry > 0 {
            digits.push(carry % 10);
            carry /= 10;
        }
    }
    digits.iter().rev().map(u32::to_string).collect()
}

fn loop_properties(facts: &LoopFacts) -> Vec<String> {
    let plain = |name: &str| format!("!{{!\"{name}\"}}");
    let counted = |name: &str, count: u32| format!("!{{!\"{name}\", i32 {count}}}");
    let unrolling = |stem: &str, request| match request {
        Request::Unspecified => None,
        Request::Never => Some(plain(&format!("llvm.loop.{stem}.disable"))),
        Request::Always => Some(plain(&format!("llvm.loop.{stem}.enable"))),
        Request::Full => Some(plain(&format!("llvm.loop.{stem}.full"))),
        Request::Count(count) => Some(counted(&format!("llvm.loop.{stem}.count"), count)),
    };
    let properties = [
        facts.must_progress.then(|| plain("llvm.loop.mustprogress")),
        unrolling("unroll", facts.unroll),
        unrolling("unroll_and_jam", facts.jam),
        match facts.vectorize {
            Request::Unspecified => None,
            Request::Never => Some(counted("llvm.loop.vectorize.width", 1)),
            Request::Count(width) => Some(counted("llvm.loop.vectorize.width", width)),
            Request::Always | Request::Full => Some("!{!\"llvm.loop.vectorize.enable\", i1 true}".to_owned()),
        },
        (facts.role == LoopRole::Remainder).then(|| plain("hexweave.loop.remainder")),
        (facts.role == LoopRole::Fallback).then(|| plain("hexweave.loop.fallback")),
        (facts.min_trips != 1).then(|| counted("hexweave.loop.min_trips", facts.min_trips)),
        facts.max_trips.map(|trips| counted("hexweave.loop.max_trips", trips)),
        (facts.source_iterations != 1).then(|| counted("hexweave.loop.source_iterations", facts.source_iterations)),
    ];
    properties.into_iter().flatten().collect()
}

impl Body<'_, '_> {
    fn type_name(&self, ty: Type) -> String {
        self.printer.module.type_name(ty)
    }

    fn value(&self, value: Value) -> String {
        let dfg = &self.function.dfg;
        let ty = dfg.ty(value);
        let lane = |number| format!("{} {}", self.type_name(ty.lane_type()), scalar_literal(ty.lane_type(), number));
        match dfg[value].op {
            Op::Undef => "undef".to_owned(),
            Op::Const(number) if matches!(ty, Type::Scalar(_)) => scalar_literal(ty, number),
            Op::Const(0) => "zeroinitializer".to_owned(),
            Op::Const(number) => format!("splat ({})", lane(number)),
            Op::ConstBytes(id) => match dfg.lanes_of(value) {
                Some(lanes) if ty.is_vector() => format!("<{}>", comma_separated(lanes.into_iter().map(lane))),
                _ if ty.is_vector() => {
                    let lanes = dfg.bytes[id].chunks(ty.lane_type().bytes() as usize);
                    format!(
                        "<{}>",
                        comma_separated(lanes.map(|bytes| format!("i{} {}", ty.lane_bits(), decimal(bytes))))
                    )
                }
                _ => decimal(&dfg.bytes[id]),
            },
            Op::GlobalAddress(global) => self.printer.global_name(global),
            Op::BlockAddress(block) if self.names.block(block).is_empty() => scalar_literal(ty, 1),
            Op::BlockAddress(block) => format!(
                "blockaddress({}, %{})",
                self.printer.global_name(self.function.global),
                self.names.block(block)
            ),
            _ if self.names.values[value].is_empty() => format!("%unlisted.{}", value.index()),
            _ => format!("%{}", self.names.values[value]),
        }
    }

    fn typed(&self, value: Value) -> String {
        format!("{} {}", self.type_name(self.function.dfg.ty(value)), self.value(value))
    }

    fn label(&self, block: Block) -> String {
        format!("label %{}", self.names.block(block))
    }

    /// The flags that LLVM allows on the operation, each after a space.
    fn flags(&self, value: Value) -> String {
        use BinaryOp::{AShr, Add, LShr, Mul, Or, SDiv, Shl, Sub, UDiv};
        let inst = &self.function.dfg[value];
        let allowed = match inst.op {
            Op::Binary(Add | Sub | Mul | Shl) | Op::Cast(CastOp::Trunc) => Flags::NSW | Flags::NUW,
            Op::Binary(SDiv | UDiv | LShr | AShr) => Flags::EXACT,
            Op::Binary(Or) => Flags::DISJOINT,
            Op::Cast(CastOp::ZExt | CastOp::UiToFp) => Flags::NON_NEGATIVE,
            Op::ICmp(_) => Flags::SAME_SIGN,
            Op::PtrAdd(_) => Flags::INBOUNDS | Flags::NUW,
            Op::FCmp(_) => spelling::FAST_MATH,
            Op::Cast(_) | Op::Unary(UnaryOp::Freeze) => Flags::empty(),
            _ if inst.ty.lane_type().is_float() => spelling::FAST_MATH,
            _ => Flags::empty(),
        };
        let flags = inst.flags & allowed;
        let in_llvm_order =
            (flags & Flags::INBOUNDS).iter().chain(flags & Flags::NUW).chain(flags - Flags::INBOUNDS - Flags::NUW);
        in_llvm_order.filter_map(spelling::flag_word).map(|word| format!(" {word}")).collect()
    }

    fn statement(&mut self, block: Block, value: Value) {
        let (inst, name) = (&self.function.dfg[value], &self.names.values[value]);
        let mut text =
            if inst.op.is_terminator() { self.terminator(block, value) } else { self.operation(block, value) };
        if let Op::CompareExchange(_) = inst.op {
            self.printer.line(format!("  %{EXCHANGE_PAIR}{} = {text}", value.index()));
            text = format!("extractvalue {{ {}, i1 }} %{EXCHANGE_PAIR}{}, 0", self.type_name(inst.ty), value.index());
        }
        let Access { tbaa, scope, .. } = inst.op.access().unwrap_or_default();
        if tbaa.0 != 0 {
            text += &format!(", !tbaa !{}", tbaa.0 - 1);
        }
        if scope.domain != 0 {
            let crate::ir::AliasScope { domain, group, apart, not_written_by } = scope;
            text += &format!(", !hexweave.scope !{{i32 {domain}, i32 {group}, i32 {apart}, i32 {not_written_by}}}");
        }
        self.printer.line(if inst.ty == Type::Void { format!("  {text}") } else { format!("  %{name} = {text}") });
    }

    fn terminator(&mut self, block: Block, value: Value) -> String {
        let Function { cfg, dfg, .. } = self.function;
        let succs = cfg.succs(block);
        let operands = comma_separated(dfg[value].args.iter().map(|&arg| self.typed(arg)));
        let labels = comma_separated(succs.iter().map(|&succ| self.label(succ)));
        let mut text = match dfg[value].op {
            Op::Jump => format!("br {labels}"),
            Op::Branch => format!("br {operands}, {labels}"),
            Op::IndirectJump => format!("indirectbr {operands}, [{labels}]"),
            Op::Switch(id) => {
                let (switch, ty) = (&dfg.cases[id], self.type_name(dfg.ty(dfg[value].args[0])));
                let cases: String = switch
                    .cases
                    .iter()
                    .map(|&(number, succ)| format!("    {ty} {number}, {}\n", self.label(succs[succ as usize])))
                    .collect();
                format!("switch {operands}, {} [\n{cases}  ]", self.label(succs[switch.default as usize]))
            }
            Op::Return if operands.is_empty() => "ret void".to_owned(),
            Op::Return => format!("ret {operands}"),
            _ => "unreachable".to_owned(),
        };
        if let (Op::Branch, Some(percent)) = (dfg[value].op, dfg.blocks[block].first_successor_percent) {
            text += &format!(", !prof !{{!\"branch_weights\", i32 {percent}, i32 {}}}", 100u8.saturating_sub(percent));
        }
        if let Some(&header) = succs
            .iter()
            .filter(|&&succ| cfg.dominators().dominates(succ, block))
            .max_by_key(|&&succ| cfg.dominators().position(succ))
        {
            let (properties, nodes) = (loop_properties(&dfg.blocks[header].facts), &mut self.printer.nodes);
            if !properties.is_empty() {
                let number = *self.loop_nodes[header].get_or_insert_with(|| {
                    nodes.push(format!("distinct !{{!{}, {}}}", nodes.len(), properties.join(", ")));
                    nodes.len() - 1
                });
                text += &format!(", !llvm.loop !{number}");
            }
        }
        text
    }

    /// LLVM wants a phi entry for each time that a switch names the block.
    fn edge_count(&self, from: Block, to: Block) -> usize {
        let Function { cfg, dfg, .. } = self.function;
        match dfg.insts(from).last().map(|&last| dfg[last].op) {
            _ if self.names.block(from).is_empty() => 0,
            Some(Op::Switch(id)) => {
                let targets = dfg.cases[id].cases.iter().map(|case| case.1).chain([dfg.cases[id].default]);
                targets.filter(|&succ| cfg.succs(from)[succ as usize] == to).count()
            }
            _ => 1,
        }
    }

    fn operation(&mut self, block: Block, value: Value) -> String {
        let dfg = &self.function.dfg;
        let (inst, flags) = (&dfg[value], self.flags(value));
        let (ty, typed) = (self.type_name(inst.ty), inst.args.iter().map(|&arg| self.typed(arg)).collect::<Vec<_>>());
        let operands = typed.join(", ");
        let pair = || format!("{}, {}", typed[0], self.value(inst.args[1]));
        let volatile = |access: Access| if access.volatile { " volatile" } else { "" };
        let plain_access = |word: &str, access: Access, operands: String| {
            let (atomic, order) = if access.atomic { (" atomic", " seq_cst") } else { ("", "") };
            format!("{word}{atomic}{} {operands}{order}, align {}", volatile(access), access.align())
        };
        match (inst.op, spelling::instruction_word(inst.op)) {
            (Op::Binary(_), Some(word)) => format!("{word}{flags} {}", pair()),
            (Op::Cast(_), Some(word)) => format!("{word}{flags} {operands} to {ty}"),
            (_, Some(word)) => format!("{word}{flags} {operands}"),
            (Op::ICmp(predicate), _) => {
                format!("icmp{flags} {} {}", spelling::int_predicate_word(predicate).unwrap_or_default(), pair())
            }
            (Op::FCmp(predicate), _) => {
                format!("fcmp{flags} {} {}", spelling::FLOAT_PREDICATES[usize::from(predicate.bits())], pair())
            }
            (Op::Phi, _) => {
                let entries = inst.args.iter().zip(self.function.cfg.preds(block)).flat_map(|(&arg, &pred)| {
                    std::iter::repeat_n(
                        format!("[ {}, %{} ]", self.value(arg), self.names.block(pred)),
                        self.edge_count(pred, block),
                    )
                });
                format!("phi {ty} {}", comma_separated(entries))
            }
            (Op::PtrAdd(scale @ (1 | 2 | 4 | 8)), _) => format!("getelementptr{flags} i{}, {operands}", scale * 8),
            (Op::PtrAdd(scale), _) => format!("getelementptr{flags} [{scale} x i8], {operands}"),
            (Op::Shuffle(mask), _) => {
                let lanes = dfg.masks[mask]
                    .iter()
                    .map(|&lane| if lane < 0 { "i32 poison".to_owned() } else { format!("i32 {lane}") });
                format!("shufflevector {operands}, <{} x i32> <{}>", inst.ty.lanes(), comma_separated(lanes))
            }
            (Op::ExtractField(index), _) => format!("extractvalue {operands}, {index}"),
            (Op::InsertField(index), _) => format!("insertvalue {operands}, {index}"),
            (Op::Alloca { align_log2 }, _) => format!("alloca i8, {operands}, align {}", 1u64 << align_log2),
            (Op::Load(access), _) => plain_access("load", access, format!("{ty}, {operands}")),
            (Op::Store(access), _) => plain_access("store", access, format!("{}, {}", typed[1], typed[0])),
            (Op::AtomicRmw(op, access), _) => {
                format!(
                    "atomicrmw{} {} {operands} seq_cst, align {}",
                    volatile(access),
                    spelling::atomic_op_word(op).unwrap_or_default(),
                    access.align()
                )
            }
            (Op::CompareExchange(access), _) => {
                format!("cmpxchg{} {operands} seq_cst seq_cst, align {}", volatile(access), access.align())
            }
            (Op::Fence, _) => "fence seq_cst".to_owned(),
            (Op::Call(id), _) => self.call(&dfg.calls[id], &inst.args),
            _ => {
                let (name, operands) = self.intrinsic(value, typed);
                format!("call{flags} {ty} @{name}({})", operands.join(", "))
            }
        }
    }

    fn own_name(&mut self, name: &str) -> String {
        let name = identifier(&format!("hexweave.{name}"));
        self.printer.own_operations.insert(name.clone());
        name
    }

    /// The name and arguments of the call that stands for an operation.
    fn intrinsic(&mut self, value: Value, mut operands: Vec<String>) -> (String, Vec<String>) {
        let dfg = &self.function.dfg;
        let inst = &dfg[value];
        let mut align = |index: usize, log2: u8| {
            operands[index] = format!("ptr align {} {}", 1u64 << log2, self.value(inst.args[index]))
        };
        let own = match inst.op {
            Op::Intrinsic(
                intrinsic @ (Intrinsic::MemCopy { to_align_log2, volatile, .. }
                | Intrinsic::MemMove { to_align_log2, volatile, .. }
                | Intrinsic::MemSet { to_align_log2, volatile }),
            ) => {
                align(0, to_align_log2);
                if let Intrinsic::MemCopy { from_align_log2, .. } | Intrinsic::MemMove { from_align_log2, .. } =
                    intrinsic
                {
                    align(1, from_align_log2);
                }
                let stem = match intrinsic {
                    Intrinsic::MemCopy { .. } => "memcpy.p0",
                    Intrinsic::MemMove { .. } => "memmove.p0",
                    _ => "memset",
                };
                operands.push(format!("i1 {volatile}"));
                return (format!("llvm.{stem}.p0.{}", mangled(dfg.ty(inst.args[2]))), operands);
            }
            Op::LoadIf(access) | Op::StoreIf(access) => {
                align(0, access.align_log2);
                if inst.op.is_load() { "load.if" } else { "store.if" }.to_owned()
            }
            Op::Splat => "splat".to_owned(),

            Op::Machine(opcode) => match self.printer.target {
                Some(target) => format!("machine.{}", target.instr(opcode).name),
                None => format!("machine.{}", opcode.0),
            },
            op => {
                let Some(word) = spelling::intrinsic_word(op) else {
                    return (identifier(&format!("{op:?}")), operands);
                };
                match op {
                    Op::Unary(UnaryOp::Abs) => operands.push(format!("i1 {}", inst.flags.contains(Flags::NSW))),
                    Op::Unary(UnaryOp::LeadingZeros | UnaryOp::TrailingZeros) => operands.push("i1 false".to_owned()),
                    Op::Reduce(BinaryOp::FAdd) => operands.insert(0, format!("{} -0.0", self.type_name(inst.ty))),
                    Op::Reduce(BinaryOp::FMul) => operands.insert(0, format!("{} 1.0", self.type_name(inst.ty))),
                    Op::Intrinsic(Intrinsic::Prefetch) => operands.push("i32 0, i32 3, i32 1".to_owned()),
                    _ => {}
                }
                let suffix = match op {
                    Op::Intrinsic(
                        Intrinsic::Assume
                        | Intrinsic::Trap
                        | Intrinsic::DebugTrap
                        | Intrinsic::ReadCycleCounter
                        | Intrinsic::ReturnAddress,
                    ) => String::new(),
                    _ if inst.ty.is_ptr() => ".p0".to_owned(),
                    _ => format!(".{}", mangled(dfg.ty(inst.args[0]))),
                };
                return (format!("llvm.{word}{suffix}"), operands);
            }
        };
        (self.own_name(&own), operands)
    }

    fn call(&mut self, site: &CallSite, args: &[Value]) -> String {
        let signature = &site.signature;
        let callee = match &site.callee {
            Callee::Global(global) => self.printer.global_name(*global),
            Callee::Runtime(name) => format!("@{}", self.own_name(&format!("runtime.{name}"))),
            Callee::Indirect => self.value(args[args.len() - 1]),
            Callee::Asm(asm) => {
                let effects = if asm.has_side_effects { "sideeffect " } else { "" };
                format!("asm {effects}{}, {}", quoted(asm.text.as_bytes()), quoted(asm.constraints.as_bytes()))
            }
        };
        let mut ty = self.type_name(signature.result.ty);
        if let Some(named) = signature.variadic_after {
            let types = signature.params.iter().take(named).map(|param| self.type_name(param.ty));
            ty += &format!(" ({})", comma_separated(types.chain(["...".to_owned()])));
        }
        let operands = signature.params.iter().zip(args).map(|(param, &arg)| {
            format!("{} {}{}", self.type_name(param.ty), parameter_attributes(param), self.value(arg))
        });
        let marker = [(site.must_tail, "musttail "), (site.tail, "tail ")]
            .iter()
            .find(|marker| marker.0)
            .map_or("", |marker| marker.1);
        let memory = [[" memory(none)", " memory(write)"], [" memory(read)", ""]][usize::from(site.reads_memory)]
            [usize::from(site.writes_memory)];
        let words =
            [(site.will_return, " willreturn"), (site.no_return, " noreturn"), (site.returns_twice, " returns_twice")];
        let words: String = words.iter().filter(|word| word.0).map(|word| word.1).collect();
        format!(
            "{marker}call {}{ty} {callee}({}){memory}{words}",
            parameter_attributes(&signature.result),
            comma_separated(operands)
        )
    }
}
