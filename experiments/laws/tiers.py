"""Models that choose among three tiers, with two thresholds. Their laws are in catalog.py."""

from collections.abc import Iterator
from types import SimpleNamespace

import numpy as np

from mdp_sr import Action, Event, Mode, Model, Parameter, State, Threshold

SCALE = {"low": 0.1, "high": 10, "log": True, "widen": False}


class SpeedScaling(Model):
    """A processor with three speeds clears a backlog. Its power grows as the cube of its speed."""

    mu1 = Parameter("1/time", label="slow rate")
    mu2 = Parameter("1/time", label="medium rate")
    mu3 = Parameter("1/time", label="fast rate")
    h = Parameter("money/time", label="holding cost per job")
    k = Parameter("money*time**2", label="price of power")
    n = State(0, 70, start=70, label="the jobs left")
    total_cost = True
    thresholds = {"T2": Threshold("medium", on="n"), "T3": Threshold("fast", on="n")}
    design = {
        "points": 500,
        "vary": {
            "slow": {"low": 0.4, "high": 0.85},
            "middle": {"low": 0.45, "high": 0.85},
            "power": {"low": 2.5, "high": 9, "log": True},
            "mu2": SCALE,
            "h": SCALE,
        },
        "derive": {"mu1": "slow*mu2", "mu3": "mu2/middle", "k": "power*h/mu2**3"},
    }

    def cost_rate(self, s: SimpleNamespace) -> np.ndarray:
        return self.h * s.n

    def actions(self, s: SimpleNamespace) -> Iterator[Action]:
        busy = s.n > 0
        yield Action("slow", cost_rate=self.k * self.mu1**3 * busy)
        yield Action("medium", allowed=busy, cost_rate=self.k * self.mu2**3)
        yield Action("fast", allowed=busy, cost_rate=self.k * self.mu3**3)

    def events(self, s: SimpleNamespace) -> Iterator[Event]:
        for speed, rate in {"slow": self.mu1, "medium": self.mu2, "fast": self.mu3}.items():
            yield Event(f"{speed} service", rate, when=s.n > 0, during=speed, to={"n": s.n - 1})


class CacheTiers(Model):
    """An object is kept hot, cold or not at all. The longer since its last request, the rarer the next."""

    OLDEST = 90

    k = Parameter(label="popularity")
    c1 = Parameter("money", label="cost of a hot period")
    c2 = Parameter("money", label="cost of a cold period")
    m1 = Parameter("money", label="cost of a request when cold")
    m2 = Parameter("money", label="cost of a request when out")
    a = State(1, OLDEST, label="the age")
    tier = Mode("hot", "cold", "out")
    thresholds = {
        "D": Threshold("demote", on="a", at={"tier": "hot"}),
        "E": Threshold("evict", on="a", at={"tier": "cold"}),
    }
    design = {
        "points": 500,
        "vary": {
            "k": {"low": 0.7, "high": 1.6, "log": True},
            "miss": {"low": 8, "high": 20, "log": True},
            "cheap": {"low": 0.3, "high": 0.6},
            "thaw": {"low": 0.3, "high": 0.75},
            "c1": SCALE,
        },
        "derive": {"m2": "miss*c1", "c2": "cheap*c1", "m1": "thaw*m2"},
    }

    def cost_rate(self, s: SimpleNamespace) -> np.ndarray:
        return self.c1 * (s.tier == "hot") + self.c2 * (s.tier == "cold")

    def actions(self, s: SimpleNamespace) -> Iterator[Action]:
        yield Action("keep")
        yield Action("evict", allowed=s.tier == "cold", to={"tier": "out"})

    def events(self, s: SimpleNamespace) -> Iterator[Event]:
        asked, hot = self.k / (s.a + self.k), s.tier == "hot"
        fetch = self.m1 * (s.tier == "cold") + self.m2 * (s.tier == "out")
        older = {"a": np.minimum(s.a + 1, self.OLDEST)}
        choice = [Action("stay hot", to=older), Action("demote", to=older | {"tier": "cold"})]
        yield Event("request", probability=asked, cost=fetch, to={"a": 1, "tier": "hot"})
        yield Event("quiet while hot", probability=1 - asked, when=hot, choose=choice)
        yield Event("quiet", probability=1 - asked, when=~hot, to=older)
