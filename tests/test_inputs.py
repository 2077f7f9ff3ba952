"""Awkward inputs, for every family of estimator and through the command line."""

import importlib.util
import io
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
from numpy.testing import assert_allclose
from support import simulated

import trams

DATA, TIME = simulated(160, seed=5), "Surv(time, event)"
FREE = "x + group"


def learner(kind, **options):
    return lambda y, terms=FREE: kind(model(y, terms), ["z"], **options)


def model(y, terms=FREE):
    return trams.Coxph(f"{y} ~ {terms}")


def competing(y, terms=FREE):
    y = y.replace("event", "event * (1 + (z > 2))")
    return trams.CompetingRisks(model(y, terms))


# Each takes a response, and terms that it estimates with no penalty.
FAMILIES = {
    "named": model,
    "mixed": lambda y, terms=FREE: model(y, f"{terms} + (1 | site)"),
    "smooth": lambda y, terms=FREE: model(y, f"{terms} + s(z)"),
    "tree": learner(trams.TransformationTree),
    "forest": learner(trams.TransformationForest, n_estimators=8, random_state=0),
    "shift boosting": learner(trams.ShiftBoosting, n_steps=3, random_state=0),
    "conditional boosting": learner(trams.ConditionalBoosting, n_steps=3, random_state=0),
    "lasso": learner(trams.Lasso, alpha=0.02, alphas=3),
    "ensemble": lambda y, terms=FREE: trams.Ensemble(model(y, terms), 2, random_state=0),
    "conformal": lambda y, terms=FREE: trams.Conformal(model(y, terms)),
    "competing": competing,
    "multivariate": lambda y, terms=FREE: trams.Multivariate([model(y, terms), trams.Lm("z ~ 1")]),
}
if importlib.util.find_spec("torch"):
    for kind in (trams.deep.DCTM, trams.deep.DeepSurv):
        FAMILIES[kind.__name__] = lambda y, terms=FREE, kind=kind: kind(
            f"{y} ~ z", linear=terms, max_epochs=2, batch_size=8, random_state=0
        )
ONLY_TIMES = ("competing", "DeepSurv")


@pytest.fixture(params=FAMILIES)
def family(request):
    return request.param


@pytest.fixture(scope="module")
def fits():
    return {name: make(TIME).fit(DATA) for name, make in FAMILIES.items()}


def changed(column, row, value, table=DATA):
    kind = object if isinstance(value, str) else table[column].dtype
    return table.assign(**{column: table[column].astype(kind).mask(table.index == row, value)})


# The response, the terms, the table, and what the refusal says.
REFUSED = {
    "event coded 1/2": (
        "Surv(time, status)",
        FREE,
        DATA.assign(status=DATA.event + 1),
        "status == 2|censored=",
    ),
    "event in words": (
        "Surv(time, status)",
        FREE,
        DATA.assign(status=np.where(DATA.event, "dead", "alive")),
        "status == 'dead'|censored=",
    ),
    "event at 0": (TIME, FREE, DATA.assign(time=DATA.time * (DATA.z > 1.2)), "above 0"),
    "negative time": (TIME, FREE, DATA.assign(time=DATA.time - 2), "above 0"),
    "bounds reversed": ("Interval(time + 1, time)", FREE, DATA, "above the upper"),
    "entry at exit": ("Surv(time + 0, time, event)", FREE, DATA, "not before the exit"),
    "unordered words": ("words", "x", DATA.assign(words=DATA.label.astype(str)), "no order"),
    "collinear": (TIME, "x + twin", DATA.assign(twin=2 * DATA.x), "'twin' is collinear with 'x'"),
    "constant": (TIME, "x + one", DATA.assign(one=1), "'one' is constant"),
    "group without events": (
        TIME,
        FREE,
        DATA.assign(event=DATA.event * (DATA.group != "b")),
        r"group\[T.b\].*no events",
    ),
    "separation": ("I(x > 0)", "x", DATA, "separat|in a response"),
    "all censored": (TIME, FREE, DATA.assign(event=0), "no events|two causes"),
    "constant response": ("y", FREE, DATA.assign(y=1.5), "constant"),
    "log of 0": (TIME, "log(visits)", DATA, "infinite"),
    "misspelt column": (TIME, "grup", DATA, "Did you mean 'group'"),
    "stray text": (TIME, FREE, changed("x", 7, "<0.5"), "'<0.5'"),
    "code in a formula": (TIME, "x + open('a')", DATA, "may not call"),
    "deep formula": (TIME, "(" * 99 + "x" + ")" * 99, DATA, "nests more"),
    "huge spline": (TIME, "bs(x, df=10**7)", DATA, "limit"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refusal_names_the_cause(family, case):
    y, terms, table, message = REFUSED[case]
    if family in ONLY_TIMES and not y.startswith("Surv"):
        message = "needs? .*Surv"
    with pytest.raises(trams.InputError, match=message):
        FAMILIES[family](y, terms).fit(table)


@pytest.mark.parametrize("case", REFUSED)
def test_command_line_refuses_alike(case, run):
    y, terms, table, message = REFUSED[case]
    table.to_csv("data.csv", index=False)
    assert pd.Series([run("fit", "data.csv", f"{y} ~ {terms}", "-m", "coxph")]).str.match(
        f"Error: .*({message})"
    )[0]


@pytest.mark.parametrize(
    ("weights", "message"),
    [(-DATA.z, "negative"), (0 * DATA.z, "zero"), (DATA.z.set_axis(DATA.index + 1), "index")],
)
def test_bad_weights_are_refused(family, weights, message):
    with pytest.raises(trams.InputError, match=message):
        FAMILIES[family](TIME).fit(DATA, sample_weight=weights)


SAME = {
    "duplicate index": DATA.set_axis([3] * len(DATA)),
    "pandas' own types": DATA.astype(
        {"group": "string", "event": "boolean", "x": "Float64", "site": "int8"}
    ),
    "unused category": DATA.astype({"group": pd.CategoricalDtype(["0", *"abc"])}),
    "polars": polars.from_pandas(DATA),
    "arrow": pyarrow.Table.from_pandas(DATA),
    "Unix time and tiny numbers": DATA.assign(x=1.7e9 + 1e6 * DATA.x, z=DATA.z * 2.0**-30),
    "seconds": DATA.assign(time=DATA.time * 86400),
}


@pytest.mark.parametrize("case", SAME)
def test_another_form_gives_the_same_fit(family, case, fits):
    table, make = SAME[case], FAMILIES[family]
    if family == "competing" and "tiny" in case:
        table = table.assign(z=DATA.z)  # the causes follow z
    found = make(TIME).fit(table).score_samples(table)
    jacobian = DATA.event * np.log(86400) * (case == "seconds")
    jacobian -= np.log(2.0**30) * ("tiny" in case and family == "multivariate")
    assert_allclose(found + jacobian, fits[family].score_samples(DATA), atol=2e-4)


def test_missing_values_leave_their_rows_in_place(family, fits):
    table = changed("x", 2, np.nan, changed("time", 4, np.nan, changed("group", 6, np.nan)))
    found = FAMILIES[family](TIME).fit(table)
    assert np.flatnonzero(np.isnan(found.score_samples(table))).tolist() == [2, 4, 6]
    assert np.flatnonzero(np.isnan(np.c_[found.predict(table)][:, 0])).tolist() == [2, 6]
    assert "3 left out" in str(found.summary())


def test_a_row_censored_at_0_adds_nothing(family):
    table = pd.concat([DATA, DATA[:1].assign(time=0.0, event=0)])
    found = FAMILIES[family](TIME).fit(table).score_samples(table)
    assert np.isfinite(found).all()
    assert found[-1] == 0 or family == "multivariate"  # where the other outcome counts


@pytest.mark.parametrize("family", [name for name in FAMILIES if name not in ONLY_TIMES])
def test_open_and_narrow_intervals(family):
    table = DATA.assign(upper=DATA.upper.mask(DATA.upper == DATA.lower, DATA.upper * (1 + 1e-12)))
    fit = FAMILIES[family]("Interval(lower, upper)").fit(table)
    found = fit.score_samples(table)
    assert np.isfinite(found).all()
    assert_allclose(
        fit.score_samples(table.assign(lower=table.lower.mask(table.lower == 0))), found
    )


@pytest.mark.parametrize("family", ["named", "mixed", "smooth", "lasso", "competing"])
def test_episodes_give_the_same_fit(family, fits):
    halves = DATA.assign(start=0, time=DATA.time / 2, event=0), DATA.assign(start=DATA.time / 2)
    make = FAMILIES[family]
    split = make("Surv(start, time, event)", FREE)
    if family == "lasso":  # its penalty is set against the mean over rows
        split.set_params(alpha=0.01)
    found = split.fit(pd.concat(halves)).score_samples(DATA.assign(start=0))
    assert_allclose(
        found, fits[family].score_samples(DATA), atol=2e-4 if family != "lasso" else 5e-3
    )


@pytest.mark.parametrize(
    ("column", "message"), [(DATA.group.replace("c", "d"), "'d'"), (DATA.site, "the number")]
)
def test_unseen_level_is_named(family, column, message, fits):
    with pytest.raises(trams.UnseenLevelError, match=message):
        fits[family].predict(DATA.assign(group=column))


def margin(model, table):
    found = model.predict_distribution(table)
    return found.marginal(0) if isinstance(model, trams.Multivariate) else found


def test_far_tails_are_finite_and_flagged(family, fits):
    far = DATA[:2].assign(x=[-100, 100], z=[-1e6, 1e6])
    found, times = margin(fits[family], far), [1e-9, 1, 1e6]
    assert (found.pdf(times) >= 0).all()
    assert (np.diff(found.cdf(times)) >= 0).all()
    assert found.extrapolated(times).tolist() == [[True, False, True]] * 2
    assert np.isfinite(fits[family].score_samples(far.assign(z=2.0))).all()


def test_a_rare_level_does_not_end_a_comparison(family):
    table = DATA.assign(
        group=DATA.group.mask(DATA.index.isin(DATA.query("event == 1").index[:8:2]), "rare")
    )
    found = trams.compare(
        [FAMILIES[family](TIME)],
        table,
        cv=np.where(table.group == "rare", 0, np.arange(160) % 3),
        scores="log_score",
    )
    assert found["rows"].item() == 156


def test_users_text_stays_text(family, tmp_path):
    table = DATA.assign(group=DATA.group.replace({"b": "<script>", "c": "=SUM(A1)"}))
    found = FAMILIES[family](TIME).fit(table)
    found.report(tmp_path / "page.html", table, by="group", title="<script>")
    assert "<script>" not in (tmp_path / "page.html").read_text() + found.summary()._repr_html_()


def test_a_damaged_file_is_refused(family, fits, tmp_path):
    fits[family].save(tmp_path / "m")
    content = (tmp_path / "m").read_bytes()
    for damaged in (content[:-1], content[:99] + bytes([content[99] ^ 1]) + content[100:]):
        (tmp_path / "m").write_bytes(damaged)
        with pytest.raises(trams.ModelFileError):
            trams.load(tmp_path / "m")


def test_command_line_reads_an_export_and_writes_inert_text(run):
    table = DATA.rename(columns={"x": "=SUM(A1)"}).assign(group=DATA.group.replace("a", "@é"))
    table.loc[3, "z"] = np.nan
    table.to_csv("clean.csv", index=False)
    text = table.to_csv(index=False, sep=";", decimal=",", na_rep=" n/a ", lineterminator="\r\n")
    Path("export.csv").write_bytes(f"Trial export\r\n\r\n{text};;;\r\n".encode("cp1252"))
    fit = shlex.split(f"'{TIME} ~ `=SUM(A1)` + z + group' -m coxph --format csv --save m.trams")
    clean, export = (
        pd.read_csv(io.StringIO(run("fit", name, *fit))) for name in ("clean.csv", "export.csv")
    )
    pd.testing.assert_frame_equal(export, clean)
    assert export["term"][0] == "'=SUM(A1)"
    assert ",'@é," in run("simulate", "m.trams", "export.csv", "--keep", "group")
