"""Runs the examples of the manual, page by page, and follows its links.

A block whose first line is a comment with a file's name is written to that file. Any other `python` block
is run, and so is each `$ mdp-sr` line of a `console` block.
"""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
MANUAL = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *MANUAL, *sorted(ROOT.glob("experiments/**/*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
RUNNABLE = [page for page in PAGES if re.search(r"^```(python|console)$", page.read_text(), re.MULTILINE)]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def prose(page):
    return BLOCK.sub("", page.read_text())


def anchors(page):
    """Those of its headings, as GitHub and MkDocs both spell them, and of the names that it documents."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    found = {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
    for name, members in re.findall(r"^::: (\S+)(?:\n.*?\bmembers: \[(.*?)\])?", prose(page), re.MULTILINE):
        found |= {name, *(f"{name}.{member}" for member in members.split(", "))}
    return found


@pytest.mark.parametrize("page", RUNNABLE, ids=name_of)
def test_examples_run(page, run_examples):
    run_examples(BLOCK.findall(page.read_text()), page.name)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_every_page_is_in_the_index_and_the_navigation():
    names = [page.relative_to(ROOT / "docs").as_posix() for page in MANUAL if page.name != "index.md"]
    for listing in ("docs/index.md", "mkdocs.yml"):
        text = (ROOT / listing).read_text()
        assert [name for name in names if name not in text] == []
