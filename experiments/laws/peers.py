"""gplearn and Operon, restarted until a deadline in CPU time. Both yield every formula that they offer."""

import ast
import itertools
import math
import re
import time
from collections.abc import Iterator

import numpy as np
import pandas as pd
from gplearn.genetic import SymbolicRegressor

INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/"}


def run_gplearn(inputs: pd.DataFrame, target: np.ndarray, seed: int, deadline: float) -> Iterator[str]:
    """Each generation's best, under several parsimonies."""
    for run, parsimony in enumerate(itertools.cycle((0.01, 0.003, 0.03))):
        model = SymbolicRegressor(
            function_set=(*INFIX, "sqrt", "log", "min"),
            metric="rmse",
            parsimony_coefficient=parsimony,
            feature_names=list(inputs),
            warm_start=True,
            random_state=1000 * seed + run,
        )
        for generations in range(1, 21):
            model.set_params(generations=generations).fit(inputs.to_numpy(float), target)
            if len(text := str(model)) < 400:
                yield infix(ast.parse(text, mode="eval").body)
            if time.process_time() > deadline:
                return


def infix(node: ast.expr) -> str:
    """gplearn's add(a, sqrt(b)) as text that we read. Its root and logarithm take absolute values."""
    if not isinstance(node, ast.Call):
        return f"({ast.unparse(node)})"
    name, args = ast.unparse(node.func), [infix(arg) for arg in node.args]
    if name in INFIX:
        return f"({args[0]} {INFIX[name]} {args[1]})"
    return f"min({args[0]}, {args[1]})" if name == "min" else f"{name}(abs({args[0]}))"


def run_operon(inputs: pd.DataFrame, target: np.ndarray, seed: int, deadline: float) -> Iterator[str]:
    """Each run's front of error against length."""
    from pyoperon.sklearn import SymbolicRegressor as Operon  # The other methods run without the extra.

    for run, objective in enumerate(itertools.cycle(("r2", "mse"))):
        model = Operon(
            allowed_symbols="add,sub,mul,div,sqrt,log,square,fmin,constant,variable",
            objectives=[objective, "length"],
            max_length=25,
            optimizer_iterations=5,
            population_size=500,
            max_time=max(math.ceil(deadline - time.process_time()), 1),
            n_threads=1,
            random_state=1000 * seed + run,
        ).fit(np.array(inputs, float, order="F"), target.copy())
        for member in model.pareto_front_:
            text = model.get_model_string(member["tree"], 8, list(inputs))
            if not re.search(r"\b(nan|inf)\b", text):  # A constant can overflow float32.
                yield text
        if time.process_time() > deadline:
            return


PEERS = {"gplearn": run_gplearn, "operon": run_operon}
