import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad
from support import read

import trams
from trams import metrics

MGUS = read("mgus2").assign(
    time=lambda d: np.where(d.pstat, d.ptime, d.futime),
    status=lambda d: np.where(d.pstat, "progression", np.where(d.death, "death", "alive")),
)
MONTHS = [60, 120, 240]
AALEN_JOHANSEN = {"progression": [0.0341, 0.0637, 0.0998], "death": [0.3204, 0.5318, 0.7240]}


def constant_hazards(n, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    times = rng.exponential(size=(3, n)) / [
        np.full(n, 0.3),
        np.exp(0.7 * x),
        0.5 * np.exp(-0.4 * x),
    ]
    return pd.DataFrame({"x": x, "time": times.min(axis=0), "status": times.argmin(axis=0)})


def true_incidence(x, t):
    own, total = np.exp(0.7 * x), np.exp(0.7 * x) + 0.5 * np.exp(-0.4 * x)
    return own / total * -np.expm1(-total * t)


@pytest.fixture(scope="module")
def model():
    cox = trams.Coxph("Surv(time, status) ~ age + sex")
    return trams.CompetingRisks(cox, censored="alive").fit(MGUS)


def test_aalen_johansen_agrees_with_survival():
    estimate = trams.aalen_johansen(trams.Surv(MGUS.time, MGUS.status), censored="alive")
    for cause, expected in AALEN_JOHANSEN.items():
        assert_allclose(estimate.incidence(MONTHS, cause), expected, atol=5e-5)
    assert_allclose(
        estimate.confband(MONTHS, "progression")["se"],
        [0.004889258, 0.006796848, 0.009784847],
        rtol=1e-5,
    )
    any_event = trams.kaplan_meier(trams.Surv(MGUS.time, MGUS.status != "alive"))
    assert_allclose(estimate.sf(MONTHS), any_event.sf(MONTHS))


@pytest.mark.parametrize("terms", ["1", "age + sex"])
def test_fitted_incidences_lie_near_aalen_johansen(terms):
    cox = trams.Coxph(f"Surv(time, status) ~ {terms}")
    found = trams.CompetingRisks(cox, censored="alive").fit(MGUS).predict_distribution(MGUS)
    for cause, expected in AALEN_JOHANSEN.items():
        assert_allclose(found.incidence(MONTHS, cause).mean(axis=0), expected, atol=0.02)


def test_incidences_are_the_integrals_and_sum_with_survival_to_one(model):
    found, times = model.predict_distribution(MGUS[:50]), [-1, 0, 0.01, 3, 77.7, 500, 1e5, np.inf]
    curves = np.array([found.incidence(times, cause) for cause in model.causes_])
    assert_allclose(curves.sum(axis=0) + found.sf(times), 1, atol=1e-12)
    assert np.diff(curves).min() > -1e-15
    one = found[7]
    expected = quad(lambda t: (one.sf(t) * one.cause_hazard(t, "death"))[0], 0, 77.7, limit=200)[0]
    assert curves[0, 7, 4] == pytest.approx(expected, abs=1e-7)
    own = np.linspace(1, 300, 50)
    assert_allclose(
        found.incidence(own, "death", paired=True), found.incidence(own, "death").diagonal()
    )
    later = (found.incidence(120, "death") - found.incidence(60, "death")) / found.sf(60)
    assert_allclose(found.given_survival(60).incidence(120, "death"), later, atol=1e-6)
    assert_allclose(found.incidences(times)["incidence"], curves.ravel())


def estimators():
    model = trams.Coxph("Surv(time, status) ~ 1")
    yield trams.Survreg("Surv(time, status) ~ x")
    yield {1: trams.Coxph("Surv(time, status) ~ s(x)"), 2: trams.Lasso(model, ["x"], alphas=5)}
    yield trams.TransformationForest(model, ["x"], 50, random_state=0)
    yield "network"


@pytest.mark.parametrize("estimator", list(estimators()), ids=lambda own: type(own).__name__)
def test_known_incidences_are_recovered_by_any_estimator(estimator):
    if estimator == "network":
        pytest.importorskip("torch")
        estimator = trams.deep.DCTM("Surv(time, status) ~ x", random_state=0)
    x, model = (
        np.linspace(-1.5, 1.5, 7),
        trams.CompetingRisks(estimator).fit(constant_hazards(3000)),
    )
    found = model.predict_distribution({"x": x}).incidence(0.8, cause=1)
    assert np.abs(found - true_incidence(x, 0.8)).mean() < 0.04
    assert "Cause 2" in str(model.summary())


def test_arrays_give_the_formulas_fit():
    data = constant_hazards(300)
    y, X = trams.Surv(data.time, data.status), data[["x"]].to_numpy()
    by_name = trams.CompetingRisks(trams.Coxph("Surv(time, status) ~ x")).fit(data)
    assert trams.CompetingRisks(trams.Coxph()).fit(X, y).score(X, y) == pytest.approx(
        by_name.score(data)
    )
    assert by_name.score(data) == pytest.approx(
        sum(m.score(data) for m in by_name.models_.values())
    )


def test_scores_match_their_definitions_and_survive_censoring():
    model = trams.CompetingRisks(trams.Survreg("Surv(time, status) ~ x")).fit(constant_hazards(500))
    whole = constant_hazards(4000, seed=1).query("status > 0")
    found = model.predict_distribution(whole)
    risk, time = found.incidence(0.8, 1), whole.time.to_numpy()
    is_case = (whole.status == 1).to_numpy() & (time <= 0.8)
    pairs = is_case[:, None] & ((time > time[:, None]) | (whole.status == 2).to_numpy())
    expected = np.mean((is_case - risk) ** 2), (risk[:, None] > risk)[pairs].mean()
    end = np.random.default_rng(0).exponential(1.5, len(whole))
    censored = trams.Surv(np.minimum(time, end), whole.status.to_numpy() * (time < end))
    for y, tolerance in ((model.response(whole), 1e-12), (censored, 0.012)):
        scores = (
            metrics.brier_score(found, y, 0.8, cause=1),
            metrics.incidence_concordance(found, y, 0.8, 1),
        )
        assert_allclose(scores, expected, atol=tolerance)
    assert 0 < metrics.integrated_brier_score(found, censored, cause=2, censoring=censored) < 0.25
    assert metrics.log_score(found, model.response(whole)) == pytest.approx(model.score(whole))
    null = trams.CompetingRisks(trams.Survreg("Surv(time, status) ~ 1"))
    assert trams.compare([null, model], constant_hazards(500))["difference"].iloc[1] > 0.1


def test_refusals(model):
    cox = trams.Coxph("Surv(time, status) ~ age")
    for estimator, message in [
        (trams.CompetingRisks(cox), "censored="),
        (trams.CompetingRisks({"death": cox}, censored="alive"), "estimators are for"),
        (trams.CompetingRisks(trams.Coxph("Surv(time, death) ~ age")), "two causes"),
        (trams.CompetingRisks(trams.Lm("time ~ age")), "need Surv"),
        (trams.Ensemble(model), "ensemble inside"),
        (cox, "CompetingRisks"),
    ]:
        with pytest.raises(trams.InputError, match=message):
            estimator.fit(MGUS)
    with pytest.raises(trams.InputError, match="no cause 'relapse'"):
        model.predict_distribution(MGUS).incidence(60, "relapse")
    with pytest.raises(trams.UnseenLevelError, match="'lost'"):
        model.score_samples(MGUS.assign(status="lost"))
