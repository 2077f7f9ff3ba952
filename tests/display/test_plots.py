import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from support import simulated

import trams
from trams import plot

NEW = pd.DataFrame({"x": 0.0, "group": ["a", "b"]})


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture
def model(data):
    return trams.Coxph("Surv(time, event) ~ x + group").fit(data)


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize("quantity", ["sf", "cdf", "pdf", "hazard", "transformation"])
def test_curves_and_bands_are_the_models(model, ax, quantity):
    y = [4, 8, 12]
    assert plot.curves(model, NEW, quantity, y, band="simultaneous", ax=ax) is ax
    band = model.confband(NEW, y, quantity, simultaneous=True).query("row == 1")
    assert_allclose(ax.lines[1].get_xydata(), band[["y", "estimate"]])
    drawn = ax.collections[1].get_paths()[0].vertices[:, 1]
    assert_allclose(np.unique(drawn), np.unique(band[["lower", "upper"]]))
    assert (legend(ax), ax.get_xlabel()) == (["group = a", "group = b"], "time")


def test_new_axes_are_made_if_none_are_given(model):
    import matplotlib.pyplot as plt

    ax = plot.transformation(model, NEW)
    assert plt.gca() is ax
    plt.close(ax.figure)


def test_quantiles_follow_a_covariate_and_are_dashed_beyond_the_data(model, ax):
    plot.quantiles(model, "x", [0.5, 0.999], at={"group": "b"}, band=True, ax=ax)
    x, medians = ax.lines[0].get_data()
    assert_allclose(medians, model.predict({"x": x, "group": "b"}))
    assert [line.get_linestyle() for line in ax.lines] == ["-", "-", "--"]


@pytest.mark.parametrize(("variable", "name"), [("x", "x"), ("group", "group[T.b]")])
def test_constant_effect_is_a_flat_line_at_the_coefficient(data, ax, variable, name):
    model = trams.BoxCox("y ~ x + group").fit(data)
    plot.effects(model, variable, ax=ax)
    assert_allclose(ax.lines[0].get_ydata(), model.coef_[name])
    drawn = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert_allclose([drawn.min(), drawn.max()], model.confint().loc[name], rtol=1e-4)


def test_coefficients_are_ratios_on_a_log_scale(model, ax):
    plot.coefficients(model, method="profile", ax=ax)
    assert_allclose(ax.lines[0].get_xdata(), np.exp(model.coef_))
    ends = [segment[:, 0] for segment in ax.collections[0].get_segments()]
    assert_allclose(ends, np.exp(model.confint("profile")))
    assert (ax.get_xscale(), ax.get_xlabel()[:12]) == ("log", "hazard ratio")


@pytest.mark.parametrize(
    "model",
    [
        trams.Survreg("Surv(time, event) ~ x + group"),
        trams.Survreg("Surv(4 * z * (z > 2), time, event) ~ x + group"),
        trams.Survreg("Interval(lower, upper) ~ x + group"),
        trams.Polr("label ~ x + group"),
        trams.Ensemble(trams.Colr("Count(visits) ~ x + group"), 2, random_state=0),
    ],
)
def test_checks_of_a_right_model_lie_close_to_their_aims(model):
    data = simulated(5000)
    data = data[data.time > 4 * data.z * (data.z > 2)] if "4 * z" in repr(model) else data
    axes = Figure().subplots(4)
    model.fit(data)
    fitted, seen = plot.against_data(model, data, "group", ax=axes[0]).lines[:2]
    x, heights = (np.asarray(own)[1::2] for own in seen.get_data())
    assert np.nanmedian(np.abs(np.interp(x, *fitted.get_data()) - heights)) < 0.03
    expected, residuals = plot.qq(model, data, ax=axes[1]).lines[1].get_data()
    assert np.abs(expected - residuals)[np.abs(expected) < 2].max() < 0.15
    assert_allclose(*plot.calibration(model, data, ax=axes[2]).lines[0].get_data(), atol=0.06)
    assert plot.pit(model, data, ax=axes[3]).patches[-1].get_xy()[:, 1].max() < 1.2


@pytest.mark.parametrize("late", [0.0, 1.5])
def test_right_model_meets_kaplan_meier_under_late_entry_and_selective_censoring(ax, late):
    rng = np.random.default_rng(0)
    x, entry = rng.normal(size=20_000), rng.uniform(0, late, 20_000)
    time, end = rng.exponential(size=(2, 20_000)) * np.exp(-1.2 * x)
    data = pd.DataFrame(
        {"x": x, "entry": entry, "time": np.minimum(time, entry + end), "event": time < entry + end}
    )
    model = trams.Survreg("Surv(entry, time, event) ~ x").fit(data[time > entry])
    fitted, seen = plot.against_data(model, ax=ax).lines[:2]
    assert np.interp(2, *fitted.get_data()) == pytest.approx(
        np.interp(2, *seen.get_data()), abs=0.02
    )


def test_effect_in_a_model_of_hazards_is_their_log_ratio(data, ax):
    model = trams.Coxph("Surv(time, event) | group ~ x").fit(data)
    plot.effects(model, "group", [4, 9], at={"x": 0}, ax=ax)
    assert_allclose(
        ax.lines[0].get_ydata(),
        np.diff(model.predict_distribution(NEW).loghazard([4, 9]), axis=0)[0],
    )
    assert ax.get_ylabel() == "log hazard ratio for group"


def test_qq_plot_shows_a_wrong_model_also_under_weights(data, ax):
    data["y"] = np.exp(2 * data.x)
    model = trams.Lm("y ~ z", weight_type="frequency").fit(data, sample_weight="visits")
    expected, residuals = plot.qq(model, ax=ax).lines[1].get_data()
    assert np.abs(expected - residuals).max() > 2


def test_nonparametric_estimate_with_its_band(data, ax):
    estimate = trams.kaplan_meier(trams.Surv(data.time, data.event))
    x, heights = plot.nonparametric(estimate, "cdf", band=True, ax=ax).lines[0].get_data()
    assert_allclose(heights[1::2], estimate.cdf(x[1::2]))
    assert len(ax.collections) == 1


def test_names_stay_text(data, ax):
    data = data.assign(_g=data.group.map({"a": r"$\frac$", "b": "$1 to $5", "c": "c"}))
    model = trams.Lm("y ~ _g").fit(data)
    plot.curves(model, data.drop_duplicates("_g").sort_values("_g"), ax=ax)
    ax.figure.savefig(io.BytesIO(), format="svg")
    assert legend(ax)[0] == r" _g = \$1 to \$5"


def test_refusals(model, data):
    ensemble = trams.Ensemble(model, 2).fit(data)
    for draw, message in (
        (lambda: plot.curves(model, NEW, "survival"), "Unknown quantity"),
        (lambda: plot.curves(model, NEW, labels=["one"]), "1 labels"),
        (lambda: plot.curves(ensemble, NEW, band="pointwise"), "maximum-likelihood"),
        (lambda: plot.quantiles(model, "grup"), "Did you mean 'group'"),
        (lambda: plot.qq(ensemble), "data="),
        (lambda: plot.calibration(model, time=500), "within the data"),
        (lambda: plot.qq(data), "fitted trams model"),
    ):
        with pytest.raises(trams.InputError, match=message):
            draw()
