"""Models that were written after the derivation was, to see how far it reaches."""

import numpy as np
from classics import gate, price, rate, share

from mdp_sr import Action, Event, Mode, Model, Parameter, State, Threshold


def holding():
    return price(0.5, 2, "money/time")


class Impatient(Model):
    """Admission to one server whose waiting customers give up, at a cost d each."""

    lam, mu, theta = rate(0.8, 2), rate(1, 1.2), rate(0.02, 0.1)
    h, r, d = price(0.8, 1.5, "money/time"), price(4, 9), price(10, 15)
    n = State(0, None)
    thresholds = {"T": Threshold("reject", on="n")}

    def cost_rate(self, s):
        return self.h * s.n

    def events(self, s):
        yield Event("arrival", self.lam, choose=gate(s, self.r))
        yield Event("service", self.mu, when=s.n > 0, to={"n": s.n - 1})
        yield Event("gives up", self.theta * (s.n - 1), when=s.n > 1, cost=self.d, to={"n": s.n - 1})


class TwoSpeeds(Model):
    """A server may go fast at any time, for k a unit of time."""

    lam, mu1, mu2, h, k = rate(0.6, 1.3), rate(0.9, 1.1), rate(1.8, 3), holding(), price(5, 50, "money/time")
    n = State(0, None)
    thresholds = {"T": Threshold("fast", on="n", limits=(1, None))}

    def cost_rate(self, s):
        return self.h * s.n

    def actions(self, s):
        return Action("slow"), Action("fast", allowed=s.n > 0, cost_rate=self.k)

    def events(self, s):
        yield Event("arrival", self.lam, to={"n": s.n + 1})
        yield Event("slow service", self.mu1, when=s.n > 0, during="slow", to={"n": s.n - 1})
        yield Event("fast service", self.mu2, during="fast", to={"n": s.n - 1})


class Repairman(Model):
    """N machines fail and wait for one repairer. A failed one may be swapped at once, for K."""

    lam, mu, h, K = rate(0.05, 0.2), rate(0.8, 1.5), holding(), price(2, 10)
    N = Parameter(integer=True, range=(8, 20))
    n = State(0, "N")
    thresholds = {"T": Threshold("reject", on="n")}

    def cost_rate(self, s):
        return self.h * s.n

    def events(self, s):
        yield Event("failure", self.lam * (self.N - s.n), when=s.n < self.N, choose=gate(s, self.K))
        yield Event("repair", self.mu, when=s.n > 0, to={"n": s.n - 1})


class Shuttle(Model):
    """A shuttle takes all who wait, under a discount."""

    lam, alpha, h, K = rate(1, 5), rate(0.01, 0.1), holding(), price(10, 200)
    n = State(0, None)
    discount_rate = "alpha"
    thresholds = {"T": Threshold("leave", on="n", limits=(1, None))}

    def cost_rate(self, s):
        return self.h * s.n

    def actions(self, s):
        return Action("wait"), Action("leave", allowed=s.n > 0, cost=self.K, to={"n": 0})

    def events(self, s):
        yield Event("arrival", self.lam, to={"n": s.n + 1})


class Clearing(Model):
    """A queue in discrete time, which grows or shrinks by one, may be cleared for K and c a job."""

    p, q, h, K, c = share(0.3, 0.5), share(0.25, 0.45), price(0.5, 2), price(30, 300), price(0.5, 3)
    n = State(0, None)
    thresholds = {"T": Threshold("clear", on="n", limits=(1, None))}
    makes_sense_if = ["p + q < 1"]

    def cost_rate(self, s):
        return self.h * s.n

    def actions(self, s):
        return Action("wait"), Action("clear", allowed=s.n > 0, cost=self.K + self.c * s.n, to={"n": 0})

    def events(self, s):
        yield Event("up", probability=self.p, to={"n": s.n + 1})
        yield Event("down", probability=self.q, to={"n": np.maximum(s.n - 1, 0)})
        yield Event("still", probability=1 - self.p - self.q)


class DiscountedStock(Model):
    """Make to stock with backorders, under a discount."""

    lam, mu, alpha, h, b = (
        rate(0.5, 0.9),
        rate(1, 1.2),
        rate(0.01, 0.05),
        holding(),
        price(5, 80, "money/time"),
    )
    x = State(None, None)
    discount_rate = "alpha"
    thresholds = {"S": Threshold("idle", on="x")}

    def cost_rate(self, s):
        return np.where(s.x > 0, self.h, -self.b) * s.x

    def actions(self, s):
        return Action("produce"), Action("idle")

    def events(self, s):
        yield Event("demand", self.lam, to={"x": s.x - 1})
        yield Event("item", self.mu, during="produce", to={"x": s.x + 1})


class Rationing(Model):
    """A stock of at most B serves two classes, and keeps its last items for the dearer."""

    lam1, lam2, mu, r1, r2 = rate(0.3, 0.7), rate(0.4, 0.9), rate(1, 1.2), price(10, 40), price(1, 3)
    B = Parameter(integer=True, range=(8, 16))
    x = State(0, "B")
    thresholds = {"R": Threshold("refuse", on="x", direction="below")}

    def events(self, s):
        choice = [Action("sell", allowed=s.x > 0, to={"x": s.x - 1}), Action("refuse", cost=self.r2)]
        yield Event("item", self.mu, when=s.x < self.B, to={"x": s.x + 1})
        yield Event("dear", self.lam1, cost=self.r1 * (s.x == 0), to={"x": np.maximum(s.x - 1, 0)})
        yield Event("cheap", self.lam2, choose=choice)


class Shocks(Model):
    """Wear raises the running cost, and a shock, which comes at a fixed rate, forces a dearer renewal."""

    lam, gamma, h, K, F = (
        rate(1, 2),
        rate(0.02, 0.2),
        price(0.2, 1, "money/time"),
        price(10, 60),
        price(60, 99),
    )
    x = State(0, None)
    thresholds = {"T": Threshold("renew", on="x", limits=(1, None))}

    def cost_rate(self, s):
        return self.h * s.x**2

    def actions(self, s):
        return Action("run"), Action("renew", allowed=s.x > 0, cost=self.K, to={"x": 0})

    def events(self, s):
        yield Event("wear", self.lam, to={"x": s.x + 1})
        yield Event("shock", self.gamma, cost=self.F, to={"x": 0})


class Staleness(Model):
    """An estimate goes wrong, and each period that it has been wrong costs more. It may also come right."""

    p, q, s_, w, C = share(0.1, 0.4), share(0.05, 0.2), share(0.6, 0.9), price(0.5, 2), price(10, 100)
    a = State(0, None)
    thresholds = {"T": Threshold("send", on="a", limits=(1, None))}

    def cost_rate(self, s):
        return self.w * s.a

    def actions(self, s):
        return Action("rest"), Action("send", allowed=s.a > 0, cost=self.C)

    def events(self, s):
        grows = np.where(s.a == 0, self.p, 1 - self.q)
        yield Event("worse", probability=grows, during="rest", to={"a": s.a + 1})
        yield Event("right", probability=1 - grows, during="rest", to={"a": 0})
        yield Event("lost", probability=1 - self.s_, during="send", to={"a": s.a + 1})
        yield Event("received", probability=self.s_, during="send", to={"a": 0})


class TwoPrices(Model):
    """Admission of two classes to one server, each with its own threshold."""

    lam1, lam2, mu, h = rate(0.3, 0.6), rate(0.3, 0.7), rate(1, 1.3), holding()
    r1, r2 = price(15, 40), price(3, 9)
    n = State(0, None)
    thresholds = {"T1": Threshold("reject dear", on="n"), "T2": Threshold("reject cheap", on="n")}

    def cost_rate(self, s):
        return self.h * s.n

    def events(self, s):
        for kind, lam, r in (("dear", self.lam1, self.r1), ("cheap", self.lam2, self.r2)):
            choice = [Action(f"admit {kind}", to={"n": s.n + 1}), Action(f"reject {kind}", cost=r)]
            yield Event(kind, lam, choose=choice)
        yield Event("service", self.mu, when=s.n > 0, to={"n": s.n - 1})


class Pairs(Model):
    """A server with a set-up cost, whose customers come in pairs."""

    lam, mu, h, K = rate(0.1, 0.4), rate(1, 1.2), holding(), price(20, 500)
    n, server = State(0, None), Mode("off", "on")
    thresholds = {"N": Threshold("start", on="n", at={"server": "off"}, limits=(1, None))}

    def cost_rate(self, s):
        return self.h * s.n

    def actions(self, s):
        yield Action("wait")
        yield Action("start", allowed=(s.server == "off") & (s.n > 0), cost=self.K, to={"server": "on"})

    def events(self, s):
        after = {"n": s.n - 1, "server": np.where(s.n > 1, "on", "off")}
        yield Event("arrival", self.lam, to={"n": s.n + 2})
        yield Event("service", self.mu, when=(s.server == "on") & (s.n > 0), to=after)


class Breakdowns(Model):
    """A server with a set-up cost, which fails while it works and is then repaired."""

    lam, mu, f, g, h, K = (
        rate(0.3, 0.6),
        rate(1, 1.2),
        rate(0.02, 0.1),
        rate(0.5, 1),
        holding(),
        price(20, 500),
    )
    n, server = State(0, None), Mode("off", "on", "down")
    thresholds = {"N": Threshold("start", on="n", at={"server": "off"}, limits=(1, None))}
    cost_rate, actions = Pairs.cost_rate, Pairs.actions

    def events(self, s):
        busy, after = (s.server == "on") & (s.n > 0), {"n": s.n - 1, "server": np.where(s.n > 1, "on", "off")}
        yield Event("arrival", self.lam, to={"n": s.n + 1})
        yield Event("service", self.mu, when=busy, to=after)
        yield Event("failure", self.f, when=busy, to={"server": "down"})
        yield Event("repair", self.g, when=s.server == "down", to={"server": "on"})


class Gambler(Model):
    """A random walk, under a discount, may be stopped for a reward of v a level."""

    p, beta, v = share(0.4, 0.55), share(0.95, 0.995), price(1, 3)
    x, game = State(None, None), Mode("on", "over")
    discount_factor = "beta"
    thresholds = {"T": Threshold("stop", on="x", at={"game": "on"})}

    def actions(self, s):
        yield Action("play")
        yield Action("stop", allowed=s.game == "on", reward=self.v * s.x, to={"x": 0, "game": "over"})

    def events(self, s):
        step = s.game == "on"
        yield Event("win", probability=self.p, to={"x": s.x + step})
        yield Event("lose", probability=1 - self.p, to={"x": s.x - step})


class ManyStarts(Model):
    """An M/M/c queue whose c servers all start together, for K, and stop when it is empty."""

    lam, mu, h, K = rate(0.5, 1.5), rate(1, 1.2), holding(), price(20, 300)
    c = Parameter(integer=True, range=(2, 4))
    n, server = State(0, None), Mode("off", "on")
    thresholds = {"N": Threshold("start", on="n", at={"server": "off"}, limits=(1, None))}
    cost_rate, actions = Pairs.cost_rate, Pairs.actions

    def events(self, s):
        after = {"n": s.n - 1, "server": np.where(s.n > 1, "on", "off")}
        yield Event("arrival", self.lam, to={"n": s.n + 1})
        yield Event(
            "service", self.mu * np.minimum(s.n, self.c), when=(s.server == "on") & (s.n > 0), to=after
        )
