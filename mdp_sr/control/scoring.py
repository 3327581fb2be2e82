"""The score of a formula or a baseline: its mean return, always on the task's exact step."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

import numpy as np

from mdp_sr.control.catalog import TaskLike, load_task
from mdp_sr.control.gym.task import GymTask
from mdp_sr.control.rollout import SCORING, Decide, by_formula, draw_starts, lane_limit, play
from mdp_sr.control.simulator import ArrayBatch, Batch
from mdp_sr.control.task import Task
from mdp_sr.evolution.table import Programs
from mdp_sr.formula.group import Group
from mdp_sr.policy.task_forms import Direct
from mdp_sr.runtime import InputError, match_name, progress, whole_number

MAX_EPISODES = 100_000_000
MAX_TREE = 2_000_000
# A score stops after a sixteenth of its episodes if its relative standard error is already this small.
EXACT = 1e-5
# A plan is dear, so by default a planner gets about this many tree nodes per time step, over all episodes.
_PLANNING_NODES = 2_000_000

FormulaLike = Group | str | Sequence[Group | str] | Mapping[str, Group | str]


class Score(NamedTuple):
    """A mean return, its standard error, and the number of episodes behind it."""

    score: float
    stderr: float
    episodes: int


def score(
    task: TaskLike,
    formula: FormulaLike,
    *,
    direct: bool = False,
    starts: str = "test",
    episodes: int | None = None,
    seed: int = 0,
) -> Score:
    """Simulate the mean return of the policy that takes the action with the largest value of a formula.

    Parameters
    ----------
    task : name or Task
    formula : str, list or mapping
        One that names `r` or a `_next` variable looks one step ahead.
    direct
        The formula is the action itself. Give one for each action variable: by name, as a list, or with `;`.
    starts
        "test" (each test start equally often, and at least twice) or "training" (fresh random starts, which
        also serve a task that has no test starts).
    episodes : int, default the task's `score_episodes`
    seed : int

    Returns
    -------
    Score
        The mean `score`, its `stderr`, and the number of `episodes`.

    Examples
    --------
    >>> round(mdp_sr.score("lp", "(-y - v)*a").score, 2)
    5.64
    """
    task = load_task(task, direct=direct)
    return _score(task, rule_of(task, formula), lane_limit(task), starts, episodes, seed)


def score_baseline(
    task: TaskLike, baseline: str, *, starts: str = "test", episodes: int | None = None, seed: int = 0
) -> Score:
    """Simulate the mean return of random actions, or of a planner.

    Parameters
    ----------
    task : name or Task
    baseline
        "rand" acts uniformly at random. "la1", "la5", ... plan to that depth at each step; not on Gymnasium.
    starts, episodes, seed : as for `score`, default "test", None and 0

    Returns
    -------
    Score

    Examples
    --------
    >>> mdp_sr.score_baseline("lp", "la5").score > mdp_sr.score_baseline("lp", "rand", episodes=500).score
    True
    """
    task = load_task(task)
    if baseline.lower() == "rand":
        return _score(task, _at_random(task), lane_limit(task), starts, episodes, seed)
    if not (match := re.fullmatch(r"la\(?([1-9]\d{0,5})\)?", baseline.lower())):
        raise InputError(f"unknown baseline {baseline[:80]!r}: use rand, or la with a depth, such as la5")
    size = _tree_size(task, int(match[1]))
    if episodes is None:
        exact = task.deterministic and starts == "test" and task.test_starts is not None
        episodes = 2 if exact else max(2, min(task.score_episodes, _PLANNING_NODES // size))
    lanes = min(lane_limit(task), MAX_TREE // size)
    return _score(task, _by_planning(task, size), lanes, starts, episodes, seed)


def rule_of(task: Task, formula: FormulaLike) -> Decide:
    variables = task._outline.variables
    formula = variables.read(formula)
    if variables.looks_ahead(formula) and isinstance(task, GymTask):
        task.check_lookahead()
    return by_formula(task, Programs.of([formula], variables.names(lookahead=True)))


def _at_random(task: Task) -> Decide:
    variables = task._outline.variables
    if not isinstance(variables, Direct):
        return rule_of(task, "1")
    return lambda batch, arm, node, draw: variables.at_random(batch.rng, node.size)


def _score(task: Task, decide: Decide, lanes: int, starts: str, episodes: int | None, seed: int) -> Score:
    from_tests = match_name(starts, ("test", "training"), "starts") == "test"
    tests = task._outline.test_starts if from_tests else None
    width = 1 if tests is None else tests.shape[1]
    seed = whole_number("seed", seed, 0)
    wanted = task.score_episodes if episodes is None else whole_number("episodes", episodes, 2, MAX_EPISODES)
    stages = [wanted] if episodes is not None else [min(wanted, max(100, wanted // 16)), wanted]
    stops = sorted({max(2, -(-stage // width)) * width for stage in stages})
    returns, done = np.empty(stops[-1]), 0
    with progress("scoring", stops[-1]) as advance:
        for stop in stops:
            while done < stop:
                lane, stream = np.arange(min(lanes, stop - done)), (seed, SCORING, done + 1)
                if tests is None:
                    begin = draw_starts(task, np.random.default_rng(stream), lane.size)
                else:
                    begin = tests[:, (done + lane) % width]
                returns[done + lane] = play(task, decide, np.zeros_like(lane), lane, begin, stream).returns
                done += lane.size
                advance(lane.size)
            by_start = returns[:done].reshape(-1, width)
            # Test starts are fixed, so only the spread within each of them is error.
            variance = (by_start - by_start[0]).var(axis=0, ddof=1).mean()
            result = Score(float(by_start.mean()), float(np.sqrt(variance / done)), done)
            if result.stderr <= EXACT * abs(result.score):
                break
    return result


def _tree_size(task: Task, depth: int) -> int:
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


def _by_planning(task: Task, tree_size: int) -> Decide:
    """LA(k): at every step, open (m**k - 1)/(m - 1) nodes breadth first, and sample each of the m actions.

    An ended node uses up an opening and has no children. The first action on the way to the node with
    the largest discounted sum of rewards is played, and ties go to the node that was created first.
    """
    count, discount = task._outline.variables.count, task._outline.discount
    openings = tree_size // count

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
