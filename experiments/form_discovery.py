"""`discover` at default settings on models that declare no form. search.md has the results.

python experiments/form_discovery.py [--forms-only] [--jobs N] [MODEL ...]
"""

import argparse
import time

import numpy as np

import mdp_sr
from mdp_sr import Action, Event, Mode, Model, Parameter, State


class Speeds(Model):
    """A server with three speeds, whose power grows with the square of the speed."""

    lam = Parameter("1/time", range=(0.4, 1.6))
    mu = Parameter("1/time", range=(0.8, 1.2))
    h = Parameter("money/time", range=(0.2, 2), log=True)
    c = Parameter("money/time", range=(1, 10), log=True)
    n = State(0, None)

    def cost_rate(self, s):
        return self.h * s.n

    def actions(self, s):
        for speed, name in enumerate(["slow", "medium", "fast"], 1):
            yield Action(name, cost_rate=self.c * (speed**2 - 1))

    def events(self, s):
        yield Event("arrival", self.lam, to={"n": s.n + 1})
        for speed, name in enumerate(["slow", "medium", "fast"], 1):
            yield Event("service", speed * self.mu, when=s.n > 0, during=name, to={"n": s.n - 1})


class Throttle(Model):
    """The same with six speeds, as the argument of one action."""

    lam = Parameter("1/time", range=(0.5, 3))
    mu = Parameter("1/time", range=(0.8, 1.2))
    h = Parameter("money/time", range=(0.5, 4), log=True)
    c = Parameter("money/time", range=(0.3, 3), log=True)
    n = State(0, None)

    def cost_rate(self, s):
        return self.h * s.n

    def actions(self, s):
        for speed in range(6):
            yield Action("serve", argument=speed, cost_rate=self.c * speed**2)

    def events(self, s):
        yield Event("arrival", self.lam, to={"n": s.n + 1})
        for speed in range(1, 6):
            yield Event("service", speed * self.mu, when=s.n > 0, during=f"serve[{speed}]", to={"n": s.n - 1})


class Reserve(Model):
    """A second server, which costs money to switch on and to keep on."""

    lam = Parameter("1/time", range=(0.7, 1.5))
    mu = Parameter("1/time", range=(0.9, 1.2))
    h = Parameter("money/time", range=(0.5, 2), log=True)
    c = Parameter("money/time", range=(3, 20), log=True)
    K = Parameter("money", range=(5, 50), log=True)
    n = State(0, None)
    reserve = Mode("off", "on")

    def cost_rate(self, s):
        return self.h * s.n + self.c * (s.reserve == "on")

    def actions(self, s):
        yield Action("stay")
        yield Action("switch on", allowed=s.reserve == "off", cost=self.K, to={"reserve": "on"})
        yield Action("switch off", allowed=s.reserve == "on", to={"reserve": "off"})

    def events(self, s):
        yield Event("arrival", self.lam, to={"n": s.n + 1})
        yield Event("service", self.mu * np.minimum(s.n, 1 + (s.reserve == "on")), to={"n": s.n - 1})


class TwoClasses(Model):
    """One queue and two kinds of customer, each with its own price of rejection."""

    lam1 = Parameter("1/time", range=(0.2, 0.7))
    lam2 = Parameter("1/time", range=(0.2, 0.7))
    mu = Parameter("1/time", range=(0.8, 1.2))
    h = Parameter("money/time", default=1)
    r1 = Parameter("money", range=(20, 80), log=True)
    r2 = Parameter("money", range=(4, 20), log=True)
    n = State(0, None)

    def cost_rate(self, s):
        return self.h * s.n

    def events(self, s):
        for kind, lam, r in (("gold", self.lam1, self.r1), ("plain", self.lam2, self.r2)):
            choices = [Action(f"admit {kind}", to={"n": s.n + 1}), Action(f"reject {kind}", cost=r)]
            yield Event(f"{kind} arrival", lam, choose=choices)
        yield Event("service", self.mu, when=s.n > 0, to={"n": s.n - 1})


class Offers(Model):
    """Optimal stopping: an offer from 1 to M comes in each period, and waiting has a price."""

    M = Parameter(integer=True, range=(20, 100))
    c = Parameter(range=(0.1, 3), log=True)
    beta = Parameter(below=1, range=(0.9, 0.995))
    x = State(0, "M")
    house = Mode("for sale", "sold")
    discount_factor = "beta"

    def cost_rate(self, s):
        return self.c * (s.house == "for sale")

    def actions(self, s):
        yield Action("wait")
        yield Action("accept", allowed=s.house == "for sale", reward=s.x, to={"house": "sold"})

    def events(self, s):
        for offer in range(1, self.M + 1):
            yield Event("offer", probability=1 / self.M, to={"x": np.where(s.house == "sold", 0, offer)})


class SlowServer(Model):
    """One queue for a fast server, and a slow one that may be given a job."""

    lam = Parameter("1/time", range=(0.3, 0.8))
    fast = Parameter("1/time", range=(1, 1.5))
    slow = Parameter("1/time", range=(0.04, 0.4), log=True)
    n = State(0, None)
    helper = Mode("idle", "busy")

    def cost_rate(self, s):
        return s.n + (s.helper == "busy")

    def actions(self, s):
        yield Action("keep")
        yield Action("send", allowed=(s.helper == "idle") & (s.n > 0), to={"n": s.n - 1, "helper": "busy"})

    def events(self, s):
        yield Event("arrival", self.lam, to={"n": s.n + 1})
        yield Event("fast service", self.fast, when=s.n > 0, to={"n": s.n - 1})
        yield Event("slow service", self.slow, when=s.helper == "busy", to={"helper": "idle"})


class RushHour(Model):
    """Admission to a queue whose arrivals come in calm and in busy spells."""

    lam = Parameter("1/time", range=(0.3, 0.7))
    peak = Parameter("1/time", range=(1, 2.5))
    mu = Parameter("1/time", range=(0.9, 1.2))
    change = Parameter("1/time", range=(0.01, 0.1), log=True)
    h = Parameter("money/time", default=1)
    r = Parameter("money", range=(10, 60), log=True)
    n = State(0, None)
    spell = Mode("calm", "busy")

    def cost_rate(self, s):
        return self.h * s.n

    def events(self, s):
        calm, choices = s.spell == "calm", [Action("admit", to={"n": s.n + 1}), Action("reject", cost=self.r)]
        yield Event("arrival", np.where(calm, self.lam, self.peak), choose=choices)
        yield Event("service", self.mu, when=s.n > 0, to={"n": s.n - 1})
        yield Event("change", self.change, to={"spell": np.where(calm, "busy", "calm")})


MODELS = {m.__name__: m for m in (Speeds, Throttle, Reserve, TwoClasses, Offers, SlowServer, RushHour)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--forms-only", action="store_true", help="Propose forms, and fit no formula.")
    parser.add_argument("--jobs", type=int, default=1, help="CPU seconds are those of this process.")
    options = parser.parse_args()
    for name in options.models:
        # A built-in model loses its declaration.
        model = MODELS.get(name) or type(
            "Bare", (mdp_sr.load_model(name),), {"thresholds": {}, "baselines": {}}
        )
        started = time.process_time()
        if options.forms_only:
            form, found = mdp_sr.propose_forms(model, jobs=options.jobs)[0].record(), ""
        else:
            policy = mdp_sr.discover(model, jobs=options.jobs)
            form, er = policy.provenance["form"], policy.er
            found = f"; E_r mean {er['mean']:.3g}, max {er['max']:.3g}; {policy!r}"
        seconds = time.process_time() - started
        print(f"{name}: {form['declaration']}", flush=True)
        print(f"  {seconds:.0f} CPU s; least E_r {form['least_er']:.2g}{found}", flush=True)


if __name__ == "__main__":
    main()
