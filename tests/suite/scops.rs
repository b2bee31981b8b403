//! The polyhedral model against enumeration, isl and Polly. `--nocapture` shows how often a budget ran out.

use std::collections::BTreeSet;
use std::fs::File;
use std::process::Command;

use fastrand::Rng;
use hexweave_mir::ir::read;
use hexweave_passes::analysis::integer_set::{Affine, Budget, Conjunction, Constraint, Set, Space, Tuple, Variable};
use hexweave_tests::nests::{ARRAYS, Nest};
use hexweave_tests::{FRONT_END, Scratch, file_to_ir, judge_sources, project_path, run};
use serde_json::{Value as Json, json};

fn scops(ir: &str) -> Json {
    let (module, functions) = read(ir).unwrap();
    serde_json::from_str(&hexweave::scops::report(&module, functions, true)).unwrap()
}

fn list(array: &Json) -> &[Json] {
    array.as_array().unwrap()
}

/// Runs one of the oracle's checks, and returns what it counted.
fn ask_isl(check: &str, cases: impl Iterator<Item = Json>) -> impl Fn(&str) -> u64 {
    let scratch = Scratch::new();
    let cases = scratch.write("cases", cases.map(|case| format!("{case}\n")).collect::<String>());
    let mut oracle = Command::new("python3");
    oracle.arg(project_path("tests/oracles/isl_oracle.py")).arg(check).stdin(File::open(cases).unwrap());
    let tally: Json = serde_json::from_str(&run(&mut oracle)).unwrap();
    println!("{check}: {tally}");
    move |name| tally[name].as_u64().unwrap_or(0)
}

fn rounds(usual: usize) -> usize {
    std::env::var("HEXWEAVE_NESTS").map_or(usual, |count| count.parse().unwrap())
}

#[test]
fn the_solver_agrees_with_isl() {
    let mut rng = Rng::with_seed(7);
    let variables =
        [Variable::Parameter(0), Variable::Input(0), Variable::Input(1), Variable::Input(2), Variable::Local(0)];
    let space = Space { parameters: &["n".to_owned()], input: Some(Tuple { name: "S", dimensions: 3 }), output: None };
    let cases = (0..rounds(300)).map(|round| {
        let largest = 1 + round as i64 % 7;
        let constraints = (0..rng.usize(4..11)).map(|_| {
            let mut sum = Affine::constant(rng.i64(-20..20));
            for variable in variables {
                sum = sum.plus(&Affine::term(variable, rng.i64(-largest..=largest) * i64::from(rng.u8(..3) > 0))).unwrap();
            }
            if rng.u8(..7) == 0 { Constraint::zero(sum) } else { Constraint::non_negative(sum) }
        });
        let (set, budget) = (Set::from(constraints.collect::<Conjunction>()), || Budget::new(100_000));
        let simplified = if largest < 3 { set.simplified(&mut budget()).unwrap() } else { set.clone() };
        json!({ "set": space.print(&set), "simplified": space.print(&simplified), "empty": set.is_empty(&mut budget()).ok() })
    });
    let count = ask_isl("system", cases);
    assert!(count("empty") > 50 && count("not empty") > 50);
    assert!(count("undecided") * 50 < count("empty") + count("not empty"));
}

#[test]
fn random_nests_agree_with_enumeration_and_isl() {
    let mut rng = Rng::with_seed(11);
    let cases = (0..rounds(40)).map(|round| {
        let nest = Nest::random(&mut rng, true);
        let ir = nest.ir([32, 64][round % 2]);
        let runs = [(); 2].map(|()| {
            let [n, m, w] = [rng.i64(-1..4), rng.i64(0..4), rng.i64(3..40)];
            let events = nest.run([n, m, w]).into_iter().map(|event| {
                let block = ir.split(&format!("\ns{}:", event.statement)).nth(1).unwrap();
                let line = block.lines().filter(|line| line.contains("align")).nth(event.access).unwrap();
                json!({
                    "block": format!("s{}", event.statement),
                    "access": event.access,
                    "value": line.trim().strip_prefix('%').and_then(|rest| rest.split(' ').next()),
                    "trips": Json::from_iter(event.trips.iter().map(|trip| trip.1)),
                    "array": ARRAYS[event.array],
                    "bytes": [event.offset, event.offset + event.bytes],
                    "store": event.is_store,
                })
            });
            json!({ "values": { "n": n, "m": m, "w": w }, "events": Json::from_iter(events) })
        });
        json!({ "scops": scops(&ir), "runs": runs, "ir": ir })
    });
    let count = ask_isl("nest", cases);
    assert!(count("runs compared") > 3 * count("runs outside the assumptions"));
    assert!(count("dependences undecided") * 100 < count("dependences"));
}

/// For each of Polly's statements: its region's entry and exit, and how many loops give it dimensions.
fn pollys_depths(report: &str) -> Vec<(String, String, usize)> {
    let mut region = ("", "");
    let mut depths = Vec::new();
    let lines: Vec<&str> = report.lines().map(str::trim).collect();
    for pair in lines.windows(2) {
        if let Some(ends) = pair[0].strip_prefix("Region: %") {
            region = ends.split_once("---").unwrap();
        } else if pair[0] == "Domain :=" {
            let tuple = pair[1].split_once("Stmt").unwrap().1.split(['[', ']']).nth(1).unwrap();
            depths.push((
                region.0.to_owned(),
                region.1.to_owned(),
                tuple.split(',').filter(|name| !name.is_empty()).count(),
            ));
        }
    }
    depths
}

#[test]
fn what_polly_models_is_modelled() {
    let (scratch, mut reports, mut compared) = (Scratch::new(), Vec::new(), 0);
    for source in judge_sources("kernels") {
        let ir = file_to_ir(&source, FRONT_END);
        let mut polly = Command::new("opt-22");
        polly.args(["-passes=polly-custom<scops>", "-polly-print-scops", "-polly-process-unprofitable"]);
        polly.args(["-polly-allow-nonaffine", "-polly-allow-nonaffine-loops", "-polly-invariant-load-hoisting"]);
        let theirs = pollys_depths(&run(polly.arg("-disable-output").arg(scratch.write("kernel.ll", &ir))));
        let (ours, (_, functions)) = (scops(&ir), read(&ir).unwrap());
        let (cfg, dfg) = (&functions[0].cfg, &functions[0].dfg);
        let label = |block| dfg.blocks[block].name.as_deref().unwrap_or_default();
        for (entry, exit, depth) in theirs {
            let mut inside = BTreeSet::new();
            let mut pending: Vec<_> = cfg.blocks().iter().copied().filter(|&block| label(block) == entry).collect();
            while let Some(block) = pending.pop() {
                if label(block) != exit.trim_start_matches('%') && inside.insert(block) {
                    pending.extend(cfg.succs(block));
                }
            }
            let is_whole = |&id: &_| cfg.loops().blocks(id).iter().all(|block| inside.contains(block));
            let headers: Vec<&str> =
                cfg.loops().iter().filter(is_whole).map(|id| label(cfg.loops().header(id))).collect();
            for header in &headers {
                let mut loops = list(&ours).iter().flat_map(|scop| list(&scop["loops"]));
                assert!(loops.any(|each| each["header"] == *header), "{source:?}: loop %{header} is in no SCoP");
                compared += 1;
            }
            let statements = list(&ours).iter().flat_map(|scop| list(&scop["statements"]));
            let shared = |statement: &Json| {
                list(&statement["loops"]).iter().filter(|each| headers.iter().any(|header| *each == header)).count()
            };
            assert!(statements.map(shared).max() >= Some(depth), "{source:?}: a loop that Polly counts is boxed");
        }
        reports.push(json!({ "scops": ours, "ir": ir }));
    }
    assert!(compared > 60);
    reports
        .extend(judge_sources("traps").iter().map(|source| json!({ "scops": scops(&file_to_ir(source, FRONT_END)) })));
    let count = ask_isl("report", reports.into_iter());
    assert!(count("sets parsed") > 500);
    assert_eq!(count("dependences undecided"), 0);
}
