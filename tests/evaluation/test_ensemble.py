import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import simulated

import trams

COX = trams.Coxph("Surv(entry, time, event) ~ x + group")


def test_cdf_and_mean_are_the_members_average(data):
    ensemble = trams.Ensemble(COX, 4, random_state=0).fit(data)
    whole = ensemble.predict_distribution(data[:9])
    parts = [member.predict_distribution(data[:9]) for member in ensemble.members_]
    assert_allclose(whole.cdf([1e-6, 5, 20]), np.mean([p.cdf([1e-6, 5, 20]) for p in parts], 0))
    assert_allclose(whole.mean(), np.mean([part.mean() for part in parts], axis=0))
    assert len({member.coef_["x"] for member in ensemble.members_}) == 4


def test_truncation_divides_the_mixture_not_its_members(data):
    ensemble, rows = trams.Ensemble(COX, 3, random_state=0).fit(data), data[data.event == 1]
    whole = ensemble.predict_distribution(rows)
    expected = whole.logpdf(rows.time, paired=True) - whole.logsf(rows.entry, paired=True)
    assert_allclose(ensemble.score_samples(rows), expected)


def test_top_keeps_the_lowest_validation_losses(data):
    every, best = (trams.Ensemble(COX, 6, top, 0).fit(data) for top in (None, 2))
    assert_array_equal(best.validation_losses_, np.sort(every.validation_losses_)[:2])


def test_result_does_not_depend_on_the_processes(data):
    one, two = (trams.Ensemble(COX, 2, None, 0, n_jobs=n).fit(data) for n in (1, 2))
    assert_allclose(one.predict(data), two.predict(data))


def test_rare_level_survives_every_sample(data):
    data.loc[data.event.idxmax(), "group"] = "rare"
    assert np.isfinite(trams.Ensemble(COX, 8, random_state=0).fit(data).score_samples(data)).all()


def test_groups_are_drawn_whole_and_a_dot_skips_them(data):
    table = data[["y", "x"]].assign(subject=data.index // 3, w=1.0)
    ensemble = trams.Ensemble(trams.Lm("y ~ ."), 2, random_state=0).fit(table, None, "w", "subject")
    member = ensemble.members_[0]
    assert member.coef_.index.tolist() == ["x"]
    assert not np.ptp(member._training.rows.weights.reshape(-1, 3), axis=1).any()


def test_semi_synthetic_data_follow_the_model(data):
    model = trams.Survreg("Surv(time, event) ~ x").fit(data)
    drawn = trams.semi_synthetic(model, data, 20, follow_up=12, random_state=0)
    assert_array_equal(drawn.x, data.x[drawn.source_row])
    assert_array_equal(drawn.event == 0, drawn.time == 12)
    assert_allclose(trams.Survreg(model.formula).fit(drawn).params_, model.params_, rtol=0.07)
    assert trams.semi_synthetic(model, data, 50).time.max() == data.time.max()


def test_refusals(data):
    with pytest.raises(trams.InputError, match="top must be"):
        trams.Ensemble(COX, 3, top=4).fit(data)
    with pytest.raises(trams.InputError, match="trams estimator"):
        trams.Ensemble("coxph").fit(data)


def test_members_validate_on_fewer_rows_unless_the_best_are_chosen():
    data = simulated(30_000)
    some, every = (
        trams.Ensemble(trams.Lm("x ~ z"), 3, top, random_state=0).fit(data) for top in (None, 3)
    )
    assert 0 < np.abs(some.validation_losses_ - every.validation_losses_).max() < 0.05
    assert_allclose(some.predict(data[:5]), every.predict(data[:5]))
