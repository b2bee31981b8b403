//! The cycles of lowered code, from the slots and units that its instructions need.

use super::lowering::Lowering;
use super::registers::{VECTOR, VECTOR_PAIR};
use crate::isa::{self, Units, op};
use cranelift_entity::{EntityRef, EntitySet};
use hexweave_mir::ir::{BinaryOp, CastOp, Op, Type, Value};
use hexweave_mir::lanes::{Placement, Program};
use hexweave_mir::machine::{Opcode, OperandKind};

/// What straight-line code reaches, waiting on its own results.
const INSTRUCTIONS_PER_CYCLE_OUTSIDE_LOOPS: f32 = 2.0;
const EXTRACT_CYCLES: f32 = 15.0;
/// The registers that a pipelined loop can give to values that live all through it.
const STEADY_WORDS: u32 = 21;
const STEADY_VECTORS: u32 = 22;

#[derive(Clone, Copy, Debug, Default)]
pub struct Pressure {
    pub trip_cycles: f32,
    pub once_cycles: f32,
    pub instructions: u32,
    /// How many pair operations to split so that no group of slots binds alone.
    pub useful_splits: u32,
}

#[derive(Clone, Copy, Default)]
struct Demand {
    all: u32,
    upper_slots: u32,
    memory_slots: u32,
    vector_loads: u32,
    vector_stores: u32,
    vector_units: u32,
    multipliers: u32,
    permutes: u32,
    shifts: u32,
    extracts: u32,
}

impl Demand {
    /// In quarters of a cycle.
    fn bound(self) -> u32 {
        let by_one = self.vector_loads.max(self.vector_stores).max(self.permutes).max(self.shifts);
        let by_two = self.upper_slots.max(self.memory_slots).max(self.multipliers);
        self.all.max(self.vector_units).max(2 * by_two).max(4 * by_one)
    }

    fn split(self, count: u32) -> Self {
        Self { all: self.all + count, upper_slots: self.upper_slots.saturating_sub(count), ..self }
    }

    fn add_instruction(&mut self, opcode: Opcode) {
        let row = isa::row(opcode);
        self.all += 1;
        self.upper_slots += u32::from(row.slots & 0b11 == 0);
        self.extracts += u32::from(opcode == op::V6_extractw);
        let units = row.units.choices()[0];
        self.vector_units += units.count_ones();
        if row.units.choices().len() == 1 || row.units == Units::Multiply {
            self.permutes += u32::from(units & 1);
            self.shifts += u32::from(units >> 1 & 1);
            self.multipliers += (units >> 2).count_ones();
        }
    }

    fn add_copy(&mut self, ty: Type) {
        self.all += 1;
        self.vector_units += ty.bits() / VECTOR.bits();
    }

    fn add(&mut self, l: &Lowering, value: Value, uses: &impl Fn(Value) -> u32) {
        let (dfg, is_scalar_work) = (&l.program.dfg, value.index() < l.kernel.program.dfg.values.len());
        let inst = &dfg[value];
        match inst.op {
            Op::Load(access) | Op::Store(access) | Op::StoreIf(access) => {
                let is_vector = dfg.accessed_type(value) == VECTOR;
                let is_unaligned = u32::from(is_vector && access.align() < VECTOR.bytes());
                self.all += 1 + is_unaligned;
                self.memory_slots += 1 + is_unaligned;
                self.permutes += is_unaligned;
                self.vector_units += u32::from(is_vector && (inst.op.is_load() || is_unaligned == 1));
                self.vector_loads += u32::from(is_vector && inst.op.is_load());
                self.vector_stores += u32::from(is_vector && inst.op.is_store());
            }
            // Strength reduction and hardware loops absorb the addresses and the counters.
            _ if is_scalar_work => {}
            Op::Machine(Opcode::PAIR) => {
                let is_taken = |&half: &Value| l.as_half(half).is_some() || l.is_invariant(half) || uses(half) > 1;
                if inst.args.iter().any(is_taken) {
                    self.add_copy(inst.ty);
                }
            }
            Op::Machine(op::S2_vzxtbh | op::S2_vsxtbh) if dfg[inst.args[0]].op.is_load() && uses(inst.args[0]) == 1 => {
            }
            Op::Machine(opcode) => {
                self.add_instruction(opcode);
                let is_tied = matches!(isa::INFO.instr(opcode).operands[1].kind, OperandKind::Tied(..));
                if is_tied && l.is_invariant(inst.args[0]) && !l.is_invariant(value) {
                    self.add_copy(inst.ty);
                }
            }
            Op::Phi | Op::ExtractLane | Op::Cast(CastOp::Bitcast | CastOp::Trunc | CastOp::PtrToInt) => {}
            Op::Cast(_) if inst.ty == Type::I32 && dfg[inst.args[0]].op.is_load() => {}
            Op::PtrAdd(_) if l.is_invariant(inst.args[1]) => {}
            // The high half is stored directly.
            Op::Binary(BinaryOp::LShr) if inst.ty == Type::I32 && dfg.as_const(inst.args[1]) == Some(16) => {}
            Op::PtrAdd(_) | Op::Select => self.all += 1 + u32::from(inst.ty == Type::I64),
            Op::Binary(BinaryOp::Add | BinaryOp::Sub | BinaryOp::And | BinaryOp::Or | BinaryOp::Xor)
                if inst.ty == Type::I32 =>
            {
                self.all += 1;
            }
            Op::Binary(BinaryOp::Mul) if inst.ty == Type::I64 => (0..5).for_each(|_| self.add_instruction(op::M2_mpyi)),
            _ => self.add_instruction(op::A2_addp),
        }
    }
}

pub fn measure(l: &Lowering) -> Pressure {
    let (program, live) = (&l.program, l.program.live());
    let mut uses = vec![0; program.dfg.values.len()];
    live.iter().flat_map(|value| &program.dfg[value].args).for_each(|arg| uses[arg.index()] += 1);
    let mut pressure = Pressure::default();
    let mut splittable = l.relevant.splits;
    for (section, block) in program.dfg.blocks.iter() {
        let mut demand = Demand::default();
        for &value in block.insts.iter().filter(|&&value| live.contains(value)) {
            demand.add(l, value, &|value| uses[value.index()]);
        }
        pressure.instructions += demand.all;
        let straight =
            demand.all as f32 / INSTRUCTIONS_PER_CYCLE_OUTSIDE_LOOPS + demand.extracts as f32 * EXTRACT_CYCLES;
        let weight = l.kernel.weights[section];
        if section == Program::setup() || section == program.finish() {
            pressure.once_cycles += straight;
        } else if weight > 1.0 || program.body_sections == 1 && l.version.active_lanes.is_none() {
            let cycles = |splits| demand.split(splits).bound().div_ceil(4);
            let splits = (0..=splittable.min(demand.upper_slots)).min_by_key(|&splits| cycles(splits)).unwrap_or(0);
            // Splits are given out in program order, which is sure to reach the loop only if it is alone.
            if program.body_sections == 1 {
                pressure.useful_splits = splits;
                splittable = 0;
            }
            let spills = excess_registers(l, &live, section) as f32;
            pressure.trip_cycles += weight * (cycles(pressure.useful_splits).max(1) as f32 + spills);
        } else {
            pressure.trip_cycles += weight * straight.max(demand.bound() as f32 / 4.0);
        }
    }
    pressure
}

/// How many registers too many a loop would hold from its start to its end.
fn excess_registers(l: &Lowering, live: &EntitySet<Value>, section: hexweave_mir::cfg::Block) -> u32 {
    let dfg = &l.program.dfg;
    let mut steady = EntitySet::new();
    for &value in dfg.insts(section).iter().filter(|&&value| live.contains(value)) {
        match dfg[value].op {
            Op::Phi if !dfg.ty(value).is_ptr() => steady.extend([value]),
            Op::Machine(_) => {
                let is_held = |&&arg: &&Value| {
                    l.program.section_of(arg) != section && dfg.as_const(arg).is_none_or(|_| dfg.ty(arg) == Type::I64)
                };
                steady.extend(dfg[value].args.iter().filter(is_held).copied());
            }
            _ => {}
        }
    }
    let streams = l.kernel.streams.iter().filter(|(_, stream)| stream.section == section);
    let is_realigned = |id| !matches!(l.version.placements[id], Placement::Past(_));
    let (mut words, mut vectors) = (0, 0);
    for (id, stream) in streams {
        words += 1 + u32::from(
            is_realigned(id) && !stream.is_store && l.version.unit.bytes == 8 && stream.access.align() < 4,
        );
    }
    for ty in steady.iter().map(|value| dfg.ty(value)) {
        match ty {
            VECTOR | VECTOR_PAIR => vectors += ty.bits() / VECTOR.bits(),
            _ if ty.lane_bits() > 1 => words += ty.bits().div_ceil(32),
            _ => {}
        }
    }
    words.saturating_sub(STEADY_WORDS) + vectors.saturating_sub(STEADY_VECTORS)
}
