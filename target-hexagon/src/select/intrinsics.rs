//! Turns each `llvm.hexagon.*` call that only computes a value into [`Op::Machine`], so that it is numbered, hoisted
//! and dropped like other arithmetic. The simplest become generic operations. Those that touch memory or have
//! several results stay calls until selection.

use super::emit::def_count;
use super::prepare::{BuildHexagon, half_of_vector_pair};
use crate::Hexagon;
use crate::isa::{self, Argument, Flags, INFO, class, op};
use hexweave_mir::context::Context;
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::{BinaryOp, Builder, Callee, Function, Op, Type, Value};
use hexweave_mir::machine::{Opcode, OperandKind};
use smallvec::SmallVec;

const PREDICATE: Type = Type::int_vector(1, 8);

/// The table's name for an intrinsic, which is `llvm.hexagon.A2.add` for `A2_add`.
pub(super) fn table_name(intrinsic: &str) -> Result<String, String> {
    let name = intrinsic
        .strip_prefix("llvm.hexagon.")
        .ok_or_else(|| format!("the intrinsic `{intrinsic}` is not supported"))?;
    match name.split_once(".128B") {
        Some((name, _)) => Ok(name.replace('.', "_")),
        None if name.starts_with("V6.") => Err(format!("`{intrinsic}` is for 64-byte HVX, which is not supported")),
        None => Ok(name.replace('.', "_")),
    }
}

pub fn lower_intrinsics(target: &Hexagon, function: &mut Function, context: &Context) -> Result<(), Diagnostic> {
    let name_of = |callee: &Callee| match *callee {
        Callee::Global(global) => {
            Some(&context.module.globals[global].name).filter(|name| name.starts_with("llvm.hexagon."))
        }
        _ => None,
    };
    let has_vectors = function.dfg.values.values().any(|inst| inst.ty.is_vector());
    if !has_vectors && function.dfg.calls.values().all(|call| name_of(&call.callee).is_none()) {
        return Ok(());
    }
    function.dfg.try_rewrite(&function.cfg, |b, inst| {
        let name = if let Op::Call(call) = inst.op { name_of(&b.dfg.calls[call].callee) } else { None };
        let Some(name) = name else { return Ok(super::source_vectors::pack(target, b, inst)) };
        lower(target, b, name, inst.ty, &inst.args).map_err(|message| Diagnostic::at(inst.loc.offset, message))
    })
}

/// The intrinsics that are no instruction, or that other passes understand better as arithmetic.
fn generic(b: &mut Builder, name: &str, ty: Type, args: &[Value]) -> Option<Value> {
    let is_zero = |value| b.dfg.as_const(value) == Some(0);
    Some(match (name, args) {
        ("A2_tfr" | "A2_tfrp" | "A2_tfrsi" | "V6_vassign" | "V6_vassignp", &[x]) if b.dfg.ty(x) == ty => x,
        ("A2_tfrpi", &[x]) => b.resize(x, 64, true),
        ("A2_add" | "A2_addi" | "A2_sub" | "A2_subri" | "M2_mpyi" | "M2_mpyui" | "M2_mpysmi", &[x, y])
            if [x, y].iter().all(|&arg| b.dfg.ty(arg) == ty) =>
        {
            let kind = [("A2_add", BinaryOp::Add), ("A2_sub", BinaryOp::Sub)]
                .into_iter()
                .find(|kind| name.starts_with(kind.0));
            b.binary(kind.map_or(BinaryOp::Mul, |kind| kind.1), x, y)
        }
        ("S2_asr_i_r_rnd_goodsyntax" | "S2_asr_i_p_rnd_goodsyntax" | "S5_vasrhrnd_goodsyntax", &[x, n])
            if is_zero(n) =>
        {
            x
        }
        ("S5_asrhub_rnd_sat_goodsyntax", &[x, n]) if is_zero(n) => b.machine(op::S2_vsathub, ty, &[x]),
        ("C2_cmpgeui", &[_, n]) if is_zero(n) => b.int(ty, 0xff),
        ("V6_vd0" | "V6_vdd0", []) => b.int(ty, 0),
        ("V6_lo" | "V6_hi", &[pair]) if b.dfg.ty(pair).bits() == 2048 => {
            half_of_vector_pair(b, pair, (name == "V6_hi").into(), ty)
        }
        ("V6_vcombine" | "A2_combinew", &[high, low]) => b.machine(Opcode::PAIR, ty, &[low, high]),
        _ => return None,
    })
}

/// The instruction that an alias stands for, with its inputs.
fn unalias(b: &mut Builder, name: &str, args: &[Value]) -> Option<(Opcode, SmallVec<[Value; 4]>)> {
    let alias = isa::alias_by_name(name)?;
    // An accumulator is named by the result that it is tied to.
    let arg = |index: u8| args.get(usize::from(index).saturating_sub(1)).copied();
    let input = |argument: &Argument| match *argument {
        Argument::Operand(index) => arg(index),
        Argument::Less(index, less) => Some(b.word(b.dfg.as_const(arg(index)?)? - i64::from(less))),
        Argument::Number(number) => Some(b.word(number.into())),
        Argument::Pair(index) => {
            let any = b.dfg.undef(Type::I32);
            Some(b.machine(Opcode::PAIR, Type::I64, &[any, arg(index)?]))
        }
        Argument::Low(_) | Argument::High(_) | Argument::Register(_) => None,
    };
    Some((alias.opcode, alias.arguments()[def_count(alias.opcode)..].iter().map(input).collect::<Option<_>>()?))
}

fn lower(
    target: &Hexagon,
    b: &mut Builder,
    intrinsic: &str,
    ty: Type,
    args: &[Value],
) -> Result<Option<Value>, String> {
    let name = table_name(intrinsic)?;
    if let Some(value) = generic(b, &name, ty, args) {
        return Ok(Some(value));
    }
    let found = isa::by_name(&name).map(|opcode| (opcode, args.into())).or_else(|| unalias(b, &name, args));
    let Some((opcode, mut inputs)) = found else { return Ok(None) };
    let (row, operands) = (isa::row(opcode), INFO.instr(opcode).operands);
    if let Some(need) = target.lacks(row) {
        return Err(format!("`{intrinsic}` needs {need}"));
    }
    let has_effects =
        row.is(Flags::LOADS | Flags::STORES | Flags::EFFECTS | Flags::CHANGES_FLOW) && opcode != op::V6_extractw;
    if has_effects || def_count(opcode) != 1 || operands.len() != inputs.len() + 1 {
        return Ok(None);
    }
    // In C a predicate is an `int`.
    for (input, operand) in inputs.iter_mut().zip(&operands[1..]) {
        if matches!(operand.kind, OperandKind::Use(class::PREDICATE)) && b.dfg.ty(*input) == Type::I32 {
            *input = match &b.dfg[*input] {
                word if word.op == Op::Machine(op::C2_tfrpr) => word.args[0],
                _ => b.machine(op::C2_tfrrp, PREDICATE, &[*input]),
            };
        }
    }
    if operands[0].kind == OperandKind::Def(class::PREDICATE) && ty == Type::I32 {
        let predicate = b.machine(opcode, PREDICATE, &inputs);
        return Ok(Some(b.machine(op::C2_tfrpr, ty, &[predicate])));
    }
    Ok(Some(b.machine(opcode, ty, &inputs)))
}
