"""What a stored result rests on, as a digest that can be checked without solving.

It is of the model's declarations, the rules that were drawn from its baselines, and its formulas. Where the
description is not complete, what the methods return on the work's widest truncation stands for those.
"""

import functools
import inspect
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np

from mdp_sr.models import Model
from mdp_sr.models.description import describe_again
from mdp_sr.runtime.digests import digest
from mdp_sr.solver.space import Side, Truncation, first_truncation, open_sides, space_of, widened
from mdp_sr.solver.tails import Tail, tails_of

_METHODS = ("cost_rate", "actions", "events", "final_cost", "measures")
_NOT_SOLVED_WITH = {"name", "design", "weights", "makes_sense_if", "not_fitted_if"}
_DECLARED = [
    name
    for name, member in vars(Model).items()
    if not (name.startswith("_") or inspect.isroutine(member))
    and name not in {"parameters", "variables", "baselines", *_NOT_SOLVED_WITH}
]


class _Questions:
    """What some work has asked of an instance."""

    def __init__(self, instance: Model) -> None:
        self.instance, self.baselines = instance, instance.baselines
        self.reaches, self.drawn = Counter[Side](), Counter[str]()

    @functools.cached_property
    def tails(self) -> dict[Side, Tail]:
        return tails_of(self.instance)

    def rules(self, label: str, instance: Model) -> Iterator[Any]:
        self.drawn[label] += 0
        for rule in _rules(self.baselines[label], instance):
            self.drawn[label] += 1
            yield rule


def note_truncation(instance: Model, truncation: Truncation) -> None:
    if questions := vars(instance).get("_questions"):
        questions.reaches |= open_sides(truncation)


def shared_tails(instance: Model) -> dict[Side, Tail]:
    """The work and its fingerprint share one tail check."""
    questions = vars(instance).get("_questions")
    return questions.tails if questions and questions.instance is instance else tails_of(instance)


class Fingerprints:
    """Of the instances of a model, as its code stands now."""

    def __init__(self, model: type[Model]) -> None:
        description = describe_again(model)
        self._formulas, self._last = "", (list[Any](), "")
        if description.is_complete(*_METHODS):
            self._formulas = digest(repr([getattr(description, method) for method in _METHODS]))

    def taken_during(self, work: Callable[[], Any], instance: Model) -> tuple[Any, str]:
        """The result of work on this very object, and its fingerprint. An empty one never holds."""
        asked, before = _Questions(instance), dict(vars(instance))
        baselines = {label: functools.partial(asked.rules, label) for label in instance.baselines}
        vars(instance).update(_questions=asked, baselines=baselines)
        try:
            result = work()
        finally:
            instance.__dict__ = before
        widest = [] if self._formulas else [[*side, reach] for side, reach in asked.reaches.items()]
        answers = self._answers(asked, widest, asked.drawn)
        return result, answers and json.dumps([widest, asked.drawn, answers])

    def holds(self, fingerprint: str, instance: Model) -> bool:
        try:
            widest, drawn, answers = json.loads(fingerprint)
        except (ValueError, TypeError):
            return False
        return bool(answers) and answers == self._answers(_Questions(instance), widest, drawn)

    def _answers(self, asked: _Questions, widest: list[Any], drawn: Mapping[str, int]) -> str:
        instance = asked.instance
        try:
            with np.errstate(all="ignore"):
                methods = self._formulas or [repr(asked.tails), _numbers(instance, widest)]
                return digest([self._declarations(instance), methods, *_rules_drawn(instance, drawn)])
        except Exception:  # Solving will name the model's mistake.
            return ""

    def _declarations(self, instance: Model) -> str:
        """An instance may have its own, but most have those of the one before."""
        declared = [getattr(instance, name) for name in _DECLARED]
        if (given := [instance.variables, declared]) != self._last[0]:
            variables = {
                key: (type(v).__name__, vars(v) | {"label": ""}) for key, v in instance.variables.items()
            }
            units = {key: parameter.unit for key, parameter in instance.parameters.items()}
            self._last = given, digest([variables, units, declared])
        return self._last[1]


def _rules(declared: Any, instance: Model) -> Iterable[Any]:
    return declared(instance) if callable(declared) else [declared]


def _rules_drawn(instance: Model, drawn: Mapping[str, int]) -> Iterator[Any]:
    """One rule more than was drawn shows whether a list that had ended has grown."""
    for label, declared in instance.baselines.items() if drawn else ():
        yield label, [str(rule) for rule in islice(_rules(declared, instance), drawn[label] + 1)]


def _numbers(instance: Model, widest: list[Any]) -> Iterator[Any]:
    space = space_of(
        widened(first_truncation(instance), {(name, sign): reach for name, sign, reach in widest})
    )
    states, asked = space.states(), dict[str, None]()

    def measures(*actions: str) -> Any:
        def taken(action: str) -> np.ndarray:
            asked[action] = None
            return np.full(space.size, action in actions)

        return instance.measures(states, taken)

    yield instance.values
    for name in ("cost_rate", "reward_rate", "actions", "events", "final_cost"):
        yield method(states) if callable(method := getattr(instance, name)) else None
    # With no action taken, and with each that they ask about taken alone and with the rest.
    yield measures()
    yield from ((action, measures(action)) for action in list(asked))
    yield measures(*asked)
