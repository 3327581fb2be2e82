from collections.abc import Callable, Iterator

from numpy import minimum, ndarray

from mdp_sr.models.model import DESIGNS, Model, States
from mdp_sr.models.parts import Action, Duration, Event, Parameter, PerEvent, State, Threshold

_MM1 = "log(eps/(1 - rho + rho*eps))/log(rho)"
# Adding just under a half turns rounding into the ceiling.
_UP = " + 0.499999999"


class Buffer(Model):
    """Servers with general times, and the least room that keeps losses under a limit."""

    name, design = "buffer", DESIGNS / "buffer.toml"
    lam = Parameter("1/time", label="arrival rate")
    mu = Parameter("1/time", label="service rate of one server")
    scv = Parameter(default=1, at_least=0, label="scv of the service times")
    arrival_scv = Parameter(default=1, at_least=0, label="scv of the times between arrivals")
    eps = Parameter(below=1, label="share of the arrivals that may be lost")
    c = Parameter(default=1, integer=True, label="number of servers")
    n = State(0, None, label="the number in the system")
    features = {"rho": "lam/(c*mu)"}
    makes_sense_if = ["rho < 1"]
    thresholds = {"K": Threshold("reject", on="n")}
    subject_to = ["blocking_probability <= eps"]
    baselines = {
        "M/M/1 size": f"c - 1 + {_MM1}{_UP}",
        "two-moment rule": f"c - 1 + {_MM1}*(scv + arrival_scv)/2{_UP}",
    }

    def cost_rate(self, s: States) -> ndarray:
        return s.n

    def events(self, s: States) -> Iterator[Event]:
        admit, reject = Action("admit", to={"n": s.n + 1}), Action("reject")
        yield Event("arrival", Duration(1 / self.lam, self.arrival_scv), choose=[admit, reject])
        service = Duration(1 / self.mu, self.scv, servers=minimum(s.n, self.c))
        yield Event("service", service, when=s.n > 0, to={"n": s.n - 1})

    def measures(self, s: States, taken: Callable[[str], ndarray]) -> dict[str, ndarray | PerEvent]:
        return {"mean_in_system": s.n, "blocking_probability": PerEvent("arrival", taken("reject"))}
