"""Under a limit, a row is chosen only once a worst-case search finds no miss.

Misses lie in thin slivers, where a level is about to be rounded the other way. So the search is made on the
formula less a margin, which widens them and covers what it still overlooks.
"""

import itertools
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from mdp_sr.dataset import Design
from mdp_sr.evaluation import GapEvaluator
from mdp_sr.evaluation.worst import WorstCaseSearch, nearness, search_sampler
from mdp_sr.formula import Formula, call, number
from mdp_sr.models import Model
from mdp_sr.policy import ThresholdPolicy
from mdp_sr.policy.words import point_in_words
from mdp_sr.regression.front import Front, Row, front_of, on_convex_hull
from mdp_sr.regression.request import Request
from mdp_sr.runtime import InputError, MdpSrWarning

_BUDGETS, _MOST_SEARCHES = (60, 240), 12
"""A glance is enough to refute most formulas."""


def keeping_limits(
    model: type[Model], design: Design, ranking: Sequence[Row], margins: Mapping[str, float], request: Request
) -> Front:
    """The front of the rows that keep the limits even with their `margins` added. A law needs none."""
    rng = np.random.default_rng([request.settings.seed, 5])
    witnesses: list[GapEvaluator] = []

    def strained(row: Row, share: float) -> dict[str, Formula]:
        pushed = {key: call("add", f, number(share * margins[key])) for key, f in row.formulas.items()}
        return row.formulas if row.is_law else pushed

    def keeps(row: Row, share: float) -> bool:
        """Whether it does where an earlier row did not. The last instance to say no is asked first."""
        for place, evaluator in enumerate(witnesses):
            if not evaluator.gaps([strained(row, share)])[0].strict[0] < np.inf:
                witnesses.insert(0, witnesses.pop(place))
                return False
        return True

    def passes(row: Row, share: float) -> bool:
        missed = _misses(ThresholdPolicy.from_formula(model, strained(row, share)), design, rng, request)
        witnesses.extend(GapEvaluator(model, missed.iloc[[k]], jobs=1) for k in range(len(missed)))
        return keeps(row, share)

    def front_around(rows: Sequence[Row], share: float) -> Front:
        """A row that fails leaves a witness against itself, and so makes way for the next."""
        passed = [rows[0]]
        for _ in range(_MOST_SEARCHES):
            front = on_convex_hull(front_of(rows, lambda row: row in passed or keeps(row, share)))
            if not (due := [row for row in front.rows if row not in passed]):
                break
            if passes(nearest := min(due, key=lambda row: abs(row.size - rows[0].size)), share):
                passed.append(nearest)
        return front_of(rows, passed.__contains__)

    # These are not the user's instances.
    with warnings.catch_warnings(action="ignore", category=MdpSrWarning):
        for share in (1, 0):  # Where two limits leave a single level, there is no room for a margin.
            candidates = (place for place, row in enumerate(ranking) if keeps(row, share))
            for place in itertools.islice(candidates, _MOST_SEARCHES):
                if passes(ranking[place], share):
                    return front_around(ranking[place:], share)
    where = point_in_words(witnesses[0].instances.iloc[0].to_dict())
    raise InputError(
        f"no formula was found that keeps the limit throughout the design's ranges, such as at {where}: "
        "narrow the ranges, raise the effort or the size, or leave out the shape"
    )


def _misses(
    policy: ThresholdPolicy, design: Design, rng: np.random.Generator, request: Request
) -> pd.DataFrame:
    sampler = search_sampler(policy, design)
    for budget in _BUDGETS:
        (search := WorstCaseSearch(policy, sampler, nearness, rng, request.jobs)).run(budget)
        if (search.scores > 1).any():
            break
    return sampler.instances(search.tried[search.scores > 1])
