"""A user's own models, of which the samples hold policies."""

from mdp_sr import Action, Event, Index, Mode, Model, Parameter, State, Threshold


class Shop(Model):
    """Two decisions, each with a condition."""

    lam, mu = Parameter(), Parameter()
    room = Parameter(default=12, integer=True)
    n, helper = State(0, "room"), Mode("away", "here")
    features = {"rho": "lam/mu"}
    makes_sense_if = ["rho < 2"]
    thresholds = {"K": Threshold("reject", on="n"), "H": Threshold("call", on="n", at={"helper": "away"})}

    def cost_rate(self, s):
        return s.n + 3 * (s.helper == "here")

    def actions(self, s):
        yield Action("carry on")
        yield Action("call", allowed=(s.helper == "away") & (s.n > 1), to={"helper": "here"}, cost=2)

    def events(self, s):
        admit = Action("admit", allowed=s.n < self.room, to={"n": s.n + 1})
        yield Event("arrival", self.lam, choose=[admit, Action("reject", cost=9)])
        yield Event("service", self.mu * (1 + (s.helper == "here")), when=s.n > 0, to={"n": s.n - 1})
        yield Event("leaving", self.mu, when=(s.helper == "here") & (s.n == 0), to={"helper": "away"})


class Farm(Model):
    """Queues that can be full."""

    lam, mu = Parameter(), Parameter(each=True)
    n = State(0, 4, each=True)
    features = {"rho": "lam/sum(mu)"}
    thresholds = {"index": Index("join", best="lowest")}

    def cost_rate(self, s):
        return sum(s.n[i] for i in self.queues)

    def events(self, s):
        joins = [
            Action("join", argument=i, allowed=s.n[i] < 4, to={f"n[{i}]": s.n[i] + 1}) for i in self.queues
        ]
        yield Event("arrival", self.lam, choose=[*joins, Action("lose", cost=50)])
        for i in self.queues:
            yield Event("service", self.mu[i], when=s.n[i] > 0, to={f"n[{i}]": s.n[i] - 1})


class Formless(Model):
    """It declares no threshold, so its policy's file holds the form that `discover` chose."""

    lam, mu = Parameter(), Parameter()
    n = State(0, 12)
    features = {"rho": "lam/mu"}

    def cost_rate(self, s):
        return s.n

    def events(self, s):
        admit = Action("admit", allowed=s.n < 12, to={"n": s.n + 1})
        yield Event("arrival", self.lam, choose=[admit, Action("reject", cost=9)])
        yield Event("service", self.mu, when=s.n > 0, to={"n": s.n - 1})


class Pairs(Formless):
    """The release could not write this condition down."""

    thresholds = {"K": Threshold("reject", on="n")}

    def events(self, s):
        reject = Action("reject", allowed=s.n % 2 == 0, cost=9)
        yield Event(
            "arrival", self.lam, choose=[Action("admit", allowed=s.n < 12, to={"n": s.n + 1}), reject]
        )
        yield Event("service", self.mu, when=s.n > 0, to={"n": s.n - 1})
