"""The least cost of any policy that keeps the limits, be it randomised: a linear programme (Altman 1999).

With each policy's cost C and its mean excess E over each limit, the chances w of the policies solve

    min sum_i w_i C_i    subject to    sum_i w_i E_i <= 0,    sum_i w_i = 1,    w >= 0

It is solved by column generation (Dantzig and Wolfe 1960): policy iteration finds the policy with the least
C + y E at the current prices y. At any y >= 0 that least value is a lower bound.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdp_sr.models import PerEvent
from mdp_sr.models.limits import TOLERANCE, Limit
from mdp_sr.solver.build import model_errors
from mdp_sr.solver.chain import chain_of
from mdp_sr.solver.methods import MAX_IMPROVEMENTS, Optimum, policy_iteration
from mdp_sr.solver.outcome import Outcome, average, outcome_of
from mdp_sr.solver.problem import Problem, Tables
from mdp_sr.solver.space import Side
from mdp_sr.solver.system import System

_MOST_STEPS = 60
_ROUNDING = 1e-11


class Column(NamedTuple):
    figures: np.ndarray
    """The cost, and then the excesses. Each is positive where its limit is missed."""
    chosen: np.ndarray
    outcome: Outcome


class Bound(NamedTuple):
    cost: float
    prices: np.ndarray
    """Of a column's figures."""
    optimum: Optimum
    """At those prices."""
    figures: np.ndarray
    mixture: list[tuple[float, Column]]
    """Policies, each with its chance, that together attain the bound."""


class Programme:
    """That of a system, under the limits' own bounds or under others. `solves` counts evaluated policies."""

    def __init__(self, system: System, bounds: Sequence[float] = ()) -> None:
        self.problem, self.solves = system.problem, 0
        limits = system.instance.declared_limits()
        bounds = bounds or [limit.value(system.instance.values) for limit in limits]
        excesses = (_excess(system, *pair) for pair in zip(limits, bounds, strict=True))
        self._parts = [self.problem.tables, *filter(None, excesses)]

    def column(self, chosen: np.ndarray, outcome: Outcome) -> Column:
        rates = [average(chain_of(part, chosen).cost, outcome.probability) for part in self._parts]
        return Column(outcome.duration * np.array(rates), chosen, outcome)

    def priced(self, prices: np.ndarray, allowed: np.ndarray | bool = True) -> Problem:
        running, impulse = (
            np.sum([price * getattr(part, name) for price, part in zip(prices, self._parts, strict=True)], 0)
            for name in ("running", "impulse")
        )
        target = np.where(allowed, self.problem.tables.target, np.int32(-1))
        tables = self.problem.tables._replace(running=running, impulse=impulse, target=target)
        return dataclasses.replace(self.problem, tables=tables)

    def bound(self, guess: np.ndarray, ceiling: float, allowed: np.ndarray | bool = True) -> Bound:
        """The least cost with the options `allowed`, or a lower bound that is as high as `ceiling`.

        With limits, a ceiling of inf only asks whether they can be kept. The cost is then -inf, or else inf.
        """
        count = len(self._parts) - 1
        seeking = count > 0 and ceiling == math.inf
        prices = np.array([0.0] + [1.0] * count) if seeking else np.eye(count + 1)[0]
        master = _Master(count, 1.0 if seeking else ceiling)
        if count and math.isfinite(ceiling):
            master.add(self.column(guess, outcome_of(self.problem, guess)), prices)
        for _ in range(_MOST_STEPS):
            used, optimum = prices.copy(), policy_iteration(self.priced(prices, allowed), guess)
            self.solves += 1 + (optimum.iterations if optimum.converged else MAX_IMPROVEMENTS)
            found = self.column(guess := optimum.chosen, optimum.outcome)
            cost = float(used @ found.figures) if optimum.converged else -math.inf
            alone = not count or not optimum.converged or (seeking and found.figures[1:].max() <= 0)
            if alone or cost > (0 if seeking else ceiling):
                break
            master.add(found, prices)
            if np.array_equal(prices, used) or not prices.any():
                break
        if seeking:
            cost = math.inf if cost > 0 else -math.inf
        mixture = [] if alone else master.mixture
        return Bound(cost, used, optimum, found.figures, mixture or [(1.0, found)])


class Relaxed:
    """The best policy on one truncation, without the limits if none keeps them: a stage for widening."""

    def __init__(self, system: System, guess: np.ndarray, bounds: Sequence[float] = ()) -> None:
        self.system, self.programme = system, Programme(system, bounds)
        self.bound = self.programme.bound(guess, math.inf)
        if self.bound.prices[0] == 0 and self.bound.cost > 0:
            self.bound = self.programme.bound(guess, -math.inf)
        elif self.bound.prices[0] == 0:
            dearest = max(column.figures[0] for _, column in self.bound.mixture)
            self.bound = self.programme.bound(guess, dearest + abs(dearest) + 1)
        self.optimum = self.bound.optimum

    def hidden_sides(self) -> set[Side]:
        return set()

    def confirmed_by(self, wide: "Relaxed") -> bool:
        return True


class _Master:
    """The cheapest mixture of the known policies that keeps the limits, by the simplex method.

    It starts with a slack for each limit, and a made-up policy that just keeps them at the cost `ceiling`.
    """

    def __init__(self, count: int, ceiling: float) -> None:
        self._rows, self._costs = np.eye(count + 1), np.append(np.zeros(count), ceiling)
        self._basis, self._columns = np.arange(count + 1), dict[int, Column]()
        self._right = np.append(1e-15 * 3.0 ** np.arange(count), 1)  # Not quite 0, against cycling.
        self.mixture: list[tuple[float, Column]] = []

    def add(self, column: Column, prices: np.ndarray) -> None:
        """Take in a policy, and bring the `prices` of the limits up to date."""
        self._columns[self._costs.size] = column
        self._rows = np.column_stack([self._rows, np.append(column.figures[1:], 1)])
        self._costs = np.append(self._costs, prices[0] * column.figures[0])
        for _ in range(_MOST_STEPS):
            inverse = np.linalg.inv(self._rows[:, self._basis])
            duals, chances = self._costs[self._basis] @ inverse, inverse @ self._right
            noise = _ROUNDING * (np.abs(self._costs) + np.abs(duals) @ np.abs(self._rows))
            gains = duals @ self._rows - self._costs - noise
            gains[self._basis] = 0
            way = inverse @ self._rows[:, gains.argmax()]
            if gains.max() <= 0 or not (falls := np.flatnonzero(way > 0)).size:
                break
            self._basis[falls[np.argmin(chances[falls] / way[falls])]] = gains.argmax()
        prices[1:] = np.maximum(-duals[:-1], 0)
        pairs = zip(chances, self._basis.tolist(), strict=True)
        self.mixture = [(chance, self._columns[k]) for chance, k in pairs if k in self._columns]


def _excess(system: System, limit: Limit, bound: float) -> Tables | None:
    """The system with other costs, whose mean is positive only where the limit is missed.

    None if the measure mixes two decisions, so that no costs add up to it. A bound then goes without it.
    """
    problem, tables, size = system.problem, system.problem.tables, system.space.size
    asked, events = set[str](), set[str]()

    @functools.cache
    def measure(*actions: str) -> np.ndarray:
        def taken(action: str) -> np.ndarray:
            asked.add(action)
            return np.full(size, action in actions)

        with model_errors(system.instance):
            given = limit.among(system.instance.measures(system.space.states(), taken))
            if isinstance(given, PerEvent):
                events.add(given.event)
            values = np.broadcast_to(given.values if events else given, size) * 1.0
        shares = limit.sign * (np.where(np.isfinite(values), values, 0) - bound) / (abs(bound) or 1.0)
        return shares - 2 * TOLERANCE

    plain = measure()
    changes = {(problem.decision_of(o), name) for o, name in enumerate(problem.names) if name in asked}
    for (one, a), (other, b) in itertools.combinations(changes, 2):
        if one != other and not np.allclose(measure(a, b) + plain, measure(a) + measure(b), 1e-12, 1e-12):
            return None
    # [group, event, state] and [group, state]: how often each event happens, and what the mean is over.
    happens = (tables.members[:, None] == np.arange(len(problem.events))[:, None]).any(axis=2)
    counted = happens & np.isin(problem.events, list(events))
    weights = (counted @ tables.rate if events else np.ones(tables.total.shape)) * _under_way(system)
    impulse = np.zeros_like(tables.impulse)
    for decision in {decision for decision, _ in changes} - {0}:
        options, rate = problem.options_of(decision), tables.rate[decision - 1]
        names = (problem.names[option] for option in options)
        extra = np.array([measure(name) - plain if name in asked else 0 * plain for name in names])
        during = weights[happens[:, decision - 1]]
        impulse[options] = np.minimum(extra * during.min(axis=0), extra * during.max(axis=0))
        impulse[options] /= np.where(rate > 0, rate, np.inf)
    running = np.empty_like(tables.running)
    for action, (group, name) in enumerate(zip(tables.group, problem.names, strict=False)):
        own = measure(name) if name in asked else plain
        running[action] = (weights[group] * own)[tables.target[action]]
    return tables._replace(running=running, impulse=impulse)


def _under_way(system: System) -> np.ndarray | bool:
    """The states that measures count: not those in which the process has ended for good."""
    problem, target = system.problem, system.problem.tables.target
    if left := system.instance.horizon_variable():
        return system.space.values[left] > 0
    if not problem.criterion.total or problem.tables.discount_rate:
        return True
    ended = policy_iteration(problem, problem.plain_policy()).outcome.ended
    while ended.any() and (leaves := ended & ((target >= 0) & ~ended[target]).any(axis=0)).any():
        ended = ended & ~leaves
    return ~ended if ended.size else True
