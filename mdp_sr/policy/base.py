"""The one policy type: formulas, what they mean, and what is known of them."""

from __future__ import annotations

import html
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from mdp_sr.formula import Formula
from mdp_sr.formula.latex import notebook_equation
from mdp_sr.formula.parts import LONG, Parts
from mdp_sr.policy.decisions import Decision
from mdp_sr.policy.front import CurvePoint, Far, FrontRow, Summary, size_of, texts_of
from mdp_sr.policy.policy_file import PolicyFile, write_policy
from mdp_sr.policy.signature import Signature
from mdp_sr.policy.words import ALL_SEEING, BEST_RULE, EXACT, GPLEARN, Wording, model_title
from mdp_sr.runtime import InputError

if TYPE_CHECKING:
    import pandas as pd

    from mdp_sr.models import Model


class Textbook(NamedTuple):
    """A policy's formulas for reading. One that another holds stands there by its name."""

    formulas: dict[str, Formula]
    where: dict[str, Formula]
    """The shared parts and the features."""
    short: Callable[[Formula], Formula]
    """Writes any formula in these names."""
    small_print: list[str]


class Policy(ABC):
    """What exporters, analyses and commands know of a policy.

    The `signature` gives each formula its form. A subclass binds the formulas to what judges them: a model
    that can be solved, or a simulator. The defaults here are those of a policy that nothing has judged.
    """

    kind: ClassVar[str]
    """As in its file."""
    size_name: ClassVar[str] = "size"

    model: str | None
    formulas: dict[str, Formula]
    signature: Signature
    rounding: str = "nearest"
    er: Summary | None = None
    baselines: dict[str, Summary] = {}
    all_seeing: Summary | None = None
    far: Far | None = None
    ranges: dict[str, tuple[float, float]] = {}
    design: dict[str, Any] | None = None
    test_instances: dict[str, list[Any]] | None = None
    _curve: tuple[CurvePoint, ...] = ()

    @property
    @abstractmethod
    def front_rows(self) -> tuple[FrontRow, ...]:
        """The best formulas of each size."""

    @property
    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """What it takes to repeat the search that found it."""

    @abstractmethod
    def load_model(self) -> type[Model]:
        """The model that gives its exact cost, or InputError if there is none at hand."""

    @abstractmethod
    def predict(self, values: Any, /) -> Any:
        """The thresholds at these values, or the action that an index chooses."""

    @abstractmethod
    def answer(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """What `mdp-sr predict` says at these values."""

    @classmethod
    @abstractmethod
    def _from_file(cls, file: PolicyFile) -> Self: ...

    @abstractmethod
    def _on(self, system: Any, /) -> Self:
        """The same formulas on the user's own model or task. None changes nothing."""

    @abstractmethod
    def _to_file(self) -> dict[str, Any]:
        """The keys of its file that not every policy has."""

    @abstractmethod
    def _with_row(self, row: FrontRow) -> Self: ...

    def decide(self, state: Any = None, /, **values: Any) -> Any:
        """The action to take, as `predict` gives it. The state may also be given by keywords."""
        options = {
            key: values.pop(key) for key in ("env", "seed") if key in values.keys() - self.signature.names
        }
        if values and state is not None and not hasattr(state, "items"):
            raise InputError(
                f"the state is an array, so {', '.join(values)} cannot be added: use names for all"
            )
        if values or state is None:
            state = values if state is None else {**state, **values}
        return self.predict(state, **options)

    @property
    def decisions(self) -> tuple[Decision, ...]:
        """The actions that its thresholds choose among, or InputError if it needs its model for that."""
        return self.signature.decisions

    def save(self, path: str | Path) -> None:
        shared = {key: getattr(self, key) for key in ("kind", "model", "formulas", "rounding")}
        write_policy(path, shared | self._to_file())

    @property
    def size(self) -> int:
        """The size of the largest formula."""
        return size_of(self.formulas)

    @property
    def expanded(self) -> dict[str, Formula]:
        """The formulas with their features written out."""
        return {key: self.signature.written_out(formula) for key, formula in self.formulas.items()}

    @property
    def chosen_row(self) -> int | None:
        """The row of the front that holds these formulas."""
        return next((n for n, row in enumerate(self.front_rows) if row.formulas == self.formulas), None)

    @property
    def tested_ranges(self) -> dict[str, tuple[float, float]]:
        """What was tested: `ranges`, with the loads and ratios that tie the parameters together."""
        return self.ranges

    @property
    def rivals(self) -> dict[str, Summary]:
        """All that is shown beside its E_r."""
        return self.baselines | ({ALL_SEEING: self.all_seeing} if self.all_seeing else {})

    @property
    def gplearn_formulas(self) -> dict[str, Formula]:
        """Those that gplearn found in the same fit, if it ran."""
        return {}

    @property
    def gplearn_title(self) -> str:
        record = self.settings[GPLEARN]
        fitness = {"wrmse": "wRMSE", "wmape": "wMAPE"}.get(str(record.get("fitness")))
        count = record.get("candidates")
        under = f" under {fitness}" if fitness else ""
        effort = f", from {count:,} candidates" if isinstance(count, int) else ""
        return f"What gplearn, the published method, found{under}{effort}"

    @property
    def reference(self) -> str:
        """What its E_r is measured against."""
        return BEST_RULE if self.all_seeing else "the optimal policy"

    @property
    def exact(self) -> bool:
        """Whether the fit found these formulas to give every optimal threshold."""
        return any(row.exact and row.formulas == self.formulas for row in self.front_rows)

    def textbook(
        self, symbols: Mapping[str, str] | None = None, derived: Collection[Formula] = ()
    ) -> Textbook:
        """The formulas with their shared parts named, and those that `derived` formulas share too.

        `symbols` are other names for the formulas themselves.
        """
        signature = self.signature
        formulas = {(symbols or {}).get(key, key): formula for key, formula in self.formulas.items()}
        taken = {*signature.names, *(name for formula in formulas.values() for name in formula.names)}
        taken |= signature.clipped.keys()  # Such a name would mean the action after clipping.
        parts = Parts({key: f for key, f in formulas.items() if key not in taken}, signature.features, taken)
        parts.name_shared(dict.fromkeys(formulas.values()))
        parts.name_shared(derived, LONG)
        shown = {key: parts.inside(formula) for key, formula in formulas.items()}
        where = parts.definitions | signature.features_in(formulas.values())
        used = {
            name for f in (*shown.values(), *where.values(), *map(parts.short, derived)) for name in f.names
        }
        held = " or ".join(key for key in shown if key in used - taken)
        notes = [f"Inside a formula, {held} means the value before rounding."] * bool(held)
        return Textbook(shown, where, parts.short, notes)

    def row(self, number: int | None) -> Self:
        """The policy of another row of the front, counted from 0. None changes nothing."""
        if number is None:
            return self
        if not 0 <= number < len(rows := self.front_rows):
            fix = f"use 0 to {len(rows) - 1}" if rows else "only a policy that a search found has rows"
            raise InputError(f"the front has no row {number}: {fix}")
        return self._with_row(rows[number])

    def front_table(self, *, short: bool = False) -> pd.DataFrame:
        """The front: sizes, E_r on the test instances or the return, and formulas.

        `fitted` counts the constants that are not round. If `short`, a formula names another that it holds.
        """
        import pandas as pd

        rows = [
            {"chosen": number == self.chosen_row}
            | row.lengths
            | row.figures
            | ({"exact": bool(row.exact)} if row.score is None else {})
            | texts_of(row.short if short else row.formulas)
            for number, row in enumerate(self.front_rows)
        ]
        return pd.DataFrame(rows).rename_axis("row")

    @property
    def learning_curve(self) -> pd.DataFrame:
        """The leading formula against episodes (plays) and simulator steps, scored as the front is."""
        import pandas as pd

        return pd.DataFrame(self._curve, columns=list(CurvePoint._fields)).astype({"formula": str})

    @property
    def has_model(self) -> bool:
        """Whether exact costs can be computed: it has a model that is built in, or was given."""
        return False

    def trajectory(self, start: Any = None, *, seed: int = 0) -> pd.DataFrame:
        raise InputError("a trajectory needs an index policy: for a threshold policy, use policy_map")

    def returns(self, seed: int) -> dict[str, Any]:
        """By label, the Score of the policy and of its rivals on a simulator."""
        return {}

    def title(self, noun: str) -> str:
        kind = "index" if self.signature.each else self.kind
        return f"{'An' if kind[0] in 'aeiou' else 'A'} {kind} {noun} for {model_title(self.model)}"

    def wordings(self) -> dict[str, Wording]:
        signature = self.signature
        return {key: signature.wording(key, formula, self.rounding) for key, formula in self.formulas.items()}

    def _repr_html_(self) -> str:
        import pandas as pd

        def costs(er: Summary, rivals: Mapping[str, Summary]) -> str:
            table = pd.DataFrame({"this policy": er, **rivals}).T.rename_axis("E_r, %")
            return table.round(6).to_html(float_format="{:.3g}".format)

        book = self.textbook()
        rules = [said.rule for said in self.wordings().values() if said.symbol in book.formulas]
        parts = [
            *(notebook_equation(*pair) for pair in (book.formulas | book.where).items()),
            *(f"<p>{html.escape(text)}</p>" for text in rules + book.small_print + [EXACT] * self.exact),
            f"<p><code>{html.escape(repr(self).strip('<>'))}</code></p>",
        ]
        if self.er:
            parts.append(costs(self.er, self.rivals))
        if self.far:
            parts += [f"<p>On {self.far.where}:</p>", costs(self.far.er, self.far.baselines)]
        if self.front_rows:
            parts.append(self.front_table(short=True).to_html(float_format="{:.3g}".format))
        return "".join(parts)


def require_policy(policy: object) -> None:
    if not isinstance(policy, Policy):
        raise InputError(f"a policy is needed, got {policy!r:.60}: use load_policy or .from_formula")
