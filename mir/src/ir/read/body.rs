//! A function's body: its names, blocks and edges.

use super::attributes::Traits;
use super::constants::{Constant, materialize};
use super::globals::Header;
use super::index::{Item, NameTable};
use super::lexer::{Kind, unescape};
use super::{Reader, Result};
use crate::cfg::Block;
use crate::diagnostic::Diagnostic;
use crate::ir::{Builder, CastOp, Function, FunctionAttributes, GlobalKind, Inst, Loc, Op, Type, Value, verify};
use cranelift_entity::{EntityRef, SecondaryMap};

/// One entry of a phi. A constant may need instructions, which belong in the predecessor.
pub(super) struct Incoming {
    pub phi: Value,
    pub pred: Block,
    pub value: std::result::Result<Value, Constant>,
    pub offset: u32,
}

pub(super) struct Body<'r, 'a> {
    pub reader: &'r mut Reader<'a>,
    pub function: Function,
    pub block: Block,
    pub loc: Loc,
    pub incoming: Vec<Incoming>,
    /// Each block whose branch carries `!llvm.loop`, with that node.
    pub loop_nodes: Vec<(Block, u32)>,
    values: NameTable<'a, Value>,
    /// The stand-ins for values used before their definitions.
    forward: Vec<(Value, &'a str)>,
    /// Values and the variables that debug information says they hold.
    variables: Vec<(&'a str, u32)>,
    next_number: usize,
}

/// A small function can still use any number that LLVM would give it implicitly.
fn dense_limit(item: &Item) -> usize {
    item.length / 2 + 64
}

fn entry_is_labelled(item: &Item, header: &Header) -> bool {
    item.labels.first().is_some_and(|label| label.1 == header.body)
}

/// Numbers the blocks in the order of the text.
pub(super) fn number_labels<'a>(item: &Item<'a>, header: &Header) -> Result<NameTable<'a, Block>> {
    let mut labels = NameTable::new(dense_limit(item));
    for (&(name, offset), number) in item.labels.iter().zip(usize::from(!entry_is_labelled(item, header))..) {
        if labels.insert(name, Block::new(number)).is_some() {
            return Err(Diagnostic::at(offset, format!("the label `{name}` is defined twice")));
        }
    }
    Ok(labels)
}

pub(super) fn read<'a>(reader: &mut Reader<'a>, header: &Header<'a>, item: &Item<'a>) -> Result<Function> {
    let GlobalKind::Function { signature, .. } = &reader.module.globals[header.global].kind else {
        unreachable!("only a function has a header")
    };
    let mut function = Function::new(header.global, signature.clone());
    let traits = header.attributes.traits;
    function.attributes = FunctionAttributes {
        cpu: header.attributes.cpu.map(str::to_owned),
        features: header.attributes.features.map(str::to_owned),
        optimize_for_size: traits.contains(Traits::FOR_SIZE),
        keep_frame_pointer: traits.contains(Traits::FRAME_POINTER),
        no_return: traits.contains(Traits::NO_RETURN),
        naked: traits.contains(Traits::NAKED),
        must_progress: traits.contains(Traits::MUST_PROGRESS),
    };
    function.loc = Loc { offset: item.offset, debug: header.debug };
    for _ in usize::from(entry_is_labelled(item, header))..item.labels.len() {
        function.cfg.add_block();
    }
    reader.seek(header.body);
    let mut body = Body {
        reader,
        block: function.cfg.entry(),
        loc: function.loc,
        function,
        incoming: Vec::new(),
        loop_nodes: Vec::new(),
        values: NameTable::new(dense_limit(item)),
        forward: Vec::new(),
        variables: Vec::new(),
        next_number: 0,
    };
    for (index, &(name, offset)) in header.params.iter().enumerate() {
        let param = body.function.params[index];
        body.function.dfg[param].loc = Loc { offset, ..body.function.loc };
        body.define(name, param, offset)?;
    }
    body.blocks()?;
    refuse_inserted_code(&body.function, traits)?;
    body.finish()
}

/// Some attributes ask the back end to add code. Skipping them would drop a defence or a profile in silence.
fn refuse_inserted_code(function: &Function, traits: Traits) -> Result<()> {
    let has_slots = || function.dfg.values.values().any(|inst| matches!(inst.op, Op::Alloca { .. }));
    let message = if traits.contains(Traits::STACK_PROTECTOR) && has_slots() {
        "stack protectors are not supported; compile with -fno-stack-protector"
    } else if traits.contains(Traits::INSTRUMENTED) {
        "calls on entry and exit, as -pg asks for, are not supported"
    } else {
        return Ok(());
    };
    Err(Diagnostic::at(function.loc.offset, message))
}

/// A cast as LLVM allows it: one between a pointer and an integer may also change the width.
pub(super) fn convert(out: &mut Builder, cast: CastOp, value: Value, ty: Type) -> Value {
    let from = out.dfg.ty(value);
    let both_have_lanes = from.lanes() == ty.lanes() && from.bits() > 0 && ty.bits() > 0;
    match cast {
        CastOp::Bitcast => out.cast(cast, value, ty),
        CastOp::PtrToInt if both_have_lanes && from.bits() != ty.bits() => {
            let number = out.emit(Op::Cast(cast), from.with_int_bits(from.lane_bits()), &[value]);
            out.emit(Op::Cast(if ty.bits() < from.bits() { CastOp::Trunc } else { CastOp::ZExt }), ty, &[number])
        }
        CastOp::IntToPtr if both_have_lanes && from.bits() != ty.bits() => {
            let number = out.resize(value, ty.lane_bits(), false);
            out.emit(Op::Cast(cast), ty, &[number])
        }
        _ => out.emit(Op::Cast(cast), ty, &[value]),
    }
}

fn plain_name(escaped: &str) -> Box<str> {
    String::from_utf8_lossy(&unescape(escaped)).into()
}

impl<'a> Body<'_, 'a> {
    fn blocks(&mut self) -> Result<()> {
        for block in self.function.cfg.all_blocks() {
            self.block = block;
            let lexer = self.reader.lexer;
            if lexer.kind == Kind::Label {
                self.note_number(lexer.text);
                self.function.dfg.blocks[block].name = self.reader.options.names.then(|| plain_name(lexer.text));
                self.reader.lexer.advance();
            } else if block == self.function.cfg.entry() {
                let labels = self.reader.labels.get_mut(&self.function.global).expect("each definition has labels");
                labels.insert_number(self.next_number, block);
                self.function.dfg.blocks[block].name =
                    self.reader.options.names.then(|| self.next_number.to_string().into());
                self.next_number += 1;
            } else {
                return lexer.expected("a label");
            }
            while !self.statement()? {}
        }
        if self.reader.lexer.is(b'}') { Ok(()) } else { self.reader.lexer.expected("a label or `}`") }
    }

    /// Reads an instruction or a debug record, and tells whether it ended the block.
    fn statement(&mut self) -> Result<bool> {
        let lexer = &mut self.reader.lexer;
        self.loc = Loc { offset: lexer.offset, ..Loc::default() };
        if lexer.kind == Kind::Hash {
            lexer.advance();
            return self.debug_record().map(|()| false);
        }
        let name = (lexer.kind == Kind::Local).then(|| lexer.advance());
        if name.is_some() {
            lexer.expect(b'=')?;
        }
        let first_new = self.function.dfg.insts(self.block).len();
        let result = self.instruction()?;
        self.attachments(first_new)?;
        let dfg = &self.function.dfg;
        let ended = dfg.insts(self.block).last().is_some_and(|&last| dfg[last].op.is_terminator());
        match result.filter(|&value| dfg.ty(value) != Type::Void) {
            Some(value) => self.define(name, value, self.loc.offset)?,
            None if name.is_some() => return self.refuse("this instruction has no result to name"),
            None => {}
        }
        Ok(ended)
    }

    /// Reads the arguments of `#dbg_value` or `@llvm.dbg.value`, or of their kin.
    pub fn debug_record(&mut self) -> Result<()> {
        let mut lexer = self.reader.lexer;
        self.reader.lexer.skip_group()?;
        if !self.reader.options.names {
            return Ok(());
        }
        let mut operands = [""; 2];
        for operand in &mut operands {
            lexer.advance();
            while !lexer.is(b',') && !lexer.is(b')') {
                *operand = if matches!(lexer.kind, Kind::Local | Kind::Meta) { lexer.text } else { "" };
                lexer.skip_group()?;
            }
            if lexer.is(b')') {
                return Ok(());
            }
        }
        lexer.advance();
        lexer.eat_word("metadata");
        // A variable that is computed from the value does not name it.
        if lexer.peek().peek().is(b')') {
            self.variables.extend(self.reader.index.nodes.get(operands[1]).map(|node| (operands[0], node)));
        }
        Ok(())
    }

    /// Applies the metadata after an instruction to all that it became.
    fn attachments(&mut self, first_new: usize) -> Result<()> {
        while self.reader.lexer.eat(b',') {
            let kind = self.reader.lexer.take(Kind::Meta, "metadata")?;
            let Some(node) = self.reader.node()? else { continue };
            let dfg = &mut self.function.dfg;
            let mut update = |edit: &dyn Fn(&mut Inst)| {
                dfg.blocks[self.block].insts[first_new..].iter().for_each(|&value| edit(&mut dfg.values[value]))
            };
            match kind {
                "dbg" => {
                    let debug = self.reader.debug_loc(node);
                    update(&|inst| inst.loc.debug = debug);
                }
                "tbaa" => {
                    let tag = self.reader.tbaa_tag(node)?;
                    update(&|inst| inst.op.access_mut().into_iter().for_each(|access| access.tbaa = tag));
                }
                "hexweave.scope" => {
                    let scope = self.reader.alias_scope(node)?;
                    update(&|inst| inst.op.access_mut().into_iter().for_each(|access| access.scope = scope));
                }
                "prof"
                    if self.function.cfg.succs(self.block).len() == 2
                        && dfg[dfg.terminator(self.block)].op == Op::Branch =>
                {
                    dfg.blocks[self.block].first_successor_percent = self.reader.branch_percent(node)?;
                }
                "llvm.loop" => self.loop_nodes.push((self.block, node)),
                _ => {}
            }
        }
        Ok(())
    }

    fn note_number(&mut self, name: &str) {
        if let Ok(number) = name.parse::<u32>() {
            self.next_number = number as usize + 1;
        }
    }

    fn define(&mut self, name: Option<&'a str>, value: Value, offset: u32) -> Result<()> {
        let dfg = &mut self.function.dfg;
        if dfg.ty(value).lane_type().is_float() && dfg.ty(value).lane_bits() > 64 {
            return Err(Diagnostic::at(offset, super::WIDE_FLOATS));
        }
        if self.reader.options.names && !dfg[value].op.is_constant() {
            self.function
                .names
                .entry(value)
                .or_insert_with(|| name.map_or_else(|| self.next_number.to_string().into(), plain_name));
        }
        let earlier = match name {
            Some(name) => self.values.insert(name, value),
            None => self.values.insert_number(self.next_number, value),
        };
        if let Some(earlier) = earlier {
            if dfg[earlier].op != Op::Removed {
                return Err(Diagnostic::at(offset, "this name is defined twice"));
            } else if dfg.resolve(value) == earlier {
                return Err(Diagnostic::at(offset, "this value is defined as itself"));
            }
            let (wanted, offset) = (dfg.ty(earlier), dfg[earlier].loc.offset);
            dfg.replace(earlier, value);
            self.check_type(value, wanted, offset)?;
        }
        match name {
            Some(name) => self.note_number(name),
            None => self.next_number += 1,
        }
        Ok(())
    }

    fn check_type(&self, value: Value, wanted: Type, offset: u32) -> Result<Value> {
        let (found, module) = (self.function.dfg.ty(value), &self.reader.module);
        if found == wanted {
            return Ok(value);
        }
        Err(Diagnostic::at(
            offset,
            format!("this value has the type `{}`, not `{}`", module.type_name(found), module.type_name(wanted)),
        ))
    }

    pub fn refuse<T>(&self, message: impl Into<String>) -> Result<T> {
        Err(Diagnostic::at(self.loc.offset, message))
    }

    pub fn out(&mut self) -> Builder<'_> {
        Builder {
            position: self.function.dfg.insts(self.block).len(),
            dfg: &mut self.function.dfg,
            block: self.block,
            loc: self.loc,
        }
    }

    pub fn value(&mut self, ty: Type) -> Result<Value> {
        let offset = self.reader.lexer.offset;
        if self.reader.lexer.kind != Kind::Local {
            let (constant, owner, pointer) =
                (self.reader.constant(ty)?, self.function.global, self.reader.module.pointer_type());
            return materialize(&mut self.out(), owner, pointer, ty, &constant);
        }
        let name = self.reader.lexer.advance();
        if let Some(value) = self.values.get(name) {
            return self.check_type(value, ty, offset);
        }
        let stand_in =
            self.function.dfg.values.push(Inst { loc: Loc { offset, ..self.loc }, ..Inst::new(Op::Removed, ty, &[]) });
        self.values.insert(name, stand_in);
        self.forward.push((stand_in, name));
        Ok(stand_in)
    }

    pub fn typed_value(&mut self) -> Result<Value> {
        let ty = self.reader.value_type()?;
        self.value(ty)
    }

    pub fn label(&mut self) -> Result<Block> {
        let start = self.reader.lexer;
        let name = self.reader.lexer.take(Kind::Local, "a label")?;
        self.reader.labels[&self.function.global]
            .get(name)
            .map_or_else(|| start.error(format!("the label `%{name}` is not defined")), Ok)
    }

    fn finish(mut self) -> Result<Function> {
        if let Some(&(value, name)) = self.forward.iter().find(|entry| self.function.dfg[entry.0].op == Op::Removed) {
            return Err(Diagnostic::at(self.function.dfg[value].loc.offset, format!("`%{name}` is not defined")));
        }
        self.fill_phis()?;
        let function = &mut self.function;
        function.dfg.apply_replacements();
        for &(name, node) in self.variables.iter().rev() {
            if let (Some(value), Some(variable)) = (self.values.get(name), self.reader.variable_name(node)) {
                function.names.insert(function.dfg.resolve(value), variable.into());
            }
        }
        if function.cfg.blocks().len() < function.cfg.block_count() {
            function.remove_unreachable_blocks();
            function.dfg.apply_replacements();
        }
        verify(&self.reader.module, function)?;
        super::limits::check_loop_depth(function)?;
        let loops = function.cfg.loops();
        for header in loops.iter().map(|id| loops.header(id)) {
            let facts = &mut function.dfg.blocks[header].facts;
            (facts.source, facts.must_progress) = (Some(header), function.attributes.must_progress);
        }
        for (latch, node) in self.loop_nodes {
            let closes = |&&header: &&Block| loops.loop_with_header(header).is_some_and(|id| loops.contains(id, latch));
            if let Some(&header) =
                function.cfg.succs(latch).iter().filter(closes).max_by_key(|&&header| loops.block_depth(header))
            {
                self.reader.loop_facts(node, &mut function.dfg.blocks[header].facts)?;
            }
        }
        Ok(self.function)
    }

    /// Puts the entries of each phi in the order of its block's predecessors.
    fn fill_phis(&mut self) -> Result<()> {
        let Function { cfg, dfg, global, .. } = &mut self.function;
        let mut positions: SecondaryMap<Block, usize> = SecondaryMap::new();
        for entries in self.incoming.chunk_by(|a, b| a.phi == b.phi) {
            let phi = entries[0].phi;
            let (ty, loc, preds) =
                (dfg.ty(phi), dfg[phi].loc, cfg.preds(dfg.block_of(phi).expect("a phi stands in a block")));
            for (position, &pred) in preds.iter().enumerate() {
                positions[pred] = position;
            }
            let mut args = smallvec::SmallVec::<[Option<Value>; 8]>::from_elem(None, preds.len());
            for entry in entries {
                let position = positions[entry.pred];
                if preds.get(position) != Some(&entry.pred) {
                    return Err(Diagnostic::at(entry.offset, "this block is no predecessor of the phi's block"));
                }
                args[position] = Some(match &entry.value {
                    Ok(value) => *value,
                    Err(constant) => {
                        let mut out = Builder { loc, ..Builder::at_end(dfg, entry.pred) };
                        materialize(&mut out, *global, self.reader.module.pointer_type(), ty, constant)?
                    }
                });
            }
            let args = args.into_iter().collect::<Option<_>>();
            dfg[phi].args =
                args.ok_or_else(|| Diagnostic::at(loc.offset, "this phi lacks an entry for a predecessor"))?;
        }
        Ok(())
    }
}
