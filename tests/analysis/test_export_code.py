"""Exported Python and compiled C against `predict`."""

import ctypes
import itertools
import math
import random
import subprocess
import warnings
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mdp_sr import (
    DirectPolicy,
    IndexPolicy,
    InputError,
    MdpSrWarning,
    Mode,
    Model,
    Parameter,
    State,
    Task,
    Threshold,
    ThresholdPolicy,
    export,
)
from mdp_sr.formula import OPERATORS, call, name, number

NUMBERS = [0.0, 1.0, -1.0, 0.5, 2.5, -0.3, 3.0, 1e-5, 800.0, -1e200, 1e308]
POINTS = [dict(zip("xyz", random.Random(k).choices(NUMBERS, k=3), strict=True)) for k in range(25)]
formulas = st.recursive(
    st.sampled_from([*map(name, "xyzxyz"), *map(number, NUMBERS)]),
    lambda inner: st.sampled_from(list(OPERATORS)).flatmap(
        lambda op: st.tuples(*[inner] * OPERATORS[op].arity).map(lambda args: call(op, *args))
    ),
    max_leaves=10,
)
# Each way in which an infinite or undefined part could pass unnoticed, and the edges of each function.
TRAPS = [
    "1/(x*y)",
    "inv(1/x)",
    "min(x*y, 1)",
    "max(1, sqrt(x))",
    "exp(-x*x)",
    "log(x)**0",
    "1**(x/y)",
    "x**y",
]
TRAPS += [
    "lambertw(x)",
    "lambertw(-exp(-1))",
    "lambertw(x*y)",
    "x - (y - z)",
    "x/(y/z)",
    "-(-x)",
    "x - -1",
    "1/2",
    "where(x > 0 and 1/x < y, sqrt(x), floor(y) - ceil(z))",
    "mod(x, y) + trunc(z)",
    "lookup(x, y, 1/2, 3, z)",
    "(x < y or log(x) > z) + (not x*y == 0)",
    "where(0 <= x < y, log(x), 2)",
    "crossing(n, -50, 1e9, n*abs(n) - x) + crossing(n, y, z, log(n))",
    "crossing(n, 0, 20, n - let(u, crossing(k, 0, 9, k - n/3), u*x))",
    "where(x < 9, sum_over(k, y, 3, product_over(j, k, 3, x + j)), geometric(y, 4, 2))",
    "lambertw_lower(x) + erlang_c(abs(y), 4)",
]


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    folder, numbers = tmp_path_factory.mktemp("c"), itertools.count()

    def build(text):
        library = folder / f"policy{next(numbers)}.so"
        flags = [
            "-std=c99",
            "-pedantic",
            "-Wall",
            "-Wextra",
            "-Werror",
            "-ffp-contract=off",
            "-shared",
            "-fPIC",
        ]
        subprocess.run(["cc", *flags, "-x", "c", "-", "-o", library, "-lm"], input=text.encode(), check=True)
        return ctypes.CDLL(str(library))

    return build


def in_c(library, function, *arguments, returns=ctypes.c_double):
    library_function = getattr(library, function)
    library_function.restype = returns
    return library_function(*(a if isinstance(a, ctypes.Array) else ctypes.c_double(a) for a in arguments))


def module_of(policy):
    names = {}
    exec(export(policy, "python").encode(), names)
    return names


def or_none(function, **values):
    try:
        return function(**values)
    except ValueError:
        return None


def predicted(policy, key, point):
    """(value, threshold), each None where `predict` refuses."""
    try:
        result = replace(policy, formulas={key: policy.formulas[key]}).predict(point)
    except InputError:
        return None, None
    return result.values[key], result.thresholds[key]


def check_both_targets(policy, library):
    module = module_of(policy)
    for (key, formula), point in itertools.product(policy.formulas.items(), POINTS):
        expected = predicted(policy, key, point)
        python = tuple(or_none(module[key + end], **point) for end in ("_value", ""))
        arguments = [point[x] for x in "xyz" if x in formula.names]
        c = [in_c(library, f"policy_{key}{end}", *arguments) for end in ("_value", "")]
        assert python == expected, (formula, point)
        assert tuple(None if math.isnan(value) else value for value in c) == expected, (formula, point)


@settings(max_examples=15)
@given(st.lists(formulas, min_size=12, max_size=12), st.sampled_from(["nearest", "up"]))
def test_any_formula_gives_exactly_what_predict_gives(plain_policy, compiled, trees, rounding):
    policy = plain_policy({f"T{k}": tree for k, tree in enumerate(trees)}, rounding=rounding)
    check_both_targets(policy, compiled(export(policy, "c")))


def test_undefined_parts_are_not_hidden(plain_policy, compiled):
    deepest = "exp(-" * 59 + "x" + ")" * 59
    policy = plain_policy({f"T{k}": text for k, text in enumerate([*TRAPS, deepest])})
    check_both_targets(policy, compiled(export(policy, "c")))


@pytest.fixture(scope="module")
def flush(compiled):
    policy = ThresholdPolicy.from_formula("write-behind", "(a - 3*b)/beta1 + rho*x - 1")
    policy = replace(policy, ranges={"rho": (0.1, 0.9), "a/beta1": (1, 5), "B": (50, 50)})
    return policy, module_of(policy), compiled(export(policy, "c"))


@settings(max_examples=200)
@given(
    st.fixed_dictionaries(
        dict.fromkeys(
            ["lam", "beta1", "a", "b"], st.sampled_from([0.05, 0.25, 0.25, 0.5, 1, 1, 3, 0, math.inf])
        )
        | {"x": st.sampled_from([0, 1, 7, 100, 101, 0.5])},
        optional={"Q": st.sampled_from([10, 1000]), "B": st.sampled_from([1, 5, 50, 2.5])},
    )
)
def test_limits_defaults_features_and_the_tested_range(flush, point):
    policy, module, library = flush
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", MdpSrWarning)
        expected = predicted(policy, "flush", point)[1]
    full = {"Q": 100, "B": 50} | point
    c = in_c(library, "write_behind_flush", *(full[x] for x in ("lam", "beta1", "a", "b", "Q", "B", "x")))
    assert or_none(module["flush"], **point) == expected == (None if math.isnan(c) else c)
    if expected is not None:
        ranged = (full[x] for x in ("lam", "beta1", "a", "b", "B"))
        inside = in_c(library, "write_behind_in_tested_range", *ranged, returns=ctypes.c_int)
        assert module["in_tested_range"](**point) == inside == (not caught)


def test_several_thresholds_take_the_same_values():
    policy = ThresholdPolicy.from_formula("inventory", {"s": "d - 9", "S": "sqrt(2*K*d/h)"})
    module, point = module_of(policy), {"d": 2, "h": 1, "b": 2, "K": 100}
    assert {key: module[key](**point) for key in "sS"} == {"s": -7, "S": 20}
    assert type(module["s"](d=2)) is int


class Awkward(Model):
    """Names that mean something in Python or C, and labels that would leave a comment."""

    double = Parameter(label='*/ #error "x" /* ??/')
    math = Parameter(label='"""\nimport os\n# coding: rot13 \\')
    NAN = Parameter(default=2)
    μ = Parameter()
    mu = Parameter()
    n = State(0, "NAN*3/4 + 5")
    float = Mode("off", 'o"n')
    features = {"sqrt_": "double*μ"}
    thresholds = {"int": Threshold("*/ stop", on="n")}


@pytest.mark.parametrize(("mode", "size", "expected"), [("off", 2, 3), ('o"n', 2, 4), ("off", 9, 7)])
def test_users_names_are_made_safe(compiled, mode, size, expected):
    policy = ThresholdPolicy.from_formula(Awkward, "sqrt_ + sqrt(math) - mu + float")
    values = {"double": size, "math": 4, "μ": 1, "mu": 1, "float": mode}
    assert policy.predict(values).thresholds == {"int": expected}
    assert module_of(policy)["int_"](double=size, math_=4, μ=1, mu=1, float_=mode) == expected
    assert in_c(compiled(export(policy, "c")), "awkward_int", size, 4, 2, 1, 1, mode != "off") == expected


def test_a_name_that_a_header_defines_is_no_argument():
    model = type("Gate", (Awkward,), {key: Parameter(default=1) for key in ("RAND_MAX", "BYTE_ORDER")})
    code = export(ThresholdPolicy.from_formula(model, "RAND_MAX + BYTE_ORDER"), "c")
    subprocess.run(["cc", "-xc++", "-fsyntax-only", "-"], input=code.encode(), check=True)
    assert "#define GATE_DEFAULT_RAND_MAX 1.0" in code


def test_a_column_title_becomes_a_function(plain_policy, compiled):
    policy = plain_policy({"2nd level (N)": "x"})
    assert module_of(policy)["v2nd_level__N_"](x=2.5) == 3
    assert in_c(compiled(export(policy, "c")), "policy_2nd_level__N_", 2.5) == 3


@pytest.mark.parametrize("text", ["(2 - s)*u", "sqrt(p*u) + s", "log(-abs(p))", "max(p*u, s)", "r + s'*p'"])
def test_index_policies_choose_among_the_same_best_actions(compiled, text):
    policy = IndexPolicy.from_formula("car", text)
    module, library = module_of(policy), compiled(export(policy, "c"))
    rng, names = np.random.default_rng(0), policy.formula.names
    for _ in range(20):
        state = dict(zip("ps", rng.uniform(-3, 3, 2), strict=True))
        ahead = {x: rng.normal(size=2) for x in ("r", "p_next", "s_next") if x in names}
        indices = policy.indices(state | ahead)
        np.testing.assert_array_equal(module["indices"](**state, **ahead), indices)
        ranks = np.nan_to_num(indices, nan=-np.inf)
        best = set(np.flatnonzero(ranks == ranks.max()))
        chosen = (module["action"](**state, **ahead, rng=random.Random(seed)) for seed in range(12))
        assert {module["ACTIONS"].index(action) for action in chosen} == best
        arguments = [
            *(state[x] for x in "ps" if x in names),
            *((ctypes.c_double * 2)(*v) for v in ahead.values()),
        ]
        assert {
            in_c(library, "car_action", *arguments, draw, returns=ctypes.c_int) for draw in (0, 0.99)
        } == best


class Rover(Task):
    states = {"x": (-1, 1), "action": (-1, 1)}
    actions = {"turn": (-1, 1), "decide": (2, 5)}
    horizon = 1

    def step(self, state, action, noise):
        return state, 0, True


@pytest.mark.parametrize(
    ("x", "other", "expected"), [(4, 1, [0.25, 3]), (0, 9, [0, 5]), (-0.5, -1, [-1, 2]), (0.25, 0, [1, 2])]
)
def test_direct_policies_clip_and_take_zero_where_undefined(compiled, x, other, expected):
    policy = DirectPolicy.from_formula(Rover, "1/x; 3*sqrt(action)")
    assert policy.decide(x=x, action=other) == dict(zip(Rover.actions, expected, strict=True))
    assert module_of(policy)["decide"](x=x, action_=other) == policy.predict([x, other])
    library, action = compiled(export(policy, "c")), (ctypes.c_double * 2)()
    assert in_c(library, "rover_decide", x, other, action, returns=ctypes.c_int) == 0
    assert list(action) == expected
    assert in_c(library, "rover_decide", math.nan, other, action, returns=ctypes.c_int) == -1
