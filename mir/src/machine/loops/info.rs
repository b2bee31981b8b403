//! The shape of machine loops: a view of the graph's own loop forest, so it is never stale.

use crate::cfg::{Block, Loop, LoopForest};
use crate::machine::MachineFunction;
use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;
use std::cell::OnceCell;
use std::fmt;

/// Where the code that runs once before a loop stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PreheaderKind {
    /// The only way into the loop, and it leads nowhere else.
    Real,
    /// The only way into the loop, but it also leads elsewhere.
    Speculative,
    /// A block made for the purpose.
    Created,
}

impl fmt::Display for PreheaderKind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Real => "real",
            Self::Speculative => "speculative",
            Self::Created => "created",
        })
    }
}

/// The natural loops of a function. It borrows the function, so no edit can leave it behind.
pub struct MachineLoopInfo<'a> {
    function: &'a MachineFunction,
    layout_positions: OnceCell<SecondaryMap<Block, usize>>,
}

impl<'a> MachineLoopInfo<'a> {
    pub fn new(function: &'a MachineFunction) -> Self {
        Self { function, layout_positions: OnceCell::new() }
    }

    /// Every loop, outer before inner.
    pub fn loops(&self) -> impl DoubleEndedIterator<Item = MachineLoop<'_>> {
        self.forest().iter().map(|id| self.get(id))
    }

    /// The loops that no other holds.
    pub fn top_level_loops(&self) -> impl Iterator<Item = MachineLoop<'_>> {
        self.forest().roots().map(|id| self.get(id))
    }

    pub fn get(&self, id: Loop) -> MachineLoop<'_> {
        MachineLoop { info: self, id }
    }

    /// The innermost loop that holds a block.
    pub fn loop_for(&self, block: Block) -> Option<MachineLoop<'_>> {
        self.forest().loop_of(block).map(|id| self.get(id))
    }

    pub fn is_loop_header(&self, block: Block) -> bool {
        self.forest().loop_with_header(block).is_some()
    }

    /// How many loops hold a block.
    pub fn loop_depth(&self, block: Block) -> u32 {
        self.forest().block_depth(block)
    }

    fn forest(&self) -> &'a LoopForest {
        self.function.cfg.loops()
    }

    /// Blocks that the layout does not list yet follow it, in reverse postorder.
    fn layout_position(&self, block: Block) -> usize {
        self.layout_positions.get_or_init(|| {
            let mut positions = SecondaryMap::with_default(usize::MAX);
            for (position, &block) in self.function.layout.iter().chain(self.function.cfg.blocks()).enumerate() {
                positions[block] = position.min(positions[block]);
            }
            positions
        })[block]
    }
}

/// One loop of a [`MachineLoopInfo`].
#[derive(Clone, Copy)]
pub struct MachineLoop<'a> {
    info: &'a MachineLoopInfo<'a>,
    id: Loop,
}

impl<'a> MachineLoop<'a> {
    pub fn id(self) -> Loop {
        self.id
    }

    pub fn function(self) -> &'a MachineFunction {
        self.info.function
    }

    pub fn header(self) -> Block {
        self.info.forest().header(self.id)
    }

    /// The block that branches back to the header, if there is only one.
    pub fn latch(self) -> Option<Block> {
        self.function().cfg.latch(self.id)
    }

    /// The loop's blocks and those of the loops inside it. The header is first.
    pub fn blocks(self) -> &'a [Block] {
        self.info.forest().blocks(self.id)
    }

    pub fn contains(self, block: Block) -> bool {
        self.info.forest().contains(self.id, block)
    }

    /// 1 for a loop that no other holds.
    pub fn depth(self) -> u32 {
        self.info.forest().depth(self.id)
    }

    pub fn parent(self) -> Option<Self> {
        self.info.forest().parent(self.id).map(|id| self.info.get(id))
    }

    pub fn children(self) -> impl Iterator<Item = Self> {
        self.info.forest().children(self.id).iter().map(move |&id| self.info.get(id))
    }

    pub fn is_innermost(self) -> bool {
        self.info.forest().is_innermost(self.id)
    }

    /// Whether a block of the loop has a successor outside it.
    pub fn is_exiting(self, block: Block) -> bool {
        self.contains(block) && self.function().cfg.succs(block).iter().any(|&succ| !self.contains(succ))
    }

    /// The blocks of the loop that have a successor outside it.
    pub fn exiting_blocks(self) -> impl Iterator<Item = Block> {
        self.blocks().iter().copied().filter(move |&block| self.is_exiting(block))
    }

    /// The blocks outside the loop that it leads to, each once, by number.
    pub fn exit_blocks(self) -> SmallVec<[Block; 4]> {
        let mut exits: SmallVec<_> = self.function().cfg.exit_edges(self.id).map(|(_, exit)| exit).collect();
        exits.sort_unstable();
        exits.dedup();
        exits
    }

    /// The block of the loop that is first in layout order.
    pub fn top_block(self) -> Block {
        self.blocks().iter().copied().min_by_key(|&block| self.info.layout_position(block)).unwrap_or(self.header())
    }

    /// The block of the loop that is last in layout order.
    pub fn bottom_block(self) -> Block {
        self.blocks().iter().copied().max_by_key(|&block| self.info.layout_position(block)).unwrap_or(self.header())
    }

    /// The block whose branch decides whether the loop goes round again: the latch if it exits, or else the only
    /// exiting block. There is none without a single latch.
    pub fn find_loop_control_block(self) -> Option<Block> {
        let latch = self.latch()?;
        if self.is_exiting(latch) {
            return Some(latch);
        }
        let mut exiting = self.exiting_blocks();
        exiting.next().filter(|_| exiting.next().is_none())
    }

    /// The real preheader or, if `speculative` allows it, the header's one predecessor other than the latch. That
    /// block also runs when the loop does not, so only code that is safe to speculate may go there.
    pub fn find_loop_preheader(self, speculative: bool) -> Option<Block> {
        let (cfg, header) = (&self.function().cfg, self.header());
        if let Some(real) = cfg.preheader(self.id) {
            return Some(real);
        }
        if !speculative || cfg.preds(header).len() != 2 || self.function().blocks[header].address_taken {
            return None;
        }
        let leads_to_other_loop =
            |block| cfg.succs(block).iter().any(|&succ| succ != header && self.info.is_loop_header(succ));
        cfg.entering_block(self.id).filter(|&block| !leads_to_other_loop(block))
    }
}
