"""The bandit of Maes, Fonteneau, Wehenkel and Ernst (2012).

Every arm is played once, and then always the arm with the largest mean + 2 / plays. The winner has the
largest mean. Episodes are independent, so they are simulated ahead in batches and handed out one at a
time; only those handed out are counted.
"""

import heapq

import numpy as np

from mdp_sr.control.rollout import BANDIT, lane_limit
from mdp_sr.control.search.evaluator import Evaluator
from mdp_sr.evolution.table import Programs
from mdp_sr.runtime.kernels import kernel

ALPHA = 2.0
CURVE_POINTS = 16


def run_bandit(evaluator: Evaluator, programs: Programs, budget: int, lookahead: bool) -> None:
    """Play `budget` episodes, or one per arm if that is more."""
    task, arms = evaluator.task, np.arange(len(programs))
    steps_per_move = task._outline.variables.count + (not task.deterministic) if lookahead else 1
    totals, durations = evaluator.play_each(programs, arms, BANDIT)
    plays, moves = np.ones(arms.size, np.int64), int(durations.sum())
    # Arm a's unused episodes are stock[:, following[a]:last[a]]: returns above, durations below.
    stock, following, last = np.empty((2, 0)), np.zeros_like(plays), np.zeros_like(plays)
    stops = np.geomspace(arms.size, max(budget, arms.size), CURVE_POINTS).round().astype(int)
    for stop in np.unique(stops):
        while (left := int(stop - plays.sum())) > 0:
            queue = np.lexsort((arms, -_index(totals, plays)))
            if following[queue[0]] == last[queue[0]]:
                waiting = queue[: lane_limit(task)]
                waiting = waiting[following[waiting] == last[waiting]]
                sizes = np.minimum(plays[waiting] + 3, int(budget - plays.sum()))
                fresh = evaluator.play_each(programs, waiting.repeat(sizes), BANDIT)
                last[waiting] = stock.shape[1] + np.cumsum(sizes)
                following[waiting] = last[waiting] - sizes
                stock = np.hstack((stock, np.array(fresh)))
            moves += _spend(left, queue, totals, plays, stock, following, last)
        evaluator.plays, evaluator.steps = int(stop), moves * steps_per_move
        evaluator.report(programs, np.lexsort((arms, -totals / plays)))


@kernel
def _spend(
    most: int,
    queue: np.ndarray,
    totals: np.ndarray,
    plays: np.ndarray,
    stock: np.ndarray,
    following: np.ndarray,
    last: np.ndarray,
) -> int:
    """Play the leading arm until it has no episode in stock. Returns the moves that those episodes took."""
    heap, moves = [(-_index(totals[arm], plays[arm]), arm) for arm in queue], 0
    for _ in range(most):
        arm = heap[0][1]
        if following[arm] == last[arm]:
            break
        totals[arm] += stock[0, following[arm]]
        moves += int(stock[1, following[arm]])
        following[arm] += 1
        plays[arm] += 1
        heapq.heapreplace(heap, (-_index(totals[arm], plays[arm]), arm))
    return moves


@kernel
def _index(total: np.ndarray, plays: np.ndarray) -> np.ndarray:
    return total / plays + ALPHA / plays
