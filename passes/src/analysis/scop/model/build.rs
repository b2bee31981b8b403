//! Builds the model of one region.
//!
//! Every load of an invariant address is first taken to be invariant. The model that follows may show that some are
//! written, or run only under a condition on data; it is then built again without them.

use cranelift_entity::SecondaryMap;
use hexweave_mir::cfg::{Block, Loop};
use hexweave_mir::ir::{Function, Module, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::super::invariants::Invariants;
use super::super::sese::{PostDominators, Region};
use super::accesses::{Accesses, Touch};
use super::arrays::covers;
use super::dependences::meetings;
use super::domains::Domains;
use super::values::{Parameters, Translator};
use super::{
    Access, AccessKind, Assumption, Cause, InvariantLoad, ModelledLoop, Scop, Statement, accesses, dependences,
    domains, reductions,
};
use crate::analysis::alias::Alias;
use crate::analysis::integer_set::{Budget, Set, Variable};
use crate::analysis::scev::{Arena, Printer, Scev, is_analyzable};

const STEPS: usize = 1_000_000;

/// What the models of a function's regions share.
pub(super) struct Surroundings<'f> {
    pub function: &'f Function,
    pub module: &'f Module,
    pub post: &'f PostDominators<'f>,
    pub uses: SecondaryMap<Value, u32>,
    pub alias: Alias<'f>,
}

/// The region starts with the loop that its entry heads if `with_loop`, and otherwise at the end of its entry.
pub(super) fn model(around: &mut Surroundings, region: &Region, with_loop: bool) -> Result<Scop, Cause> {
    let (function, module, post) = (around.function, around.module, around.post);
    let (cfg, loops) = (&function.cfg, function.cfg.loops());
    let blocks = &region.blocks[usize::from(!with_loop)..];
    let before =
        if with_loop { loops.loop_of(region.entry).and_then(|id| cfg.entering_block(id)) } else { Some(region.entry) };
    let outside = loops.block_depth(region.entry) - u32::from(with_loop);
    let own_loops: Vec<Loop> = blocks.iter().filter_map(|&block| loops.loop_with_header(block)).collect();
    let mut varying = FxHashSet::default();
    loop {
        let (arena, invariants) = (Arena::new(), Invariants::find(function, blocks, before, &mut varying));
        let mut scev = Scev::new(function, &arena);
        for &inst in blocks.iter().flat_map(|&block| function.dfg.insts(block)) {
            if let Some(leader) =
                invariants.leader(inst).filter(|&leader| leader != inst && is_analyzable(function.dfg.ty(inst)))
            {
                let expr = scev.of(leader);
                scev.assume(inst, expr);
            }
        }
        let mut values = Translator {
            scev,
            printer: Printer { function, module },
            invariants: &invariants,
            levels: own_loops.iter().map(|&id| (loops.header(id), loops.depth(id) - outside - 1)).collect(),
            arrivals: FxHashMap::default(),
            parameters: Parameters::default(),
            wraps: Set::empty(),
            budget: Budget::new(STEPS),
            quotients: 0,
        };
        let too_complex = Cause { block: region.entry, reason: "its conditions are too complex" };
        let domains = domains::find(&mut values, post, region).map_err(|_| too_complex)?;
        let accesses =
            accesses::find(&mut values, module, blocks.iter().map(|block| (*block, &domains.of_block[block])))?;
        let mut builder = Builder { around, values, domains, accesses, assumptions: Vec::new() };
        match builder.invariant_loads() {
            Ok(invariant_loads) => return Ok(builder.finish(region, blocks, &own_loops, invariant_loads)),
            Err(loads) => varying.extend(loads),
        }
    }
}

struct Builder<'b, 'r, 'a, 'f> {
    around: &'b mut Surroundings<'f>,
    values: Translator<'r, 'a, 'f>,
    domains: Domains,
    accesses: Accesses,
    assumptions: Vec<Assumption>,
}

impl Builder<'_, '_, '_, '_> {
    fn is_boxed(&self, id: Loop) -> bool {
        let owner = |block| self.domains.box_of.get(block);
        let blocks = self.around.function.cfg.loops().blocks(id);
        owner(&blocks[0]).is_some() && blocks.iter().all(|block| owner(block) == owner(&blocks[0]))
    }

    /// The loops of the region around a block, innermost first.
    fn loops_around(&self, block: Block) -> impl Iterator<Item = Loop> {
        let loops = self.around.function.cfg.loops();
        let all = loops.loop_of(block).into_iter().flat_map(|id| loops.ancestors(id));
        all.take_while(|&id| self.values.levels.contains_key(&loops.header(id)))
    }

    /// Whether a block runs whenever its statement does.
    fn always_runs(&self, block: Block) -> bool {
        self.domains.box_of.get(&block).is_none_or(|&entry| self.around.post.follows(block, entry))
    }

    fn tidy(&mut self, set: &Set) -> Set {
        set.simplified(&mut self.values.budget).unwrap_or_else(|_| set.clone())
    }

    /// The classes in an order in which they can be loaded, or else the loads that are not invariant after all.
    fn invariant_loads(&mut self) -> Result<Vec<InvariantLoad>, Vec<Value>> {
        let (invariants, dfg) = (self.values.invariants, &self.around.function.dfg);
        let bases = self.accesses.arrays.iter().map(|array| &array.base);
        let needed = self.values.parameters.sources.iter().flatten().chain(bases);
        let needed: FxHashSet<usize> = needed.flat_map(|&value| invariants.classes_behind(dfg, value)).collect();
        let (mut classes, mut overwritten, mut refused) = (Vec::new(), Vec::new(), Vec::new());
        for (at, class) in invariants.classes.iter().enumerate() {
            let is_inside = invariants.is_inside(class.leader);
            let members: Vec<&Touch> =
                self.accesses.touches.iter().filter(|touch| class.loads.contains(&touch.inst)).collect();
            let is_certain = |touch: &Touch| touch.exact && self.always_runs(touch.block);
            refused.extend(
                members.iter().filter(|touch| !touch.exact || is_inside && !is_certain(touch)).map(|touch| touch.inst),
            );
            let array = members[0].array;
            let relation =
                members.iter().fold(Set::empty(), |all, touch| all.union(&touch.relation.without_inputs_from(0)));
            let (mut hit, mut is_hit_exact) = (Set::empty(), true);
            for write in self.accesses.touches.iter().filter(|touch| touch.writes && touch.array == array) {
                let met = meetings(&write.relation, &relation).unwrap_or_else(|_| Set::universe());
                let met = met.without_empty_pieces(&mut self.values.budget).parameter_values();
                is_hit_exact &= write.exact || met.pieces().is_empty();
                hit = hit.union(&met);
            }
            let runs = relation.parameter_values();
            // Only a load that the model needs is worth an assumption.
            let is_hit = !hit.pieces().is_empty();
            if is_hit && (!needed.contains(&at) || !is_hit_exact || covers(&hit, &runs, &mut self.values.budget)) {
                refused.extend(&class.loads);
            }
            overwritten.push(hit);
            let context = if is_inside { runs } else { Set::universe() };
            let relation = self.tidy(&relation);
            let depends_on = Vec::new();
            classes.push(InvariantLoad {
                loads: class.loads.clone(),
                value: class.leader,
                array,
                relation,
                context,
                depends_on,
            });
        }
        if !refused.is_empty() {
            return Err(refused);
        }
        let (classes, order) = self.in_load_order(classes);
        for (at, old) in order.into_iter().enumerate().filter(|&(_, old)| !overwritten[old].pieces().is_empty()) {
            let hit = self.tidy(&overwritten[old]);
            self.assumptions.push(Assumption::NotOverwritten(at, hit));
        }
        Ok(classes)
    }

    /// Puts each class after those that it needs, and narrows its context to theirs. Also returns their old numbers.
    fn in_load_order(&mut self, mut classes: Vec<InvariantLoad>) -> (Vec<InvariantLoad>, Vec<usize>) {
        let (invariants, dfg) = (self.values.invariants, &self.around.function.dfg);
        for (at, class) in classes.iter_mut().enumerate() {
            class.context = self.tidy(&class.context);
            let sizes = self.accesses.arrays[class.array].sizes.iter().flat_map(|size| size.variables());
            let parameters = class.context.variables().chain(sizes).filter_map(Variable::as_parameter);
            let sources = parameters.flat_map(|at| &self.values.parameters.sources[at as usize]);
            let inputs = sources.chain(&dfg[class.loads[0]].args);
            let needs = inputs.flat_map(|&value| invariants.classes_behind(dfg, value));
            class.depends_on = needs.filter(|&other| other != at && invariants.is_inside(class.value)).collect();
        }
        let (mut order, mut sorted) = (Vec::new(), Vec::<InvariantLoad>::new());
        while order.len() < classes.len() {
            let mut waiting = (0..classes.len()).filter(|at| !order.contains(at));
            // Program order breaks a cycle, which only a later member's condition or an array's size can close.
            let ready = waiting.clone().find(|&at| classes[at].depends_on.iter().all(|other| order.contains(other)));
            let Some(at) = ready.or_else(|| waiting.next()) else { break };
            let mut class = classes[at].clone();
            class.depends_on = (0..order.len()).filter(|&new| class.depends_on.contains(&order[new])).collect();
            for &other in &class.depends_on {
                let both = meetings(&class.context, &sorted[other].context).map(|both| both.parameter_values());
                class.context = self.tidy(&both.unwrap_or_else(|_| Set::empty()));
            }
            order.push(at);
            sorted.push(class);
        }
        (sorted, order)
    }

    fn statements(&mut self, region: &Region, own_blocks: &[Block]) -> Vec<Statement> {
        let function = self.around.function;
        let loops = function.cfg.loops();
        let touches = std::mem::take(&mut self.accesses.touches);
        let is_listed = |touch: &&Touch| self.values.invariants.class_of(touch.inst).is_none();
        let listed: Vec<&Touch> = touches.iter().filter(is_listed).collect();
        // For each loop, and for the region: the loops and statements that stand directly in it.
        let mut items = FxHashMap::<Option<Block>, Vec<Block>>::default();
        let mut statements = Vec::new();
        for &entry in &region.blocks {
            let owner = self.domains.box_of.get(&entry).copied();
            let in_box = |block: &&Block| self.domains.box_of.get(block) == Some(&entry);
            let blocks =
                if owner.is_some() { own_blocks.iter().filter(in_box).copied().collect() } else { vec![entry] };
            let has_access = |blocks: &[Block]| listed.iter().any(|touch| blocks.contains(&touch.block));
            // A loop that touches no memory still gets a statement, to show its domain.
            let heads_bare_loop = |&block: &Block| {
                let headed = loops.loop_with_header(block).filter(|_| self.values.levels.contains_key(&block));
                headed.is_some_and(|id| loops.is_innermost(id) && !has_access(loops.blocks(id)))
            };
            if !has_access(&blocks) && !blocks.iter().any(heads_bare_loop) {
                continue;
            }
            let mut headers: Vec<Block> =
                self.loops_around(entry).filter(|&id| !self.is_boxed(id)).map(|id| loops.header(id)).collect();
            headers.reverse();
            let parents = std::iter::once(None).chain(headers.iter().copied().map(Some));
            let places = parents.zip(headers.iter().chain([&entry])).map(|(parent, item)| {
                let siblings = items.entry(parent).or_default();
                siblings.extend((!siblings.contains(item)).then_some(*item));
                siblings.iter().take_while(|&sibling| sibling != item).count() as i64
            });
            let (places, depth) = (places.collect(), headers.len() as u32);
            let mut accesses = Vec::new();
            for touch in listed.iter().filter(|touch| blocks.contains(&touch.block)) {
                let is_repeated = self.loops_around(touch.block).any(|id| self.is_boxed(id));
                let exact = touch.exact && self.always_runs(touch.block) && !is_repeated;
                let kind = [[AccessKind::Read; 2], [AccessKind::MayWrite, AccessKind::MustWrite]]
                    [usize::from(touch.writes)][usize::from(exact)];
                let relation = touch.relation.without_inputs_from(depth);
                let relation = if is_repeated || relation.pieces().len() > 1 { self.tidy(&relation) } else { relation };
                accesses.push(Access { inst: touch.inst, array: touch.array, kind, relation, exact, reduction: None });
            }
            reductions::mark_in_memory(&function.dfg, &self.around.uses, &mut accesses);
            let mut domain = self.domains.of_block[&entry].without_inputs_from(depth);
            if owner.is_some() {
                domain = self.tidy(&domain);
            }
            statements.push(Statement { blocks, boxed: owner.is_some(), loops: headers, domain, places, accesses });
        }
        self.accesses.touches = touches;
        statements
    }

    fn overlap_assumptions(&mut self) {
        let (dfg, touches) = (&self.around.function.dfg, &self.accesses.touches);
        let mut pairs = Vec::new();
        for write in touches.iter().filter(|touch| touch.writes) {
            for other in touches.iter().filter(|other| other.array != write.array) {
                let pair = (write.array.min(other.array), write.array.max(other.array));
                let alias = &mut self.around.alias;
                if !pairs.contains(&pair)
                    && !alias.are_distinct(dfg, write.pointer, other.pointer)
                    && alias.may_alias(dfg, write.inst, other.inst)
                {
                    pairs.push(pair);
                }
            }
        }
        pairs.sort_unstable();
        self.assumptions.extend(pairs.into_iter().map(|(a, b)| Assumption::NoOverlap(a, b)));
    }

    fn finish(
        mut self,
        region: &Region,
        blocks: &[Block],
        own_loops: &[Loop],
        invariant_loads: Vec<InvariantLoad>,
    ) -> Scop {
        let function = self.around.function;
        let statements = self.statements(region, blocks);
        let wraps = std::mem::replace(&mut self.values.wraps, Set::empty());
        let ranges = std::mem::take(&mut self.accesses.out_of_range).into_iter().enumerate();
        for (array, violated) in [(None, wraps)].into_iter().chain(ranges.map(|(array, set)| (Some(array), set))) {
            if !violated.pieces().is_empty() {
                let violated = self.tidy(&violated);
                self.assumptions.push(match array {
                    Some(array) => Assumption::InRange(array, violated),
                    None => Assumption::NoWrap(violated),
                });
            }
        }
        self.overlap_assumptions();
        let header = |id| function.cfg.loops().header(id);
        let loops = own_loops.iter().map(|&id| ModelledLoop { header: header(id), boxed: self.is_boxed(id) }).collect();
        let scev = &mut self.values.scev;
        let in_registers = |&id: &Loop| reductions::in_registers(function, id, |phi| scev.of(phi) != scev.opaque(phi));
        Scop {
            entry: region.entry,
            exit: region.exit,
            loops,
            reductions: own_loops.iter().flat_map(in_registers).collect(),
            parameters: self.values.parameters.list,
            arrays: self.accesses.arrays,
            invariant_loads,
            assumptions: self.assumptions,
            dependences: dependences::find(&statements),
            statements,
        }
    }
}
