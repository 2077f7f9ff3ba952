import re
import runpy
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import DATA

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    if page.name == "deep.md":
        pytest.importorskip("torch")
    shutil.copytree(DATA, tmp_path / "examples" / "data")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(examples(page)), names)
    table = next(own for own in names.values() if isinstance(own, pd.DataFrame))
    assert np.isfinite(names["model"].score(table))


def commands(page):
    return re.findall(r"^trams (.*)", page.read_text("utf-8"), re.MULTILINE)


@pytest.mark.parametrize("name", ["quickstart.md", "command-line.md"])
def test_commands_run(name, run):
    shutil.copytree(DATA, "examples/data")
    lines = commands(ROOT / "docs" / name)
    assert lines
    for line in lines:
        output = run(*shlex.split(line))
        assert not str(output).startswith(("Error", "2")), line


@pytest.mark.parametrize(("name", "line"), [("trial", "0.6435  0.4790"), ("bmi", "0.0922")])
def test_tutorials_analyses_run(name, line, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", [name, str(tmp_path)])
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    assert line in capsys.readouterr().out
    assert {path.name for path in tmp_path.iterdir()} >= {f"{name}.html", f"{name}.png"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
