"""Formulas bound to a system: the policy, its file and its front; on a model, its E_r.

Each name is imported on first use, since predicting needs neither the solver nor pandas.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mdp_sr.policy.base import Policy
    from mdp_sr.policy.evaluation import evaluate
    from mdp_sr.policy.extrapolation import Extrapolation, extrapolate
    from mdp_sr.policy.front import FrontRow
    from mdp_sr.policy.judge import Judge
    from mdp_sr.policy.marks import summarise
    from mdp_sr.policy.ranges import ranges_of
    from mdp_sr.policy.results import Evaluation
    from mdp_sr.policy.signature import Signature
    from mdp_sr.policy.simulated import Simulation, simulate
    from mdp_sr.policy.threshold_policy import ThresholdPolicy
    from mdp_sr.policy.worst import worst_case

__all__ = [
    "Evaluation",
    "Extrapolation",
    "FrontRow",
    "Judge",
    "Policy",
    "Signature",
    "Simulation",
    "ThresholdPolicy",
    "evaluate",
    "extrapolate",
    "ranges_of",
    "simulate",
    "summarise",
    "worst_case",
]

# Lightest first, since a name is looked for in each until it is found.
_FILES = ("base", "threshold_policy", "ranges", "results", "judge", "extrapolation", "worst", "simulated")


def __getattr__(name: str) -> Any:
    if name in __all__:
        for file in _FILES:
            if hasattr(module := importlib.import_module(f"{__name__}.{file}"), name):
                return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
