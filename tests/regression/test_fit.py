from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mdp_sr
from mdp_sr import InputError, MdpSrWarning, build_dataset, discover, fit, load_model
from mdp_sr.regression.costs import directions, fitted_table
from mdp_sr.regression.training import Training

OWN = Path(__file__).with_name("own_models.py")
BATCHES = f"{OWN}:Batches"
QUICK = {"effort": 0.004, "derive": False, "jobs": 1}
SMALL_CACHE = {
    "points": 30,
    "vary": {"lam": 1, "beta1": {"low": 0.1, "high": 0.3}, "a": {"low": 0.2, "high": 0.9}, "b": 0.03}
    | {"Q": 24, "B": 20},
    "extra": [{"beta1": 0.2, "a": 0.5, "Q": 120, "B": 50}],
}


@pytest.fixture(scope="module")
def batches():
    return build_dataset(BATCHES, jobs=1)


@pytest.fixture(scope="module")
def cache():
    return build_dataset("write-behind", SMALL_CACHE, jobs=1)


def batch_cost(size, instances):
    return instances.wait * (size - 1) / 2 + instances.fee * instances.rate / size


def test_discovers_a_users_closed_form_and_reports_its_true_cost(tmp_path):
    policy = discover(
        BATCHES, out=tmp_path / "new", effort=0.01, max_size=12, baseline="5", derive=False, jobs=1
    )
    # `wait` never varies in the design, so only the units can put it in its place.
    assert policy.predict(rate=3e6, fee=50, wait=4e6).values["batch"] == pytest.approx(75**0.5, rel=0.03)
    test = pd.DataFrame(policy.test_instances)
    best = np.min([batch_cost(size, test) for size in range(1, 60)], axis=0)
    for number, row in enumerate(policy.front):
        sizes = np.floor(row.formulas["batch"].evaluate(test) + 0.5).clip(1, 60)
        assert policy.row(number).er["mean"] == pytest.approx(
            100 * np.mean(batch_cost(sizes, test) / best - 1), abs=1e-7
        )
    assert policy.er["mean"] < 0.1
    assert policy.baselines["your rule"]["mean"] == pytest.approx(
        100 * np.mean(batch_cost(5, test) / best - 1)
    )
    assert mdp_sr.ThresholdPolicy.load(tmp_path / "new/policy.json").front == policy.front
    assert len(pd.read_csv(tmp_path / "new/front.csv")) == len(policy.front)
    assert mdp_sr.read_dataset(tmp_path / "new/dataset.parquet").model == "user:Batches"
    assert str(policy.formulas["batch"]) in (tmp_path / "new/report.html").read_text()


def test_a_shape_is_fitted_to_the_exact_staircase():
    design = {
        "points": 150,
        "vary": {"mu": 1, "lam": {"low": 0.3, "high": 0.8}, "h": 1, "b": {"low": 1, "high": 50}},
    }
    policy = discover("base-stock", design, shape="c0 - log(c1 + b/h)/log(rho)", jobs=1)
    assert str(policy.formulas["S"]) == "-0.5 - log(1 + b/h)/log(rho)"
    assert policy.er["max"] < 1e-6


def test_the_test_instances_do_not_steer_the_result(batches, tmp_path, monkeypatch):
    table, policies = batches.table, []
    test = table["split"] == "test"
    # Elsewhere, and with wrong thresholds: a domain or a ranking that used them would change.
    moved = {"rate": table["rate"].mask(test, table["rate"] / 50), "fee": table["fee"].mask(test, 0.3)}
    spoiled = replace(batches, table=table.assign(**moved, threshold=table["threshold"].mask(test, 50)))
    for number, data in enumerate((batches, spoiled)):
        monkeypatch.setenv("MDP_SR_CACHE", str(tmp_path / str(number)))
        policies.append(fit(data, model=BATCHES, effort=0.02, max_size=7, derive=False, jobs=1))
    own, other = ([row.formulas for row in policy.front] for policy in policies)
    assert own == other
    assert policies[0].formulas == policies[1].formulas
    assert policies[0].provenance["progress"] == policies[1].provenance["progress"]
    assert policies[0].provenance["gplearn"] == policies[1].provenance["gplearn"]
    assert policies[0].er != policies[1].er


def test_the_datasets_own_thresholds_are_the_data(batches):
    doubled = replace(batches, table=batches.table.assign(threshold=2 * batches.table["threshold"]))
    with pytest.warns(MdpSrWarning, match="not the optimal ones"):
        policy = fit(doubled, model=BATCHES, shape="c*sqrt(fee*rate/wait)", without=["infill"], jobs=1)
    assert policy.predict(rate=5, fee=10).values["batch"] == pytest.approx(20, rel=0.05)


@pytest.mark.filterwarnings("ignore:outside the tested range")
def test_a_curve_holds_in_any_time_unit_and_at_a_larger_capacity(cache):
    policy = fit(cache, effort=0.01, max_size=15, jobs=1)
    assert not {"Q", "B"} & {name for row in policy.front for name in row.formulas["flush"].names}
    seconds = policy.predict(lam=1, beta1=0.2, a=0.5, b=0.03, Q=200).values["flush"]
    micro = policy.predict(lam=1e-6, beta1=2e5, a=5e5, b=3e4, Q=200).values["flush"]
    np.testing.assert_allclose(micro, seconds)
    assert (np.diff(seconds) >= 0).all()
    assert policy.er["mean"] < 0.05 * policy.baselines["flush only when forced"]["mean"]
    assert policy.provenance["extra"]["label"] == "Q = 120, B = 50"
    assert policy.provenance["extra"]["er"]["max"] < 0.5
    assert set(policy.test_instances["Q"]) == {24}


def test_the_collapse_at_a_full_queue_is_not_fitted(cache):
    rows = fitted_table(load_model("write-behind"), cache, "flush").rows
    assert rows.query("x == Q").empty
    assert set(rows.query("0 < x <= Q/2")["kind"]) == {"exact"}
    assert directions(rows, ("x",)) == {"x": "increasing"}


def added_instances(monkeypatch, design, without):
    """What a fit trains on besides its dataset."""
    model, seen = load_model(BATCHES), []
    dataset, weights = build_dataset(model, design, jobs=1), Training.weights
    monkeypatch.setattr(
        Training, "weights", lambda self, *splits: seen.append(self) or weights(self, *splits)
    )
    fit(dataset, model=model, without=without, **QUICK)
    own = dataset.instances(model)
    everything = seen[0].dataset.instances(model).drop(seen[0].ties("batch").index)
    return own, everything[
        everything.index > own.index[dataset.rows().groupby("instance")["split"].first() != "test"].max()
    ]


def test_infill_lies_in_the_gaps_of_a_grid_and_repeats_none_of_its_instances(monkeypatch):
    grid = {"vary": {"rate": [0.5, 0.6, 0.7, 20], "fee": [2 + k / 4 for k in range(12)]}}
    own, added = added_instances(monkeypatch, grid, ["far"])
    assert len(added) == 8
    assert added["rate"].between(0.5, 20).all()
    assert added["rate"].between(1, 15).mean() >= 0.5  # By orders of magnitude, that gap is 73% of the range.
    assert added.merge(own).empty


def test_far_instances_keep_what_is_required_but_not_where_the_design_samples(monkeypatch):
    design = load_model(BATCHES).design | {"require": ["rate < 30"], "sample_where": ["fee*rate < 100"]}
    (_, infill), (_, added) = (added_instances(monkeypatch, design, off) for off in (["far"], []))
    assert (added["rate"].between(0.5, 20) & added["fee"].between(2, 30)).sum() == len(infill) < len(added)
    assert added["rate"].max() < 30
    assert (added["rate"] * added["fee"]).max() > 100


def test_a_formula_must_be_defined_between_the_instances_too():
    design = {"vary": {"rate": [0.5, 0.6, 0.7, 20], "fee": [2.5, 3, 4, 5]}}
    with pytest.raises(InputError, match="undefined"):
        discover(BATCHES, design, shape="c + sqrt(abs(fee*rate/wait - 20) - 5)", without=["infill"], jobs=1)


def test_a_preset_uses_the_published_inputs(cache):
    policy = fit(cache, preset="II", **QUICK)
    assert policy.provenance["searches"]["flush"]["inputs"] == ["beta1", "a", "x"]
    assert policy.provenance["settings"]["fitness"] == "wmape"
    assert policy.er["mean"] < policy.baselines["flush only when forced"]["mean"]


def test_two_thresholds_are_costed_as_one_policy():
    design = {
        "points": 20,
        "vary": {"d": {"low": 2, "high": 4}, "h": 1, "b": 9, "K": {"low": 20, "high": 60}},
    }
    policy = discover(
        "inventory", design, shape="s=c0*d + c1*K/h + c2", seeds={"S": "sqrt(2*K*d/h)"}, **QUICK
    )
    typed = mdp_sr.ThresholdPolicy.from_formula("inventory", policy.formulas)
    assert policy.er == mdp_sr.evaluate(typed, pd.DataFrame(policy.test_instances), jobs=1).er
    assert policy.er["mean"] < 1
    with pytest.raises(InputError, match="say which threshold"):
        discover("inventory", design, seeds="d", **QUICK)


def test_a_curve_over_two_variables_with_bounds():
    policy = discover(f"{OWN}:ThreeClasses", monotone={"r": "increasing"}, effort=0.008, jobs=1)
    assert {"y", "z"} <= set(policy.formulas["T"].names)
    assert policy.er["mean"] < 0.3 * min(er["mean"] for er in policy.baselines.values())
    assert (np.diff(policy.predict(lam=0.7, r=np.linspace(6, 13, 9)).values["T"], axis=0) >= 0).all()


def test_a_plain_table_with_bounds_and_units():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"work": rng.uniform(1, 30, 200), "gap": rng.uniform(1, 3, 200)})
    true = 3 * table["work"] / table["gap"]
    table = table.assign(level=true.clip(upper=40), kind=np.where(true > 40, "lower bound", "exact"))
    policy = fit(table, target="level", units={"work": "time", "gap": "time"}, **QUICK)
    assert str(policy.formulas["level"]) == "3*work/gap"
    assert policy.er is None


@pytest.mark.parametrize("part", ["constants", "enumeration", "edits"])
def test_each_part_can_be_switched_off(cache, part):
    whole, partial = (fit(cache, effort=0.008, without=off, jobs=1) for off in ([], [part]))
    assert partial.provenance["progress"] != whole.provenance["progress"]
    # So short a search beats the published formula only by luck, which varies with the processor.
    assert partial.er["mean"] < 0.1 * partial.baselines["flush only when forced"]["mean"]


def test_an_interrupt_while_costing_keeps_the_formulas(batches, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("mdp_sr.evaluation.GapEvaluator.gaps", interrupt)
    with pytest.warns(MdpSrWarning, match="interrupted"):
        policy = fit(batches, model=BATCHES, **QUICK)
    assert policy.er is None
    assert policy.predict(rate=5, fee=10).values["batch"] == pytest.approx(10, rel=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": None}, "--model"),
        ({"seeds": "fee + rate"}, "units do not add up"),
        ({"shape": ["c0", "c1"]}, "2 shapes"),
        ({"shape": "size=c0"}, "unknown threshold"),
        ({"monotone": {"speed": "increasing"}}, "unknown monotone variable"),
        ({"baseline": "speed"}, "unknown name"),
        ({"target": "threshold"}, "no model or rival"),
        ({"preset": "IV", "fitness": "cost"}, "unknown fitness"),
    ],
)
def test_bad_options(batches, options, message):
    with pytest.raises(InputError, match=message):
        fit(batches, **{"model": BATCHES} | options | QUICK)
