"""How index rules do on systems with more queues than can be solved."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from mdp_sr.dataset import Design
from mdp_sr.dataset.queue_design import QueueDesign
from mdp_sr.evaluation.simulated import OWN, Simulation, compared
from mdp_sr.models import Model, Rule
from mdp_sr.models.model import States
from mdp_sr.models.whole import as_named
from mdp_sr.regression.request import Request
from mdp_sr.runtime import InputError, MdpSrWarning
from mdp_sr.solver.batch import instances_of
from mdp_sr.solver.space import first_box

_SIZES = {10: 4, 30: 4, 100: 2}
"""How many instances have each number of queues."""
_STEPS, _FEWEST_STEPS = 250_000, 5000
"""Of one run at an effort of 1, and at any effort."""
_MOST_EVENTS = 1000
"""Each step looks at all events. Where every combination of arrivals is one, they double with each queue."""
_WORST = 1e4


def larger_instances(model: type[Model], design: Design, request: Request, purpose: int) -> pd.DataFrame:
    """From the design's ranges, if it has any. Each `purpose` gets its own."""
    if (
        not isinstance(design, QueueDesign)
        or design.listed
        or design.lists
        or not request.settings.uses("far")
    ):
        return pd.DataFrame()
    seeds = np.random.default_rng([request.settings.seed, purpose]).integers(2**32, size=len(_SIZES))
    tables = []
    for seed, (queues, count) in zip(seeds.tolist(), _SIZES.items(), strict=True):
        try:
            table = replace(design.resized(queues, count), seed=seed).instances()
        except InputError:  # Its conditions may hold for few queues only.
            continue
        table = table[model.makes_sense(table)]
        if any(map(_has_too_many_events, instances_of(model, table[:1]))):
            break
        tables.append(table)
    return pd.concat(tables or [pd.DataFrame()], ignore_index=True)


def _has_too_many_events(instance: Model) -> bool:
    start = {axis.name: as_named(axis.labels, np.array([axis.start])) for axis in first_box(instance)}
    return any(islice(instance.events(States(**start)) or (), _MOST_EVENTS, None))


def excess_when_larger(
    model: type[Model], instances: pd.DataFrame, rules: Sequence[Rule], request: Request
) -> np.ndarray:
    """For each rule, the mean of the per cent by which it costs more than the best, baselines included."""
    result = _simulated(model, instances, {f"rule {k}": rule for k, rule in enumerate(rules)}, request, 1)
    if result is None:
        return np.zeros(len(rules))
    costs = result.table["cost"].to_numpy().reshape(len(instances), -1)
    best = np.fmin.reduce(costs, axis=1, keepdims=True)
    excess = 100 * (costs - best) / (np.abs(best) + 1e-300)
    return np.nan_to_num(excess, nan=_WORST).clip(max=_WORST).mean(axis=0)[: len(rules)]


def larger_results(model: type[Model], design: Design, rule: Rule, request: Request) -> list[dict[str, Any]]:
    """For each size, the cost of a rule over that of each baseline, on fresh instances."""
    instances = larger_instances(model, design, request, purpose=4)
    if instances.empty or (result := _simulated(model, instances, {OWN: rule}, request, 2)) is None:
        return []
    each = next(name for name, parameter in model.parameters.items() if parameter.each)
    return [
        {
            "queues": int(queues),
            "instances": rows["instance"].nunique(),
            "ratios": replace(result, table=rows).ratios,
        }
        for queues, rows in result.table.groupby(result.table["instance"].map(instances[each].map(len)))
    ]


def _simulated(
    model: type[Model], instances: pd.DataFrame, rules: dict[str, Rule], request: Request, length: int
) -> Simulation | None:
    events = length * int(np.clip(_STEPS * request.settings.effort, _FEWEST_STEPS, _STEPS))
    try:
        return compared(model, instances, rules, events, request.settings.seed + length, request.jobs)
    except InputError as error:
        warnings.warn(f"the index was not tried on larger systems: {error}", MdpSrWarning, stacklevel=2)
        return None
