"""A policy in another language, with its rounding rule, its limits and its tested range."""

from pathlib import Path
from typing import Any, Literal, overload

from mdp_sr.exporters import c, excel, mathematics, python, queue_sheet
from mdp_sr.exporters.mathematics import Symbolic
from mdp_sr.policy.estimators import policy_of
from mdp_sr.runtime import InputError, match_name, write_text

__all__ = ["export"]

TARGETS: dict[str, Any] = {
    "python": python.module,
    "c": c.file,
    "latex": mathematics.latex,
    "excel": lambda policy: (queue_sheet if policy.signature.each else excel).sheet_of(policy),
    "sympy": mathematics.symbols,
}


@overload
def export(policy: Any, to: Literal["sympy"]) -> Symbolic: ...
@overload
def export(policy: Any, to: str, *, out: str | Path | None = None) -> str: ...
def export(policy: Any, to: str, *, out: str | Path | None = None) -> str | Symbolic:
    """The policy as "python", "c", "latex" or "excel" text, or as "sympy" objects. No model is needed.

    A fitted estimator will do for a policy. The text is also written to `out`, if given. For Excel, an
    `out` that ends in .xlsx gets a workbook.
    """
    target = match_name(to, TARGETS, "target")
    workbook = out is not None and Path(out).suffix.lower() == ".xlsx"
    if workbook and target != "excel":
        raise InputError(f"{out} is a workbook, and {target} is not Excel: choose another file name")
    if out is not None and target == "sympy":
        raise InputError("SymPy objects cannot be written to a file: leave out `out`")
    result = TARGETS[target](policy_of(policy))
    text = result.text() if isinstance(result, excel.Sheet) else result
    if workbook:
        result.save(out)
    elif out is not None:
        write_text(out, text)
    return text
