//! Turns a trip count's formula into instructions.

use crate::machine::loops::code::Code;
use hexweave_mir::ir::{BinaryOp, IntPredicate, sign_extend, zero_extend};
use hexweave_mir::machine::loops::{ExitTest, Formula, Node, Term, TripCount};
use hexweave_mir::machine::{Part, Reg};
use hexweave_mir::target::loops::{Computation, Input};

/// The divisors in a formula. None is a constant power of two.
pub fn divisors(formula: &Formula) -> impl Iterator<Item = Term> {
    formula.nodes.iter().filter_map(|node| match *node {
        Node::Binary(BinaryOp::UDiv | BinaryOp::URem, _, divisor) => Some(divisor),
        _ => None,
    })
}

/// The number of trips to give the hardware. Unless `exact`, it is at least 1 and may be less than the true count.
pub fn trips(code: &mut Code, test: &ExitTest, count: &TripCount, exact: bool) -> Input {
    let formula = &count.formula;
    let mut lowering = Lowering { code, formula, nodes: vec![None; formula.nodes.len()] };
    lowering.code.wide = formula.bits > 32;
    let mut conditions: Vec<Reg> = (count.conditions.iter())
        .map(|condition| {
            let signed = condition.predicate.is_signed();
            let (a, b) = (lowering.extended(condition.a, signed), lowering.extended(condition.b, signed));
            lowering.code.compare(condition.predicate, a, b)
        })
        .collect();
    if let Some(signed) = test.bound_must_fit {
        let fitted = lowering.extend(test.bound, signed);
        conditions.push(lowering.code.compare(IntPredicate::Eq, fitted, test.bound));
    }
    let mut trips = if formula.bits < 32 {
        let backedges = lowering.extended(count.backedges, false);
        code.binary(BinaryOp::Add, backedges, Input::Constant(1))
    } else {
        low_word(lowering.term(formula.plus(count.backedges, 1)), formula.bits > 32)
    };
    code.wide = false;
    if !exact {
        trips = code.binary(BinaryOp::UMax, trips, Input::Constant(1));
    }
    conditions
        .into_iter()
        .fold(trips, |trips, holds| Input::Reg(code.compute(Computation::Select(holds, trips, Input::Constant(1)))))
}

fn low_word(input: Input, wide: bool) -> Input {
    match input {
        Input::Reg(Reg::Virt(pair, _)) if wide => Input::Reg(Reg::Virt(pair, Part::Low)),
        Input::Constant(number) => Input::Constant(sign_extend(number, 32)),
        word => word,
    }
}

/// Counters narrower than a word are computed in words, whose high bits mean nothing until they are extended.
struct Lowering<'a, 'code> {
    code: &'a mut Code<'code>,
    formula: &'a Formula,
    nodes: Vec<Option<Input>>,
}

impl Lowering<'_, '_> {
    fn term(&mut self, term: Term) -> Input {
        let Some(node) = term.node else { return Input::Constant(term.offset) };
        if let Some(&(_, reg)) = self.formula.held.iter().find(|&&(held, _)| held == term && term.offset != 0) {
            return Input::Reg(reg);
        }
        let value = self.nodes[node].unwrap_or_else(|| self.node(self.formula.nodes[node]));
        self.nodes[node] = Some(value);
        self.code.binary(BinaryOp::Add, value, Input::Constant(term.offset))
    }

    fn node(&mut self, node: Node) -> Input {
        let (op, a, b) = match node {
            Node::Reg(reg) => return Input::Reg(reg),
            Node::Binary(op, a, b) => (op, a, b),
        };
        let (a, b) = match op {
            BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul | BinaryOp::And => (self.term(a), self.term(b)),
            BinaryOp::SMin | BinaryOp::SMax => (self.extended(a, true), self.extended(b, true)),
            _ => (self.extended(a, false), self.extended(b, false)),
        };
        if op == BinaryOp::UDiv && self.code.wide {
            self.underestimate_quotient(a, b)
        } else {
            self.code.binary(op, a, b)
        }
    }

    /// Divides pairs by a constant word, with the dividend cut down to one.
    fn underestimate_quotient(&mut self, dividend: Input, divisor: Input) -> Input {
        let word = Input::Constant(u32::MAX.into());
        let dividend = self.code.binary(BinaryOp::UMin, dividend, word);
        self.code.wide = false;
        let quotient = self.code.binary(BinaryOp::UDiv, low_word(dividend, true), low_word(divisor, true));
        let source = self.code.reg(quotient);
        self.code.wide = true;
        Input::Reg(self.code.compute(Computation::Extend { source, bits: 32, signed: false }))
    }

    fn extended(&mut self, term: Term, signed: bool) -> Input {
        let value = self.term(term);
        self.extend(value, signed)
    }

    fn extend(&mut self, value: Input, signed: bool) -> Input {
        let bits = self.formula.bits;
        match value {
            _ if bits >= 32 => value,
            Input::Reg(source) => Input::Reg(self.code.compute(Computation::Extend { source, bits, signed })),
            Input::Constant(number) if signed => Input::Constant(sign_extend(number, bits)),
            Input::Constant(number) => Input::Constant(zero_extend(number, bits) as i64),
        }
    }
}
