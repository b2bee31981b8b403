//! Checks an allocation against the function that it was made from. It shares nothing with the allocators.
//!
//! Each read *demands* a value in a register unit. Demands travel backwards: a move redirects them, a phi renames
//! them, and the value's definition meets them. One that meets any other write, or reaches the entry, is a fault.

use super::Banks;
use crate::machine::effects::clobbers;
use cranelift_entity::SecondaryMap;
use hexweave_mir::cfg::Block;
use hexweave_mir::context::Context;
use hexweave_mir::machine::{
    Exit, MachineFunction, MachineInst, Opcode, Operand, OperandKind, Part, Reg, RegUnits, Role, Slot, TargetInfo,
    VirtReg,
};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

/// A single register, or one half of a pair.
type Value = (VirtReg, u8);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Location {
    Unit(u32),
    Stack(Slot),
}

type Demands = FxHashMap<Location, SmallVec<[Value; 1]>>;

struct Checker<'a> {
    before: &'a MachineFunction,
    after: &'a MachineFunction,
    context: &'a Context<'a>,
    info: &'static TargetInfo,
    banks: Banks,
    /// For each copied value, its original; `None` if that is undefined.
    originals: FxHashMap<Value, Option<Value>>,
}

/// `after` is `before` with the registers of these banks assigned and their moves still `COPY`s.
pub fn check(before: &MachineFunction, after: &MachineFunction, context: &Context, banks: Banks) -> Result<(), String> {
    let mut checker =
        Checker { before, after, context, info: context.target.info(), banks, originals: FxHashMap::default() };
    for inst in before.cfg.blocks().iter().flat_map(|&block| &before.blocks[block].insts) {
        if checker.is_move(before, inst) {
            let sources: Vec<_> = inst.uses().flat_map(|reg| checker.values(reg)).collect();
            for (index, copy) in inst.defs().flat_map(|reg| checker.values(reg)).enumerate().collect::<Vec<_>>() {
                checker.originals.insert(copy.expect("a value is defined once"), sources.get(index).copied().flatten());
            }
        }
    }
    let mut at_ends = SecondaryMap::<Block, Option<Demands>>::new();
    let mut has_run = SecondaryMap::<Block, bool>::new();
    let mut seen = FxHashSet::default();
    // The latest block first, so that most demands are complete when a block's turn comes.
    let dominators = before.cfg.dominators();
    let mut pending: std::collections::BTreeSet<usize> = (0..before.cfg.blocks().len()).collect();
    while let Some(position) = pending.pop_last() {
        let block = before.cfg.blocks()[position];
        let mut demands = at_ends[block].take().unwrap_or_default();
        let is_first_run = !std::mem::replace(&mut has_run[block], true);
        checker.walk(block, &mut demands, is_first_run).map_err(|fault| format!("{block}: {fault}"))?;
        let phis: FxHashMap<_, _> = before.blocks[block].phis.iter().map(|phi| (phi.dest, phi)).collect();
        for (location, value) in
            demands.into_iter().flat_map(|(location, values)| values.into_iter().map(move |value| (location, value)))
        {
            if block == before.cfg.entry() {
                return Err(format!("{} never reaches {location:?}", value.0));
            }
            for (index, &pred) in
                before.cfg.preds(block).iter().enumerate().filter(|&(_, &pred)| dominators.is_reachable(pred))
            {
                let value =
                    phis.get(&value.0).map_or(Some(value), |phi| checker.values(phi.args[index])[usize::from(value.1)]);
                if let Some(value) = value.filter(|&value| seen.insert((pred, location, value))) {
                    at_ends[pred].get_or_insert_default().entry(location).or_default().push(value);
                    pending.insert(dominators.position(pred));
                }
            }
        }
    }
    Ok(())
}

fn demand(demands: &mut Demands, location: Location, value: Value) {
    let values = demands.entry(location).or_default();
    if !values.contains(&value) {
        values.push(value);
    }
}

impl Checker<'_> {
    fn is_move(&self, function: &MachineFunction, inst: &MachineInst) -> bool {
        let in_banks = |reg: Reg| {
            let class = match reg {
                Reg::Virt(reg, _) => function.classes[reg],
                Reg::Phys(reg) => self.info.register(reg).class,
            };
            self.banks.contains(self.info.class(class).bank)
        };
        [Opcode::COPY, Opcode::PAIR, Opcode::UNDEF].contains(&inst.opcode)
            && inst.regs().all(|(_, operand)| in_banks(operand.reg))
    }

    /// The values that a register of the checked banks stands for, the low one first.
    fn values(&self, reg: Reg) -> SmallVec<[Option<Value>; 2]> {
        let Reg::Virt(reg, part) = reg else { return SmallVec::new() };
        let class = self.info.class(self.before.classes[reg]);
        let halves: &[u8] = match part {
            _ if !self.banks.contains(class.bank) => &[],
            Part::Whole if class.half.is_some() => &[0, 1],
            Part::Whole | Part::Low => &[0],
            Part::High => &[1],
        };
        halves.iter().map(|&half| self.originals.get(&(reg, half)).copied().unwrap_or(Some((reg, half)))).collect()
    }

    fn units(&self, reg: Reg) -> RegUnits {
        reg.phys().map_or(0, |reg| self.info.units(reg))
    }

    /// Each value of a virtual register with the unit that should hold it.
    fn placed(&self, virtual_reg: Reg, physical: Reg) -> Result<SmallVec<[(Location, Value); 2]>, String> {
        let (values, units) = (self.values(virtual_reg), self.units(physical));
        if !values.is_empty() && values.len() != units.count_ones() as usize {
            return Err(format!("{virtual_reg:?} cannot stand in {physical:?}"));
        }
        Ok(values
            .into_iter()
            .zip(units.trailing_zeros()..)
            .filter_map(|(value, unit)| Some((Location::Unit(unit), value?)))
            .collect())
    }

    fn walk(&self, block: Block, demands: &mut Demands, adds_reads: bool) -> Result<(), String> {
        let (before, after) = (&self.before.blocks[block], &self.after.blocks[block]);
        if let (Exit::Branch(virtual_reg), Exit::Branch(physical), true) = (before.exit, after.exit, adds_reads) {
            self.placed(virtual_reg, physical)?
                .into_iter()
                .for_each(|(location, value)| demand(demands, location, value));
        }
        let mut originals = before.insts.iter().rev().filter(|inst| !self.is_move(self.before, inst));
        for inst in after.insts.iter().rev() {
            if self.is_move(self.after, inst) {
                self.redirect(inst, demands);
                continue;
            }
            let original =
                originals.next().filter(|original| original.opcode == inst.opcode).ok_or("the instructions differ")?;
            self.step(original, inst, demands, adds_reads)
                .map_err(|fault| format!("{}: {fault}", self.info.instr(inst.opcode).name))?;
        }
        originals.next().map_or(Ok(()), |_| Err("an instruction is lost".into()))
    }

    /// A move lists its destinations, then as many sources.
    fn redirect(&self, copy: &MachineInst, demands: &mut Demands) {
        let location = |operand: &Operand| match *operand {
            Operand::Slot(slot, _) => Location::Stack(slot),
            _ => Location::Unit(operand.reg().map_or(0, |reg| self.units(reg)).trailing_zeros()),
        };
        let (destinations, sources) = copy.operands.split_at(copy.operands.len() / 2);
        let moved: SmallVec<[_; 2]> =
            destinations.iter().map(|to| demands.remove(&location(to)).unwrap_or_default()).collect();
        for (values, from) in moved.into_iter().zip(sources) {
            values.into_iter().for_each(|value| demand(demands, location(from), value));
        }
    }

    fn step(
        &self,
        original: &MachineInst,
        inst: &MachineInst,
        demands: &mut Demands,
        adds_reads: bool,
    ) -> Result<(), String> {
        let operands = || original.regs().zip(inst.regs()).map(|((index, old), (_, new))| (index, old, new.reg));
        let mut written = clobbers(self.after, self.context, inst);
        let mut defined = 0;
        for (_, old, new) in operands().filter(|(_, old, _)| old.is_def() && !self.values(old.reg).is_empty()) {
            for (location, value) in self.placed(old.reg, new)? {
                demands.entry(location).or_default().retain(|each| *each != value);
            }
            if defined & self.units(new) != 0 {
                return Err(format!("two results share {new:?}"));
            }
            defined |= self.units(new);
        }
        written |= defined;
        while written != 0 {
            let unit = written.trailing_zeros();
            if let Some((reg, _)) = demands.remove(&Location::Unit(unit)).and_then(|values| values.first().copied()) {
                return Err(format!("it overwrites {reg} in unit {unit}"));
            }
            written &= written - 1;
        }
        for (index, old, new) in operands().filter(|(_, old, _)| adds_reads && !self.values(old.reg).is_empty()) {
            let placed = self.placed(old.reg, new)?;
            let class = match self.info.instr(inst.opcode).operands.get(index).map(|desc| desc.kind) {
                Some(OperandKind::Use(class) | OperandKind::Def(class)) => self.info.class(class).allocatable,
                _ => &[],
            };
            let overlaps_early_def =
                || operands().any(|(_, def, reg)| def.role == Role::EarlyDef && self.units(reg) & self.units(new) != 0);
            let is_wrong = match old.role {
                _ if old.fixed.is_some_and(|fixed| new != fixed.into()) => true,
                _ if !class.is_empty() && !new.phys().is_some_and(|reg| class.contains(&reg)) => true,
                Role::Tied(def) => inst.operands[usize::from(def)].reg() != Some(new),
                Role::Use => !placed.is_empty() && overlaps_early_def(),
                Role::Def | Role::EarlyDef => false,
            };
            if is_wrong {
                return Err(format!("operand {index} may not be {new:?}"));
            }
            if !old.is_def() {
                placed.into_iter().for_each(|(location, value)| demand(demands, location, value));
            }
        }
        Ok(())
    }
}
