//! Writes machine IR. It accepts malformed functions too, since those are the ones that people need to see.

use super::names::{LINKAGES, RELOCATIONS, REQUESTS, ROLES, STAGES, is_name_byte, name_of};
use crate::cfg::Block;
use crate::ir::Module;
use crate::loop_facts::{LoopFacts, Request};
use crate::machine::{
    Exit, Label, LabelTarget, MachineBlock, MachineFunction, MachineInst, MemoryRef, Operand, OperandKind, Part, Reg,
    RegOperand, RegUnits, Role, Stage, TargetInfo,
};
use cranelift_entity::{EntityRef, SecondaryMap};
use std::fmt::{self, Write};

/// A function as text.
pub fn print_function(function: &MachineFunction, module: &Module, info: &TargetInfo) -> String {
    Printer::collect(function, module, info, Printer::function)
}

/// One instruction of a function as text.
pub fn print_inst(inst: &MachineInst, function: &MachineFunction, module: &Module, info: &TargetInfo) -> String {
    Printer::collect(function, module, info, |printer| printer.inst(inst))
}

struct Printer<'a> {
    function: &'a MachineFunction,
    module: &'a Module,
    info: &'a TargetInfo,
    /// Constants and jump tables are numbered apart from the other labels, which are written in place.
    data_numbers: SecondaryMap<Label, u32>,
    out: String,
}

impl<'a> Printer<'a> {
    fn collect(
        function: &'a MachineFunction,
        module: &'a Module,
        info: &'a TargetInfo,
        write: impl FnOnce(&mut Self) -> fmt::Result,
    ) -> String {
        let mut data_numbers = SecondaryMap::new();
        let is_data =
            |target: &LabelTarget| matches!(target, LabelTarget::Constant { .. } | LabelTarget::JumpTable { .. });
        for ((label, _), number) in function.labels.iter().filter(|(_, target)| is_data(target)).zip(0..) {
            data_numbers[label] = number;
        }
        let mut printer = Self { function, module, info, data_numbers, out: String::new() };
        write(&mut printer).expect("a string accepts all text");
        printer.out
    }

    fn function(&mut self) -> fmt::Result {
        let function = self.function;
        let global = &self.module.globals[function.global];
        self.out.push_str("machine ");
        self.symbol(&global.name)?;
        let keywords = [name_of(STAGES, function.stage), name_of(LINKAGES, global.linkage)];
        keywords.into_iter().flatten().try_for_each(|keyword| write!(self.out, " {keyword}"))?;
        self.out.push_str(" {\n");
        self.attributes()?;
        self.frame()?;
        self.data()?;
        self.regions()?;
        if function.stage != Stage::Packets && !function.layout.is_empty() {
            self.out.push_str("  layout");
            self.list(&function.layout, |printer, block| write!(printer.out, "{block}"))?;
            self.out.push('\n');
        }
        self.block_order().into_iter().try_for_each(|block| self.block(block))?;
        self.out.write_str("}\n")
    }

    /// Layout order once that is final and reverse postorder before, then any unreachable block that has edges.
    fn block_order(&self) -> Vec<Block> {
        let (cfg, layout) = (&self.function.cfg, &self.function.layout);
        let placed = if self.function.stage == Stage::Packets { layout.as_slice() } else { &[] };
        let connected = cfg.all_blocks().filter(|&block| !cfg.succs(block).is_empty() || !cfg.preds(block).is_empty());
        let mut listed = SecondaryMap::<Block, bool>::new();
        let blocks = placed.iter().chain(cfg.blocks()).copied().chain(connected);
        blocks.filter(|&block| !std::mem::replace(&mut listed[block], true)).collect()
    }

    fn attributes(&mut self) -> fmt::Result {
        let attributes = &self.function.attributes;
        for (keyword, text) in [("cpu", &attributes.cpu), ("features", &attributes.features)] {
            if let Some(text) = text {
                write!(self.out, "  {keyword} ")?;
                self.string(text.as_bytes())?;
                self.out.push('\n');
            }
        }
        let flags = [
            (attributes.optimize_for_size, "optimize_for_size"),
            (attributes.keep_frame_pointer, "keep_frame_pointer"),
            (attributes.no_return, "no_return"),
            (attributes.naked, "naked"),
            (attributes.must_progress, "must_progress"),
            (self.function.frame.has_dynamic_alloca, "dynamic_alloca"),
        ];
        flags.into_iter().filter(|&(set, _)| set).try_for_each(|(_, keyword)| writeln!(self.out, "  {keyword}"))
    }

    fn frame(&mut self) -> fmt::Result {
        let frame = &self.function.frame;
        if frame.outgoing_bytes != 0 {
            writeln!(self.out, "  outgoing {}", frame.outgoing_bytes)?;
        }
        for (slot, data) in &frame.slots {
            write!(self.out, "  {slot} size {} align {}", data.size, data.align)?;
            data.incoming_offset.map_or(Ok(()), |offset| write!(self.out, " incoming {offset}"))?;
            self.out.push('\n');
        }
        Ok(())
    }

    fn data(&mut self) -> fmt::Result {
        for (label, target) in &self.function.labels {
            let number = self.data_numbers[label];
            match target {
                LabelTarget::Constant { bytes, align } => {
                    write!(self.out, "  data{number} align {align} ")?;
                    self.string(bytes)?;
                }
                LabelTarget::JumpTable { blocks, relative } => {
                    write!(self.out, "  data{number} {}", if *relative { "relative_table" } else { "table" })?;
                    self.list(blocks, |printer, block| write!(printer.out, "{block}"))?;
                }
                _ => continue,
            }
            self.out.push('\n');
        }
        for (index, statement) in self.function.assembly.iter().enumerate() {
            write!(self.out, "  asm{index} ")?;
            self.string(statement.text.as_bytes())?;
            self.clobbers(statement.clobbers)?;
            self.out.push('\n');
        }
        Ok(())
    }

    fn regions(&mut self) -> fmt::Result {
        for (index, region) in self.function.regions.iter().enumerate() {
            writeln!(self.out, "  region{index} {{")?;
            for (index, (data, succs)) in region.blocks.iter().zip(&region.successors).enumerate() {
                self.out.push_str("  ");
                self.heading(Block::new(index), data)?;
                let succs: Vec<Block> = succs.iter().map(|&succ| Block::from_u32(succ)).collect();
                self.insts(&data.insts, "    ", data.frozen)?;
                self.exit(data.exit, &succs, "    ")?;
            }
            self.out.push_str("  }\n");
        }
        Ok(())
    }

    /// Names each unit by the smallest register that holds it.
    fn clobbers(&mut self, units: RegUnits) -> fmt::Result {
        let mut registers: Vec<_> = self.info.registers.iter().collect();
        registers.sort_by_key(|register| register.units.count_ones());
        let mut left = units;
        registers.retain(|register| {
            let names_more = register.units & !units == 0 && register.units & left != 0;
            left &= if names_more { !register.units } else { !0 };
            names_more
        });
        self.out.push_str(if registers.is_empty() { "" } else { " clobbers" });
        self.list(registers, |printer, register| printer.out.write_str(register.name))
    }

    fn heading(&mut self, block: Block, data: &MachineBlock) -> fmt::Result {
        write!(self.out, "{block}:")?;
        self.out.push_str(if data.address_taken { " address_taken" } else { "" });
        self.out.push_str(if data.frozen { " frozen" } else { "" });
        data.first_successor_percent.map_or(Ok(()), |percent| write!(self.out, " percent {percent}"))?;
        self.facts(&data.facts)?;
        self.out.push('\n');
        for line in &data.comment {
            self.out.push_str("  comment ");
            self.string(line.as_bytes())?;
            self.out.push('\n');
        }
        Ok(())
    }

    fn block(&mut self, block: Block) -> fmt::Result {
        let (data, cfg) = (&self.function.blocks[block], &self.function.cfg);
        self.heading(block, data)?;
        for phi in &data.phis {
            self.out.push_str("  ");
            self.reg(phi.dest.into(), true)?;
            self.out.push_str(" = phi");
            let mut incoming: Vec<_> =
                phi.args.iter().enumerate().map(|(index, &arg)| (cfg.preds(block).get(index), arg)).collect();
            incoming.sort_by_key(|&(pred, _)| pred);
            self.list(incoming, |printer, (pred, arg)| {
                printer.out.push('[');
                printer.reg(arg, false)?;
                write!(printer.out, ", {}]", pred.map_or_else(|| "?".to_owned(), Block::to_string))
            })?;
            self.out.push('\n');
        }
        let has_packets =
            self.function.stage == Stage::Packets || data.frozen || data.insts.iter().any(|inst| inst.joins_packet);
        self.insts(&data.insts, "  ", has_packets)?;
        self.exit(data.exit, cfg.succs(block), "  ")
    }

    fn facts(&mut self, facts: &LoopFacts) -> fmt::Result {
        facts.source.map_or(Ok(()), |source| write!(self.out, " source {source}"))?;
        name_of(ROLES, facts.role).map_or(Ok(()), |role| write!(self.out, " {role}"))?;
        for (keyword, request) in [("unroll", facts.unroll), ("jam", facts.jam), ("vectorize", facts.vectorize)] {
            if let Request::Count(count) = request {
                write!(self.out, " {keyword} {count}")?;
            } else if let Some(name) = name_of(REQUESTS, request) {
                write!(self.out, " {keyword} {name}")?;
            }
        }
        self.out.push_str(if facts.must_progress { " must_progress" } else { "" });
        self.out.push_str(if facts.count_fits { " count_fits" } else { "" });
        let unless_one = |number| Some(number).filter(|&number| number != 1);
        let numbers = [
            ("min_trips", unless_one(facts.min_trips)),
            ("max_trips", facts.max_trips),
            ("source_iterations", unless_one(facts.source_iterations)),
        ];
        numbers
            .into_iter()
            .try_for_each(|(keyword, number)| number.map_or(Ok(()), |n| write!(self.out, " {keyword} {n}")))
    }

    fn insts(&mut self, insts: &[MachineInst], indent: &str, in_packets: bool) -> fmt::Result {
        for packet in insts.chunk_by(|_, next| next.joins_packet) {
            for (index, inst) in packet.iter().enumerate() {
                self.out.push_str(indent);
                if in_packets {
                    self.out.push_str(if index == 0 { "{ " } else { "  " });
                }
                self.inst(inst)?;
                self.out.push_str(if in_packets && index + 1 == packet.len() { " }\n" } else { "\n" });
            }
        }
        Ok(())
    }

    fn exit(&mut self, exit: Exit, succs: &[Block], indent: &str) -> fmt::Result {
        if exit == Exit::Instructions && succs.is_empty() {
            return Ok(());
        }
        self.out.push_str(indent);
        match exit {
            Exit::Jump => self.out.push_str("jump"),
            Exit::Branch(condition) => {
                self.out.push_str("branch ");
                self.reg(condition, false)?;
                self.out.push(',');
            }
            Exit::EndLoop(level) => write!(self.out, "endloop {level},")?,
            Exit::Instructions => self.out.push_str("successors"),
        }
        self.list(succs, |printer, succ| write!(printer.out, "{succ}"))?;
        self.out.write_char('\n')
    }

    fn inst(&mut self, inst: &MachineInst) -> fmt::Result {
        let desc = self.info.instr(inst.opcode);
        let results = inst.operands.iter().take_while(|operand| matches!(operand, Operand::Reg(reg) if reg.is_def()));
        let mut result_count = 0;
        for &result in results {
            self.out.push_str(if result_count == 0 { "" } else { ", " });
            self.operand(result, Role::Def)?;
            result_count += 1;
        }
        self.out.push_str(if result_count == 0 { "" } else { " = " });
        self.out.push_str(desc.name);
        self.list(inst.operands.iter().enumerate().skip(result_count), |printer, (index, &operand)| {
            let implied = match desc.operands.get(index).map(|operand| operand.kind) {
                Some(OperandKind::Tied(_, def)) => Role::Tied(def),
                _ => Role::Use,
            };
            printer.operand(operand, implied)
        })?;
        match inst.memory {
            MemoryRef::Unknown => Ok(()),
            MemoryRef::Access(tag) => write!(self.out, " !access {}", tag.0),
            MemoryRef::Spill(slot) => write!(self.out, " !spill {slot}"),
            MemoryRef::Constant => write!(self.out, " !constant"),
        }
    }

    /// A register's role is written only where it is not the one that its place implies.
    fn operand(&mut self, operand: Operand, implied: Role) -> fmt::Result {
        match operand {
            Operand::Reg(operand @ RegOperand { reg, role, fixed }) => {
                match role {
                    _ if role == implied => {}
                    Role::Use => self.out.push_str("use "),
                    Role::Def => self.out.push_str("def "),
                    Role::EarlyDef => self.out.push_str("early "),
                    Role::Tied(def) => write!(self.out, "tied({def}) ")?,
                }
                self.reg(reg, operand.is_def())?;
                fixed.map_or(Ok(()), |fixed| write!(self.out, "({})", self.info.register(fixed).name))
            }
            Operand::Imm(number) => write!(self.out, "#{number}"),
            Operand::Block(block) => write!(self.out, "{block}"),
            Operand::Slot(slot, 0) => write!(self.out, "{slot}"),
            Operand::Slot(slot, offset) => write!(self.out, "{slot}{offset:+}"),
            Operand::Label { label, offset, relocation } => {
                self.label(label)?;
                if offset != 0 {
                    write!(self.out, "{offset:+}")?;
                }
                name_of(RELOCATIONS, relocation).map_or(Ok(()), |name| write!(self.out, "({name})"))
            }
        }
    }

    fn label(&mut self, label: Label) -> fmt::Result {
        match &self.function.labels[label] {
            LabelTarget::Global(global) => self.symbol(&self.module.globals[*global].name),
            LabelTarget::Runtime(name) => {
                self.out.push_str("runtime ");
                self.symbol(name)
            }
            LabelTarget::Block(block) => write!(self.out, "address {block}"),
            LabelTarget::Constant { .. } | LabelTarget::JumpTable { .. } => {
                write!(self.out, "data{}", self.data_numbers[label])
            }
        }
    }

    fn reg(&mut self, reg: Reg, with_class: bool) -> fmt::Result {
        match reg {
            Reg::Phys(reg) => self.out.write_str(self.info.register(reg).name),
            Reg::Virt(reg, part) => {
                write!(self.out, "{reg}")?;
                self.out.push_str(match part {
                    Part::Whole => "",
                    Part::Low => ".lo",
                    Part::High => ".hi",
                });
                let class = self.function.classes.get(reg).filter(|_| with_class);
                class.map_or(Ok(()), |&class| write!(self.out, ":{}", self.info.class(class).name))
            }
        }
    }

    fn symbol(&mut self, name: &str) -> fmt::Result {
        self.out.push('@');
        if !name.is_empty() && name.bytes().all(is_name_byte) {
            self.out.write_str(name)
        } else {
            self.string(name.as_bytes())
        }
    }

    fn string(&mut self, bytes: &[u8]) -> fmt::Result {
        self.out.push('"');
        for &byte in bytes {
            match byte {
                b' '..=b'~' if byte != b'"' && byte != b'\\' => self.out.push(char::from(byte)),
                _ => write!(self.out, "\\{byte:02X}")?,
            }
        }
        self.out.write_char('"')
    }

    /// Writes items after a space, with commas between them.
    fn list<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T) -> fmt::Result,
    ) -> fmt::Result {
        items.into_iter().enumerate().try_for_each(|(index, item)| {
            self.out.push_str(if index == 0 { " " } else { ", " });
            write(self, item)
        })
    }
}
