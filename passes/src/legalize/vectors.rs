//! Computes the input's vector operations lane by lane.
//!
//! A vector that fills a register stays whole where it is only moved or given to the target's operations; for
//! anything else its lanes are taken out and put back, by shifts or, if it is long, through a stack slot. A vector of
//! any other size becomes its lanes for good. So does a vector of conditions, unless the target made it.

use super::split::{self, PartTypes, Parts, Split, Splitter};
use cranelift_entity::EntitySet;
use hexweave_mir::context::Context;
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::{
    Access, BinaryOp, Builder, CastOp, Dfg, Function, Inst, IntPredicate, Op, Type, UnaryOp, Value,
};
use smallvec::smallvec;
use std::cell::Cell;

pub(super) fn fills_register(context: &Context, ty: Type) -> bool {
    let in_unit = |bytes: u32| ty.bytes() == bytes || ty.bytes() == 2 * bytes;
    let has_size = matches!(ty.bits(), 32 | 64) || context.target.vector_bytes().is_some_and(in_unit);
    has_size && ty.lane_bits() >= 8 && ty.lane_bits().is_power_of_two()
}

/// A value as the integer with its bits.
pub(super) fn to_bits(b: &mut Builder, value: Value) -> Value {
    let ty = b.dfg.ty(value);
    b.cast(if ty.is_ptr() { CastOp::PtrToInt } else { CastOp::Bitcast }, value, Type::int(ty.bits()))
}

pub(super) fn from_bits(b: &mut Builder, bits: Value, ty: Type) -> Value {
    b.cast(if ty.is_ptr() { CastOp::IntToPtr } else { CastOp::Bitcast }, bits, ty)
}

struct Vectors<'a> {
    context: &'a Context<'a>,
    /// The vectors of conditions that are in the target's predicate registers.
    predicates: EntitySet<Value>,
    /// The slot that long vectors pass through, and the most bytes that it has to hold.
    slot: Cell<Option<(Value, u32)>>,
}

pub fn run(function: &mut Function, context: &Context) -> Result<(), Diagnostic> {
    if !function.dfg.values.values().any(|inst| inst.ty.is_vector()) {
        return Ok(());
    }
    let vectors = Vectors { context, predicates: find_predicates(&function.dfg), slot: Cell::new(None) };
    split::run(function, &vectors)?;
    if let Some((slot, bytes)) = vectors.slot.get() {
        let mut b = Builder::after_phis(&mut function.dfg, function.cfg.entry());
        b.dfg[slot].args[0] = b.int(Type::int(b.dfg.ty(slot).bits()), bytes.into());
        b.dfg[slot].op = Op::Alloca { align_log2: bytes.ilog2() as u8 };
        b.keep(slot);
    }
    Ok(())
}

/// The conditions that the target's operations make or take, and the moves that connect them.
fn find_predicates(dfg: &Dfg) -> EntitySet<Value> {
    let is_mask =
        |value: Value| dfg.ty(value).is_vector() && dfg.ty(value).lane_bits() == 1 && !dfg[value].op.is_constant();
    let (mut found, mut work, mut links) = (EntitySet::new(), Vec::new(), Vec::new());
    for &value in dfg.blocks.values().flat_map(|block| &block.insts).filter(|&&value| is_mask(value)) {
        match dfg[value].op {
            Op::Machine(_) | Op::Call(_) | Op::ExtractField(_) => work.push(value),
            Op::Phi | Op::Select | Op::Unary(UnaryOp::Freeze) => {
                links.extend(dfg[value].args.iter().map(|&arg| (arg, value)))
            }
            _ => {}
        }
    }
    links.sort_unstable();
    while let Some(value) = work.pop() {
        if found.insert(value) {
            let users = links[links.partition_point(|link| link.0 < value)..].iter().take_while(|link| link.0 == value);
            work.extend(users.map(|link| link.1));
        }
    }
    found
}

/// Cuts the bits of some scalars, the first lowest, into scalars of another type.
fn regroup(b: &mut Builder, lanes: &[Value], ty: Type) -> Parts {
    let (from, to) = (b.dfg.ty(lanes[0]).bits(), ty.bits());
    let lane = |index: u32| {
        let sources = index * to / from..((index + 1) * to).div_ceil(from);
        let mut bits = None;
        for source in sources {
            let (mut part, distance) =
                (to_bits(b, lanes[source as usize]), i64::from(source * from) - i64::from(index * to));
            part = if distance < 0 { b.binary_const(BinaryOp::LShr, part, -distance) } else { part };
            part = b.resize(part, to, false);
            part = if distance > 0 { b.binary_const(BinaryOp::Shl, part, distance) } else { part };
            bits = Some(bits.map_or(part, |lower| b.binary(BinaryOp::Or, lower, part)));
        }
        from_bits(b, bits.expect("a lane has bits"), ty)
    };
    (0..lanes.len() as u32 * from / to).map(lane).collect()
}

impl Vectors<'_> {
    fn stays_whole(&self, dfg: &Dfg, value: Value) -> bool {
        !dfg.ty(value).is_vector() || fills_register(self.context, dfg.ty(value)) || self.predicates.contains(value)
    }

    /// A store of a whole vector to the slot, to be repeated on its lanes.
    fn through_slot(&self, b: &mut Builder, ty: Type) -> Inst {
        let pointer = self.context.module.pointer_type();
        let (slot, bytes) = self.slot.get().unwrap_or_else(|| {
            let size = b.dfg.undef(Type::I32);
            (b.dfg.create(b.block, Inst::new(Op::Alloca { align_log2: 0 }, pointer, &[size])), 0)
        });
        self.slot.set(Some((slot, bytes.max(ty.bytes()))));
        Inst::new(Op::Store(Access::aligned(ty.bytes())), Type::Void, &[slot])
    }

    /// The lanes of an operand. A scalar has one.
    fn lanes(&self, out: &mut Split, value: Value) -> Parts {
        let ty = out.b.dfg.ty(value);
        if !ty.is_vector() || !self.stays_whole(out.b.dfg, value) {
            return out.parts(self, value);
        }
        if let Some(lanes) = out.known.get(&value) {
            return lanes.clone();
        }
        if out.b.dfg[value].op.is_constant() {
            return (0..ty.lanes() as usize)
                .map(|index| self.constant_part(out.b.dfg, value, index, ty.lane_type()))
                .collect();
        }
        if ty.bits() <= 64 {
            let bits = to_bits(&mut out.b, value);
            return regroup(&mut out.b, &[bits], ty.lane_type());
        }
        let mut access = self.through_slot(&mut out.b, ty);
        out.access_part(&access, 0, Type::Void, &[value]);
        access.op = Op::Load(Access::aligned(ty.bytes()));
        self.access_lanes(out, &access, ty, &[])
    }

    /// The vector that has these lanes, in a register.
    fn whole(&self, out: &mut Split, ty: Type, lanes: Parts) -> Value {
        let vector = if ty.bits() <= 64 {
            let bits = regroup(&mut out.b, &lanes, Type::int(ty.bits()))[0];
            from_bits(&mut out.b, bits, ty)
        } else {
            let access = self.through_slot(&mut out.b, ty);
            self.access_lanes(out, &access, ty, std::slice::from_ref(&lanes));
            out.b.emit(Op::Load(Access::aligned(ty.bytes())), ty, &access.args)
        };
        out.known.insert(vector, lanes);
        vector
    }

    /// Repeats an access on each lane. `rest` are the lanes of its arguments after the address.
    fn access_lanes(&self, out: &mut Split, inst: &Inst, ty: Type, rest: &[Parts]) -> Parts {
        let result = if inst.op.is_store() { Type::Void } else { ty.lane_type() };
        let lane =
            |index: u32| out.access_part(inst, (index * ty.lane_type().bytes()).into(), result, &across(rest, index));
        (0..ty.lanes()).map(lane).collect()
    }

    /// Whether an instruction only moves whole registers, or is the target's.
    fn can_stay(&self, dfg: &Dfg, value: Value, inst: &Inst) -> bool {
        let is_whole = |&value: &Value| self.stays_whole(dfg, value) || dfg[value].op.is_constant();
        let is_register = |value: Value| {
            dfg.ty(value).is_vector()
                || dfg.ty(value).bits() <= 64
                || dfg.ty(inst.args[0]).lane_bits() > 64
                || dfg[inst.args[0]].op == Op::ExtractLane
        };
        let moves = match inst.op {
            Op::Load(_) | Op::Store(_) | Op::Call(_) | Op::Machine(_) | Op::Return | Op::ExtractField(_) => true,
            Op::Unary(UnaryOp::Freeze) => true,
            Op::Select => !dfg.ty(inst.args[0]).is_vector(),
            Op::Cast(CastOp::Bitcast) => is_register(value) && is_register(inst.args[0]),
            Op::ExtractLane => inst.ty.bits() > 128,
            _ => false,
        };
        let stays = |value: &Value| !dfg.ty(*value).is_vector() || moves && is_whole(value);
        stays(&value) && inst.args.iter().all(stays)
    }

    fn compute(&self, out: &mut Split, inst: &Inst) -> Result<Parts, String> {
        let (ty, lane_type) = (inst.ty, inst.ty.lane_type());
        let args: Vec<Parts> = inst.args.iter().map(|&arg| self.lanes(out, arg)).collect();
        let b = &mut out.b;
        let is_lane = |b: &mut Builder, index, lane: usize| match b.dfg.as_const(index) {
            Some(known) => Err(hexweave_mir::ir::zero_extend(known, b.dfg.ty(index).bits()) == lane as u64),
            None => {
                let index = b.resize(index, 32, false);
                Ok(b.compare_const(IntPredicate::Eq, index, lane as i64))
            }
        };
        let pick = |b: &mut Builder, index, lane, if_so, otherwise| match is_lane(b, index, lane) {
            Ok(condition) => b.select(condition, if_so, otherwise),
            Err(true) => if_so,
            Err(false) => otherwise,
        };
        Ok(match inst.op {
            Op::Cast(CastOp::Bitcast) => regroup(b, &args[0], lane_type),
            Op::Splat => smallvec![inst.args[0]; ty.lanes() as usize],
            Op::ExtractLane => {
                let later = args[0].iter().enumerate().skip(1);
                smallvec![later.fold(args[0][0], |found, (lane, &each)| pick(b, inst.args[1], lane, each, found))]
            }
            Op::InsertLane => {
                args[0].iter().enumerate().map(|(lane, &old)| pick(b, inst.args[2], lane, inst.args[1], old)).collect()
            }
            Op::Shuffle(mask) => {
                let (both, any) = ([&args[0][..], &args[1]].concat(), b.dfg.undef(lane_type));
                b.dfg.masks[mask].iter().map(|&lane| both.get(lane as usize).copied().unwrap_or(any)).collect()
            }
            Op::Reduce(op) => {
                smallvec![args[0][1..].iter().fold(args[0][0], |total, &lane| b.emit_with(
                    Op::Binary(op),
                    ty,
                    &[total, lane],
                    inst.flags
                ))]
            }
            op if op.access().is_some() => {
                let accessed = if op.is_store() { b.dfg.ty(inst.args[1]) } else { ty };
                match op {
                    _ if accessed.lane_bits() % 8 == 0 => self.access_lanes(out, inst, accessed, &args[1..]),
                    Op::Load(_) => {
                        let bits = out.access_part(inst, 0, Type::int(ty.bits()), &[]);
                        regroup(&mut out.b, &[bits], lane_type)
                    }
                    Op::Store(_) => {
                        let bits = regroup(b, &args[1], Type::int(accessed.bits()));
                        smallvec![out.access_part(inst, 0, Type::Void, &bits)]
                    }
                    _ => return Err("a masked access to lanes that are not whole bytes is not supported".to_owned()),
                }
            }
            Op::Machine(_) | Op::Call(_) => {
                return Err("a vector of this type cannot be an operand or result here".to_owned());
            }
            op if op.is_pure() => {
                (0..ty.lanes()).map(|lane| b.emit_with(op, lane_type, &across(&args, lane), inst.flags)).collect()
            }
            _ => return Err("this use of a vector is not supported".to_owned()),
        })
    }
}

/// One lane of each operand. A scalar stands for every lane.
fn across(operands: &[Parts], lane: u32) -> Parts {
    operands.iter().map(|lanes| lanes[(lane as usize).min(lanes.len() - 1)]).collect()
}

impl Splitter for Vectors<'_> {
    fn part_types(&self, dfg: &Dfg, value: Value) -> Option<PartTypes> {
        let ty = dfg.ty(value);
        (!self.stays_whole(dfg, value)).then(|| smallvec![ty.lane_type(); ty.lanes() as usize])
    }

    fn constant_part(&self, dfg: &mut Dfg, constant: Value, index: usize, ty: Type) -> Value {
        let Op::ConstBytes(id) = dfg[constant].op else { return dfg.constant(dfg[constant].op, ty) };
        let bytes = dfg.bytes[id][index * ty.bytes() as usize..][..ty.bytes() as usize].to_vec();
        match ty.bits() {
            ..=64 => dfg.int(ty, bytes.iter().rfold(0, |number, &byte| number << 8 | i64::from(byte))),
            _ => dfg.const_bytes(ty, &bytes),
        }
    }

    fn rewrite(&self, out: &mut Split, value: Value, inst: &Inst) -> Result<Option<Parts>, String> {
        if self.can_stay(out.b.dfg, value, inst) {
            return Ok(None);
        }
        if inst.args.iter().chain([&value]).any(|&each| self.predicates.contains(each)) {
            return Err("this operation on a vector predicate is not supported".to_owned());
        }
        let lanes = self.compute(out, inst)?;
        let is_register = inst.ty.is_vector() && self.stays_whole(out.b.dfg, value);
        Ok(Some(if is_register { smallvec![self.whole(out, inst.ty, lanes)] } else { lanes }))
    }
}
