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
    """Its opcode in a Program, or -1."""
    arity: int
    """0 for any number of arguments."""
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
"""Those with an opcode, which a search can use."""
FUNCTIONS = tuple(key for key, operator in OPERATORS.items() if not operator.symbol)

COMPARISONS = {"lt": "<", "le": "<=", "eq": "==", "ne": "!=", "ge": ">=", "gt": ">"}
TRUTHS = (*COMPARISONS, "and", "or", "not", "defined")
"""Their value is 1 or 0."""
ALL_OPERATORS = OPERATORS | {
    **{key: Operator(-1, 2, sign) for key, sign in COMPARISONS.items()},
    # These three are lazy from left to right: what is not needed may be undefined.
    "and": Operator(-1, 2, "and"),
    "or": Operator(-1, 2, "or"),
    "where": Operator(-1, 3),
    "not": Operator(-1, 1, "not"),
    "defined": Operator(-1, 1),  # Only statements use it, and only on a name.
    **dict.fromkeys(("floor", "ceil", "trunc"), Operator(-1, 1)),
    "mod": Operator(-1, 2),  # With the sign of the divisor, as in Python.
    "lookup": Operator(-1, 0),  # A position, counted from 0, and then the entries of a table.
    "sum": Operator(-1, 1),  # Over a model's queues.
    "let": Operator(-1, 3),  # let(u, value, body)
    "recurrence": Operator(-1, 6),  # recurrence(k, first, last, y, ratio, term) repeats y = y*ratio + term.
    "crossing": Operator(-1, 4),  # crossing(n, low, high, margin): rounded, the least n with margin >= 0.
    # These are written in the others, in definitions.py.
    **dict.fromkeys(("sum_over", "product_over"), Operator(-1, 4)),
    **dict.fromkeys(("erlang_b", "erlang_c"), Operator(-1, 2)),
    "geometric": Operator(-1, 3),
    "lambertw_lower": Operator(-1, 1),
}
BINDERS = {"let": 2, "recurrence": 4, "crossing": 3, "sum_over": 3, "product_over": 3}
"""Their first argument is a variable of their own, a "bound" leaf, which holds from this argument on."""

# Python's order. A function call, a name and a positive number bind tightest.
PRECEDENCE = {"or": 1, "and": 2, "not": 3} | dict.fromkeys(COMPARISONS, 4)
PRECEDENCE |= {"add": 5, "sub": 5, "mul": 6, "div": 6, "neg": 7, "pow": 8}
ATOM = 9
