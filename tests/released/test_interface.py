"""Calls and command lines that worked with release 70f45a3 still work. Additions are free."""

import json

import pytest

import mdp_sr

from . import surface

TUNABLE = {"effort", "patience", "budget", "operators"}
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


def released(part):
    return json.loads((surface.SAMPLES / f"{part}.json").read_text())


def read(parameters):
    """{name: (kind, default)}, where the name of a parameter that cannot be passed by name is its place."""
    table = {}
    for place, text in enumerate(parameters):
        declaration, _, default = text.partition(" = ")
        name, kind = declaration.split()
        table[kind if kind.startswith("VAR") else str(place) if kind == POSITIONAL[0] else name] = (
            kind,
            default,
        )
    return table


def breaks(before, after):
    """The parameters for which a call that suited `before` fails or means something else with `after`."""
    old, new = read(before), read(after)
    old_order, new_order = ([name for name in both if both[name][0] in POSITIONAL] for both in (old, new))
    broken = {name for place, name in enumerate(old_order) if new_order[place : place + 1] != [name]}
    broken |= {name for name in new.keys() - old.keys() if not new[name][1] and not name.startswith("VAR")}
    for name, (kind, default) in old.items():
        new_kind, new_default = new.get(name, (None, ""))
        may_differ = default == "<factory>" or name.lstrip("-") in TUNABLE
        if new_kind != kind and (kind, new_kind) != ("KEYWORD_ONLY", "POSITIONAL_OR_KEYWORD"):
            broken.add(name)
        if default and default != new_default and not (may_differ and new_default):
            broken.add(name)
    return broken


def broken_signatures(before, after):
    found = {name: "is gone" for name in before if name not in after}
    for name, parameters in before.items():
        if name in after and parameters is not None:
            found[name] = "is not callable" if after[name] is None else breaks(parameters, after[name])
    return {name: fault for name, fault in found.items() if fault}


def lost(before, after):
    return [(owner, key) for owner, keys in before.items() for key in keys if key not in after[owner]]


def test_names_and_signatures():
    assert broken_signatures(released("python"), surface.python_names()) == {}


def test_flags():
    assert broken_signatures(released("commands"), surface.command_parameters()) == {}


@pytest.mark.filterwarnings("ignore::mdp_sr.MdpSrWarning")
def test_attributes_of_results():
    assert lost(released("results"), surface.result_attributes()) == []


@pytest.mark.filterwarnings("ignore::mdp_sr.MdpSrWarning")
def test_json_keys(tmp_path):
    assert lost(released("json"), surface.json_keys(tmp_path)) == []


def test_base_classes():
    assert issubclass(mdp_sr.InputError, ValueError)
    assert issubclass(mdp_sr.ConvergenceWarning, mdp_sr.MdpSrWarning)
    assert issubclass(mdp_sr.MdpSrWarning, UserWarning)
    assert issubclass(mdp_sr.GymTask, mdp_sr.Task)


@pytest.mark.parametrize(
    ("edited", "broken"),
    [
        (lambda a, b=1, c=2, *, seed=0, effort=9, new=None: 0, set()),
        (lambda a, b=1, seed=0, *, effort=1, **more: 0, set()),
        (lambda a, *, seed=0, effort=1: 0, {"b"}),
        (lambda x, b=1, *, seed=0, effort=1: 0, {"a", "x"}),
        (lambda a, c=2, b=1, *, seed=0, effort=1: 0, {"b"}),
        (lambda a, *, b=1, seed=0, effort=1: 0, {"b"}),
        (lambda a, b=1, *, seed=0, effort=1, new: 0, {"new"}),
        (lambda a, b=1, *, seed=7, effort=1: 0, {"seed"}),
        (lambda a, b=1, *, seed=0, effort: 0, {"effort"}),
    ],
)
def test_what_counts_as_a_break(edited, broken):
    before = surface.parameters(lambda a, b=1, *, seed=0, effort=1: 0)
    assert breaks(before, surface.parameters(edited)) == broken
