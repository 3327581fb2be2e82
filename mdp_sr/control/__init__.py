"""Short formulas found by simulation: an index that ranks the actions, or the action itself.

Each name is imported on first use, since opening a threshold policy needs no simulator.
"""

from typing import TYPE_CHECKING

from mdp_sr.runtime.lazy import lazy_names

if TYPE_CHECKING:
    from mdp_sr.control.catalog import load_task
    from mdp_sr.control.gym.task import GymTask
    from mdp_sr.control.loading import load_policy
    from mdp_sr.control.policies import DirectPolicy, IndexPolicy
    from mdp_sr.control.scoring import Score, score, score_baseline
    from mdp_sr.control.search.index_search import IndexSearch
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

_FILES = ("loading", "scoring", "policies", "search.index_search")
__getattr__ = lazy_names(__name__, __all__, _FILES)
