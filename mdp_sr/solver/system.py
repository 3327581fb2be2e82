"""An instance built on one truncation: its states, and the options that a table of decisions picks from."""

import functools
import math
from typing import Any

import numpy as np

from mdp_sr.models import Model, PerEvent
from mdp_sr.runtime import InputError
from mdp_sr.solver.build import model_errors
from mdp_sr.solver.chain import reachable
from mdp_sr.solver.fingerprints import note_truncation, shared_tails
from mdp_sr.solver.heartbeat import heartbeat
from mdp_sr.solver.outcome import Outcome, average
from mdp_sr.solver.problem import REST
from mdp_sr.solver.sharing import problem_on
from mdp_sr.solver.space import Side, Truncation, truncation_text
from mdp_sr.solver.tails import Tail


class System:
    def __init__(self, instance: Model, truncation: Truncation) -> None:
        self.instance = instance
        heartbeat(truncation_text(truncation))
        self.space, self.problem = problem_on(instance, truncation)
        note_truncation(instance, truncation)
        if REST in self.problem.events:
            self._check_dead_ends()

    @functools.cached_property
    def reachable(self) -> np.ndarray:
        """The states that some policy can come to from the start."""
        return reachable(self.problem.tables, self.problem.start)

    @functools.cached_property
    def tails(self) -> dict[Side, Tail]:
        return shared_tails(self.instance)

    def _check_dead_ends(self) -> None:
        """Where no event can happen, the tables decide again and again. That must change nothing."""
        tables, states, actions = self.problem.tables, self.space.index, self.problem.options_of(0)
        rests = [event for event, name in enumerate(self.problem.events) if name == REST]
        stuck = np.array([np.isin(rests, members) for members in tables.members])
        stuck = (stuck @ (tables.rate[rests] > 0))[tables.group]
        target, running = tables.target[actions], tables.running
        acts = (target >= 0) & ((target != states) | (tables.impulse[actions] != 0) | ~stuck)
        rates = np.where(target >= 0, running, np.nan)
        least, most = np.fmin.reduce(rates), np.fmax.reduce(rates)
        for action, post in zip(actions, target, strict=True):
            differs = (
                acts.any(axis=0)[post] | (least[post] != running[action]) | (most[post] != running[action])
            )
            wrong = (post >= 0) & stuck[action, post] & np.where(post == states, acts[action], differs)
            if wrong.any() and (wrong := wrong & self.reachable).any():
                raise InputError(
                    f"{self.instance!r}: no event can follow {self.problem.option_text(action)} in state "
                    f"{self.space.describe(int(wrong.argmax()))}, yet it does not end the process: let it "
                    "lead to a state whose only action does nothing, or add an event that brings the "
                    "next decision"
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
