"""The default search of a dataset: each threshold in turn and, if there are several, again jointly."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from mdp_sr.dataset import CostTable
from mdp_sr.formula import Formula
from mdp_sr.formula.arranging import arranged
from mdp_sr.formula.complexity import complexity
from mdp_sr.models import outputs_of
from mdp_sr.regression.costs import MISSED, TabulatedCost, directions, fitted_table
from mdp_sr.regression.front import Row, front_by_cost, rows_of
from mdp_sr.regression.loss import errors_of
from mdp_sr.regression.nudging import MARGIN, moved
from mdp_sr.regression.problem import Member, Problem, is_law
from mdp_sr.regression.request import Request
from mdp_sr.regression.responses import response_table
from mdp_sr.regression.search import FEWEST_ROUNDS
from mdp_sr.regression.training import Inputs, Training, inputs_of

_EFFORT_FOR_STAGES = 0.02
_TOGETHER = (0.5, 0.3)
"""Each stage's share of the effort."""
_LAW_IN_REACH = 0.03
"""The score below which a law may be near."""
_FOR_A_LAW = ((False, 0.3, FEWEST_ROUNDS), (True, 0.6, 0))
"""Whether constants must be round, the share of the effort, and the patience if it is not the usual.

Fitted constants lead to a law, but can imitate it so well that they crowd it out.
"""


class ThresholdSearch:
    """A formula may use another threshold by its name. `_written_out` replaces the name by its formula."""

    def __init__(self, training: Training, request: Request) -> None:
        self._training, self._request = training, request
        self._keys, settings = list(outputs_of(training.model)), request.settings
        self._plan = _TOGETHER if self._keys[1:] and settings.effort >= _EFFORT_FOR_STAGES else (1.0,)
        self._chosen: dict[str, Member] = {}
        self._found: dict[str, list[Member]] = {}
        """The finalists, each with its score in place of its loss."""
        self._earlier: dict[str, list[Member]] = {}
        self.margins: dict[str, float] = {}
        """Under a limit: what may be added to each threshold without missing it."""

    def rows(self) -> list[Row]:
        """The finalists, scored by their tabulated cost."""
        request, rows = self._request, self._stage(self._keys, 0)
        rows = self._combined() if self._keys[1:] else rows
        try:
            if self._plan[1:]:
                rows += self._stage([key for key in self._keys if not is_law(self._chosen[key])], 1)
        except KeyboardInterrupt:
            self._request.interrupt()
        if not request.has_shape:
            rows = [row._replace(formulas=arranged(row.formulas)) for row in rows]
        rows = [row for row in rows if row.size <= request.settings.max_size]
        return [row for row in rows if row.is_law or request.allows(row.formulas)]

    def _stage(self, keys: list[str], number: int) -> list[Row]:
        """At first the other thresholds are at their best, and later they follow their formulas."""
        rows, training, share = [], self._training, self._plan[number]
        for place, key in enumerate(keys):
            if number and self._request.cut_short:
                break
            table, base = self._table(key), None
            if number:  # The joint search has no rungs and no ties.
                kept = table.rows["instance"].isin(training.weights("train", "validation").index).to_numpy()
                table = CostTable(table.rows[kept], table.offsets, table.extra[kept])
                linked = {other: member.formula for other, member in self._chosen.items()}
                table, base = response_table(training.model, table, key, linked, self._request.jobs)
            later = sum(self._plan[number:]) * len(keys) - share * (place + 1)
            self._found[key] = self._searched(key, table, base, share, later)
            own = rows_of({key: self._found[key]})
            chosen = front_by_cost(own, self._request.method).chosen
            self._chosen[key] = Member(chosen.formulas[key], chosen.score, chosen.exact)
            rows += [row._replace(formulas=self._written_out(row.formulas)) for row in own]
        return rows

    def _searched(
        self, key: str, table: CostTable, base: pd.Series | None, share: float, later: float
    ) -> list[Member]:
        """One threshold's finalists, with their scores. The searches to come have the effort `later`."""
        request, inputs = self._request, self._inputs(key, table.rows)
        weights, fitness = (
            pd.concat([self._training.weights("train"), self._training.rungs]),
            request.settings.fitness,
        )
        cost = TabulatedCost(table, weights, base)
        validation = TabulatedCost(table, self._training.weights("train", "validation"), base)
        visits = cost.rows["probability"] * weights[cost.rows["instance"]].to_numpy()
        loss = cost.loss() if fitness == "cost" else errors_of(cost.rows, visits, fitness)
        earlier = tuple(f for f, _, _ in self._earlier.get(key, ()) if set(f.names) <= set(inputs.names))
        problem = request.informed(key, self._keys, inputs.problem(cost.rows, loss, warm_start=earlier))
        found = _scored(request.search(key, problem, share, share + later), inputs, validation)
        found = self._tried_at_ties(key, found, inputs)
        if fitness == "cost" and base is None and min(m.loss for m in found) < _LAW_IN_REACH:
            found = self._with_laws(key, found, problem, inputs, share, later)
        self._earlier[key] = found
        if self._training.model.subject_to:
            found = _scored(self._safer(key, found, problem, inputs, table), inputs, validation)
        return found

    def _with_laws(
        self, key: str, found: list[Member], problem: Problem, inputs: Inputs, share: float, later: float
    ) -> list[Member]:
        """A law need not be plain, unless its row may fail to be exact through another formula."""
        request, training, latest = self._request, self._training, found
        for round_only, part, patience in _FOR_A_LAW:
            if request.cut_short or any(map(is_law, found)):
                break
            weights = pd.concat([training.weights("train"), training.rungs, training.ties(key)])
            table = self._table(key)
            cost = TabulatedCost(table, weights)
            validation = TabulatedCost(table, training.weights("train", "validation"))
            free = inputs.problem(cost.rows, cost.loss_for_laws(), seeds=problem.seeds, shape=problem.shape)
            plain, start = problem.plain and len(self._keys) > 1, tuple(member.formula for member in latest)
            free = replace(free, plain=plain, round_only=round_only, warm_start=start)
            latest = request.search(key, free, part * share, part * share + later, patience)
            latest = _scored(latest, inputs, validation)
            tried = self._tried_at_ties(key, latest, inputs)
            found = found + [member for member in tried if is_law(member) or problem.allows(member.formula)]
            if not any(member.exact for member in latest):
                break
        return found

    def _tried_at_ties(self, key: str, found: list[Member], inputs: Inputs) -> list[Member]:
        """Many formulas imitate a law on ordinary instances. Where two levels nearly tie, few can."""
        best = min(found, key=lambda m: (not m.exact, not is_law(m), complexity(m.formula)))
        if best.exact and not self._request.was_interrupted:
            self._training.add_ties(key, best.formula.substitute(inputs.features))
        if (weights := self._training.ties(key)).empty:
            return found
        ties = TabulatedCost(self._table(key), weights)
        columns = inputs.values(ties.rows)
        return [m._replace(exact=m.exact and ties.all_right(m.formula.evaluate(columns))) for m in found]

    def _table(self, key: str) -> CostTable:
        """On a rung only the threshold's error counts, which is bounded."""
        table = fitted_table(self._training.model, self._training.dataset, key)
        is_rung = table.rows["instance"].isin(self._training.rungs.index).to_numpy()
        return table._replace(extra=np.where(is_rung[:, None], 0.0, table.extra))

    def _safer(
        self, key: str, found: list[Member], problem: Problem, inputs: Inputs, table: CostTable
    ) -> list[Member]:
        """The front's formulas, moved so that they keep the limits with a margin wherever that is known."""
        inside = TabulatedCost(table, self._training.weights("train", "validation", far=False))
        margin = self.margins[key] = MARGIN * inside.unsafe_side()
        columns = inputs.values(inside.rows)
        safe = [
            Member(formula, math.inf)
            for row in front_by_cost(rows_of({key: found}), self._request.method).rows
            for formula in moved(row.formulas[key], keep_shape=problem.shape is not None)
            if formula.size <= self._request.settings.max_size
            and problem.allows(formula)
            and inside.costs(formula.evaluate(columns) + margin).max() < MISSED
            and problem.admits(problem.program(formula))
        ]
        return [*filter(is_law, found), *safe] or found

    def _combined(self) -> list[Row]:
        """The first stage's finalists together. One that uses another threshold gets its chosen formula."""
        chosen = self._written_out({})
        written = {
            key: [m._replace(formula=m.formula.substitute(chosen)) for m in found]
            for key, found in self._found.items()
        }
        score = sum(member.loss for member in self._chosen.values())
        return [*rows_of(written), Row(chosen, score, score, all(m.exact for m in self._chosen.values()))]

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


def _scored(finalists: list[Member], inputs: Inputs, validation: TabulatedCost) -> list[Member]:
    columns, scored = inputs.values(validation.rows), []
    for formula, _, exact in finalists:
        values = formula.evaluate(columns)
        scored.append(Member(formula, validation.score(values), exact and validation.all_right(values)))
    return scored
