"""The one expression type: what is printed, saved, exported, predicted and costed."""

from __future__ import annotations

import functools
import itertools
import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mdp_sr.formula.latex import to_latex
from mdp_sr.formula.operators import LAMBERTW, NAME, NUMBER, OPERATORS
from mdp_sr.formula.printer import to_text
from mdp_sr.formula.uncompiled import run_uncompiled
from mdp_sr.runtime import InputError, match_name

_FEW_VALUES, _FEW_CALLS = 20_000, 300
_calls = itertools.count()


@dataclass(frozen=True, slots=True, repr=False)
class Formula:
    """An immutable expression tree. `op` is "number", "name" or a key of `OPERATORS`."""

    op: str
    args: tuple[Formula, ...] = ()
    value: float = 0.0
    name: str = ""
    size: int = field(init=False, compare=False)
    """Each number (with its sign), name, operator and function counts once."""
    _hash: int = field(init=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", 1 + sum([arg.size for arg in self.args]))
        object.__setattr__(self, "_hash", hash((self.op, self.args, self.value, self.name)))

    def __hash__(self) -> int:
        return self._hash

    def __getstate__(self) -> list[Any]:
        return [self.op, self.args, self.value, self.name]

    def __setstate__(self, state: list[Any]) -> None:
        Formula.__init__(self, *state)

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
        names, codes, operands = _program(self)
        if missing := [name for name in names if name not in values]:
            raise InputError(f"the formula {self} needs a value for {', '.join(missing)}")
        # Unused values count too, so that a constant gives one result per row.
        given = (values[key] for key in values)
        shapes = {() if isinstance(value, float | int) else np.shape(value) for value in given} - {()}
        shape = np.broadcast_shapes(*shapes) if len(shapes) > 1 else next(iter(shapes), ())
        columns = np.empty((len(names), *shape))
        for index, name in enumerate(names):
            columns[index] = values[name]
        return _run(codes, operands, columns.reshape(len(names), math.prod(shape))).reshape(shape)

    def __str__(self) -> str:
        return to_text(self)

    def __repr__(self) -> str:
        return f"Formula({to_text(self)!r})"

    def _repr_latex_(self) -> str:
        return rf"$\displaystyle {to_latex(self)}$"

    def _sympy_(self) -> Any:
        from mdp_sr.formula.symbolic import to_sympy

        return to_sympy(self)


@functools.lru_cache(maxsize=256)  # Costing evaluates a few formulas on thousands of instances in turn.
def _program(formula: Formula) -> tuple[tuple[str, ...], np.ndarray, np.ndarray]:
    return formula.names, *postfix(formula, formula.names)


def _run(codes: np.ndarray, operands: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """By the kernel, unless it would have to be loaded for a few values."""
    is_little = next(_calls) < _FEW_CALLS and columns.shape[1] <= _FEW_VALUES
    if is_little and "mdp_sr.formula.evaluation" not in sys.modules and LAMBERTW not in codes:
        return run_uncompiled(codes, operands, columns)
    from mdp_sr.formula.evaluation import run

    return run(codes, operands, columns)


def postfix(formula: Formula, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The codes and operands of its Program."""
    codes: list[int] = []
    operands: list[float] = []
    pending = [formula]
    while pending:
        node = pending.pop()
        pending += node.args
        codes.append(OPERATORS[node.op].code if node.args else NAME if node.name else NUMBER)
        operands.append(names.index(node.name) if node.name else node.value)
    return np.array(codes[::-1], np.int64), np.array(operands[::-1], np.float64)


def number(value: float) -> Formula:
    return Formula("number", value=float(value))


def name(text: str) -> Formula:
    return Formula("name", name=text)


def call(op: str, *args: Formula) -> Formula:
    if len(args) != OPERATORS[op].arity:
        raise ValueError(f"{op} takes {OPERATORS[op].arity} arguments, got {len(args)}")
    return Formula(op, args)
