"""Linear point, from Hren and Munos (2008)."""

import itertools
from typing import Any

import numpy as np

from mdp_sr.control.task import Task
from mdp_sr.runtime.kernels import kernel


class LinearPoint(Task):
    """Accelerate a point at position y with speed v, to keep it near the origin."""

    name = "lp"
    states = {"y": (-1, 1), "v": (-2, 2)}
    actions = {"a": (-1, 1)}
    discount = 0.9
    horizon = 50
    deterministic = True
    test_starts = list(itertools.product(np.linspace(-1, 1, 11), np.linspace(-2, 2, 11)))
    score_episodes = 50_000

    def step(self, state: np.ndarray, action: np.ndarray, noise: Any) -> tuple[Any, Any, Any]:
        return state, _advance(state, action[0]), False


@kernel
def _advance(state: np.ndarray, a: np.ndarray) -> np.ndarray:
    y, v, reward = state[0], state[1], np.empty(a.size)
    for i in range(a.size):
        y[i] += 0.1 * v[i]
        v[i] += 0.1 * a[i]
        reward[i] = max(0.0, 1.0 - y[i] * y[i])
    return reward
