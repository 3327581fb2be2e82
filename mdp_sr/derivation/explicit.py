"""The level at which a condition turns, where algebra, a logarithm or Lambert's W gives it."""

import functools
from collections.abc import Callable, Iterator

from mdp_sr.derivation.algebra import ONE, Rational, variable
from mdp_sr.derivation.arranging import added, constant_term, terms_of
from mdp_sr.derivation.ordering import Ordering
from mdp_sr.derivation.writing import Writer
from mdp_sr.formula import Formula, call, parse

_ON_ITS_BRANCH = [
    parse(text)
    for text in (
        "lambertw(x)",
        "lambertw_lower(x)",
        "where(z < 1, lambertw(x), lambertw_lower(x))",
        "where(z < 1, lambertw_lower(x), lambertw(x))",
    )
]


def roots_of(writer: Writer, order: Ordering, margin: Rational, slot: int, shift: Rational) -> list[Formula]:
    """Each real root in the slot's threshold that could be the one, plus `shift`. A check must choose."""

    def moves(part: Rational) -> set[int]:
        atoms, thresholds = order.atoms_in(part).items(), {*order.space.thresholds}
        inner = {s for s, (own, level) in atoms if thresholds & (level.slots | own.first.slots)}
        return inner | (part.slots & thresholds)

    write = functools.partial(writer.textbook, order)
    found, level = list[Formula](), variable(slot)
    for factor, _ in margin.numerator.factors()[1]:
        match sorted(moves(factor) - {slot}):
            case []:
                found += _algebraic(write, factor, slot, shift)
            case [power] if power in order.atoms and order.atoms[power][0].kind == "power":
                base, parts = order.atoms[power][0].ratio, factor.coefficients(power)
                # Lambert's W is only for a reader, who would not read it beside a second threshold.
                is_due = len(order.space.thresholds) == 1 or slot not in factor.slots
                if is_due and order.atoms[power][1] == level and len(parts) == 2 and parts[0]:
                    found += _exponential(write, base, writer.base(order, base), parts, slot, shift)
    return sorted(found, key=lambda formula: formula.size)


def _plus(sign: int, term: Formula, rest: Formula) -> Formula:
    return added([(sign, term), *(constant_term(rest.value) if rest.op == "number" else terms_of(rest))])


def _algebraic(
    write: Callable[[Rational], Formula], polynomial: Rational, slot: int, shift: Rational
) -> Iterator[Formula]:
    """Around its centre it is linear, quadratic or biquadratic."""
    parts = polynomial.coefficients(slot)
    if (degree := len(parts) - 1) not in (1, 2, 4):
        return
    centre = -parts[-2] / (parts[-1] * degree)
    if degree == 1:
        apart = added(terms_of(write(centre)) + constant_term(float(shift.number)))
        yield min(write(centre + shift), apart, key=lambda formula: formula.size)
        return
    parts = (polynomial.put(slot, variable(slot) + centre) / parts[-1]).coefficients(slot)
    if degree == 2:
        squares = [write(-parts[0])]
    else:
        root = call("sqrt", write(parts[2] * parts[2] / 4 - parts[0]))
        squares = [] if parts[1] else [_plus(1, root, write(-parts[2] / 2))]
    for square in squares:
        for sign in (1, -1):
            rest = write(centre + shift)
            if (turned := write(-centre - shift)).size < rest.size:
                yield added([(sign, call("sqrt", square)), *((-s, term) for s, term in terms_of(turned))])
            else:
                yield _plus(sign, call("sqrt", square), rest)


def _exponential(
    write: Callable[[Rational], Formula],
    base: Rational,
    z: Formula,
    parts: list[Rational],
    slot: int,
    shift: Rational,
) -> Iterator[Formula]:
    """Of parts[0] + parts[1]*z**T, where at most one part is linear in T and the other is free of it."""
    plain, scaled, log = parts[0].coefficients(slot), parts[1].coefficients(slot), call("log", z)
    if len(plain) == len(scaled) == 1:
        value = -plain[0] / scaled[0]
        forms = (
            _plus(sign, call("div", call("log", write((value * base**k) ** sign)), log), write(shift - k))
            for k in range(-2, 3)
            for sign in (1, -1)
        )
        yield min(forms, key=lambda formula: formula.size)
    elif sorted((len(plain), len(scaled))) == [1, 2]:
        # (T - centre)*z**(sign*T) = value
        sign, line, other = (1, scaled, plain) if len(scaled) == 2 else (-1, plain, scaled)
        centre, value = -line[0] / line[1], -other[0] / line[1]
        arguments = []
        for k in range(-2, 3):
            exponent = write(-(centre + k) * sign)
            factor = value * sign * base ** (k * sign)
            product = log if factor == ONE else call("mul", write(factor), log)
            arguments.append(call("mul", product, call("pow", z, exponent)))
        x = min(arguments, key=lambda formula: formula.size)
        for branch in _ON_ITS_BRANCH:
            w = call("div", branch.substitute({"x": x, "z": z}), log)
            yield added([*terms_of(write(centre + shift)), (sign, w)])
