import numpy as np
import pandas as pd
import pytest
import scipy.special
from numpy.testing import assert_allclose
from support import derivative, simulated

import trams
from trams.inference.functionals import CURVES

NARROW = 1e-4  # a level at which every interval is straight
Z = 1.959963984540054
MODELS = {
    "default": (trams.Coxph("Surv(time, event) | 0 + group ~ x"), [3.0, 9.0]),
    "scale": (trams.Survreg("Interval(lower, upper) ~ x + offset(z) | z"), [3.0, 9.0]),
    "varying": (trams.BoxCox("y | z ~ x", smoothing=50), [-2.0, 1.0]),
    "counts": (trams.Colr("Count(visits) ~ x"), [0, 2]),
    "levels": (trams.Polr("grade | group ~ x"), [1, 3]),
}


@pytest.fixture(scope="module", params=MODELS)
def case(request):
    model, y = MODELS[request.param]
    data = simulated(600)
    return model.fit(data), y, data[:2], data[2:3]


def delta_errors(model, function):
    gradient = derivative(
        lambda p: np.ravel(function(model.with_params(p))), model.params_.to_numpy(), 1e-6
    )
    return np.sqrt(np.diag(gradient @ model.vcov().to_numpy() @ gradient.T))


def check_difference(model, table, new, versus, predict):
    def difference(own):
        return predict(own.predict_distribution(new)) - predict(own.predict_distribution(versus))

    assert_allclose(table["estimate"], difference(model).ravel(), atol=1e-12)
    reach = scipy.special.ndtri(0.5 + NARROW / 2) * delta_errors(model, difference)
    assert_allclose(table["upper"] - table["estimate"], reach, rtol=2e-3)


@pytest.mark.parametrize("quantity", CURVES)
def test_curves_have_the_errors_of_finite_differences(case, quantity):
    model, y, new, versus = case
    table = model.confband(new, y, quantity, NARROW, versus=versus)
    check_difference(model, table, new, versus, lambda own: getattr(own, quantity)(y))
    band = model.confband(new, y, quantity)
    assert_allclose(band["estimate"], getattr(model.predict_distribution(new), quantity)(y).ravel())
    assert ((band["lower"] < band["estimate"]) & (band["estimate"] < band["upper"])).all()


@pytest.mark.parametrize("quantity", ["sf", "cdf", "cumhazard"])
def test_curves_given_survival(case, quantity):
    model, y, new, versus = case
    table = model.confband(new, y, quantity, NARROW, versus=versus, given_survival=y[0])
    check_difference(
        model, table, new, versus, lambda own: getattr(own.given_survival(y[0]), quantity)(y)
    )


def test_band_of_the_cdf_is_that_of_h_through_the_link(case):
    model, y, new, _ = case
    h = model.confband(new, y, "transformation")
    errors = delta_errors(model, lambda own: own.predict_distribution(new).transformation(y))
    assert_allclose(h["upper"] - h["lower"], 2 * Z * errors, rtol=1e-4)
    link = model.fitted_.predictor.link
    assert_allclose(model.confband(new, y)["lower"], np.exp(link.log_sf(h["upper"].to_numpy())))


def test_simultaneous_band_lies_between_pointwise_and_bonferroni(case):
    model, y, new, _ = case
    limits = [
        model.confband(new, y, "cdf", **options)["upper"]
        for options in ({}, {"simultaneous": True}, {"level": 0.975})
    ]
    assert (np.diff(limits, axis=0) > 0).all()


def test_simultaneous_band_of_a_line_is_working_and_hotellings(data):
    model, y = trams.Lm("y ~ 1").fit(data), np.tan(np.linspace(-1.57, 1.57, 300))
    band, pointwise = (
        model.confband(data[:1], y, "transformation", simultaneous=s) for s in (True, False)
    )
    ratio = (band["upper"] - band["estimate"]) / (pointwise["upper"] - band["estimate"])
    assert_allclose(ratio * Z, np.sqrt(-2 * np.log(0.05)), rtol=1e-3)


def test_quantile_limits_are_where_the_band_crosses(case):
    model, _, new, _ = case
    for line in model.quantile_interval(new, [0.3, 0.6]).itertuples():
        row, ends = new.iloc[[line.row]], np.array([line.lower, line.upper])
        at = model.confband(row, ends, "cdf")
        crossing = np.array([at["upper"][0], at["lower"][1]])
        if model.fitted_.domain.is_discrete:
            before = model.confband(row, ends - 1, "cdf")
            assert max(before["upper"][0], before["lower"][1]) < line.p <= crossing.min()
        else:
            assert_allclose(crossing, line.p, atol=1e-5)


def test_differences_of_quantiles(case):
    model, _, new, versus = case
    if model.fitted_.domain.is_discrete:
        with pytest.raises(trams.InputError, match="jumps"):
            model.quantile_interval(new, versus=versus)
    else:
        table = model.quantile_interval(new, [0.2, 0.5], NARROW, versus=versus)
        check_difference(model, table, new, versus, lambda own: own.quantile([0.2, 0.5]))


def test_restricted_means(case):
    model, y, new, versus = case
    horizons = [y[1] + 0.5, np.inf]
    table = model.restricted_mean_interval(new, horizons, NARROW, versus=versus)
    check_difference(model, table, new, versus, lambda own: own.restricted_mean(horizons))
    own = model.restricted_mean_interval(new, horizons, level=0.01)
    errors = delta_errors(model, lambda m: m.predict_distribution(new).restricted_mean(horizons))
    assert_allclose(own["upper"] - own["lower"], 2 * scipy.special.ndtri(0.505) * errors, rtol=2e-3)
    assert (model.restricted_mean_interval(new, horizons[0], 0.9999)["upper"] < horizons[0]).all()


def test_probabilistic_index_of_rows(case):
    model, _, new, versus = case
    table = model.probabilistic_index(new, versus, level=0.01)
    own, other = (
        model.predict_distribution(r).sample(200_000, k) for k, r in enumerate((new, versus))
    )
    assert_allclose(table["estimate"], (1 + np.sign(own - other).mean(axis=1)) / 2, atol=4e-3)

    def index(moved):
        own, other = moved.predict_distribution(new), moved.predict_distribution(versus)
        if own.domain.is_discrete:
            y = np.arange(60)
            return (own.sf(y) + own.pdf(y) / 2) @ other.pdf(y)[0]
        return own.sf(other.quantile((np.arange(2000) + 0.5) / 2000)[0]).mean(axis=1)

    errors = delta_errors(model, index)
    assert_allclose(
        table["upper"] - table["lower"], 2 * scipy.special.ndtri(0.505) * errors, rtol=5e-3
    )


@pytest.mark.parametrize(
    ("kind", "closed_form"),
    [
        (trams.BoxCox, lambda b: scipy.special.ndtr(b / np.sqrt(2))),
        (trams.Coxph, lambda b: scipy.special.expit(-b)),
        (trams.Lehmann, scipy.special.expit),
        (trams.Colr, lambda b: (np.exp(-b) * (np.expm1(-b) + b)) / np.expm1(-b) ** 2),
    ],
)
def test_probabilistic_index_of_coefficients(data, kind, closed_form):
    model = kind("y ~ x").fit(data)
    found = model.probabilistic_index().loc["x"]
    assert found["estimate"] == pytest.approx(closed_form(model.coef_["x"]), abs=1e-7)
    assert_allclose(
        found[["lower", "upper"]], np.sort(closed_form(model.confint().loc["x"])), atol=1e-7
    )
    rows = model.probabilistic_index({"x": [1.5]}, {"x": [0.5]})
    assert rows["estimate"].item() == pytest.approx(found["estimate"], abs=1e-4)


def test_incomplete_rows_give_nan_and_the_ranges_ends_are_certain(data):
    model = trams.Coxph("Surv(time, event) ~ x").fit(data)
    table = model.confband({"x": [np.nan, 0]}, [0, 5], simultaneous=True)
    assert list(table["row"]) == [0, 0, 1, 1]
    assert table.iloc[:2, 2:].isna().all(axis=None)
    assert list(table.iloc[2, 2:]) == [1, 1, 1]


def test_levels_come_back_by_name_and_their_chances_stay_below_one(data):
    model, new = trams.Polr("label ~ x").fit(data[:40]), pd.DataFrame({"x": [-6.0, np.nan, 6.0]})
    table = model.quantile_interval(new)
    assert list(table["estimate"].fillna("")) == ["low", "", "high"]
    band = model.confband(new, quantity="pdf").dropna()
    assert list(band["y"][:3]) == ["low", "mid", "high"]
    assert 0 < band["lower"].min() < band["upper"].max() < 1


def test_quantile_in_mass_at_infinity_has_an_open_interval(cox, trial):
    line = cox("~ arm").quantile_interval(trial[:1], 0.5).iloc[0]
    assert 1000 < line["lower"] < line["estimate"] == line["upper"] == np.inf


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda m, d: m.confband(d, quantity="survival"), "Unknown quantity"),
        (lambda m, d: m.confband(d, [np.nan]), "finite"),
        (lambda m, d: m.confband(d, versus=d[:2]), "versus needs one row"),
        (lambda m, d: m.confband(d, np.arange(1001), simultaneous=True), "Too many points"),
        (lambda m, d: m.quantile_interval(d, 50), "between 0 and 1"),
        (lambda m, d: m.restricted_mean_interval(d, np.nan), "horizon"),
        (lambda m, d: m.probabilistic_index(d), "both"),
    ],
)
def test_bad_arguments_are_named(data, ask, message):
    with pytest.raises(trams.InputError, match=message):
        ask(trams.Lm("y ~ x").fit(data), data)
