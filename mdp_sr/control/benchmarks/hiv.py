"""HIV drug scheduling, from Adams, Banks, Kwon and Tran (2004)."""

from typing import Any

import numpy as np

from mdp_sr.control.task import Task
from mdp_sr.runtime.kernels import kernel

UNHEALTHY = {"T1": 163573, "T2": 5, "T1s": 11945, "T2s": 46, "V": 63919, "E": 24}
_BLOCK = 128
# Episodes per pass of the vectorised loop. A padded pass is faster than a scalar remainder.
_WIDTH = 8
# T2 decays at up to 1e-4 V a day, so a long substep is stable only while V times its length is below this.
_STABLE = 18_000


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
        return _advance(state, action, 5000), _reward(state, action), False

    def rough_step(self, state: np.ndarray, action: np.ndarray, noise: Any) -> tuple[Any, Any, Any]:
        # Episodes in a burst of virus come back as NaN, and are done again in shorter substeps.
        following = _advance(state.astype(np.float32), action, 125)
        for substeps in (625, 5000):
            if (bursts := np.flatnonzero(np.isnan(following[4]))).size:
                again = state.take(bursts, axis=1).astype(np.float32)
                following[:, bursts] = _advance(again, action.take(bursts, axis=1), substeps)
        return following, _reward(state, action), False


def _reward(state: np.ndarray, action: np.ndarray) -> np.ndarray:
    """Of the state before the move."""
    return 1000 * state[5] - 0.1 * state[4] - 20000 * (action**2).sum(axis=0)


@kernel(fastmath={"contract"})
def _moved(x: Any, at: Any, drugs: Any, dt: float, real: Any) -> Any:
    """x + dt * (the rates of change at the state `at`), in the precision `real`."""
    t1, t2, t1s, t2s, v, e = at
    infected, new1, new2 = t1s + t2s, drugs[0] * v * t1, drugs[1] * v * t2
    death = real(0.7) + real(1e-5) * e
    # 0.3 S / (S + 100) - 0.25 S / (S + 500), with one division.
    growth = (
        infected * (real(0.05) * infected + real(125)) / ((infected + real(100)) * (infected + real(500)))
    )
    return (
        x[0] + dt * (real(10000) - real(0.01) * t1 - new1),
        x[1] + dt * (real(31.98) - real(0.01) * t2 - new2),
        x[2] + dt * (new1 - death * t1s),
        x[3] + dt * (new2 - death * t2s),
        x[4] + dt * (drugs[2] * infected - real(13) * v - new1 - new2),
        x[5] + dt * (real(1) + (growth - real(0.1)) * e),
    )


@kernel(fastmath={"contract"})
def _advance(state: np.ndarray, action: np.ndarray, substeps: int) -> np.ndarray:
    """Five days, in the defining 5000 substeps or in fewer, in the precision of `state`."""
    count, real = state.shape[1], state.dtype.type
    dt, lead = real(5 / substeps), real((5 / substeps - 0.001) / 2)
    following = np.empty(state.shape)
    t1, t2, t1s = np.empty(_BLOCK, real), np.empty(_BLOCK, real), np.empty(_BLOCK, real)
    t2s, v, e = np.empty(_BLOCK, real), np.empty(_BLOCK, real), np.empty(_BLOCK, real)
    infects1, infects2, burst = np.empty(_BLOCK, real), np.empty(_BLOCK, real), np.empty(_BLOCK, real)
    for first in range(0, count, _BLOCK):
        size = min(_BLOCK, count - first)
        padded = -(-size // _WIDTH) * _WIDTH
        for i in range(padded):
            j = min(first + i, count - 1)
            t1[i], t2[i], t1s[i], t2s[i], v[i], e[i] = state[:, j]
            e1, e2 = action[:, j]
            infects1[i], infects2[i], burst[i] = (1 - e1) * 8e-7, (1 - 0.34 * e1) * 1e-4, 70 * (1 - e2)
        for _substep in range(substeps):
            if substeps == 5000:
                for i in range(padded):
                    x, drugs = (
                        (t1[i], t2[i], t1s[i], t2s[i], v[i], e[i]),
                        (infects1[i], infects2[i], burst[i]),
                    )
                    t1[i], t2[i], t1s[i], t2s[i], v[i], e[i] = _moved(x, x, drugs, dt, real)
                continue
            for i in range(padded):
                x, drugs = (t1[i], t2[i], t1s[i], t2s[i], v[i], e[i]), (infects1[i], infects2[i], burst[i])
                x = _moved(x, _moved(x, x, drugs, lead, real), drugs, dt, real)
                t1[i], t2[i], t1s[i], t2s[i], _, e[i] = x
                v[i] = x[4] if x[4] * dt < real(_STABLE) else real(np.nan)
        for i in range(size):
            for row, value in enumerate((t1[i], t2[i], t1s[i], t2s[i], v[i], e[i])):
                following[row, first + i] = value
    return following
