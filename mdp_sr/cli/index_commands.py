"""The commands for simulators: search and score."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mdp_sr.cli import common
from mdp_sr.cli.printing import print_frame, print_json
from mdp_sr.runtime import InputError, cluster
from mdp_sr.runtime.results import save_result

if TYPE_CHECKING:
    from mdp_sr.control import Task
    from mdp_sr.control.policies import TaskPolicy

_TASKS = "lp, lor, car, acrobot, bicycle, hiv, gym:ID or path/to/file.py:Name"


@dataclass
class GymOptions:
    actions: Annotated[
        list[str] | None,
        typer.Option(
            metavar="V,V,...", help="gym: action values to try, or bounds; repeat for each component."
        ),
    ] = None
    names: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="gym: names for the observation. Default: x0,x1,...")
    ] = None
    horizon: Annotated[
        int | None, typer.Option(metavar="N", help="gym: steps per episode. Default: its time limit.")
    ] = None

    def open_task(self, task: str, direct: bool) -> "Task":
        from mdp_sr.control import GymTask, load_task

        if not task.startswith("gym:"):
            self.refuse_for(task)
            return load_task(task, direct=direct)
        try:
            grid = [[float(value) for value in row.split(",")] for row in self.actions or []] or None
        except ValueError:
            raise InputError(
                f"--actions takes numbers with commas, such as -2,0,2; got {self.actions!r:.80}"
            ) from None
        listed = [name.strip() for name in self.names.split(",")] if self.names else None
        return GymTask(
            task.removeprefix("gym:"), actions=grid, names=listed, horizon=self.horizon, direct=direct
        )

    def refuse_for(self, what: str) -> None:
        if self != GymOptions():
            raise InputError(
                f"--actions, --names and --horizon are for gym:ID, not for {what}; leave them out"
            )


@dataclass
class SearchOptions:
    """As `IndexSearch` takes them."""

    max_length: Annotated[int, typer.Option(metavar="K", help="Most nodes in a formula, up to 40.")] = 5
    lookahead: Annotated[
        bool, typer.Option("--lookahead", help="Also use the reward r and the next state, NAME_next.")
    ] = False
    direct: common.Direct = False
    selector: Annotated[
        str, typer.Option(metavar="halving|bandit", help="Successive halving, or the published bandit.")
    ] = "halving"
    budget: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="About how many episodes to play. Default: 200,000, or up to 10 million with "
            "local search; on gym, from 10,000 to 5 million.",
        ),
    ] = None
    exhaustive: Annotated[
        bool, typer.Option("--exhaustive", help="List every formula, with no local search for long ones.")
    ] = False


def search(
    task: Annotated[str, typer.Argument(metavar="TASK", help=f"{_TASKS}.")],
    *,
    options: SearchOptions,
    out: Annotated[Path | None, typer.Option(metavar="POLICY", help="Save the policy as JSON.")] = None,
    gym: GymOptions,
    work: common.Work,
    as_json: common.AsJson = False,
) -> None:
    """Find a short formula that ranks the actions, or is the action itself. Run it again to resume."""
    from mdp_sr.control import IndexSearch

    searcher = IndexSearch(**vars(options), **work.keywords)
    try:
        with cluster(work.scheduler):
            searcher.fit(gym.open_task(task, options.direct))
    finally:  # After Ctrl-C there may be a best policy so far.
        if policy := getattr(searcher, "policy_", None):
            try:
                if out:
                    save_result(out, policy.save, finished=policy.search["complete"])
            finally:
                _print_search(policy, as_json)


def _print_search(policy: "TaskPolicy", as_json: bool) -> None:
    record, front = policy.search, policy.front
    if as_json:
        texts = {"formula": str(policy.formula), "formulas": {k: str(f) for k, f in policy.formulas.items()}}
        print_json(texts | {"length": policy.size, **record, "front": front.to_dict("records")})
        return
    listed = "{enumerated:,} formulas up to length {enumerated_length} make {policies:,} policies; "
    played = "{plays:,} episodes took {steps:,} simulator steps."
    print((listed + played if record["enumerated"] else played).format(**record))
    if len(front):
        print("\nBest of each length, on fresh training starts:")
        print_frame(front.assign(score=front["score"].map("{:.5g}".format)))
    print()
    if policy.kind == "direct":
        for key, (low, high) in policy.bounds.items():
            print(f"{key} = {policy.formulas[key]}, kept between {low:g} and {high:g}")
    else:
        print(f"Take the action that maximises  {policy.formula}")
    if record["complete"]:
        print(_score_line(record["score"], record["stderr"], policy.task, "test"))


def score(
    task: Annotated[str, typer.Argument(metavar="TASK", help=f"{_TASKS}; or a policy file.")],
    formula: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="The formula. With --direct, one for each action variable: A; B."),
    ] = None,
    direct: common.Direct = False,
    baseline: Annotated[
        str | None,
        typer.Option(metavar="rand|laK", help="Random actions, or planning to depth K."),
    ] = None,
    starts: Annotated[str, typer.Option(metavar="test|training", help="Where episodes begin.")] = "test",
    episodes: Annotated[
        int | None, typer.Option(metavar="N", help="Episodes in all. Default: as the task says; 100 on gym.")
    ] = None,
    model: common.ModelFile = None,
    *,
    gym: GymOptions,
    seed: common.Seed = 0,
    as_json: common.AsJson = False,
) -> None:
    """Give the mean return of a formula, a saved policy or a baseline on a simulator."""
    from mdp_sr import control
    from mdp_sr.control.loading import policy_in

    is_file = task.lower().endswith(".json") or (formula is baseline is None and Path(task).is_file())
    if is_file + (formula is not None) + (baseline is not None) != 1:
        raise InputError("score takes one of: TASK --formula TEXT, TASK --baseline NAME, or a policy file")
    if model and not is_file:
        raise InputError(f"--model goes with a policy file; give {model} as the TASK instead")
    settings: dict[str, Any] = {"starts": starts, "episodes": episodes, "seed": seed}
    if is_file:
        if model is None:
            gym.refuse_for("a policy file")
        policy = policy_in(task, ("index", "direct"))
        if model:
            policy = policy.with_model(
                model if gym == GymOptions() else gym.open_task(model, policy.kind == "direct")
            )
        simulator, result = policy.task, policy.score(**settings)
    else:
        simulator = gym.open_task(task, direct)
        if formula is not None:
            result = control.score(simulator, formula, **settings)
        else:
            result = control.score_baseline(simulator, str(baseline), **settings)
    if as_json:
        print_json(result._asdict())
    else:
        print(f"{_score_line(result.score, result.stderr, simulator, starts)}, {result.episodes:,} episodes")


def _score_line(value: float, stderr: float, task: "Task", starts: str) -> str:
    is_test = task.test_starts is not None and starts.lower() == "test"
    where = "the test starts" if is_test else "unseen random starts"
    return f"Score {value:.6g} (standard error {stderr:.2g}) on {where}"
