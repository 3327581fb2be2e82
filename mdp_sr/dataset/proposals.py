"""`propose_forms`: the forms of rule that fit a sample of a design."""

from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np

from mdp_sr.dataset.design_reader import DesignSource, load_design
from mdp_sr.dataset.splits import split_instances
from mdp_sr.forms.best_rule import is_restricted
from mdp_sr.forms.proposing.judging import ranked_forms
from mdp_sr.forms.proposing.shortlist import GOOD
from mdp_sr.models import Model, load_model
from mdp_sr.models.pieces import Piece, declaration_text, with_form
from mdp_sr.runtime import InputError, warn
from mdp_sr.solver.batch import instances_of

SAMPLE, MAX_SAMPLE = 48, 1_000


@dataclass(frozen=True, eq=False)
class Proposal:
    """A form of rule, with the E_r of the best rule of that form in each instance of a sample.

    Attributes
    ----------
    declaration : str
        The line to paste into the model.
    model : Model class
        The model with that declaration.
    least_er, worst_er : float
        The mean and the maximum over the `instances`, in per cent. No formula does better, unless it finds
        levels that the search for the best ones missed.
    good : bool
        Whether the mean is at most 0.5%.
    confirmed : bool
        False if some rule went past the truncation. Its true cost is then likely to be higher.

    Examples
    --------
    >>> best = mdp_sr.propose_forms("admission", {"vary": {"lam": 1, "mu": 1, "r": 5}}, jobs=1)[0]
    >>> best.good, round(best.least_er, 6)
    (True, 0.0)
    """

    declaration: str
    least_er: float
    worst_er: float
    confirmed: bool
    instances: int
    restricted: bool = field(repr=False)
    """Whether E_r is against the best table over the visible variables, as the optimum is no fair rival."""
    pieces: dict[str, Piece] = field(repr=False)
    model: type[Model] = field(repr=False)

    @property
    def good(self) -> bool:
        return self.least_er <= GOOD

    def record(self) -> dict[str, Any]:
        """Plain data, for JSON."""
        keys = ("declaration", "least_er", "worst_er", "good", "confirmed", "instances", "restricted")
        pieces = {key: piece.record() for key, piece in self.pieces.items()}
        return {key: getattr(self, key) for key in keys} | {"thresholds": pieces}


def propose_forms(
    model: str | type[Model],
    design: DesignSource = None,
    *,
    instances: int = SAMPLE,
    seed: int = 0,
    jobs: int | None = None,
) -> list[Proposal]:
    """Find the forms of rule that fit a model, whatever it declares, by their cost. Warns if none is good.

    Parameters
    ----------
    model : name or Model class
    design : Design or its source, default the model's own
    instances : int, default 48
        The size of the sample from the design, up to 1,000.
    seed
        Fixes the sample, which holds none of the test instances of a dataset with this seed.
    jobs : int, default all cores

    Returns
    -------
    list[Proposal]
        The first is the simplest of those that are as good as the best.

    Examples
    --------
    >>> mdp_sr.propose_forms("admission", {"vary": {"lam": 1, "mu": 1, "r": 5}}, jobs=1)[0].declaration
    'thresholds = {"T": Threshold("reject", on="n")}'
    """
    if not isinstance(instances, Integral) or not 1 <= instances <= MAX_SAMPLE:
        raise InputError(f"instances must be a whole number from 1 to {MAX_SAMPLE:,}, got {instances!r:.40}")
    loaded = load_model(model)
    table = load_design(loaded, design).instances()
    table = table[(split_instances(loaded, table, seed) != "test").to_numpy()]
    sample = table.iloc[np.random.default_rng(seed).permutation(len(table))[:instances]]
    models = instances_of(bare := with_form(loaded, {}), sample)
    judged, notes = ranked_forms(models, jobs)
    restricted = any(map(is_restricted, models))
    proposals = [
        Proposal(
            declaration_text(bare, form),
            float(ers.mean()),
            float(ers.max()),
            confirmed,
            ers.size,
            restricted,
            form,
            with_form(loaded, form),
        )
        for form, ers, confirmed in judged
    ]
    if not (best := proposals[0]).good:
        notes.append(
            f"no form is good: even the best rules of the best form cost {best.least_er:.3g}% more than the "
            f"optimum on average, and up to {best.worst_er:.3g}%. `solve` shows the optimal actions"
        )
    if loaded.baselines and not loaded.thresholds:
        notes.append("the baselines are not used, since no declared form says what their formulas mean")
    for note in notes:
        warn(note)
    return proposals
