"""The front of size against quality, and the choice of one row from it."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from mdp_sr.formula import Formula
from mdp_sr.formula.complexity import PRICE, complexity
from mdp_sr.formula.constants import fitted_constants
from mdp_sr.formula.parts import linked
from mdp_sr.policy.front import size_of
from mdp_sr.regression.costs import UNNOTICED
from mdp_sr.regression.problem import Member
from mdp_sr.regression.search import Method

_WORTH_OF_A_LAW = 15
"""In steps of complexity."""
_WORTH_OF_GROWTH = 6
"""In steps of complexity: having every law of growth that the optimum is known to have."""


class Row(NamedTuple):
    formulas: dict[str, Formula]
    loss: float
    score: float
    """The loss, or what takes its place in the choice of a row; lower is better."""
    exact: bool
    wrong_growth: float = 0.0
    """The share of the optimum's laws of growth that it lacks."""

    @property
    def size(self) -> int:
        return size_of(self.formulas)

    @property
    def is_law(self) -> bool:
        """Fitted constants can give every threshold of a sample by luck, so only round ones count."""
        return self.exact and not any(map(fitted_constants, self.formulas.values()))


class Front(NamedTuple):
    rows: list[Row]
    chosen: Row


def rows_of(finalists: Mapping[str, Sequence[Member]]) -> list[Row]:
    """One threshold's finalists or, for several, their best together under each limit on complexity."""
    if len(finalists) == 1:
        combinations = [[member] for group in finalists.values() for member in group]
    else:
        levels = [{member: complexity(member.formula) for member in group} for group in finalists.values()]
        limits = sorted({level for group in levels for level in group.values()})
        within = (
            [[m for m, level in group.items() if level <= limit] for group in levels] for limit in limits
        )
        combinations = [
            [min(group, key=lambda m: (not m.exact, m.loss)) for group in groups]
            for groups in within
            if all(groups)
        ]
    rows = []
    for combination in dict.fromkeys(map(tuple, combinations)):
        formulas, loss = (
            dict(zip(finalists, (m.formula for m in combination), strict=True)),
            sum(m.loss for m in combination),
        )
        rows.append(Row(formulas, loss, loss, all(member.exact for member in combination)))
    return rows


def ranked(
    rows: Iterable[Row], method: Method, price: float = PRICE, unnoticed: float = UNNOTICED
) -> list[Row]:
    """Best first. A step of complexity must lower the score, plus `unnoticed`, by the share `price`."""
    return sorted(rows, key=lambda row: _merit(row, method, price, unnoticed))


def _merit(
    row: Row, method: Method, price: float = PRICE, unnoticed: float = UNNOTICED
) -> tuple[float, float]:
    score = math.inf if math.isnan(row.score) else row.score
    length = sum(map(complexity, linked(row.formulas).values())) - _WORTH_OF_A_LAW * row.is_law
    return method.objective(
        score + unnoticed, row.size, length + _WORTH_OF_GROWTH * row.wrong_growth, price
    ), score


def contenders(rows: Sequence[Row], method: Method) -> list[Row]:
    """Those that the right growth could make the best."""
    merits = [_merit(row, method)[0] for row in rows]
    bar = min(merits) + PRICE * _WORTH_OF_GROWTH
    return [row for row, merit in zip(rows, merits, strict=True) if merit <= bar]


def front_by_cost(rows: Sequence[Row], method: Method) -> Front:
    """For scores that are E_r in per cent."""
    return front_of(ranked(rows, method))


def front_by_error(rows: Sequence[Row], method: Method, samples: float = math.inf) -> Front:
    """Among few noisy `samples` a node can gain by chance, so it must gain more."""
    return front_of(ranked(rows, method, max(PRICE, 4 / samples), 0.0))


def front_of(ranking: Sequence[Row], is_allowed: Callable[[Row], bool] = lambda row: True) -> Front:
    """The first row of a ranking, and those in line with it: the first of each size that beats all before."""
    chosen, rows = ranking[0], sorted(ranking, key=lambda row: row.size)
    front: list[Row] = []
    smaller = [row for row in rows if row.size < chosen.size and row.score > chosen.score]
    for row in [*smaller, chosen, *(row for row in rows if row.size > chosen.size and not chosen.exact)]:
        is_better = not front or (row.size > front[-1].size and row.score < front[-1].score)
        if row is chosen or (is_better and is_allowed(row)):
            front.append(row)
    return Front(front, chosen)


def on_convex_hull(front: Front) -> Front:
    """Those below every line between two others on a log scale, the chosen row, and the one before it."""

    def slope(left: Row, right: Row) -> float:
        return math.log((right.score + UNNOTICED) / (left.score + UNNOTICED)) / (right.size - left.size)

    shown = front.rows[: front.rows.index(front.chosen) + 1][-2:]
    kept: list[Row] = []
    for row in front.rows:
        while kept[1:] and kept[-1] not in shown and slope(*kept[-2:]) >= slope(kept[-1], row):
            kept.pop()
        kept.append(row)
    return Front(kept, front.chosen)
