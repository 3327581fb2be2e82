"""A Gymnasium environment as a task."""

from __future__ import annotations

import copy
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, Self

import numpy as np

from mdp_sr.control.gym.compiled import CompiledStep
from mdp_sr.control.gym.environments import blind_copy, exact_copy, make, source_of
from mdp_sr.control.gym.spaces import action_values, check_continuous, flatten
from mdp_sr.control.simulator import Transition, check_finite, describe, error_text, explained
from mdp_sr.control.task import Task
from mdp_sr.policy.task_forms import MAX_VARIABLES
from mdp_sr.runtime import InputError, require, whole_number

PREFIX = "gym:"
# Searches reset with seeds from here up, so that the small seeds that people test with stay unseen.
FIRST_SEED = 2**20
_CHECKED_EPISODES, _CHECKED_STEPS = 32, 10
_COMPARED_EPISODES, _COMPARED_STEPS = 8, 150


class GymTask(Task):
    """A Gymnasium environment as a Task. It needs the extra `gym`.

    Parameters
    ----------
    env
        A registered id, or a function that makes the environment.
    actions
        For a box, the values to try, or with `direct` narrower bounds: one list, or one for each component.
        The action is called a, or a0, a1, ...
    names
        Of the flattened observation. By default x0, x1, ...
    horizon : int, default the environment's time limit
    discount
        By default the return is the plain sum of the rewards.
    direct
        A formula is the action itself.

    Examples
    --------
    >>> mdp_sr.GymTask("CartPole-v1", names=["x", "v", "angle", "spin"]).horizon
    500
    """

    score_episodes = 100
    _copies_are_checked = False
    _compiled: CompiledStep | None = None

    def __init__(
        self,
        env: str | Callable[[], Any],
        *,
        actions: Sequence[float] | Sequence[Sequence[float]] | None = None,
        names: Sequence[str] | None = None,
        horizon: int | None = None,
        discount: float = 1.0,
        direct: bool = False,
    ) -> None:
        self.name = PREFIX + env if isinstance(env, str) else getattr(env, "__name__", "environment")
        self.discount, self.direct = discount, bool(direct)
        require("gymnasium", "gym")
        with explained(f"cannot make {self.name}: "):
            self._source = source_of(env)
        self._limit = None if horizon is None else whole_number("horizon", horizon)
        self._pool_name, self._idle = uuid.uuid4().hex, list[Any]()
        sample, limit = self._make()
        self._space, self._observations = sample.action_space, sample.observation_space
        self.actions = action_values(self._space, actions, self.name, self.direct)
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

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._idle = _pool(self._pool_name)

    def draw_seeds(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """An episode starts from a seed for `reset`, where other tasks have a state."""
        return rng.integers(FIRST_SEED, 2**31, (1, count))

    def check_lookahead(self) -> None:
        """Refuse an environment whose copy behaves unlike the original, or knows what chance will bring."""
        if self._copies_are_checked:
            return
        fix = "; leave out --lookahead, r and the _next names"
        with explained(f"lookahead needs copies of {self.name}, which cannot be copied (", ")" + fix):
            foresees = self._copies_foresee()
        if foresees:
            raise InputError(
                f"lookahead would see the future of {self.name}, which draws random numbers ahead of time "
                f"or from a generator of an unknown kind{fix}"
            )
        self._copies_are_checked = True

    def look(self, env: Any, state: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The reward and next observation (rows) of each action (columns), on copies with fresh noise."""
        self.check_lookahead()
        return self._look(env, state, rng)

    def _as_direct(self) -> Self:
        check_continuous(self._space, self.name)
        return super()._as_direct()

    def _with(self, **attributes: Any) -> Self:
        task = copy.copy(self)
        vars(task).update(attributes)
        return task

    def _fastest(self) -> Self:
        """The task with a compiled step, if one can be made that agrees with the real one."""
        env, rng = self._make()[0], np.random.default_rng(0)
        episodes = {}
        for episode in range(_COMPARED_EPISODES):  # Actions that are held for longer go further.
            actions = self._natives(self._outline.variables.at_random(rng, _COMPARED_STEPS))
            steps = range(min(self.horizon, _COMPARED_STEPS))
            episodes[FIRST_SEED + episode] = [actions[step // (1 + episode**2)] for step in steps]
        return self._with(_compiled=CompiledStep.of(env, episodes))

    def _copies_foresee(self) -> bool:
        """Episodes that have looked the same so far must have the same prospects in a blind copy."""
        env, count = self._take(), self._outline.variables.count
        prospects: dict[bytes, np.ndarray] = {}
        for episode in range(_CHECKED_EPISODES):
            state, history = self._reset(env, FIRST_SEED + episode), b""
            for time in range(_CHECKED_STEPS):
                history += state.tobytes()
                ahead = self._look(env, state, np.random.default_rng(0))
                if not np.array_equal(ahead, prospects.setdefault(history, ahead)):
                    return True
                pair = self._step([exact_copy(env), env], np.c_[state, state], np.full(2, time % count))
                if not all(np.array_equal(part[..., 0], part[..., 1]) for part in pair):
                    raise ValueError("a copy does not behave as the original does")
                state = pair[0][:, 1]
                if pair[2][1]:
                    break
        self._idle.append(env)
        return False

    def _look(self, env: Any, state: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        actions = np.arange(self._outline.variables.count)
        copies = [blind_copy(env, rng) for _ in actions]
        following, rewards, _ = self._step(copies, state[:, None].repeat(actions.size, axis=1), actions)
        return np.vstack((rewards, following))

    def _natives(self, actions: np.ndarray) -> list[Any]:
        values = self._outline.variables.values_of(actions)
        array = values.T.astype(self._space.dtype, order="C").reshape(-1, *self._space.shape)
        if array.ndim > 1:
            return list(array)
        return [*map(np.asarray, array)] if array.dtype.kind == "f" else array.tolist()

    def _flatten(self, observation: Any) -> np.ndarray:
        return flatten(observation, self._observations)

    def _take(self) -> Any:
        with suppress(IndexError):
            return self._idle.pop()
        return self._make()[0]

    def _make(self) -> tuple[Any, int | None]:
        with explained(f"cannot make {self.name}: "):
            return make(self._source, self._limit)

    def _reset(self, env: Any, seed: int) -> np.ndarray:
        with explained(f"{self.name} gave no numbers at reset(seed={seed}): "):
            state = self._flatten(env.reset(seed=seed)[0])
        if not np.isfinite(state).all():
            raise InputError(
                f"{self.name} returned {state.tolist()} at reset(seed={seed}); it must be finite"
            )
        return state

    def _step(self, envs: list[Any], state: np.ndarray, actions: np.ndarray) -> Transition:
        """One step of each environment. All else is done on arrays, which costs little."""
        outcomes: list[Any] = []
        try:
            for env, native in zip(envs, self._natives(actions), strict=True):
                outcomes.append(env.step(native))
            seen, paid, terminated, truncated, _ = zip(*outcomes, strict=True)
            rows = np.array(seen if isinstance(seen[0], np.ndarray) else [*map(self._flatten, seen)], float)
            following = np.ascontiguousarray(rows.reshape(len(envs), len(state)).T)
            rewards = np.array(paid, float).reshape(len(envs))
            ended = np.logical_or(terminated, truncated).reshape(len(envs))
        except Exception as error:
            place = describe(self, state, actions, len(outcomes) % len(envs))
            raise InputError(f"{self.name} raised {error_text(error)} at {place}") from error
        check_finite(self, self.name, state, actions, following, rewards)
        return following, rewards, ended


@lru_cache(maxsize=1)
def _pool(name: str) -> list[Any]:
    """A worker gets the task anew with each piece of work, and keeps its environments in between."""
    return []
