"""An instance built on one truncation: its states, and the options that a table of decisions picks from."""

import functools
import math
from typing import Any

import numpy as np

from mdp_sr.models import Model, PerEvent
from mdp_sr.runtime import InputError
from mdp_sr.runtime.heartbeat import heartbeat
from mdp_sr.solver.build import model_errors
from mdp_sr.solver.chain import reachable
from mdp_sr.solver.fingerprints import note_truncation, shared_tails
from mdp_sr.solver.outcome import Outcome, average
from mdp_sr.solver.problem import REST
from mdp_sr.solver.sharing import problem_on
from mdp_sr.solver.space import Side, Truncation, first_truncation, open_sides, truncation_text
from mdp_sr.solver.tails import Tail
from mdp_sr.solver.trips import turns_outwards


class System:
    def __init__(self, instance: Model, truncation: Truncation) -> None:
        self.instance = instance
        heartbeat(truncation_text(truncation))
        self.space, self.problem = problem_on(instance, truncation)
        note_truncation(instance, truncation)
        if REST in self.problem.events:
            self._refuse_endless_decisions()

    @functools.cached_property
    def reachable(self) -> np.ndarray:
        """The states that some policy can come to from the start."""
        return reachable(self.problem.tables, self.problem.start)

    @functools.cached_property
    def tails(self) -> dict[Side, Tail]:
        return shared_tails(self.instance)

    @functools.cached_property
    def turns(self) -> dict[Side, tuple[int, int]]:
        sides = open_sides(first_truncation(self.instance)).items()
        return {side: turns_outwards(self.instance, self.tails, side, edge) for side, edge in sides}

    @functools.cached_property
    def _dead_ends(self) -> tuple[np.ndarray, np.ndarray]:
        """[action, state]: where no event can follow the action, and where it also does nothing.

        The system then stays for ever, but the tables decide again and again. That must change nothing.
        """
        tables, actions = self.problem.tables, self.problem.options_of(0)
        rests = [event for event, name in enumerate(self.problem.events) if name == REST]
        target, ends = tables.target[actions], np.zeros(tables.running.shape, bool)
        for rest in rests:
            for action in np.flatnonzero((tables.members == rest).any(axis=1)[tables.group]):
                ends[action] |= (tables.rate[rest] > 0)[target[action]] & (target[action] >= 0)
        return ends, ends & (target == self.space.index) & (tables.impulse[actions] == 0)

    def _refuse_endless_decisions(self) -> None:
        """Without a way to stay that costs no more, a dead end would look worse than it is."""
        (ends, idles), tables = self._dead_ends, self.problem.tables
        staying = np.where(idles, tables.running, np.inf).min(axis=0)
        wrong = ends & (staying[tables.target[: len(ends)]] > tables.running)
        if wrong.any():
            self._refuse(*np.nonzero(wrong & self.reachable))

    def refuse_dead_ends(self, chosen: np.ndarray, outcome: Outcome) -> None:
        """Refuse a policy that comes to one, and does not stay there at the same cost."""
        if REST in self.problem.events:
            (ends, idles), own = self._dead_ends, (chosen[0], self.space.index)
            post = self.problem.post_states(chosen)
            running = np.broadcast_to(self.problem.tables.running, ends.shape)[own]
            stays = idles[own][post] & (running[post] == running)
            states = np.flatnonzero(outcome.reached & ends[own] & ~stays)
            self._refuse(chosen[0][states], states)

    def _refuse(self, actions: np.ndarray, states: np.ndarray) -> None:
        if states.size:
            raise InputError(
                f"{self.instance!r}: no event can follow {self.problem.option_text(int(actions[0]))} in "
                f"state {self.space.describe(int(states[0]))}, yet it does not end the process: let it lead "
                "to a state whose only action does nothing, or add an event that brings the next decision"
            )

    def options_named(self, action: str, complaint: str) -> list[int]:
        """The options of an action. If there are none, the error starts with `complaint`."""
        names = self.problem.names
        if action not in names:
            raise InputError(
                f"{complaint} {action!r}: use one of {', '.join(dict.fromkeys(filter(None, names)))}"
            )
        return [option for option, name in enumerate(names) if name == action]

    def taken(self, chosen: np.ndarray, action: str) -> np.ndarray:
        """In each state, or at the next such event if it is decided there and can happen."""
        post, found = self.problem.post_states(chosen), np.zeros(self.problem.size, bool)
        for option in self.options_named(action, "no action is called"):
            if decision := self.problem.decision_of(option):
                happens = self.problem.event_rate(decision - 1, chosen) > 0
                found |= happens & (chosen[decision].take(post) == option)
            else:
                found |= chosen[0] == option
        return found

    def time_shares(self, chosen: np.ndarray, outcome: Outcome) -> np.ndarray:
        """Each state's share of the time, and 0 once the process has ended."""
        shares = outcome.probability
        if outcome.ended.size:
            shares = shares * ~outcome.ended[self.problem.post_states(chosen)]
        if left := self.instance.horizon_variable():
            shares = shares * (self.space.values[left] > 0)
        return shares

    def measures(self, chosen: np.ndarray, outcome: Outcome) -> dict[str, float]:
        """The model's measures under a table of decisions, averaged over time or over an event."""
        post, shares = self.problem.post_states(chosen), self.time_shares(chosen, outcome)

        def mean(measure: Any) -> float:
            weights = shares
            if isinstance(measure, PerEvent):
                weights, measure = shares * self._rate_of(measure.event, chosen), measure.values
            total = float(weights.sum())
            return average(np.where(weights > 0, measure, 0.0), weights) / total if total else math.nan

        with model_errors(self.instance):
            measures = self.instance.measures(self.space.states(post), functools.partial(self.taken, chosen))
            return {str(name): mean(measure) for name, measure in measures.items()}

    def _rate_of(self, event: str, chosen: np.ndarray) -> np.ndarray:
        events = self.problem.events
        if event not in events:
            raise InputError(f"no event is called {event!r}: use one of {', '.join(dict.fromkeys(events))}")
        return np.sum(
            [self.problem.event_rate(e, chosen) for e, name in enumerate(events) if name == event], 0
        )
