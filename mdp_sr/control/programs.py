"""Many formulas as one table of programs, and the kernel that picks each one's action."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit

from mdp_sr.formula import Formula, number
from mdp_sr.formula import operators as op
from mdp_sr.formula.evaluation import apply_binary, apply_unary
from mdp_sr.formula.program import Program, to_formula, to_program

END = -1
# Values per pass, so that the stack stays in the processor's cache.
_BLOCK = 256


@dataclass(frozen=True, eq=False)
class Programs:
    """One Program a row, padded with END. A name's operand is its place in `names`.

    The table pays: with a compiled loop of `run` over a list of Programs, `choose` takes 2.2 times as long
    for the 2,268 policies of `lp` at length 6 on three episodes each, and 1.2 times for 8 on 1,000 each.
    """

    codes: np.ndarray
    operands: np.ndarray
    names: tuple[str, ...]

    @staticmethod
    def of(formulas: Sequence[Formula], names: tuple[str, ...]) -> Programs:
        return Programs.stacked([to_program(formula, names) for formula in formulas], names)

    @staticmethod
    def stacked(parts: Sequence[Program], names: tuple[str, ...]) -> Programs:
        """Each part is one program, or has a row for each of several that are equally long."""
        lengths = np.repeat(
            [part.codes.shape[-1] for part in parts],
            [part.codes.size // part.codes.shape[-1] for part in parts],
        )
        used = np.arange(lengths.max()) < lengths[:, None]
        codes, operands = np.full(used.shape, END, np.int8), np.zeros(used.shape)
        codes[used], operands[used] = (
            np.concatenate(arrays, axis=None) for arrays in zip(*parts, strict=True)
        )
        return Programs(codes, operands, names)

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, rows: np.ndarray) -> Programs:
        return Programs(self.codes[rows], self.operands[rows], self.names)

    @cached_property
    def lengths(self) -> np.ndarray:
        return (self.codes != END).sum(axis=1)

    def formula(self, row: int) -> Formula:
        used = row, slice(self.lengths[row])
        return _signed(to_formula(Program(self.codes[used], self.operands[used]), self.names))


def _signed(formula: Formula) -> Formula:
    """A negated number becomes one node, as it is when its text is read."""
    if formula.op == "neg" and formula.args[0].op == "number":
        return number(-formula.args[0].value)
    return Formula(formula.op, tuple(map(_signed, formula.args))) if formula.args else formula


@njit(cache=True, error_model="numpy")
def choose(
    codes: np.ndarray,
    operands: np.ndarray,
    arm: np.ndarray,
    node: np.ndarray,
    state: np.ndarray,
    choices: np.ndarray,
    ahead: np.ndarray,
    draw: np.ndarray,
) -> np.ndarray:
    """The action of program `arm[i]` at `node[i]`, for every lane i. Lanes of one arm should be adjacent.

    The largest index wins. An index is invalid, and ranks last, if any part of it is not finite.
    `draw[node]`, uniform on [0, 1), picks among exact ties.
    """
    states, (variables, count) = len(state), choices.shape
    most = max(1, _BLOCK // count)
    stack = np.empty((codes.shape[1] // 2 + 1, most * count))
    index = np.empty(most * count)
    chosen = np.empty(arm.size, np.int64)
    first = 0
    while first < arm.size:
        row, lanes = arm[first], 1
        while lanes < most and first + lanes < arm.size and arm[first + lanes] == row:
            lanes += 1
        size, top = lanes * count, -1
        for i in range(size):
            index[i] = 0.0
        for step in range(codes.shape[1]):
            # Widened, so that the operators need no second compilation for small integers.
            code, operand = int(np.int64(codes[row, step])), operands[row, step]
            if code == END:
                break
            if code == op.NUMBER:
                top += 1
                for i in range(size):
                    stack[top, i] = operand
            elif code == op.NAME:
                top += 1
                place = int(operand)
                for lane in range(lanes):
                    at = node[first + lane]
                    for action in range(count):
                        if place < states:
                            value = state[place, at]
                        elif place < states + variables:
                            value = choices[place - states, action]
                        else:
                            value = ahead[place - states - variables, at * count + action]
                        stack[top, lane * count + action] = value
            else:
                if code < op.NEG:
                    top -= 1
                    apply_binary(code, stack[top], stack[top + 1], stack[top, :size])
                else:
                    apply_unary(code, stack[top], stack[top, :size])
                for i in range(size):
                    index[i] += 0.0 * stack[top, i]  # Zero, or NaN from here on.
        for i in range(size):
            index[i] = stack[0, i] if index[i] == 0.0 else -np.inf
        for lane in range(lanes):
            chosen[first + lane] = best_action(index, lane * count, count, draw[node[first + lane]])
        first += lanes
    return chosen


@njit(cache=True, inline="always")
def best_action(index: np.ndarray, offset: int, count: int, draw: float) -> int:
    """Where `index[offset:offset + count]` is largest; `draw` picks among ties."""
    best, ties, winner = index[offset], 1, 0
    for action in range(1, count):
        value = index[offset + action]
        if value > best:
            best, ties, winner = value, 1, action
        elif value == best:
            ties += 1
    skip = int(draw * ties)
    while skip:
        winner += 1
        skip -= index[offset + winner] == best
    return winner
