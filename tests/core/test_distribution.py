import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special, stats

import trams

ROWS = pd.DataFrame({"x": [-1.0, 0.0, 2.0]})
X = ROWS.to_numpy()
SCALE = np.exp((1 + 0.5 * X) / 1.5)


def given(model, slope=1.5, **options):
    params = {"theta[0]": -1.0, "theta[1]": slope, "x": 0.5}
    return model.from_params("y ~ x", params, **options).predict_distribution(ROWS)


KNOWN = {
    "normal": (given(trams.Lm), stats.norm((1 + 0.5 * X) / 1.5, 1 / 1.5)),
    "weibull": (given(trams.Survreg), stats.weibull_min(1.5, scale=SCALE)),
    "lognormal": (given(trams.Survreg, dist="lognormal"), stats.lognorm(1 / 1.5, scale=SCALE)),
    "loglogistic": (given(trams.Survreg, dist="loglogistic"), stats.fisk(1.5, scale=SCALE)),
    "frechet": (given(trams.Lehmann, basis="log"), stats.invweibull(1.5, scale=SCALE)),
}
WEIBULL = KNOWN["weibull"][0]


@pytest.mark.parametrize(("ours", "scipys"), KNOWN.values(), ids=KNOWN)
def test_classical_families_agree_with_scipy(ours, scipys):
    y, p = np.array([0.3, 1, 2.5, 6]), np.array([1e-10, 0.2, 0.9, 1 - 1e-6])
    cdf, sf, pdf = scipys.cdf(y), scipys.sf(y), scipys.pdf(y)
    cumhazard = np.where(cdf < 0.5, -np.log1p(-cdf.clip(max=0.5)), -np.log(sf))
    expected = {"cdf": cdf, "sf": sf, "pdf": pdf, "hazard": pdf / sf, "odds": cdf / sf}
    for name, values in (expected | {"cumhazard": cumhazard}).items():
        assert_allclose(getattr(ours, name)(y), values, rtol=1e-9)
        assert_allclose(getattr(ours, f"log{name}")(y), np.log(values), rtol=1e-9, atol=1e-12)
    assert_allclose(ours.quantile(p), scipys.ppf(p), rtol=1e-8)
    assert_allclose(ours.mean(), scipys.mean()[:, 0], rtol=1e-7, atol=1e-9)


def test_shapes_are_never_guessed():
    y = np.array([1.0, 2, 3])
    assert WEIBULL.cdf(2.0).shape == WEIBULL.sample().shape == (3,)
    assert WEIBULL.cdf([2.0]).shape == (3, 1)
    assert_array_equal(WEIBULL.cdf(y, paired=True), WEIBULL.cdf(y).diagonal())
    assert_array_equal(WEIBULL[1:].cdf(y), WEIBULL.cdf(y)[1:])
    with pytest.raises(trams.InputError, match="each of the 3 rows"):
        WEIBULL.cdf([1, 2], paired=True)
    with pytest.raises(trams.InputError, match="between 0 and 1"):
        WEIBULL.quantile(50)


def test_edges_of_the_range():
    y = [-1, 0, np.inf, np.nan]
    assert_array_equal(WEIBULL.cdf(y)[0], [0, 0, 1, np.nan])
    assert_array_equal(WEIBULL.pdf(y)[0], [0, 0, 0, np.nan])
    assert_array_equal(WEIBULL.quantile([0, 1, np.nan])[0], [0, np.inf, np.nan])
    assert_allclose(WEIBULL.cumhazard(1e6), (1e6 / SCALE[:, 0]) ** 1.5)


def test_restricted_mean_is_the_area_under_survival():
    horizon = np.array([0, 0.5, 3, 50])
    area = SCALE * special.gamma(1 + 1 / 1.5) * special.gammainc(1 / 1.5, (horizon / SCALE) ** 1.5)
    assert_allclose(WEIBULL.restricted_mean(horizon), area, rtol=1e-8)


def test_mean_of_a_heavy_tail_is_infinite():
    assert np.isposinf(given(trams.Survreg, slope=0.9, dist="loglogistic").mean()).all()
    assert np.isnan(given(trams.TransformationModel, link="cauchit", basis="linear").mean()).all()


@pytest.mark.parametrize("formula", ["y ~ x", "Surv(time, event) | z ~ x"])
@pytest.mark.parametrize("model", [trams.BoxCox, trams.Coxph])
def test_mean_of_the_default_basis(model, formula, data):
    one = model(formula).fit(data).predict_distribution(data[:1])
    z = np.linspace(-8, 8, 20_001)
    mean = integrate.simpson(one.quantile(special.ndtr(z))[0] * stats.norm.pdf(z), x=z)
    assert one.mean()[0] == pytest.approx(mean, rel=1e-6)


def test_risk_is_minus_the_mean_within_follow_up(data):
    distribution = trams.Coxph("Surv(time, event) ~ x").fit(data).predict_distribution(data)
    assert_allclose(distribution.risk(), -distribution.restricted_mean(data.time.max()))
    assert_array_equal(np.argsort(distribution.risk()), np.argsort(-data.x))


def test_given_survival():
    start, y = np.array([0.5, 1, 9]), np.array([0.7, 2, 12])
    later = WEIBULL.given_survival(start)
    survival = WEIBULL.sf(start, paired=True)[:, None]
    assert_allclose(later.sf(y), np.minimum(WEIBULL.sf(y) / survival, 1))
    assert_allclose(later.pdf(y), WEIBULL.pdf(y) / survival * (y > start[:, None]))
    assert_allclose(later.cdf(later.quantile(0.3), paired=True), 0.3)
    rest = (WEIBULL.mean() - WEIBULL.restricted_mean(start, paired=True)) / survival[:, 0]
    assert_allclose(later.mean(), start + rest, rtol=1e-6)


def test_samples_follow_the_distribution_and_the_seed():
    draws = WEIBULL.sample(4000, random_state=0)
    assert_array_equal(draws, WEIBULL.sample(4000, random_state=0))
    assert stats.kstest(WEIBULL.cdf(draws, paired=True).ravel(), "uniform").pvalue > 0.01


@pytest.mark.parametrize("factor", [1, 150])
def test_counts(factor, data):
    data["visits"] = np.floor(factor * (data.visits + data.share))
    distribution = trams.Coxph("Count(visits) ~ x").fit(data).predict_distribution(data[:3])
    k = np.arange(100_000)
    mass = distribution.pdf(k)
    assert_allclose(mass.cumsum(axis=1), distribution.cdf(k), atol=1e-12)
    assert_allclose(distribution.mean(), mass @ k, rtol=1e-5)
    assert_allclose(distribution.restricted_mean(400.5), mass @ np.minimum(k, 400.5), rtol=1e-5)
    assert_allclose(distribution.hazard(2), mass[:, 2] / distribution.sf(1))
    assert_array_equal(distribution.quantile(distribution.cdf(2), paired=True), 2)
    assert not distribution.pdf([-1, 0.5]).any()


def test_levels(data):
    words = trams.Polr("label ~ x").fit(data).predict_distribution(data[:3])
    assert_allclose(words.pdf(["low", "mid"]).sum(axis=1), words.cdf("mid"))
    assert set(words.sample(50, random_state=0).ravel()) == {"low", "mid", "high"}
    assert_allclose(words.given_survival("low").pdf("high"), words.pdf("high") / words.sf("low"))
    with pytest.raises(trams.InputError, match="'top' is not among"):
        words.cdf("top")
    with pytest.raises(trams.InputError, match="no mean"):
        words.mean()
    numbers = trams.Polr("10 * grade ~ x").fit(data).predict_distribution(data[:3])
    assert_allclose(numbers.mean(), numbers.pdf([10, 20, 30, 40]) @ [10, 20, 30, 40])
    assert_array_equal(numbers.cdf([5, 25, 99]), [[0, p, 1] for p in numbers.cdf(20)])


def test_extrapolation_is_flagged_and_valid(data):
    model = trams.Coxph("Surv(time, event) | z ~ x").fit(data)
    distribution = model.predict_distribution({"x": [0, 0], "z": [2, 500]})
    assert distribution.extrapolated([5, 1e4]).tolist() == [[False, True], [True, True]]
    assert (distribution.pdf(np.geomspace(1e-3, 100)) > 0).all()


def test_curves_are_tidy():
    table = WEIBULL.curves([1, 2], ["sf"])
    assert table.columns.tolist() == ["row", "y", "sf"]
    assert table.query("row == 2 and y == 1").sf.item() == WEIBULL.sf(1)[2]


def test_many_curves_equal_few(data):
    many = trams.Coxph("Surv(time, event) | group ~ x").fit(data).predict_distribution(data)
    many, times = many[np.arange(13_000) % len(data)], np.linspace(0, 20, 100)
    for name in ("cdf", "sf", "pdf", "hazard"):
        assert_allclose(getattr(many, name)(times)[-50:], getattr(many[-50:], name)(times))
