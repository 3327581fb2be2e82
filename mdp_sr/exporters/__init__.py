"""A policy in another language, with its rounding rule, its limits and its tested range."""

from pathlib import Path
from typing import Any, Literal, overload

from mdp_sr.exporters import c, excel, go, javascript, mathematics, python, queue_sheet
from mdp_sr.exporters.mathematics import Symbolic
from mdp_sr.models import Rule
from mdp_sr.policy.comparison import latex_table
from mdp_sr.policy.estimators import policy_of
from mdp_sr.runtime import InputError, match_name, write_text

__all__ = ["export"]

LANGUAGES: dict[str, Any] = {
    "python": python.Module,
    "c": c.File,
    "javascript": javascript.Module,
    "go": go.File,
}
_OTHERS: dict[str, Any] = {
    "latex": mathematics.latex,
    "excel": lambda policy: (queue_sheet if policy.signature.each else excel).sheet_of(policy),
    "latex-table": latex_table,
    "sympy": mathematics.symbols,
}
TARGETS = [*LANGUAGES, *_OTHERS]


@overload
def export(policy: Any, to: Literal["sympy"]) -> Symbolic: ...
@overload
def export(policy: Any, to: str, *, out: str | Path | None = None, otherwise: Rule | None = None) -> str: ...
def export(
    policy: Any, to: str, *, out: str | Path | None = None, otherwise: Rule | None = None
) -> str | Symbolic:
    """Write a policy as code or as mathematics. No model is needed.

    Parameters
    ----------
    policy : Policy or fitted estimator
    to : "python", "c", "javascript", "go", "excel", "latex", "latex-table" or "sympy"
        The table compares its E_r with its rivals'.
    out : path, optional
        A file that gets the text too. For Excel, a name that ends in .xlsx gets a workbook.
    otherwise : str or {threshold: str}, optional
        For code, the formula to use where the policy's own would refuse.

    Returns
    -------
    str, or Symbolic for SymPy

    Examples
    --------
    >>> policy = mdp_sr.ThresholdPolicy.from_formula("admission", "sqrt(r*(mu - lam))")
    >>> exec(mdp_sr.export(policy, "python", otherwise="2"), rule := {})
    >>> rule["reject"](lam=1, mu=2, r=25), rule["reject"](lam=3, mu=2, r=25)
    (5, 2)
    """
    target = match_name(to, TARGETS, "target")
    workbook = out is not None and Path(out).suffix.lower() == ".xlsx"
    if workbook and target != "excel":
        raise InputError(f"{out} is a workbook, and {target} is not Excel: choose another file name")
    if out is not None and target == "sympy":
        raise InputError("SymPy objects cannot be written to a file: leave out `out`")
    if target in LANGUAGES:
        result = LANGUAGES[target](policy_of(policy), otherwise).source()
    elif otherwise is None:
        result = _OTHERS[target](policy_of(policy))
    else:
        raise InputError(f"otherwise is for code: leave it out, or export to {', '.join(LANGUAGES)}")
    text = result.text() if isinstance(result, excel.Sheet) else result
    if workbook:
        result.save(out)
    elif out is not None:
        write_text(out, text)
    return text
