"""Writes a release's samples: `PYTHONPATH=RELEASE python write_samples.py FOLDER`."""

import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from own import Farm, Formless, Pairs, Shop

import mdp_sr
from mdp_sr import DirectPolicy, IndexPolicy, IndexSearch, ThresholdPolicy

NAOR = {"vary": {"lam": [1, 2, 3, 4], "mu": [5, 6, 8, 10]}}
RANGES = {"points": 6, "vary": {"mu": 1, "rho": {"low": 0.2, "high": 0.8}}, "derive": {"lam": "rho*mu"}}
QUEUES = {"points": 4, "vary": {"queues": 2, "lam": 1, "mu": {"low": 1, "high": 4}}}
WRITE_BEHIND = {"vary": {"lam": [0.5, 1], "beta1": 0.25, "a": 1, "b": 0.125, "Q": 12, "B": 10}}


def evaluated(model, formula, design):
    return mdp_sr.evaluate(ThresholdPolicy.from_formula(model, formula), design, jobs=1).policy


def policies(folder):
    table = pd.DataFrame({"x": np.arange(1, 21), "T": 2 * np.arange(1, 21)})
    yield "fitted", mdp_sr.fit(folder / "dataset.parquet", effort=0.002, jobs=1)
    yield "table", mdp_sr.fit(table, target="T", effort=0.002, jobs=1)
    yield "curve", evaluated("write-behind", "2*sqrt(x) + 4*rho", WRITE_BEHIND)
    yield "argument", ThresholdPolicy.from_formula("inventory", {"s": "d", "S": "s + sqrt(2*K*d/h)"})
    yield "limit", evaluated("buffer", "log(eps)/log(rho)", RANGES | {"vary": RANGES["vary"] | {"eps": 0.01}})
    yield "own", evaluated(Shop, {"K": "9*mu/lam", "H": "1/rho"}, RANGES)
    yield "own-unwritten", ThresholdPolicy.from_formula(Pairs, "3*mu")
    yield "own-chosen-form", mdp_sr.discover(Formless, design=RANGES | {"points": 16}, effort=0.002, jobs=1)
    yield "queues", evaluated("dispatch", "(n + 1)/mu", QUEUES)
    yield "own-queues", evaluated(Farm, "(n + 1 - rho)*sum(mu)/mu", QUEUES)
    yield "index", IndexSearch(max_length=4, budget=500, jobs=1).fit("lp").policy_
    yield "lookahead", IndexPolicy.from_formula("lp", "-abs(y_next + v_next)")
    yield "gym", IndexPolicy.from_formula("gym:CartPole-v1", "(x2 + x3/2)*a")
    yield "direct", DirectPolicy.from_formula("lp", "-9*y - 5*v")


def write_samples(folder):
    folder.mkdir(exist_ok=True)
    os.environ["MDP_SR_CACHE"] = str(folder / "cache")
    mdp_sr.evaluate(ThresholdPolicy.from_formula("admission", "1"), {"vary": {"lam": 1, "mu": 2}}, jobs=1)
    with tempfile.TemporaryDirectory() as os.environ["MDP_SR_CACHE"]:
        dataset = mdp_sr.build_dataset("admission", NAOR, jobs=1)
        for suffix in ("csv", "parquet", "xlsx"):
            dataset.write(folder / f"dataset.{suffix}")
        for name, policy in policies(folder):
            policy.save(folder / f"{name}.json")
        table = pd.DataFrame(np.random.default_rng(0).uniform(1, 9, (40, 2)), columns=["p", "q"])
        regressor = mdp_sr.ThresholdRegressor(effort=0.01, n_jobs=1).fit(table, table.p * table.q + 2)
        (folder / "regressor.pickle").write_bytes(pickle.dumps(regressor))
    command = ["-m", "mdp_sr", "design", "n-policy", "--out", folder / "design.toml"]
    subprocess.run([sys.executable, *command], check=True)


if __name__ == "__main__":
    write_samples(Path(sys.argv[1]))
