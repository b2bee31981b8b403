//! Chooses the accesses that also step their pointer.
//!
//! ```text
//! a = load p          a = mem(p++#8)
//! b = load p + 4  =>  b = mem(p+#-4)
//! next = p + 8
//! ```
//!
//! The first load steps, so that no load of the next trip waits for a store of this one. The accesses after it
//! count from the new pointer, so that the old one dies and the step needs no second register.

use super::memory::load_opcode;
use crate::abi::VECTOR_BYTES;
use crate::isa::{self, AddressMode};
use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;
use hexweave_mir::cfg::{Block, Cfg};
use hexweave_mir::ir::{BinaryOp, Dfg, Flags, Function, Op, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The processor has M0 and M1.
const MODIFIERS: usize = 2;

#[derive(Clone, Copy)]
pub(super) enum Step {
    Bytes(i32),
    /// A value that the loop does not change, and the block ahead of the loop that puts it in a modifier register.
    Modifier(Value, Block),
}

#[derive(Clone, Copy)]
pub(super) enum Planned {
    Stepping { base: Value, step: Step, next: Value },
    Offset(Value, i32),
}

#[derive(Default)]
pub(super) struct Increments {
    accesses: SecondaryMap<Value, Option<Planned>>,
    is_stepped: SecondaryMap<Value, bool>,
    /// Folding one of these into an address would keep its own operand alive beside it.
    feeds_phi: SecondaryMap<Value, bool>,
}

/// The base and constant of a sum.
pub(super) fn as_offset(dfg: &Dfg, value: Value) -> Option<(Value, i32)> {
    let inst = &dfg[value];
    let is_sum = inst.op == Op::Binary(BinaryOp::Add)
        || inst.op == Op::Binary(BinaryOp::Or) && inst.flags.contains(Flags::DISJOINT);
    is_sum.then(|| Some((inst.args[0], dfg.as_const(inst.args[1])? as i32)))?
}

/// An immediate of an access counts in these.
pub(super) fn offset_unit(bytes: u32) -> i32 {
    if bytes >= VECTOR_BYTES { VECTOR_BYTES as i32 } else { 1 }
}

/// Whether an access reaches an offset, or takes a step, without an extender.
fn reaches(dfg: &Dfg, access: Value, mode: AddressMode, bytes: i32) -> bool {
    let size = dfg.ty(access).bytes();
    let mut row = isa::row(isa::row(load_opcode(size, false)).with_mode(mode).expect("every load has both modes"));
    if matches!(dfg[access].op, Op::LoadIf(_) | Op::StoreIf(_)) {
        row = row.predicated(true).map_or(row, isa::row);
    }
    bytes % offset_unit(size) == 0 && row.fits(row.fields().len() - 1, (bytes / offset_unit(size)).into())
}

/// What the planner knows of a function.
struct Survey<'a> {
    dfg: &'a Dfg,
    cfg: &'a Cfg,
    /// Instructions are numbered in reverse postorder.
    order: SecondaryMap<Value, u32>,
    first_use: SecondaryMap<Value, u32>,
    /// Uses that are neither an address nor a constant offset on the way to one.
    other_uses: SecondaryMap<Value, u32>,
    /// The accesses at constant offsets from each pointer, in order.
    groups: FxHashMap<Value, SmallVec<[(Value, i32); 4]>>,
    /// Each loop's steps that are in modifier registers.
    modifiers: FxHashMap<Block, SmallVec<[Value; MODIFIERS]>>,
    has_call: SecondaryMap<Block, bool>,
}

impl Increments {
    pub(super) fn of(&self, access: Value) -> Option<Planned> {
        self.accesses[access]
    }

    pub(super) fn is_carrier(&self, access: Value) -> bool {
        matches!(self.accesses[access], Some(Planned::Stepping { .. }))
    }

    /// Whether an access computes this pointer.
    pub(super) fn defines(&self, pointer: Value) -> bool {
        self.is_stepped[pointer]
    }

    /// Whether an address should count from this value itself, and not from what it is an offset of.
    pub(super) fn is_root(&self, value: Value) -> bool {
        self.is_stepped[value] || self.feeds_phi[value]
    }

    pub(super) fn plan(function: &Function) -> Self {
        let (dfg, cfg, mut plan) = (&function.dfg, &function.cfg, Self::default());
        let insts = || cfg.blocks().iter().flat_map(|&block| dfg.insts(block)).copied();
        // The value that each pointer becomes, a loop's own step taking precedence.
        let mut successors = SecondaryMap::<Value, PackedOption<Value>>::new();
        for phi in cfg.blocks().iter().flat_map(|&block| dfg.phis(block)) {
            for &arg in &dfg[*phi].args {
                plan.feeds_phi[arg] = true;
                if dfg[arg].op == Op::Binary(BinaryOp::Add) && dfg[arg].args.contains(phi) {
                    successors[*phi] = arg.into();
                }
            }
        }
        let mut survey = Survey {
            dfg,
            cfg,
            order: SecondaryMap::new(),
            first_use: SecondaryMap::with_default(u32::MAX),
            other_uses: SecondaryMap::new(),
            groups: FxHashMap::default(),
            modifiers: FxHashMap::default(),
            has_call: SecondaryMap::new(),
        };
        let mut roots = Vec::new();
        for (value, order) in insts().zip(0..) {
            let (inst, block) = (&dfg[value], dfg.block_of(value).expect("it is listed"));
            survey.order[value] = order;
            if let (Op::Call(_), Some(id)) = (inst.op, cfg.loops().loop_of(block)) {
                survey.has_call[cfg.loops().header(id)] = true;
            }
            for (index, &arg) in inst.args.iter().enumerate().filter(|_| inst.op != Op::Phi) {
                survey.first_use[arg] = survey.first_use[arg].min(order);
                survey.other_uses[arg] +=
                    u32::from(index > 0 || inst.op.access().is_none() && as_offset(dfg, value).is_none());
            }
            if inst.op.access().is_some() {
                let (root, offset) = plan.split(dfg, inst.args[0]);
                let group = survey.groups.entry(root).or_default();
                roots.extend(group.is_empty().then_some(root));
                group.push((value, offset));
            }
        }
        for value in insts().filter(|&value| plan.feeds_phi[value] || survey.other_uses[value] > 0) {
            let is_alone = |&(base, _): &(Value, i32)| {
                successors[base].is_none() && survey.other_uses[base] == 0 && !plan.feeds_phi[base]
            };
            if let Some((base, _)) =
                as_offset(dfg, value).filter(is_alone).filter(|&(base, _)| dfg.block_of(base) == dfg.block_of(value))
            {
                successors[base] = value.into();
            }
        }
        for base in
            roots.into_iter().filter(|&root| dfg.block_of(root).is_some() && !matches!(dfg[root].op, Op::Alloca { .. }))
        {
            if let Some(next) = successors[base].expand() {
                plan.step(&mut survey, base, next);
            }
        }
        plan
    }

    /// An address as a pointer and a constant.
    fn split(&self, dfg: &Dfg, mut address: Value) -> (Value, i32) {
        let mut total = 0i32;
        for _ in 0..4 {
            let Some((base, offset)) = as_offset(dfg, address).filter(|_| !self.is_root(address)) else { break };
            (address, total) = (base, total.wrapping_add(offset));
        }
        (address, total)
    }

    fn step(&mut self, survey: &mut Survey, base: Value, next: Value) {
        let Survey { dfg, cfg, .. } = *survey;
        let (loops, home) = (cfg.loops(), dfg.block_of(next).expect("it is an instruction"));
        let block_of = |access| dfg.block_of(access).expect("it is an instruction");
        let amount = dfg[next].args[usize::from(dfg[next].args[0] == base)];
        let bytes = dfg.as_const(amount).map(|bytes| bytes as i32);
        let group = &survey.groups[&base];
        let base_has_other_uses = survey.other_uses[base] > u32::from(bytes.is_none());
        let follows = |access, earlier| {
            survey.order[access] > survey.order[earlier]
                && cfg.dominators().dominates(block_of(earlier), block_of(access))
        };
        let rebased = |access, offset: i32| {
            bytes
                .map(|bytes| offset.wrapping_sub(bytes))
                .filter(|&offset| reaches(dfg, access, AddressMode::Offset, offset))
        };
        let modifier = loops.loop_with_header(block_of(base)).and_then(|id| {
            let taken = survey.modifiers.get(&loops.header(id)).map_or(&[][..], |taken| taken);
            let is_invariant = dfg.block_of(amount).is_none_or(|block| !loops.contains(id, block));
            let is_free = (taken.len() < MODIFIERS || taken.contains(&amount)) && !survey.has_call[loops.header(id)];
            // A pointer that counts the loop must stay a plain sum.
            let is_counter = survey.other_uses[next] > 0 || base_has_other_uses;
            let suits = dfg[base].op == Op::Phi && loops.is_innermost(id) && loops.contains(id, home) && !is_counter;
            cfg.entering_block(id).filter(|_| suits && is_invariant && is_free)
        });
        let step_of = |access| match bytes.filter(|&bytes| reaches(dfg, access, AddressMode::PostIncrement, bytes)) {
            Some(bytes) => Some(Step::Bytes(bytes)),
            None => Some(Step::Modifier(amount, modifier?)),
        };
        let can_step = |&&(access, offset): &&(Value, i32)| {
            let block = block_of(access);
            let is_hoistable = !base_has_other_uses && loops.loop_of(block) == loops.loop_of(home);
            offset == 0
                && matches!(dfg[access].op, Op::Load(_) | Op::Store(_))
                && (block == home || is_hoistable && cfg.dominators().dominates(block, home))
                && loops.loop_of(block) == loops.loop_of(block_of(base))
                && survey.first_use[next] > survey.order[access]
                && step_of(access).is_some()
        };
        let frees_base = |&(carrier, _): &(Value, i32)| {
            group.iter().all(|&(access, offset)| !follows(access, carrier) || rebased(access, offset).is_some())
        };
        let first_load = group.iter().find(|&&(access, _)| dfg[access].op.is_load());
        let candidates = [
            group.iter().filter(can_step).find(|&&(access, _)| dfg[access].op.is_load()),
            group.iter().find(can_step),
            group.iter().rfind(can_step),
        ];
        let keeps_loads_free = |&(access, _): &(Value, i32)| dfg[access].op.is_load() || first_load.is_none();
        let carrier = candidates.into_iter().flatten().copied().filter(keeps_loads_free).find(frees_base);

        let pivot = carrier.map_or(next, |(access, _)| access);
        for &(access, offset) in group {
            match rebased(access, offset).filter(|_| follows(access, pivot)) {
                Some(offset) => self.accesses[access] = Some(Planned::Offset(next, offset)),
                None if carrier.is_some() => self.accesses[access] = Some(Planned::Offset(base, offset)),
                None => {}
            }
        }
        if let Some((access, step)) = carrier.and_then(|(access, _)| Some((access, step_of(access)?))) {
            self.accesses[access] = Some(Planned::Stepping { base, step, next });
            self.is_stepped[next] = true;
            if let Step::Modifier(..) = step {
                let taken = survey.modifiers.entry(block_of(base)).or_default();
                if !taken.contains(&amount) {
                    taken.push(amount);
                }
            }
        }
    }
}
