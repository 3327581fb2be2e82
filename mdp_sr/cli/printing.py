"""Results on standard output."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from mdp_sr.runtime.files import plain

if TYPE_CHECKING:
    import pandas as pd

    from mdp_sr.policy.policy import Policy
    from mdp_sr.policy.textbook import Textbook


def print_json(result: Mapping[str, Any]) -> None:
    """One line of strict JSON. NaN and infinity become null."""
    print(json.dumps(json.loads(json.dumps(result, default=plain), parse_constant=lambda _: None)))


def gplearn_record(policy: "Policy") -> dict[str, Any] | None:
    """For --json: its formulas, fitness and number of candidates, with its E_r inside and far outside."""
    from mdp_sr.policy.words import GPLEARN

    if not policy.gplearn_formulas:
        return None
    far = policy.far.baselines.get(GPLEARN) if policy.far else None
    return policy.settings[GPLEARN] | {"er": policy.baselines.get(GPLEARN), "far_er": far}


def cell_text(value: Any) -> str:
    if isinstance(value, float):
        return "-" if value != value else f"{value:.3g}" if abs(value) < 1000 else f"{value:.6g}"
    return "-" if value is None else str(value)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Aligned columns, numbers to the right. No line is wrapped, so a formula can be copied whole."""
    rows = list(rows)
    numeric = [all(not isinstance(row[k], str) for row in rows) for k in range(len(header))]
    lines = [list(header), *([cell_text(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = zip(line, widths, numeric, strict=True)
        padded = (text.rjust(width) if right else text.ljust(width) for text, width, right in cells)
        print("  ".join(padded).rstrip())


def print_frame(table: "pd.DataFrame") -> None:
    print_table(list(table), table.itertuples(index=False))


def print_formulas(book: "Textbook", indent: str = "") -> None:
    for key, formula in book.formulas.items():
        print(f"{indent}{key} = {formula}")
    for key, part in book.where.items():
        print(f"{indent}  where {key} = {part}")
    for note in book.small_print:
        print(f"{indent}  {note}")


def print_er(summaries: Mapping[str, Mapping[str, float]]) -> None:
    """E_r summaries by label. What is below the solver's accuracy shows as 0."""
    from mdp_sr.formula.names import one_line

    rows = (
        [one_line(label), *(round(value, 6) + 0 for value in er.values())] for label, er in summaries.items()
    )
    print_table(["E_r, per cent", *next(iter(summaries.values()))], rows)


def print_ratios(ratios: Mapping[str, Mapping[str, float]]) -> None:
    header = ["Its cost, in per cent above that of", "mean", "95% from", "to"]
    print_table(header, ([label, *ratio.values()] for label, ratio in ratios.items()))


def print_findings(policy: "Policy", findings: Mapping[str, Any]) -> None:
    """What goes with a table of E_r: what the rivals are, the errors, and gplearn's formula."""
    from mdp_sr.policy.comparison import rival_notes
    from mdp_sr.policy.words import errors_in_words

    lines = rival_notes(policy)
    if wrong := findings.get("wrong_thresholds"):
        lines += errors_in_words(wrong, policy.signature.has_curve)
    for line in lines:
        print(line)
    if policy.gplearn_formulas:
        print(f"\n{policy.gplearn_title}:")
        for key, formula in policy.gplearn_formulas.items():
            print(f"  {key} = {formula}")


def print_reference(policy: "Policy") -> None:
    """What the figures mean, where E_r is not simply against the optimum."""
    from mdp_sr.policy.words import LIMIT_FIGURES

    if policy.all_seeing:
        print(f"E_r is measured against {policy.reference}.")
    if "missed" in (policy.er or {}):
        print(LIMIT_FIGURES)


def index_text(value: float) -> str:
    """Indices may differ by little."""
    return "undefined" if value != value else f"{value:.6g}"
