"""The steps of building one option's row of a table. On few states, each call to NumPy would cost more."""

import numpy as np

from mdp_sr.runtime.kernels import kernel


@kernel
def where_live(given: np.ndarray, live: np.ndarray) -> tuple[np.ndarray, bool]:
    """One value, or one for each state, kept in the live states; and whether all of those are finite."""
    values, finite = np.zeros(live.size), True
    for state in range(live.size):
        if live[state]:
            values[state] = given[state if given.size > 1 else 0]
            finite &= np.isfinite(values[state])
    return values, finite


@kernel
def move(
    target: np.ndarray,
    crosses: np.ndarray,
    live: np.ndarray,
    old: np.ndarray,
    new: np.ndarray,
    stride: int,
    low: int,
    high: int,
    open_low: bool,
    open_high: bool,
) -> int:
    """Change one variable in `target`. Return the first live state whose move is impossible, or -1."""
    for state in range(target.size):
        if live[state]:
            value = new[state if new.size > 1 else 0]
            if value != np.floor(value) or (value < low and not open_low) or (value > high and not open_high):
                return state
            if value < low or value > high:
                crosses[state] = True
                value = low if value < low else high
            target[state] += (int(value) - old[state]) * stride
    return -1


@kernel
def forbid(
    target: np.ndarray, allowed: np.ndarray, crosses: np.ndarray, stuck: np.ndarray, can_stay: np.ndarray
) -> None:
    """Forbid the option where it is not allowed, and note where it is a way on, and one that stays inside."""
    for state in range(target.size):
        target[state] = target[state] if allowed[state] else -1
        stuck[state] &= not allowed[state]
        can_stay[state] |= allowed[state] and not crosses[state]


@kernel
def block(target: np.ndarray, crosses: np.ndarray, can_stay: np.ndarray, blocked: np.ndarray) -> None:
    """Forbid the option where it crosses a truncation and another does not."""
    for state in range(target.size):
        if crosses[state] and can_stay[state]:
            target[state], blocked[state] = -1, True
