"""Episodes of many policies at once.

A lane is one policy in one episode. Where the episode fixes the noise, lanes that have made the same
choices so far stand on one node, which is simulated once for all of them.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mdp_sr.control.decisions import choose, direct_actions
from mdp_sr.control.gym.batches import CompiledBatch, GymBatch
from mdp_sr.control.gym.task import GymTask
from mdp_sr.control.simulator import ArrayBatch, Batch, draw_states
from mdp_sr.control.task import Task, overrides
from mdp_sr.evolution.table import Programs
from mdp_sr.formula.operators import NAME
from mdp_sr.policy.task_forms import Direct
from mdp_sr.runtime.kernels import kernel

Decide = Callable[[Batch, np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""(batch, arm of each lane, node of each lane, a uniform draw per node) -> action of each lane,
by its number or as [variable, lane]."""
Watch = Callable[[Batch, np.ndarray, np.ndarray], None]
"""Called after each move with (batch, action of each node, reward of each node)."""

# Random streams are named by (seed, purpose, ...), so that no two purposes ever share a number.
PROBING, RACING, BANDIT, MUTATING, CHECKING, SCORING = range(6)


class Outcome(NamedTuple):
    returns: np.ndarray
    durations: np.ndarray
    steps: np.ndarray
    """Transitions simulated in all, those of lookahead included."""


def batch_type(task: Task, rough: bool = False) -> type[Batch]:
    if not isinstance(task, GymTask):
        return ArrayBatch
    return CompiledBatch if rough and task._compiled else GymBatch


def lane_limit(task: Task, rough: bool = False) -> int:
    """How many lanes to run at once. Many actions need more memory for each."""
    return min(batch_type(task, rough).LANES, 2**17 // task._outline.variables.count)


def draw_starts(task: Task, rng: np.random.Generator, count: int, *, spread: bool = False) -> np.ndarray:
    """Training starts, one a column: independent, or with `spread` evenly over the training box."""
    if isinstance(task, GymTask):
        return task.draw_seeds(rng, count)
    if not spread or overrides(task, "starts"):
        return draw_states(task, "starts", rng, count)
    # A randomly shifted Kronecker sequence, whose steps are powers of the generalised golden ratio.
    low, high = task._outline.box.T[:, :, None]
    varies = np.cumsum(low < high)[:, None]
    ratio = 2.0
    for _ in range(40):
        ratio = (1 + ratio) ** (1 / (max(varies[-1, 0], 1) + 1))
    return low + (high - low) * ((rng.random(low.shape) + np.arange(count) / ratio**varies) % 1)


def by_formula(task: Task, programs: Programs) -> Decide:
    variables = task._outline.variables
    table, choices = (programs.codes, programs.operands), variables.choices
    if isinstance(variables, Direct):
        return lambda batch, arm, node, draw: direct_actions(*table, arm, node, batch.state, choices)
    lookahead = (programs.operands[programs.codes == NAME] >= len(variables.names(lookahead=False))).any()

    def decide(batch: Batch, arm: np.ndarray, node: np.ndarray, draw: np.ndarray) -> np.ndarray:
        ahead = batch.look() if lookahead else np.empty((0, 0))
        return choose(*table, arm, node, batch.state, choices, ahead, draw)

    return decide


def play(
    task: Task,
    decide: Decide,
    arm: np.ndarray,
    episode: np.ndarray,
    starts: np.ndarray,
    stream: Sequence[int],
    horizon: int | None = None,
    rough: bool = False,
    floor: np.ndarray | None = None,
    *,
    watch: Watch | None = None,
) -> Outcome:
    """Run policy `arm[i]` from `starts[:, episode[i]]`, for every lane i.

    Lanes of one episode get the same draws for breaking ties and, if the task declares it, the same noise.
    A lane whose return so far falls below `floor[episode]` is hopeless: it stops, and returns minus infinity.
    """
    outline = task._outline
    noise_rng, tie_rng = np.random.default_rng(stream).spawn(2)
    lane, arm = np.arange(arm.size), arm.astype(np.int64)
    kind = batch_type(task, rough)
    roots, node = (
        np.unique(episode, return_inverse=True) if kind.is_repeatable(task) else (episode, lane.copy())
    )
    horizon = horizon or outline.steps_above()
    returns, durations, gain = np.zeros(lane.size), np.full(lane.size, horizon), np.zeros(roots.size)
    batch = kind(task, starts, roots, noise_rng, rough)
    for time in range(horizon):
        choice = decide(batch, arm, node, tie_rng.random(starts.shape[1:])[batch.episode])
        if choice.ndim == 1:
            parents, actions = _branch(node, choice, gain.size, outline.variables.count)
        else:  # Continuous actions seldom agree for long, so each lane gets its own node.
            parents, actions, node = node, choice, np.arange(node.size)
        reward, ended = batch.move(parents, actions)
        gain = gain[parents] + outline.discount**time * reward
        if watch:
            watch(batch, actions, reward)
        if floor is not None:
            hopeless = (gain < floor[batch.episode]) & ~ended
            gain[hopeless], ended = -np.inf, ended | hopeless
        if ended.any():
            left = _retire(lane, arm, node, ended, gain, returns, durations, time + 1)
            batch.keep(running := np.flatnonzero(~ended))
            lane, arm, node, gain = lane[:left], arm[:left], node[:left], gain[running]
            if not left:
                break
    returns[lane] = gain[node]
    batch.keep(lane[:0])  # Environments go back to their task, for the next batch.
    return Outcome(returns, durations, np.array(batch.steps))


@kernel
def _branch(node: np.ndarray, choice: np.ndarray, nodes: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Give each (node, choice) that occurs a child, move the lanes there, and list the children."""
    child = np.full(nodes * count, -1, np.int32)
    parents, actions = np.empty_like(node), np.empty_like(node)
    children = 0
    for i in range(node.size):
        edge = node[i] * count + choice[i]
        if child[edge] < 0:
            child[edge], parents[children], actions[children] = children, node[i], choice[i]
            children += 1
        node[i] = child[edge]
    return parents[:children], actions[:children]


@kernel
def _retire(
    lane: np.ndarray,
    arm: np.ndarray,
    node: np.ndarray,
    ended: np.ndarray,
    gain: np.ndarray,
    returns: np.ndarray,
    durations: np.ndarray,
    duration: int,
) -> int:
    """Record the lanes whose node ended, move the others to the front, and return how many those are."""
    renumbered = np.cumsum(~ended) - 1
    left = 0
    for i in range(lane.size):
        if ended[node[i]]:
            returns[lane[i]], durations[lane[i]] = gain[node[i]], duration
        else:
            lane[left], arm[left], node[left] = lane[i], arm[i], renumbered[node[i]]
            left += 1
    return left
