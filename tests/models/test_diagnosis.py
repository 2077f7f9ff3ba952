"""Data that allow no estimate must say so, and name the term."""

import numpy as np
import pytest

import trams

EVENT_FREE = "Surv(time, (event == 1) & (group != 'c'))"
BASES = pytest.mark.parametrize("options", [{}, {"order": 4}, {"basis": "log"}], ids=str)


@BASES
@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (f"{EVENT_FREE} ~ x + group", r"group\[T.c\].*no events"),
        (f"{EVENT_FREE} | 0 + group ~ x", r"group\[c\].*no events"),
        ("Surv(time, 0 * event) ~ x", "every row .* is right-censored"),
        ("0 * time + 3 ~ x", "is constant"),
        ("Surv(time, 1) ~ x + log(time)", r"log\(time\)"),
    ],
)
def test_no_finite_estimate(formula, message, options, data):
    if "order" in options:
        options = options | {"log_first": True}
    with pytest.raises(trams.NoFiniteEstimateError, match=message):
        trams.Coxph(formula, **options).fit(data)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "loglog", "cauchit"])
@pytest.mark.parametrize(
    ("formula", "term"),
    [("x > 0 ~ z + x", "'x'"), ("(y > 0) | (group == 'b') ~ x + group", r"group\[T.b\]")],
)
def test_separation(link, formula, term, data):
    response, terms = formula.split("~")
    with pytest.raises(trams.NoFiniteEstimateError, match=f"{term}.*separation"):
        trams.Polr(f"I({response}) ~ {terms}", link=link).fit(data)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + z + I(2 * x - z)", r"'I\(2 \* x - z\)' is collinear with 'x', 'z'"),
        ("y ~ x + one", "'one' is constant"),
        ("y ~ x + site", "'site' is constant"),
        ("y | group ~ group", "collinear with the strata"),
        ("y | z ~ z", "'z' is collinear with 'z .interacting.'"),
        ("y ~ x | z + I(z + 1)", "collinear"),
    ],
)
def test_collinear_and_constant_columns(formula, message, data):
    with pytest.raises(trams.InputError, match=message):
        trams.Colr(formula).fit(data.assign(one=0.1, site="Bonn"))


def test_a_large_but_finite_effect_is_estimated(data):
    data["y"] = 1000 * data.x + np.random.default_rng(1).normal(size=len(data))
    assert trams.Lm("y ~ x").fit(data).coef_["x"] == pytest.approx(1000, rel=0.1)


@pytest.mark.parametrize("model", [trams.BoxCox, trams.Coxph, trams.Colr, trams.Lehmann])
def test_a_response_in_another_unit_is_no_covariate(model, data):
    with pytest.raises(trams.NoFiniteEstimateError, match=r"'hours'.*determined exactly"):
        model("y ~ hours + z").fit(data.assign(hours=data.y / 60))
    noisy = data.assign(hours=data.y / 60 + 1e-4 * data.z)
    assert model("y ~ hours").fit(noisy).convergence_.converged


@pytest.mark.parametrize(
    ("events", "cause"), [([0, 0, 1], "only event comes last"), ([0, 0, 0], "among rows 0, 1, 2,")]
)
def test_a_tiny_stratum_is_judged_whole(events, cause, data):
    rows = data.assign(size=np.where(data.index < 3, "tiny", "big"))
    rows.loc[:2, "time"], rows.loc[:2, "event"] = [3.0, 9.0, 15.0], events
    with pytest.raises(trams.NoFiniteEstimateError, match=cause):
        trams.Coxph("Surv(time, event) | 0 + size ~ x").fit(rows)
