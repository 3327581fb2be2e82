"""What the manual of release cf8c974 shows keeps working. Additions are free."""

import json
from pathlib import Path

import pytest

import mdp_sr

from . import surface

ROOT = Path(__file__).parents[2]
MANUAL = json.loads(Path(__file__).with_name("manual-cf8c974.json").read_text())
PAGES = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
TODAY = [example for page in PAGES for example in surface.examples(page)]


@pytest.mark.parametrize("page", MANUAL["examples"])
def test_its_examples_run(page, run_examples):
    """`test_docs.py` runs today's manual, so a page is run here only as far as its last change."""
    then = MANUAL["examples"][page]
    changed = [place for place, example in enumerate(then) if example not in TODAY]
    if not changed:
        pytest.skip("today's manual has the same examples")
    run_examples(then[: changed[-1] + 1], page)


@pytest.mark.filterwarnings("ignore::mdp_sr.MdpSrWarning")
@pytest.mark.parametrize("part", surface.PARTS)
def test_its_names_are_there_with_their_defaults(part):
    then, now = MANUAL[part], surface.PARTS[part]()
    assert [owner for owner in then if owner not in now] == []
    assert [(owner, name) for owner in then for name in then[owner] if name not in now[owner]] == []


def test_base_classes():
    assert issubclass(mdp_sr.InputError, ValueError)
    assert issubclass(mdp_sr.ConvergenceWarning, mdp_sr.MdpSrWarning)
    assert issubclass(mdp_sr.MdpSrWarning, UserWarning)
