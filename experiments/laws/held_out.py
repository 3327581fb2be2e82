"""Models that check a search which was tuned on the others. Their laws are in catalog.py."""

from collections.abc import Iterator
from types import SimpleNamespace

import numpy as np

from mdp_sr import Action, Event, Mode, Model, Parameter, State, Threshold

SCALE = {"low": 0.1, "high": 10, "log": True, "widen": False}


class Investment(Model):
    """The worth of a project follows a random walk. The owner may pay for it once, at any time."""

    lam = Parameter("1/time", label="rate of steps in each direction")
    r = Parameter("1/time", label="discount rate")
    v = Parameter("money", label="worth of a step")
    K = Parameter("money", label="cost of the project")
    x = State(None, None, label="the worth, in steps")
    option = Mode("open", "used")
    discount_rate = "r"
    thresholds = {"T": Threshold("invest", on="x", at={"option": "open"})}
    design = {
        "points": 500,
        "vary": {
            "steps": {"low": 3, "high": 600, "log": True},
            "price": {"low": 0.5, "high": 12, "log": True},
            "r": SCALE,
            "v": SCALE,
        },
        "derive": {"lam": "steps*r", "K": "price*v"},
    }

    def actions(self, s: SimpleNamespace) -> Iterator[Action]:
        gain = self.v * s.x - self.K
        yield Action("wait")
        yield Action("invest", allowed=s.option == "open", reward=gain, to={"x": 0, "option": "used"})

    def events(self, s: SimpleNamespace) -> Iterator[Event]:
        yield Event("up", self.lam, when=s.option == "open", to={"x": s.x + 1})
        yield Event("down", self.lam, when=s.option == "open", to={"x": s.x - 1})


class BurnIn(Model):
    """A unit that may be faulty is tested until it fails and is scrapped, or is shipped."""

    w = Parameter(label="odds that an untested unit is faulty")
    q = Parameter(below=1, label="probability that a test shows a fault")
    c = Parameter("money", label="cost of a test")
    D = Parameter("money", label="cost of shipping a faulty unit")
    x = State(0, None, label="the tests passed")
    unit = Mode("held", "gone")
    total_cost = True
    thresholds = {"T": Threshold("ship", on="x", at={"unit": "held"})}
    design = {
        "points": 500,
        "require": ["stake > 1"],
        "vary": {
            "w": {"low": 0.3, "high": 3, "log": True},
            "q": {"low": 0.08, "high": 0.5, "log": True},
            "stake": {"low": 6, "high": 300, "log": True},
            "c": SCALE,
        },
        "derive": {"D": "stake*c/q"},
    }

    def faulty(self, s: SimpleNamespace) -> np.ndarray:
        """The probability of a fault, given the tests passed."""
        odds = self.w * (1 - self.q) ** s.x
        return odds / (1 + odds)

    def cost_rate(self, s: SimpleNamespace) -> np.ndarray:
        return self.c * (s.unit == "held")

    def actions(self, s: SimpleNamespace) -> Iterator[Action]:
        yield Action("test")
        yield Action(
            "ship", allowed=s.unit == "held", cost=self.D * self.faulty(s), to={"x": 0, "unit": "gone"}
        )

    def events(self, s: SimpleNamespace) -> Iterator[Event]:
        passes = (s.unit == "held") * (1 - self.q * self.faulty(s))
        yield Event("pass", probability=passes, when=s.unit == "held", to={"x": s.x + 1})
        yield Event("end", probability=1 - passes, to={"x": 0, "unit": "gone"})


class SlowServer(Model):
    """A fast server clears a backlog. For a fee, a job may be handed to a slow one, which must finish it."""

    mu1 = Parameter("1/time", label="fast rate")
    mu2 = Parameter("1/time", label="slow rate")
    h = Parameter("money/time", label="holding cost per job")
    K = Parameter("money", label="fee for a job")
    n = State(0, 200, start=200, label="the jobs at the fast server")
    slow = Mode("idle", "busy")
    total_cost = True
    thresholds = {"T": Threshold("hand over", on="n", at={"slow": "idle"})}
    design = {
        "points": 500,
        "vary": {
            "speed": {"low": 0.06, "high": 0.6, "log": True},
            "fee": {"low": 1, "high": 18, "log": True},
            "mu1": SCALE,
            "h": SCALE,
        },
        "derive": {"mu2": "speed*mu1", "K": "fee*h/mu1"},
    }

    def cost_rate(self, s: SimpleNamespace) -> np.ndarray:
        return self.h * (s.n + (s.slow == "busy"))

    def actions(self, s: SimpleNamespace) -> Iterator[Action]:
        possible = (s.slow == "idle") & (s.n > 0)
        yield Action("keep")
        yield Action("hand over", allowed=possible, cost=self.K, to={"n": s.n - 1, "slow": "busy"})

    def events(self, s: SimpleNamespace) -> Iterator[Event]:
        yield Event("fast service", self.mu1, when=s.n > 0, to={"n": s.n - 1})
        yield Event("slow service", self.mu2, when=s.slow == "busy", to={"slow": "idle"})


class Collector(Model):
    """A collector buys one random card a period, or sells all the different cards that she has."""

    M = Parameter(integer=True, label="number of different cards")
    beta = Parameter(below=1, label="discount factor")
    c = Parameter("money", label="price of a random card")
    v = Parameter("money", label="worth of each different card")
    x = State(0, "M", label="the different cards held")
    album = Mode("open", "sold")
    discount_factor = "beta"
    thresholds = {"T": Threshold("sell", on="x", at={"album": "open"})}
    design = {
        "points": 500,
        "require": ["c < beta*v"],  # Otherwise no card is bought, and the optimal cost is 0.
        "vary": {
            "M": {"low": 15, "high": 150, "log": True},
            "beta": {"low": 0.85, "high": 0.99},
            "price": {"low": 0.05, "high": 0.6},
            "v": SCALE,
        },
        "derive": {"c": "price*v"},
    }

    def cost_rate(self, s: SimpleNamespace) -> np.ndarray:
        return self.c * (s.album == "open")

    def actions(self, s: SimpleNamespace) -> Iterator[Action]:
        yield Action("buy")
        yield Action("sell", allowed=s.album == "open", reward=self.v * s.x, to={"x": 0, "album": "sold"})

    def events(self, s: SimpleNamespace) -> Iterator[Event]:
        new = (s.album == "open") * (1 - s.x / self.M)
        yield Event("new card", probability=new, when=new > 0, to={"x": s.x + 1})
        yield Event("nothing new", probability=1 - new)


class Crawler(Model):
    """A crawler gathers records from feeds that close one by one. Each pair of records costs upkeep."""

    lam = Parameter("1/time", label="rate of records from a feed")
    r = Parameter("1/time", label="discount rate, and the rate at which a feed closes")
    v = Parameter("money", label="worth of a record")
    c = Parameter("money/time", label="cost of running")
    h = Parameter("money/time", label="upkeep of a pair of records")
    x = State(0, None, label="the records")
    y = State(1, 6, start=6, label="the open feeds")
    crawl = Mode("running", "over")
    discount_rate = "r"
    thresholds = {"T": Threshold("stop", on="x", at={"crawl": "running"})}
    design = {
        "points": 500,
        "vary": {
            "flow": {"low": 3, "high": 30, "log": True},
            "worth": {"low": 5, "high": 200, "log": True},
            "overhead": {"low": 0.1, "high": 0.8},
            "r": SCALE,
            "h": SCALE,
        },
        "derive": {"lam": "flow*r", "v": "worth*h/lam", "c": "overhead*lam*v"},
    }

    def cost_rate(self, s: SimpleNamespace) -> np.ndarray:
        return (s.crawl == "running") * (self.c + self.h * s.x * (s.x - 1) / 2)

    def actions(self, s: SimpleNamespace) -> Iterator[Action]:
        yield Action("go on")
        yield Action("stop", allowed=s.crawl == "running", to={"x": 0, "crawl": "over"})

    def events(self, s: SimpleNamespace) -> Iterator[Event]:
        running = s.crawl == "running"
        yield Event("record", self.lam * s.y, when=running, reward=self.v, to={"x": s.x + 1})
        yield Event("feed closes", self.r * s.y, when=running & (s.y > 1), to={"y": s.y - 1})
        yield Event("last feed closes", self.r, when=running & (s.y == 1), to={"x": 0, "crawl": "over"})
