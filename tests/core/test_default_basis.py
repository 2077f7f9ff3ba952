import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import trams

SMOOTH = [trams.BoxCox, trams.Colr, trams.Coxph, trams.Lehmann]
AWKWARD = {
    "tiny": lambda rng: rng.normal(size=5),
    "outlier": lambda rng: np.r_[rng.normal(size=99), 1e7],
    "heaped": lambda rng: 5 * np.round(rng.gamma(3, size=400)),
    "half zeros": lambda rng: rng.exponential(size=300) * (rng.random(300) < 0.5),
    "three values": lambda rng: rng.integers(3, size=50) * 1.0,
    "negative": lambda rng: -rng.lognormal(sigma=2, size=200),
    "far origin": lambda rng: 1.7e9 + rng.normal(size=200),
    "cauchy": lambda rng: rng.standard_cauchy(500),
}


@pytest.mark.parametrize("model", SMOOTH)
@pytest.mark.parametrize("draw", AWKWARD.values(), ids=AWKWARD)
def test_tails_are_proper_on_awkward_data(model, draw):
    table = pd.DataFrame({"y": draw(np.random.default_rng(0))})
    distribution = model("y ~ 1").fit(table).predict_distribution(table[:1])
    assert not distribution.mass_at_infinity().any()
    assert np.isfinite(distribution.quantile([1e-12, 1 - 1e-12])).all()
    assert np.isfinite(distribution.logpdf(table.y.mean() + np.ptp(table.y) * np.r_[-9:9])).all()
    assert table.y.quantile(0.2) - 0.5 <= distribution.median()[0] <= table.y.quantile(0.8)


@pytest.mark.parametrize("model", SMOOTH)
def test_bimodal_and_skewed_densities_are_recovered(model):
    rng = np.random.default_rng(0)
    y = np.where(rng.random(6000) < 0.4, rng.normal(-4, 0.6, 6000), rng.lognormal(0, 0.8, 6000))
    truth = np.log(0.4 * stats.norm.pdf(y, -4, 0.6) + 0.6 * stats.lognorm.pdf(y, 0.8))
    score = model("y ~ 1").fit({"y": y[:1000]}).score({"y": y[1000:]})
    assert score > truth[1000:].mean() - 0.04


@pytest.mark.parametrize(
    ("response", "rescaled"),
    [("y", "86400 * y + 1e6"), ("Surv(time, event)", "Surv(86400 * time, event)")],
)
def test_unit_of_the_response_does_not_matter(response, rescaled, data):
    one, other = (trams.Coxph(f"{y} ~ x + group").fit(data) for y in (response, rescaled))
    assert_allclose(one.coef_, other.coef_, atol=1e-7)
    assert_allclose(one.se_, other.se_, atol=1e-7)
    assert one.df_ == pytest.approx(other.df_, abs=1e-4)


def test_heavy_censoring_leaves_finite_quantiles(data):
    model = trams.Coxph("Surv(minimum(time, 2), (time < 2) & (event == 1)) ~ x").fit(data)
    distribution = model.predict_distribution(data)
    assert model.row_counts_["exact"] < 30
    assert np.isfinite(distribution.quantile(0.999)).all()
    assert distribution.extrapolated(distribution.median(), paired=True).all()
    assert not distribution.cdf(0).any()


def test_more_smoothing_means_fewer_effective_parameters(data):
    light, heavy = (trams.Colr("y ~ x", smoothing=s).fit(data) for s in (0.01, 1e6))
    assert heavy.df_ == pytest.approx(3, abs=0.02)
    assert heavy.df_ < light.df_ < len(light.params_)
    assert heavy.loglik_ < light.loglik_


@pytest.mark.parametrize("model", SMOOTH)
def test_detection_limit_leaves_a_finite_mean(model, data):
    fit = model("Interval(lower, upper) ~ x").fit(
        data.assign(lower=data.y.where(data.y > -1), upper=data.y.clip(lower=-1))
    )
    assert (abs(fit.predict_distribution({"x": [0]}).mean()) < 3 * data.y.std()).all()


def late_cohort(n, seed):
    """Nobody is at risk early, so the data alone say almost nothing about h's level."""
    rng = np.random.default_rng(seed)
    x, entry = rng.normal(size=n), rng.uniform(65, 66, n)
    death = np.log(np.exp(0.09 * entry) + 900 * rng.exponential(size=n) / np.exp(x / 2)) / 0.09
    end = entry + rng.uniform(2, 15, n)
    return x[:, None], trams.Surv(entry, np.minimum(death, end), death < end)


def test_degrees_of_freedom_never_fall_below_a_straight_lines():
    assert min(trams.Coxph().fit(*late_cohort(150, seed)).df_ for seed in range(30)) == 3


@pytest.mark.parametrize("seed", range(8))
def test_cohort_that_enters_at_one_age(seed):
    model = trams.Coxph().fit(*late_cohort(1000, seed))
    assert abs(model.coef_.item() - 0.5) < 3 * model.se_.item() < 0.25
    assert 2 < model.df_ < 12


@pytest.mark.parametrize("seed", [6, 7])
def test_edge_of_an_interacting_range_does_not_go_flat(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=400)
    onset, end = 10 * rng.weibull(1.5, 400) * np.exp(0.3 * x), rng.uniform(0, 30, 400)
    table = {"x": x, "time": np.minimum(onset, end), "event": onset < end}
    model = trams.Coxph("Surv(time, event) | bs(x, df=4) ~ 1").fit(table)
    assert model.df_ < 40
    assert np.isfinite(model.predict(table)).all()


def test_two_valued_response_is_binary(data):
    colr, polr = (model("event ~ x").fit(data) for model in (trams.Colr, trams.Polr))
    assert_allclose([colr.loglik_, *colr.coef_], [polr.loglik_, *-polr.coef_])
