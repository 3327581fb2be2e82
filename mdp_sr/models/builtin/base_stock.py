from collections.abc import Callable, Iterator

import numpy as np

from mdp_sr.models.model import DESIGNS, Model, States
from mdp_sr.models.parts import Action, Event, Parameter, State, Threshold


class BaseStock(Model):
    """A make-to-stock machine that produces or idles. Unmet demand waits as backorders."""

    name, design = "base-stock", DESIGNS / "base-stock.toml"
    lam = Parameter("1/time", label="demand rate")
    mu = Parameter("1/time", label="production rate")
    h = Parameter("money/time", label="holding cost per item")
    b = Parameter("money/time", label="cost per backorder")
    x = State(None, None, label="the net stock")
    features = {"rho": "lam/mu"}
    makes_sense_if = ["rho < 1"]
    thresholds = {"S": Threshold("idle", on="x")}
    baselines = {"critical fractile": "log(h/(h + b))/log(rho) - 0.5", "make to order": "0"}

    def cost_rate(self, s: States) -> np.ndarray:
        return self.h * np.maximum(s.x, 0) + self.b * np.maximum(-s.x, 0)

    def actions(self, s: States) -> Iterator[Action]:
        yield Action("produce")
        yield Action("idle")

    def events(self, s: States) -> Iterator[Event]:
        yield Event("demand", self.lam, to={"x": s.x - 1})
        yield Event("item made", self.mu, during="produce", to={"x": s.x + 1})

    def measures(self, s: States, taken: Callable[[str], np.ndarray]) -> dict[str, np.ndarray]:
        return {"fill_rate": s.x > 0, "mean_backorders": np.maximum(-s.x, 0)}
