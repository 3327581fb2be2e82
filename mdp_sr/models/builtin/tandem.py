from collections.abc import Callable, Iterator
from itertools import count

from numpy import ndarray

from mdp_sr.models.model import DESIGNS, Model, States
from mdp_sr.models.parts import Action, Event, Parameter, State, Threshold


class Tandem(Model):
    """Two stations in series. An arrival is admitted to the first, or turned away at a price."""

    name, design = "tandem", DESIGNS / "tandem.toml"
    lam = Parameter("1/time", label="arrival rate")
    mu1 = Parameter("1/time", label="service rate of station 1")
    mu2 = Parameter("1/time", label="service rate of station 2")
    h1 = Parameter("money/time", label="holding cost at station 1")
    h2 = Parameter("money/time", label="holding cost at station 2")
    r = Parameter("money", at_least=0, label="cost of a rejection")
    x = State(0, None, label="the number at station 1")
    y = State(0, None, cap=56, label="the number at station 2")
    features = {"rho": "lam/min(mu1, mu2)"}
    thresholds = {"T": Threshold("reject", on="x")}
    baselines = {"best limit on x + y": lambda _: (f"{limit} - y" for limit in count())}

    def cost_rate(self, s: States) -> ndarray:
        return self.h1 * s.x + self.h2 * s.y

    def events(self, s: States) -> Iterator[Event]:
        admit, reject = Action("admit", to={"x": s.x + 1}), Action("reject", cost=self.r)
        yield Event("arrival", self.lam, choose=[admit, reject])
        yield Event("service 1", self.mu1, when=s.x > 0, to={"x": s.x - 1, "y": s.y + 1})
        yield Event("service 2", self.mu2, when=s.y > 0, to={"y": s.y - 1})

    def measures(self, s: States, taken: Callable[[str], ndarray]) -> dict[str, ndarray]:
        return {"mean_in_system": s.x + s.y, "blocking_probability": taken("reject")}
