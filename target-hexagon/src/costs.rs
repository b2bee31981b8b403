//! Estimates of what selection makes of each operation, priced from the instruction table.

use cranelift_entity::SecondaryMap;
use hexweave_mir::ir::{BinaryOp, CastOp, Dfg, Op, Scalar, Type, UnaryOp, Value};
use hexweave_mir::machine::{Opcode, RegBank};
use hexweave_mir::target::costs::{Cost, Costs, Demand};

use crate::Hexagon;
use crate::isa::{self, FieldKind, Flags, Kind, Role, Units, op};

/// The resources of a [`Demand`].
const SLOTS: usize = 0;
const MEMORY_SLOTS: usize = 1;
const XTYPE_SLOTS: usize = 2;
const VECTOR_LOADS: usize = 3;
const VECTOR_STORES: usize = 4;
const VECTOR_UNITS: usize = 5;
const VECTOR_MULTIPLIERS: usize = 6;
const VECTOR_PERMUTES: usize = 7;

const VECTOR_BITS: u32 = 1024;
/// A call, or a division, which is one.
const CALL_CYCLES: u8 = 24;

/// The cost of one row. Its latency is that to an instruction like itself.
fn of_row(opcode: Opcode) -> Cost {
    let Some(row) = isa::try_row(opcode) else { return Cost::default() };
    let mut demand = Demand::default();
    let slots = if row.is(Flags::ALSO_SLOT1) { 2.0 } else { 1.0 };
    demand.0[SLOTS] = slots / 4.0;
    demand.0[MEMORY_SLOTS] = if row.slots & 0b1100 == 0 { slots / 2.0 } else { 0.0 };
    demand.0[XTYPE_SLOTS] = if row.slots & 0b0011 == 0 { 0.5 } else { 0.0 };
    demand.0[VECTOR_LOADS] = f32::from(row.kind == Kind::HvxLoad);
    demand.0[VECTOR_STORES] = f32::from(row.kind == Kind::HvxStore);
    let units = row.units.choices()[0].count_ones() as f32;
    demand.0[VECTOR_UNITS] = units / 4.0;
    match row.units {
        Units::Multiply | Units::BothMultiply => demand.0[VECTOR_MULTIPLIERS] = units / 2.0,
        Units::Permute | Units::PermuteAndShift => demand.0[VECTOR_PERMUTES] = 1.0,
        _ => {}
    }
    let timings = row.fields().iter().filter_map(|field| match field.kind {
        FieldKind::Register { role, timing, .. } => Some((role, timing)),
        FieldKind::Immediate(_) => None,
    });
    let write = timings.clone().find(|(role, _)| *role == Role::Def);
    // An accumulator is what a recurrence goes through.
    let read = timings.filter(|(role, _)| *role != Role::Def).min_by_key(|(role, _)| *role == Role::Use);
    let latency = write.zip(read).map_or(1, |((_, write), (_, read))| isa::latency(write, read));
    Cost { demand, latency: latency as u8, size: 1 }
}

fn times(count: u32, opcode: Opcode) -> Cost {
    let one = of_row(opcode);
    Cost { demand: one.demand * count as f32, latency: one.latency, size: count.min(255) as u8 }
}

fn in_a_row(count: u8, opcode: Opcode) -> Cost {
    let all = times(count.into(), opcode);
    Cost { latency: all.latency * count, ..all }
}

/// Whether an addition or a logical operation can take the instruction `arg` into itself.
fn absorbs(dfg: &Dfg, uses: &SecondaryMap<Value, u32>, user: BinaryOp, arg: Value) -> bool {
    use BinaryOp::*;
    uses[arg] == 1
        && match dfg[arg].op {
            Op::Binary(Mul) => matches!(user, Add | Sub),
            Op::Binary(Shl | LShr | AShr) => true,
            Op::Cast(CastOp::SExt | CastOp::ZExt) => dfg[dfg[arg].args[0]].op == Op::Binary(Mul) && user == Add,
            _ => false,
        }
}

fn binary(dfg: &Dfg, uses: &SecondaryMap<Value, u32>, value: Value, operation: BinaryOp) -> Cost {
    use BinaryOp::*;
    let (inst, is_wide) = (&dfg[value], dfg.ty(value).bits() > 32);
    let is_constant = dfg.as_const(inst.args[1]).is_some();
    match operation {
        Add | Sub | And | Or | Xor if inst.args.iter().any(|&arg| absorbs(dfg, uses, operation, arg)) => {
            Cost { latency: 1, ..Cost::default() }
        }
        Add | Sub | And | Or | Xor if !is_wide => of_row(op::A2_add),
        Mul => of_row(op::M2_mpyi),
        SDiv | UDiv | SRem | URem if is_constant => in_a_row(3, op::M2_mpyi),
        SDiv | UDiv | SRem | URem | FRem => in_a_row(CALL_CYCLES, op::A2_add),
        FDiv => in_a_row(10, op::F2_sffma),
        FAdd | FSub | FMin | FMax => of_row(op::F2_sfadd),
        FMul => in_a_row(if is_wide { 6 } else { 1 }, op::F2_sfmpy),
        _ => of_row(op::A2_max),
    }
}

impl Costs for Hexagon {
    fn cost(&self, dfg: &Dfg, uses: &SecondaryMap<Value, u32>, value: Value) -> Cost {
        let inst = &dfg[value];
        let vectors = dfg.accessed_type(value).bits() / VECTOR_BITS;
        match inst.op {
            Op::Machine(opcode) => of_row(opcode),
            Op::Load(access) | Op::LoadIf(access) if vectors > 0 => {
                times(vectors, if access.align() * 8 < VECTOR_BITS { op::V6_vL32Ub_ai } else { op::V6_vL32b_ai })
            }
            Op::Store(access) | Op::StoreIf(access) if vectors > 0 => {
                times(vectors, if access.align() * 8 < VECTOR_BITS { op::V6_vS32Ub_ai } else { op::V6_vS32b_ai })
            }
            Op::Load(_) | Op::LoadIf(_) => of_row(op::L2_loadri_io),
            Op::Store(_) | Op::StoreIf(_) => of_row(op::S2_storeri_io),
            Op::Phi | Op::Jump | Op::Unary(UnaryOp::Freeze) | Op::Replaced | Op::Removed => Cost::default(),
            Op::Cast(CastOp::Trunc | CastOp::Bitcast | CastOp::PtrToInt | CastOp::IntToPtr) => Cost::default(),
            Op::ExtractLane if inst.ty.bits() >= 32 => Cost::default(),
            _ if vectors > 0 => times(vectors, op::V6_vaddw),
            Op::Cast(CastOp::SExt | CastOp::ZExt) => match dfg[inst.args[0]].op {
                Op::Load(_) | Op::LoadIf(_) | Op::Binary(BinaryOp::Mul) => Cost::default(),
                _ => of_row(op::A2_sxth),
            },
            Op::Binary(operation) => binary(dfg, uses, value, operation),
            Op::Fma if inst.ty.bits() > 32 => in_a_row(CALL_CYCLES, op::A2_add),
            Op::Fma => of_row(op::F2_sffma),
            Op::Cast(_) => of_row(op::F2_conv_w2sf),
            Op::Select => times(inst.ty.bits().div_ceil(32), op::C2_mux),
            Op::ICmp(_) | Op::PtrAdd(_) | Op::Branch => of_row(op::A2_add),
            Op::Call(_) | Op::AtomicRmw(..) | Op::CompareExchange(_) => in_a_row(CALL_CYCLES, op::A2_add),
            _ => of_row(op::A2_max),
        }
    }

    fn move_demand(&self) -> Demand {
        of_row(op::A2_tfr).demand
    }

    fn registers_for(&self, dfg: &Dfg, value: Value) -> (RegBank, u32) {
        match dfg.ty(value) {
            Type::Vector(Scalar::Int(1), 32..) => (RegBank::VectorPredicate, 1),
            ty if ty.lane_bits() == 1 => (RegBank::Predicate, 1),
            ty if ty.bits() >= VECTOR_BITS => (RegBank::Vector, ty.bits() / VECTOR_BITS),
            ty => (RegBank::General, ty.bits().div_ceil(32)),
        }
    }

    fn register_count(&self, bank: RegBank) -> u32 {
        let classes = isa::INFO.classes.iter().filter(|class| class.bank == bank);
        classes.map(|class| class.allocatable.len() as u32).max().unwrap_or(0)
    }

    fn widest_access(&self) -> u32 {
        8
    }
}
