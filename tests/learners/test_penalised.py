import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from support import read, simulated

import trams


def sparse(n, p, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1))
    shift = x[:, :3] @ [1.0, -1.0, 0.7]
    onset, end = rng.exponential(size=n) * np.exp(-shift), rng.exponential(4, n)
    time = np.minimum(onset, end)
    columns = {"time": time, "event": onset < end, "entry": time * rng.uniform(0, 0.5, n)}
    latent = shift + rng.logistic(size=n)
    columns |= {"y": latent, "grade": np.digitize(latent, [-1, 0, 2])}
    return (
        pd.DataFrame(x * rng.uniform(0.1, 10, p) ** (np.arange(p) > 2))
        .add_prefix("x")
        .assign(**columns)
    )


@pytest.mark.parametrize(
    ("model", "shape", "l1_ratio"),
    [
        (trams.Coxph("Surv(time, event) ~ 1"), (200, 30), 1),
        (trams.Coxph("Surv(time, event) ~ 1", order=6, log_first=True), (60, 200), 1),
        (trams.Colr("Surv(entry, time, event) ~ x0"), (200, 20), 0.5),
        (trams.Polr("grade ~ x0", link="cauchit"), (200, 20), 1),
        (trams.Lm("y ~ x0 | x1"), (60, 200), 0),
        (trams.BoxCox("y ~ 1"), (60, 200), 1),
    ],
    ids=lambda own: getattr(own, "formula", str(own)),
)
def test_optimality_conditions_hold_at_every_step(model, shape, l1_ratio):
    data = sparse(*shape)
    features = [f"x{j}" for j in range("x0" in model.formula, shape[1])]
    fit = trams.ElasticNet(model, features, l1_ratio=l1_ratio, alphas=25).fit(data)
    x, path = data[features].to_numpy(), fit._path
    response = path.fitted.sample(fit._training).response
    assert len(fit.path_) == 25
    for alpha, coef in fit.path_[features].iterrows():
        own, b = fit.at(alpha).predict_distribution(data), coef.to_numpy() * x.std(axis=0)
        up, down = (
            type(own)(**vars(own) | {"shift": own.shift + nudge}).log_likelihood(response)
            for nudge in (1e-5, -1e-5)
        )
        by_shift = path.fitted.predictor.sign * (up - down) / 2e-5
        pull = (
            by_shift @ ((x - x.mean(axis=0)) / x.std(axis=0)) / len(x) - alpha * (1 - l1_ratio) * b
        )
        assert np.abs(pull - alpha * l1_ratio * np.sign(b))[b != 0].max(initial=0) < 1.1e-5
        assert np.abs(pull)[b == 0].max(initial=0) < alpha * l1_ratio + 1.1e-5
        if "x0" in model.formula:
            assert abs(by_shift @ (data.x0 - data.x0.mean())) / len(x) < 1e-6


def test_binary_ridge_agrees_with_scikit_learn():
    data = sparse(300, 8)
    X, y = data.filter(like="x").to_numpy(), data.y.to_numpy() > 0
    fit = trams.Ridge(trams.Polr(), alpha=0.02).fit(X, y)
    peer = LogisticRegression(C=1 / (0.02 * 300), tol=1e-10).fit(X / X.std(axis=0), y)
    assert_allclose(fit.coef_ * X.std(axis=0), peer.coef_[0], atol=1e-4)
    assert_allclose(
        fit.predict_distribution(X).sf(0), peer.predict_proba(X / X.std(0))[:, 1], atol=1e-4
    )


def test_a_vanishing_penalty_gives_the_plain_fit():
    model = trams.Survreg("Surv(rfstime, status) ~ hormon + age * meno + log(nodes)")
    lasso = trams.Lasso(model, unpenalised="hormon", alpha=1e-8).fit(read("gbsg"))
    plain = model.fit(read("gbsg")).coef_
    assert_allclose(lasso.coef_[plain.index], plain, atol=1e-4)
    assert lasso.path_.iloc[0].ne(0).tolist() == [True, False, False, False, False]


def test_cross_validation_finds_the_true_columns_among_more_than_rows():
    data = sparse(300, 600)
    X, y = data.filter(like="x"), trams.Surv(data.time, data.event)
    best = trams.Lasso(trams.Coxph(), alphas=30).fit(X, y)
    assert set(best.coef_.abs().mul(X.std()).nlargest(3).index) == {"x0", "x1", "x2"}
    assert_allclose(best.coef_[:3], [1, -1, 0.7], atol=0.45)
    assert best.alpha_ == best.scores_["log_score"].idxmax()
    strict = trams.Lasso(trams.Coxph(), alphas=30, rule="1se").fit(X, y)
    near = best.scores_.query("log_score + se >= log_score.max()")
    assert strict.alpha_ == near.index.max()
    assert "by 5-fold cross-validation" in str(best.summary())


def test_missing_constant_collinear_and_separating_columns_give_a_finite_fit():
    data = simulated().assign(twin=lambda d: d.x, one=1.0, split=lambda d: d.grade > 2, only="a")
    data.loc[::7, ["z", "group"]] = np.nan
    model = trams.Lasso(trams.Polr("grade ~ x + twin + one + split + z + group + only"), alphas=20)
    assert np.isfinite(model.fit(data).score_samples(data)).all()
    assert model.coef_["one"] == 0
    assert {"group[a]", "group[missing]", "z[missing]"} <= set(model.coef_.index)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": 0}, "above 0"),
        ({"alphas": [1, -1]}, "strengths above 0"),
        ({"cv": 1}, "cv must be"),
        ({"l1_ratio": 2}, "between 0 and 1"),
        ({"unpenalised": "grup"}, "Did you mean 'group'"),
        ({"unpenalised": "x + group"}, "no features"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(trams.InputError, match=message):
        trams.ElasticNet(trams.Lm("y ~ x + group"), **options).fit(simulated())


def test_a_smooth_term_keeps_its_own_penalty():
    data = simulated()
    lasso = trams.Lasso(trams.Lm("y ~ s(x) + z + group"), alpha=10.0).fit(data)
    assert_allclose(lasso.predict(data), trams.Lm("y ~ s(x)").fit(data).predict(data), atol=1e-5)
