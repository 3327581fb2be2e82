"""What `fit` and `discover` print."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mdp_sr.cli.form_commands import print_chosen_form
from mdp_sr.cli.printing import (
    gplearn_record,
    print_er,
    print_findings,
    print_formulas,
    print_json,
    print_ratios,
    print_reference,
    print_table,
)

if TYPE_CHECKING:
    from mdp_sr.policy import ThresholdPolicy


_FEW_LINES, _WIDTH = 6, 120


def print_result(
    policy: "ThresholdPolicy", path: Path | None, as_json: bool, source: Sequence[str] = ()
) -> None:
    """`source` is the model, and any design, as the command line names them."""
    from mdp_sr.policy.derived import is_derived, lines_in
    from mdp_sr.policy.growth import HEADER
    from mdp_sr.policy.words import EXACT

    found = policy.provenance
    if as_json:
        print_json(_as_json(policy) | {"path": path})
        return
    print_formulas(policy.textbook())
    if policy.exact:
        print(EXACT)
    _print_neighbours(policy)
    if "form" in found:
        print()
        print_chosen_form(found["form"])
    if policy.er:
        print(f"\nOn {found['instances']['test']:,} test instances, which the search did not see:")
        print_er({"this formula": policy.er} | policy.rivals)
        print_reference(policy)
        print_findings(policy, found)
    if error := policy.relative_error:
        rows = (
            [where, *(round(x, 6) for x in figures.values())] for where, figures in error.summaries.items()
        )
        print()
        print_table(["Relative error, per cent", *error.inside], rows)
        print(*error.notes, end="\n" if error.notes else "")
    if far := policy.far:
        print(f"\nOn {far.where}:")
        print_er({"this formula": far.er} | far.baselines)
    elif policy.er:
        print("\nE_r far outside the design is not known.")
    if policy.growth:
        print("\nGrowth in the limit, as one input of a typical instance moves:")
        print_table(HEADER, [row for growth in policy.growth.values() for row in growth.rows()])
    for size in found.get("large", ()):
        print(f"\nSimulated on {size['instances']} systems of {size['queues']} queues:")
        print_ratios(size["ratios"])
    if extra := found.get("extra"):
        print(f"\nOn the design's {extra['instances']:,} extra instances:")
        print_er({extra["label"]: extra["er"]})
    if is_derived(found, policy.formulas):
        print("\nThe formula was derived, and nothing was searched.", *lines_in(found), sep="\n")
    elif rule := [*map(str, lines_in(found, "rule"))]:
        command = shlex.join(["mdp-sr", "derive", *(source or [str(policy.model)])])
        print(f"\nThere is an exact rule, which is longer. `{command}` shows it in full.")
        if len(rule) <= _FEW_LINES and max(map(len, rule)) <= _WIDTH:
            print(*rule, sep="\n")
    if path:
        print(f"\nWrote {path}")


def _as_json(policy: "ThresholdPolicy") -> dict[str, Any]:
    from mdp_sr.policy import FrontRow
    from mdp_sr.policy.derived import DERIVED, lines_in

    def record(row: FrontRow) -> dict[str, Any]:
        more = {"complexity": row.complexity, "fitted_constants": row.fitted_constants}
        return row.record() | more | {"exact": bool(row.exact)}

    front = [record(row) | {"chosen": n == policy.chosen_row} for n, row in enumerate(policy.front_rows)]
    chosen, found = record(FrontRow(policy.formulas, exact=policy.exact)), policy.provenance
    return {
        **{key: chosen[key] for key in ("formulas", "size", "complexity", "fitted_constants", "exact")},
        "er": policy.er,
        "baselines": policy.baselines,
        "all_seeing": policy.all_seeing,
        "far": policy.far and vars(policy.far),
        "relative_error": policy.relative_error and vars(policy.relative_error),
        "growth": {name: growth.record() for name, growth in policy.growth.items()},
        "form": found.get("form"),
        "derived": {"formulas": found[DERIVED]["policy"], "text": [*map(str, lines_in(found))]}
        if DERIVED in found
        else None,
        "front": front,
        "gplearn": gplearn_record(policy),
        **{key: found.get(key) for key in ("instances", "threshold_error", "thresholds_found")},
        **{key: found.get(key) for key in ("wrong_thresholds", "rivals", "failed_rivals", "extra", "large")},
        "stopped": {key: search["stopped"] for key, search in found["searches"].items()},
    }


def _print_neighbours(policy: "ThresholdPolicy") -> None:
    """The figures of the chosen row, and then a shorter and a more accurate row, if the front has them."""
    if (chosen := policy.chosen_row) is None:
        return
    print(f"Chosen: {_about_row(policy, chosen)}")
    for title, number in policy.neighbours.items():
        print(f"\n{title.capitalize()}: {_about_row(policy, number)}")
        print_formulas(policy.row(number).textbook(), indent="  ")
    if policy.neighbours:
        print(
            f"\nThe front has {len(policy.front)} rows, in the policy and its report. Take one with --row N."
        )


def _about_row(policy: "ThresholdPolicy", number: int) -> str:
    row = policy.front_rows[number]
    said = f"row {number}, size {row.size}"
    if row.er:
        said += f", E_r mean {round(row.er['mean'], 6):.3g}% and max {round(row.er['max'], 6):.3g}%"
        if row.er.get("missed"):
            said += f", misses a limit in {row.er['missed']:.3g}% of the instances"
    elif row.error is not None:
        said += f", relative error {round(row.error, 6):.3g}% on the {policy.provenance['error_on']} rows"
    return said
