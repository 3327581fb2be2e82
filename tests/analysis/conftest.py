import json
import sys

import pytest

from mdp_sr import Parameter, ThresholdPolicy
from mdp_sr.cli.app import main
from mdp_sr.policy import Signature
from mdp_sr.policy.model_forms import Output


@pytest.fixture(scope="session")
def plain_policy():
    """Makes a policy with no model, whose inputs may take any value."""

    def make(formulas, names=("x", "y", "z"), rounding="nearest", **fields):
        parameters = {name: Parameter(at_least=-float("inf")) for name in names}
        signature = Signature(parameters, {}, {}, dict.fromkeys(formulas, Output()))
        return ThresholdPolicy(None, signature.read(formulas), signature, rounding, **fields)

    return make


@pytest.fixture
def run(monkeypatch, capsys):
    """Runs mdp-sr, and gives its status and its JSON, its text or its error."""

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["mdp-sr", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        out, err = capsys.readouterr()
        if stopped.value.code:
            return stopped.value.code, err
        return 0, json.loads(out) if "--json" in arguments else out

    return call
