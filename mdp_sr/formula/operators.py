"""The operators that a formula may use. None has a guard: outside its domain it is undefined."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

# NumPy integers: Numba would compile a kernel anew for each plain one that it is called with.
_CODES: Any = np.arange(16)
NUMBER, NAME, ADD, SUB, MUL, DIV, POW, MIN, MAX, NEG, INV, SQRT, LOG, EXP, ABS, LAMBERTW = _CODES


class Node(Protocol):
    """A Formula as its writers see it. Formula calls them, so they cannot import it."""

    @property
    def op(self) -> str: ...
    @property
    def args(self) -> Sequence["Node"]: ...
    @property
    def value(self) -> float: ...
    @property
    def name(self) -> str: ...


class Operator(NamedTuple):
    code: int
    arity: int
    symbol: str = ""
    """The infix or prefix sign; empty for an operator that is written as a function."""


OPERATORS = {
    "add": Operator(ADD, 2, "+"),
    "sub": Operator(SUB, 2, "-"),
    "mul": Operator(MUL, 2, "*"),
    "div": Operator(DIV, 2, "/"),
    "pow": Operator(POW, 2, "**"),
    "min": Operator(MIN, 2),
    "max": Operator(MAX, 2),
    "neg": Operator(NEG, 1, "-"),
    "inv": Operator(INV, 1),
    "sqrt": Operator(SQRT, 1),
    "log": Operator(LOG, 1),
    "exp": Operator(EXP, 1),
    "abs": Operator(ABS, 1),
    "lambertw": Operator(LAMBERTW, 1),
}
FUNCTIONS = tuple(key for key, operator in OPERATORS.items() if not operator.symbol)

# Python's order. A function call, a name and a positive number bind tightest.
PRECEDENCE = {"add": 1, "sub": 1, "mul": 2, "div": 2, "neg": 3, "pow": 4}
ATOM = 5
