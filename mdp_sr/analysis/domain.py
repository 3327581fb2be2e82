"""Where a policy is analysed: its instances, a typical one, and the values that each input may take."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from mdp_sr.dataset import Design, load_design
from mdp_sr.dataset.axes import Range, Values
from mdp_sr.dataset.design import typical_instance
from mdp_sr.dataset.queue_design import listing
from mdp_sr.models import Parameter
from mdp_sr.policy import Policy, ThresholdPolicy
from mdp_sr.policy.inputs import UNTESTED_SPAN, Inputs, queue_count
from mdp_sr.policy.policy import require_policy
from mdp_sr.runtime import InputError, match_name, whole_number

Point = Mapping[str, Any]


def require_thresholds(policy: Policy) -> None:
    require_policy(policy)
    if not policy.signature.outputs:
        raise InputError("an index policy has no threshold to analyse: use report, export or score")


def require_levels(policy: Policy, what: str) -> None:
    """For an analysis of the formula's value itself."""
    require_thresholds(policy)
    if policy.signature.each:
        raise InputError(
            f"{what} has no meaning for an index, since any increasing function of it is the same rule: "
            "use sensitivity, monotonicity or misestimation_cost"
        )


def threshold_named(policy: ThresholdPolicy, key: str | None) -> str:
    """By default the first."""
    return next(iter(policy.formulas)) if key is None else match_name(key, policy.formulas, "threshold")


def random_numbers(seed: int) -> np.random.Generator:
    return np.random.default_rng(whole_number("seed", seed, 0, 2**32 - 1))


def design_of(policy: ThresholdPolicy, design: Any = None) -> Design:
    """`design`, or else what the policy was fitted or tested on, or else its model's default design."""
    model = policy.load_model() if policy.has_model else None
    if design is not None:
        return load_design(model if isinstance(design, Design) else policy.load_model(), design)
    if policy.design:
        return load_design(None, policy.design)
    parameters = policy.signature.parameters
    integers = tuple(name for name, parameter in parameters.items() if parameter.integer)
    if (tested := policy.test_instances) and parameters.keys() <= tested.keys():
        if each := policy.signature.each:
            return listing(tuple(parameters), integers, tuple(each), tested)
        columns = {name: Values(tuple(tested[name])) for name in parameters}
        return Design(tuple(parameters), integers, columns, listed=True)
    if model is None and parameters and parameters.keys() <= policy.ranges.keys():
        spans = {name: policy.ranges[name] for name in parameters}
        axes = {name: Range(*ends) if ends[0] < ends[1] else Values(ends[:1]) for name, ends in spans.items()}
        return Design(tuple(parameters), integers, axes)
    return load_design(policy.load_model())


def checked_point(policy: ThresholdPolicy, at: Any, /, **more: Any) -> dict[str, Any]:
    """One value for each name in `at`, or a tuple with one for each queue, with the defaults."""
    values = Inputs(policy.signature, at, more).values
    if each := policy.signature.each:
        if queue_count(policy.signature, values) != next(iter(values.values())).size:
            raise InputError(
                "this needs one point, and there are several: give each name one number or one list"
            )
        flat = {name: values[name].ravel().tolist() for name in policy.signature.names if name in values}
        return {name: tuple(column) if name in each else column[0] for name, column in flat.items()}
    if several := [name for name, value in values.items() if value.size != 1]:
        raise InputError(
            f"this needs one point, and {several[0]} has {values[several[0]].size} values: give one"
        )
    return {name: value.item() for name, value in values.items()}


def valid_range(parameter: Parameter) -> tuple[float, float]:
    """The ends, of which a 0 for "positive" and a `below` are not valid themselves."""
    lowest = float(parameter.integer) if parameter.at_least is None else parameter.at_least
    return lowest, min(parameter.at_most, parameter.below - parameter.integer)


def is_valid(parameter: Parameter, values: np.ndarray) -> np.ndarray:
    lowest = values > 0 if parameter.at_least is None else values >= parameter.at_least
    return lowest & (values <= parameter.at_most) & (values < parameter.below)


def state_bounds(policy: Policy, name: str, point: Point) -> tuple[Any, Any]:
    """The lowest and highest value of a state variable; infinite where it has none."""
    variable = policy.signature.variables[name]
    low = -math.inf if variable.low is None else variable.low.evaluate(point)
    return low, math.inf if variable.high is None else variable.high.evaluate(point)


def state_span(policy: ThresholdPolicy, name: str, point: Point) -> tuple[Any, Any]:
    """As `state_bounds`, with an unbounded side cut where `predict` cuts it."""
    low, high = state_bounds(policy, name, point)
    if np.isinf(low).any():
        low = policy.ranges.get(name, (-UNTESTED_SPAN, 0))[0]
    if np.isinf(high).any():
        high = policy.ranges.get(name, (0, low + UNTESTED_SPAN))[1]
    return low, high


def state_at(policy: ThresholdPolicy, name: str, point: Point, unit: np.ndarray) -> np.ndarray:
    low, high = state_span(policy, name, point)
    return np.minimum(np.floor(low + unit * (high - low + 1)), high)


def analysed_names(policy: ThresholdPolicy, key: str) -> list[str]:
    """The parameters and state variables that a threshold's formula depends on, as declared."""
    used = policy.expanded[key].names
    return [name for name in [*policy.signature.parameters, *policy.signature.variables] if name in used]


def point_or_typical(policy: ThresholdPolicy, at: Point | None) -> dict[str, float]:
    """The values in `at`. Parameters that have neither a value nor a default come from a typical instance."""
    point = checked_point(policy, at) if at else {}
    if policy.signature.parameters.keys() <= point.keys():
        return point
    return typical_instance(design_of(policy).instances()) | point


def with_states(policy: ThresholdPolicy, key: str, point: dict[str, Any]) -> dict[str, Any]:
    """The point, with each missing state variable of a curve one above its lowest value.

    At the lowest value itself the action is often forced.
    """
    filled: dict[str, Any] = {}
    for name in policy.signature.outputs[key].over:
        low, high = state_span(policy, name, point)
        values = np.minimum(np.maximum(low + 1.0, 0), high)
        filled[name] = float(np.ravel(values)[0])
        if name in policy.signature.each:
            count = len(next(point[other] for other in policy.signature.each if other in point))
            filled[name] = tuple(np.broadcast_to(values, count).tolist())
    return filled | point
