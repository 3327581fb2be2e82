"""Small random changes to a formula. New constants take their scale from the values on the probes."""

import random
from collections.abc import Callable

import numpy as np

from mdp_sr.formula import Formula, call, name, number
from mdp_sr.formula.evaluation import run
from mdp_sr.formula.program import to_program

BINARY = ("add", "sub", "mul", "div", "min", "max")
UNARY = ("neg", "abs", "inv", "sqrt", "log")
DIGITS = 3


class Mutator:
    def __init__(self, names: tuple[str, ...], columns: np.ndarray, seed: int) -> None:
        self.random = random.Random(seed)
        self._names, self._leaves = names, [*map(name, names)]
        self._probes = columns.reshape(len(names), -1)
        self._values: dict[Formula, np.ndarray] = {}

    def mutate(self, tree: Formula, partner: Formula, max_length: int) -> Formula:
        """A changed copy of at most `max_length` nodes, which may take a part of `partner`."""
        changes: list[Callable[[Formula], Formula]] = [
            *[self._extend] * 5,
            *[self._regrow, self._shrink] * 2,
            self._swap_operator,
            lambda part: self._pick(partner),
            lambda part: call(self.random.choice(BINARY), part, self._pick(partner)),
        ]
        for _ in range(20):
            child = tree
            for _ in range(self.random.choice((1, 1, 2))):
                place = self.random.randrange(child.size)
                change = self._shrink if child.size > max_length else self.random.choice(changes)
                child = _changed(child, place, change)
            child = self._folded(child)
            if child.size <= max_length:
                return self.refit(child) if self.random.random() < 0.3 else child
        return self.refit(tree)

    def refit(self, tree: Formula) -> Formula:
        """Move one constant or all of them, by a factor that may be coarse or fine."""
        constants = [place for place, part in enumerate(_parts(tree)) if part.op == "number"]
        if constants and self.random.random() < 0.5:
            constants = [self.random.choice(constants)]
        spread = 10 ** self.random.uniform(-2, -0.2)
        for place in constants:
            tree = _changed(
                tree, place, lambda old: _constant(old.value * self.random.lognormvariate(0, spread))
            )
        return tree

    def _pick(self, tree: Formula) -> Formula:
        return self.random.choice(_parts(tree))

    def _folded(self, tree: Formula) -> Formula:
        """Each part that names no variable becomes one constant, and x + -1 becomes x - 1."""
        parts = tuple([self._folded(arg) if arg.args else arg for arg in tree.args])
        if parts and parts[0].op == parts[-1].op == "number":
            return number(self._sample(call(tree.op, *parts)))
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
                other = call("mul", _constant(self.random.choice((-ratio, ratio))), other)
        return call(operator, part, other) if self.random.random() < 0.5 else call(operator, other, part)

    def _regrow(self, part: Formula) -> Formula:
        return self._random_tree(self.random.randint(1, min(5, part.size + 2)))

    def _shrink(self, part: Formula) -> Formula:
        if part.args and self.random.random() < 0.7:
            return self.random.choice(part.args)
        return number(self._sample(part))

    def _swap_operator(self, part: Formula) -> Formula:
        if not part.args:
            return self.random.choice(self._leaves)
        return call(self.random.choice(BINARY if len(part.args) == 2 else UNARY), *part.args)

    def _random_tree(self, size: int) -> Formula:
        if size == 1:
            return self.random.choice(self._leaves)
        if size == 2 or self.random.random() < 0.2:
            return call(self.random.choice(UNARY), self._random_tree(size - 1))
        operator, right_size = self.random.choice(BINARY), self.random.randint(1, size - 2)
        left = self._random_tree(size - 1 - right_size)
        if right_size == 1 and self.random.random() < 0.4:
            return call(operator, left, self._constant_for(operator, left))
        return call(operator, left, self._random_tree(right_size))

    def _constant_for(self, operator: str, part: Formula) -> Formula:
        if operator in ("mul", "div"):
            return _constant(self.random.lognormvariate(0, 0.8) * self.random.choice((1, 1, 1, -1)))
        if operator in ("min", "max"):
            return number(self._sample(part))
        return _constant(
            self._typical(part) * 10 ** self.random.uniform(-1.5, 0.5) * self.random.choice((1, -1))
        )

    def _typical(self, part: Formula) -> float:
        return abs(self._sample(part)) + abs(self._sample(part)) or 1.0

    def _sample(self, part: Formula) -> float:
        """Its value at a random probe where it is defined."""
        if (valid := self._values.get(part)) is None:
            values = run(*to_program(part, self._names), self._probes)
            values = values[np.isfinite(values)]
            valid = self._values[part] = values if values.size else np.ones(1)
        return _rounded(valid[self.random.randrange(valid.size)])


def _parts(tree: Formula) -> list[Formula]:
    """Every subformula, in postfix order."""
    parts, pending = [], [tree]
    while pending:
        parts.append(pending.pop())
        pending += parts[-1].args
    return parts[::-1]


def _changed(tree: Formula, place: int, change: Callable[[Formula], Formula]) -> Formula:
    """The tree with `change` made to the subformula at this place in postfix order."""
    if place == tree.size - 1:
        return change(tree)
    first = tree.args[0]
    if place < first.size:
        return Formula(tree.op, (_changed(first, place, change), *tree.args[1:]))
    return Formula(tree.op, (first, _changed(tree.args[1], place - first.size, change)))


def _constant(value: float) -> Formula:
    return number(_rounded(value))


def _rounded(value: float) -> float:
    """Few digits, so that the formula that is read is the formula that was tested."""
    return float(f"{min(max(value, -1e300), 1e300):.{DIGITS}g}") + 0.0
