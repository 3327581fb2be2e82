"""What a formula means: the decisions that it makes, its targets, and the price of a wrong value."""

from mdp_sr.forms.batch import Failure, solve_each, solve_many
from mdp_sr.forms.optimise import solve
from mdp_sr.forms.rules import ROUNDINGS, to_level
from mdp_sr.forms.shifts import OFFSETS
from mdp_sr.forms.solution import Curve, Solution

__all__ = [
    "OFFSETS",
    "ROUNDINGS",
    "Curve",
    "Failure",
    "Solution",
    "solve",
    "solve_each",
    "solve_many",
    "to_level",
]
