"""An index formula with all that is needed to use it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mdp_sr.control.gym.task import GymTask
from mdp_sr.control.simulator import ArrayBatch
from mdp_sr.control.task_policy import TaskPolicy
from mdp_sr.formula import Formula
from mdp_sr.policy.ranking import Ranking
from mdp_sr.policy.signature import ANY_NUMBER, Signature
from mdp_sr.runtime import InputError


@dataclass(frozen=True, eq=False, repr=False)
class IndexPolicy(TaskPolicy):
    """Take the action with the largest value (index) of `formula`.

    An action whose index has a NaN or infinite part ranks below all others. Exact ties are broken
    uniformly at random. Make one with `IndexSearch`, `IndexPolicy.from_formula` or `load_policy`.
    """

    kind = "index"
    _form, _direct = Ranking, False

    formula: Formula
    _variables: Ranking

    @cached_property
    def signature(self) -> Signature:  # type: ignore[override]
        inputs = dict.fromkeys(self.states, ANY_NUMBER)
        return Signature(inputs, {}, {}, {}, (self._variables,), self._episodes)

    @property
    def actions(self) -> dict[str, np.ndarray]:
        """Each action variable with its value in every action, in the order that `indices` uses."""
        return dict(zip(self._variables.actions, self._variables.choices.copy(), strict=True))

    @property
    def lookahead(self) -> bool:
        """Whether the formula names the reward or the next state."""
        return self._variables.looks_ahead(self.formula)

    def indices(self, state: Any, *, env: Any = None, seed: int | None = None) -> np.ndarray:
        """The index of every action, along a new last axis; NaN where it is invalid.

        `state` maps names to numbers or arrays, or is an array with the variables along its last axis.
        Lookahead simulates each action once, by the task's step or on copies of the running Gymnasium
        `env`. Or put `r` and the `_next` values into `state`, with the actions along their last axis.
        """
        return self._indices(state, env, np.random.default_rng(seed))

    def predict(self, state: Any, *, env: Any = None, seed: int | None = None) -> dict[str, Any]:
        """The chosen action, by action variable, for a state or for arrays of states as in `indices`.

        Ties and the noise of lookahead are drawn afresh on every call, unless `seed` is given.
        """
        chosen = self._choose(state, env, seed)
        return {key: row[chosen] if chosen.ndim else float(row[chosen]) for key, row in self.actions.items()}

    def answer(self, values: Mapping[str, Any]) -> dict[str, Any]:
        action, indices = self.predict(values, seed=0), self.indices(values, seed=0)
        return {"action": action, "actions": self.actions, "values": indices}

    def _to_file(self) -> dict[str, Any]:
        front = [row._asdict() for row in self._front]
        return {"lookahead": self.lookahead} | super()._to_file() | {"front": front}

    def _choose(self, state: Any, env: Any, seed: int | None) -> np.ndarray:
        rng = np.random.default_rng(seed)
        index = np.nan_to_num(self._indices(state, env, rng), nan=-np.inf)
        tied = index == index.max(axis=-1, keepdims=True)
        return np.argmax(np.where(tied, rng.random(index.shape), -1), axis=-1)

    def _indices(self, state: Any, env: Any, rng: np.random.Generator) -> np.ndarray:
        variables = self._variables
        states, ahead = variables.read_state(state, self.formula)
        shape = (*states.shape[1:], variables.count)
        if self.lookahead and not ahead:
            sample = self._look(states.reshape(len(states), -1), env, rng)
            ahead = dict(zip(variables.ahead, sample.reshape(len(sample), *shape), strict=True))
        return self.formula.evaluate(
            dict(zip(self.states, states[..., None], strict=True)) | self.actions | ahead
        )

    def _look(self, states: np.ndarray, env: Any, rng: np.random.Generator) -> np.ndarray:
        if not isinstance(task := self.task, GymTask):
            return ArrayBatch(task, states, np.arange(states.shape[1]), rng, rough=False).look()
        if env is None or states.shape[1] != 1:
            raise InputError(
                f"lookahead on {self.model} needs the running environment and one observation: pass env=, "
                "or give r and the _next values of every action"
            )
        return task.look(env, states[:, 0], rng)
