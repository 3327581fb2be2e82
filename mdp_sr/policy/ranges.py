"""The ranges of quantities over instances."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations, product
from typing import TYPE_CHECKING, Any

import numpy as np

from mdp_sr.formula import Formula, parse
from mdp_sr.formula.units import parse_unit, unit_of, unit_text
from mdp_sr.models.queues import by_queue
from mdp_sr.policy.declared import Declared
from mdp_sr.runtime import InputError

if TYPE_CHECKING:
    import pandas as pd

Ranges = dict[str, tuple[float, float]]
"""The lowest and highest value of each quantity, by its formula text."""

QUEUE_COUNT = "sum(1)"
_MOST_TIES = 8
_MIXTURES = 4000
_LEAST_CUT = 0.03


def ranges_of(signature: Declared, formulas: Iterable[Formula], instances: pd.DataFrame) -> Ranges:
    """The span of the parameters and features over `instances`.

    If the formulas are the same in any units, they were tested in all of them, and the ranges are those
    of dimensionless groups such as a*lam.
    """
    scales = Scales(signature, instances, formulas)
    features = [key for key, formula in signature.features.items() if {*formula.names} <= set(scales.columns)]
    texts = [key for key in features if scales.pure(key) == key]
    texts += filter(None, map(scales.pure, scales.columns))
    if each := [key for key in signature.parameters if key in signature.each]:
        # A ratio of the system's rate to one queue's says mostly how many queues there are.
        texts = [text for text in texts if len({key in each for key in parse(text).own_names}) == 1]
        texts += [f"{key}*sum(1)/sum({key})" for key in each] + [QUEUE_COUNT]
    ranges: dict[Formula, tuple[str, tuple[float, float]]] = {}
    for text in texts:
        formula = signature.quantity(text)
        if span := span_of(formula.evaluate(by_queue(instances[list(scales.columns)], [formula]))):
            ranges.setdefault(formula, (text, span))
    return dict(ranges.values())


def ranges_of_table(signature: Declared, table: pd.DataFrame) -> Ranges:
    """Of each column of a table with no model, and of the quantities that tie them together."""
    box = {str(name): (float(column.min()), float(column.max())) for name, column in table.items()}
    return box | ties_of(Scales(signature, table, []), box)


class Scales:
    """Makes quantities dimensionless with the parameters that vary least, if all `formulas` are so."""

    def __init__(self, signature: Declared, instances: pd.DataFrame, formulas: Iterable[Formula]) -> None:
        self.signature = signature
        rows = by_queue(instances)
        self.columns = {key: rows[key].to_numpy(float) for key in signature.parameters}
        self._units = {key: parse_unit(parameter.unit) for key, parameter in signature.parameters.items()}
        self._bases = sorted({base for unit in self._units.values() for base in unit})
        self._scales: dict[str, np.ndarray] = {}
        self._free = all(self._powers(str(formula)) == {} for formula in formulas)
        spread = {key: np.log(v).std() if v.min() > 0 else math.inf for key, v in self.columns.items()}
        for key in sorted(spread, key=lambda key: round(spread[key], 9)):
            if self._powers(key) is None:
                self._scales[key] = self._vector(key)
        if signature.each:  # An index may have any unit.
            self._free = all(self._powers(str(formula)) is not None for formula in formulas)

    def pure(self, text: str) -> str | None:
        """None for a quantity that only sets a unit, or whose units do not add up."""
        if not self._free or (powers := self._powers(text)) == {}:
            return text
        if powers is None or text in self._scales:
            return None
        return unit_text({text if text.isidentifier() else f"({text})": 1.0} | powers)

    def _vector(self, text: str) -> np.ndarray:
        unit = unit_of(self.signature.quantity(text), self._units)
        return np.array([unit.get(base, 0.0) for base in self._bases])

    def _powers(self, text: str) -> dict[str, float] | None:
        """Of the scales, which cancel the unit of `text`."""
        try:
            vector = self._vector(text)
        except InputError:
            return None
        if not vector.any():
            return {}
        basis = np.reshape(list(self._scales.values()), (-1, vector.size)).T
        powers = np.linalg.lstsq(basis, -vector)[0]
        if not np.allclose(basis @ powers, -vector):
            return None
        rounded = zip(self._scales, powers.round(6).tolist(), strict=True)
        return {key: power for key, power in rounded if power}


def with_slack(span: tuple[float, float]) -> tuple[float, float]:
    """A point on an end must not fall outside through rounding."""
    low, high = span
    return float(f"{low - 1e-9 * abs(low):.15g}"), float(f"{high + 1e-9 * abs(high):.15g}")


def outside(found: np.ndarray, span: tuple[float, float]) -> np.ndarray:
    """An undefined value is outside too."""
    low, high = with_slack(span)
    return ~((found >= low) & (found <= high))


def within(signature: Declared, ranges: Ranges, points: Any) -> np.ndarray:
    """Which of the points lie in all the ranges whose names they have."""
    quantities = ((signature.quantity(text), span) for text, span in ranges.items())
    beyond = [outside(f.evaluate(points), span) for f, span in quantities if set(f.names) <= set(points)]
    return ~np.any([parse("0").evaluate(points) > 0, *beyond], axis=0)


def ties_of(scales: Scales, known: Ranges) -> Ranges:
    """The ranges of a few loads and ratios, such as lam/(mu1 + mu2), that the rows keep much narrower.

    The columns are mixed at random. Each quantity in turn is the one that rules out most of the mixtures
    that are still within the `known` ranges and those found so far.
    """
    columns, signature, rng = scales.columns, scales.signature, np.random.default_rng(0)
    rows = len(next(iter(columns.values())))
    some = {key: column[:: -(-rows // _MIXTURES)] for key, column in columns.items()}
    mixed = {key: rng.choice(column, _MIXTURES) for key, column in columns.items()}
    cuts = {}
    for text in filter(None, map(scales.pure, _candidates(columns))):
        formula = parse(text)
        if not np.isnan(values := formula.evaluate(some)).any() and (span := span_of(values)):
            cuts[text] = formula, outside(formula.evaluate(mixed), span)
    left, ties = within(signature, known, mixed), Ranges()
    while cuts and len(ties) < _MOST_TIES:
        text = max(cuts, key=lambda text: (cuts[text][1] & left).sum() / (10 + cuts[text][0].size))
        formula, cut = cuts.pop(text)
        # Even independent columns leave about 2/rows of the mixtures outside any one range.
        if (cut & left).sum() <= max(_LEAST_CUT, min(8 / rows, 0.25)) * left.sum() + 2:
            break
        if span := span_of(formula.evaluate(columns)):
            ties[text], left = span, left & ~cut
    return ties


def _candidates(columns: Mapping[str, np.ndarray]) -> Iterator[str]:
    varying = [key for key, column in columns.items() if np.ptp(column) > 0][:40]
    for first, second in combinations(varying, 2):
        yield from (f"{first} - {second}", f"{first} + {second}")
    names = [key for key in varying if columns[key].min() > 0]
    most = 4 if len(names) <= 7 else 3 if len(names) <= 12 else 2
    blocks = [
        (set(group), f"({sign.join(group)})")
        for count, sign in ((1, ""), (2, " + "), (2, "*"), (3, " + "))
        if count < most
        for group in combinations(names, count)
    ]
    for ((left, top), (right, bottom)), sign in product(combinations(blocks, 2), "/*"):
        if not left & right and len(left | right) <= most and (sign == "/" or len(left) == 1):
            yield str(parse(f"{top}{sign}{bottom}"))


def span_of(values: np.ndarray, digits: int = 2) -> tuple[float, float] | None:
    """Rounded outwards, since a sample stops just short of its design's ends. None if all are undefined."""
    values = values[~np.isnan(values)]
    return (_outwards(values.min(), -1, digits), _outwards(values.max(), 1, digits)) if values.size else None


def _outwards(value: float, direction: int, digits: int) -> float:
    if float(value).is_integer() or abs(value) < 1e-300:
        return float(value)
    step = 10.0 ** (math.floor(math.log10(abs(value))) + 1 - digits)
    return float(f"{direction * math.ceil(direction * value / step - 1e-9) * step:.{digits + 1}g}")
