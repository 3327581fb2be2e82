"""A mistake in a model gets one line that names the event and the state."""

import numpy as np
import pytest

from mdp_sr import (
    Action,
    Event,
    InputError,
    Model,
    Parameter,
    State,
    Threshold,
    ThresholdPolicy,
    evaluate,
    load_model,
    solve,
    solve_many,
)

Admission = load_model("admission")


def with_service(service):
    class Broken(Admission):
        def events(self, s):
            yield next(iter(super().events(s)))
            yield service(self, s)

    return Broken


def down(s):
    return {"when": s.n > 0, "to": {"n": s.n - 1}}


@pytest.mark.parametrize(
    ("service", "message"),
    [
        (
            lambda m, s: Event("service", m.mu * (2.5 - s.n), **down(s)),
            "'service' is -1 in state n=3.*negative",
        ),
        (lambda m, s: Event("service", m.mu / (s.n - 1), **down(s)), "'service' is inf in state n=1"),
        (lambda m, s: Event("service", m.mu, to={"n": s.n - 1}), "'service' leads to n=-1 in state n=0"),
        (lambda m, s: Event("service", m.mu, to={"n": s.n / 2}), "'service' leads to n=0.5 in state n=1"),
        (lambda m, s: Event("service", m.mu, to={"m": 0}), "'service' sets 'm'"),
        (lambda m, s: Event("service", 1 / m.mu, **down(s)), "units do not add up.*'service' in state n=1"),
        (
            lambda m, s: Event("service", m.mu, cost=m.h, **down(s)),
            "units do not add up.*'service'.* in state n=1",
        ),
        (lambda m, s: Event("service", m.mu, when=s.n > m.mu, to={"n": 0}), "units do not add up.*'service'"),
        (lambda m, s: Event("service", probability=0.5), "'service': give every event a rate"),
        (lambda m, s: Event("service", m.mu, during="work"), "'service' is during 'work'"),
        (lambda m, s: Event("service", np.ones(3)), "'service' must be a number"),
        (lambda m, s: Event("service", m.mu if s.n > 0 else 0), "test_mistakes.py, line .*np.where"),
        (
            lambda m, s: Event("service", m.mu, choose=[Action("go", allowed=s.n != 2)]),
            "no action.*'service'.*n=2",
        ),
        (lambda m, s: Event("service", m.mu, choose=[Action("reject")]), "two decisions offer 'reject'"),
        (lambda m, s: "service", "give Event objects"),
    ],
)
def test_mistake_in_an_event(service, message):
    with pytest.raises(InputError, match=message) as raised:
        solve(with_service(service)(lam=1, mu=2))
    assert "\n" not in str(raised.value)


def test_probabilities_must_sum_to_one():
    class Leaky(load_model("replacement")):
        def events(self, s):
            yield Event("wear", probability=self.p, to={"x": s.x + 1})
            yield Event("no wear", probability=1 - self.p, when=s.x != 4)

    with pytest.raises(InputError, match=r"'wear', 'no wear' sum to 0\.3 .*in state x=4"):
        solve(Leaky(p=0.3, c=1, K=5, beta=0.9))


def test_a_state_with_no_action():
    class Stuck(load_model("write-behind")):
        def actions(self, s):
            return list(super().actions(s))[:2]

    with pytest.raises(InputError, match="no action is allowed in state x=0, y=0"):
        solve(Stuck(lam=1, beta1=0.1, a=0.2, b=0.02))


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"features": {"z": "lam + r"}}, "feature z: units do not add up"),
        ({"features": {"z": "nu"}}, "feature z uses 'nu'"),
        ({"thresholds": {"T": Threshold("reject", on="x")}}, "refers to 'x'"),
        ({"thresholds": {"T": Threshold("refuse", on="n")}}, "'refuse': use one of admit, reject"),
        ({"thresholds": {"T": Threshold("reject", on="n", over="n")}}, "cannot be over 'n': leave out"),
        ({"h": Parameter("money per hour", default=1)}, "cannot read the unit"),
        ({"n": State(5, 2)}, "mend its bounds"),
        ({"discount_factor": 0.9}, "discount_rate with rates"),
        ({"design": Parameter()}, "already uses this name"),
        ({"target": Parameter(default=1)}, "'target' is a column"),
    ],
)
def test_mistake_in_a_declaration(members, message):
    with pytest.raises(InputError, match=message):
        solve(type("Broken", (Admission,), members)(lam=1, mu=2))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"lam": -0.5, "mu": 1}, r"lam must be positive, got -0\.5"),
        ({"lam": float("nan"), "mu": 1}, "lam must be a finite number"),
        ({"lam": 1}, "needs mu"),
        ({"lam": 1, "mu": 2, "lambda": 1}, "twice"),
        ({"lam": 1, "nu": 2}, "unknown parameter 'nu'"),
    ],
)
def test_bad_parameters(values, message):
    with pytest.raises(InputError, match=message):
        Admission(**values)


def test_names_match_exactly_and_then_in_any_case():
    instance = load_model("Write-Behind")(LAM=1, Beta1=0.1, a=0.2, b=0.02, B=7, q=9)
    assert (instance.b, instance.B, instance.Q) == (0.02, 7, 9)


def test_a_state_space_too_large_is_refused():
    with pytest.raises(InputError, match="10,000,200,001 states and the limit"):
        solve(load_model("write-behind")(lam=1, beta1=0.1, a=0.2, b=0.02, Q=100_000, B=100_000))


def test_a_users_model_never_takes_a_built_in_name():
    class Mine(Model):
        name = "admission"

    assert Mine.name == "user:Mine"


@pytest.mark.parametrize("ends", [False, True])
def test_an_action_that_no_event_can_follow_is_not_paid_again_and_again(ends):
    class Once(Model):
        n, done = State(0, 1), State(0, 1)
        total_cost = True

        def actions(self, s):
            yield Action("wait", allowed=(s.n == 0) | (s.done == 1))
            yield Action("pay", allowed=(s.n == 1) & (s.done == 0), cost=5, to={"done": int(ends)})

        def events(self, s):
            yield Event("go", 3, when=s.n == 0, to={"n": 1})

    if ends:
        assert solve(Once()).cost == pytest.approx(5)
    else:
        with pytest.raises(InputError, match="no event can follow action 'pay' in state n=1, done=0"):
            solve(Once())


def test_a_dead_end_that_the_policy_never_takes_does_no_harm():
    class Full(Model):
        """Nothing can happen once the server is stopped with the buffer full."""

        K = Parameter(default=3)
        n, on = State(0, 2), State(0, 1)
        thresholds = {"D": Threshold("stop", on="n", direction="below", at={"on": 1})}

        def cost_rate(self, s):
            return 10 * s.n + s.on

        def actions(self, s):
            yield Action("start", allowed=(s.on == 0) & (s.n > 0), to={"on": 1})
            yield Action("wait")
            yield Action("stop", allowed=s.on == 1, to={"on": 0})

        def events(self, s):
            yield Event("in", 1, when=s.n < 2, to={"n": s.n + 1})
            yield Event("out", 1, when=(s.n > 0) & (s.on == 1), to={"n": s.n - 1})

    assert solve(Full()).cost == pytest.approx(10 + 2 / 3)
    with pytest.raises(InputError, match="no event can follow action 'stop' in state n=2, on=1"):
        evaluate(ThresholdPolicy.from_formula(Full, "2"), {"vary": {"K": 3}}, jobs=1)


def test_a_list_of_instances_is_told_from_a_table():
    with pytest.raises(InputError, match=r"wrap it in pandas\.DataFrame"):
        solve_many("admission", [{"lam": 1, "mu": 2, "r": 5}])
