from collections.abc import Callable, Iterator

from numpy import ndarray

from mdp_sr.models.model import DESIGNS, Model, States
from mdp_sr.models.parts import Action, Event, Parameter, State, Threshold


class Routing(Model):
    """Two queues with unequal servers. Each arrival is sent to one of them, for good."""

    name, design = "routing", DESIGNS / "routing.toml"
    lam = Parameter("1/time", label="arrival rate")
    mu1 = Parameter("1/time", label="service rate of queue 1")
    mu2 = Parameter("1/time", label="service rate of queue 2")
    h1 = Parameter("money/time", label="holding cost in queue 1")
    h2 = Parameter("money/time", label="holding cost in queue 2")
    x = State(0, None, cap=48, label="the number in queue 1")
    y = State(0, None, cap=16, label="the number in queue 2")
    features = {"rho": "lam/(mu1 + mu2)"}
    makes_sense_if = ["rho < 1"]
    thresholds = {"T": Threshold("choose queue 2", on="x")}
    # Taking just under a half off turns rounding into the floor, and sends a tie to queue 1.
    baselines = {"greedy": "h2*mu1*(y + 1)/(h1*mu2) - 0.499999999", "shorter queue": "y + 1"}

    def cost_rate(self, s: States) -> ndarray:
        return self.h1 * s.x + self.h2 * s.y

    def events(self, s: States) -> Iterator[Event]:
        queues = [Action("choose queue 1", to={"x": s.x + 1}), Action("choose queue 2", to={"y": s.y + 1})]
        yield Event("arrival", self.lam, choose=queues)
        yield Event("service 1", self.mu1, when=s.x > 0, to={"x": s.x - 1})
        yield Event("service 2", self.mu2, when=s.y > 0, to={"y": s.y - 1})

    def measures(self, s: States, taken: Callable[[str], ndarray]) -> dict[str, ndarray]:
        return {"mean_in_system": s.x + s.y, "share_to_queue_2": taken("choose queue 2")}
