//! Every instruction but calls. The verifier checks the operands' types afterwards.

use super::body::{Body, Incoming, convert};
use super::constants::Constant;
use super::lexer::Kind;
use super::{EXCEPTIONS, Result};
use crate::cfg::Block;
use crate::ir::{Access, Args, BinaryOp, Flags, IntPredicate, Op, SwitchCases, Type, Value, sign_extend, spelling};
use rustc_hash::FxHashMap;

/// The distinct successors of a terminator that may name one many times.
#[derive(Default)]
struct Successors {
    blocks: Vec<Block>,
    positions: FxHashMap<Block, u32>,
}

impl Successors {
    fn add(&mut self, block: Block) -> u32 {
        *self.positions.entry(block).or_insert_with(|| {
            self.blocks.push(block);
            self.blocks.len() as u32 - 1
        })
    }
}

impl Body<'_, '_> {
    /// Reads from the opcode to the attachments, and gives the result.
    pub fn instruction(&mut self) -> Result<Option<Value>> {
        let start = self.reader.lexer;
        let word = self.reader.lexer.take(Kind::Word, "an instruction")?;
        let flags = self.reader.flags()?;
        Ok(Some(match word {
            "load" => self.load()?,
            "store" => self.store()?,
            "getelementptr" => self.address(flags)?,
            "phi" => self.phi()?,
            "br" => self.branch()?,
            "icmp" | "fcmp" => {
                let op = self.reader.predicate(word)?;
                let (ty, args) = self.pair()?;
                self.out().emit_with(op, ty.with_int_bits(1), &args, flags)
            }
            "call" => return self.call("", flags),
            "tail" | "musttail" | "notail" => {
                self.reader.lexer.expect_word("call")?;
                let flags = self.reader.flags()?;
                return self.call(word, flags);
            }
            "ret" if self.reader.lexer.word() == "void" && !self.reader.lexer.peek().is(b'(') => {
                self.reader.lexer.advance();
                self.terminate(Op::Return, &[], &[])?
            }
            "ret" => {
                let value = self.typed_value()?;
                self.terminate(Op::Return, &[value], &[])?
            }
            "unreachable" => self.terminate(Op::Unreachable, &[], &[])?,
            "switch" => self.switch()?,
            "indirectbr" => self.indirect_jump()?,
            "alloca" => self.alloca()?,
            "shufflevector" => self.shuffle()?,
            "extractvalue" | "insertvalue" => self.field_access(word == "insertvalue")?,
            "atomicrmw" | "cmpxchg" => self.atomic(word == "cmpxchg")?,
            "fence" => {
                self.access_suffix(Access::default(), Type::I8)?;
                self.out().emit(Op::Fence, Type::Void, &[])
            }
            "invoke" | "landingpad" | "resume" | "catchswitch" | "catchpad" | "catchret" | "cleanuppad"
            | "cleanupret" => return start.error(EXCEPTIONS),
            "callbr" => return start.error("`asm goto` is not supported"),
            "va_arg" | "addrspacecast" => return start.error(format!("the `{word}` instruction is not supported")),
            _ => match spelling::instruction(if word == "ptrtoaddr" { "ptrtoint" } else { word }) {
                Some(op) => self.operation(op, flags)?,
                None => return start.error(format!("`{word}` is no instruction")),
            },
        }))
    }

    fn comma(&mut self) -> Result<()> {
        self.reader.lexer.expect(b',')
    }

    /// Takes a comma that leads to another operand, and not to an attachment or alignment.
    fn more_operands(&mut self) -> bool {
        let lexer = &mut self.reader.lexer;
        if !lexer.is(b',') {
            return false;
        }
        let next = lexer.peek();
        let more = next.kind != Kind::Meta && !matches!(next.word(), "align" | "addrspace");
        if more {
            *lexer = next;
        }
        more
    }

    fn pair(&mut self) -> Result<(Type, [Value; 2])> {
        let ty = self.reader.value_type()?;
        let first = self.value(ty)?;
        self.comma()?;
        Ok((ty, [first, self.value(ty)?]))
    }

    fn typed_values<const N: usize>(&mut self) -> Result<[Value; N]> {
        let mut values = [self.typed_value()?; N];
        for value in &mut values[1..] {
            self.comma()?;
            *value = self.typed_value()?;
        }
        Ok(values)
    }

    fn ty(&self, value: Value) -> Type {
        self.function.dfg.ty(value)
    }

    fn operation(&mut self, op: Op, flags: Flags) -> Result<Value> {
        let (ty, args) = match op {
            Op::Binary(_) => self.pair().map(|(ty, args)| (ty, Args::from_slice(&args)))?,
            Op::Cast(cast) => {
                let value = self.typed_value()?;
                self.reader.lexer.expect_word("to")?;
                let ty = self.reader.value_type()?;
                if flags.is_empty() {
                    return Ok(convert(&mut self.out(), cast, value, ty));
                }
                (ty, Args::from_slice(&[value]))
            }
            Op::Select => self.typed_values::<3>().map(|args| (self.ty(args[1]), Args::from_slice(&args)))?,
            Op::ExtractLane => {
                let [vector, index] = self.typed_values()?;
                (self.ty(vector).lane_type(), Args::from_slice(&[vector, self.index(index, 32, false)?]))
            }
            Op::InsertLane => {
                let [vector, element, index] = self.typed_values()?;
                (self.ty(vector), Args::from_slice(&[vector, element, self.index(index, 32, false)?]))
            }
            _ => self.typed_value().map(|value| (self.ty(value), Args::from_slice(&[value])))?,
        };
        Ok(self.out().emit_with(op, ty, &args, flags))
    }

    /// Brings an integer to the width that its use needs.
    pub fn index(&mut self, value: Value, bits: u32, signed: bool) -> Result<Value> {
        let ty = self.ty(value);
        if !ty.lane_type().is_int() {
            return self.refuse("an index or size must be an integer");
        }
        Ok(match self.function.dfg.as_const(value) {
            Some(number) if signed || number >= 0 => self.function.dfg.int(ty.with_int_bits(bits), number),
            _ => self.out().resize(value, bits, signed),
        })
    }

    fn access_prefix(&mut self) -> Access {
        let lexer = &mut self.reader.lexer;
        Access { atomic: lexer.eat_word("atomic"), volatile: lexer.eat_word("volatile"), ..Access::default() }
    }

    /// Skips the orderings, and reads the alignment.
    fn access_suffix(&mut self, access: Access, ty: Type) -> Result<Access> {
        let lexer = &mut self.reader.lexer;
        while matches!(
            lexer.word(),
            "syncscope" | "unordered" | "monotonic" | "acquire" | "release" | "acq_rel" | "seq_cst"
        ) {
            lexer.skip_with_arguments()?;
        }
        let next = lexer.peek();
        let align = if lexer.is(b',') && next.word() == "align" {
            *lexer = next.peek();
            lexer.alignment()?
        } else {
            self.reader.module.layout_of(ty).align
        };
        Ok(Access { align_log2: align.trailing_zeros() as u8, ..access })
    }

    fn load(&mut self) -> Result<Value> {
        let (access, ty) = (self.access_prefix(), self.reader.value_type()?);
        self.comma()?;
        let address = self.typed_value()?;
        let access = self.access_suffix(access, ty)?;
        Ok(self.out().emit(Op::Load(access), ty, &[address]))
    }

    fn store(&mut self) -> Result<Value> {
        let (access, [value, address]) = (self.access_prefix(), self.typed_values()?);
        let access = self.access_suffix(access, self.ty(value))?;
        Ok(self.out().emit(Op::Store(access), Type::Void, &[address, value]))
    }

    fn atomic(&mut self, compares: bool) -> Result<Value> {
        self.reader.lexer.eat_word("weak");
        let access = Access { atomic: true, ..self.access_prefix() };
        if compares {
            let args @ [_, expected, _] = self.typed_values()?;
            let ty = self.ty(expected);
            let access = self.access_suffix(access, ty)?;
            let old = self.out().emit(Op::CompareExchange(access), ty, &args);
            let exchanged = self.out().compare(IntPredicate::Eq, old, expected);
            return self.tuple(&[old, exchanged]);
        }
        let Some(op) = self.reader.lexer.eat_known(spelling::atomic_op) else {
            return self.reader.lexer.error("this atomic operation is not supported");
        };
        let args @ [_, value] = self.typed_values()?;
        let ty = self.ty(value);
        let access = self.access_suffix(access, ty)?;
        Ok(self.out().emit(Op::AtomicRmw(op, access), ty, &args))
    }

    fn alloca(&mut self) -> Result<Value> {
        let ((ty, layout), pointer) = (self.reader.sized_type()?, self.reader.module.pointer_type());
        let mut bytes = self.function.dfg.int(Type::int(pointer.bits()), layout.size as i64);
        if self.more_operands() {
            let count = self.typed_value()?;
            let count = self.index(count, pointer.bits(), false)?;
            bytes = match self.function.dfg.as_const(count) {
                Some(count) => {
                    match (count as u64).checked_mul(layout.size).filter(|bytes| bytes >> (pointer.bits() - 1) == 0) {
                        Some(total) => self.function.dfg.int(self.ty(bytes), total as i64),
                        None => return self.refuse("this stack slot does not fit the address space"),
                    }
                }
                None if layout.size == 1 => count,
                None => self.out().binary(BinaryOp::Mul, count, bytes),
            };
        } else if layout.size >> (pointer.bits() - 1) != 0 {
            return self.refuse("this stack slot does not fit the address space");
        }
        let align_log2 = self.access_suffix(Access::default(), ty)?.align_log2;
        Ok(self.out().emit(Op::Alloca { align_log2 }, pointer, &[bytes]))
    }

    /// A `getelementptr`: one step for each variable index, and one for each run of constant ones.
    fn address(&mut self, flags: Flags) -> Result<Value> {
        let mut ty = self.reader.value_type()?;
        self.comma()?;
        let mut address = self.typed_value()?;
        if !self.ty(address).lane_type().is_ptr() {
            return self.refuse("`getelementptr` needs a pointer");
        }
        let bits = self.ty(address).lane_bits();
        let (mut bytes, mut first) = (0i64, true);
        while self.more_operands() {
            let (offset, index) = (self.reader.lexer.offset, self.typed_value()?);
            let mut index = self.index(index, bits, true)?;
            if self.ty(index).is_vector() {
                address = self.spread(address, self.ty(index));
            }
            let known = self.function.dfg.as_const(index);
            let (mut scale, more) = self.reader.address_step(&mut ty, std::mem::take(&mut first), known, offset)?;
            bytes = bytes.wrapping_add(more);
            if known.is_none() && scale != 0 {
                if scale > i32::MAX as u64 {
                    (index, scale) = (self.out().binary_const(BinaryOp::Mul, index, scale as i64), 1);
                }
                address = self.offset_address(address, std::mem::take(&mut bytes), flags);
                let (index, pointer) = (self.spread(index, self.ty(address)), self.ty(address));
                address = self.out().emit_with(Op::PtrAdd(scale as u32), pointer, &[address, index], flags);
            }
        }
        Ok(self.offset_address(address, bytes, flags))
    }

    /// Splats a scalar if `shape` is a vector.
    fn spread(&mut self, value: Value, shape: Type) -> Value {
        match (self.ty(value), shape) {
            (Type::Scalar(lane), Type::Vector(..)) => self.out().emit(Op::Splat, shape.with_element(lane), &[value]),
            _ => value,
        }
    }

    fn offset_address(&mut self, address: Value, bytes: i64, flags: Flags) -> Value {
        let ty = self.ty(address);
        if sign_extend(bytes, ty.lane_bits()) == 0 {
            return address;
        }
        let bytes = self.function.dfg.int(ty.with_int_bits(ty.lane_bits()), bytes);
        self.out().emit_with(Op::PtrAdd(1), ty, &[address, bytes], flags)
    }

    fn phi(&mut self) -> Result<Value> {
        let ty = self.reader.value_type()?;
        let phi = self.out().emit(Op::Phi, ty, &[]);
        let mut more = self.reader.lexer.is(b'[');
        while more {
            self.reader.lexer.expect(b'[')?;
            let value = if self.reader.lexer.kind == Kind::Local {
                Ok(self.value(ty)?)
            } else {
                Err(self.reader.constant(ty)?)
            };
            self.comma()?;
            let (offset, pred) = (self.reader.lexer.offset, self.label()?);
            self.incoming.push(Incoming { phi, pred, value, offset });
            self.reader.lexer.expect(b']')?;
            more = self.more_operands();
        }
        Ok(phi)
    }

    fn shuffle(&mut self) -> Result<Value> {
        let args @ [first, _] = self.typed_values()?;
        self.comma()?;
        let start = self.reader.lexer;
        let (mask_type, mask) = self.reader.typed_constant()?;
        let lane = |lane: &Constant| match *lane {
            Constant::Bits(number) => i32::try_from(number).ok(),
            Constant::Undef => Some(-1),
            _ => None,
        };
        let lanes = match &mask {
            Constant::Elements(lanes) => lanes.iter().map(|each| lane(&each.1)).collect(),
            same => lane(same).map(|number| vec![number; mask_type.lanes() as usize]),
        };
        let (Some(lanes), Type::Vector(element, _), Type::Vector(..)) = (lanes, self.ty(first), mask_type) else {
            return start.error("`shufflevector` needs two vectors and a constant mask");
        };
        let mask = self.function.dfg.mask(&lanes);
        Ok(self.out().emit(Op::Shuffle(mask), mask_type.with_element(element), &args))
    }

    /// `extractvalue` or `insertvalue`, one level at a time.
    fn field_access(&mut self, inserts: bool) -> Result<Value> {
        let mut inner = self.typed_value()?;
        let inserted = if inserts { Some(self.comma().and_then(|()| self.typed_value())?) } else { None };
        let mut path = Vec::new();
        self.comma()?;
        loop {
            let (start, index) = (self.reader.lexer, self.reader.lexer.number::<u32>()?);
            let Some((field, _)) = self.reader.module.field(self.ty(inner), index.into()) else {
                return start.error(format!("`{}` has no such field", self.reader.module.type_name(self.ty(inner))));
            };
            path.push((inner, index));
            let more = self.more_operands();
            if more || !inserts {
                inner = self.out().emit(Op::ExtractField(index), field, &[inner]);
            }
            if !more {
                break;
            }
        }
        let Some(mut result) = inserted else { return Ok(inner) };
        for (outer, index) in path.into_iter().rev() {
            let ty = self.ty(outer);
            result = self.out().emit(Op::InsertField(index), ty, &[outer, result]);
        }
        Ok(result)
    }

    fn terminate(&mut self, op: Op, args: &[Value], succs: &[Block]) -> Result<Value> {
        for &succ in succs {
            if succ == self.function.cfg.entry() {
                return self.refuse("no branch may lead to the entry block");
            }
            self.function.cfg.add_edge(self.block, succ);
        }
        Ok(self.out().emit(op, Type::Void, args))
    }

    fn target(&mut self) -> Result<Block> {
        self.reader.lexer.expect_word("label")?;
        self.label()
    }

    fn branch(&mut self) -> Result<Value> {
        if self.reader.lexer.word() == "label" {
            let to = self.target()?;
            return self.terminate(Op::Jump, &[], &[to]);
        }
        let condition = self.typed_value()?;
        let if_true = self.comma().and_then(|()| self.target())?;
        let if_false = self.comma().and_then(|()| self.target())?;
        if if_true == if_false {
            self.terminate(Op::Jump, &[], &[if_true])
        } else {
            self.terminate(Op::Branch, &[condition], &[if_true, if_false])
        }
    }

    fn switch(&mut self) -> Result<Value> {
        let (value, mut succs, mut cases) = (self.typed_value()?, Successors::default(), Vec::new());
        let default = succs.add(self.comma().and_then(|()| self.target())?);
        self.reader.lexer.expect(b'[')?;
        while !self.reader.lexer.eat(b']') {
            self.reader.expect_type(self.ty(value))?;
            let start = self.reader.lexer;
            let number = match self.reader.constant(self.ty(value))? {
                Constant::Bits(number) if let Ok(number) = i64::try_from(number) => number,
                _ => return start.error("a case must be a number that fits in 64 bits"),
            };
            cases.push((number, succs.add(self.comma().and_then(|()| self.target())?)));
        }
        cases.sort_unstable();
        if let Some(pair) = cases.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return self.refuse(format!("this switch has two cases for {}", pair[0].0));
        }
        if succs.blocks.len() == 1 {
            return self.terminate(Op::Jump, &[], &succs.blocks);
        }
        let id = self.function.dfg.cases.push(SwitchCases { default, cases });
        self.terminate(Op::Switch(id), &[value], &succs.blocks)
    }

    fn indirect_jump(&mut self) -> Result<Value> {
        let (address, mut succs) = (self.typed_value()?, Successors::default());
        self.comma()?;
        self.reader.lexer.expect(b'[')?;
        while self.reader.lexer.list_continues(b']', succs.blocks.is_empty())? {
            succs.add(self.target()?);
        }
        if succs.blocks.is_empty() {
            self.terminate(Op::Unreachable, &[], &[])
        } else {
            self.terminate(Op::IndirectJump, &[address], &succs.blocks)
        }
    }
}
