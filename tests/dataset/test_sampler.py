import numpy as np
import pytest

from mdp_sr import Action, Event, Model, Parameter, State, Threshold
from mdp_sr.dataset import load_design
from mdp_sr.dataset.sampler import InstanceSampler


class Unchecked(Model):
    """The share `p` of the arrivals never asks to be admitted. Nothing declares that `p` is at most 1."""

    lam, p, fee = Parameter(""), Parameter(""), Parameter("")
    x = State(0, 12)
    thresholds = {"T": Threshold("reject", on="x")}

    def cost_rate(self, s):
        return 0.1 * s.x

    def events(self, s):
        choice = [Action("admit", allowed=s.x < 12, to={"x": s.x + 1}), Action("reject", cost=self.fee)]
        yield Event("arrival", self.lam * (1 - self.p), choose=choice)
        yield Event("service", 1.0, when=s.x > 0, to={"x": s.x - 1})


class Stable(Unchecked):
    makes_sense_if = ["lam < 1"]


@pytest.mark.parametrize(("model", "highest_fee"), [(Stable, 1.5), (Unchecked, 0.75)])
def test_only_a_plain_ratio_is_widened_past_one(model, highest_fee):
    design = load_design(model, {"vary": {name: {"low": 0.1, "high": 0.5} for name in model.parameters}})
    highest = InstanceSampler(model, design, 3).sample(400, np.random.default_rng(0)).max()
    # Three times the odds of 0.5 make 0.75.
    assert highest.to_dict() == pytest.approx({"lam": 0.75, "p": 0.75, "fee": highest_fee}, rel=0.01)
