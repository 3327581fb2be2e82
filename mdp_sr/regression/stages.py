"""The default search of a dataset: each threshold in turn, then again as its weak spots become known."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from mdp_sr.dataset import CostTable
from mdp_sr.forms import to_level
from mdp_sr.formula import Formula
from mdp_sr.formula.arranging import arranged
from mdp_sr.models import outputs_of
from mdp_sr.regression.costs import TabulatedCost
from mdp_sr.regression.curves import directions, fitted_table
from mdp_sr.regression.front import Row, contenders, front_by_cost
from mdp_sr.regression.inputs import Inputs, inputs_of
from mdp_sr.regression.loss import errors_of
from mdp_sr.regression.problem import Member, Problem, is_law
from mdp_sr.regression.request import Record, Request
from mdp_sr.regression.responses import response_table
from mdp_sr.regression.training import GOOD_SCORES, Training

_EFFORT_FOR_STAGES = 0.02
_LEADERS = 5
_MOST_VETTINGS = 3


class _Stage(NamedTuple):
    share: float
    """Of the effort."""
    tie_break: float
    """Threshold errors lead to a law where cost is flat. If there is none, they only add to the cost."""
    explores: bool


_ONCE = (_Stage(1.0, 2.0, True),)
_ALONE = (_Stage(0.3, 2.0, True), _Stage(0.5, 0.2, True), _Stage(0.2, 0.2, False))
_TOGETHER = (_Stage(0.4, 2.0, True), _Stage(0.3, 0.2, False), _Stage(0.3, 0.2, False))


class Stages:
    """A formula may use another threshold by its name. `_written_out` replaces the name by its formula."""

    def __init__(self, training: Training, request: Request, record: Record) -> None:
        self._training, self._request, self._record = training, request, record
        self._keys, settings = list(outputs_of(training.model)), request.settings
        plan = _TOGETHER if self._keys[1:] else _ALONE if settings.uses("mending") else _ONCE
        self._plan = plan if settings.effort >= _EFFORT_FOR_STAGES else _ONCE
        self._chosen: dict[str, Member] = {}
        self._finalists: dict[str, list[Member]] = {}
        """With their losses."""
        self._found: dict[str, list[Member]] = {}
        """The same with their scores."""
        self._features: dict[str, Mapping[str, Formula]] = {}
        self._scores = {kind: dict.fromkeys(self._keys, 0.0) for kind in GOOD_SCORES}
        """Of each threshold's chosen formula on the training instances of a kind."""

    def rows(self) -> list[Row]:
        """The finalists, scored by their tabulated cost."""
        several, rows = len(self._keys) > 1, self._stage(self._keys, 0)
        rows = self._teams() if several else rows
        # Only once: weights that followed each stage's choice would swing from one side to the other.
        self._training.balance({kind: sum(each.values()) for kind, each in self._scores.items()})
        try:
            for stage in range(1, len(self._plan)):
                if keys := self._open_keys():
                    self._training.mend(self._written_out({}))
                    rows = (rows if several else []) + self._stage(keys, stage)
            # A formula that mends one weak spot may have another, so the choice must survive a search too.
            key, vetted = self._keys[0], list[Formula]()
            while self._plan == _ALONE and self._open_keys() and len(vetted) < _MOST_VETTINGS:
                if self._chosen[key].formula in vetted or not self._training.mend(self._written_out({})):
                    break
                vetted.append(self._chosen[key].formula)
                rows = self._judged(key, self._table(key), self._plan[-1], None)
        except KeyboardInterrupt:
            self._record.interrupt()
        if not self._request.has_shape:
            rows = [row._replace(formulas=arranged(row.formulas)) for row in rows]
        return [row for row in rows if row.size <= self._request.settings.max_size]

    def _open_keys(self) -> list[str]:
        return [] if self._record.cut_short else [key for key in self._keys if not is_law(self._chosen[key])]

    def _stage(self, keys: list[str], number: int) -> list[Row]:
        """At first the other thresholds are at their best, and later they follow their formulas."""
        rows, stage, training = [], self._plan[number], self._training
        for place, key in enumerate(keys):
            if number and self._record.cut_short:
                break
            table, base = self._table(key), None
            if number and len(self._keys) > 1:
                linked = {other: member.formula for other, member in self._chosen.items()}
                table, base = response_table(training.model, table, key, linked, self._request.jobs)
            problem = self._request.informed(key, self._keys, self._problem(key, table, stage))
            left = sum(later.share for later in self._plan[number:]) * len(keys) - stage.share * place
            self._finalists[key] = self._record.search(key, problem, stage.share, left)
            rows += self._judged(key, table, stage, base)
        return rows

    def _table(self, key: str) -> CostTable:
        return fitted_table(self._training.model, self._training.dataset, key)

    def _values(self, key: str, formula: Formula, cost: TabulatedCost) -> np.ndarray:
        return np.broadcast_to(formula.substitute(self._features[key]).evaluate(cost.rows), len(cost.rows))

    def _judged(self, key: str, table: CostTable, stage: _Stage, base: pd.Series | None) -> list[Row]:
        """Score one threshold's finalists, and choose among them."""
        training, finalists = self._training, self._finalists[key]
        judge = TabulatedCost(table, training.weighted("train", "validation"), stage.tie_break, base)
        self._found[key] = []
        for formula, _, exact in finalists:
            values = self._values(key, formula, judge)
            exact = exact and base is None and judge.all_right(values)
            self._found[key].append(Member(formula, judge.score(to_level(values, "nearest")), exact))
        own = contenders({key: self._found[key]})
        chosen = front_by_cost(own, self._request.method).chosen
        self._chosen[key] = Member(chosen.formulas[key], chosen.score, chosen.exact)
        for kind, instances in training.weighted("train").groupby("kind"):
            if base is None and kind in self._scores:
                within = TabulatedCost(table, instances, 0.0)
                values = self._values(key, chosen.formulas[key], within)
                self._scores[kind][key] = within.score(to_level(values, "nearest"))
        return [
            row._replace(formulas=self._written_out(row.formulas), loss=member.loss)
            for row, member in zip(own, finalists, strict=True)
        ]

    def _problem(self, key: str, table: CostTable, stage: _Stage) -> Problem:
        inputs, fitness = self._inputs(key, table.rows), self._request.settings.fitness
        self._features[key], instances = inputs.features, self._training.weighted("train")
        cost = TabulatedCost(table, instances, stage.tie_break)
        earlier = sorted(self._found.get(key, ()), key=lambda member: member.loss)
        usable = tuple(formula for formula, _, _ in earlier if set(formula.names) <= set(inputs.names))
        if usable and fitness == "cost":
            leaders = (to_level(self._values(key, formula, cost), "nearest") for formula in usable[:_LEADERS])
            cost = TabulatedCost(table, cost.stressing(leaders), stage.tie_break)
        rows = cost.rows
        visits = rows["probability"] * instances["weight"][rows["instance"]].to_numpy()
        law_in_reach = self._scores["own"][key] < GOOD_SCORES["own"]
        loss = cost.loss(law_in_reach) if fitness == "cost" else errors_of(rows, visits, fitness)
        problem = Problem(inputs.names, inputs.columns(rows), loss, inputs.domain, inputs.units)
        return replace(problem, head_start=usable, explores=stage.explores)

    def _teams(self) -> list[Row]:
        """The first stage's finalists together. One that uses another threshold gets its chosen formula."""
        chosen = self._written_out({})
        written = {
            key: [m._replace(formula=m.formula.substitute(chosen)) for m in found]
            for key, found in self._found.items()
        }
        score = sum(member.loss for member in self._chosen.values())
        return [*contenders(written), Row(chosen, score, score, all(m.exact for m in self._chosen.values()))]

    def _written_out(self, changed: Mapping[str, Formula]) -> dict[str, Formula]:
        formulas = {key: member.formula for key, member in self._chosen.items()} | dict(changed)
        for _ in formulas:
            formulas = {key: formula.substitute(formulas) for key, formula in formulas.items()}
        return formulas

    def _inputs(self, key: str, rows: pd.DataFrame) -> Inputs:
        training, request = self._training, self._request
        model, over = training.model, outputs_of(training.model)[key]
        written = self._written_out({key: Formula("name", name=key)})
        others = {
            other: model.expand(formula)
            for other, formula in written.items()
            if key not in formula.names
            and formula.args
            and other not in (*model.parameters, *model.variables, *model.features)
        }
        # The user's own formulas answer only to the user's own rules.
        monotone = {} if request.names_used(self._keys) else directions(rows, over)
        everywhere = training.dataset.rows(None, key, copies=False)
        return inputs_of(
            model, key, rows, everywhere, request, pools=training.pool, more=others, monotone=monotone
        )
