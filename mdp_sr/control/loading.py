"""A policy of any form, from its file or from typed formulas. Only one on a task loads the simulators."""

from pathlib import Path
from typing import Any, cast

from mdp_sr.models import Rule
from mdp_sr.policy import Policy, ThresholdPolicy
from mdp_sr.policy.policy_file import KINDS, read_policy
from mdp_sr.runtime import InputError, load_class


def load_policy(path: str | Path, *, model: Any = None) -> Policy:
    """Read a policy file of any form. No code is run.

    Parameters
    ----------
    path : str or Path
    model : Model, Task or "path/to/file.py:Name", optional
        Your own model or task, which it takes to cost or to simulate the policy.

    Returns
    -------
    ThresholdPolicy, IndexPolicy or DirectPolicy

    Examples
    --------
    >>> mdp_sr.ThresholdPolicy.from_formula("admission", "r*mu/h").save("policy.json")
    >>> mdp_sr.load_policy("policy.json")
    <ThresholdPolicy for admission: reject = r*mu/h>
    """
    return policy_in(path, KINDS).with_model(model)


def policy_in(path: str | Path, kinds: tuple[str, ...]) -> Policy:
    if not (form := (fields := read_policy(path, kinds))["signature"].task):
        return ThresholdPolicy(**fields)
    from mdp_sr.control.policies import DirectPolicy, IndexPolicy

    return (IndexPolicy if form.kind == "index" else DirectPolicy).of_file(fields)


def typed_policy(system: str, rule: Rule, rounding: str | None, direct: bool = False) -> Policy:
    """Typed formulas on the model or the task that `system` names."""
    from mdp_sr.control.policies import BENCHMARKS, PREFIX, DirectPolicy, IndexPolicy, Task, load_task

    named_task = system.lower() in BENCHMARKS or system.startswith(PREFIX)
    if not (issubclass(load_class(system), Task) if ".py:" in system else named_task):
        if direct:
            raise InputError(f"--direct is for simulators, and {system} is not one; leave it out")
        return ThresholdPolicy.from_formula(system, rule, rounding=rounding or "nearest")
    task = load_task(system, direct=direct)
    if task.direct is True and rounding is None:
        return DirectPolicy.from_formula(task, cast(Any, rule))
    if task.direct is True:
        raise InputError("a direct policy is clipped, and not rounded: leave out --rounding")
    if rounding is not None or not isinstance(rule, str):
        raise InputError("an index policy has one formula, with no name and no rounding: leave those out")
    return IndexPolicy.from_formula(task, rule)
