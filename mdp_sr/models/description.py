"""What a model does, as formulas. They come from a run of its methods on symbols, with no sample values."""

import functools
from collections.abc import Iterator
from itertools import islice
from typing import Any

from mdp_sr.formula import Formula
from mdp_sr.formula.logic import TRUE
from mdp_sr.models.describing.checking import Check, some_instances
from mdp_sr.models.describing.recording import Recorded, Unrolled, rolled_up, run_on_symbols
from mdp_sr.models.model import Model
from mdp_sr.models.pieces import class_of
from mdp_sr.models.terms import ActionTerms, EventTerms, MeasureTerms, known
from mdp_sr.runtime import InputError

_CHECKS = 4


class Description:
    """Of a model, in its parameters and for any number of queues; or of an instance, in its numbers.

    Each method is recorded when it is first asked for, and checked against its run on arrays. One that
    resists raises InputError, which names the line. A single field that resists holds an "unknown" node, so
    pass the fields that you need through `terms.known`. An instance's parameter `free` stays a name.
    """

    def __init__(self, subject: type[Model] | Model, free: str = "") -> None:
        self._free = free
        self._instance = subject if isinstance(subject, Model) else None
        self._model = type(subject) if isinstance(subject, Model) else subject
        self._methods: dict[str, Recorded | str] = {}
        self._runs: dict[str, Unrolled] = {}

    @property
    def actions(self) -> tuple[ActionTerms, ...]:
        return self._recorded("actions").terms

    @property
    def events(self) -> tuple[EventTerms, ...]:
        return self._recorded("events").terms

    @property
    def cost_rate(self) -> Formula:
        """Less the reward rate."""
        return self._recorded("cost_rate").terms

    @property
    def final_cost(self) -> Formula:
        return self._recorded("final_cost").terms

    @property
    def measures(self) -> tuple[MeasureTerms, ...]:
        return self._recorded("measures").terms

    def choices(self) -> Iterator[tuple[str, list[str]]]:
        """The names of the actions in the state, and then at each event, even where the code resists."""
        yield "", [action.name for action in next(self._on_arrays("actions"))[1]]
        for event in next(self._on_arrays("events"))[1]:
            yield event.name, [action.name for action in event.choose]

    def assumes(self, method: str) -> Formula:
        """The condition on the parameters under which a method is described: off it, its code raises."""
        return self._recorded(method).assumes

    def is_complete(self, *methods: str) -> bool:
        """Whether their formulas say all that these methods do, for any parameters."""
        try:
            known([self._recorded(method).terms for method in methods])
        except InputError:
            return False
        return all(self.assumes(m) == TRUE and not self._recorded(m).has_loop for m in methods)

    def is_current(self) -> bool:
        """Whether the methods that could be followed all the way still give the same on symbols."""
        followed = [method for method, runs in self._runs.items() if runs.twice.assumes == TRUE]
        try:
            return all(self._run(method) == self._runs[method] for method in followed)
        except InputError:
            return False

    def _run(self, method: str) -> Unrolled:
        return run_on_symbols(self._model, self._instance, method, self._free)

    def _recorded(self, method: str) -> Recorded:
        if method not in self._methods:
            try:
                runs = self._runs[method] = self._run(method)
                run = rolled_up(runs, self._model, self._instance, method)
                self._methods[method] = self._checked(method, run)
            except InputError as error:
                self._methods[method] = str(error)
        if isinstance(found := self._methods[method], str):
            raise InputError(found)
        return found

    def _checked(self, method: str, found: Recorded) -> Recorded:
        for check, real in islice(self._on_arrays(method, found), _CHECKS):
            found = found._replace(terms=check.passed(method, found.terms, real))
        return found

    def _on_arrays(self, method: str, found: Recorded | None = None) -> Iterator[tuple[Check, Any]]:
        """For instances that the record covers. InputError if there is none."""
        fault: str | None = found.fault if found else "the constructor refuses them"
        for instance in [self._instance] if self._instance else some_instances(self._model):
            try:
                real = (check := Check(instance, self._instance is None)).real(method)
            except Exception as error:  # Such values may make no sense to the model.
                fault = None if fault is None else str(error)
                continue
            if not found or check.covers(found):
                fault = None
                yield check, real
        if fault is not None:
            raise InputError(f"the {method} of {self._model.name} ran on no instance tried: {fault:.200}")


def describe(subject: type[Model] | Model) -> Description:
    """That of a model is made once. For an instance, whose parameters are numbers, less code resists."""
    return Description(subject) if isinstance(subject, Model) else _of_model(class_of(subject))


def describe_again(model: type[Model]) -> Description:
    """Code may give other formulas than it did, if it reads a file or a variable that has changed."""
    if not describe(model).is_current():
        _of_model.cache_clear()
    return describe(model)


_of_model = functools.lru_cache(maxsize=64)(Description)
