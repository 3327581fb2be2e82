"""Which exact laws do our search, gplearn and Operon recover? Needs the extra `bench`.

A law is recovered if the formula has only round constants and is close: within 0.5 + 0.5% of the law at 99%
of the points of `design.widened(10)`. For us the chosen formula counts. For a peer the best of all that it
offers counts, picked with the law in hand. A peer gets the CPU time of our whole `fit`, on one core, and the
same training and validation rows, less those that are only bounds. Neither peer has Lambert's W.
"""

import argparse
import os
import tempfile
import time
import warnings
from collections.abc import Iterator
from typing import NamedTuple

from catalog import HELD_OUT, LAWS, Entry
from peers import PEERS
from recovery import Verdict, judge, judge_policy, wide_points

import mdp_sr
from mdp_sr import Dataset, Formula

OURS = "mdp-sr"
CATALOG = LAWS | HELD_OUT
GROUPS = {"laws": list(LAWS), "held-out": list(HELD_OUT)}


class Run(NamedTuple):
    method: str
    formulas: dict[str, Formula]
    seconds: float


def run_ours(entry: Entry, dataset: Dataset, seed: int, effort: float, without: list[str]) -> Run:
    start, without = time.process_time(), ["gplearn", *without]
    policy = mdp_sr.fit(
        dataset, model=entry.model, effort=effort, without=without, derive=False, seed=seed, jobs=1
    )
    formulas = {key: mdp_sr.parse(str(formula)) for key, formula in policy.formulas.items()}
    return Run(OURS, formulas, time.process_time() - start)


def run_peer(method: str, entry: Entry, dataset: Dataset, seed: int, seconds: float) -> Run:
    """The thresholds share the time equally."""
    formulas, used = {}, 0.0
    for key, law in entry.law.items():
        points = wide_points(entry.model, key)
        rows = dataset.rows(("train", "validation"), key, copies=False).query("kind == 'exact'")
        start = time.process_time()
        deadline = start + seconds / len(entry.law)
        texts = set(PEERS[method](rows[list(points)], rows["threshold"].to_numpy(float), seed, deadline))
        used += time.process_time() - start
        offered = [mdp_sr.parse(text) for text in sorted(texts)]
        verdicts = {
            f: judge(f, mdp_sr.parse(law), points) for f in [*offered, *map(mdp_sr.simplify, offered)]
        }
        formulas[key] = max(verdicts, key=lambda f: (verdicts[f].recovered, verdicts[f].agreement, -f.size))
    return Run(method, formulas, used)


def race(entry: Entry, seed: int, options: argparse.Namespace) -> Iterator[Run]:
    dataset = mdp_sr.build_dataset(entry.model, seed=seed, jobs=1)
    seconds = options.seconds
    if OURS in options.methods:
        ours = run_ours(entry, dataset, seed, options.effort, options.without)
        seconds = seconds or ours.seconds
        yield ours
    for method in options.methods:
        if method != OURS:
            yield run_peer(method, entry, dataset, seed, seconds)


def load_kernels() -> None:
    """Compiling is not searching, so it happens off the clock."""
    ranges = {"lam": {"low": 0.1, "high": 0.8}, "mu": 1, "h": 1, "K": {"low": 5, "high": 500}}
    mdp_sr.discover("n-policy", {"points": 30, "vary": ranges}, effort=0.002, derive=False, jobs=1)


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*titles: str) -> None:
    print_row(*titles)
    print("|---" * len(titles) + "|")


def print_run(name: str, seed: int, run: Run, verdict: Verdict) -> None:
    marks = ("yes" if passed else "no" for passed in (verdict.recovered, verdict.close))
    size = max(formula.size for formula in run.formulas.values())
    text = ", ".join(f"`{key} = {formula}`" for key, formula in run.formulas.items())
    print_row(name, seed, run.method, *marks, f"{verdict.agreement:.1%}", f"{run.seconds:.0f}", size, text)


def print_summary(verdicts: dict[str, dict[str, list[Verdict]]]) -> None:
    """`verdicts` has each seed's, by model and then by method."""
    methods = list(next(iter(verdicts.values())))
    print("\nRuns that recover the law / that are close, whatever their constants / all runs\n")
    print_header("Model", *methods)
    total = {method: [v for by_method in verdicts.values() for v in by_method[method]] for method in methods}
    for name, by_method in (verdicts | {"all": total}).items():
        counts = [
            f"{sum(v.recovered for v in runs)} / {sum(v.close for v in runs)} / {len(runs)}"
            for runs in by_method.values()
        ]
        print_row(name, *counts)


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=[*GROUPS, *CATALOG], default=["laws"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--methods", nargs="+", choices=[OURS, *PEERS], default=[OURS, *PEERS])
    parser.add_argument("--effort", type=float, default=1.0)
    parser.add_argument("--without", nargs="+", default=[], help="parts of our search to switch off")
    parser.add_argument("--seconds", type=float, help="CPU time for each peer, in place of that of our fit")
    options = parser.parse_args()
    if OURS not in options.methods and not options.seconds:
        parser.error(f"without {OURS} among the methods, give the peers their time with --seconds")
    options.models = [name for given in options.models for name in GROUPS.get(given, [given])]
    return options


def main() -> None:
    options = read_options()
    warnings.simplefilter("ignore", RuntimeWarning)
    verdicts: dict[str, dict[str, list[Verdict]]] = {}
    with tempfile.TemporaryDirectory() as cache:
        os.environ["MDP_SR_CACHE"] = cache  # A search found in the cache would take no time.
        if OURS in options.methods:
            load_kernels()
        print_header("Model", "Seed", "Method", "Recovered", "Close", "Agrees", "CPU s", "Size", "Formula")
        for name in options.models:
            entry = CATALOG[name]
            for seed in options.seeds:
                for run in race(entry, seed, options):
                    verdict = judge_policy(entry.model, run.formulas, entry.law)
                    verdicts.setdefault(name, {}).setdefault(run.method, []).append(verdict)
                    print_run(name, seed, run, verdict)
    print_summary(verdicts)


if __name__ == "__main__":
    main()
