"""Without a model, no formula has a pole within the range of the data."""

import numpy as np
import pandas as pd
import pytest

from mdp_sr import InputError, ThresholdRegressor, fit, parse
from mdp_sr.regression.domain import DataRange

RNG = np.random.default_rng(1)
FREE = pd.DataFrame({"lam": [1, *RNG.uniform(2, 50, 200)], "mu": [1, *RNG.uniform(1, 4, 200)]})
STABLE = FREE.assign(lam=FREE["mu"] * RNG.uniform(0.1, 0.9, len(FREE)))
# No row has so low a ratio, though the ranges of the two columns allow it.
CORNER = round(0.95 * (FREE["lam"] / FREE["mu"]).min(), 2)


@pytest.mark.parametrize(
    ("rows", "text", "defined"),
    [
        (FREE, f"1/(lam/mu - {CORNER})", False),
        (FREE, "1/(lam/mu - 1/3)", False),
        (FREE, "1/(mu - 2.5)**2", False),
        (FREE, "log(abs(lam - 7))", False),
        (FREE, "1/(mu*mu - mu + 1)", True),
        (STABLE, "lam/(mu - lam)", True),
        (STABLE, "sqrt(1 - lam/mu) + 1/log(lam/mu)", True),
        (STABLE, "1/((mu - lam)*(mu - 2.5)**2)", False),
        (STABLE, "1/(0.901 - lam/mu)", False),
    ],
)
def test_the_range_is_a_box_under_the_conditions_that_the_rows_keep(rows, text, defined):
    assert DataRange(rows).is_defined(parse(text)) == defined


def test_an_outlier_in_a_corner_draws_no_pole_to_it():
    assert FREE["lam"].min() / FREE["mu"].max() < CORNER
    seed = f"lam/mu + 0.1/(lam/mu - {CORNER})"
    y = parse(seed).evaluate(FREE) * np.random.default_rng(0).lognormal(0, 0.01, len(FREE))
    estimator = ThresholdRegressor(effort=0.004, seeds=seed).fit(FREE, y)
    policy = fit(FREE.assign(y=y), target="y", seeds=seed, effort=0.004, jobs=1)
    corner = {"lam": np.linspace(FREE["lam"].min(), 4, 100_001), "mu": FREE["mu"].max()}
    for formula in [*estimator.front_["formula"], *(row.formulas["y"] for row in policy.front)]:
        assert np.abs(np.diff(formula.evaluate(corner))).max() < 0.1
    with pytest.raises(InputError, match="has a pole"):
        ThresholdRegressor(shape="lam/mu + c0/(mu - 2.5)**2").fit(FREE, y)


def test_the_spare_capacity_may_divide():
    y = 1 / (STABLE["mu"] - STABLE["lam"]) * np.random.default_rng(0).lognormal(0, 0.01, len(STABLE))
    assert (
        str(ThresholdRegressor(effort=0.004, fitness="rmse", max_size=5).fit(STABLE, y).formula_)
        == "1/(mu - lam)"
    )
