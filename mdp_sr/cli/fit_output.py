"""What `fit` and `discover` print."""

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


def print_result(policy: "ThresholdPolicy", path: Path | None, as_json: bool) -> None:
    from mdp_sr.policy.words import EXACT

    found = policy.provenance
    if as_json:
        print_json(_as_json(policy) | {"path": path})
        return
    if "form" in found:
        print_chosen_form(found["form"])
    _print_front(policy)
    print()
    print_formulas(policy.textbook())
    if policy.exact:
        print(EXACT)
    if policy.er:
        print(f"\nOn {found['instances']['test']:,} test instances, which the search did not see:")
        print_er({"this formula": policy.er} | policy.rivals)
        print_reference(policy)
        print_findings(policy, found, found["instances"]["test"])
    if far := policy.far:
        print(f"\nOn {far.where}:")
        print_er({"this formula": far.er} | far.baselines)
    elif policy.er:
        print("\nE_r far outside the design is not known.")
    for size in found.get("large", ()):
        print(f"\nSimulated on {size['instances']} systems of {size['queues']} queues:")
        print_ratios(size["ratios"])
    if extra := found.get("extra"):
        print(f"\nOn the design's {extra['instances']:,} extra instances:")
        print_er({extra["label"]: extra["er"]})
    if path:
        print(f"\nWrote {path}")


def _as_json(policy: "ThresholdPolicy") -> dict[str, Any]:
    from mdp_sr.policy import FrontRow

    def record(row: FrontRow) -> dict[str, Any]:
        more = {"complexity": row.complexity, "fitted_constants": row.fitted_constants}
        return row.record() | more | {"exact": bool(row.exact)}

    front = [record(row) | {"chosen": n == policy.chosen_row} for n, row in enumerate(policy.front)]
    chosen, found = record(FrontRow(policy.formulas, exact=policy.exact)), policy.provenance
    return {
        **{key: chosen[key] for key in ("formulas", "size", "complexity", "fitted_constants", "exact")},
        "er": policy.er,
        "baselines": policy.baselines,
        "all_seeing": policy.all_seeing,
        "far": policy.far and vars(policy.far),
        "form": found.get("form"),
        "front": front,
        "gplearn": gplearn_record(policy),
        **{key: found.get(key) for key in ("instances", "threshold_error", "thresholds_found")},
        **{key: found.get(key) for key in ("wrong_thresholds", "failed_rivals", "extra", "large")},
        "stopped": {key: search["stopped"] for key, search in found["searches"].items()},
    }


def _print_front(policy: "ThresholdPolicy") -> None:
    table = policy.front_table(short=True).reset_index()
    marks = table.pop("chosen").map({True: "*", False: ""}) + table.pop("exact").map({True: "=", False: ""})
    if policy.model is None:
        print(f"Front: relative error in per cent on the {policy.provenance['error_on']} rows; * is chosen")
    else:
        print("Front: E_r in per cent on the test instances; * was chosen without them")
    exact = "; = gave every optimal threshold" * any(bool(row.exact) for row in policy.front)
    print(f"Complexity also charges for digits; fitted counts the constants that are not round{exact}")
    table.insert(0, "", marks)
    print_table(list(table), table.round(6).to_dict("split")["data"])
