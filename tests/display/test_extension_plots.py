import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import simulated

import trams
from trams import plot

DATA = simulated(400)


@pytest.fixture
def ax():
    return plt.Figure().subplots()


def test_smooth_draws_a_curve_for_each_level(ax):
    model = trams.Lm("y ~ group + s(x):group").fit(DATA)
    lines = plot.smooth(model, "x", ax=ax).lines
    assert [line.get_label() for line in lines[:3]] == [f"group = {own}" for own in "abc"]
    assert_allclose(lines[1].get_ydata(), model.smooth_effect("x", at={"group": "b"})["estimate"])


def test_random_effects_are_in_order(ax):
    model = trams.Lm("y ~ x + (x | site)").fit(DATA)
    expected = model.random_effects().query("term == 'x'")["estimate"]
    assert_allclose(plot.random_effects(model, "x", ax=ax).lines[0].get_xdata(), np.sort(expected))


def test_penalty_plots_follow_the_path(ax):
    model = trams.Lasso(trams.Lm("y ~ x + z + group"), alphas=8).fit(DATA)
    line = plot.penalty_path(model, ax=ax).lines[0]
    assert_allclose(line.get_ydata(), model.path_["x"] * DATA.x.std(ddof=0))
    ax.clear()
    assert (
        max(plot.penalty_scores(model, ax=ax).lines[0].get_ydata())
        == model.scores_["log_score"].max()
    )


def test_incidences_lie_near_the_data(ax):
    model = trams.CompetingRisks(trams.Coxph("Surv(time, cause) ~ x")).fit(DATA)
    fitted, seen = plot.incidence_against_data(model, DATA, cause=1, ax=ax).lines[:2]
    assert_allclose(fitted.get_ydata(), seen.get_ydata(), atol=0.05)
    ax.clear()
    line = plot.incidence(model, DATA[:2], y=[5, 9], ax=ax).lines[3]
    assert_allclose(line.get_ydata(), model.predict_distribution(DATA[1:2]).incidence([5, 9], 2)[0])


def test_paths_and_intervals_show_their_predictions(ax):
    model, path = (
        trams.Coxph("Surv(entry, time, event) ~ x").fit(DATA),
        {"entry": [0, 3], "x": [0, 1]},
    )
    line = plot.paths(model, path, y=[2, 8], ax=ax).lines[0]
    assert_allclose(line.get_ydata(), model.predict_path(path).sf([2, 8])[0])
    ax.clear()
    conformal = trams.Conformal(trams.Lm("y ~ x")).fit(DATA)
    heights = (
        plot.intervals(conformal, "x", DATA, ax=ax).collections[0].get_paths()[0].vertices[:, 1]
    )
    assert heights.max() == pytest.approx(conformal.predict_interval(DATA)["upper"].max())


@pytest.mark.parametrize("other", [trams.Lm("time ~ 1"), trams.Polr("label ~ 1")])
def test_joint_names_its_axes(other, ax):
    model = trams.Multivariate({"$a$": trams.Lm("x ~ 1"), "b": other}).fit(DATA)
    assert plot.joint(model, DATA[:1], ax=ax).get_xlabel() == r"\$a\$"
    assert len(ax.collections) == 1
    with pytest.raises(trams.InputError, match="takes a Lasso"):
        plot.penalty_path(model)
