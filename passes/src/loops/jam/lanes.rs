//! Whether the values and branches of a loop let several of its trips, the lanes, run side by side.

use hexweave_mir::cfg::{Block, Loop};
use hexweave_mir::ir::{BinaryOp, Dfg, Flags, Function, IntPredicate, Op, Type, Value};
use hexweave_mir::trip_count::Condition;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::analysis::alias::{Alias, writes_memory};
use crate::analysis::scev::{Expr, Kind, Recurrence, Scev, is_analyzable};
use crate::loops::shape::{Shape, trips};

/// Each load is compared with at most this many stores.
const WRITE_LIMIT: usize = 64;

const UNEVEN_COUNT: &str = "the trip count of a loop inside it changes too much from trip to trip";

/// How each lane gets the value of a phi of the header.
#[derive(Clone, Debug)]
pub enum Carried<'a> {
    /// By adding a step to that of the lane before.
    Induction(Recurrence<'a>),
    /// From the lane before, which has computed it by the time that it is needed.
    Chain,
    /// From an accumulator of its own. These instructions update it, and the lanes are combined after the loop.
    Reduction(BinaryOp, SmallVec<[Value; 4]>),
}

#[derive(Clone, Debug)]
pub struct Lanes<'a> {
    pub shape: Shape,
    pub trips: Expr<'a>,
    pub carried: Vec<(Value, Carried<'a>)>,
    /// The loads and other effects that each lane needs for itself, even with the same arguments.
    pub effects: Vec<Value>,
    /// The inner loops of one block that run once more, or once less, on each trip. True if they grow.
    pub triangles: Vec<(Block, bool)>,
    /// The tests that skip those, each with the outcome that does not, and what shows that they never skip.
    pub guards: Vec<(Block, bool)>,
    pub conditions: Vec<Condition<Expr<'a>>>,
    /// A guard skips on the first trip, which therefore has to be peeled off first.
    pub needs_peeling: bool,
}

type Users = FxHashMap<Value, SmallVec<[Value; 2]>>;

fn users_in(dfg: &Dfg, shape: &Shape) -> Users {
    let mut users = Users::default();
    for user in shape.insts(dfg) {
        dfg[user].args.iter().for_each(|&arg| users.entry(arg).or_default().push(user));
    }
    users
}

impl<'a> Lanes<'a> {
    /// `uses` counts the uses of each value in the whole function. With `splits`, every reduction that can be split
    /// is; otherwise only those that must be.
    pub fn new(
        scev: &mut Scev<'a, '_>,
        alias: &mut Alias,
        uses: &dyn Fn(Value) -> u32,
        id: Loop,
        splits: bool,
    ) -> Result<Self, &'static str> {
        let function = scev.function;
        let dfg = &function.dfg;
        let shape = Shape::of(function, id).ok_or("it cannot be copied")?;
        if shape.has_inner_scopes(dfg) {
            return Err("a loop inside it depends on a run-time check of its own");
        }
        let trips = trips(scev, id).ok_or("its trip count is not known on entry")?;
        let users = users_in(dfg, &shape);
        let mut carried = Vec::new();
        for &phi in dfg.phis(shape.header()) {
            let expr = is_analyzable(dfg.ty(phi)).then(|| scev.of(phi));
            let induction = expr.and_then(|expr| scev.recurrence(expr, id)).map(Carried::Induction);
            let chain = || is_ready_in_time(function, &shape, &users, phi).then_some(Carried::Chain);
            let reduction = || reduction(function, &shape, &users, uses, phi);
            let way =
                induction.or_else(|| if splits { reduction().or_else(chain) } else { chain().or_else(reduction) });
            carried.push((phi, way.ok_or("a value that it carries is needed before the trip before has computed it")?));
        }
        let writes: Vec<Value> = shape.insts(dfg).filter(|&value| writes_memory(dfg, value)).collect();
        let is_effect = |&value: &Value| match dfg[value].op {
            op if op.is_pure() || op == Op::Phi || op.is_terminator() => false,
            op if op.is_load() && op.access().is_some_and(|access| access.is_plain()) => {
                writes.len() > WRITE_LIMIT || writes.iter().any(|&write| alias.may_write(dfg, write, value))
            }
            _ => true,
        };
        let effects = shape.insts(dfg).filter(is_effect).collect();
        let (triangles, guards, conditions) = Default::default();
        let mut lanes = Self { shape, trips, carried, effects, triangles, guards, conditions, needs_peeling: false };
        lanes.check_branches(scev, id, &lanes.varying_by(function, &users))?;
        if !lanes.triangles.is_empty() {
            // What a triangle leaves behind differs between the lanes, and may decide further branches.
            let count = lanes.triangles.len();
            let varying = lanes.varying_by(function, &users);
            (lanes.triangles, lanes.guards, lanes.conditions) = Default::default();
            lanes.check_branches(scev, id, &varying)?;
            if lanes.triangles.len() != count {
                return Err(UNEVEN_COUNT);
            }
        }
        Ok(lanes)
    }

    /// The values that may differ between lanes.
    pub fn varying(&self, function: &Function) -> FxHashSet<Value> {
        self.varying_by(function, &users_in(&function.dfg, &self.shape))
    }

    fn varying_by(&self, function: &Function, users: &Users) -> FxHashSet<Value> {
        let dfg = &function.dfg;
        let mut pending: Vec<Value> = dfg.phis(self.shape.header()).iter().chain(&self.effects).copied().collect();
        for &(block, _) in &self.triangles {
            let all = dfg.insts(block).iter().filter_map(|value| users.get(value)).flatten();
            pending.extend(all.filter(|&&user| dfg.block_of(user) != Some(block)));
        }
        let mut varying = FxHashSet::default();
        while let Some(value) = pending.pop() {
            if varying.insert(value) {
                pending.extend(users.get(&value).into_iter().flatten());
            }
        }
        varying
    }

    /// All lanes must take the same way through the loop.
    fn check_branches(
        &mut self,
        scev: &mut Scev<'a, '_>,
        id: Loop,
        varying: &FxHashSet<Value>,
    ) -> Result<(), &'static str> {
        let Function { cfg, dfg, .. } = scev.function;
        let own = self.shape.header();
        let mut differs = |part: Expr| match part.kind() {
            Kind::Trip(header) => header == own,
            Kind::Value(value) | Kind::Pointer(value) => varying.contains(&value),
            _ => false,
        };
        for block in self.shape.blocks.clone() {
            let is_forward = |&succ: &Block| cfg.dominators().position(succ) > cfg.dominators().position(block);
            if cfg.succs(block).iter().any(|succ| !is_forward(succ) && !cfg.dominators().dominates(*succ, block)) {
                return Err("it holds a cycle with several entries");
            }
            if block == self.shape.latch || !varying.contains(&dfg.terminator(block)) {
                continue;
            }
            let Some(inner) =
                cfg.loops().loop_of(block).filter(|&inner| inner != id && cfg.latch(inner) == Some(block))
            else {
                self.add_guard(scev, id, block).ok_or("a branch inside it goes different ways from trip to trip")?;
                continue;
            };
            let parts =
                trips(scev, inner).and_then(|trips| trips.split(own)).filter(|(start, _)| !start.any(&mut differs));
            match parts.and_then(|(_, step)| step.as_constant()) {
                Some(0) => {}
                Some(step @ (-1 | 1)) if cfg.loops().header(inner) == block => self.triangles.push((block, step > 0)),
                _ => return Err(UNEVEN_COUNT),
            }
        }
        Ok(())
    }

    /// Takes the branch of `block` as a test that skips an inner loop. An ordering of two counters that do not wrap
    /// holds on every trip if it holds on the first and the last.
    fn add_guard(&mut self, scev: &mut Scev<'a, '_>, id: Loop, block: Block) -> Option<()> {
        let Function { cfg, dfg, .. } = scev.function;
        let (loops, branch) = (cfg.loops(), &dfg[dfg.terminator(block)]);
        let is_preheader = |&succ: &Block| loops.children(id).iter().any(|&child| cfg.preheader(child) == Some(succ));
        let enters = cfg.succs(block).iter().position(is_preheader).filter(|_| branch.op == Op::Branch)? == 0;
        let test = &dfg[branch.args[0]];
        let Op::ICmp(predicate) = test.op else { return None };
        let predicate = match if enters { predicate } else { predicate.negated() } {
            IntPredicate::Ne if dfg.as_const(test.args[1]) == Some(0) => IntPredicate::Ugt,
            IntPredicate::Eq | IntPredicate::Ne => return None,
            ordering => ordering,
        };
        let mut ends = |index: usize| {
            let (value, expr) = (test.args[index], scev.operand(branch.args[0], index));
            let is_steady = dfg.ty(value) == Type::I32 && scev.never_wraps(value, id, predicate.is_signed());
            let Recurrence { start, step } = scev.recurrence(expr, id).filter(|_| is_steady)?;
            Some([start, start + step * (self.trips - 1)])
        };
        let (a, b) = (ends(0)?, ends(1)?);
        let known = scev.count(id).guards;
        self.needs_peeling |= a[0].as_constant().zip(b[0].as_constant()).is_some_and(|(a, b)| !predicate.holds(a, b));
        let open = (0..2).filter(|&end| !scev.proves(predicate, a[end], b[end], known));
        self.conditions.extend(open.map(|end| Condition { predicate, a: a[end], b: b[end] }));
        self.guards.push((block, enters));
        Some(())
    }
}

/// Whether every use of a header phi comes in or after the block that computes its next value.
fn is_ready_in_time(function: &Function, shape: &Shape, users: &Users, phi: Value) -> bool {
    let (cfg, dfg, header) = (&function.cfg, &function.dfg, shape.header());
    let is_carried = |value: Value| dfg[value].op == Op::Phi && dfg.block_of(value) == Some(header);
    let mut sources =
        std::iter::successors(Some(phi), |&phi| is_carried(phi).then(|| function.incoming(phi, shape.latch)));
    let Some(next) = sources.by_ref().take(dfg.phis(header).len() + 1).find(|&value| !is_carried(value)) else {
        return true;
    };
    let (loops, id) = (cfg.loops(), cfg.loops().loop_of(header));
    let Some(ready) = dfg.block_of(next).filter(|&block| id.is_some_and(|id| loops.contains(id, block))) else {
        return true;
    };
    // A value from an inner loop is final only once that has ended.
    let inner = loops
        .loop_of(ready)
        .into_iter()
        .flat_map(|inner| loops.ancestors(inner))
        .take_while(|&inner| Some(inner) != id)
        .last();
    let is_late = |place: Block| {
        cfg.dominators().dominates(ready, place) && inner.is_none_or(|inner| !loops.contains(inner, place))
    };
    users.get(&phi).into_iter().flatten().all(|&user| {
        let Some(home) = dfg.block_of(user) else { return true };
        match dfg[user].op {
            Op::Phi => cfg.preds(home).iter().zip(&dfg[user].args).all(|(&pred, &arg)| arg != phi || is_late(pred)),
            _ => is_late(home),
        }
    })
}

/// The operation with which `user` adds something to the accumulator `value`.
pub fn accumulation(dfg: &Dfg, user: Value, value: Value) -> Option<BinaryOp> {
    use BinaryOp::*;
    let inst = &dfg[user];
    let reorders = inst.flags.contains(Flags::REASSOCIATE);
    match inst.op {
        Op::Binary(op @ (Add | And | Or | Xor | SMin | SMax | UMin | UMax)) => Some(op),
        Op::Binary(Sub) if inst.args[0] == value => Some(Add),
        Op::Binary(FAdd) if reorders => Some(FAdd),
        Op::Fma if reorders && inst.args[2] == value => Some(FAdd),
        _ => None,
    }
}

/// A header phi that only gathers values with one operation, through the phis of inner loops too.
fn reduction<'a>(
    function: &Function,
    shape: &Shape,
    users: &Users,
    uses: &dyn Fn(Value) -> u32,
    phi: Value,
) -> Option<Carried<'a>> {
    let (dfg, next) = (&function.dfg, function.incoming(phi, shape.latch));
    let (mut members, mut pending, mut operation) = (FxHashSet::default(), vec![phi], None);
    while let Some(value) = pending.pop() {
        if !members.insert(value) {
            continue;
        }
        let inside = users.get(&value).map_or(&[][..], |users| users);
        if value != next && uses(value) as usize != inside.len() {
            return None;
        }
        for &user in inside {
            if dfg[user].op != Op::Phi {
                let own = accumulation(dfg, user, value)?;
                operation = Some(own).filter(|&own| operation.is_none_or(|known| known == own));
                operation?;
            }
            pending.push(user);
        }
    }
    let takes_one_path = |&value: &Value| {
        let inputs = dfg[value].args.iter().filter(|arg| members.contains(arg)).count();
        match dfg[value].op {
            Op::Phi if dfg.block_of(value) == Some(shape.header()) => value == phi,
            Op::Phi => inputs == dfg[value].args.len(),
            _ => inputs == 1,
        }
    };
    let is_closed = members.contains(&next) && members.iter().all(takes_one_path) && !dfg.ty(phi).is_vector();
    let updates = shape.insts(dfg).filter(|&value| members.contains(&value) && dfg[value].op != Op::Phi);
    is_closed.then(|| Some(Carried::Reduction(operation?, updates.collect())))?
}
