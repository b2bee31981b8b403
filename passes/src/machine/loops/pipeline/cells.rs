//! Decides which values share a register, before anything is scheduled.
//!
//! A *value* is one register's worth: a pair is two. A *cell* is a register that a sequence of values passes through
//! in each trip: a phi, then what is tied to it, then its next value. Two cells may be *mates*, the halves of a pair.
//! Copies and `PAIR`s vanish where that allows, and become real moves where it does not.

use super::body::{Body, Step};
use cranelift_entity::SecondaryMap;
use hexweave_mir::machine::{Opcode, Operand, OperandKind, Part, Reg, RegClass, RegUnits, Role, VirtReg};
use hexweave_mir::target::Target;
use smallvec::{SmallVec, smallvec};

/// The values of a register: one, or the low and then the high half. None for a reserved register.
pub type Lanes = SmallVec<[u16; 2]>;

/// An operand of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Port {
    pub node: u16,
    pub operand: u8,
}

#[derive(Clone, Debug)]
pub struct Value {
    pub cell: usize,
    /// None for a phi, an invariant or an undefined value.
    pub def: Option<Port>,
    pub readers: SmallVec<[Port; 4]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Temporary,
    /// It holds this register of the function throughout.
    Invariant(Reg),
    /// Its first value is a phi: the last value of the trip before, or on entry `initial`.
    Carried {
        initial: Reg,
        phi: usize,
        lane: usize,
    },
}

#[derive(Clone, Debug)]
pub struct Cell {
    /// Empty once it has been joined to another.
    pub values: SmallVec<[u16; 4]>,
    pub kind: Kind,
    /// A class of single registers.
    pub class: RegClass,
    pub allowed: RegUnits,
    pub mate: Option<Mate>,
    pub is_result: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mate {
    pub cell: usize,
    /// The mate is the high half.
    pub is_high: bool,
}

/// A real instruction.
#[derive(Clone, Debug)]
pub struct Node {
    pub step: usize,
    pub lanes: SmallVec<[Lanes; 5]>,
}

#[derive(Clone, Debug, Default)]
pub struct Cells {
    pub values: Vec<Value>,
    pub cells: Vec<Cell>,
    pub nodes: Vec<Node>,
    /// Those of [`Body::results`].
    pub results: Vec<Lanes>,
}

impl Cells {
    /// Adds to the body the moves that it needs. Fails if a class of registers has no move.
    pub fn assign(body: &mut Body, target: &dyn Target) -> Option<Self> {
        let info = target.info();
        let class_units = info.classes.iter().map(|class| info.units_of(class.allocatable)).collect();
        let steps = std::mem::take(&mut body.steps);
        let mut builder = Builder { body, target, class_units, lanes: SecondaryMap::new(), made: Self::default() };
        builder.inputs();
        steps.into_iter().try_for_each(|step| builder.step(step))?;
        (0..builder.body.carried.len()).try_for_each(|phi| builder.close(phi))?;
        (0..builder.body.results.len()).try_for_each(|index| builder.result(index))?;
        Some(builder.made)
    }

    pub fn cell_of(&self, value: u16) -> usize {
        self.values[usize::from(value)].cell
    }

    pub fn value(&self, value: u16) -> &Value {
        &self.values[usize::from(value)]
    }

    fn is_last(&self, value: u16) -> bool {
        self.cells[self.cell_of(value)].values.last() == Some(&value)
    }

    fn mate(&mut self, low: usize, high: usize) {
        self.cells[low].mate = Some(Mate { cell: high, is_high: true });
        self.cells[high].mate = Some(Mate { cell: low, is_high: false });
    }

    /// Makes two values the halves of a pair, if they are not part of another.
    fn try_pair(&mut self, low: u16, high: u16) -> bool {
        let (low, high) = (self.cell_of(low), self.cell_of(high));
        if low != high && self.cells[low].mate.is_none() && self.cells[high].mate.is_none() {
            self.mate(low, high);
        }
        self.cells[low].mate == Some(Mate { cell: high, is_high: true })
    }

    /// Whether an instruction may write its result over this value.
    fn may_overwrite(&self, value: u16) -> bool {
        self.is_last(value) && !matches!(self.cells[self.cell_of(value)].kind, Kind::Invariant(_))
    }

    /// Appends the values of `later` to `cell`.
    fn join(&mut self, cell: usize, later: usize) {
        let (values, allowed) = (std::mem::take(&mut self.cells[later].values), self.cells[later].allowed);
        values.iter().for_each(|&value| self.values[usize::from(value)].cell = cell);
        self.cells[cell].values.extend(values);
        self.cells[cell].allowed &= allowed;
        if let Some(mate) = self.cells[later].mate.take() {
            if mate.is_high { self.mate(cell, mate.cell) } else { self.mate(mate.cell, cell) }
        }
    }
}

struct Builder<'a> {
    body: &'a mut Body,
    target: &'a dyn Target,
    class_units: SmallVec<[RegUnits; 12]>,
    lanes: SecondaryMap<VirtReg, Lanes>,
    made: Cells,
}

fn half_of(reg: Reg, lane: usize, lanes: usize) -> Reg {
    match reg {
        Reg::Virt(pair, _) if lanes == 2 => Reg::Virt(pair, [Part::Low, Part::High][lane]),
        single => single,
    }
}

impl Builder<'_> {
    fn inputs(&mut self) {
        for (local, outer) in self.body.invariants.clone() {
            self.fresh(local, None, |lane, lanes| Kind::Invariant(half_of(outer.into(), lane, lanes)));
        }
        for (phi, carried) in self.body.carried.clone().into_iter().enumerate() {
            self.fresh(carried.dest, None, |lane, lanes| Kind::Carried {
                initial: half_of(carried.initial, lane, lanes),
                phi,
                lane,
            });
        }
    }

    /// Gives a register new values in new cells.
    fn fresh(&mut self, reg: VirtReg, def: Option<Port>, kind: impl Fn(usize, usize) -> Kind) {
        let whole = self.body.classes[reg];
        let (class, lanes) = self.target.info().class(whole).half.map_or((whole, 1), |half| (half, 2));
        let (first, allowed) = (self.made.cells.len(), self.class_units[usize::from(whole.0)]);
        for lane in 0..lanes {
            self.made.cells.push(Cell {
                values: SmallVec::new(),
                kind: kind(lane, lanes),
                class,
                allowed,
                mate: None,
                is_result: false,
            });
            self.append(reg, first + lane, def);
        }
        if lanes == 2 {
            self.made.mate(first, first + 1);
        }
    }

    fn append(&mut self, reg: VirtReg, cell: usize, def: Option<Port>) {
        let value = self.made.values.len() as u16;
        self.made.values.push(Value { cell, def, readers: SmallVec::new() });
        self.made.cells[cell].values.push(value);
        self.lanes[reg].push(value);
    }

    fn lanes_of(&self, reg: Reg) -> Lanes {
        match reg {
            Reg::Phys(_) => Lanes::new(),
            Reg::Virt(reg, Part::Whole) => self.lanes[reg].clone(),
            Reg::Virt(reg, part) => smallvec![self.lanes[reg][usize::from(part == Part::High)]],
        }
    }

    fn copy(&mut self, reg: Reg) -> Option<Reg> {
        let (mut step, dest) = self.body.new_move(self.target, self.body.class_of(self.target, reg), &[reg])?;
        // Its result is about to be overwritten or to leave the trip, so no other reader may share it.
        step.copy_of = None;
        self.step(step).map(|()| dest)
    }

    fn step(&mut self, mut step: Step) -> Option<()> {
        if step.inst.opcode.is_pseudo() {
            let dest = step.inst.operands[0].reg()?.virt()?;
            let sources: SmallVec<[Reg; 2]> = step.inst.uses().collect();
            let lanes: Lanes = sources.iter().flat_map(|&source| self.lanes_of(source)).collect();
            match step.inst.opcode {
                Opcode::UNDEF => self.fresh(dest, None, |_, _| Kind::Temporary),
                Opcode::PAIR if !self.made.try_pair(lanes[0], lanes[1]) => {
                    step.inst = self.target.transfer(self.body.classes[dest], dest.into(), &sources)?;
                    return self.step(step);
                }
                _ => self.lanes[dest] = lanes,
            }
            self.body.steps.push(step);
            return Some(());
        }
        let ties = self.ties(&mut step)?;
        let mut node = Node { step: self.body.steps.len(), lanes: smallvec![Lanes::new(); step.inst.operands.len()] };
        let described = self.target.info().instr(step.inst.opcode).operands;
        for (index, operand) in step.inst.regs() {
            let port = Port { node: self.made.nodes.len() as u16, operand: index as u8 };
            if operand.is_def() {
                let dest = operand.reg.virt()?;
                match ties.iter().find(|(def, _)| *def == index) {
                    Some((_, kept)) => {
                        kept.iter().for_each(|&value| self.append(dest, self.made.cell_of(value), Some(port)))
                    }
                    None => self.fresh(dest, Some(port), |_, _| Kind::Temporary),
                }
            }
            node.lanes[index] = self.lanes_of(operand.reg);
            let wanted = match described.get(index).map(|operand| operand.kind) {
                Some(OperandKind::Def(class) | OperandKind::Use(class)) => self.class_units[usize::from(class.0)],
                _ => 0,
            };
            for &value in &node.lanes[index] {
                let value = &mut self.made.values[usize::from(value)];
                value.readers.extend((!operand.is_def()).then_some(port));
                self.made.cells[value.cell].allowed &= if wanted == 0 { !0 } else { wanted };
            }
        }
        self.made.nodes.push(node);
        self.body.steps.push(step);
        Some(())
    }

    /// The definitions that take the register of a use, each with the values that it overwrites.
    fn ties(&mut self, step: &mut Step) -> Option<SmallVec<[(usize, Lanes); 2]>> {
        let mut ties = SmallVec::<[(usize, Lanes); 2]>::new();
        for index in 0..step.inst.operands.len() {
            let Operand::Reg(operand) = &mut step.inst.operands[index] else { continue };
            let def = match (operand.role, step.bump) {
                (Role::Tied(def), _) => def,
                (Role::Use, Some(bump)) if usize::from(bump.base) == index => bump.def,
                _ => continue,
            };
            let is_free =
                |value: &u16| self.made.may_overwrite(*value) && ties.iter().all(|(_, taken)| !taken.contains(value));
            if !self.lanes_of(operand.reg).iter().all(is_free) {
                if operand.role == Role::Use {
                    continue;
                }
                operand.reg = self.copy(operand.reg)?;
            }
            ties.push((def.into(), self.lanes_of(operand.reg)));
        }
        Some(ties)
    }

    /// Brings a phi's next value into the phi's cells.
    fn close(&mut self, phi: usize) -> Option<()> {
        if !self.try_close(phi) {
            self.body.carried[phi].next = self.copy(self.body.carried[phi].next)?;
            self.try_close(phi).then_some(())?;
        }
        Some(())
    }

    fn try_close(&mut self, phi: usize) -> bool {
        let cell = self.made.cell_of(self.lanes[self.body.carried[phi].dest][0]);
        let Some(later) = self.closing_cell(cell) else { return false };
        let (own_mate, later_mate) = (self.made.cells[cell].mate, self.made.cells[later].mate);
        let is_pair = self.lanes[self.body.carried[phi].dest].len() == 2;
        if let Some((own, other)) = own_mate.zip(later_mate).filter(|_| is_pair || later != cell) {
            if own.is_high != other.is_high || self.closing_cell(own.cell) != Some(other.cell) {
                return false;
            }
            if own.cell != other.cell {
                self.made.join(own.cell, other.cell);
            }
        }
        if later != cell {
            self.made.join(cell, later);
        }
        true
    }

    /// The cell of a carried cell's next value, if the two can be one.
    fn closing_cell(&self, cell: usize) -> Option<usize> {
        let Kind::Carried { phi, lane, .. } = self.made.cells[cell].kind else { return None };
        let next = self.lanes_of(self.body.carried[phi].next)[lane];
        let (later, cells) = (self.made.cell_of(next), &self.made.cells);
        let is_free = cells[later].kind == Kind::Temporary
            && self.made.value(next).def.is_some()
            && cells[later].allowed & cells[cell].allowed != 0;
        (self.made.is_last(next) && (later == cell || is_free)).then_some(later)
    }

    fn result(&mut self, index: usize) -> Option<()> {
        let survives = |value: u16| self.made.is_last(value) && self.made.value(value).def.is_some();
        let lanes = self.lanes_of(self.body.results[index]);
        let is_repeated = self.made.results.contains(&lanes);
        let is_taken = |value: u16| self.made.cells[self.made.cell_of(value)].is_result;
        if !is_repeated && !lanes.iter().all(|&value| survives(value) && !is_taken(value)) {
            self.body.results[index] = self.copy(self.body.results[index])?;
        }
        let lanes = self.lanes_of(self.body.results[index]);
        for &value in &lanes {
            let cell = self.made.cell_of(value);
            self.made.cells[cell].is_result = true;
        }
        self.made.results.push(lanes);
        Some(())
    }
}
