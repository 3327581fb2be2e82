"""What a formula means: the decisions that it makes, its targets, and the price of a wrong value.

Each name is imported on first use, since predicting needs no solver.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mdp_sr.forms.form import to_level
    from mdp_sr.forms.optimise import solve, solve_many
    from mdp_sr.forms.solution import Solution
    from mdp_sr.solver.batch import Failure

__all__ = ["Failure", "Solution", "solve", "solve_many", "to_level"]

# Lightest first, since a name is looked for in each until it is found.
_FILES = ("form", "optimise")


def __getattr__(name: str) -> Any:
    if name in __all__:
        for file in _FILES:
            if hasattr(module := importlib.import_module(f"{__name__}.{file}"), name):
                return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
