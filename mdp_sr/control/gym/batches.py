"""Running episodes of a Gymnasium environment."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from mdp_sr.control.gym.task import GymTask
from mdp_sr.control.simulator import Batch, Transition, explained
from mdp_sr.runtime import InputError

Past = tuple[Any, ...]
"""Nothing, or an earlier past and the next action. Nodes share what they have in common."""
# Of a score's episodes, so many are replayed after one step, and this share of the longest in full.
_REPLAYED_STARTS, _REPLAYED_SHARE = 32, 1 / 32


class GymBatch(Batch):
    """One environment per node, stepped in turn. A node forks by replaying its past, which needs no copy.

    Replays also show environments that share a state, or keep one from episode to episode.
    """

    LANES = 128
    task: GymTask

    def _start(self) -> np.ndarray:
        self._envs = [self.task._take() for _ in self.episode]
        self._pasts: list[Past] = [()] * self.episode.size
        self._totals, self._is_scored = np.zeros(self.episode.size), not self.rough
        return np.column_stack([*map(self.task._reset, self._envs, self.starts[0, self.episode].tolist())])

    def look(self) -> np.ndarray:
        pairs = zip(self._envs, self.state.T, strict=True)
        ahead = np.hstack([self.task.look(env, state, self.rng) for env, state in pairs])
        self.steps += ahead.shape[1]
        return np.ascontiguousarray(ahead)

    def move(self, parents: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        nodes, is_first = parents.tolist(), not self._pasts[0]
        envs = [self._envs[node] for node in nodes]
        if len(nodes) > len(self._envs):
            self._is_scored = False
            for child in np.delete(np.arange(len(nodes)), np.unique(parents, return_index=True)[1]):
                envs[child], steps = self._replay(nodes[child])
                self.steps += steps
        self._pasts = list(zip([self._pasts[node] for node in nodes], actions.T.tolist(), strict=True))
        self._envs, self.episode = envs, self.episode[parents]
        self.state, rewards, ended = self._step(self.state[:, parents], actions)
        self._totals = self._totals[parents] + rewards
        self.steps += len(nodes)
        if is_first:
            self._check_repeats(_REPLAYED_STARTS)
        return rewards, ended

    def keep(self, nodes: np.ndarray) -> None:
        if not nodes.size:
            self._check_repeats(math.ceil(_REPLAYED_SHARE * len(self._envs)))
        self.task._idle += [self._envs[node] for node in np.delete(np.arange(len(self._envs)), nodes)]
        kept = nodes.tolist()
        self._envs, self._pasts = [self._envs[node] for node in kept], [self._pasts[node] for node in kept]
        self._totals = self._totals[nodes]
        super().keep(nodes)

    def _step(self, state: np.ndarray, actions: np.ndarray) -> Transition:
        """A compiled step is checked against every real one."""
        task = self.task
        if (compiled := task._compiled) is None:
            return task._step(self._envs, state, actions)
        attributes = [*map(vars, self._envs)]
        before = compiled.hidden(attributes)
        following, rewards, ended = task._step(self._envs, state, actions)
        real = np.vstack((compiled.hidden(attributes), following, rewards, ended))
        compiled.check(before, task._outline.variables.values_of(actions), real)
        return following, rewards, ended

    def _check_repeats(self, count: int) -> None:
        if self._is_scored:
            for node in range(min(count, len(self._envs))):
                self.task._idle.append(self._replay(node)[0])

    def _replay(self, node: int) -> tuple[Any, int]:
        """Another environment in the node's state, and the steps that it took."""
        task, past, actions, rewards = self.task, self._pasts[node], [], []
        while past:
            past, action = past
            actions.append(action)
        env = task._take()
        state, total = task._reset(env, int(self.starts[0, self.episode[node]])), 0.0
        if actions:
            with explained(f"{task.name} failed on steps that it had made before: "):
                for native in task._natives(np.array(actions[::-1]).T):
                    outcome = env.step(native)
                    rewards.append(outcome[1])
                state, total = task._flatten(outcome[0]), np.array(rewards, float).cumsum()[-1]
        if total != self._totals[node] or not np.array_equal(state, self.state[:, node]):
            raise InputError(
                f"{task.name} gave two results for one seed and the same actions. Draw random numbers only "
                "from self.np_random, after super().reset(seed=seed); share nothing between environments; "
                "and freeze a wrapper that learns, as with update_running_mean = False"
            )
        return env, len(actions)


class CompiledBatch(Batch):
    """The environment's step on a tape. Only `reset` runs on the environment itself."""

    SHARING = 8
    task: GymTask

    def _start(self) -> np.ndarray:
        assert self.task._compiled is not None
        self._compiled = self.task._compiled
        pairs = map(_compiled_starts(self.task), self.starts[0, self.episode].tolist())
        states, snapshots = zip(*pairs, strict=True)
        self._hidden = self._compiled.hidden(snapshots)
        return np.column_stack(states)

    def look(self) -> np.ndarray:
        nodes, actions = np.indices((self.episode.size, self.task._outline.variables.count)).reshape(2, -1)
        results = self._step(nodes, actions)
        return np.vstack((results[-2], results[self._compiled.size : -2]))

    def move(self, parents: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        results, size = self._step(parents, actions), self._compiled.size
        self._hidden, self.state, self.episode = results[:size], results[size:-2], self.episode[parents]
        return results[-2], results[-1] != 0

    def keep(self, nodes: np.ndarray) -> None:
        self._hidden = self._hidden.take(nodes, axis=1)
        super().keep(nodes)

    def _step(self, nodes: np.ndarray, actions: np.ndarray) -> np.ndarray:
        self.steps += nodes.size
        values = self.task._outline.variables.values_of(actions)
        return self._compiled(self._hidden.take(nodes, axis=1), values)


@lru_cache(maxsize=1)
def _compiled_starts(task: Any) -> Callable[[int], tuple[np.ndarray, dict[str, Any]]]:
    """The observation and the hidden attributes by seed. Every generation of an epoch has the same seeds."""
    env = task._take()
    return lru_cache(4096)(lambda seed: (task._reset(env, seed), task._compiled.snapshot(env)))
