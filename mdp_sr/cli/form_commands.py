"""`forms`, and what `solve` and `discover` show of a model that declares no form."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mdp_sr.cli import common
from mdp_sr.cli.printing import print_json, print_table
from mdp_sr.runtime import InputError, atomic_path, check_writable, cluster

if TYPE_CHECKING:
    import pandas as pd

    from mdp_sr.forms import Solution

_PICTURES = (".png", ".svg", ".pdf")
_MOST_LINES = 40
_FAIR_RIVAL = "E_r is against the best policy found that sees only what it may and keeps any limits."


def forms(
    model: common.ModelName,
    design: common.DesignFile = None,
    instances: Annotated[
        int, typer.Option(metavar="N", help="The size of the sample from the design, up to 1,000.")
    ] = 48,
    *,
    work: common.Work,
    as_json: common.AsJson = False,
) -> None:
    """Propose forms of rule for a model, each with the least E_r that its rules can have."""
    from mdp_sr.dataset import propose_forms

    with cluster(work.scheduler):
        proposals = propose_forms(model, design, instances=instances, **work.keywords)
    best = proposals[0]
    if as_json:
        print_json({"forms": [proposal.record() for proposal in proposals], "good": best.good})
        return
    print(f"The least E_r of each form, in per cent, on {best.instances:,} instances:")
    rows = (
        [round(p.least_er, 6), round(p.worst_er, 6), "" if p.confirmed else "?", p.declaration]
        for p in proposals
    )
    print_table(["mean", "max", "", "declaration"], rows)
    if not all(proposal.confirmed for proposal in proposals):
        print("? Not confirmed: some of these rules go past the truncation, and may cost more.")
    if best.restricted:
        print(_FAIR_RIVAL)
    if best.good:
        print("The first is the simplest of the best. Paste it into the model, or let discover use it.")
    else:
        print(f"No form is good. The first is the best, at a price of {best.least_er:.3g}%.")


def print_chosen_form(form: Mapping[str, Any]) -> None:
    print(f"The model declares no form, so this one was chosen:\n  {form['declaration']}")
    doubt = "" if form["confirmed"] else " (not confirmed)"
    verdict = "" if form["good"] else " No form is good."
    least = round(form["least_er"], 6)
    print(f"Its least E_r is {least:.3g}%{doubt}, on {form['instances']} instances.{verdict}")
    if form["restricted"]:
        print(_FAIR_RIVAL)


def action_records(table: "pd.DataFrame") -> list[dict[str, Any]]:
    states = table.index.to_frame(index=False).to_dict("records")
    rows = table.astype(object).where(table.notna(), None).to_dict("records")
    return [
        {"state": state, **row, "event": row["event"] or None}
        for state, row in zip(states, rows, strict=True)
    ]


def print_actions(table: "pd.DataFrame") -> None:
    for event, rows in table.groupby("event", sort=False):
        runs = list(_runs(rows))
        shown = sorted(sorted(range(len(runs)), key=lambda k: -runs[k][-1])[:_MOST_LINES])
        print(f"\nActions{f' at {event}' if event else ''}:")
        print_table([*rows.index.names, "action", "share of time"], (runs[k] for k in shown))
        if len(runs) > len(shown):
            print(f"{len(runs) - len(shown):,} rarer lines are left out: see --json or --plot.")


def _runs(rows: "pd.DataFrame") -> Iterator[list[Any]]:
    """A line for each run of one action along the variable with the most values."""
    states = rows.index.to_frame(index=False)
    counts = states.select_dtypes("number").nunique()
    along = counts.idxmax() if len(counts) else None
    others = [name for name in states if name != along]
    order = states.sort_values([*others, *counts.index.intersection([along])]).index
    states, rows = states.loc[order].reset_index(drop=True), rows.iloc[order].reset_index(drop=True)
    actions = rows["action"] + (" " + rows["argument"].astype("string")).fillna("")
    starts = (states[others] != states[others].shift()).any(axis=1) | (actions != actions.shift().fillna(""))
    starts |= states[along].diff() != 1 if along else True
    firsts, columns = starts.to_numpy(bool).nonzero()[0], states.to_dict("list")
    shares = rows["probability"].groupby(starts.cumsum()).sum()
    for first, end, share in zip(firsts, [*firsts[1:], len(rows)], shares, strict=True):
        ends = ((values[first], values[end - 1]) for values in columns.values())
        yield [*(str(low) if low == high else f"{low}..{high}" for low, high in ends), actions[first], share]


def check_picture(path: Path) -> None:
    if path.suffix.lower() not in _PICTURES:
        raise InputError(f"cannot draw to {path}: end its name in {', '.join(_PICTURES)}")
    check_writable(path)


def save_picture(solution: "Solution", path: Path) -> None:
    """A panel for each decision."""
    from matplotlib.figure import Figure

    from mdp_sr.analysis.plots import action_map

    table = solution.actions
    events = [None] if table is None or table.empty else list(dict.fromkeys(table["event"]))
    figure = Figure((6.4, 1.2 + 3 * len(events)), layout="constrained")
    for event, ax in zip(events, figure.subplots(len(events), squeeze=False).flat, strict=True):
        action_map(solution, event=event, ax=ax)
    with atomic_path(path) as temporary:
        figure.savefig(temporary, format=path.suffix[1:].lower(), dpi=150)
