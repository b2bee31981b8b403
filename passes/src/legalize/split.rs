//! The sweep that replaces each value of some types by several values. Phis, selects and freezes split part by part;
//! a [`Splitter`] does the rest.

use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::{Access, Builder, Dfg, Function, Inst, Op, Type, UnaryOp, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub(super) type Parts = SmallVec<[Value; 4]>;
pub(super) type PartTypes = SmallVec<[Type; 4]>;

pub(super) trait Splitter {
    /// The types of a value's parts, or `None` if it stays whole.
    fn part_types(&self, dfg: &Dfg, value: Value) -> Option<PartTypes>;

    /// One part of a numeric constant.
    fn constant_part(&self, dfg: &mut Dfg, constant: Value, index: usize, ty: Type) -> Value;

    /// The parts of an instruction's result, one if that stays whole and none if it is void; `None` keeps it.
    fn rewrite(&self, out: &mut Split, value: Value, inst: &Inst) -> Result<Option<Parts>, String>;
}

pub(super) struct Split<'a, 'b> {
    pub b: Builder<'a>,
    pub known: &'b mut FxHashMap<Value, Parts>,
}

impl Split<'_, '_> {
    /// The parts of an operand. One that stays whole is its own.
    pub fn parts(&mut self, splitter: &impl Splitter, value: Value) -> Parts {
        let dfg = &mut *self.b.dfg;
        let Some(types) = splitter.part_types(dfg, value) else { return Parts::from_slice(&[value]) };
        let part = |(index, ty)| match dfg[value].op {
            Op::Undef => dfg.undef(ty),
            _ => splitter.constant_part(dfg, value, index, ty),
        };
        self.known.get(&value).cloned().unwrap_or_else(|| types.into_iter().enumerate().map(part).collect())
    }

    /// Repeats a load or store on the bytes from `offset` on. `rest` are its arguments after the address.
    pub fn access_part(&mut self, inst: &Inst, offset: u64, ty: Type, rest: &[Value]) -> Value {
        let (mut op, mut args) = (inst.op, Parts::from_slice(rest));
        if let Some(access) = op.access_mut() {
            let align_log2 = access.align_log2.min(offset.trailing_zeros() as u8);
            *access = Access { align_log2, tbaa: Default::default(), ..*access };
        }
        args.insert(0, self.b.ptr_add_const(inst.args[0], offset as i64));
        self.b.emit(op, ty, &args)
    }
}

pub(super) fn run(function: &mut Function, splitter: &impl Splitter) -> Result<(), Diagnostic> {
    let (mut known, mut phis) = (FxHashMap::default(), Vec::new());
    for &block in function.cfg.blocks() {
        let insts = std::mem::take(&mut function.dfg.blocks[block].insts);
        let mut out = Split { b: Builder::at_end(&mut function.dfg, block), known: &mut known };
        for value in insts {
            out.b.dfg.resolve_args(value);
            let (inst, types) = (out.b.dfg[value].clone(), splitter.part_types(out.b.dfg, value));
            out.b.loc = inst.loc;
            let parts = match (inst.op, &types) {
                (Op::Phi, None) => None,
                (Op::Phi, Some(types)) => {
                    phis.push(value);
                    Some(types.iter().map(|&ty| out.b.emit(Op::Phi, ty, &[])).collect())
                }
                (Op::Select, Some(_)) if out.b.dfg.ty(inst.args[0]) == Type::I1 => {
                    let [if_true, if_false] = [1, 2].map(|index| out.parts(splitter, inst.args[index]));
                    Some(if_true.into_iter().zip(if_false).map(|(x, y)| out.b.select(inst.args[0], x, y)).collect())
                }
                (Op::Unary(UnaryOp::Freeze), Some(_)) => {
                    let parts = out.parts(splitter, inst.args[0]).into_iter();
                    Some(parts.map(|part| out.b.emit(inst.op, out.b.dfg.ty(part), &[part])).collect())
                }
                _ => splitter
                    .rewrite(&mut out, value, &inst)
                    .map_err(|message| Diagnostic::at(inst.loc.offset, message))?,
            };
            match parts {
                None => drop(out.b.keep(value)),
                Some(parts) if types.is_some() => drop(out.known.insert(value, parts)),
                Some(_) if inst.ty == Type::Void => {}
                Some(parts) => out.b.dfg.replace(value, parts[0]),
            }
        }
    }
    let mut out = Split { b: Builder::at_end(&mut function.dfg, function.cfg.entry()), known: &mut known };
    for phi in phis {
        let new = out.parts(splitter, phi);
        for arg in out.b.dfg[phi].args.clone() {
            for (&new, part) in new.iter().zip(out.parts(splitter, arg)) {
                out.b.dfg[new].args.push(part);
            }
        }
    }
    function.dfg.apply_replacements();
    Ok(())
}
