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
_MOST_MISS = 0.25
"""The share of its first change by which the changes of a quotient may miss 0 in the limit."""
_NEAR = np.array([0.5, 0.25, 0.15])
"""How near the last three local exponents must be to a round one, times its denominator."""
_MOST_DRIFT = 0.01
"""A factor that is still moving, and may move by more than this share, is not that of a power."""
_MOST_BEND = 0.12
"""The share by which a slope in log(x) may change over all steps. For log(x)/log(log(x)) it is double."""


@dataclass(frozen=True)
class Law:
    """How a quantity behaves in a limit. With d the value that moves, or its distance from a finite limit:

    `factor*d**exponent` if `kind` is "power", `factor*abs(log(d))` if "log", and `factor` if "constant".
    `error` estimates how far off `factor` is. If it is "unclear", `note` may say why.
    """

    kind: Literal["constant", "log", "power", "unclear"] = "unclear"
    exponent: float | None = None
    factor: float | None = None
    note: str = ""
    error: float = 0.0

    @property
    def grows(self) -> bool:
        return self.kind in ("log", "power")

    def is_like(self, other: "Law") -> bool:
        """Whether the two differ by no more than a positive factor, or are both constant."""
        if (self.kind, self.exponent) != (other.kind, other.exponent):
            return False
        return self.kind == "constant" or (self.factor or 0) * (other.factor or 0) > 0

    def verdict(self, other: "Law") -> str:
        """On another law beside this one. It is empty if either is unclear."""
        if self.factor is None or other.factor is None:
            return ""
        if not self.is_like(other):
            return "differs"
        if math.isclose(self.factor, other.factor, rel_tol=1e-3, abs_tol=self.error + other.error):
            return "same"
        if self.kind == "constant":
            return "another constant"
        ratio, doubt = other.factor / self.factor, self.error / self.factor + other.error / other.factor
        return f"same order, ratio {_known_digits(ratio, abs(doubt) * ratio, 3)}"

    def text(self, distance: str, falls: bool) -> str:
        """As a formula in the text `distance`, which `falls` to 0 or else grows."""
        if self.factor is None:
            return "unclear"
        if self.kind == "constant":
            return f"constant, {_known_digits(self.factor, self.error, 6)}"
        factor = _known_digits(self.factor, self.error, 3)
        base = distance if distance.isidentifier() else f"({distance})"
        if self.kind == "log":
            return f"{factor}*log({f'1/{base}' if falls else distance})"
        size = abs(self.exponent or 0)
        power = f"{size:g}" if round(size, 3) == size else f"({Fraction(size).limit_denominator(6)})"
        raised = {1: base, 0.5: f"sqrt({distance})"}.get(size, f"{base}**{power}")
        return f"{factor}{'*' if (self.exponent or 0) > 0 else '/'}{raised}"


def _known_digits(value: float, error: float, most: int) -> str:
    """Up to the last digit that is off by no more than one."""
    if value and error:
        known = math.floor(math.log10(abs(value))) + 1 - math.ceil(math.log10(error))
        most = min(max(known, 1), most)
    return f"{float(f'{value:.{most}g}'):g}"


@np.errstate(all="ignore")  # The squares of a formula's values may overflow.
def law_of(x: np.ndarray, y: np.ndarray, noise: float, whole: bool, slip: float = 0.0) -> Law:
    """The law of y as x grows. Each y may be off by `noise`, and each 1/x by `slip`.

    If `whole`, y is rounded before it is used.
    """
    if y.size < FEWEST:
        return Law()
    shares = 1e-7 + slip * x[: y.size]
    power = _power(x, y, noise + shares * np.abs(y)) or (None if whole else _vanishing(x, y, shares))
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
        if y.size <= 2 * FEWEST:  # Among so many exponents, a short and bent ladder would always find one.
            exponents = [p for p in exponents if (12 * p).is_integer()]
        moves, spread, is_round = np.abs(np.diff(local)), np.ptp(local), True
        has_settled = spread <= off[-1] / abs(steps[-1]) or moves[1] <= _SHRINKING**stride * moves[0]
        if spread < 5e-4 and has_settled and local[-1] > 0.02:  # Known so well, it need not be round.
            exponents = [p for p in exponents if abs(p - local[-1]) < 10 * spread + 1e-4]
            is_round = bool(exponents)
        for exponent in exponents if is_round else [float(local[-1])]:
            rises = np.diff(x[places] ** exponent)
            if found := _limit(steps / rises, off / rises, _SHRINKING**stride, y.size / stride):
                factor, error = map(float, found)
                if is_round:
                    return Law("power", exponent, factor, error=error)
                error += abs(factor * spread * math.log(x[-1]))
                return Law("power", round(exponent, 3), factor, error=float(error))
        break
    return None


def _limit(
    terms: np.ndarray, errors: np.ndarray, shrinking: float, length: float
) -> tuple[float, float] | None:
    """With its error, of four terms whose changes shrink geometrically or are lost in their errors.

    Changes that shrink slowly are taken to go on for as many steps as the `length` so far.
    """
    changes, off = np.diff(terms), errors[1:] + 1e-3 * abs(terms[-1])
    if not (np.abs(changes[1:]) <= np.maximum(shrinking * np.abs(changes[:-1]), off[1:])).all():
        return None
    first, second, third = changes
    ratios = changes[1:] / changes[:-1] if changes.all() else np.zeros(2)
    if abs(first) > max(errors[1], 1e-3 * abs(terms[-1])):
        # Between two laws the changes shrink too, but they are on their way through 0, not to it.
        slack = abs(first * (first - 2 * second + third)) + errors[2] * np.abs(changes).sum()
        if abs(first * third - second**2) > _MOST_MISS * slack:
            return None
    if ((ratios > 0) & (ratios <= shrinking)).all():
        earlier, left = third * ratios / (1 - ratios)
        error = 2 * abs(left - earlier) + 0.1 * abs(left)
        return (terms[-1] + left, error) if abs(left) <= _MOST_LEFT * abs(terms[-1]) else None
    if abs(third) > off[-1] or ((ratios > 1).all() and abs(third) > errors[-1]):  # A higher term is emerging.
        return None
    drift = abs(third) * length if ((ratios > shrinking) & (ratios < 1.1)).all() else 0.0
    return (terms[-1], np.abs(changes[1:]).max() + drift) if drift <= _MOST_DRIFT * abs(terms[-1]) else None


def _logarithm(x: np.ndarray, y: np.ndarray, noise: float) -> Law | None:
    """By least squares, which averages out the saw teeth of an interpolated level.

    What bend there is may come from a term log(log(x)), whose slope falls only as 1/log(x).
    """
    fits, length, drift = [], max(y.size, math.log2(x[-1])), 0.0
    size = y.size - max(int(np.argmax(y != y[0])) - 1, 0)  # At first it may wait at its lowest value.
    for share in (2 / 3, 1 / 2, 1 / 3):
        count = max(round(share * size), FEWEST)
        along, last, span = np.linspace(-0.5, 0.5, count), y[-count:], math.log(x[-1] / x[-count])
        parabola, (line, middle) = np.polyfit(along, last, 2), np.polyfit(along, last, 1)
        (bend, rise, _), scatter = np.abs(parabola), np.abs(last - middle - line * along).max()
        teeth = np.std(last - np.polyval(parabola, along)) / math.sqrt(count - 3)
        line_error, bend_error = math.sqrt(12) * teeth, math.sqrt(180) * teeth
        # The drift of a longer stretch stands, unless this one rules it out.
        ends = (bend + np.array([-2, 1]) * bend_error) * (2 * length / count - 1) / span
        drift = float(np.clip(drift, *ends))
        is_straight = 2 * bend <= _MOST_BEND * min(share, count / 30) * rise
        if is_straight and rise > max(10 * scatter, 30 * noise, 1e-3 * abs(middle)):
            fits.append((max(line_error, noise / 2) / span + drift, line / span))
    slopes = np.diff(y[-8:])  # A bend that fades much faster than that is soon gone.
    recent, bends = np.ptp(slopes[-4:]), np.abs(np.diff(slopes[:-3]))
    fades = bends.size == 3 and (np.diff(bends) < 0).all() and 3 * recent < np.ptp(slopes[:-3])
    if fades and max(recent / _MOST_NOISE, 8 * noise, 1e-3 * abs(y[-1])) < abs(slopes[-1]):
        fits.append(((recent + noise / 4) / math.log(2), slopes[-1] / math.log(2)))
    return Law("log", 0.0, float(min(fits)[1]), error=float(min(fits)[0])) if fits else None


def _vanishing(x: np.ndarray, y: np.ndarray, shares: np.ndarray) -> Law | None:
    """A real value that tends to 0 as a power."""
    last, shares = y[-FEWEST:], shares[-FEWEST:]
    inverse = _power(x[-FEWEST:], 1 / last, np.abs(shares / last)) if np.abs(last).min() > 1e-300 else None
    if not inverse or not inverse.factor:
        return None
    return Law("power", -(inverse.exponent or 0), 1 / inverse.factor, error=inverse.error / inverse.factor**2)


def _constant(y: np.ndarray, whole: bool) -> Law | None:
    steps, size = np.abs(np.diff(y)), max(abs(y[-1]), 1.0 if whole else 1e-3 * np.abs(y).max())
    # One that has never moved may only be waiting at its lowest value.
    is_stuck = steps[-2:].max() <= 1e-6 * size and (steps.max() > 1e-6 * size or y.size > 2 * FEWEST)
    shrinks = (steps[-3:] <= np.maximum(_SHRINKING * steps[-4:-1], 1e-4 * size)).all() and steps.any()
    half = max(y.size // 2, 4)
    # So do the steps of a slow logarithm, but only until the level reaches the next state.
    shrinks &= (np.diff(steps[-half:]) <= 0.02).all() or not whole
    has_braked = whole and y.size > 7 and (steps[-6:] < 0.75 * steps[-7:-1]).all() and steps[-6] > 1
    if not (is_stuck or has_braked or (shrinks and np.ptp(y[-half:]) <= max(0.1 * size, 0.5 * whole))):
        return None
    ratios = np.minimum(steps[-2:] / np.where(steps[-3:-1], steps[-3:-1], 1.0), _SHRINKING)
    earlier, left = (y[-1] - y[-2]) * ratios / (1 - ratios)
    error = float(2 * abs(left - earlier) + 0.01 * abs(left))
    if not whole:
        return Law("constant", 0.0, float(y[-1] + left), error=error)
    # A level that tends to a tie stays on its side of it.
    limit = y[-1] + math.copysign(max(abs(left) - error - 1e-3, 0), left)
    return Law("constant", 0.0, math.floor(limit + 0.5) + 0.0, error=error if error > 0.5 else 0.0)
