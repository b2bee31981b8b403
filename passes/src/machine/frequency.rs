//! Estimates of how often each block runs and each edge is taken.

use cranelift_entity::SecondaryMap;
use hexweave_mir::cfg::Block;
use hexweave_mir::loop_facts::LoopRole;
use hexweave_mir::machine::{InstrFlags, MachineFunction, Opcode, TargetInfo};

const TRIPS: f32 = 8.0;
/// Keeps the weights of deep nests finite.
const MOST: f32 = 1e12;

/// The most important thing that a block leads to, among the blocks that it dominates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Prospect {
    #[default]
    Nothing,
    FallbackLoop,
    RemainderLoop,
    MainLoop,
}

pub struct Frequencies {
    block: SecondaryMap<Block, f32>,
    /// For a block with two successors, the share of the first.
    first_share: SecondaryMap<Block, f32>,
}

impl Frequencies {
    pub fn new(function: &MachineFunction, info: &TargetInfo) -> Self {
        let (cfg, loops, dominators) = (&function.cfg, function.cfg.loops(), function.cfg.dominators());
        let mut prospects = SecondaryMap::<Block, Prospect>::new();
        for id in loops.iter() {
            prospects[loops.header(id)] = match function.blocks[loops.header(id)].facts.role {
                LoopRole::Main => Prospect::MainLoop,
                LoopRole::Remainder => Prospect::RemainderLoop,
                LoopRole::Fallback => Prospect::FallbackLoop,
            };
        }
        for &block in cfg.blocks().iter().rev() {
            // A pipelined loop is one instruction while registers are allocated.
            if function.blocks[block].insts.iter().any(|inst| inst.opcode == Opcode::REGION) {
                prospects[block] = prospects[block].max(match function.blocks[block].facts.role {
                    LoopRole::Main => Prospect::MainLoop,
                    LoopRole::Remainder => Prospect::RemainderLoop,
                    LoopRole::Fallback => Prospect::FallbackLoop,
                });
            }
            if let Some(parent) = dominators.parent(block) {
                prospects[parent] = prospects[parent].max(prospects[block]);
            }
        }
        let never_returns = |block: Block| {
            let last = function.blocks[block].insts.last();
            cfg.succs(block).is_empty()
                && !last.is_some_and(|inst| {
                    info.instr(inst.opcode).flags.intersects(InstrFlags::BRANCH | InstrFlags::RETURN)
                })
        };
        let appeal = |from: Block, to: Block| {
            let only_way = cfg.preds(to).len() == 1 || loops.loop_with_header(to).is_some();
            match prospects[to] {
                _ if never_returns(to) => 0.01,
                _ if loops.loop_of(from).is_some_and(|id| !loops.contains(id, to)) => 1.0 / (TRIPS - 1.0),
                _ if dominators.dominates(to, from) => 1.0,
                Prospect::FallbackLoop => 0.05,
                Prospect::MainLoop if only_way => 6.0,
                Prospect::RemainderLoop if only_way => 1.2,
                _ => 1.0,
            }
        };

        let mut this = Self { block: SecondaryMap::new(), first_share: SecondaryMap::new() };
        this.block[cfg.entry()] = 1.0;
        for &block in cfg.blocks() {
            if loops.loop_with_header(block).is_some() {
                this.block[block] = (this.block[block] * TRIPS).min(MOST);
            }
            this.block[block] = this.block[block].max(1.0 / MOST);
            if let [first, second] = *cfg.succs(block) {
                let (first, second) = (appeal(block, first), appeal(block, second));
                let known = function.blocks[block].first_successor_percent.map(|percent| f32::from(percent) / 100.0);
                this.first_share[block] = known.unwrap_or(first / (first + second)).clamp(0.01, 0.99);
            }
            for (index, &succ) in cfg.succs(block).iter().enumerate() {
                if dominators.position(succ) > dominators.position(block) {
                    this.block[succ] += this.block[block] * this.share(function, block, index);
                }
            }
        }
        this
    }

    /// Writes the estimates into the branches, where they outlast changes to the graph's shape.
    pub fn record(&self, function: &mut MachineFunction, blocks: &[Block]) {
        for &block in blocks.iter().filter(|&&block| self.first_share[block] > 0.0) {
            function.blocks[block].first_successor_percent = Some((self.first_share[block] * 100.0).round() as u8);
        }
    }

    /// Runs of a block for each call of the function.
    pub fn of(&self, block: Block) -> f32 {
        self.block[block]
    }

    /// The share of a block's runs that go on to the successor at this index.
    pub fn share(&self, function: &MachineFunction, block: Block, succ: usize) -> f32 {
        match (function.cfg.succs(block).len(), succ) {
            (2, 0) => self.first_share[block],
            (2, _) => 1.0 - self.first_share[block],
            (count, _) => 1.0 / count as f32,
        }
    }
}
