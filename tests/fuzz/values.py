"""C expressions with the interval of their values, from which signed arithmetic is written only where it is defined."""

import operator
from collections.abc import Callable
from dataclasses import dataclass

from choices import Choices

RANGES = {f"int{bits}_t": (-(1 << bits - 1), (1 << bits - 1) - 1) for bits in (8, 16, 32, 64)}
RANGES |= {f"uint{bits}_t": (0, (1 << bits) - 1) for bits in (8, 16, 32)}
NARROW = ["int16_t", "uint8_t", "int8_t", "uint16_t", "int32_t"]
CONSTANTS = [1, 2, 3, 5, 7, 8, 29, 77, 127, 128, 150, 255, 256, 1000, 16384, 32767, -1, -3, -128, -32768, 0x12345]
COMPARISONS = ["<", ">", "<=", ">=", "==", "!="]
ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}


@dataclass(frozen=True)
class Value:
    """An expression of type `int`, or `int64_t` if it is wide."""

    text: str
    low: int
    high: int
    wide: bool = False

    def __str__(self) -> str:
        return self.text

    def fits(self, ctype: str) -> bool:
        return RANGES[ctype][0] <= self.low and self.high <= RANGES[ctype][1]


def constant(number: int) -> Value:
    text = "INT32_MIN" if number == -(1 << 31) else f"({number})" if number < 0 else str(number)
    return Value(text, number, number, abs(number + 0.5) > 1 << 31)


def typed(text: str, ctype: str) -> Value:
    return Value(f"(int64_t){text}" if ctype == "uint32_t" else text, *RANGES[ctype], ctype in ("uint32_t", "int64_t"))


def cast(value: Value, ctype: str) -> Value:
    whole = typed(f"({ctype}){value}", ctype)
    return Value(whole.text, value.low, value.high, whole.wide) if value.fits(ctype) else whole


def arithmetic(a: Value, symbol: str, b: Value, widen: bool = True) -> Value:
    """The exact result if its type holds it, or if `widen` and 64 bits do; else the wrapped one."""
    ends = [ARITHMETIC[symbol](x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
    exact = Value(f"({a} {symbol} {b})", min(ends), max(ends), a.wide or b.wide)
    if exact.fits("int64_t" if exact.wide else "int32_t"):
        return exact
    if widen and exact.fits("int64_t"):
        return Value(f"((int64_t){a} {symbol} {b})", exact.low, exact.high, True)
    signed = "int64_t" if exact.wide else "int32_t"
    return typed(f"({signed})((u{signed}){a} {symbol} (u{signed}){b})", signed)


def shift_right(value: Value, amount: int) -> Value:
    return Value(f"({value} >> {amount})", value.low >> amount, value.high >> amount, value.wide)


def call(helper: str, *operands: Value) -> str:
    ctype = "int64_t" if any(operand.wide for operand in operands) else "int"
    return f"{helper}_{ctype}({', '.join(map(str, operands))})"


def extreme(name: str, a: Value, b: Value) -> Value:
    choose = min if name == "min" else max
    return Value(call(name, a, b), choose(a.low, b.low), choose(a.high, b.high), a.wide or b.wide)


def absolute(value: Value) -> Value:
    if value.low == RANGES["int64_t" if value.wide else "int32_t"][0]:
        return absolute(shift_right(value, 1) if value.wide else cast(value, "int64_t"))
    return Value(call("abs", value), 0, max(abs(value.low), abs(value.high)), value.wide)


def near_miss(c: Choices) -> int:
    """Mostly zero; otherwise what turns an idiom into something that must not match it."""
    return c.pick([-1, 1]) if c.chance(0.12) else 0


def saturate(c: Choices, value: Value, ctype: str) -> Value:
    low, high = RANGES[ctype][0] + near_miss(c), RANGES[ctype][1] + near_miss(c)
    least, most = constant(low), constant(high)
    if c.chance(0.5):
        return Value(call("clamp", value, least, most), low, high, value.wide or least.wide or most.wide)
    if c.chance(0.5):
        return extreme("max", extreme("min", value, most), least)
    return extreme("min", extreme("max", value, least), most)


def rounding_shift(c: Choices, value: Value, amount: int) -> Value:
    if c.chance(0.2):
        return shift_right(arithmetic(shift_right(value, amount - 1), "+", constant(1)), 1)
    return shift_right(arithmetic(value, "+", constant((1 << amount - 1) + near_miss(c))), amount)


def fixed_point_product(c: Choices, a: Value, b: Value) -> Value:
    product = arithmetic(a, "*", b)
    amount = c.pick([31, 32, 16, 15, 30] if product.wide else [15, 16, 8, 7, 14])
    return rounding_shift(c, product, amount) if c.chance(0.5) else shift_right(product, amount)


def split_product(a: Value, b: Value) -> Value:
    """A 32 by 16 bit product written in halves."""
    word, half = cast(a, "int32_t"), cast(b, "int16_t")
    low = shift_right(arithmetic(Value(f"({word} & 0xffff)", 0, 0xFFFF), "*", half), 16)
    return arithmetic(arithmetic(shift_right(word, 16), "*", half), "+", low, widen=False)


def bitwise(a: Value, symbol: str, b: Value) -> Value:
    span = 1 << max(end.bit_length() if end >= 0 else (~end).bit_length() for end in (a.low, a.high, b.low, b.high))
    return Value(f"({a} {symbol} {b})", 0 if min(a.low, b.low) >= 0 else -span, span - 1, a.wide or b.wide)


def divide(c: Choices, a: Value, b: Value) -> Value:
    divisor = f"(({b} & 63) + 1)" if c.chance(0.3) else c.pick(["2", "3", "4", "9", "10", "255", "256"])
    return Value(
        f"({a} {c.pick('/%')} {divisor})", min(a.low, 0), max(a.high, 0), a.wide or (b.wide and "&" in divisor)
    )


def select(c: Choices, test: str, a: Value, b: Value) -> Value:
    a, b = (b, a) if c.chance(0.5) else (a, b)
    return Value(f"({test} ? {a} : {b})", min(a.low, b.low), max(a.high, b.high), a.wide or b.wide)


def integer(c: Choices, leaf: Callable[[Choices], Value], depth: int) -> Value:
    """An integer expression at most `depth` idioms deep."""
    if depth == 0 or not c.chance(0.85):
        return leaf(c / "leaf")

    def a() -> Value:
        return integer(c / "a", leaf, depth - 1)

    def b() -> Value:
        return integer(c / "b", leaf, depth - 1)

    def plus_or_minus() -> Value:
        return arithmetic(a(), c.pick("+-"), b(), widen=c.chance(0.5))

    idioms: list[tuple[int, Callable[[], Value]]] = [
        (5, plus_or_minus),
        (4, lambda: arithmetic(a(), "*", b(), widen=c.chance(0.5))),
        (3, lambda: arithmetic(arithmetic(a(), "*", constant(c.pick(CONSTANTS)), widen=False), "+", b(), widen=False)),
        (3, lambda: fixed_point_product(c, a(), b())),
        (3, lambda: saturate(c, plus_or_minus(), c.pick(NARROW))),
        (2, lambda: shift_right(arithmetic(arithmetic(a(), c.pick("++-"), b()), "+", constant(c.pick([1, 0]))), 1)),
        (2, lambda: absolute(arithmetic(a(), "-", b()))),
        (2, lambda: extreme(c.pick(["min", "max"]), a(), b())),
        (2, lambda: shift_right(a(), c.pick([1, 2, 4, 7, 8, 15, 16, 31]))),
        (2, lambda: rounding_shift(c, a(), c.between(1, 16))),
        (2, lambda: bitwise(a(), c.pick("&|^"), b())),
        (2, lambda: cast(a(), c.pick([*NARROW, "uint32_t"]))),
        (2, lambda: select(c, condition(c / "test", leaf), a(), b())),
        (1, lambda: saturate(c, c.pick([absolute, lambda x: arithmetic(constant(0), "-", x)])(a()), c.pick(NARROW))),
        (1, lambda: arithmetic(a(), "*", constant(1 << c.between(1, 16)), widen=False)),
        (1, lambda: typed(f"(int32_t)((uint32_t){a()} {c.pick(['>>', '<<'])} ({b()} & 31))", "int32_t")),
        (1, lambda: Value(f"__builtin_{c.pick(['popcount', 'clz', 'ctz'])}((uint32_t){a()} | 256)", 0, 32)),
        (1, lambda: Value(condition(c / "test", leaf), 0, 1)),
        (1, lambda: split_product(a(), b())),
        (1, lambda: divide(c, a(), b())),
    ]
    return c.pick([idiom for weight, idiom in idioms for _ in range(weight)])()


def condition(c: Choices, leaf: Callable[[Choices], Value]) -> str:
    a = integer(c / "a", leaf, c.pick([0, 0, 1]))
    b = leaf(c / "b") if c.chance(0.4) else constant(a.low + (a.high - a.low) * c.pick([8, 1, 15, 0, 16]) // 17)
    test = f"({a} {c.pick(COMPARISONS)} {b})"
    return f"({test} {c.pick(['&&', '||'])} {condition(c / 'more', leaf)})" if c.chance(0.15) else test


def real(c: Choices, leaf: Callable[[Choices], str], depth: int) -> str:
    """A float expression that stays near [-1, 1] if its leaves do."""
    if depth == 0 or not c.chance(0.85):
        return leaf(c / "leaf")
    a, b = real(c / "a", leaf, depth - 1), real(c / "b", leaf, depth - 1)
    sums = [f"({a} + {b}) * 0.5f", f"({a} - {b}) * 0.25f", f"({a} * 0.375f + {b} * 0.5f)"]
    return c.pick([f"({a} * {b})", f"({a} * {b})", *sums, f"max_float({a}, {b})", f"min_float({a}, {b})"])
