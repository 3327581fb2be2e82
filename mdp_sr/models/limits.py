"""A limit on a measure, such as "blocking_probability <= eps"."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from mdp_sr.formula import Formula
from mdp_sr.formula.constraints import Constraint
from mdp_sr.runtime import InputError

# A measure that lies on its bound must not miss it through rounding.
TOLERANCE = 1e-9


@dataclass(frozen=True)
class Limit:
    text: str
    measure: str
    sign: int
    """1 for "at most", and -1 for "at least"."""
    bound: Formula
    """In the parameters."""

    @classmethod
    def read(cls, text: str, inputs: Collection[str], expand: Callable[[Formula], Formula]) -> "Limit":
        """The measure is the side that is a single name, and none of the model's `inputs`."""
        comparison = Constraint.read(text)
        if comparison.signs in (("<=",), ("<",), (">=",), (">",)):
            sign = 1 if "<" in comparison.signs[0] else -1
            for way in (1, -1):
                measure, bound = comparison.terms[::way]
                if measure.op == "name" and measure.name not in inputs:
                    return cls(str(comparison), measure.name, sign * way, expand(bound))
        raise InputError(
            f"cannot read the limit {text!r:.80}: compare one measure with a bound, as in 'mean_wait <= w'"
        )

    def among(self, measures: Mapping[str, Any]) -> Any:
        if self.measure not in measures:
            names = ", ".join(measures)
            fix = f"use one of {names}" if measures else "return it from measures(self, s, taken)"
            raise InputError(f"the limit {self} is on {self.measure!r}, which is no measure: {fix}")
        return measures[self.measure]

    def value(self, values: Mapping[str, float]) -> float:
        if math.isnan(bound := float(self.bound.evaluate(values))):
            raise InputError(f"the bound of the limit {self} is undefined: use other parameters")
        return bound

    def miss(self, measures: Mapping[str, float], values: Mapping[str, float]) -> float:
        """How far past the bound the measure is, as a share of it; 0 or less if the limit is kept."""
        bound = self.value(values)
        share = self.sign * (self.among(measures) - bound) / (abs(bound) or 1.0)
        return math.inf if math.isnan(share) else share - TOLERANCE

    def __str__(self) -> str:
        return self.text
