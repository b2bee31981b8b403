"""Random choices that form a tree, so that a failing input shrinks by simplifying one subtree at a time."""

import random
from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")


class Choices:
    """One node. A simplified node and all below it always take the first option, which should be the plainest."""

    def __init__(self, path: str, simplified: frozenset[str], visited: list[str], plain: bool = False) -> None:
        self.path, self.simplified, self.visited = path, simplified, visited
        self.plain = plain or path in simplified
        self.random = random.Random(path)
        if not self.plain:
            visited.append(path)

    def __truediv__(self, name: object) -> "Choices":
        return Choices(f"{self.path}/{name}", self.simplified, self.visited, self.plain)

    def pick(self, options: Sequence[T]) -> T:
        return options[0] if self.plain else self.random.choice(options)

    def chance(self, probability: float) -> bool:
        return not self.plain and self.random.random() < probability

    def between(self, low: int, high: int) -> int:
        return self.pick(range(low, high + 1))
