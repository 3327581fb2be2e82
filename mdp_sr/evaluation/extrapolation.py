"""Where a formula stops holding: its E_r on a wider range than it was tested on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mdp_sr.dataset import load_design
from mdp_sr.evaluation.evaluation import evaluate
from mdp_sr.evaluation.results import Evaluation
from mdp_sr.formula.latex import notebook_table
from mdp_sr.models.queues import by_queue
from mdp_sr.policy.policy import ThresholdPolicy
from mdp_sr.policy.ranges import ranges_of


@dataclass(frozen=True, eq=False)
class Extrapolation:
    evaluation: Evaluation
    """On instances around the design but outside it, with the rivals."""
    sides: pd.DataFrame
    """A row for each quantity and side: the design's `edge`, how far the test `reached`, the E_r there, and
    `fails_at`, the value nearest to the edge at which E_r passed the bound or a limit was missed, or NaN."""

    def _repr_html_(self) -> str:
        return self.evaluation._repr_html_() + notebook_table(self.sides, 3, index=False)


def extrapolate(
    policy: ThresholdPolicy,
    design: Any = None,
    *,
    rivals: Mapping[str, Any] | None = None,
    factor: float = 2.0,
    bound: float = 1.0,
    jobs: int | None = None,
) -> Extrapolation:
    """Cost a policy on 200 instances outside its design, and find where it stops holding.

    Parameters
    ----------
    policy : ThresholdPolicy
    design : Design or its source, default the policy's or the model's
    rivals
        As for `evaluate`.
    factor
        By which each range is widened at both ends.
    bound
        The E_r, in per cent, above which the policy fails. A missed limit fails too.
    jobs : int, default all cores

    Returns
    -------
    Extrapolation
        Its `evaluation` is on those instances. `sides` has a row for each quantity and side: the design's
        `edge`, how far the test `reached`, the E_r there, and `fails_at`, the nearest failure or NaN. An
        instance counts for the quantity in which it lies furthest out, relative to that quantity's range.

    Examples
    --------
    >>> policy = mdp_sr.ThresholdPolicy.from_formula("n-policy", "sqrt(K/2 + 1/4)")  # It is exact here.
    >>> design = {"vary": {"lam": 0.5, "mu": 1, "h": 1, "K": {"low": 20, "high": 50, "integer": True}}}
    >>> round(mdp_sr.extrapolate(policy, design, jobs=1).evaluation.er["max"], 6)
    0.0
    """
    model = policy.load_model()
    inner = load_design(model, policy.design if design is None else design)
    evaluation = evaluate(policy, inner.widened(factor, model=model), rivals=rivals, jobs=jobs)
    ranges = ranges_of(policy.signature, policy.formulas.values(), inner.instances())
    sides, distances = [], []
    table = by_queue(evaluation.table.reset_index(drop=True), map(policy.signature.quantity, ranges))
    for text, (low, high) in ranges.items():
        values = policy.signature.quantity(text).evaluate(table)
        if low < high:
            scale = np.log if low > 0 and values.min() > 0 else np.asarray
            position = (scale(values) - scale(low)) / (scale(high) - scale(low))
            sides += [(text, "below", low, values), (text, "above", high, values)]
            distances += [-position, position - 1]
    furthest = np.nan_to_num([np.zeros(len(table)), *distances]).argmax(axis=0) - 1
    rows = []
    for number, (text, side, edge, values) in enumerate(sides):
        members = np.flatnonzero(furthest == number)
        if members.size:
            members = members[np.argsort(distances[number][members])]
            members = members[~table.index[members].duplicated(keep="last")]  # Of its queues, the furthest.
            gaps = evaluation.gaps.of(table.index[members].to_numpy())
            failing = values[members[gaps.strict > bound]]
            row = {"quantity": text, "side": side, "edge": edge, "reached": values[members[-1]]}
            fails_at = failing[0] if failing.size else np.nan
            rows.append(row | {"instances": members.size, **gaps.summary(), "fails_at": fails_at})
    return Extrapolation(evaluation, pd.DataFrame(rows))
