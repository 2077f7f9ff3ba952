import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import derivative, read

import trams
from trams import TransformationForest
from trams.data.table import Table
from trams.learners.batch import Batch
from trams.learners.family import Family, theta_at_events


@pytest.mark.parametrize(
    "model",
    [
        trams.Coxph("Surv(entry, time, event) | 0 + group ~ x"),
        trams.Colr("Interval(lower, upper) | z ~ x + offset(z) | x", order=4),
        trams.Survreg("Surv(time, event) ~ x", dist="exponential"),
        trams.Lm("y ~ x + z", fixed={"z": 0.1}),
        trams.Polr("label ~ x"),
        trams.Polr("event ~ x"),
    ],
)
def test_batch_is_the_likelihood_of_the_familys_distributions(data, model, monkeypatch):
    for name in ("_PULL_ON_H", "_PULL_ON_SLOPES", "_PULL_ON_STRATA", "_RIDGE"):
        monkeypatch.setattr(f"trams.learners.batch.{name}", 0.0)
    fitted, table = model.fit(data).fitted_, Table.of(data)
    response, every = fitted.sample(model._rows(None)).response, np.arange(len(data))
    family = Family.of(fitted, 3, theta_at_events(fitted.distribution(table), response))
    base = family.base(fitted, table)
    batch = Batch(
        fitted.predictor.link,
        family,
        family.terms(base, response),
        every,
        0 * every,
        data.z.to_numpy(copy=True),
    )

    def loglik(params):
        return (
            family.distribution(base, np.tile(params, (len(data), 1))).log_likelihood(response)
            @ data.z
        )

    assert loglik(family.start) == pytest.approx(model.loglik(sample_weight="z"))
    at = family.start + np.linspace(-0.2, 0.2, family.size)
    value, gradient, curvature = (own[0] for own in batch.evaluate(at[None]))
    assert value - batch.evaluate(family.start[None])[0] == pytest.approx(
        loglik(at) - loglik(family.start)
    )
    assert_allclose(gradient, derivative(loglik, at), atol=1e-4)
    assert_allclose(-curvature, derivative(lambda p: batch.evaluate(p[None])[1][0], at), atol=1e-4)


def test_prediction_is_the_fit_under_the_neighbours_weights(draw):
    data = draw(1500, lambda d, e: d.a * (2 + d.arm) + e)
    forest = TransformationForest(trams.Lm("y ~ arm"), min_samples_leaf=100, random_state=0).fit(
        data
    )
    learned, new = forest.forest_, data[:1]
    leaves = learned.trees.leaves(learned.binning, learned.binning.codes(Table.of(data)))
    together = (leaves == leaves[:, :1]) & ~forest._out_of_bag(np.arange(len(data)))
    weights = (together / together.sum(axis=1, keepdims=True)).sum(axis=0)
    local = trams.Lm("y ~ arm").fit(data, sample_weight=weights)
    assert_allclose(forest.predict_coef(new).iloc[0], local.coef_, atol=0.005)
    p = [0.1, 0.9]
    assert_allclose(
        forest.predict_distribution(new).quantile(p),
        local.predict_distribution(new).quantile(p),
        atol=0.005,
    )


@pytest.mark.parametrize("honest", [False, True])
def test_finds_a_change_in_variance_alone(draw, honest):
    data = draw(2000, lambda d, e: (1 + (d.c > 0.5)) * e)
    forest = TransformationForest(
        trams.BoxCox("y ~ 1"), min_samples_leaf=20, random_state=0, honest=honest
    ).fit(data)
    spread = forest.partial_dependence(
        "c", lambda d: np.ptp(d.quantile([0.159, 0.841]), axis=1) / 2, values=[0.2, 0.8]
    )
    assert_allclose(spread, [1, 2], rtol=0.15)
    importance = forest.permutation_importance()["importance"]
    assert (importance.index[0], importance.iloc[1] < importance.iloc[0] / 5) == ("c", True)


def test_finds_a_treatment_effect_that_varies_with_age(draw):
    def time(d, e):
        return np.random.default_rng(1).exponential(size=len(d)) * np.exp(
            d.b - d.arm * (2 * d.a - 1)
        )

    data = draw(4000, time).rename(columns={"a": "age"})
    model = trams.Coxph("Surv(y, y < 3) ~ arm")
    forest = TransformationForest(model, random_state=0).fit(data.assign(y=data.y.clip(upper=3)))
    effects = forest.predict_coef(data[:300])["arm"]
    assert np.corrcoef(effects, data.age[:300])[0, 1] > 0.8
    assert_allclose(
        forest.partial_dependence("age", "arm", values=[0.15, 0.85]), [-0.7, 0.7], atol=0.35
    )


def test_leaves_grow_where_the_features_say_nothing(draw):
    data, new = (draw(n, lambda d, e: d.a + e, seed) for seed, n in enumerate((300, 2000)))
    model = trams.BoxCox("y ~ a")
    forest = TransformationForest(model, ["b"], random_state=0).fit(data)
    assert forest.score(new) > model.fit(data).score(new) - 0.03


def test_held_out_score_on_gbsg():
    data = read("gbsg").drop(columns="pid")
    forest = TransformationForest(trams.Coxph("Surv(rfstime, status) ~ 1"), random_state=0)
    assert forest.fit(data[data.index % 5 > 0]).score(data[::5]) > -3.25


def test_out_of_bag_score_is_that_of_new_rows_also_for_copies_in_groups(draw):
    data, new = (draw(n, lambda d, e: 2 * d.a + e, seed) for seed, n in enumerate((800, 2000)))
    copies = pd.concat([data, data])
    forest = TransformationForest(trams.Lm("y ~ 1"), random_state=0).fit(
        copies, groups=copies.index.to_numpy()
    )
    assert forest.oob_score() == pytest.approx(forest.score(new), abs=0.07)
    assert forest.oob_score() < forest.score(data)
    assert forest.oob_score() == pytest.approx(
        trams.metrics.log_score(forest.oob_distribution(), copies.y.to_numpy())
    )


def test_seed_gives_one_result_whatever_the_threads(draw):
    data = draw(3000, lambda d, e: d.a + e)
    one, two, other = (
        TransformationForest(trams.Lm("y ~ arm"), None, 20, None, n_jobs, seed)
        .fit(data)
        .predict(data)
        for seed, n_jobs in ((0, 1), (0, 3), (1, 1))
    )
    assert_array_equal(one, two)
    assert not np.array_equal(one, other)


def test_neighbourhood_without_events_keeps_a_finite_fit(draw):
    data = draw(600, lambda d, e: np.exp(e)).assign(same=1.0, empty=np.nan)
    data["event"], data["copy"] = (data.a > 0.5) & ((data.arm == 0) | (data.b > 0.5)), data.a
    forest = TransformationForest(trams.Coxph("Surv(y, event) ~ arm"), random_state=0).fit(data)
    assert forest.predict_coef(data).abs().max().item() < 8
    assert np.isfinite(forest.score_samples(data.assign(event=1, b=np.nan))).all()


def test_arrays_and_a_lost_level_in_cross_validation(data):
    X, y = data[["x", "z"]].to_numpy(), trams.Surv(data.time, data.event)
    forest = TransformationForest(trams.Coxph(), random_state=0).fit(X, y)
    assert forest.score(X, y) > trams.Coxph("Surv(time, event) ~ 1").fit(data).score(data)
    data.loc[0, "group"] = "rare"
    forest = TransformationForest(trams.Lm("y ~ 1"), ["x", "group"], 10)
    assert trams.compare({"forest": forest}, data, scores=["log_score"])["rows"].item() == 299
    with pytest.raises(trams.UnseenLevelError, match="rare"):
        forest.fit(data[1:]).predict(data)


@pytest.mark.parametrize("part", ["trees", "members"])
def test_file_whose_indices_point_outside_is_refused(data, tmp_path, part):
    forest = TransformationForest(trams.Lm("y ~ 1"), ["x"], 3).fit(data)
    own, field = getattr(forest.forest_, part), {"trees": "nodes", "members": "rows"}[part]
    values = getattr(own, field).copy()
    values.flat[2] = 10**6
    forest.forest_ = replace(forest.forest_, **{part: replace(own, **{field: values})})
    forest.save(tmp_path / "forest.trams")
    assert zipfile.is_zipfile(tmp_path / "forest.trams")
    with pytest.raises(trams.ModelFileError):
        trams.load(tmp_path / "forest.trams")
