"""The evidence on a policy: the best formulas of each size, and how they did in each test."""

import math
from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator

from mdp_sr.formula import Formula
from mdp_sr.formula.constants import fitted_constants
from mdp_sr.formula.names import one_line
from mdp_sr.formula.parts import linked

STATISTICS = ("median", "p95", "mean", "max")
OF_LIMITS = ("missed", "worst_miss", "safety_cost")


def _completed(figures: Any) -> dict[str, float]:
    """JSON has no infinity, so null stands for it."""
    return {key: math.inf if v is None else v for key, v in (dict.fromkeys(STATISTICS) | figures).items()}


if TYPE_CHECKING:
    Summary = dict[str, float]
else:
    Summary = Annotated[dict[Literal[STATISTICS + OF_LIMITS], float | None], AfterValidator(_completed)]
"""Of E_r, in per cent. Under a limit also, in per cent: the instances that miss it, how far past its bound
the worst of them is, and the mean E_r of those that keep it."""

_NO_GAIN, _NO_RELATIVE_GAIN = 1e-4, 0.02
"""The accuracy of two exact costs, in per cent; and a share that two printed digits would hide."""
_NEVER_LEFT_OUT = ("er", "validation_er", "error")


def size_of(formulas: Mapping[str, Formula]) -> int:
    """The size of a policy or a row: that of its largest formula, in which another counts as one node."""
    return max(formula.size for formula in linked(formulas).values())


def texts_of(formulas: Mapping[str, Formula]) -> dict[str, str]:
    return {key: str(formula) for key, formula in formulas.items()}


@dataclass(frozen=True)
class RelativeError:
    """Of a formula for the cost or a measure, in per cent: on the test instances, and far outside."""

    inside: Summary
    instances: int
    far: Summary | None = None
    far_instances: int = 0
    floor: str = ""
    """For a quantity that comes near 0: the least amount that an error is relative to, as formula text."""

    @property
    def summaries(self) -> dict[str, Summary]:
        far = {f"{self.far_instances:,} instances far outside the design": self.far} if self.far else {}
        return {f"{self.instances:,} test instances": self.inside} | far

    @property
    def notes(self) -> list[str]:
        note = f"The value comes near 0, so an error is relative to at least {self.floor}."
        return [one_line(note)] if self.floor else []


@dataclass(frozen=True)
class FrontRow:
    """The best formulas of one size. A field is saved, read by its annotation, and printed under --json."""

    formulas: dict[str, Formula]
    er: Summary | None = None
    """On the test instances."""
    validation_er: Summary | None = None
    """Only in files from releases that costed the validation instances."""
    error: float | None = None
    """The relative error of the thresholds, in per cent."""
    score: float | None = None
    """The mean return on a simulator, from fresh training starts."""
    stderr: float | None = None
    exact: bool | None = None
    """Whether it gave every optimal threshold, inside the design and far outside."""
    relative_error: RelativeError | None = None
    """Of a formula for the cost or a measure. Its mean inside is `error`."""

    @property
    def size(self) -> int:
        return size_of(self.formulas)

    @property
    def complexity(self) -> int:
        """Of all its formulas: their nodes, more for digits, nesting, odd exponents and some functions."""
        from mdp_sr.formula.complexity import complexity  # Reading a policy should not load Numba.

        return sum(map(complexity, linked(self.formulas).values()))

    @property
    def fitted_constants(self) -> list[float]:
        """Those that are not round."""
        return [value for formula in linked(self.formulas).values() for value in fitted_constants(formula)]

    @property
    def short(self) -> dict[str, Formula]:
        """A threshold's formula names another that it holds."""
        return linked(self.formulas) if self.score is None else self.formulas

    @property
    def lengths(self) -> dict[str, int]:
        """The columns that say how much there is to read. A search over a simulator counts only nodes."""
        if self.score is not None:
            return {"size": self.size}
        return {"size": self.size, "complexity": self.complexity, "fitted": len(self.fitted_constants)}

    @property
    def figures(self) -> dict[str, Any]:
        """The columns that tables and plots show."""
        if self.score is not None:
            return {"score": self.score, "stderr": self.stderr}
        return self.er or {"error": self.error}

    def beats(self, other: "FrontRow") -> bool:
        """Whether it misses limits less often or else has a lower mean E_r, or error, by more than noise."""
        own, theirs = (row.er or {"mean": row.error or 0.0} for row in (self, other))
        if own.get("missed") != theirs.get("missed"):
            return own.get("missed", 0.0) < theirs.get("missed", 0.0)
        return theirs["mean"] - own["mean"] > max(_NO_GAIN, _NO_RELATIVE_GAIN * abs(own["mean"]))

    def record(self) -> dict[str, Any]:
        known = {key: cell for key, cell in vars(self).items() if cell is not None or key in _NEVER_LEFT_OUT}
        known |= {"relative_error": vars(self.relative_error)} if self.relative_error else {}
        return {"size": self.size} | known | {"formulas": texts_of(self.formulas)}


@dataclass(frozen=True)
class Far:
    """How a policy did on instances up to `factor` times past the ends of its design's ranges."""

    factor: float
    instances: int
    unsolved: int
    """How many more were drawn, but were unstable or too large to solve."""
    er: Summary
    baselines: dict[str, Summary]

    @property
    def where(self) -> str:
        more = f" ({self.unsolved:,} more were unstable or too large to solve)" if self.unsolved else ""
        reach = f"up to {self.factor:g} times past its ends"
        return f"{self.instances:,} instances far outside the design, {reach}{more}"

    def without(self, labels: Container[str]) -> "Far":
        return replace(self, baselines={key: er for key, er in self.baselines.items() if key not in labels})


class Margin(NamedTuple):
    """By how many per cent the simulated cost is above a baseline's, with a 95% interval."""

    queues: int
    instances: int
    baseline: str
    mean: float
    low: float
    high: float


def margins_in(provenance: Mapping[str, Any]) -> list[Margin]:
    """Those that a fit recorded. A record that does not fit is passed over."""
    records, found = provenance.get("large"), []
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


@dataclass(frozen=True)
class CurvePoint:
    """The leading formula, after a search had played so many episodes and steps."""

    plays: int
    steps: int
    formula: Any
    """Several, for a direct policy with several action variables."""
    score: float
    stderr: float
