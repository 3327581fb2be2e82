"""Formulas in one state, laid out so that a kernel can redo the part that a move affects."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mdp_sr.formula import Formula, call, number
from mdp_sr.formula.evaluation import lambertw
from mdp_sr.formula.expression import distinct_parts
from mdp_sr.formula.logic import without_lookup
from mdp_sr.runtime import InputError
from mdp_sr.runtime.kernels import kernel

_STEPS = (
    *("add", "sub", "mul", "div", "lt", "le", "eq", "where", "min", "max"),
    *("pow", "sqrt", "log", "exp", "abs", "floor", "mod", "lambertw"),
)
_ADD, _SUB, _MUL, _DIV, _LESS, _AT_MOST, _EQUAL, _WHERE, _MIN, _MAX = range(10)
_POW, _SQRT, _LOG, _EXP, _ABS, _FLOOR, _MOD = range(10, 17)
_ZERO, _ONE = number(0), number(1)


class Wiring(NamedTuple):
    steps: np.ndarray
    """[cell]: its operation, and the cells of up to three arguments. The state variables come first."""
    start: np.ndarray
    """[cell]: the value of a constant, and of a state variable at the start."""
    first: np.ndarray
    affected: np.ndarray
    """Variable v affects the cells affected[first[v]:first[v + 1]], in an order in which to redo them."""


class Tape:
    """A cell for each state variable, and for each distinct part of the formulas that are placed on it."""

    def __init__(self, start: Mapping[str, float]) -> None:
        self._variables = {key: place for place, key in enumerate(start)}
        self._steps: list[tuple[int, ...]] = [(-1, 0, 0, 0)] * len(start)
        self._values, self._sources = list(start.values()), [1 << place for place in range(len(start))]
        self._cells: dict[Formula, int] = {}

    def place(self, formula: Formula) -> int:
        for node in distinct_parts([formula], self._cells):
            self._cells[node] = self._added(node)
        return self._cells[formula]

    def wiring(self) -> Wiring:
        count = len(self._variables)
        width = count // 8 + 1
        masks = np.frombuffer(b"".join(mask.to_bytes(width, "little") for mask in self._sources), np.uint8)
        uses = np.unpackbits(masks.reshape(-1, width), axis=1, count=count, bitorder="little")
        uses[:count] = 0
        affected = np.nonzero(uses.T)[1].astype(np.uint32)
        first = np.append(0, np.cumsum(uses.sum(axis=0, dtype=np.int64)))
        return Wiring(np.array(self._steps, np.int32), np.array(self._values, float), first, affected)

    def _added(self, node: Formula) -> int:
        if node.op == "unknown":
            raise InputError(node.name)
        if node.op == "name":
            if node.name not in self._variables:
                raise InputError("it uses the min or max of a variable that has none")
            return self._variables[node.name]
        if node.args and node.op not in _STEPS:
            return self.place(_in_steps(node.op, *node.args))
        cells, sources = [self._cells[arg] for arg in node.args], 0
        for cell in cells:
            sources |= self._sources[cell]
        self._steps.append((_STEPS.index(node.op) if node.args else -1, *cells, 0, 0, 0)[:4])
        self._values.append(node.value)
        self._sources.append(sources)
        return len(self._steps) - 1


def _in_steps(op: str, first: Formula, *rest: Formula) -> Formula:
    """The same by operators that the kernel has."""
    match op:
        case "neg" | "inv":
            return call("sub", _ZERO, first) if op == "neg" else call("div", _ONE, first)
        case "gt" | "ge":
            return call("lt" if op == "gt" else "le", *rest, first)
        case "ne" | "not":
            return call("eq", call("eq", first, *rest) if rest else first, _ZERO)
        case "ceil":
            return call("neg", call("floor", call("neg", first)))
        case "trunc":
            return call("where", call("lt", first, _ZERO), call("ceil", first), call("floor", first))
        case "and" | "or":
            return call("where", first, *((*rest, _ZERO) if op == "and" else (_ONE, *rest)))
    return without_lookup(first, *rest)


@kernel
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
        elif code == _AT_MOST:
            values[cell] = a <= b
        elif code == _EQUAL:
            values[cell] = a == b
        elif code == _WHERE:
            values[cell] = b if a else values[steps[cell, 3]]
        elif code >= 0:
            values[cell] = _rarer(code, a, b)


@kernel
def _rarer(code: int, a: float, b: float) -> float:
    if code == _MIN:
        return np.minimum(a, b)
    if code == _MAX:
        return np.maximum(a, b)
    if code == _POW:
        return a**b
    if code == _MOD:
        return np.mod(a, b)
    if code == _SQRT:
        return np.sqrt(a)
    if code == _LOG:
        return np.log(a)
    if code == _EXP:
        return math.exp(a)
    return abs(a) if code == _ABS else np.floor(a) if code == _FLOOR else lambertw(a)
