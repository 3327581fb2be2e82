"""The front of size against quality, and the choice of one row from it."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from mdp_sr.formula import Formula
from mdp_sr.regression.finalists import Finalist

_PRICE_OF_A_NODE = 0.01
"""The share by which one more node must lower the score to be chosen."""
_RUNNERS_UP = 1


class Row(NamedTuple):
    formulas: dict[str, Formula]
    loss: float
    score: float
    """What the judge made of the formulas; lower is better."""

    @property
    def size(self) -> int:
        return sum(formula.size for formula in self.formulas.values())


def contenders(finalists: Mapping[str, Sequence[Finalist]], runners_up: int = _RUNNERS_UP) -> list[Row]:
    """For each size limit, the best formulas of every threshold together, then the next best."""
    rows: dict[tuple[Formula, ...], Row] = {}
    for limit in sorted({finalist.formula.size for group in finalists.values() for finalist in group}):
        ranked = [
            sorted((f for f in group if f.formula.size <= limit), key=lambda f: (f.loss, f.formula.size))
            for group in finalists.values()
        ]
        for rank in range(1 + runners_up) if all(ranked) else ():
            team = [group[min(rank, len(group) - 1)] for group in ranked]
            formulas, loss = tuple(f.formula for f in team), sum(f.loss for f in team)
            rows[formulas] = Row(dict(zip(finalists, formulas, strict=True)), loss, loss)
    return list(rows.values())


def front_of(rows: Sequence[Row], judge: Callable[[dict[str, Formula]], float] | None = None) -> list[Row]:
    """The rows that beat every smaller one, by the judge's score or else by their loss."""
    judged = [row._replace(score=judge(row.formulas)) if judge else row for row in rows]
    front: list[Row] = []
    for row in sorted(judged, key=lambda row: (row.size, _or_infinity(row.score))):
        if not front or row.score < _or_infinity(front[-1].score):
            front.append(row)
    return front


def chosen_row(front: Sequence[Row], parsimony: float | None = None, negligible: float = 0.0) -> int:
    """The index of the row to use. Scores that differ by much less than `negligible` count as equal.

    With `parsimony`, it is the published choice: the least score + parsimony * size.
    """

    def merit(row: Row) -> float:
        if parsimony is not None:
            return row.score + parsimony * row.size
        return math.log(row.score + negligible + 1e-300) + _PRICE_OF_A_NODE * row.size / len(row.formulas)

    return min(range(len(front)), key=lambda index: _or_infinity(merit(front[index])))


def _or_infinity(score: float) -> float:
    return math.inf if math.isnan(score) else score
