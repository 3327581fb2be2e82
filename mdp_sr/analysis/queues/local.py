"""How each queue's index responds to its own inputs, and how far they can move before the choice changes.

One queue's value moves while the other queues' stay. Totals and features follow it.
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mdp_sr.analysis import domain
from mdp_sr.analysis.moves import last_unchanged
from mdp_sr.analysis.result import Sensitivity
from mdp_sr.formula import Formula
from mdp_sr.formula.derivatives import derivative, outer_totals, readable_slopes
from mdp_sr.policy import ThresholdPolicy
from mdp_sr.policy.inputs import Inputs
from mdp_sr.policy.queue_decider import QueueDecider
from mdp_sr.runtime import InputError, MdpSrWarning

_MOST_PAIRS = 10_000
"""Of a queue that moves and a queue that it is compared with."""


@dataclass(frozen=True, eq=False, repr=False)
class IndexSensitivity(Sensitivity):
    """Each number is an array over the queues, and a stable range is one in which the choice stays."""

    action: str | None = None
    argument: int | None = None
    """The choice at the point."""


def index_sensitivity(policy: ThresholdPolicy, at: Any, values: Mapping[str, Any]) -> IndexSensitivity:
    signature, ((key, formula),) = policy.signature, policy.formulas.items()
    names = [*signature.parameters, *signature.variables]
    pairs = {name: readable_slopes(formula, name, signature.features, signature.each) for name in names}
    slopes, ratios = ({name: pair[side] for name, pair in pairs.items()} for side in (0, 1))
    result = IndexSensitivity({}, {}, {}, {}, {}, {}, {}, {key: slopes}, {key: ratios}, policy)
    if not (values or (at is not None and len(at))):
        return result
    given = domain.checked_point(policy, at, **values)
    filled = with_states(policy, given)
    point, index = Inputs(signature, filled, {}).values, policy.predict(filled).values[key]

    def value_of(part: Formula) -> np.ndarray:
        full = signature.written_out(part)
        return full.evaluate(point)

    result.values[key] = index
    result.states[key] = {"queue": np.arange(index.size)} | {n: point[n] for n in filled if n not in given}
    result.derivatives[key] = {name: value_of(slope) for name, slope in slopes.items()}
    with np.errstate(all="ignore"):
        result.elasticities[key] = {
            name: np.where(index == 0, np.nan, point.get(name, 0.0) * slope / index + 0.0)
            for name, slope in result.derivatives[key].items()
        }
    result.feature_derivatives[key] = {
        name: value_of(derivative(formula, name))
        for name in (
            *filter(signature.features.__contains__, formula.own_names),
            *map(str, outer_totals(formula)),
        )
    }
    result.stable_ranges[key] = dict.fromkeys(names, (np.full(index.size, np.nan),) * 2)
    try:
        result = replace(result, **policy.decide(filled)._asdict())
        result.stable_ranges[key] |= _stable_ranges(policy, point, index, result.argument)
    except InputError as error:
        warnings.warn(f"the stable ranges are left out: {error}", MdpSrWarning, stacklevel=3)
    return result


def with_states(policy: ThresholdPolicy, point: Mapping[str, Any]) -> dict[str, Any]:
    """The point, with each missing state variable one above its lowest value, where there is a choice."""
    signature, filled = policy.signature, dict(point)
    count = len(next(point[name] for name in signature.each if name in point))
    for name in (name for name in signature.variables if name not in point):
        low, high = domain.state_span(policy, name, point)
        values = np.broadcast_to(np.minimum(np.maximum(low + 1.0, 0), high), count).tolist()
        filled[name] = tuple(values) if name in signature.each else values[0]
    return filled


def _stable_ranges(
    policy: ThresholdPolicy, point: Mapping[str, np.ndarray], index: np.ndarray, chosen: int | None
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Among very many queues, only those that are nearest to being chosen get ranges of their own."""
    decider, signature, count = QueueDecider(policy), policy.signature, index.size
    if decider.decision.unknown:
        raise InputError(decider.decision.unknown)
    now = decider.written({name: values[None] for name, values in point.items()})
    if any(where.any() for where in now.faults.values()):
        raise InputError(f"the actions are known only where {decider.decision.assumes}")
    order = np.lexsort((decider.output.sign * index, np.arange(count) != chosen))
    movers = order[: max(1, _MOST_PAIRS // count)]

    def stable_end(name: str, side: int) -> np.ndarray:
        parameter, each = signature.parameters.get(name), name in signature.each
        ends = domain.valid_range(parameter) if parameter else domain.state_bounds(policy, name, point)
        end = np.broadcast_to(ends[side > 0], count).astype(float)
        if name not in decider.inputs:
            return end
        own = movers if each else movers[:1]
        moves = (own[:, None, None] == np.arange(count)) | (not each)

        def changes(tried: np.ndarray) -> np.ndarray:
            moved = np.where(moves, tried[..., None], point[name]).reshape(-1, count)
            others = {other: np.broadcast_to(point[other], moved.shape) for other in decider.inputs}
            picks = decider.written(others | {name: moved})
            arguments = np.nan_to_num(picks.argument) != np.nan_to_num(now.argument)
            return np.any([picks.action != now.action, arguments, *picks.faults.values()], axis=0).reshape(
                tried.shape
            )

        found = np.full(count, np.nan)
        whole = parameter is None or parameter.integer
        found[own if each else slice(None)] = last_unchanged(changes, point[name][own], end[own], side, whole)
        return found

    names = [*signature.parameters, *signature.variables]
    return {name: (stable_end(name, -1), stable_end(name, 1)) for name in names}
