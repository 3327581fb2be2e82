"""The parameters under which a model's events have a log's means and scvs.

No name tells what a parameter is for. The model's description gives each mean and scv as a formula in it.
"""

import functools
import math
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from mdp_sr.formula import Formula, call, name
from mdp_sr.formula.derivatives import derivative
from mdp_sr.formula.logic import FALSE, where
from mdp_sr.logs.clocks import events_of
from mdp_sr.logs.lines import Lines
from mdp_sr.logs.moments import Statistic
from mdp_sr.models import Model, Parameter
from mdp_sr.models.description import Description
from mdp_sr.models.terms import EventTerms, known
from mdp_sr.runtime import InputError, match_name
from mdp_sr.solver.space import first_truncation
from mdp_sr.solver.system import System

Target = tuple[str, str]
"""An event, and "mean" or "scv"."""
_SERVERS = "<servers>"


class Described(NamedTuple):
    """A mean or an scv as a formula in one parameter. Its other names are in `states`."""

    formula: Formula
    parameter: str
    states: dict[str, np.ndarray]
    """Those in which the event can happen."""

    def at(self, value: float) -> float:
        first = {key: values[0] for key, values in self.states.items()}
        return float(self.formula.evaluate(first | {self.parameter: value}))

    def slope(self, value: float) -> float:
        """0 unless it is the same in every state: a default of 0 may be all that keeps a mean so."""
        slopes = derivative(self.formula, self.parameter).evaluate(self.states | {self.parameter: value})
        slopes = slopes[~np.isnan(slopes)]
        moves = slopes.size and abs(slopes[0]) * (abs(value) or 1) > 1e-9 * self.at(value)
        return float(slopes[0]) if moves and np.allclose(slopes, slopes[0], 1e-9, 0) else 0.0


class Opaque(NamedTuple):
    """The same where the model's code has no formula, so that only its numbers can be had."""

    instance: Model
    parameter: str
    target: Target
    logged: list[list[str]]

    def at(self, value: float) -> float:
        try:
            instance = type(self.instance)(**self.instance.values | {self.parameter: value})
            clocks = Lines(System(instance, first_truncation(instance)), *self.logged).clocks
        except InputError:
            return math.nan
        return getattr(clocks[self.target[0]], self.target[1])

    def slope(self, value: float) -> float:
        step, before = 1e-6 * (abs(value) or 1), self.at(value)
        slopes = ((self.at(value + each) - before) / each for each in (step, -step))
        return next((slope for slope in slopes if abs(slope) * step > 1e-13 * before), 0.0)


class Estimator:
    """It needs no log yet, so what is missing or ambiguous is said before a long file is read."""

    def __init__(
        self, model: type[Model], given: Mapping[str, float], timed: Collection[str], lasting: Collection[str]
    ) -> None:
        self.model, declared = model, model.parameters
        self._start = {key: given.get(key, _placeholder(declared[key])) for key in declared}
        if lists := [key for key, p in declared.items() if p.each and given.get(key, p.default) is None]:
            raise InputError(f"a log gives no value for each queue: add a list, such as {lists[0]}=4,2,1")
        instance = model(**self._start)
        system = System(instance, first_truncation(instance))
        self.timed, self.lasting = _logged_events(system, timed, lasting)
        lines = Lines(system, self.timed, self.lasting)
        self.strangers = {event: lines.strangers_to(event) for event in self.lasting}
        self._system, self._clocks = system, lines.clocks
        self._known: dict[tuple, Described | Opaque] = {}
        moments = ((event, what) for event in self.timed + self.lasting for what in ("mean", "scv"))
        self._targets = [(event, what) for event, what in moments if getattr(lines.clocks[event], what) >= 0]
        self._real = [key for key, p in declared.items() if not (p.integer or p.each)]
        free = [key for key in self._real if key not in given]
        self.sources = self._matched(self._slopes(self._start, free))
        """By parameter, what it is estimated from, in the order in which they can be found."""
        settled = {*given, *self.sources}
        if missing := [key for key in declared if key not in settled and declared[key].default is None]:
            raise InputError(
                f"{model.name} needs {', '.join(missing)}, which these columns do not give: "
                f"add {missing[0]}=VALUE"
            )

    def estimate(self, observed: Mapping[Target, Statistic]) -> tuple[Model, dict[str, tuple[float, float]]]:
        """The instance, and the 95% interval of each parameter that was estimated."""
        values = dict(self._start)
        for key, target in self.sources.items():
            moment = self._moments(values, key)[target]
            values[key] = self._solved(moment, values[key], target, observed[target].value)
        if not self.sources:
            return self.model(**values), {}
        slopes, targets = self._slopes(values, self.sources), self.sources.values()
        jacobian = [[slopes[target].get(key, 0.0) for key in self.sources] for target in targets]
        errors = [observed[target].without - observed[target].value for target in targets]
        intervals = {}
        for key, error in zip(self.sources, np.linalg.lstsq(jacobian, errors, 0)[0], strict=True):
            low, high = np.clip(Statistic(values[key], error).interval, *_valid(self.model.parameters[key]))
            intervals[key] = float(low), float(high)
        return self.model(**values), intervals

    def at_means(self, instance: Model, factors: Mapping[str, float]) -> Model:
        """The instance for a part of the log, in which these events' means are so many times the whole's.

        A measure may hold a rate, as Little's law does. A rate that was given moves with the log's too.
        """
        values, factors = dict(instance.values), {event: f for event, f in factors.items() if f > 0}
        for key, (target, others) in self.rates.items():
            wanted = self._moment(instance.values, key, target, others).at(instance.values[key])
            moment = self._moment(values, key, target, others)
            with suppress(InputError):  # No valid value may give this part's mean.
                values[key] = self._solved(moment, values[key], target, wanted * factors.get(target[0], 1))
        return self.model(**values)

    @functools.cached_property
    def rates(self) -> dict[str, tuple[Target, list[str]]]:
        """By parameter: the mean that it follows, and the other parameters in that."""
        slopes = self._slopes(self._start, self._real)
        found = {key: target for key, target in self.sources.items() if target[1] == "mean"}
        for target in (each for each in slopes if each[1] == "mean" and each not in found.values()):
            if keys := [key for key in slopes[target] if key not in found]:
                found[keys[0]] = target
        return {key: (target, [k for k in slopes[target] if k != key]) for key, target in found.items()}

    def _moment(
        self, values: Mapping[str, float], key: str, target: Target, others: list[str]
    ) -> Described | Opaque:
        if (asked := (key, *(values[other] for other in others))) not in self._known:
            self._known[asked] = self._moments(values, key)[target]
        return self._known[asked]

    def _moments(self, values: Mapping[str, float], key: str) -> dict[Target, Described | Opaque]:
        """Each target as a function of one parameter."""
        description, moments = Description(instance := self.model(**values), key), {}
        for event, what in self._targets:
            moment: Described | Opaque = Opaque(instance, key, (event, what), [self.timed, self.lasting])
            with suppress(InputError):
                terms = [each for each in description.events if each.name == event]
                if terms and not any(each.span for each in terms):
                    action = next((each.during[0] for each in terms if each.during), None)
                    rate, servers = known(_rate(terms, action)), self._servers(event, action)
                    states = self._system.space.values | {_SERVERS: servers}
                    happens = (servers > 0) & (rate.evaluate(states | {key: values[key]}) > 0)
                    formula = known(terms[0].scv) if what == "scv" else call("div", name(_SERVERS), rate)
                    moment = Described(formula, key, {k: each[happens] for k, each in states.items()})
            moments[event, what] = moment
        return moments

    def _servers(self, event: str, action: str | None) -> np.ndarray:
        """[state]: how many are at work under an action, which may be spelled as in "serve[2]"."""
        problem = self._system.problem
        options = problem.options_of(0)
        spellings = [(problem.names[k], f"{problem.names[k]}[{problem.arguments[k]}]") for k in options]
        option = next((k for k in options if action in spellings[k]), 0)
        return self._clocks[event].servers[problem.tables.group[option]]

    def _slopes(self, values: Mapping[str, float], keys: Collection[str]) -> dict[Target, dict[str, float]]:
        """For each target, its derivative by each parameter that moves it."""
        slopes: dict[Target, dict[str, float]] = {target: {} for target in self._targets}
        for key in keys:
            for target, moment in self._moments(values, key).items():
                if slope := moment.slope(values[key]):
                    slopes[target][key] = slope
        return slopes

    def _matched(self, slopes: dict[Target, dict[str, float]]) -> dict[str, Target]:
        """A target settles a parameter if that is the only one left, or the only one without a default."""
        sources: dict[str, Target] = {}
        settled: set[str] = set()
        required = {key for key, parameter in self.model.parameters.items() if parameter.default is None}
        while left := {target: rest for target in slopes if (rest := slopes[target].keys() - settled)}:
            needed = {target: left[target] & required or left[target] for target in left}
            target = min(left, key=lambda target: (len(needed[target]), len(left[target])))
            if len(names := sorted(needed[target])) > 1:
                raise InputError(
                    f"the {target[1]} of {target[0]!r} depends on {' and '.join(names)}, and a log "
                    f"cannot tell them apart: give all but one, such as {names[-1]}=VALUE"
                )
            sources[names[0]] = target
            settled.update(left[target])
        return sources

    def _solved(self, moment: Described | Opaque, start: float, target: Target, wanted: float) -> float:
        key = moment.parameter

        def excess(value: float) -> float:
            return moment.at(value) - wanted

        for near, far in _stretches(start, self.model.parameters[key]):
            if excess(far) * excess(near) <= 0:
                return float(f"{brentq(excess, near, far, xtol=1e-300, rtol=1e-14, disp=False):.12g}")
        raise InputError(
            f"the {target[1]} of {target[0]!r} is {wanted:.4g} in the log, which no valid {key} gives: "
            f"check the units, or add {key}=VALUE"
        )


def _logged_events(system: System, timed: Collection[str], lasting: Collection[str]) -> list[list[str]]:
    """Both, spelled as in the model. Or an error if that is of a kind which no log can drive."""
    events, model = events_of(system), system.instance.name
    if any(event.probability is not None for event in events):
        raise InputError(f"{model} runs in periods, and a log in continuous time: give it rates")
    if system.problem.criterion.total:
        raise InputError(
            f"the cost of {model} is a total from its start, and a log shows one long run: "
            "use a model without a discount or total_cost"
        )
    names = [match_name(each, dict.fromkeys(e.name for e in events), "event") for each in (*timed, *lasting)]
    if twice := [each for each in names if names.count(each) > 1]:
        raise InputError(f"{twice[0]!r} has two columns: give either its times or its durations, once")
    return [names[: len(timed)], names[len(timed) :]]


def _rate(terms: list[EventTerms], action: str | None) -> Formula:
    """Of events that share a name, under one action."""
    rates = (where(each.when, each.rate, FALSE) for each in terms if action in (each.during or [action]))
    return functools.reduce(functools.partial(call, "add"), rates)


def _valid(parameter: Parameter) -> tuple[float, float]:
    low = math.ulp(0) if parameter.at_least is None else parameter.at_least
    return low, min(parameter.at_most, math.nextafter(parameter.below, -math.inf))


def _placeholder(parameter: Parameter) -> float:
    if parameter.default is not None:
        return parameter.default
    low, high = _valid(parameter)
    low, high = parameter.range or (max(low, min(0, high - 1)), min(high, max(low, 0) + 4))
    return math.ceil((low + high) / 2) if parameter.integer else (low + high) / 2


def _stretches(start: float, parameter: Parameter) -> Iterator[tuple[float, float]]:
    """Ever further from the start on both sides, within the parameter's valid values."""
    low, high = _valid(parameter)
    below = above = start
    for decade in range(1, 16):
        reach = (abs(start) or 1.0) * 10.0**decade
        lower = max(low + (start - low) / 10.0**decade, start - reach) if decade < 15 else max(low, -reach)
        higher = min(start + reach, high)
        yield from ((below, lower), (above, higher))
        below, above = lower, higher
