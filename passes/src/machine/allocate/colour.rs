//! Gives each web one register for its whole life, where one is free.
//!
//! A web takes the register that spares the most moves; failing that, one that costs no save and has been idle for a
//! while, so that the scheduler meets few false dependences.

use super::Banks;
use super::occupancy::Occupancy;
use super::ranges::{Lane, Place, Position, Ranges, STEP, half};
use super::webs::Webs;
use hexweave_mir::context::{Context, OptLevel};
use hexweave_mir::machine::{PhysReg, RegBank, RegUnits, TargetInfo};
use smallvec::SmallVec;

/// How many instructions around its range a web would like its register to be idle, the best first.
const IDLE_WINDOWS: [Position; 3] = [16, 6, 2];
/// A web that spans no more instructions than this gains nothing from being spilled or recomputed.
const TINY: Position = 6;

/// The rank of single registers that live within one block, in either order.
const LOCAL_SINGLES: u8 = 4;

/// The order in which webs choose.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// Webs that cross blocks first, with registers spread out. It stops at the first node that needs a spill.
    Roomy,
    /// All pairs first, with registers packed until only short singles are left.
    Tight,
}

pub struct Colouring {
    pub webs: Webs,
    colours: Vec<Option<PhysReg>>,
    pub occupancy: Occupancy,
    /// The nodes that got no register.
    pub failed: Vec<u32>,
}

#[derive(Clone, Copy)]
struct Web {
    root: u32,
    start: Position,
    end: Position,
    size: Position,
    weight: f32,
    allowed: RegUnits,
    is_constant: bool,
    is_pinned: bool,
    /// It comes after every web that is hard to place.
    is_late: bool,
}

/// One end of a move, seen from the lane at its other end.
#[derive(Clone, Copy)]
struct Partner {
    lane: Lane,
    other: Place,
    weight: f32,
}

struct Chooser<'a> {
    ranges: &'a Ranges,
    info: &'static TargetInfo,
    result: Colouring,
    /// Sorted by lane.
    partners: Vec<Partner>,
    /// Units whose use costs no further save.
    cheap: RegUnits,
    reserved: RegUnits,
    /// Unless code is to be small, the order that limits which webs seek an idle register.
    spread: Option<Order>,
    class_units: SmallVec<[RegUnits; 12]>,
}

/// Whether a node without a register would go to memory, and not to a larger bank or be recomputed.
pub fn needs_spill(ranges: &Ranges, context: &Context, node: u32) -> bool {
    let node = &ranges.nodes[node as usize];
    !node.is_constant && context.target.holder(context.target.info().class(node.class).bank).is_none()
}

impl Colouring {
    pub fn new(ranges: &Ranges, webs: Webs, context: &Context, reserved: RegUnits, order: Order) -> Self {
        let info = context.target.info();
        let mut occupancy = Occupancy::new(ranges.length);
        let mut cheap = context.target.caller_saved();
        for &(at, units) in &ranges.reserved {
            occupancy.take(at, at + 1, units);
            cheap |= units;
        }
        let mut partners = Vec::with_capacity(2 * ranges.moves.len());
        for each in &ranges.moves {
            for (end, other) in [(each.from, each.to), (each.to, each.from)] {
                if let Place::Lane(lane) = end {
                    partners.push(Partner { lane, other, weight: each.weight });
                }
            }
        }
        partners.sort_by_key(|partner| partner.lane);
        let result = Self { webs, colours: vec![None; ranges.nodes.len()], occupancy, failed: Vec::new() };
        let spread = (context.options.opt_level == OptLevel::Speed).then_some(order);
        let class_units = info.classes.iter().map(|class| info.units_of(class.allocatable)).collect();
        let mut chooser = Chooser { ranges, info, result, partners, cheap, reserved, spread, class_units };
        chooser.colour_all(context, order);
        chooser.result
    }

    /// The single register of a lane.
    pub fn single(&self, info: &TargetInfo, lane: Lane) -> Option<PhysReg> {
        let root = self.webs.root(lane);
        Some(half(info, self.colours[root as usize / 2]?, root))
    }

    /// The register of a node of a class of pairs.
    pub fn pair(&self, node: u32) -> Option<PhysReg> {
        self.colours[self.webs.root(2 * node) as usize / 2]
    }

    pub fn place(&self, info: &TargetInfo, place: Place) -> Option<PhysReg> {
        match place {
            Place::Lane(lane) => self.single(info, lane),
            Place::Fixed(reg) => Some(reg),
        }
    }

    pub fn failed_banks(&self, ranges: &Ranges, info: &TargetInfo) -> Banks {
        self.failed.iter().map(|&node| info.class(ranges.nodes[node as usize].class).bank).collect()
    }
}

impl Chooser<'_> {
    fn describe(&self, root: u32) -> Option<Web> {
        let mut web = Web {
            root,
            start: Position::MAX,
            end: 0,
            size: 0,
            weight: 0.0,
            allowed: !self.reserved,
            is_constant: true,
            is_pinned: false,
            is_late: false,
        };
        for segment in self.result.webs.segments(self.ranges, root).iter().flatten() {
            (web.start, web.end) = (web.start.min(segment.start), web.end.max(segment.end));
            web.size += segment.end - segment.start;
        }
        for node in self.result.webs.members(root).map(|node| &self.ranges.nodes[node as usize]) {
            web.weight += node.weight;
            web.allowed &= node.allowed;
            web.is_constant &= node.is_constant;
            web.is_pinned |= node.is_pinned;
        }
        web.is_constant &= web.size > TINY * STEP;
        (web.size > 0).then_some(web)
    }

    fn colour_all(&mut self, context: &Context, order: Order) {
        let roots = (0..self.ranges.nodes.len() as u32).filter(|&node| self.result.webs.root(2 * node) == 2 * node);
        let mut webs: Vec<Web> = roots.filter_map(|root| self.describe(root)).collect();
        let mut block_starts: Vec<Position> = self.ranges.starts.values().copied().collect();
        block_starts.sort_unstable();
        let rank = |web: &Web| {
            let class = self.info.class(self.ranges.nodes[web.root as usize].class);
            let next_block = block_starts.partition_point(|&start| start <= web.start);
            let is_local = block_starts.get(next_block).is_none_or(|&start| web.end <= start);
            let heaviest_first = !(web.weight / web.size as f32).to_bits();
            let within = if is_local { web.start } else { !web.size };
            if context.target.holder(class.bank).is_some() {
                // A bank of four registers fills up often, so what is cheapest to hold elsewhere goes last.
                let is_tiny = web.size <= TINY * STEP;
                return if web.is_pinned {
                    (0, web.start)
                } else if is_local {
                    (u8::from(!is_tiny), web.start)
                } else {
                    (2, heaviest_first)
                };
            }
            let (is_single, is_local) = (u8::from(class.half.is_none()), u8::from(is_local));
            match order {
                _ if web.allowed | self.reserved != RegUnits::MAX => (0, within),
                _ if web.is_constant => (5, heaviest_first),
                Order::Roomy => (1 + 2 * is_local + is_single, within),
                Order::Tight => (1 + 2 * is_single + is_local, within),
            }
        };
        webs.sort_by_cached_key(rank);
        let first_late = webs.partition_point(|web| rank(web).0 < LOCAL_SINGLES);
        webs[first_late..].iter_mut().for_each(|web| web.is_late = true);

        // Arguments and results claim their registers before anything else can stray into them.
        let is_fixed = |partner: &&Partner| matches!(partner.other, Place::Fixed(_));
        let mut claims: Vec<Partner> = self.partners.iter().filter(is_fixed).copied().collect();
        claims.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        let mut claimed = vec![false; self.ranges.nodes.len()];
        for claim in claims {
            let root = self.result.webs.root(claim.lane) / 2;
            let bank = self.info.class(self.ranges.nodes[root as usize].class).bank;
            if (order == Order::Roomy || bank != RegBank::General)
                && !std::mem::replace(&mut claimed[root as usize], true)
                && let Some(web) = self.describe(root)
                && let Some(reg) = self.hinted(&web, &self.free(&web))
            {
                self.assign(&web, reg);
            }
        }
        for web in webs {
            if self.result.colours[web.root as usize].is_none() && !self.colour(&web) {
                let members: Vec<u32> = self.result.webs.members(web.root).collect();
                self.result.webs.dissolve(web.root);
                for &node in &members {
                    if self.describe(node).is_some_and(|part| members.len() == 1 || !self.colour(&part)) {
                        self.result.failed.push(node);
                        if order == Order::Roomy && needs_spill(self.ranges, context, node) {
                            return;
                        }
                    }
                }
            }
        }
    }

    /// The registers that are free throughout a web's range, the preferred ones first.
    fn free(&self, web: &Web) -> SmallVec<[PhysReg; 32]> {
        let info = self.info;
        let class = self.ranges.nodes[web.root as usize].class;
        let (candidates, bank) = (info.class(class).allocatable, self.class_units[usize::from(class.0)]);
        let mut taken = [0; 2];
        for (taken, segments) in taken.iter_mut().zip(self.result.webs.segments(self.ranges, web.root)) {
            for segment in segments {
                *taken |= self.result.occupancy.taken(segment.start, segment.end, bank & !*taken);
            }
        }
        let is_free = |&reg: &PhysReg| {
            let desc = info.register(reg);
            let clash = desc
                .halves
                .map_or(desc.units & taken[0], |[low, high]| info.units(low) & taken[0] | info.units(high) & taken[1]);
            clash == 0 && desc.units & !web.allowed == 0
        };
        candidates.iter().copied().filter(is_free).collect()
    }

    /// The free register that spares the most moves.
    fn hinted(&self, web: &Web, free: &[PhysReg]) -> Option<PhysReg> {
        let mut gains = SmallVec::<[(PhysReg, f32); 4]>::new();
        for node in self.result.webs.members(web.root) {
            let first = self.partners.partition_point(|partner| partner.lane < 2 * node);
            for partner in self.partners[first..].iter().take_while(|partner| partner.lane / 2 == node) {
                let Some(wanted) = self.result.place(self.info, partner.other) else { continue };
                let lane = self.result.webs.root(partner.lane);
                let Some(&reg) = free.iter().find(|&&reg| half(self.info, reg, lane) == wanted) else { continue };
                match gains.iter_mut().find(|(other, _)| *other == reg) {
                    Some((_, gain)) => *gain += partner.weight,
                    None => gains.push((reg, partner.weight)),
                }
            }
        }
        gains.into_iter().rev().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(reg, _)| reg)
    }

    fn colour(&mut self, web: &Web) -> bool {
        let free = self.free(web);
        let choice = self.hinted(web, &free).or_else(|| self.unhinted(web, &free));
        choice.map(|reg| self.assign(web, reg)).is_some()
    }

    fn unhinted(&self, web: &Web, free: &[PhysReg]) -> Option<PhysReg> {
        let within = |units: RegUnits| free.iter().copied().find(|&reg| self.info.units(reg) & !units == 0);
        let idle = |window: Position| {
            let before = self.result.occupancy.taken(web.start.saturating_sub(window * STEP), web.start, self.cheap);
            within(self.cheap & !before & !self.result.occupancy.taken(web.end, web.end + window * STEP, self.cheap))
        };
        // A constant that is seldom read is cheaper to recompute than a register is to save.
        let is_worth_a_save = !web.is_constant || web.weight > 4.0;
        let spreads = self.spread.is_some_and(|order| order == Order::Roomy || web.is_late);
        let first_cheap = within(self.cheap);
        let spread = first_cheap.filter(|_| spreads).and_then(|_| IDLE_WINDOWS.into_iter().find_map(idle));
        spread.or(first_cheap).or(free.first().copied().filter(|_| is_worth_a_save))
    }

    fn assign(&mut self, web: &Web, reg: PhysReg) {
        let Colouring { webs, occupancy, colours, .. } = &mut self.result;
        for (segments, lane) in webs.segments(self.ranges, web.root).iter().zip(0..) {
            for segment in segments {
                occupancy.take(segment.start, segment.end, self.info.units(half(self.info, reg, lane)));
            }
        }
        colours[web.root as usize] = Some(reg);
        self.cheap |= self.info.units(reg);
    }
}
