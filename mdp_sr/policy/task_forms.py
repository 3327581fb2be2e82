"""The forms of a rule on a simulator: an index that ranks the actions, or the action itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from mdp_sr.forms.running import run
from mdp_sr.forms.statements import DRAW, Best, Function, Input, Let, Result, Return, Statement
from mdp_sr.formula import Formula, call, name, number, parse
from mdp_sr.formula.expression import postfix
from mdp_sr.formula.group import SEPARATOR, Group, grouped
from mdp_sr.policy.words import Wording
from mdp_sr.runtime import InputError, match_name

Formulas = Mapping[str, Formula]
Look = Callable[[np.ndarray, np.random.Generator], np.ndarray]
"""From [variable, state], one simulated step of each action: [reward and next variables, state, action]."""

REWARD = "r"
MAX_ACTIONS = 1000
MAX_VARIABLES = 200
_VALUE = name("<value>")


class Episodes(NamedTuple):
    """How a simulator is played."""

    starts: dict[str, tuple[float, float]]
    """The range of each state variable at the start of training episodes."""
    discount: float
    horizon: int
    space_order: bool = False
    """Whether the states follow a Dict space whose keys are not sorted. Files without it sorted them."""


@dataclass(frozen=True, eq=False)
class TaskForm(ABC):
    """State variables, action variables, and some actions as `choices[variable, action]`."""

    kind: ClassVar[str]
    """As in a policy file."""

    states: tuple[str, ...]
    actions: tuple[str, ...]
    choices: np.ndarray

    def __post_init__(self) -> None:
        object.__setattr__(self, "choices", np.ascontiguousarray(self.choices, float))
        if not 2 <= self.count <= MAX_ACTIONS:
            raise InputError(f"a task needs from 2 to {MAX_ACTIONS:,} actions; list more or fewer")
        if (total := len(self.states + self.actions)) > MAX_VARIABLES:
            raise InputError(f"a task may have {MAX_VARIABLES} variables, got {total:,}; use a few features")
        for text in self.states + self.actions:
            if not _is_name(text):
                raise InputError(f"{text!r:.80} cannot be a name in a formula; use letters, digits and _")
        names = self.states + self.actions + (self.ahead or (REWARD,))
        if twice := next((text for text in names if names.count(text) > 1), None):
            raise InputError(
                f"the name {twice!r} is used twice (r is the reward, and NAME_next the next state); rename it"
            )

    @property
    def count(self) -> int:
        """The number of actions."""
        return self.choices.shape[1]

    @property
    def columns(self) -> dict[str, list[float]]:
        """Each action variable with its value in every action."""
        return dict(zip(self.actions, self.choices.tolist(), strict=True))

    @property
    def ahead(self) -> tuple[str, ...]:
        """The names that need a simulated step: the reward, then the next state."""
        return (REWARD, *(f"{state}_next" for state in self.states))

    def names(self, lookahead: bool) -> tuple[str, ...]:
        """Those that a formula may use."""
        return self.states + self.actions + (self.ahead if lookahead else ())

    @property
    @abstractmethod
    def keys(self) -> tuple[str, ...]:
        """Of its formulas in a policy."""

    @abstractmethod
    def read(self, formula: Any) -> Group:
        """The formula with its names checked and spelled as here."""

    @abstractmethod
    def wording(self, key: str, formula: Formula) -> Wording: ...

    @abstractmethod
    def functions(self, formulas: Formulas) -> list[Function]:
        """The first gives the action."""

    @abstractmethod
    def values(self, formulas: Formulas, state: Any, look: Look, rng: np.random.Generator) -> Any:
        """Of the formulas in a state, or in arrays of states."""

    @abstractmethod
    def action(self, formulas: Formulas, state: Any, look: Look, rng: np.random.Generator) -> dict[str, Any]:
        """The value of each action variable."""

    def _function(
        self, label: str, about: str, result: Result, body: list[Statement], used: Group, **more: Any
    ) -> Function:
        """Over the axis of the actions if it has `tables`, and otherwise for one action."""
        along = "tables" in more
        known = self.states + (self.ahead if along else self.actions + self.ahead)
        inputs = [Input(key, each=along and key in self.ahead) for key in known]
        needed = tuple(item for item in inputs if item.name in used.names)
        spare = tuple(item for item in inputs if item.name not in (*used.names, *self.ahead))
        return Function(label, about, result, body, needed, spare, **more)

    def _number(self, label: str, about: str, formula: Formula) -> Function:
        body: list[Statement] = [Let(_VALUE.name, formula), Return((_VALUE,))]
        return self._function(label, f"{about}; NaN where it is undefined.", Result.NUMBER, body, formula)

    def at_random(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Uniform actions, in either of the ways that `values_of` takes."""
        return rng.integers(self.count, size=count)

    def values_of(self, actions: np.ndarray) -> np.ndarray:
        """Actions as [variable, ...], given like that or by their numbers."""
        return self.choices.take(actions, axis=1) if actions.ndim == 1 else actions

    def looks_ahead(self, formula: Group) -> bool:
        return not set(formula.names).isdisjoint(self.ahead)

    def read_state(self, state: Any, formula: Group) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The states as [variable, ...], and any lookahead values that came with them."""
        names, count = self.states, self.count
        if not hasattr(state, "items"):
            rows = np.atleast_1d(_numbers(state, "the state"))
            if rows.shape[-1] != len(names):
                raise InputError(
                    f"a state has {len(names)} numbers ({', '.join(names)}), got shape {rows.shape}"
                )
            return np.moveaxis(rows, -1, 0), {}
        known = names + self.ahead
        given = {match_name(str(key), known, "state variable"): _numbers(v, key) for key, v in state.items()}
        ahead = {key: given.pop(key) for key in self.ahead if key in given}
        simulates = self.looks_ahead(formula) and not ahead
        needed = [key for key in names if simulates or key in formula.names]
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

    def describe(self, state: np.ndarray, action: np.ndarray) -> str:
        """One state and action, with every digit that a bug report needs."""

        def pairs(names: tuple[str, ...], values: np.ndarray) -> str:
            return ", ".join(f"{key}={float(value)!r}" for key, value in zip(names, values, strict=True))

        return f"state {pairs(self.states, state)} with action {pairs(self.actions, action)}"


@dataclass(frozen=True, eq=False)
class Ranking(TaskForm):
    """Each column of `choices` is an action, and the one with the largest index is taken."""

    kind = "index"

    @property
    def keys(self) -> tuple[str, ...]:
        return ("index",)

    def read(self, formula: Any) -> Formula:
        formula = formula.get("index") if isinstance(formula, Mapping) else formula
        if not isinstance(formula, Formula | str):
            raise InputError(f"a formula must be text, got {formula!r:.80}")
        return _checked(formula, self.names(lookahead=True))

    def wording(self, key: str, formula: Formula) -> Wording:
        rule = "Take the action with the largest index."
        ties = "An undefined index ranks last, and exact ties are broken at random."
        notes = [f"Rule: {rule} {ties}", f"Index: {formula}"]
        if ahead := [text for text in self.ahead if text in formula.names]:
            notes.append(f"Lookahead: {', '.join(ahead)} must come from one simulated step of each action.")
            ties += " The reward r and the primed names come from one simulated step of each action."
        return Wording(key, rule, ties, notes)

    def functions(self, formulas: Formulas) -> list[Function]:
        index = formulas["index"]
        along = partial(self._function, used=index, tables=self.columns)
        best: list[Statement] = [Best("<best>", index, highest=True, random=True), Return((name("<best>"),))]
        about = "The index of each action; NaN where it is undefined."
        return [
            along("action", "The action to take.", Result.POSITION, best, alias="decide"),
            along("indices", about, Result.LIST, [Return((index,))]),
            self._number("index", "The index of one action", index),
        ]

    def values(self, formulas: Formulas, state: Any, look: Look, rng: np.random.Generator) -> np.ndarray:
        return formulas["index"].evaluate(self._known(formulas["index"], state, look, rng) | self.columns)

    def action(self, formulas: Formulas, state: Any, look: Look, rng: np.random.Generator) -> dict[str, Any]:
        known = self._known(formulas["index"], state, look, rng)
        shape = known[self.states[0]].shape[:-1]
        full = (*shape, self.count)
        given = {key: np.broadcast_to(array, full).reshape(-1, self.count) for key, array in known.items()}
        given[DRAW] = rng.random((points := int(np.prod(shape)), 1))
        chosen = run(self.functions(formulas)[0], given, points).values[:, 0].astype(int).reshape(shape)
        return {key: _plain(row[chosen]) for key, row in zip(self.actions, self.choices, strict=True)}

    def _known(
        self, index: Formula, state: Any, look: Look, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        """With a last axis for the actions."""
        states, ahead = self.read_state(state, index)
        if self.looks_ahead(index) and not ahead:
            sample = look(states.reshape(len(states), -1), rng)
            ahead = dict(zip(self.ahead, sample.reshape(len(sample), *states.shape[1:], -1), strict=True))
        if missing := [key for key in self.ahead if key in index.names and key not in ahead]:
            raise InputError(f"no value for {', '.join(missing)}; give one for each action")
        return dict(zip(self.states, states[..., None], strict=True)) | ahead


@dataclass(frozen=True, eq=False)
class Direct(TaskForm):
    """Each action variable is a formula's value, or 0 if it has none, clipped to `choices[variable]`."""

    kind = "direct"

    def __post_init__(self) -> None:
        super().__post_init__()
        for action, ends in self.columns.items():
            if len(ends) != 2 or not ends[0] < ends[1]:
                raise InputError(f"the action {action} needs a lowest and a higher value, got {ends!r:.60}")

    @property
    def keys(self) -> tuple[str, ...]:
        return self.actions

    @property
    def ahead(self) -> tuple[str, ...]:
        return ()

    def names(self, lookahead: bool) -> tuple[str, ...]:
        return self.states

    def read(self, formula: Any) -> Group:
        """Several come by action variable, as a list in their order, or as text with `;` between them."""
        given = formula.split(SEPARATOR) if isinstance(formula, str) else formula
        if isinstance(given, Mapping):
            named = {match_name(str(key), self.actions, "action"): text for key, text in given.items()}
            given = [named[action] for action in self.actions if action in named]
        trees = [*map(parse, given)] if isinstance(given, list | tuple) else [parse(given)]
        if len(trees) != len(self.actions):
            raise InputError(
                f"got {len(trees)} formulas for the actions {', '.join(self.actions)}; "
                f"give one for each, in that order, with {SEPARATOR} between them"
            )
        for used in (used for tree in trees for used in tree.names if used in self.actions):
            raise InputError(
                f"a direct formula gives {used}, and cannot use it: use {', '.join(self.states)}"
            )
        return grouped(_checked(tree, self.states) for tree in trees)

    def at_random(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return rng.uniform(self.choices[:, :1], self.choices[:, 1:], (len(self.actions), count))

    def clipped(self, key: str, value: Formula) -> Formula:
        low, high = map(number, self.columns[key])
        return call("min", call("max", value, low), high)

    def wording(self, key: str, formula: Formula) -> Wording:
        low, high = self.columns[key]
        rule = f"Set {key} to the formula's value."
        limits = f"{key} is kept between {low:g} and {high:g}, "
        limits += f"and is {min(max(0, low), high):g} where the formula is undefined."
        notes = [f"Rule: {rule}", f"Formula for {key}: {formula}", f"Limits: {limits}"]
        return Wording(key, rule, limits, notes)

    def functions(self, formulas: Formulas) -> list[Function]:
        or_zero = call("where", call("defined", _VALUE), _VALUE, number(0))
        reals, body = [], list[Statement]()
        for key, formula in formulas.items():
            reals.append(self._number(f"{key}_value", "The value of the formula, before clipping", formula))
            body += [Let(_VALUE.name, reals[-1]), Let(f"<{key} to take>", self.clipped(key, or_zero))]
        body.append(Return(tuple(name(f"<{key} to take>") for key in formulas)))
        used, about = grouped(formulas.values()), f"The action to take: {', '.join(formulas)}."
        action = self._function("action", about, Result.RECORD, body, used)
        return [action._replace(labels=self.actions, alias="decide"), *reals]

    def values(self, formulas: Formulas, state: Any, look: Look, rng: np.random.Generator) -> dict[str, Any]:
        known = dict(zip(self.states, self.read_state(state, grouped(formulas.values()))[0], strict=True))
        return {key: _plain(formula.evaluate(known)) for key, formula in formulas.items()}

    def action(self, formulas: Formulas, state: Any, look: Look, rng: np.random.Generator) -> dict[str, Any]:
        states = self.read_state(state, grouped(formulas.values()))[0]
        given = dict(zip(self.states, states.reshape(len(states), -1, 1), strict=True))
        rows = run(self.functions(formulas)[0], given, states[0].size).values.T
        return dict(zip(self.actions, map(_plain, rows.reshape(len(rows), *states.shape[1:])), strict=True))


def _checked(formula: Formula | str, names: tuple[str, ...]) -> Formula:
    """A simulator runs a formula as a Program, so it has only the operators with an opcode."""
    postfix(tree := parse(formula).with_names_from(names), names)
    return tree


def _plain(array: Any) -> Any:
    return array if np.ndim(array) else float(array)


def _numbers(value: Any, what: str) -> np.ndarray:
    try:
        if np.isfinite(numbers := np.asarray(value, float)).all():
            return numbers
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"{what} must be finite numbers, got {' '.join(repr(value).split()):.80}")


def _is_name(text: object) -> bool:
    try:
        return isinstance(text, str) and parse(text) == name(text)
    except InputError:
        return False
