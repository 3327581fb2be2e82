"""`replay`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mdp_sr.cli import common
from mdp_sr.cli.printing import cell_text, print_json, print_table
from mdp_sr.runtime import InputError

if TYPE_CHECKING:
    from mdp_sr.logs import Replay

_UNITS = "ns, us, ms, s, min, h or d. Default: as the heading ends, or s."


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
        str | None, typer.Option(metavar="UNIT", help="Of times that are plain numbers; likewise.")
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
    seed: common.Seed = 0,
    as_json: common.AsJson = False,
) -> None:
    """Run a policy on the times of your log, and compare what happens with what the model predicts."""
    from mdp_sr import logs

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
        seed=seed,
    )
    if as_json:
        print_json(vars(result))
    else:
        _print_replay(result)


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


def _span_text(ends: tuple[float, float]) -> str:
    return " to ".join(map(cell_text, ends))


def _print_replay(result: "Replay") -> None:
    import numpy as np

    from mdp_sr.logs.streams import length_text

    print(f"{result.rows:,} rows over {length_text(result.span)}.", *result.notes, sep="\n", end="\n\n")
    print_table(
        ["parameter", "value", "95% interval"],
        (
            [name, value, _span_text(result.estimated[name]) if name in result.estimated else "not estimated"]
            for name, value in result.parameters.items()
        ),
    )
    print()
    for key, level in result.thresholds.items():
        print(f"{key} = {np.asanyarray(level).tolist()}")
    print()
    rows = []
    for row in result.table.itertuples():
        chance = _span_text(result.by_chance[row.Index]) + ("" if row.agrees else "  DISAGREES")
        rows.append([row.Index, row.happened, _span_text((row.low, row.high)), row.predicted, chance])
    print_table(["", "happened", "95% interval", "predicted", "range by chance"], rows)
    if result.limits:
        print()
    for limit in result.limits:
        share = f"{100 * abs(limit['miss']):.0f}%"
        outcome = f"kept, with {share} to spare" if limit["kept"] else f"MISSED by {share}"
        doubt = "" if limit["clear"] else " The interval holds the bound, so another such log may differ."
        print(f"The limit {limit['limit']} was {outcome}.{doubt}")
    if result.findings:
        print("\nThe log departs from the model:", *(f"  {finding}" for finding in result.findings), sep="\n")
