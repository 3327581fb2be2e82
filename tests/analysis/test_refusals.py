"""A rule does not act where its model makes no sense, or on the other side of a pole."""

import ctypes
import math
from dataclasses import replace

import pandas as pd
import pytest

from mdp_sr import InputError, ThresholdPolicy, export, load_design, load_policy, parse
from mdp_sr.policy import FrontRow, Signature, ranges_of
from mdp_sr.policy.ranges import ranges_of_table
from tests.policy.test_decide import library_of, module_of

pytestmark = pytest.mark.filterwarnings("ignore::mdp_sr.MdpSrWarning")
LIGHT = {"vary": {"mu": [1, 10], "rho": [0.2, 0.5, 0.8]}, "derive": {"lam": "rho*mu"}}


def as_tested(policy, design, folder):
    loaded = load_design(policy.load_model(), design)
    ranges = ranges_of(policy.signature, policy.formulas.values(), loaded.instances())
    replace(policy, ranges=ranges, design=loaded.to_dict()).save(folder / "policy.json")
    return load_policy(folder / "policy.json")


def answers(policy, folder, point):
    """Whether `predict`, `decide`, Python, C and SymPy each give one."""

    def gives(function):
        try:
            return function() is not None
        except (ValueError, TypeError):
            return False

    (key,), module = policy.formulas, module_of(policy)
    function = getattr(library_of(policy, folder), f"{policy.model}_{key}")
    function.restype = ctypes.c_double
    inputs = [ctypes.c_double(point[item.name]) for item in policy.functions[0].inputs]
    return {
        gives(lambda: policy.predict(point)),
        gives(lambda: policy.decide(point, n=2)),
        gives(lambda: module["decide"](**point, n=2)),
        not math.isnan(function(*inputs)),
        gives(lambda: export(policy, "sympy").thresholds[key].subs(point).is_integer or None),
    }


@pytest.mark.parametrize(
    ("formula", "lam", "acts"),
    [("3 + rho", 0.9, True), ("3 + rho", 1.2, False), ("5", 1.2, True), ("5*lam", 1.2, True)],
)
def test_a_condition_of_the_model_counts_if_the_formula_has_its_inputs(tmp_path, formula, lam, acts):
    policy = ThresholdPolicy.from_formula("routing", formula.replace("rho", "lam/(mu1 + mu2)"))
    point = {"lam": lam, "mu1": 0.5, "mu2": 0.5, "x": 1, "y": 1}
    for decide in (policy.decide, module_of(policy)["decide"]):
        if acts:
            assert decide(**point) == "choose queue 1"
        else:
            with pytest.raises(ValueError, match="makes sense only if"):
                decide(**point)


@pytest.mark.parametrize("formula", ["1/(1 - rho)", "2 - 1/log(rho)", "mu/(mu - lam)**2/mu", "(1 - rho)**-2"])
@pytest.mark.parametrize(("lam", "acts"), [(0.95, True), (0.01, True), (1.5, False)])
def test_the_other_side_of_a_pole(tmp_path, formula, lam, acts):
    policy = as_tested(ThresholdPolicy.from_formula("admission", formula), LIGHT, tmp_path)
    assert answers(policy, tmp_path, {"lam": lam, "mu": 1}) == {acts}


def test_a_pole_with_tested_instances_on_both_sides_refuses_neither(tmp_path):
    design = {"vary": {"mu": 1, "lam": [0.5, 1.5]}}
    policy = as_tested(ThresholdPolicy.from_formula("admission", "log(rho)/(rho - 1)"), design, tmp_path)
    assert answers(policy, tmp_path, {"lam": 3, "mu": 1}) == {True}


def test_another_row_of_the_front_has_its_own_poles(tmp_path):
    policy = ThresholdPolicy.from_formula("admission", "3")
    rows = (FrontRow(policy.formulas), FrontRow({"reject": parse("1/(0.9 - rho)")}))
    policy = as_tested(replace(policy, front_rows=rows), LIGHT, tmp_path)
    assert policy.predict(lam=0.95, mu=1).thresholds == {"reject": 3}
    with pytest.raises(InputError, match=r"only where 0.9 - lam/mu > 0"):
        policy.row(1).predict(lam=0.95, mu=1)


def test_a_formula_for_a_table():
    signature = Signature.of_table(table := pd.DataFrame({"x": [1.0, 2, 3]}), "T")
    policy = ThresholdPolicy(
        None, {"T": parse("8/(5 - x)")}, signature, ranges=ranges_of_table(signature, table)
    )
    assert policy.predict(x=4).thresholds == {"T": 8}
    with pytest.raises(InputError, match="past a pole"):
        policy.predict(x=6)


def test_sympy_has_no_threshold_outside_the_domain():
    level = export(ThresholdPolicy.from_formula("admission", "sqrt(mu - lam)"), "sympy").thresholds["reject"]
    assert level.subs({"mu": 5, "lam": 1}) == 2 and not level.subs({"mu": 1, "lam": 5}).is_integer
