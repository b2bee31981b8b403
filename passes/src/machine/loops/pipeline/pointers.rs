//! Frees accesses from the bumps of their pointers.
//!
//! An access at a constant offset from a pointer that moves by constants may stand before or after any bump, of any
//! trip: its offset makes up the difference. Only the range of the offset's field holds it back.

use super::body::Body;
use super::cells::{Cells, Kind, Port};
use super::graph::{Edge, MAX_STAGES, Reason};
use hexweave_mir::machine::OperandKind;
use hexweave_mir::target::Target;
use hexweave_mir::target::loops::OffsetAddress;

#[derive(Clone, Copy, Debug)]
pub struct Floating {
    pub address: OffsetAddress,
    /// An index into [`Pointers::bumps`].
    pub pointer: usize,
    /// Its distance in bytes from where the pointer stands when its trip begins.
    pub bytes: i64,
}

#[derive(Clone, Debug, Default)]
pub struct Pointers {
    /// For each pointer, the nodes that bump it in order, each with its bytes.
    pub bumps: Vec<Vec<(u16, i64)>>,
    /// For each node.
    pub floating: Vec<Option<Floating>>,
}

impl Pointers {
    pub fn find(body: &Body, cells: &Cells, target: &dyn Target, edges: &mut Vec<Edge>) -> Self {
        let mut pointers = Self { bumps: Vec::new(), floating: vec![None; cells.nodes.len()] };
        let step = |node: u16| &body.steps[cells.nodes[usize::from(node)].step];
        for cell in cells.cells.iter().filter(|cell| matches!(cell.kind, Kind::Carried { .. }) && cell.values.len() > 1)
        {
            let bump = |pair: &[u16]| {
                let def = cells.value(pair[1]).def?;
                let bump = step(def.node).bump.filter(|bump| bump.def == def.operand)?;
                let base = &cells.nodes[usize::from(def.node)].lanes[usize::from(bump.base)];
                (base[..] == pair[..1]).then_some((def.node, bump.bytes.into()))
            };
            let Some(bumps) = cell.values.windows(2).map(bump).collect::<Option<Vec<_>>>() else { continue };
            for (done, &value) in (0..).zip(&cell.values) {
                for &Port { node, operand } in &cells.value(value).readers {
                    let inst = &step(node).inst;
                    let Some(address) =
                        target.offset_address(inst).filter(|address| address.base == usize::from(operand))
                    else {
                        continue;
                    };
                    let offset = inst.operands[address.offset].imm().map_or(0, i64::from);
                    let OperandKind::Imm(field) = target.info().instr(inst.opcode).operands[address.offset].kind else {
                        continue;
                    };
                    let (scale, is_extended) = (i64::from(address.scale), !field.holds(offset));
                    let bytes = position(&bumps, done) + offset * scale;
                    let fits = |done| {
                        let rest = bytes - position(&bumps, done);
                        is_extended || (rest % scale == 0 && field.holds(rest / scale))
                    };
                    confine(node, &bumps, done, fits, edges);
                    pointers.floating[usize::from(node)] =
                        Some(Floating { address, pointer: pointers.bumps.len(), bytes });
                }
            }
            pointers.bumps.push(bumps);
        }
        pointers
    }

    /// Whether an operand is the base of a floating access.
    pub fn floats(&self, port: Port) -> bool {
        self.floating[usize::from(port.node)].is_some_and(|floating| floating.address.base == usize::from(port.operand))
    }
}

/// How far the pointer is from the start of a trip after `done` bumps, counted from there.
fn position(bumps: &[(u16, i64)], done: i32) -> i64 {
    let sum = |bumps: &[(u16, i64)]| bumps.iter().map(|&(_, bytes)| bytes).sum::<i64>();
    let count = bumps.len() as i32;
    i64::from(done.div_euclid(count)) * sum(bumps) + sum(&bumps[..done.rem_euclid(count) as usize])
}

/// Keeps an access, which the source has after `done` bumps, between the bumps where its offset fits.
fn confine(access: u16, bumps: &[(u16, i64)], done: i32, fits: impl Fn(i32) -> bool, edges: &mut Vec<Edge>) {
    let count = bumps.len() as i32;
    let bump = |index: i32| (bumps[index.rem_euclid(count) as usize].0, index.div_euclid(count));
    if let Some(too_few) = (-MAX_STAGES * count..done).rfind(|&done| !fits(done)) {
        let (from, trip) = bump(too_few);
        edges.push(Edge { from, to: access, latency: 1, distance: -trip, reason: Reason::Offset });
    }
    if let Some(too_many) = (done + 1..=MAX_STAGES * count).find(|&done| !fits(done)) {
        let (to, trip) = bump(too_many - 1);
        edges.push(Edge { from: access, to, latency: 0, distance: trip, reason: Reason::Offset });
    }
}
