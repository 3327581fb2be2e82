"""The baseline LA(k): plan afresh at every step on a uniform tree of depth k."""

from typing import cast

import numpy as np

from mdp_sr.control.gym.task import GymTask
from mdp_sr.control.rollout import Decide
from mdp_sr.control.simulator import ArrayBatch, Batch
from mdp_sr.control.task import Task
from mdp_sr.policy.task_forms import Direct
from mdp_sr.runtime import InputError

MAX_TREE = 2_000_000


def tree_size(task: Task, depth: int) -> int:
    """The most transitions that one decision simulates."""
    count = task._outline.variables.count
    size = count * (count ** min(depth, 64) - 1) // (count - 1)
    if isinstance(task, GymTask):
        raise InputError(f"the LA baselines need a step on arrays, which {task.name} lacks; use rand")
    if isinstance(task._outline.variables, Direct):
        raise InputError("the LA baselines plan over the listed actions; leave out --direct, or use rand")
    if size > MAX_TREE:
        raise InputError(
            f"LA({depth}) simulates {size:,} or more steps per decision, and the limit is {MAX_TREE:,}; "
            "use a smaller depth"
        )
    return size


def by_planning(task: Task, depth: int) -> Decide:
    """Open (m**k - 1)/(m - 1) nodes breadth first, with one sample for each of the m actions.

    An ended node uses up an opening and has no children. The first action on the way to the node with
    the largest discounted sum of rewards is played, and ties go to the node that was created first.
    """
    count, discount = task._outline.variables.count, task._outline.discount
    openings = tree_size(task, depth) // count

    def decide(batch: Batch, arm: np.ndarray, node: np.ndarray, draw: np.ndarray) -> np.ndarray:
        roots = batch.state.shape[1]
        left, best, choice = np.full(roots, openings), np.full(roots, -np.inf), np.zeros(roots, np.int64)
        # One level of all the trees, in order of root and then of creation.
        state, root, gain, ended = batch.state, np.arange(roots), np.zeros(roots), np.zeros(roots, bool)
        first_action, weight = None, 1.0
        while True:
            rank = np.arange(root.size) - np.searchsorted(root, np.arange(roots))[root]
            opened = np.flatnonzero((rank < left[root]) & ~ended)
            if not opened.size:
                return choice[node]
            left -= np.bincount(root, minlength=roots)
            state, reward, ended = cast(ArrayBatch, batch).every_action(state.take(opened, axis=1))
            parent = opened.repeat(count)
            root, gain = root[parent], gain[parent] + weight * reward
            first_action = np.arange(root.size) % count if first_action is None else first_action[parent]
            weight *= discount
            before = best.copy()
            np.maximum.at(best, root, gain)
            records = np.flatnonzero((gain == best[root]) & (gain > before[root]))
            improved, earliest = np.unique(root[records], return_index=True)
            choice[improved] = first_action[records[earliest]]

    return decide
