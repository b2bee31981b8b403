//! The IR interpreter against a native program, and the faults at which it stops.

use hexweave_mir::ir::{self, interpret, interpret::Argument};
use hexweave_tests::{Scratch, c_to_ir, run};
use std::process::Command;

const PROGRAM: &str = r#"
typedef short Halves __attribute__((vector_size(16)));
struct Big { int a[5]; double d; };
static const char *const words[] = {"one", "three", "seven"};
volatile int seed = -123456789;
volatile float scale = 1.7f;
__attribute__((noinline)) static int by_value(struct Big big) { big.a[1] += big.d; return big.a[1] ^ big.a[4]; }
static int twice(int x) { return 2 * x; }
int (*volatile indirect)(int) = twice;
unsigned run(void) {
  unsigned sum = 0;
  for (int i = 0; i < 40; i++) {
    int x = seed + i * 77777, product;
    long long wide = (long long)x * x - i;
    Halves v = {x, i, 3, -x, 5, 6, x >> 3, 8};
    v = __builtin_shufflevector(v, v * v, 1, 9, 3, 11, 0, 14, 7, 6) >> (i & 7);
    struct Big big = {{x, i, 2, 3, sum}, x / 3.25};
    sum = __builtin_rotateleft32(sum, i) + __builtin_bswap32(x) + __builtin_clz(i | 1) + __builtin_popcountll(wide);
    sum += x / 7 + x % 5 + (unsigned)x / 9 + (wide >> 29) + v[i & 7] + by_value(big) + indirect(i) + words[i % 3][2];
    sum += __builtin_mul_overflow(x, i, &product) + product + __builtin_elementwise_add_sat(x, (int)sum);
    sum += (int)(scale * (float)(x >> 9) / 3.0f) + (scale < i) + __sync_fetch_and_add(&seed, 3);
    switch (sum & 7) { case 0: sum ^= 9; break; case 3: sum += 5; case 4: sum *= 3; break; default: sum -= i; }
  }
  return sum;
}
"#;

#[test]
fn agrees_with_the_host() {
    let scratch = Scratch::new();
    let main = "int printf(const char *, ...); int main(void) { printf(\"%d\", run()); return 0; }";
    let (source, program) = (scratch.write("main.c", format!("{PROGRAM}{main}")), scratch.path("main"));
    run(Command::new("clang-22").arg("-w").arg(source).arg("-o").arg(&program));
    let expected = run(&mut Command::new(program));
    for level in ["-O0", "-O2"] {
        let (module, functions) = ir::read(&c_to_ir(PROGRAM, &[level])).unwrap();
        assert_eq!(interpret::run(&module, &functions, "run", &[]).unwrap().result[0].to_string(), expected);
    }
}

#[test]
fn stops_at_what_a_program_must_not_do() {
    let cases = [
        ("%q = getelementptr i8, ptr %p, i32 8\n store i8 0, ptr %q", "outside every object"),
        ("%q = getelementptr i8, ptr %p, i32 2\n %x = load i32, ptr %q, align 4", "not aligned to 4"),
        ("%x = load i32, ptr %p\n %y = udiv i32 1, %x", "divided by zero"),
        ("call void @f(ptr %p)", "nest too deep"),
    ];
    for (code, fault) in cases {
        let (module, functions) = ir::read(&format!("define void @f(ptr %p) {{\n {code}\n ret void\n}}")).unwrap();
        let found = interpret::run(&module, &functions, "f", &[Argument::Buffer(vec![0; 8])]).unwrap_err();
        assert!(found.contains(fault), "{found}");
    }
}

#[test]
fn compare_sees_a_changed_result_and_a_changed_byte() {
    let text =
        |byte: u8, result: u8| format!("define i8 @f(ptr %p) {{\n store i8 {byte}, ptr %p\n ret i8 {result}\n}}");
    let (module, before) = ir::read(&text(1, 2)).unwrap();
    let compare = |text: String| {
        interpret::compare(&module, &before, &ir::read(&text).unwrap().1, "f", &[Argument::Buffer(vec![0])])
    };
    assert_eq!(compare(text(1, 2)), Ok(()));
    assert!(compare(text(1, 3)).unwrap_err().contains("returns [3] instead of [2]"));
    assert!(compare(text(4, 2)).unwrap_err().contains("leaves 4 instead of 1"));
}
