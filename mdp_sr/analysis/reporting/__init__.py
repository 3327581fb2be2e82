"""One HTML page about a policy. It holds its own pictures and styles, and has no script."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mdp_sr.analysis import domain
from mdp_sr.analysis.reporting.content import Page, Subject
from mdp_sr.analysis.reporting.page import page_of
from mdp_sr.logs import Replay
from mdp_sr.models import Rule
from mdp_sr.policy import Policy
from mdp_sr.policy.policy import require_policy
from mdp_sr.runtime import InputError, MdpSrWarning, atomic_path, check_writable, warn


def report(
    policy: Policy,
    path: str | Path,
    *,
    design: Any = None,
    rivals: Mapping[str, Any] | None = None,
    baseline: Rule | None = None,
    replay: Replay | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> Path:
    """Write one self-contained web page about a policy: the rule, its cost, its range, plots and sensitivity.

    What needs a model or a task that was not given is left out. Each warning also stands on the page.

    Parameters
    ----------
    policy : Policy
    path
        A name that ends in .html.
    design, rivals, baseline : as for `evaluate`, optional
    replay
        The result of this policy's replay, to show too.
    seed : int
    jobs : int, default all cores

    Returns
    -------
    Path

    Examples
    --------
    >>> policy = mdp_sr.ThresholdPolicy.from_formula("admission", "4")
    >>> mdp_sr.report(policy, "rule.html", design={"vary": {"lam": 9, "mu": 10}}, jobs=1).name
    'rule.html'
    """
    require_policy(policy)
    domain.random_numbers(seed)
    check_path(path)
    if not isinstance(replay, Replay | None):
        raise InputError(f"replay must be a result of mdp_sr.replay, got {replay!r:.60}")
    with atomic_path(path) as temporary, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", MdpSrWarning)
        page = page_of(Subject(policy, seed, jobs, replay), design, rivals, baseline)
        ours = [str(item.message) for item in caught if issubclass(item.category, MdpSrWarning)]
        page.warnings = list(dict.fromkeys(ours))
        temporary.write_text(_rendered(page), encoding="utf-8", newline="\n")
    for message, category in dict.fromkeys((str(item.message), item.category) for item in caught):
        warn(message, category)
    return Path(path)


def check_path(path: str | Path) -> None:
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"the report is a web page, and {path} is not: give a name that ends in .html")
    check_writable(Path(path))


def _rendered(page: Page) -> str:
    import jinja2

    loader = jinja2.PackageLoader(__name__, ".")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.get_template("page.html.jinja").render(page=page)
