//! Turns one loop, innermost or not, into a [`Kernel`].
//!
//! A value that is the same for neighbouring iterations stays a scalar, as do addresses, which are those of the
//! first lane. Every other value becomes a lane node. Inner loops and branches must go the same way in all lanes.

mod accumulators;
mod carried;
mod reroll;
mod streams;
mod tables;
mod values;

pub use accumulators::{Accumulator, INDEX_BITS};

use crate::analysis::scev::{Expr, Recurrence, Scev};
use cranelift_entity::{EntityRef, EntitySet, SecondaryMap};
use hexweave_mir::cfg::{Block, Loop};
use hexweave_mir::ir::{Function, Intrinsic, Module, Op, Type, Value};
use hexweave_mir::lanes::{Bounds, Kernel, Node, NodeId, Program, StreamId};
use hexweave_mir::range::Ranges;
use rustc_hash::FxHashMap;

const MOST_INSTRUCTIONS: usize = 700;
/// What a loop of unknown length is taken to run, when it stands in another.
pub const LIKELY_TRIPS: f32 = 64.0;

/// Why a loop stays scalar, as the end of a sentence.
pub type Obstacle = String;

/// What an input of the kernel's program stands for.
#[derive(Clone, Copy, Debug)]
pub enum Input<'a> {
    Outside(Value),
    Expr(Expr<'a>),
    /// The value that a phi of the header has when the vector loop starts.
    Start(Value),
    /// The low bits of a stream's address.
    Skew(StreamId),
    Done,
    ActiveLanes,
}

/// A value that grows by the same amount in each iteration.
#[derive(Clone, Copy, Debug)]
pub struct Induction<'a> {
    pub value: Value,
    pub recurrence: Recurrence<'a>,
}

#[derive(Clone, Debug)]
pub struct Body<'a> {
    pub preheader: Block,
    pub header: Block,
    pub latch: Block,
    pub exit: Block,
    /// The block for each section of the program's body.
    pub blocks: Vec<Block>,
    pub is_innermost: bool,
    pub backedges: Expr<'a>,
    pub most_count: Option<u64>,
    pub kernel: Kernel,
    pub inputs: Vec<(Value, Input<'a>)>,
    pub active_lanes: Value,
    /// The program's scalar for each branch inside the body.
    pub conditions: FxHashMap<Block, Value>,
    /// The header's phis that are inductions, then the other inductions that are needed after the loop.
    pub inductions: Vec<Induction<'a>>,
    /// The program's phi for each induction that it uses.
    pub induction_phis: Vec<(Value, Value)>,
    pub accumulators: Vec<Accumulator>,
    /// The phi and its next value for each of the kernel's last values.
    pub carried: Vec<(Value, Value)>,
    /// Each stream's address, where all its parts are known before the loop.
    pub addresses: SecondaryMap<StreamId, Option<Expr<'a>>>,
    /// For each access tag in the program, from 1 on: an access of the loop that aliases alike.
    pub tagged: Vec<Value>,
    /// How many lanes one iteration fills: more than 1 if it was unrolled by hand.
    pub lanes_per_iteration: u32,
    /// Those lanes do not go on in the next iteration, so a trip is one iteration.
    pub is_row: bool,
    /// Code after the loop needs a value that only the scalar loop gives, so that runs the last iteration.
    pub keeps_last: bool,
    /// The most iterations that may run in vectors.
    pub most_iterations: Option<u32>,
    /// Invariants that must be within bounds for the vector loop to run.
    pub assumptions: Vec<(Value, Bounds)>,
}

/// The state of the analysis.
struct Reader<'a, 'f, 's> {
    module: &'f Module,
    function: &'f Function,
    scev: &'s mut Scev<'a, 'f>,
    id: Loop,
    body: Body<'a>,
    sections: FxHashMap<Block, Block>,
    varying: EntitySet<Value>,
    uses: FxHashMap<Value, u32>,
    ranges: Ranges,
    /// The program's copy of each scalar.
    scalars: FxHashMap<Value, Value>,
    nodes: FxHashMap<Value, NodeId>,
    /// The section of the instruction that is being lifted.
    user: Block,
    depth: u32,
    /// The first instruction that had no node.
    unliftable: Option<Value>,
}

impl<'a> Body<'a> {
    /// The loop is in canonical and loop-closed form.
    pub fn read<'f>(scev: &mut Scev<'a, 'f>, module: &'f Module, id: Loop) -> Result<Self, Obstacle> {
        let function = scev.function;
        let (cfg, loops) = (&function.cfg, function.cfg.loops());
        let (header, blocks) = (loops.header(id), loops.blocks(id));
        check_instructions(function, blocks)?;
        let latch = cfg.latch(id).filter(|latch| blocks.last() == Some(latch));
        let (preheader, latch) = cfg.preheader(id).zip(latch).ok_or("its shape is irregular")?;
        let count = scev.count(id);
        let mut counted = count.exits.iter().filter(|exit| exit.exiting == latch);
        let backedges = counted.next().filter(|_| counted.next().is_none()).and_then(|exit| exit.certain());
        let backedges = backedges.filter(|count| count.bits() <= 32).ok_or("its trip count is unknown")?;
        let (early, last): (Vec<_>, Vec<_>) = cfg.exit_edges(id).partition(|&(from, _)| from != latch);
        let is_innermost = loops.is_innermost(id);
        if early.len() > usize::from(is_innermost) {
            return Err("it has early exits".into());
        }

        // A search is one section, whose exit is tested once all its lanes are known.
        let section_blocks = if early.is_empty() { blocks.to_vec() } else { vec![header] };
        let section = |index: usize| Block::new(1 + index.min(section_blocks.len() - 1));
        let sections = blocks.iter().enumerate().map(|(index, &block)| (block, section(index))).collect();
        let mut kernel = Kernel::default();
        kernel.program.body_sections = section_blocks.len() as u32;
        for (index, &block) in section_blocks.iter().enumerate() {
            let inner = loops.ancestors(loops.loop_of(block).unwrap_or(id)).take_while(|&inner| inner != id);
            kernel.weights[section(index)] = inner.map(|inner| likely_trips(scev, inner)).product();
        }
        let [done, active_lanes] = [(); 2].map(|()| kernel.program.input(Type::I32));
        kernel.done = Some(done);
        let body = Body {
            preheader,
            header,
            latch,
            exit: last[0].1,
            blocks: section_blocks,
            is_innermost,
            backedges,
            most_count: scev.max_trips(id),
            kernel,
            inputs: vec![(done, Input::Done), (active_lanes, Input::ActiveLanes)],
            active_lanes,
            conditions: FxHashMap::default(),
            inductions: Vec::new(),
            induction_phis: Vec::new(),
            accumulators: Vec::new(),
            carried: Vec::new(),
            addresses: SecondaryMap::new(),
            tagged: Vec::new(),
            lanes_per_iteration: 1,
            is_row: false,
            keeps_last: false,
            most_iterations: None,
            assumptions: Vec::new(),
        };
        let mut reader = Reader {
            module,
            function,
            scev,
            id,
            body,
            sections,
            varying: EntitySet::new(),
            uses: FxHashMap::default(),
            ranges: Ranges::default(),
            scalars: FxHashMap::default(),
            nodes: FxHashMap::default(),
            user: Program::setup(),
            depth: 0,
            unliftable: None,
        };
        reader.read(early.first().copied())?;
        reroll::reroll(&mut reader.body);
        Ok(reader.body)
    }

    /// Each phi other than an induction, with its next value.
    pub fn results(&self) -> impl Iterator<Item = (Value, Value)> {
        self.accumulators.iter().flat_map(Accumulator::results).chain(self.carried.iter().copied())
    }

    pub fn induction(&self, value: Value) -> Option<Induction<'a>> {
        self.inductions.iter().copied().find(|induction| induction.value == value)
    }
}

pub fn likely_trips(scev: &mut Scev, id: Loop) -> f32 {
    scev.max_trips(id).map_or(LIKELY_TRIPS, |most| (most as f32).min(LIKELY_TRIPS))
}

/// The quick refusals.
fn check_instructions(function: &Function, blocks: &[Block]) -> Result<(), Obstacle> {
    let dfg = &function.dfg;
    let insts = || blocks.iter().flat_map(|&block| dfg.insts(block)).map(|&value| &dfg[value]);
    if insts().nth(MOST_INSTRUCTIONS).is_some() {
        return Err(format!("it has more than {MOST_INSTRUCTIONS} instructions"));
    }
    for inst in insts() {
        return Err(match inst.op {
            _ if inst.ty.is_vector() => "it uses vectors already",
            Op::Machine(_) => "it uses intrinsics",
            Op::Phi | Op::Jump | Op::Branch | Op::Intrinsic(Intrinsic::Assume) => continue,
            op if op.access().is_some_and(|access| !access.is_plain()) => "it has a volatile or atomic access",
            op if op.is_pure() || op.access().is_some() => continue,
            Op::Switch(_) | Op::IndirectJump => "it has a switch",
            _ => "it has a call",
        }
        .into());
    }
    Ok(())
}

impl<'a, 'f> Reader<'a, 'f, '_> {
    fn blocks(&self) -> &'f [Block] {
        self.function.cfg.loops().blocks(self.id)
    }

    fn insts(&self) -> impl Iterator<Item = Value> + use<'f> {
        let dfg = &self.function.dfg;
        self.blocks().iter().flat_map(|&block| dfg.insts(block)).copied()
    }

    /// The section of an instruction of the loop.
    fn section_of(&self, value: Value) -> Option<Block> {
        self.sections.get(&self.function.dfg.block_of(value)?).copied()
    }

    fn read(&mut self, early_exit: Option<(Block, Block)>) -> Result<(), Obstacle> {
        self.find_varying();
        let mut others = Vec::new();
        for &phi in self.function.dfg.phis(self.body.header) {
            match self.as_induction(phi) {
                Some(induction) => self.body.inductions.push(induction),
                None => others.push(phi),
            }
        }
        let stores = self.read_streams()?;
        self.read_accumulators(&others)?;
        self.read_stores(stores);
        match early_exit {
            Some(edge) => self.read_search(edge)?,
            None => self.read_branches()?,
        }
        let carried = self.read_carried();
        if let Some(value) = self.unliftable {
            return Err(values::describe(self.function, value).into());
        }

        carried?;
        self.read_results();
        let Kernel { stores, reductions, leaves, streams, .. } = &self.body.kernel;
        if stores.is_empty() && reductions.is_empty() && leaves.is_none() || streams.is_empty() {
            return Err("it does no work on arrays".into());
        }
        Ok(())
    }

    fn find_varying(&mut self) {
        let dfg = &self.function.dfg;
        self.varying.extend(dfg.phis(self.body.header).iter().copied());
        for value in self.insts().chain(dfg.phis(self.body.exit).iter().copied()) {
            dfg[value].args.iter().for_each(|&arg| *self.uses.entry(arg).or_default() += 1);
        }
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for value in self.insts() {
                if dfg[value].args.iter().any(|&arg| self.varying.contains(arg)) {
                    changed |= self.varying.insert(value) && !self.body.is_innermost;
                }
            }
        }
    }

    fn as_induction(&mut self, value: Value) -> Option<Induction<'a>> {
        if !crate::analysis::scev::is_analyzable(self.function.dfg.ty(value)) {
            return None;
        }
        let expr = self.scev.of(value);
        self.scev.recurrence(expr, self.id).map(|recurrence| Induction { value, recurrence })
    }

    fn read_branches(&mut self) -> Result<(), Obstacle> {
        for &block in &self.blocks()[..self.blocks().len() - 1] {
            if let Some(&condition) = self.function.dfg[self.function.dfg.terminator(block)].args.first() {
                let scalar = if self.varying.contains(condition) { None } else { self.scalar(condition) };
                let scalar = scalar.ok_or("a branch or an inner loop in it differs between iterations")?;
                self.body.kernel.program.roots.push(scalar);
                self.body.conditions.insert(block, scalar);
            }
        }
        Ok(())
    }

    fn read_search(&mut self, (exiting, exit): (Block, Block)) -> Result<(), Obstacle> {
        let (function, kernel) = (self.function, &self.body.kernel);
        let is_plain = self.blocks().len() == 2 && exiting == self.body.header && self.body.results().next().is_none();
        let is_read_first =
            |value: Value| function.dfg[value].op.access().is_none() || function.dfg.block_of(value) == Some(exiting);
        if !is_plain || !kernel.stores.is_empty() || !self.insts().all(is_read_first) {
            return Err("it has an early exit and does more than search".into());
        }
        let mask = self.root(function.dfg[function.dfg.terminator(exiting)].args[0], exiting);
        let graph = &mut self.body.kernel.graph;
        self.body.kernel.leaves =
            Some(if function.cfg.succs(exiting)[0] == exit { mask } else { graph.add(Node::Not(mask)) });
        Ok(())
    }

    fn read_results(&mut self) {
        let function = self.function;
        for &phi in function.dfg.phis(self.body.exit) {
            let value = function.incoming(phi, self.body.latch);
            let is_result = self.body.results().any(|(_, next)| next == value);
            if self.section_of(value).is_some() && !is_result && self.body.induction(value).is_none() {
                match self.as_induction(value) {
                    Some(induction) => self.body.inductions.push(induction),
                    None => self.body.keeps_last = true,
                }
            }
        }
    }
}
