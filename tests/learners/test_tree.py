from itertools import combinations, permutations

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from support import TRIAL, read

import trams
from trams import TransformationTree
from trams.learners.association import association, orthonormal

CLINICAL = ["age", "sex", "ecog", "distance", "cT", "cN", "pT", "resection", "stage", "surgery"]


@pytest.fixture(scope="module")
def trial_tree():
    return TransformationTree(trams.Survreg(f"{TRIAL} | 0 + stratum ~ arm"), CLINICAL).fit(
        read("cao")
    )


def test_trial_splits_on_stage_and_then_on_resection(trial_tree):
    nodes = trial_tree.nodes_
    assert list(nodes["feature"].dropna()[:2]) == ["stage", "resection"]
    assert nodes["rule"][1] == "stage in {IV}"
    assert "[1] stage in {IV}" in str(trial_tree)
    assert trial_tree.coef_.abs().max().item() < 2
    assert nodes["is_shrunk"].any()


def test_leaves_hold_the_models_fits_to_their_rows(draw):
    data = draw(600, lambda d, e: d.arm * (d.a > 0.5) * 2 + (1 + (d.kind == "q")) * e)
    tree = TransformationTree(trams.Lm("y ~ arm")).fit(data)
    assert {"a", "kind"} <= set(tree.nodes_["feature"])
    for leaf, rows in data.groupby(tree.apply(data)):
        own = trams.Lm("y ~ arm").fit(rows)
        assert tree.nodes_["rows"][leaf] == len(rows)
        assert_allclose(tree.params_.loc[leaf], own.params_, atol=1e-6)
        assert_allclose(tree.score_samples(rows), own.score_samples(rows), atol=1e-6)
        assert_allclose(tree.predict_coef(rows), own.coef_["arm"], atol=1e-6)


def test_noise_is_seldom_split_and_no_kind_of_feature_is_favoured():
    rng, splits, firsts = np.random.default_rng(0), [], []
    for _ in range(300):
        data = pd.DataFrame({"number": rng.lognormal(size=150), "pair": rng.random(150) < 0.5})
        data["levels"] = pd.Categorical(rng.geometric(0.25, 150))
        times = trams.Surv(rng.exponential(size=150), rng.random(150) < 0.7)
        root = (
            TransformationTree(trams.Survreg(), alpha=1, max_depth=1, min_samples_leaf=5)
            .fit(data, times)
            .nodes_.iloc[0]
        )
        splits.append(root["p"] <= 0.05)
        firsts.append(root["feature"])
    assert np.mean(splits) <= 0.07
    assert_allclose(pd.Series(firsts).value_counts(normalize=True), 1 / 3, atol=0.08)


def test_null_distribution_has_the_permutations_moments():
    rng, counts, codes = np.random.default_rng(0), np.ones(7), np.array([1, 2, 2, 3, 3, 3, 3])
    scores = orthonormal(rng.lognormal(size=(7, 2)) ** 2, counts)
    statistics = np.array(
        [
            sum(
                (scores[list(order)][codes == k].sum(axis=0) ** 2).sum() / (codes == k).sum()
                for k in (1, 2, 3)
            )
            for order in permutations(range(7))
        ]
    )
    mean, variance = statistics.mean(), statistics.var()
    # Without the leverages' part, the variance would be that of chi-squared with this df.
    df = 2 * mean**2 / (2 * (2 * 4) ** 2 / (36 * 8 * 5))
    law = scipy.stats.f(df, 4 + (df + 2) / (variance * df / (2 * mean**2) - 1))
    assert law.var() / law.mean() ** 2 == pytest.approx(variance / mean**2)
    assert association(scores, counts, codes, True)[0] == pytest.approx(
        law.sf(statistics[0] * law.mean() / mean)
    )


@pytest.mark.parametrize("feature", ["a", "kind"])
def test_split_is_the_best_that_a_slow_search_finds(draw, feature):
    data = draw(120, lambda d, e: d.a + d.kind.isin(["q", "t"]) + e)
    data.loc[::9, feature] = None
    tree = TransformationTree(
        trams.Lm("y ~ 1"), feature, alpha=1, max_depth=1, split_on="location"
    ).fit(data)
    values = data[feature].fillna("?" if feature == "kind" else np.nan)
    if feature == "kind":
        sides = [values.isin(own) for k in (1, 2, 3) for own in combinations(values.unique(), k)]
    else:
        sides = [
            (values <= cut) | (values.isna() & extra)
            for cut in values.dropna()
            for extra in (False, True)
        ]
    z = (data.y - data.y.mean()) / data.y.std(ddof=0)
    residuals = z - np.polyval(np.polyfit(z**2, z, 1), z**2)
    best = max(
        (s for s in sides if 20 <= s.sum() <= 100), key=lambda s: residuals[s].sum() ** 2 / s.var()
    )
    assert abs(np.corrcoef(best, tree.apply(data))[0, 1]) == pytest.approx(1)


@pytest.mark.parametrize(
    ("split_on", "feature"), [("location", "a"), ("shape", "b"), (["arm"], "c")]
)
def test_chosen_parameters_drive_the_splits(draw, split_on, feature):
    data = draw(
        2000, lambda d, e: (d.a > 0.5) + (d.arm - 0.5) * np.sign(d.c - 0.5) + (1 + (d.b > 0.5)) * e
    )
    tree = TransformationTree(trams.Lm("y ~ arm"), split_on=split_on, max_depth=1).fit(data)
    assert tree.nodes_["feature"][0] == feature


def test_missing_values_and_ordered_levels(draw):
    data = draw(400, lambda d, e: 3 * (d.a > 0.7) + e)
    data["a"] = data.a.mask(data.a > 0.7)
    tree = TransformationTree(trams.Lm("y ~ 1"), ["a"], max_depth=1).fit(data)
    assert list(tree.nodes_["rule"][1:]) == ["a is known", "a is missing"]
    data["grade"] = pd.Categorical(data.kind, list("utsrqp"), ordered=True)
    data["y"] += 9 * data.kind.isin(["p", "q", "u"])
    tree = TransformationTree(trams.Lm("y ~ 1"), ["grade"], max_depth=1).fit(data)
    assert list(tree.nodes_["rule"][1:]) == ["grade in {u, t, s, r}", "grade in {q, p}"]
    assert_array_equal(tree.apply({"grade": [None, "u"]}), [1, 1])


def test_leaf_without_events_shrinks_towards_its_parent(draw):
    data = draw(400, lambda d, e: np.exp(e))
    data["event"] = data.a > 0.3
    tree = TransformationTree(trams.Coxph("Surv(y, event) ~ arm"), ["a"], max_depth=1).fit(data)
    assert list(tree.nodes_["is_shrunk"]) == [False, True, False]
    risks = tree.predict_distribution({"a": [0.1, 0.9], "arm": 0}).cdf(1.0)
    assert 1e-4 < risks[0] < 0.02 < 0.3 < risks[1]


def test_plot_has_a_panel_for_each_leaf(trial_tree):
    new = read("cao").query("stage == 'IV'")[:1]
    ax = trams.plot.tree(trial_tree, new, ax=Figure().subplots())
    assert len(ax.child_axes) == trial_tree.nodes_["is_leaf"].sum()
    y, survival = ax.child_axes[0].lines[0].get_data()
    assert_allclose(survival, trial_tree.predict_distribution(new).sf(y)[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": ["kin"]}, "Did you mean 'kind'"),
        ({"features": ["y"]}, "in the response"),
        ({"features": []}, "no features"),
        ({"model": "y ~ 1"}, "takes a model"),
        ({"split_on": "ram"}, "Did you mean 'arm'"),
        ({"alpha": 5}, "probability"),
    ],
)
def test_bad_options_are_named(draw, options, message):
    with pytest.raises(trams.InputError, match=message):
        TransformationTree(trams.Lm("y ~ arm")).set_params(**options).fit(draw(100, lambda d, e: e))
