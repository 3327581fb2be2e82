import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mdp_sr.evolution.fitting import Rows, fit_constants, free_slots
from mdp_sr.evolution.mutation import regrouped
from mdp_sr.evolution.snapping import pruned, snapped
from mdp_sr.formula import parse
from mdp_sr.formula.complexity import complexity
from mdp_sr.formula.constants import (
    fitted_constants,
    is_round,
    with_fractions,
    with_plain_numbers,
)
from mdp_sr.formula.program import to_formula, to_program

POINTS = dict(zip("xyz", np.random.default_rng(0).uniform(1, 3, (3, 40)), strict=True))


def test_round_means_quarters_and_thirds_up_to_twelve():
    assert all(is_round(sign * k / 12) == (k % 3 == 0 or k % 4 == 0) for k in range(145) for sign in (1, -1))
    assert not any(map(is_round, (13.0, 12.25, 0.333, 1e-14, 1 - 1e-14, 0.1)))
    assert fitted_constants(parse("2*x + 0.159*y**2.2 - 1/3")) == [0.159, 2.2]


def test_digits_and_free_exponents_cost_more_than_round_numbers():
    rising = [complexity(parse(text)) for text in ("2*x", "6*x", "0.7*x", "2.2*x", "x**2.2", "x**0.1591")]
    assert rising[0] == 3
    assert rising == sorted(set(rising))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"x + {1 / 3}", "x + 1/3"),
        (f"{1 / 3}*x*y", "x*y/3"),
        ("0.2*x/y", "x/(5*y)"),
        ("x + -0.2", "x - 0.2"),
        ("x - y*-2/z", "x + y*2/z"),
        ("x + -0.3/log(y)", "x - 0.3/log(y)"),
    ],
)
def test_fractions_are_written_as_fractions(text, expected):
    assert str(with_fractions(with_plain_numbers(parse(text)))) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [("1*x + 0", "x"), ("(x/1)**1 - 0", "x"), ("x*(1/y)", "x/y"), ("1/x - (0 - y)", "1/x - (0 - y)")],
)
def test_pruning_drops_what_changes_nothing(text, expected):
    assert str(to_formula(pruned(to_program(parse(text), "xy")), "xy")) == expected


def test_snapping_turns_a_fit_into_the_law_behind_it():
    target, knots = np.sqrt(6 * POINTS["x"] + 0.25) - POINTS["y"], np.array([-1.0, 0.0, 1.0])
    rows = Rows(np.array([*POINTS.values()]), target, np.zeros(40), knots, np.tile(knots, (40, 1)), False)
    program = to_program(parse("sqrt(5.1*x + 0.4) - 1.1*y + 0.1"), "xyz")
    while (slots := free_slots(program, True)).max() >= 0:
        program = snapped(
            program, slots, rows, fit_constants(program, slots, rows, 50, np.inf, 1e-9), 0.0, False
        )
    assert str(to_formula(program, "xyz")) == "sqrt(6*x + 0.25) - y"


@given(st.integers(0, 2**32 - 1))
def test_regrouping_keeps_the_value_and_the_size(seed):
    formula, rng = parse("x - (y - 2) + x/(y*z/3)/z - (z + y)"), np.random.default_rng(seed)
    program = to_program(formula, "xyz")
    for _ in range(60):
        program = regrouped(program, rng)
    result = to_formula(program, "xyz")
    assert result != formula
    assert result.size == formula.size
    np.testing.assert_allclose(result.evaluate(POINTS), formula.evaluate(POINTS), atol=1e-12)
