import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from mdp_sr import InputError, load_design, load_model, read_dataset
from mdp_sr.cli.app import app

INSTANCES = Path(__file__).parents[2] / "data" / "admission-instances.csv"
MINE = """
from mdp_sr import Parameter, load_model

class Mine(load_model("admission")):
    design = {"points": 9, "vary": {"μ_ratio": {"low": 2, "high": 5, "log": True}, "lam": [1, 2]},
              "derive": {"mu": "μ_ratio*lam"}, "require": ["mu < 9"], "extra": [{"lam": 1, "mu": 30}]}
"""


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.mark.parametrize("model", ["tandem", "mine.py:Mine"])
def test_a_printed_or_written_design_is_the_default_one(tmp_path, monkeypatch, model):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(MINE, encoding="utf-8")
    Path("printed.toml").write_text(run("design", model), encoding="utf-8")
    run("design", model, "--out", "table.xlsx")
    run("design", model, "--design", "table.xlsx", "--out", "listed.toml")
    expected = load_design(load_model(model)).instances()
    for name in ("printed.toml", "table.xlsx", "listed.toml"):
        assert load_design(load_model(model), name).instances().equals(expected)


def test_dataset_reports_what_it_wrote(tmp_path):
    out = tmp_path / "new" / "a.parquet"
    result = json.loads(
        run("dataset", "admission", "--design", INSTANCES, "--out", out, "--jobs", 1, "--json")
    )
    assert (result["instances"], result["rows"], result["failures"]) == (8, 8, [])
    assert result["splits"] == {"train": 5, "validation": 1, "test": 2}
    assert read_dataset(out).table["threshold"].tolist() == [1, 2, 4, 6, 8, 5, 0, 700]


def test_a_bad_destination_is_refused_and_the_design_is_kept(tmp_path):
    design = tmp_path / "a.csv"
    design.write_text("lam,mu\n1,2\n")
    with pytest.raises(InputError, match="would overwrite the design"):
        run("dataset", "admission", "--design", design, "--out", design)
    with pytest.raises(InputError, match=r"end the name in \.csv"):
        run("dataset", "admission", "--out", tmp_path / "a.json")
    assert design.read_text() == "lam,mu\n1,2\n"
