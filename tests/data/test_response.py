import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import trams


@pytest.mark.parametrize(
    ("codes", "remedy"),
    [([1, 2], "event == 2"), ([0, 1, 2], "event == 2"), (["alive", "dead"], "event == 'dead'")],
)
def test_event_codes_are_never_guessed(codes, remedy, data):
    data["event"] = np.resize(codes, len(data))
    with pytest.raises(trams.InputError, match=remedy):
        trams.Coxph("Surv(time, event) ~ x").fit(data)
    model = trams.Coxph(f"Surv(time, {remedy}) ~ x").fit(data)
    assert model.row_counts_["exact"] == len(data) // len(codes)


@pytest.mark.parametrize("model", [trams.Coxph, trams.Survreg])
@pytest.mark.parametrize(("time", "event"), [(0, 1), (-1, 1), (-1, 0), (np.inf, 0)])
def test_impossible_times_are_refused_by_row(model, time, event, data):
    data.loc[7, ["time", "event"]] = time, event
    with pytest.raises(trams.InputError, match=r"'time' .* in row 7\."):
        model("Surv(time, event) ~ x").fit(data)


@pytest.mark.parametrize("model", [trams.Coxph, trams.Survreg])
def test_row_censored_at_zero_adds_nothing(model, data):
    data.loc[0, ["time", "event"]] = 0, 0
    with_row, without = (model("Surv(time, event) ~ x").fit(rows) for rows in (data, data[1:]))
    assert_allclose(with_row.params_, without.params_, atol=1e-6)
    assert with_row.score_samples(data)[0] == 0


def test_open_bounds(data):
    model = trams.Coxph("Interval(lower, upper) ~ x").fit(data)
    rows = pd.DataFrame(
        {
            "lower": [0, np.nan, -np.inf, 5, 5, 5, 2],
            "upper": [5, 5, 5, np.nan, np.inf, 5, 5],
            "x": 0,
        }
    )
    one = model.predict_distribution(rows[:1])
    expected = [*[one.cdf(5)] * 3, *[one.sf(5)] * 2, one.pdf(5), one.cdf(5) - one.cdf(2)]
    assert_allclose(np.exp(model.score_samples(rows)), np.ravel(expected))


def test_very_narrow_intervals_give_the_exact_fit(data):
    data["top"] = data.time * (1 + 1e-13)
    narrow, exact = (trams.Coxph(f"Interval(time, {top}) ~ x").fit(data) for top in ("top", "time"))
    assert_allclose(narrow.coef_, exact.coef_, rtol=1e-6)
    assert narrow.loglik_ == pytest.approx(exact.loglik_ + np.log(data.top - data.time).sum())


@pytest.mark.parametrize(
    ("response", "message"),
    [
        ("Interval(time, entry)", "lower bound 'time' is above"),
        ("Surv(time, time, event)", "entry 'time' is not before"),
        ("Interval(time, time, truncated_above=5)", "outside its truncation"),
        ("Count(time)", "not whole"),
        ("Count(visits - 1)", "negative"),
        ("Surv(time)", r"Surv\(time, event\)"),
        ("log(y)", "undefined"),
        ("group", "have no order"),
    ],
)
def test_contradictory_responses_are_refused(response, message, data):
    with pytest.raises(trams.InputError, match=message):
        trams.Coxph(f"{response} ~ x").fit(data)


@pytest.mark.parametrize(
    "options", [{}, {"basis": "log"}, {"order": 5, "log_first": True}], ids=str
)
@pytest.mark.parametrize("terms", ["~ x + group", "| group ~ x"])
def test_episodes_give_the_unsplit_fit(terms, options, data):
    cut = (data.entry + data.time) / 2
    episodes = pd.concat([data.assign(time=cut, event=0), data.assign(entry=cut)])
    whole, split = (
        trams.Coxph(f"Surv(entry, time, event) {terms}", **options).fit(rows)
        for rows in (data, episodes)
    )
    assert split.loglik_ == pytest.approx(whole.loglik_, abs=1e-6)
    assert_allclose(split.coef_, whole.coef_, atol=1e-6)
    assert_allclose(split.se_, whole.se_, atol=1e-6)


def test_words_need_an_order_unless_there_are_two(data):
    words = data.assign(label=data.label.astype(str))
    with pytest.raises(trams.InputError, match="have no order"):
        trams.Polr("label ~ x").fit(words)
    ordered = trams.Polr("C(label, levels=['low', 'mid', 'high']) ~ x").fit(words)
    pd.testing.assert_series_equal(ordered.params_, trams.Polr("label ~ x").fit(data).params_)
    two = trams.Polr("label ~ x").fit(words[words.label != "mid"])
    assert two.params_.index[0] == "theta[high|low]"


def test_comparison_does_not_miss_another_spelling(data):
    data["dead"] = np.resize(["Yes", "No", "yes"], len(data))
    with pytest.raises(trams.InputError, match="also holds 'yes'"):
        trams.Coxph("Surv(time, dead == 'Yes') ~ x").fit(data)
    model = trams.Coxph("Surv(time, dead in ['Yes', 'yes']) ~ x").fit(data)
    assert model.row_counts_["exact"] == 200
