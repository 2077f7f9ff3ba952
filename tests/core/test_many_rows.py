"""The shortcuts for very many rows, each against the same rows taken a few at a time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from support import simulated

import trams
from trams.evaluation.crps import proper_crps, unweighted_crps
from trams.evaluation.held_out import complete_rows

NEW = simulated(9000, seed=2)
NEW.loc[[5, 6], "x"] = 40, -8
FEW = np.arange(300)
MODELS = [
    trams.Coxph("Surv(time, event) ~ x + z"),
    trams.Coxph("Surv(time, event) | 0 + group ~ x", order=4),
    trams.Survreg("Surv(time, event) ~ x", dist="loglogistic"),
    trams.Colr("y ~ x"),
    trams.Lehmann("time ~ x"),
    trams.Lm("y ~ x + offset(z)"),
    trams.Colr("Count(visits) ~ x"),
    trams.Polr("grade ~ x"),
]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.formula)
def test_integrals_on_a_grid_of_shifts_are_each_rows_own(model, data):
    whole, y = complete_rows(model.fit(data).predict_distribution(NEW), model.response(NEW))
    assert sum(len(grid.rows) for grid in whole._shift_grids()) > 8900
    few, own = whole[FEW], y.take(FEW)
    assert_allclose(whole.mean()[FEW], few.mean(), 1e-7, 1e-9)
    assert_allclose(whole.restricted_mean([1, 3])[FEW], few.restricted_mean([1, 3]), 1e-7, 1e-9)
    # The weights for censoring are averaged over panels, and a grid's panels are finer.
    tolerance = 2e-3 if "Surv" in model.formula else 1e-7
    found, expected = proper_crps(whole, y, y, None)[FEW], proper_crps(few, own, y, None)
    assert_allclose(found, expected, tolerance, 1e-3 * tolerance)
    if not whole.domain.is_discrete:
        assert_allclose(unweighted_crps(whole, y)[FEW], unweighted_crps(few, own), 1e-5, 1e-9)


def test_crps_of_many_normal_rows_has_its_closed_form(data):
    whole = trams.Lm("y ~ x").fit(data).predict_distribution(NEW)
    mean, spread = whole.median(), np.ptp(whole.quantile(norm.cdf([0, 1])), axis=1)
    z = (NEW.y - mean) / spread
    expected = spread * (z * (2 * norm.cdf(z) - 1) + 2 * norm.pdf(z) - np.pi**-0.5)
    assert trams.metrics.crps(whole, NEW.y) == pytest.approx(expected.mean(), rel=1e-8)
    assert_allclose(whole.mean(), mean, atol=1e-8)


def test_rows_with_their_own_scale_or_no_shift_stay_off_the_grid(data):
    scaled = trams.Colr("y ~ x | z").fit(data).predict_distribution(NEW)
    assert not list(scaled._shift_grids())
    gaps = trams.Colr("y ~ x").fit(data).predict_distribution(NEW.assign(x=NEW.x.mask(NEW.z > 2.5)))
    assert_array_equal(np.isnan(gaps.mean()), NEW.z > 2.5)


@pytest.mark.parametrize("formula", ["~ x", "| 0 + group ~ x", "| z ~ x", "~ x | z"])
@pytest.mark.parametrize("oddity", [0.0, np.nan, 3000.0])
def test_curves_and_quantiles_in_blocks(formula, oddity, data):
    new = NEW.assign(x=NEW.x.mask(NEW.index == 7, oddity))
    whole = trams.Coxph(f"Surv(time, event) {formula}").fit(data).predict_distribution(new)
    times = np.r_[-1, 0, np.geomspace(1e-3, 1e3, 70), np.inf]
    for name in ("sf", "cdf", "logsf", "hazard"):
        found, expected = (getattr(own, name)(times)[FEW] for own in (whole, whole[FEW]))
        assert_allclose(found, expected, 1e-9, 1e-300)
    p = np.random.default_rng(0).random((len(new), 8))
    found = whole.quantile(p, paired=True)[-300:]
    assert_allclose(found, whole[-300:].quantile(p[-300:], paired=True), 1e-10)


def test_crps_is_the_brier_scores_integral_under_heavy_censoring():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(3000, 1))
    onset, end = rng.exponential(np.exp(-x[:, 0] / 2)), rng.exponential(0.4, len(x))
    y = trams.Surv(np.minimum(onset, end), onset <= end)
    whole, times = trams.Survreg().fit(x, y).predict_distribution(x), np.linspace(0, 1.5, 3001)
    expected = np.trapezoid(trams.metrics.brier_score(whole, y, times), times)
    assert trams.metrics.crps(whole, y, horizon=1.5) == pytest.approx(expected, rel=2e-4)
    thirds = [
        trams.metrics.crps(whole[own], y[own], horizon=1.5, censoring=y)
        for own in np.split(np.arange(3000), 3)
    ]
    assert np.mean(thirds) == pytest.approx(expected, rel=2e-4)
