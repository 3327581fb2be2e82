"""What a policy costs: its E_r, its rivals and its worst case."""

from mdp_sr.evaluation.evaluation import evaluate
from mdp_sr.evaluation.evaluator import GapEvaluator
from mdp_sr.evaluation.extrapolation import Extrapolation, extrapolate
from mdp_sr.evaluation.results import Evaluation
from mdp_sr.evaluation.rivals import Tuned
from mdp_sr.evaluation.simulated import Simulation, simulate
from mdp_sr.evaluation.worst import worst_case

__all__ = [
    "Evaluation",
    "Extrapolation",
    "GapEvaluator",
    "Simulation",
    "Tuned",
    "evaluate",
    "extrapolate",
    "simulate",
    "worst_case",
]
