"""Typed policies, and those of tasks. Pickles of the first release look for the rows' classes here."""

from __future__ import annotations

from pathlib import Path
from typing import Any, cast

from mdp_sr import policy
from mdp_sr.control.benchmarks import BENCHMARKS
from mdp_sr.control.catalog import load_task
from mdp_sr.control.direct_policy import DirectPolicy
from mdp_sr.control.gym.task import PREFIX
from mdp_sr.control.policy import IndexPolicy
from mdp_sr.control.task import Task
from mdp_sr.control.task_policy import LengthRow as FrontRow
from mdp_sr.models import Rule
from mdp_sr.policy.front import CurvePoint
from mdp_sr.policy.policy_file import read_policy
from mdp_sr.runtime import InputError, load_class

__all__ = ["CurvePoint", "FrontRow", "load_task_policy", "typed_policy"]


def load_task_policy(path: str | Path) -> IndexPolicy | DirectPolicy:
    classes: list[Any] = [IndexPolicy, DirectPolicy]
    return read_policy(path, {each.kind: each._from_file for each in classes})


def typed_policy(system: str, rule: Rule, rounding: str | None, direct: bool = False) -> policy.Policy:
    """Typed formulas on the model or the task that `system` names."""
    named_task = system.lower() in BENCHMARKS or system.startswith(PREFIX)
    if not (issubclass(load_class(system), Task) if ".py:" in system else named_task):
        if direct:
            raise InputError(f"--direct is for simulators, and {system} is not one; leave it out")
        return policy.ThresholdPolicy.from_formula(system, rule, rounding=rounding or "nearest")
    task = load_task(system, direct=direct)
    if task.direct is True and rounding is None:
        return DirectPolicy.from_formula(task, cast(Any, rule))
    if task.direct is True:
        raise InputError("a direct policy is clipped, and not rounded: leave out --rounding")
    if rounding is not None or not isinstance(rule, str):
        raise InputError("an index policy has one formula, with no name and no rounding: leave those out")
    return IndexPolicy.from_formula(task, rule)
