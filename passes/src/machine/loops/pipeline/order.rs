//! The orders in which the scheduler places nodes.
//!
//! *Anchors* compete for what binds the interval, and go as early as they can, in an order that follows the
//! dependences. What only feeds an anchor is placed after it, as late as it can be, which keeps lifetimes short.

use super::graph::{Edge, Graph};

#[derive(Clone, Copy, Debug)]
pub struct Turn {
    pub node: u16,
    pub is_feeder: bool,
}

fn is_local_data(edge: &&Edge) -> bool {
    edge.distance == 0 && edge.is_data()
}

/// Every node after all that it depends on within a trip, and otherwise as `wishes` lists them.
fn dependence_order(graph: &Graph, wishes: &[u16]) -> Vec<u16> {
    let (mut order, mut seen) = (Vec::with_capacity(graph.len()), vec![false; graph.len()]);
    let mut path: Vec<(u16, usize)> = Vec::new();
    for &wish in wishes {
        path.extend((!std::mem::replace(&mut seen[usize::from(wish)], true)).then_some((wish, 0)));
        while let Some((node, next)) = path.last_mut() {
            let Some(edge) = graph.incoming(usize::from(*node)).get(*next) else {
                order.extend(path.pop().map(|(node, _)| node));
                continue;
            };
            *next += 1;
            if edge.distance == 0 && !std::mem::replace(&mut seen[usize::from(edge.from)], true) {
                path.push((edge.from, 0));
            }
        }
    }
    order
}

pub fn turns(graph: &Graph, wishes: &[u16], is_anchor: impl Fn(usize) -> bool) -> Vec<Turn> {
    let order = dependence_order(graph, wishes);
    let feeds = |node: usize| graph.outgoing(node).iter().any(|edge| is_local_data(&edge));
    let mut waits = vec![false; graph.len()];
    for node in order.iter().map(|&node| usize::from(node)) {
        let follows_anchor =
            graph.incoming(node).iter().filter(is_local_data).any(|edge| !waits[usize::from(edge.from)]);
        waits[node] = feeds(node) && !follows_anchor && !is_anchor(node);
    }
    // A move that lengthens a lifetime does so most when it comes late.
    waits.iter_mut().enumerate().for_each(|(node, waits)| *waits |= graph.is_relay(node) && feeds(node));
    let is_feeder = waits.clone();
    let mut turns = Vec::with_capacity(graph.len());
    let mut pending = Vec::new();
    for node in order.into_iter().filter(|&node| !is_feeder[usize::from(node)]) {
        pending.push(node);
        while let Some(node) = pending.pop() {
            turns.push(Turn { node, is_feeder: is_feeder[usize::from(node)] });
            let sources = graph.incoming(node.into()).iter().filter(is_local_data).map(|edge| edge.from);
            pending.extend(sources.filter(|&source| std::mem::take(&mut waits[usize::from(source)])));
        }
    }
    turns
}

/// The nodes that nothing in their trip reads, then the rest. Each result is then computed just before its use.
pub fn results_first(graph: &Graph) -> Vec<u16> {
    let mut wishes: Vec<u16> = (0..graph.len() as u16).collect();
    wishes.sort_by_key(|&node| graph.outgoing(node.into()).iter().filter(is_local_data).count() > 0);
    wishes
}
