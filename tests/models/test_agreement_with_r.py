import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import read

import trams

FITS = json.loads((Path(__file__).parent / "tram_fits.json").read_text())["fits"]
TRIAL = "Interval(dfs_lower, dfs_upper)"


@pytest.mark.parametrize("case", FITS, ids=lambda case: case["id"])
def test_fit_agrees_with_tram(case):
    data, expected = read(case["data"]), case["expected"]
    for column, levels in case.get("ordered", {}).items():
        data[column] = pd.Categorical(data[column], levels, ordered=True)
    model = getattr(trams, case["model"])(case["formula"], **case["options"])
    model.fit(data, sample_weight=case.get("weights"))

    assert model.loglik_ == pytest.approx(expected["loglik"], abs=1e-4)
    assert len(model.params_) == expected["n_params"]
    for name, value in expected.get("coef", {}).items():
        assert model.coef_[name] == pytest.approx(value, abs=0.005 * expected["se"][name])
        assert model.se_[name] == pytest.approx(expected["se"][name], rel=2e-3)
    for name, value in expected.get("scale_coef", {}).items():
        assert model.scale_coef_[name] == pytest.approx(value, abs=1e-3)
    if "at" in expected:
        distribution = model.predict_distribution(data.head(3))
        assert_allclose(distribution.cdf(expected["at"]).T, expected["cdf"], atol=1e-4)
        assert_allclose(distribution.pdf(expected["at"]).T, expected["pdf"], 5e-3, 1e-8)


def test_likelihood_ratio_of_the_trial():
    model = trams.Coxph(f"{TRIAL} ~ arm", order=6, support=(228, 2204), log_first=True)
    summary = model.fit(read("cao")).summary()
    assert summary.test.statistic == pytest.approx(4.8388, abs=1e-4)
    assert "flat at its upper end" in summary.notes[0]


def test_sandwich_errors_of_the_trial():
    """From R's sandwich, with no small-sample factor."""
    data, model = read("cao"), trams.Survreg(f"{TRIAL} ~ arm + age")
    assert model.fit(data).se_.iloc[0] == pytest.approx(0.106504, abs=1e-6)
    model.set_params(weight_type="sampling")
    assert model.fit(data).se_.iloc[0] == pytest.approx(0.108590, abs=1e-6)
    model.fit(data, sample_weight=np.full(len(data), 7.5), groups="centre")
    assert model.se_.iloc[0] == pytest.approx(0.099768, abs=1e-6)


def test_lm_is_least_squares(data):
    summary = trams.Lm("y ~ x + z").fit(data).summary()
    design = np.column_stack([np.ones(len(data)), data.x, data.z])
    coef, (squares,), *_ = np.linalg.lstsq(design, data.y)
    variance = squares / len(data)
    errors = np.sqrt(variance * np.linalg.inv(design.T @ design).diagonal())
    assert_allclose(summary.classical["estimate"], [*coef, np.sqrt(variance)], rtol=1e-9)
    assert_allclose(summary.classical["se"].iloc[:3], errors, rtol=1e-6)
    assert summary.loglik == pytest.approx(-len(data) / 2 * (np.log(2 * np.pi * variance) + 1))


def test_binary_polr_is_logistic_regression(data):
    from sklearn.linear_model import LogisticRegression

    peer = LogisticRegression(C=1e12, tol=1e-10).fit(data[["x", "z"]], data.y > 0)
    model = trams.Polr("y > 0 ~ x + z").fit(data)
    assert_allclose(model.params_, [-peer.intercept_[0], *peer.coef_[0]], atol=1e-6)


# survival 3.5-3: log-likelihood, intercept, hormon, its error, scale.
SURVREG = {
    "weibull": (-2604.122649, 7.8223761, 0.28509783, 0.09283091, 0.7408077),
    "exponential": (-2620.373922, 8.0188847, 0.34321614, 0.12471777, 1),
    "rayleigh": (-2641.941347, 7.6716433, 0.22632302, 0.062454697, 0.5),
    "lognormal": (-2583.825892, 7.6018997, 0.33421611, 0.097658162, 1.0322267),
    "loglogistic": (-2590.927085, 7.5926904, 0.34179689, 0.097441228, 0.59831439),
    "gaussian": (-2685.078853, 1828.3211, 322.88796, 88.515517, 937.00481),
    "logistic": (-2700.211936, 1814.1522, 365.20163, 94.274233, 569.66272),
}


@pytest.mark.parametrize("dist", SURVREG)
def test_classical_scale_agrees_with_survreg(dist):
    model = trams.Survreg("Surv(rfstime, status) ~ hormon + nodes", dist=dist).fit(read("gbsg"))
    table = model.summary().classical
    intercept, hormon, _, sigma = table["estimate"]
    found = model.loglik_, intercept, hormon, table["se"]["hormon"], sigma
    assert_allclose(found, SURVREG[dist], rtol=1e-6)


def test_default_coxph_is_close_to_the_partial_likelihood():
    coef, se = [-0.35298, 0.057709, -0.000863], [0.128321, 0.0066618, 0.0059934]  # survival 3.5-3
    model = trams.Coxph("Surv(rfstime, status) ~ hormon + nodes + age").fit(read("gbsg"))
    assert (np.abs(model.coef_ - coef) < 0.1 * np.array(se)).all()
    assert_allclose(model.se_, se, rtol=0.01)
