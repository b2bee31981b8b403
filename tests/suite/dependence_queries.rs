//! Wherever a reordering is allowed and its check passes, enumerating the accesses must find no dependence reversed.

use fastrand::Rng;
use hexweave_mir::cfg::{Block, Loop};
use hexweave_mir::ir::{AliasScope, Function, Op, Value, read};
use hexweave_mir::trip_count::Condition;
use hexweave_passes::analysis::alias::Alias;
use hexweave_passes::analysis::scev::{Arena, Expr, Kind, Scev};
use hexweave_passes::analysis::scop::{Check, LockStep, LoopAccesses};
use hexweave_passes::scalar::canonical_loops::canonicalize;
use hexweave_tests::nests::{Event, Nest};

#[derive(Clone, Copy, Debug)]
enum Reordering {
    LockStep(u32, LockStep),
    Interchange(Loop),
}

fn number_in_label(function: &Function, block: Block) -> usize {
    let label = function.dfg.blocks[block].name.as_deref().unwrap();
    label.trim_start_matches(char::is_alphabetic).parse().unwrap()
}

fn instruction(function: &Function, event: &Event) -> Value {
    let label = format!("s{}", event.statement);
    let block = function.cfg.blocks().iter().find(|&&block| function.dfg.blocks[block].name.as_deref() == Some(&label));
    let insts = function.dfg.insts(*block.unwrap()).iter().copied();
    insts.filter(|&inst| function.dfg[inst].op.access().is_some()).nth(event.access).unwrap()
}

fn passes(check: &Check, function: &Function, arguments: [i64; 5], outer: &[(usize, i64)]) -> bool {
    let value = |expr: Expr| {
        let known = expr.replace(&mut |atom| match atom.kind() {
            Kind::Value(value) | Kind::Pointer(value) => match function.dfg[value].op {
                Op::Param(at) => Some(atom.constant(arguments[at as usize])),
                other => panic!("a check reads {other:?}"),
            },
            Kind::Trip(header) => {
                Some(atom.constant(outer.iter().find(|trip| trip.0 == number_in_label(function, header)).unwrap().1))
            }
            _ => None,
        });
        known.as_constant().unwrap()
    };
    let holds = |condition: &Condition<Expr>| condition.predicate.holds(value(condition.a), value(condition.b));
    check.tests().iter().all(|test| test.conditions.iter().all(holds) || test.in_place.iter().any(holds))
}

/// Whether `later` may now run before `earlier`. The reordered loop is at `level` among their loops.
fn is_reversed(function: &Function, reordering: Reordering, level: usize, earlier: &Event, later: &Event) -> bool {
    let distance = later.trips[level].1 - earlier.trips[level].1;
    // Loops and statements are numbered in program order.
    let place =
        |event: &Event| event.trips[level + 1..].iter().copied().chain([(event.statement, 0)]).collect::<Vec<_>>();
    let order = place(later).cmp(&place(earlier));
    match reordering {
        Reordering::LockStep(factor, _) if distance >= factor.into() => false,
        Reordering::LockStep(..) if order.is_ne() => order.is_lt(),
        Reordering::LockStep(_, LockStep::Jam) => false,
        Reordering::LockStep(_, LockStep::Vector) => later.access <= earlier.access,
        Reordering::LockStep(_, LockStep::LoadsFirst) => earlier.is_store,
        Reordering::Interchange(inner) => {
            let inner = number_in_label(function, function.cfg.loops().header(inner));
            let trip = |event: &Event| event.trips.get(level + 1).filter(|trip| trip.0 == inner).map(|trip| trip.1);
            match (trip(earlier), trip(later)) {
                (Some(first), Some(second)) => second < first,
                (first, second) => first.is_some() != second.is_some() && order.is_lt(),
            }
        }
    }
}

#[test]
fn allowed_reorderings_reverse_no_dependence() {
    let mut rng = Rng::with_seed(5);
    // Runs that needed no check, passed one, failed one, and questions that were refused.
    let mut outcomes = [0; 4];
    let rounds = std::env::var("HEXWEAVE_NESTS").map_or(250, |count| count.parse().unwrap());
    for _ in 0..rounds {
        let nest = Nest::random(&mut rng, false);
        let ir = nest.ir(32);
        let (module, mut functions) = read(&ir).unwrap();
        canonicalize(&mut functions[0]);
        let (function, arena) = (&functions[0], Arena::new());
        let (mut scev, mut alias) = (Scev::new(function, &arena), Alias::new(function, &module));
        let runs = [(); 4].map(|()| {
            let (parameters, apart) =
                ([rng.i64(1..5), rng.i64(1..5), rng.i64(-2..12)], [0, 4, 40, 400][rng.usize(..4)]);
            ([9000, 9000 + rng.i64(-apart..=apart)], parameters, nest.run(parameters))
        });
        let loops = function.cfg.loops();
        for id in loops.iter() {
            let accesses = LoopAccesses::new(&mut scev, &mut alias, id);
            let (level, name) = (loops.depth(id) as usize - 1, number_in_label(function, loops.header(id)));
            let ways = [LockStep::Jam, LockStep::Vector, LockStep::LoadsFirst]
                .map(|way| Reordering::LockStep(rng.u32(2..5), way));
            for reordering in ways.into_iter().chain(loops.children(id).iter().copied().map(Reordering::Interchange)) {
                let Ok(check) = (match reordering {
                    Reordering::LockStep(factor, way) => accesses.lock_step(factor, way),
                    Reordering::Interchange(inner) => accesses.interchange(inner),
                }) else {
                    outcomes[3] += 1;
                    continue;
                };
                let scopes = check.clone().with_known_flows(&accesses).scopes(1, |_| AliasScope::default());
                let scope =
                    |event| scopes.iter().find(|each| each.0 == instruction(function, event)).map(|each| each.1);
                for &([a, b], [n, m, w], ref events) in &runs {
                    let inside: Vec<_> = events
                        .iter()
                        .filter(|event| event.trips.get(level).is_some_and(|trip| trip.0 == name))
                        .collect();
                    for run in inside.chunk_by(|a, b| a.trips[..level] == b.trips[..level]).take(6) {
                        if !passes(&check, function, [a, b, n, m, w], &run[0].trips[..level]) {
                            outcomes[2] += 1;
                            continue;
                        }
                        outcomes[usize::from(!check.is_empty())] += 1;
                        let start = |event: &Event| [a, b][event.array] + event.offset;
                        for (at, &earlier) in run.iter().enumerate() {
                            let meets = |later: &&&Event| {
                                (1 - later.bytes..earlier.bytes).contains(&(start(later) - start(earlier)))
                            };
                            for &later in
                                run[at + 1..].iter().filter(meets).filter(|later| earlier.is_store || later.is_store)
                            {
                                let is_denied = scope(earlier).zip(scope(later)).is_some_and(|(first, second)| {
                                    first.is_apart_from(second)
                                        || earlier.is_store && second.is_untouched_by_earlier(first)
                                });
                                assert!(
                                    !is_denied && !is_reversed(function, reordering, level, earlier, later),
                                    "{reordering:?} of loop{name} at {:?}\n{earlier:?}\n{later:?}\n{check:?}\n{ir}",
                                    [a, b, n, m, w]
                                );
                            }
                        }
                    }
                }
            }
        }
    }
    assert!(outcomes.iter().all(|&count| count > 200), "the cases are lopsided: {outcomes:?}");
}
