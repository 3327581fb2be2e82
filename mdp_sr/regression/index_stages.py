"""The default search for an index: on ever sharper losses, and then a trial on larger systems."""

from collections.abc import Iterator

import numpy as np

from mdp_sr.dataset import Design
from mdp_sr.dataset.optima import targets_of
from mdp_sr.evaluation.cases import Cases
from mdp_sr.formula import Formula, call
from mdp_sr.formula.arranging import arranged
from mdp_sr.formula.complexity import complexity
from mdp_sr.policy import Signature
from mdp_sr.regression.front import Row, front_by_cost
from mdp_sr.regression.inputs import inputs_of
from mdp_sr.regression.larger import excess_when_larger, larger_instances
from mdp_sr.regression.problem import Problem
from mdp_sr.regression.ranking import RankingCost
from mdp_sr.regression.request import Record, Request
from mdp_sr.regression.training import FAR_WEIGHT, Training
from mdp_sr.runtime import InputError

KEY = "index"
_STAGES = ((0.3, 0.03), (0.1, 0.05), (0.04, 0.04))
"""The width of each stage's loss, and its share of the effort. A candidate here takes far more work."""
_LEADERS = 6
_GLANCE = 8000
"""The points on which a shorter formula must first put the queues in the same order."""
_TRIED_LARGE = 24
_HOPELESS = 200
"""Per cent more than the best on the larger systems. Such a rule may be unstable, and slow to cost."""


class IndexStages:
    def __init__(self, training: Training, design: Design, request: Request, record: Record) -> None:
        self._training, self._request, self._record = training, request, record
        self._signature = Signature.of_model(training.model)
        self._larger = larger_instances(training.model, design, request, purpose=3)

    def rows(self) -> list[Row]:
        """The finalists, scored by their tabulated cost and by how they do on larger systems."""
        dataset, training = self._training.dataset, self._training
        assert dataset.optima is not None
        features = self._signature.features.values()
        known = dataset.optima[dataset.optima["instance"].isin(training.weights("train", "validation").index)]
        cases = Cases(targets_of(known), features, self._signature.outputs[KEY].sign)
        if cases.rows.empty:
            raise InputError("no training instance ever has a choice between queues: use another design")
        taught, judge = (
            RankingCost(cases, dataset.optimal_costs, training.weights(*splits))
            for splits in (["train"], ["train", "validation"])
        )
        pools = [*training.pool, self._larger]
        inputs = inputs_of(training.model, KEY, cases.rows, cases.rows, self._request, pools=pools)
        self._columns = dict(zip(inputs.names, inputs.columns(cases.rows), strict=True))
        columns = np.ascontiguousarray(np.array([*self._columns.values()])[:, taught.points])
        found: dict[bytes, Row] = {}
        for stage, (width, share) in enumerate(_STAGES):
            rows = sorted(found.values(), key=lambda row: row.score)
            loss = taught.loss(width, [self._values(row.formulas[KEY]) for row in rows[:_LEADERS]])
            earlier = tuple(row.formulas[KEY] for row in rows)
            problem = Problem(
                inputs.names,
                columns,
                loss,
                inputs.domain,
                inputs.units,
                None,
                head_start=earlier,
            )
            left = sum(share for _, share in _STAGES[stage:])
            for member in self._record.search(KEY, self._request.informed(KEY, [KEY], problem), share, left):
                formula = member.formula if self._request.has_shape else self._shortest(member.formula, judge)
                values = self._values(formula)
                row = Row({KEY: formula}, member.loss, judge.score(values), judge.all_right(values))
                known = found.setdefault(choices := judge.choices(values), row)
                found[choices] = min(known, row, key=lambda each: complexity(each.formulas[KEY]))
            if self._record.cut_short or self._request.has_shape or any(row.exact for row in found.values()):
                break
        rows = list(found.values())
        if not self._request.has_shape:
            rows = [row._replace(formulas=arranged(row.formulas)) for row in rows]
        return self._tried_larger(rows)

    def _values(self, formula: Formula) -> np.ndarray:
        return formula.evaluate(self._columns)

    def _shortest(self, formula: Formula, judge: RankingCost) -> Formula:
        """Without the parts that change no choice, such as a shared factor or an outer root."""
        pairs = judge.points.reshape(2, -1)[:, :: judge.points.size // _GLANCE + 1]
        few = {name: column[pairs] for name, column in self._columns.items()}
        choices, order = judge.choices(self._values(formula)), np.less(*formula.evaluate(few))
        alike = {shorter for shorter in _cut(formula) if (np.less(*shorter.evaluate(few)) == order).all()}
        for shorter in sorted(alike, key=lambda each: (complexity(each), str(each))):
            values = self._values(shorter)
            is_alike = np.isfinite(values).all() and judge.choices(values) == choices
            if is_alike and self._request.allows({KEY: shorter}):
                return self._shortest(shorter, judge)
        return formula

    def _tried_larger(self, rows: list[Row]) -> list[Row]:
        """The most promising rows, which are the only ones that may then be chosen."""
        request = self._request
        if self._larger.empty or self._record.cut_short:
            return rows
        tried = list(front_by_cost(rows, request.method).rows)
        while len(tried) < request.settings.scaled(_TRIED_LARGE) and (
            rest := [row for row in rows if row not in tried]
        ):
            tried.append(front_by_cost(rest, request.method).chosen)
        try:
            excess = excess_when_larger(
                self._training.model, self._larger, [r.formulas for r in tried], request
            )
        except KeyboardInterrupt:
            self._record.interrupt()
            return rows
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
