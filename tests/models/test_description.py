"""A description against what NumPy computes, at parameters and states that its own check never saw."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mdp_sr import Action, Event, InputError, Mode, Model, Parameter, State, parse
from mdp_sr.models import BUILT_IN, States
from mdp_sr.models.description import describe
from mdp_sr.models.terms import known


class Plant(Model):
    c = Parameter(range=(1, 2))
    k = Parameter(integer=True, range=(3, 5))
    n = State(-500, 500)
    mode = Mode("off", "slow", "fast")

    def events(self, s):
        yield Event("tick", 1)


def plant(**members):
    return type("Mine", (Plant,), members)


UNARY = [np.negative, np.abs, np.floor, np.ceil, np.rint, np.trunc, np.sign, np.square, np.logical_not]
BINARY = [np.add, np.multiply, np.minimum, np.maximum, np.mod, np.floor_divide, np.divide, np.less, np.equal]
BINARY += [np.logical_and, np.logical_xor, lambda a, b: np.where(a, b, 2), lambda a, b: np.clip(a, -3, b)]
LEAVES = [lambda m, s: s.n, lambda m, s: s.n / 4, lambda m, s: s.n > m.k, lambda m, s: s.mode == "slow"]
LEAVES += [lambda m, s: s.n * m.c, lambda m, s: (s.n / 3).astype(int), lambda m, s: s.n + int(m.c)]
LEAVES += [lambda m, s: s.n + (0.5 if m.c > 100 else math.floor(m.k / 2))]
costs = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: (
        st.tuples(st.sampled_from(UNARY), inner).map(lambda p: lambda m, s: p[0](p[1](m, s) * 1.5))
        | st.tuples(st.sampled_from(BINARY), inner, inner).map(
            lambda p: lambda m, s: p[0](p[1](m, s), p[2](m, s))
        )
    ),
    max_leaves=5,
)


@given(costs, st.sampled_from([0.25, 7.5, 1000.0]), st.integers(1, 400))
def test_any_cost_rate(cost, c, k):
    model, n, mode = plant(cost_rate=cost), np.arange(-500, 501), np.arange(1001) % 3
    found = known(describe(model).cost_rate).evaluate({"c": c, "k": k, "n": n, "mode": mode})
    with np.errstate(all="ignore"):
        real = cost(model(c=c, k=k), States(n=n, mode=np.array(Plant.mode.names)[mode]))
    np.testing.assert_allclose(found[~np.isnan(found)], real[~np.isnan(found)], rtol=1e-12)


@pytest.mark.parametrize("name", sorted(BUILT_IN.keys() - {"inventory"}))
def test_built_in_models_are_described_whole(name):
    description = describe(BUILT_IN[name])
    assert known(description.events) and known(
        (description.actions, description.cost_rate, description.measures)
    )


def test_a_method_or_a_field_that_resists_stops_no_other():
    def actions(self, s):
        yield Action("wait", cost=np.sin(s.n))
        yield Action("go", allowed=s.mode != "off", to={"mode": np.where(s.n > self.k, "fast", "off")})

    description = describe(plant(actions=actions, cost_rate=lambda m, s: [1, 2, 3, 4, 5, 6][m.k]))
    wait, go = description.actions
    assert (go.allowed, go.to) == (parse("mode != 0"), {"mode": parse("where(n > k, 2, 0)")})
    for resisting in (lambda: known(wait.cost), lambda: description.cost_rate):
        with pytest.raises(InputError, match=r"test_description.py, line \d+"):
            resisting()


def test_an_instance_has_its_numbers():
    model = plant(cost_rate=lambda m, s: [1, 2, 3, 4, 5, 6][m.k] * s.n)
    assert describe(model(c=1, k=4)).cost_rate == parse("5*n")


def test_code_that_tells_a_symbol_from_a_number_is_caught():
    description = describe(plant(cost_rate=lambda m, s: s.n if np.isscalar(m.c) else 2 * s.n))
    with pytest.raises(InputError, match="other numbers on symbols than on arrays"):
        known(description.cost_rate)


def test_a_constructor_of_the_users_runs_on_symbols_too():
    def construct(self, **values):
        Plant.__init__(self, **values)
        if self.c >= self.k:
            raise ValueError("unstable")
        self.load = self.c / self.k

    description = describe(plant(__init__=construct, cost_rate=lambda m, s: m.load * s.n))
    assert (description.cost_rate, description.assumes("cost_rate")) == (parse("c/k*n"), parse("c < k"))


def test_the_models_module_is_left_as_it_was():
    before = dict(globals())
    assert describe(plant(cost_rate=lambda m, s: math.exp(float(m.c)))).cost_rate == parse("exp(c)")
    assert all(before[key] is value for key, value in globals().items())


def test_a_loop_up_to_a_parameter_is_never_taken_for_its_first_turns():
    def actions(self, s):
        count = 0
        for level in range(self.k):
            count += 1
            yield Action("go", argument=level, allowed=s.n < level)
        yield Action("wait", cost=count)

    go, wait = describe(plant(actions=actions)).actions
    assert (go.allowed, go.span, wait.cost.op) == (
        parse("n < _argument"),
        (parse("0"), parse("k - 1")),
        "unknown",
    )
    fastest = plant(
        cost_rate=lambda m, s: max(v for _, v in zip(range(m.k), [2, *[1] * 50, 3], strict=False))
    )
    assert not describe(fastest).is_complete("cost_rate")  # So the cache does not rely on it.
