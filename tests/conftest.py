import matplotlib
import pytest
from hypothesis import settings
from support import simulated

from trams.cli.app import main

matplotlib.use("agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def data():
    return simulated()


@pytest.fixture
def run(data, tmp_path, monkeypatch, capsys):
    """The output of a command, or its error message, in a folder that holds data.csv."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    data.to_csv("data.csv", index=False)

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(list(arguments))
        output = capsys.readouterr()
        return ended.value.code or output.out

    return run
