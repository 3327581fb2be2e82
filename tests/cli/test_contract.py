"""The commands as scripts use them: JSON on standard output, and status 2 with one line for bad input."""

import json
import shlex
import subprocess
import sys
import tomllib
import warnings
from pathlib import Path

import pytest

from mdp_sr.cli.app import main


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "two.csv").write_text("lam,mu\n1,2\n0.95,1\n")

    def run(line):
        monkeypatch.setattr(sys, "argv", ["mdp-sr", *shlex.split(line)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return run


def answer(run, line):
    status, out, _ = run(f"{line} --json")
    assert status == 0
    return json.loads(out)


def test_version(run):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert run("--version") == (0, f"mdp-sr {project['version']}\n", "")


def test_models(run):
    names = [
        "write-behind",
        "admission",
        "n-policy",
        "base-stock",
        "replacement",
        "routing",
        "tandem",
        "inventory",
    ]
    names += ["buffer", "batching", "blending", "dispatch", "scheduling"]
    assert answer(run, "models")["models"] == names
    assert "arrival rate" in run("models tandem")[1]


def test_solve(run):
    result = answer(run, "solve write-behind lambda=1 beta1=1/2.4 a=2.6/2.4 b=0.5/2.4")
    assert (result["cost"], result["converged"]) == (pytest.approx(6.219003900143), True)
    assert result["thresholds"]["flush"][:4] == [1, 5, 6, 7]
    assert "your rule costs 5.625: E_r = 2.27%" in run("solve n-policy lam=0.5 mu=1 h=1 K=50 --baseline 4")[1]


def test_no_convergence_is_loud(run):
    _, out, err = run("solve n-policy lam=2 mu=1 h=1 K=50 --json")
    assert json.loads(out)["converged"] is False
    assert any(line.startswith("warning: ") for line in err.splitlines())  # A slow solve shows progress too.


def test_a_warning_is_shown_once(run, monkeypatch):
    def command(**_):
        warnings.warn("again", stacklevel=1)
        warnings.warn("other", stacklevel=1)
        warnings.warn("again", stacklevel=1)
        sys.exit(0)

    monkeypatch.setattr("mdp_sr.cli.app.app", command)
    assert run("")[-1] == "warning: again\nwarning: other\n"


def test_evaluate(run, tmp_path):
    line = "evaluate admission --formula 'mu - lam - 0.657 + lam/(mu - lam)' --design two.csv --jobs 1"
    result = answer(run, f"{line} --simulate --out each.csv")
    assert (result["instances"], round(result["er"]["max"])) == (2, 691)
    assert (
        result["simulation"]["mean_er"]["low"]
        < result["er"]["mean"]
        < result["simulation"]["mean_er"]["high"]
    )
    assert len((tmp_path / "each.csv").read_text().splitlines()) == 3
    assert "blocking_probability" in run(line)[1]


def test_predict(run):
    result = answer(run, "predict inventory --formula s=d-0.4 --formula S=2*d --rounding up d=3.6")
    assert result == {"values": {"s": 3.2, "S": 7.2}, "thresholds": {"s": 4, "S": 8}}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("solve admission lam=-1 mu=2", "lam must be positive, got -1"),
        ("solve admission lam=nan mu=2", "nan"),
        ("solve admission lam=0,5 mu=2", "'0,5'"),
        ("solve admission lam=1 mu=2 speed=3", "'speed'"),
        ("solve admission lam 1", "name=value"),
        ("solve admission lam=1 mu=2 --method fast", "pi, vi, hiive"),
        ("solve admision lam=1 mu=2", "did you mean admission"),
        ("solve missing.py:Mine lam=1", "missing.py"),
        ("solve write-behind lam=1 beta1=1 a=1 b=1 Q=1e6 B=1e6", "limit"),
        ("evaluate admission --formula 'mu -'", "cannot read the formula"),
        ("evaluate admission --formula 'mu - n'", "cannot depend on n"),
        ("evaluate admission --formula 'log(lam - mu)' --design two.csv", "undefined"),
        ("evaluate admission", "--formula"),
        ("evaluate inventory --formula d", "s=TEXT"),
        ("evaluate admission --formula 1 --design missing.toml", "missing.toml"),
        ("predict missing.json lam=1", "missing.json"),
        ("predict two.csv lam=1", "not valid JSON"),
    ],
)
def test_bad_input(run, line, cause):
    status, out, err = run(line)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err


def test_help_loads_nothing_heavy():
    code = "import sys, mdp_sr.cli.app; print(*{'numpy', 'numba', 'pandas', 'scipy'} & set(sys.modules))"
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
        == "\n"
    )
