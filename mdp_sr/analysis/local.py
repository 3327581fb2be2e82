"""How a threshold responds to each of its inputs, at one point. No model is needed."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mdp_sr.analysis.domain import Point, checked_point, require_thresholds, with_states
from mdp_sr.analysis.result import Sensitivity
from mdp_sr.analysis.stable_ranges import stable_range
from mdp_sr.formula import Formula, number
from mdp_sr.formula.derivatives import derivative, outer_totals, quick_slope, readable_slopes
from mdp_sr.formula.operators import BINDERS
from mdp_sr.formula.simplification import simplify
from mdp_sr.policy import ThresholdPolicy
from mdp_sr.policy.decider import Decider
from mdp_sr.policy.inputs import Inputs
from mdp_sr.runtime import InputError, warn

MAX_POINTS = 10_000
MAX_SIZE = 500
_STEP = 1e-6


def sensitivity(
    policy: ThresholdPolicy, at: Point | pd.DataFrame | None = None, /, **values: Any
) -> Sensitivity:
    """Differentiate a policy's formulas by each input: as formulas and, given a point, as numbers.

    Parameters
    ----------
    policy : ThresholdPolicy
    at : mapping or DataFrame, optional
        The point, as for `predict`; up to 10,000 of them.
    **values
        More of its values, by name.

    Returns
    -------
    Sensitivity

    Examples
    --------
    >>> policy = mdp_sr.ThresholdPolicy.from_formula("n-policy", "sqrt(2*K*lam*(1 - rho)/h)")
    >>> round(mdp_sr.sensitivity(policy, lam=0.8, mu=1, h=1, K=200).elasticities["N"]["K"], 9)
    0.5
    """
    return local_sensitivity(policy, at, values, quick=False)


def local_sensitivity(
    policy: ThresholdPolicy, at: Point | pd.DataFrame | None, values: Mapping[str, Any], *, quick: bool
) -> Sensitivity:
    """If `quick`, a threshold's derivatives stay term by term, and its elasticities get no formulas."""
    require_thresholds(policy)
    for key, formula in policy.expanded.items():
        if (size := len([*formula.nodes(BINDERS)])) > MAX_SIZE and key not in policy.searching:
            raise InputError(f"the formula for {key} has size {size:,}: use one of at most {MAX_SIZE}")
    result, signature = Sensitivity({}, {}, {}, {}, {}, {}, {}, {}, {}, policy), policy.signature
    given = {str(name) for name in [*(() if at is None else at), *values]}
    for key, formula in policy.formulas.items():
        names, known = _varied(policy, key, given), (signature.features, signature.each)
        if key in policy.searching:
            result.derivative_formulas[key], result.elasticity_formulas[key] = {}, {}
            continue
        if quick:
            result.derivative_formulas[key] = {name: quick_slope(formula, name, *known) for name in names}
            continue
        pairs = {name: readable_slopes(formula, name, *known) for name in names}
        result.derivative_formulas[key] = {name: slope for name, (slope, _) in pairs.items()}
        result.elasticity_formulas[key] = {name: ratio for name, (_, ratio) in pairs.items()}
    if not given:
        return result
    stated = Inputs(signature, at, values).values.keys()
    if signature.each:  # The one axis is the queues', so a state that is left out gets one value.
        at, values = with_states(policy, "index", checked_point(policy, at, **values)), {}
    inputs, prediction = Inputs(signature, at, values), policy.predict(at, **values)
    result.values.update(prediction.values)
    result.thresholds.update(prediction.thresholds)
    has_ranges = not signature.each
    try:
        if signature.each:
            result = replace(result, **policy.decide(at)._asdict())
            # The ranges come from the decision's statements, so these must do without the model.
            has_ranges = bool(Decider(policy.lowering, policy.decisions, None).action(None, inputs.values))
    except InputError as error:
        warn(f"the stable ranges are left out: {error}", stacklevel=3)
    for key, output in signature.outputs.items():
        point = inputs.covering(output.over, policy.ranges)
        point = dict(zip(point, np.broadcast_arrays(*point.values()), strict=True))
        result.states[key] = {"queue": np.arange(np.size(result.values[key]))} if signature.each else {}
        result.states[key] |= {name: point[name] for name in output.over if name not in stated}
        _add_numbers(result, key, point, _varied(policy, key, given), has_ranges)
    return result


def _varied(policy: ThresholdPolicy, key: str, given: set[str]) -> list[str]:
    """The parameters and the curve's variables. A capacity counts only if it is used or given."""
    named = {*policy.expanded[key].names, *given}
    parameters = [name for name, p in policy.signature.parameters.items() if name in named or not p.capacity]
    return [*parameters, *policy.signature.outputs[key].over]


def _add_numbers(
    result: Sensitivity, key: str, point: dict[str, np.ndarray], names: list[str], has_ranges: bool
) -> None:
    policy, value = result.policy, np.asarray(result.values[key])
    signature, features = policy.signature, policy.signature.features
    if value.size > MAX_POINTS:
        raise InputError(
            f"that is {value.size:,} points, and the limit is {MAX_POINTS:,}: give each state a value"
        )
    result.derivatives[key], result.elasticities[key], result.stable_ranges[key] = {}, {}, {}
    for name in names:
        if key in policy.searching:
            slope = _difference(policy.expanded[key], name, point)
        else:
            slope = result.derivative_formulas[key][name].substitute(features).evaluate(point)
            if not signature.each:
                _mend(slope, policy.expanded[key], name, point)
        with np.errstate(all="ignore"):
            ratio = np.where(value == 0, np.nan, point.get(name, 0.0) * slope / value + 0.0)
        result.derivatives[key][name], result.elasticities[key][name] = _plain(slope), _plain(ratio)
        low, high = stable_range(policy, key, name, point) if has_ranges else np.full((2, value.size), np.nan)
        result.stable_ranges[key][name] = (_plain(low), _plain(high))
    own = policy.formulas[key]
    result.feature_derivatives[key] = {
        name: _plain(derivative(own, name).substitute(features).evaluate(point))
        for name in (*filter(features.__contains__, own.own_names), *map(str, outer_totals(own)))
        if key not in policy.searching
    }


def _difference(formula: Formula, name: str, point: Mapping[str, np.ndarray]) -> np.ndarray:
    step = _STEP * np.where(value := point.get(name, np.array(0.0)), abs(value), 1)
    above, below = formula.evaluate({**point, name: np.array([value + step, value - step])})
    return np.asarray((above - below) / (2 * step))


def _plain(array: np.ndarray) -> Any:
    return array if array.ndim else array.item()


def _mend(slope: np.ndarray, formula: Formula, name: str, point: Mapping[str, np.ndarray]) -> None:
    """The general derivative can be 0/0 where the true one exists, as that of sqrt(a*x) by a is at x = 0."""
    for place in map(tuple, np.argwhere(np.isnan(slope))):
        here = {other: float(values[place]) for other, values in point.items()}
        others = {other: number(value) for other, value in here.items() if other != name}
        slope[place] = derivative(simplify(_active(formula, here).substitute(others)), name).evaluate(here)


def _active(node: Formula, point: Point) -> Formula:
    """The formula near `point`: of each min and max, only the side that counts there."""
    if node.op in BINDERS:
        return node
    if node.op in ("min", "max"):
        first, second = (float(side.evaluate(point)) for side in node.args)
        if first != second:
            return _active(node.args[(first < second) == (node.op == "max")], point)
    return Formula(node.op, tuple(_active(side, point) for side in node.args)) if node.args else node
