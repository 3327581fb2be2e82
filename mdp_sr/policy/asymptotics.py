"""The law of growth of a sequence whose argument doubles at each step.

Differences remove any offset. If y = a*x**p + (lower terms), the quotients diff(y)/diff(x**p) converge to a
as a geometric series does, and Aitken's process extrapolates them. For any other p, or with a further factor
of log(x), they do not. If y = a*log(x) + (lower terms), a parabola in log(x) has no bend.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

import numpy as np

FEWEST = 5
"""Values, below which nothing can be told."""
_ROUND = sorted(
    {Fraction(n, d) for d in range(1, 7) for n in range(1, 4 * d + 1 if d < 5 else d)},
    key=lambda exponent: exponent.denominator,
)
_SHRINKING = 0.87
"""A lower term x**-0.2 shrinks by this factor at each step, and a factor of log(x) by less."""
_MOST_NOISE, _MOST_LEFT = 0.02, 0.15
"""As shares of a factor: the noise in a quotient, and what may be left to extrapolate."""
_NEAR = np.array([0.5, 0.25, 0.15])
"""How near the last three local exponents must be to a round one, times its denominator."""
_MOST_BEND = 0.12
"""The share by which a slope in log(x) may change over all steps. For log(x)/log(log(x)) it is double."""


@dataclass(frozen=True)
class Law:
    """How a quantity behaves in a limit. With d the value that moves, or its distance from a finite limit:

    `factor*d**exponent` if `kind` is "power", `factor*abs(log(d))` if "log", and `factor` if "constant".
    If it is "unclear", `note` may say why.
    """

    kind: Literal["constant", "log", "power", "unclear"] = "unclear"
    exponent: float | None = None
    factor: float | None = None
    note: str = ""

    def is_like(self, other: "Law") -> bool:
        """Whether the two differ by no more than a positive factor, or are both constant."""
        if (self.kind, self.exponent) != (other.kind, other.exponent):
            return False
        return self.kind == "constant" or (self.factor or 0) * (other.factor or 0) > 0

    def text(self, distance: str, falls: bool) -> str:
        """As a formula in the text `distance`, which `falls` to 0 or else grows."""
        if self.kind == "unclear":
            return "unclear"
        factor, base = f"{self.factor:.3g}", distance if distance.isidentifier() else f"({distance})"
        if self.kind == "constant":
            return f"constant, {self.factor:.6g}"
        if self.kind == "log":
            return f"{factor}*log({f'1/{base}' if falls else distance})"
        size = abs(self.exponent or 0)
        power = f"{size:g}" if round(size, 3) == size else f"({Fraction(size).limit_denominator(6)})"
        raised = {1: base, 0.5: f"sqrt({distance})"}.get(size, f"{base}**{power}")
        return f"{factor}{'*' if (self.exponent or 0) > 0 else '/'}{raised}"


def law_of(x: np.ndarray, y: np.ndarray, noise: float, whole: bool) -> Law:
    """The law of y as x grows. Each y may be off by `noise`. If `whole`, y is rounded before it is used."""
    if y.size < FEWEST:
        return Law()
    power = _power(x, y, noise + 1e-7 * np.abs(y)) or (None if whole else _vanishing(x, y))
    return power or _logarithm(x, y, noise) or _constant(y, whole) or Law()


def _power(x: np.ndarray, y: np.ndarray, errors: np.ndarray) -> Law | None:
    """From the last values: each one or, if noise hides their differences, every second or third."""
    for stride in range(1, min((y.size - 1) // (FEWEST - 1), 3) + 1):
        places = np.arange(y.size - 1 - stride * (FEWEST - 1), y.size, stride)
        steps, off = np.diff(y[places]), errors[places][1:] + errors[places][:-1]
        if not (steps * np.sign(steps[-1]) > 0).all() or off[-1] > _MOST_NOISE * abs(steps[-1]):
            continue
        local = np.log2(steps[1:] / steps[:-1]) / stride
        exponents = [float(p) for p in _ROUND if (abs(float(p) - local) * p.denominator < _NEAR).all()]
        if np.ptp(local) < 5e-4 and local[-1] > 0.02:  # It is known so well that it need not be round.
            exponents = [p for p in exponents if abs(p - local[-1]) < 2e-3] or [round(float(local[-1]), 3)]
        for exponent in exponents:
            rises = np.diff(x[places] ** exponent)
            if factor := _limit(steps / rises, off / rises, _SHRINKING**stride):
                return Law("power", exponent, factor)
        break
    return None


def _limit(terms: np.ndarray, errors: np.ndarray, shrinking: float) -> float | None:
    """Of a sequence whose changes shrink geometrically, or are lost in its errors."""
    changes, off = np.diff(terms), errors[1:] + 1e-3 * abs(terms[-1])
    if not (np.abs(changes[1:]) <= np.maximum(shrinking * np.abs(changes[:-1]), off[1:])).all():
        return None
    if abs(changes[-1]) <= off[-1]:
        return float(terms[-1])
    ratio = changes[-1] / changes[-2]
    left = changes[-1] * ratio / (1 - ratio)
    return float(terms[-1] + left) if ratio > 0 and abs(left) <= _MOST_LEFT * abs(terms[-1]) else None


def _logarithm(x: np.ndarray, y: np.ndarray, noise: float) -> Law | None:
    """By least squares, which averages out the saw teeth of an interpolated level."""
    fits = []
    for share in (1 / 3, 1 / 2, 2 / 3):
        count = max(round(share * y.size), FEWEST)
        along, last = np.linspace(-0.5, 0.5, count), y[-count:]
        (bend, rise, _), (line, middle) = np.polyfit(along, last, 2), np.polyfit(along, last, 1)
        scatter = np.abs(last - middle - line * along).max()
        is_straight = 2 * abs(bend) <= _MOST_BEND * min(share, count / 30) * abs(rise)
        if is_straight and abs(rise) > max(10 * scatter, 30 * noise, 1e-3 * abs(middle)):
            doubt = (abs(bend) + scatter) / abs(rise)
            fits.append((doubt, float(line / math.log(x[-1] / x[-count]))))
    return Law("log", 0.0, min(fits)[1]) if fits else None


def _vanishing(x: np.ndarray, y: np.ndarray) -> Law | None:
    """A real value that tends to 0 as a power."""
    last = y[-FEWEST:]
    inverse = _power(x[-FEWEST:], 1 / last, np.abs(1e-7 / last)) if np.abs(last).min() > 1e-300 else None
    return inverse and Law("power", -(inverse.exponent or 0), 1 / (inverse.factor or 1))


def _constant(y: np.ndarray, whole: bool) -> Law | None:
    steps, size = np.abs(np.diff(y)), max(abs(y[-1]), 1.0 if whole else 1e-3 * np.abs(y).max())
    # One that has never moved may only be waiting at its lowest value.
    is_stuck = steps[-2:].max() <= 1e-6 * size and (steps.max() > 1e-6 * size or y.size > 2 * FEWEST)
    shrinks = (steps[-3:] <= np.maximum(_SHRINKING * steps[-4:-1], 1e-4 * size)).all() and steps.any()
    if not is_stuck and not (shrinks and np.ptp(y[-max(y.size // 2, 4) :]) <= max(0.1 * size, 0.5 * whole)):
        return None
    ratio = min(steps[-1] / (steps[-2] or 1.0), _SHRINKING)
    limit = float(y[-1] + (y[-1] - y[-2]) * ratio / (1 - ratio))
    # A level that tends to a tie stays on its side of it.
    return Law("constant", 0.0, math.floor(limit + 1e-3 * (y[-1] - limit) + 0.5) + 0.0 if whole else limit)
