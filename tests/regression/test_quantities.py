import json
import sys

import numpy as np
import pytest

import mdp_sr
from mdp_sr import Action, Event, InputError, Model, Parameter, State
from mdp_sr.cli.app import main


class Shop(Model):
    """It declares no form. Everyone is worth admitting, so it is an M/M/1 queue whose cost crosses 0."""

    lam = Parameter("1/time", range=(0.1, 0.6))
    mu = Parameter("1/time", range=(1, 2))
    h = Parameter("money/time", range=(0.5, 2))
    R = Parameter("money", range=(0.2, 4))
    n = State(0, None)
    makes_sense_if = ["lam < mu"]

    def cost_rate(self, s):
        return self.h * s.n

    def events(self, s):
        admit = Action("admit", to={"n": s.n + 1}, reward=self.R)
        yield Event("arrival", self.lam, choose=[admit, Action("admit dearly", to={"n": s.n + 1})])
        yield Event("service", self.mu, when=s.n > 0, to={"n": s.n - 1})

    def measures(self, s, taken):
        return {"sojourn": s.n / self.lam, "nothing": 0 * s.n}


DESIGN = {
    "points": 40,
    "vary": {name: dict(zip(("low", "high"), p.range, strict=True)) for name, p in Shop.parameters.items()},
}
POINT = {"lam": 0.5, "mu": 1.5, "h": 1.0, "R": 3.0}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    policy = mdp_sr.discover(Shop, DESIGN, target="cost", effort=0.01, jobs=1)
    policy.save(path := tmp_path_factory.mktemp("cost") / "policy.json")
    return path


def test_a_cost_that_crosses_zero_is_found_in_any_units(saved):
    policy = mdp_sr.load_policy(saved)
    assert policy.predict(POINT) == ({"cost": pytest.approx(0.5 - 1.5)}, {})
    assert policy.predict(lam=30, mu=90, h=600, R=30).values["cost"] == pytest.approx(-600)
    error = policy.relative_error
    assert error.floor and max(error.inside["max"], error.far["max"]) < 1e-3


def test_exports_and_sensitivity_do_not_round(saved):
    policy, at = mdp_sr.load_policy(saved), POINT | {"R": 2.5}
    exec(mdp_sr.export(policy, "python"), module := {})
    assert module["cost"](**at) == pytest.approx(-0.75)
    assert "floor" not in mdp_sr.export(policy, "latex")
    local = mdp_sr.sensitivity(policy, at)
    assert local.derivatives["cost"]["R"] == pytest.approx(-0.5)
    assert local.stable_ranges["cost"]["R"] == pytest.approx((2.485, 2.515))


def test_its_growth(saved):
    result = mdp_sr.growth(mdp_sr.load_policy(saved, model=Shop), POINT, along="lam", to="mu")
    assert (result.growth["cost"].exponent, result.agrees("cost")) == (-1, True)
    assert result.growth["cost"].factor == pytest.approx(1.5, rel=0.01)


@pytest.mark.parametrize(
    "use",
    [
        lambda policy: policy.decide(POINT),
        mdp_sr.evaluate,
        lambda policy: mdp_sr.replay(policy, "log.csv", times={"arrival": "time"}),
    ],
)
def test_what_needs_decisions_refuses(saved, use):
    with pytest.raises(InputError, match="takes no decisions"):
        use(mdp_sr.load_policy(saved, model=Shop))


def test_a_measure_gets_its_own_unit():
    policy = mdp_sr.discover(Shop, DESIGN, target="sojourn", effort=0.002, jobs=1)
    assert policy.formulas["sojourn"].evaluate({"lam": 10, "mu": 14}) == pytest.approx(0.25)
    assert not policy.relative_error.floor


def test_the_reported_error_is_that_of_the_printed_formula(tmp_path, monkeypatch, capsys):
    vary = {"mu": 1, "lam": {"low": 0.2, "high": 0.8}, "h": 1, "K": {"low": 50, "high": 500}}
    mdp_sr.build_dataset("n-policy", {"points": 30, "vary": vary}, jobs=1).write(tmp_path / "data.csv")
    shape = "h*(rho/(1-rho)-c0)+sqrt(2*K*lam*(1-rho)*h)"
    line = f"mdp-sr fit {tmp_path}/data.csv --target cost --shape {shape} --effort 0.001 --json --jobs 1"
    monkeypatch.setattr(sys, "argv", [*line.split(), "--out", str(tmp_path / "cost.json")])
    with pytest.raises(SystemExit, match="0"):
        main()
    found = json.loads(capsys.readouterr().out)
    test = {
        name: np.array(v) for name, v in mdp_sr.load_policy(tmp_path / "cost.json").test_instances.items()
    }
    rho, levels = test["lam"], np.arange(1, 100)[:, None]
    exact = (rho / (1 - rho) + (levels - 1) / 2 + test["K"] * rho * (1 - rho) / levels).min(axis=0)
    errors = 100 * np.abs(mdp_sr.parse(found["formulas"]["cost"]).evaluate(test | {"rho": rho}) / exact - 1)
    assert found["relative_error"]["inside"]["mean"] == pytest.approx(errors.mean(), rel=1e-3)
    assert errors.mean() < 1


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (Shop, {"target": "sojurn"}, "did you mean sojourn"),
        (Shop, {"target": "nothing"}, "0 in every instance"),
        (Shop, {"target": "cost", "baseline": "1"}, "leave out baseline"),
        ("dispatch", {"target": "cost"}, "list of queues"),
    ],
)
def test_refusals(model, options, message):
    with pytest.raises(InputError, match=message):
        mdp_sr.discover(model, DESIGN if model is Shop else None, effort=0.001, jobs=1, **options)
