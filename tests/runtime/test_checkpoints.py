import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mdp_sr
from mdp_sr.runtime import Checkpoint


def test_only_the_same_work_finds_what_was_put():
    table = np.zeros((40, 50))
    edited = table.copy()
    edited[20, 20] = 1e-300
    Checkpoint("same", {"seed": 1}, [table]).put(("round", 2), {"x": [1.5]})
    assert Checkpoint("same", {"seed": 1}, [table.copy()]).get(("round", 2))["x"] == [1.5]
    assert Checkpoint("same", {"seed": 1}, [table]).get(("round", 3)) is None
    assert Checkpoint("same", {"seed": 2}, [table]).get(("round", 2)) is None
    for other in (edited, table.T, table.astype(int)):
        assert Checkpoint("same", {"seed": 1}, [other]).get(("round", 2)) is None


@pytest.mark.parametrize("identity", [object(), np.array([None])])
def test_what_has_no_stable_content_identifies_nothing(identity):
    with pytest.raises(TypeError, match="cannot identify work"):
        Checkpoint("unstable", identity)


def test_a_failed_block_keeps_its_parts_and_a_finished_one_forgets_them():
    def interrupted():
        with Checkpoint("block", write_seconds=1e6) as checkpoint:
            checkpoint.put("part", {"x": 1})
            assert Checkpoint("block").get("part") is None
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    with Checkpoint("block") as checkpoint:
        assert checkpoint.get("part") == {"x": 1}
    assert Checkpoint("block").get("part") is None


def test_an_edit_anywhere_in_the_package_outdates_a_checkpoint(tmp_path):
    shutil.copytree(Path(mdp_sr.__file__).parent, tmp_path / "mdp_sr", ignore=lambda *_: ["__pycache__"])
    code = (
        "from mdp_sr.runtime import Checkpoint\n"
        "checkpoint = Checkpoint('edited')\n"
        "print(checkpoint.get(0) is not None)\n"
        "checkpoint.put(0, {'x': 1})"
    )

    def resumes():
        return subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "True\n"

    assert [resumes(), resumes()] == [False, True]
    (tmp_path / "mdp_sr" / "solver" / "moved.py").write_text("LIMIT = 1\n")
    assert not resumes()
