import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mdp_sr import load_task
from mdp_sr.control.decisions import choose
from mdp_sr.control.search.enumeration import count_formulas, distinct_policies, policy_keys
from mdp_sr.control.search.probes import columns_at, probe_columns
from mdp_sr.evolution.table import Programs
from mdp_sr.formula import OPERATORS, call, name, number, parse

UNARY, BINARY = ("sqrt", "log", "abs", "neg", "inv"), ("add", "sub", "mul", "div", "min", "max")


@pytest.mark.parametrize(
    ("task", "lookahead", "five", "six"),
    [
        ("lp", False, 106856, 1533456),
        ("lp", True, 224939, 3562614),
        ("lor", False, 78967, 1085742),
        ("lor", True, 140193, 2088018),
        ("car", False, 106856, 1533456),
        ("car", True, 224939, 3562614),
        ("acrobot", False, 179410, 2760660),
        ("acrobot", True, 478815, 8288190),
        ("bicycle", False, 277212, 4505112),
        ("bicycle", True, 756666, 13740516),
        ("hiv", False, 336661, 5599386),
        ("hiv", True, 990020, 18452520),
    ],
)
def test_published_counts(task, lookahead, five, six):
    variables = len(load_task(task)._outline.variables.names(lookahead))
    assert (count_formulas(variables, 5), count_formulas(variables, 6)) == (five, six)


@functools.cache
def all_trees(length):
    if length == 1:
        return [*map(name, "xu"), *map(number, (1, 2, 3, 5, 7))]
    trees = [call(op, tree) for op in UNARY for tree in all_trees(length - 1)]
    for size in range(1, length - 1):
        trees += [
            call(op, a, b) for op in BINARY for a in all_trees(size) for b in all_trees(length - 1 - size)
        ]
    return trees


def best_actions(formula, values):
    index = np.nan_to_num(formula.evaluate(values), nan=-np.inf)
    return (index == index.max(axis=0)).tobytes()


@pytest.mark.parametrize("max_length", [1, 2, 3, 4, 5])
def test_brute_force_finds_the_same_policies_at_the_same_lengths(max_length):
    rng = np.random.default_rng(0)
    values = {"x": np.tile(rng.uniform(-4, 8, 20), (3, 1)), "u": np.tile([[-2.0], [0.0], [1.5]], 20)}
    shortest, listed = {}, 0
    for length in range(1, max_length + 1):
        listed += len(all_trees(length))
        for tree in all_trees(length):
            if length == 1 or "u" in tree.names:
                shortest.setdefault(best_actions(tree, values), length)
    programs = distinct_policies(np.array(list(values.values())), ("x", "u"), max_length)
    found = {
        best_actions(programs.formula(row), values): programs.lengths[row] for row in range(len(programs))
    }
    assert listed == count_formulas(2, max_length)
    assert len(found) == len(programs)
    assert found == shortest


@pytest.mark.parametrize(("task", "lookahead", "expected"), [("car", True, 4896), ("acrobot", False, 673)])
def test_policy_counts_on_100_box_probes_match_an_independent_implementation(task, lookahead, expected):
    task, rng = load_task(task), np.random.default_rng(0)
    columns = columns_at(task, task.probes(rng, 100), lookahead, rng)
    found = distinct_policies(columns, task._outline.variables.names(lookahead), 5)
    assert len(found) == pytest.approx(expected, rel=0.2)


def test_visited_states_separate_formulas_that_a_box_merges():
    task = load_task("bicycle")
    pair = Programs.of([parse("d*dth - abs(T)"), parse("dth/(T + d)")], task._outline.variables.names(False))
    first, second = policy_keys(pair, probe_columns(task, False, seed=0))
    assert first != second


NAMES = ("x", "u", "r", "x_next")
FORMULAS = st.recursive(
    st.sampled_from([*map(name, NAMES), *map(number, (0, 1, -2, 800))]),
    lambda parts: st.one_of(
        [st.builds(call, st.just(op), *[parts] * OPERATORS[op].arity) for op in OPERATORS]
    ),
    max_leaves=6,
)


@given(st.lists(FORMULAS, min_size=1, max_size=4))
def test_the_kernel_picks_uniformly_among_the_best_valid_actions(formulas):
    rng, nodes = np.random.default_rng(0), 100
    state, choices = rng.integers(-2, 3, (1, nodes)).astype(float), np.array([[-1.0, 0.0, 2.0]])
    ahead, draw = rng.integers(-2, 3, (2, nodes * 3)).astype(float), rng.random(nodes)
    values = {"x": state.T, "u": choices, "r": ahead[0].reshape(-1, 3), "x_next": ahead[1].reshape(-1, 3)}
    expected = []
    for formula in formulas:
        for index, u in zip(np.nan_to_num(formula.evaluate(values), nan=-np.inf), draw, strict=True):
            best = np.flatnonzero(index == index.max())
            expected.append(best[int(u * best.size)])
    programs = Programs.of(formulas, NAMES)
    arm, node = np.indices((len(formulas), nodes)).reshape(2, -1)
    assert (
        choose(programs.codes, programs.operands, arm, node, state, choices, ahead, draw).tolist() == expected
    )
