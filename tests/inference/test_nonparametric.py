import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import read, simulated

import trams
from trams.core.response import Intervals, Response
from trams.inference.turnbull import turnbull


def test_turnbull_agrees_with_icenreg(trial):
    estimate = trams.turnbull(trams.Interval(trial.dfs_lower, trial.dfs_upper))
    assert_allclose(estimate.sf([365, 1095, 1825]), [0.8480, 0.7280, 0.6703], atol=1e-4)
    assert np.isnan([estimate.sf(5000), estimate.median()]).all()


def test_kaplan_meier_agrees_with_scipy(data):
    censored = scipy.stats.CensoredData.right_censored(data.time.round(), data.event == 0)
    expected, y = scipy.stats.ecdf(censored).sf, np.arange(1, 20, 0.5)
    found = trams.kaplan_meier(trams.Surv(data.time.round(), data.event)).confband(y)
    assert_allclose(found["estimate"], expected.evaluate(y))
    with pytest.warns(RuntimeWarning):
        limits = expected.confidence_interval(method="log-log")
    assert_allclose(found[["lower", "upper"]].T, [limits.low.evaluate(y), limits.high.evaluate(y)])


def test_delayed_entry_agrees_with_survfit():
    heart = read("heart")
    found = trams.kaplan_meier(trams.Surv(heart.start, heart.stop, heart.event))
    expected = [[0.675481, 0.575011, 0.757177], [0.205081, 0.118338, 0.308463]]
    assert_allclose(found.confband([50, 1000]).iloc[:, 1:], expected, atol=1e-6)


def test_ecdf_of_numbers_and_levels(data):
    estimate, p = trams.ecdf(data.y), [0, 0.1, 0.5, 1]
    assert_allclose(estimate.cdf([-1, 2]), [(data.y <= -1).mean(), (data.y <= 2).mean()])
    assert_allclose(estimate.quantile(p), np.quantile(data.y, p, method="inverted_cdf"))
    levels = trams.ecdf(data.label, data.z)
    assert levels.sf("mid") == pytest.approx(np.average(data.label == "high", weights=data.z))
    assert (levels.median(), list(levels.steps["upper"])) == ("mid", ["low", "mid", "high"])


def test_turnbulls_algorithm_finds_kaplan_meier_under_truncation(data):
    observed = Intervals(data.time.to_numpy(), np.where(data.event, data.time, np.inf))
    late = Intervals(data.entry.to_numpy(), np.full(len(data), np.inf))
    support, cdf = turnbull(Response(observed, late), data.z.to_numpy())
    expected = trams.kaplan_meier(trams.Surv(data.entry, data.time, data.event), data.z)
    assert_allclose(cdf[1:-1], expected.cdf(support.upper[:-1]), atol=1e-6)


def test_truncation_from_above_mirrors_delayed_entry(data):
    late = trams.kaplan_meier(trams.Surv(data.entry, data.time, np.ones(len(data))))
    mirrored = trams.turnbull(trams.Interval(-data.time, -data.time, truncated_above=-data.entry))
    assert_allclose(mirrored.cdf([-4, -9]), late.sf([4, 9]), atol=1e-6)


@given(st.lists(st.tuples(st.integers(0, 8), st.sampled_from([0, 1, 2, 5, np.inf])), min_size=1))
def test_no_point_could_raise_the_likelihood(rows):
    lower, width = np.array(rows, float).T
    steps = trams.turnbull(trams.Interval(lower, lower + width)).steps

    def holds(y):
        return np.where(
            width > 0, (lower < y[:, None]) & (y[:, None] <= lower + width), y[:, None] == lower
        )

    chances = steps["mass"].to_numpy() @ holds(np.minimum(steps["upper"].to_numpy(), 99))
    assert (holds(np.arange(0, 20, 0.5)) / chances).mean(axis=1).max() < 1 + 1e-6


def test_refusals(data):
    times, bounds = trams.Surv(data.time, data.event), trams.Interval(data.lower, data.upper)
    for ask, message in (
        (lambda: trams.ecdf(times), "trams.kaplan_meier"),
        (lambda: trams.kaplan_meier(bounds), "trams.turnbull"),
        (lambda: trams.turnbull(bounds).confband(3), "Greenwood"),
        (lambda: trams.kaplan_meier(times, data.visits).confband(3), "frequency"),
        (lambda: trams.kaplan_meier(trams.Surv(data.time, data.event + 1)), "event == 2"),
    ):
        with pytest.raises(trams.InputError, match=message):
            ask()


@pytest.mark.parametrize(
    "model",
    [
        trams.Coxph("Surv(z, time, event) ~ x + group"),
        trams.Survreg("Interval(lower, upper) ~ x + group"),
        trams.Polr("grade ~ x + group"),
    ],
)
def test_transform_is_uniform_under_the_right_model_alone(model):
    data = simulated(6000).query("time > z").copy()
    data.iloc[0, 0] = np.nan
    values = trams.metrics.pit(
        model.fit(data).predict_distribution(data), model.response(data), random_state=0
    )
    assert np.isnan(values[0])
    assert scipy.stats.kstest(values[1:], "uniform").pvalue > 0.01
    wrong = model.with_params({"x": -model.coef_["x"]}).predict_distribution(data)
    values = trams.metrics.pit(wrong, model.response(data), random_state=0)
    assert scipy.stats.kstest(values[1:], "uniform").pvalue < 1e-6
