//! The lower bounds on the initiation interval, and the moves that keep registers from raising them.

use super::cells::{Kind, Port};
use super::graph::{Edge, Graph, Reason};
use super::packet::Times;
use hexweave_mir::machine::{MachineFunction, MachineInst};
use hexweave_mir::target::Target;
use hexweave_mir::target::loops::{Demand, MAX_RESOURCES};
use hexweave_mir::target::packets::PacketState;

#[derive(Clone, Debug)]
pub struct Resources {
    /// For each node, in its cheapest form.
    pub demands: Vec<Demand>,
    pub totals: [i32; MAX_RESOURCES],
    pub binding: usize,
    pub bound: i32,
}

impl Resources {
    pub fn new(graph: &Graph, target: &dyn Target) -> Self {
        let demands: Vec<Demand> = (0..graph.len()).map(|node| least_demand(graph, target, node)).collect();
        let mut totals = [0; MAX_RESOURCES];
        for demand in &demands {
            totals.iter_mut().zip(demand).for_each(|(total, &amount)| *total += i32::from(amount));
        }
        let mut resources = Self { demands, totals, binding: 0, bound: 1 };
        resources.binding = resources.tightest(target, 0);
        resources.bound = (resources.packets(target, resources.binding).ceil() as i32).max(1);
        resources
    }

    /// How many packets one trip fills with a resource.
    pub fn packets(&self, target: &dyn Target, resource: usize) -> f64 {
        f64::from(self.totals[resource]) / f64::from(target.resources()[resource].capacity)
    }

    /// The fullest resource from this index on.
    pub fn tightest(&self, target: &dyn Target, first: usize) -> usize {
        let fuller = |&a: &usize, &b: &usize| self.packets(target, a).total_cmp(&self.packets(target, b));
        (first..target.resources().len()).max_by(fuller).unwrap_or(0)
    }
}

/// Forwarding within a packet may spare a load or a store a unit.
fn least_demand(graph: &Graph, target: &dyn Target, node: usize) -> Demand {
    let forms = |edge: &Edge| match edge.reason {
        Reason::Data { def, operand, .. } if edge.latency == 0 => {
            target.forwarded(graph.inst(edge.from.into()), def.into(), graph.inst(edge.to.into()), operand.into())
        }
        _ => None,
    };
    let transient = graph.outgoing(node).iter().find_map(|edge| target.transient_load(forms(edge)?.0));
    let transient = transient.filter(|_| readers_fit_one_packet(graph, target, node));
    match transient.or_else(|| graph.incoming(node).iter().find_map(|edge| Some(forms(edge)?.1))) {
        Some(opcode) => target.demand(&MachineInst { opcode, ..graph.inst(node).clone() }),
        None => target.demand(graph.inst(node)),
    }
}

fn readers_fit_one_packet(graph: &Graph, target: &dyn Target, load: usize) -> bool {
    let (mut packet, mut last) = (PacketState::default(), None);
    let mut reads = graph.outgoing(load).iter().filter(|edge| matches!(edge.reason, Reason::Data { def: 0, .. }));
    reads.all(|edge| {
        let is_counted = last.replace(edge.to) == Some(edge.to);
        edge.latency == 0
            && edge.distance == 0
            && (is_counted || target.try_add(&mut packet, graph.inst(edge.to.into())))
    })
}

#[derive(Clone, Debug, Default)]
pub struct Recurrence {
    pub bound: i32,
    /// The packets that the chain takes for each trip.
    pub packets: f64,
    pub nodes: Vec<u16>,
}

impl Recurrence {
    pub fn new(graph: &Graph) -> Self {
        let mut recurrence = Self::default();
        while let Some(cycle) = graph.overlong_cycle(recurrence.bound, Edge::is_essential) {
            let (latency, distance) = totals(&cycle);
            recurrence.packets = f64::from(latency) / f64::from(distance.max(1));
            recurrence.bound = (recurrence.packets.ceil() as i32).max(recurrence.bound + 1);
            recurrence.nodes = cycle.iter().map(|edge| edge.from).collect();
        }
        recurrence
    }
}

fn totals(cycle: &[Edge]) -> (i32, i32) {
    cycle.iter().fold((0, 0), |(latency, distance), edge| (latency + edge.latency, distance + edge.distance))
}

/// What [`relieve`] did.
pub enum Relief {
    Needless,
    Moved(Box<Graph>),
    Failed,
}

/// Adds moves until no value has to outlive the interval, or with none until the graph has an order within a trip.
pub fn relieve(graph: &Graph, interval: Option<i32>, function: &MachineFunction, target: &dyn Target) -> Relief {
    let mut moved: Option<Graph> = None;
    let words = usize::from(target.resources()[0].capacity);
    let most_nodes = interval.map_or(2 * graph.len() + 4, |interval| interval as usize * words);
    for _ in 0..2 * graph.len() + 4 {
        let current = moved.as_ref().unwrap_or(graph);
        let Some(cycle) = current.overlong_cycle(interval.unwrap_or(1 << 16), |_| true) else {
            return moved.map_or(Relief::Needless, |graph| Relief::Moved(Box::new(graph)));
        };
        let Some((node, operand)) = split_point(current, &cycle).filter(|_| current.len() <= most_nodes) else { break };
        let (step, mut body) = (current.cells.nodes[usize::from(node)].step, current.body.clone());
        moved = body.read_through_copy(target, step, operand.into()).and_then(|()| Graph::new(body, function, target));
        if moved.is_none() {
            break;
        }
    }
    Relief::Failed
}

/// Adds a move for each value that outlives the interval at these times, if any does.
pub fn relay_long_lifetimes(times: Times, function: &MachineFunction, target: &dyn Target) -> Option<Graph> {
    let graph = times.graph;
    let broken =
        (0..graph.len()).flat_map(|node| graph.outgoing(node)).filter(|edge| times.gap(edge) < Some(edge.latency));
    let mut points: Vec<_> = broken.filter_map(|edge| split_point(graph, &[*edge])).collect();
    points.sort_unstable();
    points.dedup_by_key(|&mut (node, _)| node);
    let mut body = graph.body.clone();
    // From the end, so that each new move leaves the earlier steps where they are.
    for &(node, operand) in points.iter().rev() {
        body.read_through_copy(target, graph.cells.nodes[usize::from(node)].step, operand.into())?;
    }
    let relayed = Graph::new(body, function, target).filter(|_| !points.is_empty())?;
    relayed.overlong_cycle(times.interval, |_| true).is_none().then_some(relayed)
}

/// The operand that should read a copy, to break a cycle.
fn split_point(graph: &Graph, cycle: &[Edge]) -> Option<(u16, u8)> {
    let cells = &graph.cells;
    let reuses = cycle.iter().filter_map(|edge| match edge.reason {
        Reason::Reuse { operand, value, .. } => Some((edge, operand, value)),
        _ => None,
    });
    let (edge, operand, value) = reuses.min_by_key(|(edge, ..)| graph.is_relay(edge.from.into()))?;
    // A long chain of accumulations is cut in the middle; a copy at its end would gain next to nothing.
    let cell = &cells.cells[cells.cell_of(value)];
    let tie = |position: usize| {
        let def = cells.value(cell.values[position]).def?;
        let is_tie = |port: &&Port| port.node == def.node && port.operand > def.operand;
        cells.value(cell.values[position - 1]).readers.iter().find(is_tie).map(|port| (port.node, port.operand))
    };
    let is_chain = cell.kind == Kind::Temporary && cell.values.len() > 2 && edge.distance > 0;
    is_chain.then(|| tie(cell.values.len() / 2)).flatten().or(Some((edge.from, operand)))
}
