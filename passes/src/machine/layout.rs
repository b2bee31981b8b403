//! Puts the blocks in address order, so that the most frequent edges fall through.
//!
//! Chains of blocks are joined along edges from the heaviest down. The chains then follow in the order of the flow,
//! with the rarely run ones last.

use super::frequency::Frequencies;
use cranelift_entity::SecondaryMap;
use hexweave_mir::cfg::Block;
use hexweave_mir::context::Context;
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::machine::{Exit, MachineFunction};

/// A chain whose first block runs less often than this, for each call, goes to the end.
const COLD: f32 = 0.1;

pub fn run(function: &mut MachineFunction, context: &Context) -> Result<(), Diagnostic> {
    function.require_allocated()?;
    let (cfg, dominators) = (&function.cfg, function.cfg.dominators());
    let frequencies = Frequencies::new(function, context.target.info());
    let mut edges = Vec::new();
    for &block in cfg.blocks() {
        for (index, &succ) in cfg.succs(block).iter().enumerate() {
            // Beside the cycle of any taken jump, one out of a hardware loop needs a packet of its own, and a branch
            // to a lone return can be the return itself.
            let saving = match function.blocks[block].exit {
                Exit::Instructions => continue,
                Exit::EndLoop(_) if index == 0 => continue,
                Exit::EndLoop(_) => 2.0,
                Exit::Jump => 1.1,
                Exit::Branch(_) if cfg.succs(succ).is_empty() && function.blocks[succ].insts.len() == 1 => 0.1,
                Exit::Branch(_) if dominators.position(succ) <= dominators.position(block) => continue,
                Exit::Branch(_) => 1.0,
            };
            edges.push((saving * frequencies.of(block) * frequencies.share(function, block, index), block, succ));
        }
    }
    edges.sort_by(|a, b| b.0.total_cmp(&a.0));

    let mut next = SecondaryMap::<Block, Option<Block>>::new();
    let mut follows = SecondaryMap::<Block, bool>::new();
    // For the first and last block of a chain, the block at its other end.
    let mut other_end = SecondaryMap::<Block, Option<Block>>::new();
    for (_, from, to) in edges {
        let (head, tail) = (other_end[from].unwrap_or(from), other_end[to].unwrap_or(to));
        if next[from].is_none() && !follows[to] && head != to {
            (next[from], follows[to]) = (Some(to), true);
            (other_end[head], other_end[tail]) = (Some(tail), Some(head));
        }
    }
    let mut heads: Vec<Block> = cfg.blocks().iter().copied().filter(|&block| !follows[block]).collect();
    heads.sort_by_key(|&head| frequencies.of(head) < COLD);
    function.layout =
        heads.into_iter().flat_map(|head| std::iter::successors(Some(head), |&block| next[block])).collect();
    let order = function.layout.clone();
    frequencies.record(function, &order);
    Ok(())
}
