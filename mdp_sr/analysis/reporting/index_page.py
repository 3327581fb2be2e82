"""What the report says of an index policy."""

from collections.abc import Callable
from functools import partial

from mdp_sr.analysis import plots, words
from mdp_sr.analysis.reporting.content import Cell, Listing, Page, Section, figures, repeat_section, table
from mdp_sr.analysis.reporting.pictures import equation, figure
from mdp_sr.control import IndexPolicy, score_baseline
from mdp_sr.exporters import export
from mdp_sr.formula import parse
from mdp_sr.runtime import InputError

_MOST_LISTED_VALUES = 12


def index_page(policy: IndexPolicy, seed: int) -> Page:
    rule, *details = words.INDEX_RULE.split(". ")
    if policy.lookahead:
        details.append("The reward r and the primed names come from one simulated step of each action.")
    page = Page(
        f"An index rule for {words.model_title(policy.model)}",
        [equation("index", policy.formula)],
        [],
        [f"{rule}."],
        details,
    )
    makers: list[tuple[str, Callable[[], list]]] = [
        ("What it earns", partial(_returns, policy, seed)),
        ("Where it was trained", partial(_variables, policy)),
        ("The policy", partial(_map, policy)),
        ("One episode", partial(_episode, policy, seed)),
        ("Shorter and longer formulas", partial(_front, policy)),
    ]
    for title, make in makers:
        try:
            page.sections.append(Section(title, make()))
        except InputError as error:  # One analysis that does not apply must not cost the user the report.
            page.warnings.append(f'"{title}" is left out: {error}')
    record = {"task": policy.model, "discount": policy.discount, "horizon": policy.horizon} | policy.search
    listing = Listing("The rule in Python", export(policy, "python"))
    page.sections.append(repeat_section(record | {"seed of this report": seed}, [listing]))
    return page


def _returns(policy: IndexPolicy, seed: int) -> list:
    scores = {
        "This rule": policy.score(seed=seed),
        "Baseline: random actions": score_baseline(policy.task, "rand", seed=seed),
    }
    rows = [[label, Cell(figures(s.score, 4), "number"), s.stderr, s.episodes] for label, s in scores.items()]
    return [
        f"The mean return from the test starts, with discount {policy.discount:g} "
        f"over at most {policy.horizon:,} steps.",
        table(["", "Return", "Std. error", "Episodes"], rows, marked=0),
    ]


def _variables(policy: IndexPolicy) -> list:
    rows = [[name, *ends] for name, ends in policy.training_box.items()]
    parts: list = [table(["State variable", "From", "To"], rows, "The starts of the training episodes")]
    for name, column in policy.actions.items():
        values = [f"{value:g}" for value in sorted(set(column.tolist()))]
        many = len(values) > _MOST_LISTED_VALUES
        choice = f"{len(values)} values from {values[0]} to {values[-1]}" if many else ", ".join(values)
        parts.append(f"The action {name} is one of {choice}.")
    return parts


def _map(policy: IndexPolicy) -> list:
    others = " The other variables are in the middle of their ranges." * (len(policy.states) > 2)
    return [[figure(partial(plots.policy_map, policy), f"The action taken in each state.{others}")]]


def _episode(policy: IndexPolicy, seed: int) -> list:
    return [
        [
            figure(
                partial(plots.trajectory, policy, seed=seed),
                "States and actions, from a random training start.",
            )
        ]
    ]


def _front(policy: IndexPolicy) -> list:
    if policy.front.empty:
        return []
    rows = [
        [row.length, Cell(figures(row.score, 4), "number"), row.stderr, parse(row.formula)]
        for row in policy.front.itertuples()
    ]
    marked = next((number for number, row in enumerate(rows) if row[-1] == policy.formula), None)
    pictures = [figure(partial(plots.front, policy), "The best formula of each length.")]
    if len(policy.learning_curve):
        pictures.append(
            figure(partial(plots.learning_curve, policy), "The leading formula during the search.")
        )
    header = ["Length", "Return", "Std. error", "Formula"]
    return ["These returns are from fresh training starts.", table(header, rows, marked=marked), pictures]
