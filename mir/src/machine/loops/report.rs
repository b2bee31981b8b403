//! What became of a machine loop, for the loop report.

use super::PreheaderKind;
use crate::cfg::Block;
use crate::loop_facts::LoopFacts;
use std::fmt;

/// One machine loop. A source loop that was versioned or widened has several, with the same [`LoopFacts::source`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoopReport {
    /// The header when hardware loops were formed.
    pub header: Block,
    pub facts: LoopFacts,
    pub depth: u32,
    /// 0 for an innermost loop, 1 for one that holds only innermost loops, and so on.
    pub height: u32,
    pub preheader: Option<PreheaderKind>,
    pub control_block: Option<Block>,
    /// The number of trips, where it is a constant.
    pub constant_trips: Option<u64>,
    /// The level of the hardware loop.
    pub hardware: Result<u8, Refusal>,
    /// Absent for a loop that the modulo scheduler did not look at.
    pub pipeline: Option<Result<PipelineReport, Refusal>>,
}

/// Why a loop was left as it was.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// A clause such as "it calls `memcpy`".
    pub reason: String,
    /// What the user can do about it.
    pub hint: Option<&'static str>,
}

impl Refusal {
    pub fn new(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), hint: None }
    }

    pub fn with_hint(reason: impl Into<String>, hint: &'static str) -> Self {
        Self { reason: reason.into(), hint: Some(hint) }
    }
}

/// A modulo schedule. Cycles and bounds are those of one trip of the kernel.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PipelineReport {
    pub initiation_interval: u32,
    pub resource_bound: u32,
    /// The slots or the unit that set the resource bound.
    pub binding_resource: &'static str,
    pub recurrence_bound: u32,
    /// The chain that sets the recurrence bound, as indices into `schedule`.
    pub binding_recurrence: Vec<usize>,
    pub stages: u32,
    /// How many trips of the loop one trip of the kernel does.
    pub unroll: u32,
    /// How many registers of each class, by its name, the loop uses.
    pub registers: Vec<(&'static str, u32)>,
    /// The kernel, by cycle. Filled in only when remarks are asked for.
    pub schedule: Vec<ScheduledInst>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ScheduledInst {
    /// Below the initiation interval.
    pub cycle: u32,
    pub stage: u32,
    pub slot: u8,
    /// As in the assembly.
    pub text: String,
    /// It needs the resource that sets the resource bound.
    pub uses_binding_resource: bool,
}

impl LoopReport {
    /// The kernel's cycles for each iteration of the innermost source loop.
    pub fn cycles_per_source_iteration(&self) -> Option<f64> {
        let pipeline = self.pipeline.as_ref()?.as_ref().ok()?;
        let iterations = f64::from(pipeline.unroll) * f64::from(self.facts.source_iterations.max(1));
        Some(f64::from(pipeline.initiation_interval) / iterations)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.reason)?;
        self.hint.map_or(Ok(()), |hint| write!(out, " (hint: {hint})"))
    }
}

impl fmt::Display for PipelineReport {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "II {} (resource bound {}: {}; ",
            self.initiation_interval, self.resource_bound, self.binding_resource
        )?;
        write!(out, "recurrence bound {}), stages {}, unroll {}", self.recurrence_bound, self.stages, self.unroll)?;
        self.registers.iter().try_for_each(|(class, count)| write!(out, ", {count} {class}"))
    }
}
