"""`decide`, in Python and in both exports, against the table of decisions that the solver costs."""

import ctypes
import json
import math
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

from mdp_sr import (
    Action,
    Argument,
    Duration,
    Event,
    Horizon,
    IndexPolicy,
    InputError,
    MdpSrWarning,
    Mode,
    Model,
    Parameter,
    State,
    Threshold,
    ThresholdPolicy,
    export,
    load_design,
    load_policy,
)
from mdp_sr.cli.app import main
from mdp_sr.forms.controls import Controls
from mdp_sr.models import BUILT_IN
from mdp_sr.solver.space import first_truncation

RELEASED = Path(__file__).parents[1] / "released" / "samples"
CACHE = {"lam": 1, "beta1": 0.25, "a": 1, "b": 0.125}
ODD = 'say "no" */ ??/ \\ é\n'


class Shop(Model):
    """Three decisions, two thresholds in one of them, slices, and names that code could trip over."""

    decide = Parameter(integer=True, range=(4, 9))
    action = Parameter(range=(0.5, 3))
    n = State(0, "decide")
    speed = Mode("slow", "fast", "broken")
    thresholds = {
        "decide": Threshold("hurry", on="n"),
        "action": Threshold("rest", on="n", direction="below", at={"speed": "fast"}, limits=(0, "action")),
        "refuse": Threshold(ODD, on="n"),
        "fix": Threshold("Hurry", on="n", at={"speed": 2}),
    }

    def actions(self, s):
        yield Action("hurry", allowed=np.isin(s.speed, ["slow", "fast"]) & (s.n > 0), to={"speed": "fast"})
        yield Action(
            "rest", allowed=~((s.speed == "broken") | (s.n / self.action > 2.5)), to={"speed": "slow"}
        )
        yield Action(
            "carry on",
            allowed=(s.n + (s.speed == "fast") < self.value_of("decide - 1")) | (s.speed == "broken"),
        )

    def events(self, s):
        room = np.where(s.speed == "broken", 2, s.n.max())
        yield Event("arrival", 1, choose=[Action(ODD), Action("take", allowed=s.n < room, to={"n": s.n + 1})])
        yield Event("service", 2, when=s.n > 0, to={"n": s.n - 1})
        yield Event("a visit", 1, choose=[Action("pass"), Action("Hurry", to={"speed": "slow"})])


class Stock(Model):
    """A lone argument, with nothing but other arguments to fall back on."""

    room = Parameter(integer=True, range=(3, 9))
    x = State(0, "room")
    left = Horizon(2)
    thresholds = {"q": Argument("order")}

    def actions(self, s):
        for q in range(self.room + 1):
            yield Action("order", argument=q, allowed=(s.x + q <= self.room) & (s.x + 2 * q >= 3))

    def events(self, s):
        yield Event("sale", probability=1, to={"x": np.maximum(s.x - 1, 0)})


class Packs(Stock):
    """Listed arguments, an order that may be forced, and a second threshold for the same action."""

    thresholds = {
        "q": Argument("order"),
        "s": Threshold("order", on="x", direction="below"),
        "late": Threshold("order", on="x", at={"left": 1}),
    }

    def actions(self, s):
        for q in (6, 1, 2, 4):
            yield Action("order", argument=q, allowed=s.x + q <= self.room)
        yield Action("wait", allowed=s.x > 1)


class Sized(Stock):
    """A threshold whose action has arguments but no formula for them."""

    thresholds = {"s": Threshold("order", on="x", direction="below")}

    def actions(self, s):
        yield Action("wait")
        for q in np.arange(1, self.room):
            yield Action("order", argument=q, allowed=q > s.x)


class Queue(Model):
    c = Parameter(range=(1, 5))
    n = State(0, None)
    thresholds = {"T": Threshold("serve", on="n")}

    def allowed(self, s):
        return s.n > 0

    def actions(self, s):
        yield Action("wait")
        yield Action("serve", allowed=self.allowed(s))

    def events(self, s):
        yield Event("arrival", 1, to={"n": s.n + 1})
        yield Event("service", 2, when=s.n > 0, during="serve", to={"n": s.n - 1})


class Bursty(Queue):
    """Arrivals that come only in a hidden mode, phases, and an action that stays in force through them."""

    eps = Parameter(default=0.1)
    burst = Mode("off", "on", hidden=True)
    features = {"load": "c*burst", "half": "c/2"}
    thresholds = {"T": Threshold("serve", on="n"), "K": Threshold("reject", on="n")}
    subject_to = ["mean_n <= eps"]

    def admits(self, s):
        return s.n < 9

    def actions(self, s):
        yield Action("wait")
        yield Action("serve", allowed=s.n > 0, cost=1)

    def events(self, s):
        choices = [Action("admit", allowed=self.admits(s), to={"n": s.n + 1}), Action("reject")]
        yield Event("arrival", Duration(1 / self.c, 3), when=(s.burst == "on") & (s.n != 7), choose=choices)
        yield Event("flip", 1, to={"burst": np.where(s.burst == "on", "off", "on")})
        yield Event("service", Duration(0.5, 0.4), when=s.n > 0, during="serve", to={"n": s.n - 1})

    def measures(self, s, taken):
        return {"mean_n": s.n}


def queue(allowed, **members):
    return type("Mine", (Queue,), {"allowed": allowed, **members})


def without_model(policy, folder):
    policy.save(folder / "policy.json")
    return load_policy(folder / "policy.json")


def module_of(policy):
    names = {}
    exec(export(policy, "python").encode(), names)
    return names


def library_of(policy, folder):
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wshadow", "-Werror", "-shared", "-fPIC"]
    command = ["cc", *flags, "-ffp-contract=off", "-x", "c", "-", "-o", folder / "policy.so", "-lm"]
    subprocess.run(command, input=export(policy, "c").encode(), check=True)
    return ctypes.CDLL(str(folder / "policy.so"))


def costed(policy, values):
    """For each decision, its states and the solver's (action, argument) there, away from the truncation."""
    instance = policy.load_model()(**values)
    controls = Controls(instance, first_truncation(instance))
    table = controls.decisions(controls.levels_of(policy.expanded, policy.rounding))
    problem, space = controls.problem, controls.space
    inside = ~problem.blocked & (space.values.get(instance.horizon_variable(), 1) > 0)
    states = pd.DataFrame(space.values)[list(policy.signature.variables)]
    for decision in sorted({form.decision for form in controls.forms.values()}):
        arises = inside & (problem.tables.rate[decision - 1] > 0) if decision else inside
        yield states[arises], [(problem.names[o], problem.arguments[o]) for o in table[decision, arises]]


def pair(answer):
    return (answer, None) if isinstance(answer, str) else tuple(answer)


def pairs(answer):
    if isinstance(answer, tuple):
        return list(zip(answer.action, answer.argument.tolist(), strict=True))
    return [(action, None) for action in answer]


def check_everywhere(policy, instances, folder):
    stored = without_model(policy, folder)
    module, library = module_of(stored), library_of(stored, folder)
    prefix = policy.model.removeprefix("user:").lower().replace("-", "_")
    name_of = getattr(library, f"{prefix}_action_name")
    name_of.restype = ctypes.c_char_p
    for values in instances:
        decided = zip(stored.decisions, stored.decider.functions, costed(policy, values), strict=True)
        for decision, function, (states, expected) in decided:
            event, name = decision.event, function.name.replace(" ", "_")
            name += "_" * (name in policy.formulas)
            assert pairs(stored.decide(event, states, **values)) == expected
            for row in np.random.default_rng(0).permutation(len(states))[:40]:
                point, argument = values | states.iloc[row].to_dict(), ctypes.c_double(math.nan)
                inputs = [ctypes.c_double(point[item.name]) for item in function.inputs]
                inputs += [ctypes.byref(argument)] * any(offer.has_argument for offer in decision.offers)
                in_c = name_of(getattr(library, f"{prefix}_{name}")(*inputs)).decode()
                assert (in_c, None if math.isnan(argument.value) else argument.value) == expected[row]
                assert pair(module[name](**point)) == pair(stored.decide(event, point)) == expected[row]


@pytest.mark.parametrize("name", [name for name, model in BUILT_IN.items() if not model.has_queues])
def test_built_in_models(name, tmp_path):
    model, rng = BUILT_IN[name], np.random.default_rng(1)
    first = next(iter(model.parameters))
    rule = {
        key: f"{3 + 9 * place} + log({first})" + "".join(f" + sqrt({other})" for other in declared.over)
        for place, (key, declared) in enumerate(model.thresholds.items())
    }
    table = load_design(model).instances()[list(model.parameters)]
    instances = table.iloc[rng.integers(len(table), size=2)].to_dict("records")
    check_everywhere(ThresholdPolicy.from_formula(model, rule), instances, tmp_path)


@pytest.mark.parametrize("rounding", ["nearest", "up"])
@pytest.mark.parametrize(
    ("model", "rule"),
    [
        (
            Shop,
            {"decide": "1.2*action + speed", "action": "decide/3", "refuse": "4 - speed", "fix": "action"},
        ),
        (Stock, "3*room - 13.5"),
        (Packs, {"q": "room - 3.4", "s": "left + 1", "late": "4"}),
        (Sized, "room - 2*left + 1"),
    ],
)
def test_own_models(model, rule, rounding, tmp_path):
    instances = [{"room": room} for room in (3, 5, 6, 8, 14)]
    if model is Shop:
        instances = [{"decide": size, "action": action} for size, action in ((4, 0.7), (7, 1.6), (20, 2.4))]
    check_everywhere(ThresholdPolicy.from_formula(model, rule, rounding=rounding), instances, tmp_path)


def test_hidden_variables_are_no_input_and_limits_are_kept(tmp_path):
    policy = ThresholdPolicy.from_formula(Bursty, {"T": "half", "K": "2*c"})
    check_everywhere(policy, [{"c": 2.0}, {"c": 6.0}], tmp_path)
    stored = without_model(policy, tmp_path)
    assert stored.signature.names == ["c", "eps", "n", "half"]
    with pytest.raises(InputError, match="burst"):
        stored.decide(c=2, n=1, burst="on")
    assert all("mean_n <= eps" in export(stored, target) for target in ("python", "c", "latex", "excel"))


def test_a_condition_on_a_hidden_variable():
    def admitting(admits):
        return ThresholdPolicy.from_formula(type("Mine", (Bursty,), admits), {"T": "3", "K": "5"})

    policy = admitting({"admits": lambda m, s: (s.burst == "on") & (s.n != 2)})
    assert policy.decide("arrival", c=1, n=[1, 2, 4, 5]).tolist() == ["admit", "reject"] * 2
    with pytest.raises(InputError, match=r"cannot happen at .*n=7"):
        policy.decide("arrival", c=1, n=7)
    with pytest.raises(ValueError, match="depends on burst, which is hidden"):
        module_of(policy)["decide_at_arrival"](c=1, n=1)
    policy = admitting(
        {"actions": lambda m, s: [Action("wait"), Action("serve", allowed=(s.burst == "on") & (s.n > 0))]}
    )
    assert policy.decide(c=1, n=2) == "wait"
    with pytest.raises(InputError, match=r"the action depends on burst.*n=3"):
        policy.decide(c=1, n=3)


terms = st.recursive(
    st.sampled_from([lambda m, s: s.n, lambda m, s: m.c, lambda m, s: 3, lambda m, s: s.n * 0.5]),
    lambda inner: st.tuples(
        st.sampled_from([np.add, np.subtract, np.minimum, np.multiply]), inner, inner
    ).map(lambda parts: lambda m, s: parts[0](parts[1](m, s), parts[2](m, s))),
    max_leaves=3,
)


def joined(operations, operands):
    return st.tuples(st.sampled_from(operations), operands, operands).map(
        lambda parts: lambda m, s: parts[0](parts[1](m, s), parts[2](m, s))
    )


conditions = st.recursive(
    joined([np.less, np.less_equal, np.equal, np.not_equal, np.greater], terms),
    lambda inner: joined([np.logical_and, np.logical_or, np.logical_xor, lambda a, b: a & ~b], inner),
    max_leaves=3,
)


@settings(max_examples=12)
@given(conditions, st.integers(0, 8), st.sampled_from(["above", "below"]))
def test_any_condition(tmp_path_factory, allowed, level, direction):
    model = queue(allowed, thresholds={"T": Threshold("serve", on="n", direction=direction)})
    policy = ThresholdPolicy.from_formula(model, f"{level} + c")
    check_everywhere(policy, [{"c": 3}, {"c": 0.5}], tmp_path_factory.mktemp("condition"))


def test_forced_states_need_no_formula(tmp_path):
    policy = ThresholdPolicy.from_formula("write-behind", "3 + log(x)")
    for decide in (policy.decide, module_of(policy)["decide"]):
        states = [(0, 0), (0, 1), (1, 2), (1, 3), (90, 50)]
        assert [decide(x=x, y=y) for x, y in states] == ["idle", "flush", "store", "flush", "flush"]
    policy = ThresholdPolicy.from_formula("write-behind", "log(x - 1)")
    for decide in (policy.decide, module_of(policy)["decide"]):
        with pytest.raises(ValueError, match="flush is undefined"):
            decide(x=1, y=1)
    in_c = library_of(policy, tmp_path).write_behind_decide
    states = [(0, 1), (1, 1), (101, 1), (2, 0.5)]
    assert [in_c(*map(ctypes.c_double, (100, 50, *state))) for state in states] == [1, -1, -1, -1]


def test_modes_arrays_and_arguments():
    start = ThresholdPolicy.from_formula("n-policy", "sqrt(K)")
    assert start.decide(K=9, n=[[2], [3]], server=["off", "on"]).tolist() == [["wait"] * 2, ["start", "wait"]]
    assert (
        start.decide({"K": 9}, n=3, server="off")
        == module_of(start)["decide"](K=9, n=3, server="off")
        == "start"
    )
    order = ThresholdPolicy.from_formula("inventory", {"s": "d", "S": "100*d"})
    assert [order.decide(d=50, x=x) for x in (-7, 50, 51)] == [
        ("order", 5000),
        ("order", 5000),
        ("wait", None),
    ]
    assert pickle.loads(pickle.dumps(order)).decide(d=1, x=0).argument == 100


@pytest.mark.parametrize(
    ("event", "values", "message"),
    [
        (None, {"mu": 2}, "decide needs n: add n=VALUE"),
        (None, {"n": 2}, "decide needs mu"),
        (None, {"mu": 2, "n": -1}, "whole number"),
        ("service", {"mu": 2, "n": 1}, "use one of arrival"),
    ],
)
def test_bad_questions(event, values, message):
    with pytest.raises(InputError, match=message):
        ThresholdPolicy.from_formula("admission", "mu").decide(event, **values)


def test_one_of_several_events_must_be_named():
    class Doors(Queue):
        thresholds = {"F": Threshold("shut front", on="n"), "B": Threshold("shut back", on="n")}

        def events(self, s):
            for door in ("front", "back"):
                yield Event(door, 1, choose=[Action("open", to={"n": s.n + 1}), Action(f"shut {door}")])

    policy = ThresholdPolicy.from_formula(Doors, {"F": "2", "B": "4"})
    assert [policy.decide(door, n=3) for door in ("front", "back")] == ["shut front", "open"]
    assert policy.answer({"n": 3})["events"] == {
        "front": {"action": "shut front"},
        "back": {"action": "open"},
    }
    with pytest.raises(InputError, match="decisions at front, back: name one"):
        policy.decide(n=3)


ROOM = np.array([True, True, False, True])


def changed_under_another_name(model, s):
    same = free = s.n < 9
    if model.c > 100:
        same &= s.n < 5
    return free


def with_a_way_out(model, s):
    try:
        return s.n < {2000: 4}[model.c]
    except Exception:
        return s.n < 7


@pytest.mark.parametrize(
    "allowed",
    [
        lambda m, s: s.n % 3 == 0,
        lambda m, s: (s.n + 1) // 0.1 % 20 > 9,
        lambda m, s: ROOM[np.minimum(s.n, 3)],
        lambda m, s: s.n > np.array([1, m.c / 500, 9])[np.clip(s.n - 2, 0, 2)],
        lambda m, s: s.n > math.sqrt(m.c) / 10,
        lambda m, s: s.n > 4 if m.c > 2 else s.n < 4,
        lambda m, s: s.n > 4 if np.floor(m.c) > 1000 else s.n < 4,
        lambda m, s: s.n > (4 if m.c > 2 and m.c > 1000 else 0),
        lambda m, s: s.n > min(m.c, 5),
        lambda m, s: s.n < 3 + int(m.c // 1000) + round(m.c / 800) + math.ceil(m.c / 1500),
        lambda m, s: s.n > (4 if isinstance(m.c, float) else 2),
        lambda m, s: (s.n > 2) + (s.n > 4) == 1,
        lambda m, s: s.n > (m.c > 1) + (m.c > 3) + 2,
        lambda m, s: (-s.n / 4).astype(int) < 0,
        lambda m, s: s.n < int(math.log10(m.c / 2)) + 3,
        lambda m, s: ROOM[np.minimum(s.n, 3) - 2],
        lambda m, s: (m.c - 2) / np.maximum(s.n - 3, 0) > 200,
        changed_under_another_name,
    ],
)
def test_what_python_and_numpy_compute_is_written_down(allowed, tmp_path):
    check_everywhere(ThresholdPolicy.from_formula(queue(allowed), "2"), [{"c": 2000}, {"c": 1.5}], tmp_path)


@pytest.mark.parametrize(
    "allowed",
    [
        lambda m, s: np.sin(s.n) > 0,
        lambda m, s: s.n & 1,
        lambda m, s: np.arange(len(s.n)) < 5,
        lambda m, s: s.n < sum(3 for _ in range(int(m.c / 500) + 2)),
        lambda m, s: s.n < len(str(m.c)),
        lambda m, s: s.n < (3 if (m.c > 1999) is True else 5),
        with_a_way_out,
        lambda m, s: s.n > scipy.stats.poisson.ppf(0.5, m.c / 400),
        lambda m, s: s.n > [1, 3][m.c > 1000],
        lambda m, s: s.n > sum(k for k in range(int(m.c / 500))),
    ],
)
def test_what_cannot_be_written_down_needs_the_model(allowed, tmp_path):
    policy = ThresholdPolicy.from_formula(queue(allowed), "2")
    ((states, expected),) = costed(policy, {"c": 2000})
    assert pairs(policy.decide(states, c=2000)) == expected
    with pytest.raises(InputError, match="decide needs the model"):
        without_model(policy, tmp_path).decide(c=2000, n=3)
    with pytest.raises(ValueError, match=r"could not be written: test_decide.py, line"):
        module_of(policy)["decide"](c=2000, n=3)
    assert not hasattr(library_of(policy, tmp_path), "mine_decide")


def test_a_long_list_of_arguments_is_one_range(tmp_path):
    def actions(self, s):
        yield Action("wait")
        for level in range(2, 400):
            yield Action("order", argument=level, allowed=2 * s.x + 1 < level)

    policy = ThresholdPolicy.from_formula(type("Mine", (Stock,), {"actions": actions}), "room**2 - 12")
    check_everywhere(policy, [{"room": 3}, {"room": 5}, {"room": 30}], tmp_path)


def test_files_without_decisions(tmp_path):
    released = load_policy(RELEASED / "fitted-policy.json")
    assert [released.decide(lam=2, mu=6, n=n) for n in (3, 4)] == ["admit", "reject"]
    with pytest.warns(MdpSrWarning, match="outside the tested range"):
        released.decide(lam=2000, mu=6000, n=3)
    with pytest.raises(InputError, match="give the model"):
        load_policy(RELEASED / "fitted-table.json").decide(x=3)
    path = tmp_path / "policy.json"
    path.write_text(
        json.dumps({"format": 1, "kind": "threshold", "model": "base-stock", "formulas": {"S": "2"}})
    )
    assert load_policy(path).decide(x=[1, 2]).tolist() == ["produce", "idle"]
    ThresholdPolicy.from_formula(Queue, "2").save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"decisions": None}))
    assert load_policy(path, model=Queue).decide(n=2) == "serve"
    with pytest.raises(InputError, match="give the model"):
        load_policy(path).decide(n=2)
    assert module_of(load_policy(path))["T"]() == 2


@pytest.mark.parametrize(
    ("allowed", "message"),
    [
        ("__import__('os') > 0", "cannot read the formula"),
        ("z > 0", "uses 'z'"),
        ("_argument > 0", "uses '_argument'"),
        ("n", "needs a comparison"),
        (" or ".join(f"0 < n < {k}" for k in range(150)), "more than 120 levels"),
    ],
    ids=range(5),
)
def test_a_damaged_condition_is_refused(tmp_path, allowed, message):
    ThresholdPolicy.from_formula(Queue, "2").save(path := tmp_path / "policy.json")
    path.write_text(path.read_text().replace("n > 0", allowed))
    with pytest.raises(InputError, match=message):
        load_policy(path)


def test_index_policies(tmp_path):
    policy, state = IndexPolicy.from_formula("car", "(2 - s)*u"), {"p": 0.1, "s": 2.5}
    assert policy.decide(**state, seed=1) == policy.decide([0.1, 2.5]) == module_of(policy)["decide"](**state)
    assert policy.decide(state) == {"u": -4}
    position = library_of(policy, tmp_path).car_decide(ctypes.c_double(2.5), ctypes.c_double(0.5))
    assert policy.actions["u"][position] == -4


@pytest.mark.parametrize(
    ("arguments", "ending"),
    [
        ("write-behind --formula 3 x=0 y=1", "action: flush\n"),
        ("n-policy --formula 3 n=3 server=off", "action: start\n"),
        ("write-behind --formula 3 x=0", "(the formula gives 3)\n"),
        ("inventory --formula s=2 --formula S=9 x=1", "action: order 9\n"),
        ("inventory --formula s=2 --formula S=9 x=3 --json", '"action": "wait", "argument": null}\n'),
    ],
)
def test_the_command_gives_the_action_for_a_whole_state(arguments, ending, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["mdp-sr", "predict", *arguments.split()])
    with pytest.raises(SystemExit):
        main()
    assert capsys.readouterr().out.endswith(ending)


@pytest.mark.parametrize(
    ("formula", "listed", "ranged"), [("-3", 1, 0), ("3", 2, 3), ("5.2", 4, 5), ("40", 6, 8)]
)
def test_an_argument_is_one_that_is_on_offer(formula, listed, ranged):
    packs = ThresholdPolicy.from_formula(Packs, {"q": formula, "s": "1", "late": "9"})
    stock, point = ThresholdPolicy.from_formula(Stock, formula), {"room": 8, "left": 1}
    for policy, expected in ((packs, listed), (stock, ranged)):
        assert policy.predict(point).thresholds["q"] == module_of(policy)["q"](**point) == expected
        assert export(policy, "sympy").thresholds["q"].subs(point) == expected
        assert export(policy, "excel").startswith("=IF(")
