"""`growth`."""

from itertools import zip_longest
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
    shown = [place for place, column in enumerate(zip(*result.rows(), strict=True)) if any(column)]
    print_table(
        [HEADER[place] for place in shown], ([row[place] for place in shown] for row in result.rows())
    )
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
        print_table(
            [*result.ladder],
            (["-" if cell is None else f"{cell:.7g}" for cell in rung] for rung in rungs[-6:]),
        )
