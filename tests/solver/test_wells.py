"""A region that holds the system for good sets its average cost, however long the way there takes."""

import numpy as np
import pytest

from mdp_sr import Action, ConvergenceWarning, Event, Model, Parameter, State, Threshold, solve

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*not of the declared", "ignore:.*never optimal", "ignore:.*several closed classes"
)


def jammed(sign):
    """From a length of D the cost rate is `far`, and the server slows down. It counts up or down from 0."""

    class Jam(Model):
        D, slow, far = Parameter(integer=True), Parameter(at_least=0), Parameter()
        n = State(0, None) if sign > 0 else State(None, 0)
        thresholds = {"T": Threshold("reject", on="n", direction="above" if sign > 0 else "below")}

        def cost_rate(self, s):
            return np.where(sign * s.n >= self.D, self.far, sign * s.n)

        def events(self, s):
            choices = [Action("admit", to={"n": s.n + sign}), Action("reject", cost=10)]
            yield Event("arrival", 0.8, when=sign * s.n < 2 * self.D, choose=choices)
            rate = np.where(sign * s.n < self.D, 1, self.slow)
            yield Event("service", rate, when=s.n != 0, to={"n": s.n - sign})

    return Jam


def naor(level):
    law = 0.8 ** np.arange(level + 1)
    return (law @ np.arange(level + 1) + 8 * law[-1]) / law.sum()


NEAR = min(map(naor, range(20)))


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("length", [200, 4000])
@pytest.mark.parametrize(
    ("slow", "far", "cost"),
    # The far end outweighs the near one if 0.8 * 0.8/slow > 1.
    [(0, 1, 1), (0.1, 1, 1), (0.5, 1, 1), (0.7, 1, NEAR), (0, 9, NEAR), (0.1, 9, NEAR)],
)
def test_a_cheap_region_behind_a_climb_counts_if_it_holds_the_system(sign, length, slow, far, cost):
    solution = solve(jammed(sign)(D=length, slow=slow, far=far))
    assert solution.converged
    assert solution.cost == pytest.approx(cost, rel=1e-6)
    assert solution.thresholds["T"] == (None if cost == 1 else 4 * sign)


@pytest.mark.parametrize("length", [100, 4000])
def test_a_region_that_only_its_own_decisions_make_cheap(length):
    class Earning(jammed(1)):
        thresholds = {}

        def actions(self, s):
            yield Action("idle")
            yield Action("earn", allowed=s.n > 1.5 * self.D, cost_rate=-49)

    assert solve(Earning(D=length, slow=0.1, far=50)).cost == pytest.approx(1)


class TwoEnds(Model):
    D = Parameter(integer=True)
    n = State("-D", "D", start=0)

    def cost_rate(self, s):
        return np.select([s.n == self.D, s.n == -self.D], [1, 7], 3)

    def events(self, s):
        yield Event("up", np.where(s.n < 0, 1, 0.5), when=abs(s.n) < self.D, to={"n": s.n + 1})
        yield Event("down", np.where(s.n > 0, 1, 0.5), when=abs(s.n) < self.D, to={"n": s.n - 1})


def test_the_chance_of_each_end_is_right_or_not_given():
    assert solve(TwoEnds(D=500)).cost == pytest.approx(4)
    with pytest.warns(ConvergenceWarning):
        assert np.isnan(solve(TwoEnds(D=2000)).cost)
