"""A solution's stationary law and relative values, against closed forms and the Poisson equation."""

import math

import numpy as np
import pandas as pd
import pytest

import mdp_sr
from mdp_sr import (
    Action,
    Duration,
    Event,
    Horizon,
    InputError,
    Mode,
    Model,
    Parameter,
    State,
    Threshold,
    solve,
)

Admission, NPolicy = map(mdp_sr.load_model, ("admission", "n-policy"))


class Queue(Model):
    lam, scv = Parameter(), Parameter(at_least=0, default=1)
    n = State(0)

    def cost_rate(self, s):
        return s.n

    def events(self, s):
        yield Event("arrival", self.lam, to={"n": s.n + 1})
        yield Event("service", 1, when=s.n > 0, to={"n": s.n - 1})


class General(Queue):
    """Refusing is too dear to pay."""

    thresholds = {"K": Threshold("refuse", on="n", limits=("60", "60"))}

    def events(self, s):
        yield Event("arrival", self.lam, choose=[Action("admit", to={"n": s.n + 1}), Action("refuse")])
        yield Event("service", Duration(1, self.scv), when=s.n > 0, to={"n": s.n - 1})


@pytest.mark.parametrize("lam", [0.5, 1, 1.7])
def test_the_law_of_a_finite_queue_and_its_poisson_equation(lam):
    mdp_sr.solve_many(Admission, rows := pd.DataFrame({"lam": [lam], "mu": 1, "r": 20}), jobs=1)
    (cached,) = mdp_sr.solve_many(Admission, rows, jobs=1)
    for solution in (solve(Admission(lam=lam, mu=1, r=20)), cached):
        law, h, size = solution.stationary_law, solution.relative_values, solution.thresholds["reject"]
        n = law.index.to_numpy()
        weights = np.where(n <= size, lam ** np.minimum(n, size), 0)
        assert law.to_numpy() == pytest.approx(weights / weights.sum(), abs=1e-12)
        assert h.index.equals(law.index) and h[0] == 0
        step = np.diff(h)
        drift = lam * np.minimum(step, 20) - np.append(0, step[:-1])
        assert n[:-1] + drift == pytest.approx(np.full(step.size, solution.cost), abs=1e-7)


def test_values_are_right_up_to_the_edge_of_the_truncation():
    solution = solve(Queue(lam=0.9))
    n = solution.stationary_law.index.to_numpy()
    assert solution.stationary_law.to_numpy() == pytest.approx(0.1 * 0.9**n, rel=1e-8)
    assert solution.relative_values.to_numpy() == pytest.approx(n * (n + 1) / 0.2, rel=1e-7)


def test_time_is_counted_where_it_passes():
    table = solve(NPolicy(lam=0.5, mu=1, h=1, K=50)).by_state.xs("off", level="server")
    assert table["probability"][:7].tolist() == pytest.approx([0.1] * 5 + [0, 0])
    assert table["before_action"][5] > 0


def test_two_queues_meet_the_optimality_equation():
    solution = solve(mdp_sr.load_model("dispatch")(lam=1.5, mu=[2, 1]))
    h = solution.relative_values.unstack().to_numpy()[:12, :12]
    x, y = np.indices((11, 11))
    drift = 1.5 * np.minimum(h[x + 1, y], h[x, y + 1]) + 2 * h[(x - 1).clip(0), y] + h[x, (y - 1).clip(0)]
    assert x + y + drift - 4.5 * h[x, y] == pytest.approx(np.full(x.shape, solution.cost), abs=1e-6)


@pytest.mark.filterwarnings("ignore::mdp_sr.MdpSrWarning")
@pytest.mark.parametrize(("scv", "error"), [(0.5, 1e-7), (2, 1e-6), (0, 1e-3)])
def test_general_service_times(scv, error):
    solution, lam = solve(General(lam=0.5, scv=scv)), 0.5
    law, h = solution.stationary_law, solution.relative_values
    mean = lam + lam**2 * (1 + scv) / (2 * (1 - lam))  # Pollaczek and Khinchine.
    assert [law[0], law @ law.index] == pytest.approx([1 - lam, mean], rel=error)
    # An empty queue waits for an arrival. Each further customer adds a busy period's wait for the others.
    assert [h[1], h[3] - 2 * h[2] + h[1]] == pytest.approx([mean / lam, 1 / (1 - lam)], rel=error)
    if not scv:
        assert law[1] == pytest.approx((1 - lam) * (math.exp(lam) - 1), rel=error)


def test_under_a_limit_and_with_no_form_they_are_those_of_the_best_rule():
    class Limited(Admission):
        thresholds, baselines, subject_to = {}, {}, ["full <= 0.01"]

        def measures(self, s, taken):
            return {"full": taken("reject")}

    with pytest.warns(mdp_sr.MdpSrWarning, match="no form is declared"):
        (solution,) = mdp_sr.solve_many(Limited, pd.DataFrame({"lam": [0.5], "mu": 1, "r": 2}), jobs=1)
    weights = 0.5 ** np.arange(7)  # Room for 5 would lose 1/63.
    assert solution.stationary_law[:7].tolist() == pytest.approx(weights / weights.sum())


def test_a_discount_gives_totals_and_no_stationary_law():
    class Discounted(Queue):
        discount_rate = 0.1

    solution = solve(Discounted(lam=0.8))
    n, z = solution.relative_values.index.to_numpy(), min(np.roots([0.8, -1.9, 1]))
    totals = n / 0.1 - 0.2 / 0.1**2 + z ** (n + 1) / (0.1 * (1 - z))
    assert (solution.cost + solution.relative_values).to_numpy() == pytest.approx(totals)
    assert solution.by_state["probability"] @ n / 0.1 == pytest.approx(solution.cost)
    with pytest.raises(InputError, match="no stationary law"):
        _ = solution.stationary_law


def test_a_total_and_a_horizon():
    class Draining(Model):
        n, total_cost = State(0, 4, start=3), True

        def cost_rate(self, s):
            return s.n

        def events(self, s):
            yield Event("service", 2, when=s.n > 0, to={"n": s.n - 1})

    class Ageing(Model):
        left, age = Horizon(3), State(0, 3)

        def cost_rate(self, s):
            return s.age

        def events(self, s):
            yield Event("year", probability=1, to={"age": np.minimum(s.age + 1, 3)})

        def final_cost(self, s):
            return 10 * s.age

    drained, aged = solve(Draining()), solve(Ageing())
    assert (drained.cost + drained.relative_values).tolist() == pytest.approx([0, 0.5, 1.5, 3])
    assert drained.by_state["probability"].tolist() == pytest.approx([0, 1 / 3, 1 / 3, 1 / 3])
    assert (aged.cost + aged.relative_values).to_dict() == pytest.approx({(3, 0): 33, (2, 1): 33, (1, 2): 32})


@pytest.mark.filterwarnings("ignore::mdp_sr.MdpSrWarning")
def test_several_closed_classes_share_one_bias():
    class Fork(Model):
        side, up = Mode("new", "left", "right"), State(0, 1)

        def cost_rate(self, s):
            return np.select([s.side == "left", s.side == "right"], [2 * s.up, 4 * s.up - 1], 1)

        def events(self, s):
            yield from (Event(side, 1, when=s.side == "new", to={"side": side}) for side in ("left", "right"))
            yield Event("flip", 1, when=s.side != "new", to={"up": 1 - s.up})

    # Both sides cost 1 on average, and their biases are -+0.5 and -+1.
    solution = solve(Fork())
    expected = {("new", 0): 0, ("left", 0): 0.25, ("left", 1): 1.25, ("right", 0): -0.25, ("right", 1): 1.75}
    assert solution.relative_values.to_dict() == pytest.approx(expected)
    assert solution.stationary_law["left"].tolist() == pytest.approx([0.25, 0.25])


def test_an_unstable_system_has_neither():
    with pytest.warns(mdp_sr.ConvergenceWarning):
        solution = solve(Queue(lam=2))
    assert "NOT CONVERGED" in repr(solution) and "NOT CONVERGED" in solution._repr_html_()
    with pytest.raises(InputError, match="no law and no values"):
        _ = solution.relative_values


def test_a_solution_shows_its_answer():
    class Marked(Admission):
        def measures(self, s, taken):
            return {"<b>$1 or $2": s.n}

    single = solve(Marked(lam=9, mu=10))
    assert "reject = 4" in repr(single) and r"$$\mathrm{reject} = 4$$" in single._repr_html_()
    assert 'mathjax_ignore"><p>&lt;b&gt;$1 or $2 =' in single._repr_html_()
    curve = solve(mdp_sr.load_model("write-behind")(lam=1, beta1=0.1, a=0.2, b=0.02))
    assert "2 at x=1, 4 at x=2, 4 at x=3, 5 at x=4" in repr(curve) and len(repr(curve)) < 800
    assert "<td>2</td><td>4</td><td>4</td><td>5</td>" in "".join(curve._repr_html_().split())
    index = solve(mdp_sr.load_model("dispatch")(lam=1, mu=[2, 1]))
    assert "join" in repr(index) and "<td>join</td>" in index._repr_html_()
