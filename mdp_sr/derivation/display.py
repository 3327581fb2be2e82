"""A derived result in lines, as a textbook would set it."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence

from mdp_sr.derivation.algebra import ZERO
from mdp_sr.derivation.cases import Case, Cases, Piece
from mdp_sr.derivation.chain import COST
from mdp_sr.derivation.conditions import Condition
from mdp_sr.derivation.writing import Writer
from mdp_sr.formula import Formula, name
from mdp_sr.formula.logic import FALSE, TRUE, any_of
from mdp_sr.formula.parts import Parts
from mdp_sr.policy import Signature
from mdp_sr.policy.derived import Line

_SHOWN_CASES, _LARGEST_SHOWN, _LEAST_SHARED = 2, 300, 11


class Display:
    def __init__(self, signature: Signature, cases: Cases, writer: Writer) -> None:
        self._signature, self._cases, self._writer = signature, cases, writer

    def rule(self, own: Condition, monotone: bool | None, explicit: Line | None) -> Iterator[Line]:
        symbol, pieces = self._signature.symbol(own.key), [*own.pieces]
        while len(pieces) > 1 and own.margin(pieces[-1].case).kind[0] == "fixed":
            pieces.pop()
        rule = own.rule.rule(symbol, self._signature.label(own.rule.on))
        yield Line(f"{rule} The best {symbol} is the {'least' if own.side > 0 else 'greatest'} with")
        write = functools.partial(own.acts, self._writer.textbook)
        yield from self._by_case(pieces, len(pieces) == len(own.pieces), write)
        if monotone:
            yield Line(f"The left side is Whittle's index for the price {own.price}, monotone on the sample.")
        elif monotone is not None:
            yield Line(f"The left side is not monotone, so it is no Whittle index for the price {own.price}.")
        elif own.asked:
            yield Line(f"It has no index for {own.asked}, which cancels or does not enter as a price.")
        if explicit:
            yield from (Line(f"Rounded to nearest, and within its limits, {symbol} is"), explicit)

    def total(self, key: str, pieces: Sequence[Piece], is_whole: bool) -> Iterator[Line]:
        def write(case: Case) -> Formula:
            return self._writer.textbook(case.order, case.totals[key] or ZERO)

        return self._by_case(pieces, is_whole, write, "cost" if key == COST else key)

    def validity(self, conditions: Sequence[Formula]) -> Iterator[Line]:
        features = {formula: name(key) for key, formula in self._signature.features.items()}
        for place, condition in enumerate(c for c in conditions if c.op != "let"):
            yield from [] if place else [Line("It is valid if")]
            yield Line("", Formula(condition.op, tuple(features.get(side, side) for side in condition.args)))

    def _by_case(
        self, pieces: Sequence[Piece], is_whole: bool, write: Callable[[Case], Formula], left: str = ""
    ) -> Iterator[Line]:
        """The first that applies counts."""
        for place, piece in enumerate(pieces):
            if place >= _SHOWN_CASES and len(pieces) > _SHOWN_CASES + 1:
                yield Line(f"  The other {len(pieces) - place} cases are not shown.")
                return
            if is_whole and piece is pieces[-1]:
                yield Line("otherwise" if place else "", write(piece.case), left)
            else:
                holds = any_of(map(self._cases.condition, piece.regions))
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
        named = {next(sums if part.op.endswith("_over") else letters): part for part in due}
        parts = Parts(named | {f"<{place}>": f for place, f in enumerate(shown)}, taken=taken)
        parts.name_shared(shown, _LEAST_SHARED)

        def short(line: Line) -> Line:
            if line.formula in (TRUE, FALSE) and not line.left:
                holds = line.condition.substitute(symbols) if line.condition else ""
                return Line(
                    f"  {'always' if line.formula == TRUE else 'never'}    {line.words} {holds}".rstrip()
                )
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
