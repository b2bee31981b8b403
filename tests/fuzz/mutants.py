"""Damaged LLVM IR, machine IR and inline assembly, and llvm-stress programs. Each must compile or be refused."""

import random
import re
import time

from toolchain import CLANG, HVX, PROJECT, ROLLED, Failure, Toolchain, compiler_failure, must, run

TOKEN = re.compile(r"[%@!#]?[\w.$-]+|\s+|.")
NUMBERS = ["0", "1", "-1", "2", "3", "7", "31", "32", "33", "64", "128", "255", "1024", "65536", "2147483647"]
NUMBERS += ["-2147483648", "4294967295", "4294967296", "9223372036854775807", "18446744073709551616"]
# Swapping words within a family mostly leaves the IR valid, so that the passes see it too.
FAMILIES = [
    ["add", "sub", "mul", "and", "or", "xor", "shl", "lshr", "ashr", "udiv", "sdiv", "urem", "srem"],
    ["eq", "ne", "ult", "ule", "ugt", "uge", "slt", "sle", "sgt", "sge"],
    ["i1", "i8", "i16", "i24", "i32", "i64", "i128", "float", "double", "ptr", "void", "<4 x i16>", "{i32, i8}"],
    ["sext", "zext", "trunc", "bitcast"],
    ["undef", "poison", "null", "zeroinitializer", "true", "false"],
]
MEMORY_LIMIT = 2 << 30


def corpus(tools: Toolchain) -> list[str]:
    texts = [
        path.read_text() for path in sorted((PROJECT / "tests/files").rglob("*")) if path.suffix in (".ll", ".mir")
    ]
    sources = [*sorted((PROJECT / "tests/judge").glob("*/*.c")), *sorted((PROJECT / "tests/programs").glob("*.c"))]
    for i, source in enumerate(sources):
        flags = [ROLLED, f"{ROLLED} {HVX}", ROLLED, "-O2 -g", "-O0"][i % 5]
        flags += f" {HVX}" if source.parent.name == "programs" else ""
        texts.append(must(*CLANG, *flags.split(), "-S", "-emit-llvm", source, "-o", "-"))
        if i % 4 == 0:
            stop = ["select", "allocate", "schedule"][i // 4 % 3]
            texts.append(run(tools.hexweave, "opt", "--stop-after", stop, stdin=texts[-1].encode()).stdout)
        if i % 8 == 1:
            assembly = run(tools.hexweave, "compile", stdin=texts[-1].encode()).stdout.replace('"', "\\22")
            texts.append("".join(f'module asm "{line}"\n' for line in assembly.splitlines()))
    return [text for text in texts if text]


def similar(token: str, tokens: list[str], place: int, draws: random.Random) -> str:
    if re.fullmatch(r"#?-?\d+", token):
        return "#" * token.startswith("#") + draws.choice(NUMBERS)
    for family in FAMILIES:
        if token in family:
            return draws.choice(family)
    if token[0] == "%" and draws.random() < 0.3:
        return draws.choice([*NUMBERS, "undef", "poison"])
    return draws.choice([other for other in tokens[max(place - 200, 0) : place + 60] if other[0] == token[0]])


def mutate(text: str, draws: random.Random) -> str:
    tokens, lines = TOKEN.findall(text), text.splitlines(keepends=True)
    if not tokens:
        return text
    place, line, kind = draws.randrange(len(tokens)), draws.randrange(len(lines)), draws.random()
    if kind < 0.75:
        place = draws.choice([i for i, token in enumerate(tokens) if re.match(r"[%@!#]?[\w-]", token)] or [place])
        tokens[place] = similar(tokens[place], tokens, place, draws)
    elif kind < 0.85:
        tokens[place] = draws.choice(["", draws.choice(tokens), tokens[place] * 2, *'"\\\0{[(<é$'])
    elif kind < 0.87:
        del tokens[place:]
    else:
        moved = lines[line] if kind < 0.9 else lines.pop(line)
        lines.insert(max(line + draws.randint(-4, 4), 0), moved if kind < 0.95 else "")
        return "".join(lines)
    return "".join(tokens)


def draw(texts: list[str], seed: int) -> bytes:
    draws = random.Random(seed)
    if draws.random() < 0.05:
        return must("llvm-stress-22", f"-seed={seed}", f"-size={draws.choice([10, 30, 100])}").encode()
    text = draws.choice(texts)
    for _ in range(draws.choice([1, 1, 2, 4])):
        text = mutate(text, draws)
    return text.encode()


def check(tools: Toolchain, text: bytes) -> Failure | None:
    compile_object = [tools.hexweave, "compile", "-filetype=obj", "-o", "/dev/null"]
    done = run("prlimit", f"--as={MEMORY_LIMIT}", *compile_object, stdin=text, seconds=20)
    message = done.stderr.strip().partition("\n")[0]
    # Machine IR can ask for packets that do not exist, and the packet checker then has the last word.
    is_internal = "internal error" in message and not (b"machine @" in text and " is illegal: " in message)
    if done.returncode == 0 or (done.returncode == 1 and "<stdin>" in done.stderr and not is_internal):
        return None
    return compiler_failure(done.returncode, done.stderr)


def shrink(tools: Toolchain, text: bytes, failure: Failure, deadline: float) -> bytes:
    lines = text.splitlines(keepends=True)
    for length in (64, 16, 4, 1):
        for start in reversed(range(0, len(lines), length)):
            if time.monotonic() > deadline:
                break
            fewer = lines[:start] + lines[start + length :]
            found = check(tools, b"".join(fewer))
            if found and found.kind == failure.kind:
                lines = fewer
    return b"".join(lines)
