//! Reads machine IR: functions, their declarations and their blocks.
//!
//! What it returns names only things that exist and has the operands that its descriptors ask for. The machine
//! verifier checks the rest.

use super::cursor::{Cursor, Parsed};
use super::names::{LINKAGES, REQUESTS, ROLES, STAGES};
use crate::cfg::Block;
use crate::diagnostic::Diagnostic;
use crate::ir::{Function, Global, GlobalData, GlobalKind, Linkage, Module, Param, Signature, Type, Visibility};
use crate::loop_facts::Request;
use crate::machine::{
    AsmStatement, Exit, Label, LabelTarget, MachineBlock, MachineFunction, Opcode, Part, Phi, PhysReg, Reg, Region,
    SlotData, Stage, TargetInfo, VirtReg,
};
use cranelift_entity::{EntityRef, SecondaryMap};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

/// Blocks and registers are numbered below this, since the highest number sizes their tables.
pub const MAX_NUMBER: usize = 1 << 20;

/// Whether a text is machine IR and not LLVM IR.
pub fn is_machine_ir(text: &str) -> bool {
    let mut cursor = Cursor::new(text);
    cursor.skip_blank_lines();
    cursor.eat_word("machine")
}

/// The functions of a text, and a module that declares every symbol that they name.
pub fn parse(text: &str, info: &TargetInfo) -> Result<(Module, Vec<MachineFunction>), Diagnostic> {
    if u32::try_from(text.len()).is_err() {
        return Err(Diagnostic::new("the input is larger than 4 GiB"));
    }
    let real = (0..info.instrs.len() as u16).map(Opcode);
    let mut names = Names {
        opcodes: real.chain(Opcode::pseudos()).map(|opcode| (info.instr(opcode).name, opcode)).collect(),
        registers: info.registers.iter().zip(0..).map(|(register, index)| (register.name, PhysReg(index))).collect(),
        globals: FxHashMap::default(),
        module: Module::default(),
    };
    let (mut cursor, mut functions) = (Cursor::new(text), Vec::new());
    cursor.skip_blank_lines();
    while cursor.peek().is_some() {
        functions.push(Parser::start(&mut cursor, &mut names, info)?.body()?);
    }
    Ok((names.module, functions))
}

pub(super) struct Names {
    pub opcodes: FxHashMap<&'static str, Opcode>,
    pub registers: FxHashMap<&'static str, PhysReg>,
    globals: FxHashMap<String, Global>,
    module: Module,
}

impl Names {
    pub fn global(&mut self, name: String, offset: u32) -> Global {
        *self.globals.entry(name).or_insert_with_key(|name| {
            self.module.globals.push(GlobalData {
                declared_type: None,
                name: name.clone(),
                kind: GlobalKind::Function { signature: no_signature(), defined: false },
                linkage: Linkage::External,
                visibility: Visibility::Default,
                dso_local: true,
                section: None,
                comdat: None,
                align: 4,
                offset,
            })
        })
    }
}

/// Machine code shows its arguments as registers.
fn no_signature() -> Signature {
    Signature { params: Vec::new(), result: Param::new(Type::Void), variadic_after: None }
}

struct PendingPhi {
    block: Block,
    dest: VirtReg,
    incoming: Vec<(Reg, Block)>,
    offset: u32,
}

pub(super) struct Parser<'a, 'text> {
    pub cursor: &'a mut Cursor<'text>,
    pub names: &'a mut Names,
    pub info: &'a TargetInfo,
    pub function: MachineFunction,
    pub data: Vec<Label>,
    pub symbol_labels: FxHashMap<Global, Label>,
    pub has_class: SecondaryMap<VirtReg, bool>,
    /// Names that may be used before they are defined, with their offsets.
    pub used_regs: Vec<(VirtReg, Part, u32)>,
    used_blocks: Vec<(Block, u32)>,
    defined_blocks: SecondaryMap<Block, bool>,
    phis: Vec<PendingPhi>,
}

impl<'a, 'text> Parser<'a, 'text> {
    fn start(cursor: &'a mut Cursor<'text>, names: &'a mut Names, info: &'a TargetInfo) -> Parsed<Self> {
        cursor.expect_word("machine")?;
        let offset = cursor.offset();
        let global = names.global(cursor.symbol()?, offset);
        let mut function = MachineFunction::shaped_like(&Function::new(global, no_signature()));
        function.loc.offset = offset;
        let Some(stage) = cursor.eat_named(STAGES) else {
            return cursor.error("expected `ssa`, `allocated` or `packets`");
        };
        function.stage = stage;
        let data = &mut names.module.globals[global];
        data.linkage = cursor.eat_named(LINKAGES).unwrap_or_default();
        if let GlobalKind::Function { defined, .. } = &mut data.kind
            && std::mem::replace(defined, true)
        {
            return Err(Diagnostic::at(offset, "this function is defined twice"));
        }
        cursor.expect('{')?;
        cursor.end_line()?;
        Ok(Self {
            cursor,
            names,
            info,
            function,
            data: Vec::new(),
            symbol_labels: FxHashMap::default(),
            has_class: SecondaryMap::new(),
            used_regs: Vec::new(),
            used_blocks: Vec::new(),
            defined_blocks: SecondaryMap::new(),
            phis: Vec::new(),
        })
    }

    fn body(mut self) -> Parsed<MachineFunction> {
        while !self.at_block_end() {
            self.declaration()?;
            self.cursor.end_line()?;
        }
        self.used_blocks.push((self.function.cfg.entry(), self.function.loc.offset));
        while !self.cursor.eat('}') {
            self.block()?;
        }
        self.cursor.end_line()?;
        self.check_names()?;
        self.attach_phis()?;
        Ok(self.function)
    }

    fn at_block_end(&mut self) -> bool {
        let mut ahead = *self.cursor;
        matches!(ahead.peek(), None | Some('}')) || ahead.eat_numbered("block").is_some()
    }

    fn declaration(&mut self) -> Parsed<()> {
        let (attributes, frame) = (&mut self.function.attributes, &mut self.function.frame);
        let offset = self.cursor.offset();
        let word = self.cursor.word();
        let is_next =
            |prefix: &str, count: usize| word.strip_prefix(prefix).and_then(|n| n.parse().ok()) == Some(count);
        match word {
            "cpu" => attributes.cpu = Some(self.cursor.string()?),
            "features" => attributes.features = Some(self.cursor.string()?),
            "optimize_for_size" => attributes.optimize_for_size = true,
            "keep_frame_pointer" => attributes.keep_frame_pointer = true,
            "no_return" => attributes.no_return = true,
            "naked" => attributes.naked = true,
            "must_progress" => attributes.must_progress = true,
            "dynamic_alloca" => frame.has_dynamic_alloca = true,
            "outgoing" => self.function.frame.outgoing_bytes = self.size()?,
            "layout" => self.function.layout = self.list(Self::block_name)?,
            _ if is_next("slot", frame.slots.len()) => self.slot()?,
            _ if is_next("data", self.data.len()) => self.data()?,
            _ if is_next("asm", self.function.assembly.len()) => self.assembly()?,
            _ if is_next("region", self.function.regions.len()) => self.region()?,
            _ => {
                let message = "expected a block or a declaration; slots, data, asm and regions are numbered from 0";
                return Err(Diagnostic::at(offset, message));
            }
        }
        Ok(())
    }

    fn size(&mut self) -> Parsed<u32> {
        let offset = self.cursor.offset();
        let size = self.cursor.number::<u32>()?;
        if size < 1 << 30 { Ok(size) } else { Err(Diagnostic::at(offset, "a size must be below 1 GiB")) }
    }

    fn alignment(&mut self) -> Parsed<u32> {
        self.cursor.expect_word("align")?;
        let offset = self.cursor.offset();
        let align = u32::from(self.cursor.number::<u16>()?);
        if align.is_power_of_two() { Ok(align) } else { Err(Diagnostic::at(offset, "an alignment is a power of two")) }
    }

    fn slot(&mut self) -> Parsed<()> {
        self.cursor.expect_word("size")?;
        let (size, align) = (self.size()?, self.alignment()?);
        let incoming_offset = self.cursor.eat_word("incoming").then(|| self.cursor.number()).transpose()?;
        self.function.frame.slots.push(SlotData { size, align, incoming_offset });
        Ok(())
    }

    fn data(&mut self) -> Parsed<()> {
        let target = match self.cursor.eat_named(&[(false, "table"), (true, "relative_table")]) {
            Some(relative) => LabelTarget::JumpTable { blocks: self.list(Self::block_name)?, relative },
            None => LabelTarget::Constant { align: self.alignment()?, bytes: self.cursor.bytes()?.into() },
        };
        self.data.push(self.function.labels.push(target));
        Ok(())
    }

    fn assembly(&mut self) -> Parsed<()> {
        let text = self.cursor.string()?;
        let registers = if self.cursor.eat_word("clobbers") { self.list(Self::phys_reg)? } else { Vec::new() };
        let clobbers = self.info.units_of(&registers);
        self.function.assembly.push(AsmStatement { text, clobbers });
        Ok(())
    }

    /// A region numbers its own blocks, from 0.
    fn region(&mut self) -> Parsed<()> {
        self.cursor.expect('{')?;
        self.cursor.end_line()?;
        let (outer_uses, mut region) = (self.used_blocks.len(), Region::default());
        let outer_cfg = std::mem::take(&mut self.function.cfg);
        while region.blocks.is_empty() || !self.cursor.eat('}') {
            self.cursor.expect_word(&Block::new(region.blocks.len()).to_string())?;
            let mut block = self.block_heading()?;
            region.successors.push(self.block_code(&mut block)?.iter().map(|succ| succ.as_u32()).collect());
            region.blocks.push(block);
        }
        if let Some((block, offset)) =
            self.used_blocks.drain(outer_uses..).find(|(used, _)| used.index() >= region.blocks.len())
        {
            return Err(Diagnostic::at(offset, format!("this region has no {block}")));
        }
        self.function.cfg = outer_cfg;
        self.function.regions.push(region);
        Ok(())
    }

    fn block(&mut self) -> Parsed<()> {
        let offset = self.cursor.offset();
        let block = self.block_name()?;
        if std::mem::replace(&mut self.defined_blocks[block], true) {
            return Err(Diagnostic::at(offset, format!("{block} is defined twice")));
        }
        let mut data = self.block_heading()?;
        while self.phi(block)? {}
        for succ in self.block_code(&mut data)? {
            self.function.cfg.add_edge(block, succ);
        }
        self.function.blocks[block] = data;
        if self.function.stage == Stage::Packets {
            self.function.layout.push(block);
        }
        Ok(())
    }

    fn block_heading(&mut self) -> Parsed<MachineBlock> {
        self.cursor.expect(':')?;
        let mut block = MachineBlock::default();
        while !self.cursor.at_line_end() {
            let (offset, facts) = (self.cursor.offset(), &mut block.facts);
            if let Some(role) = self.cursor.eat_named(ROLES) {
                facts.role = role;
                continue;
            }
            match self.cursor.word() {
                "address_taken" => block.address_taken = true,
                "frozen" => block.frozen = true,
                "percent" => block.first_successor_percent = Some(self.cursor.number::<u8>()?.min(100)),
                "source" => facts.source = Some(self.block_number()?),
                "unroll" => facts.unroll = self.request()?,
                "jam" => facts.jam = self.request()?,
                "vectorize" => facts.vectorize = self.request()?,
                "must_progress" => facts.must_progress = true,
                "count_fits" => facts.count_fits = true,
                "min_trips" => facts.min_trips = self.cursor.number()?,
                "max_trips" => facts.max_trips = Some(self.cursor.number()?),
                "source_iterations" => facts.source_iterations = self.cursor.number()?,
                _ => return Err(Diagnostic::at(offset, "expected a fact about the block, or the end of the line")),
            }
        }
        self.cursor.end_line()?;
        while self.cursor.eat_word("comment") {
            block.comment.push(self.cursor.string()?);
            self.cursor.end_line()?;
        }
        Ok(block)
    }

    fn request(&mut self) -> Parsed<Request> {
        self.cursor.eat_named(REQUESTS).map_or_else(|| self.cursor.number().map(Request::Count), Ok)
    }

    /// Reads a phi, if one comes next.
    fn phi(&mut self, block: Block) -> Parsed<bool> {
        let (offset, start) = (self.cursor.offset(), *self.cursor);
        if self.cursor.peek() == Some('%')
            && let Reg::Virt(dest, _) = self.reg(true)?
            && self.cursor.eat('=')
            && self.cursor.eat_word("phi")
        {
            let incoming = self.list(|parser| {
                parser.cursor.expect('[')?;
                let arg = parser.reg(false)?;
                parser.cursor.expect(',')?;
                let pred = parser.block_name()?;
                parser.cursor.expect(']').map(|()| (arg, pred))
            })?;
            self.phis.push(PendingPhi { block, dest, incoming, offset });
            return self.cursor.end_line().map(|()| true);
        }
        *self.cursor = start;
        Ok(false)
    }

    /// Reads the instructions and the exit, and returns the successors.
    fn block_code(&mut self, block: &mut MachineBlock) -> Parsed<Vec<Block>> {
        while !self.at_block_end() {
            let offset = self.cursor.offset();
            if let Some((exit, count)) = self.exit()? {
                // In packets, jumps inside the block add to its successors.
                let count = count.filter(|_| self.function.stage != Stage::Packets);
                block.exit = exit;
                let succs = self.list(Self::block_name)?;
                self.cursor.end_line()?;
                return check_successors(&succs, count)
                    .map(|()| succs)
                    .map_err(|message| Diagnostic::at(offset, message));
            }
            let in_packet = self.cursor.eat('{');
            block.insts.push(self.inst()?);
            while in_packet && !self.packet_ends() {
                let mut inst = self.inst()?;
                inst.joins_packet = true;
                block.insts.push(inst);
            }
            self.cursor.end_line()?;
        }
        Ok(Vec::new())
    }

    fn packet_ends(&mut self) -> bool {
        self.cursor.skip_blank_lines();
        self.cursor.eat('}')
    }

    /// The start of an exit, and how many successors it takes.
    fn exit(&mut self) -> Parsed<Option<(Exit, Option<usize>)>> {
        let conditional = if self.cursor.eat_word("jump") {
            return Ok(Some((Exit::Jump, Some(1))));
        } else if self.cursor.eat_word("successors") {
            return Ok(Some((Exit::Instructions, None)));
        } else if self.cursor.eat_word("branch") {
            Exit::Branch(self.reg(false)?)
        } else if self.cursor.eat_word("endloop") {
            let Some(level) = self.cursor.eat_named(&[(0, "0"), (1, "1")]) else {
                return self.cursor.error("expected the level of a hardware loop, 0 or 1");
            };
            Exit::EndLoop(level)
        } else {
            return Ok(None);
        };
        self.cursor.expect(',').map(|()| Some((conditional, Some(2))))
    }

    fn block_number(&mut self) -> Parsed<Block> {
        let offset = self.cursor.offset();
        match self.cursor.eat_numbered("block") {
            Some(number) if number < MAX_NUMBER => Ok(Block::new(number)),
            Some(_) => Err(Diagnostic::at(offset, format!("blocks are numbered below {MAX_NUMBER}"))),
            None => self.cursor.error("expected a block, such as `block1`"),
        }
    }

    pub fn block_name(&mut self) -> Parsed<Block> {
        let offset = self.cursor.offset();
        let block = self.block_number()?;
        while self.function.cfg.block_count() <= block.index() {
            self.function.cfg.add_block();
        }
        self.used_blocks.push((block, offset));
        Ok(block)
    }

    /// One or more items with commas between them.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.cursor.eat(',') {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn check_names(&self) -> Parsed<()> {
        if let Some(&(block, offset)) = self.used_blocks.iter().find(|&&(block, _)| !self.defined_blocks[block]) {
            return Err(Diagnostic::at(offset, format!("{block} is not defined")));
        }
        self.used_regs.iter().try_for_each(|&(reg, part, offset)| {
            if !self.has_class[reg] {
                Err(Diagnostic::at(offset, format!("{reg} is not defined")))
            } else if part != Part::Whole && self.info.class(self.function.classes[reg]).half.is_none() {
                Err(Diagnostic::at(offset, format!("{reg} is not a pair, so it has no halves")))
            } else {
                Ok(())
            }
        })
    }

    fn attach_phis(&mut self) -> Parsed<()> {
        for PendingPhi { block, dest, incoming, offset } in self.phis.drain(..) {
            let preds = self.function.cfg.preds(block);
            let by_pred: FxHashMap<Block, Reg> = incoming.iter().map(|&(arg, pred)| (pred, arg)).collect();
            let args: Option<SmallVec<_>> = preds.iter().map(|pred| by_pred.get(pred).copied()).collect();
            let Some(args) = args.filter(|args| args.len() == incoming.len()) else {
                return Err(Diagnostic::at(
                    offset,
                    format!("this phi needs one value for each predecessor of {block}"),
                ));
            };
            self.function.blocks[block].phis.push(Phi { dest, args });
        }
        Ok(())
    }
}

fn check_successors(succs: &[Block], count: Option<usize>) -> Result<(), String> {
    let mut seen = FxHashSet::default();
    if let Some(count) = count.filter(|&count| count != succs.len()) {
        Err(format!("this exit has {} successors and needs {count}", succs.len()))
    } else if succs.contains(&Block::new(0)) {
        Err("no edge may lead to block0, the entry".to_owned())
    } else {
        succs
            .iter()
            .find(|&&succ| !seen.insert(succ))
            .map_or(Ok(()), |succ| Err(format!("{succ} is a successor twice")))
    }
}
