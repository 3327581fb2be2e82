import numpy as np
import pytest

from mdp_sr import parse
from mdp_sr.evolution.intervals import is_defined_on
from mdp_sr.formula.program import to_program


@pytest.mark.parametrize(
    ("text", "defined"),
    [
        ("y/sqrt(abs(x))", False),
        ("y/(abs(x) + 0.5)", True),
        ("1/(x*x + 1)", True),
        ("1/(x*y + 3)", False),
        ("log(y) + inv(max(x, y))", True),
        ("log(y - 1)", False),
        ("sqrt(y - 1) + sqrt(x + 2)", True),
        ("sqrt(min(x, y))", False),
    ],
)
def test_poles_and_domains_on_a_box(text, defined):
    assert is_defined_on(to_program(parse(text), ("x", "y")), np.array([[-2.0, 1], [1, 2]])) == defined
