import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import trams


def curved(n, seed=0):
    rng = np.random.default_rng(seed)
    x, z, w = rng.uniform(-2, 2, (3, n))
    side = rng.choice(["a", "b"], n)
    shift = np.sin(2 * x) + 0.4 * z
    onset, end = (rng.exponential(size=n) * np.exp(-shift)) ** 0.6, rng.exponential(3, n)
    return pd.DataFrame(
        {"x": x, "z": z, "w": w, "side": side, "time": np.minimum(onset, end), "event": onset < end}
    ).assign(y=np.where(side == "a", np.sin(2 * x), 0) + rng.normal(size=n) * np.exp(z**2 / 4))


@pytest.fixture(scope="module")
def model():
    return trams.Coxph("Surv(time, event) ~ s(x) + s(z) + s(w)").fit(curved(1500))


def test_curves_and_their_smoothness_are_recovered(model):
    data, table = curved(1500), model.summary().smooth_terms
    band = model.smooth_effect("x", simultaneous=True)
    truth = np.sin(2 * band.index) - np.sin(2 * data.x).mean()
    assert ((band["lower"] < truth) & (truth < band["upper"])).all()
    assert np.abs(band["estimate"] - truth).mean() < 0.07
    assert table["edf"]["s(x)"] > 5
    assert table["edf"]["s(z)"] < 2.5
    assert table["p"]["s(x)"] < 1e-10 < 0.01 < table["p"]["s(w)"] == model.test("s(w)").pvalue


def test_the_curve_is_what_predictions_use_and_goes_on_as_a_line(model):
    x = [-5.0, -4, -3, 0, 1]
    h = model.predict_distribution({"x": x, "z": 0, "w": 0}).transformation(1.0)
    curve = model.smooth_effect("s(x)", x)["estimate"].to_numpy()
    assert_allclose(np.diff(h), np.diff(curve))
    assert np.diff(curve[:3], 2) == pytest.approx(0, abs=1e-10)


def test_the_penalty_is_the_integrated_squared_second_derivative(model):
    design, x = model.fitted_.encoder.shift, np.linspace(-2, 2, 4001)
    columns = design.columns(model._table({"x": x, "z": 0, "w": 0}))[:9]
    bends = np.diff(columns, 2) / 1e-3**2
    gram = bends @ bends.T * 1e-3 * curved(1500).x.std(ddof=0) ** 3
    assert_allclose(gram, np.diag([0, *[1] * 8]), atol=1e-4)


def test_loglik_is_without_the_penalty_and_ignores_the_unit(model):
    data = curved(1500)
    assert model.loglik_ == pytest.approx(model.score_samples(data).sum())
    moved = trams.Coxph(model.formula).fit(data.assign(x=2020 + 1e-3 * data.x))
    assert moved.loglik_ == pytest.approx(model.loglik_)


def test_curves_by_level_and_in_the_scale():
    model = trams.Lm("y ~ side + s(x):side | s(z)").fit(curved(3000))
    own, other = (model.smooth_effect("x", at={"side": side}) for side in "ab")
    assert np.corrcoef(own["estimate"], np.sin(2 * own.index))[0, 1] > 0.98
    assert np.abs(other["estimate"]).max() < 0.15
    spread = model.smooth_effect("z", [0, 1.5])["estimate"]
    assert spread.diff().iloc[1] == pytest.approx(-(1.5**2) / 2, abs=0.2)
    with pytest.raises(trams.InputError, match="at="):
        model.smooth_effect("x")


def test_other_terms_keep_their_inference(tmp_path):
    model = trams.Coxph("Surv(time, event) ~ s(x) + z").fit(curved(500))
    assert_allclose(model.confint("profile", terms="z"), model.confint(terms="z"), atol=0.01)
    assert list(model.proportionality_test().index) == ["z", "(all terms)"]
    model.report(tmp_path / "page.html")
    assert "The effect of s(x)" in (tmp_path / "page.html").read_text()
    with pytest.raises(trams.InputError, match="Wald"):
        model.test("s(x)", "lr")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y | s(x) ~ z", "use bs or cr"),
        ("y ~ s(x) + x", "collinear"),
        ("y ~ s(x, z)", "one variable"),
        ("y ~ s(x, k=2)", "from 3"),
        ("y ~ s(x, k=5000)", "limit"),
        ("y ~ s(side)", "must hold numbers"),
        ("y ~ s(x > 0)", "three different"),
        ("y ~ log(s(x))", "inside another"),
    ],
)
def test_refusals(formula, message):
    with pytest.raises(trams.InputError, match=message):
        trams.Lm(formula).fit(curved(100))
