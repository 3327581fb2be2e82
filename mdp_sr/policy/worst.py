"""The instances on which formulas cost most, searched for over continuous ranges."""

import warnings
from collections.abc import Mapping

import numpy as np
import pandas as pd

from mdp_sr.dataset.surroundings import Region
from mdp_sr.formula import Formula
from mdp_sr.models import Model
from mdp_sr.policy.judge import Judge
from mdp_sr.runtime import InputError, MdpSrWarning, progress

_STEPS = (0.15, 0.08, 0.04, 0.02, 0.01, 0.004)
"""How far each round looks around its leaders, as a share of each range."""
_APART = 0.15
"""Leaders are at least this far apart, so that each stands for another weak spot."""
_LEADERS = 4


def weak_spots(
    model: type[Model],
    formulas: Mapping[str, Formula],
    region: Region,
    *,
    rounding: str = "nearest",
    budget: int,
    rng: np.random.Generator,
    jobs: int | None,
) -> pd.DataFrame:
    """The instances that were tried, worst first, with their `er`: infinite where a formula is undefined.

    Half of the `budget` of solves samples the region. The rest climbs from the worst few, in shrinking steps.
    """

    def costed(unit: np.ndarray) -> np.ndarray:
        er = np.full(len(unit), -1.0)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", MdpSrWarning)
            try:
                judge = Judge(model, region.instances(unit), rounding=rounding, jobs=jobs)
                er[judge.instances.index] = np.nan_to_num(judge.er(formulas), nan=np.inf, posinf=np.inf)
            except InputError:  # None could be solved.
                pass
        advance(len(unit))
        return er

    each = max(budget // (2 * len(_STEPS)), 1)
    with progress("Looking for the worst case", budget) as advance:
        tried = region.draws(budget // 2, rng)
        er = costed(tried)
        for number, step in enumerate(_STEPS if len(tried) else ()):
            leaders = _leaders(tried, er)[: max(_LEADERS - number // 2, 1)]
            around = tried[np.resize(leaders, 8 * each)] + step * rng.standard_normal(
                (8 * each, tried.shape[1])
            )
            unit = region.among(around, each)
            tried, er = np.vstack([tried, unit]), np.append(er, costed(unit))
    table = region.instances(tried).assign(er=er, leader=np.isin(np.arange(er.size), _leaders(tried, er)))
    return table[er >= 0].sort_values("er", ascending=False, kind="stable", ignore_index=True)


def _leaders(unit: np.ndarray, er: np.ndarray) -> list[int]:
    leaders: list[int] = []
    for point in np.argsort(-er, kind="stable"):
        if len(leaders) < 2 * _LEADERS and all(
            np.abs(unit[point] - unit[other]).max() > _APART for other in leaders
        ):
            leaders.append(int(point))
    return leaders
