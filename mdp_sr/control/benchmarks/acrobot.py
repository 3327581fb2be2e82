"""Acrobot, from Ernst, Geurts and Wehenkel (2005)."""

import math
from typing import Any

import numpy as np

from mdp_sr.control.task import Task, uniform_in
from mdp_sr.runtime.kernels import kernel

_BLOCK = 128


class Acrobot(Task):
    """Swing two links, with angles th1 and th2 and a torque at the elbow, to rest upside down."""

    name = "acrobot"
    states = {"th1": (-2, 2), "dth1": (0, 0), "th2": (0, 0), "dth2": (0, 0)}
    actions = {"u": (-5, 5)}
    discount = 0.95
    horizon = 100
    deterministic = True
    test_starts = [(tenths / 10, 0, 0, 0) for tenths in range(-20, 21)]
    score_episodes = 20_000

    def probes(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return uniform_in([(-math.pi, math.pi), (-10, 10)] * 2, rng, count)

    def step(self, state: np.ndarray, action: np.ndarray, noise: Any) -> tuple[Any, Any, Any]:
        distance = _advance(state, action[0], 100)
        return state, np.maximum(1 - distance, 0), distance < 1

    def rough_step(self, state: np.ndarray, action: np.ndarray, noise: Any) -> tuple[Any, Any, Any]:
        state.clip(-35, 35, out=state)  # A faster spin needs shorter substeps, and is far from any reward.
        distance = _advance(state, action[0], 10)
        return state, np.maximum(1 - distance, 0), distance < 1


@kernel(fastmath={"contract"})
def _turn(sine: float, cosine: float, angle: float) -> tuple[float, float]:
    """Add a small angle. The series err by under 1e-12 up to 0.05, and unlike sin and cos they vectorise."""
    square = angle * angle
    s = angle + angle * square * (square * (1 / 120) - 1 / 6)
    c = 1.0 + square * (square * (1 / 24 - square * (1 / 720)) - 0.5)
    return sine * c + cosine * s, cosine * c - sine * s


@kernel(fastmath={"contract"})
def _sin_cos(angle: float) -> tuple[float, float]:
    s, c = _turn(0.0, 1.0, _wrap(angle) / 128)
    for _ in range(7):
        s, c = 2.0 * s * c, 1.0 - 2.0 * s * s
    return s, c


@kernel
def _wrap(angle: float) -> float:
    return angle - 2 * math.pi * np.rint(angle / (2 * math.pi))


@kernel(fastmath={"contract"})
def _pull(w1: float, w2: float, s1: float, c1: float, s2: float, c2: float, u: float) -> tuple[float, float]:
    """The angular accelerations, from the speeds and the sines and cosines of the angles."""
    m11, m12, gravity = 3.0 + 2.0 * c2, 1.0 + c2, 9.81 * (s1 * c2 + c1 * s2)
    f1 = -0.01 * w1 + w2 * (2.0 * w1 + w2) * s2 - 19.62 * s1 - gravity
    f2 = u - 0.01 * w2 - w1 * w1 * s2 - gravity
    shoulder = (f1 - m12 * f2) / (m11 - m12 * m12)
    return shoulder, f2 - m12 * shoulder


@kernel(fastmath={"contract"})
def _advance(state: np.ndarray, torque: np.ndarray, substeps: int) -> np.ndarray:
    """0.1 s, in the defining 100 substeps or in fewer. Returns the distance from the upright rest."""
    dt = 0.1 / substeps
    lead = (dt - 0.001) / 2
    distance = np.empty(torque.size)
    th1, dth1, th2, dth2 = np.empty(_BLOCK), np.empty(_BLOCK), np.empty(_BLOCK), np.empty(_BLOCK)
    sin1, cos1, sin2, cos2 = np.empty(_BLOCK), np.empty(_BLOCK), np.empty(_BLOCK), np.empty(_BLOCK)
    u = np.empty(_BLOCK)
    for first in range(0, torque.size, _BLOCK):
        size = min(_BLOCK, torque.size - first)
        for i in range(size):
            j = first + i
            th1[i], dth1[i], th2[i], dth2[i] = state[0, j], state[1, j], state[2, j], state[3, j]
            u[i] = torque[j]
        for i in range(size):
            sin1[i], cos1[i] = _sin_cos(th1[i])
            sin2[i], cos2[i] = _sin_cos(th2[i])
        for _ in range(substeps):
            for i in range(size):
                w1, w2, s1, c1, s2, c2 = dth1[i], dth2[i], sin1[i], cos1[i], sin2[i], cos2[i]
                a1, a2 = _pull(w1, w2, s1, c1, s2, c2, u[i])
                if substeps < 100:
                    s1, c1 = _turn(s1, c1, lead * w1)
                    s2, c2 = _turn(s2, c2, lead * w2)
                    w1, w2 = w1 + lead * a1, w2 + lead * a2
                    a1, a2 = _pull(w1, w2, s1, c1, s2, c2, u[i])
                th1[i] += dt * w1
                th2[i] += dt * w2
                sin1[i], cos1[i] = _turn(sin1[i], cos1[i], dt * w1)
                sin2[i], cos2[i] = _turn(sin2[i], cos2[i], dt * w2)
                dth1[i] += dt * a1
                dth2[i] += dt * a2
        for i in range(size):
            j, a1, a2 = first + i, _wrap(th1[i]), _wrap(th2[i])
            state[0, j], state[1, j], state[2, j], state[3, j] = a1, dth1[i], a2, dth2[i]
            distance[j] = math.sqrt((abs(a1) - math.pi) ** 2 + dth1[i] ** 2 + a2**2 + dth2[i] ** 2)
    return distance
