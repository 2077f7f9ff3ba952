import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import read

import trams
from trams.inference.simulation import Simulator

KINDS = ["case", "parametric"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "model",
    [
        trams.Survreg("Surv(entry, time, event) ~ x + z"),
        trams.Colr("Interval(lower, upper) ~ x + z", order=4, log_first=True),
        trams.Polr("label ~ x + z"),
    ],
)
def test_errors_are_near_the_models(data, model, kind):
    draws = model.fit(data).bootstrap(200, kind, 0)
    assert_allclose(draws.se, model.se_, rtol=0.2)
    assert_allclose(draws.confint(), model.confint(vcov=draws.vcov()), atol=model.se_.max() / 2)
    assert list(draws.params.columns) == list(model.params_.index)


def test_a_row_that_a_sample_leaves_out_does_not_trap_the_solver(data):
    """Its tiny weight lets a step of little gain make it all but impossible."""
    model = trams.Colr("Interval(lower, upper) ~ x + z", order=4, log_first=True).fit(data)
    assert model.bootstrap(400, "case", 1).n_failed == 0


@pytest.mark.parametrize("kind", KINDS)
def test_counts_stand_for_rows(kind):
    model = trams.Polr("C(Sat, levels=['Low', 'Medium', 'High']) ~ Cont", weight_type="frequency")
    model.fit(read("housing"), sample_weight="Freq")
    assert_allclose(model.bootstrap(200, kind, 0).se, model.se_, rtol=0.15)


def test_groups_are_drawn_whole(data):
    copies = pd.concat([data[:80]] * 4)
    model = trams.Lm("y ~ x").fit(copies, groups=copies.index.to_numpy())
    clustered = np.sqrt(model.vcov("sandwich").loc["x", "x"])
    assert model.bootstrap(300, random_state=0).se["x"] == pytest.approx(clustered, rel=0.15)
    assert clustered > 1.6 * model.se_["x"]


def test_seed_gives_one_result_whatever_the_jobs(data):
    model = trams.Coxph("Surv(time, event) ~ x").fit(data)
    one, two = (model.bootstrap(60, random_state=3, n_jobs=n_jobs).params for n_jobs in (1, 2))
    assert_allclose(one, two, atol=1e-10)


def test_any_statistic_has_a_percentile_interval(data):
    model = trams.Survreg("Surv(time, event) ~ x").fit(data)
    draws = model.bootstrap(199, "parametric", 0)
    assert_allclose(draws.confint(lambda own: own.coef_), draws.confint())
    assert_array_equal(draws.confint().loc["x"], np.sort(draws.coef["x"])[[4, 194]])
    medians = draws.confint(lambda own: own.predict(data[:2]))
    assert_allclose(medians, model.quantile_interval(data[:2])[["lower", "upper"]], rtol=0.04)


@pytest.mark.parametrize("kind", KINDS)
def test_rare_level_neither_ends_the_run_nor_inflates_its_error(data, kind):
    data["rare"] = data.index.isin([*data.index[data.event == 0][:6], data.event.idxmax()])
    model = trams.Polr("event ~ x + rare").fit(data)
    with pytest.warns(UserWarning, match="no finite estimate for 'rare'"):
        draws = model.bootstrap(100, kind, 0)
    assert len(draws.coef) == 100
    assert draws.se["rare"] < 2 * model.se_["rare"]
    assert np.isfinite(draws.confint()).to_numpy().tolist() == [[True, True], [False, True]]


def test_drawn_responses_are_censored_like_the_real_ones(cox):
    model = cox("~ arm")
    rows = model._rows(None)
    real = model.fitted_.sample(rows).response
    simulator = Simulator(model.predict_distribution(rows.table), real)
    drawn = simulator.draw(np.random.default_rng(0))
    counts = [
        {k: len(own) for k, own in r.observed.by_kind.items() if len(own) > 30}
        for r in (real, drawn)
    ]
    assert counts[1] == pytest.approx(counts[0], rel=0.2)
    assert drawn.observed.lower.max() <= real.observed.lower.max()


@pytest.mark.parametrize("scheme", ["detection limit", "one inspection"])
def test_other_ways_of_censoring_leave_no_bias(data, scheme):
    limit = -2.0 if scheme == "detection limit" else data.z - 3
    data["upper"] = np.where(data.y <= limit, limit, data.y if np.ndim(limit) == 0 else np.nan)
    data["lower"] = np.where(data.y <= limit, np.nan, data.y if np.ndim(limit) == 0 else limit)
    model = trams.Lm("Interval(lower, upper) ~ x").fit(data)
    draws, errors = model.bootstrap(300, "parametric", 0).params, np.sqrt(np.diag(model.vcov()))
    assert_allclose((draws.mean() - model.params_) / errors, 0, atol=0.3)
    assert_allclose(draws.std(), errors, rtol=0.15)


def test_sampling_weights_allow_only_cases(data):
    model = trams.Lm("y ~ x", weight_type="sampling").fit(data, sample_weight="z")
    assert_allclose(model.bootstrap(200, random_state=0).se, model.se_, rtol=0.15)
    with pytest.raises(trams.InputError, match="kind='case'"):
        model.bootstrap(kind="parametric")
