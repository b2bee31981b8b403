//! Turns laid-out blocks into packets.
//!
//! A block and those that only it falls into are scheduled together, as a *trace* with side exits. An instruction
//! may rise above an exit if it is harmless there, and sink below one that does not need it. The trace then takes
//! the place of its first block.

mod fuse;
mod graph;
mod list;

use super::branches::named_blocks;
use super::effects::{LEAVES, end_of_body};
use super::liveness::Liveness;
use cranelift_entity::SecondaryMap;
use graph::{Graph, SideExit};
use hexweave_mir::cfg::Block;
use hexweave_mir::context::{Context, OptLevel};
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::machine::{Exit, MachineFunction, MachineInst, PhysReg, Reg, Stage};

/// Code in one piece, with the branches that leave it.
#[derive(Default)]
struct Trace {
    insts: Vec<MachineInst>,
    /// One for each jump or return among the instructions.
    exits: Vec<SideExit>,
    succs: Vec<Block>,
    falls_into: Option<Block>,
}

pub fn run(function: &mut MachineFunction, context: &Context) -> Result<(), Diagnostic> {
    function.require_allocated()?;
    if function.layout.is_empty() {
        function.layout = function.cfg.blocks().to_vec();
    }
    add_jumps_after_loops(function);
    let (liveness, is_named) = (Liveness::new(function, context), named_blocks(function));
    let layout = std::mem::take(&mut function.layout);
    let lone_returns = layout.iter().map(|&block| (block, lone_return(function, context, block)));
    let mut returns = SecondaryMap::new();
    lone_returns.for_each(|(block, inst)| returns[block] = inst);
    let mut traces = Vec::new();
    let mut graph = Graph::default();
    let mut rest = &layout[..];
    while let Some(&head) = rest.first() {
        let mut trace = Trace::default();
        let exit = loop {
            let (block, next) = (rest[0], rest.get(1).copied());
            rest = &rest[1..];
            let falls = trace.append(function, context, &liveness, (block, next), &returns);
            let exit = std::mem::take(&mut function.blocks[block].exit);
            let extends =
                |next: Block| !is_named[next] && function.cfg.preds(next) == [block] && !function.blocks[block].frozen;
            match next.filter(|_| falls) {
                Some(next) if !matches!(exit, Exit::EndLoop(_)) && extends(next) => {}
                next => {
                    trace.succs.extend(next);
                    trace.falls_into = next;
                    break if let Exit::EndLoop(_) = exit { exit } else { Exit::Instructions };
                }
            }
        };
        let level = if let Exit::EndLoop(level) = exit { Some(level) } else { None };
        let insts = if function.blocks[head].frozen {
            trace.insts
        } else {
            if context.options.opt_level != OptLevel::None {
                fuse::run(function, context, &mut trace.insts);
            }
            let looped = level.map_or(0, |level| {
                context.target.loop_registers(level) | liveness.live_in(trace.succs[trace.succs.len() - 2])
            });
            let live_out = looped | trace.falls_into.map_or(0, |next| liveness.live_in(next));
            graph.build(function, context, &trace.insts, &trace.exits, live_out);
            list::packetize(&graph, context, trace.insts, level)
        };
        (function.blocks[head].insts, function.blocks[head].exit) = (insts, exit);
        traces.push((head, trace.succs));
    }
    set_edges(function, traces);
    function.stage = Stage::Packets;
    Ok(())
}

/// The end of a hardware loop can only fall through, so one whose exit stands elsewhere falls into a jump.
fn add_jumps_after_loops(function: &mut MachineFunction) {
    let old = std::mem::take(&mut function.layout);
    for (index, &block) in old.iter().enumerate() {
        function.layout.push(block);
        if let (Exit::EndLoop(_), &[_, exit]) = (function.blocks[block].exit, function.cfg.succs(block))
            && old.get(index + 1) != Some(&exit)
        {
            let middle = function.split_edge(block, exit);
            function.layout.push(middle);
        }
    }
}

/// The only instruction of a block, if that is a return.
fn lone_return(function: &MachineFunction, context: &Context, block: Block) -> Option<MachineInst> {
    let ([inst], []) = (&function.blocks[block].insts[..], function.cfg.succs(block)) else { return None };
    context.target.info().instr(inst.opcode).flags.intersects(LEAVES).then(|| inst.clone())
}

impl Trace {
    /// Takes a block's instructions and adds its jumps. Returns whether it can fall into the next block.
    fn append(
        &mut self,
        function: &mut MachineFunction,
        context: &Context,
        liveness: &Liveness,
        (block, next): (Block, Option<Block>),
        returns: &SecondaryMap<Block, Option<MachineInst>>,
    ) -> bool {
        let (target, info) = (context.target, context.target.info());
        let leaves_itself = end_of_body(function, info, block) < function.blocks[block].insts.len();
        self.insts.append(&mut function.blocks[block].insts);
        let (data, succs) = (&function.blocks[block], function.cfg.succs(block));
        let loc = self.insts.last().map(|inst| inst.loc).unwrap_or_default();
        let mut leave = |to: Block, condition: Option<(PhysReg, bool)>, percent: u8| {
            let guard = |inst: &MachineInst| match condition {
                Some((predicate, sense)) => target.predicated(inst, predicate, sense),
                None => Some(inst.clone()),
            };
            let mut inst = returns[to].as_ref().and_then(guard).unwrap_or_else(|| {
                self.succs.push(to);
                guard(&MachineInst { loc, ..target.jump(to) }).expect("a jump can be predicated")
            });
            if condition.is_some() && percent > 50 {
                target.predict_taken(&mut inst);
            }
            self.exits.push(SideExit { live: liveness.live_at_target(context, &inst), percent, condition });
            self.insts.push(inst);
        };
        let last = match data.exit {
            Exit::Instructions => {
                if leaves_itself {
                    self.exits.push(SideExit {
                        live: liveness.live_out(function, block),
                        percent: 100,
                        condition: None,
                    });
                }
                self.succs.extend(succs);
                return false;
            }
            Exit::EndLoop(_) => {
                self.succs.push(succs[0]);
                return true;
            }
            Exit::Jump => succs[0],
            Exit::Branch(predicate) => {
                let Reg::Phys(predicate) = predicate else { unreachable!("the function is allocated") };
                let percent = data.first_successor_percent.unwrap_or(50);
                let first_jumps = next != Some(succs[0]) && (next == Some(succs[1]) || percent >= 50);
                leave(
                    succs[usize::from(!first_jumps)],
                    Some((predicate, first_jumps)),
                    if first_jumps { percent } else { 100 - percent },
                );
                succs[usize::from(first_jumps)]
            }
        };
        if next != Some(last) {
            leave(last, None, 100);
        }
        next == Some(last)
    }
}

/// Replaces the graph by that of the traces, and drops those that nothing reaches any more.
fn set_edges(function: &mut MachineFunction, traces: Vec<(Block, Vec<Block>)>) {
    function.cfg.all_blocks().for_each(|block| function.cfg.set_edges(block, &[], &[]));
    let mut last_pred = SecondaryMap::<Block, Option<Block>>::new();
    for (head, succs) in &traces {
        // A loop's own two edges come first.
        let own = if let Exit::EndLoop(_) = function.blocks[*head].exit { succs.len() - 2 } else { 0 };
        for &succ in succs[own..].iter().chain(&succs[..own]) {
            if last_pred[succ].replace(*head) != Some(*head) {
                function.cfg.add_edge(*head, succ);
            }
        }
    }
    let heads = traces.into_iter().map(|(head, _)| head);
    function.layout = heads
        .filter(|&head| function.cfg.dominators().is_reachable(head) || function.blocks[head].address_taken)
        .collect();
}
