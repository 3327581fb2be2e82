"""What a model told the solver about one instance, as a digest that can be checked without solving.

A receipt lists the widest boxes that the model was asked about, and how many rules were drawn from each
baseline. It holds while the model gives the same answers to those questions, however they are computed.
"""

import functools
import inspect
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from typing import Any

import numpy as np

from mdp_sr.models import Model, States
from mdp_sr.runtime.digests import digest
from mdp_sr.solver.scout import Ladder, Outlook, outlooks
from mdp_sr.solver.space import Side, first_box, space_of

Extent = tuple[tuple[int, int], ...]
"""The lowest and highest value of each unbounded variable."""

_PUBLIC = {name: member for name, member in vars(Model).items() if not name.startswith("_")}
_OF_STATES = [
    name
    for name, member in _PUBLIC.items()
    if inspect.isfunction(member) and list(inspect.signature(member).parameters) == ["self", "s"]
]
_NOT_SOLVED_WITH = {"name", "design", "weights", "makes_sense_if", "not_fitted_if"}
_READ_APART = {"parameters", "variables", "baselines"}
_DECLARED = [
    name
    for name, member in _PUBLIC.items()
    if not inspect.isroutine(member) and name not in _NOT_SOLVED_WITH | _READ_APART
]


class Questions:
    """What an instance has been asked."""

    def __init__(self, instance: Model) -> None:
        self.instance = instance
        self._extents: set[Extent] = set()
        self._drawn: Counter[str] = Counter()

    @functools.cached_property
    def outlooks(self) -> dict[Side, Outlook]:
        return outlooks(self.instance)

    def note_box(self, states: States) -> None:
        columns = (np.asarray(getattr(states, name)) for name in _unbounded(self.instance))
        self._extents.add(tuple((int(column.min()), int(column.max())) for column in columns))

    def rules(self, label: str, declared: Any, instance: Model) -> Iterator[Any]:
        self._drawn[label] += 0
        for rule in _rules(declared, instance):
            self._drawn[label] += 1
            yield rule

    def receipt(self) -> str:
        """Empty if the answers have no digest. Such a receipt never holds."""
        if not self._extents:
            return ""
        widest = sorted(e for e in self._extents if not any(_inside(e, other) for other in self._extents))
        answers = _answers(self.instance, widest, self._drawn, self.outlooks)
        return answers and json.dumps([widest, self._drawn, answers])


@contextmanager
def watched(instance: Model) -> Iterator[Questions]:
    """Note what this very object is asked within the block."""
    model: Any = type(instance)
    questions, before = Questions(instance), dict(vars(instance))
    baselines = {
        key: functools.partial(questions.rules, key, rule) for key, rule in instance.baselines.items()
    }
    vars(instance).update(_questions=questions, baselines=baselines)
    instance.__class__ = _watching(model)
    try:
        yield questions
    finally:
        instance.__class__, instance.__dict__ = model, before


def outlooks_of(instance: Model) -> dict[Side, Outlook]:
    """While an instance is watched, the solver and the receipt share one look."""
    questions = vars(instance).get("_questions")
    return questions.outlooks if questions and questions.instance is instance else outlooks(instance)


def holds(receipt: str, instance: Model) -> bool:
    """Whether the instance still gives the answers that the receipt was made from."""
    try:
        extents, drawn, answers = json.loads(receipt)
    except (ValueError, TypeError):
        return False
    return bool(answers) and answers == _answers(instance, extents, drawn, None)


@functools.lru_cache(maxsize=16)
def _watching(model: Any) -> type[Model]:
    """A subclass, not a patch on the instance: the check of units calls a copy with other parameters."""

    def events(self: Any, s: States) -> Any:
        if not isinstance(s, Ladder):
            self._questions.note_box(s)
        return model.events(self, s)

    watching: Any = type(model.__name__, (model,), {"events": events, "__module__": model.__module__})
    watching.name = model.name
    return watching


def _unbounded(instance: Model) -> list[str]:
    return [name for name, variable in instance.variables.items() if None in (variable.low, variable.high)]


def _inside(narrow: Extent, wide: Extent) -> bool:
    return narrow != wide and all(c <= a and b <= d for (a, b), (c, d) in zip(narrow, wide, strict=True))


def _rules(declared: Any, instance: Model) -> Iterable[Any]:
    return declared(instance) if callable(declared) else [declared]


def _answers(instance: Model, extents: Iterable[Extent], drawn: Mapping[str, int], far: Any) -> str:
    try:
        with np.errstate(all="ignore"):
            return digest(_each_answer(instance, extents, drawn, far or outlooks(instance)))
    except Exception:  # Solving will name the model's mistake.
        return ""


def _each_answer(
    instance: Model, extents: Iterable[Extent], drawn: Mapping[str, int], far: Any
) -> Iterator[Any]:
    first = first_box(instance)
    yield repr((first, instance.values, [parameter.unit for parameter in instance.parameters.values()]))
    yield [getattr(instance, name) for name in _DECLARED]
    methods = [getattr(instance, name) for name in _OF_STATES]
    yield repr(far)
    for extent in extents:
        ends = dict(zip(_unbounded(instance), extent, strict=True))
        box = tuple(
            a._replace(low=ends[a.name][0], high=ends[a.name][1]) if a.name in ends else a for a in first
        )
        space = space_of(box)
        states = space.states()
        yield from (method(states) for method in methods if callable(method))
        yield _measures(functools.partial(instance.measures, states), space.size)
    for label, declared in instance.baselines.items() if drawn else ():
        # One rule more than was drawn shows whether a list that had ended has grown.
        yield label, [str(rule) for rule in islice(_rules(declared, instance), drawn[label] + 1)]


def _measures(measures: Callable[[Callable[[str], np.ndarray]], Any], size: int) -> Iterator[Any]:
    """The measures with no action taken, and with each that they ask about taken alone and with the rest."""
    asked: dict[str, None] = {}

    def when_taken(*actions: str) -> Any:
        def taken(action: str) -> np.ndarray:
            asked[action] = None
            return np.full(size, action in actions)

        return measures(taken)

    yield when_taken()
    yield from ((action, when_taken(action)) for action in list(asked))
    if len(asked) > 1:
        yield when_taken(*asked)
