"""The exact cost and measures of a rule on any instance, be it with phases, hidden variables or limits."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from mdp_sr.forms.controls import Controls, LevelFunction
from mdp_sr.forms.form import Levels
from mdp_sr.formula import Formula
from mdp_sr.models import Model
from mdp_sr.runtime import UnsolvableError
from mdp_sr.solver.phases import CRUDER_WEIGHTS, WEIGHTS, finer, phase_truncations
from mdp_sr.solver.space import MAX_STATES, Space, Truncation, open_sides, widened
from mdp_sr.solver.widening import Costing

MOST_DOUBT = 5e-3
_MISS = 300.0
"""The E_r, in per cent, that a search counts for missing a limit at all."""
# A truncation whose edge holds next to none of the time can still distort a measure that is this small.
_RARE = 1e-6


def charge(miss: np.ndarray | float) -> np.ndarray:
    """What a search adds to E_r for a measure that is past its bound by this share."""
    return _MISS * np.where(np.greater(miss, 0), 1 + np.log1p(np.clip(miss, 0, 1e6)), 0.0)


def extrapolated(values: Sequence[float], weights: np.ndarray = WEIGHTS) -> float:
    """The value for an instance, from those of its expansions into phases."""
    if len(values) == 1:
        return float(values[0])
    if not all(map(math.isfinite, values)):
        return float(np.max(values))
    return float(weights @ values)


class PolicyCost:
    """How one rule does on one instance. It has a Costing for each expansion into phases, the finest last."""

    def __init__(self, instance: Model, costings: list[Costing[Controls]]) -> None:
        self._instance, self.costings, self.finest = instance, costings, costings[-1]
        self.cost = extrapolated([costing.cost for costing in costings])
        self.converged = all(costing.converged for costing in costings)

    @property
    def measures(self) -> dict[str, float]:
        """NaN if the cost is infinite. A rule that runs into a dead end may be tried, but not reported."""
        self.finest.system.refuse_dead_ends(self.finest.chosen, self.finest.outcome)
        return self._measures(WEIGHTS)

    @functools.cached_property
    def misses(self) -> np.ndarray:
        """For each limit, the share by which it is missed; 0 or less if it is kept."""
        limits = self._instance.declared_limits()
        measures = self._measures(WEIGHTS) if limits else {}
        return np.array([limit.miss(measures, self._instance.values) for limit in limits])

    @property
    def miss(self) -> float:
        """The largest of those, and NaN without limits."""
        return float(self.misses.max()) if self.misses.size else math.nan

    @property
    def cost_doubt(self) -> float:
        """By what share a cruder extrapolation would change the cost."""
        cruder = extrapolated([costing.cost for costing in self.costings], CRUDER_WEIGHTS)
        return abs(cruder - self.cost) / (self.gross_cost or 1.0)

    @property
    def doubt(self) -> float:
        """The same for the cost, or a measure that has a limit."""
        if len(self.costings) == 1:
            return 0.0
        own, others = self._measures(WEIGHTS), self._measures(CRUDER_WEIGHTS)
        limited = [limit.measure for limit in self._instance.declared_limits()]
        shares = [abs(others[name] / own[name] - 1) for name in limited if own[name]]
        return max([self.cost_doubt, *shares])

    @property
    def finest_bounds(self) -> list[float]:
        """The limits' bounds for the finest expansion: moved as far as it puts this rule's measures off."""
        bounds = []
        for limit in self._instance.declared_limits():
            bound, own = limit.value(self._instance.values), self._measures(WEIGHTS)[limit.measure]
            fine = self._each[-1][limit.measure]
            if fine != own and math.isfinite(own):
                bound = bound * fine / own if min(own, fine) > 0 else bound + fine - own
            bounds.append(bound)
        return bounds

    @property
    def gross_cost(self) -> float:
        return self.finest.outcome.duration * self.finest.outcome.gross

    def _measures(self, weights: np.ndarray) -> dict[str, float]:
        measures = {}
        for name in self._each[0]:
            values = [each[name] for each in self._each]
            # A chance far out in a tail changes by factors, and must stay positive.
            in_logs = len(values) > 1 and min(values) > 0
            value = extrapolated([*map(math.log, values)] if in_logs else values, weights)
            measures[name] = math.nan if math.isinf(self.cost) else math.exp(value) if in_logs else value
        return measures

    @functools.cached_property
    def _each(self) -> list[dict[str, float]]:
        return [each.system.measures(each.chosen, each.outcome) for each in self.costings]


class PolicyEvaluator:
    """Costs rules on one instance, starting from a truncation that reaches as far as `truncation`."""

    def __init__(self, instance: Model, truncation: Truncation = (), most_states: float = MAX_STATES) -> None:
        self.instance, self.most_states = instance, most_states
        self.systems = [
            Controls(instance, widened(first, open_sides(truncation)))
            for first in phase_truncations(instance)
        ]
        bounds = (limit.value(instance.values) for limit in instance.declared_limits())
        self.has_rare_bound = any(abs(bound) < _RARE for bound in bounds)

    @property
    def truncation(self) -> Truncation:
        """Of the model's own variables."""
        axes = self.systems[0].space.truncation
        return tuple(axis for axis in axes if axis.name in self.instance.variables)

    def of(
        self, rule: Mapping[str, Formula] | LevelFunction, rounding: str, *, confirm: bool = True
    ) -> PolicyCost:
        """Of formulas in the parameters and state variables, or of a function that gives the levels."""
        return self._cost(lambda system: system.levels_of(rule, rounding), confirm)

    def of_levels(self, levels: Levels, source: Space, *, confirm: bool = True) -> PolicyCost:
        """Of levels over the visible variables of `source`, with the outermost repeated."""
        return self._cost(lambda system: self.spread(levels, source, system), confirm)

    def on_truncation(self, levels: Levels, source: Space) -> PolicyCost:
        """The same with no widening. Unless it is `converged`, its figures are those of the truncation."""
        costings = (
            system.cost_of(functools.partial(self.spread, levels, source), False, 0)
            for system in self.systems
        )
        return PolicyCost(self.instance, [each._replace(cost=each.outcome.cost) for each in costings])

    def by_row(self, costed: PolicyCost, source: Space, key: str, mass: np.ndarray) -> np.ndarray:
        """A mass over a rule's states, such as its time, summed for each row of a formula over `source`."""
        form = costed.finest.system.forms[key]
        decided = form.problem.where_decided(form.decision, costed.finest.chosen, mass)
        count = math.prod(source.axes[name].size for name in self.instance.thresholds[key].over)
        return np.bincount(form.rows_in(source), decided[form.cells].sum(axis=1), count)

    def spread(self, levels: Levels, source: Space, system: Controls) -> Levels:
        """Those levels in each row of a system."""
        return {key: levels[key][form.rows_in(source)] for key, form in system.forms.items()}

    def keep_truncations(self, costed: PolicyCost) -> None:
        """Start from where this rule's cost settled, which suits the rules near it."""
        if costed.converged and not self.has_rare_bound:
            self.systems = [costing.system for costing in costed.costings]

    def _cost(self, levels_on: Callable[[Controls], Levels], confirm: bool) -> PolicyCost:
        """A nearly fixed time gets more phases until its extrapolation settles."""

        def costing(system: Controls) -> Costing[Controls]:
            return system.cost_of(levels_on, confirm or self.has_rare_bound, self.most_states)

        costed = PolicyCost(self.instance, [*map(costing, self.systems)])
        while costed.converged and costed.cost_doubt > MOST_DOUBT:
            if truncation := finer(costed.finest.system.space.truncation):
                finest = costing(Controls(self.instance, truncation))
                costed = PolicyCost(self.instance, [*costed.costings[1:], finest])
            elif confirm:
                raise UnsolvableError(
                    f"{self.instance!r}: phases give the cost under a nearly fixed time only to "
                    f"{costed.cost_doubt:.1%}: give it an scv of at least 1/32, or use discrete time"
                )
            else:
                break
        return costed
