"""The front of size against quality, and the choice of one row from it."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mdp_sr.formula import Formula
from mdp_sr.regression.finalists import Finalist
from mdp_sr.regression.settings import Preset

_PRICE_OF_A_NODE = 0.01
"""The share by which one more node must lower the score to be chosen."""
_RUNNERS_UP = 1


class Row(NamedTuple):
    formulas: dict[str, Formula]
    loss: float
    score: float
    """The loss, until a judge gives its own verdict; lower is better."""

    @property
    def size(self) -> int:
        return max(formula.size for formula in self.formulas.values())


def contenders(finalists: Mapping[str, Sequence[Finalist]]) -> list[Row]:
    """For each size limit, the best formulas of every threshold together, then the next best."""
    rows: dict[tuple[Formula, ...], Row] = {}
    for limit in sorted({finalist.formula.size for group in finalists.values() for finalist in group}):
        ranked = [
            sorted((f for f in group if f.formula.size <= limit), key=lambda f: (f.loss, f.formula.size))
            for group in finalists.values()
        ]
        for rank in range(1 + _RUNNERS_UP) if all(ranked) else ():
            team = [group[min(rank, len(group) - 1)] for group in ranked]
            formulas, loss = tuple(f.formula for f in team), sum(f.loss for f in team)
            rows[formulas] = Row(dict(zip(finalists, formulas, strict=True)), loss, loss)
    return list(rows.values())


def front_of(rows: Sequence[Row]) -> list[Row]:
    """The rows that beat every smaller one."""
    front: list[Row] = []
    for row in sorted(rows, key=lambda row: (row.size, _or_infinity(row.score))):
        if not front or row.score < _or_infinity(front[-1].score):
            front.append(row)
    return front


def thinned(front: Sequence[Row], count: int) -> list[Row]:
    """At most `count` rows, evenly spread and ending with the best."""
    return list(front[:: -math.ceil(len(front) / count)])[::-1]


def chosen_row(
    front: Sequence[Row], preset: Preset | None, negligible: float, samples: float = math.inf
) -> int:
    """The index of the row to use. Scores that differ by much less than `negligible` count as equal.

    Among few noisy `samples` a node can gain much by chance, so it must gain more. A preset makes the
    published choice: the least score + parsimony * size.
    """
    price = max(_PRICE_OF_A_NODE, 4 / samples)

    def merit(row: Row) -> float:
        if preset:
            return row.score + preset.parsimony * row.size
        return math.log(row.score + negligible) + price * row.size

    return min(range(len(front)), key=lambda index: _or_infinity(merit(front[index])))


def _or_infinity(score: float) -> float:
    return math.inf if math.isnan(score) else score
