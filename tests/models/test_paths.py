import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad
from support import read

import trams
from trams.data.rows import chained_episodes

HEART = read("heart")
FORMULA = "Surv(start, stop, event) ~ age + transplant"
PATHS = pd.DataFrame(
    {"id": ["b", "a", "b", "b"], "start": [100, 20, 0, 30], "age": 0, "transplant": [0, 1, 0, 1]}
)


def switching(n, seed=0):
    """The hazard is 1 until a subject's switch, and 3 after it."""
    rng = np.random.default_rng(seed)
    switch, total = rng.uniform(0, 1, n), rng.exponential(size=n)
    time, is_late = np.where(total < switch, total, switch + (total - switch) / 3), total > switch
    first = {"start": 0.0, "stop": np.minimum(time, switch), "event": ~is_late, "on": 0}
    second = {"start": switch, "stop": time, "event": True, "on": 1}
    episodes = pd.concat([pd.DataFrame(first), pd.DataFrame(second)[is_late]])
    return episodes.sort_index(kind="stable").rename_axis("id").reset_index()


@pytest.fixture(scope="module")
def model():
    return trams.Coxph(FORMULA).fit(HEART)


def test_survival_is_the_product_over_episodes(model):
    off, on = (model.predict_distribution({"age": [0], "transplant": [k]}) for k in (0, 1))
    found = model.predict_path(PATHS, "id")
    first = off.sf(30) * on.sf(100) / on.sf(30) * off.sf(400) / off.sf(100)
    assert_allclose(found.sf(400), np.r_[first, on.sf(400) / on.sf(20)])
    assert_allclose(
        found.hazard([10, 50]), [[off.hazard(10)[0], on.hazard(50)[0]], [0, on.hazard(50)[0]]]
    )
    p = [0.01, 0.3, 0.5, 0.9]
    assert_allclose(found.cdf(found.quantile(p), paired=True), [p, p])
    for row, horizon in [(0, 10), (0, 500), (1, 10), (1, 500)]:
        area = quad(lambda t, own=found[row]: own.sf(t)[0], 0, horizon, points=[20, 30, 100])[0]
        assert found.restricted_mean(horizon)[row] == pytest.approx(area, rel=1e-6)


def test_a_subjects_log_score_is_the_sum_over_its_episodes(model):
    last = HEART.groupby("id").last()
    score = trams.metrics.log_score(
        model.predict_path(HEART, "id"), trams.Surv(last.stop, last.event)
    )
    assert score * len(last) == pytest.approx(model.loglik_)


@pytest.mark.parametrize("name", ["cox", "forest", "ensemble", "network", "deepsurv"])
def test_a_known_path_is_recovered_by_any_estimator(name):
    formula = "Surv(start, stop, event) ~ on"
    if name in ("network", "deepsurv"):
        pytest.importorskip("torch")
    model = {
        "cox": lambda: trams.Coxph(formula),
        "forest": lambda: trams.TransformationForest(trams.Coxph(formula[:-2] + "1"), "on", 30),
        "ensemble": lambda: trams.Ensemble(trams.Survreg(formula), 3),
        "network": lambda: trams.deep.DCTM(formula, link="cloglog"),
        "deepsurv": lambda: trams.deep.DeepSurv(formula),
    }[name]()
    model.set_params(**{} if name == "cox" else {"random_state": 0}).fit(
        switching(3000), groups="id"
    )
    found = model.predict_path({"start": [0, 0.4], "on": [0, 1]}).sf([0.3, 0.7])
    assert_allclose(found[0], np.exp([-0.3, -0.4 - 0.9]), atol=0.04)


@pytest.mark.parametrize(
    "model",
    [
        trams.Ensemble(trams.Coxph(FORMULA), 4, random_state=0),
        trams.BoxCox(f"{FORMULA} + (1 | C(floor(year)))"),
    ],
    ids=["ensemble", "mixed"],
)
def test_a_constant_path_is_the_plain_prediction(model):
    rows = pd.DataFrame({"start": [0, 50, 200], "age": 1, "transplant": 1, "year": 20})
    found = model.fit(HEART).predict_path(rows).sf([20, 900])
    assert_allclose(found, model.predict_distribution(rows[:1]).sf([20, 900]), atol=1e-7)


def test_competing_risks_along_a_path():
    data = switching(4000).assign(status=lambda d: d.event * (1 + d.index % 2))
    model = trams.CompetingRisks(trams.Survreg("Surv(start, stop, status) ~ on")).fit(data)
    found = model.predict_path({"start": [0, 0.4], "on": [0, 1]})
    assert found.incidence(0.7, 1)[0] == pytest.approx(-np.expm1(-1.3) / 2, abs=0.02)
    assert found.incidence(0.7, 1) + found.incidence(0.7, 2) == pytest.approx(found.cdf(0.7))


def test_a_missing_covariate_voids_only_its_subject(model):
    found = model.predict_path(PATHS.assign(age=[np.nan, 0, 0, 0]), "id")
    for values in (found.sf(25), found.hazard(25), found.median(), found.restricted_mean(50)):
        assert np.isnan(values).tolist() == [True, False]


def test_episodes_stay_together_even_without_groups(model):
    subjects = chained_episodes(model.response(HEART))
    assert subjects.tolist() == pd.factorize(HEART.id)[0].tolist()
    assert (
        chained_episodes(trams.Surv(*read("channing")[["ageentry", "age", "death"]].T.values))
        is None
    )
    grouped = trams.Coxph(FORMULA).fit(HEART, groups="id")
    assert model.bootstrap(20, random_state=0).coef.equals(
        grouped.bootstrap(20, random_state=0).coef
    )
    tables = [trams.compare([model], HEART, groups=groups)["value"] for groups in (None, "id")]
    assert tables[0].equals(tables[1])
    ensemble = trams.Ensemble(model, 3, random_state=0)
    assert ensemble.fit(HEART).score(HEART) == ensemble.fit(HEART, groups="id").score(HEART)


def test_refusals(model):
    with pytest.raises(trams.InputError, match="groups="):
        model.predict_path(HEART)
    with pytest.raises(trams.InputError, match="does not start at the end"):
        model.predict_path(HEART.assign(stop=HEART.stop - 0.1), "id")
    with pytest.raises(trams.InputError, match="start="):
        trams.Coxph("Surv(stop, event) ~ age").fit(HEART).predict_path(HEART, "id")
