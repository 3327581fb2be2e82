"""The form of an index: the formula ranks the actions, and the best one is taken."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mdp_sr.formula import Formula, name, parse
from mdp_sr.policy.words import Wording
from mdp_sr.runtime import InputError

REWARD = "r"
MAX_ACTIONS = 1000
MAX_VARIABLES = 200


@dataclass(frozen=True, eq=False)
class Ranking:
    """State variables, action variables, and the actions as `choices[variable, action]`."""

    key: ClassVar[str] = "index"
    """Of its formula in a policy."""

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
        names = self.names(lookahead=True)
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
        return self.states + self.actions + (self.ahead if lookahead else ())

    def read(self, formula: Formula | str) -> Formula:
        """The formula with its names checked and spelled as here."""
        if not isinstance(formula, Formula | str):
            raise InputError(f"a formula must be text, got {formula!r:.80}")
        tree = parse(formula) if isinstance(formula, str) else formula
        return tree.with_names_from(self.names(lookahead=True))

    def looks_ahead(self, formula: Formula) -> bool:
        return not set(formula.names).isdisjoint(self.ahead)

    def used_by(self, formula: Formula) -> list[list[str]]:
        """The state, action and lookahead variables that the formula uses."""
        groups = self.states, self.actions, self.ahead
        return [[text for text in group if text in formula.names] for group in groups]

    def wording(self, formula: Formula) -> Wording:
        rule = "Take the action with the largest index."
        ties = "An undefined index ranks last, and exact ties are broken at random."
        notes = [f"Rule: {rule} {ties}", f"Index: {formula}"]
        if ahead := self.used_by(formula)[2]:
            notes.append(f"Lookahead: {', '.join(ahead)} must come from one simulated step of each action.")
            ties += " The reward r and the primed names come from one simulated step of each action."
        return Wording(self.key, rule, ties, notes)

    def describe(self, state: np.ndarray, action: np.ndarray) -> str:
        """One state and action, with every digit that a bug report needs."""

        def pairs(names: tuple[str, ...], values: np.ndarray) -> str:
            return ", ".join(f"{key}={float(value)!r}" for key, value in zip(names, values, strict=True))

        return f"state {pairs(self.states, state)} with action {pairs(self.actions, action)}"


def _is_name(text: object) -> bool:
    try:
        return isinstance(text, str) and parse(text) == name(text)
    except InputError:
        return False
