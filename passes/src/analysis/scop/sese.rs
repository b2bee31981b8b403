//! Post-dominators, and the regions with a single entry and a single exit that they bound.

use cranelift_entity::EntityRef;
use hexweave_mir::cfg::{Block, Cfg, Loop};
use rustc_hash::FxHashSet;

use crate::analysis::integer_set::Budget;

/// The blocks from `entry` up to, but without, `exit`.
#[derive(Clone, Debug)]
pub struct Region {
    pub entry: Block,
    pub exit: Block,
    /// In reverse postorder.
    pub blocks: Vec<Block>,
}

pub struct PostDominators<'a> {
    cfg: &'a Cfg,
    /// The graph backwards. Its entry stands for leaving the function, so every other block's number is one higher.
    reversed: Cfg,
}

fn mirrored(block: Block) -> Block {
    Block::new(block.index() + 1)
}

fn original(block: Block) -> Option<Block> {
    block.index().checked_sub(1).map(Block::new)
}

impl<'a> PostDominators<'a> {
    pub fn new(cfg: &'a Cfg) -> Self {
        let mut reversed = Cfg::default();
        for _ in 0..=cfg.block_count() {
            reversed.add_block();
        }
        let loops = cfg.loops();
        let endless = loops.iter().filter(|&id| cfg.exit_edges(id).next().is_none()).map(|id| loops.header(id));
        for last in cfg.blocks().iter().copied().filter(|&block| cfg.succs(block).is_empty()).chain(endless) {
            reversed.add_edge(reversed.entry(), mirrored(last));
        }
        for &block in cfg.blocks() {
            for &succ in cfg.succs(block) {
                reversed.add_edge(mirrored(succ), mirrored(block));
            }
        }
        Self { cfg, reversed }
    }

    /// The nearest block that every path from `block` passes.
    pub fn parent(&self, block: Block) -> Option<Block> {
        original(self.reversed.dominators().parent(mirrored(block))?)
    }

    /// Whether every path from `earlier` passes `later`.
    pub fn follows(&self, later: Block, earlier: Block) -> bool {
        self.reversed.dominators().dominates(mirrored(later), mirrored(earlier))
    }

    /// The smallest region that holds `seed`, and all of the loop that it heads if `with_loop`.
    pub fn enclose(&self, seed: Block, with_loop: bool, budget: &mut Budget) -> Option<Region> {
        let (cfg, dominators, loops) = (self.cfg, self.cfg.dominators(), self.cfg.loops());
        let (mut entry, mut exit) = (seed, self.parent(seed)?);
        let mut whole: Option<Loop> = loops.loop_with_header(seed).filter(|_| with_loop);
        loop {
            while !self.follows(exit, entry) || whole.is_some_and(|id| loops.contains(id, exit)) {
                exit = self.parent(exit)?;
            }
            let (mut blocks, mut inside) = (vec![entry], FxHashSet::from_iter([entry]));
            let mut next = 0;
            while let Some(&block) = blocks.get(next) {
                budget.spend(1).ok()?;
                blocks.extend(cfg.succs(block).iter().filter(|&&succ| succ != exit && inside.insert(succ)));
                next += 1;
            }
            let top = blocks.iter().fold(entry, |top, &block| dominators.common_dominator(top, block));
            let is_entered = |&block: &Block| {
                cfg.preds(block).iter().any(|pred| dominators.is_reachable(*pred) && !inside.contains(pred))
            };
            let repeated =
                loops.loop_with_header(entry).filter(|_| cfg.preds(entry).iter().any(|pred| inside.contains(pred)));
            if top != entry {
                entry = top;
            } else if blocks[1..].iter().any(is_entered) {
                exit = self.parent(exit)?;
            } else if repeated.is_some_and(|id| loops.contains(id, exit)) {
                whole = repeated;
            } else {
                blocks.sort_unstable_by_key(|&block| dominators.position(block));
                return Some(Region { entry, exit, blocks });
            }
        }
    }
}
