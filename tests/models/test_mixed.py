import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.testing import assert_allclose
from scipy.integrate import quad
from sklearn.base import clone
from support import derivative, read, simulated

import trams

WINE, SLEEP, DATA = read("wine"), read("sleepstudy"), simulated(200, seed=3)


@pytest.fixture(scope="module")
def judged():
    return trams.Polr("rating ~ temp + contact + (1 | judge)").fit(WINE)


@pytest.fixture(scope="module")
def slopes():
    return trams.Lm("Reaction ~ Days + (Days | Subject)").fit(SLEEP)


def clustered(n_groups, size, seed=0):
    rng, n = np.random.default_rng(seed), n_groups * size
    group, x = np.repeat(np.arange(n_groups), size), rng.normal(size=n)
    effects = rng.multivariate_normal([0, 0], [[0.64, 0.16], [0.16, 0.25]], n_groups)[group]
    shift = 0.5 * x + effects[:, 0] + effects[:, 1] * x
    onset, end = (rng.exponential(size=n) * np.exp(-shift)) ** 0.7, rng.exponential(3, n)
    columns = {"time": np.minimum(onset, end), "event": onset <= end, "effect": effects[:, 0]}
    grade = np.digitize(shift + rng.logistic(size=n), [-1, 0, 1.5])
    return pd.DataFrame({"group": group, "x": x, "grade": grade} | columns)


def test_wine_agrees_with_ordinal(judged):
    assert judged.loglik_ == pytest.approx(-81.5325, abs=1e-4)
    assert_allclose(judged.coef_, [3.0619, 1.8334], atol=2e-4)
    assert judged.params_["sd(Intercept | judge)"] == pytest.approx(1.1348, abs=1e-4)
    laplace = trams.Polr(judged.formula, n_nodes=1).fit(WINE)
    assert laplace.loglik_ == pytest.approx(-81.5654, abs=1e-4)
    assert_allclose(laplace.se_, [0.5954, 0.5125], atol=2e-4)


def test_sleepstudy_agrees_with_lme4(slopes):
    intercepts = trams.Lm("Reaction ~ Days + (1 | Subject)").fit(SLEEP)
    assert_allclose([intercepts.loglik_, slopes.loglik_], [-897.0393, -875.9697], atol=1e-4)
    classical = slopes.summary().classical
    assert_allclose(classical["estimate"], [251.405, 10.467, 25.592, 23.780, 5.717], atol=2e-3)
    assert_allclose(classical["se"][:2], [6.632, 1.502], atol=1e-3)
    test = trams.lr_test(intercepts, slopes)
    assert (test.statistic, test.df) == (pytest.approx(42.139, abs=1e-3), 2)
    assert test.pvalue == pytest.approx(scipy.stats.chi2.sf(test.statistic, [1, 2]).mean())


def test_crossed_and_nested_effects_give_the_normal_likelihood():
    data = DATA.assign(ward=DATA.index % 3)
    model = trams.Lm("y ~ x + (x | site) + (1 | group/ward)").fit(data)
    p, x = model.params_, data.x.to_numpy()

    def same(*names):
        keys = data.groupby(list(names)).ngroup().to_numpy()
        return keys == keys[:, None]

    a, b, r = p["sd(Intercept | site)"], p["sd(x | site)"], p["cor(Intercept, x | site)"]
    covariance = same("site") * (a**2 + b**2 * np.outer(x, x) + a * b * r * (x + x[:, None]))
    covariance += same("group") * p["sd(Intercept | group)"] ** 2 + np.eye(len(x))
    covariance += same("group", "ward") * p["sd(Intercept | group:ward)"] ** 2
    h = p["theta[0]"] + p["theta[1]"] * data.y - p["x"] * x
    expected = scipy.stats.multivariate_normal(cov=covariance).logpdf(h)
    assert model.loglik_ == pytest.approx(expected + len(x) * np.log(p["theta[1]"]))


def test_frailty_likelihood_is_the_integral():
    data = clustered(12, 4).assign(entry=lambda d: d.time * 0.3)
    model = trams.Survreg("Surv(entry, time, event) ~ x + (1 | group)").fit(data)
    plain = "Surv(entry, time, event) ~ x + offset(b)"
    given, sd = trams.Survreg.from_params(plain, model.params_[:-1]), model.params_.iloc[-1]
    total = 0.0
    for _, rows in data.groupby("group"):

        def joint(b, rows=rows):
            return np.exp(given.loglik(rows.assign(b=b))) * scipy.stats.norm.pdf(b, 0, sd)

        total += np.log(quad(joint, -7 * sd, 7 * sd, epsrel=1e-6)[0])
    assert model.loglik_ == pytest.approx(total, abs=2e-4)


@pytest.mark.parametrize(
    ("model", "tolerance"),
    [
        (trams.Polr("grade ~ x + (1 | site)", n_nodes=1), 1e-3),
        (trams.Polr("grade ~ x + (x | site)", link="cauchit", n_nodes=3), None),
        (trams.Survreg("Interval(lower, upper) ~ x + (x || site) | z"), 1e-3),
        (trams.Survreg("Surv(entry, time, event) | group ~ x + (x | site)"), 1e-3),
        (trams.Survreg("Interval(lower, upper) ~ x + (1 | site) + (x | group) | z"), None),
    ],
    ids=lambda own: getattr(own, "formula", ""),
)
def test_derivatives_match_finite_differences(model, tolerance):
    likelihood = model.fit(DATA)._optimum(None, {}).likelihood
    at = model.fitted_.all_params * 1.03 + 0.02
    found = likelihood(at)
    assert_allclose(found.gradient, derivative(lambda p: likelihood(p).value, at), atol=1e-6)
    assert_allclose(likelihood.scores(at).sum(axis=0), found.gradient, atol=1e-9)
    if tolerance:
        best = model.fitted_.all_params
        hessian = derivative(lambda p: likelihood(p).gradient, best)
        stored = model.fitted_.evidence.information.matrix.to_dense()
        assert_allclose(stored, -hessian, atol=tolerance * np.abs(hessian).max())


@pytest.mark.parametrize("model", [trams.Coxph, trams.Polr])
def test_known_parameters_are_recovered(model):
    data = clustered(400, 10)
    response = "grade" if model is trams.Polr else "Surv(time, event)"
    fit = model(f"{response} ~ x + (x | group)").fit(data)
    errors = np.sqrt(np.diag(fit.vcov()))[-4:]
    assert (np.abs(fit.params_[-4:] - [0.5, 0.8, 0.5, 0.4]) < 3 * errors).all()
    effects = fit.random_effects().query("term == 'Intercept'")
    truth = data.effect[::10].to_numpy()
    assert ((effects["lower"] < truth) & (truth < effects["upper"])).mean() > 0.91


def test_the_four_kinds_of_prediction(judged):
    new = pd.DataFrame({"temp": "warm", "contact": "no", "judge": [1, 99]})
    cut, b = judged.params_["theta[3|4]"], judged.coef_.iloc[0]
    own, sd = judged.random_effects().iloc[0], judged.params_.iloc[-1]

    def chance(mean, spread):
        return scipy.stats.norm.expect(lambda u: scipy.special.expit(cut - b - mean - spread * u))

    known = {"predictive": own["se"], "conditional": 0}
    for effects, spread in known.items():
        found = judged.with_effects(effects).predict_distribution(new).cdf(3)
        assert_allclose(found, [chance(own["estimate"], spread), chance(0, sd)], atol=1e-7)
    for effects, spread in {"marginal": sd, "zero": 0}.items():
        found = judged.with_effects(effects).predict_distribution(new.drop(columns="judge"))
        assert_allclose(found.cdf(3), chance(0, spread), atol=1e-7)


def test_a_new_groups_normal_prediction_has_the_whole_variance(slopes):
    found = slopes.predict_distribution({"Days": [0], "Subject": [1]})
    assert found.quantile(scipy.stats.norm.cdf(1))[0] == pytest.approx(
        251.405 + np.hypot(25.592, 23.780), abs=0.01
    )


def test_origin_and_unit_of_a_slope_do_not_matter(slopes):
    moved = SLEEP.assign(Days=1.7e9 + 86400 * SLEEP.Days)
    model = trams.Lm(slopes.formula).fit(moved)
    assert model.loglik_ == pytest.approx(slopes.loglik_)
    assert_allclose(model.predict(moved), slopes.predict(SLEEP), rtol=1e-7)


def test_episodes_give_the_fit_of_whole_rows():
    data = clustered(30, 5).assign(entry=0.0)
    halves = [data.assign(time=data.time / 2, event=False), data.assign(entry=data.time / 2)]
    fits = [
        trams.Coxph("Surv(entry, time, event) ~ x + (1 | group)").fit(own)
        for own in (data, pd.concat(halves))
    ]
    assert_allclose(fits[0].params_, fits[1].params_, atol=1e-6)


def test_inference_respects_the_groups(judged, slopes, tmp_path):
    profile = judged.confint("profile")
    held = trams.Polr(judged.formula, fixed={"temp[T.warm]": profile.iloc[0, 0]}).fit(WINE)
    assert 2 * (judged.loglik_ - held.loglik_) == pytest.approx(3.8415, abs=1e-3)
    assert slopes.vcov("sandwich").equals(slopes.vcov(cluster="Subject"))
    assert_allclose(slopes.estfun().sum(), 0, atol=1e-5)
    for kind in ("case", "parametric"):
        draws = slopes.bootstrap(60, kind, random_state=0)
        assert 0.6 < draws.se.iloc[0] / slopes.se_.iloc[0] < 1.6
        assert list(draws.params) == list(slopes.params_.index)
    assert slopes.loglik(params={"sd(Days | Subject)": 0.1}) < slopes.loglik() - 1
    assert slopes.loglik(params=slopes.params_ * (1 + 1e-9)) == pytest.approx(slopes.loglik_)
    with pytest.raises(trams.InputError, match="groups whole"):
        slopes.vcov(cluster="Days")
    with pytest.raises(trams.InputError, match="with_effects"):
        slopes.confband(SLEEP[:1])
    judged.report(tmp_path / "wine.html")
    assert "The effects of judge" in (tmp_path / "wine.html").read_text()


def test_a_variance_of_zero_is_reported_as_such():
    model = trams.Polr("rating ~ temp + contact + (1 | bottle)").fit(WINE)
    plain = trams.Polr("rating ~ temp + contact").fit(WINE)
    assert model.variance_components()["estimate"].item() == 0
    assert_allclose(model.se_, plain.se_, rtol=1e-6)
    assert "edge of their range" in str(model.summary())
    assert trams.lr_test(plain, model).pvalue > 0.999


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + (1 | time)", "its own group"),
        ("y ~ x + (1 | I(0 * x))", "one group"),
        ("y ~ x + (1 | site) + (x | site)", "same effect"),
        ("y ~ x + (x + I(2 * x) | site)", "collinear"),
        ("y ~ x * (1 | site)", "term of its own"),
        ("y ~ x | (1 | site)", "term of its own"),
        ("y ~ (1 | sight)", "Did you mean 'site'"),
        ("y ~ (0 | site)", "needs a term"),
        ("I(site * 1.0) ~ (1 | site)", "within the groups"),
    ],
)
def test_refusals(formula, message):
    with pytest.raises(trams.InputError, match=message):
        trams.Lm(formula).fit(DATA)


def test_a_group_as_text_does_not_pass_for_a_new_one(judged):
    with pytest.raises(trams.InputError, match="another type"):
        judged.predict(WINE.astype({"judge": str}))
    with pytest.raises(trams.FormulaError, match="no random effects"):
        trams.TransformationTree(trams.Lm("y ~ (1 | site)"), "x").fit(DATA)


@pytest.mark.parametrize("n_nodes", [1, 7])
def test_a_sampling_weight_repeats_its_whole_group(n_nodes):
    data = clustered(60, 4)
    weights = 1 + data.group % 3
    copies = pd.concat([data[weights > k].assign(group=data.group + 100 * k) for k in range(3)])
    model = trams.Polr("grade ~ x + (x | group)", n_nodes=n_nodes, weight_type="sampling")
    repeated = clone(model).fit(copies)
    assert_allclose(model.fit(data, sample_weight=weights).params_, repeated.params_, atol=1e-5)
    assert model.loglik_ == pytest.approx(repeated.loglik_)
    own, other = (fit.fitted_.evidence.information for fit in (model, repeated))
    scale = weights.sum() / (weights**2).sum()
    assert_allclose(own.matrix.diagonal(), scale * other.matrix.diagonal(), rtol=1e-3)
    with pytest.raises(trams.InputError, match="one sampling weight for each group"):
        model.fit(data, sample_weight=1 + data.index % 2)


def test_two_bars_make_a_factors_effects_independent():
    model = trams.Lm("y ~ group + (group || site)").fit(DATA)
    assert [name[:3] for name in model.variance_components().index] == ["sd("] * 3
    apart = trams.Lm(
        "y ~ group + (1 | site) + (0 + I(group == 'b') | site) + (0 + I(group == 'c') | site)"
    )
    assert model.loglik_ == pytest.approx(apart.fit(DATA).loglik_)


def test_an_ensemble_draws_whole_groups(slopes):
    members = trams.Ensemble(slopes, 5, random_state=0).fit(SLEEP).members_
    assert np.mean([own.params_["theta[1]"] for own in members]) == pytest.approx(1 / 25.6, rel=0.2)
