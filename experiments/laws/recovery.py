"""Whether a formula is a law: its constants are round, and it agrees with the law far outside the design."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

import mdp_sr
from mdp_sr import Formula, Model


class Verdict(NamedTuple):
    agreement: float
    """The share of points at which the formula is within 0.5 + 0.5% of the law."""
    round_constants: bool

    @property
    def close(self) -> bool:
        return self.agreement >= 0.99

    @property
    def recovered(self) -> bool:
        return self.close and self.round_constants


def judge(formula: Formula, law: Formula, points: pd.DataFrame) -> Verdict:
    """Compare at the points where the law is defined and at least 0.5. An undefined formula disagrees."""
    found, true = (np.broadcast_to(each.evaluate(points), len(points)) for each in (formula, law))
    agrees = np.abs(found - true) <= 0.5 + 0.005 * true
    return Verdict(float(agrees[true >= 0.5].mean()), all(map(is_round, constants(formula))))


def judge_policy(model: type[Model], formulas: Mapping[str, Formula], law: Mapping[str, str]) -> Verdict:
    """The worst verdict over the thresholds. One formula may use another."""
    verdicts = [
        judge(formulas[key].substitute(formulas), mdp_sr.parse(text), wide_points(model, key))
        for key, text in law.items()
    ]
    return Verdict(min(v.agreement for v in verdicts), all(v.round_constants for v in verdicts))


def wide_points(model: type[Model], threshold: str) -> pd.DataFrame:
    """The instances of `widened(10)` with their features, at each value of a curve's bounded variables."""
    points = mdp_sr.load_design(model).widened(10, model=model).instances()
    for name in model.thresholds[threshold].over:
        variable = model.variables[name]
        points = points.merge(pd.DataFrame({name: range(variable.low, variable.high + 1)}), how="cross")
    return points.assign(**{name: model.expand(name).evaluate(points) for name in model.features})


def constants(formula: Formula) -> Iterator[float]:
    """A fraction such as 1/3 is one constant."""
    if formula.op == "number":
        yield formula.value
    elif formula.op == "div" and all(arg.op == "number" for arg in formula.args):
        yield float(formula.evaluate({}))
    else:
        for arg in formula.args:
            yield from constants(arg)


def is_round(value: float) -> bool:
    """A multiple of 1/4 or 1/3, up to 12."""
    return abs(value) <= 12 and any(math.isclose(value * parts, round(value * parts)) for parts in (4, 3))
