"""The instances on which formulas cost most, searched for over continuous ranges."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mdp_sr.dataset import Design, load_design
from mdp_sr.dataset.axes import Range, Values
from mdp_sr.dataset.surroundings import Region
from mdp_sr.evaluation.climb import Climb, costs
from mdp_sr.evaluation.evaluation import evaluate
from mdp_sr.models.queues import as_floats
from mdp_sr.policy.policy import ThresholdPolicy
from mdp_sr.policy.tested import tied
from mdp_sr.runtime import InputError, MdpSrWarning, whole_number

_OWN_STARTS = 6


@dataclass(frozen=True)
class WorstCase:
    """The worst instance that a search found. A worse one may exist."""

    er: float
    """In per cent. Infinite if a formula is undefined there, or the policy is unstable."""
    instance: dict[str, float]
    tried: int
    """How many instances were costed, the design's own included."""
    unsolved: int
    """How many more could not be solved."""
    miss: float | None = None
    """Under a limit: how far past its bound the measure is, in per cent. A miss is worse than a high E_r."""


def worst_case(
    policy: ThresholdPolicy, design: Any = None, *, budget: int = 800, seed: int = 0, jobs: int | None = None
) -> WorstCase:
    """Search a design's ranges, between its instances too, for the highest E_r of a policy.

    `design` is by default the one that the policy was fitted or tested on, or else the model's. All its
    instances are costed, and then up to `budget` more. Ctrl-C keeps the worst so far.
    """
    budget, seed = whole_number("budget", budget, 0), whole_number("seed", seed, 0)
    model = policy.load_model()
    tested = pd.DataFrame(policy.test_instances) if design is None and policy.test_instances else None
    loaded = load_design(model, design if design is not None else policy.design or tested)
    tested = None if tested is None else load_design(model, tested).instances()  # With any new default.
    own = as_floats(pd.concat([loaded.instances(), tested])).drop_duplicates(ignore_index=True)
    own_er = costs(policy, own, jobs)
    region = searched_region(policy, loaded)
    climb = Climb(policy, region, np.random.default_rng(seed), jobs)
    try:
        if region and budget and not np.isinf(own_er).any():
            climb.run(budget, starts=own.iloc[np.argsort(-own_er, kind="stable")[:_OWN_STARTS]])
    except KeyboardInterrupt:
        warnings.warn("interrupted: this is the worst case so far", MdpSrWarning, stacklevel=2)
    er = np.append(own_er, climb.er)
    if er.max() < 0:
        raise InputError("no instance of the design could be solved: evaluate the policy to see why")
    worst, highest = pd.concat([own, region.instances(climb.tried)]).iloc[[er.argmax()]], float(er.max())
    # Only `evaluate` confirms a cost, and warns if it cannot.
    found = evaluate(policy, worst, jobs=1).er if highest < np.inf else {"max": highest}
    counts = int((er >= 0).sum()), int((er < 0).sum())
    return WorstCase(found["max"], model(**worst.iloc[0]).values, *counts, found.get("worst_miss"))


def searched_region(policy: ThresholdPolicy, design: Design) -> Region:
    return Region(policy.load_model(), _opened(tied(policy.signature, design)), closed=True)


def _opened(design: Design) -> Design:
    """With each list as the range from its lowest to its highest value. A list of 0 and 1 is a switch."""
    ranges = {
        name: Range(axis.low, axis.high, integer=name in design.integers or set(axis.values) == {0, 1})
        for name, axis in design.vary.items()
        if isinstance(axis, Values) and name in design.factors
    }
    return replace(design, vary={**design.vary, **ranges})
