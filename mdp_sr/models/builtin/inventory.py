from collections.abc import Iterator

import numpy as np

from mdp_sr.models.model import DESIGNS, Model, Rule, States
from mdp_sr.models.parts import Action, Argument, Event, Parameter, State, Threshold

# The revised power approximation of Ehrhardt and Mosier (1984), for Poisson demand.
_BATCH = "(1.3*d**0.494*(K/h)**0.506*(1 + 1/d)**0.116)"
_Z = f"sqrt({_BATCH}*h/(sqrt(d)*b))"
_REORDER = f"0.973*d + sqrt(d)*(0.183/{_Z} + 1.063 - 2.192*{_Z})"
_POWER = {"s": _REORDER, "S": f"{_REORDER} + {_BATCH}"}


def _capped_power(model: "Inventory") -> Iterator[Rule]:
    from scipy.special import pdtrik  # Every command lists the models, and few need SciPy.

    newsvendor = np.ceil(pdtrik(model.b / (model.b + model.h), model.d))
    small_batch = model.value_of(_BATCH) <= 1.5 * model.d
    yield {key: f"min({text}, {newsvendor})" for key, text in _POWER.items()} if small_batch else _POWER


class Inventory(Model):
    """Stock that is reviewed once a period, with Poisson demand, backorders and a fixed cost per order."""

    name, design = "inventory", DESIGNS / "inventory.toml"
    d = Parameter("items/period", at_most=1000, label="mean demand")
    h = Parameter("money/item/period", label="holding cost")
    b = Parameter("money/item/period", label="backorder cost")
    K = Parameter("money", label="cost of an order")
    x = State(None, None, label="the net stock")
    thresholds = {"s": Threshold("order", on="x", direction="below"), "S": Argument("order")}
    baselines = {"power approximation": _POWER, "power approximation, capped": _capped_power}

    def actions(self, s: States) -> Iterator[Action]:
        yield Action("wait")
        for level in range(s.x.max() + 1):
            yield Action("order", argument=level, allowed=s.x < level, cost=self.K, to={"x": level})

    def events(self, s: States) -> Iterator[Event]:
        from scipy.special import gammaln

        demands = np.arange(int(self.d + 10 * self.d**0.5 + 15))  # The rest has a mass below 1e-20.
        chances = np.exp(demands * np.log(self.d) - self.d - gammaln(demands + 1))
        for demand, chance in zip(demands, chances, strict=True):
            left = s.x - demand
            cost = np.maximum(self.h * left, -self.b * left)
            yield Event(f"demand of {demand}", probability=chance, cost=cost, to={"x": left})
