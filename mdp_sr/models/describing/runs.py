"""One run of a model's code on symbols: the branches that it takes, its loops, and where it resists."""

import traceback
from collections.abc import Collection, Iterable
from contextvars import ContextVar
from pathlib import Path
from typing import NoReturn

from mdp_sr.formula import Formula
from mdp_sr.formula.expression import distinct_parts
from mdp_sr.formula.logic import negated
from mdp_sr.runtime import InputError

MOST_BRANCHES = 32
# A recursion such as Erlang's doubles a formula's size at each turn, and a long sum outgrows Python's stack.
_MOST_DEPTH, _SIZE_PER_LEVEL = 200, 100


class Run:
    """At its first branches it goes as `outcomes` say, and after those as if each condition held."""

    def __init__(self, files: Collection[str], outcomes: Iterable[bool], queues: int, turns: int) -> None:
        self.files, self._outcomes, self.turns = files, list(outcomes), turns
        self.loops: dict[str, tuple[Formula, Formula]] = {}
        """The first and last value of each loop over a range of symbols. Each has so many `turns`."""
        self.fault = ""
        """Why it is void, even if the model's code caught the error."""
        self.branches: list[Formula] = []
        self._settled: dict[Formula, bool] = {}
        self._shared: dict[Formula, Formula] = {}
        self._most_depth = _MOST_DEPTH + 2 * queues  # A sum over the queues of an instance is that deep.
        self._depths: dict[Formula, int] = {}

    def shared(self, formula: Formula) -> Formula:
        """Equal parts become one object, so that comparing them takes no time."""
        if formula.size > _MOST_DEPTH and (
            formula.size > _SIZE_PER_LEVEL * self._most_depth or self._depth(formula) > self._most_depth
        ):
            return unknown("its formula is too large to write out")
        return self._shared.setdefault(formula, formula)

    def loop(self, first: Formula, last: Formula) -> str:
        """The name of a loop over a range of symbols. It is the same in every run that comes to it."""
        self.loops[key := f"{len(self.loops)}:{hash((first, last))}"] = first, last
        return key

    def _depth(self, formula: Formula) -> int:
        for node in distinct_parts([formula], self._depths):
            self._depths[node] = 1 + max((self._depths[arg] for arg in node.args), default=0)
        return self._depths[formula]

    def refuse(self, cause: str) -> NoReturn:
        self.fault = self.fault or self.placed(cause)
        raise InputError(cause)

    def branch(self, condition: Formula) -> bool:
        if condition.op == "number":
            return bool(condition.value)
        if condition not in self._settled:
            if (count := len(self.branches)) == MOST_BRANCHES:
                self.refuse(f"it branches more than {MOST_BRANCHES} times in a row")
            outcome = self._outcomes[count] if count < len(self._outcomes) else True
            self._settled |= {condition: outcome, negated(condition): not outcome}
            self.branches.append(condition)
        return self._settled[condition]

    def placed(self, cause: str, frames: Iterable[traceback.FrameSummary] | None = None) -> str:
        """With the innermost line of the model's own code."""
        own = [frame for frame in frames or traceback.extract_stack() if frame.filename in self.files]
        return f"{Path(own[-1].filename).name}, line {own[-1].lineno}: {cause}" if own else cause


RUN: ContextVar[Run] = ContextVar("run")


def unknown(cause: str) -> Formula:
    """It stands in a formula for a part that cannot be written down, and its name says why."""
    return Formula("unknown", name=RUN.get().placed(cause))
