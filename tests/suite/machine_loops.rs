//! The machine-loop API, on a toy target that has nothing to do with Hexagon.

use hexweave_mir::cfg::Block;
use hexweave_mir::ir::IntPredicate;
use hexweave_mir::machine::loops::{CountFrom, Definitions, MachineLoop, MachineLoopInfo, Values};
use hexweave_mir::machine::{
    InstrDesc, InstrFlags, MachineFunction, MachineInst, RegBank, RegClassDesc, TargetInfo, text,
};
use hexweave_mir::target::loops::{Input, Meaning, Semantics};
use pretty_assertions::assert_eq;

const fn instr(name: &'static str) -> InstrDesc {
    InstrDesc { name, operands: &[], implicit_defs: &[], implicit_uses: &[], flags: InstrFlags::empty(), slots: 1 }
}

/// A 16-bit machine with one class of registers.
static TOY: TargetInfo = TargetInfo {
    instrs: &[instr("set"), instr("inc"), instr("below")],
    registers: &[],
    classes: &[RegClassDesc { name: "w", bank: RegBank::General, allocatable: &[], half: None, spill_bytes: 2 }],
};

struct Toy;

impl Semantics for Toy {
    fn meaning(&self, inst: &MachineInst, _def: usize) -> Option<Meaning> {
        let last = *inst.operands.last()?;
        Some(match TOY.instr(inst.opcode).name {
            "set" => Meaning::Constant(last.imm()?.into()),
            "inc" => Meaning::Add(1, Input::Constant(last.imm()?.into())),
            _ => Meaning::Compare {
                predicate: IntPredicate::Ult,
                bits: 16,
                left: inst.operands[1].reg()?,
                right: Input::Reg(last.reg()?),
            },
        })
    }
}

fn parse(body: &str) -> MachineFunction {
    text::parse(&format!("machine @f ssa {{\n{body}\n}}"), &TOY).unwrap().1.remove(0)
}

/// A function whose block N has the Nth list of successors.
fn graph(successors: &[&[u32]]) -> MachineFunction {
    let block = |(index, succs): (usize, &&[u32])| {
        let names: Vec<_> = succs.iter().map(|succ| format!("block{succ}")).collect();
        format!("block{index}:\n{} {}\n", if succs.is_empty() { "" } else { "successors" }, names.join(", "))
    };
    parse(&successors.iter().enumerate().map(block).collect::<String>())
}

/// Asks about the innermost loop of block 1.
fn ask(function: &MachineFunction, question: impl Fn(MachineLoop) -> Option<Block>) -> Option<u32> {
    question(MachineLoopInfo::new(function).loop_for(Block::from_u32(1)).unwrap()).map(Block::as_u32)
}

#[test]
fn a_nest_knows_its_shape() {
    let mut function = graph(&[&[1], &[2, 5], &[2, 3], &[1, 4], &[], &[]]);
    let block = Block::from_u32;
    function.layout = [0, 3, 1, 2, 4, 5].map(block).to_vec();
    let info = MachineLoopInfo::new(&function);
    let inner = info.loop_for(block(2)).unwrap();
    let outer = inner.parent().unwrap();
    assert_eq!((inner.depth(), outer.depth(), info.loop_depth(block(4))), (2, 1, 0));
    assert_eq!((outer.header(), outer.latch()), (block(1), Some(block(3))));
    assert_eq!(outer.exiting_blocks().collect::<Vec<_>>(), [block(1), block(3)]);
    assert_eq!(outer.exit_blocks()[..], [block(4), block(5)]);
    assert_eq!((outer.top_block(), outer.bottom_block()), (block(3), block(2)));
    assert!(inner.is_innermost() && outer.children().map(MachineLoop::id).eq([inner.id()]));
    assert!(info.top_level_loops().map(MachineLoop::id).eq([outer.id()]));
}

#[test]
fn the_control_block_is_the_exiting_latch_or_the_only_exiting_block() {
    let control = |successors: &[&[u32]]| ask(&graph(successors), |each| each.find_loop_control_block());
    assert_eq!(control(&[&[1], &[2, 3], &[1, 3], &[]]), Some(2), "an early exit");
    assert_eq!(control(&[&[1], &[2, 3], &[1], &[]]), Some(1), "a latch that is a split edge");
    assert_eq!(control(&[&[1], &[2, 4], &[3, 4], &[1], &[]]), None, "two exits, neither at the latch");
    assert_eq!(control(&[&[1], &[1, 2], &[1, 3], &[]]), None, "two latches");
}

#[test]
fn a_preheader_is_speculative_only_when_that_is_asked_for_and_safe() {
    let both = |function: &MachineFunction| {
        [false, true].map(|speculative| ask(function, |each| each.find_loop_preheader(speculative)))
    };
    assert_eq!(both(&graph(&[&[1], &[1, 2], &[]])), [Some(0), Some(0)]);
    let mut guarded = graph(&[&[1, 2], &[1, 2], &[]]);
    assert_eq!(both(&guarded), [None, Some(0)]);
    guarded.blocks[Block::from_u32(1)].address_taken = true;
    assert_eq!(both(&guarded), [None, None], "its address is taken");
    assert_eq!(both(&graph(&[&[1, 2], &[1, 3], &[2, 3], &[]])), [None, None], "it also leads to another loop");
    assert_eq!(both(&graph(&[&[1, 2], &[1, 3], &[1], &[]])), [None, None], "three predecessors");
}

#[test]
fn the_induction_register_and_trip_count_serve_any_target() {
    let function = parse(
        "block0:
           %0:w = set #5
           %1:w = set #60000
           jump block1
         block1:
           %2:w = phi [%0, block0], [%4, block1]
           %3:w = phi [%1, block0], [%5, block1]
           %4:w = inc %2, #7
           %5:w = inc %3, #-1
           %6:w = below %4, %1
           branch %6, block1, block2
         block2:",
    );
    let (info, definitions) = (MachineLoopInfo::new(&function), Definitions::new(&function));
    let (only, values) = (info.loops().next().unwrap(), Values::new(&definitions, &Toy, &TOY));
    assert_eq!(only.inductions(&values).map(|each| each.step.constant).collect::<Vec<_>>(), [7, -1]);
    let counter = only.find_induction_register(&values).unwrap();
    assert_eq!((counter.register.as_u32(), counter.bits), (2, 16));
    let count = only.trip_count(&values, &only.find_exit_test(&values).unwrap(), CountFrom::Entry).unwrap();
    assert_eq!(count.constant(), Some((5..60000).step_by(7).count() as u64));
}
