"""A formula that is fitted under a limit keeps it between the instances too."""

import numpy as np
import pytest

from mdp_sr import Action, Event, InputError, Model, Parameter, State, Threshold, discover


class Lines(Model):
    """The fewest lines that lose at most the share `eps` of the calls."""

    load, eps = Parameter(), Parameter()
    n = State(0, 30)
    thresholds = {"c": Threshold("reject", on="n")}
    subject_to = ["lost <= eps"]
    design = {"points": 24, "vary": {"load": {"low": 1, "high": 8}, "eps": {"low": 0.01, "high": 0.1}}}

    def cost_rate(self, s):
        return s.n

    def events(self, s):
        yield Event(
            "call", self.load, choose=[Action("admit", allowed=s.n < 30, to={"n": s.n + 1}), Action("reject")]
        )
        yield Event("end", s.n, when=s.n > 0, to={"n": s.n - 1})

    def measures(self, s, taken):
        return {"lost": taken("reject")}


def test_it_keeps_erlangs_loss_formula_under_the_limit_with_few_lines_to_spare():
    policy = discover(Lines, effort=0.004, max_size=11, without=["far", "gplearn"], derive=False, jobs=1)
    load, eps = np.meshgrid(np.linspace(1, 8, 400), np.linspace(0.01, 0.1, 400))
    lost, needed = np.ones_like(load), np.zeros_like(load)
    for lines in range(1, 30):
        needed += lost > eps
        lost = load * lost / (lines + load * lost)
    spare = np.floor(policy.formulas["c"].evaluate({"load": load, "eps": eps}) + 0.5) - needed
    assert spare.min() >= 0 and spare.mean() < 2


def test_a_shape_that_cannot_keep_the_limit_is_refused():
    with pytest.raises(InputError, match=r"keeps the limit throughout .* load="):
        discover(Lines, shape="min(c0*load, eps/eps + load)", without=["gplearn"], jobs=1)
