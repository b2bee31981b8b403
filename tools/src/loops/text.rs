//! The loop report as text.

use super::SourceLoop;
use hexweave_mir::loop_facts::{LoopRole, Topic};
use hexweave_mir::machine::loops::{LoopReport, PipelineReport};
use hexweave_passes::analysis::scev::LoopSummary;

pub fn role_name(role: LoopRole) -> &'static str {
    match role {
        LoopRole::Main => "main",
        LoopRole::Remainder => "remainder",
        LoopRole::Fallback => "fall-back",
    }
}

pub fn topic_name(topic: Topic) -> String {
    format!("{topic:?}").to_lowercase()
}

/// A paragraph for each loop, indented by its depth.
pub fn to_text(loops: &[SourceLoop]) -> String {
    let paragraph = |each: &SourceLoop| {
        let indent = "  ".repeat(each.summary.depth.min(16) as usize - 1);
        let place = each.position.as_ref().map_or_else(String::new, |(file, line)| format!(" at {file}:{line}"));
        let title = format!("{indent}{}: loop %{}{place}, depth {}\n", each.function, each.header, each.summary.depth);
        rows(each).iter().fold(title, |text, (label, value)| text + &format!("{indent}  {label:<14} {value}\n"))
    };
    if loops.is_empty() { "no loops\n".to_owned() } else { loops.iter().map(paragraph).collect::<Vec<_>>().join("\n") }
}

/// The facts about a loop, each with a label.
pub fn rows(each: &SourceLoop) -> Vec<(String, String)> {
    let (summary, mut rows) = (&each.summary, Vec::new());
    let mut add = |label: &str, value: String| rows.push((label.to_owned(), value));
    for (name, recurrence) in &summary.inductions {
        add("induction", format!("{name} = {recurrence}"));
    }
    add("trips", trips(summary));
    summary.conditions.iter().for_each(|condition| add("provided", condition.clone()));
    if let Some(evaluated) = &summary.evaluated {
        add("evaluated", if summary.trip_count.is_some() { evaluated.clone() } else { format!("at most {evaluated}") });
    }
    // Several copies of a loop often meet the same decision.
    for (index, remark) in each.remarks.iter().enumerate() {
        if !each.remarks[..index].contains(remark) {
            add(&topic_name(remark.topic), remark.text.clone());
        }
    }
    if each.compiled.as_ref().is_some_and(Vec::is_empty) {
        add("result", "no loop is left: it was unrolled, merged or removed".to_owned());
    }
    for copy in each.compiled.iter().flatten() {
        let report = &copy.report;
        let outcome = match &report.hardware {
            Ok(level) => format!("hardware loop{level}"),
            Err(refusal) => format!("no hardware loop: {refusal}"),
        };
        add(&format!("{} loop", role_name(report.facts.role)), outcome);
        if report.facts.source_iterations > 1 {
            add("  each trip", format!("{} source iterations", report.facts.source_iterations));
        }
        add("  preheader", report.preheader.map_or_else(|| "none".to_owned(), |kind| kind.to_string()));
        add("  control", copy.control_block.as_ref().map_or_else(|| "none".to_owned(), |block| format!("%{block}")));
        schedule_rows(report, &mut add);
    }
    rows
}

pub fn trips(summary: &LoopSummary) -> String {
    let mut text = match (&summary.trip_count, &summary.at_most) {
        (Some(count), _) => count.clone(),
        (None, Some(bound)) => format!("at most {bound}"),
        (None, None) => "unknown".to_owned(),
    };
    if summary.trip_count.as_ref().or(summary.at_most.as_ref()).is_none_or(|count| count.parse::<u128>().is_err()) {
        text.extend(summary.max_trips.map(|most| format!("; never more than {most}")));
        text.extend((summary.multiple > 1).then(|| format!("; a multiple of {}", summary.multiple)));
    }
    text.extend(summary.why_unknown.as_ref().map(|reason| format!("; {reason}")));
    text
}

fn schedule_rows(report: &LoopReport, add: &mut impl FnMut(&str, String)) {
    let pipeline = match &report.pipeline {
        None => return,
        Some(Err(refusal)) => return add("  schedule", format!("not pipelined: {refusal}")),
        Some(Ok(pipeline)) => pipeline,
    };
    add("  schedule", pipeline.to_string());
    let chain: Vec<&str> = binding_chain(pipeline).collect();
    if pipeline.recurrence_bound > pipeline.resource_bound && !chain.is_empty() {
        add("  recurrence", chain.join(" -> "));
    }
    if let Some(cycles) = report.cycles_per_source_iteration() {
        add("  cycles", format!("{} for each source iteration", (cycles * 1e4).round() / 1e4));
    }
}

/// The instructions of the recurrence that sets the bound.
pub fn binding_chain(pipeline: &PipelineReport) -> impl Iterator<Item = &str> {
    pipeline.binding_recurrence.iter().filter_map(|&index| Some(pipeline.schedule.get(index)?.text.as_str()))
}
