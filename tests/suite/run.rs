//! `hexweave run`: its runtime, and its profile.

use std::fs::{self, File};
use std::process::Command;

use hexweave_tests::{Scratch, hexweave, project_path, run, run_refused};
use pretty_assertions::assert_eq;
use serde_json::Value;

fn function<'a>(profile: &'a Value, name: &str) -> &'a Value {
    profile["functions"].as_array().unwrap().iter().find(|function| function["name"] == name).unwrap()
}

#[test]
fn the_runtime_agrees_with_the_hosts_c_library() {
    let (scratch, source) = (Scratch::new(), project_path("tests/programs/c_library.c"));
    run(Command::new("clang-22").arg(&source).args(["-w", "-ffp-contract=off", "-lm", "-o"]).arg(scratch.path("host")));
    let expected = run(Command::new(scratch.path("host")).arg(scratch.path("file")));
    assert_eq!(expected, run(hexweave().args(["run", "--no-profile"]).arg(source).arg("--").arg(scratch.path("file"))));
}

#[test]
fn input_output_and_status_pass_through_a_comparison() {
    let scratch = Scratch::new();
    let source = "#include <stdio.h>\nint main(int count, char **words) { long long n; scanf(\"%lld\", &n); \
                  printf(\"%s %lld %.2f\\n\", words[1], n / count, n / 8.0); return 7; }\n";
    let mut command = hexweave();
    command.args(["run", "--compare"]).arg(scratch.write("main.c", source)).args(["--", "-mcpu=two words"]);
    let ended = command.stdin(File::open(scratch.write("input", "10000000001\n")).unwrap()).output().unwrap();
    let report = String::from_utf8(ended.stderr).unwrap();
    assert_eq!(String::from_utf8(ended.stdout).unwrap(), "-mcpu=two words 5000000000 1250000000.12\n", "{report}");
    assert_eq!(ended.status.code(), Some(7));
    assert!(report.contains("modelled") && report.contains("the same output as clang -O3"), "{report}");
}

#[test]
fn a_comparison_notices_different_output() {
    let scratch = Scratch::new();
    let source = "#include <stdio.h>\nint main(void) { puts(fopen(\"mark\", \"r\") ? \"again\" : \"first\"); fopen(\"mark\", \"w\"); }";
    let mut command = hexweave();
    command.args(["run", "--compare"]).arg(scratch.write("main.c", source)).current_dir(scratch.folder());
    assert!(run_refused(&mut command).contains("differs"));
}

#[test]
fn loops_and_faults_have_their_source_lines() {
    let scratch = Scratch::new();
    let source = "volatile int sink;
        __attribute__((noinline)) void count(int n) {
          _Pragma(\"nounroll\") for (int i = 0; i < n; i++)
            sink = i;
        }
        int words[2], *volatile odd = (int *)((char *)words + 2);
        int main(int arguments, char **unused) {
          count(100 * arguments); count(50 * arguments);
          sink = *odd;
          return *(volatile int *)4;
        }";
    let mut command = hexweave();
    command.args(["run", "--json", "--report"]).arg(scratch.path("profile"));
    let ended = command.arg(scratch.write("main.c", source)).current_dir(scratch.folder()).output().unwrap();
    assert_eq!(ended.status.code(), Some(128 + 11), "{}", String::from_utf8_lossy(&ended.stderr));
    let profile: Value = serde_json::from_slice(&fs::read(scratch.path("profile")).unwrap()).unwrap();

    let count = function(&profile, "count");
    let counted = &count["loops"][0];
    assert_eq!([&count["entries"], &counted["entries"], &counted["line"]], [2, 2, 3], "{count:#}");
    assert_eq!(counted["predicted_trips"], "n");
    let mut faults = profile["faults"].as_array().unwrap().iter();
    let misaligned = faults.find(|fault| fault["description"].as_str().unwrap().contains("misaligned 4-byte load"));
    assert_eq!(misaligned.unwrap()["line"], 9);
    assert!(faults.any(|fault| fault["description"] == "signal 11" && fault["function"] == "main"));
}

#[test]
fn cycles_are_the_judges() {
    let ours = format!("{} compile", hexweave().get_program().display());
    let clang = "clang-22 --target=hexagon-unknown-linux-musl -mv67 -G0 -fno-pic -O3 -mhvx -mhvx-length=128b -c";
    for (compiler, kernel) in [
        (ours.as_str(), "gaussian3x3"),
        (&ours, "dot_q15"),
        (&ours, "biquad_q15"),
        (clang, "fft_q15"),
        (clang, "gemm_f32"),
    ] {
        let scratch = Scratch::new();
        let mut judge = Command::new(project_path("tests/judge/judge"));
        judge.args(["--check", "--hvx", "-c", compiler, "--keep"]).arg(scratch.folder());
        run(judge.arg(project_path(&format!("tests/judge/kernels/{kernel}.c"))));
        let program = scratch.path(kernel).join("program");

        let find_meter = "import runpy, sys; print(runpy.run_path(sys.argv[1])['build_tools']() / 'meter.so')";
        let meter = run(Command::new("python3").args(["-c", find_meter]).arg(project_path("tests/judge/judge")));
        let laps = Command::new("qemu-hexagon").args(["-plugin", meter.trim()]).arg(&program).output().unwrap().stderr;
        let lap_cycles = |lap: &str| lap.split(' ').nth(2).unwrap().parse::<u64>().unwrap();
        let expected: u64 = String::from_utf8(laps).unwrap().lines().map(lap_cycles).sum();

        run(hexweave().args(["run", "--json", "--report"]).arg(scratch.path("profile")).arg(program));
        let profile: Value = serde_json::from_slice(&fs::read(scratch.path("profile")).unwrap()).unwrap();
        // The judge prices only code from this address up.
        let priced =
            profile["functions"].as_array().unwrap().iter().filter(|f| f["address"].as_u64() >= Some(0x20_0000));
        let cycles: u64 = priced.map(|function| function["cycles"].as_u64().unwrap()).sum();
        assert!(100 * cycles.abs_diff(expected) <= expected, "{kernel}: {cycles} cycles, the judge has {expected}");
        assert_eq!(profile["faults"], Value::Array(Vec::new()));
    }
}

#[test]
fn an_old_clang_with_typed_pointers_serves_as_the_front_end() {
    let sources = ["examples/fir_main.c", "examples/fir.c"].map(project_path);
    let printed = run(hexweave().env("HEXWEAVE_CLANG", "clang-14").args(["run", "--compare"]).args(sources));
    assert_eq!(printed, "energy 638922407936, mean 155986916.00\n");
}

#[test]
fn a_sysroot_replaces_the_runtime() {
    let scratch = Scratch::new();
    ["usr/include", "usr/lib"].iter().for_each(|folder| fs::create_dir_all(scratch.path(folder)).unwrap());
    scratch.write("usr/include/stdio.h", "int puts(const char *);\n#define ANSWER 80\n");
    let library = scratch.clang_object("puts", "int puts(const char *text) { return *text - '0'; }", &[]);
    run(Command::new("llvm-ar-22").arg("rc").arg(scratch.path("usr/lib/libc.a")).arg(library));
    let start = r#"int main(void);
        void _start(void) { register int r0 __asm__("r0") = main(), r6 __asm__("r6") = 93; __asm__("trap0(#1)" :: "r"(r0), "r"(r6)); }"#;
    scratch.clang_object("usr/lib/crt1", start, &["-O1"]);
    let source = scratch.write("main.c", "#include <stdio.h>\nint main(void) { return ANSWER / puts(\"2\"); }");
    let ended = hexweave().args(["run", "--sysroot"]).arg(scratch.folder()).arg(source).output().unwrap();
    assert_eq!(ended.status.code(), Some(40), "{}", String::from_utf8_lossy(&ended.stderr));
}
