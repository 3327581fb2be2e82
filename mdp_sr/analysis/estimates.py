"""Costing a policy whose formulas are given other values than the true ones.

An estimate is of a parameter, or of one queue's value of it, such as "mu[1]".
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mdp_sr.analysis import domain
from mdp_sr.analysis.domain import Point
from mdp_sr.dataset import load_design
from mdp_sr.evaluation import GapEvaluator
from mdp_sr.evaluation.gaps import Gaps
from mdp_sr.formula import Formula, call, name, number
from mdp_sr.models.queues import as_floats
from mdp_sr.policy import ThresholdPolicy
from mdp_sr.policy.inputs import match_input
from mdp_sr.runtime import InputError

SAMPLE = 100


def estimated_parameters(policy: ThresholdPolicy, names: Iterable[str] | None = None) -> list[str]:
    """By default those that the formulas use, except whole numbers such as capacities."""
    domain.require_thresholds(policy)
    parameters = policy.signature.parameters
    if names is None:
        used = {key for formula in policy.expanded.values() for key in formula.names}
        return [key for key, parameter in parameters.items() if key in used and not parameter.integer]
    found = []
    for given, queue in map(_split, [names] if isinstance(names, str) else names):
        key = match_input(given, parameters, "parameter")
        if queue is not None and not parameters[key].each:
            raise InputError(f"{key} has no value for each queue: leave out [{queue}]")
        found.append(key if queue is None else f"{key}[{queue}]")
    return found


def _split(estimate: str) -> tuple[str, int | None]:
    match = re.fullmatch(r"(.*)\[([0-9]{1,9})\]", str(estimate))
    return (match[1], int(match[2])) if match else (estimate, None)


class Estimates:
    """E_r of one policy on fixed true instances, for any ratios of estimate to truth."""

    def __init__(
        self, policy: ThresholdPolicy, design: Any, at: Point | None, seed: int, jobs: int | None
    ) -> None:
        self.policy = policy
        instances = _true_instances(policy, design, at, seed)
        jobs = 1 if len(instances) == 1 else jobs
        self.evaluator = GapEvaluator(policy.load_model(), instances, rounding=policy.rounding, jobs=jobs)
        self.instances = self.evaluator.instances

    def singly(self, estimates: Iterable[str]) -> list[str]:
        """With an estimate for each queue in place of a list. All queues wrong alike may change no choice."""
        found = []
        for estimate in estimates:
            key, queue = _split(estimate)
            if not self.policy.signature.parameters[key].each:
                found.append(key)
                continue
            count = self.instances[key].map(len).max()
            if queue is not None and queue >= count:
                raise InputError(f"there is no {estimate}: the queues count from 0 to {count - 1}")
            found += [f"{key}[{own}]" for own in range(count) if queue in (None, own)]
        return found

    def truth(self, estimate: str) -> np.ndarray:
        """By instance; NaN where there is no such queue."""
        key, queue = _split(estimate)
        column = self.instances[key]
        return (column if queue is None else column.str.get(queue)).to_numpy(float)

    def cases(self, ratios: Sequence[Mapping[str, float]]) -> list[Gaps]:
        """For each set of ratios, E_r by instance.

        An estimate that the model refuses is no case, and nor is an instance that has none of these queues.
        """
        rules = [{key: _misled(f, ratio) for key, f in self.policy.expanded.items()} for ratio in ratios]
        found = zip(self.evaluator.gaps_of(rules), ratios, strict=True)
        return [gaps.of(self._possible(ratio)) for gaps, ratio in found]

    def _possible(self, ratio: Mapping[str, float]) -> np.ndarray:
        possible, untouched = np.ones((2, len(self.instances)), bool)
        for estimate, value in ratio.items():
            absent = np.isnan(truth := self.truth(estimate))
            parameter = self.policy.signature.parameters[_split(estimate)[0]]
            possible &= absent | domain.is_valid(parameter, value * truth)
            untouched &= absent
        return possible & ~untouched if ratio else possible


def _misled(formula: Formula, ratio: Mapping[str, float]) -> Formula:
    wrong: dict[str, Formula] = {}
    for estimate, value in ((estimate, value) for estimate, value in ratio.items() if value != 1):
        key, queue = _split(estimate)
        factor = number(value)
        if queue is not None:
            factor = call("where", call("eq", name("queue"), number(queue)), factor, number(1))
        wrong[key] = call("mul", factor, wrong.get(key, name(key)))
    return formula.substitute(wrong)


def _true_instances(policy: ThresholdPolicy, design: Any, at: Point | None, seed: int) -> pd.DataFrame:
    model, rng = policy.load_model(), domain.random_numbers(seed)
    if at and design is not None:
        raise InputError("there is both a point and a design: give one of them")
    if at:
        point = domain.checked_point(policy, at)
        return pd.DataFrame([model(**{key: point[key] for key in model.parameters if key in point}).values])
    if design is not None:
        return load_design(model, design).instances()
    tested = policy.test_instances
    instances = as_floats(pd.DataFrame(tested)) if tested else domain.design_of(policy).instances()
    return instances.iloc[np.sort(rng.permutation(len(instances))[:SAMPLE])]
