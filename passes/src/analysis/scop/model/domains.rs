//! The iterations on which each block of a region runs, and the boxes around control flow that is not affine.
//!
//! Every loop gets a dimension here, boxed or not, and a branch on data lets both sides run. So the domain of a block in
//! a box is too large, but it still bounds the counters of the box's own loops.

use hexweave_mir::cfg::{Block, Loop};
use hexweave_mir::ir::{IntPredicate, Op};
use hexweave_mir::trip_count::Condition;
use rustc_hash::FxHashMap;

use super::super::sese::{PostDominators, Region};
use super::values::Translator;
use crate::analysis::integer_set::{Affine, Budget, Constraint, Set, Undecided, Variable};

const MOST_SWITCH_CASES: usize = 16;

pub(super) struct Domains {
    pub of_block: FxHashMap<Block, Set>,
    /// The entry of the box that holds a block.
    pub box_of: FxHashMap<Block, Block>,
}

struct Walk<'w, 'r, 'a, 'f> {
    values: &'w mut Translator<'r, 'a, 'f>,
    post: &'w PostDominators<'f>,
    region: &'w Region,
    of_block: FxHashMap<Block, Set>,
    /// For each affine branch, the points at which it takes each successor.
    choices: FxHashMap<Block, Vec<Set>>,
    /// The blocks that need a box, and whether it is for the loop that they head.
    seeds: Vec<(Block, bool)>,
}

pub(super) fn find<'f>(
    values: &mut Translator<'_, '_, 'f>,
    post: &PostDominators<'f>,
    region: &Region,
) -> Result<Domains, Undecided> {
    let cfg = &values.scev.function.cfg;
    let mut walk =
        Walk { values, post, region, of_block: FxHashMap::default(), choices: FxHashMap::default(), seeds: Vec::new() };
    for &block in &region.blocks {
        let mut domain = walk.on_entry(block)?;
        if let Some(id) = cfg.loops().loop_with_header(block).filter(|_| walk.values.levels.contains_key(&block)) {
            domain = walk.with_trips(id, &domain)?;
        }
        walk.read_branch(block, &domain);
        walk.of_block.insert(block, domain);
    }
    let mut box_of = FxHashMap::default();
    for (seed, with_loop) in walk.seeds {
        let is_boxed = |block| box_of.contains_key(&block);
        if is_boxed(seed)
            && !with_loop
            && cfg.succs(seed).iter().all(|&succ| is_boxed(succ) && box_of[&succ] == box_of[&seed])
        {
            continue;
        }
        let found = post.enclose(seed, with_loop, &mut Budget::new(1 << 20)).ok_or(Undecided)?;
        let owner = box_of.get(&found.entry).copied().unwrap_or(found.entry);
        let absorbed: Vec<Block> = found.blocks.iter().filter_map(|block| box_of.get(block).copied()).collect();
        box_of.values_mut().filter(|entry| absorbed.contains(entry)).for_each(|entry| *entry = owner);
        box_of.extend(found.blocks.iter().map(|&block| (block, owner)));
    }
    let is_inside = box_of.keys().all(|block| walk.of_block.contains_key(block));
    is_inside.then_some(Domains { of_block: walk.of_block, box_of }).ok_or(Undecided)
}

impl Walk<'_, '_, '_, '_> {
    /// The points of the loops around a block at which it is reached from before.
    fn on_entry(&mut self, block: Block) -> Result<Set, Undecided> {
        if block == self.region.entry {
            return Ok(Set::universe());
        }
        let cfg = &self.values.scev.function.cfg;
        let (loops, dominators) = (cfg.loops(), cfg.dominators());
        let around = loops.loop_with_header(block).map_or(loops.loop_of(block), |id| loops.parent(id));
        let mut above = std::iter::successors(dominators.parent(block), |&above| dominators.parent(above));
        let peer = above.find(|&above| loops.loop_of(above) == around || above == self.region.entry);
        let same =
            peer.filter(|&peer| self.post.follows(block, peer)).map(|peer| match loops.loop_of(peer) == around {
                true => self.of_block[&peer].clone(),
                false => Set::universe(),
            });
        let dfg = &self.values.scev.function.dfg;
        let is_decided = |peer| self.seeds.iter().all(|seed| dominators.position(seed.0) < dominators.position(peer));
        let merges_integers = loops.loop_with_header(block).is_none()
            && dfg.phis(block).iter().any(|&phi| dfg.ty(phi).is_int())
            && peer.is_some_and(is_decided);
        if let Some(same) = same.as_ref().filter(|_| !merges_integers) {
            return Ok(same.clone());
        }
        let depth = around.and_then(|id| self.values.levels.get(&loops.header(id))).map_or(0, |level| level + 1);
        let mut arrivals = Vec::new();
        for &pred in cfg.preds(block) {
            let mut points = self.of_block.get(&pred).cloned().unwrap_or_else(Set::empty);
            if let Some(choices) = self.choices.get(&pred) {
                points = points.intersection(&choices[cfg.succ_index(pred, block)])?;
            }
            arrivals.push(if loops.loop_of(pred) == around { points } else { points.without_inputs_from(depth) });
        }
        let all = arrivals.iter().fold(Set::empty(), |all, points| all.union(points));
        if merges_integers {
            self.values.arrivals.insert(block, arrivals);
        }
        same.map_or_else(|| all.simplified(&mut self.values.budget), Ok)
    }

    fn with_trips(&mut self, id: Loop, entered: &Set) -> Result<Set, Undecided> {
        let header = self.values.scev.function.cfg.loops().header(id);
        let trip = Affine::from(Variable::Input(self.values.levels[&header]));
        let started = entered.with(&Constraint::non_negative(trip.clone()));
        let count = self.values.scev.count(id);
        let (exact, conditions) = match count.exits {
            [only] => (only.backedges, only.conditions),
            _ => (count.exact, &[][..]),
        };
        let mark = self.values.wraps.clone();
        let mut bounded = |last, conditions: &[Condition<_>]| {
            for &condition in conditions {
                let [_, fails] = self.values.comparison(condition, entered)?;
                self.values.assume_none(&entered.intersection(&fails)?);
            }
            let mut pieces = Vec::new();
            for case in self.values.number(last, false, entered)? {
                pieces.push(
                    case.when.with(Constraint::at_least(&self.values.parameters.linearise(&case.value)?, &trip)?),
                );
            }
            started.intersection(&pieces.into_iter().collect())?.simplified(&mut self.values.budget)
        };
        if let Some(Ok(domain)) = exact.map(|last| bounded(last, conditions)) {
            return Ok(domain);
        }
        let domain = count.bound.filter(|_| exact.is_none()).and_then(|last| bounded(last, &[]).ok());
        self.seeds.push((header, true));
        Ok(domain.unwrap_or_else(|| {
            self.values.wraps = mark;
            started
        }))
    }

    fn read_branch(&mut self, block: Block, domain: &Set) {
        let cfg = &self.values.scev.function.cfg;
        // The trip count has said all that the only exit test of a bottom-tested loop does.
        let is_counted = |id: Loop| cfg.latch(id) == Some(block) && cfg.exit_edges(id).all(|edge| edge.0 == block);
        if cfg.succs(block).len() < 2
            || cfg.succs(block).len() == 2 && cfg.loops().loop_of(block).is_some_and(is_counted)
        {
            return;
        }
        let mark = self.values.wraps.clone();
        match self.choices_of(block, domain) {
            Ok(choices) => drop(self.choices.insert(block, choices)),
            Err(Undecided) => {
                self.values.wraps = mark;
                self.seeds.push((block, false));
            }
        }
    }

    fn choices_of(&mut self, block: Block, domain: &Set) -> Result<Vec<Set>, Undecided> {
        let function = self.values.scev.function;
        let branch = &function.dfg[function.dfg.terminator(block)];
        let Op::Switch(cases) = branch.op else {
            return Ok(self.values.condition(branch.args[0], block, domain)?.into());
        };
        let cases = &function.dfg.cases[cases];
        if cases.cases.len() > MOST_SWITCH_CASES {
            return Err(Undecided);
        }
        let (a, mut rest) = (self.values.scev.at(branch.args[0], block), Set::universe());
        let mut choices = vec![Set::empty(); function.cfg.succs(block).len()];
        for &(number, succ) in &cases.cases {
            let condition = Condition { predicate: IntPredicate::Eq, a, b: a.constant(number) };
            let [equal, different] = self.values.comparison(condition, domain)?;
            choices[succ as usize] = choices[succ as usize].union(&equal);
            rest = rest.intersection(&different)?.without_empty_pieces(&mut self.values.budget);
        }
        choices[cases.default as usize] = choices[cases.default as usize].union(&rest);
        Ok(choices)
    }
}
