//! A machine function.

use super::loops::LoopReport;
use super::{MachineInst, Reg, RegClass, RegUnits, Region, VirtReg};
use crate::cfg::{Block, Cfg};
use crate::diagnostic::Diagnostic;
use crate::ir::{Function, FunctionAttributes, Global, Loc};
use crate::loop_facts::{LoopFacts, Remark};
use crate::memory_facts::MemoryFacts;
use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};
use smallvec::SmallVec;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Virtual registers, each defined once.
    Ssa,
    /// Physical registers, and no phis.
    Allocated,
    /// Real instructions in packets, in their final order.
    Packets,
}

/// Something with an address.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Label(u32);
entity_impl!(Label, "label");

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LabelTarget {
    Global(Global),
    /// A symbol that the module does not declare, such as a library routine.
    Runtime(String),
    Block(Block),
    /// Read-only data of this function.
    Constant {
        bytes: Box<[u8]>,
        align: u32,
    },
    /// A read-only word for each block: its address, or if `relative` its distance from the table.
    JumpTable {
        blocks: Vec<Block>,
        relative: bool,
    },
}

/// A piece of the stack frame.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Slot(u32);
entity_impl!(Slot, "slot");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlotData {
    pub size: u32,
    pub align: u32,
    /// For an incoming argument, its offset from the caller's stack pointer.
    pub incoming_offset: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Frame {
    pub slots: PrimaryMap<Slot, SlotData>,
    /// The most stack that the arguments of one call take.
    pub outgoing_bytes: u32,
    pub has_dynamic_alloca: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Phi {
    pub dest: VirtReg,
    /// One for each predecessor, in their order.
    pub args: SmallVec<[Reg; 2]>,
}

/// How a block is left. Jumps become instructions only once the layout is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Exit {
    /// To the only successor.
    Jump,
    /// To the first successor if the predicate register holds, else to the second.
    Branch(Reg),
    /// To the first successor while the hardware loop of this level has trips left, else to the second.
    /// It stays so in packets, where it marks the block's last packet.
    EndLoop(u8),
    /// The block's own instructions leave it, by a return, a tail call or a jump; or it never ends. In packets it
    /// may also fall through to the next block.
    #[default]
    Instructions,
}

#[derive(Clone, Debug, Default)]
pub struct MachineBlock {
    pub phis: Vec<Phi>,
    pub insts: Vec<MachineInst>,
    pub exit: Exit,
    pub address_taken: bool,
    /// Its packets are final, as those of a pipelined kernel are.
    pub frozen: bool,
    /// How often, in hundredths, a branch here goes to its first successor, if that is known.
    pub first_successor_percent: Option<u8>,
    /// Meaningful on a loop's header.
    pub facts: LoopFacts,
    /// Lines printed above the block in assembly.
    pub comment: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AsmStatement {
    /// With `$0`, `${1:H}` and the like standing for the instruction's operands after the first.
    pub text: String,
    pub clobbers: RegUnits,
}

#[derive(Clone, Debug)]
pub struct MachineFunction {
    pub global: Global,
    pub attributes: FunctionAttributes,
    pub stage: Stage,
    pub cfg: Cfg,
    pub blocks: SecondaryMap<Block, MachineBlock>,
    /// The reachable blocks in address order, from [`Stage::Packets`] on. Earlier it may be partial.
    pub layout: Vec<Block>,
    pub classes: PrimaryMap<VirtReg, RegClass>,
    pub labels: PrimaryMap<Label, LabelTarget>,
    pub frame: Frame,
    pub assembly: Vec<AsmStatement>,
    pub regions: Vec<Region>,
    pub loc: Loc,
    pub memory_facts: MemoryFacts,
    pub remarks: Vec<Remark>,
    /// Filled in when remarks are asked for.
    pub loop_reports: Vec<LoopReport>,
}

impl MachineFunction {
    /// A function without instructions, with the blocks and edges of `source`.
    pub fn shaped_like(source: &Function) -> Self {
        let mut blocks = SecondaryMap::<Block, MachineBlock>::new();
        for (block, data) in source.dfg.blocks.iter() {
            blocks[block].facts = data.facts;
            blocks[block].address_taken = data.address_taken;
            blocks[block].first_successor_percent = data.first_successor_percent;
        }
        Self {
            global: source.global,
            attributes: source.attributes.clone(),
            stage: Stage::Ssa,
            cfg: source.cfg.clone(),
            blocks,
            layout: Vec::new(),
            classes: PrimaryMap::new(),
            labels: PrimaryMap::new(),
            frame: Frame::default(),
            assembly: Vec::new(),
            regions: Vec::new(),
            loc: source.loc,
            memory_facts: source.memory_facts.clone(),
            remarks: source.remarks.clone(),
            loop_reports: Vec::new(),
        }
    }

    /// For the passes that run between allocation and packets.
    pub fn require_allocated(&self) -> Result<(), Diagnostic> {
        match self.stage {
            Stage::Ssa => Err(Diagnostic::new("this pass needs physical registers: run `allocate` first")),
            Stage::Allocated => Ok(()),
            Stage::Packets => Err(Diagnostic::new("this pass cannot run on code that is in packets already")),
        }
    }

    pub fn new_reg(&mut self, class: RegClass) -> VirtReg {
        self.classes.push(class)
    }

    /// Puts a new block on an edge.
    pub fn split_edge(&mut self, from: Block, to: Block) -> Block {
        let middle = self.cfg.split_edge(from, to);
        self.blocks[middle].exit = Exit::Jump;
        middle
    }
}
