//! Checks that a machine function is well formed for its stage.

use super::{
    Exit, MachineFunction, MachineInst, Opcode, Operand, OperandKind, Part, Reg, RegBank, RegClass, Role, Stage,
    TargetInfo, VirtReg,
};
use crate::cfg::Block;
use crate::diagnostic::Diagnostic;
use cranelift_entity::SecondaryMap;

type Fault = Result<(), String>;

struct Verifier<'a> {
    function: &'a MachineFunction,
    info: &'a TargetInfo,
    /// The block of each definition and its place there; phis stand at 0.
    definitions: SecondaryMap<VirtReg, Option<(Block, usize)>>,
}

pub fn verify(function: &MachineFunction, info: &TargetInfo) -> Result<(), Diagnostic> {
    let mut verifier = Verifier { function, info, definitions: SecondaryMap::new() };
    let fault = |block: Block, fault: String| Diagnostic::new(format!("invalid machine IR in {block}: {fault}"));
    for &block in function.cfg.blocks() {
        verifier.record_definitions(block).map_err(|text| fault(block, text))?;
    }
    function.cfg.blocks().iter().try_for_each(|&block| verifier.check_block(block).map_err(|text| fault(block, text)))
}

fn require(holds: bool, fault: impl FnOnce() -> String) -> Fault {
    if holds { Ok(()) } else { Err(fault()) }
}

impl Verifier<'_> {
    fn record_definitions(&mut self, block: Block) -> Fault {
        let data = &self.function.blocks[block];
        let results = data.insts.iter().zip(1..).flat_map(|(inst, place)| inst.defs().map(move |reg| (reg, place)));
        for (reg, place) in data.phis.iter().map(|phi| (phi.dest.into(), 0)).chain(results) {
            if let Reg::Virt(reg, part) = reg {
                require(part == Part::Whole, || format!("only half of {reg} is defined"))?;
                require(self.definitions[reg].replace((block, place)).is_none(), || format!("{reg} is defined twice"))?;
            }
        }
        Ok(())
    }

    fn class(&self, reg: Reg) -> Result<RegClass, String> {
        match reg {
            Reg::Phys(reg) => Ok(self.info.register(reg).class),
            Reg::Virt(reg, _) if self.function.stage != Stage::Ssa => Err(format!("{reg} has no register")),
            Reg::Virt(reg, part) => {
                let class = *self.function.classes.get(reg).ok_or_else(|| format!("{reg} has no class"))?;
                if part == Part::Whole {
                    Ok(class)
                } else {
                    self.info.class(class).half.ok_or_else(|| format!("{reg} has no halves"))
                }
            }
        }
    }

    /// Classes of one bank and width differ only in which registers they allow. Modifiers are control registers.
    fn check_class(&self, reg: Reg, wanted: RegClass) -> Fault {
        let (found, wanted) = (self.info.class(self.class(reg)?), self.info.class(wanted));
        let same_bank = found.bank == wanted.bank || (found.bank, wanted.bank) == (RegBank::Modifier, RegBank::Control);
        require(same_bank && found.half.is_some() == wanted.half.is_some(), || {
            format!("a {} register stands for a {} one", found.name, wanted.name)
        })
    }

    fn check_read(&self, reg: Reg, block: Block, place: usize) -> Fault {
        self.class(reg)?;
        let Some(reg) = reg.virt() else { return Ok(()) };
        let (home, defined) = self.definitions[reg].ok_or_else(|| format!("{reg} is never defined"))?;
        let dominates =
            if home == block { defined < place } else { self.function.cfg.dominators().dominates(home, block) };
        require(dominates, || format!("{reg} is read before it is defined"))
    }

    fn check_block(&self, block: Block) -> Fault {
        let (data, cfg, stage) = (&self.function.blocks[block], &self.function.cfg, self.function.stage);
        let count = cfg.succs(block).len();
        let fits = match data.exit {
            Exit::Jump => count == 1,
            Exit::Branch(_) => count == 2 && stage != Stage::Packets,
            Exit::EndLoop(_) => count == 2 || count > 2 && stage == Stage::Packets,
            Exit::Instructions => true,
        };
        require(fits, || format!("its exit does not fit {count} successors"))?;
        if let Exit::Branch(predicate) = data.exit {
            self.check_read(predicate, block, usize::MAX)?;
            require(self.info.class(self.class(predicate)?).bank == RegBank::Predicate, || {
                "it branches on no predicate".into()
            })?;
        }
        for phi in &data.phis {
            require(phi.args.len() == cfg.preds(block).len(), || {
                format!("the phi of {} needs one argument for each predecessor", phi.dest)
            })?;
            for (&arg, &pred) in
                phi.args.iter().zip(cfg.preds(block)).filter(|&(_, &pred)| cfg.dominators().is_reachable(pred))
            {
                self.check_read(arg, pred, usize::MAX)?;
                self.check_class(arg, self.class(phi.dest.into())?)?;
            }
        }
        for (inst, place) in data.insts.iter().zip(1..) {
            let checked =
                inst.uses().try_for_each(|reg| self.check_read(reg, block, place)).and_then(|()| self.check_inst(inst));
            checked.map_err(|fault| format!("instruction {place}, {}: {fault}", self.info.instr(inst.opcode).name))?;
        }
        Ok(())
    }

    fn check_inst(&self, inst: &MachineInst) -> Fault {
        let (desc, stage) = (self.info.instr(inst.opcode), self.function.stage);
        require(inst.operands.len() >= desc.operands.len(), || "operands are missing".into())?;
        let is_allowed = !inst.opcode.is_pseudo()
            || stage == Stage::Ssa
            || inst.opcode == Opcode::INLINE_ASM
            || (inst.opcode, stage) == (Opcode::REGION, Stage::Allocated);
        require(is_allowed, || "it is no real instruction".into())?;
        for (index, (operand, desc)) in inst.operands.iter().zip(desc.operands).enumerate() {
            let fits = match (*operand, desc.kind) {
                (Operand::Reg(operand), OperandKind::Def(class)) => {
                    self.check_class(operand.reg, class).map(|()| operand.is_def())?
                }
                (Operand::Reg(operand), OperandKind::Use(class)) => {
                    self.check_class(operand.reg, class).map(|()| !operand.is_def())?
                }
                (Operand::Reg(operand), OperandKind::Tied(class, def)) => {
                    self.check_class(operand.reg, class).map(|()| operand.role == Role::Tied(def))?
                }
                (Operand::Imm(number), OperandKind::Imm(field)) => field.extendable || field.holds(number.into()),
                (Operand::Slot(..), OperandKind::Imm(_)) => stage != Stage::Packets,
                (Operand::Label { .. } | Operand::Block(_), OperandKind::Imm(field)) => {
                    field.extendable || field.pc_relative
                }
                _ => false,
            };
            require(fits, || format!("operand {index} does not fit"))?;
        }
        for (index, operand) in inst.regs() {
            self.class(operand.reg)?;
            if let Some(fixed) = operand.fixed {
                self.check_class(operand.reg, self.info.register(fixed).class)?;
            }
            if let Role::Tied(def) = operand.role {
                let def = inst.regs().find(|&(at, each)| at == usize::from(def) && each.is_def());
                let (_, def) = def.ok_or_else(|| format!("operand {index} is tied to no definition"))?;
                self.check_class(operand.reg, self.class(def.reg)?)?;
                require(stage == Stage::Ssa || def.reg == operand.reg, || {
                    format!("operand {index} is not in its definition's register")
                })?;
            }
        }
        let regs: Vec<Reg> = if matches!(inst.opcode, Opcode::COPY | Opcode::PAIR) {
            inst.regs().map(|(_, operand)| operand.reg).collect()
        } else {
            return Ok(());
        };
        match (inst.opcode, &regs[..]) {
            (Opcode::COPY, &[to, from]) => self.check_class(from, self.class(to)?),
            (Opcode::PAIR, &[pair, low, high]) => {
                let half = self.info.class(self.class(pair)?).half.ok_or("its result is no pair")?;
                self.check_class(low, half).and(self.check_class(high, half))
            }
            _ => Err("it has the wrong number of registers".into()),
        }
    }
}
