"""Policies on a simulator: how they are made, and the simulator that runs them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from mdp_sr.control.benchmarks import BENCHMARKS
from mdp_sr.control.catalog import TaskLike, load_task
from mdp_sr.control.gym.spaces import has_sorted_keys
from mdp_sr.control.gym.task import PREFIX, GymTask
from mdp_sr.control.rollout import SCORING, draw_starts, play
from mdp_sr.control.scoring import FormulaLike, Score, rule_of, score
from mdp_sr.control.simulator import ArrayBatch, Batch
from mdp_sr.control.task import Task
from mdp_sr.formula.group import Group
from mdp_sr.policy import Policy, Signature
from mdp_sr.policy.policy_file import read_policy
from mdp_sr.policy.task_forms import REWARD, Episodes, TaskForm
from mdp_sr.runtime import InputError, whole_number

if TYPE_CHECKING:
    import pandas as pd


class TaskPolicy(Policy):
    _kind: ClassVar[str]

    @classmethod
    def from_formula(cls, task: TaskLike, formula: FormulaLike) -> Self:
        """Make a policy on a simulator from a typed formula.

        Parameters
        ----------
        task : name or Task
        formula : str, list or mapping
            As for `mdp_sr.score`.

        Returns
        -------
        IndexPolicy or DirectPolicy

        Examples
        --------
        >>> mdp_sr.IndexPolicy.from_formula("lp", "(-y - v)*a")
        IndexPolicy('lp', '(-y - v)*a')
        """
        task = load_task(task, direct=cls._kind == "direct")
        outline, form = task._outline, task._outline.variables
        if form.kind != cls._kind:
            raise InputError(f"the formulas of {task.name} are its actions (direct = True); use DirectPolicy")
        # A saved policy must not take a benchmark for a user's task of the same name.
        model = task.name if BENCHMARKS.get(task.name) in (None, type(task)) else f"my {task.name}"
        box = {key: (low, high) for key, (low, high) in zip(form.states, outline.box.tolist(), strict=True)}
        ordered = isinstance(task, GymTask) and not has_sorted_keys(task._observations)
        episodes = Episodes(box, outline.discount, outline.horizon, ordered)
        signature = Signature.of_task(form, episodes)
        return cls(model, signature.read(formula), signature, system=Simulator(model, form, episodes, task))

    @classmethod
    def load(cls, path: str | Path, *, task: TaskLike | None = None) -> Self:
        """Read a policy file of this form. No code is run.

        Parameters
        ----------
        path : str or Path
        task : name or Task, optional
            Your own task, which it takes to simulate the policy.

        Returns
        -------
        IndexPolicy or DirectPolicy

        Examples
        --------
        >>> mdp_sr.IndexPolicy.from_formula("lp", "-v*a").save("policy.json")
        >>> mdp_sr.IndexPolicy.load("policy.json").formula
        Formula('-v*a')
        """
        return cls.of_file(read_policy(path, (cls._kind,))).with_model(task)

    @classmethod
    def of_file(cls, fields: dict[str, Any]) -> Self:
        signature = fields["signature"]
        return cls(**fields, system=Simulator(fields["model"], signature.task, signature.episodes))


class IndexPolicy(TaskPolicy):
    """A policy on a simulator that takes the action with the largest value (index) of a formula.

    An action whose index has a NaN or infinite part ranks below all others. Exact ties are broken
    uniformly at random. For `predict`, `decide`, `save`, `row` and `front_table`, see ThresholdPolicy.

    Attributes
    ----------
    formula : Formula
    states : tuple of str
    actions : dict
        By action variable, its value in every action.
    lookahead : bool
        Whether the formula uses the reward `r` or the next state.
    training_box, discount, horizon : dict, float, int
        How its task is played.
    front, learning_curve : DataFrame
        From a search: the best formula of each length, and the leader against plays and steps.
    search : dict
        The settings and the result of that search.

    Examples
    --------
    >>> mdp_sr.IndexPolicy.from_formula("lp", "(-y - v)*a").predict({"y": 0.5, "v": -1})
    {'a': 1.0}
    """

    _kind = "index"


class DirectPolicy(TaskPolicy):
    """A policy on a simulator that sets each action variable to the value of a formula, clipped.

    Where a formula has a NaN or infinite part, the action is 0, clipped. The rest is as for an IndexPolicy.

    Attributes
    ----------
    formulas, bounds : dict
        By action variable: its Formula, and its lowest and highest value.

    Examples
    --------
    >>> mdp_sr.DirectPolicy.from_formula("lp", "-9*y - 5*v").decide(y=0.5, v=[-1, 0])
    {'a': array([ 0.5, -1. ])}
    """

    _kind = "direct"


@dataclass(frozen=True)
class Simulator:
    """A policy's task: the one that was given, or else the benchmark or environment of that name."""

    _name: str
    _form: TaskForm
    _episodes: Episodes
    _given: Task | None = None

    @cached_property
    def task(self) -> Task:
        return self._given or self._checked(self._named_task())

    def on(self, task: TaskLike) -> Simulator:
        if isinstance(task, str) and task.startswith(PREFIX):
            task = self._gym_task(task)
        return replace(self, _given=self._checked(load_task(task, direct=self._direct)))

    def score(self, formula: Group, **settings: Any) -> Score:
        return score(self.task, formula, **settings)

    def act(self, predict: Callable[[Any], dict[str, Any]], observation: Any) -> Any:
        if not isinstance(task := self.task, GymTask):
            raise InputError(f"act is for Gymnasium environments, and {self._name} is not one; use predict")
        return task._natives(np.array([*predict(task._flatten(observation)).values()])[:, None])[0]

    def look(self, env: Any, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if not isinstance(task := self.task, GymTask):
            return ArrayBatch(task, states, np.arange(states.shape[1]), rng, rough=False).look()
        if env is None or states.shape[1] != 1:
            raise InputError(
                f"lookahead on {self._name} needs the running environment and one observation: pass env=, "
                "or give r and the _next values of every action"
            )
        return task.look(env, states[:, 0], rng)

    def trajectory(self, formula: Group, start: Any, seed: int) -> pd.DataFrame:
        import pandas as pd

        task, stream = self.task, (whole_number("seed", seed, 0), SCORING)
        if start is None:
            begin = draw_starts(task, np.random.default_rng(stream), 1)
        elif isinstance(task, GymTask):
            raise InputError(f"{self._name} chooses its own start; leave out start and vary seed")
        else:
            begin = self._form.read_state(start, formula)[0].reshape(len(self._form.states), -1)
        if begin.shape[1] != 1:
            raise InputError(f"start must be one state, got {begin.shape[1]}")
        rule, lane = rule_of(task, formula), np.zeros(1, np.int64)
        states: list[np.ndarray] = []
        moves: list[list[float]] = []

        def decide(batch: Batch, arm: np.ndarray, node: np.ndarray, draw: np.ndarray) -> np.ndarray:
            if not states:
                states.append(batch.state[:, 0])
            return rule(batch, arm, node, draw)

        def watch(batch: Batch, action: np.ndarray, reward: np.ndarray) -> None:
            states.append(batch.state[:, 0])
            moves.append([*self._form.values_of(action)[:, 0], reward[0]])

        play(task, decide, lane, lane, begin, stream, watch=watch)
        table = pd.DataFrame(states, columns=list(self._form.states))
        return table.join(pd.DataFrame(moves, columns=[*self._form.actions, REWARD])).rename_axis("step")

    @property
    def _direct(self) -> bool:
        return self._form.kind == "direct"

    def _named_task(self) -> Task:
        if self._name in BENCHMARKS:
            return load_task(self._name, direct=self._direct)
        is_gym = self._name.startswith(PREFIX)
        # Gymnasium imports the module in "module:Name", and a file must not be able to ask for that.
        if is_gym and ":" not in self._name.removeprefix(PREFIX):
            return self._gym_task(self._name)
        raise InputError(
            f"this needs the simulator of {self._name!r}, which a policy file does not hold; give "
            f"--model {self._name if is_gym else 'path/to/file.py:Name'} (task= in Python)"
        )

    def _gym_task(self, name: str) -> GymTask:
        """The environment, with the names, actions and episodes that this policy was made for."""
        grid = [list(dict.fromkeys(row)) for row in self._form.choices.tolist()]
        return GymTask(
            name.removeprefix(PREFIX),
            actions=grid,
            names=self._form.states,
            horizon=self._episodes.horizon,
            discount=self._episodes.discount,
            direct=self._direct,
        )

    def _checked(self, task: Task) -> Task:
        ours, theirs = self._form, task._outline.variables
        same_actions = (ours.actions, ours.columns) == (theirs.actions, theirs.columns)
        if ours.kind != theirs.kind or ours.states != theirs.states or not same_actions:
            raise InputError(
                f"{task.name} does not have the states and actions of this policy "
                f"({', '.join(ours.states + ours.actions)}); give the task that it was made for"
            )
        if isinstance(task, GymTask) and not (
            self._episodes.space_order or has_sorted_keys(task._observations)
        ):
            return task._with(_observations=None)
        return task
