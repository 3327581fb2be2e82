"""The check of a description against the run on arrays, which is what the solver sees."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from mdp_sr.formula import Formula
from mdp_sr.formula.expression import distinct_parts
from mdp_sr.models.describing.recording import Reader, Recorded, line_of
from mdp_sr.models.model import Model, States
from mdp_sr.models.parts import Parameter
from mdp_sr.models.terms import ARGUMENT, QUEUE, edge_name, taken_name
from mdp_sr.models.whole import as_named
from mdp_sr.runtime import InputError

_STATES, _REACH, _ATTEMPTS = 64, 12, 20
_PLACES = (0.5, 0.0, 1.0, 3.0)
"""Along each parameter's usual range: its middle, both ends, and well past the high one."""


def some_instances(model: type[Model]) -> Iterator[Model]:
    """Valid ones: at each of those places in turn, and then at random. Their numbers of queues differ."""
    rng = np.random.default_rng(0)
    for attempt in range(_ATTEMPTS):
        values: dict[str, Any] = {}
        for key, parameter in model.parameters.items():
            places = rng.random(3 + attempt % 4)
            if attempt < len(_PLACES):
                places = _PLACES[attempt] * (1 - 0.2 * places)  # Equal parameters would hide a mix-up.
            own = [_along(parameter, place) for place in places]
            values[key] = own if parameter.each else own[0]
            if attempt % len(_PLACES) == 0 and parameter.default is not None and not parameter.each:
                values[key] = parameter.default
        with suppress(Exception):  # A model's own constructor may refuse these values in any way.
            yield model(**values)


def _along(parameter: Parameter, place: float) -> float:
    least = parameter.at_least if parameter.at_least is not None else 1.0 if parameter.integer else 1e-3
    most = min(parameter.at_most, parameter.below - (1 if parameter.integer else 1e-3))
    first = min(max(least, 0.0), most)
    low, high = parameter.range or (first, min(most, max(first + 8, parameter.default or 0)))
    value = min(max(low + place * (high - low), min(least, low)), max(most, high))
    return round(value) if parameter.integer else value


def on_arrays(instance: Model, states: Mapping[str, np.ndarray], method: str, taken: Any = None) -> Any:
    """What a method gives in these states: its terms, with an array in place of each formula."""

    def array_of(given: Any, words: Any = ()) -> np.ndarray:
        if words and words is not bool:
            given = np.select([np.asarray(given) == word for word in words], range(len(words)), -1)
        return np.broadcast_to(np.asarray(given, bool if words is bool else float), size)

    size = len(next(iter(states.values())))
    named = {key: as_named(getattr(instance.variables[key], "names", ()), states[key]) for key in states}
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        return getattr(Reader(instance, States(**named), taken, array_of), method)()


class Check:
    """On some states of an instance. If `general`, the formulas serve any number of queues."""

    def __init__(self, instance: Model, general: bool) -> None:
        self._instance, self._rng, self._taken = instance, np.random.default_rng(0), dict[str, np.ndarray]()
        self._values: dict[str, Any] = dict(instance.values)
        self._has_axis, states = general and instance.has_queues, {}
        for key in instance.variables:
            low, high = instance.bounds_of(key, _REACH)
            near = self._rng.integers(low, min(high, low + 2 * _REACH), _STATES, endpoint=True)
            states[key] = np.r_[low, high, np.where(self._rng.random(_STATES) < 0.1, high, near)]
            for stem in {key, key.partition("[")[0]}:
                self._values |= {edge_name("min", stem): low, edge_name("max", stem): high}
        self._states = states
        if not self._has_axis:
            self._values |= states
        for key, variable in type(instance).variables.items() if self._has_axis else ():
            own = [states[f"{key}[{queue}]" if variable.each else key] for queue in instance.queues]
            self._values[key] = np.column_stack(own)

    def real(self, method: str) -> Any:
        """What the method gives on arrays. It raises whatever that raises."""

        def taken(action: str) -> np.ndarray:
            marks = self._taken.setdefault(action, self._rng.random(_STATES + 2) < 0.5)
            self._values[taken_name(action)] = marks[:, None] if self._has_axis else marks
            return marks

        return on_arrays(self._instance, self._states, method, taken)

    def covers(self, recorded: Recorded) -> bool:
        return bool(self._value(recorded.assumes, {}).all())

    def passed(self, method: str, terms: Any, real: Any, live: Any = True) -> Any:
        """The terms, with an unknown for each formula that differs. InputError if their list does."""
        if isinstance(terms, Formula):
            return terms if self._agrees(terms, {}, real, live) else self._unknown(method)
        left, found = dict[Any, list[Any]](), []
        for part in real:
            left.setdefault(_key(part.name, getattr(part, "argument", None)), []).append(part)
        for part in terms:
            for binding in self._bindings(part):
                argument = getattr(part, "argument", None) and self._value(part.argument, binding)
                twins = left.get(_key(_spelled(part.name, binding), argument), [])
                on = getattr(part, "allowed", getattr(part, "when", None))
                is_off = on is not None and not self._value(on, binding).any()
                if is_off and not (twins and not (_on(twins[0]) & live).any()):
                    continue  # It belongs to the other side of a branch.
                if not twins:
                    raise InputError(self._differs(method, "another list"))
                part = self._compared(method, part, binding, twins.pop(0), live)
            found.append(part)
        if any((_on(part) & live).any() for parts in left.values() for part in parts):
            raise InputError(self._differs(method, "another list"))
        return tuple(found)

    def _compared(self, method: str, part: Any, binding: dict[str, int], real: Any, live: Any) -> Any:
        def field(key: str, own: Any, theirs: Any) -> Any:
            where = live if key in ("allowed", "when") else live & _on(real)
            if key == "choose" and not binding:
                return self.passed(method, own, theirs, where)
            if key == "to":
                moves = {name: theirs.get(_spelled(name, binding)) for name in own}
                return own | {name: field("", own[name], to) for name, to in moves.items() if to is not None}
            differs = isinstance(own, Formula) and not self._agrees(own, binding, theirs, where)
            return self._unknown(method) if differs else own

        return part._make(map(field, part._fields, part, real))

    def _bindings(self, part: Any) -> list[dict[str, int]]:
        if span := getattr(part, "span", None):
            first, last = (int(np.nan_to_num(self._value(end, {})[0])) for end in span)
            return [{ARGUMENT: value} for value in range(first, last + 1)]
        return [{QUEUE: queue} for queue in self._instance.queues] if getattr(part, "each", False) else [{}]

    def _agrees(self, formula: Formula, binding: dict[str, int], real: np.ndarray, live: Any) -> bool:
        """Where a formula is undefined it gives no answer, so it gives no wrong one."""
        value = self._value(formula, binding)
        is_close = np.isclose(value, real, rtol=1e-9, atol=1e-12)
        return bool((is_close | np.isnan(value) | ~(live & np.isfinite(real))).all())

    def _value(self, formula: Formula, binding: dict[str, int]) -> np.ndarray:
        if formula.op == "number" or any(node.op == "unknown" for node in distinct_parts([formula])):
            return np.full(_STATES + 2, formula.value if formula.op == "number" else np.nan)
        values = self._values if self._has_axis else {key: self._values.get(key) for key in formula.names}
        found = formula.evaluate(values | binding)
        return np.broadcast_to(found[:, binding.get(QUEUE, 0)] if self._has_axis else found, _STATES + 2)

    def _unknown(self, method: str) -> Formula:
        return Formula("unknown", name=self._differs(method, "other numbers"))

    def _differs(self, method: str, what: str) -> str:
        return f"{line_of(type(self._instance), method)} gives {what} on symbols than on arrays"


def _on(real: Any) -> Any:
    return getattr(real, "allowed", getattr(real, "when", np.True_))


def _key(name: str, argument: Any) -> tuple[str, float | None]:
    return name, None if argument is None else float(argument[0])


def _spelled(text: str, binding: dict[str, int]) -> str:
    for variable, value in binding.items():
        form = "[{}]" if variable == QUEUE else "{}"
        text = text.replace(form.format(variable), form.format(value))
    return text
