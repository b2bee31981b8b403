//! Finds that one iteration does the same work on several neighbouring elements, and makes each a lane.

use super::Body;
use cranelift_entity::PrimaryMap;
use hexweave_mir::lanes::{Graph, Kernel, LaneStride, Node, NodeId, ReductionKind, Stream, StreamId, Terms};
use rustc_hash::FxHashMap;

pub fn reroll(body: &mut Body) {
    let kernel = &body.kernel;
    if !kernel.phis.is_empty()
        || kernel.leaves.is_some()
        || !kernel.lasts.is_empty()
        || kernel.stores.iter().any(|store| store.mask.is_some())
    {
        return;
    }
    for is_row in [false, true] {
        for copies in [32, 16, 8, 4, 2] {
            let steps = kernel.streams.values().map(|stream| step(stream, copies, is_row)).collect::<Option<Steps>>();
            if let Some(rolled) = steps.and_then(|steps| rolled(kernel, &steps, copies)) {
                (body.lanes_per_iteration, body.is_row, body.kernel) = (copies, is_row, rolled);
                return;
            }
        }
    }
}

/// For each stream, the distance between the copies' addresses.
type Steps = PrimaryMap<StreamId, u32>;

/// Unless the copies are a row, the next iteration's go on where they end.
fn step(stream: &Stream, copies: u32, is_row: bool) -> Option<u32> {
    let element = stream.access.align();
    let step = match stream.stride {
        _ if is_row => stream.extent / copies / element * element,
        LaneStride::Bytes(stride) => {
            u32::try_from(stride).ok().filter(|stride| stride.is_multiple_of(copies * element))? / copies
        }
        LaneStride::Variable(_) => return None,
    };
    (step > 0 && stream.extent > (copies - 1) * step).then_some(step)
}

/// The node that copy number `copy` has where the first has `root`.
fn moved(steps: &Steps, graph: &mut Graph, root: NodeId, copy: u32) -> Option<NodeId> {
    let mut images: FxHashMap<NodeId, NodeId> = FxHashMap::default();
    for node in graph.reachable([root]) {
        let image = match graph[node].clone() {
            Node::Load { stream, offset, bits, signed } => {
                let load = Node::Load { stream, offset: offset + copy * steps[stream], bits, signed };
                graph.leaf(load, graph.bounds(node), graph.section(node))
            }
            Node::Const(_) | Node::Uniform(_) => node,
            Node::Count | Node::Lane | Node::Phi(_) | Node::Settled { .. } => return None,
            Node::Previous { .. } | Node::SumBefore { .. } | Node::Lookup { .. } => return None,
            operation => graph.add(operation.map(|operand| images[&operand])),
        };
        images.insert(node, image);
    }
    Some(images[&root])
}

/// The operands of a chain of a reduction's own operation.
fn parts(graph: &Graph, kind: ReductionKind, node: NodeId, factor: i128, found: &mut Terms) {
    match (kind, &graph[graph.unassumed(node)]) {
        (ReductionKind::Sum, Node::Sum(terms, 0)) => {
            terms.iter().for_each(|&(term, own)| parts(graph, kind, term, factor * own, found));
        }
        (ReductionKind::Min, &Node::Min(a, b)) | (ReductionKind::Max, &Node::Max(a, b)) => {
            [a, b].into_iter().for_each(|operand| parts(graph, kind, operand, factor, found));
        }
        _ => found.push((node, factor)),
    }
}

fn rolled(kernel: &Kernel, steps: &Steps, copies: u32) -> Option<Kernel> {
    let mut rolled = kernel.clone();
    let graph = &mut rolled.graph;
    for store in &mut rolled.stores {
        let step = steps[store.stream];
        let each = store.fields.len() / copies as usize;
        if each * copies as usize != store.fields.len() {
            return None;
        }
        for (index, field) in store.fields.iter().enumerate() {
            let (first, copy) = (store.fields[index % each], (index / each) as u32);
            let expected = (first.offset + copy * step, first.bits, moved(steps, graph, first.value, copy)?);
            if (field.offset, field.bits, field.value) != expected {
                return None;
            }
        }
        store.fields.truncate(each);
    }
    for reduction in &mut rolled.reductions {
        let (mut left, mut firsts) = (Terms::new(), Terms::new());
        parts(graph, reduction.kind, reduction.value, 1, &mut left);
        let lowest = |node| {
            let offset = |part| if let Node::Load { offset, .. } = graph[part] { Some(offset) } else { None };
            graph.reachable([node]).into_iter().filter_map(offset).min()
        };
        left.sort_by_cached_key(|&(node, _)| lowest(node));
        while let Some(&(first, factor)) = left.first() {
            for copy in 0..copies {
                let image = (moved(steps, graph, first, copy)?, factor);
                left.remove(left.iter().position(|&part| part == image)?);
            }
            firsts.push((first, factor));
        }
        reduction.value = match (reduction.kind, &firsts[..]) {
            (ReductionKind::Sum, _) => graph.sum(&firsts, 0),
            (_, &[(only, _)]) => only,
            _ => return None,
        };
    }
    for (stream, &step) in rolled.streams.values_mut().zip(steps.values()) {
        stream.stride = LaneStride::Bytes(step as i32);
        stream.extent -= (copies - 1) * step;
    }
    Some(rolled)
}
