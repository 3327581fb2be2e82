"""A policy's E_r beside that of its rivals: as a table, in a notebook, and in LaTeX."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from mdp_sr.formula.latex import latex_text, notebook_table, notebook_text
from mdp_sr.formula.names import one_line
from mdp_sr.policy.front import Summary
from mdp_sr.policy.words import OWN
from mdp_sr.runtime import InputError

if TYPE_CHECKING:
    import pandas as pd


def recorded(policy: Any, key: str, kind: type) -> dict[str, Any]:
    """What its last test noted by label: each rival's rule, or its failures. A file may hold anything."""
    record = policy.provenance.get(key)
    return {k: v for k, v in record.items() if isinstance(v, kind)} if isinstance(record, dict) else {}


def instance_count(policy: Any) -> int:
    return len(next(iter((policy.test_instances or {}).values()), ()))


def rival_notes(policy: Any) -> list[str]:
    """What each of the user's rivals is, and why an E_r is infinite."""
    of_all = f"of {instance_count(policy):,} instances, where E_r is infinite"
    rules, failed = recorded(policy, "rivals", str), recorded(policy, "failed_rivals", int)
    notes = [f"{label}: {text}" for label, text in rules.items()]
    notes += [f"{label}: undefined or unstable in {count:,} {of_all}." for label, count in failed.items()]
    return [*map(one_line, notes)]


def er_table(er: Summary, rivals: Mapping[str, Summary]) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame({OWN: er, **rivals}).T.rename_axis("E_r, %")


def comparison_html(policy: Any, doubt: str = "") -> str:
    def block(where: str, er: Summary, rivals: Mapping[str, Summary]) -> str:
        return notebook_text(f"On {where}:") + notebook_table(er_table(er, rivals).round(6), 3)

    parts = []
    if policy.er:
        where = f"{instance_count(policy):,} instances{doubt}, against {policy.reference}"
        parts += [block(where, policy.er, policy.rivals), *map(notebook_text, rival_notes(policy))]
    if far := policy.far:
        parts.append(block(far.where, far.er, far.baselines))
    return "".join(parts)


def latex_table(policy: Any) -> str:
    """Inside the design and, if it is known, far outside. A column counts the failures, if there are any."""
    if not policy.er:
        raise InputError("this policy has no E_r to tabulate: evaluate it with --out FILE.tex, or to_latex()")
    failed, keys = recorded(policy, "failed_rivals", int), list(policy.er)
    header = [r"$E_r$, \%", *(latex_text(key.replace("_", " ")) for key in keys)]
    header += ["failed"] if failed else []

    def row(label: str, er: Summary, failures: float) -> list[Any]:
        return [label, *(er.get(key, math.nan) for key in keys), failures][: len(header)]

    rows: list[Any] = [f"On {instance_count(policy):,} instances"]
    rows += [row(label, er, failed.get(label, 0)) for label, er in ({OWN: policy.er} | policy.rivals).items()]
    if far := policy.far:
        rows.append(f"On {far.instances:,} instances far outside the design")
        rows += [row(label, er, math.nan) for label, er in ({OWN: far.er} | far.baselines).items()]
    return tabular(header, rows)


def tabular(header: Sequence[str], rows: Iterable[Any]) -> str:
    """It needs no package. A row is a label and numbers, or a text that heads the rows after it."""
    lines = [rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}", r"\hline", " & ".join(header) + r" \\"]
    for number, row in enumerate(rows):
        if isinstance(row, str) or not number:
            lines.append(r"\hline")
        if isinstance(row, str):
            lines.append(rf"\multicolumn{{{len(header)}}}{{l}}{{\emph{{{latex_text(row)}}}}} \\")
        else:  # Without braces, a label that starts with [ or * would belong to the line break before it.
            lines.append(" & ".join([f"{{{latex_text(row[0])}}}", *map(_figure, row[1:])]) + r" \\")
    return "\n".join([*lines, r"\hline", r"\end{tabular}", ""])


def _figure(value: float) -> str:
    if math.isnan(value):
        return "--"
    text = f"{value:.0f}" if 1000 <= abs(value) < 1e6 else f"{round(value, 6) + 0.0:.3g}"
    digits, _, exponent = text.replace("inf", r"\infty").partition("e")
    return rf"${digits} \times 10^{{{int(exponent)}}}$" if exponent else f"${digits}$"
