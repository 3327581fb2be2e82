"""The instances that the default search learns from: the dataset's own, and more in its gaps and far outside.

Nothing here is given a test instance.
"""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from mdp_sr.dataset import Dataset, Design, build_within
from mdp_sr.dataset.surroundings import FAR, Region
from mdp_sr.formula import Formula, name
from mdp_sr.models import Model, units_of
from mdp_sr.models.queues import by_queue
from mdp_sr.policy.worst import weak_spots
from mdp_sr.regression.dimensions import Dimensions
from mdp_sr.regression.request import Request
from mdp_sr.runtime import Deadline

_SHARES = {"own": 1.0, "infill": 0.15, "far": 0.1, "weak spots": 0.04}
"""What all the instances of a kind count for together, until the first formula shows what is hard."""
_COUNTS = {"infill": 64, "far": 200, "weak spots": 120}
"""How many are solved at full effort, if an instance has no more than _USUAL_STATES on average."""
_USUAL_STATES = 16_000
_FURTHER, _FURTHEST = 4.0, 10.0
"""How far out the search trains, and how far a formula must be defined if a model says what makes sense."""
GOOD_SCORES = {"own": 0.03, "far": 1.0}
"""Per cent. Below these, little is left to gain."""
_MOST_FAVOUR, _MOST_FAR = 3, 0.25
_POOL = 2048
_SECONDS_TO_MEND = 60
_SOLVING_SHARE = 0.15
"""Of the time that is left under a limit, for each kind."""


class Training:
    def __init__(
        self, model: type[Model], dataset: Dataset, design: Design, complete: bool, request: Request
    ) -> None:
        """`complete` says whether every instance of the design could be solved."""
        self.model, self.dataset, self._request = model, dataset.completed(model, request.jobs), request
        self._rng = np.random.default_rng([request.settings.seed, 1])
        self._most_states = most_states(self.dataset.state_counts)
        self._lightness = float(np.clip(_USUAL_STATES / self.dataset.state_counts.mean(), 0.3, 1))
        own = self.dataset.rows()[["instance", "split"]].drop_duplicates().set_index("instance")["split"]
        self._kinds = pd.DataFrame({"kind": "own", "split": own})
        self._shares = _SHARES
        self._inside = Region(model, design)
        # Where some instances cannot be solved, a right formula may be undefined.
        between = self._inside.sample(0 if design.listed else _POOL, self._rng)
        self.pool = [between] if complete else []
        if request.settings.uses("infill") and len(between):
            known = self.dataset.instances(model)
            self._add("infill", _in_the_gaps(model, between, known, self._count("infill", len(known) // 4)))
        if request.settings.uses("far") and not request.has_shape:
            self._add_far(design, complete)

    @property
    def counts(self) -> dict[str, int]:
        return {kind: int((self._kinds["kind"] == kind).sum()) for kind in _COUNTS}

    def weighted(self, *splits: str) -> pd.DataFrame:
        """Each instance's `kind` and `weight`."""
        kinds = self._kinds["kind"][self._kinds["split"].isin(splits)]
        return kinds.to_frame().assign(weight=kinds.map(self._shares) / kinds.map(kinds.value_counts()))

    def balance(self, scores: Mapping[str, float]) -> None:
        self._shares = balanced_shares(scores)

    def mend(self, formulas: Mapping[str, Formula]) -> int:
        """Add the instances within the design's ranges on which `formulas` cost most, and say how many."""
        request, budget = self._request, self._count("weak spots")
        wanted = request.settings.uses("mending") and not request.has_shape
        if not (wanted and self._inside and budget >= 24 and request.seconds_left > _SECONDS_TO_MEND):
            return 0
        tried = weak_spots(
            self.model, formulas, self._inside, budget=budget, rng=self._rng, jobs=request.jobs
        )
        return self._add("weak spots", tried[tried["leader"] & (tried["er"] > 0)])

    def _add_far(self, design: Design, complete: bool) -> None:
        count = self._count("far")
        near, further = (Region(self.model, design, factor) for factor in (FAR, _FURTHER))
        far = pd.concat([near.sample(count - count // 2, self._rng), further.sample(count // 2, self._rng)])
        solved = self._add("far", far.sample(frac=1, random_state=0), validate=True)
        if self.model.makes_sense_if or (complete and solved == len(far)):
            region = Region(self.model, design, _FURTHEST if self.model.makes_sense_if else _FURTHER)
            self.pool.append(region.sample(_POOL, self._rng))

    def _count(self, kind: str, most: float = math.inf) -> int:
        """A short search has no use for many more instances, and there is no time for many large ones."""
        return int(
            min(_COUNTS[kind] * min(2 * self._request.settings.effort**0.5, 1) * self._lightness, most)
        )

    def _add(self, kind: str, instances: pd.DataFrame, validate: bool = False) -> int:
        request, added = self._request, 0
        deadline = Deadline(_SOLVING_SHARE * request.seconds_left)
        step = 8 if request.time_limit < math.inf else max(len(instances), 1)
        for first in range(0, len(instances), step):
            if deadline.passed:
                break
            more = build_within(
                self.model, instances[first : first + step], most_states=self._most_states, jobs=request.jobs
            )
            self.dataset = self.dataset.joined(more)
            new = pd.Index(self.dataset.table["instance"].unique()).difference(self._kinds.index)
            splits = np.where(validate & (np.arange(added, added + len(new)) % 5 == 4), "validation", "train")
            self._kinds = pd.concat([self._kinds, pd.DataFrame({"kind": kind, "split": splits}, new)])
            added += len(new)
        return added


def balanced_shares(scores: Mapping[str, float]) -> dict[str, float]:
    """Weight moves to the dataset's own instances, or to the far ones, as their scores leave more to gain.

    Where both are hard, the own come first: more weight far outside costs much inside, for an unsure gain.
    """
    own, far = (max(scores[kind] / good, 1) for kind, good in GOOD_SCORES.items())
    own = min(own, _MOST_FAVOUR)
    others = {kind: share / own**2 for kind, share in _SHARES.items()}
    return others | {"own": _SHARES["own"], "far": _MOST_FAR * (min(far, own**0.5) / own) ** 3}


def most_states(counts: ArrayLike) -> float:
    """A bound on the work for one further instance: a few times the states of the larger ones."""
    return max(3 * float(np.quantile(np.asarray(counts), 0.9)), 20_000)


def _in_the_gaps(model: type[Model], pool: pd.DataFrame, known: pd.DataFrame, count: int) -> pd.DataFrame:
    """Pick from `pool`, one at a time, the instance that is farthest from all that are known.

    A grid can leave a whole regime, such as heavy load, to one or two instances.
    """
    points, taken = np.split(_coordinates(model, pd.concat([pool, known])), [len(pool)])
    distance = KDTree(taken).query(points)[0]
    picks = []
    for _ in range(count):
        picks.append(int(distance.argmax()))
        distance = np.minimum(distance, np.linalg.norm(points - points[picks[-1]], axis=1))
    return pool.iloc[sorted(set(picks))]


def _coordinates(model: type[Model], instances: pd.DataFrame) -> np.ndarray:
    """The pure numbers that describe an instance, on a log scale if positive, each spanning 0 to 1."""
    dimensions = Dimensions(list(model.parameters), units_of(model), {})
    columns, rows = [np.zeros(len(instances))], by_queue(instances.reset_index(drop=True))
    for pure in [name(key) for key, unit in dimensions.units.items() if not unit] + dimensions.groups:
        values = np.bincount(rows.index, pure.evaluate(rows)) / np.bincount(rows.index)
        if np.isfinite(values).all() and np.ptp(values) > 1e-9 * np.abs(values).max():
            values = np.log(values) if values.min() > 0 else values
            columns.append((values - values.min()) / np.ptp(values))
    return np.column_stack(columns)
