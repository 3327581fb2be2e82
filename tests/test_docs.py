"""Runs the examples of the manual, page by page.

A block whose first line is a comment with a file's name is written to that file. Any other `python` block
is run, and so is each `$ mdp-sr` line of a `console` block.
"""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from mdp_sr.cli.app import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
RUNNABLE = [page for page in PAGES if re.search(r"^```(python|console)$", page.read_text(), re.MULTILINE)]


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "data", "data", ignore=shutil.ignore_patterns("generated"))
    names = {"__name__": "example"}
    for language, text in BLOCK.findall(page.read_text()):
        if file := re.match(r"# (\S+\.(py|toml|csv))\n", text):
            Path(file[1]).write_text(text[file.end() :])
        elif language == "python":
            exec(compile(text, page.name, "exec"), names)
        elif language == "console":
            for line in re.findall(r"^\$ (mdp-sr .*)", text.replace("\\\n", " "), re.MULTILINE):
                monkeypatch.setattr(sys, "argv", shlex.split(line, comments=True))
                with pytest.raises(SystemExit) as stopped:
                    main()
                assert stopped.value.code == 0, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", BLOCK.sub("", page.read_text()))
    assert [link for link in links if not (page.parent / link).exists()] == []
