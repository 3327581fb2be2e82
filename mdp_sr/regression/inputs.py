"""What a model's formula may be made of, and where it has to be defined."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mdp_sr.formula import Formula
from mdp_sr.formula.units import Unit, unit_of
from mdp_sr.models import Model, outputs_of, units_of
from mdp_sr.models.queues import by_queue, with_total_columns
from mdp_sr.policy import Signature
from mdp_sr.regression.domain import Domain
from mdp_sr.regression.request import Request
from mdp_sr.runtime import InputError, match_name

_OUTWARDS = (1.2, 1.5, 2, 4, 10)
"""A formula must stay defined this many times as far out as the states that were solved."""


@dataclass(frozen=True)
class Inputs:
    names: tuple[str, ...]
    features: Mapping[str, Formula]
    units: Mapping[str, Unit]
    domain: Domain

    def columns(self, rows: pd.DataFrame) -> np.ndarray:
        values = [self.features[n].evaluate(rows) if n in self.features else rows[n] for n in self.names]
        return np.array(values, float)


def inputs_of(
    model: type[Model],
    key: str,
    training: pd.DataFrame,
    everywhere: pd.DataFrame,
    request: Request,
    *,
    units: bool = True,
    features: bool = True,
    pools: Sequence[pd.DataFrame] = (),
    more: Mapping[str, Formula] | None = None,
    monotone: Mapping[str, str] | None = None,
) -> Inputs:
    """One threshold's inputs, with `more` features. Its domain is `everywhere` and all of `pools`."""
    signature = Signature.of_model(model)
    over = list(signature.outputs[key].over)
    known = [*model.parameters, *over]
    declared = {name: units_of(model).get(name, {}) for name in known} if units else {}
    names = _parameters(model, training, declared, request.names_used(list(outputs_of(model)))) + over
    offered = {**signature.features, **(more or {})} if features else {}
    offered = {name: formula for name, formula in offered.items() if {*formula.names} <= set(known)}
    used = {*names, *(name for formula in offered.values() for name in formula.own_names)}
    totals = dict.fromkeys(str(total) for formula in offered.values() for total in formula.totals)
    points = everywhere[[*known, *totals]].astype(float)
    between = (
        with_total_columns(part, pd.factorize(part.index)[0], offered.values())[list(points)]
        for pool in pools
        for part in _in_some_states(
            by_queue(pool.reset_index(drop=True), offered.values()), points, signature, over
        )
    )
    points = pd.concat([points, *between, *_beyond(points, signature, over, used)], ignore_index=True)
    offered = {name: f for name, f in offered.items() if np.isfinite(f.evaluate(points)).all()}
    declared |= {name: unit_of(formula, declared) for name, formula in offered.items() if units}
    if not (names := [*names, *offered]):
        raise InputError("nothing varies among the training instances: use a design with several instances")

    variables = [*model.parameters, *(name for output in signature.outputs.values() for name in output.over)]
    asked = {
        match_name(name, dict.fromkeys(variables), "monotone variable"): way
        for name, way in request.monotone.items()
    }
    ways = {**(monotone or {}), **{name: way for name, way in asked.items() if name in known}}
    return Inputs(tuple(names), offered, declared, Domain.of(points, names, ways, offered))


def _parameters(
    model: type[Model], training: pd.DataFrame, units: Mapping[str, Unit], asked: Collection[str]
) -> list[str]:
    """Those that vary, and those held constant whose place in a formula follows from the units.

    A constant pure number is no input, and nor is a second constant of one unit: the data say nothing
    about them, so a formula would only seem to.
    """
    bases = sorted({base for unit in units.values() for base in unit})
    scales = np.empty((0, len(bases)))
    names = []
    for name, parameter in model.parameters.items():
        if training[name].nunique() > 1 or name in asked:
            names.append(name)
        elif units.get(name) and not parameter.capacity:
            wider = np.vstack([scales, [units[name].get(base, 0.0) for base in bases]])
            if np.linalg.matrix_rank(wider) == len(wider):
                scales = wider
                names.append(name)
    return names


def _in_some_states(
    pool: pd.DataFrame, rows: pd.DataFrame, signature: Signature, over: list[str]
) -> list[pd.DataFrame]:
    """Each instance of `pool` in the lowest state of `rows`, in the highest, and in one between."""
    if pool.empty or not over:
        return [] if pool.empty else [pool]
    parts = []
    for states in (
        rows[over].min(),
        rows[over].max(),
        rows[over].sample(len(pool), replace=True, random_state=0),
    ):
        part = pool.copy()
        for name in over:
            variable = signature.variables[name]
            low, high = (None if end is None else end.evaluate(pool) for end in (variable.low, variable.high))
            part[name] = np.clip(np.broadcast_to(states[name], len(pool)), low, high)
        parts.append(part)
    return parts


def _beyond(rows: pd.DataFrame, signature: Signature, over: list[str], used: set[str]) -> list[pd.DataFrame]:
    """Rows past the solved states, wherever a wider truncation or a larger capacity leads."""
    further = []
    for name in over:
        variable = signature.variables[name]
        others = rows.groupby([other for other in rows if other != name], sort=False)[name]
        for bound, sign, ends in ((variable.low, -1, others.min()), (variable.high, 1, others.max())):
            if bound is None or set(bound.names) - used:
                edge = ends.reset_index()
                reach = np.maximum(edge[name].abs(), 10)
                further += [
                    edge.assign(**{name: edge[name] + sign * np.round((k - 1) * reach)}) for k in _OUTWARDS
                ]
    return further
