//! Runs a nest that transposes a matrix in square tiles of whole vectors.
//!
//! The nest has two counted loops, and does nothing but `to[column * S + row] = from[row * T + column]` on elements of
//! 1, 2 or 4 bytes. A tile has as many rows as a vector has lanes. Exchanging blocks of `d` lanes between rows `d`
//! apart, for each power of two `d`, transposes it. The short distances are done on the way into a stack tile, and the
//! long ones on the way out. The last tile of a row or column moves back to end at the edge, so nothing is left over.
//!
//! The nest itself stays for matrices smaller than a tile, and for buffers that overlap. Loops must be canonical.

use crate::analysis::alias::Alias;
use crate::analysis::scev::{Arena, Expander, Expr, Scev};
use cranelift_entity::EntitySet;
use hexweave_mir::cfg::{Block, Loop};
use hexweave_mir::context::Context;
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::BinaryOp::{Add, And, Mul, Or, UMin};
use hexweave_mir::ir::IntPredicate::{Sge, Uge, Ult};
use hexweave_mir::ir::{Access, Args, Builder, Function, Op, Type, Value};
use hexweave_mir::loop_facts::{LoopFacts, Request, Topic};

/// How many rows are in registers at once on the way out of the stack tile.
const FAR_ROWS: u32 = 8;

/// A matrix in memory: its first element, and the bytes from one row to the next.
#[derive(Clone, Copy)]
struct Matrix<T> {
    start: T,
    pitch: T,
}

struct Nest<'a> {
    preheader: Block,
    inner: Block,
    exit_edge: (Block, Block),
    element_bytes: u32,
    from: Matrix<Expr<'a>>,
    to: Matrix<Expr<'a>>,
    /// The rows and the columns of the source.
    size: [Expr<'a>; 2],
    may_overlap: bool,
}

pub fn run(function: &mut Function, context: &Context) -> Result<(), Diagnostic> {
    let Some(vector_bytes) = context.target.vector_bytes().filter(|_| !function.attributes.optimize_for_size) else {
        return Ok(());
    };
    let loops = function.cfg.loops();
    let copies: Vec<_> = loops.iter().filter_map(|outer| Some((outer, only_copy(function, outer)?))).collect();
    if copies.is_empty() {
        return Ok(());
    }
    let (arena, leaking) = (Arena::new(), loops_with_results(function));
    let (mut scev, mut alias) = (Scev::new(function, &arena), Alias::new(function, context.module));
    let is_closed = |&(outer, _): &(Loop, _)| !leaking.contains(outer) && !leaking.contains(loops.children(outer)[0]);
    let analyse = |(outer, accesses)| analyse(&mut scev, &mut alias, outer, accesses, vector_bytes);
    let nests: Vec<Nest> = copies.into_iter().filter(is_closed).filter_map(analyse).collect();
    for nest in nests {
        if context.options.remarks {
            let text = format!("transposed in tiles of {0} by {0} elements", vector_bytes / nest.element_bytes);
            function.remark(nest.inner, Topic::Vectorization, true, text);
        }
        add_tiled_path(function, context, &nest, vector_bytes);
    }
    Ok(())
}

/// The load and the store of a nest of two loops whose only effect is that every inner trip copies one element.
fn only_copy(function: &Function, outer: Loop) -> Option<[Value; 2]> {
    let (dfg, cfg, loops) = (&function.dfg, &function.cfg, function.cfg.loops());
    let &[inner] = loops.children(outer) else { return None };
    let &[body] = loops.blocks(inner) else { return None };
    let insts = loops.blocks(outer).iter().flat_map(|&block| dfg.insts(block)).copied();
    let mut effects = insts.filter(|&value| !dfg[value].op.is_terminator() && dfg.has_side_effects(value));
    let store = effects.next().filter(|_| effects.next().is_none())?;
    let load = *dfg[store].args.get(1)?;
    let is_plain = |value: Value| matches!(dfg[value].op, Op::Load(access) | Op::Store(access) if access.is_plain());
    let is_copy =
        dfg[load].op.is_load() && [load, store].iter().all(|&each| is_plain(each) && dfg.block_of(each) == Some(body));
    let is_wanted = dfg.blocks[body].facts.vectorize != Request::Never && matches!(dfg.ty(load).bits(), 8 | 16 | 32);
    (is_copy && is_wanted && cfg.dominators().dominates(body, cfg.latch(outer)?)).then_some([load, store])
}

/// The loops that define a value which is used outside them and their parent, or outside them if they have a child.
fn loops_with_results(function: &Function) -> EntitySet<Loop> {
    let (dfg, loops, mut leaking) = (&function.dfg, function.cfg.loops(), EntitySet::new());
    for &block in function.cfg.blocks() {
        let homes = dfg
            .insts(block)
            .iter()
            .flat_map(|&user| &dfg[user].args)
            .filter_map(|&arg| loops.loop_of(dfg.block_of(arg)?));
        for home in homes {
            let nest = loops.parent(home).filter(|_| loops.is_innermost(home)).unwrap_or(home);
            if !loops.contains(nest, block) {
                leaking.insert(home);
            }
        }
    }
    leaking
}

fn analyse<'a>(
    scev: &mut Scev<'a, '_>,
    alias: &mut Alias,
    outer: Loop,
    accesses: [Value; 2],
    vector_bytes: u32,
) -> Option<Nest<'a>> {
    let (dfg, cfg) = (&scev.function.dfg, &scev.function.cfg);
    let (inner, element_bytes) = (cfg.loops().children(outer)[0], dfg.ty(accesses[0]).bytes());
    // The start, then the step of the outer loop and of the inner.
    let mut walk = |access| {
        let address = scev.address(access);
        let within = scev.recurrence(address, inner).filter(|found| scev.is_invariant(found.step, outer))?;
        scev.recurrence(within.start, outer).map(|across| (across.start, [across.step, within.step]))
    };
    let ((from, from_steps), (to, to_steps)) = (walk(accesses[0])?, walk(accesses[1])?);
    let is_dense = |step: Expr| step.as_constant() == Some(element_bytes.into());
    let [row, column] =
        [[0, 1], [1, 0]].into_iter().find(|&[row, column]| is_dense(from_steps[column]) && is_dense(to_steps[row]))?;
    let mut trips = |id| {
        let is_long = scev.max_trips(id).is_none_or(|most| most >= (vector_bytes / element_bytes).into());
        let count =
            scev.count(id).exact.filter(|&count| is_long && count.bits() <= 32 && scev.is_invariant(count, outer))?;
        Some(count.resize(32, false) + 1)
    };
    let trips = [trips(outer)?, trips(inner)?];
    let mut exits = cfg.exit_edges(outer);
    Some(Nest {
        preheader: cfg.preheader(outer)?,
        inner: cfg.loops().header(inner),
        exit_edge: exits.next().filter(|&(exiting, _)| Some(exiting) == cfg.latch(outer) && exits.next().is_none())?,
        element_bytes,
        from: Matrix { start: from, pitch: from_steps[row] },
        to: Matrix { start: to, pitch: to_steps[column] },
        size: [trips[row], trips[column]],
        may_overlap: alias.may_alias(dfg, accesses[0], accesses[1]),
    })
}

impl Matrix<Value> {
    fn at(self, b: &mut Builder, row: Value, column: Value, element_bytes: u32) -> Self {
        let down = b.binary(Mul, row, self.pitch);
        let start = b.ptr_add(self.start, down, 1);
        Self { start: b.ptr_add(start, column, element_bytes), ..self }
    }

    /// The address of row `first + distance`.
    fn row(self, b: &mut Builder, first: Value, distance: u32) -> Value {
        let row = b.binary_const(Add, first, distance.into());
        let down = b.binary(Mul, row, self.pitch);
        b.ptr_add(self.start, down, 1)
    }
}

/// Whether a tile fits, and the order of the copies cannot matter.
fn can_tile(
    b: &mut Builder,
    nest: &Nest,
    [from, to]: [Matrix<Value>; 2],
    [rows, columns]: [Value; 2],
    lanes: u32,
) -> Value {
    let (shorter, row_bytes) = (b.binary(UMin, rows, columns), b.binary_const(Mul, rows, nest.element_bytes.into()));
    let (fits, rows_are_apart) = (b.compare_const(Uge, shorter, lanes.into()), b.compare(Sge, to.pitch, row_bytes));
    let suits = b.binary(And, fits, rows_are_apart);
    if !nest.may_overlap {
        return suits;
    }
    let [from_end, to_end] = [(from, rows, columns), (to, columns, rows)].map(|(matrix, rows, columns)| {
        let last = b.binary_const(Add, rows, -1);
        matrix.at(b, last, columns, nest.element_bytes).start
    });
    let (above, below) = (b.compare(Uge, to.start, from_end), b.compare(Uge, from.start, to_end));
    let (apart, ascends) = (b.binary(Or, above, below), b.compare_const(Sge, from.pitch, 0));
    let is_safe = b.binary(And, apart, ascends);
    b.binary(And, suits, is_safe)
}

/// Builds loops one inside or after another.
struct Loops<'a> {
    function: &'a mut Function,
    /// The open block.
    block: Block,
    source: Option<Block>,
}

impl Loops<'_> {
    fn builder(&mut self) -> Builder<'_> {
        Builder { loc: self.function.loc, ..Builder::at_end(&mut self.function.dfg, self.block) }
    }

    /// `do { body(counter) } while ((counter += step) < bound)`, from 0.
    fn repeat(&mut self, step: u32, bound: Value, body: impl FnOnce(&mut Self, Value)) {
        let (header, zero) = (self.function.cfg.add_block(), self.function.dfg.int(Type::I32, 0));
        self.function.jump(self.block, header);
        let never = Request::Never;
        self.function.dfg.blocks[header].facts =
            LoopFacts { source: self.source, unroll: never, jam: never, vectorize: never, ..LoopFacts::default() };
        let counter = self.function.dfg.add_phi(header, Type::I32, &[zero]);
        self.block = header;
        body(self, counter);
        let mut b = self.builder();
        let step = b.int(Type::I32, step.into());
        let next = b.emit_with(Op::Binary(Add), Type::I32, &[counter, step], hexweave_mir::ir::Flags::NUW);
        let (again, exit) = (b.compare(Ult, next, bound), self.function.cfg.add_block());
        self.function.branch(self.block, again, header, exit);
        self.function.push_phi_args(header, &[next]);
        self.block = exit;
    }
}

/// Takes groups of rows from one matrix to another, and exchanges blocks among the rows of each.
struct Sweep {
    from: (Matrix<Value>, Access),
    to: (Matrix<Value>, Access),
    rows: u32,
    /// How far apart the rows of a group are.
    distance: u32,
}

impl Sweep {
    fn emit(&self, b: &mut Builder, context: &Context, first: Value, ty: Type) {
        let load = |index| {
            let address = self.from.0.row(b, first, index * self.distance);
            b.emit(Op::Load(self.from.1), ty, &[address])
        };
        let mut vectors: Vec<Value> = (0..self.rows).map(load).collect();
        for apart in (0..self.rows.ilog2()).map(|level| 1usize << level) {
            for low in (0..vectors.len()).filter(|index| index & apart == 0) {
                let bytes = apart as u32 * self.distance * ty.lane_type().bytes();
                [vectors[low], vectors[low + apart]] =
                    context.target.exchange_blocks(b, [vectors[low], vectors[low + apart]], bytes);
            }
        }
        for (vector, index) in vectors.into_iter().zip(0..) {
            let address = self.to.0.row(b, first, index * self.distance);
            b.emit(Op::Store(self.to.1), Type::Void, &[address, vector]);
        }
    }
}

fn add_tiled_path(function: &mut Function, context: &Context, nest: &Nest, vector_bytes: u32) {
    let (lanes, mut expander) = (vector_bytes / nest.element_bytes, Expander::new());
    let (near_rows, ty) = (lanes / FAR_ROWS, Type::int_vector(nest.element_bytes * 8, lanes));
    let size = nest.size.map(|count| expander.expand(function, nest.preheader, count));
    let [from, to] = [nest.from, nest.to].map(|matrix| Matrix {
        start: expander.expand_pointer(function, nest.preheader, matrix.start),
        pitch: expander.expand(function, nest.preheader, matrix.pitch),
    });
    let suits = can_tile(&mut Builder::at_end(&mut function.dfg, nest.preheader), nest, [from, to], size, lanes);
    let plain = function.split_block(nest.preheader, function.dfg.insts(nest.preheader).len() - 1);
    let tiled = function.cfg.add_block();
    function.branch(nest.preheader, suits, tiled, plain);
    // What the check costs matters only to small matrices, which fail it.
    function.dfg.blocks[nest.preheader].first_successor_percent = Some(30);

    let mut b = Builder::after_phis(&mut function.dfg, function.cfg.entry());
    let [tile_bytes, pitch, all_rows, first_rows] =
        [lanes * vector_bytes, vector_bytes, lanes, near_rows].map(|n| b.int(Type::I32, n.into()));
    let slot =
        b.emit(Op::Alloca { align_log2: vector_bytes.ilog2() as u8 }, context.module.pointer_type(), &[tile_bytes]);
    let tile = (Matrix { start: slot, pitch }, Access::aligned(vector_bytes));

    let source = function.dfg.blocks[nest.inner].facts.source;
    let mut loops = Loops { function, block: tiled, source };
    loops.repeat(lanes, size[0], |loops, row| {
        loops.repeat(lanes, size[1], |loops, column| {
            let mut b = loops.builder();
            let [row, column] = [(row, size[0]), (column, size[1])].map(|(index, count)| {
                let last = b.binary_const(Add, count, -i64::from(lanes));
                b.binary(UMin, index, last)
            });
            let from = (from.at(&mut b, row, column, nest.element_bytes), Access::aligned(1));
            let to = (to.at(&mut b, column, row, nest.element_bytes), Access::aligned(1));
            let inward = Sweep { from, to: tile, rows: near_rows, distance: 1 };
            loops.repeat(near_rows, all_rows, |loops, first| inward.emit(&mut loops.builder(), context, first, ty));
            let outward = Sweep { from: tile, to, rows: FAR_ROWS, distance: near_rows };
            loops.repeat(1, first_rows, |loops, first| outward.emit(&mut loops.builder(), context, first, ty));
        });
    });
    let (done, (exiting, exit)) = (loops.block, nest.exit_edge);
    let args: Args = function.dfg.phis(exit).iter().map(|&phi| function.incoming(phi, exiting)).collect();
    function.jump(done, exit);
    function.push_phi_args(exit, &args);
}
