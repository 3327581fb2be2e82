"""The commands for index formulas: search and score, and predict's part for index policies."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mdp_sr.cli import common
from mdp_sr.cli.printing import print_json, print_table
from mdp_sr.runtime import InputError, cluster

if TYPE_CHECKING:
    from mdp_sr.control import IndexPolicy, Task

_TASKS = "lp, lor, car, acrobot, bicycle, hiv, gym:ID or path/to/file.py:Name"
Actions = Annotated[
    list[str] | None,
    typer.Option(
        "--actions", metavar="V,V,...", help="gym: action values to try; repeat for each component."
    ),
]
Names = Annotated[
    str | None,
    typer.Option("--names", metavar="A,B,...", help="gym: names for the observation. Default: x0,x1,..."),
]
Horizon = Annotated[
    int | None,
    typer.Option("--horizon", metavar="N", help="gym: steps per episode. Default: its time limit."),
]


def search(
    task: Annotated[str, typer.Argument(metavar="TASK", help=f"{_TASKS}.")],
    max_length: Annotated[
        int, typer.Option("--max-length", metavar="K", help="Most nodes in a formula.")
    ] = 5,
    lookahead: Annotated[
        bool, typer.Option("--lookahead", help="Also use the reward and the next state.")
    ] = False,
    selector: Annotated[
        str, typer.Option("--selector", metavar="halving|bandit", help="bandit is the published rule.")
    ] = "halving",
    budget: Annotated[
        int | None, typer.Option("--budget", metavar="N", help="About how many episodes to play.")
    ] = None,
    exhaustive: Annotated[
        bool, typer.Option("--exhaustive", help="List every formula, with no local search for long ones.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option("--out", metavar="POLICY", help="Save the policy as JSON.")
    ] = None,
    actions: Actions = None,
    names: Names = None,
    horizon: Horizon = None,
    seed: common.Seed = 0,
    jobs: common.Jobs = None,
    scheduler: common.Scheduler = None,
    as_json: common.AsJson = False,
) -> None:
    """Find a short formula whose largest value picks the action. Run it again to resume."""
    from mdp_sr.control import IndexSearch

    searcher = IndexSearch(
        max_length,
        lookahead=lookahead,
        selector=selector,
        budget=budget,
        exhaustive=exhaustive,
        seed=seed,
        jobs=jobs,
    )
    if out and out.is_dir():
        raise InputError(f"--out {out} is a folder; give a file name, such as {out / 'policy.json'}")
    try:
        with cluster(scheduler):
            searcher.fit(_open_task(task, actions, names, horizon))
    finally:  # After Ctrl-C there may be a best policy so far.
        if policy := getattr(searcher, "policy_", None):
            _print_search(policy, as_json)
            if out:
                policy.save(out)


def _print_search(policy: "IndexPolicy", as_json: bool) -> None:
    from mdp_sr.control.policy_file import records

    record, front = policy.search, records(policy._front)
    if as_json:
        print_json({"formula": str(policy.formula), "length": policy.formula.size, **record, "front": front})
        return
    print(
        "{enumerated:,} formulas up to length {enumerated_length} make {policies:,} policies; "
        "{plays:,} episodes took {steps:,} simulator steps.".format(**record)
    )
    if front:
        print("\nBest of each length, on fresh training starts:")
        print_table(
            list(front[0]), [list((row | {"score": f"{row['score']:.5g}"}).values()) for row in front]
        )
    print(f"\nTake the action that maximises  {policy.formula}")
    if record["complete"]:
        print(_score_line(record["score"], record["stderr"], policy.task, "test"))


def score(
    task: Annotated[str, typer.Argument(metavar="TASK", help=f"{_TASKS}; or a policy file.")],
    formula: Annotated[
        str | None, typer.Option("--formula", metavar="TEXT", help="The index formula.")
    ] = None,
    baseline: Annotated[
        str | None,
        typer.Option("--baseline", metavar="rand|laK", help="Random actions, or planning to depth K."),
    ] = None,
    starts: Annotated[
        str, typer.Option("--starts", metavar="test|training", help="Where episodes begin.")
    ] = "test",
    episodes: Annotated[int | None, typer.Option("--episodes", metavar="N", help="Episodes in all.")] = None,
    model: common.ModelFile = None,
    actions: Actions = None,
    names: Names = None,
    horizon: Horizon = None,
    seed: common.Seed = 0,
    as_json: common.AsJson = False,
) -> None:
    """Give the mean return of an index formula, a saved index policy or a baseline."""
    from mdp_sr import control

    is_file = task.lower().endswith(".json") or (formula is baseline is None and Path(task).is_file())
    if is_file + (formula is not None) + (baseline is not None) != 1:
        raise InputError("score takes one of: TASK --formula TEXT, TASK --baseline NAME, or a policy file")
    if model and not is_file:
        raise InputError(f"--model goes with a policy file; give {model} as the TASK instead")
    settings: dict[str, Any] = {"starts": starts, "episodes": episodes, "seed": seed}
    if is_file:
        _refuse_gym_options("a policy file", actions, names, horizon)
        policy = control.IndexPolicy.load(task, task=model)
        simulator, result = policy.task, policy.score(**settings)
    else:
        simulator = _open_task(task, actions, names, horizon)
        if formula is not None:
            result = control.score(simulator, formula, **settings)
        else:
            result = control.score_baseline(simulator, str(baseline), **settings)
    if as_json:
        print_json(result._asdict())
    else:
        print(f"{_score_line(result.score, result.stderr, simulator, starts)}, {result.episodes:,} episodes")


def predict_index(path: Path, values: dict[str, Any], model: str | None, as_json: bool) -> None:
    """Print the action of an index policy at the state `values`, with the index of every action."""
    from mdp_sr.control import IndexPolicy

    policy = IndexPolicy.load(path, task=model)
    action, indices = policy.predict(values, seed=0), policy.indices(values, seed=0)
    if as_json:
        print_json({"action": action, "actions": policy.actions, "values": indices})
        return
    print(", ".join(f"{key} = {value:g}" for key, value in action.items()), end="\n\n")
    print_table([*policy.actions, str(policy.formula)], zip(*policy.actions.values(), indices, strict=True))


def _open_task(task: str, actions: list[str] | None, names: str | None, horizon: int | None) -> "Task":
    from mdp_sr.control import GymTask, load_task

    if not task.startswith("gym:"):
        _refuse_gym_options(task, actions, names, horizon)
        return load_task(task)
    try:
        grid = [[float(value) for value in row.split(",")] for row in actions] if actions else None
    except ValueError:
        raise InputError(
            f"--actions takes numbers with commas, such as -2,0,2; got {actions!r:.80}"
        ) from None
    listed = [name.strip() for name in names.split(",")] if names else None
    return GymTask(task.removeprefix("gym:"), actions=grid, names=listed, horizon=horizon)


def _refuse_gym_options(what: str, *options: Any) -> None:
    if any(option is not None for option in options):
        raise InputError(f"--actions, --names and --horizon are for gym:ID, not for {what}; leave them out")


def _score_line(value: float, stderr: float, task: "Task", starts: str) -> str:
    where = (
        "the test starts"
        if task.test_starts is not None and starts.lower() == "test"
        else "unseen random starts"
    )
    return f"Score {value:.6g} (standard error {stderr:.2g}) on {where}"
