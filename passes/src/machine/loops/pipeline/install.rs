//! Puts a pipeline in the place of its loop.
//!
//! Where the pipeline handles every trip count, it takes over the loop's block. Otherwise the loop stays as well:
//!
//! ```text
//!   choose --enough trips--> pipeline --none left--+
//!      |                        |                  |
//!      +--------> resume <------+                  |
//!                 the rolled loop ------------> finish
//! ```

use super::Candidate;
use super::cells::Kind;
use super::region::Writer;
use super::search::Pipeline;
use crate::machine::loops::code::Code;
use hexweave_mir::cfg::Block;
use hexweave_mir::ir::{BinaryOp, IntPredicate};
use hexweave_mir::loop_facts::LoopRole;
use hexweave_mir::machine::{
    Exit, MachineFunction, MachineInst, Opcode, Operand, Part, Phi, PhysReg, Reg, RegOperand, RegUnits, Role, VirtReg,
};
use hexweave_mir::target::Target;
use hexweave_mir::target::loops::Input;
use smallvec::smallvec;

/// Returns the block that holds the pipeline.
pub fn install(
    function: &mut MachineFunction,
    target: &dyn Target,
    candidate: &Candidate,
    pipeline: &Pipeline,
    predicates: RegUnits,
) -> Block {
    let (header, entering) = (candidate.header, candidate.entering(function));
    function.blocks[entering].insts.retain(|inst| target.loop_setup(inst).is_none_or(|(_, start, _)| start != header));
    let installer = Installer { target, candidate, pipeline, predicates };
    if pipeline.shape.has_rolled_copy {
        return installer.beside_loop(function);
    }
    function.cfg.remove_edge(header, header);
    let data = &mut function.blocks[header];
    (data.phis, data.insts, data.exit) = (Vec::new(), Vec::new(), Exit::Jump);
    installer.append_region(function, header, &candidate.live_out);
    header
}

struct Installer<'a> {
    target: &'a dyn Target,
    candidate: &'a Candidate,
    pipeline: &'a Pipeline,
    predicates: RegUnits,
}

fn constant(number: u32) -> Input {
    Input::Constant(number.cast_signed().into())
}

fn fixed(reg: Reg, role: Role, register: PhysReg) -> Operand {
    Operand::Reg(RegOperand { reg, role, fixed: Some(register) })
}

impl Installer<'_> {
    fn append_region(&self, function: &mut MachineFunction, block: Block, results: &[VirtReg]) {
        let (info, shape) = (self.target.info(), self.pipeline.shape);
        let writer = Writer::new(self.pipeline, info);
        let mut inst = MachineInst::new(Opcode::REGION, &[Operand::Imm(function.regions.len() as i32)]);
        inst.operands.extend(self.inputs(&writer));

        let mut code = Code::new(function, self.target);
        let passes = code.binary(BinaryOp::UDiv, self.candidate.trips, constant(shape.unroll));
        let kernel_trips = code.binary(BinaryOp::Sub, passes, constant(shape.stages - 1));
        code.set_up_loop(0, block, kernel_trips);
        let spare = self.predicates & !self.pipeline.kernel.used;
        let spare =
            info.classes.iter().flat_map(|class| class.allocatable).filter(|&&reg| info.units(reg) & spare != 0);
        let mut guards = Vec::new();
        for (trips, &register) in (shape.least_trips..shape.stages).zip(spare) {
            inst.operands.push(fixed(code.compare(IntPredicate::Ugt, passes, constant(trips)), Role::Use, register));
            guards.push(register);
        }

        let (lanes, mut copies) = (&self.pipeline.graph.cells.results, Vec::new());
        for (index, &result) in results.iter().enumerate() {
            match lanes[..index].iter().position(|earlier| *earlier == lanes[index]) {
                Some(same) => {
                    copies.push(MachineInst::new(Opcode::COPY, &[Operand::def(result), Operand::read(results[same])]))
                }
                None => inst.operands.push(fixed(result.into(), Role::Def, writer.register(&lanes[index]))),
            }
        }
        code.insts.push(inst);
        code.insts.extend(copies);
        code.append_to(block);
        function.regions.push(writer.region(&guards));
    }

    /// The invariants and the phis' first values, with a pair whole where both its halves stay together.
    fn inputs(&self, writer: &Writer) -> Vec<Operand> {
        let (cells, registers) = (&self.pipeline.graph.cells.cells, &self.pipeline.kernel.registers);
        let input = |cell: usize| match cells[cell].kind {
            Kind::Invariant(reg) | Kind::Carried { initial: reg, .. } => Some((reg, registers[cell]?)),
            Kind::Temporary => None,
        };
        let operand = |cell: usize| {
            let (reg, register) = input(cell)?;
            match (reg, cells[cell].mate.and_then(|mate| Some((input(mate.cell)?, mate.is_high)))) {
                (Reg::Virt(pair, Part::Low), Some(((high, upper), true))) if high == Reg::Virt(pair, Part::High) => {
                    Some(fixed(pair.into(), Role::Use, writer.pair_of([register, upper])))
                }
                (Reg::Virt(pair, Part::High), Some(((low, _), false))) if low == Reg::Virt(pair, Part::Low) => None,
                _ => Some(fixed(reg, Role::Use, register)),
            }
        };
        (0..cells.len()).filter_map(operand).collect()
    }

    fn beside_loop(&self, function: &mut MachineFunction) -> Block {
        let (header, trips, shape) = (self.candidate.header, self.candidate.trips, self.pipeline.shape);
        let choose = function.split_edge(self.candidate.entering(function), header);
        let resume = function.split_edge(choose, header);
        let finish = function.split_edge(header, function.cfg.succs(header)[1]);
        let piped = function.cfg.add_block();
        let facts = function.blocks[header].facts;
        function.blocks[piped].facts = facts;
        function.blocks[piped].exit = Exit::Jump;

        let needed = shape.least_trips * shape.unroll;
        let may_be_short = self.candidate.min_trips < needed;
        if may_be_short {
            function.cfg.add_edge(choose, piped);
            let mut code = Code::new(function, self.target);
            let is_long = code.compare(IntPredicate::Ugt, trips, constant(needed - 1));
            code.append_to(choose);
            function.cfg.swap_succs(choose);
            function.blocks[choose].exit = Exit::Branch(is_long);
            function.blocks[choose].first_successor_percent = Some(90);
        } else {
            function.cfg.redirect_edge(choose, resume, piped);
        }

        let (entering, resumes) = (function.cfg.pred_index(header, resume), shape.unroll > 1);
        let phis = if resumes { function.blocks[header].phis.clone() } else { Vec::new() };
        let carried = self.candidate.live_out.iter().copied().chain(phis.iter().map(|phi| phi.dest));
        let results: Vec<VirtReg> = carried.map(|reg| function.new_reg(function.classes[reg])).collect();
        let mut code = Code::new(function, self.target);
        let rest = code.binary(BinaryOp::URem, trips, constant(shape.unroll));
        let rest_count = if resumes && may_be_short { Input::Reg(code.reg(rest)) } else { rest };
        code.append_to(choose);
        self.append_region(function, piped, &results);
        let may_finish = !resumes || matches!(rest, Input::Reg(_));
        if may_finish {
            function.cfg.add_edge(piped, finish);
        }
        let mut count = trips;
        if resumes {
            function.cfg.add_edge(piped, resume);
            if may_finish {
                let mut code = Code::new(function, self.target);
                let is_done = code.compare(IntPredicate::Eq, rest, constant(0));
                code.append_to(piped);
                function.blocks[piped].exit = Exit::Branch(is_done);
                function.blocks[piped].first_successor_percent = Some(70);
            }
            let merge = |function: &mut MachineFunction, short: Reg, long: Reg, like: VirtReg| {
                if !may_be_short {
                    return long;
                }
                let dest = function.new_reg(function.classes[like]);
                function.blocks[resume].phis.push(Phi { dest, args: smallvec![short, long] });
                dest.into()
            };
            for (index, (phi, &next)) in phis.iter().zip(&results[self.candidate.live_out.len()..]).enumerate() {
                function.blocks[header].phis[index].args[entering] =
                    merge(function, phi.args[entering], next.into(), next);
            }
            count = match (trips, rest_count) {
                (Input::Reg(all), Input::Reg(rest @ Reg::Virt(like, _))) => {
                    Input::Reg(merge(function, all, rest, like))
                }
                _ => rest,
            };
        }
        let mut code = Code::new(function, self.target);
        code.set_up_loop(0, header, count);
        code.append_to(resume);
        if may_finish {
            self.merge_results(function, finish, &results);
        }
        let rolled = &mut function.blocks[header];
        (rolled.facts.role, rolled.facts.min_trips, rolled.facts.max_trips) =
            (LoopRole::Remainder, 1, Some(needed.max(2) - 1));
        piped
    }

    /// Lets phis define the loop's results, from the rolled loop under new names and from the pipeline.
    fn merge_results(&self, function: &mut MachineFunction, finish: Block, piped: &[VirtReg]) {
        for (&result, &piped) in self.candidate.live_out.iter().zip(piped) {
            let rolled = function.new_reg(function.classes[result]);
            let rename = |reg: &mut VirtReg| *reg = if *reg == result { rolled } else { *reg };
            let data = &mut function.blocks[self.candidate.header];
            data.phis.iter_mut().for_each(|phi| rename(&mut phi.dest));
            let operands = data.insts.iter_mut().flat_map(MachineInst::regs_mut).map(|operand| &mut operand.reg);
            for reg in operands.chain(data.phis.iter_mut().flat_map(|phi| &mut phi.args)) {
                if let Reg::Virt(reg, _) = reg {
                    rename(reg);
                }
            }
            function.blocks[finish].phis.push(Phi { dest: result, args: smallvec![rolled.into(), piped.into()] });
        }
    }
}
