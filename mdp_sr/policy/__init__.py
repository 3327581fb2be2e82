"""Formulas bound to a system: the policy, its file and its front; on a model, its E_r.

Each name is imported on first use, since predicting needs neither the solver nor pandas.
"""

from typing import TYPE_CHECKING

from mdp_sr.runtime.lazy import lazy_names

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

_FILES = ("base", "threshold_policy", "ranges", "results", "judge", "extrapolation", "worst", "simulated")
__getattr__ = lazy_names(__name__, __all__, _FILES)
