"""How a control task is described."""

from __future__ import annotations

import copy
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np

from mdp_sr.policy.task_forms import MAX_ACTIONS, Direct, Ranking, TaskForm
from mdp_sr.runtime import InputError, whole_number

# Steps whose weight discount**t is below this are not simulated.
NEGLIGIBLE_WEIGHT = 1e-9


class Task:
    """A simulator. Subclass it, set the attributes and write `step`.

    The return of an episode is the sum of `discount**t * reward` from t = 0, up to and including a step
    that ends it, or for `horizon` steps. Larger is better.

    Attributes
    ----------
    states : mapping
        Each state variable with the (low, high) range of its training starts.
    actions : mapping or list
        Each action variable with its values (all combinations are actions), or a dict for each action.
    horizon : int
        The most steps in an episode.
    discount : float
        1 by default.
    direct : bool
        True if a formula is the action itself, which may then lie anywhere between the values in `actions`.
    deterministic : bool
        True if `step` draws no random numbers. Formulas that act alike then share one simulation.
    test_starts : array
        One state a row. Only scoring reads them; without them it draws fresh training starts.
    score_episodes : int
        How many episodes a score rests on, unless a few show that it is already exact. 10,000 by default.

    Examples
    --------
    >>> class Drain(mdp_sr.Task):
    ...     states, actions, horizon, test_starts = {"x": (0, 9)}, {"u": [0, 1]}, 3, [[5]]
    ...
    ...     def step(self, state, action, noise):
    ...         return state - action, -state[0], False
    >>> mdp_sr.score(Drain, "u").score  # -(5 + 4 + 3)
    -12.0
    """

    states: Mapping[str, tuple[float, float]]
    actions: Mapping[str, Sequence[float]] | Sequence[Mapping[str, float]]
    direct: bool = False
    horizon: int
    discount: float = 1.0
    deterministic: bool = False
    test_starts: Any = None
    score_episodes: int = 10_000

    def step(self, state: np.ndarray, action: np.ndarray, noise: Any) -> tuple[Any, Any, Any]:
        """Advance many episodes at once and return (next state, reward, ended).

        `state` and `action` have one row per variable and one column per episode, so `y, v = state`
        unpacks them. `noise` is a NumPy Generator, or the draws of `noise` if the task defines that.
        """
        raise NotImplementedError

    def rough_step(self, state: np.ndarray, action: np.ndarray, noise: Any) -> tuple[Any, Any, Any]:
        """Optional: a cheaper approximation of `step`, for screening. Scores never use it."""
        return self.step(state, action, noise)

    def noise(self, rng: np.random.Generator, count: int) -> Any:
        """Optional: all the random numbers of one step, with `count` episodes along the last axis.

        Formulas are then compared under the same noise, which takes far fewer episodes.
        """
        raise NotImplementedError

    def starts(self, rng: np.random.Generator, count: int) -> Any:
        """Optional: training starts, one row per variable. By default, uniform on the ranges."""
        return uniform_in(self.states.values(), rng, count)

    def probes(self, rng: np.random.Generator, count: int) -> Any:
        """Optional: states on which to tell formulas apart, besides those that random play visits."""
        return self.starts(rng, count)

    @cached_property
    def name(self) -> str:
        return type(self).__name__

    @cached_property
    def _outline(self) -> Outline:
        return _read_outline(self)

    def _as_direct(self) -> Self:
        task = copy.copy(self)
        task.direct = True
        return task


@dataclass(frozen=True)
class Outline:
    """A task's attributes once they are checked."""

    variables: TaskForm
    box: np.ndarray
    """(low, high) of each state variable."""
    discount: float
    horizon: int
    test_starts: np.ndarray | None
    """One state a column."""

    def steps_above(self, weight: float = NEGLIGIBLE_WEIGHT) -> int:
        """The horizon, cut where discount**t falls below `weight`."""
        if self.discount == 1:
            return self.horizon
        return min(self.horizon, math.ceil(math.log(weight) / math.log(self.discount)))


def uniform_in(ranges: Any, rng: np.random.Generator, count: int) -> np.ndarray:
    """`count` points, one a column, uniform on the (low, high) of each row."""
    low, high = np.array(list(ranges), float).T[:, :, None]
    return low + (high - low) * rng.random((len(low), count))


def overrides(task: Task, method: str) -> bool:
    own = getattr(type(task), method)
    return callable(own) and own is not getattr(Task, method)  # `noise = 0.1` is just a setting.


def _read_outline(task: Task) -> Outline:
    for attribute, example in (("states", '{"x": (0, 1)}'), ("actions", '{"u": [-1, 1]}'), ("horizon", 100)):
        if not hasattr(task, attribute):
            raise InputError(f"{task.name} has no {attribute}; add a line such as {attribute} = {example}")
    if not isinstance(task.discount, Real) or not 0 < task.discount <= 1:
        raise InputError(f"{task.name}.discount must be above 0 and at most 1, got {task.discount!r}")
    whole_number(f"{task.name}.score_episodes", task.score_episodes, 2)
    ranges = list(task.states.values()) if isinstance(task.states, Mapping) else None
    box = _table(ranges, 2, f"{task.name}.states", "map each name to its (low, high)")
    for name, (low, high) in zip(task.states, box, strict=True):
        if low > high:
            raise InputError(f"{task.name}.states has {name} from {low:g} to {high:g}; put the lower first")
    tests = None
    if task.test_starts is not None:
        tests = _table(task.test_starts, len(box), f"{task.name}.test_starts", "hold one state a row").T
    return Outline(
        (Direct if task.direct is True else Ranking)(tuple(task.states), *_read_actions(task)),
        box,
        float(task.discount),
        whole_number(f"{task.name}.horizon", task.horizon),
        tests,
    )


def _read_actions(task: Task) -> tuple[tuple[str, ...], np.ndarray]:
    actions: Any = task.actions
    try:
        if isinstance(actions, Mapping):
            names, columns = tuple(actions), list(actions.values())
            rows: Any = list(itertools.islice(itertools.product(*columns), MAX_ACTIONS + 1))
        else:
            names = tuple(actions[0].keys())
            rows = [[action[name] for name in names] for action in actions]
            columns = list(zip(*rows, strict=True))
        if task.direct is True:
            rows = [[end(np.array(column, float)) for column in columns] for end in (np.min, np.max)]
    except (TypeError, ValueError, LookupError, AttributeError):
        names, rows = (), None
    return names, _table(rows, len(names), f"{task.name}.actions", "map each name to a list of its values").T


def _table(rows: Any, width: int, what: str, fix: str) -> np.ndarray:
    try:
        table = np.array(rows, float)
    except (TypeError, ValueError):
        table = np.empty(0)
    if width == 1 and table.ndim == 1:
        table = table[:, None]
    if table.ndim != 2 or table.shape[1] != width or not table.size or not np.isfinite(table).all():
        raise InputError(f"{what} must {fix}, in finite numbers")
    return table
