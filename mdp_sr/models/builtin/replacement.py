from collections.abc import Iterator

from numpy import ndarray

from mdp_sr.models.model import DESIGNS, Model, States
from mdp_sr.models.parts import Action, Event, Parameter, State, Threshold


class Replacement(Model):
    """A machine that wears until it is replaced. Costs are discounted, starting from a new machine."""

    name, design = "replacement", DESIGNS / "replacement.toml"
    p = Parameter(at_most=1, label="probability of more wear in a period")
    c = Parameter("money", label="cost per period and unit of wear")
    K = Parameter("money", label="cost of a replacement")
    beta = Parameter(below=1, label="discount factor")
    x = State(0, None, label="the wear")
    discount_factor = "beta"
    thresholds = {"T": Threshold("replace", on="x", limits=(1, None))}
    baselines = {"square-root rule": "sqrt(2*K*p/c)", "never replace": "1e9"}

    def cost_rate(self, s: States) -> ndarray:
        return self.c * s.x

    def actions(self, s: States) -> Iterator[Action]:
        yield Action("keep")
        yield Action("replace", allowed=s.x > 0, cost=self.K, to={"x": 0})

    def events(self, s: States) -> Iterator[Event]:
        yield Event("wear", probability=self.p, to={"x": s.x + 1})
        yield Event("no wear", probability=1 - self.p)
