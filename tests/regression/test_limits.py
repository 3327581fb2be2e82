"""A formula that is fitted under a limit keeps it between the instances too."""

import numpy as np
import pytest

from mdp_sr import (
    Action,
    Event,
    InputError,
    Model,
    Parameter,
    State,
    Threshold,
    ThresholdPolicy,
    discover,
    parse,
    worst_case,
)
from mdp_sr.regression.nudging import moved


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
    for row in policy.front:
        spare = np.floor(row.formulas["c"].evaluate({"load": load, "eps": eps}) + 0.5) - needed
        assert spare.min() >= 0 and (spare.mean() < 2 or row.formulas != policy.formulas)


@pytest.mark.parametrize("seed", range(2))
def test_a_miss_is_found_though_the_rule_is_dearest_elsewhere(seed):
    # Erlang's formula asks for 15 lines only above a load of 7.35. Just there, this rule dips to 14.
    rule = ThresholdPolicy.from_formula(Lines, "min(14.4 + 3*abs(load - 7.7) + 100*(eps - 0.01), 25)")
    found = worst_case(rule, budget=400, seed=seed, jobs=1)
    assert found.miss > 0 and found.instance["load"] == pytest.approx(7.7, abs=0.04)


def test_a_shift_joins_the_constant_that_ends_a_formula():
    texts = [str(formula) for formula in moved(parse("load - 1.2"), keep_shape=False)]
    assert {"load - 1.95", "load + 0.3"} <= {*texts} and not any(
        text.startswith("load - 1.2 ") for text in texts
    )


def test_a_shape_that_cannot_keep_the_limit_is_refused():
    with pytest.raises(InputError, match=r"keeps the limit throughout .* load="):
        discover(Lines, shape="min(c0*load, eps/eps + load)", without=["gplearn"], jobs=1)
