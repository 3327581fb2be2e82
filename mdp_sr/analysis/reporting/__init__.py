"""One HTML page about a policy. It holds its own pictures and styles, and has no script."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mdp_sr.analysis import domain
from mdp_sr.analysis.reporting.content import Page
from mdp_sr.analysis.reporting.threshold_page import threshold_page
from mdp_sr.models import Rule
from mdp_sr.policy import ThresholdPolicy
from mdp_sr.runtime import InputError, MdpSrWarning, atomic_path

if TYPE_CHECKING:
    from mdp_sr.control import IndexPolicy


def report(
    policy: "ThresholdPolicy | IndexPolicy",
    path: str | Path,
    *,
    design: Any = None,
    baseline: Rule | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> Path:
    """Write the report to `path`, and return that. `design` and `baseline` are as in `evaluate`.

    What needs a model or a task that was not given is left out. Each warning also stands on the page.
    """
    if domain.is_index_policy(policy) and (design is not None or baseline is not None):
        raise InputError("an index policy has no design or baseline rule: leave them out")
    domain.random_numbers(seed)
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"the report is a web page, and {path} is not: give a name that ends in .html")
    with atomic_path(path) as temporary, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", MdpSrWarning)
        page = _page(policy, design, baseline, seed, jobs)
        ours = [str(item.message) for item in caught if issubclass(item.category, MdpSrWarning)]
        own_notes, page.warnings = page.warnings, list(dict.fromkeys(ours + page.warnings))
        temporary.write_text(_rendered(page), encoding="utf-8", newline="\n")
    for message, category in dict.fromkeys((str(item.message), item.category) for item in caught):
        warnings.warn(message, category, stacklevel=2)
    for message in own_notes:
        warnings.warn(message, MdpSrWarning, stacklevel=2)
    return Path(path)


def _page(policy: Any, design: Any, baseline: Rule | None, seed: int, jobs: int | None) -> Page:
    if isinstance(policy, ThresholdPolicy):
        return threshold_page(policy, design, baseline, seed, jobs)
    from mdp_sr.analysis.reporting.index_page import index_page

    return index_page(policy, seed)


def _rendered(page: Page) -> str:
    import jinja2

    loader = jinja2.PackageLoader(__name__, ".")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.get_template("page.html.jinja").render(page=page)
