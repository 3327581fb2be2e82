"""Calls into a task's own code, checked, and a batch of running episodes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from mdp_sr.control.task import Task, overrides
from mdp_sr.runtime import InputError

Transition = tuple[np.ndarray, np.ndarray, np.ndarray]


class Batch(ABC):
    """Running simulations, called nodes. Several formulas may stand on one node.

    There is one subclass for each way to step a task. `episode` holds each node's column of `starts`, and
    `state` has a column for each node. `steps` counts the transitions simulated so far.
    """

    LANES = 8192
    """How many lanes to run at once: enough to hide Python's overhead, few enough to share among workers."""
    SHARING = 1
    """How many times the usual lanes may play one episode, since more policies share more of it."""

    def __init__(
        self, task: Any, starts: np.ndarray, episode: np.ndarray, rng: np.random.Generator, rough: bool
    ) -> None:
        self.task, self.starts, self.episode, self.rng = task, starts, episode, rng
        self.rough, self.steps = rough, 0
        self.state = self._start()

    @staticmethod
    def is_repeatable(task: Any) -> bool:
        """Whether an episode's number fixes its noise, so that the same actions give the same result."""
        return True

    @abstractmethod
    def _start(self) -> np.ndarray: ...

    @abstractmethod
    def look(self) -> np.ndarray:
        """Sample every action once: rows are the reward and the next state, columns (node, action)."""

    @abstractmethod
    def move(self, parents: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Replace the nodes by these children, and return their rewards and whether they ended.

        `actions` are numbers of the task's choices, or values as [variable, child].
        """

    def keep(self, nodes: np.ndarray) -> None:
        """Drop all other nodes."""
        self.state, self.episode = self.state.take(nodes, axis=1), self.episode[nodes]


def draw_states(task: Task, method: str, rng: np.random.Generator, count: int) -> np.ndarray:
    """The result of `task.starts` or `task.probes`, checked."""
    shape = (len(task._outline.box), count)
    with explained(f"{task.name}.{method} must return {shape[0]} rows: "):
        states = _rows(getattr(task, method)(rng, count), shape)
    if not np.isfinite(states).all():
        raise InputError(f"{task.name}.{method} returned NaN or infinity; return finite states")
    return states


def check_finite(
    task: Task, source: str, state: np.ndarray, actions: np.ndarray, following: np.ndarray, reward: np.ndarray
) -> None:
    if not (np.isfinite(following).all() and np.isfinite(reward).all()):
        lane = int(np.argmin(np.isfinite(following).all(axis=0) & np.isfinite(reward)))
        raise InputError(
            f"{source} returned next state {following[:, lane].tolist()} and reward {reward[lane]} "
            f"at {describe(task, state, actions, lane)}; it must return finite numbers"
        )


def describe(task: Task, state: np.ndarray, actions: np.ndarray, lane: int) -> str:
    variables = task._outline.variables
    return variables.describe(state[:, lane], variables.values_of(actions)[:, lane])


def error_text(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())}"


@contextmanager
def explained(before: str, after: str = "") -> Iterator[None]:
    """Turn a failure of the task's own code into an InputError, with these words around it."""
    try:
        yield
    except Exception as error:
        raise InputError(before + error_text(error) + after) from error


def _rows(values: Any, shape: tuple[int, int]) -> np.ndarray:
    one_variable = shape[0] == 1 and isinstance(values, np.ndarray) and values.shape == shape[1:]
    if one_variable or (isinstance(values, np.ndarray) and values.shape == shape):
        return np.ascontiguousarray(values, float).reshape(shape)
    if len(values) != shape[0]:
        raise ValueError(f"got {len(values)} rows for {shape[0]} state variables")
    rows = np.empty(shape)
    for row, value in zip(rows, values, strict=True):
        row[:] = value
    return rows


class ArrayBatch(Batch):
    """Episodes of a task whose `step` works on arrays."""

    SHARING = 8
    _seen: Transition | None = None

    @staticmethod
    def is_repeatable(task: Any) -> bool:
        return bool(task.deterministic or overrides(task, "noise"))

    def _start(self) -> np.ndarray:
        self.method = "rough_step" if self.rough else "step"
        self.choices, self.episodes = self.task._outline.variables.choices, self.starts.shape[1]
        return self.starts.take(self.episode, axis=1)

    def look(self) -> np.ndarray:
        count = self.choices.shape[1]
        sample = self.every_action(self.state, (self.episode[:, None] * count + np.arange(count)).ravel())
        self._seen = sample if self.task.deterministic else None
        return np.vstack((sample[1], sample[0]))

    def every_action(self, state: np.ndarray, draws: np.ndarray | None = None) -> Transition:
        """One transition for each (column of `state`, action); `draws` says which share their noise."""
        count = self.choices.shape[1]
        noise = self._noise((state.shape[1] if draws is None else self.episodes) * count, draws)
        return self._step(state.repeat(count, axis=1), np.tile(self.choices, state.shape[1]), noise)

    def move(self, parents: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self.episode = self.episode[parents]
        if self._seen is not None:
            chosen = parents * self.choices.shape[1] + actions
            self.state, reward, ended = (part.take(chosen, axis=-1) for part in self._seen)
            self._seen = None
        else:
            self.state, reward, ended = self._step(
                self.state.take(parents, axis=1),
                self.task._outline.variables.values_of(actions),
                self._noise(self.episodes, self.episode),
            )
        return reward, ended

    def _noise(self, count: int, picks: np.ndarray | None) -> Any:
        if not overrides(self.task, "noise"):
            return self.rng
        with explained(f"{self.task.name}.noise raised "):
            draws = np.asarray(self.task.noise(self.rng, count), order="C")
        if draws.shape[-1:] != (count,):
            raise InputError(
                f"{self.task.name}.noise returned shape {draws.shape}; its last axis must be count = {count}"
            )
        return draws if picks is None else draws.take(picks, axis=-1)

    def _step(self, state: np.ndarray, action: np.ndarray, noise: Any) -> Transition:
        self.steps += state.shape[1]
        before = self.rng.bit_generator.state if noise is self.rng else None
        try:
            outcome = self._call(state, action, noise)
        except Exception as error:
            raise InputError(self._blame(error, state, action, noise, before)) from error
        following, reward, ended = self._unpack(outcome, state.shape)
        check_finite(self.task, f"{self.task.name}.{self.method}", state, action, following, reward)
        if self.task.deterministic and before is not None and before != self.rng.bit_generator.state:
            raise InputError(f"{self.task.name}.step draws random numbers; remove deterministic = True")
        return following, reward, ended

    def _call(self, state: np.ndarray, action: np.ndarray, noise: Any) -> Any:
        # Copies let `step` work in place. NumPy's warnings give way to our report, which names the state.
        with np.errstate(all="ignore"):
            return getattr(self.task, self.method)(state.copy(), action.copy(), noise)

    def _unpack(self, outcome: Any, shape: tuple[int, ...]) -> Transition:
        reward, ended = np.empty(shape[1]), np.empty(shape[1], bool)
        try:
            following, reward[:], ended[:] = outcome
            return _rows(following, (shape[0], shape[1])), reward, ended
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{self.task.name}.{self.method} must return (next state, reward, ended), with one row for "
                f"each state variable and one column for each episode: {error_text(error)}"
            ) from error

    def _blame(self, error: Exception, state: np.ndarray, action: np.ndarray, noise: Any, before: Any) -> str:
        """Name the first episode that also fails when it is stepped alone."""
        raised = f"{self.task.name}.{self.method} raised {error_text(error)}"
        if before is not None:
            self.rng.bit_generator.state = before
        for lane in range(state.shape[1]):
            one = slice(lane, lane + 1)
            try:
                self._call(state[:, one], action[:, one], noise if noise is self.rng else noise[..., one])
            except Exception:
                return f"{raised} at {describe(self.task, state, action, lane)}"
        return (
            f"{raised} on {state.shape[1]} episodes at once but on none alone, the first at "
            f"{describe(self.task, state, action, 0)}; it must work on arrays (np.where in place of if)"
        )
