"""Runs the examples in the docstrings, and checks that those of the reference are complete."""

import doctest
import inspect
import re
import warnings
from importlib import import_module
from operator import attrgetter
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
import typer

import mdp_sr
from mdp_sr.cli.app import app

ROOT = Path(__file__).parents[1]
ENTRY = re.compile(r"^::: mdp_sr\.(\S+)\n(?: +options: \{members: \[(.*)\])?", re.MULTILINE)
REFERENCE = dict(ENTRY.findall((ROOT / "docs/reference/python.md").read_text()))
# Users do not call these classes, so their attributes stand in place of parameters.
RESULTS = {
    *("Dataset", "Derivation", "Design", "DirectPolicy", "Evaluation", "Failure", "Formula", "IndexPolicy"),
    *("Proposal", "Replay", "Sensitivity", "Simulation", "Solution", "ThresholdPolicy"),
}
# Users write the methods of these, and the class's own example shows how.
BASES = {"Model", "Task"}
METHODS = [
    f"{name}.{member}"
    for name, members in REFERENCE.items()
    for member in re.findall(r"\w+", members)
    if name not in BASES and callable(attrgetter(f"{name}.{member}")(mdp_sr))
]
EXAMPLES = [
    test
    for path in sorted((ROOT / "mdp_sr").rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
    for name in [".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")]
    for test in doctest.DocTestFinder().find(import_module(name), globs={"mdp_sr": mdp_sr})
    if test.examples
]


def sections_of(thing):
    _, *parts = re.split(r"^(\w+)\n-{3,}\n", inspect.cleandoc(thing.__doc__ or ""), flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def names_in(section):
    heads = re.findall(r"^(\S.*?)(?: : .*)?$", section, re.MULTILINE)
    return {name.lstrip("*") for head in heads for name in head.split(", ")}


def test_the_reference_lists_the_public_names():
    plots = {f"plots.{name}" for name in mdp_sr.plots.__all__}
    assert set(REFERENCE) == {*mdp_sr.__all__, *plots} - {"plots"}


@pytest.mark.parametrize("name", [*REFERENCE, *METHODS])
def test_a_docstring_has_its_parameters_its_result_and_an_example(name):
    thing = attrgetter(name)(mdp_sr)
    sections = sections_of(thing)
    assert ">>> " in sections.get("Examples", "")
    if name in RESULTS:
        listed = names_in(sections["Attributes"])
        assert listed
        assert listed <= {*dir(thing), *getattr(thing, "__dataclass_fields__", ())}
    elif not (inspect.isclass(thing) and issubclass(thing, Exception)):
        signature = inspect.signature(thing)
        assert names_in(sections.get("Parameters", "")) == signature.parameters.keys() - {"self"}
        if not inspect.isclass(thing) and signature.return_annotation not in (None, "None"):
            assert sections.keys() & {"Returns", "Yields"}


@pytest.mark.parametrize("command", typer.main.get_command(app).commands.values(), ids=attrgetter("name"))
def test_a_command_and_each_of_its_options_have_help(command):
    assert command.help
    assert [parameter.name for parameter in command.params if not parameter.help] == []


@pytest.mark.parametrize("test", EXAMPLES, ids=lambda test: test.name.removeprefix("mdp_sr."))
def test_an_example_gives_what_it_shows(test, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    warnings.simplefilter("error", mdp_sr.MdpSrWarning)
    failed, _ = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS).run(test)
    plt.close("all")
    assert not failed
