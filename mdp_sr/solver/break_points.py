"""Where a model changes its ways along an unbounded variable, as its description says.

Each comparison, min, max, abs, floor, mod and look-up gives a switch: a formula whose value changes at the
break point. So does each move, where the truncation first holds the state that it leads to, and each pair of
actions, where their costs cross.
"""

import bisect
import functools
import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from mdp_sr.formula import Formula, call, name, number
from mdp_sr.formula.expression import distinct_parts
from mdp_sr.formula.logic import TRUE
from mdp_sr.formula.operators import COMPARISONS, TRUTHS
from mdp_sr.models import Model
from mdp_sr.models.description import Description, describe
from mdp_sr.models.terms import ARGUMENT, QUEUE, ActionTerms, EventTerms, edge_name, formulas_in
from mdp_sr.runtime import InputError
from mdp_sr.solver.space import Side, Truncation, far_reach, spaced_steps

_PIECEWISE = {"add", "sub", "neg", "min", "max", "abs", "where", "floor", "mod", "sum"}
_MOST_VALUES, _MOST_RAYS = 16, 256
"""Of one bounded variable that a switch depends on, and of their combinations."""
_MOST_ACTIONS = 16
"""That are compared in pairs."""
FURTHEST = 2 * 10**9
"""Switches are followed this far, where the square of a state still fits a 64-bit integer."""


class Switch(NamedTuple):
    formula: Formula
    monotone: bool
    """Along any ray of states, so that no change can hide between two steps."""
    names: tuple[str, ...]


class Shape(NamedTuple):
    """What the description says of one method."""

    switches: tuple[Switch, ...] = ()
    vectorised: bool = False
    """Whether it ran to its end on symbols, so that it has no loop over the states."""
    complete: bool = False
    linear: bool = False
    """Complete, and between its break points every rate is constant, and every cost and move is linear."""
    grows: bool = False
    """Whether a wider truncation has more actions or events, as with an order-up-to level for each state."""

    def break_points(self, values: Mapping[str, Any], truncation: Truncation, side: Side) -> frozenset[int]:
        """How far from the start each switch last changes. Of changes that repeat for ever, the second."""
        each = (_last_changes(s, tuple(map(values.get, s.names)), truncation, side) for s in self.switches)
        return frozenset().union(*each)


def shapes_of(instance: Model) -> dict[str, Shape]:
    model: Any = type(instance)
    return _shapes(model, describe(model), len(instance.queues) if model.has_queues else 0)


@functools.lru_cache(maxsize=64)
def _shapes(model: type[Model], description: Description, queues: int) -> dict[str, Shape]:
    methods = ["cost_rate", "actions", "events"]
    if model.horizon_variable():
        methods.append("final_cost")
    if model.subject_to:
        methods.append("measures")
    return {method: _Reader(model, queues).shape(description, method) for method in methods}


class _Reader:
    def __init__(self, model: type[Model], queues: int) -> None:
        self._queues = queues
        self._each = {key for key, part in (model.parameters | model.variables).items() if part.each}
        self._unbounded = [key for key, v in model.variables.items() if None in (v.low, v.high)]
        self._edges = {edge_name(end, key): (end, key) for key in self._unbounded for end in ("min", "max")}
        self._moving = {*self._unbounded, *self._edges, ARGUMENT}

    def shape(self, description: Description, method: str) -> Shape:
        try:
            terms = getattr(description, method)
        except InputError:
            return Shape()
        parts = [terms] if isinstance(terms, Formula) else [*terms]
        parts += [choice for part in parts for choice in getattr(part, "choose", ())]
        vectorised, complete = description.assumes(method) == TRUE, description.is_complete(method)
        rates = [(part.rate, part.scv) for part in parts if isinstance(part, EventTerms)]
        linear = max(map(self._degree, formulas_in(terms)), default=0) <= 1
        constant = not any(map(self._degree, formulas_in(rates)))
        decisions = [terms] if method == "actions" else [getattr(part, "choose", ()) for part in parts]
        parts += [crossing for actions in decisions for crossing in _crossings(actions)]
        switches = dict.fromkeys(switch for part in parts for switch in self._switches(part))
        ends = formulas_in([getattr(part, "span", None) for part in parts])
        grows = any(self._moving.intersection(end.names) for end in ends)
        return Shape(tuple(switches), vectorised, complete, complete and linear and constant, grows)

    def _switches(self, part: Any) -> Iterator[Switch]:
        own = part._replace(choose=()) if isinstance(part, EventTerms) else part
        found = [switch for node in distinct_parts(formulas_in(own)) for switch in _switches_at(node)]
        for key, target in getattr(part, "to", {}).items():
            if (variable := key.partition("[")[0]) in self._unbounded:
                found.append(call("gt", target, name(edge_name("max", variable))))
                found.append(call("lt", target, name(edge_name("min", variable))))
        if span := getattr(part, "span", None):
            found = [switch.substitute({ARGUMENT: end}) for switch in found for end in span]
        for switch in filter(_is_known, found):
            if self._moving.intersection(switch.names):
                monotone = all(map(self._is_affine, switch.args))
                for formula in [self._of_queue(switch, queue) for queue in range(self._queues)] or [switch]:
                    yield Switch(formula, monotone, formula.names)

    def _is_affine(self, formula: Formula) -> bool:
        inner = (switch for node in distinct_parts([formula]) for switch in _switches_at(node))
        return self._degree(formula) <= 1 and not any(self._moving.intersection(s.names) for s in inner)

    def _degree(self, formula: Formula) -> float:
        """As a polynomial in the unbounded variables, between break points."""
        if not formula.args or formula.op in TRUTHS:
            return float(formula.op == "name" and formula.name in self._moving)
        first, *rest = map(self._degree, formula.args)
        if formula.op == "mul":
            return first + rest[0]
        if formula.op in _PIECEWISE or (formula.op == "lookup" and not first):
            return max([first, *rest])
        if formula.op == "div" and not rest[0]:
            return first
        return math.inf if first or any(rest) else 0.0

    def _of_queue(self, formula: Formula, queue: int) -> Formula:
        """In the names of an instance, such as n[0]."""
        if formula.op == "sum":
            terms = (self._of_queue(formula.args[0], other) for other in range(self._queues))
            return functools.reduce(functools.partial(call, "add"), terms)
        if formula.args:
            return call(formula.op, *(self._of_queue(arg, queue) for arg in formula.args))
        end, key = self._edges.get(formula.name, ("", formula.name))
        if key in self._each:
            return name(edge_name(end, f"{key}[{queue}]") if end else f"{key}[{queue}]")
        return number(queue) if key == QUEUE else formula


def _crossings(actions: tuple[ActionTerms, ...]) -> Iterator[ActionTerms]:
    """For each pair, an action that is allowed where the first of them costs less."""
    for one, other in itertools.combinations(actions if len(actions) <= _MOST_ACTIONS else (), 2):
        cheaper = call("and", call("lt", one.cost, other.cost), call("lt", one.cost_rate, other.cost_rate))
        yield ActionTerms("", cheaper, {}, TRUE, TRUE, None, one.span or other.span)


def _is_known(terms: Any) -> bool:
    return all(node.op != "unknown" for node in distinct_parts(formulas_in(terms)))


def _switches_at(node: Formula) -> list[Formula]:
    if node.op in ("eq", "ne"):
        return [call("ge", *node.args), call("gt", *node.args)]
    if node.op in COMPARISONS or node.op == "floor":
        return [node]
    if node.op in ("min", "max"):
        return [call("gt", *node.args)]
    if node.op == "abs":
        return [call("gt", *node.args, number(0))]
    if node.op == "mod":
        return [call("floor", call("div", *node.args))]
    if node.op == "lookup":  # Any entry may be a break, up to the last.
        return [call("ge", node.args[0], number(len(node.args) - 2))]
    return []


@functools.lru_cache(maxsize=4096)  # Most switches use no parameter, or one that many instances share.
def _last_changes(
    switch: Switch, parameters: tuple[float | None, ...], truncation: Truncation, side: Side
) -> frozenset[int]:
    """One for each ray."""
    variable, sign = side
    if {variable, edge_name("max" if sign > 0 else "min", variable)}.isdisjoint(switch.names):
        return frozenset()
    dense = 0 if switch.monotone else far_reach(truncation, side)
    steps = spaced_steps(FURTHEST, dense)
    paths = _paths(truncation, side, diagonal=not switch.monotone)
    # What is neither a parameter nor a part of the state says whether an action is taken.
    each = (
        paths.get(key, [(0, 0), (1, 0)]) if value is None else [(value, 0)]
        for key, value in zip(switch.names, parameters, strict=True)
    )
    rays = np.array([*itertools.islice(itertools.product(*each), _MOST_RAYS)], float)

    def along(rays: np.ndarray, steps: Any) -> np.ndarray:
        columns = rays[..., 0].T[..., None] + rays[..., 1].T[..., None] * steps
        return switch.formula.evaluate(dict(zip(switch.names, columns, strict=True)))

    def exactly(ray: np.ndarray, before: int, after: int) -> int:
        value = along(ray, after)
        return bisect.bisect(range(after), False, before + 1, key=lambda k: (along(ray, k) == value).item())

    found = set()
    for ray, changed in zip(rays, np.abs(np.diff(along(rays, steps))) > 0, strict=True):
        places, end = np.flatnonzero(changed), FURTHEST
        if dense and places.size > 2:  # A pattern, which spaced steps would misread.
            places, end = places[steps[places] < dense], dense
        if places.size:
            repeats = places.size > 2 and 2 * steps[places[-1] + 1] > end
            before, after = steps[places[1 if repeats else -1] :][:2].tolist()
            found.add(exactly(ray, before, after) if after > before + 1 else after)
    return frozenset(found)


@functools.lru_cache(maxsize=64)
def _paths(truncation: Truncation, side: Side, diagonal: bool) -> dict[str, list[tuple[int, int]]]:
    """The ways that each name may go as one side moves out: where it starts, and its change at each step."""
    paths = {}
    for axis in truncation:
        signs = [sign for sign, is_open in ((-1, axis.open_low), (1, axis.open_high)) if is_open]
        if axis.name == side[0]:
            paths[axis.name] = [(axis.start, side[1]), (axis.start, 0)]
        elif signs:
            paths[axis.name] = [(axis.start, sign) for sign in ([0, *signs] if diagonal else [0])]
        else:
            values = np.linspace(axis.low, axis.high, min(axis.size, _MOST_VALUES)).round()
            paths[axis.name] = [(value, 0) for value in values]
        for end, sign, edge in (("min", -1, axis.low), ("max", 1, axis.high)):
            paths[edge_name(end, axis.name)] = [
                (axis.start, sign) if side == (axis.name, sign) else (edge, 0)
            ]
    return paths
