"""Small random models against a dense solve on a far wider truncation. Each result is right, or loud."""

import warnings

import numpy as np
import pytest

from mdp_sr import (
    Action,
    ConvergenceWarning,
    Event,
    Model,
    Parameter,
    State,
    Threshold,
    ThresholdPolicy,
    evaluate,
    solve,
)

TOP = 600
LEVELS = np.arange(TOP + 1)


def draw(seed):
    """A queue that may be emptied at a price, with rates and costs of many shapes."""
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    load, price, far = rng.uniform(0.3, 0.85), 10 ** rng.uniform(1, 4), rng.integers(70, 250)
    power, base, constant = rng.integers(2, 7), rng.uniform(1.02, 1.6), pick(0, 0, 1e5, -3)
    holding = pick(lambda n: n, lambda n: n**power, lambda n: base**n, lambda n: n + 1e12 * (n > far))
    return {
        "up": pick(lambda n: load + 0 * n, lambda n: load * (1 + n / far), lambda n: 4 + 0 * n),
        "down": pick(lambda n: 1.0 * (n > 0), lambda n: (n > 0) / (1 + n / far), lambda n: 0.03 * n),
        "holding": lambda n: holding(n) + constant,
        "price": pick(lambda n: price + 0 * n, lambda n: np.where(n >= far, 0, price)),
        "discount": pick(None, None, 0.01),
        "rule": int(rng.integers(2, 400)),
    }


def model_of(parts):
    class Drawn(Model):
        unused = Parameter(default=1)
        n = State(0, None)
        discount_rate = parts["discount"]
        thresholds = {"T": Threshold("empty", on="n")}

        def cost_rate(self, s):
            return parts["holding"](s.n)

        def events(self, s):
            empty = Action("empty", cost=parts["price"](s.n), to={"n": 0})
            yield Event("arrival", parts["up"](s.n), choose=[Action("keep", to={"n": s.n + 1}), empty])
            yield Event("service", parts["down"](s.n), when=s.n > 0, to={"n": s.n - 1})

    return Drawn


def dense_cost(parts, level):
    """Of emptying at `level`. A queue rises one step at a time, so the best of these is the optimum."""
    n = LEVELS[: level + 1].astype(float)
    up, costs = parts["up"](n), parts["holding"](n)
    rates = np.diag(up[:-1], 1) + np.diag(parts["down"](n)[1:], -1)
    rates[-1, 0] += up[-1]
    costs = costs + (n == level) * up * parts["price"](n)
    rates[:, 0] += parts["discount"] or 0
    # Elimination with no subtraction: a library's solve loses the rare states that steep costs weigh.
    for last in range(level, 0, -1):
        rates[:last, last] /= rates[last, :last].sum()
        rates[last - 1, :last] += rates[last - 1, last] * rates[last, :last]
    shares = np.cumprod(np.append(1.0, np.diag(rates, 1)))
    return shares @ costs / shares.sum() / (parts["discount"] or 1)


def is_right(seed):
    """False if the product says that it is not sure."""
    parts = draw(seed)
    model = model_of(parts)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        solution = solve(model())
        if solution.converged:
            policy = ThresholdPolicy.from_formula(model, str(parts["rule"]))
            row = evaluate(policy, {"vary": {"unused": 1}}, jobs=1).table.iloc[0]
    if not (solution.converged and row["converged"]):
        assert any(warning.category is ConvergenceWarning for warning in caught)
        return False
    assert row["cost"] == pytest.approx(dense_cost(parts, parts["rule"]), rel=1e-7), seed
    own = min(solution.thresholds["T"] or TOP, TOP) if solution.thresholds["T"] != 0 else 0
    if not solution.exceptions:
        assert solution.cost == pytest.approx(dense_cost(parts, own), rel=1e-7), seed
    rivals = {*range(0, 70, 3), *range(70, 260, 12), max(own - 1, 0), own + 1, TOP}
    assert solution.cost <= min(dense_cost(parts, level) for level in rivals) + 1e-7 * abs(solution.cost), (
        seed
    )
    return True


def test_each_result_is_right_or_loud():
    assert sum(map(is_right, range(40))) >= 36
