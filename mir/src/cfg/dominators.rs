//! The dominator tree, by the iterative method of Cooper, Harvey and Kennedy.

use super::{Block, Cfg};
use cranelift_entity::EntityRef;

const UNREACHED: u32 = u32::MAX;

#[derive(Clone, Debug)]
pub struct Dominators {
    order: Vec<Block>,
    /// Each block's position in `order`. The tables below are indexed by that position.
    position: Vec<u32>,
    parent: Vec<u32>,
    /// Where each block stands in `preorder`, and how many blocks its subtree holds.
    subtree: Vec<(u32, u32)>,
    preorder: Vec<Block>,
}

impl Dominators {
    pub(super) fn new(cfg: &Cfg) -> Self {
        let order = reverse_postorder(cfg);
        let mut position = vec![UNREACHED; cfg.block_count()];
        for (index, block) in order.iter().enumerate() {
            position[block.index()] = index as u32;
        }
        let parent = immediate_dominators(cfg, &order, &position);

        let mut subtree = vec![(0, 1); order.len()];
        for index in (1..order.len()).rev() {
            subtree[parent[index] as usize].1 += subtree[index].1;
        }
        let mut next_free = vec![1; order.len()];
        let mut preorder = order.clone();
        for index in 1..order.len() {
            let start = next_free[parent[index] as usize];
            next_free[parent[index] as usize] += subtree[index].1;
            next_free[index] = start + 1;
            subtree[index].0 = start;
            preorder[start as usize] = order[index];
        }
        Self { order, position, parent, subtree, preorder }
    }

    pub fn reverse_postorder(&self) -> &[Block] {
        &self.order
    }

    /// The reachable blocks in a preorder of the tree: each is followed at once by all that it dominates.
    pub fn preorder(&self) -> &[Block] {
        &self.preorder
    }

    pub fn is_reachable(&self, block: Block) -> bool {
        self.position[block.index()] != UNREACHED
    }

    /// The position of a reachable block in reverse postorder.
    pub fn position(&self, block: Block) -> usize {
        self.position[block.index()] as usize
    }

    /// The immediate dominator of a reachable block other than the entry.
    pub fn parent(&self, block: Block) -> Option<Block> {
        let index = self.position(block);
        (self.is_reachable(block) && index != 0).then(|| self.order[self.parent[index] as usize])
    }

    /// Whether every path to the reachable block `below` passes `above`. A block dominates itself.
    pub fn dominates(&self, above: Block, below: Block) -> bool {
        match (self.subtree.get(self.position(above)), self.subtree.get(self.position(below))) {
            (Some(&(start, size)), Some(&(inner, _))) => inner.wrapping_sub(start) < size,
            _ => false,
        }
    }

    /// The lowest block that dominates two reachable blocks.
    pub fn common_dominator(&self, a: Block, b: Block) -> Block {
        self.order[intersect(&self.parent, self.position[a.index()], self.position[b.index()]) as usize]
    }
}

fn reverse_postorder(cfg: &Cfg) -> Vec<Block> {
    let mut order = Vec::with_capacity(cfg.block_count());
    let mut seen = vec![false; cfg.block_count()];
    // Successors are taken last to first, so that the first comes first in the result.
    let mut stack = vec![(cfg.entry(), cfg.succs(cfg.entry()).iter())];
    seen[cfg.entry().index()] = true;
    while let Some((block, succs)) = stack.last_mut() {
        match succs.next_back() {
            Some(&succ) if !std::mem::replace(&mut seen[succ.index()], true) => {
                stack.push((succ, cfg.succs(succ).iter()));
            }
            Some(_) => {}
            None => {
                order.push(*block);
                stack.pop();
            }
        }
    }
    order.reverse();
    order
}

fn immediate_dominators(cfg: &Cfg, order: &[Block], position: &[u32]) -> Vec<u32> {
    let mut parent = vec![UNREACHED; order.len()];
    parent[0] = 0;
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for (index, &block) in order.iter().enumerate().skip(1) {
            let preds = cfg.preds(block).iter().rev().map(|pred| position[pred.index()]);
            let known = preds.filter(|&pred| pred != UNREACHED && parent[pred as usize] != UNREACHED);
            let found = known.reduce(|a, b| intersect(&parent, a, b)).unwrap_or(UNREACHED);
            changed |= std::mem::replace(&mut parent[index], found) != found;
        }
    }
    parent
}

fn intersect(parent: &[u32], mut a: u32, mut b: u32) -> u32 {
    while a != b {
        if a > b {
            a = parent[a as usize];
        } else {
            b = parent[b as usize];
        }
    }
    a
}
