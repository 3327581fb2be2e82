"""Our search, gplearn as shipped and Operon on write-behind, with the same instances and CPU time.

Needs the extra `bench`. Each peer gets the CPU time of our whole `fit`, costing included, on one core. It
sees rows drawn so that least squares is the paper's wRMSE under the weights rho**x. Its formulas are
simplified before they are measured, and at each size its best on the test instances counts; ours is
chosen without them. Outside the race, our search runs once more with the instances that it adds by default.
"""

import argparse
import ast
import itertools
import os
import re
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from gplearn.genetic import SymbolicRegressor
from matplotlib.figure import Figure
from pyoperon.sklearn import SymbolicRegressor as Operon

import mdp_sr

MODEL = "write-behind"
INPUTS = ["beta1", "a", "b", "rho", "x"]  # lam is 1 throughout, so the peers are spared the units.
SIZES = range(9, 26)
ROWS = 1000
WITH_INFILL = "mdp-sr, with infill"
INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/"}


def infix(node):
    """gplearn's add(a, sqrt(b)) as text that we read. Its root and logarithm take absolute values."""
    if not isinstance(node, ast.Call):
        return f"({ast.unparse(node)})"
    name, args = node.func.id, [infix(arg) for arg in node.args]
    return f"({args[0]} {INFIX[name]} {args[1]})" if name in INFIX else f"{name}(abs({args[0]}))"


def run_gplearn(X, y, seed, deadline):
    """Restart with several parsimonies, to cover the sizes; yield each generation's best."""
    for run, parsimony in enumerate(itertools.cycle((0.01, 0.003, 0.03))):
        model = SymbolicRegressor(
            function_set=(*INFIX, "sqrt", "log"),
            metric="rmse",
            parsimony_coefficient=parsimony,
            feature_names=INPUTS,
            warm_start=True,
            random_state=1000 * seed + run,
        )
        for generations in range(1, 21):
            model.set_params(generations=generations).fit(X, y)
            if len(text := str(model)) < 400:
                yield infix(ast.parse(text, mode="eval").body)
            if time.process_time() > deadline:
                return


def run_operon(X, y, seed, deadline):
    """Restart until the time is up; yield each run's front of error against length."""
    for run, objective in enumerate(itertools.cycle(("r2", "mse"))):
        model = Operon(
            allowed_symbols="add,sub,mul,div,sqrt,log,pow,constant,variable",
            objectives=[objective, "length"],
            max_length=15,
            optimizer_iterations=5,
            population_size=500,
            max_evaluations=100_000,
            n_threads=1,
            random_state=1000 * seed + run,
        ).fit(X, y)
        for member in model.pareto_front_:
            yield model.get_model_string(member["tree"], 8, INPUTS)
        if time.process_time() > deadline:
            return


def peer_front(texts, X, y, test):
    """(size, E_r) of the formulas that fit better than all smaller ones."""
    found = []
    for text in set(texts):
        # Guards are free: abs is not counted, and x = 0, where the action is forced, is read as 1.
        size = min(mdp_sr.simplify(mdp_sr.parse(t)).size for t in (text, text.replace("abs(", "(")))
        formula = mdp_sr.parse(re.sub(r"\bx\b", "max(x, 1)", text))
        error = np.mean((formula.evaluate(dict(zip(INPUTS, X.T, strict=True))) - y) ** 2)
        if size <= SIZES[-1] and np.isfinite(error):
            found.append((size, error, str(formula)))
    best = np.inf
    for size, error, formula in sorted(found):
        if error < best:
            try:
                yield (
                    size,
                    mdp_sr.evaluate(mdp_sr.ThresholdPolicy.from_formula(MODEL, formula), test, jobs=1).er,
                )
                best = error
            except mdp_sr.InputError:  # Undefined in some state of a test instance.
                continue


def our_front(name, policy, seconds):
    for size in SIZES:
        er = [row.er for row in policy.front if row.size <= size][-1]
        yield {"search": name, "size": size, "seconds": seconds} | er


def one_seed(design, seed, effort):
    dataset = mdp_sr.build_dataset(MODEL, design, seed=seed, jobs=1)
    mdp_sr.fit(dataset, shape="c0", without=["infill"], jobs=1)  # Solve and compile off the clock.
    start = time.process_time()
    policy = mdp_sr.fit(
        dataset, effort=effort, without=["infill", "gplearn"], derive=False, seed=seed, jobs=1
    )
    seconds = time.process_time() - start
    yield from our_front("mdp-sr", policy, seconds)
    start = time.process_time()
    filled = mdp_sr.fit(dataset, effort=effort, without=["gplearn"], derive=False, seed=seed, jobs=1)
    yield from our_front(WITH_INFILL, filled, time.process_time() - start)

    rows = dataset.rows(("train", "validation"), copies=False)
    chance = (rows["weight_load"] / rows["threshold"].clip(lower=1) ** 2).to_numpy()
    rows = rows.iloc[np.random.default_rng(seed).choice(len(rows), ROWS, p=chance / chance.sum())]
    X, y = rows[INPUTS].to_numpy(float), rows["threshold"].to_numpy(float)
    for name, run in (("gplearn", run_gplearn), ("Operon", run_operon)):
        start = time.process_time()
        texts = list(run(X.copy(order="F"), y.copy(), seed, start + seconds))
        used = time.process_time() - start
        front = list(peer_front(texts, X, y, pd.DataFrame(policy.test_instances)))
        for size in SIZES:
            best = {key: min((er[key] for s, er in front if s <= size), default=np.inf) for key in policy.er}
            yield {"search": name, "size": size, "seconds": used} | best


def draw(results, path):
    figure = Figure(figsize=(10, 4), layout="constrained")
    for axes, (key, title) in zip(
        figure.subplots(1, 2), {"mean": "mean", "p95": "95th percentile"}.items(), strict=True
    ):
        for name, part in results.groupby("search", sort=False):
            by_size = part.groupby("size")[key]
            axes.step(SIZES, by_size.median(), where="mid", label=name)
            axes.fill_between(SIZES, by_size.min(), by_size.max(), step="mid", alpha=0.15)
        axes.set(xlabel="size limit", ylabel=f"{title} of E_r, per cent", yscale="log", xticks=SIZES[::2])
    axes.legend(title="median and range over seeds")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--effort", type=float, default=0.1)
    parser.add_argument("--instances", type=int, default=1020, help="a random part of the grid")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--plot", type=Path, default=Path(__file__).with_name("search-benchmark.png"))
    options = parser.parse_args()
    warnings.simplefilter("ignore", RuntimeWarning)
    with tempfile.TemporaryDirectory() as cache:
        os.environ["MDP_SR_CACHE"] = cache  # A search found in the cache would take no time.
        design = mdp_sr.load_design(mdp_sr.load_model(MODEL)).instances()
        design = design.sample(options.instances, random_state=0).sort_index()
        results = pd.DataFrame(
            row | {"seed": seed}
            for seed in range(options.seeds)
            for row in one_seed(design, seed, options.effort)
        )
    draw(results[results["search"] != WITH_INFILL], options.plot)
    print(results.groupby("search")["seconds"].mean().round().to_string())
    table = results.pivot_table(["median", "p95", "mean"], "size", "search", "median")
    print(f"Test E_r in per cent, median over seeds\n{table.to_string(float_format='%.3g')}")
    by_seed = results[results["search"] != "gplearn"].pivot_table("mean", "size", ["search", "seed"])
    print(f"Its mean, by seed\n{by_seed.to_string(float_format='%.3g')}")


if __name__ == "__main__":
    main()
