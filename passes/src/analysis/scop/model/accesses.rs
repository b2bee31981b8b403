//! Finds the base and the bytes of every access of a region, and groups the accesses into arrays.

use hexweave_mir::cfg::Block;
use hexweave_mir::ir::{AggregateType, Intrinsic, Module, Op, Type, Value};

use super::arrays::{Footprint, shape};
use super::values::{Piecewise, Translator, always};
use super::{Array, Cause};
use crate::analysis::integer_set::{Polynomial, Set};
use crate::analysis::scev::Expr;

/// A subscript that depends on data gets a range only if that is shorter than this.
const LONGEST_RANGE: i64 = 1 << 24;

/// One load or store, or one side of a block operation.
pub(super) struct Touch {
    pub inst: Value,
    pub block: Block,
    pub writes: bool,
    pub pointer: Value,
    /// Whenever its block runs, it touches all of its relation.
    pub exact: bool,
    pub array: usize,
    /// From the trips of all the loops around it, boxed or not.
    pub relation: Set,
}

/// The accesses that will become one array.
struct Group {
    base: Value,
    members: Vec<(usize, Footprint)>,
}

pub(super) struct Accesses {
    pub touches: Vec<Touch>,
    pub arrays: Vec<Array>,
    /// For each array, the parameters for which a subscript leaves its dimension.
    pub out_of_range: Vec<Set>,
}

pub(super) fn find<'d>(
    values: &mut Translator,
    module: &Module,
    blocks: impl Iterator<Item = (Block, &'d Set)>,
) -> Result<Accesses, Cause> {
    let dfg = &values.scev.function.dfg;
    let (mut touches, mut groups) = (Vec::new(), Vec::<Group>::new());
    for (block, domain) in blocks {
        for &inst in dfg.insts(block) {
            // The argument that is the address, whether it is written, and the width or else the alignment.
            let sides = match dfg[inst].op {
                Op::Intrinsic(Intrinsic::MemSet { to_align_log2, .. }) => vec![(0, true, Err(1 << to_align_log2))],
                Op::Intrinsic(
                    Intrinsic::MemCopy { to_align_log2, from_align_log2, .. }
                    | Intrinsic::MemMove { to_align_log2, from_align_log2, .. },
                ) => vec![(1, false, Err(1 << from_align_log2)), (0, true, Err(1 << to_align_log2))],
                op if op.access().is_some() => vec![(0, op.is_store(), Ok(dfg.accessed_type(inst).bytes().into()))],
                _ => continue,
            };
            for (argument, writes, width) in sides {
                let address = values.scev.operand(inst, argument);
                let refuse = Cause { block, reason: "the base pointer of an access changes within the region" };
                let pointer = address.base().ok_or(refuse)?;
                let base = values.invariants.leader(pointer).ok_or(refuse)?;
                let (offset, is_offset_exact) = amount(values, address - values.scev.opaque(pointer), true, domain);
                let (length, is_length_exact) = match width {
                    Ok(bytes) => (Some(always(Polynomial::constant(bytes))), true),
                    Err(_) => {
                        let length = values.scev.operand(inst, 2);
                        amount(values, length, false, domain)
                    }
                };
                let member = (touches.len(), Footprint { domain: domain.clone(), offset, length, width });
                match groups.iter_mut().find(|group| group.base == base) {
                    Some(group) => group.members.push(member),
                    None => groups.push(Group { base, members: vec![member] }),
                }
                let exact =
                    is_offset_exact && is_length_exact && !matches!(dfg[inst].op, Op::LoadIf(_) | Op::StoreIf(_));
                let pointer = dfg[inst].args[argument];
                touches.push(Touch { inst, block, writes, pointer, exact, array: 0, relation: domain.clone() });
            }
        }
    }

    let (mut arrays, mut out_of_range) = (Vec::new(), Vec::new());
    for group in groups {
        let (parts, has_header) = split_off_header(values, &touches, group);
        for Group { base, members } in parts {
            let (members, footprints): (Vec<usize>, Vec<Footprint>) = members.into_iter().unzip();
            let mut strides: Vec<i64> =
                members.iter().flat_map(|&at| index_scales(values, touches[at].pointer)).collect();
            if let Op::GlobalAddress(global) = dfg[base].op {
                strides.extend(declared_strides(module, module.globals[global].declared_type));
            }
            let refuse =
                Cause { block: touches[members[0]].block, reason: "a subscript overflows the model's integers" };
            let found = shape(&footprints, &strides, has_header, &mut values.parameters, &mut values.budget)
                .map_err(|_| refuse)?;
            for (at, relation) in members.into_iter().zip(found.relations) {
                let touch = &mut touches[at];
                (touch.array, touch.exact) = (arrays.len(), touch.exact && relation.is_some());
                touch.relation = relation.unwrap_or_else(|| touch.relation.clone());
            }
            let sizes = found.sizes.into_iter().rev().collect();
            arrays.push(Array {
                base,
                origin: found.origin * found.element_bytes,
                element_bytes: found.element_bytes,
                sizes,
            });
            out_of_range.push(found.out_of_range);
        }
    }
    Ok(Accesses { touches, arrays, out_of_range })
}

/// An offset or a length, or else the range that holds it, and which of the two it is.
fn amount<'a>(
    values: &mut Translator<'_, 'a, '_>,
    expr: Expr<'a>,
    signed: bool,
    domain: &Set,
) -> (Option<Piecewise>, bool) {
    let mark = values.wraps.clone();
    if let Ok(exact) = if signed { values.offset(expr, domain) } else { values.number(expr, false, domain) } {
        return (Some(exact), true);
    }
    values.wraps = mark;
    let range = values.scev.range(expr, &[]);
    let is_short = range.min > if signed { -LONGEST_RANGE } else { -1 } && range.max < LONGEST_RANGE;
    (is_short.then(|| values.any_of(range.min, range.max, 1 << range.trailing_zeros().min(16)).ok()).flatten(), false)
}

/// The strides of a variable's nested array types.
fn declared_strides(module: &Module, ty: Option<Type>) -> impl Iterator<Item = i64> {
    let element = |ty: &Type| match *ty {
        Type::Aggregate(id) if let AggregateType::Array { element, .. } = module.aggregates[id] => Some(element),
        _ => None,
    };
    std::iter::successors(ty, element).skip(1).filter_map(|ty| module.layout_of(ty).size.try_into().ok())
}

/// The strides of the array types through which a pointer is indexed.
fn index_scales(values: &Translator, mut pointer: Value) -> Vec<i64> {
    let (dfg, mut scales) = (&values.scev.function.dfg, Vec::new());
    for _ in 0..16 {
        let Op::PtrAdd(scale) = dfg[pointer].op else { break };
        scales.extend(dfg.as_const(dfg[pointer].args[1]).is_none().then_some(i64::from(scale)));
        pointer = dfg[pointer].args[0];
    }
    scales
}

/// An object that holds its own row length cannot be one array, whose subscripts would need that length to find it.
/// Its invariant fields become an array of their own.
fn split_off_header(values: &Translator, touches: &[Touch], group: Group) -> (Vec<Group>, bool) {
    let (Group { base, members }, dfg) = (group, &values.scev.function.dfg);
    let offsets = members.iter().flat_map(|member| member.1.offset.iter().flatten());
    let products = offsets.flat_map(|case| case.value.terms()).filter(|term| term.0.len() > 1);
    let factors = products.flat_map(|term| term.0.iter().filter_map(|factor| factor.as_parameter()));
    let mut sources = factors.flat_map(|at| &values.parameters.sources[at as usize]);
    let is_own_field = |&source: &Value| {
        dfg[source].op.is_load()
            && values.invariants.leader(super::super::invariants::split_address(dfg, dfg[source].args[0]).0)
                == Some(base)
    };
    let has_header = sources.any(is_own_field);
    let is_field =
        |member: &(usize, Footprint)| has_header && values.invariants.class_of(touches[member.0].inst).is_some();
    let (fields, rest) = members.into_iter().partition::<Vec<_>, _>(is_field);
    (
        [fields, rest].into_iter().filter(|part| !part.is_empty()).map(|members| Group { base, members }).collect(),
        has_header,
    )
}
