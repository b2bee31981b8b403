//! The control-flow graph of the input, as a column of blocks with forward edges to its right and back edges to its left.

use cranelift_entity::SecondaryMap;
use hexweave_mir::cfg::{Block, Cfg};
use hexweave_mir::ir::Module;
use hexweave_mir::machine::MachineFunction;
use hexweave_mir::machine::loops::MachineLoopInfo;
use hexweave_passes::analysis::scev::Printer;
use maud::{Markup, html};

use super::Numbered;
use crate::Body;

const ROW: usize = 46;
const BLOCK_HEIGHT: usize = 28;
const BLOCK_WIDTH: usize = 330;
/// The room for edges on each side.
const MARGIN: usize = 64;
const MOST_LABEL_CHARACTERS: usize = 22;

/// Reverse postorder, but with the blocks of each loop together.
fn column(cfg: &Cfg) -> Vec<Block> {
    let (dominators, loops) = (cfg.dominators(), cfg.loops());
    let mut blocks = dominators.reverse_postorder().to_vec();
    blocks.sort_by_cached_key(|&block| {
        let headers = loops.loop_of(block).into_iter().flat_map(|id| loops.ancestors(id)).map(|id| loops.header(id));
        let mut path: Vec<usize> = [block].into_iter().chain(headers).map(|each| dominators.position(each)).collect();
        path.reverse();
        path
    });
    blocks
}

fn shortened(name: &str) -> String {
    let end = name.char_indices().nth(MOST_LABEL_CHARACTERS);
    end.map_or_else(|| name.to_owned(), |(end, _)| format!("{}…", &name[..end]))
}

fn edge_path(from_row: usize, to_row: usize) -> String {
    let middle = |row: usize| row * ROW + ROW / 2;
    let (from, to, reach) = (middle(from_row), middle(to_row), (24 + 6 * from_row.abs_diff(to_row)).min(MARGIN));
    if to_row == from_row + 1 {
        format!("M{} {}V{}", MARGIN + BLOCK_WIDTH / 2, from + BLOCK_HEIGHT / 2, to - BLOCK_HEIGHT / 2)
    } else if to_row > from_row {
        let (side, bend) = (MARGIN + BLOCK_WIDTH, MARGIN + BLOCK_WIDTH + reach);
        format!("M{side} {}C{bend} {from} {bend} {to} {side} {}", from + 6, to - 6)
    } else {
        let bend = MARGIN - reach;
        format!("M{MARGIN} {}C{bend} {} {bend} {} {MARGIN} {}", from + 7, from + 12, to - 12, to - 7)
    }
}

pub(super) fn draw(body: &Body, module: &Module, numbered: &[Numbered]) -> Markup {
    let shaped;
    let function: &MachineFunction = match body {
        Body::Machine(function) => function,
        Body::Ssa(function) => {
            shaped = MachineFunction::shaped_like(function);
            &shaped
        }
    };
    let label = |block: Block| match body {
        Body::Ssa(function) => Printer { function, module }.block(block),
        Body::Machine(_) => block.to_string(),
    };
    let (cfg, blocks) = (&function.cfg, column(&function.cfg));
    let mut rows = SecondaryMap::<Block, usize>::new();
    blocks.iter().enumerate().for_each(|(row, &block)| rows[block] = row);

    let (info, mut roles) = (MachineLoopInfo::new(function), SecondaryMap::<Block, Vec<(&str, usize)>>::new());
    let mut frames = Vec::new();
    for &(number, each) in numbered {
        let Some(found) = info.loop_for(each.summary.header) else { continue };
        let special = [
            ("header", Some(found.header())),
            ("control", found.find_loop_control_block()),
            ("preheader", found.find_loop_preheader(true)),
        ];
        special
            .into_iter()
            .for_each(|(role, block)| block.into_iter().for_each(|block| roles[block].push((role, number))));
        frames.push((rows[found.header()], found.blocks().len(), (each.summary.depth as usize).min(4)));
    }

    html! {
        svg.graph role="img" aria-label="control-flow graph" width=(BLOCK_WIDTH + 2 * MARGIN) height=(blocks.len() * ROW) {
            marker id="arrow" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="6" markerHeight="6" orient="auto" {
                path d="M0 0L8 4L0 8z" {}
            }
            @for (row, count, depth) in frames {
                rect.frame x=(MARGIN - 40 + 8 * depth) y=(row * ROW + depth) rx="8"
                    width=(BLOCK_WIDTH + 80 - 16 * depth) height=(count * ROW - 2 * depth) {}
            }
            @for (row, &block) in blocks.iter().enumerate() {
                @let (top, name) = (row * ROW + (ROW - BLOCK_HEIGHT) / 2, label(block));
                @let classes: Vec<&str> = roles[block].iter().map(|&(role, _)| role).collect();
                @let described: Vec<String> = roles[block].iter().map(|(role, number)| format!("L{number} {role}")).collect();
                g class={ "block " (classes.join(" ")) } {
                    title { (name) }
                    rect x=(MARGIN) y=(top) width=(BLOCK_WIDTH) height=(BLOCK_HEIGHT) rx="4" {}
                    text x=(MARGIN + 8) y=(top + 18) { "%" (shortened(&name)) }
                    text.roles x=(MARGIN + BLOCK_WIDTH - 8) y=(top + 18) { (described.join(", ")) }
                }
                @for &succ in cfg.succs(block) {
                    path.edge.back[rows[succ] <= row] d=(edge_path(row, rows[succ])) {}
                }
            }
        }
    }
}
