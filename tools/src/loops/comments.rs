//! The counts of the source loops, as comments above the loops in assembly.

use hexweave_mir::cfg::Block;
use hexweave_mir::ir::Module;
use hexweave_mir::loop_facts::LoopRole;
use hexweave_mir::machine::MachineFunction;
use hexweave_passes::analysis::scev::{Printer, summarize};

use super::text::{role_name, trips};
use super::{mark_sources, position};
use crate::Body;

/// A line for each loop of the input, sorted by its header.
pub(crate) struct LoopComments(Vec<(Block, String)>);

impl LoopComments {
    /// Reads a function before any pass has run.
    pub fn describe(body: &mut Body, module: &Module) -> Self {
        let (true, Body::Ssa(function)) = (mark_sources(body), &*body) else { return Self(Vec::new()) };
        let lines = summarize(function, module, &[]).into_iter().map(|summary| {
            let place = position(function, module, summary.header).map(|(file, line)| format!(" at {file}:{line}"));
            let (label, count) = (Printer { function, module }.block(summary.header), trips(&summary));
            let provided: String =
                summary.conditions.iter().map(|condition| format!("; provided {condition}")).collect();
            let line =
                format!("%{label}{}, depth {}, trips {count}{provided}", place.unwrap_or_default(), summary.depth);
            (summary.header, line.replace(char::is_control, " "))
        });
        let mut lines: Vec<_> = lines.collect();
        lines.sort_unstable();
        Self(lines)
    }

    /// Puts each line before what the machine passes have noted on the copies of its loop.
    pub fn attach(&self, function: &mut MachineFunction) {
        for block in function.blocks.values_mut().filter(|block| !block.comment.is_empty()) {
            let found = block.facts.source.and_then(|source| self.0.binary_search_by_key(&source, |line| line.0).ok());
            let role = if block.facts.role == LoopRole::Main {
                "loop"
            } else {
                &format!("{} of", role_name(block.facts.role))
            };
            if let Some(index) = found {
                block.comment.insert(0, format!("{role} {}", self.0[index].1));
            }
        }
    }
}
