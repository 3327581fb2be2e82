"""Plots and typeset formulas as pictures inside the page, so that it needs no network, script or font."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from mdp_sr.formula import Formula, name
from mdp_sr.formula.latex import latex_terms, symbol, to_latex
from mdp_sr.formula.subscripts import Subscripts

# Matplotlib's typesetter recurses, and nobody reads a larger formula anyway.
_DEEPEST_TYPESET = 10
_LARGEST_TYPESET = 200
_RESPELLED = {r"\frac": r"\dfrac", r"\le ": r"\leq ", r"\ge ": r"\geq ", r"\ne ": r"\neq "}
_EM = 100
_INCHES = (4.7, 3.3)


class Figure(NamedTuple):
    source: str
    caption: str


class Term(NamedTuple):
    """An SVG outline. Its sizes are in em, and `depth` is how far it reaches below the baseline."""

    path: str
    view_box: str
    width: float
    depth: float


class Equation(NamedTuple):
    """Its terms are separate pictures, so that a line can break between them. `text` says the same."""

    text: str
    terms: list[Term]


def figure(draw: Callable[..., Any], caption: str) -> Figure:
    """Call `draw(ax=...)`. The figure is about as wide as a phone, so that its text stays legible there."""
    from matplotlib import figure as figures
    from matplotlib import style
    from matplotlib.backends.backend_svg import FigureCanvasSVG
    from matplotlib.layout_engine import ConstrainedLayoutEngine

    settings = {"svg.fonttype": "none", "svg.hashsalt": "mdp-sr", "font.size": 10.5}
    with style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")  # The browser supplies the letters.
        canvas, file = figures.Figure(_INCHES, layout="constrained"), io.BytesIO()
        draw(ax=canvas.subplots())
        # Left to `savefig`, the layout would take a drawing of its own.
        FigureCanvasSVG(canvas).figure.set_dpi(72)
        ConstrainedLayoutEngine().execute(canvas)
        canvas.set_layout_engine(None)
        canvas.savefig(file, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    return Figure("data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode(), caption)


def equation(left: str | None, formula: Formula, subscripts: Subscripts | None = None) -> Equation:
    """The formula, after "`left` =" if there is a left side."""
    text = str(formula) if left is None else f"{left} = {formula}"
    if formula.size > _LARGEST_TYPESET or _nesting(formula) > _DEEPEST_TYPESET or _has_cases(formula):
        return Equation(text, [])
    first, *rest = latex_terms(subscripts.on(formula) if subscripts else formula)
    terms = [first, *(rf"{t[0]} \; {t[1:]}" for t in rest)]
    if left is not None:
        terms.insert(0, rf"{to_latex(subscripts.on(name(left))) if subscripts else symbol(left)} \, =")
    return Equation(text, [_outline(term) for term in terms])


def _has_cases(formula: Formula) -> bool:
    """Matplotlib cannot set them."""
    return any(node.op in ("where", "and", "or", "not") for node in formula.nodes())


def _nesting(node: Formula) -> int:
    """Of brackets, roots and fractions. A chain of sums or of products is flat."""
    levels = (
        _nesting(arg)
        + (not (position == 0 and {node.op, arg.op} in ({"add"}, {"sub"}, {"add", "sub"}, {"mul"})))
        for position, arg in enumerate(node.args)
    )
    return max(levels, default=0)


def _outline(latex: str) -> Term:
    from matplotlib.font_manager import FontProperties
    from matplotlib.path import Path
    from matplotlib.textpath import TextPath

    font = FontProperties(math_fontfamily="stix")
    for usual, own in _RESPELLED.items():
        latex = latex.replace(usual, own)
    outline = TextPath((0, 0), f"${latex}$", size=_EM, prop=font, usetex=False)
    letters = {Path.MOVETO: "M", Path.LINETO: "L", Path.CURVE3: "Q", Path.CURVE4: "C"}
    steps = [
        letters[code] + " ".join(f"{x:.1f} {-y:.1f}" for x, y in points.reshape(-1, 2))
        if code in letters
        else "Z"
        for points, code in outline.iter_segments(simplify=False)
    ]
    drawn = outline.vertices[outline.codes != Path.CLOSEPOLY]
    (left, bottom), (right, top) = drawn.min(axis=0) - 2, drawn.max(axis=0) + 2
    view_box = f"{left:.1f} {-top:.1f} {right - left:.1f} {top - bottom:.1f}"
    return Term("".join(steps), view_box, round((right - left) / _EM, 3), round(-bottom / _EM, 3))
