"""What sample episodes show: the states on which formulas are told apart, and a task's fingerprint."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mdp_sr.control.gym.task import GymTask
from mdp_sr.control.rollout import PROBING, Decide, batch_type, draw_starts, play
from mdp_sr.control.simulator import ArrayBatch, Batch, draw_states
from mdp_sr.control.task import Task, overrides
from mdp_sr.policy.task_forms import Direct

STATED, VISITED = 64, 128
EPISODES = 32


class Visit(NamedTuple):
    """What some episodes show."""

    columns: np.ndarray
    """Values as [variable, action, probe], in random order. Early states are more common than late ones."""
    rewards: np.ndarray
    """[time, episode], discounted, and NaN after the end."""


def probe_columns(task: Task, lookahead: bool, seed: int) -> np.ndarray:
    """Values as [variable, action, probe], on the task's own probe states and on visited ones.

    A box alone can merge a good formula with a poor one that differs only where episodes really go,
    such as where a rate is exactly zero.
    """
    rng = np.random.default_rng([seed, PROBING])
    is_gym = isinstance(task, GymTask)
    visited = visit(task, random_play(task, rng), 1, lookahead, rng, rough=is_gym).columns[:, :, :VISITED]
    if is_gym:  # An environment cannot be put into a state.
        return visited.copy()
    stated = columns_at(task, draw_states(task, "probes", rng, STATED), lookahead, rng)
    return np.concatenate((stated, visited), axis=2)


def fingerprint(task: Task) -> list[Any]:
    """What tells a task from another, and from itself before an edit: its declarations and its random play.

    No sample visits every state, so its files count too, and `Evaluator` replays the best formulas' episodes.
    """
    outline, rng = task._outline, np.random.default_rng(PROBING)
    parts = [task.name, bool(task.deterministic), batch_type(task, rough=True).__name__, outline.box]
    parts += [outline.variables.names(False), outline.variables.choices, outline.discount, outline.horizon]
    for rough in sorted({False, overrides(task, "rough_step")}):
        parts.append(visit(task, random_play(task, rng), 1, False, rng, rough=rough))
    for base in type(task).__mro__:
        with suppress(KeyError, AttributeError, TypeError, OSError):  # A notebook's class has no file.
            parts.append(Path(str(sys.modules[base.__module__].__file__)).read_bytes())
    return parts


def columns_at(task: Task, states: np.ndarray, lookahead: bool, rng: np.random.Generator) -> np.ndarray:
    return _columns(ArrayBatch(task, states, np.arange(states.shape[1]), rng, rough=False), lookahead)


def visit(
    task: Task,
    decide: Decide,
    arms: int,
    lookahead: bool,
    rng: np.random.Generator,
    count: int = EPISODES,
    *,
    rough: bool = False,
) -> Visit:
    """Play `count` episodes, shared among the arms of `decide`."""
    seen: list[np.ndarray] = []
    rewards: list[np.ndarray] = []
    due = 0

    def record(batch: Batch, arm: np.ndarray, node: np.ndarray, draw: np.ndarray) -> np.ndarray:
        nonlocal due
        if len(rewards) == due:
            seen.append(_columns(batch, lookahead))
            due += 1 + due // 6
        return decide(batch, arm, node, draw)

    def watch(batch: Batch, action: np.ndarray, reward: np.ndarray) -> None:
        row = np.full(count, np.nan)
        row[batch.episode] = task._outline.discount ** len(rewards) * reward
        rewards.append(row)

    episode = np.arange(count)
    starts = draw_starts(task, rng, count, spread=True)
    stream = [int(rng.integers(2**63))]
    play(task, record, episode * arms // count, episode, starts, stream, rough=rough, watch=watch)
    columns = np.concatenate(seen, axis=2)
    return Visit(columns.take(rng.permutation(columns.shape[2]), axis=2), np.array(rewards))


def random_play(task: Task, rng: np.random.Generator) -> Decide:
    """Random actions, held briefly in some episodes and for long in others, which then go further."""
    variables = task._outline.variables
    held, change = variables.at_random(rng, EPISODES), rng.permutation(np.geomspace(0.03, 1, EPISODES))

    def decide(batch: Batch, arm: np.ndarray, node: np.ndarray, draw: np.ndarray) -> np.ndarray:
        held[:] = np.where(rng.random(EPISODES) < change, variables.at_random(rng, EPISODES), held)
        return held.take(batch.episode[node], axis=-1)

    return decide


def _columns(batch: Batch, lookahead: bool) -> np.ndarray:
    variables, states = batch.task._outline.variables, batch.state[:, None, :]
    if isinstance(variables, Direct):  # Its formulas name no action.
        return states.copy()
    count, nodes = variables.count, states.shape[2]
    parts = [states.repeat(count, axis=1), variables.choices[:, :, None].repeat(nodes, axis=2)]
    if lookahead:
        parts.append(batch.look().reshape(-1, nodes, count).transpose(0, 2, 1))
    return np.concatenate(parts)
