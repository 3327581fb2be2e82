"""A derived result in lines, as a textbook would set it."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from mdp_sr.derivation.algebra import ZERO
from mdp_sr.derivation.cases import Case, Cases, Piece
from mdp_sr.derivation.chain import COST, Layout
from mdp_sr.derivation.conditions import Condition
from mdp_sr.derivation.writing import Writer
from mdp_sr.formula import Formula, name
from mdp_sr.formula.logic import FALSE, TRUE
from mdp_sr.formula.parts import Parts
from mdp_sr.policy.derived import Line

_SHOWN_CASES, _LARGEST_SHOWN, _LEAST_SHARED = 2, 300, 11
_ALL_SHOWN = 5
"""The cases of a single threshold, of which most are its smallest levels and so are short."""


class Display:
    """`optima` has the design's parameters and best thresholds."""

    def __init__(
        self, layout: Layout, cases: Cases, writer: Writer, optima: Mapping[str, np.ndarray]
    ) -> None:
        self._layout, self._signature, self._cases, self._writer = layout, layout.signature, cases, writer
        self._optima = optima

    def _ordered(self, pieces: Sequence[Piece]) -> list[Piece]:
        is_joint = len(self._signature.outputs) > 1
        return self._cases.usual_first(pieces, self._optima) if is_joint else [*pieces]

    def opening(self, own: Condition, side: int) -> Line:
        symbol = self._signature.symbol(own.key)
        rule = own.rule.rule(symbol, self._signature.label(own.rule.on))
        is_limited = len(own.rule.limits) == 2 and own.key in self._layout.limited
        span = f" from {own.ends[0]} to {own.ends[1]}" if is_limited else ""
        return Line(f"{rule} The best {symbol} is the {'least' if side > 0 else 'greatest'}{span} with")

    def rule(self, own: Condition, monotone: bool | None) -> Iterator[Line]:
        def goes_without_saying(piece: Piece) -> bool:
            kind, sign = own.margin(piece.case).kind
            return kind == "fixed" and (sign < 0 or not any(c.margins.get(own.key) for c in piece.served))

        pieces = self._ordered(own.pieces)
        while len(pieces) > 1 and goes_without_saying(pieces[-1]):
            pieces.pop()
        yield self.opening(own, own.side)
        write = functools.partial(own.acts, self._writer.textbook)
        yield from self._by_case(pieces, len(pieces) == len(own.pieces), write)
        if monotone:
            yield Line(f"The left side is Whittle's index for the price {own.price}, monotone on the sample.")
        elif monotone is not None:
            yield Line(f"The left side is not monotone, so it is no Whittle index for the price {own.price}.")
        elif own.asked:
            yield Line(f"It has no index for {own.asked}, which cancels or does not enter as a price.")

    def amendments(self, key: str, side: int, compares: bool) -> Iterator[Line]:
        """What the model's limit, or a comparison of costs, does to the level that the condition gives."""
        symbol, limit = self._signature.symbol(key), " and ".join(self._signature.subject_to)
        if side:
            yield Line(f"{symbol} is then {'lowered' if side < 0 else 'raised'} until {limit}.")
        if compares:
            yield Line(f"Where that condition turns more than once, {symbol} is the turn that costs least.")

    def explicit(self, key: str, root: Line) -> list[Line]:
        return [Line(f"Rounded to nearest, and within its limits, {self._signature.symbol(key)} is"), root]

    def total(self, key: str, pieces: Sequence[Piece], is_whole: bool) -> Iterator[Line]:
        def write(case: Case) -> Formula:
            return self._writer.textbook(case.order, case.totals[key] or ZERO)

        return self._by_case(self._ordered(pieces), is_whole, write, "cost" if key == COST else key)

    def validity(self, conditions: Sequence[Formula]) -> Iterator[Line]:
        features = {formula: name(key) for key, formula in self._signature.features.items()}
        for place, condition in enumerate(c for c in conditions if c.op != "let"):
            yield from [] if place else [Line("It is valid if")]
            yield Line("", Formula(condition.op, tuple(features.get(side, side) for side in condition.args)))

    def _by_case(
        self, pieces: Sequence[Piece], is_whole: bool, write: Callable[[Case], Formula], left: str = ""
    ) -> Iterator[Line]:
        """The first that applies counts."""
        most = _ALL_SHOWN if len(self._signature.outputs) == 1 else _SHOWN_CASES + 1
        for place, piece in enumerate(pieces):
            if place >= _SHOWN_CASES and len(pieces) > most:
                yield Line(f"  The other {len(pieces) - place} cases are not shown.")
                return
            if is_whole and piece is pieces[-1]:
                yield Line("otherwise" if place else "", write(piece.case), left)
            else:
                holds = self._cases.condition(*piece.regions)
                yield Line("else if" if place else "if", write(piece.case), left, holds)

    def named(self, lines: Iterable[Line]) -> list[Line]:
        """With the symbols of the thresholds, and names for roots, bases, sums and long parts that recur."""
        signature, lines = self._signature, list(lines)
        symbols = {key: name(signature.symbol(key)) for key in signature.outputs}
        shown = [Formula("line", (f.substitute(symbols),)) for line in lines if (f := line.formula)]
        used = {node for formula in shown for node in formula.nodes()}
        taken = {*signature.names, *(node.name for node in used), *(line.left for line in lines)}
        letters = (key for key in ("z", "y", "q", *(f"z{k}" for k in range(1, 99))) if key not in taken)
        sums = (f"S{k}" for k in range(1, 999) if f"S{k}" not in taken)
        due = [part for part in (part.substitute(symbols) for part in self._writer.parts) if part in used]
        loads = [part for part in due if "rho" not in taken and self._layout.is_load(part)]
        named = {"rho": loads[0]} if loads else {}
        due = [part for part in due if part not in named.values()]
        named |= {next(sums if part.op.endswith("_over") else letters): part for part in due}
        parts = Parts(named | {f"<{place}>": f for place, f in enumerate(shown)}, taken=taken)
        parts.name_shared(shown, _LEAST_SHARED)

        def short(line: Line) -> Line:
            if line.formula in (TRUE, FALSE) and not line.left:
                case = f"{line.words} {line.condition.substitute(symbols)}" if line.condition else line.words
                said = f"the condition holds at {'every' if line.formula == TRUE else 'no'} level."
                said = f"{case.replace('else if', 'otherwise, if')}, {said}" if case else said
                return Line(said[0].upper() + said[1:])
            formula, condition = (
                f and parts.short(f.substitute(symbols)) for f in (line.formula, line.condition)
            )
            if formula and formula.size > _LARGEST_SHOWN:
                return Line("  This formula is too long to show.")
            return line._replace(formula=formula, condition=condition)

        where = parts.definitions | {key: parts.inside(part) for key, part in named.items()}
        where |= signature.features_in([*shown, *(line.condition for line in lines if line.condition)])
        meanings = [Line("Here"), *(Line("", part, key) for key, part in where.items())] if where else []
        return [*map(short, lines), *meanings]
