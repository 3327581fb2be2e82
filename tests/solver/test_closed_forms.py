"""Random instances, and the paper's whole admission grid, against closed forms."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import lambertw

from mdp_sr import load_design, load_model, solve, solve_many

loads = st.floats(0.05, 0.95)
scales = st.floats(1e-6, 1e6)


def optimum(cost, levels):
    costs = np.array([cost(level) for level in levels])
    return costs.min(), {
        level for level, c in zip(levels, costs, strict=True) if c <= costs.min() * (1 + 1e-7)
    }


def check(solution, cost, levels):
    least, best = optimum(cost, levels)
    assert solution.converged
    assert solution.cost == pytest.approx(least, rel=1e-8)
    assert next(iter(solution.thresholds.values())) in best


@given(st.floats(0.05, 3), st.floats(0.5, 60), scales, scales)
def test_admission_in_any_units(rho, theta, mu, h):
    def cost(capacity):
        shares = rho ** np.arange(capacity + 1.0)
        return h * (shares @ np.arange(capacity + 1) + rho * theta * shares[-1]) / shares.sum()

    check(solve(load_model("admission")(lam=rho * mu, mu=mu, h=h, r=theta * h / mu)), cost, range(62))


@given(loads, st.floats(1, 2000))
def test_n_policy(rho, setup):
    def cost(level):
        return rho / (1 - rho) + (level - 1) / 2 + setup * rho * (1 - rho) / level

    check(solve(load_model("n-policy")(lam=rho, mu=1, h=1, K=setup)), cost, range(1, 50))


@given(loads, st.floats(0.5, 200))
def test_base_stock(rho, b):
    def cost(level):
        return level - rho / (1 - rho) + (1 + b) * rho ** (level + 1) / (1 - rho)

    check(solve(load_model("base-stock")(lam=rho, mu=1, h=1, b=b)), cost, range(120))


@given(st.floats(0.1, 1), st.floats(5, 500), st.floats(0.8, 0.995))
def test_replacement(p, price, beta):
    y, unit = beta * p / (1 - beta + beta * p), 1 / (1 - beta)

    def cost(level):
        return unit * y / (1 - y) + (price - unit * level) * y**level / (1 - y**level)

    check(solve(load_model("replacement")(p=p, c=1, K=price, beta=beta)), cost, range(1, 150))


@given(st.floats(1, 25), st.floats(2, 50), st.floats(5, 100))
def test_inventory_against_the_renewal_formula(d, b, setup):
    solution = solve(load_model("inventory")(d=d, h=1, b=b, K=setup))
    demands = np.arange(200)
    chances = np.array([math.exp(z * math.log(d) - d - math.lgamma(z + 1)) for z in demands])
    visits = np.zeros(200)
    for drop in demands:
        visits[drop] = ((drop == 0) + chances[1 : drop + 1] @ visits[:drop][::-1]) / (1 - chances[0])

    def cost(low, high):
        left = np.arange(high, low, -1)[:, None] - demands
        return (setup + visits[: high - low] @ np.maximum(left, -b * left) @ chances) / visits[
            : high - low
        ].sum()

    low, high = solution.thresholds.values()
    assert solution.cost == pytest.approx(cost(low, high), rel=1e-8)
    assert min(
        cost(low + step, level) for step in (-1, 0, 1) for level in range(low + 2, 130, 3)
    ) >= solution.cost * (1 - 1e-8)


def test_admission_thresholds_are_exact_on_the_whole_grid():
    grid = load_design(load_model("admission")).instances()
    levels = np.array([solution.thresholds["reject"] for solution in solve_many("admission", grid)])
    rho, gap = (grid["lam"] / grid["mu"]).to_numpy(), (grid["mu"] - grid["lam"]).to_numpy()
    odds = rho / (1 - rho)
    nu = gap + odds - lambertw(odds * np.log(rho) * rho ** (gap + odds)).real / np.log(rho)
    assert len(grid) == 10_000
    assert (levels == np.ceil(nu - 1e-9) - 1).all()
