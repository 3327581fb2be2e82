"""The front of size against quality, and the choice of one row from it."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mdp_sr.formula import Formula
from mdp_sr.formula.complexity import PRICE, complexity
from mdp_sr.formula.parts import linked
from mdp_sr.policy.front import size_of
from mdp_sr.regression.costs import UNNOTICED
from mdp_sr.regression.problem import Member, is_law
from mdp_sr.regression.search import Method

_WORTH_OF_A_LAW = 15
"""In steps of complexity."""


class Row(NamedTuple):
    formulas: dict[str, Formula]
    loss: float
    score: float
    """The loss, until a judge gives its own verdict; lower is better."""
    exact: bool

    @property
    def size(self) -> int:
        return size_of(self.formulas)


class Front(NamedTuple):
    rows: list[Row]
    chosen: Row


def contenders(finalists: Mapping[str, Sequence[Member]]) -> list[Row]:
    """One threshold's finalists or, for several, their best together under each limit on complexity."""
    if len(finalists) == 1:
        teams = [[member] for group in finalists.values() for member in group]
    else:
        levels = [{member: complexity(member.formula) for member in group} for group in finalists.values()]
        limits = sorted({level for group in levels for level in group.values()})
        within = (
            [[m for m, level in group.items() if level <= limit] for group in levels] for limit in limits
        )
        teams = [
            [min(group, key=lambda m: (not m.exact, m.loss)) for group in groups]
            for groups in within
            if all(groups)
        ]
    rows = []
    for team in dict.fromkeys(map(tuple, teams)):
        formulas, loss = (
            dict(zip(finalists, (m.formula for m in team), strict=True)),
            sum(m.loss for m in team),
        )
        rows.append(Row(formulas, loss, loss, all(member.exact for member in team)))
    return rows


def front_by_cost(rows: Sequence[Row], method: Method) -> Front:
    """For scores that are E_r in per cent."""
    return _front(rows, method, PRICE, UNNOTICED)


def front_by_error(rows: Sequence[Row], method: Method, samples: float = math.inf) -> Front:
    """Among few noisy `samples` a node can gain by chance, so it must gain more."""
    return _front(rows, method, max(PRICE, 4 / samples))


def _front(rows: Sequence[Row], method: Method, price: float, unnoticed: float = 0.0) -> Front:
    """The row to use, among those that beat every smaller one.

    It is the simplest whose score cannot be told from the best: a step of complexity must lower the score,
    plus `unnoticed`, by the share `price`.
    """

    def merit(row: Row) -> tuple[float, float]:
        score = math.inf if math.isnan(row.score) else row.score
        law = all(is_law(Member(formula, row.loss, row.exact)) for formula in row.formulas.values())
        length = sum(map(complexity, linked(row.formulas).values())) - _WORTH_OF_A_LAW * law
        return method.merit(score + unnoticed, row.size, length, price), score

    return front_around(min(rows, key=merit), sorted(rows, key=lambda row: (row.size, merit(row))))


def front_around(chosen: Row, rows: Sequence[Row]) -> Front:
    """`chosen`, and those of `rows` in line with it: the first of each size that beats all before."""
    front: list[Row] = []
    smaller = [row for row in rows if row.size < chosen.size and row.score > chosen.score]
    for row in [*smaller, chosen, *(row for row in rows if row.size > chosen.size and not chosen.exact)]:
        if not front or (row.size > front[-1].size and row.score < front[-1].score):
            front.append(row)
    return Front(front, chosen)


def corners(front: Front) -> Front:
    """Only the chosen row, and those below every line between two others, on a log scale of the score."""

    def slope(left: Row, right: Row) -> float:
        return math.log((right.score + UNNOTICED) / (left.score + UNNOTICED)) / (right.size - left.size)

    kept: list[Row] = []
    for row in front.rows:
        while kept[1:] and kept[-1] is not front.chosen and slope(*kept[-2:]) >= slope(kept[-1], row):
            kept.pop()
        kept.append(row)
    return Front(kept, front.chosen)
