"""Checks hexweave's integer sets against isl. Reads one JSON case a line; the argument names the check."""

import itertools
import json
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any

import islpy as isl  # type: ignore

Json = dict[str, Any]
Point = tuple[int, ...]
SIGNS = {"<": {1}, "=": {0}, ">": {-1}, "<=": {0, 1}, ">=": {-1, 0}, "<>": {-1, 1}, "*": {-1, 0, 1}}
tally: Counter[str] = Counter()


def parse(text: str) -> Any:
    return isl.Map(text) if "->" in text[text.index("{") :] else isl.Set(text)


def points(text: str, values: dict[str, int]) -> set[Point]:
    """The points of a set, or the joined pairs of a relation, at given parameters."""
    shape = parse(text)
    shape = shape.wrap().flatten() if isinstance(shape, isl.Map) else shape
    shape = isl.Set.from_params(shape) if shape.is_params() else shape
    for at in range(shape.dim(isl.dim_type.param)):
        shape = shape.fix_val(isl.dim_type.param, at, values[str(shape.get_dim_name(isl.dim_type.param, at))])
    found: set[Point] = set()
    axes = range(shape.dim(isl.dim_type.set))
    shape.foreach_point(
        lambda p: found.add(tuple(p.get_coordinate_val(isl.dim_type.set, at).to_python() for at in axes))
    )
    return found


def strings(tree: Any) -> Iterator[str]:
    if isinstance(tree, str):
        yield tree
    elif isinstance(tree, (list, dict)):
        for branch in tree.values() if isinstance(tree, dict) else tree:
            yield from strings(branch)


def check_report(scops: list[Json]) -> None:
    """isl parses everything, and finds the same dependences from the printed accesses and schedules."""
    for text in strings(scops):
        if "{" in text:
            parse(text)
            tally["sets parsed"] += 1
    for scop in scops:
        accesses = [(s, at, a) for s in scop["statements"] for at, a in enumerate(s["accesses"])]
        for (source, first, a), (sink, second, b) in itertools.product(accesses, repeat=2):
            touched, touching = parse(a["relation"]), parse(b["relation"])
            if a["kind"] == b["kind"] == "read" or touched.get_tuple_name(isl.dim_type.out) != touching.get_tuple_name(
                isl.dim_type.out
            ):
                continue
            expected = touched.apply_range(touching.reverse()) & parse(source["schedule"]).lex_lt_map(
                parse(sink["schedule"])
            )
            ends = (source["name"], first, sink["name"], second)
            reported = isl.Map.empty(expected.get_space())
            for each in scop["dependences"]:
                if (each["source"], each["source_access"], each["sink"], each["sink_access"]) == ends:
                    reported |= parse(each["relation"])
                    check_vectors(each)
            assert reported == expected, (ends, reported, expected)


def check_vectors(dependence: Json) -> None:
    tally["dependences"] += 1
    if not dependence["decided"]:
        tally["dependences undecided"] += 1
        return
    relation = parse(dependence["relation"])
    assert not relation.is_empty(), dependence
    for level, (direction, distance) in enumerate(zip(dependence["direction"], dependence["distance"], strict=True)):
        shadow = relation.project_out(isl.dim_type.param, 0, relation.dim(isl.dim_type.param))
        for side in isl.dim_type.in_, isl.dim_type.out:
            shadow = shadow.project_out(side, level + 1, shadow.dim(side) - level - 1).project_out(side, 0, level)
            shadow = shadow.set_tuple_name(side, "T")
        deltas = shadow.deltas()
        signs = {
            sign
            for sign, test in ((1, ">"), (0, "="), (-1, "<"))
            if not (deltas & isl.Set(f"{{ T[d] : d {test} 0 }}")).is_empty()
        }
        assert signs == SIGNS[direction], dependence
        assert deltas.is_singleton() if distance is not None else not deltas.is_singleton(), dependence
        assert distance is None or deltas == isl.Set(f"{{ T[{distance}] }}"), dependence


def touched_bytes(scop: Json, relation: str, depth: int, values: dict[str, int]) -> set[tuple[Point, int]]:
    array = next(each for each in scop["arrays"] if each["tuple"] == parse(relation).get_tuple_name(isl.dim_type.out))
    sizes = [min(points(f"[{', '.join(values)}] -> {{ [{size}] }}", values))[0] for size in array["sizes"][1:]]
    found: set[tuple[Point, int]] = set()
    for point in points(relation, values):
        element = point[depth]
        for size, subscript in zip(sizes, point[depth + 1 :], strict=True):
            element = element * size + subscript
        start = array["origin"] + element * array["element_size"]
        found.update((point[:depth], start + byte) for byte in range(array["element_size"]))
    return found


def check_run(scop: Json, values: dict[str, int], events: list[Json]) -> None:
    """The model at given parameters is what running the nest does."""
    for parameter in scop["parameters"]:
        if " * " in parameter["value"]:
            left, right = parameter["value"].split(" * ")
            values[parameter["name"]] = values[left] * values[right]
    if any(each["violated_when"] and points(each["violated_when"], values) for each in scop["assumptions"]):
        tally["runs outside the assumptions"] += 1
        return
    tally["runs compared"] += 1
    hoisted = {load for each in scop["invariant_loads"] for load in each["loads"]}
    for each in scop["invariant_loads"]:
        runs = [event for event in events if event["value"] in each["loads"]]
        assert bool(runs) == bool(points(each["context"], values)), each
        expected = {((), byte) for event in runs for byte in range(*event["bytes"])}
        assert touched_bytes(scop, each["relation"], 0, values) == expected, each
        written = {byte for e in events if e["store"] and e["array"] == each["array"] for byte in range(*e["bytes"])}
        assert not written & {byte for _, byte in expected}, each
    events = [event for event in events if event["value"] not in hoisted]
    for statement in scop["statements"]:
        assert not statement["boxed"], statement
        own = [event for event in events if event["block"] in statement["blocks"]]
        if statement["accesses"]:
            assert points(statement["domain"], values) == {tuple(event["trips"]) for event in own}, statement
        for at, number in enumerate(sorted({event["access"] for event in own})):
            access, runs = statement["accesses"][at], [event for event in own if event["access"] == number]
            assert (access["array"], access["kind"]) == (
                runs[0]["array"],
                "must_write" if runs[0]["store"] else "read",
            ), access
            expected = {(tuple(event["trips"]), byte) for event in runs for byte in range(*event["bytes"])}
            assert touched_bytes(scop, access["relation"], len(statement["loops"]), values) == expected, access
            for event in runs:
                event["end"] = (statement["name"], at)
    expected_pairs = {
        (["anti", "flow", "output"][a["store"] * (1 + b["store"])], a["end"], b["end"], tuple(a["trips"] + b["trips"]))
        for a, b in itertools.combinations(events, 2)
        if (a["store"] or b["store"])
        and a["array"] == b["array"]
        and (a["block"], a["trips"]) != (b["block"], b["trips"])
        if a["bytes"][0] < b["bytes"][1] and b["bytes"][0] < a["bytes"][1]
    }
    reported_pairs = {
        (each["kind"], (each["source"], each["source_access"]), (each["sink"], each["sink_access"]), pair)
        for each in scop["dependences"]
        for pair in points(each["relation"], values)
    }
    assert reported_pairs == expected_pairs, reported_pairs ^ expected_pairs


def check_nest(case: Json) -> None:
    check_report(case["scops"])
    (scop,) = case["scops"]
    for run in case["runs"]:
        check_run(scop, run["values"], run["events"])


def check_system(case: Json) -> None:
    system = parse(case["set"])
    assert parse(case["simplified"]) == system
    tally["undecided" if case["empty"] is None else "empty" if case["empty"] else "not empty"] += 1
    assert case["empty"] in (None, system.is_empty())


def main() -> None:
    checks = {"nest": check_nest, "system": check_system, "report": lambda case: check_report(case["scops"])}
    for line in sys.stdin:
        case = json.loads(line)
        try:
            checks[sys.argv[1]](case)
        except Exception:
            print(case.get("ir", case), file=sys.stderr)
            raise
    print(json.dumps(tally))


if __name__ == "__main__":
    main()
