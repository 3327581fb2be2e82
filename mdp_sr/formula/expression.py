"""The one expression type: what is printed, saved, exported, predicted and costed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mdp_sr.formula.operators import OPERATORS
from mdp_sr.formula.printer import to_text
from mdp_sr.runtime import match_name


@dataclass(frozen=True, slots=True, repr=False)
class Formula:
    """An immutable expression tree. `op` is "number", "name" or a key of `OPERATORS`."""

    op: str
    args: tuple[Formula, ...] = ()
    value: float = 0.0
    name: str = ""

    @property
    def size(self) -> int:
        """Each number (with its sign), name, operator and function counts once."""
        return 1 + sum(arg.size for arg in self.args)

    @property
    def names(self) -> tuple[str, ...]:
        """The names used, in order of first appearance."""
        return tuple(dict.fromkeys(node.name for node in self.nodes() if node.op == "name"))

    def nodes(self) -> Iterator[Formula]:
        """Every subformula, parents before children and left before right."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(reversed(node.args))

    def substitute(self, replacements: Mapping[str, Formula]) -> Formula:
        """Replace names by formulas, all at once."""
        if self.op == "name":
            return replacements.get(self.name, self)
        if not self.args:
            return self
        return Formula(self.op, tuple(arg.substitute(replacements) for arg in self.args))

    def with_names_from(self, known: Iterable[str]) -> Formula:
        """Spell each name as in `known`, or raise InputError for a name that is not there."""
        choices = list(known)
        return self.substitute({used: name(match_name(used, choices, "name")) for used in self.names})

    def evaluate(self, values: Mapping[str, Any] | Any) -> np.ndarray:
        """Evaluate on numbers or arrays by name (a DataFrame will do), with NumPy's broadcasting.

        The result is NaN wherever any part of the formula is NaN or infinite.
        """
        from mdp_sr.formula.evaluation import evaluate  # Reading and printing should not load Numba.

        return evaluate(self, values)

    def __str__(self) -> str:
        return to_text(self)

    def __repr__(self) -> str:
        return f"Formula({to_text(self)!r})"

    def _repr_latex_(self) -> str:
        from mdp_sr.formula.latex import to_latex

        return rf"$\displaystyle {to_latex(self)}$"

    def _sympy_(self) -> Any:
        from mdp_sr.formula.symbolic import to_sympy

        return to_sympy(self)


def number(value: float) -> Formula:
    return Formula("number", value=float(value))


def name(text: str) -> Formula:
    return Formula("name", name=text)


def call(op: str, *args: Formula) -> Formula:
    if len(args) != OPERATORS[op].arity:
        raise ValueError(f"{op} takes {OPERATORS[op].arity} arguments, got {len(args)}")
    return Formula(op, args)
