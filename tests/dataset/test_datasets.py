from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mdp_sr.dataset import build_dataset, load_design, read_dataset, read_threshold_table
from mdp_sr.models import Parameter, load_model
from mdp_sr.runtime import InputError, MdpSrWarning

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
