"""A policy as mathematics: LaTeX for a paper, and SymPy objects for algebra."""

from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from mdp_sr.exporters.notes import features_of, notes
from mdp_sr.formula import Formula, name, parse
from mdp_sr.formula.latex import latex_number, symbol, to_latex
from mdp_sr.formula.logic import TRUE, all_of, domain_of
from mdp_sr.formula.parts import linked
from mdp_sr.formula.subscripts import Subscripts
from mdp_sr.policy import Policy
from mdp_sr.policy.derived import as_latex, is_derived, lines_in
from mdp_sr.policy.task_forms import Direct, Ranking
from mdp_sr.runtime import InputError


class Symbolic(NamedTuple):
    """SymPy objects, with features written out. The symbols are plain, or real if a formula has `abs`."""

    values: dict[str, Any]
    """By threshold, the formula. For an index policy, the one key is "index"."""
    thresholds: dict[str, Any]
    """By threshold, the formula with its rounding and limits. For a direct policy, the clipped action."""
    tested: Any
    """The condition that holds in the tested range, or None. For an index policy, on the training starts."""
    defaults: dict[Any, float]
    """The parameters' defaults, for `subs`."""

    @property
    def symbols(self) -> dict[str, Any]:
        """By name."""
        parts = (*self.values.values(), *self.thresholds.values(), *self.defaults, self.tested)
        return {each.name: each for part in parts if part is not None for each in part.free_symbols}


def latex(policy: Policy) -> str:
    if is_derived(policy.provenance, policy.formulas):
        head = f"% {policy.title('policy')}, derived by mdp-sr.\n% It needs \\usepackage{{amsmath}}.\n"
        return head + as_latex(lines_in(policy.provenance))
    signature, task, lines = policy.signature, policy.signature.task, []
    # Where one formula holds another, that is the value before rounding, which needs a symbol of its own.
    held = {used for formula in linked(policy.formulas).values() for used in formula.names}
    held -= set(signature.names)
    reals = {key: f"{signature.symbol(key)}_real" for key in signature.outputs if key in held}
    book = policy.textbook(reals)
    where = {real: book.formulas[real] for real in reals.values()} | book.where | features_of(policy)
    subscripts = Subscripts(signature.each, book.formulas | where, signature.names)

    def written(formula: Formula) -> str:
        return to_latex(subscripts.on(formula))

    for key, output in signature.outputs.items():
        if output.sign:
            index = to_latex(subscripts.by_queue(key))
            lines.append(rf"\text{{queue}} &= {_best(output.sign < 0, _among(policy, subscripts))} {index}")
            lines.append(f"{index} &= {written(book.formulas[key])}")
        else:
            level = policy.level(key, name(reals[key]) if key in reals else book.formulas[key])
            line = f"{symbol(signature.symbol(key))} &= {written(level)}"
            lines.append(line.replace(r"+ 0.5 \right\rfloor", r"+ \frac{1}{2} \right\rfloor"))
    if isinstance(task, Ranking):
        best = _best(True, ", ".join(map(symbol, task.actions)))
        lines.append(rf"\text{{action}} &= {best} \left( {written(book.formulas['index'])} \right)")
    if isinstance(task, Direct):
        for key in task.actions:
            lines.append(f"{symbol(key)} &= {written(task.clipped(key, book.formulas[key]))}")
    lines += _led_by("where", [f"{written(name(key))} &= {written(part)}" for key, part in where.items()])
    for lead, ranges in (("tested for", policy.tested_ranges), ("trained from", signature.starts)):
        lines += _led_by(lead, [f"{written(parse(text))} {_in_span(span)}" for text, span in ranges.items()])
    comments = "".join(f"% {note}\n" for note in [*notes(policy), r"It needs \usepackage{amsmath}."])
    return comments + "\\begin{align*}\n  " + " \\\\\n  ".join(lines) + "\n\\end{align*}\n"


def _best(highest: bool, among: str) -> str:
    return rf"\operatorname*{{arg\,{'max' if highest else 'min'}}}_{{{among}}}"


def _among(policy: Policy, subscripts: Subscripts) -> str:
    """The queues that are allowed, as far as that is known."""
    with suppress(InputError):
        for offer in policy.decisions[0].offers:
            if offer.each and offer.allowed != TRUE:
                return rf"{subscripts.own} \,:\, {to_latex(subscripts.on(offer.allowed))}"
    return subscripts.own


def _in_span(span: tuple[float, float]) -> str:
    low, high = map(latex_number, span)
    return f"&= {low}" if low == high else rf"&\in [{low}, {high}]"


def _led_by(lead: str, lines: list[str]) -> list[str]:
    return [rf"\text{{{lead}}} \quad {line}" for line in lines[:1]] + lines[1:]


def symbols(policy: Policy) -> Symbolic:
    import sympy

    from mdp_sr.formula import symbolic

    signature, task, thresholds, tests = policy.signature, policy.signature.task, {}, []
    # Only abs has another derivative for complex numbers. Plain symbols are easier to use.
    real = any(node.op == "abs" for formula in policy.expanded.values() for node in formula.nodes())
    to_sympy = partial(symbolic.to_sympy, real=real, each=signature.each)
    for key, formula in policy.expanded.items():
        if isinstance(task, Direct):
            level = task.clipped(key, formula)
        elif task or signature.outputs[key].sign:
            continue
        else:
            level = policy.level(key)
        holds = all_of([*(guard.condition for guard in policy.guards[key]), domain_of(formula)])
        thresholds[key] = sympy.Piecewise((to_sympy(level), symbolic.to_condition(holds, to_sympy)))
    for text, (low, high) in (policy.tested_ranges or signature.starts).items():
        quantity = to_sympy(signature.quantity(text))
        tests += [quantity >= low, quantity <= high]
    declared = signature.parameters.items()
    defaults = {to_sympy(name(key)): p.default for key, p in declared if p.default is not None and not p.each}
    values = {key: to_sympy(formula) for key, formula in policy.expanded.items()}
    return Symbolic(values, thresholds, sympy.And(*tests) if tests else None, defaults)
