"""The search for an index rule."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mdp_sr
from mdp_sr.evolution.fitting import Rows, fit_constants, free_slots, gaps
from mdp_sr.formula.program import to_program

PATIENT = {
    "points": 60,
    "each": ["share"],
    "vary": {
        "queues": 2,
        "mu": {"low": 0.5, "high": 2, "log": True},
        "c": {"low": 1, "high": 3, "log": True},
        "theta": 0,
        "rho": {"low": 0.1, "high": 0.5},
        "share": {"low": 0.25, "high": 0.75},
    },
    "derive": {"lam": "rho*mu*share/sum(share)"},
}


def test_with_patient_jobs_it_finds_the_c_mu_rule(tmp_path):
    found = mdp_sr.discover("scheduling", PATIENT, effort=0.02, jobs=1)
    found.save(tmp_path / "policy.json")
    policy = mdp_sr.load_policy(tmp_path / "policy.json")
    assert str(policy.formulas["index"]) in ("c*mu", "mu*c") and policy.exact
    assert policy.far.er["max"] < 1e-4
    assert [size["queues"] for size in policy.provenance["large"]] == [10, 30, 100]
    assert all(size["ratios"]["c*mu"]["mean"] == 0 for size in policy.provenance["large"])


def test_systems_whose_events_double_with_each_queue_are_not_simulated():
    class Slotted(mdp_sr.load_model("scheduling")):
        def events(self, s):
            for coins in itertools.product("01", repeat=len(self.queues)):
                yield mdp_sr.Event("".join(coins), self.mu[0])
            yield from super().events(s)

    assert (
        "large"
        not in mdp_sr.discover(
            Slotted, PATIENT | {"points": 8}, shape="c*mu", effort=0.001, jobs=1
        ).provenance
    )


def test_an_index_has_no_fitness_but_cost():
    with pytest.raises(mdp_sr.InputError, match="no right value"):
        mdp_sr.discover("dispatch", preset="IV")


@given(st.integers(0, 100), st.floats(1e-3, 1e3))
def test_gaps_have_the_sign_of_the_difference_in_any_unit(seed, factor):
    values, weights = np.random.default_rng(seed).normal(size=20), np.ones(10)
    gap = gaps(values, weights, np.empty(20))
    assert (np.sign(gap) == np.sign(values[10:] - values[:10])).all()
    assert gaps(factor * values, weights, np.empty(20)) == pytest.approx(gap)


def test_constants_are_fitted_to_an_order_alone():
    first, second = np.random.default_rng(0).uniform(0.1, 3, (2, 2, 2000))
    truth = [(n + 0.6) / mu**0.7 for n, mu in (first, second)]
    lower, higher = np.where(truth[0] < truth[1], [first, second], [second, first])
    table = np.outer(np.sqrt(np.abs(np.log(truth[0] / truth[1]))), [1, 1, 0.7, 0, 0])
    knots, zeros = np.array([-2, -0.03, 0, 0.03, 2]), np.zeros(2000)
    program = to_program(mdp_sr.parse("(n + 0.9)/mu**0.8"), ["n", "mu"])
    rows = Rows(np.hstack([lower, higher]), zeros, zeros, knots, table, False)
    fit_constants(program, slots := free_slots(program, False), rows, 50, np.inf, 1e-6)
    assert program.operands[slots >= 0] == pytest.approx([0.6, 0.7], abs=0.06)
