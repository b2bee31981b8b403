//! Copies loops. They must be loop-closed, so that only the phis of exit blocks use their values from outside.

use hexweave_mir::cfg::Block;
use hexweave_mir::ir::{Args, BlockData, Dfg, Function, Op, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The blocks and values of a copy, by their originals. Anything that was not copied stands for itself.
#[derive(Default)]
pub struct Twin {
    blocks: FxHashMap<Block, Block>,
    values: FxHashMap<Value, Value>,
}

impl Twin {
    pub fn block(&self, original: Block) -> Block {
        *self.blocks.get(&original).unwrap_or(&original)
    }

    pub fn value(&self, original: Value) -> Value {
        *self.values.get(&original).unwrap_or(&original)
    }
}

pub fn can_clone(dfg: &Dfg, blocks: &[Block]) -> bool {
    let is_unique = |&value: &Value| match dfg[value].op {
        Op::IndirectJump => true,
        Op::Call(call) => dfg.calls[call].returns_twice,
        _ => false,
    };
    !blocks.iter().any(|&block| dfg.blocks[block].address_taken || dfg.insts(block).iter().any(is_unique))
}

/// Copies blocks with the edges among them and those that leave them, and extends the phis that those reach.
/// No edge leads into the copy yet, and its phis lack the arguments for such edges.
pub fn clone_blocks(function: &mut Function, blocks: &[Block]) -> Twin {
    let Function { cfg, dfg, .. } = function;
    let mut twin = Twin { blocks: blocks.iter().map(|&block| (block, cfg.add_block())).collect(), ..Twin::default() };
    for &block in blocks {
        let (copy, insts) = (twin.block(block), dfg.insts(block).to_vec());
        let BlockData { facts, first_successor_percent, .. } = dfg.blocks[block];
        dfg.blocks[copy] = BlockData { facts, first_successor_percent, ..BlockData::default() };
        for value in insts {
            let mut inst = dfg[value].clone();
            if inst.op == Op::Phi {
                let mut preds = cfg.preds(block).iter();
                inst.args.retain(|_| preds.next().is_some_and(|pred| twin.blocks.contains_key(pred)));
            }
            twin.values.insert(value, dfg.append(copy, inst));
        }
    }
    for &block in blocks {
        let copy = twin.block(block);
        for index in 0..dfg.insts(copy).len() {
            let value = dfg.insts(copy)[index];
            dfg[value].args.iter_mut().for_each(|arg| *arg = twin.value(*arg));
        }
        let preds: SmallVec<[Block; 4]> =
            cfg.preds(block).iter().filter_map(|pred| twin.blocks.get(pred).copied()).collect();
        let originals: SmallVec<[Block; 4]> = cfg.succs(block).into();
        for &exit in originals.iter().filter(|succ| !twin.blocks.contains_key(succ)) {
            let position = cfg.pred_index(exit, block);
            for phi in Args::from_slice(dfg.phis(exit)) {
                if let Some(&arg) = dfg[phi].args.get(position).filter(|_| dfg[phi].op == Op::Phi) {
                    dfg[phi].args.push(twin.value(arg));
                }
            }
            cfg.add_edge(copy, exit);
        }
        let succs: SmallVec<[Block; 4]> = originals.iter().map(|&succ| twin.block(succ)).collect();
        cfg.set_edges(copy, &preds, &succs);
    }
    twin
}

/// What the phis of `to` take on the edge from `from`.
pub fn edge_args(function: &Function, from: Block, to: Block) -> Args {
    function.live_phis(to).into_iter().map(|phi| function.incoming(phi, from)).collect()
}

/// Copies the loop with these blocks, header first. The original runs where `condition` holds and the copy where it
/// does not. Each gets a new preheader below the old one, which must define or see `condition`. They share their
/// exit blocks. No analysis is used, so many loops can be forked in a row.
pub fn fork_loop(function: &mut Function, preheader: Block, blocks: &[Block], condition: Value) -> Twin {
    let (header, twin) = (blocks[0], clone_blocks(function, blocks));
    let starts = edge_args(function, preheader, header);
    function.reopen(preheader);
    let [first, second] = [header, twin.block(header)].map(|header| {
        let entry = function.cfg.add_block();
        function.jump(entry, header);
        function.push_phi_args(header, &starts);
        entry
    });
    function.branch(preheader, condition, first, second);
    twin
}
