import numpy as np
import pytest
from numpy.testing import assert_allclose

import trams
from trams.display.text import number


@pytest.mark.parametrize(
    ("model", "name", "quantity"),
    [
        (trams.Coxph, "hazard ratio", lambda d: d.hazard(5)),
        (trams.Survreg, "hazard ratio", lambda d: d.hazard(5)),
        (trams.Colr, "odds ratio of Y <= y", lambda d: d.odds(5)),
        (trams.Polr, "odds ratio of Y > y", lambda d: 1 / d.odds(5)),
        (trams.Lehmann, "Lehmann exponent", lambda d: d.logcdf(5)),
    ],
)
def test_ratio_means_what_it_is_called(model, name, quantity, data):
    fit = model("ceil(time) ~ x").fit(data)
    at_zero, at_one = quantity(fit.predict_distribution({"x": [0, 1]}))
    summary = fit.summary()
    estimate, lower, upper = summary.ratios.loc["x"]
    assert summary.ratio_name == name
    assert lower < estimate == pytest.approx(at_one / at_zero)
    assert lower * upper == pytest.approx(estimate**2)


def test_time_ratio_is_a_ratio_of_medians(data):
    model = trams.Survreg("Surv(time, event) ~ x").fit(data)
    at_zero, at_one = model.predict({"x": [0, 1]})
    assert model.summary().classical["time ratio"]["x"] == pytest.approx(at_one / at_zero)


def test_test_aic_and_intervals(data):
    full, null = (trams.Colr(f"y ~ {terms}", order=4).fit(data) for terms in ("x | z", "1"))
    summary = full.summary(level=0.9)
    assert summary.test.statistic == pytest.approx(2 * (full.loglik_ - null.loglik_))
    assert (summary.test.df, summary.aic) == (2, pytest.approx(14 - 2 * full.loglik_))
    assert_allclose(summary.coefficients["upper"], full.coef_ + 1.6448536 * full.se_)
    assert_allclose(full.confint(level=0.9), summary.coefficients[["lower", "upper"]])


def test_text_counts_rows_by_kind(data):
    data.loc[:1, "x"] = np.nan
    text = " ".join(str(trams.Coxph("Surv(entry, time, event) ~ x").fit(data).summary()).split())
    events, late = data.event[2:].sum(), (data.entry[2:] > 0).sum()
    assert f"298 used: {events} exact, {298 - events} right-censored; {late} left-truncated" in text
    assert "2 left out for missing values" in text


def test_control_characters_in_levels_are_spelt_out(data):
    data["group"] = data.group.replace("b", "b\x1b[2J\n")
    assert r"group[T.b\x1b[2J\n]" in str(trams.Lm("y ~ group").fit(data).summary())


def test_numbers_keep_their_information():
    found = number(1234.56), number(-0.00012346), number(3e-9), number(1.0000312, near=1)
    assert found == ("1235", "-0.0001235", "3.000e-09", "1.000031")
