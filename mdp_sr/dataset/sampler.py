"""Instances between a design's own and far beyond them, drawn by one rule for every model."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from mdp_sr.dataset.axes import Range
from mdp_sr.dataset.design import Design, first_accepted
from mdp_sr.forms import Solution
from mdp_sr.forms.optimise import solve_each
from mdp_sr.models import Model
from mdp_sr.models.queues import as_floats

FAR = 3.0
"""How many times past each end of its ranges a design is tested."""
_EDGE = 0.04
"""The share of draws that fall at each end of a range, where formulas break."""
_INSIDE = 1e-3
"""Draws stay this far from the ends, so that none repeats a corner of a grid."""
_PROBES, _PROBE_STATES = 3, 20_000


def continuous(design: Design, factor: float = 1.0) -> dict[str, Range]:
    """The factors that are ranges or open up to one, each `factor` times as wide unless it sets a unit."""
    spans = {name: span for name in design.factors if (span := design.opened(name))}
    return {name: span.widened(factor) if span.widen and factor > 1 else span for name, span in spans.items()}


class InstanceSampler:
    """Draws from the continuous ranges of a design, or with a `factor` above 1 from that far outside them.

    If `closed`, it holds the ends of the ranges too, and so may repeat the design's own instances.
    """

    def __init__(self, model: type[Model], design: Design, factor: float = 1.0, closed: bool = False) -> None:
        self._model, self._factor, self._closed = model, factor, closed
        self._inner, self._ranges = continuous(design), continuous(design, factor)
        for name, span in self._inner.items():
            reaches_one = span.widen and span.low > 0 and span.high < 1 < span.high * factor
            if reaches_one and _passes_one(model, design, name):
                self._ranges[name] = replace(span, low=span.low / factor, high=span.high * factor)
        vary = {**design.vary, **{name: replace(span, log=False) for name, span in self._ranges.items()}}
        self._design = replace(design if factor == 1 else design.unsampled(), vary=vary, listed=False)
        self.dimensions = len(design.factors)
        units = {name for name, span in self._inner.items() if not span.widen}
        self.sets_unit = np.array([name in units for name in design.factors], bool)

    def __bool__(self) -> bool:
        """False if there is nothing but the design's own instances."""
        spans = self._inner.values()
        return any(span.widen if self._factor > 1 else self._closed or not span.integer for span in spans)

    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Up to `count` points of the unit cube that stand for instances."""
        unit = np.empty((0, self.dimensions))
        for tries in (4 * count, 100 * count) if self and count else ():
            if len(unit) < count:
                unit = self.among(rng.uniform(-_EDGE, 1 + _EDGE, (tries, self.dimensions)), count)
        return unit

    def among(self, unit: np.ndarray, count: int) -> np.ndarray:
        """The first `count` points that lie in the region and make sense to the model."""
        unit = self.clipped(unit)
        table, keep = self.at(unit)
        keep &= ~table.duplicated().to_numpy()
        return unit[keep][first_accepted(self._model, table[keep], count)]

    def clipped(self, unit: np.ndarray) -> np.ndarray:
        return unit.clip(0, 1) if self._closed else unit.clip(_INSIDE, 1 - _INSIDE)

    def at(self, unit: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
        """The instances, and which of them meet all the conditions."""
        linear = self._linear(unit)
        table = self._design.from_unit(linear)
        keep = table.pop("feasible").to_numpy() & self._model.makes_sense(table)
        if self._factor > 1:
            keep &= self._design.beyond(linear, self._inner)
        return table, keep

    def instances(self, unit: np.ndarray) -> pd.DataFrame:
        return as_floats(self._design.from_unit(self._linear(unit))[list(self._model.parameters)])

    def sample(self, count: int, rng: np.random.Generator) -> pd.DataFrame:
        return self.instances(self.draws(count, rng))

    def _linear(self, unit: np.ndarray) -> np.ndarray:
        linear = unit.copy()
        for column, name in enumerate(self._design.factors):
            if span := self._ranges.get(name):
                linear[:, column] = (_spread(span, unit[:, column]) - span.low) / (span.high - span.low)
        return np.where(unit % 1 == 0, unit, linear.clip(0, 1))


def _passes_one(model: type[Model], design: Design, name: str) -> bool:
    """Whether a factor sampled below 1 is a plain ratio. A load or a chance must not be widened past 1."""
    if not model.makes_sense_if:
        return False
    beyond = replace(design.unsampled(), vary={**design.vary, name: Range(1, 1.5)})
    probes = InstanceSampler(model, beyond).sample(_PROBES, np.random.default_rng(0))
    results = solve_each(model, probes, 1, most_states=_PROBE_STATES) if len(probes) else []
    return sum(isinstance(result, Solution) for result in results) == _PROBES


def _spread(span: Range, unit: np.ndarray) -> np.ndarray:
    """Evenly over the odds within (0, 1), and over the orders of magnitude of any other positive range."""
    if 0 < span.low < span.high < 1:
        return expit(logit(span.low) + unit * (logit(span.high) - logit(span.low)))
    if span.low > 0:
        return span.low * (span.high / span.low) ** unit
    return span.low + unit * (span.high - span.low)
