//! Every lifting and lowering rule gives the results of `clang -O0`, and reaches the instruction that it is for.

use hexweave_tests::{FRONT_END, HVX, Scratch, clang, file_to_ir, hexweave, project_path, run};
use pretty_assertions::assert_eq;

fn check_rules(features: &[&str], column: usize) {
    let (scratch, rules) = (Scratch::new(), project_path("tests/lanes/rules.c"));
    let [driver, reference] = [("driver", "-O2"), ("rules", "-O0")].map(|(name, level)| {
        let (source, object) = (project_path(&format!("tests/lanes/{name}.c")), scratch.path(&format!("{name}.o")));
        run(clang().args([level, "-fno-unroll-loops", "-c"]).arg(source).arg("-o").arg(&object));
        object
    });
    let ours = scratch.hexweave_object("ours", &file_to_ir(&rules, &[FRONT_END, features].concat()), &[]);
    assert_eq!(scratch.link_and_run(&[driver.clone(), reference]), scratch.link_and_run(&[driver, ours]));

    let assembly = run(hexweave().arg("compile").arg(scratch.path("ours.ll")));
    let mut missing = Vec::new();
    for line in std::fs::read_to_string(&rules).unwrap().lines().filter(|line| line.contains(", \"")) {
        let name = line.split(['(', ',']).nth(1).unwrap();
        let expected = line.split('"').nth(2 * column + 1).unwrap();
        let code = assembly.split(&format!("\n{name}:")).nth(1).unwrap().split(".size").next().unwrap();
        missing.extend((!code.contains(expected)).then(|| format!("{name}: {expected}")));
    }
    assert_eq!(missing, [""; 0]);
}

#[test]
fn rules_for_register_pairs() {
    check_rules(&[], 0);
}

#[test]
fn rules_for_hvx() {
    check_rules(HVX, 1);
}
