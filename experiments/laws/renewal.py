"""Models in which a fixed cost is paid once in each cycle. Their laws are in catalog.py."""

from collections.abc import Iterator
from types import SimpleNamespace

import numpy as np

from mdp_sr import Action, Event, Mode, Model, Parameter, State, Threshold

SCALE = {"low": 0.1, "high": 10, "log": True, "widen": False}


class WarmUp(Model):
    """An M/M/1 queue whose server goes off when it is empty, and takes money and time to start."""

    lam = Parameter("1/time", label="arrival rate")
    mu = Parameter("1/time", label="service rate")
    gamma = Parameter("1/time", label="rate of warming up")
    h = Parameter("money/time", label="holding cost per job")
    K = Parameter("money", label="cost of a start")
    n = State(0, None, label="the number in the system")
    server = Mode("off", "warming", "on")
    features = {"rho": "lam/mu"}
    thresholds = {"N": Threshold("start", on="n", at={"server": "off"}, limits=(1, None))}
    design = {
        "points": 500,
        "vary": {
            "load": {"low": 0.1, "high": 0.8},
            "delay": {"low": 0.5, "high": 10, "log": True},
            "price": {"low": 30, "high": 2000, "log": True},
            "mu": SCALE,
            "h": SCALE,
        },
        "derive": {"lam": "load*mu", "gamma": "lam/delay", "K": "price*h/lam"},
    }

    def cost_rate(self, s: SimpleNamespace) -> np.ndarray:
        return self.h * s.n

    def actions(self, s: SimpleNamespace) -> Iterator[Action]:
        yield Action("wait")
        yield Action("start", allowed=(s.server == "off") & (s.n > 0), cost=self.K, to={"server": "warming"})

    def events(self, s: SimpleNamespace) -> Iterator[Event]:
        yield Event("arrival", self.lam, to={"n": s.n + 1})
        yield Event("warm", self.gamma, when=s.server == "warming", to={"server": "on"})
        after = {"n": s.n - 1, "server": np.where(s.n > 1, "on", "off")}
        yield Event("service", self.mu, when=(s.server == "on") & (s.n > 0), to=after)


class MenuCost(Model):
    """A price drifts from its ideal in a random walk, and resetting it costs money."""

    lam = Parameter("1/time", label="rate of steps")
    h = Parameter("money/time", label="cost of a gap of 1")
    K = Parameter("money", label="cost of a reset")
    x = State(0, None, label="the size of the gap")
    thresholds = {"T": Threshold("reset", on="x", limits=(1, None))}
    design = {
        "points": 500,
        "vary": {"price": {"low": 3, "high": 2e6, "log": True}, "lam": SCALE, "h": SCALE},
        "derive": {"K": "price*h/lam"},
    }

    def cost_rate(self, s: SimpleNamespace) -> np.ndarray:
        return self.h * s.x**2

    def actions(self, s: SimpleNamespace) -> Iterator[Action]:
        yield Action("wait")
        yield Action("reset", allowed=s.x > 0, cost=self.K, to={"x": 0})

    def events(self, s: SimpleNamespace) -> Iterator[Event]:
        yield Event("up", self.lam / 2, to={"x": s.x + 1})
        yield Event("down", self.lam / 2, to={"x": np.abs(s.x - 1)})
