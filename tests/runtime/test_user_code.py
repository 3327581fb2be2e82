import subprocess
import sys

import pytest

from mdp_sr.runtime import InputError, fingerprint, load_class

SOURCE = """
import dataclasses
import numpy as np
from queue_prices import price

SCALE = 2

def doubled(x):
    return SCALE * x

@dataclasses.dataclass
class Base:
    offset: int = 1

class Queue(Base):
    rates = {"slow": np.array([1.0, 2.0]), "names": {"a", "b", "c"}}

    def cost(self, x):
        return doubled(x) + price() + self.offset
"""


@pytest.fixture
def spec(tmp_path):
    (tmp_path / "queue_prices.py").write_text("def price():\n    return 10\n")
    (tmp_path / "mine.py").write_text(SOURCE)
    return f"{tmp_path / 'mine.py'}:Queue"


def test_a_file_may_import_its_neighbours(spec):
    path_before = list(sys.path)
    assert load_class(spec)().cost(3) == 17
    assert sys.path == path_before


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("mine.py", "+ price()", "- price()"),
        ("mine.py", "SCALE = 2", "SCALE = 3"),
        ("mine.py", "SCALE * x", "SCALE + x"),
        ("mine.py", "2.0]", "2.5]"),
        ("mine.py", "int = 1", "int = 4"),
        ("queue_prices.py", "10", "110"),
    ],
)
def test_any_edit_that_matters_changes_the_fingerprint(spec, tmp_path, file, old, new):
    before = fingerprint(load_class(spec))
    (tmp_path / file).write_text((tmp_path / file).read_text().replace(old, new))
    assert fingerprint(load_class(spec)) != before


def test_a_comment_or_another_process_does_not_change_the_fingerprint(spec, tmp_path):
    before = fingerprint(load_class(spec))
    (tmp_path / "mine.py").write_text("# A remark.\n" + SOURCE)
    code = "import sys; from mdp_sr.runtime import *; print(fingerprint(load_class(sys.argv[1])))"
    assert subprocess.check_output([sys.executable, "-c", code, spec], text=True).strip() == before


def test_classes_made_by_one_function_differ_by_what_they_capture():
    def make(rate):
        class Queue:
            def cost(self):
                return rate

        return Queue

    assert fingerprint(make(1)) == fingerprint(make(1)) != fingerprint(make(2))


def test_a_distribution_and_a_choice_between_known_functions_count():
    from scipy.stats import poisson

    def make(mean, chosen):
        return type("Queue", (), {"demand": poisson(mean).pmf, "known": [min, max], "chosen": chosen})

    assert fingerprint(make(3, min)) == fingerprint(make(3, min))
    assert len({fingerprint(make(*case)) for case in [(3, min), (4, min), (3, max)]}) == 3


@pytest.mark.parametrize(
    ("source", "name", "cause"),
    [
        ("class Queue: pass", ":Queu", "did you mean Queue"),
        ("class Queue: pass", "", "file.py:Name"),
        ("x = 1\ny = 1/0", ":Queue", "line 2: ZeroDivisionError"),
        ("class Queue(:", ":Queue", "SyntaxError.*line 1"),
        ("raise SystemExit(3)", ":Queue", "SystemExit"),
    ],
)
def test_a_bad_file_names_its_cause(tmp_path, source, name, cause):
    (tmp_path / "bad.py").write_text(source)
    with pytest.raises(InputError, match=cause):
        load_class(f"{tmp_path / 'bad.py'}{name}")
