"""Users' models that share nothing with the built-in ones."""

from mdp_sr import Action, Event, Model, Parameter, State, Threshold


class Batches(Model):
    """Send all waiting parcels at once. The best batch is the least N with N (N + 1) >= 2 fee rate/wait."""

    rate = Parameter("1/time", range=(0.5, 20), log=True)
    fee = Parameter("money", range=(2, 30), log=True)
    wait = Parameter("money/time", default=1)
    parcels = State(0, 60)
    thresholds = {"batch": Threshold("send", on="parcels")}
    design = {
        "points": 120,
        "vary": {"rate": {"low": 0.5, "high": 20, "log": True}, "fee": {"low": 2, "high": 30, "log": True}},
    }

    def cost_rate(self, s):
        return self.wait * s.parcels

    def actions(self, s):
        yield Action("hold", allowed=s.parcels < 60)
        yield Action("send", allowed=s.parcels > 0, cost=self.fee, to={"parcels": 0})

    def events(self, s):
        yield Event("parcel", self.rate, when=s.parcels < 60, to={"parcels": s.parcels + 1})


class ThreeClasses(Model):
    """Servers are shared with two other classes, so the admission curve runs over two state variables."""

    lam = Parameter("1/time")
    mu = Parameter("1/time", default=1)
    h = Parameter("money/time", default=1)
    r = Parameter("money")
    x, y, z = State(0, 14), State(0, 2), State(0, 2)
    thresholds = {"T": Threshold("reject", on="x")}
    design = {"points": 24, "vary": {"lam": {"low": 0.5, "high": 1}, "r": {"low": 5, "high": 14}}}

    def cost_rate(self, s):
        return self.h * (s.x + s.y + s.z)

    def events(self, s):
        admit = Action("admit", allowed=s.x < 14, to={"x": s.x + 1})
        yield Event("arrival", self.lam, choose=[admit, Action("reject", cost=self.r)])
        yield Event("urgent", 0.2 * self.mu, when=s.y < 2, to={"y": s.y + 1})
        yield Event("normal", 0.2 * self.mu, when=s.z < 2, to={"z": s.z + 1})
        yield Event("urgent done", self.mu, when=s.y > 0, to={"y": s.y - 1})
        yield Event("normal done", self.mu, when=(s.y == 0) & (s.z > 0), to={"z": s.z - 1})
        yield Event("done", self.mu, when=(s.y + s.z == 0) & (s.x > 0), to={"x": s.x - 1})
