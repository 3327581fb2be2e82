"""The states on which formulas are told apart."""

import numpy as np

from mdp_sr.control.gym_task import GymTask
from mdp_sr.control.rollout import PROBING, Decide, draw_starts, play
from mdp_sr.control.simulator import ArrayBatch, Batch, draw_states
from mdp_sr.control.task import Task

STATED, VISITED = 64, 128
EPISODES = 32


def probe_columns(task: Task, lookahead: bool, seed: int) -> np.ndarray:
    """Values as [variable, action, probe], on the task's own probe states and on visited ones.

    A box alone can merge a good formula with a poor one that differs only where episodes really go,
    such as where a rate is exactly zero.
    """
    rng = np.random.default_rng([seed, PROBING])
    visited = visited_columns(task, wander(task, rng), 1, lookahead, rng)
    if isinstance(task, GymTask):  # An environment cannot be put into a state.
        return visited
    return np.concatenate(
        (columns_at(task, draw_states(task, "probes", rng, STATED), lookahead, rng), visited), 2
    )


def columns_at(task: Task, states: np.ndarray, lookahead: bool, rng: np.random.Generator) -> np.ndarray:
    return _columns(ArrayBatch(task, states, np.arange(states.shape[1]), rng, rough=False), lookahead)


def visited_columns(
    task: Task, decide: Decide, arms: int, lookahead: bool, rng: np.random.Generator, count: int = VISITED
) -> np.ndarray:
    """Values at `count` states that the arms of `decide` visit, early ones more often than late ones."""
    seen: list[np.ndarray] = []
    time = due = 0

    def record(batch: Batch, arm: np.ndarray, node: np.ndarray, draw: np.ndarray) -> np.ndarray:
        nonlocal time, due
        if time == due:
            seen.append(_columns(batch, lookahead))
            due += 1 + time // 6
        time += 1
        return decide(batch, arm, node, draw)

    episode = np.arange(EPISODES)
    starts = draw_starts(task, rng, EPISODES, spread=True)
    play(task, record, episode * arms // EPISODES, episode, starts, [int(rng.integers(2**63))])
    columns = np.concatenate(seen, axis=2)
    return columns.take(rng.permutation(columns.shape[2])[:count], axis=2)


def wander(task: Task, rng: np.random.Generator) -> Decide:
    """Random actions, held briefly in some episodes and for long in others, which then go further."""
    count = task._outline.variables.count
    held = rng.integers(count, size=EPISODES)
    change = rng.permutation(np.geomspace(0.03, 1, EPISODES))

    def decide(batch: Batch, arm: np.ndarray, node: np.ndarray, draw: np.ndarray) -> np.ndarray:
        held[:] = np.where(rng.random(EPISODES) < change, rng.integers(count, size=EPISODES), held)
        return held[batch.episode[node]]

    return decide


def _columns(batch: Batch, lookahead: bool) -> np.ndarray:
    choices, nodes = batch.task._outline.variables.choices, batch.state.shape[1]
    count = choices.shape[1]
    parts = [batch.state[:, None, :].repeat(count, axis=1), choices[:, :, None].repeat(nodes, axis=2)]
    if lookahead:
        parts.append(batch.look().reshape(-1, nodes, count).transpose(0, 2, 1))
    return np.concatenate(parts)
