//! Promotes stack slots to SSA values.
//!
//! A slot qualifies if its address, with constant offsets, is only loaded from and stored to, and any two of those
//! accesses touch the same bytes or none in common. Each such piece is a variable. Phis go on the iterated dominance
//! frontier of its stores, unless every load has a store before it in its own block.

use super::vectors::{from_bits, to_bits};
use cranelift_entity::{EntitySet, SecondaryMap};
use hexweave_mir::cfg::{Block, Cfg};
use hexweave_mir::context::Context;
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::{Builder, CastOp, Function, Inst, Intrinsic, Op, Type, Value};
use smallvec::SmallVec;

struct Variable {
    ty: Type,
    stored_in: Vec<Block>,
    crosses_blocks: bool,
}

/// What an instruction is to a promoted slot.
#[derive(Clone, Copy, Default)]
enum Part {
    #[default]
    Unrelated,
    /// The slot, an address in it or a marker of its lifetime.
    Address,
    /// A load, a store or a new phi of this variable.
    Of(usize),
}

pub fn run(function: &mut Function, _context: &Context) -> Result<(), Diagnostic> {
    let dfg = &function.dfg;
    let has_slots = dfg.insts(function.cfg.entry()).iter().any(|&value| matches!(dfg[value].op, Op::Alloca { .. }));
    if has_slots && dfg.calls.values().all(|call| !call.returns_twice) {
        let (variables, mut parts) = find_variables(function);
        place_phis(function, &variables, &mut parts);
        rename(function, &variables, &parts);
    }
    Ok(())
}

fn find_variables(function: &Function) -> (Vec<Variable>, SecondaryMap<Value, Part>) {
    let (dfg, cfg) = (&function.dfg, &function.cfg);
    let insts = || cfg.blocks().iter().flat_map(|&block| dfg.insts(block)).copied();
    let mut places = SecondaryMap::<Value, Option<(Value, i64)>>::new();
    for value in insts() {
        let inst = &dfg[value];
        places[value] = match inst.op {
            Op::Alloca { .. } if dfg.block_of(value) == Some(cfg.entry()) => {
                dfg.as_const(inst.args[0]).map(|_| (value, 0))
            }
            Op::PtrAdd(scale) => {
                places[inst.args[0]].zip(dfg.as_const(inst.args[1])).and_then(|((slot, offset), index)| {
                    Some((slot, offset.checked_add(index.checked_mul(scale.into())?)?))
                })
            }
            _ => None,
        };
    }
    let (mut escaped, mut accesses, mut markers) = (EntitySet::new(), Vec::new(), Vec::new());
    for (value, order) in insts().zip(0u32..) {
        markers.extend(places[value].map(|(slot, _)| (slot, value)));
        for (index, (slot, offset)) in
            dfg[value].args.iter().enumerate().filter_map(|(index, &arg)| Some((index, places[arg]?)))
        {
            match dfg[value].op {
                Op::Load(access) | Op::Store(access) if index == 0 && access.is_plain() => {
                    accesses.push((slot, offset, order, value))
                }
                Op::Intrinsic(Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd) => markers.push((slot, value)),
                Op::PtrAdd(_) if places[value].is_some() => {}
                _ => drop(escaped.insert(slot)),
            }
        }
    }
    accesses.sort_unstable();
    for pair in accesses.windows(2).filter(|pair| pair[0].0 == pair[1].0) {
        let (distance, [first, second]) =
            (pair[1].1.abs_diff(pair[0].1), [0, 1].map(|index| dfg.accessed_type(pair[index].3)));
        let is_same = distance == 0
            && first.bits() == second.bits()
            && (first == second || first.bits() <= 64 || first.is_vector() && second.is_vector());
        if !is_same && distance < first.bytes().into() {
            escaped.insert(pair[0].0);
        }
    }
    let (mut variables, mut parts) = (Vec::new(), SecondaryMap::new());
    for (_, value) in markers.into_iter().filter(|&(slot, _)| !escaped.contains(slot)) {
        parts[value] = Part::Address;
    }
    for group in accesses.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)).filter(|group| !escaped.contains(group[0].0)) {
        let mut variable = Variable { ty: dfg.accessed_type(group[0].3), stored_in: Vec::new(), crosses_blocks: false };
        for &(.., access) in group {
            parts[access] = Part::Of(variables.len());
            match dfg.block_of(access).filter(|block| variable.stored_in.last() != Some(block)) {
                Some(block) if dfg[access].op.is_store() => variable.stored_in.push(block),
                block => variable.crosses_blocks |= block.is_some(),
            }
        }
        variables.push(variable);
    }
    (variables, parts)
}

fn dominance_frontiers(cfg: &Cfg) -> SecondaryMap<Block, SmallVec<[Block; 2]>> {
    let (dominators, mut frontiers) = (cfg.dominators(), SecondaryMap::<Block, SmallVec<[Block; 2]>>::new());
    for &join in cfg.blocks().iter().filter(|&&block| cfg.preds(block).len() > 1) {
        for &pred in cfg.preds(join) {
            let mut runner = Some(pred);
            while let Some(block) =
                runner.filter(|&block| runner != dominators.parent(join) && frontiers[block].last() != Some(&join))
            {
                frontiers[block].push(join);
                runner = dominators.parent(block);
            }
        }
    }
    frontiers
}

fn place_phis(function: &mut Function, variables: &[Variable], parts: &mut SecondaryMap<Value, Part>) {
    let frontiers = dominance_frontiers(&function.cfg);
    let (mut latest, mut phis) = (SecondaryMap::with_default(usize::MAX), SecondaryMap::<Block, Vec<Value>>::new());
    for (index, variable) in variables.iter().enumerate().filter(|(_, variable)| variable.crosses_blocks) {
        let mut work = variable.stored_in.clone();
        while let Some(block) = work.pop() {
            for &join in frontiers[block].iter().filter(|&&join| std::mem::replace(&mut latest[join], index) != index) {
                let args = vec![function.dfg.undef(variable.ty); function.cfg.preds(join).len()];
                let phi = function.dfg.create(join, Inst::new(Op::Phi, variable.ty, &args));
                parts[phi] = Part::Of(index);
                phis[join].push(phi);
                work.push(join);
            }
        }
    }
    for (block, phis) in phis.iter() {
        function.dfg.blocks[block].insts.splice(..0, phis.iter().copied());
    }
}

/// The same bits as another type.
fn reinterpret(b: &mut Builder, value: Value, ty: Type) -> Value {
    if b.dfg.ty(value) == ty || b.dfg.ty(value).is_vector() && ty.is_vector() {
        return b.cast(CastOp::Bitcast, value, ty);
    }
    let bits = to_bits(b, value);
    from_bits(b, bits, ty)
}

fn rename(function: &mut Function, variables: &[Variable], parts: &SecondaryMap<Value, Part>) {
    let Function { dfg, cfg, .. } = function;
    let mut current: Vec<Value> = variables.iter().map(|variable| dfg.undef(variable.ty)).collect();
    // The block that set a variable, and what the variable was before.
    let mut history: Vec<(Block, usize, Value)> = Vec::new();
    for &block in cfg.dominators().preorder() {
        while let Some((_, variable, old)) = history.pop_if(|entry| !cfg.dominators().dominates(entry.0, block)) {
            current[variable] = old;
        }
        let insts = std::mem::take(&mut dfg.blocks[block].insts);
        let mut b = Builder::at_end(dfg, block);
        for value in insts {
            let Inst { op, ty, loc, .. } = b.dfg[value];
            b.loc = loc;
            match (parts[value], op) {
                (Part::Unrelated, _) => drop(b.keep(value)),
                (Part::Address, _) => b.dfg.remove(value),
                (Part::Of(variable), Op::Load(_)) => {
                    let loaded = reinterpret(&mut b, current[variable], ty);
                    b.dfg.replace(value, loaded);
                }
                (Part::Of(variable), _) => {
                    let new = if op == Op::Phi { b.keep(value) } else { b.dfg.resolve(b.dfg[value].args[1]) };
                    let new = reinterpret(&mut b, new, variables[variable].ty);
                    history.push((block, variable, std::mem::replace(&mut current[variable], new)));
                }
            }
        }
        for &succ in cfg.succs(block) {
            let mut edge = None;
            for position in 0.. {
                let phi = dfg.insts(succ)[position];
                let (Part::Of(variable), Op::Phi) = (parts[phi], dfg[phi].op) else { break };
                dfg[phi].args[*edge.get_or_insert_with(|| cfg.pred_index(succ, block))] = current[variable];
            }
        }
    }
    dfg.apply_replacements();
}
