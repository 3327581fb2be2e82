"""A formula bound to a model: its file, its cost table and its E_r."""

from mdp_sr.policy.cost_table import CostTable, cost_tables
from mdp_sr.policy.evaluation import evaluate
from mdp_sr.policy.extrapolation import Extrapolation, extrapolate
from mdp_sr.policy.judge import Judge
from mdp_sr.policy.ranges import ranges_of
from mdp_sr.policy.results import Evaluation, summarise
from mdp_sr.policy.signature import Signature
from mdp_sr.policy.threshold_policy import FrontRow, Prediction, ThresholdPolicy

__all__ = [
    "CostTable",
    "Evaluation",
    "Extrapolation",
    "FrontRow",
    "Judge",
    "Prediction",
    "Signature",
    "ThresholdPolicy",
    "cost_tables",
    "evaluate",
    "extrapolate",
    "ranges_of",
    "summarise",
]
