//! `hexweave compile` and `hexweave opt` as a user meets them: flags, inputs, outputs and errors.

use std::fmt::Write;
use std::fs::{self, File};
use std::process::{Command, Stdio};

use hexweave_tests::{FRONT_END, Scratch, c_to_ir, clang, hexweave, project_path, run, run_refused};
use object::{FileFlags, Object, ObjectSection, ObjectSymbol};
use pretty_assertions::assert_eq;

const NEXT: &str = "define i32 @next(i32 %x) {\n  %y = add i32 %x, 1\n  ret i32 %y\n}\n";

fn fir_ir() -> String {
    c_to_ir(&fs::read_to_string(project_path("examples/fir.c")).unwrap(), FRONT_END)
}

fn object_of(ir: &str, options: &[&str]) -> Vec<u8> {
    let scratch = Scratch::new();
    fs::read(scratch.hexweave_object("input", ir, options)).unwrap()
}

#[test]
fn the_name_of_the_output_or_filetype_chooses_its_kind() {
    let scratch = Scratch::new();
    let input = scratch.write("next.ll", NEXT);
    for (name, flags, is_object) in [
        ("a.o", &[][..], true),
        ("a.s", &[], false),
        ("a.obj", &["-filetype=obj"], true),
        ("b.o", &["-filetype=asm"], false),
    ] {
        run(hexweave().arg("compile").args(flags).arg(&input).arg("-o").arg(scratch.path(name)));
        assert_eq!(fs::read(scratch.path(name)).unwrap().starts_with(b"\x7fELF"), is_object, "{name}");
    }
    let piped = run(hexweave().args(["compile", "-"]).stdin(File::open(&input).unwrap()));
    assert_eq!(piped, fs::read_to_string(scratch.path("a.s")).unwrap());
}

#[test]
fn llc_flags_choose_the_processor_and_the_relocation_model() {
    let flags = ["-O2", "-mtriple=hexagon-unknown-elf", "-mcpu=hexagonv66", "-mattr=-hvx", "-function-sections"];
    let bytes = object_of(NEXT, &flags);
    let object = object::File::parse(&*bytes).unwrap();
    assert!(matches!(object.flags(), FileFlags::Elf { e_flags: 0x66, .. }));
    assert!(object.section_by_name(".text.next").is_some_and(|section| section.size() > 0));

    let scratch = Scratch::new();
    let input = scratch.write("global.ll", "@g = external global i32\ndefine ptr @f() {\n  ret ptr @g\n}\n");
    assert!(run(hexweave().args(["compile", "-relocation-model=pic"]).arg(&input)).contains("g@GOT"));
    assert!(!run(hexweave().args(["compile", "-relocation-model=static"]).arg(&input)).contains("GOT"));
}

#[test]
fn c_and_bitcode_go_through_their_tools() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("my headers")).unwrap();
    scratch.write("my headers/name.h", "#include <stdio.h>\n#define NAME chosen\n");
    let source = scratch.write("my kernel.c", "#include <name.h>\nint NAME(void) { return ANSWER; }\n");
    let assembly = run(hexweave().args(["compile", "-DANSWER=42", "-I"]).arg(scratch.path("my headers")).arg(source));
    assert!(assembly.contains("chosen:") && assembly.contains("#42"), "{assembly}");

    run(clang().args(["-c", "-emit-llvm"]).arg(scratch.write("next.ll", NEXT)).arg("-o").arg(scratch.path("next.bc")));
    assert!(run(hexweave().arg("compile").arg(scratch.path("next.bc"))).contains("add(r0,#1)"));
}

#[test]
fn line_ends_and_a_byte_order_mark_change_nothing() {
    let ir = fir_ir();
    assert!(object_of(&ir, &[]) == object_of(&format!("\u{feff}{}", ir.replace('\n', "\r\n")), &[]));
}

#[test]
fn odd_symbol_names_survive_in_objects_and_in_assembly() {
    let (scratch, ir) = (Scratch::new(), NEXT.replace("@next", "@\"größe und \\22mehr\\22\""));
    let direct = scratch.hexweave_object("odd", &ir, &[]);
    let assembly = scratch.write("odd.s", run(hexweave().arg("compile").arg(scratch.path("odd.ll"))));
    run(clang().arg("-c").arg(assembly).arg("-o").arg(scratch.path("assembled.o")));
    for path in [direct, scratch.path("assembled.o")] {
        let bytes = fs::read(path).unwrap();
        let object = object::File::parse(&*bytes).unwrap();
        assert!(object.symbols().any(|symbol| symbol.name() == Ok("größe und \"mehr\"")));
    }
}

#[test]
fn the_thread_count_changes_no_byte() {
    let mut source = String::new();
    for i in 0..40 {
        let terms: String = (0..12).map(|k| format!(" + a[{}] * {}", k * i, k + 3)).collect();
        writeln!(source, "int f{i}(int *a, int n) {{ int s = 0; while (n--) s ^= *a++; return s{terms}; }}").unwrap();
    }
    let ir = c_to_ir(&source, FRONT_END);
    assert!(object_of(&ir, &["-j1"]) == object_of(&ir, &["-j5"]));
}

#[test]
fn an_error_shows_its_line_and_leaves_the_output_whole() {
    let scratch = Scratch::new();
    let (input, output) = (scratch.write("bad.ll", NEXT.replace("add", "frobnicate")), scratch.write("out.o", "old"));
    let message = run_refused(hexweave().arg("compile").arg(input).arg("-o").arg(&output));
    assert!(message.contains("bad.ll:2:") && message.contains("%y = frobnicate i32 %x, 1"), "{message}");
    assert_eq!(fs::read_to_string(output).unwrap(), "old");
    assert_eq!(fs::read_dir(scratch.folder()).unwrap().count(), 2);
}

#[test]
fn hostile_sizes_are_refused_within_two_gigabytes() {
    let deep = |open: &str, middle: &str, close: &str| open.repeat(200_000) + middle + &close.repeat(200_000);
    let huge = "[1152921504606846976 x i8]";
    let inputs = [
        NEXT[..NEXT.len() - 12].to_owned(),
        NEXT.replace("ret i32", "ret float"),
        format!("@g = global {} zeroinitializer\n", deep("[1 x ", "i8", "]")),
        format!("@g = global {} zeroinitializer\n", deep("{", "i8", "}")),
        format!("@g = global i32 {}\n", deep("add (i32 1, i32 ", "1", ")")),
        format!("@g = global ptr {}\n", deep("getelementptr (i8, ptr ", "@g", ", i32 1)")),
        format!("module asm \"r0 = #{}\"\n", deep("(", "1", ")")),
        "module asm \".space 1152921504606846976\"\n".to_owned(),
        format!("@g = global {huge} zeroinitializer\n"),
        format!("define ptr @f() {{\n  %p = alloca {huge}\n  ret ptr %p\n}}\n"),
        format!("define void @f(ptr %p) {{\n  store {huge} zeroinitializer, ptr %p\n  ret void\n}}\n"),
        "define void @f(ptr %p) {\n  store <4000000000 x i8> zeroinitializer, ptr %p\n  ret void\n}\n".to_owned(),
        "%t = type { %t }\n@g = global %t zeroinitializer\n".to_owned(),
        "\0\u{1}\u{2}".to_owned(),
    ];
    let scratch = Scratch::new();
    for text in inputs {
        let (input, output) = (scratch.write("hostile.ll", &text), scratch.write("out.o", "old"));
        let mut limited = Command::new("prlimit");
        limited.args(["--as=2147483648", "--cpu=60"]).arg(hexweave().get_program()).arg("compile").arg(input);
        let ended = limited.arg("-o").arg(&output).output().unwrap();
        let message = String::from_utf8_lossy(&ended.stderr);
        let is_in_order = message.contains("hostile.ll") && !message.contains("internal error") && message.len() < 2000;
        assert!(ended.status.code() == Some(1) && is_in_order, "{text:.100}\n{}: {message:.500}", ended.status);
        assert_eq!(fs::read_to_string(output).unwrap(), "old");
    }
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let (scratch, (reader, writer)) = (Scratch::new(), std::io::pipe().unwrap());
    drop(reader);
    let input = scratch.write("next.ll", NEXT);
    let ended = hexweave().arg("compile").arg(input).stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((ended.status.code(), ended.stderr), (Some(0), Vec::new()));
}

#[test]
fn a_full_standard_error_is_no_failure() {
    let (scratch, full) = (Scratch::new(), File::create("/dev/full").unwrap());
    let mut command = hexweave();
    command.args(["compile", "--print-after", "all", "--time-passes"]).arg(scratch.write("next.ll", NEXT));
    assert!(run(command.stderr(full)).contains("next:"));
}

#[test]
fn output_goes_through_a_symbolic_link() {
    let scratch = Scratch::new();
    std::os::unix::fs::symlink(scratch.write("real.s", "old"), scratch.path("link.s")).unwrap();
    run(hexweave().arg("compile").arg(scratch.write("next.ll", NEXT)).arg("-o").arg(scratch.path("link.s")));
    assert!(scratch.path("link.s").is_symlink());
    assert!(fs::read_to_string(scratch.path("real.s")).unwrap().contains("next:"));
}

#[test]
fn a_missing_tool_says_what_to_install() {
    let message = run_refused(hexweave().env("PATH", "").arg("compile").arg(project_path("examples/fir.c")));
    assert!(message.contains("apt-get install clang-22"), "{message}");
}

#[test]
fn every_subcommand_has_an_example_and_completions() {
    let completions = run(hexweave().args(["completions", "bash"]));
    for name in ["compile", "cc", "run", "opt", "loops", "scops", "completions"] {
        let help = run(hexweave().args([name, "--help"]));
        assert!(
            help.split_once("Example").is_some_and(|(_, rest)| rest.contains(&format!("hexweave {name}"))),
            "{help}"
        );
        assert!(completions.contains(name));
    }
}
