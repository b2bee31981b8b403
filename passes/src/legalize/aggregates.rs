//! Replaces each struct or array value by its scalar and vector fields.

use super::split::{self, PartTypes, Parts, Split, Splitter};
use hexweave_mir::context::Context;
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::{Dfg, Function, Inst, Module, Op, Type, Value};

/// How many fields, at every depth together, an aggregate value may have.
const FIELD_LIMIT: usize = 4096;

/// The type and offset of each field that is no aggregate, in order.
pub(super) fn leaves(module: &Module, ty: Type) -> Result<Vec<(Type, u64)>, String> {
    let (mut leaves, mut work, mut seen) = (Vec::new(), vec![(ty, 0)], 0);
    while let Some((ty, offset)) = work.pop() {
        let count = module.field_count(ty);
        seen += count.min(FIELD_LIMIT as u64 + 1) as usize;
        if seen > FIELD_LIMIT {
            return Err(format!("an aggregate value with more than {FIELD_LIMIT} fields is not supported"));
        }
        work.extend((0..count).rev().filter_map(|index| module.field(ty, index)).map(|(ty, at)| (ty, offset + at)));
        leaves.extend((!matches!(ty, Type::Aggregate(_))).then_some((ty, offset)));
    }
    Ok(leaves)
}

struct Aggregates<'a>(&'a Module);

pub fn run(function: &mut Function, context: &Context) -> Result<(), Diagnostic> {
    let mut aggregates = function.dfg.values.values().filter(|inst| matches!(inst.ty, Type::Aggregate(_))).peekable();
    if aggregates.peek().is_none() {
        return Ok(());
    }
    for inst in aggregates {
        let offset = if inst.block.is_some() { inst.loc.offset } else { function.loc.offset };
        leaves(context.module, inst.ty).map_err(|message| Diagnostic::at(offset, message))?;
    }
    split::run(function, &Aggregates(context.module))
}

impl Aggregates<'_> {
    /// Where a field's leaves lie among those of the whole.
    fn span(&self, ty: Type, field: u32) -> std::ops::Range<usize> {
        let count =
            |index| self.0.field(ty, index).and_then(|(ty, _)| leaves(self.0, ty).ok()).map_or(0, |all| all.len());
        let start = (0..field.into()).map(count).sum();
        start..start + count(field.into())
    }
}

impl Splitter for Aggregates<'_> {
    fn part_types(&self, dfg: &Dfg, value: Value) -> Option<PartTypes> {
        let ty = Some(dfg.ty(value)).filter(|ty| matches!(ty, Type::Aggregate(_)))?;
        Some(leaves(self.0, ty).ok()?.into_iter().map(|(ty, _)| ty).collect())
    }

    fn constant_part(&self, dfg: &mut Dfg, _zero: Value, _index: usize, ty: Type) -> Value {
        dfg.int(ty, 0)
    }

    fn rewrite(&self, out: &mut Split, value: Value, inst: &Inst) -> Result<Option<Parts>, String> {
        let is_aggregate = |value: Value| matches!(out.b.dfg.ty(value), Type::Aggregate(_));
        if !is_aggregate(value) && !inst.args.iter().any(|&arg| is_aggregate(arg)) {
            return Ok(None);
        }
        Ok(Some(match inst.op {
            Op::ExtractField(field) => {
                out.parts(self, inst.args[0])[self.span(out.b.dfg.ty(inst.args[0]), field)].into()
            }
            Op::InsertField(field) => {
                let mut parts = out.parts(self, inst.args[0]);
                parts[self.span(inst.ty, field)].copy_from_slice(&out.parts(self, inst.args[1]));
                parts
            }
            Op::Load(_) => {
                leaves(self.0, inst.ty)?.into_iter().map(|(ty, at)| out.access_part(inst, at, ty, &[])).collect()
            }
            Op::Store(_) => {
                let fields = leaves(self.0, out.b.dfg.ty(inst.args[1]))?.into_iter().zip(out.parts(self, inst.args[1]));
                fields.map(|((_, at), part)| out.access_part(inst, at, Type::Void, &[part])).collect()
            }
            Op::Call(_) if !inst.args.iter().any(|&arg| is_aggregate(arg)) => {
                let fields = leaves(self.0, inst.ty)?;
                if fields
                    .iter()
                    .zip(0..)
                    .any(|(&(ty, _), index)| self.0.field(inst.ty, index).map(|field| field.0) != Some(ty))
                {
                    return Err("a nested aggregate as the result of this call is not supported".to_owned());
                }
                out.b.keep(value);
                fields
                    .into_iter()
                    .zip(0..)
                    .map(|((ty, _), index)| out.b.emit(Op::ExtractField(index), ty, &[value]))
                    .collect()
            }
            _ => return Err("this use of an aggregate is not supported".to_owned()),
        }))
    }
}
