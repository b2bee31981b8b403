"""Chooses the calls of a nest: sizes, alignments, overlaps and guard pages."""

import random
import struct
from dataclasses import dataclass

from nests import ARRAYS, MOST_SIZE, SIZES, Nest

PAGE = 1 << 16
MARGIN = 160
CALLS = 14
FLOAT_FILL = 9


@dataclass
class Call:
    description: str
    # The fields of the driver's `struct call` after `nest`.
    fields: list[int]

    def encode(self, nest_index: int) -> bytes:
        return struct.pack(f"<{1 + len(self.fields)}i", nest_index, *self.fields)


def element_bytes(ctype: str) -> int:
    return 4 if ctype == "float" else int(ctype.strip("uint_")) // 8


def draw_sizes(nest: Nest, draws: random.Random) -> dict[str, int]:
    sizes = {size: draws.choice([draws.randint(0, 3), draws.randint(1, 9), 8, 4]) for size in SIZES}
    long_choices = [draws.randint(0, 20), draws.randint(8, 70), draws.randint(120, MOST_SIZE), 16, 128, 256]
    sizes[draws.choice(SIZES[: nest.depth])] = draws.choice(long_choices)
    return sizes | {"s": draws.choice([1, 2, 3, 0, -1, -2, 8, sizes["m"]])}


def draw_call(nest: Nest, draws: random.Random) -> Call | None:
    sizes = draw_sizes(nest, draws)
    footprint = nest.footprint(sizes)
    if footprint is None:
        return None
    # Each array lies in the page of its host, `shift` elements past the host's pointer.
    hosts = {array: (array, 0) for array in ARRAYS}
    if not nest.restrict and draws.random() < 0.5:
        host, guest = draws.sample("abc" if draws.random() < 0.7 else ARRAYS, 2)
        if nest.types[host].removeprefix("u") == nest.types[guest].removeprefix("u"):
            abutting = [footprint[host].stop - footprint[guest].start - gap for gap in (0, 1)]
            hosts[guest] = (host, draws.choice([0, 0, 1, -1, 2, -3, 4, -8, 31, -64, sizes["m"], *abutting]))
    placement = draws.choice(["aligned", "unaligned", "unaligned", "at page start", "at page end", "at page end"])
    pointers: dict[str, int] = {}
    regions: dict[str, list[int]] = {}
    for page, host in enumerate(ARRAYS):
        width, ctype = element_bytes(nest.types[host]), nest.types[host]
        shifts = {array: shift for array, (owner, shift) in hosts.items() if owner == host}
        low = min((footprint[array].start + shift for array, shift in shifts.items()), default=0) * width
        high = max((footprint[array].stop + shift for array, shift in shifts.items()), default=0) * width
        if high - low > PAGE - 1024:
            return None
        pointer = {"at page start": -low, "at page end": PAGE - high}.get(placement, (384 - low) // 128 * 128)
        pointer += draws.randrange(0, 128, width) if placement == "unaligned" else 0
        start, end = max(pointer + low - MARGIN, 0) // 4 * 4, min(pointer + high + MARGIN, PAGE)
        regions[host] = [2 * page * PAGE + start, 2 * page * PAGE + end, FLOAT_FILL if ctype == "float" else width]
        pointers |= {array: 2 * page * PAGE + pointer + shift * width for array, shift in shifts.items()}
    words = [f"{name}={value}" for name, value in sizes.items()] + [placement]
    words += [f"{array}={host}{shift:+}" for array, (host, shift) in hosts.items() if host != array]
    words.append("addresses mod 128: " + ",".join(str(pointers[array] % 128) for array in ARRAYS))
    arrays = [number for array in ARRAYS for number in (pointers[array], *regions[array])]
    return Call(" ".join(words), [draws.getrandbits(30), *sizes.values(), *arrays])


def draw_calls(nest: Nest) -> list[Call]:
    drawn = (draw_call(nest, random.Random(f"{nest.choices.path} call {i}")) for i in range(CALLS))
    return [call for call in drawn if call]
