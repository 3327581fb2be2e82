from collections.abc import Iterator

from numpy.typing import ArrayLike

from mdp_sr.models.model import DESIGNS, Model, States
from mdp_sr.models.parts import Action, Event, Index, Parameter, State


class Dispatch(Model):
    """A load balancer that sends each job, for good, to one of several unequal servers."""

    name, design = "dispatch", DESIGNS / "dispatch.toml"
    lam = Parameter("1/time", label="arrival rate")
    mu = Parameter("1/time", each=True, label="service rate")
    n = State(0, None, each=True, label="the number at the server")
    features = {"rho": "lam/sum(mu)"}
    makes_sense_if = ["rho < 1"]
    thresholds = {"index": Index("join", best="lowest")}
    baselines = {"shortest expected delay": "(n + 1)/mu", "shortest queue": "n"}

    def cost_rate(self, s: States) -> ArrayLike:
        return sum(s.n)

    def events(self, s: States) -> Iterator[Event]:
        joins = [Action("join", argument=i, to={f"n[{i}]": s.n[i] + 1}) for i in self.queues]
        yield Event("arrival", self.lam, choose=joins)
        for i in self.queues:
            yield Event("service", self.mu[i], when=s.n[i] > 0, to={f"n[{i}]": s.n[i] - 1})
