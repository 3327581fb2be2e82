"""What a formula means: the decisions that it makes, its targets, and the price of a wrong value.

Each name is imported on first use, since predicting needs no solver.
"""

from typing import TYPE_CHECKING

from mdp_sr.runtime.lazy import lazy_names

if TYPE_CHECKING:
    from mdp_sr.forms.form import to_level
    from mdp_sr.forms.optimise import solve, solve_many
    from mdp_sr.forms.solution import Solution
    from mdp_sr.solver.batch import Failure

__all__ = ["Failure", "Solution", "solve", "solve_many", "to_level"]

_FILES = ("form", "optimise")
__getattr__ = lazy_names(__name__, __all__, _FILES)
