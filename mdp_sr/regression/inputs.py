"""What a model's formula may be made of, and where it has to be defined."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mdp_sr.dataset import Dataset
from mdp_sr.formula import Formula
from mdp_sr.formula.units import Unit, unit_of
from mdp_sr.models import Model, units_of
from mdp_sr.policy import Signature
from mdp_sr.regression.curves import directions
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


def inputs_of(model: type[Model], dataset: Dataset, key: str, pool: pd.DataFrame, request: Request) -> Inputs:
    """The inputs of one threshold. Its domain takes in the parameters of the test instances and of `pool`."""
    signature, preset = Signature.of_model(model), request.settings.published
    over = list(signature.outputs[key].over)
    known = [*model.parameters, *over]
    if missing := [name for name in known if name not in dataset.table]:
        raise InputError(f"the dataset has no column {missing[0]}: make it again with mdp-sr dataset")
    training = dataset.rows("train", key, copies=bool(preset))[known]
    units = {} if preset else {name: units_of(model).get(name, {}) for name in known}
    asked = request.names_used(list(model.thresholds))
    names = _parameters(model, training, units, asked) + over
    features = {
        name: formula
        for name, formula in signature.features.items()
        if set(formula.names) <= set(known) and (not preset or preset.features)
    }
    everywhere = dataset.rows(None, key, extra=None, copies=bool(preset))[known].astype(float)
    used = {*names, *(name for formula in features.values() for name in formula.names)}
    between = _in_some_states(pool, everywhere, signature, over)
    everywhere = pd.concat(
        [everywhere, *between, *_beyond(everywhere, signature, over, used)], ignore_index=True
    )
    features = {name: f for name, f in features.items() if np.isfinite(f.evaluate(everywhere)).all()}
    units |= {name: unit_of(formula, units) for name, formula in features.items() if units}
    if not (names := [*names, *features]):
        raise InputError("nothing varies among the training instances: use a design with several instances")
    variables = [*model.parameters, *(name for output in signature.outputs.values() for name in output.over)]
    monotone = {
        match_name(name, dict.fromkeys(variables), "monotone variable"): way
        for name, way in request.monotone.items()
    }
    monotone = {name: way for name, way in monotone.items() if name in known}
    if not (preset or asked):  # The user's own formulas answer only to the user's own rules.
        monotone = directions(dataset, key, tuple(over)) | monotone
    return Inputs(tuple(names), features, units, Domain.of(everywhere, names, monotone, features))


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
