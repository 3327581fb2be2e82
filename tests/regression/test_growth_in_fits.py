import json
import math

import pytest

import mdp_sr
from mdp_sr import InputError, parse
from mdp_sr.fits.growth import with_growth
from mdp_sr.policy import Signature
from mdp_sr.policy.asymptotics import Law
from mdp_sr.policy.growth import Growth
from mdp_sr.regression.front import Row, ranked
from mdp_sr.regression.search import Method


@pytest.mark.parametrize(("score", "winner"), [(0.052, "log"), (0.1, "sqrt")])
def test_the_right_growth_decides_only_between_rows_that_cost_about_the_same(score, winner):
    signature = Signature.of_model(mdp_sr.load_model("admission"))
    optimum = Growth("r", math.inf, {"lam": 2, "mu": 1, "h": 1, "r": 1}, {"reject": Law("log", 0, 1.44)})
    rows = [Row({"reject": parse(f"{f}(mu*r/h)")}, s, s, False) for f, s in (("sqrt", 0.05), ("log", score))]
    assert ranked(rows, Method())[0].formulas["reject"].op == "sqrt"
    assert (
        ranked(with_growth(rows, signature, [optimum], Method()), Method())[0].formulas["reject"].op == winner
    )


def test_an_input_with_no_room_for_a_ladder_still_goes_to_its_rising_end(monkeypatch):
    monkeypatch.setattr("mdp_sr.fits.growth._WORK", 0)
    vary = {"mu": 1, "lam": 0.5, "h": {"low": 0.5, "high": 2}, "K": {"low": 5, "high": 200}}
    dataset = mdp_sr.build_dataset("n-policy", {"points": 12, "vary": vary}, jobs=1)
    found = mdp_sr.fit(dataset, shape="c0*sqrt(K*lam/h)", effort=0.01, without=["gplearn"], jobs=1).growth
    assert "no room" in found["h"].growth["N"].note
    assert (found["K"].to, found["h"].to) == (math.inf, 0)


def test_a_fit_records_the_growth_of_each_input(tmp_path):
    vary = {"mu": 1, "lam": {"low": 0.2, "high": 0.8}, "h": 1, "K": {"low": 5, "high": 200}}
    dataset = mdp_sr.build_dataset("n-policy", {"points": 30, "vary": vary}, jobs=1)
    policy = mdp_sr.fit(dataset, shape="c0*K*lam/h", effort=0.05, without=["gplearn"], jobs=1)
    policy.save(path := tmp_path / "policy.json")
    loaded = mdp_sr.load_policy(path).growth
    assert loaded == policy.growth
    assert (loaded["K"].to, loaded["K"].growth["N"].exponent, loaded["K"].formula["N"].exponent) == (
        math.inf,
        0.5,
        1,
    )
    assert (loaded["h"].to, loaded["h"].growth["N"].exponent, loaded["h"].agrees("N")) == (0, -0.5, False)

    stored = json.loads(path.read_text())
    del stored["growth"]["K"]["at"]["mu"]
    path.write_text(json.dumps(stored))
    with pytest.raises(InputError, match="growth along 'K'"):
        mdp_sr.load_policy(path)
