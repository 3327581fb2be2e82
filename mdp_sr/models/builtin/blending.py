from collections.abc import Callable, Iterator

import numpy as np

from mdp_sr.models.model import DESIGNS, Model, States
from mdp_sr.models.parts import Action, Event, Parameter, State, Threshold


class Blending(Model):
    """Agents who do as much outbound work as a limit on the wait of inbound calls allows.

    The threshold structure is due to Bhulai and Koole, and to Gans and Zhou (both 2003).
    """

    name, design = "blending", DESIGNS / "blending.toml"
    lam = Parameter("1/time", label="rate of inbound calls")
    mu = Parameter("1/time", label="service rate of an agent")
    c = Parameter(integer=True, label="number of agents")
    wait = Parameter("time", label="mean wait that an inbound call may have")
    n = State(0, None, start="c", label="the number of calls in progress or waiting")
    features = {"rho": "lam/(c*mu)"}
    makes_sense_if = ["rho < 1"]
    thresholds = {"T": Threshold("start outbound", on="n", direction="below", limits=(-1, "c - 1"))}
    subject_to = ["mean_wait <= wait"]
    baselines = {"no outbound work": "-1"}

    def actions(self, s: States) -> Iterator[Action]:
        yield Action("hold")
        yield Action("start outbound", allowed=s.n < self.c, reward=1, to={"n": s.n + 1})

    def events(self, s: States) -> Iterator[Event]:
        yield Event("arrival", self.lam, to={"n": s.n + 1})
        yield Event("service", self.mu * np.minimum(s.n, self.c), to={"n": s.n - 1})

    def measures(self, s: States, taken: Callable[[str], np.ndarray]) -> dict[str, np.ndarray]:
        return {
            "mean_wait": np.maximum(s.n - self.c, 0) / self.lam,
            "outbound_rate": self.mu * np.minimum(s.n, self.c) - self.lam,
        }
