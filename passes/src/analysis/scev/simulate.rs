//! Counts a short loop that has no closed form, such as one that doubles its counter, by running it on constants.

use super::{Scev, is_analyzable};

use hexweave_mir::cfg::Loop;
use hexweave_mir::ir::{CastOp, Dfg, Op, Value, sign_extend, zero_extend};
use smallvec::SmallVec;

const TRIP_LIMIT: u32 = 100;
const DEPTH_LIMIT: u32 = 6;

/// The sign-extended number that an integer is, if it follows from constants and the values that `known` knows.
pub(super) fn number(dfg: &Dfg, value: Value, known: &dyn Fn(Value) -> Option<i64>) -> Option<i64> {
    number_within(dfg, value, known, DEPTH_LIMIT)
}

fn number_within(dfg: &Dfg, value: Value, known: &dyn Fn(Value) -> Option<i64>, depth: u32) -> Option<i64> {
    let (inst, bits) = (&dfg[value], dfg.ty(value).bits());
    let arg = |index: usize| number_within(dfg, inst.args[index], known, depth.checked_sub(1)?);
    let number = match (inst.op, known(value)) {
        _ if !is_analyzable(inst.ty) => return None,
        (_, Some(number)) | (Op::Const(number), _) => number,
        (Op::Binary(op), _) => op.evaluate(arg(0)?, arg(1)?, bits)?,
        (Op::ICmp(predicate), _) => predicate.holds(arg(0)?, arg(1)?).into(),
        (Op::Select, _) => arg(if arg(0)? != 0 { 1 } else { 2 })?,
        (Op::Cast(CastOp::ZExt), _) => zero_extend(arg(0)?, dfg.ty(inst.args[0]).bits()) as i64,
        (Op::Cast(CastOp::SExt | CastOp::Trunc), _) => arg(0)?,
        _ => return None,
    };
    Some(sign_extend(number, bits))
}

impl Scev<'_, '_> {
    /// How often a condition has the value `stays` before it first has not.
    pub(super) fn simulate(&self, id: Loop, test: Value, stays: bool) -> Option<u32> {
        let dfg = self.dfg;
        let first_state = |&phi: &Value| {
            let (_, start, next) = self.header_inputs(phi)?;
            Some((phi, next, dfg.as_const(start)?))
        };
        let mut state: SmallVec<[_; 8]> =
            dfg.phis(self.loops.header(id)).iter().filter_map(first_state).take(8).collect();
        for trip in 0..TRIP_LIMIT {
            let known = |value| state.iter().find(|each| each.0 == value).map(|each| each.2);
            if (number(dfg, test, &known)? != 0) != stays {
                return Some(trip);
            }
            state = state.iter().filter_map(|&(phi, next, _)| Some((phi, next, number(dfg, next, &known)?))).collect();
        }
        None
    }
}
