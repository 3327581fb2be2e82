"""How a run counts a model's measures.

A model may rely on Poisson arrivals to see time averages, and write the share of rejections as the average
of `taken("reject")` over time. A log's arrivals do not see those. So each term of a measure that holds a
decision at a logged Poisson event is averaged over that event's logged times.

A model may also rely on what flows in to flow out, and write the rate of an action as that of the departures
less that of the arrivals. Such a measure is counted, since on a log the two sides differ by chance.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from mdp_sr.formula import Formula, call
from mdp_sr.models import Model, PerEvent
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
    counts: np.ndarray | None = None
    """[decision, state]: if it is counted, what the action there adds, and then each event."""

    def is_like(self, other: "Part") -> bool:
        own, others = (each.values if each.counts is None else each.counts for each in (self, other))
        return own.shape == others.shape and np.allclose(own, others, 1e-9, 0, equal_nan=True)


class Measures:
    """Of an instance, whose means are `factors` times those of the system's.

    `poisson` are the logged events that the model takes to be so.
    """

    def __init__(
        self, system: System, poisson: Collection[str], instance: Model, factors: Mapping[str, float]
    ) -> None:
        self._system, self._poisson, self.instance = system, {*poisson}, instance
        self._description, self.factors = describe(instance), factors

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
            with model_errors(self.instance):
                given = self.instance.measures(system.space.states(post), taken)
                return {str(key): values for key, values in given.items()}

        def part(values: Any, actions: Collection[str]) -> Part:
            events = frozenset(event for action in actions for event in deciding[action])
            return Part(np.broadcast_to(np.asarray(values, float), problem.size), events, sampled=True)

        def described(key: str) -> Iterator[Part]:
            formula = next(known(each.values) for each in self._description.measures if each.name == key)
            names = {name: values[post] for name, values in system.space.values.items()}
            names |= {taken_name(action): values for action, values in marks.items()}
            for term in _terms(formula):
                actions = [action for action in deciding if taken_name(action) in term.names]
                yield part(term.evaluate(names), actions)

        def is_moved(key: str, action: str) -> bool:
            flipped = values_with(lambda each: marks[each] ^ (each == action))[key]
            return not np.array_equal(flipped, measures[key], equal_nan=True)

        found = {}
        for key, measure in (measures := values_with(taken)).items():
            if isinstance(measure, PerEvent):
                found[key] = [Part(part(measure.values, []).values, frozenset([measure.event]))]
                continue
            if (counts := self._balance(whole := part(measure, []), chosen, post)) is not None:
                found[key] = [whole._replace(counts=counts)]
                continue
            try:
                found[key] = [*described(key)] if deciding else [whole]
            except InputError:  # What has no formula is one term.
                found[key] = [part(measure, [action for action in deciding if is_moved(key, action)])]
        return found

    def _balance(self, part: Part, chosen: np.ndarray, post: np.ndarray) -> np.ndarray | None:
        """If it is a multiple of the net rate at which events move a variable, what makes up for that.

        That is the actions, and the events that fall short of their step, as a rejected arrival does.
        """
        problem, values = self._system.problem, part.values
        if not (np.isfinite(values).all() and np.ptp(values)):
            return None
        events = range(len(problem.events))
        rates = np.array([problem.event_rate(event, chosen) for event in events])
        rates /= [[self.factors.get(name, 1)] for name in problem.events]
        targets = problem.tables.target[chosen[1:, post], post]
        for variable in self._system.space.values.values():
            moves = np.where(rates > 0, variable[targets] - variable[post], 0)
            steps = moves[events, np.abs(moves).argmax(axis=1)]
            flow = steps @ rates
            scale = values @ flow / (flow @ flow or 1)
            if steps.min() < 0 < steps.max() and np.allclose(scale * flow, values, 0, 1e-9 * np.ptp(values)):
                return scale * np.vstack([variable - variable[post], (steps[:, None] - moves) * (rates > 0)])
        return None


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
