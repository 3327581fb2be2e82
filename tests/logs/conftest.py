import pytest

from mdp_sr.logs import comparison, tuning


def setting(module, name, value):
    @pytest.fixture(scope="module")
    def fixture():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(module, name, value)
            yield

    return fixture


few_runs_by_chance = setting(comparison, "RUNS", 3)
short_search = setting(tuning, "WORK", 0)


@pytest.fixture(scope="module")
def only_the_run(few_runs_by_chance, short_search):
    pass
