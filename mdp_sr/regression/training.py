"""The instances that the default search learns from: the dataset's, and more between them and far outside.

Nothing here is given a test instance.
"""

import math

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mdp_sr.dataset import Dataset, Design, build_within
from mdp_sr.dataset.surroundings import FAR, Region
from mdp_sr.models import Model
from mdp_sr.regression.request import Request
from mdp_sr.runtime import Deadline

FAR_WEIGHT = 0.1
"""What the far instances count for together, beside 1 for the dataset's own."""
_INFILL_WEIGHT = 1 / 300
"""Of each one. Thousands of points on a grid say no more about its ranges than a few hundred at random."""
_COUNTS = {"infill": 512, "far": 200}
"""How many are solved at full effort, if an instance has no more than _USUAL_STATES on average."""
_USUAL_STATES = 16_000
_FURTHER, _FURTHEST = 4.0, 10.0
"""How far out the search trains, and how far a formula must be defined if a model says what makes sense."""
_POOL = 2048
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
        # Where some instances cannot be solved, a right formula may be undefined.
        between = Region(model, design).sample(0 if design.listed else _POOL, self._rng)
        self.pool = [between] if complete else []
        if request.settings.uses("infill") and len(between):
            # A grid can leave a whole regime, such as heavy load, to one or two instances.
            self._add("infill", between[: self._count("infill", len(own) // 4)])
        if request.settings.uses("far") and not request.has_shape:
            self._add_far(design, complete)

    @property
    def counts(self) -> dict[str, int]:
        return {kind: int((self._kinds["kind"] == kind).sum()) for kind in _COUNTS}

    def weights(self, *splits: str, far: bool = True) -> pd.Series:
        kinds = self._kinds["kind"][
            self._kinds["split"].isin(splits) & (far | (self._kinds["kind"] != "far"))
        ]
        shares = kinds.map({"own": 1.0, "far": FAR_WEIGHT}) / kinds.map(kinds.value_counts())
        return shares.fillna(_INFILL_WEIGHT)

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


def most_states(counts: ArrayLike) -> float:
    """A bound on the work for one further instance: a few times the states of the larger ones."""
    return max(3 * float(np.quantile(np.asarray(counts), 0.9)), 20_000)
