//! Scratch code: a candidate loop is built here, priced, and copied into the function only if it wins.

use crate::cfg::Block;
use crate::ir::{Args, Dfg, Inst, Op, Type, Value};
use cranelift_entity::{EntityRef, EntitySet};
use rustc_hash::FxHashMap;

/// Instructions in sections: the set-up, then the blocks of the loop in reverse postorder, then the finish.
///
/// Equal pure instructions are made once, and go to the set-up if their arguments are there. Unused ones cost
/// nothing. Within a section, phis run first and stores last.
#[derive(Clone, Debug, Default)]
pub struct Program {
    pub dfg: Dfg,
    /// How many blocks the loop has.
    pub body_sections: u32,
    /// What is needed besides the stores.
    pub roots: Vec<Value>,
    section: u32,
    known: FxHashMap<(Op, Type, Args, Block), Value>,
}

impl Program {
    pub fn setup() -> Block {
        Block::new(0)
    }

    pub fn header() -> Block {
        Block::new(1)
    }

    /// The last block of the loop, which runs in every trip.
    pub fn latch(&self) -> Block {
        Block::from_u32(self.body_sections)
    }

    pub fn finish(&self) -> Block {
        Block::from_u32(self.body_sections + 1)
    }

    /// Makes `section` the current one, and returns the one before.
    pub fn enter(&mut self, section: Block) -> Block {
        Block::from_u32(std::mem::replace(&mut self.section, section.as_u32()))
    }

    pub fn section_of(&self, value: Value) -> Block {
        self.dfg.block_of(value).unwrap_or(Self::setup())
    }

    /// Stands for a value that is known before the loop. Whoever copies the program gives it.
    pub fn input(&mut self, ty: Type) -> Value {
        self.dfg.values.push(Inst::new(Op::Param(self.dfg.values.len() as u32), ty, &[]))
    }

    pub fn int(&mut self, ty: Type, number: i64) -> Value {
        self.dfg.int(ty, number)
    }

    pub fn emit(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        let can_trap = matches!(op, Op::Binary(binary) if binary.is_int_division());
        let is_invariant = op.is_pure() && !can_trap && args.iter().all(|&arg| self.section_of(arg) == Self::setup());
        let section = if is_invariant { Self::setup() } else { Block::from_u32(self.section) };
        let append = |dfg: &mut Dfg| dfg.append(section, Inst::new(op, ty, args));
        if op.is_pure() || op.is_load() {
            *self.known.entry((op, ty, Args::from_slice(args), section)).or_insert_with(|| append(&mut self.dfg))
        } else {
            append(&mut self.dfg)
        }
    }

    /// A phi whose arguments come later. In the header, they are the start value and the next one.
    pub fn phi(&mut self, section: Block, ty: Type) -> Value {
        self.dfg.append(section, Inst::new(Op::Phi, ty, &[]))
    }

    /// The values that the stores and the roots need.
    pub fn live(&self) -> EntitySet<Value> {
        let mut live = EntitySet::with_capacity(self.dfg.values.len());
        let stores = self.dfg.values.iter().filter(|(_, inst)| inst.op.is_store()).map(|(store, _)| store);
        let mut pending: Vec<Value> = stores.chain(self.roots.iter().copied()).collect();
        while let Some(value) = pending.pop() {
            if live.insert(value) {
                pending.extend(&self.dfg[value].args);
            }
        }
        live
    }
}
