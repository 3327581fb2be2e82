"""How a threshold responds to each of its inputs, at one point. No model is needed."""

import html
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mdp_sr.analysis.domain import Point, require_thresholds, state_bounds, valid_range
from mdp_sr.exporters.outline import inputs_of
from mdp_sr.formula import Formula, number
from mdp_sr.formula.derivatives import ZERO, derivative, readable_slopes
from mdp_sr.formula.latex import notebook_equation, symbol, to_latex
from mdp_sr.formula.simplification import simplify
from mdp_sr.policy import ThresholdPolicy
from mdp_sr.policy.inputs import Inputs
from mdp_sr.runtime import InputError

MAX_POINTS = 10_000
MAX_SIZE = 500
# Moves relative to a value, at which a change of threshold is looked for: in steps of 4%, then of a factor 2.
_MOVES = np.concatenate([[0], np.geomspace(1e-3, 100, 300), np.geomspace(200, 1e9, 23)])
_BISECTIONS = 60


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity:
    """Each field maps a threshold's name to its result; from `derivatives` on, that is a mapping by input.

    A result is a number, or an array over a state variable that was left out. It is NaN where it does not
    exist, as at a kink. Without a point, only the formulas are filled in.
    """

    values: dict[str, Any]
    thresholds: dict[str, Any]
    states: dict[str, dict[str, np.ndarray]]
    """The state variables that were left out, with their values along the last axes."""
    derivatives: dict[str, dict[str, Any]]
    """Of the real value f, with the other inputs fixed and features following their parameters."""
    elasticities: dict[str, dict[str, Any]]
    """input * derivative / f."""
    stable_ranges: dict[str, dict[str, tuple[Any, Any]]]
    """The lowest and highest value of each input at which the whole-number threshold stays as it is."""
    feature_derivatives: dict[str, dict[str, Any]]
    """By each feature that the formula names, with the other names fixed."""
    derivative_formulas: dict[str, dict[str, Formula]]
    elasticity_formulas: dict[str, dict[str, Formula]]
    policy: ThresholdPolicy | None = None
    """Whose named parts shorten the formulas on display."""

    def formulas(self, *, elasticities: bool = False) -> list[Formula]:
        """All the derivatives, and if asked the elasticities too."""
        fields = [self.derivative_formulas, *[self.elasticity_formulas] * elasticities]
        return [formula for field in fields for group in field.values() for formula in group.values()]

    def table(self) -> pd.DataFrame:
        """A row for each threshold and input, and for each state that was left out."""
        parts = []
        for key, formulas in self.derivative_formulas.items():
            for name, formula in formulas.items():
                columns: dict[str, Any] = {"derivative": [str(formula)]}
                if self.values:
                    low, high = self.stable_ranges[key][name]
                    columns = {f"at {state}": values for state, values in self.states[key].items()} | {
                        "derivative": self.derivatives[key][name],
                        "elasticity": self.elasticities[key][name],
                        "stable from": low,
                        "stable to": high,
                    }
                flat = {label: np.ravel(column) for label, column in columns.items()}
                parts.append(pd.DataFrame({"threshold": key, "input": name} | flat))
        return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()

    def __repr__(self) -> str:
        return self.table().to_string(index=False, float_format="{:.4g}".format, max_rows=40)

    def _repr_html_(self) -> str:
        book = self.policy and self.policy.textbook(derived=self.formulas())
        where, short = (book.formulas | book.where, book.short) if book else ({}, lambda formula: formula)
        lines = (
            rf"$$\frac{{\partial {symbol(key)}}}{{\partial {symbol(name)}}} = {to_latex(short(formula))}$$"
            for key, formulas in self.derivative_formulas.items()
            for name, formula in formulas.items()
            if formula != ZERO
        )
        table = self.table().to_html(index=False, float_format="{:.4g}".format, max_rows=40)
        parts = [notebook_equation(*pair) for pair in where.items()]
        parts += [f"<div>{html.escape(line)}</div>" for line in lines]
        return "".join(parts) + (table if self.values else "")


def sensitivity(
    policy: ThresholdPolicy, at: Point | pd.DataFrame | None = None, /, **values: Any
) -> Sensitivity:
    """Derivatives and elasticities as formulas and, given values as for `predict`, at that point."""
    require_thresholds(policy)
    for key, formula in policy.expanded.items():
        if formula.size > MAX_SIZE:
            raise InputError(
                f"the formula for {key} has size {formula.size:,}: use one of at most {MAX_SIZE}"
            )
    result = Sensitivity({}, {}, {}, {}, {}, {}, {}, {}, {}, policy)
    inputs = Inputs(policy.signature, at, values)
    given = {str(name) for name in [*(() if at is None else at), *values]}
    for key, formula in policy.formulas.items():
        names = _varied(policy, key, given)
        pairs = {name: readable_slopes(formula, name, policy.signature.features) for name in names}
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
    whole = parameter is None or parameter.integer
    start = point[name][..., None]
    scale = np.where(start == 0, 1.0, np.abs(start))
    # The end of a range need not be a valid value, so stop just short of it.
    room = np.abs(end[..., None] - start) * (1 if whole else 1 - 1e-9)
    around = {other: values[..., None] for other, values in point.items()}
    level = policy.levels_at(key, around)

    def moved(distance: np.ndarray) -> np.ndarray:
        return start + side * (np.floor(distance) if whole else distance)

    def changes(distance: np.ndarray) -> np.ndarray:
        return policy.levels_at(key, around | {name: moved(distance)}) != level

    distances = np.minimum(scale * _MOVES, room)
    changed = changes(distances)
    first = changed.argmax(axis=-1, keepdims=True)
    near, far = (np.take_along_axis(distances, place, -1) for place in (np.maximum(first - 1, 0), first))
    for _ in range(_BISECTIONS):
        middle = (near + far) / 2
        beyond = changes(middle)
        near, far = np.where(beyond, near, middle), np.where(beyond, middle, far)
    return np.where(changed.any(axis=-1), moved(near)[..., 0], end)
