"""Models in which the only decision is when to stop. Their laws are in catalog.py."""

from collections.abc import Iterator
from types import SimpleNamespace

import numpy as np

from mdp_sr import Action, Event, Mode, Model, Parameter, State, Threshold

SCALE = {"low": 0.1, "high": 10, "log": True, "widen": False}


class Burglar(Model):
    """A burglar retires with his loot, or risks it all on another haul."""

    q = Parameter(below=1, label="probability of getting away")
    beta = Parameter(below=1, label="discount factor")
    M = Parameter(integer=True, label="largest haul")
    v = Parameter("money", label="worth of a unit of loot")
    x = State(0, None, label="the loot")
    career = Mode("active", "over")
    discount_factor = "beta"
    thresholds = {"T": Threshold("retire", on="x", at={"career": "active"})}
    design = {
        "points": 500,
        "vary": {
            "q": {"low": 0.6, "high": 0.93},
            "beta": {"low": 0.85, "high": 0.99},
            "M": {"low": 2, "high": 10},
            "v": SCALE,
        },
    }

    def actions(self, s: SimpleNamespace) -> Iterator[Action]:
        yield Action("go on")
        yield Action(
            "retire", allowed=s.career == "active", reward=self.v * s.x, to={"x": 0, "career": "over"}
        )

    def events(self, s: SimpleNamespace) -> Iterator[Event]:
        active = s.career == "active"
        for haul in range(1, int(self.M) + 1):
            yield Event(f"haul of {haul}", probability=self.q / self.M, when=active, to={"x": s.x + haul})
        yield Event("no haul", probability=np.where(active, 1 - self.q, 1), to={"x": 0, "career": "over"})


class HouseSelling(Model):
    """A seller accepts the offer in hand, or pays for another."""

    M = Parameter(integer=True, label="highest offer")
    c = Parameter("money", label="cost of an offer")
    v = Parameter("money", label="worth of a unit of an offer")
    x = State(0, "M", label="the offer in hand")
    house = Mode("for sale", "sold")
    total_cost = True
    thresholds = {"T": Threshold("accept", on="x", at={"house": "for sale"})}
    design = {
        "points": 500,
        "require": ["fee < 0.5"],
        "vary": {
            "M": {"low": 8, "high": 64, "log": True},
            "fee": {"low": 0.003, "high": 0.3, "log": True},
            "v": SCALE,
        },
        "derive": {"c": "fee*M*v"},
    }

    def actions(self, s: SimpleNamespace) -> Iterator[Action]:
        for_sale = s.house == "for sale"
        yield Action("wait", cost=self.c * for_sale, to={"x": 0})
        yield Action("accept", allowed=for_sale, reward=self.v * s.x, to={"x": 0, "house": "sold"})

    def events(self, s: SimpleNamespace) -> Iterator[Event]:
        asking = (s.house == "for sale") & (s.x == 0)
        for offer in range(1, int(self.M) + 1):
            yield Event(f"offer of {offer}", probability=1 / self.M, when=asking, to={"x": offer})
        yield Event("no offer", probability=1, when=~asking)


class JobSearch(Model):
    """Offers of geometric size arrive at random, and each is refused or accepted at once."""

    TOP = 70  # This state stands for all offers from here up.

    lam = Parameter("1/time", label="rate of offers")
    r = Parameter("1/time", label="discount rate")
    q = Parameter(below=1, label="probability that an offer reaches the next level")
    v = Parameter("money", label="worth of a unit of an offer")
    x = State(0, TOP, label="the offer in hand")
    worker = Mode("searching", "hired")
    discount_rate = "r"
    thresholds = {"T": Threshold("accept", on="x", at={"worker": "searching"})}
    design = {
        "points": 500,
        "vary": {
            "q": {"low": 0.6, "high": 0.93},
            "offers": {"low": 3, "high": 300, "log": True},
            "r": SCALE,
            "v": SCALE,
        },
        "derive": {"lam": "offers*r"},
    }

    def actions(self, s: SimpleNamespace) -> Iterator[Action]:
        searching, top = s.worker == "searching", s.x == self.TOP
        worth = self.v * (s.x + top * self.q / (1 - self.q))
        # Refusing the best offer never pays. With no choice there, a threshold at the top is read as a bound.
        yield Action("refuse", allowed=~(searching & top), to={"x": 0})
        yield Action("accept", allowed=searching, reward=worth, to={"x": 0, "worker": "hired"})

    def events(self, s: SimpleNamespace) -> Iterator[Event]:
        waiting = (s.worker == "searching") & (s.x == 0)
        for offer in range(1, self.TOP + 1):
            chance = self.q**offer * (1 - self.q if offer < self.TOP else 1)
            yield Event(f"offer of {offer}", self.lam * chance, when=waiting, to={"x": offer})


class Parking(Model):
    """A driver takes a free space and walks, or drives on and risks the garage. Then the trip repeats."""

    SPACES = 80

    p = Parameter(below=1, label="probability that a space is free")
    w = Parameter("money", label="cost of walking past a space")
    C = Parameter("money", label="cost of the garage")
    x = State(0, SPACES, start=SPACES, label="the distance left")
    car = Mode("driving", "parked")
    thresholds = {"T": Threshold("park", on="x", direction="below", at={"car": "driving"})}
    design = {
        "points": 500,
        "vary": {
            "p": {"low": 0.03, "high": 0.4, "log": True},
            "garage": {"low": 5, "high": 200, "log": True},
            "w": SCALE,
        },
        "derive": {"C": "garage*w"},
    }

    def events(self, s: SimpleNamespace) -> Iterator[Event]:
        driving, on_the_way, onward = s.car == "driving", s.x > 0, {"x": s.x - 1}
        choice = [Action("pass", to=onward), Action("park", cost=self.w * s.x, to=onward | {"car": "parked"})]
        yield Event("free space", probability=self.p, when=on_the_way & driving, choose=choice)
        yield Event("other space", probability=1 - self.p * driving, when=on_the_way, to=onward)
        again = {"x": self.SPACES, "car": "driving"}
        yield Event("arrival", probability=1, when=~on_the_way, cost=self.C * driving, to=again)


class Harvest(Model):
    """The fish in a pond grow and die until they are harvested. A weight of 0 marks the end."""

    lam = Parameter("1/time", label="rate of growth")
    mu = Parameter("1/time", label="death rate of a fish")
    r = Parameter("1/time", label="discount rate")
    c = Parameter("money/time", label="upkeep of the pond")
    v = Parameter("money", label="price of a unit of weight")
    x = State(0, None, start=1, label="the weight of a fish")
    y = State(1, 8, start=8, label="the number of fish")
    discount_rate = "r"
    thresholds = {"T": Threshold("harvest", on="x", limits=(1, None))}
    design = {
        "points": 500,
        "vary": {
            "risk": {"low": 0.3, "high": 3, "log": True},
            "growth": {"low": 6, "high": 60, "log": True},
            "upkeep": {"low": 0.1, "high": 0.8},
            "r": SCALE,
            "v": SCALE,
        },
        "derive": {"mu": "risk*r", "lam": "growth*(mu + r)", "c": "upkeep*lam*v"},
    }

    def cost_rate(self, s: SimpleNamespace) -> np.ndarray:
        return self.c * (s.x > 0)

    def actions(self, s: SimpleNamespace) -> Iterator[Action]:
        yield Action("wait")
        yield Action("harvest", allowed=s.x > 0, reward=self.v * s.x * s.y, to={"x": 0})

    def events(self, s: SimpleNamespace) -> Iterator[Event]:
        yield Event("growth", self.lam, when=s.x > 0, to={"x": s.x + 1})
        yield Event("death", self.mu * s.y, when=(s.x > 0) & (s.y > 1), to={"y": s.y - 1})
        yield Event("last death", self.mu, when=(s.x > 0) & (s.y == 1), to={"x": 0})
