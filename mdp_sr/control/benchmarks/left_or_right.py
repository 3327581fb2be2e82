"""Left or right, from Ernst, Geurts and Wehenkel (2005)."""

from typing import Any

import numpy as np

from mdp_sr.control.task import Task
from mdp_sr.runtime.kernels import kernel


class LeftOrRight(Task):
    """A noisy walk on [0, 10] that pays 50 for leaving on the left and 100 on the right."""

    name = "lor"
    states = {"x": (0, 10)}
    actions = {"u": (-2, 2)}
    discount = 0.75
    horizon = 20
    test_starts = range(11)
    score_episodes = 440_000

    def noise(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return rng.standard_normal(count)

    def step(self, state: np.ndarray, action: np.ndarray, noise: Any) -> tuple[Any, Any, Any]:
        reward = _advance(state[0], action[0], noise)
        return state, reward, reward > 0


@kernel
def _advance(x: np.ndarray, u: np.ndarray, w: np.ndarray) -> np.ndarray:
    reward = np.empty(x.size)
    for i in range(x.size):
        x[i] += u[i] + w[i]
        reward[i] = 50.0 if x[i] < 0 else 100.0 if x[i] > 10 else 0.0
    return reward
