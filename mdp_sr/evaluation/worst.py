"""The worst-case search: the instances on which formulas cost most, over a design's continuous ranges.

Rounding makes the levels constant on cells of the ranges, and E_r peaks at a cell's boundary or at the end of
a range. Solving is dear and formulas are cheap, so boundaries are found by bisection, and only then costed.
Under a limit, a high E_r leads to where a rule is too safe. So misses have a search of their own, which
follows the measure towards its bound.
"""

import functools
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mdp_sr.dataset import Design, load_design
from mdp_sr.dataset.axes import Range, Values
from mdp_sr.dataset.sampler import InstanceSampler
from mdp_sr.evaluation.evaluation import evaluate
from mdp_sr.evaluation.evaluator import GapEvaluator
from mdp_sr.forms.costing import PolicyEvaluator, charge
from mdp_sr.formula import Formula
from mdp_sr.models import Model
from mdp_sr.models.queues import as_floats
from mdp_sr.policy.policy import ThresholdPolicy
from mdp_sr.policy.tested import tied
from mdp_sr.runtime import InputError, MdpSrWarning, progress, warn, whole_number
from mdp_sr.solver.batch import instances_of, map_instances

_OWN_STARTS = 6
_ROUNDS = ((8, 0.2), (8, 0.12), (6, 0.08), (4, 0.05), (3, 0.03), (2, 0.02), (2, 0.01), (1, 0.004))
"""How many leaders each round follows, and how far it looks around them, as a share of each range."""
_FIRST_SHARE = 0.4
_APART = 0.1
"""Leaders are at least this far apart, so that each stands for another weak spot."""
_POOL = 2000
_BISECTIONS = 20
_STATES = 4
"""Of a curve, the levels in so many states tell the cells apart: those nearest to 0, the likeliest."""
_UNDEFINED = -1e300


@dataclass(frozen=True)
class WorstCase:
    """The worst instance that a search found. A worse one may exist."""

    er: float
    """In per cent. Infinite if a formula is undefined there, or the policy is unstable."""
    instance: dict[str, float]
    tried: int
    """How many instances were costed, the design's own included."""
    unsolved: int
    """How many more could not be solved."""
    miss: float | None = None
    """Under a limit: how far past its bound the measure is, in per cent. A miss is worse than a high E_r."""


def worst_case(
    policy: ThresholdPolicy, design: Any = None, *, budget: int = 800, seed: int = 0, jobs: int | None = None
) -> WorstCase:
    """Search a design's ranges, between its instances too, for the highest E_r of a policy. It is no proof.

    Parameters
    ----------
    policy : ThresholdPolicy
    design : Design or its source, default the policy's or the model's
        All its instances are costed first.
    budget
        The most further instances to cost. Ctrl-C keeps the worst so far.
    seed : int
    jobs : int, default all cores

    Returns
    -------
    WorstCase
        The `instance`; its `er` in per cent, which is infinite if the policy is undefined or unstable there;
        under a limit its `miss` in per cent; and how many instances were `tried` and `unsolved`.

    Examples
    --------
    >>> policy = mdp_sr.ThresholdPolicy.from_formula("n-policy", "1")  # The dearer a start, the worse.
    >>> design = {"vary": {"lam": 0.5, "mu": 1, "h": 1, "K": [18, 50]}}
    >>> mdp_sr.worst_case(policy, design, budget=10, jobs=1).instance["K"]
    50.0
    """
    budget, seed = whole_number("budget", budget, 0), whole_number("seed", seed, 0)
    model = policy.load_model()
    tested = pd.DataFrame(policy.test_instances) if design is None and policy.test_instances else None
    loaded = load_design(model, design if design is not None else policy.design or tested)
    tested = None if tested is None else load_design(model, tested).instances()  # With any new default.
    own = as_floats(pd.concat([loaded.instances(), tested])).drop_duplicates(ignore_index=True)
    own_er = costs(policy, own, jobs)
    sampler = search_sampler(policy, loaded)
    rng, scores = np.random.default_rng(seed), [nearness, costs] if model.declared_limits() else [costs]
    searches = [WorstCaseSearch(policy, sampler, score, rng, jobs) for score in scores]
    try:
        for search in searches:
            if sampler and (share := budget // len(searches)) and not np.isinf(own_er).any():
                search.run(share, starts=own.iloc[np.argsort(-own_er, kind="stable")[:_OWN_STARTS]])
    except KeyboardInterrupt:
        warn("interrupted: this is the worst case so far")
    # A nearness is no E_r: short of a miss, it only counts as tried.
    for search in searches[:-1]:
        search.scores = np.where(search.scores > 1, search.scores, search.scores.clip(max=0))
    er = np.concatenate([own_er, *(search.scores for search in searches)])
    tried = pd.concat([own, *(sampler.instances(search.tried) for search in searches)])
    if er.max() < 0:
        raise InputError("no instance of the design could be solved: evaluate the policy to see why")
    worst, highest = tried.iloc[[er.argmax()]], float(er.max())
    # Only `evaluate` confirms a cost, and warns if it cannot.
    found = evaluate(policy, worst, jobs=1).er if highest < np.inf else {"max": highest}
    counts = int((er >= 0).sum()), int((er < 0).sum())
    return WorstCase(found["max"], model(**worst.iloc[0]).values, *counts, found.get("worst_miss"))


def search_sampler(policy: ThresholdPolicy, design: Design) -> InstanceSampler:
    return InstanceSampler(policy.load_model(), _opened(tied(policy.signature, design)), closed=True)


def _opened(design: Design) -> Design:
    """With each list as the range from its lowest to its highest value. A list of 0 and 1 is a switch."""
    ranges = {
        name: Range(axis.low, axis.high, integer=name in design.integers or set(axis.values) == {0, 1})
        for name, axis in design.vary.items()
        if isinstance(axis, Values) and name in design.factors
    }
    return replace(design, vary={**design.vary, **ranges})


def costs(policy: ThresholdPolicy, instances: pd.DataFrame, jobs: int | None) -> np.ndarray:
    """E_r and the charge for a miss: infinite where a formula is undefined, and -1 if not solved."""
    er = np.full(len(instances), -1.0)
    with warnings.catch_warnings(action="ignore", category=MdpSrWarning), suppress(InputError):
        evaluator = GapEvaluator(policy.load_model(), instances, rounding=policy.rounding, jobs=jobs)
        (gaps,) = evaluator.gaps([policy.formulas])
        er[evaluator.instances.index] = np.nan_to_num(gaps.charged, nan=np.inf, posinf=np.inf)
    return er


def nearness(policy: ThresholdPolicy, instances: pd.DataFrame, jobs: int | None) -> np.ndarray:
    """From 0 to 1 as a measure nears its bound, which needs no optimum. Past it, the same as `costs`."""
    work = functools.partial(_miss, policy.expanded, policy.rounding)
    misses = np.array(map_instances("Costing", work, instances_of(policy.load_model(), instances), jobs))
    scores = 1 / (1 - misses.clip(max=0))
    if (is_doubtful := ~(misses <= 0)).any():  # It may be that no rule keeps the limit there.
        charged = costs(policy, instances[is_doubtful].reset_index(drop=True), jobs)
        scores[is_doubtful] = np.where(charged < charge(np.finfo(float).tiny), charged.clip(max=1), charged)
    return scores


def _miss(formulas: Mapping[str, Formula], rounding: str, instance: Model) -> float:
    with warnings.catch_warnings(action="ignore", category=MdpSrWarning), suppress(InputError):
        return PolicyEvaluator(instance).of(formulas, rounding).miss
    return np.nan


class WorstCaseSearch:
    """A search over the unit cube of a sampler for high `scores`, which are those of the points `tried`."""

    def __init__(
        self,
        policy: ThresholdPolicy,
        sampler: InstanceSampler,
        score: Callable[[ThresholdPolicy, pd.DataFrame, int | None], np.ndarray],
        rng: np.random.Generator,
        jobs: int | None,
    ) -> None:
        self._policy, self._sampler, self._score, self._rng, self._jobs = policy, sampler, score, rng, jobs
        self.tried, self.scores = np.empty((0, sampler.dimensions)), np.empty(0)
        self._seen: set[tuple] = set()

    def run(self, budget: int, starts: pd.DataFrame | None = None) -> None:
        """Sample the region, with the instances `starts`, and follow the worst few in shrinking steps."""
        if not len(pool := self._sampler.draws(_POOL, self._rng)):
            return
        with progress("Looking for the worst case", budget) as advance:
            rows = [] if starts is None or self._policy.signature.each else starts.to_dict("records")
            near = [self._nearest(row, pool) for row in rows]
            advance(self._cost(np.vstack([*near, self._spread(pool)]), int(_FIRST_SHARE * budget) or 1))
            for number, (count, step) in enumerate(_ROUNDS):
                share = (budget - self.scores.size) // (len(_ROUNDS) - number)
                if leaders := self.leaders()[: min(count, max(share // 3, 1))]:
                    around = self._around(self.tried[leaders], step, share)
                    advance(self._cost(around, share))

    def leaders(self) -> list[int]:
        places, leaders = self.tried[:, ~self._sampler.sets_unit], list[int]()
        for point in np.argsort(-self.scores, kind="stable"):
            apart = np.abs(places[leaders] - places[point]).max(axis=1, initial=0) > _APART
            if len(leaders) < _ROUNDS[0][0] and self.scores[point] >= 0 and apart.all():
                leaders.append(int(point))
        return leaders

    def _cost(self, candidates: np.ndarray, count: int) -> int:
        """Cost the first `count` that are new and in the region, and say how many that were."""
        candidates = self._sampler.clipped(candidates)
        keys = list(self._sampler.instances(candidates).itertuples(index=False, name=None))
        unit = self._sampler.among(candidates[np.array([key not in self._seen for key in keys], bool)], count)
        instances = self._sampler.instances(unit)
        scores = self._score(self._policy, instances, self._jobs)
        self._seen |= set(instances.itertuples(index=False, name=None))
        self.tried, self.scores = np.vstack([self.tried, unit]), np.append(self.scores, scores)
        return len(unit)

    def _spread(self, pool: np.ndarray) -> np.ndarray:
        """First where the levels are undefined or extreme; then plain points, peaks, faces and corners."""
        cells = self._cells(pool)[:, 1:]
        extremes = pool[np.ravel([cells.argmin(axis=0), cells.argmax(axis=0)])]
        corners = np.where(self._sampler.sets_unit, 0.5, self._rng.permutation(pool).round())
        faces = np.where(self._rng.random(pool.shape) < 0.5, corners, self._rng.permutation(pool))
        # The peaks are highest at the lowest levels, which may fill only a small part of the region.
        _, cell, size = np.unique(cells[:, 0], return_inverse=True, return_counts=True)
        rare = pool[np.argsort(self._rng.exponential(size=len(pool)) * size[cell] * (1 + cell))]
        corners = pd.DataFrame(corners).drop_duplicates().to_numpy()
        starts = pool[::-1], faces, rare, np.resize(corners, pool.shape)
        peaks = (self._edges(start, self._moved(start, 0.2)) for start in starts)
        return np.vstack([extremes, _in_turn(pool, *peaks, corners)])

    def _around(self, leaders: np.ndarray, step: float, count: int) -> np.ndarray:
        """For each leader in turn: points on the edges of its cell and of those near it, and plain ones."""
        size = 4 * count // len(leaders) + 8
        centres = np.tile(leaders, (4 * size, 1))
        cloud = self._moved(centres, step)
        same = (self._cells(cloud) == self._cells(centres)).all(axis=1)

        def picked(wanted: np.ndarray) -> np.ndarray:
            """`size` points of each leader's cloud, the wanted ones first."""
            order = np.argsort(~wanted.reshape(-1, len(leaders)), axis=0, kind="stable")[:size]
            return (order * len(leaders) + np.arange(len(leaders))).ravel()

        near, outer = picked(same), cloud[picked(~same)]
        inner = np.where(same[near, None], cloud[near], centres[near])
        both = self._edges(np.vstack([inner, outer]), np.vstack([outer, self._moved(outer, step)]))
        own, others, plain = (
            part.reshape(size, *leaders.shape) for part in (*np.split(both, 2), cloud[-len(inner) :])
        )
        return _in_turn(own[::2], plain, others, own[1::2]).reshape(-1, leaders.shape[1])

    def _moved(self, unit: np.ndarray, step: float) -> np.ndarray:
        """By steps of several sizes. Some coordinates stay, so that a point on a face can move along it."""
        scale = step * np.exp(self._rng.normal(0, 0.7, (len(unit), 1))) * (self._rng.random(unit.shape) < 0.7)
        return self._sampler.clipped(unit + scale * self._rng.standard_normal(unit.shape))

    def _edges(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """On each line from `start` to `end`, a last point in the cell of its start."""
        cells = self._cells(start := self._sampler.clipped(start))
        for _ in range(_BISECTIONS):
            middle = (start + end) / 2
            same = (self._cells(middle) == cells).all(axis=1, keepdims=True)
            start, end = np.where(same, middle, start), np.where(same, end, middle)
        # A line that stays in one cell ends exactly at its end, which may be that of a range.
        return np.where((self._cells(end) == cells).all(axis=1, keepdims=True), end, start)

    def _cells(self, unit: np.ndarray) -> np.ndarray:
        """For each point: whether it is in the region, and its levels."""
        table, inside = self._sampler.at(unit)
        signature, columns = self._policy.signature, [inside[:, None]]
        if signature.each:  # The cost of an index has no large jumps.
            return np.column_stack([inside, np.zeros(inside.size)])
        point = {name: table[name].to_numpy(float)[:, None] for name in table}
        for key, output in signature.outputs.items():
            lows = {name: signature.variables[name].low for name in output.over}
            states = {
                name: (np.maximum(low.evaluate(point), 0) if low else 0) + np.arange(_STATES)
                for name, low in lows.items()
            }
            columns.append(np.nan_to_num(self._policy.levels_at(key, point | states), nan=_UNDEFINED))
        return np.hstack(columns)

    def _nearest(self, instance: dict[str, float], pool: np.ndarray) -> np.ndarray:
        """The point whose parameters are about those of `instance`."""
        target, spread = pd.Series(instance), self._sampler.instances(pool).std()
        scale = (target.abs() + 1e-3 * spread)[spread > 0]
        for step in np.geomspace(0.1, 1e-4, 10):
            best = pool[((self._sampler.instances(pool) - target) / scale).pow(2).sum(axis=1).argmin()]
            pool = np.vstack([best, self._moved(np.tile(best, (400, 1)), step)])
        return best


def _in_turn(*groups: np.ndarray) -> np.ndarray:
    """One point of each group, then the next of each, and so on."""
    return np.vstack(groups)[np.argsort(np.concatenate([np.arange(len(g)) for g in groups]), kind="stable")]
