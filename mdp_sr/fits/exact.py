"""Before a search, the exact rule is derived if it can be. If it is short, it is the answer."""

import pandas as pd

from mdp_sr.formula import parse
from mdp_sr.models import Model
from mdp_sr.policy import ThresholdPolicy
from mdp_sr.regression.request import Request
from mdp_sr.runtime import InputError

_SECONDS, _SHARE_OF_LIMIT = 15, 0.25
"""The most time that it gets. It mostly takes a second or two, or refuses at once."""


def exact_rule(model: type[Model], instances: pd.DataFrame, request: Request) -> ThresholdPolicy | None:
    """None if it is out of reach, or if the user has said what kind of formula to look for."""
    if (
        request.settings.preset
        or request.seeds
        or request.shape
        or request.monotone
        or request.deadline.passed
    ):
        return None
    from mdp_sr.derivation import derive  # It loads python-flint.

    seconds = min(_SECONDS, _SHARE_OF_LIMIT * request.deadline.left)
    try:
        return derive(model, instances, seed=request.settings.seed, time_limit=seconds).policy
    except InputError:
        return None


def is_the_answer(exact: ThresholdPolicy, instances: pd.DataFrame, request: Request) -> bool:
    """It is an explicit formula that the search would be allowed, and is valid on all the instances."""
    used = {node.op for formula in exact.formulas.values() for node in formula.nodes() if node.args}
    conditions = (*exact.signature.makes_sense_if, *exact.signature.valid_if)
    holds = ((parse(text).evaluate(instances) == 1).all() for text in conditions)
    return exact.size <= request.settings.max_size and used <= request.settings.allowed(()) and all(holds)
