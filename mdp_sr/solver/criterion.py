"""What is minimised. The kernels know only the average cost, so each criterion says how it becomes one."""

import math
from dataclasses import dataclass

import numpy as np

from mdp_sr.models import Model
from mdp_sr.runtime import InputError
from mdp_sr.solver.moves import Clock, Option


class Criterion:
    """The long-run average cost."""

    restarts = False
    """Whether the cost is a total from the start state, to which every state then leads back."""

    def clocks(self, own: list[Clock], start: int, size: int) -> list[Clock]:
        """The events of the average-cost problem that stands for this one."""
        return own

    def cost_of(self, gain: float) -> float:
        """The cost, from the average cost of that problem."""
        return gain


@dataclass(frozen=True)
class Discounted(Criterion):
    """A discount is one more event, which restarts the system at this `rate`, or with this probability."""

    rate: float
    per_period: bool = False
    restarts = True

    def clocks(self, own: list[Clock], start: int, size: int) -> list[Clock]:
        kept = [self._slowed(clock) for clock in own] if self.per_period else own
        return [*kept, Clock("discount", self.rate, [Option("", np.full(size, start, np.int32))])]

    def cost_of(self, gain: float) -> float:
        return gain / self.rate

    def _slowed(self, clock: Clock) -> Clock:
        """A period's own costs are not discounted, so its lumps make up for the smaller rate."""
        options = [option._replace(lump=option.lump / (1 - self.rate)) for option in clock.options]
        return clock._replace(rate=clock.rate * (1 - self.rate), options=options)


def criterion_of(instance: Model, discrete: bool) -> Criterion:
    factor, rate = instance.discount_factor, instance.discount_rate
    if (rate if discrete else factor) is not None:
        raise InputError("use discount_factor with probabilities, and discount_rate with rates")
    if (declared := factor if discrete else rate) is None:
        return Criterion()
    value = instance.value_of(declared)
    if not 0 < value < (1 if discrete else math.inf):
        raise InputError(
            f"the discount is {value:g}: it must be {'between 0 and 1' if discrete else 'positive'}"
        )
    return Discounted(1 - value if discrete else value, discrete)
