//! Register allocation: from SSA form to physical registers.
//!
//! Colouring comes first, for all banks at once. It coalesces copies, phis and the halves of pairs, and gives each
//! web one register for its whole life. Where that leaves nothing to decide, it is the result. Otherwise:
//!
//! 1. The values that are used least for their length are evicted: a constant is recomputed, a predicate or modifier
//!    is held in a larger bank, and anything else is stored.
//! 2. A general or vector bank that still does not fit goes to regalloc2, which splits ranges and spills. It knows
//!    no pairs, so it takes those from the colouring.
//!
//! Banks are settled from the smallest up, since the code that relieves one needs registers of the next.

mod colour;
mod evict;
mod holders;
mod occupancy;
mod pressure;
mod ranges;
mod rewrite;
mod split;
mod verify;
mod webs;

use crate::machine::effects::end_of_body;
use crate::machine::frequency::Frequencies;
use colour::{Colouring, Order};
use cranelift_entity::EntityRef;
use evict::{History, Reach};
use hexweave_mir::context::{Context, OptLevel};
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::machine::{
    Exit, MachineFunction, MachineInst, Opcode, Operand, PhysReg, Reg, RegBank, RegClass, RegUnits, Stage, TargetInfo,
    VirtReg,
};
use ranges::{Place, Ranges};
use std::cmp::Ordering;
use webs::Webs;

/// After this many rounds of eviction, a whole bank is evicted at once.
const GENTLE_ROUNDS: usize = 8;
/// For each round of relief before regalloc2 takes over, how many registers stay free for colouring to work in.
const SLACK: [u8; 3] = [0, 1, 3];
const SETTLING_ORDER: [RegBank; 5] =
    [RegBank::Predicate, RegBank::Modifier, RegBank::VectorPredicate, RegBank::Vector, RegBank::General];

/// A set of register banks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Banks(u8);

impl Banks {
    fn of(bank: RegBank) -> Self {
        Self(1 << bank as u8)
    }

    fn contains(self, bank: RegBank) -> bool {
        self.0 & Self::of(bank).0 != 0
    }

    fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    fn iter(self) -> impl Iterator<Item = RegBank> {
        SETTLING_ORDER.into_iter().filter(move |&bank| self.contains(bank))
    }
}

impl FromIterator<RegBank> for Banks {
    fn from_iter<T: IntoIterator<Item = RegBank>>(banks: T) -> Self {
        Self(banks.into_iter().fold(0, |set, bank| set | Self::of(bank).0))
    }
}

pub fn run(function: &mut MachineFunction, context: &Context) -> Result<(), Diagnostic> {
    if function.stage != Stage::Ssa {
        return Ok(());
    }
    prepare(function);
    isolate_physical_registers(function, context);
    let frequencies = Frequencies::new(function, context.target.info());
    let open = SETTLING_ORDER.into_iter().collect();
    let mut allocator = Allocator {
        function,
        context,
        frequencies,
        open,
        rounds: [0; 8],
        history: History::default(),
        edges_are_split: false,
    };
    while allocator.open != Banks::default() {
        allocator.step()?;
    }
    start_loops_at_back_edges(function);
    for block in function.blocks.values_mut() {
        block.insts.retain(|inst| inst.opcode != Opcode::ARGUMENTS);
    }
    function.stage = Stage::Allocated;
    Ok(())
}

struct Allocator<'a> {
    function: &'a mut MachineFunction,
    context: &'a Context<'a>,
    frequencies: Frequencies,
    /// The banks that still have virtual registers.
    open: Banks,
    /// For each bank, how often values have been evicted from it.
    rounds: [usize; 8],
    history: History,
    edges_are_split: bool,
}

impl Allocator<'_> {
    fn usable(&self, bank: RegBank) -> RegUnits {
        let info = self.context.target.info();
        info.units_of(info.class(singles_of(info, bank)).allocatable) & !self.context.target.reserved(self.function)
    }

    /// Whether a bank that does not fit goes to regalloc2 now. Unoptimised code is not worth relieving first.
    fn splits(&self, bank: RegBank) -> bool {
        let is_due = self.rounds[bank as usize] >= SLACK.len() || self.context.options.opt_level == OptLevel::None;
        is_due && self.context.target.holder(bank).is_none() && split::is_possible(self.function)
    }

    /// Settles some banks, or brings one closer to that.
    fn step(&mut self) -> Result<(), Diagnostic> {
        let (context, info) = (self.context, self.context.target.info());
        let ranges = Ranges::new(self.function, context, self.open, &self.frequencies);
        let webs = Webs::new(&ranges, info);
        let peaks = pressure::peaks(&ranges, &webs, info);
        let is_overfull = |&bank: &RegBank| {
            self.rounds[bank as usize] == 0
                && !self.splits(bank)
                && peaks[bank as usize] > self.usable(bank).count_ones()
        };
        if let Some(bank) = self.open.iter().find(is_overfull) {
            return self.relieve(bank, (&ranges, &webs), Vec::new());
        }
        let colouring = colour(self.function, context, &ranges, webs);
        let failed = colouring.failed_banks(&ranges, info);
        if let Some(bank) = failed.iter().next().filter(|&bank| !self.splits(bank)) {
            let uncoloured = colouring.failed.iter().filter_map(|&node| virtual_register(self.function, &ranges, node));
            let uncoloured = uncoloured.filter(|&reg| info.class(self.function.classes[reg]).bank == bank).collect();
            return self.relieve(bank, (&ranges, &colouring.webs), uncoloured);
        }
        if failed != Banks::default() && !std::mem::replace(&mut self.edges_are_split, true) {
            split::split_critical_edges(self.function);
            self.frequencies = Frequencies::new(self.function, info);
            return Ok(());
        }
        let coloured: Banks = self.open.iter().take_while(|&bank| !failed.contains(bank)).collect();
        let first = self.open.iter().next().expect("a bank is open");
        let banks = if coloured == Banks::default() { Banks::of(first) } else { coloured };
        self.open = self.open.without(banks);
        rewrite::permute_regions(self.function, info, banks, &ranges, &colouring);
        settle(self.function, context, banks, |function| {
            if banks == coloured {
                rewrite::apply(function, context, banks, &ranges, &colouring);
                return Ok(());
            }
            split::allocate(function, context, singles_of(info, first), (&ranges, &colouring), &self.frequencies)
                .map_err(|_| too_many(first))
        })
    }

    /// Evicts values from a bank, in which colouring may have left some without a register.
    fn relieve(
        &mut self,
        bank: RegBank,
        (ranges, webs): (&Ranges, &Webs),
        uncoloured: Vec<VirtReg>,
    ) -> Result<(), Diagnostic> {
        let (context, info, round) = (self.context, self.context.target.info(), self.rounds[bank as usize]);
        self.rounds[bank as usize] += 1;
        // A constant may have been refused only because it is not worth a save.
        let is_constant = |reg: &VirtReg| ranges.nodes[reg.index()].is_constant;
        let forces_constants = round > 0 || uncoloured.iter().all(is_constant);
        let mut victims = uncoloured.iter().copied().filter(|reg| forces_constants && is_constant(reg)).collect();
        let is_large = context.target.holder(bank).is_none();
        let slack = if is_large { SLACK[round.min(SLACK.len() - 1)] } else { 0 };
        let pressure = pressure::relieve(
            (ranges, webs),
            info,
            self.function.classes.len(),
            (self.usable(bank), slack),
            &mut victims,
        );
        match round.cmp(&GENTLE_ROUNDS) {
            Ordering::Less if victims.is_empty() && (!is_large || round >= SLACK.len()) => victims = uncoloured,
            Ordering::Less => {}
            Ordering::Equal => {
                let classes = self.function.classes.iter();
                victims = classes.filter(|&(_, &class)| info.class(class).bank == bank).map(|(reg, _)| reg).collect();
            }
            Ordering::Greater => return Err(too_many(bank)),
        }
        let reach = if round + 1 < SLACK.len() { Reach::Generous } else { Reach::Immediate };
        evict::evict(self.function, context, (ranges, webs), (&victims, pressure), (&mut self.history, reach));
        Ok(())
    }
}

/// Has `assign` give these banks their registers, checks the result if asked to, and makes its moves real.
fn settle(
    function: &mut MachineFunction,
    context: &Context,
    banks: Banks,
    assign: impl FnOnce(&mut MachineFunction) -> Result<(), Diagnostic>,
) -> Result<(), Diagnostic> {
    let before = (cfg!(debug_assertions) || context.options.verify_each).then(|| function.clone());
    assign(function)?;
    if let Some(before) = before {
        verify::check(&before, function, context, banks)
            .map_err(|fault| Diagnostic::new(format!("wrong register allocation in {fault}")))?;
    }
    rewrite::expand_moves(function, context, banks);
    Ok(())
}

fn too_many(bank: RegBank) -> Diagnostic {
    let bank = format!("{bank:?}").to_lowercase();
    Diagnostic::new(format!("one instruction or assembly statement needs more {bank} registers than there are"))
}

fn singles_of(info: &TargetInfo, bank: RegBank) -> RegClass {
    let index = info.classes.iter().position(|class| class.bank == bank && class.half.is_none());
    RegClass(index.expect("each bank has a class of single registers") as u8)
}

/// The virtual register that a node stands for, or whose phi it serves.
fn virtual_register(function: &MachineFunction, ranges: &Ranges, node: u32) -> Option<VirtReg> {
    if (node as usize) < function.classes.len() {
        return Some(VirtReg::from_u32(node));
    }
    let index = ranges.meetings.binary_search_by_key(&node, |&(meeting, _)| meeting).ok()?;
    Some(VirtReg::from_u32(ranges.meetings[index].1))
}

fn colour(function: &MachineFunction, context: &Context, ranges: &Ranges, webs: Webs) -> Colouring {
    let (info, reserved) = (context.target.info(), context.target.reserved(function));
    let mut colouring = Colouring::new(ranges, webs, context, reserved, Order::Roomy);
    if colouring.failed.iter().any(|&node| colour::needs_spill(ranges, context, node)) {
        colouring = Colouring::new(ranges, Webs::new(ranges, info), context, reserved, Order::Tight);
    }
    // A move in a bank without copies is as bad as no register at all.
    for each in &ranges.moves {
        if let (Some(to), Some(from)) = (colouring.place(info, each.to), colouring.place(info, each.from))
            && to != from
            && context.target.copy(to, from).is_none()
        {
            let lanes = [each.from, each.to]
                .into_iter()
                .filter_map(|place| if let Place::Lane(lane) = place { Some(lane / 2) } else { None });
            colouring.failed.extend(lanes);
        }
    }
    colouring
}

/// Empties unreachable blocks, and gives the moves of a loop's exits a place outside the loop.
fn prepare(function: &mut MachineFunction) {
    let (cfg, loops) = (&function.cfg, function.cfg.loops());
    let mut exits = Vec::new();
    for block in cfg.all_blocks() {
        if !cfg.dominators().is_reachable(block) {
            function.blocks[block].insts.clear();
            function.blocks[block].phis.clear();
        } else if let Some(id) = loops.loop_of(block).filter(|_| function.blocks[block].exit != Exit::Instructions) {
            let needs_block = |&&succ: &&_| !loops.contains(id, succ) && !function.blocks[succ].phis.is_empty();
            exits.extend(cfg.succs(block).iter().filter(needs_block).map(|&succ| (block, succ)));
        }
    }
    for (from, to) in exits {
        function.split_edge(from, to);
    }
}

/// Gives real copies to the reserved registers that moves and phis name, so that moves see only virtual ones.
fn isolate_physical_registers(function: &mut MachineFunction, context: &Context) {
    let info = context.target.info();
    let real_copy = |reg: PhysReg, index: usize, operand: Operand| {
        let mut copy = context.target.copy(reg, reg).expect("a reserved register can be copied");
        copy.operands[index] = operand;
        copy
    };
    let read = |function: &mut MachineFunction, reg: &mut Reg| {
        let physical = reg.phys()?;
        *reg = function.new_reg(info.register(physical).class).into();
        Some(real_copy(physical, 0, Operand::def(*reg)))
    };
    let is_mixed =
        |inst: &MachineInst| ranges::is_move(inst) && inst.regs().any(|(_, operand)| operand.reg.phys().is_some());
    for block in function.cfg.all_blocks() {
        let mut phis = std::mem::take(&mut function.blocks[block].phis);
        for (index, arg) in phis.iter_mut().flat_map(|phi| phi.args.iter_mut().enumerate()) {
            if let Some(copy) = read(function, arg) {
                let pred = function.cfg.preds(block)[index];
                let end = end_of_body(function, info, pred);
                function.blocks[pred].insts.insert(end, copy);
            }
        }
        function.blocks[block].phis = phis;
        if !function.blocks[block].insts.iter().any(is_mixed) {
            continue;
        }
        for mut inst in std::mem::take(&mut function.blocks[block].insts) {
            if is_mixed(&inst) {
                for operand in inst.regs_mut().filter(|operand| !operand.is_def()) {
                    let copy = read(function, &mut operand.reg);
                    function.blocks[block].insts.extend(copy);
                }
                if let Some(dest) = inst.operands[0].reg().and_then(Reg::phys) {
                    inst = real_copy(dest, 1, inst.operands[1]);
                }
            }
            function.blocks[block].insts.push(inst);
        }
    }
}

/// regalloc2 may have given the back edge of a hardware loop a block. The loop must then start there.
fn start_loops_at_back_edges(function: &mut MachineFunction) {
    let mut starts = cranelift_entity::SecondaryMap::<_, Option<_>>::new();
    for block in function.cfg.blocks().to_vec() {
        let Exit::EndLoop(_) = function.blocks[block].exit else { continue };
        let start = function.cfg.succs(block)[0];
        if let ([_], &[header]) = (function.cfg.preds(start), function.cfg.succs(start)) {
            if function.blocks[start].insts.is_empty() {
                function.cfg.remove_edge(start, header);
                function.cfg.redirect_edge(block, start, header);
            } else {
                starts[header] = Some(start);
            }
        }
    }
    for operand in function.blocks.values_mut().flat_map(|block| &mut block.insts).flat_map(|inst| &mut inst.operands) {
        if let Operand::Block(header) = operand {
            *header = starts[*header].unwrap_or(*header);
        }
    }
}
