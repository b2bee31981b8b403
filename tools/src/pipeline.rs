//! The passes, in the order in which they run.

use hexweave_hexagon::{Hexagon, select};
use hexweave_mir::context::{Context, IrPass, MachinePass, OptLevel};
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::Function;
use hexweave_mir::machine::MachineFunction;
use hexweave_passes as passes;

use Need::{Always, ForSpeed, Optimizing};
use Step::{Machine, Select, Ssa, TargetSsa};

/// A pass's code, by what it takes.
#[derive(Clone, Copy)]
pub enum Step {
    Ssa(IrPass),
    TargetSsa(fn(&Hexagon, &mut Function, &Context) -> Result<(), Diagnostic>),
    Select(fn(&Hexagon, &mut Function, &Context) -> Result<MachineFunction, Diagnostic>),
    Machine(MachinePass),
    TargetMachine(fn(&Hexagon, &mut MachineFunction, &Context) -> Result<(), Diagnostic>),
}

/// When a pass runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// Correct code needs it.
    Always,
    /// At every level but `-O0`.
    Optimizing,
    /// It may grow the code, so not at `-O0` or `-Os`.
    ForSpeed,
}

impl Need {
    pub fn applies_at(self, level: OptLevel) -> bool {
        match self {
            Self::Always => true,
            Self::Optimizing => level != OptLevel::None,
            Self::ForSpeed => level == OptLevel::Speed,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Pass {
    pub name: &'static str,
    pub need: Need,
    pub step: Step,
    pub summary: &'static str,
}

const fn pass(name: &'static str, need: Need, step: Step, summary: &'static str) -> Pass {
    Pass { name, need, step, summary }
}

const SIMPLIFY: Pass = pass(
    "simplify",
    Optimizing,
    Ssa(passes::scalar::simplify::run),
    "fold, number values, remove dead code and blocks",
);
const CANONICAL_LOOPS: Pass = pass(
    "canonical-loops",
    Optimizing,
    Ssa(passes::scalar::canonical_loops::run),
    "give loops a preheader, one latch and exits of their own",
);
const HOIST: Pass = pass("hoist", Optimizing, Ssa(passes::scalar::hoist::run), "move invariant code out of loops");

const UNSWITCH: Pass = pass(
    "unswitch",
    Optimizing,
    Ssa(passes::loops::unswitch::run),
    "move invariant branches out of loops, and delete idle loops",
);

/// The pipeline. A comment gives the reason for a pass's place where the order matters.
#[rustfmt::skip]
pub const PASSES: &[Pass] = &[
    // Legalization comes first, so that no later pass meets an aggregate or a wide integer.
    pass("legalize-signatures", Always, Ssa(passes::legalize::signatures::run), "pass and return odd types in pieces"),
    pass("legalize-aggregates", Always, Ssa(passes::legalize::aggregates::run), "replace struct and array values by their fields"),
    pass("stack-slots", Optimizing, Ssa(passes::legalize::stack_slots::run), "promote stack slots to values"),
    // The target takes the vector operations that it has before the others are split into lanes.
    pass("lower-intrinsics", Always, TargetSsa(select::lower_intrinsics), "turn Hexagon intrinsics and packed arithmetic into machine operations"),
    pass("legalize-vectors", Always, Ssa(passes::legalize::vectors::run), "compute other vector operations lane by lane"),
    pass("legalize-integers", Always, Ssa(passes::legalize::integers::run), "compute integers of unusual widths in words"),

    // Branchy loop bodies become one block before any loop is analysed.
    SIMPLIFY,
    CANONICAL_LOOPS,
    HOIST,
    pass("if-convert", Optimizing, Ssa(passes::scalar::if_convert::run), "turn short branches into selects and conditional accesses"),
    SIMPLIFY,
    CANONICAL_LOOPS,

    UNSWITCH,

    // Versioning proves arrays apart, which hoisting and promotion then use.
    pass("version", ForSpeed, Ssa(passes::loops::version::hoisting::run), "test at run time that arrays are apart, so that loads can be hoisted"),
    SIMPLIFY,
    CANONICAL_LOOPS,
    HOIST,
    pass("promote", Optimizing, Ssa(passes::scalar::promote::run), "keep memory at an invariant address in a register"),

    // A transposing nest is known by its shape, which planning would change.
    pass("transpose", ForSpeed, Ssa(passes::vector::transpose::run), "transpose matrices in tiles of whole vectors"),

    // Nests are planned on whole windows of loads, which the front end has partly turned into phis.
    pass("uncarry", ForSpeed, Ssa(passes::vector::uncarry::run), "load again what phis carry over from earlier loads"),
    SIMPLIFY,
    CANONICAL_LOOPS,

    pass("plan-nests", Optimizing, Ssa(passes::loops::plan::run), "unroll short loops fully, and exchange and jam loops"),

    // The vectorizer wants the jammed copies cleaned up, and cannot widen the machine operations of scalar idioms.
    pass("vectorize", ForSpeed, Ssa(passes::vector::run), "run neighbouring iterations in the lanes of pairs or HVX vectors"),
    pass("fixed-point", Optimizing, Ssa(passes::vector::scalar_idioms::run), "use fixed-point instructions in scalar code"),

    // Vectors have become the target's operations while value numbering can still share them.
    SIMPLIFY,
    CANONICAL_LOOPS,
    HOIST,
    UNSWITCH,
    pass("version-streams", ForSpeed, Ssa(passes::loops::version::streams::run), "test at run time that loads may run ahead of earlier stores"),
    pass("carry", ForSpeed, Ssa(passes::loops::carry::run), "keep loaded and stored values in registers for later trips"),
    pass("reassociate", Optimizing, Ssa(passes::scalar::reassociate::run), "regroup integer sums to shorten recurrences"),
    pass("unroll", Optimizing, Ssa(passes::loops::plan::unroll_innermost), "unroll innermost loops to fill their last packet"),
    pass("widen", Optimizing, Ssa(passes::loops::widen::run), "join aligned accesses of neighbouring words"),

    // Memory facts are recorded before strength reduction hides the subscripts.
    pass("memory-facts", Optimizing, Ssa(passes::analysis::scop::record_memory_facts), "record dependence distances for the schedulers"),
    pass("reduce-strength", Optimizing, Ssa(passes::scalar::strength::run), "turn subscripts into walking pointers"),

    pass("select", Always, Select(select::run), "choose instructions, and apply the calling convention"),
    pass("clean-machine", Always, Machine(passes::machine::clean::run), "remove copies and dead code, share and hoist constants"),

    // Only a hardware loop is pipelined, and both passes need virtual registers.
    pass("hardware-loops", Optimizing, Machine(passes::machine::loops::hardware::run), "run counted loops on the loop registers"),
    pass("pipeline", ForSpeed, Machine(passes::machine::loops::pipeline::run), "overlap the trips of innermost hardware loops"),
    pass("rotate-exits", ForSpeed, Machine(passes::machine::loops::rotate::run), "overlap the trips of hardware loops that have an early exit"),

    // Frames are laid out once the spills are known, and packets are formed last.
    pass("allocate", Always, Machine(passes::machine::allocate::run), "assign registers, and spill"),
    pass("expand-regions", Always, Machine(passes::machine::loops::expand::run), "turn each pipelined region into its blocks"),
    pass("frames", Always, Machine(passes::machine::frames::run), "place the prologue and the epilogues"),
    pass("branches", Always, Machine(passes::machine::branches::run), "predicate side blocks, merge and copy blocks"),
    pass("layout", Always, Machine(passes::machine::layout::run), "put the blocks in address order"),
    pass("schedule", Always, Machine(passes::machine::schedule::run), "schedule traces into packets"),
];

/// Passes that only `hexweave opt --passes` runs.
#[rustfmt::skip]
pub const OTHER_PASSES: &[Pass] = &[
];

/// Every pass once, in the order of its first run.
pub fn distinct_passes() -> Vec<Pass> {
    let mut distinct: Vec<Pass> = Vec::new();
    for pass in PASSES.iter().chain(OTHER_PASSES) {
        if distinct.iter().all(|seen| seen.name != pass.name) {
            distinct.push(*pass);
        }
    }
    distinct
}

pub fn find(name: &str) -> Result<Pass, Diagnostic> {
    let found = PASSES.iter().chain(OTHER_PASSES).find(|pass| pass.name == name).copied();
    found.ok_or_else(|| Diagnostic::new(format!("there is no pass `{name}`; `hexweave opt --list-passes` lists them")))
}

/// The passes up to and with `place`, which is a name, or `NAME:N` for the Nth run of that pass.
pub fn up_to<'a>(passes: &'a [Pass], place: &str) -> Result<&'a [Pass], Diagnostic> {
    let (name, run) = place.split_once(':').unwrap_or((place, "1"));
    find(name)?;
    let mut positions = (0..passes.len()).filter(|&position| passes[position].name == name);
    let last = run.parse::<usize>().ok().and_then(|run| positions.nth(run.checked_sub(1)?));
    last.map(|last| &passes[..=last])
        .ok_or_else(|| Diagnostic::new(format!("`{place}` is not among the passes that run")))
}
