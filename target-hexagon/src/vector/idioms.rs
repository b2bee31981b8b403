//! Shifts, clamps and absolute values, and the fixed-point operations that hide in them.

use super::lowering::Lowering;
use super::unit::{LaneOp, Narrowing, Outcome, Regs, Shift};
use hexweave_mir::lanes::{Bounds, Node, NodeId, StreamId};

/// `a * b >> shift`, with `a` the wider factor.
#[derive(Clone, Copy, Debug)]
pub struct ScaledProduct {
    pub a: NodeId,
    pub b: NodeId,
    pub shift: u32,
    /// Half of the last bit's worth is added before the shift.
    pub round: bool,
    /// The result may be saturated to signed lanes.
    pub may_saturate: bool,
    /// It has to be.
    pub must_saturate: bool,
}

/// A load that is one of several in each lane of its stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaneField {
    pub stream: StreamId,
    /// Where the whole lane starts, and its width.
    pub offset: u32,
    pub lane_bits: u32,
    pub bits: u32,
    pub signed: bool,
    pub index: u32,
}

impl LaneField {
    pub fn shares_lane_with(self, other: Self) -> bool {
        self == Self { index: self.index, ..other }
    }
}

/// The fields of one lane, each times a constant.
#[derive(Clone, Debug)]
pub struct FieldDot {
    pub lane: LaneField,
    pub weights: [i128; 4],
    /// Neither this sum nor the running total with it overflows a signed lane.
    pub fits: bool,
}

impl FieldDot {
    pub fn weights(&self) -> &[i128] {
        &self.weights[..(self.lane.lane_bits / self.lane.bits) as usize]
    }

    pub fn weights_fit(&self, signed: bool) -> bool {
        Bounds::around(self.weights).fits(self.lane.bits, signed)
    }
}

impl Lowering<'_> {
    /// The lane widths that fill a register, up to `most`.
    fn widths(&self, most: u32) -> impl Iterator<Item = u32> + use<> {
        (self.base.ilog2()..=most.ilog2()).map(|log| 1 << log)
    }

    /// A node as `inner >> shift`, where `inner` may be rounded first.
    fn as_shifted(&mut self, node: NodeId) -> (NodeId, u32, Option<NodeId>) {
        let Node::Shr(inner, shift) = self.graph[self.graph.unassumed(node)] else { return (node, 0, None) };
        let (terms, constant) = self.graph.as_sum(inner);
        (inner, shift, (constant == 1 << (shift - 1)).then(|| self.graph.sum(&terms, 0)))
    }

    fn try_scaled_product(&mut self, node: NodeId, bits: u32, must_saturate: bool) -> Outcome<Option<Regs>> {
        let Node::Shr(inner, shift) = self.graph[self.graph.unassumed(node)] else { return Ok(None) };
        let inner = if must_saturate { inner } else { self.graph.low_bits_of(inner, shift + bits) };
        let (terms, constant) = self.graph.as_sum(inner);
        let &[(term, factor)] = &terms[..] else { return Ok(None) };
        let Node::Mul(a, b) = self.graph[self.graph.unassumed(term)] else { return Ok(None) };
        let round = constant == 1 << (shift - 1);
        if factor <= 0 || factor.count_ones() != 1 || factor.ilog2() >= shift || constant != 0 && !round {
            return Ok(None);
        }
        let (a, b) = if self.graph.bounds(a).lane_bits() < self.graph.bounds(b).lane_bits() { (b, a) } else { (a, b) };
        let whole = self.graph.add(Node::Shr(inner, shift));
        let may_saturate = must_saturate || self.fits(whole, bits, true);
        let product = ScaledProduct { a, b, shift: shift - factor.ilog2(), round, may_saturate, must_saturate };
        self.unit.scaled_product(self, product, bits)
    }

    /// Operands `a` and `b` if a node is `a + b + constant` and both fit the lanes, with their signedness.
    fn as_narrow_sum(&mut self, node: NodeId, constant: i128, bits: u32, signed: bool) -> Option<(NodeId, NodeId)> {
        let (terms, actual) = self.graph.as_sum(node);
        let (a, b) = match terms[..] {
            [(a, 1), (b, 1)] if actual == constant => (a, b),
            [(a, 1)] => (a, self.graph.constant(actual - constant)),
            _ => return None,
        };
        (self.fits(a, bits, signed) && self.fits(b, bits, signed)).then_some((a, b))
    }

    fn as_narrow_difference(&mut self, node: NodeId, bits: u32, signed: bool) -> Option<(NodeId, NodeId)> {
        let (terms, constant) = self.graph.as_sum(node);
        let (a, b) = match terms[..] {
            [(b, -1)] => (self.graph.constant(constant), b),
            [(a, 1)] => (a, self.graph.constant(-constant)),
            _ => self.graph.as_difference(node)?,
        };
        (self.fits(a, bits, signed) && self.fits(b, bits, signed)).then_some((a, b))
    }

    fn try_average(&mut self, sum: NodeId, bits: u32) -> Outcome<Option<Regs>> {
        for signed in [true, false] {
            for (constant, op) in [(0, LaneOp::Average(signed)), (1, LaneOp::RoundedAverage(signed))] {
                if let Some((a, b)) = self.as_narrow_sum(sum, constant, bits, signed)
                    && let Some(regs) = self.apply(op, a, b, bits)?
                {
                    return Ok(Some(regs));
                }
            }
        }
        Ok(None)
    }

    pub(super) fn shift_right(&mut self, node: NodeId, a: NodeId, amount: u32, bits: u32) -> Outcome {
        let a = self.graph.low_bits_of(a, amount + bits);
        if let Some(regs) = self.try_scaled_product(node, bits, false)? {
            return Ok(regs);
        }
        let width = self.exact_bits(a).min((amount + bits).next_power_of_two()).max(bits);
        if amount == 1
            && width > bits
            && let Some(regs) = self.try_average(a, bits)?
        {
            return Ok(regs);
        }
        let shifted = self.graph.add(Node::Shr(a, amount));
        let bounds = self.graph.bounds(shifted);
        if width > bits {
            // A saturating narrow, which may also round, serves where nothing saturates.
            let harmless = bounds.signedness_in(width / 2).filter(|_| self.fits(a, width, true));
            for saturate in harmless.map(Some).into_iter().chain([None]) {
                if let Some(regs) = self.narrow_in_one(shifted, width, saturate)? {
                    return self.resize(regs, width / 2, bits, bounds);
                }
            }
        }
        let regs = self.value(a, width)?;
        let is_unsigned = self.fits(a, width, false);
        let regs = match amount {
            _ if amount < width => self.shift_const(Shift::right(!is_unsigned), width, &regs, amount)?,
            _ if is_unsigned => self.constant(0, width)?,
            _ => self.shift_const(Shift::Arithmetic, width, &regs, width - 1)?,
        };
        self.resize(regs, width, bits, bounds)
    }

    /// Shifts and narrows from lanes of `width` in one instruction.
    fn narrow_in_one(&mut self, node: NodeId, width: u32, saturate: Option<bool>) -> Outcome<Option<Regs>> {
        let (inner, shift, unrounded) = self.as_shifted(node);
        let rounded = unrounded.filter(|&source| self.fits(source, width, true)).map(|source| (source, true));
        let is_whole = self.fits(inner, width, true) || saturate.is_none() && shift <= width / 2;
        // Where a plain narrow also shifts, it is as good as a saturating one, and may run in more slots.
        let is_plain_enough =
            saturate.is_some() && shift == width / 2 && self.fits(node, width / 2, saturate == Some(true));
        for (source, round) in rounded.into_iter().chain(is_whole.then_some((inner, false))) {
            let regs = self.value(source, width)?;
            let saturate = saturate.filter(|_| round || !is_plain_enough);
            if let Some(regs) = self.unit.narrow(self, &regs, width, Narrowing { shift, round, saturate }) {
                return Ok(Some(regs));
            }
        }
        Ok(None)
    }

    pub(super) fn clamp(&mut self, node: NodeId, a: NodeId, limits: Bounds, bits: u32) -> Outcome {
        let (source, result) = (self.graph.bounds(a), self.graph.bounds(node));
        for width in self.widths(32) {
            for signed in [true, false] {
                if source.clamped(Bounds::of_type(width, signed)) == source.clamped(limits)
                    && let Some(regs) = self.saturate(a, width, signed)?
                {
                    return self.resize(regs, width, bits, result);
                }
            }
        }
        // Saturating to narrow lanes first leaves fewer registers to clamp.
        let width = result.lane_bits().max(bits);
        if self.exact_bits(a) > width
            && let Some(signed) = result.signedness_in(width)
            && source.clamped(Bounds::of_type(width, signed)) != source.clamped(limits)
            && self.fits(a, 32, true)
        {
            let saturated = self.graph.add(Node::Clamp(a, Bounds::of_type(width, signed)));
            let rest = self.graph.add(Node::Clamp(saturated, limits));
            return self.value(rest, bits);
        }
        let width = self.exact_bits(a).max(bits).max(result.union(source).lane_bits());
        let signed = self.fits(a, width.min(64), true) && result.fits(width.min(64), true);
        let mut regs = self.value(a, width)?;
        for (needed, op, limit) in [
            (source.low < limits.low, LaneOp::Max(signed), limits.low),
            (source.high > limits.high, LaneOp::Min(signed), limits.high),
        ] {
            if needed {
                let limit = self.constant(limit, width)?;
                regs = self.combine(op, width, &regs, &limit)?;
            }
        }
        self.resize(regs, width, bits, result)
    }

    /// A node saturated to lanes of `bits`, by saturating instructions.
    fn saturate(&mut self, a: NodeId, bits: u32, signed: bool) -> Outcome<Option<Regs>> {
        let operands = match self.graph[self.graph.unassumed(a)].clone() {
            Node::Abs(b) if signed && self.fits(b, bits, true) => Some((LaneOp::AbsSat, (b, b))),
            _ => (self.as_narrow_sum(a, 0, bits, signed).map(|both| (LaneOp::AddSat(signed), both)))
                .or_else(|| Some((LaneOp::SubSat(signed), self.as_narrow_difference(a, bits, signed)?))),
        };
        if let Some((op, (a, b))) = operands
            && let Some(regs) = self.apply(op, a, b, bits)?
        {
            return Ok(Some(regs));
        }
        if signed && let Some(regs) = self.try_scaled_product(a, bits, true)? {
            return Ok(Some(regs));
        }
        if let Some(regs) = self.narrow_in_one(a, 2 * bits, Some(signed))? {
            return Ok(Some(regs));
        }
        let wide = match self.fits(a, 2 * bits, true) {
            true => a,
            false if bits < 32 && self.fits(a, 4 * bits, true) => {
                self.graph.add(Node::Clamp(a, Bounds::of_type(2 * bits, true)))
            }
            false => return Ok(None),
        };
        let regs = self.value(wide, 2 * bits)?;
        Ok(self.unit.narrow(self, &regs, 2 * bits, Narrowing { saturate: Some(signed), ..Narrowing::default() }))
    }

    pub(super) fn abs(&mut self, a: NodeId, bits: u32, result: Bounds) -> Outcome {
        for width in self.widths(64) {
            let mut found = None;
            for signed in [true, false] {
                if found.is_none()
                    && let Some((x, y)) = self.as_narrow_difference(a, width, signed)
                {
                    found = self.apply(LaneOp::AbsDiff(signed), x, y, width)?;
                }
            }
            if found.is_none() && self.fits(a, width, true) {
                found = self.apply(LaneOp::Abs, a, a, width)?;
            }
            if let Some(regs) = found {
                return self.resize(regs, width, bits, result);
            }
        }
        Err("absolute values of this width")
    }
}
