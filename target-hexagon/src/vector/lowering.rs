//! Walks a lane graph and chooses the width of each node's lanes.
//!
//! A node is asked for its low `bits`. Sums, products and bit operations pass that demand on. The others need
//! their operands whole, and run in the narrowest lanes that hold them.

use super::cost::{self, Pressure};
use super::unit::{Comparison, LaneOp, Narrowing, Outcome, Regs, Shift, Unit};
use super::{HVX, hvx, pairs};
use crate::Hexagon;
use hexweave_mir::ir::{Type, Value};
use hexweave_mir::lanes::{BitOp, Bounds, Graph, Kernel, Lowered, Node, NodeId, Program, Version};
use rustc_hash::FxHashMap;

/// Choices that only the price of the whole body settles.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tactics {
    /// Add narrow terms by multiply-accumulate, rather than widening them first.
    pub multiply_terms: bool,
    /// Widen bytes as they are loaded, at the price of twice as many loads.
    pub widening_loads: bool,
    /// How many pair operations to do as two word operations, which run in any slot.
    pub splits: u32,
}

impl Tactics {
    fn code(self) -> u32 {
        self.splits << 2 | u32::from(self.widening_loads) << 1 | u32::from(self.multiply_terms)
    }

    pub fn from_code(code: u32) -> Self {
        Self { multiply_terms: code & 1 != 0, widening_loads: code & 2 != 0, splits: code >> 2 }
    }
}

pub struct Attempt {
    pub lowered: Lowered,
    /// The tactics that would have changed something.
    relevant: Tactics,
}

impl Attempt {
    pub fn alternatives(&self) -> Vec<Tactics> {
        let choices = [(true, false), (false, true), (true, true)].into_iter();
        let useful =
            choices.filter(|&(a, b)| (!a || self.relevant.multiply_terms) && (!b || self.relevant.widening_loads));
        useful.map(|(multiply_terms, widening_loads)| Tactics { multiply_terms, widening_loads, splits: 0 }).collect()
    }

    pub fn is_better_than(&self, other: &Self) -> bool {
        (self.lowered.trip_cycles, self.lowered.instructions) < (other.lowered.trip_cycles, other.lowered.instructions)
    }
}

pub struct Lowering<'a> {
    pub target: &'a Hexagon,
    pub kernel: &'a Kernel,
    pub version: &'a Version,
    pub unit: &'static dyn Unit,
    pub graph: Graph,
    pub program: Program,
    /// The narrowest lanes that fill a register.
    pub base: u32,
    pub tactics: Tactics,
    pub relevant: Tactics,
    pub lacks_instruction: bool,
    /// The predicate registers that hold alignments.
    pub alignment_predicates: Vec<Value>,
    values: FxHashMap<(NodeId, u32), Regs>,
    /// Lane phis whose arguments are still to come, with their width and their IR phis.
    open_phis: Vec<(u32, u32, Regs)>,
}

impl<'a> Lowering<'a> {
    pub fn new(
        target: &'a Hexagon,
        kernel: &'a Kernel,
        version: &'a Version,
        program: Program,
        tactics: Tactics,
    ) -> Self {
        let unit: &dyn Unit = if version.unit == HVX { &hvx::Hvx } else { &pairs::Pairs };
        Self {
            target,
            kernel,
            version,
            unit,
            graph: kernel.graph.clone(),
            program,
            base: (unit.register().bits() / version.lanes).max(8),
            tactics,
            relevant: Tactics::default(),
            lacks_instruction: false,
            alignment_predicates: Vec::new(),
            values: FxHashMap::default(),
            open_phis: Vec::new(),
        }
    }

    /// Adds to a program other than the kernel's.
    pub fn extend<T>(
        target: &'a Hexagon,
        kernel: &'a Kernel,
        version: &'a Version,
        program: &mut Program,
        add: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let mut lowering = Self::new(target, kernel, version, std::mem::take(program), Tactics::default());
        let result = add(&mut lowering);
        *program = lowering.program;
        result
    }

    pub fn run(mut self) -> Outcome<Attempt> {
        let (kernel, unit, tactics) = (self.kernel, self.unit, self.tactics);
        for store in &kernel.stores {
            self.program.enter(kernel.streams[store.stream].section);
            unit.store(&mut self, store)?;
        }
        let partials = kernel.reductions.iter().map(|&each| self.reduce(each)).collect::<Outcome<Vec<_>>>()?;
        let leaves = kernel.leaves.map(|mask| self.any_lane(mask)).transpose()?;
        let lasts = kernel.lasts.iter().map(|&node| unit.last_lane(&mut self, node)).collect::<Outcome<Vec<_>>>()?;
        self.close_phis()?;
        if self.lacks_instruction {
            return Err("an instruction of a later version");
        }
        self.program
            .roots
            .extend(partials.iter().map(|&(partial, _)| partial).chain(leaves).chain(lasts.iter().copied()));
        let Pressure { trip_cycles, once_cycles, instructions, useful_splits: splits } = cost::measure(&self);
        let refinement = (splits > 0).then(|| Tactics { splits, ..tactics }.code());
        let lowered = Lowered {
            program: self.program,
            partials,
            lasts,
            leaves,
            trip_cycles,
            once_cycles,
            instructions,
            refinement,
        };
        Ok(Attempt { lowered, relevant: self.relevant })
    }

    fn any_lane(&mut self, mask: NodeId) -> Outcome<Value> {
        self.program.enter(self.graph.section(mask));
        let (regs, inverted) = self.mask(mask, self.mask_bits(mask))?;
        self.unit.any(self, &regs, inverted)
    }

    fn close_phis(&mut self) -> Outcome<()> {
        while let Some((index, bits, phis)) = self.open_phis.pop() {
            for &incoming in &self.kernel.phis[index as usize].incoming {
                let regs = self.value(incoming, bits)?;
                let outer = self.program.enter(self.graph.section(incoming));
                for (&phi, regs) in phis.iter().zip(regs.chunks(regs.len() / phis.len())) {
                    let arg = if regs.len() == 2 { self.pair_of(regs) } else { regs[0] };
                    self.program.dfg[phi].args.push(arg);
                }
                self.program.enter(outer);
            }
        }
        Ok(())
    }

    pub fn register_count(&self, bits: u32) -> usize {
        (self.version.lanes * bits / self.unit.register().bits()) as usize
    }

    pub fn fits(&self, node: NodeId, bits: u32, signed: bool) -> bool {
        self.graph.bounds(node).fits(bits, signed)
    }

    /// The narrowest lanes that hold a node whole.
    pub fn exact_bits(&self, node: NodeId) -> u32 {
        self.graph.bounds(node).lane_bits().max(self.base)
    }

    /// The width in which a node comes about by itself. Wider lanes are made from these.
    pub fn home_bits(&self, node: NodeId) -> u32 {
        let inherited = match self.graph[self.graph.unassumed(node)] {
            Node::Load { stream, .. } => self.lane_bits_in_memory(stream).unwrap_or(16),
            Node::Phi(index) => self.kernel.phis[index as usize].bits,
            Node::Const(_) | Node::Uniform(_) | Node::Lane | Node::Count => return 128,
            Node::Shr(a, _) | Node::Clamp(a, _) | Node::Abs(a) => self.exact_bits(a),
            Node::Sum(ref terms, _) => {
                let loads = terms.iter().filter(|(term, _)| matches!(self.graph[*term], Node::Load { .. }));
                loads.map(|&(term, _)| self.home_bits(term)).max().unwrap_or(0)
            }
            _ => 0,
        };
        self.exact_bits(node).max(inherited.min(32))
    }

    /// The low `bits` of a node in each lane. `bits` is at least [`Lowering::base`].
    pub fn value(&mut self, node: NodeId, bits: u32) -> Outcome {
        let node = self.graph.low_bits_of(node, bits);
        if let Some(regs) = self.values.get(&(node, bits)) {
            return Ok(regs.clone());
        }
        if bits < self.base {
            return Err("lanes this narrow");
        }
        if bits > 64 {
            return Err("lanes of more than 64 bits");
        }
        let outer = self.program.enter(self.graph.section(node));
        let regs = self.compute(node, bits)?;
        self.program.enter(outer);
        self.values.insert((node, bits), regs.clone());
        Ok(regs)
    }

    /// Takes a word for a node's value in a kernel of one lane.
    pub fn remember(&mut self, node: NodeId, word: Value) {
        self.values.insert((self.graph.low_bits_of(node, 32), 32), [word][..].into());
    }

    pub fn constant(&mut self, number: i128, bits: u32) -> Outcome {
        let node = self.graph.constant(number);
        self.value(node, bits)
    }

    /// A scalar of at least 32 bits that has a uniform node's low `bits`, if there is one at hand.
    pub fn as_scalar(&mut self, node: NodeId, bits: u32) -> Option<Value> {
        let (value, signed) = match self.graph[self.graph.unassumed(self.graph.low_bits_of(node, bits))] {
            Node::Const(number) => return Some(self.program.int(Type::int(bits.max(32)), number as i64)),
            Node::Uniform(value) => (value, true),
            Node::Wrap { of, bits: kept, signed } => match self.graph[of] {
                Node::Uniform(value) if self.program.dfg.ty(value).bits() == kept => (value, signed),
                _ => return None,
            },
            _ => return None,
        };
        let outer = self.program.enter(self.program.section_of(value));
        let scalar = self.resize_scalar(value, bits.max(32), signed);
        self.program.enter(outer);
        Some(scalar)
    }

    pub fn splat(&mut self, scalar: Value, bits: u32) -> Outcome {
        let pattern = self.unit.splat(self, scalar, bits)?;
        Ok(pattern.iter().copied().cycle().take(self.register_count(bits)).collect())
    }

    fn compute(&mut self, node: NodeId, bits: u32) -> Outcome {
        if let Some(scalar) = self.as_scalar(node, bits) {
            return self.splat(scalar, bits);
        }
        let bounds = self.graph.bounds(node);
        if matches!(self.graph[node], Node::Load { .. })
            && let Some(regs) = self.unit.load_directly(self, node, bits)?
        {
            return Ok(regs);
        }
        if self.home_bits(node) < bits {
            let narrow = self.value(node, bits / 2)?;
            return self.unit.widen(self, &narrow, bits / 2, !bounds.fits(bits / 2, false));
        }
        match self.graph[self.graph.unassumed(node)].clone() {
            Node::Const(_) | Node::Uniform(_) => unreachable!("these have a scalar"),
            Node::Load { .. } => self.load(self.graph.unassumed(node), bits),
            Node::Lane => self.unit.lane_numbers(self, bits),
            Node::Count => self.ramp(1, 0, bits),
            Node::Phi(index) => self.phi(node, index, bits),
            Node::Settled { of, bits: own, .. } => self.settled(of, own, bits),
            Node::Previous { of, start } => {
                let (regs, start) = (self.value(of, bits)?, self.value(start, bits)?);
                self.unit.previous(self, &regs, &start, bits)
            }
            Node::SumBefore { of, start, bits: own } => {
                let width = bits.max(16);
                let (regs, start) = (self.value(of, width)?, self.value(start, width)?);
                let sums = self.unit.sum_before(self, &regs, &start, width)?;
                let sums = if own < bits { self.extract(&sums, width, 0, own, true)? } else { sums };
                self.resize(sums, width, bits, bounds)
            }
            Node::Lookup { table, index, bits: own } => {
                let entries = self.unit.look_up(self, table, index, own)?;
                self.resize(entries, own.max(self.base), bits, bounds)
            }
            Node::Sum(terms, constant)
                if terms.len() == 1 && bits <= 32 && self.graph[self.graph.unassumed(terms[0].0)] == Node::Count =>
            {
                self.ramp(terms[0].1, constant, bits)
            }
            Node::Sum(terms, constant) => self.sum(&terms, constant, bits, bounds.fits(bits, true)),
            Node::Mul(a, b) => self.unit.multiply(self, None, a, b, bits),
            Node::Shr(a, amount) => self.shift_right(node, a, amount, bits),
            Node::ShlBy(a, amount) => self.shift_by(Shift::Left, a, amount, bits.max(16), bits, bounds),
            Node::ShrBy(a, amount) => {
                let width = self.exact_bits(a).max(bits).max(16);
                self.shift_by(Shift::right(self.fits(a, width, true)), a, amount, width, bits, bounds)
            }
            Node::Bits(op, a, b) => self.apply(LaneOp::Bits(op), a, b, bits)?.ok_or("bit operations of this width"),
            Node::Wrap { of, bits: kept, signed } => {
                let regs = self.value(of, bits)?;
                self.extract(&regs, bits, 0, kept, signed)
            }
            Node::Clamp(a, limits) => self.clamp(node, a, limits, bits),
            Node::Min(a, b) => self.on_whole_operands(LaneOp::Min, a, b, bits, bounds),
            Node::Max(a, b) => self.on_whole_operands(LaneOp::Max, a, b, bits, bounds),
            Node::Abs(a) => self.abs(a, bits, bounds),
            Node::Select(mask, a, b) => {
                let width = self.mask_bits(mask).max(bits);
                let (a, b) = (self.value(a, width)?, self.value(b, width)?);
                let (mask, inverted) = self.mask(mask, width)?;
                let (a, b) = if inverted { (b, a) } else { (a, b) };
                let regs = self.unit.select(self, &mask, width, &a, &b);
                self.resize(regs, width, bits, bounds)
            }
            Node::Assume(..) | Node::Greater(..) | Node::Equal(..) | Node::Not(_) | Node::Logic(..) => {
                unreachable!("a mask is no number")
            }
        }
    }

    /// Truncates lanes, or extends lanes that hold numbers within `bounds` whole.
    pub fn resize(&mut self, mut regs: Regs, mut from: u32, to: u32, bounds: Bounds) -> Outcome {
        while from > to {
            regs = self.unit.narrow(self, &regs, from, Narrowing::default()).ok_or("truncation")?;
            from /= 2;
        }
        while from < to {
            regs = self.unit.widen(self, &regs, from, !bounds.fits(from, false))?;
            from *= 2;
        }
        Ok(regs)
    }

    /// An operation on the low `bits` of two nodes.
    pub fn apply(&mut self, op: LaneOp, a: NodeId, b: NodeId, bits: u32) -> Outcome<Option<Regs>> {
        let (a, b) = (self.value(a, bits)?, self.value(b, bits)?);
        Ok(self.unit.lanewise(self, op, bits, &a, &b))
    }

    pub fn combine(&mut self, op: LaneOp, bits: u32, a: &[Value], b: &[Value]) -> Outcome {
        self.unit.lanewise(self, op, bits, a, b).ok_or("arithmetic on lanes of this width")
    }

    pub fn shift_const(&mut self, shift: Shift, bits: u32, a: &[Value], amount: u32) -> Outcome {
        if amount == 0 {
            return Ok(a.into());
        }
        let by = self.word(amount);
        if let Some(regs) = self.unit.shift(self, shift, bits, a, by) {
            return Ok(regs);
        }
        if bits != 8 {
            return Err("shifts of this width");
        }
        // Bytes shift as halfwords, less the bits that cross. Flipping the sign's new place and taking it off
        // again extends it.
        let kept = if shift == Shift::Left { 0xff << amount } else { 0xff >> amount };
        let moved = self.shift_const(if shift == Shift::Left { shift } else { Shift::Logical }, 16, a, amount)?;
        let kept = self.constant(kept, 8)?;
        let regs = self.combine(LaneOp::Bits(BitOp::And), 8, &moved, &kept)?;
        if shift != Shift::Arithmetic {
            return Ok(regs);
        }
        let sign = self.constant(0x80 >> amount, 8)?;
        let flipped = self.combine(LaneOp::Bits(BitOp::Xor), 8, &regs, &sign)?;
        self.combine(LaneOp::Sub, 8, &flipped, &sign)
    }

    /// The `width` bits from bit `from` of each lane, extended to fill it.
    pub fn extract(&mut self, regs: &[Value], bits: u32, from: u32, width: u32, signed: bool) -> Outcome {
        if signed || from + width == bits {
            let top = self.shift_const(Shift::Left, bits, regs, bits - from - width)?;
            return self.shift_const(Shift::right(signed), bits, &top, bits - width);
        }
        let (low, kept) = (self.shift_const(Shift::Logical, bits, regs, from)?, self.constant((1 << width) - 1, bits)?);
        self.combine(LaneOp::Bits(BitOp::And), bits, &low, &kept)
    }

    /// Runs an operation in the narrowest lanes, from `bits` up, that hold both operands and that have it.
    pub fn on_whole_operands(
        &mut self,
        op: fn(bool) -> LaneOp,
        a: NodeId,
        b: NodeId,
        bits: u32,
        result: Bounds,
    ) -> Outcome {
        let both = self.graph.bounds(a).union(self.graph.bounds(b));
        for width in [8, 16, 32, 64].into_iter().filter(|&width| width >= bits) {
            for signed in [true, false].into_iter().filter(|&signed| both.fits(width, signed)) {
                if let Some(regs) = self.apply(op(signed), a, b, width)? {
                    return self.resize(regs, width, bits, result);
                }
            }
        }
        Err("comparisons of this width")
    }

    fn shift_by(&mut self, shift: Shift, a: NodeId, amount: NodeId, width: u32, bits: u32, result: Bounds) -> Outcome {
        // Some shifts take their amount modulo the lane's width.
        let most = self.graph.bounds(amount).high as u32;
        let width = width.max((most + 1).next_power_of_two());
        let regs = self.value(a, width)?;
        let shifted = match self.as_scalar(amount, 32) {
            Some(amount) => self.unit.shift(self, shift, width, &regs, amount),
            None => self.value(amount, width).map(|by| self.unit.shift_by_lanes(self, shift, width, &regs, &by))?,
        };
        self.resize(shifted.ok_or("shifts by an amount that differs by lane")?, width, bits, result)
    }

    /// The iteration's number times `slope`, plus `offset`.
    fn ramp(&mut self, slope: i128, offset: i128, bits: u32) -> Outcome {
        let lane = self.lane();
        let done = self.kernel.done.expect("a kernel that counts has a start");
        let done = self.graph.leaf(Node::Uniform(done), Bounds::of_type(32, true), Program::setup());
        let first = self.graph.sum(&[(lane, slope), (done, slope)], offset);
        let first = self.value(first, bits.min(32))?;
        let step = self.constant(slope * i128::from(self.version.lanes), bits.min(32))?;
        let mut regs = Regs::new();
        for (first, step) in first.chunks(self.registers_at_once()).zip(step.chunks(self.registers_at_once())) {
            let start = if first.len() == 2 { self.pair_of(first) } else { first[0] };
            let phi = self.carried(start);
            let now = self.spread(phi);
            let next = self.combine(LaneOp::Add, bits.min(32), &now, step)?;
            let next = if next.len() == 2 { self.pair_of(&next) } else { next[0] };
            self.carry(phi, next);
            regs.extend(now);
        }
        self.resize(regs, bits.min(32), bits, Bounds::of_type(32, false))
    }

    pub fn lane(&mut self) -> NodeId {
        self.graph.leaf(Node::Lane, Bounds::new(0, i128::from(self.version.lanes) - 1), Program::setup())
    }

    fn registers_at_once(&self) -> usize {
        if self.version.unit == HVX { 1 } else { 2 }
    }

    /// A register, or the halves of a pair.
    fn spread(&mut self, value: Value) -> Regs {
        if self.program.dfg.ty(value) == self.unit.register() {
            [value][..].into()
        } else {
            self.halves(value)[..].into()
        }
    }

    fn phi(&mut self, node: NodeId, index: u32, bits: u32) -> Outcome {
        let own = self.kernel.phis[index as usize].bits.max(self.base);
        if bits != own {
            let regs = self.value(node, own)?;
            return self.resize(regs, own, bits, self.graph.bounds(node));
        }
        let count = self.register_count(bits);
        // Accumulating instructions write pairs, so pairs are what goes round.
        let paired = count.is_multiple_of(2) && (self.version.unit != HVX || bits > self.base);
        let single = self.unit.register();
        let ty = match paired {
            true if single == Type::I32 => Type::I64,
            true => super::registers::VECTOR_PAIR,
            false => single,
        };
        let section = self.graph.section(node);
        let phis: Regs = (0..count >> usize::from(paired)).map(|_| self.program.phi(section, ty)).collect();
        let regs: Regs = phis.iter().flat_map(|&phi| self.spread(phi)).collect();
        self.open_phis.push((index, bits, phis));
        let declared = self.kernel.phis[index as usize].bits;
        if declared < own { self.extract(&regs, own, 0, declared, true) } else { Ok(regs) }
    }

    fn settled(&mut self, of: NodeId, own: u32, bits: u32) -> Outcome {
        let width = own.next_power_of_two().max(self.base);
        let mut regs = self.value(of, width)?;
        if own < width && own < bits {
            regs = self.extract(&regs, width, 0, own, true)?;
        }
        self.resize(regs, width, bits, Bounds::of_type(own, true))
    }

    /// The narrowest lanes in which a mask's comparisons can run.
    pub fn mask_bits(&self, mask: NodeId) -> u32 {
        match self.graph[mask] {
            Node::Greater(a, b) | Node::Equal(a, b) => {
                self.graph.bounds(a).union(self.graph.bounds(b)).lane_bits().max(self.base)
            }
            Node::Not(mask) => self.mask_bits(mask),
            Node::Logic(_, a, b) => self.mask_bits(a).max(self.mask_bits(b)),
            _ => unreachable!("a number is no mask"),
        }
    }

    /// A mask's predicates for lanes of `bits`, and whether they say the opposite.
    pub fn mask(&mut self, mask: NodeId, bits: u32) -> Outcome<(Regs, bool)> {
        if let Some(regs) = self.values.get(&(mask, bits)) {
            return Ok((regs.clone(), self.is_inverted(mask)));
        }
        let outer = self.program.enter(self.graph.section(mask));
        let regs = match self.graph[mask] {
            Node::Greater(a, b) | Node::Equal(a, b) => {
                let signed = self.fits(a, bits.min(64), true) && self.fits(b, bits.min(64), true);
                let is_equality = matches!(self.graph[mask], Node::Equal(..));
                let how = if is_equality { Comparison::Equal } else { Comparison::Greater { signed } };
                let (a, b) = (self.value(a, bits)?, self.value(b, bits)?);
                self.unit.compare(self, how, bits, &a, &b)?
            }
            Node::Not(mask) => self.mask(mask, bits)?.0,
            Node::Logic(op, a, b) => {
                let (a, b) = if self.is_inverted(a) { (b, a) } else { (a, b) };
                let ((a, both), (b, second)) = (self.mask(a, bits)?, self.mask(b, bits)?);
                let (op, invert) = match op {
                    BitOp::Xor => (op, false),
                    BitOp::And if both => (BitOp::Or, false),
                    BitOp::Or if both => (BitOp::And, false),
                    _ => (op, second),
                };
                a.iter().zip(&b).map(|(&a, &b)| self.unit.logic(self, op, a, b, invert)).collect()
            }
            _ => unreachable!("a number is no mask"),
        };
        self.program.enter(outer);
        self.values.insert((mask, bits), regs.clone());
        Ok((regs, self.is_inverted(mask)))
    }

    fn is_inverted(&self, mask: NodeId) -> bool {
        match self.graph[mask] {
            Node::Not(mask) => !self.is_inverted(mask),
            Node::Logic(BitOp::Xor, a, b) => self.is_inverted(a) != self.is_inverted(b),
            Node::Logic(_, a, b) => self.is_inverted(a) && self.is_inverted(b),
            _ => false,
        }
    }
}
