"""Formulas over queues, marked up for `to_latex`: a subscript on each queue's own names, and real sums."""

import itertools
from collections.abc import Iterable, Mapping

from mdp_sr.formula.expression import Formula, name


class Subscripts:
    """The names in `each` differ by queue, and so do the `definitions` that use them outside a total.

    A subscript is none of the `taken` names.
    """

    def __init__(self, each: Iterable[str], definitions: Mapping[str, Formula], taken: Iterable[str]) -> None:
        self._each, used = set(each), {*taken, *definitions}
        for _ in definitions:
            self._each |= {
                key for key, part in definitions.items() if self._each.intersection(part.own_names)
            }
        letters = (letter + "'" * primes for primes in itertools.count() for letter in "ijkl")
        self._letters = list(itertools.islice((letter for letter in letters if letter not in used), 200))
        self.own = self._letters[0]

    def by_queue(self, key: str, depth: int = 0) -> Formula:
        return Formula("subscript", (name(key),), name=self._letters[depth])

    def on(self, formula: Formula, depth: int = 0) -> Formula:
        if not formula.args:
            return self.by_queue(formula.name, depth) if formula.name in self._each else formula
        if formula.op == "sum":
            return Formula("sum", (self.on(formula.args[0], depth + 1),), name=self._letters[depth + 1])
        return Formula(formula.op, tuple(self.on(arg, depth) for arg in formula.args))
