//! Lowers the terminators that have no instruction: a switch becomes compares, bit tests and jump tables. Tables
//! and indirect jumps lose their critical edges, which could not be split later.
//! A call that only a shared return follows gets a return of its own, so that it can be a tail call.

use super::BuildHexagon;
use hexweave_mir::cfg::Block;
use hexweave_mir::context::OptLevel;
use hexweave_mir::ir::{Args, BinaryOp, Builder, Dfg, Function, IntPredicate, Loc, Op, SwitchCases, Type, Value};

/// Fewer runs of cases than this are cheaper to compare than to look up.
const LEAST_TABLE_RUNS: usize = 5;
/// A table may have this many entries for each run of cases.
const TABLE_ENTRIES_PER_RUN: u64 = 8;
/// Up to this many runs are tested one after another.
const MOST_LINEAR_RUNS: usize = 3;

pub(super) fn run(function: &mut Function, level: OptLevel) {
    let mut duplicated = false;
    let joined = if level == OptLevel::None { Vec::new() } else { joined_conditions(function) };
    for block in joined {
        split_branch(function, block);
    }
    for block in function.cfg.all_blocks() {
        let Some(&last) = function.dfg.insts(block).last() else { continue };
        match function.dfg[last].op {
            Op::Switch(cases) => lower_switch(function, block, &function.dfg.cases[cases].clone()),
            Op::Jump if level == OptLevel::Speed => duplicated |= duplicate_return(function, block),
            _ => {}
        }
    }
    if duplicated {
        function.remove_unreachable_blocks();
    }
    for block in function.cfg.all_blocks() {
        if function.dfg.blocks[block].address_taken {
            isolate_landing(function, block);
        }
        if function.dfg.insts(block).last().is_some_and(|&last| matches!(function.dfg[last].op, Op::Switch(_))) {
            for position in 0..function.cfg.succs(block).len() {
                let succ = function.cfg.succs(block)[position];
                if function.cfg.preds(succ).len() > 1 {
                    function.split_edge(block, succ);
                }
            }
        }
    }
}

/// The blocks whose branch alone combines two compares. Each compare can share a packet with a jump of its own, but
/// not with their combination. A block that ends a loop, or may be all of one, is left whole for the loop passes.
fn joined_conditions(function: &Function) -> Vec<Block> {
    let (dfg, cfg, uses) = (&function.dfg, &function.cfg, std::cell::LazyCell::new(|| function.dfg.use_counts()));
    let is_joined = |&block: &Block| {
        let &[.., condition, branch] = dfg.insts(block) else { return false };
        let is_own = |&value: &Value| {
            matches!(dfg[value].op, Op::ICmp(_)) && dfg.block_of(value) == Some(block) && uses[value] == 1
        };
        dfg[branch].op == Op::Branch
            && dfg[branch].args[0] == condition
            && as_connective(dfg, condition).is_some_and(|(_, compares)| compares.iter().all(is_own))
            && uses[condition] == 1
            && cfg
                .succs(block)
                .iter()
                .all(|&succ| !cfg.dominators().dominates(succ, block) && cfg.preds(succ).len() < 32)
    };
    cfg.blocks().iter().copied().filter(is_joined).collect()
}

/// Whether a condition needs both of its operands to hold or just one, and those operands.
fn as_connective(dfg: &Dfg, condition: Value) -> Option<(bool, [Value; 2])> {
    match (dfg[condition].op, &dfg[condition].args[..]) {
        (Op::Binary(kind @ (BinaryOp::And | BinaryOp::Or)), &[x, y]) => Some((kind == BinaryOp::And, [x, y])),
        (Op::Select, &[x, y, no]) if dfg.as_const(no) == Some(0) => Some((true, [x, y])),
        (Op::Select, &[x, yes, y]) if dfg.as_const(yes) == Some(-1) => Some((false, [x, y])),
        _ => None,
    }
}

fn split_branch(function: &mut Function, block: Block) {
    let branch = function.dfg.terminator(block);
    let (both, [first, second]) = as_connective(&function.dfg, function.dfg[branch].args[0]).expect("it was checked");
    let rest = function.split_block(block, function.dfg.insts(block).len() - 1);
    function.dfg[branch].args[0] = second;
    let decided = function.cfg.succs(rest)[usize::from(both)];
    let args: Args = function.dfg.phis(decided).iter().map(|&phi| function.incoming(phi, rest)).collect();
    let [if_true, if_false] = if both { [rest, decided] } else { [decided, rest] };
    function.branch(block, first, if_true, if_false);
    function.push_phi_args(decided, &args);
}

fn duplicate_return(function: &mut Function, block: Block) -> bool {
    let (dfg, exit) = (&function.dfg, function.cfg.succs(block)[0]);
    let &[.., call, _] = dfg.insts(block) else { return false };
    let (ret, phis) = (dfg.terminator(exit), dfg.phis(exit));
    let is_tail_call = matches!(dfg[call].op, Op::Call(site) if dfg.calls[site].tail);
    if !is_tail_call || dfg[ret].op != Op::Return || dfg.insts(exit).len() != phis.len() + 1 {
        return false;
    }
    let result: &[Value] = match dfg[ret].args[..] {
        [] => &[],
        [phi] if phis == [phi] && function.incoming(phi, block) == call => &[call],
        _ => return false,
    };
    function.reopen(block);
    function.terminate(block, Op::Return, result, &[]);
    true
}

/// Leaves the label of `landing` on a block that one indirect jump alone reaches.
fn isolate_landing(function: &mut Function, landing: Block) {
    let preds = function.cfg.preds(landing).to_vec();
    let is_indirect = |pred: Block| function.dfg[function.dfg.terminator(pred)].op == Op::IndirectJump;
    let jumps: Vec<Block> = preds.iter().copied().filter(|&pred| is_indirect(pred)).collect();
    let Some((&first, others)) = jumps.split_first().filter(|_| preds.len() > 1) else { return };
    let body = function.split_block(landing, 0);
    function.dfg.blocks[body].facts = std::mem::take(&mut function.dfg.blocks[landing].facts);
    let moved: Vec<Block> = function.cfg.preds(landing).to_vec();
    let kept = moved[preds.iter().position(|&pred| pred == first).expect("it is a predecessor")];
    function.jump(landing, body);
    for &pred in moved.iter().filter(|&&pred| pred != kept) {
        function.cfg.redirect_edge(pred, landing, body);
    }
    let order: Vec<Block> = moved.iter().map(|&pred| if pred == kept { landing } else { pred }).collect();
    let succs = function.cfg.succs(body).to_vec();
    function.cfg.set_edges(body, &order, &succs);

    // The other indirect jumps test for this address and jump directly.
    for &pred in others {
        let pred = if pred == landing { body } else { pred };
        let rest = function.split_block(pred, function.dfg.insts(pred).len() - 1);
        let args = function.remove_edge(rest, body);
        let address = function.dfg[function.dfg.terminator(rest)].args[0];
        let label = function.dfg.constant(Op::BlockAddress(landing), Type::PTR32);
        let here = Builder::at_end(&mut function.dfg, pred).compare(IntPredicate::Eq, address, label);
        function.branch(pred, here, body, rest);
        function.push_phi_args(body, &args);
    }
}

/// Consecutive cases with one destination.
#[derive(Clone, Copy)]
struct Run {
    first: i64,
    last: i64,
    target: usize,
}

struct Switch<'a> {
    function: &'a mut Function,
    value: Value,
    loc: Loc,
    /// Each successor, with its phis' arguments.
    targets: Vec<(Block, Args)>,
    default: usize,
    default_is_unreachable: bool,
}

/// Where an edge leads: to a successor of the switch, or to further tests.
#[derive(Clone, Copy)]
enum To {
    Target(usize),
    Test(Block),
}

fn lower_switch(function: &mut Function, block: Block, cases: &SwitchCases) {
    let switch = function.dfg[function.dfg.terminator(block)].clone();
    let succs = function.cfg.succs(block).to_vec();
    let mut targets: Vec<_> = succs.iter().rev().map(|&succ| (succ, function.remove_edge(block, succ))).collect();
    targets.reverse();
    function.reopen(block);
    function.dfg.blocks[block].first_successor_percent = None;

    // Narrow values are usually kept zero-extended.
    let (bits, signed) = (function.dfg.ty(switch.args[0]).bits(), cases.cases.first().is_some_and(|case| case.0 < 0));
    let value = Builder::at_end(&mut function.dfg, block).resize(switch.args[0], bits.max(32), signed);
    let mut runs: Vec<Run> = Vec::new();
    for &(number, target) in cases.cases.iter().filter(|case| case.1 != cases.default) {
        match runs.last_mut() {
            Some(run) if run.last + 1 == number && run.target == target as usize => run.last = number,
            _ => runs.push(Run { first: number, last: number, target: target as usize }),
        }
    }
    let default = cases.default as usize;
    let default_is_unreachable =
        matches!(function.dfg.insts(succs[default]), &[only] if function.dfg[only].op == Op::Unreachable);
    Switch { function, value, loc: switch.loc, targets, default, default_is_unreachable }.dispatch(block, &runs);
}

impl Switch<'_> {
    fn builder(&mut self, block: Block) -> Builder<'_> {
        Builder { loc: self.loc, ..Builder::at_end(&mut self.function.dfg, block) }
    }

    fn end(&mut self, block: Block, op: Op, args: &[Value], succs: &[To]) {
        self.function.terminate(block, op, args, &[]);
        for &succ in succs {
            match succ {
                To::Test(next) => self.function.cfg.add_edge(block, next),
                To::Target(index) => {
                    let (target, phi_args) = &self.targets[index];
                    self.function.cfg.add_edge(block, *target);
                    self.function.push_phi_args(*target, phi_args);
                }
            }
        }
    }

    /// Leaves for `target` if the condition holds. Returns the block for further tests, unless this is the last.
    fn test(&mut self, block: Block, condition: Value, target: usize, is_last: bool) -> Block {
        let next = if is_last { block } else { self.function.cfg.add_block() };
        let otherwise = if is_last { To::Target(self.default) } else { To::Test(next) };
        self.end(block, Op::Branch, &[condition], &[To::Target(target), otherwise]);
        next
    }

    /// The depth of the recursion is the logarithm of the number of runs.
    fn dispatch(&mut self, mut block: Block, runs: &[Run]) {
        let (Some(first), Some(last)) = (runs.first(), runs.last()) else {
            return self.end(block, Op::Jump, &[], &[To::Target(self.default)]);
        };
        let (value, span) = (self.value, last.last.abs_diff(first.first));
        let mut targets: Vec<usize> = runs.iter().map(|run| run.target).collect();
        targets.sort_unstable();
        targets.dedup();
        if span < 32 && targets.len() <= 3 && runs.len() >= targets.len() + 2 {
            let (mut block, index) = self.check_bounds(block, first.first, span);
            for (position, &target) in targets.iter().enumerate() {
                let numbers = runs.iter().filter(|run| run.target == target).flat_map(|run| run.first..=run.last);
                let mask = numbers.fold(0, |mask, number| mask | 1 << (number - first.first));
                let mut b = self.builder(block);
                let mask = b.word(mask);
                let is_set = b.machine(crate::isa::op::S2_tstbit_r, Type::I1, &[mask, index]);
                block = self.test(block, is_set, target, position + 1 == targets.len());
            }
        } else if runs.len() >= LEAST_TABLE_RUNS && span < runs.len() as u64 * TABLE_ENTRIES_PER_RUN {
            let (block, index) = self.check_bounds(block, first.first, span);
            self.jump_table(block, index, runs, targets);
        } else if runs.len() <= MOST_LINEAR_RUNS {
            for (position, run) in runs.iter().enumerate() {
                let is_last = position + 1 == runs.len();
                if is_last && self.default_is_unreachable {
                    return self.end(block, Op::Jump, &[], &[To::Target(run.target)]);
                }
                let mut b = self.builder(block);
                let inside = if run.first == run.last {
                    b.compare_const(IntPredicate::Eq, value, run.first)
                } else {
                    let index = b.binary_const(BinaryOp::Add, value, run.first.wrapping_neg());
                    b.compare_const(IntPredicate::Ule, index, run.last - run.first)
                };
                block = self.test(block, inside, run.target, is_last);
            }
        } else {
            let (low, high) = runs.split_at(runs.len() / 2);
            let is_low = self.builder(block).compare_const(IntPredicate::Slt, value, high[0].first);
            let halves = [self.function.cfg.add_block(), self.function.cfg.add_block()];
            self.end(block, Op::Branch, &[is_low], &halves.map(To::Test));
            self.dispatch(halves[0], low);
            self.dispatch(halves[1], high);
        }
    }

    /// Returns the block that only values in `first..=first + span` reach, and their distance from `first`.
    fn check_bounds(&mut self, mut block: Block, first: i64, span: u64) -> (Block, Value) {
        let value = self.value;
        let mut b = self.builder(block);
        let index = if first == 0 { value } else { b.binary_const(BinaryOp::Add, value, first.wrapping_neg()) };
        let (outside, word) = (b.compare_const(IntPredicate::Ugt, index, span as i64), b.resize(index, 32, false));
        if !self.default_is_unreachable {
            block = self.test(block, outside, self.default, false);
        }
        (block, word)
    }

    fn jump_table(&mut self, block: Block, index: Value, runs: &[Run], mut targets: Vec<usize>) {
        let has_holes = runs.windows(2).any(|pair| pair[0].last + 1 != pair[1].first);
        let position = |target| targets.binary_search(&target).unwrap_or(targets.len()) as u32;
        let mut cases = Vec::new();
        for run in runs {
            cases.extend((cases.len() as i64..run.first - runs[0].first).map(|hole| (hole, position(self.default))));
            cases.extend((run.first..=run.last).map(|number| (number - runs[0].first, position(run.target))));
        }
        targets.extend(has_holes.then_some(self.default));
        let succs: Vec<To> = targets.into_iter().map(To::Target).collect();
        let cases = self.function.dfg.cases.push(SwitchCases { default: 0, cases });
        self.end(block, Op::Switch(cases), &[index], &succs);
    }
}
