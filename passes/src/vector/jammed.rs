//! What a loop's kernel would be if the loop around it were jammed. It serves only to be priced.

use super::body::Body;
use crate::analysis::scev::{Expr, Kind};
use cranelift_entity::SecondaryMap;
use hexweave_mir::cfg::Block;
use hexweave_mir::ir::Type;
use hexweave_mir::lanes::{LaneStore, Node, NodeId, Reduction, StreamId};

/// The farthest that the copies of a stream may be apart and still be one stream.
const NEAR: i64 = 8;

/// `None` where the copies would share nothing.
pub fn jammed<'a>(body: &Body<'a>, outer: Block, factor: u32) -> Option<Body<'a>> {
    let mut wider = body.clone();
    // For each stream: how far each copy is from the one before, if they stay one stream.
    let mut steps: SecondaryMap<StreamId, Option<u32>> = SecondaryMap::new();
    for (id, stream) in wider.kernel.streams.iter_mut() {
        let address = body.addresses[id]?;
        let step = address.split(outer)?.1.as_constant();
        let is_near = |&step: &i64| if stream.is_store { step == stream.extent.into() } else { step.abs() <= NEAR };
        steps[id] = step.filter(is_near).map(|step| step.unsigned_abs() as u32);
        stream.extent += (factor - 1) * steps[id].unwrap_or(0);
        let mut stretch = |atom: Expr<'a>| (atom.kind() == Kind::Trip(outer)).then(|| atom * i64::from(factor));
        wider.addresses[id] = Some(address.replace(&mut stretch));
    }
    if body.kernel.streams.keys().all(|id| steps[id].is_none()) {
        return None;
    }

    for copy in 1..factor {
        let mut streams: SecondaryMap<StreamId, Option<(StreamId, u32)>> = SecondaryMap::new();
        for (id, stream) in body.kernel.streams.iter() {
            streams[id] = Some(steps[id].map(|step| (id, copy * step)).unwrap_or_else(|| {
                let added = wider.kernel.streams.push(stream.clone());
                // Its own address keeps its loads from being merged with the first copy's.
                let address = wider.kernel.program.phi(stream.section, Type::PTR32);
                let skew = wider.kernel.program.input(Type::I32);
                (wider.kernel.streams[added].address, wider.kernel.streams[added].skew) = (address, skew);
                wider.addresses[added] = body.addresses[id];
                (added, 0)
            }));
        }
        let graph = &mut wider.kernel.graph;
        let mut images: SecondaryMap<NodeId, Option<NodeId>> = SecondaryMap::new();
        for node in graph.reachable(body.kernel.roots()) {
            images[node] = Some(match graph[node].clone() {
                Node::Load { stream, offset, bits, signed } => {
                    let (stream, moved) = streams[stream]?;
                    graph.leaf(
                        Node::Load { stream, offset: offset + moved, bits, signed },
                        graph.bounds(node),
                        graph.section(node),
                    )
                }
                leaf if leaf.operands().is_empty() => node,
                operation => graph.add(operation.map(|operand| images[operand].unwrap_or(operand))),
            });
        }
        for reduction in &body.kernel.reductions {
            wider.kernel.reductions.push(Reduction { value: images[reduction.value]?, ..*reduction });
        }
        for (index, store) in body.kernel.stores.iter().enumerate() {
            let (stream, moved) = streams[store.stream]?;
            let mut fields = store.fields.clone();
            for field in &mut fields {
                (field.offset, field.value) = (field.offset + moved, images[field.value]?);
            }
            match stream == store.stream {
                true => wider.kernel.stores[index].fields.extend(fields),
                false => wider.kernel.stores.push(LaneStore {
                    stream,
                    fields,
                    mask: store.mask.and_then(|mask| images[mask]),
                }),
            }
        }
    }
    Some(wider)
}
