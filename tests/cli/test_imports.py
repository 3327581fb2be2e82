"""Using a saved policy must not wait for the solver, the kernels or the libraries of tables and plots."""

import json
import subprocess
import sys

import pytest

import mdp_sr
from mdp_sr import MdpSrWarning, ThresholdPolicy

HEAVY = {"pandas", "scipy.special", "scipy.sparse", "scipy.stats", "sympy", "matplotlib", "sklearn", "dask"}
HEAVY |= {"numba", "mdp_sr.solver", "mdp_sr.dataset", "mdp_sr.tables"}
HEAVY |= {"mdp_sr.formula.evaluation", "mdp_sr.formula.program"}
COMMANDS = """
import json, sys
from mdp_sr.cli.app import app
for command in json.loads(sys.argv[1]):
    app(command, standalone_mode=False)
import mdp_sr
mdp_sr.export(mdp_sr.load_policy(command[1]), "python")
print(json.dumps(list(sys.modules)))
"""
DESIGN = {"vary": {"mu": 1, "load": [0.3, 0.6], "K": [20, 90], "h": 1}, "derive": {"lam": "load*mu"}}


def saved(path, model, formula, design):
    mdp_sr.evaluate(ThresholdPolicy.from_formula(model, formula), design, jobs=1).policy.save(path)
    return str(path)


def test_predict_and_export_load_nothing_heavy(tmp_path):
    level = saved(tmp_path / "level.json", "n-policy", "(2*K*lam*(1 - rho)/h)**0.5 + log(2)", DESIGN)
    ThresholdPolicy.from_formula("dispatch", "(n + 1)/mu").save(index := str(tmp_path / "index.json"))
    commands = [
        ["predict", level, "lam=0.5", "mu=1", "h=1", "K=32", "n=3", "server=off"],
        ["predict", level, "lam=0.9", "mu=1", "h=1", "K=32"],
        ["predict", index, "lam=3.5", "mu=4,2,1", "n=2,0,1"],
        *(["export", path, "--to", to] for path in (index, level) for to in ("python", "c", "latex")),
    ]
    done = subprocess.run(
        [sys.executable, "-c", COMMANDS, json.dumps(commands)], capture_output=True, text=True, check=True
    )
    assert "N = 5 (the formula gives 4.69315)" in done.stdout and "action: join 1" in done.stdout
    assert done.stderr.count("outside the tested range") == 1
    assert HEAVY & set(json.loads(done.stdout.splitlines()[-1])) == set()


def test_a_saved_region_gives_way_to_an_edited_design(tmp_path):
    saved(path := tmp_path / "policy.json", "n-policy", "sqrt(2*K*lam*(1 - rho)/h)", DESIGN)
    with pytest.warns(MdpSrWarning, match="rho = 0.8 .tested from 0.3 to 0.6"):
        mdp_sr.load_policy(path).predict(lam=0.8, mu=1, h=1, K=32)
    stored = json.loads(path.read_text())
    stored["design"]["vary"]["load"] = [0.3, 0.6, 0.7]
    path.write_text(json.dumps(stored))
    assert mdp_sr.load_policy(path).tested_ranges["rho"] == (0.3, 0.7)
