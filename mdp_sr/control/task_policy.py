"""A formula that controls a simulator, with all that is needed to use it."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, NoReturn, Self

import numpy as np

from mdp_sr.control.benchmarks import BENCHMARKS
from mdp_sr.control.catalog import TaskLike, load_task
from mdp_sr.control.gym.spaces import has_sorted_keys
from mdp_sr.control.gym.task import PREFIX, GymTask
from mdp_sr.control.rollout import SCORING, draw_starts, play
from mdp_sr.control.scoring import FormulaLike, Score, rule_of, score, score_baseline
from mdp_sr.control.simulator import Batch
from mdp_sr.control.task import Task
from mdp_sr.formula import Formula
from mdp_sr.formula.group import Group, members
from mdp_sr.policy.base import Policy
from mdp_sr.policy.front import CurvePoint, FrontRow
from mdp_sr.policy.policy_file import PolicyFile, read_policy
from mdp_sr.policy.signature import Episodes
from mdp_sr.policy.task_form import REWARD, TaskForm
from mdp_sr.runtime import InputError, whole_number

if TYPE_CHECKING:
    import pandas as pd


class LengthRow(NamedTuple):
    """A row of the front, with the columns that `front` and the file give it."""

    length: int
    formula: Group
    score: Any
    stderr: Any


@dataclass(frozen=True, eq=False, repr=False)
class TaskPolicy(Policy):
    """What index policies and direct ones share: their task, their scores and their file."""

    size_name = "length"
    _form: ClassVar[type[TaskForm]]
    _direct: ClassVar[bool]

    formula: Group
    model: str
    """The name of the task."""
    _variables: TaskForm
    training_box: dict[str, tuple[float, float]]
    discount: float
    horizon: int
    _front: tuple[LengthRow, ...] = ()
    _curve: tuple[CurvePoint, ...] = ()
    search: dict[str, Any] = field(default_factory=dict)
    """The settings and the results of the search that found it, if one did."""
    _task: Task | None = None
    _space_order: bool = False
    """Whether `states` follow a Dict space whose keys are not sorted. The first release sorted them."""

    @classmethod
    def from_formula(cls, task: TaskLike, formula: FormulaLike) -> Self:
        task = load_task(task, direct=cls._direct)
        if not isinstance(task._outline.variables, cls._form):
            raise InputError(f"the formulas of {task.name} are its actions (direct = True); use DirectPolicy")
        outline, variables = task._outline, task._outline.variables
        # A saved policy must not take a benchmark for a user's task of the same name.
        model = task.name if BENCHMARKS.get(task.name) in (None, type(task)) else f"my {task.name}"
        box = {
            key: (low, high) for key, (low, high) in zip(variables.states, outline.box.tolist(), strict=True)
        }
        ordered = isinstance(task, GymTask) and not has_sorted_keys(task._observations)
        episodes = box, outline.discount, outline.horizon
        return cls(variables.read(formula), model, variables, *episodes, _task=task, _space_order=ordered)

    @classmethod
    def load(cls, path: str | Path, *, task: TaskLike | None = None) -> Self:
        """Read a policy file, which never runs code. Give `task` again to simulate a task of your own."""
        return read_policy(path, {cls.kind: cls._from_file})._on(task)

    @cached_property
    def formulas(self) -> dict[str, Formula]:  # type: ignore[override]
        return self._by_key(self.formula)

    @property
    def front_rows(self) -> tuple[FrontRow, ...]:
        return tuple(FrontRow(self._by_key(r.formula), score=r.score, stderr=r.stderr) for r in self._front)

    @property
    def settings(self) -> dict[str, Any]:
        return {"task": self.model, "discount": self.discount, "horizon": self.horizon} | self.search

    @property
    def states(self) -> tuple[str, ...]:
        """The names of the state variables."""
        return self._variables.states

    @property
    def front(self) -> pd.DataFrame:
        """The best formula of each length, with its mean return on fresh training starts."""
        import pandas as pd

        return pd.DataFrame(self._front, columns=list(LengthRow._fields)).astype({"formula": str})

    @property
    def task(self) -> Task:
        """The simulator: the one that was given, or else the benchmark or environment that `model` names."""
        if self._task is None:
            object.__setattr__(self, "_task", self._checked(self._named_task()))
        assert self._task is not None
        return self._task

    @abstractmethod
    def predict(self, state: Any, *, env: Any = None, seed: int | None = None) -> dict[str, Any]:
        """The action, by action variable, for a state or for arrays of states."""

    def act(self, observation: Any, *, env: Any = None, seed: int | None = None) -> Any:
        """The action for one Gymnasium observation, ready for `env.step`."""
        if not isinstance(task := self.task, GymTask):
            raise InputError(f"act is for Gymnasium environments, and {self.model} is not one; use predict")
        action = self.predict(task._flatten(observation), env=env, seed=seed)
        return task._natives(np.array([*action.values()])[:, None])[0]

    def score(self, *, starts: str = "test", episodes: int | None = None, seed: int = 0) -> Score:
        return score(self.task, self.formula, starts=starts, episodes=episodes, seed=seed)

    def load_model(self) -> NoReturn:
        raise InputError(
            "a policy on a simulator has no design, no baseline rule and no E_r: use mdp-sr score"
        )

    def returns(self, seed: int) -> dict[str, Score]:
        random = score_baseline(self.task, "rand", seed=seed)
        return {"This rule": self.score(seed=seed), "Baseline: random actions": random}

    def trajectory(self, start: Any = None, *, seed: int = 0) -> pd.DataFrame:
        """One episode, from `start` or a random training start: each step's state, action and reward `r`.

        The last row holds the final state alone.
        """
        import pandas as pd

        task, stream = self.task, (whole_number("seed", seed, 0), SCORING)
        if start is None:
            begin = draw_starts(task, np.random.default_rng(stream), 1)
        elif isinstance(task, GymTask):
            raise InputError(f"{self.model} chooses its own start; leave out start and vary seed")
        else:
            begin = self._variables.read_state(start, self.formula)[0].reshape(len(self.states), -1)
        if begin.shape[1] != 1:
            raise InputError(f"start must be one state, got {begin.shape[1]}")
        rule, lane = rule_of(task, self.formula), np.zeros(1, np.int64)
        states: list[np.ndarray] = []
        moves: list[list[float]] = []

        def decide(batch: Batch, arm: np.ndarray, node: np.ndarray, draw: np.ndarray) -> np.ndarray:
            if not states:
                states.append(batch.state[:, 0])
            return rule(batch, arm, node, draw)

        def watch(batch: Batch, action: np.ndarray, reward: np.ndarray) -> None:
            states.append(batch.state[:, 0])
            moves.append([*self._variables.values_of(action)[:, 0], reward[0]])

        play(task, decide, lane, lane, begin, stream, watch=watch)
        table = pd.DataFrame(states, columns=list(self.states))
        return table.join(pd.DataFrame(moves, columns=[*self._variables.actions, REWARD])).rename_axis("step")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.model!r}, {str(self.formula)!r})"

    def _on(self, system: TaskLike | None) -> Self:
        if system is None:
            return self
        if isinstance(system, str) and system.startswith(PREFIX):
            system = self._gym_task(system)
        return replace(self, _task=self._checked(load_task(system, direct=self._direct)))

    def _with_row(self, row: FrontRow) -> Self:
        settings = {key: value for key, value in self.search.items() if key not in ("score", "stderr")}
        return replace(self, formula=self._variables.formula_in(row.formulas), search=settings)

    def _to_file(self) -> dict[str, Any]:
        keys = ("states", "training_box", "discount", "horizon", "search")
        content = {key: getattr(self, key) for key in keys} | {"actions": self._variables.columns}
        content |= {"space_order": True} if self._space_order else {}
        return content | {"learning_curve": [point._asdict() for point in self._curve]}

    @classmethod
    def _from_file(cls, file: PolicyFile) -> Self:
        form, front = file.form(cls._form), []
        if not file.model or any(None in (row.score, row.stderr) for row in file.front):
            raise InputError("model is missing, or a score or stderr of the front: save the policy again")
        for row in file.front:
            formula = form.formula_in(row.formulas)
            front.append(LengthRow(formula.size, formula, row.score, row.stderr))
        curve = tuple(point._replace(formula=form.read(point.formula)) for point in file.learning_curve)
        formula = form.formula_in(file.formulas)
        known = tuple(front), curve, file.search
        return cls(formula, file.model, form, *file.episodes(), *known, _space_order=file.space_order)

    def _named_task(self) -> Task:
        if self.model in BENCHMARKS:
            return load_task(self.model, direct=self._direct)
        is_gym = self.model.startswith(PREFIX)
        # Gymnasium imports the module in "module:Name", and a file must not be able to ask for that.
        if is_gym and ":" not in self.model.removeprefix(PREFIX):
            return self._gym_task(self.model)
        raise InputError(
            f"this needs the simulator of {self.model!r}, which a policy file does not hold; give "
            f"--model {self.model if is_gym else 'path/to/file.py:Name'} (task= in Python)"
        )

    def _gym_task(self, name: str) -> GymTask:
        """The environment, with the names, actions and episodes that this policy was made for."""
        grid = [list(dict.fromkeys(row)) for row in self._variables.choices.tolist()]
        settings: dict[str, Any] = {
            "horizon": self.horizon,
            "discount": self.discount,
            "direct": self._direct,
        }
        return GymTask(name.removeprefix(PREFIX), actions=grid, names=self.states, **settings)

    def _checked(self, task: Task) -> Task:
        ours, theirs = self._variables, task._outline.variables
        if (type(ours), ours.states, [*ours.columns.items()]) != (
            type(theirs),
            theirs.states,
            [*theirs.columns.items()],
        ):
            raise InputError(
                f"{task.name} does not have the states and actions of this policy "
                f"({', '.join(ours.states + ours.actions)}); give the task that it was made for"
            )
        if isinstance(task, GymTask) and not (self._space_order or has_sorted_keys(task._observations)):
            return task._with(_observations=None)
        return task

    @property
    def _episodes(self) -> Episodes:
        return Episodes(self.training_box, self.discount, self.horizon)

    def _by_key(self, formula: Group) -> dict[str, Formula]:
        return dict(zip(self._variables.keys, members(formula), strict=True))
