"""The one expression type: what is printed, saved, exported, predicted and costed."""

from __future__ import annotations

import functools
import itertools
import math
import sys
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mdp_sr.formula.latex import to_latex
from mdp_sr.formula.loops import has_loop, looped
from mdp_sr.formula.operators import ALL_OPERATORS, BINDERS, LAMBERTW, NAME, NUMBER, OPERATORS
from mdp_sr.formula.printer import to_text
from mdp_sr.formula.uncompiled import run_uncompiled, without_opcode
from mdp_sr.runtime import InputError, match_name

_FEW_VALUES, _FEW_CALLS = 20_000, 2000
_calls = itertools.count()
DEFINITIONS: dict[str, Callable[..., Formula]] = {}
"""By operator, what it stands for. definitions.py fills it, since that takes the reader."""


@dataclass(frozen=True, slots=True, repr=False)
class Formula:
    """An immutable expression tree, which `parse` makes. `str` gives its text, and `sympy.sympify` takes it.

    Attributes
    ----------
    size : int
        Each number (with its sign), name, operator and function counts once.
    names : tuple of str
        Those that it uses, in order of first appearance.
    op : str
        "number" (with a `value`), "name" or "bound" (with a `name`), or an operator on the formulas `args`.

    Examples
    --------
    >>> wait = mdp_sr.parse("1/(mu - lam)")
    >>> wait.size, wait.names
    (5, ('mu', 'lam'))
    """

    op: str
    args: tuple[Formula, ...] = ()
    value: float = 0.0
    name: str = ""
    size: int = field(init=False, compare=False)
    _hash: int = field(init=False, compare=False)
    _equal_args: tuple[Formula, ...] = field(init=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", 1 + sum([arg.size for arg in self.args]))
        object.__setattr__(self, "_hash", hash((self.op, self.args, self.value, self.name)))
        object.__setattr__(self, "_equal_args", self.args)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        """Equal trees remember it, since a cache compares its key with the same copy at every call."""
        if not isinstance(other, Formula):
            return NotImplemented
        if self._hash != other._hash:
            return False
        if (self.op, self.value, self.name) != (other.op, other.value, other.name):
            return False
        if is_equal := self._equal_args == other._equal_args:
            object.__setattr__(other, "_equal_args", self._equal_args)
        return is_equal

    def __getstate__(self) -> list[Any]:
        return [self.op, self.args, self.value, self.name]

    def __setstate__(self, state: list[Any]) -> None:
        Formula.__init__(self, *state)

    @property
    def names(self) -> tuple[str, ...]:
        """The names used, in order of first appearance."""
        return tuple(dict.fromkeys(node.name for node in self.nodes() if node.op == "name"))

    @property
    def own_names(self) -> tuple[str, ...]:
        """Those outside any `sum`: over queues, the ones that stand for a queue's own numbers."""
        return tuple(dict.fromkeys(node.name for node in self.nodes(("sum",)) if node.op == "name"))

    @property
    def totals(self) -> tuple[Formula, ...]:
        """Each `sum` in it. One that lies inside another comes first."""
        return tuple(node for node in distinct_parts([self]) if node.op == "sum")

    def nodes(self, closed: Container[str] = ()) -> Iterator[Formula]:
        """Every subformula, parents first and left before right, but none inside the operators `closed`."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            if node.op not in closed:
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
        """Evaluate on numbers or arrays, with NumPy's broadcasting.

        Parameters
        ----------
        values : mapping or DataFrame
            By name. A `sum` runs over the last axis, unless it is given under its text, as in a table.

        Returns
        -------
        ndarray
            NaN wherever a part that is needed is NaN or infinite.

        Examples
        --------
        >>> mdp_sr.parse("1/(mu - lam)").evaluate({"mu": 3, "lam": [1, 2, 3]})
        array([0.5, 1. , nan])
        """
        leaves, codes, operands = _program(self)
        # Unused values count too, so that a constant gives one result per row.
        given = (values[key] for key in values)
        shapes = {value.shape if type(value) is np.ndarray else _shape(value) for value in given} - {()}
        shape = np.broadcast_shapes(*shapes) if len(shapes) > 1 else next(iter(shapes), ())
        columns = np.empty((len(leaves), *shape))
        for index, (key, leaf) in enumerate(leaves.items()):
            if isinstance(key, str) and key in values:
                columns[index] = values[key]
            elif leaf.op in BINDERS or (leaf.op == "where" and _is_lazy(leaf)):
                columns[index] = looped(leaf, values, shape)
            elif leaf.args and not (leaf.op == "sum" and hasattr(values, "columns")):
                columns[index] = without_opcode(leaf.op, [arg.evaluate(values) for arg in leaf.args])
            else:
                missing = [name for name in self.names if name not in values] or [str(key)]
                raise InputError(f"the formula {self} needs a value for {', '.join(missing)}")
        if leaves and codes.size == 1:
            return np.where(np.isfinite(columns[0]), columns[0] + 0.0, np.nan)
        return _run(codes, operands, columns.reshape(len(leaves), math.prod(shape))).reshape(shape)

    def __str__(self) -> str:
        return to_text(self)

    def __repr__(self) -> str:
        return f"Formula({to_text(self)!r})"

    def _repr_latex_(self) -> str:
        return rf"$\displaystyle {to_latex(self)}$"

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> Any:
        """In a file it is text, which the schema's context reads."""
        from pydantic_core import core_schema

        return core_schema.with_info_after_validator_function(
            lambda text, info: info.context(text), core_schema.str_schema()
        )

    def _sympy_(self) -> Any:
        from mdp_sr.formula.symbolic import to_sympy

        return to_sympy(self)


def distinct_parts(formulas: Iterable[Formula], done: Container[Formula] = ()) -> list[Formula]:
    """Each subformula that is not `done` once, after its arguments."""
    found: dict[Formula, None] = {}
    pending = [(formula, False) for formula in formulas][::-1]
    while pending:
        node, is_ready = pending.pop()
        if is_ready:
            found[node] = None
        elif node not in found and node not in done:
            pending += [(node, True), *((arg, False) for arg in reversed(node.args))]
    return list(found)


def leaves_of(formula: Formula) -> dict[Any, Formula]:
    """What its Program reads: the names and totals by their text, and other parts that have no opcode."""
    nodes = formula.nodes(ALL_OPERATORS.keys() - OPERATORS.keys())
    return {_column(node): node for node in nodes if node.op != "number" and node.op not in OPERATORS}


@functools.lru_cache(maxsize=1024)
def _is_lazy(choice: Formula) -> bool:
    return has_loop(choice) and not choice.totals


def _shape(value: Any) -> tuple[int, ...]:
    return () if isinstance(value, float | int) else np.shape(value)


def _column(leaf: Formula) -> Any:
    return leaf.name or (str(leaf) if leaf.op == "sum" else leaf)


@functools.lru_cache(maxsize=1024)  # Costing evaluates a few formulas on thousands of instances in turn.
def _program(formula: Formula) -> tuple[dict[Any, Formula], np.ndarray, np.ndarray]:
    leaves = leaves_of(formula := written_in_full(formula))
    return leaves, *postfix(formula, list(leaves))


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
        if node.op in OPERATORS:
            pending += node.args
            code, operand = OPERATORS[node.op].code, 0.0
        elif node.op == "number":
            code, operand = NUMBER, node.value
        elif (key := _column(node)) in names:
            code, operand = NAME, names.index(key)
        else:
            raise InputError(f"{key!s:.60} cannot be used here: keep to names and {', '.join(OPERATORS)}")
        codes.append(code)
        operands.append(operand)
    return np.array(codes[::-1], np.int64), np.array(operands[::-1], np.float64)


def number(value: float) -> Formula:
    return Formula("number", value=float(value))


def name(text: str) -> Formula:
    return Formula("name", name=text)


def call(op: str, *args: Formula) -> Formula:
    if (arity := ALL_OPERATORS[op].arity) and len(args) != arity:
        raise ValueError(f"{op} takes {arity} arguments, got {len(args)}")
    if scope := BINDERS.get(op):
        own = Formula("bound", name=args[0].name)
        args = (own, *args[1:scope], *(arg.substitute({own.name: own}) for arg in args[scope:]))
    return Formula(op, args)


def map_args(function: Callable[[Formula], Formula], node: Formula) -> Formula:
    """The same operator on `function` of each argument. A number or a name stays as it is."""
    return Formula(node.op, tuple(map(function, node.args))) if node.args else node


def with_bound(node: Formula, variable: Formula, value: Formula) -> Formula:
    """A binder's body, with a value in place of its variable."""
    if not node.args:
        return value if node == variable else node
    first, end = (1, BINDERS[node.op]) if node.op in BINDERS and node.args[0] == variable else (0, None)
    args = list(node.args)
    args[first:end] = [with_bound(arg, variable, value) for arg in args[first:end]]
    return Formula(node.op, tuple(args))


@functools.lru_cache(maxsize=1024)
def written_in_full(formula: Formula) -> Formula:
    """Without the operators that are defined by others."""
    if not any(node.op in DEFINITIONS for node in formula.nodes()):
        return formula
    if formula.op in DEFINITIONS:
        return written_in_full(DEFINITIONS[formula.op](*formula.args))
    return map_args(written_in_full, formula)
