//! The forest of natural loops. A cycle with several entries is no loop.

use super::{Block, Cfg};
use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{Keys, PrimaryMap, SecondaryMap, entity_impl};

/// A loop of one [`LoopForest`]. Across edits, name a loop by its header instead.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Loop(u32);
entity_impl!(Loop, "loop");

#[derive(Clone, Debug)]
struct LoopData {
    parent: Option<Loop>,
    depth: u32,
    children: Vec<Loop>,
    blocks: Vec<Block>,
}

/// Loops are numbered by their headers' reverse postorder, so a parent comes before its children.
#[derive(Clone, Debug)]
pub struct LoopForest {
    loops: PrimaryMap<Loop, LoopData>,
    innermost: SecondaryMap<Block, PackedOption<Loop>>,
}

impl LoopForest {
    pub(super) fn new(cfg: &Cfg) -> Self {
        let mut forest = Self::without_blocks(cfg);
        for &block in cfg.blocks() {
            let mut around = forest.loop_of(block);
            while let Some(id) = around {
                forest.loops[id].blocks.push(block);
                around = forest.parent(id);
            }
        }
        forest
    }

    fn without_blocks(cfg: &Cfg) -> Self {
        let dominators = cfg.dominators();
        let latches = |header| cfg.preds(header).iter().filter(move |&&pred| dominators.dominates(header, pred));
        let headers: PrimaryMap<Loop, Block> =
            cfg.blocks().iter().copied().filter(|&block| latches(block).next().is_some()).collect();
        let empty = LoopData { parent: None, depth: 1, children: Vec::new(), blocks: Vec::new() };
        let mut forest =
            Self { loops: headers.keys().map(|_| empty.clone()).collect(), innermost: SecondaryMap::new() };

        // Inner loops come first, so that a walk back from the latches can hop over them.
        let mut pending: Vec<Block> = Vec::new();
        // For each loop, some loop around it: a short cut to the outermost one so far.
        let mut around: PrimaryMap<Loop, Loop> = headers.keys().collect();
        for (id, &header) in headers.iter().rev() {
            forest.innermost[header] = id.into();
            pending.extend(latches(header));
            while let Some(mut block) = pending.pop() {
                if let Some(inner) = forest.loop_of(block) {
                    let mut outermost = inner;
                    while around[outermost] != outermost {
                        outermost = std::mem::replace(&mut around[outermost], id);
                    }
                    around[outermost] = id;
                    if outermost == id {
                        continue;
                    }
                    forest.loops[outermost].parent = Some(id);
                    block = headers[outermost];
                } else {
                    forest.innermost[block] = id.into();
                }
                pending.extend(cfg.preds(block).iter().filter(|&&pred| dominators.is_reachable(pred)));
            }
        }
        for id in headers.keys() {
            if let Some(parent) = forest.parent(id) {
                forest.loops[id].depth = forest.depth(parent) + 1;
                forest.loops[parent].children.push(id);
            }
        }
        forest
    }

    pub fn is_empty(&self) -> bool {
        self.loops.is_empty()
    }

    /// Every loop, outer before inner.
    pub fn iter(&self) -> Keys<Loop> {
        self.loops.keys()
    }

    /// The loops that no other holds.
    pub fn roots(&self) -> impl Iterator<Item = Loop> {
        self.iter().filter(|&id| self.parent(id).is_none())
    }

    /// The innermost loop that holds a block.
    pub fn loop_of(&self, block: Block) -> Option<Loop> {
        self.innermost[block].expand()
    }

    pub fn loop_with_header(&self, block: Block) -> Option<Loop> {
        self.loop_of(block).filter(|&id| self.header(id) == block)
    }

    pub fn header(&self, id: Loop) -> Block {
        self.loops[id].blocks[0]
    }

    pub fn parent(&self, id: Loop) -> Option<Loop> {
        self.loops[id].parent
    }

    /// The loop itself, then each loop around it.
    pub fn ancestors(&self, id: Loop) -> impl Iterator<Item = Loop> {
        std::iter::successors(Some(id), |&inner| self.parent(inner))
    }

    pub fn outermost(&self, id: Loop) -> Loop {
        self.ancestors(id).last().unwrap_or(id)
    }

    pub fn children(&self, id: Loop) -> &[Loop] {
        &self.loops[id].children
    }

    pub fn is_innermost(&self, id: Loop) -> bool {
        self.children(id).is_empty()
    }

    /// 1 for a loop that no other holds.
    pub fn depth(&self, id: Loop) -> u32 {
        self.loops[id].depth
    }

    /// How many loops hold a block.
    pub fn block_depth(&self, block: Block) -> u32 {
        self.loop_of(block).map_or(0, |id| self.depth(id))
    }

    /// The blocks of a loop and of those inside it, in reverse postorder: the header is first.
    pub fn blocks(&self, id: Loop) -> &[Block] {
        &self.loops[id].blocks
    }

    /// Whether `inner` is `outer` or lies inside it.
    pub fn encloses(&self, outer: Loop, inner: Loop) -> bool {
        self.ancestors(inner).find(|&id| id <= outer) == Some(outer)
    }

    pub fn contains(&self, id: Loop, block: Block) -> bool {
        self.loop_of(block).is_some_and(|inner| self.encloses(id, inner))
    }
}

/// The blocks around a loop's edges.
impl Cfg {
    /// The depth of the deepest loop. It needs no memory for the loops' lists of blocks.
    pub fn loop_depth(&self) -> u32 {
        LoopForest::without_blocks(self).loops.values().map(|data| data.depth).max().unwrap_or(0)
    }

    /// The only block that branches back to the header.
    pub fn latch(&self, id: Loop) -> Option<Block> {
        self.only_header_pred(id, true)
    }

    /// The only block outside the loop that leads to its header.
    pub fn entering_block(&self, id: Loop) -> Option<Block> {
        self.only_header_pred(id, false)
    }

    /// The entering block, if it leads nowhere else.
    pub fn preheader(&self, id: Loop) -> Option<Block> {
        self.entering_block(id).filter(|&block| self.succs(block).len() == 1)
    }

    /// Each edge that leaves the loop, as its exiting block and its exit block.
    pub fn exit_edges(&self, id: Loop) -> impl Iterator<Item = (Block, Block)> {
        let loops = self.loops();
        let edges = loops.blocks(id).iter().flat_map(|&from| self.succs(from).iter().map(move |&to| (from, to)));
        edges.filter(move |&(_, to)| !loops.contains(id, to))
    }

    fn only_header_pred(&self, id: Loop, inside: bool) -> Option<Block> {
        let loops = self.loops();
        let mut preds = self.preds(loops.header(id)).iter().filter(|&&pred| loops.contains(id, pred) == inside);
        preds.next().copied().filter(|_| preds.next().is_none())
    }
}
