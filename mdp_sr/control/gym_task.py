"""A Gymnasium environment as a task."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mdp_sr.control.simulator import Batch, explained, one_line
from mdp_sr.control.task import Task
from mdp_sr.control.variables import MAX_ACTIONS, MAX_VARIABLES
from mdp_sr.runtime import InputError, require

PREFIX = "gym:"
# Searches reset with seeds from here up, so that the small seeds that people test with stay unseen.
FIRST_SEED = 2**20
_COPY_CHECK_STEPS = 20


class GymTask(Task):
    """An environment with discrete actions, or a box with a stated grid of actions.

    `env` is a registered id or a function that makes the environment. The flattened observation is
    named x0, x1, ... unless `names` says otherwise, and the action a (or a0, a1, ...). `actions` holds
    the values to try: one list, or one for each component. `horizon` defaults to the environment's
    time limit. The return is the plain sum of rewards unless `discount` is given.
    """

    score_episodes = 100

    def __init__(
        self,
        env: str | Callable[[], Any],
        *,
        actions: Sequence[float] | Sequence[Sequence[float]] | None = None,
        names: Sequence[str] | None = None,
        horizon: int | None = None,
        discount: float = 1.0,
    ) -> None:
        self._source, self._limit, self.discount = env, horizon, discount
        self.name = PREFIX + env if isinstance(env, str) else getattr(env, "__name__", "environment")
        self._idle: list[Any] = []
        sample = self._take()
        self._space = sample.action_space
        self.actions = _action_grid(self._space, actions, self.name)
        self._discrete = not self._space.shape and self._space.dtype.kind != "f"
        limit = horizon if horizon is not None else getattr(sample.spec, "max_episode_steps", None)
        if limit is None:
            raise InputError(f"{self.name} has no time limit; give a horizon, such as --horizon 200")
        self.horizon = limit
        size = self._reset(sample, FIRST_SEED).size
        if size > MAX_VARIABLES:
            raise InputError(
                f"{self.name} observes {size:,} numbers and the limit is {MAX_VARIABLES}; "
                "wrap it so that it returns a few features"
            )
        names = [f"x{i}" for i in range(size)] if names is None else list(names)
        if len(set(names)) != size or len(names) != size:
            raise InputError(f"{self.name} observes {size} numbers, so give {size} different names: {names}")
        seen = np.array([self._reset(sample, FIRST_SEED + i) for i in range(32)])
        self.states = dict(zip(names, zip(seen.min(axis=0), seen.max(axis=0), strict=True), strict=True))
        self._idle.append(sample)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_idle": []}

    def draw_seeds(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """An episode starts from a seed for `reset`, where other tasks have a state."""
        return rng.integers(FIRST_SEED, 2**31, (1, count))

    def check_lookahead(self) -> None:
        """Refuse an environment whose copy does not behave as the original does."""
        env, count = self._take(), self._outline.variables.count
        state = self._reset(env, FIRST_SEED)
        fix = "); leave out --lookahead, r and the _next names"
        with explained(f"lookahead needs copies of {self.name}, which cannot be copied (", fix):
            for time in range(_COPY_CHECK_STEPS):
                twin = _copy(env)
                twin.unwrapped.np_random = copy.deepcopy(env.unwrapped.np_random)
                copied = self._step(twin, state, time % count)
                state, reward, ended = self._step(env, state, time % count)
                if not np.array_equal(copied[0], state) or copied[1:] != (reward, ended):
                    raise ValueError("a copy does not behave as the original does")
                if ended:
                    break
        self._idle.append(env)

    def look(self, env: Any, state: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The reward and next observation (rows) of each action (columns), on copies with fresh noise."""
        columns = []
        for action in range(self._outline.variables.count):
            twin = _copy(env)
            twin.unwrapped.np_random = rng
            following, reward, _ = self._step(twin, state, action)
            columns.append((reward, *following))
        return np.array(columns).T

    def native_action(self, action: int) -> Any:
        """Action number `action`, as the environment takes it."""
        values = self._outline.variables.choices
        if self._discrete:
            return int(values[0, action])
        return values[:, action].astype(self._space.dtype).reshape(self._space.shape)

    def _take(self) -> Any:
        if self._idle:
            return self._idle.pop()
        gymnasium = require("gymnasium", "gym")
        with explained(f"cannot make {self.name}: "):
            if isinstance(self._source, str):
                return gymnasium.make(self._source, max_episode_steps=self._limit, disable_env_checker=True)
            return self._source()

    def _reset(self, env: Any, seed: int) -> np.ndarray:
        with explained(f"{self.name} gave no numbers at reset(seed={seed}): "):
            state = flatten(env.reset(seed=seed)[0])
        if not np.isfinite(state).all():
            raise InputError(
                f"{self.name} returned {state.tolist()} at reset(seed={seed}); it must be finite"
            )
        return state

    def _step(self, env: Any, state: np.ndarray, action: int) -> tuple[np.ndarray, float, bool]:
        try:
            observation, reward, terminated, truncated, _ = env.step(self.native_action(action))
            following, reward = flatten(observation), float(reward)
        except Exception as error:
            raise InputError(f"{self.name} raised {one_line(error)} at {self._at(state, action)}") from error
        if not math.isfinite(sum(following.tolist(), reward)):
            raise InputError(
                f"{self.name} returned next state {following.tolist()} and reward {reward} at "
                f"{self._at(state, action)}; it must return finite numbers"
            )
        return following, reward, bool(terminated or truncated)

    def _at(self, state: np.ndarray, action: int) -> str:
        variables = self._outline.variables
        return variables.describe(state, variables.choices[:, action])


class GymBatch(Batch):
    """One environment per node, stepped in turn. A node forks by replaying its past, which needs no copy."""

    task: GymTask

    def _start(self) -> np.ndarray:
        self._envs = [self.task._take() for _ in self.episode]
        self._pasts: list[list[int]] = [[] for _ in self.episode]
        return np.column_stack([*map(self.task._reset, self._envs, self.starts[0, self.episode].tolist())])

    def look(self) -> np.ndarray:
        pairs = zip(self._envs, self.state.T, strict=True)
        ahead = np.hstack([self.task.look(env, state, self.rng) for env, state in pairs])
        self.steps += ahead.shape[1]
        return np.ascontiguousarray(ahead)

    def move(self, parents: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        envs, pasts, inherited = [], [], set()
        for parent in parents.tolist():
            envs.append(self._replay(parent) if parent in inherited else self._envs[parent])
            pasts.append(self._pasts[parent].copy() if parent in inherited else self._pasts[parent])
            inherited.add(parent)
        for past, action in zip(pasts, actions.tolist(), strict=True):
            past.append(action)
        self._envs, self._pasts, self.episode = envs, pasts, self.episode[parents]
        moves = map(self.task._step, envs, self.state.T[parents], actions.tolist())
        states, rewards, ended = zip(*moves, strict=True)
        self.state = np.ascontiguousarray(np.array(states).T)
        self.steps += parents.size
        return np.array(rewards), np.array(ended)

    def keep(self, nodes: np.ndarray) -> None:
        self.task._idle += [self._envs[node] for node in np.delete(np.arange(len(self._envs)), nodes)]
        self._envs, self._pasts = [self._envs[node] for node in nodes], [self._pasts[node] for node in nodes]
        super().keep(nodes)

    def _replay(self, node: int) -> Any:
        env = self.task._take()
        state = self.task._reset(env, int(self.starts[0, self.episode[node]]))
        for action in self._pasts[node]:
            state = self.task._step(env, state, action)[0]
        self.steps += len(self._pasts[node])
        if not np.array_equal(state, self.state[:, node]):
            raise InputError(
                f"{self.task.name} gave two results for one seed and the same actions; it must draw random "
                "numbers only from self.np_random, and call super().reset(seed=seed)"
            )
        return env


def flatten(observation: Any) -> np.ndarray:
    """An observation as one row of numbers; a dictionary's parts in the order of their keys."""
    if isinstance(observation, np.ndarray):
        return observation.astype(float).ravel()
    if isinstance(observation, Mapping):
        observation = tuple(observation[key] for key in sorted(observation))
    if isinstance(observation, tuple):
        return np.concatenate([flatten(part) for part in observation])
    return np.array(observation, float).ravel()


def _copy(env: Any) -> Any:
    """A deep copy that shares the parts that a step leaves alone, and the generator, which is replaced."""
    core = env.unwrapped
    shared = [core.np_random, core.spec, core.action_space, core.observation_space, env.spec]
    return copy.deepcopy(env, {id(part): part for part in shared})


def _action_grid(space: Any, grid: Any, task: str) -> dict[str, list[float]]:
    spaces = require("gymnasium", "gym").spaces
    if isinstance(space, spaces.Box):
        low, high = space.low.ravel(), space.high.ravel()
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        low = np.ravel(space.start)
        high = low + np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec) - 1
    elif isinstance(space, spaces.MultiBinary):
        low, high = np.zeros(space.shape, int).ravel(), np.ones(space.shape, int).ravel()
    else:
        raise InputError(f"{task} has actions in {space}; wrap it so that they are discrete or a box")
    if grid is None and isinstance(space, spaces.Box):
        example = ",".join(f"{value:g}" for value in np.linspace(max(low[0], -9), min(high[0], 9), 3))
        raise InputError(f"{task} has continuous actions; state a grid, such as --actions={example}")
    if grid is None:
        grid = [
            range(least, min(most, least + MAX_ACTIONS) + 1) for least, most in zip(low, high, strict=True)
        ]
    try:
        rows = [[float(value) for value in row] for row in (grid if np.ndim(grid[0]) else [grid])]
    except (TypeError, ValueError, LookupError) as error:
        raise InputError(
            f"actions must be a list of numbers, or a list of such lists: {grid!r:.80}"
        ) from error
    rows *= low.size if len(rows) == 1 else 1
    if len(rows) != low.size:
        raise InputError(
            f"{task} has {low.size} action components; give one list or that many, not {len(rows)}"
        )
    for row, least, most in zip(rows, low, high, strict=True):
        for value in row:
            exact = space.dtype.type(value) if space.dtype.kind == "f" else value
            if not (space.dtype.kind == "f" or value.is_integer()) or not least <= exact <= most:
                raise InputError(f"{task} has no action {value:g}; choose values in {space}")
    return {"a" if low.size == 1 else f"a{i}": row for i, row in enumerate(rows)}
