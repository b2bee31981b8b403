//! `hexweave cc` in the place of a C compiler.

use std::fs;
use std::process::Command;

use hexweave_tests::{Scratch, hexweave, run, run_refused};
use pretty_assertions::assert_eq;

fn project() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("sum.h", "int sum(const int *values, int count);\n");
    scratch.write(
        "sum.c",
        "#include \"sum.h\"\nint sum(const int *v, int n) { int s = 0; while (n--) s += *v++; return s; }\n",
    );
    scratch.write(
        "main.c",
        "#include <stdio.h>\n#include \"sum.h\"\nint main(void) { printf(\"%d\\n\", sum((int[]){1, 2, LAST}, 3)); }\n",
    );
    scratch
}

fn compiler() -> String {
    format!("{} cc", hexweave().get_program().display())
}

#[test]
fn make_builds_a_program() {
    let scratch = project();
    scratch.write(
        "Makefile",
        "CFLAGS = -O2 -g -Wall -MD -DLAST=39 -ffunction-sections\nLDLIBS = -lm\nmain: main.o sum.o\n",
    );
    run(Command::new("make").arg(format!("CC={}", compiler())).current_dir(scratch.folder()));
    assert_eq!(run(Command::new("qemu-hexagon").arg(scratch.path("main"))), "42\n");
    let dependencies = fs::read_to_string(scratch.path("sum.d")).unwrap();
    assert!(dependencies.starts_with("sum.o:") && dependencies.contains("sum.h"), "{dependencies}");
}

#[test]
fn cmake_builds_a_program() {
    let scratch = project();
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(sum C)\nadd_library(sum sum.c)\n\
                 add_executable(main main.c)\ntarget_compile_definitions(main PRIVATE LAST=4)\ntarget_link_libraries(main sum)\n";
    scratch.write("CMakeLists.txt", lists);
    run(Command::new("cmake")
        .args(["-B", "build", "-DCMAKE_BUILD_TYPE=Release"])
        .env("CC", compiler())
        .current_dir(scratch.folder()));
    run(Command::new("cmake").args(["--build", "build"]).current_dir(scratch.folder()));
    assert_eq!(run(Command::new("qemu-hexagon").arg(scratch.path("build/main"))), "7\n");
}

#[test]
fn the_code_is_hexweaves_own() {
    let scratch = project();
    run(hexweave().args(["cc", "-O2", "-S", "-DLAST=\"\\\"$ x\"[0]", "sum.c", "main.c"]).current_dir(scratch.folder()));
    let code = |text: String| text.lines().filter(|line| !line.contains(".file")).collect::<Vec<_>>().join("\n");
    let direct = run(hexweave().args(["compile", "sum.c"]).current_dir(scratch.folder()));
    assert_eq!(code(fs::read_to_string(scratch.path("sum.s")).unwrap()), code(direct));
    assert!(scratch.path("main.s").exists());
}

#[test]
fn the_runtime_follows_the_system_and_the_processor() {
    let scratch = project();
    let flags = ["cc", "--target=hexagon-unknown-elf", "-mv62", "-DLAST=6", "sum.c", "main.c"];
    run(hexweave().args(flags).current_dir(scratch.folder()));
    assert_eq!(run(Command::new("qemu-hexagon").arg(scratch.path("a.out"))), "9\n");
    assert!(run(Command::new("llvm-readelf-22").arg("-h").arg(scratch.path("a.out"))).contains("0x62"));
}

#[test]
fn thread_locals_run_or_are_refused() {
    let scratch = Scratch::new();
    scratch.write("tls.c", "__thread int t = 5;\nint main(void) { return t - 5; }\n");
    run(hexweave().args(["cc", "-O2", "tls.c"]).current_dir(scratch.folder()));
    let message = run_refused(hexweave().args(["cc", "-O2", "-fPIC", "tls.c"]).current_dir(scratch.folder()));
    assert!(message.contains("thread-local"), "{message}");
    run(Command::new("qemu-hexagon").arg(scratch.path("a.out")));
}

#[test]
fn a_shared_object_links() {
    let scratch = project();
    run(hexweave()
        .args(["cc", "-O2", "-fPIC", "-shared", "-DLAST=1", "sum.c", "main.c", "-o", "sum.so"])
        .current_dir(scratch.folder()));
    let dynamic = run(Command::new("llvm-readelf-22").args(["-d", "--dyn-syms"]).arg(scratch.path("sum.so")));
    assert!(dynamic.contains(" sum\n") && !dynamic.contains("TEXTREL"), "{dynamic}");
}

#[test]
fn queries_and_mistakes_are_answered() {
    let scratch = project();
    let cc = |arguments: &[&str]| {
        let mut command = hexweave();
        command.arg("cc").args(arguments).current_dir(scratch.folder());
        command
    };
    assert!(run(&mut cc(&["--version"])).contains("hexagon"));
    assert!(run(&mut cc(&["-E", "-DLAST=17", "main.c"])).contains("{1, 2, 17}"));
    assert!(run_refused(&mut cc(&["-c", "main.c"])).contains("LAST"));
    assert!(run_refused(&mut cc(&["-c", "absent.c"])).contains("absent.c"));
    assert!(run_refused(&mut cc(&["-c", "-flto", "sum.c"])).contains("-flto"));
    assert!(!scratch.path("main.o").exists());
}
