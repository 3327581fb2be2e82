"""Writing down the decision of a model with queues, in one queue's own variables and in totals.

The code is traced on instances of a few sizes, in which each queue's numbers have names such as "n[2]".
What all their queues agree on is checked against the plain code, on a large instance too.
"""

import copy
import functools
import operator
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mdp_sr.formula import Formula, call, name, number
from mdp_sr.models import Action, Model, States
from mdp_sr.policy.conditions import ALWAYS, Condition
from mdp_sr.policy.decisions import Decision, Offer
from mdp_sr.policy.queue_offers import Offers, split
from mdp_sr.policy.traced import Escapes, Traced, condition_of, plain
from mdp_sr.policy.tracing import ENDLESS, Listing, assumed, common, drawn, listings_of
from mdp_sr.runtime import InputError
from mdp_sr.solver.build import model_errors
from mdp_sr.solver.space import first_box

_COUNTS = (2, 3, 4, 5, 2, 3, 4, 3, 60)
_MOST_TRACED, _ATTEMPTS, _STATES = 5, 10, 300


class _Probe(NamedTuple):
    instance: Model
    values: dict[str, np.ndarray]
    """The parameters and some states, as [state, queue]."""
    real: Offers


class _Trace(NamedTuple):
    queues: int
    listing: Listing
    ruled: list[Action]
    others: list[Action]


@functools.lru_cache(maxsize=64)
def queue_decisions(model: type[Model]) -> tuple[Decision]:
    """The one decision that the index bears on. InputError if the model's code runs on no instance."""
    probes = _probes(model)
    try:
        return (_written(model, probes),)
    except InputError as error:
        return (Decision(probes[0].real.event, unknown=str(error)),)


def _probes(model: type[Model]) -> list[_Probe]:
    rng, probes, fault = np.random.default_rng(0), list[_Probe](), ""
    for place, count in enumerate(_COUNTS):
        for attempt in range(place, place + _ATTEMPTS):
            try:
                with warnings.catch_warnings(action="ignore"):  # These instances are nobody's.
                    probes.append(_probe(model, count, rng, usual=attempt % 2 == 0))
                break
            except Exception as error:  # A model's own constructor may refuse these values in any way.
                fault = str(error)
    if not probes:
        raise InputError(f"the actions of {model.name} could not be listed: {fault}")
    return probes


def _probe(model: type[Model], count: int, rng: np.random.Generator, usual: bool) -> _Probe:
    lists = {key: [drawn(p, rng, usual) for _ in range(count)] for key, p in model.parameters.items()}
    instance = model(**{key: lists[key] if p.each else lists[key][0] for key, p in model.parameters.items()})
    # The queues of a state lean the same way, so that some states have all of them empty, or all full.
    lean, columns = rng.uniform(-0.7, 1.7, _STATES), dict[str, list[np.ndarray]]()
    for axis in first_box(instance):
        low, high = axis.low + axis.counts_down, axis.start + 20 if axis.open_high else axis.high
        share = (lean + rng.uniform(-0.6, 0.6, _STATES)).clip(0, 1)
        columns.setdefault(axis.name.partition("[")[0], []).append(np.rint(low + share * (high - low)))
    given = instance.values | {key: np.column_stack(parts) for key, parts in columns.items()}
    values = {key: np.broadcast_to(value, (_STATES, count)) for key, value in given.items()}
    return _Probe(instance, values, Offers(instance, values))


class _ByQueue(tuple):
    """Traced values, which `np.sum` adds up as `sum` does."""

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> Any:
        over_queues = options == {"axis": 0} or (not options and np.ndim(self[0]) == 0)
        if function is np.sum and len(inputs) == 1 and over_queues:
            return functools.reduce(operator.add, self)
        return function(*(tuple(part) if isinstance(part, _ByQueue) else part for part in inputs), **options)


def _trace(probe: _Probe) -> _Trace:
    instance, escapes, twin = probe.instance, Escapes(), copy.copy(probe.instance)
    model, axes = type(instance), {axis.name: axis for axis in first_box(instance)}

    def recording(value: Any, formula: Formula) -> Any:
        return Traced(value, [(ALWAYS, formula)], escapes)

    twin.values = {
        key: _ByQueue(recording(own, name(f"{key}[{queue}]")) for queue, own in enumerate(value))
        if model.parameters[key].each
        else recording(value, name(key))
        for key, value in instance.values.items()
    }
    vars(twin).update(twin.values, value_of=lambda f: recording(instance.value_of(f), instance.expand(f)))
    states = {key: recording(array, name(key)) for key, array in probe.real.states.items()}
    for key, state in states.items():
        state.modes, declared = axes[key].labels, model.variables[key.partition("[")[0]]
        for op, end, endless in (("min", declared.low, -ENDLESS), ("max", declared.high, ENDLESS)):
            state.extremes[op] = number(endless) if end is None else instance.expand(end)
    for key in (key for key, variable in model.variables.items() if variable.each):
        states[key] = _ByQueue(states[f"{key}[{queue}]"] for queue in instance.queues)
    try:
        with model_errors(instance):
            (listing,) = listings_of(twin, States(**states), escapes)
    except InputError:
        raise InputError("the model's code cannot be followed as arithmetic and comparisons") from None
    return _Trace(len(instance.queues), listing, *split(instance, listing))


def _written(model: type[Model], probes: list[_Probe]) -> Decision:
    traces = [_trace(probe) for probe in probes if len(probe.instance.queues) <= _MOST_TRACED]
    others = {tuple((a.name, plain(a.argument)) for a in probe.real.others) for probe in probes}
    if len(others) > 1 or len({trace.queues for trace in traces}) < 2:
        raise InputError("the other actions are not the same for every number of queues")
    cases = [(trace.queues, queue, action) for trace in traces for queue, action in enumerate(trace.ruled)]
    offers = [Offer(cases[0][2].name, _shared(cases), has_argument=True, each=True)]
    for place, (action, argument) in enumerate(listed := others.pop()):
        # Some action is allowed in every state, so the last to fall back on needs no condition.
        last, end = place == len(listed) - 1, None if argument is None else number(argument)
        allowed = ALWAYS if last else _shared([(trace.queues, None, trace.others[place]) for trace in traces])
        offers.append(Offer(action, allowed, end is not None, end, end))
    assumes = assumed([trace.listing for trace in traces], {})
    if any("[" in used for used in assumes.names):
        raise InputError("the model's code branches on, or converts, a parameter of one queue")
    decision = Decision(probes[0].real.event, tuple(offers), assumes)
    each = [key for key, part in (model.parameters | model.variables).items() if part.each]
    decision.check(model.parameters, model.variables, each)
    for probe in probes:
        _check(decision, probe)
    return decision


def _shared(cases: Sequence[tuple[int, int | None, Action]]) -> Condition:
    """The one condition of these actions, each with its number of queues and its own queue."""
    try:
        conditions = []
        for count, queue, action in cases:
            found = condition_of(action.allowed)
            conditions.append(found.with_terms(_own(_totalled(term, count), queue) for term in found.terms))
        condition = common(conditions, [count for count, _, _ in cases], name("sum(1)"))
        if not any("[" in used for used in condition.names):
            return condition
    except InputError:
        pass
    raise _no_condition(cases[0][2].name)


def _no_condition(action: str) -> InputError:
    return InputError(
        f"where {action!r} is allowed is not one plain condition on a queue's own numbers and on totals"
    )


def _own(term: Formula, queue: int | None) -> Formula:
    """With "n" for that queue's "n[2]"."""
    return term.substitute({used: name(used.removesuffix(f"[{queue}]")) for used in term.names})


def _totalled(term: Formula, count: int) -> Formula:
    """With a total wherever the same term was added for each queue in turn."""
    if not term.args:
        return term
    start, added = term, list[Formula]()
    while start.op == "add" and len(added) < count:
        start, added = start.args[0], [start.args[1], *added]
    if len(added) == count - 1:
        start, added = number(0), [start, *added]
    added = [_totalled(part, count) for part in added]
    inner = {_own(part, queue) for queue, part in enumerate(added)}
    if len(set(added)) == count and len(inner) == 1:
        total = call("sum", inner.pop())
        return total if start == number(0) else call("add", _totalled(start, count), total)
    return call(term.op, *(_totalled(part, count) for part in term.args))


def _check(decision: Decision, probe: _Probe) -> None:
    values, real = probe.values, probe.real

    def value_of(term: Formula, needed: np.ndarray) -> np.ndarray:
        if (np.isnan(found := term.evaluate(values)) & needed).any():
            raise InputError("the condition of an action is undefined in some states")
        return found

    everywhere = np.ones(real.allowed.shape, bool)
    truths = [real.allowed, *real.others_allowed.T[:-1, :, None]]
    for offer, truth in zip(decision.offers, truths, strict=False):
        if (offer.allowed.holds(value_of, everywhere) != truth).any():
            raise _no_condition(offer.action)
