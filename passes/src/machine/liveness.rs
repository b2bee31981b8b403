//! Which register units are live into each block, after allocation.

use super::effects::{LEAVES, callee_saved, reads, writes};
use cranelift_entity::SecondaryMap;
use hexweave_mir::cfg::Block;
use hexweave_mir::context::Context;
use hexweave_mir::machine::{Exit, InstrFlags, MachineFunction, MachineInst, Operand, RegUnits};

pub struct Liveness {
    live_in: SecondaryMap<Block, RegUnits>,
    /// What the caller expects to find unchanged.
    preserved: RegUnits,
}

impl Liveness {
    pub fn new(function: &MachineFunction, context: &Context) -> Self {
        Self::with(function, context, callee_saved(context) | context.target.frame_registers())
    }

    /// For a function whose frame does not yet restore the preserved registers.
    pub fn without_preserved(function: &MachineFunction, context: &Context) -> Self {
        Self::with(function, context, 0)
    }

    fn with(function: &MachineFunction, context: &Context, preserved: RegUnits) -> Self {
        let (target, info, cfg) = (context.target, context.target.info(), &function.cfg);
        let mut this = Self { live_in: SecondaryMap::new(), preserved };
        let mut killed = SecondaryMap::<Block, RegUnits>::new();
        for &block in cfg.blocks() {
            let mut live = match function.blocks[block].exit {
                Exit::Branch(predicate) => predicate.phys().map_or(0, |reg| info.units(reg)),
                Exit::EndLoop(level) => target.loop_registers(level),
                Exit::Instructions if cfg.succs(block).is_empty() => preserved,
                Exit::Jump | Exit::Instructions => 0,
            };
            for inst in function.blocks[block].insts.iter().rev() {
                let kills = kills(function, context, inst);
                live = live & !kills | reads(info, inst);
                killed[block] |= kills;
            }
            this.live_in[block] = live;
        }
        let mut pending = cfg.blocks().to_vec();
        while let Some(block) = pending.pop() {
            for &pred in cfg.preds(block) {
                let grown = this.live_in[pred] | this.live_in[block] & !killed[pred];
                if std::mem::replace(&mut this.live_in[pred], grown) != grown {
                    pending.push(pred);
                }
            }
        }
        this
    }

    pub fn live_in(&self, block: Block) -> RegUnits {
        self.live_in[block]
    }

    pub fn set_live_in(&mut self, block: Block, units: RegUnits) {
        self.live_in[block] = units;
    }

    pub fn live_out(&self, function: &MachineFunction, block: Block) -> RegUnits {
        match function.cfg.succs(block) {
            [] => self.preserved,
            succs => succs.iter().fold(0, |units, &succ| units | self.live_in[succ]),
        }
    }

    /// What is live where a jump or return leads.
    pub fn live_at_target(&self, context: &Context, inst: &MachineInst) -> RegUnits {
        debug_assert!(context.target.info().instr(inst.opcode).flags.intersects(LEAVES));
        let target = inst
            .operands
            .iter()
            .find_map(|operand| if let Operand::Block(block) = operand { Some(*block) } else { None });
        target.map_or(self.preserved | reads(context.target.info(), inst), |block| self.live_in[block])
    }
}

/// The units whose old values an instruction is sure to end.
pub fn kills(function: &MachineFunction, context: &Context, inst: &MachineInst) -> RegUnits {
    let is_predicated = context.target.info().instr(inst.opcode).flags.contains(InstrFlags::PREDICATED);
    if is_predicated { 0 } else { writes(function, context, inst) }
}
