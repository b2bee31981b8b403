//! The reader and printer of LLVM IR, against LLVM's own tools and on damaged input.

use hexweave_mir::ir::{print_module, read};
use hexweave_tests::{
    FRONT_END, Scratch, assert_same_as_clang, c_to_ir, clang, file_to_ir, hexweave, project_path, run,
};
use pretty_assertions::assert_eq;
use std::fs;
use std::process::Command;

fn reprint(text: &str) -> String {
    let (module, functions) =
        read(text).unwrap_or_else(|error| panic!("{error} at {:.100}", &text[error.offset.unwrap() as usize..]));
    print_module(&module, &functions, None)
}

fn constructs(flags: &[&str]) -> String {
    file_to_ir(&project_path("tests/programs/ir_constructs.c"), flags)
}

#[test]
fn printed_ir_means_the_same_to_llvm() {
    let scratch = Scratch::new();
    let output_through_clang = |text: &str| {
        let (input, object) = (scratch.write("program.ll", text), scratch.path("program.o"));
        run(Command::new("opt-22").args(["-passes=verify", "-disable-output"]).arg(&input));
        run(clang().args(["-O0", "-c", "-o"]).arg(&object).arg(input));
        scratch.link_and_run(&[object])
    };
    let expected = output_through_clang(&constructs(&["-O0"]));
    for flags in [&["-O0"][..], &["-O2", "-g"]] {
        assert_eq!(output_through_clang(&reprint(&reprint(&constructs(flags)))), expected);
    }
}

#[test]
fn builtins_expand_to_what_clang_computes() {
    let source = fs::read_to_string(project_path("tests/programs/ir_constructs.c")).unwrap();
    assert_same_as_clang(&source, &["-O2"], &[]);
}

#[test]
fn typed_pointers_of_clang_14_give_the_same_program() {
    let scratch = Scratch::new();
    let output = |ir: &str| scratch.link_and_run(&[scratch.hexweave_object("program", ir, &[])]);
    let expected = output(&constructs(&["-O1"]));
    for flags in [&["-O0"][..], &["-O2", "-g"]] {
        let mut old_clang = Command::new("clang-14");
        old_clang.args(clang().get_args()).args(flags).args(["-S", "-emit-llvm", "-o", "-"]);
        let ir = run(old_clang.arg(project_path("tests/programs/ir_constructs.c")));
        assert!(ir.contains("i8*"));
        assert_eq!(output(&ir), expected);
    }
}

#[test]
fn line_endings_and_a_byte_order_mark_change_nothing() {
    let (scratch, text) = (
        Scratch::new(),
        c_to_ir(
            "int größe(int *p) { switch (*p) { case 1: return p[1]; case 7: return p[9]; } return 0; }",
            &["-O1", "-g"],
        ),
    );
    let assembly = |name: &str, text: &str| run(hexweave().arg("compile").arg(scratch.write(name, text)));
    let expected = assembly("clean.ll", &text);
    assert!(expected.contains("größe"));
    assert_eq!(assembly("carriage returns.ll", &text.replace('\n', "\r")), expected);
    assert_eq!(assembly("from windows.ll", &format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n"))), expected);
}

#[test]
fn damaged_text_is_read_or_refused_at_a_place() {
    let (text, mut random) = (constructs(&[FRONT_END, &["-g"]].concat()), fastrand::Rng::with_seed(1));
    let words: Vec<&str> = text.split_inclusive([' ', '\n']).collect();
    let code = text[..text.find("\nattributes").unwrap()].split_inclusive([' ', '\n']).count();
    let mut refused = 0;
    for round in 0..120 {
        let (mut damaged, place) = (words.clone(), random.usize(..code));
        match round % 3 {
            0 => damaged.truncate(place),
            1 => damaged[place] = "",
            _ => damaged[place] = words[random.usize(..code)],
        }
        let damaged = damaged.concat();
        if let Err(error) = read(&damaged) {
            assert!(error.offset.is_some_and(|offset| damaged.is_char_boundary(offset as usize)), "{error:?}");
            refused += 1;
        }
    }
    assert!(refused > 60, "only {refused} were refused");
}

#[test]
fn bad_input_is_refused_at_its_cause() {
    let body = |lines: &str| format!("define i32 @f(i32 %x, ptr %p) {{\nentry:\n{lines}\n}}\n");
    let deep = |open: &str, core: &str, close: &str| format!("{}{core}{}", open.repeat(200_000), close.repeat(200_000));
    let chain: String = (0..200_000).map(|level| format!("%t{level} = type {{ %t{} }}\n", level + 1)).collect();
    let level = |n: u32| {
        format!("h{n}:\nbr label %h{}\nl{n}:\nbr i1 undef, label %h{n}, label %l{}\n", n + 1, n.saturating_sub(1))
    };
    let nest: String = (0..300).map(level).collect();
    let cases = [
        (body("%y = add i64 %x, 1\nret i32 0"), "%x, 1", "has the type `i32`, not `i64`"),
        (body("ret i32 %y"), "%y", "`%y` is not defined"),
        (body("%y = add i32 %z, 1\n%z = add i32 %x, 1\nret i32 %y"), "%y =", "does not dominate"),
        (body("%y = fadd i32 %x, %x\nret i32 %y"), "%y =", "do not fit"),
        (body("%y = zext i32 %x to i8\nret i32 0"), "%y =", "do not fit"),
        (body("%x = add i32 1, 1\nret i32 0"), "%x = add", "defined twice"),
        (body("br label %entry"), "br label", "entry block"),
        (body("br label %a\na:\n%y = phi i32 [0, %a]\nret i32 %y"), "%a]", "no predecessor"),
        (body("%y = load i32, ptr %p, align 3\nret i32 %y"), "3\n", "power of two"),
        (body("%y = va_arg ptr %p, i32\nret i32 %y"), "va_arg", "not supported"),
        (body("%y = call i32 @llvm.no.such(i32 %x)\nret i32 %y"), "@llvm", "not supported"),
        (body("%y = landingpad i32 cleanup\nret i32 %y"), "landingpad", "exception handling"),
        (body("%y = alloca i64, i32 2000000000\nret i32 0"), "%y =", "address space"),
        (body("%y = alloca [64 x i8]\nret i32 0").replace(") {", ") sspstrong {"), "define", "stack protector"),
        (body("%y = load fp128, ptr %p\nret i32 0"), "%y =", "wider than `double`"),
        (body(&format!("br label %h0\n{nest}h300:\nbr label %l299")), "define", "loops may nest"),
        ("@g = constant [2000000000 x i8] zeroinitializer".to_owned(), "@g", "256 MiB"),
        ("@g = global i8 1, align 2147483648".to_owned(), "@g", "256 MiB"),
        ("@g = global [1152921504606846976 x i8] zeroinitializer".to_owned(), "[", "address space"),
        ("@g = global i32 addrspace(1)* null".to_owned(), "addrspace", "address spaces"),
        ("@g = global <vscale x 4 x i32> zeroinitializer".to_owned(), "<", "scalable"),
        ("@g = global i99999 0".to_owned(), "i99999", "bits"),
        ("@g = global [2 x i8] c\"abc\"".to_owned(), "c\"", "3 bytes"),
        ("@a = alias i8, ptr @b\n@b = alias i8, ptr @a".to_owned(), "@a", "definition"),
        ("%t = type { %t }\n@g = global %t zeroinitializer".to_owned(), "%t zero", "nest"),
        (format!("{chain}%t200000 = type {{ i8 }}\n@g = global %t0 zeroinitializer"), "%t0 zero", "nest"),
        (format!("@g = global {} zeroinitializer", deep("[1 x ", "i8", "]")), "[1 x", "nest"),
        (format!("@g = global ptr {}", deep("getelementptr (i8, ptr ", "null", ", i32 1)")), "getelementptr", "nest"),
    ];
    for (text, place, cause) in cases {
        let error = read(&text).map(drop).expect_err(cause);
        assert!(error.message.contains(cause), "{error:?} lacks `{cause}`");
        assert!(text[error.offset.unwrap() as usize..].starts_with(place), "{error:?} is not at `{place}`");
    }
}

#[test]
fn struct_paths_tell_fields_and_types_apart() {
    let source = "struct pair { int a, b; }; struct outer { short s; struct pair pair; };
        void f(volatile struct pair *p, volatile struct outer *o, volatile int *i, volatile char *c) {
            p->a = 0; p->b = 0; o->pair.b = 0; o->s = 0; *i = 0; *c = 0;
        }";
    let (module, functions) = read(&c_to_ir(source, &["-O1"])).unwrap();
    let (dfg, entry) = (&functions[0].dfg, functions[0].cfg.entry());
    let tags: Vec<_> = dfg.insts(entry).iter().filter_map(|&value| Some(dfg[value].op.access()?.tbaa)).collect();
    let row = |&a| tags.iter().map(|&b| if module.tags_may_alias(a, b) { 'x' } else { '.' }).collect::<String>();
    assert_eq!(tags.iter().map(row).collect::<Vec<_>>(), ["x...xx", ".xx.xx", ".xx.xx", "...x.x", "xxx.xx", "xxxxxx"]);
}
