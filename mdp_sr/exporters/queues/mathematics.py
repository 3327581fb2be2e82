"""An index as mathematics, with subscripts for the queues and sums over them."""

from typing import Any

from mdp_sr.exporters import outline
from mdp_sr.exporters.mathematics import Symbolic, led_by
from mdp_sr.exporters.queues.outline import Outline
from mdp_sr.formula import Formula, name, parse
from mdp_sr.formula.latex import latex_number, to_latex
from mdp_sr.formula.subscripts import Subscripts
from mdp_sr.formula.totals import totals_in
from mdp_sr.policy import Policy
from mdp_sr.policy.conditions import Condition

_SIGNS = {"<=": r"\le", ">=": r"\ge", "==": "=", "!=": r"\ne"}


def latex(policy: Policy) -> str:
    rule, book = Outline(policy), policy.textbook()
    where = book.where | outline.features_of(policy)
    subscripts = Subscripts(rule.each, book.formulas | where, rule.signature.names)

    def written(formula: Formula) -> str:
        return to_latex(subscripts.on(formula))

    def holding(condition: Condition) -> str:
        return r" \lor ".join(
            r" \land ".join(f"{written(a)} {_SIGNS.get(sign, sign)} {written(b)}" for a, sign, b in clause)
            for clause in condition.clauses
        )

    ((key, formula),), queues = book.formulas.items(), subscripts.own
    if rule.decision and (allowed := holding(rule.decision.offers[0].allowed)):
        queues += rf" \,:\, {allowed}"
    best = rf"\operatorname*{{arg\,{'min' if rule.output.sign > 0 else 'max'}}}_{{{queues}}}"
    index = to_latex(subscripts.by_queue(key))
    lines = [rf"\text{{queue}} &= {best} {index}", f"{index} &= {written(formula)}"]
    lines += led_by("where", [f"{written(name(key))} &= {written(part)}" for key, part in where.items()])
    ranges = [
        rf"{written(parse(text))} &\in [{latex_number(low)}, {latex_number(high)}]"
        for text, (low, high) in policy.tested_ranges.items()
    ]
    comments = "".join(f"% {note}\n" for note in [*rule.notes(), r"It needs \usepackage{amsmath}."])
    return (
        comments
        + "\\begin{align*}\n  "
        + " \\\\\n  ".join(lines + led_by("tested for", ranges))
        + "\n\\end{align*}\n"
    )


def symbols(policy: Policy) -> Symbolic:
    """The index of the queue `queue`, among `queues`."""
    import sympy

    from mdp_sr.formula import symbolic

    rule = Outline(policy)
    parts = [rule.formula, *totals_in([rule.formula]).values()]
    real = {"real": True} if any(node.op == "abs" for part in parts for node in part.nodes()) else {}

    def to_sympy(formula: Formula) -> Any:
        return symbolic.to_sympy(formula, real=bool(real), each=rule.each)

    spans = [(to_sympy(quantity), low, high) for quantity, low, high in rule.ranges]
    tests = [test for quantity, low, high in spans for test in (quantity >= low, quantity <= high)]
    defaults = {
        to_sympy(name(key)): p.default
        for key, p in rule.signature.parameters.items()
        if p.default is not None and not p.each
    }
    values = dict.fromkeys(policy.formulas, to_sympy(rule.formula))
    return Symbolic(values, {}, sympy.And(*tests) if tests else None, defaults)
