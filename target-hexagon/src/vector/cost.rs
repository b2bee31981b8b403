//! The cycles of lowered code, from the slots and units that its instructions need.

use super::HVX;
use super::lowering::Lowering;
use super::registers::{VECTOR, VECTOR_PAIR};
use crate::isa::{self, Units, op};
use cranelift_entity::{EntityRef, EntitySet};
use hexweave_mir::cfg::Block;
use hexweave_mir::ir::{BinaryOp, CastOp, Op, Type, Value};
use hexweave_mir::lanes::{LaneStride, Placement, Program};
use hexweave_mir::machine::{Opcode, OperandKind};

/// What straight-line code reaches, waiting on its own results.
const INSTRUCTIONS_PER_CYCLE_OUTSIDE_LOOPS: f32 = 2.0;
/// Overweighted, since inner loops are often far shorter than their weight says.
const INNER_LOOP_ENTRY_CYCLES: f32 = 24.0;
const EXTRACT_CYCLES: f32 = 15.0;
/// The registers of a file that a loop can use, less those that overlapping its trips takes.
const LOOP_REGISTERS: i32 = 27;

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
            pressure.trip_cycles += if weight > 1.0 { INNER_LOOP_ENTRY_CYCLES } else { 0.0 };
        } else {
            pressure.trip_cycles += weight * straight.max(demand.bound() as f32 / 4.0);
        }
    }
    pressure
}

/// The general and the vector registers that a value takes.
fn registers_of(ty: Type) -> [i32; 2] {
    match ty {
        VECTOR | VECTOR_PAIR => [0, (ty.bits() / VECTOR.bits()) as i32],
        _ if ty.lane_bits() > 1 => [ty.bits().div_ceil(32) as i32, 0],
        _ => [0; 2],
    }
}

/// A section's live instructions other than phis, each as late as its first user allows.
fn demand_order(program: &Program, live: &EntitySet<Value>, section: Block) -> Vec<Value> {
    let (dfg, mut order, mut seen) = (&program.dfg, Vec::new(), EntitySet::new());
    let is_own =
        |value: Value| live.contains(value) && dfg.block_of(value) == Some(section) && dfg[value].op != Op::Phi;
    let mut is_read = EntitySet::new();
    dfg.insts(section)
        .iter()
        .filter(|&&value| is_own(value))
        .for_each(|&value| is_read.extend(dfg[value].args.iter().copied()));
    let ends = dfg.insts(section).iter().rev().filter(|&&value| is_own(value) && !is_read.contains(value));
    let mut pending: Vec<(Value, bool)> = ends.map(|&value| (value, false)).collect();
    while let Some((value, has_args)) = pending.pop() {
        if has_args {
            order.push(value);
        } else if seen.insert(value) {
            pending.push((value, true));
            pending.extend(dfg[value].args.iter().rev().filter(|&&arg| is_own(arg)).map(|&arg| (arg, false)));
        }
    }
    order
}

/// How many registers too many a loop needs.
fn excess_registers(l: &Lowering, live: &EntitySet<Value>, section: Block) -> i32 {
    let dfg = &l.program.dfg;
    let whole = |value| l.as_half(value).map_or(value, |(pair, _)| pair);
    let is_data =
        |&value: &Value| !dfg.ty(value).is_ptr() && (dfg.as_const(value).is_none() || dfg.ty(value) != Type::I32);
    let (mut needed, mut now, mut peak) = (EntitySet::new(), [0; 2], [0; 2]);
    let mut steady = [0; 2];
    let change = |counts: &mut [i32; 2], value, sign: i32| {
        let own = registers_of(dfg.ty(value));
        *counts = [0, 1].map(|bank| counts[bank] + sign * own[bank]);
    };
    let phis = dfg.insts(section).iter().copied().filter(|&value| live.contains(value) && dfg[value].op == Op::Phi);
    for value in phis.chain(demand_order(&l.program, live, section).into_iter().rev()) {
        let is_view = matches!(dfg[value].op, Op::ExtractLane | Op::Cast(CastOp::Bitcast));
        let is_index = value.index() < l.kernel.program.dfg.values.len() && !dfg[value].op.is_load();
        if is_view || is_index {
            continue;
        }
        // Walking backwards from the end, where the phis' next values are live.
        let is_phi = dfg[value].op == Op::Phi;
        if !is_phi && needed.remove(value) {
            change(&mut now, value, -1);
        }
        for arg in dfg[value].args.iter().map(|&arg| whole(arg)).filter(is_data) {
            let is_own = l.program.section_of(arg) == section;
            if (is_own || !is_phi) && needed.insert(arg) {
                change(if is_own { &mut now } else { &mut steady }, arg, 1);
            }
        }
        peak = [0, 1].map(|bank| peak[bank].max(now[bank]));
    }
    for (id, stream) in l.kernel.streams.iter().filter(|(_, stream)| stream.section == section) {
        let is_realigned = !matches!(l.version.placements[id], Placement::Past(_)) && stream.access.align() < 4;
        steady[0] += match stream.stride {
            LaneStride::Variable(_) => l.version.lanes as i32,
            LaneStride::Bytes(_) => 1 + i32::from(is_realigned && !stream.is_store && l.version.unit != HVX),
        };
    }
    (0..2).map(|bank| (steady[bank] + peak[bank] - LOOP_REGISTERS).max(0)).sum()
}
