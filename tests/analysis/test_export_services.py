"""Exported JavaScript and Go against `decide` and `predict`, and `otherwise` in every language."""

import ctypes
import math
import random
import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from mdp_sr import (
    DirectPolicy,
    IndexPolicy,
    InputError,
    Parameter,
    ThresholdPolicy,
    export,
    load_design,
)
from mdp_sr.formula import OPERATORS, call, name, number
from mdp_sr.models.registry import BUILT_IN
from tests.analysis.languages import in_go, in_javascript, in_python
from tests.analysis.test_export_code import NUMBERS, POINTS, TRAPS, Awkward, Rover, predicted

pytestmark = pytest.mark.filterwarnings("ignore::mdp_sr.MdpSrWarning")
services = pytest.mark.parametrize("language", [in_javascript, in_go])


def decided(policy, language, event, point):
    try:
        answer = policy.decide(event, point)
    except InputError:
        return None
    if isinstance(answer, str):
        return answer
    return [answer.action, answer.argument or 0 if language is in_go else answer.argument]


def some_state(policy, values, rng):
    count = max(map(np.size, values.values()))
    return {
        key: [rng.randrange(4) for _ in range(count)]
        if variable.each
        else rng.choice(variable.modes or range(-1, 14))
        for key, variable in policy.signature.variables.items()
    }


@services
def test_every_built_in_model_decides_alike(language, tmp_path):
    rng, jobs, expected = random.Random(0), [], []
    for model in (model for model in BUILT_IN.values() if model.thresholds):
        rule = {
            key: f"{3 + 5 * place} + log({next(iter(model.parameters))})/2"
            + "".join(f" + sqrt({other})" for other in declared.over)
            for place, (key, declared) in enumerate(model.thresholds.items())
        }
        policy, calls = ThresholdPolicy.from_formula(model, rule), []
        instances = load_design(model).instances()[list(model.parameters)]
        for row in instances.sample(12, replace=True, random_state=0).to_dict("records"):
            values = {key: np.asarray(value).tolist() for key, value in row.items()}
            for decision, function in zip(policy.decisions, policy.decider.functions, strict=True):
                calls.append((function.name, point := values | some_state(policy, values, rng)))
                expected.append(decided(policy, language, decision.event, point))
        jobs.append((policy, None, calls))
    assert language(jobs, tmp_path) == expected
    assert len({str(answer) for answer in expected}) > 20


def drawn_formula(rng, depth):
    if not depth or rng.random() < 0.2:
        return rng.choice([*map(name, "xyzxyz"), *map(number, NUMBERS)])
    op = rng.choice(list(OPERATORS))
    return call(op, *(drawn_formula(rng, depth - 1) for _ in range(OPERATORS[op].arity)))


@services
def test_any_formula_gives_what_predict_gives(plain_policy, language, tmp_path):
    rng = random.Random(1)
    texts = [*TRAPS, "x/0", "1e308*800 - x", "-0.1*3 + 0.3", *(drawn_formula(rng, 3) for _ in range(40))]
    policy = plain_policy({f"T{k}": text for k, text in enumerate(texts)})
    asked = [(key, point) for key in policy.formulas for point in POINTS[:15]]
    found = language([(policy, None, [(f"{key}_value", point) for key, point in asked])], tmp_path)
    for (key, point), value in zip(asked, found, strict=True):
        expected = predicted(policy, key, point)[0]
        assert value == (expected and approx(expected, rel=1e-12, abs=0)), (policy.formulas[key], point)


@services
def test_names_labels_modes_and_the_tested_range(language, tmp_path):
    words = ("func", "others", "err", "Math", "value")
    model = type("Type", (Awkward,), {word: Parameter(default=1, label="</script>\u2028") for word in words})
    policy = ThresholdPolicy.from_formula(model, f"sqrt_ + sqrt(math) - mu + float + {'*'.join(words)}")
    policy, point = replace(policy, ranges={"mu": (1, 2)}), {"double": 2, "math": 4, "μ": 1, "mu": 1}
    calls = [("int", point | {"float": mode}) for mode in ("off", 'o"n')]
    calls += [("int", point | {"float": 0, "mu": mu}) for mu in (0, math.nan)]
    calls += [("in_tested_range", point | {"mu": mu}) for mu in (1.5, 3)]
    assert language([(policy, None, calls)], tmp_path) == [4, 5, None, None, True, False]
    assert "</script" not in export(policy, "javascript")


@services
def test_policies_on_simulators(language, tmp_path):
    index, direct = IndexPolicy.from_formula("car", "s*u + r"), DirectPolicy.from_formula(Rover, "1/x; 3")
    states = [{"s": s, "r": [0.5, 0]} for s in (0.01, 1)]
    jobs = [(index, None, [(name, state) for name in ("action", "indices") for state in states])]
    found = language([*jobs, (direct, None, [("action", {"x": x}) for x in (4, 0)])], tmp_path)
    assert found[2:4] == [approx([0.46, 0.04]), [-3.5, 4]]
    if language is in_go:
        assert found[:2] + found[4:] == [0, 1, [0.25, 3], [0, 3]]
    else:
        assert found[:2] + found[4:] == [{"u": -4}, {"u": 4}, *({"turn": t, "decide": 3} for t in (0.25, 0))]


def test_javascript_takes_only_numbers_and_known_names(tmp_path):
    policy, point = ThresholdPolicy.from_formula("buffer", "3*c + rho"), {"lam": 1, "mu": 2}
    calls = [("K", point | {"c": c}) for c in (2, "2", None, True)]
    assert in_javascript([(policy, None, [*calls, ("K", {"mu": 2})])], tmp_path) == [6, *[None] * 4]
    with pytest.raises(AssertionError, match="no input called C"):
        in_javascript([(policy, None, [("K", point | {"C": 2})])], tmp_path)


def test_go_keeps_names_apart_that_differ_by_case():
    code = export(ThresholdPolicy.from_formula("inventory", {"s": "d", "S": "2*d"}), "go")
    assert re.findall(r"^func ([A-Z]\w*)", code, re.M) == [
        "Of_s",
        "Of_s_value",
        "Of_S",
        "Of_S_value",
        "Decide",
    ]


@pytest.mark.parametrize("language", [in_python, in_javascript, in_go])
def test_otherwise(language, tmp_path):
    buffer = ThresholdPolicy.from_formula("buffer", "c + log(eps)/log(rho)")
    levels = {15: 37, 30: 60, 45: 60, 0: 60, -1: None, math.nan: None}
    point = {"mu": 1, "c": 30, "eps": 0.01}
    calls = [("K", point | {"lam": lam}) for lam in levels]
    calls += [("decide", point | {"lam": 45, "n": n}) for n in (59, 60)]
    # The first index prefers the fast server, and the second the short queue.
    balancer = ThresholdPolicy.from_formula("dispatch", "(n + 1 - rho)/mu + 0*sqrt(9 - n)")
    farm = [{"lam": lam, "mu": [8, 1], "n": [n, 1]} for lam, n in ((1, 2), (10, 2), (1, 10))]
    # An empty queue is not on offer, so its undefined index changes nothing.
    scheduler = ThresholdPolicy.from_formula("scheduling", "c/n")
    classes = {"lam": [0.1] * 3, "mu": [1] * 3, "c": [1, 1, 9], "theta": [0.1] * 3, "n": [0, 5, 1]}
    jobs = [
        (buffer, "2*c", calls),
        (buffer, None, [("K", point | {"lam": lam}) for lam in (15, 45)]),
        (buffer, "1/(rho - 1)", [("K", point | {"lam": lam}) for lam in (30, 45)]),
        (balancer, "n", [("decide", each) for each in farm]),
        (scheduler, "n", [("decide", classes)]),
    ]
    assert language(jobs, tmp_path) == [
        *(*levels.values(), "admit", "reject"),
        *(37, None, None, 2),
        *(["join", 0], ["join", 1], ["join", 1], ["serve", 2]),
    ]


def test_otherwise_in_c_and_on_the_command_line(run, tmp_path):
    rule = ["--formula", "s=log(d - 1)", "--formula", "S=3*d", "--otherwise", "s=-4", "--otherwise", "S=9"]
    assert run("export", "inventory", *rule, "--to", "c", "--out", tmp_path / "rule.c")[0] == 0
    subprocess.run(["cc", "-Wall", "-Werror", "-shared", "-fPIC", "rule.c", "-lm"], cwd=tmp_path, check=True)
    level = ctypes.CDLL(str(tmp_path / "a.out")).inventory_s
    level.restype = ctypes.c_double
    assert [level(ctypes.c_double(d)) for d in (9, 1)] == [2, -4]
    assert "is for code" in run("export", "inventory", *rule, "--to", "excel")[1]
    assert "no formula for S" in run("export", "inventory", *rule[:6])[1]
    assert "always gives an action" in run("export", "car", "--formula", "u", "--otherwise", "s")[1]
