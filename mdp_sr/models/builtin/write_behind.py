from collections.abc import Callable, Iterator

from numpy import ndarray

from mdp_sr.models.model import DESIGNS, Model, States
from mdp_sr.models.parts import Action, Event, Parameter, State, Threshold


class WriteBehind(Model):
    """A cache whose one server either stores a request in the buffer or flushes the whole buffer.

    From Hristov, Bosman, Bhulai and van der Mei (2020). The cost is the number of requests not yet
    safely written. `rho` is that paper's feature, not the true load.
    """

    name, design = "write-behind", DESIGNS / "write-behind.toml"
    lam = Parameter("1/time", label="arrival rate")
    beta1 = Parameter("time", label="mean time to store a request")
    a = Parameter("time", label="fixed time of a flush")
    b = Parameter("time", at_least=0, label="flush time per request")
    Q = Parameter(default=100, capacity=True, label="room in the queue")
    B = Parameter(default=50, capacity=True, label="room in the buffer")
    x = State(0, "Q", label="the number waiting to be stored")
    y = State(0, "B", label="the number in the buffer")
    features = {"rho": "0.5*lam*(beta1 + a + b)"}
    weights = {"load": "rho**x", "room": "(Q - x)**2"}
    makes_sense_if = ["lam*(beta1 + b + a/B) < 1"]
    # Near a full queue the curve turns back, since arrivals are lost there. That holds for one Q alone.
    not_fitted_if = ["x > 0.6*Q"]
    thresholds = {"flush": Threshold("flush", on="y", limits=(1, "B"))}
    baselines = {
        # Of the paper's seven, this costs least here. Rounding it up would raise its mean and its tail.
        "published formula IV": "2*lam*(beta1 + a + b) + 0.75*(a - 2*b)/beta1 + 0.5*x",
        "flush only when forced": "B",
    }

    def cost_rate(self, s: States) -> ndarray:
        return s.x + s.y

    def actions(self, s: States) -> Iterator[Action]:
        yield Action("store", allowed=(s.x > 0) & (s.y < self.B))
        yield Action("flush", allowed=s.y > 0)
        yield Action("idle", allowed=(s.x == 0) & (s.y == 0))

    def events(self, s: States) -> Iterator[Event]:
        yield Event("arrival", self.lam, when=s.x < self.Q, to={"x": s.x + 1})
        yield Event("stored", 1 / self.beta1, during="store", to={"x": s.x - 1, "y": s.y + 1})
        yield Event("flushed", 1 / (self.a + self.b * s.y), during="flush", to={"y": 0})

    def measures(self, s: States, taken: Callable[[str], ndarray]) -> dict[str, ndarray]:
        return {"mean_waiting": s.x, "mean_in_buffer": s.y, "loss_probability": s.x == self.Q}
