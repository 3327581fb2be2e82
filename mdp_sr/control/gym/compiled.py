"""An environment's own `step` on a tape, which runs many episodes at once and many times faster.

This works where `step` is plain arithmetic on the environment's attributes. Its results are in double
precision, whatever the environment's, so they rank formulas and give no score.
"""

from __future__ import annotations

import copy
import pickle
import uuid
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from mdp_sr.control.gym.recording import as_numbers, recording_instance
from mdp_sr.control.gym.spaces import flatten
from mdp_sr.control.gym.tape import NotRecordableError, Tape

# A step that takes a new path this often would spend more time in recording than it saves.
MOST_PATHS_PER_STEP = 0.1
# Attributes are seen to vary in so many more resets. One that varies more rarely stops the compiled step.
SAMPLED_RESETS = 200
TOLERANCE = 1e-5
_SCALARS = {bool, int, float, str, type(None)}


class CompiledStep:
    """The hidden state is the attributes that differ between `samples`, as numbers. NaN stands for None.

    The other attributes are constants of the tape. Whatever shows that it is wrong raises NotRecordableError.
    """

    def __init__(self, env: Any, samples: Sequence[Mapping[str, Any]], observed: int) -> None:
        self.kind, self.observed, self.name = type(env), observed, uuid.uuid4().hex
        self.attributes = copy.deepcopy(vars(env))
        self.shapes = {}
        for key in dict.fromkeys(key for sample in samples for key in sample):
            values = [sample.get(key) for sample in samples]
            if len({*map(pickle.dumps, values)}) > 1:
                self.shapes[key] = next(np.shape(value) for value in values if value is not None)
        self.constants = self._fingerprints(_plain_attributes(env))
        self.size = len(self.hidden(samples))
        self.scale = np.zeros((self.size + observed + 2, 1))

    @classmethod
    def of(cls, env: Any, episodes: Mapping[int, list[Any]]) -> CompiledStep | None:
        """One that repeats every step of these episodes, given as the actions for each seed; or None."""
        try:
            return cls._recorded(env, episodes) if env is env.unwrapped else None
        except Exception:  # It only saves time, so one that fails is no reason to stop.
            return None

    @classmethod
    def _recorded(cls, env: Any, episodes: Mapping[int, list[Any]]) -> CompiledStep | None:
        starts, before, taken, after, results = [], [], [], [], []
        for seed in range(max(episodes), max(episodes) + SAMPLED_RESETS):
            env.reset(seed=seed)
            starts.append(_plain_attributes(env))
        for seed, actions in episodes.items():
            env.reset(seed=seed)
            now = _plain_attributes(env)
            for action in actions:
                results.append(_numbers_of(env.step(action), env.observation_space).astype(float))
                before.append(now)
                taken.append(np.ravel(action))
                after.append(now := _plain_attributes(env))
                if results[-1][-1]:
                    break
        step = cls(env, before + after + starts, results[0].size - 2)
        real = np.vstack((step.hidden(after), np.column_stack(results)))
        step.scale = _largest(real)
        step.check(step.hidden(before), np.column_stack(taken), real)
        return step if step._tape.paths <= 10 + MOST_PATHS_PER_STEP * len(taken) else None

    def snapshot(self, env: Any) -> dict[str, Any]:
        """The hidden attributes after a reset, which must have left the constants as they were."""
        if (found := self._fingerprints(attributes := _plain_attributes(env))) != self.constants:
            key = min(key for key, _ in found.items() ^ self.constants.items())
            raise NotRecordableError(f"a reset gave {key} a new value")
        return {key: attributes.get(key) for key in self.shapes}

    def hidden(self, samples: Sequence[Mapping[str, Any]]) -> np.ndarray:
        """A column for each sample of the attributes."""
        rows = [np.empty((0, len(samples)))]
        for key, shape in self.shapes.items():
            missing = np.full(shape, np.nan)
            values = [missing if (value := sample.get(key)) is None else value for sample in samples]
            try:
                rows.append(np.array(values, float).reshape(len(samples), missing.size).T)
            except (TypeError, ValueError) as error:
                raise NotRecordableError(f"{key} changed its shape or type") from error
        return np.vstack(rows)

    def __call__(self, hidden: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """For each column: the next hidden state, the observation, the reward and whether it ended."""
        results = self._tape(np.vstack((hidden, actions), dtype=float))
        if not np.isfinite(results[self.size :]).all():
            raise NotRecordableError("a result is not finite")
        return results

    def check(self, hidden: np.ndarray, actions: np.ndarray, real: np.ndarray) -> None:
        """Compare with what the environment itself gave."""
        ours, slack = self(hidden, actions), TOLERANCE * np.maximum(self.scale, _largest(real))
        if not ((abs(ours - real) <= slack) | (np.isnan(ours) & np.isnan(real))).all():
            raise NotRecordableError("a real step had another result")

    @property
    def _tape(self) -> Tape:
        if not (tapes := _tapes(self.name)):
            tapes.append(Tape(self._step, len(self.scale)))
        return tapes[0]

    def _step(self, inputs: np.ndarray) -> list[Any]:
        env = recording_instance(self.kind)
        methods = set(vars(env)) - set(self.attributes)
        vars(env).update(copy.deepcopy(self.attributes))

        def others() -> dict[str, Any]:
            return self._fingerprints(
                {k: v for k, v in vars(env).items() if k not in methods and k != "spec"}
            )

        first, space, before = 0, env.action_space, others()
        for key, shape in self.shapes.items():
            part = as_numbers(inputs[first : (first := first + int(np.prod(shape)))]).reshape(shape)
            vars(env)[key] = part if shape else part.item() if part.item() == part.item() else None
        if space.dtype.kind == "f":
            action = as_numbers(inputs[first:]).reshape(space.shape)
        else:
            action = np.array([*map(int, inputs[first:])], space.dtype).reshape(space.shape)[()]
        results = _numbers_of(env.step(action), env.observation_space)
        if others() != before:
            raise ValueError("the step draws random numbers, or changes more than the hidden state")
        hidden = [np.array(vars(env)[key], object).reshape(shape) for key, shape in self.shapes.items()]
        return [np.nan if each is None else each for each in np.concatenate([*hidden, results], axis=None)]

    def _fingerprints(self, attributes: Mapping[str, Any]) -> dict[str, Any]:
        """Of those outside the hidden state."""
        return {
            key: value if type(value) in _SCALARS and value == value else pickle.dumps(value)
            for key, value in attributes.items()
            if key not in self.shapes
        }


def _plain_attributes(env: Any) -> dict[str, Any]:
    """Copies of all but the spaces, the spec and the generators, from which a recorded step may not draw."""
    return {
        key: value if type(value) in _SCALARS else copy.deepcopy(value)
        for key, value in vars(env).items()
        if key not in ("spec", "action_space", "observation_space") and type(value) is not np.random.Generator
    }


def _largest(rows: np.ndarray) -> np.ndarray:
    return abs(rows).max(axis=1, keepdims=True, where=np.isfinite(rows), initial=0)


def _numbers_of(outcome: tuple[Any, ...], space: Any) -> np.ndarray:
    observation, reward, terminated, truncated, _ = outcome
    ended = bool(terminated or truncated)
    return np.array([*flatten(observation, space, object), np.array(reward, object).item(), ended], object)


@lru_cache(maxsize=2)
def _tapes(name: str) -> list[Tape]:
    """A worker gets the step anew with each piece of work, and keeps its tape in between."""
    return []
