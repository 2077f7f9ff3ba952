import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import simulated

import trams
from trams import metrics

TRAIN, NEW = simulated(400), simulated(200, seed=1)


def test_evaluate_gives_the_metrics():
    model = trams.Coxph("Surv(time, event) ~ x").fit(TRAIN)
    found, y, predicted = (
        trams.evaluate(model, NEW, times=5),
        model.response(NEW),
        model.predict_distribution(NEW),
    )
    expected = [own(predicted, y) for own in (metrics.log_score, metrics.crps, metrics.concordance)]
    assert_allclose(found["value"], [*expected, metrics.brier_score(predicted, y, 5)])
    assert found["se"].iloc[0] == pytest.approx(model.score_samples(NEW).std() / np.sqrt(200))


def test_simulated_causes_follow_the_incidences():
    model = trams.CompetingRisks(trams.Coxph("Surv(time, cause) ~ x")).fit(TRAIN)
    draws, own = (
        model.simulate(NEW[:1], 20_000, 0, follow_up=9),
        model.predict_distribution(NEW[:1]),
    )
    expected = np.ravel([own.sf(9), own.incidence(9, 1), own.incidence(9, 2)])
    assert_allclose(draws["status"].value_counts(normalize=True).sort_index(), expected, atol=0.01)
    assert draws["time"].max() == 9


def test_simulated_rows_of_a_new_group_share_its_effect():
    model = trams.Lm("y ~ (1 | site)").fit(TRAIN)
    draws = model.simulate({"site": [98, 98, 99]}, 20_000, 0)["y"].unstack("row").corr()
    variance = model.params_.iloc[-1] ** 2
    assert_allclose(draws[0], [1, variance / (1 + variance), 0], atol=0.02)
