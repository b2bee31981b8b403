//! Lists a packetized function, and checks each of its packets on the way.

use cranelift_entity::{EntityRef, SecondaryMap};
use hexweave_mir::cfg::Block;
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::{Loc, Module};
use hexweave_mir::loop_facts::LoopRole;
use hexweave_mir::machine::{
    Exit, Label, LabelTarget, MachineFunction, MachineInst, Opcode, Operand, Reg, Relocation, Stage,
};
use object::elf;

use super::align::FETCH_BYTES;
use super::globals::{block_label, declare, section_of, symbol};
use super::listing::{Expression, Fact, FrameStep, Item, Listing, Section};
use super::unwind::FrameState;
use super::{Settings, dwarf, parse};
use crate::Hexagon;
use crate::isa::{self, Flags, Instruction, MAX_OPERANDS, Reference, Symbol, op, register_value};
use crate::packet::{Author, Packet, Violation, needs_extender};

pub(super) struct Lister<'a> {
    pub function: &'a MachineFunction,
    pub module: &'a Module,
    pub target: &'a Hexagon,
    pub listing: Listing,
    /// The index of the function's section.
    pub section: usize,
    pub scope: parse::Scope,
    /// With debug information, the state of the frame that the listing has described so far.
    frame: Option<FrameState>,
    /// The symbols of the labels that are in use.
    symbols: SecondaryMap<Label, Option<Symbol>>,
    /// The headers of the loops that `spNloop0` sets up.
    pipelined: Vec<Block>,
}

pub(super) fn list(
    function: &MachineFunction,
    module: &Module,
    target: &Hexagon,
    settings: &Settings,
) -> Result<Listing, Diagnostic> {
    let global = &module.globals[function.global];
    if function.stage != Stage::Packets {
        return Err(Diagnostic::at(global.offset, format!("`{}` is not in packets yet", global.name)));
    }
    let mut listing = Listing::new(format!("BB{}", function.global.index()));
    listing.reserve_locals(function.cfg.block_count() as u32);
    listing.items.reserve(function.layout.iter().map(|&block| function.blocks[block].insts.len() + 1).sum());
    let mut section = section_of(global, ".text", settings.function_sections);
    section.flags |= elf::SHF_ALLOC | elf::SHF_EXECINSTR;
    let section = listing.switch_to(section);
    let least_align = if function.attributes.optimize_for_size { 4 } else { FETCH_BYTES };
    listing.push(Item::Align(global.align.max(least_align)));
    let start = declare(&mut listing, global, elf::STT_FUNC);
    listing.push(Item::Label(start));

    let (scope, symbols, pipelined) = Default::default();
    let frame = (!module.debug_files.is_empty()).then(FrameState::default);
    let mut lister = Lister { function, module, target, listing, section, scope, frame, symbols, pipelined };
    lister.body()?;
    let end = lister.listing.label_here();
    lister.listing.push(Item::Fact(start, Fact::Size(Expression::distance(end, start))));
    let mut data = Section::named(".rodata");
    if settings.function_sections || global.comdat.is_some() {
        data = Section { group: global.comdat.clone(), ..Section::named(&format!(".rodata.{}", global.name)) };
    }
    lister.constants(data);
    Ok(lister.listing)
}

pub(super) fn block_symbol(block: Block) -> Symbol {
    Symbol::Local(block.index() as u32)
}

/// A jump that relaxation makes reach.
pub(super) fn jump_to(symbol: Symbol) -> Instruction {
    let reference = Some(Reference { operand: 0, symbol, relocation: Relocation::Absolute });
    Instruction { reference, ..Instruction::new(op::J2_jump, &[0]) }
}

impl Lister<'_> {
    fn body(&mut self) -> Result<(), Diagnostic> {
        let function = self.function;
        self.find_pipelined_loops();
        let bounds = self.frame.is_some().then(|| dwarf::bounds(&mut self.listing, function.global));
        let mut frames = bounds.map_or_else(SecondaryMap::new, |_| FrameState::at_entries(function));
        if let Some([begin, _]) = bounds {
            self.listing.items.extend([Item::Label(begin), Item::Frame(FrameStep::Start)]);
        }
        for (position, &block) in function.layout.iter().enumerate() {
            if let Some(frame) = frames.get_mut(block).and_then(Option::take) {
                self.describe_frame(frame);
            }
            self.block(block, function.layout.get(position + 1).copied())?;
        }
        if let Some([_, end]) = bounds {
            self.listing.items.extend([Item::Label(end), Item::Frame(FrameStep::End)]);
            // The function's own line covers its first packet.
            let first = self
                .listing
                .items
                .iter_mut()
                .find_map(|item| if let Item::Code(code) = item { Some(code) } else { None });
            if let Some(first) = first.filter(|first| first.loc.debug.0 == 0) {
                first.loc.debug = function.loc.debug;
            }
        }
        self.scope.close().map_err(|message| Diagnostic::at(function.loc.offset, message))
    }

    fn describe_frame(&mut self, next: FrameState) {
        if let Some(frame) = &mut self.frame {
            self.listing.items.extend(frame.steps_to(&next).map(Item::Frame));
            *frame = next;
        }
    }

    fn find_pipelined_loops(&mut self) {
        for inst in self.function.layout.iter().flat_map(|&block| &self.function.blocks[block].insts) {
            let pipelines =
                isa::try_row(inst.opcode).is_some_and(|row| row.flags.contains(Flags::LOOP_SETUP | Flags::LATE));
            if let (true, Some(&Operand::Block(header))) = (pipelines, inst.operands.first()) {
                self.pipelined.push(header);
            }
        }
        self.pipelined.sort_unstable();
    }

    pub(super) fn label_symbol(&mut self, label: Label) -> Symbol {
        if let Some(symbol) = self.symbols[label] {
            return symbol;
        }
        let symbol = match &self.function.labels[label] {
            LabelTarget::Global(global) => symbol(&mut self.listing, &self.module.globals[*global]),
            LabelTarget::Runtime(name) => self.listing.name(name),
            LabelTarget::Block(block) => block_symbol(*block),
            LabelTarget::Constant { .. } | LabelTarget::JumpTable { .. } => self.listing.new_local(),
        };
        *self.symbols[label].insert(symbol)
    }

    pub(super) fn internal_error(&self, loc: Loc, what: &str) -> Diagnostic {
        let name = &self.module.globals[self.function.global].name;
        Diagnostic::at(loc.offset, format!("internal error in `{name}`: {what}"))
    }

    fn block(&mut self, block: Block, next: Option<Block>) -> Result<(), Diagnostic> {
        let function = self.function;
        let data = &function.blocks[block];
        let closes_loop =
            |&latch: &Block| function.blocks[latch].exit == Exit::EndLoop(0) && function.cfg.succs(latch)[0] == block;
        let is_hot = data.facts.role == LoopRole::Main && !function.attributes.optimize_for_size;
        if is_hot && function.cfg.preds(block).iter().any(closes_loop) {
            self.listing.push(Item::HotLoop);
        }
        self.listing.items.extend(data.comment.iter().cloned().map(Item::Comment));
        self.listing.push(Item::Label(block_symbol(block)));
        if data.address_taken {
            let label = block_label(&mut self.listing, function.global, block);
            self.listing.push(Item::Label(label));
        }
        let successors = function.cfg.succs(block);
        let (mut ended, follower) = match data.exit {
            Exit::EndLoop(level) => (successors.first().map(|&header| (level, header)), successors.get(1).copied()),
            Exit::Jump => (None, successors.first().copied()),
            Exit::Instructions => (None, None),
            Exit::Branch(_) => return Err(self.internal_error(function.loc, "a branch has no instruction")),
        };
        let mut packets = data.insts.chunk_by(|_, next| next.joins_packet).peekable();
        while let Some(insts) = packets.next() {
            let is_last = packets.peek().is_none() && insts.iter().all(|inst| inst.opcode != Opcode::INLINE_ASM);
            let mut frame = self.frame.as_ref().map(|frame| frame.after(insts));
            // Unwinders look a call up by an address inside its packet, and it runs after the rest of that.
            let calls = || insts.iter().any(|inst| isa::try_row(inst.opcode).is_some_and(|row| row.is(Flags::CALL)));
            frame.take_if(|_| calls()).into_iter().for_each(|frame| self.describe_frame(frame));
            self.insts(insts, ended.take_if(|_| is_last))?;
            frame.into_iter().for_each(|frame| self.describe_frame(frame));
        }
        self.insts(&[], ended)?;
        if let Some(follower) = follower.filter(|&follower| Some(follower) != next) {
            self.packet(Packet::of(&[jump_to(block_symbol(follower))]), Loc::default())?;
        }
        Ok(())
    }

    /// Lists one packet, which may end the loop with this level and header.
    fn insts(&mut self, insts: &[MachineInst], ended: Option<(u8, Block)>) -> Result<(), Diagnostic> {
        let (mut packet, mut loc) = (Packet::default(), Loc::default());
        for inst in insts {
            match inst.opcode {
                Opcode::UNDEF | Opcode::ARGUMENTS => continue,
                Opcode::INLINE_ASM => self.inline_assembly(inst)?,
                _ => packet.instructions.push(self.instruction(inst)?),
            }
            if loc.debug.0 == 0 {
                loc = inst.loc;
            }
        }
        if let Some((level, header)) = ended {
            packet.ends_loop[usize::from(level)] = true;
            if level == 0 && self.pipelined.binary_search(&header).is_ok() {
                packet.check_pipelined_end().map_err(|violation| self.illegal(&packet, loc, violation))?;
            }
        }
        if packet.instructions.is_empty() && ended.is_none() { Ok(()) } else { self.packet(packet, loc) }
    }

    fn illegal(&self, packet: &Packet, loc: Loc, violation: Violation) -> Diagnostic {
        self.internal_error(loc, &format!("the packet {packet} is illegal: {violation}"))
    }

    fn packet(&mut self, packet: Packet, loc: Loc) -> Result<(), Diagnostic> {
        packet.check(self.target, Author::Compiler).map_err(|violation| self.illegal(&packet, loc, violation))?;
        self.listing.push(Item::code(packet, loc));
        Ok(())
    }

    fn instruction(&mut self, inst: &MachineInst) -> Result<Instruction, Diagnostic> {
        let row = isa::try_row(inst.opcode).filter(|row| row.fields().len() <= inst.operands.len());
        let unfinished = |lister: &Self| {
            let name = isa::INFO.instr(inst.opcode).name;
            lister.internal_error(inst.loc, &format!("{name} cannot be encoded with the operands {:?}", inst.operands))
        };
        let row = row.ok_or_else(|| unfinished(self))?;
        let (mut values, mut reference) = ([0; MAX_OPERANDS], None);
        for (index, (field, operand)) in row.fields().iter().zip(&inst.operands).enumerate() {
            let mut refer =
                |symbol, relocation| reference = Some(Reference::new(inst.opcode, index, symbol, relocation));
            values[index] = match (*operand, field.immediate()) {
                (Operand::Imm(number), Some(_)) => number,
                (Operand::Block(block), Some(_)) => {
                    refer(block_symbol(block), Relocation::Absolute);
                    0
                }
                (Operand::Label { label, offset, relocation }, Some(_)) => {
                    refer(self.label_symbol(label), relocation);
                    offset
                }
                (operand, None) if let Some(Reg::Phys(reg)) = operand.reg() => register_value(reg),
                _ => return Err(unfinished(self)),
            };
        }
        Ok(Instruction { opcode: inst.opcode, values, reference, extended: needs_extender(row, &inst.operands) })
    }

    /// Lists the constants and jump tables that the code refers to.
    fn constants(&mut self, section: Section) {
        let mut section = Some(section);
        for (label, target) in self.function.labels.iter() {
            let Some(symbol) = self.symbols[label] else { continue };
            let align = match target {
                LabelTarget::Constant { align, .. } => *align,
                LabelTarget::JumpTable { .. } => 4,
                _ => continue,
            };
            if let Some(section) = section.take() {
                self.listing.switch_to(section);
            }
            self.listing.items.extend([Item::Align(align.max(1)), Item::Label(symbol)]);
            match target {
                LabelTarget::Constant { bytes, .. } => self.listing.push(Item::Bytes(bytes.to_vec())),
                LabelTarget::JumpTable { blocks, relative } => {
                    let minus = relative.then_some(symbol);
                    let entry =
                        |&block| Item::Value(4, Expression { minus, ..Expression::address(block_symbol(block), 0) });
                    self.listing.items.extend(blocks.iter().map(entry));
                }
                _ => {}
            }
        }
    }
}
