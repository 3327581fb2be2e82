import sys

import pytest

from mdp_sr.runtime import InputError, load_class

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


def test_an_edited_neighbour_is_read_again(spec, tmp_path):
    load_class(spec)
    (tmp_path / "queue_prices.py").write_text("def price():\n    return 110\n")
    assert load_class(spec)().cost(3) == 117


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
