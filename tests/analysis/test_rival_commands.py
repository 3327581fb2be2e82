"""--rival, and the comparison as a LaTeX table."""

import json

import pandas as pd
import pytest

from mdp_sr import ThresholdPolicy
from mdp_sr.cli.common import read_rivals, read_rule

SETUPS = pd.DataFrame({"lam": 0.5, "mu": 1, "h": 1, "K": [8, 50, 200]})
FIVE = ThresholdPolicy.from_formula("n-policy", "5")


def test_rivals_on_the_command_line(run, tmp_path):
    SETUPS.to_csv(rows := tmp_path / "rows.csv", index=False)
    (code := tmp_path / "rules.py").write_text("def two(m, s):\n    return 2\n")
    FIVE.save(saved := tmp_path / "five.json")
    given = ["a=where(K >= 50, 6, 2)", "b=k; k in 2..6 by 4", f"c={code}:two", f"d={saved}"]
    command = ["evaluate", "n-policy", "--formula", 3, "--design", rows, "--jobs", 1, "--json"]
    command += [part for text in given for part in ("--rival", text)]
    found = run(*command, "--out", tmp_path / "table.tex")[1]["baselines"]
    assert found["a"] == found["b"]
    assert [found["c"]["max"], found["d"]["max"]] == pytest.approx([100 * 16 / 10.5, 100 * 0.9 / 2.5])
    assert (tmp_path / "table.tex").read_text().startswith(r"\begin{tabular}{lrrrr}")
    assert run(*command, "--out", saved)[0] == 2 and json.loads(saved.read_text())["formulas"] == {"N": "5"}


def test_the_syntax_of_a_family():
    family = read_rivals(["(s, S)=s=a; S=s + q; a in -1,1/2; q in 0.1..0.3 by 0.1"])["(s, S)"]
    assert (family.rule, family.values) == ({"s": "a", "S": "s + q"}, {"a": [-1, 0.5], "q": [0.1, 0.2, 0.3]})
    assert read_rule(["N=where(K == 1, 2, 3)"]) == {"N": "where(K == 1, 2, 3)"}
