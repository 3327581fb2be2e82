from collections.abc import Callable, Iterator

import numpy as np

from mdp_sr.models.model import DESIGNS, Model, States
from mdp_sr.models.parts import Action, Event, Mode, Parameter, State, Threshold


class NPolicy(Model):
    """An M/M/1 queue whose server goes off when it is empty, and costs money to start."""

    name, design = "n-policy", DESIGNS / "n-policy.toml"
    lam = Parameter("1/time", label="arrival rate")
    mu = Parameter("1/time", label="service rate")
    h = Parameter("money/time", label="holding cost per customer")
    K = Parameter("money", at_least=0, label="cost of a start")
    n = State(0, None, label="the number in the system")
    server = Mode("off", "on")
    features = {"rho": "lam/mu"}
    makes_sense_if = ["rho < 1"]
    thresholds = {"N": Threshold("start", on="n", at={"server": "off"}, limits=(1, None))}
    baselines = {"square-root rule": "sqrt(2*K*lam*(1 - rho)/h)", "start at once": "1"}

    def cost_rate(self, s: States) -> np.ndarray:
        return self.h * s.n

    def actions(self, s: States) -> Iterator[Action]:
        yield Action("wait")
        yield Action("start", allowed=(s.server == "off") & (s.n > 0), cost=self.K, to={"server": "on"})

    def events(self, s: States) -> Iterator[Event]:
        yield Event("arrival", self.lam, to={"n": s.n + 1})
        after = {"n": s.n - 1, "server": np.where(s.n > 1, "on", "off")}
        yield Event("service", self.mu, when=(s.server == "on") & (s.n > 0), to=after)

    def measures(self, s: States, taken: Callable[[str], np.ndarray]) -> dict[str, np.ndarray]:
        return {"mean_in_system": s.n, "share_of_time_on": s.server == "on"}
