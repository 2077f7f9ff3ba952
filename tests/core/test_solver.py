"""The sums over blocks, the band algebra and the solver, each against a slow and plain version."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from support import derivative, likelihood_of, simulated
from threadpoolctl import threadpool_info, threadpool_limits

import trams
from trams.core import block_plans
from trams.core.expansion import Expansion
from trams.core.likelihood import Likelihood

FORMULAS = [
    "y ~ x + offset(z)",
    "Interval(lower, upper) | 0 + group ~ x | z",
    "Surv(entry, time, event) | z ~ x | x",
    "Interval(time, time + 1, truncated_below=entry, truncated_above=time + 9 * z) ~ x",
    "label | group ~ x | z",
    "Count(visits) ~ x",
]


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("link", ["probit", "logit", "cloglog", "loglog", "cauchit"])
def test_gradient_and_hessian_match_finite_differences(formula, link, data):
    model = trams.TransformationModel(formula, link=link, order=None if "label" in formula else 3)
    likelihood = likelihood_of(model.fit(data, sample_weight=data.z.round()))
    at = 0.7 * model.fitted_.params + 0.3 * model._training.start
    _, gradient, curvature, _ = likelihood(at)
    assert_allclose(gradient, derivative(lambda p: likelihood(p).value, at), 1e-5, 1e-5)
    hessian = derivative(lambda p: likelihood(p).gradient, at)
    assert_allclose(-curvature.to_dense(), hessian, 1e-4, 1e-4)
    assert_allclose(likelihood.scores(at).T @ data.z.round(), gradient, atol=1e-8)


@pytest.mark.parametrize(
    "model",
    [
        trams.Coxph("Surv(entry, time, event) ~ x + offset(z)"),
        trams.Colr("Interval(lower, upper) | 0 + group ~ x | z"),
        trams.BoxCox("y | z ~ x"),
        trams.Lehmann("y | 0 + C(site // 2) ~ x"),
        trams.Polr("round(10 * y) ~ x | z"),
        trams.Coxph("Surv(time, event) ~ C(site) + bs(x, df=12)"),
        trams.Coxph("Surv(entry, time, event) ~ C(site) + bs(x, df=12)", order=3),
    ],
    ids=lambda model: model.formula,
)
def test_tiles_of_splines_strata_levels_and_many_columns(model):
    data = simulated(900)
    weights = data.z.round()
    likelihood = likelihood_of(model.fit(data, sample_weight=weights))
    at = 0.7 * model.fitted_.params + 0.3 * model._training.start
    _, gradient, curvature, _ = likelihood(at)
    for direction in np.random.default_rng(0).normal(size=(3, len(at))):
        up, down = (likelihood(at + side * 1e-7 * direction) for side in (1, -1))
        assert gradient @ direction == pytest.approx((up.value - down.value) / 2e-7, 1e-5, 1e-4)
        assert_allclose(curvature @ direction, (down.gradient - up.gradient) / 2e-7, 1e-5, 1e-3)
    assert_allclose(likelihood.scores(at).T @ weights, gradient, atol=1e-7)
    assert weights @ model.score_samples(data) == pytest.approx(model.loglik_, abs=1e-6)


@pytest.mark.parametrize("link", ["probit", "logit", "cloglog", "loglog", "cauchit"])
@pytest.mark.parametrize("formula", [*FORMULAS[1:3], "Surv(time, event) ~ x + (1 | site)"])
def test_censored_rows_count_the_same_in_a_block_of_their_own(formula, link, data, monkeypatch):
    model = trams.TransformationModel(formula, link=link).fit(data)
    at = model._training.start
    joined = likelihood_of(model)(at)
    monkeypatch.setattr(block_plans, "_JOINED_ROWS", 0)
    apart = likelihood_of(model)(at)
    assert joined.value == pytest.approx(apart.value, 1e-12)
    assert_allclose(joined.gradient, apart.gradient, atol=1e-9)
    assert_allclose(joined.curvature.to_dense(), apart.curvature.to_dense(), 1e-9, 1e-9)
    loglik = model.loglik_
    assert model.fit(data).loglik_ == pytest.approx(loglik, 1e-9)


def test_a_pickled_likelihood_leaves_its_blocks_behind(data):
    model = trams.Coxph("Surv(time, event) ~ x").fit(data)
    likelihood, params = likelihood_of(model), model.fitted_.params
    before = len(pickle.dumps(likelihood._blocks))
    value = likelihood(params).value
    assert len(pickle.dumps(likelihood._blocks)) == before
    assert pickle.loads(pickle.dumps(likelihood))(params + 0).value == value


def test_a_fit_gives_blas_its_threads_back(data):
    before = threadpool_info()
    trams.Coxph("y ~ x").fit(data)
    with pytest.raises(trams.InputError):
        trams.Coxph("y ~ x + I(2 * x)").fit(data)
    assert threadpool_info()[: len(before)] == before


@pytest.mark.parametrize("formula", FORMULAS)
def test_blocks_sum_to_the_rows_of_the_distribution(formula, data):
    model = trams.Coxph(formula).fit(data)
    assert model.score_samples(data).sum() == pytest.approx(model.loglik_, abs=1e-7)


def test_band_solves_like_a_dense_matrix(data):
    model = trams.Polr("grade | group ~ x + z").fit(data)
    matrix = likelihood_of(model)(model.fitted_.params).curvature
    free, right = np.arange(11) % 4 != 1, np.arange(11.0)
    dense = matrix.to_dense()[np.ix_(free, free)]
    assert_allclose(matrix @ right, matrix.to_dense() @ right)
    assert_allclose(matrix.factor(free).solve(right)[free], np.linalg.solve(dense, right[free]))
    assert matrix.factor(free).log_determinant() == pytest.approx(np.linalg.slogdet(dense)[1])


@pytest.mark.parametrize("seed", range(4))
def test_constrained_optimum_is_no_worse_than_slsqp(seed):
    model = trams.BoxCox("exp(y / 3) | z ~ x", order=9).fit(simulated(120, seed))
    likelihood, steps = likelihood_of(model), model.fitted_.predictor.steps
    peer = minimize(
        lambda p: (-likelihood(p.copy()).value, -likelihood(p.copy()).gradient),
        model._training.start,
        jac=True,
        method="SLSQP",
        constraints={"type": "ineq", "fun": lambda p: steps.of(p).ravel() - 1e-9},
        options={"ftol": 1e-12, "maxiter": 1000},
    )
    record = model.convergence_
    assert record.converged
    assert record.active_constraints > 0
    assert record.kkt_residual < 1e-8
    assert steps.of(model.fitted_.params).min() > -1e-10
    assert -1e-7 < model.loglik_ + peer.fun < 1e-3


def test_an_expansion_errs_in_the_third_order_and_less_with_a_part_of_the_rows():
    model = trams.Coxph("Surv(time, event) ~ x + z", order=3).fit(simulated(4000))
    whole, centre = likelihood_of(model), 0.9 * model.fitted_.params + 0.1 * model._training.start
    half = replace(whole.sample.take(np.arange(2000)), weights=np.full(2000, 2.0))

    def error(part, length):
        near = Expansion.of(whole, part, centre)((1 + length) * centre)
        return abs(near.value - whole((1 + length) * centre).value)

    assert error(None, 2e-3) / error(None, 1e-3) == pytest.approx(8, rel=0.05)
    assert error(Likelihood(whole.predictor, half), 0.1) < error(None, 0.1) / 3
    assert error(whole, 0.1) < 1e-9


def test_large_fit_does_not_depend_on_threads_or_row_order():
    data, model = simulated(70_000), trams.Coxph("Surv(time, event) ~ x + z + group")
    params = model.fit(data).params_
    with threadpool_limits(1):
        assert_allclose(model.fit(data).params_, params, rtol=0, atol=1e-11)
    assert_allclose(model.fit(data[::-1]).params_, params, atol=1e-6)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("bulk", [0.0, 0.3])
def test_a_few_rows_that_the_subsample_misjudges_do_not_derail_a_large_fit(seed, bulk):
    rng, data = np.random.default_rng(seed), simulated(32_000, seed)
    data["dose"] = bulk * data.x + np.where(data.index < 10, 30 * rng.normal(size=len(data)), 0)
    model = trams.Coxph("Surv(time, event) ~ dose + group")
    loglik = model.fit(data).loglik_
    assert model.convergence_.iterations < 25
    assert model.fit(data.sample(frac=1, random_state=0)).loglik_ == pytest.approx(loglik, abs=1e-6)


def test_iteration_limit_raises_with_the_record(data):
    with pytest.raises(trams.ConvergenceError, match="raise max_iter") as caught:
        trams.Coxph("y ~ x", max_iter=1).fit(data)
    assert caught.value.convergence.status == "iteration limit"
