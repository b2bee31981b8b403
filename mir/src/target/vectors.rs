//! What the vectorizer asks of a target.

use crate::ir::Value;
use crate::lanes::{Kernel, Lowered, NodeId, Program, Stream, VectorUnit, Version};

pub trait VectorHooks {
    /// Each unit that the code may use, with each number of lanes that is worth pricing for a kernel.
    fn vector_shapes(&self, _kernel: &Kernel) -> Vec<(VectorUnit, u32)> {
        Vec::new()
    }

    /// The alignment, in bytes, from which a stream's accesses gain.
    fn wanted_alignment(&self, _stream: &Stream, _unit: VectorUnit, _lanes: u32) -> u32 {
        1
    }

    /// Adds the packed instructions of one version to the kernel's program, or names what the unit lacks.
    fn lower_lanes(&self, _kernel: &Kernel, _version: &Version) -> Result<Lowered, &'static str> {
        Err("vector instructions")
    }

    /// The low 32 bits of a node in scalar instructions, with their number. The kernel has only uniform inputs, and
    /// `known` lists nodes whose low 32 bits are at hand.
    fn lower_scalar(
        &self,
        _kernel: &Kernel,
        _node: NodeId,
        _known: &[(NodeId, Value)],
    ) -> Option<(Program, Value, u32)> {
        None
    }

    /// Emits the merging of two sets of [`Lowered::partials`].
    fn merge_partials(
        &self,
        _kernel: &Kernel,
        _version: &Version,
        _: &mut Program,
        a: &[Value],
        _b: &[Value],
    ) -> Vec<Value> {
        a.to_vec()
    }

    /// Emits the scalar result of each reduction from its partial register.
    fn finish_reductions(
        &self,
        _kernel: &Kernel,
        _version: &Version,
        _: &mut Program,
        partials: &[Value],
    ) -> Vec<Value> {
        partials.to_vec()
    }
}
