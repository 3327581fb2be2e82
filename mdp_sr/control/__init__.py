"""Short formulas found by simulation: an index that ranks the actions, or the action itself.

Each name is imported on first use, since opening a threshold policy needs no simulator.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mdp_sr.control.catalog import load_task
    from mdp_sr.control.direct_policy import DirectPolicy
    from mdp_sr.control.gym_task import GymTask
    from mdp_sr.control.loading import load_policy
    from mdp_sr.control.policy import IndexPolicy
    from mdp_sr.control.scoring import Score, score, score_baseline
    from mdp_sr.control.search import IndexSearch
    from mdp_sr.control.task import Task

__all__ = [
    "DirectPolicy",
    "GymTask",
    "IndexPolicy",
    "IndexSearch",
    "Score",
    "Task",
    "load_policy",
    "load_task",
    "score",
    "score_baseline",
]

# Lightest first, since a name is looked for in each until it is found.
_FILES = ("loading", "task_policy", "policy", "direct_policy", "search")


def __getattr__(name: str) -> Any:
    if name in __all__:
        for file in _FILES:
            if hasattr(module := importlib.import_module(f"{__name__}.{file}"), name):
                return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
