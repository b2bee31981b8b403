"""LLVM IR of the shapes on which compilers turn quadratic, at any size."""

from collections.abc import Callable

OPERATIONS = ["add", "xor", "mul", "sub"]


def function(lines: list[str], name: str = "f") -> str:
    return "\n".join([f"define i32 @{name}(ptr %p, ptr %q, i32 %n) {{", "entry:", *lines, "}", ""])


def chain(size: int, source: str, target: str) -> tuple[list[str], str]:
    """About `size` instructions that load, compute and store, and their last value."""
    lines, last = [], "%n"
    for i in range(size // 5):
        lines += [
            f"%from{i} = getelementptr inbounds i32, ptr {source}, i32 {i}",
            f"%x{i} = load i32, ptr %from{i}, align 4",
            f"%y{i} = {OPERATIONS[i % 4]} i32 {last}, %x{i}",
            f"%to{i} = getelementptr inbounds i32, ptr {target}, i32 {i}",
            f"store i32 %y{i}, ptr %to{i}, align 4",
        ]
        last = f"%y{i}"
    return lines, last


def loop_head(i: int, before: str) -> list[str]:
    return [f"br label %loop{i}", f"loop{i}:", f"%i{i} = phi i32 [0, %{before}], [%next{i}, %latch{i}]"]


def loop_tail(i: int) -> list[str]:
    return [
        f"br label %latch{i}",
        f"latch{i}:",
        f"%next{i} = add nuw nsw i32 %i{i}, 1",
        f"%more{i} = icmp slt i32 %next{i}, %n",
        f"br i1 %more{i}, label %loop{i}, label %after{i}",
        f"after{i}:",
    ]


def scale_element(i: int) -> list[str]:
    return [
        f"%from{i} = getelementptr inbounds i16, ptr %p, i32 %i{i}",
        f"%x{i} = load i16, ptr %from{i}, align 2",
        f"%y{i} = add i16 %x{i}, {i % 100 + 1}",
        f"%to{i} = getelementptr inbounds i16, ptr %q, i32 %i{i}",
        f"store i16 %y{i}, ptr %to{i}, align 2",
    ]


def long_block(size: int) -> str:
    lines, last = chain(size, "%p", "%q")
    return function([*lines, f"ret i32 {last}"])


def long_loop(size: int) -> str:
    rows = [f"%{name}row = getelementptr inbounds [{size} x i32], ptr %{name}, i32 %i0" for name in "pq"]
    lines, last = chain(size, "%prow", "%qrow")
    return function([*loop_head(0, "entry"), *rows, *lines, *loop_tail(0), f"ret i32 {last}"])


def many_blocks(size: int) -> str:
    lines, last, before = [], "%n", "entry"
    for i in range(size // 2):
        lines += [
            f"%test{i} = icmp slt i32 {last}, {i * 7919 % 1000}",
            f"br i1 %test{i}, label %then{i}, label %join{i}",
            f"then{i}:",
            f"%x{i} = call i32 @g(i32 {last})" if i % 2 else f"%x{i} = load volatile i32, ptr %p, align 4",
            f"br label %join{i}",
            f"join{i}:",
            f"%y{i} = phi i32 [{last}, %{before}], [%x{i}, %then{i}]",
        ]
        last, before = f"%y{i}", f"join{i}"
    return function([*lines, f"ret i32 {last}"]) + "declare i32 @g(i32)\n"


def wide_switch(size: int) -> str:
    lines = [
        "switch i32 %n, label %join [",
        *(f"i32 {i * (1 + i // 500 % 2 * 99991)}, label %case{i}" for i in range(size)),
    ]
    lines.append("]")
    for i in range(size):
        lines += [f"case{i}:", f"%x{i} = mul i32 %n, {i * 31 + 7}", f"store i32 {i}, ptr %p, align 4", "br label %join"]
    incoming = "".join(f", [%x{i}, %case{i}]" for i in range(size))
    return function([*lines, "join:", f"%y = phi i32 [0, %entry]{incoming}", "ret i32 %y"])


def loops_in_a_row(size: int) -> str:
    lines = []
    for i in range(size):
        lines += [*loop_head(i, f"after{i - 1}" if i else "entry"), *scale_element(i), *loop_tail(i)]
    return function([*lines, "ret i32 0"])


def deep_nest(size: int) -> str:
    lines = []
    for i in range(size):
        lines += [*loop_head(i, f"loop{i - 1}" if i else "entry"), *scale_element(i)]
    return function([*lines, *(line for i in reversed(range(size)) for line in loop_tail(i)), "ret i32 0"])


def live_values(size: int) -> str:
    loads = [f"%x{i} = load volatile i32, ptr %p, align 4" for i in range(size)]
    stores = [f"store volatile i32 %x{i * 7919 % size}, ptr %q, align 4" for i in range(size)]
    return function([*loads, *stores, "ret i32 0"])


def many_functions(size: int) -> str:
    bodies = (["%x = load i32, ptr %p, align 4", f"%y = mul i32 %x, {i}", "ret i32 %y"] for i in range(size))
    return "".join(function(body, f"f{i}") for i, body in enumerate(bodies))


def large_initialiser(size: int) -> str:
    return f'@data = constant [{size} x i8] c"{"0123456789" * (size // 10)}"\n'


# Each with its full size.
SHAPES: dict[str, tuple[Callable[[int], str], int]] = {
    "block": (long_block, 100_000),
    "loop-body": (long_loop, 5_000),
    "blocks": (many_blocks, 10_000),
    "switch": (wide_switch, 10_000),
    "loops": (loops_in_a_row, 1_000),
    "nest": (deep_nest, 20),
    "live-values": (live_values, 2_000),
    "functions": (many_functions, 20_000),
    "initialiser": (large_initialiser, 50_000_000),
}
