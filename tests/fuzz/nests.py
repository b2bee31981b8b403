"""Writes random loop nests in C, free of undefined behaviour, and knows which elements each one touches."""

from dataclasses import dataclass, field, replace
from functools import cache
from types import CodeType

import values
from choices import Choices
from values import NARROW, Value

ARRAYS = "abcd"
SIZES = "nmp"
COUNTERS = "ijk"
MOST_SIZE = 400
MOST_ITERATIONS = 4096
ELEMENTS = ["int16_t"] * 4 + ["uint8_t"] * 3 + ["int32_t"] * 3 + ["int8_t", "uint16_t", "uint32_t", "int64_t"]

PRELUDE = """#include <stdint.h>
#define HELPERS(T) \\
  static inline T min_##T(T a, T b) { return a < b ? a : b; } \\
  static inline T max_##T(T a, T b) { return a > b ? a : b; } \\
  static inline T abs_##T(T a) { return a < 0 ? -a : a; } \\
  static inline T clamp_##T(T a, T low, T high) { if (a > high) return high; if (a < low) return low; return a; }
HELPERS(int) HELPERS(int64_t) HELPERS(float)
"""


@cache
def compiled(expression: str) -> CodeType:
    return compile(expression, "<index>", "eval")


def evaluate(expression: str, names: dict[str, int]) -> int:
    """Bounds and subscripts are written so that they mean the same in C and in Python."""
    return eval(compiled(expression), {}, names)


@dataclass
class Loop:
    """The counter takes the values of `range(first, end, step)`."""

    counter: str
    first: str
    end: str
    step: int
    # Pointers that walk along with the counter, as (declaration, advance).
    walkers: list[tuple[str, str]] = field(default_factory=list)
    accesses: list[tuple[str, str]] = field(default_factory=list)
    inner: list["Loop"] = field(default_factory=list)

    def span(self, names: dict[str, int]) -> range:
        return range(evaluate(self.first, names), evaluate(self.end, names), self.step)

    def visit_corners(self, names: dict[str, int], touched: dict[str, list[int]]) -> int:
        """Records the subscripts at the corners of the nest, and returns a bound on its iterations."""
        span, most_inner = self.span(names), 1
        # An inner triangle may become empty anywhere.
        is_triangular = any(self.counter in loop.first + loop.end for loop in self.inner)
        for value in span if is_triangular else {*span[:1], *span[-1:]}:
            point = names | {self.counter: value}
            for array, index in self.accesses:
                touched[array].append(evaluate(index, point))
            most_inner = max(most_inner, sum(loop.visit_corners(point, touched) for loop in self.inner))
        return len(span) * most_inner


@dataclass(frozen=True)
class Variable:
    name: str
    ctype: str
    # How statements change it: sum, extreme, position, xor or state.
    role: str


@dataclass(frozen=True)
class Scope:
    loops: tuple[Loop, ...] = ()
    readable: tuple[Variable, ...] = ()
    updated: tuple[Variable, ...] = ()


class Nest:
    """A function `uint64_t NAME(a, b, c, d, n, m, p, s)` of four arrays, three sizes and a stride."""

    def __init__(self, name: str, c: Choices) -> None:
        self.name, self.choices = name, c
        self.is_float = (c / "float").chance(0.12)
        common = (c / "type").pick(ELEMENTS)
        self.types = {array: self.element_type(c / f"type-{array}", common) for array in ARRAYS}
        self.restrict = not (c / "aliased").chance(0.5)
        self.depth = (c / "depth").pick([1, 1, 2, 2, 2, 3])
        # Most nests are regular, or few would be transformed.
        self.oddity = (c / "oddity").pick([0.0, 0.04, 0.04, 0.12, 0.3])
        # The innermost body is written this many times, for neighbouring elements, as in code unrolled by hand.
        self.group, self.lane = (c / "group").pick([1] * 20 + [2, 2, 2, 3, 4, 4, 8]), 0
        self.layouts = {array: self.layout(c / f"layout-{array}") for array in ARRAYS}
        self.loops: list[Loop] = []
        self.names = 0
        self.text = self.function(c)

    def element_type(self, c: Choices, common: str) -> str:
        return "float" if self.is_float else c.pick(ELEMENTS) if c.chance(0.4) else common

    def fresh(self, prefix: str) -> str:
        self.names += 1
        return f"{prefix}{self.names}"

    def layout(self, c: Choices) -> list[str]:
        """The coefficient of each counter in an array's subscripts."""
        shapes = {
            1: ["1"],
            2: ["m 1", "m 1", "1 1", "0 1", "1 n", "2 1", "1 -1", "1 0", "s 1"],
            3: ["m*p p 1", "p 0 1", "0 1 m", "0 p 1", "m 1 0", "m 1 1", "0 0 1", "1 1 1", "m 1 m", "s 1 s"],
        }
        strides = ["2", "-1", "3", "4", "s", "0", "-2"]
        layout = [c.pick(strides) if c.chance(0.08 + self.oddity) else x for x in c.pick(shapes[self.depth]).split()]
        return (
            layout if self.group == 1 or c.chance(0.15) else [x if x == "0" else f"{self.group} * {x}" for x in layout]
        )

    def element(self, c: Choices, scope: Scope, array: str, is_store: bool = False, tap: str = "") -> str:
        coefficients = self.layout(c / "layout") if c.chance(self.oddity) else self.layouts[array]
        if is_store and 1 < len(scope.loops) + 1 <= self.depth:
            coefficients = ["m", "1"][-len(scope.loops) :]
        offset = "0"
        if c.chance(0.1 + self.oddity if is_store else 0.45):
            offset = c.pick(["1", "-1", "2", "-2", "3", "4", "-7", "8", "m", "-m", "n", "s"])
        lane = self.lane ^ (self.group > 1 and c.chance(0.1))
        offset += (f" + {lane}" if lane else "") + (f" + {tap}" if tap else "")
        loop = scope.loops[-1]
        pairs = [(factor, outer.counter) for factor, outer in zip(coefficients, scope.loops) if factor != "0"]

        def subscript(spelling: dict[str, str]) -> str:
            terms = [("" if f == "1" else f"{f} * ") + spelling.get(counter, counter) for f, counter in pairs]
            return " + ".join([*terms, offset] if offset != "0" or not terms else terms)

        loop.accesses.append((array, subscript({})))
        if len(scope.loops) < self.depth or not c.chance(0.12):
            return f"{array}[{subscript({})}]"
        walker, start = self.fresh("w"), subscript({loop.counter: f"({loop.first})"})
        advance = f"{walker} += {coefficients[-1]} * {loop.step}"
        loop.walkers.append((f"{self.types[array]} *{walker} = {array} + ({start});", advance))
        return f"(*{walker})"

    def operand(self, c: Choices, scope: Scope) -> tuple[str, str]:
        """The text and type of a variable or an element."""
        if scope.readable and c.chance(0.2):
            variable = c.pick(scope.readable)
            return variable.name, variable.ctype
        array = "a" if c.chance(0.08 + self.oddity) else c.pick("bbbccd")
        return self.element(c, scope, array), self.types[array]

    def taps(self, c: Choices, scope: Scope) -> list[str]:
        """Neighbouring elements of one array, as a filter or a stencil reads them."""
        array, rows = c.pick("bbbca"), c.pick([["0"], ["0"], ["0", "m"], ["-m", "0", "m"]])
        columns = range(c.between(1 if len(rows) > 1 else 2, 3 if len(rows) > 1 else 5))
        return [self.element(c / "tap", scope, array, tap=f"{row} + {column}") for row in rows for column in columns]

    def window(self, c: Choices, scope: Scope) -> Value:
        ctype = self.types[(c / "taps").pick("bbbca")]
        total, *others = (values.typed(tap, ctype) for tap in self.taps(c / "taps", scope))
        is_maximum = c.chance(0.15)
        for tap in others:
            weighted = values.arithmetic(tap, "*", values.constant(c.pick([1, 1, 2, 4, -1, -2, 3, 77])), widen=False)
            total = values.extreme("max", total, tap) if is_maximum else values.arithmetic(total, "+", weighted, False)
        return total

    def integer_leaf(self, c: Choices, scope: Scope) -> Value:
        if c.chance(0.06 / self.group):
            return self.window(c, scope)
        if c.chance(0.12):
            names = [Value(loop.counter, -MOST_SIZE, MOST_SIZE + 9) for loop in scope.loops]
            return c.pick([values.constant(c.pick(values.CONSTANTS)), Value("s", -MOST_SIZE, MOST_SIZE), *names])
        if c.chance(self.oddity / 3):
            scope.loops[-1].accesses += [("d", "0"), ("d", "15")]
            return values.typed(f"d[{self.operand(c / 'index', scope)[0]} & 15]", self.types["d"])
        return values.typed(*self.operand(c, scope))

    def integer(self, c: Choices, scope: Scope) -> Value:
        def leaf(node: Choices) -> Value:
            return self.integer_leaf(node, scope)

        return values.integer(c, leaf, c.pick([1, 1, 2, 2, 3]))

    def real(self, c: Choices, scope: Scope) -> str:
        if (c / "stencil").chance(0.15):
            return f"(({' + '.join(self.taps(c / 'stencil', scope))}) * 0.125f)"
        return values.real(c, lambda node: self.operand(node, scope)[0], c.pick([1, 1, 2]))

    def condition(self, c: Choices, scope: Scope) -> str:
        if c.chance(0.2):
            counter = c.pick(scope.loops).counter
            return c.pick([f"({counter} & 1)", f"({counter} > s)", f"({counter} != 3)", "(s > 1)"])
        if self.is_float:
            return f"({self.real(c / 'a', scope)} {c.pick('<>')} {c.pick(['0', '0.75f', '-0.5f'])})"
        return values.condition(c, lambda node: self.integer_leaf(node, scope))

    def store(self, c: Choices, scope: Scope, result: Variable | None = None) -> str:
        array = c.pick(ARRAYS) if c.chance(0.1 + self.oddity) else "a"
        target, ctype = self.element(c / "target", scope, array, is_store=True), self.types[array]
        if self.is_float:
            real = result.name if result else self.real(c / "value", scope)
            return f"{target} {'+=' if c.chance(0.25) else '='} {real};"
        value = values.typed(result.name, result.ctype) if result else self.integer(c / "value", scope)
        if (c / "add").chance(0.15):
            value = values.arithmetic(values.typed(target, ctype), "+", value, widen=False)
        if (c / "shift").chance(0.4 if result else 0.1):
            value = values.rounding_shift(c / "shift", value, c.pick([15, 8, 4, 1]))
        if (c / "saturate").chance(0.3) and ctype in NARROW:
            value = values.saturate(c / "saturate", value, ctype)
        return f"{target} = ({ctype}){value};"

    def update(self, c: Choices, scope: Scope, variable: Variable) -> str:
        name, ctype, role = variable.name, variable.ctype, variable.role
        if self.is_float:
            real = self.real(c / "value", scope)
            forms = {"sum": f"{name} + {real}", "state": f"{name} * 0.5f + {real} * 0.5f"}
            return f"{name} = {forms.get(role, f'max_float({name}, {real})')};"
        old = values.typed(name, ctype)
        if role == "sum" and c.chance(0.4):
            value = values.arithmetic(self.integer_leaf(c / "x", scope), "*", self.integer_leaf(c / "y", scope))
        else:
            value = self.integer(c / "value", scope)
        if role == "sum":
            # This bound keeps a signed sum from overflowing.
            total = Value("", -4 * self.group * MOST_ITERATIONS * max(-value.low, value.high), 0)
            unsigned = "uint64_t" if ctype == "int64_t" else "uint32_t"
            term = value.text if total.fits(ctype) else f"({unsigned}){value}"
            return f"{name} {c.pick(['+=', '+=', '-='])} {term};"
        if role == "extreme":
            return f"{name} = {values.extreme(c.pick(['max', 'min']), old, values.cast(value, ctype))};"
        if role == "position":
            test = f"x {c.pick(['>', '<', '>=', '<='])} {name}"
            return f"{{ {ctype} x = {value}; if ({test}) {{ {name} = x; where = {scope.loops[-1].counter}; }} }}"
        if role == "xor":
            return f"{name} {c.pick(['^=', '|='])} {value};"
        mixed = values.arithmetic(values.shift_right(old, c.pick([0, 1, 3])), "+", value)
        return f"{name} = {c.pick([value, mixed, values.saturate(c, mixed, c.pick(NARROW))])};"

    def variable(self, c: Choices) -> tuple[Variable, str]:
        role = c.pick(["sum"] * 6 + ["extreme", "position", "xor", "state", "state"])
        ctype = c.pick(["int32_t"] * 5 + ["int64_t", "int16_t", "uint32_t", "uint8_t"])
        variable = Variable(self.fresh("v"), "float" if self.is_float else ctype, role)
        return variable, f"{variable.ctype} {variable.name} = {c.pick(['0', '0', '1', 's'])};"

    def guarded(self, c: Choices, scope: Scope, statement: str) -> str:
        if not c.chance(0.08 + self.oddity):
            return statement
        otherwise = f" else {self.store(c / 'else', scope)}" if (c / "has-else").chance(0.3) else ""
        return f"if ({self.condition(c / 'test', scope)}) {statement}{otherwise}"

    def extras(self, c: Choices, scope: Scope) -> list[str]:
        """Perhaps a further store, and perhaps an early exit."""
        lines = []
        if (c / "store").chance(0.06 + self.oddity):
            lines.append(self.guarded(c / "store/if", scope, self.store(c / "store/do", scope)))
        if (c / "exit").chance(self.oddity / 2):
            leave = c.pick(["break;", "break;", "continue;", f"return {scope.loops[-1].counter};", "goto done;"])
            lines.append(f"if ({self.condition(c / 'exit/if', scope)}) {leave}")
        return lines

    def innermost_body(self, c: Choices, scope: Scope) -> list[str]:
        lines = self.extras(c / "before", scope)
        for lane in range(self.group):
            self.lane = lane
            # The same choices give the same statements, unless this lane is an odd one.
            same = c / f"lane{lane}" if lane and (c / f"odd{lane}").chance(0.15) else c
            if not scope.updated or (c / "stores").chance(0.2):
                lines.append(self.guarded(c / "if", scope, self.store(same / "store", scope)))
            for i, variable in enumerate(scope.updated):
                lines.append(self.guarded(c / f"if{i}", scope, self.update(same / f"update{i}", scope, variable)))
        self.lane = 0
        return lines + self.extras(c / "after", scope)

    def outer_body(self, c: Choices, scope: Scope) -> list[str]:
        count = (c / "locals").pick([0, 1, 1, 1, 2] if len(scope.loops) + 1 == self.depth else [0, 0, 0, 1])
        declared = [self.variable(c / f"local{i}") for i in range(count)]
        lines = [declaration for _, declaration in declared] + self.extras(c / "before", scope)
        inner = self.with_variables(c, scope, [variable for variable, _ in declared])
        lines += self.loop(c / "loop", inner)
        if (c / "sibling").chance(0.03 + self.oddity / 2):
            lines += self.loop(c / "sibling/loop", inner)
        lines += [self.store(c / f"result{i}", scope, variable) for i, (variable, _) in enumerate(declared)]
        return lines + self.extras(c / "after", scope)

    def with_variables(self, c: Choices, scope: Scope, variables: list[Variable]) -> Scope:
        visible = [v for v in variables if v.role == "state" or (c / f"read-{v.name}").chance(0.05 + self.oddity)]
        return replace(scope, readable=(*scope.readable, *visible), updated=(*scope.updated, *variables))

    def bounds(self, c: Choices, scope: Scope) -> Loop:
        counter, size = COUNTERS[len(scope.loops)], SIZES[len(scope.loops)]
        first, end = "0", size
        if c.chance(0.2):
            end = str(c.pick([3, 2, 4, 5, 7, 8, 9, 16, 17, 32, 64, 130]))
        elif c.chance(0.1 + self.oddity):
            outer = scope.loops[-1].counter if len(scope.loops) == 1 else "1"
            ends = [("1", size), ("1", f"{size} - 1"), ("0", outer), (outer, size), ("0", f"{size} - {outer}")]
            first, end = c.pick(ends)
        step = c.pick([2, 3, 4]) if c.chance(self.oddity) else 1
        if c.chance(0.04 + self.oddity):
            return Loop(counter, f"{end} - 1", f"{first} - 1", -step)
        return Loop(counter, first, end, step)

    def loop(self, c: Choices, scope: Scope) -> list[str]:
        loop = self.bounds(c / "bounds", scope)
        (scope.loops[-1].inner if scope.loops else self.loops).append(loop)
        inside = replace(scope, loops=(*scope.loops, loop))
        body = (self.innermost_body if len(inside.loops) == self.depth else self.outer_body)(c / "body", inside)
        counter, ctype = loop.counter, "int"
        if (c / "counter").chance(0.05 + self.oddity):
            never_negative = loop.step > 0 and loop.first in "01" and "-" not in loop.end
            ctype = c.pick(["int16_t", "int64_t"] + ["unsigned", "uint16_t"] * never_negative)
            counter, body = f"{counter}{counter}", [f"int {counter} = {counter}{counter};", *body]
        tests = [f"< {loop.end}", f"<= {loop.end} - 1"] if loop.step > 0 else [f"> {loop.end}"]
        test = tests[-1] if ctype == "int" and (c / "test").chance(0.15) else tests[0]
        advances = ", ".join([f"{counter} += {loop.step}", *(advance for _, advance in loop.walkers)])
        lines = [declaration for declaration, _ in loop.walkers]
        if (c / "pragma").chance(0.1):
            jam = len(inside.loops) < self.depth
            lines.append(f"#pragma {'unroll_and_jam' if jam else 'unroll'}({c.pick([2, 3, 4, 5, 8])})")
        lines.append(f"for ({ctype} {counter} = {loop.first}; {counter} {test}; {advances}) {{")
        return [*lines, *(f"  {line}" for line in body), "}"]

    def function(self, c: Choices) -> str:
        count = (c / "results").pick([0, 0, 1, 1, 2] if self.depth == 1 else [0, 0, 0, 0, 1])
        declared = [self.variable(c / f"result{i}") for i in range(count)]
        variables = [variable for variable, _ in declared]
        lines = ["int where = -1;", *(declaration for _, declaration in declared)]
        lines += ["{", *self.loop(c / "loop", self.with_variables(c, Scope(), variables)), "}", "done:"]
        bits = "__builtin_bit_cast(uint32_t, {})" if self.is_float else "(uint64_t){}"
        result = "".join(f" ^ {bits.format(v.name)} << {i}" for i, v in enumerate(variables))
        lines.append(f"return (uint64_t)where << 40{result};")
        qualifier = "restrict " if self.restrict else ""
        arrays = ", ".join(f"{self.types[array]} *{qualifier}{array}" for array in ARRAYS)
        body = "".join(f"  {line}\n" for line in lines)
        return f"uint64_t {self.name}({arrays}, int n, int m, int p, int s) {{\n{body}}}\n"

    def footprint(self, sizes: dict[str, int]) -> dict[str, range] | None:
        """The elements of each array that a call may touch, or nothing if the call would run too long."""
        touched: dict[str, list[int]] = {array: [] for array in ARRAYS}
        if sum(loop.visit_corners(sizes, touched) for loop in self.loops) > MOST_ITERATIONS:
            return None
        return {array: range(min(seen, default=0), max(seen, default=-1) + 1) for array, seen in touched.items()}
