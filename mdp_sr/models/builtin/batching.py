from collections.abc import Callable, Iterator

import numpy as np

from mdp_sr.models.model import DESIGNS, Model, States
from mdp_sr.models.parts import Action, Duration, Event, Parameter, PerEvent, State, Threshold


class Batching(Model):
    """A server that takes the waiting requests in batches, each with a price and a general duration."""

    name, design = "batching", DESIGNS / "batching.toml"
    lam = Parameter("1/time", label="arrival rate")
    t0 = Parameter("time", label="fixed time of a batch")
    t1 = Parameter("time", at_least=0, label="batch time per request")
    h = Parameter("money/time", label="cost per request that waits or is served")
    K = Parameter("money", at_least=0, label="cost of a batch")
    size = Parameter(default=32, capacity=True, label="room in a batch")
    scv = Parameter(default=1, at_least=0, label="scv of a batch's duration")
    n = State(0, None, label="the number waiting")
    m = State(0, "size", label="the number in the running batch")
    makes_sense_if = ["lam*(t0/size + t1) < 1"]
    thresholds = {"N": Threshold("start", on="n", at={"m": 0}, limits=(1, None))}
    baselines = {"start at once": "1", "square-root rule": "sqrt(2*K*lam/h)"}

    def cost_rate(self, s: States) -> np.ndarray:
        return self.h * (s.n + s.m)

    def actions(self, s: States) -> Iterator[Action]:
        batch = np.minimum(s.n, self.size)
        yield Action("wait")
        yield Action("start", allowed=(s.m == 0) & (s.n > 0), cost=self.K, to={"n": s.n - batch, "m": batch})

    def events(self, s: States) -> Iterator[Event]:
        yield Event("arrival", self.lam, to={"n": s.n + 1})
        yield Event("batch", Duration(self.t0 + self.t1 * s.m, self.scv), when=s.m > 0, to={"m": 0})

    def measures(self, s: States, taken: Callable[[str], np.ndarray]) -> dict[str, np.ndarray | PerEvent]:
        return {"mean_in_system": s.n + s.m, "mean_batch": PerEvent("batch", s.m)}
