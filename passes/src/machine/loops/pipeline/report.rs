//! Describes a pipeline for the loop report.

use super::bounds::Recurrence;
use super::region::Writer;
use super::search::Pipeline;
use hexweave_mir::machine::loops::{PipelineReport, ScheduledInst};
use hexweave_mir::target::Target;

pub fn describe(pipeline: &Pipeline, target: &dyn Target) -> PipelineReport {
    let (info, kernel) = (target.info(), &pipeline.kernel);
    let insts = Writer::new(pipeline, info).pass(0..=kernel.stages() - 1, true);
    let (mut schedule, mut nodes) = (Vec::new(), Vec::new());
    for (packet, cycle) in kernel.packets.iter().zip(0..) {
        let insts = &insts[nodes.len()..][..packet.len()];
        for ((issue, inst), (text, slot)) in packet.iter().zip(insts).zip(target.describe_packet(insts)) {
            let uses_binding_resource = target.demand(inst)[pipeline.binding_resource] > 0;
            schedule.push(ScheduledInst {
                cycle,
                stage: kernel.stage(issue.node) as u32,
                slot,
                text,
                uses_binding_resource,
            });
            nodes.push(issue.node);
        }
    }
    let mut counted = 0;
    let registers = info.classes.iter().filter(|class| class.half.is_none()).filter_map(|class| {
        let units = info.units_of(class.allocatable) & kernel.used & !counted;
        counted |= units;
        (units != 0).then_some((class.name, units.count_ones()))
    });
    let chain = Recurrence::new(&pipeline.graph).nodes;
    PipelineReport {
        initiation_interval: pipeline.shape.interval,
        resource_bound: pipeline.resource_bound as u32,
        binding_resource: target.resources()[pipeline.binding_resource].name,
        recurrence_bound: pipeline.recurrence_bound as u32,
        binding_recurrence: chain.iter().filter_map(|link| nodes.iter().position(|node| node == link)).collect(),
        stages: pipeline.shape.stages,
        unroll: pipeline.shape.unroll,
        registers: registers.collect(),
        schedule,
    }
}
