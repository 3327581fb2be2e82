"""Instances with their optimal policies: what every E_r is measured against."""

import functools
import warnings
from collections.abc import Mapping

import numpy as np
import pandas as pd

from mdp_sr.forms import Failure, Solution, solve_many
from mdp_sr.forms.batch import instances_of
from mdp_sr.forms.costing import Costing, settled_cost
from mdp_sr.forms.rules import Controls, formula_levels
from mdp_sr.formula import Formula
from mdp_sr.models import Model, load_model
from mdp_sr.policy.signature import Signature
from mdp_sr.runtime import InputError, MdpSrWarning

# An optimal cost below this share of the costs that make it up is too near zero to divide by.
_NEAR_ZERO = 1e-6


class SolvedInstances:
    """The rows of `instances` that could be solved. The others are left out, with a warning."""

    def __init__(self, model: str | type[Model], instances: pd.DataFrame, jobs: int | None) -> None:
        self.model = load_model(model)
        self.signature = Signature.of_model(self.model)
        results = solve_many(self.model, instances, jobs=jobs)
        self.failures = {
            label: result.cause
            for label, result in zip(instances.index, results, strict=True)
            if isinstance(result, Failure)
        }
        self.solutions = [result for result in results if isinstance(result, Solution)]
        if not self.solutions:
            raise InputError(next(iter(self.failures.values()), "there are no instances: give at least one"))
        if self.failures:
            first = next(iter(self.failures.values()))
            message = f"{len(self.failures)} of {len(results)} instances are left out. The first: {first}"
            warnings.warn(message, MdpSrWarning, stacklevel=3)
        kept = instances[np.array([isinstance(result, Solution) for result in results])]
        self.models = instances_of(self.model, kept)
        self.instances = pd.DataFrame([instance.values for instance in self.models], kept.index)
        self.optimal = np.array([solution.cost for solution in self.solutions])
        self.near_zero = np.abs(self.optimal) <= _NEAR_ZERO * np.array([s.gross_cost for s in self.solutions])

    @functools.cached_property
    def per_cent(self) -> np.ndarray:
        """What turns an extra cost into E_r. Where the optimal cost is near zero, E_r is the gap itself."""
        if self.near_zero.any():
            message = (
                f"the optimal cost is near 0 in {self.near_zero.sum()} instances: E_r is the absolute gap"
            )
            warnings.warn(message, MdpSrWarning, stacklevel=3)
        return 100 / np.where(self.near_zero, 100, np.abs(self.optimal))

    def er(self, costs: np.ndarray) -> np.ndarray:
        return np.abs(costs - self.optimal) * self.per_cent

    def rows(self, key: str) -> pd.DataFrame:
        """One threshold's optimal curves as a table, with each row's `position` among the instances."""
        curves = [solution.curves[key] for solution in self.solutions]
        position = np.repeat(np.arange(len(curves)), [curve.level.size for curve in curves])
        columns = {"instance": self.instances.index[position], "position": position}
        columns |= {name: self.instances[name].to_numpy()[position] for name in self.instances}
        columns |= {name: np.concatenate([curve.over[name] for curve in curves]) for name in curves[0].over}
        fields = {"threshold": "level", "kind": "kind", "target": "target", "probability": "probability"}
        columns |= {
            name: np.concatenate([getattr(c, field) for c in curves]) for name, field in fields.items()
        }
        # A tie is stored as a bound, but both of its sides are known.
        tie = np.where(columns["target"] > columns["threshold"], "lower bound", "upper bound")
        tied = (columns["target"] != columns["threshold"]) & (columns["kind"] == tie)
        columns["kind"] = np.where(tied, "exact", columns["kind"])
        return pd.DataFrame(columns)


def cost_of_formulas(controls: Controls, formulas: Mapping[str, Formula], rounding: str) -> Costing:
    """The exact cost of formulas whose features are written out."""
    return settled_cost(controls, lambda space: formula_levels(controls.instance, space, formulas, rounding))
