//! Removes jumps from allocated code.
//!
//! Edges skip empty blocks, and a block absorbs a successor that only it leads to. A short side block is predicated
//! and joins the block that branched to it. A short join, above all one that returns, is copied into the blocks that
//! jump to it.

use super::effects::{LEAVES, is_pure, writes};
use super::frequency::Frequencies;
use super::liveness::Liveness;
use cranelift_entity::SecondaryMap;
use hexweave_mir::cfg::Block;
use hexweave_mir::context::{Context, OptLevel};
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::machine::{Exit, InstrFlags, MachineFunction, MachineInst, Operand, PhysReg, Reg};

/// The most instructions that are predicated when that ends the branch, and when it only saves a second jump.
const PREDICATED_TO_JOIN: usize = 5;
const PREDICATED_ON_THE_WAY: usize = 2;
/// The most instructions in a block that is copied, if it returns and if it branches.
const COPIED_RETURN: usize = 8;
const COPIED_JOIN: usize = 4;
/// A path that runs less often than this, for each call, is not worth more code.
const RARE: f32 = 0.04;

struct Simplifier<'a> {
    function: &'a mut MachineFunction,
    context: &'a Context<'a>,
    /// Blocks that an instruction, a table or an address names, and a block of each cycle.
    is_pinned: SecondaryMap<Block, bool>,
    liveness: Liveness,
    frequencies: Frequencies,
}

pub fn run(function: &mut MachineFunction, context: &Context) -> Result<(), Diagnostic> {
    function.require_allocated()?;
    if function.cfg.blocks().len() == 1 {
        return Ok(());
    }
    let order = function.cfg.blocks().to_vec();
    let mut is_pinned = named_blocks(function);
    let dominators = function.cfg.dominators();
    for &block in &order {
        let is_back_edge =
            |&pred: &Block| dominators.is_reachable(pred) && dominators.position(pred) >= dominators.position(block);
        is_pinned[block] |= function.cfg.preds(block).iter().any(is_back_edge);
    }
    let unreachable: Vec<Block> =
        function.cfg.all_blocks().filter(|&block| !function.cfg.dominators().is_reachable(block)).collect();
    let (liveness, frequencies) = (Liveness::new(function, context), Frequencies::new(function, context.target.info()));
    frequencies.record(function, &order);
    let mut simplifier = Simplifier { function, context, is_pinned, liveness, frequencies };
    unreachable.into_iter().for_each(|block| simplifier.remove(block));
    if context.options.opt_level != OptLevel::None {
        for &block in order.iter().rev() {
            while simplifier.skip_empty(block) || simplifier.predicate(block) {}
        }
    }
    for &block in &order {
        let mut copies = if context.options.opt_level == OptLevel::Speed { 2 } else { 0 };
        while simplifier.absorb(block, &mut copies) {}
    }
    Ok(())
}

/// The blocks that must keep their own address.
pub fn named_blocks(function: &MachineFunction) -> SecondaryMap<Block, bool> {
    let mut is_named = SecondaryMap::new();
    for &block in function.cfg.blocks() {
        let data = &function.blocks[block];
        is_named[block] |= data.address_taken || data.frozen;
        match data.exit {
            Exit::Instructions => function.cfg.succs(block).iter().for_each(|&succ| is_named[succ] = true),
            Exit::EndLoop(_) => is_named[function.cfg.succs(block)[0]] = true,
            Exit::Jump | Exit::Branch(_) => {}
        }
        for operand in data.insts.iter().flat_map(|inst| &inst.operands) {
            if let Operand::Block(named) = *operand {
                is_named[named] = true;
            }
        }
    }
    is_named
}

impl Simplifier<'_> {
    fn remove(&mut self, block: Block) {
        while let Some(&succ) = self.function.cfg.succs(block).last() {
            self.function.cfg.remove_edge(block, succ);
        }
        (self.function.blocks[block].insts, self.function.blocks[block].exit) = (Vec::new(), Exit::Instructions);
    }

    /// Makes the edge to `side` lead to the block that `side` jumps to.
    fn bypass(&mut self, block: Block, side: Block) {
        let cfg = &mut self.function.cfg;
        let next = cfg.succs(side)[0];
        if cfg.succs(block).contains(&next) {
            cfg.remove_edge(block, side);
            self.function.blocks[block].exit = Exit::Jump;
        } else {
            cfg.redirect_edge(block, side, next);
        }
        if cfg.preds(side).is_empty() {
            self.remove(side);
        }
    }

    fn skip_empty(&mut self, block: Block) -> bool {
        let (function, cfg) = (&*self.function, &self.function.cfg);
        let ends_loop = matches!(function.blocks[block].exit, Exit::EndLoop(_));
        let is_empty = |&&side: &&Block| {
            let data = &function.blocks[side];
            data.insts.is_empty()
                && data.exit == Exit::Jump
                && !self.is_pinned[side]
                && cfg.succs(side)[0] != side
                && !(ends_loop && cfg.succs(block).contains(&cfg.succs(side)[0]))
        };
        let Some(&side) = cfg.succs(block).iter().find(is_empty) else { return false };
        self.bypass(block, side);
        true
    }

    /// The code of a side block as it would stand before the branch.
    fn guarded(&self, side: Block, predicate: PhysReg, sense: bool, other: Block) -> Option<Vec<MachineInst>> {
        let (function, target, info) = (&*self.function, self.context.target, self.context.target.info());
        let guard = |inst: &MachineInst| {
            let written = writes(function, self.context, inst);
            if written & info.units(predicate) != 0
                || info.instr(inst.opcode).flags.intersects(InstrFlags::CALL | LEAVES)
            {
                None
            } else if is_pure(info, inst)
                && written & self.liveness.live_in(other) == 0
                && written & self.liveness.live_in(function.cfg.succs(side)[0]) == 0
            {
                Some(inst.clone())
            } else {
                let is_harmless = is_pure(info, inst) && written & self.liveness.live_in(other) == 0;
                target.predicated(inst, predicate, sense).or_else(|| is_harmless.then(|| inst.clone()))
            }
        };
        function.blocks[side].insts.iter().map(guard).collect()
    }

    fn predicate(&mut self, block: Block) -> bool {
        let (function, cfg) = (&*self.function, &self.function.cfg);
        let (Exit::Branch(Reg::Phys(predicate)), &[first, second]) = (function.blocks[block].exit, cfg.succs(block))
        else {
            return false;
        };
        let is_side = |side: Block| {
            let data = &function.blocks[side];
            data.exit == Exit::Jump
                && cfg.preds(side).len() == 1
                && !self.is_pinned[side]
                && data.insts.len() <= PREDICATED_TO_JOIN
        };
        if function.blocks[block].frozen {
            return false;
        }
        for (index, side, other) in [(0, first, second), (1, second, first)] {
            if !is_side(side) {
                continue;
            }
            let (next, length) = (cfg.succs(side)[0], function.blocks[side].insts.len());
            let share = self.frequencies.share(function, block, index);
            let is_diamond = is_side(other) && cfg.succs(other)[0] == next;
            let ends_branch = next == other || is_diamond && self.guarded(other, predicate, index != 0, next).is_some();
            let is_worthwhile = if ends_branch {
                share > 0.1 || length <= PREDICATED_ON_THE_WAY
            } else {
                length <= PREDICATED_ON_THE_WAY
                    && (0.1..=0.5).contains(&share)
                    && cfg.preds(next).len() > 1
                    && !self.is_pinned[next]
            };
            if let Some(insts) = is_worthwhile.then(|| self.guarded(side, predicate, index == 0, other)).flatten() {
                self.function.blocks[block].insts.extend(insts);
                self.bypass(block, side);
                return true;
            }
        }
        false
    }

    /// Appends the block that this one jumps to, or a copy of it while `copies` last.
    fn absorb(&mut self, block: Block, copies: &mut u32) -> bool {
        let (function, cfg) = (&*self.function, &self.function.cfg);
        let (Exit::Jump, &[next], false) =
            (function.blocks[block].exit, cfg.succs(block), function.blocks[block].frozen)
        else {
            return false;
        };
        if next == block || self.is_pinned[next] {
            return false;
        }
        let (data, is_only_way) = (&function.blocks[next], cfg.preds(next).len() == 1);
        if !is_only_way {
            let limit = match data.exit {
                Exit::Instructions if cfg.succs(next).is_empty() => COPIED_RETURN,
                Exit::Branch(_) => COPIED_JOIN,
                _ => return false,
            };
            // Assembly may define labels, and a hardware loop has one set-up.
            let is_unique = |inst: &MachineInst| {
                inst.opcode.is_pseudo() || inst.operands.iter().any(|operand| matches!(operand, Operand::Block(_)))
            };
            if *copies == 0
                || data.insts.len() > limit
                || self.frequencies.of(block) < RARE
                || data.insts.iter().any(is_unique)
            {
                return false;
            }
            *copies -= 1;
        }
        let (exit, percent) = (data.exit, data.first_successor_percent);
        let insts =
            if is_only_way { std::mem::take(&mut self.function.blocks[next].insts) } else { data.insts.clone() };
        let data = &mut self.function.blocks[block];
        data.insts.extend(insts);
        (data.exit, data.first_successor_percent) = (exit, percent);
        let cfg = &mut self.function.cfg;
        cfg.remove_edge(block, next);
        if is_only_way {
            cfg.move_succs(next, block);
            self.remove(next);
        } else {
            cfg.succs(next).to_vec().into_iter().for_each(|succ| cfg.add_edge(block, succ));
        }
        true
    }
}
