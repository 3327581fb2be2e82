import numpy as np
import pytest

from mdp_sr.formula import OPERATORS, call, name, parse
from mdp_sr.formula.evaluation import run
from mdp_sr.formula.expression import postfix
from mdp_sr.formula.uncompiled import run_uncompiled

EDGES = [0.0, -0.0, 1, -1, 2, -2, 0.5, 3, 1e-320, 1e308, -1e308, 710, -750, np.inf, -np.inf, np.nan]
SINGLE = [call(key, *map(name, "xy"[: op.arity])) for key, op in OPERATORS.items() if key != "lambertw"]
NESTED = ["3", "2**0.3", "x**2", "x**0.5", "x**-1", "1/(1/x)", "min(log(x), y)", "(1/x)**0", "x*y + exp(x/3)"]


@pytest.mark.parametrize("formula", [*SINGLE, *map(parse, NESTED)], ids=str)
def test_the_values_are_those_of_the_kernel_to_the_last_bit(formula):
    rng = np.random.default_rng(0)
    drawn = rng.normal(1, 2, (2, 5000)) * 10.0 ** rng.integers(-2, 3, (2, 5000))
    columns = np.hstack([np.reshape(np.meshgrid(EDGES, EDGES), (2, -1)), drawn])
    found, expected = (each(*postfix(formula, "xy"), columns) for each in (run_uncompiled, run))
    assert list(map(float.hex, found)) == list(map(float.hex, expected))
