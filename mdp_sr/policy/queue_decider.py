"""From parameters and states to the queue that an index picks, as `IndexForm.decide` picks it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from mdp_sr.formula import Formula
from mdp_sr.policy.base import Policy
from mdp_sr.policy.conditions import Condition
from mdp_sr.policy.decider import as_actions, place_of, require
from mdp_sr.policy.inputs import queue_count
from mdp_sr.policy.words import point_in_words
from mdp_sr.runtime import InputError

Values = Mapping[str, np.ndarray]
"""[state, queue], by name."""


class Picks(NamedTuple):
    """For each state."""

    action: np.ndarray
    argument: np.ndarray
    """NaN for none."""
    faults: dict[str, np.ndarray]
    """By what is wrong, the states in which there is no answer."""


class QueueDecider:
    def __init__(self, policy: Policy) -> None:
        self.policy, (self.decision, *_) = policy, policy.decisions
        (self.formula,), (self.output,) = policy.expanded.values(), policy.signature.outputs.values()
        used = {name for term in (self.formula, *self.decision.terms) for name in term.names}
        self.inputs = [name for name in policy.signature.names if name in used]

    def action(self, event: Any, given: Mapping[str, np.ndarray]) -> Any:
        """`given` holds arrays of one shape. The result has that shape without the last axis, the queues."""
        place_of(event, (self.decision,))
        require(self.inputs, given)
        count, shape = queue_count(self.policy.signature, given), next(iter(given.values())).shape[:-1]
        values = {key: array.reshape(-1, count) for key, array in given.items()}
        unknown = self.decision.unknown
        picks = None if unknown else self.written(values)
        if picks is None or picks.faults[self._unassumed].any():
            if not self.policy.has_model:
                why = unknown or self._unassumed
                raise InputError(f"{why}, so decide needs the model: give it with model= or --model")
            picks = self._asked(values)
        for fault, where in picks.faults.items():
            if where.any():
                each, row = self.policy.signature.each, where.argmax()
                point = {key: array[row] if key in each else array[row, 0] for key, array in values.items()}
                raise InputError(f"{fault} at {point_in_words(point)}: use other values")
        return as_actions((picks.action, picks.argument), shape)

    @property
    def _unassumed(self) -> str:
        return f"the actions are known only where {self.decision.assumes}"

    def written(self, values: Values) -> Picks:
        """By the conditions that were written down."""
        known = values
        everywhere = np.ones(next(iter(values.values())).shape, bool)
        undefined = np.zeros(len(everywhere), bool)

        def holds(condition: Condition, among: np.ndarray) -> np.ndarray:
            def value_of(term: Formula, needed: np.ndarray) -> np.ndarray:
                found = term.evaluate({key: known[key] for key in term.names})
                undefined[(np.isnan(found) & needed).any(axis=1)] = True
                return found

            return condition.holds(value_of, among)

        ruled, *others = self.decision.offers
        assumed, allowed = holds(self.decision.assumes, everywhere[:, :1]), holds(ruled.allowed, everywhere)
        left, fallbacks = allowed.sum(axis=1, keepdims=True) == 0, []
        for offer in others:
            left = left & ~(taken := holds(offer.allowed, left))
            fallbacks.append((offer.action, offer.low and offer.low.value, taken[:, 0]))
        picks = self._picks(known, allowed, fallbacks)
        faults = {self._unassumed: ~assumed[:, 0], "the condition of an action is undefined": undefined}
        return picks._replace(faults=faults | picks.faults)

    def _asked(self, values: Values) -> Picks:
        from mdp_sr.policy.queue_offers import Offers  # It loads the solver.

        """By the model's own code, which runs once for each set of parameters."""
        model = self.policy.load_model()
        require([*model.parameters, *model.variables], values)
        size, groups = len(next(iter(values.values()))), dict[bytes, list[int]]()
        for row, numbers in enumerate(np.hstack([values[key] for key in model.parameters])):
            groups.setdefault(numbers.tobytes(), []).append(row)
        actions, arguments, faults = np.empty(size, object), np.empty(size), dict[str, np.ndarray]()
        for rows in groups.values():
            own = {key: array[rows] for key, array in values.items()}
            point = {key: own[key][0] if p.each else own[key][0, 0] for key, p in model.parameters.items()}
            offers = Offers(model(**point), own)
            fallbacks = [
                (action.name, action.argument, allowed)
                for action, allowed in zip(offers.others, offers.others_allowed.T, strict=True)
            ]
            picks = self._picks(own, offers.allowed, fallbacks)
            actions[rows], arguments[rows] = picks.action, picks.argument
            for fault, where in picks.faults.items():
                faults.setdefault(fault, np.zeros(size, bool))[rows] = where
        return Picks(actions.astype(str), arguments, faults)

    def _picks(
        self, known: Values, allowed: np.ndarray, fallbacks: list[tuple[str, Any, np.ndarray]]
    ) -> Picks:
        """`fallbacks` has the name and the argument of each other action, and where it is allowed."""
        level = self.output.sign * self.formula.evaluate(known)
        queue = np.where(allowed, np.nan_to_num(level), np.inf).argmin(axis=1)
        names, arguments, possible = zip(
            (self.output.action, None, allowed.any(axis=1)), *fallbacks, strict=True
        )
        first = np.argmax(possible, axis=0)
        faults = {
            "the index is undefined": (np.isnan(level) & allowed).any(axis=1) & (allowed.sum(axis=1) > 1),
            "no action is allowed": ~np.any(possible, axis=0),
        }
        return Picks(
            np.array(names)[first], np.where(first, np.array(arguments, float)[first], queue), faults
        )
