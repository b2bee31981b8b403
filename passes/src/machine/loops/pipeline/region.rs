//! Writes a pipeline out: its prologue, kernel and epilogue.
//!
//! Each is made of *passes* over the kernel that leave some stages out. With three stages A, B and C:
//!
//! ```text
//!   A  -- one trip -->  B  ---------+
//!   B A  -- two trips --+           |
//!   C B A  (the loop)   |           |
//!   C B  <--------------+           |
//!   C  <----------------------------+
//! ```

use super::cells::Lanes;
use super::search::Pipeline;
use hexweave_mir::machine::{Exit, MachineBlock, MachineInst, Operand, PhysReg, Reg, Region, TargetInfo};
use smallvec::SmallVec;
use std::ops::RangeInclusive;

pub struct Writer<'a> {
    pipeline: &'a Pipeline,
    info: &'a TargetInfo,
    /// For each node, its packet and its place there.
    places: Vec<(usize, usize)>,
}

impl<'a> Writer<'a> {
    pub fn new(pipeline: &'a Pipeline, info: &'a TargetInfo) -> Self {
        let mut places = vec![(0, 0); pipeline.graph.len()];
        for (row, packet) in pipeline.kernel.packets.iter().enumerate() {
            packet.iter().enumerate().for_each(|(place, issue)| places[usize::from(issue.node)] = (row, place));
        }
        Self { pipeline, info, places }
    }

    /// `guards` hold while there are more trips than [`super::cost::Shape::least_trips`], one more, and so on.
    pub fn region(&self, guards: &[PhysReg]) -> Region {
        let (stages, least) = (self.pipeline.kernel.stages(), self.pipeline.shape.least_trips as i32);
        let guarded = guards.len() as i32;
        // Blocks: a prologue for each guard or else one, the kernel, a short way for each guard but the last, then
        // an epilogue for each guard or else one.
        let (prologues, short_ways) = (guarded.max(1), (guarded - 1).max(0));
        let epilogue = |first_stage: i32| prologues + short_ways + first_stage;
        let mut region = Region::default();
        let mut add = |passes: Vec<RangeInclusive<i32>>, exit: Exit, succs: &[i32]| {
            let frozen = matches!(exit, Exit::EndLoop(_));
            let insts = passes.into_iter().flat_map(|stages| self.pass(stages, frozen)).collect();
            let first_successor_percent = matches!(exit, Exit::Branch(_)).then_some(95);
            region.blocks.push(MachineBlock {
                insts,
                exit,
                frozen,
                first_successor_percent,
                ..MachineBlock::default()
            });
            region.successors.push(succs.iter().map(|&succ| succ as u32).collect());
        };
        if guards.is_empty() {
            add((0..stages - 1).map(|last| 0..=last).collect(), Exit::Jump, &[1]);
        }
        for (index, &guard) in (0..).zip(guards) {
            let trips = least + index;
            let passes = (if index == 0 { 0 } else { trips - 1 }..trips).map(|last| 0..=last).collect();
            let short = if index < short_ways { prologues + 1 + index } else { epilogue(1) };
            add(passes, Exit::Branch(guard.into()), &[index + 1, short]);
        }
        add(vec![0..=stages - 1], Exit::EndLoop(0), &[prologues, epilogue(1)]);
        for trips in least..least + short_ways {
            add(
                (trips..stages - 1).map(|last| last - trips + 1..=last).collect(),
                Exit::Jump,
                &[epilogue(stages - trips)],
            );
        }
        for first in 1..prologues {
            add(vec![first..=stages - 1], Exit::Jump, &[epilogue(first + 1)]);
        }
        add((prologues..stages).map(|first| first..=stages - 1).collect(), Exit::Instructions, &[]);
        region
    }

    /// The kernel's instructions of these stages: in their packets, or one after another without forwarding.
    pub fn pass(&self, stages: RangeInclusive<i32>, in_packets: bool) -> Vec<MachineInst> {
        let Pipeline { graph, kernel, .. } = self.pipeline;
        let mut insts = Vec::new();
        for (place, issue) in kernel.packets.iter().flat_map(|packet| packet.iter().enumerate()) {
            if !stages.contains(&kernel.stage(issue.node)) {
                continue;
            }
            let node = usize::from(issue.node);
            let mut inst = graph.inst(node).clone();
            for (operand, lanes) in inst.operands.iter_mut().zip(&graph.cells.nodes[node].lanes) {
                if let (Operand::Reg(operand), false) = (operand, lanes.is_empty()) {
                    operand.reg = Reg::Phys(self.register(lanes));
                }
            }
            if let Some(floating) = graph.pointers.floating[node] {
                let rest = floating.bytes - self.pointer_position(issue.node, floating.pointer, &stages, in_packets);
                inst.operands[floating.address.offset] =
                    Operand::Imm((rest / i64::from(floating.address.scale)) as i32);
            }
            inst.memory = inst.memory.in_any_trip();
            if in_packets {
                (inst.opcode, inst.joins_packet) = (issue.opcode, place > 0);
            }
            insts.push(inst);
        }
        insts
    }

    /// How far a pointer has moved, when an access runs, since the access's trip began.
    fn pointer_position(&self, access: u16, pointer: usize, stages: &RangeInclusive<i32>, in_packets: bool) -> i64 {
        let (kernel, own) = (&self.pipeline.kernel, self.places[usize::from(access)]);
        let moved = |&(bump, bytes): &(u16, i64)| {
            let place = self.places[usize::from(bump)];
            let has_run = if in_packets { place.0 < own.0 } else { place < own };
            // The stage that the newest trip to have made this bump is in. Trips outside `stages` do not exist.
            let newest = (kernel.stage(bump) + i32::from(!has_run)).clamp(*stages.start(), stages.end() + 1);
            i64::from(kernel.stage(access) - newest + 1) * bytes
        };
        self.pipeline.graph.pointers.bumps[pointer].iter().map(moved).sum()
    }

    pub fn register(&self, lanes: &Lanes) -> PhysReg {
        let Pipeline { graph, kernel, .. } = self.pipeline;
        let halves: SmallVec<[PhysReg; 2]> =
            lanes.iter().filter_map(|&value| kernel.registers[graph.cells.cell_of(value)]).collect();
        match halves[..] {
            [single] => single,
            _ => self.pair_of([halves[0], halves[1]]),
        }
    }

    pub fn pair_of(&self, halves: [PhysReg; 2]) -> PhysReg {
        let pairs = self.info.classes.iter().filter(|class| class.half.is_some());
        let pair =
            pairs.flat_map(|class| class.allocatable).find(|&&pair| self.info.register(pair).halves == Some(halves));
        *pair.expect("mates get the halves of one pair")
    }
}
