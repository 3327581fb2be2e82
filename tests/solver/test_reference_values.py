"""Every built-in model against published and independently computed values."""

import pytest

from mdp_sr.forms import solve
from mdp_sr.models import BUILT_IN
from mdp_sr.solver.linear import factors

WRITE_BEHIND_X = (1, 2, 3, 4, 5, 10, 20, 50, 90, 100)
TANDEM_Y = (0, 1, 2, 3, 5, 8, 12, 20)

# model: parameter names, then rows of (parameters, cost, thresholds)
REFERENCE = {
    "write-behind": ("lam beta1 a b", [
        ((1, 0.1, 0.2, 0.02), 0.381183249425, [2, 4, 4, 5, 5, 7, 10, 15, 19, 10]),
        ((1, 0.25, 1, 0.125), 2.627788841404, [5, 6, 7, 8, 9, 11, 15, 23, 24, 6]),
        ((1, 0.25, 0.75, 0.05), 1.660324851241, [4, 5, 6, 7, 8, 10, 14, 21, 27, 9]),
        ((100, 0.0025, 0.0075, 0.0005), 1.660324851241, [4, 5, 6, 7, 8, 10, 14, 21, 27, 9]),
        ((1, 0.5, 0.75, 0.05), 3.385508391354, [4, 5, 6, 7, 7, 10, 13, 19, 25, 6]),
        ((1, 1 / 2.4, 2.6 / 2.4, 0.5 / 2.4), 6.219003900143, [5, 6, 7, 8, 9, 11, 15, 23, 23, 4]),
        ((1, 1 / 1.2, 1 / 1.2, 0.1 / 1.2), 28.402087801128, [8, 10, 12, 13, 15, 19, 26, 38, 33, 4]),
    ]),
    "admission": ("lam mu h r", [
        ((1, 2, 1, 1), 0.6666666667, [1]),
        ((3, 4, 1, 1), 1.540540541, [2]),
        ((9, 10, 1, 1), 3.232228761, [4]),
        ((19, 20, 1, 1), 5.110235961, [6]),
        ((0.7, 1, 2, 45), 4.477439434, [8]),
        ((6, 5, 1, 4), 9.035287293, [5]),
        ((0.5, 1, 1, 0.8), 0.4, [0]),
        ((300, 1000, 1, 1), 0.4285714286, [700]),
    ]),
    "n-policy": ("lam mu h K", [
        ((0.5, 1, 1, 1), 1.25, [1]),
        ((0.5, 1, 1, 50), 5.5, [5]),
        ((0.8, 1, 1, 200), 11.5, [8]),
        ((2, 10, 0.5, 100), 12.525, [25]),
        ((9, 10, 2, 500), 59.42857143, [21]),
    ]),
    "base-stock": ("lam mu h b", [
        ((0.3, 1, 1, 1), 0.4285714286, [0]),
        ((0.5, 1, 1, 10), 3.375, [3]),
        ((0.8, 1, 1, 20), 13.61794884, [13]),
        ((9, 10, 2, 50), 61.83906207, [30]),
        ((0.95, 1, 1, 100), 89.97449671, [89]),
    ]),
    "replacement": ("p c K beta", [
        ((0.5, 1, 20, 0.9), 27.63298759, [5]),
        ((0.2, 1, 100, 0.95), 64.86861500, [9]),
        ((1, 2, 300, 0.99), 3158.764832, [18]),
        ((0.7, 0.5, 400, 0.8), 7.0, [163]),
        ((0.3, 1, 500, 0.999), 16501.72222, [18]),
    ]),
    "routing": ("lam mu1 mu2 h1 h2", [
        ((1, 1, 1, 1, 1), 1.426320751, [0, 1, 2, 3, 4, 5]),
        ((1.5, 2, 1, 1, 1), 1.356313197, [1, 3, 5, 7, 9, 11]),
        ((2.4, 2, 1, 1, 1), 4.656469935, [1, 3, 4, 6, 8, 10]),
        ((2, 4, 1, 1, 1), 0.8912079857, [2, 6, 10, 15, 19, 24]),
        ((3.5, 4, 1, 1, 1), 2.838807014, [2, 5, 8, 12, 17, 21]),
        ((1.4, 1, 1, 1, 3), 4.990926986, [1, 3, 7, 14, 26, 45]),
    ]),
    "tandem": ("lam mu1 mu2 h1 h2 r", [
        ((1, 1.5, 1.5, 1, 1, 10), 3.440225054, [4, 4, 4, 3, 2, 0, 0, 0, 8]),
        ((1, 2, 1.2, 1, 1, 20), 4.710412212, [6, 6, 5, 5, 3, 0, 0, 0, 8]),
        ((1, 1.2, 2, 2, 1, 30), 7.728343353, [6, 6, 6, 6, 6, 5, 5, 4, 35]),
        ((2, 1.5, 1.5, 1, 1, 25), 23.84978131, [4, 4, 4, 4, 3, 2, 0, 0, 10]),
        ((0.8, 1, 1, 1, 2, 40), 9.245647673, [6, 6, 6, 5, 4, 1, 0, 0, 9]),
    ]),
    "inventory": ("d h b K", [
        ((6, 1, 4, 5), 8.034111561, [4, 10]),
        ((10, 1, 9, 64), 35.02155527, [6, 40]),
        ((21, 1, 9, 64), 50.40601989, [15, 65]),
        ((2, 1, 2, 100), 16.41333333, [-7, 17]),
        ((4, 0.5, 25, 32), 12.33733198, [4, 26]),
    ]),
}  # fmt: skip


def listed(name, thresholds):
    """The thresholds at the states that the reference tables list."""
    curve = next(iter(thresholds.values()))
    if name == "write-behind":
        return [curve[x] for x in WRITE_BEHIND_X]
    if name == "tandem":
        return [curve[y] for y in TANDEM_Y] + [curve.index(0)]
    return curve[:6] if name == "routing" else list(thresholds.values())


def cases():
    for name, (keys, rows) in REFERENCE.items():
        for row, (values, cost, thresholds) in enumerate(rows):
            instance = BUILT_IN[name](**dict(zip(keys.split(), values, strict=True)))
            methods = ("pi", "vi", "hiive") if row < 2 or name == "admission" else ("pi",)
            for method in methods:
                yield pytest.param(instance, method, cost, thresholds, id=f"{name}-{row}-{method}")


@pytest.mark.filterwarnings("error::mdp_sr.runtime.MdpSrWarning")
@pytest.mark.parametrize(("instance", "method", "cost", "thresholds"), list(cases()))
def test_reference_row(instance, method, cost, thresholds):
    solution = solve(instance, method=method)
    assert solution.converged
    assert solution.cost == pytest.approx(cost, rel=1e-9)
    assert listed(instance.name, solution.thresholds) == thresholds
    assert solution.error_bound <= 1e-6 * cost


def test_write_behind_with_ten_times_the_room():
    solution = solve(BUILT_IN["write-behind"](lam=1, beta1=0.25, a=1, b=0.125, Q=1000, B=250))
    assert solution.cost == pytest.approx(2.6277888414, rel=1e-10)
    curve = solution.thresholds["flush"]
    assert [curve[x] for x in (0, 1, 2, 5, 10, 20, 50, 100, 200, 500, 900)] == [
        1,
        5,
        6,
        9,
        11,
        15,
        23,
        31,
        43,
        66,
        88,
    ]


def test_inventory_level_jumps():
    levels = [solve(BUILT_IN["inventory"](d=d, h=1, b=9, K=64)).thresholds["S"] for d in range(20, 26)]
    assert levels == [62, 65, 68, 52, 54, 56]


@pytest.mark.parametrize("name", REFERENCE)
def test_sparse_elimination_gives_the_same_values(name, monkeypatch):
    monkeypatch.setattr(factors, "_WIDEST_MEAN_BAND", 0)
    keys, rows = REFERENCE[name]
    values, cost, thresholds = rows[1]
    solution = solve(BUILT_IN[name](**dict(zip(keys.split(), values, strict=True))))
    assert (solution.cost, listed(name, solution.thresholds)) == (pytest.approx(cost, rel=1e-9), thresholds)
