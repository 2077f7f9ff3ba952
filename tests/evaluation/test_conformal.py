import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import simulated

import trams

WRONG = trams.Lm.from_params("y ~ x", {"theta[0]": 0.5, "theta[1]": 3, "x": 1})


def skewed(n, rng):
    x = rng.normal(size=n)
    return pd.DataFrame({"x": x, "y": x + rng.exponential(size=n) ** 2})


def covered(ends, y):
    return ((ends["lower"] <= y) & (y <= ends["upper"])).mean()


def test_coverage_is_exact_under_a_wrong_model():
    rng = np.random.default_rng(0)
    new, shares = skewed(300, rng), []
    for _ in range(300):
        model, new = trams.Conformal.calibrated(WRONG, skewed(39, rng)), skewed(100, rng)
        shares.append(
            [covered(model.predict_interval(new, 0.9, s), new.y) for s in ("both", "upper")]
        )
    assert_allclose(np.mean(shares, axis=0), 0.9, atol=0.01)


def test_limits_are_order_statistics_of_the_residuals():
    data = skewed(99, np.random.default_rng(1))
    model, residuals = trams.Conformal.calibrated(WRONG, data), np.sort(data.y - data.x / 3)
    assert_allclose(model.predict_interval({"x": [0]}, 0.9).iloc[0], residuals[[4, -5]])
    assert model.predict_interval({"x": [0]}, 0.99).iloc[0].tolist() == [-np.inf, np.inf]
    assert model.predict_interval({"x": [np.nan]}).isna().all(axis=None)
    weights = np.arange(99) % 3
    weighted = trams.Conformal.calibrated(WRONG, data, sample_weight=weights)
    repeated = trams.Conformal.calibrated(WRONG, data.loc[data.index.repeat(weights)])
    assert weighted.predict_interval(data).equals(repeated.predict_interval(data))


@pytest.mark.parametrize(
    ("estimator", "column"),
    [
        (trams.TransformationForest(trams.Lm("y ~ 1"), ["x", "z"], 20, random_state=0), "y"),
        (trams.Ensemble(trams.Lm("time ~ x + group"), 3, random_state=0), "time"),
        (trams.Colr("Count(visits) ~ x"), "visits"),
        (trams.Polr("grade ~ x"), "grade"),
    ],
)
def test_any_estimator_is_covered(estimator, column):
    model, new = trams.Conformal(estimator).fit(simulated(4000)), simulated(4000, seed=1)
    share = covered(model.predict_interval(new, 0.8), new[column])
    assert 0.77 < share < (0.83 if column in ("y", "time") else 1.01)
    assert "calibration rows" in str(model.summary())


def test_calibration_rows_never_reach_the_fit_and_a_group_counts_once():
    data = simulated(400).assign(id=np.arange(400) // 4)
    data.loc[:, "group"] = data.group.mask(data.id == 0, "rare")
    for seed in range(6):
        model = trams.Conformal(trams.Lm("y ~ x + group"), random_state=seed).fit(data, groups="id")
        assert model.estimator_.row_counts_["used"] + 4 * model.tails_.shape[2] == 400


def test_censored_rows_give_a_safe_lower_limit():
    model = trams.Conformal(trams.Coxph("Surv(time, event) ~ x")).fit(simulated(2000))
    new = simulated(2000, seed=1)
    ends = model.predict_interval(new)
    assert np.isinf(ends["upper"]).all()
    assert 0.93 < covered(ends, new.time) < 0.97


def test_refusals():
    with pytest.raises(trams.InputError, match="Truncated"):
        trams.Conformal(trams.Coxph("Surv(entry, time, event) ~ x")).fit(simulated())
    with pytest.raises(trams.InputError, match="whole numbers"):
        trams.Conformal(trams.Lm("y ~ x")).fit(simulated(), sample_weight="z")
    with pytest.raises(trams.InputError, match="no sampling weights"):
        trams.Conformal(trams.Lm("y ~ x", weight_type="sampling")).fit(simulated(), None, "grade")
    with pytest.raises(trams.InputError, match="training rows"):
        trams.Conformal.calibrated(trams.Lm("y ~ x").fit(simulated()), simulated())
