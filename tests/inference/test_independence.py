from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.testing import assert_allclose
from support import read

import trams
from trams import InputError, independence_test, maxstat_test


@pytest.fixture(scope="module")
def gbsg():
    return read("gbsg").astype({"grade": "category"})


def test_trial_agrees_with_coin(cox, trial):
    residuals = cox("~ 1").residuals()
    test = independence_test(residuals, trial.arm)
    assert_allclose([test.statistic, test.pvalue], [2.1922, 0.0284], atol=1e-4)
    lower, upper = independence_test(residuals, trial.arm, None, 1e6, 0).pvalue_interval
    assert 0.0275 < lower < 0.0283 < upper < 0.0292
    test = independence_test(cox("| 0 + stratum ~ 1").residuals(), trial.arm, trial.stratum)
    assert_allclose([test.statistic, test.pvalue], [2.1737, 0.0296], atol=2e-4)


def test_trials_cutpoints_agree_with_coin(cox, trial):
    model = cox("| 0 + stratum ~ arm")
    for scores, expected, tolerance in (
        (model.residuals(), (2.4813, 0.163, 69.9), 0.003),
        (model.estfun()["arm[T.FUOX]"], (3.5771, 0.0073, 68.9), 0.0006),
    ):
        test = maxstat_test(scores, trial.age, trial.stratum)
        assert test.statistic == pytest.approx(expected[0], abs=3e-4)
        assert test.pvalue == pytest.approx(expected[1], abs=tolerance)
        assert test.cutpoint == test.path.abs().idxmax() == expected[2]


def test_logit_residuals_give_wilcoxon_and_kruskal_wallis(gbsg):
    residuals = trams.Polr("size ~ 1").fit(gbsg).residuals()
    treated, control = gbsg["size"][gbsg.hormon == 1], gbsg["size"][gbsg.hormon == 0]
    for side in ("two-sided", "less", "greater"):
        expected = scipy.stats.mannwhitneyu(treated, control, False, side, method="asymptotic")
        found = independence_test(residuals, gbsg.hormon, alternative=side)
        assert found.pvalue == pytest.approx(expected.pvalue)
    expected = scipy.stats.kruskal(
        *(own for _, own in gbsg.groupby("grade", observed=True)["size"])
    )
    found = independence_test(residuals, gbsg.grade)
    assert_allclose([found.statistic, found.pvalue, found.df], [*expected, 2])
    smooth = independence_test(trams.Colr("size ~ 1").fit(gbsg).residuals(), gbsg.grade)
    assert smooth.statistic == pytest.approx(expected.statistic, rel=0.02)


def test_cox_residuals_give_the_log_rank_test(gbsg):
    residuals = trams.Coxph("Surv(rfstime, status) ~ 1").fit(gbsg).residuals()
    # coin's logrank_test
    assert independence_test(residuals, gbsg.hormon).statistic == pytest.approx(2.97706, rel=0.005)
    assert independence_test(residuals, gbsg.grade).statistic == pytest.approx(22.5825, rel=0.01)


def test_probit_residuals_give_van_der_waerden(gbsg):
    residuals = trams.BoxCox("age ~ 1").fit(gbsg).residuals()
    # coin's normal_test
    assert independence_test(residuals, gbsg.hormon).statistic == pytest.approx(6.80321, rel=0.01)


def test_numbers_and_several_scores_agree_with_coin(gbsg):
    assert independence_test(gbsg["size"], gbsg.age, gbsg.grade).statistic == pytest.approx(
        -0.991381377
    )
    test = independence_test(gbsg[["size", "nodes"]], gbsg.grade, gbsg.meno)
    assert_allclose([test.statistic, test.pvalue, test.df], [17.2428313, 0.0017338269, 4])
    test = independence_test(gbsg[["age", "size"]], gbsg.grade, gbsg.hormon, combine="max")
    assert_allclose([test.statistic, test.pvalue], [2.40615093, 0.08049], atol=5e-4)
    test = maxstat_test(gbsg["size"], gbsg.nodes.clip(upper=5).astype("category"))
    assert (test.statistic, test.cutpoint) == (pytest.approx(7.16066839), (1, 2, 3, 4))


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (independence_test, [0, 0, 1, 1, 1, 0, 1]),
        (independence_test, [0.3, 2, 1, 5, 4, 0, 1]),
        (independence_test, list("aabcbac")),
        (maxstat_test, [1, 2, 3, 4, 1, 3, 2]),
    ],
)
def test_permutations_reach_the_exact_p_value(function, x):
    scores, strata = np.array([1.0, 2, 2, 7, 4, 0, 9]), [0, 0, 0, 0, 1, 1, 1]
    orders = [[*a, *b] for a in permutations(range(4)) for b in permutations(range(4, 7))]
    sizes = np.array([abs(function(scores[order], x, strata).statistic) for order in orders])
    lower, upper = function(scores, x, strata, 100_000, 0).pvalue_interval
    assert lower < np.mean(sizes >= sizes[0] - 1e-9) < upper < lower + 0.01


def test_seed_gives_one_result_whatever_the_threads(gbsg):
    def pvalue(seed, n_jobs):
        scores = gbsg[["age", "er"]]
        return independence_test(
            scores, gbsg["size"], gbsg.meno, 50_000, seed, n_jobs=n_jobs
        ).pvalue

    assert pvalue(1, 1) == pvalue(1, 2) == pvalue(1, 5) != pvalue(2, 1)


def test_very_many_cuts_keep_the_p_value():
    scores, x = np.random.default_rng(5).normal(size=(2, 5000))
    scores += 0.06 * (x > 0)
    permuted = maxstat_test(scores, x, n_resamples=30_000, random_state=0)
    assert maxstat_test(scores, x).pvalue == pytest.approx(permuted.pvalue, rel=0.06)


@pytest.mark.parametrize("function", [independence_test, maxstat_test])
def test_missing_rows_units_and_counts(function, data):
    expected = function(data.upper.dropna(), data.z[data.upper.notna()])
    found = function(data.upper * 1e-9, data.z * 1e9 + 1e12)
    assert (found.statistic, found.n_rows) == (pytest.approx(expected.statistic), expected.n_rows)
    repeated = data.loc[data.index.repeat(data.visits)]
    weighted = function(data.y, data.z, data.group, sample_weight=data.visits)
    assert weighted.pvalue == pytest.approx(function(repeated.y, repeated.z, repeated.group).pvalue)


@pytest.mark.parametrize("function", [independence_test, maxstat_test])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda d: (d.y, d.x[::-1]), "index of x differs"),
        (lambda d: (d.y, d.x[1:]), "299 rows"),
        (lambda d: (d.y, "x"), "column itself"),
        (lambda d: (d.group, d.x), "must hold numbers"),
        (lambda d: (d.y * np.inf, d.x), "infinite"),
        (lambda d: (d.y * 0 + 0.1, d.x), "constant"),
        (lambda d: (d.y, d.x * 0), "does not vary"),
        (lambda d: (d.y, d.group, d.group), "does not vary"),
        (lambda d: (d.y, d.grade / 10, d.grade), "does not vary"),
        (lambda d: (d.y, d.x, None, 0), "n_resamples"),
        (lambda d: (d.y, pd.Series(["<0.5", *d.x[1:]])), "<0.5"),
    ],
)
def test_bad_input_is_named(function, arguments, message, data):
    with pytest.raises(InputError, match=message):
        function(*arguments(data))
