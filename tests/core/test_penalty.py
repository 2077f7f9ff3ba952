"""The roughness penalty, the path that its solver takes, and the choice of its strength."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import derivative, likelihood_of, simulated

import trams
from trams.core import estimation, strength
from trams.core.newton import maximise
from trams.core.penalty import Penalised


def test_penalty_has_its_gradient_and_hessian(data):
    model = trams.Colr("y | z ~ x", smoothing=9).fit(data[:60])
    objective, at = Penalised(likelihood_of(model), model.fitted_.penalty), model.fitted_.params
    _, gradient, curvature, _ = objective(at)
    assert_allclose(gradient, derivative(lambda p: objective(p).value, at, 1e-6), 1e-5, 1e-5)
    hessian = derivative(lambda p: objective(p).gradient, at, 1e-6)
    assert_allclose(-curvature.to_dense(), hessian, 1e-4, 1e-3)


@pytest.mark.parametrize("formula", ["y ~ x", "Surv(entry, time, event) | 0 + group ~ x | z"])
def test_the_curvature_in_logs_is_that_along_the_path(formula, data):
    model = trams.Coxph(formula).fit(data)
    penalty, at = model.fitted_.penalty, 0.7 * model.fitted_.params + 0.3 * model._training.start
    objective = Penalised(likelihood_of(model), penalty, in_logs=True)
    value, gradient, curvature, _ = objective(at)
    for step in 1e-5 * np.random.default_rng(0).normal(size=(3, len(at))):
        up, down = (objective(penalty.moved(at, side * step)).value for side in (1, -1))
        assert (up - down) / 2 == pytest.approx(gradient @ step, 1e-4)
        assert 2 * value - up - down == pytest.approx(step @ (curvature @ step), 1e-4)
        assert penalty.steps.of(penalty.moved(at, 1e6 * step)).min() > 0


@pytest.mark.parametrize("formula", ["y ~ x", "Interval(lower, upper) | 0 + group ~ x"])
def test_the_path_and_straight_steps_reach_the_same_optimum(formula, data):
    model = trams.Lehmann(formula).fit(data)
    fitted = model.fitted_
    objective = Penalised(likelihood_of(model), fitted.penalty)
    straight = maximise(
        objective, model._training.start, fitted.predictor.steps, fitted.free, max_iter=50
    )
    assert_allclose(fitted.params, straight.params, atol=1e-8)


def test_a_fixed_theta_stays_where_it_is(data):
    model = trams.Colr("y ~ x", fixed={"theta[8]": -1.0}).fit(data)
    assert model.fitted_.params[8] == pytest.approx(-1.0, abs=1e-12)


def test_a_single_event_at_an_extreme_row_is_named_as_the_cause(data):
    first = data[:30].time.idxmin()
    rows = data[:30].assign(event=lambda own: own.index == first)
    rows.loc[first, "x"] = 5.0
    with pytest.raises(trams.NoFiniteEstimateError, match="'x'"):
        trams.Coxph("Surv(time, event) ~ x").fit(rows)


def dense_log2_strength(pilot, solution, free):
    value, gradient, band = pilot.at(solution.evaluated)
    steady, octaves, logs = solution.last.steady(), np.arange(-4, 8), []
    for ratio in 2.0**octaves:
        matrix = steady.plus_band((ratio - 1) * band).to_dense()[np.ix_(free, free)]
        pull = (solution.last.gradient - (ratio - 1) * gradient)[free]
        integral = (pull @ np.linalg.solve(matrix, pull) - np.linalg.slogdet(matrix)[1]) / 2
        logs.append(
            integral - ratio * value + (pilot.rank / 2 - 0.2 * np.log(ratio)) * np.log(ratio)
        )
    return 2 + np.average(octaves, weights=np.exp(logs - np.max(logs)))


@pytest.mark.parametrize(
    ("model", "error"),
    [
        (trams.Colr("y ~ 1"), 1e-3),
        (trams.Coxph("Surv(time, event) ~ x + group | z"), 1e-3),
        (trams.BoxCox("y | z ~ x", fixed={"x": 0.3}), 1e-3),
        (trams.Colr("y ~ x", fixed={"theta[8]": -1.0}), 1e-3),
        (trams.Colr("y | 0 + group ~ x + z"), 0.05),
    ],
)
@pytest.mark.parametrize("stacked_values", [1, 100_000])
def test_the_strength_is_the_posterior_mean(model, error, stacked_values, data, monkeypatch):
    monkeypatch.setattr(strength, "_STACKED_VALUES", stacked_values)
    fitted = model.fit(data).fitted_
    pilot, free = replace(fitted.penalty, strength=4.0), fitted.evidence.information.free
    solution = estimation.refine(likelihood_of(model), fitted.params, free, pilot, 50).solution
    found = strength.best_log2_strength(pilot, solution, free)
    assert found == pytest.approx(dense_log2_strength(pilot, solution, free), abs=error)
    assert fitted.penalty.strength == 2 ** round(found)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("model", [trams.Coxph, trams.BoxCox])
def test_delayed_entry_leaves_a_constant_hazard_smooth(model, seed):
    rng = np.random.default_rng(seed)
    x, entry, counts = (
        rng.normal(size=800),
        rng.uniform(50, 50 + seed, 800),
        rng.integers(1, 3, 800),
    )
    onset, end = entry + rng.exponential(20 * np.exp(-x / 2)), entry + rng.uniform(0, 15, 800)
    data = pd.DataFrame({"x": x, "entry": entry, "age": np.minimum(onset, end), "ill": onset < end})
    formula = "Surv(entry, age, ill) ~ x"
    weighted = model(formula).fit(data, sample_weight=counts)
    repeated = model(formula).fit(data.loc[data.index.repeat(counts)])
    assert weighted.loglik_ == pytest.approx(repeated.loglik_, abs=1e-6)
    assert weighted.fitted_.penalty.strength >= 4


@pytest.mark.parametrize("seed", range(12))
def test_a_loose_pilot_chooses_as_an_exact_one_does(seed, monkeypatch):
    data = simulated(200, seed)
    data.loc[:3, "y"] *= 30
    loose = trams.Colr("y ~ x").fit(data)
    monkeypatch.setattr(estimation, "_DOUBT", np.inf)
    assert_allclose(trams.Colr("y ~ x").fit(data).params_, loose.params_, atol=1e-7)
