//! Puts narrow integers and pointers into words. The bits above a narrow value are arbitrary unless its range says
//! otherwise, and an extension is made, once and next to the definition, only where a use needs one that is not
//! there. Loads and phis take the extension that most of their uses want.

use super::ranges::{Range, Ranges};
use crate::isa::op;
use cranelift_entity::SecondaryMap;
use hexweave_mir::cfg::{Block, Cfg};
use hexweave_mir::ir::BinaryOp::{AShr, Add, And, LShr, Mul, Or, Shl, Sub, Xor};
use hexweave_mir::ir::{
    CastOp, Dfg, Extension, Flags, Function, Inst, IntPredicate, Op, Signature, Type, UnaryOp, Value, zero_extend,
};
use rustc_hash::FxHashMap;

struct Widener<'a> {
    dfg: &'a mut Dfg,
    cfg: &'a Cfg,
    ranges: Ranges,
    /// The uses that want a sign extension, less those that want zeros.
    votes: SecondaryMap<Value, i32>,
    /// `NSW` if a narrow value's register is sign-extended unless the value is poison, `NUW` likewise for zeros.
    promises: SecondaryMap<Value, Flags>,
    derived: FxHashMap<(Op, Value, Option<Value>), Value>,
    /// New instructions, each under the one that it follows; those of phis and parameters under their block.
    after: FxHashMap<Value, Vec<Value>>,
    after_phis: FxHashMap<Block, Vec<Value>>,
    /// The phis whose arguments must arrive extended.
    extended_phis: Vec<(Value, bool)>,
}

fn is_narrow(ty: Type) -> bool {
    ty.is_int() && (2..32).contains(&ty.bits())
}

fn promise(signed: bool) -> Flags {
    if signed { Flags::NSW } else { Flags::NUW }
}

fn signedness(extension: Extension) -> Option<bool> {
    (extension != Extension::None).then_some(extension == Extension::Sign)
}

pub(super) fn run(function: &mut Function) -> Ranges {
    let Function { dfg, cfg, signature, params, .. } = function;
    let mut widener = Widener {
        dfg,
        cfg,
        ranges: Ranges::default(),
        votes: SecondaryMap::new(),
        promises: SecondaryMap::new(),
        derived: FxHashMap::default(),
        after: FxHashMap::default(),
        after_phis: FxHashMap::default(),
        extended_phis: Vec::new(),
    };
    widener.count_votes(signature);
    for (&value, param) in params.iter().zip(&signature.params) {
        widener.trust(value, param.extension);
    }
    for &block in cfg.blocks() {
        let insts = std::mem::take(&mut widener.dfg.blocks[block].insts);
        let mut kept = Vec::with_capacity(insts.len());
        for value in insts {
            widener.visit(value, signature, &mut kept);
            kept.push(value);
        }
        widener.dfg.blocks[block].insts = kept;
    }
    for (phi, signed) in std::mem::take(&mut widener.extended_phis) {
        for index in 0..widener.dfg[phi].args.len() {
            widener.extend_arg(phi, index, signed);
        }
    }
    widener.list_new_instructions();
    widener.dfg.apply_replacements();
    widener.ranges
}

impl Widener<'_> {
    fn count_votes(&mut self, signature: &Signature) {
        let dfg = &*self.dfg;
        let of = |extension| signedness(extension).map_or(0, |signed| if signed { 1 } else { -1 });
        for &value in self.cfg.blocks().iter().rev().flat_map(|&block| dfg.insts(block).iter().rev()) {
            let inst = &dfg[value];
            for (index, &arg) in inst.args.iter().enumerate().filter(|&(_, &arg)| is_narrow(dfg.ty(arg))) {
                self.votes[arg] += match inst.op {
                    Op::Cast(CastOp::SExt) => 1,
                    Op::Cast(CastOp::ZExt) if !inst.flags.contains(Flags::NON_NEGATIVE) => -1,
                    Op::ICmp(predicate) => i32::from(predicate.is_signed()),
                    Op::Phi | Op::Select | Op::Binary(Add | Sub | And | Or | Xor) => self.votes[value].signum(),
                    Op::Call(call) => {
                        dfg.calls[call].signature.params.get(index).map_or(0, |param| of(param.extension))
                    }
                    Op::Return => of(signature.result.extension),
                    _ => 0,
                };
            }
        }
    }

    fn range(&self, value: Value) -> Range {
        self.ranges.get(self.dfg, self.dfg.resolve(value))
    }

    /// Records that a parameter or a call's result arrives extended.
    fn trust(&mut self, value: Value, extension: Extension) {
        if let Some(signed) = signedness(extension).filter(|_| is_narrow(self.dfg.ty(value))) {
            self.ranges.set(value, Range::of_width(self.dfg.ty(value).bits(), signed));
        }
    }

    fn is_extended(&self, value: Value, signed: bool) -> bool {
        self.promises[value].contains(promise(signed)) || self.range(value).fits(self.dfg.ty(value).bits(), signed)
    }

    fn is_free(&self, value: Value, signed: bool) -> bool {
        self.dfg[value].op.is_constant() || self.is_extended(value, signed)
    }

    /// An operation on `source` and perhaps a constant, made once, right after `anchor`.
    fn derive(&mut self, anchor: Value, op: Op, source: Value, constant: Option<i64>) -> Value {
        let constant = constant.map(|number| self.dfg.int(Type::I32, number));
        if let Some(&known) = self.derived.get(&(op, anchor, constant)) {
            return known;
        }
        let block = self.dfg.block_of(anchor).unwrap_or(self.cfg.entry());
        let mut inst = Inst { loc: self.dfg[anchor].loc, ..Inst::new(op, Type::I32, &[source]) };
        inst.args.extend(constant);
        let value = self.dfg.create(block, inst);
        self.ranges.infer(self.dfg, value);
        self.derived.insert((op, anchor, constant), value);
        if self.dfg.block_of(anchor).is_none() || self.dfg[anchor].op == Op::Phi {
            self.after_phis.entry(block).or_default().push(value);
        } else {
            self.after.entry(anchor).or_default().push(value);
        }
        value
    }

    /// The word that is a narrow value's extension.
    fn extend(&mut self, narrow: Value, signed: bool) -> Value {
        let (bits, word) = (self.dfg.ty(narrow).bits(), self.dfg.resolve(narrow));
        let inst = &self.dfg[word];
        match inst.op {
            Op::Undef => self.dfg.int(Type::I32, 0),
            Op::Const(number) => {
                let extended =
                    if signed { hexweave_mir::ir::sign_extend(number, bits) } else { zero_extend(number, bits) as i64 };
                self.dfg.int(Type::I32, extended)
            }
            _ if self.is_extended(narrow, signed) => word,
            Op::Binary(LShr | AShr) if self.dfg.as_const(inst.args[1]) == Some(i64::from(32 - bits)) => self.derive(
                word,
                Op::Binary(if signed { AShr } else { LShr }),
                inst.args[0],
                Some(i64::from(32 - bits)),
            ),
            _ if !signed => self.derive(word, Op::Binary(And), word, Some((1 << bits) - 1)),
            _ if bits == 8 => self.derive(word, Op::Machine(op::A2_sxtb), word, None),
            _ => self.derive(word, Op::Machine(op::A2_sxth), word, None),
        }
    }

    fn extend_arg(&mut self, user: Value, index: usize, signed: bool) {
        let arg = self.dfg[user].args[index];
        if is_narrow(self.dfg.ty(arg)) {
            self.dfg[user].args[index] = self.extend(arg, signed);
        }
    }

    /// Whether a phi's argument is likely to arrive extended at no cost to a loop. A wrong guess costs an extension.
    fn arrives_extended(&self, phi: Value, arg: Value, signed: bool) -> bool {
        let inst = &self.dfg[arg];
        let depth = |value| self.dfg.block_of(value).map_or(0, |block| self.cfg.loops().block_depth(block));
        self.is_free(arg, signed)
            || depth(arg) < depth(phi)
            || matches!(inst.op, Op::Phi | Op::Select)
            || inst.op.is_load()
            || inst.op == Op::Cast(CastOp::Trunc) && inst.flags.contains(promise(signed))
    }

    /// Rewrites one instruction. What must directly precede it goes into `before`.
    fn visit(&mut self, value: Value, signature: &Signature, before: &mut Vec<Value>) {
        let Inst { op, ty, flags, .. } = self.dfg[value];
        let first = self.dfg[value].args.first().copied().unwrap_or(value);
        let from = self.dfg.ty(first);
        match op {
            Op::Load(_) | Op::LoadIf(_) if is_narrow(ty) => {
                self.dfg.resolve_args(value);
                return self.ranges.set(value, Range::of_width(ty.bits(), self.votes[value] > 0));
            }
            Op::Store(_) | Op::StoreIf(_) => self.dfg[value].ty = self.dfg.accessed_type(value),
            Op::Phi if is_narrow(ty) && self.votes[value] != 0 => {
                let (signed, args) = (self.votes[value] > 0, self.dfg[value].args.clone());
                if args.iter().all(|&arg| self.arrives_extended(value, arg, signed)) {
                    for arg in args {
                        self.votes[arg] += self.votes[value].signum();
                    }
                    self.extended_phis.push((value, signed));
                    self.ranges.set(value, Range::of_width(ty.bits(), signed));
                }
                return;
            }
            // Its arguments keep their names, and with them their widths and promises.
            Op::Phi => return self.ranges.infer(self.dfg, value),
            Op::Cast(CastOp::PtrToInt | CastOp::IntToPtr) => return self.dfg.replace(value, first),
            Op::Cast(CastOp::Bitcast) if !ty.is_vector() && !from.is_vector() => return self.dfg.replace(value, first),
            Op::Unary(UnaryOp::Freeze) if self.dfg[first].op == Op::Undef => {
                let zero = self.dfg.int(ty, 0);
                return self.dfg.replace(value, zero);
            }
            Op::Unary(UnaryOp::Freeze) => return self.dfg.replace(value, first),
            Op::Cast(CastOp::Trunc) if is_narrow(ty) => {
                // A promise about the truncation holds for the register if the source was extended likewise.
                for signed in [true, false] {
                    if flags.contains(promise(signed)) && (!is_narrow(from) || self.is_extended(first, signed)) {
                        self.promises[value] |= promise(signed);
                    }
                }
                if from.bits() <= 32 {
                    return self.dfg.replace(value, first);
                }
            }
            Op::Cast(kind @ (CastOp::SExt | CastOp::ZExt)) if is_narrow(from) => {
                let signed =
                    kind == CastOp::SExt || flags.contains(Flags::NON_NEGATIVE) && self.is_extended(first, true);
                let word = self.extend(first, signed);
                if ty.bits() <= 32 {
                    self.promises[value] = if kind == CastOp::SExt { Flags::NSW } else { Flags::NSW | Flags::NUW };
                    return self.dfg.replace(value, word);
                }
                self.dfg[value].args[0] = word;
            }
            Op::ICmp(predicate) if is_narrow(from) => self.extend_compared(value, predicate),
            Op::Binary(kind) if is_narrow(ty) => {
                let second = self.dfg[value].args[1];
                for signed in [true, false] {
                    let keeps = matches!(kind, And | Or | Xor) || flags.contains(promise(signed));
                    if keeps && self.is_extended(first, signed) && (kind == Shl || self.is_extended(second, signed)) {
                        self.promises[value] |= promise(signed);
                    }
                }
                let is_logic = matches!(kind, And | Or | Xor) && self.dfg.as_const(second).is_some();
                if is_logic && self.votes[value] < 0 && self.promises[value].is_empty() {
                    self.extend_arg(value, 1, false);
                }
                self.dfg[value].flags = Flags::empty();
            }
            Op::Select if is_narrow(ty) => {
                let signed = self.votes[value] > 0;
                if self.dfg[value].args[1..].iter().all(|&arm| self.is_free(arm, signed)) {
                    self.extend_arg(value, 1, signed);
                    self.extend_arg(value, 2, signed);
                    self.promises[value] = promise(signed);
                }
            }
            Op::PtrAdd(scale) => self.scale_index(value, scale, before),
            Op::Call(call) => {
                for index in 0..self.dfg.calls[call].signature.params.len() {
                    if let Some(signed) = signedness(self.dfg.calls[call].signature.params[index].extension) {
                        self.extend_arg(value, index, signed);
                    }
                }
                self.dfg.resolve_args(value);
                return self.trust(value, self.dfg.calls[call].signature.result.extension);
            }
            Op::Return if first != value => {
                if let Some(signed) = signedness(signature.result.extension) {
                    self.extend_arg(value, 0, signed);
                }
            }
            _ => {}
        }
        self.dfg.resolve_args(value);
        self.simplify(value);
    }

    /// Equality and unsigned order hold under either extension.
    fn extend_compared(&mut self, compare: Value, predicate: IntPredicate) {
        let (x, number) = (self.dfg[compare].args[0], self.dfg.as_const(self.dfg[compare].args[1]));
        let sign_test = match (predicate, number) {
            (IntPredicate::Slt, Some(0)) => Some(IntPredicate::Ne),
            (IntPredicate::Sgt, Some(-1)) => Some(IntPredicate::Eq),
            _ => None,
        };
        if let Some(predicate) = sign_test.filter(|_| !self.is_free(x, true)) {
            let (word, sign) = (self.dfg.resolve(x), 1 << (self.dfg.ty(x).bits() - 1));
            let args = [self.derive(word, Op::Binary(And), word, Some(sign)), self.dfg.int(Type::I32, 0)];
            (self.dfg[compare].op, self.dfg[compare].args) = (Op::ICmp(predicate), args[..].into());
            return;
        }
        let cost = |signed| self.dfg[compare].args.iter().filter(|&&arg| !self.is_free(arg, signed)).count();
        let signed = predicate.is_signed() || cost(true) < cost(false);
        self.extend_arg(compare, 0, signed);
        self.extend_arg(compare, 1, signed);
    }

    /// Turns a pointer step into an addition.
    fn scale_index(&mut self, step: Value, scale: u32, before: &mut Vec<Value>) {
        let (index, block) = (self.dfg.resolve(self.dfg[step].args[1]), self.dfg.block_of(step).expect("it is listed"));
        let (op, factor) = match scale.is_power_of_two() {
            true => (Op::Binary(Shl), i64::from(scale.trailing_zeros())),
            false => (Op::Binary(Mul), i64::from(scale)),
        };
        let loops = self.cfg.loops();
        let scaled = match self.dfg.as_const(index) {
            Some(number) => self.dfg.int(Type::I32, number.wrapping_mul(scale.into())),
            None if scale == 1 => index,
            None if self.dfg.block_of(index).map_or(0, |home| loops.block_depth(home)) < loops.block_depth(block) => {
                self.derive(index, op, index, Some(factor))
            }
            None => {
                let args = [index, self.dfg.int(Type::I32, factor)];
                let scaled =
                    self.dfg.create(block, Inst { loc: self.dfg[step].loc, ..Inst::new(op, Type::I32, &args) });
                before.push(scaled);
                scaled
            }
        };
        let inst = &mut self.dfg[step];
        (inst.op, inst.flags, inst.args[1]) = (Op::Binary(Add), Flags::empty(), scaled);
    }

    /// Drops a mask or a pair of shifts that changes nothing, and otherwise infers the range.
    fn simplify(&mut self, value: Value) {
        let inst = &self.dfg[value];
        if let (Op::Binary(kind), true) = (inst.op, inst.ty.is_int() && inst.ty != Type::I1 || inst.ty.is_ptr()) {
            if kind.is_commutative() && self.dfg.as_const(inst.args[0]).is_some() {
                self.dfg[value].args.swap(0, 1);
            }
            let (source, is_word) = (self.dfg[value].args[0], self.dfg.ty(value).bits() <= 32);
            let inner = &self.dfg[source];
            match (kind, self.dfg.as_const(self.dfg[value].args[1])) {
                (Add | Or | Xor | Shl | LShr | AShr, Some(0)) => return self.dfg.replace(value, source),
                (And, Some(mask @ 1..))
                    if mask & mask.wrapping_add(1) == 0 && self.range(source).fits(mask.count_ones(), false) =>
                {
                    return self.dfg.replace(value, source);
                }
                (AShr, Some(amount @ (16 | 24)))
                    if is_word && inner.op == Op::Binary(Shl) && self.dfg.as_const(inner.args[1]) == Some(amount) =>
                {
                    let narrow = inner.args[0];
                    if self.range(narrow).fits(32 - amount as u32, true) {
                        return self.dfg.replace(value, narrow);
                    }
                    self.dfg[value].op = Op::Machine(if amount == 16 { op::A2_sxth } else { op::A2_sxtb });
                    self.dfg[value].args = [narrow].into_iter().collect();
                }
                _ => {}
            }
        }
        self.ranges.infer(self.dfg, value);
    }

    fn list_new_instructions(&mut self) {
        if self.derived.is_empty() {
            return;
        }
        let mut work = Vec::new();
        for &block in self.cfg.blocks() {
            let phis = self.dfg.phis(block).len();
            let old = std::mem::take(&mut self.dfg.blocks[block].insts);
            let mut insts = old[..phis].to_vec();
            for value in self.after_phis.remove(&block).into_iter().flatten().chain(old[phis..].iter().copied()) {
                work.push(value);
                while let Some(value) = work.pop() {
                    insts.push(value);
                    work.extend(self.after.remove(&value).into_iter().flatten());
                }
            }
            self.dfg.blocks[block].insts = insts;
        }
    }
}
