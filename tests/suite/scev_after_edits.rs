//! Scalar evolution knows new loops at once, however often one pass clones, peels or nests them.

use hexweave_mir::cfg::Block;
use hexweave_mir::ir::interpret::{self, Argument};
use hexweave_mir::ir::{self, BinaryOp, Builder, Function, IntPredicate, Module, Type};
use hexweave_passes::analysis::scev::{Arena, Expander, Scev, summarize};
use hexweave_passes::loops::clone::{clone_blocks, fork_loop};
use hexweave_passes::scalar::canonical_loops::{canonicalize, close_loops};
use pretty_assertions::assert_eq;

const FILL: &str = "
define i32 @fill(ptr %out, i32 %n, i1 %which) {
entry:
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %at = getelementptr i8, ptr %out, i32 %i
  store i8 7, ptr %at, align 1
  %next = add i32 %i, 1
  %again = icmp ne i32 %next, %n
  br i1 %again, label %loop, label %done
done:
  ret i32 %next
}";

fn read() -> (Module, Function) {
    let (module, mut functions) = ir::read(FILL).unwrap();
    (module, functions.remove(0))
}

/// The preheader and the blocks of the last outermost loop.
fn last_loop(function: &mut Function) -> (Block, Vec<Block>) {
    canonicalize(function);
    close_loops(function);
    let id = function.cfg.loops().roots().last().unwrap();
    (function.cfg.preheader(id).unwrap(), function.cfg.loops().blocks(id).to_vec())
}

/// Each loop's counter and trip count.
fn facts(module: &Module, function: &Function) -> Vec<String> {
    ir::verify(module, function).unwrap();
    let summaries = summarize(function, module, &[]).into_iter();
    summaries.map(|each| format!("{} x {}", each.inductions[0].1, each.trip_count.unwrap())).collect()
}

#[test]
fn clones_of_clones_are_counted() {
    let (module, mut function) = read();
    for loops in 2..6 {
        let ((preheader, blocks), which) = (last_loop(&mut function), function.params[2]);
        fork_loop(&mut function, preheader, &blocks, which);
        assert_eq!(facts(&module, &function), vec!["{0,+,1} x n"; loops]);
    }
}

#[test]
fn each_peeled_trip_moves_the_start_and_shortens_the_count() {
    let (module, mut function) = read();
    let before = [function.clone()];
    for peeled in 1..5 {
        let (preheader, blocks) = last_loop(&mut function);
        let (header, twin) = (blocks[0], clone_blocks(&mut function, &blocks));
        let first = twin.block(header);
        let starts = function.redirect_edge(preheader, header, first);
        function.push_phi_args(first, &starts);
        let seconds = function.redirect_edge(first, first, header);
        function.push_phi_args(header, &seconds);
        assert_eq!(facts(&module, &function), [format!("{{{peeled},+,1}} x n - {peeled}")]);
    }
    for n in 1..8 {
        let arguments = [Argument::Buffer(vec![0; 8]), Argument::Number(n), Argument::Number(0)];
        assert_eq!(interpret::compare(&module, &before, &[function.clone()], "fill", &arguments), Ok(()));
    }
}

#[test]
fn each_new_outer_loop_is_counted() {
    let (module, mut function) = read();
    let mut expected = vec!["{0,+,1} x n".to_owned()];
    for trips in 2..6 {
        let (preheader, blocks) = last_loop(&mut function);
        let (exiting, exit) = function.cfg.exit_edges(function.cfg.loops().roots().last().unwrap()).next().unwrap();
        let (header, latch) = (function.split_edge(preheader, blocks[0]), function.split_edge(exiting, exit));
        let results = function.remove_edge(latch, exit);
        function.reopen(latch);
        let zero = function.dfg.int(Type::I32, 0);
        let counter = function.dfg.add_phi(header, Type::I32, &[zero]);
        let mut builder = Builder::at_end(&mut function.dfg, latch);
        let next = builder.binary_const(BinaryOp::Add, counter, 2);
        let again = builder.compare_const(IntPredicate::Slt, next, 2 * trips);
        function.branch(latch, again, header, exit);
        function.push_phi_args(header, &[next]);
        function.push_phi_args(exit, &results);
        expected.insert(0, format!("{{0,+,2}} x {trips}"));
        assert_eq!(facts(&module, &function), expected);
    }
}

#[test]
fn an_expression_outlives_its_analysis_and_an_edit() {
    let (module, mut function) = read();
    let ((preheader, blocks), which) = (last_loop(&mut function), function.params[2]);
    let exit = function.cfg.succs(blocks[0])[1];
    let (arena, ending) = (Arena::new(), function.dfg.terminator(exit));
    let result = Scev::new(&function, &arena).operand(ending, 0);
    fork_loop(&mut function, preheader, &blocks, which);
    function.dfg[ending].args[0] = Expander::new().expand(&mut function, exit, result * 3 + 1);
    let arguments = [Argument::Buffer(vec![0; 8]), Argument::Number(5), Argument::Number(1)];
    assert_eq!(interpret::run(&module, &[function], "fill", &arguments).unwrap().result[..], [16]);
}
