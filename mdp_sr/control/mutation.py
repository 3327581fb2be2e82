"""Small random changes to a formula. New constants take their scale from the values on the probes."""

import functools
import random
from collections.abc import Callable

import numpy as np

from mdp_sr.formula import Formula, call, name, number

BINARY = ("add", "sub", "mul", "div", "min", "max")
UNARY = ("neg", "abs", "inv", "sqrt", "log")
DIGITS = 3

Path = tuple[int, ...]
"""The arguments that lead from the root to a part."""


class Mutator:
    def __init__(self, names: tuple[str, ...], columns: np.ndarray, seed: int) -> None:
        self._names, self.random = [*map(name, names)], random.Random(seed)
        self._probes = dict(zip(names, columns.reshape(len(names), -1), strict=True))
        self._parts = functools.cache(_parts)
        self._values: dict[Formula, np.ndarray] = {}

    def mutate(self, tree: Formula, partner: Formula, max_length: int) -> Formula:
        """A changed copy of at most `max_length` nodes, which may take a part of `partner`."""
        changes: list[Callable[[Formula], Formula]] = [
            *[self._extend] * 5,
            *[self._regrow, self._shrink] * 2,
            self._swap_operator,
            lambda part: self._pick(partner)[1],
            lambda part: call(self.random.choice(BINARY), part, self._pick(partner)[1]),
        ]
        for _ in range(20):
            child = tree
            for _ in range(self.random.choice((1, 1, 2))):
                path, part = self._pick(child)
                change = self._shrink if child.size > max_length else self.random.choice(changes)
                child = _replaced(child, path, change(part))
            child = self._folded(child)
            if child.size <= max_length:
                return self.refit(child) if self.random.random() < 0.3 else child
        return self.refit(tree)

    def refit(self, tree: Formula) -> Formula:
        """Move one constant or all of them, by a factor that may be coarse or fine."""
        constants = [(path, part) for path, part in self._parts(tree) if part.op == "number"]
        if constants and self.random.random() < 0.5:
            constants = [self.random.choice(constants)]
        spread = 10 ** self.random.uniform(-2, -0.2)
        for path, part in constants:
            tree = _replaced(tree, path, _rounded(part.value * self.random.lognormvariate(0, spread)))
        return tree

    def _pick(self, tree: Formula) -> tuple[Path, Formula]:
        return self.random.choice(self._parts(tree))

    def _folded(self, tree: Formula) -> Formula:
        """Each part that names no variable becomes one constant, and x + -1 becomes x - 1."""
        if not tree.args:
            return tree
        parts = tuple(map(self._folded, tree.args))
        if parts[0].op == parts[-1].op == "number":
            return self._some_value(call(tree.op, *parts))
        if tree.op in ("add", "sub") and parts[1].value < 0:
            return call("sub" if tree.op == "add" else "add", parts[0], number(-parts[1].value))
        return tree if parts == tree.args else call(tree.op, *parts)

    def _extend(self, part: Formula) -> Formula:
        kind, operator = self.random.random(), self.random.choice(BINARY)
        if kind < 0.1:
            return call(self.random.choice(UNARY), part)
        if kind < 0.25:
            other = self._constant_for(operator, part)
        else:
            other = self._random_tree(self.random.choice((1, 1, 2, 3, 3, 3)))
            if operator not in ("mul", "div") and kind < 0.5:
                ratio = self._typical(part) / self._typical(other) * 10 ** self.random.uniform(-1.5, 0.5)
                other = call("mul", _rounded(self.random.choice((-ratio, ratio))), other)
        return call(operator, part, other) if self.random.random() < 0.5 else call(operator, other, part)

    def _regrow(self, part: Formula) -> Formula:
        return self._random_tree(self.random.randint(1, min(5, part.size + 2)))

    def _shrink(self, part: Formula) -> Formula:
        if part.args and self.random.random() < 0.7:
            return self.random.choice(part.args)
        return self._some_value(part)

    def _swap_operator(self, part: Formula) -> Formula:
        if not part.args:
            return self.random.choice(self._names)
        return call(self.random.choice(BINARY if len(part.args) == 2 else UNARY), *part.args)

    def _random_tree(self, size: int) -> Formula:
        if size == 1:
            return self.random.choice(self._names)
        if size == 2 or self.random.random() < 0.2:
            return call(self.random.choice(UNARY), self._random_tree(size - 1))
        operator, right_size = self.random.choice(BINARY), self.random.randint(1, size - 2)
        left = self._random_tree(size - 1 - right_size)
        if right_size == 1 and self.random.random() < 0.4:
            return call(operator, left, self._constant_for(operator, left))
        return call(operator, left, self._random_tree(right_size))

    def _constant_for(self, operator: str, part: Formula) -> Formula:
        if operator in ("mul", "div"):
            return _rounded(self.random.lognormvariate(0, 0.8) * self.random.choice((1, 1, 1, -1)))
        if operator in ("min", "max"):
            return self._some_value(part)
        return _rounded(
            self._typical(part) * 10 ** self.random.uniform(-1.5, 0.5) * self.random.choice((1, -1))
        )

    def _some_value(self, part: Formula) -> Formula:
        values = self._valid_values(part)
        return _rounded(values[self.random.randrange(values.size)])

    def _typical(self, part: Formula) -> float:
        return abs(self._some_value(part).value) + abs(self._some_value(part).value) or 1.0

    def _valid_values(self, part: Formula) -> np.ndarray:
        if part not in self._values:
            values = part.evaluate(self._probes)
            valid = values[np.isfinite(values)]
            self._values[part] = valid if valid.size else np.ones(1)
        return self._values[part]


def _parts(tree: Formula, path: Path = ()) -> list[tuple[Path, Formula]]:
    inner = [part for place, arg in enumerate(tree.args) for part in _parts(arg, (*path, place))]
    return [*inner, (path, tree)]


def _replaced(tree: Formula, path: Path, part: Formula) -> Formula:
    if not path:
        return part
    args = list(tree.args)
    args[path[0]] = _replaced(args[path[0]], path[1:], part)
    return call(tree.op, *args)


def _rounded(value: float) -> Formula:
    """Few digits, so that the formula that is read is the formula that was tested."""
    return number(float(f"{min(max(value, -1e300), 1e300):.{DIGITS}g}") + 0.0)
