//! Labels, directives, relocations and relaxation, in hand-written assembly.

use std::path::{Path, PathBuf};
use std::process::Command;

use hexweave_hexagon::emit::Format;
use hexweave_tests::{Scratch, run};
use pretty_assertions::assert_eq;

use crate::instructions::{assemble, assemble_with_llvm};

/// The object from our encoder, and the one that `llvm-mc` makes of our text.
fn both_objects(scratch: &Scratch, source: &str) -> [PathBuf; 2] {
    let text = String::from_utf8(assemble(source, Format::Assembly).unwrap()).unwrap();
    [scratch.write("ours.o", assemble(source, Format::Object).unwrap()), assemble_with_llvm(scratch, &text)]
}

/// The contents, relocations and symbols of an object, in an order that does not depend on its writer.
fn contents(object: &Path) -> Vec<String> {
    let dump = run(Command::new("llvm-objdump-22").args(["-s", "-r", "-t"]).arg(object));
    let (mut lines, mut heading) = (Vec::new(), "");
    for line in dump.lines().skip(2) {
        if line.ends_with(':') {
            heading = line;
        } else if !(line.is_empty() || heading.contains("tab") || heading.contains(".rela") || line.contains(" l    d"))
        {
            lines.push(format!("{heading} {line}"));
        }
    }
    lines.retain(|line| !line.contains(".hexagon.attributes"));
    lines.sort();
    lines
}

#[test]
fn directives_and_relocations_match_llvm() {
    let source = r#"
        .set COUNT, 3
        .equ STEP, COUNT * 4 + (1 << 2)  // a comment
        .globl entry, "r0"; .type entry, @function
        entry: /* another; with a semicolon */
        { r8 = ##table+8; r9 = add(r9,#STEP) }
        { r0 = ##table; r1 = #0 }
        { r8 = or(r9,r9); r10 = add(pc,##_GLOBAL_OFFSET_TABLE_@PCREL) }
        r10 = memw(r10+##outside@GOT)
        r10 = ##local@TPREL; r10 = memw(##shared@IE); r10 = ##shared@IEGOT; r10 = add(r10,##shared@GDGOT)
        call shared@GDPLT; call outside@PLT; call "r0"
        { r8 = or(r9,r9); if (p0) jump outside }
        r0.h = #HI(table); r0.l = #LO(table)
        1: { loop0(1f, #COUNT) }
        1: { r8 = add(r8,#1) } :endloop0
        { memw(r8) = r9; r10 = memw(r11) }:mem_noshuf
        if (p0) jump 1b
        .pushsection .rodata.words,"a",@progbits
        .p2align 3
        table: .word 1b, entry+4, -1, 1b - table, outside - ., 2f - table
        2: .half 0xfffe; .byte 'a', 7; .quad 1 << 40
        .asciz "a;b\"\\\n\001{"; .space 3, 0xaa; .zero 2
        .popsection
        jumpr lr
        .size entry, . - entry
        .weak twin; .set twin, entry
        .hidden "a b"; .globl "a b"
        .data
        "a b": .long twin, common
        .comm common, 24, 8
        .section .tbss,"awT",@nobits
        .type local, @tls_object
        local: .zero 4
    "#;
    let scratch = Scratch::new();
    let reference = contents(&assemble_with_llvm(&scratch, source));
    assert!(reference.len() > 50);
    for object in both_objects(&scratch, source) {
        assert_eq!(contents(&object), reference);
    }
}

/// Three words that leave a packet no room for an extender, and add 1 to r8.
const FILLER: &str = "r8 = add(r8,#1); r9 = or(r9,r9); r10 = or(r9,r9)";

#[test]
fn branches_and_loops_reach_any_distance() {
    // Each case goes to `far` if r0 is 1, and for the last two, falls through or goes elsewhere if not.
    let cases = [
        "{ p0 = cmp.eq(r0,#1); if (p0.new) jump:t 1f }".to_string(),
        "{ r9 = r0; if (cmp.eq(r9.new,#1)) jump:t 1f }".into(),
        "{ r11 = or(r0,r0); r8 = add(r8,#1); r9 = or(r9,r9); if (cmp.eq(r11.new,#1)) jump:t 1f }".into(),
        "if (r0!=#0) jump:t 1f".into(),
        format!("{{ {FILLER}; if (p1) jump 1f }}"),
        "{ r8 = add(r8,#1); r9 = or(r9,r9); if (p1) jump 1f; jump 3f }\n3:".into(),
        "{ r8 = add(r8,#1); r9 = or(r9,r9); if (p1) jump 1f; if (!p2) jump 3f }\nr8 = add(r8,#7)\n3:".into(),
        "loop0(4f,#3); jump 4f".into(),
        format!("{{ {FILLER}; loop0(4f,#3) }}\njump 4f"),
    ];
    let (mut source, mut calls) = (String::new(), String::new());
    for (case, text) in cases.iter().enumerate() {
        for gap in [8, 240, 1_000, 1_020, 17_000, 70_000] {
            source += &format!(
                ".globl f{case}_{gap}\nf{case}_{gap}: r8 = #0; p1 = cmp.eq(r0,#1); p2 = cmp.eq(r0,r0)\n{text}\n\
                 r0 = add(r8,#100); jumpr lr\n.space {gap}\n4: {{ r8 = add(r8,#10) }}:endloop0\n1: r0 = r8; jumpr lr\n"
            );
            calls +=
                &format!("{{ int f{case}_{gap}(int); printf(\"%d,%d \", f{case}_{gap}(0), f{case}_{gap}(1)); }}\n");
        }
    }
    let results = ["100,0 ", "100,0 ", "101,1 ", "100,0 ", "101,1 ", "101,1 ", "108,1 ", "30,30 ", "31,31 "];
    let scratch = Scratch::new();
    let main =
        scratch.clang_object("main", &format!("#include <stdio.h>\nint main(void) {{ {calls} return 0; }}"), &[]);
    for object in both_objects(&scratch, &source) {
        assert_eq!(scratch.link_and_run(&[main.clone(), object]), results.map(|result| result.repeat(6)).concat());
    }
}

#[test]
fn bad_assembly_is_refused_with_its_cause() {
    let deep = format!("r0 = #{}1{}", "(".repeat(10_000), ")".repeat(10_000));
    let cases = [
        ("r0 = frobnicate(r1)", "at `r0 = frobnicate(r1)`: unknown instruction"),
        ("r0 = asl(r1,#32)", "out of range"),
        ("r0 = memw(r1++#6)", "out of range"),
        ("r0 = #1/0", "unknown instruction"),
        (&deep, "unknown instruction"),
        ("{ r0 = #1", "not closed"),
        ("{ { r0 = #1 } }", "do not nest"),
        ("}", "no packet is open"),
        ("{ nop }:endloop2", "unknown packet option"),
        ("jump 1b", "no such label"),
        ("jump 7f", "no label `7:`"),
        ("jump .Lnowhere", "`.Lnowhere` is not defined"),
        ("twice: nop; twice: nop", "`twice` is defined twice"),
        (".set a, b; .set b, a", "does not stand for a place"),
        (".macro x", "unsupported directive"),
        (".p2align 40", "malformed directive"),
        (".byte 256", "malformed directive"),
        (".ascii \"open", "malformed directive"),
        (".popsection", "malformed directive"),
        (".bss; .word 1", "only zeros"),
        (".half outside", "no relocation"),
        ("p0 = cmpb.gtu(r0,##outside)", "cannot take this symbol"),
    ];
    for (source, cause) in cases {
        let message = assemble(source, Format::Object).expect_err(cause).message;
        assert!(message.contains(cause), "{cause}: {message}");
    }
}
