"""`predict`, the plots and the exports take the same inputs, and mean the same by them."""

import pickle
import shutil
import subprocess
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sympy
from matplotlib.figure import Figure

from mdp_sr import (
    Action,
    Event,
    IndexSearch,
    InputError,
    MdpSrWarning,
    Model,
    Parameter,
    State,
    Threshold,
    ThresholdPolicy,
    ThresholdRegressor,
    export,
    load_model,
    parse,
    plots,
)
from mdp_sr.analysis.reporting.pictures import equation
from mdp_sr.formula.latex import symbol

SAMPLES = Path(__file__).parents[1] / "released" / "samples"


def exported(policy):
    exec(export(policy, "python"), module := {})
    return module


@pytest.mark.parametrize(("value", "level"), [(0.2, 1), (2.5, 3), (9, 4)])
def test_limits_that_are_not_whole(value, level):
    class Limited(load_model("admission")):
        thresholds = {"T": Threshold("reject", on="n", limits=("lam", "mu"))}

    policy, point = ThresholdPolicy.from_formula(Limited, "r"), {"lam": 1.5, "mu": 4.5, "r": value}
    assert policy.predict(point).thresholds["T"] == policy.levels_at("T", point) == level
    assert exported(policy)["T"](**point) == export(policy, "sympy").thresholds["T"].subs(point) == level
    assert "TRUNC" in export(policy, "excel") and "trunc" in export(policy, "latex")


def test_a_curve_may_have_a_gap(run):
    policy = ThresholdPolicy.from_formula("write-behind", "6/x")
    with pytest.warns(MdpSrWarning, match="undefined at x=0"):
        assert policy.predict(Q=3).thresholds["flush"].tolist() == [None, 6, 3, 2]
    assert "[None, 6, 3, 2]" in run("predict", "write-behind", "--formula", "6/x", "Q=3")[1]
    with pytest.raises(InputError, match="undefined"):
        ThresholdPolicy.from_formula("write-behind", "x*log(1 - a)").predict(a=[0.5, 2])


@pytest.mark.parametrize("default", [np.sqrt(0.25), np.float32(0.5), Fraction(1, 2), np.array(0.5)])
def test_a_default_of_another_type(default):
    class Mine(load_model("admission")):
        lam = Parameter("1/time", default=default)

    policy = ThresholdPolicy.from_formula(Mine, "10*lam")
    assert exported(policy)["reject"]() == 5
    assert "input lam\t0.5" in export(policy, "excel")


@pytest.mark.parametrize(
    ("name", "latex"),
    [
        ("coût", r"\text{coût}"),
        ("c_é", r"c_{\text{é}}"),
        ("délai_2b", r"\text{délai\_2b}"),
        ("Δt", r"{\Delta t}"),
        ("μ1", r"\mu_{1}"),
    ],
)
def test_letters_beyond_ascii_in_latex(name, latex):
    assert symbol(name) == latex
    assert equation("T", parse(name)).terms[1].width > 0.3


def test_predict_reads_headings_as_fit_does(plain_policy):
    policy = plain_policy({"T": "arrival_rate*lam + in_"}, ["arrival_rate", "lam", "in_"])
    table = pd.DataFrame({"arrival rate (1/s)": [2, 3], "lambda": [4, 5], "in": 1, "T": 0, "a note": "x"})
    assert policy.predict(table).thresholds["T"].tolist() == [9, 16]
    assert policy.predict({"Arrival Rate": 2, "lam": 4, "in": 1}).thresholds["T"] == 9
    with pytest.raises(InputError, match="twice"):
        policy.predict(table.assign(**{"arrival-rate": 1}))


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize(
    ("flag", "refused"), [("-O2", False), ("-ffinite-math-only", True), ("-Ofast", True)]
)
def test_c_refuses_flags_that_hide_undefined_values(plain_policy, flag, refused):
    code = export(plain_policy({"T": "log(x)"}), "c")
    done = subprocess.run(
        ["cc", flag, "-fsyntax-only", "-xc", "-"], input=code, capture_output=True, text=True
    )
    assert (done.returncode != 0) == ("would hide undefined values" in done.stderr) == refused


def test_abs_has_a_real_derivative_in_sympy():
    symbolic = export(ThresholdPolicy.from_formula("admission", "r*abs(mu - lam)"), "sympy")
    lam, mu = symbolic.symbols["lam"], symbolic.symbols["mu"]
    assert symbolic.values["reject"].subs(symbolic.defaults).diff(lam) == sympy.sign(lam - mu)


def test_fitted_estimators_are_exported_and_plotted():
    regressor = pickle.loads((SAMPLES / "regressor.pickle").read_bytes())
    search = IndexSearch(6, jobs=1).fit("lp")
    assert exported(regressor)["y_value"](p=2, q=3) == pytest.approx(2 * 3 + 2)
    assert exported(search)["action"](y=0.5, v=0.5) == {"a": -1}
    first, second = Figure().subplots(2)
    assert plots.front(regressor, ax=first).lines[0].get_ydata().tolist() == regressor.front_["loss"].tolist()
    assert plots.front(search, ax=second).lines[0].get_xdata().tolist() == search.front_["length"].tolist()
    with pytest.raises(InputError, match="call its fit"):
        export(ThresholdRegressor(), "python")


class Fussy(Model):
    """A rejection has no effect on the queue, and is cheaper than admission only at n = 2, 3 and 6."""

    lam = Parameter(range=(0.5, 1))
    n = State(0, 8)
    thresholds = {"T": Threshold("reject", on="n")}

    def events(self, s):
        up = {"n": np.minimum(s.n + 1, 8)}
        price = np.where(np.isin(s.n, [2, 3, 6]), 1, 3)
        yield Event(
            "in", self.lam, choose=[Action("admit", cost=2, to=up), Action("reject", cost=price, to=up)]
        )
        yield Event("out", 1, when=s.n > 0, to={"n": s.n - 1})


def test_the_map_shades_only_what_is_optimal():
    ax = plots.policy_map(ThresholdPolicy.from_formula(Fussy, "4*lam"), {"lam": 0.7}, ax=Figure().subplots())
    shade, baseline = ax.patches[0].get_data().values, ax.patches[0].get_data().baseline
    assert (shade == baseline).all()
    assert {(bar.get_y(), bar.get_height()) for bars in ax.containers for bar in bars} == {(1.5, 2), (5.5, 1)}
