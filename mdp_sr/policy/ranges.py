"""The ranges on which a policy was tested."""

import math
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from mdp_sr.formula import Formula
from mdp_sr.formula.units import Unit, parse_unit, unit_of, unit_text
from mdp_sr.policy.signature import Signature
from mdp_sr.runtime import InputError

Ranges = dict[str, tuple[float, float]]
"""The lowest and highest value of each quantity, by its formula text."""


def ranges_of(signature: Signature, formulas: Iterable[Formula], instances: pd.DataFrame) -> Ranges:
    """The span of the parameters and features over `instances`.

    If the formulas are the same in any units, they were tested in all of them, and the ranges are those
    of dimensionless groups such as a*lam.
    """
    columns = {key: instances[key].to_numpy(float) for key in signature.parameters}
    units = {key: parse_unit(parameter.unit) for key, parameter in signature.parameters.items()}
    features = [key for key, formula in signature.features.items() if set(formula.names) <= set(columns)]
    quantities = [*features, *columns]
    if all(_is_pure(formula.substitute(signature.features), units) for formula in formulas):
        quantities = [key for key in features if _is_pure(signature.features[key], units)] + _groups(
            units, columns
        )
    ranges: dict[Formula, tuple[str, tuple[float, float]]] = {}
    for text in quantities:
        formula = signature.quantity(text)
        values = formula.evaluate(columns)
        if (values := values[~np.isnan(values)]).size:
            ranges.setdefault(formula, (text, (_outwards(values.min(), -1), _outwards(values.max(), 1))))
    return dict(ranges.values())


def _is_pure(formula: Formula, units: Mapping[str, Unit]) -> bool:
    try:
        return not unit_of(formula, units)
    except InputError:
        return False


def _groups(units: Mapping[str, Unit], columns: Mapping[str, np.ndarray]) -> list[str]:
    """Each parameter, made dimensionless by those that vary least."""
    bases = sorted({base for unit in units.values() for base in unit})
    vectors = {key: np.array([unit.get(base, 0.0) for base in bases]) for key, unit in units.items()}
    spread = {key: np.log(values).std() if values.min() > 0 else math.inf for key, values in columns.items()}
    scales: list[str] = []
    groups = {key: key for key, unit in units.items() if not unit}
    for key in sorted((key for key, unit in units.items() if unit), key=lambda key: round(spread[key], 9)):
        basis = np.array([vectors[scale] for scale in scales]).reshape(-1, len(bases)).T
        powers = np.linalg.lstsq(basis, -vectors[key])[0]
        if np.allclose(basis @ powers, -vectors[key]):
            groups[key] = unit_text({key: 1.0} | dict(zip(scales, powers.round(6).tolist(), strict=True)))
        else:
            scales.append(key)
    return [groups[key] for key in units if key in groups]


def _outwards(value: float, direction: int) -> float:
    """Round away from the range to two digits, since a sample stops just short of its design's ends."""
    if float(value).is_integer():
        return float(value)
    step = 10.0 ** (math.floor(math.log10(abs(value))) - 1)
    return float(f"{direction * math.ceil(direction * value / step - 1e-9) * step:.3g}")
