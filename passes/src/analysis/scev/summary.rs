//! What scalar evolution knows of each loop, as text for the loop report.

use super::simulate::number;
use super::{Arena, Exit, Expr, Kind, Printer, Scev, is_analyzable};
use hexweave_mir::cfg::{Block, Loop};
use hexweave_mir::ir::{Function, Module, Op, Value, zero_extend};
use hexweave_mir::trip_count::Condition;

/// A trip is one run of the header. Counts hold once the loop is entered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoopSummary {
    pub header: Block,
    pub parent: Option<Block>,
    pub depth: u32,
    /// Each induction variable's name and recurrence.
    pub inductions: Vec<(String, String)>,
    /// Decimal when it is constant.
    pub trip_count: Option<String>,
    /// What must hold for the trip count to be right.
    pub conditions: Vec<String>,
    /// The count of the counted exits, where others may leave earlier.
    pub at_most: Option<String>,
    pub why_unknown: Option<String>,
    pub max_trips: Option<u128>,
    pub multiple: u64,
    /// The trip count or its bound with the given parameters put in, and 0 if they keep the loop from being entered.
    pub evaluated: Option<String>,
}

impl LoopSummary {
    /// A loop of which only its place is known.
    pub fn unknown(header: Block, parent: Option<Block>, depth: u32) -> Self {
        let (inductions, conditions) = (Vec::new(), Vec::new());
        let [trip_count, at_most, why_unknown, evaluated] = [const { None }; 4];
        Self {
            header,
            parent,
            depth,
            inductions,
            trip_count,
            conditions,
            at_most,
            why_unknown,
            max_trips: None,
            multiple: 1,
            evaluated,
        }
    }
}

/// The loops of a function, each followed by those inside it. `given` holds values for named integers.
pub fn summarize(function: &Function, module: &Module, given: &[(String, i64)]) -> Vec<LoopSummary> {
    let (arena, loops) = (Arena::new(), function.cfg.loops());
    let mut summarizer = Summarizer { scev: Scev::new(function, &arena), printer: Printer { function, module }, given };
    let in_input_order = |ids: &mut [Loop]| ids.sort_by_key(|&id| std::cmp::Reverse(loops.header(id)));
    let (mut pending, mut summaries): (Vec<Loop>, _) = (loops.roots().collect(), Vec::new());
    in_input_order(&mut pending);
    while let Some(id) = pending.pop() {
        summaries.push(summarizer.summarize(id));
        let first_child = pending.len();
        pending.extend(loops.children(id));
        in_input_order(&mut pending[first_child..]);
    }
    summaries
}

struct Summarizer<'a, 'f> {
    scev: Scev<'a, 'f>,
    printer: Printer<'f>,
    given: &'f [(String, i64)],
}

impl<'a> Summarizer<'a, '_> {
    fn summarize(&mut self, id: Loop) -> LoopSummary {
        let (Function { cfg, dfg, .. }, printer) = (self.scev.function, self.printer);
        let (loops, count) = (cfg.loops(), self.scev.count(id));
        let header = loops.header(id);
        let mut inductions = Vec::new();
        for &phi in dfg.phis(header).iter().filter(|&&phi| is_analyzable(dfg.ty(phi))) {
            let expr = self.scev.of(phi);
            if let Some(found) = self.scev.recurrence(expr, id).filter(|_| expr.has_trip_of(header)) {
                inductions.push((
                    printer.name(phi),
                    format!("{{{},+,{}}}", printer.expr(found.start), printer.expr(found.step)),
                ));
            }
        }
        let (exact, conditions) = match count.exits {
            [only] => (only.backedges, only.conditions),
            _ => (count.exact, &[][..]),
        };
        let bound = count.bound.filter(|_| exact.is_none());
        let evaluated = exact.or(bound).filter(|_| !self.given.is_empty()).and_then(|backedges| {
            if count.guards.iter().any(|&guard| self.fails(guard)) {
                return Some("0".to_owned());
            }
            let backedges = self.put_in(backedges);
            (!conditions.iter().any(|&condition| self.fails(condition))).then(|| self.trips(backedges, id))
        });
        LoopSummary {
            header,
            parent: loops.parent(id).map(|parent| loops.header(parent)),
            depth: loops.depth(id),
            inductions,
            trip_count: exact.map(|backedges| self.trips(backedges, id)),
            conditions: conditions.iter().map(|&condition| printer.condition(condition)).collect(),
            at_most: bound.map(|backedges| self.trips(backedges, id)),
            why_unknown: exact
                .is_none()
                .then(|| self.why_unknown(id, count.exits.iter().find(|exit| exit.certain().is_none()))),
            max_trips: count.max.map(|backedges| u128::from(backedges) + 1),
            multiple: self.scev.trip_multiple(id),
            evaluated,
        }
    }

    fn trips(&mut self, backedges: Expr<'a>, id: Loop) -> String {
        match backedges.as_constant() {
            Some(number) => (u128::from(zero_extend(number, backedges.bits())) + 1).to_string(),
            None => {
                let guards = self.scev.count(id).guards;
                self.printer.expr(self.scev.extend_under(backedges, backedges.bits().max(32), false, guards) + 1)
            }
        }
    }

    fn why_unknown(&mut self, id: Loop, exit: Option<&Exit<'a>>) -> String {
        let Some(exit) = exit else { return "the loop has no exit, or too many".to_owned() };
        let (test, place) = (&self.scev.function.dfg[exit.test], self.printer.block(exit.exiting));
        let cause = match test.op {
            _ if exit.backedges.is_some() => "has a count only if its counter does not wrap".to_owned(),
            op if op.is_terminator() => "is not a test that every trip makes".to_owned(),
            Op::ICmp(_) => {
                let is_irregular = |&index: &usize| {
                    let expr = self.scev.operand(exit.test, index);
                    self.scev.recurrence(expr, id).is_none()
                };
                match (0..2).find(is_irregular) {
                    Some(index) => {
                        format!("tests {}, which does not change by a fixed step", self.printer.value(test.args[index]))
                    }
                    None => "tests a counter that does not approach its bound".to_owned(),
                }
            }
            _ => "does not compare integers".to_owned(),
        };
        format!("the exit from block {place} {cause}")
    }

    fn fails(&self, condition: Condition<Expr<'a>>) -> bool {
        let numbers = self.put_in(condition.a).as_constant().zip(self.put_in(condition.b).as_constant());
        numbers.is_some_and(|(a, b)| !condition.predicate.holds(a, b))
    }

    fn put_in(&self, expr: Expr<'a>) -> Expr<'a> {
        expr.replace(&mut |atom| match atom.kind() {
            Kind::Value(value) => number(&self.scev.function.dfg, value, &|value| self.given_number(value))
                .map(|number| atom.constant(number)),
            _ => None,
        })
    }

    fn given_number(&self, value: Value) -> Option<i64> {
        let name = self.printer.name(value);
        let given = self.given.iter().rfind(|given| given.0.trim_start_matches('%') == name.trim_start_matches('%'));
        given.map(|given| given.1)
    }
}
