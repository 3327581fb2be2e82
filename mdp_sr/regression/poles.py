"""A proof, by interval arithmetic, that a formula has no pole within the range of a table's rows."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from mdp_sr.evolution.intervals import is_defined_on
from mdp_sr.formula import Formula
from mdp_sr.formula.complexity import complexity
from mdp_sr.formula.constants import fitted_constants
from mdp_sr.formula.program import Program, to_program

_SHUFFLED = 2048
_BISECTIONS = 8


class DataRange:
    """Each column from its least to its greatest value, under conditions that the rows keep, as lam < mu."""

    def __init__(self, rows: pd.DataFrame) -> None:
        rows, rng = rows.drop_duplicates(), np.random.default_rng(0)
        self._count, self._rows = len(rows), {name: rows[name].to_numpy(float) for name in rows}
        self._shuffled = {name: rng.choice(column, _SHUFFLED) for name, column in self._rows.items()}
        self._box = {name: (column.min(), column.max()) for name, column in self._rows.items()}

    def is_defined(self, formula: Formula) -> bool:
        box = dict(self._box)
        return _is_proved(formula, box) or _is_proved(self._with_conditions(formula, box), box)

    def _with_conditions(self, part: Formula, box: dict[str, tuple[float, float]]) -> Formula:
        """With a name for each part that is a condition. `box` gets its range over the rows."""
        if not part.args:
            return part
        short = Formula(part.op, tuple(self._with_conditions(arg, box) for arg in part.args))
        if part.op not in ("add", "sub", "log") or fitted_constants(part):
            return short
        values = part.evaluate(self._rows)
        if not values.min() * values.max() >= 0:
            return short
        # Independent columns would have broken its sign in so many rows. That none does has the chance
        # exp(-expected), and the more complex a part, the more of its kind the search has to choose from.
        expected = self._count * np.mean(part.evaluate(self._shuffled) * values.sum() <= 0)
        if expected <= complexity(part) or not _is_proved(short, box):
            return short
        box[str(part)] = values.min(), values.max()
        return Formula("name", name=str(part))


def _is_proved(formula: Formula, box: Mapping[str, tuple[float, float]]) -> bool:
    names = formula.names
    return _by_bisection(to_program(formula, names), np.array([box[key] for key in names]).reshape(-1, 2), 0)


def _by_bisection(program: Program, box: np.ndarray, depth: int) -> bool:
    """Intervals are too wide where a name occurs twice, and less so on a smaller box."""
    if (defined := is_defined_on(program, box)) or depth == _BISECTIONS or not box.size:
        return defined
    lower, upper, axis = box.copy(), box.copy(), depth % len(box)
    lower[axis, 1] = upper[axis, 0] = box[axis].mean()
    return _by_bisection(program, lower, depth + 1) and _by_bisection(program, upper, depth + 1)
