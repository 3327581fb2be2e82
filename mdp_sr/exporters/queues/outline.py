"""What every target needs to know of an index: its decision, and the inputs and totals in their order."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from mdp_sr.exporters import outline
from mdp_sr.exporters.outline import Input
from mdp_sr.formula import Formula
from mdp_sr.formula.names import one_line
from mdp_sr.formula.totals import totals_in
from mdp_sr.policy import Policy
from mdp_sr.policy.decisions import Decision
from mdp_sr.runtime import InputError

LARGE = "Simulated cost, in per cent above a baseline's, with a 95% interval. Negative is better"


class Total(NamedTuple):
    name: str
    summed: Formula


class Margin(NamedTuple):
    """By how many per cent the simulated cost is above a baseline's, with a 95% interval."""

    queues: int
    instances: int
    baseline: str
    mean: float
    low: float
    high: float


def margins(policy: Policy) -> list[Margin]:
    """Those that its fit recorded. A record that does not fit is passed over."""
    records, found = policy.settings.get("large"), []
    for record in records if isinstance(records, list) else ():
        try:
            sizes = int(record["queues"]), int(record["instances"])
            for label, ratio in record["ratios"].items():
                # A file holds null for what is not finite.
                ends = (float("nan" if ratio[key] is None else ratio[key]) for key in ("mean", "low", "high"))
                found.append(Margin(*sizes, one_line(label), *ends))
        except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
            continue
    return found


class Outline:
    """Where the `decision` is None, `fault` says why."""

    def __init__(self, policy: Policy) -> None:
        self.policy, self.signature, self.each = policy, policy.signature, policy.signature.each
        (self.formula,), (self.output,) = policy.expanded.values(), policy.signature.outputs.values()
        self.decision: Decision | None = None
        try:
            self.fault = one_line((decision := policy.decisions[0]).unknown)
            self.decision = None if self.fault else decision
        except InputError as error:
            self.fault = one_line(error)
        self.deciding = [self.formula, *(self.decision.terms if self.decision else ())]
        self.ranges = outline.tested_ranges(policy)
        self.testing = [quantity for quantity, _, _ in self.ranges]
        self.all_steps = self.steps(self.deciding + self.testing)

    def steps(self, formulas: Collection[Formula], *, checked: bool = True) -> list[Input | Total]:
        """The inputs of these formulas and their totals, each after all that it needs.

        Inputs that are to be `checked` need their bounds.
        """

        def bounds(items: Iterable[Input]) -> list[Formula]:
            return [bound for item in items if checked for bound in item.bounds.values()]

        def inputs(parts: Iterable[Formula]) -> list[Input]:
            return outline.declared(self.signature, (name for part in parts for name in part.names))

        def totals(parts: Iterable[Formula]) -> dict[str, Input | Total]:
            return {text: Total(text, summed) for text, summed in totals_in(parts).items()}

        found: dict[str, Input | Total] = {}
        for item in inputs([*formulas, *bounds(inputs(formulas))]):
            found |= totals(bounds([item])) | {item.name: item}
        return list((found | totals(formulas)).values())

    def words(self) -> dict[str, str]:
        """For each name and total, what to make an identifier of."""
        totals = [step.name for step in self.all_steps if isinstance(step, Total)]
        words = {text: "_".join(["sum", *dict.fromkeys(_spoken(text))])[:40] for text in totals}
        return {name: name for name in self.signature.names} | words

    def by_queue(self, names: Mapping[str, str]) -> dict[str, str]:
        """How code refers to each name, inside a loop over `queue`."""
        return {name: f"{word}[queue]" if name in self.each else word for name, word in names.items()}

    def notes(self) -> list[str]:
        lines = outline.notes(self.policy)
        if found := margins(self.policy):
            lines.append(f"{LARGE}.")
            lines += [
                f"On {m.queues:,} queues, against {m.baseline}: {m.mean:+.3g} "
                f"({m.low:+.3g} to {m.high:+.3g}), over {m.instances:,} instances."
                for m in found
            ]
        if self.decision:
            ruled, *others = self.decision.offers
            where = "always allowed" if not ruled.allowed.terms else f"allowed where {ruled.allowed}"
            rest = " or ".join(dict.fromkeys(offer.action for offer in others))
            said = f"Queues count from 0. A queue is {where}." + f" If none is, the action is {rest}." * bool(
                rest
            )
            lines.append(one_line(said))
        return lines

    def code_notes(self) -> list[str]:
        lines = self.notes() + [f"decide could not be written: {self.fault}."] * bool(self.fault)
        inputs = [step for step in self.all_steps if isinstance(step, Input)]
        return [*lines, "Inputs:", *(f"  {item.name}: {self.described(item)}" for item in inputs)]

    def described(self, item: Input) -> str:
        count = "one for each queue" if item.name in self.each else "one for the system"
        return ", ".join(filter(None, [outline.described(self.signature, item), count]))


def _spoken(total: str) -> list[str]:
    return "".join(char if f"_{char}".isidentifier() else " " for char in total[3:]).split()
