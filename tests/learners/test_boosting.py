import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from support import read

import trams
from trams import ConditionalBoosting, ShiftBoosting

LEARNERS = ["linear", "spline", "tree"]


@pytest.mark.parametrize(
    "model",
    [
        trams.Coxph("Surv(entry, time, event) ~ z", order=5, log_first=True),
        trams.Survreg("Interval(lower, upper) ~ z + offset(z / 3)"),
        trams.Polr("label ~ z"),
    ],
)
def test_linear_steps_reach_the_maximum_likelihood(data, model):
    booster = ShiftBoosting(model, ["x", "group"], n_steps=400, learning_rate=0.5).fit(data)
    twin = type(model)(**model.get_params() | {"formula": f"{model.formula} + x + group"}).fit(data)
    assert_allclose(booster.score_samples(data), twin.score_samples(data), atol=0.02)
    assert booster.coef_["z"] == pytest.approx(twin.coef_["z"], abs=0.003)


@pytest.mark.parametrize("kind", [ShiftBoosting, ConditionalBoosting])
@pytest.mark.parametrize("learner", LEARNERS)
def test_predictions_have_the_loss_that_training_reached(draw, kind, learner):
    data = draw(500, lambda d, e: 3 * d.a + d.kind.isin(["q", "t"]) + (1 + d.b) * e).assign(
        same=1.0
    )
    data.loc[data.y > 4, "c"], data.loc[::7, "kind"] = np.nan, None
    booster = kind(trams.Lm("y ~ arm"), learner=learner, n_steps=36, random_state=0).fit(data)
    losses = booster.risk_path_["training"]
    # Only the last refit of the shared parameters lies between them.
    assert -1e-3 < losses.iloc[-1] + booster.score(data) < 0.005
    assert losses.iloc[-1] < losses.iloc[0] - 0.2
    assert "same" not in booster.selected_


@pytest.mark.parametrize("learner", LEARNERS)
def test_validation_stops_early_on_noise_and_selects_the_signal(draw, learner):
    noise, signal = draw(500, lambda d, e: e), draw(500, lambda d, e: 3 * d.a + d.arm + e)
    booster = ConditionalBoosting(trams.BoxCox("y ~ arm"), learner=learner, random_state=0)
    assert booster.fit(noise).n_steps_ < 15
    path = booster.fit(signal).risk_path_["validation"]
    assert booster.n_steps_ == sum(path.loc[stage].idxmin() for stage in ("shift", "shape"))
    assert (booster.selected_.index[0], booster.coef_["arm"]) == ("a", pytest.approx(1, abs=0.25))
    new = draw(4000, lambda d, e: 3 * d.a + d.arm + e, seed=1)
    assert booster.score(new) == pytest.approx(-path.min(), abs=0.08)
    assert booster.permutation_importance(new).index[0] == "a"


@pytest.mark.parametrize("learner", LEARNERS)
def test_only_conditional_boosting_follows_a_changing_spread(draw, learner):
    data = draw(2000, lambda d, e: np.exp(2 * d.b) * e)
    spreads = [
        kind(trams.BoxCox("y ~ 1"), learner=learner, random_state=0)
        .fit(data)
        .partial_dependence(
            "b", lambda d: np.ptp(d.quantile([0.159, 0.841]), axis=1) / 2, values=[0.2, 0.8]
        )
        for kind in (ShiftBoosting, ConditionalBoosting)
    ]
    assert spreads[0].max() < 1.1 * spreads[0].min()
    assert_allclose(spreads[1], np.exp([0.4, 1.6]), rtol=0.2)


@pytest.mark.parametrize(
    "learner",
    [
        trams.TransformationTree(trams.Lm("y ~ arm")),
        trams.TransformationForest(trams.Lm("y ~ arm"), random_state=0),
        ConditionalBoosting(trams.Lm("y ~ arm"), learner="tree", random_state=0),
    ],
)
def test_copies_of_rows_are_not_learned_by_heart(draw, learner):
    data, new = (draw(300, lambda d, e: 2 * d.a + e, seed) for seed in (0, 1))
    copies = 5 + np.arange(300) % 5
    plain, weighted = (learner.fit(data, sample_weight=own).score(new) for own in (None, copies))
    assert weighted == pytest.approx(plain, abs=0.05)
    assert learner.fit(data.loc[data.index.repeat(copies)]).score(new) == pytest.approx(weighted)


def test_counts_in_a_table_are_cases():
    housing, model = read("housing"), trams.Polr("C(Sat, levels=['Low', 'Medium', 'High']) ~ 1")
    tree = trams.TransformationTree(model).fit(housing, sample_weight="Freq")
    assert (tree.nodes_["feature"][0], tree.nodes_["rows"][0]) == ("Infl", 1681)
    booster = ShiftBoosting(model, random_state=0).fit(housing, sample_weight="Freq")
    assert booster.score(housing, sample_weight="Freq") == pytest.approx(
        -1739.575 / 1681, abs=0.002
    )


def test_wild_feature_does_not_flatten_a_predicted_distribution(draw):
    data = draw(1000, lambda d, e: np.exp(2 * d.b) * e)
    booster = ConditionalBoosting(trams.BoxCox("y ~ 1"), ["b"], random_state=0).fit(data)
    spreads = np.ptp(booster.predict_distribution({"b": [1.0, 9.0]}).quantile([0.1, 0.9]), axis=1)
    assert spreads[1] < 2 * spreads[0]


def test_splines_follow_a_curve(draw):
    data = draw(1000, lambda d, e: 2 * np.sin(6 * d.a) + e)
    booster = ShiftBoosting(trams.Lm("y ~ 1"), learner="spline", random_state=0).fit(data)
    found = booster.partial_dependence("a")
    assert_allclose(found, 2 * np.sin(6 * found.index), atol=0.3)


@pytest.mark.parametrize("learner", LEARNERS)
def test_predictions_rise_also_far_outside_the_data(draw, learner):
    data = draw(300, lambda d, e: np.exp(d.a + d.b * e))
    booster = ConditionalBoosting(
        trams.Colr("y ~ arm"), learner=learner, n_steps=60, flexibility=4
    ).fit(data)
    new = data.assign(a=(data.a - 0.5) * 50, b=(data.b - 0.5) * 50)
    assert (
        np.diff(booster.predict_distribution(new).transformation(np.linspace(-5, 30, 200))) > 0
    ).all()


def test_seed_gives_one_result_whatever_the_threads(draw):
    data = draw(16_000, lambda d, e: d.a + e)
    one, two = (
        ShiftBoosting(trams.Lm("y ~ 1"), None, "tree", 0, n_jobs=n_jobs, cv=2)
        .fit(data)
        .predict(data[:99])
        for n_jobs in (1, 2)
    )
    assert_array_equal(one, two)


def test_plots_show_the_path_the_selection_and_the_dependence(draw):
    data, axes = draw(300, lambda d, e: 2 * d.a + e), Figure().subplots(3)
    booster = ShiftBoosting(trams.Lm("y ~ 1"), random_state=0).fit(data)
    kept = trams.plot.risk_path(booster, ax=axes[0]).lines[2].get_ydata()
    assert_allclose(kept, booster.risk_path_["validation"][: booster.n_steps_ + 1])
    bars = trams.plot.importance(booster.selected_, ax=axes[1]).patches
    assert [bar.get_width() for bar in bars] == list(booster.selected_)
    line = trams.plot.partial_dependence(booster, "kind", ax=axes[2]).lines[0]
    assert_allclose(line.get_ydata(), booster.partial_dependence("kind"))
    with pytest.raises(trams.InputError, match="held-out rows"):
        booster.permutation_importance()


@pytest.mark.parametrize("kind", [trams.TransformationForest, ShiftBoosting])
@pytest.mark.parametrize("progress", [True, False])
def test_progress_shows_a_bar_only_if_asked(draw, capsys, kind, progress):
    kind(trams.Lm("y ~ 1"), random_state=0, progress=progress).fit(draw(100, lambda d, e: e))
    assert bool(capsys.readouterr().err) == progress
