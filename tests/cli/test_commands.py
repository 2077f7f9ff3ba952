import io
import subprocess
import sys

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import DATA

import trams


def as_table(text):
    return pd.read_csv(io.StringIO(text), dtype={"id": str})


def test_main_job_prints_the_hazard_ratio():
    formula = "Interval(dfs_lower, dfs_upper) ~ arm"
    command = [sys.executable, "-m", "trams", "fit", DATA / "cao.csv", formula, "--model", "coxph"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    (line,) = (line for line in output.splitlines() if "arm[T.FUOX]" in line)
    assert "hazard ratio" in output
    assert float(line.split()[-4]) == pytest.approx(0.79, abs=0.01)


def test_error_is_one_message_and_a_failing_exit():
    command = [sys.executable, "-m", "trams", "fit", "absent.csv", "y ~ x", "--model", "lm"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr == "Error: absent.csv: No such file or directory.\n"


def test_options_reach_the_model(run, data):
    options = "--link logit --sign - --order 4 --support -5 5 --fixed z=0.1 --level 0.9"
    weights = "--weights z --weight-type sampling --groups visits"
    output = run("fit", "data.csv", "y ~ x + z", "-m", "general", *f"{options} {weights}".split())
    model = trams.TransformationModel(
        "y ~ x + z", link="logit", sign="-", order=4, support=(-5, 5), fixed={"z": 0.1}
    )
    model.set_params(weight_type="sampling").fit(data, sample_weight="z", groups="visits")
    assert output == f"{model.summary(0.9)}\n"


def test_predictions_are_the_librarys(run, data):
    run("fit", "data.csv", "Surv(time, event) ~ x + group", "-m", "Coxph", "--save", "cox.trams")
    new = data[["x", "group"]].assign(id="007", x=data.x.mask(data.index == 1))
    new.to_csv("new.csv", index=False)
    asked = "--sf 5,900 --quantile 0.1 --mean --keep id"
    table = as_table(run("predict", "cox.trams", "new.csv", *asked.split()))
    distribution = trams.load("cox.trams").predict_distribution(new)
    assert_allclose(table["median"], distribution.median())
    assert_allclose(table[["sf(5)", "sf(900)"]], distribution.sf([5, 900]))
    assert_allclose(table["quantile(0.1)"], distribution.quantile(0.1))
    assert_allclose(table["mean"], distribution.mean())
    assert (table.id[0], table.extrapolated[0]) == ("007", "sf(900)")


def test_levels_stay_text(run, data):
    data["stage"] = (
        data.grade.map({1: "01", 2: "ab", 3: "cd", 4: "ef"}).sample(frac=1, random_state=0).values
    )
    data["answer"] = data.event.map({0: "=SUM(A1)", 1: "@b"})
    data.to_csv("data.csv", index=False)
    data[data.stage == "01"].to_csv("new.csv", index=False)
    run("fit", "data.csv", "answer ~ stage", "-m", "polr", "-o", "m.trams")
    run("predict", "m.trams", "new.csv", "--pdf", "@b", "--keep", "answer", "-o", "out.csv")
    table = pd.read_csv("out.csv")
    assert {*table.answer, *table["median"]} == {"'=SUM(A1)", "'@b"}
    assert_allclose(table["pdf(@b)"], data.event[data.stage == "01"].mean())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit data.csv y~x -m cox", "Did you mean 'coxph'"),
        ("fit data.csv y~xx -m lm", "Did you mean 'x'"),
        ("fit data.csv y~x -m lm --order 3", "--order does not apply"),
        ("fit data.csv y~x -m lm --weights z", "--weight-type"),
        ("fit data.csv y~x -m lm --fixed x", "NAME=VALUE"),
        ("fit data.csv y~x -m lm -o data.csv", "overwrite the input"),
        ("fit data.csv y~x -m lm -o absent/m.trams", "does not exist"),
        ("predict data.csv data.csv", "not a trams model"),
        ("predict m.trams data.csv --cdf soon", "'soon'"),
        ("predict m.trams data.csv --keep grup", "Did you mean 'group'"),
        ("predict m.trams data.csv -o m.trams", "overwrite the input"),
    ],
)
def test_mistakes_are_explained(arguments, message, run, data):
    trams.Lm("y ~ x").fit(data).save("m.trams")
    output = run(*arguments.split())
    assert output.startswith("Error: ")
    assert message in output


@pytest.mark.parametrize(
    ("learner", "options", "expected"),
    [
        ("tree", "--max-depth 1", "TransformationTree"),
        ("forest", "--trees 20 --seed 1", "TransformationForest"),
        ("shift-boosting", "--base-learner tree --steps 9", "ShiftBoosting"),
        ("conditional-boosting", "", "ConditionalBoosting"),
    ],
)
def test_learners_are_fitted_saved_and_predict(run, data, learner, options, expected):
    command = "fit", "data.csv", "y ~ z", "-m", "colr", "--learner", learner
    output = run(*command, "--features", "x, group", "--save", "m.trams", *options.split())
    loaded = trams.load("m.trams")
    assert (type(loaded).__name__, output) == (expected, f"{loaded.summary()}\n")
    assert_allclose(as_table(run("predict", "m.trams", "data.csv"))["median"], loaded.predict(data))
    assert "--features" in run(*command)


def test_options_of_other_learners_are_refused(run):
    command = "fit", "data.csv", "y ~ z", "-m", "colr", "--features", "x"
    assert "belongs to --learner" in run(*command)
    assert "--trees does not apply" in run(*command, "--learner", "tree", "--trees", "5")


def test_report_is_written_but_never_over_another_file(run, tmp_path):
    command = "fit", "data.csv", "y ~ x + group", "-m", "colr"
    assert "odds ratio" in run(*command, "--report", "page.html", "--by", "group")
    assert "The fitted distribution, by group" in (tmp_path / "page.html").read_text("utf-8")
    assert "overwrite the input" in run(*command, "--report", "data.csv")
    assert "same file" in run(*command, "--report", "one", "--save", "one")


def test_an_incomplete_row_is_not_called_extrapolated(run, tmp_path):
    (tmp_path / "new.csv").write_text("id,x\n1,0.5\n2,\n")
    run("fit", "data.csv", "Surv(time, event) ~ x", "-m", "coxph", "--save", "m.trams")
    lines = run("predict", "m.trams", "new.csv", "--sf", "900").splitlines()
    assert [line.endswith("sf(900)") for line in lines[1:]] == [True, False]
