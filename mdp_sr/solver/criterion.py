"""What is minimised: the long-run average cost, or a total, discounted or not."""

import math
from dataclasses import dataclass

from mdp_sr.models import Model
from mdp_sr.runtime import InputError
from mdp_sr.solver.moves import Clock

# No double tells this discount factor from 0, and it can be divided by.
_MYOPIC = 1e-100


@dataclass(frozen=True)
class Criterion:
    total: bool = False
    """Whether the cost is the sum from the start state. Without a discount rate, the process must end."""
    discount_rate: float = 0.0
    """A discount is the rate, or the probability, at which the process is cut off."""
    factor: float = 1.0
    """What is left of each period's probabilities."""

    @classmethod
    def per_period(cls, factor: float) -> "Criterion":
        return cls(True, 1 - factor, max(factor, _MYOPIC))

    def slowed(self, clock: Clock) -> Clock:
        """A period's own costs are not discounted, so its impulse costs make up for the smaller rate."""
        if self.factor == 1:
            return clock
        options = [option._replace(impulse=option.impulse / self.factor) for option in clock.options]
        return clock._replace(rate=clock.rate * self.factor, options=options)


def criterion_of(instance: Model, discrete: bool) -> Criterion:
    factor, rate = instance.discount_factor, instance.discount_rate
    if (rate if discrete else factor) is not None:
        raise InputError("use discount_factor with probabilities, and discount_rate with rates")
    if (left := instance.horizon_variable()) and not discrete:
        raise InputError(
            f"{left} counts periods: give each event a probability, such as its rate times the "
            "length of a period"
        )
    if (declared := factor if discrete else rate) is None:
        return Criterion(type(instance).total_cost is True or bool(left))
    value = instance.value_of(declared)
    if not (0 <= value <= 1 if discrete else 0 <= value < math.inf):
        raise InputError(
            f"the discount is {value:g}: it must be {'from 0 to 1' if discrete else '0 or more'}"
        )
    return Criterion.per_period(value) if discrete else Criterion(True, value)
