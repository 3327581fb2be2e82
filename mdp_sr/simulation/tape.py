"""A model's arithmetic on one state, recorded so that a kernel can redo the part that a move affects."""

import math
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numba import njit
from numpy.lib.mixins import NDArrayOperatorsMixin

from mdp_sr.formula import Formula
from mdp_sr.formula.evaluation import lambertw
from mdp_sr.runtime import InputError

_STEPS = (
    *("add", "subtract", "multiply", "divide", "less", "equal", "where", "minimum", "maximum"),
    *("power", "sqrt", "log", "exp", "absolute", "floor", "lambertw"),
)
_ADD, _SUB, _MUL, _DIV, _LESS, _EQUAL, _WHERE, _MIN, _MAX = range(9)
_POW, _SQRT, _LOG, _EXP, _ABS, _FLOOR = range(9, 15)
_BY_STEPS: dict[str, Any] = {
    "negative": lambda a: 0 - a,
    "positive": lambda a: a,
    "square": lambda a: a * a,
    "reciprocal": lambda a: 1 / a,
    "ceil": lambda a: -np.floor(-a),
    "floor_divide": lambda a, b: np.floor(a / b),
    "remainder": lambda a, b: a - a // b * b,
    "log1p": lambda a: np.log(1 + a),
    "expm1": lambda a: np.exp(a) - 1,
    "greater": lambda a, b: b < a,
    "less_equal": lambda a, b: 1 - (b < a),
    "greater_equal": lambda a, b: 1 - (a < b),
    "not_equal": lambda a, b: 1 - (a == b),
    "clip": lambda a, low, high: np.minimum(np.maximum(a, low), high),
    **dict.fromkeys(("logical_not", "invert"), lambda a: a == 0),
    **dict.fromkeys(("logical_and", "bitwise_and"), lambda a, b: a * b != 0),
    **dict.fromkeys(("logical_or", "bitwise_or"), lambda a, b: abs(a) + abs(b) != 0),
    **dict.fromkeys(("logical_xor", "bitwise_xor"), lambda a, b: (a == 0) != (b == 0)),
}
_OF_FORMULAS = {"sub": "subtract", "mul": "multiply", "div": "divide", "pow": "power", "abs": "absolute"}
_OF_FORMULAS |= {"min": "minimum", "max": "maximum", "neg": "negative", "inv": "reciprocal"}
_ADVICE = "write it with arithmetic, comparisons, sum, np.where, np.minimum and np.maximum"
NO_BRANCH = f"a simulation cannot branch on the state or look it up in a table: {_ADVICE}"


class Wiring(NamedTuple):
    steps: np.ndarray
    """[cell]: its operation, and the cells of up to three arguments. The state variables come first."""
    start: np.ndarray
    """[cell]: the value of a constant, and of a state variable at the start."""
    first: np.ndarray
    affected: np.ndarray
    """Variable v affects the cells affected[first[v]:first[v + 1]], in an order in which to redo them."""


class Cell(NDArrayOperatorsMixin):
    """A number that depends on the state. It acts as the array of a state variable does."""

    def __init__(self, tape: "Tape", place: int) -> None:
        self.tape, self.place = tape, place

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return self.tape.apply(ufunc.__name__ if method == "__call__" else method, *inputs)

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> Any:
        return self.tape.apply(function.__name__, *inputs)

    def astype(self, kind: type) -> "Cell":
        return self != 0 if kind is bool else self if kind is float else np.floor(self)

    def _refuse(self) -> NoReturn:
        raise InputError(NO_BRANCH)

    __bool__ = __index__ = __float__ = _refuse


class Tape:
    def __init__(self, start: list[float]) -> None:
        self._steps: list[tuple[int, ...]] = [(-1, 0, 0, 0)] * len(start)
        self._values, self._sources = list(start), [1 << place for place in range(len(start))]
        self._known: dict[Any, int] = {}
        self.variables = [Cell(self, place) for place in range(len(start))]

    def place(self, value: Any) -> int:
        """The cell of a Cell, a number or a word. A word stands for a number of its own."""
        if isinstance(value, Cell):
            return value.place
        if np.ndim(value):
            raise InputError(f"a simulation needs one number here, got {value!r:.40}: {_ADVICE}")
        if isinstance(value := np.asarray(value).item(), Cell):
            return value.place
        return self._added(value, (-1, 0, 0, 0), len(self._steps) if isinstance(value, str) else value, 0)

    def apply(self, what: str, *inputs: Any) -> Any:
        """`what` is NumPy's name for the operation."""
        if what in _BY_STEPS:
            return _BY_STEPS[what](*(Cell(self, self.place(value)) for value in inputs))
        if what not in _STEPS:
            raise InputError(f"a simulation cannot follow np.{what}: {_ADVICE}")
        places, sources = [*map(self.place, inputs)], 0
        for place in places:
            sources |= self._sources[place]
        step = (_STEPS.index(what), *places, 0, 0)[:4]
        return Cell(self, self._added(step, step, 0.0, sources))

    def formula(self, node: Formula, values: dict[str, Any]) -> Any:
        if not node.args:
            return values[node.name] if node.name else node.value
        return self.apply(_OF_FORMULAS.get(node.op, node.op), *(self.formula(a, values) for a in node.args))

    def wiring(self) -> Wiring:
        width = len(self.variables) // 8 + 1
        masks = np.frombuffer(b"".join(mask.to_bytes(width, "little") for mask in self._sources), np.uint8)
        uses = np.unpackbits(masks.reshape(-1, width), axis=1, count=len(self.variables), bitorder="little")
        uses[: len(self.variables)] = 0
        affected = np.nonzero(uses.T)[1].astype(np.uint32)
        first = np.append(0, np.cumsum(uses.sum(axis=0, dtype=np.int64)))
        return Wiring(np.array(self._steps, np.int32), np.array(self._values, float), first, affected)

    def _added(self, key: Any, step: tuple[int, ...], value: float, sources: int) -> int:
        if key not in self._known:
            self._known[key] = len(self._steps)
            self._steps.append(step)
            self._values.append(value)
            self._sources.append(sources)
        return self._known[key]


@njit(cache=True, error_model="numpy")
def redo(steps: np.ndarray, cells: np.ndarray, values: np.ndarray) -> None:
    for cell in cells:
        code = steps[cell, 0]
        a, b = values[np.uint32(steps[cell, 1])], values[np.uint32(steps[cell, 2])]
        if code == _ADD:
            values[cell] = a + b
        elif code == _SUB:
            values[cell] = a - b
        elif code == _MUL:
            values[cell] = a * b
        elif code == _DIV:
            values[cell] = a / b
        elif code == _LESS:
            values[cell] = a < b
        elif code == _EQUAL:
            values[cell] = a == b
        elif code == _WHERE:
            values[cell] = b if a else values[steps[cell, 3]]
        elif code >= 0:
            values[cell] = _rarer(code, a, b)


@njit(cache=True, error_model="numpy")
def _rarer(code: int, a: float, b: float) -> float:
    if code == _MIN:
        return np.minimum(a, b)
    if code == _MAX:
        return np.maximum(a, b)
    if code == _POW:
        return a**b
    if code == _SQRT:
        return np.sqrt(a)
    if code == _LOG:
        return np.log(a)
    if code == _EXP:
        return math.exp(a)
    return abs(a) if code == _ABS else np.floor(a) if code == _FLOOR else lambertw(a)
