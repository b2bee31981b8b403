//! Finds the maximal regions that can be modelled.
//!
//! From each block that no SCoP covers yet, it takes the longest run of single-entry, single-exit segments that hold
//! nothing fatal, without the segments at either end that have no loop.

use cranelift_entity::SecondaryMap;
use hexweave_mir::cfg::Block;
use hexweave_mir::ir::{Function, Intrinsic, Module, Op, Value};

use super::super::sese::{PostDominators, Region};
use super::build::Surroundings;
use super::{Cause, Rejection, Scops, build};
use crate::analysis::alias::Alias;
use crate::analysis::integer_set::Budget;

/// Dependences are quadratic in these.
const MOST_ACCESSES: usize = 256;
const MOST_BLOCKS: usize = 512;
const DEEPEST_NEST: u32 = 20;

/// Models every SCoP of a function whose loops are in canonical form.
pub fn find_scops(function: &Function, module: &Module) -> Scops {
    let (cfg, loops) = (&function.cfg, function.cfg.loops());
    let mut scops = Scops::default();
    if loops.is_empty() {
        return scops;
    }
    let post = PostDominators::new(cfg);
    let around = Surroundings {
        function,
        module,
        post: &post,
        uses: function.dfg.use_counts(),
        alias: Alias::new(function, module),
    };
    let mut finder = Finder { function, post: &post, around, budget: Budget::new(100_000 + 100 * cfg.block_count()) };
    let mut covered = SecondaryMap::<Block, bool>::new();
    for &start in cfg.blocks() {
        let heads_loop = loops.loop_with_header(start).is_some();
        for with_loop in [true, false] {
            if covered[start] || with_loop && !heads_loop || !with_loop && cfg.succs(start).len() < 2 {
                continue;
            }
            match finder.scop_at(start, with_loop) {
                Ok((scop, region)) => {
                    region.blocks.iter().for_each(|&block| covered[block] = true);
                    scops.found.push(scop);
                }
                Err(cause) if with_loop => scops.rejected.push(Rejection { header: start, cause }),
                Err(_) => {}
            }
        }
    }
    scops
}

struct Finder<'a> {
    function: &'a Function,
    post: &'a PostDominators<'a>,
    around: Surroundings<'a>,
    budget: Budget,
}

impl Finder<'_> {
    fn scop_at(&mut self, start: Block, with_loop: bool) -> Result<(super::Scop, Region), Cause> {
        let mut segments = vec![self.segment(start, with_loop)?];
        let skipped = usize::from(!with_loop);
        if !self.has_loop(&segments[0].blocks[skipped..]) {
            return Err(Cause { block: start, reason: "it holds no loop" });
        }
        let mut size = (0, 0);
        self.admit(&segments[0].blocks[skipped..], &mut size)?;
        while let Some(next) = segments.last().and_then(|last| self.following(start, last))
            && self.admit(&next.blocks, &mut size).is_ok()
        {
            segments.push(next);
        }
        loop {
            while segments
                .pop_if(|last| !self.has_loop(&last.blocks[usize::from(last.entry == start) * skipped..]))
                .is_some()
            {}
            let blocks = segments.iter().flat_map(|segment| &segment.blocks).copied().collect();
            let region = Region { entry: start, exit: segments[segments.len() - 1].exit, blocks };
            match build::model(&mut self.around, &region, with_loop) {
                Ok(scop) => return Ok((scop, region)),
                Err(cause) if segments.len() == 1 => return Err(cause),
                Err(cause) => {
                    let blamed = segments.iter().position(|segment| segment.blocks.contains(&cause.block));
                    segments.truncate(blamed.unwrap_or(0).max(1));
                }
            }
        }
    }

    fn segment(&mut self, entry: Block, with_loop: bool) -> Result<Region, Cause> {
        let loops = self.function.cfg.loops();
        let refuse = |reason| Cause { block: entry, reason };
        let leaves = refuse("it has no single exit, because some path leaves the loop or the function around it");
        let stays = |exit| loops.loop_of(entry).is_none_or(|around| loops.contains(around, exit));
        if !with_loop && !self.post.parent(entry).is_some_and(stays) {
            return Err(leaves);
        }
        let region = self.post.enclose(entry, with_loop, &mut self.budget);
        if self.budget.left() == 0 {
            return Err(refuse("the search for regions ran out of its budget"));
        }
        let repeats_entry =
            |region: &Region| self.function.cfg.preds(entry).iter().any(|pred| region.blocks.contains(pred));
        region.filter(|region| region.entry == entry && (with_loop || !repeats_entry(region))).ok_or(leaves)
    }

    /// The segment at the exit of `last`, if only the run from `start` leads there.
    fn following(&mut self, start: Block, last: &Region) -> Option<Region> {
        let (cfg, next) = (&self.function.cfg, last.exit);
        let dominators = cfg.dominators();
        let is_known = |&pred: &Block| last.blocks.contains(&pred) || dominators.dominates(next, pred);
        let continues = next != start && dominators.dominates(start, next) && cfg.preds(next).iter().all(is_known);
        continues.then(|| self.segment(next, cfg.loops().loop_with_header(next).is_some()).ok()).flatten()
    }

    fn has_loop(&self, blocks: &[Block]) -> bool {
        blocks.iter().any(|&block| self.function.cfg.loops().loop_with_header(block).is_some())
    }

    /// Refuses what no statement can stand for. `size` counts the blocks and accesses so far.
    fn admit(&self, blocks: &[Block], size: &mut (usize, usize)) -> Result<(), Cause> {
        let (cfg, dfg) = (&self.function.cfg, &self.function.dfg);
        let dominators = cfg.dominators();
        for &block in blocks {
            let refuse = |reason| Err(Cause { block, reason });
            if let Some(reason) = dfg.insts(block).iter().find_map(|&inst| self.obstacle(inst)) {
                return refuse(reason);
            }
            let is_irreducible = |&succ: &Block| {
                dominators.position(succ) <= dominators.position(block) && !dominators.dominates(succ, block)
            };
            if cfg.succs(block).iter().any(is_irreducible) {
                return refuse("a cycle has several entries");
            }
            let is_access =
                |&&inst: &&Value| dfg[inst].op.access().is_some() || matches!(dfg[inst].op, Op::Intrinsic(_));
            *size = (size.0 + 1, size.1 + dfg.insts(block).iter().filter(is_access).count());
            if size.0 > MOST_BLOCKS || size.1 > MOST_ACCESSES || cfg.loops().block_depth(block) > DEEPEST_NEST {
                return refuse("it is past the limit of 512 blocks, 256 accesses or 20 levels");
            }
        }
        Ok(())
    }

    fn obstacle(&self, inst: Value) -> Option<&'static str> {
        use Intrinsic::{Assume, LifetimeEnd, LifetimeStart, MemCopy, MemMove, MemSet, Prefetch};
        match self.function.dfg[inst].op {
            Op::Call(call) => {
                let call = &self.function.dfg.calls[call];
                let is_opaque = call.reads_memory || call.writes_memory || !call.will_return;
                is_opaque.then_some("a call may touch memory or never return")
            }
            Op::Intrinsic(MemCopy { volatile, .. } | MemMove { volatile, .. } | MemSet { volatile, .. }) => {
                volatile.then_some("an access is volatile or atomic")
            }
            Op::Intrinsic(Assume | LifetimeStart | LifetimeEnd | Prefetch) => None,
            Op::Intrinsic(other) if !other.is_pure() => Some("an intrinsic has a side effect"),
            Op::AtomicRmw(..) | Op::CompareExchange(_) | Op::Fence => Some("an access is volatile or atomic"),
            Op::Alloca { .. } => Some("it allocates on the stack"),
            Op::IndirectJump => Some("it jumps to a computed address"),
            op => op.access().filter(|access| !access.is_plain()).map(|_| "an access is volatile or atomic"),
        }
    }
}
