"""Formulas with their shared parts named. The names are for display: what is stored is complete."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping

from mdp_sr.formula.expression import Formula, map_args, name
from mdp_sr.formula.operators import BINDERS

_LETTERS = "uvwzgpq"
LONG = 5
"""A shorter part in one name, such as 1 - p, is as easy to read as a new name."""


def linked(formulas: Mapping[str, Formula]) -> dict[str, Formula]:
    """The formulas, each with the names of the others where it holds them whole."""
    parts = Parts(formulas)
    return {key: parts.inside(formula) for key, formula in formulas.items()}


def _unbound(part: Formula) -> set[str]:
    """The variables in it that belong to a sum or a crossing around it."""
    if part.op == "bound":
        return {part.name}
    return set().union(*map(_unbound, part.args)) - ({part.args[0].name} if part.op in BINDERS else set())


class Parts:
    """Names for subformulas: first the keys of `formulas`, then letters, for what is used more than once.

    A new name differs from those that are `taken`. A part that is one of the `features` gets its name.
    """

    def __init__(
        self,
        formulas: Mapping[str, Formula],
        features: Mapping[str, Formula] | None = None,
        taken: Iterable[str] = (),
    ) -> None:
        self._own = list(formulas.values())
        self._names = {formula: key for key, formula in reversed(list(formulas.items())) if formula.args}
        self._shared: list[Formula] = []
        self._features = {feature: key for key, feature in (features or {}).items()}
        used = {word.casefold() for word in (*formulas, *taken)}
        self._letters = [letter for letter in _LETTERS if letter not in used]

    def short(self, formula: Formula) -> Formula:
        """With a name for each part that has one."""
        return name(self._names[formula]) if formula in self._names else self.inside(formula)

    def inside(self, formula: Formula) -> Formula:
        """As `short`, for the right side of the formula's own definition."""
        return map_args(self.short, formula)

    @property
    def definitions(self) -> dict[str, Formula]:
        """Of the parts that `name_shared` named."""
        return {self._names[part]: self.inside(part) for part in self._shared}

    def name_shared(self, formulas: Collection[Formula], least_size: int = 3) -> None:
        """Name the parts of its own formulas that `formulas` repeat, largest first."""
        own = {node for formula in self._own for node in formula.nodes()}
        while self._letters:
            counts = Counter(
                part for formula in (*formulas, *self._shared) for part in self._unnamed(formula)
            )
            repeated = (part for part, count in counts.items() if count > 1 and part in own)
            shared = [part for part in repeated if self._is_worth(part, least_size)]
            if not shared:
                break
            self._shared.append(part := max(shared, key=lambda part: part.size))
            self._names[part] = self._features.get(part) or self._letters.pop(0)

    def _unnamed(self, formula: Formula) -> Iterator[Formula]:
        for place, part in enumerate(formula.args):
            if part.args and part not in self._names:
                # To a reader, a*b is no part of a*b*c.
                if not (place == 0 and part.op == "mul" and formula.op in ("mul", "div")):
                    yield part
                yield from self._unnamed(part)

    def _is_worth(self, part: Formula, least_size: int) -> bool:
        if _unbound(part):
            return False
        shown = self.inside(part)
        needed = least_size if len(shown.names) > 1 else max(LONG, least_size)
        return bool(shown.names) and shown.size >= needed
