//! The loop report as JSON. `docs/loop-report.md` lists the fields.

use super::text::{binding_chain, role_name, topic_name};
use super::{CompiledLoop, SourceLoop};
use hexweave_mir::machine::loops::{PipelineReport, Refusal};
use serde_json::{Value, json};

pub fn to_json(loops: &[SourceLoop]) -> String {
    format!("{:#}\n", loops.iter().map(source_loop).collect::<Value>())
}

fn source_loop(each: &SourceLoop) -> Value {
    let summary = &each.summary;
    let inductions =
        summary.inductions.iter().map(|(name, recurrence)| json!({"name": name, "recurrence": recurrence}));
    let remarks = each.remarks.iter();
    let remarks = remarks
        .map(|remark| json!({"topic": topic_name(remark.topic), "applied": remark.applied, "text": remark.text}));
    json!({
        "function": each.function,
        "header": each.header,
        "depth": summary.depth,
        "parent": each.parent,
        "file": each.position.as_ref().map(|position| &position.0),
        "line": each.position.as_ref().map(|position| position.1),
        "inductions": inductions.collect::<Value>(),
        "trip_count": summary.trip_count,
        "conditions": summary.conditions,
        "at_most": summary.at_most,
        "why_unknown": summary.why_unknown,
        "max_trip_count": summary.max_trips.map(|most| most.to_string()),
        "trip_multiple": summary.multiple,
        "evaluated": summary.evaluated,
        "remarks": remarks.collect::<Value>(),
        "compiled": each.compiled.as_ref().map(|copies| copies.iter().map(compiled_loop).collect::<Value>()),
    })
}

fn compiled_loop(copy: &CompiledLoop) -> Value {
    let report = &copy.report;
    let refusal = |refusal: &Refusal| json!({"reason": refusal.reason, "hint": refusal.hint});
    let pipeline = report.pipeline.as_ref();
    json!({
        "role": role_name(report.facts.role),
        "height": report.height,
        "source_iterations": report.facts.source_iterations,
        "preheader": report.preheader.map(|kind| kind.to_string()),
        "control_block": copy.control_block,
        "hardware_loop": report.hardware.as_ref().ok().map(|level| format!("loop{level}")),
        "no_hardware_loop": report.hardware.as_ref().err().map(refusal),
        "schedule": pipeline.and_then(|pipeline| pipeline.as_ref().ok()).map(schedule),
        "no_schedule": pipeline.and_then(|pipeline| pipeline.as_ref().err()).map(refusal),
        "cycles_per_source_iteration": report.cycles_per_source_iteration(),
    })
}

fn schedule(pipeline: &PipelineReport) -> Value {
    json!({
        "initiation_interval": pipeline.initiation_interval,
        "resource_bound": pipeline.resource_bound,
        "binding_resource": pipeline.binding_resource,
        "recurrence_bound": pipeline.recurrence_bound,
        "binding_recurrence": binding_chain(pipeline).collect::<Value>(),
        "stages": pipeline.stages,
        "unroll": pipeline.unroll,
        "registers": pipeline.registers.iter().copied().collect::<Value>(),
    })
}
