"""What each formula of a table does, for many episodes at once.

Lane i is the program `arm[i]` in the state `state[:, node[i]]`. Lanes of one arm should be adjacent.
"""

import numpy as np

from mdp_sr.evolution.table import END
from mdp_sr.formula import operators as op
from mdp_sr.formula.evaluation import apply_binary, apply_unary
from mdp_sr.runtime.kernels import kernel

# Values per pass, so that the stack stays in the processor's cache.
_BLOCK = 256


@kernel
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
    """The number of each lane's action.

    The largest index wins. An index is invalid, and ranks last, if any part of it is not finite.
    `draw[node]`, uniform on [0, 1), picks among exact ties.
    """
    count = choices.shape[1]
    most = max(1, _BLOCK // count)
    stack, chosen = np.empty((codes.shape[1] // 2 + 1, most * count)), np.empty(arm.size, np.int64)
    index, first = stack[0], 0
    while first < arm.size:
        lanes = _run_of(arm, first, most)
        _evaluate(codes, operands, arm[first], node[first : first + lanes], state, choices, ahead, stack)
        for i in range(lanes * count):
            index[i] = index[i] if index[i] == index[i] else -np.inf
        for lane in range(lanes):
            chosen[first + lane] = best_action(index, lane * count, count, draw[node[first + lane]])
        first += lanes
    return chosen


@kernel
def direct_actions(
    codes: np.ndarray,
    operands: np.ndarray,
    arm: np.ndarray,
    node: np.ndarray,
    state: np.ndarray,
    bounds: np.ndarray,
) -> np.ndarray:
    """Actions as [variable, lane]: each formula's value, or 0 where it is undefined, clipped to `bounds`."""
    stack, actions = np.empty((codes.shape[1], _BLOCK)), np.empty((len(bounds), arm.size))
    nothing, first = np.empty((0, 1)), 0
    while first < arm.size:
        lanes = _run_of(arm, first, _BLOCK)
        _evaluate(codes, operands, arm[first], node[first : first + lanes], state, nothing, nothing, stack)
        for variable in range(len(bounds)):
            low, high = bounds[variable, 0], bounds[variable, 1]
            for lane in range(lanes):
                value = stack[variable, lane]
                actions[variable, first + lane] = min(max(value if value == value else 0.0, low), high)
        first += lanes
    return actions


@kernel(inline="always")
def _run_of(arm: np.ndarray, first: int, most: int) -> int:
    lanes = 1
    while lanes < most and first + lanes < arm.size and arm[first + lanes] == arm[first]:
        lanes += 1
    return lanes


@kernel(inline="always")
def _evaluate(
    codes: np.ndarray,
    operands: np.ndarray,
    row: int,
    nodes: np.ndarray,
    state: np.ndarray,
    choices: np.ndarray,
    ahead: np.ndarray,
    stack: np.ndarray,
) -> None:
    """Leave the row's formulas in `stack[formula, (node, action)]`, with NaN where they are undefined."""
    states, (variables, count) = len(state), choices.shape
    size, top = nodes.size * count, -1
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
            for lane in range(nodes.size):
                at = nodes[lane]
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
                for i in range(size if code == op.POW else 0):  # NaN**0 and 1**NaN would be 1.
                    spoilt = 0.0 * stack[top, i] * stack[top + 1, i]
                    stack[top, i] += spoilt
                    stack[top + 1, i] += spoilt
                apply_binary(code, stack[top], stack[top + 1], stack[top, :size])
            else:
                apply_unary(code, stack[top], stack[top, :size])
            for i in range(size):
                stack[top, i] += 0.0 * stack[top, i]  # An infinity becomes NaN, which no operator hides.


@kernel(inline="always")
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
