import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.testing import assert_allclose
from scipy.integrate import quad
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from support import derivative, read

import trams
from trams.core.copula.dependence import log_ratio
from trams.models import joint_fitting

TRUTH = np.array([[1, 0.6, -0.3, 0.2], [0.6, 1, 0.1, 0.4], [-0.3, 0.1, 1, 0.3], [0.2, 0.4, 0.3, 1]])


def outcomes(n, seed=0):
    rng = np.random.default_rng(seed)
    z, x = rng.multivariate_normal(np.zeros(4), TRUTH, n).T, rng.normal(size=n)
    onset, end = -scipy.stats.norm.logsf(z[1]) * np.exp(-0.5 * x), rng.exponential(2, n)
    rho = np.tanh(0.3 + 0.5 * x)
    return pd.DataFrame(
        {
            "x": x,
            "y": z[0] + x,
            "time": np.minimum(onset, end),
            "event": onset < end,
            "entry": np.minimum(onset, end) * rng.uniform(0, 0.5, n),
            "grade": np.digitize(z[2] - 0.4 * x, [-0.6, 0.2, 1]),
            "count": scipy.stats.poisson(3).ppf(scipy.stats.norm.cdf(z[3])),
            "partner": rho * z[0] + np.sqrt(1 - rho**2) * rng.normal(size=n),
        }
    )


def mixed_margins():
    return [
        trams.BoxCox("y ~ x"),
        trams.Coxph("Surv(time, event) ~ x"),
        trams.Polr("grade ~ x", link="probit"),
    ]


DATA = outcomes(300)


@pytest.fixture(scope="module")
def model():
    return trams.Multivariate(mixed_margins()).fit(DATA)


def test_faithful_agrees_with_tram():
    margins = [
        trams.BoxCox("eruptions ~ 1", order=6, support=(1.6, 5.1)),
        trams.BoxCox("waiting ~ 1", order=6, support=(43, 96)),
    ]
    model = trams.Multivariate(margins).fit(read("faithful"))
    assert model.loglik_ == pytest.approx(-1195.936, abs=0.01)
    assert model.correlation_.iloc[0, 1] == pytest.approx(0.8194, abs=5e-4)


def test_normal_margins_give_the_multivariate_normal():
    model = trams.Multivariate([trams.Lm("y ~ 1"), trams.Lm("x ~ 1")]).fit(DATA)
    values = DATA[["y", "x"]]
    normal = scipy.stats.multivariate_normal(values.mean(), values.cov(ddof=0))
    joint, r = model.predict_distribution(DATA[:5]), values.corr().iloc[0, 1]
    assert model.loglik_ == pytest.approx(normal.logpdf(values).sum())
    assert_allclose(joint.logpdf(DATA[:5]), normal.logpdf(values[:5]))
    assert_allclose(joint.cdf(DATA[:5]), normal.cdf(values[:5]), atol=1e-5)
    assert joint.sf(values.mean().to_dict())[0] == pytest.approx(0.25 + np.arcsin(r) / (2 * np.pi))
    assert_allclose(
        joint.conditional("y", DATA[:5]).mean(),
        np.polyval(np.polyfit(DATA.x, DATA.y, 1), DATA.x[:5]),
        atol=1e-6,
    )
    assert model.predict_correlation(DATA[:1])["se"][0] == pytest.approx(
        (1 - r**2) / 300**0.5, rel=1e-4
    )


@pytest.mark.parametrize(("size", "tolerance"), [(2, 1e-5), (3, 1e-4), (4, 1e-3), (7, 1e-2)])
def test_boxes_agree_with_scipy(size, tolerance):
    rng = np.random.default_rng(size)
    correlation = np.corrcoef(rng.normal(size=(size, 30)) + rng.normal(size=30))
    lower, upper = np.sort(rng.normal(size=(2, 3, size)), axis=0)
    lower[:, 0] = -np.inf
    root = np.linalg.cholesky(correlation)[None]
    found = log_ratio(lower, upper, np.zeros(lower.shape, bool), root)
    found += np.log(scipy.stats.norm.cdf(upper) - scipy.stats.norm.cdf(lower)).sum(axis=1)
    normal = scipy.stats.multivariate_normal(cov=correlation, seed=0)
    expected = [normal.cdf(b, lower_limit=a) for a, b in zip(lower, upper, strict=True)]
    assert_allclose(found, np.log(expected), atol=tolerance)


def test_derivatives_match_finite_differences(monkeypatch):
    seen, solve = [], joint_fitting.maximise
    monkeypatch.setattr(joint_fitting, "maximise", lambda *a, **k: seen.append(a) or solve(*a, **k))
    margins = [
        trams.Lm("Interval(y - 1e-5, y + 1e-5 + (partner > 0), -4) ~ x | x"),
        trams.Survreg("Surv(entry, time, event) ~ x"),
        trams.Polr("grade ~ x", link="cauchit"),
    ]
    data = DATA[:100].assign(u=DATA.x[:100] > 0)
    model = trams.Multivariate(margins, "u").fit(data)
    joint, at = seen[0][:2]
    found = joint(at)
    assert_allclose(found.gradient, derivative(lambda p: joint(p).value, at), atol=1e-4)
    assert_allclose(joint.scores(at).sum(axis=0), found.gradient, atol=1e-8)
    assert_allclose(
        found.curvature.to_dense(), -derivative(lambda p: joint(p).gradient, at), atol=0.05
    )
    assert model.loglik_ == pytest.approx(model.score_samples(data).sum())


def test_known_parameters_are_recovered():
    model = trams.Multivariate([*mixed_margins(), trams.Colr("Count(count) ~ 1")]).fit(
        outcomes(1500)
    )
    assert_allclose(model.correlation_, TRUTH, atol=0.07)
    for margin, truth in zip(model.margins_.values(), [1, 0.5, -0.4], strict=False):
        assert abs(margin.coef_["x"] - truth) < 3 * margin.se_["x"]


def test_correlation_follows_a_covariate():
    model = trams.Multivariate([trams.Lm("y ~ x"), trams.Lm("partner ~ 1")], "~ x").fit(
        outcomes(3000)
    )
    assert_allclose(model.correlation_coef_, [0.3, 0.5], atol=0.05)
    table = model.predict_correlation({"x": [-1, 1, np.nan]})
    assert_allclose(table["estimate"], np.tanh([-0.2, 0.8, np.nan]), atol=0.05)
    assert "cor(y, partner): x" in str(model.summary())


def test_conditional_is_joint_over_marginal(model):
    joint = model.predict_distribution(DATA[:20])
    given = {"time": trams.Surv(DATA.time[:20], DATA.event[:20]), "grade": DATA.grade[:20]}
    own = joint.conditional("y", given)
    assert_allclose(
        own.logpdf(0.5), joint.logpdf(given | {"y": 0.5}) - joint.logpdf(given), atol=1e-4
    )
    assert_allclose(own.cdf(own.quantile(0.3), paired=True), 0.3, rtol=1e-6)
    levels = joint.conditional("grade", {"y": 0.5}).pdf([0, 1, 2, 3])
    assert_allclose(levels.sum(axis=1), 1)
    assert_allclose(levels[:, 2] * joint.marginal("y").pdf(0.5), joint.pdf({"y": 0.5, "grade": 2}))
    mass = quad(lambda y: joint[0].pdf({"y": y, "grade": 2})[0], -9, 0.5, epsabs=1e-6)[0]
    assert mass == pytest.approx(
        np.diff([joint[0].cdf({"y": 0.5, "grade": k})[0] for k in (1, 2)])[0], abs=1e-5
    )


def test_samples_follow_the_joint_distribution(model):
    joint = model.predict_distribution(DATA[:1])
    draws, at = joint.sample(40_000, random_state=0), {"y": 0.5, "time": 1.0, "grade": 1}
    assert (draws <= pd.Series(at)).all(axis=1).mean() == pytest.approx(joint.cdf(at)[0], abs=0.008)
    assert (draws > pd.Series(at)).all(axis=1).mean() == pytest.approx(joint.sf(at)[0], abs=0.008)


def test_estimator_contract(model, tmp_path):
    scores = model.score_samples(DATA)
    assert model.loglik_ == pytest.approx(scores.sum())
    model.save(tmp_path / "joint.trams")
    for copy in (trams.load(tmp_path / "joint.trams"), pickle.loads(pickle.dumps(model))):
        assert copy.score_samples(DATA).tolist() == scores.tolist()
        assert str(copy.summary()) == str(model.summary())
    with pytest.raises(NotFittedError):
        clone(model).predict(DATA)
    assert np.isfinite(cross_val_score(model, DATA, cv=2, error_score="raise")).all()
    holed = DATA[:4].assign(x=[0, np.nan, 0, 0], y=[0, 0, np.nan, 0])
    assert np.isnan(model.score_samples(holed)).tolist() == [False, True, True, False]
    assert model.predict(holed).isna().sum(axis=1).tolist() == [0, 3, 0, 0]
    assert len(model.predict(DATA[:0])) == 0
    weights = np.random.default_rng(0).integers(0, 3, len(DATA))
    weighted = clone(model).fit(DATA, sample_weight=weights)
    repeated = clone(model).fit(DATA.loc[DATA.index.repeat(weights)])
    assert_allclose(weighted.params_, repeated.params_, atol=1e-6)


def test_arrays_and_sampling_weights():
    margins = [trams.Lm(weight_type="sampling"), trams.Lm()]
    model = trams.Multivariate(margins).fit(
        DATA[["x"]].to_numpy(), DATA[["y", "partner"]].to_numpy()
    )
    alone = trams.Lm("y ~ x", weight_type="sampling").fit(DATA)
    assert model.margins_["y0"].se_.item() == pytest.approx(alone.se_.item(), rel=1e-4)


@pytest.mark.parametrize(
    ("margins", "message"),
    [
        ([trams.Lm("y ~ x")], "two or more"),
        ([trams.Lm("y ~ x"), trams.Lm("I(2 * y) ~ x")], "perfectly dependent"),
        ([trams.Polr("I(y > 0) ~ 1"), trams.Polr("I(y > 1) ~ 1")], "perfectly dependent"),
        ([trams.Lm("y ~ x"), trams.Lm("x ~ 1")], "in a response"),
        ([trams.Lm("y ~ (1 | grade)"), trams.Lm("x ~ 1")], "random effects"),
    ],
)
def test_refusals(margins, message):
    with pytest.raises(trams.InputError, match=message):
        trams.Multivariate(margins).fit(DATA)


def test_a_margin_cannot_be_refitted_alone(model):
    with pytest.raises(trams.InputError, match="joint fit"):
        model.margins_["y"].confint("profile", data=DATA)
