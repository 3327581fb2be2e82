"""The models of the benchmark of laws, against their closed forms and a separate value iteration."""

import importlib
from pathlib import Path

import pytest

import mdp_sr

FOLDER = Path(__file__).parent.parent / "experiments" / "laws"


def script(name):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(FOLDER)
        return importlib.import_module(name)


catalog = script("catalog")

# The parameters in the order of their declaration, the thresholds, and the cost.
REFERENCE = [
    ("n-policy", (0.099, 0.194, 7.89, 57700), [27], 214.3944),
    ("n-policy", (1.58, 4.52, 0.658, 5.42), [4], 2.733151),
    ("base-stock", (0.123, 0.194, 7.89, 1210), [11], 87.16221),
    ("base-stock", (2.27, 4.52, 0.658, 6.2), [3], 2.186553),
    ("warm-up", (3.62, 7.89, 0.42, 0.42, 6.39), [3], 5.16194),
    ("warm-up", (0.498, 1.26, 0.0834, 0.114, 38.1), [10], 1.794883),
    ("menu-cost", (7.96, 0.194, 70), [11], 8.484959),
    ("menu-cost", (0.42, 0.703, 1.68e6), [50], 575.0395),
    ("burglar", (0.769, 0.983, 3, 7.89), [7], -21.08621),
    ("burglar", (0.703, 0.909, 9, 0.658), [9], -2.795826),
    ("house-selling", (23, 1.07, 0.194), [8], -1.468875),
    ("house-selling", (58, 0.514, 0.703), [50], -34.64956),
    ("job-search", (46.4, 0.194, 0.769, 7.89), [16], -119.1869),
    ("job-search", (95.3, 4.52, 0.703, 0.658), [7], -3.953663),
    ("parking", (0.113, 0.194, 32.4), [25], 0.06197401),
    ("parking", (0.35, 0.703, 11.1), [5], 0.04504735),
    ("harvest", (835, 7.7, 7.89, 70.5, 0.42), [[43, 49, 50, 51, 52, 52, 53, 53]], -64.618),
    ("harvest", (91, 0.999, 1.26, 3.99, 0.114), [[25, 33, 36, 37, 38, 38, 39, 39]], -12.72803),
    ("speed-scaling", (4.98, 7.89, 9.51, 0.42, 0.00257), [4, 8], 125.6625),
    ("speed-scaling", (0.742, 1.26, 1.61, 0.114, 0.242), [4, 13], 218.1099),
    ("cache-tiers", (1.07, 0.42, 0.144, 5.84, 8.03), [19, 16], 0.329919),
    ("cache-tiers", (0.993, 0.114, 0.048, 1.06, 1.94), [14, 18], 0.08150391),
]


@pytest.mark.parametrize(("name", "values", "thresholds", "cost"), REFERENCE)
def test_reference_rows(name, values, thresholds, cost):
    model = catalog.LAWS[name].model
    solution = mdp_sr.solve(model(**dict(zip(model.parameters, values, strict=True))))
    assert solution.converged
    assert list(solution.thresholds.values()) == thresholds
    assert solution.cost == pytest.approx(cost, rel=2e-6)
