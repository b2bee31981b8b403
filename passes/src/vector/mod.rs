//! The vectorizer: runs neighbouring iterations of one loop of each nest, innermost or not, in the lanes of packed
//! registers.
//!
//! [`body`] reads a loop into a kernel, lifting its arithmetic with [`lift`]. [`plan`] has the target lower that
//! kernel in each promising shape, and keeps the cheapest. [`emit`] builds it in front of the loop, which stays
//! for short runs and leftovers.

mod alignment;
mod body;
mod choose;
mod emit;
mod jammed;
mod lift;
mod plan;
mod pricing;
pub mod scalar_idioms;
pub mod transpose;
pub mod uncarry;

pub use choose::{Advice, advise};

use crate::analysis::alias::Alias;
use crate::analysis::scev::{Arena, Scev};
use crate::scalar::canonical_loops::{canonicalize, close_loops};
use choose::{Choice, Chooser};
use emit::Prepared;
use hexweave_mir::cfg::{Block, LoopForest};
use hexweave_mir::context::{Context, OptLevel};
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::Function;
use hexweave_mir::loop_facts::Topic;

pub fn run(function: &mut Function, context: &Context) -> Result<(), Diagnostic> {
    let is_wanted = context.options.opt_level == OptLevel::Speed && !function.attributes.optimize_for_size;
    if !is_wanted || function.cfg.loops().is_empty() {
        return Ok(());
    }
    let mut shorter =
        vectorize(function, context, |chooser, loops| loops.roots().flat_map(|root| chooser.best_in(root)).collect());
    if let Some(&(_, bytes)) = shorter.first() {
        vectorize(function, context, |chooser, loops| {
            chooser.below_bytes = bytes;
            shorter.drain(..).filter_map(|(header, _)| chooser.choice(loops.loop_with_header(header)?).ok()).collect()
        });
    }
    Ok(())
}

/// Vectorizes the chosen loops. Returns those whose short runs could use a unit of fewer bytes.
fn vectorize(
    function: &mut Function,
    context: &Context,
    choose: impl for<'a> FnOnce(&mut Chooser<'a, '_, '_>, &LoopForest) -> Vec<Choice<'a>>,
) -> Vec<(Block, u32)> {
    canonicalize(function);
    close_loops(function);
    let arena = Arena::new();
    let (mut scev, mut alias) = (Scev::new(function, &arena), Alias::new(function, context.module));
    let mut chooser = Chooser::new(&mut scev, &mut alias, context);
    let choices = choose(&mut chooser, function.cfg.loops());
    let (mut obstacles, mut jobs, mut shorter) = (chooser.obstacles, Vec::new(), Vec::new());

    // Expressions become instructions while every loop is still as the analysis saw it.
    for Choice { body, ranking, baseline, check, .. } in choices {
        match ranking.into_plan(context.target, &body, baseline) {
            Ok(plan) => {
                if context.options.remarks {
                    function.remark(body.header, Topic::Vectorization, true, plan.describe());
                }
                shorter.extend(plan.leaves_room.then_some((body.header, plan.unit.bytes)));
                jobs.push(Prepared::new(function, body, plan, &check));
            }
            Err(obstacle) => obstacles.push((body.header, obstacle)),
        }
    }
    for (header, obstacle) in obstacles.into_iter().filter(|_| context.options.remarks) {
        function.remark(header, Topic::Vectorization, false, format!("not vectorized: {obstacle}"));
    }
    if jobs.is_empty() {
        return shorter;
    }
    close_loops(function);
    jobs.iter().for_each(|job| job.emit(function, context.target));
    shorter
}
