//! Chooses the registers of a scheduled loop.
//!
//! The kernel's instructions, one after another, form a circle, and each cell holds its register over an arc of it.
//! The colouring is thus right in packets and in sequence, and for the prologue and epilogue, which only leave
//! instructions out. A cell that is live on entry or on exit takes the whole circle.

use super::cells::{Cell, Kind, Port};
use super::graph::Graph;
use super::packet::{Issue, Members, Times};
use hexweave_mir::machine::{PhysReg, RegBank, RegUnits, TargetInfo};
use hexweave_mir::target::Target;
use smallvec::SmallVec;
use std::cmp::Reverse;

/// How often colouring starts again with the cell that failed moved to the front.
const RETRIES: usize = 4;

/// A scheduled loop with its registers.
#[derive(Clone, Debug)]
pub struct Kernel {
    pub interval: i32,
    pub times: Vec<i32>,
    pub packets: Vec<SmallVec<[Issue; 4]>>,
    /// For each cell that is in use.
    pub registers: Vec<Option<PhysReg>>,
    pub used: RegUnits,
}

pub enum Failure {
    /// The packet of this node is not legal.
    Packet(u16),
    /// Where registers are scarcest, this many too many are live, among them the results of these nodes.
    Registers { excess: i32, crowd: Vec<u16> },
}

impl Kernel {
    pub fn stage(&self, node: u16) -> i32 {
        self.times[usize::from(node)] / self.interval
    }

    /// The packets that one trip spans.
    pub fn length(&self) -> i32 {
        self.times.iter().max().map_or(1, |last| last + 1)
    }

    pub fn stages(&self) -> i32 {
        (self.length() - 1) / self.interval + 1
    }

    /// Forms the packets and colours them, with registers outside `reserved`.
    pub fn new(
        graph: &Graph,
        target: &dyn Target,
        interval: i32,
        times: Vec<i32>,
        reserved: RegUnits,
    ) -> Result<Self, Failure> {
        let mut rows = vec![Members::new(); interval as usize];
        (0..graph.len()).for_each(|node| rows[(times[node] % interval) as usize].push(node as u16));
        let schedule = Times { graph, times: &times, interval };
        let growth = register_growth(&schedule);
        let packets = rows.iter_mut().map(|row| {
            row.sort_by_key(|&node| growth[usize::from(node)]);
            schedule.form_packet(target, row).map(|(issues, _)| issues).ok_or_else(|| Failure::Packet(row[0]))
        });
        let packets = packets.collect::<Result<Vec<_>, _>>()?;
        let mut kernel = Self { interval, times, packets, registers: Vec::new(), used: 0 };
        let arcs = kernel.arcs(graph);
        let (excess, crowd) = most_crowded(graph, target.info(), &arcs, reserved);
        let registers = if excess > 0 { None } else { colour(graph, target.info(), &arcs, reserved) };
        kernel.registers = registers.ok_or(Failure::Registers { excess, crowd })?;
        kernel.used = kernel.registers.iter().flatten().fold(0, |used, &reg| used | target.info().units(reg));
        Ok(kernel)
    }

    /// For each cell in use, the first position that it holds and how many. Position `i` follows instruction `i`.
    fn arcs(&self, graph: &Graph) -> Vec<Option<(usize, usize)>> {
        let circle = graph.len() as i32;
        // For each node: its own position, the first that its result needs, and the last of its packet.
        let mut places = vec![[0; 3]; graph.len()];
        let mut start = 0;
        for packet in &self.packets {
            let end = start + packet.len() as i32;
            for (issue, own) in packet.iter().zip(start..) {
                let first = if issue.writes_early { start - 1 } else { own };
                places[usize::from(issue.node)] =
                    [own, first, end - 1].map(|place| place + self.stage(issue.node) * circle);
            }
            start = end;
        }
        let place = |port: &Port| places[usize::from(port.node)];
        let arc = |cell: &Cell| {
            let values = || cell.values.iter().map(|&value| graph.cells.value(value));
            let defs = || values().filter_map(|value| value.def.as_ref().map(|def| (place(def), def.operand)));
            let Some(first) = defs().map(|([own, first, _], operand)| if operand == 0 { first } else { own }).min()
            else {
                return values().any(|value| !value.readers.is_empty()).then_some((0, graph.len()));
            };
            if cell.kind != Kind::Temporary || cell.is_result {
                return Some((0, graph.len()));
            }
            let reads = values().flat_map(|value| &value.readers).map(|reader| place(reader)[0] - 1);
            let last = reads.chain(defs().map(|([.., last], _)| last)).max()?;
            Some((first.rem_euclid(circle) as usize, (last - first + 1).min(circle) as usize))
        };
        graph.cells.cells.iter().map(arc).collect()
    }
}

/// For each node, how many registers it takes less how many it frees. Those that free some go first in a packet.
fn register_growth(schedule: &Times) -> Vec<i32> {
    let cells = &schedule.graph.cells;
    let mut growth = vec![0; cells.nodes.len()];
    for cell in cells.cells.iter().filter(|cell| cell.kind == Kind::Temporary) {
        let values = || cell.values.iter().map(|&value| cells.value(value));
        if let Some(def) = values().find_map(|value| value.def) {
            growth[usize::from(def.node)] += 1;
        }
        let readers = values().flat_map(|value| &value.readers).map(|reader| usize::from(reader.node));
        if let Some(last) = readers.max_by_key(|&node| schedule.times[node]) {
            growth[last] -= 1;
        }
    }
    growth
}

/// How many registers too many are live at the worst place, and the nodes that define the temporaries there.
fn most_crowded(
    graph: &Graph,
    info: &TargetInfo,
    arcs: &[Option<(usize, usize)>],
    reserved: RegUnits,
) -> (i32, Vec<u16>) {
    let (cells, circle) = (&graph.cells, graph.len());
    let of_bank = |bank| {
        let in_use = cells.cells.iter().zip(arcs).filter_map(|(cell, arc)| Some((cell, (*arc)?)));
        in_use.filter(move |(cell, _)| info.class(cell.class).bank == bank)
    };
    let mut banks = SmallVec::<[_; 4]>::new();
    let mut worst: Option<((bool, i32), i32, RegBank, usize)> = None;
    for class in cells.cells.iter().map(|cell| info.class(cell.class)) {
        if banks.contains(&class.bank) {
            continue;
        }
        banks.push(class.bank);
        let (mut changes, mut units) = (vec![0; 2 * circle + 1], 0);
        for (cell, (start, length)) in of_bank(class.bank) {
            (changes[start], units) = (changes[start] + 1, units | cell.allowed);
            changes[start + length] -= 1;
        }
        (1..changes.len()).for_each(|at| changes[at] += changes[at - 1]);
        let (live, at) = (0..circle).map(|at| (changes[at] + changes[at + circle], at)).max().unwrap_or_default();
        let excess = live - (units & !reserved).count_ones() as i32;
        // A small bank that is merely full is seldom why colouring fails.
        let rank = (excess > 0, if excess > 0 { excess } else { live });
        if worst.is_none_or(|(worst, ..)| rank > worst) {
            worst = Some((rank, excess, class.bank, at));
        }
    }
    let Some((_, excess, bank, at)) = worst else { return (0, Vec::new()) };
    let crowd = of_bank(bank)
        .filter(|&(cell, (start, length))| cell.kind == Kind::Temporary && (at + circle - start) % circle < length);
    let mut defs: Vec<u16> =
        crowd.flat_map(|(cell, _)| &cell.values).filter_map(|&value| Some(cells.value(value).def?.node)).collect();
    defs.sort_unstable();
    defs.dedup();
    (excess, defs)
}

fn colour(
    graph: &Graph,
    info: &TargetInfo,
    arcs: &[Option<(usize, usize)>],
    reserved: RegUnits,
) -> Option<Vec<Option<PhysReg>>> {
    let (cells, circle) = (&graph.cells.cells, graph.len());
    let high_mate = |cell: usize| cells[cell].mate.filter(|mate| arcs[mate.cell].is_some());
    // A pair is coloured through its low half. Where only one half is in use, it is a single.
    let mut groups: Vec<(usize, Option<usize>)> = (0..cells.len())
        .filter(|&cell| arcs[cell].is_some() && high_mate(cell).is_none_or(|mate| mate.is_high))
        .map(|cell| (cell, high_mate(cell).map(|mate| mate.cell)))
        .collect();
    let arc = |cell: usize| arcs[cell].unwrap_or_default();
    let is_confined =
        |cell: usize| cells[cell].allowed.count_ones() as usize * 2 < info.class(cells[cell].class).allocatable.len();
    let (mut busy, mut registers) = (vec![reserved; circle], vec![None; cells.len()]);
    for by_start in [true, false] {
        groups.sort_by_key(|&(low, high)| {
            let (start, length) =
                high.map_or(arc(low), |high| (arc(low).0.min(arc(high).0), arc(low).1.max(arc(high).1)));
            let sweep = if by_start && start + length <= circle { start } else { 0 };
            (
                !is_confined(low) && !high.is_some_and(is_confined),
                high.is_none(),
                length < circle,
                sweep,
                Reverse(length),
            )
        });
        for _ in 0..RETRIES {
            busy.fill(reserved);
            let failed = groups.iter().position(|&(low, high)| {
                let free = |cell: usize| {
                    cells[cell].allowed & !positions(arc(cell), circle).fold(0, |units, at| units | busy[at])
                };
                let Some(chosen) = choose(info, &cells[low], free(low), high.map(free)) else { return true };
                for (cell, reg) in [low].into_iter().chain(high).zip(chosen) {
                    registers[cell] = Some(reg);
                    positions(arc(cell), circle).for_each(|at| busy[at] |= info.units(reg));
                }
                false
            });
            match failed {
                None => return Some(registers),
                Some(failed) => groups[..=failed].rotate_right(1),
            }
        }
    }
    None
}

fn positions((start, length): (usize, usize), circle: usize) -> impl Iterator<Item = usize> {
    (start..circle.min(start + length)).chain(0..(start + length).saturating_sub(circle))
}

/// The first free register, twice; or the halves of the first free pair.
fn choose(info: &TargetInfo, cell: &Cell, free: RegUnits, free_for_high: Option<RegUnits>) -> Option<[PhysReg; 2]> {
    let class = info.class(cell.class);
    let Some(free_for_high) = free_for_high else {
        return class.allocatable.iter().find(|&&reg| info.units(reg) & free != 0).map(|&reg| [reg; 2]);
    };
    let pairs = info.classes.iter().find(|pairs| pairs.half.is_some() && pairs.bank == class.bank)?;
    let mut halves = pairs.allocatable.iter().filter_map(|&pair| info.register(pair).halves);
    halves.find(|&[low, high]| info.units(low) & free != 0 && info.units(high) & free_for_high != 0)
}
