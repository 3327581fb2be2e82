"""How a run counts a model's measures.

A model may rely on Poisson arrivals to see time averages, and write the share of rejections as the average
of `taken("reject")` over time. A log's arrivals do not see those. So each term of a measure that holds a
decision at a logged Poisson event is averaged over that event's logged times.
"""

from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from mdp_sr.formula import Formula, call
from mdp_sr.models import PerEvent
from mdp_sr.models.description import describe
from mdp_sr.models.terms import known, taken_name
from mdp_sr.runtime import InputError
from mdp_sr.solver.build import model_errors
from mdp_sr.solver.system import System


class Part(NamedTuple):
    """A measure is the sum of its parts' averages. With no events, that is over time."""

    values: np.ndarray
    """[state]"""
    events: frozenset[str] = frozenset()
    sampled: bool = False
    """Whether their logged times count even when they could not happen."""


class Measures:
    """`poisson` are the logged events that the model takes to be so."""

    def __init__(self, system: System, poisson: Collection[str]) -> None:
        self._system, self._poisson = system, {*poisson}
        self._description = describe(system.instance)

    def parts(self, chosen: np.ndarray) -> dict[str, list[Part]]:
        """By measure, under a table of decisions."""
        system, problem = self._system, self._system.problem
        post = problem.post_states(chosen)
        marks: dict[str, np.ndarray] = {}
        deciding: dict[str, set[str]] = {}

        def taken(action: str) -> np.ndarray:
            marks[action] = system.taken(chosen, action)
            decisions = {*map(problem.decision_of, system.options_named(action, "no action is called"))}
            if 0 not in decisions and (events := {problem.events[k - 1] for k in decisions}) <= self._poisson:
                deciding[action] = events
            return marks[action]

        def values_with(taken: Callable[[str], np.ndarray]) -> dict[str, Any]:
            with model_errors(system.instance):
                return {
                    str(k): v for k, v in system.instance.measures(system.space.states(post), taken).items()
                }

        def part(values: Any, actions: Collection[str]) -> Part:
            events = frozenset(event for action in actions for event in deciding[action])
            return Part(np.broadcast_to(np.asarray(values, float), problem.size), events, sampled=True)

        def described(key: str) -> Iterator[Part]:
            formula = next(known(each.values) for each in self._description.measures if each.name == key)
            names = {name: values[post] for name, values in system.space.values.items()}
            names |= {taken_name(action): values for action, values in marks.items()}
            for term in _terms(formula):
                yield part(
                    term.evaluate(names), [each for each in deciding if taken_name(each) in term.names]
                )

        def is_moved(key: str, action: str) -> bool:
            flipped = values_with(lambda each: marks[each] ^ (each == action))[key]
            return not np.array_equal(flipped, measures[key], equal_nan=True)

        found = {}
        for key, measure in (measures := values_with(taken)).items():
            if isinstance(measure, PerEvent):
                found[key] = [Part(part(measure.values, []).values, frozenset([measure.event]))]
                continue
            try:
                found[key] = [*described(key)] if deciding else [part(measure, [])]
            except InputError:  # What has no formula is one term.
                found[key] = [part(measure, [action for action in deciding if is_moved(key, action)])]
        return found


def _terms(formula: Formula) -> Iterator[Formula]:
    """Those that add up to it, with constant factors multiplied out."""
    op, args = formula.op, formula.args
    if op in ("add", "sub"):
        yield from _terms(args[0])
        yield from _terms(args[1] if op == "add" else call("neg", args[1]))
    elif op == "neg" or (op in ("mul", "div") and not args[1].names):
        yield from (call(op, term, *args[1:]) for term in _terms(args[0]))
    elif op == "mul" and not args[0].names:
        yield from _terms(call("mul", *args[::-1]))
    else:
        yield formula
