"""Threshold models from the literature. The derivation was built on these, the built-in ones and laws/."""

import numpy as np

from mdp_sr import Action, Event, Mode, Model, Parameter, State, Threshold


def rate(low: float, high: float) -> Parameter:
    return Parameter("1/time", range=(low, high))


def price(low: float, high: float, unit: str = "money") -> Parameter:
    return Parameter(unit, range=(low, high), log=True)


def share(low: float, high: float) -> Parameter:
    return Parameter(below=1, range=(low, high))


def gate(s, cost):
    return [Action("admit", to={"n": s.n + 1}), Action("reject", cost=cost)]


class ManyServers(Model):
    """Admission to an M/M/c queue."""

    lam, mu, h, r = rate(0.5, 1.8), rate(1, 1.3), price(0.5, 2, "money/time"), price(4, 30)
    c = Parameter(integer=True, range=(2, 5))
    n = State(0, None)
    features = {"rho": "lam/(c*mu)"}
    thresholds = {"T": Threshold("reject", on="n")}

    def cost_rate(self, s):
        return self.h * s.n

    def events(self, s):
        yield Event("arrival", self.lam, choose=gate(s, self.r))
        yield Event("service", np.minimum(s.n, self.c) * self.mu, to={"n": s.n - 1})


class TrunkReservation(Model):
    """A loss system of c lines keeps the last ones for the dearer of two classes."""

    lam1, lam2, mu, r1, r2 = rate(8, 14), rate(4, 12), rate(0.9, 1.1), price(4, 20), price(0.5, 1.5)
    c = Parameter(integer=True, range=(14, 22))
    n = State(0, "c")
    thresholds = {"T": Threshold("reject", on="n")}

    def events(self, s):
        free = s.n < self.c
        choice = [Action("admit", allowed=free, to={"n": s.n + 1}), Action("reject", cost=self.r2)]
        yield Event("dear call", self.lam1, cost=self.r1 * ~free, to={"n": s.n + free})
        yield Event("cheap call", self.lam2, choose=choice)
        yield Event("end", s.n * self.mu, to={"n": s.n - 1})


class LostSales(Model):
    """A machine makes to stock, and a demand that finds none is lost."""

    lam, mu, h, loss = rate(0.4, 0.95), rate(1, 1.2), price(0.5, 2, "money/time"), price(20, 500)
    x = State(0, None)
    features = {"rho": "lam/mu"}
    thresholds = {"T": Threshold("idle", on="x")}

    def cost_rate(self, s):
        return self.h * s.x

    def actions(self, s):
        return Action("produce"), Action("idle")

    def events(self, s):
        yield Event("item", self.mu, during="produce", to={"x": s.x + 1})
        yield Event("demand", self.lam, cost=self.loss * (s.x == 0), to={"x": np.maximum(s.x - 1, 0)})


class DiscountedAdmission(Model):
    """Admission to an M/M/1 queue that starts empty, under a discount."""

    lam, mu, alpha = rate(0.5, 1.5), rate(1, 1.3), rate(0.005, 0.03)
    h, r = price(1, 2, "money/time"), price(4, 20)
    n = State(0, None)
    discount_rate = "alpha"
    thresholds = {"T": Threshold("reject", on="n")}

    def cost_rate(self, s):
        return self.h * s.n

    def events(self, s):
        yield Event("arrival", self.lam, choose=gate(s, self.r))
        yield Event("service", self.mu, when=s.n > 0, to={"n": s.n - 1})


class AgeSquared(Model):
    """An update gets through with probability p, and old information costs the square of its age."""

    p, w, C = share(0.2, 0.9), price(0.5, 2), price(50, 5000)
    a = State(1, None)
    thresholds = {"T": Threshold("send", on="a")}

    def cost_rate(self, s):
        return self.w * s.a**2

    def actions(self, s):
        return Action("rest"), Action("send", cost=self.C)

    def events(self, s):
        yield Event("through", probability=self.p, during="send", to={"a": 1})
        yield Event("dropped", probability=1 - self.p, during="send", to={"a": s.a + 1})
        yield Event("nothing", probability=1, during="rest", to={"a": s.a + 1})


class Crawling(Model):
    """A crawl collects what a site has posted since the last one, which loses value in each period."""

    alpha, u, C = share(0.85, 0.98), price(1, 2), price(1, 6)
    a = State(1, None)
    thresholds = {"T": Threshold("crawl", on="a")}

    def actions(self, s):
        worth = self.u * (1 - self.alpha**s.a) / (1 - self.alpha)
        return Action("wait"), Action("crawl", cost=self.C - worth, to={"a": 1})

    def events(self, s):
        yield Event("period", probability=1, during="wait", to={"a": s.a + 1})
        yield Event("visit", probability=1, during="crawl")


class Hysteresis(Model):
    """A server with a slow and a fast speed. Going fast costs k a unit of time, and K to begin."""

    lam, mu1, mu2 = rate(0.7, 0.95), rate(1, 1.1), rate(1.5, 2.5)
    h, k, K = price(0.8, 1.25, "money/time"), price(15, 60, "money/time"), price(20, 100)
    n, speed = State(0, None), Mode("slow", "fast")
    thresholds = {
        "D": Threshold("down", on="n", direction="below", at={"speed": "fast"}),
        "U": Threshold("up", on="n", at={"speed": "slow"}),
    }

    def cost_rate(self, s):
        return self.h * s.n + np.where(s.speed == "fast", self.k, 0)

    def actions(self, s):
        fast = s.speed == "fast"
        yield Action("stay")
        yield Action("up", allowed=~fast, cost=self.K, to={"speed": "fast"})
        yield Action("down", allowed=fast, to={"speed": "slow"})

    def events(self, s):
        yield Event("arrival", self.lam, to={"n": s.n + 1})
        yield Event(
            "service", np.where(s.speed == "slow", self.mu1, self.mu2), when=s.n > 0, to={"n": s.n - 1}
        )
