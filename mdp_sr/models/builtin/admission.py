from collections.abc import Callable, Iterator

from numpy import ndarray

from mdp_sr.models.model import DESIGNS, Model, States
from mdp_sr.models.parts import Action, Event, Parameter, State, Threshold


class Admission(Model):
    """An M/M/1 queue that may turn an arrival away, at a price."""

    name, design = "admission", DESIGNS / "admission.toml"
    lam = Parameter("1/time", label="arrival rate")
    mu = Parameter("1/time", label="service rate")
    h = Parameter("money/time", default=1, label="holding cost per customer")
    r = Parameter("money", default=1, at_least=0, label="cost of a rejection")
    n = State(0, None, cap=512, label="the number in the system")
    features = {"rho": "lam/mu"}
    thresholds = {"reject": Threshold("reject", on="n")}
    baselines = {"never reject": "1e9"}

    def cost_rate(self, s: States) -> ndarray:
        return self.h * s.n

    def events(self, s: States) -> Iterator[Event]:
        admit, reject = Action("admit", to={"n": s.n + 1}), Action("reject", cost=self.r)
        yield Event("arrival", self.lam, choose=[admit, reject])
        yield Event("service", self.mu, when=s.n > 0, to={"n": s.n - 1})

    def measures(self, s: States, taken: Callable[[str], ndarray]) -> dict[str, ndarray]:
        return {"mean_in_system": s.n, "blocking_probability": taken("reject")}
