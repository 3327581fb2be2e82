"""Derived results far from their designs, against renewal arguments and stationary laws."""

import functools

import numpy as np
import pytest

import mdp_sr
from mdp_sr import Action, Event, InputError, Model, Parameter, State, Threshold

derived = functools.cache(mdp_sr.derive)


class Dispatch(Model):
    lam, K = Parameter(range=(0.5, 4)), Parameter(range=(2, 150))
    n = State(0, None)
    thresholds = {"Q": Threshold("leave", on="n", limits=(3, 10))}

    def cost_rate(self, s):
        return s.n

    def fee(self, s):
        return self.K

    def actions(self, s):
        return Action("wait"), Action("leave", allowed=s.n > 0, cost=self.fee(s), to={"n": 0})

    def events(self, s):
        yield Event("order", self.lam, to={"n": s.n + 1})


class Surcharge(Dispatch):
    """A load above D costs V more, so the cost has a low point on each side of D."""

    V, D = Parameter(range=(1, 3)), Parameter(integer=True, range=(40, 50))
    thresholds = {"Q": Threshold("leave", on="n")}

    def fee(self, s):
        return self.K + self.V * (s.n > self.D)


class Overhaul(Model):
    f, cp, cf = Parameter(range=(0.01, 0.05)), Parameter(range=(1, 3)), Parameter(range=(10, 40))
    x = State(0, None)
    thresholds = {"T": Threshold("overhaul", on="x")}

    def actions(self, s):
        return Action("run"), Action("overhaul", allowed=s.x > 0, cost=self.cp, to={"x": 0})

    def events(self, s):
        yield Event("wear", 1, to={"x": s.x + 1})
        yield Event("failure", self.f * s.x, when=s.x > 0, cost=self.cf, to={"x": 0})


class SmallLoss(Model):
    lam, mu = Parameter(range=(0.3, 0.9)), Parameter(default=1)
    eps = Parameter(range=(0.001, 0.1), below=1)
    n = State(0, None)
    thresholds = {"K": Threshold("reject", on="n")}
    subject_to = ["loss <= eps"]

    def cost_rate(self, s):
        return s.n

    def events(self, s):
        yield Event("arrival", self.lam, choose=[Action("admit", to={"n": s.n + 1}), Action("reject")])
        yield Event("service", self.mu, when=s.n > 0, to={"n": s.n - 1})

    def measures(self, s, taken):
        return {"loss": taken("reject")}


def test_the_cheaper_of_two_local_optima():
    draw, levels = np.random.default_rng(0), np.arange(1, 200)[:, None]
    lam, K, V = draw.uniform([0.3, 1, 0.5], [4, 60, 60], (300, 3)).T
    D = draw.integers(1, 12, 300)

    def cost(Q):
        return (Q - 1) / 2 + lam * (K + V * (Q > D)) / Q

    found = derived(Surcharge).policy.predict(lam=lam, K=K, V=V, D=D).thresholds["Q"]
    assert cost(np.maximum(found, 1)) == pytest.approx(cost(levels).min(axis=0), rel=1e-12)
    assert (found == D).any() and (found > D).any()


@pytest.mark.parametrize(("lam", "K", "level"), [(0.5, 2, 3), (2, 9, 6), (4, 150, 10), (90, 0.2, 6)])
def test_limits_that_bind(lam, K, level):
    assert level == min(range(3, 11), key=lambda Q: (Q - 1) / 2 + lam * K / Q)
    assert derived(Dispatch).policy.predict(lam=lam, K=K).thresholds == {"Q": level}
    assert derived(Dispatch).valid_if == ()


def test_never_is_found_through_sums_over_levels():
    values, result = {"f": 0.02, "cp": 12, "cf": 10}, derived(Overhaul)
    assert result.policy.predict(values).thresholds == {"T": 10**9}
    life = np.cumprod(1 / (1 + 0.02 * np.arange(500))).sum()
    assert result.cost.evaluate(values | {"T": 1e9}) == pytest.approx(10 / life, rel=1e-9)


def test_a_limit_that_no_level_keeps_is_refused(tmp_path):
    derived(SmallLoss).policy.save(tmp_path / "policy.json")
    policy, values = mdp_sr.load_policy(tmp_path / "policy.json"), {"lam": 1.5, "mu": 1}
    with pytest.raises(InputError, match="no level of K keeps loss <= eps"):
        policy.predict(values, eps=0.33)
    with pytest.raises(InputError):
        policy.decide(values, eps=0.33, n=10**6)
    least = next(K for K in range(99) if 1.5**K / sum(1.5**n for n in range(K + 1)) <= 0.34)
    assert policy.predict(values, eps=0.34).thresholds == {"K": least}
    assert "least with\n  loss <= eps\n" in str(derived(SmallLoss))


@pytest.mark.parametrize(
    ("model", "values", "level"),
    [
        (SmallLoss, {"lam": 0.5, "mu": 1, "eps": 0.01}, 6),  # The loss is 1/(2**(K + 1) - 1).
        (Surcharge, {"lam": 1, "K": 18, "V": 20, "D": 3}, 3),  # It costs 7, and 8.2 at the other turn.
    ],
)
def test_sympy_takes_a_rule_that_compares(model, values, level):
    symbolic = mdp_sr.export(derived(model).policy, "sympy")
    (threshold,) = symbolic.thresholds.values()
    assert threshold.subs({symbolic.symbols[key]: value for key, value in values.items()}) == level
