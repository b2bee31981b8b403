//! Packed instructions for a vector kernel, on register pairs or on HVX.
//!
//! [`lowering`] walks the lane graph and chooses each node's lane width; it is the same for both units. What
//! differs is behind [`unit::Unit`]: the rules of [`pairs`] and of [`hvx`].

mod cost;
mod hvx;
mod idioms;
mod lowering;
mod memory;
mod pairs;
mod reductions;
mod registers;
mod sums;
mod unit;

use crate::Hexagon;
use hexweave_mir::ir::Value;
use hexweave_mir::lanes::{Kernel, LaneStride, Lowered, NodeId, Program, Stream, VectorUnit, Version};
use hexweave_mir::target::vectors::VectorHooks;
use lowering::{Lowering, Tactics};

const PAIRS: VectorUnit = VectorUnit { name: "register pairs", bytes: 8, has_partial_trips: false };
const HVX: VectorUnit = VectorUnit { name: "HVX", bytes: 128, has_partial_trips: true };

/// The narrowest lane that a kernel moves through memory, up to a word. Lanes of three bytes fill whole registers
/// only where single bytes do.
fn narrowest_memory_bits(kernel: &Kernel) -> u32 {
    let bits = kernel.streams.values().map(|stream| match stream.stride {
        LaneStride::Bytes(stride) if (1..4).contains(&stride.unsigned_abs()) => 8 << stride.trailing_zeros(),
        _ => 32,
    });
    bits.min().unwrap_or(32)
}

impl VectorHooks for Hexagon {
    fn vector_shapes(&self, kernel: &Kernel) -> Vec<(VectorUnit, u32)> {
        let bits = narrowest_memory_bits(kernel);
        // Each trip of an outer loop enters its inner loops anew, which more lanes make up for.
        let widths = if kernel.program.body_sections > 1 { [64, 128, 256] } else { [32, 64, 128] };
        let on_pairs = widths.into_iter().map(|width| width / bits).filter(|&lanes| lanes > 1);
        let on_hvx = self.hvx.map(|_| (HVX, 1024 / bits));
        on_pairs.map(|lanes| (PAIRS, lanes)).chain(on_hvx).collect()
    }

    fn wanted_alignment(&self, stream: &Stream, unit: VectorUnit, lanes: u32) -> u32 {
        memory::wanted_alignment(stream, unit, lanes)
    }

    fn lower_lanes(&self, kernel: &Kernel, version: &Version) -> Result<Lowered, &'static str> {
        let attempt = |tactics| Lowering::new(self, kernel, version, kernel.program.clone(), tactics).run();
        if let Some(code) = version.refinement {
            return attempt(Tactics::from_code(code)).map(|attempt| attempt.lowered);
        }
        let mut best = attempt(Tactics::default())?;
        // Each tactic is tried only where the first attempt met a choice that it changes.
        for tactics in best.alternatives() {
            best = attempt(tactics).into_iter().fold(best, |a, b| if b.is_better_than(&a) { b } else { a });
        }
        Ok(best.lowered)
    }

    fn lower_scalar(&self, kernel: &Kernel, node: NodeId, known: &[(NodeId, Value)]) -> Option<(Program, Value, u32)> {
        let version = Version {
            unit: PAIRS,
            lanes: 1,
            placements: Default::default(),
            active_lanes: None,
            is_single_trip: true,
            refinement: None,
        };
        let mut lowering = Lowering::new(self, kernel, &version, kernel.program.clone(), Tactics::default());
        known.iter().for_each(|&(node, word)| lowering.remember(node, word));
        let result = lowering.value(node, 32).ok().filter(|_| !lowering.lacks_instruction)?[0];
        lowering.program.roots.push(result);
        let instructions = cost::measure(&lowering).instructions;
        Some((lowering.program, result, instructions))
    }

    fn merge_partials(
        &self,
        kernel: &Kernel,
        version: &Version,
        program: &mut Program,
        a: &[Value],
        b: &[Value],
    ) -> Vec<Value> {
        Lowering::extend(self, kernel, version, program, |lowering| lowering.merge_partials(a, b))
    }

    fn finish_reductions(
        &self,
        kernel: &Kernel,
        version: &Version,
        program: &mut Program,
        partials: &[Value],
    ) -> Vec<Value> {
        Lowering::extend(self, kernel, version, program, |lowering| lowering.unit.finish(lowering, partials))
    }
}
