"""How a threshold responds to each of its inputs, at one point. No model is needed."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from mdp_sr.analysis.domain import Point, require_thresholds, state_bounds, valid_range
from mdp_sr.analysis.moves import last_unchanged
from mdp_sr.analysis.queues.local import index_sensitivity
from mdp_sr.analysis.result import Sensitivity
from mdp_sr.exporters.outline import inputs_of
from mdp_sr.formula import Formula, number
from mdp_sr.formula.derivatives import derivative, quick_slope, readable_slopes
from mdp_sr.formula.simplification import simplify
from mdp_sr.policy import ThresholdPolicy
from mdp_sr.policy.inputs import Inputs
from mdp_sr.runtime import InputError

MAX_POINTS = 10_000
MAX_SIZE = 500


def sensitivity(
    policy: ThresholdPolicy, at: Point | pd.DataFrame | None = None, /, **values: Any
) -> Sensitivity:
    """Derivatives and elasticities as formulas and, given values as for `predict`, at that point.

    For an index over queues, each number is an array: that of each queue, by its own input.
    """
    return local_sensitivity(policy, at, values, quick=False)


def local_sensitivity(
    policy: ThresholdPolicy, at: Point | pd.DataFrame | None, values: Mapping[str, Any], *, quick: bool
) -> Sensitivity:
    """If `quick`, a threshold's derivatives stay term by term, and its elasticities get no formulas."""
    require_thresholds(policy)
    for key, formula in policy.expanded.items():
        if formula.size > MAX_SIZE:
            raise InputError(
                f"the formula for {key} has size {formula.size:,}: use one of at most {MAX_SIZE}"
            )
    if policy.signature.each:
        return index_sensitivity(policy, at, values)
    result = Sensitivity({}, {}, {}, {}, {}, {}, {}, {}, {}, policy)
    inputs = Inputs(policy.signature, at, values)
    given = {str(name) for name in [*(() if at is None else at), *values]}
    for key, formula in policy.formulas.items():
        names, features = _varied(policy, key, given), policy.signature.features
        if quick:
            result.derivative_formulas[key] = {name: quick_slope(formula, name, features) for name in names}
            continue
        pairs = {name: readable_slopes(formula, name, features) for name in names}
        result.derivative_formulas[key] = {name: slope for name, (slope, _) in pairs.items()}
        result.elasticity_formulas[key] = {name: ratio for name, (_, ratio) in pairs.items()}
    if given:
        prediction = policy.predict(at, **values)
        result.values.update(prediction.values)
        result.thresholds.update(prediction.thresholds)
        for key, output in policy.signature.outputs.items():
            point = inputs.covering(output.over, policy.ranges)
            point = dict(zip(point, np.broadcast_arrays(*point.values()), strict=True))
            result.states[key] = {name: point[name] for name in output.over if name not in inputs.values}
            _add_numbers(result, policy, key, point)
    return result


def _varied(policy: ThresholdPolicy, key: str, given: set[str]) -> list[str]:
    """The parameters and the curve's variables. A capacity counts only if it is used or given."""
    named = {*policy.expanded[key].names, *given}
    parameters = [name for name, p in policy.signature.parameters.items() if name in named or not p.capacity]
    return [*parameters, *policy.signature.outputs[key].over]


def _add_numbers(
    result: Sensitivity, policy: ThresholdPolicy, key: str, point: dict[str, np.ndarray]
) -> None:
    value, features = np.asarray(result.values[key]), policy.signature.features
    if value.size > MAX_POINTS:
        raise InputError(
            f"that is {value.size:,} points, and the limit is {MAX_POINTS:,}: give each state a value"
        )
    result.derivatives[key], result.elasticities[key], result.stable_ranges[key] = {}, {}, {}
    for name, formula in result.derivative_formulas[key].items():
        slope = _slope(policy.expanded[key], name, formula.substitute(features), point)
        with np.errstate(all="ignore"):
            ratio = np.where(value == 0, np.nan, point.get(name, 0.0) * slope / value + 0.0)
        result.derivatives[key][name], result.elasticities[key][name] = _plain(slope), _plain(ratio)
        low, high = (_stable_end(policy, key, name, point, side, value.shape) for side in (-1, 1))
        result.stable_ranges[key][name] = (_plain(low), _plain(high))
    result.feature_derivatives[key] = {
        name: _plain(derivative(policy.formulas[key], name).substitute(features).evaluate(point))
        for name in policy.formulas[key].names
        if name in features
    }


def _plain(array: np.ndarray) -> Any:
    return array if array.ndim else array.item()


def _slope(formula: Formula, name: str, general: Formula, point: Mapping[str, np.ndarray]) -> np.ndarray:
    """The general derivative can be 0/0 where the true one exists, as that of sqrt(a*x) by a is at x = 0."""
    slope = general.evaluate(point)
    for place in map(tuple, np.argwhere(np.isnan(slope))):
        here = {other: float(values[place]) for other, values in point.items()}
        others = {other: number(value) for other, value in here.items() if other != name}
        slope[place] = derivative(simplify(_active(formula, here).substitute(others)), name).evaluate(here)
    return slope


def _active(node: Formula, point: Point) -> Formula:
    """The formula near `point`: of each min and max, only the side that counts there."""
    if node.op in ("min", "max"):
        first, second = (float(side.evaluate(point)) for side in node.args)
        if first != second:
            return _active(node.args[(first < second) == (node.op == "max")], point)
    return Formula(node.op, tuple(_active(side, point) for side in node.args)) if node.args else node


def _stable_end(
    policy: ThresholdPolicy,
    key: str,
    name: str,
    point: Mapping[str, np.ndarray],
    side: int,
    shape: tuple[int, ...],
) -> np.ndarray:
    """The last value on one side with the same threshold, or the end of the input's range if all have it."""
    parameter = policy.signature.parameters.get(name)
    ends = valid_range(parameter) if parameter else state_bounds(policy, name, point)
    end = np.broadcast_to(ends[side > 0], shape).astype(float)
    if name not in point or name not in (item.name for item in inputs_of(policy, [key])):
        return end
    around = {other: values[..., None] for other, values in point.items()}
    level = policy.levels_at(key, around)

    def changes(tried: np.ndarray) -> np.ndarray:
        return policy.levels_at(key, around | {name: tried}) != level

    return last_unchanged(changes, point[name], end, side, parameter is None or parameter.integer)
