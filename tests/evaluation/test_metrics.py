import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from support import simulated

import trams
from trams import metrics
from trams.evaluation.concordance import harrell
from trams.evaluation.held_out import response_of

DATA = simulated()
MODEL = trams.Survreg("Surv(time, event) ~ x + z | x").fit(DATA)
DIST, Y = MODEL.predict_distribution(DATA), MODEL.response(DATA)


def exponential(rate, n):
    model = trams.Survreg.from_params("t ~ 1", {"theta[0]": np.log(rate)}, dist="exponential")
    return model.predict_distribution(pd.DataFrame(index=range(n)))


def test_scores_agree_with_scikit_survival_and_pycox():
    """From scikit-survival 0.28; Antolini's from pycox 0.3."""
    tied = trams.Surv(np.ceil(DATA.time), DATA.event)
    pairs = [
        (metrics.concordance(DIST, Y), 0.6058503790587899),
        (metrics.concordance(-DATA.x.round(), tied), 0.6098521080126554),
        (metrics.uno_concordance(DIST, Y, horizon=15), 0.6082838858005438),
        (metrics.brier_score(DIST, Y, 2), 0.05669974729575994),
        (metrics.brier_score(DIST, Y, [6, 12])[1], 0.19757198213851535),
        (metrics.integrated_brier_score(DIST, Y, np.linspace(1, 15, 30)), 0.17487432136554476),
        (metrics.antolini_concordance(DIST, Y), 0.6060291803747676),
    ]
    assert_allclose(*zip(*pairs, strict=True), rtol=1e-7)


@given(st.integers(0, 10**6), st.integers(8, 60))
def test_concordance_counts_the_pairs_of_a_plain_loop(seed, n):
    rng = np.random.default_rng(seed)
    entry = rng.integers(0, 3, n)
    lower = entry + rng.integers(1, 6, n)
    upper, risk = lower + rng.choice([0, 0, 2, np.inf], n), rng.integers(0, 9, n)
    outlasts = (lower > upper[:, None]) | ((lower == upper[:, None]) & (lower < upper))
    comparable = outlasts & (entry < upper[:, None])
    gains = comparable * (1 + np.sign(risk[:, None] - risk)) / 2
    y = trams.Interval(lower, upper, truncated_below=entry)
    tally = harrell(risk, response_of(y)[0])
    assert_allclose(tally.gains, gains.sum(0) + gains.sum(1))
    assert_allclose(tally.counts, comparable.sum(0) + comparable.sum(1))
    if comparable.any():
        assert metrics.concordance(risk, y) == pytest.approx(gains.sum() / comparable.sum())


def test_antolini_is_harrell_where_curves_do_not_cross(data, monkeypatch):
    model = trams.Coxph("Surv(entry, time, event) ~ group + visits").fit(data)
    pair = model.predict_distribution(data), model.response(data)
    by_shift = metrics.concordance(*pair)
    assert metrics.antolini_concordance(*pair) == by_shift
    monkeypatch.setattr(type(pair[0]), "_shift_alone", None)
    assert metrics.antolini_concordance(*pair) == pytest.approx(by_shift)
    assert metrics.concordance(*pair) == pytest.approx(by_shift)


def test_crps_of_a_normal_has_its_closed_form(data):
    data.loc[0, "y"] = 300
    model = trams.Lm("y ~ x").fit(data[1:])
    distribution, sigma = model.predict_distribution(data), 1 / model.params_["theta[1]"]
    z = (data.y - distribution.median()) / sigma
    exact = sigma * (z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5)
    assert metrics.crps(distribution, data.y) == pytest.approx(exact.mean(), rel=1e-6)
    assert metrics.survival_crps(distribution, data.y) == pytest.approx(exact.mean(), rel=1e-6)


def test_papers_crps_of_an_exponential():
    def before(t):
        return t - 2 * (1 - np.exp(-t)) + (1 - np.exp(-2 * t)) / 2

    expected = (before(1) + (np.exp(-2) - np.exp(-6)) / 2 + before(2)) / 2
    found = metrics.survival_crps(exponential(1, 2), trams.Surv([1, 2], [1, 0]), horizon=3)
    assert found == pytest.approx(expected, rel=1e-6)


def test_censored_crps_is_the_integral_of_the_brier_score():
    integral = 15 * metrics.integrated_brier_score(DIST, Y, np.linspace(0, 15, 20_001))
    assert metrics.crps(DIST, Y, horizon=15) == pytest.approx(integral, rel=1e-3)


def test_default_crps_is_proper_and_the_papers_is_not():
    onset, end = np.random.default_rng(0).exponential(size=(2, 6000))
    y, rates = trams.Surv(np.minimum(onset, end), onset < end), [0.8, 1.0, 1.2, 1.4, 1.7]
    for score, best in ((metrics.crps, 1.0), (metrics.survival_crps, 1.4)):
        assert min(rates, key=lambda rate: score(exponential(rate, 6000), y)) == best


def test_brier_score_is_unbiased_under_heavy_ties():
    onset, end = np.ceil(np.random.default_rng(0).exponential(2, size=(2, 40_000)))
    censored = trams.Surv(np.minimum(onset, end), onset <= end)
    wrong = exponential(0.1, len(onset))
    full = metrics.brier_score(wrong, onset, 2)
    assert metrics.brier_score(wrong, censored, 2) == pytest.approx(full, rel=0.015)


@pytest.mark.parametrize("response", ["grade", "label", "Count(visits)"])
def test_crps_of_levels_and_counts(response, data):
    model = (trams.Polr if response == "grade" else trams.Coxph)(f"{response} ~ x").fit(data)
    distribution = model.predict_distribution(data)
    levels = distribution.domain.levels or range(300)
    seen = {"grade": data.grade - 1, "label": data.label.cat.codes}.get(response, data.visits)
    errors = distribution.cdf(levels) - (seen.to_numpy()[:, None] <= np.arange(len(levels)))
    expected = (errors**2).sum(axis=1).mean()
    assert metrics.crps(distribution, model.response(data)) == pytest.approx(expected)


@pytest.mark.parametrize("response", ["Surv(time, event)", "Interval(lower, upper)"])
def test_d_calibration_tells_right_from_wrong(response):
    data = simulated(3000)
    right, wrong = (
        trams.Survreg(f"{response} ~ x + group", dist=d).fit(data)
        for d in ("weibull", "exponential")
    )
    pvalues = [
        metrics.d_calibration(m.predict_distribution(data), m.response(data)).pvalue
        for m in (right, wrong)
    ]
    assert pvalues[0] > 0.05 > 1e-6 > pvalues[1]


def test_calibration_is_kaplan_meier_by_group():
    peer = stats.ecdf(stats.CensoredData.right_censored(DATA.time, DATA.event == 0)).cdf
    (line,) = metrics.calibration(DIST, Y, 8, bins=1).itertuples()
    assert (line.observed, line.predicted) == pytest.approx(
        (peer.evaluate(8).item(), DIST.cdf(8).mean())
    )
    assert line.lower < line.observed < line.upper
    assert metrics.calibration(DIST, Y, 8, bins=4).predicted.is_monotonic_increasing


def test_incomplete_rows_are_left_out():
    holed = DATA.assign(x=DATA.x.mask(DATA.index == 0), time=DATA.time.mask(DATA.index == 1))
    pair = MODEL.predict_distribution(holed), MODEL.response(holed)
    assert metrics.log_score(*pair) == pytest.approx(MODEL.score(DATA[2:]))
    assert metrics.concordance(*pair) == metrics.concordance(DIST[2:], Y[2:])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.crps(DIST, trams.Interval(DATA.lower, DATA.upper)), "right-censored"),
        (lambda: metrics.crps(DIST.median(), Y), "predict_distribution"),
        (lambda: metrics.log_score(DIST[:5], Y), "5 predictions"),
        (lambda: metrics.brier_score(DIST[:2], trams.Surv([1, 2], [1, 0]), 3), "end of follow-up"),
        (lambda: metrics.concordance([1, 2], trams.Surv([1, 2], [0, 0])), "comparable"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(trams.InputError, match=message):
        call()
