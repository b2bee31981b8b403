//! Sums: which terms go into multiply-accumulates, and in what order.

use super::idioms::FieldDot;
use super::lowering::Lowering;
use super::unit::{LaneOp, Outcome, Regs, Shift};
use hexweave_mir::ir::Value;
use hexweave_mir::lanes::{Bounds, LaneStride, Node, NodeId};
use hexweave_mir::machine::Opcode;

type Term = (NodeId, i128);

impl Lowering<'_> {
    /// The low `bits` of a sum. With `fits`, the sum is known to be a signed number of that width.
    pub(super) fn sum(&mut self, terms: &[Term], constant: i128, bits: u32, fits: bool) -> Outcome {
        let wrap = |number| Bounds::of_type(bits, true).wrap(number);
        let reduced = terms.iter().map(|&(term, factor)| (self.graph.low_bits_of(term, bits), wrap(factor)));
        let mut terms: Vec<Term> = reduced.filter(|&(_, factor)| factor != 0).collect();
        let fits = fits && constant == 0 && terms.len() == 2;
        let mut constant = constant;
        if self.tactics.multiply_terms {
            terms = self.opened(&terms, &mut constant, bits);
        }
        if let Some(regs) = self.try_join(&terms, constant, bits)? {
            return Ok(regs);
        }
        let mut uniform: Vec<Term> = Vec::new();
        if !terms.iter().all(|&(term, _)| self.graph.is_uniform(term)) {
            uniform.extend(terms.extract_if(.., |(term, _)| self.graph.is_uniform(*term)));
        }
        let offset = self.graph.sum(&uniform, wrap(constant));

        let mut total = None;
        // An accumulator comes first, so that each product adds straight into it.
        let is_carried = |&(term, factor): &Term| factor == 1 && matches!(self.graph[term], Node::Phi(_));
        if let Some(index) = terms.iter().position(is_carried) {
            total = Some(self.value(terms.remove(index).0, bits)?);
        }
        self.add_field_dots(&mut terms, &mut total, bits)?;
        self.add_windows(&mut terms, &mut total, bits)?;
        let mut offset = (self.graph.as_const(offset) != Some(0)).then_some(offset);
        if total.is_none() {
            let is_plain = |&(term, factor): &Term| factor == 1 && !self.is_product(term);
            total = match terms.iter().position(is_plain).filter(|_| !self.tactics.multiply_terms || offset.is_none()) {
                Some(index) if !self.tactics.multiply_terms || terms.len() % 2 == 1 => {
                    Some(self.value(terms.remove(index).0, bits)?)
                }
                _ => offset.take().map(|offset| self.value(offset, bits)).transpose()?,
            };
        }
        self.add_term_pairs(&mut terms, &mut total, bits, fits)?;
        if !self.tactics.multiply_terms {
            terms = self.group_equal_factors(&terms);
        }

        let mut taken_off = None;
        for (term, factor) in terms.into_iter().chain(offset.map(|offset| (offset, 1))) {
            if factor > 0 || self.multiplies_by_negative(term, factor, bits) {
                total = Some(self.add_term(total, term, factor, bits)?);
            } else if let (Some(sum), -1, false) = (&total, factor, self.is_product(term)) {
                let regs = self.value(term, bits)?;
                total = Some(self.combine(LaneOp::Sub, bits, sum, &regs)?);
            } else {
                taken_off = Some(self.add_term(taken_off, term, -factor, bits)?);
            }
        }
        let total = total.map_or_else(|| self.constant(0, bits), Ok)?;
        taken_off.map_or(Ok(total.clone()), |regs| self.combine(LaneOp::Sub, bits, &total, &regs))
    }

    /// Replaces each inner sum of narrow loads by its terms, which cost a multiply-accumulate each whatever their
    /// factor.
    fn opened(&self, terms: &[Term], constant: &mut i128, bits: u32) -> Vec<Term> {
        let mut opened: Vec<Term> = Vec::new();
        for &(term, factor) in terms {
            let (inner, offset) = self.graph.as_sum(term);
            let is_tap = |&(own, weight): &Term| {
                matches!(self.graph[own], Node::Load { .. })
                    && self.is_narrow(own, bits)
                    && (weight * factor).abs() < 128
            };
            let (inner, offset) = if inner.iter().all(is_tap) { (inner, offset) } else { ([(term, 1)][..].into(), 0) };
            *constant += offset * factor;
            for (own, weight) in inner {
                match opened.iter_mut().find(|(other, _)| *other == own) {
                    Some((_, sum)) => *sum += weight * factor,
                    None => opened.push((own, weight * factor)),
                }
            }
        }
        opened.retain(|&(_, factor)| factor != 0);
        opened
    }

    fn add_windows(&mut self, terms: &mut Vec<Term>, total: &mut Option<Regs>, bits: u32) -> Outcome<()> {
        for (last, scale) in terms.clone().into_iter().rev() {
            let Node::Load { stream, offset, bits: own, signed } = self.graph[last] else { continue };
            let is_dense = self.stream(stream).stride == LaneStride::Bytes(own as i32 / 8);
            let Some(start) = offset.checked_sub(own / 4).filter(|_| is_dense && own == bits / 2) else { continue };
            let tap = |offset| {
                terms
                    .iter()
                    .copied()
                    .find(|&(term, _)| self.graph[term] == Node::Load { stream, offset, bits: own, signed })
            };
            let (Some(first), Some(middle), Some(_)) = (tap(start), tap(start + own / 8), tap(offset)) else {
                continue;
            };
            if first.1 % scale != 0 || middle.1 % scale != 0 || !matches!(scale, 1 | -1 | 2) {
                continue;
            }
            let (taps, weights) = ([first.0, middle.0, last], [first.1 / scale, middle.1 / scale]);
            let Some(mut regs) =
                self.unit.three_taps(self, taps, weights, total.as_ref().filter(|_| scale == 1), bits)?
            else {
                continue;
            };
            if scale == 2 {
                regs = self.combine(LaneOp::Add, bits, &regs, &regs)?;
            }
            *total = Some(match scale {
                1 => regs,
                2 => self.add_to(total.take(), regs, bits)?,
                _ => {
                    let before = total.take().map_or_else(|| self.constant(0, bits), Ok)?;
                    self.combine(LaneOp::Sub, bits, &before, &regs)?
                }
            });
            terms.retain(|(term, _)| !taps.contains(term));
        }
        Ok(())
    }

    fn is_product(&self, term: NodeId) -> bool {
        matches!(self.graph[self.graph.unassumed(term)], Node::Mul(..))
    }

    /// Whether a node comes about in lanes of half the width.
    pub fn is_narrow(&self, node: NodeId, bits: u32) -> bool {
        self.home_bits(node) < bits
    }

    fn multiplies_by_negative(&mut self, term: NodeId, factor: i128, bits: u32) -> bool {
        let has_multiply = self.is_narrow(term, bits) && (bits > 16 || self.fits(term, 8, false));
        let is_worth = factor.unsigned_abs().count_ones() > 1 || self.tactics.multiply_terms;
        has_multiply && is_worth && Bounds::exactly(factor).fits(bits / 2, true) && !self.is_product(term)
    }

    /// `high << bits / 2 | low`
    fn try_join(&mut self, terms: &[Term], constant: i128, bits: u32) -> Outcome<Option<Regs>> {
        let half = bits / 2;
        let (&[(low, 1), (high, factor)] | &[(high, factor), (low, 1)]) = terms else { return Ok(None) };
        if constant != 0 || factor != 1 << half || half < self.base || !self.fits(low, half, false) {
            return Ok(None);
        }
        let (low, high) = (self.value(low, half)?, self.value(high, half)?);
        self.unit.join(self, &low, &high, half).map(Some)
    }

    fn add_field_dots(&mut self, terms: &mut Vec<Term>, total: &mut Option<Regs>, bits: u32) -> Outcome<()> {
        let mut running = total.is_none().then_some(Bounds::exactly(0));
        let mut index = 0;
        while let Some(&(term, _)) = terms.get(index) {
            index += 1;
            let Some(lane) = self.as_field(term).filter(|lane| lane.lane_bits <= 32) else { continue };
            let member = |l: &Self, term| l.as_field(term).filter(|other| other.shares_lane_with(lane));
            let (mut weights, mut own) = ([0; 4], Bounds::exactly(0));
            for &(term, factor) in terms.iter() {
                if let Some(field) = member(self, term) {
                    weights[field.index as usize] += factor;
                    own = own.plus(self.graph.bounds(term).times(Bounds::exactly(factor)));
                }
            }
            let in_place = lane.lane_bits == bits && running.is_some_and(|sum| sum.plus(own).fits(bits, true));
            let is_enough = lane.lane_bits >= bits || own.signedness_in(lane.lane_bits).is_some();
            let dot = FieldDot { lane, weights, fits: own.fits(lane.lane_bits, true) };
            if weights.iter().filter(|&&weight| weight != 0).count() < 2 || !is_enough {
                continue;
            }
            let Some(regs) = self.unit.field_dot(self, &dot, total.as_ref().filter(|_| in_place))? else { continue };
            let regs = self.resize(regs, lane.lane_bits, bits, own)?;
            *total = Some(if in_place { regs } else { self.add_to(total.take(), regs, bits)? });
            running = running.map(|sum| sum.plus(own));
            terms.retain(|&(term, _)| member(self, term).is_none());
            index = 0;
        }
        Ok(())
    }

    fn add_term_pairs(
        &mut self,
        terms: &mut Vec<Term>,
        total: &mut Option<Regs>,
        bits: u32,
        fits: bool,
    ) -> Outcome<()> {
        const REACH: usize = 8;
        let mut first = 0;
        'firsts: while first < terms.len() {
            for second in first + 1..terms.len().min(first + REACH) {
                if let Some(regs) =
                    self.unit.two_terms(self, [terms[first], terms[second]], total.as_ref(), bits, fits)?
                {
                    *total = Some(regs);
                    terms.remove(second);
                    terms.remove(first);
                    continue 'firsts;
                }
            }
            first += 1;
        }
        Ok(())
    }

    /// Turns `2a - 2b` into `2(a - b)`.
    fn group_equal_factors(&mut self, terms: &[Term]) -> Vec<Term> {
        let mut grouped: Vec<Term> = Vec::new();
        for (index, &(term, factor)) in terms.iter().enumerate() {
            let is_alike = |&&(_, other): &&Term| other.abs() == factor.abs();
            let alike: Vec<Term> = terms.iter().filter(is_alike).map(|&(term, own)| (term, own / factor)).collect();
            if factor.abs() == 1 || alike.len() == 1 {
                grouped.push((term, factor));
            } else if !terms[..index].iter().any(|term| is_alike(&term)) {
                self.relevant.multiply_terms = true;
                grouped.push((self.graph.sum(&alike, 0), factor));
            }
        }
        grouped.sort_by_key(|&(_, factor)| factor < 0);
        grouped
    }

    pub fn add_to(&mut self, total: Option<Regs>, regs: Regs, bits: u32) -> Outcome {
        total.map_or(Ok(regs.clone()), |total| self.combine(LaneOp::Add, bits, &total, &regs))
    }

    fn add_term(&mut self, total: Option<Regs>, term: NodeId, factor: i128, bits: u32) -> Outcome {
        if let (Node::Mul(a, b), 1) = (&self.graph[self.graph.unassumed(term)], factor) {
            return self.unit.multiply(self, total, *a, *b, bits);
        }
        let can_widen =
            bits <= 32 && self.is_narrow(term, bits) && Bounds::exactly(factor).signedness_in(bits / 2).is_some();
        self.relevant.multiply_terms |= can_widen;
        if factor.count_ones() == 1 && !(can_widen && (self.tactics.multiply_terms || factor > 2)) {
            let regs = self.value(term, bits)?;
            let regs = match factor {
                2 => self.combine(LaneOp::Add, bits, &regs, &regs)?,
                _ => self.shift_const(Shift::Left, bits, &regs, factor.ilog2())?,
            };
            return self.add_to(total, regs, bits);
        }
        let factor = self.graph.constant(factor);
        self.unit.multiply(self, total, term, factor, bits)
    }

    /// Two factors without the wraps that do not change the low `bits` of their product, unless those narrow them.
    pub fn plain_factors(&self, a: NodeId, b: NodeId, bits: u32) -> (NodeId, NodeId) {
        [a, b]
            .map(|factor| if self.exact_bits(factor) >= bits { self.graph.low_bits_of(factor, bits) } else { factor })
            .into()
    }

    /// The factors in the order of an instruction whose operands have this width and these signs, if they fit it.
    pub fn ordered_factors(&self, a: NodeId, b: NodeId, bits: u32, signs: [bool; 2]) -> Option<(NodeId, NodeId)> {
        [(a, b), (b, a)].into_iter().find(|&(a, b)| self.fits(a, bits, signs[0]) && self.fits(b, bits, signs[1]))
    }

    /// Two registers from each register of `a` and `b`, added to `total`.
    pub fn widening_multiply(&mut self, forms: [Opcode; 2], total: Option<&Regs>, a: &[Value], b: &[Value]) -> Regs {
        let each =
            |(index, (&a, &b)): (usize, _)| self.accumulate(forms, total.map(|all| &all[2 * index..][..2]), &[a, b]);
        a.iter().zip(b).enumerate().flat_map(each).collect()
    }

    /// A factor in 32-bit lanes of which only the low halves matter.
    pub fn low_halves(&mut self, node: NodeId) -> Outcome {
        match self.as_field(node) {
            Some(field) if field.lane_bits == 32 && field.bits == 16 && field.index == 0 => {
                self.lanes_of(field.stream, field.offset, 32)
            }
            _ => self.value(self.graph.low_bits_of(node, 16), 32),
        }
    }
}
