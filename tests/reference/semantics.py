"""The meaning of a model, as the manual gives it, one state at a time. Nothing here comes from mdp_sr.

A rule's chain is listed event by event. Its state is what the last event left, and the phase of each server
of each clock, so the action in force needs no memory of its own. The phases are the parallel and skipping
ones of the textbook.
"""

import functools
import itertools
import math
from collections import namedtuple
from types import SimpleNamespace

import numpy as np
from scipy.sparse.csgraph import connected_components


def word(kind, positional, **defaults):
    def make(*values, **keywords):
        return SimpleNamespace(
            kind=kind, **defaults | dict(zip(positional.split(), values, strict=False)) | keywords
        )

    return make


class Model:
    discount_rate = discount_factor = None
    total_cost, subject_to = False, ()

    def __init__(self, **values):
        vars(self).update(values, values=values, queues=range(max(map(np.size, values.values()))))

    def actions(self, s):
        return [WORDS["Action"]("")]

    def final_cost(self, s):
        return 0


PerEvent = namedtuple("PerEvent", "event values")
_PAID = {"to": {}, "cost": 0, "reward": 0}
WORDS = {
    "Model": Model,
    "PerEvent": PerEvent,
    "Parameter": word("parameter", ""),
    "State": word("variable", "start high", each=False, hidden=False),
    "Mode": word("variable", "start other", each=False, hidden=False),
    "Horizon": word("variable", "start", each=False, hidden=False),
    "Action": word("action", "name", allowed=True, cost_rate=0, argument=None, **_PAID),
    "Event": word("event", "name rate", rate=None, when=True, during=(), choose=(), **_PAID),
    "Duration": word("duration", "mean scv", restart=False, servers=1),
    "Threshold": word("threshold", "action", direction="above", at={}),
    "Argument": word("argument", "action"),
    "Index": word("index", "action"),
}


def starts(scv):
    """(chance, phase). A phase is a rate, for a mean of 1, and the number of phases that are left."""
    if scv > 1:
        p = (1 + math.sqrt((scv - 1) / (scv + 1))) / 2
        return [(p, (2 * p, 1)), (1 - p, (2 * (1 - p), 1))]
    k = math.ceil(1 / scv)
    p = (k * scv - math.sqrt(k * (1 + scv) - k * k * scv)) / (1 + scv)
    return [(chance, (k - p, left)) for chance, left in ((p, k - 1), (1 - p, k)) if chance > 1e-12]


def draw(scv, rng, size):
    """Times with mean 1."""
    chances, phases = zip(*starts(scv), strict=True)
    rate, left = np.array(phases)[rng.choice(len(phases), size, p=chances)].T
    return rng.gamma(left) / rate


@functools.cache
def compiled(formula):
    return compile(formula, "<formula>", "eval")


def changed(state, to):
    return tuple((name, to.get(name, value)) for name, value in state)


class System:
    """An instance. A state is a tuple of (name, value)."""

    def __init__(self, source, values):
        names = WORDS | {"np": np}
        exec(source, names)
        self.model = names["Drawn"](**values)
        self.variables = {
            k: v for k, v in vars(names["Drawn"]).items() if getattr(v, "kind", "") == "variable"
        }
        self.start = tuple(
            (name, variable.start)
            for key, variable in self.variables.items()
            for name in ([f"{key}[{i}]" for i in self.model.queues] if variable.each else [key])
        )
        self.actions = functools.cache(lambda state: list(self.model.actions(self.seen(state))))
        self.events = functools.cache(lambda state: list(self.model.events(self.seen(state))))

    def seen(self, state):
        values, queues = dict(state), self.model.queues
        return SimpleNamespace(
            **{
                k: [values[f"{k}[{i}]"] for i in queues] if v.each else values[k]
                for k, v in self.variables.items()
            }
        )

    def decide(self, rule, offered, state):
        """The action that formulas, by the threshold's name, take among those of one decision."""
        forms, values = self.model.thresholds, self.model.values | vars(self.seen(state))
        allowed = [action for action in offered if action.allowed]
        ruled = {form.action for form in forms.values()}
        chosen = next((action for action in allowed if action.name not in ruled), allowed[0])

        def level(key):
            return math.floor(eval(compiled(rule[key]), {}, values) + 0.5)

        def index(action):
            own = {k: v[action.argument] if isinstance(v, list) else v for k, v in values.items()}
            return eval(rule["index"], {}, own)

        arguments = {form.action: key for key, form in forms.items() if form.kind == "argument"}
        for key, form in forms.items():
            own = [action for action in allowed if action.name == form.action]
            if own and form.action in arguments:
                on_offer = [action.argument for action in offered if action.name == form.action]
                nearest = min(on_offer, key=lambda k: abs(k - level(arguments[form.action])))
                own = [action for action in own if action.argument == nearest]
            if not own:
                continue
            if form.kind == "index":
                chosen = (min if form.best == "lowest" else max)(own, key=index)
            elif form.kind == "threshold":
                side = 1 if form.direction == "above" else -1
                if side * values[form.on] >= side * level(key) and form.at.items() <= values.items():
                    chosen = own[0]
            elif chosen.name == form.action or [f.action for f in forms.values()].count(form.action) == 1:
                chosen = own[0]
        return chosen


class Chain:
    """A system under a rule, with its `cost` and `measures`, and the `decisions` that it comes to."""

    def __init__(self, system, rule):
        self.system, self.rule, self.decisions = system, rule, []
        self._sojourn = functools.cache(self._sojourn)
        first = self._entries(system.start, ())
        self.nodes = [node for _, node in first]
        self._numbers = {node: number for number, node in enumerate(self.nodes)}
        self._moves = [[*self._moves_from(node)] for node in self.nodes]  # The list grows meanwhile.
        start = np.zeros(len(self.nodes))
        start[: len(first)] = [chance for chance, _ in first]
        self._settle(start)

    def serves(self, rule):
        """Whether another rule takes the same actions wherever this one comes."""
        return all(self.system.decide(rule, *asked) is action for _, *asked, action in self.decisions)

    def _decided(self, event, offered, state):
        action = self.system.decide(self.rule, offered, state)
        self.decisions.append((event, offered, state, action))
        return action

    def _sojourn(self, state):
        """The action, the state after it, and each event that can then happen with its choice."""
        if dict(state).get("left") == 0:
            final = WORDS["Action"]("", cost=self.system.model.final_cost(self.system.seen(state)))
            return final, state, []
        action = self._decided("", self.system.actions(state), state)
        post, labels = changed(state, plain(action.to)), {action.name, f"{action.name}[{action.argument}]"}
        events = [
            (event, self._decided(event.name, event.choose, post) if event.choose else WORDS["Action"](""))
            for event in self.system.events(post)
            if event.when and speed_of(event) > 0 and (not event.during or labels & set(event.during))
        ]
        return action, post, events

    def _entries(self, state, clocks):
        """(chance, node) after an event: clocks that cannot run restart or pause, and idle servers start."""
        _, post, events = self._sojourn(state)
        running = {event.name: event.rate for event, _ in events if is_timed(event)}
        restarts = {e.name for e in self.system.events(post) if is_timed(e) and e.rate.restart}
        clocks = [(name, phase) for name, phase in clocks if name in running or name not in restarts]
        fresh = []
        for name, duration in running.items():
            idle = duration.servers - [other for other, _ in clocks].count(name)
            assert idle >= 0, "the manual does not say which server stops"
            fresh += [[(chance, (name, phase)) for chance, phase in starts(duration.scv)]] * idle
        found = {}
        for drawn in itertools.product(*fresh):
            node = state, tuple(sorted([*clocks, *(clock for _, clock in drawn)]))
            found[node] = found.get(node, 0) + math.prod(chance for chance, _ in drawn)
        return [(chance, node) for node, chance in found.items()]

    def _moves_from(self, node):
        """(rate, next node, event, its cost, that of the next action). A change of phase is no event."""
        state, clocks = node
        _, post, events = self._sojourn(state)
        for event, choice in events:
            after = changed(post, plain(event.to | choice.to) | {"left": dict(post).get("left", 1) - 1})
            endings = [] if is_timed(event) else [(speed_of(event), clocks)]
            for place, (name, (rate, left)) in enumerate(clocks):
                if name == event.name:
                    others, speed = clocks[:place] + clocks[place + 1 :], rate / event.rate.mean
                    if left > 1:
                        onward = state, tuple(sorted([*others, (name, (rate, left - 1))]))
                        yield speed, self._number(onward), None, 0, 0
                    else:
                        endings.append((speed, others))
            costs = paid(event) + paid(choice), paid(self._sojourn(after)[0])
            for speed, others in endings:
                for chance, entered in self._entries(after, others):
                    yield speed * chance, self._number(entered), event.name, *costs

    def _number(self, node):
        if node not in self._numbers:
            self._numbers[node] = len(self.nodes)
            self.nodes.append(node)
        return self._numbers[node]

    def _settle(self, start):
        model, size = self.system.model, start.size
        factor = model.discount_factor or 1
        leak = model.discount_rate or 1 - factor
        flows, costs, over = np.zeros((size, size)), np.zeros(size), np.zeros(size, bool)
        for number, (state, _) in enumerate(self.nodes):
            action, post, _ = self._sojourn(state)
            over[number] = dict(state).get("left") == 0
            costs[number] = 0 if over[number] else model.cost_rate(self.system.seen(post)) + action.cost_rate
            for rate, target, _, own, next_action in self._moves[number]:
                flows[number, target] += factor * rate
                costs[number] += rate * (own + factor * next_action)
        outflow = np.diag(flows.sum(axis=1) + leak) - flows
        _, classes = connected_components(flows > 0, connection="strong")
        passing = np.isin(classes, classes[((flows > 0) & (classes[:, None] != classes)).any(axis=1)])
        passing = ~over if leak else passing
        time = np.zeros(size)
        time[passing] = np.linalg.solve(outflow[passing][:, passing].T, start[passing])
        if leak or model.total_cost or "left" in self.system.variables:
            self.cost = paid(self._sojourn(self.system.start)[0]) + time @ costs
        else:
            arrivals, time = start + time @ flows, np.zeros(size)
            for closed in (classes == label for label in set(classes[~passing])):
                balance = np.vstack([outflow[closed][:, closed].T[1:], np.ones(closed.sum())])
                time[closed] = arrivals[closed].sum() * np.linalg.solve(balance, np.eye(closed.sum())[-1])
            self.cost = time @ costs
        self.measures = self._measures(time)

    def _measures(self, time):
        sums = {}
        for (state, _), moves, share in zip(self.nodes, self._moves, time, strict=True):
            action, post, events = self._sojourn(state)
            taken = {action.name, *(choice.name for _, choice in events)}
            for name, value in self.system.model.measures(self.system.seen(post), taken.__contains__).items():
                weight = share
                if isinstance(value, PerEvent):
                    weight, value = share * sum(m[0] for m in moves if m[2] == value.event), value.values
                sums[name] = sums.get(name, 0) + np.array([weight * value, weight])
        return {name: total / weight if weight else math.nan for name, (total, weight) in sums.items()}


def is_timed(event):
    return isinstance(event.rate, SimpleNamespace)


def speed_of(event):
    if is_timed(event):
        return event.rate.servers / event.rate.mean
    return event.probability if event.rate is None else event.rate


def paid(part):
    return part.cost - part.reward


def plain(to):
    return {name: np.asarray(value).item() for name, value in to.items()}
