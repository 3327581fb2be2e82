from collections.abc import Iterator

from numpy.typing import ArrayLike

from mdp_sr.models.model import DESIGNS, Model, States
from mdp_sr.models.parts import Action, Event, Index, Parameter, State


class Scheduling(Model):
    """One server that picks among classes of impatient jobs, and may switch at any event.

    The second baseline is due to Atar, Giat and Shimkin (2010).
    """

    name, design = "scheduling", DESIGNS / "scheduling.toml"
    lam = Parameter("1/time", each=True, label="arrival rate")
    mu = Parameter("1/time", each=True, label="service rate")
    c = Parameter("money/time", each=True, label="holding cost per job")
    theta = Parameter("1/time", each=True, at_least=0, label="rate at which a job leaves unserved")
    n = State(0, None, each=True, label="the number of the class")
    features = {"rho": "sum(lam/mu)"}
    thresholds = {"index": Index("serve", best="highest")}
    baselines = {"c*mu": "c*mu", "c*mu/theta": "c*mu/max(theta, 1e-12*sum(mu))"}  # So theta may be 0.

    def cost_rate(self, s: States) -> ArrayLike:
        return sum(c * n for c, n in zip(self.c, s.n, strict=True))

    def actions(self, s: States) -> Iterator[Action]:
        yield Action("idle", allowed=sum(s.n) == 0)
        for i in self.queues:
            yield Action("serve", argument=i, allowed=s.n[i] > 0)

    def events(self, s: States) -> Iterator[Event]:
        for i in self.queues:
            one_less = {f"n[{i}]": s.n[i] - 1}
            yield Event("arrival", self.lam[i], to={f"n[{i}]": s.n[i] + 1})
            yield Event("service", self.mu[i], when=s.n[i] > 0, during=f"serve[{i}]", to=one_less)
            yield Event("abandonment", self.theta[i] * s.n[i], to=one_less)
