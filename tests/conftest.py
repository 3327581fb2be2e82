import re
import shlex
import shutil
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=50,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

# A run in the background ignores Ctrl-C, and so would the processes that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MDP_SR_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def run_examples(tmp_path, monkeypatch):
    """Runs a page's blocks, given as (language, text), in a folder of their own."""
    from mdp_sr.cli.app import main

    def run(blocks, page):
        monkeypatch.chdir(tmp_path)
        shutil.copytree(
            Path(__file__).parents[1] / "data", "data", ignore=shutil.ignore_patterns("generated")
        )
        names = {"__name__": "example"}
        for language, text in blocks:
            if file := re.match(r"# (\S+\.(py|toml|csv))\n", text):
                Path(file[1]).write_text(text[file.end() :])
            elif language == "python":
                exec(compile(text, page, "exec"), names)
            elif language == "console":
                for line in re.findall(r"^\$ (mdp-sr .*)", text.replace("\\\n", " "), re.MULTILINE):
                    monkeypatch.setattr(sys, "argv", shlex.split(line, comments=True))
                    with pytest.raises(SystemExit) as stopped:
                        main()
                    assert stopped.value.code == 0, line

    return run
