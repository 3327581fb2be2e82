"""A beam search for the forms that are worth judging.

Each decision's form grows from the formula that overrules the others down to the one that yields to all.
"""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from mdp_sr.forms.proposing.candidates import Candidates, Pieces, indices, named
from mdp_sr.forms.proposing.probe import Probe
from mdp_sr.models import Model
from mdp_sr.runtime import InputError, progress
from mdp_sr.runtime.reporting import Advance

GOOD = 0.5
"""The mean E_r, in per cent, up to which a form counts as good."""
MOST_PIECES = 6
"""For one decision."""
_BEAM, _BEAM_FOR_SAME_ACTIONS = 4, 2


class Entry(NamedTuple):
    pieces: Pieces
    er: float
    preference: tuple[float, ...]
    """It starts with the complexity."""


def as_good(er: float, best: float) -> bool:
    """Whether a mean E_r, in per cent, is too near the best to be worth a more complex form."""
    return er <= 1.05 * best + 0.005


def ranked(entries: Sequence[Entry]) -> list[Entry]:
    """First the simplest of those that are as good as the best, then the same for the rest."""
    rest, order = sorted(entries, key=lambda entry: entry.preference), []
    while rest:
        best = min(entry.er for entry in rest)
        good = [entry for entry in rest if as_good(entry.er, best)]
        simplest = [entry for entry in good if entry.preference[0] == good[0].preference[0]]
        least = min(entry.er for entry in simplest)
        # Of two that are equally simple, the cheaper wins unless the difference is noise.
        order.append(next(entry for entry in simplest if entry.er <= 1.05 * least + 1e-4))
        rest.remove(order[-1])
    return order


def unbeaten(entries: Sequence[Entry]) -> list[Entry]:
    """Without those that a simpler form matches, and the poor ones that one as simple beats by far."""

    def beats(one: Entry, other: Entry) -> bool:
        if one.preference[0] < other.preference[0]:
            return as_good(one.er, other.er)
        return one.preference[0] == other.preference[0] and other.er > 2 * one.er + GOOD

    return [entry for entry in entries if not any(beats(rival, entry) for rival in entries)]


def shortlist(model: type[Model], probes: Sequence[Probe], most: int) -> tuple[list[Entry], list[str]]:
    """The forms that are worth judging, and what the user should know."""
    if model.has_queues:
        if not (found := indices(probes[0])):
            raise InputError(
                f"{model.name} has queues, so its rule is an index: "
                "offer an action with argument=i for i in self.queues"
            )
        return [Entry(pieces, math.nan, (1.0,)) for pieces in found], []
    candidates = Candidates(model, probes)
    with progress("Trying forms", None) as advance:
        lists = [_grown(model, candidates, probes, actions, advance) for actions in candidates.decisions]
    entries, notes = [], []
    # To first order, what the decisions lose adds up.
    options = ([*_varied(each, most), plain] for plain, *each in lists)
    for parts in itertools.islice(itertools.product(*options), 10_000):
        pieces, er = sum((part.pieces for part in parts), ()), sum(part.er for part in parts)
        entries.append(Entry(pieces, er, candidates.preference(pieces)))
    entries = sorted(entries, key=lambda entry: entry.er)[:200]
    shared = ", ".join(map(repr, candidates.shared))
    if not any(entry.pieces for entry in entries):
        raise InputError(
            f"several decisions of {model.name} offer {shared}: give each action a name of its own"
            if shared
            else f"{model.name} has no choice that a formula could make: offer two actions in some state, "
            "and declare a State that a threshold can be on"
        )
    if shared:
        notes.append(f"several decisions offer {shared}, so no form names that: give each a name of its own")
    if not ranked(entries)[0].pieces:
        notes.append("always taking the first action that is allowed is as good as any of these forms")
    return _varied([entry for entry in entries if entry.pieces], most), notes


def _grown(
    model: type[Model],
    candidates: Candidates,
    probes: Sequence[Probe],
    actions: Sequence[str],
    advance: Advance,
) -> list[Entry]:
    """The forms tried for one decision. The first has no formula."""

    def tried(pieces: Pieces) -> tuple[Entry, Entry]:
        """As it is, and at the E_r that more formulas could bring it to."""
        advance()
        form, preference = named(model, pieces), candidates.preference(pieces)
        screened = [probe.screened(form, actions) for probe in probes]
        now, later = (sum(ers) / len(probes) for ers in zip(*screened, strict=True))
        return Entry(pieces, now, preference), Entry(pieces, later, preference)

    entries, beam = [tried(())[0]], list[Pieces]([()])
    while beam:
        pairs = [
            tried(more + pieces)
            for pieces in beam
            for more in candidates.ruling([a for a in actions if a not in _actions(pieces)])
            if len(more + pieces) <= MOST_PIECES
        ]
        entries += [now for now, _ in pairs]
        best = ranked(entries)[0]
        hopeful = [
            later
            for now, later in pairs
            if not as_good(now.er, later.er)
            and (later.preference[0] + 1 <= best.preference[0] or not as_good(best.er, later.er))
        ]
        beam = [entry.pieces for entry in _first(ranked(hopeful), _actions, _BEAM_FOR_SAME_ACTIONS)[:_BEAM]]
    return entries


def _varied(entries: Sequence[Entry], most: int) -> list[Entry]:
    """The best, the best two of each lower complexity, and then the next best."""
    order = unbeaten(_first(ranked(entries), frozenset, 1))
    if not order:
        return []
    simpler = [entry for entry in order if entry.preference[0] < order[0].preference[0]]
    complexities = {entry.pieces: entry.preference[0] for entry in simpler}
    cheapest = min(order, key=lambda entry: round(entry.er, 4))
    chosen = [order[0], cheapest, *_first(simpler, complexities.get, 2)[: most // 2], *order[1:]]
    return list(dict.fromkeys(chosen))[:most]


def _first(entries: Sequence[Entry], kind: Callable[[Pieces], object], count: int) -> list[Entry]:
    """The first `count` of each kind."""
    seen: Counter[object] = Counter()
    kept = []
    for entry in entries:
        seen[key := kind(entry.pieces)] += 1
        if seen[key] <= count:
            kept.append(entry)
    return kept


def _actions(pieces: Pieces) -> frozenset[str]:
    return frozenset(piece.action for piece in pieces)
