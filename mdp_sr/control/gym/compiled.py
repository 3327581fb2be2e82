"""An environment's own `step` on a tape, which runs many episodes at once and many times faster.

This works where `step` is plain arithmetic on the environment's attributes. Its results are in double
precision, whatever the environment's, so they rank formulas and give no score.
"""

from __future__ import annotations

import copy
import pickle
import uuid
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from mdp_sr.control.gym.spaces import flatten
from mdp_sr.control.gym.tape import NotRecordableError, Tape
from mdp_sr.control.gym.twins import as_numbers, twin_of

# A step that takes a new path this often would spend more time in recording than it saves.
MOST_PATHS_PER_STEP = 0.1
_SEEDING = ("_np_random", "_np_random_seed")


class CompiledStep:
    """The hidden state is the attributes that differ between `samples`, as numbers. NaN stands for None."""

    def __init__(self, env: Any, samples: Sequence[Mapping[str, Any]], observed: int) -> None:
        self.kind, self.observed, self.name = type(env), observed, uuid.uuid4().hex
        self.attributes = copy.deepcopy(vars(env))
        self.shapes = {}
        for key in dict.fromkeys(key for sample in samples for key in sample if key not in _SEEDING):
            values = [sample.get(key) for sample in samples]
            if len({*map(pickle.dumps, values)}) > 1:
                self.shapes[key] = next(np.shape(value) for value in values if value is not None)
        self.size = self.hidden(samples[0]).size

    @classmethod
    def of(cls, env: Any, episodes: Mapping[int, list[Any]]) -> CompiledStep | None:
        """One that repeats every step of these episodes, given as the actions for each seed; or None."""
        try:
            return cls._checked(env, episodes) if env is env.unwrapped else None
        except Exception:  # It only saves time, so one that fails is no reason to stop.
            return None

    @classmethod
    def _checked(cls, env: Any, episodes: Mapping[int, list[Any]]) -> CompiledStep | None:
        before, taken, after, results = [], [], [], []
        for seed, actions in episodes.items():
            env.reset(seed=seed)
            now = _snapshot(env)
            for action in actions:
                results.append(_numbers_of(env.step(action), env.observation_space).astype(float))
                before.append(now)
                taken.append(np.ravel(action))
                after.append(now := _snapshot(env))
                if results[-1][-1]:
                    break
        step = cls(env, before + after, results[0].size - 2)
        ours = step(np.column_stack([*map(step.hidden, before)]), np.column_stack(taken))
        theirs = np.vstack((np.column_stack([*map(step.hidden, after)]), np.column_stack(results)))
        slack = 1e-5 * np.nan_to_num(abs(theirs)).max(axis=1, keepdims=True)
        same = ((abs(ours - theirs) <= slack) | (np.isnan(ours) & np.isnan(theirs))).all()
        return step if same and step._tape.paths <= 10 + MOST_PATHS_PER_STEP * len(taken) else None

    def hidden(self, attributes: Mapping[str, Any]) -> np.ndarray:
        parts = [np.array(attributes.get(key), float).reshape(shape) for key, shape in self.shapes.items()]
        return np.concatenate([[], *parts], axis=None)

    def __call__(self, hidden: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """For each column: the next hidden state, the observation, the reward and whether it ended."""
        results = self._tape(np.vstack((hidden, actions), dtype=float))
        if not np.isfinite(results[self.size :]).all():
            raise NotRecordableError("a result is not finite")
        return results

    @property
    def _tape(self) -> Tape:
        if not (shelf := _shelf(self.name)):
            shelf.append(Tape(partial(self._step, twin_of(self.kind)), self.size + self.observed + 2))
        return shelf[0]

    def _step(self, twin: type, inputs: np.ndarray) -> list[Any]:
        env: Any = object.__new__(twin)
        vars(env).update(copy.deepcopy(self.attributes))
        first, space, fixed = 0, env.action_space, self._others(env)
        for key, shape in self.shapes.items():
            part = as_numbers(inputs[first : (first := first + int(np.prod(shape)))]).reshape(shape)
            vars(env)[key] = part if shape else part.item() if part.item() == part.item() else None
        if space.dtype.kind == "f":
            action = as_numbers(inputs[first:]).reshape(space.shape)
        else:
            action = np.array([*map(int, inputs[first:])], space.dtype).reshape(space.shape)[()]
        results = _numbers_of(env.step(action), env.observation_space)
        if self._others(env) != fixed:
            raise ValueError("the step draws random numbers, or changes more than the hidden state")
        hidden = [np.array(vars(env)[key], object).reshape(shape) for key, shape in self.shapes.items()]
        return [np.nan if each is None else each for each in np.concatenate([*hidden, results], axis=None)]

    def _others(self, env: Any) -> dict[str, bytes]:
        return {k: pickle.dumps(v) for k, v in vars(env).items() if k not in self.shapes and k != "spec"}


def _snapshot(env: Any) -> dict[str, Any]:
    """Copies of the attributes, but for those that are slow to copy and that `_others` watches."""
    skipped = ("spec", "action_space", "observation_space", *_SEEDING)
    return copy.deepcopy({key: value for key, value in vars(env).items() if key not in skipped})


def _numbers_of(outcome: tuple[Any, ...], space: Any) -> np.ndarray:
    observation, reward, terminated, truncated, _ = outcome
    ended = bool(terminated or truncated)
    return np.array([*flatten(observation, space, object), np.array(reward, object).item(), ended], object)


@lru_cache(maxsize=2)
def _shelf(name: str) -> list[Tape]:
    """A worker gets the step anew with each piece of work, and keeps its tape in between."""
    return []
