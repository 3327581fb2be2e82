"""What a search learns from: the dataset's instances, more between them and far outside, and the inputs.

Nothing here is given a test instance.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mdp_sr.dataset import Dataset, Design, build_within
from mdp_sr.dataset.sampler import FAR, InstanceSampler
from mdp_sr.formula import Formula
from mdp_sr.formula.units import Unit, unit_of
from mdp_sr.models import Model, units_of
from mdp_sr.models.queues import by_queue, with_total_columns
from mdp_sr.policy import Signature
from mdp_sr.regression.domain import Domain
from mdp_sr.regression.loss import Loss
from mdp_sr.regression.problem import Problem
from mdp_sr.regression.request import Request
from mdp_sr.regression.ties import is_far_off, near_ties
from mdp_sr.runtime import Deadline, InputError, match_name

FAR_WEIGHT = 0.1
"""What the far instances count for together, beside 1 for the dataset's own."""
_INFILL_WEIGHT = 1 / 300
"""Of each one. Thousands of points on a grid say no more about its ranges than a few hundred at random."""
_RUNG_WEIGHT = 0.05
"""Of all the rungs of ladders together."""
_COUNTS = {"infill": 512, "far": 200, "tie": 100}
"""How many are solved at full effort, if an instance has no more than _USUAL_STATES on average."""
_USUAL_STATES = 16_000
_FURTHER, _FURTHEST = 4.0, 10.0
"""How far out the search trains, and how far a formula must be defined if a model says what makes sense."""
_POOL = 2048
_SOLVING_SHARE = 0.15
"""Of the time that is left under a limit, for each kind."""
_OUTWARDS = (1.2, 1.5, 2, 4, 10)
"""A formula must stay defined this many times as far out as the states that were solved."""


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
        between = InstanceSampler(model, design).sample(0 if design.listed else _POOL, self._rng)
        self.pool = [between] if complete else []
        if request.settings.uses("infill") and len(between):
            # A grid can leave a whole regime, such as heavy load, to one or two instances.
            self._add("infill", between[: self._count("infill", len(own) // 4)])
        if request.settings.uses("far") and not request.has_shape:
            self._add_far(design, complete)

    def add_rungs(self, instances: pd.DataFrame) -> None:
        self._add("rung", instances)

    def add_ties(self, key: str, formula: Formula) -> None:
        """Instances between the known ones at which a formula is about to be rounded the other way."""
        rows = self.dataset.rows(None, key, copies=False)
        rows = rows[rows["instance"].isin(self.weights("train").index) & (rows["kind"] == "exact")]
        if rows.empty or not self._request.settings.uses("infill"):
            return
        known = self._kinds.index
        self._add(f"tie of {key}", near_ties(self.model, key, formula, rows, self._count("tie"), self._rng))
        rows = self.dataset.rows(None, key, copies=False)
        strays = pd.Index(rows["instance"][is_far_off(formula, rows)]).difference(known)
        self._kinds.loc[strays, "split"] = ""

    def ties(self, key: str) -> pd.Series:
        return self.weights(f"tie of {key}")

    @property
    def rungs(self) -> pd.Series:
        """The weights of the instances that only steer the search towards the right growth."""
        labels = self._kinds.index[self._kinds["kind"] == "rung"]
        return pd.Series(_RUNG_WEIGHT / max(len(labels), 1), labels)

    @property
    def counts(self) -> dict[str, int]:
        return {kind: int((self._kinds["kind"] == kind).sum()) for kind in ("infill", "far")}

    def weights(self, *splits: str, far: bool = True) -> pd.Series:
        """Rungs and ties are splits of their own."""
        kinds = self._kinds["kind"][self._kinds["split"].isin(splits)]
        kinds = kinds if far else kinds[kinds != "far"]
        totals = kinds.map({"own": 1.0, "far": FAR_WEIGHT}).astype(float)
        return (totals / kinds.map(kinds.value_counts()).astype(float)).fillna(_INFILL_WEIGHT)

    def _add_far(self, design: Design, complete: bool) -> None:
        count = self._count("far")
        near, further = (InstanceSampler(self.model, design, factor) for factor in (FAR, _FURTHER))
        far = pd.concat([near.sample(count - count // 2, self._rng), further.sample(count // 2, self._rng)])
        solved = self._add("far", far.sample(frac=1, random_state=0))
        if self.model.makes_sense_if or (complete and solved == len(far)):
            sampler = InstanceSampler(
                self.model, design, _FURTHEST if self.model.makes_sense_if else _FURTHER
            )
            self.pool.append(sampler.sample(_POOL, self._rng))

    def _count(self, kind: str, most: float = math.inf) -> int:
        """A short search has no use for many more instances, and there is no time for many large ones."""
        share = min(2 * self._request.settings.effort**0.5, 1) * self._lightness
        return int(min(_COUNTS[kind] * share, most))

    def _add(self, kind: str, instances: pd.DataFrame) -> int:
        request, added = self._request, 0
        deadline = Deadline(_SOLVING_SHARE * request.deadline.left)
        step = 8 if request.deadline.left < math.inf else max(len(instances), 1)
        for first in range(0, len(instances), step):
            if deadline.passed:
                break
            more = build_within(
                self.model, instances[first : first + step], most_states=self._most_states, jobs=request.jobs
            )
            self.dataset = self.dataset.joined(more)
            new = pd.Index(self.dataset.table["instance"].unique()).difference(self._kinds.index)
            is_held_out = (kind == "far") & (np.arange(added, added + len(new)) % 5 == 4)
            splits = np.where(is_held_out, "validation", "train" if kind in ("infill", "far") else kind)
            self._kinds = pd.concat([self._kinds, pd.DataFrame({"kind": kind, "split": splits}, new)])
            added += len(new)
        return added


def most_states(counts: ArrayLike) -> float:
    """A bound on the work for one further instance: a few times the states of the larger ones."""
    return max(3 * float(np.quantile(np.asarray(counts), 0.9)), 20_000)


@dataclass(frozen=True)
class Inputs:
    names: tuple[str, ...]
    features: Mapping[str, Formula]
    units: Mapping[str, Unit]
    domain: Domain

    def values(self, rows: pd.DataFrame) -> dict[str, np.ndarray]:
        return {key: self.features.get(key, Formula("name", name=key)).evaluate(rows) for key in self.names}

    def problem(self, rows: pd.DataFrame, loss: Loss, **options: Any) -> Problem:
        columns = np.array([*self.values(rows).values()])
        return Problem(self.names, columns, loss, self.domain, self.units, **options)


def inputs_of(
    model: type[Model],
    key: str,
    training: pd.DataFrame,
    everywhere: pd.DataFrame,
    request: Request,
    *,
    units: bool = True,
    features: bool = True,
    pools: Sequence[pd.DataFrame] = (),
    more: Mapping[str, Formula] | None = None,
    monotone: Mapping[str, str] | None = None,
    signature: Signature | None = None,
) -> Inputs:
    """One threshold's inputs, with `more` features. Its domain is `everywhere` and all of `pools`."""
    signature = signature or Signature.of_model(model)
    over = list(signature.outputs[key].over)
    known = [*model.parameters, *over]
    declared = {name: units_of(model).get(name, {}) for name in known} if units else {}
    names = input_parameters(model, training, declared, request.names_used(list(signature.outputs))) + over
    offered = {**signature.features, **(more or {})} if features else {}
    offered = {name: formula for name, formula in offered.items() if {*formula.names} <= set(known)}
    used = {*names, *(name for formula in offered.values() for name in formula.own_names)}
    totals = dict.fromkeys(str(total) for formula in offered.values() for total in formula.totals)
    points = everywhere[[*known, *totals]].astype(float)
    between = (
        with_total_columns(part, pd.factorize(part.index)[0], offered.values())[list(points)]
        for pool in pools
        for part in _in_some_states(
            by_queue(pool.reset_index(drop=True), offered.values()), points, signature, over
        )
    )
    points = pd.concat([points, *between, *_beyond(points, signature, over, used)], ignore_index=True)
    offered = {name: f for name, f in offered.items() if np.isfinite(f.evaluate(points)).all()}
    declared |= {name: unit_of(formula, declared) for name, formula in offered.items() if units}
    if not (names := [*names, *offered]):
        raise InputError("nothing varies among the training instances: use a design with several instances")

    variables = [*model.parameters, *(name for output in signature.outputs.values() for name in output.over)]
    asked = {
        match_name(name, dict.fromkeys(variables), "monotone variable"): way
        for name, way in request.monotone.items()
    }
    ways = {**(monotone or {}), **{name: way for name, way in asked.items() if name in known}}
    return Inputs(tuple(names), offered, declared, Domain.of(points, names, ways, offered))


def input_parameters(
    model: type[Model], training: pd.DataFrame, units: Mapping[str, Unit], asked: Collection[str]
) -> list[str]:
    """Those that vary, and those held constant whose place in a formula follows from the units.

    A constant pure number is no input, and nor is a second constant of one unit: the data say nothing
    about them, so a formula would only seem to.
    """
    bases = sorted({base for unit in units.values() for base in unit})
    scales = np.empty((0, len(bases)))
    names = []
    for name, parameter in model.parameters.items():
        if training[name].nunique() > 1 or name in asked:
            names.append(name)
        elif units.get(name) and not parameter.capacity:
            wider = np.vstack([scales, [units[name].get(base, 0.0) for base in bases]])
            if np.linalg.matrix_rank(wider) == len(wider):
                scales = wider
                names.append(name)
    return names


def _in_some_states(
    pool: pd.DataFrame, rows: pd.DataFrame, signature: Signature, over: list[str]
) -> list[pd.DataFrame]:
    """Each instance of `pool` in the lowest state of `rows`, in the highest, and in one between."""
    if pool.empty or not over:
        return [] if pool.empty else [pool]
    parts, between = [], rows[over].sample(len(pool), replace=True, random_state=0)
    for states in (rows[over].min(), rows[over].max(), between):
        part = pool.copy()
        for name in over:
            variable = signature.variables[name]
            low, high = (None if end is None else end.evaluate(pool) for end in (variable.low, variable.high))
            part[name] = np.clip(np.broadcast_to(states[name], len(pool)), low, high)
        parts.append(part)
    return parts


def _beyond(rows: pd.DataFrame, signature: Signature, over: list[str], used: set[str]) -> list[pd.DataFrame]:
    """Rows past the solved states, wherever a wider truncation or a larger capacity leads."""
    further = []
    for name in over:
        variable = signature.variables[name]
        others = rows.groupby([other for other in rows if other != name], sort=False)[name]
        for bound, sign, ends in ((variable.low, -1, others.min()), (variable.high, 1, others.max())):
            if bound is None or set(bound.names) - used:
                edge = ends.reset_index()
                reach = np.maximum(edge[name].abs(), 10)
                further += [
                    edge.assign(**{name: edge[name] + sign * np.round((k - 1) * reach)}) for k in _OUTWARDS
                ]
    return further
