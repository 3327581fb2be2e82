"""The solver on its own: optimal actions, and the cost of decisions that no form describes."""

import numpy as np
import pytest

from mdp_sr import Action, Event, Model, Parameter, State
from mdp_sr.solver.methods import policy_iteration
from mdp_sr.solver.space import first_truncation
from mdp_sr.solver.system import System
from mdp_sr.solver.widening import settled_cost, settled_optimum


class TwoSpeeds(Model):
    lam = Parameter("1/time")
    slow = Parameter("1/time")
    fast = Parameter("1/time")
    n = State(0, None, cap=8)

    def cost_rate(self, s):
        return s.n

    def actions(self, s):
        yield Action("slow")
        yield Action("fast")

    def events(self, s):
        yield Event("arrival", self.lam, to={"n": s.n + 1})
        for speed in ("slow", "fast"):
            yield Event("service", getattr(self, speed), when=s.n > 0, during=speed, to={"n": s.n - 1})


QUEUE = TwoSpeeds(lam=0.9, slow=1, fast=1.2)


def test_the_optimum_settles_with_no_form():
    class Actions:
        def __init__(self, truncation, previous):
            self.system = System(QUEUE, truncation)
            self.optimum = policy_iteration(self.system.problem, self.system.problem.plain_policy())

        def hidden_sides(self):
            return set()

        def confirmed_by(self, wide):
            return True

    narrow, wide = settled_optimum(QUEUE, Actions)
    assert narrow.system.space.size < wide.system.space.size
    assert wide.optimum.outcome.gain == pytest.approx(0.9 / (1.2 - 0.9), rel=1e-9)
    assert {wide.system.problem.names[option] for option in wide.optimum.chosen[0, 1:]} == {"fast"}


def test_any_table_of_decisions_is_costed_on_a_truncation_that_is_wide_enough():
    def fast_when_odd(system):
        chosen = system.problem.plain_policy()
        chosen[0] = system.space.values["n"] % 2
        return chosen

    n = np.arange(1, 1000)
    shares = np.cumprod(0.9 / np.where(n % 2, 1.2, 1))
    cost = settled_cost(System(QUEUE, first_truncation(QUEUE)), fast_when_odd).cost
    assert cost == pytest.approx(shares @ n / (1 + shares.sum()), rel=1e-8)
