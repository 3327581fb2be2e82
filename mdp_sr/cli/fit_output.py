"""What `fit` and `discover` print."""

from pathlib import Path
from typing import TYPE_CHECKING

from mdp_sr.cli.printing import print_er, print_formulas, print_json, print_table

if TYPE_CHECKING:
    from mdp_sr.policy import ThresholdPolicy


def print_result(policy: "ThresholdPolicy", path: Path | None, as_json: bool) -> None:
    found = policy.provenance
    if as_json:
        front = [row.record() | {"chosen": n == policy.chosen_row} for n, row in enumerate(policy.front)]
        formulas = {key: str(formula) for key, formula in policy.formulas.items()}
        result = {"formulas": formulas, "size": policy.size, "er": policy.er, "front": front}
        stopped = {key: search["stopped"] for key, search in found["searches"].items()}
        more = {key: found.get(key) for key in ("instances", "threshold_error", "extra")}
        print_json(result | more | {"baselines": policy.baselines, "stopped": stopped, "path": path})
        return
    _print_front(policy)
    print()
    print_formulas(policy)
    if policy.er:
        print(f"\nOn {found['instances']['test']:,} test instances, which the search did not see:")
        print_er({"this formula": policy.er} | policy.baselines)
        print(f"Median threshold error: {found['threshold_error']:.3g}%")
    if extra := found.get("extra"):
        print(f"\nOn {extra['instances']:,} more, outside the design:")
        print_er({extra["label"]: extra["er"]})
    if path:
        print(f"\nWrote {path}")


def _print_front(policy: "ThresholdPolicy") -> None:
    table = policy.front_table().reset_index()
    table["chosen"] = table["chosen"].map({True: "*", False: ""})
    if policy.model is None:
        print(f"Front: relative error in per cent on the {policy.provenance['error_on']} rows; * is chosen")
    else:
        print("Front: E_r in per cent on the test instances; * was chosen without them")
    columns = ["chosen", *(name for name in table if name != "chosen")]
    print_table(["", *columns[1:]], table[columns].round(6).to_dict("split")["data"])
