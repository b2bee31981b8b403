//! Live ranges, and the moves that allocation tries to avoid.
//!
//! A *node* is something that needs a register: a virtual register, the meeting place of a phi's arguments, or a
//! register of a region. A node has one *lane*, or two if it is a pair. Each lane has its own range, whose segments
//! name the value that they hold, so that copies of one value never interfere.
//!
//! Each instruction, each block's head and each block's exit takes four positions:
//!
//! ```text
//! +0  moves before it read      +1  they write; it reads; early definitions start
//! +2  it writes; moves after it read      +3  they write
//! ```

use super::Banks;
use crate::machine::effects::{clobbers, end_of_body, is_constant};
use crate::machine::frequency::Frequencies;
use cranelift_entity::{EntityRef, SecondaryMap};
use hexweave_mir::cfg::Block;
use hexweave_mir::context::Context;
use hexweave_mir::machine::{
    Exit, MachineFunction, MachineInst, Opcode, OperandKind, Part, PhysReg, Reg, RegBank, RegClass, RegOperand,
    RegUnits, Role, TargetInfo,
};
use smallvec::SmallVec;
use std::ops::Range;

/// Twice the number of a node, plus 1 for its high half.
pub type Lane = u32;
pub type Position = u32;

pub const STEP: Position = 4;
/// The value of a lane that may hold anything.
pub const UNDEFINED: Lane = Lane::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    pub start: Position,
    pub end: Position,
    /// The lane that first held the value.
    pub value: Lane,
}

/// Sorted and disjoint.
pub type Segments = SmallVec<[Segment; 1]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Lane(Lane),
    Fixed(PhysReg),
}

#[derive(Clone, Copy, Debug)]
pub struct Move {
    /// Where it reads.
    pub at: Position,
    pub from: Place,
    pub to: Place,
    pub weight: f32,
}

#[derive(Clone, Copy, Debug)]
pub struct Node {
    pub class: RegClass,
    /// The units that every instruction that names it accepts.
    pub allowed: RegUnits,
    /// How often it is read or written.
    pub weight: f32,
    pub is_constant: bool,
    /// It is a register of a region, which cannot be evicted.
    pub is_pinned: bool,
}

/// The registers of a region that may be permuted, each with its node.
pub type RegionNodes = SmallVec<[(PhysReg, u32); 8]>;

pub struct Ranges {
    pub nodes: Vec<Node>,
    pub segments: Vec<Segments>,
    pub values: Vec<Lane>,
    /// Sorted by position.
    pub moves: Vec<Move>,
    /// Units that are taken for one position.
    pub reserved: Vec<(Position, RegUnits)>,
    /// Where each lane is read or written.
    pub touches: Vec<(Lane, Position)>,
    pub starts: SecondaryMap<Block, Position>,
    pub ends: SecondaryMap<Block, Position>,
    pub length: Position,
    /// For each node where a phi's arguments meet, the node of the phi.
    pub meetings: Vec<(u32, u32)>,
    pub regions: Vec<RegionNodes>,
}

pub fn width(info: &TargetInfo, class: RegClass) -> u32 {
    1 + u32::from(info.class(class).half.is_some())
}

/// The single register that a lane of `reg` stands in.
pub fn half(info: &TargetInfo, reg: PhysReg, lane: Lane) -> PhysReg {
    info.register(reg).halves.map_or(reg, |halves| halves[lane as usize % 2])
}

/// The lanes that an operand names, if it is a virtual register of one of these banks.
pub fn lanes(function: &MachineFunction, info: &TargetInfo, banks: Banks, reg: Reg) -> Range<Lane> {
    let Reg::Virt(reg, part) = reg else { return 0..0 };
    let (first, class) = (2 * reg.as_u32(), function.classes[reg]);
    match part {
        _ if !banks.contains(info.class(class).bank) => 0..0,
        Part::Whole => first..first + width(info, class),
        Part::Low => first..first + 1,
        Part::High => first + 1..first + 2,
    }
}

pub fn is_move(inst: &MachineInst) -> bool {
    matches!(inst.opcode, Opcode::COPY | Opcode::PAIR | Opcode::UNDEF)
}

/// The definition that shares a register with an operand, or else the operand itself.
pub fn owner(inst: &MachineInst, operand: RegOperand) -> RegOperand {
    let Role::Tied(def) = operand.role else { return operand };
    inst.regs().find(|&(index, _)| index == usize::from(def)).expect("a tied use names a definition").1
}

struct Builder<'a> {
    function: &'a MachineFunction,
    context: &'a Context<'a>,
    info: &'static TargetInfo,
    banks: Banks,
    ranges: Ranges,
    /// For each lane of a virtual register: its defining block, and its segment there.
    homes: Vec<(Block, Range<Position>)>,
    /// Reads outside the defining block.
    far_reads: Vec<(Lane, Block, Position)>,
    block: Block,
    weight: f32,
}

impl Ranges {
    pub fn new(function: &MachineFunction, context: &Context, banks: Banks, frequencies: &Frequencies) -> Self {
        let (info, count) = (context.target.info(), function.classes.len());
        let node = |&class| Node { class, allowed: RegUnits::MAX, weight: 0.0, is_constant: false, is_pinned: false };
        let mut ranges = Self {
            nodes: function.classes.values().map(node).collect(),
            segments: vec![Segments::new(); 2 * count],
            values: (0..2 * count as Lane).collect(),
            moves: Vec::new(),
            reserved: Vec::new(),
            touches: Vec::new(),
            starts: SecondaryMap::new(),
            ends: SecondaryMap::new(),
            length: 0,
            meetings: Vec::new(),
            regions: vec![RegionNodes::new(); function.regions.len()],
        };
        for &block in function.cfg.blocks() {
            ranges.starts[block] = ranges.length;
            ranges.length += STEP * (function.blocks[block].insts.len() as Position + 2);
            ranges.ends[block] = ranges.length;
        }
        let block = function.cfg.entry();
        let homes = vec![(block, 0..0); 2 * count];
        let mut builder =
            Builder { function, context, info, banks, ranges, homes, far_reads: Vec::new(), block, weight: 0.0 };
        for &block in function.cfg.blocks() {
            (builder.block, builder.weight) = (block, frequencies.of(block));
            builder.scan_block();
        }
        for &block in function.cfg.blocks() {
            builder.scan_phis(block, frequencies);
        }
        builder.extend_ranges();
        builder.ranges.moves.sort_by_key(|each| each.at);
        builder.ranges
    }

    /// The position of the instruction at this index; one past the last is the block's exit.
    pub fn position(&self, block: Block, index: usize) -> Position {
        self.starts[block] + STEP * (index as Position + 1)
    }
}

impl Builder<'_> {
    fn lanes(&self, reg: Reg) -> Range<Lane> {
        lanes(self.function, self.info, self.banks, reg)
    }

    fn value(&self, lane: Lane) -> Lane {
        self.ranges.values[lane as usize]
    }

    fn add_node(&mut self, class: RegClass) -> u32 {
        self.ranges.nodes.push(Node {
            class,
            allowed: RegUnits::MAX,
            weight: self.weight,
            is_constant: false,
            is_pinned: false,
        });
        self.ranges.segments.extend([Segments::new(), Segments::new()]);
        self.ranges.nodes.len() as u32 - 1
    }

    fn occupy(&mut self, lane: Lane, span: Range<Position>, value: Lane) {
        self.ranges.segments[lane as usize].push(Segment { start: span.start, end: span.end, value });
    }

    fn define(&mut self, lane: Lane, at: Position, until: Position) {
        self.homes[lane as usize] = (self.block, at..until);
        self.ranges.touches.push((lane, until - 1));
        self.ranges.nodes[lane as usize / 2].weight += self.weight;
    }

    fn read(&mut self, lane: Lane, at: Position) {
        if self.value(lane) == UNDEFINED {
            return;
        }
        self.ranges.nodes[lane as usize / 2].weight += self.weight;
        self.ranges.touches.push((lane, at));
        match &mut self.homes[lane as usize] {
            (home, span) if *home == self.block => span.end = span.end.max(at + 1),
            _ => self.far_reads.push((lane, self.block, at + 1)),
        }
    }

    fn add_move(&mut self, at: Position, from: Place, to: Place) {
        if let Place::Lane(lane) = from {
            if self.is_undefined(lane) {
                return;
            }
            if (lane as usize) < self.homes.len() {
                self.read(lane, at);
            }
        }
        self.ranges.moves.push(Move { at, from, to, weight: self.weight });
    }

    fn is_undefined(&self, lane: Lane) -> bool {
        self.ranges.values.get(lane as usize) == Some(&UNDEFINED)
    }

    fn scan_block(&mut self) {
        let (function, block) = (self.function, self.block);
        let start = self.ranges.starts[block];
        for phi in &function.blocks[block].phis {
            for lane in self.lanes(phi.dest.into()) {
                self.define(lane, start + 1, start + 2);
            }
        }
        for (index, inst) in function.blocks[block].insts.iter().enumerate() {
            let at = self.ranges.position(block, index);
            if is_move(inst) { self.scan_move(inst, at) } else { self.scan_inst(inst, at) }
        }
        if let Exit::Branch(predicate) = function.blocks[block].exit {
            for lane in self.lanes(predicate) {
                self.read(lane, self.ranges.ends[block] - STEP + 1);
            }
        }
    }

    fn scan_move(&mut self, inst: &MachineInst, at: Position) {
        let mut sources = inst
            .uses()
            .flat_map(|source| lanes(self.function, self.info, self.banks, source))
            .collect::<SmallVec<[Lane; 2]>>()
            .into_iter();
        for lane in inst.defs().next().map_or(0..0, |dest| self.lanes(dest)) {
            let source = sources.next();
            self.ranges.values[lane as usize] = source.map_or(UNDEFINED, |source| self.value(source));
            if let Some(source) = source.filter(|_| !self.is_undefined(lane)) {
                self.define(lane, at + 1, at + 2);
                self.add_move(at, Place::Lane(source), Place::Lane(lane));
            }
        }
    }

    fn scan_inst(&mut self, inst: &MachineInst, at: Position) {
        let info = self.info;
        let mut clobbered = clobbers(self.function, self.context, inst);
        let region =
            if inst.opcode == Opcode::REGION { self.scan_region(inst, at, &mut clobbered) } else { RegionNodes::new() };
        let mut held = 0;
        for (index, operand) in inst.regs() {
            let (lanes, owner) = (self.lanes(operand.reg), owner(inst, operand));
            if lanes.is_empty() {
                continue;
            }
            if let Some(OperandKind::Use(class) | OperandKind::Def(class)) =
                info.instr(inst.opcode).operands.get(index).map(|desc| desc.kind)
            {
                let (node, accepted) =
                    (&mut self.ranges.nodes[lanes.start as usize / 2], info.class(class).allocatable);
                if class != node.class && lanes.len() == 1 && accepted.len() < 16 && !accepted.is_empty() {
                    node.allowed &= info.units_of(accepted);
                }
            }
            let owner_lanes = self.lanes(owner.reg);
            for (lane, offset) in lanes.zip(0..) {
                let Some(fixed) = owner.fixed.or(operand.fixed).map(|reg| half(info, reg, offset)) else {
                    match operand.role {
                        Role::Use => self.read(lane, at + 1),
                        Role::Def => self.define(lane, at + 2, at + 3),
                        Role::EarlyDef => self.define(lane, at + 1, at + 3),
                        Role::Tied(_) if self.is_undefined(lane) => {}
                        Role::Tied(_) => {
                            let to = owner_lanes.start + offset;
                            self.add_move(at, Place::Lane(lane), Place::Lane(to));
                            self.occupy(to, at + 1..at + 2, self.value(lane));
                        }
                    }
                    continue;
                };
                let place = region_lane(info, &region, fixed).map_or(Place::Fixed(fixed), Place::Lane);
                let units = if place == Place::Fixed(fixed) { info.units(fixed) } else { 0 };
                if operand.is_def() {
                    self.define(lane, at + 3, at + 4);
                    self.add_move(at + 2, place, Place::Lane(lane));
                    clobbered |= units;
                    held |= if operand.role == Role::EarlyDef { units } else { 0 };
                } else {
                    self.add_move(at, Place::Lane(lane), place);
                    held |= units;
                }
            }
        }
        if inst.opcode == Opcode::INLINE_ASM {
            held |= clobbers(self.function, self.context, inst);
        }
        self.ranges.reserved.extend([(at + 1, held), (at + 2, clobbered)].into_iter().filter(|&(_, units)| units != 0));
        if let Some(reg) = inst.defs().next().and_then(Reg::virt).filter(|_| is_constant(info, inst)) {
            self.ranges.nodes[reg.index()].is_constant = true;
        }
    }

    /// Gives a node to each register of a region, so that it can be chosen afresh.
    fn scan_region(&mut self, inst: &MachineInst, at: Position, clobbered: &mut RegUnits) -> RegionNodes {
        let (info, index) = (self.info, inst.operands[0].imm().expect("a region has an index") as usize);
        let mut limits: SmallVec<[(PhysReg, RegUnits); 4]> = SmallVec::new();
        let mut regs: SmallVec<[PhysReg; 32]> = inst.regs().filter_map(|(_, operand)| operand.fixed).collect();
        let mut implicit = 0;
        for inner in self.function.regions[index].insts() {
            implicit |= info.units_of(info.instr(inner.opcode).implicit_defs)
                | info.units_of(info.instr(inner.opcode).implicit_uses);
            for (index, operand) in inner.regs() {
                let Reg::Phys(reg) = operand.reg else { continue };
                if !regs.contains(&reg) {
                    regs.push(reg);
                }
                if let Some(OperandKind::Use(class)) =
                    info.instr(inner.opcode).operands.get(index).map(|desc| desc.kind)
                    && class != info.register(reg).class
                {
                    limits.push((reg, info.units_of(info.class(class).allocatable)));
                }
            }
        }
        regs.sort_by_key(|&reg| info.register(reg).halves.is_none());
        let mut nodes = RegionNodes::new();
        for reg in regs {
            let class = info.register(reg).class;
            let (bank, allocatable) = (info.class(class).bank, info.class(class).allocatable);
            let is_free = bank != RegBank::Modifier && self.banks.contains(bank) && info.units(reg) & implicit == 0;
            if is_free && allocatable.contains(&reg) && region_lane(info, &nodes, half(info, reg, 0)).is_none() {
                let node = self.add_node(class);
                self.ranges.nodes[node as usize].is_pinned = true;
                nodes.push((reg, node));
            }
        }
        for (reg, allowed) in limits {
            if let Some(lane) = region_lane(info, &nodes, reg) {
                self.ranges.nodes[lane as usize / 2].allowed &= allowed;
            }
        }
        let mut before = [UNDEFINED; 256];
        let mut after = before;
        for (_, operand) in inst.regs() {
            let Some(fixed) = operand.fixed else { continue };
            for (lane, offset) in self.lanes(operand.reg).zip(0..) {
                let side = if operand.is_def() { &mut after } else { &mut before };
                side[usize::from(half(info, fixed, offset).0)] = self.value(lane);
            }
        }
        for &(reg, node) in &nodes {
            for offset in 0..width(info, info.register(reg).class) {
                let (single, lane) = (half(info, reg, offset), 2 * node + offset);
                let (input, result) = (before[usize::from(single.0)], after[usize::from(single.0)]);
                let is_kept = *clobbered & info.units(single) == 0 && input != UNDEFINED;
                if input != UNDEFINED {
                    self.occupy(lane, at + 1..at + 2, input);
                }
                let held = if result != UNDEFINED {
                    result
                } else if is_kept {
                    input
                } else {
                    lane
                };
                self.occupy(lane, at + 2..at + 3, held);
            }
            *clobbered &= !info.units(reg);
        }
        self.ranges.regions[index] = nodes.clone();
        nodes
    }

    /// Copies each argument to a meeting place at the end of its predecessor, and from there to the phi. So no edge
    /// needs a block of its own.
    fn scan_phis(&mut self, block: Block, frequencies: &Frequencies) {
        let (function, start) = (self.function, self.ranges.starts[block]);
        for phi in &function.blocks[block].phis {
            let dest = self.lanes(phi.dest.into());
            if dest.is_empty() {
                continue;
            }
            self.weight = frequencies.of(block);
            let node = self.add_node(function.classes[phi.dest]);
            self.ranges.meetings.push((node, phi.dest.as_u32()));
            for (lane, meeting) in dest.zip(2 * node..) {
                self.occupy(meeting, start..start + 1, lane);
                self.add_move(start, Place::Lane(meeting), Place::Lane(lane));
            }
            for (&pred, &arg) in function.cfg.preds(block).iter().zip(&phi.args) {
                if !function.cfg.dominators().is_reachable(pred) {
                    continue;
                }
                (self.block, self.weight) = (pred, frequencies.of(pred));
                let at = self.ranges.position(pred, end_of_body(function, self.info, pred));
                for (from, meeting) in self.lanes(arg).zip(2 * node..) {
                    let value = self.value(from);
                    if value != UNDEFINED {
                        self.occupy(meeting, at + 1..self.ranges.ends[pred], value);
                        self.add_move(at, Place::Lane(from), Place::Lane(meeting));
                    }
                }
            }
        }
    }

    /// Walks up from each far read to the definition, and puts every lane's segments in order.
    fn extend_ranges(&mut self) {
        let cfg = &self.function.cfg;
        let mut far_reads = std::mem::take(&mut self.far_reads);
        far_reads.sort_unstable_by_key(|&(lane, ..)| lane);
        let mut live_in = vec![UNDEFINED; cfg.block_count()];
        let mut live_out = live_in.clone();
        let mut pending = Vec::new();
        for (lane, block, end) in far_reads {
            let (home, value) = (self.homes[lane as usize].0, self.value(lane));
            self.occupy(lane, self.ranges.starts[block]..end, value);
            pending.push(block);
            while let Some(block) = pending.pop() {
                if std::mem::replace(&mut live_in[block.index()], lane) == lane {
                    continue;
                }
                for &pred in cfg.preds(block) {
                    if std::mem::replace(&mut live_out[pred.index()], lane) == lane
                        || !cfg.dominators().is_reachable(pred)
                    {
                        continue;
                    }
                    if pred == home {
                        self.homes[lane as usize].1.end = self.ranges.ends[pred];
                    } else {
                        self.occupy(lane, self.ranges.starts[pred]..self.ranges.ends[pred], value);
                        pending.push(pred);
                    }
                }
            }
        }
        for lane in 0..self.homes.len() {
            let span = self.homes[lane].1.clone();
            if !span.is_empty() {
                self.occupy(lane as Lane, span, self.ranges.values[lane]);
            }
        }
        for segments in self.ranges.segments.iter_mut().filter(|segments| segments.len() > 1) {
            segments.sort_unstable_by_key(|segment| segment.start);
            segments.dedup_by(|next, kept| {
                let joins = next.start <= kept.end && next.value == kept.value;
                if joins {
                    kept.end = kept.end.max(next.end);
                }
                joins
            });
        }
    }
}

/// The lane that stands for a single register of a region.
pub fn region_lane(info: &TargetInfo, nodes: &[(PhysReg, u32)], single: PhysReg) -> Option<Lane> {
    let &(reg, node) = nodes.iter().find(|&&(reg, _)| info.units(reg) & info.units(single) != 0)?;
    Some(2 * node + u32::from(half(info, reg, 0) != single))
}
