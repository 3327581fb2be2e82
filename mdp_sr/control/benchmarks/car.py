"""Car on the hill, from Ernst, Geurts and Wehenkel (2005)."""

import itertools
import math
from typing import Any

import numpy as np

from mdp_sr.control.task import Task
from mdp_sr.runtime.kernels import kernel

_BLOCK = 256


class CarOnTheHill(Task):
    """Drive a weak car at position p with speed s over the top (+1), without leaving the track (-1)."""

    name = "car"
    states = {"p": (-1, 1), "s": (-3, 3)}
    actions = {"u": (-4, 4)}
    discount = 0.95
    horizon = 1000
    deterministic = True
    test_starts = list(itertools.product(np.linspace(-1, 1, 17), np.linspace(-3, 3, 17)))
    score_episodes = 50_000

    def step(self, state: np.ndarray, action: np.ndarray, noise: Any) -> tuple[Any, Any, Any]:
        reward = _advance(state, action[0])
        return state, reward, reward != 0


@kernel(fastmath={"contract"})
def _advance(state: np.ndarray, force: np.ndarray) -> np.ndarray:
    """100 steps of ds/dt = (u - 9.81 H' - s^2 H' H'') / (1 + H'^2) on a hill of height H(p).

    For p < 0, H' = 2p + 1. Otherwise H' = q^(-3/2) with q = 1 + 5p^2, and the fraction is extended by
    q^4, which leaves one root and one division.
    """
    reward = np.empty(force.size)
    for first in range(0, force.size, _BLOCK):
        block = slice(first, first + _BLOCK)
        position, speed, u = state[0, block], state[1, block], force[block]
        for _ in range(100):
            for i in range(u.size):
                p, s = position[i], speed[i]
                slope, q = 2.0 * p + 1.0, 1.0 + 5.0 * p * p
                q2 = q * q
                valley = u[i] - slope * (9.81 + 2.0 * s * s)
                hill = q2 * (u[i] * q2 - 9.81 * math.sqrt(q)) + 15.0 * p * s * s
                pull = valley if p < 0 else hill
                inertia = 1.0 + slope * slope if p < 0 else q2 * q2 + q
                position[i] = p + 0.001 * s
                speed[i] = s + 0.001 * pull / inertia
    for i in range(force.size):
        p, s = state[0, i], state[1, i]
        reward[i] = -1.0 if p < -1 or abs(s) > 3 else 1.0 if p > 1 else 0.0
    return reward
