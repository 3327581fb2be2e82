"""The search as a scikit-learn estimator, for any table of numbers."""

import keyword
import math
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from mdp_sr.formula import Formula, name, parse
from mdp_sr.formula.units import parse_unit
from mdp_sr.regression.domain import Domain, checked_monotone
from mdp_sr.regression.front import front_by_error, front_of, rows_of
from mdp_sr.regression.loss import threshold_loss
from mdp_sr.regression.problem import Problem, with_knowledge
from mdp_sr.regression.published import method_named
from mdp_sr.regression.search import Outcome, search
from mdp_sr.regression.settings import Settings, positive
from mdp_sr.runtime import Deadline, InputError, match_name


class ThresholdRegressor(RegressorMixin, BaseEstimator):
    """Symbolic regression for scikit-learn: a short formula in the columns of X, which `predict` computes.

    Parameters
    ----------
    preset : "I" to "VII" or "A1" to "A3", optional
        Use the published method, with that configuration's operators, fitness and initial depth.
    operators : names of operators, optional
        By default add, sub, mul, div, pow, min, max, sqrt, log and lambertw. Also inv, exp, abs and neg.
    fitness : "wrmse" (the default), "wmape" or "rmse"
        With `e = (prediction - y)/max(|y|, 1)`, wRMSE is `sqrt(sum(w e**2)/sum(w))` and wMAPE is
        `sum(w |e|)/sum(w)`. RMSE takes `e = prediction - y`.
    max_size : int
        A hard limit on the numbers, names, operators and functions in the formula, up to 100.
    units : mapping of column to unit text, optional
        For example {"lam": "1/time"}. Only formulas whose units add up to `target_unit` are returned.
    target_unit : str
        The unit of y; a pure number by default.
    seeds : formulas, optional
        Starting points for the search.
    shape : formula, optional
        Fit only the constants c0, c1, ... of this formula or, if it has none, all its numbers.
    monotone : mapping of column to "increasing" or "decreasing", optional
    effort : float
        The most work to spend; 1 is two million candidates, or 200,000 under a preset.
    patience : int or None
        Stop after this many rounds that gain less than a step of complexity. None never does.
    time_limit : float, optional
        Seconds, after which the best so far is kept. The result then depends on the machine.
    n_jobs : int, optional
        Processes; one by default, -1 for all cores, -2 for all but one. It does not change the result.
    random_state : int, RandomState or None

    Attributes
    ----------
    formula_ : Formula
        A column whose name cannot stand in a formula is x0, x1, ... by its position.
    front_ : DataFrame
        The best formula of each size: `size`, `loss`, `score`, `formula` and `chosen`.
    history_ : DataFrame
        The least `loss` against the `candidates` tried.

    Examples
    --------
    >>> mdp_sr.ThresholdRegressor(shape="c0*sqrt(x0)").fit([[1], [4], [9]], [3, 6, 9]).formula_
    Formula('3*sqrt(x0)')
    """

    def __init__(
        self,
        *,
        preset: str | None = None,
        operators: Iterable[str] | None = None,
        fitness: str | None = None,
        max_size: int = 25,
        units: Mapping[str, str] | None = None,
        target_unit: str = "",
        seeds: Iterable[str | Formula] | None = None,
        shape: str | Formula | None = None,
        monotone: Mapping[str, str] | None = None,
        effort: float = 0.05,
        patience: int | None = 4,
        time_limit: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.preset = preset
        self.operators = operators
        self.fitness = fitness
        self.max_size = max_size
        self.units = units
        self.target_unit = target_unit
        self.seeds = seeds
        self.shape = shape
        self.monotone = monotone
        self.effort = effort
        self.patience = patience
        self.time_limit = time_limit
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, judge: Callable[[Formula], float] | None = None
    ) -> "ThresholdRegressor":
        """Search for formulas. Ctrl-C is raised as usual, and leaves it fitted with the best so far.

        Parameters
        ----------
        X, y : array or DataFrame
            The inputs, with a row for each sample, and their targets.
        sample_weight : array, optional
        judge
            It scores each finalist in place of the fitness; lower is better.

        Returns
        -------
        ThresholdRegressor
            Itself.

        Examples
        --------
        >>> mdp_sr.ThresholdRegressor(shape="c0*x0").fit([[1], [2], [3]], [2, 4, 9], [1, 1, 0]).formula_
        Formula('2*x0')
        """
        if hasattr(self, "formula_"):
            delattr(self, "formula_")
        limit = math.inf if self.time_limit is None else positive("time_limit", self.time_limit)
        if self.n_jobs is not None and not (isinstance(self.n_jobs, Integral) and self.n_jobs):
            raise InputError(f"n_jobs must be a whole number other than 0, got {self.n_jobs!r}")
        deadline, method, seed = Deadline(limit), method_named(self.preset), self.random_state
        seed = int(seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31 - 1))
        settings = method.settings(self.get_params() | {"seed": seed})
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        weights = _weights(sample_weight, len(X))
        self._names = _names(getattr(self, "feature_names_in_", None), X.shape[1])
        outcome = self._search(X, y, weights, settings, deadline)
        rows = rows_of({"y": outcome.finalists})
        if judge:
            rows = [row._replace(score=judge(row.formulas["y"]), exact=False) for row in rows]
            rows.sort(key=lambda row: (np.nan_to_num(row.score, nan=np.inf), row.size))
            front, chosen = front_of(rows)
        else:
            front, chosen = front_by_error(rows, method, samples=len(np.unique(X[weights > 0], axis=0)))
        self.formula_ = chosen.formulas["y"]
        self.front_ = pd.DataFrame(
            [(row.size, row.loss, row.score, row.formulas["y"], row is chosen) for row in front],
            columns=["size", "loss", "score", "formula", "chosen"],
        )
        self.history_ = pd.DataFrame(outcome.history, columns=["candidates", "loss"])
        if outcome.stopped == "interrupt":
            raise KeyboardInterrupt
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "formula_")

    def predict(self, X: Any, *, row: int | None = None) -> np.ndarray:
        """Evaluate `formula_`, exactly as it is printed.

        Parameters
        ----------
        X : array or DataFrame
        row
            Take this row of `front_` instead.

        Returns
        -------
        ndarray
            Not rounded, and NaN where the formula is undefined.

        Examples
        --------
        >>> mdp_sr.ThresholdRegressor(shape="c0*x0").fit([[1], [2], [3]], [2, 4, 6]).predict([[10]])
        array([20.])
        """
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, reset=False)
        if row is not None and row not in self.front_.index:
            raise InputError(f"the front has no row {row!r}: use 0 to {len(self.front_) - 1}")
        formula = self.formula_ if row is None else self.front_["formula"][row]
        return formula.evaluate(dict(zip(self._names, X.T, strict=True)))

    def _search(
        self, X: np.ndarray, y: np.ndarray, weights: np.ndarray, settings: Settings, deadline: Deadline
    ) -> Outcome:
        """A weight acts as that many copies of its row, so rows of weight zero should not steer the search.

        They only do if its best formula turns out to be undefined on them.
        """
        rows, copies = np.unique(np.column_stack([X, y])[weights > 0], axis=0, return_inverse=True)
        summed = np.bincount(copies.ravel(), weights[weights > 0])
        loss = threshold_loss(rows[:, -1], summed, np.zeros(len(rows)), settings.fitness)
        names, method, jobs = self._names, method_named(self.preset), effective_n_jobs(self.n_jobs)
        units = {
            match_name(key, names, "column"): parse_unit(text) for key, text in (self.units or {}).items()
        }
        named = dict(zip(names, X.T, strict=True))
        for points in (rows[:, :-1], X):
            domain = Domain.of_table(
                pd.DataFrame(points, columns=list(names)), names, checked_monotone(self.monotone)
            )
            problem = Problem(names, rows[:, :-1].T.copy(), loss, domain, units, parse_unit(self.target_unit))
            problem = with_knowledge(problem, self.seeds, self.shape, settings.max_size)
            outcome = search(problem, settings, method, seconds=deadline.left, jobs=jobs)
            finite = [each for each in outcome.finalists if np.isfinite(each.formula.evaluate(named)).all()]
            if min(outcome.finalists, key=lambda each: each.loss) in finite or (finite and outcome.cut_short):
                break
        return Outcome(finite, outcome.history, outcome.stopped)


def _weights(given: Any, count: int) -> np.ndarray:
    given = (
        np.full(count, 1.0 if given is None else given) if given is None or isinstance(given, Real) else given
    )
    weights = check_array(
        given, ensure_2d=False, dtype=np.float64, ensure_non_negative=True, input_name="sample_weight"
    )
    if weights.shape != (count,):
        raise InputError(
            f"sample_weight has shape {weights.shape}: give one weight for each of the {count} rows"
        )
    if not weights.any():
        raise InputError("every sample weight is zero: give at least one row a positive weight")
    return weights


def _names(columns: Iterable[str] | None, count: int) -> tuple[str, ...]:
    """The columns' own names where a formula can hold them; otherwise x0, x1, ... by position."""
    given = [""] * count if columns is None else [str(column) for column in columns]
    names: list[str] = []
    for position, column in enumerate(given):
        if not _is_name(column) or column in names:
            column = f"x{position}"
            while column in given:
                column += "_"
        names.append(column)
    return tuple(names)


def _is_name(text: str) -> bool:
    try:
        return not keyword.iskeyword(text) and parse(text) == name(text)
    except InputError:
        return False
