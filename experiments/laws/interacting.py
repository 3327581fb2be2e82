"""Models with no known law, whose two thresholds interact: the best value of each depends on the other."""

from collections.abc import Iterator
from types import SimpleNamespace

import numpy as np

from mdp_sr import Action, Event, Mode, Model, Parameter, State, Threshold

SCALE = {"low": 0.1, "high": 10, "log": True, "widen": False}


class SecondServer(Model):
    """A queue with one server that is always on, and a second that costs money to start and to keep on."""

    lam = Parameter("1/time", label="arrival rate")
    mu = Parameter("1/time", label="service rate of each server")
    h = Parameter("money/time", label="holding cost per job")
    c = Parameter("money/time", label="cost of keeping the second server on")
    K = Parameter("money", label="cost of starting it")
    n = State(0, None, label="the number in the system")
    second = Mode("off", "on")
    features = {"rho": "lam/(2*mu)"}
    thresholds = {
        "U": Threshold("start", on="n", at={"second": "off"}),
        "L": Threshold("stop", on="n", direction="below", at={"second": "on"}),
    }
    design = {
        "points": 500,
        "vary": {
            "load": {"low": 0.35, "high": 0.75},
            "wage": {"low": 10, "high": 100, "log": True},
            "price": {"low": 5, "high": 100, "log": True},
            "mu": SCALE,
            "h": SCALE,
        },
        "derive": {"lam": "2*load*mu", "c": "wage*h", "K": "price*h/mu"},
    }

    def cost_rate(self, s: SimpleNamespace) -> np.ndarray:
        return self.h * s.n + self.c * (s.second == "on")

    def actions(self, s: SimpleNamespace) -> Iterator[Action]:
        yield Action("stay")
        yield Action("start", allowed=s.second == "off", cost=self.K, to={"second": "on"})
        yield Action("stop", allowed=s.second == "on", to={"second": "off"})

    def events(self, s: SimpleNamespace) -> Iterator[Event]:
        busy = np.minimum(s.n, 1 + (s.second == "on"))
        yield Event("arrival", self.lam, to={"n": s.n + 1})
        yield Event("service", self.mu * busy, when=s.n > 0, to={"n": s.n - 1})


class Rationing(Model):
    """A make-to-stock machine that keeps its last items for the dearer of two kinds of demand."""

    lam1 = Parameter("1/time", label="rate of dear demand")
    lam2 = Parameter("1/time", label="rate of cheap demand")
    mu = Parameter("1/time", label="production rate")
    h = Parameter("money/time", label="holding cost per item")
    c1 = Parameter("money", label="cost of a dear sale lost")
    c2 = Parameter("money", label="cost of a cheap sale lost")
    x = State(0, None, label="the stock")
    features = {"rho": "(lam1 + lam2)/mu"}
    thresholds = {"S": Threshold("idle", on="x"), "R": Threshold("sell", on="x", limits=(1, None))}
    design = {
        "points": 500,
        "vary": {
            "load": {"low": 0.6, "high": 1.4},
            "share": {"low": 0.3, "high": 0.7},
            "price": {"low": 50, "high": 1000, "log": True},
            "cheap": {"low": 0.05, "high": 0.4, "log": True},
            "mu": SCALE,
            "h": SCALE,
        },
        "derive": {
            "lam1": "share*load*mu",
            "lam2": "(1 - share)*load*mu",
            "c1": "price*h/mu",
            "c2": "cheap*c1",
        },
    }

    def cost_rate(self, s: SimpleNamespace) -> np.ndarray:
        return self.h * s.x

    def actions(self, s: SimpleNamespace) -> Iterator[Action]:
        yield Action("produce")
        yield Action("idle")

    def events(self, s: SimpleNamespace) -> Iterator[Event]:
        choice = [Action("refuse", cost=self.c2), Action("sell", allowed=s.x > 0, to={"x": s.x - 1})]
        yield Event("item made", self.mu, during="produce", to={"x": s.x + 1})
        yield Event("dear demand", self.lam1, cost=self.c1 * (s.x == 0), to={"x": np.maximum(s.x - 1, 0)})
        yield Event("cheap demand", self.lam2, choose=choice)
