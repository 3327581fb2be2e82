"""The one policy type: formulas, what they mean, and what is known of them."""

from __future__ import annotations

import html
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from mdp_sr.formula import Formula
from mdp_sr.formula.latex import notebook_equation
from mdp_sr.policy.front import CurvePoint, Far, FrontRow, Summary, size_of
from mdp_sr.policy.policy_file import PolicyFile, write_policy
from mdp_sr.policy.signature import Signature
from mdp_sr.policy.words import Wording, model_title
from mdp_sr.runtime import InputError

if TYPE_CHECKING:
    import pandas as pd

    from mdp_sr.models import Model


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
    far: Far | None = None
    ranges: dict[str, tuple[float, float]] = {}
    design: dict[str, Any] | None = None
    test_instances: dict[str, list[float]] | None = None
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
        return {key: formula.substitute(self.signature.features) for key, formula in self.formulas.items()}

    @property
    def chosen_row(self) -> int | None:
        """The row of the front that holds these formulas."""
        return next((n for n, row in enumerate(self.front_rows) if row.formulas == self.formulas), None)

    def row(self, number: int | None) -> Self:
        """The policy of another row of the front, counted from 0. None changes nothing."""
        if number is None:
            return self
        if not 0 <= number < len(rows := self.front_rows):
            fix = f"use 0 to {len(rows) - 1}" if rows else "only a policy that a search found has rows"
            raise InputError(f"the front has no row {number}: {fix}")
        return self._with_row(rows[number])

    def front_table(self) -> pd.DataFrame:
        """The front: size, E_r on the test instances or the return, and formulas."""
        import pandas as pd

        rows = [
            {"chosen": number == self.chosen_row, "size": row.size} | row.figures | row.record()["formulas"]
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
        return f"{'An' if self.kind[0] in 'aeiou' else 'A'} {self.kind} {noun} for {model_title(self.model)}"

    def wordings(self) -> dict[str, Wording]:
        signature = self.signature
        return {key: signature.wording(key, formula, self.rounding) for key, formula in self.formulas.items()}

    def _repr_html_(self) -> str:
        import pandas as pd

        costs = pd.DataFrame({"this policy": self.er, **self.baselines} if self.er else {})
        tables = (table for table in (costs.T.rename_axis("E_r, %"), self.front_table()) if len(table))
        equations = self.formulas | self.signature.features_in(self.formulas.values())
        parts = [
            *(notebook_equation(*pair) for pair in equations.items()),
            *(
                f"<p>{html.escape(said.rule)}</p>"
                for said in self.wordings().values()
                if said.symbol in equations
            ),
            f"<p><code>{html.escape(repr(self).strip('<>'))}</code></p>",
            *(table.to_html(float_format="{:.3g}".format) for table in tables),
        ]
        return "".join(parts)


def require_policy(policy: object) -> None:
    if not isinstance(policy, Policy):
        raise InputError(f"a policy is needed, got {policy!r:.60}: use load_policy or .from_formula")
