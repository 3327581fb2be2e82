"""The values that a user gives to `predict`, checked."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from mdp_sr.forms.statements import Check
from mdp_sr.formula import Formula
from mdp_sr.formula.names import heading_name
from mdp_sr.policy.declared import Declared
from mdp_sr.runtime import InputError, match_name, warn

MAX_POINTS = 20_000_000
# How much of a curve to give over an unbounded variable that was never tested.
UNTESTED_SPAN = 20


def match_input(name: str, known: Iterable[str], what: str) -> str:
    known = list(known)
    return match_name(_spelled(name, known), known, what)


def _spelled(given: str, known: list[str]) -> str:
    """A heading such as `arrival rate` stands for the name that `fit` made of it."""
    if given in known:
        return given
    name = "lam" if given.lower() == "lambda" else heading_name(given)
    return name if name.casefold() in map(str.casefold, known) else given


def queue_count(signature: Declared, values: Mapping[str, np.ndarray]) -> int:
    """Of the values of `Inputs`."""
    shape = next((array.shape for array in values.values()), ())
    if not shape or shape[-1] < 2:
        key = next((key for key in signature.each if key in values), signature.each[0])
        raise InputError(f"{key} needs a value for each of two or more queues: write a list, as {key}=4,2,1")
    return shape[-1]


def whole_numbers(values: np.ndarray) -> np.ndarray:
    """As integers, masked where there is none."""
    whole = np.clip(np.nan_to_num(values), -(2.0**62), 2.0**62).astype(np.int64)
    return np.ma.masked_array(whole, np.isnan(values)) if np.isnan(values).any() else whole


class Inputs:
    """Parameters and state variables as arrays of one shape, with defaults filled in.

    If the model has queues, the last axis runs over them.
    """

    def __init__(self, signature: Declared, table: Any, named: Mapping[str, Any]) -> None:
        self.signature = signature
        known = [*signature.parameters, *signature.variables]
        given = {} if table is None else {str(key): table[key] for key in table}
        if hasattr(table, "columns"):  # A table may hold other things too.
            names = {key: _spelled(key, known) for key in given}
            folded = {key.casefold() for key in known if key not in names.values()}
            given = {
                key: given[key]
                for key, name in names.items()
                if key in known or (name in known and name not in given) or name.casefold() in folded
            }
        values: dict[str, np.ndarray] = {}
        for key, value in [*given.items(), *named.items()]:
            if key in signature.features:
                raise InputError(
                    f"{key} is computed as {signature.features[key]}: give those parameters instead"
                )
            name = match_input(key, known, "name")
            if name in values:
                raise InputError(f"{name} is given twice: give it once")
            values[name] = self._numbers(name, value)
        defaults = {key: p.default for key, p in signature.parameters.items() if p.default is not None}
        values = {key: np.array(float(default)) for key, default in defaults.items()} | values
        if each := signature.each:
            values = {key: array if key in each else array[..., None] for key, array in values.items()}
        try:
            self.values = dict(zip(values, np.broadcast_arrays(*values.values()), strict=True))
        except ValueError:
            shapes = ", ".join(f"{key} {array.shape}" for key, array in values.items() if array.ndim)
            raise InputError(f"the arrays have different shapes ({shapes}): give them one length") from None
        for key in signature.variables.keys() & values.keys():
            self._check_state(key)

    def covering(
        self, over: tuple[str, ...], ranges: Mapping[str, tuple[float, float]]
    ) -> dict[str, np.ndarray]:
        """The values, with a new last axis for each variable in `over` that was not given."""
        point = dict(self.values)
        for key in over:
            if key not in point:
                low, high = self._bounds(key)
                first = low.min() if low is not None else ranges.get(key, (-UNTESTED_SPAN, 0))[0]
                last = high.max() if high is not None else ranges.get(key, (0, first + UNTESTED_SPAN))[1]
                if (last - first + 1) * np.broadcast(0, *point.values()).size > MAX_POINTS:
                    raise InputError(
                        f"{key} runs from {first:g} to {last:g}, too many to list: add {key}=VALUE"
                    )
                point = {name: array[..., None] for name, array in point.items()}
                point[key] = np.arange(first, last + 1)
        return point

    def evaluate(
        self,
        formula: Formula,
        point: Mapping[str, np.ndarray],
        what: str,
        guards: Iterable[Check] = (),
        undefined: str = "",
    ) -> np.ndarray:
        """Over the states that `covering` added it may have gaps, since some states offer no choice."""
        added = len(point) - len(self.values)
        known = dict(point)
        for total in (total for part in (formula, *(g.condition for g in guards)) for total in part.totals):
            self.require(total, self.values, what)
            queue_count(self.signature, self.values)
            # The axis of the queues lies before those that were added.
            known[str(total)] = total.evaluate(self.values)[(..., *[None] * added)]
        self.require(formula, point, what)
        result = formula.evaluate(known)
        failures = [(guard.condition.evaluate(known) != 1, guard.fault, 0) for guard in guards]
        by_queue = bool(self.signature.each) and result.ndim > added
        failures.append((np.isnan(result), undefined or f"{what}, {formula}, is undefined", by_queue))
        for failed, cause, axes in failures:
            if not failed.any():
                continue
            first = {key: np.broadcast_to(point[key], failed.shape)[failed][0] for key in formula.names}
            where = ", ".join(f"{key}={value:g}" for key, value in first.items())
            fault = f"{cause} at {where or 'every point'}"
            if failed.all(axis=tuple(range(-added - axes, 0))).any():
                raise InputError(f"{fault}: use other values")
            gap = "a queue has no index" if by_queue else "the curve has a gap"
            message = f"{fault}, so {gap}; that does no harm only where there is no choice"
            warn(message, stacklevel=3)
            result = np.where(failed, np.nan, result)
        return result

    @staticmethod
    def require(formula: Formula, point: Mapping[str, np.ndarray], what: str) -> None:
        if missing := [key for key in formula.names if key not in point]:
            raise InputError(f"{what} needs {', '.join(missing)}: add {missing[0]}=VALUE")

    def _numbers(self, key: str, given: Any) -> np.ndarray:
        if modes := key in self.signature.variables and self.signature.variables[key].modes:
            codes = [
                modes.index(match_name(v, modes, key)) if isinstance(v, str) else v
                for v in np.ravel(given).tolist()
            ]
            given = np.reshape(codes, np.shape(given))
        try:
            array = np.asarray(given.tolist() if getattr(given, "dtype", None) == "O" else given, float)
        except (TypeError, ValueError):
            lists = ", or lists of numbers of one length" if key in self.signature.each else ""
            raise InputError(f"{key} must be a number{lists}, got {given!r:.60}") from None
        if (parameter := self.signature.parameters.get(key)) and array.size:
            fractions = array[array != np.floor(array)]
            for value in (array.min(), array.max(), *fractions[:1]):
                parameter.checked(key, value)
        return array

    def _bounds(self, key: str) -> list[np.ndarray | None]:
        variable = self.signature.variables[key]
        return [
            None if bound is None else self.evaluate(bound, self.values, f"the bound of {key}")
            for bound in (variable.low, variable.high)
        ]

    def _check_state(self, key: str) -> None:
        values, (low, high) = self.values[key], self._bounds(key)
        wrong = ~np.isfinite(values) | (values != np.floor(values))
        wrong = wrong | (False if low is None else values < low) | (False if high is None else values > high)
        if wrong.any():
            ends = "..".join("" if bound is None else f"{bound[wrong][0]:g}" for bound in (low, high))
            raise InputError(f"{key} must be a whole number in {ends}, got {values[wrong][0]:g}")
