"""Builds one C file with clang alone and through hexweave, runs both on QEMU, and says how they differ."""

import hashlib
import json
import re
import runpy
import shlex
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
JUDGE = runpy.run_path(str(PROJECT / "tests/judge/judge"))
CLANG = [*JUDGE["CLANG"], "-nostdlibinc", "-idirafter", PROJECT / "tools/runtime/include"]
ROLLED = JUDGE["FRONT_END"].removesuffix(" -S -emit-llvm")
HVX = JUDGE["HVX"]
# The judge's meter watches only code from 0x200000 up, for misaligned accesses and illegal packets.
LAYOUT = "SECTIONS { .watched 0x400000 : { *subject.o(.text*) } } INSERT AFTER .bss;"


def run(*command: object, stdin: bytes = b"", seconds: float = 120) -> subprocess.CompletedProcess[str]:
    """Runs a command with a limit on its CPU time, so that a busy machine does not look like a hang."""
    words = ["prlimit", f"--cpu={int(seconds)}", "--core=0", "env", "-u", "RUST_BACKTRACE", *map(str, command)]
    done = subprocess.run(words, input=stdin, check=False, capture_output=True)
    stdout, stderr = (text.decode(errors="replace") for text in (done.stdout, done.stderr))
    return subprocess.CompletedProcess(words, done.returncode, stdout, stderr)


def must(*command: object) -> str:
    done = run(*command)
    if done.returncode:
        raise RuntimeError(f"{shlex.join(done.args)}\n{done.stderr}")
    return done.stdout


@dataclass(frozen=True)
class Subject:
    """A C file and how to build and run it."""

    source: str
    front_end: str
    options: str = ""
    # The input of the nest driver, for a file that has no `main`.
    calls: bytes | None = None


@dataclass(frozen=True)
class Failure:
    # What stays the same while the input shrinks.
    kind: str
    detail: str = ""
    # The first line of output that differs.
    line: int | None = None


def compiler_failure(status: int, stderr: str) -> Failure:
    message = stderr.strip().partition("\n")[0]
    panicked_at = re.search(r"\((\S+\.rs:\d+)", stderr)
    general = re.sub(r"`[^`]*`|\{.*\}|\d+", "_", message)[:120]
    return Failure(f"panic at {panicked_at[1]}" if panicked_at else f"status {status}: {general}", message[:400])


class Invalid(Exception):
    """The input does not compile, or does not end well under clang, so it shows nothing about hexweave."""


class Toolchain:
    def __init__(self, hexweave: Path, folder: Path, cache: Path | None) -> None:
        self.hexweave, self.folder, self.cache = hexweave, folder, cache
        self.meter = JUDGE["build_tools"]() / "meter.so"
        (folder / "layout.ld").write_text(LAYOUT)
        must(*CLANG, "-O1", "-c", PROJECT / "tools/runtime/runtime.c", "-o", folder / "runtime.o")
        must(*CLANG, "-O1", "-c", PROJECT / "tests/fuzz/nest_driver.c", "-o", folder / "driver.o")

    def cached(self, key: object, make: Callable[[], str]) -> str:
        """Keeps what does not depend on hexweave, which is most of the work, for a later run."""
        if self.cache is None:
            return make()
        path = self.cache / hashlib.sha256(repr(key).encode()).hexdigest()
        if not path.exists():
            self.cache.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=self.cache, delete=False) as file:
                file.write(make())
            Path(file.name).replace(path)
        return path.read_text()

    def execute(self, subject: Subject, scratch: Path, watched: bool) -> tuple[list[str], str]:
        """Links and runs `subject.o`. Returns the lines that it printed before any fault, and the fault."""
        driver = [self.folder / "driver.o"] if subject.calls is not None else []
        objects = [scratch / "subject.o", *driver, self.folder / "runtime.o", "-T", self.folder / "layout.ld"]
        linked = run("ld.lld-22", "-static", "--threads=1", "--gc-sections", *objects, "-o", scratch / "program")
        if linked.returncode:
            return [], f"link error: {linked.stderr.splitlines()[0]}"
        plugin = ["-plugin", self.meter] if watched else []
        seconds = (1 if subject.calls is None else 4) * (10 if watched else 1)
        done = run("qemu-hexagon", *plugin, scratch / "program", stdin=subject.calls or b"", seconds=seconds)
        lines = done.stdout.splitlines()
        for i, (misaligned, illegal) in enumerate(re.findall(r"^lap \d+ \d+ (\w+) (\w+)$", done.stderr, re.MULTILINE)):
            if misaligned != "0" or illegal != "0":
                return lines[:i], "misaligned access" if misaligned != "0" else "illegal packet"
        return lines, f"stopped with status {done.returncode}" if done.returncode else ""

    def with_clang(self, subject: Subject, scratch: Path, name: str, watched: bool) -> list[str]:
        flags = [flag for flag in subject.front_end.split() if flag.startswith(("-I", "-W", "-ffp", "-mhvx"))]
        if run(*CLANG, *flags, "-O0", "-c", scratch / name, "-o", scratch / "subject.o").returncode:
            raise Invalid
        lines, fault = self.execute(subject, scratch, watched)
        if fault:
            raise Invalid
        return lines

    def with_hexweave(self, subject: Subject, scratch: Path, expected: list[str], options: str) -> Failure | None:
        arguments = [*options.split(), scratch / "subject.ll", "-o", scratch / "subject.o"]
        done = run(self.hexweave, "compile", *arguments, seconds=60)
        if done.returncode:
            return compiler_failure(done.returncode, done.stderr.replace(f"{scratch}/", ""))
        lines, fault = self.execute(subject, scratch, watched=True)
        agreed = next((i for i, (ours, right) in enumerate(zip(lines, expected)) if ours != right), len(lines))
        if agreed < len(lines) or (not fault and lines != expected):
            return Failure("wrong result", line=agreed)
        return Failure(fault, line=agreed) if fault else None

    def reference(self, subject: Subject, scratch: Path) -> tuple[str, list[str]] | None:
        """The IR of a valid subject, and what it must print."""
        (scratch / "subject.c").write_text(subject.source)
        try:
            expected = self.with_clang(subject, scratch, "subject.c", watched=False)
        except Invalid:
            return None
        done = run(*CLANG, *subject.front_end.split(), "-S", "-emit-llvm", scratch / "subject.c", "-o", "-")
        return None if done.returncode else (done.stdout, expected)

    def prepare(self, subject: Subject, scratch: Path) -> list[str]:
        """Leaves the IR in `subject.ll`, and returns what the program must print."""
        key = (subject.source, subject.front_end, subject.calls)
        reference = json.loads(self.cached(key, lambda: json.dumps(self.reference(subject, scratch))))
        if reference is None:
            raise Invalid
        (scratch / "subject.ll").write_text(reference[0])
        return reference[1]

    def check(self, subject: Subject) -> Failure | None:
        with tempfile.TemporaryDirectory(dir=self.folder) as name:
            scratch = Path(name)
            expected = self.prepare(subject, scratch)
            failure = self.with_hexweave(subject, scratch, expected, subject.options)
            # If the IR itself goes wrong, the fault is the front end's or the source's.
            ran = failure is not None and failure.line is not None
            if ran and self.with_clang(subject, scratch, "subject.ll", watched=True) != expected:
                raise Invalid
            return failure

    def explain(self, subject: Subject) -> tuple[str, list[str]]:
        """The IR of a failing subject, and the passes without which it does not fail."""
        listed = must(self.hexweave, "opt", "--list-passes").splitlines()
        optional = dict.fromkeys(line.split()[0] for line in listed if " optional " in line)
        with tempfile.TemporaryDirectory(dir=self.folder) as name:
            scratch = Path(name)
            expected = self.prepare(subject, scratch)
            without = {name: f"{subject.options} --skip-passes {name}" for name in optional}
            suspects = [name for name in optional if not self.with_hexweave(subject, scratch, expected, without[name])]
            return (scratch / "subject.ll").read_text(), suspects
