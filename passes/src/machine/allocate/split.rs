//! Allocation with live-range splitting and spilling, by regalloc2.
//!
//! regalloc2 knows no pairs, so each lane is a register of its own here, and an operand that is a whole pair is fixed
//! to the pair that colouring chose. The copies that colouring coalesced vanish: both ends go by one name.

use super::Banks;
use super::colour::Colouring;
use super::evict::new_slot;
use super::ranges::{Lane, Ranges, UNDEFINED, half, is_move, lanes};
use super::rewrite::{copy, is_move_in};
use crate::machine::effects::{clobbers, end_of_body};
use crate::machine::frequency::Frequencies;
use cranelift_entity::SecondaryMap;
use hexweave_mir::cfg::Block;
use hexweave_mir::context::{Context, OptLevel};
use hexweave_mir::machine::{
    Exit, MachineFunction, MachineInst, Opcode, Operand, OperandKind, PhysReg, Reg, RegClass, RegOperand, RegUnits,
    Role, Slot, TargetInfo,
};
use regalloc2 as ra;
use smallvec::SmallVec;
use std::cell::RefCell;
use std::ops::Range;

/// Past this many instructions, the single-pass algorithm is used.
const LARGE_FUNCTION: usize = 30_000;
/// regalloc2 encodes the index of a reused operand in five bits.
const REUSE_LIMIT: usize = 32;
const CLASS: ra::RegClass = ra::RegClass::Int;

thread_local! {
    static SCRATCH: RefCell<ra::Ctx> = RefCell::default();
}

/// Whether every edge can take moves: an indirect jump's cannot, if it is critical.
pub fn is_possible(function: &MachineFunction) -> bool {
    let cfg = &function.cfg;
    let is_indirect = |&block: &Block| function.blocks[block].exit == Exit::Instructions;
    cfg.blocks()
        .iter()
        .filter(|block| is_indirect(block))
        .flat_map(|&block| cfg.succs(block))
        .all(|&succ| cfg.preds(succ).len() == 1)
}

/// Gives each critical edge a block.
pub fn split_critical_edges(function: &mut MachineFunction) {
    for block in function.cfg.blocks().to_vec() {
        for index in 0..function.cfg.succs(block).len() {
            let succ = function.cfg.succs(block)[index];
            if function.cfg.succs(block).len() > 1 && function.cfg.preds(succ).len() > 1 {
                function.split_edge(block, succ);
            }
        }
    }
}

#[derive(Default)]
struct ViewBlock {
    insts: Range<usize>,
    preds: SmallVec<[ra::Block; 2]>,
    succs: SmallVec<[ra::Block; 2]>,
    params: Vec<ra::VReg>,
    /// For each successor.
    arguments: SmallVec<[Vec<ra::VReg>; 2]>,
    is_cold: bool,
}

#[derive(Clone, Copy)]
enum Source {
    /// It only defines a value or ends a block.
    Nothing,
    Copy,
    /// The index of an instruction in its block.
    Inst(usize),
}

struct ViewInst {
    operands: Range<usize>,
    clobbers: ra::PRegSet,
    source: Source,
    /// For the last of a block: whether the block has successors.
    ends: Option<bool>,
}

/// Where an operand of the function finds its register.
#[derive(Clone, Copy)]
enum Answer {
    Known(PhysReg),
    /// At this index among the operands of the view's instruction.
    Allocated(usize),
}

/// One bank of a function, as regalloc2 sees it.
#[derive(Default)]
struct View {
    blocks: Vec<ViewBlock>,
    insts: Vec<ViewInst>,
    operands: Vec<ra::Operand>,
    /// For each operand of the bank, in the function's order.
    answers: Vec<Answer>,
    registers: usize,
}

struct Builder<'a> {
    function: &'a MachineFunction,
    context: &'a Context<'a>,
    info: &'static TargetInfo,
    banks: Banks,
    /// For each lane, the one that regalloc2 knows it as.
    names: Vec<Lane>,
    colouring: &'a Colouring,
    singles: &'a Singles,
    view: View,
}

/// The allocatable single registers of a bank. regalloc2 numbers them by their place here.
struct Singles {
    class: RegClass,
    regs: Vec<PhysReg>,
}

impl Singles {
    fn number(&self, reg: PhysReg) -> Option<ra::PReg> {
        self.regs.iter().position(|&each| each == reg).map(|index| ra::PReg::new(index, CLASS))
    }

    fn set(&self, info: &TargetInfo, units: RegUnits) -> ra::PRegSet {
        let members = self.regs.iter().enumerate().filter(|&(_, &reg)| info.units(reg) & units != 0);
        members.map(|(index, _)| ra::PReg::new(index, CLASS)).collect()
    }
}

/// Allocates the bank of `class`, a class of single registers, in a function without critical edges.
pub fn allocate(
    function: &mut MachineFunction,
    context: &Context,
    class: RegClass,
    (ranges, colouring): (&Ranges, &Colouring),
    frequencies: &Frequencies,
) -> Result<(), ra::RegAllocError> {
    let info = context.target.info();
    let (banks, reserved) = (Banks::of(info.class(class).bank), context.target.reserved(function));
    let regs = info.class(class).allocatable.iter().copied().filter(|&reg| info.units(reg) & reserved == 0).collect();
    let singles = Singles { class, regs };
    let mut names: Vec<Lane> =
        ranges.values.iter().zip(0..).map(|(&value, lane)| if value == UNDEFINED { value } else { lane }).collect();
    for inst in function.cfg.blocks().iter().flat_map(|&block| &function.blocks[block].insts) {
        for (to, from) in copied_lanes(function, info, banks, inst) {
            if colouring.webs.root(to) == colouring.webs.root(from) {
                names[to as usize] = names[from as usize];
            }
        }
    }
    let view = View { registers: ranges.values.len(), ..View::default() };
    let view = Builder { function, context, info, banks, names, colouring, singles: &singles, view }.build(frequencies);
    let only = |set| [set, ra::PRegSet::empty(), ra::PRegSet::empty()];
    let environment = ra::MachineEnv {
        preferred_regs_by_class: only(singles.set(info, context.target.caller_saved())),
        non_preferred_regs_by_class: only(singles.set(info, !context.target.caller_saved())),
        scratch_by_class: [None; 3],
        fixed_stack_slots: Vec::new(),
    };
    let is_hurried = view.insts.len() > LARGE_FUNCTION || context.options.opt_level == OptLevel::None;
    // The single-pass algorithm cannot confine an operand to some of the registers.
    let is_limited =
        view.operands.iter().any(|operand| matches!(operand.constraint(), ra::OperandConstraint::Limit(_)));
    let algorithm = if is_hurried && !is_limited { ra::Algorithm::Fastalloc } else { ra::Algorithm::Ion };
    let options = ra::RegallocOptions { verbose_log: false, validate_ssa: false, algorithm };
    SCRATCH.with_borrow_mut(|scratch| {
        let output = ra::run_with_ctx(&view, &environment, &options, scratch)?;
        write_back(function, info, &singles, &view, output);
        Ok(())
    })
}

/// The destination and source of each lane that a copy or pair moves.
fn copied_lanes(
    function: &MachineFunction,
    info: &TargetInfo,
    banks: Banks,
    inst: &MachineInst,
) -> SmallVec<[(Lane, Lane); 2]> {
    let lanes = |reg| lanes(function, info, banks, reg);
    inst.defs().filter(|_| is_move(inst)).flat_map(lanes).zip(inst.uses().flat_map(lanes)).collect()
}

impl Builder<'_> {
    fn lanes(&self, reg: Reg) -> Range<Lane> {
        lanes(self.function, self.info, self.banks, reg)
    }

    fn value(&self, lane: Lane) -> Option<ra::VReg> {
        let value = self.names[lane as usize];
        (value != UNDEFINED).then(|| ra::VReg::new(value as usize, CLASS))
    }

    fn push(&mut self, first_operand: usize, clobbers: ra::PRegSet, source: Source) {
        self.view.insts.push(ViewInst {
            operands: first_operand..self.view.operands.len(),
            clobbers,
            source,
            ends: None,
        });
    }

    /// A value for a phi's argument that is undefined.
    fn anything(&mut self) -> ra::VReg {
        let reg = ra::VReg::new(self.view.registers, CLASS);
        self.view.registers += 1;
        self.view.operands.push(ra::Operand::any_def(reg));
        self.push(self.view.operands.len() - 1, ra::PRegSet::empty(), Source::Nothing);
        reg
    }

    fn build(mut self, frequencies: &Frequencies) -> View {
        let (function, cfg) = (self.function, &self.function.cfg);
        let order = nested_order(function);
        let mut numbers = SecondaryMap::<Block, usize>::new();
        order.iter().enumerate().for_each(|(number, &block)| numbers[block] = number);
        let numbered = |blocks: &[Block]| {
            let reachable = blocks.iter().filter(|&&block| cfg.dominators().is_reachable(block));
            reachable.map(|&block| ra::Block::new(numbers[block])).collect()
        };
        for &block in &order {
            let (data, first) = (&function.blocks[block], self.view.insts.len());
            let body = end_of_body(function, self.info, block);
            (0..body).for_each(|index| self.add_inst(&data.insts[index], index));
            let mut arguments = SmallVec::new();
            for &succ in cfg.succs(block) {
                let phis = &function.blocks[succ].phis;
                let index = if phis.is_empty() { 0 } else { cfg.pred_index(succ, block) };
                let lanes: Vec<Lane> = phis.iter().flat_map(|phi| self.lanes(phi.args[index])).collect();
                arguments
                    .push(lanes.into_iter().map(|lane| self.value(lane).unwrap_or_else(|| self.anything())).collect());
            }
            match data.insts.get(body) {
                Some(last) => self.add_inst(last, body),
                None => self.push(self.view.operands.len(), ra::PRegSet::empty(), Source::Nothing),
            }
            self.view.insts.last_mut().expect("the block has an instruction").ends = Some(!cfg.succs(block).is_empty());
            let params =
                data.phis.iter().flat_map(|phi| self.lanes(phi.dest.into())).filter_map(|lane| self.value(lane));
            self.view.blocks.push(ViewBlock {
                insts: first..self.view.insts.len(),
                preds: numbered(cfg.preds(block)),
                succs: numbered(cfg.succs(block)),
                params: params.collect(),
                arguments,
                is_cold: frequencies.of(block) < 0.02,
            });
        }
        self.view
    }

    /// The register of each operand that regalloc2 cannot choose: fixed ones, pairs, and ties that it mishandles.
    fn choose_fixed(&self, inst: &MachineInst, clobbered: RegUnits) -> SmallVec<[Option<PhysReg>; 8]> {
        let info = self.info;
        let mut chosen: SmallVec<[Option<PhysReg>; 8]> = inst.operands.iter().map(|_| None).collect();
        let own = || inst.regs().filter(|(_, operand)| !self.lanes(operand.reg).is_empty());
        let tied_to = |def: usize| own().find(|(_, operand)| operand.role == Role::Tied(def as u8));
        let (mut read, mut written) = (if inst.opcode == Opcode::INLINE_ASM { clobbered } else { 0 }, clobbered);
        // Beside a reuse, regalloc2 fills a second fixed register of one value only after the instruction.
        let names: SmallVec<[_; 8]> =
            inst.uses().flat_map(|reg| self.lanes(reg)).map(|lane| self.names[lane as usize]).collect();
        let repeats_value = (1..names.len()).any(|count| names[..count].contains(&names[count]));
        for pass in 0..3 {
            let avoids_reuse =
                read & written != 0 || read != 0 && repeats_value || inst.operands.len() > REUSE_LIMIT / 2;
            for (index, operand) in own().filter(|(_, operand)| !matches!(operand.role, Role::Tied(_))) {
                let (lanes, tied) = (self.lanes(operand.reg), tied_to(index));
                let is_early = !operand.is_def() || operand.role == Role::EarlyDef || tied.is_some();
                let busy = if is_early { read } else { 0 } | if operand.is_def() { written } else { 0 };
                let pick = |planned: Option<PhysReg>, class: RegClass| {
                    let is_usable =
                        |reg: PhysReg| (0..2).all(|lane| self.singles.number(half(info, reg, lane)).is_some());
                    planned
                        .into_iter()
                        .chain(info.class(class).allocatable.iter().copied())
                        .find(|&reg| info.units(reg) & busy == 0 && is_usable(reg))
                };
                let same_read =
                    own().find(|&(other, each)| other < index && each == operand && chosen[other].is_some());
                let reg = match (pass, operand.reg) {
                    _ if chosen[index].is_some() => continue,
                    (0, _) => operand.fixed.or(tied.and_then(|(_, tied)| tied.fixed)),
                    (1, _) if same_read.is_some() => same_read.and_then(|(other, _)| chosen[other]),
                    (1, Reg::Virt(virt, _)) if lanes.len() == 2 => {
                        pick(self.colouring.pair(lanes.start / 2), self.function.classes[virt])
                    }
                    (2, _) if avoids_reuse && tied.is_some() => {
                        pick(self.colouring.single(info, lanes.start), self.singles.class)
                    }
                    _ => None,
                };
                let Some(reg) = reg else { continue };
                chosen[index] = Some(reg);
                if let Some((tied, _)) = tied {
                    chosen[tied] = Some(reg);
                }
                read |= if is_early { info.units(reg) } else { 0 };
                written |= if operand.is_def() { info.units(reg) } else { 0 };
            }
        }
        chosen
    }

    fn add_inst(&mut self, inst: &MachineInst, source: usize) {
        let (info, first) = (self.info, self.view.operands.len());
        if is_move_in(self.function, info, self.banks, inst) {
            for (to, from) in copied_lanes(self.function, info, self.banks, inst) {
                if let (Some(to), Some(from)) = (self.value(to), self.value(from))
                    && to != from
                {
                    self.view.operands.extend([ra::Operand::reg_def(to), ra::Operand::reg_use(from)]);
                    self.push(self.view.operands.len() - 2, ra::PRegSet::empty(), Source::Copy);
                }
            }
            return;
        }
        let mut clobbered = clobbers(self.function, self.context, inst);
        let chosen = self.choose_fixed(inst, clobbered);
        let mut answers: SmallVec<[Option<Answer>; 8]> = chosen.iter().map(|reg| reg.map(Answer::Known)).collect();
        // Uses come first, so that a definition can name the use that it reuses.
        let (uses, defs) =
            (inst.regs().filter(|(_, each)| !each.is_def()), inst.regs().filter(|(_, each)| each.is_def()));
        for (index, operand) in uses.chain(defs) {
            for (lane, offset) in self.lanes(operand.reg).zip(0..) {
                let Some(value) = self.value(lane) else { continue };
                let fixed = chosen[index].map(|reg| half(info, reg, offset));
                let reused = inst
                    .regs()
                    .find(|(_, each)| each.role == Role::Tied(index as u8))
                    .and_then(|(tied, _)| answers[tied]);
                let constraint = match (fixed.and_then(|reg| self.singles.number(reg)), reused) {
                    (Some(reg), _) => ra::OperandConstraint::FixedReg(reg),
                    (None, Some(Answer::Allocated(tied))) => ra::OperandConstraint::Reuse(tied),
                    _ => self.limit(inst, index).map_or(ra::OperandConstraint::Reg, ra::OperandConstraint::Limit),
                };
                let (kind, position) = match operand.role {
                    Role::Def => (ra::OperandKind::Def, ra::OperandPos::Late),
                    Role::EarlyDef if reused.is_some() => (ra::OperandKind::Def, ra::OperandPos::Late),
                    Role::EarlyDef => (ra::OperandKind::Def, ra::OperandPos::Early),
                    Role::Use if inst.opcode == Opcode::INLINE_ASM && fixed.is_none() => {
                        (ra::OperandKind::Use, ra::OperandPos::Late)
                    }
                    Role::Use | Role::Tied(_) => (ra::OperandKind::Use, ra::OperandPos::Early),
                };
                let entry = ra::Operand::new(value, constraint, kind, position);
                match fixed {
                    Some(reg) if operand.is_def() => clobbered &= !info.units(reg),
                    Some(_) if self.view.operands[first..].contains(&entry) => continue,
                    Some(_) => {}
                    None => answers[index] = Some(Answer::Allocated(self.view.operands.len() - first)),
                }
                self.view.operands.push(entry);
            }
        }
        for (index, operand) in inst.regs() {
            if !self.lanes(operand.reg).is_empty() {
                let owner_index = if let Role::Tied(def) = operand.role { usize::from(def) } else { index };
                self.view.answers.push(answers[owner_index].unwrap_or(Answer::Known(self.singles.regs[0])));
            }
        }
        self.push(first, self.singles.set(info, clobbered), Source::Inst(source));
    }

    /// How many of the bank's first registers an operand is confined to.
    fn limit(&self, inst: &MachineInst, index: usize) -> Option<usize> {
        let OperandKind::Use(class) = self.info.instr(inst.opcode).operands.get(index)?.kind else { return None };
        Some(self.info.class(class).allocatable.len()).filter(|&count| class != self.singles.class && count > 0)
    }
}

/// The reachable blocks with each loop in one piece. regalloc2 takes loop depths from the order.
fn nested_order(function: &MachineFunction) -> Vec<Block> {
    let (dominators, loops) = (function.cfg.dominators(), function.cfg.loops());
    let mut order = function.cfg.blocks().to_vec();
    order.sort_by_cached_key(|&block| {
        let headers = loops.loop_of(block).into_iter().flat_map(|id| loops.ancestors(id)).map(|id| loops.header(id));
        let mut path: SmallVec<[usize; 6]> =
            std::iter::once(block).chain(headers).map(|each| dominators.position(each)).collect();
        path.reverse();
        path
    });
    order
}

fn write_back(function: &mut MachineFunction, info: &TargetInfo, singles: &Singles, view: &View, output: &ra::Output) {
    let banks = Banks::of(info.class(singles.class).bank);
    let mut slots: Vec<Option<Slot>> = vec![None; output.num_spillslots];
    let mut answers = view.answers.iter();
    for (number, block) in nested_order(function).into_iter().enumerate() {
        let mut insts = std::mem::take(&mut function.blocks[block].insts);
        let mut out = Vec::with_capacity(insts.len());
        for item in output.block_insts_and_edits(view, ra::Block::new(number)) {
            match item {
                ra::InstOrEdit::Edit(&ra::Edit::Move { from, to }) => {
                    let mut operand = |place: ra::Allocation, role| match (place.as_reg(), place.as_stack()) {
                        (Some(reg), _) => {
                            Operand::Reg(RegOperand { reg: singles.regs[reg.hw_enc()].into(), role, fixed: None })
                        }
                        (None, stack) => {
                            let slot = &mut slots[stack.expect("a move has two ends").index()];
                            Operand::Slot(*slot.get_or_insert_with(|| new_slot(function, info, singles.class)), 0)
                        }
                    };
                    out.push(copy(operand(to, Role::Def), operand(from, Role::Use)));
                }
                ra::InstOrEdit::Inst(id) => {
                    let allocated = |index: usize| {
                        singles.regs[output.inst_allocs(id)[index].as_reg().expect("a register was asked for").hw_enc()]
                    };
                    let source = match view.insts[id.index()].source {
                        Source::Inst(source) => source,
                        Source::Copy if allocated(0) != allocated(1) => {
                            out.push(copy(Operand::def(allocated(0)), Operand::read(allocated(1))));
                            continue;
                        }
                        Source::Copy | Source::Nothing => continue,
                    };
                    let mut inst = std::mem::replace(&mut insts[source], MachineInst::new(Opcode::UNDEF, &[]));
                    for operand in
                        inst.regs_mut().filter(|operand| !lanes(function, info, banks, operand.reg).is_empty())
                    {
                        let reg = match *answers.next().expect("each operand has an answer") {
                            Answer::Known(reg) => reg,
                            Answer::Allocated(index) => allocated(index),
                        };
                        (operand.reg, operand.fixed) = (reg.into(), None);
                    }
                    out.push(inst);
                }
            }
        }
        let MachineFunction { blocks, classes, .. } = function;
        blocks[block].phis.retain(|phi| !banks.contains(info.class(classes[phi.dest]).bank));
        blocks[block].insts = out;
    }
}

impl ra::Function for View {
    fn num_insts(&self) -> usize {
        self.insts.len()
    }

    fn num_blocks(&self) -> usize {
        self.blocks.len()
    }

    fn entry_block(&self) -> ra::Block {
        ra::Block::new(0)
    }

    fn block_insns(&self, block: ra::Block) -> ra::InstRange {
        let insts = &self.blocks[block.index()].insts;
        ra::InstRange::new(ra::Inst::new(insts.start), ra::Inst::new(insts.end))
    }

    fn block_succs(&self, block: ra::Block) -> &[ra::Block] {
        &self.blocks[block.index()].succs
    }

    fn block_preds(&self, block: ra::Block) -> &[ra::Block] {
        &self.blocks[block.index()].preds
    }

    fn block_params(&self, block: ra::Block) -> &[ra::VReg] {
        &self.blocks[block.index()].params
    }

    fn is_ret(&self, inst: ra::Inst) -> bool {
        self.insts[inst.index()].ends == Some(false)
    }

    fn is_branch(&self, inst: ra::Inst) -> bool {
        self.insts[inst.index()].ends == Some(true)
    }

    fn branch_blockparams(&self, block: ra::Block, _: ra::Inst, succ: usize) -> &[ra::VReg] {
        &self.blocks[block.index()].arguments[succ]
    }

    fn inst_operands(&self, inst: ra::Inst) -> &[ra::Operand] {
        &self.operands[self.insts[inst.index()].operands.clone()]
    }

    fn inst_clobbers(&self, inst: ra::Inst) -> ra::PRegSet {
        self.insts[inst.index()].clobbers
    }

    fn num_vregs(&self) -> usize {
        self.registers
    }

    fn spillslot_size(&self, _: ra::RegClass) -> usize {
        1
    }

    fn is_block_cold(&self, block: ra::Block) -> bool {
        self.blocks[block.index()].is_cold
    }
}
