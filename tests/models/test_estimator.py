import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from support import derivative

import trams

BERNSTEIN = {"order": 3, "support": (-8, 8)}
LEVELS, RANGES = {"group": ["a", "b", "c"]}, {"z": (1, 3)}


@pytest.mark.parametrize(
    "formula", ["y ~ x + group + z", "y | group + z ~ x", "y | 0 + group ~ x | z"]
)
@pytest.mark.parametrize("options", [BERNSTEIN, {"basis": "linear"}], ids=["bernstein", "linear"])
def test_params_scores_and_covariance_are_on_one_scale(formula, options, data):
    model = trams.Colr(formula, center=False, **options).fit(data)

    def rows(values):
        params = pd.Series(values, model.params_.index)
        twin = trams.Colr.from_params(formula, params, levels=LEVELS, ranges=RANGES, **options)
        return twin.score_samples(data)

    at = model.params_.to_numpy()
    assert_allclose(rows(at), model.score_samples(data), atol=1e-9)
    assert_allclose(model.estfun(), derivative(rows, at), atol=1e-5)
    direction = np.random.default_rng(0).normal(size=len(at))
    bend = sum(w * rows(at + s * 1e-4 * direction).sum() for w, s in ((1, -1), (-2, 0), (1, 1)))
    assert direction @ np.linalg.solve(model.vcov(), direction) == pytest.approx(-bend / 1e-8, 1e-4)
    assert_allclose(np.sqrt(np.diag(model.vcov().loc[model.se_.index, model.se_.index])), model.se_)


def test_scale_part_has_the_stated_equation(data):
    model = trams.Lm("y ~ x | z").fit(data)
    intercept, slope, beta, gamma = model.params_
    h = np.exp(data.z * gamma / 2) * (intercept + slope * 2) - (data.x - data.x.mean()) * beta
    assert_allclose(model.predict_distribution(data).transformation(2), h)
    moved = trams.Lm("y ~ x | z").fit(data.assign(x=data.x + 50, z=data.z - 7))
    assert moved.loglik_ == pytest.approx(model.loglik_)


def test_residuals_of_a_normal_model_are_standardised_errors(data):
    model = trams.Lm("y ~ x").fit(data)
    h = model.predict_distribution(data).transformation(data.y, paired=True)
    assert_allclose(model.residuals(), h)


def test_strata_without_a_shift_are_separate_fits(data):
    joint = trams.Coxph("y | group ~ 1", **BERNSTEIN).fit(data)
    parts = [trams.Coxph("y ~ 1", **BERNSTEIN).fit(part) for _, part in data.groupby("group")]
    assert joint.loglik_ == pytest.approx(sum(part.loglik_ for part in parts))


@pytest.mark.parametrize("model", [trams.Coxph, trams.Lehmann])
def test_fixed_coefficient_is_an_offset(model, data):
    held = model("y ~ x + z", fixed={"z": 0.4}).fit(data)
    offset = model("y ~ x + offset(0.4 * z)").fit(data)
    assert held.loglik_ == pytest.approx(offset.loglik_)
    assert_allclose(held.params_, offset.params_, atol=1e-6)
    assert held.coef_["z"] == 0.4
    assert_allclose(held.se_, [offset.se_["x"], np.nan], rtol=1e-5)


@pytest.mark.parametrize("name", ["theta[0]", "theta[2]", "x", "scale[z]"])
def test_fixing_a_parameter_at_its_estimate_changes_nothing(name, data):
    free = trams.BoxCox("y ~ x | z", **BERNSTEIN).fit(data)
    held = trams.BoxCox("y ~ x | z", fixed={name: free.params_[name]}, **BERNSTEIN).fit(data)
    pd.testing.assert_series_equal(held.params_, free.params_.drop(name), atol=1e-6)


def test_exponential_is_weibull_with_slope_one(data):
    weibull = trams.Survreg("Surv(time, event) ~ 1", fixed={"theta[1]": 1}).fit(data)
    exponential = trams.Survreg("Surv(time, event) ~ 1", dist="exponential").fit(data)
    log_rate = np.log(data.event.sum() / data.time.sum())
    assert_allclose([*weibull.params_, *exponential.params_], log_rate)


def test_simulated_data_return_the_given_parameters():
    params = {"theta[0]": -3, "theta[1]": -1, "theta[2]": 2, "arm[T.new]": -0.5}
    options = {"order": 2, "support": (1, 30), "log_first": True}
    truth = trams.Coxph.from_params("t ~ arm", params, levels={"arm": ["old", "new"]}, **options)
    rows = pd.DataFrame({"arm": pd.Categorical(["old", "new"] * 3000, ["old", "new"])})
    rows["t"] = truth.predict_distribution(rows).sample(random_state=0)
    model = trams.Coxph("t ~ arm", **options).fit(rows)
    assert (abs(model.params_ - pd.Series(params)) < 3.5 * np.sqrt(np.diag(model.vcov()))).all()


def test_given_ordinal_model():
    params, levels = {"theta[no|yes]": 1, "x": 2}, {"y": ["no", "yes"]}
    model = trams.Polr.from_params("y ~ x", params, levels=levels)
    assert model.predict_distribution({"x": [3]}).pdf("yes")[0] == pytest.approx(special.expit(5))
    with pytest.raises(trams.InputError, match="given parameters"):
        model.summary()


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"theta[0]": 0, "x": 1}, r"lacks 'theta\[1\]'"),
        ({"theta[0]": 0, "theta[1]": -1, "x": 1}, "does not rise"),
        ({"theta[0]": 0, "theta[1]": 1, "X": 1}, "Did you mean 'x'"),
    ],
)
def test_wrong_given_parameters_are_refused(params, message):
    with pytest.raises(trams.InputError, match=message):
        trams.Lm.from_params("y ~ x", params)


def test_truncation_on_both_sides(data):
    seen = data[data.y.between(-4, 5)]
    model = trams.Lm("Interval(y, y, truncated_below=-4, truncated_above=5) ~ 1").fit(seen)
    intercept, slope = model.params_
    peer = stats.truncnorm(
        intercept - 4 * slope, intercept + 5 * slope, -intercept / slope, 1 / slope
    )
    assert_allclose(model.score_samples(seen), peer.logpdf(seen.y))
    assert_allclose(model.estfun().sum(), 0, atol=1e-6)


def test_bounds_keep_all_mass_inside(data):
    distribution = trams.Colr("share ~ x", bounds=(0, 1)).fit(data).predict_distribution(data[:2])
    assert_array_equal(distribution.cdf([-1, 0, 1, 2]), [[0, 0, 1, 1]] * 2)
    with pytest.raises(trams.InputError, match="strictly inside the bounds"):
        trams.Colr("y ~ x", bounds=(0, 1)).fit(data)


def test_arrays_give_the_formulas_fit(data):
    X, expected = data[["x", "z"]].to_numpy(), trams.Coxph("Surv(time, event) ~ x + z").fit(data)
    records = np.rec.fromarrays([data.event == 1, data.time], names=["dead", "days"])
    interval = trams.Interval(data.time, data.time.where(data.event == 1))
    for y in (trams.Surv(data.time, data.event), records, interval):
        model = trams.Coxph().fit(X, y)
        assert_allclose(model.coef_, expected.coef_)
        assert model.score(X, y) == pytest.approx(expected.score(data))
    with pytest.raises(trams.InputError, match="1 features"):
        model.predict(X[:, :1])


def test_responses_split_with_scikit_learn(data):
    pipeline, y = make_pipeline(StandardScaler(), trams.Coxph()), trams.Surv(data.time, data.event)
    scores = cross_val_score(pipeline, data[["x", "z"]], y, cv=3)
    by_formula = cross_val_score(trams.Coxph("Surv(time, event) ~ x + z"), data, cv=3)
    assert_allclose(scores, by_formula)


def test_errors_of_a_weighted_fit_need_the_weight_type(data):
    weights = data.z.round().astype(int)
    with pytest.raises(trams.InputError, match="weight_type"):
        trams.Colr("y ~ x").fit(data, sample_weight=weights).summary()
    counted = trams.Colr("y ~ x", weight_type="frequency").fit(data, sample_weight=weights)
    repeated = trams.Colr("y ~ x").fit(data.loc[data.index.repeat(weights)])
    assert_allclose(counted.se_, repeated.se_, rtol=1e-6)
    assert counted.summary().test.statistic == pytest.approx(repeated.summary().test.statistic)


def test_size_of_sampling_weights_does_not_matter(data):
    model = trams.Colr("y ~ x", weight_type="sampling")
    errors = model.fit(data, sample_weight=data.z).se_
    assert_allclose(model.fit(data, sample_weight=1e6 * data.z).se_, errors, rtol=1e-6)
    assert (model.summary().test.name, model.summary().aic) == ("Wald", None)


def test_failed_fit_forgets_the_previous_one(data):
    model = trams.Lm("y ~ x").fit(data)
    with pytest.raises(trams.InputError):
        model.fit(data.drop(columns="x"))
    assert not hasattr(model, "coef_")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"link": "logti"}, "Did you mean 'logit'"),
        ({"basis": "berstein"}, "Did you mean 'bernstein'"),
        ({"ordre": 3}, "Did you mean 'order'"),
        ({"order": 0}, "whole number"),
        ({"order": 10**9}, "the limit is 100"),
        ({"order": 3, "basis": "linear"}, "belongs to basis='bernstein'"),
        ({"support": (5, 1)}, "increasing"),
        ({"fixed": {"xx": 1}}, "Did you mean 'x'"),
        ({"order": 2, "fixed": {"theta[0]": 1, "theta[2]": 0}}, "cannot rise"),
    ],
)
def test_bad_options_are_refused(options, message, data):
    with pytest.raises(trams.InputError, match=message):
        trams.TransformationModel("y ~ x", **options).fit(data)


@pytest.mark.parametrize("index", [range(300), [0] * 300], ids=["unique", "repeated"])
def test_score_survives_a_fold_that_lost_a_level(index, data):
    model = trams.Polr("grade ~ x + group").fit(data)
    data.loc[0, "group"], data.loc[1, "grade"] = "rare", 9
    with pytest.warns(UserWarning, match="leaves out these rows"):
        assert model.score(data.set_axis(index)) == model.score(data[2:])


def test_too_few_clusters_are_refused(data):
    with pytest.raises(trams.InputError, match="more groups than coefficients"):
        trams.Lm("y ~ x + z", weight_type="sampling").fit(data, groups="event")


def test_sparse_encoders(data):
    y = trams.Surv(data.time, data.event)
    pipeline = make_pipeline(OneHotEncoder(drop="first"), trams.Survreg()).fit(data[["group"]], y)
    assert_allclose(pipeline[-1].coef_, trams.Survreg("~ group").fit(data, y).coef_)


@pytest.mark.parametrize("name", ["coef_", "scale_coef_", "params_", "se_"])
def test_editing_an_estimate_changes_nothing_in_the_model(name, data):
    model = trams.Colr("y ~ x | z").fit(data)
    edited, before = getattr(model, name), getattr(model, name).copy(deep=True)
    edited.iloc[0] = 99.0
    pd.testing.assert_series_equal(getattr(model, name), before)
