"""An index formula with all that is needed to use it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from mdp_sr.control.benchmarks import BENCHMARKS
from mdp_sr.control.catalog import TaskLike, load_task
from mdp_sr.control.gym_task import PREFIX, GymTask, flatten
from mdp_sr.control.rollout import SCORING, draw_starts, play
from mdp_sr.control.scoring import Score, index_rule, score, score_baseline
from mdp_sr.control.simulator import ArrayBatch, Batch
from mdp_sr.control.task import Task
from mdp_sr.formula import Formula
from mdp_sr.policy.base import Policy
from mdp_sr.policy.front import CurvePoint, FrontRow
from mdp_sr.policy.policy_file import PolicyFile, read_policy
from mdp_sr.policy.ranking import REWARD, Ranking
from mdp_sr.policy.signature import ANY_NUMBER, Episodes, Signature
from mdp_sr.runtime import InputError, whole_number

if TYPE_CHECKING:
    import pandas as pd


class LengthRow(NamedTuple):
    """A row of the front, with the columns that `front` and the file give it."""

    length: int
    formula: Formula
    score: Any
    stderr: Any


@dataclass(frozen=True, eq=False, repr=False)
class IndexPolicy(Policy):
    """Take the action with the largest value (index) of `formula`.

    An action whose index has a NaN or infinite part ranks below all others. Exact ties are broken
    uniformly at random. Make one with `IndexSearch`, `IndexPolicy.from_formula` or `load_policy`.
    """

    kind = "index"
    size_name = "length"

    formula: Formula
    model: str
    """The name of the task."""
    _variables: Ranking
    training_box: dict[str, tuple[float, float]]
    discount: float
    horizon: int
    _front: tuple[LengthRow, ...] = ()
    _curve: tuple[CurvePoint, ...] = ()
    search: dict[str, Any] = field(default_factory=dict)
    """The settings and the results of the search that found it, if one did."""
    _task: Task | None = None

    @classmethod
    def from_formula(cls, task: TaskLike, formula: Formula | str) -> IndexPolicy:
        task = load_task(task)
        outline, variables = task._outline, task._outline.variables
        # A saved policy must not take a benchmark for a user's task of the same name.
        model = task.name if BENCHMARKS.get(task.name) in (None, type(task)) else f"my {task.name}"
        box = {
            key: (low, high) for key, (low, high) in zip(variables.states, outline.box.tolist(), strict=True)
        }
        return cls(
            variables.read(formula), model, variables, box, outline.discount, outline.horizon, _task=task
        )

    @classmethod
    def load(cls, path: str | Path, *, task: TaskLike | None = None) -> IndexPolicy:
        """Read a policy file, which never runs code. Give `task` again to simulate a task of your own."""
        return read_policy(path, {cls.kind: cls._from_file})._on(task)

    @cached_property
    def formulas(self) -> dict[str, Formula]:  # type: ignore[override]
        return {Ranking.key: self.formula}

    @cached_property
    def signature(self) -> Signature:  # type: ignore[override]
        episodes = Episodes(self.training_box, self.discount, self.horizon)
        return Signature(dict.fromkeys(self.states, ANY_NUMBER), {}, {}, {}, (self._variables,), episodes)

    @property
    def front_rows(self) -> tuple[FrontRow, ...]:
        return tuple(FrontRow({Ranking.key: r.formula}, score=r.score, stderr=r.stderr) for r in self._front)

    @property
    def settings(self) -> dict[str, Any]:
        return {"task": self.model, "discount": self.discount, "horizon": self.horizon} | self.search

    @property
    def states(self) -> tuple[str, ...]:
        """The names of the state variables."""
        return self._variables.states

    @property
    def actions(self) -> dict[str, np.ndarray]:
        """Each action variable with its value in every action, in the order that `indices` uses."""
        return dict(zip(self._variables.actions, self._variables.choices.copy(), strict=True))

    @property
    def lookahead(self) -> bool:
        """Whether the formula names the reward or the next state."""
        return self._variables.looks_ahead(self.formula)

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

    def act(self, observation: Any, *, env: Any = None, seed: int | None = None) -> Any:
        """The action for one Gymnasium observation, ready for `env.step`."""
        if not isinstance(task := self.task, GymTask):
            raise InputError(f"act is for Gymnasium environments, and {self.model} is not one; use predict")
        return task.native_action(int(self._choose(flatten(observation), env, seed)))

    def score(self, *, starts: str = "test", episodes: int | None = None, seed: int = 0) -> Score:
        return score(self.task, self.formula, starts=starts, episodes=episodes, seed=seed)

    def load_model(self) -> NoReturn:
        raise InputError("an index policy has no design, no baseline rule and no E_r: use mdp-sr score")

    def returns(self, seed: int) -> dict[str, Score]:
        random = score_baseline(self.task, "rand", seed=seed)
        return {"This rule": self.score(seed=seed), "Baseline: random actions": random}

    def answer(self, values: Mapping[str, Any]) -> dict[str, Any]:
        action, indices = self.predict(values, seed=0), self.indices(values, seed=0)
        return {"action": action, "actions": self.actions, "values": indices}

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
        rule, lane = index_rule(task, self.formula), np.zeros(1, np.int64)
        states: list[np.ndarray] = []
        moves: list[list[float]] = []

        def decide(batch: Batch, arm: np.ndarray, node: np.ndarray, draw: np.ndarray) -> np.ndarray:
            if not states:
                states.append(batch.state[:, 0])
            return rule(batch, arm, node, draw)

        def watch(batch: Batch, action: np.ndarray, reward: np.ndarray) -> None:
            states.append(batch.state[:, 0])
            moves.append([*self._variables.choices[:, action[0]], reward[0]])

        play(task, decide, lane, lane, begin, stream, watch=watch)
        table = pd.DataFrame(states, columns=list(self.states))
        return table.join(pd.DataFrame(moves, columns=[*self.actions, REWARD])).rename_axis("step")

    def __repr__(self) -> str:
        return f"IndexPolicy({self.model!r}, {str(self.formula)!r})"

    def _on(self, system: TaskLike | None) -> IndexPolicy:
        if system is None:
            return self
        if isinstance(system, str) and system.startswith(PREFIX):
            system = self._gym_task(system)
        return replace(self, _task=self._checked(load_task(system)))

    def _with_row(self, row: FrontRow) -> IndexPolicy:
        settings = {key: value for key, value in self.search.items() if key not in ("score", "stderr")}
        return replace(self, formula=row.formulas[Ranking.key], search=settings)

    def _to_file(self) -> dict[str, Any]:
        keys = ("lookahead", "states", "actions", "training_box", "discount", "horizon", "search")
        return {key: getattr(self, key) for key in keys} | {
            "front": [row._asdict() for row in self._front],
            "learning_curve": [point._asdict() for point in self._curve],
        }

    @classmethod
    def _from_file(cls, file: PolicyFile) -> IndexPolicy:
        ranking, front = file.ranking(), []
        if not file.model or any(None in (row.score, row.stderr) for row in file.front):
            raise InputError("model is missing, or a score or stderr of the front: save the policy again")
        for row in file.front:
            formula = ranking.formula_in(row.formulas)
            front.append(LengthRow(formula.size, formula, row.score, row.stderr))
        curve = tuple(point._replace(formula=ranking.read(point.formula)) for point in file.learning_curve)
        formula = ranking.formula_in(file.formulas)
        return cls(formula, file.model, ranking, *file.episodes(), tuple(front), curve, file.search)

    def _named_task(self) -> Task:
        if self.model in BENCHMARKS:
            return load_task(self.model)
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
        env = name.removeprefix(PREFIX)
        return GymTask(env, actions=grid, names=self.states, horizon=self.horizon, discount=self.discount)

    def _checked(self, task: Task) -> Task:
        ours, theirs = self._variables, task._outline.variables
        if ours.names(False) != theirs.names(False) or not np.array_equal(ours.choices, theirs.choices):
            raise InputError(
                f"{task.name} does not have the states and actions of this policy "
                f"({', '.join(ours.names(False))}); give the task that it was made for"
            )
        return task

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
