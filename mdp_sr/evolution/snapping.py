"""From fitted constants to round ones: the one that the loss holds least firmly goes first."""

import math

import numpy as np

from mdp_sr.evolution.fitting import Rows, damped_solution, linearise, normal_equations
from mdp_sr.formula import operators as op
from mdp_sr.formula.complexity import PRICE, parent_of, round_price
from mdp_sr.formula.constants import LARGEST_ROUND
from mdp_sr.formula.plainness import nearest_usual
from mdp_sr.formula.program import Program, copied, joined, part, spliced, starts_of
from mdp_sr.runtime.kernels import kernel

_THIRD, _VANISHED = 3, -2
"""The complexity of a third, and of a constant that goes with its operator."""


@kernel
def snapped(
    program: Program, slots: np.ndarray, rows: Rows, loss: float, luck: float, plain: bool
) -> Program:
    """A copy in which one of the constants in `slots` is round or gone. The others are yet to be refitted.

    Moving a constant by d, and refitting the rest, raises the loss by about d**2 over that constant's entry
    in the inverse of J'J. `luck`, from 0 to 1, picks among constants that can stand in for each other.
    If `plain`, an exponent becomes one of the usual few.
    """
    at = linearise(program, rows)
    system = normal_equations(slots, at.slopes, at.residual)
    count = len(system)
    best, best_node, best_value, best_shift = math.inf, -1, 0.0, np.zeros(count)
    for node in range(slots.size):
        slot, value = slots[node], program.operands[node]
        if slot < 0:
            continue
        for other in range(count):
            system[other, count] = 1.0 if other == slot else 0.0
        response = damped_solution(system, 1e-7)
        for short, price in _candidates(program.codes, node, value, plain):
            rise = (short - value) ** 2 / response[slot]
            merit = math.log(loss + rise + 1e-300) + PRICE * (price + (luck * (1 + 7 * slot)) % 1)
            if best_node < 0 or merit < best:
                best, best_node, best_value, best_shift = merit, node, short, response
    result, slot = copied(program), slots[best_node]
    step = (best_value - program.operands[best_node]) / best_shift[slot]
    for node in range(slots.size):
        if slots[node] >= 0 and abs(step * best_shift[slots[node]]) < abs(program.operands[node]):
            result.operands[node] += step * best_shift[slots[node]]
    result.operands[best_node] = best_value
    return pruned(result)


@kernel
def _candidates(codes: np.ndarray, node: int, value: float, plain: bool) -> list[tuple[float, int]]:
    """The round numbers next to `value`, each with its complexity."""
    if plain and node + 1 < codes.size and codes[node + 1] == op.POW:
        usual = nearest_usual(value)
        return [(usual, round_price(usual)), (1.0, _VANISHED)]
    size, sign = min(abs(value), LARGEST_ROUND), math.copysign(1.0, value)
    found = [(sign * LARGEST_ROUND, 1)]
    for short in (np.ceil(4 * size) / 4, max(np.floor(4 * size) / 4, 0.25), max(np.rint(size), 0.5)):
        found.append((sign * short, round_price(short)))
    thirds = np.rint(3 * size)
    if thirds % 3:
        found.append((sign * thirds / 3, _THIRD))
    if codes[parent_of(codes, node)] == op.MUL and size < 0.4:
        found.append((sign / min(np.rint(1 / size), LARGEST_ROUND), 1))
    neutral = _neutral(codes, node)
    if not math.isnan(neutral):
        found.append((neutral, _VANISHED))
    return found


@kernel
def _neutral(codes: np.ndarray, node: int) -> float:
    """The value at which a number changes nothing, or NaN if there is none."""
    parent = parent_of(codes, node)
    code, is_last = codes[parent], parent == node + 1
    if code == op.ADD or (code == op.SUB and is_last):
        return 0.0
    return 1.0 if code == op.MUL or (code in (op.DIV, op.POW) and is_last) else math.nan


@kernel
def pruned(program: Program) -> Program:
    """Without `+ 0`, `*1`, `/1` and `**1`, and with `x*(1/y)` as `x/y`."""
    node = 0
    while node < program.codes.size:
        codes, operands = program
        node += 1
        if codes[node - 1] != op.NUMBER or operands[node - 1] not in (0.0, 1.0):
            continue
        at = node - 1
        starts, parent = starts_of(codes), parent_of(codes, at)
        if operands[at] == _neutral(codes, at):
            other = at - 1 if parent == at + 1 else parent - 1
            program = spliced(program, starts[parent], parent, part(program, starts[other], other))
            node = 0
        elif (
            operands[at] == 1 and codes[parent] == op.DIV and codes[min(parent + 1, codes.size - 1)] == op.MUL
        ):
            first = starts[parent + 1]
            quotient = joined(op.DIV, part(program, first, at - 1), part(program, at + 1, parent - 1))
            program, node = spliced(program, first, parent + 1, quotient), 0
    return program
