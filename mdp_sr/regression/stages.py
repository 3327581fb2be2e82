"""The default search of a dataset: each threshold in turn, then again once its weak spots are known."""

from collections.abc import Mapping

import pandas as pd

from mdp_sr.dataset import CostTable
from mdp_sr.forms import to_level
from mdp_sr.formula import Formula
from mdp_sr.models import outputs_of
from mdp_sr.regression.costs import TabulatedCost
from mdp_sr.regression.curves import directions, fitted_table
from mdp_sr.regression.front import Row, contenders, front_of
from mdp_sr.regression.inputs import Inputs, inputs_of
from mdp_sr.regression.loss import errors_of
from mdp_sr.regression.problem import Member, Problem, is_law
from mdp_sr.regression.request import Record, Request
from mdp_sr.regression.responses import response_table
from mdp_sr.regression.training import Training

NEGLIGIBLE_ER = 0.04
"""Per cent. Formulas whose costs differ by much less than this cannot be told apart."""
_ALONE, _TOGETHER = (0.7, 0.3), (0.4, 0.3, 0.3)
"""Each stage's share of the effort, for one threshold and for several."""
_EFFORT_FOR_STAGES = 0.02


class Stages:
    """A formula may use another threshold by its name. `_written_out` replaces the name by its formula."""

    def __init__(self, training: Training, request: Request, record: Record) -> None:
        self._training, self._request, self._record = training, request, record
        self._keys = list(outputs_of(training.model))
        self._chosen: dict[str, Member] = {}
        self._found: dict[str, list[Member]] = {}
        self._own_scores: dict[str, float] = {}

    def rows(self) -> list[Row]:
        """The finalists, scored by their tabulated cost."""
        settings, several = self._request.settings, len(self._keys) > 1
        shares = _TOGETHER if several else _ALONE if settings.uses("mending") else (1.0,)
        shares = shares if settings.effort >= _EFFORT_FOR_STAGES else (1.0,)
        rows = self._stage(self._keys, shares, respond=False)
        rows = self._teams() if several else rows
        for stage in range(1, len(shares)):
            keys = [key for key in self._keys if not is_law(self._chosen[key])]
            if not keys or self._record.cut_short:
                break
            # While much is left to gain within the design, that comes first.
            self._training.favour_own(sum(self._own_scores.values()) / NEGLIGIBLE_ER)
            try:
                if settings.uses("mending") and not self._request.has_shape:
                    self._training.mend(self._written_out({}))
                rows = (rows if several else []) + self._stage(keys, shares[stage:], respond=several)
            except KeyboardInterrupt:
                self._record.interrupt()
        return [row for row in rows if row.size <= settings.max_size]

    def _stage(self, keys: list[str], shares: tuple[float, ...], respond: bool) -> list[Row]:
        """`shares` of the effort are for this stage and for those to come."""
        rows = []
        for place, key in enumerate(keys):
            if respond and self._record.cut_short:
                break
            left = sum(shares) * len(keys) - shares[0] * place
            rows += self._search(key, shares[0], left, respond)
        return rows

    def _search(self, key: str, share: float, left: float, respond: bool) -> list[Row]:
        """Search for one threshold, with the others at their best or, to `respond`, as their formulas are."""
        training, request = self._training, self._request
        table, base = fitted_table(training.model, training.dataset, key), None
        if respond:
            linked = {other: member.formula for other, member in self._chosen.items()}
            table, base = response_table(training.model, table, key, linked, request.jobs)
        inputs = self._inputs(key, table.rows)
        problem = self._problem(key, inputs, table)
        found = self._record.search(key, request.informed(key, self._keys, problem), share, left)

        judge = TabulatedCost(table, training.weights("train", "validation"), base)
        columns = dict(zip(inputs.names, inputs.columns(judge.rows), strict=True))
        self._found[key] = []
        for formula, _, exact in found:
            values = formula.evaluate(columns)
            exact = exact and not respond and judge.all_right(values)
            self._found[key].append(Member(formula, judge.score(to_level(values, "nearest")), exact))
        own = contenders({key: self._found[key]})
        chosen = front_of(own, request.method, NEGLIGIBLE_ER).chosen
        self._chosen[key] = Member(chosen.formulas[key], chosen.score, chosen.exact)
        if not respond:
            within = TabulatedCost(table, training.own_weights())
            values = chosen.formulas[key].substitute(inputs.features).evaluate(within.rows)
            self._own_scores[key] = within.score(to_level(values, "nearest"))
        return [
            row._replace(formulas=self._written_out(row.formulas), loss=member.loss)
            for row, member in zip(own, found, strict=True)
        ]

    def _problem(self, key: str, inputs: Inputs, table: CostTable) -> Problem:
        weights, fitness = self._training.weights("train"), self._request.settings.fitness
        cost = TabulatedCost(table, weights)
        rows = cost.rows
        visits = rows["probability"] * weights[rows["instance"]].to_numpy()
        loss = cost.loss if fitness == "cost" else errors_of(rows, visits, fitness)
        earlier = (member.formula for member in self._found.get(key, ()))
        usable = tuple(formula for formula in earlier if set(formula.names) <= set(inputs.names))
        return Problem(
            inputs.names, inputs.columns(rows), loss, inputs.domain, inputs.units, head_start=usable
        )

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
