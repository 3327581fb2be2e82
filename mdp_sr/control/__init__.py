"""Index policies: take the action that maximises a short formula, found by simulation."""

from mdp_sr.control.catalog import load_task
from mdp_sr.control.gym_task import GymTask
from mdp_sr.control.policy import IndexPolicy
from mdp_sr.control.policy_file import load_policy
from mdp_sr.control.scoring import Score, score, score_baseline
from mdp_sr.control.search import IndexSearch
from mdp_sr.control.task import Task

__all__ = [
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
