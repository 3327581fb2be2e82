"""A policy as mathematics: LaTeX for a paper, and SymPy objects for algebra."""

from typing import TYPE_CHECKING, Any, NamedTuple

from mdp_sr.analysis.words import features_in, symbol_of
from mdp_sr.exporters import outline
from mdp_sr.formula import parse
from mdp_sr.formula.latex import latex_number, symbol, to_latex
from mdp_sr.policy import ThresholdPolicy

if TYPE_CHECKING:
    from mdp_sr.control import IndexPolicy


class Symbolic(NamedTuple):
    """SymPy objects in plain symbols, with features written out."""

    values: dict[str, Any]
    """By threshold, the formula. For an index policy, the one key is "index"."""
    thresholds: dict[str, Any]
    """By threshold, the formula with its rounding and limits."""
    tested: Any
    """The condition that holds in the tested range, or None. For an index policy, on the training starts."""
    defaults: dict[Any, float]
    """The parameters' defaults, for `subs`."""


def threshold_latex(policy: ThresholdPolicy) -> str:
    lines = []
    for key, formula in policy.formulas.items():
        output, value = policy.signature.outputs[key], to_latex(formula)
        up = policy.rounding == "up"
        level = (
            rf"\left\lceil {value} \right\rceil"
            if up
            else rf"\left\lfloor {value} + \frac{{1}}{{2}} \right\rfloor"
        )
        for function, limit in ((r"\max", output.low), (r"\min", output.high)):
            if limit is not None:
                level = rf"{function}\left( {level}, {to_latex(limit)} \right)"
        lines.append(f"{symbol(symbol_of(policy, key))} &= {level}")
    features = features_in(policy.signature, [*policy.formulas.values(), *map(parse, policy.ranges)])
    lines += [f"{symbol(name)} &= {to_latex(feature)}" for name, feature in features.items()]
    return _display(outline.threshold_notes(policy), lines + _ranges("tested for", policy.ranges))


def index_latex(policy: "IndexPolicy") -> str:
    actions = ", ".join(map(symbol, policy.actions))
    best = rf"\operatorname*{{arg\,max}}_{{{actions}}}"
    rule = rf"\text{{action}} &= {best} \left( {to_latex(policy.formula)} \right)"
    return _display(outline.index_notes(policy), [rule, *_ranges("trained from", policy.training_box)])


def _ranges(lead: str, ranges: dict[str, tuple[float, float]]) -> list[str]:
    lines = []
    for text, (low, high) in ranges.items():
        ends = (
            f"= {latex_number(low)}" if low == high else rf"\in [{latex_number(low)}, {latex_number(high)}]"
        )
        lines.append(f"{to_latex(parse(text))} &{ends}")
    return [rf"\text{{{lead}}} \quad {line}" for line in lines[:1]] + lines[1:]


def _display(notes: list[str], lines: list[str]) -> str:
    comments = "".join(f"% {note}\n" for note in [*notes, r"It needs \usepackage{amsmath}."])
    return comments + "\\begin{align*}\n  " + " \\\\\n  ".join(lines) + "\n\\end{align*}\n"


def threshold_symbols(policy: ThresholdPolicy) -> Symbolic:
    import sympy

    from mdp_sr.formula.symbolic import to_sympy

    values, thresholds = {key: to_sympy(formula) for key, formula in policy.expanded.items()}, {}
    for key, value in values.items():
        output = policy.signature.outputs[key]
        level = sympy.ceiling(value) if policy.rounding == "up" else sympy.floor(value + sympy.S.Half)
        for function, limit in ((sympy.Max, output.low), (sympy.Min, output.high)):
            if limit is not None:
                level = function(level, to_sympy(limit), evaluate=False)
        thresholds[key] = level
    ranges = [(to_sympy(quantity), low, high) for quantity, low, high in outline.tested_ranges(policy)]
    parameters = policy.signature.parameters.items()
    defaults = {sympy.Symbol(name): p.default for name, p in parameters if p.default is not None}
    return Symbolic(values, thresholds, _condition(ranges), defaults)


def index_symbols(policy: "IndexPolicy") -> Symbolic:
    import sympy

    from mdp_sr.formula.symbolic import to_sympy

    box = [(sympy.Symbol(name), *ends) for name, ends in policy.training_box.items()]
    return Symbolic({"index": to_sympy(policy.formula)}, {}, _condition(box), {})


def _condition(ranges: list[tuple[Any, float, float]]) -> Any:
    import sympy

    return sympy.And(*(test for x, low, high in ranges for test in (x >= low, x <= high))) if ranges else None
