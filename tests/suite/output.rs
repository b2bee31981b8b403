//! Global data, symbols, sections, debug information and inline assembly, in objects and in assembly text.

use std::path::{Path, PathBuf};
use std::process::Command;

use hexweave_tests::{Scratch, c_to_ir, hexweave, run, run_refused};
use pretty_assertions::assert_eq;

use crate::instructions::assemble_with_llvm;

/// The object that hexweave writes for `ir`, and the one that `llvm-mc` makes of its text.
fn both_objects(scratch: &Scratch, ir: &str, options: &[&str]) -> [PathBuf; 2] {
    let object = scratch.hexweave_object("ours", ir, options);
    [object, assemble_with_llvm(scratch, &run(hexweave().arg("compile").args(options).arg(scratch.path("ours.ll"))))]
}

fn assert_both_print_as_clang(source: &str, flags: &[&str], options: &[&str]) {
    let scratch = Scratch::new();
    let expected = scratch.link_and_run(&[scratch.clang_object("reference", source, flags)]);
    assert!(!expected.is_empty());
    for object in both_objects(&scratch, &c_to_ir(source, flags), options) {
        assert_eq!(scratch.link_and_run(&[object]), expected);
    }
}

fn tool(name: &str, options: &[&str], object: &Path) -> String {
    run(Command::new(name).args(options).arg(object))
}

const DATA: &str = r#"
    #include <stdio.h>
    struct record { char tag; long long big; const char *name; int *place; short tail[5]; };
    int numbers[4] = {1, -2, 3, -4}, zeros[1000], tentative;
    struct record records[] = {{'a', -1LL << 40, "quote \" slash \\ line \n \377", numbers + 2, {7}}, {'b', 5, "", zeros}};
    const char *const names[] = {"first", "second" + 1};
    _Alignas(256) char aligned[3] = "ab";
    __attribute__((section("custom"))) int placed = 9;
    __attribute__((weak)) int replaceable = 4;
    __attribute__((weak)) extern int missing;
    __attribute__((visibility("hidden"))) double ratio = 0.5;
    extern int other_name[4] __attribute__((alias("numbers")));
    int r0 = 1, sp = 2, p0 = 3, lo = 4, odd __asm__("odd name") = 5;
    __attribute__((noinline)) int lr(int x) { return x + r0 + sp + p0 + lo + odd; }
    __attribute__((noinline)) int pick(int x) {
        static void *const places[] = {&&one, &&two};
        static const int distances[] = {&&one - &&one, &&two - &&one};
        goto *(x & 2 ? places[x & 1] : &&one + distances[x & 1]);
        one: return lr(10);
        two: return lr(20) * 2;
    }
    __attribute__((noinline)) int choose(int x) {
        switch (x) {
        case 0: return lr(1); case 1: return pick(x) + 1; case 2: return lr(x) * 3;
        case 3: return zeros[x]; case 4: return pick(3) - 2; case 5: return lr(7) ^ 9; default: return -1;
        }
    }
    int main(void) {
        struct record *volatile record = records;
        char *volatile address = aligned;
        printf("%c %lld %s %d %d %s\n", record->tag, record->big, record->name, *record->place, record->tail[0], names[r0]);
        printf("%d %d %d %d %d %f\n", (int)address % 256, placed, replaceable, !&missing, other_name[3], ratio);
        for (int i = 0; i < 7; i++) printf("%d %d ", pick(i), choose(i) + tentative);
        return 0;
    }
"#;

#[test]
fn data_of_every_kind_has_its_value() {
    assert_both_print_as_clang(DATA, &["-O1", "-fcommon"], &[]);
    assert_both_print_as_clang(DATA, &["-O1", "-fPIC"], &["-function-sections", "-data-sections"]);
}

#[test]
fn symbols_and_sections_are_those_of_clang() {
    let source = r#"
        int plain = 1, zero, tentative; static int local = 2; const int fixed = 3; int *const relocated = &local;
        __thread int counter = 1, empty;
        __attribute__((weak, visibility("protected"))) int soft = 5;
        __attribute__((section("custom"))) const int placed = 6;
        extern int twin __attribute__((alias("plain")));
        void sink(int *);
        __attribute__((constructor)) static void early(void) { sink(&local); }
        __attribute__((constructor(200), destructor, section(".boot"))) void both(void) { sink(0); }
    "#;
    // Each symbol's binding, type, section and visibility; each section's name, type and flags.
    let summary = |object: &Path| {
        let (symbols, sections) = (tool("llvm-objdump-22", &["-t"], object), tool("llvm-readelf-22", &["-SW"], object));
        let symbols =
            symbols.lines().skip(2).filter(|line| !line.contains(" d ") && !line.contains(" df ")).filter_map(|line| {
                let (head, tail) = line.split_once('\t')?;
                Some(format!("{} {}", &head[9..], &tail[9..]))
            });
        let sections = sections.lines().filter_map(|line| {
            let words: Vec<_> = line.split_once(']')?.1.split_whitespace().collect();
            words.get(6).filter(|flags| flags.contains('A')).map(|flags| format!("{} {} {flags}", words[0], words[1]))
        });
        let mut lines: Vec<_> = symbols.chain(sections).collect();
        lines.sort();
        lines
    };
    let scratch = Scratch::new();
    let plain = (&["-O1", "-fcommon"][..], &[][..]);
    let separate = (
        &["-O1", "-fPIC", "-ffunction-sections", "-fdata-sections"][..],
        &["-function-sections", "-data-sections"][..],
    );
    for (flags, options) in [plain, separate] {
        let expected = summary(&scratch.clang_object("reference", source, flags));
        for object in both_objects(&scratch, &c_to_ir(source, flags), options) {
            assert_eq!(summary(&object), expected);
        }
    }
}

#[test]
fn each_version_has_its_flags() {
    let scratch = Scratch::new();
    for version in [60, 62, 65, 66, 67, 68, 69, 71, 73, 75, 79] {
        let object = scratch.hexweave_object("empty", "", &[&format!("-mcpu=hexagonv{version}")]);
        assert!(tool("llvm-readobj-22", &["-h"], &object).contains(&format!("(0x{version})")));
    }
}

#[test]
fn debug_information_gives_lines_and_frames() {
    let source = "int outside(int);\n\
                  int leaf(int x) {\n  return x + 1;\n}\n\
                  int framed(int x) {\n  int y = outside(x);\n  return outside(y) * x + y;\n}\n";
    let scratch = Scratch::new();
    for object in both_objects(&scratch, &c_to_ir(source, &["-O2", "-g"]), &[]) {
        tool("llvm-dwarfdump-22", &["--verify"], &object);
        let code = tool("llvm-objdump-22", &["-d", "-l"], &object);
        let lines_of_calls = code.split("source.c:").filter(|part| part.contains("call ")).map(|part| &part[..1]);
        assert_eq!(lines_of_calls.collect::<Vec<_>>(), ["6", "7"], "{code}");
        assert!(tool("llvm-symbolizer-22", &["0", "--obj"], &object).starts_with("leaf\n"));
        let frames = tool("llvm-dwarfdump-22", &["--debug-frame"], &object);
        assert!(frames.contains("CFA=R30+8: R16=[CFA-16], R17=[CFA-12], R30=[CFA-8], R31=[CFA-4]"), "{frames}");
    }
}

#[test]
fn inline_assembly_takes_its_operands() {
    let source = r##"
        #include <stdio.h>
        __asm__(".globl triple\n.type triple,@function\ntriple: { r0 = addasl(r0,r0,#1); jumpr lr }");
        int triple(int), cell = 11;
        __attribute__((noinline)) int sum_to(int n) {
            int total = 0;
            __asm__("loop0(.Lbody%=,%1)\n.Lbody%=: { %0 = add(%0,%1); %1 = add(%1,#%2) }:endloop0"
                    : "+&r"(total), "+&r"(n) : "i"(-1) : "lc0", "sa0");
            return total;
        }
        __attribute__((noinline)) long long swapped(long long x) {
            __asm__("%0 = combine(%L1,%H1)" : "=r"(x) : "r"(x));
            return x;
        }
        int main(void) {
            int loaded, *address;
            __asm__("%0 = memw(%1)\n.pushsection .rodata\n1: .word 5\n.popsection" : "=r"(loaded) : "m"(cell));
            __asm__("%0 = ##%1" : "=r"(address) : "i"(&cell));
            printf("%d %d %llx %d %d\n", triple(7), sum_to(10), swapped(0x100000002), loaded, *address);
            return 0;
        }
    "##;
    assert_both_print_as_clang(source, &["-O2"], &[]);
}

#[test]
fn bad_inline_assembly_is_refused_at_its_place() {
    let scratch = Scratch::new();
    let input = scratch
        .write("bad.ll", "define void @f() {\n  call void asm sideeffect \"r0 = shuffle\", \"\"()\n  ret void\n}\n");
    let message = run_refused(hexweave().arg("compile").arg(input));
    assert!(message.contains("bad.ll:2") && message.contains("`r0 = shuffle`: unknown instruction"), "{message}");
}
