"""An index formula with all that is needed to use it."""

from __future__ import annotations

import html
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mdp_sr.control import policy_file
from mdp_sr.control.benchmarks import BENCHMARKS
from mdp_sr.control.catalog import TaskLike, load_task
from mdp_sr.control.gym_task import PREFIX, GymTask, flatten
from mdp_sr.control.policy_file import CurvePoint, FrontRow
from mdp_sr.control.rollout import SCORING, draw_starts, play
from mdp_sr.control.scoring import Score, index_rule, score
from mdp_sr.control.simulator import ArrayBatch, Batch
from mdp_sr.control.task import Task, whole_number
from mdp_sr.control.variables import REWARD, Variables
from mdp_sr.formula import Formula
from mdp_sr.formula.latex import notebook_equation
from mdp_sr.runtime import InputError, match_name

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class IndexPolicy:
    """Take the action with the largest value (index) of `formula`.

    An action whose index has a NaN or infinite part ranks below all others. Exact ties are broken
    uniformly at random. Make one with `IndexSearch`, `IndexPolicy.from_formula` or `IndexPolicy.load`.
    """

    formula: Formula
    model: str
    """The name of the task."""
    _variables: Variables
    training_box: dict[str, tuple[float, float]]
    discount: float
    horizon: int
    _front: tuple[FrontRow, ...] = ()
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
        policy = cls(*policy_file.read(path))
        if task is not None:
            object.__setattr__(policy, "_task", policy._checked(load_task(task)))
        return policy

    def save(self, path: str | Path) -> None:
        policy_file.write(path, self)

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
        return _table(self._front, FrontRow._fields)

    @property
    def learning_curve(self) -> pd.DataFrame:
        """The leading formula against episodes (plays) and simulator steps, scored as `front` is."""
        return _table(self._curve, CurvePoint._fields)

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

    def trajectory(self, start: Any = None, *, seed: int = 0) -> pd.DataFrame:
        """One episode, from `start` or a random training start: each step's state, action and reward `r`.

        The last row holds the final state alone.
        """
        import pandas as pd

        task, stream = self.task, (whole_number(seed, "seed", 0), SCORING)
        if start is None:
            begin = draw_starts(task, np.random.default_rng(stream), 1)
        elif isinstance(task, GymTask):
            raise InputError(f"{self.model} chooses its own start; leave out start and vary seed")
        elif (begin := self._read_state(start)[0].reshape(len(self.states), -1)).shape[1] != 1:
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

    def _repr_html_(self) -> str:
        model, formula = html.escape(self.model), html.escape(str(self.formula))
        rule = f"<p>{model}: take the action that maximises <code>{formula}</code></p>"
        front = self.front.to_html(index=False) if self._front else ""
        return notebook_equation("index", self.formula) + rule + front

    def _named_task(self) -> Task:
        if self.model in BENCHMARKS:
            return load_task(self.model)
        env = self.model.removeprefix(PREFIX)
        # Gymnasium imports the module in "module:Name", and a file must not be able to ask for that.
        if self.model.startswith(PREFIX) and ":" not in env:
            grid = [list(dict.fromkeys(row)) for row in self._variables.choices.tolist()]
            return GymTask(env, actions=grid, names=self.states, horizon=self.horizon, discount=self.discount)
        raise InputError(
            f"this needs the simulator of {self.model!r}, which a policy file does not hold; give "
            "--model path/to/file.py:Name (task= in Python)"
        )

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
        states, ahead = self._read_state(state)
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

    def _read_state(self, state: Any) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The states as [variable, ...], and any lookahead values that came with them."""
        names, count = self.states, self._variables.count
        if not hasattr(state, "items"):
            rows = np.atleast_1d(_numbers(state, "the state"))
            if rows.shape[-1] != len(names):
                raise InputError(
                    f"a state has {len(names)} numbers ({', '.join(names)}), got shape {rows.shape}"
                )
            return np.moveaxis(rows, -1, 0), {}
        known = names + self._variables.ahead
        given = {match_name(str(key), known, "state variable"): _numbers(v, key) for key, v in state.items()}
        ahead = {key: given.pop(key) for key in self._variables.ahead if key in given}
        needed = (
            names if self.lookahead and not ahead else [key for key in names if key in self.formula.names]
        )
        if missing := [key for key in needed if key not in given]:
            raise InputError(f"no value for {', '.join(missing)}; give it as {missing[0]}=NUMBER")
        try:
            states = np.array(np.broadcast_arrays(*(given.get(key, np.nan) for key in names)))
            for values in ahead.values():
                np.broadcast_shapes(values.shape, (*states.shape[1:], count))
        except ValueError as error:
            raise InputError(
                f"the state's arrays must have one shape, and lookahead values a last axis of {count} actions"
            ) from error
        return states, ahead


def _numbers(value: Any, what: str) -> np.ndarray:
    try:
        if np.isfinite(numbers := np.asarray(value, float)).all():
            return numbers
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"{what} must be finite numbers, got {' '.join(repr(value).split()):.80}")


def _table(rows: tuple[Any, ...], columns: tuple[str, ...]) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame(policy_file.records(rows), columns=list(columns))
