"""The level at which a condition turns, where algebra, a logarithm or Lambert's W gives it."""

from collections.abc import Callable, Iterator

from mdp_sr.derivation.algebra import ONE, Rational, variable
from mdp_sr.derivation.arranging import added, terms_of
from mdp_sr.derivation.ordering import Ordering
from mdp_sr.derivation.writing import Writer
from mdp_sr.formula import Formula, call, number, parse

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
        atoms = {s: order.atoms[s] for s in part.slots & order.atoms.keys()}
        inner = {
            s
            for s, (own, level) in atoms.items()
            if {*order.space.thresholds} & (level.slots | own.first.slots)
        }
        return inner | (part.slots & {*order.space.thresholds})

    def write(value: Rational) -> Formula:
        return writer.textbook(order, value)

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
    if rest.op == "number" and rest.value < 0:
        return added([(sign, term), (-1, number(-rest.value))])
    return added([(sign, term), *terms_of(rest)])


def _algebraic(
    write: Callable[[Rational], Formula], polynomial: Rational, slot: int, shift: Rational
) -> Iterator[Formula]:
    """Around its centre it is linear, quadratic or biquadratic."""
    parts = polynomial.coefficients(slot)
    if (degree := len(parts) - 1) not in (1, 2, 4):
        return
    centre = -parts[-2] / (parts[-1] * degree)
    if degree == 1:
        yield min(
            write(centre + shift), added([*terms_of(write(centre)), *_half(shift)]), key=lambda f: f.size
        )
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


def _half(shift: Rational) -> list[tuple[int, Formula]]:
    return [(1 if shift.number > 0 else -1, number(abs(float(shift.number))))]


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
