"""Every command, on every family of model."""

import io
import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import trams

TIME = "'Surv(time, event) ~ x'"
FAMILIES = {
    "named": f"coxph {TIME}",
    "levels": "polr 'grade ~ s(x)'",
    "mixed": "colr 'y ~ x + (1 | site)'",
    "tree": f"coxph {TIME} --learner tree --features z,group",
    "forest": "boxcox 'y ~ 1' --learner forest --features x,z --trees 10",
    "boosting": f"survreg {TIME} --learner shift-boosting --features z --steps 5",
    "lasso": "coxph 'Surv(time, event) ~ x + z + group' --learner lasso --set alphas=5",
    "ensemble": f"survreg {TIME} --ensemble 3",
    "competing": "coxph 'Surv(time, cause) ~ x' --censored 0",
    "conformal": "lm 'y ~ x' --conformal",
    "joint": f"survreg,polr {TIME} 'grade ~ x' --correlation z",
    "network": "dctm 'Surv(time, event) ~ z + group' --linear x --epochs 2",
    "networks": f"deepsurv {TIME} --epochs 2 --ensemble 2",
}


def table_of(text):
    return pd.read_csv(io.StringIO(text))


@pytest.mark.parametrize("family", FAMILIES)
def test_all_six_commands(family, run, data):
    if family.startswith("network"):
        pytest.importorskip("torch")
    fit = ["fit", "data.csv", "-m", *shlex.split(FAMILIES[family])]
    text = run(*fit, "--save", "m.trams")
    model = trams.load("m.trams")
    assert text == f"{model.summary()}\n"
    assert json.loads(run(*fit, "--format", "json"))
    assert len(table_of(run(*fit, "--format", "csv")))

    medians = table_of(run("predict", "m.trams", "data.csv")).filter(like="median")
    assert_allclose(medians.to_numpy().ravel(), np.ravel(model.predict(data)), rtol=1e-6)
    scores = json.loads(run("evaluate", "m.trams", "data.csv", "--format", "json"))
    assert scores[0]["value"] == pytest.approx(model.score(data))
    draws = table_of(run("simulate", "m.trams", "data.csv", "--draws", "2", "--keep", "group"))
    assert draws["row"].tolist() == np.repeat(data.index + 1, 2).tolist()
    assert draws.notna().all(axis=None)

    run(
        "compare",
        "data.csv",
        "-m",
        FAMILIES[family],
        "-m",
        "m.trams",
        "--folds",
        "2",
        "-o",
        "c.csv",
    )
    assert_allclose(pd.read_csv("c.csv")["difference"], 0, atol=1e-6)
    assert run("report", "m.trams", "data.csv", "--by", "x", "-o", "r.html") == ""
    page = Path("r.html").read_text()
    assert page.count("<img") >= 3
    assert "The figure" not in page


def test_results_for_programs_are_the_librarys(run, data):
    found = json.loads(
        run("fit", "data.csv", "Surv(time, event) ~ x", "-m", "coxph", "--format", "json")
    )
    model = trams.Coxph("Surv(time, event) ~ x").fit(data)
    assert (found["loglik"], found["ratios"][0]["estimate"]) == pytest.approx(
        (model.loglik_, np.exp(model.coef_["x"]))
    )
    text = run(
        "compare", "data.csv", "y ~ x", "-m", "lm", "-m", "colr --order 4", "--format", "csv"
    )
    expected = trams.compare([trams.Lm("y ~ x"), trams.Colr("y ~ x", order=4)], data)
    assert_allclose(table_of(text)["value"], expected["value"])


def test_predictions_of_the_extensions(run, data):
    for family in ("competing", "conformal", "mixed"):
        run("fit", "data.csv", "-m", *shlex.split(FAMILIES[family]), "--save", f"{family}.trams")
    found = table_of(run("predict", "competing.trams", "data.csv", "--incidence", "9", "--sf", "9"))
    assert_allclose(found[["sf(9)", "incidence(9, 1)", "incidence(9, 2)"]].sum(axis=1), 1)
    found = table_of(run("predict", "conformal.trams", "data.csv", "--interval", "0.8"))
    assert_allclose(
        found[["lower", "upper"]], trams.load("conformal.trams").predict_interval(data, 0.8)
    )
    data[["x"]].to_csv("new.csv", index=False)
    assert "no column 'site'" in run("predict", "mixed.trams", "new.csv")
    assert len(table_of(run("predict", "mixed.trams", "new.csv", "--effects", "marginal"))) == len(
        data
    )
    run("fit", "data.csv", "Surv(entry, time, event) ~ x", "-m", "coxph", "--save", "m.trams")
    Path("paths.csv").write_text("id,entry,x\n07,0,0\n07,3,1\n7,0,1\n")
    lines = run("predict", "m.trams", "paths.csv", "--paths", "id", "--sf", "9").splitlines()
    assert [line.split(",")[:2] for line in lines[1:]] == [["1", "07"], ["3", "7"]]


def test_codes_that_are_one_number_stay_apart(run, data):
    data.assign(site=np.resize(["1.1", "1.10", "2"], len(data))).to_csv("data.csv", index=False)
    assert "3 of site" in run("fit", "data.csv", "y ~ x + (1 | site)", "-m", "lm")
    assert "[T.1.10]" in run("fit", "data.csv", "y ~ C(site)", "-m", "lm")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("report m.trams half.csv -o r.html", "--validate"),
        ("predict m.trams data.csv --interval 0.9", "--conformal"),
        ("predict m.trams data.csv --incidence 3", "CompetingRisks"),
        ("predict m.trams data.csv -o out.xlsx", "Use .csv"),
        ("evaluate m.trams data.csv --scores concordence", "Did you mean 'concordance'"),
        ("simulate m.trams data.csv --draws 0", "whole number"),
        ("compare data.csv -m lm", "no formula"),
        ("compare data.csv y~x -m 'lm --weights z'", "one model"),
        ("fit data.csv y~x -m lm --set max_itr=3", "Did you mean 'max_iter'"),
        ("fit data.csv y~x -m lm --epochs 3", "does not apply"),
        ("fit data.csv y~x -m lm --sheet a", "one table"),
    ],
)
def test_refusals(line, message, run, data):
    data[::2].to_csv("half.csv", index=False)
    run("fit", "data.csv", "y ~ x", "-m", "lm", "--save", "m.trams")
    assert message in run(*shlex.split(line))


@pytest.mark.skipif(os.name != "posix", reason="it sends signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_while_writing_leaves_the_earlier_file(number, run):
    Path("m.trams").write_text("earlier")
    script = f"""
import os, signal, trams.cli.app
signal.signal(signal.SIGINT, signal.default_int_handler)
os.fsync = lambda _: signal.raise_signal({number:d})
trams.cli.app.main("fit data.csv y~x -m lm --save m.trams".split())
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stderr.strip()) == (128 + number, "")
    assert (Path("m.trams").read_text(), sorted(os.listdir())) == (
        "earlier",
        ["data.csv", "m.trams"],
    )
