import pickle
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from mdp_sr.runtime import Deadline, InputError, MdpSrWarning, check_writable
from mdp_sr.runtime.results import added_beside, folder_for, result_folder, save_result

NAMES = ("policy", "report")
pytestmark = pytest.mark.filterwarnings("error")


def contents(folder):
    return {p.relative_to(folder).as_posix(): p.read_text() for p in folder.rglob("*") if p.is_file()}


def save(path, text, **options):
    return save_result(path, lambda where: where.write_text(text), **options)


def test_each_different_result_is_kept(tmp_path):
    path = tmp_path / "p.json"
    save(path, "one"), save(path, "one")
    for number, text in enumerate(("two", "three"), 1):
        with pytest.warns(MdpSrWarning, match=f"p.previous-{number}.json"):
            save(path, text)
    with pytest.warns(MdpSrWarning, match="stays as it was"):
        assert save(path, "half", finished=False).name == "p.partial.json"
    kept = {"p.previous-1.json": "one", "p.previous-2.json": "two"}
    assert contents(tmp_path) == kept | {"p.json": "three", "p.partial.json": "half"}


def test_a_folder_holds_one_run(tmp_path):
    def run(text, finished=True, names=NAMES):
        folder = folder_for(tmp_path, NAMES, finished=finished)
        with result_folder(folder, NAMES, keep_previous=finished) as scratch:
            for name in names:
                (scratch / name).write_text(text)

    (tmp_path / "notes").write_text("mine")
    run("one"), run("one", names=["policy"])
    with pytest.raises(KeyboardInterrupt), result_folder(tmp_path, NAMES, keep_previous=True) as scratch:
        (scratch / "policy").write_text("lost")
        raise KeyboardInterrupt
    assert contents(tmp_path) == {"notes": "mine", "policy": "one", "report": "one"}
    with pytest.warns(MdpSrWarning, match="stays as it was"):
        run("quarter", finished=False), run("half", finished=False, names=["policy"])
    with pytest.warns(MdpSrWarning, match="previous-1"):
        run("two", names=["policy"])
    kept = {"previous-1/policy": "one", "previous-1/report": "one", "partial/policy": "half"}
    assert contents(tmp_path) == kept | {"notes": "mine", "policy": "two"}


def test_runs_at_the_same_time_each_keep_their_files_together(tmp_path):
    names = ("dataset", *NAMES)

    def run(text):
        with result_folder(tmp_path, names, keep_previous=True) as scratch:
            (scratch / "dataset").write_text(text), (scratch / "policy").write_text(text)
        with added_beside(tmp_path / "policy", text.encode()) as scratch:
            time.sleep(0.01)
            (scratch / "report").write_text(text)

    with pytest.warns(MdpSrWarning, match="held another result"), ThreadPoolExecutor(6) as pool:
        list(pool.map(run, "abcdef"))
    folders = [tmp_path, *tmp_path.glob("previous-*")]
    runs = ["".join((folder / name).read_text() for name in names) for folder in folders]
    assert sorted(runs) == [3 * text for text in "abcdef"]
    assert len(contents(tmp_path)) == 18


@pytest.mark.parametrize(
    ("path", "cause"),
    [("plain/new/p.json", "is a file"), (".", "is a folder"), ("new/" + "x" * 300, "too long")],
)
def test_a_bad_place_is_named_and_a_good_one_left_untouched(tmp_path, path, cause):
    (tmp_path / "plain").touch()
    with pytest.raises(InputError, match=cause):
        check_writable(tmp_path / path)
    check_writable(tmp_path / "new" / "p.json")
    assert [p.name for p in tmp_path.iterdir()] == ["plain"]


@pytest.mark.parametrize(("host", "left"), [("here", 10), ("elsewhere", 60)])
def test_a_deadline_does_not_trust_another_machines_clock(monkeypatch, host, left):
    def machine(name, now):
        monkeypatch.setattr(socket, "gethostname", lambda: name)
        monkeypatch.setattr(time, "monotonic", lambda: now)

    machine("here", 100)
    sent = pickle.dumps(Deadline(60))
    machine(host, 150)
    assert pickle.loads(sent).left == left
