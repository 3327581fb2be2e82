"""The default search for an index: on ever sharper losses over pairs of queues, then on larger systems."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mdp_sr.dataset import Design
from mdp_sr.dataset.optima import targets_of
from mdp_sr.dataset.queue_design import QueueDesign
from mdp_sr.evaluation.rivals import Rival
from mdp_sr.evaluation.simulated import Simulation, compared
from mdp_sr.evaluation.threshold_errors import Cases
from mdp_sr.evolution.fitting import gaps
from mdp_sr.formula import Formula, call
from mdp_sr.formula.arranging import arranged
from mdp_sr.formula.complexity import complexity
from mdp_sr.models import Model, Rule
from mdp_sr.policy import Signature
from mdp_sr.policy.words import OWN
from mdp_sr.regression.costs import UNNOTICED
from mdp_sr.regression.front import Row, front_of, ranked
from mdp_sr.regression.loss import LARGEST_COST, Loss, shares_of
from mdp_sr.regression.request import Request
from mdp_sr.regression.training import FAR_WEIGHT, Training, inputs_of
from mdp_sr.runtime import InputError, warn
from mdp_sr.simulation.large import has_more_events
from mdp_sr.solver.batch import instances_of

_KNOTS = np.array([-40.0, -20, -4, -1.5, -0.75, 0, 0.75, 1.5, 3, 4, 5])
_RAMP = np.sqrt([1.3, 1.3, 1.05, 0.9, 0.75, 0.5, 0.25, 0.07, 0, 0, 0])
"""The root of the share of its price that a pair pays, by its gap. The far slope leads a formula home."""
_SHARPER = (0.4, 0.15, 1e-9)
_NOISE = 1e-7
"""Per cent. A wrong choice that costs less is no mistake."""

KEY = "index"
_STAGES = ((0.3, 0.03), (0.1, 0.05), (0.04, 0.04))
"""The width of each stage's loss, and its share of the effort. A candidate here takes far more work."""
_LEADERS = 6
_GLANCE = 8000
"""The points on which a shorter formula must first put the queues in the same order."""

_TRIED_LARGE = 24
_HOPELESS = 200
"""Per cent more than the best on the larger systems. Such a rule may be unstable, and slow to cost."""
_SIZES = {10: 4, 30: 4, 100: 2}
"""How many instances have each number of queues."""
_STEPS, _FEWEST_STEPS = 250_000, 5000
"""Of one run at an effort of 1, and at any effort."""
_MOST_EVENTS = 1000
"""Each step looks at all events."""


@dataclass(frozen=True)
class PairLoss(Loss):
    """A row is a pair of points, of which the first should be the lower. Its error is their `gaps`."""

    attention: np.ndarray | float = 1.0
    """How likely each pair is to be put in the wrong order."""
    sparseness = 3

    def points(self, rows: np.ndarray) -> np.ndarray:
        return np.concatenate([rows, rows + self.target.size])

    def all_right(self, values: np.ndarray) -> bool:
        first, second = np.split(values, 2)
        return bool((self.table[:, 0] ** 2)[~(first < second)].sum() <= _NOISE)

    def importance(self) -> np.ndarray:
        price = self.table[:, 0] ** 2
        hard, costly, spread = map(shares_of, (price * self.attention, price, np.sqrt(price)))
        return 0.75 * hard + 0.15 * costly + 0.1 * spread

    def _on(self, rows: np.ndarray, weight: np.ndarray) -> "PairLoss":
        attention = np.broadcast_to(self.attention, self.target.size)[rows]
        return replace(super()._on(rows, weight), attention=attention)


class IndexCost:
    """The weighted mean E_r over instances, as if wrong choices left the time spent in each state alone."""

    def __init__(self, cases: Cases, optimal_costs: pd.Series, weights: pd.Series) -> None:
        self.cases, rows = cases, cases.rows
        self._instance = weights.index.get_indexer(rows["instance"])
        self._shares = (weights / weights.sum()).to_numpy()
        scale = optimal_costs[weights.index].abs().to_numpy()
        er = 100 * rows["target"] / scale.clip(1e-300)[self._instance]
        self._er = np.where(self._instance >= 0, er, 0.0)
        price = self._er * self._shares[self._instance]
        rivals = np.flatnonzero(price > 0)
        pairs = cases.taken(cases.sign * rows["threshold"].to_numpy())[cases.case[rivals]], rivals
        self.points, self._price = np.concatenate(pairs[:: cases.sign]), price[rivals]
        """Rows of the cases, as the loss pairs them."""

    def loss(self, width: float, leaders: list[np.ndarray]) -> PairLoss:
        """A pair's price sets in over gaps of about `width`. Those that `leaders` find hard come first."""
        zeros, table = np.zeros(self._price.size), np.sqrt(self._price)[:, None] * _RAMP
        attention = zeros + (not leaders)
        for values in leaders:
            gap = gaps(values[self.points], table[:, 0], np.empty(self.points.size))
            attention += 1 / (1 + (np.nan_to_num(gap).clip(0) / (2 * width)) ** 4)
        loss = PairLoss(zeros, _KNOTS * width, table, negligible=_NOISE, rounded=True, attention=attention)
        flat = np.minimum(table, table[:, [0]] / _RAMP[0])  # With no far slope, the last is the price itself.
        sharper = (replace(loss, knots=loss.knots * s, table=flat, unnoticed=UNNOTICED) for s in _SHARPER)
        return replace(loss, sharper=tuple(sharper), unnoticed=UNNOTICED)

    def choices(self, values: np.ndarray) -> bytes:
        return self.cases.taken(values).tobytes()

    def score(self, values: np.ndarray) -> float:
        taken = self.cases.taken(values)
        return float(self._er[taken] @ self._shares[self._instance[taken]])

    def all_right(self, values: np.ndarray) -> bool:
        return self.score(values) <= _NOISE


class IndexSearch:
    def __init__(self, training: Training, design: Design, request: Request) -> None:
        self._training, self._request = training, request
        self._signature = Signature.of_model(training.model)
        self._larger = larger_instances(training.model, design, request, purpose=3)

    def rows(self) -> list[Row]:
        """The finalists, scored by their tabulated cost and by how they do on larger systems."""
        dataset, training, request = self._training.dataset, self._training, self._request
        assert dataset.optima is not None
        features = self._signature.features.values()
        known = dataset.optima[dataset.optima["instance"].isin(training.weights("train", "validation").index)]
        cases = Cases(targets_of(known), features, self._signature.outputs[KEY].sign)
        if cases.rows.empty:
            raise InputError("no training instance ever has a choice between queues: use another design")
        training_cost, validation = (
            IndexCost(cases, dataset.optimal_costs, training.weights(*splits))
            for splits in (["train"], ["train", "validation"])
        )
        pools = [*training.pool, self._larger]
        inputs = inputs_of(training.model, KEY, cases.rows, cases.rows, request, pools=pools)
        self._columns, pairs = inputs.values(cases.rows), cases.rows.iloc[training_cost.points]
        found: dict[bytes, Row] = {}
        for stage, (width, share) in enumerate(_STAGES):
            rows = sorted(found.values(), key=lambda row: row.score)
            loss = training_cost.loss(width, [self._values(row.formulas[KEY]) for row in rows[:_LEADERS]])
            earlier = tuple(row.formulas[KEY] for row in rows)
            problem = inputs.problem(pairs, loss, result_unit=None, warm_start=earlier)
            left = sum(share for _, share in _STAGES[stage:])
            for member in request.search(KEY, request.informed(KEY, [KEY], problem), share, left):
                formula = member.formula if request.has_shape else self._shortest(member.formula, validation)
                values = self._values(formula)
                row = Row({KEY: formula}, member.loss, validation.score(values), validation.all_right(values))
                known = found.setdefault(choices := validation.choices(values), row)
                found[choices] = min(known, row, key=lambda each: complexity(each.formulas[KEY]))
            if request.cut_short or request.has_shape or any(row.exact for row in found.values()):
                break
        rows = list(found.values())
        if not request.has_shape:
            rows = [row._replace(formulas=arranged(row.formulas)) for row in rows]
        return self._tried_larger(rows)

    def _values(self, formula: Formula) -> np.ndarray:
        return formula.evaluate(self._columns)

    def _shortest(self, formula: Formula, validation: IndexCost) -> Formula:
        """Without the parts that change no choice, such as a shared factor or an outer root."""
        pairs = validation.points.reshape(2, -1)[:, :: validation.points.size // _GLANCE + 1]
        few = {name: column[pairs] for name, column in self._columns.items()}
        choices, order = validation.choices(self._values(formula)), np.less(*formula.evaluate(few))
        alike = {shorter for shorter in _cut(formula) if (np.less(*shorter.evaluate(few)) == order).all()}
        for shorter in sorted(alike, key=lambda each: (complexity(each), str(each))):
            values = self._values(shorter)
            is_alike = np.isfinite(values).all() and validation.choices(values) == choices
            if is_alike and self._request.allows({KEY: shorter}):
                return self._shortest(shorter, validation)
        return formula

    def _tried_larger(self, rows: list[Row]) -> list[Row]:
        """The most promising rows, which are the only ones that may then be chosen."""
        model, request = self._training.model, self._request
        if self._larger.empty or request.cut_short:
            return rows
        ranking = ranked(rows, request.method)
        tried = front_of(ranking).rows
        rest = [row for row in ranking if row not in tried]
        tried += rest[: max(request.settings.scaled(_TRIED_LARGE) - len(tried), 0)]
        try:
            rules: dict[str, Rule] = {f"rule {k}": row.formulas for k, row in enumerate(tried)}
            if (result := _simulated(model, self._larger, rules, request, 1)) is None:
                return tried
        except KeyboardInterrupt:
            request.interrupt()
            return rows
        costs = result.table["cost"].to_numpy().reshape(len(self._larger), -1)
        best = np.fmin.reduce(costs, axis=1, keepdims=True)  # The baselines count too.
        excess = np.fmin(100 * (costs - best) / (np.abs(best) + 1e-300), LARGEST_COST).mean(axis=0)[
            : len(tried)
        ]
        return [
            row._replace(score=row.score + FAR_WEIGHT * extra)
            for row, extra in zip(tried, excess, strict=True)
            if extra <= max(_HOPELESS, excess.min())
        ]


def _cut(formula: Formula) -> Iterator[Formula]:
    """Each formula in which one operator has given way to one of its arguments."""
    yield from formula.args
    for place, argument in enumerate(formula.args):
        for shorter in _cut(argument):
            yield call(formula.op, *formula.args[:place], shorter, *formula.args[place + 1 :])


def larger_instances(model: type[Model], design: Design, request: Request, purpose: int) -> pd.DataFrame:
    """From the design's ranges, if it has any. Each `purpose` gets its own."""
    if not isinstance(design, QueueDesign) or design.listed or design.lists:
        return pd.DataFrame()
    sizes = _SIZES if request.settings.uses("far") else {}
    seeds = np.random.default_rng([request.settings.seed, purpose]).integers(2**32, size=len(sizes))
    tables = []
    for seed, (queues, count) in zip(seeds.tolist(), sizes.items(), strict=True):
        try:
            table = replace(design.resized(queues, count), seed=seed).instances()
        except InputError:  # Its conditions may hold for few queues only.
            continue
        table = table[model.makes_sense(table)]
        if any(has_more_events(instance, _MOST_EVENTS) for instance in instances_of(model, table[:1])):
            break
        tables.append(table)
    return pd.concat(tables or [pd.DataFrame()], ignore_index=True)


def larger_results(
    model: type[Model], design: Design, rule: Rule, rivals: dict[str, Rival], request: Request
) -> list[dict[str, Any]]:
    """For each size, the cost of a rule over that of each rival and baseline, on fresh instances."""
    instances = larger_instances(model, design, request, purpose=4)
    if instances.empty or (result := _simulated(model, instances, {OWN: rule}, request, 2, rivals)) is None:
        return []
    for label in rivals.keys() - set(result.table["rule"]):
        message = f"rival {label!r:.60} is left out on larger systems, since only a formula can be simulated"
        warn(message)
    each = next(name for name, parameter in model.parameters.items() if parameter.each)
    return [
        {
            "queues": int(queues),
            "instances": rows["instance"].nunique(),
            "ratios": replace(result, table=rows).ratios,
        }
        for queues, rows in result.table.groupby(result.table["instance"].map(instances[each].map(len)))
    ]


def _simulated(
    model: type[Model],
    instances: pd.DataFrame,
    rules: dict[str, Rule],
    request: Request,
    length: int,
    rivals: dict[str, Rival] | None = None,
) -> Simulation | None:
    events = length * int(np.clip(_STEPS * request.settings.effort, _FEWEST_STEPS, _STEPS))
    every = {label: Rival(Signature.of_model(model).expanded(rule)) for label, rule in rules.items()}
    every |= {label: rival for label, rival in (rivals or {}).items() if rival.is_formula}
    try:
        return compared(model, instances, every, events, request.settings.seed + length, request.jobs)
    except InputError as error:
        warn(f"the index was not tried on larger systems: {error}")
        return None
