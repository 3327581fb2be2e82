"""A plain Python function of numbers, recorded once for each path through its branches and replayed compiled.

The function runs on numbers that note what is done with them. Each comparison becomes a guard. An input that
fails a guard goes on in the recording of the other branch, which is made when an input first needs it.
"""

from __future__ import annotations

import math
import operator
import threading
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from mdp_sr.runtime.kernels import kernel

ADD, SUB, MUL, DIV, MOD, POW, ATAN2, SIN, COS, TAN, TANH, SQRT, EXP, LOG, ABS, FLOOR = range(16)
LESS, AT_MOST, EQUAL, READ, WRITE, END = range(16, 22)
# An instruction is a code, two registers and, for a guard, its recorded outcome and where the other leads.
CODE, LEFT, RIGHT, OUTCOME, OTHER = range(5)
LONGEST_PATH, MOST_INSTRUCTIONS = 5000, 1_000_000


class NotRecordableError(Exception):
    """The function does more than a tape can hold."""


class Tape:
    """`function` takes an array of Recorded numbers, and returns `outputs` numbers of any kind."""

    def __init__(self, function: Callable[[np.ndarray], Sequence[Any]], outputs: int) -> None:
        self.function, self.outputs, self.paths = function, outputs, 0
        self._code = np.empty((0, 5), np.int32)
        self._constants: dict[float, int] = {}
        self._lock = threading.Lock()

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """From [input, lane] to [output, lane]."""
        results, lane, guard, depth = np.empty((self.outputs, inputs.shape[1])), 0, -1, 0
        with self._lock:
            while True:
                if self.paths:
                    constants = np.array([*self._constants], float)
                    before = lane, guard
                    lane, guard, depth = _replay(self._code, constants, inputs, results, lane)
                    if lane == inputs.shape[1]:
                        return results
                    if (lane, guard) == before:
                        raise NotRecordableError("a replay and its recording part ways")
                self._record(inputs[:, lane], guard, depth)

    def _record(self, values: np.ndarray, guard: int, depth: int) -> None:
        """Add the path of these inputs, which left the known ones at `guard` after `depth` instructions."""
        path = _Path(self._constants)
        inputs = [path.note(READ, place, 0, value) for place, value in enumerate(values.tolist())]
        try:
            for place, result in zip(range(self.outputs), self.function(np.array(inputs)), strict=True):
                path.note(WRITE, path.register(result), place, math.nan)
        except Exception as error:
            raise NotRecordableError(f"{type(error).__name__}: {error}") from error
        code = np.array([*path.code, [END, 0, 0, 0, -1]], np.int32)[depth:]
        if self.paths:
            if not np.array_equal(code[:1, :OUTCOME], self._code[guard : guard + 1, :OUTCOME]):
                raise NotRecordableError("the same inputs took two paths")
            self._code[guard, OTHER], code = len(self._code), code[1:]
        if len(self._code) > MOST_INSTRUCTIONS:
            raise NotRecordableError("there are too many paths")
        self._code, self.paths = np.vstack((self._code, code)), self.paths + 1


class _Path:
    """Instruction k of a path writes register k. Constants have the negative registers."""

    def __init__(self, constants: dict[float, int]) -> None:
        self.constants = constants
        self.code: list[list[int]] = []
        self.known: dict[tuple[int, int, int], Recorded] = {}

    def register(self, number: Any) -> int:
        if isinstance(number, Recorded):
            return number.register
        value = float(number)
        return self.constants.setdefault(math.nan if math.isnan(value) else value, -1 - len(self.constants))

    def note(self, code: int, left: int, right: int, value: float) -> Recorded:
        if (key := (code, left, right)) not in self.known:
            if len(self.code) == LONGEST_PATH - 1:
                raise OverflowError("the path is too long")
            self.known[key] = Recorded(self, len(self.code), value)
            self.code.append([*key, value is True, -1])
        return self.known[key]


def _operation(code: int, function: Callable[..., Any], *, swapped: bool = False) -> Any:
    def method(self: Recorded, *others: Any) -> Any:
        if not all(isinstance(other, Recorded | Real | np.bool_) for other in others):
            return NotImplemented
        numbers, path = (*others, self) if swapped else (self, *others), self.path
        value = function(*(each.value if isinstance(each, Recorded) else float(each) for each in numbers))
        noted = path.note(code, path.register(numbers[0]), path.register(numbers[-1]), value)
        return value if code >= LESS else noted

    return method


def _both_ways(code: int, function: Callable[..., Any]) -> tuple[Any, Any]:
    return _operation(code, function), _operation(code, function, swapped=True)


class Recorded:
    """It has no `__float__`, so code that would take its value off the record fails instead.

    NumPy applies a function to an array of objects by calling their method of that name.
    """

    def __init__(self, path: _Path, register: int, value: float) -> None:
        self.path, self.register, self.value = path, register, value

    __add__, __radd__ = _both_ways(ADD, operator.add)
    __sub__, __rsub__ = _both_ways(SUB, operator.sub)
    __mul__, __rmul__ = _both_ways(MUL, operator.mul)
    __truediv__, __rtruediv__ = _both_ways(DIV, operator.truediv)
    __mod__, __rmod__ = _both_ways(MOD, operator.mod)
    _power, __rpow__ = _both_ways(POW, math.pow)
    __lt__, __gt__ = _both_ways(LESS, operator.lt)
    __le__, __ge__ = _both_ways(AT_MOST, operator.le)
    __eq__, arctan2 = _operation(EQUAL, operator.eq), _operation(ATAN2, math.atan2)
    sin, cos, tan = _operation(SIN, math.sin), _operation(COS, math.cos), _operation(TAN, math.tan)
    exp, log, tanh = _operation(EXP, math.exp), _operation(LOG, math.log), _operation(TANH, math.tanh)
    sqrt, __abs__ = _operation(SQRT, math.sqrt), _operation(ABS, abs)
    __floor__ = _operation(FLOOR, lambda value: float(math.floor(value)))

    def __pow__(self, exponent: Any) -> Any:
        return self * self if isinstance(exponent, int) and exponent == 2 else self._power(exponent)

    def __neg__(self) -> Any:
        return self * -1

    def __bool__(self) -> bool:
        return self != 0

    def __index__(self) -> int:
        """Each whole number has its own path. The tests that find it are the same for every input."""
        low, high = -1, 1
        while not low <= self < high:
            low, high = 2 * low, 2 * high
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if self < middle else (middle, high)
        if self != low:
            raise TypeError("a fraction is used as a whole number")
        return low


@kernel
def _replay(
    code: np.ndarray, constants: np.ndarray, inputs: np.ndarray, results: np.ndarray, first: int
) -> tuple[int, int, int]:
    """Fill in the lanes from `first` on. Returns where it stopped: the lane, the guard and its depth."""
    registers = np.empty(LONGEST_PATH + constants.size)
    for place in range(constants.size):
        registers[-1 - place] = constants[place]
    for lane in range(first, inputs.shape[1]):
        at, depth = 0, 0
        while code[at, CODE] != END:
            kind = code[at, CODE]
            a, b, value = registers[code[at, LEFT]], registers[code[at, RIGHT]], 0.0
            if kind <= DIV:
                value = a * b if kind == MUL else a + b if kind == ADD else a - b if kind == SUB else a / b
            elif kind == READ:
                value = inputs[code[at, LEFT], lane]
            elif kind == WRITE:
                results[code[at, RIGHT], lane] = a
            elif kind < LESS:
                value = _function(kind, a, b)
            elif (a < b if kind == LESS else a <= b if kind == AT_MOST else a == b) != code[at, OUTCOME]:
                if code[at, OTHER] < 0:
                    return lane, at, depth
                at = code[at, OTHER] - 1
            registers[depth] = value
            at, depth = at + 1, depth + 1
    return inputs.shape[1], -1, 0


@kernel
def _function(kind: int, a: float, b: float) -> float:
    if kind in (SIN, COS):
        return math.sin(a) if kind == SIN else math.cos(a)
    if kind <= ATAN2:
        return a % b if kind == MOD else a**b if kind == POW else math.atan2(a, b)
    if kind <= SQRT:
        return math.tan(a) if kind == TAN else math.tanh(a) if kind == TANH else np.sqrt(a)
    return np.exp(a) if kind == EXP else np.log(a) if kind == LOG else abs(a) if kind == ABS else np.floor(a)
