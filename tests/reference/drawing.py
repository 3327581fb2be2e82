"""Small models that combine features at random. Each is source text, which a failing test prints."""

import random
from typing import NamedTuple

CRITERIA = ("average", "average", "average", "discounted", "total", "horizon")
SCVS = (0.4, 0.5, 0.7, 1, 2.5, 6)
_FASTEST = 8
"""No rate is higher, so that a rate over this is a probability."""


class Case(NamedTuple):
    source: str
    values: dict
    rule: dict
    """Formula text by the threshold's name."""
    levels: dict
    """For each threshold, all the levels that act differently. Empty if there are too many."""
    features: set
    arrival_scv: float | None
    """Of the arrivals, if they come whatever the state."""


def drawn(seed):
    return _Drawing(random.Random(seed)).case()


class _Drawing:
    def __init__(self, rng):
        self.rng, self.features, self.room = rng, set(), rng.choice([2, 3, 3])
        self.values = {"lam": self.number(0.4, 1.6), "mu": self.number(0.5, 1.5)}
        self.declared, self.actions, self.events = ["lam = Parameter()"], [], []
        self.forms, self.rule, self.levels, self.measures = {}, {}, {}, {}
        self.criterion = self.one_of(*CRITERIA)
        self.discrete = self.has("discrete time", 1 if self.criterion == "horizon" else 0.15)
        self.alive = " * (s.done == 'no')" if self.criterion == "total" else ""
        self.arrival_scv = None

    def number(self, low, high):
        return round(self.rng.uniform(low, high), 2)

    def has(self, feature, chance):
        if found := self.rng.random() < chance:
            self.features.add(feature)
        return found

    def one_of(self, *features):
        self.features.add(feature := self.rng.choice(features))
        return feature

    def case(self):
        cost_rate = self.queues() if self.has("queues", 0.15) else self.station()
        ending = self.declare_criterion()
        forms = ", ".join(f"{key!r}: {form}" for key, form in self.forms.items())
        measures = ", ".join(f"{name!r}: {values}" for name, values in self.measures.items())
        methods = {
            "cost_rate(self, s)": [f"return ({cost_rate}){self.alive}"],
            "actions(self, s)": [f"yield {text}" for _, text in self.actions],
            "events(self, s)": [line for event in self.events for line in self.event_lines(**event)],
            "final_cost(self, s)": ending,
            "measures(self, s, taken)": [f"return {{{measures}}}"],
        }
        lines = [*self.declared, f"thresholds = {{{forms}}}"]
        for heading, body in methods.items():
            if body:
                lines += [f"def {heading}:", *(f"    {_looped(line)}" for line in body)]
        source = "\n    ".join(["class Drawn(Model):", *lines]) + "\n"
        is_all = self.levels.keys() == self.forms.keys() and "unbounded" not in self.features
        levels = self.levels if is_all else {}
        return Case(source, self.values, self.rule, levels, self.features, self.arrival_scv)

    def declare_criterion(self):
        """Returns the body of final_cost."""
        if self.criterion == "discounted" or (self.criterion == "horizon" and self.rng.random() < 0.5):
            self.declared.append("discount_factor = 0.9" if self.discrete else "discount_rate = 0.2")
        if self.criterion == "total":
            self.declared += ["total_cost = True", "done = Mode('no', 'yes')"]
            self.event("end", "0.3", "to={'done': 'yes'}, cost=1")
        if self.criterion == "horizon":
            self.declared.append(f"left = Horizon({self.rng.choice([3, 6])})")
            return [f"return 2 * {self.measures['number']}"]
        return []

    def action(self, name, allowed, effects="", argument=None, size="s.n"):
        """The first is free once the process has ended, and the others are then ruled out."""
        fields = [
            repr(name),
            f"allowed=({allowed}){self.alive.replace('*', '&') if self.actions else ''}",
            effects,
        ]
        if self.has("action rate", 0.5):
            fields.append(f"cost_rate=({self.number(0, 1)} * {size} + {self.number(0, 1)}){self.alive}")
        if self.actions and self.has("action cost", 0.5):
            field = "reward" if "unbounded" not in self.features and self.rng.random() < 0.3 else "cost"
            fields.append(f"{field}={self.number(0, 0.5)} * (1 + {size})")
        if argument is not None:
            fields.append(f"argument={argument}")
        label = name if argument is None else f"{name}[{argument}]"
        self.actions.append((label, f"Action({', '.join(filter(None, fields))})"))
        if self.rng.random() < 0.5:
            self.measures[f"share of {name}"] = f"taken({name!r})"

    def event(self, name, rate, effects, when="True", during=(), timing=None, servers="1"):
        when = f"({when}){self.alive.replace('*', '&')}"
        self.events.append({key: value for key, value in locals().items() if key != "self"})

    def event_lines(self, name, rate, effects, when, during, timing, servers):
        fields = f"when={when}, during={during}, {effects}"
        if timing:
            yield f"yield Event({name!r}, Duration(1 / ({rate}), {timing}, servers={servers}), {fields})"
        elif not self.discrete:
            yield f"yield Event({name!r}, {servers} * {rate}, {fields})"
        else:
            share = f"1 / {len(self.events)}"
            chance = f"{servers} * {rate} / {_FASTEST} * {share}"
            yield f"yield Event({name!r}, probability={chance}, {fields})"
            yield f"yield Event('nothing', probability={share} - {chance} * ({when}), during={during})"
            others = tuple(k for k, _ in self.actions if not {k, k.partition("[")[0]} & set(during))
            if during and others:
                yield f"yield Event('nothing', probability={share}, during={others})"

    def timing(self, chance, scv=None):
        crowded = (
            len({event["name"] for event in self.events if event["timing"]}) >= 2
        )  # The reference is slow.
        if self.discrete or crowded or not self.has("Duration", chance):
            return None
        return f"{scv or self.rng.choice(SCVS)}, restart={self.has('restart', 0.4)}"

    def threshold(self, key, action, more=""):
        over, self.rule[key] = "()", str(self.rng.randint(1, self.room))
        if self.criterion == "horizon" and self.has("curve", 0.4):
            over, self.rule[key] = "('left',)", f"{self.number(0, 2)} + left/3"
        elif "speed" in self.features and self.has("curve", 0.3):
            over, self.rule[key] = "('v',)", f"{self.number(0, 2)} + v*lam"
        else:
            self.levels[key] = range(-1, self.room + 2)
        self.forms[key] = f"Threshold({action!r}, on='n', over={over}{more})"

    def station(self):
        unbounded = self.criterion in ("average", "discounted") and self.has("unbounded", 0.15)
        self.declared += ["mu = Parameter()", f"n = State(0, {None if unbounded else self.room})"]
        self.measures["number"] = "s.n"
        control = self.one_of("no action", "set-up", "batch", "serve", "speed", "speed in force", "discard")
        speed, cost_rate = "self.mu", f"{self.number(0.2, 1)} * s.n"
        if self.has("hidden", 0.25):
            self.declared.append("mood = Mode('calm', 'wild', hidden=True)")
            turn = "to={'mood': np.where(s.mood == 'calm', 'wild', 'calm')}"
            self.event("change", "0.5", turn, timing=self.timing(0.2, 2.5))
            speed += " * np.where(s.mood == 'wild', 0.4, 1)"
        self.service(control, speed)
        if control == "no action" or unbounded or self.has("choice at an event", 0.4):
            self.admission()
        else:
            timing = self.timing(0.3)
            self.arrival_scv = None if timing else 1
            self.event("arrival", "self.lam", "to={'n': s.n + 1}", f"s.n < {self.room}", timing=timing)
        if self.has("timeout", 0.3):
            waiting = "s.n > 2" if "servers" in self.features else "s.n > 0"
            self.event("timeout", "0.6", "to={'n': s.n - 1}, cost=2", waiting, timing=self.timing(0.6, 0.5))
        if self.rng.random() < 0.5:
            self.measures["seen by arrivals"] = "PerEvent('arrival', s.n)"
        if not unbounded and self.has("limit", 0.3):
            bound = self.rng.choice(["<=", ">="]), self.number(0.15, 0.5) * self.room
            self.declared.append("subject_to = ['number {} {:.3f}']".format(*bound))
        return cost_rate + " + 0.5 * (s.server == 'on')" if control == "set-up" else cost_rate

    def service(self, control, speed):
        leaves, timing = "to={'n': s.n - 1}", self.timing(0.8)
        several = control in ("no action", "serve", "speed", "speed in force") and self.has("servers", 0.35)
        shared = {"when": "s.n > 0", "timing": timing, "servers": "np.minimum(s.n, 2)" if several else "1"}
        if control != "no action":
            self.action("wait", "True")
        if control in ("set-up", "batch"):
            self.declared.append("server = Mode('off', 'on')")
            takes = self.rng.choice([", 'n': 0", ", 'n': s.n - 1"]) if control == "batch" else ""
            self.action("start", "(s.server == 'off') & (s.n > 0)", f"to={{'server': 'on'{takes}}}")
            self.threshold("N", "start", ", at={'server': 'off'}")
        if control == "batch":
            self.event("service", speed, "to={'server': 'off'}", "s.server == 'on'", timing=timing)
        elif control == "set-up":
            # With the room full, no event could follow.
            self.action("stop", f"(s.server == 'on') & (s.n < {self.room})", "to={'server': 'off'}")
            self.threshold("D", "stop", ", at={'server': 'on'}, direction='below'")
            self.rule["D"] = str(self.rng.randint(0, 1))
            self.event("service", speed, leaves, "(s.server == 'on') & (s.n > 0)", timing=timing)
        elif control == "serve":
            self.action("serve", "s.n > 0")
            self.threshold("T", "serve")
            self.event("service", speed, leaves, during=("serve",), **shared)
        elif control.startswith("speed"):
            self.speeds(control == "speed", speed, leaves, shared)
        else:
            if control == "discard":
                self.action("discard", "s.n > 0", leaves)
                self.threshold("T", "discard")
            self.event("service", speed, leaves, **shared)

    def speeds(self, stored, speed, leaves, shared):
        """The argument sets a variable, or only says which events can happen."""
        self.features.add("argument")
        if stored:
            self.declared.append("v = State(1, 2)")
            self.event("service", f"{speed} * s.v", leaves, **shared)
        for k in (1, 2):
            self.action("run", "s.n > 0", f"to={{'v': {k}}}" if stored else "", k)
            if not stored:
                self.event("service", f"{speed} * {k}", leaves, during=(f"run[{k}]",), **shared)
        if self.rng.random() < 0.5:
            self.threshold("T", "run")
        self.forms["k"], self.rule["k"], self.levels["k"] = "Argument('run')", self.rng.choice("0123"), (1, 2)

    def admission(self):
        fits = "True" if "unbounded" in self.features else f"s.n < {self.room}"
        admit = f"Action('admit', allowed={fits}, to={{'n': s.n + 1}})"
        choices = self.rng.sample([admit, f"Action('reject', cost={self.number(1, 6)})"], 2)
        scv, when = self.rng.choice(SCVS), "True"
        if "hidden" in self.features and self.rng.random() < 0.5:
            when = "s.mood == 'wild'"
        timing = self.timing(0.4, scv)
        self.arrival_scv = None if when != "True" else scv if timing else 1
        self.event("arrival", "self.lam", f"choose=[{', '.join(choices)}]", when, timing=timing)
        self.threshold("K", "reject")
        self.measures["lost"] = "PerEvent('arrival', taken('reject'))"
        if self.rng.random() < 0.5:
            self.measures["shut"] = "taken('reject')"

    def queues(self):
        """In discrete time each queue is spelled out, and otherwise a line that has an i is looped over."""
        self.values["mu"] = [self.number(0.5, 1.5) for _ in range(2)]
        self.declared += ["mu = Parameter(each=True)", f"n = State(0, {self.room}, each=True)"]
        self.measures["number"] = "sum(s.n)"
        routes = self.one_of("routing", "scheduling") == "routing"
        if routes:
            join = f"Action('join', allowed=s.n[j] < {self.room}, argument=j, to={{f'n[{{j}}]': s.n[j] + 1}})"
            self.event(
                "arrival", "self.lam", f"choose=[{join} for j in self.queues] + [Action('lose', cost=3)]"
            )
        else:
            self.action("wait", "True", size="sum(s.n)")
        for i in (0, 1) if self.discrete else ("i",):
            n, key, during = f"s.n[{i}]", f"f'n[{{{i}}}]'", () if routes else (f"serve[{i}]",)
            if not routes:
                self.action("serve", f"{n} > 0", argument=i, size=n)
                self.event("arrival", "self.lam / 2", f"to={{{key}: {n} + 1}}", f"{n} < {self.room}")
            self.event("service", f"self.mu[{i}]", f"to={{{key}: {n} - 1}}", f"{n} > 0", during)
        action, best = "join" if routes else "serve", self.one_of("lowest", "highest")
        self.forms["index"] = f"Index({action!r}, best={best!r})"
        self.rule["index"] = self.rng.choice(["n", "(n + 1)/mu", "mu", "n*mu - lam"])
        return f"{self.number(0.2, 1)} * sum(s.n)"


def _looped(line):
    return "for i in self.queues: " + line.replace("'serve[i]'", "f'serve[{i}]'") if "[i]" in line else line
