import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mdp_sr.runtime import InputError, atomic_path, read_json, read_text, write_json, write_text


@pytest.mark.parametrize(
    ("failure", "seen"),
    [(OSError(28, "No space left"), InputError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path, failure, seen):
    path = tmp_path / "policy.json"
    write_text(path, "old")
    with pytest.raises(seen), atomic_path(path) as temporary:
        temporary.write_text("half")
        raise failure
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_writing_makes_folders_and_follows_links(tmp_path):
    write_text(tmp_path / "a" / "b" / "real.txt", "one")
    (tmp_path / "link.txt").symlink_to(tmp_path / "a" / "b" / "real.txt")
    write_text(tmp_path / "link.txt", "two")
    assert read_text(tmp_path / "a" / "b" / "real.txt") == "two"


def test_a_folder_is_not_overwritten(tmp_path):
    with pytest.raises(InputError, match="folder"):
        write_text(tmp_path, "text")


def test_json_is_strict_and_takes_numpy_values(tmp_path):
    write_json(tmp_path / "a.json", {"a": np.array([1.5, np.nan]), "b": np.int64(3), "c": float("inf")})
    assert json.loads((tmp_path / "a.json").read_text()) == {"a": [1.5, None], "b": 3, "c": None}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not valid JSON"),
        (b"[1]", "JSON object"),
        (b"\xff\xfe{\x00}\x00", "UTF-8"),
        (b'{"a":' * 60 + b"1" + b"}" * 60, "nested"),
        (b"[" * 200_000, "nested"),
    ],
    ids=["empty", "list", "utf-16", "deep", "very deep"],
)
def test_bad_json_names_its_cause(tmp_path, content, cause):
    (tmp_path / "a.json").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_json(tmp_path / "a.json")


def test_missing_and_oversized_files_are_refused(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        read_text(tmp_path / "none.txt")
    write_text(tmp_path / "long.txt", "x" * 11)
    with pytest.raises(InputError, match="limit is 10"):
        read_text(tmp_path / "long.txt", max_bytes=10)


@given(st.dictionaries(st.text(), st.floats(allow_nan=False, allow_infinity=False) | st.text()))
def test_json_round_trips(tmp_path, value):
    write_json(tmp_path / "a.json", value)
    assert read_json(tmp_path / "a.json") == value
