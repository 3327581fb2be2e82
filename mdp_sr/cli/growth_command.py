"""`growth`."""

from itertools import compress, zip_longest
from pathlib import Path
from typing import Annotated

import typer

from mdp_sr.cli import common
from mdp_sr.cli.printing import print_json, print_table


def growth(
    policy_source: common.PolicySource,
    assignments: common.Assignments = None,
    *,
    along: Annotated[
        str, typer.Option(metavar="NAME", help="A parameter, a feature, or a state variable of a curve.")
    ],
    to: Annotated[
        str, typer.Option(metavar="VALUE", help="Its limit: inf, a number, or a formula in the parameters.")
    ] = "inf",
    time_limit: Annotated[
        float, typer.Option(metavar="S", help="Begin no solve that is likely to end after S seconds.")
    ] = 60.0,
    as_json: common.AsJson = False,
) -> None:
    """Say how the thresholds of a MODEL, or of a policy beside them, grow as one input goes to an extreme."""
    from mdp_sr import analysis
    from mdp_sr.policy.growth import HEADER

    source = policy_source.source
    is_policy = (
        policy_source.formula
        or source.lower().endswith(".json")
        or (Path(source).is_file() and not source.endswith(".py"))
    )
    subject = policy_source.open() if is_policy else source
    result = analysis.growth(
        subject, common.read_assignments(assignments), along=along, to=to, time_limit=time_limit
    )
    if as_json:
        print_json({"growth": {}} | result.record())
        return
    rows = list(result.rows())
    shown = [any(column) for column in zip(*rows, strict=True)]
    print_table([*compress(HEADER, shown)], ([*compress(row, shown)] for row in rows))
    for whose, laws in (("The optimum", result.growth), ("The formula", result.formula)):
        for key, law in laws.items():
            if law.note:
                print(f"{whose}, {key}: {law.note}.")
    others = (
        f"{name}={value if isinstance(value, str) else format(value, '.6g')}"
        for name, value in result.at.items()
        if name != result.along
    )
    print(f"At {', '.join(others)}.")
    if rungs := [*zip_longest(*result.ladder.values())]:
        print("\nThe last rungs. A level is where the two actions break even.")
        last = ([f"{cell:.7g}" if cell is not None else "-" for cell in rung] for rung in rungs[-6:])
        print_table([*result.ladder], last)
