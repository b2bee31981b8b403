//! Records what the schedulers need to know of every load and store, in the function's `MemoryFacts`.
//!
//! It runs just before strength reduction, which hides how addresses relate. It changes only the accesses' tags.

use hexweave_mir::cfg::Loop;
use hexweave_mir::context::Context;
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::{AliasScope, Function, TbaaTag, Value};
use hexweave_mir::loop_facts::LoopRole;
use hexweave_mir::memory_facts::{AccessFacts, AliasClass, Step};
use rustc_hash::FxHashMap;

use super::LoopAccesses;
use crate::analysis::alias::Alias;
use crate::analysis::integer_set::Budget;
use crate::analysis::scev::{Arena, Scev};

const CLASSES_ON_A_PAGE: usize = 64;
/// For the pairs of one loop that neither alias analysis nor a constant distance settles.
const STEPS_FOR_A_LOOP: usize = 4000;
const STEPS_FOR_A_PAIR: usize = 20;

pub fn record_memory_facts(function: &mut Function, context: &Context) -> Result<(), Diagnostic> {
    let (dfg, loops) = (&function.dfg, function.cfg.loops());
    let arena = Arena::new();
    let (mut scev, mut alias) = (Scev::new(function, &arena), Alias::new(function, context.module));
    let mut classes = Classes::default();
    let mut streams = FxHashMap::default();
    let mut found: FxHashMap<Value, AccessFacts> = FxHashMap::default();
    let mut order = Vec::new();
    for &block in function.cfg.blocks() {
        let around = loops.loop_of(block);
        let header = around.map(|id| loops.header(id));
        if header == Some(block) && classes.page.len() > CLASSES_ON_A_PAGE / 2 {
            classes.turn_page();
        }
        for &inst in dfg.insts(block) {
            let Some(access) = dfg[inst].op.access().filter(|access| access.is_plain()) else { continue };
            let (address, count) = (scev.address(inst), streams.len() as u32);
            let (stream, step) = *streams.entry((header, address.without_offset())).or_insert_with(|| {
                let step = around.and_then(|id| scev.recurrence(address, id)?.step.as_constant());
                (count, step.map_or(Step::Unknown, |bytes| Step::Bytes(bytes as i32)))
            });
            let class = classes.of(function, &mut alias, inst);
            let (is_store, bytes) = (dfg[inst].op.is_store(), dfg.accessed_type(inst).bytes());
            let offset = address.offset() as i32;
            found.insert(
                inst,
                AccessFacts { class, scope: access.scope, is_store, header, stream, offset, bytes, step },
            );
            order.push(inst);
        }
    }
    let is_hot = |&id: &Loop| loops.is_innermost(id) && dfg.blocks[loops.header(id)].facts.role != LoopRole::Fallback;
    let mut uncarried = Vec::new();
    for id in loops.iter().filter(is_hot) {
        uncarried.extend(uncarried_streams(&LoopAccesses::new(&mut scev, &mut alias, id), &found));
    }
    let facts = &mut function.memory_facts;
    facts.clear();
    facts.set_uncarried(uncarried);
    for inst in order {
        if let Some(access) = function.dfg[inst].op.access_mut() {
            access.tag = facts.add(found[&inst]);
        }
    }
    Ok(())
}

/// The pairs of streams, earlier then later, between which the loop carries no dependence although they may alias.
fn uncarried_streams(accesses: &LoopAccesses, found: &FxHashMap<Value, AccessFacts>) -> Vec<(u32, u32)> {
    let mut verdicts = FxHashMap::default();
    let mut budget = Budget::new(STEPS_FOR_A_LOOP);
    for (first, second) in accesses.aliasing_pairs().iter().flat_map(|&(a, b)| [(a, b), (b, a)]) {
        let [Some(a), Some(b)] = [first, second].map(|at| found.get(&accesses.list()[at].inst)) else { continue };
        if a.stream != b.stream || a.step == Step::Unknown {
            let is_free = verdicts.entry((a.stream, b.stream)).or_insert(true);
            *is_free = *is_free
                && accesses.share_object(first, second)
                && budget.spend(STEPS_FOR_A_PAIR).is_ok()
                && accesses.is_never_carried(first, second, &mut budget);
        }
    }
    verdicts.into_iter().filter_map(|(streams, is_free)| is_free.then_some(streams)).collect()
}

/// The alias classes of the current page, each with one of its accesses.
#[derive(Default)]
struct Classes {
    number: u32,
    page: Vec<((Value, TbaaTag, AliasScope), Value, AliasClass)>,
}

impl Classes {
    fn turn_page(&mut self) {
        self.number += 1;
        self.page.clear();
    }

    fn of(&mut self, function: &Function, alias: &mut Alias, inst: Value) -> AliasClass {
        let dfg = &function.dfg;
        let (address, access) = (dfg[inst].args[0], dfg[inst].op.access().unwrap_or_default());
        let key = (alias.object(dfg, address).unwrap_or(address), access.tbaa, access.scope);
        if let Some(known) = self.page.iter().find(|known| known.0 == key) {
            return known.2;
        }
        if self.page.len() == CLASSES_ON_A_PAGE {
            self.turn_page();
        }
        let apart = self.page.iter().fold(0, |mask, &(_, other, class)| {
            let is_apart = alias.are_tagged_apart(access, dfg[other].op.access().unwrap_or_default())
                || alias.are_distinct(dfg, address, dfg[other].args[0]);
            mask | u64::from(is_apart) << class.index
        });
        let class = AliasClass { page: self.number, index: self.page.len() as u8, apart };
        self.page.push((key, inst, class));
        class
    }
}
