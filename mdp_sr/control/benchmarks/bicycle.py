"""Bicycle balancing, from Ernst, Geurts and Wehenkel (2005)."""

import math
from typing import Any

import numpy as np

from mdp_sr.control.task import Task, uniform_in
from mdp_sr.runtime.kernels import kernel

SPEED, HEIGHT, WHEELBASE, RADIUS = 10 / 3.6, 0.94, 1.11, 0.34
WHEEL_INERTIA = 1.7 * RADIUS**2
INERTIA = 13 / 3 * 15 * HEIGHT**2 + 60 * (HEIGHT + 0.3) ** 2
MAX_TILT, MAX_STEERING = math.pi / 15, 4 * math.pi / 9


class Bicycle(Task):
    """Keep a bicycle up by shifting the rider (d) and turning the handlebar (torque T). A fall pays -1.

    om is the tilt, th the handlebar's angle and psi the heading.
    """

    name = "bicycle"
    states = {"om": (0, 0), "dom": (0, 0), "th": (0, 0), "dth": (0, 0), "psi": (-math.pi, math.pi)}
    actions = {"d": (-0.02, 0, 0.02), "T": (-2, 0, 2)}
    discount = 0.98
    horizon = 50_000
    test_starts = [(0, 0, 0, 0, quarters * math.pi / 4) for quarters in range(-4, 5)]
    score_episodes = 27_000

    def probes(self, rng: np.random.Generator, count: int) -> np.ndarray:
        limits = (MAX_TILT, 10, 4 * math.pi / 7, 10, math.pi)
        return uniform_in([(-limit, limit) for limit in limits], rng, count)

    def noise(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return rng.uniform(-0.02, 0.02, count)

    def step(self, state: np.ndarray, action: np.ndarray, noise: Any) -> tuple[Any, Any, Any]:
        _advance(state, action[0] + noise, action[1])
        fallen = np.abs(state[0]) > MAX_TILT
        return state, np.where(fallen, -1.0, 0.0), fallen


@kernel
def _advance(state: np.ndarray, shift: np.ndarray, torque: np.ndarray) -> None:
    """One step of 0.01 s."""
    spin = WHEEL_INERTIA * SPEED / RADIUS
    known_om = known_th = math.nan
    sin_om = cos_om = back = centrifugal = 0.0
    for i in range(shift.size):
        om, dom, th, dth = state[0, i], state[1, i], state[2, i], state[3, i]
        if om != known_om or th != known_th:  # Lookahead tries nine actions in a row from one state.
            known_om, known_th, sin_om, cos_om = om, th, math.sin(om), math.cos(om)
            sin_th = math.sin(th)
            tan_th = sin_th / math.cos(th)
            front, back = sin_th / WHEELBASE, tan_th / WHEELBASE
            centre = tan_th / math.sqrt(WHEELBASE**2 + (0.45 * tan_th) ** 2)
            centrifugal = SPEED**2 * (1.7 * RADIUS * (front + back) + 75 * HEIGHT * centre)
        # The total lean is om + atan(lean); its sine and cosine follow by angle addition.
        lean = shift[i] / HEIGHT
        moment = 75 * 9.81 * HEIGHT * (sin_om + cos_om * lean)
        moment -= (cos_om - sin_om * lean) * (spin * dth + centrifugal)
        th += 0.01 * dth
        dth += 0.01 * (torque[i] - 1.5 * spin * dom) / (0.5 * WHEEL_INERTIA)
        if abs(th) > MAX_STEERING:
            th, dth = math.copysign(MAX_STEERING, th), 0.0
        state[0, i] = om + 0.01 * dom
        state[1, i] = dom + 0.01 * moment / (INERTIA * math.sqrt(1.0 + lean * lean))
        state[2, i], state[3, i] = th, dth
        state[4, i] += 0.01 * SPEED * back
