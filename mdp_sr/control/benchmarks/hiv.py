"""HIV drug scheduling, from Adams, Banks, Kwon and Tran (2004)."""

from typing import Any

import numpy as np
from numba import njit

from mdp_sr.control.task import Task

UNHEALTHY = {"T1": 163573, "T2": 5, "T1s": 11945, "T2s": 46, "V": 63919, "E": 24}
_BLOCK = 128
# Episodes per pass of the vectorised loop. A padded pass is faster than a scalar remainder.
_WIDTH = 4


class Hiv(Task):
    """Switch two drugs on and off every five days, to build up immune cells (E) against the virus (V).

    T1 and T2 are healthy cells, T1s and T2s infected ones.
    """

    name = "hiv"
    states = {key: (0.8 * value, 1.2 * value) for key, value in UNHEALTHY.items()}
    actions = [{"e1": e1, "e2": e2} for e2 in (0, 0.3) for e1 in (0, 0.7)]
    discount = 0.98
    horizon = 300
    deterministic = True
    test_starts = [tuple(UNHEALTHY.values())]
    score_episodes = 1000

    def probes(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return 10 ** rng.uniform(0, 6, (6, count))

    def step(self, state: np.ndarray, action: np.ndarray, noise: Any) -> tuple[Any, Any, Any]:
        return state, _advance(state, action, 5000), False

    def rough_step(self, state: np.ndarray, action: np.ndarray, noise: Any) -> tuple[Any, Any, Any]:
        return state, _advance(state, action, 500), False


@njit(cache=True, error_model="numpy", fastmath={"contract"})
def _advance(state: np.ndarray, action: np.ndarray, substeps: int) -> np.ndarray:
    """Five days in equal substeps. The reward is that of the state before them."""
    count, dt = state.shape[1], 5.0 / substeps
    reward = np.empty(count)
    t1, t2, t1s, t2s = np.empty(_BLOCK), np.empty(_BLOCK), np.empty(_BLOCK), np.empty(_BLOCK)
    virus, immune = np.empty(_BLOCK), np.empty(_BLOCK)
    infects1, infects2, burst = np.empty(_BLOCK), np.empty(_BLOCK), np.empty(_BLOCK)
    for first in range(0, count, _BLOCK):
        size = min(_BLOCK, count - first)
        padded = -(-size // _WIDTH) * _WIDTH
        for i in range(padded):
            j = min(first + i, count - 1)
            t1[i], t2[i], t1s[i], t2s[i] = state[0, j], state[1, j], state[2, j], state[3, j]
            virus[i], immune[i], e1, e2 = state[4, j], state[5, j], action[0, j], action[1, j]
            infects1[i], infects2[i], burst[i] = (1 - e1) * 8e-7, (1 - 0.34 * e1) * 1e-4, 70 * (1 - e2)
            reward[j] = 1000 * immune[i] - 0.1 * virus[i] - 20000 * (e1 * e1 + e2 * e2)
        for _ in range(substeps):
            for i in range(padded):
                v, e, infected = virus[i], immune[i], t1s[i] + t2s[i]
                new1, new2, death = infects1[i] * v * t1[i], infects2[i] * v * t2[i], 0.7 + 1e-5 * e
                # 0.3 S / (S + 100) - 0.25 S / (S + 500), with one division.
                growth = infected * (0.05 * infected + 125.0) / ((infected + 100.0) * (infected + 500.0))
                t1[i] += dt * (10000.0 - 0.01 * t1[i] - new1)
                t2[i] += dt * (31.98 - 0.01 * t2[i] - new2)
                t1s[i] += dt * (new1 - death * t1s[i])
                t2s[i] += dt * (new2 - death * t2s[i])
                virus[i] = v + dt * (burst[i] * infected - 13.0 * v - new1 - new2)
                immune[i] = e + dt * (1.0 + (growth - 0.1) * e)
        for i in range(size):
            j = first + i
            state[0, j], state[1, j], state[2, j], state[3, j] = t1[i], t2[i], t1s[i], t2s[i]
            state[4, j], state[5, j] = virus[i], immune[i]
    return reward
