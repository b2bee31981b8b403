//! Replaces each region with its blocks, once allocation has settled its registers.

use hexweave_mir::cfg::Block;
use hexweave_mir::context::Context;
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::machine::{MachineFunction, Opcode, Operand, Region, Stage};

pub fn run(function: &mut MachineFunction, context: &Context) -> Result<(), Diagnostic> {
    if function.stage != Stage::Allocated || function.regions.is_empty() {
        return Ok(());
    }
    let regions = std::mem::take(&mut function.regions);
    for mut block in function.cfg.all_blocks() {
        while let Some(at) = function.blocks[block].insts.iter().position(|inst| inst.opcode == Opcode::REGION) {
            let index =
                function.blocks[block].insts[at].operands[0].imm().expect("a region's first operand is its index");
            block = expand(function, context, block, at, &regions[index as usize]);
        }
    }
    Ok(())
}

/// The region's first block continues `block`, and its last takes over the rest of it. Returns that last block.
fn expand(function: &mut MachineFunction, context: &Context, block: Block, at: usize, region: &Region) -> Block {
    let blocks: Vec<Block> =
        [block].into_iter().chain((1..region.blocks.len()).map(|_| function.cfg.add_block())).collect();
    let last = blocks[blocks.len() - 1];
    let mut host = std::mem::take(&mut function.blocks[block]);
    let after = host.insts.split_off(at + 1);
    host.insts.pop();
    function.cfg.move_succs(block, last);
    for ((&new, data), succs) in blocks.iter().zip(&region.blocks).zip(&region.successors) {
        function.blocks[new] = data.clone();
        succs.iter().for_each(|&succ| function.cfg.add_edge(new, blocks[succ as usize]));
        if data.frozen {
            function.blocks[new].facts = host.facts;
            function.blocks[new].comment = std::mem::take(&mut host.comment);
            let setup = host.insts.iter_mut().rfind(|inst| context.target.loop_setup(inst).is_some());
            for operand in setup.into_iter().flat_map(|setup| &mut setup.operands) {
                if let Operand::Block(start) = operand {
                    *start = new;
                }
            }
        }
    }
    function.blocks[block].insts.splice(0..0, host.insts);
    function.blocks[block].address_taken = host.address_taken;
    let end = &mut function.blocks[last];
    end.insts.extend(after);
    (end.exit, end.first_successor_percent) = (host.exit, host.first_successor_percent);
    last
}
