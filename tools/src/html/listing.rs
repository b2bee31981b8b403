//! The source of a function, with its loops marked.

use std::collections::BTreeMap;
use std::fs;
use std::ops::RangeInclusive;

use hexweave_mir::cfg::Block;
use hexweave_mir::ir::{Loc, Module};
use maud::{Markup, html};

use super::{Numbered, badge};
use crate::Body;

/// How many lines are shown on each side of the loops.
const CONTEXT_LINES: usize = 3;

#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// The files that clang has just read, which the debug information names.
    C,
    /// The input itself. Files that it names are never opened.
    Ir { name: &'a str, text: &'a str },
}

/// The positions of the instructions in the loop with this header.
fn locs(body: &Body, header: Block) -> Vec<Loc> {
    let loops = match body {
        Body::Ssa(function) => function.cfg.loops(),
        Body::Machine(function) => function.cfg.loops(),
    };
    let blocks = loops.loop_with_header(header).into_iter().flat_map(|id| loops.blocks(id));
    match body {
        Body::Ssa(function) => {
            blocks.flat_map(|&block| function.dfg.insts(block)).map(|&inst| function.dfg[inst].loc).collect()
        }
        Body::Machine(function) => {
            blocks.flat_map(|&block| &function.blocks[block].insts).map(|inst| inst.loc).collect()
        }
    }
}

/// The file of a loop, and its lines there, counted from 1.
fn extent<'a>(
    body: &Body,
    module: &Module,
    (_, each): Numbered<'a>,
    source: Source<'a>,
) -> Option<(&'a str, RangeInclusive<usize>)> {
    let locs = locs(body, each.summary.header);
    match source {
        Source::C => {
            let (file, first) = each.position.as_ref()?;
            let positions = locs.iter().filter_map(|loc| module.debug_position(loc.debug));
            let in_file = positions.filter(|position| module.debug_files[position.file as usize].name == *file);
            Some((file, *first as usize..=in_file.map(|position| position.line).fold(*first, u32::max) as usize))
        }
        Source::Ir { name, text } => {
            let offsets = || locs.iter().map(|loc| loc.offset as usize).filter(|&offset| offset > 0);
            let line = |offset: usize| 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
            Some((name, line(offsets().min()?)..=line(offsets().max()?)))
        }
    }
}

fn read_source(module: &Module, name: &str) -> Option<String> {
    let file = module.debug_files.iter().find(|file| file.name == name)?;
    let bytes = fs::read(std::path::Path::new(&file.directory).join(name)).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

pub(super) fn draw(body: &Body, module: &Module, loops: &[Numbered], source: Source) -> Markup {
    let mut files = BTreeMap::<&str, Vec<(usize, RangeInclusive<usize>)>>::new();
    for &each in loops {
        if let Some((file, lines)) = extent(body, module, each, source) {
            files.entry(file).or_default().push((each.0, lines));
        }
    }
    html! {
        @for (file, marks) in files {
            @match source {
                Source::C => (lines(file, &read_source(module, file).unwrap_or_default(), &marks)),
                Source::Ir { text, .. } => (lines(file, text, &marks)),
            }
        }
    }
}

fn lines(file: &str, text: &str, marks: &[(usize, RangeInclusive<usize>)]) -> Markup {
    let is_near = |line: usize, lines: &RangeInclusive<usize>| {
        line + CONTEXT_LINES >= *lines.start() && line <= lines.end() + CONTEXT_LINES
    };
    let shown = (1..).zip(text.lines()).filter(|&(line, _)| marks.iter().any(|(_, lines)| is_near(line, lines)));
    html! {
        table.listing {
            caption { (file) }
            @for (line, content) in shown {
                tr style={ "--depth: " (marks.iter().filter(|(_, lines)| lines.contains(&line)).count().min(5)) } {
                    th { (line) }
                    td { @for (number, lines) in marks { @if *lines.start() == line { (badge(*number)) } } }
                    td.code { (content) }
                }
            }
        }
    }
}
