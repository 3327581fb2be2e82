import json
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mdp_sr.dataset import load_design, split_instances
from mdp_sr.models import BUILT_IN, Parameter, load_model
from mdp_sr.runtime import InputError, MdpSrWarning

ADMISSION, WRITE_BEHIND = load_model("admission"), load_model("write-behind")
SPAN = {"low": 1, "high": 2}
RANGES = {
    "n-policy": {"lam/mu": (0.1, 0.9), "mu*K/h": (2, 2000)},
    "base-stock": {"lam/mu": (0.3, 0.95), "b/h": (1, 200)},
    "replacement": {"p": (0.1, 1), "K/c": (5, 500), "beta": (0.8, 0.995)},
    "routing": {"lam/(mu1 + mu2)": (0.3, 0.85), "mu1/mu2": (1, 5), "h2/h1": (1, 3)},
    "tandem": {"lam/min(mu1, mu2)": (0.5, 1.4), "mu1/mu2": (0.5, 2), "h2/h1": (0.5, 2), "mu2*r/h1": (10, 60)},
    "inventory": {"d": (2, 25), "b/h": (2, 50), "K/h": (5, 100)},
}


def test_the_write_behind_grid_is_the_papers():
    # In whole numbers: 1/beta1 = 1.2 i, a/beta1 = j/100, b/beta1 = k/100, so rho = (100 + j + k)/(240 i).
    expected = [
        (1 / (1.2 * i), j / (120 * i), k / (120 * i))
        for i in range(1, 11)
        for j in range(100, 501, 40)
        for k in range(10, 51, 4)
        if 24 * i <= 100 + j + k <= 216 * i
    ]
    design = load_design(WRITE_BEHIND)
    assert len(expected) == 1020
    np.testing.assert_allclose(design.instances()[["beta1", "a", "b"]], expected, rtol=1e-14)
    assert design.time_scales == (100, 0.01)
    assert design.extra_instances()[["Q", "B"]].to_numpy().tolist() == [[1000, 500]] * 4


def test_the_admission_grid_is_the_papers():
    table = load_design(ADMISSION).instances()
    np.testing.assert_allclose(table["mu"], np.repeat(np.linspace(1, 1000, 100), 100))
    np.testing.assert_allclose(table["lam"] / table["mu"], np.tile(np.linspace(0.05, 0.95, 100), 100))
    assert (table[["h", "r"]] == 1).all(axis=None)


@pytest.mark.parametrize("name", RANGES)
def test_sampled_defaults_fill_their_ranges_and_widen_beyond_them(name):
    model = load_model(name)
    design = load_design(model)
    table, wide = design.instances(), design.widened(model=model).instances()
    outside = np.zeros(200, dtype=bool)
    assert len(table) == 500
    for text, (low, high) in RANGES[name].items():
        values, wide_values = (model.expand(text).evaluate(rows) for rows in (table, wide))
        assert low <= values.min() < low + 0.02 * (high - low)
        assert high - 0.02 * (high - low) < values.max() <= high
        outside |= (wide_values < low) | (wide_values > high)
        assert high >= 1 or wide_values.max() < 1
    assert outside.all()


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_design_survives_json_without_its_model(name):
    design = load_design(BUILT_IN[name])
    for original in (design, design.widened(points=5)):
        copy = load_design(None, json.loads(json.dumps(original.to_dict())))
        pd.testing.assert_frame_equal(copy.instances(), original.instances(), check_exact=True)
        pd.testing.assert_frame_equal(copy.extra_instances(), original.extra_instances(), check_exact=True)


@pytest.mark.parametrize("method", ["sobol", "latin"])
def test_samples_put_one_point_in_each_slice_of_a_linear_or_log_range(method):
    vary = {"lam": SPAN, "mu": {"low": 1, "high": 2**32, "log": True}}
    first, again, other = (
        load_design(ADMISSION, {"method": method, "points": 32, "seed": seed, "vary": vary}).instances()
        for seed in (1, 1, 2)
    )
    assert sorted(np.floor(32 * (first["lam"] - 1))) == sorted(np.floor(np.log2(first["mu"]))) == [*range(32)]
    assert first.equals(again)
    assert not first.equals(other)


def test_constraints_still_leave_the_points_asked_for():
    source = {"points": 70, "vary": {"lam": SPAN, "mu": SPAN}, "require": ["rho < 0.6", "lam != 1.5"]}
    table = load_design(ADMISSION, source).instances()
    assert len(table) == 70
    assert (table["lam"] < 0.6 * table["mu"]).all()


def test_sample_where_holds_inside_the_design_and_require_further_out_too():
    vary = {"lam": {"low": 1, "high": 4}, "mu": {"low": 1, "high": 4}}
    design = load_design(ADMISSION, {"vary": vary, "require": "lam < mu", "sample_where": "lam > mu/2"})
    inside, outside = design.instances().eval("lam/mu"), design.widened(2).instances().eval("lam/mu")
    assert inside.between(0.5, 1).all()
    assert outside.min() < 0.5 and outside.max() < 1
    assert load_design(None, design.to_dict()).instances().equals(design.instances())


@pytest.mark.parametrize("typed", ["\N{MICRO SIGN}", "\N{GREEK SMALL LETTER MU}", "mu"])
def test_each_way_to_type_a_greek_letter_is_read(typed):
    mu = "\N{GREEK SMALL LETTER MU}"
    model = type("Greek", (ADMISSION,), {"mu": None, mu: Parameter(), "features": {}, "makes_sense_if": ()})
    design = load_design(model, {"vary": {"lam": 1, typed: [2, 3]}, "extra": [{typed: 4}]})
    assert (design.instances()[mu].tolist(), design.extra[0][mu]) == ([2, 3], 4)
    assert load_design(model, pd.DataFrame({"lam": [1], typed: [2]})).instances()[mu].item() == 2
    with pytest.raises(InputError, match="twice"):
        load_design(model, {"vary": {"lam": 1, "\N{MICRO SIGN}": 2, mu: 3}})


def test_a_models_own_ranges_are_its_design():
    class Mine(ADMISSION):
        design = None
        lam = Parameter("1/time", range=(1, 100), log=True)
        mu = Parameter("1/time", range=(2, 5), integer=True)

    table = load_design(Mine).instances()
    assert len(table) == 500
    assert table["mu"].dtype == np.int64
    assert table["mu"].value_counts().sort_index().to_dict() == pytest.approx(
        dict.fromkeys(range(2, 6), 125), abs=2
    )
    assert table["lam"].median() == pytest.approx(10, rel=0.05)


def test_points_on_a_grid_are_not_ignored_silently():
    with pytest.warns(MdpSrWarning, match="points has no effect"):
        assert len(load_design(ADMISSION, {"points": 9, "vary": {"lam": [1, 2], "mu": 3}}).instances()) == 2


def test_whole_numbers_are_not_sampled_twice():
    design = load_design(ADMISSION, {"vary": {"lam": 1, "mu": {"low": 2, "high": 4, "integer": True}}})
    assert sorted(design.instances()["mu"]) == [2, 3, 4]


def test_derived_names_come_in_any_order_and_names_in_any_case():
    source = {"vary": {"MU": [2, 4], "load": 0.5}, "derive": {"r": "2*Lam", "lambda": "load*mu"}}
    assert load_design(ADMISSION, source).instances().to_numpy().tolist() == [[1, 2, 1, 2], [2, 4, 1, 4]]


def test_unit_points_map_to_instances():
    source = {"vary": {"mu": {"low": 1, "high": 100, "log": True}, "lam": [5, 1]}, "require": "lam < mu"}
    design = load_design(ADMISSION, source)
    table = design.from_unit(np.array([[0.5, 0.0], [0.0, 1.0]]))
    assert design.factors == ("mu", "lam")
    assert table[["mu", "lam", "feasible"]].to_numpy().tolist() == [[10, 1, True], [1, 5, False]]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"vary": {"lam": -0.5, "mu": 1}}, "lam must be positive, got -0.5 .instance 0"),
        ({"vary": {"lam": 1}}, "no values for mu"),
        ({"vary": {"lam": 1, "mu": 2, "rr": 3}}, "did you mean r"),
        ({"vary": {"lam": 1, "mu": 2, "rho": [0.1, 0.2]}, "require": "rho < 1"}, "unknown parameter 'rho'"),
        ({"vary": {"lam": float("nan"), "mu": 2}}, "lam must be a finite number"),
        ({"vary": {"lam": "mu/2", "mu": 2}}, "belongs under .derive"),
        ({"vary": {"lam": {"low": 2, "high": 1}, "mu": 2}}, "swap"),
        ({"vary": {"lam": {"low": 0, "high": 1, "log": True}, "mu": 2}}, "log scale"),
        ({"vary": {"lam": {**SPAN, "cuont": 3}, "mu": 2}}, "did you mean count"),
        ({"vary": {"lam": {**SPAN, "step": 1e-300}, "mu": 2}}, "at most 1,000,000"),
        ({"vary": {name: {**SPAN, "count": 1000} for name in ("lam", "mu", "h")}}, "1,000,000,000 points"),
        ({"vary": {"h": 1}, "derive": {"lam": "mu", "mu": "lam"}}, "derived from each other"),
        ({"derive": {"lam": "1"}}, "lam is given twice"),
        ({"derive": {"r": "__import__('os')"}}, "cannot derive r"),
        ({"derive": {"r": "log(-mu)"}}, "r must be a finite number"),
        ({"require": ["lam > 5"]}, "no instance meets lam > 5"),
        ({"require": ["lam"]}, "needs a comparison"),
        ({"points": 10**9, "vary": {"lam": SPAN, "mu": 3}}, "points must be"),
        ({"method": "sobel"}, "did you mean sobol"),
        ({"time_scales": [0]}, "time_scales"),
        ({"extra": [{"h": 2}]}, "no value for lam"),
        ({"format": 2}, "upgrade"),
        ({"mu": 3}, "put it under .vary"),
    ],
)
def test_a_mistake_names_its_cause(change, cause):
    with pytest.raises(InputError, match=cause):
        load_design(ADMISSION, {"vary": {"lam": [1, 2], "mu": 3}} | change)


NAMES = st.sampled_from(["lam", "mu", "r", "rho", "n", "low", "high", "count", "step", "log", "integer"])
JUNK = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-2, 5)
    | st.sampled_from([10**400, 0.5, np.inf, "mu < 2"])
    | NAMES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=6,
)
KEYS = [
    "vary",
    "derive",
    "require",
    "points",
    "seed",
    "extra",
    "instances",
    "time_scales",
    "parameters",
    "format",
]


@pytest.mark.filterwarnings("ignore:points has no effect")
@given(st.dictionaries(st.sampled_from(KEYS), JUNK, max_size=2), JUNK | st.just(1), st.booleans())
def test_any_mapping_gives_instances_or_a_clean_error(change, lam, with_model):
    source = {"parameters": ["lam", "mu"], "vary": {"lam": lam, "mu": 3}} | change
    with suppress(InputError):
        assert len(load_design(ADMISSION if with_model else None, source).instances()) > 0


def test_the_split_is_stratified_by_load():
    table = load_design(WRITE_BEHIND).instances()
    split = split_instances(WRITE_BEHIND, table, seed=3)
    assert split.value_counts().to_dict() == {"train": 571, "validation": 143, "test": 306}
    bands = pd.qcut(table["beta1"] + table["a"] + table["b"], 10)
    np.testing.assert_allclose((split == "test").groupby(bands, observed=True).mean(), 0.3, atol=0.04)
    assert split.equals(split_instances(WRITE_BEHIND, table, seed=3))
    assert not split.equals(split_instances(WRITE_BEHIND, table, seed=4))


@given(st.integers(3, 40), st.integers(0, 100))
def test_small_designs_fill_every_split_and_repeats_stay_together(count, seed):
    table = pd.DataFrame({"lam": [*range(1, count + 1)] * 2, "mu": 50, "h": 1, "r": 1})
    split = split_instances(ADMISSION, table, seed).tolist()
    assert set(split) == {"train", "validation", "test"}
    assert split[:count] == split[count:]


@pytest.mark.parametrize("queues", [{"low": 2, "high": 4}, [2, 3, 5]])
def test_the_number_of_queues_cannot_vary_by_queue(queues):
    design = {"each": ["queues"], "vary": {"queues": queues, "lam": 1, "mu": 2}}
    with pytest.raises(InputError, match="take it out of each"):
        load_design("dispatch", design)
