"""`replay`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mdp_sr.cli import common
from mdp_sr.cli.printing import print_json, print_table
from mdp_sr.runtime import InputError

if TYPE_CHECKING:
    from mdp_sr.logs import Replay

_UNITS = "Of durations: ns, us, ms, s, min, h or d. Default: as the heading ends, or s."


def replay(
    policy_source: common.PolicySource,
    assignments: common.Assignments = None,
    *,
    log: Annotated[Path, typer.Option(metavar="FILE", help="CSV, Parquet or xlsx, with a row per request.")],
    times: Annotated[
        list[str],
        typer.Option(
            metavar="EVENT=COLUMN", help="When it happened, as in arrival=day+ended-took. May be repeated."
        ),
    ],
    durations: Annotated[
        list[str] | None, typer.Option(metavar="EVENT=COLUMN", help="How long it took. May be repeated.")
    ] = None,
    duration_unit: Annotated[str | None, typer.Option(metavar="UNIT", help=_UNITS)] = None,
    time_unit: Annotated[
        str | None,
        typer.Option(metavar="UNIT", help="Of times that are plain numbers, as for --duration-unit."),
    ] = None,
    time_format: Annotated[
        str | None, typer.Option(metavar="CODES", help="Of dates, such as '%d/%m/%Y %H:%M:%S'.")
    ] = None,
    time_zone: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of dates that have none, such as Europe/Berlin.")
    ] = None,
    spread: Annotated[
        bool, typer.Option(help="Spread coarsely rounded times at random over their step.")
    ] = True,
    fill: Annotated[
        bool, typer.Option("--fill", help="Draw empty durations, as of rejected requests, from the others.")
    ] = False,
    limit: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TEXT",
            help="A limit beside the model's own, on a measure or on wait_mean, wait_p50, wait_p95, wait_p99 "
            "or wait_max, such as 'wait_p99 <= 2'. May be repeated.",
        ),
    ] = None,
    tune: Annotated[
        bool,
        typer.Option("--tune", help="Find the levels that keep the limits on this log at the least cost."),
    ] = False,
    stretches: Annotated[
        int, typer.Option(metavar="N", help="For a margin: tune to keep the limits in each of N stretches.")
    ] = 1,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.json", help="With --tune, save the tuned policy.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write the policy's report, with this replay.")
    ] = None,
    seed: common.Seed = 0,
    as_json: common.AsJson = False,
) -> None:
    """Run a policy on the times of your log: see its cost and waits beside the prediction, and tune it."""
    from mdp_sr import logs

    if out and not tune:
        raise InputError("--out saves the tuned policy: add --tune, or use --json for the figures")
    if report:
        from mdp_sr.analysis import reporting

        reporting.check_path(report)
    policy = policy_source.open()
    lists = [name for name, parameter in policy.signature.parameters.items() if parameter.each]
    result = logs.replay(
        policy,
        log,
        common.read_assignments(assignments, lists),
        times=_read_columns(times, "--times"),
        durations=_read_columns(durations or [], "--durations"),
        time_unit=time_unit,
        duration_unit=duration_unit,
        time_format=time_format,
        time_zone=time_zone,
        spread=spread,
        fill=fill,
        limit=limit or (),
        tune=tune,
        stretches=stretches,
        seed=seed,
    )
    if out and result.tuned_policy:
        result.tuned_policy.save(out)
    if report:
        reporting.report(policy, report, replay=result, seed=seed)
    if as_json:
        print_json({key: value for key, value in vars(result).items() if key != "tuned_policy"})
    else:
        _print_replay(result)
        for path in filter(None, (out, report)):
            print(f"Wrote {path}")


def _read_columns(pairs: list[str], option: str) -> dict[str, str]:
    columns = {}
    for pair in pairs:
        event, _, column = (part.strip() for part in pair.partition("="))
        if not (event and column):
            raise InputError(f"cannot read {option} {pair!r:.60}: write EVENT=COLUMN, such as arrival=time")
        if event in columns:
            raise InputError(f"{option} names {event!r} twice: give it one column")
        columns[event] = column
    return columns


def _print_replay(result: "Replay") -> None:
    from mdp_sr.logs.result import Rows, passages

    for place, passage in enumerate(filter(None, passages(result))):
        if place:
            print()
        if isinstance(passage, Rows):
            print_table(*passage)
        else:
            print(*passage, sep="\n")
