import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.testing import assert_allclose
from support import TRIAL, derivative, read

import trams
from trams import InputError

TIMES = "Surv(time, event)"
BERNSTEIN = {"order": 5, "log_first": True}
MODELS = {
    "Weibull": trams.Survreg(f"{TIMES} ~ x + group"),
    "default": trams.Coxph("Surv(entry, time, event) | 0 + group ~ x + z"),
    "scale": trams.Colr("Interval(lower, upper) ~ x + z | x", **BERNSTEIN),
    "levels": trams.Polr("grade ~ x + group"),
}


@pytest.fixture(params=MODELS)
def model(request, data):
    return MODELS[request.param].fit(data)


@pytest.fixture(scope="module")
def weibull(trial):
    return trams.Survreg(f"{TRIAL} ~ arm + age").fit(trial)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({}, 0.106504),
        ({"kind": "hessian"}, 0.106504),
        ({"kind": "sandwich"}, 0.108590),
        ({"kind": "sandwich", "cluster": "centre"}, 0.099768),
    ],
)
def test_errors_agree_with_r(weibull, options, error):
    assert weibull.coef_["arm[T.FUOX]"] == pytest.approx(0.227659, abs=1e-5)
    vcov = weibull.vcov(**options)
    assert np.sqrt(vcov.loc["arm[T.FUOX]", "arm[T.FUOX]"]) == pytest.approx(error, abs=2e-6)
    limits = weibull.confint(vcov=vcov).loc["arm[T.FUOX]"]
    assert np.ptp(limits) == pytest.approx(2 * 1.959964 * error, abs=1e-5)


def test_score_test_and_interval_agree_with_r(weibull):
    assert np.sqrt(weibull.test("arm", "score").statistic) == pytest.approx(2.1418, abs=1e-3)
    assert_allclose(weibull.confint("score").iloc[0], [0.0192, 0.4360], atol=2e-4)


def test_profile_intervals_agree_with_ordinal():
    limits = trams.Polr("rating ~ temp + contact").fit(read("wine")).confint("profile")
    assert_allclose(limits, [[1.5098, 3.5952], [0.6158, 2.4924]], atol=1e-4)


def test_tests_of_a_term_agree_with_glm():
    model = trams.Polr("status ~ C(grade) + age").fit(read("gbsg"))
    score, ratio = (model.test("C(grade)", method) for method in ("score", "lr"))
    assert_allclose([score.statistic, ratio.statistic], [17.65801, 18.81658], atol=1e-3)
    assert (score.df, score.pvalue) == (2, pytest.approx(0.00014642, rel=1e-3))


def test_score_statistic_is_that_of_finite_differences(data):
    model = trams.Survreg(f"{TIMES} ~ x + z").fit(data)
    null = trams.Survreg(f"{TIMES} ~ x + z", fixed={"x": 0.3}).fit(data).params_
    at = pd.concat([null, pd.Series({"x": 0.3})])[model.params_.index].to_numpy()
    score = model.estfun(params=at).sum().to_numpy()
    assert_allclose(score, derivative(lambda p: model.loglik(params=p), at), atol=1e-4)
    hessian = derivative(lambda p: model.estfun(params=p).sum().to_numpy(), at)
    expected = score @ np.linalg.solve(-hessian, score)
    assert model.test({"x": 0.3}, "score").statistic == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("method", ["wald", "profile", "score"])
def test_intervals_invert_their_tests(model, method):
    limits = model.confint(method, level=0.9, terms="x").loc["x"]
    assert limits["lower"] < model.coef_["x"] < limits["upper"]
    assert_allclose([model.test({"x": end}, method).pvalue for end in limits], 0.1, atol=1e-5)


def test_test_of_all_coefficients_is_the_summarys(model):
    assert model.test(method="lr").statistic == pytest.approx(model.summary().test.statistic)


def test_scale_coefficients_have_intervals_and_fixed_ones_none(data):
    model = trams.Lm("y ~ x + z | group", fixed={"z": 0.1}).fit(data)
    assert model.confint("profile").loc["z"].isna().all()
    limits = model.confint("profile", terms="scale[group]")
    assert_allclose(limits, model.confint(terms="scale[group]"), atol=0.03)
    assert list(limits.index) == ["scale[group[T.b]]", "scale[group[T.c]]"]
    with pytest.raises(InputError, match="'z' is fixed"):
        model.test("z")


def test_counts_give_the_inference_of_repeated_rows(data):
    data["n"] = np.arange(len(data)) % 3
    data["site"] = np.arange(len(data)) % 40
    formula = f"{TIMES} ~ x + z"
    weighted = trams.Coxph(formula, weight_type="frequency").fit(data, sample_weight="n")
    repeated = trams.Coxph(formula).fit(data.loc[data.index.repeat(data.n)])
    for ask in (
        lambda m: m.vcov("sandwich"),
        lambda m: m.vcov(cluster="site"),
        lambda m: m.confint("profile"),
        lambda m: m.confint("score"),
        lambda m: m.proportionality_test(),
        lambda m: m.confband(data[:2], [3, 9]),
    ):
        assert_allclose(ask(weighted), ask(repeated), rtol=1e-4, atol=1e-7)


def test_sampling_weights_take_the_sandwich_and_refuse_likelihood_ratios(data):
    model = trams.Coxph(f"{TIMES} ~ x + z", weight_type="sampling")
    small = model.fit(data, sample_weight="z", groups=data.index // 3).confint("score")
    assert_allclose(small, model.confint(), atol=0.05)
    model.fit(data, sample_weight=1e4 * data.z, groups=data.index // 3)
    assert_allclose(model.confint("score"), small, atol=1e-6)
    for ask in (lambda: model.confint("profile"), lambda: trams.lr_test(model, model)):
        with pytest.raises(InputError, match="not chi-squared"):
            ask()
    with pytest.raises(InputError, match="only the sandwich"):
        model.vcov("hessian")
    with pytest.raises(InputError, match="weight_type"):
        trams.Lm("y ~ x").fit(data, sample_weight="z").confint("score")


@pytest.mark.filterwarnings("ignore:The inplace keyword")
def test_groups_cluster_the_sandwich_and_rows_stay_aligned(data):
    data["site"], data.loc[::7, "x"] = np.arange(len(data)) % 30, np.nan
    model, complete = trams.Lm("y ~ x").fit(data, groups="site"), data.dropna(subset="x")
    expected = trams.Lm("y ~ x").fit(complete).vcov(cluster=complete.site)
    assert_allclose(model.vcov("sandwich"), expected)
    data.sort_values("y", inplace=True)
    assert_allclose(model.vcov(cluster="site"), expected)
    with pytest.raises(InputError, match="index of cluster differs"):
        model.vcov(cluster=data.site)
    with pytest.raises(InputError, match="cluster is missing"):
        model.vcov(cluster="upper")


def test_pickle_holds_no_unused_column(data):
    model = trams.Lm("y ~ x").fit(data.assign(name="Confidential"))
    assert b"Confidential" not in pickle.dumps(model)
    assert_allclose(pickle.loads(pickle.dumps(model)).confint("profile"), model.confint("profile"))


def test_loaded_model_needs_its_own_rows(model, data, tmp_path):
    model.save(tmp_path / "model.trams")
    loaded = trams.load(tmp_path / "model.trams")
    assert_allclose(loaded.confint("profile", data=data[::-1]), model.confint("profile"), atol=1e-6)
    assert_allclose(loaded.confband(data[:2]), model.confband(data[:2]))
    for rows, message in (
        (None, "data="),
        (data[1:], "299 usable"),
        (data.assign(x=-data.x), "differ"),
    ):
        with pytest.raises(InputError, match=message):
            loaded.confint("profile", data=rows)


def test_likelihood_at_other_data_weights_and_parameters(model, data):
    assert model.loglik() == pytest.approx(model.loglik_)
    rows = model.score_samples(data)
    assert model.loglik(data[:9]) == pytest.approx(rows[:9].sum())
    assert model.loglik(sample_weight="z") == pytest.approx(rows @ data.z)
    assert_allclose(model.estfun(sample_weight=data.z), model.estfun().mul(data.z, axis=0))
    other = model.with_params({"x": 0.0})
    assert model.loglik(params={"x": 0.0}) == pytest.approx(other.score_samples(data).sum())
    assert (other.coef_["x"], model.coef_["x"] != 0) == (pytest.approx(0), True)
    with pytest.raises(InputError, match="does not rise"):
        model.loglik(params=-model.params_)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda m: m.test("grup"), "Did you mean 'group'"),
        (lambda m: m.test("x", "rao"), "Unknown method"),
        (lambda m: m.confint(levl=0.9), "Unknown argument 'levl'"),
        (lambda m: m.confint("profile", level=95), "probability"),
        (lambda m: m.confint(vcov=np.eye(3)), "data frame"),
        (lambda m: m.vcov("robust"), "Unknown kind"),
        (lambda m: m.vcov(cluster="group"), "more groups than coefficients"),
        (lambda m: m.loglik(params=[1.0]), "all 5"),
    ],
)
def test_bad_arguments_are_named(data, ask, message):
    with pytest.raises(InputError, match=message):
        ask(MODELS["Weibull"].fit(data))


class TestNestedModels:
    def test_agrees_with_r(self, cox):
        test = trams.lr_test(cox("~ 1"), cox("~ arm"))
        assert (test.statistic, test.df) == (pytest.approx(4.8388, abs=1e-4), 1)

    def test_tutorials_fits(self, cox, trial):
        assert cox("~ arm").loglik_ == pytest.approx(-2255.739, abs=1e-3)
        stratified = cox("| 0 + stratum ~ arm")
        # tram stops at a coefficient of -0.23225; on its own likelihood the optimum is -0.23250.
        assert_allclose([stratified.loglik_, *stratified.coef_], [-2232.476, -0.23225], atol=5e-4)
        assert trams.Survreg(f"{TRIAL} ~ arm").fit(trial).loglik_ == pytest.approx(
            -2281.171, abs=1e-3
        )

    def test_default_basis_shares_the_penalty_in_any_order(self, data):
        larger = trams.Coxph(f"{TIMES} ~ x + group").fit(data)
        smaller = trams.Coxph(f"{TIMES} ~ x", smoothing=0.1).fit(
            data.sample(frac=1, random_state=0)
        )
        test, expected = trams.lr_test(larger, smaller), larger.test("group", "lr")
        assert (test.statistic, test.df) == (pytest.approx(expected.statistic, abs=1e-6), 2)

    @pytest.mark.parametrize(
        ("smaller", "larger", "df"),
        [
            (trams.Survreg(f"{TIMES} ~ x", dist="exponential"), trams.Survreg(f"{TIMES} ~ x"), 1),
            (trams.Lm("y ~ I(x + z)"), trams.Lm("y ~ x + z"), 1),
            (trams.Lm("y ~ z + offset(x)"), trams.Lm("y ~ x + z"), 1),
            (trams.Lm("y ~ x"), trams.Lm("y ~ x | z"), 1),
            (trams.Polr("grade ~ group"), trams.Polr("grade | group ~ 1"), 4),
        ],
    )
    def test_is_twice_the_gain(self, data, smaller, larger, df):
        test = trams.lr_test(smaller.fit(data), larger.fit(data))
        assert (test.statistic, test.df) == (
            pytest.approx(2 * (larger.loglik_ - smaller.loglik_)),
            df,
        )

    def test_penalised_curves_have_effective_degrees_of_freedom(self, data):
        data["time"] **= np.where(data.group == "a", 2, 1)
        shared, own = (
            trams.Coxph(f"{TIMES} {terms}").fit(data) for terms in ("~ group", "| group ~ 1")
        )
        test = trams.lr_test(shared, own)
        assert 2 < test.df < len(own.params_) - len(shared.params_)
        assert test.pvalue < 0.01

    @pytest.mark.parametrize(
        ("one", "other", "message"),
        [
            (trams.Lm("y ~ x"), trams.Lm("y ~ z + group"), "lacks a shift term"),
            (trams.Lm("y ~ x"), trams.Lm("y ~ x"), "same model"),
            (trams.Lm("y ~ x | z"), trams.Lm("y ~ x | group"), "lacks a scale term"),
            (trams.Lm("y | group ~ 1"), trams.Lm("y ~ group * x * z"), "lacks an interacting"),
            (trams.Lm("y ~ offset(z)"), trams.Lm("y ~ x"), "offset"),
            (trams.Colr("y ~ 1"), trams.Coxph("y ~ x"), "links"),
            (trams.Colr("y ~ 1", order=4), trams.Colr("y ~ x", order=5, support=(-3, 3)), "basis"),
            (trams.Lm("y ~ 1"), trams.Lm("y ~ upper"), "different rows: 300 and"),
            (trams.Lm("y ~ 1"), trams.Lm("z ~ x"), "different rows: their responses"),
        ],
    )
    def test_refuses_what_is_not_nested(self, data, one, other, message):
        with pytest.raises(InputError, match=message):
            trams.lr_test(one.fit(data), other.fit(data))

    def test_refuses_as_many_other_rows(self, data):
        one, other = trams.Lm("y ~ x").fit(data[:200]), trams.Lm("y ~ x + z").fit(data[100:])
        with pytest.raises(InputError, match="different rows"):
            trams.lr_test(one, other)


class TestProportionality:
    def test_is_close_to_cox_zph(self):
        model = trams.Coxph("Surv(rfstime, status) ~ hormon + nodes + C(grade) + pgr")
        table = model.fit(read("gbsg")).proportionality_test()
        assert list(table["df"]) == [1, 1, 2, 1, 5]
        assert_allclose(table["statistic"], [0.178, 1.111, 10.642, 4.229, 14.236], rtol=0.25)

    def test_skewed_errors_do_not_pass_for_a_varying_effect(self):
        draws = np.random.default_rng(0).normal(size=(60, 2, 200))
        fits = (trams.Lm().fit(x[:, None] > 0, np.exp(y / 2)) for x, y in draws)
        assert np.mean([fit.proportionality_test()["p"].iloc[0] < 0.05 for fit in fits]) < 0.12

    def test_is_the_score_test_of_the_interacting_model(self, data):
        data["b"] = data.group == "b"
        small, large = (trams.Polr(f"grade {terms}").fit(data) for terms in ("~ b", "| b ~ 1"))
        size = len(large.params_) // 2
        at = np.r_[small.params_[:size], np.full(size, -small.coef_.iloc[0])]
        score = large.estfun(params=at).sum().to_numpy()
        hessian = derivative(lambda p: large.estfun(params=p).sum().to_numpy(), at)
        found = small.proportionality_test().iloc[0]
        assert found["statistic"] == pytest.approx(
            score @ np.linalg.solve(-hessian, score), rel=1e-4
        )
        assert found["p"] == pytest.approx(scipy.stats.chi2.sf(found["statistic"], size - 1))

    def test_finds_the_term_whose_hazards_cross(self, data):
        data["time"] = (data.time / 8) ** np.where(data.z > 2, 2, 1)
        table = trams.Coxph(f"{TIMES} ~ group + I(z > 2)").fit(data).proportionality_test(degree=2)
        assert table["p"].iloc[1] < 1e-6 < 0.01 < table["p"].iloc[0]

    @pytest.mark.parametrize(
        ("formula", "message"), [("grade ~ 1", "no shift"), ("event ~ x", "binary")]
    )
    def test_refuses_a_model_without_the_assumption(self, data, formula, message):
        with pytest.raises(InputError, match=message):
            trams.Polr(formula).fit(data).proportionality_test()
