//! Unrolls a loop of any shape by chaining copies of it. Each copy keeps its own exits.

use hexweave_mir::ir::Function;

use super::clone::{Twin, clone_blocks};
use super::shape::{Shape, decide_latch};

/// Makes one trip of a closed loop do `factor` of its present ones. Returns the copies, the original first.
pub fn partially(function: &mut Function, shape: &Shape, factor: u32) -> Vec<Twin> {
    shape.forget_scopes(&mut function.dfg, shape.depth);
    let clones = (1..factor).map(|_| clone_blocks(function, &shape.blocks));
    let copies: Vec<Twin> = std::iter::once(Twin::default()).chain(clones).collect();
    for (copy, next) in copies.iter().zip(copies.iter().cycle().skip(1)).filter(|_| factor > 1) {
        let (latch, header) = (copy.block(shape.latch), next.block(shape.header()));
        let args = function.redirect_edge(latch, copy.block(shape.header()), header);
        function.push_phi_args(header, &args);
    }
    copies
}

/// Replaces a closed loop, whose latch leaves after `trips` trips, by as many copies. Folding then removes the
/// branches between them.
pub fn fully(function: &mut Function, shape: &Shape, trips: u32) {
    // Its accesses become those of the loop around it.
    shape.forget_scopes(&mut function.dfg, (shape.depth - 1).max(1));
    let copies = partially(function, shape, trips);
    for (index, copy) in copies.iter().enumerate() {
        let next = copies[(index + 1) % copies.len()].block(shape.header());
        decide_latch(function, copy.block(shape.latch), next, index + 1 < copies.len());
    }
}

/// Runs the first trip of a closed loop in a copy in front of it.
pub fn peel(function: &mut Function, shape: &Shape) {
    let (header, preheader) = (shape.header(), shape.preheader(function));
    shape.forget_scopes(&mut function.dfg, shape.depth);
    let copy = clone_blocks(function, &shape.blocks);
    for (from, old, new) in
        [(preheader, header, copy.block(header)), (copy.block(shape.latch), copy.block(header), header)]
    {
        let args = function.redirect_edge(from, old, new);
        function.push_phi_args(new, &args);
    }
    function.dfg.blocks[header].facts.min_trips = 1;
}
