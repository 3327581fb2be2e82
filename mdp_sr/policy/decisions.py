"""A model's decisions as a policy file holds them: the actions, and where each is allowed."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from mdp_sr.formula import Formula
from mdp_sr.policy.conditions import ALWAYS, Condition
from mdp_sr.runtime import InputError

ARGUMENT = "_argument"
"""In a condition, the argument with which the action is taken."""
MAX_OFFERS = 200


@dataclass(frozen=True)
class Offer:
    """An action. It may take any whole number from `low` to `high` as its argument."""

    action: str
    allowed: Condition = ALWAYS
    has_argument: bool = False
    low: Formula | None = None
    high: Formula | None = None
    """Formulas in the parameters, or None for no end."""
    each: bool = False
    """It is offered for each queue, and `allowed` is in that queue's own variables and in totals."""

    @property
    def ends(self) -> dict[str, Formula]:
        """Each by the operator that keeps an argument within it."""
        return {op: end for op, end in (("max", self.low), ("min", self.high)) if end is not None}

    @property
    def is_range(self) -> bool:
        return self.has_argument and (self.low is None or self.low != self.high)


@dataclass(frozen=True)
class Decision:
    """A decision that formulas bear on: at an `event`, or else in the state."""

    event: str = ""
    offers: tuple[Offer, ...] = ()
    """In the model's order. With queues, the action of the index and then those to fall back on."""
    assumes: Condition = ALWAYS
    """The parameters for which the model's code is known to make these offers."""
    unknown: str = ""
    """If the offers could not be written down, why not."""

    def __post_init__(self) -> None:
        if not (self.unknown or 0 < len(self.offers) <= MAX_OFFERS):
            raise InputError(f"a decision needs from 1 to {MAX_OFFERS} offers: save the policy again")

    @property
    def has_argument(self) -> bool:
        return any(offer.has_argument for offer in self.offers)

    @property
    def terms(self) -> list[Formula]:
        return self.assumes.terms + [term for offer in self.offers for term in offer.allowed.terms]

    def check(self, parameters: Iterable[str], variables: Iterable[str], each: Collection[str] = ()) -> None:
        """Refuse one that uses other names than these, of which `each` are those that every queue has."""
        if self.offers and each:
            self._check_queues(each)
            parameters = [*parameters, *variables]
            used = {name for term in self.terms for name in term.names}
        else:
            used = set(self.assumes.names).union(*(end.names for o in self.offers for end in o.ends.values()))
            for offer in self.offers:
                used |= set(offer.allowed.names) - {*variables, *[ARGUMENT] * offer.has_argument}
        if unknown := used - set(parameters):
            raise InputError(
                f"a decision uses {min(unknown)!r:.60}, which the policy does not declare: "
                "make the policy again from its model"
            )

    def _check_queues(self, each: Collection[str]) -> None:
        first, *others = self.offers
        fixed = all(o.low == o.high and (o.low is None or o.low.op == "number") for o in others)
        shared = {
            name for condition in (self.assumes, *(o.allowed for o in others)) for name in condition.names
        }
        if not (first.each and fixed and shared.isdisjoint(each)):
            raise InputError("a decision is not one among queues: make the policy again from its model")


def default_of(decisions: tuple[Decision, ...]) -> Decision | None:
    """The one that is meant when no event is named: the only one, or that in the state."""
    return next((decision for decision in decisions if len(decisions) == 1 or not decision.event), None)
