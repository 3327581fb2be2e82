"""From a file that declares no form to a policy, with that file left as it is."""

import json
import math
import shlex
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import mdp_sr
from mdp_sr.cli.app import main

pytestmark = pytest.mark.filterwarnings("ignore::mdp_sr.MdpSrWarning")
SOURCE = """
import mdp_sr

class Server(mdp_sr.load_model("n-policy")):
    thresholds = {}
    baselines = {"stale": {"N": "1"}}

class Other(mdp_sr.load_model("admission")):
    thresholds = {}
"""
DESIGN = "points = 30\n[vary]\nlam = {low = 0.2, high = 0.7}\nmu = 1\nh = 1\nK = {low = 20, high = 400}\n"
FORM = 'thresholds = {"T": Threshold("start", on="n", at={"server": "off"})}'
POINT = "lam=0.5 mu=1 h=1 K=50"


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    Path("m.py").write_text(SOURCE)
    Path("d.toml").write_text(DESIGN)

    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["mdp-sr", *shlex.split(line)])
        with pytest.raises(SystemExit) as stopped:
            main()
        out, err = capsys.readouterr()
        assert stopped.value.code == status, err
        return err if status else json.loads(out) if "--json" in line else out

    return run


def test_solve(run):
    found = run(f"solve m.py:Server {POINT} --json --plot map.png")
    assert found["cost"] == pytest.approx(1 + (5 - 1) / 2 + 50 * 0.5 * 0.5 / 5)  # Heyman's, at N = 5.
    starts = [row["state"] for row in found["actions"] if row["action"] == "start"]
    assert starts[0] == {"n": 5, "server": "off"} and found["measures"]["share_of_time_on"] == pytest.approx(
        0.5
    )
    assert Path("map.png").read_bytes().startswith(b"\x89PNG")
    assert ["0..4", "off", "wait", "0.5"] in map(str.split, run(f"solve m.py:Server {POINT}").splitlines())
    run(f"solve n-policy {POINT} --plot map.svg")
    assert "start" in Path("map.svg").read_text()


def test_forms(run):
    best = run("forms m.py:Server --design d.toml --instances 4 --jobs 1 --json")["forms"][0]
    assert (best["declaration"], best["instances"]) == (FORM, 4) and best["least_er"] < 1e-9
    assert FORM in run("forms m.py:Server --design d.toml --instances 4 --jobs 1")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("dataset m.py:Server --out d.csv", "`mdp-sr forms` proposes"),
        ("evaluate m.py:Server --formula 3", "`mdp-sr forms` proposes"),
        ("forms m.py:Server --instances 0", "from 1 to 1,000, got 0"),
        (f"solve m.py:Server {POINT} --plot map.txt", "map.txt: end its name in .png"),
    ],
)
def test_bad_input(run, line, message):
    assert message in run(line, status=2)


def test_what_discover_saves_opens_with_the_same_file(run):
    quick, given = "--effort 0.005 --jobs 1", "--model m.py:Server"
    assert FORM in run(f"discover m.py:Server --design d.toml --out out {quick}")
    saved = json.loads(Path("out/policy.json").read_text())
    assert saved["provenance"]["form"]["declaration"] == FORM and saved["er"]["mean"] < 0.5

    def cost(lam, K, level):
        return lam / (1 - lam) + (level - 1) / 2 + K * lam * (1 - lam) / level

    levels = mdp_sr.load_policy("out/policy.json").predict(saved["test_instances"]).thresholds["T"]
    tests = zip(saved["test_instances"]["lam"], saved["test_instances"]["K"], levels, strict=True)
    ers = [100 * (cost(lam, K, n) / min(cost(lam, K, k) for k in range(1, 50)) - 1) for lam, K, n in tests]
    found = run(f"evaluate out/policy.json {given} --jobs 1 --json")["er"]["mean"]
    assert found == pytest.approx(math.fsum(ers) / len(ers), abs=1e-6)
    assert run(f"predict out/policy.json {given} {POINT} n=9 server=off --json")["action"] == "start"
    assert "def decide" in run(f"export out/policy.json {given} --to python")
    run(f"report out/policy.json {given} --out again.html --jobs 1")
    assert (
        run(f"fit out/dataset.parquet {given} --out p.json {quick} --json")["formulas"] == saved["formulas"]
    )
    assert Path("m.py").read_text() == SOURCE

    assert "use one of n" in run("evaluate out/policy.json --model m.py:Other", status=2)
    mdp_sr.read_dataset("out/dataset.parquet").write("plain.csv")
    assert "`mdp-sr forms` proposes" in run(f"fit plain.csv {given} --out q.json", status=2)
    table = pq.read_table("out/dataset.parquet")
    notes = json.loads(table.schema.metadata[b"mdp-sr"]) | {"form": {"T": {"action": "start"}}}
    pq.write_table(table.replace_schema_metadata({"mdp-sr": json.dumps(notes)}), "damaged.parquet")
    assert "is damaged" in run(f"fit damaged.parquet {given} --out q.json", status=2)


def test_a_policy_keeps_its_limits_on_a_model_with_no_form(run):
    mdp_sr.ThresholdPolicy.from_formula("write-behind", "1000").save("p.json")
    bare = type("Bare", (mdp_sr.load_model("write-behind"),), {"thresholds": {}})
    declared = mdp_sr.load_policy("p.json", model=bare).load_model().thresholds["flush"]
    assert (declared.on, declared.over, declared.limits) == ("y", ("x",), ("1", "B"))


def test_solve_prints_each_level_of_a_curve_beside_its_state(run, tmp_path):
    """A job is worth 2.5*k and costs 1 for each place up to its own. At k=3 the door cannot be shut."""
    (tmp_path / "door.py").write_text(
        "from mdp_sr import *\n"
        "class Door(Model):\n"
        "    n, k = State(0, 9), State(1, 3)\n"
        "    thresholds = {'K': Threshold('shut', on='n')}\n"
        "    def events(self, s):\n"
        "        enter = Action('enter', cost=s.n + 1 - 2.5 * s.k)\n"
        "        yield Event('job', 1, choose=[enter, Action('shut', allowed=s.k < 3)])\n"
        "        yield Event('next', 1, to={'n': (s.n + 1) % 10, 'k': (s.k - (s.n < 9)) % 3 + 1})\n"
    )
    out = run(f"solve {tmp_path / 'door.py'}:Door")
    assert "K(k) = 2 at k=1, 4 at k=2, - at k=3" in out and "A dash: the action is not taken" in out
