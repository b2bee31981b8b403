//! The control-flow graph of both IRs, with its dominator tree and loop forest.
//!
//! The graph owns its analyses: they are computed on first use, borrowed from it, and dropped by every edit.
//! So a stale one cannot be had. A pass that edits many loops reads all that it needs first, then edits.

mod dominators;
mod loops;

pub use dominators::Dominators;
pub use loops::{Loop, LoopForest};

use cranelift_entity::{EntityRef, Keys, PrimaryMap, entity_impl};
use smallvec::SmallVec;
use std::sync::OnceLock;

/// A basic block.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Block(u32);
entity_impl!(Block, "block");

#[derive(Clone, Debug, Default)]
struct Edges {
    preds: SmallVec<[Block; 4]>,
    succs: SmallVec<[Block; 4]>,
}

/// Blocks and edges. At most one edge leads from one block to another, and none leads to the entry.
///
/// Phi arguments are listed in the order of [`Cfg::preds`], so edit edges through the function that owns the graph.
#[derive(Clone, Debug, Default)]
pub struct Cfg {
    edges: PrimaryMap<Block, Edges>,
    dominators: OnceLock<Dominators>,
    loops: OnceLock<LoopForest>,
}

impl Cfg {
    pub fn entry(&self) -> Block {
        Block::new(0)
    }

    /// One more than the highest block number. Removed blocks keep their number and have no edges.
    pub fn block_count(&self) -> usize {
        self.edges.len()
    }

    /// Every block, unreachable ones included.
    pub fn all_blocks(&self) -> Keys<Block> {
        self.edges.keys()
    }

    /// The reachable blocks in reverse postorder.
    pub fn blocks(&self) -> &[Block] {
        self.dominators().reverse_postorder()
    }

    pub fn preds(&self, block: Block) -> &[Block] {
        &self.edges[block].preds
    }

    pub fn succs(&self, block: Block) -> &[Block] {
        &self.edges[block].succs
    }

    /// The position of `pred` among the predecessors of `block`, and so among the arguments of its phis.
    pub fn pred_index(&self, block: Block, pred: Block) -> usize {
        self.preds(block).iter().position(|&each| each == pred).expect("the edge exists")
    }

    pub fn succ_index(&self, block: Block, succ: Block) -> usize {
        self.succs(block).iter().position(|&each| each == succ).expect("the edge exists")
    }

    pub fn dominators(&self) -> &Dominators {
        self.dominators.get_or_init(|| Dominators::new(self))
    }

    pub fn loops(&self) -> &LoopForest {
        self.loops.get_or_init(|| LoopForest::new(self))
    }

    fn edit(&mut self) -> &mut PrimaryMap<Block, Edges> {
        self.dominators.take();
        self.loops.take();
        &mut self.edges
    }

    pub fn add_block(&mut self) -> Block {
        self.edit().push(Edges::default())
    }

    /// Adds an edge, last in both lists.
    pub fn add_edge(&mut self, from: Block, to: Block) {
        let edges = self.edit();
        edges[from].succs.push(to);
        edges[to].preds.push(from);
    }

    /// Removes an edge, and returns the position that it had among the predecessors of `to`.
    pub fn remove_edge(&mut self, from: Block, to: Block) -> usize {
        let (succ, pred) = (self.succ_index(from, to), self.pred_index(to, from));
        let edges = self.edit();
        edges[from].succs.remove(succ);
        edges[to].preds.remove(pred);
        pred
    }

    /// Makes an edge lead to `new` instead. It keeps its place among the successors and comes last among the
    /// predecessors of `new`. Returns the position that it had among those of `old`.
    pub fn redirect_edge(&mut self, from: Block, old: Block, new: Block) -> usize {
        let (succ, pred) = (self.succ_index(from, old), self.pred_index(old, from));
        let edges = self.edit();
        edges[from].succs[succ] = new;
        edges[old].preds.remove(pred);
        edges[new].preds.push(from);
        pred
    }

    /// Puts a new block on an edge. Every phi stays right.
    pub fn split_edge(&mut self, from: Block, to: Block) -> Block {
        let (succ, pred) = (self.succ_index(from, to), self.pred_index(to, from));
        let edges = self.edit();
        let middle = edges.push(Edges { preds: SmallVec::from_slice(&[from]), succs: SmallVec::from_slice(&[to]) });
        edges[from].succs[succ] = middle;
        edges[to].preds[pred] = middle;
        middle
    }

    /// Gives all the outgoing edges of `from` to `to`, which has none. Every phi stays right.
    pub fn move_succs(&mut self, from: Block, to: Block) {
        let succs = std::mem::take(&mut self.edit()[from].succs);
        for &succ in &succs {
            let pred = self.pred_index(succ, from);
            self.edges[succ].preds[pred] = to;
        }
        self.edges[to].succs = succs;
    }

    /// Exchanges the two successors of a branch.
    pub fn swap_succs(&mut self, block: Block) {
        self.edit()[block].succs.swap(0, 1);
    }

    /// Sets both edge lists of a block at once. The caller keeps the other ends consistent.
    pub fn set_edges(&mut self, block: Block, preds: &[Block], succs: &[Block]) {
        self.edit()[block] = Edges { preds: SmallVec::from_slice(preds), succs: SmallVec::from_slice(succs) };
    }
}
