//! Gives the vector arithmetic that stands in the source the packed instructions that do the same. The legalizer
//! computes the rest lane by lane.

use super::prepare::{BuildHexagon, half_of_vector_pair};
use crate::Hexagon;
use crate::isa::{self, op};
use hexweave_mir::ir::BinaryOp::*;
use hexweave_mir::ir::IntPredicate::{self, Eq, Ne, Sge, Sgt, Slt, Uge, Ugt, Ult};
use hexweave_mir::ir::{Builder, CastOp, Inst, Op, Scalar, Type, UnaryOp, Value};
use hexweave_mir::machine::Opcode;

const CONDITIONS: Type = Type::int_vector(1, 128);

struct Packer<'a, 'b> {
    target: &'a Hexagon,
    b: &'a mut Builder<'b>,
    ty: Type,
}

pub(super) fn pack(target: &Hexagon, b: &mut Builder, inst: &Inst) -> Option<Value> {
    let Type::Vector(Scalar::Int(bits), lanes) = inst.ty else { return None };
    if let (2048, Op::Binary(_) | Op::Unary(UnaryOp::Abs), Some(_)) = (inst.ty.bits(), inst.op, target.hvx) {
        let ty = Type::Vector(Scalar::Int(bits), lanes / 2);
        let [low, high] = [0, 1].map(|half| {
            let args: Vec<_> = inst.args.iter().map(|&pair| half_of_vector_pair(b, pair, half, ty)).collect();
            Packer { target, b, ty }.pack(inst.op, &args)
        });
        return Some(b.machine(Opcode::PAIR, inst.ty, &[low?, high?]));
    }
    Packer { target, b, ty: inst.ty }.pack(inst.op, &inst.args)
}

pub(crate) fn exchange_blocks(b: &mut Builder, [low, high]: [Value; 2], bytes: u32) -> [Value; 2] {
    let (ty, bytes) = (b.dfg.ty(low), b.word(bytes.into()));
    let pair = b.machine(op::V6_vshuffvdd, Type::int_vector(32, 64), &[high, low, bytes]);
    [0, 1].map(|half| half_of_vector_pair(b, pair, half, ty))
}

impl Packer<'_, '_> {
    /// An instruction by its name, in which `#` stands for the lane's letter.
    fn find(&self, name: &str) -> Option<Opcode> {
        let letter = [(8, "b"), (16, "h"), (32, "w")].into_iter().find(|lane| lane.0 == self.ty.lane_bits())?.1;
        isa::by_name(&name.replace('#', letter)).filter(|&opcode| self.target.lacks(isa::row(opcode)).is_none())
    }

    fn pack(&mut self, op: Op, args: &[Value]) -> Option<Value> {
        let (ty, is_long) = (self.ty, self.ty.bits() == 1024 && self.target.hvx.is_some());
        let [in_vector, in_pair, in_word] = match op {
            Op::Binary(kind @ (And | Or | Xor)) if matches!(ty.bits(), 32 | 64) && ty.lane_bits() >= 8 => {
                let [x, y] = [0, 1].map(|index| self.b.cast(CastOp::Bitcast, args[index], Type::int(ty.bits())));
                let result = self.b.binary(kind, x, y);
                return Some(self.b.cast(CastOp::Bitcast, result, ty));
            }
            Op::Binary(Mul) if is_long && ty.lane_bits() == 32 => {
                let odd = self.b.machine(op::V6_vmpyieoh, ty, args);
                return Some(self.b.machine(op::V6_vmpyiewuh_acc, ty, &[odd, args[0], args[1]]));
            }
            Op::Splat | Op::Shuffle(_) if is_long => {
                let (opcode, element) = (self.find("V6_lvsplat#")?, self.splat_element(op, args)?);
                return Some(self.b.machine(opcode, ty, &[element]));
            }
            Op::Select | Op::Cast(CastOp::SExt) if is_long => {
                let (mask, sense) = self.compare(args[0])?;
                let arms = if op == Op::Select { [args[1], args[2]] } else { [-1, 0].map(|lane| self.b.int(ty, lane)) };
                return Some(self.b.machine(
                    op::V6_vmux,
                    ty,
                    &[mask, arms[usize::from(!sense)], arms[usize::from(sense)]],
                ));
            }
            Op::Binary(Add) if ty.lane_bits() == 8 => ["V6_vaddb", "A2_vaddub", ""],
            Op::Binary(Sub) if ty.lane_bits() == 8 => ["V6_vsubb", "A2_vsubub", ""],
            Op::Binary(Add) => ["V6_vadd#", "A2_vadd#", "A2_svadd#"],
            Op::Binary(Sub) => ["V6_vsub#", "A2_vsub#", "A2_svsub#"],
            Op::Binary(SAddSat) => ["V6_vadd#sat", "A2_vadd#s", "A2_svadd#s"],
            Op::Binary(UAddSat) => ["V6_vaddu#sat", "A2_vaddu#s", "A2_svaddu#s"],
            Op::Binary(SSubSat) => ["V6_vsub#sat", "A2_vsub#s", "A2_svsub#s"],
            Op::Binary(USubSat) => ["V6_vsubu#sat", "A2_vsubu#s", "A2_svsubu#s"],
            Op::Binary(SMin) => ["V6_vmin#", "A2_vmin#", ""],
            Op::Binary(UMin) => ["V6_vminu#", "A2_vminu#", ""],
            Op::Binary(SMax) => ["V6_vmax#", "A2_vmax#", ""],
            Op::Binary(UMax) => ["V6_vmaxu#", "A2_vmaxu#", ""],
            Op::Unary(UnaryOp::Abs) => ["V6_vabs#", "A2_vabs#", ""],
            Op::Binary(Mul) => ["V6_vmpyi#", "", ""],
            Op::Binary(And) => ["V6_vand", "", ""],
            Op::Binary(Or) => ["V6_vor", "", ""],
            Op::Binary(Xor) => ["V6_vxor", "", ""],
            Op::Binary(Shl) => ["V6_vasl#v", "", ""],
            Op::Binary(AShr) => ["V6_vasr#v", "", ""],
            Op::Binary(LShr) => ["V6_vlsr#v", "", ""],
            _ => return None,
        };
        let (_, name) =
            [(1024, in_vector), (64, in_pair), (32, in_word)].into_iter().find(|form| form.0 == ty.bits())?;
        let opcode = self.find(name)?;
        Some(self.b.machine(opcode, ty, args))
    }

    /// The scalar in every lane. LLVM writes it as a shuffle of lane 0.
    fn splat_element(&self, op: Op, args: &[Value]) -> Option<Value> {
        let Op::Shuffle(mask) = op else { return Some(args[0]) };
        let (dfg, source) = (&*self.b.dfg, &self.b.dfg[args[0]]);
        let is_splat = dfg.masks[mask].iter().all(|&lane| lane <= 0) && source.op == Op::InsertLane;
        (is_splat && dfg.as_const(source.args[2]) == Some(0)).then(|| source.args[1])
    }

    /// The vector predicate of a compare of whole vectors, and whether it holds where the compare does.
    fn compare(&mut self, condition: Value) -> Option<(Value, bool)> {
        let inst = self.b.dfg[condition].clone();
        let Op::ICmp(predicate) = inst.op else { return None };
        let name = if IntPredicate::is_signed(predicate) { "V6_vgt#" } else { "V6_vgtu#" };
        let opcode = self.find(if matches!(predicate, Eq | Ne) { "V6_veq#" } else { name })?;
        let is_reversed = usize::from(matches!(predicate, Slt | Sge | Ult | Uge));
        let operands = [inst.args[is_reversed], inst.args[1 - is_reversed]];
        let sense = matches!(predicate, Eq | Sgt | Ugt | Slt | Ult);
        (self.b.dfg.ty(operands[0]) == self.ty).then(|| (self.b.machine(opcode, CONDITIONS, &operands), sense))
    }
}
