"""Small random changes to a formula. New constants take their scale from the values on the probes."""

import functools
import random
from collections.abc import Callable

import numpy as np

from mdp_sr.formula.trees import Path, Tree, replaced, size_of, subtrees, to_formula

BINARY = ("add", "sub", "mul", "div", "min", "max")
UNARY = ("neg", "abs", "inv", "sqrt", "log")
DIGITS = 3


class Mutator:
    def __init__(self, names: tuple[str, ...], columns: np.ndarray, seed: int) -> None:
        self.names, self.random = names, random.Random(seed)
        self._probes = dict(zip(names, columns.reshape(len(names), -1), strict=True))
        self._subtrees = functools.cache(subtrees)
        self._values: dict[Tree, np.ndarray] = {}

    def mutate(self, tree: Tree, partner: Tree, max_length: int) -> Tree:
        """A changed copy of at most `max_length` nodes, which may take a part of `partner`."""
        changes: list[Callable[[Tree], Tree]] = [
            *[self._extend] * 5,
            *[self._regrow, self._shrink] * 2,
            self._swap_operator,
            lambda part: self._pick(partner)[1],
            lambda part: (self.random.choice(BINARY), part, self._pick(partner)[1]),
        ]
        for _ in range(20):
            child = tree
            for _ in range(self.random.choice((1, 1, 2))):
                path, part = self._pick(child)
                change = self._shrink if size_of(child) > max_length else self.random.choice(changes)
                child = replaced(child, path, change(part))
            child = self._folded(child)
            if size_of(child) <= max_length:
                return self.refit(child) if self.random.random() < 0.3 else child
        return self.refit(tree)

    def refit(self, tree: Tree) -> Tree:
        """Move one constant or all of them, by a factor that may be coarse or fine."""
        constants = [(path, part) for path, part in subtrees(tree) if type(part) is float]
        if constants and self.random.random() < 0.5:
            constants = [self.random.choice(constants)]
        spread = 10 ** self.random.uniform(-2, -0.2)
        for path, value in constants:
            tree = replaced(tree, path, _rounded(value * self.random.lognormvariate(0, spread)))
        return tree

    def _pick(self, tree: Tree) -> tuple[Path, Tree]:
        return self.random.choice(self._subtrees(tree))

    def _folded(self, tree: Tree) -> Tree:
        """Each part that names no variable becomes one constant, and x + -1 becomes x - 1."""
        if type(tree) is not tuple:
            return tree
        parts = [self._folded(part) for part in tree[1:]]
        if type(parts[0]) is float and type(parts[-1]) is float:
            return self._some_value((tree[0], *parts))
        if tree[0] in ("add", "sub") and type(parts[1]) is float and parts[1] < 0:
            return ("sub" if tree[0] == "add" else "add", parts[0], -parts[1])
        return (tree[0], *parts)

    def _extend(self, part: Tree) -> Tree:
        kind, operator = self.random.random(), self.random.choice(BINARY)
        if kind < 0.1:
            return (self.random.choice(UNARY), part)
        other: Tree
        if kind < 0.25:
            other = self._constant_for(operator, part)
        else:
            other = self._random_tree(self.random.choice((1, 1, 2, 3, 3, 3)))
            if operator not in ("mul", "div") and kind < 0.5:
                ratio = self._typical(part) / self._typical(other) * 10 ** self.random.uniform(-1.5, 0.5)
                other = ("mul", _rounded(self.random.choice((-ratio, ratio))), other)
        return (operator, part, other) if self.random.random() < 0.5 else (operator, other, part)

    def _regrow(self, part: Tree) -> Tree:
        return self._random_tree(self.random.randint(1, min(5, size_of(part) + 2)))

    def _shrink(self, part: Tree) -> Tree:
        if type(part) is tuple and self.random.random() < 0.7:
            return self.random.choice(part[1:])
        return self._some_value(part)

    def _swap_operator(self, part: Tree) -> Tree:
        if type(part) is not tuple:
            return self.random.choice(self.names)
        return (self.random.choice(BINARY if len(part) == 3 else UNARY), *part[1:])

    def _random_tree(self, size: int) -> Tree:
        if size == 1:
            return self.random.choice(self.names)
        if size == 2 or self.random.random() < 0.2:
            return (self.random.choice(UNARY), self._random_tree(size - 1))
        operator, right_size = self.random.choice(BINARY), self.random.randint(1, size - 2)
        left = self._random_tree(size - 1 - right_size)
        if right_size == 1 and self.random.random() < 0.4:
            return (operator, left, self._constant_for(operator, left))
        return (operator, left, self._random_tree(right_size))

    def _constant_for(self, operator: str, part: Tree) -> float:
        if operator in ("mul", "div"):
            return _rounded(self.random.lognormvariate(0, 0.8) * self.random.choice((1, 1, 1, -1)))
        if operator in ("min", "max"):
            return self._some_value(part)
        return _rounded(
            self._typical(part) * 10 ** self.random.uniform(-1.5, 0.5) * self.random.choice((1, -1))
        )

    def _some_value(self, part: Tree) -> float:
        values = self._valid_values(part)
        return _rounded(values[self.random.randrange(values.size)])

    def _typical(self, part: Tree) -> float:
        return abs(self._some_value(part)) + abs(self._some_value(part)) or 1.0

    def _valid_values(self, part: Tree) -> np.ndarray:
        if part not in self._values:
            values = to_formula(part).evaluate(self._probes)
            valid = values[np.isfinite(values)]
            self._values[part] = valid if valid.size else np.ones(1)
        return self._values[part]


def _rounded(value: float) -> float:
    """Few digits, so that the formula that is read is the formula that was tested."""
    return float(f"{min(max(value, -1e300), 1e300):.{DIGITS}g}") + 0.0
