from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from mdp_sr.dataset import (
    Dataset,
    build_dataset,
    build_within,
    load_design,
    read_dataset,
    read_threshold_table,
)
from mdp_sr.dataset.builder import build_in
from mdp_sr.models import Parameter, load_model
from mdp_sr.runtime import InputError, MdpSrWarning
from mdp_sr.tables import read_table, write_table

SAMPLES, DATA = Path(__file__).parent / "samples", Path(__file__).parents[2] / "data"
ADMISSION, WRITE_BEHIND = load_model("admission"), load_model("write-behind")
# Naor's thresholds for the rows of data/admission-instances.csv.
NAOR = [1, 2, 4, 6, 8, 5, 0, 700]


@pytest.fixture(scope="module")
def cache_dataset():
    design = {
        "vary": {"lam": 1, "beta1": [0.25, 0.5], "a": [0.75, 0.8, 0.9], "b": 0.05},
        "time_scales": [100, 0.01],
        "extra": [{"beta1": 0.25, "a": 1, "b": 0.125, "Q": 120}],
    }
    return build_dataset(WRITE_BEHIND, design, jobs=1)


def test_rows_hold_the_reference_thresholds_features_and_weights(cache_dataset):
    rows = cache_dataset.rows(copies=False).query("instance == 0").set_index("x")
    x = np.arange(101)
    assert rows["threshold"][[1, 2, 3, 4, 5, 10, 20, 50, 90, 100]].tolist() == [
        4,
        5,
        6,
        7,
        8,
        10,
        14,
        21,
        27,
        9,
    ]
    assert rows["kind"][0] == "forced"
    assert not rows.filter(like="weight_").loc[0].any()
    np.testing.assert_allclose(rows["rho"], 0.525)
    np.testing.assert_allclose(rows["weight_load"][1:], 0.525 ** x[1:])
    np.testing.assert_allclose(rows["weight_room"][1:], (100 - x[1:]) ** 2)


def test_stationary_weights_are_those_of_the_queue():
    # With hardly any rejection, station 2 is an M/M/1 queue (Burke), so y is geometric.
    instance = pd.DataFrame({"lam": [1], "mu1": 1.5, "mu2": 1.5, "h1": 1, "h2": 1, "r": 40})
    rows = build_dataset("tandem", instance, jobs=1).table
    np.testing.assert_allclose(rows["weight_stationary"][:6], (2 / 3) ** np.arange(6) / 3, rtol=0.005)


def test_copies_change_the_time_unit_and_nothing_else(cache_dataset):
    original, slow = (
        cache_dataset.table.query(f"time_scale == {s}").reset_index(drop=True) for s in (1, 100)
    )
    np.testing.assert_allclose(
        slow[["lam", "beta1", "a", "b"]], original[["lam", "beta1", "a", "b"]] * [0.01, 100, 100, 100]
    )
    np.testing.assert_allclose(slow["rho"], original["rho"])
    same = ["instance", "split", "Q", "x", "threshold", "kind", "weight_load"]
    assert slow[same].equals(original[same])


def test_a_copy_rescales_cost_rates_too():
    design = {"vary": {"lam": 9, "mu": 10}, "time_scales": [100]}
    copy = build_dataset(ADMISSION, design, jobs=1).table.iloc[[1]]
    solved = build_dataset(ADMISSION, copy[["lam", "mu", "h", "r"]], jobs=1).table
    assert copy["threshold"].item() == solved["threshold"].item() == 4


def test_extra_instances_are_only_tested_on(cache_dataset):
    assert cache_dataset.instances(WRITE_BEHIND, "test", extra=True)["Q"].to_dict() == {6: 120}
    assert set(cache_dataset.instances(WRITE_BEHIND)["Q"]) == {100}
    sizes = [len(cache_dataset.instances(WRITE_BEHIND, split)) for split in ("train", "validation", "test")]
    assert sizes == [3, 1, 2]


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_a_file_gives_back_the_dataset_and_its_design(cache_dataset, tmp_path, suffix):
    cache_dataset.write(tmp_path / f"a{suffix}")
    again = read_dataset(tmp_path / f"a{suffix}")
    pd.testing.assert_frame_equal(again.table, cache_dataset.table, check_exact=True)
    assert again.model == "write-behind"
    assert load_design(None, again.design).instances().equals(again.instances(WRITE_BEHIND).rename_axis(None))


def refuse_to_solve(monkeypatch):
    monkeypatch.setattr("mdp_sr.dataset.optima.solve_each", lambda *_, **__: pytest.fail("solved again"))


def admission_cost(lam, mu, level):
    """Of the M/M/1/level queue, with h = r = 1."""
    shares = (lam / mu) ** np.arange(level + 1)
    return (shares @ np.arange(level + 1) + lam * shares[-1]) / shares.sum()


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
def test_an_old_dataset_is_completed_with_the_costs_of_the_finite_queue(suffix, monkeypatch):
    dataset = read_dataset(SAMPLES / f"dataset-1{suffix}").completed(ADMISSION, 1)
    rows, offsets, extra = dataset.cost_table("reject")
    assert rows["threshold"].tolist() == NAOR[:4]
    costs = np.array([admission_cost(19, 20, max(6 + offset, 0)) for offset in offsets])
    np.testing.assert_allclose(extra[3], 100 * (costs / costs.min() - 1), atol=1e-8)
    assert dataset.optimal_costs[3] == pytest.approx(costs.min())
    refuse_to_solve(monkeypatch)
    assert dataset.completed(ADMISSION, 1) is dataset


def test_parquet_holds_all_that_a_fit_needs(cache_dataset, tmp_path, monkeypatch):
    cache_dataset.write(tmp_path / "a.parquet")
    refuse_to_solve(monkeypatch)
    again = read_dataset(tmp_path / "a.parquet")
    assert again.completed(WRITE_BEHIND, 1) is again
    before, after = (dataset.cost_table("flush", "train") for dataset in (cache_dataset, again))
    pd.testing.assert_frame_equal(after.rows, before.rows, check_dtype=False, check_exact=True)
    assert after.extra.shape == (300, 11) and (after.extra == before.extra).all()
    assert again.optimal_costs.equals(cache_dataset.optimal_costs)
    assert again.state_counts.to_dict() == dict.fromkeys(range(6), 101 * 51) | {6: 121 * 51}
    assert list(read_threshold_table(tmp_path / "a.parquet", "threshold").inputs)[-1] == "x"


def test_parquet_holds_failures_and_a_design_too_long_for_a_cell(tmp_path):
    rates = [0.5, 2, *np.linspace(3, 4, 3000)]
    design = {"vary": {"lam": rates, "mu": 1, "h": 1, "K": 50}, "require": "lam < 3"}
    with pytest.warns(MdpSrWarning, match="1 of 2"):
        build_dataset("n-policy", design, jobs=1).write(tmp_path / "a.parquet")
    again = read_dataset(tmp_path / "a.parquet")
    assert again.design["vary"]["lam"] == rates
    assert "unstable" in again.failures[1]


@pytest.mark.parametrize(("suffix", "count"), [(".csv", 3000), (".xlsx", 3000), (".csv", 40_000)])
def test_a_plain_table_holds_a_design_too_long_for_a_cell(tmp_path, suffix, count):
    rates = [0.25, 0.5, *np.linspace(3, 4, count)]
    dataset = build_dataset(ADMISSION, {"vary": {"lam": rates, "mu": 1}, "require": "lam < 3"}, jobs=1)
    dataset.write(tmp_path / f"a{suffix}")
    write_table(read_table(tmp_path / f"a{suffix}")[::-1], tmp_path / f"sorted{suffix}")
    assert read_dataset(tmp_path / f"sorted{suffix}").design["vary"]["lam"] == rates
    pd.testing.assert_frame_equal(read_dataset(tmp_path / f"a{suffix}").table, dataset.table)


def test_with_no_time_a_few_instances_of_each_split_are_solved():
    design = {"vary": {"lam": [*range(1, 41)], "mu": 50}, "extra": [{"lam": 45}]}
    whole = build_dataset(ADMISSION, design, jobs=1)
    with pytest.warns(MdpSrWarning, match="only 4 of the design's 41"):
        part = build_in(0, ADMISSION, design, 0, 1)
    assert part.split_sizes == {"train": 2, "validation": 1, "test": 1}
    assert len(whole.table.drop(columns="design").merge(part.table)) == 4
    pd.testing.assert_frame_equal(build_in(1e6, ADMISSION, design, 0, 1).table, whole.table)


def test_the_solvers_notes_are_counted_over_all_splits():
    class Free(ADMISSION):
        def cost_rate(self, s):
            return 0 * self.h * s.n

    with pytest.warns(MdpSrWarning, match="never optimal in 5 of 5") as caught:
        build_dataset(Free, {"vary": {"lam": [1, 2, 3, 4, 5], "mu": 50}}, jobs=1)
    assert len(caught) == 1


def test_edits_are_never_priced_by_what_was_solved_before(tmp_path):
    path = tmp_path / "a.parquet"
    dataset = build_dataset(ADMISSION, {"vary": {"lam": 9, "mu": 10}}, jobs=1)
    dataset.write(path)
    stored = pq.read_table(path)
    pq.write_table(stored.set_column(stored.column_names.index("mu"), "mu", [[20.0]]), path)

    class Dearer(ADMISSION):
        def cost_rate(self, s):
            return 10 * self.h * s.n

    in_memory = replace(dataset, table=dataset.table.assign(mu=20.0))
    for edited, model in ((read_dataset(path), ADMISSION), (in_memory, ADMISSION), (dataset, Dearer)):
        with pytest.warns(MdpSrWarning, match="1 thresholds .* fitted as they stand"):
            rows = edited.completed(model, 1).cost_table("reject").rows
        assert rows["threshold"].item() == 4 == pytest.approx(rows["target"].item(), abs=0.5)
    with pytest.raises(InputError, match="completed"):
        Dataset(dataset.table).cost_table("reject")


@pytest.mark.filterwarnings("error")
def test_a_bound_on_the_states_leaves_instances_out_quietly():
    instances = pd.DataFrame({"lam": [999, 3], "mu": [1000, 4], "h": 1, "r": [1e4, 1]})
    whole = build_dataset(ADMISSION, instances, jobs=1)
    bounded = build_within(ADMISSION, instances, most_states=whole.state_counts[1], jobs=1)
    assert list(bounded.failures) == [0]
    assert whole.joined(bounded).cost_table("reject").rows.set_index("instance")["threshold"][3] == NAOR[1]
    nothing = build_within(ADMISSION, instances, most_states=10, jobs=1)
    assert list(nothing.failures) == [0, 1] and whole.joined(nothing) is whole


def test_two_thresholds_of_one_policy_get_a_row_each():
    dataset = build_dataset("inventory", {"vary": {"d": 6, "h": 1, "b": 4, "K": 5}}, jobs=1)
    assert dataset.table.set_index("name")["threshold"].to_dict() == {"s": 4, "S": 10}
    assert dataset.rows(threshold="S")["threshold"].tolist() == [10]


def test_a_failing_instance_is_reported_and_the_rest_are_kept():
    class Fragile(ADMISSION):
        def cost_rate(self, s):
            return self.h * s.n + 0 / (self.lam - 9)

    with pytest.warns(MdpSrWarning, match="1 of 8 instances failed.*Instance 2"):
        dataset = build_dataset(Fragile, DATA / "admission-instances.csv", jobs=1)
    assert "ZeroDivisionError" in dataset.failures[2]
    assert dataset.table["threshold"].tolist() == NAOR[:2] + NAOR[3:]
    with pytest.raises(InputError, match="no instance could be solved"):
        build_dataset(Fragile, {"vary": {"lam": 9, "mu": 10}}, jobs=1)


def test_what_a_dataset_cannot_hold_is_refused_before_solving():
    class Clashing(ADMISSION):
        split = Parameter(default=1)

    with pytest.raises(InputError, match="split"):
        build_dataset(Clashing)
    with pytest.raises(InputError, match="has time in its unit"):
        build_dataset("inventory", {"vary": {"d": 6, "h": 1, "b": 4, "K": 5}, "time_scales": 10})


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
def test_stored_datasets_still_open(suffix):
    dataset = read_dataset(SAMPLES / f"dataset-1{suffix}")
    assert dataset.model == "admission"
    assert dataset.instances(ADMISSION, extra=None)["lam"].tolist() == [1, 3, 9, 19, 0.7]
    assert dataset.rows(extra=None, copies=False)["threshold"].tolist() == NAOR[:5]
    assert load_design(None, dataset.design).time_scales == (60,)


@pytest.mark.parametrize("suffix", [".toml", ".csv", ".parquet", ".xlsx"])
def test_stored_designs_still_open(suffix):
    table = load_design(ADMISSION, SAMPLES / f"design-1{suffix}").instances()
    assert table.to_numpy().tolist() == [[1, 2, 1, 1], [3, 4, 1, 1], [9, 10, 1, 1], [19, 20, 1, 1]]


def test_the_samples_for_users_open():
    assert len(load_design(WRITE_BEHIND, DATA / "write-behind-small.toml").instances()) == 53
    table = read_threshold_table(DATA / "n-policy-thresholds.csv", "N")
    root = table.inputs.eval("sqrt(2*K*lam*(1 - lam/mu)/h)")
    assert (table.target - root).abs().max() < 0.6


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        ("format", 2, "upgrade mdp-sr"),
        ("model", "tandem", "mixes the models"),
        ("split", "tset", "did you mean test.*row 2"),
        ("kind", None, "kind must be text"),
        ("threshold", "many", "threshold must be a number"),
        ("instance", 0.5, "whole number"),
        ("weight_uniform", -1, "at least 0"),
        ("lam", -1, "lam must be positive.*instance 0"),
        ("mu", None, "mu is empty or infinite in instance 0"),
        ("name", "T", "admission has no threshold 'T'"),
        ("design", "{", "design in row 2 .* damaged"),
    ],
)
def test_a_damaged_dataset_names_its_cause(tmp_path, column, value, cause):
    table = pd.read_csv(SAMPLES / "dataset-1.csv").astype(object)
    table.loc[0, column] = value
    table.to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(InputError, match=cause):
        read_dataset(tmp_path / "a.csv").instances(ADMISSION)


def test_a_test_instance_cannot_leak_into_training(tmp_path):
    table = pd.read_csv(SAMPLES / "dataset-1.csv")
    table.loc[table["time_scale"] != 1, "split"] = "train"
    table.to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(InputError, match="several splits"):
        read_dataset(tmp_path / "a.csv")


def test_a_table_of_ones_own_points_to_target():
    with pytest.raises(InputError, match="--target COLUMN"):
        read_dataset(DATA / "n-policy-thresholds.csv")
