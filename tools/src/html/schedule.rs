//! A pipelined kernel as a grid of cycles by slots.

use hexweave_mir::machine::loops::PipelineReport;
use maud::{Markup, html};

const SLOTS: [u8; 4] = [3, 2, 1, 0];

/// Neighbouring stages get hues far apart.
fn stage_colour(stage: u32) -> String {
    format!("--hue: {}", (210 + stage * 137) % 360)
}

pub(super) fn draw(role: &str, pipeline: &PipelineReport) -> Markup {
    let is_recurrence_bound = pipeline.recurrence_bound > pipeline.resource_bound;
    let binds = |index: usize| match is_recurrence_bound {
        true => pipeline.binding_recurrence.contains(&index),
        false => pipeline.schedule[index].uses_binding_resource,
    };
    html! {
        figure.schedule {
            figcaption {
                "Kernel of the " (role) " loop, II " (pipeline.initiation_interval) ". "
                @for stage in 0..pipeline.stages { span.op style=(stage_colour(stage)) { "stage " (stage) } " " }
                span.op.binding {
                    @if is_recurrence_bound { "on the binding recurrence" }
                    @else { "binding resource: " (pipeline.binding_resource) }
                }
            }
            table {
                tr { th { "cycle" } @for slot in SLOTS { th { "slot " (slot) } } }
                @for cycle in 0..pipeline.initiation_interval {
                    tr {
                        th { (cycle) }
                        @for slot in SLOTS {
                            td {
                                @for (index, inst) in pipeline.schedule.iter().enumerate() {
                                    @if (inst.cycle, inst.slot) == (cycle, slot) {
                                        div.op.binding[binds(index)] style=(stage_colour(inst.stage))
                                            title={ "stage " (inst.stage) } { (inst.text) }
                                    }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}
