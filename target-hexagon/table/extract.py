#!/usr/bin/env python3
"""Rewrite scalar.txt, hvx.txt and aliases.txt from the installed LLVM 22. See docs/instructions.md."""

import json
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

Facts = dict[str, Any]

HERE = Path(__file__).resolve().parent
VERSIONS = [60, 62, 65, 66, 67, 68, 69, 71, 73, 75, 79]
NEWEST_ROW = 67
LETTERS = "abcdefgh"
# LLVM's instruction types. Those left out are pseudo-instructions, or belong to the Z-register coprocessor.
KINDS = {0: "alu32", 1: "alu32", 2: "alu32", 3: "xtype", 4: "compound", 5: "control", 35: "jump", 36: "load"}
KINDS |= {37: "xtype", 39: "new-jump", 41: "store", 42: "sub", 43: "xtype", 44: "xtype", 47: "memory", 48: "memop"}
KINDS |= dict.fromkeys([10, 16, 17, 24, 25, 26, 27, 28, 29, 30], "hvx")
KINDS |= dict.fromkeys([7, 8, 9, 18, 22, 23], "hvx-load") | dict.fromkeys([11, 12, 13, 14, 15, 19, 20, 21], "hvx-store")
UNITS = {0x3C0: "any", 0x1800: "any-two", 0x300: "multiply", 0x1000: "both-multiply", 0x40: "permute", 0x80: "shift"}
UNITS |= {0xC0: "permute-or-shift", 0x800: "permute-and-shift", 0x2000: "all"}
CLASSES = {"IntRegs": "R", "DoubleRegs": "RR", "PredRegs": "P", "ModRegs": "M", "HvxVR": "V", "HvxWR": "VV"}
CLASSES |= {"HvxQR": "Q", "CtrRegs": "C", "CtrRegs64": "CC", "IntRegsLow8": "R8", "GeneralSubRegs": "R16"}
CLASSES |= {"GeneralDoubleLow8Regs": "RR8", "": ""}
# Bit positions in LLVM's target flags.
FLAGS = {"solo": 7, "solo-ax": 8, "alu-in-slot1": 9, "late": 13, "no-slot1-store": 39, "float": 48, "accumulates": 54}
EXTENDABLE, EXTENDED, SIGNED, ONE_BRANCH, MAY_BE_FIRST, MAY_BE_SECOND = 23, 24, 28, 36, 37, 38
SIZES = [0, 1, 2, 4, 8, 128]
USER_SYSTEM = (
    r"Y\d_(barrier|break|dccleana|dccleaninva|dcfetchbo|dcinva|dczeroa|icinva|isync|syncht|l2fetch|trace|diag\d?)"
)
WANTED = re.compile(rf"[ACFJLMSV]\d_\w+|S[ALS]\d_\w+|PS_\w+abs|dep_\w+|{USER_SYSTEM}")
# The last three are spellings without `+#0`, which the parser accepts for every row.
UNWANTED = re.compile(r"J2_loop..ext|J2_rte|L4_loadw_phys|A4_ext|A2_iconst|\w+_zomap|V6_(ld|st)\w*0|Y2_dcfetch")
SIGNED_SUBINSTRUCTIONS = {"SA1_addi", "SS2_stored_sp"}


def field(row: Facts, position: int, width: int = 1) -> int:
    return int(row["target_flags"]) >> position & ((1 << width) - 1)


def read_facts(scratch: Path) -> list[Facts]:
    llvm = subprocess.check_output(
        ["llvm-config-22", "--cxxflags", "--ldflags", "--link-static", "--libs", "hexagondesc"], text=True
    )
    program = scratch / "facts"
    subprocess.check_call(["clang++-22", HERE / "facts.cpp", *llvm.split(), "-Wl,--gc-sections", "-o", program])
    return [json.loads(line) for line in subprocess.check_output([program], text=True).splitlines()]


def assemble(packets: list[str], version: int, audio: bool = True) -> list[str | None]:
    """Each packet as llvm-mc prints it back, or None where it is refused."""
    features = f"-mattr=+hvxv{version},+hvx-length128b" + (",+audio" if audio else "")
    command = ["llvm-mc-22", "-triple=hexagon", f"-mcpu=hexagonv{version}", features, "-mno-pairing", "-mno-compound"]
    source = "".join(
        f"{{ {packet} }}\nmark:{{ nop }}\n".replace("mark", f"mark{i}") for i, packet in enumerate(packets)
    )
    done = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    refused = {(int(line) - 1) // 2 for line in re.findall(r"<stdin>:(\d+):\d+: error", done.stderr)}
    if refused:
        accepted = iter(assemble([p for i, p in enumerate(packets) if i not in refused], version, audio))
        return [None if i in refused else next(accepted) for i in range(len(packets))]
    printed = re.split(r"mark\d+:\s*\{\s*nop\s*\}", done.stdout)[:-1]
    return [text[text.index("{") + 1 : text.rindex("}")].strip() for text in printed]


def sample_register(kind: str, index: int) -> str:
    pair = f"{4 * index + 3}:{4 * index + 2}"
    small = {"P": f"p{index % 4}", "Q": f"q{index % 4}", "M": "m1", "C": "lc1", "CC": "c3:2", "R8": f"r{index + 1}"}
    large = {"R": f"r{4 * index + 1}", "RR": f"r{pair}", "V": f"v{4 * index + 1}", "VV": f"v{pair}"}
    return (small | large | {"R16": f"r{16 + index}"})[kind]


def sample_operands(row: Facts, numbers: dict[int, int]) -> list[str]:
    texts: list[str] = []
    for i, operand in enumerate(row["operands"]):
        if operand["tied"] >= 0:
            texts.append(texts[operand["tied"]])
        elif operand["class"]:
            texts.append(sample_register(CLASSES[operand["class"]], i))
        else:
            texts.append(str(numbers.get(i, 0 if any(operand["bits"]) else -1)))
    return texts


def sample_packet(row: Facts, numbers: dict[int, int]) -> str:
    """The row with sample operands, after whatever produces its `.new` operands."""
    operands = sample_operands(row, numbers)
    text = re.sub(r"(?<!#)OP(\d)_", lambda m: m[0] if row["operands"][int(m[1])]["class"] else ".", row["syntax"])
    text = re.sub(r"OP(\d)_", lambda m: operands[int(m[1])], text)
    producers = {"p": "{} = cmp.eq(r0,#0)", "r": "{} = r0", "v": "{} = v0"}
    fresh = [] if ";" in text else re.findall(r"\b([prv]\d+)\.new", text)
    return "; ".join([producers[name[0]].format(name) for name in fresh] + [text])


def used_bits(operand: Facts) -> list[int]:
    return [bit for bit, mask in enumerate(operand["bits"]) if mask]


def find_signed(rows: list[Facts]) -> None:
    """An immediate is signed if, with all of its bits set, the assembler refuses it or has to extend it."""
    probes = []
    for row in rows:
        for i, operand in enumerate(row["operands"]):
            if operand["class"] or not any(operand["bits"]):
                continue
            if row["kind"] == "sub":
                operand["signed"] = row["name"] in SIGNED_SUBINSTRUCTIONS
            elif field(row, EXTENDABLE) and field(row, 25, 3) == i:
                operand["signed"] = field(row, SIGNED)
            else:
                value = sum(1 << bit for bit in used_bits(operand))
                probes.append((operand, value, sample_packet(row, {i: value})))
    for (operand, value, _), printed in zip(probes, assemble([probe[2] for probe in probes], NEWEST_ROW), strict=True):
        operand["signed"] = printed is None or f"##{value}" in printed


def find_versions(rows: list[Facts]) -> None:
    whole = [row for row in rows if row["kind"] != "sub"]
    packets = [sample_packet(row, {}) for row in whole]
    accepted = {version: assemble(packets, version) for version in VERSIONS}
    without_audio = assemble(packets, NEWEST_ROW, audio=False)
    for row in rows:
        row["versions"], row["audio"] = VERSIONS, False
    for i, row in enumerate(whole):
        row["versions"] = [version for version in VERSIONS if accepted[version][i] is not None]
        row["audio"] = without_audio[i] is None


def operand_text(row: Facts, index: int) -> str:
    operand = row["operands"][index]
    if operand["class"]:
        role = "def" if index < row["defs"] else f"={LETTERS[operand['tied']]}" if operand["tied"] >= 0 else "use"
        role = "new" if role == "use" and f"OP{index}_.new" in row["syntax"] else role
        stage = operand["stage"] if operand["stage"] >= 0 else 3 if role == "def" else 2
        return f"{role}:{CLASSES[operand['class']]}@{stage}.{operand['bypass']}"
    bits = used_bits(operand)
    kind = "pc" if f"#OP{index}_" not in row["syntax"] else "s" if operand["signed"] else "u"
    absolute = row["name"].startswith("PS_")
    extendable = absolute or field(row, EXTENDABLE) and field(row, 25, 3) == index
    extension = ":always" if absolute or field(row, EXTENDED) else ":extends"
    return f"{kind}{len(bits)}" + (f"*{1 << bits[0]}" if bits[0] else "") + (extension if extendable else "")


def property_texts(row: Facts) -> list[str]:
    versions = row["versions"]
    texts = [row["kind"], "slots=" + "".join(str(s) for s in range(4) if row["slots"] >> s & 1)]
    texts += ["also-slot1"] * bool(row["other_slots"])
    texts += [f"units={UNITS[row['units']]}"] if row["units"] in UNITS else []
    texts += [f"since={versions[0]}"] * (versions[0] != VERSIONS[0])
    texts += [f"until={versions[-1]}"] * (versions[-1] != VERSIONS[-1]) + ["audio"] * row["audio"]
    texts += [{"load": "loads", "store": "stores"}.get(flag, flag) for flag in row["flags"]]
    texts += [name for name, position in FLAGS.items() if field(row, position)]
    if field(row, ONE_BRANCH):
        texts += ["not-first"] * (not field(row, MAY_BE_FIRST)) + ["not-second"] * (not field(row, MAY_BE_SECOND))
    texts += [f"bytes={SIZES[field(row, 43, 4)]}"] * bool(field(row, 43, 4))
    for key in ("reads", "writes"):
        names = [name for name in row[key] if name not in ("pc", "framekey", "framelimit", "ccr", "gosp")]
        texts += [f"{key}={','.join(names)}"] * bool(names)
    return texts


def kept_operands(row: Facts) -> list[int]:
    """LLVM gives the fixed `#-1` of some instructions an operand; here it is part of the syntax."""
    return [i for i, operand in enumerate(row["operands"]) if operand["class"] or any(operand["bits"])]


def syntax_text(row: Facts, kept: list[int]) -> str:
    return re.sub(
        r"OP(\d)_", lambda m: f"${LETTERS[kept.index(int(m[1]))]}" if int(m[1]) in kept else "-1", row["syntax"]
    )


def row_text(row: Facts) -> str:
    kept = kept_operands(row)
    word = [str(row["base"] >> bit & 1) for bit in range(32)]
    word[14:16] = "PP"
    for letter, index in zip(LETTERS, kept):
        masks = [mask for mask in row["operands"][index]["bits"] if mask]
        if masks != sorted(masks) or any(mask.bit_count() != 1 for mask in masks):
            raise ValueError(f"{row['name']}: the bits of operand {index} are not in order")
        for mask in masks:
            word[mask.bit_length() - 1] = letter
    encoding = "".join(reversed(word[:13] if row["kind"] == "sub" else word))
    operands = " ".join(operand_text(row, index) for index in kept)
    return " | ".join([row["name"], syntax_text(row, kept), encoding, operands, " ".join(property_texts(row))])


def alias_argument(text: str, operands: list[str]) -> str:
    """Express an operand of the real instruction by those of its alias."""
    if text in operands:
        return f"${LETTERS[operands.index(text)]}"
    for letter, operand in zip(LETTERS, operands):
        if halves := re.fullmatch(r"([rv])(\d+):(\d+)", operand):
            for half, number in (("high", halves[2]), ("low", halves[3])):
                if text == halves[1] + number:
                    return f"${letter}.{half}"
        if re.fullmatch(r"r\d+", operand) and text.startswith(f"{operand}:"):
            return f"${letter}.pair"
        if operand.isdigit() and text.isdigit() and int(text) and 0 < int(operand) - int(text) <= 3:
            return f"${letter}-{int(operand) - int(text)}"
    return text


def alias_text(alias: Facts, operands: list[str], printed: str, rows: list[Facts]) -> str | None:
    last = printed.splitlines()[-1].strip()
    for row in rows:
        match = row["pattern"].fullmatch(last)
        if not match:
            continue
        texts = [match[f"op{i}"] if o["tied"] < 0 else match[f"op{o['tied']}"] for i, o in enumerate(row["operands"])]
        arguments = " ".join(alias_argument(texts[i], operands) for i in kept_operands(row))
        classes = " ".join(
            (f"={LETTERS[o['tied']]}" if o["tied"] >= 0 else "def" if i < alias["defs"] else "use")
            + f":{CLASSES[o['class']]}"
            if o["class"]
            else "number"
            for i, o in enumerate(alias["operands"])
        )
        syntax = syntax_text(alias, list(range(len(operands))))
        return " | ".join([alias["name"], syntax, classes, row["name"], arguments])
    return None


def compile_pattern(row: Facts) -> re.Pattern[str]:
    shapes = {"R": r"r\d+", "RR": r"r\d+:\d+", "V": r"v\d+", "VV": r"v\d+:\d+", "": r"-?\d+|\.L\w+", "C": "lc1"}
    shapes |= {"P": r"p\d", "Q": r"q\d", "M": r"m\d", "CC": "c3:2", "R8": r"r\d", "R16": r"r\d+"}
    seen: set[str] = set()

    def group(match: re.Match[str]) -> str:
        name, operand = f"op{match[1]}", row["operands"][int(match[1])]
        if name in seen:
            return f"(?P={name})"
        seen.add(name)
        return f"(?P<{name}>{shapes[CLASSES[operand['class']]]})"

    return re.compile(re.sub(r"OP(\d)_", group, re.escape(row["syntax"])))


def find_aliases(aliases: list[Facts], rows: list[Facts]) -> list[str]:
    whole = [row for row in rows if row["kind"] != "sub"]
    for row in whole:
        row["pattern"] = compile_pattern(row)
    found: dict[str, str] = {}
    for first, second in ((7, 13), (16, 32), (3, 1)):
        numbers = [
            dict(zip((i for i, o in enumerate(alias["operands"]) if not o["class"]), (first, second)))
            for alias in aliases
        ]
        packets = [sample_packet(alias, chosen) for alias, chosen in zip(aliases, numbers)]
        for alias, chosen, printed in zip(aliases, numbers, assemble(packets, NEWEST_ROW)):
            if printed is None or alias["name"] in found or "##" in printed:
                continue
            operands = sample_operands(alias, chosen)
            if label := re.search(r"\.L\w+", printed):
                operands = [label[0] if text == str(first) else text for text in operands]
            if text := alias_text(alias, operands, printed, whole):
                found[alias["name"]] = text
    return [found[name] for name in sorted(found)]


def write(name: str, columns: str, lines: list[str]) -> None:
    header = f"# {columns}\n# docs/instructions.md explains the columns.\n"
    (HERE / name).write_text(header + "".join(line.rstrip() + "\n" for line in lines))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        facts = read_facts(Path(scratch))
    facts = [row for row in facts if WANTED.fullmatch(row["name"]) and not UNWANTED.fullmatch(row["name"])]
    facts = [row for row in facts if row["syntax"] and all(o["class"] in CLASSES for o in row["operands"])]
    rows = [row for row in facts if "pseudo" not in row["flags"] and field(row, 0, 7) in KINDS]
    for row in rows:
        kind = KINDS[field(row, 0, 7)]
        row["kind"] = kind if kind != "memory" else "load" if "load" in row["flags"] else "store"
    find_versions(rows)
    rows = [row for row in rows if NEWEST_ROW in row["versions"]]
    find_signed(rows)
    columns = "name | syntax | encoding | operands | properties"
    write("scalar.txt", columns, [row_text(row) for row in rows if not row["name"].startswith("V6_")])
    write("hvx.txt", columns, [row_text(row) for row in rows if row["name"].startswith("V6_")])
    aliases = find_aliases([row for row in facts if "pseudo" in row["flags"]], rows)
    write("aliases.txt", "name | syntax | operands | instruction | its operands", aliases)


if __name__ == "__main__":
    main()
